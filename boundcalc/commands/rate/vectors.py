"""A vector at large n, as a profile: a few pieces whose ends and entries are functions of n.

For example, n entries of 1/(2n) and then one of 1/2 are the two pieces 1 ≤ i < n + 1 and n + 1 ≤ i < n + 2.
The ends are series in n, and each piece has one formula for its entries. This module builds profiles from
specs, sums them, ranks their entries for a top-k Σ, and reverses them. `SeriesNumbers` offers those
operations to model/resolution.py, which makes a problem's spectra, w* and Σ with them.
"""

import math
from bisect import insort
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property, cmp_to_key, partial
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from flint import arb

from boundcalc import limits
from boundcalc.commands.rate.leading_terms import Leading, LeadingValues, leading
from boundcalc.commands.rate.series import (
    INDEX,
    ONE,
    SAMPLES,
    Divergent,
    Order,
    Series,
    Underivable,
    count,
    expand,
    sign,
)
from boundcalc.commands.rate.symbols import Symbolic
from boundcalc.errors import InputError
from boundcalc.language.tree import Expression, Node, names
from boundcalc.language.values import bind, in_balls, value
from boundcalc.model.specs import Data, Family, Formula, Items, Spec
from boundcalc.model.vectors import formula_vector
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.reals import DOUBLE_BITS, Real, accurately, floor, precision
from boundcalc.numerics.sums import total
from boundcalc.numerics.vectors import Size, Vector

_GUARD_BITS = 1000  # the most extra bits that are spent on a value whose formula cancels


@dataclass(frozen=True, eq=False)
class Curve:
    """A formula f(i) in the index alone, for i ≤ size. As i → ∞, f(i) ~ coefficient · shape(i).

    The shape is e^(ρi) · i^a · log(i)^b. Where the size is fixed, i does not grow, and no shape is needed.
    """

    formula: Expression
    size: Size
    coefficient: Real = Fraction(1)
    shape: Order = ONE
    _heights: dict[float, float] = field(default_factory=dict)

    @cached_property
    def vector(self) -> Vector:
        """As the exact engine holds it: a listed start, and then a stretch that is smooth and monotone."""
        try:
            return formula_vector(_at_trial(self.formula), self.size)
        except InputError:
            raise Underivable("a formula in i does not become smooth and monotone") from None

    @cached_property
    def sign(self) -> int:
        """The sign of f at large i, or at the last index if the size is finite."""
        return sign(self.coefficient if self.size == math.inf else self.vector.exact(int(self.size)))

    @cached_property
    def regular(self) -> tuple[int, bool]:
        """The index from which f keeps its sign, and whether |f| never rises from there on.

        An early rise is left out too, if the entries before it are few enough to be taken one by one.

        For example, log(i)/i² is 0 at i = 1, and is positive and falling from i = 2 on. It gives (2, True).
        """
        # Only the listed start and the next entry are inspected. Later pieces are monotone, by their trend.
        first = self.vector.pieces[0]
        listed = int(min(first.stop + 1 if first.source.trend is None else 2, self.size))
        heights = self.vector.doubles(listed)
        if not self.sign:
            return listed + 1, False
        heights *= self.sign
        # `start` follows the last entry of another sign, and `peak` is the last index to which f rises.
        doubtful = map(int, np.flatnonzero(heights <= 0)[::-1] + 1)  # a 0 may be an underflow
        start = next((i for i in doubtful if sign(self.vector.exact(i)) != self.sign), 0) + 1
        peak = int(np.flatnonzero(np.diff(heights) > 0).max(initial=-1)) + 2
        rises_later = any(piece.source.trend == self.sign for piece in self.vector.pieces)
        if rises_later or self.shape.trend > 0 or peak > limits.DERIVED_ENTRIES:
            return start, False
        return max(start, peak), True

    @property
    def falls(self) -> bool:
        return self.regular[1]

    def at(self, index: Series) -> Series:
        if index.constant is None:
            return expand(self.formula, {"i": index})
        return Series.of(value(_at_trial(self.formula), {"i": index.constant}))

    def leading(self, indices: Doubles) -> Leading:
        """f at indices from the regular start on, which need not be whole."""
        points, formula = np.ravel(indices).tolist(), _at_trial(self.formula)
        with precision(DOUBLE_BITS):
            for x in set(points) - self._heights.keys():
                self._heights[x] = abs(float(accurately(partial(in_balls, formula, arb(x)), _GUARD_BITS)))
        heights = np.reshape([self._heights[x] for x in points], np.shape(indices))
        return Leading(heights, negative=self.sign < 0)

    def sum(self, start: int, stop: Size) -> Real:
        """∑ f(i) over start ≤ i < stop."""
        pieces = self.vector.cut(stop - 1).pieces
        return total(Vector(tuple(p._replace(start=max(p.start, start)) for p in pieces if p.stop > start)))


