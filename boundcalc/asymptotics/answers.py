"""The rate of one problem: derived and held against the engine, or else fitted."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, Literal

import numpy as np
from flint import arb

from boundcalc.asymptotics.derivation import Derivation
from boundcalc.asymptotics.fitting import (
    Agreement,
    agreement,
    fit,
    fitted_trend,
    is_between,
    log_ratios,
)
from boundcalc.asymptotics.leading import Decay, Leading
from boundcalc.asymptotics.orders import Divergent, Order, Underivable
from boundcalc.asymptotics.question import Question, RateClaim
from boundcalc.asymptotics.readings import BITS, Ladder, Reading, log_size, zero_divisor
from boundcalc.asymptotics.wording import exact_text, plain, rate_text
from boundcalc.numerics.reals import precision
from boundcalc.output.numbers import Number, number
from boundcalc.problem.values import bind, in_balls
from boundcalc.results.verdicts import ClaimVerdict
from boundcalc.theory.exact import Formula, Term
from boundcalc.theory.learners import JOINT
from boundcalc.theory.model import Model
from boundcalc.theory.statements.theorems import corollary3_gap, corollary4_gap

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


def derive(question: Question) -> Derived:
    derivation, conditions, verdict = Derivation(question.parsed), {}, None
    with np.errstate(all="ignore"):
        try:
            rate, *divisors = (derivation.quantity(method, question.part) for method in question.methods)
            if 0 in divisors:
                raise zero_divisor(question)
            rate = rate / math.prod(divisors)
        except Underivable as reason:
            rate = reason
        if isinstance(rate, Divergent):
            return Derived(rate, None, {})
        if question.claim and not isinstance(rate, Underivable):
            with suppress(Underivable):
                verdict = question.claim.verdict((rate / question.claim.growth()).trend if rate else -1)
        for name in CONDITIONS[: 3 if _has_conditions(question) else 1]:
            with suppress(Underivable):
                conditions[name] = getattr(derivation, name)()
    return Derived(rate, verdict, conditions)


def _has_conditions(question: Question) -> bool:
    """(8) and (10) are about two tasks of n samples each."""
    parsed = question.parsed
    return len(parsed.tasks) == 2 and (parsed.n2 is None or parsed.n2.value == "n")


def answer(question: Question, ladder: Ladder, derived: Derived) -> Answer:
    claim, readings = question.claim, ladder.readings
    if isinstance(derived.rate, Underivable):
        found = replace(_fitted(readings), reason=str(derived.rate))
    else:
        found = _confirmed(derived.rate, readings)
    verdict: ClaimVerdict | None = None
    if claim and (found.agreement == "contradicted" or isinstance(derived.rate, Divergent)):
        verdict = "undecided"
    elif claim:
        verdict = derived.verdict or claim.verdict(_read_trend(claim, ladder))
    return replace(found, verdict=verdict, **_conditions(question, ladder, derived.conditions))


def _shaped(powers: Powers, texts: Sequence[str], side: int, **fields: Any) -> Answer:
    rate = rate_text(texts, powers.constant, side)
    if side:
        form: Any = "exponential decay" if side > 0 else "exponential growth"
        return Answer(rate=rate, form=form, exponential=powers, **fields)
    return Answer(rate=rate, form="power", **vars(powers), **fields)


def _evidence(readings: Sequence[Reading], rate: Leading | None) -> tuple[Evidence, ...]:
    ratios = log_ratios(readings, rate) if rate else [math.nan] * len(readings)
    return tuple(
        Evidence(reading.n, number(reading.value), number(arb(ratio).exp()) if math.isfinite(ratio) else None)
        for reading, ratio in zip(readings, ratios, strict=True)
    )


def _confirmed(rate: Leading | int, readings: Sequence[Reading]) -> Answer:
    if not isinstance(rate, Leading):
        agrees = agreement(readings, rate, None)
        return Answer(
            rate="0", form="zero", method="derived", agreement=agrees, evidence=_evidence(readings, None)
        )
    factor, order, side = rate.decay or (rate.factor, rate.order, 0)
    size = float(np.ravel(factor)[0])
    constant = size if 0 < size < math.inf else None
    agrees = agreement(readings, rate, constant)
    if agrees == "contradicted" and constant is not None and agreement(readings, rate, None) != agrees:
        # The order stands, but the engine levels off elsewhere: the limit may lie beyond its reach.
        constant, agrees = None, "consistent"
    texts = [exact_text(exponent) for exponent in order.exponents]
    values = [plain(exponent) for exponent in order.exponents]
    powers = Powers(
        exponent=values[0],
        log_exponent=values[1],
        loglog_exponent=values[2],
        constant=constant,
        exact_exponent=texts[0],
        exact_log_exponent=texts[1],
    )
    return _shaped(
        powers, texts, side, method="derived", agreement=agrees, evidence=_evidence(readings, rate)
    )


def _fitted(readings: Sequence[Reading]) -> Answer:
    found = fit(readings)
    if found is None:
        zero = all(reading.value.is_zero() for reading in readings[-3:])
        shape: dict[str, Any] = (
            {"rate": "0", "form": "zero"} if zero else {"rate": "unknown", "form": "unknown"}
        )
        return Answer(**shape, method="fitted", evidence=_evidence(readings, None))
    estimates = found.exponent, found.log_exponent
    powers = Powers(
        exponent=found.exponent.value,
        log_exponent=found.log_exponent.value,
        constant=found.constant,
        uncertainty=found.exponent.uncertainty,
        log_uncertainty=found.log_exponent.uncertainty,
    )
    texts = [
        f"{value:.10g}" + f" ± {spread:g}" * (spread > 1e-6 and bool(value)) for value, spread in estimates
    ]
    order = Order((*(Fraction(value) for value, _ in estimates), Fraction(0), Fraction(0)))
    rate = Leading(decay=Decay(1.0, order, found.side)) if found.side else Leading(order=order)
    return _shaped(powers, texts, found.side, method="fitted", evidence=_evidence(readings, rate))


def _read_trend(claim: RateClaim, ladder: Ladder) -> int | None:
    """Of the quantity over the claim, from the readings alone."""
    between = None if ladder.refusal else ladder.between()
    if between is None:
        return None
    growth = claim.growth()

    def log_ratio(reading: Reading) -> float:
        if not growth.decay:
            return reading.log - log_size(growth, reading.n)
        with precision(BITS):
            claimed = in_balls(bind(claim.expression, {}, ("n",)), arb(reading.n))
            return Reading(reading.n, reading.value / claimed).log

    pairs = [(reading.n, log_ratio(reading)) for reading in ladder.readings]
    if not all(is_between(pairs[-2], pairs[-1], (reading.n, log_ratio(reading))) for reading in between):
        return None
    return fitted_trend(*zip(*pairs, strict=True))


def _conditions(question: Question, ladder: Ladder, derived: dict[str, bool]) -> dict[str, Any]:
    """The derived answers; for the others, what the readings say."""

    def vanishes(formula: Formula, gamma: Callable[[Model], Any] | None = None) -> bool | None:
        readings = None if ladder.refusal else ladder.of(formula, gamma)
        trend = readings and fitted_trend([r.n for r in readings], [r.log for r in readings])
        return trend < 0 if isinstance(trend, int) else None

    def gap(term: Term) -> Formula:
        return lambda s: s.sum(term) / s.n

    def condition10() -> bool | None:
        if question.parsed.reg.value.kind == "l2":
            return vanishes(lambda s: s.gamma + gap(corollary4_gap)(s), lambda m: m.instance.reg.gamma)
        # This γ works if the heads are o(n) and each spectrum sums to at most 1. Failure proves nothing.
        balanced = vanishes(gap(corollary4_gap), lambda m: m.balanced_gamma)
        return balanced or None

    readers = [lambda: vanishes(JOINT.risk), lambda: vanishes(gap(corollary3_gap)), condition10]
    return {
        name: derived[name] if name in derived else read()
        for name, read in zip(CONDITIONS, readers[: 3 if _has_conditions(question) else 1], strict=False)
    }
