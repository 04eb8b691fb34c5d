"""NumPy arrays: in memory, in .npy and in .npz. Nothing is ever unpickled."""

import io
import math
import tokenize
import warnings
import zipfile
import zlib
from dataclasses import dataclass
from fractions import Fraction
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from boundcalc.errors import InputError
from boundcalc.files import numerals
from boundcalc.files.cleaning import EXACT_INTEGERS, finish
from boundcalc.files.column import Column, Draft
from boundcalc.files.messages import check_bytes, check_entries, listed, quoted, suggestion
from boundcalc.files.objects import numeral
from boundcalc.files.source import Source, position

_CHUNK = 1 << 22
_LONGEST_HEADER = 1 << 14
_BAD_HEADER = (
    ValueError,
    TypeError,
    LookupError,
    SyntaxError,
    RecursionError,
    OverflowError,
    tokenize.TokenError,
)
_BAD_ARCHIVE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OverflowError, OSError)


@dataclass(frozen=True)
class _Header:
    shape: tuple[int, ...]
    by_columns: bool
    dtype: np.dtype[Any]


def from_array(values: NDArray[Any], *, origin: str, signed: bool) -> Column:
    """Check and clean a copy of an array."""
    check_entries(values.size, origin)
    if np.ma.is_masked(values):
        raise InputError(f"{origin} has masked entries. Fill them first, with .filled(0) if 0 is meant.")
    return finish(vector(np.array(values), origin), signed=signed)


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
        return numerals.parse([numeral(value) for value in values], origin, place, ",")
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
        draft.single_precision = real.itemsize < 8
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


def _damaged(name: str, cause: str) -> InputError:
    return InputError(f"{name} is damaged: {cause}. Save it again with NumPy.")


def _header(stream: IO[bytes], name: str) -> _Header:
    # NumPy would read as many bytes as the header claims for itself, so it sees only a bounded start.
    start = io.BytesIO(stream.read(_LONGEST_HEADER))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            first_version = npy.read_magic(start) == (1, 0)
            header = _Header(
                *(npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0)(start)
            )
    except _BAD_HEADER:
        raise _damaged(name, "its header cannot be read") from None
    stream.seek(start.tell())
    return header


def load_npy(stream: IO[bytes], size: int, name: str) -> NDArray[Any]:
    """Read an array whose header is checked against the limits and the stream's size first."""
    header = _header(stream, name)
    if header.dtype.hasobject:
        raise InputError(
            f"{name} holds pickled Python objects, which are never loaded because they can run code. "
            "Save a numeric array: numpy.save(path, numpy.asarray(values, dtype=float))."
        )
    if header.dtype.kind not in "biufcU" or not header.dtype.itemsize:
        raise InputError(f"{name} holds {quoted(str(header.dtype))} values. Save a plain numeric array.")
    if len(header.shape) > 32 or any(isinstance(length, bool) or length < 0 for length in header.shape):
        raise _damaged(name, "its shape is impossible")
    count = math.prod(header.shape)
    check_entries(math.prod(length or 1 for length in header.shape), name)
    promised, present = count * header.dtype.itemsize, size - stream.tell()
    if promised < present:
        raise InputError(
            f"{name} goes on after its first array, as when several are saved to one file. "
            "Save one array a file, or use numpy.savez."
        )
    if promised > present:
        raise _damaged(name, f"its header promises {promised:,} bytes of data, but {present:,} follow")
    data = np.empty(promised, np.uint8)
    for start in range(0, promised, _CHUNK):
        chunk = stream.read(min(_CHUNK, promised - start))
        if len(chunk) < min(_CHUNK, promised - start):
            raise _damaged(name, "it ends too early")
        data[start : start + len(chunk)] = np.frombuffer(chunk, np.uint8)
    return data.view(header.dtype).reshape(header.shape, order="F" if header.by_columns else "C")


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
    except _BAD_ARCHIVE:
        raise _damaged(source.name, "it cannot be unpacked") from None


def _member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, name: str) -> NDArray[Any]:
    check_bytes(member.file_size, name)
    # zipfile unpacks the other methods without a bound, and NumPy writes none of them.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise _damaged(name, "it is not packed as numpy.savez packs")
    with archive.open(member) as stream:
        return load_npy(stream, member.file_size, name)


def _labels(array: NDArray[Any], count: int, name: str) -> list[str]:
    if array.size != count or array.dtype.kind not in "iuU":
        raise InputError(
            f"The array that --labels names in {name} must hold {count:,} strings or integers, one for "
            f"each value; it holds {array.size:,} of type {array.dtype}."
        )
    if (
        array.dtype.kind == "U"
        and count
        and array.ravel().view(f"{array.dtype.byteorder}u4").max() > 0x10FFFF
    ):
        raise _damaged(name, "its labels are not text")
    return list(map(str, array.ravel().tolist()))


def _array_name(names: list[str], source: Source) -> str:
    if not names:
        raise InputError(
            f"{source.name} is a zip archive with no NumPy array in it. "
            "If it is a spreadsheet, save the sheet as CSV; otherwise unpack it first."
        )
    wanted, found = source.column, listed([quoted(name) for name in names])
    if wanted in names:
        return wanted
    if wanted is None and len(names) == 1:
        return names[0]
    if wanted is None:
        raise InputError(
            f"{source.name} holds several arrays: {found}. Choose one: {source.choosing('NAME')}."
        )
    if (index := position(wanted, len(names))) is None:
        raise InputError(
            f"{source.name} has no array {quoted(wanted)}; it has {found}.{suggestion(wanted, names)}"
        )
    return names[index]
