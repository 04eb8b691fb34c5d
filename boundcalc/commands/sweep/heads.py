"""`simulate` and `sweep` on real labels: the learners side by side, at sizes that the user chose.

Here a head is a ridge regression on fixed features, and not the paper's set of large eigenvalues. No formula
covers real labels, so each learner is fitted on rows drawn from the user's data, and scored on held-out rows.
A `Candidate` is a learner with its memory size. An `Experiment` measures many candidates on the same draws,
so problems that differ only in their memories share one. A `Labelled` is the problem: each task's features
and labels, with the options.

Beside joint learning, OCL and GRCL there is always the learner "diagonal", whose Σ is diagonal as in EWC.
Projection and replay are added if the user gives their sizes, which are the problem's `memories`.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from boundcalc import limits
from boundcalc.commands.sweep.result import REPLAY_MEMORY, GridChart, grid_chart, swept_axis
from boundcalc.errors import InputError, blaming, mention
from boundcalc.heads.experiment import (
    BYTES_PER_NUMBER,
    DIAGONAL,
    JOINT,
    OCL,
    Candidate,
    DataSummary,
    Experiment,
    FixedSigma,
    HeldOut,
)
from boundcalc.heads.memories import Centring
from boundcalc.heads.search import default_runs
from boundcalc.io.files import Layout
from boundcalc.io.output.chart import Chart, ChartAxis, LineChart, Trace
from boundcalc.io.output.numbers import Number, brief
from boundcalc.io.output.report import Cell, Report, Short, Table
from boundcalc.io.output.result import DrawableResult, Format, Result
from boundcalc.language.values import value, whole_number
from boundcalc.model.labelled import Labelled
from boundcalc.model.matrices import read_matrices
from boundcalc.model.problem import NumberLike
from boundcalc.model.sigma import (
    EmpiricalSigma,
    MatrixSigma,
    NoSigma,
    Regulariser,
    ScalarSigma,
    SpectralHead,
    TopK,
)
from boundcalc.model.sigma_matrix import HeadSigma
from boundcalc.model.specs import Data, Reverse
from boundcalc.model.vectors import endless_vector, listed_vector
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.reals import to_float
from boundcalc.results.methods import Methods
from boundcalc.results.summary import row_labels
from boundcalc.results.verdicts import Progress
from boundcalc.simulation.runs import Sampling

_USUAL_RUNS = 20  # the default, unless the data are so large that `default_runs` gives fewer
_TITLES = {"joint": "joint", "ocl": "OCL", "grcl": "GRCL", "diagonal": "diagonal"}


@dataclass(frozen=True, kw_only=True)
class HeadMethod:
    simulated: HeldOut
    memory: int | None
    """The rank, or the rows that replay stores of each earlier task, where the learner has such a size."""
    numbers: int
    """The numbers stored between tasks, beside the head itself."""
    bytes: int
    exact: Any = None
    """None, like `approximation`, as no formula covers real labels."""
    approximation: Any = None


@dataclass(frozen=True, kw_only=True)
class HeadSimulation(Result):
    """What `simulate` returns for a problem with `targets`.

    For each learner, `methods` has the `numbers` that it stores, and its held-out scores under `simulated`.

    >>> x = ["examples/sensors-before.csv", "examples/sensors-after.csv"]
    >>> y = ["examples/weather-before.csv", "examples/weather-after.csv"]
    >>> methods = boundcalc.simulate(boundcalc.Problem(features=x, targets=y, k=4)).methods
    >>> methods.grcl.simulated.mean_accuracy > methods.ocl.simulated.mean_accuracy
    True
    """

    problem: DataSummary
    reg: str
    """The rule for GRCL's Σ, as --reg would take it."""
    runs: int
    seed: int
    ridge: float
    """The ridge penalty ρ of every fit, or the median of those that the runs chose."""
    floor: None = None
    methods: Methods[HeadMethod]

    def _report(self) -> Report:
        header = [*self.problem._header(self.ridge), f"Σ = {self.reg}"]
        table = self._table(row_labels(self.methods, self.reg))
        return Report(header, [table], self.problem._method(self.runs, self.seed))

    def _report_for(self, format: Format) -> Report:
        if format != "csv":
            return self._report()
        return Report(tables=[self._table({name: _TITLES.get(name, name) for name in self.methods})])

    def _table(self, labels: Mapping[str, str]) -> Table:
        rows: list[dict[str, Cell]] = [
            {"method": labels[name], "size": x.memory, "numbers": x.numbers, "bytes": x.bytes}
            | x.simulated._cells()
            for name, x in self.methods.items()
            if name in labels
        ]
        return Table.of(rows)


