"""Least squares that moves the weights least, for one set of rows or for a growing one.

`Projection` solves one system, whose columns may differ in scale by hundreds of decades. A cut-off on
singular values, as in lstsq and pinv, would drop the small columns. Here the rank is given, and the system is
brought to the form x₁ + K x₂ = h, where pivoting bounds K and each entry keeps its own scale.

`NestedFits` solves for every size of a memory at once. The top directions, the frozen ones and the stored
samples are each a list of rows, of which a larger memory takes more. So all the sizes together cost about one
fit, by recursive least squares. Let the fit so far have the rows A, and let SSᵀ = (AᵀA)⁺. A block V of rows
with labels b then moves w by

    K·L⁻¹(b − Vw),   where K is the gain and L is lower triangular,

and its first j rows alone move w by the first j columns of K. (This K is not the K of `Projection`.)

If the rows of V lie in the span of A, then by Woodbury's identity LLᵀ = δ²I + VSSᵀVᵀ and K = SSᵀVᵀL⁻ᵀ. Here δ
is 1, or 0 for rows that must hold exactly. If each row adds a new direction, it is fitted exactly with the
least change, and KLᵀ is the QR factorisation of the part of Vᵀ outside that span.
"""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas, cho_factor, cho_solve, lapack, lu, qr, solve_triangular

from boundcalc.numerics.doubles import Doubles
from boundcalc.simulation.designs import DEPENDENT, Design, Rows, unit_rows

Order: TypeAlias = NDArray[np.intp]

_LARGEST_COUPLING = 100  # the largest entry of K that is accepted from the quick choice of pivots
_ALIKE = 1e-5  # sizes within this ratio need no care
_ROW_PASSES = 6


class Projection:
    """The solutions of one least-squares system of known rank, in the form x₁ + K x₂ = h."""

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
        """For each column h of `target`, the solution nearest to that column s of `start`, or else to 0.

        The least change lies in the row space of [I K], so x = s + [I K]ᵀ(I + KKᵀ)⁻¹(h − s₁ − K s₂). Its
        first part can be written x₁ = (I + KKᵀ)⁻¹(h + KKᵀs₁ − K s₂).
        """
        if self.coupling is None:
            solved = np.empty_like(target)
            solved[self.pivots] = target
            return solved
        given, start_at_pivots = slice(start.shape[1]), start[self.pivots]
        gram = self.coupling @ self.coupling.T
        factor = cho_factor(gram + np.eye(len(gram)), check_finite=False)
        missed, whole = target.copy(), target.copy()
        coupled = self.coupling @ start
        missed[:, given] -= coupled + start_at_pivots
        solved = self.coupling.T @ cho_solve(factor, missed, check_finite=False)
        solved[:, given] += start
        # Solved for directly: as the start plus a change, a small x₁ would be lost to cancellation.
        whole[:, given] += gram @ start_at_pivots - coupled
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


# Least squares on a task's sample and the first j of some further rows, for every j at once.


_BLOCK = 64  # rows that are added in one step
_MODEST_LEVERAGE = 1e3  # below this trace of VSSᵀVᵀ, Cholesky's quicker method loses under three digits


