"""Vectors whose entries and lengths may hold symbols, and sums of a term over their coordinates.

A vector is a few *segments*, each given by one formula in the index i. So a power law is one segment, and
the list p, 1 − p is two. A *term* is a function of one coordinate, which may ask questions such as whether
μ_i ≥ 1/n. `Summer` adds it up over each range of i on which every vector has one formula, and cuts a range
where an answer changes. For μ_i = 1/i² that gives one sum up to ⌊√n⌋ and one beyond.

To find such a cut, and to rank entries for the top k, we need to know whether a formula rises or falls with
i, and where it crosses a level. `trend` and `_root` read that from its form, or say that they cannot.

`Facts` (facts.py) holds what is known of the symbols. `facts.surely(a, b)` is true only if a ≥ b is shown.
`facts.holds` raises Open if it cannot tell, and a caller then runs the work again under each answer.
"""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cmp_to_key
from typing import Any, NamedTuple, TypeAlias, cast

import sympy

from boundcalc import limits
from boundcalc.commands.formula.facts import STEPS_A_CASE, TIE_DIGITS, AtLeast, Facts, Open, by_cases, either
from boundcalc.commands.formula.sums import at, summed
from boundcalc.commands.formula.workspace import INDEX, ONE, ZERO, Expr, TooLarge, checked_size
from boundcalc.errors import InputError, mention
from boundcalc.numerics.arithmetic import Arithmetic, Sample
from boundcalc.numerics.vectors import Selection

FALLS, CONSTANT, RISES = -1, 0, 1
"""The trends of a formula in i. They multiply as signs do. One that falls or rises may also stay level."""


def trend(expression: Expr, first: Expr, last: Expr, facts: Facts) -> int | None:
    """Whether it falls, rises or is constant on first ≤ i ≤ last, or None if that is not known.

    A sum has the trend on which its terms agree, and so has a product of positive factors. A logarithm or a
    power of something positive follows its argument, or goes against it if the exponent is negative.
    """

    def sign(constant: Expr, level: int = 0) -> int | None:
        if facts.surely(constant, level):
            return 1
        return -1 if facts.surely(level, constant) else None

    def along(part: Expr, factor: int | None = 1, *, positive: bool = False) -> int | None:
        """The trend of a part times the sign `factor`. With `positive`, the part must stay positive."""
        own = trend(part, first, last, facts)
        if own is None or factor is None or (positive and not _stays_positive(part, first, last, facts)):
            return None
        return own * factor

    def agreed(trends: set[int | None]) -> int | None:
        moving = trends - {CONSTANT}
        return None if len(moving) > 1 else next(iter(moving), CONSTANT)

    if not expression.has(INDEX):
        return CONSTANT
    if expression == INDEX:
        return RISES
    if expression.is_Add:
        return agreed({along(term) for term in expression.args})
    if expression.is_Mul:
        constant, varying = expression.as_independent(INDEX, as_Add=False)
        factors = sympy.Mul.make_args(varying)
        return agreed({along(factor, sign(constant), positive=len(factors) > 1) for factor in factors})
    if isinstance(expression, sympy.log):
        return along(expression.args[0], positive=True)
    base, exponent = expression.as_base_exp()
    if base.has(INDEX):
        fixed = base != expression and not exponent.has(INDEX)
        return along(base, sign(exponent), positive=True) if fixed else None
    return along(exponent, sign(base, 1)) if facts.surely(base, 0, strict=True) else None


def _root(expression: Expr, level: Expr, facts: Facts) -> Expr | None:
    """The real i at which a monotone expression equals `level`, if i stands in it just once."""
    if expression == INDEX:
        return level

    def nonzero(x: Expr) -> bool:
        return facts.surely(x, 0, strict=True) or facts.surely(0, x, strict=True)

    if expression.is_Add or expression.is_Mul:
        constant, varying = expression.as_independent(INDEX, as_Add=expression.is_Add)
        if varying.func == expression.func or (expression.is_Mul and not nonzero(constant)):
            return None
        return _root(varying, level - constant if expression.is_Add else level / constant, facts)
    if isinstance(expression, sympy.log):
        return _root(expression.args[0], sympy.exp(level), facts)
    base, exponent = expression.as_base_exp()
    if base == expression or not facts.surely(level, 0, strict=True):
        return None
    if not base.has(INDEX):
        return _root(exponent, sympy.log(level) / sympy.log(base), facts) if nonzero(base - 1) else None
    if exponent.has(INDEX) or not nonzero(exponent):
        return None
    return _root(
        base, (1 / level) ** (-1 / exponent) if exponent.is_negative else level ** (1 / exponent), facts
    )


