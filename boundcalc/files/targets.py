"""The real labels of the samples of a feature matrix: numbers or class names, one row a sample."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boundcalc.errors import InputError
from boundcalc.files.matrix import numbers_in, real_matrix, without_row_names
from boundcalc.files.messages import counted, quoted
from boundcalc.files.reading import as_array, load, table_of
from boundcalc.files.source import Source, locate
from boundcalc.files.table import Table, is_numeric

# Not "none" or "-", which name classes.
_NO_CLASS = re.compile(r"|[+-]?(?:nan|inf)|#?n/?a|<na>|nat|null|\?", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Targets:
    origin: str
    values: NDArray[np.float64] | NDArray[np.str_]
    """Numbers with the shape (samples, columns), or class names with the shape (samples,)."""
    notes: tuple[str, ...] = ()

    @property
    def are_classes(self) -> bool:
        return self.values.dtype.kind == "U"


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
    if isinstance(given, str | os.PathLike):
        source = locate(os.fspath(given), base)
        content, _, notes = load(source)
        origin = source.origin
    else:
        # As objects, since NumPy would turn a NaN or a number among names into a name.
        listed = isinstance(given, list | tuple)
        content, notes = np.array(given, dtype=object) if listed else as_array(given, origin), []
    values = (
        _from_text(content, source, rows, notes) if isinstance(content, str) else _from_array(content, origin)
    )
    if rows is not None and len(values) != rows:
        raise InputError(f"{origin} has {counted(len(values), 'row')}, but there are {rows:,} samples.")
    return Targets(origin, values, tuple(notes))


def _from_array(values: NDArray[Any], origin: str) -> NDArray[Any]:
    values = values[:, None] if values.ndim == 1 else values
    if (
        values.shape[1:] == (1,)
        and values.dtype.kind in "OU"
        and any(isinstance(x, str) for x in values.flat)
    ):
        return _classes(
            ["" if x is None else str(x) for x in values.flat], lambda row: f"{origin}, row {row + 1:,}"
        )
    return real_matrix(values, origin)


def _classes(cells: list[str], place: Callable[[int], str]) -> NDArray[np.str_]:
    names = [cell.strip() for cell in cells]
    for row, name in enumerate(names):
        if _NO_CLASS.fullmatch(name):
            raise InputError(f"{place(row)}: the target is missing ({quoted(name)}). Give every sample one.")
    return np.array(names, dtype=str)


def _from_text(content: str, source: Source, rows: int | None, notes: list[str]) -> NDArray[Any]:
    table, source, _ = table_of(content, source, only_words=True)
    if table.from_text and not table.names:
        _take_header(table, source, rows)
    height = len(table.columns[0])
    gap = re.search(r"\S[ \t]*\r?\n[ \t]*\r?\n\s*\S", content) if table.from_text and height != rows else None
    if gap and len(table.columns) == 1:
        line = content.count("\n", 0, gap.start()) + 2
        raise InputError(f"{source.name}, line {line:,} is empty. Fill in the target, or remove the line.")
    used = without_row_names(table) if source.column is None else [table.find(source.column, source)]
    notes += table.notes
    if not all(is_numeric(table.columns[column]) for column in used):
        if len(used) == 1 or (table.separator == " " and not table.names):
            words = zip(*(table.columns[column] for column in used), strict=True)
            return _classes(list(map(" ".join, words)), table.place)
        raise InputError(
            f"{source.name} has text among several columns. {table.found()} "
            f"Name the one with the targets: {source.choosing('COLUMN')}."
        )
    return numbers_in(table, used, source.origin)[0]


def _take_header(table: Table, source: Source, rows: int | None) -> None:
    """A first row is a header if it is one too many, and is a new word or pandas' 0, 1, 2…"""
    first = [cells[0].strip() for cells in table.columns]
    only_words = not any(map(is_numeric, table.columns))
    is_new = only_words and all(cells.count(cells[0]) == 1 for cells in table.columns)
    if is_new and rows is None and source.column not in first:
        raise InputError(
            f"{table.place(0)}: {quoted(first[-1])} may be a header or a class. "
            f"If it is a header, write {source.choosing(first[-1])}; if not, put a header above it."
        )
    may_be_header = is_new or first == list(map(str, range(len(first))))
    if (is_new and source.column in first) or (may_be_header and len(table.columns[0]) - 1 == rows):
        table.notes.append(f"{table.place(0)} is read as a header.")
        table.lift_header()
