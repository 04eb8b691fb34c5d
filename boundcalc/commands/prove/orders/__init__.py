"""Whether a bound holds up to a constant on every one-hot problem, decided by orders (docs/orders.md).

A `Question` (question.py) holds the bound, with each exact risk replaced by a form of the same order.
facts.py turns it into linear conditions on logarithms (sizes.py), and proof.py calls it proved if z3 finds
that they have no solution. A solution only suggests a family of problems (family_search.py), which refutes
the bound if the ratio of the sides, worked out on it without z3 (family.py, series.py), tends to infinity.
"""
