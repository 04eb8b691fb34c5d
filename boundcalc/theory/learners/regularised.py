"""GRCL, which fits each later task under the penalty ‖w − w_before‖²_Σ, and OCL, which is GRCL with Σ = 0."""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from numbers import Integral
from typing import Any

from boundcalc.errors import InputError
from boundcalc.numerics.arithmetic import Scalar
from boundcalc.numerics.vectors import Selection, Size
from boundcalc.problem.instance import Instance
from boundcalc.problem.resolution import Regulariser
from boundcalc.problem.specs import RULES
from boundcalc.theory.coordinate import Coordinate, Frozen, Step, kept_name, mean_inverse, unlearnt
from boundcalc.theory.exact import Formula, Term, unregularised
from boundcalc.theory.learners.joint import joint_bias
from boundcalc.theory.learners.learner import Frequent, Gainful, Learner, Positive, SetRule, Top
from boundcalc.theory.shift import error_after, exact_where_certain


def bias_after(c: Coordinate, steps: Sequence[Step]) -> Scalar:
    """(μ+λ) (1 − μ)ⁿ keep w*², with one `Step.keep` for each later step. It is exact; compare Theorem 2."""
    return c.weight * error_after(c, steps) if c.shifted else c.weight * unlearnt(steps) * c.signal


def _pools(c: Coordinate) -> bool:
    """Whether Σ is the empirical one of Section 5, γ = N₁/n. With n₂ = n its penalty pools the samples."""
    return RULES[c.setting.kind].strength == "sample"


@exact_where_certain
def grcl_bias(c: Coordinate) -> Scalar:
    return joint_bias(c) if c.shifted and _pools(c) else bias_after(c, c.steps)


def grcl_variance(c: Coordinate) -> Scalar:
    """(μ+λ)(keep·E[1/N₁; N₁ > 0] + fresh) per unit of σ², with `keep` and `fresh` as in `Step`."""
    return c.weight * (_empirical_noise(c) if _pools(c) else c.noise_after(c.steps))


def _empirical_noise(c: Coordinate) -> Scalar:
    """The variance under `--reg empirical:m`, per unit of σ². N_t counts the sightings in task t.

    With N₁ ≥ m the penalty pools the samples, as joint learning does. With N₁ = j < m the coordinate is left
    out of Σ, so E[1/(j + N₂)] gives way to OCL's E[1/N₂; N₂ > 0] + P(N₂ = 0)/j. For j = 0 the two agree.
    """
    if c.setting.n2 != c.setting.n:
        return _noise_by_sightings(c)
    if c.setting.noise2 is not None:  # then m = 1
        return c.joint_noise
    pooled = instead = 0
    later = mean_inverse(c.arithmetic, *c.counts[1:])
    for hits in range(c.setting.least_count):
        chance = c.arithmetic.chance(c.counts[0], hits)
        pooled += chance * mean_inverse(c.arithmetic, *c.counts[1:], shift=hits)
        instead += chance * (later + c.q_lam / hits if hits else later)
    return c.joint_noise + instead - pooled


def _noise_by_sightings(c: Coordinate) -> Scalar:
    """The same for two tasks with n₂ ≠ n: Σ_j P(N₁ = j)·(keep/j + fresh), with the `Step` of γ = j/n."""
    if not isinstance(c.setting.n, Integral):
        raise InputError("--reg: with --n2 the empirical Σ has a formula only where n is a number")
    n, total = int(c.setting.n), 0
    for hits in range(n + 1):
        gamma = c.arithmetic.number(Fraction(hits, n)) if hits >= c.setting.least_count else None
        step = Step(c.arithmetic, c.counts[1], gamma)
        carried = c.noisy(0, step.keep / hits) if hits else 0
        total += c.arithmetic.chance(c.counts[0], hits) * (carried + c.noisy(1, step.fresh))
    return total


def _remembered(c: Coordinate) -> Scalar:
    """The chance that the empirical Σ holds this coordinate when the last task begins."""
    held = c.arithmetic.at_least(c.counts[0], c.setting.least_count)
    missed = c.q_mu
    for step in c.free_steps[1:-1]:
        held, missed = held + missed * c.arithmetic.at_least(step.count, 1), missed * step.unseen
    return held


def gamma_term(task: int) -> Term:
    """γ while `task` is learnt, to be read at single coordinates; it may be infinite."""

    def gamma(c: Coordinate) -> Scalar:
        step = c.steps[task]
        return math.inf if isinstance(step, Frozen) else 0 if step.gamma is None else step.gamma

    return gamma


def _kept_sets(tasks: int, reg: Regulariser, memories: Mapping[str, Any]) -> dict[str, SetRule]:
    """Where γ > 0, for each later task. A Σ that is 0, or is made from the sample, has no such set."""
    size, keeps = reg.size, reg.rule.keeps
    if keeps is None:
        return {}

    def rules(task: int) -> dict[str, SetRule]:
        return {"top": Top(task, size), "head": Frequent(task), "given": Positive(), "gainful": Gainful()}

    return {kept_name(task): rules(task)[keeps] for task in range(1, tasks)}


def _memory(instance: Instance, sets: Mapping[str, Selection]) -> Size | Formula:
    """The most nonzero γ that any task needs, or their expected number. Σ = γI stores one scalar."""
    if instance.reg.rule.strength == "sample":
        return lambda s: s.sum(_remembered)
    if instance.reg.rule.scalar:
        return 1
    kept = _kept_sets(len(instance.tasks), instance.reg, instance.memories)
    return max((sets[name].size for name in kept), default=0)


GRCL = Learner(grcl_bias, grcl_variance, name="grcl", title="GRCL", memory=_memory, sets=_kept_sets)
OCL = Learner(*GRCL.mapped(unregularised).terms, name="ocl", title="OCL", memory=lambda instance, sets: 0)
