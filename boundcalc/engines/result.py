"""The result of `risk`, with the breakdown that --terms adds, and the tables that show them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from boundcalc.io.output.numbers import TABLE_DIGITS, Number, written
from boundcalc.io.output.report import Cell, Report, Short, Table
from boundcalc.io.output.result import Format, Result
from boundcalc.markup import Math, Prose
from boundcalc.model.learners import GRCL, JOINT, LEARNERS, OCL
from boundcalc.numerics.sums import Accuracy
from boundcalc.results.methods import PARTS, Method, Methods, Risk
from boundcalc.results.simulation import best_line, runs_line
from boundcalc.results.summary import (
    ProblemSummary,
    floor_lines,
    gaussian_lines,
    header_lines,
    percent,
    row_labels,
    tolerance_of,
)
from boundcalc.results.verdicts import accuracy_lines

REGIONS = {"both": Math("J∩K"), "j_only": Math("J∖K"), "k_only": Math("K∖J"), "rest": "the rest"}


@dataclass(frozen=True, kw_only=True)
class MethodTerms:
    bias_by_region: Mapping[str, Number]
    """The bias on each of `REGIONS`, for J = {μ ≥ 1/n} and K = {λ ≥ 1/n}; empty in the Gaussian design."""
    variance_by_region: Mapping[str, Number]
    carried_variance: Number | None
    """The variance from the noise of the earlier tasks, which the tables call "carried over"."""
    fresh_variance: Number | None
    """The variance from the noise of the last task."""
    risk_by_task: tuple[Number, ...]
    """The risk on each task against its own w*. They add up to the risk plus `RiskResult.floor`."""
    forgetting: Number | None
    """The risk on task 1 at the end, less that just after task 1."""
    mean_forgetting: Number | None = None
    """The mean of the same over every task but the last."""


@dataclass(frozen=True, kw_only=True)
class CostlyCoordinate:
    index: int
    label: str | None
    mu: Number
    lam: Number
    risk: Number
    share: Number | None


@dataclass(frozen=True)
class Breakdown(Methods[MethodTerms | None]):
    """The parts of each learner's risk. A learner has None where the Gaussian design has no formula."""

    costliest: tuple[CostlyCoordinate, ...] = ()
    """The coordinates that add most to GRCL's risk."""

    def _records(self, sources: Mapping[str, str]) -> Iterator[dict[str, Cell]]:
        """The same figures as rows for the table of risks. `sources` says how each learner's were found."""
        for name, terms in self.items():
            if not terms:
                continue
            learner = {"method": LEARNERS[name].title, "source": sources[name]}
            for key, bias in terms.bias_by_region.items():
                yield {
                    **learner,
                    "where": REGIONS[key],
                    "bias": bias,
                    "variance": terms.variance_by_region[key],
                }
            yield {**learner, "where": "carried over", "variance": terms.carried_variance}
            yield {**learner, "where": "fresh", "variance": terms.fresh_variance}
            for task, risk in enumerate(terms.risk_by_task, 1):
                yield {**learner, "where": f"task {task}", "risk": risk}
            yield {**learner, "where": "forgetting", "risk": terms.forgetting}
            if terms.mean_forgetting not in (None, terms.forgetting):
                yield {**learner, "where": "mean forgetting", "risk": terms.mean_forgetting}
        for c in self.costliest:
            learner = {"method": GRCL.title, "source": sources[GRCL.name]}
            coordinate: dict[str, Cell] = {"i": c.index, "label": c.label, "mu": c.mu, "lambda": c.lam}
            yield {**learner, "where": "coordinate", "risk": c.risk, **coordinate, "share": c.share}

    def _tables(self, learners: Iterable[str]) -> list[Table]:
        known = {LEARNERS[name].title: terms for name in learners if (terms := self[name])}
        methods: list[MethodTerms] = list(known.values())
        if not methods:
            return []
        rows: list[list[Cell]] = [
            [part, name, *(getattr(m, f"{part}_by_region")[key] for m in methods)]
            for part in ("bias", "variance")
            for key, name in REGIONS.items()
            if methods[0].bias_by_region
        ]
        rows.append(["variance", "carried over", *(m.carried_variance for m in methods)])
        rows.append(["variance", "fresh", *(m.fresh_variance for m in methods)])
        by_task = zip(*(m.risk_by_task for m in methods), strict=True)
        rows += [["risk", f"task {task}", *risks] for task, risks in enumerate(by_task, 1)]
        rows.append(["forgetting", "task 1", *(m.forgetting for m in methods)])
        if any(m.mean_forgetting not in (None, m.forgetting) for m in methods):
            rows.append(["forgetting", "mean", *(m.mean_forgetting for m in methods)])
        keys = (Math("i"), "label") if any(c.label is not None for c in self.costliest) else (Math("i"),)
        costliest: list[list[Cell]] = [
            [*(c.index, c.label)[: len(keys)], c.mu, c.lam, c.risk, Short(c.share, 3)] for c in self.costliest
        ]
        columns = (*keys, "μ", "λ", "risk", "share")
        parts = Table(("part", "where", *known), rows, "Where the risk comes from", keys=2, grouped=1)
        if not methods[0].bias_by_region:
            return [parts]
        title = f"The coordinates that cost {GRCL.title if GRCL.title in known else OCL.title} most"
        return [parts, Table(columns, costliest, title, keys=len(keys))]


