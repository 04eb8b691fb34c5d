"""Functions of the index i: their values, their direction, and their sums where those close."""

from collections import defaultdict
from functools import reduce
from typing import TypeAlias

import sympy

from boundcalc.problem.symbolic import power
from boundcalc.symbolic.evaluation import Sum, zeta
from boundcalc.symbolic.facts import AtLeast, Facts
from boundcalc.symbolic.workspace import INDEX, Expr, checked_size

_MOST_MONOMIALS = 40
_LONGEST_COEFFICIENT = 200  # operations
_STEPS_A_SERIES = 20  # of limits.FORMULA_STEPS
_ADDED_UP = 100  # terms of a finite sum of powers
_ZERO, _ONE = sympy.S.Zero, sympy.S.One

Monomials: TypeAlias = dict[tuple[Expr, Expr], Expr]
"""(s, r) → c, for the sum of c · i^−s · r^i."""


def at(expression: Expr, index: Expr) -> Expr:
    """The expression's value at i = index. A power with too many digits is refused."""
    if not expression.has(INDEX):
        return expression
    if expression == INDEX:
        return sympy.S(index)
    build = power if expression.is_Pow else expression.func
    return build(*(at(argument, index) for argument in expression.args))


def monomials(expression: Expr) -> Monomials | None:
    """The expression as a sum of terms c · i^−s · r^i, or None if it is no short sum of such terms."""
    if INDEX not in expression.free_symbols:
        return {(_ZERO, _ONE): expression}
    if expression == INDEX:
        return {(-_ONE, _ONE): _ONE}
    if expression.is_Add or expression.is_Mul:
        parts = [part for argument in expression.args if (part := monomials(argument)) is not None]
        if len(parts) < len(expression.args):
            return None
        return (
            _collected([item for part in parts for item in part.items()])
            if expression.is_Add
            else _times(parts)
        )
    base, exponent = expression.as_base_exp()
    if base == expression:
        return None
    if exponent.has(INDEX):
        slope = exponent.diff(INDEX)
        if base.has(INDEX) or slope.has(INDEX) or not exponent.is_polynomial(INDEX):
            return None
        return {(_ZERO, power(base, slope)): power(base, at(exponent, 0))}
    inner = monomials(base)
    if inner is not None and len(inner) == 1:
        ((s, r), c), *_ = inner.items()
        if exponent.is_Integer or (c.is_positive and r.is_positive):
            return {(s * exponent, power(r, exponent)): power(c, exponent)}
    if inner is not None and exponent.is_Integer and 0 < exponent < _MOST_MONOMIALS:
        return _times([inner] * int(exponent))
    return None


def _collected(terms: list[tuple[tuple[Expr, Expr], Expr]]) -> Monomials | None:
    grouped = defaultdict(list)
    for shape, c in terms:
        grouped[shape].append(c)
    sums = {shape: total for shape, cs in grouped.items() if (total := sympy.Add(*cs)) != 0}
    short = len(sums) <= _MOST_MONOMIALS and all(c.count_ops() <= _LONGEST_COEFFICIENT for c in sums.values())
    return sums if short else None


def _times(factors: list[Monomials]) -> Monomials | None:
    def product(a: Monomials | None, b: Monomials | None) -> Monomials | None:
        if a is None or b is None:
            return None
        return _collected([((s + t, r * q), c * k) for (s, r), c in a.items() for (t, q), k in b.items()])

    one: Monomials | None = {(_ZERO, _ONE): _ONE}
    return reduce(product, factors, one)


def summed(summand: Expr, first: Expr, last: Expr, facts: Facts) -> Expr:
    """Σ over first ≤ i ≤ last, where last ≥ first − 1."""
    summand = sympy.S(summand)
    if summand == 0:
        return summand
    facts.workspace.spend(_STEPS_A_SERIES if summand.has(INDEX) else 0)
    terms = monomials(summand)
    parts = [] if terms is None else [(c, _closed(s, r, first, last, facts)) for (s, r), c in terms.items()]
    if terms is not None and (len(parts) == 1 or not any(total.has(sympy.Sum) for _, total in parts)):
        return checked_size(sympy.Add(*(c * total for c, total in parts)))
    factor, varying = summand.as_independent(INDEX, as_Add=False)
    return factor * Sum(varying, (INDEX, first, last))


