"""Gaussian inputs and resampled rows. Given the inputs, the mean over the noise is exact."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from boundcalc.errors import AccuracyError, InputError
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.thresholds import support
from boundcalc.problem.instance import Instance
from boundcalc.results.estimates import Moments, Simulated
from boundcalc.simulation import designs
from boundcalc.simulation.designs import Correlated, Diagonal, Resampled, Sample
from boundcalc.simulation.learners import Learners, Penalty
from boundcalc.simulation.rounding import (
    TINY,
    Rounded,
    diagonal_pulls,
    finite_dimension,
    rounded,
)
from boundcalc.simulation.workers import generator
from boundcalc.theory.model import Model

_NO_PENALTY = Penalty("none")
_NUDGE, _STEADY = 1e-14, 1e-5  # relative changes: of the inputs, and the most that the risk may follow by
_LEAST_RESOLVED = 1e-200


def _penalty_rows(instance: Instance) -> int:
    """The most rows that Σ adds to a least squares problem. Refuses a Σ that has no meaning here."""
    reg, d = instance.reg, int(instance.d)
    if instance.tasks_differ or instance.memories:
        raise InputError(
            "--design: only one-hot inputs can be simulated with --w2, --noise2, --replay or --project"
        )
    if reg.kind == "best" or (reg.kind == "empirical" and reg.size > 1):
        raise InputError(
            f"--reg: {reg.kind}:{reg.size} is defined only in the one-hot design; "
            "use topk:K, sketch:K or empirical"
        )
    earlier = sum(min(n, d) for n in instance.samples[:-1])
    if reg.kind in ("topk", "empirical", "sketch"):
        return int({"topk": min(reg.size, earlier), "empirical": earlier, "sketch": reg.size}[reg.kind])
    return max(int(kept.size) % d for kept in Model(instance).kept)  # a Σ of full rank adds none


def _penalty(instance: Instance, spectra: Doubles) -> Penalty:
    reg = instance.reg
    if reg.kind in ("topk", "empirical", "sketch"):
        return Penalty(reg.kind, reg.size) if reg.size else _NO_PENALTY
    pulls = diagonal_pulls(Model(instance), spectra.shape[1])
    return Penalty("diag", pulls=pulls) if np.any(pulls) else _NO_PENALTY


def _resolved(instance: Instance, problem: Rounded) -> Iterator[Doubles]:
    """The spectra without eigenvalues that doubles cannot hold, if the samples cannot reach those."""
    for number, (task, spectrum) in enumerate(zip(instance.tasks, problem.spectra, strict=True), 1):
        held = spectrum >= TINY
        reachable = np.count_nonzero(spectrum >= _LEAST_RESOLVED) <= sum(problem.samples)
        if reachable and held.sum() < support(task.spectrum).size:
            raise AccuracyError(
                f"task {number} has eigenvalues below {TINY:g}, which the simulation cannot hold in double "
                "precision; cut them off with --d"
            )
        yield np.where(held, spectrum, 0)


class DenseExperiment:
    batch_size = 1

    def __init__(self, instances: Sequence[Instance], resample: bool) -> None:
        first, size = instances[0], int(instances[0].d)
        self.problem = rounded(first, size)
        self.penalties = [_penalty(instance, self.problem.spectra) for instance in instances]
        self.designs: Sequence[Diagonal | Correlated]
        self.rank: Callable[[Doubles], int]
        matrices = first.parsed.matrices
        if matrices is None or matrices.roots is None:
            spectra = list(_resolved(first, self.problem))
            self.designs = list(map(Diagonal, spectra))
            self.rank = (lambda matrix: min(matrix.shape)) if np.all(spectra) else designs.generic_rank
        else:
            roots = [
                np.pad(root[:, :size], [(0, 0), (0, max(size - root.shape[1], 0))]) for root in matrices.roots
            ]
            self.designs = list(
                map(Resampled, roots, matrices.whitened) if resample else map(Correlated, roots)
            )
            self.rank = designs.numerical_rank

    @staticmethod
    def doubles_needed(instances: Sequence[Instance], jobs: int, resample: bool) -> int:
        first = instances[0]
        d, matrices = finite_dimension(first), first.parsed.matrices
        data, penalty = sum(min(n, d) for n in first.samples), max(map(_penalty_rows, instances))
        rows = data + penalty
        pool = max(map(len, matrices.whitened)) if matrices and resample else 0
        worker = d * (6 * data + 4 * penalty + 8) + 6 * rows * min(data, d) + 4 * pool * (d + penalty)
        return d * len(first.tasks) * (len(instances) + 4) + jobs * worker

    def batch(self, seed: int, index: int, runs: int) -> Iterator[Doubles]:
        random = generator(seed, index)
        data = [design.draw(random, n) for design, n in zip(self.designs, self.problem.samples, strict=True)]
        sketching = partial(generator, seed, index)
        try:
            if index:
                yield from self._measures(data, sketching)
            else:
                yield from self._checked_measures(data, sketching, random)
        except np.linalg.LinAlgError:
            raise _ill_conditioned() from None

    def _checked_measures(
        self, data: Sequence[Sample], sketching: Callable[[int, int], designs.Random], random: designs.Random
    ) -> Iterator[Doubles]:
        """A run that is repeated with other last digits, which shows whether rounding decides its result."""
        nudged = [s._replace(factor=s.factor * random.normal(1, _NUDGE, s.factor.shape)) for s in data]
        floor = self.problem.rounding_floor
        for found, again in zip(
            self._measures(data, sketching), self._measures(nudged, sketching), strict=True
        ):
            if abs(found[0, 0] - again[0, 0]) > _STEADY * found[0, 0] + floor:
                raise _ill_conditioned()
            yield found

    def _measures(
        self, data: Sequence[Sample], sketching: Callable[[int, int], designs.Random]
    ) -> Iterator[Doubles]:
        learners = Learners(self.problem.w, data, self.problem.samples, self.rank, sketching)
        yield self._measured(learners.joint())
        yield (plain := self._measured(learners.continual(_NO_PENALTY)))
        for penalty in self.penalties:
            yield plain if penalty is _NO_PENALTY else self._measured(learners.continual(penalty))

    def _measured(self, errors: Doubles) -> Doubles:
        """Risk, bias and variance, and then the bias and variance on task 1, as a column."""
        by_task = np.array([design.risks(errors) for design in self.designs])
        bias = by_task[:, 0]
        variance = self.problem.noises[0] * by_task[:, 1:].sum(axis=1)
        return np.array([bias.sum() + variance.sum(), bias.sum(), variance.sum(), bias[0], variance[0]])[
            :, None
        ]

    def estimates(self, moments: Moments) -> list[Simulated]:
        return [
            Simulated(mean[0], stderr[0], *mean[1:], *stderr[3:])
            for mean, stderr in zip(moments.mean.tolist(), moments.stderr.tolist(), strict=True)
        ]


def _ill_conditioned() -> AccuracyError:
    return AccuracyError(
        "the least squares problems are too ill-conditioned for double precision, so rounding would decide "
        "the result; cut the smallest eigenvalues off with --d"
    )
