"""Ridge regression on one task after another, and what it carries from each task to the next.

With w₀ = 0, task t is fitted by w_t = argmin ‖y − Xw‖²/n + (w − w_{t−1})ᵀ(Σ + ρI)(w − w_{t−1}). This is the
paper's equation (3) with a ridge ρ, and n is always the first task's number of rows. A `Memory` holds Σ as
its top directions, its diagonal or the whole matrix, or holds stored rows in its place. The *curvature* is
XᵀX/n, and each fit is solved through XᵀX or XXᵀ, whichever is smaller. `ContinualRidge` and the measurements
both run this code.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from boundcalc.errors import InputError
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.lapack import cholesky, solve_factored, solve_lower, top_eigenvectors

LEAST_RIDGE = 1e-10
"""The least ρ, as a share of the trace of XᵀX/n. A fit then keeps about six digits."""
_RIDGE_DECADES = range(-10, 3)  # ρ is sought at these powers of ten times the mean eigenvalue
_RIDGE_STEPS = 4  # and then at this many points a decade; the error is flat on a finer scale
_LEFT_OUT_ROWS = 2048  # so many leave-one-out errors fix ρ to about one such step
_FEW_EIGENVECTORS = 1 / 8  # up to this share of them, it is quicker not to find them all


class Centring(NamedTuple):
    """The inputs of the regression are (x − centre, constant), and the last of them carries the intercept.

    The constant is as large as a centred row, so that rescaling the features rescales all the inputs alike.
    """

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
        """Linear combinations of the inputs of `source`, as the same combinations of these inputs.

        The last entry of a row shows the sum of its coefficients, and the change of centre counts that often.
        """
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
            factor = cholesky(self._array.copy(), shift)
            return lambda right: solve_factored(factor, right)
        scaled, column = self._array / shift, np.reshape(shift, (-1, 1))
        factor = cholesky(scaled @ self._array.T, 1.0)
        return lambda right: right / column - scaled.T @ solve_factored(factor, scaled @ right)

    def top(self, count: int) -> Doubles:
        """The rows √λ·vᵀ for the `count` largest eigenvalues λ, apart from those that are 0 to rounding."""
        matrix = self._array if self.is_gram else self._array @ self._array.T
        size = len(matrix)
        if not count:
            return self._array[:0].copy()
        if count <= _FEW_EIGENVECTORS * size:
            values, vectors = top_eigenvectors(matrix, count)
        else:
            values, vectors = np.linalg.eigh(matrix)
        kept = np.flatnonzero(values > size * np.finfo(float).eps * values[-1])[::-1][:count]
        rows = vectors[:, kept].T
        return np.asarray(np.sqrt(values[kept, None]) * rows if self.is_gram else rows @ self._array)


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
        """Xᵀy/n."""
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
    """The user's ρ, unless it is too small for this curvature."""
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
    left_out = _left_out_by_columns(batches, curvature) if curvature.is_gram else _left_out_by_rows(batches)

    def best(ridges: Doubles) -> float:
        usable = ridges[ridges >= LEAST_RIDGE * diagonal.sum()]
        return float(usable[np.square(left_out(usable)).sum(axis=(0, 2)).argmin()])

    rough = best(diagonal.mean() * 10.0 ** np.array(_RIDGE_DECADES))
    return best(rough * 10 ** (np.arange(1 - _RIDGE_STEPS, _RIDGE_STEPS) / _RIDGE_STEPS))


