"""Tables that are used whole, one row a sample: features, covariances and targets.

Text, arrays and DataFrames all become a `CellTable` (headings, and columns of cells), so that the same rules
choose their columns. Left out are those that --drop names, and those that only name the rows, such as pandas'
index. A column that might do so is refused until --drop or --keep says what it is, since an id read as a
feature would change the answer unseen. Targets are the labels to predict: numbers, or names of classes.
"""

import os
import re
import sys
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boundcalc.errors import InputError, counted, mention, printable, quoted, suggestion
from boundcalc.io.files.formats import as_array, load
from boundcalc.io.files.numerals import Exact, as_fraction, is_missing, is_number, numeral, parse, parse_array
from boundcalc.io.files.source import NO_OPTIONS, DataFile, Layout, locate
from boundcalc.io.files.table import ID_NAME, INDEX_NAME, TOTAL_NAME, CellTable

_TRUTH = {"true": "1", "false": "0"}
_NO_CLASS = {"", "nan", "NaN", "NaT", "<NA>", "<NAType>", "N/A", "n/a", "#N/A", "null", "NULL", "?"}
"""What programs write for a missing value. NA and None are not among them, since they name classes."""
_ID_WORD = r"(?i:(?:^|[\W_])(?:[ug]?u?id|idx|key)(?:$|[\W_\d]))|[a-z]I[Dd]$"
_UNLIKE_CHANCE = 6  # In fewer rows, whole numbers often all differ by chance.
_LONGEST_HEAD = 5  # So many lines of title and header may stand above class names.
_FIRST_ROWS = 64  # So many rows show at little cost that most columns hold fractions.
_WIDE = 50  # Beyond so many columns, a first number is enough to tell that a column is not text.


@dataclass(frozen=True, eq=False)
class Matrix:
    """The numbers of a table, with what is needed to pair it with other tables and to name its columns."""

    origin: str
    """What messages call it."""
    values: NDArray[Any]
    """Doubles; or, if these are targets, one column of class names."""
    table: CellTable
    """Everything that was read, with the columns that are left out."""
    used: list[int]
    """The columns of the table that the values are."""
    written: Sequence[Exact] = ()
    """The entries as they were written, column by column, unless `values` are exact."""
    index: list[str] | None = None
    """The index of a pandas object."""

    @property
    def names(self) -> list[str] | None:
        return self.table.names and [self.table.names[column] for column in self.used]

    @property
    def are_names(self) -> bool:
        return self.values.dtype.kind == "U"

    @property
    def rounding(self) -> NDArray[np.float64] | float:
        """How far printing may have moved each entry: half a unit in its last place, or 0 in an array.

        Zeros at the end may be left off, so the places are the most that any entry shows: decimals or digits.
        """
        if not self.written or isinstance(self.table.columns, _ArrayColumns):
            return 0.0
        entries = [Decimal(entry if isinstance(entry, str) else repr(float(entry))) for entry in self.written]
        last = min(int(entry.as_tuple().exponent) for entry in entries)
        digits = max(len(entry.as_tuple().digits) for entry in entries)
        places = [max(last, entry.adjusted() - digits + 1) if entry else last for entry in entries]
        return (
            np.array([10.0 ** min(place, sys.float_info.max_10_exp) / 2 for place in places])
            .reshape(len(self.used), -1)
            .T
        )

    def exact(self, row: int, column: int) -> Fraction:
        if not self.written:
            return Fraction(self.values[row, column])
        return as_fraction(self.written[column * len(self.values) + row])

    def handle(self, column: int) -> str:
        """What to write after --drop or --keep for this column of the values."""
        return _option_value(self.table, self.used[column])

    def is_kept(self, column: int) -> bool:
        """Whether --keep says that this column of the values is data."""
        return self.used[column] in _named(self.table, self.table.file.layout.keep)

    def other_columns(self) -> list[tuple[str, list[str]]]:
        """The name and the cells of all that stands beside the values, and so may identify the rows."""
        others = sorted({*range(len(self.table.columns))} - {*self.used})
        found = [(self.table.name(at), [cell.strip() for cell in self.table.columns[at]]) for at in others]
        return found if self.index is None else [*found, ("", self.index)]


class _ArrayColumns(Sequence[list[str]]):
    """The columns of an array or a DataFrame. One becomes text only if a rule asks for its cells."""

    def __init__(self, arrays: NDArray[Any] | list[NDArray[Any]]) -> None:
        self.arrays = arrays

    def __len__(self) -> int:
        return len(self.arrays)

    def __getitem__(self, column: Any) -> Any:
        return ["" if entry is None else numeral(entry) for entry in self.arrays[column].tolist()]


