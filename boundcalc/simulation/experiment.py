"""What every experiment is made of, whether its inputs are one-hot (onehot.py) or dense (dense.py).

An *experiment* draws data sets for one sequence of tasks, and fits several learners to each. It needs the
tasks in doubles (`rounded`), the learners without repeats (`distinct_runners`), and a random stream for each
batch of draws (`generator`). A problem that doubles cannot hold is refused.

An `Instance` is a problem with all its options worked out in exact numbers. A sweep has one for each row, and
those that differ only in their learners share an experiment.
"""

import math
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from boundcalc.errors import AccuracyError, InputError, mention
from boundcalc.model.instance import Instance
from boundcalc.model.learners import Learner, PlainKnobs, learners_of
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.entries import entries
from boundcalc.numerics.reals import compare, to_float
from boundcalc.onehot.model import Model
from boundcalc.onehot.terms import gamma_term

TINY = 1e-250
"""The least size that the simulation holds. Doubles end at 1e-308, so products of less would lose digits."""
_ROUNDING_OF_WEIGHTS = 1e-12  # the relative error that least squares is allowed; it is not a proved bound


class Experiment(Protocol):
    """Draws data sets, which are called runs, `batch_size` at a time, and measures something on each."""

    @property
    def batch_size(self) -> int: ...

    def batch(self, seed: int, index: int, runs: int) -> Iterator[Doubles]:
        """What is measured on batch number `index`, such as each learner's risk. The last axis is the run."""


class Rounded(NamedTuple):
    """The tasks in doubles."""

    spectra: Doubles
    """Each task's spectrum, as tasks × coordinates. A task has a row for each time that it comes round."""
    samples: list[int]
    w: Doubles
    """The best single model w̄, from which errors are measured.

    The risk at a coordinate is ∑ₜ μₜ(w − w*ₜ)² for the tasks' eigenvalues μₜ. It is least at the mean of the
    w*ₜ with the weights μₜ, which is w* if the tasks share it.
    """
    offsets: Doubles
    """Tasks × coordinates: each task's w*, less w̄."""
    noises: list[float]
    """Each task's σ²."""


def rounding_floor(spectra: Doubles, w: Doubles) -> float:
    """A risk that is truly 0 may come out of least squares as anything up to this.

    It is the risk of w = 0, times the square of the relative error that is allowed in the weights.
    """
    return _ROUNDING_OF_WEIGHTS**2 * float(np.sum(spectra.sum(axis=0) @ w**2))


def out_of_range() -> AccuracyError:
    return AccuracyError(
        "the simulation works in double precision, and this problem leaves its range; "
        f"bring {mention('--sigma2')}, {mention('--w')}, Σ and the spectra nearer to 1"
    )


def finite_dimension(instance: Instance) -> int:
    if instance.d == math.inf:
        raise InputError(
            "Gaussian inputs can be sampled only in a finite dimension; "
            f"give one, such as {mention('--d 200')}",
            option="--d",
        )
    return int(instance.d)


def rounded(instance: Instance, size: int) -> Rounded:
    """The first `size` coordinates of the instance, in doubles."""
    spectra = np.array([task.spectrum.doubles(size) for task in instance.tasks])
    signals = np.array([task.w.doubles(size) for task in instance.tasks])
    if _error_scale(instance, signals) < TINY or not np.isfinite([spectra, signals]).all():
        raise out_of_range()
    weights = spectra.sum(axis=0)
    shares = np.divide(spectra, weights, out=np.zeros_like(spectra), where=weights > 0)
    offsets = np.array([(shares * (signal - signals)).sum(axis=0) for signal in signals])
    noises = [to_float(task.sigma2) for task in instance.tasks]
    return Rounded(spectra, instance.samples, signals[0] - offsets[0], offsets, noises)


def _error_scale(instance: Instance, signals: Doubles) -> float:
    """The rough size of a squared error: the largest σ², or without noise the largest w*², up to 1."""
    if noisy := [task.sigma2 for task in instance.tasks if compare(task.sigma2, 0)]:
        return max(map(to_float, noisy))
    if not signals[0].any() and compare(instance.w.exact(1), 0) == 0:  # w* is truly 0, and did not underflow
        return 1
    return float(min(np.abs(signals).max(), 1) ** 2)


def sigma_diagonals(model: Model, size: int) -> list[Doubles]:
    """For each task after the first, the first `size` entries nγ of a diagonal nΣ that is fixed in advance.

    The one-hot `model` has the formula for γ, and the set of coordinates that are `kept`, where γ > 0.
    """
    layout, diagonals = model.layout(), []
    for task, kept in enumerate(model.kept, 1):
        rows, gamma = kept.first(size) - 1, np.zeros(size)
        gamma[rows] = entries(layout, [gamma_term(task)], rows + 1)[0]
        with np.errstate(over="ignore"):
            gamma[rows] = np.clip(gamma[rows] * float(model.instance.samples[task]), TINY, 1 / TINY)
        diagonals.append(gamma)
    return diagonals


def generator(seed: int, *stream: int) -> np.random.Generator:
    """An independent stream for each tuple of numbers, so that no result depends on the order of drawing."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=stream))


class Runner(NamedTuple):
    """A learner, with the problem that gives it its memory and its settings."""

    learner: Learner
    instance: Instance

    @property
    def size(self) -> int:
        """The size of memory that the user gave this learner, such as M of replay, or else 0."""
        return self.instance.memories.get(self.learner.name, 0)

    @property
    def knobs(self) -> PlainKnobs:
        """Its --ridge, --strength, --decay and --average, in doubles."""
        return PlainKnobs.of(self.learner, self.instance)

    @property
    def key(self) -> Hashable:
        """Runners with the same key do the same on the same data."""
        sigma = id(self.instance.reg) if self.learner.fit.penalty == "sigma" else None
        return self.learner, self.size, self.knobs, sigma


def distinct_runners(instances: Sequence[Instance]) -> list[Runner]:
    """What an experiment on these instances measures, in order. They have the same tasks."""
    runners = (Runner(learner, instance) for instance in instances for learner in learners_of(instance))
    return list({runner.key: runner for runner in runners}.values())


def stored_sizes(instances: Sequence[Instance]) -> list[int]:
    """Each number M of samples that some learner stores."""
    return sorted({x.size for x in distinct_runners(instances) if x.learner.fit.samples == "stored"})
