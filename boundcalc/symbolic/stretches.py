"""Vectors whose entries and lengths may hold symbols, as a few stretches, and their largest entries."""

from collections import deque
from collections.abc import Iterator, Sequence
from functools import cmp_to_key
from typing import NamedTuple, TypeAlias

import sympy

from boundcalc import limits
from boundcalc.errors import InputError
from boundcalc.numerics.vectors import Selection
from boundcalc.symbolic.facts import AtLeast, Facts
from boundcalc.symbolic.series import at, stays_positive, trend
from boundcalc.symbolic.workspace import INDEX, Expr, TooLarge

_ZERO, _ONE = sympy.S.Zero, sympy.S.One


class Segment(NamedTuple):
    """The entries first ≤ i ≤ last of a vector, given by one formula in i. There may be none."""

    first: Expr
    last: Expr
    value: Expr

    @property
    def length(self) -> Expr:
        return self.last - self.first + 1

    def singles(self) -> list["Segment"]:
        check_listed(self.length)
        return [Segment(i, i, at(self.value, i)) for i in (self.first + step for step in range(self.length))]


Vector: TypeAlias = list[Segment]
"""Segments that follow one another from index 1; zeros come after them."""


def check_listed(coordinates: Expr) -> None:
    if coordinates > limits.FORMULA_COORDINATES:
        raise TooLarge(f"it would list over {limits.FORMULA_COORDINATES} coordinates one by one")


def least(values: Sequence[Expr], facts: Facts) -> Expr:
    smallest, *others = dict.fromkeys(values)
    for value in others:
        if facts.surely(smallest, value) or not facts.holds(AtLeast(value, smallest)):
            smallest = value
    return smallest


def aligned(vectors: Sequence[Vector], d: Expr, facts: Facts) -> Iterator[tuple[Expr, Expr, list[Expr]]]:
    """Cut 1 ≤ i ≤ d at the ends of every piece: the ends of each stretch, and every vector's value there."""
    queues = [deque([*vector, Segment(None, sympy.oo, _ZERO)]) for vector in vectors]
    first, last = _ONE, _ZERO
    while last != d:
        last = least([*(queue[0].last for queue in queues), d], facts)
        if last != first - 1:
            yield first, last, [queue[0].value for queue in queues]
        for queue in queues:
            if queue[0].last == last:
                queue.popleft()
        first = last + 1


def added(vectors: Sequence[Vector], d: Expr, facts: Facts) -> Vector:
    """The sum of the vectors, with exactly d entries."""
    return [Segment(first, last, sympy.Add(*values)) for first, last, values in aligned(vectors, d, facts)]


def members(selection: Selection) -> Vector:
    """A set, as a vector whose entry is at least i just where i is a member."""
    vector, end = [], _ZERO
    for start, stop, mask in selection.spans:
        runs = [(start, stop - 1)] if mask is None else [(start + r,) * 2 for r in mask.nonzero()[0].tolist()]
        for first, last in (map(sympy.S, run) for run in runs):
            vector += [Segment(end + 1, first - 1, _ZERO), Segment(first, last, sympy.oo)]
            end = last
    return vector


def support(vector: Vector, facts: Facts) -> Vector:
    """The set of the entries that are not 0, in the form that `members` gives."""
    for first, last, value in vector:
        if value.has(INDEX) and not stays_positive(value, first, last, facts):
            raise InputError("it is not known where a spectrum is 0; give its entries as a list")
        if value != 0 and not value.has(INDEX):
            _require_positive(value, facts)
    return [piece._replace(value=_ZERO if piece.value == 0 else sympy.oo) for piece in vector]


def _require_positive(entry: Expr, facts: Facts) -> None:
    facts.require(AtLeast(entry, _ZERO, True), "an entry with symbols is never positive; write 0")


