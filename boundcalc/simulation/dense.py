"""The simulation on dense inputs, which are Gaussian or are resampled rows of features.

A run draws each task's inputs once, and every learner is fitted to them. A learner's error is linear in the
labels, so the label noise is never drawn. Each row's noise gets a column of labels of its own, which makes
the mean over the noise exact. The first column then gives the bias, and the others give the variance.

Everything is measured from w̄, the best single model, which is `population.w`. The first column of labels is
y − Xw̄ without noise, so it is 0 if the tasks share w*. A fit gives the error w − w̄, which starts at −w̄.

Inputs are drawn *white*, with the covariance I, and then *coloured* to the task's covariance (designs.py).

To detect round-off, the first run is repeated on slightly perturbed inputs. That is a spot check, and no
bound on the error.

Every learner on one dense data set, one at a time and with care for scales that differ widely.

Everything is measured from w̄, the best single model: the labels are y − Xw̄, and a fit gives the error w − w̄.
That error is linear in the labels, so the parts of the labels can be fitted apart, one in each column. The
first columns hold the signal. Each further one may hold a unit of noise on a single row. `errors` then has d
rows and the same columns, and its squared columns add up to the mean squared error over the noise.

The penalty of equation (3) enters a least-squares fit in one of two forms. *Pulls* are the diagonal of nΣ. An
*anchor* is a matrix S with SᵀS = nΣ, whose rows join the data, with what the old model predicts as their
labels. Projection is an anchor so heavy that its directions cannot move. Pulls are used as such only if
they are positive everywhere, and are otherwise turned into an anchor.

A learner's *knobs* are its ridge ρ, the strength that multiplies Σ, the decay that fades the earlier tasks in
Σ, and the average, which is the share of each step that is taken.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.sparse.csgraph import connected_components

from boundcalc.errors import AccuracyError, InputError, mention
from boundcalc.gaussian.matrices import Eigen
from boundcalc.model.instance import Instance
from boundcalc.model.learners import PROJECTION, Fit, PlainKnobs
from boundcalc.model.matrices import fitted_to
from boundcalc.model.sigma import (
    Best,
    EmpiricalSigma,
    MatrixSigma,
    PopulationTopK,
    Regulariser,
    SketchedSigma,
    TopK,
)
from boundcalc.numerics.doubles import Doubles
from boundcalc.onehot.model import Model
from boundcalc.results.methods import Moments, Simulated
from boundcalc.simulation.designs import DenseSample, Population, Random, Rows, unit_rows
from boundcalc.simulation.experiment import (
    Runner,
    diagonal_pulls,
    distinct_runners,
    finite_dimension,
    generator,
    rounding_floor,
    stored_sizes,
)
from boundcalc.simulation.least_squares import Projection

_RESOLVED = 1e-6  # the usual SVD finds singular vectors well down to this share of the largest value
_FROZEN = 1e12  # a direction that outweighs the data by this much does not move, to rounding


class Recipe(NamedTuple):
    """A learner's `Fit`, with all that it needs to run on dense data."""

    fit: Fit
    knobs: PlainKnobs = PlainKnobs()
    size: int = 0
    """The samples M that it stores, or the rank of a Σ that is made from the sample."""
    sampled: type[Regulariser] | None = None
    """The rule, if Σ is made from the sample: topk, empirical or sketch."""
    pulls: Sequence[Doubles] = ()
    """The diagonal nγ of nΣ for each task after the first, if Σ is fixed and diagonal."""
    anchors: Sequence[Doubles] = ()
    """A factor S with SᵀS = nΣ for each task after the first, for any other fixed Σ.

    Both include the strength and the decay.
    """


