"""Finding and opening a data file that an option names as PATH or PATH:COLUMN, and decoding its text.

`locate` gives a `DataFile`, which every reader passes along, since it has the name for messages and the
user's options on how to read tables. A file past the limits of size is refused before it is read, and a
pipe as soon as it passes them.
"""

import functools
import io
import os
import stat
import sys
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple

from boundcalc import limits
from boundcalc.errors import InputError, printable, quoted, suggestion

SAVE_PLAINLY = "Save the values one a line, with nothing around them, or with numpy.save."
NOT_DATA = "If the line is not data, start it with # and a blank."
_SUGGESTED_FROM = 10_000  # So many files of a folder are compared with a misspelt name.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]

ON_READ: ContextVar[Callable[[Path], None]] = ContextVar("on_read", default=lambda path: None)
"""Is called before a file on disk is read. The command line uses it to keep outputs off its inputs."""


class Layout(NamedTuple):
    """What the options --drop, --keep, --header and --labels say about every table."""

    drop: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    header: bool | None = None
    labels: str | None = None


NO_OPTIONS = Layout()


class DataFile(NamedTuple):
    """A file, or standard input if it has no path, and the column or key that is asked for."""

    path: Path | None
    name: str
    column: str | None = None
    layout: Layout = NO_OPTIONS

    @property
    def origin(self) -> str:
        return self.name if self.column is None else f"{self.name}:{printable(self.column)}"

    def choosing(self, column: str | int) -> str:
        """How to ask for a column of this file."""
        return f"{self.name if self.path else '-'}:{printable(str(column))}"

    def open(self) -> IO[bytes]:
        """A seekable stream that is within the size limit."""
        if self.path is None:
            if sys.stdin is None or sys.stdin.isatty():
                raise InputError("- reads standard input, but nothing is piped in. Pipe a file, or name it.")
            return io.BytesIO(_standard_input(sys.stdin))
        if self.path.is_fifo():
            with self.path.open("rb") as pipe:
                return io.BytesIO(_drain(pipe, self.name))
        if not stat.S_ISREG((status := self.path.stat()).st_mode):
            raise InputError(f"{self.name} is a folder or a device. Name a file that holds the values.")
        check_size(self.name, size=status.st_size)
        ON_READ.get()(self.path)
        return self.path.open("rb")


def path_from(base: Path, name: str) -> Path:
    """The path that a user means by `name`. It is relative to `base`, unless it starts with / or ~/."""
    return base / (os.path.expanduser("~") + name[1:] if name.startswith("~/") else name)


def locate(spec: str, base: Path, layout: Layout = NO_OPTIONS) -> DataFile:
    """Split PATH[:COLUMN] after the longest start that names a file."""
    for cut in [len(spec), *(at for at in range(len(spec) - 2, 0, -1) if spec[at] == ":")]:
        name, column = spec[:cut], spec[cut + 1 :].strip() or None
        if name == "-":
            return DataFile(None, "standard input", column, layout)
        path = path_from(base, name)
        if os.path.exists(path):
            return DataFile(path, printable(name), column, layout)
        if ":" in name[2:] and os.path.isdir(path.parent) and ":" not in path.name:
            break  # The colon is in a folder's name.
    neighbours = []
    with suppress(OSError, ValueError), os.scandir(path.parent) as entries:
        neighbours = [entry.name for entry in islice(entries, _SUGGESTED_FROM)]
    folder, hint = printable(str(path.parent.absolute())), suggestion(path.name, neighbours, "check the path")
    raise InputError(f"There is no file {quoted(path.name)} in {folder}; {hint}")


def check_size(name: str, *, entries: int = 0, size: int = 0) -> None:
    for count, limit, unit in (entries, limits.FILE_ENTRIES, "entries"), (size, limits.FILE_BYTES, "bytes"):
        if count > limit:
            raise InputError(f"{name} has more than {limit:,} {unit}, which is the limit. Save fewer values.")


def position(number: str, count: int) -> int | None:
    """The index that a number from 1 to count stands for."""
    return int(number) - 1 if number.isdecimal() and 1 <= float(number) <= count else None


@functools.lru_cache(maxsize=1)  # Two options may take different columns of it.
def _standard_input(stdin: IO[str]) -> bytes:
    buffer = getattr(stdin, "buffer", None)
    return _drain(buffer, "standard input") if buffer else stdin.read().encode(errors="replace")


def _drain(stream: IO[bytes], name: str) -> bytes:
    data = io.BytesIO()
    while data.write(stream.read(1 << 20)):
        check_size(name, size=data.tell())
    return data.getvalue()


def decode(data: bytes, name: str) -> str:
    """The text of a data file or a problem file."""
    from charset_normalizer import from_bytes  # Slow to import, and arrays need none of it.

    # A table is not prose, so the library is given no sample of it to score, and no score rules it out.
    match = from_bytes(data, cp_isolation=_ENCODINGS, steps=1, chunk_size=1, threshold=100.0).best()
    if match is None:
        raise InputError(f"{name} is neither text in UTF-8, -16 or -32 nor Windows-1252. Save it as UTF-8.")
    return str(match)
