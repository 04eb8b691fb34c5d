"""The `sweep` command: how the risk changes with one setting, such as the memory or n, or with two.

An *axis* is a setting with its values, and an `Instance` is a problem whose options are all worked out. A
*line* has the instance at each value of the first axis. A *grid* has one line for each value of the second,
and --also-k adds a line for each further k. Every point is checked before any is evaluated. Along k or the
memory, a whole line may be worked out at once; any other is evaluated point by point.

What a row holds depends on the inputs:

- One-hot inputs have exact risks, and a Gaussian design has those of its own formulas. `runs` adds simulated
  risks beside them.
- Matrices that are not one-hot, and come without a design, have no exact risk. They are simulated even
  without `runs`, unless they are too large, and the Gaussian formulas count only as approximations.
- A learner with no exact risk on one-hot inputs, such as replay with a ridge, leaves a *gap*: its exact
  values are missing. A gap is refused, except beside a simulation or in a sweep over the memory.
- A problem with real labels goes to heads.py, which trains a linear last layer on the features and scores it
  on held-out rows. "Head" means that layer here, and not the paper's sets J and K.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeVar, get_args

from boundcalc import limits
from boundcalc.commands.sweep.axes import (
    SIGMA_AXES,
    Axis,
    line_problems,
    listed_range,
    problem_at,
    read_axis,
    second_axis,
    swept_flags,
)
from boundcalc.commands.sweep.result import GridChart, SweepResult, SweepRow
from boundcalc.engines import engine_for
from boundcalc.engines.partial_risk import only_simulated, partial_risk
from boundcalc.engines.result import RiskResult
from boundcalc.errors import InputError, blaming, mention, require_choice
from boundcalc.io.output.numbers import Number
from boundcalc.model.instance import Instance, resolve
from boundcalc.model.learners import GRCL, learners_of
from boundcalc.model.parsed import KNOBS, MEMORY_OPTIONS, count_option
from boundcalc.model.problem import NumberLike, Problem, labelled, parsed
from boundcalc.model.sigma import Ranked, Regulariser
from boundcalc.numerics.sums import Accuracy
from boundcalc.results.methods import Method, Methods
from boundcalc.results.verdicts import Progress, weakest

if TYPE_CHECKING:
    from boundcalc.commands.sweep.heads import HeadSimulation, HeadSweep
    from boundcalc.model.labelled import Labelled

__all__ = ["SweepResult", "sweep"]

T = TypeVar("T")

DEFAULT_RUNS = 20


class _Line(NamedTuple):
    """The points of one run along the first axis. Over k, the first instance stands for all."""

    axis: Axis
    instances: Sequence[Instance]
    by: Number | None = None


class _Risks(NamedTuple):
    first: RiskResult
    """The whole result at the very first point, which describes the problem."""
    rows: list[SweepRow]
    accuracy: Accuracy
    notes: list[str]


def sweep(
    problem: Problem,
    over: str,
    values: Iterable[NumberLike] | None = None,
    *,
    by: str | None = None,
    by_values: Iterable[NumberLike] | None = None,
    chart: Literal["curves", "heatmap"] | None = None,
    also_k: Sequence[NumberLike] = (),
    runs: NumberLike | None = None,
    seed: NumberLike = 0,
    jobs: NumberLike = 1,
    resample: bool = False,
    progress: Progress | None = None,
) -> "SweepResult | HeadSweep":
    """The risk of every learner at each value of one setting, or on a grid of two.

    With `targets` it scores a linear last layer (a ridge head) on held-out rows, and returns a `HeadSweep`.

    Args:
        problem: The other settings.
        over: A name and a range, as in "k=1:30" or "n=1e2:1e6:log", or a name beside `values`.
            "memory" sets k, `project` and `replay` together.
        values: For a count such as n, floats are rounded to the nearest whole number, and repeats dropped.
        by, by_values: A second axis, given in the same way. There is one row for each pair.
        chart: How `plot` draws a grid; by default as curves if `by` has few values.
        also_k: Further values of k, each with a GRCL curve of its own.
        runs, seed, jobs, resample: With `runs`, the learners are simulated too. Matrices that are not
            one-hot and have no design are simulated even without `runs`, unless they are too large.
        progress: Called with the work done and the work in all.

    >>> [row.value for row in sweep(Problem("powerlaw"), "n", [10.0, 31.6, 100.0]).rows]
    [10, 32, 100]
    """
    if by is None and (chart is not None or by_values is not None):
        raise InputError(
            f"{mention('--chart')} and a second list of values are for a grid; "
            f"add {mention('--by NAME=RANGE')}"
        )
    if chart is not None:
        require_choice("chart", chart, get_args(GridChart))
    with blaming("--over"):
        over = listed_range(over, values)
    # A request for digits is one for an exact risk, so no estimate is offered in its place.
    only_estimates = not labelled(problem) and parsed(problem).lacks_design and parsed(problem).digits is None
    if not labelled(problem):
        problem = _with_inputs(problem, is_sampled=runs is not None or only_estimates, resample=resample)
    second = None if by is None else second_axis(problem, over, by, by_values)
    if labelled(problem):
        from boundcalc.commands.sweep.heads import head_simulations

        simulate = partial(
            head_simulations, runs=runs, seed=seed, jobs=jobs, resample=resample, progress=progress
        )
        return _head_sweep(problem, over, second, also_k, chart, simulate)

    lines = [_line(one, over)._replace(by=x) for one, x in line_problems(problem, over, second)]
    axis, instances, _ = lines[0]
    further = _further_ranks(also_k, axis, second, instances[0].reg)
    further = [k for k in further if any(k != instance.reg.size for instance in instances)]
    lines += [_Line(axis, [_of_rank(instance, k) for instance in instances]) for k in further]
    sampling = None
    if runs is not None or only_estimates:
        from boundcalc.simulation.runs import Sampling, default_runs

        if runs is None:  # it stays None if Gaussian inputs would take too long to simulate
            every = (instance for line in lines for instance in line.instances)
            costliest = max(every, key=lambda instance: (instance.d, sum(instance.samples)))
            runs = default_runs(costliest, sum(len(line.axis.points) for line in lines))
        sampling = None if runs is None else Sampling.of(runs, seed, jobs)

    first, rows, accuracy, notes = _risks(lines, second, progress, simulating=sampling is not None)
    if sampling:
        from boundcalc.simulation.runs import simulate_beside

        instances = [instance for line in lines for instance in _every_instance(line)]
        simulated, cautions = simulate_beside(instances, [row.methods for row in rows], sampling, progress)
        rows = [replace(row, simulated=each) for row, each in zip(rows, simulated, strict=True)]
        notes += cautions
    if only_estimates:
        rows = [replace(row, methods=row.methods.mapped(Method.as_inexact)) for row in rows]
    own, *others = _equal_parts(rows, 1 + len(further))
    return SweepResult(
        problem=first.problem,
        ridge=first.ridge,
        over=axis.name,
        by=second.name if second else None,
        accuracy=accuracy,
        digits=first.digits,
        rows=own,
        runs=sampling.runs if sampling else None,
        seed=sampling.seed if sampling else None,
        resample=parsed(problem).resample,
        also_k=dict(zip(further, others, strict=True)),
        _own_k=parsed(problem).reg.text.partition(":")[2] if further else None,
        _grid_chart=chart,
        _ignored=swept_flags(axis, second),
        warnings=tuple(dict.fromkeys(notes)),
    )


def _with_inputs(problem: Problem, *, is_sampled: bool, resample: bool) -> Problem:
    """The problem with the inputs that a simulation would draw, if there is to be one."""
    if is_sampled:
        from boundcalc.simulation.runs import as_sampled

        return as_sampled(problem, resample)
    if resample:
        raise InputError(
            f"{mention('--resample')} is for a simulation; add {mention('--runs R')}, or drop it"
        )
    return problem


def _head_sweep(
    problem: Problem,
    over: str,
    second: Axis | None,
    also_k: Sequence[NumberLike],
    chart: GridChart | None,
    simulate: "Callable[[list[Labelled]], list[HeadSimulation]]",
) -> "HeadSweep":
    """The sweep on real labels, where `simulate` scores the learners on each problem."""
    from boundcalc.commands.sweep.heads import HeadRow, HeadSweep
    from boundcalc.heads.experiment import IGNORED_BESIDE_TARGETS

    lines = line_problems(problem, over, second)
    axis = read_axis("--over", lines[0][0], over)
    further = _further_ranks(also_k, axis, second, _labelled_data(problem).reg.value)
    lines += [(problem_at(problem, "k", k), None) for k in further]
    problems, coordinates = [], []
    for line, by in lines:
        own = read_axis("--over", line, over)
        for point, swept in zip(own.points, own.values, strict=True):
            with _blaming_point(own.name, point):
                problems.append(_labelled_data(problem_at(line, own.name, point)))
            coordinates.append((swept, by))
    found = simulate(problems)
    rows = [HeadRow(*at, one.ridge, one.methods) for at, one in zip(coordinates, found, strict=True)]
    first, (own_rows, *others) = found[0], _equal_parts(rows, 1 + len(further))
    return HeadSweep(
        problem=first.problem,
        reg=first.reg,
        ridge=first.ridge,
        over=axis.name,
        by=second.name if second else None,
        runs=first.runs,
        seed=first.seed,
        rows=own_rows,
        also_k=dict(zip(further, others, strict=True)),
        _grid_chart=chart,
        _ignored={**swept_flags(axis, second), **IGNORED_BESIDE_TARGETS},
        warnings=first.warnings,
    )


def _labelled_data(problem: Problem) -> "Labelled":
    rows = labelled(problem)
    assert rows is not None, "a sweep changes no targets"
    return rows


def _equal_parts(rows: Sequence[T], count: int) -> list[tuple[T, ...]]:
    """The rows under the problem's own k, and then as many for each further k."""
    length = len(rows) // count
    return [tuple(rows[start : start + length]) for start in range(0, len(rows), length)]


