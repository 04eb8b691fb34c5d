"""A vector at large n, as a profile: a few pieces whose ends and entries are functions of n.

For example, n entries of 1/(2n) and then one of 1/2 are the two pieces 1 ≤ i < n + 1 and n + 1 ≤ i < n + 2.
The ends are series in n, and each piece has one formula for its entries. This module builds profiles from
specs, sums them, ranks their entries for a top-k Σ, and reverses them. `SeriesNumbers` offers those
operations to model/resolution.py, which makes a problem's spectra, w* and Σ with them.
"""

import math
from bisect import insort
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, cached_property, cmp_to_key
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

from boundcalc import limits
from boundcalc.commands.rate.entries import Blend, Entry, blend, curve, separated
from boundcalc.commands.rate.series import (
    INDEX,
    LOG_INDEX,
    SAMPLES,
    SLOWEST,
    Divergent,
    Series,
    Underivable,
    count,
    expand,
    sign,
)
from boundcalc.commands.rate.summation import GrowingStretch
from boundcalc.language.tree import Expression, names
from boundcalc.model.resolution import Numbers
from boundcalc.model.sigma import NoSigma
from boundcalc.model.specs import Data, Family, Formula, Items, Spec
from boundcalc.numerics.reals import floor
from boundcalc.onehot.coordinate import Setting, spectrum_name

FIRST = Series.of(1)
NOTHING = Entry(Series())
_LITTLE = Series(error=SLOWEST**-1)
"""Stands for a relative error that is only known to tend to 0."""


class GrowingPiece(NamedTuple):
    """The entries start ≤ i < stop; a stop of None is infinite."""

    start: Series
    stop: Series | None
    entry: Entry


Profile: TypeAlias = Sequence[GrowingPiece]
"""Pieces that do not overlap. Entries outside them are 0."""


class Cell(NamedTuple):
    """A range on which each of several profiles is one piece."""

    start: Series
    stop: Series | None
    entries: tuple[Entry, ...]


def listed(spec: Spec) -> Profile | None:
    """The profile of a spec that has a length of its own."""
    if isinstance(spec, Family) and spec.name == "uniform":
        size = count(spec.parameter)
        return [GrowingPiece(FIRST, size + 1, Entry(size**-1))]
    if isinstance(spec, Data):
        _require_short(len(spec.column.doubles))
        runs = [(Series.of(Fraction(x)), FIRST) for x in spec.column.exact or spec.column.doubles.tolist()]
    elif isinstance(spec, Items):
        _require_short(len(spec.items))
        runs = [
            (expand(item.value), FIRST if item.times is None else count(item.times)) for item in spec.items
        ]
    else:
        return None
    pieces, start = [], FIRST
    for value, times in runs:
        if (present := times.after(Series())) < 0:
            raise Divergent("a repeat count is negative at large n")
        if present:
            stop = start + times
            pieces.append(GrowingPiece(start, stop, Entry(value)))
            start = stop
    return pieces


def _require_short(length: float) -> None:
    if length > limits.DERIVED_ENTRIES:
        raise Underivable(f"more than {limits.DERIVED_ENTRIES} entries would be taken one by one")


def profile(spec: Spec, stop: Series | None) -> Profile:
    """The profile of a spec, on the indices before `stop`."""
    pieces = listed(spec)
    if pieces is None:
        assert isinstance(spec, Family | Formula)
        pieces = _of_formula(spec.formula() if isinstance(spec, Family) else spec.expression, stop)
    inside = [GrowingPiece(FIRST, stop, Entry(FIRST))]
    return [
        GrowingPiece(*cell[:2], cell.entries[0])
        for cell in cells([pieces, inside])
        if cell.entries[1] is not NOTHING
    ]


