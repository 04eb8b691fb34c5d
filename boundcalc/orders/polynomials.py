"""A tree multiplied out, as a polynomial in the parts that cannot be multiplied out further.

Orders cannot tell μ ≥ 1/n from μ ≥ 2/n, or exp(−x) from exp(−2x). The polynomials of such expressions share
their monomials, and so they can be related by linear arithmetic after all (see Ties in docs/orders.md).
"""

import re
from fractions import Fraction
from typing import TypeAlias

from boundcalc.language.builders import minus, terms_of
from boundcalc.language.tree import ONE, ZERO, Expression, Node
from boundcalc.orders.question import SCALAR_GAMMA

Monomial: TypeAlias = frozenset[tuple[Expression, Fraction]]
"""Factors with their exponents. Only n and i, which are never 0, may have negative or fractional ones."""
Polynomial: TypeAlias = dict[Monomial, Fraction]

CONSTANT: Monomial = frozenset()
LOG_EXCESS = "log excess"
"""The operation that takes P to −log(1 − P) − P, which is never negative."""

_POSITIVE = ("n", "i")
_LIKE_ONE_OVER_N = re.compile(rf"p\d+|gamma|cut|{SCALAR_GAMMA}")
_MOST_MONOMIALS = 64  # a longer product stays one factor, so that the work is bounded
_HIGHEST_POWER = 8


def polynomial(tree: Expression, factors: set[Expression]) -> Polynomial:
    """A polynomial that equals the tree wherever all that it adds to `factors` are finite."""
    match tree:
        case Fraction():
            return {CONSTANT: tree} if tree else {}
        case Node("+" | "neg", _):
            total: Polynomial = {}
            for term, coefficient in terms_of(tree).items():
                for monomial, own in polynomial(term, factors).items():
                    total[monomial] = total.get(monomial, ZERO) + coefficient * own
            return {monomial: coefficient for monomial, coefficient in total.items() if coefficient}
        case Node("*", parts):
            if (product := _product([polynomial(part, factors) for part in parts])) is not None:
                return product
        case Node("^", (base, Fraction() as exponent)):
            if (power := _power(polynomial(base, factors), exponent)) is not None:
                return power
        case Node("log", (Node("+", _) as inside,)) if all(
            c < 0 for c in terms_of(minus(inside, ONE)).values()
        ):
            factors.add(tree)
            chance = minus(ONE, inside)
            return polynomial(minus(minus(ZERO, chance), Node(LOG_EXCESS, (chance,))), factors)
    factors.add(tree)
    return {frozenset({(tree, ONE)}): ONE}


def _times(first: Monomial, second: Monomial) -> Monomial:
    exponents = dict(first)
    for factor, exponent in second:
        exponents[factor] = exponents.get(factor, ZERO) + exponent
    return frozenset((factor, exponent) for factor, exponent in exponents.items() if exponent)


def _product(parts: list[Polynomial]) -> Polynomial | None:
    total: Polynomial = {CONSTANT: ONE}
    for part in parts:
        if len(total) * len(part) > _MOST_MONOMIALS:
            return None
        before, total = total, {}
        for first, first_coefficient in before.items():
            for second, second_coefficient in part.items():
                monomial = _times(first, second)
                total[monomial] = total.get(monomial, ZERO) + first_coefficient * second_coefficient
    return {monomial: coefficient for monomial, coefficient in total.items() if coefficient}


def _power(base: Polynomial, exponent: Fraction) -> Polynomial | None:
    is_small_and_whole = exponent.denominator == 1 and abs(exponent) <= _HIGHEST_POWER
    if len(base) == 1:
        ((monomial, coefficient),) = base.items()
        if all(factor in _POSITIVE for factor, _ in monomial) and (coefficient == 1 or is_small_and_whole):
            powers = frozenset((factor, own * exponent) for factor, own in monomial)
            return {powers: coefficient**exponent.numerator if is_small_and_whole else ONE}
    return _product([base] * int(exponent)) if is_small_and_whole and exponent > 0 else None


def common_scale(terms: Polynomial) -> Monomial:
    """The powers of n and i by which a comparison is multiplied, to put it in terms of the means np.

    Then μ ≥ 1/n, μ ≤ λ and nμ + nλ ≥ 2 all speak of the same two monomials, nμ and nλ.
    """

    def degree_in_n(monomial: Monomial) -> Fraction:
        chances = (
            e for factor, e in monomial if isinstance(factor, str) and _LIKE_ONE_OVER_N.fullmatch(factor)
        )
        return dict(monomial).get("n", ZERO) - sum(chances)

    lowest_in_n = min(map(degree_in_n, terms), default=ZERO)
    lowest_in_i = min((dict(monomial).get("i", ZERO) for monomial in terms), default=ZERO)
    return _times(CONSTANT, frozenset({("n", -lowest_in_n), ("i", -lowest_in_i)}))


def scaled(terms: Polynomial, scale: Monomial) -> Polynomial:
    return {_times(monomial, scale): coefficient for monomial, coefficient in terms.items()}
