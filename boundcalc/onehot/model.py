"""A one-hot problem with its Σ, ready for risks and bounds to be summed on it.

A *term* is a function of one coordinate, such as (μ + λ)·w*², and a *formula* combines sums of terms over all
the coordinates. Which formula of the paper applies at a coordinate depends on the sets that hold it: the
*heads* J = {μ ≥ 1/n} and K = {λ ≥ 1/n} of Theorem 2, and the set that Σ keeps. A term may not compare values
itself, since rounding would decide a tie. So `Model` decides those sets exactly, as `Selection`s of indices,
and puts them into a `Layout` with the spectra and w*, from which numerics/sums.py takes the sums.

To evaluate formulas, it first runs them to learn which terms they need, then sums all of those in one pass,
and runs them again on the sums.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property, partial, reduce
from operator import methodcaller, or_
from typing import Any, NamedTuple

from flint import arb

from boundcalc import limits
from boundcalc.errors import blaming
from boundcalc.model.instance import Instance
from boundcalc.model.learners import GRCL, Learner, kept_name, learners_of, sets_of
from boundcalc.model.resolution import Knobs
from boundcalc.model.sigma import Best, Explicit, Frequent, Isotropic, Positive, Regulariser, SetRule, Top
from boundcalc.numerics.entries import ball_entries
from boundcalc.numerics.reals import Ball, Real, ball, compare, power, precision
from boundcalc.numerics.selections import largest, reaching, selected, support, unequal
from boundcalc.numerics.sources import Constant, Monomial, Scaled
from boundcalc.numerics.sums import Sums, converges, sum_terms, to_digits, working_bits
from boundcalc.numerics.vectors import Layout, Piece, Selection, Size, Span, Vector, added
from boundcalc.onehot import coordinate as names
from boundcalc.onehot.coordinate import Coordinate, Setting
from boundcalc.onehot.formulas import Formula, Term
from boundcalc.onehot.terms import exact_risk, memory_of, no_exact_risk

CERTIFIED_HEAD = 10**5
"""No proof of the digits is tried if J ∪ K has more coordinates than this, and over a tenth of this many lie
in one smooth range. The proved bounds on such sums are too loose."""

NO_HEADS = dict.fromkeys((names.J, names.K, names.STRICT_HEAD), Selection())
"""Empty head sets, for a sum of exact risks alone. Those never use J or K, which would only split the sum."""


class Head(NamedTuple):
    """Where a spectrum is ≥ 1/n, and where it is > 1/n."""

    members: Selection
    strictly: Selection


def shifted(instance: Instance) -> Selection:
    """The coordinates that some task can show, and at which its w* may differ from task 1's."""
    # For each w* other than task 1's: where the tasks that have it can look.
    looking: dict[Vector, Selection] = {}
    for task in instance.tasks:
        if task.w is not instance.w:
            looking[task.w] = looking.get(task.w, Selection()) | support(task.spectrum)
    return reduce(or_, (unequal(instance.w, w) & where for w, where in looking.items()), Selection())


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """An instance with the sets of coordinates that its terms branch on, each found when first needed."""

    instance: Instance
    chosen: Selection | None = None
    """Keep these coordinates, in place of those that a top-k or best Σ would pick."""
    _heads: list[Head] = field(default_factory=list)
    _worked_out: dict[Any, Selection] = field(default_factory=dict)
    """Sets that do not depend on Σ. The models that `under` makes share them, and the heads."""

    _risks: dict[Learner, Ball] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if refusal := no_exact_risk(self.instance):
            raise refusal

    def under(self, reg: Regulariser, chosen: Selection | None = None, **memories: int) -> "Model":
        """The same tasks with another Σ, and with just these other learners if any are named."""
        instance = replace(self.instance, reg=reg, memories=memories or self.instance.memories)
        return Model(instance, chosen, self._heads, self._worked_out)

    def turned(self, learner: Learner, knobs: Knobs) -> "Model":
        """The same tasks and Σ, with another ridge, strength, decay or average for one learner."""
        instance = replace(self.instance, tuned={**self.instance.tuned, learner.name: knobs})
        return Model(instance, self.chosen, self._heads, self._worked_out)

    def _once(self, key: Any, work_out: Callable[[], Selection]) -> Selection:
        if key not in self._worked_out:
            self._worked_out[key] = work_out()
        return self._worked_out[key]

    @property
    def heads(self) -> list[Head]:
        """Each task's head: J, K, and so on."""
        if not self._heads:
            self._heads[:] = [
                Head(*reaching(t.spectrum, Fraction(1, t.samples))) for t in self.instance.tasks
            ]
        return self._heads

    @cached_property
    def head_size(self) -> int:
        """#(J ∪ K)."""
        return int(reduce(or_, (head.members for head in self.heads)).size)

    @property
    def balanced_gamma(self) -> Real:
        """γ = 1/√(n·#(J ∪ K)), the Σ = γI that balances the two halves of Corollary 4."""
        return power(Fraction(self.instance.n * max(1, self.head_size)), Fraction(-1, 2))

    def revisited(self, after: int = 0) -> Selection:
        """The coordinates that some task later than the task `after` can show."""
        later = (support(task.spectrum) for task in self.instance.tasks[after + 1 :])
        return self._once(("revisited", after), lambda: reduce(or_, later, Selection()))

    @property
    def shifted(self) -> Selection:
        return self._once("shifted", lambda: shifted(self.instance))

    def signal_is_finite(self) -> bool:
        """Whether ‖w*‖² is finite."""
        w = self.instance.w
        tail = w.pieces[-1].source if w.size == math.inf else None
        return tail is None or converges(lambda index: tail.ball(index) * tail.ball(index))

    @property
    def irregular(self) -> int:
        """The last index that the tasks or w* give entry by entry."""
        pieces = [piece for task in self.instance.tasks for piece in (*task.spectrum.pieces, *task.w.pieces)]
        tables = [piece for piece in pieces if piece.source.trend is None]  # a formula rises or falls
        return max((int(table.stop) - 1 for table in tables), default=0)

    @property
    def listable(self) -> int:
        """How many coordinates may be gone through one by one."""
        return max(limits.LISTED, self.irregular)

    @cached_property
    def everything(self) -> Selection:
        return Selection((Span(1, self.instance.d + 1),))

    @cached_property
    def alpha(self) -> Real | None:
        """The exponent of task 1, if that is a power law."""
        first, *others = self.instance.tasks[0].spectrum.pieces
        source = first.source.source if isinstance(first.source, Scaled) else first.source
        if not others and isinstance(source, Monomial) and source.ratio == 1 and source.logs == 0:
            return -source.power
        return None

    @property
    def provable(self) -> bool:
        """Whether its single entries can be certified. The best Σ rests on sampling, so it cannot."""
        return not isinstance(self.instance.reg, Best) and self.layout().provable

    def earlier(self, task: int, decay: Real | None = None) -> Vector:
        """The sum of the spectra before `task`, each times `decay` once for every task since."""
        *older, last = (earlier.spectrum for earlier in self.instance.tasks[:task])
        if decay is not None and compare(decay, 0) == 0:
            return last
        if decay is not None:
            older = [
                spectrum.scaled(power(decay, len(older) - place)) for place, spectrum in enumerate(older)
            ]
        return added([*older, last])

    @cached_property
    def sets(self) -> dict[str, Selection]:
        """By name, the sets of coordinates that the learners' terms branch on.

        For a learner with a Σ, `chosen` comes first. Every other set follows the learner's own rule.
        """
        found = {}
        for learner in learners_of(self.instance):
            with blaming(f"--{learner.option}" if learner.option else self.instance.parsed.reg.option):
                for name, rule in sets_of(learner, self.instance).items():
                    chosen = self.chosen if learner.fit.penalty == "sigma" else None
                    found[name] = self._selection(rule) if chosen is None else chosen
        return found

    def _selection(self, rule: SetRule) -> Selection:
        """The set that a rule describes: the top k, the entries of at least 1/n, or where a given γ > 0."""
        match rule:
            case Top(task, size, decay):
                return self._once(rule, lambda: selected(largest(self.earlier(task, decay), size)))
            case Frequent(task=1):
                return self.heads[0].members
            case Frequent(task, decay):
                return reaching(self.earlier(task, decay), Fraction(1, self.instance.n))[0]
        assert isinstance(rule, Positive), "the best Σ comes from best.py"
        return support(self._given_gamma)

    @property
    def _given_gamma(self) -> Vector:
        reg = self.instance.reg
        return (
            Vector((Piece(1, self.instance.d + 1, Constant(reg.gamma)),))
            if isinstance(reg, Isotropic)
            else reg.diagonal
        )

    @property
    def kept(self) -> list[Selection]:
        """Where γ > 0, for each task after the first."""
        return [self.sets.get(kept_name(task), Selection()) for task in range(1, len(self.instance.tasks))]

    @property
    def memory(self) -> Size:
        """The rank of Σ. It is 1 for Σ = γI, and 0 where the rank depends on the sample."""
        size = memory_of(GRCL, self.instance, self.sets)
        return size if isinstance(size, int | float) else 0

    def layout(self, sets: Mapping[str, Selection] | None = None) -> Layout:
        """The vectors and sets by the names that `Coordinate` reads, with any further `sets`."""
        instance, (j, k) = self.instance, self.heads[:2]
        reg = instance.reg
        spectra = {names.spectrum_name(place): task.spectrum for place, task in enumerate(instance.tasks)}
        vectors = {**spectra, **names.signals_of(instance)}
        marks = {
            names.J: j.members,
            names.K: k.members,
            names.STRICT_HEAD: self._once("strict", lambda: j.strictly | k.strictly),
            **self.sets,
        }
        setting = Setting.of(instance, reg.size)
        if isinstance(reg, Explicit) or reg.diagonal is not None:
            vectors[names.GAMMA] = self._given_gamma
        if isinstance(reg, Best):  # γ = σ²/(n·error) is infinite where there is no error
            marks |= {names.frozen_name(task): self._without_error for task in range(1, len(spectra))}
        if instance.signals_differ:
            marks[names.SHIFTED] = self.shifted
            # Where a chance is 1 the bias may cancel to exactly 0, so the terms get exact entries there.
            certain = {f"certain {index}": index for index in self._certain}
            marks |= {name: Selection((Span(index, index + 1),)) for name, index in certain.items()}
            values = {name: {key: x.exact(i) for key, x in vectors.items()} for name, i in certain.items()}
            setting = setting._replace(certain=values)
        marks |= sets or {}
        return Layout(instance.d, vectors, marks, list(spectra), partial(Coordinate, setting=setting))

    def _sure(self, task: int) -> Selection:
        """Where every sample of the task falls."""
        return self._once(
            ("sure", task), lambda: reaching(self.instance.tasks[task].spectrum, Fraction(1))[0]
        )

    @cached_property
    def _certain(self) -> list[int]:
        """The coordinates at which some task's chance is 1: at most one a task, unless it was not scaled."""
        tasks = len(self.instance.tasks)
        return list(reduce(or_, map(self._sure, range(tasks))).first(self.listable)[:tasks].tolist())

    @cached_property
    def _without_error(self) -> Selection:
        """Where task 1 leaves neither bias nor noise. The best Σ keeps it so through every task.

        There is no bias where w* = 0 or the coordinate is surely seen, and no noise if σ² = 0 or μ = 0.
        Where a later task has another w*, the weight still has to move, so that coordinate is left out.
        """
        first = self.instance.tasks[0]
        found = self.everything - support(first.w)
        found = found - support(first.spectrum) if compare(first.sigma2, 0) else found | self._sure(0)
        return found - self.shifted if self.instance.signals_differ else found

    def evaluate(
        self, formulas: Sequence[Formula], digits: int | None, sets: Mapping[str, Selection] | None = None
    ) -> Sums:
        """The formulas as balls, good to `digits`, from one pass over the coordinates.

        A proof of the digits is tried if the model is `provable`, unless a smooth part of J or K is too long.
        """
        layout = self.layout(sets)
        terms = self._terms_of(formulas)
        certify = digits is not None and not self._has_long_smooth_head(sets) and self.provable

        def attempt(working_digits: int | None) -> Sums:
            sums = sum_terms(layout, [methodcaller("value", term) for term in terms], working_digits, certify)
            return sums._replace(
                values=self._combined(formulas, zip(terms, sums.values, strict=True), working_digits)
            )

        return to_digits(attempt, digits)

    def _has_long_smooth_head(self, sets: Mapping[str, Selection] | None) -> bool:
        """Whether J ∪ K is large, and has a long range of indices that is integrated rather than listed."""
        if self.head_size <= CERTIFIED_HEAD:
            return False
        ranges = Model.layout(self, sets).stretches  # without what a subclass adds, such as the index
        in_head = [part for part in ranges if part.marks & {names.J, names.K}]
        return any(x.smooth and not x.constant and x.stop - x.start > CERTIFIED_HEAD // 10 for x in in_head)

    def evaluate_at(self, formulas: Sequence[Formula], index: int) -> list[Ball]:
        """One coordinate's share of each formula."""
        terms = self._terms_of(formulas)
        found = ball_entries(self.layout(), terms, [index], None)[:, 0]
        return self._combined(formulas, zip(terms, found, strict=True), None)

    def risks(self, *learners: Learner) -> list[Ball]:
        """Each learner's risk in doubles. A search comes back to its best, so they are remembered."""
        if missing := [learner for learner in learners if learner not in self._risks]:
            sums = self.evaluate([exact_risk(learner).risk for learner in missing], None, NO_HEADS)
            self._risks.update(zip(missing, sums.values, strict=True))
        return [self._risks[learner] for learner in learners]

    def risk(self, learner: Learner) -> Ball:
        return self.risks(learner)[0]

    def _terms_of(self, formulas: Sequence[Formula]) -> list[Term]:
        """The terms that the formulas sum, found by a dry run. So a formula may not branch on a sum."""
        wanted = ModelTotals(self, None)
        for formula in formulas:
            formula(wanted)
        return list(wanted.terms)

    def _combined(
        self, formulas: Sequence[Formula], sums: Iterable[tuple[Term, Ball]], digits: int | None
    ) -> list[Ball]:
        totals = ModelTotals(self, dict(sums))
        with precision(working_bits(digits)):
            return [arb(formula(totals)) for formula in formulas]


class ModelTotals:
    """What a formula may use, as balls. Without `sums` it only notes which terms the formula asks for."""

    def __init__(self, model: Model, sums: Mapping[Term, Any] | None) -> None:
        self.model, self.sums = model, sums
        self.terms: dict[Term, None] = {}

    def sum(self, term: Term) -> Ball:
        self.terms[term] = None
        return arb(1) if self.sums is None else self.sums[term]

    @property
    def n(self) -> Ball:
        return arb(self.model.instance.n)

    @property
    def sigma2(self) -> Ball:
        return ball(self.model.instance.sigma2)

    @property
    def noise_unit(self) -> Ball:
        return ball(Setting.of(self.model.instance).noise_unit)

    @property
    def gamma(self) -> Ball:
        return ball(self.model.instance.reg.gamma)

    @property
    def k(self) -> Ball:
        return arb(self.model.instance.reg.size)

    @property
    def alpha(self) -> Ball:
        assert self.model.alpha is not None
        return ball(self.model.alpha)
