"""Least squares that moves least, for matrices whose columns differ in scale by hundreds of decades.

A singular value cut-off, as in lstsq and pinv, would drop the small columns. Here the rank is given, and
the system is brought to the form x₁ + K x₂ = h, where pivoting bounds K and each entry keeps its own scale.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve, lapack, lu, qr, solve_triangular

from boundcalc.numerics.doubles import Doubles

Order: TypeAlias = NDArray[np.intp]

_LARGEST_COUPLING = 100
_ALIKE = 1e-5  # sizes within this ratio need no care
_ROW_PASSES = 6


class Projection:
    pivots: Order
    """The columns of x₁."""
    inverse: Doubles
    """Turns a right-hand side into h."""
    coupling: Doubles | None
    """K, with zeros in the columns of the pivots; None if every column is one."""

    def __init__(self, matrix: Doubles, rank: int) -> None:
        rows, columns = matrix.shape
        # Householder's method respects the scale of the rows if the largest come first.
        order = np.argsort(-np.maximum(matrix.max(axis=1), -matrix.min(axis=1)), kind="stable")
        if not (rank == rows < columns // 4 and self._pivot_among_largest(matrix, order)):
            q, r, order, pivots = _pivoted_qr(matrix, order, rank)
            self._invert(q, r[:rank, :rank], order)
            self.pivots, self.coupling = pivots[:rank], None
            if rank < columns:
                self.coupling = np.zeros((rank, columns))
                self.coupling[:, pivots[rank:]] = _solve(r[:rank, :rank], r[:rank, rank:])

    def _invert(self, q: Doubles, r: Doubles, order: Order) -> None:
        self.inverse = np.empty(q.T.shape)
        self.inverse[:, order] = _solve(r, q.T)

    def _pivot_among_largest(self, matrix: Doubles, order: Order) -> bool:
        """Try pivots from only the largest columns, which is faster; whether that keeps K small."""
        rows = len(matrix)
        largest = np.argsort(-np.einsum("ij,ij->j", matrix, matrix), kind="stable")[: 2 * rows]
        q, r, pivots = qr(matrix[np.ix_(order, largest)], mode="economic", pivoting=True, check_finite=False)
        sizes = np.abs(r.diagonal())
        if not sizes[-1] > _ALIKE * sizes[0]:
            return False
        self._invert(q, r[:, :rows], order)
        self.pivots, coupling = largest[pivots[:rows]], self.inverse @ matrix
        coupling[:, self.pivots] = 0
        self.coupling = coupling
        return bool(max(coupling.max(), -coupling.min()) <= _LARGEST_COUPLING)

    def nearest(self, start: Doubles, target: Doubles) -> Doubles:
        """For each column h of `target`, the solution nearest to that column of `start`, or else to 0."""
        if self.coupling is None:
            solved = np.empty_like(target)
            solved[self.pivots] = target
            return solved
        given, head = slice(start.shape[1]), start[self.pivots]
        gram = self.coupling @ self.coupling.T
        factor = cho_factor(gram + np.eye(len(gram)), check_finite=False)
        missed, whole = target.copy(), target.copy()
        coupled = self.coupling @ start
        missed[:, given] -= coupled + head
        solved = self.coupling.T @ cho_solve(factor, missed, check_finite=False)
        solved[:, given] += start
        # Solved for directly: as the start plus a change, a small x₁ would be lost to cancellation.
        whole[:, given] += gram @ head - coupled
        solved[self.pivots] = cho_solve(factor, whole, check_finite=False)
        return np.asarray(solved)


def _pivoted_qr(matrix: Doubles, order: Order, rank: int) -> tuple[Doubles, Doubles, Order, Order]:
    """Q, R, and the orders of the rows and of the columns.

    LAPACK pivots only columns. A reflection onto a row where the column is all but 0 mixes rows of
    unlike size, so then elimination picks the rows, and the work is done again.
    """
    for passes_left in reversed(range(_ROW_PASSES)):
        (packed, tau), r, pivots = qr(matrix[order], mode="raw", pivoting=True, check_finite=False)
        sizes = np.abs(r.diagonal()[:rank])
        misplaced = (tau[:rank] > 0) & (tau[:rank] < 1 + _ALIKE)  # τ = 1 + |leading entry|/norm
        if not (passes_left and misplaced.any() and sizes[-1] < _ALIKE * sizes[0]):
            break
        places = lu(matrix[np.ix_(order, pivots[:rank])], p_indices=True, check_finite=False)[0]
        order = order[np.argsort(places)]
    return lapack.dorgqr(packed[:, :rank], tau[:rank], lwork=64 * rank)[0], r, order, pivots


def _solve(triangle: Doubles, right: Doubles) -> Doubles:
    return np.asarray(solve_triangular(triangle, right, check_finite=False))