def _left_out_by_columns(batches: Sequence[Batch], curvature: Curvature) -> Callable[[Doubles], Doubles]:
    """For some ρ, the residual of each row when it is left out of the fit, as rows × ridges × outputs.

    Leaving a row out divides its residual by 1 − h, where h = xᵀ(XᵀX + ρI)⁻¹x is its leverage. In the
    eigenbasis of XᵀX that inverse is diagonal for every ρ. Of many rows, only evenly spaced ones are tried.
    """
    values, vectors = np.linalg.eigh(curvature.gram)
    stride = math.ceil(sum(len(batch.inputs) for batch in batches) / _LEFT_OUT_ROWS)
    inputs = np.vstack([batch.inputs[::stride] for batch in batches]) @ vectors
    labels = np.vstack([batch.labels[::stride] for batch in batches])
    moments, squares = vectors.T @ sum(batch.moments for batch in batches), np.square(inputs)

    def left_out(ridges: Doubles) -> Doubles:
        inverses = 1 / (values[:, None] + ridges)
        residuals = labels[:, None] - np.tensordot(inputs, inverses[:, :, None] * moments[:, None], 1)
        return np.asarray(residuals / (1 - squares @ inverses)[:, :, None])

    return left_out


def _left_out_by_rows(batches: Sequence[Batch]) -> Callable[[Doubles], Doubles]:
    """The same for fewer rows than columns. With A = (XXᵀ + ρI)⁻¹, row i has the residual (Ay)ᵢ/Aᵢᵢ."""
    inputs = np.vstack([batch.inputs for batch in batches])
    values, vectors = np.linalg.eigh(inputs @ inputs.T)
    labels, squares = vectors.T @ np.vstack([batch.labels for batch in batches]), np.square(vectors)

    def left_out(ridges: Doubles) -> Doubles:
        inverses = 1 / (values[:, None] + ridges)
        solved = np.tensordot(vectors, inverses[:, :, None] * labels[:, None], 1)
        return np.asarray(solved / (squares @ inverses)[:, :, None])

    return left_out


class Memory(ABC):
    """What a learner knows of the earlier tasks, beside its weights."""

    @abstractmethod
    def fit(self, batch: Batch, weights: Doubles, ridge: float) -> Doubles:
        """The weights after the task, from those before it."""

    @abstractmethod
    def after(self, batch: Batch) -> "Memory":
        """What is kept once the task is learned."""


@dataclass(frozen=True, eq=False)
class Directions(Memory):
    """Σ = FᵀF for the `rows` F. Each task adds its XᵀX/n, and the top `size` directions of the sum stay."""

    size: int
    rows: Doubles
    frozen: bool = False
    """Whether the weights may not move along these directions at all, as in projection."""

    def fit(self, batch: Batch, weights: Doubles, ridge: float) -> Doubles:
        return self.fits(batch, weights, ridge, [len(self.rows)])[0]

    def fits(self, batch: Batch, weights: Doubles, ridge: float, sizes: Sequence[int]) -> list[Doubles]:
        """The fit under the first rows, for each number of them in `sizes`."""
        rows = self.rows[: max(sizes)]
        return _nested_fits(batch, weights, ridge, rows, rows @ weights, sizes, exactly=self.frozen)

    def first(self, size: int) -> "Directions":
        """What a smaller memory would have kept of a single task."""
        return Directions(size, self.rows[:size], self.frozen)

    def after(self, batch: Batch) -> "Directions":
        total = Curvature(self.rows) + batch.curvature if len(self.rows) else batch.curvature
        return Directions(self.size, total.top(self.size), self.frozen)


@dataclass(frozen=True, eq=False)
class StoredRows(Memory):
    """Replay: Σ = 0, and `size` rows of each earlier task, chosen at random, join the rows of this one."""

    size: int
    rows: Doubles
    labels: Doubles

    def fit(self, batch: Batch, weights: Doubles, ridge: float) -> Doubles:
        return self.fits(batch, weights, ridge, [len(self.rows)])[0]

    def fits(self, batch: Batch, weights: Doubles, ridge: float, sizes: Sequence[int]) -> list[Doubles]:
        """The fit with the first rows, for each number of them in the ascending `sizes`."""
        few = [size for size in sizes if size < len(weights)]
        found = _nested_fits(batch, weights, ridge, self.rows, self.labels, few) if few else []
        total, descent, start = batch.curvature, batch.descent(weights), 0
        for stop in sizes[len(few) :]:  # with more rows than columns, Woodbury's identity saves nothing
            rows, labels = self.rows[start:stop], self.labels[start:stop]
            total, start = total + Curvature(rows), stop
            descent = descent + rows.T @ (labels - rows @ weights)
            found.append(weights + total.solver(ridge)(descent))
        return found

    def first(self, size: int) -> "StoredRows":
        """What a smaller memory would have kept of a single task."""
        return StoredRows(size, self.rows[:size], self.labels[:size])

    def after(self, batch: Batch) -> "StoredRows":
        chosen = np.random.default_rng(0).permutation(len(batch.inputs))[: self.size]
        rows, labels = batch.inputs[chosen], batch.labels[chosen]
        return StoredRows(self.size, np.vstack([self.rows, rows]), np.vstack([self.labels, labels]))


