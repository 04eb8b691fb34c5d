"""The two ways in which boundcalc declines to answer, and the wording of its messages."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")
ON_COMMAND_LINE = ContextVar("on_command_line", default=False)


def for_the_caller(message: str) -> str:
    """Errors and warnings name options by their flags. A Python caller gets the names of the arguments."""
    if ON_COMMAND_LINE.get():
        return message
    from boundcalc.spelling import as_arguments

    return as_arguments(message)


class BoundcalcError(Exception):
    """Base of every refusal. Its one argument, the message, names the cause and the way out.

    >>> issubclass(InputError, BoundcalcError) and issubclass(AccuracyError, BoundcalcError)
    True
    """

    def __str__(self) -> str:
        return for_the_caller(super().__str__())


class InputError(BoundcalcError, ValueError):
    """The input is malformed, contradictory or past a limit (exit code 2).

    >>> boundcalc.risk(boundcalc.Problem("powerlaw", sigma2=-1))
    Traceback (most recent call last):
    boundcalc.errors.InputError: sigma2: it is negative; give 0 or more
    """

    _blamed = False
    """Whether `blaming` has put an option's name before the message."""


class AccuracyError(BoundcalcError, ArithmeticError):
    """The input is sound, but the asked accuracy is out of reach (exit code 3).

    >>> boundcalc.risk(boundcalc.Problem("1/2,1/2", w2="1,1", n=1e12, reg="best:1"))
    Traceback (most recent call last):
    boundcalc.errors.AccuracyError: with `w2` the best Σ is searched for up to n2 = 1e+10 only
    """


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


def suggestion(name: str, known: Iterable[str], otherwise: str = "") -> str:
    """The end of a message about an unknown name: the nearest one, or `otherwise`, or all of them."""
    from difflib import get_close_matches

    names = list(known)
    folded = {other.casefold(): other for other in reversed(names)}
    if close := get_close_matches(name[:255].casefold(), folded, n=1):
        return f"did you mean {printable(folded[close[0]])}?"
    return otherwise or f"choose from {', '.join(names)}"


def listed(items: Sequence[T], describe: Callable[[T], str] = str, most: int = 8) -> str:
    """The first few items, and how many follow."""
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(describe, items[:most])) + more


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def require_choice(name: str, given: object, choices: Collection[str]) -> None:
    """Refuse a value of the option --`name` that is none of its choices."""
    if given not in choices:
        raise InputError(f"--{name}: unknown {name} {quoted(str(given))}; {suggestion(str(given), choices)}")


def quoted(text: str) -> str:
    """User text for a message: short, and without control characters."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def printable(text: str) -> str:
    """Spell out control characters, so that a label cannot act on a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
