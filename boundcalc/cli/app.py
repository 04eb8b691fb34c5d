"""The Typer application: it lists the commands, and gives the one that runs its options."""

import os
from collections import Counter
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from boundcalc import __version__
from boundcalc.cli.options import NOTES, with_shared_options
from boundcalc.cli.unused import unused_notes


class _NotingOptions(TyperCommand):
    """Looks at what was typed, which the values that a command gets no longer show."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        values, _, options = self.make_parser(ctx).parse_args(list(args))
        typed = {option.opts[0]: values.get(option.name or "") for option in options}
        repeated = [
            f"{option.opts[0]} is given {times} times; only the last one counts."
            for option, times in Counter(options).items()
            if times > 1 and not option.multiple
        ]
        ctx.meta[NOTES] = lambda result: [*repeated, *unused_notes(self.name or "", typed, result)]
        return super().parse_args(ctx, args)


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

    Example: boundcalc risk --spectrum powerlaw --alpha 2 --k 10

    Exit codes: 0 done, or the claim holds; 1 a claim fails; 2 bad input; 3 undecided.
    """


def application(commands: Sequence[str], arguments: Sequence[str]) -> typer.Typer:
    app = typer.Typer(
        pretty_exceptions_enable=False,
        no_args_is_help=True,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_root)
    # Building a command's options takes time, so only the one that runs gets them.
    chosen = [name for name in arguments[:1] if name in commands]
    only_listed = not chosen and "_BOUNDCALC_COMPLETE" not in os.environ
    for name in chosen or commands:
        command = getattr(import_module(f"boundcalc.cli.{name}"), name)
        app.command(name, cls=_NotingOptions, help=command.__doc__)(
            (lambda: None) if only_listed else with_shared_options(command)
        )
    return app
