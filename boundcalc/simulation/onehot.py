"""The one-hot design. A data set matters only through each coordinate's count and summed noise."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from boundcalc.errors import InputError, mention
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.reals import compare
from boundcalc.problem.instance import Instance, Regulariser
from boundcalc.results.estimates import Moments, Simulated
from boundcalc.simulation.rounding import TINY, diagonal_pulls, rounded
from boundcalc.simulation.tail import LONGEST_HEAD, split_tail
from boundcalc.simulation.workers import fits_of, generator, stored_sizes
from boundcalc.theory.best import build_model
from boundcalc.theory.learners import GRCL, JOINT, OCL, PROJECTION, REPLAY, Learner, projected_name
from boundcalc.theory.model import Model
from boundcalc.theory.terms import no_exact_risk

_BATCH_ENTRIES = 1 << 16
# NumPy's discrete samplers lose accuracy in 1 − p and in log-factorials, and then overflow.
_MULTINOMIAL_UP_TO = _POISSON_UP_TO = 10**9


class Sightings(NamedTuple):
    """Some samples, as arrays of runs × coordinates."""

    counts: Doubles
    noise: Doubles
    """Label less the best single value w̄, summed over the samples that hit the coordinate."""


class Drawn(NamedTuple):
    tasks: Sequence[Sightings]
    stored: Mapping[int, Sequence[Sightings]]
    """For each M of replay, the first M samples of each task but the last."""


Routine: TypeAlias = Callable[[Doubles, Drawn], Doubles]
"""A learner: from w − w̄ at the start and the data, w − w̄ at the end."""


def draw_counts(random: np.random.Generator, n: int, chances: Doubles, runs: int, exclusive: bool) -> Doubles:
    """How often n samples hit each coordinate, as runs × coordinates.

    `exclusive` is false where the chances sum to more than 1; each coordinate is then drawn alone.
    """
    shape = (runs, len(chances))
    if n > _MULTINOMIAL_UP_TO:  # the Poisson and normal limits are then off by about 1e-9
        means = float(n) * chances
        large = means > _POISSON_UP_TO
        counts = random.poisson(np.where(large, 0, means), shape).astype(float)
        counts[:, large] = np.rint(random.normal(means[large], np.sqrt(means[large]), (runs, large.sum())))
        return counts
    if not exclusive:
        return random.binomial(n, chances, shape).astype(float)
    # NumPy gives the last class whatever chance is left: that of a zero input.
    return random.multinomial(n, np.append(chances / max(chances.sum(), 1), 0), runs)[:, :-1].astype(float)


def learn(errors: Doubles, data: Sightings, pull: Doubles | float = 0.0) -> Doubles:
    """w − w̄ after one more fit, with nγ = `pull`. A coordinate that is not seen keeps its value."""
    seen = data.counts > 0
    weight = np.where(seen, data.counts + pull, 1)
    return np.where(seen, pull / weight, 1) * errors + data.noise / weight


def pooled(parts: Sequence[Sightings]) -> Sightings:
    return Sightings(*(sum(arrays[1:], arrays[0]) for arrays in zip(*parts, strict=True)))


def joint(errors: Doubles, drawn: Drawn) -> Doubles:
    return learn(errors, pooled(drawn.tasks))


def penalised(pulls: Sequence[Doubles | float], errors: Doubles, drawn: Drawn) -> Doubles:
    """w − w̄ after the tasks in turn. `pulls` has nγ for each task after the first."""
    for data, pull in zip(drawn.tasks, [0.0, *pulls], strict=True):
        errors = learn(errors, data, pull)
    return errors


def empirical(least: int, samples: Sequence[int], errors: Doubles, drawn: Drawn) -> Doubles:
    """Σ is the sum of the earlier tasks' N_t/n_t, where they have `least` sightings in all."""
    seen = accumulate(data.counts for data in drawn.tasks)
    gammas = accumulate(data.counts / float(n) for data, n in zip(drawn.tasks, samples, strict=True))
    later = zip(samples[1:], seen, gammas, strict=False)
    return penalised([np.where(counts >= least, float(n) * x, 0) for n, counts, x in later], errors, drawn)


