"""Tell a file's format from its content, and read a column of values from it or from a Python object."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boundcalc.errors import InputError
from boundcalc.files import arrays, literals, numerals, saved, text
from boundcalc.files.choosing import choose
from boundcalc.files.cleaning import finish
from boundcalc.files.column import Column
from boundcalc.files.decoding import decode
from boundcalc.files.messages import check_entries
from boundcalc.files.source import Source, locate, opened, position
from boundcalc.files.table import Table

_NPY_MAGIC, _ZIP_MAGIC = b"\x93NUMPY", (b"PK\x03\x04", b"PK\x05\x06")
_EXPORT = "Save the values as CSV or .npy."
_FOREIGN = {
    (b"\x1f\x8b", b"BZh91AY", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"): "is compressed. Unpack it first.",
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): f"is a pickle, which is never loaded. {_EXPORT}",
    (
        b"\xd0\xcf\x11\xe0",
        b"PAR1\x15",
        b"\x89HDF",
        b"MATLAB ",
    ): f"is Excel, Parquet or MATLAB data. {_EXPORT}",
    (b"%PDF-", b"{\\rtf", b"<!DOCTYPE", b"<!doctype", b"<html>", b"<?xml"): f"is a document. {_EXPORT}",
    (b"version https://git-lfs",): "is a Git LFS pointer, not the data. Run git lfs pull.",
}


def load(source: Source, labels: str | None = None) -> tuple[NDArray[Any] | str, list[str] | None, list[str]]:
    """A file's array or text, the array of labels if an .npz has it, and notes."""
    with opened(source) as stream:
        start = stream.read(32)
        stream.seek(0)
        if start.startswith(_ZIP_MAGIC):
            return *arrays.load_npz(stream, source, labels), []
        if start.startswith(_NPY_MAGIC):
            return _npy_column(arrays.load_npy(stream, source.name), source), None, []
        for signatures, cause in _FOREIGN.items():
            if start.startswith(signatures):
                raise InputError(f"{source.name} {cause}")
        content, encoding = decode(stream.read(), source.name)
    check_entries(max(map(content.count, "\n\r")), source.name)
    note = f"{source.name} is read as Windows-1252; if its labels look wrong, save it as UTF-8."
    return content, None, [note] if encoding == "cp1252" else []


def _npy_column(values: NDArray[Any], source: Source) -> NDArray[Any]:
    if source.column is None:
        return values
    column = position(source.column, values.shape[1]) if values.ndim == 2 else None
    if column is None:
        way_out = f"a column from 1 to {values.shape[1]:,}" if values.ndim == 2 else "its name alone"
        raise InputError(
            f"{source.origin} does not exist: the array has shape {values.shape}. Give {way_out}."
        )
    return values[:, column]


def table_of(content: str, source: Source, *, only_words: bool = False) -> tuple[Table, Source, bool]:
    """The table in a text, the source with what is left to choose, and whether it was a dictionary."""
    content = text.tidy(content)
    if (tree := literals.parse(content, source.name)) is None:
        return text.read_table(content, source, only_words=only_words), source, False
    tree, source = literals.select(tree, source)
    return literals.as_table(tree, source), source, isinstance(tree, literals.Pairs)


def read_column(spec: str, *, base: Path, labels: str | None, signed: bool) -> Column:
    """Read PATH, PATH:COLUMN or - (standard input). Only signed values may be negative."""
    source = locate(spec, base)
    content, names, notes = load(source, labels)
    if not isinstance(content, str):
        draft = arrays.vector(content, source.origin, "Choose a column of an .npy file as in FILE:1. ")
        draft.labels = names
        return finish(draft, signed=signed)
    if signature := saved.SIGNATURE.match(content):
        draft = saved.read_saved(content, signature[1], source)
    else:
        table, source, keyed = table_of(content, source)
        keys, cells = table.columns[0], table.columns[-1]
        draft = numerals.labelled(keys, cells, source.origin) if keyed else choose(table, source, labels)
    draft.notes[:0] = notes
    return finish(draft, signed=signed, spectrum=not signature)


def as_array(given: Any, origin: str) -> NDArray[Any]:
    """A copy of anything that NumPy can convert."""
    if np.ma.isMaskedArray(given) and np.ma.is_masked(given):
        raise InputError(f"{origin} has masked entries. Fill them first, with .filled(0) if 0 is meant.")
    try:
        values = np.asarray(given)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"NumPy cannot convert {origin} to an array: {error}") from None
    check_entries(values.size, origin)
    return values.copy()


def from_array(given: Any, *, origin: str, signed: bool) -> Column:
    """Check and clean an array, or what NumPy can convert to one.

    The index of a pandas Series, or of a DataFrame with one column, is the labels. The default index,
    0, 1, 2… in that order, only numbers the rows: those values pair by position.
    """
    draft = arrays.vector(as_array(given, origin), origin)
    if hasattr(given, "iloc"):
        index = given.index if len(given.index) == len(draft.doubles) else given.columns
        if not np.array_equal(index, np.arange(len(index))):
            draft.labels = list(map(str, index))
    return finish(draft, signed=signed)


def from_mapping(values: Mapping[str, object], *, origin: str, signed: bool) -> Column:
    """Check and clean a mapping from label to number, such as a Counter."""
    check_entries(len(values), origin)
    draft = numerals.labelled(list(map(str, values)), list(map(numerals.numeral, values.values())), origin)
    return finish(draft, signed=signed)
