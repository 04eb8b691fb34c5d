"""--features and --covariances: two matrices, as two spectra in one basis."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from boundcalc import files
from boundcalc.errors import InputError
from boundcalc.numerics.doubles import Doubles
from boundcalc.problem import eigenbasis
from boundcalc.problem.building import listed_vector
from boundcalc.problem.eigenbasis import COMMUTING, TIE, Root
from boundcalc.problem.specs import Data, Spec

_LARGEST_ENTRY = 1e100
_SIMPLE_DENOMINATOR, _LAST_DIGITS = 10**6, 1e-12
_NOISE = 1e-5  # asymmetry and negative eigenvalues up to this, relatively, are taken for rounding
_COARSEST_ROUNDING = 5e-3


@dataclass(frozen=True, eq=False, kw_only=True)
class Matrices:
    kind: str
    """features or covariances."""
    origins: Sequence[str]
    basis: Doubles
    """Its rows are the common directions, in the coordinates of the matrices' columns."""
    spectra: Sequence[Data]
    """The diagonals of G and H in that basis."""
    ranks: Sequence[int]
    commutator: float = 0.0
    off_diagonal: float = 0.0
    """The larger of the shares of G and of H that the spectra leave out."""
    one_hot: bool | None
    """Whether the inputs are; None if covariances cannot tell."""
    roots: Sequence[Doubles] | None = None
    """F in that basis, with FᵀF = G and H. None if they were diagonal as given."""
    whitened: Sequence[Doubles] = ()
    """Of features: Z, with ZF the rows in that basis."""
    reading_notes: Sequence[str] = ()

    @property
    def commute(self) -> bool:
        return max(self.commutator, self.off_diagonal / 10) <= COMMUTING

    def notes(self, design: str) -> list[str]:
        if design != "onehot" or self.one_hot is not False:
            return list(self.reading_notes)
        cause = "the inputs are not one-hot" + ("" if self.commute else ", and G and H do not commute")
        return [
            *self.reading_notes,
            f"Theorem 10 does not cover these matrices: {cause}. The figures are those of the one-hot "
            "problem with the same diagonals; `simulate` can use the matrices as they are.",
        ]

    def rotated(self, w: Spec) -> Spec:
        """Values, one for each column, in the common basis. A formula in i is read there as it is."""
        vector, columns = listed_vector(w, {}), self.basis.shape[1]
        if vector is None:
            return w
        if vector.size > columns or (isinstance(w, Data) and vector.size < columns):
            raise InputError(
                f"it has {vector.size} entries, and the matrices have {columns} columns; give one for each"
            )
        values = vector.doubles(columns)
        _require_range(values, "it")
        return _data("--w", self.basis @ values)


def read_matrices(kind: str, given: Sequence[Any]) -> Matrices:
    # On a busy machine the threads of BLAS wait for each other, and an SVD takes a hundred times as long.
    with threadpool_limits(1, user_api="blas"):
        pair = [_matrix(source, place) for place, source in enumerate(given, 1)]
        notes = tuple(dict.fromkeys(note for matrix in pair for note in matrix.notes))
        return replace(_read(kind, pair), reading_notes=notes)


def _read(kind: str, pair: Sequence[files.Matrix]) -> Matrices:
    origins, arrays = tuple(m.origin for m in pair), tuple(m.values for m in pair)
    first, second = (matrix.names or [] for matrix in pair)
    if first != second and sorted(first) == sorted(second):
        raise InputError(
            f"{origins[0]} and {origins[1]} have their columns in different orders; use one order"
        )
    if arrays[0].shape[1] != arrays[1].shape[1]:
        raise InputError(
            f"{origins[0]} has {arrays[0].shape[1]} columns and {origins[1]} has {arrays[1].shape[1]}; "
            "both tasks need the same features, one in each column"
        )
    whitened: Sequence[Doubles] = ()
    if kind == "features":
        roots, whitened = zip(*map(_feature_root, arrays), strict=True)
    else:
        arrays = tuple(map(_symmetric, pair))
        if all(np.count_nonzero(a) == np.count_nonzero(a.diagonal() > 0) for a in arrays):
            return _diagonal(origins, *(array.diagonal() for array in arrays))
        roots = tuple(map(_covariance_root, arrays, origins, map(_rounding, pair)))
    distance = eigenbasis.commutator(*roots)
    basis = (eigenbasis.shared_basis if distance <= COMMUTING else eigenbasis.first_basis)(*roots)
    mu, lam = (_diagonal_of(root, root.factor @ basis.T) for root in roots)
    # Matrices that commute only roughly were rounded coarsely, and so were their ties.
    mu = _levelled(mu, _NOISE if TIE < distance <= COMMUTING else TIE)
    order = np.lexsort((-lam, -mu))
    basis, spectra = basis[order], [mu[order], lam[order]]
    basis *= np.sign(basis[np.arange(len(basis)), np.abs(basis).argmax(axis=1)])[:, None]
    factors = [root.factor @ basis.T for root in roots]
    possible = distance <= COMMUTING and _may_be_one_hot(spectra)
    return Matrices(
        kind=kind,
        origins=origins,
        basis=basis,
        spectra=list(map(_unrounded, origins, spectra)),
        ranks=[len(root.values) for root in roots],
        commutator=distance,
        off_diagonal=max(map(eigenbasis.off_diagonal, factors)),
        one_hot=possible and (_are_one_hot(np.vstack(arrays)) if whitened else None),
        roots=[factor * (spectrum > 0) for factor, spectrum in zip(factors, spectra, strict=True)],
        whitened=whitened,
    )


def _data(origin: str, values: Doubles) -> Data:
    return Data(files.Column(origin, values, None, None, ()))


