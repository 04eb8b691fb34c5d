"""Joint learning: minimum-norm least squares on the samples of all the tasks."""

import math

from boundcalc.numerics.arithmetic import Scalar
from boundcalc.theory.coordinate import Coordinate
from boundcalc.theory.learners.learner import Learner
from boundcalc.theory.shift import Distances, exact_where_certain, pooled_error


@exact_where_certain
def joint_bias(c: Coordinate) -> Scalar:
    """(μ+λ) q(μ) q(λ) w*² with q(p) = (1 − p)ⁿ, as a coordinate that no task sees stays at 0 (Proposition 1).

    Where the tasks differ in w*, the best single value takes its place, and the pooled mean errs too.
    """
    unseen = math.prod(step.unseen for step in c.free_steps)
    if not c.shifted:
        return c.weight * unseen * c.signal
    best = Distances(c).best
    return c.weight * (unseen * best * best + pooled_error(c, dict(enumerate(c.counts))))


def joint_variance(c: Coordinate) -> Scalar:
    """(μ+λ) E[1/(N₁+N₂); N₁+N₂ > 0] per unit of σ²: the fit is the mean of N₁ + N₂ labels (equation 4)."""
    return c.weight * c.joint_noise


JOINT = Learner(joint_bias, joint_variance, name="joint", title="joint", memory=lambda instance, sets: None)
