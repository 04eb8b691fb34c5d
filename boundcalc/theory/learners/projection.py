"""Projection: freeze the K largest coordinates of the earlier spectra's sum, and learn the rest freely.

It is GRCL with γ = ∞ on those coordinates and 0 elsewhere (docs/model.md).
"""

from collections.abc import Mapping
from typing import Any

from boundcalc.numerics.arithmetic import Scalar
from boundcalc.numerics.vectors import Selection, Size
from boundcalc.problem.instance import Instance
from boundcalc.problem.resolution import Regulariser
from boundcalc.theory.coordinate import Coordinate, Frozen, Step
from boundcalc.theory.exact import Parts
from boundcalc.theory.learners.learner import Learner, SetRule, Top
from boundcalc.theory.learners.regularised import bias_after
from boundcalc.theory.shift import exact_where_certain


def projected_name(task: int) -> str:
    """The set that is frozen while `task` is learnt."""
    return f"projected {task}"


def _steps(c: Coordinate) -> list[Step]:
    return [
        c.step_within(projected_name(task), Frozen(c.arithmetic, step.count, None), step) if task else step
        for task, step in enumerate(c.free_steps)
    ]


@exact_where_certain
def projection_bias(c: Coordinate) -> Scalar:
    return bias_after(c, _steps(c))


def projection_variance(c: Coordinate) -> Scalar:
    return c.weight * c.noise_after(_steps(c))


def _all_frozen(c: Coordinate) -> list[Step]:
    return [c.free_steps[0], *(Frozen(c.arithmetic, count, None) for count in c.counts[1:])]


FROZEN_THROUGHOUT = Parts(
    exact_where_certain(lambda c: bias_after(c, _all_frozen(c))),
    lambda c: c.weight * c.noise_after(_all_frozen(c)),
)
"""The risk of a coordinate that keeps what task 1 taught it."""


def _sets(tasks: int, reg: Regulariser, memories: Mapping[str, Any]) -> dict[str, SetRule]:
    return {projected_name(task): Top(task, memories["projection"]) for task in range(1, tasks)}


def _memory(instance: Instance, sets: Mapping[str, Selection]) -> Size:
    return max(sets[projected_name(task)].size for task in range(1, len(instance.tasks)))


PROJECTION = Learner(
    projection_bias,
    projection_variance,
    name="projection",
    title="projection",
    memory=_memory,
    sets=_sets,
    option="project",
)
