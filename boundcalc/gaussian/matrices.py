"""Gaussian tasks whose covariances or Σ do not commute, as dense matrices. Each task costs O(d³), in doubles.

The approximation is our own, and comes from random matrix theory (docs/gaussian.md). On average, a fit to n
random samples with the covariance C acts like a fit to C itself with a small ridge. It replaces the share
H = QC of the error and leaves P = I − H, where Q = (C + ridge)⁻¹. This H is not the paper's second
covariance. A task *sees* the range of its C. Its *free* directions are the range of C restricted to
the null space of Σ: along them the fit can move at no penalty. The task is *held* if C has a larger rank than
that. Under projection Σ is *frozen*, that is, infinite on its range, so only the free directions can move.

`MatrixModel` finds Q, H and P for each task, and for each *pool*, which is the samples of several tasks,
fitted together. Its base class `Geometry` chooses from these a formula for the risk. Those formulas are
written for one coordinate of diagonal matrices. They run here unchanged, on a single "coordinate" whose
values are whole matrices (`Operator`), and a sum over coordinates becomes a trace.

Every matrix is kept as a *factor* F of FᵀF for as long as possible, since forming the product loses digits.
"""

import math
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from flint import arb

from boundcalc.errors import AccuracyError, mention
from boundcalc.gaussian.geometry import Counted, Formulas, Freedom, Geometry, Groups
from boundcalc.gaussian.pool import Pool, PoolShares, Traces, balance, first_weights
from boundcalc.gaussian.terms import BallTotals, GaussianCoordinate, GaussianTerm
from boundcalc.gaussian.updates import Approximated, Shares, ridge_shares, solve_ridge
from boundcalc.model.eigenbasis import TIE
from boundcalc.model.instance import Instance
from boundcalc.numerics.arithmetic import Sample, Scalar
from boundcalc.numerics.doubles import DoubleArithmetic, Doubles
from boundcalc.numerics.reals import DOUBLE_BITS, Ball, precision
from boundcalc.numerics.sums import Sums, working_bits
from boundcalc.numerics.vectors import Layout
from boundcalc.onehot.coordinate import Setting, spectrum_name

_EPSILON = 1e-9  # the ε of a pool, relative to the least eigenvalue of any task
_NOTHING_LEFT = 1e-6  # a projection with a smaller trace is 0, apart from rounding and ε


class Eigen(NamedTuple):
    """A positive semidefinite matrix vectorsᵀ·diag(values)·vectors, with the values > 0 and descending."""

    values: Doubles
    vectors: Doubles

    @classmethod
    def of_sum(cls, factors: Sequence[Doubles], weights: Sequence[float]) -> "Eigen":
        """The weighted sum of FᵀF over the first factors F, one for each weight.

        If it is diagonal, equal values keep their order, as in the one-hot design.
        """
        matrix = np.sum([a * (x.T @ x) for a, x in zip(weights, factors, strict=False)], axis=0)
        diagonal = matrix.diagonal()
        if np.all(np.abs(matrix - np.diag(diagonal)) <= TIE * np.sqrt(np.abs(np.outer(diagonal, diagonal)))):
            return cls.of_diagonal(diagonal)
        values, vectors = np.linalg.eigh(matrix)
        rank = np.count_nonzero(values > _rounding(len(values)) * values[-1])
        return cls(values[::-1], vectors.T[::-1]).top(int(rank))

    @classmethod
    def of_diagonal(cls, diagonal: Doubles, rank: int | None = None) -> "Eigen":
        order = np.argsort(-diagonal, kind="stable")[: np.count_nonzero(diagonal > 0)][:rank]
        return cls(diagonal[order], (order[:, None] == np.arange(len(diagonal))).astype(float))

    @classmethod
    def of_factor(cls, factor: Doubles) -> "Eigen":
        """The eigendecomposition of FᵀF, for F = `factor`."""
        _, sizes, vectors = np.linalg.svd(factor, full_matrices=False)
        rank = np.count_nonzero(sizes**2 > _rounding(factor.shape[1]) / 2 * sizes[0] ** 2)
        return cls(sizes**2, vectors).top(int(rank))

    def times(self, factor: float) -> "Eigen":
        return Eigen(factor * self.values, self.vectors)

    def top(self, rank: int) -> "Eigen":
        return Eigen(self.values[:rank], self.vectors[:rank])

    @property
    def factor(self) -> Doubles:
        """F, with FᵀF the matrix."""
        return np.asarray(np.sqrt(self.values)[:, None] * self.vectors)


