"""The options that commands share, declared once.

A command names a parameter `problem` (or `optional_problem`) and one `output`; `with_shared_options`
puts the real options in their place. All values arrive as text, since click would round numbers.
"""

import inspect
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from boundcalc.cli.guard import guarding
from boundcalc.cli.progress import showing_progress
from boundcalc.cli.writing import Output
from boundcalc.errors import InputError

if TYPE_CHECKING:
    from boundcalc.problem.problem import Problem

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


Strict = Annotated[bool, option("--strict", None, "Exit 1 on an erratum too.")]
Plot = Annotated[Path | None, option("--plot", "FILE", "Draw a figure: .png, .svg or .pdf.")]


def _parameter(name: str, kind: Any, declared: Any, default: Any = None) -> inspect.Parameter:
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, declared]
    )


_TASKS, _SAMPLING, _SIGMA, _OUTPUT = "Tasks", "Samples and signal", "Memory", "Output"
_PAIR = tuple[Path, Path]
_PAIRS = list[Any]  # Typer has no annotation for a pair that may repeat, so its type is set by hand
_PROBLEM_OPTIONS = (
    ("problem", Path, "FILE", "TOML file with these options as keys. Options override it.", _TASKS),
    (
        "spectrum",
        str,
        "SPEC",
        "Task 1. A family (powerlaw:2, logpower:2, geometric:1/2, uniform:10), a list (0.5,0.3,0.2 or "
        "'1/n x 5, 1-5/n'), a formula in i ('1/(i+3)^2') or a file (counts.csv, table.csv:COLUMN, "
        "eig.npy, or - for standard input).",
        _TASKS,
    ),
    ("alpha", str, "A", "Exponent of a bare powerlaw or logpower. Default 2.", _TASKS),
    ("spectrum2", str, "SPEC", "Task 2. Also same or reverse:m. Default reverse:15.", _TASKS),
    ("task", list[str], "SPEC", "A further task, or beside matrices a further matrix. May repeat.", _TASKS),
    ("d", str, "D", "Dimension. Default: the longest list or file, or infinite.", _TASKS),
    ("labels", str, "COLUMN", "The label column of the files.", _TASKS),
    ("header", bool, None, "Where it is ambiguous, the first line of a table is a header.", _TASKS),
    ("no_header", bool, None, "Where it is ambiguous, the first line of a table is data.", _TASKS),
    ("no_normalize", bool, None, "Keep a spectrum that sums to more than 1.", _TASKS),
    ("features", _PAIR, "X1 X2", "Two samples-by-features matrices, in place of the spectra.", _TASKS),
    ("covariances", _PAIR, "G H", "Two covariance matrices, in place of the spectra.", _TASKS),
    ("drop", list[str], "COLUMN", "Leave a column out of the features and targets. May repeat.", _TASKS),
    ("keep", list[str], "COLUMN", "A column is data, though it looks like an id or a label.", _TASKS),
    (
        "targets",
        list[str],
        "FILE",
        "The real labels of one feature matrix, for plan, simulate and sweep. Give it once for each task.",
        _SAMPLING,
    ),
    ("test", _PAIRS, "X Y", "Held-out features and labels, once for each task, beside --targets.", _SAMPLING),
    ("ridge", str, "RHO", "With --targets, the ridge of every fit. Default auto.", _SAMPLING),
    ("regress", bool, None, "Targets that are whole numbers are quantities, not classes.", _SAMPLING),
    ("design", str, "NAME", "onehot (the default) or gaussian.", _SAMPLING),
    ("n", str, "N", "Samples per task. Default 1000, or with --targets 4/5 of the fewest rows.", _SAMPLING),
    ("n2", str, "N", "Samples in the later tasks. Default n.", _SAMPLING),
    ("sigma2", str, "S", "Noise variance. Default 1.", _SAMPLING),
    ("w", str, "SPEC", "The true parameter w*. Default 1/i.", _SAMPLING),
    ("w2", str, "SPEC", "w* of the later tasks. Default --w.", _SAMPLING),
    ("noise2", str, "S", "Noise variance of the later tasks. Default --sigma2.", _SAMPLING),
    (
        "reg",
        str,
        "REG",
        "none, l2:GAMMA, topk:K, population:K, head, diag:SPEC, matrix:FILE, best:K, empirical, "
        "empirical:M or sketch:K. Default head.",
        _SIGMA,
    ),
    ("k", str, "K", "Short for --reg topk:K. May depend on n, as 'n^0.3'.", _SIGMA),
    ("gamma", str, "X", "Short for --reg l2:X. May depend on n, or be best.", _SIGMA),
    ("project", str, "K", "Also show projection, which freezes K directions.", _SIGMA),
    ("replay", str, "M", "Also show replay, which stores M samples of each earlier task.", _SIGMA),
    ("digits", str, "D", "Significant digits, from 1 to 1000. Default: double precision.", _OUTPUT),
)


