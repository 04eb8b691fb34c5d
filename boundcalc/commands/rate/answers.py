"""The rate of one problem without symbols, and the evidence for it.

The rate is derived from the exact formulas where they allow it, and is then compared with readings, which are
the exact engine's values at n = 10³, 10⁶ and so on. Where there is no derivation, C·n^a·log(n)^b is fitted to
the last readings instead, and the answer says so.

A slope is the change of log(value) from one reading to the next, over that of log n. A fit has settled if its
slopes converge to a simple fraction. A trend is 1, 0 or −1, for a quantity that tends to ∞, is of order 1, or
tends to 0.

A fit and an agreement are both empirical: their thresholds are rules of thumb, and prove nothing.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from flint import arb

from boundcalc.commands.rate.derivation import RateDerivation, corollary3_gap, corollary4_gap
from boundcalc.commands.rate.leading_terms import Decay, Leading
from boundcalc.commands.rate.notation import rate_text, tidy
from boundcalc.commands.rate.question import NoRateError, Question, RateClaim
from boundcalc.commands.rate.readings import BITS, WINDOW, FitReadings, Ladder, Reading, log_size
from boundcalc.commands.rate.series import LOG, Divergent, N, Order, Underivable
from boundcalc.errors import quoted
from boundcalc.io.output.numbers import Number, number
from boundcalc.language.values import bind, in_balls
from boundcalc.model.learners import JOINT
from boundcalc.model.sigma import NoSigma, ScalarSigma
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.reals import Real, precision, to_float
from boundcalc.onehot.formulas import Formula, Term
from boundcalc.onehot.model import Model
from boundcalc.onehot.terms import exact_risk
from boundcalc.results.verdicts import ClaimVerdict

Agreement: TypeAlias = Literal["confirmed", "consistent", "contradicted", "unreached"]

_NOISE = 2e-11
"""The error in a slope that is put down to rounding."""
_EXPONENTIAL = 1e4
"""A logarithm beyond this is past any power of n that is likely to be met."""
_UNSETTLED = 0.1
"""The least uncertainty of an exponent that has not settled. At n = 1e30, log(n)^6 has such a slope."""
_SETTLED = 1e-9
"""The uncertainty that is stated for an exponent that has settled."""
_GEOMETRIC = 0.6
"""Changes count as falling geometrically if each is at most this share of the one before."""
_LARGEST_LOG = 700
"""The exponential of a logarithm much beyond ±700 is out of the range of doubles."""
_CONFIRMING_GAP = 1e-3
"""Readings confirm a rate once their ratio to it is within 0.1% of its constant, or of the ratio before."""


class Fit(NamedTuple):
    """What the readings alone say about a rate: the exponent of n, and how far off it may be."""

    exponent: float
    uncertainty: float
    order: Order | None = None
    """n^a·log(n)^b with simple fractions a and b, if the readings settle on that to the engine's accuracy."""
    constant: float | None = None
    side: int = 0
    """If not 0, the fit is of the exponent of exp(−side·…)."""

    def versus(self, order: Order) -> int | None:
        """The trend of the quantity over `order`, as in `Leading.trend`; None if the fit cannot tell."""
        if self.side:
            return -self.side if self.exponent > self.uncertainty else None
        if self.order:
            return self.order.versus(order)
        gap = self.exponent - to_float(order.exponents[0])
        if abs(gap) <= self.uncertainty * (1 + 1e-9):
            return None
        return 1 if gap > 0 else -1