@dataclass(frozen=True, eq=False)
class Diagonal(Memory):
    """Σ is the diagonal of the sum of the earlier tasks' XᵀX/n, as in elastic weight consolidation."""

    entries: Doubles

    def fit(self, batch: Batch, weights: Doubles, ridge: float) -> Doubles:
        return weights + batch.curvature.solver(self.entries + ridge)(batch.descent(weights))

    def after(self, batch: Batch) -> "Diagonal":
        return Diagonal(self.entries + batch.curvature.diagonal)


@dataclass(frozen=True, eq=False)
class GramMatrix(Memory):
    """Σ is the whole sum of the earlier tasks' XᵀX/n, which makes the fit that of joint learning.

    The earlier tasks' loss with the ridge is a quadratic with the curvature Σ + ρI, and is least at the old
    weights. So the penalty is that very loss, up to a constant.
    """

    triangle: Doubles
    """The entries on and above the diagonal, row by row."""

    def fit(self, batch: Batch, weights: Doubles, ridge: float) -> Doubles:
        gram, upper = batch.curvature.gram.copy(), np.triu_indices(len(weights))
        gram[upper] = gram.T[upper] = gram[upper] + self.triangle
        return weights + Curvature(gram, is_gram=True).solver(ridge)(batch.descent(weights))

    def after(self, batch: Batch) -> "GramMatrix":
        gram = batch.curvature.gram
        return GramMatrix(self.triangle + gram[np.triu_indices_from(gram)])


def empty_memory(method: str, size: int, weights: Doubles) -> Memory:
    """The memory before the first task, for weights of this shape."""
    inputs, outputs = weights.shape
    if method == "joint":
        return GramMatrix(np.zeros(inputs * (inputs + 1) // 2))
    if method == "diagonal":
        return Diagonal(np.zeros(inputs))
    if method == "replay":
        return StoredRows(size, np.zeros((0, inputs)), np.zeros((0, outputs)))
    return Directions(size, np.zeros((0, inputs)), frozen=method == "projection")


def _nested_fits(
    batch: Batch,
    weights: Doubles,
    ridge: float,
    rows: Doubles,
    labels: Doubles,
    sizes: Sequence[int],
    exactly: bool = False,
) -> list[Doubles]:
    """The fits of the batch together with the first k further rows R and labels t, for each k in `sizes`.

    Let A = XᵀX/n + ρI, and let u be the fit without them. By Woodbury's identity the fit with them is
    u + A⁻¹Rᵀ(RA⁻¹Rᵀ + I)⁻¹(t − Ru). Without the I, the rows hold `exactly`: Rw = t. The Cholesky factor
    for the first k rows is a corner of that for all of them, so one factorisation serves every k.
    """
    free = weights + batch.solve(batch.descent(weights), ridge)
    rows, labels = rows[: max(sizes)], labels[: max(sizes)]
    if not len(rows):
        return [free] * len(sizes)
    solved = batch.solve(rows.T, ridge)
    factor = cholesky(rows @ solved, 0.0 if exactly else 1.0)
    directions, amounts = solve_lower(factor, solved.T), solve_lower(factor, labels - rows @ free)
    return [free + directions[:size].T @ amounts[:size] for size in sizes]