def replay(size: int, errors: Doubles, drawn: Drawn) -> Doubles:
    for task, data in enumerate(drawn.tasks):
        errors = learn(errors, pooled([*drawn.stored[size][:task], data]))
    return errors


def _routine(learner: Learner, instance: Instance, model: Model, size: int) -> Routine:
    later = range(1, len(instance.tasks))
    if learner is JOINT:
        return joint
    if learner is OCL:
        return partial(penalised, [0.0 for _ in later])
    if learner is REPLAY:
        return partial(replay, instance.memories[REPLAY.name])
    if learner is PROJECTION:
        frozen = (model.sets[projected_name(task)].first(size) for task in later)
        return partial(penalised, [np.isin(np.arange(1, size + 1), indices) / TINY for indices in frozen])
    assert learner is GRCL, "each learner needs a routine here"
    if instance.reg.rule.strength == "sample":
        return partial(empirical, instance.reg.size, instance.samples)
    return partial(penalised, diagonal_pulls(model, size))


def with_exact_risk(instance: Instance) -> Instance:
    """The problem, but with Σ = 0 in place of an empirical Σ that can only be simulated."""
    if instance.reg.rule.strength != "sample" or not no_exact_risk(instance):
        return instance
    if instance.d == math.inf:
        raise InputError(
            f"this Σ has no exact risk to add for the far coordinates; give a finite {mention('--d')}",
            option="--d",
        )
    return replace(instance, reg=Regulariser("none"))


class OneHotExperiment:
    def __init__(self, instances: Sequence[Instance]) -> None:
        models = [build_model(with_exact_risk(instance)) for instance in instances]
        fits = fits_of(instances)
        self.tail = split_tail([(learner, models[place]) for learner, place in fits])
        self.problem = rounded(instances[0], self.tail.start)
        self.exclusive = [compare(task.total, 1) <= 0 for task in instances[0].tasks]
        self.routines = [
            _routine(learner, instances[place], models[place], self.tail.start) for learner, place in fits
        ]
        self.stored = stored_sizes(instances)
        self.batch_size = max(1, _BATCH_ENTRIES // self.tail.start)

    @staticmethod
    def doubles_needed(instances: Sequence[Instance], jobs: int) -> int:
        size = LONGEST_HEAD if instances[0].d == math.inf else int(instances[0].d)
        tasks, batch, fits = len(instances[0].tasks), max(size, _BATCH_ENTRIES), len(fits_of(instances))
        samples = 2 * tasks * (1 + len(stored_sizes(instances)))
        return size * (2 * tasks + 2 + fits * (tasks - 1)) + jobs * (
            batch * (samples + 8) + 3 * fits * batch // size
        )

    def _draw(self, random: np.random.Generator, task: int, samples: int, runs: int) -> Sightings:
        counts = draw_counts(random, samples, self.problem.spectra[task], runs, self.exclusive[task])
        seen, noise = counts > 0, np.zeros_like(counts)
        deviation = math.sqrt(self.problem.noises[task])
        noise[seen] = random.standard_normal(seen.sum()) * np.sqrt(counts[seen]) * deviation
        return Sightings(counts, noise + counts * self.problem.offsets[task])

    def batch(self, seed: int, index: int, runs: int) -> Iterator[Doubles]:
        random, last = generator(seed, index), len(self.exclusive) - 1
        tasks: list[Sightings] = []
        stored: dict[int, list[Sightings]] = {size: [] for size in self.stored}
        for task, samples in enumerate(self.problem.samples):
            ends = [*self.stored * (task < last), samples]
            parts = (self._draw(random, task, stop - start, runs) for start, stop in pairwise([0, *ends]))
            *firsts, whole = accumulate(parts, lambda before, part: pooled([before, part]))
            tasks.append(whole)
            for size, first in zip(self.stored, firsts, strict=False):
                stored[size].append(first)
        weights = self.problem.spectra.sum(axis=0)
        for routine in self.routines:
            errors = routine(-self.problem.w, Drawn(tasks, stored))
            yield np.einsum("ri,ri,i->r", errors, errors, weights)

    def estimates(self, moments: Moments) -> list[Simulated]:
        risks = moments.mean + self.tail.risks
        return list(map(Simulated, risks.tolist(), moments.stderr.tolist()))
