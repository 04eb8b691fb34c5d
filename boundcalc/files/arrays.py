"""The files .npy and .npz. Nothing is ever unpickled."""

import sys
import warnings
from typing import IO, Any

from numpy.lib import format as npy
from numpy.typing import NDArray

from boundcalc.errors import InputError
from boundcalc.files.messages import check_size, listed, quoted, suggestion
from boundcalc.files.source import DataFile, position


def load_npy(stream: IO[bytes], name: str, column: str | None = None) -> NDArray[Any]:
    try:
        with warnings.catch_warnings(action="ignore"):
            values = npy.read_array(stream, allow_pickle=False)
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
    check_size(name, entries=values.size)
    if stream.read(1):
        raise InputError(f"{name} goes on after its first array. Save one array a file, or use numpy.savez.")
    if column is None:
        return values
    if values.ndim != 2 or (index := position(column, values.shape[1])) is None:
        way_out = f"a column from 1 to {values.shape[1]:,}" if values.ndim == 2 else "its name alone"
        raise InputError(f"{name} has shape {values.shape}, and no column {quoted(column)}. Give {way_out}.")
    return values[:, index]


def load_npz(stream: IO[bytes], file: DataFile, labels: str | None) -> list[NDArray[Any]]:
    """The array that is asked for, and after it the array of labels if the archive has one."""
    import zipfile  # Slow to import.

    try:
        with zipfile.ZipFile(stream) as archive:
            members = {m.filename[:-4]: m for m in archive.infolist() if m.filename.endswith(".npy")}
            wanted = [members.pop(labels)] if labels in members and len(members) > 1 else []
            wanted.insert(0, members[_array_name(list(members), file)])
            check_size(file.name, size=max(member.file_size for member in wanted))
            # zipfile unpacks the other methods without a bound, and NumPy writes none of them.
            if {member.compress_type for member in wanted} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
                raise zipfile.BadZipFile
            return [load_npy(archive.open(member), file.origin) for member in wanted]
    except InputError:
        raise
    except (zipfile.BadZipFile, ValueError, RuntimeError, EOFError, OSError):
        raise InputError(f"{file.name} cannot be unpacked. Save it again with numpy.savez.") from None


def _array_name(names: list[str], file: DataFile) -> str:
    if not names:
        raise InputError(f"{file.name} is a spreadsheet or a zip archive. Save it as CSV, or unpack it.")
    wanted = file.column or (names[0] if len(names) == 1 else "")
    if (index := names.index(wanted) if wanted in names else position(wanted, len(names))) is None:
        raise InputError(
            f"{file.name} holds the arrays {listed([quoted(name) for name in names])}. "
            f"Choose one: {file.choosing('NAME')}.{suggestion(wanted, names)}"
        )
    return names[index]
