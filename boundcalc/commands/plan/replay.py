"""How many samples M of each earlier task replay must store to meet a plan's goal, in the one-hot design.

Replay's risk need not fall with M. A few stored samples take the place of a fit that used them all, and tasks
that differ in w* are balanced best by one M. So M cannot simply be bisected. It is scanned in growing steps
from both 0 and n, each dip in the scan is followed to its bottom, and the first crossing of the goal is then
narrowed to one sample. Unless n is so small that every M is tried, this could miss a dip that lies wholly
between two sizes of the scan. The risk that is reported is always the exact one at the M that is reported.

All comparisons are of log(risk), since a risk may be too small for a double. On a long file the scan uses a
quick estimate of it, and the exact risk is asked for only where the estimate's margin leaves a doubt.
`meets(x, y)` says that x ≤ y, up to rounding.
"""

import itertools
import math
from collections.abc import Callable

import numpy as np

from boundcalc.commands.plan.goal import FoundSize, meets
from boundcalc.model.learners import REPLAY
from boundcalc.model.sigma import NoSigma
from boundcalc.numerics.evaluation import log_size
from boundcalc.numerics.reals import Ball, precision
from boundcalc.numerics.sums import working_bits
from boundcalc.onehot.frontier import replay_risks
from boundcalc.onehot.model import Model
from boundcalc.onehot.rough import long_file_estimator

_EVERY_SIZE = 100  # up to this n, trying every M costs little more than a scan
_GROWTH = 1.6  # from one step of the scan to the next; a smaller factor costs more, and misses fewer dips
_FINEST_STEP_FROM_N = 1e-3  # as a share of n
_EVEN_PARTS = 8  # the scan also cuts 0 … n into equal parts, as the growing steps are widest in the middle
_MOST_SECANTS = 10  # after these, the bracket is halved instead, which is slower but sure
_RESOLUTION = 10**12  # doubles do not tell apart sizes that are relatively closer than this


