"""Vectors whose entries and lengths may hold symbols, and sums over their coordinates.

A vector is a few segments, each given by one formula in the index i. A stretch is a range of i on which each
of several vectors has one formula. `Summer` adds a term up stretch by stretch, and cuts a stretch where the
answer to a comparison changes, as that of μ_i ≥ 1/n does. A sum of terms c·i^−s·r^i is put in closed form
where it has one, by Hurwitz's ζ or as a geometric series.

The file begins with what can be said of one formula: its sum, its direction and its root. Then come the
operations on whole vectors, such as the top k, and last `Summer`.

`Facts` (facts.py) holds what is known of the symbols. `facts.surely(a, b)` is true only if a ≥ b is shown.
`facts.holds` raises Open if it cannot tell, and a caller then runs the work again under each answer.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cmp_to_key, reduce
from typing import Any, NamedTuple, TypeAlias, cast

import sympy

from boundcalc import limits
from boundcalc.commands.formula.facts import TIE_DIGITS, AtLeast, Facts, Open, by_cases, either
from boundcalc.commands.formula.sums import Sum, zeta
from boundcalc.commands.formula.workspace import INDEX, Expr, TooLarge, checked_size
from boundcalc.errors import InputError, mention
from boundcalc.language.symbolic import power
from boundcalc.numerics.arithmetic import Arithmetic, Sample
from boundcalc.numerics.vectors import Selection

_MOST_MONOMIALS = 40
_LONGEST_COEFFICIENT = 200  # operations
_STEPS_A_SERIES = 20  # of limits.FORMULA_STEPS
_ADDED_UP = 100  # terms of a finite sum of powers
_ZERO, _ONE = sympy.S.Zero, sympy.S.One

Monomials: TypeAlias = dict[tuple[Expr, Expr], Expr]
"""(s, r) → c, for the sum of c · i^−s · r^i."""


def at(expression: Expr, index: Expr) -> Expr:
    """The expression's value at i = index. A power with too many digits is refused."""
    if not expression.has(INDEX):
        return expression
    if expression == INDEX:
        return sympy.S(index)
    build = power if expression.is_Pow else expression.func
    return build(*(at(argument, index) for argument in expression.args))


def monomials(expression: Expr) -> Monomials | None:
    """The expression as a sum of terms c · i^−s · r^i, or None if it is no short sum of such terms."""
    if INDEX not in expression.free_symbols:
        return {(_ZERO, _ONE): expression}
    if expression == INDEX:
        return {(-_ONE, _ONE): _ONE}
    if expression.is_Add or expression.is_Mul:
        parts = [part for argument in expression.args if (part := monomials(argument)) is not None]
        if len(parts) < len(expression.args):
            return None
        return (
            _collected([item for part in parts for item in part.items()])
            if expression.is_Add
            else _times(parts)
        )
    base, exponent = expression.as_base_exp()
    if base == expression:
        return None
    if exponent.has(INDEX):
        slope = exponent.diff(INDEX)
        if base.has(INDEX) or slope.has(INDEX) or not exponent.is_polynomial(INDEX):
            return None
        return {(_ZERO, power(base, slope)): power(base, at(exponent, 0))}
    inner = monomials(base)
    if inner is not None and len(inner) == 1:
        ((s, r), c), *_ = inner.items()
        if exponent.is_Integer or (c.is_positive and r.is_positive):
            return {(s * exponent, power(r, exponent)): power(c, exponent)}
    if inner is not None and exponent.is_Integer and 0 < exponent < _MOST_MONOMIALS:
        return _times([inner] * int(exponent))
    return None


def _collected(terms: list[tuple[tuple[Expr, Expr], Expr]]) -> Monomials | None:
    grouped = defaultdict(list)
    for shape, c in terms:
        grouped[shape].append(c)
    sums = {shape: total for shape, cs in grouped.items() if (total := sympy.Add(*cs)) != 0}
    short = len(sums) <= _MOST_MONOMIALS and all(c.count_ops() <= _LONGEST_COEFFICIENT for c in sums.values())
    return sums if short else None


