"""The matrices of --features and --covariances, turned into spectra in one common basis.

Each task's covariance is given, or is XᵀX/N for its N rows of features. If the covariances commute
(Assumption 2), their diagonals in the common basis are the paper's μ and λ. If they do not, the diagonals are
not enough, so each task also keeps a *root* F, with FᵀF its covariance. Eigenvalues that differ from 0, from
one another or from a simple fraction only by rounding are made equal to it.

`read_matrices` reads and checks the files, and finds the basis (eigenbasis.py). The user gives w* and Σ in
the columns of those files, so `in_common_basis` then rotates both. A spectrum is handed on as `Data`, that
is, as if it had been read from a file of its own.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from itertools import chain, combinations, repeat, starmap
from typing import Any

import numpy as np

from boundcalc.errors import AccuracyError, InputError, mention
from boundcalc.io import files
from boundcalc.model import eigenbasis
from boundcalc.model.eigenbasis import COMMUTING, TIE, Root
from boundcalc.model.parsed import Parsed
from boundcalc.model.sigma import MatrixSigma
from boundcalc.model.specs import Data, Spec
from boundcalc.model.vectors import listed_vector
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.reals import ball, bits_for, precision
from boundcalc.numerics.threads import single_threaded_algebra

_LARGEST_ENTRY = 1e100
_SIMPLE_DENOMINATOR, _LAST_DIGITS = 10**6, 1e-12  # of `_unrounded`: largest denominator, relative gap
_NOISE = 1e-5  # asymmetry and negative eigenvalues up to this, relatively, are taken for rounding
_COARSEST_ROUNDING = 5e-3  # the most that printing is taken to move an entry, as a share of the largest
_RESIDUE = 1e-13  # a column below this share of the median scale is a constant one after centring
_UNLIKE = 100  # columns whose scales differ by this factor may hide one another
_CLEARLY_A_DIRECTION = 1e-10  # a share of the largest eigenvalue; single-precision rounding leaves less
_UNCOUPLED = 5e-3  # an `eigenbasis.coupling` up to this is ignored; a Gaussian risk moves by about that share
_ZERO_IN_SIGMA = 1e-24  # a diagonal entry of Σ below this share of the largest is the square of a rounding
LAPACK_DIGITS = 15
_UNREFINED_DIGITS = 9  # the most digits of a risk that are trusted when the spectra come from LAPACK alone


@dataclass(frozen=True, eq=False, kw_only=True)
class Matrices:
    kind: str
    """features or covariances."""
    origins: Sequence[str]
    basis: Doubles
    """Its rows are the common directions, in the coordinates of the matrices' columns."""
    spectra: Sequence[Data]
    """The diagonals of the covariances G, H, … in that basis."""
    ranks: Sequence[int]
    commutator: float = 0.0
    """The largest ‖GH − HG‖/(√2 ‖G‖ ‖H‖) over the pairs of tasks, in the Frobenius norm."""
    off_diagonal: float = 0.0
    """The largest share of a covariance that its spectrum leaves out."""
    coupled: bool = False
    """Whether small directions are correlated, although `commutator` and `off_diagonal` do not show it."""
    one_hot: bool | None
    """Whether the inputs are one-hot; None if covariances cannot tell."""
    roots: Sequence[Doubles] | None = None
    """Each task's F in that basis, with FᵀF the covariance. None if they were diagonal as given."""
    whitened: Sequence[Doubles] = ()
    """With --features: each task's Z, such that ZF is its rows in that basis (F as in `roots`)."""
    given: Sequence[files.Matrix] = ()
    digits: int | None = None
    """The digits to which the spectra are right, if that is more than double precision."""
    fine_basis: Any = None
    """With `digits`: the basis in balls, unless the matrices were diagonal."""
    _by_digits: dict[int, "Matrices"] = field(default_factory=dict, init=False)

    @property
    def commute(self) -> bool:
        """Whether the spectra alone describe the covariances. `off_diagonal` may be ten times larger."""
        return not self.coupled and max(self.commutator, self.off_diagonal / 10) <= COMMUTING

    def notes(self) -> list[str]:
        notes = list(dict.fromkeys(note for matrix in self.given for note in matrix.table.notes))
        if self.digits and self.roots is not None:
            notes.append(
                "The eigenvectors are found numerically, so the digits are estimated, not certified."
            )
        return notes

    @cached_property
    def lost_column(self) -> str | None:
        """The refusal if rounding hides a column beside a far larger one; least squares would fit it."""
        if self.roots is None:
            return None
        for matrix, rank in zip(self.given, self.ranks, strict=True):
            if rank < min(matrix.values.shape) and (pair := _scales_that_hide(matrix, self.kind, rank)):
                small, large = (repr(matrix.names[i]) if matrix.names else i + 1 for i in pair)
                return (
                    f"{matrix.origin}: column {small} is so much smaller than column {large} that rounding "
                    "would hide it; bring the columns to like scales, by the same factors in every task, or "
                    f"leave the small ones out with {mention(f'--d {rank}')}"
                )
        return None

    @cached_property
    def at_every_scale(self) -> "Matrices":
        """The matrices, read again as not commuting if their small directions are correlated.

        In the Gaussian design small directions weigh as much as large ones, but one large column makes
        any matrices commute, to within a share of their norm.
        """
        if not (self.commute and self.roots) or max(map(eigenbasis.coupling, self.roots)) <= _UNCOUPLED:
            return self
        with single_threaded_algebra():
            return replace(_read(self.kind, self.given, coupled=True), given=self.given)

    def roots_in(self, size: int) -> list[Doubles]:
        """Each task's F on the first `size` directions."""
        roots = self.roots or [np.diag(np.sqrt(data.column.doubles)) for data in self.spectra]
        return [fitted_to(root, size) for root in roots]

    def including(self, rows: Doubles) -> "Matrices":
        """A copy whose basis also spans `rows`. A Σ can tie directions that no task has to the others."""
        outside = eigenbasis.beyond(self.basis, rows / (np.abs(rows).max(initial=0) or 1), TIE**2)
        if not len(outside):
            return self
        zeros = [Fraction(0)] * len(outside)
        return replace(
            self,
            basis=np.vstack([self.basis, outside]),
            spectra=[_exact_data(x.column.origin, [*(x.column.exact or ()), *zeros]) for x in self.spectra],
            roots=self.roots_in(len(self.basis) + len(outside)),
        )

    def to_digits(self, digits: int) -> "Matrices":
        """The same with spectra and a basis that are good to `digits`, or an AccuracyError."""
        if digits not in self._by_digits:
            with single_threaded_algebra():
                self._by_digits[digits] = replace(self, digits=digits, **self._refined(digits))
        return self._by_digits[digits]

    def _refined(self, digits: int) -> dict[str, Any]:
        """The fields that change at `digits`. If refining fails, LAPACK's spectra serve for a few digits."""
        if self.roots is None:
            return {}
        rough = [data.column.doubles for data in self.spectra]
        refined = len(rough) == 2 and eigenbasis.refine(self.given, self.kind, self.basis, rough, digits)
        if refined and not any(map(_loses_a_tie, self.spectra, refined.spectra)):
            spectra = [
                _exact_data(*task, digits + eigenbasis.SPARE_DIGITS)
                for task in zip(self.origins, refined.spectra, strict=True)
            ]
            return {"spectra": spectra, "fine_basis": refined.basis}
        # LAPACK's error is relative to the largest eigenvalue.
        spread = max(values.max() / values[values > 0].min() for values in rough)
        error = 10.0**-LAPACK_DIGITS * spread
        if self.commute:  # the spectra then stand for the matrices, and what is off the diagonal is lost
            error = max(error, self.off_diagonal)
        reached = max(0, min(_UNREFINED_DIGITS, int(-math.log10(error)) - 1))
        if digits > reached:
            raise AccuracyError(
                f"reached {reached} of the {digits} digits (the matrices are more than two, or have over "
                f"{eigenbasis.MOST_COLUMNS} columns, or eigenvalues that equal 0, 1/n or each other only to "
                f"rounding); ask for fewer, or give the eigenvalues themselves with {mention('--spectrum')}",
                option="--digits",
            )
        return {"spectra": [Data(replace(data.column, right_digits=LAPACK_DIGITS)) for data in self.spectra]}

    def rotated(self, w: Spec) -> Spec:
        """w* in the common basis, from one value for each column.

        A formula in i is not rotated: its i counts the common directions, and not the columns.
        """
        vector, columns = listed_vector(w, {}), self.basis.shape[1]
        if vector is None:
            return w
        if vector.size > columns or (isinstance(w, Data) and vector.size < columns):
            raise InputError(
                f"it has {vector.size} entries, and the matrices have {columns} columns; give one for each"
            )
        values = vector.doubles(columns)
        require_range(values, "it")
        if self.digits is None or (self.roots is not None and self.fine_basis is None):
            return Data(
                files.Column("--w", self.basis @ values, None, None, (), self.digits and LAPACK_DIGITS)
            )
        exact = [vector.exact(index) for index in range(1, columns + 1)]
        right_digits = self.digits + eigenbasis.SPARE_DIGITS
        with precision(bits_for(self.digits + 2 * eigenbasis.SPARE_DIGITS)):
            if self.roots is None:
                found = [exact[column] for column in self.basis.argmax(axis=1)]
                if all(isinstance(entry, Fraction) for entry in found):
                    return _exact_data("--w", found)
                balls = np.array(list(map(ball, found)))
            else:
                balls = eigenbasis.in_basis(self.fine_basis, list(map(ball, exact)), self.digits)
            return _exact_data("--w", [eigenbasis.as_fraction(x, self.digits) for x in balls], right_digits)


