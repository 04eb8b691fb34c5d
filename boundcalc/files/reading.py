"""Tell a file's format from its content, and read a column of values from it or from a Python object."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boundcalc import limits
from boundcalc.errors import InputError
from boundcalc.files import arrays, numerals
from boundcalc.files.cleaning import finish
from boundcalc.files.column import Column, Draft
from boundcalc.files.messages import check_size, quoted
from boundcalc.files.source import DataFile, decode, locate
from boundcalc.files.table import CellTable

_EXPORT = "Save the values as CSV or .npy."
_FOREIGN = {
    (b"\x1f\x8b", b"BZh91AY", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"): "is compressed. Unpack it first.",
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): f"is a pickle, which is never loaded. {_EXPORT}",
    (b"\xd0\xcf\x11\xe0", b"PAR1\x15", b"\x89HDF", b"MATLAB 5", b"MATLAB 7"): f"is binary data. {_EXPORT}",
    (b"%PDF-", b"{\\rtf", b"<!DOCTYPE", b"<!doctype", b"<html>", b"<?xml"): f"is a document. {_EXPORT}",
    (b"version https://git-lfs",): "is a Git LFS pointer, not the data. Run git lfs pull.",
}


def load(file: DataFile, labels: str | None = None) -> CellTable | list[NDArray[Any]]:
    """The table in a text; or an array, and after it the array of labels if an .npz has one."""
    try:
        with file.open() as stream:
            start = stream.read(32)
            stream.seek(0)
            if start.startswith(b"\x93NUMPY"):
                return [arrays.load_npy(stream, file.name, file.column)]
            if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
                return arrays.load_npz(stream, file, labels)
            for signatures, cause in _FOREIGN.items():
                if start.startswith(signatures):
                    raise InputError(f"{file.name} {cause}")
            content, encoding = decode(stream.read(), file.name)
    except (OSError, MemoryError) as error:
        cause = getattr(error, "strerror", None) or "it does not fit in memory"
        raise InputError(f"{file.name} cannot be read: {cause}. Check the file.") from None
    from boundcalc.files import saved, text  # Slow to import, and arrays need none of it.

    if len(content) > limits.FILE_ENTRIES:
        check_size(file.name, entries=max(map(content.count, "\n\r,;\t| ")))
    table = saved.read_saved(content, file) or text.read_table(content, file)
    if encoding == "cp1252":
        table.notes.append(
            f"{file.name} is read as Windows-1252; if its labels look wrong, save it as UTF-8."
        )
    return table


def read_column(spec: str, *, base: Path, labels: str | None, signed: bool) -> Column:
    """Read PATH, PATH:COLUMN or - (standard input). Only signed values may be negative."""
    file = locate(spec, base)
    if isinstance(content := load(file, labels), CellTable):
        from boundcalc.files.choosing import choose

        return choose(content, labels, signed=signed)
    draft = _vector(content[0], file.origin, "Choose a column of an .npy file as in FILE:1. ")
    for names in content[1:]:
        if names.size != len(draft.doubles) or names.dtype.kind not in "iuU":
            raise InputError(f"--labels must name one string or integer for each value of {file.origin}.")
        draft.labels = list(map(str, names.ravel().tolist()))
    return finish(draft, signed=signed)


def _vector(values: NDArray[Any], origin: str, way_out: str = "") -> Draft:
    if sum(length > 1 for length in values.shape) > 1:
        raise InputError(
            f"{origin} has shape {values.shape}, but one value for each coordinate is needed. "
            f"{way_out}For a covariance matrix, give its eigenvalues (numpy.linalg.eigvalsh)."
        )
    return numerals.parse_array(values.reshape(-1), origin, lambda index: f"{origin}, entry {index + 1:,}")


def as_array(given: Any, origin: str) -> NDArray[Any]:
    """A copy of anything that NumPy can convert."""
    if np.ma.isMaskedArray(given) and np.ma.is_masked(given):
        raise InputError(f"{origin} has masked entries. Fill them first, with .filled(0) if 0 is meant.")
    try:
        values = np.asarray(given)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"NumPy cannot convert {origin} to an array: {error}") from None
    check_size(origin, entries=values.size)
    return values.copy()


def from_array(given: Any, *, origin: str, signed: bool) -> Column:
    """Check and clean what NumPy can convert. A pandas index is the labels, unless it is 0, 1, 2…."""
    draft = _vector(as_array(given, origin), origin)
    if hasattr(given, "iloc"):
        index = given.index if len(given.index) == len(draft.doubles) else given.columns
        draft.labels = None if np.array_equal(index, np.arange(len(index))) else list(map(str, index))
    return finish(draft, signed=signed)


def from_mapping(values: Mapping[str, object], *, origin: str, signed: bool) -> Column:
    """Check and clean a mapping from label to number, such as a Counter."""
    check_size(origin, entries=len(values))
    labels, cells = list(map(str, values)), list(map(numerals.numeral, values.values()))
    draft = numerals.parse(cells, origin, lambda index: f"{origin}, label {quoted(labels[index])}")
    draft.labels = labels
    return finish(draft, signed=signed)
