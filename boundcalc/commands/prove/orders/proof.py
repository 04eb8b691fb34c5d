"""The proof of a bound up to a constant, by contradiction (docs/orders.md).

If small ≲ large failed, small/large would be unbounded along some sequence of problems. The *order* of a
quantity is its logarithm along that sequence, up to a bounded term, and `Size(x)` has the order x. Products
and sums become sums and maxima, so the orders would solve the linear facts that `Orders` collects. The bound
is therefore proved if z3 finds no solution.

Those facts see a problem through a few *groups*. A group is a coordinate x with a whole number c, such that
its *share* c·f(x) is ≲ ∑f for every sum in the question. This module adds the facts that bound a sum from
above. The lemmas are those of docs/orders.md, and not the paper's.
"""

from dataclasses import replace
from typing import Literal, TypeAlias

from boundcalc.commands.prove.orders.facts import Group, Orders
from boundcalc.commands.prove.orders.question import Question, Side
from boundcalc.commands.prove.orders.sizes import UNIT, Size, Solver, Truth, negation, unknown_number
from boundcalc.language.tree import ONE, ZERO, Expression, Node, names
from boundcalc.model.learners import LEARNERS
from boundcalc.statements.statement import Statement
from boundcalc.statements.vocabulary import may_be_negative

Lemma: TypeAlias = Literal["groups", "blocks", "early groups"]
"""Lemma 2 alone, or with one of the two kinds of fact about i. Both at once make z3 far slower."""


def _terms_to_cover(question: Question, side: Expression) -> dict[Expression, Question]:
    """A question for each term of the small `side`, since a sum is covered if each of its terms is.

    The side is in the users' language, and so are the keys. It stays whole if its terms could cancel.
    """
    terms = {term: question.plain(term) for term in _summands(side)}
    if any(map(may_be_negative, terms.values())):
        terms = {side: question.small}
    return {term: replace(question, small=plain) for term, plain in terms.items()}


def _summands(tree: Expression) -> list[Expression]:
    if isinstance(tree, Node) and tree.op == "+":
        return [summand for part in tree.args for summand in _summands(part)]
    return [f"{tree}.bias", f"{tree}.variance"] if tree in LEARNERS else [tree]


def uncovered_terms(case: Statement, side: Side, deadline: float) -> dict[Expression, Question]:
    """The terms of the small side for which no proof is found. With none, that side of the case is proved."""
    small = case.expanded(case.left if side == "upper" else case.right)
    terms = _terms_to_cover(Question.of(case, side), small)
    return {term: question for term, question in terms.items() if not is_proved(question, deadline)}


def is_proved(question: Question, deadline: float) -> bool:
    """Whether small ≲ large is proved. False shows nothing. Raises OutOfTime at the `deadline`."""
    lemmas: list[Lemma] = ["groups"]
    if "i" in question.parts and question.large_sums():
        lemmas.append("blocks")
    if any("i" in names(tree) for tree in (question.large, *question.hypotheses)):
        lemmas.append("early groups")
    return not all(_has_solution(question, deadline, lemma) for lemma in lemmas)


def is_vacuous(question: Question, deadline: float) -> bool:
    """Whether it is proved that no problem meets the hypotheses: they imply 1 ≲ 0."""
    return is_proved(replace(question, small=ONE, large=ZERO), deadline)


def why_open(question: Question, deadline: float) -> str:
    """The likely reason that a question has neither a proof nor a counterexample."""
    orders = _orders_under(question, "groups")
    small, large = orders.sides()
    solver = Solver(deadline)
    solver.add(*orders.facts)
    if solver.is_satisfiable(large.negative):
        return "the side that should be large may be negative; use max(0, ...), or move what it subtracts"
    if solver.is_satisfiable(small.infinite, negation(large.infinite)):
        return "the side that should be small may be infinite or undefined; rule that out with --assume"
    return (
        "the orders leave room for a counterexample, but no family was confirmed; this happens where terms "
        "cancel, where constants matter at a tie, and where a sum over i grows only like a logarithm"
    )


