"""Ridge regression on the rows of a task, in whichever of its two forms has the smaller matrix."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg

from boundcalc.errors import InputError
from boundcalc.numerics.doubles import Doubles

LEAST_RIDGE = 1e-10
"""The least ρ, as a share of the trace of XᵀX/n. A fit then keeps about six digits."""
_RIDGE_DECADES = range(-10, 3)  # ρ is sought at these powers of ten times the mean eigenvalue
_RIDGE_STEPS = 4  # and then at this many points a decade; the error is flat on a finer scale
_LEFT_OUT_ROWS = 2048  # so many leave-one-out errors settle ρ to about one such step
_FEW_EIGENVECTORS = 1 / 8  # up to this share of them, it is quicker not to find them all


class Centring(NamedTuple):
    """The inputs of the head are (x − centre, constant), and the last of them carries the intercept."""

    centre: Doubles
    constant: float

    @classmethod
    def of(cls, features: Doubles) -> "Centring":
        """The mean of these rows, and their root mean square distance from it, or 1 if they are all equal."""
        spread = np.sqrt(features.var(axis=0).sum()) if np.ptp(features, axis=0).any() else 1.0
        return cls(features.mean(axis=0), float(spread))

    def inputs(self, features: Doubles) -> Doubles:
        inputs = np.full((len(features), len(self.centre) + 1), self.constant)
        np.subtract(features, self.centre, out=inputs[:, :-1])
        return inputs

    def converted(self, rows: Doubles, source: "Centring") -> Doubles:
        """Linear combinations of the inputs of `source`, as the same combinations of these inputs."""
        shares = rows[:, -1:] / source.constant
        return np.hstack([rows[:, :-1] + shares * (source.centre - self.centre), shares * self.constant])


class Curvature:
    """The matrix ZᵀZ. It is held as the rows Z while they are fewer than the columns."""

    def __init__(self, array: Doubles, is_gram: bool = False) -> None:
        self.is_gram = is_gram or len(array) >= array.shape[1]
        self._array = array.T @ array if self.is_gram and not is_gram else array

    @property
    def gram(self) -> Doubles:
        return self._array if self.is_gram else self._array.T @ self._array

    @property
    def diagonal(self) -> Doubles:
        return np.asarray(self._array.diagonal() if self.is_gram else np.square(self._array).sum(axis=0))

    def __add__(self, other: "Curvature") -> "Curvature":
        if self.is_gram or other.is_gram:
            return Curvature(self.gram + other.gram, is_gram=True)
        return Curvature(np.vstack([self._array, other._array]))

    def solver(self, shift: float | Doubles) -> Callable[[Doubles], Doubles]:
        """The map B ↦ (ZᵀZ + S)⁻¹B, where the diagonal matrix S has the positive entries `shift`.

        With few rows it is S⁻¹B − S⁻¹Zᵀ(ZS⁻¹Zᵀ + I)⁻¹ZS⁻¹B, by Woodbury's identity.
        """
        if self.is_gram:
            factor = cholesky(self._array.copy(), shift), True
            return lambda right: linalg.cho_solve(factor, right, check_finite=False)
        scaled, column = self._array / shift, np.reshape(shift, (-1, 1))
        factor = cholesky(scaled @ self._array.T, 1.0), True
        return lambda right: (
            right / column - scaled.T @ linalg.cho_solve(factor, scaled @ right, check_finite=False)
        )

    def top(self, count: int) -> Doubles:
        """The rows √λ·vᵀ for the `count` largest eigenvalues λ, apart from those that are 0 to rounding."""
        matrix = self._array if self.is_gram else self._array @ self._array.T
        size = len(matrix)
        if not count:
            return self._array[:0].copy()
        if count <= _FEW_EIGENVECTORS * size:
            values, vectors = linalg.eigh(matrix, subset_by_index=(size - count, size - 1))
        else:
            values, vectors = np.linalg.eigh(matrix)
        kept = np.flatnonzero(values > size * np.finfo(float).eps * values[-1])[::-1][:count]
        rows = vectors[:, kept].T
        return np.asarray(np.sqrt(values[kept, None]) * rows if self.is_gram else rows @ self._array)


def cholesky(matrix: Doubles, shift: float | Doubles) -> Doubles:
    """The lower triangle L with LLᵀ = matrix + diag(shift). The symmetric `matrix` is overwritten."""
    matrix[np.diag_indices_from(matrix)] += shift
    return np.asarray(linalg.cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False))


class Batch:
    """The training rows of one task. They are divided by √n, so that sums over them are means.

    Here n is the number of rows of the first task, so that every row of every task has the same weight.
    """

    def __init__(self, features: Doubles, labels: Doubles, centring: Centring, n: float) -> None:
        self.inputs, self.labels = centring.inputs(features), labels / np.sqrt(n)
        self.inputs /= np.sqrt(n)
        self._solvers: dict[float, Callable[[Doubles], Doubles]] = {}

    @cached_property
    def curvature(self) -> Curvature:
        return Curvature(self.inputs)

    @cached_property
    def moments(self) -> Doubles:
        return np.asarray(self.inputs.T @ self.labels)

    def descent(self, weights: Doubles) -> Doubles:
        """Xᵀ(y − Xw)/n, which is minus half the gradient of the mean squared error."""
        if self.curvature.is_gram:
            return np.asarray(self.moments - self.curvature.gram @ weights)
        return np.asarray(self.inputs.T @ (self.labels - self.inputs @ weights))

    def solve(self, right: Doubles, ridge: float) -> Doubles:
        """(XᵀX/n + ρI)⁻¹·right. All the learners share one factorisation."""
        if ridge not in self._solvers:
            self._solvers[ridge] = self.curvature.solver(ridge)
        return self._solvers[ridge](right)


def pooled(batches: Sequence[Batch]) -> Curvature:
    return sum((batch.curvature for batch in batches[1:]), batches[0].curvature)


def checked_ridge(ridge: float, curvature: Curvature) -> float:
    least = LEAST_RIDGE * curvature.diagonal.sum()
    if ridge < least:
        raise InputError(
            f"{ridge:g} is so small beside these features that rounding would decide the fit; "
            f"give at least {2 * least:.1g}, or auto",
            option="--ridge",
        )
    return ridge


def ridge_by_leave_one_out(batches: Sequence[Batch], curvature: Curvature) -> float:
    """The ρ at which one fit to all the batches has the least leave-one-out squared error.

    `curvature` is their pooled one. The search goes by decades, and then by finer steps around the best.
    """
    diagonal = curvature.diagonal
    errors = _errors_by_columns(batches, curvature) if curvature.is_gram else _errors_by_rows(batches)

    def best(ridges: Doubles) -> float:
        usable = ridges[ridges >= LEAST_RIDGE * diagonal.sum()]
        return float(usable[errors(usable).argmin()])

    rough = best(diagonal.mean() * 10.0 ** np.array(_RIDGE_DECADES))
    return best(rough * 10 ** (np.arange(1 - _RIDGE_STEPS, _RIDGE_STEPS) / _RIDGE_STEPS))


def _errors_by_columns(batches: Sequence[Batch], curvature: Curvature) -> Callable[[Doubles], Doubles]:
    """Leaving a row out divides its residual by 1 − h, where h = xᵀ(XᵀX + ρI)⁻¹x is its leverage."""
    values, vectors = np.linalg.eigh(curvature.gram)
    stride = -(-sum(len(batch.inputs) for batch in batches) // _LEFT_OUT_ROWS)
    inputs = np.vstack([batch.inputs[::stride] for batch in batches]) @ vectors
    labels = np.vstack([batch.labels[::stride] for batch in batches])
    moments, squares = vectors.T @ sum(batch.moments for batch in batches), np.square(inputs)

    def errors(ridges: Doubles) -> Doubles:
        inverses = 1 / (values[:, None] + ridges)
        residuals = labels[:, None] - np.tensordot(inputs, inverses[:, :, None] * moments[:, None], 1)
        return np.asarray(
            np.sum(np.square(residuals).sum(axis=2) / np.square(1 - squares @ inverses), axis=0)
        )

    return errors


def _errors_by_rows(batches: Sequence[Batch]) -> Callable[[Doubles], Doubles]:
    """With A = (XXᵀ + ρI)⁻¹, the residual of row i when it is left out is (Ay)ᵢ/Aᵢᵢ."""
    inputs = np.vstack([batch.inputs for batch in batches])
    values, vectors = np.linalg.eigh(inputs @ inputs.T)
    labels, squares = vectors.T @ np.vstack([batch.labels for batch in batches]), np.square(vectors)

    def errors(ridges: Doubles) -> Doubles:
        inverses = 1 / (values[:, None] + ridges)
        residuals = np.tensordot(vectors, inverses[:, :, None] * labels[:, None], 1)
        return np.asarray(np.sum(np.square(residuals).sum(axis=2) / np.square(squares @ inverses), axis=0))

    return errors