_BOUND_NAMES = {JOINT.name: "Proposition 1", OCL.name: "Theorem 2", GRCL.name: "Theorem 2"}
_ABOUT_COROLLARIES = "For this Σ, the paper also bounds the risk up to a constant factor:"


@dataclass(frozen=True, kw_only=True)
class FirstTask:
    """OCL's risk on task 1 alone."""

    exact: Risk | None
    approximation: Risk | None
    bounds: Mapping[str, Number]
    """Theorems 18 and 19 by id, without their constants; empty where they do not apply."""

    def _tables(self) -> list[Table]:
        sources = {"exact": self.exact, "approximation": self.approximation}
        rows: list[list[Cell]] = [[name, r.bias, r.variance, r.risk] for name, r in sources.items() if r]
        if self.bounds:
            low_bias, low_variance, printed_bias, high_bias, high_variance = self.bounds.values()
            rows += [
                ["≳ Theorem 18", low_bias, low_variance, None],
                ["≲ Theorem 19, corrected", high_bias, high_variance, None],
                ["Theorem 19's printed bias", printed_bias, None, None],
            ]
        return [Table(("source", *PARTS), rows, "OCL on task 1 alone")] if rows else []


@dataclass(frozen=True)
class Corollary:
    title: str
    relation: str
    exact: Number
    bound: Number
    ratio: Number | None


