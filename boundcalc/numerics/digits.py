"""Raise the working precision until the asked digits hold."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress

from boundcalc.errors import AccuracyError
from boundcalc.numerics.reals import Ball
from boundcalc.numerics.sums import Sums

SPARE_DIGITS = 4
"""Digits worked out beyond those asked, so that the last printed digit is rounded from a known value."""

_QUICK_DIGITS = 60
_ATTEMPTS = 3


def digits_reached(values: Sequence[Ball]) -> int:
    bits = min((value.rel_accuracy_bits() if value.is_finite() else 0 for value in values), default=10**6)
    return max(0, int(min(bits, 10**6) * math.log10(2)))


def to_digits(attempt: Callable[[int | None], Sums], digits: int | None) -> Sums:
    """Call `attempt` with more and more working digits, until its balls hold `digits` and SPARE_DIGITS.

    None stands for double precision. Raises AccuracyError, with the digits reached, if the balls stay wide.
    """
    if digits is None:
        return attempt(None)
    reached, working = 0, max(digits, 12) + SPARE_DIGITS + 1
    cause = "more precision did not narrow the result"
    try:
        for _ in range(_ATTEMPTS):
            sums = attempt(working)
            found = digits_reached(sums.values)
            if found >= digits + SPARE_DIGITS:
                return sums
            reached = max(reached, min(found, digits) - 1)
            working += max(20, digits - found) if found else max(40, working)
    except AccuracyError as error:
        cause = str(error)
    if not reached and digits > 2 * _QUICK_DIGITS:  # find a number of digits that the user can ask for
        with suppress(AccuracyError):
            reached = min(digits_reached(attempt(_QUICK_DIGITS).values), _QUICK_DIGITS)
    raise AccuracyError(
        f"reached {reached} of the {digits} digits ({cause}); ask for fewer", option="--digits"
    )
