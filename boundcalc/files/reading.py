"""Tell a file's format from its content, and hand it to the reader of that format."""

import io
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from boundcalc.errors import InputError
from boundcalc.files import arrays, literals, numerals, saved, text
from boundcalc.files.cleaning import finish
from boundcalc.files.column import Column, Draft
from boundcalc.files.source import NPY_MAGIC, ZIP_MAGIC, Source, decode, locate, opened, position
from boundcalc.files.table import choose
from boundcalc.files.trees import read_tree


def read_column(spec: str, *, base: Path, labels: str | None, signed: bool) -> Column:
    """Read PATH, PATH:COLUMN or - (standard input). Only signed values may be negative."""
    source = locate(spec, base)
    with opened(source) as stream:
        if (loaded := _load_array(stream, source, labels)) is not None:
            way_out = f"Choose a column of an .npy file by its number, as in {source.choosing('1')}. "
            draft = arrays.vector(loaded[0], source.origin, way_out if source.suffix == ".npy" else "")
            draft.labels = loaded[1]
            return finish(draft, signed=signed)
        content, notes = decode(stream, source.name)
        signature = saved.SIGNATURE.match(content)
        draft = (
            saved.read_saved(content, signature[1], source) if signature else _text(content, source, labels)
        )
        draft.notes[:0] = notes
        return finish(draft, signed=signed, spectrum=not signature)


def _text(content: str, source: Source, labels: str | None) -> Draft:
    content = text.tidy(content)
    start = literals.start_of_literal(content)
    if start is not None or (source.suffix == ".json" and content.strip()):
        return read_tree(literals.parse(content, start or 0, source.name), source, labels)
    table = text.read_table(content, source)
    text.note_pandas_header(table, source.name)
    turned = text.turn_single_row(table, source)
    if turned is not table:
        labels = "label" if turned.names else None
    return choose(turned, source, labels)


def _load_array(
    stream: IO[bytes], source: Source, labels: str | None
) -> tuple[NDArray[Any], list[str] | None] | None:
    magic = stream.read(len(NPY_MAGIC))
    size = stream.seek(0, io.SEEK_END)
    stream.seek(0)
    if magic.startswith(ZIP_MAGIC):
        return arrays.load_npz(stream, source, labels)
    if magic != NPY_MAGIC:
        return None
    values = arrays.load_npy(stream, size, source.name)
    if source.column is None:
        return values, None
    column = position(source.column, values.shape[1]) if values.ndim == 2 else None
    if column is None:
        way_out = f"a column from 1 to {values.shape[1]:,}" if values.ndim == 2 else "its name alone"
        raise InputError(
            f"{source.origin} does not exist: the array has shape {values.shape}. Give {way_out}."
        )
    return values[:, column], None


def read_matrix(spec: str, *, base: Path) -> NDArray[np.float64]:
    """Read a finite real matrix from .npy, .npz[:NAME] or text with one row a line."""
    source = locate(spec, base)
    with opened(source) as stream:
        loaded = _load_array(stream, source, None)
        values = _text_matrix(decode(stream, source.name)[0], source) if loaded is None else loaded[0]
        arrays.require_numbers(values, source.origin)
        if values.ndim != 2 or not values.size:
            raise InputError(f"{source.origin} has shape {values.shape}. Give a matrix: rows and columns.")
        with np.errstate(over="ignore", under="ignore"):
            matrix = np.ascontiguousarray(values.real, dtype=np.float64)
        bad = ~np.isfinite(matrix) | (values.imag != 0 if values.dtype.kind == "c" else False)
    if bad.any():
        row, column = divmod(int(bad.argmax()), matrix.shape[1])
        raise InputError(
            f"{source.origin}, row {row + 1:,}, column {column + 1:,}: {values[row, column]} is not a finite "
            "real number in double precision. Correct it, or remove the row."
        )
    return matrix


def _text_matrix(content: str, source: Source) -> NDArray[Any]:
    if source.column is not None:
        raise InputError(f"{source.name} is read as a whole matrix. Give its name alone, without a column.")
    table = text.read_table(text.tidy(content), source)
    # pandas and R leave the column of row names without a name.
    first = 1 if table.names and not table.names[0] else 0
    used = [column for column in range(first, len(table.columns)) if any(table.columns[column])]
    height = len(table.columns[0])
    if not table.names and len(used) > 2 and all(table.columns[c][0] == str(c) for c in used):
        raise InputError(
            f"{table.place(0)}: 0, 1, 2, … may be a row or the header that pandas writes. "
            "If it is the header, remove it; if it is a row, write its 0 as 0.0."
        )

    def place(index: int) -> str:
        return f"{table.place(index % height)}, column {used[index // height] + 1}"

    cells = [cell for column in used for cell in table.columns[column]]
    draft = numerals.parse(cells, source.origin, place, table.separator)
    if draft.imaginary is not None:
        raise InputError(
            f"{place(int((draft.imaginary != 0).argmax()))}: the value is complex. Give a real matrix."
        )
    return draft.doubles.reshape(len(used), height).T
