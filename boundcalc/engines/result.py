"""The result of `risk`, and the tables that show it.

The main table has one group of rows for each learner, or `Method`. A row gives the bias, the variance and
their sum from one *source*: the exact risk, a simulation, an approximation, or the paper's formula. A
`Report` is a header, tables and a footer, which io/output writes as text, CSV, Markdown or LaTeX.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from boundcalc.io.output.numbers import TABLE_DIGITS, Number, written
from boundcalc.io.output.report import Cell, Report, Short, Table
from boundcalc.io.output.result import Format, Record, Result
from boundcalc.markup import Math, Prose
from boundcalc.model.learners import GRCL, JOINT, LEARNERS, OCL
from boundcalc.numerics.sums import Accuracy
from boundcalc.results.methods import PARTS, Method, Methods, Risk
from boundcalc.results.summary import (
    ProblemSummary,
    best_cells,
    best_line,
    floor_lines,
    gaussian_lines,
    header_lines,
    percent,
    row_labels,
    runs_line,
    tolerance_of,
)
from boundcalc.results.verdicts import accuracy_lines

if TYPE_CHECKING:
    from boundcalc.results.breakdown import Breakdown

_BOUND_NAMES = {JOINT.name: "Proposition 1", OCL.name: "Theorem 2", GRCL.name: "Theorem 2"}
_ABOUT_COROLLARIES = "For this Σ, the paper also bounds the risk up to a constant factor:"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class FirstTask(Record):
    """OCL's risk on task 1 alone."""

    exact: Risk | None
    approximation: Risk | None
    bounds: Mapping[str, Number]
    """Theorems 18 and 19 by id, without their constants; empty where they do not apply."""

    def _tables(self) -> list[Table]:
        sources = {"exact": self.exact, "approximation": self.approximation}
        rows: list[list[Cell]] = [[name, r.bias, r.variance, r.risk] for name, r in sources.items() if r]
        if self.bounds:
            bound = self.bounds
            rows += [
                ["≳ Theorem 18", bound["theorem18.bias"], bound["theorem18.variance"], None],
                [
                    "≲ Theorem 19, corrected",
                    bound["theorem19.bias.corrected"],
                    bound["theorem19.variance"],
                    None,
                ],
                ["Theorem 19's printed bias", bound["theorem19.bias"], None, None],
            ]
        return [Table(("source", *PARTS), rows, "OCL on task 1 alone")] if rows else []


@dataclass(frozen=True, eq=False, repr=False)
class Corollary(Record):
    """The two sides of one of the paper's corollaries on this problem, without its hidden constant."""

    title: str
    relation: str
    exact: Number
    bound: Number
    ratio: Number | None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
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
    _gaps: tuple[str, ...] = ()
    """Those of the warnings that send the user to a simulation. A run that simulates leaves them out."""

    @property
    def _apart_from_gaps(self) -> tuple[str, ...]:
        return tuple(warning for warning in self.warnings if warning not in self._gaps)

    def _main_table(self, labels: Mapping[str, str], with_best: bool = False) -> Table:
        rows = [
            row | best_cells(self.methods[name].best)
            for name, label in labels.items()
            for row in self._rows(name, label)
        ]
        columns = ["method", "memory", "source", *PARTS]
        if any(method.bound for method in self.methods.values()):
            columns.append("exact/bound")
        if any(map(tolerance_of, self.methods.values())):
            columns.append("tolerance")
        if self.runs:
            columns.append("stderr")
        if with_best:
            columns += dict.fromkeys(key for x in self.methods.values() for key in best_cells(x.best))
        # The first three columns say what a row is about, and the first two are not repeated within a group.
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
        main = self._main_table({name: LEARNERS[name].title for name in self.methods}, with_best=True)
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
        """One learner's rows, one for each source that has a figure."""
        method = self.methods[name]
        memory: Cell = "all" if name == JOINT.name else "∞"
        if method.memory is not None:  # it is a mean if Σ is made from the sample
            memory = method.memory if isinstance(method.memory, int) else Short(method.memory, TABLE_DIGITS)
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