@dataclass(frozen=True)
class HeadRow:
    value: int | Number
    by: int | Number | None
    """In a grid, the value of the second axis."""
    ridge: float
    methods: Methods[HeadMethod]

    @property
    def simulated(self) -> dict[str, HeldOut]:
        return {name: method.simulated for name, method in self.methods.items()}


@dataclass(frozen=True, kw_only=True)
class HeadSweep(DrawableResult):
    """What `sweep` returns for a problem with `targets`.

    Each of its `rows` has a `value` of the setting `over`, and the `methods` there as in `HeadSimulation`.

    >>> x = ["examples/sensors-before.csv", "examples/sensors-after.csv"]
    >>> y = ["examples/weather-before.csv", "examples/weather-after.csv"]
    >>> result = boundcalc.sweep(boundcalc.Problem(features=x, targets=y), "k=1,2")
    >>> [row.methods.grcl.numbers for row in result.rows]
    [13, 26]
    """

    problem: DataSummary
    """The problem at the first value of the sweep, as are `reg` and `ridge`."""
    reg: str
    ridge: float
    over: str
    by: str | None
    runs: int
    seed: int
    rows: tuple[HeadRow, ...]
    also_k: Mapping[int, tuple[HeadRow, ...]] = field(default_factory=dict)
    """The rows under each further k."""
    _grid_chart: GridChart | None = None

    def _axes(self, row: HeadRow) -> dict[str, Any]:
        return {self.by: row.by, self.over: row.value} if self.by else {self.over: row.value}

    def _series(self) -> Iterator[tuple[str, str, list[HeadMethod]]]:
        """For each curve, how its columns begin in CSV, its title, and its entry in each row."""
        for name in self.rows[0].methods:
            yield name, _TITLES.get(name, name), [row.methods[name] for row in self.rows]
        for k, rows in self.also_k.items():
            yield f"grcl.k{k}", f"GRCL k={k}", [row.methods.grcl for row in rows]

    def _data(self) -> dict[str, Any]:
        def entries(rows: Sequence[HeadRow]) -> list[dict[str, Any]]:
            return [{"ridge": x.ridge, **self._axes(x), "floor": None, "methods": x.methods} for x in rows]

        further = {str(k): entries(rows) for k, rows in self.also_k.items()}
        return {**super()._data(), "rows": entries(self.rows), "also_k": further}

    @property
    def _measure(self) -> str:
        return "mean accuracy" if self.problem.classes else "held-out risk"

    def _score(self, found: HeldOut) -> tuple[Any, Any]:
        """The mean accuracy for classes and the risk for numbers, with its standard error."""
        if self.problem.classes:
            return found.mean_accuracy, found.accuracy_stderr
        return found.risk, found.stderr

    def _report(self) -> Report:
        rows: list[dict[str, Cell]] = [{k: brief(v) for k, v in self._axes(row).items()} for row in self.rows]
        for _, title, methods in self._series():
            for cells, (mean, stderr) in zip(rows, (self._score(x.simulated) for x in methods), strict=True):
                cells |= {title: Short(mean), f"{title} ±": Short(stderr, 2)}
        axes = list(self._axes(self.rows[0]))
        header = [
            *self.problem._header(self.ridge),
            f"Σ = {self.reg}",
            f"{self._measure.capitalize()} against {' and '.join(axes)}; "
            "the lines above are for the first row.",
        ]
        if "memory" in axes:
            header.append(f"The memory is the rank of Σ and of projection. {REPLAY_MEMORY}")
        table = replace(Table.of(rows), keys=len(axes), grouped=len(axes) - 1)
        return Report(header, [table], self.problem._method(self.runs, self.seed))

    def _report_for(self, format: Format) -> Report:
        if format != "csv":
            return self._report()
        rows: list[dict[str, Cell]] = [self._axes(row) | {"ridge": row.ridge} for row in self.rows]
        for key, _, methods in self._series():
            for cells, method in zip(rows, methods, strict=True):
                found = dict(vars(method.simulated))
                found |= {f"accuracy.{task}": x for task, x in enumerate(found.pop("accuracy") or (), 1)}
                cells |= {f"{key}.memory": method.memory, f"{key}.numbers": method.numbers}
                cells |= {f"{key}.simulated.{name}": x for name, x in found.items()}
        return Report(tables=[Table.of(rows)])

    def _chart(self) -> Chart:
        if self.by:
            scores = {(row.value, row.by): self._score(row.methods.grcl.simulated)[0] for row in self.rows}
            axis = ChartAxis(f"{self._measure} of GRCL", log=not self.problem.classes)
            return grid_chart(self.over, self.by, scores, axis, self._grid_chart)
        order = sorted(range(len(self.rows)), key=lambda place: self.rows[place].value)
        values, traces = [self.rows[place].value for place in order], []
        for _, title, methods in self._series():
            means, errors = zip(*(self._score(methods[place].simulated) for place in order), strict=True)
            traces.append(Trace(title, values, means, errors=errors))
        axis = ChartAxis(self._measure, log=not self.problem.classes)
        return LineChart(swept_axis(self.over, values), axis, traces)


