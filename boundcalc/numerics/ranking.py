"""The largest entries of a non-negative vector, in exact order, the earlier first on a tie."""

from collections import deque
from collections.abc import Iterator, Sequence
from functools import cmp_to_key
from typing import NamedTuple

import numpy as np

from boundcalc.errors import InputError
from boundcalc.numerics.doubles import Integers
from boundcalc.numerics.reals import Real, compare
from boundcalc.numerics.sources import Added, Moved, Permuted, Source
from boundcalc.numerics.thresholds import ROUNDING, leading, listed, nonzero_rows
from boundcalc.numerics.vectors import Piece, Selection, Span, Vector

_MOST_RUNS = 20_000


class Run(NamedTuple):
    """Entries of one piece in descending order, by their distance from its start."""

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
    """The `count` largest positive entries, or all of them if there are fewer."""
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
    values = listed(piece) if keys is None else keys
    cutoff = np.partition(values, -count)[-count] if count < len(values) else 0
    if cutoff > 1e-290:
        rows = np.flatnonzero(values >= cutoff * (1 - ROUNDING))
    else:
        rows = np.flatnonzero(nonzero_rows(piece, values))
    rows = rows[np.argsort(-values[rows], kind="stable")]
    if keys is None:
        ordered = np.maximum(values[rows], 1e-290)
        edges = np.flatnonzero(np.r_[True, ordered[1:] < ordered[:-1] * (1 - ROUNDING), True])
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
    """The vector with the order of its `count` largest positive entries reversed."""
    runs = largest(vector, count)
    if len(runs) == 1 and not isinstance(runs[0].rows, range):
        piece, rows = runs[0].piece, runs[0].rows
        origins = np.arange(rows.max() + 1)
        origins[rows] = rows[::-1]
        return vector.patched(
            [Piece(piece.start, piece.start + len(origins), Permuted(piece.source, piece.start, origins))]
        )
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
