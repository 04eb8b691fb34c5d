"""The limits on the ratio of a statement's two sides, and the outcome of holding a ratio against them.

A *statement* is a claim "left relation right", from the paper or from the user. With =, ≤ or ≥, which are
called SHARP, the limit on left/right is 1. With ≍, ≲ or ≳ it hides a constant, so the limits are those that a
lemma prints, or those of --constants, or else CONSTANTS. For example, `grcl <~ joint` allows ratios up to 2.

The sides come as *balls*, which are midpoints with a radius. A `Real` is an exact number. A statement of the
paper that is known to be false as printed has an `erratum`, and then gets that verdict in place of "fails".
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from boundcalc import limits
from boundcalc.errors import InputError, blaming
from boundcalc.io.output.numbers import Number, number, ratio, written
from boundcalc.language.parser import split_list
from boundcalc.language.values import value
from boundcalc.model.parsed import number as parse_number
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.reals import Ball, Real, ball, compare, precision, to_float
from boundcalc.numerics.sums import digits_reached, working_bits
from boundcalc.results.verdicts import Verdict
from boundcalc.statements.operations import is_infinite
from boundcalc.statements.statement import ParsedCase, Statement
from boundcalc.statements.vocabulary import SHARP, Relation


class Allowed(NamedTuple):
    """The range of left/right; None is an open end."""

    lowest: Real | None
    highest: Real | None

    def rounded(self) -> tuple[float | None, float | None]:
        lowest, highest = (None if end is None else to_float(end) for end in self)
        return lowest, highest

    def excess(self, ratios: Doubles) -> Doubles:
        """The factor by which ratios pass the nearer end; below 1 they are inside."""
        lowest, highest = self.rounded()
        return np.maximum(ratios / highest if highest else 0, lowest / ratios if lowest else 0)

    def is_broken(self, left: Ball, right: Ball) -> bool:
        """Whether left/right is certainly outside the range, at the precision in force."""
        too_low = self.lowest is not None and left < right * ball(self.lowest)
        return bool(too_low or (self.highest is not None and left > right * ball(self.highest)))


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """How one statement fares on one problem."""

    exact: Number | None = None
    """The left side, which in the paper's theorems is an exact risk."""
    bound: Number | None = None
    """The right side."""
    ratio: Number | None = None
    """left/right; None if the right side is 0."""
    verdict: Verdict
    note: str | None = None
    allowed: tuple[float | None, float | None] | None = None
    """The range that the ratio is held to; None is an open end."""
    coordinate: int | None = None
    """For a lemma, the index of the coordinate at which it fares worst."""
    stderr: float | None = None
    """The standard error of `exact`, where that comes from simulation."""


CONSTANTS = Allowed(Fraction(1, 5), Fraction(2))
"""The default range for ≍ and ≲, as the paper names none. It covers what `audit` finds, errata apart."""


def read_constants(given: str | Sequence[Any]) -> Allowed:
    """The range that --constants gives, as text or as a pair."""
    with blaming("--constants"):
        if isinstance(given, str):
            given = split_list(given)
        ends = list(given) if isinstance(given, Iterable) else []
        if len(ends) != 2:
            raise InputError("give two numbers, as in 1/5,2")
        lowest, highest = (value(parse_number("--constants", end).value, {}) for end in ends)
        if compare(lowest, 0) < 0 or compare(lowest, highest) > 0 or compare(highest, 0) == 0:
            raise InputError("LO must lie between 0 and a positive HI, as in 1/5,2")
    return Allowed(lowest, highest)


def allowed_for(case: ParsedCase, constants: Allowed) -> Allowed:
    """A lemma's printed constants, 1 for a relation without a constant, and otherwise `constants`.

    A case is one relation of a statement. Most have one, and a lemma may have one for each task.
    """
    if case.constants:
        return Allowed(*(value(end, {}) for end in case.constants))
    return limited(case.relation, Allowed(Fraction(1), Fraction(1)) if case.relation in SHARP else constants)


def limited(relation: Relation, ends: Allowed) -> Allowed:
    """Only the ends that the relation is about."""
    return Allowed(None if relation in "≤≲" else ends.lowest, None if relation in "≥≳" else ends.highest)


def judged(
    statement: Statement,
    left: Ball,
    right: Ball,
    allowed: Allowed,
    digits: int | None,
    notes: Sequence[str] = (),
) -> Outcome:
    """The outcome of left/right against `allowed`. It fails only beyond the radii of the balls."""
    with precision(working_bits(max(digits or 0, min(digits_reached([left, right]), limits.DIGITS)))):
        broken = allowed.is_broken(left, right)
    erratum = statement.erratum if broken else None
    return Outcome(
        exact=number(left, digits),
        bound=number(right, digits),
        ratio=ratio(left, right, digits),
        verdict="holds" if not broken else "erratum" if erratum else "fails",
        note="; ".join(filter(None, [erratum, *notes])) or None,
        allowed=allowed.rounded(),
    )


def require_ordinary(sides: Sequence[Ball], place: str = "on this problem") -> None:
    """Raise InputError if a side is infinite or negative, since their ratio then means nothing."""
    for name, side in zip(("left", "right"), sides, strict=True):
        if is_infinite(side):
            raise InputError(
                f"the {name} side is infinite {place}; it divides by 0, or uses d where that is infinite"
            )
        if side < 0:
            raise InputError(
                f"the {name} side is negative {place} ({written(number(side), 6)}); move what it subtracts "
                "to the other side, or use abs(...) or max(0, ...)"
            )