def in_common_basis(parsed: Parsed, matrices: Matrices) -> Parsed:
    """The problem with the matrices' spectra, and with w* and Σ in their basis.

    Rotating the inputs, w* and Σ together changes no risk, as the paper notes after Assumption 2.
    """
    notes: list[str] = []
    if parsed.lacks_design:  # the problem is parsed again once it has one
        return replace(parsed, matrices=matrices)
    if parsed.design == "gaussian":
        if parsed.d is None and matrices.lost_column:
            raise InputError(matrices.lost_column)
        matrices = matrices.at_every_scale
    if (factor := parsed.reg.value.factor) is not None:
        if factor.shape[1] != matrices.basis.shape[1]:
            raise InputError(
                f"Σ has {factor.shape[1]} columns, and the matrices have {matrices.basis.shape[1]}",
                option="--reg",
            )
        if not _stands_in(parsed, matrices):
            matrices = matrices.including(factor)
        parsed = with_sigma_matrix(parsed, factor @ matrices.basis.T, matrices)
    if parsed.digits:
        matrices = matrices.to_digits(parsed.digits)
    spectra = iter(matrices.spectra)
    parsed = parsed.with_each("spectrum", lambda _: next(spectra))
    for option, spec in (
        *((w.option, w.value) for w in parsed.signals),
        ("--reg", parsed.reg.value.diagonal),
    ):
        if isinstance(spec, Data):
            if spec.column.labels is not None:
                raise InputError(
                    "the file has labels, and the matrices have none; remove them", option=option
                )
            notes += spec.column.notes

    parsed = parsed.with_each("w", matrices.rotated)
    notes += matrices.notes()
    if _stands_in(parsed, matrices):
        notes.append(
            "Theorem 10 does not cover these matrices, whose inputs are not one-hot. As "
            f"{mention('--design onehot')} asks, the figures are those of the one-hot problem with the same "
            "diagonals."
        )
    return replace(parsed, matrices=matrices, notes=(*parsed.notes, *notes))


