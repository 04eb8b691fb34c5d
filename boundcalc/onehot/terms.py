"""The exact one-hot risk of any learner, as a term for its bias and a term for its variance (docs/model.md).

The terms are never negative, use only +, ×, / and whole powers, and branch on sets and never on values.
So the same code runs on doubles, balls, bounds, symbols, leading terms and orders. The exceptions, which
subtract, are the variance under `--reg empirical:m` and the bias where the tasks differ in w*.

A *term* is a function of one coordinate `c`, and the risk is its sum over all of them. Task t shows the
coordinate N_t times, and q(p) = (1 − p)ⁿ is the chance that it never does. A learner either takes a *chain*
of steps, one for each task, or makes its last fit to a *pool* of samples from several tasks (step.py). A step
leaves the share `keep` of the squared error that it finds, and adds `fresh` times σ². `c.weight` is μ + λ,
`c.signal` is w*², and `c.shifted` says that the tasks differ in w* here, for which shift.py has the bias.
`c.setting.learnt` lists the tasks that have been learnt when the risk is taken, which is usually all.
"""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import cache, partial
from numbers import Integral
from typing import Any

from boundcalc import limits
from boundcalc.errors import InputError
from boundcalc.model.instance import Instance
from boundcalc.model.learners import PROJECTION, Learner, learners_of, sets_of
from boundcalc.model.resolution import Resolved
from boundcalc.model.sigma import BestDiagonal, EmpiricalSigma, Isotropic, SketchedSigma
from boundcalc.numerics.arithmetic import Scalar
from boundcalc.numerics.vectors import Selection, Size
from boundcalc.onehot.coordinate import Coordinate
from boundcalc.onehot.formulas import Formula, Parts, Term
from boundcalc.onehot.shift import chain_error, exact_where_certain, pool_error
from boundcalc.onehot.step import Frozen, PooledFit, Step, mean_inverse, unlearnt

_SIMULATE = "use `boundcalc simulate`"
REPLAY_WITH_A_RIDGE = f"replay with a ridge has no exact risk, since its fits share labels; {_SIMULATE}"


@cache
def exact_risk(learner: Learner) -> Parts:
    return Parts(exact_where_certain(partial(_bias, learner)), partial(_variance, learner))


def _bias(learner: Learner, c: Coordinate) -> Scalar:
    """(μ+λ) times the mean squared error without noise.

    For GRCL that is (μ+λ)·q(μ)·keep·w*², as in Theorem 2. For joint learning it is (μ+λ)·q(μ)·q(λ)·w*², as in
    Proposition 1, and so it is for replay: with one w*, a coordinate is right once any task has seen it.
    A ridge ρ adds the pool's `shrinkage`, E[(a/(N + a))²; N > 0] with a = nρ, to the chance q(μ)·q(λ).
    """
    if _fits_a_pool(learner, c) and c.shifted:
        pool, left_out = _pool(learner, c)
        return c.weight * pool_error(c, pool, left_out)
    if _fits_a_pool(learner, c):
        unseen = unlearnt([c.unpenalised_step(task) for task in c.setting.learnt])
        return c.weight * (unseen + _pool(learner, c)[0].shrinkage(2)) * c.signal
    return _chain_bias(c, c.steps_of(learner))


def _chain_bias(c: Coordinate, steps: Sequence[Step]) -> Scalar:
    return c.weight * chain_error(c, steps) if c.shifted else c.weight * unlearnt(steps) * c.signal


def _variance(learner: Learner, c: Coordinate) -> Scalar:
    """(μ+λ) times the variance of the weight, per unit of σ². For two tasks the variance is:

    - for GRCL, keep·E[1/N₁; N₁ > 0] + fresh, with `keep` and `fresh` as in `Step`;
    - for joint learning, E[1/(N₁ + N₂); N₁ + N₂ > 0], since the fit is the mean of N₁ + N₂ labels;
    - for replay, E[1/(S + N₂); S + N₂ > 0] + (1 − μ)^M·q(λ)·E[1/R; R > 0], with S and R as in `_pool`.
    """
    if _fits_a_pool(learner, c):
        pool, left_out = _pool(learner, c)
        carried = pool.unseen * c.noise_after(left_out) if left_out else 0
        return c.weight * (c.pooled_noise(pool) + carried)
    if _has_empirical_sigma(learner, c):
        return c.weight * _empirical_noise(c)
    return c.weight * c.noise_after(c.steps_of(learner))