def head_simulations(
    problems: Sequence[Labelled],
    runs: NumberLike | None,
    seed: NumberLike,
    jobs: NumberLike,
    resample: bool,
    progress: Progress | None,
) -> list[HeadSimulation]:
    """The learners on each problem. Problems that differ only in their memories share all that they can."""
    if resample:
        raise InputError(
            f"with {mention('--targets')} the rows are drawn without replacement; drop it",
            option="--resample",
        )
    usual = min(_USUAL_RUNS, *map(default_runs, problems))
    sampling = Sampling.of(usual if runs is None else runs, seed, jobs)
    experiments: dict[Any, tuple[Experiment, set[Candidate]]] = {}
    learners = []
    for problem in problems:
        if (key := (problem.samples, problem.ridge)) not in experiments:
            experiments[key] = Experiment(problem, sampling, _given_sigma(problem)), set()
        experiment, candidates = experiments[key]
        with blaming(problem.reg.option):
            own = {
                "joint": JOINT,
                "ocl": OCL,
                "grcl": _regularised(problem, experiment),
                "diagonal": DIAGONAL,
            }
        own |= {name: Candidate(name, size) for name, size in problem.memories.items()}
        own = {name: experiment.clipped(candidate) for name, candidate in own.items()}
        candidates.update(own.values())
        learners.append((experiment, own))
    for place, (experiment, candidates) in enumerate(experiments.values()):

        def report(done: int, total: int, place: int = place) -> None:
            if progress:
                progress(place * total + done, len(experiments) * total)

        experiment.measure(sorted(candidates), sampling.runs, report)
    return [_simulation(problem, *each) for problem, each in zip(problems, learners, strict=True)]


def _simulation(
    problem: Labelled, experiment: Experiment, learners: Mapping[str, Candidate]
) -> HeadSimulation:
    def method(candidate: Candidate) -> HeadMethod:
        numbers = experiment.numbers(candidate)
        return HeadMethod(
            simulated=HeldOut.of(experiment.scores(candidate)),
            memory=None if candidate.method in ("joint", "diagonal", "l2") else candidate.size,
            numbers=numbers,
            bytes=BYTES_PER_NUMBER * numbers,
        )

    return HeadSimulation(
        problem=DataSummary.of(problem),
        reg=f"topk:{learners['grcl'].size}"
        if isinstance(problem.reg.value, SpectralHead)
        else problem.reg.text,
        runs=experiment.sampling.runs,
        seed=experiment.sampling.seed,
        ridge=experiment.ridge,
        methods=Methods.of({name: method(candidate) for name, candidate in learners.items()}),
        warnings=problem.notes,
    )


