"""What a result says of its own accuracy."""

from collections.abc import Sequence

from flint import arb

from boundcalc.numerics.reals import DOUBLE_BITS, Ball, precision
from boundcalc.numerics.sums import Accuracy
from boundcalc.output.numbers import Number, number, written


def relative_error(values: Sequence[Ball], accuracy: Accuracy) -> Number | None:
    """The largest relative radius: a bound if certified, an estimate if estimated."""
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