def _of_formula(expression: Expression, stop: Series | None) -> Profile:
    """The profile of a formula: its irregular start entry by entry, and the rest as one piece."""
    size = math.inf if stop is None or stop.constant is None else floor(stop.constant) - 1
    in_n, in_i = separated(expression)
    if "n" in names(in_i):
        if size <= limits.DERIVED_ENTRIES:
            return _one_by_one(
                [expand(expression, {"i": Series.of(i + 1), "n": SAMPLES}) for i in range(int(size))]
            )
        return [GrowingPiece(FIRST, None, Entry(expand(in_n), blend(in_i, size)))]
    if not names(in_i):
        return [GrowingPiece(FIRST, stop, Entry(expand(expression)))]
    entries = curve(in_i, size)
    entry, (start, _) = Entry(expand(in_n), entries), entries.regular
    _require_short(start - 1)
    early = _one_by_one([entry.at(Series.of(i)) for i in range(1, start)])
    return (
        early
        if entry.multiple.is_zero or start > size
        else [*early, GrowingPiece(Series.of(start), None, entry)]
    )


def _one_by_one(values: Sequence[Series]) -> Profile:
    ends = [Series.of(i + 1) for i in range(len(values) + 1)]
    return [GrowingPiece(*place, Entry(value)) for place, value in zip(pairwise(ends), values, strict=True)]


def cells(profiles: Sequence[Profile]) -> Iterator[Cell]:
    """The ranges between the ends of all the profiles' pieces, except those that no piece covers."""
    ends = {id(end): end for pieces in profiles for piece in pieces for end in piece[:2] if end is not None}
    cuts: list[Series | None] = []
    places = {}
    for end in sorted(ends.values(), key=cmp_to_key(Series.after)):
        if not cuts or (cuts[-1] is not None and end.after(cuts[-1])):
            cuts.append(end)
        places[id(end)] = len(cuts) - 1
    places[id(None)] = len(cuts)
    rows = [[NOTHING] * len(profiles) for _ in cuts]
    for column, pieces in enumerate(profiles):
        for piece in pieces:
            for row in rows[places[id(piece.start)] : places[id(piece.stop)]]:
                row[column] = piece.entry
    for start, stop, row in zip(cuts, [*cuts[1:], None], rows, strict=False):
        if start is not None and any(found is not NOTHING for found in row):
            yield Cell(start, stop, tuple(row))


def scaled(pieces: Profile, factor: Series) -> Profile:
    """The profile times `factor`. The first entry is set apart and worked out, as it may be exactly 1."""
    result = []
    for start, stop, (found, first) in cells([pieces, [GrowingPiece(FIRST, FIRST + 1, Entry(FIRST))]]):
        if found is not NOTHING:
            found = found if first is NOTHING or found.mirror else Entry(found.at(start))
            result.append(GrowingPiece(start, stop, found._replace(factor=found.factor * factor)))
    return result


def mass(pieces: Profile) -> Series:
    """The sum of the entries. A piece that varies begins at a fixed index."""
    return sum(
        (piece.entry.factor * _weight(piece) for piece in pieces if not piece.entry.factor.is_zero), Series()
    )


def _weight(piece: GrowingPiece) -> Series:
    """∑ curve(i) over a piece: exactly if it converges, and else by the integral of its leading term.

    For i^a·log(i)^b up to X, that integral is X^(a+1)·log(X)^b/(a + 1) if a > −1. For a = −1 it is
    log(X)^(b+1)/(b + 1), or log log X if b = −1 too.
    """
    start, stop, found = piece
    if stop is not None and found.curve is None:
        return stop - start
    if isinstance(found.curve, Blend):
        entries = {spectrum_name(0): Entry(FIRST, found.curve), spectrum_name(1): NOTHING}
        stretch = GrowingStretch(
            start, stop, entries, frozenset(), {}, Setting.shared(2, SAMPLES, FIRST, NoSigma())
        )
        total = stretch.sum(lambda c: c.mu)
        if total.faded or total.decay or math.isnan(total.factor):
            raise Underivable("the sum of a spectrum has no known constant")
        return Series.of(Fraction(float(total.factor)), total.order) * (_LITTLE + 1)
    (shape,) = found.shapes
    converges = shape.versus((INDEX * LOG_INDEX) ** -1) < 0
    if found.curve is None or (stop is None and not converges):
        raise Divergent("the sum of a spectrum diverges")
    if stop is None or stop.constant is not None or converges:
        end = math.inf if stop is None or stop.constant is None else floor(stop.constant)
        whole = Series.of(found.curve.sum(floor(start.lead[0]), end))
        return whole + _LITTLE if stop is not None and end == math.inf else whole
    rate, power, logs, _ = shape.exponents
    if sign(rate):
        raise Underivable("a spectrum grows geometrically")
    if sign(power + 1):
        integral = stop ** (power + 1) * stop.log() ** logs * (1 / (power + 1))
    else:
        integral = stop.log() ** (logs + 1) * (1 / (logs + 1)) if sign(logs + 1) else stop.log().log()
    return integral * found.curve.coefficient * (_LITTLE + 1)


