"""The simulation on dense inputs, which are Gaussian or are resampled rows of features.

A *run* draws each task's inputs once, and every learner is fitted to them. `DenseExperiment` draws the runs
and measures the risks. A `Recipe` says what one learner does, and `Learners` follows it on one run's data.

Everything is measured from w̄, the single model with the least risk on all the tasks, which is w* if they
share it. So the labels are y − Xw̄, and a fit gives the error w − w̄, which starts at −w̄. That error is
linear in the labels, so their noise is never drawn. The first column of labels is y − Xw̄ without noise, and
each row's noise gets a further column of its own. The errors have the same columns. The first gives the bias,
and the squares of the others add up to the exact variance on these inputs.

A task is drawn in *parts*, so that replay can store the first ones. Each part is drawn *white*, as Z = QR
with the covariance I, and only the at most d rows of R are kept (designs.py). They are then *coloured*, that
is, given the task's covariance. Least squares sees the noise ε only as Qᵀε. Q has orthonormal columns, so
that is again independent noise of the same variance, with one entry for each row of R.

The penalty of the paper's equation (3) is n(w − w₀)ᵀΣ(w − w₀), for the weights w₀ before the task. With a
*factor* S, where SᵀS = nΣ, it is the squared error on the further rows Sw = Sw₀. So every learner solves
plain least squares (least_squares.py). Projection has rows so heavy that their directions cannot move.

A learner's *knobs* are its ridge ρ, which adds ρI to Σ; the strength, which multiplies Σ; the decay, which
fades the earlier tasks in Σ; and the average, which is the share of each step that is taken.

To detect round-off, the first run is repeated on slightly perturbed inputs. That is a spot check, and no
bound on the error.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy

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
from boundcalc.numerics.lapack import jacobi_vectors
from boundcalc.onehot.model import Model
from boundcalc.results.methods import Moments, Simulated
from boundcalc.simulation.designs import DenseSample, Population, Random
from boundcalc.simulation.experiment import (
    Runner,
    distinct_runners,
    finite_dimension,
    generator,
    rounding_floor,
    sigma_diagonals,
    stored_sizes,
)
from boundcalc.simulation.least_squares import LeastSquares, Rows, unit_rows

_RESOLVED = 1e-6  # the usual SVD finds singular vectors well down to this share of the largest value
_FROZEN = 1e12  # a direction that outweighs the data by this much does not move, to rounding
_NUDGE = 1e-14  # the relative size of the perturbation of the inputs; it changes their last two digits
_STEADY = 1e-5  # the most that a risk may then change, relatively; far less than a standard error


class Recipe(NamedTuple):
    """What one learner does on dense data. At most one of the last three fields gives its Σ."""

    fit: Fit
    """Which samples it fits, and what kind of penalty it has."""
    knobs: PlainKnobs = PlainKnobs()
    size: int = 0
    """The samples M that it stores, or the rank of a Σ that is made from the sample."""
    sampled: type[Regulariser] | None = None
    """The rule, if Σ is made from the sample: topk, empirical or sketch."""
    diagonals: Sequence[Doubles] = ()
    """The diagonal nγ of nΣ for each task after the first, if Σ is fixed and diagonal."""
    factors: Sequence[Doubles] = ()
    """S for each task after the first, for any other fixed Σ. Both include the strength and the decay."""


class Principal:
    """The best approximations of low rank to RᵀR."""

    def __init__(self, factor: Doubles, rank: int) -> None:
        """`factor` is R. If U has its leading left singular vectors, an approximation has the factor UᵀR."""
        self.factor, self.rank = factor, rank
        square = np.asarray(np.linalg.qr(factor.T, mode="r")).T if len(factor) < factor.shape[1] else factor
        self.vectors, self.sizes, _ = np.linalg.svd(square, full_matrices=False)

    @cached_property
    def _graded_vectors(self) -> Doubles:
        """The left singular vectors by Jacobi's method, which is slower but accurate for small values."""
        wide = len(self.factor) < self.factor.shape[1]
        left, right = jacobi_vectors(self.factor.T if wide else self.factor)
        return right if wide else left

    @cached_property
    def _blocks(self) -> np.typing.NDArray[np.int32]:
        """A label for each row; rows with different labels share no column."""
        pattern = (self.factor != 0).astype(np.float32)
        return np.asarray(scipy.sparse.csgraph.connected_components(pattern @ pattern.T, directed=False)[1])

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
            tasks: Each task's rows. They may be fewer than its samples, if they have the same XᵀX and Xᵀy.
            samples: Each task's n.
            rank: Finds the rank of a matrix of inputs.
            stored: For M, the first M samples of each task but the last.
            sketch: For a task and a number of buckets, the CountSketch of its inputs.
        """
        self.start, self.tasks, self.samples = start, tasks, samples
        self.rank, self.stored, self.sketch = rank, stored, sketch
        self._principals: dict[tuple[int, float], Principal] = {}
        self._firsts: dict[float, Doubles] = {}

    def errors(self, recipe: Recipe) -> Doubles:
        """The errors w − w̄ after the last task."""
        if recipe.fit.samples == "all":
            return self._learn(self.start, Rows.stacked(self.tasks), self._ridge(0, recipe.knobs))
        errors = self.first(recipe.knobs)
        for task in range(1, len(self.tasks)):
            fitted = self._fitted(errors, recipe, task)
            errors = recipe.knobs.moved(_at_least_as_wide(errors, fitted), fitted)
        return errors

    def first(self, knobs: PlainKnobs) -> Doubles:
        """The errors after task 1."""
        if knobs.ridge not in self._firsts:
            self._firsts[knobs.ridge] = self._learn(self.start, self.tasks[0], self._ridge(0, knobs))
        return self._firsts[knobs.ridge]

    def _ridge(self, task: int, knobs: PlainKnobs) -> Doubles:
        """The diagonal of nρI."""
        return np.full(len(self.start), float(self.samples[task]) * knobs.ridge)

    def _fitted(self, errors: Doubles, recipe: Recipe, task: int) -> Doubles:
        """The errors after a later task. A diagonal Σ that is positive everywhere needs no further rows."""
        rows, diagonal = [self.tasks[task]], self._ridge(task, recipe.knobs)
        if recipe.fit.samples == "stored":
            rows += self.stored(recipe.size)[:task]
        if recipe.diagonals and (diagonal + recipe.diagonals[task - 1]).all():
            diagonal += recipe.diagonals[task - 1]
        elif recipe.fit.penalty and len(factor := self._factor(recipe, task)):
            if recipe.fit.penalty == "frozen":
                factor = unit_rows(factor) * _FROZEN * (np.abs(rows[0].inputs).max(initial=0) or 1)
            rows.append(Rows(factor, factor @ errors))
        return self._learn(errors, Rows.stacked(rows), diagonal)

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

    def _factor(self, recipe: Recipe, task: int) -> Doubles:
        """S with SᵀS = nΣ."""
        if recipe.factors:
            return recipe.factors[task - 1]
        if recipe.diagonals:
            return Eigen.of_diagonal(recipe.diagonals[task - 1]).factor
        return math.sqrt(recipe.knobs.strength) * self._sampled_factor(recipe, task)

    def _sampled_factor(self, recipe: Recipe, task: int) -> Doubles:
        """The same for a Σ that is made from the sample, before the strength."""
        if recipe.sampled is EmpiricalSigma:
            return self._earlier_inputs(task, recipe.knobs)
        if recipe.sampled is SketchedSigma and self.sketch:
            scales = self._scales(task, recipe.knobs).items()
            factor = np.sum([a * self.sketch(earlier, recipe.size) for earlier, a in scales], axis=0)
            return np.asarray(factor[factor.any(axis=1)])
        principal = self.principal(task, recipe.knobs)
        whole = recipe.size >= principal.rank and recipe.fit.penalty != "frozen"
        return principal.factor if whole else principal.top(recipe.size)

    def _learn(self, errors: Doubles, rows: Rows, diagonal: Doubles) -> Doubles:
        """Least squares on the rows, and among its solutions the nearest to the model before.

        `diagonal` is that of a further penalty nΣ, and is either 0 or positive everywhere. Let u = (nΣ)^½·w,
        and let r be the residuals. That fit minimises ‖u − u₀‖² + ‖r‖² subject to X(nΣ)^−½·u + r = y. It is
        the solution nearest to (u₀, 0) of a system with one row a sample, so no d × d matrix is needed.
        """
        if not (count := len(rows.inputs)):
            return errors
        if not diagonal.any():
            return _nearest(errors, rows, self.rank(rows.inputs))
        roots = np.sqrt(diagonal)[:, None]
        start = np.vstack([roots * errors, np.zeros((count, errors.shape[1]))])
        scaled = Rows(np.hstack([rows.inputs / roots.T, np.eye(count)]), rows.labels)
        return _nearest(start, scaled, rank=count)[: len(roots)] / roots


def _nearest(start: Doubles, rows: Rows, rank: int) -> Doubles:
    if not rank:
        return start
    system = LeastSquares(rows.inputs, rank)
    return system.nearest(start, _at_least_as_wide(system.inverse @ rows.labels, start))


def _at_least_as_wide(target: Doubles, errors: Doubles) -> Doubles:
    """`target`, padded with columns of zeros. A later task brings columns for the noise of its own rows."""
    return fitted_to(target, max(target.shape[1], errors.shape[1]))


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
        case _:
            # A diagonal Σ adds a row for each γ > 0, but none if all d are, as `_learn` then scales by it.
            rows = max(int(kept.size) % d for kept in _sigma_model(instance).kept)
    return int(max(rows, min(instance.memories.get(PROJECTION.name, 0), d)))


def _sigma_model(instance: Instance) -> Model:
    """A one-hot model with the problem's diagonal Σ."""
    return Model(replace(instance, memories={}))


