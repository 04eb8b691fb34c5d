"""Settings that have no closed form, and are found by search: each knob that is `best`, and the best γ.

A *knob* is a setting of a learner: its ridge, strength, decay or average. Each is found by minimising the
logarithm of the exact risk in that one variable, with a coarse scan and then a search around the best point.
The risk is not known to have a single dip, so the result is the best that was found, and is not proved best.

Where exact risks are slow, a quick estimate *steers* the search (rough.py). Its *margin* is the error that is
allowed for in log(risk), and is 0 if the estimate is as good as exact.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import cache, partial

import numpy as np

from boundcalc.errors import AccuracyError
from boundcalc.model.learners import GRCL, Learner, learners_of
from boundcalc.model.sigma import BestScalar, NoSigma, ScalarSigma
from boundcalc.numerics.arithmetic import Sample, Scalar
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.evaluation import log_size
from boundcalc.numerics.reals import compare
from boundcalc.numerics.sources import Tabulated
from boundcalc.numerics.sums import DOUBLE_ERROR
from boundcalc.numerics.vectors import Piece, Vector
from boundcalc.onehot.coordinate import SHIFTED, Coordinate, Setting
from boundcalc.onehot.model import Model
from boundcalc.onehot.rough import MOST_ROUGH_SAMPLES, RoughArithmetic, knob_steering
from boundcalc.onehot.shift import chain_error
from boundcalc.onehot.step import Step

_GOLDEN = (5**0.5 - 1) / 2
_MOST_PARABOLAS = 60  # a smooth dip needs about ten
_LONGEST_SLOPE = 64  # in first steps; a loss that is still falling after these is followed no further
_MOST_DECADES = 60  # by which a scan is extended while its end is best
_MOST_TURNS = 12  # rounds of turning several knobs, one after another
_LEAST_GAIN = 1e-7  # the gain in log(risk) that is worth another round
_LOG_OF_NO_RISK = -1e300  # stands for log 0, since a parabola cannot pass through −∞
_DECIMALS = 5  # of the leading factor of a value that is found, so that the printed value is the one used
_LOG_TOLERANCE = 1e-8  # in log₁₀ of the value
_POLISHING_STEP, _POLISHED_TOLERANCE = 0.01, 3e-4  # the same, for exact risks after a slow problem's estimate
_SHARE_STEPS, _SHARE_SECTIONS, _SHARE_PLACES = 20, 24, 8  # the sections narrow a step of 1/20 to under 1e-6
_MOST_SHARE_MARGIN = 1e-3  # a share is not polished with exact risks, so a rougher estimate may not steer it
_LOG_PULLS = np.arange(-9.0, 14.0)  # log₁₀ of the *pull* nγ over 1 + nλ; the ends are as good as 0 and ∞
_PULL_SECTIONS = 45  # these narrow two decades to under 1e-9 of one


def log_risk(model: Model, learner: Learner = GRCL) -> float:
    """The log of the learner's risk, which also orders risks that are too small for doubles."""
    return log_size(model.risk(learner))


def tuned(model: Model) -> Model:
    """The model with each learner at its best value of every knob that is `best`, and of γ in `l2:best`.

    A learner with several such settings turns one after another, until its risk stops falling. Where that
    ends depends on which comes first, so it is done in both orders.
    """
    seeks_gamma = isinstance(model.instance.reg, BestScalar)
    if seeks_gamma:
        model = model.under(ScalarSigma())
    for learner in learners_of(model.instance):
        searches: list[Callable[[Model], Model]] = [
            partial(_best_knob, learner, name) for name in learner.knobs if name in model.instance.searched
        ]
        if seeks_gamma and learner.fit.penalty == "sigma":
            searches.insert(0, best_scalar)
        orders = [searches, searches[::-1]] if len(searches) > 1 else [searches]
        model = min((_in_turns(model, learner, x) for x in orders), key=partial(log_risk, learner=learner))
    return model


