"""--features and --covariances: two matrices, as two spectra in one basis."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from boundcalc import files
from boundcalc.errors import AccuracyError, InputError
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.reals import ball, bits_for, precision
from boundcalc.problem import eigenbasis, refinement
from boundcalc.problem.building import listed_vector
from boundcalc.problem.eigenbasis import COMMUTING, TIE, Root
from boundcalc.problem.specs import Data, Spec

_LARGEST_ENTRY = 1e100
_SIMPLE_DENOMINATOR, _LAST_DIGITS = 10**6, 1e-12
_NOISE = 1e-5  # asymmetry and negative eigenvalues up to this, relatively, are taken for rounding
_COARSEST_ROUNDING = 5e-3
_LAPACK_DIGITS = 15
_UNREFINED_DIGITS = 9  # the most that a risk keeps of those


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
    given: Sequence[files.Matrix] = ()
    digits: int | None = None
    """Those that the spectra are good for, if that is more than double precision."""
    fine_basis: Any = None
    """With `digits`: the basis in balls, unless the matrices were diagonal."""
    _by_digits: dict[int, "Matrices"] = field(default_factory=dict, init=False)

    @property
    def commute(self) -> bool:
        return max(self.commutator, self.off_diagonal / 10) <= COMMUTING

    def notes(self, design: str) -> list[str]:
        notes = list(dict.fromkeys(note for matrix in self.given for note in matrix.notes))
        if self.digits and self.roots is not None:
            notes.append(
                "The eigenvectors are found numerically, so the digits are estimated, not certified."
            )
        if design != "onehot" or self.one_hot is not False:
            return notes
        cause = "the inputs are not one-hot" + ("" if self.commute else ", and G and H do not commute")
        return [
            *notes,
            f"Theorem 10 does not cover these matrices: {cause}. The figures are those of the one-hot "
            "problem with the same diagonals; `simulate` can use the matrices as they are.",
        ]

    def to_digits(self, digits: int) -> "Matrices":
        """The same with spectra and a basis that are good to `digits`, or an AccuracyError."""
        if digits not in self._by_digits:
            with threadpool_limits(1, user_api="blas"):
                self._by_digits[digits] = replace(self, digits=digits, **self._refined(digits))
        return self._by_digits[digits]

    def _refined(self, digits: int) -> dict[str, Any]:
        if self.roots is None:
            return {}
        rough = [data.column.doubles for data in self.spectra]
        refined = refinement.refine(self.given, self.kind, self.basis, rough, digits)
        if refined and not any(map(_loses_a_tie, self.spectra, refined.spectra)):
            spectra = [
                _exact_data(*task, digits + refinement.SPARE_DIGITS)
                for task in zip(self.origins, refined.spectra, strict=True)
            ]
            return {"spectra": spectra, "fine_basis": refined.basis}
        # LAPACK's error is relative to the largest eigenvalue.
        spread = max(values.max() / values[values > 0].min() for values in rough)
        error = max(1e-15 * spread, self.off_diagonal * self.commute)
        reached = max(0, min(_UNREFINED_DIGITS, int(-math.log10(error)) - 1))
        if digits > reached:
            raise AccuracyError(
                f"--digits: reached {reached} of the {digits} digits (the matrices have over "
                f"{refinement.MOST_COLUMNS} columns, or eigenvalues that equal 0, 1/n or each other only to "
                "rounding); ask for fewer, or give the eigenvalues themselves with --spectrum"
            )
        return {"spectra": [Data(replace(data.column, right_digits=_LAPACK_DIGITS)) for data in self.spectra]}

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
        if self.digits is None or (self.roots is not None and self.fine_basis is None):
            return Data(
                files.Column("--w", self.basis @ values, None, None, (), self.digits and _LAPACK_DIGITS)
            )
        exact = [vector.exact(index) for index in range(1, columns + 1)]
        right_digits = self.digits + refinement.SPARE_DIGITS
        with precision(bits_for(self.digits + 2 * refinement.SPARE_DIGITS)):
            if self.roots is None:
                found = [exact[column] for column in self.basis.argmax(axis=1)]
                if all(isinstance(entry, Fraction) for entry in found):
                    return _exact_data("--w", found)
                balls = np.array(list(map(ball, found)))
            else:
                balls = refinement.in_basis(self.fine_basis, list(map(ball, exact)), self.digits)
            return _exact_data("--w", [refinement.as_fraction(x, self.digits) for x in balls], right_digits)


def _loses_a_tie(rough: Data, refined: Sequence[Fraction]) -> bool:
    """Whether an eigenvalue that was taken for some 1/n is only near it, so that J would hang on rounding."""
    return any(
        old.numerator == 1 and old != new for old, new in zip(rough.column.exact or (), refined, strict=True)
    )


def read_matrices(kind: str, given: Sequence[Any]) -> Matrices:
    # On a busy machine the threads of BLAS wait for each other, and an SVD takes a hundred times as long.
    with threadpool_limits(1, user_api="blas"):
        pair = [_matrix(source, place) for place, source in enumerate(given, 1)]
        return replace(_read(kind, pair), given=pair)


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
            return _diagonal(pair)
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


def _exact_data(origin: str, values: Sequence[Any], right_digits: int | None = None) -> Data:
    return Data(files.Column(origin, np.array(values, dtype=float), values, None, (), right_digits))


def _unrounded(origin: str, values: Doubles) -> Data:
    """An eigenvalue within rounding of a simple fraction is that fraction, so that a tie with 1/n is one."""

    def simplest(value: float) -> Fraction:
        simple = Fraction(value).limit_denominator(_SIMPLE_DENOMINATOR)
        return simple if abs(simple - value) <= _LAST_DIGITS * value else Fraction(value)

    return _exact_data(origin, list(map(simplest, values.tolist())))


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


def _diagonal(pair: Sequence[files.Matrix]) -> Matrices:
    """Of diagonal covariances. Nothing is rounded, so no eigenvalue is too small."""
    mu, lam = (matrix.values.diagonal() for matrix in pair)
    exact = [[matrix.exact(i, i) for i in range(len(mu))] for matrix in pair]
    order = sorted(np.flatnonzero(mu + lam).tolist(), key=lambda i: (-exact[0][i], -exact[1][i]))
    return Matrices(
        kind="covariances",
        origins=[matrix.origin for matrix in pair],
        basis=np.eye(len(mu))[order],
        spectra=[
            _exact_data(matrix.origin, [values[i] for i in order])
            for matrix, values in zip(pair, exact, strict=True)
        ],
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