def read_matrix(
    given: Any,
    *,
    base: Path = Path(),
    origin: str = "the array",
    layout: Layout = NO_OPTIONS,
    targets: Any = None,
) -> Matrix:
    """A finite real matrix from a file, or from what NumPy can convert; `origin` names the latter.

    If `targets` is PATH:COLUMN in the same table, that column is left out.
    """
    table = _table(given, base, origin, layout, vector_is_column=False).with_header(layout.header)
    if table.last_is_values or table.file.column is not None:
        raise InputError(f"{table.file.origin} is one set of values. Give a whole table, or a list of rows.")
    if all(_is_text(table, column) for column in range(len(table.columns))):
        way_out = "Write one number a cell, or save the vectors as the rows of an .npy."
        raise table.refusal("no column holds numbers", way_out)
    used = _data_columns(table, {*_named(table, layout.drop), *_target_column(targets, table, base)})
    for column in used:
        if _is_text(table, column):
            drop = mention(f"--drop {_option_value(table, column)}")
            way_out = f"Leave it out with {drop}, or write one number a cell."
            if targets is None:
                way_out += f" To predict it from features, name it in {mention('--targets')} as FILE:COLUMN."
            raise InputError(f"{table.place(0)}, column {table.caption(column)} holds text. {way_out}")
    return replace(_numbers(table, used), index=_index(given))


def read_targets(given: Any, *, rows: int, origin: str = "the array", layout: Layout = NO_OPTIONS) -> Matrix:
    """The labels of so many rows, in their order: columns of numbers, or one column of class names.

    >>> read_targets(["cat", "dog", "cat"], rows=3).values.tolist()
    [['cat'], ['dog'], ['cat']]
    """
    if isinstance(given, list | tuple):
        given = np.array(given, object)  # NumPy would turn a NaN or a number among names into a name.
    table = _with_rows(_table(given, Path(), origin, layout, vector_is_column=True), rows)
    if table.file.column is not None:
        used = [table.find(table.file.column)]
    else:
        used = _data_columns(table, _named(table, layout.drop) if len(table.columns) > 1 else set())
    if not any(_is_text(table, column) for column in used):
        return replace(_numbers(table, used), index=_index(given))
    if len(used) > 1 and (table.separator != " " or table.names):
        way_out = f"Name one as in FILE:COLUMN, or leave the others out with {mention('--drop')}."
        raise table.refusal("there is text among several columns", way_out)
    names = [" ".join(words).strip() for words in zip(*(table.columns[at] for at in used), strict=True)]
    for row, name in enumerate(names):
        if name in _NO_CLASS:
            raise InputError(
                f"{table.place(row)}: the target is missing ({quoted(name)}). Give every sample one, "
                "or rename the class if this is its name."
            )
    values = np.array([[unicodedata.normalize("NFC", name)] for name in names], dtype=str)
    return Matrix(table.file.origin, values, table, used[:1], index=_index(given))


def refuse_identifiers(matrix: Matrix) -> None:
    """Refuse a column of whole numbers that may identify the samples, unless --keep says that it is data.

    It is called like an id, or counts the rows, or has no value twice and either comes first or rises.
    """
    values, names = matrix.values, matrix.names or []
    if values.shape[1] == 1:
        return
    may_be_whole = np.flatnonzero(~(values[:_FIRST_ROWS] % 1).any(axis=0)).tolist()
    whole = [at for at in may_be_whole if not (values[:, at] % 1).any()]
    distinct = {at for at in whole if len(np.unique(values[:, at])) == len(values)}
    for column in whole:
        steps = np.diff(values[:, column])
        is_called_so = bool(names and re.search(_ID_WORD, names[column])) and steps.any()
        counts = len(values) > 3 and (steps == 1).all()
        stands_out = len(values) >= _UNLIKE_CHANCE and column in distinct and len(distinct) < values.shape[1]
        may_identify = is_called_so or counts or (stands_out and (column == 0 or (steps > 0).all()))
        if may_identify and not matrix.is_kept(column):
            name = matrix.handle(column)
            raise InputError(
                f"{matrix.origin}: column {matrix.table.caption(matrix.used[column])} may identify the rows. "
                f"Leave it out with {mention(f'--drop {name}')}, or give {mention(f'--keep {name}')} if "
                "it is a measurement."
            )