def _at_trial(expression: Expression) -> Expression:
    """The expression with each symbol replaced by its value at the trial point, for the exact engine."""
    if isinstance(expression, Node):
        return Node(expression.op, tuple(map(_at_trial, expression.args)))
    return Fraction(expression) if isinstance(expression, Symbolic) else expression


def curve(expression: Expression, size: Size) -> Curve:
    """The Curve of an expression in i. `size` is infinite unless it is the same at every n."""
    formula = bind(expression, {}, ("i",))
    if size < math.inf:
        return Curve(formula, size)
    try:
        series = expand(formula, {"i": Series.of(1, INDEX)})
        coefficient, shape = (Fraction(0), ONE) if series.is_zero else series.lead
    except Underivable:
        raise Underivable("a formula has no leading term of the form r^i·i^a·log(i)^b") from None
    if sign(shape.exponents[-1]):
        raise Underivable("the leading term of a formula has a power of log(log(i))")
    return Curve(formula, size, coefficient, shape)


class Blend(NamedTuple):
    """A formula such as 1/(i + n)², whose leading term in i changes at indices that grow with n.

    It joins positive parts, in i alone or in n alone, by sums, products, powers, min and max.
    """

    formula: Expression
    parts: Mapping[Expression, Curve]
    """The parts of the formula that depend on i alone."""
    falls: bool

    def at(self, index: Series) -> Series:
        return expand(self.formula, {"i": index, "n": SAMPLES})


def blend(formula: Expression, size: Size) -> Blend:
    """The Blend of a formula in i and n. It raises Underivable if the formula is not of that kind."""
    parts: dict[Expression, Curve] = {}

    def directions(part: Expression) -> set[int]:
        """−1 if something in it makes it fall with i, and 1 if something makes it rise."""
        if "i" not in names(part):
            if expand(part).sign > 0:
                return set()
        elif "n" not in names(part):
            parts[part] = found = curve(part, size)
            if found.regular[0] == 1 and found.sign > 0:
                inverse = curve(Node("inv", (part,)), size)
                if found.falls:
                    return {-1}
                return {1} if inverse.regular == (1, True) else {-1, 1}
        match part:
            case Node("+" | "*" | "min" | "max" | "sqrt", arguments) if names(part) >= {"i", "n"}:
                return {direction for argument in arguments for direction in directions(argument)}
            case Node("inv" | "^", (base, *power)) if names(base) >= {"i", "n"} and not any(
                map(names, power)
            ):
                turn = sign(value(power[0], {})) if power else -1
                return {turn * direction for direction in directions(base)}
        raise Underivable("a formula mixes i and n by more than sums, products and powers of positive parts")

    return Blend(formula, parts, 1 not in directions(formula))


class Entry(NamedTuple):
    """The entries factor(n) · curve(i). Without a curve they are all alike.

    For example, the three largest entries of 1/i², reversed, have the mirror 4: entry i is 1/(4 − i)².
    """

    factor: Series
    curve: Curve | Blend | None = None
    mirror: Series | None = None
    """If given, the entries are reversed: mirror − i stands for i."""

    @property
    def varies(self) -> bool:
        return self.curve is not None

    @property
    def shapes(self) -> list[Order]:
        """The leading order in i of its curve, or of each part of a Blend."""
        parts = self.curve.parts.values() if isinstance(self.curve, Blend) else [self.curve]
        return [part.shape if part else ONE for part in parts]

    @property
    def multiple(self) -> Series:
        """At large i the entries are this multiple of their shape. It has their sign."""
        return self.factor * self.curve.coefficient if isinstance(self.curve, Curve) else self.factor

    @property
    def falls(self) -> bool:
        """Whether it never rises with i."""
        return self.mirror is None and (self.curve is None or self.curve.falls)

    def equals(self, other: "Entry") -> bool:
        """Whether the two are surely the same. It is for entries of w*, which never have a mirror."""
        formulas = [entry.curve and entry.curve.formula for entry in (self, other)]
        return formulas[0] == formulas[1] and (self.factor - other.factor).is_zero

    def at(self, index: Series) -> Series:
        if self.curve is None:
            return self.factor
        return self.factor * self.curve.at(self.mirror - index if self.mirror else index)

    def leading(self, of_plain: Callable[["Entry"], Any]) -> Any:
        """Its leading term as n → ∞, at the indices that the caller has in mind.

        `of_plain` gives the leading term there of an entry that is not 0 and is no Blend. For a Blend it is
        called on each part in i, and the formula then combines the results.
        """
        if not isinstance(whole := self.curve, Blend):
            return 0 if self.factor.is_zero else of_plain(self)

        def leaf(part: Expression) -> Any:
            if part in whole.parts:
                return of_plain(Entry(Series.of(1), whole.parts[part], self.mirror))
            return None if "i" in names(part) else leading(expand(part))

        return leading(self.factor) * LeadingValues(leaf)(whole.formula)


