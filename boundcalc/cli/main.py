"""The entry point: finds the command, and turns refusals into exit codes."""

import gc
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from boundcalc import __version__
from boundcalc.cli.guard import FileClash
from boundcalc.cli.options import with_shared_options
from boundcalc.cli.writing import note
from boundcalc.errors import AccuracyError, InputError

COMMANDS = ("risk", "check", "audit", "formula", "rate", "verify", "sweep", "plan", "simulate", "train")
"""Each is the function of that name in the module of that name."""

BAD_INPUT, UNDECIDED, INTERRUPTED = 2, 3, 130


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


def _app(arguments: Sequence[str]) -> typer.Typer:
    app = typer.Typer(
        pretty_exceptions_enable=False,
        no_args_is_help=True,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_root)
    # Building a command's options takes time, so only the one that runs gets them.
    chosen = [name for name in arguments[:1] if name in COMMANDS]
    only_listed = not chosen and "_BOUNDCALC_COMPLETE" not in os.environ
    for name in chosen or COMMANDS:
        command = getattr(import_module(f"boundcalc.cli.{name}"), name)
        app.command(name, help=command.__doc__)(
            (lambda: None) if only_listed else with_shared_options(command)
        )
    return app


def run(arguments: Sequence[str]) -> int:
    """Run one command line and return its exit code."""
    try:
        _app(arguments)(list(arguments), prog_name="boundcalc")
    except SystemExit as ending:
        return int(ending.code or 0)
    except (InputError, AccuracyError, FileClash) as error:
        note(f"error: {error}")
        return UNDECIDED if isinstance(error, AccuracyError) else BAD_INPUT
    except MemoryError:
        note("error: out of memory; make the problem smaller, for instance with --d")
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
    except OSError as error:  # the files that we name are handled where they are opened
        note(f"error: cannot write the output: {error.strerror}")
        return BAD_INPUT
    return 0


def main() -> None:
    gc.set_threshold(200_000)  # imports make many objects and no garbage
    # Otherwise click would turn a closed pipe into exit code 1, which means that a claim fails.
    if hasattr(signal, "SIGPIPE"):
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    code = run(sys.argv[1:])
    gc.freeze()  # spares the interpreter a search for garbage on its way out
    sys.exit(code)
