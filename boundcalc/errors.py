"""The errors by which boundcalc declines to answer, and the wording of its messages.

The same message serves the command line and Python. So the package always names an option by its flag, and
`mention` and `BoundcalcError` respell it for a Python caller: --also-k becomes also_k.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")
ON_COMMAND_LINE = ContextVar("on_command_line", default=False)
"""Whether messages name an option by its flag. Otherwise they name the argument in Python."""

_ARGUMENTS = {
    "--task": "tasks",
    "--no-normalize": "normalize=False",
    "--header": "header=True",
    "--no-header": "header=False",
    "--regress": "regress=True",
    "--problem": "Problem.from_file()",
    "--plot": "plot()",
    "--save-reg": "sigma_csv()",
    "--simulate": "runs",
}
"""What a Python caller writes in place of a flag, where that is not the same word."""


def _argument(flag: str) -> str:
    return _ARGUMENTS.get(flag, flag.removeprefix("--").replace("-", "_"))


def mention(option: str) -> str:
    """An option as the caller would write it, for a message. Give its flag, and perhaps a value.

    Call it when the message is made, since the same process may serve the command line and then Python.

    >>> print(mention("--also-k"), mention("--k K"), mention("--design gaussian"))
    `also_k` `k=K` `design='gaussian'`
    """
    if ON_COMMAND_LINE.get():
        return option
    flag, _, value = option.partition(" ")
    if not value:
        return f"`{_argument(flag)}`"
    # A quoted text, a placeholder such as K and a plain number stand in Python as they are.
    is_python = re.fullmatch(r"'.*'|[A-Z][A-Z0-9]*|\d+(\.\d+)?(e-?\d+)?", value)
    return f"`{_argument(flag)}={value if is_python else repr(value)}`"


class BoundcalcError(Exception):
    """Base of every refusal. The message names the cause and the way out.

    Attributes:
        option: The name of the argument that is at fault, or None if no single one is. The text of the
            error begins with it, and on the command line with its flag.

    >>> issubclass(InputError, BoundcalcError) and issubclass(AccuracyError, BoundcalcError)
    True
    >>> InputError("give a list", option="--also-k").option
    'also_k'
    """

    def __init__(self, message: str, *, option: str | None = None) -> None:
        """`option` is given by its flag, as everywhere in the package."""
        super().__init__(message)
        self._flag = option
        self.option = option and _argument(option).partition("=")[0]

    def __str__(self) -> str:
        message = super().__str__()
        if self._flag is None:
            return message
        return f"{self._flag if ON_COMMAND_LINE.get() else self.option}: {message}"


class InputError(BoundcalcError, ValueError):
    """The input is malformed, contradictory or past a limit (exit code 2).

    >>> boundcalc.risk(boundcalc.Problem("powerlaw", sigma2=-1))
    Traceback (most recent call last):
    boundcalc.errors.InputError: sigma2: it is negative; give 0 or more
    """


class AccuracyError(BoundcalcError, ArithmeticError):
    """The input is sound, but the asked accuracy is out of reach (exit code 3).

    >>> boundcalc.simulate(boundcalc.Problem("1/2,1/2", ridge="1e400"))
    Traceback (most recent call last):
    boundcalc.errors.AccuracyError: ridge: this works in doubles, so give 0 or a value from 1e-100 to 1e+100
    """


@contextmanager
def blaming(culprit: str) -> Iterator[None]:
    """Blame any InputError raised inside on an option, given by its flag, or on a place such as a file.

    Once an error has an option, the blocks around it add nothing.
    """
    try:
        yield
    except InputError as error:
        if error.option:
            raise
        if culprit.startswith("--"):
            raise InputError(str(error), option=culprit) from None
        raise InputError(f"{culprit}: {error}") from None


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
        message = f"unknown {name} {quoted(str(given))}; {suggestion(str(given), choices)}"
        raise InputError(message, option=f"--{name}")


def quoted(text: str) -> str:
    """User text for a message: short, and without control characters."""
    shown = text if len(text) <= 60 else text[:57] + "..."
    return repr(shown).replace("\\\\", "\\")  # LaTeX and the paths of Windows stay as they were typed


def printable(text: str) -> str:
    """Spell out control characters, so that a label cannot act on a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
