"""From the arguments of `formula` to its subject, and from the subject to the answer for one problem.

A subject is what is to be written out: a learner's exact risk, or some statements. Each of its expressions,
such as the bias, is a side. `subject_of` chooses the subject, and checks that the options fit it.

`answer_for` works the sides out on a problem whose entries may be symbols. Where the result depends on a
comparison that nothing settles, such as which of two entries is larger, it is worked out under both answers
and written by cases. The answer has the expressions, their values where asked, and the page that shows them.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, get_args

import sympy

from boundcalc import limits
from boundcalc.commands.formula.facts import AtLeast, Facts, Open, either
from boundcalc.commands.formula.gaussian import GaussianRisk, GaussianTheorems
from boundcalc.commands.formula.general import GeneralOptions
from boundcalc.commands.formula.instance import (
    SymbolicInstance,
    converted,
    free_names,
    read_assumptions,
    read_at,
    substituted,
)
from boundcalc.commands.formula.notation import Notation
from boundcalc.commands.formula.page import Block, Equation, Sheet
from boundcalc.commands.formula.subjects import ExactRisk, Lemmas, Subject, Theorems, distinct, erratum_line
from boundcalc.commands.formula.workspace import Expr, TooLarge, Workspace
from boundcalc.errors import InputError, blaming, mention, quoted, suggestion
from boundcalc.io.output.numbers import DOUBLE_DIGITS, number, written
from boundcalc.language.functions import FUNCTIONS
from boundcalc.language.parser import NAME
from boundcalc.language.tree import CONSTANTS, names
from boundcalc.markup import Math, Prose, joined
from boundcalc.model.instance import Instance, resolve
from boundcalc.model.learners import LEARNERS
from boundcalc.model.parsed import BEST, KNOBS, MEMORY_OPTIONS, Given, Parsed, check_design, count_option
from boundcalc.model.parsed import number as parsed_number
from boundcalc.model.problem import NumberLike
from boundcalc.model.resolution import NEUTRAL, Knobs, rounds_of
from boundcalc.results.summary import shortened
from boundcalc.results.verdicts import accuracy_lines
from boundcalc.statements.reader import (
    OTHER_NAMES,
    STATEMENTS,
    Lets,
    StatementFile,
    papers_learners_only,
    read_statements,
    read_tasks,
)
from boundcalc.statements.statement import Sigma, Statement
from boundcalc.statements.vocabulary import COORDINATE_NAMES, LETTERS, PROBLEM_NAMES, SHARES, require_gamma

_RISKS = {"exact": LEARNERS["grcl"], **LEARNERS}
_DEFAULT_SIZES = {"replay": "M", "projection": "K"}
_WORD = re.compile(rf"(?<![\w.]){NAME}")


def is_about_symbols(assumption: str, parsed: Parsed | None, is_statement: bool) -> bool:
    """Whether an --assume restricts the problem's symbols. If not, it is a hypothesis of the statement.

    For a risk it always does, and for a statement without a problem it never does. Otherwise it does if it is
    an inequality in n alone, or names only symbols of the problem, or names one of them and no other quantity
    of a coordinate. With --spectrum p, "p >= 1/n" does, and "mu >= p" does not.
    """
    if not is_statement or parsed is None:
        return not is_statement
    words = set(_WORD.findall(assumption)) - {*FUNCTIONS, *CONSTANTS, "n"}
    if not words:  # it is about n alone, and only a hypothesis may be an equation
        return not re.search(r"≠|[^<>]=", assumption)
    symbols = free_names(parsed)
    return words <= symbols or (bool(words & symbols) and not (words - symbols) & {*COORDINATE_NAMES})


def number_of_tasks(given: NumberLike | None, parsed: Parsed | None) -> int | None:
    """The problem's number of tasks, or else the one that --tasks gives."""
    asked = None if given is None else read_tasks(given)
    if parsed is None:
        return asked
    if asked not in (None, len(parsed.tasks)):
        raise InputError(
            f"the problem has {len(parsed.tasks)} tasks; "
            f"drop {mention('--tasks')}, and add tasks with {mention('--task')}",
            option="--tasks",
        )
    return len(parsed.tasks)


