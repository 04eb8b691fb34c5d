"""The figure of a result: what it shows, and how Matplotlib draws that.

A result describes a `Chart`, which is lines, a heat map or a phase diagram. Its labels are ASCII, with
mathematics between dollar signs. `draw` puts it on any axes in the current style, for `result.plot()`.
`figure_bytes` makes the file of --plot, in a style of our own. Matplotlib is imported only when something is
drawn, since it takes longer to load than most commands take to run.
"""

import io
import math
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from boundcalc.errors import InputError, blaming, quoted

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
_MARKERS = "os^DvPX<>"  # so that curves part in grey too
_MOST_MARKERS = 16  # on one curve; more would hide it
_KEY_CHARACTERS = 6  # the width of the sample of a line in a legend
_PIXELS_OF_A_POINT = 30  # where two borders cross at a small angle, they share several pixels
_LEGEND_CHARACTERS = 56  # in one row of a column's width, keys included

Stroke: TypeAlias = Literal["solid", "dashed", "dashdot", "dotted"]


class ChartAxis(NamedTuple):
    label: str
    log: bool = False
    whole: bool = False
    """Ticks stand at whole numbers only."""


RISK_AXIS = ChartAxis("expected excess risk", log=True)


class Trace(NamedTuple):
    """One curve. Those with the same `name` share a colour and a marker, and one entry in the legend."""

    name: str
    xs: Sequence[Any]
    ys: Sequence[Any]
    """None leaves a gap."""
    source: str = ""
    """What the stroke stands for, such as "exact". Each source also has one entry in the legend."""
    stroke: Stroke = "solid"
    errors: Sequence[float] | None = None
    """Half the height of each error bar."""
    chosen: tuple[Any, Any] | None = None
    """A point to ring."""


class Level(NamedTuple):
    """A horizontal line."""

    name: str
    y: Any
    stroke: Stroke = "solid"


class LineChart(NamedTuple):
    x: ChartAxis
    y: ChartAxis
    traces: Sequence[Trace]
    levels: Sequence[Level] = ()
    order: Sequence[str] = ()
    """Colours are dealt to these names first, and then to the others in turn. The first lies on top."""


class HeatMap(NamedTuple):
    x: ChartAxis
    y: ChartAxis
    colour: ChartAxis
    xs: Sequence[Any]
    ys: Sequence[Any]
    values: Sequence[Sequence[Any]]
    """values[j][i] is at (xs[i], ys[j]); both ascend."""


class Phase(NamedTuple):
    """The part of a phase diagram where one law holds."""

    label: str
    pixels: Any
    """pixels[j][i] says whether it holds between xs[i] and xs[i + 1], and between ys[j] and ys[j + 1]."""


class PhaseDiagram(NamedTuple):
    """Which law in n a risk follows, in the plane of two exponents. `xs` and `ys` bound the pixels."""

    x: ChartAxis
    y: ChartAxis
    title: str
    xs: Any
    ys: Any
    areas: Sequence[Phase]
    borders: Sequence[Phase]
    """The lines and points that have a law of their own."""


Chart: TypeAlias = LineChart | HeatMap | PhaseDiagram


def figure_format(path: Path) -> str:
    """Which of png, svg and pdf the name of the file asks for."""
    if (kind := path.suffix[1:].lower()) not in _METADATA:
        raise InputError(
            f"cannot tell the format of {quoted(path.name)}; end it in .png, .svg or .pdf", option="--plot"
        )
    return kind


def figure_bytes(chart: Chart, kind: str) -> bytes:
    """The content of a file of this format, with the chart as wide as a column of a paper."""
    # A file needs no backend, and Matplotlib fails to load if this names one that is not installed.
    backend = os.environ.pop("MPLBACKEND", None)
    try:
        from matplotlib import style
        from matplotlib.figure import Figure
    finally:
        if backend is not None:
            os.environ["MPLBACKEND"] = backend

    file = io.BytesIO()
    with style.context(["default", _STYLE]), blaming("--plot"):
        figure = Figure(layout="constrained")
        draw(chart, figure.subplots(), legend_above=True)
        figure.savefig(file, format=kind, dpi=300, metadata=_METADATA[kind])
    return file.getvalue()


def draw(chart: Chart, axes: Any, *, legend_above: bool) -> None:
    """Draw the chart. `legend_above` is for our own figures: on a user's axes, the title goes there."""
    if isinstance(chart, HeatMap):
        _draw_heat_map(chart, axes)
    elif isinstance(chart, PhaseDiagram):
        _draw_phases(chart, axes)
    else:
        _add_legend(axes, _draw_lines(chart, axes), above=legend_above)
    axes.set(xlabel=chart.x.label, ylabel=chart.y.label)


