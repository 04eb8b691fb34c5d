"""Rates, exponents and conditions on symbols as text, which the options of `rate` and SymPy read back.

A symbol is a free name in an exponent, such as the a of i^−a. An exponent is then a `RationalFunction` of the
symbols, and is written in its shortest factored shape. A `Condition` lists the signs that some polynomials
may have, and a `Polynomial` is a tuple of terms, each as the symbols' powers and a coefficient. For example,
a − b ≥ 0 and b − 1 > 0 are written as 1 < b ≤ a for a reader, and as (a >= b) & (b > 1) for SymPy.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from boundcalc.commands.rate.series import sign
from boundcalc.commands.rate.symbols import (
    ANY_SIGN,
    NEGATIVE,
    POSITIVE,
    ZERO,
    Condition,
    Point,
    Polynomial,
    RationalFunction,
    Space,
    factored,
    narrowed,
    solutions,
    symbols_in,
)
from boundcalc.numerics.reals import Irrational, Real, to_float

UNBOUNDED, UNDECIDED = "oo", "nan"
"""SymPy's names for what stands in place of an exponent that is infinite, or is not known."""

_SCALES = ("n", "log(n)", "log(log(n))", "log(log(log(n)))")
_DIGITS = 9  # a derived constant has about 8
_OFFSETS = (0, -1, 1, -2, 2)
"""An exponent is written as a product plus one of these, so that its symbols repeat least, as in 1/a - 1."""

_RELATIONS = {
    NEGATIVE: ("<", "({} < {})"),
    NEGATIVE | ZERO: ("≤", "({} <= {})"),
    ZERO: ("=", "Eq({}, {})"),
    POSITIVE | ZERO: ("≥", "({} >= {})"),
    POSITIVE: (">", "({} > {})"),
    NEGATIVE | POSITIVE: ("≠", "Ne({}, {})"),
}
"""By the signs that left − right may have, the relation for a reader and for SymPy."""


def tidy(power: Real) -> Fraction | float:
    """An exponent as a fraction where it is one, as log 4 / log 2 is, and otherwise as a double."""
    if isinstance(power, Irrational):
        near = Fraction(to_float(power)).limit_denominator(10**6)
        return to_float(power) if sign(power - near) else near
    return power


def _powers_text(powers: Sequence[str], constant: float | None = None) -> str:
    """constant · n^a · log(n)^b and so on, leaving out what is 1."""
    factors = [] if constant is None else [f"{constant:.{_DIGITS}g}"]
    for scale, power in zip(_SCALES, powers, strict=False):
        if power != "0":
            factors.append(scale if power == "1" else f"{scale}^{power if power.isalnum() else f'({power})'}")
    return "·".join(factors).removeprefix("1·") or "1"


def rate_text(powers: Sequence[str], constant: float | None, exponential_sign: int) -> str:
    """The rate with these powers. With a sign that is not 0, they are those of x in exp(sign·x)."""
    size = f"Θ({_powers_text(powers)})" if constant is None else _powers_text(powers, constant)
    if not exponential_sign:
        return size
    return f"exp({'−' if exponential_sign < 0 else ''}{'' if constant is None else '(1 + o(1))·'}{size})"


def _sum(terms: Iterable[str]) -> str:
    """Signed terms as a sum that begins with a positive one, if there is any."""
    return " + ".join(sorted(terms, key=lambda term: term.startswith("-"))).replace("+ -", "- ") or "0"


def _product(number: int, factors: Sequence[str]) -> str:
    if factors and abs(number) == 1:
        return ("-" if number < 0 else "") + "*".join(factors)
    return "*".join([str(number), *factors])


def _power(base: str, power: int) -> str:
    return base if power == 1 else f"{base}**{power}"


def _negated(polynomial: Polynomial) -> Polynomial:
    return tuple((powers, -coefficient) for powers, coefficient in polynomial)


def _mirrored(signs: frozenset[int]) -> frozenset[int]:
    return frozenset(-sign for sign in signs)


class _Comparison(NamedTuple):
    left: str
    signs: frozenset[int]
    """The signs that left − right may have."""
    right: str

    def __str__(self) -> str:
        return f"{self.left} {_RELATIONS[self.signs][0]} {self.right}"

    @property
    def side(self) -> int:
        """1 if it bounds the left side from below, −1 if from above, and otherwise 0."""
        return sum(self.signs)


