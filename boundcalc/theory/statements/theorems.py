"""Proposition 1, Theorem 2 and the corollaries, each with its terms in the paper's symbols."""

from dataclasses import replace

from boundcalc.numerics.arithmetic import Scalar
from boundcalc.theory.coordinate import STRICT_HEAD, Coordinate, Frozen, J, K, named
from boundcalc.theory.exact import Formula, Parts, Totals, unregularised
from boundcalc.theory.learners import GRCL, JOINT, OCL
from boundcalc.theory.statements.statement import (
    BASIC,
    EQUAL_SAMPLES,
    FINITE_SIGNAL,
    FIXED_SIGMA,
    MANY_TASKS,
    POWER_LAW,
    SMALL_MEMORY,
    TWO_SAMPLES,
    Theorem,
)


def proposition1_bias(c: Coordinate) -> Scalar:
    return c.weight * c.q_mu * c.q_lam * c.signal


def proposition1_variance(c: Coordinate) -> Scalar:
    return 1 / c.n if c.within(STRICT_HEAD) else c.n * c.weight**2


PROPOSITION_1 = Parts(proposition1_bias, proposition1_variance)


@named
def shrink(c: Coordinate) -> Scalar:
    if not c.kept:
        return c.q_lam
    return (1 if isinstance(c.steps[-1], Frozen) else c.arithmetic.share(c.gamma, c.lam) ** 2) + c.q_lam


@named
def first(c: Coordinate) -> Scalar:
    return 1 / (c.n * c.mu) if c.within(J) else c.n * c.mu


def second_on_k(c: Coordinate) -> Scalar:
    return c.lam / (c.n * (c.lam + c.gamma) ** 2)


def second_off_k(c: Coordinate) -> Scalar:
    return c.n * c.lam / (1 + c.n * c.gamma) ** 2


@named
def second(c: Coordinate) -> Scalar:
    if isinstance(c.steps[-1], Frozen):
        return 0
    return second_on_k(c) if c.within(K) else second_off_k(c)


def theorem2_bias(c: Coordinate) -> Scalar:
    return c.weight * c.q_mu * shrink(c) * c.signal


def theorem2_variance(c: Coordinate) -> Scalar:
    return c.weight * (shrink(c) * first(c) + second(c))


THEOREM_2 = Parts(theorem2_bias, theorem2_variance)
BOUNDS = {"joint": PROPOSITION_1, "ocl": THEOREM_2.mapped(unregularised), "grcl": THEOREM_2}
"""The formula that stands beside each method's exact risk."""


def corollary3_gap(c: Coordinate) -> Scalar:
    """The summand of condition (8)."""
    if c.within(K):
        return c.mu / c.lam
    return c.n**2 * c.mu * c.lam if c.within(J) else 0


def corollary3(s: Totals) -> Scalar:
    return JOINT.risk(s) + s.sigma2 / s.n * s.sum(corollary3_gap)


def corollary4_gap(c: Coordinate) -> Scalar:
    """The summand of condition (10)."""
    if not (c.within(J) or c.within(K)):
        return 0
    return c.mu / (c.lam + 1 / c.n + c.gamma) + c.gamma / (c.mu + 1 / c.n)


def signal(c: Coordinate) -> Scalar:
    return c.signal


def corollary4(s: Totals) -> Scalar:
    return JOINT.risk(s) + (s.gamma + 1 / s.n) * s.sum(signal) + s.sigma2 / s.n * s.sum(corollary4_gap)


def kept_signal(c: Coordinate) -> Scalar:
    return c.signal if c.kept else 0


def corollary6_corrected(s: Totals) -> Scalar:
    return JOINT.risk(s) + s.sum(kept_signal) / s.n


def corollary8(s: Totals) -> Scalar:
    return JOINT.risk(s) * (1 + s.n / s.k**s.alpha)


def corollary8_corrected(s: Totals) -> Scalar:
    return corollary8(s) + s.sum(kept_signal) / s.n


