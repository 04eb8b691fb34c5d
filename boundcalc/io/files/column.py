"""A column of numbers, such as one spectrum: doubles for speed, and the exact values on demand.

A number in a text file means the decimal that is written, so its text is kept beside its double. Every reader
makes a `Draft`, and `finish` turns that into a `Column`. It clears imaginary parts and negative values that
are only round-off, refuses larger ones, and sums the values of repeated labels. Each such change leaves a
note.
"""

import decimal
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boundcalc import limits
from boundcalc.errors import InputError, counted, quoted

Exact = str | Fraction
"""A decimal numeral as it was written, or a number that has none."""

EXACT_INTEGERS = 2**53
_UNROUNDED = decimal.Context(prec=decimal.MAX_PREC, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN)
ROUND_OFF = 1e-10
"""The share of the largest value up to which a negative or imaginary part counts as round-off."""
SINGLE_ROUND_OFF = 1e-5
"""The same for values that may have been computed in single precision."""
_SINGLE_DIGITS = 9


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
    row_ids: Sequence[str] = ()
    """Whole numbers beside unlabelled values, which may identify the rows. A join checks their order."""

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


def finish(draft: Draft, *, signed: bool, literal: bool = True, falls: bool = True) -> Column:
    """Check a draft and make it a Column.

    `signed` allows negative values, `literal` keeps the blanks around labels, and `falls` adds a note if
    an unlabelled spectrum ascends.
    """
    if not len(draft.doubles):
        raise InputError(f"{draft.origin} holds no numbers. Give at least one value.")
    if draft.imaginary is not None:
        _drop_imaginary(draft, draft.imaginary)
    if not signed and np.signbit(draft.doubles).any():
        _clear_negatives(draft)
    values = draft.doubles
    if draft.labels is not None:
        _merge_labels(draft, draft.labels, literal)
    elif falls and not signed and values[0] < values[-1] and (values[:-1] <= values[1:]).all():
        draft.notes.append(
            f"The values in {draft.origin} are in ascending order, and are kept so. They pair with w* and "
            "the other tasks by position: reverse them if the largest should come first."
        )
    exact = None if draft.written is None else Numerals(draft.written)
    return Column(draft.origin, draft.doubles, exact, draft.labels, tuple(draft.notes))


def _round_off(draft: Draft) -> float:
    """The size up to which a negative value or an imaginary part of this draft counts as round-off."""
    largest = max(float(draft.doubles.max()), -float(draft.doubles.min()))
    share = SINGLE_ROUND_OFF if _may_be_single(draft) else ROUND_OFF
    return share * largest if largest < np.inf else 0.0


def _may_be_single(draft: Draft) -> bool:
    """Whether each value is a single-precision number, as far as its printed digits can show."""
    with np.errstate(over="ignore", under="ignore"):
        errors = np.abs(draft.doubles.astype(np.float32) - draft.doubles)
    for row in np.flatnonzero(errors).tolist():
        if draft.written is None or not isinstance(numeral := draft.written[row], str):
            return False
        _, digits, last_place = Decimal(numeral).normalize().as_tuple()
        # A short numeral may be a rounded single. A longer one must match a single up to its last digit.
        if len(digits) > _SINGLE_DIGITS and errors[row] > Decimal(1).scaleb(int(last_place)):
            return False
    return True


def _drop_imaginary(draft: Draft, imaginary: NDArray[np.float64]) -> None:
    worst = int(np.abs(imaginary).argmax())
    if abs(imaginary[worst]) > _round_off(draft):
        raise InputError(
            f"{draft.place(worst)}: the imaginary part {imaginary[worst]:.6g} is too large for round-off. "
            "The values must be real: for a symmetric matrix, use numpy.linalg.eigvalsh."
        )
    if imaginary[worst]:
        draft.notes.append(
            f"{draft.origin} has complex values whose imaginary parts (at most {abs(imaginary[worst]):.2g}) "
            "are round-off; the real parts are used."
        )


def _clear_negatives(draft: Draft) -> None:
    """Set negative values of round-off size to 0, and refuse any other."""
    values, written = draft.doubles, draft.written
    minus = np.flatnonzero(np.signbit(values))
    # A negative number too small for a double shows only in its numeral.
    negative = minus[[values[i] < 0 or bool(written and as_fraction(written[i])) for i in minus]]
    sizes, allowed = -values[negative], _round_off(draft)
    # A whole number is a count, however large the other counts are.
    real = negative[(sizes >= allowed) | ((sizes >= 1) & (sizes == np.floor(sizes)))]
    if len(real):
        raise InputError(
            f"{draft.place(int(real[0]))}: {values[real[0]]:.6g} is negative, by more than round-off. "
            "Only w* may be negative: correct the value, or set it to 0."
        )
    if len(negative):
        draft.notes.append(
            f"{draft.origin} has {counted(len(negative), 'negative value')} of round-off size "
            f"(down to {-sizes.max():.2g}), set to 0."
        )
    values[minus] = 0.0
    if written is not None:
        for index in minus:
            written[index] = "0"


def _merge_labels(draft: Draft, labels: list[str], literal: bool) -> None:
    """Normalise the labels, and sum the values of those that repeat, exactly."""
    joined = "\n".join(labels)
    if not literal and (" " in joined or "\t" in joined):
        # A label that is all white space is a character that was counted.
        draft.labels = labels = [label.strip(" \t") or label for label in labels]
    if not unicodedata.is_normalized("NFC", joined):
        # macOS stores an accent as a character of its own; the word is the same.
        draft.labels = labels = [unicodedata.normalize("NFC", label) for label in labels]
    # Distinct hashes prove that the labels are distinct, in a third of the time of a set.
    hashes = np.sort(np.fromiter(map(hash, labels), np.int64, len(labels)))
    if (hashes[1:] != hashes[:-1]).all():
        return
    first_row: dict[str, int] = {}
    repeats: dict[int, list[int]] = {}
    for row, label in enumerate(labels):
        if (first := first_row.setdefault(label, row)) != row:
            repeats.setdefault(first, [first]).append(row)
    values, written, kept = draft.doubles, draft.written, list(first_row.values())
    # Whole numbers add up exactly in doubles while their total stays well below 2⁵³.
    if written is None and not (values % 1).any() and np.abs(values / EXACT_INTEGERS).sum() < 0.5:
        values[list(repeats)] = [values[rows].sum() for rows in repeats.values()]
    else:
        written = written or list(map(Fraction, values.tolist()))
        for first, rows in repeats.items():
            written[first] = exact_sum([written[row] for row in rows], draft.origin)
            values[first] = as_double(written[first])
        draft.written = [written[row] for row in kept]
    draft.doubles, draft.labels = values[kept], list(first_row)
    draft.notes.append(
        f"{draft.origin} has {counted(len(repeats), 'repeated label')} "
        f"(such as {quoted(labels[min(repeats, default=0)])}); the values of each are summed."
    )
