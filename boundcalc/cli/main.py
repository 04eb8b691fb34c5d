"""The entry point: it sets the process up, runs the command, and turns refusals into exit codes.

Until Ctrl-C has a handler, it imports only a few small modules of Python's own.
"""

import gc
import os
import sys

COMMANDS = {
    "risk": "risks",
    "check": "statements",
    "audit": "statements",
    "prove": "statements",
    "formula": "statements",
    "rate": "rate",
    "verify": "verify",
    "sweep": "risks",
    "plan": "plan",
    "simulate": "risks",
    "train": "train",
}
"""The commands in the order of --help, each with the module of cli/ that has a function of that name."""

BAD_INPUT, UNDECIDED, INTERRUPTED = 2, 3, 130
CRASHED = 70
"""The exit code of a fault of ours (EX_SOFTWARE). Python's own is 1, which would say that a claim fails."""
_SECONDS_TO_UNWIND = 0.5  # after Ctrl-C, to remove a half-written file


def run(arguments: list[str]) -> int:
    """Run one command line and return its exit code."""
    from boundcalc.cli.app import application
    from boundcalc.cli.output import note
    from boundcalc.cli.progress import progress_bar
    from boundcalc.errors import ON_COMMAND_LINE, AccuracyError, InputError
    from boundcalc.io.output.destinations import FileClash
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


def _end_soon_after_ctrl_c() -> None:
    """Start a thread that ends the process if Ctrl-C has not done so within a moment.

    Python runs a signal's handler only between two calls into C, and one factorisation can take a minute.
    """
    import signal
    import threading
    import time

    def watch() -> None:
        while os.read(reader, 1)[0] != signal.SIGINT:
            continue
        time.sleep(_SECONDS_TO_UNWIND)
        if os.isatty(2):
            os.write(2, b"\x1b[?25h\n")  # the progress bar may have hidden the cursor
        _end_quietly()

    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer)
    threading.Thread(target=watch, daemon=True).start()


def _reopen_standard_output() -> None:
    """Make every failed write to standard output an OSError.

    Under PYTHONUNBUFFERED, Python drops the rest of a short write. If the stream was closed, Python sets it
    to None, and libraries then print nothing; so a descriptor that cannot be written takes its place.
    """
    if sys.stdout is None:
        descriptor, encoding = os.open(os.devnull, os.O_RDONLY), "utf-8"
    else:
        descriptor, encoding = sys.stdout.fileno(), sys.stdout.encoding
    sys.stdout = open(descriptor, "w", encoding=encoding, errors="backslashreplace", closefd=False)  # noqa: SIM115


def _exit_code(arguments: list[str]) -> int:
    try:
        code = run(arguments)
        if code not in (BAD_INPUT, INTERRUPTED):
            sys.stdout.flush()
        return code
    except OSError:  # not even the message of an error could be written
        return BAD_INPUT
    except Exception:
        sys.excepthook(*sys.exc_info())
        return CRASHED


def main() -> None:
    """Set the process up for one command, run it, and exit with its code."""
    try:
        import signal

        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # a background job ignores it
            signal.signal(signal.SIGINT, _interrupt)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    import atexit

    # This runs after the handlers of the libraries, and spares Python the taking apart of every module.
    code = CRASHED
    atexit.register(lambda: os._exit(code))
    gc.set_threshold(200_000)  # imports make many objects and no garbage
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # we use one, and idle ones spin from the import on
    if sys.platform != "win32":
        sys.setdlopenflags(os.RTLD_LAZY)  # FLINT has thousands of functions to link, and we call few
    # Otherwise click would turn a closed pipe into exit code 1, which means that a claim fails.
    if hasattr(signal, "SIGPIPE"):
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    _reopen_standard_output()
    if sys.platform != "win32" and signal.getsignal(signal.SIGINT) is _interrupt:
        _end_soon_after_ctrl_c()
    code = _exit_code(sys.argv[1:])
    if code in (BAD_INPUT, INTERRUPTED):
        # An ordinary exit would wait for the worker threads, and would try a failed write again and exit 120.
        os._exit(code)
    sys.exit(code)
