"""The value of any expression of the statement language on one one-hot problem, in balls.

A *total* is a sum over coordinates, or a learner's risk. The totals are worked out first, and the expression
around them afterwards, in fractions for as long as possible. A condition inside a sum becomes a set of
coordinates (switches.py), so that the term is smooth between the ends of the sets. A term of either sign is
summed as its positive part less its negative part.

A user's term is *guarded*: it may cancel, diverge or divide by 0, so it is watched for each of these.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from fractions import Fraction
from functools import cached_property, partial, reduce
from itertools import pairwise
from operator import add, and_, or_
from typing import Any, cast

import numpy as np
from flint import arb, ctx
from numpy.typing import NDArray

from boundcalc.errors import AccuracyError, InputError, mention, quoted
from boundcalc.language.tree import COMPARISONS, ZERO, Expression, Node, names, substitute, walk, written
from boundcalc.language.values import value
from boundcalc.numerics.arithmetic import OutOfRange, Sample, Scalar
from boundcalc.numerics.balls import BallArithmetic
from boundcalc.numerics.certified import Ray, Region, UnboundedError, majorants
from boundcalc.numerics.entries import ball_entries
from boundcalc.numerics.evaluation import BallTerms, DoubleTerms, Magnitude, MagnitudeArithmetic
from boundcalc.numerics.quadrature import FAR
from boundcalc.numerics.reals import DOUBLE_BITS, Ball, Irrational, Real, ball, compare, precision
from boundcalc.numerics.selections import largest, reaching, unequal
from boundcalc.numerics.sources import Monomial
from boundcalc.numerics.sums import DOUBLE_DIGITS, SPARE_DIGITS, Sums, converges, digits_reached, working_bits
from boundcalc.numerics.vectors import (
    Indices,
    Layout,
    Piece,
    Points,
    Selection,
    Span,
    Stretch,
    Vector,
    added,
)
from boundcalc.onehot.coordinate import GAMMA, SIGNAL, Coordinate, spectrum_name
from boundcalc.onehot.formulas import Formula, Term
from boundcalc.onehot.model import Model
from boundcalc.statements.compiler import KEPT, SET_NAMES, TASK_OF, Compiled, risk_formula
from boundcalc.statements.operations import (
    INDEX,
    GuardedTerms,
    OuterValues,
    is_infinite,
    may_be_negative,
    vanishing_bases,
)
from boundcalc.statements.vocabulary import CHANCES, SETS, is_total, outside_sums, spelt_out, varies

_TRUSTED_DIGITS = 10  # a result in doubles that keeps fewer digits is worked out again
_MORE_DIGITS = (20, 60)
_INNER_DIGITS = 10  # extra digits for a sum inside a sum
_HIGHER_BITS = (1200, 5000, 20_000)
_LEAST_GAIN = 1024  # a radius that shrinks by less comes from the inputs, and not from rounding
_SHORT = 20  # coordinates, up to which a sum is tried in fractions
_VECTORS = {**{name: spectrum_name(task) for name, task in TASK_OF.items()}, "w": SIGNAL, "gamma": GAMMA}


def evaluate_sides(
    model: Model, sides: Sequence[Expression], digits: int | None, trusted: int = _TRUSTED_DIGITS
) -> Sums:
    """Expressions without abbreviations, as balls good to `digits`.

    The precision is raised where they cancel, or in double precision keep fewer than `trusted` digits.
    One that still cannot be told from 0 is a ball around 0.
    """
    wanted = trusted if digits is None else digits + SPARE_DIGITS - 1
    for working in (digits, *((digits or 0) + more for more in _MORE_DIGITS)):
        evaluation = Evaluation(model, working)
        try:
            values = evaluation.values(sides)
        except AccuracyError:
            if working is None:
                continue
            raise
        if digits_reached([x for x in values if not is_infinite(x)]) >= wanted:
            break
    if any(x.is_nan() or not (x.is_finite() or is_infinite(x)) for x in values):
        raise AccuracyError("a side is undefined, or divides by a value that cannot be told from 0")
    if digits is None:
        return Sums(values, "double")
    return Sums(values, "certified" if evaluation.is_proved() else "estimated")


class _IndexedModel(Model):
    """A model whose layout also has the vector 1, 2, 3, …, for terms that use i."""

    def layout(self, sets: Any = None) -> Layout:
        layout = super().layout(sets)
        index = Vector((Piece(1, layout.size + 1, Monomial(power=Fraction(1))),))
        return replace(layout, vectors={**layout.vectors, INDEX: index})


class Evaluation:
    """One problem at one precision. It collects the sets that the terms branch on."""

    def __init__(self, model: Model, digits: int | None, guarded: bool = True) -> None:
        """The paper's terms neither cancel nor divide by 0, and are faster if they are not `guarded`."""
        self.model, self.digits, self.guarded = model, digits, guarded
        self.sets: dict[str, Selection] = {}
        self._terms = GuardedTerms(self.constant, self._comparison, guarded)
        self._outer = OuterValues(self._leaf)
        self._totals: dict[Expression, Fraction | Ball] = {}
        self._switches: dict[tuple[Expression, ...], Switch] = {}
        self._relied_on: list[Switch] = []
        self._certified = True

    def is_proved(self) -> bool:
        """Whether every sum so far is certified, and every sampled comparison in them is proved."""
        return self._certified and all(switch.is_proved() for switch in self._relied_on)

    def _spelt_out(self, tree: Expression) -> Expression:
        instance = self.model.instance
        return spelt_out(tree, len(instance.tasks), instance.equal_samples)

    def values(self, trees: Sequence[Expression]) -> list[Ball]:
        """The trees as balls. Their sums are taken in one pass."""
        trees = list(map(self._spelt_out, trees))
        self._add_up([part for tree in trees for part in outside_sums(tree) if is_total(part)], self.digits)
        found = [self.constant(tree) for tree in trees]
        with precision(working_bits(self.digits)):
            return [x if isinstance(x, arb) else ball(x) for x in found]

    def constant(self, tree: Expression) -> Any:
        """A fraction, a ball or a bool, for a tree that is the same at every coordinate."""
        tree, inner = self._spelt_out(tree), self.digits and self.digits + _INNER_DIGITS
        self._add_up([part for part in outside_sums(tree) if is_total(part)], inner)
        with precision(4 * working_bits(self.digits)):
            return self._outer(tree)

    def _leaf(self, tree: Expression) -> Real | Ball:
        if is_total(tree):
            return self._totals[tree]
        instance = self.model.instance
        if tree == "d" and instance.d == math.inf:
            return arb.pos_inf()
        known: dict[str, Any] = {
            "n": instance.n,
            "sigma2": instance.sigma2,
            "d": instance.d,
            "k": instance.reg.size,
        }
        strength = instance.knobs_of("grcl").strength
        gamma = instance.reg.gamma if strength is None else strength * instance.reg.gamma
        known |= {"gamma": gamma, "M": instance.memories.get("replay")}
        found = self._cut if tree == "cut" else {**known, "alpha": self.model.alpha}.get(str(tree))
        if found is None:
            return value(tree, {})
        return found if isinstance(found, Irrational) else Fraction(found)

    @cached_property
    def _cut(self) -> Real:
        """The k-th largest entry of the decayed sum of the spectra before the last task, or else 0."""
        instance = self.model.instance
        if not instance.reg.size:
            raise InputError("cut is the least entry that the top k keeps; give a k of 1 or more")
        earlier = self.model.earlier(len(instance.tasks) - 1, instance.knobs_of("grcl").decay)
        runs = largest(earlier, instance.reg.size)
        if sum(run.length for run in runs) < instance.reg.size:
            return ZERO
        return runs[-1].value_at(-1)

    def layout(self) -> Layout:
        return self.model.layout(self.sets)

    def term(self, tree: Expression) -> Term:
        """The tree as a term. Use it with `layout()`, which then has the sets that it needs."""
        tree = self._spelt_out(tree)
        if "i" in names(tree) and not isinstance(self.model, _IndexedModel):
            self.model = _IndexedModel(*(getattr(self.model, field.name) for field in fields(Model)))
        term = self._terms.term(tree)
        if not self.guarded:
            return term
        self._cut_at_spikes(tree)
        subtracts = any(isinstance(part, Node) and part.op == "neg" for part in walk(tree))
        chances = sorted(names(tree) & TASK_OF.keys(), key=TASK_OF.__getitem__)
        if subtracts and len(chances) == 2:
            # Where the tasks share an entry, μ − λ is exactly 0, which no precision would show.
            first, second = (self.model.instance.tasks[TASK_OF[name]].spectrum for name in chances)
            unlike = " unlike ".join(chances)
            self.sets[unlike] = self.sets.get(unlike) or unequal(first, second)
            alike = self._terms.term(substitute(tree, {chances[1]: chances[0]}))
            return partial(_resolved, lambda c: term(c) if c.within(unlike) else alike(c))
        return partial(_resolved, term)

    def _cut_at_spikes(self, tree: Expression) -> None:
        """Add sets that end where the term may spike, as samples would miss exp(−(i − 10⁵)²)."""
        if any(stretch.smooth and not stretch.constant for stretch in self.layout().stretches):
            for zero in dict.fromkeys(vanishing_bases(tree)):
                with suppress(AccuracyError):
                    below = self._switch(zero, ZERO).where(-1)
                    self.sets[f"below {written(zero)}"] = below

    def _add_up(self, totals: Sequence[Expression], digits: int | None) -> None:
        for tree in dict.fromkeys(totals):
            if tree not in self._totals and (fraction := self._exact_total(tree)) is not None:
                self._totals[tree] = fraction
        formulas = {tree: self._formulas(tree) for tree in dict.fromkeys(totals) if tree not in self._totals}
        if formulas:
            sums = self.model.evaluate([f for parts in formulas.values() for f in parts], digits, self.sets)
            self._certified &= sums.accuracy != "estimated"
            found = iter(sums.values)
            with precision(working_bits(digits)):
                for tree, parts in formulas.items():
                    self._totals[tree] = next(found) - (next(found) if len(parts) == 2 else 0)

    def _exact_total(self, total: Expression) -> Fraction | None:
        """A sum as a fraction, where that is cheap. Only so can a tie such as sum(mu) = 1 be decided."""
        instance = self.model.instance
        if not isinstance(total, Node):
            return None
        masses = [instance.tasks[task].total for task in _tasks_added(total.args[0])]
        if masses and all(isinstance(mass, Fraction) for mass in masses):
            return sum(cast(list[Fraction], masses), ZERO)
        if instance.d > _SHORT:
            return None
        layout, found = self.layout(), ZERO
        for index in range(1, int(instance.d) + 1):
            if (term := self._exact_term(layout, total.args[0], index)) is None:
                return None
            found += term
        return found

    def _formulas(self, total: Expression) -> list[Formula]:
        """A total's formula; for terms of either sign two, whose difference it is."""
        if not isinstance(total, Node):
            return [risk_formula(str(total))]
        (tree,) = total.args
        terms = [self.term(tree)]
        if may_be_negative(tree):
            # Any cut gives the right difference, so this one need not be proved.
            name, (term,), opposite = f"negative {len(self.sets)}", terms, self.term(Node("neg", (tree,)))
            self.sets[name] = self._switch(tree, ZERO).where(-1)
            terms = [
                lambda c: 0 if c.within(name) else term(c),
                lambda c: opposite(c) if c.within(name) else 0,
            ]
        if self.guarded:
            terms = [partial(_finite, term, total) for term in terms]
            self._require_convergence(terms, total)
        return [lambda s, term=term: s.sum(term) for term in terms]  # type: ignore[misc]

    def _require_convergence(self, terms: Sequence[Term], total: Expression) -> None:
        layout = self.layout()
        tail = layout.stretches[-1]

        def far(term: Term, index: Ball) -> Ball:
            return BallTerms(layout, [term])([Points(tail, 0, np.array([index]), whole=False)])[0][0, 0]

        if tail.stop == math.inf and not all(converges(partial(far, term)) for term in terms):
            raise InputError(
                f"{quoted(written(total))} diverges on this problem, or converges too slowly to add up; "
                f"make its term decay faster, or cut the problem with {mention('--d')}"
            )

    def selection(self, condition: Expression) -> Selection:
        """The coordinates at which a condition holds.

        J, K and the sets of Σ and of projection are the model's own. A comparison of a spectrum with an exact
        level is decided exactly (`_threshold`). Any other is found from samples of its sign (`_searched`),
        and a result that uses it is certified only if `is_proved` shows that no change of sign was missed.
        """
        everything, condition = self.model.everything, self._spelt_out(condition)
        if not varies(condition):
            return everything if self.constant(condition) else Selection()
        if condition in SETS:
            return self.model.heads[SETS.index(str(condition))].members
        if not isinstance(condition, Node):
            return self.model.sets.get(SET_NAMES[str(condition)], Selection())
        if condition.op not in COMPARISONS:
            joined = reduce(and_ if condition.op == "and" else or_, map(self.selection, condition.args))
            return everything - joined if condition.op == "not" else joined
        if condition == KEPT:
            return self.model.kept[-1]
        less, equal = self._threshold(*condition.args) or self._searched(*condition.args)
        return {"<": less, "=": equal}[condition.op] if condition.op != "<=" else less | equal

    def _comparison(self, condition: Node) -> Compiled:
        where = self.selection(condition)
        name = f"condition {len(self.sets)}"
        self.sets[name] = where
        return lambda c: c.within(name)

    def _threshold(self, left: Expression, right: Expression) -> tuple[Selection, Selection] | None:
        """Where left < right and where they are equal, if one is a spectrum and the other an exact level."""
        for entry, other in ((left, right), (right, left)):
            if (tasks := _tasks_added(entry)) and not varies(other):
                level = self._cut if other == "cut" else self.constant(other)
                if isinstance(level, Fraction | Irrational) and compare(level, 0) > 0:
                    spectrum = added([self.model.instance.tasks[task].spectrum for task in tasks])
                    reached, above = reaching(spectrum, level)
                    return self.model.everything - reached if entry is left else above, reached - above
        return None

    def _searched(self, left: Expression, right: Expression) -> tuple[Selection, Selection]:
        switch = self._switch(left, right)
        self._relied_on.append(switch)
        return switch.where(-1), switch.where(0)

    def _switch(self, left: Expression, right: Expression) -> "Switch":
        if (left, right) not in self._switches:
            guarded, self.guarded = self.guarded, True
            plain, self._terms = self._terms, GuardedTerms(self.constant, self._comparison, guarded=True)
            difference = Node("+", (left, Node("neg", (right,))))
            *sides, term = map(self.term, (left, right, difference))
            self.guarded, self._terms = guarded, plain
            layout = self.layout()
            exactly = partial(self._exact_term, layout, difference)
            self._switches[left, right] = Switch(layout, sides, term, exactly)
        return self._switches[left, right]

    def _exact_term(self, layout: Layout, tree: Expression, index: int) -> Fraction | None:
        instance = self.model.instance
        knobs = instance.knobs_of("grcl")
        if "gamma" in names(tree) and (knobs.strength is not None or knobs.decay is not None):
            return None  # γ is then no entry of the problem's vectors

        def leaf(part: Expression) -> Any:
            if not varies(part):
                return self.constant(part)
            if part == "gamma" and instance.reg.kind in ("head", "topk"):
                if not np.all(self.model.kept[-1].within(index, index + 1)):
                    return ZERO
                return reduce(add, map(leaf, list(CHANCES)[: len(instance.tasks) - 1]))
            return Fraction(index) if part == "i" else layout.vectors[_VECTORS[str(part)]].exact(index)

        try:
            with precision(working_bits(DOUBLE_DIGITS)):
                found = OuterValues(leaf)(tree)
        except (KeyError, AccuracyError):  # it needs more than the entries
            return None
        return found if isinstance(found, Fraction) else None


