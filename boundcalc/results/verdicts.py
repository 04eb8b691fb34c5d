"""Verdicts, the exit codes that they lead to, and the callback of long runs."""

from collections.abc import Callable, Iterable
from typing import Literal, TypeAlias, get_args

Verdict: TypeAlias = Literal["holds", "fails", "erratum", "not-applicable", "undecided"]

ClaimVerdict: TypeAlias = Literal["holds", "undecided", "fails"]
"""The verdicts on a user's own claim, from best to worst."""

Progress: TypeAlias = Callable[[int, int], None]
"""Called with the work done and the work in all."""


def exit_code(verdicts: Iterable[str | None], *, strict: bool = False) -> int:
    found = set(verdicts)
    if "fails" in found or (strict and "erratum" in found):
        return 1
    return 3 if "undecided" in found else 0


def worst(verdicts: Iterable[ClaimVerdict]) -> ClaimVerdict:
    return max(verdicts, key=get_args(ClaimVerdict).index)
