"""The value of any expression of the statement language on one one-hot problem, with a bound on its error.

`check`, `formula` and `rate` call `evaluate_sides`. The sums over the coordinates and the learners' risks,
which are the *totals*, are worked out first. The expression around them follows, in fractions for as long as
possible, and then in balls, which are midpoints with a proved radius.

The summation works from a `Layout`, which cuts the coordinates into *stretches*: ranges on which each of μ, λ
and w* has one formula or one table. It integrates over a long stretch, so the term must be smooth there. Each
condition in a term, such as μ < λ, is therefore first turned into the set of coordinates where it holds (a
`Selection`). The stretches end where that set does, and the term only asks whether it is within the set.
`Signs` finds these sets.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from fractions import Fraction
from functools import cached_property, partial, reduce
from itertools import pairwise
from operator import add, and_, methodcaller, or_
from typing import Any, cast

import numpy as np
from flint import arb, ctx
from numpy.typing import NDArray

from boundcalc.errors import AccuracyError, BoundcalcError, InputError, mention, quoted
from boundcalc.language.evaluate import evaluate
from boundcalc.language.tree import (
    COMPARISONS,
    ZERO,
    Expression,
    Node,
    is_node,
    names,
    walk,
    written,
)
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
from boundcalc.numerics.sums import SPARE_DIGITS, Sums, converges, digits_reached, working_bits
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
from boundcalc.statements.compiler import KEPT, SET_NAMES, TASK_OF, Compiled, TermCompiler, risk_formula
from boundcalc.statements.operations import INDEX, ExactOperations, OuterValues, UserTerms, is_infinite
from boundcalc.statements.vocabulary import (
    CHANCES,
    SETS,
    is_total,
    may_be_negative,
    outside_sums,
    spelt_out,
    varies,
    without_shared,
)

_TRUSTED_DIGITS = 10  # a result in doubles that keeps fewer digits is worked out again
_MORE_DIGITS = (20, 60)  # added in turn where the totals cancel one another
_INNER_DIGITS = 10  # added for a sum inside a sum, so that its error does not limit the outer one
_HIGHER_BITS = (1200, 5000, 20_000)  # tried in turn where a term cancels at one coordinate
_LEAST_GAIN = 1024  # a radius that shrinks by less comes from the inputs, and not from rounding
_FEW_COORDINATES = 20  # up to here a sum is tried in fractions, whose length grows with each term
# More samples of a sign cost time, and fewer may miss a change of sign, and leave a result uncertified.
_END_SAMPLES = 200  # at each end of a smooth stretch, every one of this many coordinates is sampled
_SPACING = 0.04  # the step in log i of the samples between them
_SIGN_DIGITS = (20, 400)  # tried in turn on a sign that doubles leave open
_LEAST_DOUBLE = 1e-200  # a smaller difference may come from an underflow
_PROBES = 3  # indices of a smooth stretch at which a tie is put to algebra, which is slow
_SHORT_RANGE = 50  # so few coordinates are compared one by one, and not bounded together
_MOST_BOUNDS = 1500  # ranges that are bounded before the proof of a set is given up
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
        """`digits` is None for double precision.

        A `guarded` term is watched for cancellation and for division by 0. The sides of the paper's lemmas do
        neither, so `term` can make them faster without the guard. Sums and conditions always have it.
        """
        self.model, self.digits, self.guarded = model, digits, guarded
        self.sets: dict[str, Selection] = {}
        self._user_terms = UserTerms(self.constant, self._test_for)
        self._plain_terms = TermCompiler({}, self._test_for)
        self._outer = OuterValues(self._leaf)
        self._totals: dict[Expression, Fraction | Ball] = {}
        self._signs: dict[tuple[Expression, Expression], Signs] = {}
        self._relied_on: list[Signs] = []
        self._certified = True

    def is_proved(self) -> bool:
        """Whether every sum so far is certified, and every sampled comparison in them is proved."""
        return self._certified and all(signs.is_proved() for signs in self._relied_on)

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
        """The value of a total, or of a name that belongs to the whole problem."""
        if is_total(tree):
            return self._totals[tree]
        instance = self.model.instance
        if tree == "d" and instance.d == math.inf:
            return arb.pos_inf()
        if tree == "cut":
            return self._cut
        strength = instance.knobs_of("grcl").strength
        known: dict[Expression, Any] = {
            "n": instance.n,
            "sigma2": instance.sigma2,
            "d": instance.d,
            "k": instance.reg.size,
            "gamma": instance.reg.gamma if strength is None else strength * instance.reg.gamma,
            "M": instance.memories.get("replay"),
            "alpha": self.model.alpha,
        }
        if (found := known.get(tree)) is None:
            return value(tree, {})  # a constant such as pi
        return found if isinstance(found, Irrational) else Fraction(found)

    @cached_property
    def _cut(self) -> Real:
        """The least entry that the top-k Σ keeps for the last task, or 0 if fewer than k are positive."""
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
        return self._guarded_term(tree) if self.guarded else self._plain_terms.term(tree)

    def _guarded_term(self, tree: Expression) -> Term:
        if "i" in names(tree) and not isinstance(self.model, _IndexedModel):
            self.model = _IndexedModel(*(getattr(self.model, field.name) for field in fields(Model)))
        term = self._user_terms.term(tree)
        self._cut_at_spikes(tree)
        subtracts = any(is_node(part, "neg") for part in walk(tree))
        chances = sorted(TASK_OF.keys() & outside_sums(tree), key=TASK_OF.__getitem__)
        if not (subtracts and len(chances) == 2):
            return partial(_with_enough_bits, term)
        # Where the tasks share an entry, μ − λ is exactly 0, which no precision would show. μ − μ does.
        first, second = (self.model.instance.tasks[TASK_OF[name]].spectrum for name in chances)
        differing = " unlike ".join(chances)
        self.sets[differing] = self.sets.get(differing) or unequal(first, second)
        if_equal = self._user_terms.term(_renamed(tree, old=chances[1], new=chances[0]))
        return partial(_with_enough_bits, lambda c: term(c) if c.within(differing) else if_equal(c))

    def _cut_at_spikes(self, tree: Expression) -> None:
        """Add sets that end where the term may spike, as samples would miss exp(−(i − 10⁵)²)."""
        if any(stretch.smooth and not stretch.constant for stretch in self.layout().stretches):
            for base in dict.fromkeys(_vanishing_bases(tree)):
                with suppress(AccuracyError):
                    self.sets[f"below {written(base)}"] = self._compared(base, ZERO).where(-1)

    def _add_up(self, totals: Sequence[Expression], digits: int | None) -> None:
        """Work out those of the totals that are not yet known: in fractions, or else all in one pass."""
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
        if instance.d > _FEW_COORDINATES:
            return None
        layout, found = self.layout(), ZERO
        for index in range(1, int(instance.d) + 1):
            if not isinstance(term := self._exact_term(layout, total.args[0], index), Fraction):
                return None
            found += term
        return found

    def _formulas(self, total: Expression) -> list[Formula]:
        """A total's formula. Terms of either sign give two: the positive part, less the negative part."""
        if not isinstance(total, Node):
            return [risk_formula(str(total))]
        (tree,) = total.args
        term = self._guarded_term(tree)
        terms = [term]
        if may_be_negative(tree):
            # Any set gives the right difference, so this one need not be proved.
            opposite = self._guarded_term(Node("neg", (tree,)))
            negative = self._compared(tree, ZERO).where(-1)
            name = f"negative {len(self.sets)}"
            self.sets[name] = negative
            terms = [
                lambda c: 0 if c.within(name) else term(c),
                lambda c: opposite(c) if c.within(name) else 0,
            ]
        terms = [partial(_finite, part, total) for part in terms]
        self._require_convergence(terms, total)
        return [methodcaller("sum", part) for part in terms]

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
        if condition == KEPT:  # γ > 0
            return self.model.kept[-1]
        less, equal = self._threshold(*condition.args) or self._searched(*condition.args)
        return {"<": less, "=": equal, "<=": less | equal}[condition.op]

    def _test_for(self, tree: Expression) -> Compiled | None:
        """For a comparison, the function that says whether a coordinate meets it. Its set is added."""
        if not is_node(tree, *COMPARISONS):
            return None
        if not varies(tree):
            holds = self.constant(tree)
            return lambda c: holds
        where = self.selection(tree)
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
                    less = self.model.everything - reached if entry is left else above
                    return less, reached - above
        return None

    def _searched(self, left: Expression, right: Expression) -> tuple[Selection, Selection]:
        signs = self._compared(left, right)
        if signs.has_tie:  # A tiny summand shows once those that the sides share are gone.
            signs = self._compared(*without_shared(left, right))
        if signs.has_tie:
            raise AccuracyError(f"{quoted(written(left))} and {quoted(written(right))} cannot be told apart")
        self._relied_on.append(signs)
        return signs.where(-1), signs.where(0)

    def _compared(self, left: Expression, right: Expression) -> "Signs":
        if (left, right) not in self._signs:
            difference = Node("+", (left, Node("neg", (right,))))
            *sides, term = map(self._guarded_term, (left, right, difference))
            layout = self.layout()
            exactly = partial(self._exact_term, layout, difference)
            self._signs[left, right] = Signs(layout, sides, term, exactly)
        return self._signs[left, right]

    def _exact_term(self, layout: Layout, tree: Expression, index: int) -> Real | None:
        """The tree at one coordinate as an exact number, if it needs no more than the entries there."""
        instance = self.model.instance
        knobs = instance.knobs_of("grcl")
        if "gamma" in names(tree) and (knobs.strength is not None or knobs.decay is not None):
            return None  # γ is then no entry of the problem's vectors

        def leaf(part: Expression) -> Real | None:
            if is_total(part):
                return _require_exact(self.constant(part))
            if not isinstance(part, str):
                return None
            if not varies(part):
                return _require_exact(self._leaf(part))
            if part == "gamma" and instance.reg.kind in ("head", "topk"):
                if not np.all(self.model.kept[-1].within(index, index + 1)):
                    return ZERO
                return cast(Real, reduce(add, map(leaf, list(CHANCES)[: len(instance.tasks) - 1])))
            return Fraction(index) if part == "i" else layout.vectors[_VECTORS[part]].exact(index)

        try:
            return cast(Real, evaluate(tree, ExactOperations(), leaf))
        except (KeyError, BoundcalcError):  # it needs more than the entries, or is not finite
            return None


