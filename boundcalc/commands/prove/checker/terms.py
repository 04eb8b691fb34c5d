"""Exact products of named factors, and sums of such products: the algebra in which proofs are checked.

A `Term` is a rational coefficient times rational powers of factors. A `Factor` is a coordinate t of a cube
(0, 1]^size, or a named function of other terms, such as exp(−m). Nothing is evaluated here. Factors are kept
sorted, so that equal ones cancel exactly before any is bounded on a box.
"""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import Literal, NamedTuple, TypeAlias

from boundcalc import limits

Rational: TypeAlias = int | Fraction
Kind: TypeAlias = Literal[
    "t", "free", "number", "constant", "sum", "gap", "log", "miss", "decay", "growth", "kernel"
]


class OutsideMethod(Exception):
    """The method does not cover the statement. The message says why."""


class Factor(NamedTuple):
    """A quantity that is never negative. With m the first of `terms`, and j the first of `numbers`:

    t         coordinate j of a sector's cube, in (0, 1]
    free      the variable `name`, which nothing has been compared with
    number    j, under a root; `constant` is e or pi
    sum       the sum of `terms`
    gap, log  1 − m, and log m
    miss      q(m) = (1 − m)ⁿ
    decay     exp(−m)
    growth    exp(m)/m^j
    kernel    ρ of docs/boxes.md; `numbers` are a Shape, and `terms` its Y, ζ and b, which may be ZERO
    """

    kind: Kind
    terms: tuple["Term", ...] = ()
    numbers: tuple[Rational, ...] = ()
    name: str = ""


class Shape(NamedTuple):
    """The kernel ρ = E G((1 + S)/M), where G(v) = v^−i·((1 + b)/(v + b))^j.

    The count S is Bin(n − 1, p) + Bin(n − 1, ζp) + Bin(1, 2ζp/(1 + ζ)), with np·(1 + ζ) = Y and ζ ≤ 1.
    M is Y on the head, where np ≥ 1, and else 1, and b = nγ/M. The θ of docs/boxes.md is 1/(1 + b).
    """

    i: int
    j: int
    head: int


class Term(NamedTuple):
    """The product coefficient·Π factor^exponent, over the pairs in `powers`."""

    coefficient: Rational
    powers: tuple[tuple[Factor, Rational], ...] = ()
    """Sorted, and without zero exponents."""


Terms: TypeAlias = tuple[Term, ...]
"""A sum, with like terms collected. The empty sum is 0."""

_LONGEST = 10**12
"""The limit on the numerator and the denominator of an exponent."""
ZERO, ONE = Term(0), Term(1)
MONOMIAL: tuple[Kind, ...] = ("t", "free", "number", "constant")


def _lean(number: Rational) -> Rational:
    """Whole numbers as ints, which are much the faster."""
    return number.numerator if number.denominator == 1 else number


def alone(factor: Factor) -> Term:
    """The term that is this one factor."""
    return Term(1, ((factor, 1),))


def coordinate(index: int) -> Factor:
    return Factor("t", numbers=(index,))


def product(*terms: Term) -> Term:
    coefficient: Rational = 1
    exponents: dict[Factor, Rational] = {}
    for term in terms:
        coefficient *= term.coefficient
        for factor, exponent in term.powers:
            exponents[factor] = exponents.get(factor, 0) + exponent
    powers = []
    for factor, exponent in sorted(exponents.items()):
        if abs(exponent.numerator) > _LONGEST or exponent.denominator > _LONGEST:
            raise OutsideMethod("an exponent in it has too many digits")
        if factor.kind == "number" and exponent.denominator == 1:
            coefficient *= power(Term(factor.numbers[0]), exponent).coefficient
        elif exponent:
            powers.append((factor, _lean(exponent)))
    return Term(_lean(coefficient), tuple(powers))


def power(term: Term, exponent: Rational) -> Term:
    base, powers = term.coefficient, tuple((factor, own * exponent) for factor, own in term.powers)
    if base != 1:
        bits = base.numerator.bit_length() + base.denominator.bit_length()
        if bits * max(exponent, -exponent) > 8 * limits.MAGNITUDE:
            raise OutsideMethod("a number in it is too large")
        if exponent.denominator == 1:
            base = Fraction(base) ** exponent.numerator
        elif base < 0:
            raise OutsideMethod("it takes a root of a negative number")
        else:
            base, powers = 1, (*powers, (Factor("number", numbers=(base,)), exponent))
    return product(Term(base, powers))


def quotient(top: Term, bottom: Term) -> Term:
    return product(top, power(bottom, -1))


def part(term: Term, *kinds: Kind) -> Term:
    """The factors of these kinds, without the coefficient."""
    return Term(1, tuple(pair for pair in term.powers if pair[0].kind in kinds))


def is_monomial(term: Term) -> bool:
    return all(factor.kind in MONOMIAL for factor, _ in term.powers)


def at_most_one(term: Term) -> bool:
    """Whether the term is plainly at most 1 on the cube: a coefficient ≤ 1 times positive powers of t."""
    return term.coefficient <= 1 and all(f.kind == "t" and exponent > 0 for f, exponent in term.powers)


def factors_in(terms: Iterable[Term]) -> Iterator[Factor]:
    """Every factor of the terms, and those inside the arguments of factors, at any depth."""
    for term in terms:
        for factor, _ in term.powers:
            yield factor
            yield from factors_in(factor.terms)


def collected(terms: Iterable[Term]) -> Terms:
    totals: dict[tuple[tuple[Factor, Rational], ...], Rational] = {}
    for coefficient, powers in terms:
        totals[powers] = totals.get(powers, 0) + coefficient
        if len(totals) > limits.PROOF_TERMS:
            raise OutsideMethod(f"multiplied out, it has more than {limits.PROOF_TERMS} terms")
    return tuple(Term(_lean(total), powers) for powers, total in sorted(totals.items()) if total)


def times(first: Terms, second: Terms) -> Terms:
    return collected(product(one, other) for one in first for other in second)


def negated(terms: Terms) -> Terms:
    return tuple(Term(-coefficient, powers) for coefficient, powers in terms)


def by_sign(terms: Terms) -> tuple[Terms, Terms]:
    """P and N with positive coefficients, such that the sum is P − N."""
    positive, negative = (tuple(t for t in side if t.coefficient > 0) for side in (terms, negated(terms)))
    return positive, negative


def summed(terms: Terms, lead: Term | None = None) -> Term:
    """Positive terms as the one term lead × (their sum over lead).

    The default lead has the least exponents in dictionary order, so that multiples of a sum cancel.
    """
    if len(terms) == 1:
        return terms[0]
    if lead is None:
        factors = sorted({factor for term in terms for factor, _ in term.powers})
        lead = min(terms, key=lambda term: [dict(term.powers).get(factor, 0) for factor in factors])
    return product(lead, alone(Factor("sum", collected(quotient(term, lead) for term in terms))))


def multiplied_out(terms: Terms) -> Terms:
    """The same sum, without whole positive powers of `sum` factors."""
    for place, term in enumerate(terms):
        for factor, exponent in part(term, "sum").powers:
            if exponent >= 1:
                opened = times((quotient(term, alone(factor)),), factor.terms)
                return multiplied_out(collected((*terms[:place], *opened, *terms[place + 1 :])))
    return terms