def ranked(vector: Vector, count: Expr, facts: Facts, *, to_reverse: bool = False) -> Vector:
    """Segments that hold the `count` largest positive entries, in order, the earlier first on a tie."""
    pieces = [piece for piece in vector if piece.value != 0]
    if len(pieces) == 1 and _descends(pieces[0], facts):
        return pieces
    flat = [part for piece in pieces for part in _flattened(piece, count, facts) if part.value != 0]
    for piece in flat:
        _require_positive(piece.value, facts)

    if to_reverse and [piece.length for piece in flat] == [1, 1] and facts.surely(count, 2):
        return flat  # two entries change places whichever is larger

    def order(a: tuple[int, Segment], b: tuple[int, Segment]) -> int:
        earlier, later = (a, b) if a[0] < b[0] else (b, a)
        return -1 if facts.holds(_at_least(earlier[1].value, later[1].value)) == (earlier is a) else 1

    return [piece for _, piece in sorted(enumerate(flat), key=cmp_to_key(order))]


def _at_least(a: Expr, b: Expr) -> AtLeast:
    """a ≥ b, without the positive sum that both were divided by."""
    shared = set(sympy.Mul.make_args(a)) & set(sympy.Mul.make_args(b))
    scale = sympy.Mul(*(factor for factor in shared if factor.is_Pow and factor.is_positive))
    return AtLeast(a / scale, b / scale)


def _descends(piece: Segment, facts: Facts) -> bool:
    first, last, value = piece
    return trend(value, first, last, facts) in (0, -1) and stays_positive(value, first, last, facts)


def _flattened(piece: Segment, count: Expr, facts: Facts) -> Vector:
    """Segments of one value each, among which are the piece's `count` largest entries."""
    if not piece.value.has(INDEX):
        return [piece]
    if count.is_Integer and _descends(piece, facts):
        piece = piece._replace(last=least([piece.last, piece.first + count - 1], facts))
    if not piece.length.is_Integer:
        raise InputError(
            "the order of the largest entries is not known; give a whole number for --d, "
            "or an --assume that makes them decrease, or a --spectrum2 and a Σ that need no ranking"
        )
    return piece.singles()


def top(vector: Vector, count: Expr, facts: Facts) -> Vector:
    """The set of the `count` largest positive entries, in the form that `members` gives."""
    ends, room = [], count
    for piece in ranked(vector, count, facts):
        if facts.surely(_ZERO, room):
            break
        ends.append(piece._replace(value=piece.first + room - 1))
        room -= piece.length
    return _laid_over([piece._replace(value=_ZERO) for piece in vector], ends, facts)


def reversed_top(vector: Vector, count: Expr, facts: Facts) -> Vector:
    """The vector with the order of its `count` largest positive entries reversed."""
    if len(vector) == 1 and not vector[0].value.has(INDEX):
        return vector
    places, room = deque[Segment](), count
    for piece in ranked(vector, count, facts, to_reverse=True):
        if room != 0:
            length = least([piece.length, room], facts)
            places.append(piece._replace(last=piece.first + length - 1))
            room -= length
    values, patches = deque(reversed(places)), []
    while places and values:
        place, value = places.popleft(), values.popleft()
        length = least([place.length, value.length], facts)
        moved = at(value.value, value.last + place.first - INDEX)
        patches.append(Segment(place.first, place.first + length - 1, moved))
        if place.length != length:
            places.appendleft(place._replace(first=place.first + length))
        if value.length != length:
            values.appendleft(value._replace(last=value.last - length))
    return _laid_over(vector, patches, facts)


def _laid_over(vector: Vector, patches: Vector, facts: Facts) -> Vector:
    """The vector with `patches`, which do not overlap, laid over it."""

    def order(a: Segment, b: Segment) -> int:
        return -1 if facts.surely(b.first, a.last + 1) or not facts.holds(AtLeast(a.first, b.last + 1)) else 1

    gap, layer, end = sympy.Dummy(), [], _ZERO
    for patch in sorted(patches, key=cmp_to_key(order)):
        layer += [Segment(end + 1, patch.first - 1, gap), patch]
        end = patch.last
    layer.append(Segment(end + 1, sympy.oo, gap))
    return [
        Segment(first, last, below if above == gap else above)
        for first, last, (below, above) in aligned([vector, layer], vector[-1].last, facts)
    ]