def is_statement(id: str | None) -> bool:
    return id not in _RISKS


def chosen_statements(
    id: str | None,
    bound: str | None,
    let: Lets,
    assume: Sequence[str],
    reg: str | None,
    file: StatementFile,
    tasks: int | None,
) -> dict[str, Statement]:
    """The statements that `id` names, with their parts and corrected forms. Without an id, the user's.

    `tasks` is the number of tasks of the problem, or the one that was asked for.
    """
    if id is not None and bound is not None:
        raise InputError(f"give a statement or the id {quoted(id)}, not both", option="--bound")
    if id is None and bound is None and file is None:
        raise InputError(f"give an ID, such as exact or theorem2, or a statement with {mention('--bound')}")
    if not is_statement(id):
        if let or file is not None:
            raise InputError(f"{'--let' if let else '--statements'}: {id} is not a statement; drop it")
        return {}
    ids = []
    if id is not None:
        own = {} if file is None else read_statements(let=let, statements=file, problem_tasks=tasks)
        known, id = [*STATEMENTS, *own], OTHER_NAMES.get(id, id)
        if not (ids := [name for name in known if f"{name}.".startswith(f"{id}.")]):
            choices = distinct([*_RISKS, *(name.partition(".")[0] for name in known)])
            raise InputError(f"unknown formula {quoted(str(id))}; {suggestion(str(id), choices)}")
    chosen = read_statements(
        ids, bound=bound, let=let, assume=assume, reg=reg, statements=file, design=None, problem_tasks=tasks
    )
    if assume and any(statement.gaussian for statement in chosen.values()):
        raise InputError(f"{id} takes only inequalities in the symbols of a problem", option="--assume")
    return chosen


def subject_of(
    id: str | None,
    statements: Sequence[Statement],
    design: str | None,
    parsed: Parsed | None,
    general: Mapping[str, Any],
    tasks: int | None = None,
) -> tuple[Subject, str]:
    """The subject and its design. `general` has the options that were given without a problem.

    The design is Gaussian for a Gaussian theorem, or for `exact` or `ocl` with --design gaussian, and else
    one-hot. Without statements the subject is a risk. One-hot statements are Lemmas if they are about one
    coordinate, and else Theorems. The knobs are ridge, strength, decay and average.
    """
    if design is not None:
        check_design(design)
    is_gaussian = any(x.gaussian for x in statements) or (id in ("exact", "ocl") and design == "gaussian")
    own = "gaussian" if is_gaussian else "onehot"
    if design not in (None, own):
        raise InputError(
            f"{id or 'your statement'} is a formula of the {own} design only; drop {mention('--design')}",
            option="--design",
        )
    for statement in statements:
        if parsed is None and tasks and statement.tasks != tasks:
            raise InputError(
                f"{statement.id} is about {statement.tasks} tasks; drop {mention('--tasks')}",
                option="--tasks",
            )
    if is_gaussian:
        if parsed is None and tasks not in (None, 2):
            raise InputError(
                "in the Gaussian design only two tasks are written out; drop it", option="--tasks"
            )
        for option in general:
            raise InputError(
                "in the Gaussian design only plain OCL is written out; drop it", option=f"--{option}"
            )
        return GaussianTheorems(statements) if statements else GaussianRisk(), own
    options = _general_options(general, taken={name for x in statements for name in x.names} - {"M"})
    extras = {**general, **(parsed.extras if parsed else {})}
    for name in KNOBS:
        if extras.get(name) == BEST:
            raise InputError(
                "the best value is found by a search, and has no formula; give a number or a symbol",
                option=f"--{name}",
            )
    rounds = rounds_of(parsed) if parsed else _general_rounds(general, tasks or 2)
    if not statements:
        asked = {*extras, *(MEMORY_OPTIONS[name] for name in (parsed.memories if parsed else ()))}
        learners = [_RISKS[str(id)], *(x for x in LEARNERS.values() if x.option in asked and id == "exact")]
        if parsed is None:
            heeded = [name for learner in learners for name in learner.knobs]
            options = options._replace(knobs=_general_knobs(general, heeded), rounds=rounds)
            _require_decaying_sigma(options)
        differ = parsed.tasks_differ if parsed else general.keys() & {"w2", "noise2"}
        return ExactRisk(learners, options, bool(differ), tasks or 2), own
    kinds = {(x.sigma, x.tasks, x.pointwise, x.own and x.texts[0].assume) for x in statements}
    if len(kinds) > 1:
        ids = ", ".join(x.id for x in statements)
        raise InputError(f"the statements have different hypotheses; name one of them: {ids}")
    if rounds > 1:
        raise InputError(
            f"a statement is about tasks that each come once; list them with {mention('--task')}, "
            "or use `formula exact`",
            option="--cycle",
        )
    heeded = [name for name in KNOBS if any(statement.heeds(name) for statement in statements)]
    if statements[0].id in STATEMENTS:
        for name in heeded:
            if name in extras and parsed_number(f"--{name}", extras[name]).value != NEUTRAL.get(name):
                raise papers_learners_only(str(id), name)
    if "strength" in extras:
        strength = parsed_number("--strength", extras["strength"]).value
        require_gamma({name for statement in statements for name in statement.names}, strength)
    if parsed is None:
        options = options._replace(knobs=_general_knobs(general, heeded), sigma=statements[0].sigma)
        _require_decaying_sigma(options)
    return (Lemmas if statements[0].pointwise else Theorems)(statements, options), own