def fit(readings: Sequence[Reading], between: Sequence[Reading]) -> Fit | None:
    """Fit a rate to the last readings. For an exponential rate, the fit is of its exponent.

    The result is None unless the slopes converge, and the readings `between` the last two lie on the same
    curve.

    Three fits are tried in turn: a pure power of n; a power times log(n)^b, for a simple fraction b; and a
    loose exponent with an uncertainty.
    """
    window = readings[-WINDOW:]
    logs, side = np.array([reading.log for reading in [*window, *between]]), 0
    if len(window) < WINDOW or not np.isfinite(logs).all():
        return None
    if abs(logs[-1]) > _EXPONENTIAL and np.all(logs * logs[-1] > 0):
        side, logs = (1 if logs[-1] < 0 else -1), np.log(abs(logs))
    log_ns = np.log([float(reading.n) for reading in [*window, *between]])
    # C·n^a·log(n)^b through each three readings in a row.
    design = np.c_[log_ns, np.log(log_ns), np.ones_like(log_ns)]
    triples = [np.linalg.solve(design[k : k + 3], logs[k : k + 3]) for k in range(WINDOW - 2)]
    powers, log_powers, _ = np.transpose(triples)
    found = (
        _settled(log_ns, logs, Fraction(0))
        or _settled(log_ns, logs, Fraction(log_powers[-1]).limit_denominator(6))
        or _unsettled(log_ns, logs, powers)
    )
    return found and found._replace(side=side)


def _settled(log_ns: Doubles, logs: Doubles, log_power: Fraction) -> Fit | None:
    """The fit, if the slopes of value/log(n)^log_power converge geometrically to a simple fraction."""
    logs = logs - float(log_power) * np.log(log_ns)
    slopes = _slopes(log_ns, logs)
    power = Fraction(_limit(slopes)).limit_denominator(1000)
    if abs(_limit(slopes) - power) > _NOISE or not _shrinks(slopes - float(power), _GEOMETRIC):
        return None
    ratios = logs - float(power) * log_ns
    last, error = ratios[WINDOW - 1], abs(ratios[WINDOW - 1] - ratios[WINDOW - 2]) + _SETTLED
    if _off_the_line(log_ns, ratios) > error:
        return None
    digits = math.floor(-math.log10(error)) - 1
    constant = float(f"{math.exp(last):.{digits}g}") if digits > 1 and abs(last) < _LARGEST_LOG else None
    return Fit(float(power), _SETTLED, N**power * LOG**log_power, constant)


def _unsettled(log_ns: Doubles, logs: Doubles, powers: Doubles) -> Fit | None:
    """The last of the estimates `powers`, with room for what they may still drift.

    There is no fit if a reading between the last two is about 10% off their line, if the slopes or the
    estimates change ever faster, or if the exponent would be uncertain by 1/2 or more.
    """
    slopes, drift = _slopes(log_ns, logs), np.diff(powers)
    if _off_the_line(log_ns, logs) > 0.1 or _gathers_pace(slopes) or _gathers_pace(powers):
        return None
    # With a factor exp(log(n)^0.95), the estimates have 200 times their last change still to go.
    to_come = abs(drift[-1]) * (10 if drift[0] * drift[1] > 0 and _shrinks(drift, _GEOMETRIC) else 250)
    spread = max(_UNSETTLED, to_come, 2 * abs(powers[-1] - slopes[-1]))
    return Fit(round(float(powers[-1]), 3) + 0.0, math.ceil(100 * spread) / 100) if spread < 0.5 else None


def _slopes(log_ns: Doubles, logs: Doubles) -> Doubles:
    return np.diff(logs[:WINDOW]) / np.diff(log_ns[:WINDOW])


def _off_the_line(log_ns: Doubles, logs: Doubles) -> float:
    """How far the readings after the first WINDOW lie from the line through their neighbours."""
    line = np.interp(log_ns[WINDOW:], log_ns[:WINDOW], logs[:WINDOW])
    return float(np.max(abs(logs[WINDOW:] - line)))


def _shrinks(values: Doubles, ratio: float) -> bool:
    return bool(np.all(abs(values[1:]) <= np.maximum(ratio * abs(values[:-1]), _NOISE)))


def _gathers_pace(values: Doubles) -> bool:
    """A last change that is larger than the one before is how a new term begins to show."""
    changes = abs(np.diff(values))
    return len(changes) > 1 and bool(changes[-1] > changes[-2] + _SETTLED)