class NestedFits:
    def __init__(self, sample: Rows, rank: int, pull: float = 0.0) -> None:
        """A ridge with nρ = `pull` adds the rows √pull·I, whose labels are what the model before predicts."""
        size, own = sample.inputs.shape[1], len(sample.inputs)
        inputs = np.vstack([sample.inputs, math.sqrt(pull) * np.eye(size)]) if pull else sample.inputs
        rank, count = size if pull else rank, len(inputs)
        self._root, self._span = np.zeros((size, count)), np.zeros((size, 0))
        if rank:
            projection = Projection(inputs, rank)
            self._root = projection.nearest(np.zeros((size, 0)), projection.inverse)
        if 0 < rank < size:
            self._span = qr(unit_rows(sample.inputs).T, mode="economic", pivoting=True)[0][:, :rank]
        self._determined, self._fit = rank == size, self._root[:, :own] @ sample.labels
        self._held = math.sqrt(pull) * self._root[:, own:] if pull else None
        """Maps the errors before the task to what the ridge keeps of them."""

    def errors(
        self,
        before: Doubles,
        rows: Doubles,
        counts: NDArray[np.int64],
        labels: Doubles | None = None,
        frozen: bool = False,
    ) -> Doubles:
        """The errors after this task, as coordinates × sizes × columns.

        Args:
            before: The errors before it, in that shape or with one size for all.
            rows: In the order in which a growing memory takes them.
            counts: How many rows each size takes, ascending.
            labels: Those of the rows; None for a penalty, whose labels are what the model before predicts.
            frozen: Whether the rows must hold exactly.
        """
        errors = self._without_memory(before).repeat(len(counts) // before.shape[1], axis=1)
        before, rows = np.broadcast_to(before, errors.shape), unit_rows(rows) if frozen else rows
        for start, triangle, gain in self._steps(rows[: counts[-1]], 0.0 if frozen else 1.0):
            places, live = np.arange(start, start + len(triangle)), slice(np.sum(counts <= start), None)
            if labels is None:
                gaps = np.tensordot(rows[places], before[:, live] - errors[:, live], 1)
            else:
                gaps = labels[places, None] - np.tensordot(rows[places], errors[:, live], 1)
            moves = _solved(triangle, gaps.reshape(len(gaps), -1)).reshape(gaps.shape)
            errors[:, live] += np.tensordot(gain, moves * (places[:, None] < counts[live])[..., None], 1)
        return errors

    def risks(
        self,
        measure: Design,
        before: Doubles,
        rows: Doubles,
        counts: NDArray[np.int64],
        labels: Doubles | None = None,
        frozen: bool = False,
    ) -> Doubles:
        """The risks of `errors`, summed over the columns, where `before` has one size for all.

        Each size is then a step from the size before it, so many columns cost little.
        """
        errors, rows = self._without_memory(before)[:, 0], unit_rows(rows) if frozen else rows
        targets = rows @ before[:, 0] if labels is None else labels
        images = measure.images(errors).T  # in Fortran's order, so that BLAS adds to it in place
        risks = np.full(counts[-1] + 1, np.vdot(images.T, images.T))
        for start, triangle, gain in self._steps(rows[: counts[-1]], 0.0 if frozen else 1.0):
            block = slice(start, start + len(triangle))
            moves = _solved(triangle, targets[block] - rows[block] @ errors)
            errors += gain @ moves
            gain_images, inside = measure.images(gain), counts[(start < counts) & (counts < block.stop)]
            for first, last in pairwise([0, *(inside - start), len(moves)]):
                step = moves[first:last].T, gain_images[:, first:last].T
                images = blas.dgemm(1.0, *step, beta=1.0, c=images, overwrite_c=True)
                risks[start + last] = np.vdot(images.T, images.T)
        return risks[counts]

    def _without_memory(self, before: Doubles) -> Doubles:
        """The errors after the sample alone, in the shape of `before`."""
        errors = np.repeat(self._fit[:, None], before.shape[1], axis=1)
        if self._held is not None:
            errors += np.tensordot(self._held, before, 1)
        elif not self._determined:
            errors += before - np.tensordot(self._span, np.tensordot(self._span.T, before, 1), 1)
        return errors

    def _steps(self, rows: Doubles, delta: float) -> Iterator[tuple[int, Doubles, Doubles]]:
        """For each block: its first row, L and K. `root` is the S of the module's docstring."""
        root, span, start = self._root, self._span, 0
        while start < len(rows):
            block = rows[start : start + _BLOCK]
            room = 0 if self._determined else len(span) - span.shape[1]
            if room:
                outside, floor = (
                    _outside(span, _outside(span, block.T)),
                    DEPENDENT * np.linalg.norm(block, axis=1),
                )
                is_new = np.linalg.norm(outside, axis=0) > floor
            if room and is_new[0]:
                q, r = np.linalg.qr(outside[:, :room])
                count = _leading(np.abs(r.diagonal()) > floor[:room])
                block, triangle, gain = block[:count], r[:count, :count].T, _outside(span, q[:, :count])
                response = _solved(triangle, np.hstack([-block @ root, delta * np.eye(count)]))
                root, span = np.pad(root, [(0, 0), (0, count)]) + gain @ response, np.hstack([span, gain])
            else:
                block = block[: _leading(~is_new)] if room else block
                images, own = block @ root, delta * np.eye(len(block))
                if delta and np.vdot(images, images) < _MODEST_LEVERAGE:
                    triangle = np.asarray(np.linalg.cholesky(own + images @ images.T), dtype=np.float64)
                    gain = root @ _solved(triangle, images).T
                else:
                    q, r = np.linalg.qr(np.vstack([own, images.T]))
                    signs = np.copysign(1, r.diagonal())
                    triangle, gain = r.T * signs, root @ (q[len(block) :] * signs)
                root = root - gain @ _solved(triangle + own, images)  # Andrews' update of a square root
            yield start, triangle, gain
            start += len(block)


def _outside(span: Doubles, columns: Doubles) -> Doubles:
    return columns - span @ (span.T @ columns)


def _leading(flags: NDArray[np.bool_]) -> int:
    """How many are true before the first that is not."""
    return int(np.append(flags, False).argmin())


def _solved(triangle: Doubles, right: Doubles) -> Doubles:
    """L⁻¹·right. BLAS takes the transposes as they lie in memory."""
    return np.asarray(blas.dtrsm(1.0, triangle.T, right.T, side=1).T)