class ReplaySearch:
    """The search for M on one problem. It remembers every risk that it has worked out."""

    def __init__(self, model: Model) -> None:
        self._model, self._most = model, min(model.instance.samples[:-1])
        self._estimator = long_file_estimator(model)
        self._margin = self._estimator.margin if self._estimator else 0.0
        self._risks: dict[int, Ball] = {}
        self._estimates: dict[int, float] = {}

    def within_budget(self, budget: int) -> FoundSize:
        """The M with the least risk, if all the earlier tasks together may store `budget` samples."""
        sizes = self._scan(min(self._most, budget // (len(self._model.instance.tasks) - 1)))
        return self._found(sizes, self._least_risk(sizes), reached=True)

    def smallest_memory(self, log_target: float) -> FoundSize:
        """The least M that meets the target; failing that, the one with the least risk."""
        sizes = self._scan(self._most)
        for place, size in enumerate(sizes):
            surely = meets(self._rough(size) + self._margin, log_target)
            possibly = meets(self._rough(size) - self._margin, log_target)
            if surely or (possibly and meets(self._exact(size), log_target)):
                least = self._crossing(sizes[place - 1], size, log_target) if place else 0
                if meets(self._exact(least), log_target):
                    return self._found(sizes, least, reached=True)
        return self._found(sizes, self._least_risk(sizes), reached=False)

    def _storing(self, size: int) -> Model:
        return self._model.under(NoSigma(), replay=size)

    def _work_out(self, sizes: list[int]) -> None:
        new = [size for size in sizes if size not in self._risks]
        for size, (bias, variance) in zip(new, replay_risks(self._model, new), strict=True):
            with precision(working_bits(None)):
                self._risks[size] = bias + variance

    def _exact(self, size: int) -> float:
        self._work_out([size])
        return log_size(self._risks[size])

    def _rough(self, size: int) -> float:
        """The estimate of log(risk) on a long file, and the exact value on any other problem."""
        if self._estimator is None:
            return self._exact(size)
        if size not in self._estimates:
            self._estimates[size] = self._estimator.log_risk(self._storing(size), REPLAY)
        return self._estimates[size]

    def _scan(self, most: int) -> list[int]:
        """The sizes to look at, in order: those of the scan, and the bottom of each dip among them."""
        sizes = _scanned_sizes(most)
        if self._estimator is None:
            self._work_out(sizes)
        if most <= _EVERY_SIZE:
            return sizes
        logs, bottoms = [math.inf, *map(self._rough, sizes), math.inf], []
        for place, (before, here, after) in enumerate(zip(logs, logs[1:], logs[2:], strict=False)):
            if not meets(before, here) and here <= after:  # it has fallen by more than rounding
                neighbours = sizes[max(place - 1, 0) : place + 2]
                bottoms.append(_bottom(self._rough, neighbours[0], neighbours[-1]))
        return sorted({*sizes, *bottoms})

    def _least_risk(self, sizes: list[int]) -> int:
        """The size with the least exact risk, and the smallest such on a tie."""
        lowest = min(map(self._rough, sizes))
        # All the estimates use one sample of the coordinates and so err alike, and one margin covers two.
        candidates = [size for size in sizes if meets(self._rough(size) - self._margin, lowest)]
        best = min(candidates, key=self._exact)
        place = sizes.index(best)
        if self._estimator and 0 < place < len(sizes) - 1:  # the estimate's dip may lie beside the true one
            best = _bottom(self._exact, sizes[place - 1], sizes[place + 1])
        return min(size for size in (*candidates, best) if meets(self._exact(size), self._exact(best)))

    def _crossing(self, low: int, high: int, log_target: float) -> int:
        """The least size above `low` that meets the target, given that `high` does.

        Each trial is where the line through the last two points reaches the target (the secant method). The
        first line is that of the scan. A trial that leaves the bracket gives way to the bracket's middle.
        """
        size, excess = high, self._rough(high) - log_target
        slope = (self._rough(high) - self._rough(low)) / (high - low)
        for trial in itertools.count():
            if high - low <= 1 + high // _RESOLUTION:
                break
            last, size = size, (low + high) // 2
            if trial < _MOST_SECANTS and slope < 0 and math.isfinite(excess / slope):
                guess = last - round(excess / slope)
                if low <= guess <= high:
                    size = min(max(guess, low + 1), high - 1)
            excess = self._exact(size) - log_target
            if trial:
                slope = (self._exact(size) - self._exact(last)) / (size - last)
            low, high = (low, size) if meets(self._exact(size), log_target) else (size, high)
        return high

    def _found(self, sizes: list[int], size: int, reached: bool) -> FoundSize:
        self._work_out([size])
        sizes = sorted({*sizes, size})
        return FoundSize(
            learner=REPLAY,
            model=self._storing(size),
            risk=self._risks[size],
            size=size,
            reached=reached,
            sizes=np.array(sizes, dtype=float),
            logs=np.array(list(map(self._rough, sizes))),
        )


def _scanned_sizes(most: int) -> list[int]:
    """Sizes from 0 to `most`, in steps that grow from both ends."""
    if most <= _EVERY_SIZE:
        return list(range(most + 1))
    steps = {min(most, round(_GROWTH**power)) for power in range(int(math.log(most, _GROWTH)) + 1)}
    from_the_end = {most - step for step in steps if step >= _FINEST_STEP_FROM_N * most}
    evenly = {most * part // _EVEN_PARTS for part in range(_EVEN_PARTS + 1)}
    return sorted(steps | from_the_end | evenly)


def _bottom(loss: Callable[[int], float], low: int, high: int) -> int:
    """The whole number with the least loss, if that has one dip between the two ends (a ternary search)."""
    if loss(high) < loss(high - 1) or loss(low) < loss(low + 1):
        return min(low, high, key=loss)
    while high - low > 2 + high // _RESOLUTION:
        third = (high - low) // 3
        low, high = (low, high - third) if loss(low + third) <= loss(high - third) else (low + third, high)
    return min(low, (low + high) // 2, high, key=loss)
