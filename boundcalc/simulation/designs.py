"""How dense inputs are drawn. A sample X is kept as a factor R with RᵀR = XᵀX, so that n costs nothing."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import structural_rank

from boundcalc.numerics.doubles import Doubles
from boundcalc.simulation.onehot import draw_counts

Random = np.random.Generator

_DEPENDENT = 1e-10  # a singular value below this, among rows of length about 1, is rounding


class Sample(NamedTuple):
    factor: Doubles
    """Its rows are independent."""
    sketch: Callable[[Random, int], Doubles]
    """A CountSketch of the same X, with that many rows."""


def bartlett(random: Random, n: int, size: int) -> Doubles:
    """The R of the QR factorisation of an n × size standard normal matrix."""
    rows = min(n, size)
    factor = random.standard_normal((rows, size))
    factor[:, :rows] = np.triu(factor[:, :rows])
    np.fill_diagonal(factor, np.sqrt(random.chisquare(float(n) - np.arange(rows))))
    return factor


def _gaussian(random: Random, n: int, size: int, coloured: Callable[[Doubles], Doubles]) -> Sample:
    factor = coloured(bartlett(random, n, size))

    def sketch(random: Random, buckets: int) -> Doubles:
        # X = QR with Q uniform, and the rows of a CountSketch are orthogonal: only their lengths matter.
        counts = draw_counts(random, n, np.full(buckets, 1 / buckets), 1, exclusive=True)[0]
        used = np.flatnonzero(counts)
        normal = random.standard_normal((len(used), len(factor)))
        q, r = np.linalg.qr(np.vstack([normal, bartlett(random, n - len(used), len(factor))]))
        mixing = np.zeros((buckets, len(factor)))
        mixing[used] = np.sqrt(counts[used, None]) * q[: len(used)] * np.sign(r.diagonal())
        return mixing @ factor

    return Sample(factor, sketch)


class Diagonal:
    """x = diag(spectrum)^(1/2) z."""

    def __init__(self, spectrum: Doubles) -> None:
        self.spectrum = spectrum
        # Largest first, so that the triangle of R lies along the scales of its columns.
        self.order = np.argsort(-spectrum, kind="stable")[: np.count_nonzero(spectrum)]

    def draw(self, random: Random, n: int) -> Sample:
        places = np.zeros(len(self.spectrum), dtype=np.intp)
        places[self.order] = np.arange(len(self.order))
        roots = np.sqrt(self.spectrum)
        return _gaussian(random, n, len(self.order), lambda white: white.take(places, axis=1) * roots)

    def risks(self, errors: Doubles) -> Doubles:
        """eᵀGe for each column e."""
        return np.asarray(np.einsum("i,ij,ij->j", self.spectrum, errors, errors))


class Correlated:
    """x = Fᵀz, so that the covariance is FᵀF."""

    def __init__(self, root: Doubles) -> None:
        self.root = root

    def draw(self, random: Random, n: int) -> Sample:
        return _gaussian(random, n, len(self.root), lambda white: white @ self.root)

    def risks(self, errors: Doubles) -> Doubles:
        return np.asarray(np.square(self.root @ errors).sum(axis=0))


class Resampled(Correlated):
    """x = Fᵀz, where z is one of the rows of `whitened`, drawn with replacement."""

    def __init__(self, root: Doubles, whitened: Doubles) -> None:
        super().__init__(root)
        self.whitened = whitened

    def draw(self, random: Random, n: int) -> Sample:
        rows = len(self.whitened)
        counts = draw_counts(random, n, np.full(rows, 1 / rows), 1, exclusive=True)[0]
        drawn, counts = self.whitened[counts > 0], counts[counts > 0]
        triangle = np.asarray(np.linalg.qr(np.sqrt(counts[:, None]) * drawn, mode="r"))
        _, sizes, directions = np.linalg.svd(triangle, full_matrices=False)
        kept = sizes > _DEPENDENT * np.sqrt(float(n))
        white = np.linalg.qr(sizes[kept, None] * directions[kept], mode="r")

        def sketch(random: Random, buckets: int) -> Doubles:
            chances = np.full(2 * buckets, 1 / (2 * buckets))
            signed = np.array([draw_counts(random, int(c), chances, 1, exclusive=True)[0] for c in counts])
            return np.asarray((signed[:, :buckets] - signed[:, buckets:]).T @ drawn @ self.root)

        return Sample(white @ self.root, sketch)


def generic_rank(matrix: Doubles) -> int:
    """Of a matrix whose nonzero entries are in general position, however small they are."""
    return int(structural_rank(csr_array(matrix != 0)))


def numerical_rank(matrix: Doubles) -> int:
    lengths = np.linalg.norm(matrix, axis=1, keepdims=True)
    return int(np.linalg.matrix_rank(matrix / np.where(lengths > 0, lengths, 1), tol=_DEPENDENT))
