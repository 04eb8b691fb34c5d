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
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from flint import arb

from boundcalc.commands.rate.derivation import RateDerivation, corollary3_gap, corollary4_gap
from boundcalc.commands.rate.evidence import (
    BITS,
    WINDOW,
    Agreement,
    FitReadings,
    Ladder,
    Reading,
    agreement,
    fit,
    log_ratios,
)
from boundcalc.commands.rate.leading_terms import UNKNOWN, Decay, Leading
from boundcalc.commands.rate.notation import UNDECIDED, Notation, rate_text, tidy
from boundcalc.commands.rate.question import NoRateError, Question, RateClaim
from boundcalc.commands.rate.series import Divergent, N, Order, Underivable
from boundcalc.commands.rate.symbols import ZERO, Cell, Form, Point, Region, Space, on_a_border
from boundcalc.errors import BoundcalcError, InputError, mention, quoted
from boundcalc.io.output.numbers import Number, number
from boundcalc.language.values import bind, in_balls
from boundcalc.model.learners import JOINT
from boundcalc.model.sigma import NoSigma, ScalarSigma
from boundcalc.numerics.reals import Real, precision, to_float
from boundcalc.onehot.formulas import Formula, Term
from boundcalc.onehot.model import Model
from boundcalc.onehot.terms import exact_risk
from boundcalc.results.verdicts import ClaimVerdict, Progress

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


class Outcome(NamedTuple):
    """What the derivation gives on one cell."""

    exponents: tuple[Form | float, ...] = ()
    """Those of n and its logarithms; a double is irrational. A rate that is 0 or undecided has none."""
    side: int = 0
    """If it is not 0, the exponents are those of x in exp(−side·x)."""
    verdict: ClaimVerdict | None = None
    reason: str | None = None
    """Why the rate is undecided, if it is."""

    def key(self) -> tuple[Any, ...]:
        return self.side, self.verdict, self.reason, *self.exponents


@dataclass(frozen=True, kw_only=True)
class RateCase(Answer):
    """The answer on one region of the symbols."""

    when: str
    """The region, within the result's `domain`, such as 1 < a ≤ 4."""
    condition: str
    """The region in full, as text for SymPy."""
    point: dict[str, str]
    """The values of the symbols at which the `evidence` was read."""
    checked_at: float | None
    """The same as a number, if there is only one symbol."""

    def exact(self, exponent: str) -> str:
        """The field of that name as text for SymPy, which is nan if the case is undecided."""
        if self.form == "unknown":
            return UNDECIDED
        return str(getattr(self, f"exact_{exponent}", getattr(self, exponent)))


def outcome_at(question: Question, values: dict[str, Fraction]) -> Outcome | None:
    """The derivation at these values of the symbols; None if they are not assumed or make no valid problem.

    An expression may be undefined on a border, as n^(1/(a − 1)) is at a = 1. Such a border is left out too.
    """
    try:
        if not all(assumption.holds(values) for assumption in question.assumptions):
            return None
        derived = derive(question.given(values), with_conditions=False)
    except InputError as error:
        if isinstance(error, NoRateError) or not on_a_border():
            raise
        return None
    rate, verdict = derived.rate, derived.verdict or ("undecided" if question.claim else None)
    if isinstance(rate, Divergent):
        return None
    if isinstance(rate, Underivable):
        return Outcome(verdict=verdict, reason=str(rate))
    if not isinstance(rate, Leading):
        return Outcome(verdict=verdict)
    _, order, side = rate.decay or (None, rate.order, 0)
    exponents = (x if isinstance(x, float) else Form.of(x) for x in map(tidy, order.exponents))
    return Outcome(tuple(exponents), side, verdict)


def no_valid_values(question: Question) -> InputError:
    assumed = f" that meet {mention('--assume')}" if question.assumptions else ""
    return InputError(
        f"no positive values of {', '.join(question.symbols)}{assumed} make this a valid problem; "
        "try it with numbers, to see why"
    )