def _stands_in(parsed: Parsed, matrices: Matrices) -> bool:
    """Whether the one-hot problem with the same diagonals stands in for matrices that are not one-hot."""
    return parsed.design == "onehot" and matrices.one_hot is False


def with_sigma_matrix(parsed: Parsed, factor: Doubles, matrices: Matrices | None = None) -> Parsed:
    """The problem with Σ = FᵀF, for F = `factor` in the spectra's basis. A diagonal Σ acts as `diag:`."""
    diagonal = np.square(factor).sum(axis=0)
    if matrices and matrices.roots is not None:
        diagonal[diagonal < _ZERO_IN_SIGMA * diagonal.max()] = 0
    is_diagonal = not factor.any() or eigenbasis.off_diagonal(factor) <= COMMUTING**2
    if matrices and _stands_in(parsed, matrices):
        # The one-hot problem that stands in for such matrices has their diagonals, scaled alike.
        trace = matrices.spectra[0].column.doubles.sum()
        diagonal, is_diagonal = diagonal / (max(trace, 1) if parsed.normalize else 1), True
    if parsed.design == "onehot" and not is_diagonal:
        raise InputError(
            f"the one-hot design needs a diagonal Σ; for this one add {mention('--design gaussian')}",
            option="--reg",
        )
    data = Data(files.Column("--reg", diagonal, None, None, (), parsed.digits and LAPACK_DIGITS))
    spec = MatrixSigma(data, factor=None if is_diagonal else factor)
    return replace(parsed, reg=parsed.reg._replace(value=spec))


