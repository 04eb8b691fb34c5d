"""From PATH[:COLUMN] to bytes, and from bytes to text."""

import functools
import io
import json
import os
import sys
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple

from boundcalc.errors import InputError, printable
from boundcalc.files.messages import check_size, quoted, suggestion


class Layout(NamedTuple):
    """What the options --drop, --header and --no-header say about every table."""

    drop: tuple[str, ...] = ()
    header: bool | None = None


class DataFile(NamedTuple):
    """A file, or standard input if it has no path, and the column or key that is asked for."""

    path: Path | None
    name: str
    column: str | None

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
        if not self.path.is_file():
            raise InputError(f"{self.name} is a folder or a device. Name a file that holds the values.")
        check_size(self.name, size=self.path.stat().st_size)
        return self.path.open("rb")


def locate(spec: str, base: Path) -> DataFile:
    """Split PATH[:COLUMN] after the longest start that names a file."""
    for cut in [len(spec), *(at for at in range(len(spec) - 2, 0, -1) if spec[at] == ":")]:
        name, column = spec[:cut], spec[cut + 1 :].strip() or None
        if name == "-":
            return DataFile(None, "standard input", column)
        path = base / (os.path.expanduser("~") + name[1:] if name.startswith("~/") else name)
        if os.path.exists(path):
            return DataFile(path, printable(name), column)
        if ":" in name[2:] and os.path.isdir(path.parent) and ":" not in path.name:
            break  # The colon is in a folder's name.
    hint = ""
    with suppress(OSError, ValueError), os.scandir(path.parent) as entries:
        hint = suggestion(path.name, (entry.name for entry in islice(entries, 10_000)))
    folder = printable(str(path.parent.absolute()))
    raise InputError(f"There is no file {quoted(path.name)} in {folder}.{hint or ' Check the path.'}")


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


def decode(data: bytes, name: str) -> tuple[str, str]:
    """The text of a data file or a problem file, and the name of its encoding."""
    from charset_normalizer import from_bytes  # Slow to import, and arrays need none of it.

    # Tables are not prose, so the library's scores for language are switched off. It takes many a short table
    # for UTF-16 without a byte-order mark, so json names the one unmarked Unicode form that is on offer.
    match = from_bytes(
        data,
        cp_isolation=[json.detect_encoding(data[-2:]), "utf_16", "utf_32", "cp1252"],
        preemptive_behaviour=False,
        steps=1,
        chunk_size=1,
        threshold=100.0,
        language_threshold=2.0,
    ).best()
    if match is None or str(match).count("\0", 0, 4096) > len(data[:4096]) / 8:
        raise InputError(f"{name} is neither text in UTF-8, -16 or -32 nor Windows-1252. Save it as UTF-8.")
    return str(match).lstrip("\ufeff"), match.encoding