def _stays_positive(expression: Expr, first: Expr, last: Expr, facts: Facts) -> bool:
    """Whether it is surely positive on first ≤ i ≤ last."""
    if expression.is_positive:
        return True
    if expression.is_Mul or expression.is_Pow:
        factors = expression.args if expression.is_Mul else [expression.base]
        if all(_stays_positive(factor, first, last, facts) for factor in factors):
            return True
    direction = trend(expression, first, last, facts)
    lowest = last if direction == FALLS else first
    return (
        direction is not None and lowest != sympy.oo and facts.surely(at(expression, lowest), 0, strict=True)
    )


class Segment(NamedTuple):
    """The entries first ≤ i ≤ last of a vector, given by one formula in i. There may be none."""

    first: Expr
    last: Expr
    value: Expr

    @property
    def length(self) -> Expr:
        return self.last - self.first + 1

    def singles(self) -> list["Segment"]:
        """One segment for each entry."""
        check_listed(self.length)
        return [Segment(i, i, at(self.value, i)) for i in (self.first + step for step in range(self.length))]


Vector: TypeAlias = list[Segment]
"""Segments that follow one another from index 1; zeros come after them."""


def check_listed(coordinates: Expr) -> None:
    if coordinates > limits.FORMULA_COORDINATES:
        raise TooLarge(f"it would list over {limits.FORMULA_COORDINATES} coordinates one by one")


def least(values: Sequence[Expr], facts: Facts) -> Expr:
    """The least of the values. It raises Open if the facts do not settle their order."""
    smallest, *others = dict.fromkeys(values)
    for value in others:
        if facts.surely(smallest, value) or not facts.holds(AtLeast(value, smallest)):
            smallest = value
    return smallest


def _aligned(vectors: Sequence[Vector], d: Expr, facts: Facts) -> Iterator[tuple[Expr, Expr, list[Expr]]]:
    """Cut 1 ≤ i ≤ d at the end of every segment: the ends of each range, and every vector's value on it."""
    queues = [deque([*vector, Segment(None, sympy.oo, ZERO)]) for vector in vectors]
    first, last = ONE, ZERO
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
    return [Segment(first, last, sympy.Add(*values)) for first, last, values in _aligned(vectors, d, facts)]


def members(selection: Selection) -> Vector:
    """A set of the numeric engine, as a vector whose entry is at least i just where i is a member."""
    vector, end = [], ZERO
    for start, stop, mask in selection.spans:
        runs = [(start, stop - 1)]
        if mask is not None:  # it picks the members out of the span
            runs = [(start + offset, start + offset) for offset in mask.nonzero()[0].tolist()]
        for first, last in (map(sympy.S, run) for run in runs):
            vector += [Segment(end + 1, first - 1, ZERO), Segment(first, last, sympy.oo)]
            end = last
    return vector


def support(vector: Vector, facts: Facts) -> Vector:
    """The set of the entries that are not 0, in the form that `members` gives."""
    for first, last, value in vector:
        if value.has(INDEX) and not _stays_positive(value, first, last, facts):
            raise InputError("it is not known where a spectrum is 0; give its entries as a list")
        if value != 0 and not value.has(INDEX):
            _require_positive(value, facts)
    return [piece._replace(value=ZERO if piece.value == 0 else sympy.oo) for piece in vector]


def _require_positive(entry: Expr, facts: Facts) -> None:
    facts.require(AtLeast(entry, ZERO, strict=True), "an entry with symbols is never positive; write 0")


