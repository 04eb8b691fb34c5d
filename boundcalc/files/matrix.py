"""Tables that are used whole, one row a sample: features, covariances and targets."""

import os
import re
import unicodedata
from collections.abc import Callable, Sequence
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

    @property
    def are_classes(self) -> bool:
        return self.values.dtype.kind == "U"


def read_matrix(given: Any, *, base: Path = Path(), origin: str = "the array") -> Matrix:
    """A finite real matrix from a file, or from what NumPy can convert; `origin` names the latter."""
    content, origin = _content(given, base, origin)
    if not isinstance(content, CellTable):
        names = list(map(str, given.columns)) if hasattr(given, "columns") else None
        rational = content.dtype.kind == "O" and all(isinstance(x, Fraction | int) for x in content.flat)
        written: list[Exact] = list(map(Fraction, content.T.flat)) if rational else []
        return Matrix(origin, _from_array(content, origin), names, written=written)
    if content.settled or content.file.column is not None:
        raise InputError(f"{origin} is one set of values. Give a whole table, or a list of rows.")
    used = _data_columns(content)
    values, written = _from_table(content, used)
    rounding = _rounding(written).reshape(values.shape).T if written and len(values) == len(used) else 0.0
    names = content.names and [content.names[column] for column in used]
    return Matrix(origin, values, names, rounding, tuple(content.notes), written)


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
        values = _targets_in(content, rows)
    elif content.shape[1:] in ((), (1,)) and any(isinstance(x, str) for x in content.flat):
        cells = ["" if x is None else str(x) for x in content.flat]
        values = _classes(cells, lambda row: f"{origin}, row {row + 1:,}")
    else:
        values = _from_array(content[:, None] if content.ndim == 1 else content, origin)
    if rows is not None and len(values) != rows:
        raise InputError(f"{origin} has {counted(len(values), 'row')}, but there are {rows:,} samples.")
    return Targets(origin, values, tuple(content.notes) if isinstance(content, CellTable) else ())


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
        [cell for column in used for cell in table.columns[column]],
        table.file.origin,
        lambda at: f"{table.place(at % height)}, column {used[at // height] + 1}",
        table.separator,
    )
    return np.ascontiguousarray(_real(draft).reshape(len(used), height).T), draft.written or []


def _data_columns(table: CellTable) -> list[int]:
    """All but the columns that name or number the rows. An empty column with a name is missing data."""
    filled = sorted({*table.filled(), *filter(table.name, range(len(table.columns)))})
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
    return used


def _names_rows(table: CellTable, column: int, *, is_first: bool) -> bool:
    cells, is_named = table.columns[column], table.is_called(column, INDEX_NAME)
    if len(table.columns) == 1 or not (is_first or is_named):
        return is_named and table.runs(column) == 1
    if is_first and is_named and not table.name(column):
        return True
    if len(set(cells)) < len(cells) or any(map(is_missing, cells)):
        return False
    if not table.is_numeric(column):
        return not table.wraps_numbers(column)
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


def _targets_in(table: CellTable, rows: int | None) -> NDArray[Any]:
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
            table.notes.append(f"{table.place(0)} is read as a header.")
            table = replace(table, names=first, columns=[c[1:] for c in table.columns], lines=table.lines[1:])
    used = _data_columns(table) if file.column is None else [table.find(file.column)]
    if all(map(table.is_numeric, used)):
        return _from_table(table, used)[0]
    if len(used) > 1 and (table.separator != " " or table.names):
        raise table.refusal("there is text among several columns", f"Name one: {file.choosing('COLUMN')}.")
    return _classes(list(map(" ".join, zip(*(table.columns[c] for c in used), strict=True))), table.place)
