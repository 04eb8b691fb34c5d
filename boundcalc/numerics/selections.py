"""Sets of a vector's entries, decided exactly: those that reach a level, differ, or are the largest.

The paper's head J = {i : μᵢ ≥ 1/n} is `reaching`, the top k of a spectrum are `largest`, and its second task
with the top entries reversed is `reversed_top`. A set of indices is a `Selection`: a few *spans*, each a
range that is taken whole or through a mask.

A vector is a few *pieces*, each a range of indices with one *source* of entries, such as a formula or a
table. A source with a `trend` of −1, 0 or 1 is monotone, so it is searched by bisection, however long it is.
Any other piece is *listed*: its entries are compared in doubles, and again exactly where they are too close
to call. A *row* is an index counted from its piece's start. A table of exact doubles has *order keys*, which
compare just as its entries do, and so need no second look. The entries of a monotone source have one sign, so
its first entry shows whether they are 0.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import cmp_to_key
from typing import NamedTuple

import numpy as np

from boundcalc import limits
from boundcalc.errors import InputError, mention
from boundcalc.numerics.doubles import SMALLEST, Doubles, Integers
from boundcalc.numerics.reals import Real, compare, to_float
from boundcalc.numerics.sources import Added, Monomial, Moved, Permuted, Scaled, Source
from boundcalc.numerics.vectors import Mask, Piece, Selection, Size, Span, Vector, common_ranges

_ROUNDING = 1e-12
"""Rounded entries closer than this, relatively, are compared exactly.

It is several thousand times the error of one rounding. That is a margin, and is not proved for each source.
"""

_SHORT = 2000  # a smooth piece of up to this many entries is compared with another one by one
_MOST_RUNS = 20_000  # each run costs exact comparisons, and later a sum of its own
_DOUBLED_UP_TO = 1024  # beyond this, a search squares its reach, as an index may have thousands of digits


def leading(holds: Callable[[int], bool], count: Size) -> int:
    """How many of 0, 1, … below `count` satisfy `holds`, which stays false once it is false.

    It widens its reach until `holds` fails, and then bisects, in log i while the ends are far apart.
    """
    low, high = 0, 1
    while high <= count and holds(high - 1):
        low, high = high, high * 2 if high < _DOUBLED_UP_TO else high * high
    high = int(min(high - 1, count))
    while low < high:
        middle = math.isqrt(low * high) if 0 < 4 * low < high else (low + high + 1) // 2
        low, high = (middle, high) if holds(middle - 1) else (low, middle - 1)
    return low


def _listed(piece: Piece) -> Doubles:
    """The rounded entries of a piece that is not monotone."""
    length = piece.stop - piece.start
    source = piece.source
    if isinstance(source, Added) and length > limits.LISTED and None not in {s.trend for s in source.sources}:
        raise InputError(
            f"the earlier tasks rise and fall together over more than {limits.LISTED} coordinates, so their "
            f"sum cannot be ranked; reverse fewer entries, or use {mention('--gamma')}"
        )
    return piece.doubles()


def reaching(vector: Vector, level: Real) -> tuple[Selection, Selection]:
    """The indices with entries ≥ level, and those with entries > level. The level is positive."""
    loose, strict = [], []
    for piece in vector.pieces:
        if piece.source.trend is None:
            signs = _signs(piece, level)
            loose.append(Span(piece.start, piece.stop, signs >= 0))
            strict.append(Span(piece.start, piece.stop, signs > 0))
        else:
            loose.append(_monotone_span(piece, level, least_sign=0))
            reached = piece._replace(start=loose[-1].start, stop=loose[-1].stop)
            strict.append(_monotone_span(reached, level, least_sign=1))
    return Selection.of(loose), Selection.of(strict)


def _monotone_span(piece: Piece, level: Real, least_sign: int) -> Span:
    """The indices of a monotone piece where the sign of entry − level is at least `least_sign`."""
    start, stop, source = piece

    def holds(index: int) -> bool:
        return compare(source.exact(index), level) >= least_sign

    if start < stop < math.inf and holds(start) and holds(int(stop) - 1):
        return Span(start, stop)
    if source.trend == 1:
        return Span(int(stop) - leading(lambda j: holds(int(stop) - 1 - j), stop - start), stop)
    return Span(start, start + leading(lambda j: holds(start + j), stop - start))


def _signs(piece: Piece, level: Real) -> Integers:
    """The sign of entry − level for each row: in doubles, and exactly where those are within _ROUNDING."""
    rounded, target = _listed(piece), to_float(level)
    signs = (rounded > target * (1 + _ROUNDING)).view(np.int8) - (rounded < target * (1 - _ROUNDING))
    _settle(piece, signs, np.flatnonzero(signs == 0), level)
    return signs


def _settle(piece: Piece, signs: Integers, rows: Integers, level: Real | int) -> None:
    """Set `signs` at these rows by exact comparisons with the level. Equal order keys share one."""
    keys = piece.order_keys()
    _, firsts, back = np.unique(rows if keys is None else keys[rows], return_index=True, return_inverse=True)
    found = [compare(piece.source.exact(piece.start + row), level) for row in rows[firsts].tolist()]
    signs[rows] = np.array(found, dtype=np.int8)[back]


def _nonzero_rows(piece: Piece, rounded: Doubles) -> Mask:
    signs = (rounded != 0).view(np.int8)
    _settle(piece, signs, np.flatnonzero(signs == 0), 0)
    return np.asarray(signs != 0)


def support(vector: Vector) -> Selection:
    """The indices of the entries that are not zero."""
    spans = []
    for piece in vector.pieces:
        if piece.source.trend is None:
            spans.append(Span(piece.start, piece.stop, _nonzero_rows(piece, _listed(piece))))
        elif compare(piece.source.exact(piece.start), 0):
            spans.append(Span(piece.start, piece.stop))
    return Selection.of(spans)


def unequal(first: Vector, second: Vector) -> Selection:
    """The indices where the entries may differ. A long stretch of two different formulas counts whole."""
    spans = []
    for start, stop in common_ranges([*first.pieces, *second.pieces], max(first.size, second.size)):
        ours, theirs = (Piece(start, stop, vector.source_at(start)) for vector in (first, second))
        if stop - start <= _SHORT or None in (ours.source.trend, theirs.source.trend):
            spans.append(Span(start, stop, _unequal_rows(ours, theirs)))
        elif not _same_formula(ours.source, theirs.source, start):
            spans.append(Span(start, stop))
    return Selection.of(spans)


def _unequal_rows(ours: Piece, theirs: Piece) -> Mask:
    our_keys, their_keys = ours.order_keys(), theirs.order_keys()
    have_keys = our_keys is not None and their_keys is not None
    if have_keys and compare(_scale(ours.source), _scale(theirs.source)) == 0:
        return np.asarray(our_keys != their_keys)
    differ = ~np.isclose(ours.doubles(), theirs.doubles(), rtol=_ROUNDING, atol=SMALLEST)
    for row in np.flatnonzero(~differ).tolist():
        differ[row] = compare(ours.source.exact(ours.start + row), theirs.source.exact(ours.start + row)) != 0
    return differ


def _scale(source: Source) -> Real | int:
    """The factor that turns a source's `order_keys` into its entries."""
    return source.factor * _scale(source.source) if isinstance(source, Scaled) else 1


