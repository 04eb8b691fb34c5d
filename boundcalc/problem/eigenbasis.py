"""The common eigenbasis of the covariances, or what stands in for it where they do not commute."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from boundcalc.numerics.doubles import Doubles

COMMUTING = 1e-6
"""Matrices commute if their `commutator` is at most this, which rounding in single precision can explain."""

_MIX = 0.7390851332  # any number that is unlikely to make μ + _MIX·λ tie where (μ, λ) does not
TIE = 1e-10
"""Eigenvalues this close, relatively, differ only by rounding."""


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
    # In G's basis: H within the range of G, and the part of H that leads out of it.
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
