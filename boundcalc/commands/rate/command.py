"""How does the risk behave as n → ∞, is a claim about it right, and how much memory does a learner need?"""

from typing import Any, Literal, TypeAlias, overload

from boundcalc.commands.rate.answers import answer, conditions_of, derive
from boundcalc.commands.rate.cases import Cases
from boundcalc.commands.rate.least_memory import LeastMemory, with_memories
from boundcalc.commands.rate.notation import piecewise
from boundcalc.commands.rate.question import Assumptions, Question, learners_in, read_question
from boundcalc.commands.rate.readings import Ladder
from boundcalc.commands.rate.result import GrowingProblem, LeastMemoryResult, Phases, RateResult
from boundcalc.errors import InputError, mention
from boundcalc.language.tree import written
from boundcalc.model.options import SIGMA_RULES, options_of_other_learners
from boundcalc.model.parsed import MEMORY_OPTIONS
from boundcalc.model.problem import Problem, parsed
from boundcalc.model.sigma import ScalarSigma
from boundcalc.results.verdicts import Progress, worst
from boundcalc.statements.reader import Lets

__all__ = ["LeastMemoryResult", "RateResult", "rate"]

Part: TypeAlias = Literal["bias", "variance", "risk"]

_IGNORED = {"--n": "a rate lets n grow", "--digits": "a rate is read in double precision"}


@overload
def rate(
    problem: Problem,
    *,
    of: str = ...,
    part: Part = ...,
    expect: str | None = ...,
    let: Lets = ...,
    assume: Assumptions = ...,
    conditions: bool = ...,
    least_memory: Literal[False] = ...,
    progress: Progress | None = ...,
) -> RateResult: ...


@overload
def rate(
    problem: Problem,
    *,
    part: Part = ...,
    assume: Assumptions = ...,
    least_memory: Literal[True],
    progress: Progress | None = ...,
) -> LeastMemoryResult: ...


def rate(
    problem: Problem,
    *,
    of: str = "grcl",
    part: Part = "risk",
    expect: str | None = None,
    let: Lets = None,
    assume: Assumptions = None,
    conditions: bool = False,
    least_memory: bool = False,
    progress: Progress | None = None,
) -> RateResult | LeastMemoryResult:
    """The order of a risk, or of an expression in risks, as n → ∞. The problem's own n is not used.

    Args:
        problem: Its values may depend on n, and up to three symbols may stand in its exponents.
        of: A learner, or one side of a statement, such as "grcl/joint", "ocl - joint" or "sum(mu*q(mu))".
        part: What a learner's bare name stands for in `of`.
        expect: A claim, such as "Theta(log(n)/n)". With symbols, it must hold for all of their values.
        let: Abbreviations for `of`, as a mapping or as texts "NAME = EXPRESSION".
        assume: One or more conditions on the symbols, such as "b > a".
        conditions: Whether the table shows the paper's conditions. The result holds them in any case.
        least_memory: Find instead, for each learner, the least memory that matches joint learning.
        progress: Called with the work done and the work in all.

    Example:
        >>> from boundcalc import Problem, rate
        >>> rate(Problem("powerlaw:2", "powerlaw:4"), of="ocl/joint").exact_exponent
        '1/4'
    """
    if least_memory:
        others = {"--of": of != "grcl", "--expect": expect, "--let": let, "--conditions": conditions}
        for option in filter(others.get, others):
            raise InputError(
                f"{mention(option)} cannot go with {mention('--least-memory')}, which has its own question; "
                "drop one"
            )
        return _least_memory(problem, part, assume, progress)
    question = read_question(problem, of, part, expect, let, assume)
    learners = learners_in(question.quantity)
    if conditions and isinstance(question.parsed.reg.value, ScalarSigma):
        learners.add("grcl")  # condition (10) is about the given γ
    return RateResult(
        **(_by_cases if question.symbols else _in_numbers)(question, progress),
        problem=GrowingProblem.of(parsed(problem)),
        of=of,
        part=part,
        expect=expect,
        let={name: written(tree) for name, tree in question.lets.items()},
        _title=question.title,
        _ignored=_IGNORED | options_of_other_learners(learners, of),
        _shown_conditions=conditions_of(question) if conditions else (),
    )


def _in_numbers(question: Question, progress: Progress | None) -> dict[str, Any]:
    """The fields of a result without symbols."""
    ladder = Ladder(question, progress)
    warnings = tuple(ladder.warnings)  # the engine's refusals come before any derivation
    return {**vars(answer(question, ladder, derive(question))), "warnings": warnings}


def _by_cases(question: Question, progress: Progress | None) -> dict[str, Any]:
    """The fields of a result with symbols. A field on which the cases agree is the result's too."""
    cases = Cases(question, progress)
    found = cases.found
    fields: dict[str, Any] = {"form": "cases"}
    for name in RateResult.__dataclass_fields__.keys() & vars(found[0]).keys():
        if all(getattr(case, name) == getattr(found[0], name) for case in found):
            fields[name] = getattr(found[0], name)
    for name in ("exponent", "log_exponent", "loglog_exponent"):
        if name not in fields and all(case.form in ("power", "unknown") for case in found):
            fields[name] = piecewise([(case.exact(name), case.condition) for case in found])
    verdicts = [case.verdict for case in found if case.verdict]
    return fields | {
        "rate": "; ".join(f"{case.rate} for {case.when}" for case in found),
        "verdict": worst(verdicts) if verdicts else None,
        "domain": cases.notation.for_reader([{}], cases.domain, cases.space),
        "cases": tuple(found),
        "warnings": tuple(dict.fromkeys(cases.warnings)),
        "_phases": Phases(cases.names, cases.domain, cases.regions),
    }


def _least_memory(
    problem: Problem, part: Part, assume: Assumptions, progress: Progress | None
) -> LeastMemoryResult:
    found = LeastMemory(problem, part, assume, progress)
    memories = [f"--{name}" for name in (*SIGMA_RULES, *MEMORY_OPTIONS.values())]
    ignored = dict.fromkeys(memories, "--least-memory tries every memory")
    ignored["--average"] = "averaging has no memory to vary"
    return LeastMemoryResult(
        problem=GrowingProblem.of(parsed(with_memories(problem))),
        part=part,
        domain=found.notation.for_reader([{}], found.domain, found.space) or None,
        least_memory=found.laws,
        reasons=tuple(dict.fromkeys(found.reasons)),
        warnings=tuple(found.warnings),
        _ignored=_IGNORED | ignored,
        _phases=Phases(found.names, found.domain, found.regions),
        _exponents=[found.exponents(region.cells[0]) for region in found.regions],
    )