@contextmanager
def _blaming_point(name: str, point: int | str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"at {name} = {point}, {error}", option="--over") from None


def _risks(
    lines: Sequence[_Line], second: Axis | None, progress: Progress | None, *, simulating: bool
) -> _Risks:
    """The risks that formulas give, on all the lines.

    A gap comes with a note that says why the exact risk is missing. A simulation fills the gap, so the note
    is then dropped.
    """
    rows: list[SweepRow] = []
    results: list[RiskResult] = []
    accuracies: list[Accuracy] = []

    def report(done: int) -> None:
        """`done` counts the rows that are worked out, but not yet in `rows`."""
        if progress:
            progress(len(rows) + done, sum(len(line.axis.values) for line in lines))

    # A sweep over the memory asks for replay by itself, so it is not refused where replay has no exact risk.
    allows_gaps = simulating or "memory" in (lines[0].axis.name, second and second.name)

    def risk_at(instance: Instance) -> RiskResult:
        return (
            partial_risk(instance) if allows_gaps else engine_for(instance).risk(instance, corollaries=False)
        )

    for line in lines:
        values = line.axis.values
        results.append(first := risk_at(line.instances[0]))
        if at_once := _at_once(line, first, report):
            methods, accuracy = at_once
            rows += [SweepRow(k, x, None, first.floor, line.by) for k, x in zip(values, methods, strict=True)]
            accuracies.append(accuracy)
            continue
        for place, (swept, instance) in enumerate(zip(values, _every_instance(line), strict=True)):
            if place:  # the first is `first`
                results.append(risk_at(instance))
            rows.append(SweepRow(swept, results[-1].methods, None, results[-1].floor, line.by))
            report(0)
    accuracy = weakest([*accuracies, *(result.accuracy for result in results)])
    notes = [note for x in results for note in (x._apart_from_gaps if simulating else x.warnings)]
    return _Risks(results[0], rows, accuracy, notes)


