"""What each learner carries from one task to the next, and how it fits a task with that.

With w₀ = 0, task t is fitted by w_t = argmin ‖y − Xw‖²/n + (w − w_{t−1})ᵀ(Σ + ρI)(w − w_{t−1}).
`ContinualRidge` and the measurements both run this code.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from boundcalc.heads.least_squares import Batch, Curvature, cholesky
from boundcalc.numerics.doubles import Doubles


class Memory(ABC):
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
            total, descent, start = (
                total + Curvature(rows),
                descent + rows.T @ (labels - rows @ weights),
                stop,
            )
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
    """Σ is the whole sum of the earlier tasks' XᵀX/n, which makes the fit that of joint learning."""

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
    directions, amounts = (
        linalg.solve_triangular(factor, right, lower=True, check_finite=False)
        for right in (solved.T, labels - rows @ free)
    )
    return [free + directions[:size].T @ amounts[:size] for size in sizes]
