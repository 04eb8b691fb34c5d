"""The learners, as data. Each back end interprets a `Fit` once, and refuses one that it cannot treat.

Every learner starts from w = 0 and fits task 1 with no memory. What sets them apart is how they fit each
later task. Tables, JSON, sweeps, plots and statements all loop over `LEARNERS`.

Joint learning, OCL and GRCL are the paper's. Projection freezes the k strongest directions of the earlier
tasks, replay stores M of their samples, and averaging moves only the share η of the way to each later fit.
A learner's *knobs* are its numeric settings: the ridge ρ that is added to every penalty, the strength c that
multiplies Σ, the decay r that fades earlier tasks in Σ, and η.
"""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

from boundcalc.errors import AccuracyError
from boundcalc.model.instance import Instance
from boundcalc.model.resolution import Resolved
from boundcalc.model.sigma import Regulariser, SetRule, Top
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.reals import compare, to_float

_LARGEST = 1e100  # a knob is multiplied by n and by a spectrum, and the product must still be a double


class Fit(NamedTuple):
    """A least-squares fit that moves the weights as little as it can, as in the paper's equation (3)."""

    samples: Literal["own", "stored", "all"] = "own"
    """The task's own samples; those and M stored samples of each earlier task; or all that were ever seen."""
    penalty: Literal["sigma", "frozen"] | None = None
    """‖w − w_before‖² in the metric Σ; or an infinite one on the largest directions of the earlier tasks."""
    averaged: bool = False
    """Whether the weights move only the share η of the way to the fit."""


@dataclass(frozen=True, eq=False)
class Learner:
    name: str
    """Its key in JSON, and its name in a statement."""
    title: str
    fit: Fit
    option: str | None = None
    """The option that asks for it, if it is not always shown."""

    @property
    def knobs(self) -> list[str]:
        """The knobs that act on it (resolution.Knobs).

        With the ridge ρ and the strength c, a fit has the penalty ‖w − w_before‖² in the metric cΣ + ρI.
        """
        names = ["ridge"]
        if self.fit.penalty == "sigma":
            names += ["strength", "decay"]
        if self.fit.averaged:
            names.append("average")
        return names


JOINT = Learner("joint", "joint", Fit(samples="all"))
OCL = Learner("ocl", "OCL", Fit())
GRCL = Learner("grcl", "GRCL", Fit(penalty="sigma"))
PROJECTION = Learner("projection", "projection", Fit(penalty="frozen"), option="project")
REPLAY = Learner("replay", "replay", Fit(samples="stored"), option="replay")
AVERAGE = Learner("average", "average", Fit(averaged=True), option="average")

LEARNERS = {learner.name: learner for learner in (JOINT, OCL, GRCL, PROJECTION, REPLAY, AVERAGE)}


def learners_of(problem: Resolved[Any, Any, Any]) -> list[Learner]:
    """The learners that are always shown, and those that the problem asks for."""
    asked = {*problem.memories, *problem.knobs.given, *problem.searched}
    return [x for x in LEARNERS.values() if x.option is None or x.name in asked]


def decay_weights(task: int, decay: Any) -> list[Any]:
    """The factor r^(t−1−s) of each spectrum s before the task t, under the decay r. With None each is 1."""
    weights = [1]
    for _ in range(task - 1):
        weights.insert(0, 1 if decay is None else decay * weights[0])
    return weights


def kept_name(task: int) -> str:
    """The set where γ > 0 while `task` is learnt. Tasks count from 0."""
    return f"kept {task}"


def projected_name(task: int) -> str:
    """The set that projection freezes while `task` is learnt."""
    return f"projected {task}"


def penalised_sets(
    learner: Learner, tasks: int, reg: Regulariser, size: Any = None, decay: Any = None
) -> dict[str, SetRule]:
    """By name, where each later task is penalised, if that is fixed in advance. `size` is projection's."""
    later = range(1, tasks)
    if learner.fit.penalty == "frozen":
        return {projected_name(task): Top(task, size) for task in later}
    if learner.fit.penalty is None:
        return {}
    # For the second task there is one earlier spectrum, which has not yet decayed.
    sets = {kept_name(task): reg.kept(task, decay if task > 1 else None) for task in later}
    return {name: rule for name, rule in sets.items() if rule is not None}


def sets_of(learner: Learner, problem: Resolved[Any, Any, Any]) -> dict[str, SetRule]:
    """The `penalised_sets` of a learner on a problem."""
    size, decay = problem.memories.get(learner.name), problem.knobs_of(learner.name).decay
    return penalised_sets(learner, len(problem.tasks), problem.reg, size, decay)


class PlainKnobs(NamedTuple):
    """A learner's knobs as doubles, for work with matrices or sampled data. The defaults are the paper's."""

    ridge: float = 0.0
    strength: float = 1.0
    decay: float = 1.0
    average: float = 1.0

    @classmethod
    def of(cls, learner: Learner, instance: Instance) -> Self:
        """The knobs that act on this learner."""
        knobs, values = instance.knobs_of(learner.name), {}
        for name in learner.knobs:
            if (value := getattr(knobs, name)) is None:
                continue
            values[name] = to_float(value)
            if compare(value, 0) and not 1 / _LARGEST <= values[name] <= _LARGEST:
                raise AccuracyError(
                    f"this works in doubles, so give 0 or a value from {1 / _LARGEST:g} to {_LARGEST:g}",
                    option=f"--{name}",
                )
        return cls(**values)

    def fading(self, task: int) -> list[float]:
        """r^(task − 1 − s) for each earlier task s: its weight in the sum that Σ is made from."""
        return decay_weights(task, self.decay)

    def moved(self, before: Doubles, fitted: Doubles) -> Doubles:
        """The point that lies the share η of the way from the weights `before` to the `fitted` ones."""
        return fitted if self.average == 1 else (1 - self.average) * before + self.average * fitted