class Cases:
    """Every region of the symbols with its rate, which is held against the engine at a point inside it.

    The *readings* are the engine's values at a series of sample sizes n, which a `Ladder` holds.
    They are a check at one point, and the derivation is what covers the region. If they contradict
    the rate, a verdict on a claim becomes undecided there. If the engine refuses the point, the derived rate
    stands with a warning, unless it refuses every region.
    """

    def __init__(self, question: Question, progress: Progress | None = None) -> None:
        self.question, self.names = question, question.symbols
        self.space, self.notation = Space(len(self.names)), Notation(self.names)
        cells = self.space.cells(lambda values: outcome_at(question, self._named(values)), progress)
        self.domain, self.regions = self.space.partition(cells, Outcome.key)
        if not self.regions:
            raise no_valid_values(question)
        self.warnings: list[str] = []
        self._refusals: list[BoundcalcError] = []
        self.found = [self._case(region) for region in self.regions]
        if len(self._refusals) == len(self.regions):
            raise self._refusals[0]

    def _named(self, values: Sequence[Fraction]) -> dict[str, Fraction]:
        return dict(zip(self.names, values, strict=True))

    def _case(self, region: Region[Outcome]) -> RateCase:
        when = self.notation.for_reader(region.conditions, self.domain, self.space)
        point = self.space.deepest(region, self.domain)
        found = replace(self._in_symbols(region.cells[0]), **self._conditions_on(region))
        ladder = Ladder(self.question.given(self._named(point.values)))
        try:
            self.warnings += ladder.warnings
            found = self._checked(found, region, point, ladder)
        except NoRateError:
            raise
        except BoundcalcError as refusal:  # such as a memory n^c that is past the limit on counts
            self._refusals.append(refusal)
            self.warnings.append(f"The engine cannot be read for {when}: {refusal}")
        return RateCase(
            **vars(found),
            when=when,
            condition=self.notation.for_sympy(region.conditions, self.domain),
            point=self.notation.point(point),
            checked_at=float(point.values[0]) if len(self.names) == 1 else None,
        )

    def _in_symbols(self, cell: Cell[Outcome]) -> Answer:
        exponents, side, verdict, reason = cell.outcome
        if reason:
            return Answer(rate="undecided", form="unknown", method="derived", reason=reason, verdict=verdict)
        if not exponents:
            return Answer(rate="0", form="zero", method="derived", verdict=verdict)
        texts, values = [], list[float | str]()
        for exponent in exponents:
            if isinstance(exponent, Form):
                form = cell.simplified(exponent)
                texts.append(self.notation.form(form))
                values.append(float(form.at([])) if form.is_constant else texts[-1])
            else:
                texts.append(str(exponent))
                values.append(exponent)
        return shaped(Powers.derived(values, texts), texts, side, method="derived", verdict=verdict)

    def _checked(self, found: Answer, region: Region[Outcome], point: Point, ladder: Ladder) -> Answer:
        """The answer with the engine's evidence at the point. A region of one point gets its constant too."""
        # `here` sets the numerator of each symbol − value to 0, so it holds at this point alone. A region
        # with no point outside it is that one point.
        here = {(Form.symbol(place) - value).top: ZERO for place, value in enumerate(point.values)}
        if point.exact and not self.space.find(self.domain, among=region.conditions, outside=[here]):
            derived = derive(ladder.question)
            if not isinstance(derived.rate, Underivable):
                return answer(ladder.question, ladder, derived)
        exponents, side, verdict, reason = region.cells[0].outcome
        if reason:
            return found
        order = Order(tuple(x.at(point.values) if isinstance(x, Form) else Fraction(x) for x in exponents))
        rate = Leading(decay=Decay(UNKNOWN, order, side)) if side else Leading(UNKNOWN, order)
        read = confirmed(rate if exponents else 0, ladder)
        if verdict and read.agreement == "contradicted":
            verdict = "undecided"
        return replace(found, agreement=read.agreement, evidence=read.evidence, verdict=verdict)

    @cached_property
    def _condition_cells(self) -> list[Cell[dict[str, bool]]]:
        """Where the paper's conditions hold. They have cells of their own, and so split no region."""

        def conditions_at(values: Sequence[Fraction]) -> dict[str, bool]:
            with suppress(InputError):  # on a border where the problem is not defined
                parsed = self.question.given(self._named(values)).parsed
                return RateDerivation(parsed).conditions(conditions_of(self.question))
            return {}

        return self.space.cells(conditions_at, domain=self.domain)

    def _conditions_on(self, region: Region[Outcome]) -> dict[str, Any]:
        """Those of the paper's conditions that hold on all of the region, or on none of it."""
        found = {}
        for name in conditions_of(self.question):
            for truth in (True, False):
                where = [cell.condition for cell in self._condition_cells if cell.outcome.get(name) is truth]
                if not self.space.find(self.domain, among=region.conditions, outside=where):
                    found[name] = truth
        return found
