"""Lemmas 12 to 17: bounds on the binomial expectations at one coordinate."""

from fractions import Fraction

from flint import arb

from boundcalc.numerics.arithmetic import Scalar
from boundcalc.numerics.reals import Real, lazily
from boundcalc.theory.coordinate import Coordinate, Frozen, J, K
from boundcalc.theory.statements.statement import BASIC, FIXED_SIGMA, Case, Lemma
from boundcalc.theory.statements.theorems import second_off_k, second_on_k

ABOVE_K = "above K"
"""The set λ > 1/n."""

_ONE, _INVERSE_E = Fraction(1), lazily(arb.exp, -1)
_HEADS = (J, K)


def _head_case(task: int, lowest: Real) -> Case:
    return Case(
        lambda c: c.within(_HEADS[task]),
        lambda c: c.free_steps[task].fresh,
        lambda c: 1 / (c.n * c.spectra[task]),
        lowest,
        Fraction(12),
    )


def _tail_case(task: int) -> Case:
    return Case(
        lambda c: not c.within(_HEADS[task]),
        lambda c: c.free_steps[task].fresh,
        lambda c: c.n * c.spectra[task],
        _INVERSE_E,
        _ONE,
    )


def _unseen_case(task: int) -> Case:
    return Case(
        lambda c: True,
        lambda c: c.free_steps[task].unseen,
        lambda c: (1 - c.spectra[task]) ** c.n,
        _ONE,
        _ONE,
    )


def _penalised_on_k(c: Coordinate) -> bool:
    return c.within(K) and c.kept and not isinstance(c.steps[1], Frozen)


def _inverse_square(c: Coordinate) -> Scalar:
    return c.steps[1].keep / c.steps[1].pull ** 2


def _lemma15(c: Coordinate) -> Scalar:
    return 1 / (c.n * (c.lam + c.gamma)) ** 2 + c.q_lam / (c.n * c.gamma) ** 2


def _fresh(c: Coordinate) -> Scalar:
    return c.steps[1].fresh


def _below_k(c: Coordinate) -> bool:
    return not c.within(ABOVE_K) and not isinstance(c.steps[1], Frozen)


LEMMAS = (
    Lemma(
        id="lemma12",
        title="Lemma 12",
        summary="on the head, c/(np) ≤ E[1/N; N>0] ≤ 12/(np), with c = 1/4 for μ and 1/2 for λ",
        relation="≍",
        cases=(_head_case(0, Fraction(1, 4)), _head_case(1, Fraction(1, 2))),
        erratum="the printed constant for λ is 1/2, but the proof gives 1/4",
    ),
    Lemma(
        id="lemma12.corrected",
        title="Lemma 12, corrected",
        summary="the same with c = 1/4 for both",
        relation="≍",
        cases=(_head_case(0, Fraction(1, 4)), _head_case(1, Fraction(1, 4))),
    ),
    Lemma(
        id="lemma13",
        title="Lemma 13",
        summary="off the head, np/e ≤ E[1/N; N>0] ≤ np",
        relation="≍",
        cases=(_tail_case(0), _tail_case(1)),
    ),
    Lemma(
        id="lemma14",
        title="Lemma 14",
        summary="P(N = 0) = (1 − p)ⁿ",
        relation="=",
        cases=(_unseen_case(0), _unseen_case(1)),
    ),
    Lemma(
        id="lemma15",
        title="Lemma 15",
        summary="on K, for γ > 0: E[(N₂+a)⁻²] is within [1/2, 144] × (1/(n²(λ+γ)²) + q(λ)/a²)",
        relation="≍",
        hypotheses=(*BASIC, FIXED_SIGMA),
        cases=(Case(_penalised_on_k, _inverse_square, _lemma15, Fraction(1, 2), Fraction(144)),),
    ),
    Lemma(
        id="lemma16",
        title="Lemma 16",
        summary="on K, for γ > 0: fresh is within [1/48, 144] × λ/(n(λ+γ)²)",
        relation="≍",
        hypotheses=(*BASIC, FIXED_SIGMA),
        cases=(Case(_penalised_on_k, _fresh, second_on_k, Fraction(1, 48), Fraction(144)),),
    ),
    Lemma(
        id="lemma17",
        title="Lemma 17",
        summary="for 0 < λ ≤ 1/n: fresh is within [1/e, 1] × nλ/(1+nγ)²",
        relation="≍",
        hypotheses=(*BASIC, FIXED_SIGMA),
        cases=(Case(_below_k, _fresh, second_off_k, _INVERSE_E, _ONE),),
    ),
)
