"""The entry point: finds the command, and turns refusals into exit codes.

Until Ctrl-C has a handler, it imports only what Python has already loaded.
"""

import gc
import os
import sys

COMMANDS = (
    "risk",
    "check",
    "audit",
    "prove",
    "formula",
    "rate",
    "verify",
    "sweep",
    "plan",
    "simulate",
    "train",
)
"""The commands. Each is the function of that name in the module cli/NAME.py."""

BAD_INPUT, UNDECIDED, INTERRUPTED = 2, 3, 130


def run(arguments: list[str]) -> int:
    """Run one command line and return its exit code."""
    from boundcalc.cli.app import application
    from boundcalc.cli.guard import FileClash
    from boundcalc.cli.progress import progress_bar
    from boundcalc.cli.writing import note
    from boundcalc.errors import ON_COMMAND_LINE, AccuracyError, InputError
    from boundcalc.numerics.progress import DISPLAY

    outside, display = ON_COMMAND_LINE.set(True), DISPLAY.set(progress_bar)
    try:
        application(COMMANDS, arguments)(list(arguments), prog_name="boundcalc")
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
    finally:
        ON_COMMAND_LINE.reset(outside)
        DISPLAY.reset(display)
    return 0


def _end_quietly(*_: object) -> None:
    os._exit(INTERRUPTED)


def _interrupt(*_: object) -> None:
    """Unwind as usual, but end quietly whatever becomes of the exception.

    Inside an import it may turn into an ImportError, and inside a finaliser it would be lost.
    """
    sys.excepthook = sys.unraisablehook = _end_quietly
    raise KeyboardInterrupt


def main() -> None:
    try:
        import signal

        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # a background job ignores it
            signal.signal(signal.SIGINT, _interrupt)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    gc.set_threshold(200_000)  # imports make many objects and no garbage
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # we use one, and idle ones spin from the import on
    if sys.platform != "win32":
        sys.setdlopenflags(os.RTLD_LAZY)  # FLINT has thousands of functions to link, and we call few
    # Otherwise click would turn a closed pipe into exit code 1, which means that a claim fails.
    if hasattr(signal, "SIGPIPE"):
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    code = run(sys.argv[1:])
    gc.freeze()  # spares the interpreter a search for garbage on its way out
    sys.exit(code)
