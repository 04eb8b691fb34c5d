"""The tasks of a dense problem in doubles: where their samples come from, and what a risk is measured on."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np

from boundcalc.errors import AccuracyError, mention
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.thresholds import support
from boundcalc.problem.instance import Instance
from boundcalc.simulation.designs import Correlated, Design, Diagonal, Resampled, generic_rank, numerical_rank
from boundcalc.simulation.rounding import TINY, Rounded, rounded, rounding_floor
from boundcalc.theory.best_fit import best_fit
from boundcalc.theory.gaussian.matrices import Eigen
from boundcalc.theory.plain_knobs import PlainKnobs

_LEAST_RESOLVED = 1e-200  # eigenvalues below TINY are dropped only if those above this outnumber the samples
_ROUNDING_MARGIN = 1e4  # a factor on `rounding_floor`, for the worst of many draws


class Population:
    designs: Sequence[Design]
    w: Doubles
    """The best single model w̄, as a column."""
    rank: Callable[[Doubles], int]
    """Finds the rank of a stack of samples and penalties."""

    def __init__(self, instance: Instance) -> None:
        self.size, self.samples = int(instance.d), instance.samples
        parsed, problem = instance.parsed, rounded(instance, self.size)
        self.counted = len(instance.tasks) // instance.rounds
        """How many of the first tasks count in the risk. The others are the same tasks, come round again."""
        self.noises = problem.noises
        """The σ² that is added to each task's labels."""
        self.spectra, matrices = problem.spectra, parsed.matrices
        self._roots: Sequence[Doubles] = ()
        if matrices is None or matrices.roots is None:
            self.spectra = np.array(list(_resolved(instance, problem)))
            self.designs, self.w = list(map(Diagonal, self.spectra, problem.offsets)), problem.w[:, None]
            self.rank = (lambda matrix: min(matrix.shape)) if np.all(self.spectra) else generic_rank
            if instance.reg.factor is not None and not np.all(self.spectra):
                self.rank = numerical_rank
            return
        roots = matrices.roots_in(self.size)
        self.w, offsets = best_fit(instance, roots)
        self.rank = numerical_rank
        designs = (
            map(Resampled, roots, offsets, matrices.whitened)
            if parsed.resample
            else map(Correlated, roots, offsets)
        )
        self._roots, self.designs = roots * instance.rounds, list(designs) * instance.rounds

    @cached_property
    def as_good_as_zero(self) -> float:
        """If w̄ fits every label, a risk can be 0, and rounding makes it anything up to this.

        Otherwise 0: a risk that comes from noise keeps its digits however small a large n makes it.
        """
        floor = _ROUNDING_MARGIN * rounding_floor(self.spectra, self.w)
        return 0.0 if any(self.noises) or sum(x.misfit for x in self.designs) > floor else floor

    def all_tasks(self) -> Design:
        """A design whose `risks` are the sums over the tasks."""
        if not self._roots:
            return Diagonal(self.spectra[: self.counted].sum(axis=0), np.zeros(self.size))
        root = np.asarray(np.linalg.qr(np.vstack(self._roots[: self.counted]), mode="r"))
        return Correlated(root, root[:, :0])

    def anchors(self, count: int, knobs: PlainKnobs) -> list[Doubles]:
        """For each task after the first, S with SᵀS = nΣ, where Σ is the top of the true covariances.

        That is the `count` largest eigenvalues of their decayed sum before the task, times the strength.
        """
        anchors = []
        for task, n in enumerate(self.samples[1:], 1):
            weights = knobs.fading(task)
            if self._roots:
                top = Eigen.of_sum(self._roots, weights).top(count)
            else:
                top = Eigen.of_diagonal((np.c_[weights] * self.spectra[:task]).sum(axis=0), count)
            anchors.append(math.sqrt(n * knobs.strength) * top.factor)
        return anchors


def _resolved(instance: Instance, problem: Rounded) -> Iterator[Doubles]:
    """The spectra without eigenvalues that doubles cannot hold, if the samples cannot reach those."""
    for number, (task, spectrum) in enumerate(zip(instance.tasks, problem.spectra, strict=True), 1):
        held = spectrum >= TINY
        reachable = np.count_nonzero(spectrum >= _LEAST_RESOLVED) <= sum(problem.samples)
        if reachable and held.sum() < support(task.spectrum).size:
            raise AccuracyError(
                f"task {number} has eigenvalues below {TINY:g}, which the simulation cannot hold in double "
                f"precision; cut them off with {mention('--d')}"
            )
        yield np.where(held, spectrum, 0)