_WITHOUT_TASKS = ("design", "reg", "replay", "project", "w2", "noise2")
"""Options that by themselves ask for no problem. They go to a command's parameter `general` if it has one."""


def _problem_parameters() -> list[inspect.Parameter]:
    return [
        _parameter(
            name,
            kind if kind is bool else kind | None,
            option(
                f"--{name.replace('_', '-')}", *declared, click_type=(str, str) if kind is _PAIRS else None
            ),
            False if kind is bool else None,
        )
        for name, kind, *declared in _PROBLEM_OPTIONS
    ]


def _output_parameters() -> list[inspect.Parameter]:
    formats = option("--format", "FORMAT", "table (the default), json, csv, markdown or latex.", _OUTPUT)
    whole = "Write the result here, whole or not at all. .json, .csv, .md or .tex sets the default format."
    return [
        _parameter("format", Format | None, formats),
        _parameter("output", Path | None, option("--output", "FILE", whole, _OUTPUT)),
    ]


def _problem(given: dict[str, Any], optional: bool) -> "Problem | None":
    from boundcalc.problem.problem import Problem

    options = {name: value for name, value in given.items() if value not in (None, False, [], ())}
    if optional and not options:
        return None
    if options.pop("no_normalize", False):
        options["normalize"] = False
    if options.pop("no_header", False):
        if "header" in options:
            raise InputError("--header and --no-header contradict each other; give one of them")
        options["header"] = False
    if "task" in options:
        options["tasks"] = options.pop("task")
    return (
        Problem.from_file(options.pop("problem"), **options) if "problem" in options else Problem(**options)
    )


def with_shared_options(command: Callable[..., int | None]) -> Callable[..., None]:
    """Wrap a command to take the shared options. The command returns its exit code, or None for 0."""
    own = dict(inspect.signature(command).parameters)
    problem_name = next((name for name in ("problem", "optional_problem") if own.pop(name, None)), None)
    del own["output"]
    wants_general = own.pop("general", None) is not None

    def run(context: typer.Context, **values: Any) -> None:
        names_files = any(isinstance(value, Path) for value in values.values())
        with guarding(names_files), showing_progress():
            asked = values.pop("format")
            output = values["output"] = Output(asked and asked.value, values["output"], context.meta[NOTES])
            if names_files:
                output.reserve_standard_output()
            raise typer.Exit(run_on_problem(values) or 0)

    def run_on_problem(values: dict[str, Any]) -> int | None:
        if problem_name:
            given = {name: values.pop(name) for name, *_ in _PROBLEM_OPTIONS}
            if wants_general:
                alone = not any(value for name, value in given.items() if name not in _WITHOUT_TASKS)
                values["general"] = {name: given.pop(name) for name in _WITHOUT_TASKS if alone}
            values[problem_name] = _problem(given, problem_name == "optional_problem")
        return command(**values)

    parameters = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in own.values()]
    parameters += [*(_problem_parameters() if problem_name else ()), *_output_parameters()]
    parameters.append(inspect.Parameter("context", inspect.Parameter.KEYWORD_ONLY, annotation=typer.Context))
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    run.__doc__ = command.__doc__
    return run
