"""Pieces of messages. Text from a file reaches the terminal only through these."""

import difflib
from collections.abc import Iterable, Sequence

from boundcalc import limits
from boundcalc.errors import InputError, printable

_LONGEST = 60
_MOST_LISTED = 8
SAVE_PLAINLY = "Save the values one a line, with nothing around them, or with numpy.save."


def quoted(text: str) -> str:
    return f'"{printable(text[:_LONGEST])}{"…" if len(text) > _LONGEST else ""}"'


def listed(items: Sequence[str]) -> str:
    more = len(items) - _MOST_LISTED
    return ", ".join(items[:_MOST_LISTED]) + (f" and {more:,} more" if more > 0 else "")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def suggestion(name: str, names: Iterable[str]) -> str:
    """A question that offers the nearest of the names, or nothing."""
    folded = {other.casefold(): other for other in names}
    nearest = difflib.get_close_matches(name[:255].casefold(), folded, n=1)
    return f" Did you mean {quoted(folded[nearest[0]])}?" if nearest else ""


def check_entries(count: int, name: str) -> None:
    if count > limits.FILE_ENTRIES:
        raise InputError(
            f"{name} has more than {limits.FILE_ENTRIES:,} entries, which is the limit. "
            "Keep the largest ones, or describe the spectrum by a formula."
        )


def check_bytes(count: int, name: str) -> None:
    if count > limits.FILE_BYTES:
        raise InputError(
            f"{name} holds more than {limits.FILE_BYTES:,} bytes, which is the limit. "
            "Save only the values that are needed."
        )