def require_named_columns(matrices: Sequence[Matrix], layout: Layout) -> None:
    """Refuse a --drop or --keep that fits no table, since a misspelt name would leave its column in."""
    for option, columns in (("--drop", layout.drop), ("--keep", layout.keep)):
        for wanted in columns:
            if not any(matrix.table.matches(wanted) for matrix in matrices):
                names = [name for matrix in matrices for name in matrix.table.names or ()]
                hint = suggestion(wanted, names, "give its name in the header, or its number from 1")
                raise InputError(f"no table has the column {quoted(wanted)} of {mention(option)}; {hint}")


def _table(given: Any, base: Path, origin: str, layout: Layout, *, vector_is_column: bool) -> CellTable:
    """The table in a file, a DataFrame or an array. Axes of length 1 are dropped until two are left."""
    if isinstance(given, str | os.PathLike):
        if isinstance(content := load(file := locate(os.fspath(given), base, layout)), CellTable):
            return content
        given, origin = content[0], file.origin
    file = DataFile(None, origin, None, layout)
    if hasattr(given, "iloc") and given.ndim == 2 and given.size:  # Each column keeps its own type.
        arrays = [as_array(column, origin) for _, column in given.items()]
        return CellTable(file, list(map(str, given.columns)), _ArrayColumns(arrays))
    values = as_array(given, origin)
    shape = list(values.shape)
    while len(shape) > 2 and 1 in shape:  # The pooling layer of a network leaves such axes.
        del shape[len(shape) - 1 - shape[::-1].index(1)]
    if vector_is_column and len(shape) == 1:
        shape.append(1)
    if len(shape) != 2 or not values.size:
        raise InputError(f"{origin} has shape {values.shape}. Give a matrix with one row for each sample.")
    return CellTable(file, None, _ArrayColumns(values.reshape(shape).T))


def _index(given: Any) -> list[str] | None:
    return list(map(str, given.index)) if hasattr(given, "iloc") else None


def _with_rows(table: CellTable, rows: int) -> CellTable:
    """The table of targets with one row for each sample. Their number settles whether it has a header."""
    file, columns = table.file, table.columns
    height = len(columns[0])
    if height == 1 < rows == len(columns) and file.column is None:  # They were saved as one row.
        if isinstance(columns, _ArrayColumns):
            return CellTable(file, None, _ArrayColumns(np.transpose(columns.arrays)))
        return CellTable(file, None, [[cells[0] for cells in columns]], separator=table.separator)
    if table.lines and not table.names and 0 < height - rows <= _LONGEST_HEAD:
        table = _without_top(table, height - rows)
    if len(table.columns[0]) == rows:
        return table
    for line, later in pairwise(table.lines[: len(table.columns[0])]):
        if later > line + 1 and len(table.columns[0]) < rows:
            raise InputError(f"{file.name}, line {line + 1:,} is empty. Fill in the target.")
    raise InputError(
        f"{file.origin} has {counted(len(table.columns[0]), 'row')}, but there are {rows:,} samples. "
        "Give each sample one target, and start any title with # and a blank."
    )


def _without_top(table: CellTable, extra: int) -> CellTable:
    """A table of targets that has `extra` rows too many, without them if they are a title and a header.

    Class names and headings are both words. A heading is told by occurring nowhere else in its column.
    """
    header, filled = table.file.layout.header, [table.columns[at] for at in table.filled()]
    are_unique = all(
        not is_number(top) and cells.count(top) == 1 for cells in filled for top in cells[:extra]
    )
    has_gap = table.lines[extra - 1] >= table.lines[0] + extra or "" in filled[-1][: extra - 1]
    if are_unique and has_gap:  # An empty line sets a title apart from the header.
        title, extra = extra - 1, 1
        table = replace(table, columns=[cells[title:] for cells in table.columns], lines=table.lines[title:])
    is_numbered = filled[-1][0].strip() == "0" and _is_text(table, table.filled()[-1])  # pandas' heading
    if extra == 1 and (are_unique or is_numbered or table.may_have_header or header):
        return replace(table, may_have_header=True).with_header(header is not False)
    return table


def _named(table: CellTable, columns: Sequence[str]) -> set[int]:
    return {column for wanted in columns for column in table.matches(wanted)}


def _option_value(table: CellTable, column: int) -> str:
    """The column's heading if that is a plain word which no other has, and else its number."""
    name, names, number = table.name(column), table.names or [], str(column + 1)
    if re.fullmatch(r"[^\W\d][\w.-]*", name) and names.count(name) == 1:
        return printable(name)
    return f"number={number}" if number in names else number


