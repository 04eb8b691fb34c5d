"""A problem resolved in exact numbers.

An `Instance` has each task's spectrum and w* as exact vectors, which may be infinite. resolution.py builds
it, with the arithmetic that is supplied here. A spectrum is refused if it has a negative entry or an infinite
sum, and in the one-hot design one that sums to more than 1 is scaled to 1 (Assumption 3), unless the
user asks otherwise. If it sums to less, a sample is 0 with the chance that is left.

A `Spec` is a vector as the user wrote it. A `Vector` is a few pieces, each with a table or a formula as its
source, so the last piece is the tail of an infinite one. A `Real` is a fraction, or an irrational number that
gives a ball of any precision on demand.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any, TypeAlias

from boundcalc import limits
from boundcalc.errors import InputError, blaming, mention
from boundcalc.language.tree import Expression
from boundcalc.language.values import value, whole_number
from boundcalc.model.parsed import Given, Parsed
from boundcalc.model.resolution import (
    OUTSIDE_UNIT_RANGE,
    Numbers,
    Resolved,
    ResolvedTask,
    resolve_in,
)
from boundcalc.model.specs import Data, Items, Reverse, Spec, parse_spec, unknown_word
from boundcalc.model.vectors import endless_vector, first_negative, listed_vector
from boundcalc.numerics.reals import Irrational, Real, ball, compare, sign, to_float
from boundcalc.numerics.selections import reaching, reversed_top, support, unequal
from boundcalc.numerics.sources import Constant
from boundcalc.numerics.sums import converges, only_estimated_against_one, total
from boundcalc.numerics.vectors import Piece, Size, Vector

__all__ = ["ExactTask", "Instance", "resolve", "short_list"]

Instance: TypeAlias = Resolved[int, Real, Vector]
ExactTask: TypeAlias = ResolvedTask[int, Real, Vector]


def resolve(parsed: Parsed) -> Instance:
    """Work out and check every value. An `Instance` is what the engines take."""
    for given in (*parsed.spectra, *parsed.signals):
        if isinstance(given.value, Items) and (refusal := unknown_word(given.text)):
            raise InputError(str(refusal), option=given.option)
    numbers = _ExactNumbers(parsed)
    instance = resolve_in(numbers, parsed)
    _refuse_infinite_risk(instance)
    notes = [
        *numbers.doubts,
        *numbers.cut_short(instance.d),
        *_lone_weights(instance),
        *(_onehot_warnings(instance) if parsed.design == "onehot" else ()),
    ]
    return replace(instance, warnings=(*instance.warnings, *notes))


class _ExactNumbers(Numbers[int, Real, Vector]):
    """Counts are ints, reals are fractions or lazy balls, and vectors are made of pieces."""

    infinite = math.inf

    def __init__(self, parsed: Parsed) -> None:
        self.parsed = parsed
        self.known: dict[str, Real] = {}
        self.doubts: list[str] = []
        self._lists: dict[int, Vector | None] = {}

    def sample_size(self, expression: Expression) -> int:
        n = self.count(expression, 1, limits.SAMPLES)
        self.known["n"] = Fraction(n)
        return n

    def count(self, expression: Expression, least: int, most: int = limits.DIMENSION) -> int:
        return whole_number(expression, self.known, least, most)

    def not_negative(self, expression: Expression) -> Real:
        number = value(expression, self.known)
        if compare(number, 0) < 0:
            raise InputError("it is negative; give 0 or more")
        return number

    def require_at_most(self, count: int, most: int, refusal: str) -> None:
        if count > most:
            raise InputError(f"{refusal} = {most}")

    def share(self, expression: Expression) -> Real:
        number = value(expression, self.known)
        if compare(number, 0) < 0 or compare(number, 1) > 0:
            raise InputError(OUTSIDE_UNIT_RANGE)
        return number

    def _listed(self, spec: Spec) -> Vector | None:
        if id(spec) not in self._lists:
            self._lists[id(spec)] = listed_vector(spec, self.known)
        return self._lists[id(spec)]

    def length(self, spec: Spec) -> Size:
        vector = self._listed(spec)
        return math.inf if vector is None else vector.size

    def longest(self, lengths: Sequence[Size]) -> Size:
        return max(lengths)

    def vector(self, spec: Spec, d: Size, signed: bool) -> Vector:
        listed = self._listed(spec)
        vector = endless_vector(spec, self.known, d) if listed is None else listed.cut(d)
        if not signed and (index := first_negative(vector)) is not None:
            raise InputError(f"entry {index} is negative; only {mention('--w')} may have negative entries")
        return vector

    def scaled(self, vector: Vector, task: int) -> tuple[Vector, Real, Real | None]:
        """The spectrum as its design uses it, its sum then, and what it was divided by, if anything."""
        if vector.size == math.inf and not converges(vector.pieces[-1].source.ball):
            raise InputError(
                "its sum diverges, or converges too slowly to add up; "
                f"make it decay faster (α > 1, or a ratio below 1), or cut it with {mention('--d')}"
            )
        mass = total(vector)
        if compare(mass, 0) == 0:
            raise InputError("every entry is 0; give at least one positive entry")
        if self.parsed.design != "onehot" or sign(mass - 1) <= 0:
            return self._doubted(vector, mass), mass, None
        if self.parsed.normalize:
            return _divided(vector, mass), Fraction(1), mass
        _, above_one = reaching(vector, Fraction(1))
        if too_large := above_one.spans:
            raise InputError(
                f"entry {too_large[0].start} is above 1, so it is not a probability; "
                f"drop {mention('--no-normalize')}"
            )
        return vector, mass, None

    def _doubted(self, vector: Vector, mass: Real) -> Vector:
        """The vector, marked as not proved if only an estimate says that it needs no scaling."""
        if self.parsed.digits and self.parsed.design == "onehot" and only_estimated_against_one(vector, mass):
            self.doubts = ["A spectrum's sum is not proved to be at most 1, so the digits are estimated."]
            return vector.scaled(Irrational(lambda: ball(1), proved=False))
        return vector

    def reversed_top(self, vector: Vector, count: int) -> Vector:
        return reversed_top(vector, count)

    def alike(self, first: Any, later: Any) -> bool:
        return not unequal(first, later).spans if isinstance(first, Vector) else compare(first, later) == 0

    def cut_short(self, d: Size) -> list[str]:
        """A note for each list or file that is longer than d."""
        specs = [(given.option, given.value) for given in (*self.parsed.spectra, *self.parsed.signals)]
        return [
            f"{mention(option)} has {size} entries, and only the first d = {d} are used."
            for option, spec in [*specs, ("--reg", self.parsed.reg.value.diagonal)]
            if spec is not None and d < (size := self.length(spec)) < math.inf
        ]


def _divided(vector: Vector, mass: Real) -> Vector:
    if not isinstance(mass, Fraction) and (positive := support(vector)).size == 1:
        only = positive.spans[0].start  # exactly 1, which no ball of x/x shows
        return vector.patched([Piece(only, only + 1, Constant(Fraction(1)))])
    return vector.scaled(1 / mass)


def _refuse_infinite_risk(instance: Instance) -> None:
    """Refuse if ∑ μᵢw*ᵢ² diverges for any task: each coordinate that is never seen adds its term as bias."""
    tails = {
        (task.spectrum.pieces[-1].source, task.w.pieces[-1].source): (given.w or instance.parsed.w).option
        for task, given in zip(instance.tasks, instance.parsed.tasks, strict=False)
        if task.spectrum.size == task.w.size == math.inf
    }
    for (tail, signal), option in tails.items():
        with blaming(option):
            if not converges(lambda i: tail.ball(i) * signal.ball(i) * signal.ball(i)):  # noqa: B023
                raise InputError(
                    "∑ (μ+λ) w*² diverges, so the risk is infinite; "
                    f"make w* grow more slowly, or give {mention('--d')}"
                )


def short_list(given: Given[Spec], instance: Instance) -> Spec | None:
    """The list or file that a w* was given as, if it is so short that zeros follow it."""
    parsed, spec, size = instance.parsed, given.value, instance.d
    if parsed.matrices is None:
        w = next(task.w for own, task in zip(parsed.tasks, instance.tasks, strict=False) if own.w is given)
        return spec if w.size < size else None
    # A list for the columns has been filled up and rotated, so only its text still shows its length.
    with suppress(InputError):  # The text may name a file or an array, and those are never short.
        spec = parse_spec(given.text, parsed.alpha.value, Path()) or spec
        if spec is not given.value and (listed := listed_vector(spec, {})):
            return spec if listed.size < parsed.matrices.basis.shape[1] else None
    return None


def _lone_weights(instance: Instance) -> list[str]:
    """A warning for each w* that is one number other than 0. Beside data it looks like a weight for all."""
    if not any(isinstance(given.value, Data) for given in instance.parsed.spectra):
        return []
    return [
        f"{mention(given.option)} gives one number, so w* is {given.text} at the first coordinate and 0 at "
        "the others. For the same weight everywhere, write i^0, or a multiple such as 2*i^0."
        for given in instance.parsed.signals
        if isinstance(spec := short_list(given, instance), Items)
        and [(item.value != 0, item.times) for item in spec.items] == [(True, None)]
    ]


def _onehot_warnings(instance: Instance) -> list[str]:
    parsed, warnings = instance.parsed, []
    for number, (task, given) in enumerate(zip(instance.tasks, parsed.spectra, strict=False), 1):
        if compare(task.total, 1) > 0 and not isinstance(given.value, Reverse):
            warnings.append(
                f"Task {number} sums to {to_float(task.total):.6g} and was not scaled, so Assumption 3 "
                "fails; the results are sums over coordinates, not the risk of a one-hot design."
            )
        if parsed.labels is not None and not isinstance(given.value, Data | Reverse):
            warnings.append(f"Task {number} has no labels, so it pairs by position with the sorted labels.")
    if instance.n == 1:
        warnings.append("The paper's statements need n ≥ 2; at n = 1 their formulas are only evaluated.")
    return warnings