def _plottable(values: Iterable[Any], axis: ChartAxis) -> list[float]:
    """The values as doubles, with NaN for what is missing or has no place on a logarithmic axis."""
    doubles = (math.nan if value is None else float(value) for value in values)
    return [x if math.isfinite(x) and (x > 0 or not axis.log) else math.nan for x in doubles]


def _require_points(values: Any) -> None:
    if np.isnan(values).all():
        raise InputError("there is nothing to draw: the values are missing, 0, or too small for a log axis")


def _draw_lines(chart: LineChart, axes: Any) -> list[Any]:
    """Draw the traces and the levels, and return the keys of the legend."""
    from matplotlib import rcParams
    from matplotlib.lines import Line2D

    _require_points([y for trace in chart.traces for y in _plottable(trace.ys, chart.y)])
    traces = [trace for trace in chart.traces if not np.isnan(_plottable(trace.ys, chart.y)).all()]
    names = [item.name for items in (chart.traces, chart.levels) for item in items]
    names = list(dict.fromkeys([*chart.order, *names]))
    with_bars = {trace.name for trace in traces if trace.errors is not None}
    keys: dict[str, Any] = {}
    for trace in traces:
        place = names.index(trace.name)
        look = {"color": f"C{place}", "marker": _MARKERS[place % len(_MARKERS)]}
        keys[trace.name] = Line2D([], [], label=trace.name, **look)  # type: ignore[arg-type]
        if trace.errors is None and (trace.stroke != "solid" or trace.name in with_bars):
            look["marker"] = ""  # one curve of each name has markers: the simulated one, or else the solid
        _draw_trace(trace, chart, axes, {**look, "zorder": 3 - place / len(names)})
    for name, y, stroke in chart.levels:
        (height,) = _plottable([y], chart.y)
        if not math.isnan(height):
            colour = f"C{names.index(name)}"
            keys[name] = axes.axhline(height, label=name, color=colour, linestyle=stroke, linewidth=_thin())
    _scale(axes, "x", chart.x)
    _scale(axes, "y", chart.y)
    strokes = {trace.source: trace.stroke for trace in traces if trace.source}
    if list(strokes) == ["exact"]:  # what a plain stroke means unless it says otherwise
        strokes = {}
    ink = rcParams["text.color"]
    return [
        *keys.values(),
        *(Line2D([], [], label=s, color=ink, linestyle=strokes[s], linewidth=_thin()) for s in strokes),
    ]


def _thin() -> float:
    from matplotlib import rcParams

    return 0.75 * float(rcParams["lines.linewidth"])


def _draw_trace(trace: Trace, chart: LineChart, axes: Any, look: dict[str, Any]) -> None:
    from matplotlib import rcParams

    xs, ys = _plottable(trace.xs, chart.x), _plottable(trace.ys, chart.y)
    line = {**look, "label": ", ".join(filter(None, (trace.name, trace.source))), "linestyle": trace.stroke}
    if trace.stroke != "solid":
        line["linewidth"] = _thin()
    if trace.errors is None:
        axes.plot(xs, ys, markevery=math.ceil(len(xs) / _MOST_MARKERS), **line)
    else:
        axes.errorbar(xs, ys, trace.errors, capsize=2, **line)
    if trace.chosen is not None:
        size = 2.6 * rcParams["lines.markersize"]
        axes.plot(*map(float, trace.chosen), markersize=size, markerfacecolor="none", linestyle="", **look)


def _add_legend(axes: Any, keys: list[Any], *, above: bool) -> None:
    """Add the legend inside the axes, or above them in as few rows as fit, with the rows evenly filled."""
    look = {"handles": keys, "fontsize": "small", "columnspacing": 1.0, "handletextpad": 0.4}
    if not above:
        axes.legend(ncols=2 if len(keys) > 4 else 1, labelspacing=0.25, **look)
        return
    lengths = np.array([len(key.get_label()) + _KEY_CHARACTERS for key in keys])

    def row_length(columns: int) -> int:
        return sum(column.max() for column in np.array_split(lengths, columns))

    widest = max((c for c in range(1, len(keys) + 1) if row_length(c) <= _LEGEND_CHARACTERS), default=1)
    columns = math.ceil(len(keys) / math.ceil(len(keys) / widest))
    axes.figure.legend(loc="outside upper center", ncols=columns, labelspacing=0.25, borderpad=0, **look)


