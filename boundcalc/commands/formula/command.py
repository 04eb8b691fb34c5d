"""The expression behind a risk or a statement: in general, or in the symbols of one problem.

`formula` first settles its `Subject` (subjects.py), which is a learner's exact risk or some statements, and
checks that the options fit it. Each expression of a subject, such as the bias, is one of its *sides*. The
*knobs* are the options ridge, strength, decay and average, which the paper's learners do not have.

Without a problem, the sides are sums over i, and a *stand-in* problem carries the options that were given.
On a problem they are worked out in its symbols. Where they depend on a comparison that nothing settles, such
as which of two entries is larger, they are worked out under both answers and written by cases. The
`Workspace` has the names of long parts, and the `Page` shows it all.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

import sympy

from boundcalc import limits
from boundcalc.commands.formula.facts import AtLeast, Facts, Open, either
from boundcalc.commands.formula.gaussian import GaussianRisk, GaussianTheorems
from boundcalc.commands.formula.instance import (
    SymbolicInstance,
    free_names,
    problem_line,
    read_assumptions,
    read_at,
    substituted,
    summary,
)
from boundcalc.commands.formula.page import Notation, Page
from boundcalc.commands.formula.subjects import (
    ExactRisk,
    Lemmas,
    Subject,
    Theorems,
    distinct,
    hypotheses_line,
)
from boundcalc.commands.formula.sums import source
from boundcalc.commands.formula.theorem import Editable, editable, self_contained
from boundcalc.commands.formula.workspace import Expr, Spelling, TooLarge, Workspace
from boundcalc.errors import InputError, blaming, mention, quoted, suggestion
from boundcalc.io.output.numbers import DOUBLE_DIGITS, Number, number, written
from boundcalc.io.output.report import WIDE, CommandLine, Report, Table
from boundcalc.io.output.result import Format, Result, fields_of
from boundcalc.language.functions import FUNCTIONS
from boundcalc.language.parser import NAME
from boundcalc.language.tree import CONSTANTS, names
from boundcalc.model.instance import Instance, resolve
from boundcalc.model.learners import GRCL, LEARNERS
from boundcalc.model.options import options_of_other_learners
from boundcalc.model.parsed import BEST, Parsed, check_design, count_option
from boundcalc.model.parsed import number as parsed_number
from boundcalc.model.problem import NumberLike, Problem, parsed
from boundcalc.model.resolution import NEUTRAL, rounds_of
from boundcalc.numerics.sums import Accuracy
from boundcalc.results.verdicts import accuracy_lines
from boundcalc.statements.reader import (
    OTHER_NAMES,
    STATEMENTS,
    Assumptions,
    Lets,
    StatementFile,
    idle_options,
    learners_in,
    papers_learners_only,
    read_knobs,
    read_sigma,
    read_statements,
    read_tasks,
)
from boundcalc.statements.statement import KnobTexts, Sigma, Statement
from boundcalc.statements.tight import tight_statements
from boundcalc.statements.vocabulary import COORDINATE_NAMES, PROBLEM_NAMES, require_gamma

_Design: TypeAlias = Literal["onehot", "gaussian"]

_RISKS = {"exact": GRCL, **LEARNERS}
"""The ids that name a learner's risk. Any other names a statement."""
_STAND_IN_SIGMAS = {"asked": "diag:1", "none": "none", "l2": "l2:gamma", "head": "head", "topk": "topk:k"}
"""For each kind of Σ, one of that kind. The kind "asked" is any diagonal Σ."""
_WORD = re.compile(rf"(?<![\w.]){NAME}")
_SHOWN_DIGITS = 10  # digits shown of a double; the numeric engine promises all of them