def _ranked(vector: Vector, count: Expr, facts: Facts, *, to_reverse: bool = False) -> Vector:
    """Segments that hold the `count` largest positive entries, in order, the earlier first on a tie."""
    pieces = [piece for piece in vector if piece.value != 0]
    if len(pieces) == 1 and _descends(pieces[0], facts):
        return pieces
    flat = [part for piece in pieces for part in _flattened(piece, count, facts) if part.value != 0]
    for piece in flat:
        _require_positive(piece.value, facts)

    if to_reverse and [piece.length for piece in flat] == [1, 1] and facts.surely(count, 2):
        return flat  # two entries change places whichever is larger

    def order(a: int, b: int) -> int:
        """Compares two positions in `flat`. It always asks about the earlier, which then wins a tie."""
        earlier, later = sorted((a, b))
        winner = earlier if facts.holds(_at_least(flat[earlier].value, flat[later].value)) else later
        return -1 if winner == a else 1

    return [flat[position] for position in sorted(range(len(flat)), key=cmp_to_key(order))]


def _at_least(a: Expr, b: Expr) -> AtLeast:
    """a ≥ b, without the positive powers that both share, such as the 1/∑ that normalises a spectrum."""
    shared = set(sympy.Mul.make_args(a)) & set(sympy.Mul.make_args(b))
    scale = sympy.Mul(*(factor for factor in shared if factor.is_Pow and factor.is_positive))
    return AtLeast(a / scale, b / scale)


def _descends(piece: Segment, facts: Facts) -> bool:
    first, last, value = piece
    return trend(value, first, last, facts) in (CONSTANT, FALLS) and _stays_positive(
        value, first, last, facts
    )


def _flattened(piece: Segment, count: Expr, facts: Facts) -> Vector:
    """Segments of one value each, among which are the piece's `count` largest entries."""
    if not piece.value.has(INDEX):
        return [piece]
    if count.is_Integer and _descends(piece, facts):
        piece = piece._replace(last=least([piece.last, piece.first + count - 1], facts))
    if not piece.length.is_Integer:
        raise InputError(
            f"the order of the largest entries is not known; give a whole number for {mention('--d')}, or "
            f"an {mention('--assume')} that makes them decrease, or a {mention('--spectrum2')} and a Σ that "
            "need no ranking"
        )
    return piece.singles()


def top(vector: Vector, count: Expr, facts: Facts) -> Vector:
    """The set of the `count` largest positive entries, in the form that `members` gives.

    Each ranked segment gets as its entry the last index that there is still room for. So a top 3 that begins
    in a segment at i = 5 gives it the entry 7, and i ≤ 7 picks out its members.
    """
    ends, room = [], count
    for piece in _ranked(vector, count, facts):
        if facts.surely(ZERO, room):
            break
        ends.append(piece._replace(value=piece.first + room - 1))
        room -= piece.length
    return _laid_over([piece._replace(value=ZERO) for piece in vector], ends, facts)


def reversed_top(vector: Vector, count: Expr, facts: Facts) -> Vector:
    """The vector with the order of its `count` largest positive entries reversed.

    The places of those entries, from the largest down, are filled with their values from the smallest up.
    Both lists are segments, so each step takes as much as the shorter of the two first ones has.
    """
    if len(vector) == 1 and not vector[0].value.has(INDEX):
        return vector
    places, room = deque[Segment](), count
    for piece in _ranked(vector, count, facts, to_reverse=True):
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

    gap, layer, end = sympy.Dummy(), [], ZERO
    for patch in sorted(patches, key=cmp_to_key(order)):
        layer += [Segment(end + 1, patch.first - 1, gap), patch]
        end = patch.last
    layer.append(Segment(end + 1, sympy.oo, gap))
    return [
        Segment(first, last, below if above == gap else above)
        for first, last, (below, above) in _aligned([vector, layer], vector[-1].last, facts)
    ]


Question: TypeAlias = Any
"""The name of a set of coordinates, or a SymPy comparison with <, ≤ or =."""
Values: TypeAlias = Mapping[str, Expr]
Membership: TypeAlias = Callable[[str, Values], Sequence[AtLeast]]
"""A set's name and a coordinate's values → comparisons, any of which makes it a member."""

POSITION = "i"
"""The name under which the values hold the index."""


@dataclass(frozen=True)
class Marks:
    """The sets that hold a coordinate. The numeric engine lists them, but here each is asked for by `in`."""

    answer: Callable[[Question], bool]
    removed: frozenset[str] = frozenset()

    def __contains__(self, name: Question) -> bool:
        return name not in self.removed and self.answer(name)

    def __sub__(self, names: set[str]) -> "Marks":
        return replace(self, removed=self.removed | names)


