"""How much memory meets a goal, where risks are known only roughly, by simulation or the Gaussian formulas.

The *goal* is a risk `within` a factor of joint learning's, a `target` risk, or the least risk for a `budget`.
Each *way* to spend memory, such as the top k or replay, has a `RiskCurve` of its risk at the sizes tried.
Since a risk is uncertain, a size may be shown to *meet* the goal, be shown to *miss* it, or stay open.
`rough_plan` chooses the first size that meets the goal, and reports the least that is not ruled out.

simulated.py makes the curves from runs. `approximate_plan` makes them from the Gaussian formulas, each of
which comes with a relative *tolerance*. A size then meets the goal only if the highest risk within its
tolerance does, against the lowest that joint learning may have. The formulas take Σ from the true covariance.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Mapping
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from boundcalc.commands.plan.goal import MemoryGoal
from boundcalc.commands.plan.result import NO_CHOICE, Averaging, Choice, PlanResult, SingleGamma
from boundcalc.engines.gaussian import Ledger
from boundcalc.errors import InputError, mention
from boundcalc.gaussian.learners import GaussianLearners
from boundcalc.gaussian.matrices import Eigen
from boundcalc.model.instance import Instance
from boundcalc.model.learners import GRCL, JOINT, LEARNERS, Learner, PlainKnobs
from boundcalc.model.sigma import PopulationTopK, ScalarSigma, SpectralHead
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.reals import to_float
from boundcalc.numerics.selections import largest
from boundcalc.onehot.model import Model
from boundcalc.results.methods import Method
from boundcalc.results.summary import summarize, tolerance_of
from boundcalc.results.verdicts import Progress

_STORED_STEPS = 50  # of replay's M, so that a size is within 2% of n of the next
_GAMMAS_A_DECADE, _DECADES_OF_GAMMA = 4, 9
_LEADING = 10**4  # the largest eigenvalue is sought among so many of the first
_RATIO = 1.3  # the factor from one size to the next, until one meets the goal
_DIRECTIONS_PER_SAMPLE = 10  # sizes are tried up to this many times the samples of all tasks
_ROUND_OFF = 1e-12  # a risk above the goal by this share still meets it
_TIE = 1e-9  # risks this close, relatively, tie, and the smaller size wins


class RiskCurve(NamedTuple):
    """One way to spend memory, at the sizes that were tried."""

    sizes: list[Any]
    risks: Doubles
    """NaN where none is known, and ∞ where it is known to be infinite."""
    joint: float | None
    """The risk of joint learning, by the same formulas or on the same draws."""
    meets: NDArray[np.bool_]
    misses: NDArray[np.bool_]
    """Whether each size is shown to miss the goal. A size may be shown neither to meet nor to miss it."""
    doubts: Mapping[str, Doubles]
    """`stderr` or `tolerance`, at each size."""

    def least(self, most: int | None = None) -> int | None:
        """The place of the least risk among the sizes up to `most`."""
        risks = self.risks if most is None else self.risks[: bisect_right(self.sizes, most)]
        return None if np.isnan(risks).all() else int(np.argmax(risks <= np.nanmin(risks) * (1 + _TIE)))

    @property
    def is_settled(self) -> bool:
        """Whether every size before the first that meets the goal misses it.

        If no size meets the goal, every size must miss it.
        """
        return bool(self.misses[: np.append(self.meets, True).argmax()].all())

    def at(self, place: int) -> dict[str, Any]:
        """The fields of a plan's row, as far as they are known."""
        if (risk := self.risks[place]) == math.inf:
            return {"infinite": True}
        found = {"risk": risk, "ratio": risk / (self.joint or math.nan)}
        found |= {name: values[place] for name, values in self.doubts.items()}
        return {name: float(value) for name, value in found.items() if not math.isnan(value)}

    def choice(self, budget: int | None) -> Choice:
        """The first size that meets the goal; or with a `budget`, the size of least risk within it.

        If none meets the goal, the size of least risk is shown as not reached. `at_least` is one more than
        the last size of the opening run of misses, since sizes that were not tried are not ruled out.
        """
        if (least := self.least(budget)) is None:
            return NO_CHOICE
        if self.risks[least] == math.inf:
            return Choice(reached=False, least_at=self.sizes[least], infinite=True)
        if budget is not None:
            return Choice(k=self.sizes[least], **self.at(least))
        at_least = None
        if not self.misses.all():
            first_open = int(self.misses.argmin())
            at_least = self.sizes[first_open - 1] + 1 if first_open else 0
        if not self.meets.any():
            return Choice(reached=False, least_at=self.sizes[least], at_least=at_least, **self.at(least))
        first = int(self.meets.argmax())
        return Choice(k=self.sizes[first], at_least=at_least, **self.at(first))

    def with_infinite(self, places: Any) -> "RiskCurve":
        """The curve with an infinite risk at these places, whatever was measured there."""
        risks = self.risks.copy()
        risks[places] = math.inf
        infinite = np.isinf(risks)
        return self._replace(risks=risks, meets=self.meets & ~infinite, misses=self.misses | infinite)


