"""The result for one problem: its expressions, their values where asked, and the page that shows them."""

from collections.abc import Mapping, Sequence
from typing import Any

import sympy

from boundcalc.errors import InputError
from boundcalc.output.numbers import DOUBLE_DIGITS, number, written
from boundcalc.problem.instance import resolve
from boundcalc.problem.parsed import MEMORY_OPTIONS, Given, Parsed
from boundcalc.results.accuracy import accuracy_lines
from boundcalc.results.summary import shortened
from boundcalc.symbolic.derivation import WorkedOut, assumed, derive
from boundcalc.symbolic.layout import Block, Equation
from boundcalc.symbolic.options import free_names, read_assumptions, read_at, substituted
from boundcalc.symbolic.sheet import Sheet
from boundcalc.symbolic.subject import Subject, distinct, erratum_line
from boundcalc.symbolic.workspace import Expr, Workspace

_SHOWN_DIGITS = 10  # digits shown of a double; the numeric engine promises all of them
_LATER_OPTIONS = ("w2", "noise2", *MEMORY_OPTIONS.values())


def answer_for(
    subject: Subject, original: Parsed, at: Mapping[str, Any], assumptions: Sequence[str]
) -> dict[str, Any]:
    """The fields of a FormulaResult, for the problem `original` with the values `at` put in."""
    settings, digits = read_at(at, original), original.digits
    problem = substituted(original, settings)
    symbols = free_names(problem)
    workspace = Workspace(symbols)
    facts = assumed(workspace, read_assumptions(assumptions, original, settings))
    if symbols and digits:
        raise InputError(f"--digits needs a value for {', '.join(sorted(symbols))}; give it with --at")
    numbers = None if symbols else resolve(problem)
    sums = subject.values(numbers) if numbers and (at or digits) else None
    names = [side.name for side in subject.sides]
    values = {
        name: number(ball, digits) for name, ball in zip(names, sums.values if sums else (), strict=False)
    }
    try:
        found = derive(subject, problem, facts, numbers)
        shown = dict(zip(names, found.expressions, strict=True))
        expressions = {name: workspace.explicit(expression) for name, expression in shown.items()}
    except InputError:
        if not values:
            raise

        found = WorkedOut(
            [], [], ["The exact expression is too large or has no closed form, so only its value is given."]
        )
        shown, expressions = {}, {}
    for name, value in values.items():
        # With every symbol set, a number is of more use than a sum.
        if name not in shown or (at and expressions[name].has(sympy.Sum)):
            expressions[name] = sympy.Float(value, digits or DOUBLE_DIGITS)
            shown.pop(name, None)
    decimals = {name: _decimal(workspace, written(x, digits or _SHOWN_DIGITS)) for name, x in values.items()}
    summary = _summary(original, settings, assumptions)
    header = [
        subject.title,
        _problem_line(summary),
        *[subject.hypotheses_line] * bool(subject.sides[0].title or subject.statements),
    ]
    footer = accuracy_lines(sums.accuracy, digits) if sums else []
    return {
        "problem": summary,
        "expressions": expressions,
        "conditions": tuple(workspace.explicit(condition) for condition in found.conditions),
        "values": values or None,
        "accuracy": sums.accuracy if sums else None,
        "digits": digits,
        "warnings": tuple(distinct([*(numbers.warnings if numbers else problem.notes), *found.notes])),
        "_sheet": Sheet(
            workspace, header, _blocks(subject, workspace, shown, decimals), found.conditions, footer
        ),
    }


def _decimal(workspace: Workspace, text: str) -> Expr:
    mantissa, _, exponent = text.partition("e")
    return workspace.spelled(sympy.Dummy(), text, mantissa + rf" \times 10^{{{exponent}}}" * bool(exponent))


def _blocks(
    subject: Subject, workspace: Workspace, shown: Mapping[str, Expr], decimals: Mapping[str, Expr]
) -> list[Block]:
    blocks: list[Block] = []
    lefts: dict[str, Expr] = {}
    for side in subject.sides:
        left = lefts[side.name] = workspace.spelled(sympy.Dummy(), *side.left[:2])
        right, decimal = shown.get(side.name), decimals.get(side.name)
        if right is None:
            parts: tuple[Expr | str, ...] = (left, side.relation.replace("=", "≈"), decimal)
        else:
            if side.parts and right.count_ops() >= 12:  # it would only repeat its parts
                if side.relation == "=":
                    right = sympy.Add(*(lefts[name] for name in side.parts))
                elif decimal is None:
                    continue
            parts = (
                left,
                side.relation,
                right,
                *("≈", decimal) * (decimal is not None and not right.is_Integer),
            )
        if blocks and side.title in ("", blocks[-1].title):
            blocks[-1] = blocks[-1]._replace(equations=[*blocks[-1].equations, Equation(parts)])
        else:
            blocks.append(
                Block(side.title * (len(subject.sides) > 1), [Equation(parts)], erratum_line(side.erratum))
            )
    return blocks


def _summary(parsed: Parsed, at: Mapping[str, Given[Any]], assumptions: Sequence[str]) -> dict[str, Any]:
    spectrum, spectrum2, *tasks = map(parsed.with_alpha, parsed.tasks)
    return {
        "design": parsed.design,
        "spectrum": spectrum,
        "spectrum2": spectrum2,
        "task": tasks,
        "w": parsed.with_alpha(parsed.w),
        "w2": parsed.w2 and parsed.with_alpha(parsed.w2),
        "noise2": parsed.noise2 and parsed.noise2.text,
        **dict.fromkeys(MEMORY_OPTIONS.values()),
        **{MEMORY_OPTIONS[name]: size.text for name, size in parsed.memories.items()},
        "n": parsed.n.text,
        "n2": (parsed.n2 or parsed.n).text,
        "sigma2": parsed.sigma2.text,
        "d": parsed.d and parsed.d.text,
        "reg": parsed.reg.text,
        "normalize": parsed.normalize,
        "at": {name: given.text for name, given in at.items()},
        "assume": list(assumptions),
    }


def _problem_line(summary: Mapping[str, Any]) -> str:
    spectra = [summary["spectrum"], summary["spectrum2"], *summary["task"]]
    parts = [
        *(f"task {task} = {shortened(text)}" for task, text in enumerate(spectra, 1)),
        *[f"d = {summary['d']}"] * bool(summary["d"]),
        f"n = {summary['n']}",
        *[f"n2 = {summary['n2']}"] * (summary["n2"] != summary["n"]),
        f"σ² = {summary['sigma2']}",
        f"w* = {shortened(summary['w'])}",
        *(f"{key} = {shortened(summary[key])}" for key in _LATER_OPTIONS if summary[key]),
        *[f"Σ = {shortened(summary['reg'])}"] * (summary["reg"] != "none"),
    ]
    at = ", ".join(f"{name} = {text}" for name, text in summary["at"].items())
    return f"Problem: {'; '.join(parts)}" + f"; at {at}" * bool(at)
