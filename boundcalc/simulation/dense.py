"""The simulation on dense inputs, which are Gaussian or are resampled rows of features.

A run draws each task's inputs once, and every learner is fitted to them. A learner's error is linear in the
labels, so the label noise is never drawn. Each row's noise gets a column of labels of its own, which makes
the mean over the noise exact. The first column then gives the bias, and the others give the variance.

Everything is measured from w̄, the best single model, which is `population.w`. The first column of labels is
y − Xw̄ without noise, so it is 0 if the tasks share w*. A fit gives the error w − w̄, which starts at −w̄.

Inputs are drawn *white*, with the covariance I, and then *coloured* to the task's covariance (designs.py).

To detect round-off, the first run is repeated on slightly perturbed inputs. That is a spot check, and no
bound on the error.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from boundcalc.errors import AccuracyError, InputError, mention
from boundcalc.gaussian.matrices import Eigen
from boundcalc.model.instance import Instance
from boundcalc.model.learners import PROJECTION, Fit, PlainKnobs
from boundcalc.model.matrices import fitted_to
from boundcalc.model.sigma import Best, EmpiricalSigma, MatrixSigma, PopulationTopK, SketchedSigma, TopK
from boundcalc.numerics.doubles import Doubles
from boundcalc.onehot.model import Model
from boundcalc.results.methods import Moments, Simulated
from boundcalc.simulation.designs import DenseSample, Population, Random, Rows
from boundcalc.simulation.doubles import diagonal_pulls, finite_dimension, rounding_floor
from boundcalc.simulation.learners import Learners, Recipe
from boundcalc.simulation.workers import Runner, distinct_runners, generator, stored_sizes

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
