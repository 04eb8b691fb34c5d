"""Any term, summed over the coordinates of a problem with symbols.

A term asks plain questions such as `c.within(J)`. Where the facts give no answer it is run once for
each, and the stretch is cut in two if the question is about i, or the results make a Piecewise.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias, cast

import sympy

from boundcalc import limits
from boundcalc.errors import InputError
from boundcalc.numerics.arithmetic import Arithmetic, Sample
from boundcalc.symbolic.facts import TIE_DIGITS, AtLeast, Facts, Open, by_cases, either
from boundcalc.symbolic.series import at, root, stays_positive, summed, trend
from boundcalc.symbolic.stretches import Vector, aligned, check_listed
from boundcalc.symbolic.workspace import INDEX, Expr, checked_size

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
    first: Expr
    last: Expr
    values: Values

    def single(self, index: Expr) -> "IndexRange":
        return IndexRange(index, index, {name: at(value, index) for name, value in self.values.items()})


class Summer:
    """Sums and maxima of terms over the coordinates. `view` makes of a Sample what a term is given."""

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
        """Take it for a fact that `test` holds at both ends of every stretch that is not empty."""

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
            raise InputError("a maximum over the coordinates has no closed form; give a whole number for --d")

    def _over(self, term: Callable[[Any], Expr], stretch: IndexRange, facts: Facts) -> Expr:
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
    """For a comparison that is monotone in i: the last index before its answer changes, and that answer."""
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
    if facts.surely(value, high):
        return high
    raised = value if facts.surely(value, low) else low if facts.surely(low, value) else sympy.Max(low, value)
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
        end += step * holds(end + step)
    return end