def _times(factors: list[Monomials]) -> Monomials | None:
    def product(a: Monomials | None, b: Monomials | None) -> Monomials | None:
        if a is None or b is None:
            return None
        return _collected([((s + t, r * q), c * k) for (s, r), c in a.items() for (t, q), k in b.items()])

    one: Monomials | None = {(_ZERO, _ONE): _ONE}
    return reduce(product, factors, one)


def summed(summand: Expr, first: Expr, last: Expr, facts: Facts) -> Expr:
    """The sum over first ≤ i ≤ last, where last ≥ first − 1."""
    summand = sympy.S(summand)
    if summand == 0:
        return summand
    facts.workspace.spend(_STEPS_A_SERIES if summand.has(INDEX) else 0)
    terms = monomials(summand)
    parts = [] if terms is None else [(c, _closed(s, r, first, last, facts)) for (s, r), c in terms.items()]
    if terms is not None and (len(parts) == 1 or not any(total.has(sympy.Sum) for _, total in parts)):
        return checked_size(sympy.Add(*(c * total for c, total in parts)))
    factor, varying = summand.as_independent(INDEX, as_Add=False)
    return factor * Sum(varying, (INDEX, first, last))


def _closed(s: Expr, r: Expr, first: Expr, last: Expr, facts: Facts) -> Expr:
    """∑ i^−s r^i over first ≤ i ≤ last: by Hurwitz's ζ if r = 1, and as a geometric series if s = 0.

    With ζ(s, a) = ∑ i^−s over i ≥ a, the first is ζ(s, first) − ζ(s, last + 1), for s > 1. The second is
    (r^first − r^(last + 1))/(1 − r), for |r| < 1. A sum that is neither stays a Sum.
    """
    term, length = INDEX**-s * r**INDEX, last - first + 1
    if last == sympy.oo and (r == 1 or s == 0):
        facts.require(
            AtLeast(s, _ONE, strict=True) if r == 1 else AtLeast(_ONE, abs(r), strict=True),
            "a sum over i diverges; "
            f"make it decay faster (α > 1, or a ratio below 1), or give {mention('--d')}",
        )
    if term == 1:
        return length
    if length.is_Integer and length <= _ADDED_UP and first.is_Integer and s.is_Integer and r.is_Rational:
        return sympy.Add(*(at(term, first + step) for step in range(length)))
    if r == 1 and facts.surely(s, _ONE, strict=True):
        return _tail(s, first) - (0 if last == sympy.oo else _tail(s, last + 1))
    if s == 0 and not length.is_Integer and facts.surely(_ONE, abs(r), strict=True):
        return (power(r, first) - (0 if last == sympy.oo else power(r, last + 1))) / (1 - r)
    return Sum(term, (INDEX, first, last))


def _tail(s: Expr, first: Expr) -> Expr:
    """The sum of i^−s over i ≥ first."""
    return sympy.zeta(s, evaluate=bool(s == 2)) if first == 1 else zeta(s, first)


def trend(expression: Expr, first: Expr, last: Expr, facts: Facts) -> int | None:
    """On first ≤ i ≤ last: −1 if it falls, 1 if it rises, 0 if constant, None if that is not known."""

    def sign(constant: Expr, level: int = 0) -> int | None:
        if facts.surely(constant, level):
            return 1
        return -1 if facts.surely(level, constant) else None

    def along(part: Expr, direction: int | None = 1, *, positive: bool = False) -> int | None:
        own = trend(part, first, last, facts)
        if own is None or direction is None or (positive and not stays_positive(part, first, last, facts)):
            return None
        return own * direction

    def agreed(trends: set[int | None]) -> int | None:
        return None if len(trends - {0}) > 1 else next(iter(trends - {0}), 0)

    if not expression.has(INDEX) or expression == INDEX:
        return int(expression == INDEX)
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


