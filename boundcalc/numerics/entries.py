"""The values of terms at single coordinates, rather than their sums, and a search for the highest.

`plan` and the best Σ need each coordinate's share of the risk, and `check` needs the coordinate where a lemma
is closest to failing. A *term* is a function of one coordinate, such as its bias. A *layout* has the vectors
that terms read, and cuts the indices into ranges called *stretches*. A stretch is *smooth* if every vector on
it is a smooth function of the index, as a power law is and a file is not. `Points` are indices within one
stretch, written as an origin plus offsets.

Many values on a smooth stretch can be read from a polynomial that fits a few of them, and its highest value
is sought on a grid in log i.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from boundcalc.numerics.arithmetic import OutOfRange
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.evaluation import BallTerms, DoubleTerms
from boundcalc.numerics.reals import precision
from boundcalc.numerics.sums import DOUBLE_DIGITS, working_bits
from boundcalc.numerics.vectors import Indices, Layout, Points, Stretch, Term

# The grid on a smooth stretch. A wider or finer one costs time, and misses fewer peaks.
_SAMPLED_TAIL = 10**24  # an infinite stretch is sampled up to this multiple of its start
_SAMPLES_AT_AN_END = 300  # consecutive indices
_SAMPLE_SPACING = 0.01  # in log i
_ZOOM_STEPS = 64  # the gap around the best sample is cut into this many, again and again

_DEGREES = (7, 15)  # of the polynomials that are tried, in this order
_NODES = -np.cos(np.linspace(0, np.pi, 24))  # Chebyshev's points on [−1, 1]
_SHORTEST_FITTED = 256  # so that the nodes round to distinct indices
_FIT_TOLERANCE = 2e-14  # relative; the terms themselves are no better in doubles


def entries(layout: Layout, terms: Sequence[Term], indices: Indices) -> Doubles:
    """A terms × indices array of doubles, for ascending indices."""
    evaluate = DoubleTerms(layout, terms)
    parts = [_evaluated(evaluate, points) for points in layout.points_at(indices, rounded=True)]
    return np.concatenate([np.empty((len(terms), 0)), *parts], axis=1)


def analytic_entries(layout: Layout, terms: Sequence[Term], indices: Indices) -> Doubles:
    """As `entries`, for terms without a kink or a jump inside a smooth stretch, as every learner's are."""
    evaluate = DoubleTerms(layout, terms)
    parts = [
        (_interpolated if points.stretch.smooth else _evaluated)(evaluate, points)
        for points in layout.points_at(indices)
    ]
    return np.concatenate([np.empty((len(terms), 0)), *parts], axis=1)


def _evaluated(evaluate: DoubleTerms, points: Points) -> Doubles:
    """The terms at these points: in doubles, and again in balls wherever doubles fail."""
    try:
        found = evaluate([points])[0]
    except OutOfRange:
        found = np.full((len(evaluate.terms), len(points.offsets)), np.nan)
    evaluate.mend(points, found)
    return found


def _interpolated(evaluate: DoubleTerms, points: Points) -> Doubles:
    """The terms at many points of a smooth stretch, from polynomials that fit them to rounding.

    A piece is halved until such polynomials are found. If it gets short, its points are evaluated one by one.
    """
    offsets, found = points.offsets, np.empty((len(evaluate.terms), len(points.offsets)))
    pieces, unfitted = [slice(0, len(offsets))], np.ones(len(offsets), dtype=bool)
    while pieces := [piece for piece in pieces if piece.stop - piece.start >= _SHORTEST_FITTED]:
        nodes = [np.round(np.interp(_NODES, (-1, 1), offsets[piece][[0, -1]])) for piece in pieces]
        sampled = _evaluated(evaluate, points._replace(offsets=np.concatenate(nodes)))
        halves = []
        for piece, own, values in zip(pieces, nodes, np.hsplit(sampled, len(pieces)), strict=True):
            if (fitted := _fitted(own, values, offsets[piece])) is not None:
                found[:, piece], unfitted[piece] = fitted, False
            else:
                middle = (piece.start + piece.stop) // 2
                halves += [slice(piece.start, middle), slice(middle, piece.stop)]
        pieces = halves
    if unfitted.any():
        found[:, unfitted] = _evaluated(evaluate, points._replace(offsets=offsets[unfitted]))
    return found


def _fitted(nodes: Doubles, values: Doubles, offsets: Doubles) -> Doubles | None:
    """Each row of `values` at the `offsets` between its nodes; None if no polynomial fits it to rounding.

    There are far more nodes than coefficients, so a fit at every node is a test, and not a given.
    """
    if not np.isfinite(values).all():
        return None
    centre, half = (nodes[0] + nodes[-1]) / 2, (nodes[-1] - nodes[0]) / 2
    for degree in _DEGREES:
        powers = np.vander((nodes - centre) / half, degree + 1)
        coefficients = np.linalg.lstsq(powers, values.T, rcond=None)[0]
        if np.all(abs((powers @ coefficients).T - values) <= _FIT_TOLERANCE * values):
            places, found = (offsets - centre) / half, np.zeros((len(values), len(offsets)))
            for coefficient in coefficients:  # Horner's rule, in place
                found *= places
                found += coefficient[:, None]
            return found
    return None


def ball_entries(layout: Layout, terms: Sequence[Term], indices: Indices, digits: int | None) -> Any:
    """A terms × indices array of balls, with the precision that sums to `digits` use."""
    with precision(working_bits(digits or DOUBLE_DIGITS)):
        parts = BallTerms(layout, terms)(list(layout.points_at(indices)))
    return np.concatenate([np.empty((len(terms), 0), dtype=object), *parts], axis=1)


def _samples(stretch: Stretch, start: int) -> list[int]:
    """Both ends of a smooth stretch in full, and a fine grid in log i between them."""
    if stretch.constant:
        return [start]
    stop = int(stretch.stop) if stretch.stop < math.inf else start * _SAMPLED_TAIL
    logs = np.arange(math.log(start), math.log(stop), _SAMPLE_SPACING)
    found = {*map(int, np.exp(logs)), *range(start, start + _SAMPLES_AT_AN_END)}
    if stretch.stop < math.inf:
        found.update(range(stop - _SAMPLES_AT_AN_END, stop))
    return sorted(index for index in found if start <= index < stop)


def sample_indices(layout: Layout, start: int = 1) -> list[int]:
    """Samples of the smooth stretches from `start` on."""
    smooth = [s for s in layout.stretches if s.smooth and s.stop > start]
    return [index for stretch in smooth for index in _samples(stretch, max(start, stretch.start))]


def highest(
    layout: Layout, terms: Sequence[Term], score: Callable[[Doubles], Doubles], count: int = 1
) -> list[int]:
    """The `count` coordinates where `score` of the terms is highest, best first; a nan is left out.

    A smooth stretch is sampled, and then searched around its best sample, so a peak that is narrower than the
    grid can be missed. Any other stretch is searched in full.
    """
    found: dict[int, float] = {}

    def search(indices: Indices) -> int | None:
        """Add the best of these indices to `found`, and return the position of the very best among them."""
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
            grid = sorted({low + (high - low) * step // _ZOOM_STEPS for step in range(_ZOOM_STEPS + 1)})
    return sorted(found, key=lambda index: (-found[index], index))[:count]
