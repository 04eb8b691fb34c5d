"""Numbers as people write them: decimal commas, thousands separators, percentages, fractions."""

import numbers
import re
import unicodedata
from collections.abc import Callable, Sequence
from decimal import Decimal
from fractions import Fraction

import numpy as np

from boundcalc import limits
from boundcalc.errors import InputError
from boundcalc.files.cleaning import EXACT_INTEGERS
from boundcalc.files.column import Draft, Exact, as_double
from boundcalc.files.messages import SAVE_PLAINLY, quoted

_DIGITS = r"\d+(?:_\d+)*"
_UNSIGNED = r"(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?"


def _grammar(point: str, group: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?P<by>[{group} '’])\d{{3}}(?:(?P=by)\d{{3}})*"
    lakhs = rf"[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}}"
    return re.compile(
        rf"(?P<sign>[+-]?)(?=[{point}]?\d)(?P<whole>{grouped}|{lakhs}|{_DIGITS})?"
        rf"(?:[{point}](?P<part>{_DIGITS})?)?(?:[eEdD](?P<power>[+-]?\d+))?(?P<percent> ?%)?",
        re.ASCII,
    )


_WITH_POINT, _WITH_COMMA = _grammar(".", ","), _grammar(",", ".")
_FRACTION = re.compile(r"([+-]?\d+) ?/ ?(\d+)", re.ASCII)
_COMPLEX = re.compile(
    rf"\(?([+-]?{_UNSIGNED})?? *+(?:([+-]|\+-|^|(?<=\()) ?({_UNSIGNED}))(?:[ij]|im)\)?", re.ASCII
)
_THREE_PLACES = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}(?: ?%)?")
_SMALL_INTEGER = re.compile(r"[+-]?\d{1,3}(?: ?%)?")
_MISSING = re.compile(r"[+-]?(?:nan|inf|infinity|∞)|n/?a|n\.a\.|<na>|null|none|missing|[-–—?.…]*", re.I)
SPREADSHEET_ERROR = re.compile(r"#(?:N/A|NAME\?|(?:DIV/0|VALUE|REF|NUM|NULL|SPILL)!)")
_WIDE_FORMS = re.compile("[\uff01-\uff5e\u00a0\u2009\u202f\u3000]")


def _tidy(cell: str) -> str:
    if not cell.isascii():
        # Not NFKC throughout: that would turn 10² into 102.
        cell = _WIDE_FORMS.sub(lambda form: unicodedata.normalize("NFKC", form[0]), cell).replace("−", "-")
    return cell.strip()


def numeral(value: object) -> str:
    """The text that a Python value is read by: for a float, its shortest repr."""
    if isinstance(value, numbers.Rational) and not isinstance(value, bool):
        # Decimal prints integers of any length, which str refuses.
        top, bottom = Decimal(int(value.numerator)), Decimal(int(value.denominator))
        return str(top) if bottom == 1 else f"{top}/{bottom}"
    if value is None or isinstance(value, str | numbers.Number | np.generic):
        return str(value)
    return f"<{type(value).__name__}>"


def is_number(cell: str) -> bool:
    """Whether the cell is a finite number under some convention."""
    if len(cell) > limits.EXPRESSION_LENGTH:
        return cell.strip()[-1:].isdigit() and cell.lstrip(" +-.")[:1].isdigit()
    text = _tidy(cell)
    if _WITH_POINT.fullmatch(text) or _WITH_COMMA.fullmatch(text) or _FRACTION.fullmatch(text):
        return True
    # "2i" or "5j" alone is more likely a label.
    return bool((match := _COMPLEX.fullmatch(text)) and match[1])


def is_missing(cell: str) -> bool:
    """Whether the cell is one of the usual ways to say that there is no number."""
    return bool(_MISSING.fullmatch(cell.strip()) or SPREADSHEET_ERROR.fullmatch(cell.strip()))


def not_a_number(cell: str, place: str) -> InputError:
    if not cell.strip():
        return InputError(f"{place}: the value is empty. Fill it in, with 0 if that is meant.")
    if cell.strip() in ("...", "…"):
        return InputError(f'{place}: "..." stands for values that were left out in printing. {SAVE_PLAINLY}')
    return InputError(
        f"{place}: {quoted(cell)} is not a finite number. Write a bare number such as 120, 0.5, 1e-3, 1/3 "
        "or 25%. If the line is not data, start it with # and a blank."
    )


def parse(cells: list[str], origin: str, place: Callable[[int], str], separator: str) -> Draft:
    """Read cells under one convention. The separator of their file decides what "5,000" may mean."""
    longest = max(map(len, cells), default=0)
    if longest > limits.EXPRESSION_LENGTH:
        raise InputError(
            f"{place(list(map(len, cells)).index(longest))}: the value is longer than "
            f"{limits.EXPRESSION_LENGTH:,} characters, which is the limit. Write one number a line."
        )
    draft = Draft(origin, place, np.empty(0))
    try:
        draft.doubles = np.fromiter(map(float, cells), np.float64, len(cells))
        draft.written = list(cells)
    except ValueError:
        _parse_dressed(draft, [_tidy(cell) for cell in cells], separator)
    else:
        # Points are in doubt only among numbers below 1000, and that test needs no look at each cell.
        if separator != "," and (np.abs(draft.doubles) < 1000).all() and "." in "".join(cells):
            _commas_group(draft, cells, separator)
    _settle_extremes(draft, longest)
    return draft


def labelled(labels: Sequence[str], cells: list[str], origin: str) -> Draft:
    draft = parse(cells, origin, lambda index: f"{origin}, label {quoted(labels[index])}", ",")
    draft.labels = list(labels)
    return draft


def _settle_extremes(draft: Draft, longest: int) -> None:
    """Check what a double cannot hold, and drop the numerals if the doubles are exact."""
    values, written = draft.doubles, draft.written or []
    exact = True
    for index in np.flatnonzero((values == 0) | ~np.isfinite(values)).tolist():
        value = written[index]
        if isinstance(value, str) and value not in ("0", "0.0"):
            mantissa, _, power = value.lower().partition("e")
            if not Decimal(mantissa).is_finite():
                raise not_a_number(value, draft.place(index))
            if not Decimal(mantissa):
                written[index] = "0"
            elif abs(Decimal(mantissa).adjusted() + int(power or 0)) > limits.MAGNITUDE:
                raise InputError(
                    f"{draft.place(index)}: {quoted(value)} has an exponent beyond ±{limits.MAGNITUDE:,}, "
                    "which is the limit. Rescale the values, or write 0."
                )
            else:
                exact = False
        elif isinstance(value, Fraction) and value:
            exact = False
    whole = exact and (values == np.floor(values)).all() and (np.abs(values) < EXACT_INTEGERS).all()
    # No numeral of 15 digits rounds to an integer other than itself.
    if whole and (longest <= 15 or all(isinstance(value, str) and value.isdigit() for value in written)):
        draft.written = None


def _commas_group(draft: Draft, cells: Sequence[str], separator: str) -> bool:
    """Whether the commas separate thousands in a column of values like 1,250 or 1.250 and 75 alone.

    Such a column is refused between semicolons, and where its points look like thousands separators.
    """
    marked, bare = [], False
    for index, cell in enumerate(map(str.strip, cells)):
        if _THREE_PLACES.fullmatch(cell):
            marked.append(index)
        elif not (bare := bool(_SMALL_INTEGER.fullmatch(cell))):
            return False
    # A writer of decimals that pads 3.4 to 3.400 would have padded 75 as well.
    thousands = bare and any(cells[index].strip().endswith("0") for index in marked)
    if marked and (separator == ";" or any(("," in cells[index]) != thousands for index in marked)):
        raise _ambiguous(cells[marked[0]], draft.place(marked[0]))
    return thousands


def _ambiguous(cell: str, place: str) -> InputError:
    whole, decimal = re.sub("[.,]", "", cell.strip()), cell.strip().replace(",", ".")
    return InputError(
        f"{place}: {quoted(cell)} is ambiguous: it may mean {whole} or {decimal}, and no other value shows "
        "which. Remove the marks if they separate thousands; if not, add a 0 after the last decimal."
    )


def _convention(draft: Draft, cells: list[str], separator: str) -> re.Pattern[str]:
    """Whether the decimal mark is a point or a comma. Any cell that only one of them fits decides."""
    fitting: dict[tuple[bool, bool], int] = {}
    for index, cell in enumerate(cells):
        if "." in cell or "," in cell:
            fitting.setdefault((bool(_WITH_POINT.fullmatch(cell)), bool(_WITH_COMMA.fullmatch(cell))), index)
    point, comma, either = map(fitting.get, [(True, False), (False, True), (True, True)])
    if point is not None and comma is not None:
        raise InputError(
            f"{draft.place(comma)}: {quoted(cells[comma])} does not use points and commas as "
            f"{quoted(cells[point])} does ({draft.place(point)}). Write all the values one way."
        )
    if comma is not None:
        if separator != ";" or any("." in cell for cell in cells):
            draft.notes.append(
                f"In {draft.origin} a comma is read as the decimal mark and a point as a thousands "
                f"separator, because of {quoted(cells[comma])}."
            )
        return _WITH_COMMA
    if point is None and either is not None and separator != ",":
        grouped = _commas_group(draft, cells, separator)
        if not grouped and (separator == ";" or "," in cells[either]):
            raise _ambiguous(cells[either], draft.place(either))
        if grouped:
            draft.notes.append(f"In {draft.origin} the comma in {quoted(cells[either])} separates thousands.")
    return _WITH_POINT


def _parse_dressed(draft: Draft, cells: list[str], separator: str) -> None:
    grammar = _convention(draft, cells, separator)
    written: list[Exact] = []
    imaginary = np.zeros(len(cells))
    for index, cell in enumerate(cells):
        if cell.isdecimal():
            written.append(cell)
        elif match := grammar.fullmatch(cell):
            whole = re.sub(r"\D", "", match["whole"] or "0")
            power = int(match["power"] or 0) - (2 if match["percent"] else 0)
            written.append(f"{match['sign']}{whole}.{match['part'] or ''}e{power}")
        elif (match := _FRACTION.fullmatch(cell)) and int(match[2]):
            written.append(Fraction(int(match[1]), int(match[2])))
        elif match := _COMPLEX.fullmatch(cell):
            written.append(match[1] or "0")
            imaginary[index] = float(match[2][-1:] + match[3])
        else:
            raise not_a_number(cell, draft.place(index))
    draft.written = written
    draft.doubles = np.fromiter(map(as_double, written), np.float64, len(written))
    draft.imaginary = imaginary if imaginary.any() else None
    bare = [i for i, cell in enumerate(cells) if not cell.endswith("%") and abs(draft.doubles[i]) > 1]
    if bare and any(cell.endswith("%") for cell in cells):
        raise InputError(
            f"{draft.place(bare[0])}: {quoted(cells[bare[0]])} has no % sign, but other values have one. "
            "Write all the values one way."
        )