def fitted_to(matrix: Doubles, size: int) -> Doubles:
    """The first `size` columns of the matrix, with zeros for those that it lacks."""
    missing = size - matrix.shape[1]
    return np.pad(matrix, [(0, 0), (0, missing)]) if missing > 0 else matrix[:, :size]


def _loses_a_tie(rough: Data, refined: Sequence[Fraction]) -> bool:
    """Whether an eigenvalue that was taken for 1/n is only near it, so that μ ≥ 1/n hangs on rounding."""
    return any(
        old.numerator == 1 and old != new for old, new in zip(rough.column.exact or (), refined, strict=True)
    )


def read_matrices(kind: str, given: Sequence[Any], layout: files.Layout) -> Matrices:
    """The matrices of all the tasks, in one basis."""
    matrices = read_inputs(given, layout, ())
    for matrix in matrices:
        if not matrix.values.any():
            raise InputError(f"every entry of {matrix.origin} is 0; give a matrix with a nonzero entry")
        # A bare array without labels is as likely a design that was made by hand, such as 1, 2, 3… beside 1.
        if kind == "features" and (matrix.names or matrix.table.lines):
            files.refuse_identifiers(matrix)
    files.require_named_columns(matrices, layout)
    # On a busy machine the threads of BLAS wait for each other, and an SVD takes a hundred times as long.
    with single_threaded_algebra():
        return replace(_read(kind, matrices), given=matrices)


def read_inputs(given: Sequence[Any], layout: files.Layout, targets: Sequence[Any]) -> list[files.Matrix]:
    """Matrices with the same columns, as they are. A column that an entry of `targets` names is left out."""
    matrices = []
    for place, (source, labels) in enumerate(zip(given, chain(targets, repeat(None)), strict=False), 1):
        matrices.append(files.read_matrix(source, origin=f"array {place}", layout=layout, targets=labels))
        require_range(matrices[-1].values, matrices[-1].origin)
    for pair in combinations(matrices, 2):
        _require_same_columns(*pair)
    return matrices


def _require_same_columns(first: files.Matrix, other: files.Matrix) -> None:
    if first.values.shape[1] != other.values.shape[1]:
        raise InputError(
            f"{first.origin} has {first.values.shape[1]} columns and {other.origin} has "
            f"{other.values.shape[1]}; all tasks need the same features, one in each column"
        )
    ours, theirs = ([name.casefold() for name in matrix.names or ()] for matrix in (first, other))
    if ours != theirs and set(ours) & set(theirs):
        place = next(place for place in range(len(ours)) if ours[place] != theirs[place])
        raise InputError(
            f"{first.origin} and {other.origin} have other columns, or their columns in different orders, "
            f"from column {place + 1} on; give every task the same columns, in one order"
        )