def sample(arithmetic: Arithmetic, values: Values, marks: Marks) -> Sample:
    """One coordinate, in the form in which the numeric engine gives it to a term."""
    return Sample(arithmetic, values, dict.fromkeys(values), cast(frozenset[str], marks))


class IndexRange(NamedTuple):
    """The coordinates first ≤ i ≤ last, on which each vector has one formula in i."""

    first: Expr
    last: Expr
    values: Values

    def single(self, index: Expr) -> "IndexRange":
        """The range of this one coordinate."""
        return IndexRange(index, index, {name: at(value, index) for name, value in self.values.items()})


class Summer:
    """Sums and maxima of terms over the coordinates. `view` turns a `sample` into the argument of a term.

    A term asks plain questions such as `c.within(J)`. Where the facts give no answer it is run once for
    each, and the range is cut in two if the question is about i, or the results make a Piecewise.
    """

    def __init__(
        self,
        vectors: Mapping[str, Vector],
        d: Expr,
        facts: Facts,
        arithmetic: Arithmetic,
        membership: Membership,
        view: Callable[[Sample], Any],
    ) -> None:
        self.facts, self.arithmetic, self.membership, self.view = facts, arithmetic, membership, view
        self.ranges = []
        for first, last, values in _aligned(list(vectors.values()), d, facts):
            span = IndexRange(first, last, {**dict(zip(vectors, values, strict=True)), POSITION: INDEX})
            self.ranges.append(span.single(first) if first == last else span)

    def _run(self, term: Callable[[Any], Expr], span: IndexRange, facts: Facts) -> Expr:
        """The term's formula on the range. It raises Open if the term asks what the facts do not settle."""
        facts.workspace.spend(1)

        def answer(question: Question) -> bool:
            if isinstance(question, str):
                return any(map(facts.holds, self.membership(question, span.values)))
            return facts.confirms(question)

        return facts.workspace.bounded(term(self.view(sample(self.arithmetic, span.values, Marks(answer)))))

    def require(self, test: Callable[[Any], bool], refusal: str) -> None:
        """Take it for a fact that `test` holds at both ends of every range that is not empty.

        A test that fails outright is refused. A comparison of symbols whose opposite would make it fail is
        required of them, and is listed under the formula. The coordinates between the ends are not tested.
        """

        def outcome(single: IndexRange, facts: Facts) -> Expr:
            return by_cases(facts, lambda case: self._run(lambda c: int(test(c)), single, case))

        for span in (x for x in self.ranges if self.facts.surely(x.last, x.first)):
            for single in map(
                span.single, dict.fromkeys(end for end in (span.first, span.last) if end != sympy.oo)
            ):
                found = outcome(single, self.facts)
                if found == 0:
                    raise InputError(f"{refusal}, which fails at i = {single.first}; change the problem")
                for relation in sympy.ordered(found.atoms(sympy.Ge, sympy.Gt, sympy.Le, sympy.Lt)):
                    for answer in (AtLeast.of(relation), AtLeast.of(relation).negated()):
                        if outcome(single, self.facts.given(answer.negated())) == 0:
                            self.facts.require(answer, refusal)

    def sum(self, term: Callable[[Any], Expr]) -> Expr:
        """The sum over all i. Fractions are added as they come, so that a long one is refused early."""
        fraction, others = ZERO, []
        for span in self.ranges:
            number, rest = self._over(term, span, self.facts).as_coeff_Add()
            fraction = checked_size(fraction + number)
            others.append(rest)
        return sympy.Add(fraction, *others)

    def max(self, term: Callable[[Any], Expr]) -> Expr:
        return sympy.Max(*{value for span in self.ranges for value in self._peaks(term, span)})

    def _peaks(self, term: Callable[[Any], Expr], span: IndexRange) -> Iterator[Expr]:
        """The values among which is the term's largest on the range: that at one end, or else all.

        A range may be empty for some lengths of w*. That is harmless: the maxima are of spectra with numeric
        lengths, so the end that is read is no larger than the entry beside it.
        """
        first, last, _ = span
        value = by_cases(self.facts, lambda facts: self._run(term, span, facts))
        direction = trend(value, first, last, self.facts)
        if direction in (CONSTANT, FALLS) or (direction == RISES and last != sympy.oo):
            yield at(value, last if direction == RISES else first)
        elif (last - first).is_Integer:
            check_listed(last - first + 1)
            yield from (at(value, first + step) for step in range(last - first + 1))
        else:
            raise InputError(
                f"a maximum over the coordinates has no closed form; give a whole number for {mention('--d')}"
            )

    def _over(self, term: Callable[[Any], Expr], span: IndexRange, facts: Facts) -> Expr:
        """The sum of the term over one range, which is cut where the answer to a question changes."""
        first, last, _ = span
        if last == first - 1:
            return ZERO
        if last == first and span.values[POSITION] == INDEX:
            span = span.single(first)
        try:
            return summed(self._run(term, span, facts), first, last, facts)
        except Open as opened:
            question = opened.comparison
        facts.workspace.spend(STEPS_A_CASE)
        yes, no = facts.given(question), facts.given(question.negated())
        if not question.relation().has(INDEX):
            return either(question.relation(), self._over(term, span, yes), self._over(term, span, no))
        if (turn := _turning_point(question, first, last, facts)) is None:
            return summed(by_cases(facts, lambda case: self._run(term, span, case)), first, last, facts)
        end, holds_first = turn
        before, after = (yes, no) if holds_first else (no, yes)
        early = self._over(term, span._replace(last=end), before)
        return early if end == last else early + self._over(term, span._replace(first=end + 1), after)