def _recipe(runner: Runner, population: Population) -> Recipe:
    """How to run this learner. With an empty memory, or a Σ of 0, it is OCL.

    Replay is the fit with "stored" samples, and projection the one with a "frozen" penalty. `runner.size` is
    their memory. A fixed Σ is worked out here, once. Any other is made anew from each run's sample.
    """
    fit, knobs, instance = runner.learner.fit, runner.knobs, runner.instance
    reg, ocl = instance.reg, Recipe(Fit(), PlainKnobs(knobs.ridge))
    if fit.samples == "stored":
        return Recipe(fit, knobs, runner.size) if runner.size else ocl
    if fit.penalty is None:
        return Recipe(fit, knobs)
    if fit.penalty == "frozen":  # with real rows, a user has only the sample's directions
        reg = TopK(runner.size) if instance.parsed.resample else PopulationTopK(runner.size)
    if not knobs.strength:
        return ocl
    if reg.factor is not None:
        factor = Eigen.of_factor(fitted_to(reg.factor, population.size)).factor
        return Recipe(
            fit, knobs, factors=[math.sqrt(n * knobs.strength) * factor for n in instance.samples[1:]]
        )
    if isinstance(reg, PopulationTopK):
        return Recipe(fit, knobs, factors=population.top_factors(reg.size, knobs)) if reg.size else ocl
    if not reg.is_fixed:
        return Recipe(fit, knobs, size=reg.size, sampled=type(reg)) if reg.size else ocl
    diagonals = sigma_diagonals(_sigma_model(instance), population.size)
    return Recipe(fit, knobs, diagonals=diagonals) if np.any(diagonals) else ocl


