"""How well a linear last layer does on real features and labels, under each memory of the earlier tasks.

`plan`, `simulate` and `sweep` ask this when they are given labels. A *head* is such a layer, with an
intercept. It fits one task after another by the paper's equation (3) with a ridge ρ (memories.py). A
`Candidate` is a head with a memory of one kind and size. Each *run* trains on n random rows of each task, and
scores on the other rows. All candidates share the run's rows and its ρ, so the differences between their
scores are far less noisy than the scores. `Experiment` keeps the scores, and `DataSummary` and `HeldOut`
describe it in a result.

A `Labelled` is the user's problem, and a `Batch` is one task's training rows. The *inputs* of a head are the
features less a centre, and then a constant for the intercept; a `Centring` holds those two. A `Memory` is
what a head carries to the next task, such as the top `Directions` of XᵀX/n or some `StoredRows`.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, chain, islice, pairwise
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from boundcalc.errors import mention
from boundcalc.heads.memories import (
    Batch,
    Centring,
    Diagonal,
    Directions,
    Memory,
    StoredRows,
    checked_ridge,
    empty_memory,
    pooled,
    ridge_by_leave_one_out,
)
from boundcalc.io.output.report import Cell, Short
from boundcalc.model.labelled import Labelled
from boundcalc.model.targets import Samples
from boundcalc.numerics.doubles import Doubles
from boundcalc.results.verdicts import Progress
from boundcalc.simulation.experiment import generator
from boundcalc.simulation.runs import Sampling, in_threads, require_memory

BYTES_PER_NUMBER = 8
"""The learners are measured in double precision, and `ContinualRidge` stores doubles."""
ACCURACY_DIGITS = 3
"""The digits of an accuracy in a table."""
IGNORED_BESIDE_TARGETS = {"--design": "with --targets the inputs are the real rows"}
"""The flags that change no result on real labels, each with the reason."""

_WORK_MATRICES = 10  # the square matrices that an eigendecomposition and the nested fits hold at one time
_ROUNDING = 1e-6  # of a saved Σ, even if it was saved again in single precision
_COLUMNS_AT_ONCE = 200  # of weights that are scored in one product, as a narrow one is several times slower
_FITS_AT_ONCE = 64  # sizes whose weights are held together; a long sweep goes in parts
_SHARED_ROWS = (("topk", "projection"), ("replay",))  # the methods of a group keep the same rows


class Candidate(NamedTuple):
    """A learner with a memory of one size."""

    method: str
    """One of these.

    - ocl has no memory, and joint fits all the tasks' rows at once.
    - topk and diagonal have a Σ that is the top k or the diagonal of the earlier XᵀX/n.
    - projection freezes those top k directions, and replay stores rows of each earlier task.
    - l2 has Σ = γI, and matrix has a Σ from the user's file.
    - population has the top k of all the earlier tasks' rows, and not just of those that a run trains on.
    """
    size: int = 0
    """k, or the rows that replay stores of each task."""
    gamma: float = 0.0
    """The γ of l2, whose Σ is γI."""


JOINT, OCL, DIAGONAL = Candidate("joint"), Candidate("ocl"), Candidate("diagonal")


class FixedSigma(NamedTuple):
    """A Σ for each task after the first that does not depend on the draw."""

    factors: Sequence[Doubles]
    """Each task's F, with Σ = FᵀF."""
    centring: Centring
    """The inputs that the columns of F stand for."""

    def equals(self, other: "FixedSigma") -> bool:
        """Whether the centres, and the diagonals of each task's Σ less the intercept, agree to rounding."""
        ours, theirs = (
            np.array(
                [np.square(x.centring.centre), *(np.square(rows).sum(axis=0)[:-1] for rows in x.factors)]
            )
            for x in (self, other)
        )
        return bool(np.allclose(ours, theirs, rtol=_ROUNDING, atol=_ROUNDING * ours[1:].mean()))


