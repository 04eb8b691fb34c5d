"""Notes on options that were typed, and could not change the result.

The keys of a problem file get none, as one file serves several commands. An option that contradicts
the others is refused by its command.
"""

from collections.abc import Iterator, Mapping
from typing import Any

Typed = Mapping[str, Any]
"""The text of each option on the command line, by its flag."""

_SIGMA = ("--reg", "--k", "--gamma")
_SWEPT = {"memory": ("--k", "--project", "--replay")}
_WITHOUT_SIGMA = {"joint", "ocl", "projection", "replay", "proposition1", "corollary3"}
"""The learners and the statements in which no Σ occurs."""


def unused_notes(command: str, typed: Typed, result: Any) -> list[str]:
    causes = [*_normalising(typed, result), *(_RULES[command](typed, result) if command in _RULES else ())]
    return [f"{flag} has no effect: {cause}." for flags, cause in causes for flag in flags if flag in typed]


_Causes = Iterator[tuple[tuple[str, ...], str]]


def _normalising(typed: Typed, result: Any) -> _Causes:
    problem = getattr(result, "problem", None)
    if getattr(problem, "targets", None):
        yield ("--no-normalize",), "real features are never scaled"
    elif getattr(problem, "design", None) == "gaussian":
        yield ("--no-normalize",), "the Gaussian design never scales a spectrum"
    elif "--over" not in typed and hasattr(problem, "n"):  # else the totals vary, or are not known
        largest = max(task.total for task in result.problem.tasks)
        if largest < 1 or (largest == 1 and result.problem.digits is None):  # a total is rounded to a double
            yield ("--no-normalize",), "no spectrum sums to more than 1"


def _other_learners(typed: Typed, subject: str) -> _Causes:
    """Flag --replay and --project if `subject`, the text of what is asked about, lacks their learner.

    A statement from a file may be about any learner, so nothing is flagged beside --statements.
    """
    for flag, learner in (("--replay", "replay"), ("--project", "projection")):
        if (
            "--statements" not in typed
            and learner not in f"{subject} {typed.get('--bound')} {typed.get('--let')}"
        ):
            yield (flag,), f"{learner} does not occur in what you ask about"


def _check(typed: Typed, result: Any) -> _Causes:
    yield from _other_learners(typed, "")
    names = {name.partition(".")[0] for name in result.statements}
    if result.problem.design == "gaussian":
        yield _SIGMA, "Theorems 18 and 19 are about OCL, which has no Σ"
        if result.compared_with != "simulation":
            yield ("--runs", "--seed"), "nothing is simulated for this problem"
    elif names <= _WITHOUT_SIGMA:
        yield _SIGMA, "no Σ occurs in these statements"
    elif all(name.startswith("lemma") for name in names):
        yield ("--constants",), "a lemma is held to its printed constants"


def _formula(typed: Typed, result: Any) -> _Causes:
    yield from _other_learners(typed, " ".join([result.id, *result.expressions]))
    if result.id in _WITHOUT_SIGMA:
        yield _SIGMA, f"no Σ occurs in {result.id}"


def _plan(typed: Typed, result: Any) -> _Causes:
    if result.basis != "simulated":
        yield ("--runs", "--seed", "--jobs"), "nothing is simulated for this problem"
    if "--save-reg" not in typed:
        yield ("--save-rule",), "there is no --save-reg"


def _rate(typed: Typed, result: Any) -> _Causes:
    yield ("--n",), "a rate lets n grow"
    yield ("--digits",), "a rate is read in double precision"
    if hasattr(result, "least_memory"):
        yield (*_SIGMA, "--replay", "--project"), "--least-memory tries every memory"
        return
    yield from _other_learners(typed, result.of)
    if set(result.of.split("/")) <= _WITHOUT_SIGMA:
        yield _SIGMA, f"no Σ occurs in {result.of}"


def _sweep(typed: Typed, _: Any) -> _Causes:
    for axis in ("--over", "--by"):
        name = typed.get(axis, "").partition("=")[0].strip()
        yield _SWEPT.get(name, (f"--{name}",)), f"{axis} sets it"


_RULES = {"check": _check, "formula": _formula, "plan": _plan, "rate": _rate, "sweep": _sweep}
