"""Results go to standard output or, whole or not at all, to a file. Notes go to standard error."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from boundcalc.errors import InputError, printable, quoted
from boundcalc.output.symbols import encodable

if TYPE_CHECKING:
    from boundcalc.output.result import Format, Result


def note(text: str) -> None:
    lines = map(printable, text.split("\n"))
    if sys.stderr is not None:
        sys.stderr.write(encodable("\n".join(lines), sys.stderr.encoding or "utf-8") + "\n")


def check_writable(option: str, path: Path | None) -> None:
    """Refuse before the work is done, not after."""
    if path is None:
        return
    try:
        target = path.resolve()
        if target.is_dir():
            cause = "it is a folder"
        elif not path.exists() and not target.parent.is_dir():
            cause = "its folder does not exist"
        elif not os.access(path if path.exists() else target.parent, os.W_OK):
            cause = "permission is denied"
        else:
            return
    except (OSError, ValueError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or str(error)
    raise InputError(f"{option}: cannot write {quoted(str(path))}: {cause}; choose another path")


@contextmanager
def replacing(option: str, path: Path) -> Iterator[Path]:
    """Yield a path to write. It takes the place of `path` only if the block ends well."""
    try:
        if path.exists() and not path.is_file():  # a device or a pipe cannot be replaced
            yield path
            return
        target = path.resolve()
        partial = target.with_name(f".boundcalc-{os.getpid()}-{os.urandom(4).hex()}.part")
        try:
            yield partial
            if target.exists():
                partial.chmod(target.stat().st_mode)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(
            f"{option}: cannot write {quoted(str(path))}: {error.strerror}; choose another path"
        ) from None


def write_text(option: str, path: Path, text: str) -> None:
    with replacing(option, path) as partial:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")


def _columns(stream: TextIO) -> int | None:
    if (asked := os.environ.get("COLUMNS", "")).isdecimal() and int(asked) > 0:
        return int(asked)
    try:
        return os.get_terminal_size(stream.fileno()).columns or None
    except (OSError, ValueError):
        return None


@dataclass(frozen=True)
class Output:
    format: "Format"
    path: Path | None

    def __post_init__(self) -> None:
        check_writable("--output", self.path)

    def emit(self, result: "Result") -> None:
        from boundcalc.output.text import WIDE

        for warning in result.warnings:
            note(f"note: {warning}")
        if self.path is not None:
            write_text("--output", self.path, result.render(self.format))
            return
        encoding = sys.stdout.encoding or "utf-8"
        text = result.render(self.format, width=_columns(sys.stdout) or WIDE, encoding=encoding)
        sys.stdout.write(encodable(text, encoding))
        sys.stdout.flush()