def _draw_heat_map(chart: HeatMap, axes: Any) -> None:
    from matplotlib import colors

    values = np.array([_plottable(row, chart.colour) for row in chart.values])
    _require_points(values)
    norm = colors.LogNorm() if chart.colour.log else None
    mesh = axes.pcolormesh(_edges(chart.xs, chart.x), _edges(chart.ys, chart.y), values, norm=norm)
    mesh.set_rasterized(True)  # PDF viewers show seams between the cells
    axes.grid(False)
    _scale(axes, "x", chart.x)
    _scale(axes, "y", chart.y)
    bar = axes.figure.colorbar(mesh, ax=axes, label=chart.colour.label)
    if chart.colour.log:
        _label_few_decades(bar.ax.yaxis)


def _draw_phases(chart: PhaseDiagram, axes: Any) -> None:
    """Tint each area and write its label in it. A border, and an area too small for that, go in a legend."""
    from matplotlib import colors, rcParams
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch

    xs, ys = ((edges[1:] + edges[:-1]) / 2 for edges in (chart.xs, chart.ys))
    axes.set(xlim=chart.xs[[0, -1]], ylim=chart.ys[[0, -1]], title=chart.title)
    axes.grid(False)
    keys: list[Any] = []
    for place, (label, pixels) in enumerate(chart.areas):
        tint = colors.to_rgba(f"C{place}", alpha=0.22)
        spot = None
        if pixels.any():
            axes.contourf(xs, ys, pixels, levels=[0.5, 1.5], colors=[tint])
            axes.contour(xs, ys, pixels, levels=[0.5], colors=[rcParams["text.color"]], linewidths=0.4)
            text = axes.text(0, 0, label, ha="center", va="center", fontsize="small", in_layout=False)
            if spot := _room_for(text, pixels):
                text.set_position((xs[spot[1]], ys[spot[0]]))
            else:
                text.remove()
        if not spot:
            keys.append(Patch(color=tint, label=label))
    for place, (label, pixels) in enumerate(chart.borders, len(chart.areas)):
        rows, columns = np.nonzero(pixels)
        size = 1.5 if len(rows) > _PIXELS_OF_A_POINT else 5
        look: dict[str, Any] = {"color": f"C{place}", "marker": "o", "linestyle": ""}
        axes.plot(xs[columns], ys[rows], markersize=size, markeredgewidth=0, **look)
        keys.append(Line2D([], [], label=label, **look))
    if keys:
        axes.legend(handles=keys, fontsize="small", loc="upper left", bbox_to_anchor=(0, -0.2), borderpad=0)


def _room_for(text: Any, pixels: Any) -> tuple[int, int] | None:
    """The row and column at which the text has most room inside the pixels; None if it fits nowhere."""
    from scipy import ndimage

    box, frame = text.get_window_extent(), text.axes.get_window_extent()
    shares = (box.height / frame.height, box.width / frame.width)
    size = [math.ceil(share * count) for share, count in zip(shares, pixels.shape, strict=True)]
    room = ndimage.distance_transform_edt(ndimage.minimum_filter(pixels, size, mode="constant"))
    row, column = np.unravel_index(room.argmax(), room.shape)
    return (int(row), int(column)) if room.any() else None


def _edges(centres: Iterable[Any], axis: ChartAxis) -> Any:
    """The borders of the cells, halfway between their centres as the axis measures it."""
    places = np.array(_plottable(centres, axis))
    places = np.log(places) if axis.log else places
    gaps = np.diff(places) if len(places) > 1 else np.ones(1)
    edges = np.concatenate([places[:1] - gaps[0] / 2, places + np.resize([*gaps, gaps[-1]], len(places)) / 2])
    return np.exp(edges) if axis.log else edges


def _scale(axes: Any, which: str, wanted: ChartAxis) -> None:
    from matplotlib import ticker

    axis = getattr(axes, f"{which}axis")
    if wanted.log:
        axes.set(**{f"{which}scale": "log"})
        _label_few_decades(axis)
    elif wanted.whole:
        axis.set_major_locator(ticker.MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))


def _label_few_decades(axis: Any) -> None:
    """Give a logarithmic axis enough labels even if it spans little more than a decade."""
    from matplotlib import ticker

    low, high = axis.get_view_interval()
    if high >= 300 * low:  # Two or three powers of ten are labelled already.
        return
    long_labels = axis.axis_name == "x" and not (low > 1e-3 and high < 2e4)  # they would run together
    if high <= 8 * low:  # Too few of 1, 2, 5, 10… may lie in it, so the steps are even.
        axis.set_major_locator(ticker.MaxNLocator(3 if long_labels else 5, steps=[1, 2, 5, 10]))
    else:
        axis.set_major_locator(ticker.LogLocator(subs=(1, 3) if long_labels else (1, 2, 5)))
    scientific = ticker.LogFormatterSciNotation(minor_thresholds=(math.inf, math.inf))
    axis.set_major_formatter(scientific if long_labels else ticker.StrMethodFormatter("{x:g}"))
    axis.set_minor_formatter(ticker.NullFormatter())
