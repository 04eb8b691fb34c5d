"""Least squares that changes the weights least, for one set of rows or for a growing one.

The simulation on dense inputs fits every learner with these. Its matrices may have columns whose scales
differ by hundreds of decades. A cut-off on singular values, as in lstsq and pinv, would drop the small
columns. So `LeastSquares` is told the rank, and solves one system while each entry keeps its own scale.

A plan needs the fit for every size of a memory. The penalty nΣ = VᵀV is the same as further rows V, with the
labels that the model before predicts. So the top directions, the frozen ones and the stored samples are each
a list of rows, of which a larger memory takes more. `NestedFits` adds them by recursive least squares, so
that all the sizes together cost about one fit.

Several problems with the same inputs are solved at once, one in each column of the labels. The solutions are
called `errors`, since the simulation measures weights and labels from the true ones.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import scipy
from numpy.typing import NDArray
from scipy.linalg import blas, lapack, qr

from boundcalc.model.matrices import fitted_to
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.lapack import cholesky, pivot_rows, solve_factored, solve_upper

Order: TypeAlias = NDArray[np.intp]

DEPENDENT = 1e-10
"""A singular value below this, among rows of length about 1, is taken for rounding."""
_ABOVE_ROUNDING = 1e-10  # an eigenvalue of a Gram matrix above this share of its trace is no rounding
_LARGEST_COUPLING = 100  # the largest `coupling` from the quick choice of pivots; it magnifies rounding
_ALIKE = 1e-5  # pivots within this ratio of each other lose at most five digits, in any order of the rows
_ROW_PASSES = 6  # the most QR factorisations that are spent on finding a good order of the rows
_BLOCK = 64  # rows that are added in one step; more mean fewer calls from Python, but larger triangles
_MODEST_LEVERAGE = 1e3  # below this trace of VSSᵀVᵀ, Cholesky's quicker method loses under three digits
_WORST_CANCELLATION = 1e-5  # a sum that keeps this share of the size of its terms loses at most five digits


class Rows(NamedTuple):
    """The equations inputs·w = labels."""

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


def generic_rank(matrix: Doubles) -> int:
    """The rank of a matrix whose nonzero entries are in general position, however small they are."""
    return int(scipy.sparse.csgraph.structural_rank(scipy.sparse.csr_array(matrix != 0)))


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


class LeastSquares:
    """The solutions x of one least-squares system Ax ≈ b of known rank, in the form x₁ + K x₂ = h.

    A QR factorisation with pivoting picks `rank` columns, whose unknowns are x₁, and writes A as Q[R₁ R₂].
    Then K = R₁⁻¹R₂ and h = R₁⁻¹Qᵀb. The pivoting keeps the entries of K small.
    """

    pivots: Order
    """The columns of x₁."""
    inverse: Doubles
    """R₁⁻¹Qᵀ, which turns b into h."""
    coupling: Doubles | None
    """K, with zeros in the columns of the pivots; None if every column is one."""

    def __init__(self, matrix: Doubles, rank: int) -> None:
        rows, columns = matrix.shape
        # Householder's method respects the scale of the rows if the largest come first.
        order = np.argsort(-np.maximum(matrix.max(axis=1), -matrix.min(axis=1)), kind="stable")
        is_wide = rows < columns // 4
        if is_wide and rank == rows and self._pivot_among_largest(matrix, order):
            return
        q, r, order, pivots = _pivoted_qr(matrix, order, rank)
        self._invert(q, r[:rank, :rank], order)
        self.pivots, self.coupling = pivots[:rank], None
        if rank < columns:
            self.coupling = np.zeros((rank, columns))
            self.coupling[:, pivots[rank:]] = solve_upper(r[:rank, :rank], r[:rank, rank:])

    def _invert(self, q: Doubles, r: Doubles, order: Order) -> None:
        self.inverse = np.empty(q.T.shape)
        self.inverse[:, order] = solve_upper(r, q.T)

    def _pivot_among_largest(self, matrix: Doubles, order: Order) -> bool:
        """Take the pivots from only the largest columns, which is faster. False if that makes K large."""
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
        """For each column h of `target`, the solution nearest to that column s of `start`.

        If `target` has more columns, the others start from 0. The least change lies in the row space of
        [I K], so x = s + [I K]ᵀ(I + KKᵀ)⁻¹(h − s₁ − K s₂). Its first part can be written
        x₁ = (I + KKᵀ)⁻¹(h + KKᵀs₁ − K s₂).
        """
        if self.coupling is None:
            solved = np.empty_like(target)
            solved[self.pivots] = target
            return solved
        given, start_at_pivots = slice(start.shape[1]), start[self.pivots]
        gram = self.coupling @ self.coupling.T
        factor = cholesky(gram.copy(), 1.0)
        missed, whole = target.copy(), target.copy()
        coupled = self.coupling @ start
        missed[:, given] -= coupled + start_at_pivots
        solved = self.coupling.T @ solve_factored(factor, missed)
        solved[:, given] += start
        # Solved for directly: as the start plus a change, a small x₁ would be lost to cancellation.
        whole[:, given] += gram @ start_at_pivots - coupled
        solved[self.pivots] = solve_factored(factor, whole)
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
        order = order[pivot_rows(matrix[np.ix_(order, pivots[:rank])])]
    return lapack.dorgqr(packed[:, :rank], tau[:rank], lwork=_BLOCK * rank)[0], r, order, pivots


class _Step(NamedTuple):
    """What a block of further rows does to a fit, in the notation of `NestedFits`."""

    rows: slice
    triangle: Doubles
    """L."""
    gain: Doubles
    """F."""


class NestedFits:
    """Least squares on a task's sample and the first j of some further rows, for every j at once.

    Let the fit w so far have the rows A, and let SSᵀ = (AᵀA)⁺. A block V of rows with the labels b moves w
    by F·L⁻¹(b − Vw). L is lower triangular, so the first j rows alone move w by the first j columns of F.

    If the rows of V lie in the span of A, then by Woodbury's identity LLᵀ = δ²I + VSSᵀVᵀ and F = SSᵀVᵀL⁻ᵀ.
    Here δ is 1, or 0 for rows that must hold exactly. If each row adds a new direction, it is fitted exactly
    with the least change, and FLᵀ is the QR factorisation of the part of Vᵀ outside that span.
    """

    def __init__(self, sample: Rows, rank: int, ridge: float = 0.0) -> None:
        """`ridge` is nρ. It adds the rows √(nρ)·I, whose labels are the weights before the task."""
        own, size = sample.inputs.shape
        inputs = sample.inputs
        if ridge:
            inputs, rank = np.vstack([inputs, math.sqrt(ridge) * np.eye(size)]), size
        self._root = np.zeros((size, len(inputs)))
        """S, which starts as the pseudo-inverse of the inputs."""
        if rank:
            system = LeastSquares(inputs, rank)
            self._root = system.nearest(np.zeros((size, 0)), system.inverse)
        self._span = np.zeros((size, 0))
        """An orthonormal basis of the sample's inputs, unless they determine every direction."""
        if 0 < rank < size:
            self._span = qr(unit_rows(sample.inputs).T, mode="economic", pivoting=True)[0][:, :rank]
        self._determined, self._fit = rank == size, self._root[:, :own] @ sample.labels
        self._kept_by_ridge = math.sqrt(ridge) * self._root[:, own:] if ridge else None

    def without_memory(self, before: Doubles) -> Doubles:
        """The errors after the sample alone, as coordinates × sizes × columns like those `before`."""
        errors = np.repeat(self._fit[:, None], before.shape[1], axis=1)
        if self._kept_by_ridge is not None:
            errors += np.tensordot(self._kept_by_ridge, before, 1)
        elif not self._determined:
            errors += before - np.tensordot(self._span, np.tensordot(self._span.T, before, 1), 1)
        return errors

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
            counts: How many rows each size takes, ascending. If there are fewer rows, it takes them all.
            labels: Those of the rows; None for a penalty, whose labels are what the model before predicts.
            frozen: Whether the rows must hold exactly.
        """
        errors = self.without_memory(before).repeat(len(counts) // before.shape[1], axis=1)
        before, rows = np.broadcast_to(before, errors.shape), unit_rows(rows) if frozen else rows
        for block, triangle, gain in self._steps(rows[: counts[-1]], frozen):
            moving = slice(np.sum(counts <= block.start), None)  # the sizes that reach this block
            if labels is None:
                gaps = np.tensordot(rows[block], before[:, moving] - errors[:, moving], 1)
            else:
                gaps = labels[block, None] - np.tensordot(rows[block], errors[:, moving], 1)
            moves = _solve_lower(triangle, gaps.reshape(len(gaps), -1)).reshape(gaps.shape)
            taken = np.arange(block.start, block.stop)[:, None] < counts[moving]
            errors[:, moving] += np.tensordot(gain, moves * taken[..., None], 1)
        return errors

    def risks(
        self,
        images: Callable[[Doubles], Doubles],
        before: Doubles,
        rows: Doubles,
        counts: NDArray[np.int64],
        labels: Doubles | None = None,
        frozen: bool = False,
    ) -> Doubles:
        """For each size, the squared norm of the linear map `images` of what `errors` would give.

        `before` must have one size for all. Each size is then a step from the size before it, so no size
        needs errors of its own.
        """
        errors, rows = self.without_memory(before)[:, 0], unit_rows(rows) if frozen else rows
        targets = rows @ before[:, 0] if labels is None else labels
        start = images(errors)
        risks = np.full(len(counts), np.vdot(start, start))
        for block, triangle, gain in self._steps(rows[: counts[-1]], frozen):
            moves = _solve_lower(triangle, targets[block] - rows[block] @ errors)
            if (inside := (block.start < counts) & (counts < block.stop)).any():
                taken = np.arange(block.start, block.stop) < counts[inside, None]
                risks[inside] = squared_norms(start, images(gain), taken.astype(float), moves)
            errors += gain @ moves
            start = images(errors)
            risks[counts >= block.stop] = np.vdot(start, start)
        return risks

    def _steps(self, rows: Doubles, frozen: bool) -> Iterator[_Step]:
        """Divide the rows into blocks, in each of which every row adds a new direction or none does."""
        root, span, start, delta = self._root, self._span, 0, 0.0 if frozen else 1.0
        while start < len(rows):
            block = rows[start : start + _BLOCK]
            room = 0 if self._determined else len(span) - span.shape[1]
            is_new = np.zeros(len(block), dtype=bool)
            if room:
                outside = _outside(span, _outside(span, block.T))  # the second pass removes rounding
                floor = DEPENDENT * np.linalg.norm(block, axis=1)
                is_new = np.linalg.norm(outside, axis=0) > floor
            if is_new[0]:
                q, r = np.linalg.qr(outside[:, :room])
                count = _leading(np.abs(r.diagonal()) > floor[:room])
                triangle, gain = r[:count, :count].T, _outside(span, q[:, :count])
                # The fit moves by FL⁻¹(b − Vw), so its response S to the labels becomes [S 0] + FL⁻¹[−VS δI].
                response = _solve_lower(triangle, np.hstack([-block[:count] @ root, delta * np.eye(count)]))
                root, span = fitted_to(root, response.shape[1]) + gain @ response, np.hstack([span, gain])
            else:
                triangle, gain, root = _step_within_span(block[: _leading(~is_new)] @ root, root, delta)
            yield _Step(slice(start, start + len(triangle)), triangle, gain)
            start += len(triangle)


def _step_within_span(seen: Doubles, root: Doubles, delta: float) -> tuple[Doubles, Doubles, Doubles]:
    """L, F and the new S of `NestedFits`, where `seen` is VS and `root` is S.

    The new S is S − F(L + δI)⁻¹VS, which is Andrews' update of the square root in a Kalman filter.
    """
    own = delta * np.eye(len(seen))
    if delta and np.vdot(seen, seen) < _MODEST_LEVERAGE:
        triangle = np.asarray(np.linalg.cholesky(own + seen @ seen.T), dtype=np.float64)
        gain = root @ _solve_lower(triangle, seen).T
    else:
        q, r = np.linalg.qr(np.vstack([own, seen.T]))
        signs = np.copysign(1, r.diagonal())
        triangle, gain = r.T * signs, root @ (q[len(seen) :] * signs)
    return triangle, gain, root - gain @ _solve_lower(triangle + own, seen)


def squared_norms(start: Doubles, left: Doubles, weights: Doubles, right: Doubles) -> Doubles:
    """‖E + U·diag(h)·V‖² for each row h of `weights` ≥ 0, where E is `start`, U is `left` and V is `right`.

    Multiplied out it is ‖E‖² + 2h·diag(UᵀEVᵀ) + hᵀ(UᵀU ∘ VVᵀ)h, so all the h share the large products. The
    terms add up to at most (‖E‖ + ∑ hⱼ‖uⱼ‖‖vⱼ‖)² in size. Where they cancel too far, the matrix is formed.
    """
    first, pairs = np.vdot(start, start), (left.T @ left) * (right @ right.T)
    single = np.einsum("ij,ij->i", left.T @ start, right)
    norms = first + np.einsum("ij,ij->i", weights, 2 * single + weights @ pairs)
    sizes = np.square(math.sqrt(first) + weights @ np.sqrt(pairs.diagonal()))
    for row in np.flatnonzero(~(norms > _WORST_CANCELLATION * sizes)):
        matrix = start + (left * weights[row]) @ right
        norms[row] = np.vdot(matrix, matrix)
    return np.asarray(norms)


def _outside(span: Doubles, columns: Doubles) -> Doubles:
    """The part of the columns that is orthogonal to the orthonormal columns of `span`."""
    return columns - span @ (span.T @ columns)


def _leading(flags: NDArray[np.bool_]) -> int:
    """How many are true before the first that is not."""
    return int(np.append(flags, False).argmin())


def _solve_lower(triangle: Doubles, right: Doubles) -> Doubles:
    """L⁻¹·right for one block of rows, where `solve_lower` would take several times as long.

    BLAS takes the transposes as they lie in memory, and a block is too small to keep Ctrl-C waiting.
    """
    return np.asarray(blas.dtrsm(1.0, triangle.T, right.T, side=1).T)
