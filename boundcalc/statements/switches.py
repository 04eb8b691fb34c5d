"""The coordinates at which a comparison in a statement holds.

A term branches on these sets as it does on J and K. Sums are cut at their ends, so what is summed over
a smooth stretch has no kink and no jump.

A *stretch* is a range of coordinates on which each vector has one formula or table. On a smooth one the sign
of left − right is only sampled, so `is_proved` then tries to show by bounds that no change of sign was
missed.
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from itertools import pairwise

import numpy as np
from flint import arb
from numpy.typing import NDArray

from boundcalc.errors import AccuracyError, mention
from boundcalc.numerics.adaptive import FAR
from boundcalc.numerics.arithmetic import OutOfRange
from boundcalc.numerics.entries import ball_entries
from boundcalc.numerics.evaluation import DoubleTerms, majorants
from boundcalc.numerics.majorants import Ray, Region, UnboundedError
from boundcalc.numerics.reals import DOUBLE_BITS, precision
from boundcalc.numerics.vectors import Indices, Layout, Selection, Span, Stretch, Term

_IN_FULL = 200  # coordinates at each end of a smooth stretch
_SPACING = 0.04  # the step in log i of the samples between them
_DIGITS = (20, 400)  # tried in turn on a sign that doubles leave open
_MOST_BOUNDS = 1500  # ranges that are bounded before the proof is given up


class Switch:
    """The sign of left − right at every coordinate.

    Listed entries are all compared. A smooth stretch is sampled, and bisected where the sign changes.
    """

    def __init__(
        self, layout: Layout, sides: Sequence[Term], difference: Term, exact: Callable[[int], Fraction | None]
    ) -> None:
        """`exact` gives the difference at an index, if it is a fraction there."""
        self.layout, self.sides, self.difference, self.exact = layout, sides, difference, exact
        self.guessed = False
        """Whether two values that could not be told apart were taken as equal."""
        self._sampled: list[tuple[Stretch, Span, int]] = []
        self._spans: dict[int, list[Span]] = {-1: [], 0: [], 1: []}
        for stretch in layout.stretches:
            self._add(stretch)

    def where(self, sign: int) -> Selection:
        return Selection.of(self._spans[sign])

    def _add(self, stretch: Stretch) -> None:
        start, stop = stretch.start, stretch.stop
        if stretch.constant:
            self._spans[int(self._signs([start])[0])].append(Span(start, stop))
        elif not stretch.smooth:
            signs = self._signs(np.arange(start, int(stop)) if stop < 2**62 else range(start, int(stop)))
            for sign, spans in self._spans.items():
                spans.append(Span(start, stop, signs == sign))
        else:
            cuts = self._changes(stretch)
            for (first, sign), (after, _) in pairwise([*cuts, (stop, 0)]):
                self._spans[sign].append(Span(int(first), after))
                self._sampled.append((stretch, self._spans[sign][-1], sign))

    def _changes(self, stretch: Stretch) -> list[tuple[int, int]]:
        """The first index of each run of equal signs, and its sign."""
        start, stop = stretch.start, int(min(stretch.stop, max(FAR, 2 * stretch.start)))
        grid = {*map(int, np.exp(np.arange(math.log(start), math.log(stop), _SPACING)))}
        grid |= {
            *range(start, start + _IN_FULL),
            *range(stop - (_IN_FULL if stop == stretch.stop else 1), stop),
        }
        indices = sorted(index for index in grid if start <= index < stop)
        found = dict(zip(indices, self._signs(indices).tolist(), strict=True))
        while middles := [
            (a + b) // 2 for a, b in pairwise(sorted(found)) if b - a > 1 and found[a] != found[b]
        ]:
            found |= dict(zip(middles, self._signs(middles).tolist(), strict=True))
            if len(middles) > _IN_FULL:
                raise AccuracyError(
                    f"a comparison changes too often along the coordinates; give a smaller {mention('--d')}"
                )
        if stop < stretch.stop and set(self._settled([stop**2, stop**8])) != {found[stop - 1]}:
            raise AccuracyError(
                f"a comparison changes beyond i = {stop:.0e}, which is too far to follow; "
                f"give {mention('--d')}"
            )
        ordered = sorted(found.items())
        return [ordered[0], *(now for before, now in pairwise(ordered) if before[1] != now[1])]

    def _signs(self, indices: Indices) -> NDArray[np.int8]:
        parts = []
        for points in self.layout.points_at(indices, rounded=True):
            try:
                parts.append(DoubleTerms(self.layout, [self.difference])([points])[0][0])
            except OutOfRange:
                parts.append(np.full(len(points.offsets), np.nan))
        differences = np.concatenate(parts)
        signs: NDArray[np.int8] = np.sign(np.nan_to_num(differences)).astype(np.int8)
        rows = np.flatnonzero(~(np.abs(differences) > 1e-200)).tolist()
        signs[rows] = self._settled([int(indices[row]) for row in rows])
        return signs

    def _settled(self, indices: list[int]) -> list[int]:
        """The signs from balls, or else from fractions."""
        signs: dict[int, int | None] = dict.fromkeys(indices)
        for digits in _DIGITS:
            open_ones = [index for index, sign in signs.items() if sign is None]
            for index, x in zip(
                open_ones, ball_entries(self.layout, [self.difference], open_ones, digits)[0], strict=True
            ):
                clear = x if x.is_zero() or x > 0 or x < 0 else self.exact(index)
                signs[index] = None if clear is None else int(clear > 0) - int(clear < 0)
        self.guessed |= None in signs.values()
        return [sign or 0 for sign in signs.values()]

    def is_proved(self) -> bool:
        """Whether bounds on the two sides show that no change of sign lies between the samples."""
        waiting = list(self._sampled)
        for _ in range(_MOST_BOUNDS):
            if not waiting or self.guessed:
                return not self.guessed
            stretch, (start, stop, _), sign = waiting.pop()
            if stop - start <= _IN_FULL // 4:
                if np.any(self._signs(range(start, int(stop))) != sign):
                    return False
            elif not self._has_sign(stretch, start, stop, sign):
                if sign == 0 or start > FAR:
                    return False
                middle = 16 * start if stop > 256 * start else (start + int(stop)) // 2
                waiting += [(stretch, Span(start, middle), sign), (stretch, Span(middle, stop), sign)]
        return False

    def _has_sign(self, stretch: Stretch, start: int, stop: float, sign: int) -> bool:
        """Whether bounds show that left − right has this sign on all of start ≤ i < stop.

        A majorant says that low ≤ |f| ≤ high there, if its decay is not negative, and that |arg f| ≤ angle.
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
