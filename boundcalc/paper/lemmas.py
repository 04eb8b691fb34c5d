"""Lemmas 12 to 17: bounds on the binomial expectations at one coordinate."""

from boundcalc.paper.theorems import SECOND_OFF_K, SECOND_ON_K
from boundcalc.statements.statement import BASIC, FIXED_SIGMA, CaseText, Statement


def _on_the_head(second_lowest: str) -> tuple[CaseText, ...]:
    return (
        CaseText("inv1 ~ 1/(n*mu)", ("J",), ("1/4", "12")),
        CaseText("inv2 ~ 1/(n*lambda)", ("K",), (second_lowest, "12")),
    )


LEMMAS = (
    Statement(
        id="lemma12",
        title="Lemma 12",
        summary="on the head, c/(np) ≤ E[1/N; N>0] ≤ 12/(np), with c = 1/4 for μ and 1/2 for λ",
        texts=_on_the_head("1/2"),
        hypotheses=BASIC,
        erratum="the printed constant for λ is 1/2, but the proof gives 1/4",
    ),
    Statement(
        id="lemma12.corrected",
        title="Lemma 12, corrected",
        summary="the same with c = 1/4 for both",
        texts=_on_the_head("1/4"),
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
