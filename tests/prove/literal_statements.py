"""Statements evaluated from their definitions, by adding up binomial chances. It uses none of the prover."""

import math
from fractions import Fraction
from functools import cache
from itertools import product

import mpmath

from boundcalc.language.tree import Node

_mp = mpmath.mp.clone()
_mp.dps = 50


class Undefined(Exception):
    """A value is infinite, or is not a real number."""


def real(x):
    return _mp.mpf(x.numerator) / x.denominator


def _fraction(x):
    if not isinstance(x, _mp.mpf) or not _mp.isfinite(x):
        raise Undefined
    sign, mantissa, exponent, _ = x._mpf_
    return (-1) ** sign * int(mantissa) * Fraction(2) ** int(exponent)


@cache
def law(n, p):
    """(count, chance) of Bin(n, p), as far out as matters at 50 digits."""
    if p in (0, 1):
        return ((n * int(p), _mp.one),)
    chance, odds, pairs = _mp.exp(n * _mp.log1p(-real(p))), real(p / (1 - p)), []
    for count in range(min(n, int(n * p + 16 * math.sqrt(n * p) + 45)) + 1):
        pairs.append((count, chance))
        chance *= odds * (n - count) / (count + 1)
    return tuple(pairs)


@cache
def total_law(n, p, r):
    chances = {}
    for (first, one), (second, other) in product(law(n, p), law(n, r)):
        chances[first + second] = chances.get(first + second, 0) + one * other
    return tuple(chances.items())


def mean_when_seen(pairs, function):
    return _mp.fsum(chance * function(_mp.mpf(count)) for count, chance in pairs if count)


def _miss(n, p):
    return (1 - p) ** n if n < 100 or p >= 1 else _fraction(_mp.exp(n * _mp.log1p(-real(p))))


@cache
def _expectations(n, mu, lam, gamma):
    a = real(n * gamma)
    return {
        "unseen1": _miss(n, mu),
        "unseen2": _miss(n, lam),
        "inv1": _fraction(mean_when_seen(law(n, mu), lambda s: 1 / s)),
        "inv2": _fraction(mean_when_seen(law(n, lam), lambda s: 1 / s)),
        "keep": _miss(n, lam) + _fraction(mean_when_seen(law(n, lam), lambda s: (a / (s + a)) ** 2)),
        "fresh": _fraction(mean_when_seen(law(n, lam), lambda s: s / (s + a) ** 2)),
    }


def problem(n, sigma2, rows):
    """Each row is the μ, λ, γ and w* of a coordinate."""
    shared = {"n": Fraction(n), "sigma2": Fraction(sigma2), "d": Fraction(len(rows))}
    coordinates = []
    for i, (mu, lam, gamma, w) in enumerate(([*map(Fraction, row)] for row in rows), 1):
        own = {"mu": mu, "lambda": lam, "gamma": gamma, "w": w, "i": Fraction(i), "J": n * mu >= 1}
        coordinates.append(shared | own | {"K": n * lam >= 1} | _expectations(n, mu, lam, gamma))
    return shared | {"coordinates": coordinates}


def _risk(name, c):
    learner, _, part = name.partition(".")
    if learner == "joint":
        bias = c["unseen1"] * c["unseen2"]
        noise = _fraction(mean_when_seen(total_law(int(c["n"]), c["mu"], c["lambda"]), lambda s: 1 / s))
    else:
        keep, fresh = (c["keep"], c["fresh"]) if learner == "grcl" else (c["unseen2"], c["inv2"])
        bias, noise = keep * c["unseen1"], keep * c["inv1"] + fresh
    errors = bias * c["w"] ** 2 * (part != "variance") + noise * c["sigma2"] * (part != "bias")
    return (c["mu"] + c["lambda"]) * errors


