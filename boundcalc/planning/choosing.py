"""Find the memory, or the single γ, that meets a goal."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from boundcalc.errors import InputError
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.magnitudes import log_size
from boundcalc.numerics.reals import Ball, ball
from boundcalc.numerics.sums import DOUBLE_ERROR
from boundcalc.numerics.thresholds import support
from boundcalc.numerics.vectors import Selection, Size
from boundcalc.problem.instance import Regulariser
from boundcalc.problem.specs import RegKind
from boundcalc.theory.best import improvable
from boundcalc.theory.frontier import Frontier, frontier
from boundcalc.theory.learners import GRCL, OCL
from boundcalc.theory.model import Model
from boundcalc.theory.tuning import log_risk

_FIRST_RANKS = 64
_ONE_BY_ONE = 2048  # ranks tried where each needs its own pass
_DECADES = 60


class Curve(NamedTuple):
    """log risk at ranks 0, 1, …"""

    model: Model
    logs: Doubles
    frontier: Frontier | None

    def at(self, k: int) -> Model:
        return self.frontier.at(k) if self.frontier else self.model.under(Regulariser("topk", k))

    def first_below(self, log_target: float) -> int | None:
        """The least rank whose risk is at most the target, to round-off."""
        slack = DOUBLE_ERROR / 10 * (1 + abs(log_target) / 100) if math.isfinite(log_target) else 0
        ranks = np.flatnonzero(self.logs <= log_target + slack)
        return int(ranks[0]) if len(ranks) else None

    def least(self) -> int:
        return self.first_below(self.logs.min()) or 0


class Rule(NamedTuple):
    """`name` is topk or best."""

    model: Model
    name: RegKind

    def candidates(self) -> Selection:
        if self.name == "best":
            return improvable(self.model)
        return support(self.model.earlier(len(self.model.instance.tasks) - 1))

    def unlimited(self) -> Model:
        """With all the memory that the rule can use."""
        return self.model.under(Regulariser("best" if self.name == "best" else "topk"), self.candidates())

    def curve(self, ranks: int) -> Curve:
        found = frontier(self.model, self.name, ranks) if ranks <= self.model.listable else None
        if found is not None:
            risks = found.sums([GRCL.cost], [OCL.cost])[0][0]
            logs = (
                np.array([log_size(ball(0) + x) for x in risks]) if risks.dtype == object else np.log(risks)
            )
            return Curve(self.model, logs, found)
        if ranks > _ONE_BY_ONE:
            raise self.too_far(ranks)
        logs = np.array([log_risk(self.model.under(Regulariser("topk", k))) for k in range(ranks + 1)])
        return Curve(self.model, logs, None)

    def too_far(self, ranks: Size) -> InputError:
        return InputError(
            f"the plan would have to try every memory size up to {ranks} or more, which is past the limit; "
            "use a smaller --n, --d or --budget, or look at some sizes with `sweep --over k=1:1e9:log`"
        )

    def growing(self) -> Iterator[Curve]:
        """Ever longer curves, until one covers every rank or reaches the limit."""
        single_order = self.name == "best" or len(self.model.instance.tasks) == 2
        most = int(min(self.candidates().size, self.model.listable if single_order else _ONE_BY_ONE))
        # A pass over a long file costs the same whatever the rank, so start wide there.
        ranks = max(_FIRST_RANKS, self.model.irregular) if single_order else _FIRST_RANKS
        while True:
            yield self.curve(min(ranks, most))
            if ranks >= most:
                return
            ranks *= 4


class Found(NamedTuple):
    curve: Curve
    rank: int | None
    """None if the least risk needs unlimited memory."""
    reached: bool


def smallest_memory(rule: Rule, target: Ball) -> Found:
    """The least rank that meets the target; failing that, the one with the least risk."""
    log_target, log_limit, size = log_size(target), log_risk(rule.unlimited()), rule.candidates().size
    hopeless = log_limit > log_target + DOUBLE_ERROR
    for curve in rule.growing():
        if (rank := curve.first_below(log_target)) is not None:
            return Found(curve, rank, True)
        if rule.name == "best" and hopeless and size > rule.model.listable:  # its risk only falls with k
            return Found(curve, None, False)
    tried = len(curve.logs) - 1
    if tried < size and (not hopeless or rule.model.head_size > tried):
        raise rule.too_far(tried)
    return Found(curve, curve.least() if tried == size or curve.logs.min() <= log_limit else None, False)


def within_budget(rule: Rule, budget: int) -> Found:
    curve = rule.curve(int(min(budget, rule.candidates().size)))
    return Found(curve, curve.least(), True)
