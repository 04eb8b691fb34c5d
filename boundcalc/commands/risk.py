"""The exact bias and variance of the three methods, beside the paper's formulas."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from boundcalc.numerics.sums import Accuracy
from boundcalc.output.numbers import TABLE_DIGITS, Number, number, ratio, written
from boundcalc.output.report import Cell, Report, Short, Table
from boundcalc.output.result import Result
from boundcalc.problem.instance import Instance, resolve
from boundcalc.problem.problem import Problem, parsed
from boundcalc.results.accuracy import accuracy_lines, relative_error
from boundcalc.results.methods import (
    BOUND_NAMES,
    NAMES,
    PARTS,
    Method,
    Methods,
    applicable_parts,
    methods_from,
    part_formulas,
)
from boundcalc.results.summary import ProblemSummary, header_lines, summarize
from boundcalc.theory.best import build_model
from boundcalc.theory.exact import Formula, remembered
from boundcalc.theory.model import Model
from boundcalc.theory.statements.statement import Theorem
from boundcalc.theory.statements.theorems import THEOREMS

if TYPE_CHECKING:
    from boundcalc.engines.breakdown import Breakdown
    from boundcalc.engines.gaussian import FirstTask


@dataclass(frozen=True)
class Corollary:
    title: str
    relation: str
    exact: Number
    bound: Number
    ratio: Number | None


@dataclass(frozen=True, kw_only=True)
class RiskResult(Result):
    problem: ProblemSummary
    accuracy: Accuracy
    digits: int | None = None
    relative_error: Number | None = None
    """With digits: the largest among the values; a bound if certified, an estimate otherwise."""
    methods: Methods
    corollaries: Mapping[str, Corollary] = field(default_factory=dict)
    """Those that are about the chosen Σ, by id."""
    task1: "FirstTask | None" = None
    """Only in the Gaussian design: OCL's risk on task 1, with Theorems 18 and 19."""
    terms: "Breakdown | None" = None

    def _report(self) -> Report:
        rows = [row for name in NAMES for row in self._rows(name, getattr(self.methods, name))]
        columns = ("method", "memory", "source", *PARTS, *["exact/bound"] * (self.problem.design == "onehot"))
        table = Table(columns, [row[: len(columns)] for row in rows], keys=3, grouped=2)
        details = [table for part in (self.task1, self.terms) if part for table in part._tables()]
        footer = [self._corollary_line(corollary) for corollary in self.corollaries.values()]
        return Report(
            header_lines(self.problem),
            [table, *details],
            [*footer, *accuracy_lines(self.accuracy, self.digits, self.relative_error)],
            self.digits,
        )

    def _rows(self, name: str, method: Method) -> list[list[Cell]]:
        memory: Cell = "all" if name == "joint" else "∞" if method.memory is None else method.memory
        memory = memory if isinstance(memory, str | int) else Short(memory, TABLE_DIGITS)
        sources = {
            "exact": method.exact,
            "approximation": method.approximation,
            BOUND_NAMES[name]: method.bound,
        }
        ratios = {BOUND_NAMES[name]: Short(method.ratio)}
        return [
            [NAMES[name], memory, source, risk.bias, risk.variance, risk.risk, ratios.get(source)]
            for source, risk in sources.items()
            if risk is not None
        ] or [[NAMES[name], None, "no formula", None, None, None, None]]

    def _corollary_line(self, corollary: Corollary) -> str:
        exact, bound = (written(x, self.digits or TABLE_DIGITS) for x in (corollary.exact, corollary.bound))
        quotient = "" if corollary.ratio is None else f"   exact/bound = {Short(corollary.ratio)}"
        return f"{corollary.title}: {exact} {corollary.relation} {bound}{quotient}"


def risk(problem: Problem, *, terms: bool = False) -> RiskResult:
    """Exact bias and variance of joint learning, OCL and GRCL. `terms` adds where the risk comes from."""
    return instance_risk(resolve(parsed(problem)), terms=terms)


def instance_risk(instance: Instance, *, terms: bool = False, corollaries: bool = True) -> RiskResult:
    if instance.parsed.design == "gaussian":
        from boundcalc.engines.gaussian import gaussian_risk

        return gaussian_risk(instance, terms=terms)
    return _onehot_risk(build_model(instance), terms, corollaries)


def summarize_model(model: Model) -> ProblemSummary:
    return summarize(model.instance, [head.members.size for head in model.heads])


def _onehot_risk(model: Model, terms: bool, corollaries: bool) -> RiskResult:
    instance, digits = model.instance, model.instance.parsed.digits
    parts = applicable_parts(model)
    about_sigma = [t for t in THEOREMS if corollaries and t.sigma == instance.reg.kind and not t.unmet(model)]
    random_sigma = instance.reg.kind == "empirical"
    formulas: list[Formula] = [*part_formulas(parts), *(f for t in about_sigma for f in (t.exact, t.bound))]
    balls, accuracy = model.evaluate([*formulas, *[lambda s: s.sum(remembered)] * random_sigma], digits)
    pairs = iter(zip(balls[::2], balls[1::2], strict=False))
    size = model.memory
    memory = number(balls[-1], digits) if random_sigma else None if size == math.inf else int(size)
    methods = methods_from({key: next(pairs) for key in parts}, memory, accuracy, digits)

    def corollary(theorem: Theorem) -> Corollary:
        exact, bound = next(pairs)
        values = number(exact, digits), number(bound, digits), ratio(exact, bound, digits)
        return Corollary(theorem.title, theorem.relation, *values)

    breakdown = None
    if terms:
        from boundcalc.engines.breakdown import break_down

        breakdown, accuracy = break_down(model, accuracy)
    return RiskResult(
        problem=summarize_model(model),
        accuracy=accuracy,
        digits=digits,
        relative_error=relative_error(balls, accuracy),
        methods=methods,
        corollaries={theorem.id: corollary(theorem) for theorem in about_sigma},
        terms=breakdown,
        warnings=(*instance.warnings, *_notes(model, len(parts))),
    )


def _notes(model: Model, sources: int) -> list[str]:
    reg, notes = model.instance.reg, []
    if sources == len(NAMES):
        notes.append(
            "Proposition 1 and Theorem 2 are about two tasks of n samples each, so they are left out."
        )
    if reg.kind in ("topk", "best") and model.memory < reg.size:
        notes.append(f"Σ has rank {model.memory}, not {reg.size}: no other coordinate has anything to keep.")
    return notes
