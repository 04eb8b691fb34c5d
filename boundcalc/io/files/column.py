"""One value for each coordinate, such as a spectrum, with any labels: from a file, an array or a mapping.

A `Column` holds doubles for speed. A number in a text file means the decimal that is written, so its text is
kept too. A column is made in two steps.

1. Its values are found and parsed, which gives a `Draft`. In a table they are the column that is asked for,
   or else the one column of numbers that does not just number the rows. A column of text is the labels. A
   first or last row that is the total of the others is left out. Where several columns could be meant, or
   several spectra seem to stand one above another, the table is refused with the option that would settle it.
2. `_checked` clears imaginary parts and negative values that are only round-off, refuses larger ones, and
   sums the values of repeated labels, except in w*. Each such change leaves a note.
"""

import decimal
import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boundcalc import limits
from boundcalc.errors import InputError, counted, mention, quoted
from boundcalc.io.files.formats import as_array, load
from boundcalc.io.files.numerals import (
    EXACT_INTEGERS,
    Draft,
    Exact,
    as_double,
    as_fraction,
    is_missing,
    is_number,
    numeral,
    parse,
    parse_array,
)
from boundcalc.io.files.source import NO_OPTIONS, SAVE_PLAINLY, Layout, check_size, locate
from boundcalc.io.files.table import INDEX_NAME, LABEL_NAME, TOTAL_NAME, VALUE_NAME, CellTable, count_starts

_UNROUNDED = decimal.Context(prec=decimal.MAX_PREC, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN)
ROUND_OFF = 1e-10
"""The share of the largest value up to which a negative or imaginary part counts as round-off."""
SINGLE_ROUND_OFF = 1e-5
"""The same for values that may have been computed in single precision."""
_SINGLE_DIGITS = 9  # So many significant digits identify a single-precision number.
_JUDGED_COLUMNS = 200  # A table with more is no spectrum, and a refusal should not wait for all of them.
_NEAR_TOTAL = 0.02  # A row that misses the sum of the others by a larger share is never taken for it.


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
    """What messages call it, such as counts.csv:old."""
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


def read_column(spec: str, *, base: Path, layout: Layout = NO_OPTIONS, signed: bool) -> Column:
    """Read PATH, PATH:COLUMN or - (standard input).

    Signed values are weights, as in w*. They may be negative, and they do not add up as counts do.
    """
    file = locate(spec, base, layout)
    if isinstance(content := load(file), CellTable):
        return _from_table(content.with_header(layout.header), signed=signed)
    draft = _vector(content[0], file.origin, "Choose a column of an .npy file as in FILE:1. ")
    for names in content[1:]:
        if names.size != len(draft.doubles) or names.dtype.kind not in "iuUS":
            raise InputError(
                f"{mention('--labels')} must name one string or integer for each value of {file.origin}."
            )
        draft.labels = list(map(numeral, names.ravel().tolist()))
    return _checked(draft, signed=signed)


def from_array(given: Any, *, origin: str, signed: bool) -> Column:
    """Check and clean what NumPy can convert. A pandas index is the labels, unless it is 0, 1, 2…."""
    draft = _vector(as_array(given, origin).copy(), origin)
    if hasattr(given, "iloc"):
        index = given.index if len(given.index) == len(draft.doubles) else given.columns
        draft.labels = None if np.array_equal(index, np.arange(len(index))) else list(map(str, index))
    return _checked(draft, signed=signed)


def from_mapping(values: Mapping[str, object], *, origin: str, signed: bool) -> Column:
    """Check and clean a mapping from label to number, such as a Counter."""
    check_size(origin, entries=len(values))
    labels, cells = list(map(str, values)), list(map(numeral, values.values()))
    draft = parse(cells, origin, lambda index: f"{origin}, label {quoted(labels[index])}")
    draft.labels = labels
    return _checked(draft, signed=signed)


def _vector(values: NDArray[Any], origin: str, way_out: str = "") -> Draft:
    if sum(length > 1 for length in values.shape) > 1:
        raise InputError(
            f"{origin} has shape {values.shape}, but one value for each coordinate is needed. "
            f"{way_out}For a covariance matrix, give its eigenvalues (numpy.linalg.eigvalsh)."
        )
    return parse_array(values.reshape(-1), origin, lambda index: f"{origin}, entry {index + 1:,}")


