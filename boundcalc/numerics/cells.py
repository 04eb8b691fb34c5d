"""Parts of a smooth stretch, each of which adds one weighted batch of points to a sum."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from flint import arb

from boundcalc.numerics.layout import Points, Stretch


class Listed(NamedTuple):
    """The terms start ≤ i < stop, one by one."""

    start: int
    stop: int


class Panel(NamedTuple):
    """The integral from start to stop, by a rule of the given order in log i."""

    start: int
    stop: int
    order: int

    def middle(self) -> int:
        return math.isqrt(self.start * self.stop)

    def points(self, stretch: Stretch, nodes: Any) -> tuple[Points, Any]:
        """Where nodes on [−1, 1] fall, and the derivative of that map."""
        if nodes.dtype == object:
            half = (arb(self.stop - self.start) / self.start).log1p() / 2
            indices = np.array([(half * (node + 1)).exp() * self.start for node in nodes], dtype=object)
            return Points(stretch, 0, indices, whole=False), indices * half
        half = math.log1p((self.stop - self.start) / self.start) / 2
        offsets = float(self.start) * np.expm1(half * (nodes + 1))
        return Points(stretch, self.start, offsets, whole=False), (offsets + float(self.start)) * half


class End(NamedTuple):
    """Gregory's correction at the index `at`, where panels begin (step 1) or end (step −1).

    It is the sum minus the integral, as weights on the first few terms inside the panel; see rules.py.
    """

    at: int
    step: int

    def points(self, stretch: Stretch, order: int) -> Points:
        return Points(stretch, self.at, self.step * np.arange(order, dtype=float))

    def corrections(self, values: Any, weights: Any) -> Any:
        """The columns of `weights` applied to terms × points. The last index belongs to the next cell."""
        found = values @ weights
        if self.step < 0:
            found[:, 0] -= values[:, 0]
        return found


def ends(cells: Sequence[object]) -> Iterator[tuple[End, int]]:
    """Every place where a panel meets listed terms or the start of the stretch, with the panel's position."""
    for position, cell in enumerate(cells):
        if isinstance(cell, Panel):
            if position == 0 or isinstance(cells[position - 1], Listed):
                yield End(cell.start, 1), position
            if isinstance(cells[position + 1], Listed):
                yield End(cell.stop, -1), position


def stencil_order(digits: int) -> int:
    """How many terms an end correction uses for `digits`; it is even."""
    return 2 * (digits // 2 + 2) if digits > 15 else 10


def first_panel_at(digits: int) -> int:
    """Below this index a power of i bends too fast for the end correction."""
    return max(200, 12 * stencil_order(digits))


def longest_listed(stencil: int) -> int:
    """A panel of no more indices than this is added term by term."""
    return 4 * stencil + 60


def growing_cuts(start: int, stop: int) -> list[int]:
    """From start to stop, in steps that double in log i."""
    cuts, octaves = [start], 1
    while cuts[-1] << (octaves + 1) < stop:
        cuts.append(cuts[-1] << octaves)
        octaves *= 2
    return [*cuts, stop]
