"""The formats of data files, which are told by their first bytes and not by their names.

Text, .npy and .npz are read. Other common formats are recognised only so that their refusal can say how to
convert them. Nothing is ever unpickled, since a pickle can run code.
"""

import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from boundcalc import limits
from boundcalc.errors import InputError, listed, printable, quoted, suggestion
from boundcalc.io.files.source import DataFile, check_size, decode, position
from boundcalc.io.files.table import CellTable

_EXPORT = "Save the values as CSV or .npy."
_PYTORCH = (
    "is a PyTorch file, which holds a pickle and is never loaded. Convert a tensor or a dictionary of them "
    "in Python: `import numpy, torch; t = torch.load({old}, 'cpu', weights_only=True); "
    "t = t if isinstance(t, dict) else dict(values=t); "
    "numpy.savez({new}, **dict((k, v.detach().double().numpy()) for k, v in t.items()))`"
)
_FOREIGN = {
    # This comes first, since the file starts with a length, which may look like any other signature.
    rb".{4}\0{4}\{\"": "is a safetensors file, which is not read. Convert it in Python: "
    "`import numpy, safetensors.numpy; numpy.savez({new}, **safetensors.numpy.load_file({old}))`",
    rb"\x1f\x8b|BZh91AY|\xfd7zXZ|\x28\xb5\x2f\xfd": "is compressed. Unpack it first.",
    rb"PK\x03\x04.{26}[^\0]*/data\.pkl|\x80\x02\x8a\x0a": _PYTORCH,
    rb"\x80[\x02-\x05]": f"is a pickle, which is never loaded. {_EXPORT}",
    rb"PAR1\x15": "is a Parquet file, which is not read. Convert it in Python: "
    "`import pandas; pandas.read_parquet({old}).to_csv({table})`",
    rb"\xd0\xcf\x11\xe0|\x89HDF|MATLAB [57]|ARROW1": f"is binary data. {_EXPORT}",
    rb"(?!\0\0\xfe\xff).?\0": "is binary data, or UTF-16 without its byte-order mark. Save it as UTF-8.",
    rb"%PDF-|\{\\rtf|<!DOCTYPE|<!doctype|<html>|<\?xml": f"is a document. {_EXPORT}",
    rb"version https://git-lfs": "is a Git LFS pointer, not the data. Run git lfs pull.",
}
"""How the formats that are not read begin, and what their refusal says."""


def load(file: DataFile) -> CellTable | list[NDArray[Any]]:
    """The table in a text; or an array, and after it the array of labels if an .npz has one."""
    with _opened(file) as stream:
        start = stream.read(512)
        stream.seek(0)
        for signature, cause in _FOREIGN.items():
            if re.match(signature, start, re.DOTALL):
                old = str(file.path or "input")
                advice = cause.format(old=repr(old), new=repr(f"{old}.npz"), table=repr(f"{old}.csv"))
                raise InputError(f"{file.name} {advice}")
        if start.startswith(b"\x93NUMPY"):
            return [as_array(_column_of(_load_npy(stream, file.name), file), file.name)]
        if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            arrays = _load_npz(stream, file, lambda names: _chosen_arrays(names, file))
            return [as_array(array, file.origin) for array in arrays.values()]
        content = decode(stream.read(), file.name)
    from boundcalc.io.files.text import read_table  # Slow to import, and arrays need none of it.

    if len(content) > limits.FILE_ENTRIES:
        # The commonest separator estimates the entries, so that a huge table is refused before it is parsed.
        check_size(file.name, entries=max(map(content.count, "\n\r,;\t| ")))
    return read_table(content, file)


def read_arrays(path: Path, wanted: tuple[str, ...]) -> dict[str, NDArray[Any]]:
    """Those of the wanted arrays that an .npz has. Their names in the file may be in capitals."""
    file = DataFile(path, printable(path.name))
    with _opened(file) as stream:
        arrays = _load_npz(stream, file, lambda names: [name for name in names if name.lower() in wanted])
    return {name.lower(): array for name, array in arrays.items()}


