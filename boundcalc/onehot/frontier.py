"""Risk against memory for every k at once, from one pass over the coordinates.

The one-hot risk is a sum over coordinates, and each has one risk if Σ keeps it and another if it is left
free. If a rule keeps the coordinates in one fixed order, its risk at the memory k is the first k kept risks
plus the free risks of all the others. So running sums give the whole curve.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boundcalc.model.sigma import Best, Regulariser, Top
from boundcalc.numerics.entries import analytic_entries, ball_entries
from boundcalc.numerics.reals import precision
from boundcalc.numerics.selections import largest
from boundcalc.numerics.sums import SMALLEST_TRUSTED, Accuracy, Sums, working_bits
from boundcalc.numerics.vectors import Selection
from boundcalc.onehot.best import Ranking
from boundcalc.onehot.formulas import Formula, Term
from boundcalc.onehot.model import Model

_BLOCK = 1024


@dataclass(frozen=True)
class Frontier:
    """Coordinates in the order in which a rule keeps them. A memory of k keeps the first k."""

    model: Model
    reg: Regulariser
    order: NDArray[np.int64]
    _rests: dict[Any, Sums] = field(default_factory=dict)

    def at(self, k: int) -> Model:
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
        if (key := (*free, digits)) not in self._rests:
            self._rests[key] = model.evaluate([_outside(term) for term in free], digits)
        rest, accuracy = self._rests[key]
        places = np.empty_like(indices)
        places[by_index] = np.arange(len(indices))

        def totals(found: Any, outside: Any) -> Any:
            # Kept so far, plus not yet kept: sums of positive terms, so nothing cancels.
            inside, waiting = np.split(found.take(places, axis=1), 2)
            return _running(inside) + _running(waiting[:, ::-1])[:, ::-1] + outside[:, None]

        if digits is None:
            rounded = totals(analytic_entries(layout, terms, indices), np.array(rest, dtype=float))
            if np.all((rounded >= SMALLEST_TRUSTED) & np.isfinite(rounded)):
                return rounded, accuracy
        with precision(working_bits(digits)):
            return totals(ball_entries(layout, terms, indices, digits), np.array(rest)), accuracy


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
    blocks = padded.reshape(rows, -1, _BLOCK).cumsum(axis=2)
    blocks[:, 1:] += blocks[:, :-1, -1].cumsum(axis=1)[:, :, None]
    return blocks.reshape(rows, -1)[:, : length + 1]


def frontier(model: Model, reg: Regulariser, most: int) -> Frontier | None:
    """A rule's Frontier up to k = `most`. None if it has no single order, or reaches too far to list."""
    if isinstance(reg, Best):
        return Frontier(model, *Ranking(model).first(most))
    if reg.sized(most).kept(1, None) != Top(1, most):
        return None
    runs = largest(model.instance.tasks[0].spectrum, most)
    # With more tasks, each has a top k of its own.
    if len(model.instance.tasks) > 2 or any(
        max(run.index_at(0), run.index_at(-1)) > model.listable for run in runs
    ):
        return None
    parts = [
        run.piece.start + (np.arange(r.start, r.stop, r.step) if isinstance(r := run.rows, range) else r)
        for run in runs
    ]
    return Frontier(model, reg, np.concatenate([np.empty(0, dtype=np.int64), *parts]))
