"""The least rank k that meets a plan's goal in the one-hot design, for the top k, the best Σ and projection.

Each of these keeps k coordinates: the top k penalise the largest of the earlier spectra, projection freezes
those, and the best Σ chooses both them and their γ. The risk need not fall with k, so every k is tried, in
ever longer *scans* from 0, until some k meets the goal or a lower bound shows that no larger one can.

Usually a rule keeps the coordinates in one fixed order, its `Frontier`, and one pass then gives the risk at
every k of a scan. With more than two tasks the top k have no such order, since each task has its own. Every
k then needs a pass of its own, so the scans are shorter.

All comparisons are of log(risk), since a risk may be too small for a double.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, reduce
from operator import or_
from typing import Any, NamedTuple

import numpy as np
from flint import arb

from boundcalc.commands.plan.goal import FoundSize, meets
from boundcalc.errors import InputError, mention
from boundcalc.model.learners import GRCL, OCL, PROJECTION, projected_name
from boundcalc.model.sigma import NoSigma, TopK
from boundcalc.numerics.arithmetic import Scalar
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.evaluation import log_size
from boundcalc.numerics.reals import ball
from boundcalc.numerics.selections import support
from boundcalc.numerics.vectors import Selection, Size
from boundcalc.onehot.best import Ranking, farthest_ranked, improvable
from boundcalc.onehot.coordinate import Coordinate
from boundcalc.onehot.frontier import Frontier
from boundcalc.onehot.model import Model
from boundcalc.onehot.optima import log_risk
from boundcalc.onehot.terms import FROZEN_THROUGHOUT, exact_risk


class _Pace(NamedTuple):
    """The ranks of the first scan, and the factor by which each next scan is longer."""

    first: int
    growth: int


_IN_ONE_PASS = _Pace(first=64, growth=16)  # a short pass costs as much as a longer one, so there are few
_ONE_BY_ONE = _Pace(first=16, growth=2)  # each rank is worked out only once, so small steps waste least
_MOST_ONE_BY_ONE = 2048
_NEGLIGIBLE = 1e-8  # a relative gain that larger sizes are not searched for
_UNDECIDED = "undecided"


class _Scan(NamedTuple):
    """The risk at the sizes 0, 1, …, its logarithm, and the order of the coordinates if there is one."""

    logs: Doubles
    frontier: Frontier | None
    risks: Sequence[Any]

    def first_below(self, log_target: float) -> int | None:
        ranks = np.flatnonzero(meets(self.logs, log_target))
        return int(ranks[0]) if len(ranks) else None

    def least(self) -> int:
        return self.first_below(self.logs.min()) or 0


class TopKSearch:
    """The search for the top k, where Σ is the sum of the earlier spectra on its k largest entries.

    The other two searches differ from it only in the short methods that come first, which describe the rule.
    """

    learner = GRCL
    only_gains = False
    """Whether the risk is sure not to rise with the size."""

    def __init__(self, model: Model, top_order: Callable[[int], Frontier | None]) -> None:
        """`top_order` gives so many of the largest entries; the rules that keep those share it."""
        self.top_order = top_order
        self.model, self.later = model, range(1, len(model.instance.tasks))
        self._risk_at = cache(lambda size: self.sized(size, None).risk(self.learner))

    def candidates(self, task: int) -> Selection:
        """The coordinates that the rule could keep while `task` is learnt."""
        return support(self.model.earlier(task))

    def ordered(self, most: int) -> Frontier | None:
        """The first `most` coordinates that the rule keeps, or None if it has no single order."""
        return self.top_order(most)

    def farthest(self) -> int:
        """The most coordinates that `ordered` can give."""
        return self.model.listable

    def kept_cost(self, c: Coordinate) -> Scalar:
        """The risk that a coordinate adds if it is kept through every task."""
        return exact_risk(GRCL).cost(c)

    def sized(self, size: int, order: Frontier | None) -> Model:
        """The problem with a memory of this size."""
        return order.at(size) if order else self.model.under(TopK(size))

    def unlimited(self, order: Frontier | None) -> Model:
        """The problem with every candidate kept."""
        return self.model.under(TopK(), self.candidates(self.later[-1]))

    def kept(self, sized: Model) -> list[Selection]:
        """The coordinates that the rule keeps in that problem, for each task after the first."""
        return sized.kept

    def within_budget(self, budget: int) -> FoundSize:
        """The size with the least risk, among those up to the budget."""
        scan = self._scan(int(min(budget, self.candidates(self.later[-1]).size)))
        return self._found(scan, scan.least(), reached=True)

    def smallest_memory(self, log_target: float) -> FoundSize:
        """The least size that meets the target; failing that, the one with the least risk.

        After each scan that does not meet the target, a lower bound on the risk at all larger sizes decides.
        If the bound meets the target, the scan grows. If the bound misses it, no size can meet it, and the
        scans go on only to find the least risk. At the limit on sizes, the plan is refused if a larger size
        could still meet the target, or if the scans have not covered the paper's J ∪ K.
        """
        size = self.candidates(self.later[-1]).size
        for scan in self._growing(size):
            tried = len(scan.logs) - 1
            if (rank := scan.first_below(log_target)) is not None:
                return self._found(scan, rank, reached=True)
            if tried == size:
                return self._found(scan, scan.least(), reached=False)
            log_unlimited = log_risk(self.unlimited(scan.frontier), self.learner)
            # If the risk only falls, that of unlimited memory is the lower bound. Where the tasks differ in
            # w* it is not known, since the best γ is then searched for at the first coordinates only.
            unlimited_is_least = self.only_gains and not self.model.instance.signals_differ
            log_lowest = log_unlimited if unlimited_is_least else self._log_lower_bound(scan)
            may_meet = meets(log_lowest, log_target)
            can_try_all = unlimited_is_least and size <= self.model.listable
            has_the_least = min(scan.logs.min(), log_unlimited) <= log_lowest + _NEGLIGIBLE
            if has_the_least and not may_meet and not can_try_all:
                break
        else:
            if may_meet or self.model.head_size > tried:
                raise _too_far(tried)
        return self._found(scan, scan.least() if scan.logs.min() <= log_unlimited else None, reached=False)

    def _log_lower_bound(self, scan: _Scan) -> float:
        """A lower bound on log risk past the scan: from the coordinates that no larger size changes.

        A coordinate is undecided if the rule could keep it in some task, but does not yet. Every other one
        adds the same at all larger sizes. No coordinate adds less than 0, so leaving out the undecided is
        safe.
        """
        last = self.sized(len(scan.logs) - 1, scan.frontier)
        kept = zip(self.later, self.kept(last), strict=True)
        undecided = reduce(or_, (self.candidates(task) - chosen for task, chosen in kept))

        def settled(c: Coordinate) -> Scalar:
            return 0 if c.within(_UNDECIDED) else exact_risk(self.learner).cost(c)

        return log_size(last.evaluate([lambda s: s.sum(settled)], None, {_UNDECIDED: undecided}).values[0])

    def _scan(self, ranks: int) -> _Scan:
        order = self.ordered(ranks) if ranks <= self.model.listable else None
        if order is not None:  # a coordinate that is not kept has OCL's risk
            risks = order.sums([self.kept_cost], [exact_risk(OCL).cost])[0][0]
        elif ranks <= _MOST_ONE_BY_ONE:
            risks = np.array([self._risk_at(size) for size in range(ranks + 1)])
        else:
            raise _too_far(ranks)
        # Risks that are too small for doubles come as balls.
        logs = np.array([log_size(ball(0) + x) for x in risks]) if risks.dtype == object else np.log(risks)
        return _Scan(logs, order, risks)

    def _growing(self, size: Size) -> Iterator[_Scan]:
        """Ever longer scans, until one covers every size or reaches the limit."""
        single_order = self.only_gains or len(self.later) == 1
        most = int(min(size, self.farthest() if single_order else _MOST_ONE_BY_ONE))
        ranks, growth = _IN_ONE_PASS if single_order else _ONE_BY_ONE
        if single_order:  # a pass over a long file costs much the same whatever the size, so it starts wide
            ranks = max(ranks, self.model.irregular // growth)  # `irregular` is the length of the file
        head = self.model.head_size
        while True:
            yield self._scan(min(ranks, most))
            if ranks >= most:
                return
            # Most goals are met by keeping J ∪ K, so the scan that comes nearest to its size has just that.
            ranks = head if ranks < head < ranks * growth**1.5 else ranks * growth

    def _found(self, scan: _Scan, size: int | None, reached: bool) -> FoundSize:
        """The result at a size of the scan, or with None, at unlimited memory."""
        if size is None:
            model, order = self.unlimited(scan.frontier), np.empty(0, dtype=np.int64)
            risk = model.risk(self.learner)
        else:
            model, risk = self.sized(size, scan.frontier), arb(scan.risks[size])
            order = (
                scan.frontier.order[:size] if scan.frontier else self.kept(model)[-1].first(model.listable)
            )
        return FoundSize(
            self.learner, model, risk, size, reached, np.arange(len(scan.logs)), scan.logs, order
        )


class BestSigmaSearch(TopKSearch):
    """The best diagonal Σ of rank k."""

    only_gains = True

    @cached_property
    def _ranking(self) -> Ranking:
        return Ranking(self.model)

    def candidates(self, task: int) -> Selection:
        return improvable(self.model)

    def ordered(self, most: int) -> Frontier | None:
        return Frontier(self.model, *self._ranking.first(most))

    def farthest(self) -> int:
        return farthest_ranked(self.model)

    def unlimited(self, order: Frontier | None) -> Model:
        assert order is not None, "the best Σ has one order"
        return self.model.under(order.reg, improvable(self.model))


class ProjectionSearch(TopKSearch):
    """Projection, which freezes the coordinates that the top-k rule would keep."""

    learner = PROJECTION

    def kept_cost(self, c: Coordinate) -> Scalar:
        return FROZEN_THROUGHOUT.cost(c)

    def sized(self, size: int, order: Frontier | None) -> Model:
        return self.model.under(NoSigma(), projection=size)

    def unlimited(self, order: Frontier | None) -> Model:
        model = self.sized(0, None)
        model.sets.update({projected_name(task): self.candidates(task) for task in self.later})
        return model

    def kept(self, sized: Model) -> list[Selection]:
        return [sized.sets[projected_name(task)] for task in self.later]


def _too_far(ranks: Size) -> InputError:
    return InputError(
        f"the plan would have to try every memory size up to {ranks} or more, which is past the limit; use "
        f"a smaller {mention('--n')}, {mention('--d')} or {mention('--budget')}, or look at some sizes with "
        "`sweep --over k=1:1e9:log`"
    )