def as_array(given: Any, origin: str) -> NDArray[Any]:
    """Anything that NumPy can convert, as an array that may share its memory."""
    if np.ma.isMaskedArray(given) and np.ma.is_masked(given):
        raise InputError(f"{origin} has masked entries. Fill them first, with .filled(0) if 0 is meant.")
    try:
        values = np.asarray(given)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"NumPy cannot convert {origin} to an array: {error}") from None
    check_size(origin, entries=values.size)
    return values


@contextmanager
def _opened(file: DataFile) -> Iterator[IO[bytes]]:
    try:
        with file.open() as stream:
            yield stream
    except (OSError, MemoryError) as error:
        cause = getattr(error, "strerror", None) or "it does not fit in memory"
        raise InputError(f"{file.name} cannot be read: {cause}. Check the file.") from None


def _load_npy(stream: IO[bytes], name: str) -> NDArray[Any]:
    try:
        with warnings.catch_warnings(action="ignore"):
            values = npy.read_array(stream, allow_pickle=False)
        # NumPy stores text as 4-byte code points, and a damaged file may have some that are no characters.
        if (
            values.dtype.kind == "U"
            and (values.ravel().view(values.dtype.str[0] + "u4") > sys.maxunicode).any()
        ):
            raise UnicodeError
    except Exception:  # NumPy lets a dozen kinds of error through from a damaged header.
        raise InputError(
            f"{name} is damaged, too large, or holds pickled objects, which are never loaded because they "
            "can run code. Save numpy.asarray(values, dtype=float), or dtype=str for names."
        ) from None
    if stream.read(1):
        raise InputError(f"{name} goes on after its first array. Save one array a file, or use numpy.savez.")
    return values


def _column_of(values: NDArray[Any], file: DataFile) -> NDArray[Any]:
    if file.column is None:
        return values
    if values.ndim != 2 or (index := position(file.column, values.shape[1])) is None:
        way_out = f"a column from 1 to {values.shape[1]:,}" if values.ndim == 2 else "its name alone"
        raise InputError(
            f"{file.name} has shape {values.shape}, and no column {quoted(file.column)}. Give {way_out}."
        )
    return values[:, index]


def _load_npz(
    stream: IO[bytes], file: DataFile, choose: Callable[[list[str]], list[str]]
) -> dict[str, NDArray[Any]]:
    """The arrays that `choose` picks from the names of all."""
    import zipfile  # Slow to import.

    try:
        with zipfile.ZipFile(stream) as archive:
            members = {m.filename[:-4]: m for m in archive.infolist() if m.filename.endswith(".npy")}
            wanted = {name: members[name] for name in choose(list(members))}
            check_size(file.name, size=sum(member.file_size for member in wanted.values()))
            # zipfile unpacks the other methods without a bound, and NumPy writes none of them.
            if {m.compress_type for m in wanted.values()} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
                raise zipfile.BadZipFile
            return {name: _load_npy(archive.open(member), file.origin) for name, member in wanted.items()}
    except InputError:
        raise
    except (zipfile.BadZipFile, ValueError, RuntimeError, EOFError, OSError):
        raise InputError(f"{file.name} is no .npz, or is damaged. Save it again with numpy.savez.") from None


def _chosen_arrays(names: list[str], file: DataFile) -> list[str]:
    """The name of the array that is asked for, and after it that of --labels if the archive has it."""
    if not names:
        raise InputError(f"{file.name} is a spreadsheet or a zip archive. Save it as CSV, or unpack it.")
    labels = [name for name in names if name == file.layout.labels and len(names) > 1]
    names = [name for name in names if name not in labels]
    wanted = file.column or (names[0] if len(names) == 1 else "")
    if (index := names.index(wanted) if wanted in names else position(wanted, len(names))) is None:
        raise InputError(
            f"{file.name} holds the arrays {listed(names, quoted)}. Choose one, as in "
            f"{file.choosing('NAME')}; {suggestion(wanted, names, 'its number will also do.')}"
        )
    return [names[index], *labels]
