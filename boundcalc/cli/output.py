"""The writing of a command's result to standard output or to files, and of its notes to standard error.

Each command is given an `Output`, and hands its `Result` to `emit`. The result renders itself in any format.
A path is checked before the work starts, so that a long run is not lost to a misspelt folder.
"""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from boundcalc.cli.progress import end_progress
from boundcalc.errors import printable
from boundcalc.io.output.destinations import check_writable, identity, replacing, reserve, write_text
from boundcalc.markup import encodable

if TYPE_CHECKING:
    from boundcalc.io.output.result import DrawableResult, Format, Result

_FORMAT_BY_SUFFIX: dict[str, "Format"] = {".json": "json", ".csv": "csv", ".md": "markdown", ".tex": "latex"}


def note(text: str) -> None:
    """Write to standard error, after ending any progress display. Control characters are spelled out."""
    end_progress()
    lines = map(printable, text.split("\n"))
    if sys.stderr is not None:
        sys.stderr.write(encodable("\n".join(lines), sys.stderr.encoding or "utf-8") + "\n")


def check_plot_path(path: Path | None) -> None:
    """Refuse, before the work, a --plot path that names no figure format or cannot be written."""
    if path is not None:
        from boundcalc.io.output.chart import figure_format

        figure_format(path)
        check_writable("--plot", path)


def write_plot(path: Path | None, result: "DrawableResult") -> None:
    if path is not None:
        from boundcalc.io.output.chart import figure_bytes, figure_format

        content = figure_bytes(result._chart(), figure_format(path))
        with replacing("--plot", path) as partial:
            partial.write_bytes(content)


def _terminal_width(stream: TextIO) -> int | None:
    """In characters: $COLUMNS if it is a positive integer, else the terminal's; None without either."""
    if (asked := os.environ.get("COLUMNS", "")).isdecimal() and int(asked) > 0:
        return int(asked)
    try:
        return os.get_terminal_size(stream.fileno()).columns or None
    except (OSError, ValueError):
        return None


class Output:
    """Where and in which format a command's result goes. Making one checks that `path` can be written.

    Args:
        asked: The value of --format. If it is None, the suffix of `path` decides, and the default is a table.
        path: The value of --output; None for standard output.
        notes: Gives warnings about the command line, such as a repeated option. They precede the result's
        own.
    """

    def __init__(
        self, asked: "Format | None", path: Path | None, notes: Callable[["Result"], list[str]]
    ) -> None:
        self.format = asked or _FORMAT_BY_SUFFIX.get(path.suffix.lower() if path else "", "table")
        self.path, self.notes = path, notes
        if not self._goes_to_standard_output:
            check_writable("--output", path)

    @property
    def _goes_to_standard_output(self) -> bool:
        """It does under `--output /dev/stdout >> log` too, where replacing the file would lose the log."""
        return self.path is None or (identity(self.path) or self.path) == identity(1)

    def reserve_standard_output(self) -> None:
        """Count standard output as a file that is written, so that `--plot f.svg > f.svg` is refused."""
        if self._goes_to_standard_output:
            with suppress(AttributeError, OSError, ValueError):
                reserve("standard output", sys.stdout.fileno())

    def emit(self, result: "Result") -> None:
        """Write the warnings to standard error, and then the result to `path` or standard output."""
        from boundcalc.io.output.report import WIDE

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
