"""The best diagonal Σ of a given rank k (our own derivation; docs/model.md).

Take a coordinate with the mean squared error m, which the next task shows N times. Under the penalty a = nγ
its error becomes (a²m + σ²N)/(N + a)², which is least at a = σ²/m whatever N is. A coordinate's *gain* is its
risk under γ = 0 less that under its best γ. Gains add up, so the best Σ keeps the k largest gains.

There may be infinitely many coordinates. So the gains are listed up to an index, the *horizon*, and only
sampled beyond it. The horizon grows until no gain that is sampled beyond it would be chosen. It is never
below the last index that the user gave entry by entry, so that the spectra are smooth beyond it. Sampling is
still no proof, so a risk under this Σ is never certified.

The paper's tasks share w*. Where ours do not, a penalty also holds the weight away from the new target, so
the best γ has no closed form, and optima.py searches for it at each coordinate where the w* differ.
"""

import math
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from boundcalc import limits
from boundcalc.errors import AccuracyError, InputError, mention
from boundcalc.model.instance import Instance
from boundcalc.model.learners import GRCL, LEARNERS, OCL
from boundcalc.model.sigma import BestDiagonal, BestScalar, Regulariser
from boundcalc.numerics.doubles import Doubles, Integers
from boundcalc.numerics.entries import analytic_entries, ball_entries, entries, sample_indices
from boundcalc.numerics.reals import compare, precision
from boundcalc.numerics.sums import DOUBLE_DIGITS, SMALLEST_TRUSTED, digits_reached, working_bits
from boundcalc.numerics.vectors import Layout, Selection
from boundcalc.onehot.model import Model
from boundcalc.onehot.terms import exact_risk

_FIRST_HORIZON = 4096  # so many gains take no longer to list than a few
_HORIZON_GROWTH = 4
_ROUNDING = 1e-13  # the error of a gain in doubles, relative to the risk that it is taken from
_UNDERFLOW = 1e-290  # a gain below this may be lost in doubles
_DIGITS_IN_DOUBLES = 11  # the digits of a risk that the order of near ties must not change
_FEW_TIES = 300  # so many near ties are quick to rank in balls, so they always are
_MOST_TIES = 10_000  # more near ties than this would take too long in balls
_EXTRA_DIGITS = (30, 600)  # near ties are ranked with the first, and if that is too few, with the second
_COSTS = (exact_risk(GRCL).cost, exact_risk(OCL).cost)  # a coordinate's risk with Σ and without


def build_model(instance: Instance) -> Model:
    """The model of an instance, with any kind of Σ.

    A *knob* is a learner's ridge, strength, decay or average. Those that were given as `best` are listed in
    `instance.searched`, and the values that are found for them go into `instance.tuned`.
    """
    seeks_knobs = bool(instance.searched) and not instance.tuned
    if seeks_knobs:
        # The search starts at the paper's learners. There a knob is None, apart from the share of averaging,
        # which needs a number: 1 moves all the way, as OCL does.
        start = (
            instance.knobs._replace(average=Fraction(1)) if "average" in instance.searched else instance.knobs
        )
        instance = replace(instance, tuned=dict.fromkeys(LEARNERS, start))
    model, reg = Model(instance), instance.reg
    if isinstance(reg, BestDiagonal):
        reg, order = Ranking(model).first(reg.size)
        model = model.under(reg, Selection.at(order))
    if not (seeks_knobs or isinstance(reg, BestScalar)):
        return model
    from boundcalc.onehot.optima import tuned

    return tuned(model)


def improvable(model: Model) -> Selection:
    """Where a γ > 0 may gain something: a later task can show the coordinate, and has noise or another w*."""
    instance = model.instance
    if compare(instance.tasks[-1].sigma2, 0):
        return model.revisited()
    return model.shifted if instance.signals_differ else Selection()


def farthest_ranked(model: Model) -> int:
    """The last index that the ranking may reach. With two w* each γ needs a search, so it stops sooner."""
    return max(model.irregular, limits.SEARCHED_GAMMAS) if model.instance.signals_differ else model.listable


def best_everywhere(model: Model, horizon: int) -> Model:
    """The model under the best γ everywhere. A γ that needs a search gets one up to `horizon`, then is 0."""
    diagonal = None
    if model.instance.signals_differ:
        from boundcalc.onehot.optima import tuned_diagonal

        diagonal = tuned_diagonal(model, horizon)
    return model.under(BestDiagonal(diagonal=diagonal), improvable(model))


