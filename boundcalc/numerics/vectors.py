"""Vectors of any length, sets of their indices, and the layout on which terms are summed.

A spectrum, w* and the diagonal of Σ are vectors, and the paper's J and K are sets of indices. Indices count
from 1, and may go on for ever. A `Vector` is a few *pieces*, each a range of indices with one *source* of
entries, such as a table or a power law. A source has a `trend` of −1, 0 or 1 if it is smooth and monotone. A
`Selection` is a set of indices, kept as a few *spans*. Neither needs memory in proportion to its length,
unless it is given entry by entry.

A `Layout` names some vectors and sets, and cuts the indices at every end of a piece or span. The ranges
between the cuts are *stretches*. On a stretch each vector has one source, so a *term*, which is a function of
the entries and sets at one coordinate, can be listed or integrated there. For example, if μ is a power law,
λ is μ with its first 15 entries reversed, and J is 1…24, the stretches are 1…15, 16…24 and 25…∞.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from boundcalc.numerics.arithmetic import Sample, Scalar
from boundcalc.numerics.doubles import Doubles, Integers
from boundcalc.numerics.reals import Real
from boundcalc.numerics.sources import ZERO, Added, Scaled, Source

Size: TypeAlias = int | float
"""A whole number, or math.inf."""

Mask: TypeAlias = np.ndarray[Any, np.dtype[np.bool_]]


class Piece(NamedTuple):
    """The entries start ≤ i < stop. Indices count from 1."""

    start: int
    stop: Size
    source: Source

    def order_keys(self) -> Doubles | None:
        """Doubles that compare exactly as the entries do, if the source has such."""
        keys = self.source.order_keys(self.start)
        return None if keys is None else keys[: int(self.stop) - self.start]

    def doubles(self) -> Doubles:
        with np.errstate(all="ignore"):
            return self.source.consecutive(self.start, int(self.stop) - self.start)


@dataclass(eq=False, repr=False)
class Vector:
    """Pieces that follow one another from index 1; zeros come after them."""

    pieces: tuple[Piece, ...]

    @property
    def size(self) -> Size:
        return self.pieces[-1].stop - 1 if self.pieces else 0

    @cached_property
    def _stops(self) -> list[Size]:
        return [piece.stop for piece in self.pieces]

    def source_at(self, index: int) -> Source:
        position = bisect_right(self._stops, index)
        return self.pieces[position].source if position < len(self.pieces) else ZERO

    def exact(self, index: int) -> Real:
        return self.source_at(index).exact(index)

    def doubles(self, size: int) -> Doubles:
        """The first `size` entries, rounded."""
        entries = np.zeros(size)
        for piece in self.cut(size).pieces:
            entries[piece.start - 1 : int(piece.stop) - 1] = piece.doubles()
        return entries

    def cut(self, size: Size) -> "Vector":
        """Its first `size` entries."""
        return Vector(tuple(p._replace(stop=min(p.stop, size + 1)) for p in self.pieces if p.start <= size))

    def scaled(self, factor: Real) -> "Vector":
        return Vector(tuple(p._replace(source=Scaled(p.source, factor)) for p in self.pieces))

    def patched(self, patches: Sequence[Piece]) -> "Vector":
        """This vector with `patches`, which do not overlap, laid over it."""
        patches = sorted(patches, key=lambda patch: patch.start)
        starts = [patch.start for patch in patches]
        pieces = []
        for start, stop in common_ranges([*self.pieces, *patches], self.size):
            position = bisect_right(starts, start) - 1
            covered = position >= 0 and start < patches[position].stop
            pieces.append(Piece(start, stop, patches[position].source if covered else self.source_at(start)))
        return Vector(tuple(pieces))


def added(vectors: Sequence[Vector]) -> Vector:
    """The sum of non-negative vectors, for ranking and thresholds."""
    if len(vectors) == 1:
        return vectors[0]
    ranges = common_ranges([p for v in vectors for p in v.pieces], max(v.size for v in vectors))
    return Vector(tuple(Piece(a, b, Added(tuple(v.source_at(a) for v in vectors))) for a, b in ranges))


_LONG_MASK, _FEW_RUNS = 4096, 32
"""A long mask with few runs becomes whole spans, over which a smooth term need not be listed."""


class Span(NamedTuple):
    """The indices start ≤ i < stop: all of them, or those that `mask` marks."""

    start: int
    stop: Size
    mask: Mask | None = None


@dataclass(eq=False, repr=False)
class Selection:
    """A set of indices, as sorted spans that do not overlap."""

    spans: tuple[Span, ...] = ()

    @classmethod
    def of(cls, spans: Iterable[Span]) -> "Selection":
        """Sort and simplify, so that no sum is cut or masked without need."""
        tidy: list[Span] = []
        for start, stop, mask in sorted(spans, key=lambda span: span.start):
            if start >= stop or (mask is not None and not mask.any()):
                continue
            if mask is not None:
                first, after = int(mask.argmax()), len(mask) - int(mask[::-1].argmax())
                start, stop, mask = start + first, start + after, mask[first:after]
                mask = None if mask.all() else mask
            if tidy and tidy[-1].stop == start and tidy[-1].mask is None and mask is None:
                start = tidy.pop().start
            tidy.append(Span(start, stop, mask))
        return cls(tuple(tidy))

    @classmethod
    def at(cls, indices: Integers) -> "Selection":
        """The set of these indices."""
        mask = np.zeros(indices.max(initial=0), dtype=bool)
        mask[indices - 1] = True
        edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)) + 1
        if len(mask) > _LONG_MASK and len(edges) <= 2 * _FEW_RUNS:
            return cls.of(Span(start, stop) for start, stop in edges.reshape(-1, 2).tolist())
        return cls.of([Span(1, len(mask) + 1, mask)])

    def first(self, last: int) -> Integers:
        """The members up to index `last`."""
        parts = [np.empty(0, dtype=np.int64)]
        for start, stop, mask in self.spans:
            if start <= last:
                indices = np.arange(start, int(min(stop, last + 1)))
                parts.append(indices if mask is None else indices[mask[: len(indices)]])
        return np.concatenate(parts)

    @cached_property
    def size(self) -> Size:
        return sum(s.stop - s.start if s.mask is None else int(s.mask.sum()) for s in self.spans)

    @cached_property
    def _stops(self) -> list[Size]:
        return [span.stop for span in self.spans]

    def within(self, start: int, stop: Size) -> bool | Mask:
        """Membership on a range that no end of a span cuts: one answer for it all, or a mask."""
        position = bisect_right(self._stops, start)
        if position == len(self.spans) or start < self.spans[position].start:
            return False
        first, _, mask = self.spans[position]
        return True if mask is None else mask[start - first : int(stop) - first]

    def __or__(self, other: "Selection") -> "Selection":
        return self._combined(other, np.logical_or)

    def __and__(self, other: "Selection") -> "Selection":
        return self._combined(other, np.logical_and)

    def __sub__(self, other: "Selection") -> "Selection":
        return self._combined(other, np.greater)  # True > False means "in this and not in the other"

    def _combined(self, other: "Selection", operation: np.ufunc) -> "Selection":
        spans = []
        for start, stop in common_ranges([*self.spans, *other.spans], math.inf):
            member = operation(self.within(start, stop), other.within(start, stop))
            if member.any():
                spans.append(Span(start, stop, member if member.ndim else None))
        return Selection.of(spans)


def common_ranges(parts: Iterable[Piece | Span], size: Size) -> list[tuple[int, Size]]:
    """Cut 1 ≤ i ≤ size at both ends of every part."""
    cuts = {1, size + 1, *(end for part in parts for end in (part.start, part.stop) if end <= size)}
    return [(int(start), stop) for start, stop in pairwise(sorted(cuts))]


Term: TypeAlias = Callable[[Any], Scalar]
"""A non-negative function of one coordinate, as the layout's view presents it."""

