"""How much memory is needed, and which way to spend it."""

from fractions import Fraction

from boundcalc import limits
from boundcalc.errors import InputError, blaming
from boundcalc.numerics.reals import compare
from boundcalc.planning.exact import exact_plan
from boundcalc.planning.goal import Goal
from boundcalc.problem.instance import Instance, resolve
from boundcalc.problem.parsed import MEMORY_OPTIONS, number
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
    progress: Progress | None = None,
) -> PlanResult:
    """The least memory that meets a goal, under each way to spend it. Give at most one of the three goals.

    Args:
        problem: The tasks. Its Σ, `project` and `replay` are not used.
        within: A risk of at most this many times that of joint learning. The default goal is 1.1.
        target: A risk of at most this.
        budget: The least risk with at most this many vectors stored.
        progress: Called with the work done and the work in all.

    >>> plan(Problem("powerlaw"), within=1.5).topk.k
    7
    """
    options = parsed(problem)
    if options.design != "onehot":
        raise InputError(
            "--design: a plan needs the exact one-hot risk; use `sweep --over k=1:20 --runs 20` instead"
        )
    instance = resolve(parsed(problem.replace(reg="none", **dict.fromkeys(MEMORY_OPTIONS.values()))))
    unused = [f"A plan chooses Σ itself, so {options.reg.option} is not used."] * (not options.reg.default)
    unused += [
        f"A plan chooses each size itself, so {size.option} is not used."
        for size in options.memories.values()
    ]
    goal = _goal(instance, {"within": within, "target": target, "budget": budget})
    return exact_plan(instance, goal, unused, progress)


def _goal(instance: Instance, options: dict[str, NumberLike | None]) -> Goal:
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
            return Goal(budget=whole_number(expression, known, 0, limits.DIMENSION))
        if compare(level := value(expression, known), 0) <= 0:
            raise InputError("it must be positive")
    return Goal(within=level) if name == "within" else Goal(target=level)