def _from_table(table: CellTable, *, signed: bool) -> Column:
    """The values and labels of a table, from the columns that are asked for or the only ones that fit."""
    file, columns = table.file, table.columns
    if table.last_is_values:
        if file.column is not None and (not table.names or table.find(file.column) != len(columns) - 1):
            raise InputError(f"{file.name} has only one set of values. Give its name alone.")
        return _checked(_draft(table, len(columns) - 1, columns[:-1]), signed=signed, may_ascend=True)
    if file.column is None and len(columns[0]) == 1 and (turned := _row_as_column(table)):
        draft = _draft(turned, len(turned.columns) - 1, turned.columns[:-1])
        return _checked(_without_total(draft, turned.columns[0], file.layout, signed=signed), signed=signed)
    label = _asked_labels(table)
    value, textual = _values_and_text(table, label)
    draft = _draft(table, value, _labels(table, textual) if label is None else [columns[label]])
    beside = [column for column in table.filled() if column != value][:_JUDGED_COLUMNS]
    values, labels = draft.doubles.copy(), draft.labels
    draft = _without_total(draft, labels or columns[(beside or [value])[0]], file.layout, signed=signed)
    found = _checked(draft, signed=signed, strip_labels=True)
    # Stacked spectra with labels repeat them, so that summing by label leaves at most about 2/3 of the rows.
    if not labels or 3 * len(found.doubles) <= 2 * len(values):
        _refuse_stacks(table, values, labels, beside, may_sum=label is not None)
    if not labels and 0 in beside and table.is_whole(0) and len({*columns[0]}) == len(values):
        return replace(found, row_ids=[cell.strip() for cell in columns[0]])
    return found


def _asked_labels(table: CellTable) -> int | None:
    """The column of --labels. That is given for all files at once, so it may not be meant for this one."""
    asked = table.file.layout.labels
    if asked and len(table.filled()) > 1 and (table.names or asked.isdecimal()):
        return table.find(asked)
    return None


def _values_and_text(table: CellTable, label: int | None) -> tuple[int, list[int]]:
    """The column of the values, and the columns of text other than `label`."""
    value = None if table.file.column is None else table.find(table.file.column)
    if label is not None and label == value:
        cause = f"one column is asked for as both the values and {mention('--labels')}"
        raise table.refusal(cause, "Name two.")
    others = [column for column in table.filled() if column not in (value, label)][:_JUDGED_COLUMNS]
    numeric = [column for column in others if table.is_numeric(column)]
    textual = [column for column in others if column not in numeric]
    if value is None:
        # With no column of numbers, parsing the last one says what is wrong.
        value = _value_column(table, numeric, textual, label) if numeric else textual.pop()
    return value, textual


def _draft(table: CellTable, value: int, labels: Sequence[list[str]]) -> Draft:
    """The numbers in the column `value`. The first column of `labels`, if there is one, labels them."""
    origin = table.file.origin
    column = f", column {value + 1}" if len(table.columns) > 1 and not table.last_is_values else ""
    draft = parse(table.columns[value], origin, lambda row: table.place(row) + column, table.separator)
    return replace(draft, labels=labels[0] if labels else None, notes=table.notes + draft.notes)


def _row_as_column(table: CellTable) -> CellTable | None:
    """A table's one row of numbers as a column, labelled by any header; None if it is no such row."""
    first = 1 if table.is_called(0, INDEX_NAME) else 0
    used = range(first, max(table.filled()[-1] + 1, len(table.names or [])))
    cells = [table.columns[column][0] for column in used]
    if len(cells) < 2 or not all(is_number(cell) or is_missing(cell) for cell in cells[:_JUDGED_COLUMNS]):
        return None
    if len(cells) == 2 and not is_number(cells[0]):
        return None  # A label such as "nan", with its count.
    if table.separator == "," and (part := next((c for c in cells if re.fullmatch(r"0\d+", c)), None)):
        raise InputError(f"{table.place(0)}: {quoted(part)} may follow a comma in a number. {SAVE_PLAINLY}")
    columns = [[table.name(column) for column in used], cells] if table.names else [cells]
    return replace(table, columns=columns, lines=(), last_is_values=True)


def _value_column(table: CellTable, numeric: list[int], textual: list[int], label: int | None) -> int:
    """The one column of numbers that does not just number the rows."""
    if len(numeric) == 1:
        _refuse_row_numbers(table, numeric[0], textual)
        return numeric[0]
    has_labels = bool(textual) or label is not None
    left = [column for column in numeric if not _is_index(table, column, has_labels)] or numeric[1:]
    may_be_decimals = _may_be_decimals(table, left[0])
    if len(left) > 1 or may_be_decimals:
        choices = " or ".join(table.file.choosing(column + 1) for column in left[:3])
        way_out = (
            f"If one column is the values, name it: {choices}, with {mention('--labels')} if another holds "
            "labels. If the numbers form one list, write one a line. "
            f"A matrix goes to {mention('--covariances')} or {mention('--features')}."
        )
        if may_be_decimals:
            way_out = f"If the commas are decimal marks, write points. {way_out}"
        raise table.refusal("several columns hold numbers, so the values are ambiguous", way_out)
    for column in numeric:
        if column != left[0] and not table.is_called(column, INDEX_NAME):
            table.notes.append(f"In {table.file.name}, column {table.caption(column)} only numbers the rows.")
    return left[0]


