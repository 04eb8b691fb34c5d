"""Sectors: sets of problems of one coordinate, on which every variable is 0 or a monomial.

The monomials are in the coordinates t of a cube (0, 1]^size. At first n = 1/t₀ and μ = t₁. To ask whether nμ
≥ 1 splits this sector in two. On one part n = 1/(t₀t₁) and μ = t₁, so that nμ = 1/t₀ ≥ 1. On the other n =
1/t₀ and μ = t₀t₁, so that nμ = t₁ ≤ 1. Each part is a whole cube again, and the answer can be read from the
signs of the exponents. A variable is free until something is compared with it.

A question with more than one answer on a sector raises SectorSplit, whose parts together are the sector. The
work then starts again on each part, so no case of a statement can be overlooked.

A problem of one coordinate is a value for each of n, μ, λ, γ, w*², σ² and the position i. Terms and factors
are the products and their named parts of terms.py. A face is the part of a cube on which some t are 1.
"""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import reduce
from typing import TypeAlias, TypeVar

from boundcalc import limits
from boundcalc.commands.prove.checker.terms import (
    MONOMIAL,
    ONE,
    ZERO,
    Factor,
    OutsideMethod,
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
        options = [power(new, -1)] if name == "i" else [new, ZERO]
        raise SectorSplit(
            *(replace(self, size=self.size + (v != ZERO), values={**self.values, name: v}) for v in options)
        )

    def choice(self, question: Hashable) -> bool:
        """The answer to a yes-or-no question. If the sector has none yet, it is split into one for each."""
        if question not in self.choices:
            raise SectorSplit(*(self._answering(question, answer) for answer in (True, False)))
        return self.choices[question]

    def exclude_zero(self, free: Factor) -> None:
        """Return only if the free variable is positive. If it may be 0, split that case off first."""
        if free not in self.choices:
            raise SectorSplit(
                self._answering(free, True), replace(self, values={**self.values, free.name: ZERO})
            )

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
        ties = not any(all(factor in tied for factor, _ in less.powers) for less in self.below)
        if ties and (0 in signs) != (direction in signs):
            face = self
            for factor in tied:
                face = face._putting(factor, ONE)
            raise SectorSplit(self._strictly(power(monomial, -direction)), face)
        return direction in signs

    def _direction(self, term: Term, signs: Signs) -> int:
        """−1, 0 or 1, as the term's monomial in t is at most 1, is 1, or is at least 1.

        A free variable v in a term v^p·m is replaced first, by (t/m)^(1/p) on one part and (1/(tm))^(1/p) on
        the other, for a new coordinate t. So v is gone, the term is t or 1/t, and every v > 0 is covered.

        If t_i^p and t_j^−r both occur, either t_i^p/t_j^r or its inverse is at most 1, and its root
        takes the place of t_i or t_j. Both steps leave the term with fewer factors of mixed sign.

        For example, t₁/t₂ becomes t₁ by t₁ → t₁t₂, which covers t₁ ≤ t₂. It becomes 1/t₂ by t₂ → t₂t₁, which
        covers t₂ ≤ t₁. `signs` only decides which of the two parts keeps the points t₁ = t₂.
        """
        exponents = part(term, "t").powers
        up, down = ([pair for pair in exponents if pair[1] * sign > 0] for sign in (1, -1))
        if free := part(term, "free").powers:
            for factor, _ in free:
                self.exclude_zero(factor)
            (variable, exponent), new = free[-1], coordinate(self.size)
            monomial = Term(term.coefficient, part(term, *MONOMIAL).powers)
            wider = replace(self, size=self.size + 1, values={variable.name: alone(variable), **self.values})
            scales = (power(quotient(power(new, s), monomial), 1 / Fraction(exponent)) for s in (1, -1))
            lower, upper = ((wider._putting(variable, product(alone(variable), s)), new) for s in scales)
        elif up and down:
            lower, upper = (
                (self._putting(t, product(alone(t), power(alone(other), -Fraction(r) / p))), alone(t))
                for (t, p), (other, r) in ((up[0], down[0]), (down[0], up[0]))
            )
        else:
            return bool(down) - bool(up)
        # The parts share a face. Giving it to the one that answers as a tie does saves a sector.
        closed, (strict, edge) = (lower, upper) if (0 in signs) == (-1 in signs) else (upper, lower)
        raise SectorSplit(closed[0], strict._strictly(edge))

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


def on_every_sector(work: Callable[[Sector], list[T]]) -> list[T]:
    """What `work` returns on sectors that together hold every problem, in a fixed order."""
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
    lies between 1 and 2, so it has useful bounds even on a box that reaches t = 0. The calls below whose
    answers are dropped are made for their splits: afterwards a kernel's b, the np of a q(p), and the argument
    of any other function each have a monomial that stays on one side of 1. A kernel is the factor that stands
    for an expectation over the binomial counts, and its last argument b is nγ, rescaled (`Shape`, terms.py).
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
