"""The best single linear model w̄ for tasks whose covariances are matrices, and the risk that it leaves.

Task t has the covariance F_tᵀF_t, and F_t is called its *root*. A model w has the excess risk ‖F_t·w − b_t‖²
on that task, where b_t = F_t·w*_t. So w̄ is the least-squares solution of all these equations together. Its
total risk is the *floor*, which is 0 if the tasks share one w*.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from boundcalc.model.instance import Instance
from boundcalc.numerics.doubles import Doubles


class BestFit(NamedTuple):
    """w̄ and what it leaves of each task. Every array is one column."""

    w: Doubles
    offsets: Sequence[Doubles]
    """b_t − F_t·w̄."""

    @property
    def floor(self) -> float:
        """The sum over the tasks of the mean squared error of w̄, apart from any made-up noise."""
        return float(sum(np.square(offset).sum() for offset in self.offsets))


def best_fit(instance: Instance, roots: Sequence[Doubles]) -> BestFit:
    """The w̄ that minimises ∑_t ‖F_t·w − b_t‖², and what it leaves. `roots` has each task's F_t."""
    # The images are steps from task 1's w*, so that equal tasks leave exactly nothing.
    start, *later = (task.w.doubles(roots[0].shape[1])[:, None] for task in instance.tasks[: len(roots)])
    images = [root @ (w - start) for root, w in zip(roots, [start, *later], strict=True)]
    step = np.linalg.lstsq(np.vstack(roots), np.vstack(images))[0]
    return BestFit(start + step, [b - root @ step for root, b in zip(roots, images, strict=True)])
