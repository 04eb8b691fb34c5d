"""The command line of `formula`: its options, its help and its output."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from boundcalc.cli.options import Bound, Let, Statements, Tasks, option
from boundcalc.cli.output import Output
from boundcalc.errors import InputError, quoted

if TYPE_CHECKING:
    from boundcalc.model.problem import Problem

_IDS = (
    "What to write out: exact (the risk of generalised regularised continual learning, GRCL), ocl "
    "(ordinary continual learning), joint, replay, projection, average, or a statement such as theorem2 "
    "or lemma12."
)
_ASSUME = (
    "Assume a condition on the problem's symbols, such as 'p >= 1/n', or add a hypothesis to the "
    "statement. May repeat."
)


def formula(
    optional_problem: "Problem | None",
    general: dict[str, Any],
    output: Output,
    id: Annotated[str | None, typer.Argument(metavar="[ID]", help=_IDS)] = None,
    bound: Bound = None,
    let: Let = None,
    tasks: Tasks = None,
    tight: Annotated[
        bool,
        typer.Option(
            "--tight", help="Give matching upper and lower bounds for a learner, free of expectations."
        ),
    ] = False,
    statements: Statements = None,
    at: Annotated[
        list[str] | None, option("--at", "NAME=VALUE", "Give a symbol a value, and evaluate. May repeat.")
    ] = None,
    assume: Annotated[list[str] | None, option("--assume", "CONDITION", _ASSUME)] = None,
) -> None:
    """The expression itself: the general statement, or a problem's own, where unknown names are symbols.

    Example: boundcalc formula exact --spectrum p,1-p --gamma g --sigma2 s --n n
    """
    from boundcalc.commands.formula.command import formula

    own: dict[str, Any] = {"bound": bound, "let": let, "assume": assume, "statements": statements}
    output.emit(
        formula(id, optional_problem, at=_settings(at or []), tasks=tasks, tight=tight, **own, **general)
    )


def _settings(texts: list[str]) -> dict[str, str]:
    from boundcalc.language.parser import split_list

    settings: dict[str, str] = {}
    for text in (part for whole in texts for part in split_list(whole)):
        name, _, value = (part.strip() for part in text.partition("="))
        if not name.isidentifier() or not value:
            raise InputError(f"cannot read {quoted(text)}; write it as n=100", option="--at")
        if settings.setdefault(name, value) != value:
            raise InputError(f"{name} has two values; give one", option="--at")
    return settings
