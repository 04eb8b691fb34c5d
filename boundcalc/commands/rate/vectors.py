"""A spectrum, w* or γ at large n, as a few pieces whose ends and entries are functions of n.

For example, n entries of 1/(2n) and then one of 1/2 are the two pieces 1 ≤ i < n + 1 and n + 1 ≤ i < n + 2.
Each end is a `Series`, an asymptotic expansion in n. Each piece has one `Entry`, which is a factor in n times
a formula in i. The *shape* of a formula is its order of growth in i, which is e^(ρi)·i^a·log(i)^b.

The derivation of a rate asks for three things: the pieces of a *spec*, which is a vector as the user wrote
it; the *stretches* on which each of several vectors is one piece; and a vector's largest entries, for a
top-k Σ or a reversal. Counts are compared by `a.after(b)`, which is the sign of a − b at large n.

A formula may hold symbols, such as the a of i^−a. Where numbers are needed, each symbol takes its value in
the *trial*, that is, at the point where the derivation is being run. Those numbers decide nothing: where such
a formula keeps its sign, and whether it falls, are read from its form.
"""

import math
from bisect import insort
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property, cmp_to_key, partial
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
    as_exponent,
    count,
    expand,
    factors_unchecked,
    has_symbols,
    require_constants,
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
_NOT_POSITIVE = (
    "a formula mixes i with n or a symbol by more than sums, products and powers of positive parts"
)
FIRST = Series.of(1)
"""The index of the first coordinate."""
UNIT = Series.of(1)
"""The number 1 as a value or a weight."""


class Regular(NamedTuple):
    """The index from which a formula keeps its sign, and whether its size never rises from there on."""

    start: int
    falls: bool


@dataclass(frozen=True, eq=False)
class IndexFormula:
    """A formula f(i) in the index alone, for i ≤ size. As i → ∞, f(i) ~ coefficient · shape(i).

    `size` is infinite unless it is the same at every n. In that case i does not grow, and no shape is needed.
    """

    tree: Expression
    size: Size
    coefficient: Real = Fraction(1)
    shape: Order = ONE
    _magnitudes: dict[float, float] = field(default_factory=dict)

    @staticmethod
    def of(expression: Expression, size: Size) -> "IndexFormula":
        tree = expression if has_symbols(expression) else bind(expression, {}, ("i",))
        if size < math.inf:
            return IndexFormula(tree, size)
        try:
            series = expand(tree, {"i": Series.of(1, INDEX)})
            coefficient, shape = (Fraction(0), ONE) if series.is_zero else series.lead
        except Underivable:
            raise Underivable("a formula has no leading term of the form r^i·i^a·log(i)^b") from None
        if sign(shape.exponents[-1]):
            raise Underivable("the leading term of a formula has a power of log(log(i))")
        return IndexFormula(tree, size, coefficient, shape)

    @cached_property
    def _at_the_trial(self) -> Expression:
        return bind(_in_numbers(self.tree), {}, ("i",)) if has_symbols(self.tree) else self.tree

    @cached_property
    def vector(self) -> Vector:
        """As the exact engine holds it: a listed start, and then pieces that are smooth and monotone."""
        try:
            return formula_vector(self._at_the_trial, self.size)
        except InputError:
            raise Underivable("a formula in i does not become smooth and monotone") from None

    @cached_property
    def sign(self) -> int:
        """The sign of f at large i, or at the last index if the size is finite."""
        return sign(self.coefficient if self.size == math.inf else self.vector.exact(int(self.size)))

    @cached_property
    def regular(self) -> Regular:
        """Where f becomes regular. An early rise is left out too, if it has few enough entries to list.

        For example, log(i)/i² is 0 at i = 1, and is positive and falling from i = 2 on.
        """
        if has_symbols(self.tree):
            parts, falls = _taken_apart(self.tree, self.size, has_symbols, signed=True)
            return Regular(max(part.regular.start for part in parts.values()), falls)
        # Only the listed start and the next entry are inspected. Later pieces are monotone, by their trend.
        first = self.vector.pieces[0]
        listed = int(min(first.stop + 1 if first.source.trend is None else 2, self.size))
        if not self.sign:
            return Regular(listed + 1, falls=False)
        heights = self.vector.doubles(listed) * self.sign
        # `start` follows the last entry of another sign, and `peak` is the last index to which f rises.
        doubtful = map(int, np.flatnonzero(heights <= 0)[::-1] + 1)  # a 0 may be an underflow
        start = next((i for i in doubtful if sign(self.vector.exact(i)) != self.sign), 0) + 1
        peak = int(np.flatnonzero(np.diff(heights) > 0).max(initial=-1)) + 2
        rises_later = any(piece.source.trend == self.sign for piece in self.vector.pieces)
        if rises_later or self.shape.trend > 0 or peak > limits.DERIVED_ENTRIES:
            return Regular(start, falls=False)
        return Regular(max(start, peak), falls=True)

    @property
    def falls(self) -> bool:
        return self.regular.falls

    def at(self, index: Series) -> Series:
        if index.constant is None or has_symbols(self.tree):
            return expand(self.tree, {"i": index})
        return Series.of(value(self.tree, {"i": index.constant}))

    def leading(self, indices: Doubles) -> Leading:
        """f at fixed indices from the regular start on, which need not be whole."""
        points, tree = np.ravel(indices).tolist(), self._at_the_trial
        with precision(DOUBLE_BITS):
            for x in set(points) - self._magnitudes.keys():
                self._magnitudes[x] = abs(float(accurately(partial(in_balls, tree, arb(x)), _GUARD_BITS)))
        factors = np.reshape([self._magnitudes[x] for x in points], np.shape(indices))
        return Leading(factors, negative=self.sign < 0)

    def sum(self, start: int, stop: Size) -> Real:
        """∑ f(i) over start ≤ i < stop."""
        pieces = self.vector.cut(stop - 1).pieces
        return total(Vector(tuple(p._replace(start=max(p.start, start)) for p in pieces if p.stop > start)))


