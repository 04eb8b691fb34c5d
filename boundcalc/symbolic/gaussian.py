"""The Gaussian subjects: OCL's risk, and Theorems 18 and 19."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import sympy

from boundcalc.errors import InputError
from boundcalc.numerics.sums import Sums
from boundcalc.problem.instance import Instance
from boundcalc.problem.parsed import Given, Parsed
from boundcalc.problem.specs import RegSpec
from boundcalc.results.methods import PARTS
from boundcalc.symbolic.binomials import Binomials
from boundcalc.symbolic.facts import Comparison
from boundcalc.symbolic.general import Generic, Traced
from boundcalc.symbolic.instance import SymbolicInstance
from boundcalc.symbolic.notation import symbol_spelling
from boundcalc.symbolic.sheet import Block, Equation
from boundcalc.symbolic.stretches import Vector, members, support
from boundcalc.symbolic.subject import Side, Subject, distinct, quantity, side_name
from boundcalc.symbolic.summing import POSITION, Marks, Summer, sample
from boundcalc.symbolic.workspace import Expr, Workspace
from boundcalc.theory.coordinate import SIGNAL, J, K, spectrum_name
from boundcalc.theory.gaussian.model import GaussianModel, NoFormula
from boundcalc.theory.gaussian.ocl import APPROXIMATION, EXACT, Determined, Step, fitted, ocl_risk
from boundcalc.theory.gaussian.terms import Coordinate, Formula, Quantity, Term, support_name
from boundcalc.theory.statements.gaussian import HYPOTHESES, GaussianTheorem

_NOT_EXACT = (
    "OCL's risk has an exact formula only where a task has more samples than its rank + 1; for the "
    "approximation use `formula exact --design gaussian` with no problem, or `boundcalc risk`"
)


class _General(Generic):
    """Every eigenvalue is positive."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace, 2, "the i-th eigenvalue of task {}'s covariance")
        self.ridges: dict[Expr, Expr] = {}
        self.naming = True

    def _set(self, name: str) -> Expr:
        if name not in (J, K):
            return sympy.true
        entry = self.values[spectrum_name((J, K).index(name))]
        least = sympy.Symbol(f"{entry.base}_{name}", positive=True)
        return self.set_symbol(name, entry >= least, f"the head of task {(J, K).index(name) + 1}")

    def cases(self, term: Term) -> Traced:
        def compute(marks: Marks) -> Expr:
            return term(Coordinate(sample(Binomials(self.workspace), self.values, marks), self.of))

        return self.traced(compute, self._set)

    def sum(self, term: Term) -> Expr:
        return self.total(self.cases(term))

    def max(self, term: Term) -> Expr:
        return self.largest(self.cases(term))

    def of(self, quantity: Quantity) -> Expr:
        body = sympy.S(quantity.formula(self))
        return (
            body
            if body.is_Atom or not self.naming
            else self.workspace.named(symbol_spelling(quantity.name), body)
        )

    def samples(self, task: int) -> Expr:
        return self.n

    def rank(self, task: int) -> Expr:
        return self.d

    def ridge(self, task: int) -> Expr:
        name = f"z_{task + 1}"
        z = self.constant(name, name, name, f"the positive root of the equation for task {task + 1}")
        self.ridges[z] = self.sum(lambda c: fitted(c.eigenvalue(task), z))
        return z


class _Totals:
    def __init__(self, instance: SymbolicInstance, sets: dict[str, Vector]) -> None:
        self.instance, self.n, self.sigma2 = instance, instance.n, instance.problem.sigma2
        spectra = {spectrum_name(place): task.spectrum for place, task in enumerate(instance.problem.tasks)}
        summer = Summer(
            {**spectra, SIGNAL: instance.problem.w, **sets},
            instance.d,
            instance.facts,
            Binomials(instance.facts.workspace),
            lambda name, values: [Comparison(values[name], values[POSITION])],
            partial(Coordinate, of=self.of),
        )
        self.sum, self.max = summer.sum, summer.max
        self._known: dict[Quantity, Expr] = {}

    def of(self, quantity: Quantity) -> Expr:
        if quantity not in self._known:
            value = sympy.S(quantity.formula(self))
            if value.count_ops() > 12 or value.has(sympy.zeta, sympy.Sum):
                value = self.instance.facts.workspace.named(
                    symbol_spelling(quantity.name), value, positive=True
                )
            self._known[quantity] = value
        return self._known[quantity]

    def samples(self, task: int) -> Expr:
        return self.instance.problem.samples[task]

    def rank(self, task: int) -> Expr:
        return sympy.Add(
            *(piece.length for piece in self.instance.problem.tasks[task].spectrum if piece.value != 0)
        )

    def ridge(self, task: int) -> Expr:
        raise InputError(_NOT_EXACT)


class _AboutOcl(Subject):
    def prepared(self, parsed: Parsed) -> Parsed:
        if not parsed.reg.default and parsed.reg.value.kind != "none":
            raise InputError(
                f"{parsed.reg.option}: in the Gaussian design only OCL has a formula; drop it, or use "
                "`boundcalc simulate --design gaussian`"
            )
        return replace(parsed, reg=Given("--reg", "none", RegSpec("none")))


