"""The one-hot formulas with no problem given."""

from collections.abc import Callable, Sequence
from functools import cached_property

import sympy

from boundcalc.numerics.arithmetic import Count
from boundcalc.problem.specs import RegKind
from boundcalc.symbolic.binomials import Binomials
from boundcalc.symbolic.general import Generic, Traced
from boundcalc.symbolic.notation import Chance, Mean
from boundcalc.symbolic.onehot import membership
from boundcalc.symbolic.subject import quantity
from boundcalc.symbolic.summing import Marks, sample
from boundcalc.symbolic.workspace import INDEX, Expr, Spelling, Workspace
from boundcalc.theory import coordinate as names
from boundcalc.theory.coordinate import Coordinate, Setting, Step
from boundcalc.theory.exact import Formula, Term
from boundcalc.theory.learners import LEARNERS
from boundcalc.theory.statements.compiling import ABOVE_K

_SET_NAMES = {names.J: "J", names.K: "K", names.STRICT_HEAD: "S", ABOVE_K: "L"}


def method_quantity(part: str, method: str) -> Spelling:
    name = LEARNERS[method].title
    return quantity(part, "joint learning" if method == "joint" else name, name)


class _Expectations(Binomials):
    """Writes E[…] for an expectation, and keeps its sum for JSON."""

    def __init__(self, workspace: Workspace, counts: dict[Expr, Expr], literal: bool) -> None:
        super().__init__(workspace)
        self.counts, self.literal = counts, literal

    def chance(self, count: Count, hits: int) -> Expr:
        value = super().chance(count, hits)
        if not self.literal:
            return value
        node = Chance(self.counts[count.p], hits)
        self.workspace.forms[node] = value
        return node

    def mean(self, counts: Sequence[Count], shift: Expr, f: Callable[[Expr, Expr], Expr]) -> Expr:
        total = sympy.Add(*(self.counts[count.p] for count in counts))
        node = Mean(f(total, shift), total)
        self.workspace.forms[node] = self.workspace.explicit(super().mean(counts, shift, f))
        return node


class _NamedStep(Step):
    def __init__(self, coordinate: "_General", task: int, gamma: Expr | None) -> None:
        super().__init__(coordinate.arithmetic, coordinate.counts[task], gamma)
        self.plain, self.owner = Step(self.arithmetic, self.count, gamma), coordinate.owner

    def _named(self, name: str, value: Expr) -> Expr:
        return value if self.owner.literal else self.owner.piece(name, [(value, sympy.true)])

    @cached_property
    def keep(self) -> Expr:
        return self.plain.keep if self.gamma is None else self._named("keep", self.plain.keep)

    @cached_property
    def fresh(self) -> Expr:
        return self._named("inv" if self.gamma is None else "fresh", self.plain.fresh)


class _General(Coordinate):
    owner: "GeneralTotals"

    def piece(self, term: Term) -> Expr:
        kind = self.setting.kind
        return self.owner.piece(term.__name__, self.owner.cases(term, kind))

    @cached_property
    def free_steps(self) -> list[Step]:
        return [_NamedStep(self, task, None) for task in range(self.setting.tasks)]

    @property
    def _has_gamma(self) -> bool:
        """A given γ may be 0 in keep and fresh, so they need no cases."""
        return self.setting.kind in ("diag", "l2")

    @cached_property
    def steps(self) -> list[Step]:
        if not self._has_gamma:
            return super().steps
        return [self.free_steps[0], *(_NamedStep(self, t, self.gamma) for t in range(1, self.setting.tasks))]

    @property
    def gamma(self) -> Expr:
        return self.sample.values[names.GAMMA] if self._has_gamma else super().gamma


