"""Numbers as people write them: decimal commas, thousands separators, percentages, fractions."""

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
from boundcalc.files.messages import quoted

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
        return InputError(f"{place}: the value is empty. Write 0 if that is meant, or remove the entry.")
    if cell.strip() in ("...", "…"):
        return InputError(
            f'{place}: "..." stands for values that were left out in printing. '
            "Save them all, with numpy.save or numpy.savetxt."
        )
    return InputError(
        f"{place}: {quoted(cell)} is not a finite number. "
        "Write one such as 120, 0.5, 1e-3, 1/3 or 25%, or remove the entry."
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
        _check_points(draft, cells, separator)
    _settle_extremes(draft, longest)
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


def _doubtful(cells: Sequence[str]) -> int | None:
    """The first cell like 1.250 or 1,250, if no other cell shows what its mark means."""
    first = None
    for index, cell in enumerate(cells):
        if _THREE_PLACES.fullmatch(cell.strip()):
            first = index if first is None else first
        elif not _SMALL_INTEGER.fullmatch(cell.strip()):
            return None
    return first


def _looks_grouped(cells: Sequence[str]) -> bool:
    """A writer of decimals that pads 3.4 to 3.400 would have padded 75 as well."""
    bare = [bool(_SMALL_INTEGER.fullmatch(cell.strip())) for cell in cells]
    return any(bare) and any(
        not plain and cell.strip()[-1] == "0" for cell, plain in zip(cells, bare, strict=True)
    )


def _ambiguous(cell: str, place: str) -> InputError:
    whole, decimal = re.sub("[.,]", "", cell.strip()), cell.strip().replace(",", ".")
    return InputError(
        f"{place}: {quoted(cell)} is ambiguous: it may mean {whole} or {decimal}, and no other value shows "
        "which. Remove the thousands separators, or give one decimal a fourth place."
    )


def _check_points(draft: Draft, cells: Sequence[str], separator: str) -> None:
    # Small integers alone are common, and need no look at each cell.
    if separator == "," or not (np.abs(draft.doubles) < 1000).all() or "." not in "".join(cells):
        return
    first = _doubtful(cells)
    if first is not None and (separator == ";" or _looks_grouped(cells)):
        raise _ambiguous(cells[first], draft.place(first))


def _convention(draft: Draft, cells: list[str], separator: str) -> re.Pattern[str]:
    only_point = only_comma = either = None
    for index, cell in enumerate(cells):
        if "." not in cell and "," not in cell:
            continue
        point, comma = _WITH_POINT.fullmatch(cell), _WITH_COMMA.fullmatch(cell)
        if point and comma:
            # Beside points, a comma is the more doubtful mark.
            either = index if either is None or ("," in cell and "," not in cells[either]) else either
        elif point and only_point is None:
            only_point = index
        elif comma and only_comma is None:
            only_comma = index
    if only_point is not None and only_comma is not None:
        raise InputError(
            f"{draft.place(only_comma)}: {quoted(cells[only_comma])} does not use points and commas as "
            f"{quoted(cells[only_point])} does ({draft.place(only_point)}). Write all the values one way."
        )
    if only_comma is not None:
        if separator != ";" or (either is not None and "." in cells[either]):
            draft.notes.append(
                f"In {draft.origin} a comma is read as the decimal mark and a point as a thousands "
                f"separator, because of {quoted(cells[only_comma])}."
            )
        return _WITH_COMMA
    if only_point is None and either is not None and separator != ",":
        if separator == ";" or (
            "," in cells[either] and not (_doubtful(cells) is not None and _looks_grouped(cells))
        ):
            raise _ambiguous(cells[either], draft.place(either))
        if "," in cells[either]:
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
