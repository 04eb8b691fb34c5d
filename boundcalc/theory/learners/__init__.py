"""The learners, one a file. Tables, JSON, sweeps, plots and statements all loop over `LEARNERS`."""

from typing import Any

from boundcalc.problem.resolution import Resolved
from boundcalc.theory.learners.joint import JOINT
from boundcalc.theory.learners.learner import Learner
from boundcalc.theory.learners.projection import PROJECTION
from boundcalc.theory.learners.regularised import GRCL, OCL
from boundcalc.theory.learners.replay import REPLAY

__all__ = ["GRCL", "JOINT", "LEARNERS", "OCL", "PROJECTION", "REPLAY", "Learner", "learners_of"]

LEARNERS = {learner.name: learner for learner in (JOINT, OCL, GRCL, PROJECTION, REPLAY)}


def learners_of(problem: Resolved[Any, Any, Any]) -> list[Learner]:
    """The learners that are always shown, and those that the problem gives a size."""
    return [x for x in LEARNERS.values() if x.option is None or x.name in problem.memories]