class _Gains(NamedTuple):
    """The coordinates up to a horizon, in the order of falling gain as far as doubles can tell."""

    horizon: int
    reg: Regulariser
    layout: Layout
    """The problem under the best γ everywhere."""
    indices: Integers
    gains: Doubles
    errors: Doubles
    """How far rounding may have moved each gain."""
    groups: Integers
    """Neighbours whose gains overlap within their errors have the same number here. The numbers rise."""
    least_risk: float
    """What these coordinates add to the risk if all are kept."""
    beyond: float | None
    """The largest gain that was sampled past the horizon, less its rounding. None if nothing lies there."""

    def has_the_largest(self, count: int) -> bool:
        """Whether the `count` largest gains of all lie within the horizon."""
        if count > len(self.gains):
            return False
        return count == 0 or self.beyond is None or bool(self.beyond <= self.gains[count - 1])


class Ranking:
    """The coordinates in the order of their gains. It keeps what it has listed, as a plan asks for more."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._listed: _Gains | None = None

    def first(self, wanted: int) -> tuple[Regulariser, Integers]:
        """The best Σ, and the coordinates with the `wanted` largest gains, the earlier one first on a tie."""
        model = self._model
        count, most = int(min(wanted, improvable(model).size)), farthest_ranked(model)
        last = int(min(most, model.instance.d))
        while not (self._listed and self._listed.has_the_largest(count)):
            if count > most or (self._listed and self._listed.horizon == last):
                raise InputError(
                    f"the best Σ would need coordinates beyond i = {most}, which are not ranked; use a "
                    f"smaller n, k or {mention('--d')}, or the top-k rule with `risk --k` or "
                    "`sweep --over k=...`"
                )
            horizon = max(model.irregular, _FIRST_HORIZON, 2 * count)
            if self._listed:
                horizon = max(horizon, _HORIZON_GROWTH * self._listed.horizon)
            self._listed = _list_gains(model, min(horizon, last))
        return self._listed.reg.sized(wanted), _with_ties_settled(
            self._listed, count, model.instance.parsed.digits
        )


def _list_gains(model: Model, horizon: int) -> _Gains:
    best = best_everywhere(model, horizon)
    layout, indices = best.layout(), improvable(model).first(horizon)
    # Each coordinate's risk with the best γ, and with none. The many listed ones may be interpolated.
    kept, free = analytic_entries(layout, _COSTS, indices)
    far_kept, far_free = entries(layout, _COSTS, sample_indices(layout, horizon + 1))
    if len(far_free) and len(free) and not SMALLEST_TRUSTED < free.max() < math.inf:
        raise _too_close()
    with np.errstate(all="ignore"):
        # A γ that was not searched for could gain the coordinate's whole risk.
        far_gains = far_free if model.instance.signals_differ else far_free - far_kept
        beyond = np.max(far_gains - _ROUNDING * far_free) if len(far_free) else None
        order = np.argsort(kept - free, kind="stable")
        gains, errors = (free - kept)[order], _ROUNDING * free[order] + _UNDERFLOW
        lowest_so_far = np.minimum.accumulate(gains - errors)
        highest_to_come = np.maximum.accumulate((gains + errors)[::-1])[::-1]
    groups = np.cumsum(np.r_[True, lowest_so_far[:-1] > highest_to_come[1:]])[: len(order)]
    return _Gains(
        horizon, best.instance.reg, layout, indices[order], gains, errors, groups, kept.sum(), beyond
    )


def _too_close() -> AccuracyError:
    return AccuracyError(
        f"the gains of the best Σ cannot be ranked to this accuracy; cut the problem with {mention('--d')}"
    )


def _with_ties_settled(listed: _Gains, count: int, digits: int | None) -> Integers:
    """The first `count` coordinates, where those whose order doubles leave in doubt are ranked in balls."""
    groups = listed.groups[
        : np.searchsorted(listed.groups, listed.groups[:count].max(initial=0), side="right")
    ]
    ranked, doubtful = listed.indices[: len(groups)].copy(), np.flatnonzero(np.bincount(groups)[groups] > 1)
    # Many near ties are slow to settle, so they are left alone if a wrong order could not harm the digits
    # that are shown. It swaps coordinates whose gains agree to rounding. In doubles (`digits` is None) that
    # is within the risk's own rounding, unless the gains underflow. With more digits every error counts.
    harm = len(doubtful) * _UNDERFLOW if digits is None else listed.errors[doubtful].sum()
    allowed = 10.0 ** -(digits or _DIGITS_IN_DOUBLES) * listed.least_risk
    if len(doubtful) > _FEW_TIES and harm <= allowed < math.inf:
        return ranked[:count]
    if len(doubtful) > _MOST_TIES:
        raise _too_close()
    indices = np.sort(ranked[doubtful])
    for extra_digits in _EXTRA_DIGITS:
        with_penalty, without = ball_entries(listed.layout, _COSTS, indices, (digits or 0) + extra_digits)
        with precision(working_bits((digits or 0) + extra_digits)):
            losses = with_penalty - without
        if digits_reached(losses) > (digits or DOUBLE_DIGITS):
            break
    ranked[doubtful] = indices[sorted(range(len(indices)), key=lambda row: losses[row].mid())]
    return ranked[:count]