@dataclass(frozen=True, kw_only=True)
class RiskResult(Result):
    """What `risk` returns.

    `methods` has a `Method` for each learner, whose `exact`, `bound` and `approximation` each hold a `bias`,
    a `variance` and a `risk`, or are None; on matrices that are not one-hot it has `simulated`. `problem`
    says how the options were understood, `accuracy` is "double", "estimated" or "certified", and `terms` is
    there if it was asked for.

    >>> exact = boundcalc.risk(boundcalc.Problem("1/2", "same", n=1)).methods.ocl.exact
    >>> round(exact.bias, 12), round(exact.variance, 12)
    (0.25, 0.75)
    """

    problem: ProblemSummary
    accuracy: Accuracy
    digits: int | None = None
    relative_error: Number | None = None
    """With digits: the largest relative error of any value; a bound if certified, an estimate otherwise."""
    floor: Number = 0.0
    """The risk of the best single model: 0 unless the tasks differ in w*. Each risk is the excess over it."""
    methods: Methods[Method]
    ridge: Number | None = 0.0
    """The ridge of every fit. None if it is `best`, so that each learner has its own."""
    corollaries: Mapping[str, Corollary] = field(default_factory=dict)
    """The corollaries that are about the chosen Σ, by id."""
    task1: FirstTask | None = None
    """Only in the Gaussian design: OCL's risk on task 1, with Theorems 18 and 19."""
    terms: "Breakdown | None" = None
    runs: int | None = None
    """Like `seed`, None unless the risks are `simulated`."""
    seed: int | None = None
    _gaps: int = 0
    """How many of the last warnings send the user to a simulation. A run that simulates leaves them out."""

    @property
    def _apart_from_gaps(self) -> tuple[str, ...]:
        return self.warnings[: len(self.warnings) - self._gaps]

    def _main_table(self, labels: Mapping[str, str]) -> Table:
        rows = [row for name, label in labels.items() for row in self._rows(name, label)]
        columns = ["method", "memory", "source", *PARTS]
        if any(method.bound for method in self.methods.values()):
            columns.append("exact/bound")
        if any(map(tolerance_of, self.methods.values())):
            columns.append("tolerance")
        if self.runs:
            columns.append("stderr")
        return Table(columns, [[row.get(column) for column in columns] for row in rows], keys=3, grouped=2)

    def _report(self) -> Report:
        labels = row_labels(self.methods, self.problem.reg)
        tables = [self._main_table(labels)]
        if self.task1:
            tables += self.task1._tables()
        if self.terms:
            tables += self.terms._tables(labels)
        footer = [
            *floor_lines(self.floor, self.digits),
            *(best_line(name, best) for name in labels if (best := self.methods[name].best)),
            *([_ABOUT_COROLLARIES] if self.corollaries else []),
            *map(self._corollary_line, self.corollaries.values()),
            *gaussian_lines(self.problem, list(self.methods.values())),
            *accuracy_lines(self.accuracy, self.digits, self.relative_error),
        ]
        if self.runs:
            inputs = "resampled" if self.problem._resampled else self.problem.design
            footer.append(runs_line(self.runs, inputs, self.seed))
        return Report(header_lines(self.problem), tables, footer, self.digits)

    def _report_for(self, format: Format) -> Report:
        """In CSV the details are further rows of the one table, which says `where` each risk is."""
        if format != "csv":
            return self._report()
        main = self._main_table({name: LEARNERS[name].title for name in self.methods})
        if not (self.task1 and self.task1._tables()) and not (self.terms and any(self.terms.values())):
            return Report(tables=[main], digits=self.digits)
        rows = [{**dict(zip(main.columns, row, strict=True)), "where": "all"} for row in main.rows]
        for table in self.task1._tables() if self.task1 else ():
            place = {"method": OCL.title, "where": "task 1 alone"}
            rows += [{**place, **dict(zip(table.columns, row, strict=True))} for row in table.rows]
        if self.terms:
            sources = {name: "exact" if x.exact else "approximation" for name, x in self.methods.items()}
            rows += self.terms._records(sources)
        columns = list(dict.fromkeys(column for row in rows for column in row))
        table = Table(columns, [[row.get(column) for column in columns] for row in rows])
        return Report(tables=[table], digits=self.digits)

    def _rows(self, name: str, title: str) -> list[dict[str, Cell]]:
        method = self.methods[name]
        memory: Cell = "all" if name == JOINT.name else "∞" if method.memory is None else method.memory
        memory = memory if isinstance(memory, str | int) else Short(memory, TABLE_DIGITS)
        statement = _BOUND_NAMES.get(name, "bound")
        stderr = Short(method.simulated.stderr, 2) if method.simulated else None
        sources: dict[str, tuple[Any, dict[str, Cell]]] = {
            "exact": (method.exact, {}),
            "simulated": (method.simulated, {"stderr": stderr}),
            "approximation": (method.approximation, {"tolerance": percent(tolerance_of(method))}),
            statement: (method.bound, {"exact/bound": Short(method.ratio)}),
        }
        rows: list[dict[str, Cell]] = []
        for source, (risk, beside) in sources.items():
            if risk is not None:
                parts = {part: getattr(risk, part) for part in PARTS}
                rows.append({"method": title, "memory": memory, "source": source, **parts, **beside})
        return rows or [{"method": title, "source": "infinite" if method.infinite else "no formula"}]

    def _corollary_line(self, corollary: Corollary) -> str:
        exact, bound = (written(x, self.digits or TABLE_DIGITS) for x in (corollary.exact, corollary.bound))
        line = Prose(f"{corollary.title}: ", Math(f"{exact} {corollary.relation} {bound}"))
        return line if corollary.ratio is None else Prose(line, f"   exact/bound = {Short(corollary.ratio)}")