def _in_numbers(expression: Expression) -> Expression:
    """The expression with each symbol replaced by its value in the trial, for the exact engine."""
    if isinstance(expression, Node):
        return Node(expression.op, tuple(map(_in_numbers, expression.args)))
    return Fraction(expression) if isinstance(expression, Symbolic) else expression


class MixedFormula(NamedTuple):
    """A formula such as 1/(i + n)², whose leading term in i changes at indices that grow with n.

    It joins positive parts, in i alone or in n alone, by sums, products, powers, min and max.
    """

    tree: Expression
    parts: Mapping[Expression, IndexFormula]
    """Those in i alone."""
    falls: bool

    @staticmethod
    def of(tree: Expression, size: Size) -> "MixedFormula":
        """It raises Underivable if the formula is not of that kind."""
        parts, falls = _taken_apart(tree, size, lambda part: "n" in names(part), signed=False)
        if any(part.regular.start > 1 for part in parts.values()):
            raise Underivable(_NOT_POSITIVE)
        return MixedFormula(tree, parts, falls)

    def at(self, index: Series) -> Series:
        return expand(self.tree, {"i": index, "n": SAMPLES})


def _taken_apart(
    tree: Expression, size: Size, is_mixed: Callable[[Expression], bool], signed: bool
) -> tuple[dict[Expression, IndexFormula], bool]:
    """A formula's largest parts in i that are not mixed, and whether its size falls once all are regular.

    The parts must be positive, and be joined by sums, products, powers, min and max. So the formula is never
    0, whatever n and the symbols are. If it is `signed`, a factor of the whole may be negative.
    """
    parts: dict[Expression, IndexFormula] = {}

    def directions(part: Expression, signed: bool) -> set[int]:
        """It has −1 if something in the part makes its size fall with i, and 1 if something makes it rise."""
        signs = (-1, 1) if signed else (1,)
        match part:
            case _ if "i" not in names(part):
                if expand(part).sign in signs:
                    return set()
            case _ if not is_mixed(part):
                parts[part] = formula = IndexFormula.of(part, size)
                if formula.sign in signs:
                    if formula.falls:
                        return {-1}
                    inverse = IndexFormula.of(Node("inv", (part,)), size)
                    return {1} if formula.regular.start == 1 and inverse.regular == (1, True) else {-1, 1}
            case Node("neg" | "abs", (inside,)) if signed:
                return directions(inside, signed)
            case Node("+" | "*" | "min" | "max" | "sqrt" as op, arguments):
                return {x for argument in arguments for x in directions(argument, signed and op == "*")}
            case Node("inv" | "^", (base, *power)) if not any(map(names, power)):
                turn = sign(as_exponent(value(power[0], {}))) if power else -1
                return {turn * direction for direction in directions(base, signed and not power)}
        raise Underivable(_NOT_POSITIVE)

    return parts, 1 not in directions(tree, signed)