class BestFit(NamedTuple):
    """w̄ and what it leaves of each task. Every array is one column."""

    w: Doubles
    offsets: Sequence[Doubles]
    """b_t − F_t·w̄."""

    @property
    def floor(self) -> float:
        """The total excess risk of w̄, which is 0 if the tasks share one w*."""
        return float(sum(np.square(offset).sum() for offset in self.offsets))


def best_fit(instance: Instance, roots: Sequence[Doubles]) -> BestFit:
    """The single model w̄ with the least risk on all the tasks, where `roots` has each task's factor F_t.

    A model w has the excess risk ‖F_t·w − b_t‖² on task t, where b_t = F_t·w*_t. So w̄ is the least-squares
    solution of all these equations together.
    """
    # The images are steps from task 1's w*, so that equal tasks leave exactly nothing.
    start, *later = (task.w.doubles(roots[0].shape[1])[:, None] for task in instance.tasks[: len(roots)])
    images = [root @ (w - start) for root, w in zip(roots, [start, *later], strict=True)]
    step = np.linalg.lstsq(np.vstack(roots), np.vstack(images))[0]
    return BestFit(start + step, [b - root @ step for root, b in zip(roots, images, strict=True)])


class _Pencil(NamedTuple):
    """A covariance C and a penalty R, made diagonal together: WᵀCW = diag(c) and WᵀRW = diag(r).

    Then Q = (C + z·R)⁺ = W·diag(1/(c + z·r))·Wᵀ, so the search for z needs no more matrices.
    """

    directions: Doubles
    """W."""
    images: Doubles
    """WᵀC."""
    c: Doubles
    r: Doubles

    def shares(self, z: float) -> Callable[[GaussianCoordinate], Shares]:
        """H, P and Q as matrices, at this z."""
        scaled = self.directions * ridge_shares(self.c, z * self.r).inverse
        fitted = Operator(scaled @ self.images)
        fits_all = z == 0 and len(self.c) == len(self.directions)
        found = Shares(fitted, 0 if fits_all else -1 * fitted + 1, Operator(scaled @ self.directions.T))
        return lambda c: found


def _rounding(size: int) -> float:
    """An eigenvalue below this share of the largest cannot be told from 0."""
    return max(size, 10) * float(np.finfo(float).eps)


def _singular(factor: Doubles, floor: float) -> tuple[Doubles, Doubles, Doubles]:
    """The SVD, without the singular values whose squares are up to `floor`."""
    left, sizes, right = np.linalg.svd(factor, full_matrices=False)
    kept = sizes**2 > floor
    return left[:, kept], sizes[kept], right[kept]