def _turning_point(question: AtLeast, first: Expr, last: Expr, facts: Facts) -> tuple[Expr, bool] | None:
    """For a comparison that is monotone in i: the last index before its answer changes, and that answer.

    For μ_i = 1/i², the comparison μ_i ≥ 1/n gives ⌊√n⌋, kept within the range, and True. The index is found
    by a search if all else is a number, and otherwise as a root. None means that it is not known.
    """
    left, right, strict = question
    if right == INDEX and not strict and (left.is_integer or left == sympy.oo) and not left.has(INDEX):
        return _clamped(left, first - 1, last, facts), True
    gap = left - right  # the comparison holds where this is positive; left/right − 1 may have a plainer trend
    if left.has(INDEX) and right.has(INDEX) and _stays_positive(right, first, last, facts):
        ratio = sympy.powsimp(left / right) - 1
        gap = gap if trend(ratio, first, last, facts) is None else ratio
    if (direction := trend(gap, first, last, facts)) not in (FALLS, RISES):
        return None
    falls = direction == FALLS
    if sympy.Tuple(left, right, first, last).free_symbols - facts.workspace.approximations.keys() == {INDEX}:
        end = _searched(question if falls else question.negated(), first, last, facts)
        return None if end is None else (end, falls)
    if (crossing := _root(gap, ZERO, facts)) is None:
        return None
    # The first answer lasts through the crossing itself for ≥ on a falling gap, and for > on a rising one.
    end = sympy.ceiling(crossing) - 1 if strict == falls else sympy.floor(crossing)
    return _clamped(end, first - 1, last, facts), falls


def _clamped(value: Expr, low: Expr, high: Expr, facts: Facts) -> Expr:
    """min(high, max(low, value)), without a min or a max that the facts settle."""
    if facts.surely(value, high):
        return high
    if facts.surely(value, low):
        raised = value
    elif facts.surely(low, value):
        raised = low
    else:
        raised = sympy.Max(low, value)
    return raised if facts.surely(high, value) else sympy.Min(high, raised)


def _searched(early: AtLeast, first: Expr, last: Expr, facts: Facts) -> Expr | None:
    """The last index at which `early` holds, by doubling and then halving."""

    def value(side: Expr, index: Expr) -> Expr:
        try:
            return at(side, index)
        except InputError:  # too long as a fraction
            return side.xreplace({INDEX: sympy.Float(index, 2 * TIE_DIGITS)})

    def holds(index: Expr) -> bool:
        if index > last:
            return False
        return facts.holds(AtLeast(value(early.left, index), value(early.right, index), early.strict))

    end, step = first - 1, 1
    while holds(end + step):
        end, step = end + step, 2 * step
        if step > limits.DIMENSION:
            return None
    while step := step // 2:
        if holds(end + step):
            end += step
    return end
