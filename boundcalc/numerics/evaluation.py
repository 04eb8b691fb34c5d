"""The values of terms at given points of a layout, in each kind of number.

A *term* is a function of one coordinate, such as its bias. It reads the entries of some vectors there, such
as μᵢ and λᵢ, and asks which sets, such as J and K, hold the coordinate. The names of those sets are its
*marks*. A *layout* has the vectors and sets. A batch of `Points` lies in one *stretch*, a range of indices on
which each vector has a single *source*: a table, a formula, or a constant, which has the `trend` 0. The
indices are an integer *origin* plus offsets, since a double cannot hold a huge index. They are *whole* unless
they are the nodes of an integral that stands for a long sum.

The points are grouped by their marks, and a term is called once for each group, on arrays of one of three
kinds of number:

- `DoubleTerms` works in doubles. Where a signed sum cancels, the arithmetic gives nan, and that value is
  *mended*, that is, worked out again in balls.
- `BallTerms` works in *balls*, which are midpoints with a proved radius.
- `rough_logs` gives only rough logarithms, which are enough to pick the coordinates that dominate a sum.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from flint import arb, ctx

from boundcalc.numerics.arithmetic import Arithmetic, Count, OutOfRange, Sample, Scalar
from boundcalc.numerics.balls import BallArithmetic
from boundcalc.numerics.doubles import LARGEST, DoubleArithmetic, Doubles, log_chance
from boundcalc.numerics.reals import DOUBLE_BITS, Ball, Real, ball, precision
from boundcalc.numerics.sources import Balls, Source
from boundcalc.numerics.vectors import CHUNK, Layout, Points, Term

_MENDING_BITS = (2 * DOUBLE_BITS, 4 * DOUBLE_BITS, 1600)
"""The precisions of mending. The first is enough for most terms, which cancel by up to n < 2^100.

At the last, a value that still cancels is below the smallest double, even with inputs as large as LARGEST.
"""
_MENDED_BITS = 52  # a ball that holds this many bits is as good as a double
_BITS_AT_ONCE = 1 << 16  # points × precision between two reports of progress
_LARGEST_LOG = 660  # an entry with a larger |log| is too near the ends of the range of doubles
_IN_A_ROW = np.arange(CHUNK, dtype=float)  # the offsets of consecutive points, which a table reads faster
_NEARLY_SURE = 0.99  # above this, 1 − p is taken from the exact entry


class _Inputs(NamedTuple):
    """What terms read at some points: each vector's entries by name, and log(1 − p) for those of chances."""

    values: dict[str, Any]
    log_miss: dict[str, Any]

    def at(self, rows: Any) -> "_Inputs":
        return _Inputs(*({name: x[rows] for name, x in part.items()} for part in self))