def _has_solution(question: Question, deadline: float, lemma: Lemma) -> bool:
    orders, solver = _orders_under(question, lemma), Solver(deadline)
    violation = orders.violation()
    solver.add(violation, *orders.facts)
    if not solver.is_satisfiable():
        return False
    solver.add(*orders.between_exponentials())  # facts on pairs of exponentials, which few proofs need
    return solver.is_satisfiable()


def _orders_under(question: Question, lemma: Lemma) -> Orders:
    """Groups of its own for each sum that has to be large, with the facts that bound the sum by them.

    Those are the sums that a counterexample wants large, such as ∑f and ∑h in ∑f ≲ ∑g/∑h. Each takes one
    group for Lemma 2. With "blocks" it takes two more, the peak and the edge. With "early groups" it takes
    one more, and one further group stands for the first coordinate. All these facts are true of every
    problem, so a contradiction under any one `lemma` is a proof.
    """
    sums = question.large_sums()
    needed = {"groups": len(sums), "blocks": 3 * len(sums), "early groups": 2 * len(sums) + 1}[lemma]
    orders = Orders(question, needed + 1 if question.pointwise else max(1, needed))
    groups = reversed(orders.groups)  # a `pointwise` statement keeps the first for its own coordinate
    if lemma == "early groups":
        orders.facts += _comes_early(orders, next(groups), UNIT)
    for total in sums:
        orders.facts.append(_rests_on_one_group(orders, total, group := next(groups)))
        if lemma == "blocks":
            orders.facts += _rests_on_two_blocks(orders, total, next(groups), next(groups))
        elif lemma == "early groups":
            orders.facts += _comes_early(orders, next(groups), group.count)
    return orders


def _rests_on_one_group(orders: Orders, total: Expression, group: Group) -> Truth:
    """Lemma 2 of docs/orders.md: some group's share is of the order of the whole sum.

    The count c need not be a number of equal terms. With one sum it is just ⌊∑f/f(x)⌋. With m sums, give x
    the load ℓ(x) = ∑_k f_k(x)/∑f_k. The loads add up to m, so at some x this sum's own part of the load is at
    least ℓ(x)/m. There c = max(1, ⌊1/ℓ(x)⌋) gives a share of 1/(2m) or more of this sum, and exceeds no sum.
    """
    return orders.size(total, None).within(orders.share(total, group))


def _comes_early(orders: Orders, group: Group, count: Size) -> list[Truth]:
    """A problem with c coordinates or more has a group whose count and position i are both about c.

    This is Lemma 2 on the coordinates c/2 < i ≤ c. It bounds a sum from below, as in ∑ 1/i² ≳ 1.
    """
    return [group.count.same_order(count), orders.size("i", group).same_order(count)]


def _rests_on_two_blocks(orders: Orders, total: Expression, peak: Group, edge: Group) -> list[Truth]:
    """Lemma 3 of docs/orders.md, on the blocks 2^j ≤ i < 2^(j+1), in each of which a group has c ≲ i.

    The sum is at most that of the `peak` block times 1 + m, where an `edge` block lies m blocks away and
    has at least 2^(−m/K) times the peak's sum. The peak is the largest block, and the edge is the farthest
    one that is so high; the lower blocks add up to a geometric series. Any constant K is sound, and this one
    is `Orders.large_constant`. The distance m is the difference between the orders of i in the two blocks.
    """
    peak_position, edge_position = orders.size("i", peak), orders.size("i", edge)
    distance, log_distance = abs(peak_position.log - edge_position.log), unknown_number()
    orders.add_exponential(distance, log_distance)  # makes `log_distance` the order of 1 + m
    peak_sum, edge_sum = orders.share(total, peak), orders.share(total, edge)
    return [
        peak.count.within(peak_position),
        edge.count.within(edge_position),
        orders.size(total, None).within(peak_sum * Size(log_distance)),
        peak_sum.within(edge_sum * Size(distance * (ONE / orders.large_constant))),
    ]