class _Run(NamedTuple):
    """A range on which a sum of profiles never rises."""

    cell: Cell
    top: Series

    def behind(self, other: "_Run") -> int:
        """1 if it ranks after the other run, by a smaller first entry or, on a tie, by a later start."""
        return (other.top - self.top).sign or self.cell.start.after(other.cell.start)

    def at(self, index: Series) -> Series:
        return sum((found.at(index) for found in self.cell.entries[1:]), self.cell.entries[0].at(index))


_by_rank = cmp_to_key(_Run.behind)


def _singles(cell: Cell) -> Iterator[Cell]:
    """A short cell, cut into its single coordinates."""
    length = None if cell.stop is None else (cell.stop - cell.start).constant
    _require_short(math.inf if length is None else float(length))
    start = cell.start
    for _ in range(int(float(length or 0))):
        stop = start + 1
        yield Cell(start, stop, tuple(Entry(found.at(start)) for found in cell.entries))
        start = stop


def largest(profiles: Sequence[Profile], wanted: Series) -> list[Cell]:
    """The largest positive entries of the profiles' sum, in falling order; the earlier first on a tie.

    It takes `wanted` entries, by merging ranges on which the sum never rises. The range with the largest
    first entry gives as many as are wanted, if they all come before the next range's first. Otherwise it
    gives one, and is ranked again.
    """
    runs = []
    for whole in cells(profiles):
        for cell in [whole] if all(found.falls for found in whole.entries) else _singles(whole):
            top = _Run(cell, FIRST).at(cell.start)
            if not top.is_zero:
                runs.append(_Run(cell, top))
    runs.sort(key=_by_rank)
    chosen: list[Cell] = []
    while runs and wanted.after(Series()):
        run = runs.pop(0)
        start, stop, entries = run.cell
        if stop is None or wanted.after(stop - start) < 0:
            stop = start + wanted
        if runs and any(found.varies for found in entries) and (run.at(stop - 1) - runs[0].top).sign <= 0:
            # Another run comes in between. Take one entry, and rank the rest again.
            if start.constant is None or len(chosen) > limits.DERIVED_ENTRIES:
                raise Underivable("the largest entries of the earlier tasks are interleaved")
            stop, entries = start + 1, tuple(Entry(found.at(start)) for found in entries)
            if run.cell.stop is None or run.cell.stop.after(stop):
                insort(runs, _Run(run.cell._replace(start=stop), run.at(stop)), key=_by_rank)
        chosen.append(Cell(start, stop, entries))
        wanted -= stop - start
    return chosen


def reversed_top(pieces: Profile, wanted: Series) -> Profile:
    """The profile with the order of its `wanted` largest entries reversed."""
    merged = cells([_reversed(largest([pieces], wanted)), pieces])
    return [GrowingPiece(start, stop, old if new is NOTHING else new) for start, stop, (new, old) in merged]