class Population:
    """The top directions of many rows of the earlier tasks, each task weighted as its training rows are."""

    def __init__(self, tasks: Sequence[Doubles], samples: Sequence[int]) -> None:
        self._centring = Centring.of(tasks[0])
        # A run weights each of its `drawn` rows by 1/n₁. All the task's rows share that total weight.
        first, *self._later = (
            Batch(rows, np.zeros((len(rows), 0)), self._centring, len(rows) * samples[0] / drawn)
            for rows, drawn in zip(tasks, samples[:-1], strict=True)
        )
        inputs = first.inputs.shape[1]
        self.first = Directions(inputs, first.curvature.top(inputs))
        """All the directions of the first task."""

    def sigma(self, size: int) -> FixedSigma:
        """The Σ that a memory of this many directions holds before each later task."""
        memories = accumulate(self._later, Directions.after, initial=self.first.first(size))
        return FixedSigma([memory.rows for memory in memories], self._centring)


class Scores(NamedTuple):
    """The held-out scores of one learner, with a row for each run and a column for each task."""

    risks: Doubles
    """The mean squared error, summed over the classes or outputs."""
    accuracies: Doubles
    """The share of rows that get their class; NaN if the labels are numbers."""

    @property
    def risk(self) -> Doubles:
        return np.asarray(self.risks.sum(axis=1))

    @property
    def accuracy(self) -> Doubles:
        return np.asarray(self.accuracies.mean(axis=1))


def deviation(values: Doubles) -> float:
    """The sample standard deviation. No risk is squared, as its square may be beyond a double's range."""
    return math.hypot(*(values - values.mean())) / math.sqrt(len(values) - 1)