def spread_sizes(most: int) -> list[int]:
    """From 0 to `most`, in even steps and in even ratios."""
    steps = range(_STORED_STEPS + 1)
    ratios = (min(most, round(most ** (step / _STORED_STEPS))) for step in steps)
    return sorted({*(most * step // _STORED_STEPS for step in steps), *ratios})


def most_stored(instance: Instance, goal: MemoryGoal) -> int:
    """The most samples M that replay may store of each earlier task."""
    most = min(instance.samples[:-1])
    return most if goal.budget is None else min(most, goal.budget // (len(instance.tasks) - 1))


def gammas_tried(instance: Instance) -> list[float]:
    """The γ to try for Σ = γI: four a decade, from 10 times the largest eigenvalue down to 1e-8 of it.

    That range is for the penalty in effect, which is γ times --strength.
    """
    highest = max(task.spectrum.doubles(int(min(instance.d, _LEADING))).max() for task in instance.tasks)
    top = round(_GAMMAS_A_DECADE * math.log10(10 * highest / PlainKnobs.of(GRCL, instance).strength))
    steps = range(top - _GAMMAS_A_DECADE * _DECADES_OF_GAMMA, top + 1)
    return [float(f"{10 ** (step / _GAMMAS_A_DECADE):.2g}") for step in steps]


def head_size(instance: Instance) -> int:
    """The paper's memory k = #J, for J = {i : μᵢ ≥ 1/n} (Corollary 6)."""
    return int(Model(instance).under(SpectralHead()).memory)


def learner_at(instance: Instance, way: str, size: Any) -> tuple[Learner, Instance]:
    """The learner of a way, and the problem that gives it this size. The top k are the true covariance's."""
    if way in LEARNERS:
        return LEARNERS[way], replace(instance, memories={way: size})
    reg = ScalarSigma(Fraction(str(size))) if way == "l2" else PopulationTopK(size)
    return GRCL, replace(instance, reg=reg)


def require_finite_goal(goal: MemoryGoal, joint_is_infinite: bool) -> None:
    if joint_is_infinite and goal.within is not None:
        raise InputError(
            "joint learning has an infinite risk here, so a goal relative to it means nothing; "
            f"give {mention('--target RISK')} or {mention('--budget SIZE')}"
        )


def _with_sigma(choice: Choice, instance: Instance) -> tuple[Choice, Doubles | None]:
    """The choice with its Σ, the top k of the earlier true covariances; and for matrices its directions."""
    matrices, size, last = instance.parsed.matrices, choice.size or 0, len(instance.tasks) - 1
    if matrices:
        columns = min(int(instance.d), len(matrices.basis))
        roots = matrices.roots_in(columns) * instance.rounds
        top = Eigen.of_sum(roots, PlainKnobs.of(GRCL, instance).fading(last)).top(size)
        indices, gammas = list(range(1, len(top.values) + 1)), top.values.tolist()
    else:
        runs = largest(Model(instance).earlier(last, instance.knobs.decay), size)
        indices = [run.index_at(place) for run in runs for place in range(run.length)]
        gammas = [to_float(run.value_at(place)) for run in runs for place in range(run.length)]
    labels = None if instance.parsed.labels is None else tuple(map(instance.label, indices))
    choice = replace(choice, indices=tuple(indices), gammas=tuple(gammas), labels=labels)
    return choice, top.vectors @ matrices.basis[:columns] if matrices else None


def rough_plan(
    instance: Instance, goal: MemoryGoal, curves: Mapping[str, RiskCurve], **fields: Any
) -> PlanResult:
    """The plan from the `curves`, by key. The `fields` go into the result as they are.

    There are always topk, projection, replay, and l2, whose sizes are the γ of Σ = γI. There may be average,
    whose one size is the share η, and saved, for the top k of the true covariance where topk has the
    sample's. OCL is the top k at k = 0, and the paper's own choice (`head`) is the top k at k = #J.
    """
    topk, l2, later = curves["topk"], curves["l2"], len(instance.tasks) - 1
    budgets = {"topk": goal.budget, "projection": goal.budget, "replay": goal.budget and goal.budget // later}
    choices: dict[str, Any] = {way: curves[way].choice(budget) for way, budget in budgets.items()}
    choices["topk"], directions = _with_sigma(choices["topk"], instance)
    fields |= {f"ocl_{key}": topk.at(0).get(key) for key in ("risk", "stderr", "tolerance")}
    fields["ocl_infinite"] = "infinite" in topk.at(0)
    head, gamma = head_size(instance), l2.least()
    at_head = bisect_right(topk.sizes, head) - 1
    # For each learner that has no size to choose, its curve and its place on that curve.
    rows = {"ocl": (topk, 0), "head": (topk, at_head)} | ({} if gamma is None else {"l2": (l2, gamma)})
    if saved := curves.get("saved"):
        fields["saved"], directions = _with_sigma(saved.choice(goal.budget), instance)
    left_out = {"best": "it is known only in the one-hot design"}
    left_out |= {
        way: "no formula holds at any size tried"
        for way, x in choices.items()
        if x.risk is None and not x.infinite
    }
    if averaged := curves.get("average"):
        found: dict[str, Any] = averaged.at(0)
        fields["average"], rows["average"] = Averaging(averaged.sizes[0], **found), (averaged, 0)
    elif instance.knobs.average is not None:
        left_out["average"] = "it has no Gaussian formula; use `boundcalc simulate`"
    with np.errstate(divide="ignore"):
        drawn = {
            way: (np.array(curves[way].sizes, dtype=float), np.log(curves[way].risks)) for way in choices
        }
    at_head_size = topk.at(at_head)
    head_meets_goal = (
        bool(topk.meets[at_head])
        if goal.budget is None
        else head <= goal.budget and "infinite" not in at_head_size
    )
    return PlanResult(
        problem=summarize(instance),
        accuracy="double",
        digits=None,
        within=None if goal.within is None else to_float(goal.within),
        target=None if goal.budget is not None else goal.risk_allowed(topk.joint),
        budget=goal.budget,
        ridge=to_float(instance.knobs.ridge or 0),
        joint_risk=topk.joint,
        **choices,
        best=NO_CHOICE,
        head=Choice(k=head, reached=head_meets_goal, **at_head_size),
        l2=SingleGamma() if gamma is None else SingleGamma(l2.sizes[gamma], **l2.at(gamma)),
        left_out=left_out,
        _met=frozenset(name for name, (curve, place) in rows.items() if curve.meets[place]),
        _open=frozenset(name for name, (curve, place) in rows.items() if not curve.misses[place]),
        _curves=drawn,
        _directions=directions,
        **fields,
    )


class _Range(NamedTuple):
    """Where a risk lies, by the tolerance of its formula. NaN if it has no formula or no tolerance."""

    low: float
    high: float


def approximate_plan(instance: Instance, goal: MemoryGoal, progress: Progress | None) -> PlanResult | str:
    """The plan, or why the formulas give none. The `Ledger` evaluates them, and lists those that it lacks."""
    ledger = Ledger(GaussianLearners(instance), terms=False)
    joint = ledger.entry(JOINT, instance).method
    require_finite_goal(goal, joint.infinite)
    known = None if math.isnan(_risk(joint)) else _risk(joint)
    if known is None and goal.within is not None:
        return ledger.gaps[-1]
    allowed = _Range(-math.inf, -math.inf)  # under a budget no size meets a goal, so the search goes on
    if goal.budget is None:
        allowed = _Range(*(goal.risk_allowed(end) * (1 + _ROUND_OFF) for end in _range(joint)))

    def method(way: str, size: Any) -> Method:
        return ledger.entry(*learner_at(instance, way, size)).method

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
    if ledger.gaps and not np.isfinite(curves["topk"].risks).any():
        return ledger.gaps[0]
    gammas = gammas_tried(instance)[::2]  # each costs a formula of its own, so half of them must do
    curves["l2"] = _curve({gamma: method("l2", gamma) for gamma in gammas}, known, allowed)
    return rough_plan(
        instance,
        goal,
        curves,
        basis="approximation",
        directions="population",
        inputs="gaussian",
        joint_tolerance=tolerance_of(joint),
        joint_infinite=joint.infinite,
        floor=ledger.floor(),
    )


def _risk(method: Method) -> float:
    known = method.exact or method.approximation
    return float(known.risk) if known else math.nan


def _range(method: Method) -> _Range:
    tolerance = 0.0 if method.exact else tolerance_of(method) or math.nan
    return _Range(_risk(method) * (1 - tolerance), _risk(method) * (1 + tolerance))


def _searched(method: Callable[[int], Method], most: int, allowed: _Range) -> dict[int, Method]:
    """Sizes in growing steps until one surely meets the goal, and then halving towards the one before.

    The halving finds the least such size only if the risk falls between the two. That is assumed here.
    """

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
    curve = RiskCurve(sizes, risks, joint, high <= allowed.low, low > allowed.high, {"tolerance": tolerances})
    return curve.with_infinite([method.infinite for method in methods])
