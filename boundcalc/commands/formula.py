"""The expression behind a risk or a statement: in general, or in the symbols of one problem."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from boundcalc.errors import InputError, quoted, suggestion
from boundcalc.numerics.sums import Accuracy
from boundcalc.output.json_text import fields_of
from boundcalc.output.numbers import Number
from boundcalc.output.report import Report, Table
from boundcalc.output.result import Format, Result
from boundcalc.output.text import WIDE
from boundcalc.problem.parsed import check_design
from boundcalc.problem.problem import NumberLike, Problem, parsed
from boundcalc.symbolic.answer import answer_for
from boundcalc.symbolic.claims import ExactRisk, Lemmas, Theorems
from boundcalc.symbolic.derivation import source
from boundcalc.symbolic.gaussian import GaussianRisk, GaussianTheorems
from boundcalc.symbolic.sheet import Sheet
from boundcalc.symbolic.subject import Subject, distinct
from boundcalc.symbolic.workspace import Workspace
from boundcalc.theory.statements import registry


@dataclass(frozen=True, kw_only=True)
class FormulaResult(Result):
    id: str
    problem: Mapping[str, Any] | None = None
    """The options as text, defaults included."""
    expressions: Mapping[str, Any]
    """SymPy expressions by name. Those of a theorem are its right-hand sides."""
    hypotheses: tuple[str, ...]
    conditions: tuple[Any, ...] = ()
    """SymPy inequalities that the symbols must meet."""
    errata: Mapping[str, str]
    """Why a printed form does not hold, by the name of its expression."""
    symbols: Mapping[str, str]
    """The meaning of each symbol that is shown."""
    values: Mapping[str, Number] | None = None
    """With `at` or digits, if no symbol is left."""
    accuracy: Accuracy | None = None
    digits: int | None = None
    _sheet: Sheet = field(repr=False, compare=False)

    def _data(self) -> dict[str, Any]:
        texts = {name: source(expression) for name, expression in self.expressions.items()}
        return {**fields_of(self), "expressions": texts, "conditions": list(map(source, self.conditions))}

    def _report(self) -> Report:
        return Report(self._sheet.lines())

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


def formula(
    id: str,
    problem: Problem | None = None,
    *,
    at: Mapping[str, NumberLike] | None = None,
    assume: str | Sequence[str] = (),
    design: Literal["onehot", "gaussian"] | None = None,
) -> FormulaResult:
    """The formula that `id` names: exact, joint, or a statement such as theorem2.

    Any unknown name in `problem` is a positive symbol. `at` gives symbols values, and `assume` holds
    inequalities such as 'p >= 1/n'. `design` picks the design where there is no problem to say it.
    """
    assumptions = [assume] if isinstance(assume, str) else list(assume)
    if problem is not None and parsed(problem) and design not in (None, problem.design or design):
        raise InputError(
            f"--design: the problem's design is {problem.design}, not {design}; give one of them"
        )
    subject, design = _subject(id, design or (problem.design if problem else None))
    if problem is not None:
        own = problem if parsed(problem).design == design else problem.replace(design=design)
        answer = answer_for(subject, subject.prepared(parsed(own)), at or {}, assumptions)
        return _result(id, subject, symbols={}, **answer)
    if at or assumptions:
        raise InputError(f"{'--at' if at else '--assume'} is about the symbols of a problem; add --spectrum")
    workspace = Workspace()
    blocks, expressions = subject.general(workspace)
    sheet = Sheet(workspace, [subject.title, subject.hypotheses_line], blocks)
    expressions = {name: workspace.explicit(expression) for name, expression in expressions.items()}
    return _result(id, subject, _sheet=sheet, expressions=expressions, symbols=sheet.symbols())


def _subject(id: str, design: str | None) -> tuple[Subject, Any]:
    if design is not None:
        check_design(design)
    statements = registry.STATEMENTS
    ids = distinct(["exact", "joint", *(name.partition(".")[0] for name in statements)])
    id = registry.OTHER_NAMES.get(id, id)
    if id not in ids:
        raise InputError(f"unknown formula {quoted(str(id))}; {suggestion(str(id).partition('.')[0], ids)}")
    found = [statement for name, statement in statements.items() if name.partition(".")[0] == id]
    about_gaussian = [statement for statement in found if statement.gaussian]
    own = "gaussian" if about_gaussian or (id == "exact" and design == "gaussian") else "onehot"
    if design not in (None, own):
        raise InputError(f"--design: {id} is a formula of the {own} design only; drop --design")
    if own == "gaussian":
        return GaussianTheorems(about_gaussian) if found else GaussianRisk(), own
    if not found:
        return ExactRisk("grcl" if id == "exact" else id), own
    return Lemmas(found) if found[0].pointwise else Theorems(found), own


def _result(id: str, subject: Subject, **fields: Any) -> FormulaResult:
    return FormulaResult(id=id, hypotheses=tuple(subject.hypotheses), errata=subject.errata, **fields)