def _read(kind: str, given: Sequence[files.Matrix], coupled: bool = False) -> Matrices:
    """The matrices in their shared eigenbasis if they commute and are not `coupled`, and else in G's."""
    origins, arrays = tuple(m.origin for m in given), tuple(m.values for m in given)
    whitened: Sequence[Doubles] = ()
    if kind == "features":
        roots, whitened = zip(*map(_feature_root, arrays), strict=True)
    elif all(_is_diagonal(a) for a in arrays):
        return _diagonal(given)
    else:
        way_out = f"give a covariance matrix, or use {mention('--features')} for rows of samples"
        roots = tuple(covariance_root(matrix, way_out) for matrix in given)
    distance = max(starmap(eigenbasis.commutator, combinations(roots, 2)))
    shared = distance <= COMMUTING and not coupled
    basis = (eigenbasis.shared_basis if shared else eigenbasis.first_basis)(*roots)
    mu, *later = (_diagonal_of(root, root.factor @ basis.T) for root in roots)
    # Matrices that commute only roughly were rounded coarsely, and so were their ties.
    unordered = np.array([_levelled(mu, _NOISE if shared and distance > TIE else TIE), *later])
    # The directions go by falling μ, and ties by the later tasks. Each has its largest entry positive.
    order = np.lexsort(-unordered[::-1])
    basis, spectra = basis[order], list(unordered[:, order])
    basis *= np.sign(basis[np.arange(len(basis)), np.abs(basis).argmax(axis=1)])[:, None]
    factors = [root.factor @ basis.T for root in roots]
    # Commuting matrices with traces of at most 1 may be one-hot. Only rows of features can settle it.
    one_hot: bool | None = False
    if distance <= COMMUTING and _may_be_one_hot(spectra):
        one_hot = _are_one_hot(np.vstack(arrays)) if kind == "features" else None
    return Matrices(
        kind=kind,
        origins=origins,
        basis=basis,
        spectra=list(map(_unrounded, origins, spectra)),
        ranks=[len(root.values) for root in roots],
        commutator=distance,
        off_diagonal=max(map(eigenbasis.off_diagonal, factors)),
        coupled=coupled,
        one_hot=one_hot,
        roots=[factor * (spectrum > 0) for factor, spectrum in zip(factors, spectra, strict=True)],
        whitened=whitened,
    )


def _exact_data(origin: str, values: Sequence[Any], right_digits: int | None = None) -> Data:
    return Data(files.Column(origin, np.array(values, dtype=float), values, None, (), right_digits))


def _unrounded(origin: str, values: Doubles) -> Data:
    """The eigenvalues, each made a simple fraction if within rounding of one, to keep a tie with 1/n."""

    def simplest(value: float) -> Fraction:
        simple = Fraction(value).limit_denominator(_SIMPLE_DENOMINATOR)
        return simple if abs(simple - value) <= _LAST_DIGITS * value else Fraction(value)

    return _exact_data(origin, list(map(simplest, values.tolist())))


def require_range(values: Doubles, name: str) -> None:
    largest = np.abs(values).max(initial=0)
    if not np.isfinite(largest):
        raise InputError(f"{name} has an entry that is not a finite double; correct it")
    if largest and not 1 / _LARGEST_ENTRY <= largest <= _LARGEST_ENTRY:
        raise InputError(f"{name} has entries of size {largest:.0e}, too far from 1 for doubles; rescale it")


def _truncated(values: Doubles, directions: Doubles, noise: float = 0.0) -> Root:
    """The Root without the eigenvalues that LAPACK's rounding, or a `noise` in the input, could explain."""
    floor = max(values[0] * max(len(values), 10) * float(np.finfo(float).eps), 2 * noise)
    return Root(values[values > floor], directions[values > floor], floor)


def _feature_root(rows: Doubles) -> tuple[Root, Doubles]:
    """The Root of XᵀX/N for the N `rows` X, and Z with X = ZF. An SVD avoids XᵀX, which may be far larger."""
    left, sizes, directions = np.linalg.svd(rows, full_matrices=False)
    root = _truncated(sizes**2 / len(rows), directions)
    return root, left[:, : len(root.values)] * np.sqrt(len(rows))