class GeneralTotals(Generic):
    def __init__(self, workspace: Workspace, tasks: int, sigma: str) -> None:
        super().__init__(workspace, tasks, "the chance that a sample of task {} is the i-th basis vector")
        self.tasks, self.literal = tasks, False
        self.kind: RegKind = "diag" if sigma == "asked" else sigma  # type: ignore[assignment]
        self.k = self.constant("k", "k", "k", "the rank of Σ (the k largest μ come first)")
        self.alpha = self.constant("alpha", "α", r"\alpha", "the exponent of task 1's power law")
        self.gamma = self.constant("gamma", "γ", r"\gamma", "the strength of the penalty, Σ = γI")
        if self.kind in ("diag", "l2"):
            diagonal = self.vector("gamma", "γ", "the diagonal of the penalty Σ (OCL has γ = 0)")
            self.values[names.GAMMA] = diagonal if self.kind == "diag" else self.gamma
        self._counts = {}
        for task in range(tasks):
            p = self.values[names.spectrum_name(task)]
            law = f"Bin(n, {workspace.spellings[p].text})"
            meaning = f"the number of samples of task {task + 1} that show coordinate i, which is {law}"
            count = sympy.Function(f"N{task + 1}", integer=True)(INDEX)
            meaning += " and independent of the other tasks" * bool(task)
            self._counts[p] = workspace.spelled(count, f"N{task + 1}_i", f"N_{{{task + 1},i}}", meaning)
        self._sums: dict[Term, Expr] = {}
        self._risks: dict[Expr, Expr] = {}

    def _setting(self, kind: RegKind) -> Setting:
        return Setting(self.tasks, self.n, self.n, self.sigma2, kind)

    def _set(self, name: str, kind: RegKind) -> Expr:
        kept = [names.kept_name(task) for task in range(1, self.tasks)]
        if name in kept and kind in ("none", "topk"):
            return sympy.false if kind == "none" else sympy.Le(INDEX, self.k, evaluate=False)
        if name == kept[0] and kind == "head":
            name = names.J
        condition = sympy.Or(*(c.relation() for c in membership(name, self.values, self._setting(kind))))
        if name in kept and kind == "head":
            return self.set_symbol(f"J_{kept.index(name) + 1}", condition)
        return self.set_symbol(_SET_NAMES[name], condition) if name in _SET_NAMES else condition

    def cases(self, term: Callable[[Coordinate], Expr], kind: RegKind | None = None) -> Traced:
        chosen = kind or self.kind
        arithmetic = _Expectations(self.workspace, self._counts, self.literal)
        coordinate = type("Coordinate", (_General,), {"owner": self})  # twins are built from the class

        def compute(marks: Marks) -> Expr:
            return term(coordinate(sample(arithmetic, self.values, marks), self._setting(chosen)))

        return self.traced(compute, lambda name: self._set(name, chosen))

    def sum(self, term: Term) -> Expr:
        return self._sums[term] if term in self._sums else self.total(self.cases(term))

    def name_method(self, method: str) -> dict[str, Expr]:
        """From here on, write B, V and R for the method's exact bias, variance and risk."""
        parts = LEARNERS[method]

        def named(part: str, body: Expr) -> Expr:
            return self.workspace.named(method_quantity(part, method), body)

        bias, variance = named("bias", parts.bias(self)), named("variance", parts.variance(self))
        self._sums |= {parts.bias_term: bias, parts.variance_term: variance / self.sigma2}
        self._risks[bias + variance] = risk = named("risk", bias + variance)
        return {"bias": bias, "variance": variance, "risk": risk}

    def side(self, formula: Formula) -> Expr:
        """One side of a theorem."""
        for method, parts in LEARNERS.items():
            if parts.bias_term not in self._sums and _uses(formula, parts.terms):
                self.name_method(method)
        return sympy.S(formula(self)).subs(self._risks)


def _uses(formula: Formula, terms: Sequence[Term]) -> bool:
    asked = []

    class Probe:
        n = sigma2 = noise_unit = gamma = k = alpha = sympy.Dummy()

        def sum(self, term: Term) -> Expr:
            asked.append(term)
            return sympy.Dummy()

    formula(Probe())
    return any(term in terms for term in asked)