@dataclass(frozen=True)
class Notation:
    """Writes exponents and conditions in the symbols' `names`.

    The `domain` is the condition that all their valid values meet, such as a > 1 for a power law. The `space`
    can find a point that meets given conditions, or prove that there is none.
    """

    names: Sequence[str]
    domain: Condition
    space: Space

    def formula(self, exponent: RationalFunction) -> str:
        if exponent.is_constant:
            return str(exponent.at([]))
        texts = []
        for offset in _OFFSETS:
            rest = self._quotient(exponent - offset)
            texts.append(_sum([rest, str(offset)]) if offset else rest)
        return min(texts, key=lambda text: (sum(map(text.count, self.names)), len(text)))

    def point(self, point: Point) -> dict[str, str]:
        """Each symbol's value, as a decimal where that is exact. Only an irrational value is rounded."""
        texts = {}
        for name, value in zip(self.names, point.values, strict=True):
            decimal = f"{float(value):.{_DIGITS}g}"
            texts[name] = decimal if Fraction(decimal) == value or point.roots else str(value)
        return texts

    def _polynomial(self, polynomial: Polynomial) -> str:
        return _sum(
            _product(
                coefficient, [_power(*pair) for pair in zip(self.names, powers, strict=False) if pair[1]]
            )
            for powers, coefficient in polynomial
        )

    def _quotient(self, exponent: RationalFunction) -> str:
        """A rational function as a product of irreducible factors over another."""
        (top_number, top_factors), (number, factors) = factored(exponent.top), factored(exponent.bottom)
        is_one_sum = (
            [power for _, power in top_factors] == [1] and len(exponent.top) > 1 and abs(top_number) == 1
        )
        if is_one_sum:
            top = self._polynomial(exponent.top)  # the sign goes inside: (1 - a)/4
            top = top if exponent.bottom == RationalFunction.of(1).top else f"({top})"
        else:
            top = _product(top_number, self._factors(top_factors))
        if number == 1 and not factors:
            return top
        bottom = _product(number, self._factors(factors))
        return f"{top}/{bottom}" if len(factors) + (number != 1) == 1 else f"{top}/({bottom})"

    def _factors(self, factors: Iterable[tuple[Polynomial, int]]) -> list[str]:
        return [
            _power(self._polynomial(factor) if len(factor) == 1 else f"({self._polynomial(factor)})", power)
            for factor, power in sorted(factors, key=lambda pair: (len(pair[0]), symbols_in(pair[0])))
        ]

    def for_sympy(self, conditions: Sequence[Condition]) -> str:
        """That the domain and one of the `conditions` hold. With no division, it is always defined."""

        def conjunction(condition: Condition) -> list[str]:
            comparisons = (self._balanced(*item) for item in condition.items())
            return [_RELATIONS[signs][1].format(left, right) for left, signs, right in comparisons]

        if len(conditions) == 1:
            return " & ".join(conjunction({**self.domain, **narrowed(conditions[0], self.domain)})) or "True"
        options = " | ".join(f"({' & '.join(conjunction(condition))})" for condition in conditions)
        return " & ".join([*conjunction(self.domain), f"({options})"])

    def for_reader(self, conditions: Sequence[Condition] = ({},)) -> str:
        """The `conditions`, or else the domain, each solved for its last symbol: 1 < b ≤ a and c > 1/b."""
        given = [self._solved(*item, within={}) for item in _in_order(self.domain)]
        texts = []
        for condition in conditions:
            own = [self._solved(*x, within=self.domain) for x in _in_order(narrowed(condition, self.domain))]
            texts.append(_chained(own or given, given))
        return ", or ".join(texts)

    def _balanced(self, polynomial: Polynomial, signs: frozenset[int]) -> _Comparison:
        """The comparison with the positive terms on the left, and the negative ones on the right."""
        left, right = (
            self._polynomial(tuple(term for term in terms if term[1] > 0))
            for terms in (polynomial, _negated(polynomial))
        )
        return _Comparison(left, signs, right)

    def _solved(self, polynomial: Polynomial, signs: frozenset[int], within: Condition) -> _Comparison:
        """The comparison as a bound on one symbol, if its slope has one sign wherever `within` holds."""
        for symbol, slope, root in solutions(polynomial):  # polynomial = slope·(symbol − root)
            for direction, solved in ((POSITIVE, signs), (NEGATIVE, _mirrored(signs))):
                if not self.space.find(self.space.bounds, within, {slope.top: ANY_SIGN - direction}):
                    return _Comparison(self.names[symbol], solved, self.formula(root))
        return self._balanced(polynomial, signs)


def _in_order(condition: Condition) -> list[tuple[Polynomial, frozenset[int]]]:
    return sorted(condition.items(), key=lambda item: (symbols_in(item[0])[::-1], item[0]))


def _chained(comparisons: Sequence[_Comparison], given: Sequence[_Comparison]) -> str:
    """The comparisons, with two bounds on one symbol as a range. A bound that is `given` may complete one."""
    waiting, texts = list(comparisons), []
    while waiting:
        first = waiting.pop(0)
        opposite = [x for x in (*waiting, *given) if x.left == first.left and x.side * first.side < 0]
        if opposite:
            low, high = sorted((first, opposite[0]), key=lambda bound: -bound.side)
            texts.append(f"{low.right} {_RELATIONS[_mirrored(low.signs)][0]} {high}")
            waiting = [comparison for comparison in waiting if comparison is not opposite[0]]
        else:
            texts.append(str(first))
    return " and ".join(texts)


def piecewise(pieces: Sequence[tuple[str, str]]) -> str:
    """Values with their conditions, as one expression for SymPy."""
    if len({value for value, _ in pieces}) == 1:
        return pieces[0][0]
    return f"Piecewise({', '.join(f'({value}, {condition})' for value, condition in pieces)})"
