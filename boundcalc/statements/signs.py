"""The coordinates at which one term of a statement is below, equal to or above another.

A *term* is a function of one coordinate. The `Layout` cuts the coordinates into *stretches*, on each of which
the problem's vectors are constant, are listed, or follow a smooth formula. A sign is sought in doubles, then
in balls, and last in exact numbers. A *majorant* bounds a term on a whole range of indices.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from fractions import Fraction
from itertools import pairwise

import numpy as np
from flint import arb
from numpy.typing import NDArray

from boundcalc.errors import AccuracyError, mention
from boundcalc.numerics.arithmetic import OutOfRange
from boundcalc.numerics.certified import Ray, Region, UnboundedError, majorants
from boundcalc.numerics.entries import ball_entries
from boundcalc.numerics.evaluation import DoubleTerms
from boundcalc.numerics.quadrature import FAR
from boundcalc.numerics.reals import DOUBLE_BITS, Real, compare, precision
from boundcalc.numerics.vectors import (
    Indices,
    Layout,
    Selection,
    Span,
    Stretch,
)
from boundcalc.onehot.formulas import Term

# More samples of a sign cost time, and fewer may miss a change of sign, and leave a result uncertified.
_END_SAMPLES = 200  # at each end of a smooth stretch, every one of this many coordinates is sampled
_SPACING = 0.04  # the step in log i of the samples between them
_SIGN_DIGITS = (20, 400)  # tried in turn on a sign that doubles leave open
_LEAST_DOUBLE = 1e-200  # a smaller difference may come from an underflow
_SHORT_RANGE = 50  # so few coordinates are compared one by one, and not bounded together
_PROBES = slice(0, _SHORT_RANGE, 23)  # the samples that are put to algebra, which fails at a very large i
_MOST_BOUNDS = 1500  # ranges that are bounded before the proof of a set is given up


class Tie(Exception):
    """Two terms agree to every digit that was tried, and are not shown to be equal."""


class Signs:
    """The sign of left − right at every coordinate, for two terms.

    Listed entries are all compared. A smooth stretch is only sampled, and bisected where the sign changes, so
    `is_proved` then tries to show by bounds that no change was missed.
    """

    def __init__(
        self,
        layout: Layout,
        sides: Sequence[Term],
        difference: Term,
        exact: Callable[[int], Real | None],
        is_strict: bool,
    ) -> None:
        """`exact` gives the difference at an index as an exact number, if it can.

        Where the sides cannot be told apart, a search that `is_strict` raises Tie, and any other gives 0.
        """
        self.is_strict = is_strict
        self.layout, self.sides, self.difference, self.exact = layout, sides, difference, exact
        self._has_tie = False
        self._sampled: list[tuple[Stretch, Span, int]] = []
        self._spans: dict[int, list[Span]] = {-1: [], 0: [], 1: []}
        for stretch in layout.stretches:
            self._add(stretch)

    def where(self, sign: int) -> Selection:
        return Selection.of(self._spans[sign])

    def _add(self, stretch: Stretch) -> None:
        start, stop = stretch.start, stretch.stop
        if stretch.constant:
            self._spans[int(self._at([start])[0])].append(Span(start, stop))
        elif not stretch.smooth:
            fits_int64 = stop < 2**62
            signs = self._at(np.arange(start, int(stop)) if fits_int64 else range(start, int(stop)))
            for sign, spans in self._spans.items():
                spans.append(Span(start, stop, signs == sign))
        else:
            cuts = self._changes(stretch)
            for (first, sign), (after, _) in pairwise([*cuts, (stop, 0)]):
                self._spans[sign].append(Span(int(first), after))
                self._sampled.append((stretch, self._spans[sign][-1], sign))

    def _changes(self, stretch: Stretch) -> list[tuple[int, int]]:
        """The first index of each run of equal signs, and its sign.

        An infinite stretch is sampled up to FAR, which the summation takes to be past the end of every set.
        Two samples far beyond it must agree with the last one, unless the sides are equal throughout.
        """
        start, stop = stretch.start, int(min(stretch.stop, max(FAR, 2 * stretch.start)))
        grid = {*map(int, np.exp(np.arange(math.log(start), math.log(stop), _SPACING)))}
        grid.update(range(start, start + _END_SAMPLES))
        grid.update(range(stop - _END_SAMPLES, stop) if stop == stretch.stop else [stop - 1])
        indices = sorted(index for index in grid if start <= index < stop)
        found = dict(zip(indices, self._at(indices, is_smooth=True).tolist(), strict=True))
        while middles := [
            (a + b) // 2 for a, b in pairwise(sorted(found)) if b - a > 1 and found[a] != found[b]
        ]:
            found |= dict(zip(middles, self._at(middles).tolist(), strict=True))
            if len(middles) > _END_SAMPLES:
                raise AccuracyError(
                    f"a comparison changes too often along the coordinates; give a smaller {mention('--d')}"
                )
        far = [stop**2, stop**8] if stop < stretch.stop and any(found.values()) else []
        if any(sign != found[stop - 1] for sign in self._settled(far)):
            raise AccuracyError(
                f"a comparison changes beyond i = {stop:.0e}, which is too far to follow; "
                f"give {mention('--d')}"
            )
        ordered = sorted(found.items())
        return [ordered[0], *(now for before, now in pairwise(ordered) if before[1] != now[1])]

    def _at(self, indices: Indices, is_smooth: bool = False) -> NDArray[np.int8]:
        """The signs at these coordinates: from doubles where they are clear, and otherwise `_settled`."""
        parts = []
        for points in self.layout.points_at(indices, rounded=True):
            try:
                parts.append(DoubleTerms(self.layout, [self.difference])([points])[0][0])
            except OutOfRange:
                parts.append(np.full(len(points.offsets), np.nan))
        differences = np.concatenate(parts)
        signs: NDArray[np.int8] = np.sign(np.nan_to_num(differences)).astype(np.int8)
        rows = np.flatnonzero(~(np.abs(differences) > _LEAST_DOUBLE)).tolist()
        signs[rows] = self._settled([int(indices[row]) for row in rows], is_smooth)
        return signs

    def _settled(self, indices: list[int], is_smooth: bool = False) -> list[int]:
        """The signs at coordinates where doubles do not show them.

        On a smooth stretch the difference is one formula in i. So if it is exactly 0 at a few of many
        samples, it is taken to be 0 at all of them.
        """
        is_long = is_smooth and len(indices) > _SHORT_RANGE
        if is_long and all(self._exact_sign(index, by_algebra=True) == 0 for index in indices[_PROBES]):
            return [0] * len(indices)
        by_algebra = len(indices) <= _SHORT_RANGE
        # A tie is slow to find, and the first may end the search. So this goes in batches, from the far end.
        batches = [indices[start : start + _SHORT_RANGE] for start in range(0, len(indices), _SHORT_RANGE)]
        signs = [self._careful_signs(batch, by_algebra) for batch in reversed(batches)]
        return [sign for batch in reversed(signs) for sign in batch]

    def _careful_signs(self, indices: list[int], by_algebra: bool) -> list[int]:
        """The signs from balls, or else from exact numbers: from fractions, or `by_algebra` from any."""
        signs: dict[int, int | None] = dict.fromkeys(indices)
        for digits in _SIGN_DIGITS:
            open_ones = [index for index, sign in signs.items() if sign is None]
            is_last_try = by_algebra and digits == _SIGN_DIGITS[-1]
            differences = ball_entries(self.layout, [self.difference], open_ones, digits)[0]
            for index, x in zip(open_ones, differences, strict=True):
                is_clear = x.is_zero() or x > 0 or x < 0
                signs[index] = int(x > 0) - int(x < 0) if is_clear else self._exact_sign(index, is_last_try)
        if None in signs.values():
            if self.is_strict:
                raise Tie
            self._has_tie = True
        return [sign or 0 for sign in signs.values()]

    def _exact_sign(self, index: int, by_algebra: bool) -> int | None:
        difference = self.exact(index)
        if isinstance(difference, Fraction) or (by_algebra and difference is not None):
            with suppress(AccuracyError):
                return compare(difference, 0)
        return None

    def is_proved(self) -> bool:
        """Whether bounds on the two sides show that no change of sign lies between the samples."""
        waiting = list(self._sampled)
        for _ in range(_MOST_BOUNDS):
            if not waiting or self._has_tie:
                return not self._has_tie
            stretch, (start, stop, _), sign = waiting.pop()
            if stop - start <= _SHORT_RANGE:
                if np.any(self._at(range(start, int(stop))) != sign):
                    return False
            elif not self._has_sign(stretch, start, stop, sign):
                if sign == 0 or start > FAR:
                    return False
                # A range over many orders of magnitude is cut near its start, where the sides change most.
                middle = 16 * start if stop > 256 * start else (start + int(stop)) // 2
                waiting += [(stretch, Span(start, middle), sign), (stretch, Span(middle, stop), sign)]
        return False

    def _has_sign(self, stretch: Stretch, start: int, stop: float, sign: int) -> bool:
        """Whether bounds show that left − right has this sign on all of start ≤ i < stop.

        The majorant of a side f says that low ≤ |f| there, that |arg f| ≤ angle, and that |f| ≤ high unless
        its `decay` is negative.
        The sides are real, so an angle below 1 means a positive value. The larger side is then above the
        other throughout, if its `low` is above the other's `high`.
        """
        with precision(4 * DOUBLE_BITS):
            region = Ray(start) if stop == math.inf else Region.sector(arb(start), arb(stop - 1), arb(0))
            try:
                if sign == 0:
                    return bool(majorants(self.layout, [self.difference], stretch, region)[0].high.is_zero())
                left, right = majorants(self.layout, self.sides, stretch, region)
            except UnboundedError:
                return False
            smaller, larger = (left, right) if sign < 0 else (right, left)
            return bool(larger.angle < 1 and smaller.decay >= 0 and smaller.high < larger.low)