class Entry(NamedTuple):
    """The entry at the index i of a piece: factor(n) · formula(i). Without a formula all are alike."""

    factor: Series
    formula: IndexFormula | MixedFormula | None = None
    mirror: Series | None = None
    """If given, mirror − i stands for i. The first three entries of 1/i², reversed, are 1/(4 − i)²."""

    @property
    def shapes(self) -> list[Order]:
        """The shape of its formula, or of each part of a mixed one."""
        parts = self.formula.parts.values() if isinstance(self.formula, MixedFormula) else [self.formula]
        return [part.shape if part else ONE for part in parts]

    @property
    def multiple(self) -> Series:
        """At large i the entries are this multiple of their shape. It has their sign."""
        return (
            self.factor * self.formula.coefficient if isinstance(self.formula, IndexFormula) else self.factor
        )

    @property
    def falls(self) -> bool:
        """Whether it never rises with i."""
        return self.mirror is None and (self.formula is None or self.formula.falls)

    @property
    def hides_symbols(self) -> bool:
        """Whether its values at fixed indices may depend on symbols, as 2^−a does."""
        return self.factor.hides_symbols or (self.formula is not None and has_symbols(self.formula.tree))

    @property
    def falls_in_the_end(self) -> bool:
        """Whether it falls, if only from a fixed index that turns on the symbols, as log(i)/i^a does."""
        if self.mirror is None and isinstance(self.formula, IndexFormula) and has_symbols(self.formula.tree):
            return self.falls or self.formula.shape.trend < 0
        return self.falls

    def equals(self, other: "Entry") -> bool:
        """Whether the two are surely the same. It is for entries of w*, which never have a mirror."""
        ours, theirs = (entry.formula and entry.formula.tree for entry in (self, other))
        return ours == theirs and (self.factor - other.factor).is_zero

    def at(self, index: Series) -> Series:
        if self.formula is None:
            return self.factor
        return self.factor * self.formula.at(self.mirror - index if self.mirror else index)

    def leading(self, of_product: Callable[["Entry"], Any]) -> Any:
        """Its leading term as n → ∞, at the indices that the caller has in mind.

        `of_product` gives the leading term there of an entry that is not 0 and not mixed. For a mixed formula
        it is called on each part in i, and the formula then combines the results.
        """
        if not isinstance(mixed := self.formula, MixedFormula):
            return 0 if self.factor.is_zero else of_product(self)

        def leaf(part: Expression) -> Any:
            if part in mixed.parts:
                return of_product(Entry(UNIT, mixed.parts[part], self.mirror))
            return None if "i" in names(part) else leading(expand(part))

        return leading(self.factor) * LeadingValues(leaf)(mixed.tree)


NOTHING = Entry(Series())
"""The entry of a vector outside its pieces."""


class GrowingPiece(NamedTuple):
    """The entries start ≤ i < stop; a stop of None is infinite."""

    start: Series
    stop: Series | None
    entry: Entry


Pieces: TypeAlias = Sequence[GrowingPiece]
"""A vector. The pieces do not overlap."""


