"""The Typer application: it lists the commands, and gives the one that runs its options.

It also looks at the flags as they were typed, so that a note can tell the user of one that was given twice or
had no effect. A result says which flags it ignored, and why.
"""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from boundcalc import __version__
from boundcalc.cli.options import NOTES, with_shared_options
from boundcalc.errors import InputError, quoted

if TYPE_CHECKING:
    from boundcalc.io.output.result import Result


class _NotingOptions(TyperCommand):
    """Looks at what was typed, which the values that a command gets no longer show."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, options = self.make_parser(ctx).parse_args(list(args))
        typed = list(dict.fromkeys(option.opts[0] for option in options))
        repeated = [
            f"{option.opts[0]} is given {times} times; only the last one counts."
            for option, times in Counter(options).items()
            if times > 1 and not option.multiple
        ]
        ctx.meta[NOTES] = lambda result: [*repeated, *_without_effect(typed, result)]
        ctx.allow_extra_args = True  # so that the refusal can say what to do
        stray = super().parse_args(ctx, args)
        if stray and not ctx.resilient_parsing:
            raise InputError(
                f"{quoted(stray[0])} belongs to no option. Write an option before each value, as in "
                "--spectrum A --spectrum2 B or --targets A --targets B, and quote a value that has spaces."
            )
        return stray


def _without_effect(typed: Sequence[str], result: "Result") -> list[str]:
    """A note on each flag that was typed, and could not change the result."""
    ignored = dict(result._ignored)
    if "--no-normalize" in typed and (reason := _why_unscaled(result, is_sweep="--over" in typed)):
        ignored["--no-normalize"] = reason
    return [f"{flag} has no effect: {ignored[flag]}." for flag in typed if flag in ignored]


def _why_unscaled(result: "Result", *, is_sweep: bool) -> str | None:
    """Why no spectrum would have been scaled to sum to 1 anyway; None if one might have been."""
    from boundcalc.results.summary import ProblemSummary

    if not isinstance(problem := getattr(result, "problem", None), ProblemSummary):
        return None
    if problem.design == "gaussian":
        return "the Gaussian design never scales a spectrum"
    # The totals are rounded to doubles, and in a sweep they are those of the first row only.
    largest = max(task.total for task in problem.tasks)
    if not is_sweep and (largest < 1 or (largest == 1 and problem.digits is None)):
        return "no spectrum sums to more than 1"
    return None


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"boundcalc {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version and exit.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    """Exact risk of regularised continual learning, beside the bounds of Li, Wu and Braverman (ICLR 2026).

    It compares three learners. Joint learning sees all the data at once.
    Ordinary continual learning (OCL) fits each task in turn.
    Generalised regularised continual learning (GRCL) does so too, but a matrix
    Sigma penalises a move away from the old model.

    Example: boundcalc risk --spectrum powerlaw --alpha 2 --k 10

    Exit codes: 0 done, or the claim holds; 1 a claim fails; 2 bad input; 3 undecided.
    """


def application(commands: Mapping[str, str], arguments: Sequence[str]) -> typer.Typer:
    """The application for one command line. `commands` gives the module of each command."""
    app = typer.Typer(
        pretty_exceptions_enable=False,
        no_args_is_help=True,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_root)
    # Building a command's options takes time, so only the one that runs gets them. The shell's completion,
    # which sets this variable, needs those of every command.
    chosen = [name for name in arguments[:1] if name in commands]
    only_listed = not chosen and "_BOUNDCALC_COMPLETE" not in os.environ
    for name in chosen or commands:
        command = getattr(import_module(f"boundcalc.cli.{commands[name]}"), name)
        app.command(name, cls=_NotingOptions, help=command.__doc__)(
            (lambda: None) if only_listed else with_shared_options(command, arguments)
        )
    return app