def _general_value(option: str, text: Any, own_letter: str | None = None) -> Expr:
    """A number that is not negative, in symbols that the formula does not use for anything else."""
    tree = parsed_number(f"--{option}", text).value
    with blaming(f"--{option}"):
        for name in names(tree) & {*COORDINATE_NAMES, "d"} - {own_letter}:
            raise InputError(f"{name} has another meaning here; choose another name")
        if (found := converted(tree, {})).is_negative:
            raise InputError("it is negative; give 0 or more")
        if option in SHARES and (found - 1).is_positive:
            raise InputError("it is above 1; give a number from 0 to 1, or a symbol")
        return found


def _general_knobs(given: Mapping[str, Any], heeded: Sequence[str]) -> Knobs:
    """The knobs of a formula without a problem, of those that bear on it. A missing share is a symbol."""
    texts = {"average": LETTERS["average"], **given}
    values = {name: _general_value(name, texts[name]) for name in KNOBS if name in texts}
    return Knobs(**{name: x for name, x in values.items() if name in heeded and x != NEUTRAL.get(name)})


def _general_rounds(given: Mapping[str, Any], tasks: int) -> int:
    return count_option("--cycle", given.get("cycle", 1), 1, limits.STATEMENT_TASKS // tasks)


def _require_decaying_sigma(options: GeneralOptions) -> None:
    if options.knobs.decay is not None and options.sigma in ("asked", "l2"):
        raise InputError(
            "this Σ is not made from the earlier tasks, so nothing can decay; "
            f"give {mention('--reg head')} or {mention('--reg topk')}",
            option="--decay",
        )


def _general_options(given: Mapping[str, Any], taken: set[str]) -> GeneralOptions:
    """The options of a formula without a problem. A missing size gets a letter that is not `taken`."""

    def value(option: str, default: str | None = None) -> Any:
        if (text := given.get(option, default)) is None:
            return None
        found = _general_value(option, text, default)
        return found if option == "noise2" or found.is_Symbol else sympy.floor(found)

    sigma, w2 = given.get("reg", "asked"), given.get("w2")
    if "reg" in given and sigma not in get_args(Sigma)[1:]:
        raise InputError(
            f"without {mention('--spectrum')} give a kind of Σ: none, l2, head or topk", option="--reg"
        )
    if w2 is not None and not (str(w2).isidentifier() and w2 not in (*COORDINATE_NAMES, *PROBLEM_NAMES)):
        raise InputError(
            f"without {mention('--spectrum')} give a new name for the vector, such as v", option="--w2"
        )
    letters = {name: f"{letter}_0" if letter in taken else letter for name, letter in _DEFAULT_SIZES.items()}
    sizes = {name: value(option, letters.get(name, option)) for name, option in MEMORY_OPTIONS.items()}
    return GeneralOptions(sigma, sizes, w2, value("noise2"))


_SHOWN_DIGITS = 10  # digits shown of a double; the numeric engine promises all of them
_LONG_TOTAL = 12  # operations in a risk that is shown as bias + variance
_LATER_OPTIONS = ("w2", "noise2", *MEMORY_OPTIONS.values(), "cycle", *KNOBS)


def answer_for(
    subject: Subject, original: Parsed, at: Mapping[str, Any], assumptions: Sequence[str]
) -> dict[str, Any]:
    """The fields of a FormulaResult, for the problem `original` with the values `at` put in.

    Values come from the numeric engine, if no symbol is left and `at` or digits were given. A value takes the
    place of an expression that cannot be written out, and with `at`, of one that still holds a sum.
    """
    settings, digits = read_at(at, original), original.digits
    problem = substituted(original, settings)
    symbols = free_names(problem)
    workspace = Workspace(symbols)
    facts = _assumed(workspace, read_assumptions(assumptions, original, settings))
    if symbols and digits:
        raise InputError(
            f"{mention('--digits')} needs a value for {', '.join(sorted(symbols))}; "
            f"give it with {mention('--at')}"
        )
    numbers = None if symbols else resolve(problem)
    sums = subject.values(numbers) if numbers and (at or digits) else None
    names = [side.name for side in subject.sides]
    values = {
        name: number(ball, digits) for name, ball in zip(names, sums.values if sums else (), strict=False)
    }
    try:
        found = _derive(subject, problem, facts, numbers)
        shown = dict(zip(names, found.expressions, strict=True))
        expressions = {name: workspace.explicit(expression) for name, expression in shown.items()}
    except InputError:
        if not values:
            raise

        found = _WorkedOut(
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
    header = [subject.title, _problem_line(summary)]
    if subject.sides[0].title or subject.statements:
        header.append(subject.hypotheses_line)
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


class _WorkedOut(NamedTuple):
    expressions: list[Expr]
    """One for each side of the subject, with long parts still under their names (workspace.py)."""
    conditions: list[Expr]
    notes: list[str]


def _assumed(workspace: Workspace, assumptions: Sequence[tuple[str, AtLeast]]) -> Facts:
    """The facts that --assume gives about the symbols. One that cannot hold is refused."""
    facts = Facts(workspace)
    for text, comparison in assumptions:
        with blaming("--assume"):
            facts.require(comparison, f"{quoted(text)} cannot hold with the other options; drop one")
    return facts


def _derive(subject: Subject, parsed: Parsed, facts: Facts, numbers: Instance | None) -> _WorkedOut:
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
    return _WorkedOut(expressions, list(conditions), notes)


def _is_finite(e: Expr) -> bool:
    """Whether ∞ stands in it only as the end of a sum."""
    if isinstance(e, sympy.Sum):
        return _is_finite(e.function)
    return e not in (sympy.oo, -sympy.oo, sympy.zoo, sympy.nan) and all(map(_is_finite, e.args))


def _too_many_cases(workspace: Workspace, question: AtLeast) -> InputError:
    example = Notation({}, latex=False)(workspace.explicit(question.relation()))
    return InputError(
        f"the formula has too many cases, the first being whether {example}; settle the order of the "
        f"entries with {mention('--assume')}, or give a {mention('--spectrum2')} and a Σ that do not depend "
        "on it"
    )


def _decimal(workspace: Workspace, text: str) -> Expr:
    mantissa, _, exponent = text.partition("e")
    latex = rf"{mantissa} \times 10^{{{exponent}}}" if exponent else mantissa
    return workspace.spelled(sympy.Dummy(), text, latex)


def _blocks(
    subject: Subject, workspace: Workspace, shown: Mapping[str, Expr], decimals: Mapping[str, Expr]
) -> list[Block]:
    """An equation for each side, with its expression, its decimal value or both, grouped by title."""
    blocks: list[Block] = []
    lefts: dict[str, Expr] = {}
    for side in subject.sides:
        left = lefts[side.name] = workspace.spelled(sympy.Dummy(), *side.left[:2])
        right, decimal = shown.get(side.name), decimals.get(side.name)
        if right is None:
            parts: tuple[Expr | str, ...] = (left, side.relation.replace("=", "≈"), decimal)
        else:
            if side.parts and right.count_ops() >= _LONG_TOTAL:  # it would only repeat its parts
                if side.relation == "=":
                    right = sympy.Add(*(lefts[name] for name in side.parts))
                elif decimal is None:
                    continue
            parts = (left, side.relation, right)
            if decimal is not None and not right.is_Integer:
                parts += ("≈", decimal)
        if blocks and side.title in ("", blocks[-1].title):
            blocks[-1] = blocks[-1]._replace(equations=[*blocks[-1].equations, Equation(parts)])
        else:
            title = side.title if len(subject.sides) > 1 else ""
            blocks.append(Block(title, [Equation(parts)], erratum_line(side.erratum)))
    return blocks


def _summary(parsed: Parsed, at: Mapping[str, Given[Any]], assumptions: Sequence[str]) -> dict[str, Any]:
    """The problem's options as text, for the JSON and the header."""
    spectrum, spectrum2, *tasks = map(parsed.with_alpha, parsed.spectra)
    second = parsed.tasks[1]
    return {
        "design": parsed.design,
        "spectrum": spectrum,
        "spectrum2": spectrum2,
        "task": tasks,
        "w": parsed.with_alpha(parsed.w),
        "w2": second.w and parsed.with_alpha(second.w),
        "noise2": second.sigma2 and second.sigma2.text,
        **dict.fromkeys(MEMORY_OPTIONS.values()),
        **{MEMORY_OPTIONS[name]: size.text for name, size in parsed.memories.items()},
        **dict.fromkeys(("cycle", *KNOBS)),
        **parsed.extras,
        "own": parsed.own_settings,
        "n": parsed.n.text,
        "n2": (second.n or parsed.n).text,
        "sigma2": parsed.sigma2.text,
        "d": parsed.d and parsed.d.text,
        "reg": parsed.reg.text,
        "normalize": parsed.normalize,
        "at": {name: given.text for name, given in at.items()},
        "assume": list(assumptions),
    }


def _problem_line(summary: Mapping[str, Any]) -> str:
    spectra = [summary["spectrum"], summary["spectrum2"], *summary["task"]]
    settings = {f"task {task}": text for task, text in enumerate(spectra, 1)} | {
        Math("d"): summary["d"],
        Math("n"): summary["n"],
        Math("n2"): None if summary["n2"] == summary["n"] else summary["n2"],
        Math("σ²"): summary["sigma2"],
        Math("w*"): summary["w"],
        **{key: summary[key] for key in _LATER_OPTIONS},
        **summary["own"],
        Math("Σ"): None if summary["reg"] == "none" else summary["reg"],
    }
    parts = [Prose(name, f" = {shortened(text)}") for name, text in settings.items() if text]
    if summary["at"]:
        parts.append(Prose("at ", joined(", ", (Math(f"{name} = {x}") for name, x in summary["at"].items()))))
    return Prose("Problem: ", joined("; ", parts))
