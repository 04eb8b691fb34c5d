"""The values of terms at given points of a layout, in each kind of number.

A *term* is a function of one coordinate, and a *layout* has the vectors and the sets that it reads
(vectors.py). A batch of `Points` lies in one *stretch*, a range of indices on which each vector has a single
*source*, such as a table or a formula. A source with the *trend* 0 is constant. The indices are an integer
*origin* plus offsets, since a double cannot hold a huge index. They are *whole* unless they are the nodes of
an integral that stands for a long sum. The points are grouped by their *marks*, the names of the sets that
hold them, and a term is called once for each group, on arrays.

`DoubleTerms` works in doubles. Where a signed sum cancels, `DoubleArithmetic` gives nan and sets `cancelled`.
The values that are not finite are then *mended*, that is, worked out again in balls. `BallTerms` works in
balls throughout.
`MagnitudeTerms` gives only rough logarithms, which are enough to pick the coordinates that dominate a sum.
`majorants` gives bounds over a complex region, for the proofs of certified.py.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from flint import arb, ctx

from boundcalc.numerics import reals
from boundcalc.numerics.arithmetic import Arithmetic, Count, OutOfRange, Sample, Scalar
from boundcalc.numerics.balls import BallArithmetic
from boundcalc.numerics.doubles import LARGEST, DoubleArithmetic, Doubles, log_chance
from boundcalc.numerics.majorants import Majorant, MajorantArithmetic, Ray, Region, lift
from boundcalc.numerics.reals import DOUBLE_BITS, Ball, Real, ball, precision
from boundcalc.numerics.sources import Balls, Source
from boundcalc.numerics.vectors import CHUNK, Layout, Points, Stretch, Term

SLACK = 10.0
"""The error that is allowed for in the natural logarithm of a term's rough size: a factor of 22,000.