class MatrixModel(Geometry):
    """Tasks with dense covariances. `_seen` has an orthonormal basis of all that any task sees."""

    def __init__(self, instance: Instance, factors: Sequence[Doubles]) -> None:
        """The tasks under Σ = 0. Task t has the covariance FᵀF for F = factors[t], in the basis of w*."""
        super().__init__(instance)
        self.size = factors[0].shape[1]
        self._covariances = [factor.T @ factor for factor in factors]
        self._eigens = list(map(Eigen.of_factor, factors))
        self._sigmas: list[Eigen | None] = [None] * len(factors)
        self._pencils: dict[int, _Pencil] = {}
        together = np.vstack([root.factor / math.sqrt(root.values[0]) for root in self._eigens])
        self._seen = _singular(together, _rounding(self.size) / 2)[2].T

    def under(self, sigmas: Sequence[Eigen], frozen: bool = False) -> "MatrixModel":
        """The same tasks with one Σ for each after the first, which is infinite on its range if `frozen`."""
        model = copy(self)
        model._sigmas, model.frozen = [None, *(x if len(x.values) else None for x in sigmas)], frozen
        model._pencils = {0: self._free(0)}
        return model

    def _free(self, task: int) -> _Pencil:
        """C on the null space of Σ, with the penalty I."""
        if task not in self._pencils:
            root, sigma = self._eigens[task], self._sigmas[task]
            c, directions, images = root.values, root.vectors.T, root.values[:, None] * root.vectors
            if sigma is not None:
                null = np.linalg.qr(sigma.vectors.T, mode="complete")[0][:, len(sigma.values) :]
                left, sizes, right = _singular(root.factor @ null, _rounding(self.size) / 2 * c[0])
                c, directions, images = sizes**2, null @ right.T, (left * sizes).T @ root.factor
            self._pencils[task] = _Pencil(directions, images, c, np.ones(len(c)))
        return self._pencils[task]

    def _penalised(self, task: int, n: int) -> _Pencil:
        """C with the penalty nΣ, by the generalised SVD of their two factors.

        Σ is first scaled to the trace of C, so that rounding hides neither. The SVD of the two factors, one
        below the other, makes C + Σ the identity. That of its rows for C then makes C diagonal, and so Σ too.
        """
        root, sigma = self._eigens[task], self._sigmas[task]
        assert sigma is not None, "a task is held only by a Σ"
        scale = root.values.sum() / sigma.values.sum()
        stacked = np.vstack([root.factor, math.sqrt(scale) * sigma.factor])
        # The floor lies between the rounding of an eigenvalue and that of a squared singular value.
        both, sizes, right = _singular(stacked, _rounding(self.size) ** 1.5 * root.values[0])
        left, shares, turn = np.linalg.svd(both[: len(root.values)], full_matrices=False)
        r = np.square(both[len(root.values) :] @ turn.T).sum(axis=0) * n / scale
        r[: len(self._free(task).c)] = 0  # the free directions come first, and have only rounding here
        return _Pencil(right.T / sizes @ turn.T, (left * shares).T @ root.factor, shares**2, r)

    def freedom(self, task: int) -> Freedom:
        free = len(self._free(task).c)
        sees_held_directions = free < len(self._eigens[task].values)
        return Freedom(free, sees_held_directions)

    def counted(self, tasks: int) -> Counted:
        """Which of the first `tasks` tasks can still affect the error after them.

        A fit that determines all that any task sees forgets what came before, so they start at the last such.
        If there are directions that none sees, a later Σ could carry error out of them, and nothing is sure
        to be forgotten. A task for which projection has frozen all that it sees changes nothing.
        """
        seen = self._seen.shape[1]
        moving = [task for task in range(tasks) if not self.frozen or self.freedom(task).free]
        for task in reversed(range(tasks)):
            contained = seen == self.size or not any(self._sigmas[task:tasks])
            is_determined = self.freedom(task).free == seen and self.samples[task] >= seen
            if contained and is_determined:
                return Counted(moving[moving.index(task) :], forgets_start=True)
        return Counted(moving, forgets_start=False)

    def surely_survives(self, task: int) -> bool:
        """Whether some of the error that the task adds is sure to reach the end.

        It is if the task has a free direction outside those that the later fits determine between them.
        """
        later = (u for u in range(task + 1, len(self.samples)) if self.freedom(u).free <= self.samples[u])
        determined = np.hstack([np.zeros((self.size, 0)), *(self._free(u).directions for u in later)])
        basis, own = _singular(determined, _rounding(self.size))[0], self._free(task).directions
        return bool(np.square(own - basis @ (basis.T @ own)).sum() > _NOTHING_LEFT)

    def least_squares(self, task: int) -> Callable[[GaussianCoordinate], Shares]:
        return self._free(task).shares(0)

    @precision(DOUBLE_BITS)
    def approximated(self, task: int, n: int) -> Approximated | None:
        """A task's fit, at the ridge z for which its n samples are just used up.

        The n samples act like s·C for some s, where s + tr H = n: the fit spends tr H of them on the
        directions that it determines, and the other s are left to weigh against the penalty (pool.py).

        - With fewer than n free directions, the fit weighs s·C against nΣ. So Q = (C + z·nΣ)⁻¹ for z = 1/s.
        - With more, no sample is left, and s = 0. Then Q = (C + z)⁻¹ on the free directions, where z solves
          tr H = n. The search starts at the eigenvalue after the n largest.

        The caller has refused exactly n. The result is None if the slack n − tr H² is too small for the
        approximation to be trusted.
        """
        penalised = self.freedom(task).free < n
        pencil = self._penalised(task, n) if penalised else self._free(task)

        def traces(z: Ball, digits: int | None) -> list[Ball]:
            fitted, left, _ = ridge_shares(pencil.c, float(z) * pencil.r)
            return [arb(fitted.sum()), arb(fitted @ left)]

        ridge = solve_ridge(traces, n, penalised, 1 / arb(n) if penalised else arb(pencil.c[n]))
        if ridge is None:
            return None
        shares = pencil.shares(float(ridge.z))
        samples_left = 1 / ridge.z if penalised else 0
        return Approximated(task, shares, ridge.slack, unused=lambda totals: samples_left)

    def pool(self, groups: Groups) -> Pool:
        """The fit to n_t samples of each task t together, where `groups` gives the n_t (pool.py).

        It acts like Q = (εI + ∑ s_t·C_t)⁻¹ for a tiny ε, and gives task t the share H_t = s_t·Q·C_t. The
        weights solve s_t + tr H_t = n_t. The matrix is factored as RᵀR, since inverting it would lose ε. With
        Z_t = R⁻¹O_tᵀ (`maps`), H_t = √s_t·Z_t·F_t and H_t·Q = Z_t·Z_tᵀ. H_t is similar to O_tᵀO_t, and P is
        similar to O_εᵀO_ε, which gives the traces.
        """
        roots = [self._eigens[task] for task in groups]
        factors, rank = [root.factor @ self._seen for root in roots], self._seen.shape[1]
        epsilon = _EPSILON * min(root.values[-1] for root in roots)

        def factored(log_weights: Doubles) -> tuple[list[Doubles], Doubles]:
            """O_t for each group, O_ε, and R, where the stack of all √s_t·F_t and √ε·I is OR."""
            scaled = [math.exp(log / 2) * factor for log, factor in zip(log_weights, factors, strict=True)]
            rows, triangle = np.linalg.qr(np.vstack([*scaled, math.sqrt(epsilon) * np.eye(rank)]))
            return np.split(rows, np.cumsum(list(map(len, factors)))), triangle

        def traces(log_weights: Doubles) -> Traces:
            *rows, rest = factored(log_weights)[0]
            overlaps = np.array([[0 if a is b else np.square(a @ b.T).sum() for a in rows] for b in rows])
            squares = [a @ a.T for a in rows]
            return Traces(
                fitted=np.array([square.trace() for square in squares]),
                left=np.array([np.square(a @ rest.T).sum() for a in rows]),
                overlaps=overlaps,
                cubes=np.array([(square @ square * square).sum() for square in squares]),
            )

        # The search starts from the least eigenvalue of each task that the samples can reach, relative to ε.
        levels = [math.log(root.values[: sum(groups.values())][-1] / epsilon) for root in roots]
        start = first_weights(list(groups.values()), list(map(len, factors)), rank, levels)
        found = balance(traces, list(groups.values()), start, self.instance.tasks_differ)
        (*rows, rest), triangle = factored(found.log_weights)
        maps = [self._seen @ np.linalg.solve(triangle, a.T) for a in rows]
        weights = np.exp(found.log_weights)
        fitted = [
            Operator(math.sqrt(s) * z @ root.factor) for s, z, root in zip(weights, maps, roots, strict=True)
        ]
        forgets = bool(np.square(rest).sum() < _NOTHING_LEFT)
        left = 0 if forgets else Operator(self._seen @ rest @ rest.T @ self._seen.T)
        shares = PoolShares(fitted, left, [Operator(s * z @ z.T) for s, z in zip(weights, maps, strict=True)])
        return Pool(list(groups), found, lambda c: shares, forgets)

    @cached_property
    def _signals(self) -> list[Doubles]:
        """Each task's w*, and last the best single fit w̄ = (∑C_t)⁺∑C_t·w*_t."""
        signals = [task.w.doubles(self.size) for task in self.instance.tasks]
        if not self.signals_differ:
            return [*signals, signals[0]]
        return [*signals, best_fit(self.instance, [root.factor for root in self._eigens]).w[:, 0]]

    def compute(self, formulas: Formulas, digits: int | None, *, exact: bool = False) -> Sums:
        """The formulas as balls, worked out in doubles whatever `digits` asks."""
        with precision(working_bits(None)):
            totals = MatrixTotals(self.instance, self._covariances, self._signals)
            return Sums(list(map(arb, formulas(totals))), "double")


