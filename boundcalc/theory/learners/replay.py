"""Replay: store M samples of each earlier task, and fit them together with the current task (docs/model.md).

Of an earlier task's sightings of a coordinate, S ~ Bin(M, p) are stored and R ~ Bin(n − M, p) are not.
The last fit is the mean label of the pool: all the S, and the last task's N. If the pool is empty, the
coordinate keeps what OCL would have learnt from the R.
"""

import math

import numpy as np

from boundcalc.numerics.arithmetic import Count, Scalar
from boundcalc.theory.coordinate import Coordinate, Step
from boundcalc.theory.learners.joint import joint_bias
from boundcalc.theory.learners.learner import Learner
from boundcalc.theory.shift import error_after, exact_where_certain, pooled_error


def _split(c: Coordinate) -> tuple[dict[int, Count], Scalar, list[Step]]:
    """The pool's counts by task, the chance that it is empty, and OCL's steps on the R."""
    stored, earlier = c.setting.memories["replay"], c.counts[:-1]
    pool = {task: count._replace(trials=stored) for task, count in enumerate(earlier) if np.any(stored != 0)}
    empty = math.prod(
        (c.arithmetic.chance(count, 0) for count in pool.values()), start=c.free_steps[-1].unseen
    )
    others = [Step(c.arithmetic, count._replace(trials=count.trials - stored), None) for count in earlier]
    return {**pool, len(earlier): c.counts[-1]}, empty, others


@exact_where_certain
def replay_bias(c: Coordinate) -> Scalar:
    """Replay's bias. With one w* it is joint learning's: a coordinate is right once any task sees it."""
    if not c.shifted:
        return joint_bias(c)
    pool, empty, others = _split(c)
    return c.weight * (pooled_error(c, pool) + empty * error_after(c, others))


def replay_variance(c: Coordinate) -> Scalar:
    """(μ+λ)(E[1/(S + N₂); S + N₂ > 0] + (1 − μ)^M (1 − λ)ⁿ E[1/R; R > 0]) per unit of σ², for two tasks."""
    pool, empty, others = _split(c)
    return c.weight * (c.pooled_noise(pool) + empty * c.noise_after(others))


REPLAY = Learner(
    replay_bias,
    replay_variance,
    name="replay",
    title="replay",
    memory=lambda instance, sets: instance.memories["replay"] * (len(instance.tasks) - 1),
    option="replay",
)
