"""How the risk changes with k, n, γ, α or σ²."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from flint import arb

from boundcalc import limits
from boundcalc.analysis.accuracy import accuracy_lines, weakest
from boundcalc.analysis.frontier import frontier
from boundcalc.analysis.methods import NAMES, PARTS, Method, Methods, Risk, applicable_parts, methods_from
from boundcalc.analysis.risk import RiskResult, instance_risk
from boundcalc.analysis.summary import ProblemSummary, header_lines
from boundcalc.analysis.verdicts import Progress
from boundcalc.errors import InputError, blaming
from boundcalc.numerics.digits import SPARE_DIGITS, digits_reached
from boundcalc.numerics.reals import ball, precision, to_float
from boundcalc.numerics.sums import Accuracy, working_bits
from boundcalc.output.json_text import fields_of
from boundcalc.output.numbers import Number, brief, number
from boundcalc.output.report import Cell, Report, Short, Table
from boundcalc.output.result import Format, Result
from boundcalc.problem.instance import Instance, Regulariser, resolve
from boundcalc.problem.parsed import count_option
from boundcalc.problem.parsed import number as parse_number
from boundcalc.problem.problem import NumberLike, Problem, parsed
from boundcalc.problem.ranges import range_values, split_over
from boundcalc.problem.values import value
from boundcalc.theory.model import Model

if TYPE_CHECKING:
    from boundcalc.analysis.simulation.estimates import Simulated

_RANKED = ("topk", "best", "sketch")
_COORDINATES_PER_POINT = {False: 5000, True: 300}  # what one more evaluation costs, without and with digits


@dataclass(frozen=True)
class SweepRow:
    value: int | Number
    methods: Methods
    simulated: "Mapping[str, Simulated] | None" = None


@dataclass(frozen=True, kw_only=True)
class SweepResult(Result):
    problem: ProblemSummary
    """At the first value."""
    over: str
    accuracy: Accuracy
    digits: int | None
    rows: tuple[SweepRow, ...]

    def _data(self) -> dict[str, Any]:
        def methods(row: SweepRow) -> Any:
            if row.simulated is None:
                return row.methods
            return {
                name: {**fields_of(getattr(row.methods, name)), "simulated": row.simulated[name]}
                for name in NAMES
            }

        return {
            **fields_of(self),
            "rows": [{self.over: row.value, "methods": methods(row)} for row in self.rows],
        }

    def _columns(self, full: bool) -> dict[str, list[Cell]]:
        """Every column that has a value: all the parts under their JSON names if `full`, else the risks."""
        columns: dict[str, list[Cell]] = {}
        if full or self.over != "k":
            columns["memory"] = [_memory(row.methods.grcl.memory) for row in self.rows]
        for name, title in NAMES.items():
            for source, suffix in (("exact", ""), ("approximation", " approx."), ("bound", " bound")):
                risks = [getattr(getattr(row.methods, name), source) for row in self.rows]
                for part in PARTS if full else ["risk"]:
                    heading = f"{name}.{source}.{part}" if full else title + suffix
                    columns[heading] = [risk and getattr(risk, part) for risk in risks]
            runs = [row.simulated[name] for row in self.rows if row.simulated]
            columns[f"{name}.simulated.risk" if full else f"{title} simulated"] = [run.risk for run in runs]
            columns[f"{name}.simulated.stderr" if full else f"{title} ±"] = [
                Short(run.stderr, 2) for run in runs
            ]
        return {name: cells for name, cells in columns.items() if any(cell is not None for cell in cells)}

    def _report(self, full: bool = False) -> Report:
        values: list[Cell] = [row.value if full else brief(row.value) for row in self.rows]
        columns = {self.over: values, **self._columns(full)}
        header = [
            *header_lines(self.problem),
            f"Risk against {self.over}; the lines above are at its first value.",
        ]
        table = Table(list(columns), list(zip(*columns.values(), strict=True)))
        return Report(header, [table], accuracy_lines(self.accuracy, self.digits), self.digits)

    def _report_for(self, format: Format) -> Report:
        return self._report(full=format == "csv")


def _memory(memory: int | Number | None) -> Cell:
    return memory if isinstance(memory, int | None) else Short(memory, 6)


def sweep(
    problem: Problem,
    over: str,
    values: Sequence[NumberLike] | None = None,
    *,
    runs: NumberLike | None = None,
    seed: NumberLike = 0,
    jobs: NumberLike = 1,
    progress: Progress | None = None,
) -> SweepResult:
    """`over` is as --over takes it ("k=1:30"), or a name beside `values`. With `runs`, it also simulates."""
    sampling = None if runs is None else _sampling(runs, seed, jobs)
    name, points, instances = _instances(problem, over, values)
    first = instance_risk(instances[0], corollaries=False)
    found = _all_ranks(instances, first) if name == "k" else None
    if found is None:
        results = [first]
        for instance in instances[1:]:
            results.append(instance_risk(instance, corollaries=False))
            if progress:
                progress(len(results), len(instances))
        found = [result.methods for result in results], weakest([result.accuracy for result in results])
        notes = [warning for result in results for warning in result.warnings]
    else:
        notes = list(first.warnings)
    simulated: Sequence[Mapping[str, Simulated] | None] = [None] * len(points)
    if sampling:
        from boundcalc.analysis.simulate import simulate_each

        simulated = simulate_each(instances, progress=progress, **sampling)
    return SweepResult(
        problem=first.problem,
        over=name,
        accuracy=found[1],
        digits=first.digits,
        rows=tuple(map(SweepRow, points, found[0], simulated)),
        warnings=tuple(dict.fromkeys(notes)),
    )


def _sampling(runs: NumberLike, seed: NumberLike, jobs: NumberLike) -> dict[str, int]:
    return {
        "runs": count_option("--runs", runs, 2, limits.RUNS),
        "seed": count_option("--seed", seed, 0, limits.SEED),
        "jobs": count_option("--jobs", jobs, 1, limits.JOBS),
    }


def _instances(
    problem: Problem, over: str, values: Sequence[NumberLike] | None
) -> tuple[str, list[int | Number], list[Instance]]:
    """Every point is checked before any is evaluated."""
    options = parsed(problem)
    with blaming("--over"):
        listed = "" if values is None else "=" + ",".join(parse_number("--over", x).text for x in values)
        name, text = split_over(over + listed)
        with blaming("--n"):
            known = {} if name == "n" else {"n": value(options.n.value, {})}
        points: Sequence[Any] = range_values(name, text, known)
        kind = options.reg.value.kind
        if (
            name in ("k", "gamma")
            and not options.reg.default
            and kind not in (_RANKED if name == "k" else ("l2",))
        ):
            raise InputError(
                f"{options.reg.option} chooses a Σ that has no {name}; drop it, or sweep something else"
            )
        swept = [
            x if isinstance(x, int) else number(value(parse_number("--over", x).value, known)) for x in points
        ]
    if name == "k":
        base = resolve(parsed(problem.replace(reg=f"{kind if kind in _RANKED else 'topk'}:0")))
        return name, swept, [replace(base, reg=Regulariser(base.reg.kind, k)) for k in points]
    instances = []
    for point in points:
        try:
            instances.append(resolve(parsed(problem.replace(**{name: point}))))
        except InputError as error:
            raise InputError(f"--over: at {name} = {point}, {error}") from None
    if name == "gamma":  # one problem under many Σ, so that a simulation shares its samples
        instances = [replace(instances[0], reg=instance.reg) for instance in instances]
    return name, swept, instances


def _all_ranks(instances: Sequence[Instance], first: RiskResult) -> tuple[list[Methods], Accuracy] | None:
    """Every k from one pass, where that can be done and is the cheaper way."""
    base, digits, ranks = instances[0], first.digits, [instance.reg.size for instance in instances]
    if base.parsed.design != "onehot":
        return None
    model = Model(base)
    most = min(model.listable, _COORDINATES_PER_POINT[digits is not None] * (len(ranks) - 1))
    curve = (
        frontier(model, base.reg.kind, max(ranks), model.listable)
        if min(max(ranks), base.d) <= most
        else None
    )
    if curve is None:
        return None
    parts = {key: part for key, part in applicable_parts(model).items() if key[0] == "grcl"}
    sums, accuracy = curve.sums([term for part in parts.values() for term in part], digits)
    ranks = [min(k, len(curve.order)) for k in ranks]
    sums, joint, ocl = sums[:, ranks], first.methods.joint, first.methods.ocl
    if sums.dtype != object and 1e-100 < (sigma2 := to_float(base.sigma2)) < 1e100:
        sums[1::2] *= sigma2
        return [
            Methods(joint, ocl, _in_doubles(k, *row)) for k, row in zip(ranks, sums.T.tolist(), strict=True)
        ], accuracy
    with precision(working_bits(digits)):
        rows = [[arb(x) * (ball(base.sigma2) if j % 2 else 1) for j, x in enumerate(row)] for row in sums.T]
    if digits and min(map(digits_reached, rows)) < digits + SPARE_DIGITS:
        return None
    pairs = [dict(zip(parts, zip(row[::2], row[1::2], strict=True), strict=True)) for row in rows]
    grcl = [methods_from(pair, k, accuracy, digits).grcl for pair, k in zip(pairs, ranks, strict=True)]
    return [Methods(joint, ocl, method) for method in grcl], weakest([accuracy, first.accuracy])


def _in_doubles(k: int, bias: float, variance: float, *formula: float) -> Method:
    exact = Risk(bias, variance, bias + variance)
    bound = Risk(formula[0], formula[1], sum(formula)) if formula else None
    return Method(memory=k, exact=exact, bound=bound, ratio=bound and exact.risk / bound.risk)
