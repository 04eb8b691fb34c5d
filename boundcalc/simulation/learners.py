"""Every learner on one dense data set, one at a time and with care for scales that differ widely.

w̄ is the best single model (theory/best_fit.py).
w − w̄ is linear in the labels, so it is held as a matrix of `errors`, with a column for each of theirs.
A column of labels may be the response to one row's noise, which leaves that noise an unknown.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.sparse.csgraph import connected_components

from boundcalc.numerics.doubles import Doubles
from boundcalc.problem.matrices import fitted_to
from boundcalc.problem.specs import RegKind
from boundcalc.simulation.designs import Rows, unit_rows
from boundcalc.simulation.projection import Projection
from boundcalc.theory.gaussian.matrices import Eigen

_RESOLVED = 1e-6  # the usual SVD finds singular vectors well down to this share of the largest value
_FROZEN = 1e12  # a direction that outweighs the data by this much does not move, to rounding


class Penalty(NamedTuple):
    """What a learner takes from the earlier tasks into each later fit."""

    kind: RegKind | Literal["joint", "replay", "fixed"]
    size: int = 0
    pulls: Sequence[Doubles] = ()
    """The diagonal nγ of nΣ for each task after the first, if Σ is diagonal."""
    anchors: Sequence[Doubles] = ()
    """A factor S with SᵀS = nΣ for each task after the first, if Σ is fixed and not given by `pulls`."""
    frozen: bool = False
    """Whether γ = ∞ wherever it is not 0, which is projection."""


NO_PENALTY = Penalty("none")


class Principal:
    """The best approximations of low rank to RᵀR."""

    def __init__(self, factor: Doubles, rank: int) -> None:
        self.factor, self.rank = factor, rank
        square = np.asarray(np.linalg.qr(factor.T, mode="r")).T if len(factor) < factor.shape[1] else factor
        self.vectors, self.sizes, _ = np.linalg.svd(square, full_matrices=False)

    @cached_property
    def _graded_vectors(self) -> Doubles:
        """The left singular vectors by Jacobi's method, which is slower but accurate for small values."""
        wide = len(self.factor) < self.factor.shape[1]
        _, left, right, _, _, failure = lapack.dgejsv(self.factor.T if wide else self.factor, joba=2, jobr=0)
        if failure:
            raise np.linalg.LinAlgError
        return np.asarray(right if wide else left)

    @cached_property
    def _blocks(self) -> np.typing.NDArray[np.int32]:
        """A label for each row; rows with different labels share no column."""
        pattern = (self.factor != 0).astype(np.float32)
        return np.asarray(connected_components(pattern @ pattern.T, directed=False)[1])

    def top(self, count: int) -> Doubles:
        """S, where SᵀS is the approximation of that rank. Its rows are orthogonal, the longest first."""
        count = min(count, self.rank)
        graded = count and self.sizes[count - 1] <= _RESOLVED * self.sizes[0]
        vectors = (self._graded_vectors if graded else self.vectors)[:, :count]
        if count and not self.factor.all(axis=1).any():
            # Rounding must not link tasks that share no coordinate: the link would count towards the rank.
            vectors = vectors * (self._blocks[:, None] == self._blocks[np.abs(vectors).argmax(axis=0)])
        return np.asarray(vectors.T @ self.factor)