def _may_be_decimals(table: CellTable, value: int) -> bool:
    """Whether 1,5 above 2,25 may be a list with decimal commas, and not ranks beside falling counts."""
    is_bare = table.separator == "," and table.lines and not table.names and len(table.columns) == 2
    if not is_bare or not "".join(table.columns[0] + table.columns[1]).isdecimal():
        return False
    counts = [float(cell or 0) for cell in table.columns[value]]
    return len(counts) < 3 or counts != sorted(counts, reverse=True) or counts[0] == counts[-1]


def _is_index(table: CellTable, column: int, has_labels: bool) -> bool:
    """Whether a column of numbers only numbers the rows."""
    cells, is_named = table.columns[column], table.is_called(column, INDEX_NAME)
    # In a symmetric matrix, a column that counts is also the first row.
    if table.counting_runs(column) and cells != [other[0] for other in table.columns[column:]]:
        # A short run among other whole numbers may be counts.
        is_unlike_counts = len(cells) > 3 or any("." in "".join(other) for other in table.columns)
        # A column with a heading of its own may be the values, unless the headings say that another is.
        headed = [at for at in range(len(table.columns)) if table.is_called(at, VALUE_NAME)]
        stands_out = is_unlike_counts and column not in headed and bool(headed or not table.names)
        return is_named or column == table.filled()[0] or stands_out
    # Beside labels an index may have been sorted or filtered; alone, such numbers may be the labels.
    return is_named and has_labels and table.is_whole(column)


def _refuse_row_numbers(table: CellTable, value: int, textual: list[int]) -> None:
    """Refuse the only column of numbers if it numbers the rows, or if other cells wrap numbers, as in $12."""
    if table.is_called(value, VALUE_NAME):
        return
    counts = table.counting_runs(value)
    way_out = f"{SAVE_PLAINLY} If the text is labels, give the values the header count."
    for column in textual:
        seen, wraps = table.sample(column), table.wraps_numbers(column)
        is_data = table.is_called(column, VALUE_NAME) or (column > value and re.search(r"\d", "".join(seen)))
        # Labels such as (0, 5] before their counts are common, and so are remarks after labelled values.
        if (counts and (wraps or is_data)) or (wraps and textual[0] > value):
            raise table.refusal(f"{quoted(seen[0])} is not a bare number", way_out)
    if table.is_called(value, INDEX_NAME) and (counts or (value == 0 and textual and table.is_whole(0))):
        raise table.refusal("only the row numbers are numbers", way_out)


def _labels(table: CellTable, textual: list[int]) -> list[list[str]]:
    """The column of text that is the labels, in a list that is empty if there is none."""
    columns = [table.columns[column] for column in textual]
    if table.separator == " " and not table.names and len(columns) > 1:
        return [list(map(" ".join, zip(*columns, strict=True)))]
    if table.names and len(table.columns[0]) > 1:
        # A named column with one text throughout, such as a unit, labels nothing.
        is_word = any(table.is_called(column, LABEL_NAME) for column in textual[:1])
        varying = [cells for cells in columns if any(cell != cells[0] for cell in cells)]
        columns = columns[:1] if is_word and not varying else varying
    if len(columns) > 1:
        headed = [cells for cells in columns if table.is_called(table.columns.index(cells), LABEL_NAME)]
        # A column with at most half as many different entries as another only groups the rows.
        most = max(len(set(cells)) for cells in columns)
        columns = [cells for cells in columns if 2 * len(set(cells)) > most]
        # Columns that group the rows alike, such as a name and its code, give the same values.
        differ = len(set(zip(*columns, strict=True))) > min(len(set(cells)) for cells in columns)
        if differ or (headed and columns[0] not in headed):
            raise table.refusal(
                "several columns of text could be the labels", f"Name one with {mention('--labels')}."
            )
        chosen = table.caption(table.columns.index(columns[0]))
        table.notes.append(f"The labels of {table.file.name} are its column {chosen}.")
    return columns


