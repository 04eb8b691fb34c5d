"""The writing of a command's result to standard output or to files, and of its notes to standard error."""

import io
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from boundcalc.cli.progress import end_progress
from boundcalc.errors import InputError, blaming, printable, quoted
from boundcalc.io.output.destinations import check_writable, identity, replacing, reserve, write_text
from boundcalc.io.output.symbols import encodable

if TYPE_CHECKING:
    from boundcalc.io.output.chart import Chart

# The file of --plot: a chart at the width of a paper's column, in a style of our own.


_METADATA: dict[str, dict[str, None]] = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}
"""The file's metadata, by format. With no date in it, the same chart gives the same file."""

_COLOURS = "08306b d95f02 999999 1b9e77 7570b3 e7298a 6baed6 8c6d31 e6ab02 000000"
_STYLE = {
    "figure.figsize": (3.4, 2.7),
    "font.size": 8.5,
    "font.family": "serif",
    "mathtext.fontset": "dejavuserif",
    "axes.prop_cycle": f"cycler(color={['#' + colour for colour in _COLOURS.split()]})",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
    "lines.markersize": 3,
    "lines.linewidth": 1.3,
    "pdf.fonttype": 42,
    "svg.hashsalt": "boundcalc",
}


def figure_format(path: Path) -> str:
    if (kind := path.suffix[1:].lower()) not in _METADATA:
        raise InputError(
            f"cannot tell the format of {quoted(path.name)}; end it in .png, .svg or .pdf", option="--plot"
        )
    return kind


def figure_bytes(chart: "Chart", kind: str) -> bytes:
    # A file needs no backend, and Matplotlib fails to load if this names one that is not installed.
    backend = os.environ.pop("MPLBACKEND", None)
    try:
        from matplotlib import style
        from matplotlib.figure import Figure
    finally:
        if backend is not None:
            os.environ["MPLBACKEND"] = backend
    from boundcalc.io.output.figure import draw

    file = io.BytesIO()
    with style.context(["default", _STYLE]), blaming("--plot"):
        figure = Figure(layout="constrained")
        draw(chart, figure.subplots(), legend_above=True)
        figure.savefig(file, format=kind, dpi=300, metadata=_METADATA[kind])
    return file.getvalue()


# Writes a command's result to standard output or to a file, and its notes to standard error.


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
        figure_format(path)
        check_writable("--plot", path)


def write_plot(path: Path | None, result: "DrawableResult") -> None:
    if path is not None:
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
        from boundcalc.io.output.text import WIDE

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
