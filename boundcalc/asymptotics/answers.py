"""The rate of one problem: derived and held against the engine, or else fitted."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, Literal

import numpy as np
from flint import arb

from boundcalc.asymptotics.derivation import RateDerivation, corollary3_gap, corollary4_gap
from boundcalc.asymptotics.fits import Agreement, agreement, fit, log_ratios
from boundcalc.asymptotics.ladder import BITS, WINDOW, FitReadings, Ladder, Reading
from boundcalc.asymptotics.leading_terms import Decay, Leading
from boundcalc.asymptotics.notation import rate_text, tidy
from boundcalc.asymptotics.orders import Divergent, N, Underivable
from boundcalc.asymptotics.question import NoRateError, Question, RateClaim
from boundcalc.errors import quoted
from boundcalc.language.values import bind, in_balls
from boundcalc.numerics.reals import Real, precision, to_float
from boundcalc.output.numbers import Number, number
from boundcalc.problem.sigma import NoSigma, ScalarSigma
from boundcalc.results.verdicts import ClaimVerdict
from boundcalc.theory.exact import Formula, Term
from boundcalc.theory.learners import JOINT
from boundcalc.theory.model import Model
from boundcalc.theory.terms import exact_risk

CONDITIONS = ("jointly_learnable", "condition8", "condition10")


@dataclass(frozen=True)
class Evidence:
    n: int
    value: Number
    """From the exact engine."""
    ratio: Number | None
    """The value over the rate without its constant; of an exponential rate, the ratio of the exponents."""


@dataclass(frozen=True, kw_only=True)
class Powers:
    """constant · n^exponent · log(n)^log_exponent · log(log(n))^loglog_exponent.

    An exponent is text where it holds a symbol.
    """

    exponent: float | str | None = None
    log_exponent: float | str | None = None
    loglog_exponent: float | str | None = None
    constant: float | None = None
    exact_exponent: str | None = None
    """Such as -1/2."""
    exact_log_exponent: str | None = None
    uncertainty: float | None = None
    """Of a fitted exponent."""
    log_uncertainty: float | None = None

    @staticmethod
    def derived(
        values: Sequence[float | str], texts: Sequence[str], constant: float | None = None
    ) -> "Powers":
        """From the exponents of n and its logarithms, as values and as exact texts."""
        return Powers(
            exponent=values[0],
            log_exponent=values[1],
            loglog_exponent=values[2],
            constant=constant,
            exact_exponent=texts[0],
            exact_log_exponent=texts[1],
        )


@dataclass(frozen=True, kw_only=True)
class Answer(Powers):
    rate: str
    form: Literal["power", "exponential decay", "exponential growth", "zero", "cases", "unknown"]
    """The exponents are None unless this is `power`."""
    exponential: Powers | None = None
    """The rate of the exponent, where the form is exponential."""
    method: Literal["derived", "fitted"]
    reason: str | None = None
    """Why the rate is not derived."""
    agreement: Agreement | None = None
    """Of the engine with a derived rate."""
    verdict: ClaimVerdict | None = None
    jointly_learnable: bool | None = None
    condition8: bool | None = None
    condition10: bool | None = None
    evidence: tuple[Evidence, ...] = ()


@dataclass(frozen=True)
class Derived:
    """What the derivation alone says."""

    rate: Any
    """A Leading, 0, or the Underivable that stopped it."""
    verdict: ClaimVerdict | None
    """None if there is no claim, or if the derivation does not settle it."""
    conditions: dict[str, bool]


def derive(question: Question, with_conditions: bool = True) -> Derived:
    """The rate, the verdict and the paper's conditions, as far as the exact formulas settle them."""
    derivation, verdict = RateDerivation(question.parsed), None
    with np.errstate(all="ignore"):
        try:
            rate = derivation.quantity(question.quantity)
        except Underivable as reason:
            rate = reason
        if isinstance(rate, Divergent):
            return Derived(rate, None, {})
        if isinstance(rate, Leading) and rate.negative:
            raise _negative(question)
        if question.claim and not isinstance(rate, Underivable):
            with suppress(Underivable):
                verdict = question.claim.verdict((rate / question.claim.growth()).trend if rate else -1)
    return Derived(rate, verdict, derivation.conditions(conditions_of(question) if with_conditions else ()))


def _negative(question: Question) -> NoRateError:
    return NoRateError(
        f"{quoted(question.title)} is negative at large n; change its sign, or use abs(...)", option="--of"
    )


def conditions_of(question: Question) -> tuple[str, ...]:
    """The conditions that apply. (8) and (10) need two tasks of n samples each, with one w* and σ².

    They are about the paper's learners, so they do not go with a knob or a cycle.
    """
    parsed = question.parsed
    alike = not parsed.tasks_differ and all(
        task.n is None or task.n.value == "n" for task in parsed.tasks[1:]
    )
    return CONDITIONS if len(parsed.tasks) == 2 and alike and not parsed.extras else CONDITIONS[:1]


def answer(question: Question, ladder: Ladder, derived: Derived) -> Answer:
    """The derived rate, held against the readings of the engine; or, if there is none, a fit to them."""
    claim, underivable = question.claim, isinstance(derived.rate, Underivable)
    if underivable and all(reading.value < 0 for reading in ladder.readings[-WINDOW:]):
        raise _negative(question)
    needs_fit = underivable or (claim and not derived.verdict)
    readings = ladder.for_a_fit() if needs_fit else None
    found = _fitted(ladder, readings, derived.rate) if underivable else confirmed(derived.rate, ladder)
    verdict: ClaimVerdict | None = None
    if claim and (found.agreement == "contradicted" or isinstance(derived.rate, Divergent)):
        verdict = "undecided"
    elif claim:
        verdict = derived.verdict or claim.verdict(None if ladder.refusal else _read_trend(readings, claim))
    return replace(found, verdict=verdict, **_conditions(question, ladder, derived.conditions))


