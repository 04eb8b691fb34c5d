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
from boundcalc.symbolic.facts import TIE_DIGITS, Comparison, Facts, Open, by_cases, either
from boundcalc.symbolic.series import at, monomials, summed, trend
from boundcalc.symbolic.stretches import Vector, aligned, check_listed
from boundcalc.symbolic.workspace import INDEX, Expr, checked_size

Values: TypeAlias = Mapping[str, Expr]
Membership: TypeAlias = Callable[[str, Values], Sequence[Comparison]]
"""A set's name and a coordinate's values → comparisons, any of which makes it a member."""

POSITION = "i"
"""The name under which the values hold the index."""


@dataclass(frozen=True)
class Marks:
    """Stands in for a Sample's frozenset, and answers only what is asked."""

    answer: Callable[[str], bool]
    removed: frozenset[str] = frozenset()

    def __contains__(self, name: str) -> bool:
        return name not in self.removed and self.answer(name)

    def __sub__(self, names: set[str]) -> "Marks":
        return replace(self, removed=self.removed | names)


def sample(arithmetic: Arithmetic, values: Values, marks: Marks) -> Sample:
    return Sample(arithmetic, values, dict.fromkeys(values), cast(frozenset[str], marks))


class Stretch(NamedTuple):
    first: Expr
    last: Expr
    values: Values

    def single(self, index: Expr) -> "Stretch":
        return Stretch(index, index, {name: at(value, index) for name, value in self.values.items()})


class Summer:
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
            stretch = Stretch(first, last, {**dict(zip(vectors, values, strict=True)), POSITION: INDEX})
            self.stretches.append(stretch.single(first) if first == last else stretch)

    def _run(self, term: Callable[[Any], Expr], stretch: Stretch, facts: Facts) -> Expr:
        facts.workspace.spend(1)
        marks = Marks(lambda name: any(map(facts.holds, self.membership(name, stretch.values))))
        return facts.workspace.bounded(term(self.view(sample(self.arithmetic, stretch.values, marks))))

    def sum(self, term: Callable[[Any], Expr]) -> Expr:
        fraction, others = sympy.S.Zero, []
        for stretch in self.stretches:
            number, rest = self._over(term, stretch, self.facts).as_coeff_Add()
            fraction = checked_size(fraction + number)
            others.append(rest)
        return sympy.Add(fraction, *others)

    def max(self, term: Callable[[Any], Expr]) -> Expr:
        return sympy.Max(*{value for stretch in self.stretches for value in self._peaks(term, stretch)})

    def _peaks(self, term: Callable[[Any], Expr], stretch: Stretch) -> Iterator[Expr]:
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

    def _over(self, term: Callable[[Any], Expr], stretch: Stretch, facts: Facts) -> Expr:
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


def _turning_point(question: Comparison, first: Expr, last: Expr, facts: Facts) -> tuple[Expr, bool] | None:
    """The last index before the answer changes, and the answer up to there."""
    left, right, strict = question
    if right == INDEX:
        return _clamped(left, first - 1, last, facts), True
    direction = trend(left - right, first, last, facts)
    if direction is None:
        return None
    symbols = sympy.Tuple(left, right, first, last).free_symbols - facts.workspace.approximations.keys()
    if symbols == {INDEX}:
        end = _searched(question if direction < 0 else question.negated(), first, last, facts)
        return None if end is None else (end, direction < 0)
    terms = monomials(left)
    if direction < 0 and terms is not None and len(terms) == 1 and right.is_positive and not right.has(INDEX):
        ((s, r), c), *_ = terms.items()
        if r == 1 and s.is_positive:
            root = (c / right) ** (1 / s)
            return _clamped(
                sympy.ceiling(root) - 1 if strict else sympy.floor(root), first - 1, last, facts
            ), True
    return None


def _clamped(value: Expr, low: Expr, high: Expr, facts: Facts) -> Expr:
    if facts.surely(value, high):
        return high
    raised = value if facts.surely(value, low) else low if facts.surely(low, value) else sympy.Max(low, value)
    return raised if facts.surely(high, value) else sympy.Min(high, raised)


def _searched(early: Comparison, first: Expr, last: Expr, facts: Facts) -> Expr | None:
    """The last index at which `early` holds, by doubling and then halving."""

    def value(side: Expr, index: Expr) -> Expr:
        try:
            return at(side, index)
        except InputError:  # too long as a fraction
            return side.xreplace({INDEX: sympy.Float(index, 2 * TIE_DIGITS)})

    def holds(index: Expr) -> bool:
        if index > last:
            return False
        return facts.holds(Comparison(value(early.left, index), value(early.right, index), early.strict))

    end, step = first - 1, 1
    while holds(end + step):
        end, step = end + step, 2 * step
        if step > limits.DIMENSION:
            return None
    while step := step // 2:
        end += step * holds(end + step)
    return end