def _tasks_added(tree: Expression) -> list[int]:
    """The tasks whose chances the tree adds up, or none if it is anything else."""
    parts = tree.args if isinstance(tree, Node) and tree.op == "+" else (tree,)
    return [TASK_OF[str(part)] for part in parts] if all(part in TASK_OF for part in parts) else []


def _resolved(term: Term, c: Coordinate) -> Scalar:
    """The term; in balls, at a precision that is raised for as long as that undoes a cancellation."""
    if isinstance(c.arithmetic, MagnitudeArithmetic):
        return Magnitude(math.nan)  # unknown, so that no coordinate is dropped
    found = term(c)
    if not (isinstance(c.arithmetic, BallArithmetic) and np.ndim(found)):
        return found
    wanted, found, rows = ctx.prec // 2, found.copy(), list(range(len(found)))
    for bits in (bits for bits in _HIGHER_BITS if bits > 2 * ctx.prec):
        if not (rows := [row for row in rows if not _is_accurate(found[row], wanted)]):
            break
        values, misses = ({name: x[rows] for name, x in part.items()} for part in c.sample[1:3])
        before = found[rows]
        with precision(bits):
            found[rows] = term(
                Coordinate(Sample(BallArithmetic(), values, misses, c.sample.marks), c.setting)
            )
        rows = [row for row, old in zip(rows, before, strict=True) if _may_gain(old, found[row], bits)]
    return found


