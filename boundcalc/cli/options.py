"""The options that commands share, and the making of a command's flags from its signature.

Typer reads a function's parameters as flags. `with_shared_options` lets one parameter stand for many:

- `problem` stands for every option of model/options.py, and gets the `Problem` that they describe.
- `optional_problem` and `general` do the same for `formula`, which can do without a problem. If the options
  given (such as --reg) describe none, `optional_problem` is None and `general` gets them.
- `output` stands for --format and --output, and gets an `Output`.
- A parameter whose type is a TypedDict stands for its keys, and gets their values.

Numbers arrive as text, since click would round them.
"""

import inspect
from collections.abc import Callable, Iterator, Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, is_typeddict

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


SEED_HELP = "The seed of the random data. Default: 0."
JOBS_HELP = "Use this many threads; the result is the same. Default: 1."
Plot = Annotated[
    Path | None, option("--plot", "FILE", "Draw a figure in this file, which ends in .png, .svg or .pdf.")
]


def _parameter(name: str, annotation: Any, default: Any = None) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


_TYPES: dict[Kind, Any] = {
    Kind.WORDS: list[str],
    Kind.SPECS: list[str],
    Kind.FILES: list[str],
    Kind.FILE_PAIR: tuple[Path, Path],
    Kind.FILE_PAIRS: list[Any],  # Typer has no annotation for this, so the type of a pair is set by hand
}
"""Typer's type for each kind of value that is not a single text."""


def _needed_options(arguments: Sequence[str]) -> list[Option]:
    """The options of a problem that Typer must know of, in the order of --help.

    It takes long over each, so it is told only of those typed. If anything else is typed, such as --help or a
    misspelt flag, it is told of all.
    """
    typed = {text.partition("=")[0] for text in arguments if text.startswith("-")}
    needed = [declared for declared in OPTIONS.values() if f"--{declared.key}" in typed]
    if needed and len(needed) == len(typed - {"--format", "--output"}) and all(x.help for x in needed):
        return needed
    return sorted(OPTIONS.values(), key=lambda declared: PANELS.index(declared.panel))


def _problem_parameters(arguments: Sequence[str]) -> Iterator[inspect.Parameter]:
    in_a_file = "Read the options from this TOML file, whose keys are their names. A flag overrides its key."
    yield _parameter("problem", Annotated[Path | None, option("--problem", "FILE", in_a_file, TASKS)])
    for declared in _needed_options(arguments):
        key, panel = declared.key, declared.panel
        if declared.kind is not Kind.SWITCH:
            pair = (str, str) if declared.kind is Kind.FILE_PAIRS else None
            shown = option(f"--{key}", declared.metavar, _help(declared), panel, click_type=pair)
            yield _parameter(key, Annotated[_TYPES.get(declared.kind, str) | None, shown])
            continue
        if declared.help:
            yield _parameter(
                key, Annotated[bool, option(f"--{key}", None, declared.help, panel)], default=False
            )
        if declared.help_off:
            shown = option(f"--no-{key}", None, declared.help_off, panel)
            yield _parameter(f"no_{key}", Annotated[bool, shown], default=False)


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
        _parameter("format", Annotated[Format | None, formats]),
        _parameter("output", Annotated[Path | None, option("--output", "FILE", whole, OUTPUT)]),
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


def _problem_arguments(values: dict[str, Any], *, optional: bool) -> dict[str, Any]:
    """Remove --problem and the problem's flags from `values`, and return the command's arguments for them."""
    file, given = values.pop("problem"), _take_problem_options(values)
    if not optional:
        return {"problem": _problem(file, given)}
    if file is None and all(OPTIONS[name].general for name in given):
        return {"optional_problem": None, "general": given}
    return {"optional_problem": _problem(file, given), "general": {}}


def with_shared_options(command: Callable[..., int | None], arguments: Sequence[str]) -> Callable[..., None]:
    """The function that Typer is given for a command. The command returns its exit code, or None for 0."""
    own = inspect.signature(command).parameters
    takes_problem = "problem" in own or "optional_problem" in own
    groups = {name: p.annotation.__annotations__ for name, p in own.items() if is_typeddict(p.annotation)}

    def run(context: typer.Context, **values: Any) -> None:
        # If files are named, `guarding` notes those that are read, so that no output overwrites one.
        names_files = any(isinstance(value, Path) for value in values.values())
        with guarding(names_files), showing_progress():
            asked = values.pop("format")
            output = Output(asked and asked.value, values.pop("output"), context.meta[NOTES])
            if names_files:
                output.reserve_standard_output()
            shared = {name: {key: values.pop(key) for key in keys} for name, keys in groups.items()}
            if takes_problem:
                shared |= _problem_arguments(values, optional="optional_problem" in own)
            raise typer.Exit(command(output=output, **shared, **values) or 0)

    parameters = [_parameter(key, kind) for keys in groups.values() for key, kind in keys.items()]
    for name, parameter in own.items():
        if name not in ("problem", "optional_problem", "general", "output", *groups):
            parameters.append(parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY))
    if takes_problem:
        parameters += _problem_parameters(arguments)
    parameters += _output_parameters()
    parameters.append(inspect.Parameter("context", inspect.Parameter.KEYWORD_ONLY, annotation=typer.Context))
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
