"""The distributions from which a simulation draws dense inputs: Gaussian ones, or the rows of real features.

A `Design` draws one task's samples and measures the risk on that task. A `Population` has all the designs.

An input is drawn *white*, as z with E zzᵀ = I, and is then *coloured* to x = Fᵀz, whose covariance is FᵀF.
Everything is measured from w̄, the single model with the least risk on all the tasks, which is w* if they
share it. So a label is y − xᵀw̄. No noise is added here.

Least squares depends on a sample X with labels y only through XᵀX and Xᵀy. So a sample is kept as at most d
rows R with labels b, where RᵀR = XᵀX and Rᵀb = Xᵀy. This is its *factor*, and a large n costs nothing.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from boundcalc.errors import AccuracyError, mention
from boundcalc.gaussian.matrices import Eigen, best_fit
from boundcalc.model.instance import Instance
from boundcalc.model.learners import PlainKnobs
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.selections import support
from boundcalc.simulation.experiment import TINY, Rounded, rounded, rounding_floor
from boundcalc.simulation.least_squares import DEPENDENT, Rows, generic_rank, numerical_rank
from boundcalc.simulation.onehot import draw_counts

Random = np.random.Generator

_ESTIMATE_MARGIN = 100  # for the error of a quick estimate of the least singular value
_LEAST_RESOLVED = 1e-200  # eigenvalues below TINY are dropped only if those above this outnumber the samples
_ROUNDING_MARGIN = 1e4  # a factor on `rounding_floor`, for the worst of many draws


class DenseSample(NamedTuple):
    white: Rows
    """The factor of the z. Its rows are independent."""
    sketch: Callable[[Random, int], Doubles]
    """A CountSketch of the same z, with that many rows: each z is added to one, with a random sign."""


def bartlett(random: Random, n: int, size: int) -> Doubles:
    """The R of the QR factorisation of an n × size standard normal matrix.

    By Bartlett's decomposition its entries are independent. They are standard normal above the diagonal, and
    the squares on the diagonal are χ² with n, n − 1, … degrees of freedom.
    """
    rows = min(n, size)
    factor = random.standard_normal((rows, size))
    factor[:, :rows] = np.triu(factor[:, :rows])
    np.fill_diagonal(factor, np.sqrt(random.chisquare(float(n) - np.arange(rows))))
    return factor


def factorised(white: Doubles, n: int, labels: Doubles | None = None) -> Rows:
    """The factor of the rows `white`, which stand for n samples of z. It is a triangle of independent rows.

    With white = QR, its inputs are R and its labels are Qᵀ·labels, or Qᵀ itself if no labels are given.
    """
    size, floor = white.shape[1], DEPENDENT * math.sqrt(n)
    if labels is None:
        q, triangle = np.linalg.qr(white)
        labels = q.T
    else:
        triangle, labels = np.hsplit(np.linalg.qr(np.hstack([white, labels]), mode="r")[:size], [size])
    if not len(triangle):
        return Rows(triangle, labels)
    # Given the norm 1, dgecon estimates 1/‖R⁻¹‖, which is about the least singular value. That spares an SVD.
    if lapack.dgecon(triangle[:, : len(triangle)], 1)[0] > _ESTIMATE_MARGIN * floor:
        return Rows(triangle, labels)
    left, sizes, directions = np.linalg.svd(triangle, full_matrices=False)
    kept = sizes > floor
    q, triangle = np.linalg.qr(sizes[kept, None] * directions[kept])
    return Rows(triangle, (left[:, kept] @ q).T @ labels)


class Design(ABC):
    """One task's inputs. z is standard normal, unless a subclass draws it otherwise."""

    def __init__(self, offset: Doubles) -> None:
        """`offset` is the column F(w* − w̄), for this task's w*. So the label of z is zᵀ·offset."""
        self.offset, self.size = offset, len(offset)

    @abstractmethod
    def coloured(self, white: Doubles) -> Doubles:
        """x from z, a row each."""

    @abstractmethod
    def images(self, errors: Doubles) -> Doubles:
        """Fe for each column e, where FᵀF is the covariance of x."""

    def risks(self, errors: Doubles) -> Doubles:
        """eᵀCe for each column e, where C is the covariance of x."""
        images = self.images(errors)
        return np.asarray(np.einsum("ij,ij->j", images, images))

    def one_by_one(self, random: Random, n: int) -> Rows:
        """n samples of z, in the order of their drawing."""
        white = random.standard_normal((n, self.size))
        return Rows(white, white @ self.offset)

    def draw(self, random: Random, n: int) -> DenseSample:
        """n samples of z as a factor, which Bartlett's decomposition draws directly."""
        factor = bartlett(random, n, self.size)

        def sketch(random: Random, buckets: int) -> Doubles:
            """The sample is QR, with a uniformly random Q.

            The rows of a CountSketch are orthogonal. So in distribution they pick the first rows of Q, each
            times the root of the count of its bucket, and only those rows of Q are drawn.
            """
            counts = draw_counts(random, n, np.full(buckets, 1 / buckets), runs=1, exclusive=True)[0]
            used = np.flatnonzero(counts)
            normal = random.standard_normal((len(used), len(factor)))
            q, r = np.linalg.qr(np.vstack([normal, bartlett(random, n - len(used), len(factor))]))
            mixing = np.zeros((buckets, len(factor)))
            mixing[used] = np.sqrt(counts[used, None]) * q[: len(used)] * np.sign(r.diagonal())
            return mixing @ factor

        return DenseSample(Rows(factor, factor @ self.offset), sketch)


