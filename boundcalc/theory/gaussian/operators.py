"""Run the Gaussian terms on matrices: the one coordinate holds whole matrices, and a sum is a trace."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from flint import arb

from boundcalc.errors import AccuracyError, mention
from boundcalc.numerics.arithmetic import Sample, Scalar
from boundcalc.numerics.doubles import DoubleArithmetic, Doubles
from boundcalc.numerics.layout import Layout
from boundcalc.numerics.reals import Ball
from boundcalc.problem.instance import Instance
from boundcalc.theory.coordinate import Setting, spectrum_name
from boundcalc.theory.gaussian.terms import GaussianCoordinate, GaussianTerm
from boundcalc.theory.gaussian.totals import BallTotals


@dataclass(frozen=True, eq=False)
class Operator:
    """A matrix or a column. × is the matrix product, and a number stands for that multiple of I."""

    entries: Doubles

    def __add__(self, other: "Operator | float") -> "Operator":
        if isinstance(other, Operator):
            return Operator(self.entries + other.entries)
        return Operator(self.entries + other * np.eye(len(self.entries))) if other else self

    def __sub__(self, other: "Operator | float") -> "Operator":
        return self + -1 * other

    def __mul__(self, other: "Operator | float") -> "Operator":
        return Operator(self.entries @ other.entries if isinstance(other, Operator) else self.entries * other)

    def __truediv__(self, other: float) -> "Operator":
        return Operator(self.entries / other)

    __radd__ = __add__
    __rmul__ = __mul__


class _Whole(GaussianCoordinate):
    signals: Sequence[Operator]
    """Each task's w* as a column, and last the best single fit."""

    def transposed(self, value: Scalar) -> Scalar:
        return Operator(value.entries.T) if isinstance(value, Operator) else value

    def target(self, measured_on: int | None) -> Operator:
        return self.signals[-1 if measured_on is None else measured_on]

    def offset(self, measured_on: int | None, task: int) -> Operator:
        return self.target(measured_on) - self.signals[task]


class MatrixTotals(BallTotals):
    """A sum is the trace of the term, at the one coordinate that holds the matrices."""

    def __init__(
        self, instance: Instance, covariances: Sequence[Doubles], signals: Sequence[Doubles]
    ) -> None:
        super().__init__(instance, Layout(1, {}), None, exact=False)
        values = {spectrum_name(task): Operator(matrix) for task, matrix in enumerate(covariances)}
        sample = Sample(DoubleArithmetic(), values, {}, frozenset())
        self._whole = _Whole(sample, Setting.of(instance), lambda quantity: float(self.of(quantity)))
        self._whole.signals = [Operator(signal[:, None]) for signal in signals]

    def _summed(self, terms: Sequence[GaussianTerm]) -> list[Ball]:
        with np.errstate(all="ignore"):
            traces = [term(self._whole).entries.trace() for term in terms]
        if not np.isfinite(traces).all():
            raise AccuracyError(
                f"the risk is beyond the range of doubles; rescale the matrices or {mention('--w')}"
            )
        return list(map(arb, traces))
