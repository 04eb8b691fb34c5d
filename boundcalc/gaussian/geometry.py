"""Which formula gives a learner's risk on Gaussian inputs, or why none does.

A task has n samples. It *sees* the directions in which its inputs vary, and f of those are *free*, which
means that Σ is 0 on them. It is *held* if it also sees others. Σ is *frozen* under projection, which is GRCL
with an infinite penalty. The first line that fits gives the task's `Update`, the formula for its effect on
the error:

    n ≤ f − 2, Σ = 0 and isotropic inputs   the minimum-norm fit, exactly (`Isotropic`); n < f will do if
                                            the task has no noise
    n ≥ f + 2, and not held or Σ frozen     least squares, exactly (`Determined`); n ≥ f will do if
                                            the task is not held and has no noise
    n < f, or n > f and held by a penalty   a random-matrix approximation (`Approximated`)
    otherwise                               no formula

The margin of 2 is there because the inverse of XᵀX has no mean if |n − f| ≤ 1. An approximation is refused if
its *slack* D, the number of samples that the fit has to spare, is small.

A learner's whole formula is a `Learning`. `InTurn` chains the updates of the tasks. `Together` is one fit to
a `Pool`, which is the samples of several tasks, and `Replayed` is such a fit that starts from task 1's.

`Geometry` makes these choices. model.py supplies what it needs for diagonal covariances, and matrices.py for
any others.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from boundcalc.gaussian.pool import Pool
from boundcalc.gaussian.risks import InTurn, Learning, Replayed, Together
from boundcalc.gaussian.terms import GaussianCoordinate, GaussianTotals
from boundcalc.gaussian.updates import (
    LEAST_SLACK,
    Approximated,
    Determined,
    Isotropic,
    Shares,
    Update,
    too_small,
)
from boundcalc.model.instance import Instance
from boundcalc.numerics.arithmetic import Scalar
from boundcalc.numerics.reals import compare
from boundcalc.numerics.sums import Sums
from boundcalc.numerics.vectors import Size

Groups: TypeAlias = Mapping[int, int]
"""The samples of a pool, by task."""
Formulas: TypeAlias = Callable[[GaussianTotals], Sequence[Scalar]]
"""Some numbers, such as a bias and a variance, as a function of the object that takes traces."""

_TIGHT = (
    "n is too small, too near d, or the spectrum falls too steeply for the approximation "
    f"(its slack D is under {LEAST_SLACK})"
)


class NoFormula(NamedTuple):
    """Why a learner's risk has no formula."""

    reason: str
    infinite: bool = False
    """Whether that is because the expected risk is infinite."""


class Freedom(NamedTuple):
    free: Size
    """f: the rank of the task's covariance on the directions that Σ leaves free."""
    held: bool
    """Whether the task also sees something that those directions cannot fit."""


class Counted(NamedTuple):
    """What still affects the risk at the end."""

    tasks: list[int]
    """Those whose fit moves an error that reaches the risk."""
    forgets_start: bool
    """Whether nothing remains of the error that w = 0 has."""