Indices: TypeAlias = Sequence[int] | Integers

CHUNK = 1 << 15
"""Points evaluated at once: large enough to hide the interpreter, small enough for the cache."""


@dataclass(eq=False, repr=False)
class Stretch:
    """Indices start ≤ i < stop, on which every vector has one source (sources.py).

    `marks` names the sets that hold the whole stretch; `masks` has the members of those that hold a part.
    """

    start: int
    stop: Size
    sources: Mapping[str, Source]
    marks: frozenset[str]
    masks: Mapping[str, Mask]

    @property
    def smooth(self) -> bool:
        """Whether it can be integrated: no set cuts it, and every source is smooth and monotone."""
        return not self.masks and all(source.trend is not None for source in self.sources.values())

    @property
    def constant(self) -> bool:
        return not self.masks and all(source.trend == 0 for source in self.sources.values())

    def chunks(self, start: int, stop: int) -> Iterator["Points"]:
        for origin in range(start, stop, CHUNK):
            yield Points(self, origin, np.arange(min(CHUNK, stop - origin), dtype=float))


class Points(NamedTuple):
    """The indices origin + offsets, in one stretch. The origin is an integer, which a double may not hold.

    They are `whole` unless they are the nodes of an integral. Offsets are doubles; a node may be a ball.
    """

    stretch: Stretch
    origin: int
    offsets: Any
    whole: bool = True


