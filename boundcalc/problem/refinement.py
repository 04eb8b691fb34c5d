"""The common basis of two matrices to more digits than LAPACK gives, for --digits.

The method is Ogita and Aishima's. With approximate eigenvectors of A as the columns of X, let
R = I − XᵀX, S = XᵀAX and a_i = S_ii/(1 − R_ii). Then X + XE has twice as many right digits, where
E_ij = (S_ij + a_j R_ij)/(a_j − a_i), or R_ij/2 if a_i and a_j tie. Here A is G, and H where G ties.
"""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from flint import arb, arb_mat

from boundcalc import files
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.reals import Ball, bits_for, precision, raw_ball
from boundcalc.problem.eigenbasis import TIE

MOST_COLUMNS = 150
SPARE_DIGITS = 45
"""Digits kept beyond those asked, since (1 − p)ⁿ multiplies the error of an eigenvalue p by up to n."""

_MOST_ENTRIES = 10**6
_MOST_STEPS = 16


class Refined(NamedTuple):
    basis: Any
    """An array of balls, with one direction in each row."""
    spectra: list[list[Fraction]]


def refine(
    pair: Sequence[files.Matrix], kind: str, basis: Doubles, spectra: Sequence[Doubles], digits: int
) -> Refined | None:
    """Refine `basis` and the two `spectra` in it from doubles to `digits`. `kind` says what `pair` holds.

    None if the matrices are too large, or if a zero or a tie of the spectra holds only to rounding.
    """
    rank, columns = basis.shape
    if columns > MOST_COLUMNS or max(matrix.values.size for matrix in pair) > _MOST_ENTRIES:
        return None
    rough = [np.pad(spectrum, (0, columns - rank)) for spectrum in spectra]
    apart = [np.abs(x - x[:, None]) > TIE * np.maximum(x, x[:, None]) for x in rough]
    apart[1] &= ~apart[0]
    with precision(bits_for(digits + 2 * SPARE_DIGITS)):
        tolerance = arb(10) ** -(digits + SPARE_DIGITS)
        covariances = [_covariance(matrix, kind) for matrix in pair]
        vectors = arb_mat(np.vstack([basis, np.linalg.svd(basis)[2][rank:]]).T.tolist())
        for _ in range(_MOST_STEPS):
            rotated = [_array(vectors.transpose() * matrix * vectors) for matrix in covariances]
            step = _correction(vectors, rotated, apart)
            if np.abs(step).max() < tolerance * 1e-20:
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