def shaped(powers: Powers, texts: Sequence[str], side: int, **fields: Any) -> Answer:
    """The answer with these powers, which are those of an exponential's exponent if it has a `side`."""
    rate = rate_text(texts, powers.constant, side)
    if side:
        form: Any = "exponential decay" if side > 0 else "exponential growth"
        return Answer(rate=rate, form=form, exponential=powers, **fields)
    return Answer(rate=rate, form="power", **vars(powers), **fields)


def _evidence(readings: Sequence[Reading], rate: Leading | None) -> tuple[Evidence, ...]:
    ratios = log_ratios(readings, rate) if rate else [math.nan] * len(readings)
    with precision(BITS):
        return tuple(
            Evidence(n, number(value), number(arb(ratio).exp()) if math.isfinite(ratio) else None)
            for (n, value), ratio in zip(readings, ratios, strict=True)
        )


def confirmed(rate: Leading | int, ladder: Ladder) -> Answer:
    """A derived rate, held against the exact engine."""
    readings = ladder.readings
    if not isinstance(rate, Leading):
        agrees = agreement(readings, rate, None)
        return Answer(
            rate="0", form="zero", method="derived", agreement=agrees, evidence=_evidence(readings, None)
        )
    factor, order, side = rate.decay or (rate.factor, rate.order, 0)
    size = float(np.ravel(factor)[0])
    constant = size if 0 < size < math.inf else None
    agrees = agreement(readings, rate, constant)
    if agrees == "contradicted" and ladder.tiny_entry:
        agrees = "unreached"
    if agrees == "contradicted" and constant is not None and agreement(readings, rate, None) != agrees:
        # The order stands, but the engine levels off elsewhere: the limit may lie beyond its reach.
        constant, agrees = None, "consistent"
    exponents = [tidy(exponent) for exponent in order.exponents]
    texts, values = [str(exponent) for exponent in exponents], [float(exponent) for exponent in exponents]
    powers = Powers.derived(values, texts, constant)
    return shaped(powers, texts, side, method="derived", agreement=agrees, evidence=_evidence(readings, rate))


def _is_zero(readings: FitReadings) -> bool:
    return all(reading.value.is_zero() for group in readings for reading in group)


def _fitted(ladder: Ladder, readings: FitReadings | None, cause: Underivable) -> Answer:
    found, reason = readings and fit(*readings), str(cause)
    if not found:
        shape: dict[str, Any] = {"rate": "0", "form": "zero"}
        if not (readings and _is_zero(readings)):
            shape = {"rate": "unknown", "form": "unknown"}
            late = ladder.out_of_reach and f"{ladder.out_of_reach}, so the limit may lie beyond the readings"
            reason += f"; nor is it fitted, as {late or 'the readings do not settle'}"
        return Answer(**shape, method="fitted", reason=reason, evidence=_evidence(ladder.readings, None))
    order = found.order or N ** Fraction(found.exponent)
    powers = Powers(
        exponent=found.exponent,
        log_exponent=to_float(order.exponents[1]) if found.order else None,
        constant=found.constant,
        uncertainty=found.uncertainty,
        log_uncertainty=found.uncertainty if found.order else None,
    )
    texts = (
        [str(exponent) for exponent in order.exponents]
        if found.order
        else [f"{found.exponent:g} ± {found.uncertainty:g}"]
    )
    rate = Leading(decay=Decay(1.0, order, found.side)) if found.side else Leading(order=order)
    evidence = _evidence(ladder.readings, rate)
    return shaped(powers, texts, found.side, method="fitted", reason=reason, evidence=evidence)


def _read_trend(readings: FitReadings | None, claim: RateClaim | None = None) -> int | None:
    """The trend (see `Leading.trend`) of a quantity over the claim, or over 1, from its readings alone."""
    if readings is None or _is_zero(readings):
        return readings and -1
    growth = claim.growth() if claim else Leading()
    if claim and growth.decay:
        formula = bind(claim.expression, {}, ("n",))
        with precision(BITS):
            ratios = [
                [Reading(n, value / in_balls(formula, arb(n))) for n, value in group] for group in readings
            ]
        return _read_trend((ratios[0], ratios[1]))
    found = fit(*readings)
    return found and found.versus(growth.order)


def _conditions(question: Question, ladder: Ladder, derived: dict[str, bool]) -> dict[str, Any]:
    """The derived answers; for the others, what the readings say."""

    def vanishes(formula: Formula, gamma: Callable[[Model], Real] | None = None) -> bool | None:
        def read(model: Model) -> Any:
            reg = ScalarSigma(gamma(model)) if gamma else NoSigma()
            return model.under(reg).evaluate([formula], None).values[0]

        trend = None if ladder.refusal else _read_trend(ladder.for_a_fit(read))
        return None if trend is None else trend < 0

    def gap(term: Term) -> Formula:
        return lambda s: s.sum(term) / s.n

    def condition10() -> bool | None:
        if isinstance(question.parsed.reg.value, ScalarSigma):
            return vanishes(lambda s: s.gamma + gap(corollary4_gap)(s), lambda m: m.instance.reg.gamma)
        # This γ works if the heads are o(n) and each spectrum sums to at most 1. Failure proves nothing.
        balanced = vanishes(gap(corollary4_gap), lambda m: m.balanced_gamma)
        return balanced or None

    readers = [lambda: vanishes(exact_risk(JOINT).risk), lambda: vanishes(gap(corollary3_gap)), condition10]
    return {
        name: derived[name] if name in derived else read()
        for name, read in zip(conditions_of(question), readers, strict=False)
    }
