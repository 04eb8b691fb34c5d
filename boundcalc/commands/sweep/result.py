"""The result of `sweep`: one row for each value of the swept setting, or for each pair in a grid.

A *curve* is one learner's risk along the rows, and each row has a `Method` for each learner, with its memory
and its risks. A *source* is where a risk comes from: the exact formula, the Gaussian approximation, the
paper's bound or a simulation. A *knob* is a further setting of a learner, such as its ridge or the share η of
averaging; if it is given as `best`, each row shows the value that was found.

The table shows only the risks. CSV is `full`: it has the bias and variance too, under their JSON names. A
grid is drawn as the ratio of a learner's risk to joint learning's.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

from boundcalc.errors import InputError, mention
from boundcalc.io.output.chart import RISK_AXIS, Chart, ChartAxis, HeatMap, LineChart, Stroke, Trace
from boundcalc.io.output.numbers import TABLE_DIGITS, Number, brief
from boundcalc.io.output.report import Cell, Report, Short, Table
from boundcalc.io.output.result import DrawableResult, Format, fields_of
from boundcalc.model.learners import AVERAGE, GRCL, JOINT, LEARNERS, OCL, REPLAY, Learner
from boundcalc.model.options import AXES
from boundcalc.model.parsed import KNOBS
from boundcalc.numerics.sums import Accuracy
from boundcalc.results.methods import PARTS, Method, Methods, Simulated
from boundcalc.results.summary import (
    ProblemSummary,
    gaussian_lines,
    header_lines,
    row_labels,
    runs_line,
    tolerance_of,
)
from boundcalc.results.verdicts import accuracy_lines

_MOST_CURVES = 6  # with more values of the second axis, a grid is drawn as a heat map
_WIDE_RANGE = 50  # from this ratio of its ends on, a linear axis would crowd the small values together
_WIDEST = 100  # the eye loses its row in a longer line of numbers
_LEGEND = "Joint learning sees all the data at once, OCL has no memory, and GRCL is regularised by Σ."
GridChart: TypeAlias = Literal["curves", "heatmap"]
_SUFFIXES = {"exact": "", "approximation": " approx.", "bound": " bound"}  # of the headings, by source
_STROKES: dict[str, Stroke] = {"exact": "solid", "approximation": "dashdot", "bound": "dashed"}
REPLAY_MEMORY = "Replay stores that many samples of each earlier task."
_SIGMA_LINES = {
    "k": "GRCL has Σ = {kind}:k.",
    "gamma": "GRCL has Σ = γI.",
    "memory": "GRCL has Σ = {kind}:memory, and projection that rank. " + REPLAY_MEMORY,
}


@dataclass(frozen=True)
class SweepRow:
    value: int | Number
    methods: Methods[Method]
    simulated: Mapping[str, Simulated] | None = None
    floor: Number = 0.0
    """The risk of the best single model, which is above 0 only if the tasks differ in w*."""
    by: int | Number | None = None
    """In a grid, the value of the second axis."""

    def ratio_to_joint(self, learner: str = GRCL.name) -> Number | None:
        """The learner's risk over joint learning's: by formulas if both have one, or else as simulated."""
        pair = [self.methods[name] for name in (learner, JOINT.name)]
        risks: list[Any] = [method.exact or method.approximation for method in pair]
        if self.simulated and not all(risks) and not any(method.infinite for method in pair):
            risks = [self.simulated[name] for name in (learner, JOINT.name)]
        return float(risks[0].risk / risks[1].risk) if all(risks) and risks[1].risk else None


class _Curve(NamedTuple):
    method: str
    """The learner's name."""
    key: str
    """How its columns begin in CSV."""
    title: str
    rows: Sequence[SweepRow]

    @property
    def methods(self) -> list[Method]:
        return [row.methods[self.method] for row in self.rows]

    @property
    def simulations(self) -> list[Simulated | None]:
        """None stands where the risk is known to be infinite, since no mean of some runs estimates that."""
        pairs = zip(self.rows, self.methods, strict=True)
        return [None if x.infinite else row.simulated[self.method] for row, x in pairs if row.simulated]

    def parts(self, source: str, part: str) -> list[Number | None]:
        """The bias, variance or risk in each row, where this source gives one."""
        risks = (getattr(method, source) for method in self.methods)
        return [getattr(risk, part) if risk else None for risk in risks]


