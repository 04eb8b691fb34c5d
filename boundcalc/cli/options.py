"""The options that commands share. Those of a problem follow from model/options.py.

A command names a parameter `problem` and one `output`; `with_shared_options` puts the real options in their
place. A command that can do without a problem names `optional_problem` and `general`, which then gets the
options that ask for none. All values arrive as text, since click would round numbers.
"""

import inspect
from collections.abc import Callable, Iterator
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from boundcalc.cli.output import Output
from boundcalc.cli.progress import showing_progress
from boundcalc.errors import InputError
from boundcalc.io.output.destinations import guarding
from boundcalc.model.options import OPTIONS, OUTPUT, PANELS, TASKS, Kind, Option

if TYPE_CHECKING:
    from boundcalc.model.problem import Problem

NOTES = "boundcalc.notes"
"""The key, in the `meta` of Typer's context, of `Output.notes`."""


class Format(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"
    markdown = "markdown"
    latex = "latex"


def option(name: str, metavar: str | None, text: str, panel: str = "This command", **settings: Any) -> Any:
    """A Typer option with the help `text`. That is rich markup, so a square bracket needs a backslash."""
    return typer.Option(
        name, metavar=metavar, help=text, rich_help_panel=panel, show_default=False, **settings
    )


Strict = Annotated[
    bool, option("--strict", None, "Exit 1 also if a statement fails only by a known erratum of the paper.")
]
Plot = Annotated[
    Path | None, option("--plot", "FILE", "Draw a figure in this file, which ends in .png, .svg or .pdf.")
]


def _parameter(name: str, kind: Any, declared: Any, default: Any = None) -> inspect.Parameter:
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, declared]
    )


_TYPES: dict[Kind, Any] = {
    Kind.WORDS: list[str],
    Kind.SPECS: list[str],
    Kind.FILES: list[str],
    Kind.FILE_PAIR: tuple[Path, Path],
    Kind.FILE_PAIRS: list[Any],  # Typer has no annotation for this, so the type of a pair is set by hand
}
"""Typer's type for each kind of value that is not a single text."""


def _problem_parameters() -> Iterator[inspect.Parameter]:
    in_a_file = "Read the options from this TOML file, whose keys are their names. A flag overrides its key."
    yield _parameter("problem", Path | None, option("--problem", "FILE", in_a_file, TASKS))
    for declared in sorted(OPTIONS.values(), key=lambda declared: PANELS.index(declared.panel)):
        key, panel = declared.key, declared.panel
        if declared.kind is not Kind.SWITCH:
            pair = (str, str) if declared.kind is Kind.FILE_PAIRS else None
            shown = option(f"--{key}", declared.metavar, _help(declared), panel, click_type=pair)
            yield _parameter(key, _TYPES.get(declared.kind, str) | None, shown)
            continue
        if declared.help:
            yield _parameter(key, bool, option(f"--{key}", None, declared.help, panel), False)
        if declared.help_off:
            shown = option(f"--no-{key}", None, declared.help_off, panel)
            yield _parameter(f"no_{key}", bool, shown, False)


def _help(declared: Option) -> str:
    text = str(declared.help)
    if declared.kind in (Kind.WORDS, Kind.SPECS):
        text += " May repeat."
    if declared.default:
        text += f" Default: {declared.default}."
    return text


def _output_parameters() -> list[inspect.Parameter]:
    formats = option(
        "--format", "FORMAT", "Print a table (the default), json, csv, markdown or latex.", OUTPUT
    )
    whole = "Write the result to this file. The ending .json, .csv, .md or .tex sets the default format."
    return [
        _parameter("format", Format | None, formats),
        _parameter("output", Path | None, option("--output", "FILE", whole, OUTPUT)),
    ]


def _take_problem_options(values: dict[str, Any]) -> dict[str, Any]:
    """Remove the problem's flags from `values`, and return those that were given, as arguments of Problem."""
    given = {}
    for name, declared in OPTIONS.items():
        key = declared.key
        if (value := values.pop(key, None)) not in (None, False, [], ()):
            given[name] = value
        if values.pop(f"no_{key}", False):
            if name in given:
                raise InputError(f"--{key} and --no-{key} contradict each other; give one of them")
            given[name] = False
    return given


