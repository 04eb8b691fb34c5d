"""Gaussian inputs and resampled rows. Given the inputs, the mean over made-up noise is exact."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from boundcalc.errors import AccuracyError, InputError, mention
from boundcalc.numerics.doubles import Doubles
from boundcalc.problem.instance import Instance
from boundcalc.problem.matrices import fitted_to
from boundcalc.results.estimates import Moments, Simulated
from boundcalc.simulation.designs import DenseSample, Random, Rows
from boundcalc.simulation.learners import NO_PENALTY, Learners, Penalty
from boundcalc.simulation.population import Population
from boundcalc.simulation.rounding import diagonal_pulls, finite_dimension, rounding_floor
from boundcalc.simulation.workers import fits_of, generator, stored_sizes
from boundcalc.theory.gaussian.matrices import Eigen
from boundcalc.theory.learners import GRCL, JOINT, OCL, PROJECTION, REPLAY, Learner
from boundcalc.theory.model import Model

_NUDGE, _STEADY = 1e-14, 1e-5  # relative changes: of the inputs, and the most that the risk may follow by


def _penalty_rows(instance: Instance) -> int:
    """The most rows that a memory adds to a least squares problem. Refuses a Σ that has no meaning here."""
    reg, d = instance.reg, int(instance.d)
    if reg.rule.strength == "best" or (reg.kind == "empirical" and reg.size > 1):
        raise InputError(
            f"{instance.parsed.reg.text} is defined only in the one-hot design; "
            "use topk:K, sketch:K or empirical, or sweep over gamma",
            option="--reg",
        )
    earlier = sum(min(n, d) for n in instance.samples[:-1])
    sizes = {
        "topk": min(reg.size, earlier),
        "empirical": earlier,
        "sketch": reg.size,
        "population": min(reg.size, d),
    }
    if reg.factor is not None or reg.kind in sizes:
        rows = sizes[reg.kind] if reg.factor is None else len(reg.factor)
    else:
        rows = max(int(kept.size) % d for kept in Model(instance).kept)  # a Σ of full rank adds none
    return int(max(rows, min(instance.memories.get(PROJECTION.name, 0), d)))


def _penalty(learner: Learner, instance: Instance, population: Population) -> Penalty:
    reg, later = instance.reg, range(1, len(instance.tasks))

    def fixed(sigmas: Sequence[Eigen], frozen: bool = False) -> Penalty:
        anchors = [math.sqrt(instance.samples[1]) * sigma.factor for sigma in sigmas]
        return Penalty("fixed", anchors=anchors, frozen=frozen)

    if learner in (JOINT, OCL):
        return Penalty("joint") if learner is JOINT else NO_PENALTY
    if learner is REPLAY:
        return Penalty("replay", size) if (size := instance.memories[REPLAY.name]) else NO_PENALTY
    if learner is PROJECTION:
        size = instance.memories[PROJECTION.name]
        if instance.parsed.resample:  # with real rows, a user has only the sample's directions
            return Penalty("topk", size, frozen=True) if size else NO_PENALTY
        return fixed([population.top(task, size) for task in later], frozen=True)
    assert learner is GRCL, "each learner needs a routine here"
    if reg.factor is not None:
        return fixed([Eigen.of_factor(fitted_to(reg.factor, population.size))] * len(later))
    if reg.kind == "population":
        return fixed([population.top(task, reg.size) for task in later])
    if not reg.rule.fixed:
        return Penalty(reg.kind, reg.size) if reg.size else NO_PENALTY
    pulls = diagonal_pulls(Model(instance), population.size)
    return Penalty("diag", pulls=pulls) if np.any(pulls) else NO_PENALTY


class DenseExperiment:
    batch_size = 1

    def __init__(self, instances: Sequence[Instance]) -> None:
        self.population = Population(instances[0])
        self.penalties = [_penalty(x, instances[place], self.population) for x, place in fits_of(instances)]
        self.stored = [size for size in stored_sizes(instances) if size]

    @staticmethod
    def doubles_needed(instances: Sequence[Instance], jobs: int) -> int:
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
            i.reg.kind in ("population", "matrix") or PROJECTION.name in i.memories for i in instances
        )
        return d * len(first.tasks) * (len(instances) + 4 + fixed * penalty) + jobs * worker

    def batch(self, seed: int, index: int, runs: int) -> Iterator[Doubles]:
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
        # The first run is repeated with other last digits, which shows whether rounding decides its result.
        for found, again in zip(
            measures(rows), measures([nudged(task, random) for task in rows]), strict=True
        ):
            if not agree(again[0], found[0], population):
                raise ill_conditioned()
            yield found

    def _with_noise(self, drawn: Sequence[Sequence[DenseSample]]) -> list[list[Rows]]:
        """Each task's rows, with a column of labels for each row's noise, in units of the largest σ."""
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
            for penalty in self.penalties:
                yield np.array(self._risks(learners.errors(penalty)))[:, None]
        except np.linalg.LinAlgError:
            raise ill_conditioned() from None

    def _risks(self, errors: Doubles) -> list[float]:
        """Risk, bias and variance, and then the bias and variance on task 1."""
        by_task, columns = (
            np.array([x.risks(errors) for x in self.population.designs]),
            self.population.w.shape[1],
        )
        bias = by_task[:, :columns].sum(axis=1)
        variance = max(self.population.noises) * by_task[:, columns:].sum(axis=1)
        return [bias.sum() + variance.sum(), bias.sum(), variance.sum(), bias[0], variance[0]]

    def estimates(self, moments: Moments) -> list[Simulated]:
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
    floor = rounding_floor(population.spectra, population.w)
    return bool(np.all(np.abs(risks - expected) <= _STEADY * expected + floor))


def ill_conditioned() -> AccuracyError:
    return AccuracyError(
        "the least squares problems are too ill-conditioned for double precision, so rounding would decide "
        f"the result; cut the smallest eigenvalues off with {mention('--d')}"
    )
