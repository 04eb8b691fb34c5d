"""Pieces of messages. Text from a file reaches the terminal only through these."""

import difflib
from collections.abc import Iterable, Sequence

from boundcalc import limits
from boundcalc.errors import InputError, printable

SAVE_PLAINLY = "Save the values one a line, with nothing around them, or with numpy.save."
NOT_DATA = "If the line is not data, start it with # and a blank."


def quoted(text: str, longest: int = 60) -> str:
    return f'"{printable(text[:longest])}{"…" if len(text) > longest else ""}"'


def listed(items: Sequence[str], most: int = 8) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most:,} more" if len(items) > most else "")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def suggestion(name: str, names: Iterable[str]) -> str:
    """A question that offers the nearest of the names, or nothing."""
    folded = {other.casefold(): other for other in names}
    nearest = difflib.get_close_matches(name[:255].casefold(), folded, n=1)
    return f" Did you mean {quoted(folded[nearest[0]])}?" if nearest else ""


def check_size(name: str, *, entries: int = 0, size: int = 0) -> None:
    for count, limit, unit in (entries, limits.FILE_ENTRIES, "entries"), (size, limits.FILE_BYTES, "bytes"):
        if count > limit:
            raise InputError(f"{name} has more than {limit:,} {unit}, which is the limit. Save fewer values.")