@dataclass(frozen=True, eq=False)
class Operator:
    """A matrix or a column. × is the matrix product, and a number stands for that multiple of I."""

    entries: Doubles

    def __add__(self, other: "Operator | float") -> "Operator":
        if isinstance(other, Operator):
            return Operator(self.entries + other.entries)
        return Operator(self.entries + other * np.eye(len(self.entries))) if other else self

    def __sub__(self, other: "Operator | float") -> "Operator":
        return self + -1 * other

    def __mul__(self, other: "Operator | float") -> "Operator":
        return Operator(self.entries @ other.entries if isinstance(other, Operator) else self.entries * other)

    def __truediv__(self, other: float) -> "Operator":
        return Operator(self.entries / other)

    __radd__ = __add__
    __rmul__ = __mul__


class _MatrixCoordinate(GaussianCoordinate):
    """The one coordinate whose values are whole matrices."""

    signals: Sequence[Operator]
    """Each task's w* as a column, and last the best single fit."""

    def transposed(self, value: Scalar) -> Scalar:
        return Operator(value.entries.T) if isinstance(value, Operator) else value

    def target(self, measured_on: int | None) -> Operator:
        return self.signals[-1 if measured_on is None else measured_on]

    def offset(self, measured_on: int | None, task: int) -> Operator:
        return self.target(measured_on) - self.signals[task]


class MatrixTotals(BallTotals):
    """A sum is the trace of the term, at the one coordinate that holds the matrices."""

    def __init__(
        self, instance: Instance, covariances: Sequence[Doubles], signals: Sequence[Doubles]
    ) -> None:
        super().__init__(instance, Layout(1, {}), None, exact=False)
        values = {spectrum_name(task): Operator(matrix) for task, matrix in enumerate(covariances)}
        sample = Sample(DoubleArithmetic(), values, {}, frozenset())
        self._whole = _MatrixCoordinate(
            sample, Setting.of(instance), lambda quantity: float(self.of(quantity))
        )
        self._whole.signals = [Operator(signal[:, None]) for signal in signals]

    def _summed(self, terms: Sequence[GaussianTerm]) -> list[Ball]:
        with np.errstate(all="ignore"):
            traces = [term(self._whole).entries.trace() for term in terms]
        if not np.isfinite(traces).all():
            raise AccuracyError(
                f"the risk is beyond the range of doubles; rescale the matrices or {mention('--w')}"
            )
        return list(map(arb, traces))
