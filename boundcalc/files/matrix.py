"""Tables that are used whole, one row a sample: features, covariances and targets."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boundcalc.errors import InputError
from boundcalc.files.column import Draft, Exact, as_fraction
from boundcalc.files.messages import counted, quoted
from boundcalc.files.numerals import is_missing, is_number, parse, parse_array
from boundcalc.files.reading import as_array, load
from boundcalc.files.source import locate
from boundcalc.files.table import ID_NAME, INDEX_NAME, TOTAL_NAME, VALUE_NAME, CellTable

_TRUTH = {"true": "1", "false": "0"}


@dataclass(frozen=True, eq=False)
class Matrix:
    origin: str
    values: NDArray[np.float64]
    names: list[str] | None = None
    """The names of the columns."""
    rounding: NDArray[np.float64] | float = 0.0
    """How far printing may have moved each entry; 0 unless the matrix is square and was text."""
    notes: tuple[str, ...] = ()
    written: Sequence[Exact] = ()
    """The entries as they were written, column by column, unless `values` are exact."""
    row_names: list[str] | None = None

    def exact(self, row: int, column: int) -> Fraction:
        if not self.written:
            return Fraction(self.values[row, column])
        return as_fraction(self.written[column * len(self.values) + row])


@dataclass(frozen=True, eq=False)
class Targets:
    origin: str
    values: NDArray[np.float64] | NDArray[np.str_]
    """Numbers with the shape (samples, columns), or class names with the shape (samples,)."""
    notes: tuple[str, ...] = ()
    names: list[str] | None = None
    """The names of the columns."""
    row_names: list[str] | None = None

    @property
    def are_classes(self) -> bool:
        return self.values.dtype.kind == "U"


def read_matrix(given: Any, *, base: Path = Path(), origin: str = "the array", targets: Any = None) -> Matrix:
    """A finite real matrix from a file, or from what NumPy can convert; `origin` names the latter.

    If `targets` is PATH:COLUMN in the same table, that column is left out.
    """
    content, origin = _content(given, base, origin)
    if not isinstance(content, CellTable):
        names, row_names = _frame_names(given)
        rational = content.dtype.kind == "O" and all(isinstance(x, Fraction | int) for x in content.flat)
        written: list[Exact] = list(map(Fraction, content.T.flat)) if rational else []
        return Matrix(origin, _from_array(content, origin), names, written=written, row_names=row_names)
    if content.settled or content.file.column is not None:
        raise InputError(f"{origin} is one set of values. Give a whole table, or a list of rows.")
    used, row_names = _data_columns(content, _column_of(targets, content, base))
    values, written = _from_table(content, used)
    rounding = _rounding(written).reshape(values.shape).T if written and len(values) == len(used) else 0.0
    names = content.names and [content.names[column] for column in used]
    return Matrix(origin, values, names, rounding, tuple(content.notes), written, row_names)


def read_targets(
    given: Any, *, rows: int | None = None, base: Path = Path(), origin: str = "the array of targets"
) -> Targets:
    """Read targets in their order. Nothing is summed or dropped, and a missing value is refused.

    Args:
        given: PATH or PATH:COLUMN, or an array, Series, DataFrame or list.
        rows: The number of samples. It is checked, and it tells a header from a class name.
        base: The folder that a path starts from.
        origin: What messages call targets that are not a file.

    >>> read_targets(["cat", "dog", "cat"], rows=3).values.tolist()
    ['cat', 'dog', 'cat']
    """
    if isinstance(given, list | tuple):
        given = np.array(given, object)  # NumPy would turn a NaN or a number among names into a name.
    content, origin = _content(given, base, origin)
    if isinstance(content, CellTable):
        found = _targets_in(content, rows)
    else:
        categorical = str(getattr(given, "dtype", "")) == "category"
        found = Targets(origin, _targets_of(content, origin, categorical), (), *_frame_names(given))
    if rows is not None and len(found.values) != rows:
        raise InputError(f"{origin} has {counted(len(found.values), 'row')}, but there are {rows:,} samples.")
    return found


def _frame_names(given: Any) -> tuple[list[str] | None, list[str] | None]:
    """The names of the columns and of the rows, where a pandas object has them."""
    columns, rows = (getattr(given, axis, None) for axis in ("columns", "index"))
    return (
        None if columns is None else list(map(str, columns)),
        list(map(str, rows)) if isinstance(rows, Iterable) else None,
    )


def _column_of(spec: Any, table: CellTable, base: Path) -> int | None:
    """The column that PATH:COLUMN names, if PATH is this table's file."""
    if isinstance(spec, str | os.PathLike):
        with suppress(InputError):  # whoever reads that column reports what is wrong with it
            file, own = locate(os.fspath(spec), base), table.file.path
            if file.column and file.path and own and file.path.samefile(own):
                return table.find(file.column)
    return None