def _reversed(ranked: Sequence[Cell]) -> Profile:
    """Pieces that put the entries of the `ranked` cells in the same places, but in the opposite order.

    One long range that varies gets a mirror, so that entry i is read at mirror − i. Otherwise all ranges are
    level, or are cut into single entries, and the values are dealt to the places from the last one back.
    """
    if len(ranked) == 1 and ranked[0].entries[0].varies:
        start, stop, (found,) = ranked[0]
        assert stop is not None
        if (stop - limits.DERIVED_ENTRIES).sign > 0:
            return [GrowingPiece(start, stop, found._replace(mirror=start + stop - 1))]
    runs = [
        (run.start, run.stop - run.start, run.entries[0])
        for cell in ranked
        for run in (_singles(cell) if cell.entries[0].varies else [cell])
        if run.stop is not None
    ]
    places, values, patches = deque(runs), deque(reversed(runs)), []
    while places and values:
        (start, room, _), (_, length, found) = places.popleft(), values.popleft()
        if (excess := room.after(length)) > 0:
            places.appendleft((start + length, room - length, found))
        elif excess:
            values.appendleft((start, length - room, found))
        patches.append(GrowingPiece(start, start + (length if excess > 0 else room), found))
    return patches


@dataclass(frozen=True)
class GrowingVector:
    """A vector at large n, worked out on demand so that a w* with no leading term spares the variance."""

    unscaled: Callable[[], Profile]
    """Entries are ranked before they are scaled, where ties are still exact."""
    scale: Series = FIRST

    @cached_property
    def pieces(self) -> Profile:
        return scaled(self.unscaled(), self.scale)


def stop_after(d: Any) -> Series | None:
    """The end of the indices 1, …, d, as a GrowingPiece has it."""
    return d + 1 if isinstance(d, Series) else None


@dataclass(frozen=True)
class SeriesNumbers(Numbers[Series, Series, GrowingVector]):
    """A value that is not valid at large n raises Divergent. The exact engine words the refusal."""

    normalize: bool
    infinite = math.inf

    def sample_size(self, expression: Expression) -> Series:
        return SAMPLES

    def count(self, expression: Expression, least: int, most: int = limits.DIMENSION) -> Series:
        return _positive(count(expression), or_zero=not least)

    def not_negative(self, expression: Expression) -> Series:
        return _positive(expand(expression), or_zero=True)

    def require_at_most(self, count: Series, most: Series, refusal: str) -> None:
        if count.after(most) > 0:
            raise Divergent(refusal)

    def length(self, spec: Spec) -> Any:
        pieces = listed(spec)
        if pieces is None:
            return self.infinite
        return (pieces[-1].stop or FIRST) - 1 if pieces else Series()

    def longest(self, lengths: Sequence[Any]) -> Any:
        return self.infinite if self.infinite in lengths else max(lengths, key=cmp_to_key(Series.after))

    def vector(self, spec: Spec, d: Any, signed: bool) -> GrowingVector:
        @cache
        def unscaled() -> Profile:
            pieces = profile(spec, stop_after(d))
            if not signed:
                for piece in pieces:
                    _positive(piece.entry.multiple, or_zero=True)
            return pieces

        return GrowingVector(unscaled)

    def scaled(self, vector: GrowingVector, task: int) -> tuple[GrowingVector, Series, Series | None]:
        total = _positive(mass(vector.unscaled()))
        if self.normalize:
            divisor = total.larger(FIRST)
            return GrowingVector(vector.unscaled, divisor**-1), total * divisor**-1, divisor
        for piece in vector.unscaled():
            if not piece.entry.falls:
                raise Underivable("a spectrum that is not scaled rises with i")
            if (piece.entry.at(piece.start) - 1).sign > 0:
                raise Divergent("an entry is above 1 at large n")
        return vector, total, None

    def reversed_top(self, vector: GrowingVector, count: Series) -> GrowingVector:
        return GrowingVector(cache(lambda: reversed_top(vector.unscaled(), count)), vector.scale)

    def alike(self, first: Any, later: Any) -> bool:
        return isinstance(first, Series) and (first - later).is_zero


def _positive(series: Series, or_zero: bool = False) -> Series:
    if series.sign < (0 if or_zero else 1):
        raise Divergent("a value that must be positive is not, at large n")
    return series
