"""Exact products of named factors, and sums of such products: the algebra in which proofs are checked.

The checker describes a set of problems by the points t of a cube (0, 1]^size, on which n, μ, λ and γ are
monomials in t. A `Factor` is a coordinate of t, or a named function of other terms, such as exp(−m). A `Term`
is a rational coefficient times rational powers of factors. For example, where n = 1/t₀ and μ = t₀t₁, the
expression 2nμ·(1 − μ)ⁿ is the term 2·t₁·miss(t₀t₁).

Nothing is evaluated here. Factors are kept sorted, so that equal ones cancel exactly before any is bounded on
a box. A saved proof lists its weights in that order, so the order and the names of the kinds must not change.
"""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import lru_cache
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

    t         coordinate j of the cube, in (0, 1]
    free      the variable `name`, such as σ², which may have any size and is not yet a monomial in t
    number    the rational j, which is a factor only under a root
    constant  e or pi, as `name` says
    sum       the sum of `terms`
    gap       1 − m
    log       log m
    miss      q(m) = (1 − m)ⁿ, the chance that n samples all miss a coordinate of chance m
    decay     exp(−m)
    growth    exp(m)/m^j
    kernel    the ρ of `Shape`; `numbers` are that shape, and `terms` are Y, ζ and b, which may be ZERO
    """

    kind: Kind
    terms: tuple["Term", ...] = ()
    numbers: tuple[Rational, ...] = ()
    name: str = ""

    @property
    def axis(self) -> int:
        """The number of a coordinate t."""
        return int(self.numbers[0])


class Shape(NamedTuple):
    """Which kernel ρ a factor is. A kernel is what is left of an expectation once its order is taken out:

        E[N^(1−i)/(N + nγ)^j; N > 0] = Yρ/(M^i·(M + nγ)^j),  for the count N ~ Bin(n, p) + Bin(n, ζp).

    Here ζ ≤ 1, and Y is the mean of N. M is Y on the head, where np ≥ 1, and else 1. Then ρ depends only on
    n, Y, ζ and b = nγ/M, and stays between two positive constants (Lemma 1 of docs/boxes.md).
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

_remembered = lru_cache(maxsize=2**14)  # each split of a sector has the checker read the same terms again


def _lean(number: Rational) -> Rational:
    """Whole numbers as ints, which are much the faster."""
    return number.numerator if number.denominator == 1 else number


def alone(factor: Factor) -> Term:
    """The term that is this one factor."""
    return Term(1, ((factor, 1),))


def coordinate(axis: int) -> Term:
    """The term that is this coordinate of t."""
    return alone(Factor("t", numbers=(axis,)))


@_remembered
def product(*terms: Term) -> Term:
    """The product, with equal factors joined, and whole powers of numbers moved into the coefficient."""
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


@_remembered
def power(term: Term, exponent: Rational) -> Term:
    """term^exponent. A root of the coefficient becomes a factor, so that it stays exact."""
    base, powers = term.coefficient, tuple((factor, own * exponent) for factor, own in term.powers)
    if base != 1:
        bits = base.numerator.bit_length() + base.denominator.bit_length()
        if bits * max(exponent, -exponent) > 8 * limits.MAGNITUDE:  # the limit is in digits; this is ample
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
    """Whether it is a product of powers of variables and numbers, with no other function."""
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


def axes_of(terms: Iterable[Term]) -> list[int]:
    """The numbers of the coordinates t that occur in the terms, in order."""
    return sorted({factor.axis for factor in factors_in(terms) if factor.kind == "t"})


def collected(terms: Iterable[Term]) -> Terms:
    """The sum, with like terms added up and those that cancel left out."""
    totals: dict[tuple[tuple[Factor, Rational], ...], Rational] = {}
    for coefficient, powers in terms:
        totals[powers] = totals.get(powers, 0) + coefficient
        if len(totals) > limits.PROOF_TERMS:
            raise OutsideMethod(f"multiplied out, it has more than {limits.PROOF_TERMS} terms")
    return tuple(Term(_lean(total), powers) for powers, total in sorted(totals.items()) if total)


def times(first: Terms, second: Terms) -> Terms:
    """The product of two sums, multiplied out."""
    return collected(product(one, other) for one in first for other in second)


def negated(terms: Terms) -> Terms:
    return tuple(Term(-coefficient, powers) for coefficient, powers in terms)


def by_sign(terms: Terms) -> tuple[Terms, Terms]:
    """P and N with positive coefficients, such that the sum is P − N."""
    positive, negative = (tuple(t for t in side if t.coefficient > 0) for side in (terms, negated(terms)))
    return positive, negative


def summed(terms: Terms, lead: Term | None = None) -> Term:
    """A sum of positive terms as one term, in which `lead` is taken out: x + y becomes x·(1 + y/x).

    By default that is the term with the least exponents in dictionary order. So x + y and 2x + 2y get the
    same factor of the kind "sum", which cancels in their quotient.
    """
    if len(terms) == 1:
        return terms[0]
    if lead is None:
        factors = sorted({factor for term in terms for factor, _ in term.powers})
        lead = min(terms, key=lambda term: [dict(term.powers).get(factor, 0) for factor in factors])
    return product(lead, alone(Factor("sum", collected(quotient(term, lead) for term in terms))))


def multiplied_out(terms: Terms) -> Terms:
    """The same sum, without whole positive powers of `sum` factors."""
    for index, term in enumerate(terms):
        for factor, exponent in part(term, "sum").powers:
            if exponent >= 1:
                opened = times((quotient(term, alone(factor)),), factor.terms)
                return multiplied_out(collected((*terms[:index], *opened, *terms[index + 1 :])))
    return terms