def _targets_of(array: NDArray[Any], origin: str, categorical: bool) -> NDArray[Any]:
    if array.shape[1:] in ((), (1,)) and (categorical or any(isinstance(x, str) for x in array.flat)):
        cells = ["" if x is None else str(x) for x in array.flat]
        return _classes(cells, lambda row: f"{origin}, row {row + 1:,}")
    return _from_array(array[:, None] if array.ndim == 1 else array, origin)


def _content(given: Any, base: Path, origin: str) -> tuple[CellTable | NDArray[Any], str]:
    if not isinstance(given, str | os.PathLike):
        return as_array(given, origin), origin
    content = load(file := locate(os.fspath(given), base))
    return content if isinstance(content, CellTable) else content[0], file.origin


def _real(draft: Draft) -> NDArray[np.float64]:
    bad = ~np.isfinite(draft.doubles) | (False if draft.imaginary is None else draft.imaginary != 0)
    if bad.any():
        raise InputError(f"{draft.place(int(bad.argmax()))} is not a finite real double. Correct it.")
    return draft.doubles


def _from_array(values: NDArray[Any], origin: str) -> NDArray[np.float64]:
    if values.ndim != 2 or not values.size:
        raise InputError(f"{origin} has shape {values.shape}. Give a matrix: rows and columns.")
    width, flat = values.shape[1], values.reshape(-1)
    if values.dtype.kind == "O":  # A DataFrame of mixed types holds its truth values as objects.
        flat = np.fromiter((int(x) if isinstance(x, bool | np.bool_) else x for x in flat), object)
    draft = parse_array(flat, origin, lambda at: f"{origin}, row {at // width + 1}, column {at % width + 1}")
    return _real(draft).reshape(values.shape)


def _from_table(table: CellTable, used: list[int]) -> tuple[NDArray[np.float64], list[Exact]]:
    """These columns as a matrix, and their numerals unless all are whole numbers."""
    height = len(table.columns[0])
    draft = parse(
        [cell for column in used for cell in _as_digits(table.columns[column])],
        table.file.origin,
        lambda at: f"{table.place(at % height)}, column {used[at // height] + 1}",
        table.separator,
    )
    return np.ascontiguousarray(_real(draft).reshape(len(used), height).T), draft.written or []


def _are_truths(cells: list[str]) -> bool:
    return all(cell.strip().lower() in _TRUTH for cell in cells)


def _as_digits(cells: list[str]) -> list[str]:
    """The cells, with 1 and 0 for a column of True and False."""
    return [_TRUTH[cell.strip().lower()] for cell in cells] if _are_truths(cells) else cells


def _data_columns(table: CellTable, without: int | None = None) -> tuple[list[int], list[str] | None]:
    """The columns of data, and the names or numbers of the rows. An empty column with a name is data."""
    filled = sorted({*table.filled(), *filter(table.name, range(len(table.columns)))} - {without})
    naming = [column for column in filled if _names_rows(table, column, is_first=column == filled[0])]
    used = [column for column in filled if column not in naming]
    if not used:
        raise table.refusal("there are only row numbers", "Add the data.")
    for column in naming:
        row_names = [cell.strip() for cell in table.columns[column]]
        if TOTAL_NAME.fullmatch(row_names[-1]):
            raise InputError(f"{table.place(len(row_names) - 1)} is a total. Remove it.")
        if sorted(row_names) == sorted(map(table.name, used)):  # A covariance's rows order its columns.
            used.sort(key=lambda column: row_names.index(table.name(column)))
        if table.name(column) or not table.names:
            where = f"{table.place(0)}: column {table.title(column)}"
            table.notes.append(f"{where} is left out as the rows' names; if it is data, save it as .npy.")
    return used, row_names if naming else None


