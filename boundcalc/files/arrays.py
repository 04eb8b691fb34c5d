"""NumPy arrays, and the files .npy and .npz. Nothing is ever unpickled."""

import sys
import warnings
import zipfile
import zlib
from fractions import Fraction
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from boundcalc.errors import InputError
from boundcalc.files import numerals
from boundcalc.files.cleaning import EXACT_INTEGERS
from boundcalc.files.column import Draft
from boundcalc.files.messages import check_bytes, check_entries, listed, quoted, suggestion
from boundcalc.files.source import Source, position

_DAMAGE = (ValueError, TypeError, LookupError, SyntaxError, RuntimeError, OverflowError, TokenError)


def vector(values: NDArray[Any], origin: str, way_out: str = "") -> Draft:
    """A draft that takes the array over, without a copy if it holds doubles."""
    if sum(length > 1 for length in values.shape) > 1:
        raise InputError(
            f"{origin} has shape {values.shape}, but one value for each coordinate is needed. "
            f"{way_out}For a covariance matrix, give its eigenvalues (numpy.linalg.eigvalsh)."
        )
    values = values.reshape(-1)

    def place(index: int) -> str:
        return f"{origin}, entry {index + 1:,}"

    if values.dtype.kind == "O":
        return numerals.parse(list(map(numerals.numeral, values)), origin, place, ",")
    require_numbers(values, origin)
    if not (finite := np.isfinite(values)).all():
        first = int(finite.argmin())
        raise numerals.not_a_number(str(values[first]), place(first))
    real = values.real
    with np.errstate(over="ignore", under="ignore"):
        draft = Draft(origin, place, np.ascontiguousarray(real, dtype=np.float64))
        if values.dtype.kind == "c":
            draft.imaginary = values.imag.astype(np.float64)
    if real.dtype.kind == "f":
        if real.itemsize > 8 and (real != draft.doubles).any():
            draft.written = [Fraction(*value.as_integer_ratio()) for value in real]
    elif real.size and max(int(real.max()), -int(real.min())) > EXACT_INTEGERS:
        draft.written = list(map(str, real.tolist()))
    return draft


def require_numbers(values: NDArray[Any], origin: str) -> None:
    if values.dtype.kind not in "biufc":
        raise InputError(
            f"{origin} holds {quoted(str(values.dtype))} values, not numbers. Save a plain numeric array."
        )


def load_npy(stream: IO[bytes], name: str) -> NDArray[Any]:
    try:
        with warnings.catch_warnings(action="ignore"):
            values = npy.read_array(stream, allow_pickle=False)
    except (*_DAMAGE, MemoryError):
        raise InputError(
            f"{name} is damaged, too large, or holds pickled objects, which are never loaded because they "
            "can run code. Save numpy.asarray(values, dtype=float), or dtype=str for names."
        ) from None
    check_entries(values.size, name)
    if stream.read(1):
        raise InputError(f"{name} goes on after its first array. Save one array a file, or use numpy.savez.")
    if (
        values.dtype.kind == "U"
        and (values.ravel().view(f"{values.dtype.byteorder}u4") > sys.maxunicode).any()
    ):
        raise InputError(f"{name} is damaged: its strings are not text. Save it again with NumPy.")
    return values


def load_npz(stream: IO[bytes], source: Source, labels: str | None) -> tuple[NDArray[Any], list[str] | None]:
    """The array that the source names, and the array of labels if the archive has it."""
    try:
        with zipfile.ZipFile(stream) as archive:
            members = {m.filename[:-4]: m for m in archive.infolist() if m.filename.endswith(".npy")}
            label_member = members.pop(labels, None) if labels and len(members) > 1 else None
            values = _member(archive, members[_array_name(list(members), source)], source.origin)
            if label_member is None:
                return values, None
            return values, _labels(_member(archive, label_member, source.name), values.size, source.name)
    except InputError:
        raise
    except (*_DAMAGE, zipfile.BadZipFile, zlib.error, EOFError, OSError):
        raise InputError(f"{source.name} cannot be unpacked. Save it again with numpy.savez.") from None


def _member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, name: str) -> NDArray[Any]:
    check_bytes(member.file_size, name)
    # zipfile unpacks the other methods without a bound, and NumPy writes none of them.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise zipfile.BadZipFile
    with archive.open(member) as stream:
        return load_npy(stream, name)


def _labels(array: NDArray[Any], count: int, name: str) -> list[str]:
    if array.size != count or array.dtype.kind not in "iuU":
        raise InputError(
            f"The array that --labels names in {name} must hold {count:,} strings or integers, one for "
            f"each value; it holds {array.size:,} of type {array.dtype}."
        )
    return list(map(str, array.ravel().tolist()))


def _array_name(names: list[str], source: Source) -> str:
    if not names:
        raise InputError(
            f"{source.name} is a zip archive with no NumPy array in it. "
            "If it is a spreadsheet, save the sheet as CSV; otherwise unpack it first."
        )
    wanted = source.column or (names[0] if len(names) == 1 else "")
    if wanted in names:
        return wanted
    if (index := position(wanted, len(names))) is None:
        raise InputError(
            f"{source.name} holds the arrays {listed([quoted(name) for name in names])}. "
            f"Choose one: {source.choosing('NAME')}.{suggestion(wanted, names)}"
        )
    return names[index]
