"""A column of numbers: doubles for speed, and the exact values on demand."""

import decimal
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boundcalc import limits
from boundcalc.errors import InputError

Exact = str | Fraction
"""A decimal numeral as it was written, or a number that has none."""

EXACT_INTEGERS = 2**53
_UNROUNDED = decimal.Context(prec=decimal.MAX_PREC, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN)


def as_fraction(value: Exact) -> Fraction:
    return Fraction(Decimal(value)) if isinstance(value, str) else value


def as_double(value: Exact) -> float:
    try:
        return float(value)
    except OverflowError:
        return np.inf if as_fraction(value) > 0 else -np.inf


def exact_sum(values: Sequence[Exact], origin: str) -> Fraction:
    with decimal.localcontext(_UNROUNDED):
        terms = [Fraction(sum(Decimal(value) for value in values if isinstance(value, str)))]
    terms += (value for value in values if not isinstance(value, str))
    # In pairs, since a running sum would drag the whole common denominator through every addition.
    while len(terms) > 1:
        terms = [a + b for a, b in zip_longest(terms[::2], terms[1::2], fillvalue=Fraction(0))]
        if max(term.denominator for term in terms).bit_length() * np.log10(2) > limits.COMMON_DENOMINATOR:
            raise InputError(
                f"The fractions in {origin} have a common denominator of more than "
                f"{limits.COMMON_DENOMINATOR:,} digits, which is the limit. Write them as decimals."
            )
    return terms[0]


class Numerals(Sequence[Fraction]):
    """Exact values that become fractions only when they are asked for."""

    def __init__(self, written: list[Exact]) -> None:
        self.written = written

    def __len__(self) -> int:
        return len(self.written)

    def __getitem__(self, index: Any) -> Any:
        return Numerals(self.written[index]) if isinstance(index, slice) else as_fraction(self.written[index])


@dataclass(frozen=True, eq=False)
class Column:
    """The checked values of one file, array or mapping."""

    origin: str
    doubles: NDArray[np.float64]
    """The values, correctly rounded: 0.0 or inf where the exact value is out of a double's range."""
    exact: Sequence[Fraction] | None
    """None when the doubles are the exact values."""
    labels: Sequence[str] | None
    notes: tuple[str, ...]
    right_digits: int | None = None
    """About how many digits are right, if the values were worked out with rounding as eigenvalues are."""

    def __post_init__(self) -> None:
        self.doubles.flags.writeable = False

    def written(self) -> Sequence[Exact]:
        """The exact values in their cheapest form."""
        if self.exact is None:
            return [Fraction(value) for value in self.doubles.tolist()]
        return self.exact.written if isinstance(self.exact, Numerals) else self.exact

    def total(self) -> Fraction:
        """The exact sum."""
        return exact_sum(self.written(), self.origin)


@dataclass
class Draft:
    """Finite values as a reader found them, before signs and labels are checked. It owns its arrays."""

    origin: str
    place: Callable[[int], str]
    """Where the value with this index stands, for a message: the file and the line or entry."""
    doubles: NDArray[np.float64]
    written: list[Exact] | None = None
    imaginary: NDArray[np.float64] | None = None
    labels: list[str] | None = None
    notes: list[str] = field(default_factory=list)
