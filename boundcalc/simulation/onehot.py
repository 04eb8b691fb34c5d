"""The one-hot design. A data set matters only through each coordinate's count and summed noise."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.reals import compare
from boundcalc.problem.instance import Instance
from boundcalc.results.estimates import Moments, Simulated
from boundcalc.simulation.rounding import diagonal_pulls, rounded
from boundcalc.simulation.tail import LONGEST_HEAD, split_tail
from boundcalc.simulation.workers import generator
from boundcalc.theory.best import build_model

_BATCH_ENTRIES = 1 << 16
# NumPy's discrete samplers lose accuracy in 1 − p and in log-factorials, and then overflow.
_MULTINOMIAL_UP_TO = _POISSON_UP_TO = 10**9

Rule: TypeAlias = list[Doubles] | int
"""nγ for each task after the first, or m of the empirical Σ."""


class Data(NamedTuple):
    """One task's sample, as arrays of runs × coordinates."""

    counts: Doubles
    noise: Doubles
    """Summed over the samples that hit the coordinate."""


def draw_counts(random: np.random.Generator, n: int, chances: Doubles, runs: int, exclusive: bool) -> Doubles:
    """`exclusive` is false where the chances sum to more than 1; each coordinate is then drawn alone."""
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


def learn(errors: Doubles, data: Data, pull: Doubles | float = 0.0) -> Doubles:
    """w − w* after one more task. A coordinate that the task never sees keeps its value."""
    seen = data.counts > 0
    weight = np.where(seen, data.counts + pull, 1)
    return np.where(seen, pull / weight, 1) * errors + data.noise / weight


def pooled(tasks: Sequence[Data]) -> Data:
    return Data(*(sum(parts[1:], parts[0]) for parts in zip(*tasks, strict=True)))


def final_errors(w: Doubles, tasks: Sequence[Data], rules: Sequence[Rule]) -> Iterator[Doubles]:
    """w − w* of joint learning, of OCL, and of GRCL under each rule."""
    yield learn(-w, pooled(tasks))
    first = learn(-w, tasks[0])
    for rule in (None, *rules):
        errors = first
        for task, data in enumerate(tasks[1:], 1):
            if isinstance(rule, int):
                sightings = pooled(tasks[:task]).counts
                errors = learn(errors, data, np.where(sightings >= rule, sightings, 0))
            else:
                errors = learn(errors, data, 0.0 if rule is None else rule[task - 1])
        yield errors


class OneHotExperiment:
    def __init__(self, instances: Sequence[Instance]) -> None:
        models = [build_model(instance) for instance in instances]
        self.tail = split_tail(models)
        self.problem = rounded(instances[0], self.tail.start)
        self.exclusive = [compare(task.total, 1) <= 0 for task in instances[0].tasks]
        self.rules: list[Rule] = [
            reg.size
            if (reg := m.instance.reg).kind == "empirical"
            else diagonal_pulls(m, self.problem.spectra)
            for m in models
        ]
        self.batch_size = max(1, _BATCH_ENTRIES // self.tail.start)

    @staticmethod
    def doubles_needed(instances: Sequence[Instance], jobs: int) -> int:
        size = LONGEST_HEAD if instances[0].d == math.inf else int(instances[0].d)
        tasks, batch = len(instances[0].tasks), max(size, _BATCH_ENTRIES)
        shared = size * (tasks + 2 + len(instances) * (tasks - 1))
        return shared + jobs * (batch * (2 * tasks + 8) + 3 * len(instances) * batch // size)

    def batch(self, seed: int, index: int, runs: int) -> Iterator[Doubles]:
        random, (spectra, samples, w, sigma2) = generator(seed, index), self.problem
        tasks = []
        for chances, n, exclusive in zip(spectra, samples, self.exclusive, strict=True):
            counts = draw_counts(random, n, chances, runs, exclusive)
            seen, noise = counts > 0, np.zeros_like(counts)
            noise[seen] = random.standard_normal(seen.sum()) * np.sqrt(counts[seen]) * math.sqrt(sigma2)
            tasks.append(Data(counts, noise))
        weights = spectra.sum(axis=0)
        for errors in final_errors(w, tasks, self.rules):
            yield np.einsum("ri,ri,i->r", errors, errors, weights)

    def estimates(self, moments: Moments) -> list[Simulated]:
        risks = moments.mean + self.tail.risks
        return list(map(Simulated, risks.tolist(), moments.stderr.tolist()))