def _closed(s: Expr, r: Expr, first: Expr, last: Expr, facts: Facts) -> Expr:
    """Σ i^−s r^i over first ≤ i ≤ last: by Hurwitz's ζ if r = 1, and as a geometric series if s = 0."""
    term, length = INDEX**-s * r**INDEX, last - first + 1
    if last == sympy.oo and (r == 1 or s == 0):
        facts.require(
            AtLeast(s, _ONE, strict=True) if r == 1 else AtLeast(_ONE, abs(r), strict=True),
            "a sum over i diverges; make it decay faster (α > 1, or a ratio below 1), or give --d",
        )
    if term == 1:
        return length
    if length.is_Integer and length <= _ADDED_UP and first.is_Integer and s.is_Integer and r.is_Rational:
        return sympy.Add(*(at(term, first + step) for step in range(length)))
    if r == 1 and facts.surely(s, _ONE, strict=True):
        return _tail(s, first) - (0 if last == sympy.oo else _tail(s, last + 1))
    if s == 0 and not length.is_Integer and facts.surely(_ONE, abs(r), strict=True):
        return (power(r, first) - (0 if last == sympy.oo else power(r, last + 1))) / (1 - r)
    return Sum(term, (INDEX, first, last))


def _tail(s: Expr, first: Expr) -> Expr:
    """The sum of i^−s over i ≥ first."""
    return sympy.zeta(s, evaluate=bool(s == 2)) if first == 1 else zeta(s, first)


def trend(expression: Expr, first: Expr, last: Expr, facts: Facts) -> int | None:
    """On first ≤ i ≤ last: −1 if it falls, 1 if it rises, 0 if constant, None if that is not known."""

    def sign(constant: Expr, level: int = 0) -> int | None:
        return 1 if facts.surely(constant, level) else -1 if facts.surely(level, constant) else None

    def along(part: Expr, direction: int | None = 1, *, positive: bool = False) -> int | None:
        own = trend(part, first, last, facts)
        if own is None or direction is None or (positive and not stays_positive(part, first, last, facts)):
            return None
        return own * direction

    def agreed(trends: set[int | None]) -> int | None:
        return None if len(trends - {0}) > 1 else next(iter(trends - {0}), 0)

    if not expression.has(INDEX) or expression == INDEX:
        return int(expression == INDEX)
    if expression.is_Add:
        return agreed({along(term) for term in expression.args})
    if expression.is_Mul:
        constant, varying = expression.as_independent(INDEX, as_Add=False)
        factors = sympy.Mul.make_args(varying)
        return agreed({along(factor, sign(constant), positive=len(factors) > 1) for factor in factors})
    if isinstance(expression, sympy.log):
        return along(expression.args[0], positive=True)
    base, exponent = expression.as_base_exp()
    if base.has(INDEX):
        fixed = base != expression and not exponent.has(INDEX)
        return along(base, sign(exponent), positive=True) if fixed else None
    return along(exponent, sign(base, 1)) if facts.surely(base, 0, strict=True) else None


def root(expression: Expr, level: Expr, facts: Facts) -> Expr | None:
    """The real i at which a monotone expression equals `level`, if i stands in it just once."""
    if expression == INDEX:
        return level

    def nonzero(x: Expr) -> bool:
        return facts.surely(x, 0, strict=True) or facts.surely(0, x, strict=True)

    if expression.is_Add or expression.is_Mul:
        constant, varying = expression.as_independent(INDEX, as_Add=expression.is_Add)
        if varying.func == expression.func or (expression.is_Mul and not nonzero(constant)):
            return None
        return root(varying, level - constant if expression.is_Add else level / constant, facts)
    if isinstance(expression, sympy.log):
        return root(expression.args[0], sympy.exp(level), facts)
    base, exponent = expression.as_base_exp()
    if base == expression or not facts.surely(level, 0, strict=True):
        return None
    if not base.has(INDEX):
        return root(exponent, sympy.log(level) / sympy.log(base), facts) if nonzero(base - 1) else None
    if exponent.has(INDEX) or not nonzero(exponent):
        return None
    return root(
        base, (1 / level) ** (-1 / exponent) if exponent.is_negative else level ** (1 / exponent), facts
    )


def stays_positive(expression: Expr, first: Expr, last: Expr, facts: Facts) -> bool:
    """Whether it is surely positive on first ≤ i ≤ last."""
    if expression.is_positive:
        return True
    if expression.is_Mul or expression.is_Pow:
        factors = expression.args if expression.is_Mul else [expression.base]
        if all(stays_positive(factor, first, last, facts) for factor in factors):
            return True
    direction = trend(expression, first, last, facts)
    lowest = last if direction == -1 else first
    return (
        direction is not None and lowest != sympy.oo and facts.surely(at(expression, lowest), 0, strict=True)
    )