class Diagonal(Design):
    """x = diag(spectrum)^(1/2) z."""

    def __init__(self, spectrum: Doubles, shift: Doubles) -> None:
        """`shift` is this task's w* less w̄."""
        self.spectrum, self._roots = spectrum, np.sqrt(spectrum)
        # Largest first, so that the triangle of R lies along the scales of its columns.
        order = np.argsort(-spectrum, kind="stable")[: np.count_nonzero(spectrum)]
        self._places = np.zeros(len(spectrum), dtype=np.intp)
        self._places[order] = np.arange(len(order))
        super().__init__((self._roots * shift)[order, None])

    def coloured(self, white: Doubles) -> Doubles:
        return np.asarray(white.take(self._places, axis=1) * self._roots)

    def images(self, errors: Doubles) -> Doubles:
        return np.asarray(self._roots[:, None] * errors)


class Correlated(Design):
    """x = Fᵀz, so that the covariance is FᵀF."""

    def __init__(self, root: Doubles, offset: Doubles) -> None:
        super().__init__(offset)
        self.root = root

    def coloured(self, white: Doubles) -> Doubles:
        return white @ self.root

    def images(self, errors: Doubles) -> Doubles:
        return self.root @ errors


class Resampled(Correlated):
    """x = Fᵀz, where z is one of the rows of `whitened`, drawn with replacement."""

    def __init__(self, root: Doubles, offset: Doubles, whitened: Doubles) -> None:
        super().__init__(root, offset)
        # A row of zeros comes out of the whitening as rounding, which must not count as a direction.
        whitened = whitened * (np.linalg.norm(whitened, axis=1, keepdims=True) > DEPENDENT)
        self.rows = Rows(whitened, whitened @ offset)

    def one_by_one(self, random: Random, n: int) -> Rows:
        drawn = random.integers(len(self.rows.inputs), size=n)
        return Rows(self.rows.inputs[drawn], self.rows.labels[drawn])

    def draw(self, random: Random, n: int) -> DenseSample:
        """A row that is drawn c times enters once, times √c."""
        rows = len(self.rows.inputs)
        counts = draw_counts(random, n, np.full(rows, 1 / rows), runs=1, exclusive=True)[0]
        drawn = np.flatnonzero(counts)
        weights = np.sqrt(counts[drawn, None])

        def sketch(random: Random, buckets: int) -> Doubles:
            """Each copy of a row goes into one of the buckets, with one of the two signs."""
            chances = np.full(2 * buckets, 1 / (2 * buckets))
            signed = np.array(
                [draw_counts(random, int(c), chances, runs=1, exclusive=True)[0] for c in counts[drawn]]
            )
            return np.asarray((signed[:, :buckets] - signed[:, buckets:]).T @ self.rows.inputs[drawn])

        factor = factorised(weights * self.rows.inputs[drawn], n, weights * self.rows.labels[drawn])
        return DenseSample(factor, sketch)


