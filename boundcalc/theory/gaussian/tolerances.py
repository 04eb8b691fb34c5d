"""How far the approximations are trusted. The figures are measured, not proved.

They go by the slack D = n − tr H²: the samples of a fit, less the dimensions that it uses up (updates.py).
The approximations are expansions in 1/D. tests/theory/test_gaussian_learners.py and
benchmarks/gaussian_constants.py hold them against simulation.
"""

LEAST_SLACK = 5
"""The least D for which a number is given. Below it the approximations miss by up to a factor of 10."""

_FLOOR = 0.02  # the least relative tolerance that is stated
_ADDING_UP = 10  # tasks, beyond which the misses of the single tasks add up


def too_small(slack: float) -> bool:
    return slack < LEAST_SLACK - 1e-6


def in_turn(slack: float, tasks: int) -> float:
    """The relative tolerance of the risk of OCL, GRCL and projection."""
    return max(_FLOOR, 2 / slack**2 * max(1, tasks / _ADDING_UP))


def pooled(slack: float) -> float:
    """The relative tolerance of the risk of joint learning and replay."""
    return max(_FLOOR, 1.5 / slack)


def on_task_1(slack: float) -> float:
    """The relative tolerance of OCL's bias alone, or its variance alone, on task 1 alone."""
    return 3 * in_turn(slack, 2)
