"""The two ways in which boundcalc declines to answer."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class BoundcalcError(Exception):
    """Base of every refusal. The message names the cause and the way out."""


class InputError(BoundcalcError, ValueError):
    """The input is malformed, contradictory or past a limit (exit code 2)."""


class AccuracyError(BoundcalcError, ArithmeticError):
    """The input is sound, but the asked accuracy is out of reach (exit code 3)."""


@contextmanager
def blaming(option: str) -> Iterator[None]:
    """Put the option's name before any InputError raised inside."""
    try:
        yield
    except InputError as error:
        if str(error).startswith("--"):
            raise
        raise InputError(f"{option}: {error}") from None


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
