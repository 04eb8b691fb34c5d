"""A problem rounded to doubles, which is all that a simulation sees.

Errors are measured from the best single model w̄. At each coordinate that is the mean of the tasks' w*,
weighted by their eigenvalues. A problem that doubles cannot hold is refused.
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


class Rounded(NamedTuple):
    spectra: Doubles
    """Each task's spectrum, as tasks × coordinates. A task has a row for each time that it comes round."""
    samples: list[int]
    w: Doubles
    """The best single model w̄, which is w* if the tasks share it."""
    offsets: Doubles
    """Tasks × coordinates: each task's w*, less w̄."""
    noises: list[float]
    """Each task's σ²."""


def rounding_floor(spectra: Doubles, w: Doubles) -> float:
    """A risk that is truly 0 may come out of least squares as anything up to this.

    It is the risk of w = 0, times the square of a relative error of 10⁻¹² in the weights. That error is an
    allowance, and is not proved.
    """
    return 1e-24 * float(np.sum(spectra.sum(axis=0) @ w**2))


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
    # `scale` is the rough size of a squared error: the largest σ², or without noise w*². It must fit doubles.
    if noisy := [task.sigma2 for task in instance.tasks if compare(task.sigma2, 0)]:
        scale = max(map(to_float, noisy))
    else:
        scale = (
            min(np.abs(signals).max(), 1) ** 2 if signals[0].any() or compare(instance.w.exact(1), 0) else 1
        )
    if scale < TINY or not (np.isfinite(spectra).all() and np.isfinite(signals).all()):
        raise out_of_range()
    weights = spectra.sum(axis=0)
    shares = np.divide(spectra, weights, out=np.zeros_like(spectra), where=weights > 0)
    offsets = np.array([(shares * (signal - signals)).sum(axis=0) for signal in signals])
    return Rounded(
        spectra,
        instance.samples,
        signals[0] - offsets[0],
        offsets,
        [to_float(t.sigma2) for t in instance.tasks],
    )


def diagonal_pulls(model: Model, size: int) -> list[Doubles]:
    """nγ at the first `size` coordinates for each later task, of a Σ that does not depend on the sample."""
    layout, pulls = model.layout(), []
    for task, kept in enumerate(model.kept, 1):
        rows, gamma = kept.first(size) - 1, np.zeros(size)
        gamma[rows] = entries(layout, [gamma_term(task)], rows + 1)[0]
        with np.errstate(over="ignore"):
            gamma[rows] = np.clip(gamma[rows] * float(model.instance.samples[task]), TINY, 1 / TINY)
        pulls.append(gamma)
    return pulls


class Experiment(Protocol):
    """One set of tasks, with any number of regularisers."""

    @property
    def batch_size(self) -> int: ...

    def batch(self, seed: int, index: int, runs: int) -> Iterator[Doubles]:
        """For each of the `distinct_runners`, an array whose last axis is the run."""


def generator(seed: int, *stream: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=stream))


def stored_sizes(instances: Sequence[Instance]) -> list[int]:
    """Each number M of samples that some learner stores."""
    storing = (x for x in distinct_runners(instances) if x.learner.fit.samples == "stored")
    return sorted({runner.size for runner in storing})


class Runner(NamedTuple):
    """A learner, with the problem that gives it its memory and its knobs."""

    learner: Learner
    instance: Instance

    @property
    def size(self) -> int:
        """The size of memory that the user gave this learner, such as M of replay, or else 0."""
        return self.instance.memories.get(self.learner.name, 0)

    @property
    def knobs(self) -> PlainKnobs:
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
