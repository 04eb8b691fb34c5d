"""A plan from running the learners on dense data, until the least k that meets the goal is settled.

Each run measures every size on the same draw as joint learning. A size meets the goal, or misses it, only if
a one-sided t test on its excess over the goal says so. The first runs measure every way to spend memory.
Later ones measure only the top k, until each smaller k misses the goal or is too close to call.
"""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from boundcalc import limits
from boundcalc.commands.plan.curves import (
    RiskCurve,
    gammas_tried,
    head_size,
    learner_at,
    most_stored,
    require_finite_goal,
    rough_plan,
    spread_sizes,
)
from boundcalc.commands.plan.goal import MemoryGoal
from boundcalc.commands.plan.result import PlanResult
from boundcalc.engines import engine_for
from boundcalc.errors import AccuracyError, InputError, mention
from boundcalc.gaussian.geometry import NoFormula
from boundcalc.gaussian.learners import GaussianLearners
from boundcalc.model.instance import Instance
from boundcalc.model.learners import AVERAGE, PlainKnobs
from boundcalc.model.sigma import PopulationTopK, TopK
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.selections import support
from boundcalc.numerics.threads import single_threaded_algebra
from boundcalc.results.methods import Moments
from boundcalc.results.verdicts import Progress
from boundcalc.simulation.cautions import UNSETTLED, nearly_square
from boundcalc.simulation.experiment import finite_dimension, generator
from boundcalc.simulation.rare_samples import require_runs, runs_needed
from boundcalc.simulation.runs import Sampling, memory_bytes, require_memory, run_batches
from boundcalc.simulation.scan import Scan, ScanCost, ScanSizes

_CONFIDENCE = 0.999  # one-sided, of the t test that a size meets the goal or misses it
_FEWEST_RUNS, _FIRST_LOOK = 16, 256
_USUAL_WORK = 4e11  # operations; about 20 seconds on one core
_BUDGET_STDERR = 0.005  # with a budget, the runs stop once the standard error is this share of the least risk
_TOO_CLOSE_TO_CALL = 0.001  # only `--runs` goes on to tell a risk from the goal within this share of it


def _sizes(instance: Instance, goal: MemoryGoal, true_directions: bool) -> ScanSizes:
    """The sizes to measure. They stop at the earlier tasks' samples, since storing those would cost less.

    With `true_directions` the top k are those of the true covariances, and the paper's k = #{i : μᵢ ≥ 1/n} is
    measured too, which may be more. Otherwise they are the sample's, and `saved` measures the true ones
    where a file can hold them, which is on two tasks.
    """
    matrices = instance.parsed.matrices
    ranks = [support(task.spectrum).size for task in instance.tasks]
    if matrices:
        ranks = [*matrices.ranks] * instance.rounds
    most = int(min(finite_dimension(instance), sum(instance.samples[:-1]), sum(ranks[:-1])))
    tried, stored = range(most + 1), spread_sizes(most_stored(instance, goal))
    shares = [] if instance.knobs.average is None else [PlainKnobs.of(AVERAGE, instance).average]
    sizes = ScanSizes(tried, tried, stored, gammas_tried(instance), average=shares)
    if true_directions:
        return sizes._replace(topk=sorted({*tried, head_size(instance)}))
    return sizes._replace(saved=tried if len(instance.tasks) == 2 else ())


def simulation_fits(instance: Instance, goal: MemoryGoal, true_directions: bool, runs_given: bool) -> bool:
    """Whether a simulated plan fits in memory and, unless the user gave the runs, in the limit on work."""
    if instance.d > limits.FILE_ENTRIES:
        return False
    cost = ScanCost.of(instance, _sizes(instance, goal, true_directions))
    in_time = runs_given or _FEWEST_RUNS * cost.operations <= limits.PLAN_OPERATIONS
    return in_time and 8 * cost.doubles <= memory_bytes()


def _margins(moments: Moments) -> Doubles:
    """How far each true mean can lie to one side of the measured one, at our confidence."""
    return np.asarray(stdtrit(moments.runs - 1, _CONFIDENCE) * moments.stderr)


