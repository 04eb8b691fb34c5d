"""Writes a command's result to standard output or to a file, and its notes to standard error.

A file is written whole or not at all. `option`, such as "--plot", names the path's origin in error messages.
"""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from boundcalc.cli.guard import identity, require_same_kind, reserve
from boundcalc.cli.progress import end_progress
from boundcalc.errors import InputError, printable, quoted
from boundcalc.output.symbols import encodable

if TYPE_CHECKING:
    from boundcalc.output.result import DrawableResult, Format, Result

_FORMAT_BY_SUFFIX: dict[str, "Format"] = {".json": "json", ".csv": "csv", ".md": "markdown", ".tex": "latex"}


def note(text: str) -> None:
    """Write to standard error, after ending any progress display. Control characters are spelled out."""
    end_progress()
    lines = map(printable, text.split("\n"))
    if sys.stderr is not None:
        sys.stderr.write(encodable("\n".join(lines), sys.stderr.encoding or "utf-8") + "\n")


def check_writable(option: str, path: Path | None) -> None:
    """Raise InputError if `path` cannot be written. Call it first, so that a bad path wastes no long run.

    An existing file must be of the option's own kind. The path is also reserved: guard.py raises FileClash
    if the run reads it, or another option writes it.
    """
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
            reserve(option, path)
            require_same_kind(option, path)
            return
    except InputError:
        raise
    except (OSError, ValueError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or str(error)
    raise InputError(f"{option}: cannot write {quoted(str(path))}: {cause}; choose another path")


@contextmanager
def replacing(option: str, path: Path) -> Iterator[Path]:
    """Yield a temporary path to write, which is renamed to `path` unless the block raises.

    It lies beside the file that `path` resolves to, so the rename is atomic and a symbolic link survives.
    A device or a pipe is yielded itself. An OSError becomes an InputError, except for a broken pipe.
    """
    reserve(option, path)
    try:
        if path.exists() and not path.is_file():  # a device or a pipe cannot be replaced
            yield path
            return
        target = path.resolve()
        partial = target.with_name(f".boundcalc-{os.getpid()}-{os.urandom(4).hex()}.part")
        with _removed_afterwards(partial):
            yield partial
            if target.exists():
                partial.chmod(target.stat().st_mode)
            partial.replace(target)
    except BrokenPipeError:  # the reader has left, as `head` does; the path is not at fault
        raise
    except OSError as error:
        raise InputError(
            f"{option}: cannot write {quoted(str(path))}: {error.strerror}; choose another path"
        ) from None


@contextmanager
def _removed_afterwards(partial: Path) -> Iterator[None]:
    """Delete `partial` when the block ends, even if SIGTERM or SIGHUP ends the process inside it.

    By default these signals skip `finally`, so they get a handler for the span of the block. One that is
    ignored or already handled is left alone. Only the main thread may set handlers.
    """

    def remove_and_die(number: int, _frame: object) -> None:
        partial.unlink(missing_ok=True)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    fatal_signals = [
        number
        for number in signal.Signals
        if number.name in ("SIGTERM", "SIGHUP")  # by name, as Windows has no SIGHUP
        and signal.getsignal(number) == signal.SIG_DFL
        and threading.current_thread() is threading.main_thread()
    ]
    try:
        for number in fatal_signals:
            signal.signal(number, remove_and_die)
        yield
    finally:
        partial.unlink(missing_ok=True)
        for number in fatal_signals:
            signal.signal(number, signal.SIG_DFL)


def check_plot_path(path: Path | None) -> None:
    """Refuse, before the work, a --plot path that names no figure format or cannot be written."""
    if path is not None:
        from boundcalc.cli.figures import figure_format

        figure_format(path)
        check_writable("--plot", path)


def write_plot(path: Path | None, result: "DrawableResult") -> None:
    if path is not None:
        from boundcalc.cli.figures import figure_bytes, figure_format

        content = figure_bytes(result._chart(), figure_format(path))
        with replacing("--plot", path) as partial:
            partial.write_bytes(content)


def write_text(option: str, path: Path, text: str) -> None:
    with replacing(option, path) as partial:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")


def _terminal_width(stream: TextIO) -> int | None:
    """In characters: $COLUMNS if it is a positive integer, else the terminal's; None without either."""
    if (asked := os.environ.get("COLUMNS", "")).isdecimal() and int(asked) > 0:
        return int(asked)
    try:
        return os.get_terminal_size(stream.fileno()).columns or None
    except (OSError, ValueError):
        return None


@dataclass(frozen=True)
class Output:
    """Where and in which format a command's result goes. Making one checks that `path` can be written."""

    asked: "Format | None"
    """The value of --format. If it is None, the suffix of `path` decides, and the default is a table."""
    path: Path | None
    """The value of --output; None for standard output."""
    notes: Callable[["Result"], list[str]]
    """Gives warnings about the command line, such as a repeated option. They precede the result's own."""

    def __post_init__(self) -> None:
        if not self._goes_to_standard_output:
            check_writable("--output", self.path)

    @property
    def _goes_to_standard_output(self) -> bool:
        """It does under `--output /dev/stdout >> log` too, where replacing the file would lose the log."""
        return self.path is None or (identity(self.path) or self.path) == identity(1)

    def reserve_standard_output(self) -> None:
        """Count standard output as a file that is written, so that `--plot f.svg > f.svg` is refused."""
        if self._goes_to_standard_output:
            with suppress(AttributeError, OSError, ValueError):
                reserve("standard output", sys.stdout.fileno())

    @property
    def format(self) -> "Format":
        return self.asked or _FORMAT_BY_SUFFIX.get(self.path.suffix.lower() if self.path else "", "table")

    def emit(self, result: "Result") -> None:
        """Write the warnings to standard error, and then the result to `path` or standard output."""
        from boundcalc.output.text import WIDE

        if notes := self.notes(result):
            result = replace(result, warnings=(*notes, *result.warnings))
        end_progress()
        for warning in result.warnings:
            note(f"note: {warning}")
        if self.path is not None and not self._goes_to_standard_output:
            write_text("--output", self.path, result.render(self.format))
            return
        encoding = sys.stdout.encoding or "utf-8"
        text = result.render(self.format, width=_terminal_width(sys.stdout) or WIDE, encoding=encoding)
        sys.stdout.write(encodable(text, encoding))
        sys.stdout.flush()