class Experiment:
    """The scores so far. Run i has the same rows whenever it is drawn, so learners can be added later."""

    def __init__(self, problem: Labelled, sampling: Sampling, matrix: FixedSigma | None = None) -> None:
        """`matrix` is the Σ of the method of that name. What would not fit in memory is refused at once."""
        self.problem, self.sampling, self.matrix = problem, sampling, matrix
        self.full_rank = min(problem.inputs, sum(problem.samples[:-1]))
        """The rank at which the top k are the whole of the earlier tasks."""
        self.ridges: dict[int, float] = {}
        """The ρ of each run."""
        self._scores: dict[Candidate, list[Doubles]] = {}
        rows = sum(len(task.features) for task in (*problem.data.tasks, *problem.data.tests))
        side = min(problem.inputs, sum(problem.samples))
        one_run = (
            2 * rows * (problem.inputs + problem.outputs)
            + (_WORK_MATRICES + len(problem.samples)) * side * problem.inputs
            + 2 * _FITS_AT_ONCE * problem.inputs * problem.outputs
        )
        jobs = min(sampling.jobs, sampling.runs)
        require_memory(
            jobs * one_run,
            f"use fewer {mention('--jobs')}" if jobs > 1 else "use fewer rows or columns",
            "--features",
        )

    def numbers(self, candidate: Candidate) -> int:
        """The numbers stored before the last task, beside the weights and the centring of every head."""
        problem, (method, size, _) = self.problem, candidate
        if method == "replay":
            # A stored row is its features, without the intercept's input, and its class or its outputs.
            label = 1 if problem.data.classes is not None else problem.outputs
            return size * (len(problem.samples) - 1) * (problem.inputs - 1 + label)
        whole = {"joint": problem.inputs * (problem.inputs + 1) // 2, "diagonal": problem.inputs, "l2": 1}
        return whole.get(method, size * problem.inputs)

    def runs(self, candidate: Candidate) -> int:
        """How many runs it has had."""
        return len(self._scores.get(self._simplest(candidate), ()))

    def scores(self, candidate: Candidate, runs: int | None = None) -> Scores:
        """The scores in the first `runs` runs, or in all that it has had."""
        found = np.array(self._scores[self._simplest(candidate)][:runs])
        return Scores(found[:, :, 0], found[:, :, 1])

    @property
    def ridge(self) -> float:
        """The ρ of the run in the middle, when they are sorted by it."""
        return sorted(self.ridges.values())[len(self.ridges) // 2]

    @property
    def head_size(self) -> int:
        """The paper's #J: the eigenvalues of task 1's XᵀX/rows that are at least 1/n, the intercept's too."""
        eigenvalues = np.square(self.population.first.rows).sum(axis=1)
        return int(np.sum(eigenvalues >= 1 / self.problem.samples[0]))

    def clipped(self, candidate: Candidate) -> Candidate:
        """The candidate with no more directions than there are to keep."""
        most = {"topk": self.full_rank, "projection": self.full_rank, "population": self.problem.inputs}
        return candidate._replace(size=min(candidate.size, most.get(candidate.method, candidate.size)))

    def is_joint(self, candidate: Candidate) -> bool:
        return self._simplest(candidate) == JOINT

    def _simplest(self, candidate: Candidate) -> Candidate:
        """One name for learners that are the same, so that they are fitted once and tie exactly.

        At full rank the top k hold all of the earlier tasks' XᵀX, which gives joint learning's fit.
        """
        if candidate.method == "topk" and candidate.size >= self.full_rank:
            return JOINT
        if candidate.method in ("topk", "projection", "replay", "population") and not candidate.size:
            return OCL
        return candidate

    def measure(self, candidates: Iterable[Candidate], runs: int, progress: Progress | None = None) -> None:
        """Give each candidate those of the first `runs` runs that it lacks."""
        done = {self._simplest(candidate): self.runs(candidate) for candidate in candidates}
        indices = range(min(done.values()), runs)

        def run(index: int, stop_if_cancelled: Callable[[], None]) -> dict[Candidate, Doubles]:
            draw, found = _Draw(self, index), dict[Candidate, Doubles]()
            fits = draw.fits([candidate for candidate in done if done[candidate] <= index])
            while part := dict(islice(fits, max(1, _COLUMNS_AT_ONCE // self.problem.outputs))):
                stop_if_cancelled()
                found.update(zip(part, draw.scores(list(part.values())), strict=True))
            return found

        with in_threads(run, indices, self.sampling.jobs) as results:
            for index in indices:
                if progress:
                    progress(index, runs)
                for candidate, scores in next(results).items():
                    self._scores.setdefault(candidate, []).append(scores)

    @cached_property
    def population(self) -> Population:
        """That of all the rows of the earlier tasks."""
        return Population([task.features for task in self.problem.data.tasks[:-1]], self.problem.samples)


class _Draw:
    """One run: the training rows of each task, the held-out rows, ρ, and the fit of the first task."""

    def __init__(self, experiment: Experiment, index: int) -> None:
        self.experiment, self.problem = experiment, experiment.problem
        problem, random = self.problem, generator(experiment.sampling.seed, index)
        tasks = problem.data.tasks
        self.batches: list[Batch] = []
        self.unseen: list[NDArray[np.int64]] = []
        """The rows of each task that this run does not train on."""
        for task, n in zip(tasks, problem.samples, strict=True):
            training, unseen = np.split(random.permutation(len(task.features)), [n])
            features, labels = self._rows(task, training)
            if not self.batches:
                self.centring = Centring.of(features)
            self.batches.append(Batch(features, labels, self.centring, problem.samples[0]))
            self.unseen.append(unseen)
        scored = (
            map(self._rows, problem.data.tests) if problem.data.tests else map(self._rows, tasks, self.unseen)
        )
        self.held_out = [(self.centring.inputs(features), labels) for features, labels in scored]
        self.pooled = pooled(self.batches)
        if problem.ridge is not None:
            experiment.ridges[index] = checked_ridge(problem.ridge, self.pooled)
        elif index not in experiment.ridges:
            experiment.ridges[index] = ridge_by_leave_one_out(self.batches, self.pooled)
        self.ridge = experiment.ridges[index]
        self.first = self.batches[0].solve(self.batches[0].moments, self.ridge)

    def _rows(self, task: Samples, rows: NDArray[np.int64] | slice = slice(None)) -> tuple[Doubles, Doubles]:
        """The features and the labels of these rows. Classes become columns of 0 and 1."""
        labels = task.labels[rows]
        if self.problem.data.classes is not None:
            labels = (labels[:, None] == np.arange(self.problem.outputs)).astype(float)
        return task.features[rows], labels

    def scores(self, fits: Sequence[Sequence[Doubles]]) -> Doubles:
        """For each fit and each task, the mean squared error and the accuracy on the held-out rows.

        A fit may have several sets of weights, which take turns over those rows.
        """
        turns, scores = max(map(len, fits)), np.full((len(fits), len(self.held_out), 2), np.nan)
        weights = [np.hstack([fit[turn % len(fit)] for fit in fits]) for turn in range(turns)]
        for task, (inputs, labels) in enumerate(self.held_out):
            outputs = np.empty((len(inputs), weights[0].shape[1]))
            for turn in range(turns):
                outputs[turn::turns] = inputs[turn::turns] @ weights[turn]
            predicted = outputs.reshape(len(inputs), len(fits), -1)
            if self.problem.data.classes is not None:
                scores[:, task, 1] = np.mean(
                    predicted.argmax(axis=2) == labels.argmax(axis=1)[:, None], axis=0
                )
            predicted -= labels[:, None]
            scores[:, task, 0] = np.einsum("rfo,rfo->f", predicted, predicted) / len(inputs)
        return scores

    def fits(self, candidates: Sequence[Candidate]) -> Iterator[tuple[Candidate, list[Doubles]]]:
        """Each candidate with its weights after the last task. Only a population's Σ may need two sets."""
        for methods in _SHARED_ROWS:
            if group := sorted((x for x in candidates if x.method in methods), key=attrgetter("size")):
                yield from self._nested(group)
        for candidate in candidates:
            if candidate == JOINT:
                moments = np.sum([batch.moments for batch in self.batches], axis=0)
                yield candidate, [self.pooled.solver(self.ridge)(moments)]
            elif candidate.method == "population":
                sigmas = [population.sigma(candidate.size) for population in self._populations]
                yield candidate, [self._under(self._converted(sigma)) for sigma in sigmas]
            elif candidate.method not in chain(*_SHARED_ROWS):
                yield candidate, [self._under(self._memories(candidate))]

    @cached_property
    def _populations(self) -> list[Population]:
        """Where a population's Σ comes from, so that no row is scored under a Σ that it is part of.

        That would overstate an accuracy by as much as 0.02. So half of the held-out rows are taken out of
        Σ and scored, and then the other half.
        """
        if self.problem.data.tests:
            return [self.experiment.population]
        earlier = list(zip(self.problem.data.tasks[:-1], self.unseen, strict=False))
        halves = (
            [np.delete(task.features, rows[turn::2], axis=0) for task, rows in earlier] for turn in (0, 1)
        )
        return [Population(tasks, self.problem.samples) for tasks in halves]

    def _under(self, memories: Iterable[Memory]) -> Doubles:
        """The last weights, given the memory before each task after the first."""
        weights = self.first
        for memory, batch in zip(memories, self.batches[1:], strict=True):
            weights = memory.fit(batch, weights, self.ridge)
        return weights

    def _converted(self, sigma: FixedSigma) -> list[Directions]:
        """The same Σ in terms of this run's inputs, which have a centre of their own."""
        return [
            Directions(len(rows), self.centring.converted(rows, sigma.centring)) for rows in sigma.factors
        ]

    def _nested(self, group: Sequence[Candidate]) -> Iterator[tuple[Candidate, list[Doubles]]]:
        """The fits of candidates that keep the same rows, in ascending order of size.

        After the first task a small memory is the start of the largest, so the second task's fits share one
        factorisation. From then on each size has a memory of its own.
        """
        largest = empty_memory(group[-1].method, group[-1].size, self.first).after(self.batches[0])
        assert isinstance(largest, Directions | StoredRows)
        for start in range(0, len(group), _FITS_AT_ONCE):
            by_size: dict[int, dict[Candidate, Doubles]] = {}
            part = group[start : start + _FITS_AT_ONCE]
            for method in dict.fromkeys(x.method for x in part):
                own = [x for x in part if x.method == method]
                sizes = [x.size for x in own]
                fits = _used_by(method, largest).fits(self.batches[1], self.first, self.ridge, sizes)
                for candidate, weights in zip(own, fits, strict=True):
                    by_size.setdefault(candidate.size, {})[candidate] = weights
            for size, found in by_size.items():
                memory = largest.first(size)
                for learned, batch in pairwise(self.batches[1:]):
                    memory = memory.after(learned)
                    found = {
                        x: _used_by(x.method, memory).fit(batch, w, self.ridge) for x, w in found.items()
                    }
                yield from ((candidate, [weights]) for candidate, weights in found.items())

    def _memories(self, candidate: Candidate) -> Iterable[Memory]:
        """Its memory before each task after the first."""
        if candidate.method == "matrix":
            assert self.experiment.matrix is not None
            return self._converted(self.experiment.matrix)
        if candidate.method == "l2":
            return [Diagonal(np.full(len(self.first), candidate.gamma))] * (len(self.batches) - 1)
        first = empty_memory(candidate.method, 0, self.first).after(self.batches[0])
        return accumulate(self.batches[1:-1], lambda memory, batch: memory.after(batch), initial=first)


def _used_by(method: str, memory: Directions | StoredRows) -> Directions | StoredRows:
    """The same memory, whose directions projection freezes and the top k penalise."""
    return replace(memory, frozen=method == "projection") if isinstance(memory, Directions) else memory


@dataclass(frozen=True, kw_only=True)
class DataSummary:
    """How the problem was understood. Its fields are the keys of `problem` in JSON."""

    features: tuple[str, ...]
    targets: tuple[str, ...]
    tests: tuple[tuple[str, str], ...]
    rows: tuple[int, ...]
    d: int
    """The columns of the features."""
    classes: tuple[str | int, ...] | None
    outputs: int
    """The classes, or the columns of numbers."""
    n: int
    n2: int
    """The training rows of each task after the first."""
    ridge: float | str
    """ρ as it was given, or "auto"."""

    @classmethod
    def of(cls, problem: Labelled) -> "DataSummary":
        data = problem.data
        return cls(
            features=tuple(task.origin for task in data.tasks),
            targets=tuple(task.label_origin for task in data.tasks),
            tests=tuple((test.origin, test.label_origin) for test in data.tests),
            rows=tuple(len(task.features) for task in data.tasks),
            d=problem.inputs - 1,
            classes=None if data.classes is None else tuple(data.classes.tolist()),
            outputs=problem.outputs,
            n=problem.samples[0],
            n2=problem.samples[1],
            ridge=problem.ridge or "auto",
        )

    def _header(self, ridge: float) -> list[str]:
        tasks = enumerate(zip(self.features, self.targets, self.rows, strict=True), 1)
        lines: list[str] = [f"Task {task}  {x} and {y}, {rows} rows" for task, (x, y, rows) in tasks]
        lines += [f"Test {task}  {x} and {y}" for task, (x, y) in enumerate(self.tests, 1)]
        kind = "classes" if self.classes else "outputs" if self.outputs > 1 else "output"
        settings = [f"d = {self.d}", f"{self.outputs} {kind}", f"n = {self.n}"]
        if self.n2 != self.n:
            settings.append(f"n2 = {self.n2}")
        return [*lines, "   ".join([*settings, f"ridge = {ridge:.3g}"])]

    def _method(self, runs: int, seed: int) -> list[str]:
        scored = "the test rows" if self.tests else "the other rows"
        lines = [
            f"Each of {runs} runs trains on n random rows of each task, and scores on {scored}; seed {seed}.",
            "The risk is the squared error, summed over the tasks.",
        ]
        if self.ridge == "auto":
            lines.append(
                "Each run chooses its ridge by leave-one-out on its training rows; the median is shown."
            )
        return lines


@dataclass(frozen=True, kw_only=True)
class HeldOut:
    """A learner's scores on the held-out rows after the last task, as means over the runs."""

    risk: float
    """The mean squared error, summed over the tasks."""
    stderr: float
    accuracy: tuple[float, ...] | None
    """For each task, the share of rows that get their class. None, like the next two, for numbers."""
    mean_accuracy: float | None
    accuracy_stderr: float | None

    @staticmethod
    def of(scores: Scores) -> "HeldOut":
        classes = not math.isnan(scores.accuracy[0])
        return HeldOut(
            risk=float(scores.risk.mean()),
            stderr=_stderr(scores.risk),
            accuracy=tuple(scores.accuracies.mean(axis=0).tolist()) if classes else None,
            mean_accuracy=float(scores.accuracy.mean()) if classes else None,
            accuracy_stderr=_stderr(scores.accuracy) if classes else None,
        )

    def _cells(self) -> dict[str, Cell]:
        cells: dict[str, Cell] = {"risk": self.risk, "stderr": Short(self.stderr, 2)}
        if self.accuracy is None:
            return cells
        return {
            **cells,
            "mean accuracy": Short(self.mean_accuracy, ACCURACY_DIGITS),
            "±": Short(self.accuracy_stderr, 2),
            **{f"accuracy {task}": Short(x, ACCURACY_DIGITS) for task, x in enumerate(self.accuracy, 1)},
        }


def _stderr(values: Doubles) -> float:
    return deviation(values) / math.sqrt(len(values))