@dataclass(frozen=True, kw_only=True)
class SweepResult(DrawableResult):
    """What `sweep` returns.

    Each of its `rows` has a `value` of the setting `over`, the `methods` there as in `RiskResult`, and with
    `runs` also the `simulated` risks. In a grid, a row's `by` is the value of the second setting.

    >>> result = boundcalc.sweep(boundcalc.Problem("1/2", "same", n=1), "sigma2=0,1")
    >>> [round(row.methods.ocl.exact.risk, 12) for row in result.rows]
    [0.25, 1.0]
    """

    problem: ProblemSummary
    """The problem at the first value of the sweep."""
    over: str
    by: str | None = None
    accuracy: Accuracy
    digits: int | None
    rows: tuple[SweepRow, ...]
    ridge: Number | None = 0.0
    """As in the result of `risk`, for the first row."""
    runs: int | None = None
    seed: int | None = None
    resample: bool = False
    also_k: Mapping[int, tuple[SweepRow, ...]] = field(default_factory=dict)
    """The rows under each further k."""
    _own_k: str | None = None
    """With `also_k`, the k of `rows`, for the title of their curve."""
    _grid_chart: GridChart | None = None

    @property
    def _hides_bounds(self) -> bool:
        """Whether the paper's formulas are left out: there is too much else, or they fit one row at most."""
        return self.by is not None or self.over in ("memory", "cycle", *KNOBS)

    @property
    def _ratio_learner(self) -> Learner:
        """The learner whose risk a grid holds against joint learning's. η does not act on GRCL."""
        return AVERAGE if AVERAGE.option in (self.over, self.by) else GRCL

    def _curves(self) -> list[_Curve]:
        titles = {name: LEARNERS[name].title for name in self.rows[0].methods}
        if self._ratio_learner is AVERAGE:  # the column of η has the learner's name
            titles[AVERAGE.name] = "averaging"
        if self._own_k:
            titles[GRCL.name] += f" k={self._own_k}"
        return [
            *(_Curve(name, name, title, self.rows) for name, title in titles.items()),
            *(_Curve(GRCL.name, f"grcl.k{k}", f"GRCL k={k}", rows) for k, rows in self.also_k.items()),
        ]

    def _tabulated(self, full: bool) -> list[_Curve]:
        """The curves that have columns: all if `full`, and else those that do not repeat another."""
        if full or self.also_k or self.by or self.over in _SIGMA_LINES:
            return self._curves()
        shown = row_labels(self.rows[0].methods, self.problem.reg)
        return [curve for curve in self._curves() if curve.method in shown]

    def _data(self) -> dict[str, Any]:
        def methods(row: SweepRow) -> Any:
            if row.simulated is None:
                return row.methods
            return {
                name: {**fields_of(x), "simulated": row.simulated[name]} for name, x in row.methods.items()
            }

        def in_grid(row: SweepRow) -> dict[str, Any]:
            return {self.by: row.by, "ratio_to_joint": row.ratio_to_joint()} if self.by else {}

        def entries(rows: Sequence[SweepRow]) -> list[dict[str, Any]]:
            return [
                {self.over: row.value, **in_grid(row), "floor": row.floor, "methods": methods(row)}
                for row in rows
            ]

        further = {str(k): entries(rows) for k, rows in self.also_k.items()}
        return {**fields_of(self), "rows": entries(self.rows), "also_k": further}

    def _memory_columns(self, full: bool) -> dict[str, list[Cell]]:
        """The memory of each learner that has one, unless an axis already shows it."""
        axes = {self.over: [row.value for row in self.rows], self.by: [row.by for row in self.rows]}
        without_memory = (JOINT.name, OCL.name, AVERAGE.name)
        curves = [curve for curve in self._tabulated(full) if curve.method not in without_memory]
        columns: dict[str, list[Cell]] = {}
        for name, key, title, rows in curves:
            sizes = [row.methods[name].memory for row in rows]
            if full:
                heading = "memory" if key == GRCL.name and "memory" not in axes else f"{key}.memory"
                shown = sizes == axes.get("memory")
            else:
                heading = "memory" if len(curves) == 1 else f"{title} memory"
                shown = sizes in (axes.get("memory"), axes.get(LEARNERS[name].option or "k"))
            if not shown:
                columns[heading] = list(map(_memory, sizes))
        return columns

    def _columns(self, full: bool) -> dict[str, list[Cell]]:
        """Every column that has a value: all the parts under their JSON names if `full`, else the risks."""
        columns = self._memory_columns(full)
        if any(row.floor for row in self.rows):
            columns["floor"] = [row.floor for row in self.rows]
        if self.by:
            learner = GRCL if full else self._ratio_learner
            ratios = [row.ratio_to_joint(learner.name) for row in self.rows]
            heading = "ratio_to_joint" if full else f"{learner.title}/joint"
            columns[heading] = [None if ratio is None else Short(ratio) for ratio in ratios]
        for curve in self._tabulated(full):
            columns |= _full_columns(curve) if full else self._brief_columns(curve)
        return {name: cells for name, cells in columns.items() if any(cell is not None for cell in cells)}

    def _brief_columns(self, curve: _Curve) -> dict[str, list[Cell]]:
        """A curve's risk from each source, and its best knobs."""
        methods, columns = curve.methods, dict[str, list[Cell]]()
        for source, suffix in _SUFFIXES.items():
            if source == "bound" and self._hides_bounds:
                continue
            heading = curve.title + suffix
            if heading in (self.over, self.by):  # the option of replay's M has the learner's name
                heading += " risk"
            columns[heading] = list(curve.parts(source, "risk"))
        for knob in methods[0].best or ():
            columns["best η" if knob == AVERAGE.option else f"{curve.title} {knob}"] = _best(methods, knob)
        return columns | _simulated_columns(curve, f"{curve.title} simulated", f"{curve.title} ±")

    def _report(self, full: bool = False) -> Report:
        axes: dict[str, list[Any]] = {self.by: [row.by for row in self.rows]} if self.by else {}
        axes[self.over] = [row.value for row in self.rows]
        columns = {name: values if full else list(map(brief, values)) for name, values in axes.items()}
        columns |= self._columns(full)
        kind = self.problem.reg.partition(":")[0]
        sigmas = [_SIGMA_LINES[name].format(kind=kind) for name in axes if name in _SIGMA_LINES]
        header = header_lines(self.problem, with_sigma=not sigmas)
        if axes.keys() - _SIGMA_LINES.keys():
            header.append("The lines above describe the problem of the first row.")
        header += [" ".join([f"The table gives the risk against {' and '.join(axes)}.", *sigmas]), _LEGEND]
        rows = list(zip(*columns.values(), strict=True))
        table = Table(list(columns), rows, keys=len(axes), grouped=len(axes) - 1, widest=_WIDEST)
        methods = [method for curve in self._curves() for method in curve.methods]
        footer = [*gaussian_lines(self.problem, methods), *accuracy_lines(self.accuracy, self.digits)]
        if self.runs is not None:
            inputs = "resampled" if self.resample else self.problem.design
            footer.append(runs_line(self.runs, inputs, self.seed))
        return Report(header, [table], footer, self.digits)

    def _report_for(self, format: Format) -> Report:
        return self._report(full=format == "csv")

    def _chart(self) -> Chart:
        if self.by:
            return self._ratio_chart(self.by)
        joint, ocl, grcl, *further = self._curves()
        traces = [trace for curve in (grcl, ocl, joint, *further) for trace in _traces(curve, self.over)]
        traces = [trace for trace in traces if not (self._hides_bounds and trace.source == "bound")]
        _require_values([y for trace in traces for y in trace.ys])
        return LineChart(swept_axis(self.over, traces[0].xs), RISK_AXIS, traces)

    def _ratio_chart(self, by: str) -> Chart:
        learner = self._ratio_learner
        ratios: dict[Any, Any] = {(row.value, row.by): row.ratio_to_joint(learner.name) for row in self.rows}
        _require_values(list(ratios.values()))
        axis = ChartAxis(f"risk of {learner.title} / joint", log=True)
        return grid_chart(self.over, by, ratios, axis, self._grid_chart)