class _AgainstGoal(NamedTuple):
    """Measures the risks, and each less the goal, which on the same draws varies far less than they do.

    A few huge risks would hide that a size misses the goal. So that excess is also measured with a cap.
    They would also hide that a full memory meets it, which shows in its distance from joint learning.

    A run's first risk is that of joint learning. The sizes of each way follow, beginning with the top k.
    A run gives four rows: each risk R, R − goal, min(R − goal, goal), and |R − joint|. The capped excess is
    never above the plain one, so a positive mean of either shows a miss. A size meets the goal if its plain
    excess is shown not to be positive, or if it equals joint learning on every draw and the goal allows that.
    The confidence is that of one t test, and is not corrected for the number of sizes or of looks.
    """

    scan: Scan
    goal: MemoryGoal
    stream: int
    """Which stream of random numbers it draws from, so that the later runs do not repeat the first."""
    batch_size: int = 1

    def batch(self, seed: int, index: int, runs: int) -> Iterator[Doubles]:
        risks = self.scan.risks(generator(seed, self.stream, index))
        yield risks[:, None]
        allowed = self.goal.risk_allowed(risks[0])
        yield risks[:, None] - allowed
        yield np.minimum(risks[:, None] - allowed, allowed)
        yield np.abs(risks[:, None] - risks[0])

    def curves(self, moments: Moments) -> dict[str, RiskCurve]:
        risks, excess, capped, from_joint = moments.mean
        _, margin, capped_margin, _ = _margins(moments)
        stderr, rounding = moments.stderr[0], 1e-9 * risks
        as_joint = (from_joint <= rounding) & (
            self.goal.within is not None and self.goal.risk_allowed(1) >= 1
        )
        meets = (as_joint | (excess + margin <= rounding)) & (self.goal.budget is None)
        misses = np.maximum(excess - margin, capped - capped_margin) > rounding
        found, start = {}, 1
        for way, sizes in self.scan.sizes.by_way.items():
            part = slice(start, start + len(sizes))
            start = part.stop
            doubts = {"stderr": stderr[part]}
            found[way] = RiskCurve(
                list(sizes), risks[part], float(risks[0]), meets[part], misses[part], doubts
            )
        return found

    def is_settled(self, moments: Moments, closest: float) -> bool:
        """Whether each size before the first that meets the goal misses it, or is too close to call.

        That is so once its margin is at most the share `closest` of its risk.
        """
        topk = self.curves(moments)["topk"]
        if self.goal.budget is None:
            is_close = (_margins(moments)[1] <= closest * moments.mean[0])[1 : 1 + len(topk.sizes)]
            return topk._replace(misses=topk.misses | is_close).is_settled
        least = topk.at(topk.least(self.goal.budget) or 0)
        return bool(least["stderr"] <= _BUDGET_STDERR * least["risk"])


class _Infinities:
    """The risks that the Gaussian formulas know to be infinite. No mean of some runs estimates those."""

    def __init__(self, instance: Instance, true_directions: bool) -> None:
        self.instance, self.true_directions = instance, true_directions
        # It takes a fit with about as many unknowns as samples.
        is_possible = not instance.parsed.resample and min(instance.samples) <= instance.d + 1
        self.learners = GaussianLearners(instance) if is_possible else None
        self.joint = self._has("joint", 0)

    def _has(self, way: str, size: Any) -> bool:
        if self.learners is None or (way == "topk" and size and not self.true_directions):
            return False
        try:
            with single_threaded_algebra():
                route = self.learners.route(*learner_at(self.instance, way, size))
        except (AccuracyError, InputError):  # the formulas then know nothing
            return False
        return isinstance(route, NoFormula) and route.infinite

    def marked(self, way: str, curve: RiskCurve, budget: int | None) -> RiskCurve:
        """The curve with those risks. A formula is slow, so only the sizes that a plan may show are asked."""
        if self.joint:  # a full memory is joint learning, by another name
            curve = curve.with_infinite(
                np.isclose(curve.risks, curve.joint or 0, rtol=1e-9, atol=0)
            )._replace(joint=None)
        head = bisect_right(curve.sizes, head_size(self.instance)) - 1 if way == "topk" else 0
        asked: set[int] = set()
        while places := {0, head, int(curve.meets.argmax()), curve.least(budget) or 0} - asked:
            asked |= places
            curve = curve.with_infinite([at for at in places if self._has(way, curve.sizes[at])])
        return curve