@dataclass(frozen=True, kw_only=True)
class FormulaResult(Result):
    """What `formula` returns: SymPy `expressions` by name, and the hypotheses under which they hold.

    >>> formula("joint", Problem("1/2,1/3,1/6", n=3)).expressions["risk"]
    158353/139968
    """

    id: str
    problem: Mapping[str, Any] | None = None
    """The options as text, defaults included."""
    expressions: Mapping[str, Any]
    """SymPy expressions by name. Those of a theorem are its right sides; yours are `exact` and `bound`."""
    statements: tuple[Editable, ...] = ()
    """Each statement as the arguments of `prove`. A tight bound needs no `let`, unless it is very long."""
    hypotheses: tuple[str, ...]
    conditions: tuple[Any, ...] = ()
    """SymPy inequalities that the symbols must meet."""
    errata: Mapping[str, str]
    """Why a printed form does not hold, by the name of its expression."""
    symbols: Mapping[str, str]
    """The meaning of each symbol that is shown."""
    values: Mapping[str, Number] | None = None
    """The value of each expression, with `at` or digits, if no symbol is left."""
    accuracy: Accuracy | None = None
    digits: int | None = None
    _page: Page = field(repr=False, compare=False)
    _is_tight: bool = field(default=False, repr=False)
    _shown: tuple[Editable, ...] = field(default=(), repr=False)
    """The statements with their abbreviations, as the page has them."""

    def _data(self) -> dict[str, Any]:
        texts = {name: source(expression) for name, expression in self.expressions.items()}
        conditions, statements = list(map(source, self.conditions)), list(map(fields_of, self.statements))
        return {**fields_of(self), "expressions": texts, "conditions": conditions, "statements": statements}

    def _report(self) -> Report:
        if self._is_tight:
            heading = "To prove these bounds, or your own edits of them"
            command = "boundcalc prove --up-to-constant "
        else:
            heading, command = "As options, to edit and give to prove, audit or formula", ""
        options = [CommandLine(f"  {command}{statement.options()}") for statement in self._shown]
        return Report(self._page.lines(), footer=[heading, *options] if options else ())

    def _report_for(self, format: Format) -> Report:
        rows = [[name, source(x), (self.values or {}).get(name)] for name, x in self.expressions.items()]
        return Report(tables=[Table(("name", "expression", "value"), rows)], digits=self.digits)

    def render(self, format: Format = "table", *, width: int = WIDE, encoding: str = "utf-8") -> str:
        if format in ("latex", "markdown"):
            return self._page.latex() if format == "latex" else self._page.markdown()
        return super().render(format, width=width, encoding=encoding)

    def _repr_html_(self) -> Any:
        """None, so that a notebook typesets the Markdown."""

    def _repr_markdown_(self) -> str:
        return self.render("markdown")


