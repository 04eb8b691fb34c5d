"""From PATH[:COLUMN] to a stream of bytes."""

import functools
import io
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO

from boundcalc import limits
from boundcalc.errors import InputError, printable
from boundcalc.files.messages import check_bytes, quoted, suggestion

_CHUNK = 1 << 20
_MOST_NEIGHBOURS = 10_000


@dataclass(frozen=True)
class Source:
    path: Path | None
    """None for standard input."""
    name: str
    column: str | None

    @property
    def origin(self) -> str:
        return self.name if self.column is None else f"{self.name}:{printable(self.column)}"

    def choosing(self, column: str) -> str:
        """How to ask for a column of this source."""
        return f"{self.name if self.path else '-'}:{column}"


def locate(spec: str, base: Path) -> Source:
    """Split PATH[:COLUMN] after the longest start that names a file."""
    cuts = [len(spec), *(at for at in range(len(spec) - 2, 0, -1) if spec[at] == ":")]
    for cut in cuts:
        name, column = spec[:cut], spec[cut + 1 :].strip() or None
        if name == "-":
            return Source(None, "standard input", column)
        if os.path.exists(path := _resolve(name, base)):
            return Source(path, printable(name), column)
    name = spec[: cuts[1]] if len(cuts) > 1 and not set(spec[cuts[1] :]) & set("/\\") else spec
    path = _resolve(name, base)
    hint = ""
    with suppress(OSError, ValueError), os.scandir(path.parent) as entries:
        hint = suggestion(path.name, (entry.name for entry in islice(entries, _MOST_NEIGHBOURS)))
    folder = printable(str(path.parent.absolute()))
    raise InputError(f"There is no file {quoted(path.name)} in {folder}.{hint or ' Check the path.'}")


def position(number: str, count: int) -> int | None:
    """The index that a number from 1 to count stands for."""
    if number.isdecimal() and len(number) <= limits.EXPRESSION_LENGTH and 1 <= int(number) <= count:
        return int(number) - 1
    return None


def _resolve(name: str, base: Path) -> Path:
    return base / (os.path.expanduser(name) if name.startswith("~/") and "\0" not in name else name)


@contextmanager
def opened(source: Source) -> Iterator[IO[bytes]]:
    """A seekable stream that is within the size limit."""
    try:
        if source.path is None:
            if sys.stdin is None or sys.stdin.isatty():
                raise InputError("- reads standard input, but nothing is piped in. Pipe a file, or name it.")
            yield io.BytesIO(_standard_input(sys.stdin))
            return
        status = source.path.stat()
        if stat.S_ISREG(status.st_mode):
            check_bytes(status.st_size, source.name)
            with source.path.open("rb") as stream:
                yield stream
        elif stat.S_ISFIFO(status.st_mode):
            with source.path.open("rb") as stream:
                yield io.BytesIO(_drain(stream, source.name))
        else:
            kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a device or a socket"
            raise InputError(f"{source.name} is {kind}. Name a file that holds the values.")
    except OSError as error:
        raise InputError(
            f"{source.name} cannot be read: {error.strerror or 'it is not readable'}. "
            "Check the file and its permissions."
        ) from None
    except MemoryError:
        raise InputError(f"{source.name} does not fit in memory. Save fewer values, as .npy.") from None


@functools.lru_cache(maxsize=1)
def _standard_input(stdin: IO[str]) -> bytes:
    # Remembered, because two options may take different columns of it.
    buffer = getattr(stdin, "buffer", None)
    return _drain(buffer, "standard input") if buffer else stdin.read().encode(errors="replace")


def _drain(stream: IO[bytes], name: str) -> bytes:
    data = io.BytesIO()
    while chunk := stream.read(_CHUNK):
        data.write(chunk)
        check_bytes(data.tell(), name)
    return data.getvalue()
