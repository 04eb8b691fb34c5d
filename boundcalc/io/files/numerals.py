"""Cells and arrays as numbers, however people write them: decimal commas, percentages, fractions.

Plain numerals take a fast path through `float`. Otherwise all the cells are read under one convention, with
either the point or the comma as the decimal mark. A cell that fits only one of them decides. If there is
none, the file's separator decides what 1,250 and 1.250 mean:

- Between commas, the point is the decimal mark. Between semicolons, both are refused.
- Elsewhere, a column of *counts* has a bare integer and a marked cell that ends in 0, such as 75 and 3,400.
  There 1,250 is 1250 and 1.250 is refused. In any other column 1.250 is 1.25 and 1,250 is refused.
"""

import numbers
import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boundcalc import limits
from boundcalc.errors import InputError, quoted
from boundcalc.io.files.source import NOT_DATA, SAVE_PLAINLY

Exact = str | Fraction
"""A decimal numeral as it was written, or a number that has none."""

EXACT_INTEGERS = 2**53
"""Below this, every whole number is a double."""

# Patterns are compiled on first use, since reading an array needs none of them. The first two are numerals
# such as 1,234.5 and 1.234,5. Their digits may be in groups of three, or as in India (12,34,567).
_WITH_POINT, _WITH_COMMA = (
    rf"(?a)(?P<sign>[+-]?)(?=[{point}]?\d)"
    rf"(?P<whole>[1-9]\d{{0,2}}(?P<by>[{group} '’])\d{{3}}(?:(?P=by)\d{{3}})*"
    rf"|[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}}|\d+(?:_\d+)*)?"
    rf"(?:[{point}](?P<part>\d+(?:_\d+)*)?)?(?:[eEdD](?P<power>[+-]?\d+))?(?P<percent> ?%)?"
    for point, group in (".,", ",.")
)
_FRACTION = r"(?a)([+-]?\d+) ?/ ?(0*[1-9]\d*)"
_UNSIGNED = r"(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?"
_COMPLEX = rf"(?a)\(?([+-]?{_UNSIGNED})?? *+(?:([+-]|\+-|^|(?<=\()) ?({_UNSIGNED}))(?:[ij]|im)\)?"
ERROR_CELL = r"#(?:N/A|NAME\?|(?:DIV/0|VALUE|REF|NUM|NULL|SPILL)!)"
_MISSING = rf"(?i)[+-]?(?:nan|inf(?:inity)?|∞)|n/?a|n\.a\.|<na>|null|none|missing|[-–—?.…]*|{ERROR_CELL}"
_WIDE_FORMS = "[\uff01-\uff5e\u00a0\u2009\u202f\u3000]"


@dataclass
class Draft:
    """Finite values as they were read, before column.py checks signs and labels. It owns its arrays."""

    origin: str
    """What messages call the file or array."""
    place: Callable[[int], str]
    """Where the value with this index stands, for a message: the file and the line or entry."""
    doubles: NDArray[np.float64]
    written: list[Exact] | None = None
    """The exact values; None if the doubles are exact."""
    imaginary: NDArray[np.float64] | None = None
    labels: list[str] | None = None
    notes: list[str] = field(default_factory=list)


def as_fraction(value: Exact) -> Fraction:
    return Fraction(Decimal(value)) if isinstance(value, str) else value


def as_double(value: Exact) -> float:
    try:
        return float(value)
    except OverflowError:
        return np.inf if as_fraction(value) > 0 else -np.inf


def _tidy(cell: str) -> str:
    """The cell without surrounding blanks, and with full-width signs and the minus sign in ASCII."""
    if not cell.isascii():
        # Not NFKC throughout: that would turn 10² into 102.
        cell = re.sub(_WIDE_FORMS, lambda form: unicodedata.normalize("NFKC", form[0]), cell)
        cell = cell.replace("−", "-")
    return cell.strip()


def is_number(cell: str) -> bool:
    """Whether the cell is a finite number under some convention. "2i" alone is more likely a label."""
    text = _tidy(cell[: limits.EXPRESSION_LENGTH])
    if any(re.fullmatch(form, text) for form in (_WITH_POINT, _WITH_COMMA, _FRACTION)):
        return True
    return bool((match := re.fullmatch(_COMPLEX, text)) and match[1])


def is_missing(cell: str) -> bool:
    """Whether the cell is one of the usual ways to say that there is no number."""
    return bool(re.fullmatch(_MISSING, cell.strip()))


