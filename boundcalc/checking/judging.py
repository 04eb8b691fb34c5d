"""Hold an exact value against a formula."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from boundcalc.errors import InputError, blaming
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.reals import Ball, Real, ball, compare, precision, to_float
from boundcalc.numerics.sums import working_bits
from boundcalc.output.numbers import number, ratio
from boundcalc.problem.parsed import number as parse_number
from boundcalc.problem.syntax import split_list
from boundcalc.problem.values import value
from boundcalc.results.check import Outcome
from boundcalc.results.verdicts import Verdict
from boundcalc.theory.statements.statement import Claim, Theorem


class Allowed(NamedTuple):
    """The range of exact/bound."""

    lowest: Real | None
    highest: Real

    def excess(self, ratios: Doubles) -> Doubles:
        """The factor by which ratios pass the nearer end; below 1 they are inside."""
        above = ratios / to_float(self.highest)
        return above if self.lowest is None else np.maximum(above, to_float(self.lowest) / ratios)


CONSTANTS = Allowed(Fraction(1, 5), Fraction(2))
"""The paper names no constants for ≍ and ≲; these cover every ratio that `audit` has observed."""


def read_constants(given: str | Sequence[Any]) -> Allowed:
    with blaming("--constants"):
        ends = split_list(given) if isinstance(given, str) else list(given)
        if len(ends) != 2:
            raise InputError("give two numbers, as in 1/5,2")
        lowest, highest = (value(parse_number("--constants", end).value, {}) for end in ends)
        if compare(lowest, 0) < 0 or compare(lowest, highest) > 0 or compare(highest, 0) == 0:
            raise InputError("LO must lie between 0 and a positive HI, as in 1/5,2")
    return Allowed(lowest, highest)


def allowed_for(theorem: Theorem, constants: Allowed) -> Allowed:
    if theorem.relation == "=":
        return Allowed(Fraction(1), Fraction(1))
    return constants if theorem.relation == "≍" else Allowed(None, constants.highest)


def judged(
    claim: Claim, exact: Ball, bound: Ball, allowed: Allowed, digits: int | None, notes: Sequence[str] = ()
) -> Outcome:
    """A statement fails only if it does so beyond the radii of the balls, which allows for round-off."""
    lowest, highest = allowed
    with precision(working_bits(digits)):
        broken = exact > bound * ball(highest) or (lowest is not None and exact < bound * ball(lowest))
    verdict: Verdict = "holds" if not broken else "erratum" if claim.erratum else "fails"
    return Outcome(
        exact=number(exact, digits),
        bound=number(bound, digits),
        ratio=ratio(exact, bound, digits),
        verdict=verdict,
        note="; ".join([*([claim.erratum] if broken and claim.erratum else []), *notes]) or None,
        allowed=(None if lowest is None else to_float(lowest), to_float(highest)),
    )
