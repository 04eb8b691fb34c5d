"""Put w* and a matrix Σ, which come in the columns of the user's matrices, in the basis of the spectra."""

from dataclasses import replace

import numpy as np

from boundcalc.errors import InputError, mention
from boundcalc.io import files
from boundcalc.model.eigenbasis import COMMUTING, off_diagonal
from boundcalc.model.matrices import LAPACK_DIGITS, Matrices
from boundcalc.model.parsed import Parsed
from boundcalc.model.sigma import MatrixSigma
from boundcalc.model.specs import Data
from boundcalc.numerics.doubles import Doubles

_ROUNDING = 1e-24  # a diagonal entry of Σ below this share of the largest is taken for 0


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
        diagonal[diagonal < _ROUNDING * diagonal.max()] = 0
    is_diagonal = not factor.any() or off_diagonal(factor) <= COMMUTING**2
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
