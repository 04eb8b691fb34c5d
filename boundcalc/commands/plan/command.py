"""How much memory is needed, and which way to spend it: on the top k of Σ, projection, replay and so on.

This module reads the goal and picks the method: the exact one-hot risk (exact.py), a simulation
(simulated.py), the Gaussian formulas (curves.py), or a measurement on real labels (heads.py).
"""

import math
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import replace
from fractions import Fraction
from typing import TYPE_CHECKING, Any, NamedTuple

from boundcalc import limits
from boundcalc.commands.plan.exact import exact_plan
from boundcalc.commands.plan.goal import MemoryGoal
from boundcalc.commands.plan.result import PlanResult
from boundcalc.errors import InputError, blaming, mention
from boundcalc.language.values import value, whole_number
from boundcalc.model.instance import Instance, resolve
from boundcalc.model.parsed import MEMORY_OPTIONS, Given, number
from boundcalc.model.problem import NumberLike, Problem, labelled, parsed
from boundcalc.model.sigma import PopulationTopK
from boundcalc.numerics.reals import Real, compare, to_float
from boundcalc.results.verdicts import Progress

if TYPE_CHECKING:
    from boundcalc.commands.plan.heads import HeadPlan
    from boundcalc.model.labelled import Labelled

__all__ = ["PlanResult", "plan"]

_DEFAULT_GOAL = ("within", "1.1")
_GOAL_FOR_NUMBERS = ("within", "1.05")
_GOAL_FOR_CLASSES = ("within-accuracy", "0.01")


class _Draws(NamedTuple):
    """The options of a simulation, as they were given."""

    runs: NumberLike | None
    seed: NumberLike
    jobs: NumberLike


def plan(
    problem: Problem,
    *,
    within: NumberLike | None = None,
    within_accuracy: NumberLike | None = None,
    target: NumberLike | None = None,
    budget: NumberLike | None = None,
    runs: NumberLike | None = None,
    seed: NumberLike = 0,
    jobs: NumberLike = 1,
    progress: Progress | None = None,
) -> "PlanResult | HeadPlan":
    """The least memory that meets a goal, under each way to spend it. Give at most one of the four goals.

    The plan is exact in the one-hot design. For other matrices and in the Gaussian design it is simulated,
    and with `reg="population"`, or if a simulation would be too large, it uses the Gaussian formulas.
    With `targets` it measures a ridge head on held-out rows, and returns a `HeadPlan`.

    Args:
        problem: The tasks. The size of its Σ, `project` and `replay` are not used. Its `ridge`,
            `strength`, `decay` and `average` are.
        within: A risk of at most this many times that of joint learning. The default goal is 1.1, and
            1.05 if the targets are numbers.
        within_accuracy: A mean accuracy within this of that of joint learning. If the targets are classes,
            the default goal is 0.01.
        target: A risk of at most this.
        budget: The least risk with at most this many vectors stored.
        runs: The most data sets that a simulation draws. By default, as many as its size allows.
        seed, jobs: As in `simulate`.
        progress: Called with the work done and the work in all.

    >>> plan(Problem("powerlaw"), within=1.5).topk.k
    5
    """
    goals = {"within": within, "within-accuracy": within_accuracy, "target": target, "budget": budget}
    if rows := labelled(problem):
        return _head_plan(rows, goals, _Draws(runs, seed, jobs), progress)
    if within_accuracy is not None:
        raise InputError(
            f"{mention('--within-accuracy')} is a goal for classes; "
            f"give them with {mention('--targets')}, or use {mention('--within')}"
        )
    options = parsed(problem)
    exact = options.design == "onehot" and not options.lacks_design
    if not exact:
        from boundcalc.simulation.runs import as_sampled

        if options.digits is not None:
            raise InputError("only a plan in the one-hot design is exact; drop it", option="--digits")
        problem = as_sampled(problem, resample=False)
    instance = resolve(parsed(problem.replace(reg="none", **dict.fromkeys(MEMORY_OPTIONS.values()))))
    _require_fixed_knobs(instance, exact)
    goal = MemoryGoal(**_goal(goals, _DEFAULT_GOAL, {"n": Fraction(instance.n)}))
    reg = parsed(problem).reg
    notes = _unused_sizes(reg, options.memories, ("topk", "population"))
    if exact:
        result = exact_plan(instance, goal, progress)
    else:
        true_directions = isinstance(reg.value, PopulationTopK)
        result = _dense_plan(instance, goal, true_directions, _Draws(runs, seed, jobs), progress)
    return replace(result, warnings=(*instance.warnings, *notes, *result.warnings))