def _has_empirical_sigma(learner: Learner, c: Coordinate) -> bool:
    """Whether some fit is under the Σ of the paper's Section 5, γ = N₁/n."""
    is_sampled = isinstance(c.setting.reg, EmpiricalSigma)
    return learner.fit.penalty == "sigma" and is_sampled and len(c.setting.learnt) > 1


def _fits_a_pool(learner: Learner, c: Coordinate) -> bool:
    """Whether the last fit is to a pool, as for joint learning and replay once there is a second task.

    GRCL's is too, under the whole empirical Σ with equal n. Its penalty nγ is then N₁, so the fit is the mean
    of all N₁ + N₂ labels, which is joint learning.
    """
    if _has_empirical_sigma(learner, c):
        return c.setting.least_count == 1 and c.setting.equal_samples
    return learner.fit.samples != "own" and len(c.setting.learnt) > 1


def _pool(learner: Learner, c: Coordinate) -> tuple[PooledFit, list[Step]]:
    """The samples of the last fit, and the steps that count only if none of those shows the coordinate.

    Replay stores S ~ Bin(M, p) of an earlier task's sightings, and not the other R ~ Bin(n − M, p). If the
    pool is empty, the coordinate keeps what OCL would have learnt from the R.
    """
    *earlier, last = c.counts[: len(c.setting.learnt)]
    if learner.fit.samples != "stored":
        ridge = c.setting.knobs_of(learner).ridge
        pull = None if ridge is None else c.n * c.arithmetic.number(ridge)
        return PooledFit(c.arithmetic, dict(enumerate([*earlier, last])), pull), []
    size = c.setting.memories[learner.name]
    stores_nothing = isinstance(size, Integral) and size == 0  # it may also be a symbol
    stored = {task: count._replace(trials=size) for task, count in enumerate(earlier) if not stores_nothing}
    left_out = [Step(c.arithmetic, count._replace(trials=count.trials - size)) for count in earlier]
    return PooledFit(c.arithmetic, {**stored, len(earlier): last}), left_out


def _empirical_noise(c: Coordinate) -> Scalar:
    """The variance for two tasks under `--reg empirical:m`, per unit of σ². `least_count` is m.

    With N₁ ≥ m the penalty pools the samples, as joint learning does. With N₁ = j < m the coordinate is left
    out of Σ, so E[1/(j + N₂)] gives way to OCL's E[1/N₂; N₂ > 0] + P(N₂ = 0)/j. For j = 0 the two agree.
    """
    if not c.setting.equal_samples:
        return _noise_by_sightings(c)
    first, second = c.counts
    pooled = instead = 0
    later = mean_inverse(c.arithmetic, second)
    for hits in range(c.setting.least_count):
        chance = c.arithmetic.chance(first, hits)
        pooled += chance * mean_inverse(c.arithmetic, second, shift=hits)
        instead += chance * (later + c.q_lam / hits if hits else later)
    return mean_inverse(c.arithmetic, first, second) + instead - pooled


def _noise_by_sightings(c: Coordinate) -> Scalar:
    """The same where the tasks differ in n: ∑_j P(N₁ = j)·(keep/j + fresh), with the `Step` of γ = j/n."""
    if not isinstance(c.setting.n, Integral):
        raise InputError(
            "with tasks that differ in n, the empirical Σ has a formula only where n is a number",
            option="--reg",
        )
    n, total = int(c.setting.n), 0
    for hits in range(n + 1):
        gamma = c.arithmetic.number(Fraction(hits, n)) if hits >= c.setting.least_count else None
        step = Step(c.arithmetic, c.counts[1], gamma)
        carried = c.noisy(0, step.keep / hits) if hits else 0
        total += c.arithmetic.chance(c.counts[0], hits) * (carried + c.noisy(1, step.fresh))
    return total


def _frozen_steps(c: Coordinate) -> list[Step]:
    first = c.unpenalised_step(0, c.setting.knobs_of(PROJECTION).ridge)
    return [first, *(Frozen(c.arithmetic, count) for count in c.counts[1:])]


FROZEN_THROUGHOUT = Parts(
    exact_where_certain(lambda c: _chain_bias(c, _frozen_steps(c))),
    lambda c: c.weight * c.noise_after(_frozen_steps(c)),
)
"""The risk of a coordinate that keeps what task 1 taught it."""


