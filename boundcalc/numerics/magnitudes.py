"""Rough sizes as logarithms: enough to pick the coordinates that dominate a sum too small for doubles."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from boundcalc.numerics.arithmetic import Arithmetic, Count, Scalar
from boundcalc.numerics.doubles import log_chance
from boundcalc.numerics.reals import DOUBLE_BITS, Ball, Real, ball, precision

SLACK = 10.0
"""A bound on the error in the natural logarithm of a term's rough size."""


def log_size(value: Ball) -> float:
    """log |value| as a double, for a value of any size."""
    with precision(DOUBLE_BITS):
        return -np.inf if value.is_zero() else float(value.abs_upper().log())


@dataclass(eq=False, repr=False, slots=True)
class Magnitude:
    """A value by the logarithm of an upper estimate of its size."""

    log: Scalar

    def __add__(self, other: "Magnitude | int") -> "Magnitude":
        return Magnitude(np.logaddexp(self.log, log_of(other)))

    def __sub__(self, other: "Magnitude | int") -> "Magnitude":
        """a − b is at most a, since terms subtract only what is between 0 and a. Sizes tell no more."""
        return self

    def __mul__(self, other: "Magnitude | int") -> "Magnitude":
        return Magnitude(self.log + log_of(other))

    def __truediv__(self, other: "Magnitude | int") -> "Magnitude":
        return Magnitude(self.log - log_of(other))

    def __rtruediv__(self, other: int) -> "Magnitude":
        return Magnitude(log_of(other) - self.log)

    def __pow__(self, exponent: int) -> "Magnitude":
        return Magnitude(self.log * exponent)

    __radd__ = __add__
    __rmul__ = __mul__


def log_of(value: Magnitude | int) -> Scalar:
    return value.log if isinstance(value, Magnitude) else np.log(float(value))


class MagnitudeArithmetic(Arithmetic):
    def number(self, value: Real | int) -> Magnitude:
        with precision(DOUBLE_BITS):
            return Magnitude(log_size(ball(value)))

    def net(self, first: Scalar, second: Scalar) -> Magnitude:
        """Sizes do not tell how much cancels. With a size of nan, no coordinate is left out."""
        return Magnitude(np.nan)

    def chance(self, count: Count, hits: int) -> Magnitude:
        return Magnitude(log_chance(count, hits, count.p.log))

    def at_least(self, count: Count, hits: int) -> Magnitude:
        """P(N ≥ hits) is about 1 if the mean reaches `hits`, and about P(N = hits) if not."""
        likely = (count.p * count.trials).log >= np.log(hits)
        return Magnitude(np.where(likely, 0.0, self.chance(count, hits).log))

    def mean_inverse(self, counts: Sequence[Count], shift: Scalar, power: int) -> Scalar:
        """About P(N > 0)/(1 + mean + shift)^power, with mean/(mean + 1) for P(N > 0)."""
        mean: Scalar = sum(count.p * count.trials for count in counts)
        return self.share(mean, 1) / (1 + mean + shift) ** power
