"""The goal of a plan, the test of a risk against it, and the size that a search returns.

The searches compare logarithms of risks, since a risk may be too small for a double.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from boundcalc.model.learners import Learner
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.reals import Ball, Real, to_float
from boundcalc.numerics.sums import DOUBLE_ERROR
from boundcalc.onehot.model import Model


class MemoryGoal(NamedTuple):
    """The goal of a plan. Exactly one is given: a factor on the joint risk, a risk, or a memory size."""

    within: Real | None = None
    target: Real | None = None
    budget: int | None = None

    def risk_allowed(self, joint: float | None) -> float:
        """The largest risk that meets the goal, given the `joint` risk; 0 if the goal is a budget."""
        return to_float(self.target or 0) if self.within is None else to_float(self.within) * (joint or 0)


def meets(log_risk: Any, log_target: float) -> Any:
    """Whether a risk, or each of an array, is at most the target to round-off."""
    # A tenth of the error that a sum is allowed, plus the rounding of the logarithm, which grows with it.
    slack = DOUBLE_ERROR / 10 * (1 + abs(log_target) / 100) if math.isfinite(log_target) else 0
    return log_risk <= log_target + slack


class FoundSize(NamedTuple):
    """What a search of the exact plan returns for one way to spend memory."""

    learner: Learner
    model: Model
    """The model with the memory that was chosen."""
    risk: Ball
    """The learner's risk in that model, in double precision."""
    size: int | None
    """None if the least risk needs unlimited memory."""
    reached: bool
    """Whether the goal is met. If it is not, `size` is that of the least risk."""
    sizes: NDArray[Any]
    """The sizes that were tried."""
    logs: Doubles
    """log risk at each of `sizes`, for the plot."""
    order: NDArray[np.int64] = np.empty(0, dtype=np.int64)
    """The coordinates that are kept, most important first."""
