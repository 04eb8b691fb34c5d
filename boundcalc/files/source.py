"""From PATH[:COLUMN] to bytes, and from bytes to text."""

import codecs
import functools
import io
import os
import select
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
from boundcalc.files.messages import check_bytes, check_entries, quoted, suggestion

NPY_MAGIC, ZIP_MAGIC = b"\x93NUMPY", (b"PK\x03\x04", b"PK\x05\x06")
_CHUNK = 1 << 20
_WAIT_FOR_WRITER = 2.0
_MOST_NEIGHBOURS = 10_000
_UNPACK, _EXPORT = "Unpack it first, or pipe it in and give -.", "Save the values as CSV or .npy."
_FOREIGN = {
    (b"\x1f\x8b", b"BZh91AY", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"): f"is compressed. {_UNPACK}",
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): f"is a pickle, which is never loaded. {_EXPORT}",
    (b"\xd0\xcf\x11\xe0",): f"is an Excel workbook. {_EXPORT}",
    (b"PAR1\x15",): f"is a Parquet file. {_EXPORT}",
    (b"\x89HDF", b"MATLAB 5.0 MAT", b"MATLAB 7.3 MAT"): f"is an HDF5 or MATLAB file. {_EXPORT}",
    (b"%PDF-", b"{\\rtf", b"<!DOCTYPE", b"<!doctype", b"<html>", b"<?xml"): f"is a document. {_EXPORT}",
    (b"version https://git-lfs",): "is a Git LFS pointer, not the data. Run git lfs pull.",
}
_MARKS = (
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
)


@dataclass(frozen=True)
class Source:
    path: Path | None
    """None for standard input."""
    name: str
    column: str | None

    @property
    def origin(self) -> str:
        return self.name if self.column is None else f"{self.name}:{printable(self.column)}"

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower() if self.path else ""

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
            yield io.BytesIO(_named_pipe(source.path, source.name))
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


def _named_pipe(path: Path, name: str) -> bytes:
    # A plain open() would wait for ever on a pipe that nobody writes to.
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as stream:
        select.select([stream], [], [], _WAIT_FOR_WRITER)
        os.set_blocking(stream.fileno(), True)
        return _drain(stream, name)


def _drain(stream: IO[bytes], name: str) -> bytes:
    data = io.BytesIO()
    data.write(head := stream.read(_CHUNK))
    text = not head.startswith((NPY_MAGIC, *ZIP_MAGIC))
    if text:
        _encoding(head, name)
    lines = 0
    while chunk := stream.read(_CHUNK):
        data.write(chunk)
        lines += chunk.count(b"\n") if text else 0
        check_bytes(data.tell(), name)
        check_entries(lines, name)
    return data.getvalue()


def _encoding(head: bytes, name: str) -> str:
    """The encoding to try first. What is not text at all is refused."""
    for marks, encoding in _MARKS:
        if head.startswith(marks):
            return encoding
    for signatures, cause in _FOREIGN.items():
        if head.startswith(signatures):
            raise InputError(f"{name} {cause}")
    head = head[:4096]
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 5 and min(even, odd) < max(even, odd) / 8:
        return "utf-16-be" if even > odd else "utf-16-le"
    controls = sum(byte < 32 and byte not in b"\t\n\r\x1b" for byte in head)
    if controls > max(8, len(head) / 16):
        raise InputError(f"{name} is neither text nor a NumPy file. {_EXPORT}")
    return "utf-8"


def decode(stream: IO[bytes], name: str) -> tuple[str, list[str]]:
    """The text of a stream, and a note if its encoding was a guess."""
    encoding = _encoding(stream.read(4096), name)
    stream.seek(0)
    data = stream.read()
    notes = []
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        if encoding != "utf-8" or data.startswith(codecs.BOM_UTF8):
            raise InputError(
                f"{name} is damaged: byte {error.start + 1:,} is not valid {encoding.upper()}. "
                "Save it again as UTF-8."
            ) from None
        try:
            text = data.decode("cp1252")
        except UnicodeDecodeError:
            text = data.decode("latin-1")
        notes.append(
            f"{name} is not UTF-8 and is read as Windows-1252; if its labels look wrong, save it as UTF-8."
        )
    check_entries(max(map(text.count, "\n\r")), name)
    return text.lstrip("\ufeff"), notes
