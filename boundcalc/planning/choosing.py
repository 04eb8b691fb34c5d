"""Find the memory, or the single γ, that meets a goal."""

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from boundcalc.errors import InputError
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.magnitudes import log_size
from boundcalc.numerics.reals import Ball, ball, compare
from boundcalc.numerics.sums import DOUBLE_ERROR
from boundcalc.numerics.thresholds import support
from boundcalc.numerics.vectors import Selection, Size
from boundcalc.planning.frontier import Frontier, frontier
from boundcalc.problem.instance import Regulariser
from boundcalc.theory.best import cost, improvable
from boundcalc.theory.exact import GRCL
from boundcalc.theory.model import Model

_FIRST_RANKS = 64
_ONE_BY_ONE = 2048  # ranks tried where each needs its own pass
_DECADES = 60


def log_risk(model: Model) -> float:
    """Logarithms order risks that are too small for doubles."""
    return log_size(model.evaluate([GRCL.risk], None).values[0])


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
    name: str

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
            risks = found.sums([cost])[0][0]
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


def best_scalar(model: Model) -> Model:
    """The best Σ = γI: a scan by decades, then a search around the best of them."""
    from scipy.optimize import minimize_scalar

    def under(log_gamma: float) -> Model:
        whole = math.floor(log_gamma)
        gamma = Fraction(f"{10 ** (log_gamma - whole):.5f}") * Fraction(10) ** whole
        return model.under(Regulariser("l2", gamma=gamma))

    def loss(log_gamma: Any) -> float:
        return max(log_risk(under(float(log_gamma))), -1e300)

    nothing = model.under(Regulariser("l2"))
    if compare(model.instance.sigma2, 0) == 0:  # a penalty then only keeps bias
        return nothing
    losses = {decade: loss(decade) for decade in range(-len(str(model.instance.n2)) - 2, 2)}
    for _ in range(_DECADES):
        best = min(losses, key=losses.__getitem__)
        beyond = [decade for decade in (best - 1, best + 1) if decade not in losses]
        if not beyond:
            break
        losses[beyond[0]] = loss(beyond[0]) + DOUBLE_ERROR
    search = minimize_scalar(loss, bounds=(best - 1, best + 1), method="bounded", options={"xatol": 1e-5})
    found = under(search.x if search.fun < losses[best] else best)
    return found if log_risk(found) < log_risk(nothing) else nothing
