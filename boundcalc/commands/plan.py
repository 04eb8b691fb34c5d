"""How much memory is needed, and which way to spend it."""

from dataclasses import replace
from fractions import Fraction
from typing import Any

from boundcalc import limits
from boundcalc.errors import InputError, blaming
from boundcalc.numerics.reals import compare
from boundcalc.planning.exact import exact_plan
from boundcalc.planning.goal import MemoryGoal
from boundcalc.problem.instance import Instance, resolve
from boundcalc.problem.parsed import MEMORY_OPTIONS, Given, number
from boundcalc.problem.problem import NumberLike, Problem, parsed
from boundcalc.problem.values import value, whole_number
from boundcalc.results.plan import PlanResult
from boundcalc.results.verdicts import Progress

__all__ = ["PlanResult", "plan"]

_DEFAULT_WITHIN = "1.1"


def plan(
    problem: Problem,
    *,
    within: NumberLike | None = None,
    target: NumberLike | None = None,
    budget: NumberLike | None = None,
    runs: NumberLike | None = None,
    seed: NumberLike = 0,
    jobs: NumberLike = 1,
    progress: Progress | None = None,
) -> PlanResult:
    """The least memory that meets a goal, under each way to spend it. Give at most one of the three goals.

    The plan is exact in the one-hot design. For other matrices and in the Gaussian design it is simulated,
    and with `reg="population"`, or if a simulation would be too large, it uses the Gaussian formulas.

    Args:
        problem: The tasks. The size of its Σ, `project` and `replay` are not used.
        within: A risk of at most this many times that of joint learning. The default goal is 1.1.
        target: A risk of at most this.
        budget: The least risk with at most this many vectors stored.
        runs: The most data sets that a simulation draws. By default, as many as its size allows.
        seed, jobs: As in `simulate`.
        progress: Called with the work done and the work in all.

    >>> plan(Problem("powerlaw"), within=1.5).topk.k
    5
    """
    options = parsed(problem)
    exact = options.design == "onehot" and not (options.targets or options.lacks_design)
    if not exact:
        from boundcalc.simulation.running import as_sampled

        if options.digits is not None:
            raise InputError("--digits: only a plan in the one-hot design is exact; drop it")
        problem = as_sampled(problem, resample=False)
    instance = resolve(parsed(problem.replace(reg="none", **dict.fromkeys(MEMORY_OPTIONS.values()))))
    goal = _goal(instance, {"within": within, "target": target, "budget": budget})
    reg = parsed(problem).reg
    sized: list[Given[Any]] = [
        *[reg] * (not reg.default and reg.text not in ("topk", "population")),
        *options.memories.values(),
    ]
    notes = [f"A plan chooses each size itself, so that of {given.option} is not used." for given in sized]
    if exact:
        result = exact_plan(instance, goal, progress)
    else:
        result = _dense_plan(instance, goal, reg.value.kind == "population", (runs, seed, jobs), progress)
    return replace(result, warnings=(*instance.warnings, *notes, *result.warnings))


def _dense_plan(
    instance: Instance,
    goal: MemoryGoal,
    true_directions: bool,
    options: tuple[NumberLike | None, NumberLike, NumberLike],
    progress: Progress | None,
) -> PlanResult:
    """The plan by simulation or by the Gaussian formulas. `options` has runs, seed and jobs.

    Real rows are always simulated, as no formula covers them.
    """
    from boundcalc.planning.approximate import approximate_plan
    from boundcalc.planning.simulated import simulated_plan, simulation_fits
    from boundcalc.simulation.running import Sampling

    given = options[0] is not None
    sampling = Sampling.of(options[0] if options[0] is not None else limits.PLAN_RUNS, *options[1:])
    fits = instance.parsed.resample or simulation_fits(instance, goal, true_directions, given)
    if not fits or (true_directions and not instance.parsed.resample):
        found = approximate_plan(instance, goal, progress)
        if isinstance(found, PlanResult) and not (fits and found.exit_code()):  # a simulation may decide
            return found
        if not fits:
            raise InputError(f"--d: the problem is too large to simulate. {found}. Give a smaller --d.")
    return simulated_plan(instance, goal, true_directions, sampling, given, progress)


def _goal(instance: Instance, options: dict[str, NumberLike | None]) -> MemoryGoal:
    goals = {name: given for name, given in options.items() if given is not None} or {
        "within": _DEFAULT_WITHIN
    }
    if len(goals) > 1:
        raise InputError(
            f"{' and '.join(f'--{name}' for name in goals)} each set the goal; give only one of them"
        )
    ((name, given),), known = goals.items(), {"n": Fraction(instance.n)}
    with blaming(f"--{name}"):
        expression = number(f"--{name}", given).value
        if name == "budget":
            return MemoryGoal(budget=whole_number(expression, known, 0, limits.DIMENSION))
        if compare(level := value(expression, known), 0) <= 0:
            raise InputError("it must be positive")
    return MemoryGoal(within=level) if name == "within" else MemoryGoal(target=level)
