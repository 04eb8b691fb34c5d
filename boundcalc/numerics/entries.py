"""Terms at single coordinates, rather than their sums."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from boundcalc.numerics.arithmetic import OutOfRange
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.evaluation import BallTerms, DoubleTerms
from boundcalc.numerics.layout import Indices, Layout, Stretch, Term
from boundcalc.numerics.reals import precision
from boundcalc.numerics.sums import working_bits

_SAMPLED_TAIL = 10**24
_SAMPLES_AT_AN_END = 300
_SAMPLE_SPACING = 0.01  # in log i


def entries(layout: Layout, terms: Sequence[Term], indices: Indices) -> Doubles:
    """A terms × indices array of doubles, for ascending indices."""
    parts = [np.empty((len(terms), 0))]
    evaluate = DoubleTerms(layout, terms)
    for points in layout.points_at(indices, rounded=True):
        try:
            found = evaluate([points])[0]
        except OutOfRange:
            found = np.full((len(terms), len(points.offsets)), np.nan)
        evaluate.mend(points, found)
        parts.append(found)
    return np.concatenate(parts, axis=1)


def ball_entries(layout: Layout, terms: Sequence[Term], indices: Indices, digits: int | None) -> Any:
    """A terms × indices array of balls, with the precision that sums to `digits` use."""
    with precision(working_bits(digits or 15)):
        parts = BallTerms(layout, terms)(list(layout.points_at(indices)))
    return np.concatenate([np.empty((len(terms), 0), dtype=object), *parts], axis=1)


def _samples(stretch: Stretch, start: int) -> list[int]:
    """Both ends of a smooth stretch in full, and a fine grid in log i between them."""
    stop = int(stretch.stop) if stretch.stop < math.inf else start * _SAMPLED_TAIL
    if stretch.constant:
        return [start]
    logs = np.arange(math.log(start), math.log(stop), _SAMPLE_SPACING)
    found = {*map(int, np.exp(logs)), *range(start, start + _SAMPLES_AT_AN_END)}
    found |= {*range(stop - _SAMPLES_AT_AN_END, stop)} if stretch.stop < math.inf else set()
    return sorted(index for index in found if start <= index < stop)


def sample_indices(layout: Layout, start: int = 1) -> list[int]:
    """Samples of the smooth stretches from `start` on."""
    smooth = [s for s in layout.stretches if s.smooth and s.stop > start]
    return [index for stretch in smooth for index in _samples(stretch, max(start, stretch.start))]


def highest(
    layout: Layout, terms: Sequence[Term], score: Callable[[Doubles], Doubles], count: int = 1
) -> list[int]:
    """The coordinates where `score` of the terms is highest; a nan is left out.

    Listed stretches are searched in full. A smooth one is sampled, and then searched around its best sample.
    """
    found: dict[int, float] = {}

    def search(indices: Indices) -> int | None:
        with np.errstate(all="ignore"):
            scores = score(entries(layout, terms, indices))
        rows = np.flatnonzero(~np.isnan(scores))
        if len(rows) > count:
            rows = rows[scores[rows] >= np.partition(scores[rows], -count)[-count]]
        rows = rows[np.argsort(-scores[rows], kind="stable")[:count]]
        found.update((int(indices[row]), scores[row]) for row in rows.tolist())
        return int(rows[0]) if len(rows) else None

    for stretch in layout.stretches:
        if not stretch.smooth:
            for points in stretch.chunks(stretch.start, int(stretch.stop)):
                search(range(points.origin, points.origin + len(points.offsets)))
            continue
        grid: Sequence[int] = _samples(stretch, stretch.start)
        while (row := search(grid)) is not None:
            low, high = grid[max(row - 1, 0)], grid[min(row + 1, len(grid) - 1)]
            if high - low <= 2:
                search(range(max(stretch.start, low - count), int(min(stretch.stop, high + count))))
                break
            grid = sorted({low + (high - low) * step // 64 for step in range(65)})
    return sorted(found, key=lambda index: (-found[index], index))[:count]