class Learners:
    """The learners on one data set. They share task 1's fit and the factorisations that need no Σ."""

    def __init__(
        self,
        start: Doubles,
        tasks: Sequence[Rows],
        samples: Sequence[int],
        rank: Callable[[Doubles], int],
        stored: Callable[[int], Sequence[Rows]],
        sketch: Callable[[int, int], Doubles] | None = None,
    ) -> None:
        """
        Args:
            start: The errors of w = 0.
            tasks, samples: Each task's rows, and the n that they stand for.
            stored: For M, the first M samples of each task but the last.
            sketch: For a task and a number of buckets, the CountSketch of its inputs.
        """
        self.start, self.tasks, self.samples = start, tasks, samples
        self.rank, self.stored, self.sketch = rank, stored, sketch
        self._principals: dict[int, Principal] = {}

    def errors(self, penalty: Penalty) -> Doubles:
        """The errors w − w̄ after the last task, under this penalty."""
        if penalty.kind == "joint":
            return self._learn(self.start, Rows.stacked(self.tasks))
        return self._plain if penalty is NO_PENALTY else self._in_turn(penalty)

    @cached_property
    def first(self) -> Doubles:
        """The errors after task 1."""
        return self._learn(self.start, self.tasks[0])

    @cached_property
    def _plain(self) -> Doubles:
        return self._in_turn(NO_PENALTY)

    def _in_turn(self, penalty: Penalty) -> Doubles:
        errors = self.first
        for task, rows in enumerate(self.tasks[1:], 1):
            if penalty.pulls and penalty.pulls[task - 1].all():
                errors = _learn_with_ridge(errors, rows, np.sqrt(penalty.pulls[task - 1]))
                continue
            if penalty.kind == "replay":
                held = list(self.stored(penalty.size)[:task])
            else:
                anchor = self._anchor(penalty, task)
                if penalty.frozen:
                    anchor = unit_rows(anchor) * _FROZEN * (np.abs(rows.inputs).max(initial=0) or 1)
                held = [Rows(anchor, anchor @ errors)] if len(anchor) else []
            errors = self._learn(errors, Rows.stacked([rows, *held]))
        return errors

    def _scales(self, task: int) -> list[float]:
        """√(n/n_t) for each earlier task t, where `task` has n samples. It scales t's XᵀX to n·XᵀX/n_t."""
        return [math.sqrt(self.samples[task] / n) for n in self.samples[:task]]

    def _earlier_inputs(self, task: int) -> Doubles:
        """S, where SᵀS is n times the sum of the empirical covariances before `task`."""
        return np.vstack([a * rows.inputs for a, rows in zip(self._scales(task), self.tasks, strict=False)])

    def principal(self, task: int) -> Principal:
        """The principal directions of n times the sum of the empirical covariances before `task`."""
        if task not in self._principals:
            stacked = self._earlier_inputs(task)
            self._principals[task] = Principal(stacked, self.rank(stacked) if len(stacked) else 0)
        return self._principals[task]

    def _anchor(self, penalty: Penalty, task: int) -> Doubles:
        """S with SᵀS = nΣ."""
        if penalty.kind == "none":
            return np.empty((0, len(self.start)))
        if penalty.anchors:
            return penalty.anchors[task - 1]
        if penalty.pulls:
            return Eigen.of_diagonal(penalty.pulls[task - 1]).factor
        if penalty.kind == "empirical":
            return self._earlier_inputs(task)
        if penalty.kind == "sketch" and self.sketch:
            sketches = [self.sketch(earlier, penalty.size) for earlier in range(task)]
            anchor = np.tensordot(self._scales(task), sketches, axes=1)
            return np.asarray(anchor[anchor.any(axis=1)])
        principal = self.principal(task)
        whole = penalty.size >= principal.rank and not penalty.frozen
        return principal.factor if whole else principal.top(penalty.size)

    def _learn(self, errors: Doubles, rows: Rows) -> Doubles:
        """Least squares on the rows, and among its solutions the nearest to the model before."""
        if not (rank := self.rank(rows.inputs) if len(rows.inputs) else 0):
            return errors
        projection = Projection(rows.inputs, rank)
        return projection.nearest(errors, _at_least_as_wide(projection.inverse @ rows.labels, errors))


def _at_least_as_wide(target: Doubles, errors: Doubles) -> Doubles:
    return fitted_to(target, max(target.shape[1], errors.shape[1]))


def _learn_with_ridge(errors: Doubles, rows: Rows, roots: Doubles) -> Doubles:
    """The errors after a fit under a diagonal Σ of full rank, where `roots` is (nγ)^(1/2).

    The residuals join the unknowns, which are scaled by `roots`, so that no d × d matrix is needed.
    """
    if not (count := len(rows.inputs)):
        return errors
    projection = Projection(np.hstack([rows.inputs / roots, np.eye(count)]), count)
    start = np.vstack([roots[:, None] * errors, np.zeros((count, errors.shape[1]))])
    solved = projection.nearest(start, _at_least_as_wide(projection.inverse @ rows.labels, errors))
    return solved[: len(roots)] / roots[:, None]
