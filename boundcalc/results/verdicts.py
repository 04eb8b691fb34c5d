"""What every result says of itself: its verdict, with the exit code that follows, and its accuracy.

A statement holds or fails on a problem, or is undecided, or is not applicable since its hypotheses are not
met. An "erratum" is the failure of a statement that is known to be false as the paper prints it.

The accuracy is "double" for plain floating point. With --digits it is "certified" if ball arithmetic proves
the digits, and "estimated" if some error is only estimated.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal, TypeAlias, get_args

from flint import arb

from boundcalc.io.output.numbers import Number, number, written
from boundcalc.numerics.reals import DOUBLE_BITS, Ball, precision
from boundcalc.numerics.sums import Accuracy

Verdict: TypeAlias = Literal["holds", "fails", "erratum", "not-applicable", "undecided"]

ClaimVerdict: TypeAlias = Literal["holds", "undecided", "fails"]
"""The verdicts on a user's own claim, from best to worst."""

Progress: TypeAlias = Callable[[int, int], None]
"""Called with the work done and the work in all."""

_PREDICATES: dict[Verdict, tuple[str, str]] = {
    "fails": ("fails", "fail"),
    "erratum": ("fails as the paper prints it", "fail as the paper prints them"),
    "undecided": ("is undecided", "are undecided"),
    "holds": ("holds", "hold"),
    "not-applicable": ("does not apply", "do not apply"),
}
"""What a verdict says of one statement and of several. The bad news comes first."""


def tally(verdicts: Mapping[str, Verdict]) -> str:
    """The verdicts on statements in one sentence, which names those that need attention."""
    clauses = []
    for verdict, (singular, plural) in _PREDICATES.items():
        names = [name for name, found in verdicts.items() if found == verdict]
        if len(names) == 1:
            clauses.append(f"{names[0]} {singular}")
        elif names:
            listed = "" if verdict in ("holds", "not-applicable") else f" ({', '.join(names)})"
            clauses.append(f"{len(names)} statements {plural}{listed}")
    return "; ".join(clauses) + "."


def exit_code(verdicts: Iterable[str | None], *, strict: bool = False) -> int:
    """1 if a verdict is a failure, or with `strict` an erratum; else 3 if one is undecided; else 0."""
    found = set(verdicts)
    if "fails" in found or (strict and "erratum" in found):
        return 1
    return 3 if "undecided" in found else 0


def worst(verdicts: Iterable[ClaimVerdict]) -> ClaimVerdict:
    return max(verdicts, key=get_args(ClaimVerdict).index)


def relative_error(values: Sequence[Ball], accuracy: Accuracy) -> Number | None:
    """The largest radius over midpoint of these balls: a bound if certified, an estimate if estimated."""
    if accuracy == "double":
        return None
    with precision(DOUBLE_BITS):
        return number(
            max(((x.rad() / abs(x.mid())).upper() for x in values if not x.is_zero()), default=arb(0))
        )


def weakest(accuracies: Sequence[Accuracy]) -> Accuracy:
    return max(accuracies, key=("certified", "estimated", "double").index, default="double")


def accuracy_lines(accuracy: Accuracy, digits: int | None, error: Number | None = None) -> list[str]:
    if accuracy == "double":
        return []
    how = "proved in ball arithmetic" if accuracy == "certified" else "not proved"
    size = "at most" if accuracy == "certified" else "estimated at"
    detail = "" if error is None else f"; relative error {size} {written(error, 2, 'up')}"
    return [f"accuracy: {accuracy}, {digits} digits ({how}{detail})"]
