"""The limits on the ratio of a statement's sides, and the outcome of holding a ratio against them."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from boundcalc import limits
from boundcalc.commands.check.result import Outcome
from boundcalc.errors import InputError, blaming
from boundcalc.io.output.numbers import number, ratio, written
from boundcalc.language.parser import split_list
from boundcalc.language.values import value
from boundcalc.model.parsed import number as parse_number
from boundcalc.model.problem import NumberLike
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.reals import Ball, Real, ball, compare, precision, to_float
from boundcalc.numerics.sums import digits_reached, working_bits
from boundcalc.results.verdicts import Progress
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


class GaussianOptions(NamedTuple):
    """The arguments of `check` that only the Gaussian design uses, as they were given."""

    runs: NumberLike | None
    seed: NumberLike | None
    b1: NumberLike | None
    b2: NumberLike | None
    progress: Progress | None


CONSTANTS = Allowed(Fraction(1, 5), Fraction(2))
"""The default range for ≍ and ≲, as the paper names none. It covers every ratio that `audit` has seen."""


def read_constants(given: str | Sequence[Any]) -> Allowed:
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
    """A lemma's printed constants, 1 for a relation without a constant, and otherwise `constants`."""
    if case.constants:
        return Allowed(*(value(end, {}) for end in case.constants))
    return limited(case.relation, Allowed(Fraction(1), Fraction(1)) if case.relation in SHARP else constants)


def limited(relation: Relation, ends: Allowed) -> Allowed:
    """Only the ends that the relation is about."""
    return Allowed(None if relation in "≤≲" else ends.lowest, None if relation in "≥≳" else ends.highest)


def judged(
    statement: Statement,
    exact: Ball,
    bound: Ball,
    allowed: Allowed,
    digits: int | None,
    notes: Sequence[str] = (),
) -> Outcome:
    """The outcome of exact/bound against `allowed`. It fails only beyond the radii of the balls."""
    with precision(working_bits(max(digits or 0, min(digits_reached([exact, bound]), limits.DIGITS)))):
        broken = allowed.is_broken(exact, bound)
    erratum = statement.erratum if broken else None
    return Outcome(
        exact=number(exact, digits),
        bound=number(bound, digits),
        ratio=ratio(exact, bound, digits),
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