def formula(
    id: str | None = None,
    problem: Problem | None = None,
    *,
    bound: str | None = None,
    let: Lets = None,
    assume: Assumptions = (),
    statements: StatementFile = None,
    at: Mapping[str, NumberLike] | None = None,
    design: Literal["onehot", "gaussian"] | None = None,
    reg: str | None = None,
    replay: NumberLike | None = None,
    project: NumberLike | None = None,
    w2: str | None = None,
    noise2: NumberLike | None = None,
    ridge: NumberLike | None = None,
    strength: NumberLike | None = None,
    decay: NumberLike | None = None,
    average: NumberLike | None = None,
    cycle: NumberLike | None = None,
    tasks: NumberLike | None = None,
    tight: bool = False,
) -> FormulaResult:
    """The formula of an exact risk or of a statement: in general, or for one problem.

    Args:
        id: "exact" (GRCL), another learner such as "joint" or "replay", or a statement such as "theorem2".
        problem: Any unknown name in it is a positive symbol.
        bound: A statement as text, in place of `id`.
        let: Its abbreviations, by name.
        assume: Inequalities in the problem's symbols, such as "p >= 1/n", and hypotheses of the statement.
        statements: A TOML file of [[statement]] tables.
        at: Values for the problem's symbols.
        design, reg, replay, project, w2, noise2: As in `Problem`. They need no problem.
        ridge, strength, decay, average, cycle: Likewise. A knob may be a symbol, except with `tight`.
        tasks: The number of tasks, for a formula that has no problem. By default 2.
        tight: Give matching upper and lower bounds on a learner's risk, free of expectations.

    >>> formula(bound="joint <~ sum(mu^2)", problem=Problem("1/4,3/4", n=2)).expressions["bound"]
    5/8
    """
    if isinstance(id, Problem):
        raise InputError("the first argument of formula is an id; give the problem as problem=...")
    given = {"reg": reg, "replay": replay, "project": project, "w2": w2, "noise2": noise2, "cycle": cycle}
    given |= {"ridge": ridge, "strength": strength, "decay": decay, "average": average}
    general: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if problem is not None:  # these are then options of the problem, and none is left in `general`
        if design and problem.design not in (None, design):
            raise InputError(
                f"the problem's design is {problem.design}, not {design}; give one of them", option="--design"
            )
        design, problem, general = design or problem.design, problem.replace(**general), {}
    options = None if problem is None else parsed(problem)
    texts = [assume] if isinstance(assume, str) else list(assume or ())
    on_symbols = [text for text in texts if id in _RISKS or _is_about_symbols(text, options)]
    hypotheses = [text for text in texts if text not in on_symbols]
    count = _number_of_tasks(tasks, options)
    chosen = _chosen_statements(id, bound, let, hypotheses, general.get("reg"), statements, count)
    with blaming("--reg"):
        sigma = read_sigma(general.get("reg"))
    if tight:
        chosen = _tight_statements(id, problem, count, sigma, read_knobs(general))
    stated = _stated_knobs(chosen, general if options is None else options.extras)
    design, sigma = _design(id, chosen, design), _kind_of_sigma(id, chosen, sigma)
    if problem is not None:
        # Naming the default design would make matrices that are not one-hot pass as their diagonals.
        if parsed(problem).design != design:
            problem = problem.replace(design=design)
        options = parsed(problem.replace(**stated))
        subject = _subject(id, list(chosen.values()), options, sigma)
        fields = _on_problem(subject, subject.prepared(options), at or {}, on_symbols)
    elif at or on_symbols:
        raise InputError(
            f"{'--at' if at else '--assume'} is about the symbols of a problem; add {mention('--spectrum')}"
        )
    else:
        options = _stand_in({**general, **stated}, list(chosen.values()), design, sigma, count)
        subject = _subject(id, list(chosen.values()), options, sigma)
        fields = _in_general(subject, options)

    worded = [
        replace(x, knobs={name: knob.text for name, knob in options.knobs.items() if x.heeds(name)})
        for x in subject.statements
    ]
    fields["warnings"] += tuple(idle_options(chosen, let, None))
    if worded and "ridge" in options.knobs and not any(x.knobs.get("ridge") for x in worded):
        fields["warnings"] += (f"{mention('--ridge')} has no effect on what is stated.",)
    name = id or next(iter(chosen))
    learners = learners_in(chosen.values()) if chosen else {x.name for x in subject.learners}
    whole = map(self_contained, worded) if tight else worded
    return FormulaResult(
        id=name,
        _ignored=options_of_other_learners(learners, name),
        errata=subject.errata,
        statements=tuple(case for statement in whole for case in editable(statement)),
        _shown=tuple(case for statement in worded for case in editable(statement)),
        _is_tight=tight,
        **fields,
    )


def _is_about_symbols(assumption: str, problem: Parsed | None) -> bool:
    """Whether an --assume beside a statement restricts the problem's symbols. If not, it is a hypothesis.

    It does if it is an inequality in n alone, or names only symbols of the problem, or names one of them and
    no other quantity of a coordinate. With --spectrum p, "p >= 1/n" does, and "mu >= p" does not.
    """
    if problem is None:
        return False
    words = set(_WORD.findall(assumption)) - {*FUNCTIONS, *CONSTANTS, "n"}
    if not words:  # it is about n alone, and only a hypothesis may be an equation
        return not re.search(r"≠|[^<>]=", assumption)
    symbols = free_names(problem)
    return words <= symbols or (bool(words & symbols) and COORDINATE_NAMES.isdisjoint(words - symbols))


