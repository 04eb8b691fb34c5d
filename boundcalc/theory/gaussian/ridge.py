"""Solve Σ e/(e+z) = n for z: the ridge penalty that minimum-norm interpolation acts like."""

from typing import NamedTuple

from flint import arb

from boundcalc.errors import AccuracyError
from boundcalc.numerics.arithmetic import Sample, Scalar
from boundcalc.numerics.layout import Layout
from boundcalc.numerics.ranking import largest
from boundcalc.numerics.reals import Ball, ball, point, precision
from boundcalc.numerics.sums import DOUBLE_DIGITS, sum_terms, working_bits
from boundcalc.problem.instance import ExactTask
from boundcalc.theory.gaussian.ocl import fitted, partly_fitted

LEAST_SLACK = 4
"""The approximation's error grows as 1/D, and below this D it says too little to be shown."""

_STEPS = 200
_WORST_CONDITION = 300  # n/D, by which the error of a sum is multiplied in z


class Ridge(NamedTuple):
    z: Ball
    slack: float
    """D = n − Σ e²/(e+z)²."""


def solve_ridge(task: ExactTask, n: int, digits: int | None = None, start: Ball = None) -> Ridge | None:
    """Newton's method on the logarithms, kept in a bracket. None if the slack is under LEAST_SLACK.

    The spectrum has more than n positive entries.
    """
    spare = len(str(n))
    working = None if digits is None else digits + spare
    with precision(working_bits((digits or DOUBLE_DIGITS) + spare)):
        next_entry = ball(largest(task.spectrum, n + 1)[-1].value_at(-1))
        low, high = (next_entry / (2 * n)).log(), (2 * ball(task.total) / n).log()
        log_z = (next_entry if start is None else start).log().mid()
        for _ in range(_STEPS):
            count, slack = _sums(task, log_z.exp(), working)
            miss = abs(count - n) + (n * 1e-12 if working is None else 0)
            if slack + miss < LEAST_SLACK:  # the slack changes more slowly than the count
                return None
            if working is None and miss < n * 1e-6 and n > _WORST_CONDITION * slack:
                working = DOUBLE_DIGITS + spare
                continue
            step = (count / n).log() * count / slack
            if abs(step) < arb(10) ** -((digits or DOUBLE_DIGITS) // 2 + 3):
                return Ridge((log_z + step).exp().mid(), float(slack))
            low, high = (log_z, high) if count > n else (low, log_z)
            log_z = (log_z + step if low < log_z + step < high else (low + high) / 2).mid()
    raise AccuracyError("the approximation's equation Σ e/(e+z) = n could not be solved; use `simulate`")


def _sums(task: ExactTask, z: Ball, digits: int | None) -> list[Ball]:
    ridge = point(z)

    def view(sample: Sample) -> tuple[Scalar, Scalar]:
        return sample.values["entry"], sample.arithmetic.number(ridge)

    layout = Layout(task.spectrum.size, {"entry": task.spectrum}, view=view)
    terms = [lambda pair: fitted(*pair), lambda pair: partly_fitted(*pair)]
    return [value.mid() for value in sum_terms(layout, terms, digits, certify=False).values]