def _in_turns(model: Model, learner: Learner, searches: list[Callable[[Model], Model]]) -> Model:
    at_their_best = 0  # how many of the settings cannot be improved, given the others
    for search in searches * _MOST_TURNS:
        before = log_risk(model, learner)
        model = min(search(model), model, key=partial(log_risk, learner=learner))
        at_their_best = 1 if log_risk(model, learner) < before - _LEAST_GAIN else at_their_best + 1
        if at_their_best == len(searches):
            break
    return model


def best_scalar(model: Model) -> Model:
    """The model under the γ with which Σ = γI has the least risk."""
    nothing, instance = model.under(ScalarSigma()), model.instance
    if not any(compare(task.sigma2, 0) for task in instance.tasks[1:]) and not instance.signals_differ:
        return nothing  # the later labels are exact and share one w*, so a penalty only keeps old errors
    return _best_positive(nothing, GRCL, lambda gamma: model.under(ScalarSigma(gamma)))


def _best_knob(learner: Learner, name: str, model: Model) -> Model:
    def at(value: Fraction | None) -> Model:
        return model.turned(learner, model.instance.knobs_of(learner.name)._replace(**{name: value}))

    if name in ("decay", "average"):
        return _best_share(model, learner, at)
    return _best_positive(at(None if name == "ridge" else Fraction(0)), learner, at)


def _best_positive(at_zero: Model, learner: Learner, at: Callable[[Fraction], Model]) -> Model:
    """The best of the models `at` each positive value, or else the one `at_zero`.

    The logarithm of the value is scanned in decades from below 1/n to 10, and further while an end is best.
    A search around the best decade follows. Where exact risks are slow, rough ones steer.
    """
    at = cache(at)

    def under(log_value: float) -> Model:
        whole = math.floor(log_value)
        return at(Fraction(f"{10 ** (log_value - whole):.{_DECIMALS}f}") * Fraction(10) ** whole)

    @cache
    def loss(log_value: float) -> float:
        return max(log_risk(under(log_value), learner), _LOG_OF_NO_RISK)

    estimate, margin = knob_steering(at_zero)
    steering = cache(lambda log_value: max(estimate(under(log_value), learner), _LOG_OF_NO_RISK))
    # The largest n is below 10 to the number of its digits, so the scan starts below 1/(100n).
    losses = {decade: steering(decade) for decade in range(-len(str(max(at_zero.instance.samples))) - 2, 2)}
    for _ in range(_MOST_DECADES):
        decade = min(losses, key=losses.__getitem__)
        beyond = [other for other in (decade - 1, decade + 1) if other not in losses]
        if not beyond:
            break
        losses[beyond[0]] = steering(beyond[0]) + DOUBLE_ERROR  # so that a level risk ends the scan
    best = bottom_near(steering, decade, step=1.0, tolerance=_LOG_TOLERANCE)
    if margin:
        best = bottom_near(loss, best, step=_POLISHING_STEP, tolerance=_POLISHED_TOLERANCE)
    return under(best) if loss(best) < log_risk(at_zero, learner) else at_zero


def _best_share(model: Model, learner: Learner, at: Callable[[Fraction], Model]) -> Model:
    """The best of the models `at` each value from 0 to 1: a scan, and golden sections around its best.

    The risk jumps where a decay changes which coordinates Σ keeps, so a narrow dip can be missed.
    """
    under = cache(lambda share: at(Fraction(f"{share:.{_SHARE_PLACES}f}")))
    estimate, margin = knob_steering(model)
    if margin > _MOST_SHARE_MARGIN:
        estimate = log_risk
    loss = cache(lambda share: estimate(under(share), learner))

    step = 1 / _SHARE_STEPS
    start = min((place / _SHARE_STEPS for place in range(_SHARE_STEPS, -1, -1)), key=loss)
    low, high = np.array([max(0, start - step)]), np.array([min(1, start + step)])
    (inner,) = golden_section(lambda shares: np.array([loss(shares[0])]), low, high, _SHARE_SECTIONS)
    return under(min(start, inner, key=loss))