def gamma_term(task: int) -> Term:
    """γ while `task` is learnt, to be read at single coordinates; it may be infinite."""

    def gamma(c: Coordinate) -> Scalar:
        step = c.steps[task]
        if isinstance(step, Frozen):
            return math.inf
        return 0 if step.gamma is None else step.gamma

    return gamma


def memory_of(learner: Learner, instance: Instance, sets: Mapping[str, Selection]) -> Size | Formula | None:
    """The most vectors that it stores between two tasks: a formula if that is random, None for all the data.

    `sets` has the coordinates that it penalises or freezes, by the names that `sets_of` gives.
    Σ = γI stores one number.
    """
    if learner.fit.samples == "all":
        return None
    if learner.fit.samples == "stored":
        return instance.memories[learner.name] * (len(instance.tasks) - 1)
    if learner.fit.penalty == "sigma" and isinstance(instance.reg, EmpiricalSigma):
        return lambda s: s.sum(_remembered)
    if learner.fit.penalty == "sigma" and isinstance(instance.reg, Isotropic):
        return 1
    return max((sets[name].size for name in sets_of(learner, instance)), default=0)


def _remembered(c: Coordinate) -> Scalar:
    """The chance that the empirical Σ holds this coordinate when the last task begins."""
    held, missed = c.arithmetic.at_least(c.counts[0], c.setting.least_count), c.q_mu
    for task in range(1, c.setting.tasks - 1):
        step = c.unpenalised_step(task)
        held, missed = held + missed * step.moved, missed * step.unseen
    return held


def no_exact_risk(problem: Resolved[Any, Any, Any]) -> InputError | None:
    """The refusal to raise if one of the problem's learners has no exact one-hot risk."""
    return next(filter(None, (no_exact_risk_of(x, problem) for x in learners_of(problem))), None)


def no_exact_risk_of(learner: Learner, problem: Resolved[Any, Any, Any]) -> InputError | None:
    """The refusal to raise if the terms above do not cover this learner on this problem."""
    turned = {*problem.knobs.given, *problem.searched}
    if learner.fit.samples == "stored" and "ridge" in turned:
        return InputError(REPLAY_WITH_A_RIDGE, option="--ridge")
    if learner.fit.penalty != "sigma":
        return None
    reg, tasks = problem.reg, len(problem.tasks)
    if isinstance(reg, SketchedSigma):
        return InputError(
            "a sketch has no exact risk; use `boundcalc simulate --design gaussian`", option="--reg"
        )
    if isinstance(reg, EmpiricalSigma):
        return _no_empirical_risk(problem, turned)
    if isinstance(reg, BestDiagonal):
        if tasks > 2 and (problem.signals_differ or problem.later_tasks_differ):
            return InputError(
                "where the tasks differ, the best Σ is known for two tasks only", option="--reg"
            )
        if knobs := turned & {"ridge", "strength"}:
            return InputError(
                "the best Σ already has the best penalty at each coordinate; drop one of them",
                option=f"--{min(knobs)}",
            )
    return None


def _no_empirical_risk(problem: Resolved[Any, Any, Any], turned: set[str]) -> InputError | None:
    """The refusal, if any, for `--reg empirical:m`. `turned` names the settings given or searched for.

    With m = 1 and equal n it is joint learning, which allows a ridge and any tasks. Every other case needs
    two tasks with one w*, and no ridge. No case allows a strength or a decay.
    """
    is_whole, tasks = problem.reg.size == 1, len(problem.tasks)
    is_joint = is_whole and problem.equal_samples
    if knobs := turned & ({"strength", "decay"} if is_joint else {"strength", "decay", "ridge"}):
        return InputError(
            f"with it, this empirical Σ has no exact risk; {_SIMULATE}", option=f"--{min(knobs)}"
        )
    if not is_whole and (tasks > 2 or problem.tasks_differ):
        cause = "more than two tasks" if tasks > 2 else "tasks that differ"
        return InputError(f"with {cause} only empirical:1 has an exact risk; {_SIMULATE}", option="--reg")
    too_long = isinstance(problem.n, Integral) and int(problem.n) > limits.EMPIRICAL_THRESHOLD
    if not problem.equal_samples and (too_long or tasks > 2 or problem.signals_differ):
        return InputError(
            "where the tasks differ in n, the empirical Σ has an exact risk only for two tasks with one w*, "
            f"and n up to {limits.EMPIRICAL_THRESHOLD}; {_SIMULATE}",
            option="--reg",
        )
    return None
