"""A one-hot problem laid out for summing: its head sets, its Σ, and formulas evaluated on it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property, partial, reduce
from operator import or_
from typing import Any, NamedTuple

from flint import arb

from boundcalc import limits
from boundcalc.errors import InputError, blaming
from boundcalc.numerics.digits import to_digits
from boundcalc.numerics.entries import ball_entries
from boundcalc.numerics.layout import Layout
from boundcalc.numerics.ranking import largest, selected
from boundcalc.numerics.reals import Ball, Real, ball, compare, power, precision
from boundcalc.numerics.sources import Constant, Monomial, Scaled
from boundcalc.numerics.sums import Sums, sum_terms, working_bits
from boundcalc.numerics.thresholds import reaching, support
from boundcalc.numerics.vectors import Piece, Selection, Size, Span, Vector, added
from boundcalc.problem.instance import Instance, Regulariser
from boundcalc.theory import coordinate as names
from boundcalc.theory.coordinate import Coordinate, Setting
from boundcalc.theory.exact import Formula, Term

CERTIFIED_HEAD = 10**5
"""With more head coordinates in a smooth stretch, the proved bounds get loose, and digits are estimated."""


class Head(NamedTuple):
    """Where a spectrum is ≥ 1/n, and where it is > 1/n."""

    members: Selection
    strictly: Selection


@dataclass(frozen=True, eq=False)
class Model:
    instance: Instance
    chosen: Selection | None = None
    """Keep these coordinates, in place of those that a top-k or best Σ would pick."""
    _heads: list[Head] = field(default_factory=list)

    def __post_init__(self) -> None:
        reg = self.instance.reg
        if reg.kind == "sketch":
            raise InputError("--reg: a sketch has no exact risk; use `boundcalc simulate --design gaussian`")
        if reg.kind == "empirical" and reg.size > 1 and len(self.instance.tasks) > 2:
            raise InputError("--reg: with more than two tasks only empirical:1 has an exact risk; use that")

    def under(self, reg: Regulariser, chosen: Selection | None = None) -> "Model":
        return Model(replace(self.instance, reg=reg), chosen, self._heads)

    @property
    def heads(self) -> list[Head]:
        """One a task: J, K, and so on."""
        if not self._heads:
            for spectrum, samples in zip(self.instance.tasks, self.instance.samples, strict=True):
                self._heads.append(Head(*reaching(spectrum.vector, Fraction(1, samples))))
        return self._heads

    @cached_property
    def head_size(self) -> int:
        """#(J ∪ K)."""
        return int(reduce(or_, (head.members for head in self.heads)).size)

    @property
    def balanced_gamma(self) -> Real:
        """The γ of Σ = γI that balances the two halves of Corollary 4."""
        return power(Fraction(self.instance.n * max(1, self.head_size)), Fraction(-1, 2))

    @cached_property
    def revisited(self) -> Selection:
        """Where a task after the first looks."""
        return reduce(or_, (support(task.vector) for task in self.instance.tasks[1:]), Selection())

    @property
    def irregular(self) -> int:
        """The last index that the tasks or w* give entry by entry."""
        vectors = [self.instance.w, *(task.vector for task in self.instance.tasks)]
        return max((int(p.stop) - 1 for v in vectors for p in v.pieces if p.source.trend is None), default=0)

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
        first, *others = self.instance.tasks[0].vector.pieces
        source = first.source.source if isinstance(first.source, Scaled) else first.source
        if not others and isinstance(source, Monomial) and source.ratio == 1 and source.logs == 0:
            return -source.power
        return None

    @property
    def provable(self) -> bool:
        """Whether its single entries can be certified. The best Σ rests on sampling, so it cannot."""
        return self.instance.reg.kind != "best" and self.layout().provable

    def earlier(self, task: int) -> Vector:
        """The sum of the spectra before `task`."""
        return added([spectrum.vector for spectrum in self.instance.tasks[:task]])

    @cached_property
    def kept(self) -> list[Selection]:
        """Where γ > 0, for each task after the first. The empirical Σ is random, and has no such set."""
        with blaming(self.instance.parsed.reg.option):
            return [self._kept(task) for task in range(1, len(self.instance.tasks))]

    def _kept(self, task: int) -> Selection:
        reg = self.instance.reg
        if self.chosen is not None:
            return self.chosen
        match reg.kind:
            case "head":
                level = Fraction(1, self.instance.n)
                return self.heads[0].members if task == 1 else reaching(self.earlier(task), level)[0]
            case "topk":
                return selected(largest(self.earlier(task), reg.size))
            case "l2" if compare(reg.gamma, 0):
                return self.everything
            case "diag":
                return support(reg.diagonal)
        assert reg.kind != "best", "the best Σ comes from theory.best"
        return Selection()

    @property
    def memory(self) -> Size:
        """The most nonzero γ that any task needs; ℓ2 stores one scalar."""
        return 1 if self.instance.reg.kind == "l2" else max(selection.size for selection in self.kept)

    def layout(self, sets: Mapping[str, Selection] | None = None) -> Layout:
        instance, (j, k) = self.instance, self.heads[:2]
        reg = instance.reg
        spectra = {names.spectrum_name(task): spectrum.vector for task, spectrum in enumerate(instance.tasks)}
        vectors = {**spectra, names.SIGNAL: instance.w}
        if reg.kind in ("l2", "diag"):
            scalar = Vector((Piece(1, instance.d + 1, Constant(reg.gamma)),))
            vectors[names.GAMMA] = scalar if reg.kind == "l2" else reg.diagonal
        marks = {names.J: j.members, names.K: k.members, names.STRICT_HEAD: j.strictly | k.strictly}
        for task, kept in enumerate(self.kept, 1):
            marks[names.kept_name(task)] = kept
            if reg.kind == "best":
                marks[names.frozen_name(task)] = self._without_error
        setting = Setting(len(spectra), instance.n, instance.n2, instance.sigma2, reg.kind, reg.size)
        return Layout(
            instance.d,
            vectors,
            {**marks, **(sets or {})},
            list(spectra),
            partial(Coordinate, setting=setting),
        )

    @cached_property
    def _without_error(self) -> Selection:
        """Where w* = 0 and task 1 adds no noise. The best Σ keeps it so through every task."""
        return self.everything - support(self.instance.w) - support(self.instance.tasks[0].vector)

    def evaluate(
        self, formulas: Sequence[Formula], digits: int | None, sets: Mapping[str, Selection] | None = None
    ) -> Sums:
        """The formulas as balls, good to `digits`, from one pass over the coordinates."""
        layout = self.layout(sets)
        terms = self._terms_of(formulas)
        has_long_smooth_head = self.head_size > CERTIFIED_HEAD and any(
            s.smooth
            and not s.constant
            and s.marks & {names.J, names.K}
            and s.stop - s.start > CERTIFIED_HEAD // 10
            for s in layout.stretches
        )
        certify = digits is not None and not has_long_smooth_head and self.provable

        def attempt(working_digits: int | None) -> Sums:
            sums = sum_terms(layout, terms, working_digits, certify)
            return sums._replace(
                values=self._combined(formulas, zip(terms, sums.values, strict=True), working_digits)
            )

        return to_digits(attempt, digits)

    def evaluate_at(self, formulas: Sequence[Formula], index: int) -> list[Ball]:
        """One coordinate's share of each formula."""
        terms = self._terms_of(formulas)
        found = ball_entries(self.layout(), terms, [index], None)[:, 0]
        return self._combined(formulas, zip(terms, found, strict=True), None)

    def _terms_of(self, formulas: Sequence[Formula]) -> list[Term]:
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
    """Totals in balls. Without sums it only notes which terms the formulas ask for."""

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
    def gamma(self) -> Ball:
        return ball(self.model.instance.reg.gamma)

    @property
    def k(self) -> Ball:
        return arb(self.model.instance.reg.size)

    @property
    def alpha(self) -> Ball:
        assert self.model.alpha is not None
        return ball(self.model.alpha)
