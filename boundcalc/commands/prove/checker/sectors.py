"""Sectors: sets of problems of one coordinate, on which every variable is 0 or a monomial.

A problem of one coordinate is a value for each of n, μ, λ, γ, w*², σ² and the position i. These range over
many orders of magnitude, and a bound behaves differently where nμ ≥ 1 and where nμ ≤ 1. So the checker writes
the variables as monomials in the coordinates t of a cube (0, 1]^size, and changes variables until each such
comparison has one answer on the whole cube, which the signs of the exponents show.

At first n = 1/t₀ and μ = t₁. To ask whether nμ ≥ 1 splits this sector in two. On one part n = 1/(t₀t₁) and
μ = t₁, so that nμ = 1/t₀ ≥ 1. On the other n = 1/t₀ and μ = t₀t₁, so that nμ = t₁ ≤ 1. Each part is a whole
cube again. A split raises SectorSplit, whose parts together are the sector, and `on_every_sector` starts its
work again on each part. So no case of a statement can be overlooked.

A `Term` is a rational number times powers of factors. `part` picks the factors of some kinds: "t" is a
coordinate of the cube, and "free" is a variable that nothing has been compared with, and so is not yet a
monomial. A *face* is the part of a cube on which some t are 1.
"""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import reduce
from typing import NamedTuple, TypeAlias, TypeVar

from boundcalc import limits
from boundcalc.commands.prove.checker.terms import (
    MONOMIAL,
    ONE,
    ZERO,
    Factor,
    OutsideMethod,
    Rational,
    Term,
    alone,
    coordinate,
    part,
    power,
    product,
    quotient,
    summed,
)

T = TypeVar("T")
Signs: TypeAlias = frozenset[int]
"""The signs of log(left/right) for which a comparison holds."""
LESS, EQUAL, MORE = frozenset({-1}), frozenset({0}), frozenset({1})


class SectorSplit(Exception):
    """The work must start again on each of the `parts`. One that asks for 1 < 1 is empty, and is left out."""

    def __init__(self, *parts: "Sector") -> None:
        self.parts = [sector for sector in parts if ONE not in sector.below]


_RECIPROCAL_N = coordinate(0)


