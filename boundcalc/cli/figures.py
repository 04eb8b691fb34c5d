"""The file of --plot: a chart at the width of a paper's column, in a style of our own."""

import io
import os
from pathlib import Path

from boundcalc.errors import InputError, blaming, quoted
from boundcalc.plots.chart import Chart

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


def figure_bytes(chart: Chart, kind: str) -> bytes:
    # A file needs no backend, and Matplotlib fails to load if this names one that is not installed.
    backend = os.environ.pop("MPLBACKEND", None)
    try:
        from matplotlib import style
        from matplotlib.figure import Figure
    finally:
        if backend is not None:
            os.environ["MPLBACKEND"] = backend
    from boundcalc.plots.drawing import draw

    file = io.BytesIO()
    with style.context(["default", _STYLE]), blaming("--plot"):
        figure = Figure(layout="constrained")
        draw(chart, figure.subplots(), legend_above=True)
        figure.savefig(file, format=kind, dpi=300, metadata=_METADATA[kind])
    return file.getvalue()