class Population:
    """The tasks of a dense problem in doubles: how they are sampled, and what a risk is measured on."""

    designs: Sequence[Design]
    w: Doubles
    """The best single model w̄, as a column."""
    rank: Callable[[Doubles], int]
    """Finds the rank of a stack of samples and penalties.

    Under diagonal covariances the samples are in general position, so their shape, or else their pattern of
    zeros, gives the rank with no threshold. Dense covariances need singular values, and so does a dense Σ
    where some eigenvalue of a task is 0.
    """

    def __init__(self, instance: Instance) -> None:
        self.size, self.samples = int(instance.d), instance.samples
        problem, matrices = rounded(instance, self.size), instance.parsed.matrices
        self.counted = len(instance.tasks) // instance.rounds
        """How many of the first tasks count in the risk. The others are the same tasks, come round again."""
        self.noises = problem.noises
        """The σ² that is added to each task's labels."""
        self.spectra, self.rank = problem.spectra, numerical_rank
        self._roots: Sequence[Doubles] = ()
        """Each task's F, unless the covariances are diagonal."""
        if matrices is None or matrices.roots is None:
            self.spectra = np.array(list(_resolved(instance, problem)))
            self.designs, self.w = list(map(Diagonal, self.spectra, problem.offsets)), problem.w[:, None]
            if np.all(self.spectra):
                self.rank = lambda matrix: min(matrix.shape)
            elif instance.reg.factor is None:
                self.rank = generic_rank
            return
        roots = matrices.roots_in(self.size)
        self.w, offsets = best_fit(instance, roots)
        designs = map(Correlated, roots, offsets)
        if instance.parsed.resample:
            designs = map(Resampled, roots, offsets, matrices.whitened)
        self._roots, self.designs = roots * instance.rounds, list(designs) * instance.rounds

    @cached_property
    def as_good_as_zero(self) -> float:
        """If w̄ fits every label, a risk can be 0, and rounding makes it anything up to this.

        Otherwise 0: a risk that comes from noise keeps its digits however small a large n makes it.
        """
        floor = _ROUNDING_MARGIN * rounding_floor(self.spectra, self.w)
        risk_of_best = sum(np.square(design.offset).sum() for design in self.designs)
        return 0.0 if any(self.noises) or risk_of_best > floor else floor

    def all_tasks(self) -> Design:
        """A design whose `risks` are the sums over the tasks."""
        if not self._roots:
            return Diagonal(self.spectra[: self.counted].sum(axis=0), np.zeros(self.size))
        root = np.asarray(np.linalg.qr(np.vstack(self._roots[: self.counted]), mode="r"))
        return Correlated(root, root[:, :0])

    def top_factors(self, count: int, knobs: PlainKnobs) -> list[Doubles]:
        """For each task after the first, S with SᵀS = nΣ, where Σ is the top of the true covariances.

        Σ has the `count` largest eigenvalues of their sum before the task. The earlier tasks in that sum are
        weighted as --decay says, and Σ is multiplied by --strength. `knobs` has both.
        """
        factors = []
        for task, n in enumerate(self.samples[1:], 1):
            weights = knobs.fading(task)
            if self._roots:
                top = Eigen.of_sum(self._roots, weights).top(count)
            else:
                top = Eigen.of_diagonal((np.c_[weights] * self.spectra[:task]).sum(axis=0), count)
            factors.append(math.sqrt(n * knobs.strength) * top.factor)
        return factors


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