It is a generous margin, and is not proved. So a certified sum never drops a point for its rough size.
"""


def log_size(value: Ball) -> float:
    """log |value| as a double, for a value of any size."""
    with precision(DOUBLE_BITS):
        return -np.inf if value.is_zero() else float(value.abs_upper().log())


@dataclass(eq=False, repr=False, slots=True)
class Magnitude:
    """A value by the logarithm of an upper estimate of its size."""

    log: Scalar

    def __add__(self, other: "Magnitude | int") -> "Magnitude":
        return Magnitude(np.logaddexp(self.log, log_of(other)))

    def __sub__(self, other: "Magnitude | int") -> "Magnitude":
        """The size of a, as an upper estimate of a − b.

        Terms use − only where 0 ≤ b ≤ a, and `net` for any other difference. Two rough sizes cannot tell how
        much smaller than a the result is.
        """
        return self

    def __mul__(self, other: "Magnitude | int") -> "Magnitude":
        return Magnitude(self.log + log_of(other))

    def __truediv__(self, other: "Magnitude | int") -> "Magnitude":
        return Magnitude(self.log - log_of(other))

    def __rtruediv__(self, other: int) -> "Magnitude":
        return Magnitude(log_of(other) - self.log)

    def __pow__(self, exponent: int) -> "Magnitude":
        return Magnitude(self.log * exponent)

    __radd__ = __add__
    __rmul__ = __mul__


def log_of(value: Magnitude | int) -> Scalar:
    return value.log if isinstance(value, Magnitude) else np.log(float(value))


class MagnitudeArithmetic(Arithmetic):
    def number(self, value: Real | int) -> Magnitude:
        with precision(DOUBLE_BITS):
            return Magnitude(log_size(ball(value)))

    def net(self, first: Scalar, second: Scalar) -> Magnitude:
        """Sizes do not tell how much cancels. With a size of nan, no coordinate is left out."""
        return Magnitude(np.nan)

    def chance(self, count: Count, hits: int) -> Magnitude:
        return Magnitude(log_chance(count, hits, count.p.log))

    def at_least(self, count: Count, hits: int) -> Magnitude:
        """P(N ≥ hits) is about 1 if the mean reaches `hits`, and about P(N = hits) if not."""
        likely = (count.p * count.trials).log >= np.log(hits)
        return Magnitude(np.where(likely, 0.0, self.chance(count, hits).log))

    def mean_inverse(self, counts: Sequence[Count], shift: Scalar, power: int) -> Scalar:
        """About P(N > 0)/(1 + mean + shift)^power, with mean/(mean + 1) for P(N > 0)."""
        mean: Scalar = sum(count.p * count.trials for count in counts)
        return self.share(mean, 1) / (1 + mean + shift) ** power


_MENDING_BITS = (2 * DOUBLE_BITS, 4 * DOUBLE_BITS)
"""The first is enough for most terms. They cancel by a factor of up to n, which is under 2^100."""
_MENDED_BITS = 52  # a ball that holds this many bits is as good as a double
_BITS_AT_ONCE = 1 << 16  # points × precision between two reports of progress
_LARGEST_LOG = 660  # an entry with a larger |log| is too near the ends of the range of doubles
_IN_A_ROW = np.arange(CHUNK, dtype=float)
_NEARLY_SURE = 0.99  # above this, 1 − p is taken from the exact entry


def _exact_log_miss(source: Source, index: int) -> Ball | None:
    """log(1 − p) for the exact entry p at this index. None where p is 1, or too close to 1 to tell."""
    miss = reals.ball(1 - source.exact(index))
    return miss.log() if miss > 0 else None


class DoubleTerms:
    """Called with batches of points, it gives a terms × points array for each."""

    new_arithmetic: Callable[[], Arithmetic] = DoubleArithmetic

    def __init__(self, layout: Layout, terms: Sequence[Term]) -> None:
        self.layout, self.terms = layout, terms

    def __call__(self, batches: Sequence[Points]) -> list[Doubles]:
        results = [np.empty((len(self.terms), len(points.offsets))) for points in batches]
        arithmetic = type(self).new_arithmetic()
        with np.errstate(all="ignore"):
            for batch, term, rows, found in self._parts(batches, arithmetic):
                results[batch][term, rows] = found
        if isinstance(arithmetic, DoubleArithmetic) and arithmetic.cancelled:
            for points, result in zip(batches, results, strict=True):
                self.mend(points, result)
        return results

    def summed(self, batches: Sequence[Points]) -> list[Doubles]:
        """The terms of each batch, added up into one column to spare copies, unless a term cancels."""
        results, arithmetic = np.zeros((len(batches), len(self.terms), 1)), DoubleArithmetic()
        for batch, term, _, found in self._parts(batches, arithmetic):
            results[batch, term] += found.sum()
            if arithmetic.cancelled:
                return self(batches)
        return list(results)

    def _parts(
        self, batches: Sequence[Points], arithmetic: Arithmetic
    ) -> Iterator[tuple[int, int, Any, Doubles]]:
        """(batch, term, rows, values). The points of all batches that are in the same sets go together."""
        groups = defaultdict(list)
        for batch, points in enumerate(batches):
            values, misses = self._inputs(points)
            for marks, rows in by_marks(points):
                inputs = [{name: x[rows] for name, x in part.items()} for part in (values, misses)]
                groups[marks].append((batch, rows, inputs))
        for marks, members in groups.items():
            values, misses = (_joined([inputs[part] for _, _, inputs in members]) for part in (0, 1))
            view = self.layout.view(Sample(arithmetic, self._wrap(values), misses, marks))
            ends = [0, *accumulate(len(next(iter(inputs[0].values()))) for _, _, inputs in members)]
            for place, term in enumerate(self.terms):
                found = self._unwrap(term(view))
                found = found if np.ndim(found) else np.full(ends[-1], found, dtype=float)
                for (batch, rows, _), (first, after) in zip(members, pairwise(ends), strict=True):
                    yield batch, place, rows, found[first:after]

    def mend(self, points: Points, found: Doubles) -> None:
        """Work out again, in balls, the values in the terms × points array that are not finite.

        `found` is changed in place. A value whose ball is still wide at the last precision gets its midpoint.
        """
        doubtful = ~np.isfinite(found)
        for bits in _MENDING_BITS:
            if not doubtful.any():
                return
            rows, columns = np.flatnonzero(doubtful.any(axis=1)), np.flatnonzero(doubtful.any(axis=0))
            evaluate = BallTerms(self.layout, [self.terms[int(row)] for row in rows])
            block = np.ix_(rows, columns)
            with precision(bits), np.errstate(all="ignore"):
                offsets = points.offsets[columns]
                if not points.whole:
                    offsets = np.array([arb(offset) + points.origin for offset in offsets.tolist()])
                (balls,) = evaluate([points._replace(offsets=offsets)])
                found[block] = np.where(doubtful[block], balls.astype(float), found[block])
            doubtful[block] &= np.vectorize(arb.rel_accuracy_bits, otypes=[float])(balls) < _MENDED_BITS

    def _inputs(self, points: Points) -> tuple[dict[str, Doubles], dict[str, Doubles]]:
        """The entries of the vectors, and log(1 − p) of those that are chances.

        Near p = 1 the logarithm comes from the exact entry. Only a whole index, or a constant, has one.
        """
        stretch, origin, offsets, whole = points
        in_a_row = whole and np.array_equal(offsets, _IN_A_ROW[: len(offsets)])
        rounded = {
            source: source.consecutive(origin, len(offsets)) if in_a_row else source.doubles(origin, offsets)
            for source in set(stretch.sources.values())
        }
        misses = {}
        for name in self.layout.probabilities:
            source = stretch.sources[name]
            misses[name] = np.log1p(-rounded[source])
            if whole or source.trend == 0:
                for row in np.flatnonzero(rounded[source] > _NEARLY_SURE):
                    with precision(DOUBLE_BITS):
                        exact = _exact_log_miss(source, origin + int(offsets[row]))
                    misses[name][row] = -np.inf if exact is None else float(exact)
        values = {source: self._checked(source, points, entries) for source, entries in rounded.items()}
        return {name: values[source] for name, source in stretch.sources.items()}, misses

    def _checked(self, source: Source, points: Points, entries: Doubles) -> Doubles:
        """The entries as terms get them. Raises OutOfRange if one is too large to be safe in doubles."""
        if not -LARGEST <= entries.min() <= entries.max() <= LARGEST:
            raise OutOfRange
        return entries

    def _wrap(self, values: dict[str, Doubles]) -> dict[str, Any]:
        return values

    def _unwrap(self, value: Scalar) -> Scalar:
        return value


class MagnitudeTerms(DoubleTerms):
    """As DoubleTerms, but it gives rough logarithms of the terms, at whole indices."""

    new_arithmetic = MagnitudeArithmetic

    def _checked(self, source: Source, points: Points, entries: Doubles) -> Doubles:
        """The logarithms of the entries. Those near or past the range of doubles are taken from balls."""
        logs = np.log(np.abs(entries))
        rows = np.flatnonzero(~(np.abs(logs) < _LARGEST_LOG))
        keys = source.order_keys(points.origin)
        if keys is not None:  # a key of 0 is an exact 0 and no underflow, so its −∞ needs no ball
            rows = rows[keys[points.offsets[rows].astype(np.intp)] != 0]
        with precision(DOUBLE_BITS):
            if source.trend == 0:
                logs[rows] = log_size(source.ball(points.origin))
            else:
                logs[rows] = [log_size(source.ball(points.origin + int(x))) for x in points.offsets[rows]]
        return logs

    def _wrap(self, values: dict[str, Doubles]) -> dict[str, Any]:
        return {name: Magnitude(logs) for name, logs in values.items()}

    def _unwrap(self, value: Scalar) -> Scalar:
        return log_of(value)


def _joined(parts: list[dict[str, Doubles]]) -> dict[str, Doubles]:
    return (
        parts[0] if len(parts) == 1 else {name: np.concatenate([p[name] for p in parts]) for name in parts[0]}
    )


def by_marks(points: Points) -> list[tuple[frozenset[str], Any]]:
    """The points grouped by the sets that hold them, as (names, rows), so that a term can use `if`."""
    groups: list[tuple[frozenset[str], Any]] = [(points.stretch.marks, slice(None))]
    for name, mask in points.stretch.masks.items():
        inside = mask[points.offsets.astype(np.intp) + (points.origin - points.stretch.start)]
        split = []
        for marks, rows in groups:
            member = inside[rows]
            if member.all() or not member.any():
                split.append((marks | {name} if member[0] else marks, rows))
            else:
                every = np.arange(len(inside))[rows]
                split += [(marks | {name}, every[member]), (marks, every[~member])]
        groups = split
    return groups


class BallTerms:
    """As DoubleTerms, in balls at the precision in force. `advance` is told each number of points."""

    def __init__(
        self, layout: Layout, terms: Sequence[Term], advance: Callable[[int], None] = lambda _: None
    ) -> None:
        self.layout, self.terms, self.advance = layout, terms, advance
        self.arithmetic = BallArithmetic()

    def __call__(self, batches: Sequence[Points]) -> list[Balls]:
        step = 1 + _BITS_AT_ONCE // ctx.prec
        results = []
        for points in batches:
            parts = (points.offsets[first : first + step] for first in range(0, len(points.offsets), step))
            results.append(np.hstack([self._at(points._replace(offsets=part)) for part in parts]))
        return results

    def _at(self, points: Points) -> Balls:
        self.advance(len(points.offsets))
        inputs = self._inputs(points)
        result = np.empty((len(self.terms), len(points.offsets)), dtype=object)
        for marks, rows in by_marks(points):
            values, misses = ({name: x[rows] for name, x in part.items()} for part in inputs)
            view = self.layout.view(Sample(self.arithmetic, values, misses, marks))
            for row, term in enumerate(self.terms):
                found = term(view)
                result[row, rows] = found if np.ndim(found) else arb(found)
        return result

    def _inputs(self, points: Points) -> tuple[dict[str, Balls], dict[str, Balls]]:
        """The entries of the vectors, and log(1 − p) of those that are chances."""
        stretch, origin, offsets, whole = points
        indices = [origin + int(offset) for offset in offsets.tolist()] if whole else offsets
        balls = {source: source.balls(indices) for source in set(stretch.sources.values())}
        chances = {name: stretch.sources[name] for name in self.layout.probabilities}
        misses = {source: np.log1p(-balls[source]) for source in set(chances.values())}
        for source in misses:
            if whole or source.trend == 0:
                for row in np.flatnonzero(~(balls[source] < arb(_NEARLY_SURE))):
                    index = indices[row] if whole else stretch.start
                    balls[source][row] = reals.ball(source.exact(index))
                    misses[source][row] = _exact_log_miss(source, index)
            balls[source] = self.arithmetic.shared(balls[source])
        values = {name: balls[source] for name, source in stretch.sources.items()}
        return values, {name: misses[source] for name, source in chances.items()}


def majorants(
    layout: Layout, terms: Sequence[Term], stretch: Stretch, region: Region | Ray
) -> list[Majorant]:
    """Bounds on the terms, continued from a smooth stretch to a region. May raise UnboundedError."""
    values = {name: source.bound(region) for name, source in stretch.sources.items()}
    view = layout.view(Sample(MajorantArithmetic(), values, dict.fromkeys(values), stretch.marks))
    return [lift(term(view)) for term in terms]
