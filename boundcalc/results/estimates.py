"""Means over the runs, with their standard errors."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

import numpy as np

from boundcalc.numerics.doubles import Doubles


@dataclass(frozen=True)
class Simulated:
    """The mean risk of one method. Its parts are known where the noise is integrated out."""

    risk: float
    stderr: float
    bias: float | None = None
    variance: float | None = None
    task1_bias: float | None = None
    """The bias of the risk on task 1 alone."""
    task1_variance: float | None = None
    task1_bias_stderr: float | None = None
    task1_variance_stderr: float | None = None
    _: KW_ONLY
    accuracy: None = None
    """A key of the JSON that only results on real labels fill."""


class Moments(NamedTuple):
    """A summary of some runs, which takes the same room however many they are."""

    runs: int
    mean: Doubles
    spread: Doubles
    """The root of the summed squared deviations; the sum itself could overflow or vanish."""

    @classmethod
    def of(cls, values: Doubles) -> "Moments":
        """The moments of an array whose last axis is the run."""
        mean = values.mean(axis=-1, keepdims=True)
        return cls(values.shape[-1], mean[..., 0], np.hypot.reduce(values - mean, axis=-1, initial=0.0))

    def merged(self, other: "Moments") -> "Moments":
        """The moments of both sets of runs.

        Squared deviations add up, plus (m₂ − m₁)²·n₁n₂/(n₁ + n₂) for the means m and the numbers of runs n.
        """
        runs, gap = self.runs + other.runs, other.mean - self.mean
        between = gap * math.sqrt(self.runs * other.runs / runs)
        spread = np.hypot(np.hypot(self.spread, other.spread), between)
        return Moments(runs, self.mean + gap * (other.runs / runs), spread)

    @property
    def stderr(self) -> Doubles:
        return self.spread / math.sqrt(self.runs * (self.runs - 1))