def _same_formula(ours: Source, theirs: Source, start: int) -> bool:
    if ours is theirs:
        return True
    if isinstance(ours, Scaled) and isinstance(theirs, Scaled):
        return _same_formula(ours.source, theirs.source, start) and compare(ours.factor, theirs.factor) == 0
    if ours.trend == theirs.trend == 0:
        return compare(ours.exact(start), theirs.exact(start)) == 0
    if isinstance(ours, Monomial) and isinstance(theirs, Monomial):
        parts = ("factor", "power", "ratio", "logs")
        return all(compare(getattr(ours, part), getattr(theirs, part)) == 0 for part in parts)
    return False


class Run(NamedTuple):
    """Some entries of one piece, as its rows in descending order of value. A `place` counts along these."""

    piece: Piece
    rows: range | Integers

    @property
    def length(self) -> int:
        # len() of a range must fit a machine word.
        return abs(self.rows.stop - self.rows.start) if isinstance(self.rows, range) else len(self.rows)

    def index_at(self, place: int) -> int:
        return self.piece.start + int(self.rows[place])

    def value_at(self, place: int) -> Real:
        return self.piece.source.exact(self.index_at(place))

    def part(self, start: int, stop: int | None) -> "Run":
        return Run(self.piece, self.rows[start:stop])


def largest(vector: Vector, count: int) -> list[Run]:
    """The `count` largest positive entries, or all of them if there are fewer; the earlier wins a tie.

    Each piece is sorted by itself, and the pieces are merged. The leading piece gives all its entries that
    come before the next piece's first, as one run.
    """
    waiting = [run for piece in vector.pieces if count and (run := _descending(piece, count)).length]
    merged: list[Run] = []
    while waiting and count:
        waiting.sort(key=cmp_to_key(_by_first_entry))
        best, *others = waiting
        taken = min(best.length, count)
        if others:
            taken = leading(lambda place: _ahead(best, place, others[0]), taken)  # noqa: B023
        merged.append(best.part(0, taken))
        waiting = [best.part(taken, None), *others] if taken < best.length else others
        count -= taken
        _refuse_tangle(len(merged))
    return merged


def _refuse_tangle(runs: int) -> None:
    if runs > _MOST_RUNS:
        raise InputError(
            f"the largest entries lie in more than {_MOST_RUNS} separate runs; "
            "rank fewer of them, or give the spectrum as a file"
        )


