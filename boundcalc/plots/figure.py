"""What every figure shares: its style, and how it is saved."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from boundcalc.cli.writing import check_writable, replacing
from boundcalc.errors import InputError, quoted

_FORMATS = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}  # with metadata that repeats

# Lightness and marker both differ, so that the curves part in grey.
STYLES: dict[str, dict[str, Any]] = {
    "grcl": {"color": "#08306b", "marker": "o", "zorder": 4},
    "ocl": {"color": "#d95f02", "marker": "s", "zorder": 3},
    "joint": {"color": "#a6a6a6", "marker": "^", "zorder": 2},
    "best": {"color": "#1b9e77", "marker": "D", "zorder": 5},
}
_SETTINGS: Any = {
    "font.size": 9,
    "font.family": "serif",
    "mathtext.fontset": "dejavuserif",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
    "legend.fontsize": 8,
    "legend.handlelength": 3,
    "lines.markersize": 3.5,
    "lines.linewidth": 1.4,
    "pdf.fonttype": 42,
    "svg.hashsalt": "boundcalc",
}


def check_plot_path(path: Path | None) -> None:
    if path is not None and path.suffix[1:].lower() not in _FORMATS:
        raise InputError(
            f"--plot: cannot tell the format of {quoted(path.name)}; end it in .png, .svg or .pdf"
        )
    check_writable("--plot", path)


@contextmanager
def figure(path: Path) -> Iterator[Any]:
    """Yield axes to draw on. The legend is added, and the file written, when the block ends."""
    import matplotlib
    from matplotlib.figure import Figure

    kind = path.suffix[1:].lower()
    with matplotlib.rc_context(_SETTINGS):
        canvas = Figure(figsize=(6.2, 3.6), layout="constrained")
        yield canvas.subplots()
        canvas.legend(loc="outside right center")
        with replacing("--plot", path) as partial:
            canvas.savefig(partial, format=kind, dpi=200, metadata=_FORMATS[kind])


RISK_AXIS = "expected excess risk"


def marked(points: int) -> dict[str, int]:
    """Settings that put at most about 30 markers on a curve."""
    return {"markevery": max(1, points // 30)}


def log_axis(axes: Any, which: str) -> None:
    """A logarithmic axis with enough labels even if it spans little more than a decade."""
    from matplotlib import ticker

    axes.set(**{f"{which}scale": "log"})
    axis = getattr(axes, f"{which}axis")
    low, high = axis.get_view_interval()
    if high / low < 300:
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)) if high / low > 8 else ticker.MaxNLocator(6))
        axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
        axis.set_minor_formatter(ticker.NullFormatter())