class Principal:
    """The best approximations of low rank to RᵀR."""

    def __init__(self, factor: Doubles, rank: int) -> None:
        self.factor, self.rank = factor, rank
        square = np.asarray(np.linalg.qr(factor.T, mode="r")).T if len(factor) < factor.shape[1] else factor
        self.vectors, self.sizes, _ = np.linalg.svd(square, full_matrices=False)

    @cached_property
    def _graded_vectors(self) -> Doubles:
        """The left singular vectors by Jacobi's method, which is slower but accurate for small values."""
        wide = len(self.factor) < self.factor.shape[1]
        _, left, right, _, _, failure = lapack.dgejsv(self.factor.T if wide else self.factor, joba=2, jobr=0)
        if failure:
            raise np.linalg.LinAlgError
        return np.asarray(right if wide else left)

    @cached_property
    def _blocks(self) -> np.typing.NDArray[np.int32]:
        """A label for each row; rows with different labels share no column."""
        pattern = (self.factor != 0).astype(np.float32)
        return np.asarray(connected_components(pattern @ pattern.T, directed=False)[1])

    def top(self, count: int) -> Doubles:
        """S, where SᵀS is the approximation of that rank. Its rows are orthogonal, the longest first."""
        count = min(count, self.rank)
        graded = count and self.sizes[count - 1] <= _RESOLVED * self.sizes[0]
        vectors = (self._graded_vectors if graded else self.vectors)[:, :count]
        has_full_row = self.factor.all(axis=1).any()  # it shares a column with every other row
        if count and not has_full_row:
            # Rounding must not link tasks that share no coordinate: the link would count towards the rank.
            vectors = vectors * (self._blocks[:, None] == self._blocks[np.abs(vectors).argmax(axis=0)])
        return np.asarray(vectors.T @ self.factor)


class Learners:
    """The learners on one data set. They share task 1's fit and the factorisations that need no Σ."""

    def __init__(
        self,
        start: Doubles,
        tasks: Sequence[Rows],
        samples: Sequence[int],
        rank: Callable[[Doubles], int],
        stored: Callable[[int], Sequence[Rows]],
        sketch: Callable[[int, int], Doubles] | None = None,
    ) -> None:
        """
        Args:
            start: The errors of w = 0.
            tasks, samples: Each task's rows, and the n that they stand for.
            stored: For M, the first M samples of each task but the last.
            sketch: For a task and a number of buckets, the CountSketch of its inputs.
        """
        self.start, self.tasks, self.samples = start, tasks, samples
        self.rank, self.stored, self.sketch = rank, stored, sketch
        self._principals: dict[tuple[int, float], Principal] = {}
        self._firsts: dict[float, Doubles] = {}
        self._plain: dict[PlainKnobs, Doubles] = {}

    def errors(self, recipe: Recipe) -> Doubles:
        """The errors w − w̄ after the last task."""
        if recipe.fit.samples == "all":
            return self._learn(self.start, Rows.stacked(self.tasks), self._ridge(0, recipe.knobs))
        if recipe.fit != Fit():
            return self._in_turn(recipe)
        if recipe.knobs not in self._plain:  # every learner with an empty memory is OCL
            self._plain[recipe.knobs] = self._in_turn(recipe)
        return self._plain[recipe.knobs]

    def first(self, knobs: PlainKnobs) -> Doubles:
        """The errors after task 1."""
        if knobs.ridge not in self._firsts:
            self._firsts[knobs.ridge] = self._learn(self.start, self.tasks[0], self._ridge(0, knobs))
        return self._firsts[knobs.ridge]

    def _ridge(self, task: int, knobs: PlainKnobs) -> Doubles:
        """The diagonal of nρI."""
        return np.full(len(self.start), float(self.samples[task]) * knobs.ridge)

    def _in_turn(self, recipe: Recipe) -> Doubles:
        errors = self.first(recipe.knobs)
        for task, rows in enumerate(self.tasks[1:], 1):
            held = list(self.stored(recipe.size)[:task]) if recipe.fit.samples == "stored" else []
            pulls = self._ridge(task, recipe.knobs)
            if recipe.pulls and (pulls + recipe.pulls[task - 1]).all():
                pulls += recipe.pulls[task - 1]
            elif recipe.fit.penalty and len(anchor := self._anchor(recipe, task)):
                if recipe.fit.penalty == "frozen":
                    anchor = unit_rows(anchor) * _FROZEN * (np.abs(rows.inputs).max(initial=0) or 1)
                held.append(Rows(anchor, anchor @ errors))
            fitted = self._learn(errors, Rows.stacked([rows, *held]), pulls)
            errors = recipe.knobs.moved(_at_least_as_wide(errors, fitted), fitted)
        return errors

    def _scales(self, task: int, knobs: PlainKnobs) -> dict[int, float]:
        """√(a·n/n_t) for each earlier task t whose decayed weight a is not 0, where `task` has n samples.

        It scales t's XᵀX to a·n·XᵀX/n_t.
        """
        n, weights = self.samples[task], enumerate(knobs.fading(task))
        return {earlier: math.sqrt(a * (n / self.samples[earlier])) for earlier, a in weights if a}

    def _earlier_inputs(self, task: int, knobs: PlainKnobs) -> Doubles:
        """S, where SᵀS is n times the decayed sum of the empirical covariances before `task`."""
        return np.vstack([a * self.tasks[earlier].inputs for earlier, a in self._scales(task, knobs).items()])

    def principal(self, task: int, knobs: PlainKnobs) -> Principal:
        """The principal directions of that sum."""
        if (key := (task, knobs.decay)) not in self._principals:
            stacked = self._earlier_inputs(task, knobs)
            self._principals[key] = Principal(stacked, self.rank(stacked) if len(stacked) else 0)
        return self._principals[key]

    def _anchor(self, recipe: Recipe, task: int) -> Doubles:
        """S with SᵀS = nΣ."""
        if recipe.anchors:
            return recipe.anchors[task - 1]
        if recipe.pulls:
            return Eigen.of_diagonal(recipe.pulls[task - 1]).factor
        return math.sqrt(recipe.knobs.strength) * self._sampled_anchor(recipe, task)

    def _sampled_anchor(self, recipe: Recipe, task: int) -> Doubles:
        """The same for a Σ that is made from the sample, before the strength."""
        if recipe.sampled is EmpiricalSigma:
            return self._earlier_inputs(task, recipe.knobs)
        if recipe.sampled is SketchedSigma and self.sketch:
            scales = self._scales(task, recipe.knobs).items()
            anchor = np.sum([a * self.sketch(earlier, recipe.size) for earlier, a in scales], axis=0)
            return np.asarray(anchor[anchor.any(axis=1)])
        principal = self.principal(task, recipe.knobs)
        whole = recipe.size >= principal.rank and recipe.fit.penalty != "frozen"
        return principal.factor if whole else principal.top(recipe.size)

    def _learn(self, errors: Doubles, rows: Rows, pulls: Doubles) -> Doubles:
        """Least squares on the rows, and among its solutions the nearest to the model before.

        `pulls` is the diagonal of a further penalty, which is either 0 or positive everywhere.
        """
        if pulls.any():
            return _learn_with_ridge(errors, rows, np.sqrt(pulls))
        if not (rank := self.rank(rows.inputs) if len(rows.inputs) else 0):
            return errors
        projection = Projection(rows.inputs, rank)
        return projection.nearest(errors, _at_least_as_wide(projection.inverse @ rows.labels, errors))