def evaluate(tree, at):
    if isinstance(tree, Fraction):
        return tree
    if not isinstance(tree, Node):
        if tree in ("e", "pi"):
            return _fraction(+getattr(_mp, tree))
        return at[tree] if tree in at else sum(_risk(tree, c) for c in at["coordinates"])
    if tree.op == "sum":
        return sum(evaluate(tree.args[0], c) for c in at["coordinates"])
    if tree.op == "if":
        return evaluate(tree.args[1 if evaluate(tree.args[0], at) else 2], at)
    if tree.op == "*":
        return _product(tree.args, at)
    x, *rest = values = [evaluate(argument, at) for argument in tree.args]
    y = rest[0] if rest else {"inv": Fraction(-1), "sqrt": Fraction(1, 2)}.get(tree.op)
    if tree.op in ("^", "inv", "sqrt"):
        if x == 0 and y < 0:
            raise Undefined
        return x**y if y.denominator == 1 and abs(y) < 100 else _fraction(real(x) ** real(y))
    if tree.op == "exp" and abs(x) > 10**4:
        raise Undefined
    return {
        "+": lambda: sum(values),
        "neg": lambda: -x,
        "abs": lambda: abs(x),
        "min": lambda: min(values),
        "max": lambda: max(values),
        "exp": lambda: _fraction(_mp.exp(real(x))),
        "log": lambda: _fraction(_mp.log1p(real(x - 1))),
        "q": lambda: _miss(int(at["n"]), x),
        "<": lambda: x < y,
        "<=": lambda: x <= y,
        "=": lambda: x == y,
        "and": lambda: all(values),
        "or": lambda: any(values),
        "not": lambda: not x,
    }[tree.op]()


def _product(factors, at):
    """0 times anything is 0."""
    values = []
    for factor in factors:
        try:
            values.append(evaluate(factor, at))
        except Undefined:
            values.append(None)
    if 0 in values:
        return Fraction(0)
    if None in values:
        raise Undefined
    return math.prod(values)


def sides(case, on):
    """Left and right of a statement of one case, wherever it applies to the problem and both are finite."""
    trees = [case.expanded(tree) for tree in (case.left, case.right, *case.assumptions)]
    for group in [[c] for c in on["coordinates"]] if case.pointwise else [on["coordinates"]]:
        try:
            if all(evaluate(assumption, c) for assumption in trees[2:] for c in group):
                at = group[0] if case.pointwise else on | {"gamma": group[0]["gamma"]}
                yield evaluate(trees[0], at), evaluate(trees[1], at)
        except Undefined:
            continue


def awkward_problem(random, sigma="asked", most=3):
    """With ties, the edges 0 and 1, and sizes from 1e-30 to 1e12."""
    n, d = random.choice([2, 2, 3, 4, 7, 20, 1000, 10**12]), random.randint(1, most)
    means = [0, Fraction(1, 10**30), *(Fraction(k, 1000) for k in (10, 500, 999, 1000, 1000, 1001)), 2, 4, 9]
    scalar = Fraction(random.choice([*means, 10**12]), n)
    rows, room = [], [Fraction(1), Fraction(1)]
    for _ in range(d):
        mu, lam = (min(left, Fraction(random.choice(means), n)) for left in room)
        room = [room[0] - mu, room[1] - lam]
        free = random.choice([mu, lam, Fraction(random.choice([*means, 10**12]), n)])
        rules = {"none": 0, "l2": scalar, "head": mu * (n * mu >= 1), "asked": free}
        rows.append((mu, lam, rules[sigma], random.choice([0, 1, -1, 2, Fraction(-1, 10**6), 10**6])))
    return problem(n, random.choice([0, 1, 1, 4]), rows)


def broken_by(case, decision, on):
    """Whether the constants of a decision fail on a problem, beyond the rounding of their doubles."""
    for left, right in sides(case, on):
        for sign, constant in ((1, decision.upper), (-1, decision.lower)):
            if constant is not None and sign * (left - Fraction(constant) * right) > abs(left) / 10**14:
                return True
    return False