def _require_fixed_knobs(instance: Instance, exact: bool) -> None:
    """Refuse a ridge, strength, decay or average that is `best`, as it would change with the memory.

    Averaging has no memory, so an exact plan can search for its share. A strength of 0 leaves nothing to
    plan.
    """
    for name in instance.searched:
        if name != "average" or not exact:
            elsewhere = "`sweep --over k=RANGE` finds the best at each size"
            if not exact:
                elsewhere = f"`sweep --over {name}=RANGE` compares several"
            raise InputError(f"a plan needs one value, so give a number; {elsewhere}", option=f"--{name}")
    if instance.knobs.strength is not None and compare(instance.knobs.strength, 0) == 0:
        raise InputError("at 0 no Σ acts, so none can be planned; give more than 0", option="--strength")


def _dense_plan(
    instance: Instance,
    goal: MemoryGoal,
    true_directions: bool,
    draws: _Draws,
    progress: Progress | None,
) -> PlanResult:
    """The plan by simulation or by the Gaussian formulas.

    Real rows are always simulated, as no formula covers them. Otherwise the formulas are used if a simulation
    would be too large. They also come first for `true_directions`, the top k of the true covariance, and a
    simulation then follows only if they give no plan or leave it undecided.
    """
    from boundcalc.commands.plan.curves import approximate_plan
    from boundcalc.commands.plan.simulated import simulated_plan, simulation_fits
    from boundcalc.simulation.runs import Sampling

    given = draws.runs is not None
    sampling = Sampling.of(limits.PLAN_RUNS if draws.runs is None else draws.runs, draws.seed, draws.jobs)
    fits = instance.parsed.resample or simulation_fits(instance, goal, true_directions, given)
    if not fits or (true_directions and not instance.parsed.resample):
        found = approximate_plan(instance, goal, progress)
        if isinstance(found, PlanResult) and not (fits and found.exit_code()):  # a simulation may decide
            return found
        if not fits:
            raise InputError(
                f"the problem is too large to simulate. {found}. Give a smaller {mention('--d')}.",
                option="--d",
            )
    return simulated_plan(instance, goal, true_directions, sampling, given, progress)


def _head_plan(
    problem: "Labelled",
    goals: Mapping[str, NumberLike | None],
    draws: _Draws,
    progress: Progress | None,
) -> "HeadPlan":
    """The plan on real labels."""
    from boundcalc.commands.plan.heads import head_plan
    from boundcalc.heads.experiment import IGNORED_BESIDE_TARGETS
    from boundcalc.heads.search import Goal

    has_classes = problem.data.classes is not None
    if goals["within-accuracy"] is not None and not has_classes:
        raise InputError(
            f"{mention('--within-accuracy')} is a goal for classes, and the targets are numbers; "
            f"use {mention('--within')}"
        )
    given = _goal(goals, _GOAL_FOR_CLASSES if has_classes else _GOAL_FOR_NUMBERS, problem.known)
    levels: dict[str, Any] = {name: x if name == "budget" else to_float(x) for name, x in given.items()}
    if not all(0 < levels[name] < math.inf for name in levels.keys() & {"within", "target"}):
        raise InputError(
            "it is beyond the range of a double; give a value nearer 1", option=f"--{next(iter(levels))}"
        )
    result = head_plan(problem, Goal(**levels), *draws, progress)
    notes = _unused_sizes(problem.reg, problem.memories, ("topk",))
    return replace(result, warnings=(*result.warnings, *notes), _ignored=IGNORED_BESIDE_TARGETS)


def _unused_sizes(reg: Given[Any], memories: Iterable[str], rules: Container[str]) -> Iterator[str]:
    """A note for a Σ of none of the `rules`, and for each size given to Σ or to a learner in `memories`."""
    options = [f"--{MEMORY_OPTIONS[learner]}" for learner in memories]
    if not reg.default and reg.value.kind not in rules:
        yield f"{mention(reg.option)} has no effect: a plan tries its own rules for Σ, at its own sizes."
    elif not reg.default and reg.text not in rules:
        options.insert(0, reg.option)
    for option in options:
        yield f"A plan chooses each size itself, so that of {mention(option)} is not used."


def _goal(
    options: Mapping[str, NumberLike | None], default: tuple[str, str], known: Mapping[str, Real]
) -> dict[str, Any]:
    """The one goal among the `options`, as a keyword argument. Its value may use the `known` names."""
    goals = {name: given for name, given in options.items() if given is not None} or dict([default])
    if len(goals) > 1:
        listed = " and ".join(mention(f"--{name}") for name in goals)
        raise InputError(f"{listed} each set the goal; give only one of them")
    ((name, given),) = goals.items()
    with blaming(f"--{name}"):
        expression = number(f"--{name}", given).value
        if name == "budget":
            return {name: whole_number(expression, known, 0, limits.DIMENSION)}
        level = value(expression, known)
        if name == "within-accuracy":
            if compare(level, 0) < 0 or compare(level, 1) >= 0:
                raise InputError("it is a share from 0 to 1; for one percentage point, give 0.01")
        elif compare(level, 0) <= 0:
            raise InputError("it must be positive")
    return {name.replace("-", "_"): level}