def _may_gain(old: Ball, new: Ball, bits: int) -> bool:
    """Whether more than `bits` could narrow a ball that went from `old` to `new` at that precision.

    Arb gives exp(x) as 1 ± x for a tiny x. So the radius of 1 − exp(x) is tiny from the start, and
    shrinks only once the precision reaches x.
    """
    has_shrunk = not new.rad() * _LEAST_GAIN > old.rad()
    return has_shrunk or bool(old.rad() < arb((1, -bits // 2)))


def _is_accurate(x: Ball, bits: int) -> bool:
    return bool(x.rel_accuracy_bits() >= bits if x.is_finite() else is_infinite(x))


def _finite(term: Term, total: Expression, c: Coordinate) -> Scalar:
    found = term(c)
    if np.asarray(found).dtype == object and any(
        isinstance(x, arb) and is_infinite(x) for x in np.ravel(found)
    ):
        raise InputError(
            f"{quoted(written(total))} diverges on this problem: its term divides by 0, or is infinite, "
            "at some coordinate; leave those out with if(CONDITION, TERM, 0)"
        )
    return found


_IN_FULL = 200  # coordinates at each end of a smooth stretch
_SPACING = 0.04  # the step in log i of the samples between them
_DIGITS = (20, 400)  # tried in turn on a sign that doubles leave open
_MOST_BOUNDS = 1500  # ranges that are bounded before the proof is given up


class Switch:
    """The sign of left − right at every coordinate.

    Listed entries are all compared. A smooth stretch is sampled, and bisected where the sign changes.
    """

    def __init__(
        self, layout: Layout, sides: Sequence[Term], difference: Term, exact: Callable[[int], Fraction | None]
    ) -> None:
        """`exact` gives the difference at an index, if it is a fraction there."""
        self.layout, self.sides, self.difference, self.exact = layout, sides, difference, exact
        self.guessed = False
        """Whether two values that could not be told apart were taken as equal."""
        self._sampled: list[tuple[Stretch, Span, int]] = []
        self._spans: dict[int, list[Span]] = {-1: [], 0: [], 1: []}
        for stretch in layout.stretches:
            self._add(stretch)

    def where(self, sign: int) -> Selection:
        return Selection.of(self._spans[sign])

    def _add(self, stretch: Stretch) -> None:
        start, stop = stretch.start, stretch.stop
        if stretch.constant:
            self._spans[int(self._signs([start])[0])].append(Span(start, stop))
        elif not stretch.smooth:
            signs = self._signs(np.arange(start, int(stop)) if stop < 2**62 else range(start, int(stop)))
            for sign, spans in self._spans.items():
                spans.append(Span(start, stop, signs == sign))
        else:
            cuts = self._changes(stretch)
            for (first, sign), (after, _) in pairwise([*cuts, (stop, 0)]):
                self._spans[sign].append(Span(int(first), after))
                self._sampled.append((stretch, self._spans[sign][-1], sign))

    def _changes(self, stretch: Stretch) -> list[tuple[int, int]]:
        """The first index of each run of equal signs, and its sign."""
        start, stop = stretch.start, int(min(stretch.stop, max(FAR, 2 * stretch.start)))
        grid = {*map(int, np.exp(np.arange(math.log(start), math.log(stop), _SPACING)))}
        grid |= {
            *range(start, start + _IN_FULL),
            *range(stop - (_IN_FULL if stop == stretch.stop else 1), stop),
        }
        indices = sorted(index for index in grid if start <= index < stop)
        found = dict(zip(indices, self._signs(indices).tolist(), strict=True))
        while middles := [
            (a + b) // 2 for a, b in pairwise(sorted(found)) if b - a > 1 and found[a] != found[b]
        ]:
            found |= dict(zip(middles, self._signs(middles).tolist(), strict=True))
            if len(middles) > _IN_FULL:
                raise AccuracyError(
                    f"a comparison changes too often along the coordinates; give a smaller {mention('--d')}"
                )
        if stop < stretch.stop and set(self._settled([stop**2, stop**8])) != {found[stop - 1]}:
            raise AccuracyError(
                f"a comparison changes beyond i = {stop:.0e}, which is too far to follow; "
                f"give {mention('--d')}"
            )
        ordered = sorted(found.items())
        return [ordered[0], *(now for before, now in pairwise(ordered) if before[1] != now[1])]

    def _signs(self, indices: Indices) -> NDArray[np.int8]:
        parts = []
        for points in self.layout.points_at(indices, rounded=True):
            try:
                parts.append(DoubleTerms(self.layout, [self.difference])([points])[0][0])
            except OutOfRange:
                parts.append(np.full(len(points.offsets), np.nan))
        differences = np.concatenate(parts)
        signs: NDArray[np.int8] = np.sign(np.nan_to_num(differences)).astype(np.int8)
        rows = np.flatnonzero(~(np.abs(differences) > 1e-200)).tolist()
        signs[rows] = self._settled([int(indices[row]) for row in rows])
        return signs

    def _settled(self, indices: list[int]) -> list[int]:
        """The signs from balls, or else from fractions."""
        signs: dict[int, int | None] = dict.fromkeys(indices)
        for digits in _DIGITS:
            open_ones = [index for index, sign in signs.items() if sign is None]
            for index, x in zip(
                open_ones, ball_entries(self.layout, [self.difference], open_ones, digits)[0], strict=True
            ):
                clear = x if x.is_zero() or x > 0 or x < 0 else self.exact(index)
                signs[index] = None if clear is None else int(clear > 0) - int(clear < 0)
        self.guessed |= None in signs.values()
        return [sign or 0 for sign in signs.values()]

    def is_proved(self) -> bool:
        """Whether bounds on the two sides show that no change of sign lies between the samples."""
        waiting = list(self._sampled)
        for _ in range(_MOST_BOUNDS):
            if not waiting or self.guessed:
                return not self.guessed
            stretch, (start, stop, _), sign = waiting.pop()
            if stop - start <= _IN_FULL // 4:
                if np.any(self._signs(range(start, int(stop))) != sign):
                    return False
            elif not self._has_sign(stretch, start, stop, sign):
                if sign == 0 or start > FAR:
                    return False
                middle = 16 * start if stop > 256 * start else (start + int(stop)) // 2
                waiting += [(stretch, Span(start, middle), sign), (stretch, Span(middle, stop), sign)]
        return False

    def _has_sign(self, stretch: Stretch, start: int, stop: float, sign: int) -> bool:
        """Whether bounds show that left − right has this sign on all of start ≤ i < stop.

        A majorant says that low ≤ |f| ≤ high there, if its decay is not negative, and that |arg f| ≤ angle.
        The sides are real, so an angle below 1 means a positive value. The larger side is then above the
        other throughout, if its `low` is above the other's `high`.
        """
        with precision(4 * DOUBLE_BITS):
            region = Ray(start) if stop == math.inf else Region.sector(arb(start), arb(stop - 1), arb(0))
            try:
                if sign == 0:
                    return bool(majorants(self.layout, [self.difference], stretch, region)[0].high.is_zero())
                left, right = majorants(self.layout, self.sides, stretch, region)
            except UnboundedError:
                return False
            smaller, larger = (left, right) if sign < 0 else (right, left)
            return bool(larger.angle < 1 and smaller.decay >= 0 and smaller.high < larger.low)