@dataclass(frozen=True)
class Sector:
    """The points t of the cube (0, 1]^size at which each of `below` is less than 1. The default is all."""

    size: int = 1
    values: Mapping[str, Term] = field(default_factory=lambda: {"n": power(_RECIPROCAL_N, -1)})
    """The variables that have been asked for, and are not free. `w` stands for w*²."""
    below: tuple[Term, ...] = (_RECIPROCAL_N,)
    """Monomials that are strictly less than 1 on the sector. The first is 1/n, so that n > 1."""
    choices: Mapping[Hashable, bool] = field(default_factory=dict)
    """Answers to questions that are not about t alone."""

    def variable(self, name: str) -> Term:
        """μ and λ are 0 or a new coordinate, and i is 1 over one. γ, w*² and σ² start out free."""
        if name in self.values:
            return self.values[name]
        if name not in ("mu", "lambda", "i"):
            return alone(Factor("free", name=name))
        new = coordinate(self.size)
        wider = replace(self, size=self.size + 1)
        if name == "i":
            raise SectorSplit(wider._with(name, power(new, -1)))
        raise SectorSplit(wider._with(name, new), self._with(name, ZERO))

    def choice(self, question: Hashable) -> bool:
        """The answer to a yes-or-no question. If the sector has none yet, it is split into one for each."""
        if question not in self.choices:
            raise SectorSplit(*(self._answering(question, answer) for answer in (True, False)))
        return self.choices[question]

    def exclude_zero(self, free: Factor) -> None:
        """Return only if the free variable is positive. If it may be 0, split that case off first."""
        if free not in self.choices:
            raise SectorSplit(self._answering(free, True), self._with(free.name, ZERO))

    def at_least_one(self, term: Term) -> bool:
        """Whether the term's monomial in t is at least 1 throughout. If not, it is at most 1 throughout."""
        return self._direction(term, EQUAL | MORE) >= 0

    def compare(self, term: Term, signs: Signs) -> bool | None:
        """Whether the sign of log(term) is among `signs`; None if that turns on more than a monomial in t.

        On the cube, a monomial with exponents of one sign is 1 only on the face where all of its t are 1. If
        that face lies in the sector and has the other answer, as nμ = 1 has for nμ > 1, it is split off.
        The face misses the sector if some monomial of `below` has only those t, as it would be 1 there.

        A coefficient other than 1 decides the answer, unless the monomial lies on the other side of 1.
        """
        direction, monomial = self._direction(term, signs), part(term, "t")
        if term.powers != monomial.powers:
            return None
        if term.coefficient != 1:
            side = 1 if term.coefficient > 1 else -1
            return None if direction == -side else side in signs
        tied = {factor for factor, _ in monomial.powers}
        has_face = not any(all(factor in tied for factor, _ in less.powers) for less in self.below)
        if has_face and (0 in signs) != (direction in signs):
            face = self
            for factor in tied:
                face = face._putting(factor, ONE)
            raise SectorSplit(self._strictly(power(monomial, -direction)), face)
        return direction in signs

    def _direction(self, term: Term, signs: Signs) -> int:
        """−1, 0 or 1, as the term's monomial in t is at most 1, is 1, or is at least 1.

        If it is none of these, or the term has a free variable, the sector is split by a change of variables
        that leaves the term with fewer factors of mixed sign. `signs` only decides which part keeps the ties.
        """
        exponents = part(term, "t").powers
        up, down = ([pair for pair in exponents if pair[1] * sign > 0] for sign in (1, -1))
        if part(term, "free").powers:
            lower, upper = self._bind(term)
        elif up and down:
            lower, upper = self._absorb(up[0], down[0]), self._absorb(down[0], up[0])
        else:
            return bool(down) - bool(up)
        # The parts share a face. Giving it to the one that answers as a tie does saves a sector.
        closed, strict = (lower, upper) if (0 in signs) == (-1 in signs) else (upper, lower)
        raise SectorSplit(closed.sector, strict.sector._strictly(strict.edge))

    def _bind(self, term: Term) -> tuple["_Part", "_Part"]:
        """The two parts on which the term's last free variable v is a monomial, and which cover every v > 0.

        Let the term's monomial be v^p·m, and let t be a new coordinate. Then v = (t/m)^(1/p) makes it t, and
        v = (1/(tm))^(1/p) makes it 1/t.
        """
        free = part(term, "free").powers
        for factor, _ in free:
            self.exclude_zero(factor)
        (variable, p), new = free[-1], coordinate(self.size)
        monomial = Term(term.coefficient, part(term, *MONOMIAL).powers)
        wider = replace(self, size=self.size + 1, values={variable.name: alone(variable), **self.values})

        def where_it_is(goal: Term) -> _Part:
            value = product(alone(variable), power(quotient(goal, monomial), 1 / Fraction(p)))
            return _Part(wider._putting(variable, value), new)

        return where_it_is(new), where_it_is(power(new, -1))

    def _absorb(self, own: tuple[Factor, Rational], other: tuple[Factor, Rational]) -> "_Part":
        """For powers t^p and u^r of opposite signs, the part on which t ≤ u^(−r/p).

        There t → t·u^(−r/p) turns t^p·u^r into t^p. For example, t₁/t₂ becomes t₁ by t₁ → t₁t₂, which covers
        t₁ ≤ t₂. With the roles swapped, it becomes 1/t₂ by t₂ → t₂t₁, which covers t₂ ≤ t₁.
        """
        (t, p), (u, r) = own, other
        return _Part(self._putting(t, product(alone(t), power(alone(u), -Fraction(r) / p))), alone(t))

    def _with(self, name: str, value: Term) -> "Sector":
        return replace(self, values={**self.values, name: value})

    def _answering(self, question: Hashable, answer: bool) -> "Sector":
        return replace(self, choices={**self.choices, question: answer})

    def _strictly(self, monomial: Term) -> "Sector":
        """The part of the sector on which the monomial is less than 1."""
        return replace(self, below=(*self.below, monomial))

    def _putting(self, factor: Factor, value: Term) -> "Sector":
        """The sector after a change of variables, with `value` in the place of `factor`."""

        def put(term: Term) -> Term:
            exponent = dict(term.powers).get(factor)
            return product(term, power(quotient(value, alone(factor)), exponent)) if exponent else term

        values = {name: put(term) for name, term in self.values.items()}
        return replace(self, values=values, below=tuple(map(put, self.below)))


class _Part(NamedTuple):
    """One of two parts of a sector. It meets the other on the face where the coordinate `edge` is 1."""

    sector: Sector
    edge: Term


def on_every_sector(work: Callable[[Sector], list[T]]) -> list[T]:
    """What `work` returns on sectors that together hold every problem with n ≥ 2, in a fixed order."""
    waiting, results = [Sector()], []
    for _ in range(limits.PROOF_SECTORS):
        try:
            results += work(waiting.pop())
        except SectorSplit as split:
            waiting += reversed(split.parts)
        if not waiting:
            return results
    raise OutsideMethod(f"it has more than {limits.PROOF_SECTORS} cases")


def settled(sector: Sector, term: Term) -> Term:
    """The same value, with each sum as its largest monomial times the rest.

    The sector is split until no factor holds a free variable, or a monomial that is neither large nor small.

    For example, t₁ + t₂ becomes t₁(1 + t₂) on the part where t₂ ≤ t₁, after t₂ → t₂t₁. The sum that is left
    lies between 1 and 2, so it has useful bounds even on a box that reaches t = 0. Some comparisons are
    made only for the splits that they cause. After those, each of these stays on one side of 1: the np of a
    "miss", which is (1 − p)ⁿ; the last argument of a "kernel", which is a binomial expectation with its order
    taken out (terms.py); and the argument of any other function.
    """
    pieces = [Term(term.coefficient)]
    for factor, exponent in term.powers:
        inner = tuple(settled(sector, argument) for argument in factor.terms)
        piece = alone(factor._replace(terms=inner))
        if factor.kind == "sum":
            lead = reduce(lambda best, new: best if sector.at_least_one(quotient(best, new)) else new, inner)
            piece = summed(inner, lead)
        elif factor.kind == "kernel":
            sector.at_least_one(inner[-1])
        elif inner:
            sector.at_least_one(product(inner[0], sector.values["n"]) if factor.kind == "miss" else inner[0])
        pieces.append(power(piece, exponent))
    return product(*pieces)