def is_fractional(cell: str) -> bool:
    """Whether the cell is a number with more than digits in it. No column is called so."""
    return is_number(cell) and not cell.strip().isdecimal()


def not_a_number(cell: str, place: str) -> InputError:
    if not cell.strip():
        return InputError(f"{place}: the value is empty. Fill it in, with 0 if that is meant.")
    if cell.strip() in ("...", "…"):
        return InputError(f'{place}: "..." stands for values that were left out in printing. {SAVE_PLAINLY}')
    way_out = f"Write a bare number such as 120, 0.5, 1e-3, 1/3 or 25%. {NOT_DATA}"
    return InputError(f"{place}: {quoted(cell)} is not a finite number. {way_out}")


def numeral(value: object) -> str:
    """The text that a Python value is read by: for a float, its shortest repr."""
    if isinstance(value, numbers.Rational) and not isinstance(value, bool):
        # Decimal prints integers of any length, which str refuses.
        return f"{Decimal(int(value.numerator))}/{Decimal(int(value.denominator))}".removesuffix("/1")
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    is_plain = value is None or isinstance(value, str | numbers.Number | np.generic)
    return str(value) if is_plain else f"<{type(value).__name__}>"


def parse_array(values: NDArray[Any], origin: str, place: Callable[[int], str]) -> Draft:
    """A draft that takes a flat array over, without a copy if it holds doubles."""
    if values.dtype.kind == "O":
        return parse(list(map(numeral, values)), origin, place)
    if values.dtype.kind not in "biufc":
        raise InputError(f"{origin} holds {quoted(str(values.dtype))} values. Save a plain numeric array.")
    if not (finite := np.isfinite(values)).all():
        raise not_a_number(str(values[finite.argmin()]), place(int(finite.argmin())))
    real = values.real
    with np.errstate(over="ignore", under="ignore"):
        draft = Draft(origin, place, np.ascontiguousarray(real, dtype=np.float64))
        draft.imaginary = values.imag.astype(np.float64) if values.dtype.kind == "c" else None
    if real.itemsize > 8 and (real != draft.doubles).any():
        draft.written = [Fraction(*value.as_integer_ratio()) for value in real]
    elif real.dtype.kind in "iu" and np.abs(draft.doubles).max(initial=0) >= EXACT_INTEGERS:
        draft.written = list(map(str, real.tolist()))
    return draft


def parse(cells: list[str], origin: str, place: Callable[[int], str], separator: str = ",") -> Draft:
    """Read cells under one convention. The separator of their file decides what "5,000" may mean."""
    draft = Draft(origin, place, np.empty(0))
    with suppress(ValueError):
        draft.doubles = np.fromiter(map(float, cells), np.float64, len(cells))
        if cells and cells[0].isdigit() and "".join(cells).isdigit() and draft.doubles.max() < EXACT_INTEGERS:
            return draft
    if (longest := max(map(len, cells), default=0)) > limits.EXPRESSION_LENGTH:
        raise InputError(
            f"{place(list(map(len, cells)).index(longest))}: the value is longer than "
            f"{limits.EXPRESSION_LENGTH:,} characters, which is the limit. Write one number a line."
        )
    draft.written = list(cells)
    if len(draft.doubles) < len(cells):
        _parse_formatted(draft, list(map(_tidy, cells)), separator)
    elif separator != "," and (np.abs(draft.doubles) < 1000).all():
        _check_three_places(draft, cells, separator)  # `float` has read 1.250 as 1.25, but it may be 1250.
    values, written = draft.doubles, draft.written
    extremes = np.flatnonzero((values == 0) | ~np.isfinite(values)).tolist()
    for index in extremes:
        written[index] = "0" if written[index] in ("0", "0.0") else _extreme(written[index], place(index))
    whole = all(written[index] == "0" for index in extremes) and (values == np.floor(values)).all()
    # No numeral of 15 digits rounds to an integer other than itself.
    if whole and longest <= 15 and (np.abs(values) < EXACT_INTEGERS).all():
        draft.written = None
    return draft


def _extreme(value: Exact, place: str) -> Exact:
    """Check a value that is 0 or not finite as a double."""
    if isinstance(value, Fraction):
        return value or "0"
    mantissa, _, power = value.lower().partition("e")
    if not Decimal(mantissa).is_finite():
        raise not_a_number(value, place)
    if Decimal(mantissa) and abs(Decimal(mantissa).adjusted() + int(power or 0)) > limits.MAGNITUDE:
        raise InputError(
            f"{place}: {quoted(value)} has an exponent beyond ±{limits.MAGNITUDE:,}, which is the limit. "
            "Rescale the values, or write 0."
        )
    return value if Decimal(mantissa) else "0"


