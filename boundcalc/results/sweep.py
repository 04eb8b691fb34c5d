"""The result of `sweep`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from boundcalc.errors import InputError
from boundcalc.numerics.sums import Accuracy
from boundcalc.output.json_text import fields_of
from boundcalc.output.numbers import Number, brief
from boundcalc.output.report import Cell, Report, Short, Table
from boundcalc.output.result import DrawableResult, Format
from boundcalc.plots.chart import RISK_AXIS, Chart, ChartAxis, LineChart, Stroke, Trace
from boundcalc.results.accuracy import accuracy_lines
from boundcalc.results.methods import NAMES, PARTS, Methods
from boundcalc.results.summary import ProblemSummary, header_lines

if TYPE_CHECKING:
    from boundcalc.results.estimates import Simulated

_AXIS_LABELS = {
    "k": "memory $k$",
    "n": "samples per task $n$",
    "n2": "samples in the later tasks $n_2$",
    "d": "dimension $d$",
    "gamma": r"penalty $\gamma$",
    "alpha": r"exponent $\alpha$",
    "sigma2": r"noise variance $\sigma^2$",
}
_STROKES: dict[str, Stroke] = {"exact": "solid", "approximation": "dashdot", "bound": "dashed"}


@dataclass(frozen=True)
class SweepRow:
    value: int | Number
    methods: Methods
    simulated: "Mapping[str, Simulated] | None" = None


class Curve(NamedTuple):
    method: str
    key: str
    """How its columns begin in CSV."""
    title: str
    rows: Sequence[SweepRow]


@dataclass(frozen=True, kw_only=True)
class SweepResult(DrawableResult):
    problem: ProblemSummary
    """At the first value."""
    over: str
    accuracy: Accuracy
    digits: int | None
    rows: tuple[SweepRow, ...]
    runs: int | None = None
    seed: int | None = None
    resample: bool = False
    also_k: Mapping[int, tuple[SweepRow, ...]] = field(default_factory=dict)
    """The rows under each further k."""
    _grcl_title: str = NAMES["grcl"]

    def _curves(self) -> list[Curve]:
        titles = {**NAMES, "grcl": self._grcl_title}
        return [
            *(Curve(name, name, title, self.rows) for name, title in titles.items()),
            *(Curve("grcl", f"grcl.k{k}", f"GRCL k={k}", rows) for k, rows in self.also_k.items()),
        ]

    def _data(self) -> dict[str, Any]:
        def methods(row: SweepRow) -> Any:
            if row.simulated is None:
                return row.methods
            return {
                name: {**fields_of(getattr(row.methods, name)), "simulated": row.simulated[name]}
                for name in NAMES
            }

        def entries(rows: Sequence[SweepRow]) -> list[dict[str, Any]]:
            return [{self.over: row.value, "methods": methods(row)} for row in rows]

        further = {str(k): entries(rows) for k, rows in self.also_k.items()}
        return {**fields_of(self), "rows": entries(self.rows), "also_k": further}

    def _columns(self, full: bool) -> dict[str, list[Cell]]:
        """Every column that has a value: all the parts under their JSON names if `full`, else the risks."""
        columns: dict[str, list[Cell]] = {}
        if full or self.over != "k":
            columns["memory"] = [_memory(row.methods.grcl.memory) for row in self.rows]
        for name, key, title, rows in self._curves():
            for source, suffix in (("exact", ""), ("approximation", " approx."), ("bound", " bound")):
                risks = [getattr(getattr(row.methods, name), source) for row in rows]
                for part in PARTS if full else ["risk"]:
                    heading = f"{key}.{source}.{part}" if full else title + suffix
                    columns[heading] = [risk and getattr(risk, part) for risk in risks]
            runs = [row.simulated[name] for row in rows if row.simulated]
            columns[f"{key}.simulated.risk" if full else f"{title} simulated"] = [run.risk for run in runs]
            columns[f"{key}.simulated.stderr" if full else f"{title} ±"] = [
                Short(run.stderr, 2) for run in runs
            ]
        return {name: cells for name, cells in columns.items() if any(cell is not None for cell in cells)}

    def _report(self, full: bool = False) -> Report:
        values: list[Cell] = [row.value if full else brief(row.value) for row in self.rows]
        columns = {self.over: values, **self._columns(full)}
        kind = self.problem.reg.partition(":")[0]
        sigma = {"k": f"Σ = {kind}:k", "gamma": "Σ = γI"}.get(self.over)
        header = [
            *header_lines(self.problem, with_sigma=sigma is None, with_design=not self.resample),
            f"Risk against {self.over}; {sigma or 'the lines above are at its first value'}.",
        ]
        table = Table(list(columns), list(zip(*columns.values(), strict=True)))
        footer = [*accuracy_lines(self.accuracy, self.digits)]
        if self.runs is not None:
            from boundcalc.results.simulation import runs_line

            footer.append(
                runs_line(self.runs, "resampled" if self.resample else self.problem.design, self.seed)
            )
        return Report(header, [table], footer, self.digits)

    def _report_for(self, format: Format) -> Report:
        return self._report(full=format == "csv")

    def _chart(self) -> Chart:
        joint, ocl, grcl, *further = self._curves()
        traces = [trace for curve in (grcl, ocl, joint, *further) for trace in _traces(curve)]
        if all(y is None for trace in traces for y in trace.ys):
            raise InputError("--plot: no formula gives these risks; add --runs R to simulate them")
        return LineChart(_axis(self.over, traces[0].xs), RISK_AXIS, traces)


def _axis(name: str, ascending: Sequence[Any]) -> ChartAxis:
    low, high = ascending[0], ascending[-1]
    log = name != "alpha" and low > 0 and (name == "n" or high >= 50 * low)
    return ChartAxis(_AXIS_LABELS.get(name, name), log, whole=isinstance(high, int))


def _traces(curve: Curve) -> Iterator[Trace]:
    rows = sorted(curve.rows, key=lambda row: row.value)
    places = [row.value for row in rows]
    for source, stroke in _STROKES.items():
        risks = [getattr(getattr(row.methods, curve.method), source) for row in rows]
        yield Trace(curve.title, places, [risk and risk.risk for risk in risks], source, stroke)
    if runs := [row.simulated[curve.method] for row in rows if row.simulated]:
        means, errors = [run.risk for run in runs], [run.stderr for run in runs]
        yield Trace(curve.title, places, means, "simulated", "dotted", errors)


def _memory(memory: int | Number | None) -> Cell:
    return memory if isinstance(memory, int | None) else Short(memory, 6)
