"""Cut vectors and sets at the same places, so that one routine can sum any term over them."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from boundcalc.numerics.arithmetic import Sample, Scalar
from boundcalc.numerics.doubles import Integers
from boundcalc.numerics.sources import Source
from boundcalc.numerics.vectors import Mask, Selection, Size, Vector, common_ranges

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
        return not self.masks and all(source.trend is not None for source in self.sources.values())

    @property
    def constant(self) -> bool:
        return not self.masks and all(source.trend == 0 for source in self.sources.values())

    def chunks(self, start: int, stop: int) -> Iterator["Points"]:
        for origin in range(start, stop, CHUNK):
            yield Points(self, origin, np.arange(min(CHUNK, stop - origin), dtype=float))


class Points(NamedTuple):
    """The indices origin + offsets. Offsets are doubles, or balls where they are not whole."""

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
        """Points for ascending indices. If `rounded`, huge ones may be off in the 16th digit."""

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
