"""The risks that formulas give, on a problem where some learners can only be simulated.

Replay with a ridge is one such learner. `risk` refuses that problem, but `simulate` and `sweep` still want
the exact risks of the others, to show beside what they measure. So the learner is taken out, the engine runs,
and the learner is put back with no figures.
"""

from dataclasses import replace

from boundcalc.engines import engine_for
from boundcalc.engines.result import RiskResult
from boundcalc.model.instance import Instance
from boundcalc.model.learners import Learner, learners_of
from boundcalc.model.sigma import EmpiricalSigma, NoSigma
from boundcalc.onehot.terms import memory_of, no_exact_risk_of
from boundcalc.results.methods import Method, Methods
from boundcalc.results.summary import summarize


def only_simulated(instance: Instance) -> list[Learner]:
    """The learners that can be run on one-hot inputs, and have no exact risk there."""
    if instance.parsed.design != "onehot":
        return []
    # Of the rules for Σ that lack an exact risk, only the empirical one can be run on one-hot samples.
    can_be_run = [
        x
        for x in learners_of(instance)
        if x.fit.penalty != "sigma" or isinstance(instance.reg, EmpiricalSigma)
    ]
    return [learner for learner in can_be_run if no_exact_risk_of(learner, instance)]


def with_exact_risk(instance: Instance) -> Instance:
    """The problem without the learners that are `only_simulated`. GRCL is always there, so it gets Σ = 0."""
    for learner in only_simulated(instance):
        if learner.fit.penalty == "sigma":
            instance = replace(instance, reg=NoSigma())
        memories = {name: size for name, size in instance.memories.items() if name != learner.name}
        instance = replace(instance, memories=memories)
    return instance


def partial_risk(instance: Instance) -> RiskResult:
    """As `Engine.risk`, but a learner that is `only_simulated` has no figures, and its refusal is a note."""
    known = with_exact_risk(instance)
    result = engine_for(known).risk(known, corollaries=False)
    if known is instance:
        return result
    methods, gaps = dict(result.methods), []
    for learner in only_simulated(instance):
        size = memory_of(learner, instance, {})
        methods[learner.name] = Method(memory=size if isinstance(size, int) else None)
        gaps.append(f"{no_exact_risk_of(learner, instance)}.")
    return replace(
        result,
        problem=summarize(instance, [task.head_size for task in result.problem.tasks]),
        methods=Methods.of({learner.name: methods[learner.name] for learner in learners_of(instance)}),
        warnings=(*result.warnings, *gaps),
        _gaps=tuple(gaps),
    )
