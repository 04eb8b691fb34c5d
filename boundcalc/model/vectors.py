"""From what the user wrote for a spectrum or w*, a `Spec`, to the vector that it describes, once n is known.

A `Vector` may be infinite. It is a few *pieces*, each a range of indices with one source of entries. A
source's *trend* is 1 if it rises, −1 if it falls, 0 if it is constant, and None if it is a table or turns.

A list or a file becomes a table. A formula of the form factor·i^a·r^(i−1)·log(i+1)^b is recognised as a
`Monomial`, whose sums and bounds are known. Any other formula is *listed* entry by entry at its start, and is
one smooth, monotone piece from there on, so that its sum can be integrated.

A bump, kink or pole needs some part of the formula to change sign or direction. So every part is followed
along a grid of indices, in numbers of unbounded range, and the smooth piece starts after the last such
change. A formula that does not settle is listed if it is short, and is otherwise refused.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from functools import partial, reduce
from itertools import pairwise
from typing import Any

import numpy as np
from flint import arb

from boundcalc import limits
from boundcalc.errors import InputError, mention
from boundcalc.language.functions import FUNCTIONS
from boundcalc.language.tree import Expression, Node, names, walk
from boundcalc.language.values import bind, in_balls, value, whole_number
from boundcalc.model.specs import Data, Family, Formula, Items, Spec
from boundcalc.numerics import reals
from boundcalc.numerics.quadrature import FAR
from boundcalc.numerics.reals import Ball, Irrational, Real, accurately, compare, lazily, power, precision
from boundcalc.numerics.sources import Constant, Function, Monomial, Tabulated
from boundcalc.numerics.vectors import Piece, Size, Vector

_ZERO, _ONE = Fraction(0), Fraction(1)
_SHORT_REPEAT = 1000  # an entry that repeats more often than this is not written out
_ALWAYS_LISTED = 2000  # a listed formula can be certified, and so few entries are quick to list
_GOOD_BITS = 60  # a ball with more right bits than this gives the nearest double
_MOST_CANCELLATIONS = 2000  # an entry that cancels to 0 is slow to settle
_MONOTONE = ("neg", "inv", "sqrt", "exp", "abs")  # these turn only where their argument turns or changes sign

# The grid on which a formula is followed. A finer or longer one costs time, and misses fewer turns.
_FINE_UP_TO = 10**7  # up to here an index grows by an eighth, and then fourfold
_OCTAVES_PAST_FAR = (220, 260, 330, 500, 1000)  # an endless formula is also looked at near these powers of 2
_LONGEST_GRID = 5000
_GRID_BITS = 4000  # the most extra bits spent on one value of the grid
_QUICK_CHANGE = 0.7  # in the log of a term's share of a sum, between neighbours: a factor of 2
_DECIDED_SHARE = 15  # beyond ± this in that log, a term is all of the sum or none of it


def listed_vector(spec: Spec, known: Mapping[str, Real]) -> Vector | None:
    """The vector of a list, a file or `uniform`; None for a spec that has no length of its own."""
    if isinstance(spec, Data):
        column = spec.column
        table = Tabulated(1, column.doubles, column.exact, column.total, column.right_digits)
        return Vector((Piece(1, len(column.doubles) + 1, table),))
    if isinstance(spec, Family) and spec.name == "uniform":
        count = whole_number(spec.parameter, known, 1, limits.DIMENSION)
        return Vector((Piece(1, count + 1, Constant(Fraction(1, count))),))
    if isinstance(spec, Items):
        return _items_vector(spec, known)
    return None


def endless_vector(spec: Spec, known: Mapping[str, Real], size: Size) -> Vector:
    """The first `size` entries of a family or a formula."""
    assert isinstance(spec, Family | Formula)
    if isinstance(spec, Family) and spec.name == "geometric":
        sign = compare(value(spec.parameter, known), 0)
        if sign == 0:
            return Vector((Piece(1, 2, Constant(Fraction(1))),))
        if sign < 0 and size == math.inf:
            raise InputError("the ratio of geometric is negative; give one between 0 and 1")
    return formula_vector(
        bind(spec.formula() if isinstance(spec, Family) else spec.expression, known, ("i",)), size
    )


def _items_vector(spec: Items, known: Mapping[str, Real]) -> Vector:
    """A list such as `0.5, 1/n x 100`. A long repeat stays one constant piece, however long it is."""
    pieces: list[Piece] = []
    entries: list[Real] = []
    start = 1

    def close_table() -> int:
        if entries:
            pieces.append(Piece(start, start + len(entries), Tabulated.of(start, tuple(entries))))
        return start + len(entries)

    for item in spec.items:
        entry = value(item.value, known)
        count = 1 if item.times is None else whole_number(item.times, known, 0, limits.DIMENSION)
        if count <= _SHORT_REPEAT:
            entries += [entry] * count
        else:
            start = close_table() + count
            entries = []
            pieces.append(Piece(start - count, start, Constant(entry)))
        if len(entries) > limits.LISTED:
            raise InputError(f"the list has over {limits.LISTED:,} entries in short repeats; use a file")
        if len(pieces) > 2 * limits.LONG_REPEATS:
            raise InputError(
                f"the list has too many repeats (over {limits.LONG_REPEATS} long ones); use a file"
            )
    close_table()
    return Vector(tuple(pieces))


def first_negative(vector: Vector) -> int | None:
    """The index of the first negative entry. A piece with a trend is cut so that it keeps one sign."""
    for start, stop, source in vector.pieces:
        if source.trend is not None:
            rows = [0]
        else:  # a negative entry too small for a double still rounds to −0.0
            rows = np.flatnonzero(np.signbit(Piece(start, stop, source).doubles())).tolist()
        for row in rows:
            if compare(source.exact(start + row), 0) < 0:
                return start + row
    return None


def formula_vector(expression: Expression, size: Size) -> Vector:
    """The entries i = 1, …, `size` of an expression in which i is the only name left."""
    known = monomial(expression)
    if known and max(abs(reals.to_float(x)) for x in (known.power, known.logs)) > limits.EXPONENT:
        raise InputError(f"an exponent is past the limit of ±{limits.EXPONENT}; give the values as a list")
    if known and known.trend is not None:
        source = Constant(known.factor) if known.trend == 0 else _tidied(known)
        return Vector((Piece(1, size + 1, source),))
    start, trend = (None, 0) if size <= _ALWAYS_LISTED else _smooth_from(expression, size)
    if start is None or start > limits.IRREGULAR:
        if size > limits.IRREGULAR:
            _listed(expression, 1, 100)  # a pole among the first terms is the better thing to report
            raise InputError(
                f"the formula is not smooth and monotone from i = {limits.IRREGULAR} on, so its sum cannot "
                f"be trusted; cut it with {mention(f'--d {limits.IRREGULAR}')} or less, or give the values "
                "in a file"
            )
        return Vector((_listed(expression, 1, int(size) + 1),))
    smooth = Piece(start, size, Function(partial(in_balls, expression), partial(_entry, expression), trend))
    # The last entry stands apart, so that a formula such as 1 − i/d may reach 0 there.
    last = [_listed(expression, int(size), int(size) + 1)] if size < math.inf else []
    return Vector((_listed(expression, 1, start), smooth, *last))


def _tidied(source: Monomial) -> Monomial:
    """Make trivial factors recognisable, as in exp(i)/exp(i)/i^2."""
    power, ratio = (x if compare(x, y) else Fraction(y) for x, y in ((source.power, 0), (source.ratio, 1)))
    return Monomial(source.factor, power, ratio, source.logs)


def _entry(expression: Expression, index: int) -> Real:
    try:
        return value(expression, {"i": Fraction(index)})
    except InputError as error:
        raise InputError(f"at i = {index}, {error}") from None


class _Entries(Sequence[Real]):
    """The exact entries, worked out when they are asked for."""

    def __init__(self, expression: Expression, indices: range) -> None:
        self.expression, self.indices = expression, indices
        self.known: dict[int, Real] = {}

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, row: Any) -> Any:
        return self.known[row] if row in self.known else _entry(self.expression, self.indices[row])


def _listed(expression: Expression, start: int, stop: int) -> Piece:
    """The entries start ≤ i < stop in doubles. Where the formula cancels, they are found exactly."""
    entries, rounded, cancelled = _Entries(expression, range(start, stop)), np.empty(stop - start), 0
    with precision(2 * reals.DOUBLE_BITS):
        for row, index in enumerate(entries.indices):
            found = in_balls(expression, arb(index))
            if not (found.is_finite() and found.rel_accuracy_bits() > _GOOD_BITS):
                entry = entries[row]
                found = reals.ball(entry)
                if not found.is_finite():
                    raise InputError(
                        f"at i = {index} the value is too large to work with; rescale the formula"
                    )
                if found.contains(0) and not isinstance(entry, Fraction):
                    cancelled += 1
                    entries.known[row] = reals.settled(entry)
                    found = reals.ball(entries.known[row])
                if cancelled > _MOST_CANCELLATIONS:
                    raise InputError("the formula cancels to zero at too many indices; simplify it")
            rounded[row] = float(found)
    return Piece(start, stop, Tabulated(start, rounded, entries))


def _grid(size: Size) -> Iterator[int]:
    """Indices that grow geometrically, slowly at first, up to the last but one or astronomically far."""
    index = 1
    while index < min(size - 1, FAR):
        yield index
        index += 1 + index // 8 if index < _FINE_UP_TO else 3 * index
    if size < math.inf:
        yield int(size) - 1
    else:
        yield from (1 << octaves for octaves in _OCTAVES_PAST_FAR)


def _watched(expression: Expression) -> list[Expression]:
    """The formula first, then every part that could change sign or direction on its own."""
    parts = [expression]
    for part in walk(expression):
        if isinstance(part, Node) and names(part):
            if part.op in ("min", "max"):
                parts.append(Node("+", (part.args[0], Node("neg", part.args[1:]))))
            elif part.op not in _MONOTONE:
                parts.append(part)
    return parts


def _smooth_from(expression: Expression, size: Size) -> tuple[int | None, int]:
    """Where the formula settles for good, if it does, and its direction from there."""
    with precision(reals.DOUBLE_BITS):
        grid = list(_grid(size))
        if any(
            _is_rough(part, grid[-1]) for part in walk(expression) if isinstance(part, Node) and names(part)
        ):
            return None, 0
        for part in walk(expression):
            if isinstance(part, Node) and part.op == "+" and names(part):
                grid = _refined_at_knees(part, grid)
        if len(grid) > _LONGEST_GRID:
            return None, 0
        tracks = [[_probe(part, index) for index in grid] for part in _watched(expression)]
        last_change = max(_last_change(track) for track in tracks)
        whole = tracks[0]
        # An infinite tail is extrapolated from the index FAR = 2²¹⁶. So i·f(i), which is about the sum from
        # i to 2i, must not turn after that.
        mass = [height * index for height, index in zip(whole, grid, strict=True)]
        turns_too_far_out = size == math.inf and grid[_last_change(mass)] > FAR
        first = last_change + 2  # a margin, since the turn itself lies somewhere between points of the grid
        if first + 1 >= len(grid) or turns_too_far_out:
            return None, 0
        return grid[first], 1 if whole[-1] > whole[first] else -1


def _refined_at_knees(total: Node, grid: list[int]) -> list[int]:
    """Add indices where one term of a sum quickly overtakes the others: a short rise could hide there."""

    def dominance(index: int) -> list[float]:
        """For each term, the log of its size over that of the others together."""
        sizes = [abs(_probe(term, index)) for term in total.args]
        return [float((size / sum(sizes[:j] + sizes[j + 1 :])).log().mid()) for j, size in enumerate(sizes)]

    refined, waiting = grid[:1], [(index, dominance(index)) for index in reversed(grid)]
    _, before = waiting.pop()
    while waiting and len(refined) <= _LONGEST_GRID:
        index, after = waiting[-1]
        quick = any(
            abs(a - b) > _QUICK_CHANGE and min(a, b) < _DECIDED_SHARE and max(a, b) > -_DECIDED_SHARE
            for a, b in zip(before, after, strict=True)
        )
        if quick and index > refined[-1] + 1:
            middle = max(math.isqrt(index * refined[-1]), refined[-1] + 1)
            waiting.append((middle, dominance(middle)))
        else:
            refined.append(index)
            _, before = waiting.pop()
    return refined


def _is_rough(part: Node, far: int) -> bool:
    """Whether this part of a formula jumps or oscillates for ever, as floor(i), sin(i) and (−1)^i do."""
    alternating = part.op == "^" and names(part.args[1]) and not _probe(part.args[0], far) >= 0
    return (part.op in FUNCTIONS and FUNCTIONS[part.op].is_rough) or bool(alternating)


def _probe(part: Expression, index: int) -> Ball:
    """The value at an index, however large that is."""
    with precision(index.bit_length() + reals.DOUBLE_BITS):
        return accurately(lambda: in_balls(part, arb(index)), _GRID_BITS)


def _last_change(track: list[Ball]) -> int:
    """The last place on the grid where the values are undefined, or change sign or direction."""
    last, direction = 0, 0
    for place, (before, after) in enumerate(pairwise(track), 1):
        step = (after > before) - (after < before)
        signs = [(x > 0) - (x < 0) for x in (before, after)]
        if not after.is_finite() or signs[0] != signs[1] or step * direction < 0:
            last = place
        direction = step or direction
    return last


def monomial(expression: Expression) -> Monomial | None:
    """An expression whose only name is i, as factor · i^a · r^(i−1) · log(i+1)^b; None if it is not one."""
    if isinstance(expression, str):
        return Monomial(power=_ONE)
    if not isinstance(expression, Node):
        return Monomial(expression)
    op, (first, *others) = expression
    if op == "log":
        return Monomial(logs=_ONE) if _linear(first) == (_ONE, _ONE) else None
    if op == "exp":
        return _exponential(lazily(arb.const_e), first)
    if op == "^" and isinstance(first, Fraction | Irrational):
        return _exponential(first, others[0])
    parts = [part for argument in expression.args if (part := monomial(argument))]
    if len(parts) < len(expression.args):
        return None
    if op in ("*", "neg"):
        return reduce(_times, parts, Monomial(-_ONE if op == "neg" else _ONE))
    exponent = others[0] if op == "^" else {"inv": -_ONE, "sqrt": Fraction(1, 2)}.get(op)
    base = parts[0]
    if isinstance(exponent, Fraction | Irrational) and compare(base.factor, 0) > 0:
        return Monomial(
            power(base.factor, exponent),
            base.power * exponent,
            power(base.ratio, exponent),
            base.logs * exponent,
        )
    return None


def _times(a: Monomial, b: Monomial) -> Monomial:
    ratio = b.ratio if a.ratio == 1 else a.ratio * b.ratio
    return Monomial(a.factor * b.factor, a.power + b.power, ratio, a.logs + b.logs)


def _exponential(base: Real, exponent: Expression) -> Monomial | None:
    """base^(a·i + b), as base^(a + b)·(base^a)^(i − 1)."""
    line = _linear(exponent)
    if line is None or compare(base, 0) <= 0:
        return None
    slope, intercept = line
    return Monomial(power(base, slope + intercept), ratio=power(base, slope))


def _linear(expression: Expression) -> tuple[Real, Real] | None:
    """(a, b) if the expression is a·i + b."""
    if not isinstance(expression, Node):
        return (_ONE, _ZERO) if isinstance(expression, str) else (_ZERO, expression)
    lines = [line for argument in expression.args if (line := _linear(argument))]
    if len(lines) < len(expression.args):
        return None
    if expression.op == "neg":
        return -lines[0][0], -lines[0][1]
    if expression.op == "+":
        return sum((a for a, _ in lines), _ZERO), sum((b for _, b in lines), _ZERO)
    if expression.op == "*" and sum(a != 0 for a, _ in lines) <= 1:
        return reduce(lambda x, y: (x[0] * y[1] + x[1] * y[0], x[1] * y[1]), lines)
    return None