def _at_least_as_wide(target: Doubles, errors: Doubles) -> Doubles:
    """`target`, padded with columns of zeros. A later task brings columns for the noise of its own rows."""
    return fitted_to(target, max(target.shape[1], errors.shape[1]))


def _learn_with_ridge(errors: Doubles, rows: Rows, roots: Doubles) -> Doubles:
    """The errors after a fit under a diagonal Σ of full rank, where `roots` is (nγ)^(1/2).

    With u = roots·w and the residuals r, the fit minimises ‖u − u₀‖² + ‖r‖² subject to (X/roots)·u + r = y.
    That is the solution nearest to (u₀, 0) of a system with one row a sample, so no d × d matrix is needed.
    """
    if not (count := len(rows.inputs)):
        return errors
    projection = Projection(np.hstack([rows.inputs / roots, np.eye(count)]), rank=count)
    start = np.vstack([roots[:, None] * errors, np.zeros((count, errors.shape[1]))])
    solved = projection.nearest(start, _at_least_as_wide(projection.inverse @ rows.labels, errors))
    return solved[: len(roots)] / roots[:, None]


_NUDGE, _STEADY = 1e-14, 1e-5  # relative changes: of the inputs, and the most that the risk may follow by


def _penalty_rows(instance: Instance) -> int:
    """The most rows that a memory adds to a least squares problem. Refuses a Σ that has no meaning here."""
    reg, d = instance.reg, int(instance.d)
    if isinstance(reg, Best) or (isinstance(reg, EmpiricalSigma) and reg.size > 1):
        raise InputError(
            f"{instance.parsed.reg.text} is defined only in the one-hot design; "
            "use topk:RANK, sketch:RANK or empirical, or sweep over gamma",
            option="--reg",
        )
    earlier = sum(min(n, d) for n in instance.samples[:-1])
    match reg:
        case MatrixSigma() if reg.factor is not None:
            rows = len(reg.factor)
        case TopK():
            rows = min(reg.size, d if reg.is_fixed else earlier)
        case EmpiricalSigma():
            rows = earlier
        case SketchedSigma():
            rows = reg.size
        case _:  # a diagonal Σ adds a row for each γ > 0, but none if all d are, as it then acts as pulls
            rows = max(int(kept.size) % d for kept in _sigma_model(instance).kept)
    return int(max(rows, min(instance.memories.get(PROJECTION.name, 0), d)))


