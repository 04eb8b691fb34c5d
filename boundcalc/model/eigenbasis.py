"""The common eigenbasis of the tasks' covariances, in doubles and to any number of digits.

Covariances that commute (Assumption 2) share their eigenvectors, which are those of a generic weighted sum of
them. For any others the eigenvectors of G stand in, and the later tasks break G's ties.

For --digits, the basis of two matrices is refined by Ogita and Aishima's method. With approximate
eigenvectors of A as the columns of X, let R = I − XᵀX, S = XᵀAX and a_i = S_ii/(1 − R_ii). Then X + XE has
twice as many right digits, where E_ij = (S_ij + a_j R_ij)/(a_j − a_i), or R_ij/2 if a_i and a_j tie. Here A
is G, and H where G ties.
"""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from flint import arb, arb_mat

from boundcalc.io import files
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.reals import Ball, bits_for, precision, raw_ball

COMMUTING = 1e-6
"""Matrices commute if their `commutator` is at most this, which rounding in single precision can explain."""

_MIX = 0.7390851332  # any number that is unlikely to make μ + _MIX·λ tie where (μ, λ) does not
TIE = 1e-10
"""Eigenvalues this close, relatively, differ only by rounding."""

SPARE_DIGITS = 45
"""Digits kept beyond those asked, since (1 − p)ⁿ multiplies the error of an eigenvalue p by up to n."""

MOST_COLUMNS, _MOST_ENTRIES = 150, 10**6  # larger matrices would take too long to refine in balls
_MOST_STEPS = 16  # each doubles the digits, so a refinement that needs more does not converge
_SETTLED = 1e-20  # the refinement stops at a step that is this share of the error allowed


class Root(NamedTuple):
    """A covariance as Vᵀ diag(values) V, without its null space, the largest value first."""

    values: Doubles
    directions: Doubles
    floor: float
    """Eigenvalues up to this cannot be told from 0."""

    @property
    def factor(self) -> Doubles:
        """F with FᵀF the covariance."""
        return np.asarray(np.sqrt(self.values)[:, None] * self.directions)

    @property
    def unit_factor(self) -> Doubles:
        """F for the covariance divided by its largest eigenvalue."""
        return np.asarray(np.sqrt(self.values / self.values[0])[:, None] * self.directions)

    @property
    def unit_floor(self) -> float:
        return float(self.floor / self.values[0])


def commutator(first: Root, second: Root) -> float:
    """‖GH − HG‖/(√2 ‖G‖ ‖H‖) in the Frobenius norm, which is at most 1."""
    mu, lam = (root.values / root.values[0] for root in (first, second))
    overlap = first.directions @ second.directions.T
    # In G's basis the commutator has the entries (μ_i − μ_j)·H_ij. `inside` has those where both i and j lie
    # in the range of G. `outside` has those where μ_j = 0, which stand twice in the whole matrix.
    inside = (overlap * lam) @ overlap.T * (mu[:, None] - mu)
    outside = (mu[:, None] * overlap * lam) @ (second.directions - overlap.T @ first.directions)
    size = np.sqrt(np.square(inside).sum() / 2 + np.square(outside).sum())
    return float(size / (np.linalg.norm(mu) * np.linalg.norm(lam)))


def _range_of(factor: Doubles, floor: float) -> Doubles:
    """The eigenvectors of FᵀF, in rows, whose eigenvalues are above `floor`."""
    _, sizes, directions = np.linalg.svd(factor, full_matrices=False)
    return np.asarray(directions[sizes**2 > floor])


def shared_basis(*roots: Root) -> Doubles:
    """The common eigenvectors of commuting covariances, in rows: those of a generic weighted sum of them.

    One covariance alone would leave the basis open where its eigenvalues repeat.
    """
    return _range_of(_mixed(roots), min(root.unit_floor for root in roots) / 2)


def _mixed(roots: Sequence[Root]) -> Doubles:
    """A factor of a weighted sum of the covariances."""
    weights = _MIX ** np.sqrt(np.arange(len(roots)))
    return np.vstack([np.sqrt(weight) * x.unit_factor for weight, x in zip(weights, roots, strict=True)])


def first_basis(first: Root, *later: Root) -> Doubles:
    """The eigenvectors of G. The later tasks decide where eigenvalues of G repeat, and in its null space."""
    basis, other = first.directions.copy(), _mixed(later)
    for tied in np.split(np.arange(len(basis)), tie_breaks(first.values)):
        if len(tied) > 1:
            within = other @ basis[tied].T
            basis[tied] = np.linalg.eigh(within.T @ within)[1].T @ basis[tied]
    return np.vstack([basis, beyond(basis, other, min(root.unit_floor for root in later))])


def beyond(basis: Doubles, rows: Doubles, floor: float) -> Doubles:
    """Orthonormal directions that `rows` have outside the basis, with squared sizes above `floor`."""
    for _ in range(2):  # the second pass removes what rounding left
        rows = rows - rows @ basis.T @ basis
    return _range_of(rows, floor)


def tie_breaks(descending: Doubles, tie: float = TIE) -> np.typing.NDArray[np.intp]:
    """Where a value differs from the one before it by more than rounding."""
    return np.flatnonzero(descending[1:] < descending[:-1] * (1 - tie)) + 1


