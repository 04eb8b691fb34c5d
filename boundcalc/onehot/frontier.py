"""The one-hot risk at many sizes of memory at once, for `plan` and `sweep`.

The risk is a sum over coordinates of a *term*, a function of one coordinate. Each coordinate has one risk if
Σ keeps it and another if it is left free. If a rule keeps the coordinates in one fixed order, its risk at the
memory k is the first k kept risks plus the free risks of all the others. So running sums give the whole
curve. Such an order is a `Frontier`. The top k have one if there are two tasks, and the best Σ always has.

Replay has no such order, but its risks at many sizes can still share one pass over the coordinates.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boundcalc.model.learners import REPLAY
from boundcalc.model.sigma import Best, NoSigma, Regulariser, Top
from boundcalc.numerics.entries import analytic_entries, ball_entries
from boundcalc.numerics.reals import Ball, precision
from boundcalc.numerics.selections import largest
from boundcalc.numerics.sums import SMALLEST_TRUSTED, Accuracy, working_bits
from boundcalc.numerics.vectors import Selection
from boundcalc.onehot.best import Ranking
from boundcalc.onehot.formulas import Formula, Term
from boundcalc.onehot.model import NO_HEADS, Model
from boundcalc.onehot.terms import exact_risk

_BLOCK = 1024  # about the root of the longest order, so that a running sum has the fewest roundings
_SIZES_AT_ONCE = 50  # of replay; more would save little, and each needs its own row of work arrays


@dataclass(frozen=True)
class Frontier:
    """Coordinates in the order in which a rule keeps them. A memory of k keeps the first k."""

    model: Model
    reg: Regulariser
    order: NDArray[np.int64]
    """The indices of the coordinates, which count from 1."""

    def at(self, k: int) -> Model:
        """The problem under the Σ that keeps the first k."""
        return self.model.under(self.reg.sized(k), Selection.at(self.order[:k]))

    def sums(
        self, kept: Sequence[Term], free: Sequence[Term], digits: int | None = None
    ) -> tuple[Any, Accuracy]:
        """For each k, `kept` summed over the first k coordinates plus `free` summed over all the others.

        A terms × (k = 0, 1, …) array: doubles, or balls with `digits` or where doubles underflow.
        """
        by_index = np.argsort(self.order, kind="stable")  # quick, since the order is mostly long runs
        model, indices = self.at(len(self.order)), self.order[by_index]
        layout, terms = model.layout(), [*kept, *free]
        never_kept, accuracy = model.evaluate([_outside(term) for term in free], digits)
        columns = np.empty_like(indices)  # where each coordinate of the order stands among `indices`
        columns[by_index] = np.arange(len(indices))

        def totals(values: Any, outside: Any) -> Any:
            # Kept so far, plus not yet kept: sums of positive terms, so nothing cancels.
            if_kept, if_free = np.split(values.take(columns, axis=1), 2)
            total = _running(if_kept)
            total += _running(if_free[:, ::-1])[:, ::-1]
            total += outside[:, None]
            return total

        if digits is None:
            rounded = totals(analytic_entries(layout, terms, indices), np.array(never_kept, dtype=float))
            if np.all((rounded >= SMALLEST_TRUSTED) & np.isfinite(rounded)):
                return rounded, accuracy
        with precision(working_bits(digits)):
            return totals(ball_entries(layout, terms, indices, digits), np.array(never_kept)), accuracy


def _outside(term: Term) -> Formula:
    """The sum of the term over the coordinates that Σ does not keep."""

    def unkept(c: Any) -> Any:  # a formula is called twice, and must ask for the same term both times
        return 0 if c.kept else term(c)

    return lambda s: s.sum(unkept)


def _running(values: Any) -> Any:
    """Sums of the first 0, 1, … columns, in blocks so that round-off does not pile up."""
    rows, length = values.shape
    padded = np.zeros((rows, (length // _BLOCK + 1) * _BLOCK), dtype=values.dtype)
    padded[:, 1 : length + 1] = values
    blocks = padded.reshape(rows, -1, _BLOCK)
    blocks.cumsum(axis=2, out=blocks)
    blocks[:, 1:] += blocks[:, :-1, -1].cumsum(axis=1)[:, :, None]
    return blocks.reshape(rows, -1)[:, : length + 1]


def frontier(model: Model, reg: Regulariser, most: int) -> Frontier | None:
    """A rule's Frontier up to k = `most`. None if it has no single order, or reaches too far to list."""
    if isinstance(reg, Best):
        return Frontier(model, *Ranking(model).first(most))
    keeps_the_largest = reg.sized(most).kept(task=1, decay=None) == Top(task=1, size=most)
    if not keeps_the_largest or len(model.instance.tasks) > 2:  # with more tasks, each has a top k of its own
        return None
    parts = [np.empty(0, dtype=np.int64)]
    # The largest entries come in runs. Each lists some rows of one piece of the spectrum, by falling value.
    for run in largest(model.instance.tasks[0].spectrum, most):
        if max(run.index_at(0), run.index_at(-1)) > model.listable:
            return None
        rows = (
            np.arange(run.rows.start, run.rows.stop, run.rows.step)
            if isinstance(run.rows, range)
            else run.rows
        )
        parts.append(run.piece.start + rows)
    return Frontier(model, reg, np.concatenate(parts))


def replay_risks(model: Model, sizes: Sequence[int]) -> Iterator[tuple[Ball, Ball]]:
    """Replay's bias and variance in doubles, if it stores each of these numbers of samples of a task."""

    def storing(size: int, term: Term) -> Term:
        return lambda c: term(c.varied(memories={REPLAY.name: size}))

    for start in range(0, len(sizes), _SIZES_AT_ONCE):
        batch = [
            exact_risk(REPLAY).mapped(partial(storing, size))
            for size in sizes[start : start + _SIZES_AT_ONCE]
        ]
        formulas = [part for risk in batch for part in (risk.bias, risk.variance)]
        sums = model.under(NoSigma(), replay=0).evaluate(formulas, None, NO_HEADS).values
        yield from zip(sums[::2], sums[1::2], strict=True)
