"""The best diagonal Σ of a given rank k (our own derivation; docs/model.md).

Take a coordinate with the mean squared error m, which the next task shows N times. Under the penalty a = nγ
its error becomes (a²m + σ²N)/(N + a)², which is least at a = σ²/m whatever N is. A coordinate's *gain* is its
risk under γ = 0 less that under its best γ. Gains add up, so the best Σ keeps the k largest gains.

The gains are listed up to a *horizon* and only sampled beyond it. They are ranked in doubles, and near ties
are *sharpened*, that is, ranked again in balls. The horizon is never below `Model.irregular`, the last index
that the user gave entry by entry.

The paper's tasks share w*. Where ours do not, a penalty also holds the weight away from the new target, so
the best γ has no closed form, and optima.py searches for it at each such (*shifted*) coordinate.
"""

import math
from dataclasses import replace
from fractions import Fraction

import numpy as np

from boundcalc import limits
from boundcalc.errors import AccuracyError, InputError, mention
from boundcalc.model.instance import Instance
from boundcalc.model.learners import GRCL, LEARNERS, OCL
from boundcalc.model.sigma import BestDiagonal, BestScalar, Regulariser
from boundcalc.numerics.doubles import Doubles, Integers
from boundcalc.numerics.entries import analytic_entries, ball_entries, entries, sample_indices
from boundcalc.numerics.reals import compare, precision
from boundcalc.numerics.sums import SMALLEST_TRUSTED, digits_reached, working_bits
from boundcalc.numerics.vectors import Layout, Selection
from boundcalc.onehot.model import Model
from boundcalc.onehot.terms import exact_risk

_FIRST_HORIZON = 4096
_ROUNDING = 1e-13  # the error of a gain in doubles, relative to the risk that it is taken from
_UNDERFLOW = 1e-290  # a gain below this may be lost in doubles
_DIGITS_IN_DOUBLES = 11  # the digits of a risk that the order of near ties must not change
# counts of near ties: up to the first they are always ranked in balls, and past the second never
_ALWAYS_SHARPENED, _MOST_SHARPENED = 300, 10_000
_COSTS = (exact_risk(GRCL).cost, exact_risk(OCL).cost)  # a coordinate's risk with Σ and without


def build_model(instance: Instance) -> Model:
    """The model of an instance, with any kind of Σ.

    A *knob* is a learner's ridge, strength, decay or average. Each that is given as `best` is searched for.
    """
    seeks_knobs = bool(instance.searched) and not instance.tuned
    if seeks_knobs:
        # `tuned` holds each learner's knobs, and starts at the paper's learners. There a knob is None, apart
        # from the share of averaging, which needs a number: 1 moves all the way, as OCL does.
        start = (
            instance.knobs._replace(average=Fraction(1)) if "average" in instance.searched else instance.knobs
        )
        instance = replace(instance, tuned=dict.fromkeys(LEARNERS, start))
    model, reg = Model(instance), instance.reg
    if isinstance(reg, BestDiagonal):
        reg, order = best_ranking(model, reg.size)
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


def best_ranking(model: Model, wanted: int) -> tuple[Regulariser, Integers]:
    """The best Σ, and the coordinates with the `wanted` largest gains, the earlier one first on a tie.

    Coordinates are listed up to a horizon, which grows until no gain sampled beyond it would be chosen.
    Beyond it the spectra are smooth, but sampling is no proof, so a risk under this Σ is never certified.
    """
    candidates = improvable(model)
    count = int(min(wanted, candidates.size))
    horizon = max(model.irregular, _FIRST_HORIZON, 2 * count)
    most = farthest_ranked(model)
    while count <= most:
        horizon = int(min(horizon, most, model.instance.d))
        best = best_everywhere(model, horizon)
        layout, indices = best.layout(), candidates.first(horizon)
        # Each coordinate's risk with the best γ, and with none. The many listed ones may be interpolated.
        kept, free = analytic_entries(layout, _COSTS, indices)
        far_kept, far_free = entries(layout, _COSTS, sample_indices(layout, horizon + 1))
        if len(far_free) and len(free) and not SMALLEST_TRUSTED < free.max() < math.inf:
            raise _too_close()
        with np.errstate(all="ignore"):
            gains = free - kept
            order = np.argsort(-gains, kind="stable")
            least_gain = gains[order[count - 1]] if 0 < count <= len(order) else math.inf
            # A γ that was not searched for could gain the coordinate's whole risk.
            far_gains = far_free if model.instance.signals_differ else far_free - far_kept
            none_better_beyond = np.all(far_gains <= least_gain + _ROUNDING * far_free)
        if count <= len(order) and none_better_beyond:
            digits = model.instance.parsed.digits
            ranked = _sharpened(layout, indices[order], kept[order], free[order], count, digits)
            return best.instance.reg.sized(wanted), ranked[:count]
        if horizon == most:
            break
        horizon *= 4
    raise InputError(
        f"the best Σ would need coordinates beyond i = {most}, which are not ranked; "
        f"use a smaller n, k or {mention('--d')}, or the top-k rule with `risk --k` or `sweep --over k=...`"
    )


def _too_close() -> AccuracyError:
    return AccuracyError(
        f"the gains of the best Σ cannot be ranked to this accuracy; cut the problem with {mention('--d')}"
    )


def _sharpened(
    layout: Layout, ranked: Integers, kept: Doubles, free: Doubles, count: int, digits: int | None
) -> Integers:
    """Rank again, in balls, those of the first `count` places that doubles leave in doubt.

    `ranked` has the indices by falling gain; `kept` and `free` have their risks under the best γ and under 0.
    Neighbours whose gains overlap within rounding form a group, and a group of two or more is in doubt.
    """
    with np.errstate(all="ignore"):
        gains, errors = free - kept, _ROUNDING * free + _UNDERFLOW
        lowest = np.minimum.accumulate(gains - errors)
        highest = np.maximum.accumulate((gains + errors)[::-1])[::-1]
    groups = np.cumsum(np.r_[True, lowest[:-1] > highest[1:]])[: len(ranked)]
    doubtful = np.flatnonzero((np.bincount(groups)[groups] > 1) & (groups <= groups[:count].max(initial=0)))
    # Many near ties are slow to sharpen, so they are left alone if a wrong order could not harm the digits
    # that are shown. It swaps coordinates whose gains agree to rounding. In doubles (`digits` is None) that
    # is within the risk's own rounding, unless the gains underflow. With more digits every error counts.
    harm = len(doubtful) * _UNDERFLOW if digits is None else errors[doubtful].sum()
    allowed = 10.0 ** -(digits or _DIGITS_IN_DOUBLES) * kept.sum()
    if len(doubtful) > _ALWAYS_SHARPENED and harm <= allowed < math.inf:
        return ranked
    if len(doubtful) > _MOST_SHARPENED:
        raise _too_close()
    indices = np.sort(ranked[doubtful])
    for extra_digits in (30, 600):
        with_penalty, without = ball_entries(layout, _COSTS, indices, (digits or 0) + extra_digits)
        with precision(working_bits((digits or 0) + extra_digits)):
            losses = with_penalty - without
        if digits_reached(losses) > (digits or 15):
            break
    ranked[doubtful] = indices[sorted(range(len(indices)), key=lambda row: losses[row].mid())]
    return ranked