def _at_once(
    line: _Line, first: RiskResult, report: Callable[[int], None]
) -> tuple[list[Methods[Method]], Accuracy] | None:
    """A whole line along k or the memory, from the result at its `first` point, if the engine has a shortcut.

    The shortcuts move GRCL along with the rank, and would leave any other learner that uses Σ behind.
    """
    start = line.instances[0]
    users_of_sigma = [learner for learner in learners_of(start) if learner.fit.penalty == "sigma"]
    if line.axis.name not in ("k", "memory") or users_of_sigma != [GRCL] or only_simulated(start):
        return None
    sizes = list(map(int, line.axis.points))
    if line.axis.name == "k":
        return engine_for(start).over_ranks(start, sizes, first)
    return engine_for(start).over_memories(start, sizes, first, report)


def _every_instance(line: _Line) -> Sequence[Instance]:
    if line.axis.name == "k":
        return [_of_rank(line.instances[0], int(k)) for k in line.axis.points]
    return line.instances


def _of_rank(instance: Instance, k: int) -> Instance:
    return replace(instance, reg=instance.reg.sized(k))


def _further_ranks(
    also_k: Sequence[NumberLike], axis: Axis, second: Axis | None, reg: Regulariser
) -> list[int]:
    """The values of --also-k, sorted. `reg` is the problem's own Σ."""
    if isinstance(also_k, str | bytes) or not hasattr(also_k, "__len__"):
        raise InputError("give a list of values, as in [5, 25]", option="--also-k")
    if not len(also_k):
        return []
    if second or axis.name in SIGMA_AXES or not isinstance(reg, Ranked):
        raise InputError(
            f"{mention('--also-k')} adds curves beside that of one k; "
            f"give {mention('--k RANK')}, and sweep something else"
        )
    if len(also_k) > limits.FURTHER_CURVES:
        raise InputError(f"give a list of at most {limits.FURTHER_CURVES} values", option="--also-k")
    return sorted({count_option("--also-k", k, 0, limits.DIMENSION) for k in also_k})


def _line(problem: Problem, over: str) -> _Line:
    """The sweep `over` on this problem. Every point is checked before any is evaluated."""
    axis = read_axis("--over", problem, over)
    if axis.name == "k":  # `read_axis` has checked the range of each k
        return _Line(axis, [resolve(parsed(problem_at(problem, "k", axis.points[0])))])
    if axis.name == "memory":
        sizes = list(map(int, axis.points))
        with _blaming_point(axis.name, max(sizes)):  # if the largest size is allowed, so are the others
            largest = resolve(parsed(problem_at(problem, axis.name, max(sizes))))
        return _Line(
            axis, [replace(_of_rank(largest, k), memories=dict.fromkeys(largest.memories, k)) for k in sizes]
        )
    instances = []
    for point in axis.points:
        with _blaming_point(axis.name, point):
            instances.append(resolve(parsed(problem_at(problem, axis.name, point))))
    if axis.name in (*SIGMA_AXES, *MEMORY_OPTIONS.values(), *KNOBS):
        # The very same tasks, so that a simulation shares its samples.
        instances = [replace(instances[0], reg=i.reg, memories=i.memories, knobs=i.knobs) for i in instances]
    return _Line(axis, instances)