def separated(expression: Expression) -> tuple[Expression, Expression]:
    """A formula as the product of a factor in n, and a factor in i that holds n only if it must."""
    if "i" not in names(expression):
        return expression, Fraction(1)
    if "n" not in names(expression):
        return Fraction(1), expression
    match expression:
        case Node("*", factors):
            in_n, in_i = zip(*map(separated, factors), strict=True)
            return Node("*", in_n), Node("*", in_i)
        case Node("neg", (inside,)):
            return separated(Node("*", (Fraction(-1), inside)))
        case Node("inv" | "sqrt" | "abs" | "^" as op, (base, *power)) if not any(map(names, power)):
            first, second = (Node(op, (part, *power)) for part in separated(base))
            return first, second
    return Fraction(1), expression


FIRST = Series.of(1)
NOTHING = Entry(Series())


class GrowingPiece(NamedTuple):
    """The entries start ≤ i < stop; a stop of None is infinite."""

    start: Series
    stop: Series | None
    entry: Entry


Profile: TypeAlias = Sequence[GrowingPiece]
"""Pieces that do not overlap. Entries outside them are 0."""


class Stretch(NamedTuple):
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
    for entry, times in runs:
        if (present := times.after(Series())) < 0:
            raise Divergent("a repeat count is negative at large n")
        if present:
            stop = start + times
            pieces.append(GrowingPiece(start, stop, Entry(entry)))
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


def cells(profiles: Sequence[Profile]) -> Iterator[Stretch]:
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
            yield Stretch(start, stop, tuple(row))


def scaled(pieces: Profile, factor: Series) -> Profile:
    """The profile times `factor`. The first entry is set apart and worked out, as it may be exactly 1."""
    result = []
    for start, stop, (found, first) in cells([pieces, [GrowingPiece(FIRST, FIRST + 1, Entry(FIRST))]]):
        if found is not NOTHING:
            found = found if first is NOTHING or found.mirror else Entry(found.at(start))
            result.append(GrowingPiece(start, stop, found._replace(factor=found.factor * factor)))
    return result


class _Run(NamedTuple):
    """A range on which a sum of profiles never rises."""

    cell: Stretch
    top: Series

    def behind(self, other: "_Run") -> int:
        """1 if it ranks after the other run, by a smaller first entry or, on a tie, by a later start."""
        return (other.top - self.top).sign or self.cell.start.after(other.cell.start)

    def at(self, index: Series) -> Series:
        return sum((found.at(index) for found in self.cell.entries[1:]), self.cell.entries[0].at(index))


_by_rank = cmp_to_key(_Run.behind)


def _singles(cell: Stretch) -> Iterator[Stretch]:
    """A short cell, cut into its single coordinates."""
    length = None if cell.stop is None else (cell.stop - cell.start).constant
    _require_short(math.inf if length is None else float(length))
    start = cell.start
    for _ in range(int(float(length or 0))):
        stop = start + 1
        yield Stretch(start, stop, tuple(Entry(found.at(start)) for found in cell.entries))
        start = stop


def largest(profiles: Sequence[Profile], wanted: Series) -> list[Stretch]:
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
    chosen: list[Stretch] = []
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
        chosen.append(Stretch(start, stop, entries))
        wanted -= stop - start
    return chosen


def reversed_top(pieces: Profile, wanted: Series) -> Profile:
    """The profile with the order of its `wanted` largest entries reversed."""
    merged = cells([_reversed(largest([pieces], wanted)), pieces])
    return [GrowingPiece(start, stop, old if new is NOTHING else new) for start, stop, (new, old) in merged]


def _reversed(ranked: Sequence[Stretch]) -> Profile:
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