def _check_three_places(draft: Draft, cells: list[str], separator: str) -> None:
    """Refuse a column of values like 1,250 or 1.250 and 75 alone, unless it shows what its marks mean."""
    if not all(map(re.compile(r"\s*[+-]?(?:[1-9]\d{0,2}[.,]\d{3}|\d{1,3}) ?%?\s*").fullmatch, cells)):
        return
    marked = [cell.strip() for cell in cells if "." in cell or "," in cell]
    # A writer of decimals that pads 3.4 to 3.400 would have padded 75 as well.
    are_counts = len(marked) < len(cells) and any(cell.endswith("0") for cell in marked)
    doubtful_mark = "." if are_counts else ","
    if marked and (separator == ";" or any(doubtful_mark in cell for cell in marked)):
        raise _ambiguous(marked[0], draft.place(list(map(str.strip, cells)).index(marked[0])))


def _ambiguous(cell: str, place: str) -> InputError:
    return InputError(
        f"{place}: {quoted(cell)} is ambiguous: it may mean {re.sub('[.,]', '', cell)} or "
        f"{cell.replace(',', '.')}. Remove the marks if they separate thousands; else add a last decimal 0."
    )


def _convention(draft: Draft, cells: list[str], separator: str) -> str:
    """The pattern for these cells, `_WITH_POINT` or `_WITH_COMMA`. A cell that fits only one decides."""
    forms = re.compile(_WITH_POINT), re.compile(_WITH_COMMA)
    first: dict[tuple[bool, ...], int] = {}
    for index, cell in enumerate(cells):
        if "." in cell or "," in cell:
            first.setdefault((bool(forms[0].fullmatch(cell)), bool(forms[1].fullmatch(cell))), index)
    # The first cell that fits only a decimal point, the first that fits only a comma, and the first for both.
    point, comma, either = map(first.get, [(True, False), (False, True), (True, True)])
    if point is not None and comma is not None:
        raise InputError(
            f"{draft.place(comma)}: {quoted(cells[comma])} does not use points and commas as "
            f"{quoted(cells[point])} does. Write all the values one way."
        )
    if comma is not None and separator != ";":
        draft.notes.append(f"In {draft.origin} the comma is the decimal mark, as in {quoted(cells[comma])}.")
    if point is None and comma is None and either is not None and separator != ",":
        _check_three_places(draft, cells, separator)
        is_mixed = not all(re.fullmatch(r"[+-]?\d{1,3}(?:,\d{3})? ?%?", cell) for cell in cells)
        if separator == ";" or ("," in cells[either] and is_mixed):
            raise _ambiguous(cells[either], draft.place(either))
    return _WITH_POINT if comma is None else _WITH_COMMA


def _parse_formatted(draft: Draft, cells: list[str], separator: str) -> None:
    """Fill the draft from cells that `float` cannot read, such as 1,250.5, 25%, 1/3 or 2+0j."""
    form = re.compile(_convention(draft, cells, separator))
    written: list[Exact] = []
    imaginary = np.zeros(len(cells))
    for index, cell in enumerate(cells):
        if cell.isdecimal():
            written.append(cell)
        elif match := form.fullmatch(cell):
            whole = re.sub(r"\D", "", match["whole"] or "0")
            power = int(match["power"] or 0) - (2 if match["percent"] else 0)
            written.append(f"{match['sign']}{whole}.{match['part'] or ''}e{power}")
        elif match := re.fullmatch(_FRACTION, cell):
            written.append(Fraction(int(match[1]), int(match[2])))
        elif match := re.fullmatch(_COMPLEX, cell):
            written.append(match[1] or "0")
            imaginary[index] = float(match[2][-1:] + match[3])
        else:
            raise not_a_number(cell, draft.place(index))
    draft.written, draft.imaginary = written, imaginary if imaginary.any() else None
    draft.doubles = np.fromiter(map(as_double, written), np.float64, len(written))
    percent = np.array([cell.endswith("%") for cell in cells])
    if percent.any() and (bare := ~percent & (np.abs(draft.doubles) > 1)).any():
        raise InputError(f"{draft.place(int(bare.argmax()))} has no % sign, but other values have. Add it.")
