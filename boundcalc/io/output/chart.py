"""What a figure shows, before anything is drawn. Labels are ASCII, with mathematics between dollar signs."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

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
    x: ChartAxis
    y: ChartAxis
    title: str
    xs: Any
    ys: Any
    areas: Sequence[Phase]
    borders: Sequence[Phase]
    """The lines and points that have a law of their own."""


Chart: TypeAlias = LineChart | HeatMap | PhaseDiagram
