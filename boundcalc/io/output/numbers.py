"""Numbers as results carry them, and as they are written.

Risks are worked out as balls of the library Arb, that is, as a midpoint and a radius that encloses the true
value. A result holds the midpoint as a float, or as mpmath's mpf where more digits are
asked for or the value is out of a double's range. An interval's ends are written rounded outwards, so that it
stays true.
"""

import math
import numbers
import sys
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

from flint import arb

from boundcalc.markup import Math
from boundcalc.numerics.reals import Ball, Real, ball, bits_for, precision
from boundcalc.numerics.sums import SPARE_DIGITS

if TYPE_CHECKING:
    from mpmath import mpf

    # A float; an mpmath.mpf (precise.py) with --digits, or where a double cannot hold the value.
    Number: TypeAlias = float | mpf
else:
    Number = numbers.Real  # both are, and mpmath need not be imported to say so

TABLE_DIGITS = 6
DOUBLE_DIGITS = 16

Rounding: TypeAlias = Literal["nearest", "down", "up"]


class Interval(NamedTuple):
    """low ≤ the true value ≤ high."""

    low: "mpf"
    high: "mpf"


def interval(value: Ball, digits: int) -> Interval:
    with precision(bits_for(digits + 2 * SPARE_DIGITS)):
        return Interval(exact_mpf(value.lower()), exact_mpf(value.upper()))


def number(value: Ball | Real | int, digits: int | None = None) -> Number:
    """The midpoint, as a float; or as an mpf with `digits`, or where a double cannot hold it."""
    with precision(bits_for((digits or DOUBLE_DIGITS) + 2 * SPARE_DIGITS)):
        middle = (+value if isinstance(value, arb) else ball(value)).mid()
    if digits is None and (middle.is_zero() or sys.float_info.min <= abs(float(middle)) < math.inf):
        return float(middle)
    return exact_mpf(middle)


def exact_mpf(point: Ball) -> "mpf":
    """The same number as an mpf, without rounding to, or changing, the caller's mpmath precision."""
    from mpmath import libmp

    from boundcalc.io.output.precise import Precise

    mantissa, exponent = point.man_exp()
    return Precise.of(libmp.from_man_exp(int(mantissa), int(exponent)))


def is_number(value: Any) -> bool:
    """Whether it is a `Number`. An int is not, since it is written in full."""
    return isinstance(value, float) or hasattr(value, "_mpf_")


def as_ball(value: Number) -> Ball:
    """The same number as a ball of radius 0."""
    if isinstance(value, float):
        return arb(value)
    sign, mantissa, exponent, _ = value._mpf_
    return arb((int(-mantissa if sign else mantissa), int(exponent)))


def decimal_parts(value: Number, digits: int, rounding: Rounding = "nearest") -> tuple[str, int]:
    """The signed digits of a value other than 0, and the first one's power: -0.0125 gives ("-125", -2)."""
    if isinstance(value, float) and rounding == "nearest":
        mantissa, _, exponent = f"{value:.{digits - 1}e}".partition("e")
        return mantissa.replace(".", ""), int(exponent)
    point = as_ball(value)
    mantissa_bits, exponent_bits = (int(part).bit_length() for part in point.man_exp())
    # Forming 10^power loses about as many bits as the exponent has, and 64 more are spare.
    with precision(max(bits_for(digits), mantissa_bits) + 2 * exponent_bits + 64):
        power = int(abs(point).log_base(10).upper().floor().unique_fmpz())
        scaled = (
            point * arb(10) ** (digits - 1 - power)
            if power < digits
            else point / arb(10) ** (power + 1 - digits)
        )
        rounded = {
            "nearest": (scaled.mid() + 0.5).mid().floor(),
            "down": scaled.lower().floor(),
            "up": scaled.upper().ceil(),
        }
        whole = rounded[rounding].unique_fmpz()  # unlike an int, it becomes text at any length
    # Rounding may have crossed a power of ten, and so left one figure too many or too few.
    found = str(abs(whole))
    figures = found.ljust(digits, "0")[:digits]
    return f"-{figures}" if whole < 0 else figures, power + len(found) - digits


def written(value: Number, digits: int | None = None, rounding: Rounding = "nearest") -> str:
    """The number as text, which is valid in JSON if the number is finite.

    It has `digits` significant digits, rounded as asked. Without them a double is written so as to read back.
    """
    if value == 0:
        return "0"
    if isinstance(value, float) and (digits is None or not math.isfinite(value)):
        return repr(float(value))
    figures, power = decimal_parts(value, digits or DOUBLE_DIGITS, rounding)
    sign, figures = ("-", figures[1:]) if figures[0] == "-" else ("", figures)
    if -4 <= power < 0:  # as in Python's own format g
        return f"{sign}0.{'0' * (-power - 1)}{figures}"
    point = power + 1 if 0 <= power < len(figures) else 1
    mantissa = sign + f"{figures[:point]}.{figures[point:]}".rstrip(".")
    return mantissa if point == power + 1 else f"{mantissa}e{power}"


def brief(value: Number | Real | int) -> str:
    """A number for a sentence: 1000, 2e6 or 0.25. An int is exact, and others have up to six digits."""
    if isinstance(value, int):
        text = str(value)
        zeros = len(text) - len(text.rstrip("0"))
        return Math(f"{text[0]}e{zeros}" if zeros >= 6 and zeros == len(text) - 1 else text)
    mantissa, mark, power = written(value if is_number(value) else number(value), TABLE_DIGITS).partition("e")
    return Math((mantissa.rstrip("0").rstrip(".") if "." in mantissa else mantissa) + mark + power)


def ratio(exact: Ball, bound: Ball, digits: int | None) -> Number | None:
    """exact/bound, or None if the bound is 0."""
    if bound.is_zero():
        return None
    with precision(bits_for((digits or DOUBLE_DIGITS) + 2 * SPARE_DIGITS)):
        return number(exact / bound, digits)