class DenseExperiment:
    """The runs of all learners on shared draws. A batch is always a single run."""

    batch_size = 1

    def __init__(self, instances: Sequence[Instance]) -> None:
        self.population = Population(instances[0])
        self.recipes = [_recipe(runner, self.population) for runner in distinct_runners(instances)]
        self.stored = [size for size in stored_sizes(instances) if size]

    @staticmethod
    def doubles_needed(instances: Sequence[Instance], jobs: int) -> int:
        """An estimate of the most doubles held at once.

        The small factors count working copies, roughly. A test holds the estimate against the measured peak.
        """
        first = instances[0]
        d, parsed, stored = finite_dimension(first), first.parsed, stored_sizes(instances)
        data_rows = sum(min(part, d) for parts in part_sizes(first.samples, stored) for part in parts)
        penalty_rows = max(map(_penalty_rows, instances))
        feature_rows = max(map(len, parsed.matrices.whitened)) if parsed.matrices and parsed.resample else 0
        each_job = (
            d * (11 * data_rows + 4 * penalty_rows + 8)
            + (data_rows + penalty_rows) * (6 * min(data_rows, d) + 3 * data_rows)
            + 4 * feature_rows * (d + penalty_rows)
        )
        if any(instance.knobs.ridge is not None for instance in instances):
            each_job += 6 * (data_rows + penalty_rows) ** 2  # the residuals join the unknowns
        fixed_sigmas = sum(
            isinstance(instance.reg, PopulationTopK | MatrixSigma) or PROJECTION.name in instance.memories
            for instance in instances
        )
        return d * len(first.tasks) * (len(instances) + 4 + fixed_sigmas * penalty_rows) + jobs * each_job

    def batch(self, seed: int, index: int, runs: int) -> Iterator[Doubles]:
        """Draw run number `index`, and give each learner's five `_risks` as a column."""
        random, population = generator(seed, index), self.population
        sizes = part_sizes(population.samples, self.stored)
        drawn = [
            [design.draw(random, size) for size in parts]
            for design, parts in zip(population.designs, sizes, strict=True)
        ]

        def sketch(task: int, buckets: int) -> Doubles:
            own_stream = generator(seed, index, task, buckets)
            white = np.sum([part.sketch(own_stream, buckets) for part in drawn[task]], axis=0)
            return population.designs[task].coloured(white)

        rows = self._with_noise(drawn)
        if index > 0:
            yield from self._measured(rows, sketch)
            return
        perturbed = self._measured([nudged(task, random) for task in rows], sketch)
        for found, again in zip(self._measured(rows, sketch), perturbed, strict=True):
            if not agree(again[0], found[0], population):
                raise ill_conditioned()
            yield found

    def _with_noise(self, drawn: Sequence[Sequence[DenseSample]]) -> list[list[Rows]]:
        """Each task's rows, with a column of labels for each row's noise, in units of the largest σ.

        `width` counts the columns in use. A part's labels are padded with zeros to that width before its own
        columns are added, so that no two rows share their noise.
        """
        population, tasks = self.population, []
        width, largest = 1, max(population.noises)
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

    def _measured(
        self, rows: Sequence[Sequence[Rows]], sketch: Callable[[int, int], Doubles]
    ) -> Iterator[Doubles]:
        """Fit each learner to `rows`, which has the parts of each task. Replay stores the first parts."""

        def stored(size: int) -> list[Rows]:
            return [Rows.stacked(task[: self.stored.index(size) + 1]) for task in rows[:-1]]

        population, tasks = self.population, list(map(Rows.stacked, rows))
        learners = Learners(-population.w, tasks, population.samples, population.rank, stored, sketch)
        ocl: dict[PlainKnobs, Doubles] = {}  # every learner with an empty memory is OCL, and is fitted once
        with refusing_breakdown():
            for recipe in self.recipes:
                known = ocl if recipe.fit == Fit() else {}
                if recipe.knobs not in known:
                    known[recipe.knobs] = np.array(self._risks(learners.errors(recipe)))[:, None]
                yield known[recipe.knobs]

    def _risks(self, errors: Doubles) -> list[float]:
        """Risk, bias and variance, and then the bias and variance on task 1.

        A task that comes round again counts only once.
        """
        population = self.population
        by_task = np.array([design.risks(errors) for design in population.designs[: population.counted]])
        bias, variance = by_task[:, 0], max(population.noises) * by_task[:, 1:].sum(axis=1)
        return [bias.sum() + variance.sum(), bias.sum(), variance.sum(), bias[0], variance[0]]

    def estimates(self, moments: Moments) -> list[Simulated]:
        """The means of the five `_risks`, with standard errors for the risk and the two parts on task 1."""
        pairs = zip(moments.mean.tolist(), moments.stderr.tolist(), strict=True)
        return [Simulated(mean[0], stderr[0], *mean[1:], *stderr[3:]) for mean, stderr in pairs]


def part_sizes(samples: Sequence[int], stored: Sequence[int]) -> list[list[int]]:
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


@contextmanager
def refusing_breakdown() -> Iterator[None]:
    """Report a factorisation that breaks down as a problem that is too ill-conditioned."""
    try:
        yield
    except np.linalg.LinAlgError:
        raise ill_conditioned() from None