def _require_exact(value: Real | Ball) -> Real:
    if isinstance(value, arb):
        raise AccuracyError("the value is known only as a ball")
    return value


def _tasks_added(tree: Expression) -> list[int]:
    """The tasks whose chances the tree adds up, or none if it is anything else."""
    parts = tree.args if isinstance(tree, Node) and tree.op == "+" else (tree,)
    return [TASK_OF[str(part)] for part in parts] if all(part in TASK_OF for part in parts) else []


def _renamed(tree: Expression, old: str, new: str) -> Expression:
    """The tree with a name replaced outside its sums, since those are about other coordinates too."""
    if isinstance(tree, Node) and tree.op != "sum":
        return Node(tree.op, tuple(_renamed(part, old, new) for part in tree.args))
    return new if tree == old else tree


def _vanishing_bases(tree: Expression) -> Iterator[Expression]:
    """The differences and logarithms under a power, a divisor or exp. Where one is 0, the term may spike."""
    for node in outside_sums(tree):
        if isinstance(node, Node) and node.op in ("^", "inv", "exp"):
            for part in outside_sums(node.args[0]):
                if is_node(part, "+", "log") and may_be_negative(part) and varies(part):
                    yield part


def _with_enough_bits(term: Term, c: Coordinate) -> Scalar:
    """The term at a batch of coordinates. Where it cancels in balls, it is repeated with more bits."""
    if isinstance(c.arithmetic, MagnitudeArithmetic):
        return Magnitude(math.nan)  # no size is claimed, so the sum skips no coordinate as negligible
    found = term(c)
    if not (isinstance(c.arithmetic, BallArithmetic) and np.ndim(found)):
        return found
    wanted_bits = ctx.prec // 2
    found, rows = found.copy(), list(range(len(found)))
    for bits in (bits for bits in _HIGHER_BITS if bits > 2 * ctx.prec):
        if not (rows := [row for row in rows if not _is_accurate(found[row], wanted_bits)]):
            break
        values = {name: x[rows] for name, x in c.sample.values.items()}
        misses = {name: x[rows] for name, x in c.sample.log_miss.items()}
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
    """The term, or else an error that names its sum, if it is infinite at some coordinate."""
    found = term(c)
    if np.asarray(found).dtype == object and any(
        isinstance(x, arb) and is_infinite(x) for x in np.ravel(found)
    ):
        raise InputError(
            f"{quoted(written(total))} diverges on this problem: its term divides by 0, or is infinite, "
            "at some coordinate; leave those out with if(CONDITION, TERM, 0)"
        )
    return found


