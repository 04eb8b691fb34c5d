"""X"""

import itertools
from collections.abc import Callable
from functools import cache

import numpy as np

from boundcalc.commands.plan.goal import FoundSize, meets
from boundcalc.model.learners import REPLAY
from boundcalc.model.sigma import NoSigma
from boundcalc.onehot.model import Model
from boundcalc.onehot.optima import log_risk
from boundcalc.onehot.rough import rough_log_risks

_EVERY_SIZE = 100
_GROWTH = 1.6  # from one size of the scan to the next
_RESOLUTION = 10**12  # doubles do not tell apart sizes that are relatively closer than this


class Storing:
    """The search for replay's M. `exact` gives log risk, and `rough` a quicker estimate within `margin`.

    Up to _EVERY_SIZE, every M is tried. Beyond that the search is a heuristic: it would miss a dip that lies
    wholly between two sizes of the scan. The risk that it reports is always the exact one.
    """

    def __init__(self, model: Model) -> None:
        self.model, self.most = model, min(model.instance.samples[:-1])
        self._sized = cache(lambda size: model.under(NoSigma(), replay=size))
        self.exact = cache(lambda size: log_risk(self._sized(size), REPLAY))
        rough, self.margin = rough_log_risks(model)
        self.rough = cache(lambda size: rough(self._sized(size), REPLAY)) if self.margin else self.exact

    def within_budget(self, budget: int) -> FoundSize:
        sizes = self._scanned(min(self.most, budget // (len(self.model.instance.tasks) - 1)))
        return self._found(sizes, self._least(sizes), reached=True)

    def smallest_memory(self, log_target: float) -> FoundSize:
        sizes = self._scanned(self.most)
        for place, size in enumerate(sizes):
            rough = self.rough(size)
            surely = place and meets(rough + self.margin, log_target)
            if surely or (meets(rough - self.margin, log_target) and meets(self.exact(size), log_target)):
                least = self._crossing(sizes[place - 1], size, log_target) if place else 0
                if meets(self.exact(least), log_target):
                    return self._found(sizes, least, reached=True)
        return self._found(sizes, self._least(sizes), reached=False)

    def _scanned(self, most: int) -> list[int]:
        """Sizes up to `most` that grow from both ends, with the bottom of each dip between them."""
        if most <= _EVERY_SIZE:
            return list(range(most + 1))
        steps = {round(_GROWTH**power) for power in range(int(np.log(most) / np.log(_GROWTH)) + 1)}
        near_end = {most - step for step in steps if step * 1000 >= most}
        sizes = sorted({0, most, *steps, *near_end, *(most * part // 8 for part in range(8))} - {most + 1})
        logs = [np.inf, *map(self.rough, sizes), np.inf]
        dips = [
            _bottom(self.rough, sizes[max(place - 1, 0)], sizes[min(place + 1, len(sizes) - 1)])
            for place in range(len(sizes))
            if not meets(logs[place], logs[place + 1]) and logs[place + 1] <= logs[place + 2]
        ]
        return sorted({*sizes, *dips})

    def _least(self, sizes: list[int]) -> int:
        lowest = min(map(self.rough, sizes))
        close = [size for size in sizes if meets(self.rough(size) - self.margin, lowest)]
        best = min(close, key=self.exact)
        if self.margin and 0 < (place := sizes.index(best)) < len(sizes) - 1:
            close.append(best := _bottom(self.exact, sizes[place - 1], sizes[place + 1]))
        return next(size for size in sorted(close) if meets(self.exact(size), self.exact(best)))

    def _crossing(self, low: int, high: int, log_target: float) -> int:
        """The least size above `low` that meets the target, if `high` does: secants within the bracket.

        The first starts where the rough curve crosses, and takes that curve's slope.
        """
        size, slope = high, (self.rough(high) - self.rough(low)) / (high - low)
        miss, before = self.rough(high) - log_target, None
        for tries in itertools.count():
            if high - low <= 1 + high // _RESOLUTION:
                break
            guess = (
                size - round(miss / slope) if slope < 0 and np.isfinite(miss / slope) and tries < 10 else -1
            )
            size = min(max(guess, low + 1), high - 1) if low <= guess <= high else (low + high) // 2
            miss = self.exact(size) - log_target
            slope = slope if before is None else (self.exact(size) - self.exact(before)) / (size - before)
            before = size
            low, high = (low, size) if meets(self.exact(size), log_target) else (size, high)
        return high

    def _found(self, sizes: list[int], size: int, reached: bool) -> FoundSize:
        sizes = sorted({*sizes, size})
        logs = np.array([self.rough(scanned) for scanned in sizes])
        return FoundSize(
            REPLAY,
            self._sized(size),
            self._sized(size).risk(REPLAY),
            size,
            reached,
            np.array(sizes, dtype=float),
            logs,
        )


def _bottom(loss: Callable[[int], float], low: int, high: int) -> int:
    """The whole number with the least loss, if that has one dip between the two ends."""
    if loss(high) < loss(high - 1) or loss(low) < loss(low + 1):
        return min(low, high, key=loss)
    while high - low > 2 + high // _RESOLUTION:
        third = (high - low) // 3
        low, high = (low, high - third) if loss(low + third) <= loss(high - third) else (low + third, high)
    return min(low, (low + high) // 2, high, key=loss)