def _corrected(printed: Theorem, summary: str, bound: Formula) -> Theorem:
    title = f"{printed.title}, corrected"
    return replace(
        printed, id=f"{printed.id}.corrected", title=title, summary=summary, bound=bound, erratum=None
    )


_COROLLARY_6 = Theorem(
    id="corollary6",
    title="Corollary 6",
    summary="GRCL with γ = μ on J and 0 elsewhere ≲ joint",
    relation="≲",
    sigma="head",
    exact=GRCL.risk,
    bound=JOINT.risk,
    erratum="the penalty holds on to bias that task 2 would remove; the claim needs w*² ≲ σ² where γ > 0",
)
_COROLLARY_8 = Theorem(
    id="corollary8",
    title="Corollary 8",
    summary="GRCL with the top k ≲ joint·(1 + n/k^α) (Example 8 in the paper's main text)",
    relation="≲",
    sigma="topk",
    hypotheses=(*BASIC, POWER_LAW, SMALL_MEMORY),
    exact=GRCL.risk,
    bound=corollary8,
    erratum=_COROLLARY_6.erratum,
)
_COROLLARY_11 = replace(
    _COROLLARY_6,
    id="corollary11",
    title="Corollary 11",
    summary="Corollary 6 for T tasks, with μ and J from the sum of the earlier spectra",
    hypotheses=(MANY_TASKS, EQUAL_SAMPLES, TWO_SAMPLES),
)

THEOREMS = (
    Theorem(
        id="proposition1.bias",
        title="Proposition 1, bias",
        summary="joint bias = Σ (μ+λ) q(μ) q(λ) w*²",
        relation="=",
        exact=JOINT.bias,
        bound=PROPOSITION_1.bias,
    ),
    Theorem(
        id="proposition1.variance",
        title="Proposition 1, variance",
        summary="joint variance ≍ (σ²/n)(#head + n² Σ_rest (μ+λ)²), where the head is μ > 1/n or λ > 1/n",
        relation="≍",
        exact=JOINT.variance,
        bound=PROPOSITION_1.variance,
    ),
    Theorem(
        id="theorem2.bias",
        title="Theorem 2, bias",
        summary="GRCL bias ≍ Σ (μ+λ) q(μ) shrink w*²",
        relation="≍",
        hypotheses=(*BASIC, FIXED_SIGMA),
        exact=GRCL.bias,
        bound=THEOREM_2.bias,
    ),
    Theorem(
        id="theorem2.variance",
        title="Theorem 2, variance",
        summary="GRCL variance ≍ σ² Σ (μ+λ)(shrink·first + second)",
        relation="≍",
        hypotheses=(*BASIC, FIXED_SIGMA),
        exact=GRCL.variance,
        bound=THEOREM_2.variance,
    ),
    Theorem(
        id="corollary3",
        title="Corollary 3",
        summary="OCL ≍ joint + (σ²/n)(Σ_K μ/λ + n² Σ_{J∖K} μλ)",
        relation="≍",
        sigma="none",
        exact=OCL.risk,
        bound=corollary3,
    ),
    Theorem(
        id="corollary4",
        title="Corollary 4",
        summary="ℓ2-RCL ≲ joint + (γ + 1/n)‖w*‖² + (σ²/n) Σ_{J∪K} [μ/(λ + 1/n + γ) + γ/(μ + 1/n)]",
        relation="≲",
        sigma="l2",
        hypotheses=(*BASIC, FINITE_SIGNAL),
        exact=GRCL.risk,
        bound=corollary4,
    ),
    _COROLLARY_6,
    _corrected(_COROLLARY_6, "the same ≲ joint + Σ_J w*²/n", corollary6_corrected),
    _COROLLARY_8,
    _corrected(_COROLLARY_8, "the same ≲ joint·(1 + n/k^α) + Σ_{i≤k} w*²/n", corollary8_corrected),
    _COROLLARY_11,
    _corrected(_COROLLARY_11, "the same ≲ joint + Σ_J w*²/n, with the last task's J", corollary6_corrected),
)