def _sigma_model(instance: Instance) -> Model:
    """A one-hot model with the problem's diagonal Σ."""
    return Model(replace(instance, memories={}))


def _recipe(runner: Runner, population: Population) -> Recipe:
    """How to run this learner. With an empty memory, or a Σ of 0, it is OCL.

    A fixed Σ is worked out here, once: as `pulls`, the diagonal of nΣ, or as `anchors`, matrices S with
    SᵀS = nΣ. Any other is only named, and is made anew from each run's sample. `knobs` has the learner's
    ridge, strength, decay and average.

    Replay is the fit with "stored" samples, and projection the one with a "frozen" penalty. `runner.size` is
    their memory. Joint learning and OCL have no penalty, and the branches after theirs are the kinds of Σ.
    """
    fit, knobs, instance = runner.learner.fit, runner.knobs, runner.instance
    reg, without_memory = instance.reg, Recipe(Fit(), PlainKnobs(knobs.ridge))
    if fit.samples == "stored" or fit.penalty == "frozen":
        if not runner.size:
            return without_memory
        if fit.samples == "stored":
            return Recipe(fit, knobs, runner.size)
        if instance.parsed.resample:  # with real rows, a user has only the sample's directions
            return Recipe(fit, knobs, size=runner.size, sampled=TopK)
        return Recipe(fit, knobs, anchors=population.anchors(runner.size, knobs))
    if fit.penalty is None:
        return Recipe(fit, knobs)
    if not knobs.strength:
        return without_memory
    if reg.factor is not None:
        factor = Eigen.of_factor(fitted_to(reg.factor, population.size)).factor
        anchors = [math.sqrt(n * knobs.strength) * factor for n in instance.samples[1:]]
        return Recipe(fit, knobs, anchors=anchors)
    if isinstance(reg, PopulationTopK):
        return Recipe(fit, knobs, anchors=population.anchors(reg.size, knobs))
    if not reg.is_fixed:
        return Recipe(fit, knobs, size=reg.size, sampled=type(reg)) if reg.size else without_memory
    pulls = diagonal_pulls(_sigma_model(instance), population.size)
    return Recipe(fit, knobs, pulls=pulls) if np.any(pulls) else without_memory