def _limit(values: Doubles) -> float:
    """Aitken's extrapolation, for a sequence that converges geometrically."""
    before, after = np.diff(values[-3:])
    return float(values[-1] + (after**2 / (before - after) if abs(after) < _GEOMETRIC * abs(before) else 0))


def log_ratios(readings: Sequence[Reading], rate: Leading) -> list[float]:
    """log(reading/rate), without the rate's constant. An exponential rate is compared by its exponent."""
    logs = [reading.log for reading in readings]
    if rate.decay:
        logs = [math.log(size) if (size := -rate.decay.side * log) > 0 else -math.inf for log in logs]
    return [log - log_size(rate, reading.n) for log, reading in zip(logs, readings, strict=True)]


def agreement(readings: Sequence[Reading], rate: Leading | int, constant: float | None) -> Agreement:
    """How the readings agree with a derived rate (the table in docs/rates.md, "Derived rates").

    `consistent` allows for corrections that are too slow to have died away by the largest n.

    For a rate that is not 0, the first of these rules that applies to log(reading/rate) decides:

    1. It is contradicted if one of the last two values is not finite.
    2. With a known constant, it is confirmed if the last value is at the constant, contradicted if the values
       have stalled elsewhere, and consistent if they are closing in.
    3. Without one, it is confirmed if the values have stopped moving.
    4. Otherwise it is consistent if they are nearly level or are levelling off, and else contradicted.
    """
    if not isinstance(rate, Leading):
        return "confirmed" if readings[-1].value.is_zero() else "contradicted"
    ratios = log_ratios(readings, rate)[-WINDOW:]
    if not math.isfinite(ratios[-1] - ratios[-2]):
        return "contradicted"
    steps = np.diff(ratios)
    if constant is not None:
        gaps = [abs(ratio - math.log(constant)) for ratio in ratios]
        if gaps[-1] < _CONFIRMING_GAP:
            return "confirmed"
        # To close the gap the ratio must still be moving, or be about to turn.
        if (
            max(map(abs, steps[-2:])) < 1e-4 * min(gaps[-1], 1)
            and not abs(steps[-1]) > abs(steps[-2]) + _SETTLED
        ):
            return "contradicted"
        if gaps[-1] < gaps[-2]:
            return "consistent"
    if abs(steps[-1]) < _CONFIRMING_GAP and constant is None:
        return "confirmed"
    slope = (ratios[-1] - ratios[0]) / math.log(readings[-1].n / readings[-len(ratios)].n)
    is_nearly_level = abs(slope) < 0.05  # a correction by a power of log n leaves about such a slope
    is_levelling_off = abs(steps[-1]) < 0.7 * abs(steps[-2])
    return "consistent" if is_nearly_level or is_levelling_off else "contradicted"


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
    """The derived rate, held against the readings of the engine; or, if there is none, a fit to them.

    A claim is undecided if the readings contradict the derived rate, or if the problem is not valid at large
    n. Otherwise the derivation's verdict stands, and only without one do the readings decide.
    """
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
    """The answer with these powers. If `side` is not 0, they are the powers of x in exp(−side·x)."""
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
    """A derived rate, held against the exact engine. Its `agreement` says whether the readings confirm it."""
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
        agrees = "unreached"  # a tiny fixed entry may take effect only beyond the largest n that is read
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
    """The answer from the readings alone, for a rate whose derivation was stopped by `cause`."""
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
        return None if readings is None else -1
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
    """Whether each of the paper's conditions holds: as derived, or failing that, as the readings say."""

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
        # (10) asks for some γ, so γ = 1/√(n·#(J ∪ K)) is tried. It works if the heads are o(n) and each
        # spectrum sums to at most 1. Failure proves nothing.
        balanced = vanishes(gap(corollary4_gap), lambda m: m.balanced_gamma)
        return balanced or None

    readers = [lambda: vanishes(exact_risk(JOINT).risk), lambda: vanishes(gap(corollary3_gap)), condition10]
    return {
        name: derived[name] if name in derived else read()
        for name, read in zip(conditions_of(question), readers, strict=False)
    }