class GaussianRisk(_AboutOcl):
    title = "The risk of OCL in the Gaussian design"
    hypotheses = HYPOTHESES[:1]
    sides = tuple(Side(part, quantity(part, "OCL", "OCL")) for part in PARTS)

    def general(self, workspace: Workspace) -> tuple[list[Block], dict[str, Expr]]:
        totals = _General(workspace)
        names = [workspace.spelled(sympy.Dummy(), *side.left) for side in self.sides]
        near = [getattr(APPROXIMATION, part)(totals) for part in PARTS]
        totals.naming = False
        exact = [getattr(EXACT, part)(totals) for part in PARTS]
        roots = dict(sorted(totals.ridges.items(), key=lambda item: item[0].name))
        blocks = [
            Block(
                "Exact, for two tasks with n > d + 1 and every λ > 0",
                [Equation((name, "=", value)) for name, value in zip(names[:2], exact, strict=False)],
            ),
            Block(
                "An approximation, for two tasks with d > n",
                [
                    *(Equation((name, "≈", value)) for name, value in zip(names[:2], near, strict=False)),
                    *(Equation((totals.n, "=", total)) for total in roots.values()),
                ],
                "This is from random-matrix theory. It is neither exact nor a bound, nor in the paper.",
            ),
        ]
        return blocks, {
            **dict(zip(PARTS, exact, strict=True)),
            **{f"{part}_approximation": value for part, value in zip(PARTS, near, strict=True)},
            **{f"{z}_equation": total - totals.n for z, total in roots.items()},
        }

    def expressions(self, instance: SymbolicInstance, numbers: Instance | None) -> list[Expr]:
        if numbers is not None:
            self._steps(numbers)
        if instance.parsed.matrices and not instance.parsed.matrices.commute:
            raise InputError("OCL has no formula here: G and H do not commute; use `boundcalc simulate`")
        facts, tasks = instance.facts, range(len(instance.problem.tasks))
        totals = _Totals(
            instance,
            {support_name(task): support(instance.problem.tasks[task].spectrum, facts) for task in tasks},
        )
        noiseless = instance.problem.sigma2 == 0
        steps: list[Step] = []
        for task in tasks:
            rank, samples = totals.rank(task), totals.samples(task)
            if rank == sympy.oo or totals.sum(partial(_last_seen, task=task, tasks=tasks)) != 0:
                facts.require(Comparison(samples, rank if noiseless else rank + 1, not noiseless), _NOT_EXACT)
                steps.append(Determined(task))
        parts = ocl_risk(steps, tasks)
        parts = parts._replace(noises=()) if noiseless else parts
        return [getattr(parts, part)(totals) for part in PARTS]

    def _steps(self, numbers: Instance) -> list[Step]:
        route = GaussianModel(numbers).route(len(numbers.tasks))
        if isinstance(route, NoFormula):
            raise InputError(f"OCL has no formula here: {route.reason}; use `boundcalc simulate`")
        if route.slack is not None:
            raise InputError(_NOT_EXACT)
        return route.steps

    def values(self, numbers: Instance) -> Sums:
        parts = ocl_risk(self._steps(numbers), range(len(numbers.tasks)))
        formulas = [getattr(parts, part) for part in PARTS]
        return GaussianModel(numbers).evaluate(formulas, numbers.parsed.digits, exact=True)


def _last_seen(c: Coordinate, task: int, tasks: range) -> int:
    """A task whose work the later ones overwrite needs no formula."""
    return int(c.within(support_name(task)) and not any(c.within(support_name(t)) for t in tasks[task + 1 :]))


class GaussianTheorems(_AboutOcl):
    def __init__(self, theorems: Sequence[GaussianTheorem]) -> None:
        self.title = theorems[0].title.partition(",")[0]
        self.hypotheses = distinct(text for theorem in theorems for text in theorem.hypotheses)
        self.sides = [
            Side(side_name(t.id), quantity(t.part, "OCL on task 1", "OCL,1"), t.relation, t.title, t.erratum)
            for t in theorems
        ]
        self.formulas: list[Formula] = [theorem.bound for theorem in theorems]
        self.shown = len(theorems)
        by_name = dict(zip((side.name for side in self.sides), self.formulas, strict=True))
        for side in self.sides[: self.shown]:
            if side.name.startswith("bias") and "variance" in by_name:
                self.sides.append(
                    side._replace(
                        name=side.name.replace("bias", "risk"),
                        left=quantity("risk", "OCL on task 1", "OCL,1"),
                        title=side.title.replace("bias", "risk"),
                    )
                )
                self.formulas.append(partial(_both, by_name[side.name], by_name["variance"]))

    def general(self, workspace: Workspace) -> tuple[list[Block], dict[str, Expr]]:
        totals = _General(workspace)
        expressions = {side.name: f(totals) for side, f in zip(self.sides, self.formulas, strict=True)}
        blocks = []
        for side in self.sides[: self.shown]:
            left = workspace.spelled(sympy.Symbol(side.left.text), *side.left)
            blocks.append(
                Block(side.title, [Equation((left, side.relation, expressions[side.name]))], side.remark)
            )
        return blocks, expressions

    def _model(self, numbers: Instance) -> GaussianModel:
        model = GaussianModel(numbers)
        if unmet := model.unmet():
            raise InputError(f"{self.title} {unmet}; change the problem")
        return model

    def expressions(self, instance: SymbolicInstance, numbers: Instance | None) -> list[Expr]:
        heads = self._model(
            numbers or instance.spectra_alone(f"the heads of {self.title} depend on them")
        ).heads
        sets = {name: members(head) for name, head in zip((J, K), heads, strict=True) if head is not None}
        totals = _Totals(instance, sets)
        return [formula(totals) for formula in self.formulas]

    def values(self, numbers: Instance) -> Sums:
        return self._model(numbers).evaluate(self.formulas, numbers.parsed.digits, heads=True)


def _both(bias: Formula, variance: Formula, s: _Totals) -> Expr:
    return bias(s) + variance(s)