def _by_first_entry(run: Run, other: Run) -> int:
    return -1 if _ahead(run, 0, other) else 1


def _ahead(run: Run, place: int, other: Run) -> bool:
    """Whether the run's entry at `place` ranks before the first entry of the other run."""
    order = compare(run.value_at(place), other.value_at(0))
    return order > 0 or (order == 0 and run.index_at(place) < other.index_at(0))


def _descending(piece: Piece, count: int) -> Run:
    """The `count` largest positive entries of one piece."""
    start, stop, source = piece
    if source.trend is None:
        return Run(piece, _largest_rows(piece, count))
    count = int(min(count, stop - start)) if _is_positive(source, start) else 0
    if source.trend == 1:
        return Run(piece, range(int(stop) - start - 1, int(stop) - start - 1 - count, -1))
    return Run(piece, range(count))


def _is_positive(source: Source, index: int) -> bool:
    if isinstance(source, Added):  # one positive part is enough, so a long sum need not be worked out
        return any(_is_positive(part, index) for part in source.sources)
    return bool(compare(source.exact(index), 0))


def _largest_rows(piece: Piece, count: int) -> Integers:
    """The rows of the `count` largest entries: sorted in doubles, and exactly among near ties."""
    keys = piece.order_keys()
    values = _listed(piece) if keys is None else keys
    cutoff = np.partition(values, -count)[-count] if count < len(values) else 0
    if cutoff > SMALLEST:
        rows = np.flatnonzero(values >= cutoff * (1 - _ROUNDING))
    else:
        rows = np.flatnonzero(_nonzero_rows(piece, values))
    rows = rows[np.argsort(-values[rows], kind="stable")]
    if keys is None:  # neighbours within rounding of each other form a cluster, which is sorted exactly
        ordered = np.maximum(values[rows], SMALLEST)
        edges = np.flatnonzero(np.r_[True, ordered[1:] < ordered[:-1] * (1 - _ROUNDING), True])
        for cluster in np.flatnonzero(np.diff(edges) > 1):
            close = slice(edges[cluster], edges[cluster + 1])
            exact = {row: piece.source.exact(piece.start + row) for row in sorted(rows[close].tolist())}
            rows[close] = sorted(exact, key=cmp_to_key(lambda a, b: compare(exact[b], exact[a])))  # noqa: B023
    return rows[:count]


def selected(runs: Sequence[Run]) -> Selection:
    """The indices that the runs cover."""
    spans, masks = [], {}
    for run in runs:
        start, stop, _ = run.piece
        if isinstance(run.rows, range):
            first, last = sorted((run.index_at(0), run.index_at(-1)))
            spans.append(Span(first, last + 1))
        else:
            if start not in masks:
                masks[start] = np.zeros(int(stop) - start, dtype=bool)
                spans.append(Span(start, stop, masks[start]))
            masks[start][run.rows] = True
    return Selection.of(spans)


def reversed_top(vector: Vector, count: int) -> Vector:
    """The vector with the order of its `count` largest positive entries reversed.

    Entries of one table are permuted in place. Otherwise each run of consecutive indices becomes a `Moved`
    piece, whose entry i is another source's entry shift ± i, so that a long formula is never listed.
    """
    runs = largest(vector, count)
    if len(runs) == 1 and not isinstance(runs[0].rows, range):
        piece, rows = runs[0].piece, runs[0].rows
        origins = np.arange(rows.max() + 1)
        origins[rows] = rows[::-1]
        return vector.patched(
            [Piece(piece.start, piece.start + len(origins), Permuted(piece.source, piece.start, origins))]
        )
    # The j-th largest entry's place gets the j-th smallest of the values, a stretch of indices at a time.
    places = deque(_straight(runs))
    _refuse_tangle(len(places))
    values = deque(Run(run.piece, run.rows[::-1]) for run in reversed(places))
    patches = []
    while places:
        place, value = places.popleft(), values.popleft()
        length = min(place.length, value.length)
        step = place.rows.step * value.rows.step  # type: ignore[union-attr]
        first = min(place.index_at(0), place.index_at(length - 1))
        moved = Moved(value.piece.source, value.index_at(0) - step * place.index_at(0), step)
        patches.append(Piece(first, first + length, moved))
        for run, queue in ((place, places), (value, values)):
            if run.length > length:
                queue.appendleft(run.part(length, None))
    return vector.patched(patches)


def _straight(runs: Sequence[Run]) -> Iterator[Run]:
    """The same entries, in runs of consecutive indices."""
    for run in runs:
        if isinstance(run.rows, range):
            yield run
        else:
            for rows in np.split(run.rows, np.flatnonzero(np.diff(run.rows) != 1) + 1):
                yield Run(run.piece, range(int(rows[0]), int(rows[-1]) + 1))
