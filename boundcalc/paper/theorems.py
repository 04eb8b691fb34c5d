"""Proposition 1, Theorem 2 and the corollaries, in the language in which users write their own."""

from dataclasses import replace

from boundcalc.language.tree import Node
from boundcalc.onehot.formulas import Parts, Term, unregularised
from boundcalc.statements.statement import (
    BASIC,
    EQUAL_SAMPLES,
    FINITE_SIGNAL,
    FIXED_SIGMA,
    MANY_TASKS,
    ONE_TARGET,
    POWER_LAW,
    SMALL_MEMORY,
    TWO_SAMPLES,
    CaseText,
    Statement,
)
from boundcalc.statements.vocabulary import outside_sums

SHRINK = {"shrink": "gamma^2/(gamma+lambda)^2 + q(lambda)"}
FIRST = {"first": "if(J, 1/(n*mu), n*mu)"}
SECOND_ON_K, SECOND_OFF_K = "lambda/(n*(lambda+gamma)^2)", "n*lambda/(1+n*gamma)^2"
SECOND = {"second": f"if(K, {SECOND_ON_K}, {SECOND_OFF_K})"}


def _says(bound: str) -> tuple[CaseText]:
    return (CaseText(bound),)


def _corrected(printed: Statement, summary: str) -> Statement:
    """The corollary with the bias that the penalty holds on to."""
    return replace(
        printed,
        id=f"{printed.id}.corrected",
        title=f"{printed.title}, corrected",
        summary=summary,
        texts=_says(printed.texts[0].bound + " + sum(if(gamma > 0, w^2, 0))/n"),
        erratum=None,
    )


_COROLLARY_6 = Statement(
    id="corollary6",
    title="Corollary 6",
    summary="GRCL with γ = μ on J and 0 elsewhere ≲ joint",
    texts=_says("grcl <~ joint"),
    sigma="head",
    hypotheses=BASIC,
    erratum="the penalty holds on to bias that task 2 would remove; the claim needs w*² ≲ σ² where γ > 0",
)
_COROLLARY_8 = Statement(
    id="corollary8",
    title="Corollary 8",
    summary="GRCL with the top k ≲ joint·(1 + n/k^α) (Example 8 in the paper's main text)",
    texts=_says("grcl <~ joint*(1 + n/k^alpha)"),
    sigma="topk",
    hypotheses=(*BASIC, POWER_LAW, SMALL_MEMORY),
    erratum=_COROLLARY_6.erratum,
)
_COROLLARY_11 = replace(
    _COROLLARY_6,
    id="corollary11",
    title="Corollary 11",
    summary="Corollary 6 for T tasks, with μ and J from the sum of the earlier spectra",
    tasks=3,
    hypotheses=(MANY_TASKS, EQUAL_SAMPLES, TWO_SAMPLES, ONE_TARGET),
)

THEOREMS = (
    Statement(
        id="proposition1.bias",
        title="Proposition 1, bias",
        summary="joint bias = ∑ (μ+λ) q(μ) q(λ) w*²",
        texts=_says("joint.bias = sum((mu+lambda)*q(mu)*q(lambda)*w^2)"),
        hypotheses=BASIC,
    ),
    Statement(
        id="proposition1.variance",
        title="Proposition 1, variance",
        summary="joint variance ≍ (σ²/n)(#head + n² ∑_rest (μ+λ)²), where the head is μ > 1/n or λ > 1/n",
        texts=_says("joint.variance ~ sigma2*sum(if(mu > 1/n or lambda > 1/n, 1/n, n*(mu+lambda)^2))"),
        hypotheses=BASIC,
    ),
    Statement(
        id="theorem2.bias",
        title="Theorem 2, bias",
        summary="GRCL bias ≍ ∑ (μ+λ) q(μ) shrink w*²",
        texts=_says("grcl.bias ~ sum((mu+lambda)*q(mu)*shrink*w^2)"),
        let=SHRINK,
        hypotheses=(*BASIC, FIXED_SIGMA),
    ),
    Statement(
        id="theorem2.variance",
        title="Theorem 2, variance",
        summary="GRCL variance ≍ σ² ∑ (μ+λ)(shrink·first + second)",
        texts=_says("grcl.variance ~ sigma2*sum((mu+lambda)*(shrink*first + second))"),
        let=SHRINK | FIRST | SECOND,
        hypotheses=(*BASIC, FIXED_SIGMA),
    ),
    Statement(
        id="corollary3",
        title="Corollary 3",
        summary="OCL ≍ joint + (σ²/n)(∑_K μ/λ + n² ∑_{J∖K} μλ)",
        texts=_says("ocl ~ joint + sigma2/n*sum(if(K, mu/lambda, if(J, n^2*mu*lambda, 0)))"),
        sigma="none",
        hypotheses=BASIC,
    ),
    Statement(
        id="corollary4",
        title="Corollary 4",
        summary="ℓ2-RCL ≲ joint + (γ + 1/n)‖w*‖² + (σ²/n) ∑_{J∪K} [μ/(λ + 1/n + γ) + γ/(μ + 1/n)]",
        texts=_says(
            "grcl <~ joint + (gamma + 1/n)*sum(w^2) "
            "+ sigma2/n*sum(if(J or K, mu/(lambda + 1/n + gamma) + gamma/(mu + 1/n), 0))"
        ),
        sigma="l2",
        hypotheses=(*BASIC, FINITE_SIGNAL),
    ),
    _COROLLARY_6,
    _corrected(_COROLLARY_6, "the same ≲ joint + ∑_J w*²/n"),
    _COROLLARY_8,
    _corrected(_COROLLARY_8, "the same ≲ joint·(1 + n/k^α) + ∑_{i≤k} w*²/n"),
    _COROLLARY_11,
    _corrected(_COROLLARY_11, "the same ≲ joint + ∑_J w*²/n, with the last task's J"),
)


def last_summand(name: str) -> Term:
    """The term of the last sum on a theorem's right side."""
    theorem = next(theorem for theorem in THEOREMS if theorem.id == name)
    *_, last = (part for part in outside_sums(theorem.right) if isinstance(part, Node) and part.op == "sum")
    return theorem.compiler.terms.term(last.args[0])


_THEOREM_2 = Parts(last_summand("theorem2.bias"), last_summand("theorem2.variance"))
BOUNDS = {
    "joint": Parts(last_summand("proposition1.bias"), last_summand("proposition1.variance")),
    "ocl": _THEOREM_2.mapped(unregularised),
    "grcl": _THEOREM_2,
}
"""The formula that stands beside each learner's exact risk."""