def root(expression: Expr, level: Expr, facts: Facts) -> Expr | None:
    """The real i at which a monotone expression equals `level`, if i stands in it just once."""
    if expression == INDEX:
        return level

    def nonzero(x: Expr) -> bool:
        return facts.surely(x, 0, strict=True) or facts.surely(0, x, strict=True)

    if expression.is_Add or expression.is_Mul:
        constant, varying = expression.as_independent(INDEX, as_Add=expression.is_Add)
        if varying.func == expression.func or (expression.is_Mul and not nonzero(constant)):
            return None
        return root(varying, level - constant if expression.is_Add else level / constant, facts)
    if isinstance(expression, sympy.log):
        return root(expression.args[0], sympy.exp(level), facts)
    base, exponent = expression.as_base_exp()
    if base == expression or not facts.surely(level, 0, strict=True):
        return None
    if not base.has(INDEX):
        return root(exponent, sympy.log(level) / sympy.log(base), facts) if nonzero(base - 1) else None
    if exponent.has(INDEX) or not nonzero(exponent):
        return None
    return root(
        base, (1 / level) ** (-1 / exponent) if exponent.is_negative else level ** (1 / exponent), facts
    )


def stays_positive(expression: Expr, first: Expr, last: Expr, facts: Facts) -> bool:
    """Whether it is surely positive on first ≤ i ≤ last."""
    if expression.is_positive:
        return True
    if expression.is_Mul or expression.is_Pow:
        factors = expression.args if expression.is_Mul else [expression.base]
        if all(stays_positive(factor, first, last, facts) for factor in factors):
            return True
    direction = trend(expression, first, last, facts)
    lowest = last if direction == -1 else first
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
    facts.require(AtLeast(entry, _ZERO, strict=True), "an entry with symbols is never positive; write 0")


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


Question: TypeAlias = Any
"""The name of a set of coordinates, or a SymPy comparison with <, ≤ or =."""
Values: TypeAlias = Mapping[str, Expr]
Membership: TypeAlias = Callable[[str, Values], Sequence[AtLeast]]
"""A set's name and a coordinate's values → comparisons, any of which makes it a member."""

POSITION = "i"
"""The name under which the values hold the index."""


@dataclass(frozen=True)
class Marks:
    """Stands in for a Sample's frozenset. A term may ask it about a set by name, or about a comparison."""

    answer: Callable[[Question], bool]
    removed: frozenset[str] = frozenset()

    def __contains__(self, name: Question) -> bool:
        return name not in self.removed and self.answer(name)

    def __sub__(self, names: set[str]) -> "Marks":
        return replace(self, removed=self.removed | names)


def sample(arithmetic: Arithmetic, values: Values, marks: Marks) -> Sample:
    return Sample(arithmetic, values, dict.fromkeys(values), cast(frozenset[str], marks))


class IndexRange(NamedTuple):
    """The coordinates first ≤ i ≤ last, on which each vector has one formula in i."""

    first: Expr
    last: Expr
    values: Values

    def single(self, index: Expr) -> "IndexRange":
        return IndexRange(index, index, {name: at(value, index) for name, value in self.values.items()})