@dataclass(eq=False, repr=False)
class Layout:
    """Named vectors and sets over the indices 1 ≤ i ≤ size, from which terms are evaluated."""

    size: Size
    vectors: Mapping[str, Vector]
    sets: Mapping[str, Selection] = field(default_factory=dict)
    probabilities: Sequence[str] = ()
    """The vectors whose entries are chances of binomial counts."""
    view: Callable[[Sample], Any] = lambda sample: sample
    """Builds what a term is given; terms share whatever it caches."""

    @cached_property
    def stretches(self) -> list[Stretch]:
        pieces = [piece for vector in self.vectors.values() for piece in vector.pieces]
        spans = [span for selection in self.sets.values() for span in selection.spans]
        stretches = []
        for start, stop in common_ranges([*pieces, *spans], self.size):
            members = {name: selection.within(start, stop) for name, selection in self.sets.items()}
            stretches.append(
                Stretch(
                    start,
                    stop,
                    {name: vector.source_at(start) for name, vector in self.vectors.items()},
                    frozenset(name for name, member in members.items() if member is True),
                    {name: member for name, member in members.items() if not isinstance(member, bool)},
                )
            )
        return stretches

    @property
    def provable(self) -> bool:
        return all(piece.source.provable for vector in self.vectors.values() for piece in vector.pieces)

    def points_at(self, indices: Indices, rounded: bool = False) -> Iterator[Points]:
        """Points for ascending indices. If `rounded`, huge ones may be off in the 16th digit.

        An offset is exact below 2⁵³. Rounded ones may go further, which needs fewer batches: up to 2¹⁹ times
        the origin, and at most half way to the stretch's end, so that rounding cannot leave the stretch.
        """

        def place(index: Size) -> int:
            return bisect_left(indices, index, key=int)

        for stretch in self.stretches:
            first, after = place(stretch.start), place(stretch.stop)
            while first < after:
                origin = int(indices[first])
                reach = min(origin << 20, stretch.stop - origin) // 2 if rounded else 0
                last = min(after, first + CHUNK, place(origin + max(2**53, reach)))
                part = indices[first:last]
                offsets = (
                    part - origin if isinstance(part, np.ndarray) else [index - origin for index in part]
                )
                yield Points(stretch, origin, np.array(offsets, dtype=float))
                first = last