def _full_columns(curve: _Curve) -> dict[str, list[Cell]]:
    """All that is known of a curve, under its JSON names."""
    key, methods = curve.key, curve.methods
    columns: dict[str, list[Cell]] = {
        f"{key}.{source}.{part}": list(curve.parts(source, part)) for source in _SUFFIXES for part in PARTS
    }
    for knob in methods[0].best or ():
        columns[f"{key}.best.{knob}"] = _best(methods, knob)
    columns[f"{key}.approximation.tolerance"] = list(map(tolerance_of, methods))
    return columns | _simulated_columns(curve, f"{key}.simulated.risk", f"{key}.simulated.stderr")


def _best(methods: Sequence[Method], knob: str) -> list[Cell]:
    return [Short((method.best or {})[knob], digits=4) for method in methods]


def _simulated_columns(curve: _Curve, mean_heading: str, error_heading: str) -> dict[str, list[Cell]]:
    runs = curve.simulations
    return {
        mean_heading: [run.risk if run else "inf" for run in runs],
        error_heading: [Short(run.stderr, digits=2) if run else None for run in runs],
    }


def grid_chart(
    over: str, by: str, values: Mapping[tuple[Any, Any], Any], axis: ChartAxis, kind: GridChart | None
) -> Chart:
    """The `values` at the pairs of the two settings: as curves if they are few, and else as a heat map."""
    xs, ys = (sorted(set(places)) for places in zip(*values, strict=True))
    grid = [[values.get((x, y)) for x in xs] for y in ys]
    if (kind or ("curves" if len(ys) <= _MOST_CURVES else "heatmap")) == "heatmap":
        return HeatMap(swept_axis(over, xs), swept_axis(by, ys), axis, xs, ys, grid)
    traces = [Trace(f"{by} = {brief(y)}", xs, line) for y, line in zip(ys, grid, strict=True)]
    return LineChart(swept_axis(over, xs), axis, traces)


