"""A plan from the Gaussian formulas, whose Σ is the top k of the true covariance."""

import math
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from boundcalc.engines.gaussian_ledger import Ledger
from boundcalc.planning.curves import RiskCurve, gammas_tried, head_size, most_stored, rough_plan
from boundcalc.planning.goal import MemoryGoal
from boundcalc.problem.instance import Instance
from boundcalc.problem.sigma import PopulationTopK, ScalarSigma
from boundcalc.results.caveats import tolerance_of
from boundcalc.results.methods import Method
from boundcalc.results.plan import PlanResult
from boundcalc.results.verdicts import Progress
from boundcalc.theory.gaussian.learners import GaussianLearners
from boundcalc.theory.learners import GRCL, JOINT, LEARNERS

_RATIO = 1.3  # the factor from one size to the next, until one meets the goal
_DIRECTIONS_PER_SAMPLE = 10  # sizes are tried up to this many times the samples of all tasks
_ROUND_OFF = 1e-12  # a risk above the goal by this share still meets it


class _Range(NamedTuple):
    """Where a risk lies, by the tolerance of its formula. NaN if it has no formula or no tolerance."""

    low: float
    high: float


def approximate_plan(instance: Instance, goal: MemoryGoal, progress: Progress | None) -> PlanResult | str:
    """The plan, or why the formulas give none."""
    ledger = Ledger(GaussianLearners(instance), terms=False)
    joint = ledger.entry(JOINT, instance).method
    if math.isnan(_risk(joint)) and goal.within is not None:
        return ledger.gaps[-1]
    known = None if math.isnan(_risk(joint)) else _risk(joint)
    allowed = _Range(-math.inf, -math.inf)
    if goal.budget is None:
        allowed = _Range(*(goal.risk_allowed(end) * (1 + _ROUND_OFF) for end in _range(joint)))

    def method(way: str, size: Any) -> Method:
        if way in LEARNERS:
            return ledger.entry(LEARNERS[way], replace(instance, memories={way: size})).method
        reg = PopulationTopK(size) if way == "topk" else ScalarSigma(Fraction(str(size)))
        return ledger.entry(GRCL, replace(instance, reg=reg)).method

    ranks = int(min(instance.d, _DIRECTIONS_PER_SAMPLE * sum(instance.samples)))
    ranks = ranks if goal.budget is None else min(ranks, goal.budget)
    curves = {}
    for way, most in {"topk": ranks, "projection": ranks, "replay": most_stored(instance, goal)}.items():
        tried = _searched(partial(method, way), most, allowed)
        if way == "topk":
            tried |= {size: method(way, size) for size in {head_size(instance)} - tried.keys()}
        curves[way] = _curve(tried, known, allowed)
        if progress:
            progress(len(curves), 4)
    if np.isnan(curves["topk"].risks).all():
        return ledger.gaps[0]
    curves["l2"] = _curve(
        {gamma: method("l2", gamma) for gamma in gammas_tried(instance)[::2]}, known, allowed
    )
    return rough_plan(
        instance,
        goal,
        curves,
        basis="approximation",
        directions="population",
        inputs="gaussian",
        joint_tolerance=tolerance_of(joint),
        floor=ledger.floor(),
    )


def _risk(method: Method) -> float:
    known = method.exact or method.approximation
    return float(known.risk) if known else math.nan


def _range(method: Method) -> _Range:
    tolerance = 0.0 if method.exact else tolerance_of(method) or math.nan
    return _Range(_risk(method) * (1 - tolerance), _risk(method) * (1 + tolerance))


def _searched(method: Callable[[int], Method], most: int, allowed: _Range) -> dict[int, Method]:
    """Sizes in growing steps until one surely meets the goal, and then halving towards the one before."""

    def meets(size: int) -> bool:
        return _range(tried[size]).high <= allowed.low

    tried, missing, size = {0: method(0)}, 0, 0
    while size < most and not meets(size):
        missing, size = size, min(most, max(size + 1, int(size * _RATIO)))
        tried[size] = method(size)
    while size - missing > 1 and meets(size):
        middle = (missing + size) // 2
        tried[middle] = method(middle)
        missing, size = (missing, middle) if meets(middle) else (middle, size)
    return tried


def _curve(tried: dict[Any, Method], joint: float | None, allowed: _Range) -> RiskCurve:
    sizes = sorted(tried)
    methods = [tried[size] for size in sizes]
    risks = np.array(list(map(_risk, methods)))
    low, high = np.array(list(map(_range, methods))).T
    tolerances = np.array([tolerance_of(method) or math.nan for method in methods])
    return RiskCurve(sizes, risks, joint, high <= allowed.low, low > allowed.high, {"tolerance": tolerances})
