"""The paper's statements on the one-hot design, in the language in which users write their own.

These are Proposition 1, Theorem 2, the corollaries, and Lemmas 12 to 17. In a text, `<~` is ≲ and `~` is ≍,
sum(...) runs over the coordinates, w is an entry of w*, and q(p) = (1 − p)ⁿ. The names joint, ocl and grcl
are the exact excess risks. The lemmas are about one coordinate, which task t shows N_t ~ Bin(n, p) times.
With a = nγ, they use these names:

    inv1 = E[1/N₁; N₁ > 0],    unseen1 = P(N₁ = 0),    and the same for task 2;
    keep = E[a²/(N₂ + a)²],    fresh = E[N₂/(N₂ + a)²].

A statement that is false as printed has an `erratum`, and a corrected one beside it (docs/corrections.md).
"""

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

# The factors of Theorem 2: what task 2 leaves of an error, and the noise of task 1 and of task 2.
SHRINK = {"shrink": "gamma^2/(gamma+lambda)^2 + q(lambda)"}
FIRST = {"first": "if(J, 1/(n*mu), n*mu)"}
SECOND_ON_K, SECOND_OFF_K = "lambda/(n*(lambda+gamma)^2)", "n*lambda/(1+n*gamma)^2"
SECOND = {"second": f"if(K, {SECOND_ON_K}, {SECOND_OFF_K})"}


def _says(bound: str) -> tuple[CaseText]:
    return (CaseText(bound),)


def _corrected(printed: Statement, summary: str) -> Statement:
    """The corollary with the term that it lacks: the bias that the penalty holds on to, where γ > 0."""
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


def _lemma_12(lower_for_lambda: str) -> tuple[CaseText, ...]:
    """Its two cases. Each is a relation, its assumptions, and the least and the greatest left/right."""
    return (
        CaseText("inv1 ~ 1/(n*mu)", ("J",), ("1/4", "12")),
        CaseText("inv2 ~ 1/(n*lambda)", ("K",), (lower_for_lambda, "12")),
    )


LEMMAS = (
    Statement(
        id="lemma12",
        title="Lemma 12",
        summary="on the head, c/(np) ≤ E[1/N; N>0] ≤ 12/(np), with c = 1/4 for μ and 1/2 for λ",
        texts=_lemma_12("1/2"),
        hypotheses=BASIC,
        erratum="the printed constant for λ is 1/2, but the proof gives 1/4",
    ),
    Statement(
        id="lemma12.corrected",
        title="Lemma 12, corrected",
        summary="the same with c = 1/4 for both",
        texts=_lemma_12("1/4"),
        hypotheses=BASIC,
    ),
    Statement(
        id="lemma13",
        title="Lemma 13",
        summary="off the head, np/e ≤ E[1/N; N>0] ≤ np",
        texts=(
            CaseText("inv1 ~ n*mu", ("not J",), ("1/e", "1")),
            CaseText("inv2 ~ n*lambda", ("not K",), ("1/e", "1")),
        ),
        hypotheses=BASIC,
    ),
    Statement(
        id="lemma14",
        title="Lemma 14",
        summary="P(N = 0) = (1 − p)ⁿ",
        texts=(CaseText("unseen1 = (1-mu)^n"), CaseText("unseen2 = (1-lambda)^n")),
        hypotheses=BASIC,
    ),
    Statement(
        id="lemma15",
        title="Lemma 15",
        summary="on K, for γ > 0: E[(N₂+a)⁻²] is within [1/2, 144] × (1/(n²(λ+γ)²) + q(λ)/a²)",
        texts=(
            CaseText(
                "keep/(n*gamma)^2 ~ 1/(n*(lambda+gamma))^2 + q(lambda)/(n*gamma)^2",
                ("K", "gamma > 0"),
                ("1/2", "144"),
            ),
        ),
        hypotheses=(*BASIC, FIXED_SIGMA),
    ),
    Statement(
        id="lemma16",
        title="Lemma 16",
        summary="on K, for γ > 0: fresh is within [1/48, 144] × λ/(n(λ+γ)²)",
        texts=(CaseText(f"fresh ~ {SECOND_ON_K}", ("K", "gamma > 0"), ("1/48", "144")),),
        hypotheses=(*BASIC, FIXED_SIGMA),
    ),
    Statement(
        id="lemma17",
        title="Lemma 17",
        summary="for 0 < λ ≤ 1/n: fresh is within [1/e, 1] × nλ/(1+nγ)²",
        texts=(CaseText(f"fresh ~ {SECOND_OFF_K}", ("lambda <= 1/n",), ("1/e", "1")),),
        hypotheses=(*BASIC, FIXED_SIGMA),
    ),
)


def last_summand(name: str) -> Term:
    """What stands in the last sum on a theorem's right side, as a function of one coordinate."""
    theorem = next(theorem for theorem in THEOREMS if theorem.id == name)
    *_, last = (part for part in outside_sums(theorem.right) if isinstance(part, Node) and part.op == "sum")
    return theorem.compiler.terms.term(last.args[0])


_THEOREM_2 = Parts(last_summand("theorem2.bias"), last_summand("theorem2.variance"))
BOUNDS = {
    "joint": Parts(last_summand("proposition1.bias"), last_summand("proposition1.variance")),
    "ocl": _THEOREM_2.mapped(unregularised),
    "grcl": _THEOREM_2,
}
"""The terms of the bias and the variance that `risk` shows beside each exact risk. OCL's have γ = 0.

The factor σ² stands outside the variance's sum, so its term leaves it out.
"""
