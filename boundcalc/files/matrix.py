"""Tables that are used whole: features, covariances, and the targets of their samples."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boundcalc.errors import InputError
from boundcalc.files import arrays, numerals
from boundcalc.files.column import Exact, as_fraction
from boundcalc.files.reading import as_array, load, table_of
from boundcalc.files.source import locate
from boundcalc.files.table import TOTAL_NAME, Table, counts_in, is_numeric


@dataclass(frozen=True, eq=False)
class Matrix:
    origin: str
    values: NDArray[np.float64]
    names: list[str] | None = None
    """Of the columns."""
    rounding: NDArray[np.float64] | float = 0.0
    """How far printing may have moved each entry; 0 unless the matrix is square and was text."""
    notes: tuple[str, ...] = ()
    written: Sequence[Exact] = ()
    """The entries as they were written, column by column, unless `values` are exact."""

    def exact(self, row: int, column: int) -> Fraction:
        if not self.written:
            return Fraction(self.values[row, column])
        return as_fraction(self.written[column * len(self.values) + row])


def read_matrix(given: Any, *, base: Path = Path(), origin: str = "the array") -> Matrix:
    """A finite real matrix from a file, or from what NumPy can convert; `origin` names the latter."""
    if not isinstance(given, str | os.PathLike):
        names = list(map(str, given.columns)) if hasattr(given, "columns") else None
        array = as_array(given, origin)
        rational = array.dtype.kind == "O" and all(isinstance(x, Fraction | int) for x in array.flat)
        written: list[Exact] = list(map(Fraction, array.T.flat)) if rational else []
        return Matrix(origin, real_matrix(array, origin), names, written=written)
    source = locate(os.fspath(given), base)
    content, _, notes = load(source)
    origin = source.origin
    if not isinstance(content, str):
        return Matrix(origin, real_matrix(content, origin))
    table, source, keyed = table_of(content, source)
    if keyed:
        raise InputError(f"{origin} is a dictionary, not a matrix. Save a list of rows, or CSV.")
    if source.column is not None:
        raise InputError(f"{source.name} is read as a whole matrix. Give its name alone, without a column.")
    _take_numbered_header(table)
    used = without_row_names(table)
    values, written = numbers_in(table, used, origin)
    rounding = _rounding(written).reshape(values.shape).T if written and len(values) == len(used) else 0.0
    names = table.names and [table.names[column] for column in used]
    return Matrix(origin, values, names, rounding, (*notes, *table.notes), written)


def real_matrix(values: NDArray[Any], origin: str) -> NDArray[np.float64]:
    if values.ndim != 2 or not values.size:
        raise InputError(f"{origin} has shape {values.shape}. Give a matrix: rows and columns.")
    width = values.shape[1]

    def place(index: int) -> str:
        return f"{origin}, row {index // width + 1:,}, column {index % width + 1:,}"

    if values.dtype.kind == "O":
        # A DataFrame of mixed types holds its truth values as objects.
        cells = [numerals.numeral(int(x) if isinstance(x, bool | np.bool_) else x) for x in values.flat]
        draft = numerals.parse(cells, origin, place, ",")
        values = (draft.doubles + (0 if draft.imaginary is None else 1j * draft.imaginary)).reshape(-1, width)
    arrays.require_numbers(values, origin)
    with np.errstate(over="ignore", under="ignore"):
        matrix = np.ascontiguousarray(values.real, dtype=np.float64)
    bad = ~np.isfinite(matrix) | (values.imag != 0 if values.dtype.kind == "c" else False)
    if bad.any():
        first = int(bad.argmax())
        raise InputError(f"{place(first)}: {values.flat[first]} is not a finite real double. Correct it.")
    return matrix


def numbers_in(table: Table, used: list[int], origin: str) -> tuple[NDArray[np.float64], list[Exact]]:
    """These columns as a matrix, and their numerals unless all are whole numbers."""
    height = len(table.columns[0])

    def place(index: int) -> str:
        return f"{table.place(index % height)}, column {used[index // height] + 1}"

    draft = numerals.parse(
        [c for column in used for c in table.columns[column]], origin, place, table.separator
    )
    values = draft.doubles if draft.imaginary is None else draft.doubles + 1j * draft.imaginary
    return real_matrix(values.reshape(len(used), height).T, origin), draft.written or []


def _take_numbered_header(table: Table) -> None:
    """pandas names the columns of an array 0, 1, 2…"""
    first = [cells[0].strip() for cells in table.columns]
    if table.names or not table.from_text or len(first) < 2 or first != list(map(str, range(len(first)))):
        return
    place = table.place
    if len(first) > 3 or any("." in cell for cells in table.columns for cell in cells):
        table.notes.append(f"{place(0)} is left out as pandas' header; if it is a row, write its 0 as 0.0.")
        table.lift_header()
    else:
        table.notes.append(f"{place(0)} is read as a row; if it is pandas' header, remove it.")


def without_row_names(table: Table) -> list[int]:
    """The columns that hold data: all but the empty ones, and those that name or number the rows."""
    # An empty column with a name is data that is missing.
    filled = sorted({*table.filled(), *filter(table.name, range(len(table.columns)))})
    used = [column for column in filled if not _names_rows(table, column, first=column == filled[0])]
    for column in sorted(set(filled) - set(used)) if used else ():
        if table.name(column) or not table.names:
            table.notes.append(
                f"{table.place(0)}: column {table.title(column)} is left out as row names or numbers. If it "
                "is data, save the matrix as .npy."
            )
    row_names = [cell.strip() for cell in table.columns[min(set(filled) - set(used), default=0)]]
    if not used or (used != filled and row_names[-1] and TOTAL_NAME.fullmatch(row_names[-1])):
        cause = "is a total; remove it" if used else "has only row numbers; add the data"
        raise InputError(f"{table.place(len(row_names) - 1)} {cause}.")
    if used != filled and sorted(row_names) == sorted(map(table.name, used)):
        # The rows of a covariance give the order of its columns.
        order = {name: row for row, name in enumerate(row_names)}
        used.sort(key=lambda column: order[table.name(column)])
    return used


def _names_rows(table: Table, column: int, *, first: bool) -> bool:
    cells = table.columns[column]
    named = table.has_index_name(column)
    if not (first or named) or (len(table.columns) == 1 and not (named and counts_in(cells))):
        return False
    if first and table.names and not table.name(column) and len(table.columns) > 1:
        return True
    if len(set(cells)) < len(cells) or any(map(numerals.is_missing, cells)) or table.is_symmetric(column):
        return False
    if not is_numeric(cells) or (named and all(cell.strip().isdecimal() for cell in cells)):
        return True
    # Two counting numbers may be chance, and so may three in a bare table of whole numbers.
    is_plain = not table.names and not any("." in other[0] + other[-1] for other in table.columns)
    return len(counts_in(cells)) == 1 and len(cells) > 2 + is_plain and bool(table.from_text or table.names)


def _rounding(written: list[Exact]) -> NDArray[np.float64]:
    """Half a unit in the last place of each entry.

    Zeros at the end may be left off, so the places are the most that any entry shows: decimals or digits.
    """
    entries = [Decimal(numeral if isinstance(numeral, str) else repr(float(numeral))) for numeral in written]
    last_place = min(int(entry.as_tuple().exponent) for entry in entries)
    digits = max(len(entry.as_tuple().digits) for entry in entries)
    places = [max(last_place, entry.adjusted() - digits + 1) if entry else last_place for entry in entries]
    return np.array([10.0 ** min(place, 300) / 2 for place in places])