class Geometry(ABC):
    """The covariances of the tasks, with the Σ of each. Tasks count from 0, and the first has Σ = 0."""

    frozen = False
    """Whether the range of Σ is frozen, as in projection, and not just penalised."""
    alike = False
    """Whether all tasks are known to have one covariance, w* and σ²."""

    def __init__(self, instance: Instance) -> None:
        self.instance, self.samples, self.signals_differ = instance, instance.samples, instance.signals_differ

    @abstractmethod
    def freedom(self, task: int) -> Freedom:
        """f for the task, and whether it is held."""

    @abstractmethod
    def counted(self, tasks: int) -> Counted:
        """Which of the first `tasks` tasks may still affect the risk after them."""

    @abstractmethod
    def least_squares(self, task: int) -> Callable[[GaussianCoordinate], Shares]:
        """The shares of the error that least squares replaces and leaves, where the samples determine it."""

    @abstractmethod
    def approximated(self, task: int, n: int) -> Approximated | None:
        """The update of a task with n samples, by the approximation. None if its slack is too small."""

    @abstractmethod
    def pool(self, groups: Groups) -> Pool:
        """The minimum-norm fit to all of these samples at once."""

    @abstractmethod
    def compute(self, formulas: Formulas, digits: int | None, *, exact: bool = False) -> Sums:
        """The values of the formulas, with bounds on their rounding. Only `exact` ones can be certified."""

    def is_isotropic(self) -> bool:
        """Whether Σ = 0, and every covariance is known to be a multiple of the identity on one subspace."""
        return False

    def surely_survives(self, task: int) -> bool:
        """Whether some of the error that a `counted` task adds is known to reach the final risk."""
        return True

    def in_turn(self, tasks: int | None = None) -> InTurn | NoFormula:
        """Learn the first `tasks` tasks, or all, one after the other."""
        counted, forgets_start = self.counted(tasks or len(self.samples))
        updates = []
        for task in counted:
            update = self._best_update(task, self.samples[task])
            if isinstance(update, NoFormula):
                return update
            updates.append(update)
        learning = InTurn(self.signals_differ, updates, forgets_start)
        if learning.slack is not None and too_small(learning.slack):
            tightest = min(updates, key=lambda update: update.slack).task
            return self._obstacle(tightest, self.samples[tightest])
        return learning

    def joint(self, groups: Groups | None = None) -> Learning | NoFormula:
        """One fit to these groups of samples, or to all. Tasks that are `alike` make one large task."""
        groups = groups or dict(enumerate(self.samples))
        if not self.alike:
            pool = self.pool(groups)
            return _crowded(groups) if too_small(pool.slack) else Together(self.signals_differ, pool, groups)
        update = self._best_update(0, sum(groups.values()))
        if isinstance(update, NoFormula):
            return update
        return InTurn(signals_differ=False, updates=[update], forgets_start=isinstance(update, Determined))

    def replay(self, stored: int) -> Learning | NoFormula:
        """The formula for replay, whose fits also have `stored` samples of each earlier task. Σ must be 0.

        With none stored, replay is OCL. If all are stored, or the last fit determines every direction, the
        earlier fits leave no trace, and it is joint learning on that fit's samples. Otherwise it is
        `Replayed`, which needs two tasks with one w*.
        """
        *earlier, last = self.samples
        if stored == 0:
            return self.in_turn()
        groups = dict(enumerate([*(min(stored, n) for n in earlier), last]))
        if stored >= max(earlier) or (self.alike and sum(groups.values()) >= self.freedom(0).free):
            return self.joint(groups)
        pool = self.pool(groups)
        if too_small(pool.slack):
            return _crowded(groups)
        if pool.forgets:
            return Together(self.signals_differ, pool, groups)
        if len(earlier) > 1 or self.signals_differ:
            return NoFormula(
                "where the last fit has fewer samples than dimensions, "
                "one is known only for two tasks with one w*"
            )
        first = self._update(0, earlier[0])
        if isinstance(first, NoFormula) or too_small(first.slack):
            return self._obstacle(0, earlier[0])
        return Replayed(signals_differ=False, first=first, samples=earlier[0], pool=pool)

    def has_infinite_variance(self, task: int, n: int | None = None) -> bool:
        """Whether least squares has |n − f| ≤ 1, where the inverse Wishart matrix (XᵀX)⁺ has no mean."""
        free, held = self.freedom(task)
        near = abs((n or self.samples[task]) - free) <= 1
        return near and (self.frozen or not held) and not self._noiseless(task)

    def _noiseless(self, task: int) -> bool:
        return compare(self.instance.tasks[task].sigma2, 0) == 0

    def _best_update(self, task: int, n: int) -> Update | NoFormula:
        """As `_update`, but exact for isotropic inputs, though only in the trace of the error's moment."""
        free = self.freedom(task).free
        if n + (1 if self._noiseless(task) else 2) <= free < math.inf and self.is_isotropic():
            return Isotropic(task, n, int(free))
        return self._update(task, n)

    def _update(self, task: int, n: int) -> Update | NoFormula:
        """The task's update by the table above, apart from its isotropic case, or why it has none."""
        free, held = self.freedom(task)
        fits_exactly = not held and self._noiseless(task)
        if (self.frozen or not held) and n >= free + (0 if fits_exactly else 2):
            return Determined(task, self.least_squares(task), n - free, held)
        if free > n or (free < n and held and not self.frozen):
            return self.approximated(task, n) or self._obstacle(task, n)
        return self._obstacle(task, n)

    def _obstacle(self, task: int, n: int) -> NoFormula:
        """Why a task with n samples has no formula."""
        free, held = self.freedom(task)
        count = "infinitely many" if free == math.inf else free
        sizes = (
            f"{n} {'sample' if n == 1 else 'samples'} in {count} {'unpenalised ' if held else ''}dimensions"
        )
        if self.has_infinite_variance(task, n) and self.surely_survives(task):
            reason = f"{sizes} are so near n = d that the expected variance is infinite"
            return NoFormula(reason, infinite=True)
        return NoFormula(f"with {sizes}, {_TIGHT}")


def _crowded(groups: Groups) -> NoFormula:
    return NoFormula(f"with {' + '.join(map(str, groups.values()))} samples in one fit, {_TIGHT}")