class Summer:
    """Sums and maxima of terms over the coordinates. `view` makes of a Sample what a term is given.

    A term asks plain questions such as `c.within(J)`. Where the facts give no answer it is run once for
    each, and the stretch is cut in two if the question is about i, or the results make a Piecewise.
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
        self.stretches = []
        for first, last, values in aligned(list(vectors.values()), d, facts):
            stretch = IndexRange(first, last, {**dict(zip(vectors, values, strict=True)), POSITION: INDEX})
            self.stretches.append(stretch.single(first) if first == last else stretch)

    def _run(self, term: Callable[[Any], Expr], stretch: IndexRange, facts: Facts) -> Expr:
        facts.workspace.spend(1)

        def answer(question: Question) -> bool:
            if isinstance(question, str):
                return any(map(facts.holds, self.membership(question, stretch.values)))
            return facts.confirms(question)

        return facts.workspace.bounded(
            term(self.view(sample(self.arithmetic, stretch.values, Marks(answer))))
        )

    def require(self, test: Callable[[Any], bool], refusal: str) -> None:
        """Take it for a fact that `test` holds at both ends of every stretch that is not empty.

        A test that fails outright is refused. A comparison of symbols whose opposite would make it fail is
        required of them, and is listed under the formula. The coordinates between the ends are not tested.
        """

        def outcome(single: IndexRange, facts: Facts) -> Expr:
            return by_cases(facts, lambda case: self._run(lambda c: int(test(c)), single, case))

        for stretch in (x for x in self.stretches if self.facts.surely(x.last, x.first)):
            for single in map(stretch.single, dict.fromkeys(end for end in stretch[:2] if end != sympy.oo)):
                found = outcome(single, self.facts)
                if found == 0:
                    raise InputError(f"{refusal}, which fails at i = {single.first}; change the problem")
                for relation in sympy.ordered(found.atoms(sympy.Ge, sympy.Gt, sympy.Le, sympy.Lt)):
                    for answer in (AtLeast.of(relation), AtLeast.of(relation).negated()):
                        if outcome(single, self.facts.given(answer.negated())) == 0:
                            self.facts.require(answer, refusal)

    def sum(self, term: Callable[[Any], Expr]) -> Expr:
        fraction, others = sympy.S.Zero, []
        for stretch in self.stretches:
            number, rest = self._over(term, stretch, self.facts).as_coeff_Add()
            fraction = checked_size(fraction + number)
            others.append(rest)
        return sympy.Add(fraction, *others)

    def max(self, term: Callable[[Any], Expr]) -> Expr:
        return sympy.Max(*{value for stretch in self.stretches for value in self._peaks(term, stretch)})

    def _peaks(self, term: Callable[[Any], Expr], stretch: IndexRange) -> Iterator[Expr]:
        first, last, _ = stretch
        value = by_cases(self.facts, lambda facts: self._run(term, stretch, facts))
        direction = trend(value, first, last, self.facts)
        if direction in (0, -1) or (direction == 1 and last != sympy.oo):
            yield at(value, last if direction == 1 else first)
        elif (last - first).is_Integer:
            check_listed(last - first)
            yield from (at(value, first + step) for step in range(last - first + 1))
        else:
            raise InputError(
                f"a maximum over the coordinates has no closed form; give a whole number for {mention('--d')}"
            )

    def _over(self, term: Callable[[Any], Expr], stretch: IndexRange, facts: Facts) -> Expr:
        """The sum of the term over one stretch, which is cut where the answer to a question changes."""
        first, last, _ = stretch
        if last == first - 1:
            return sympy.S.Zero
        if last == first and stretch.values[POSITION] == INDEX:
            stretch = stretch.single(first)
        try:
            return summed(self._run(term, stretch, facts), first, last, facts)
        except Open as opened:
            question = opened.comparison
        facts.workspace.spend(5)
        yes, no = facts.given(question), facts.given(question.negated())
        if not question.relation().has(INDEX):
            return either(question.relation(), self._over(term, stretch, yes), self._over(term, stretch, no))
        if (turn := _turning_point(question, first, last, facts)) is None:
            return summed(by_cases(facts, lambda case: self._run(term, stretch, case)), first, last, facts)
        end, holds_first = turn
        before, after = (yes, no) if holds_first else (no, yes)
        head = self._over(term, stretch._replace(last=end), before)
        return head if end == last else head + self._over(term, stretch._replace(first=end + 1), after)


def _turning_point(question: AtLeast, first: Expr, last: Expr, facts: Facts) -> tuple[Expr, bool] | None:
    """For a comparison that is monotone in i: the last index before its answer changes, and that answer.

    For μ_i = 1/i², the comparison μ_i ≥ 1/n gives ⌊√n⌋, kept within the range, and True. The index is found
    by a search if all else is a number, and otherwise as a root. None means that it is not known.
    """
    left, right, strict = question
    if right == INDEX and not strict and (left.is_integer or left == sympy.oo) and not left.has(INDEX):
        return _clamped(left, first - 1, last, facts), True
    gap = left - right
    if left.has(INDEX) and right.has(INDEX) and stays_positive(right, first, last, facts):
        ratio = sympy.powsimp(left / right) - 1
        gap = gap if trend(ratio, first, last, facts) is None else ratio
    if not (direction := trend(gap, first, last, facts)):
        return None
    falls = direction < 0
    if sympy.Tuple(left, right, first, last).free_symbols - facts.workspace.approximations.keys() == {INDEX}:
        end = _searched(question if falls else question.negated(), first, last, facts)
        return None if end is None else (end, falls)
    if (crossing := root(gap, sympy.S.Zero, facts)) is None:
        return None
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