def _regularised(problem: Labelled, experiment: Experiment) -> Candidate:
    """GRCL, with the Σ of --reg.

    The rule `head` is the top k, where k counts task 1's eigenvalues that are at least 1/n. The rule
    `empirical` is the whole of the earlier samples' XᵀX/n, which is the top k at full rank.
    """
    reg = problem.reg.value
    if experiment.matrix is not None:
        size = max(map(len, experiment.matrix.factors))
        # A Σ that was saved from these very rows holds the held-out ones too, which would flatter its score.
        # The method "population" builds that Σ again in each run, without the rows that it is scored on,
        # whereas "matrix" uses Σ as it is given.
        is_own = _saved_head(reg) and experiment.matrix.equals(experiment.population.sigma(size))
        return Candidate("population" if is_own else "matrix", size)
    match reg:
        case NoSigma():
            return OCL
        case SpectralHead():
            return Candidate("topk", experiment.head_size)
        case EmpiricalSigma(size=1):
            return Candidate("topk", experiment.full_rank)
        case TopK(size=None):
            raise InputError(f"it needs a size, as in {reg.kind}:10")
        case TopK():
            return Candidate(reg.kind, whole_number(reg.size, problem.known, 0, limits.DIMENSION))
        case ScalarSigma():
            if not 0 <= (gamma := to_float(value(reg.gamma, problem.known))) < np.inf:
                raise InputError("it is negative, or too large for a double; give 0 or more")
            return Candidate("l2", gamma=gamma)
    raise InputError(
        f"{problem.reg.text} is not defined for real labels; use topk:RANK, l2:GAMMA or matrix:FILE"
    )


def _saved_head(reg: Regulariser) -> HeadSigma | None:
    return reg.saved_head if isinstance(reg, MatrixSigma) else None


def _given_sigma(problem: Labelled) -> FixedSigma | None:
    """The Σ of --reg matrix: or diag:, as a factor F with Σ = FᵀF for each task after the first.

    A head's inputs are the centred features and then a constant, which carries the intercept. A Σ that was
    saved for a head covers them all, and comes with its centring. Any other Σ is about the features as they
    are, so its centre is 0, and F gets a last column of zeros, which leaves the intercept free.
    """
    spec, columns, steps = problem.reg.value, problem.inputs - 1, len(problem.samples) - 1
    with blaming("--reg"):
        if (head := _saved_head(spec)) is not None:
            if (len(head.centre), len(head.steps)) != (columns, steps):
                raise InputError(
                    f"Σ was saved for {len(head.steps) + 1} tasks of {len(head.centre)} columns, "
                    f"and these are {steps + 1} of {columns}; save it again with `boundcalc plan`"
                )
            return FixedSigma([x.factor for x in head.steps], Centring(head.centre, head.constant))
        factor = _in_eigenbasis(problem) if spec.kind == "diag" else spec.factor
        if factor is None:
            return None
        if factor.shape[1] != columns:
            raise InputError(f"Σ has {factor.shape[1]} columns, and the features have {columns}")
    return FixedSigma([np.pad(factor, [(0, 0), (0, 1)])] * steps, Centring(np.zeros(columns), 1.0))


def _in_eigenbasis(problem: Labelled) -> Doubles:
    """The factor of a diagonal Σ, with the row √γᵢ·vᵢ for each γᵢ > 0.

    As without --targets, the vᵢ are the common directions of the tasks' covariances, and not the columns.
    They span all the rows, and no fit leaves that span, so further entries have no effect.
    """
    spec = problem.reg.value.diagonal
    if (
        spec is None
        or isinstance(spec, Reverse)
        or (isinstance(spec, Data) and spec.column.labels is not None)
    ):
        raise InputError("the features have no labels or spectrum to refer to; give the entries in order")
    basis = read_matrices(
        "features", [task.features for task in problem.data.tasks], Layout()
    ).at_every_scale.basis
    vector = listed_vector(spec, problem.known) or endless_vector(spec, problem.known, len(basis))
    gammas = vector.doubles(len(basis))
    if vector.size > problem.inputs - 1 or not np.all((gammas >= 0) & np.isfinite(gammas)):
        raise InputError(f"give at most {problem.inputs - 1} entries, each a double of at least 0")
    return np.asarray(np.sqrt(gammas[gammas > 0, None]) * basis[gammas > 0])