def _scales_that_hide(matrix: files.Matrix, kind: str, rank: int) -> tuple[int, int] | None:
    """The smallest and the largest column, if at like scales the matrix has clearly more than this rank."""
    values = matrix.values
    scales = np.linalg.norm(values, axis=0) if kind == "features" else np.sqrt(np.abs(values.diagonal()))
    live = np.flatnonzero(scales > _RESIDUE * np.median(scales[scales > 0]))
    if len(live) <= rank or scales.max() < _UNLIKE * scales[live].min():
        return None
    scaled = values[:, live] / scales[live]
    gram = scaled[live] / scales[live, None] if kind == "covariances" else None
    with single_threaded_algebra():
        found = np.linalg.svdvals(scaled) ** 2 if gram is None else np.linalg.eigvalsh(gram)[::-1]
    clear = max(_CLEARLY_A_DIRECTION * found[0], -_UNLIKE * found[-1])  # a negative one shows the rounding
    return (live[scales[live].argmin()], int(scales.argmax())) if np.sum(found > clear) > rank else None


def _rounding(matrix: files.Matrix) -> Doubles:
    """What printing may have changed in each entry. Very few digits are more likely exact than rounded."""
    largest = np.full_like(matrix.values, np.abs(matrix.values).max())
    return np.asarray(np.minimum(matrix.rounding, _COARSEST_ROUNDING * largest))


def _is_diagonal(matrix: Doubles) -> bool:
    """Whether the matrix is square and diagonal, with no negative entry."""
    return len(set(matrix.shape)) == 1 and np.count_nonzero(matrix) == np.count_nonzero(matrix.diagonal() > 0)


def covariance_root(given: files.Matrix, way_out: str) -> Root:
    """The Root of a matrix. It is refused unless symmetric and positive semidefinite, up to rounding."""
    matrix, origin = given.values, given.origin
    if matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"{origin} has shape {matrix.shape}, which is not square; {way_out}")
    rounding = _rounding(given)
    if (np.abs(matrix - matrix.T) > _NOISE * np.abs(matrix).max() + 2 * rounding).any():
        raise InputError(f"{origin} is not symmetric; {way_out}")
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
    # Errors of at most E in the entries change vᵀAv by at most |v|ᵀE|v|.
    sizes = np.abs(vectors[:, values < 0])
    if (values[values < 0] + (sizes * (rounding @ sizes)).sum(axis=0) < -_NOISE * values[-1]).any():
        raise InputError(
            f"{origin} has the eigenvalue {values[0]:.3g}, so it is not a covariance; "
            "give a positive semidefinite matrix"
        )
    return _truncated(values[::-1], vectors.T[::-1], -values[0])


def _diagonal_of(root: Root, factor: Doubles) -> Doubles:
    """The diagonal of FᵀF, with 0 for an entry that is only the root's rounding."""
    values = np.square(factor).sum(axis=0)
    return np.where(values > root.floor / 2, values, 0)


def _levelled(values: Doubles, tie: float) -> Doubles:
    """The values, with those within a relative `tie` made equal, so that rounding does not order them."""
    order, levelled = np.argsort(-values), values.copy()
    for tied in np.split(order, eigenbasis.tie_breaks(values[order], tie)):
        levelled[tied] = values[tied].mean()
    return levelled


def _diagonal(given: Sequence[files.Matrix]) -> Matrices:
    """The Matrices of diagonal covariances. Nothing is rounded, so no eigenvalue is too small."""
    spectra = np.array([matrix.values.diagonal() for matrix in given])
    exact = [[matrix.exact(i, i) for i in range(len(matrix.values))] for matrix in given]
    order = sorted(np.flatnonzero(spectra.any(axis=0)).tolist(), key=lambda i: [-task[i] for task in exact])
    return Matrices(
        kind="covariances",
        origins=[matrix.origin for matrix in given],
        basis=np.eye(spectra.shape[1])[order],
        spectra=[
            _exact_data(matrix.origin, [values[i] for i in order])
            for matrix, values in zip(given, exact, strict=True)
        ],
        ranks=np.count_nonzero(spectra, axis=1).tolist(),
        one_hot=None if _may_be_one_hot(list(spectra)) else False,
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
