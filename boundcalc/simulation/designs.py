"""How dense inputs are drawn, and the tasks of a dense problem in doubles.

An input is drawn *white*, as z with E zzᵀ = I, and is then *coloured* to x = Fᵀz, whose covariance is FᵀF. A
sample X is kept as a factor R with RᵀR = XᵀX, so that a large n costs nothing. A label is kept as y − xᵀw̄,
where w̄ is the best single model. The labels of a factor are turned with it: Rᵀ·labels = Xᵀ(y − Xw̄).

A `Design` draws one task's samples and measures the risk on that task. A `Population` has all the designs.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_array
from scipy.sparse.csgraph import structural_rank

from boundcalc.errors import AccuracyError, mention
from boundcalc.gaussian.matrices import Eigen, best_fit
from boundcalc.model.instance import Instance
from boundcalc.model.learners import PlainKnobs
from boundcalc.model.matrices import fitted_to
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.selections import support
from boundcalc.simulation.experiment import TINY, Rounded, rounded, rounding_floor
from boundcalc.simulation.onehot import draw_counts

Random = np.random.Generator

DEPENDENT = 1e-10
"""A singular value below this, among rows of length about 1, is rounding."""
_INDEPENDENT = 1e-6  # a triangle whose inverse condition number is above this has full rank
_ABOVE_ROUNDING = 1e-10  # an eigenvalue of a Gram matrix above this share of its trace is no rounding


class Rows(NamedTuple):
    inputs: Doubles
    labels: Doubles

    @classmethod
    def stacked(cls, parts: Sequence["Rows"]) -> "Rows":
        """The parts, one below the other. Labels that lack the later columns are 0 there."""
        if len(parts) == 1:
            return parts[0]
        width = max(part.labels.shape[1] for part in parts)
        labels = [fitted_to(part.labels, width) for part in parts]
        return cls(np.vstack([part.inputs for part in parts]), np.vstack(labels))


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


def reduced(white: Rows, n: int) -> Rows:
    """Independent rows in a triangle, with the same least squares problem as these n samples of z."""
    size = white.inputs.shape[1]

    def triangle(inputs: Doubles, labels: Doubles) -> Rows:
        both = np.asarray(np.linalg.qr(np.hstack([inputs, labels]), mode="r"))[:size]
        return Rows(both[:, :size], both[:, size:])

    inputs, labels = found = triangle(*white)
    floor = DEPENDENT * np.sqrt(float(n))
    if (
        abs(inputs[0, 0]) > floor / _INDEPENDENT
        and lapack.dgecon(inputs[:, : len(inputs)], 1)[0] > _INDEPENDENT
    ):
        return found
    left, sizes, directions = np.linalg.svd(inputs, full_matrices=False)
    kept = sizes > floor
    return triangle(sizes[kept, None] * directions[kept], left.T[kept] @ labels)


class Design(ABC):
    """One task's inputs. z is standard normal, unless a subclass draws it otherwise."""

    def __init__(self, offset: Doubles) -> None:
        self.offset, self.size = offset, len(offset)
        """A label is zᵀ·offset, before any noise."""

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

    @property
    def misfit(self) -> float:
        """The mean square of a label, before any noise."""
        return float(np.square(self.offset).sum())

    def one_by_one(self, random: Random, n: int) -> Rows:
        """n samples of z, in the order of their drawing."""
        white = random.standard_normal((n, self.size))
        return Rows(white, white @ self.offset)

    def draw(self, random: Random, n: int) -> DenseSample:
        """n samples of z as a factor, which Bartlett's decomposition draws directly."""
        factor = bartlett(random, n, self.size)

        def sketch(random: Random, buckets: int) -> Doubles:
            # X = QR with Q uniform, and the rows of a CountSketch are orthogonal: only their lengths matter.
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
        self.pool = Rows(whitened, whitened @ offset)

    def one_by_one(self, random: Random, n: int) -> Rows:
        drawn = random.integers(len(self.pool.inputs), size=n)
        return Rows(self.pool.inputs[drawn], self.pool.labels[drawn])

    def draw(self, random: Random, n: int) -> DenseSample:
        rows = len(self.pool.inputs)
        counts = draw_counts(random, n, np.full(rows, 1 / rows), runs=1, exclusive=True)[0]
        drawn = np.flatnonzero(counts)
        weights = np.sqrt(counts[drawn, None])

        def sketch(random: Random, buckets: int) -> Doubles:
            chances = np.full(2 * buckets, 1 / (2 * buckets))
            signed = np.array(
                [draw_counts(random, int(c), chances, runs=1, exclusive=True)[0] for c in counts[drawn]]
            )
            return np.asarray((signed[:, :buckets] - signed[:, buckets:]).T @ self.pool.inputs[drawn])

        weighted = Rows(weights * self.pool.inputs[drawn], weights * self.pool.labels[drawn])
        return DenseSample(reduced(weighted, n), sketch)


def generic_rank(matrix: Doubles) -> int:
    """The rank of a matrix whose nonzero entries are in general position, however small they are."""
    return int(structural_rank(csr_array(matrix != 0)))


def numerical_rank(matrix: Doubles) -> int:
    """The rank of a matrix whose rows are scaled to length 1, without the singular values of rounding."""
    rows = unit_rows(matrix)
    gram = rows @ rows.T if len(rows) < rows.shape[1] else rows.T @ rows
    try:  # This shows a full rank at a fifth of the cost of the singular values.
        np.linalg.cholesky(gram - _ABOVE_ROUNDING * len(rows) * np.eye(len(gram)))
    except np.linalg.LinAlgError:
        return int(np.linalg.matrix_rank(rows, tol=DEPENDENT))
    return len(gram)


def unit_rows(matrix: Doubles) -> Doubles:
    lengths = np.linalg.norm(matrix, axis=1, keepdims=True)
    return np.asarray(matrix / np.where(lengths > 0, lengths, 1))


# The tasks of a dense problem in doubles: where their samples come from, and what a risk is measured on.


_LEAST_RESOLVED = 1e-200  # eigenvalues below TINY are dropped only if those above this outnumber the samples
_ROUNDING_MARGIN = 1e4  # a factor on `rounding_floor`, for the worst of many draws


class Population:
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
