"""The phase diagram of a law in two symbols."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from boundcalc.asymptotics.regions import ZERO, Region
from boundcalc.asymptotics.symbols import Condition, degree, evaluated, linear_parts, places
from boundcalc.plots.chart import ChartAxis, Phase, PhaseDiagram

_PIXELS = 600
_MARGIN = 1.5
"""An axis runs this many times as far as it must to reach every region."""
_POWER_LAW_SPAN = 4
"""The least length of an axis that begins at 1 or later, as that of a power law does. Others get 1."""


class Phases(NamedTuple):
    """The symbols of a law, and its regions."""

    names: Sequence[str]
    domain: Condition
    regions: Sequence[Region[Any]]

    def diagram(self, title: str, axes: Sequence[str], labels: Sequence[str]) -> PhaseDiagram:
        """The regions as sets of pixels. A border is drawn apart if it belongs to no area beside it."""
        xs, ys = (_edges(place, self.domain, self.regions) for place in range(2))
        grid = _Grid(np.meshgrid(xs, ys))
        areas: list[Phase] = []
        borders: list[Phase] = []
        for region, label in zip(self.regions, labels, strict=True):
            wide = [cell for cell in region.cells if not cell.equations]
            apart = [cell for cell in region.cells if cell.equations and not any(map(cell.touches, wide))]
            for phases, cells in ((areas, wide), (borders, apart)):
                if cells:
                    phases.append(Phase(label, np.any([grid.meets(c.condition) for c in cells], axis=0)))
        return PhaseDiagram(ChartAxis(axes[0]), ChartAxis(axes[1]), title, xs, ys, areas, borders)


class _Grid(NamedTuple):
    corners: Sequence[Any]

    def meets(self, condition: Condition) -> Any:
        """The pixels whose centres meet the condition. An equation is met where it changes sign."""
        inside = np.ones((_PIXELS, _PIXELS), dtype=bool)
        for polynomial, signs in condition.items():
            values = evaluated(polynomial, self.corners)
            around = np.array([values[1:, 1:], values[1:, :-1], values[:-1, 1:], values[:-1, :-1]])
            if signs == ZERO:
                inside &= (around.min(axis=0) <= 0) & (around.max(axis=0) >= 0)
            else:
                inside &= np.isin(np.sign(around.sum(axis=0)), [0, *signs])
        return inside


def _edges(place: int, domain: Condition, regions: Sequence[Region[Any]]) -> Any:
    """The edges of the pixels along one axis, which shows a part of every region and stays in the domain."""
    low, most = 0.0, np.inf
    for polynomial, signs in domain.items():
        if places(polynomial) == [place] and degree(polynomial, place) == 1:
            bound = float(linear_parts(polynomial, place)[1].at([]))
            if sum(signs) > 0:
                low = max(low, bound)
            elif sum(signs) < 0:
                most = min(most, bound)
    needed = max(min(float(cell.point.values[place]) for cell in region.cells) for region in regions)
    span = max(_MARGIN * (needed - low), _POWER_LAW_SPAN if low >= 1 else 1)
    return np.linspace(low, min(low + span, most), _PIXELS + 1)
