"""The number that a result holds where a float will not do: an mpf that format strings and NumPy accept.

A risk is such a number under --digits, or where it is too small for a double, as 1e-4000 is. mpmath's own
type (mpf) refuses f"{x:.3g}" and `np.log`, which users expect of a result, so `Precise` adds them. An mpf
keeps its value in `_mpf_` as (sign, `man`, `exp`, `bc`): it is ±man·2^exp, and `bc` is the number of bits of
`man`. Its logarithms and roots keep all of its digits. Its arithmetic rounds to mpmath's working precision,
as that of any mpf does.
"""

import re
import sys
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np
from mpmath import MPContext, mp, mpf

from boundcalc import limits
from boundcalc.io.output.numbers import decimal_parts
from boundcalc.numerics.sums import SPARE_DIGITS

_SPECIFICATION = re.compile(
    r"(?P<align>.?[<>^])?(?P<sign>[-+ ]?)(?P<zeros>0?)(?P<width>\d*)(?P<groups>[,_]?)"
    r"(?:\.(?P<digits>\d+))?(?P<kind>[eEfFgG%]?)"
)
_FUNCTIONS = MPContext()  # of our own, so that the caller's precision is left alone
_FUNCTIONS.dps = limits.DIGITS + SPARE_DIGITS
_MOST_FIXED_DIGITS = 10_000  # before the point; a larger number is written with an exponent


def _precise_result(operation: Callable[..., Any]) -> Callable[..., Any]:
    """mpf's operation, with a Precise for its result."""

    def method(self: "Precise", *others: Any) -> Any:
        result = operation(mp.make_mpf(self._mpf_), *others)
        return Precise.of(result._mpf_) if isinstance(result, mpf) else result

    return method


def _function(name: str, *further: int) -> Callable[["Precise"], "Precise"]:
    """mpmath's function of that name, to all of the number's digits, as the method that NumPy calls."""

    def method(self: "Precise") -> "Precise":
        return Precise.of(getattr(_FUNCTIONS, name)(_FUNCTIONS.make_mpf(self._mpf_), *further)._mpf_)

    return method


class Precise(mpf):  # type: ignore[misc]
    """An `mpmath.mpf` that also works in f"{x:.3g}", `np.log` and `np.isfinite`."""

    __slots__ = ()

    @classmethod
    def of(cls, parts: tuple[int, int, int, int]) -> "Precise":
        """The number with these sign, mantissa, exponent and bit count. Nothing is rounded."""
        number = object.__new__(cls)
        number._mpf_ = parts
        return number

    def __reduce__(self) -> tuple[Any, ...]:
        return Precise.of, (self._mpf_,)

    __add__, __radd__ = _precise_result(mpf.__add__), _precise_result(mpf.__radd__)
    __sub__, __rsub__ = _precise_result(mpf.__sub__), _precise_result(mpf.__rsub__)
    __mul__, __rmul__ = _precise_result(mpf.__mul__), _precise_result(mpf.__rmul__)
    __truediv__, __rtruediv__ = _precise_result(mpf.__truediv__), _precise_result(mpf.__rtruediv__)
    __pow__, __rpow__ = _precise_result(mpf.__pow__), _precise_result(mpf.__rpow__)
    __neg__, __pos__, __abs__ = map(_precise_result, (mpf.__neg__, mpf.__pos__, mpf.__abs__))
    log, log2, log10 = _function("log"), _function("log", 2), _function("log", 10)
    log1p, expm1, sqrt = map(_function, ("log1p", "expm1", "sqrt"))

    @property
    def _fits_a_double(self) -> bool:
        return not self.man or sys.float_info.min_exp <= self.exp + self.bc < sys.float_info.max_exp

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        """In an array it is a double if one can hold it, so that NumPy works on lists of results."""
        if dtype is None and self._fits_a_double:
            dtype = float
        return np.fromiter([self], object).astype(dtype or object).reshape(())

    def __array_ufunc__(self, function: Any, method: str, *inputs: Any, **options: Any) -> Any:
        """NumPy's function of it: in doubles beside an array, and otherwise by its own methods."""
        if function in (np.isfinite, np.isinf, np.isnan):
            return function(1.0 if self.man else float(self))  # 0, ∞ and nan are those without a mantissa
        if function is np.exp:  # it cannot be a method, since an mpf's `exp` is its binary exponent
            return _function("exp")(self)
        if any(np.ndim(x) for x in inputs) and self._fits_a_double:
            operands = [float(x) if x is self else x for x in inputs]
        else:
            operands = [np.asarray(x.item() if isinstance(x, np.generic) else x, object) for x in inputs]
        return getattr(function, method)(*operands, **options)

    def __format__(self, specification: str) -> str:
        """As a float is formatted, but from all of the digits and with any exponent."""
        asked = _SPECIFICATION.fullmatch(specification)
        if not specification:
            return str(self)
        if not asked and not self._fits_a_double:
            raise ValueError(f"the format {specification!r} needs a double, which cannot hold {self}")
        if not asked or not self.man:
            return format(float(self), specification)
        sign = "-" if self < 0 else asked["sign"].strip("-")
        text = self._unsigned(asked["kind"].lower(), asked["digits"], asked["groups"])
        text = sign + (text.upper() if asked["kind"].isupper() else text)
        if asked["zeros"] and not asked["align"]:
            return text.zfill(int(asked["width"] or 0))
        return format(text, (asked["align"] or ">") + asked["width"])

    def _unsigned(self, kind: str, asked_digits: str | None, groups: str) -> str:
        """The absolute value in the format `kind` (e, f, g, % or none). `groups` separates the thousands."""
        digits = int(asked_digits or (6 if kind else sys.float_info.dig))
        if kind in ("f", "%"):
            _, power = decimal_parts(self, 1)
            if abs(power) > _MOST_FIXED_DIGITS + digits:
                return format(0.0, f".{digits}{kind}") if power < 0 else self._unsigned("e", asked_digits, "")
            # Far more figures than are shown, so that the rounding of the last one shown is the only one.
            figures, power = decimal_parts(self, max(power, 0) + digits + self.bc)
            return _fixed(figures, power, f".{digits}{kind}", groups)
        significant = digits + 1 if kind == "e" else max(digits, 1)
        figures, power = decimal_parts(self, significant)
        figures = figures.lstrip("-") if kind == "e" else figures.lstrip("-").rstrip("0")
        if kind != "e" and -4 <= power < significant:
            return _fixed(figures, power, "f", groups)
        return f"{figures[0]}.{figures[1:]}".rstrip(".") + f"e{power:+03d}"


def _fixed(figures: str, power: int, specification: str, groups: str) -> str:
    """The unsigned number with these figures, of which the first has this power of ten, with no exponent."""
    figures = figures.lstrip("-")
    number = Decimal(f"{figures[0]}.{figures[1:]}e{power}")
    return format(number, f",{specification}").replace(",", groups)
