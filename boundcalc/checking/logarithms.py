"""Arrays of numbers kept as logarithms, for the search of `audit`.

They reach n = 10^3000 and q = exp(−10^9), where doubles end, and each carries a bound on its round-off.
Every entry may have its own n. What they find is then confirmed in balls.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from boundcalc.numerics.arithmetic import Arithmetic, Count, Scalar

_ROUNDING = 4e-16  # the relative error of one operation on a logarithm
_KERNEL_ERROR = 2e-12  # the relative error that is allowed for in `mean_inverse`
_LARGEST_LOG = 1e200

# The trapezoid rule in v, where u = exp(v − exp(−v))/scale.
_V = 0.25 * np.arange(-14, 32)
_NODES = np.exp(_V - np.exp(-_V))
_WEIGHTS = 0.25 * _NODES * (1 + np.exp(-_V))
_ROWS = 256  # keeps the rows × nodes work arrays in cache


@dataclass(frozen=True, slots=True, eq=False)
class LogNumber:
    """sign·exp(log), up to the relative `error`. 0 has log = −∞, and an undefined value nan."""

    log: Any
    sign: Any = 1.0
    error: Any = 0.0

    @classmethod
    def rounded(cls, log: Any, sign: Any = 1.0, error: Any = 0.0) -> "LogNumber":
        return cls(log, sign, np.where(np.isinf(log), 0, error + _ROUNDING * abs(log)))

    @classmethod
    def of(cls, value: "LogNumber | Fraction | int") -> "LogNumber":
        if isinstance(value, LogNumber):
            return value
        log = math.log(abs(value.numerator)) - math.log(value.denominator) if value else -math.inf
        return cls.rounded(np.float64(log), -1.0 if value < 0 else 1.0)

    def mapped(self, change: Any, *others: "LogNumber") -> "LogNumber":
        """The same rearrangement of logs, signs and errors."""
        parts = (np.broadcast_arrays(x.log, x.sign, x.error) for x in (self, *others))
        return LogNumber(*(change(*alike) for alike in zip(*parts, strict=True)))

    def where(self, condition: Any, other: "LogNumber") -> "LogNumber":
        return self.mapped(lambda mine, theirs: np.where(condition, mine, theirs), other)

    def doubles(self) -> Any:
        return self.sign * np.exp(self.log)

    def __neg__(self) -> "LogNumber":
        return LogNumber(self.log, -self.sign, self.error)

    def __add__(self, other: "LogNumber | int") -> "LogNumber":
        other = LogNumber.of(other)
        first = self.log >= other.log
        gap = -abs(self.log - other.log)
        gap = np.where(self.log == other.log, np.where(np.isinf(self.log), -np.inf, 0), gap)
        share = np.exp(gap)
        noise = np.where(first, self.error + share * other.error, other.error + share * self.error)
        noise = noise + 1e-300 * (gap > -np.inf)
        growth = np.log1p(share)
        if np.any(opposed := self.sign != other.sign):
            left_over = np.log(np.maximum(-np.expm1(gap), np.minimum(noise, 1)))
            growth = np.where(opposed, np.where(share < 0.5, np.log1p(-share), left_over), growth)
        log = np.maximum(self.log, other.log) + growth
        error = noise * np.exp(-growth) + _ROUNDING * abs(growth)
        return LogNumber.rounded(log, np.where(first, self.sign, other.sign), error)

    def __sub__(self, other: "LogNumber | int") -> "LogNumber":
        return self + -LogNumber.of(other)

    def __mul__(self, other: "LogNumber | int") -> "LogNumber":
        other = LogNumber.of(other)
        log = np.where((self.log == -np.inf) | (other.log == -np.inf), -np.inf, self.log + other.log)
        return LogNumber.rounded(log, self.sign * other.sign, self.error + other.error)

    def __truediv__(self, other: "LogNumber | int") -> "LogNumber":
        return self * LogNumber.of(other) ** -1

    def __pow__(self, exponent: Any) -> "LogNumber":
        power = float(exponent)
        if power == 0:
            return LogNumber.of(1)
        sign = np.where(self.log == -np.inf, 1, self.sign**power)
        log = np.where(np.isnan(sign) | self._is_vague(power < 1), np.nan, self.log * power)
        return LogNumber.rounded(log, sign, self.error * abs(power))

    __radd__ = __add__
    __rmul__ = __mul__

    def _is_vague(self, matters: bool = True) -> Any:
        """Whether it has cancelled, so that it may be far smaller than it reads."""
        return matters & (self.error > 0.1) & (self.error > 1e-6 * abs(self.log))

    def exp(self) -> "LogNumber":
        log = np.where(
            self.log == np.inf, self.sign * np.inf, self.doubles().clip(-_LARGEST_LOG, _LARGEST_LOG)
        )
        return LogNumber.rounded(log, 1.0, abs(log) * self.error + 1e-300 * (self.log > -np.inf))

    def logarithm(self) -> "LogNumber":
        size = np.maximum(abs(self.log), self.error)
        undefined = ((self.sign < 0) & (self.log > -np.inf)) | self._is_vague()
        sign = np.where(self.log < 0, -1.0, 1.0)
        return LogNumber.rounded(np.where(undefined, np.nan, np.log(size)), sign, self.error / size)

    def total(self) -> "LogNumber":
        """The sum of each row, as a column."""
        log, sign, error = np.broadcast_arrays(self.log, self.sign, self.error)
        if log.shape[1] == 1:
            return self

        def part(wanted: Any) -> LogNumber:
            logs = np.where(wanted, log, -np.inf)
            top = logs.max(axis=1, keepdims=True)
            shares = np.where(logs == top, 1, np.exp(logs - top))
            size = shares.sum(axis=1, keepdims=True)
            noise = np.where(shares > 0, shares * error, 0).sum(axis=1, keepdims=True) / size
            return LogNumber.rounded(top + np.log(size), 1.0, noise + _ROUNDING)

        return part(~(sign < 0)) - part(sign < 0) if np.any(sign < 0) else part(True)


def unseen(trials: LogNumber, p: LogNumber) -> LogNumber:
    """(1 − p)^trials. For p > 1 it is left undefined."""
    rate = np.where(p.log < -40, p.log, np.log(abs(np.log1p(-p.doubles()))))
    error = p.error / abs(-np.expm1(p.log)).clip(1e-300, 1)
    return (trials * LogNumber.rounded(rate, -p.sign, error)).exp()


@dataclass(frozen=True, slots=True, eq=False)
class Trials:
    """Whole numbers as logarithms. Unlike LogNumber, their difference may be exactly 0."""

    log: Any

    def __sub__(self, other: "Trials | int") -> "Trials":
        gap = (other.log if isinstance(other, Trials) else np.log(other)) - self.log
        return Trials(self.log + np.log(-np.expm1(np.minimum(gap, 0))))


class LogArithmetic(Arithmetic):
    """The arithmetic of LogNumbers. A count's `trials` are Trials, and its `log_miss` is not used."""

    def number(self, value: Any) -> LogNumber:
        return LogNumber.rounded(value.log) if isinstance(value, Trials) else LogNumber.of(value)

    def chance(self, count: Count, hits: int) -> LogNumber:
        assert hits == 0, "only the empirical Σ asks for more, and it is not searched"
        return unseen(self.number(count.trials), count.p)

    def at_least(self, count: Count, hits: int) -> LogNumber:
        return LogNumber.of(1) - self.chance(count, hits - 1)

    def mean_inverse(self, counts: Sequence[Count], shift: Scalar, power: int) -> LogNumber:
        """E[(N + shift)^−power; N > 0]: m/(1 + m)/(1 + m + shift)^power times a factor near 1; m = E N."""
        means = [self.number(count.trials) * count.p for count in counts]
        mean, shift = sum(means[1:], means[0]), LogNumber.of(shift)
        log_mean, log_shift = np.broadcast_arrays(mean.log, shift.log)
        log_scale = np.logaddexp(0, np.logaddexp(log_mean, log_shift))
        log = -np.logaddexp(0, -log_mean) - power * log_scale
        rows = (log_mean > -30) & (log_mean < 30)
        if rows.any():

            def picked(logs: Any) -> Any:
                return np.exp(np.broadcast_to(logs, rows.shape)[rows].clip(-np.inf, 80))[:, None]

            trials = [picked(count.trials.log) for count in counts]
            chances = [
                np.minimum(picked(m.log) / np.maximum(n, 1), 1) for m, n in zip(means, trials, strict=True)
            ]
            table, shifts = np.array([trials, chances]), picked(log_shift)
            parts = (slice(start, start + _ROWS) for start in range(0, len(shifts), _ROWS))
            integral = np.concatenate([_scaled_integral(table[:, :, at], shifts[at], power) for at in parts])
            log[rows] = np.log(integral) - power * log_scale[rows]
        return LogNumber.rounded(log, 1.0, _KERNEL_ERROR + power * (mean.error + shift.error))


def _scaled_integral(counts: Any, shift: Any, power: int) -> Any:
    """(1 + mean + shift)^power · ∫ u^(power−1) e^(−shift·u) E[e^(−uN); N > 0] du, for columns of values."""
    trials, chances = counts
    minus_u = _NODES / -(1 + shift + sum(n * p for n, p in zip(trials, chances, strict=True)))
    hit, minus_miss = np.exp(minus_u), np.expm1(minus_u)
    log_transform, log_odds = shift * minus_u, 0.0
    for n, p in zip(trials, chances, strict=True):
        p = np.minimum(p, 1 - 2e-16)
        log_transform += n * np.log1p(p * minus_miss)
        log_odds += n * np.log1p(p / (1 - p) * hit)  # of E[e^(−uN)] against P(N = 0)
    return (np.exp(log_transform) * np.expm1(-log_odds)) @ (-_WEIGHTS * _NODES ** (power - 1))
