"""Joint learning, OCL and GRCL on one dense data set, with the noise left as an unknown.

w − w* is linear in the noise, so it is held as a matrix of `errors`: the first column is its value without
noise, and each other column its response to one independent noise of variance 1.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.sparse.csgraph import connected_components

from boundcalc.numerics.doubles import Doubles
from boundcalc.problem.specs import RegKind
from boundcalc.simulation.designs import Random, Sample
from boundcalc.simulation.projection import Projection

_RESOLVED = 1e-6  # the usual SVD finds singular vectors well down to this share of the largest value


class Penalty(NamedTuple):
    kind: RegKind
    size: int = 0
    pulls: Sequence[Doubles] = ()
    """Of a diagonal Σ: nγ for each task after the first."""


class Principal:
    """The best approximations of low rank to RᵀR."""

    def __init__(self, factor: Doubles, rank: int) -> None:
        self.factor, self.rank = factor, rank
        square = np.asarray(np.linalg.qr(factor.T, mode="r")).T if len(factor) < factor.shape[1] else factor
        self.vectors, self.sizes, _ = np.linalg.svd(square, full_matrices=False)

    @cached_property
    def _graded_vectors(self) -> Doubles:
        """By Jacobi's method, which is slower but keeps the relative accuracy of small values."""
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
        """S, where SᵀS is the approximation of that rank."""
        if count >= self.rank:
            return self.factor
        vectors = self.vectors if self.sizes[count - 1] > _RESOLVED * self.sizes[0] else self._graded_vectors
        vectors = vectors[:, :count]
        # Rounding must not link tasks that share no coordinate: the link would count towards the rank.
        own = self._blocks[:, None] == self._blocks[np.abs(vectors).argmax(axis=0)]
        return np.asarray((vectors * own).T @ self.factor)


class Learners:
    """They share the fit of task 1 and the factorisations that do not depend on Σ."""

    def __init__(
        self,
        w: Doubles,
        data: Sequence[Sample],
        samples: Sequence[int],
        rank: Callable[[Doubles], int],
        sketching: Callable[[int, int], Random],
    ) -> None:
        """`sketching` gives the random stream for a task and a number of buckets."""
        self.start, self.data, self.samples = -w[:, None], data, samples
        self.rank, self.sketching = rank, sketching
        self._principals: dict[int, Principal] = {}

    def joint(self) -> Doubles:
        return self._learn(self.start, np.vstack([sample.factor for sample in self.data]))

    @cached_property
    def _first(self) -> Doubles:
        return self._learn(self.start, self.data[0].factor)

    def continual(self, penalty: Penalty) -> Doubles:
        errors = self._first
        for task, sample in enumerate(self.data[1:], 1):
            if penalty.pulls and penalty.pulls[task - 1].all():
                errors = _learn_with_ridge(errors, sample.factor, np.sqrt(penalty.pulls[task - 1]))
            else:
                errors = self._learn(errors, sample.factor, self._anchor(penalty, task))
        return errors

    def _anchor(self, penalty: Penalty, task: int) -> Doubles | None:
        """S with SᵀS = nΣ."""
        if penalty.kind == "none":
            return None
        if penalty.pulls:
            pull = penalty.pulls[task - 1]
            kept = np.flatnonzero(pull)
            anchor = np.zeros((len(kept), len(pull)))
            anchor[np.arange(len(kept)), kept] = np.sqrt(pull[kept])
            return anchor
        earlier = self.data[:task]
        if penalty.kind == "empirical":
            return np.vstack([sample.factor for sample in earlier])
        scales = [math.sqrt(self.samples[task] / n) for n in self.samples[:task]]
        if penalty.kind == "sketch":
            sketches = [
                s.sketch(self.sketching(t, penalty.size), penalty.size) for t, s in enumerate(earlier)
            ]
            anchor = np.tensordot(scales, sketches, axes=1)
            return np.asarray(anchor[anchor.any(axis=1)])
        if task not in self._principals:
            stacked = np.vstack([scale * s.factor for scale, s in zip(scales, earlier, strict=True)])
            self._principals[task] = Principal(stacked, self.rank(stacked))
        return self._principals[task].top(penalty.size)

    def _learn(self, errors: Doubles, factor: Doubles, anchor: Doubles | None = None) -> Doubles:
        """Minimise ‖Xw − y‖² + ‖S(w − w₁)‖², and among the minimisers ‖w − w₁‖."""
        anchor = factor[:0] if anchor is None else anchor
        system = np.vstack([factor, anchor]) if len(anchor) else factor
        if not (rank := self.rank(system) if len(system) else 0):
            return errors
        projection = Projection(system, rank)
        fresh, held = np.hsplit(projection.inverse, [len(factor)])
        return projection.nearest(errors, np.hstack([held @ (anchor @ errors), fresh]))


def _learn_with_ridge(errors: Doubles, factor: Doubles, roots: Doubles) -> Doubles:
    """A Σ of full rank, without a d × d matrix: the residuals join the unknowns, scaled by (nγ)^(1/2)."""
    rows, columns = len(factor), errors.shape[1]
    if not rows:
        return errors
    projection = Projection(np.hstack([factor / roots, np.eye(rows)]), rows)
    start = np.vstack([roots[:, None] * errors, np.zeros((rows, columns))])
    solved = projection.nearest(start, np.hstack([np.zeros((rows, columns)), projection.inverse]))
    return solved[: len(roots)] / roots[:, None]