class Signs:
    """The sign of left − right at every coordinate, for two terms.

    Listed entries are all compared. A smooth stretch is only sampled, and bisected where the sign changes, so
    `is_proved` then tries to show by bounds that no change was missed.
    """

    def __init__(
        self, layout: Layout, sides: Sequence[Term], difference: Term, exact: Callable[[int], Real | None]
    ) -> None:
        """`exact` gives the difference at an index as an exact number, if it can."""
        self.layout, self.sides, self.difference, self.exact = layout, sides, difference, exact
        self.has_tie = False
        """Whether the sides could not be told apart somewhere. The sign is then given as 0."""
        self._sampled: list[tuple[Stretch, Span, int]] = []
        self._spans: dict[int, list[Span]] = {-1: [], 0: [], 1: []}
        for stretch in layout.stretches:
            self._add(stretch)

    def where(self, sign: int) -> Selection:
        return Selection.of(self._spans[sign])

    def _add(self, stretch: Stretch) -> None:
        start, stop = stretch.start, stretch.stop
        if stretch.constant:
            self._spans[int(self._at([start])[0])].append(Span(start, stop))
        elif not stretch.smooth:
            fits_int64 = stop < 2**62
            signs = self._at(np.arange(start, int(stop)) if fits_int64 else range(start, int(stop)))
            for sign, spans in self._spans.items():
                spans.append(Span(start, stop, signs == sign))
        else:
            cuts = self._changes(stretch)
            for (first, sign), (after, _) in pairwise([*cuts, (stop, 0)]):
                self._spans[sign].append(Span(int(first), after))
                self._sampled.append((stretch, self._spans[sign][-1], sign))

    def _changes(self, stretch: Stretch) -> list[tuple[int, int]]:
        """The first index of each run of equal signs, and its sign.

        An infinite stretch is sampled up to FAR, which the summation takes to be past the end of every set.
        Two samples far beyond it must agree with the last one, unless the sides are equal throughout.
        """
        start, stop = stretch.start, int(min(stretch.stop, max(FAR, 2 * stretch.start)))
        grid = {*map(int, np.exp(np.arange(math.log(start), math.log(stop), _SPACING)))}
        grid.update(range(start, start + _END_SAMPLES))
        grid.update(range(stop - _END_SAMPLES, stop) if stop == stretch.stop else [stop - 1])
        indices = sorted(index for index in grid if start <= index < stop)
        found = dict(zip(indices, self._at(indices, is_smooth=True).tolist(), strict=True))
        while middles := [
            (a + b) // 2 for a, b in pairwise(sorted(found)) if b - a > 1 and found[a] != found[b]
        ]:
            found |= dict(zip(middles, self._at(middles).tolist(), strict=True))
            if len(middles) > _END_SAMPLES:
                raise AccuracyError(
                    f"a comparison changes too often along the coordinates; give a smaller {mention('--d')}"
                )
        far = [stop**2, stop**8] if stop < stretch.stop and any(found.values()) else []
        if any(sign != found[stop - 1] for sign in self._settled(far)) and not self.has_tie:
            raise AccuracyError(
                f"a comparison changes beyond i = {stop:.0e}, which is too far to follow; "
                f"give {mention('--d')}"
            )
        ordered = sorted(found.items())
        return [ordered[0], *(now for before, now in pairwise(ordered) if before[1] != now[1])]

    def _at(self, indices: Indices, is_smooth: bool = False) -> NDArray[np.int8]:
        """The signs at these coordinates: from doubles where they are clear, and otherwise `_settled`."""
        parts = []
        for points in self.layout.points_at(indices, rounded=True):
            try:
                parts.append(DoubleTerms(self.layout, [self.difference])([points])[0][0])
            except OutOfRange:
                parts.append(np.full(len(points.offsets), np.nan))
        differences = np.concatenate(parts)
        signs: NDArray[np.int8] = np.sign(np.nan_to_num(differences)).astype(np.int8)
        rows = np.flatnonzero(~(np.abs(differences) > _LEAST_DOUBLE)).tolist()
        signs[rows] = self._settled([int(indices[row]) for row in rows], is_smooth)
        return signs

    def _settled(self, indices: list[int], is_smooth: bool = False) -> list[int]:
        """The signs from balls, or else from exact numbers.

        On a smooth stretch the difference is one formula in i, so if algebra shows that it is 0 at the first
        few of the indices that balls leave open, it is taken to be 0 at all of them.
        """
        signs: dict[int, int | None] = dict.fromkeys(indices)
        for digits in _SIGN_DIGITS:
            open_ones = [index for index, sign in signs.items() if sign is None]
            differences = ball_entries(self.layout, [self.difference], open_ones, digits)[0]
            for index, x in zip(open_ones, differences, strict=True):
                if x.is_zero() or x > 0 or x < 0:
                    signs[index] = int(x > 0) - int(x < 0)
            if not (open_ones := [index for index in open_ones if signs[index] is None]):
                break
            probes = open_ones[:_PROBES] if is_smooth else open_ones
            signs |= {index: self._exact_sign(index) for index in probes}
            if all(signs[index] == 0 for index in probes):
                signs |= dict.fromkeys(open_ones, 0)
        self.has_tie |= None in signs.values()
        return [sign or 0 for sign in signs.values()]

    def _exact_sign(self, index: int) -> int | None:
        with suppress(AccuracyError):
            if (difference := self.exact(index)) is not None:
                return compare(difference, 0)
        return None

    def is_proved(self) -> bool:
        """Whether bounds on the two sides show that no change of sign lies between the samples."""
        waiting = list(self._sampled)
        for _ in range(_MOST_BOUNDS):
            if not waiting or self.has_tie:
                return not self.has_tie
            stretch, (start, stop, _), sign = waiting.pop()
            if stop - start <= _SHORT_RANGE:
                if np.any(self._at(range(start, int(stop))) != sign):
                    return False
            elif not self._has_sign(stretch, start, stop, sign):
                if sign == 0 or start > FAR:
                    return False
                # A range over many orders of magnitude is cut near its start, where the sides change most.
                middle = 16 * start if stop > 256 * start else (start + int(stop)) // 2
                waiting += [(stretch, Span(start, middle), sign), (stretch, Span(middle, stop), sign)]
        return False

    def _has_sign(self, stretch: Stretch, start: int, stop: float, sign: int) -> bool:
        """Whether bounds show that left − right has this sign on all of start ≤ i < stop.

        The majorant of a side f says that low ≤ |f| there, that |arg f| ≤ angle, and that |f| ≤ high unless
        its `decay` is negative.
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