def _number_of_tasks(given: NumberLike | None, problem: Parsed | None) -> int | None:
    """The problem's number of tasks, or else the one that --tasks gives."""
    asked = None if given is None else read_tasks(given)
    if problem is None:
        return asked
    if asked not in (None, len(problem.tasks)):
        raise InputError(
            f"the problem has {len(problem.tasks)} tasks; "
            f"drop {mention('--tasks')}, and add tasks with {mention('--task')}",
            option="--tasks",
        )
    return len(problem.tasks)


def _chosen_statements(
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
    if id in _RISKS:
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


def _tight_statements(
    id: str | None, problem: Problem | None, tasks: int | None, sigma: Sigma, knobs: KnobTexts
) -> dict[str, Statement]:
    """The matching bounds on a learner's risk that --tight asks for, by id."""
    if id not in _RISKS:
        raise InputError(f"{mention('--tight')} is about a learner; name one of {', '.join(LEARNERS)}")
    if problem is not None:
        raise InputError(
            f"{mention('--tight')} is about all problems; drop the problem, or give the bounds to `check`"
        )
    return {x.id: x for x in tight_statements(_RISKS[id].name, tasks or 2, sigma, knobs)}


def _stated_knobs(chosen: Mapping[str, Statement], given: Mapping[str, Any]) -> KnobTexts:
    """The knobs that the statements have of their own. They must agree with those that were `given`."""
    knobs = [statement.knobs for statement in chosen.values()] or [{}]
    if any(others != knobs[0] for others in knobs):
        raise InputError(f"the statements have different knobs; name one of them: {', '.join(chosen)}")
    for name, text in knobs[0].items():
        if str(given.get(name, text)).strip() != text:
            raise InputError(f"the statement has the {name} {text}; drop it", option=f"--{name}")
    return knobs[0]


def _design(id: str | None, chosen: Mapping[str, Statement], asked: str | None) -> _Design:
    """Gaussian for a Gaussian theorem, and for `exact` or `ocl` if that is asked for. Otherwise one-hot."""
    if asked is not None:
        check_design(asked)
    is_gaussian = any(x.gaussian for x in chosen.values()) or (id in ("exact", "ocl") and asked == "gaussian")
    own: _Design = "gaussian" if is_gaussian else "onehot"
    if asked not in (None, own):
        raise InputError(
            f"{id or 'your statement'} is a formula of the {own} design only; drop {mention('--design')}",
            option="--design",
        )
    return own


def _kind_of_sigma(id: str | None, chosen: Mapping[str, Statement], asked: Sigma) -> Sigma:
    """That of the statements, or for GRCL the one that was asked for. The other learners have no Σ."""
    if chosen:
        return next(iter(chosen.values())).sigma
    return asked if _RISKS[str(id)] is GRCL else "none"


def _stand_in(
    general: dict[str, Any], statements: Sequence[Statement], design: _Design, sigma: str, tasks: int | None
) -> Parsed:
    """A problem with the options that were given without one. Its spectra and w* are never looked at."""
    for statement in statements:
        if tasks not in (None, statement.tasks):
            raise InputError(
                f"{statement.id} is about {statement.tasks} tasks; drop {mention('--tasks')}",
                option="--tasks",
            )
    tasks = statements[0].tasks if statements else tasks or 2
    if design == "gaussian" and tasks != 2:
        raise InputError("in the Gaussian design only two tasks are written out; drop it", option="--tasks")
    count_option("--cycle", general.get("cycle", 1), 1, limits.STATEMENT_TASKS // tasks)
    reserved = {*COORDINATE_NAMES, "d"}
    if (signal := general.pop("w2", None)) is not None:
        if not str(signal).isidentifier() or signal in (*reserved, *PROBLEM_NAMES, *CONSTANTS, *FUNCTIONS):
            raise InputError(
                f"without {mention('--spectrum')} give a new name for the vector, such as v", option="--w2"
            )
        signal = f"1*{signal}"  # a bare word could be taken for a file or a family
    names_the_set = any("K" in statement.names for statement in statements)
    for option in (name for name in general if name != "reg"):
        clashing = names(parsed_number(f"--{option}", general[option]).value) & reserved
        if option == "project" and not names_the_set:
            clashing.discard("K")
        if clashing:
            raise InputError(
                f"{min(clashing)} has another meaning here; choose another name", option=f"--{option}"
            )
    if design == "onehot":
        general["reg"] = _STAND_IN_SIGMAS[sigma]
    further = ["1"] * (tasks - 2)
    return parsed(
        Problem("1", "1", tasks=further, w="1", w2=signal, n="n", sigma2="sigma2", design=design, **general)
    )


def _subject(id: str | None, statements: Sequence[Statement], problem: Parsed, sigma: str) -> Subject:
    """The statements, or without any the risk `id`. `problem` may be a stand-in."""
    if problem.design == "gaussian":
        return GaussianTheorems(statements) if statements else GaussianRisk()
    for knob in problem.knobs.values():
        if knob.value == BEST:
            raise InputError(
                "the best value is found by a search, and has no formula; give a number or a symbol",
                option=knob.option,
            )
    if statements:
        _check_statements(str(id), statements, problem)
        return (Lemmas if statements[0].pointwise else Theorems)(statements)
    learners = [_RISKS[str(id)]]
    if id == "exact":  # as in `risk`, each further learner is asked for by its option
        learners += [x for x in LEARNERS.values() if x.name in (*problem.memories, *problem.knobs)]
    return ExactRisk(learners, sigma, with_floor=problem.tasks_differ)


def _check_statements(id: str, statements: Sequence[Statement], problem: Parsed) -> None:
    """Refuse statements that cannot share a page, or that are not about the problem's knobs or its cycle."""
    if len({(x.sigma, x.tasks, x.pointwise, x.own and x.texts[0].assume) for x in statements}) > 1:
        ids = ", ".join(x.id for x in statements)
        raise InputError(f"the statements have different hypotheses; name one of them: {ids}")
    if rounds_of(problem) > 1:
        raise InputError(
            f"a statement is about tasks that each come once; list them with {mention('--task')}, "
            "or use `formula exact`",
            option="--cycle",
        )
    for name, knob in problem.knobs.items():
        if knob.value != NEUTRAL.get(name) and any(x.id in STATEMENTS and x.heeds(name) for x in statements):
            raise papers_learners_only(id, name)
    if strength := problem.knobs.get("strength"):
        require_gamma({name for x in statements for name in x.names}, strength.value)


def _in_general(subject: Subject, stand_in: Parsed) -> dict[str, Any]:
    """The fields of a FormulaResult that has no problem."""
    workspace = Workspace(free_names(stand_in))
    blocks, shown = subject.general(workspace, stand_in)
    hypotheses = (*subject.hypotheses, *subject.settings(stand_in))
    page = Page(workspace, [subject.title, hypotheses_line(hypotheses)], blocks)
    return {
        "expressions": {name: workspace.explicit(expression) for name, expression in shown.items()},
        "hypotheses": hypotheses,
        "symbols": page.symbols(),
        "warnings": (),
        "_page": page,
    }


def _on_problem(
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
    facts = Facts(workspace)
    for text, comparison in read_assumptions(assumptions, original, settings):
        with blaming("--assume"):
            facts.require(comparison, f"{quoted(text)} cannot hold with the other options; drop one")
    if symbols and digits:
        raise InputError(
            f"{mention('--digits')} needs a value for {', '.join(sorted(symbols))}; "
            f"give it with {mention('--at')}"
        )
    numbers = None if symbols else resolve(problem)
    sums = subject.values(numbers) if numbers and (at or digits) else None
    balls = zip(subject.sides, sums.values, strict=False) if sums else ()
    values = {side.name: number(ball, digits) for side, ball in balls}
    try:
        shown, notes = _worked_out(subject, problem, facts, numbers)
        expressions = {name: workspace.explicit(expression) for name, expression in shown.items()}
        conditions = facts.conditions()
    except InputError:  # the numbers have been worked out, so the fault lies only with the expression
        if not values:
            raise
        shown, expressions, conditions = {}, {}, []
        notes = ["The exact expression is too large or has no closed form, so only its value is given."]
    for name, value in values.items():
        # With every symbol set, a number is of more use than a sum.
        if name not in shown or (at and expressions[name].has(sympy.Sum)):
            expressions[name] = sympy.Float(value, digits or DOUBLE_DIGITS)
            shown.pop(name, None)
    decimals = {name: _decimal(workspace, written(x, digits or _SHOWN_DIGITS)) for name, x in values.items()}
    options = summary(original, settings, assumptions)
    header = [subject.title, problem_line(options)]
    if subject.sides[0].title or subject.statements:  # it is a statement, and not a risk
        header.append(hypotheses_line(subject.hypotheses))
    footer = accuracy_lines(sums.accuracy, digits) if sums else []
    return {
        "problem": options,
        "expressions": expressions,
        "hypotheses": tuple(subject.hypotheses),
        "conditions": tuple(map(workspace.explicit, conditions)),
        "symbols": {},
        "values": values or None,
        "accuracy": sums.accuracy if sums else None,
        "digits": digits,
        "warnings": tuple(distinct([*(numbers.warnings if numbers else problem.notes), *notes])),
        "_page": Page(workspace, header, subject.blocks(workspace, shown, decimals), conditions, footer),
    }


def _worked_out(
    subject: Subject, problem: Parsed, facts: Facts, numbers: Instance | None
) -> tuple[dict[str, Expr], list[str]]:
    """The expression of each side, with a case for each order that the entries may have, and any notes."""
    notes: list[str] = []
    questions: list[AtLeast] = []

    def under(*answers: AtLeast) -> list[Expr]:
        try:
            instance = SymbolicInstance(problem, facts.given(*answers))
            expressions = [sympy.S(x) for x in subject.expressions(instance, numbers)]
        except Open as opened:
            question = opened.comparison
        else:
            notes.extend(instance.notes)
            return expressions
        questions.append(question)
        if len(questions) >= limits.FORMULA_CASES:
            raise TooLarge("it has too many cases")
        yes, no = under(*answers, question), under(*answers, question.negated())
        return [either(question.relation(), *pair) for pair in zip(yes, no, strict=True)]

    try:
        expressions = under()
    except TooLarge:
        if len(questions) <= 1:
            raise
        first = Notation({}, latex=False)(facts.workspace.explicit(questions[0].relation()))
        raise InputError(
            f"the formula has too many cases, the first being whether {first}; settle the order of the "
            f"entries with {mention('--assume')}, or give a {mention('--spectrum2')} and a Σ that do not "
            "depend on it"
        ) from None
    if not all(_is_finite(facts.workspace.bounded(expression)) for expression in expressions):
        raise InputError("the formula is infinite or divides by zero on this problem; change the problem")
    return {side.name: x for side, x in zip(subject.sides, expressions, strict=True)}, notes


def _is_finite(e: Expr) -> bool:
    """Whether ∞ stands in it only as the end of a sum."""
    if isinstance(e, sympy.Sum):
        return _is_finite(e.function)
    return e not in (sympy.oo, -sympy.oo, sympy.zoo, sympy.nan) and all(map(_is_finite, e.args))


def _decimal(workspace: Workspace, text: str) -> Expr:
    """A symbol that is written as this decimal, so that SymPy leaves its digits alone."""
    mantissa, _, exponent = text.partition("e")
    latex = rf"{mantissa} \times 10^{{{exponent}}}" if exponent else mantissa
    return workspace.spelled(sympy.Dummy(), Spelling(text, latex))
