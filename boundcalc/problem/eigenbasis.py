"""The common eigenbasis of two covariances, or what stands in for it where they do not commute."""

from typing import NamedTuple

import numpy as np

from boundcalc.numerics.doubles import Doubles

COMMUTING = 1e-6
"""A relative distance that rounding can explain, in single precision too."""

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
        return np.asarray(np.sqrt(self.values)[:, None] * self.directions)

    @property
    def unit_factor(self) -> Doubles:
        """Of the covariance divided by its largest eigenvalue."""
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
    _, sizes, directions = np.linalg.svd(factor, full_matrices=False)
    return np.asarray(directions[sizes**2 > floor])


def shared_basis(first: Root, second: Root) -> Doubles:
    """Of commuting matrices. Either one alone would leave the basis open where its eigenvalues repeat."""
    mixed = np.vstack([first.unit_factor, np.sqrt(_MIX) * second.unit_factor])
    return _range_of(mixed, min(first.unit_floor, second.unit_floor) / 2)


def first_basis(first: Root, second: Root) -> Doubles:
    """The eigenvectors of G. Those of H decide where eigenvalues of G repeat, and in its null space."""
    basis, other = first.directions.copy(), second.unit_factor
    for tied in np.split(np.arange(len(basis)), tie_breaks(first.values)):
        if len(tied) > 1:
            within = other @ basis[tied].T
            basis[tied] = np.linalg.eigh(within.T @ within)[1].T @ basis[tied]
    for _ in range(2):  # the second pass removes what rounding left
        other = other - other @ basis.T @ basis
    return np.vstack([basis, _range_of(other, second.unit_floor)])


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