class Stretch(NamedTuple):
    """The indices start ≤ i < stop, on which each of several vectors is one piece."""

    start: Series
    stop: Series | None
    entries: tuple[Entry, ...]

    def at(self, index: Series) -> Series:
        """The sum of the vectors there."""
        first, *others = (entry.at(index) for entry in self.entries)
        return sum(others, first)

    def only_first(self) -> "Stretch":
        """Its first coordinate, with the entries worked out."""
        return Stretch(
            self.start, self.start + 1, tuple(Entry(entry.at(self.start)) for entry in self.entries)
        )

    def one_by_one(self) -> Iterator["Stretch"]:
        length = None if self.stop is None else (self.stop - self.start).constant
        _require_short(math.inf if length is None else float(length))
        for step in range(int(float(length or 0))):
            yield self._replace(start=self.start + step).only_first()


def listed_pieces(spec: Spec) -> Pieces | None:
    """The pieces of a spec that has a length of its own, such as a list."""
    if isinstance(spec, Family) and spec.name == "uniform":
        size = count(spec.parameter)
        return _in_a_row([(size**-1, size)])
    if isinstance(spec, Data):
        _require_short(len(spec.column.doubles))
        return _in_a_row(
            [(Series.of(Fraction(x)), UNIT) for x in spec.column.exact or spec.column.doubles.tolist()]
        )
    if isinstance(spec, Items):
        _require_short(len(spec.items))
        return _in_a_row([(expand(x.value), UNIT if x.times is None else count(x.times)) for x in spec.items])
    return None


def _in_a_row(repeats: Sequence[tuple[Series, Series]]) -> Pieces:
    """The pieces of a list, from each value and how often it stands."""
    pieces, start = [], FIRST
    for entry, times in repeats:
        if (present := times.after(Series())) < 0:
            raise Divergent("a repeat count is negative at large n")
        if present:
            pieces.append(GrowingPiece(start, start := start + times, Entry(entry)))
    return pieces


def _require_short(length: float) -> None:
    if length > limits.DERIVED_ENTRIES:
        raise Underivable(f"more than {limits.DERIVED_ENTRIES} entries would be taken one by one")


def pieces_of(spec: Spec, stop: Series | None) -> Pieces:
    """The pieces of a spec, on the indices before `stop`."""
    pieces = listed_pieces(spec)
    if pieces is None:
        assert isinstance(spec, Family | Formula)
        pieces = _of_formula(spec.formula() if isinstance(spec, Family) else spec.expression, stop)
    both = stretches([pieces, [GrowingPiece(FIRST, stop, Entry(UNIT))]])
    return [GrowingPiece(start, end, entry) for start, end, (entry, inside) in both if inside is not NOTHING]


def _of_formula(expression: Expression, stop: Series | None) -> Pieces:
    """The pieces of a formula: its irregular start entry by entry, and the rest as one piece."""
    size = math.inf if stop is None or stop.constant is None else floor(stop.constant) - 1
    in_n, in_i = _separated(expression)
    if "n" in names(in_i):
        if size <= limits.DERIVED_ENTRIES:
            indices = map(Series.of, range(1, int(size) + 1))
            return _in_a_row([(expand(expression, {"i": i, "n": SAMPLES}), UNIT) for i in indices])
        return [GrowingPiece(FIRST, None, Entry(expand(in_n), MixedFormula.of(in_i, size)))]
    if not names(in_i):
        return [GrowingPiece(FIRST, stop, Entry(expand(expression)))]
    formula = IndexFormula.of(in_i, size)
    entry, start = Entry(expand(in_n), formula), formula.regular.start
    _require_short(start - 1)
    early = _in_a_row([(entry.at(Series.of(i)), UNIT) for i in range(1, start)])
    if entry.multiple.is_zero or start > size:
        return early
    return [*early, GrowingPiece(Series.of(start), None, entry)]