def _refuse_stacks(
    table: CellTable,
    values: NDArray[np.float64],
    labels: list[str] | None,
    beside: list[int],
    *,
    may_sum: bool,
) -> None:
    """Refuse several spectra stacked in one table: a column starts its count again, or groups the rows.

    `beside` are the columns other than the values. With `may_sum`, the user wants repeated labels summed.
    """
    stacked, way_out = "as when spectra are stacked", "Save one spectrum a file."
    for cells in (table.columns[column] for column in beside):
        if len(starts := count_starts(cells)) > 1 and starts[-1] < len(cells) - 1:
            raise table.refusal(f"a count starts again, {stacked}", way_out, starts[1])
    if may_sum:
        return
    if labels:
        way_out += f" To sum the rows of each label instead, name their column with {mention('--labels')}."
        if len({*labels}) == 1:
            raise table.refusal(f"every row has the same text {quoted(labels[0])}", "Remove that column.")
        if 2 * len({*labels}) <= len(labels) and (values != np.floor(values)).any():
            raise table.refusal(f"labels such as {quoted(labels[0])} repeat, {stacked}", way_out)
    rises = np.flatnonzero(values[1:] > values[:-1]) + 1
    for cells in (table.columns[column] for column in beside):
        # A column such as a, a, a, b, b, b names spectra, if the values rise just where it changes.
        if len({*cells[:2]}) == 1 < (groups := len({*cells})) <= len(cells) // 2:
            changes = [row for row in range(1, len(cells)) if cells[row] != cells[row - 1]]
            if len(changes) < groups and (np.array_equal(changes, rises) or (labels and cells is not labels)):
                raise table.refusal(f"a second group of rows starts, {stacked}", way_out, changes[0])


def _without_total(draft: Draft, names: list[str], layout: Layout, *, signed: bool) -> Draft:
    """Leave out a first or last row that is called a total, or has an empty label, and is the total."""
    if signed and draft.labels:
        return draft  # Weights have no total, and the join drops a label that no task has.
    for row, rest in ((len(names) - 1, slice(-1)), (0, slice(1, None))):
        if len(names) > 2 and (TOTAL_NAME.fullmatch(names[row].strip()) or (draft.labels and not names[row])):
            where = f"{draft.place(row)}: the row {quoted(names[row])}"
            total, others = float(draft.doubles[row]), sum(draft.doubles[rest].tolist())
            is_near = math.isclose(total, others, rel_tol=_NEAR_TOTAL)
            if is_near and abs(total - others) <= _rounding_of_sum(draft, total):
                draft.notes.append(f"{where} is the total of the others, and is left out.")
                return replace(
                    draft,
                    place=draft.place if row else lambda index: draft.place(index + 1),
                    doubles=draft.doubles[rest],
                    written=draft.written and draft.written[rest],
                    imaginary=None if draft.imaginary is None else draft.imaginary[rest],
                    labels=draft.labels and draft.labels[rest],
                )
            if (is_near or (names[row] and total > draft.doubles[rest].max())) and layout.labels is None:
                raise InputError(
                    f"{where} may be a total, but is not the sum of the others. Remove it if it is one; "
                    f"if it is a label, name the column of labels with {mention('--labels')}."
                )
    return draft


def _rounding_of_sum(draft: Draft, total: float) -> float:
    """How far the rounding of the printed digits may put a total from the sum of the other rows."""
    if draft.written is None:  # Whole numbers are exact counts, unless they are percentages.
        return len(draft.doubles) / 2 if total == 100 else 0.0
    printed = (Decimal(value) for value in draft.written if isinstance(value, str))
    units = [float(f"1e{value.as_tuple().exponent}") for value in printed if value]
    # A 0 has lost its digits by now, so it counts as the finest of the others.
    return (sum(units) + draft.written.count("0") * min(units, default=0)) / 2 + _round_off(draft)


def _checked(draft: Draft, *, signed: bool, strip_labels: bool = False, may_ascend: bool = False) -> Column:
    """Check a draft and make it a Column.

    `signed` allows negative values, and `strip_labels` removes the blanks around labels. Unless `may_ascend`,
    an unlabelled spectrum that ascends gets a note, since eigenvalue routines return that order.
    """
    if not len(draft.doubles):
        raise InputError(f"{draft.origin} holds no numbers. Give at least one value.")
    if draft.imaginary is not None:
        _drop_imaginary(draft, draft.imaginary)
    if not signed and np.signbit(draft.doubles).any():
        _clear_negatives(draft)
    values = draft.doubles
    if draft.labels is not None:
        _merge_labels(draft, draft.labels, strip=strip_labels, signed=signed)
    elif not may_ascend and not signed and values[0] < values[-1] and (values[:-1] <= values[1:]).all():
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


def _merge_labels(draft: Draft, labels: list[str], *, strip: bool, signed: bool) -> None:
    """Normalise the labels, and sum the values of those that repeat, exactly. Weights may not repeat."""
    joined = "\n".join(labels)
    if strip and (" " in joined or "\t" in joined):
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
            if signed:
                raise InputError(
                    f"{draft.place(row)}: the label {quoted(label)} is repeated, and weights do not add up. "
                    "Give each label one weight."
                )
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