def tuned_diagonal(model: Model, size: int) -> Vector:
    """For two tasks that differ in w*: the γ with the least risk at each of the first `size` coordinates.

    A coordinate's risk is its mean squared error after both tasks: the part without noise (`chain_error`),
    plus the variance. With γ = (λ + 1/n)·10^x, x is scanned in whole steps and then found by golden sections,
    at every coordinate at once. Where the tasks agree the entry is 0, since the best γ has a formula there.
    """
    instance = model.instance
    if instance.samples[1] > MOST_ROUGH_SAMPLES:
        raise AccuracyError(
            f"with two different w*, the best Σ is searched for up to {MOST_ROUGH_SAMPLES:g} samples only"
        )
    rows, gammas = model.shifted.first(size) - 1, np.zeros(size)
    layout = model.under(NoSigma()).layout()
    values = {name: vector.doubles(size)[rows] for name, vector in layout.vectors.items()}
    with np.errstate(all="ignore"):
        misses = {name: np.log1p(-values[name]) for name in layout.probabilities}
        c = Coordinate(Sample(RoughArithmetic(), values, misses, frozenset([SHIFTED])), Setting.of(instance))
        scale = c.lam + 1 / float(instance.samples[1])

        def risk(log_pull: Scalar) -> Doubles:
            steps = [c.unpenalised_step(0), Step(c.arithmetic, c.counts[1], scale * 10**log_pull)]
            total = chain_error(c, steps) + c.arithmetic.number(c.setting.noise_unit) * c.noise_after(steps)
            return np.asarray(np.nan_to_num(total, nan=np.inf))

        if len(rows):
            start = _LOG_PULLS[np.argmin([risk(log_pull) for log_pull in _LOG_PULLS], axis=0)]
            gammas[rows] = scale * 10 ** golden_section(risk, start - 1, start + 1, _PULL_SECTIONS)
    return Vector((Piece(1, size + 1, Tabulated(1, gammas)),))


def golden_section(losses: Callable[[Doubles], Doubles], low: Doubles, high: Doubles, steps: int) -> Doubles:
    """The places of many minima at once, each of a function with one dip between its `low` and `high`."""
    inner = low + _GOLDEN * (high - low)
    least = losses(inner)
    for _ in range(steps):
        # `inner` is nearer to `high`, so the ends may come in either order.
        trial = high + _GOLDEN * (low - high)
        found = losses(trial)
        better = found < least
        low, high = np.where(better, low, high), np.where(better, inner, trial)
        inner, least = np.where(better, trial, inner), np.where(better, found, least)
    return inner


def bottom_near(loss: Callable[[float], float], start: float, step: float, tolerance: float) -> float:
    """The bottom of the dip that `start` is in, by parabolas through a bracket that closes on it.

    `loss` should remember its values. The bracket first moves downhill in growing steps, until its middle
    point is the lowest. Each trial is then the vertex of the parabola through its three points.
    """
    low, best, high = start - step, start, start + step
    while min(loss(low), loss(high)) < loss(best) and high - low < _LONGEST_SLOPE * step:
        downwards = loss(low) < loss(high)
        low, best, high = (3 * low - 2 * best, low, best) if downwards else (best, high, 3 * high - 2 * best)
    for _ in range(_MOST_PARABOLAS):
        left, right = (best - low) * (loss(high) - loss(best)), (high - best) * (loss(low) - loss(best))
        if not (min(left, right) >= 0 and left + right > 0):
            break
        trial = best + ((high - best) * right - (best - low) * left) / (2 * (left + right))
        if abs(trial - best) < tolerance:
            break
        points = sorted((low, best, trial, high))
        place = points.index(min(best, trial, key=loss))
        low, best, high = points[place - 1 : place + 2]
    return min(best, low, high, key=loss)
