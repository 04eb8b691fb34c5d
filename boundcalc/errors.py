"""The two ways in which boundcalc declines to answer, and the wording of its messages."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

ON_COMMAND_LINE = ContextVar("on_command_line", default=False)


def for_the_caller(message: str) -> str:
    """Errors and warnings name options by their flags. A Python caller gets the names of the arguments."""
    if ON_COMMAND_LINE.get():
        return message
    from boundcalc.spelling import as_arguments

    return as_arguments(message)


class BoundcalcError(Exception):
    """Base of every refusal. The message names the cause and the way out."""

    def __str__(self) -> str:
        return for_the_caller(super().__str__())


class InputError(BoundcalcError, ValueError):
    """The input is malformed, contradictory or past a limit (exit code 2)."""

    _blamed = False
    """Whether `blaming` has put an option's name before the message."""


class AccuracyError(BoundcalcError, ArithmeticError):
    """The input is sound, but the asked accuracy is out of reach (exit code 3)."""


@contextmanager
def blaming(culprit: str) -> Iterator[None]:
    """Put an option's flag, or a place such as a file's name, before any InputError raised inside.

    Once an error names an option, the blocks around it add nothing.
    """
    try:
        yield
    except InputError as error:
        if error._blamed:
            raise
        named = InputError(f"{culprit}: {error}")
        named._blamed = culprit.startswith("--")
        raise named from None


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name."""
    from difflib import get_close_matches

    names = list(known)
    close = get_close_matches(name.lower(), names, n=1)
    return f"did you mean {close[0]}?" if close else f"choose from {', '.join(names)}"


def quoted(text: str) -> str:
    """User text for a message: short, and without control characters."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def printable(text: str) -> str:
    """Spell out control characters, so that a label cannot act on a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