def _separated(expression: Expression) -> tuple[Expression, Expression]:
    """A formula as the product of a factor in n, and a factor in i that holds n only if it must."""
    if "i" not in names(expression):
        return expression, Fraction(1)
    if "n" not in names(expression):
        return Fraction(1), expression
    match expression:
        case Node("*", factors):
            in_n, in_i = zip(*map(_separated, factors), strict=True)
            return Node("*", in_n), Node("*", in_i)
        case Node("neg", (inside,)):
            return _separated(Node("*", (Fraction(-1), inside)))
        case Node("inv" | "sqrt" | "abs" | "^" as op, (base, *power)) if not any(map(names, power)):
            first, second = (Node(op, (part, *power)) for part in _separated(base))
            return first, second
    return Fraction(1), expression


def stretches(vectors: Sequence[Pieces]) -> Iterator[Stretch]:
    """The ranges between the ends of all the vectors' pieces, except those that no piece covers."""
    # Series are slow to compare, so each distinct object is sorted once, and is then known by its id.
    ends = {
        id(end): end for pieces in vectors for x in pieces for end in (x.start, x.stop) if end is not None
    }
    cuts: list[Series] = []
    rank = {}
    for end in sorted(ends.values(), key=cmp_to_key(Series.after)):
        if not cuts or end.after(cuts[-1]):
            cuts.append(end)
        rank[id(end)] = len(cuts) - 1
    rank[id(None)] = len(cuts)
    rows = [[NOTHING] * len(vectors) for _ in cuts]
    for column, pieces in enumerate(vectors):
        for piece in pieces:
            for row in rows[rank[id(piece.start)] : rank[id(piece.stop)]]:
                row[column] = piece.entry
    for start, stop, row in zip(cuts, [*cuts[1:], None], rows, strict=False):
        if any(entry is not NOTHING for entry in row):
            yield Stretch(start, stop, tuple(row))


def scaled(pieces: Pieces, factor: Series) -> Pieces:
    return [x._replace(entry=x.entry._replace(factor=x.entry.factor * factor)) for x in pieces]


def with_first_apart(pieces: Pieces) -> Pieces:
    """The same vector with its first entry worked out, since that may be a chance of exactly 1."""
    both = stretches([pieces, [GrowingPiece(FIRST, FIRST + 1, Entry(UNIT))]])
    return [
        GrowingPiece(start, stop, entry if first is NOTHING or entry.mirror else Entry(entry.at(start)))
        for start, stop, (entry, first) in both
        if entry is not NOTHING
    ]


class _Run(NamedTuple):
    """A stretch on which a sum of vectors never rises, and the sum's first entry there."""

    stretch: Stretch
    top: Series

    def behind(self, other: "_Run") -> int:
        """1 if it ranks after the other run, by a smaller first entry or, on a tie, by a later start."""
        return (other.top - self.top).sign or self.stretch.start.after(other.stretch.start)

    def reaches(self, order: Order) -> bool:
        """Whether its entries pass through this order."""
        least = self.stretch.at(self.stretch.stop - 1).bound if self.stretch.stop else None
        return self.top.lead.order.versus(order) >= 0 and (least is None or least.versus(order) <= 0)


_by_rank = cmp_to_key(_Run.behind)


def _runs(vectors: Sequence[Pieces], falls: Callable[[Entry], bool]) -> Iterator[_Run]:
    """The runs of the vectors' sum. A stretch is taken entry by entry unless each vector `falls` on it."""
    for whole in stretches(vectors):
        for stretch in [whole] if all(map(falls, whole.entries)) else whole.one_by_one():
            if not (top := stretch.at(stretch.start)).is_zero:
                yield _Run(stretch, top)