def _problem(file: Path | None, given: dict[str, Any]) -> "Problem":
    from boundcalc.model.problem import Problem

    return Problem(**given) if file is None else Problem.from_file(file, **given)


def with_shared_options(command: Callable[..., int | None]) -> Callable[..., None]:
    """Wrap a command to take the shared options. The command returns its exit code, or None for 0."""
    own = dict(inspect.signature(command).parameters)
    problem_name = next((name for name in ("problem", "optional_problem") if own.pop(name, None)), None)
    del own["output"]
    own.pop("general", None)

    def run(context: typer.Context, **values: Any) -> None:
        names_files = any(isinstance(value, Path) for value in values.values())
        with guarding(names_files), showing_progress():
            asked = values.pop("format")
            output = values["output"] = Output(asked and asked.value, values["output"], context.meta[NOTES])
            if names_files:
                output.reserve_standard_output()
            raise typer.Exit(run_on_problem(values) or 0)

    def run_on_problem(values: dict[str, Any]) -> int | None:
        if problem_name is None:
            return command(**values)
        file, given = values.pop("problem"), _take_problem_options(values)
        if problem_name == "problem":
            return command(problem=_problem(file, given), **values)
        if file is None and all(OPTIONS[name].general for name in given):
            return command(optional_problem=None, general=given, **values)
        return command(optional_problem=_problem(file, given), general={}, **values)

    parameters = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in own.values()]
    parameters += [*(_problem_parameters() if problem_name else ()), *_output_parameters()]
    parameters.append(inspect.Parameter("context", inspect.Parameter.KEYWORD_ONLY, annotation=typer.Context))
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    run.__doc__ = command.__doc__
    return run


# The options with which a user gives a statement, for every command that takes one.


_PANEL = "A statement of your own"

Bound = Annotated[
    str | None,
    option(
        "--bound",
        "'LEFT <~ RIGHT'",
        "State a bound, such as 'grcl <~ joint'. The relations <~, >~ and ~ hold up to a constant "
        "factor, and <=, >= and = hold exactly. Use the risks joint, ocl and grcl, or a part such as "
        "ocl.bias or ocl.variance; the numbers n, d and sigma2; and sum(TERM) over the coordinates. "
        "In a term, mu and lambda are the eigenvalues of the two tasks, gamma is that of Sigma, and w "
        "is the true weight. The conditions J and K say that mu, or lambda, is at least 1/n, as in "
        "sum(if(K, mu/lambda, 0)).",
        _PANEL,
    ),
]
Let = Annotated[
    list[str] | None, option("--let", "'NAME = EXPR'", "Define an abbreviation. May repeat.", _PANEL)
]
Assume = Annotated[
    list[str] | None,
    option(
        "--assume",
        "CONDITION",
        "Assume that this holds at every coordinate, as in 'mu <= 2*lambda'. May repeat.",
        _PANEL,
    ),
]
Statements = Annotated[
    Path | None,
    option("--statements", "FILE", "Read statements, each with its id, from this TOML file.", _PANEL),
]
AboutSigma = Annotated[
    str | None,
    option(
        "--reg",
        "KIND",
        "The penalty matrix Sigma of generalised regularised continual learning (GRCL) that the "
        "statement is about: none, l2, head (the eigenvalues of task 1 that are at least 1/n) or topk "
        "(the k largest, for every k). Default: every diagonal Sigma.",
        _PANEL,
    ),
]
Tasks = Annotated[
    str | None, option("--tasks", "T", "The number of tasks that the statement is about. Default: 2.", _PANEL)
]

_IN_N = "It may depend on n."
Ridge = Annotated[str | None, option("--ridge", "RHO", f"The ridge of every fit. {_IN_N}", _PANEL)]
Strength = Annotated[
    str | None, option("--strength", "C", f"The factor of a Sigma of the kind head or topk. {_IN_N}", _PANEL)
]
Decay = Annotated[
    str | None,
    option("--decay", "R", f"The factor by which a task's part of Sigma falls each task. {_IN_N}", _PANEL),
]
Average = Annotated[
    str | None, option("--average", "ETA", f"The share by which the learner average moves. {_IN_N}", _PANEL)
]