def _require_values(values: Sequence[Any]) -> None:
    if all(value is None for value in values):
        raise InputError(
            f"no formula gives these risks; add {mention('--runs R')} to simulate them", option="--plot"
        )


def swept_axis(name: str, ascending: Sequence[Any]) -> ChartAxis:
    """The chart's axis for a setting: logarithmic for n, and for a wide range of any other positive scale."""
    low, high = ascending[0], ascending[-1]
    is_scale = name not in ("alpha", "decay", "average")
    log = is_scale and low > 0 and (name == "n" or high >= _WIDE_RANGE * low)
    return ChartAxis(AXES.get(name, name), log, whole=isinstance(high, int))


def _traces(curve: _Curve, over: str) -> Iterator[Trace]:
    """The lines that draw a curve, one for each source."""
    curve = curve._replace(rows=sorted(curve.rows, key=lambda row: row.value))
    xs: list[Any] = [row.value for row in curve.rows]
    if over == "memory" and curve.method == REPLAY.name:  # it stores M samples of each earlier task
        xs = [method.memory for method in curve.methods]
    for source, stroke in _STROKES.items():
        yield Trace(curve.title, xs, curve.parts(source, "risk"), source, stroke)
    if runs := curve.simulations:
        means = [run.risk if run else None for run in runs]
        errors = [run.stderr if run else 0.0 for run in runs]
        yield Trace(curve.title, xs, means, "simulated", "dotted", errors)


def _memory(memory: int | Number | None) -> Cell:
    """A memory as a cell. It is a fraction where it is a mean, as under an empirical Σ."""
    return memory if isinstance(memory, int | None) else Short(memory, TABLE_DIGITS)
