"""The expression behind a risk or a statement: in general, or in the symbols of one problem."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from boundcalc.commands.formula.answer import (
    answer_for,
    chosen_statements,
    is_about_symbols,
    is_statement,
    number_of_tasks,
    subject_of,
)
from boundcalc.commands.formula.page import Sheet
from boundcalc.commands.formula.sums import source
from boundcalc.commands.formula.theorem import Editable, editable, self_contained
from boundcalc.commands.formula.workspace import Workspace
from boundcalc.errors import InputError, blaming, mention
from boundcalc.io.output.numbers import Number
from boundcalc.io.output.report import WIDE, CommandLine, Report, Table
from boundcalc.io.output.result import Format, Result, fields_of
from boundcalc.model.learners import LEARNERS
from boundcalc.model.options import options_of_other_learners
from boundcalc.model.parsed import KNOBS
from boundcalc.model.problem import NumberLike, Problem, parsed
from boundcalc.numerics.sums import Accuracy
from boundcalc.statements.reader import (
    Assumptions,
    Lets,
    StatementFile,
    idle_options,
    learners_in,
    read_knobs,
    read_sigma,
)
from boundcalc.statements.statement import KnobTexts, Statement
from boundcalc.statements.tight import tight_statements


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
    _sheet: Sheet = field(repr=False, compare=False)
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
        return Report(self._sheet.lines(), footer=[heading, *options] if options else ())

    def _report_for(self, format: Format) -> Report:
        rows = [[name, source(x), (self.values or {}).get(name)] for name, x in self.expressions.items()]
        return Report(tables=[Table(("name", "expression", "value"), rows)], digits=self.digits)

    def render(self, format: Format = "table", *, width: int = WIDE, encoding: str = "utf-8") -> str:
        if format in ("latex", "markdown"):
            return self._sheet.latex() if format == "latex" else self._sheet.markdown()
        return super().render(format, width=width, encoding=encoding)

    def _repr_html_(self) -> Any:
        """None, so that a notebook typesets the Markdown."""

    def _repr_markdown_(self) -> str:
        return self.render("markdown")


def _tight_statements(
    id: str | None, problem: Problem | None, reg: str | None, tasks: int | None, knobs: KnobTexts
) -> dict[str, Statement]:
    """The matching bounds on a learner's risk that --tight asks for, by id."""
    if is_statement(id):
        raise InputError(f"{mention('--tight')} is about a learner; name one of {', '.join(LEARNERS)}")
    if problem is not None:
        raise InputError(
            f"{mention('--tight')} is about all problems; drop the problem, or give the bounds to `check`"
        )
    with blaming("--reg"):
        sigma = read_sigma(reg)
    learner = "grcl" if id == "exact" else str(id)
    return {statement.id: statement for statement in tight_statements(learner, tasks or 2, sigma, knobs)}


def _stated_knobs(chosen: Mapping[str, Statement], given: Mapping[str, Any]) -> KnobTexts:
    """The knobs that the statements have of their own. They must agree with those that were `given`."""
    knobs = [statement.knobs for statement in chosen.values()] or [{}]
    if any(others != knobs[0] for others in knobs):
        raise InputError(f"the statements have different knobs; name one of them: {', '.join(chosen)}")
    for name, text in knobs[0].items():
        if str(given.get(name, text)).strip() != text:
            raise InputError(f"the statement has the {name} {text}; drop it", option=f"--{name}")
    return knobs[0]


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
        design, reg, replay, project, w2, noise2: As in `Problem`, for a formula that has no problem.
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
    general = {name: value for name, value in given.items() if value is not None}
    if problem is not None:
        if parsed(problem) and design not in (None, problem.design or design):
            raise InputError(
                f"the problem's design is {problem.design}, not {design}; give one of them", option="--design"
            )
        design = design or problem.design
        if general:  # with a problem, these are options of it
            problem = problem.replace(**general)
            general = {}
    options = None if problem is None else parsed(problem)
    texts = [assume] if isinstance(assume, str) else list(assume or ())
    on_symbols = [text for text in texts if is_about_symbols(text, options, is_statement(id))]
    hypotheses = [text for text in texts if text not in on_symbols]
    count = number_of_tasks(tasks, options)
    chosen = chosen_statements(id, bound, let, hypotheses, reg if general else None, statements, count)
    if tight:
        chosen = _tight_statements(id, problem, reg, count, read_knobs(general))
    if stated := _stated_knobs(chosen, general if options is None else options.extras):
        if problem is None:
            general = {**general, **stated}
        else:
            problem = problem.replace(**stated)
            options = parsed(problem)
    subject, own_design = subject_of(id, list(chosen.values()), design, options, general, count)
    if problem is not None:
        own = problem if parsed(problem).design == own_design else problem.replace(design=own_design)
        fields = {"symbols": {}, **answer_for(subject, subject.prepared(parsed(own)), at or {}, on_symbols)}
    elif at or on_symbols:
        raise InputError(
            f"{'--at' if at else '--assume'} is about the symbols of a problem; add {mention('--spectrum')}"
        )
    else:
        workspace = Workspace()
        blocks, expressions = subject.general(workspace)
        sheet = Sheet(workspace, [subject.title, subject.hypotheses_line], blocks)
        expressions = {name: workspace.explicit(expression) for name, expression in expressions.items()}
        fields = {"_sheet": sheet, "expressions": expressions, "symbols": sheet.symbols(), "warnings": ()}
    fields["warnings"] += tuple(idle_options(chosen, let, None))
    name = id or next(iter(chosen))
    if chosen:
        learners = learners_in(chosen.values())
    else:  # the expressions of further learners are named like replay.bias
        learners = {
            "grcl" if name == "exact" else name,
            *(x.partition(".")[0] for x in fields["expressions"]),
        }
    typed = general if options is None else options.extras
    worded = [
        replace(x, knobs={knob: str(typed[knob]) for knob in KNOBS if knob in typed and x.heeds(knob)})
        for x in subject.statements
    ]
    if worded and "ridge" in typed and not any(x.knobs.get("ridge") for x in worded):
        fields["warnings"] += (f"{mention('--ridge')} has no effect on what is stated.",)
    whole = map(self_contained, worded) if tight else worded
    return FormulaResult(
        id=name,
        _ignored=options_of_other_learners(learners, name),
        hypotheses=tuple(subject.hypotheses),
        errata=subject.errata,
        statements=tuple(case for statement in whole for case in editable(statement)),
        _shown=tuple(case for statement in worded for case in editable(statement)),
        _is_tight=tight,
        **fields,
    )