def off_diagonal(factor: Doubles) -> float:
    """The share of FᵀF, in the Frobenius norm, that lies off its diagonal."""
    scaled = factor / np.abs(factor).max()
    covariance = scaled.T @ scaled
    whole = np.linalg.norm(covariance)
    np.fill_diagonal(covariance, 0)
    return float(np.linalg.norm(covariance) / whole)


def coupling(factor: Doubles) -> float:
    """Under FᵀF, the largest sum of one direction's squared correlations with the others."""
    lengths = np.linalg.norm(factor, axis=0)
    unit = factor[:, lengths > 0] / lengths[lengths > 0]
    return float(np.square(unit.T @ unit).sum(axis=0).max() - 1)


class Refined(NamedTuple):
    basis: Any
    """An array of balls, with one direction in each row."""
    spectra: list[list[Fraction]]
    """The diagonals of G and H in that basis."""


def refine(
    pair: Sequence[files.Matrix], kind: str, basis: Doubles, spectra: Sequence[Doubles], digits: int
) -> Refined | None:
    """Refine `basis` and the two `spectra` in it from doubles to `digits`.

    `pair` holds samples in rows if `kind` is "features", and otherwise G and H. The result is None if the
    matrices are too large, or if a zero or a tie of the spectra holds only to rounding.
    """
    rank, columns = basis.shape
    if columns > MOST_COLUMNS or max(matrix.values.size for matrix in pair) > _MOST_ENTRIES:
        return None
    rough = [np.pad(spectrum, (0, columns - rank)) for spectrum in spectra]
    # For each pair of directions, G tells them apart, or else H does, or they tie in both.
    apart = [np.abs(x - x[:, None]) > TIE * np.maximum(x, x[:, None]) for x in rough]
    apart[1] &= ~apart[0]
    with precision(bits_for(digits + 2 * SPARE_DIGITS)):
        tolerance = arb(10) ** -(digits + SPARE_DIGITS)
        covariances = [_covariance(matrix, kind) for matrix in pair]
        # The method needs a square X, so the directions that no task has are added.
        vectors = arb_mat(np.vstack([basis, np.linalg.svd(basis)[2][rank:]]).T.tolist())
        for _ in range(_MOST_STEPS):
            rotated = [_array(vectors.transpose() * matrix * vectors) for matrix in covariances]
            step = _correction(vectors, rotated, apart)
            if np.abs(step).max() < tolerance * _SETTLED:
                break
            vectors = (vectors + vectors * arb_mat(step.tolist())).mid()
        else:
            return None
        found = []
        for matrix, values, tied in zip(rotated, rough, (~apart[0], ~apart[0] & ~apart[1]), strict=True):
            diagonal = matrix.diagonal()
            # Where values tie, the matrix must be a multiple of I; where they are 0, it must vanish.
            levels = np.where(values > 0, diagonal[tied.argmax(axis=1)], arb(0))
            if not np.abs((matrix - np.diag(levels))[tied]).max() < tolerance * values[values > 0].min():
                return None
            found.append([as_fraction(level, digits) for level in levels[:rank]])
        return Refined(_array(vectors).T[:rank], found)


def _covariance(matrix: files.Matrix, kind: str) -> Any:
    height, width = matrix.values.shape
    exact = arb_mat([[raw_ball(matrix.exact(i, j)) for j in range(width)] for i in range(height)])
    return exact.transpose() * exact / height if kind == "features" else (exact + exact.transpose()) / 2


def _array(matrix: Any) -> Any:
    return np.array(matrix.mid().tolist(), dtype=object)


def _correction(vectors: Any, rotated: Sequence[Any], apart: Sequence[Any]) -> Any:
    """E of the module's docstring. For G and H, `rotated` has S, and `apart` the (i, j) that it decides."""
    defect = np.eye(vectors.nrows(), dtype=int) - _array(vectors.transpose() * vectors)
    step = defect / 2
    for matrix, pairs in zip(rotated, apart, strict=True):
        values, (i, j) = matrix.diagonal() / (1 - defect.diagonal()), np.nonzero(pairs)
        step[i, j] = (matrix[i, j] + values[j] * defect[i, j]) / (values[j] - values[i])
    return np.frompyfunc(arb.mid, 1, 1)(step)


def in_basis(basis: Any, vector: Sequence[Ball], digits: int) -> Any:
    """The coordinates of `vector` in `basis`. Round-off is set to 0, as it could outweigh a tiny bias."""
    found = basis @ np.array(vector)
    noise = np.abs(vector).sum() * arb(10) ** -(digits + SPARE_DIGITS)
    return np.where(np.abs(found) < noise, arb(0), found)


def as_fraction(value: Ball, digits: int) -> Fraction:
    """The midpoint, or a simple fraction that agrees with it far beyond `digits`, so that 1/n ties."""
    mantissa, exponent = map(int, value.mid().man_exp())
    middle = mantissa * Fraction(2) ** exponent
    simple = middle.limit_denominator(10**15)
    return simple if abs(simple - middle) * 10 ** (digits + SPARE_DIGITS) <= abs(middle) else middle