def simulated_plan(
    instance: Instance,
    goal: MemoryGoal,
    true_directions: bool,
    sampling: Sampling,
    runs_given: bool,
    progress: Progress | None,
) -> PlanResult:
    """The plan by simulation. The first runs measure every learner, and the rest the top k until k settles.

    Unless the most runs are given, they are as many as the size of the problem allows.
    """
    sizes, (runs, seed, jobs) = _sizes(instance, goal, true_directions), sampling
    require_memory(
        jobs * ScanCost.of(instance, sizes).doubles, f"keep fewer directions with {mention('--d')}"
    )

    infinities = _Infinities(instance, true_directions)
    require_finite_goal(goal, infinities.joint)

    def most_runs(tried: ScanSizes, one_by_one: bool) -> int:
        cost = ScanCost.of(instance, tried)
        return runs if runs_given else _runs_within_reach(cost.one_by_one if one_by_one else cost.operations)

    def report(done: int) -> None:
        if progress:
            progress(done, most)

    most = most_runs(sizes, one_by_one=False)
    report(0)
    with single_threaded_algebra():
        scan = Scan(instance, sizes, true_directions, seed)
    every_way, top_alone = (
        _AgainstGoal(scan, goal, 0),
        _AgainstGoal(scan.only(ScanSizes(sizes.topk)), goal, 1),
    )
    # `shared` counts the first runs, which measure every way. A run costs more if the scan has found that
    # rounding forces it to fit the sizes one by one.
    shared = most_runs(sizes, scan.one_by_one)
    require_runs(needed := runs_needed(instance), shared)
    shared = min(shared, max(_FIRST_LOOK, shared // 8, needed))
    most = max(shared, most_runs(top_alone.scan.sizes, scan.one_by_one))
    first = run_batches(every_way, shared, seed, jobs, lambda so_far: report(so_far.runs))
    # The later runs add to the columns of joint learning and the top k only.
    moments = start = Moments(shared, *(x[:, : 1 + len(sizes.topk)] for x in (first.mean, first.spread)))

    closest = 0.0 if runs_given else _TOO_CLOSE_TO_CALL

    def enough(further: Moments) -> bool:
        report(done := shared + further.runs)
        # Each look is a chance of a false verdict, so there is one at each doubling only.
        return done.bit_count() == 1 and top_alone.is_settled(start.merged(further), closest)

    if most > shared and not top_alone.is_settled(start, closest):
        moments = start.merged(run_batches(top_alone, most - shared, seed, jobs, enough))
    rounded_zero = scan.population.as_good_as_zero  # positive only if one model fits every label
    has_floor = instance.signals_differ and not rounded_zero
    curves = every_way.curves(first) | top_alone.curves(moments)
    # The sizes of l2 are values of γ, and those of replay already stop at the budget.
    budgets = dict.fromkeys(("topk", "projection", "saved"), goal.budget)
    result = rough_plan(
        instance,
        goal,
        {way: infinities.marked(way, curve, budgets.get(way)) for way, curve in curves.items()},
        basis="simulated",
        directions="population" if true_directions else "sample",
        inputs=instance.parsed.inputs,
        runs=moments.runs,
        shared_runs=shared,
        seed=seed,
        joint_stderr=None if infinities.joint else float(moments.stderr[0, 0]),
        joint_infinite=infinities.joint,
        floor=engine_for(instance).risk(instance).floor if has_floor else 0.0,
    )
    cautions = (
        *nearly_square(_under_choices(instance, result)),
        *_heavy_tails(result),
        *_about_inputs(instance, rounded_zero),
    )
    return replace(result, cautions=cautions)


def _runs_within_reach(operations: float) -> int:
    if _FEWEST_RUNS * operations > limits.PLAN_OPERATIONS:
        raise InputError(
            f"a plan would take about {_FEWEST_RUNS * operations:.0e} operations, and the limit is "
            f"{limits.PLAN_OPERATIONS:.0e}; keep fewer directions with {mention('--d')}, or give "
            f"{mention(f'--runs {_FEWEST_RUNS}')} and wait"
        )
    return int(np.clip(_USUAL_WORK / operations, _FEWEST_RUNS, limits.PLAN_RUNS))


def _under_choices(instance: Instance, result: PlanResult) -> Instance:
    """The problem with the sizes that the plan chose."""
    sigma = (PopulationTopK if result.directions == "population" else TopK)(result.topk.size)
    memories = {way: getattr(result, way).size for way in ("projection", "replay")}
    return replace(instance, reg=sigma, memories=memories)


def _heavy_tails(result: PlanResult) -> list[str]:
    pairs = [(result.joint_risk, result.joint_stderr), (result.topk.risk, result.topk.stderr)]
    if not any(stderr and stderr > UNSETTLED * risk for risk, stderr in pairs):
        return []
    return [
        (
            f"A standard error is over {UNSETTLED:.0%} of its mean: a few draws carry that mean, and the "
            "true risk may be far larger. Some directions are seen in few samples; "
            f"raise {mention('--n')}, or drop them with {mention('--d')}."
        )
    ]


def _about_inputs(instance: Instance, as_good_as_zero: float) -> Iterator[str]:
    parsed = instance.parsed
    if as_good_as_zero:
        yield f"One model fits every label, so a risk below {as_good_as_zero:.0e} is taken for a rounded 0."
    if not (parsed.resample and parsed.matrices):
        return
    if parsed.n.default:
        yield (
            f"n = {instance.n} is only the default; "
            f"give the number of samples that you train on with {mention('--n')}."
        )
    if any(len(rows) <= min(rows.shape[1], instance.d) for rows in parsed.matrices.whitened):
        yield (
            "A task has no more rows than directions, so a fit can learn them by heart. The plan holds for "
            "these rows, and says little about new ones; "
            f"give more rows, or keep fewer directions with {mention('--d')}."
        )