def largest(vectors: Sequence[Pieces], wanted: Series) -> Pieces:
    """1 on the `wanted` largest positive entries of the vectors' sum. On a tie the earlier is taken.

    With symbols the entries are ranked at the trial's values. The same entries are the largest at other
    values too, unless the last one taken has a rival of its order. That is an entry of another run, or one at
    the start of a run that may rise at first. Then constants decide.
    """
    runs = list(_runs(vectors, lambda entry: entry.falls_in_the_end))
    counts = [wanted, *(end for run in runs for end in (run.stretch.start, run.stretch.stop) if end)]
    has_hidden_count = any(x.hides_symbols for x in counts)  # Such a count must not be guessed.
    with nullcontext() if has_hidden_count else factors_unchecked():
        chosen = _merged(runs, wanted)
    hides_symbols = any(piece.entry.hides_symbols for pieces in vectors for piece in pieces)
    may_rise = [run for run in runs if not all(entry.falls for entry in run.stretch.entries)]
    if hides_symbols and (len(runs) > 1 or may_rise) and chosen and (stop := chosen[-1].stop):
        last = chosen[-1].at(stop - 1).lead.order
        takes_all = all(run.stretch.stop and wanted.after(run.stretch.stop - 1) >= 0 for run in runs)
        ends_at_a_start = any(not run.top.lead.order.versus(last) for run in may_rise)
        if not takes_all and (ends_at_a_start or sum(run.reaches(last) for run in runs) > 1):
            require_constants()
    return [GrowingPiece(start, stop, Entry(UNIT)) for start, stop, _ in chosen]


def _merged(unranked: Iterable[_Run], wanted: Series) -> list[Stretch]:
    """The `wanted` largest entries of the runs, falling, and the earlier first on a tie.

    The first run gives as many as are wanted, if they all come before the next run's first. Otherwise it
    gives one, and is ranked again.
    """
    runs = sorted(unranked, key=_by_rank)
    chosen: list[Stretch] = []
    while runs and wanted.after(Series()):
        run = runs.pop(0).stretch
        start, stop, entries = run
        if stop is None or wanted.after(stop - start) < 0:
            stop = start + wanted
        if runs and any(entry.formula for entry in entries) and (run.at(stop - 1) - runs[0].top).sign <= 0:
            if start.constant is None or len(chosen) > limits.DERIVED_ENTRIES:
                raise Underivable("the largest entries of the earlier tasks are interleaved")
            stop, entries = start + 1, run.only_first().entries
            if run.stop is None or run.stop.after(stop):
                insort(runs, _Run(run._replace(start=stop), run.at(stop)), key=_by_rank)
        chosen.append(Stretch(start, stop, entries))
        wanted -= stop - start
    return chosen


def reversed_top(pieces: Pieces, wanted: Series) -> Pieces:
    """The vector with the order of its `wanted` largest entries reversed.

    Each rank decides where an entry goes. So, unlike in `largest`, none may be taken from the trial's values.
    """
    both = stretches([_reversed(_merged(_runs([pieces], lambda entry: entry.falls), wanted)), pieces])
    return [GrowingPiece(start, stop, old if new is NOTHING else new) for start, stop, (new, old) in both]


def _reversed(ranked: Sequence[Stretch]) -> Pieces:
    """Pieces that put the `ranked` entries at the same indices, but in the opposite order.

    One long stretch with a formula gets a mirror. Otherwise all stretches are constant, or are cut into
    single entries, and the values are dealt to the indices from the last value back.
    """
    if len(ranked) == 1 and ranked[0].entries[0].formula:
        start, stop, (entry,) = ranked[0]
        assert stop is not None
        if (stop - limits.DERIVED_ENTRIES).sign > 0:
            return [GrowingPiece(start, stop, entry._replace(mirror=start + stop - 1))]
    blocks = [
        (block.start, block.stop - block.start, block.entries[0])
        for stretch in ranked
        for block in (stretch.one_by_one() if stretch.entries[0].formula else [stretch])
        if block.stop is not None
    ]
    slots, values, dealt = deque(blocks), deque(reversed(blocks)), []
    while slots and values:
        (start, room, _), (_, length, entry) = slots.popleft(), values.popleft()
        if (excess := room.after(length)) > 0:
            slots.appendleft((start + length, room - length, entry))
        elif excess:
            values.appendleft((start, length - room, entry))
        dealt.append(GrowingPiece(start, start + (length if excess > 0 else room), entry))
    return dealt