class DoubleTerms:
    """Called with batches of points, it gives a terms × points array for each. It may raise OutOfRange."""

    def __init__(self, layout: Layout, terms: Sequence[Term]) -> None:
        self.layout, self.terms = layout, terms

    def __call__(self, batches: Sequence[Points]) -> list[Doubles]:
        results = [np.empty((len(self.terms), len(points.offsets))) for points in batches]
        arithmetic = DoubleArithmetic()
        with np.errstate(all="ignore"):
            for batch, term, rows, found in self._parts(batches, arithmetic):
                results[batch][term, rows] = found
        if arithmetic.cancelled:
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
        """Yield a batch's number, a term's number, some rows of that batch, and the term's values there.

        The points of all batches that have the same marks are evaluated together, as each call takes time.
        """
        groups = defaultdict(list)
        for batch, points in enumerate(batches):
            inputs = _double_inputs(self.layout, points, _within_range)
            for marks, rows in by_marks(points):
                groups[marks].append((batch, rows, inputs.at(rows)))
        for marks, members in groups.items():
            own_inputs = [inputs for _, _, inputs in members]
            view = self.layout.view(Sample(arithmetic, *_joined(own_inputs), marks))
            ends = [0, *accumulate(len(next(iter(inputs.values.values()))) for inputs in own_inputs)]
            for place, term in enumerate(self.terms):
                found = term(view)
                found = found if np.ndim(found) else np.full(ends[-1], found, dtype=float)
                for (batch, rows, _), (first, after) in zip(members, pairwise(ends), strict=True):
                    yield batch, place, rows, found[first:after]

    def mend(self, points: Points, found: Doubles) -> None:
        """Work out again, in balls, the values in the terms × points array that are not finite.

        `found` is changed in place. A value whose ball is still wide at the last precision rounds to 0.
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


def _double_inputs(
    layout: Layout, points: Points, convert: Callable[[Source, Points, Doubles], Doubles]
) -> _Inputs:
    """The inputs in doubles, with each source's entries passed through `convert`.

    Near p = 1, log(1 − p) comes from the exact entry. Only a whole index, or a constant, has one.
    """
    stretch, origin, offsets, whole = points
    in_a_row = whole and np.array_equal(offsets, _IN_A_ROW[: len(offsets)])
    rounded = {
        source: source.consecutive(origin, len(offsets)) if in_a_row else source.doubles(origin, offsets)
        for source in set(stretch.sources.values())
    }
    misses = {}
    for name in layout.probabilities:
        source = stretch.sources[name]
        misses[name] = np.log1p(-rounded[source])
        if whole or source.trend == 0:
            for row in np.flatnonzero(rounded[source] > _NEARLY_SURE):
                with precision(DOUBLE_BITS):
                    exact = _exact_log_miss(source, origin + int(offsets[row]))
                misses[name][row] = -np.inf if exact is None else float(exact)
    values = {source: convert(source, points, entries) for source, entries in rounded.items()}
    return _Inputs({name: values[source] for name, source in stretch.sources.items()}, misses)


def _within_range(_source: Source, _points: Points, entries: Doubles) -> Doubles:
    if not -LARGEST <= entries.min() <= entries.max() <= LARGEST:
        raise OutOfRange
    return entries


def _exact_log_miss(source: Source, index: int) -> Ball | None:
    """log(1 − p) for the exact entry p at this index. None where p is 1, or too close to 1 to tell."""
    miss = ball(1 - source.exact(index))
    return miss.log() if miss > 0 else None


def _joined(parts: list[_Inputs]) -> _Inputs:
    """The inputs of several batches, one after another."""
    if len(parts) == 1:
        return parts[0]
    values = {name: np.concatenate([part.values[name] for part in parts]) for name in parts[0].values}
    misses = {name: np.concatenate([part.log_miss[name] for part in parts]) for name in parts[0].log_miss}
    return _Inputs(values, misses)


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
            view = self.layout.view(Sample(self.arithmetic, *inputs.at(rows), marks))
            for row, term in enumerate(self.terms):
                found = term(view)
                result[row, rows] = found if np.ndim(found) else arb(found)
        return result

    def _inputs(self, points: Points) -> _Inputs:
        """The inputs in balls. Near p = 1 they come from the exact entry, as in `_double_inputs`."""
        stretch, origin, offsets, whole = points
        indices = [origin + int(offset) for offset in offsets.tolist()] if whole else offsets
        balls = {source: source.balls(indices) for source in set(stretch.sources.values())}
        chances = {name: stretch.sources[name] for name in self.layout.probabilities}
        misses = {source: np.log1p(-balls[source]) for source in set(chances.values())}
        for source in misses:
            if whole or source.trend == 0:
                for row in np.flatnonzero(~(balls[source] < arb(_NEARLY_SURE))):
                    index = indices[row] if whole else stretch.start
                    balls[source][row] = ball(source.exact(index))
                    misses[source][row] = _exact_log_miss(source, index)
            balls[source] = self.arithmetic.shared(balls[source])  # so that repeats are worked out once
        values = {name: balls[source] for name, source in stretch.sources.items()}
        return _Inputs(values, {name: misses[source] for name, source in chances.items()})


def rough_logs(layout: Layout, terms: Sequence[Term], points: Points) -> Doubles:
    """A terms × points array of rough logarithms, at whole indices. The terms may lie far outside doubles."""
    result = np.empty((len(terms), len(points.offsets)))
    with np.errstate(all="ignore"):
        inputs = _double_inputs(layout, points, _logs_of_entries)
        for marks, rows in by_marks(points):
            logs, misses = inputs.at(rows)
            values = {name: Magnitude(log) for name, log in logs.items()}
            view = layout.view(Sample(MagnitudeArithmetic(), values, misses, marks))
            for place, term in enumerate(terms):
                result[place, rows] = _log_of(term(view))
    return result


def _logs_of_entries(source: Source, points: Points, entries: Doubles) -> Doubles:
    """The logarithms of a source's entries. Those near or past the range of doubles are taken from balls."""
    logs = np.log(np.abs(entries))
    rows = np.flatnonzero(~(np.abs(logs) < _LARGEST_LOG))
    keys = source.order_keys(points.origin)
    if keys is not None:  # the table is exact, so a 0 in it is no underflow, and its −∞ needs no ball
        rows = rows[keys[points.offsets[rows].astype(np.intp)] != 0]
    with precision(DOUBLE_BITS):
        if source.trend == 0:
            logs[rows] = log_size(source.ball(points.origin))
        else:
            logs[rows] = [log_size(source.ball(points.origin + int(x))) for x in points.offsets[rows]]
    return logs


def log_size(value: Ball) -> float:
    """log |value| as a double, for a value of any size."""
    with precision(DOUBLE_BITS):
        return -np.inf if value.is_zero() else float(value.abs_upper().log())


@dataclass(eq=False, repr=False, slots=True)
class Magnitude:
    """A value by the logarithm of an upper estimate of its size."""

    log: Scalar

    def __add__(self, other: "Magnitude | int") -> "Magnitude":
        return Magnitude(np.logaddexp(self.log, _log_of(other)))

    def __sub__(self, other: "Magnitude | int") -> "Magnitude":
        """The size of a, as an upper estimate of a − b.

        Terms use − only where 0 ≤ b ≤ a, and `net` for any other difference. Two rough sizes cannot tell how
        much smaller than a the result is.
        """
        return self

    def __mul__(self, other: "Magnitude | int") -> "Magnitude":
        return Magnitude(self.log + _log_of(other))

    def __truediv__(self, other: "Magnitude | int") -> "Magnitude":
        return Magnitude(self.log - _log_of(other))

    def __rtruediv__(self, other: int) -> "Magnitude":
        return Magnitude(_log_of(other) - self.log)

    def __pow__(self, exponent: int) -> "Magnitude":
        return Magnitude(self.log * exponent)

    __radd__ = __add__
    __rmul__ = __mul__


def _log_of(value: Magnitude | int) -> Scalar:
    return value.log if isinstance(value, Magnitude) else np.log(float(value))


class MagnitudeArithmetic(Arithmetic):
    """Rough sizes of the expectations over a count N ~ Bin(n, p), of which terms are made."""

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
