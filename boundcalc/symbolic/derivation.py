"""A subject's expressions for one problem, with a case for each order of its entries."""

from collections.abc import Sequence
from typing import NamedTuple

import sympy

from boundcalc import limits
from boundcalc.errors import InputError, quoted
from boundcalc.problem.instance import Instance
from boundcalc.problem.parsed import Parsed
from boundcalc.symbolic.facts import AtLeast, Facts, Open, either
from boundcalc.symbolic.instance import SymbolicInstance
from boundcalc.symbolic.notation import Notation
from boundcalc.symbolic.subject import Subject
from boundcalc.symbolic.workspace import Expr, TooLarge, Workspace


class WorkedOut(NamedTuple):
    expressions: list[Expr]
    """One for each side of the subject, with long parts still under their names (workspace.py)."""
    conditions: list[Expr]
    notes: list[str]


def assumed(workspace: Workspace, assumptions: Sequence[tuple[str, AtLeast]]) -> Facts:
    facts = Facts(workspace)
    for text, comparison in assumptions:
        facts.require(comparison, f"--assume: {quoted(text)} cannot hold with the other options; drop one")
    return facts


def derive(subject: Subject, parsed: Parsed, facts: Facts, numbers: Instance | None) -> WorkedOut:
    """The subject's expressions on the problem, with a case for each order that the entries may have."""
    notes: list[str] = []
    questions: list[AtLeast] = []

    def under(answers: tuple[AtLeast, ...]) -> list[Expr]:
        try:
            instance = SymbolicInstance(parsed, facts.given(*answers))
            expressions = [sympy.S(x) for x in subject.expressions(instance, numbers)]
        except Open as opened:
            question = opened.comparison
        else:
            notes.extend(instance.notes)
            return expressions
        questions.append(question)
        if len(questions) >= limits.FORMULA_CASES:
            raise _too_many_cases(facts.workspace, questions[0])
        yes, no = (under((*answers, answer)) for answer in (question, question.negated()))
        return [either(question.relation(), *pair) for pair in zip(yes, no, strict=True)]

    try:
        expressions = under(())
    except TooLarge:
        if len(questions) > 1:
            raise _too_many_cases(facts.workspace, questions[0]) from None
        raise
    for expression in expressions:
        if not _is_finite(facts.workspace.bounded(expression)):
            raise InputError("the formula is infinite or divides by zero on this problem; change the problem")

    strict = {comparison[:2] for comparison in facts.required if comparison.strict}
    conditions = dict.fromkeys(c.relation() for c in facts.required if c.strict or c[:2] not in strict)
    return WorkedOut(expressions, list(conditions), notes)


def _is_finite(e: Expr) -> bool:
    """Whether ∞ stands in it only as the end of a sum."""
    if isinstance(e, sympy.Sum):
        return _is_finite(e.function)
    return e not in (sympy.oo, -sympy.oo, sympy.zoo, sympy.nan) and all(map(_is_finite, e.args))


def _too_many_cases(workspace: Workspace, question: AtLeast) -> InputError:
    example = Notation({}, latex=False)(workspace.explicit(question.relation()))
    return InputError(
        f"the formula has too many cases, the first being whether {example}; settle the order of the entries "
        "with --assume, or give a --spectrum2 and a Σ that do not depend on it"
    )