def _unrounded(origin: str, values: Doubles) -> Data:
    """An eigenvalue within rounding of a simple fraction is that fraction, so that a tie with 1/n is one."""

    def simplest(value: float) -> Fraction:
        simple = Fraction(value).limit_denominator(_SIMPLE_DENOMINATOR)
        return simple if abs(simple - value) <= _LAST_DIGITS * value else Fraction(value)

    exact = list(map(simplest, values.tolist()))
    return Data(files.Column(origin, np.array(exact, dtype=float), exact, None, ()))


def _matrix(source: Any, place: int) -> files.Matrix:
    matrix = files.read_matrix(source, origin=f"array {place}")
    if not matrix.values.any():
        raise InputError(f"every entry of {matrix.origin} is 0; give a matrix with a nonzero entry")
    _require_range(matrix.values, matrix.origin)
    return matrix


def _require_range(values: Doubles, name: str) -> None:
    largest = np.abs(values).max()
    if not np.isfinite(largest):
        raise InputError(f"{name} has an entry that is not a finite double; correct it")
    if largest and not 1 / _LARGEST_ENTRY <= largest <= _LARGEST_ENTRY:
        raise InputError(f"{name} has entries of size {largest:.0e}, too far from 1 for doubles; rescale it")


def _truncated(values: Doubles, directions: Doubles, noise: float = 0.0) -> Root:
    floor = max(values[0] * max(len(values), 10) * float(np.finfo(float).eps), 2 * noise)
    return Root(values[values > floor], directions[values > floor], floor)


def _feature_root(rows: Doubles) -> tuple[Root, Doubles]:
    """Of XᵀX/N, which is never formed: there may be far more features than rows."""
    left, sizes, directions = np.linalg.svd(rows, full_matrices=False)
    root = _truncated(sizes**2 / len(rows), directions)
    return root, left[:, : len(root.values)] * np.sqrt(len(rows))


def _rounding(matrix: files.Matrix) -> Doubles:
    """What printing may have changed in each entry. Very few digits are more likely exact than rounded."""
    largest = np.full_like(matrix.values, np.abs(matrix.values).max())
    return np.minimum(matrix.rounding, _COARSEST_ROUNDING * largest)


def _symmetric(given: files.Matrix) -> Doubles:
    matrix, origin = given.values, given.origin
    way_out = "give a covariance matrix, or use --features for rows of samples"
    if matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"{origin} has shape {matrix.shape}, which is not square; {way_out}")
    if (np.abs(matrix - matrix.T) > _NOISE * np.abs(matrix).max() + 2 * _rounding(given)).any():
        raise InputError(f"{origin} is not symmetric; {way_out}")
    return (matrix + matrix.T) / 2


def _covariance_root(matrix: Doubles, origin: str, rounding: Doubles) -> Root:
    values, vectors = np.linalg.eigh(matrix)
    # Errors of at most E in the entries change vᵀAv by at most |v|ᵀE|v|.
    sizes = np.abs(vectors[:, values < 0])
    if (values[values < 0] + (sizes * (rounding @ sizes)).sum(axis=0) < -_NOISE * values[-1]).any():
        raise InputError(
            f"{origin} has the eigenvalue {values[0]:.3g}, so it is not a covariance; "
            "give a positive semidefinite matrix"
        )
    return _truncated(values[::-1], vectors.T[::-1], -values[0])


def _diagonal_of(root: Root, factor: Doubles) -> Doubles:
    values = np.square(factor).sum(axis=0)
    return np.where(values > root.floor / 2, values, 0)


def _levelled(values: Doubles, tie: float) -> Doubles:
    """Values that tie become equal, so that rounding does not decide their order."""
    order, levelled = np.argsort(-values), values.copy()
    for tied in np.split(order, eigenbasis.tie_breaks(values[order], tie)):
        levelled[tied] = values[tied].mean()
    return levelled


def _diagonal(origins: Sequence[str], mu: Doubles, lam: Doubles) -> Matrices:
    """Nothing need be rounded, so no eigenvalue is too small."""
    order = np.lexsort((-lam, -mu))[: np.count_nonzero(mu + lam)]
    return Matrices(
        kind="covariances",
        origins=origins,
        basis=np.eye(len(mu))[order],
        spectra=list(map(_data, origins, (mu[order], lam[order]))),
        ranks=[int(np.count_nonzero(spectrum)) for spectrum in (mu, lam)],
        one_hot=_may_be_one_hot([mu, lam]) and None,
    )


def _may_be_one_hot(spectra: Sequence[Doubles]) -> bool:
    return all(spectrum.sum() <= 1 + COMMUTING for spectrum in spectra)


def _are_one_hot(rows: Doubles) -> bool:
    """Whether each row is 0 or, up to its sign, a vector of one orthonormal basis."""
    rows = rows[np.linalg.norm(rows, axis=1) > COMMUTING]
    if not len(rows) or np.abs(np.linalg.norm(rows, axis=1) - 1).max() > COMMUTING:
        return False
    # Along any line, equal rows fall together and others almost surely do not.
    order = np.argsort(np.abs(rows @ np.random.default_rng(0).standard_normal(rows.shape[1])))
    alike = np.abs(np.einsum("ij,ij->i", rows[order[1:]], rows[order[:-1]])) > 1 - 10 * COMMUTING
    distinct = rows[order[np.r_[True, ~alike]]]
    if len(distinct) > 2 * rows.shape[1]:
        return False
    overlaps = np.abs(distinct @ distinct.T)
    return bool(np.minimum(overlaps, np.abs(overlaps - 1)).max() <= 10 * COMMUTING)