def _target_column(spec: Any, table: CellTable, base: Path) -> list[int]:
    """The column that PATH:COLUMN names, if PATH is this table's file."""
    file, own = DataFile(None, ""), table.file.path
    if isinstance(spec, str | os.PathLike):
        with suppress(InputError):  # Whoever reads the targets reports a missing file.
            file = locate(os.fspath(spec), base)
    if file.column and file.path and own and file.path.samefile(own):
        return [table.find(file.column)]
    return []


def _is_text(table: CellTable, column: int) -> bool:
    """Whether the column holds words. A column of numbers with a bad entry does not."""
    if isinstance(table.columns, _ArrayColumns):
        array = table.columns.arrays[column]
        if array.dtype.kind not in "USO" or not any(isinstance(entry, str | bytes) for entry in array):
            return False
        # Strings that are all numerals were made text on purpose, as the names of classes may be.
        return not table.is_numeric(column) or all(map(is_number, table.columns[column]))
    cells = table.columns[column]
    if len(table.columns) > _WIDE and is_number(cells[0]):
        return False
    return any(map(str.strip, cells)) and not table.is_numeric(column) and not _are_truths(cells)


def _data_columns(table: CellTable, dropped: set[int]) -> list[int]:
    """The columns that are neither dropped, nor empty and nameless, nor the names of the rows."""
    columns: Sequence[int] = range(len(table.columns))
    if not isinstance(table.columns, _ArrayColumns):
        columns = sorted({*table.filled(), *filter(table.name, columns)})
    used = [column for column in columns if column not in dropped]
    kept = _named(table, table.file.layout.keep)
    naming = [column for column in used if column not in kept and _names_rows(table, column, used)]
    if naming == used and used and _is_text(table, used[-1]):
        del naming[-1]  # In a short table of targets, every class may differ too.
    used = [column for column in used if column not in naming]
    if not used:
        raise table.refusal("only row numbers and dropped columns are left", "Add the data.")
    for column in naming:
        row_names = [cell.strip() for cell in table.columns[column]]
        if TOTAL_NAME.fullmatch(row_names[-1]):
            raise InputError(f"{table.place(len(row_names) - 1)} is a total. Remove it.")
        if sorted(row_names) == sorted(map(table.name, used)):  # A covariance's rows order its columns.
            used.sort(key=lambda column: row_names.index(table.name(column)))
        if table.name(column):
            table.notes.append(f"In {table.file.name}, column {table.caption(column)} only names the rows.")
    return used


def _names_rows(table: CellTable, column: int, used: list[int]) -> bool:
    """Whether the column can only name the rows: pandas' index, ids so called, or words that all differ."""
    is_named = table.is_called(column, INDEX_NAME)
    if len(used) == 1:
        return is_named and table.counting_runs(column) == 1
    if is_named and column == 0 and re.fullmatch(r"(?i)|unnamed: \d+", table.name(column)):
        return True
    if not is_named and not _is_text(table, column):
        return False
    cells = table.columns[column]
    if len(set(cells)) < len(cells) or any(map(is_missing, cells)):
        return False
    if _is_text(table, column):
        return not table.wraps_numbers(column)
    return (table.is_called(column, ID_NAME) and table.is_whole(column)) or table.counting_runs(column) == 1


def _are_truths(cells: list[str]) -> bool:
    return all(cell.strip().lower() in _TRUTH for cell in cells)


def _numbers(table: CellTable, used: list[int]) -> Matrix:
    """These columns as finite doubles, in which True and False are 1 and 0."""
    origin, columns, height = table.file.origin, table.columns, len(table.columns[0])

    def place(at: int) -> str:
        return f"{table.place(at % height)}, column {used[at // height] + 1}"

    if isinstance(columns, _ArrayColumns) and all(columns.arrays[at].dtype.kind in "biufc" for at in used):
        draft = parse_array(np.concatenate([columns.arrays[at] for at in used]), origin, place)
    else:
        cells: list[str] = []
        for column in map(columns.__getitem__, used):
            cells += [_TRUTH[cell.strip().lower()] for cell in column] if _are_truths(column) else column
        draft = parse(cells, origin, place, table.separator)
    bad = ~np.isfinite(draft.doubles) | (False if draft.imaginary is None else draft.imaginary != 0)
    if bad.any():
        raise InputError(f"{place(int(bad.argmax()))} is not a finite real double. Correct it.")
    values = np.ascontiguousarray(draft.doubles.reshape(len(used), height).T)
    return Matrix(origin, values, table, used, draft.written or ())
