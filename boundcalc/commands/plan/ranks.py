"""The least memory that meets a goal in the one-hot design, for each way to spend it.

The top k, the best Σ and projection keep coordinates in some order. With a single order, the *frontier*, one
pass gives the risk at every size. Ever longer scans are made, until a size meets the goal or a lower bound
shows that no larger one can.

Replay's risk need not fall with M: a few stored samples take the place of a fit that used them all, and tasks
that differ are balanced best by one M. So M is scanned from both ends, and each dip is followed down.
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

_FIRST_RANKS = 64
_FIRST_RANKS_ONE_BY_ONE = 16
_ONE_BY_ONE = 2048  # ranks tried where each needs its own pass
_NEGLIGIBLE = 1e-8  # a relative gain that larger sizes are not searched for
_UNDECIDED = "undecided"


class _Scan(NamedTuple):
    """log risk at the sizes 0, 1, …"""

    logs: Doubles
    frontier: Frontier | None
    risks: Sequence[Any]

    def first_below(self, log_target: float) -> int | None:
        ranks = np.flatnonzero(meets(self.logs, log_target))
        return int(ranks[0]) if len(ranks) else None

    def least(self) -> int:
        return self.first_below(self.logs.min()) or 0


class Keeping:
    """Σ is the sum of the earlier spectra on its k largest entries."""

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
        return self.top_order(most)

    def farthest(self) -> int:
        """The most coordinates that `ordered` can give."""
        return self.model.listable

    def kept_cost(self, c: Coordinate) -> Scalar:
        """The risk that a coordinate adds if it is kept through every task."""
        return exact_risk(GRCL).cost(c)

    def sized(self, size: int, order: Frontier | None) -> Model:
        return order.at(size) if order else self.model.under(TopK(size))

    def unlimited(self, order: Frontier | None) -> Model:
        return self.model.under(TopK(), self.candidates(self.later[-1]))

    def kept(self, sized: Model) -> list[Selection]:
        return sized.kept

    def within_budget(self, budget: int) -> FoundSize:
        scan = self._scan(int(min(budget, self.candidates(self.later[-1]).size)))
        return self._found(scan, scan.least(), reached=True)

    def smallest_memory(self, log_target: float) -> FoundSize:
        """The least size that meets the target; failing that, the one with the least risk.

        After each scan that does not meet the target, a lower bound on the risk at all larger sizes decides.
        If the bound meets the target, the scan grows. If the bound misses it, no size can meet it, and the
        scans go on only to find the least risk. At the limit on sizes, the plan is refused if a larger size
        could still meet the target, or if the head J has not been covered.
        """
        size = self.candidates(self.later[-1]).size
        for scan in self._growing(size):
            tried = len(scan.logs) - 1
            if (rank := scan.first_below(log_target)) is not None:
                return self._found(scan, rank, reached=True)
            if tried == size:
                return self._found(scan, scan.least(), reached=False)
            log_limit = log_risk(self.unlimited(scan.frontier), self.learner)
            # With --w2 the best γ is searched for up to a horizon only, so its limit may be too high.
            is_limit = self.only_gains and not self.model.instance.signals_differ
            log_lowest = log_limit if is_limit else self._log_lower_bound(scan)
            if meets(log_lowest, log_target) or (is_limit and size <= self.model.listable):
                continue
            if min(scan.logs.min(), log_limit) <= log_lowest + _NEGLIGIBLE:
                return self._found(
                    scan, scan.least() if scan.logs.min() <= log_limit else None, reached=False
                )
        if meets(log_lowest, log_target) or self.model.head_size > tried:
            raise _too_far(tried)
        return self._found(scan, scan.least() if scan.logs.min() <= log_limit else None, reached=False)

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
        if order is not None:
            risks = order.sums([self.kept_cost], [exact_risk(OCL).cost])[0][0]
        elif ranks <= _ONE_BY_ONE:
            risks = np.array([self._risk_at(size) for size in range(ranks + 1)])
        else:
            raise _too_far(ranks)
        logs = np.array([log_size(ball(0) + x) for x in risks]) if risks.dtype == object else np.log(risks)
        return _Scan(logs, order, risks)

    def _growing(self, size: Size) -> Iterator[_Scan]:
        """Ever longer scans, until one covers every size or reaches the limit."""
        single_order = self.only_gains or len(self.later) == 1
        most = int(min(size, self.farthest() if single_order else _ONE_BY_ONE))
        # A pass over a long file costs much the same whatever the size, so start wide there.
        ranks = max(_FIRST_RANKS, self.model.irregular // 16) if single_order else _FIRST_RANKS_ONE_BY_ONE
        while True:
            yield self._scan(min(ranks, most))
            if ranks >= most:
                return
            wider = ranks * (16 if single_order else 2)
            # Most goals are met by keeping the head, so a scan does not pass it before that is tried.
            ranks = min(wider, self.model.head_size) if ranks < self.model.head_size else wider

    def _found(self, scan: _Scan, size: int | None, reached: bool) -> FoundSize:
        model = self.unlimited(scan.frontier) if size is None else self.sized(size, scan.frontier)
        if scan.frontier or size is None:
            order = scan.frontier.order[: size or 0] if scan.frontier else np.empty(0, dtype=np.int64)
        else:
            order = self.kept(model)[-1].first(model.listable)
        risk = model.risk(self.learner) if size is None else arb(scan.risks[size])
        return FoundSize(
            self.learner, model, risk, size, reached, np.arange(len(scan.logs)), scan.logs, order
        )


class BestSigma(Keeping):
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


class Freezing(Keeping):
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