def _names_rows(table: CellTable, column: int, *, is_first: bool) -> bool:
    cells, is_named = table.columns[column], table.is_called(column, INDEX_NAME)
    if len(table.columns) == 1 or not (is_first or is_named):
        return is_named and table.runs(column) == 1
    if is_first and is_named and not table.name(column):
        return True
    if len(set(cells)) < len(cells) or any(map(is_missing, cells)):
        return False
    if not table.is_numeric(column):
        return not (table.wraps_numbers(column) or _are_truths(cells))
    if table.is_called(column, ID_NAME) and table.is_whole(column):
        return True
    # Two counting numbers may be chance, and so may three in a bare table of whole numbers.
    is_long = len(cells) > (2 if table.names or table.has_decimals() else 3)
    may_count = is_named or (is_long and bool(table.lines) and not table.is_called(column, VALUE_NAME))
    return may_count and table.runs(column) == 1


def _rounding(written: list[Exact]) -> NDArray[np.float64]:
    """Half a unit in the last place of each entry.

    Zeros at the end may be left off, so the places are the most that any entry shows: decimals or digits.
    """
    entries = [Decimal(numeral if isinstance(numeral, str) else repr(float(numeral))) for numeral in written]
    last_place = min(int(entry.as_tuple().exponent) for entry in entries)
    digits = max(len(entry.as_tuple().digits) for entry in entries)
    places = [max(last_place, entry.adjusted() - digits + 1) if entry else last_place for entry in entries]
    return np.array([10.0 ** min(place, 300) / 2 for place in places])


def _classes(cells: list[str], place: Callable[[int], str]) -> NDArray[Any]:
    for row, cell in enumerate(cells):
        # Not "none" or "-", which name classes.
        if re.fullmatch(r"(?i)|[+-]?(?:nan|inf)|#?n/?a|<na>|nat|null|\?", cell.strip()):
            raise InputError(f"{place(row)}: the target is missing ({quoted(cell)}). Give every sample one.")
    return np.array([unicodedata.normalize("NFC", cell.strip()) for cell in cells], dtype=str)


def _targets_in(table: CellTable, rows: int | None) -> Targets:
    file, first = table.file, [cells[0].strip() for cells in table.columns]
    gaps = [line + 1 for line, later in pairwise(table.lines[: len(table.columns[0])]) if later > line + 1]
    is_checked = len(table.columns[0]) == rows and (table.names or table.is_numeric(0))
    if gaps and len(first) == 1 and not is_checked:
        raise InputError(f"{file.name}, line {gaps[0]:,} is empty. Fill in the target, or remove the line.")
    if table.lines and not table.names and len(table.columns[0]) > 1:
        # A first row is a header if it is asked for, or is one too many and is new words or pandas' 0, 1….
        is_new = not any(map(is_number, first)) and all(c.count(c[0]) == 1 for c in table.columns)
        if is_new and rows is None and file.column not in first:
            way_out = f"If it is a header, write {file.choosing(first[-1])}; if not, put a header above it."
            raise table.refusal(f"{quoted(first[-1])} may be a header or a class", way_out)
        is_extra = len(table.columns[0]) - 1 == rows
        if (is_new and (is_extra or file.column in first)) or (is_extra and first in (["0"], ["0", "1"])):
            if table.may_have_header:
                table.notes.pop(0)
            table.notes.append(f"{table.place(0)} is read as a header.")
            table = replace(table, names=first, columns=[c[1:] for c in table.columns], lines=table.lines[1:])
    if file.column is None:
        used, row_names = _data_columns(table)
    else:
        used, has_index = [table.find(file.column)], _names_rows(table, 0, is_first=True)
        row_names = [cell.strip() for cell in table.columns[0]] if has_index and used != [0] else None
    values: NDArray[Any]
    if all(table.is_numeric(c) or (len(used) > 1 and _are_truths(table.columns[c])) for c in used):
        values = _from_table(table, used)[0]
    elif len(used) > 1 and (table.separator != " " or table.names):
        raise table.refusal("there is text among several columns", f"Name one: {file.choosing('COLUMN')}.")
    else:
        cells = map(" ".join, zip(*(table.columns[c] for c in used), strict=True))
        values = _classes(list(cells), table.place)
    names = table.names and [table.names[column] for column in used]
    return Targets(file.origin, values, tuple(table.notes), names, row_names)
