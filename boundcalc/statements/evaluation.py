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
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from fractions import Fraction
from functools import cached_property, partial, reduce
from operator import add, and_, methodcaller, or_
from typing import Any, cast

import numpy as np
from flint import arb, ctx

from boundcalc.errors import AccuracyError, BoundcalcError, InputError, mention, quoted
from boundcalc.language.evaluate import evaluate
from boundcalc.language.tree import (
    COMPARISONS,
    ZERO,
    Expression,
    Node,
    as_cases,
    is_node,
    names,
    walk,
    written,
)
from boundcalc.language.values import value
from boundcalc.numerics.arithmetic import Sample, Scalar
from boundcalc.numerics.balls import BallArithmetic
from boundcalc.numerics.evaluation import BallTerms, Magnitude, MagnitudeArithmetic
from boundcalc.numerics.reals import Ball, Irrational, Real, ball, compare, precision
from boundcalc.numerics.selections import largest, reaching, unequal
from boundcalc.numerics.sources import Monomial
from boundcalc.numerics.sums import SPARE_DIGITS, Sums, converges, digits_reached, working_bits
from boundcalc.numerics.vectors import (
    Layout,
    Piece,
    Points,
    Selection,
    Vector,
    added,
)
from boundcalc.onehot.coordinate import GAMMA, SIGNAL, Coordinate, spectrum_name
from boundcalc.onehot.formulas import Formula, Term
from boundcalc.onehot.model import Model
from boundcalc.statements.compiler import KEPT, SET_NAMES, TASK_OF, Compiled, TermCompiler, risk_formula
from boundcalc.statements.operations import INDEX, ExactOperations, OuterValues, UserTerms, is_infinite
from boundcalc.statements.signs import Signs, Tie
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
_CHANCE_OF: dict[Expression, str] = {"inv1": "mu", "unseen1": "mu", "inv2": "lambda", "unseen2": "lambda"}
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
        self._signs: dict[tuple[Expression, Expression, bool], Signs] = {}
        self._kinks: set[Expression] = set()
        """The comparisons inside min, max and abs. At a tie either branch gives the value."""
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
        parts = set(walk(tree))
        kinks = (part for part in parts if isinstance(part, Node) and part.op in ("min", "max", "abs"))
        self._kinks = {*self._kinks, *(as_cases(part).args[0] for part in kinks)} - parts
        term = self._user_terms.term(tree)
        self._cut_at_spikes(tree)
        subtracts = any(is_node(part, "neg") for part in parts)
        # With as many samples in both tasks, their expectations are equal where their chances are.
        stands_for = _CHANCE_OF if self.model.instance.equal_samples else {}
        used = {stands_for.get(part, part) for part in outside_sums(tree)}
        chances = sorted(TASK_OF.keys() & used, key=TASK_OF.__getitem__)
        if not (subtracts and len(chances) == 2):
            return partial(_with_enough_bits, term)
        # Where the tasks share an entry, μ − λ is exactly 0, which no precision would show. μ − μ does.
        first, second = (self.model.instance.tasks[TASK_OF[name]].spectrum for name in chances)
        differing = " unlike ".join(chances)
        self.sets[differing] = self.sets.get(differing) or unequal(first, second)
        renames = {chances[1]: chances[0], **({"inv2": "inv1", "unseen2": "unseen1"} if stands_for else {})}
        if_equal = self._user_terms.term(_renamed(tree, renames))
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
        less, equal = self._threshold(*condition.args) or self._searched(condition)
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

    def _searched(self, condition: Node) -> tuple[Selection, Selection]:
        """Where the condition's left side is below its right, and where they are equal."""
        left, right = condition.args
        is_strict = condition not in self._kinks
        reduced = tuple(without_shared(left, right))  # This may lay a tiny summand bare.
        for sides in dict.fromkeys([(left, right), reduced]):
            with suppress(Tie):
                self._relied_on.append(signs := self._compared(*sides, is_strict=is_strict))
                return signs.where(-1), signs.where(0)
        raise AccuracyError(f"{quoted(written(left))} and {quoted(written(right))} cannot be told apart")

    def _compared(self, left: Expression, right: Expression, *, is_strict: bool = False) -> Signs:
        if (key := (left, right, is_strict)) not in self._signs:
            difference = Node("+", (left, Node("neg", (right,))))
            *sides, term = map(self._guarded_term, (left, right, difference))
            layout = self.layout()
            exactly = partial(self._exact_term, layout, difference)
            self._signs[key] = Signs(layout, sides, term, exactly, is_strict)
        return self._signs[key]

    def _exact_term(self, layout: Layout, tree: Expression, index: int) -> Real | None:
        """The tree at one coordinate as an exact number, if it needs no more than the entries there."""
        instance = self.model.instance
        knobs = instance.knobs_of("grcl")
        if "gamma" in names(tree) and (knobs.strength is not None or knobs.decay is not None):
            return None  # γ is then no entry of the problem's vectors

        def leaf(part: Expression) -> Real | None:
            if is_total(part):
                self.constant(part)  # works the total out
            if not (isinstance(part, str) and varies(part)):
                return self._outer.exact_leaf(part)
            if part == "gamma" and instance.reg.kind in ("head", "topk"):
                if not np.all(self.model.kept[-1].within(index, index + 1)):
                    return ZERO
                return cast(Real, reduce(add, map(leaf, list(CHANCES)[: len(instance.tasks) - 1])))
            return Fraction(index) if part == "i" else layout.vectors[_VECTORS[part]].exact(index)

        try:
            return cast(Real, evaluate(tree, ExactOperations(), leaf))
        except (KeyError, BoundcalcError):  # it needs more than the entries, or is not finite
            return None


def _tasks_added(tree: Expression) -> list[int]:
    """The tasks whose chances the tree adds up, or none if it is anything else."""
    parts = tree.args if isinstance(tree, Node) and tree.op == "+" else (tree,)
    return [TASK_OF[str(part)] for part in parts] if all(part in TASK_OF for part in parts) else []


def _renamed(tree: Expression, renames: Mapping[str, str]) -> Expression:
    """The tree with names replaced outside its sums, since those are about other coordinates too."""
    if isinstance(tree, Node) and tree.op != "sum":
        return Node(tree.op, tuple(_renamed(part, renames) for part in tree.args))
    return renames.get(tree, tree) if isinstance(tree, str) else tree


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