class DenseExperiment:
    """The runs of all learners on shared draws. A batch is always a single run."""

    batch_size = 1

    def __init__(self, instances: Sequence[Instance]) -> None:
        self.population = Population(instances[0])
        self.recipes = [_recipe(runner, self.population) for runner in distinct_runners(instances)]
        self.stored = [size for size in stored_sizes(instances) if size]

    @staticmethod
    def doubles_needed(instances: Sequence[Instance], jobs: int) -> int:
        """An estimate of the most doubles held at once. The small factors count working copies, roughly."""
        first = instances[0]
        d, parsed, stored = finite_dimension(first), first.parsed, stored_sizes(instances)
        data = sum(min(part, d) for parts in _parts(first.samples, stored) for part in parts)
        penalty = max(map(_penalty_rows, instances))
        pool = max(map(len, parsed.matrices.whitened)) if parsed.matrices and parsed.resample else 0
        worker = (
            d * (11 * data + 4 * penalty + 8)
            + (data + penalty) * (6 * min(data, d) + 3 * data)
            + 4 * pool * (d + penalty)
        )
        fixed = sum(
            isinstance(i.reg, PopulationTopK | MatrixSigma) or PROJECTION.name in i.memories
            for i in instances
        )
        if any(instance.knobs.ridge is not None for instance in instances):
            worker += 6 * (data + penalty) ** 2  # the residuals join the unknowns
        return d * len(first.tasks) * (len(instances) + 4 + fixed * penalty) + jobs * worker

    def batch(self, seed: int, index: int, runs: int) -> Iterator[Doubles]:
        """Draw run number `index`, and give each learner's five `_risks` as a column."""
        random, population = generator(seed, index), self.population
        drawn = [
            [design.draw(random, size) for size in parts]
            for design, parts in zip(population.designs, _parts(population.samples, self.stored), strict=True)
        ]
        rows = self._with_noise(drawn)
        measures = partial(self._measures, drawn=drawn, stream=(seed, index))
        if index:
            yield from measures(rows)
            return
        # If slightly perturbed inputs change the result, then rounding has decided it.
        for found, again in zip(
            measures(rows), measures([nudged(task, random) for task in rows]), strict=True
        ):
            if not agree(again[0], found[0], population):
                raise ill_conditioned()
            yield found

    def _with_noise(self, drawn: Sequence[Sequence[DenseSample]]) -> list[list[Rows]]:
        """Each task's rows, with a column of labels for each row's noise, in units of the largest σ.

        `width` counts the columns in use. A part's labels are padded with zeros to that width before its own
        columns are added, so that no two rows share their noise.
        """
        population, tasks = self.population, []
        width, largest = population.w.shape[1], max(population.noises)
        for design, parts, noise in zip(population.designs, drawn, population.noises, strict=True):
            tasks.append(rows := list[Rows]())
            for white, labels in (part.white for part in parts):
                if noise:
                    labels = np.hstack(
                        [fitted_to(labels, width), math.sqrt(noise / largest) * np.eye(len(white))]
                    )
                    width += len(white)
                rows.append(Rows(design.coloured(white), labels))
        return tasks

    def _measures(
        self, rows: Sequence[Sequence[Rows]], drawn: Sequence[Sequence[DenseSample]], stream: tuple[int, int]
    ) -> Iterator[Doubles]:
        """Fit each learner to `rows`. Replay stores a task's first parts, and a sketch adds up all parts."""

        def stored(size: int) -> list[Rows]:
            return [Rows.stacked(task[: self.stored.index(size) + 1]) for task in rows[:-1]]

        def sketch(task: int, buckets: int) -> Doubles:
            random: Random = generator(*stream, task, buckets)
            white = np.sum([part.sketch(random, buckets) for part in drawn[task]], axis=0)
            return population.designs[task].coloured(white)

        population = self.population
        tasks = list(map(Rows.stacked, rows))
        learners = Learners(-population.w, tasks, population.samples, population.rank, stored, sketch)
        try:
            for recipe in self.recipes:
                yield np.array(self._risks(learners.errors(recipe)))[:, None]
        except np.linalg.LinAlgError:
            raise ill_conditioned() from None

    def _risks(self, errors: Doubles) -> list[float]:
        """Risk, bias and variance, and then the bias and variance on task 1.

        A task that comes round again counts only once. w̄ is a single column, so the first gives the bias.
        """
        population = self.population
        by_task = np.array([design.risks(errors) for design in population.designs[: population.counted]])
        columns = population.w.shape[1]
        bias = by_task[:, :columns].sum(axis=1)
        variance = max(population.noises) * by_task[:, columns:].sum(axis=1)
        return [bias.sum() + variance.sum(), bias.sum(), variance.sum(), bias[0], variance[0]]

    def estimates(self, moments: Moments) -> list[Simulated]:
        """The means of the five `_risks`, with standard errors for the risk and the two parts on task 1."""
        pairs = zip(moments.mean.tolist(), moments.stderr.tolist(), strict=True)
        return [Simulated(mean[0], stderr[0], *mean[1:], *stderr[3:]) for mean, stderr in pairs]


def _parts(samples: Sequence[int], stored: Sequence[int]) -> list[list[int]]:
    """The sizes of the parts in which each task is drawn, so that replay can store the first ones."""
    cut = [[stop - start for start, stop in pairwise(sorted({0, *stored, n}))] for n in samples[:-1]]
    return [*cut, [samples[-1]]]


def nudged(parts: Sequence[Rows], random: Random) -> list[Rows]:
    """The same rows, with the last digits of their inputs changed at random."""
    return [part._replace(inputs=part.inputs * random.normal(1, _NUDGE, part.inputs.shape)) for part in parts]


def agree(risks: Doubles, expected: Doubles, population: Population) -> bool:
    """Whether two sets of risks are equal, apart from what rounding may do to them."""
    floor = rounding_floor(population.spectra, population.w)
    return bool(np.all(np.abs(risks - expected) <= _STEADY * expected + floor))


def ill_conditioned() -> AccuracyError:
    return AccuracyError(
        "the least squares problems are too ill-conditioned for double precision, so rounding would decide "
        f"the result; cut the smallest eigenvalues off with {mention('--d')}"
    )
