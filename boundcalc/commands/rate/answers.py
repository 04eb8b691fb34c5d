"""The answer to a question about a rate, made from the derivation and the exact values at large n.

The *derivation* runs the exact formulas on leading terms, and gives a `Leading`, 0 or Underivable. The *exact
values* are the engine's, at n = 10³, 10⁶ and so on. Without symbols, `answer` checks a derived rate against
them, and fits a rate to them if none was derived.

With symbols in the exponents, such as the a of μ_i = i^−a, nothing is fitted. The derivation is run at one
point of the symbols, and its `Outcome` holds on a whole *cell*: the points at which every comparison of
exponents comes out the same way. `Space` covers all values with cells, and joins those with the same outcome
into *regions*. `Cases` gives each region an answer, and checks it against the exact values at one point.

A *trend* is 1, 0 or −1, for a quantity that tends to ∞, is of order 1, or tends to 0.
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
from boundcalc.commands.rate.evidence import BITS, WINDOW, Agreement, ExactValues, agreement, log_ratios
from boundcalc.commands.rate.leading_terms import UNKNOWN, Exponential, Leading
from boundcalc.commands.rate.notation import UNDECIDED, Notation, rate_text, tidy
from boundcalc.commands.rate.question import NoRateError, Question
from boundcalc.commands.rate.series import Divergent, N, Order, Underivable
from boundcalc.commands.rate.symbols import ZERO, Cell, Point, RationalFunction, Region, Space, on_a_border
from boundcalc.errors import BoundcalcError, InputError, mention, quoted
from boundcalc.io.output.numbers import Number, number
from boundcalc.model.learners import JOINT
from boundcalc.model.sigma import NoSigma, Regulariser, ScalarSigma
from boundcalc.numerics.reals import precision, to_float
from boundcalc.onehot.formulas import Formula
from boundcalc.onehot.model import Model
from boundcalc.onehot.terms import exact_risk
from boundcalc.results.verdicts import ClaimVerdict, Progress

CONDITIONS = {
    "jointly_learnable": "jointly learnable",
    "condition8": "condition (8)",
    "condition10": "condition (10)",
}
"""The paper's conditions, and their titles."""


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
    is_papers_setting = len(parsed.tasks) == 2 and alike and not parsed.extras
    return tuple(CONDITIONS) if is_papers_setting else ("jointly_learnable",)


def answer(exact: ExactValues, derived: Derived) -> Answer:
    """The derived rate, checked against the exact values; or, if there is none, a fit to them.

    The first of these that applies gives the verdict on a claim:

    1. It is undecided if the values contradict the derived rate, or if the problem is not valid at large n.
    2. The derivation's verdict stands.
    3. A fit decides if it can, provided that the engine has reached every size.
    """
    question, claim = exact.question, exact.question.claim
    if not isinstance(derived.rate, Underivable):
        found = _checked(derived.rate, exact)
    elif all(value < 0 for _, value in exact.values[-WINDOW:]):
        raise _negative(question)
    else:
        found = _fitted(exact, str(derived.rate))
    verdict = derived.verdict
    if claim and (found.agreement == "contradicted" or isinstance(derived.rate, Divergent)):
        verdict = "undecided"
    elif claim and not verdict:
        data = None if exact.refusal else exact.fit_data
        verdict = claim.verdict(data and data.trend_over(claim))
    conditions: dict[str, Any] = {
        name: derived.conditions[name] if name in derived.conditions else _fitted_condition(name, exact)
        for name in conditions_of(question)
    }
    return replace(found, verdict=verdict, **conditions)


def _with_powers(powers: Powers, texts: Sequence[str], exponential_sign: int, **fields: Any) -> Answer:
    """The answer with these powers. With a sign that is not 0, they are those of x in exp(sign·x)."""
    rate = rate_text(texts, powers.constant, exponential_sign)
    if not exponential_sign:
        return Answer(rate=rate, form="power", **vars(powers), **fields)
    form: Any = "exponential growth" if exponential_sign > 0 else "exponential decay"
    return Answer(rate=rate, form=form, exponential=powers, **fields)


def _derived_answer(
    exponents: Sequence[Fraction | float | str], exponential_sign: int, constant: float | None, **fields: Any
) -> Answer:
    """The answer with these exponents of n and its logarithms. A rate that is 0 has none."""
    if not exponents:
        return Answer(rate="0", form="zero", method="derived", **fields)
    texts = [str(exponent) for exponent in exponents]
    of_n, of_log, of_loglog, _of_logloglog = (x if isinstance(x, str) else float(x) for x in exponents)
    powers = Powers(
        exponent=of_n,
        log_exponent=of_log,
        loglog_exponent=of_loglog,
        constant=constant,
        exact_exponent=texts[0],
        exact_log_exponent=texts[1],
    )
    return _with_powers(powers, texts, exponential_sign, method="derived", **fields)


def _evidence(exact: ExactValues, order: Order | None, exponential_sign: int = 0) -> tuple[Evidence, ...]:
    ratios = log_ratios(exact.values, order, exponential_sign) if order else [math.nan] * len(exact.values)
    with precision(BITS):
        return tuple(
            Evidence(n, number(value), number(arb(ratio).exp()) if math.isfinite(ratio) else None)
            for (n, value), ratio in zip(exact.values, ratios, strict=True)
        )


def _checked(rate: Leading | int, exact: ExactValues) -> Answer:
    """A derived rate, with the exact values and their `agreement` with it."""
    if not isinstance(rate, Leading):
        agrees = "confirmed" if exact.values[-1].value.is_zero() else "contradicted"
        return _derived_answer((), 0, None, agreement=agrees, evidence=_evidence(exact, None))
    factor, order, sign = rate.exponential or (rate.factor, rate.order, 0)
    size = float(np.ravel(factor)[0])
    constant = size if 0 < size < math.inf else None
    agrees = agreement(exact.values, order, sign, constant)
    if agrees == "contradicted" and exact.tiny_entry:
        agrees = "unreached"  # a tiny fixed entry may take effect only beyond the largest n
    if agrees == "contradicted" and agreement(exact.values, order, sign, None) != "contradicted":
        # The order stands, but the engine levels off elsewhere: the limit may lie beyond its reach.
        constant, agrees = None, "consistent"
    exponents = [tidy(exponent) for exponent in order.exponents]
    return _derived_answer(
        exponents, sign, constant, agreement=agrees, evidence=_evidence(exact, order, sign)
    )


def _fitted(exact: ExactValues, reason: str) -> Answer:
    """The answer from the exact values alone. `reason` says why the rate is not derived."""
    data = exact.fit_data
    if data and data.is_zero:
        return Answer(rate="0", form="zero", method="fitted", reason=reason, evidence=_evidence(exact, None))
    if not (data and (fit := data.fit())):
        late = exact.late_limit and f"{exact.late_limit}, so the limit may lie beyond the exact values"
        reason += f"; nor is it fitted, as {late or 'the exact values do not settle'}"
        return Answer(
            rate="unknown", form="unknown", method="fitted", reason=reason, evidence=_evidence(exact, None)
        )
    powers = Powers(exponent=fit.exponent, constant=fit.constant, uncertainty=fit.uncertainty)
    texts = [f"{fit.exponent:g} ± {fit.uncertainty:g}"]
    if fit.order:
        powers = replace(
            powers, log_exponent=to_float(fit.order.exponents[1]), log_uncertainty=fit.uncertainty
        )
        texts = [str(exponent) for exponent in fit.order.exponents]
    evidence = _evidence(exact, fit.order or N ** Fraction(fit.exponent), fit.exponential_sign)
    return _with_powers(
        powers, texts, fit.exponential_sign, method="fitted", reason=reason, evidence=evidence
    )


def _fitted_condition(name: str, exact: ExactValues) -> bool | None:
    """What the exact values say of one of the paper's conditions, each of which is that something is o(1)."""

    def vanishes(
        formula: Formula, sigma: Callable[[Model], Regulariser] = lambda _: NoSigma()
    ) -> bool | None:
        if exact.refusal:
            return None
        data = exact.fit_data_of(lambda model: model.under(sigma(model)).evaluate([formula], None).values[0])
        trend = data and data.trend_over(None)
        return None if trend is None else trend < 0

    if name == "jointly_learnable":
        return vanishes(exact_risk(JOINT).risk)
    if name == "condition8":
        return vanishes(lambda s: s.sum(corollary3_gap) / s.n)
    if isinstance(exact.question.parsed.reg.value, ScalarSigma):
        return vanishes(
            lambda s: s.gamma + s.sum(corollary4_gap) / s.n, lambda m: ScalarSigma(m.instance.reg.gamma)
        )
    # (10) asks for some γ, so γ = 1/√(n·#(J ∪ K)) is tried. It works if J and K have o(n) members and each
    # spectrum sums to at most 1. Failure proves nothing.
    return vanishes(lambda s: s.sum(corollary4_gap) / s.n, lambda m: ScalarSigma(m.balanced_gamma)) or None


class Outcome(NamedTuple):
    """What the derivation gives on one cell."""

    exponents: tuple[RationalFunction | float, ...] = ()
    """Those of n and its logarithms; a double is irrational. A rate that is 0 or undecided has none."""
    exponential_sign: int = 0
    """If it is not 0, the exponents are those of x in exp(sign·x)."""
    verdict: ClaimVerdict | None = None
    reason: str | None = None
    """Why the rate is undecided, if it is."""

    def key(self) -> tuple[Any, ...]:
        return self.exponential_sign, self.verdict, self.reason, *self.exponents


@dataclass(frozen=True, kw_only=True)
class RateCase(Answer):
    """The answer on one region of the symbols."""

    when: str
    """The region, within the result's `domain`, such as 1 < a ≤ 4."""
    condition: str
    """The region in full, as text for SymPy."""
    point: dict[str, str]
    """The values of the symbols at which the `evidence` was worked out."""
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
    _, order, sign = rate.exponential or (None, rate.order, 0)
    exponents = (x if isinstance(x, float) else RationalFunction.of(x) for x in map(tidy, order.exponents))
    return Outcome(tuple(exponents), sign, verdict)


def no_valid_values(question: Question) -> InputError:
    assumed = f" that meet {mention('--assume')}" if question.assumptions else ""
    return InputError(
        f"no positive values of {', '.join(question.symbols)}{assumed} make this a valid problem; "
        "try it with numbers, to see why"
    )


class Cases:
    """The answer that is `found` for each region of the symbols.

    The derivation covers a region, and the exact values at one point of it are a check. If they contradict
    the rate, a verdict on a claim becomes undecided there. If the engine refuses the point, the derived rate
    stands with a warning, unless that is so in every region.
    """

    def __init__(self, question: Question, progress: Progress | None = None) -> None:
        self.question, self.names, self.space = question, question.symbols, Space(len(question.symbols))
        cells = self.space.cells(lambda values: outcome_at(question, self._named(values)), progress)
        self.domain, self.regions = self.space.partition(cells, Outcome.key)
        if not self.regions:
            raise no_valid_values(question)
        self.notation = Notation(self.names, self.domain, self.space)
        self.warnings: list[str] = []
        self._refusals: list[BoundcalcError] = []
        self.found = [self._case(region) for region in self.regions]
        if len(self._refusals) == len(self.regions):
            raise self._refusals[0]

    def _named(self, values: Sequence[Fraction]) -> dict[str, Fraction]:
        return dict(zip(self.names, values, strict=True))

    def _case(self, region: Region[Outcome]) -> RateCase:
        when = self.notation.for_reader(region.conditions)
        point = self.space.deepest(region, self.domain)
        found = replace(self._in_symbols(region.cells[0]), **self._conditions_on(region))
        try:
            found = self._with_evidence(found, region, point)
        except NoRateError:
            raise
        except BoundcalcError as refusal:  # such as a memory n^c that is past the limit on counts
            if not found.reason:  # an undecided region may hold values that make no valid problem
                self._refusals.append(refusal)
            self.warnings.append(f"The engine cannot be read for {when}: {refusal}")
        return RateCase(
            **vars(found),
            when=when,
            condition=self.notation.for_sympy(region.conditions),
            point=self.notation.point(point),
            checked_at=float(point.values[0]) if len(self.names) == 1 else None,
        )

    def _in_symbols(self, cell: Cell[Outcome]) -> Answer:
        exponents, sign, verdict, reason = cell.outcome
        if reason:
            return Answer(rate="undecided", form="unknown", method="derived", reason=reason, verdict=verdict)

        def shown(exponent: RationalFunction) -> Any:
            return exponent.at([]) if exponent.is_constant else self.notation.formula(exponent)

        written = [x if isinstance(x, float) else shown(cell.simplified(x)) for x in exponents]
        return _derived_answer(written, sign, None, verdict=verdict)

    def _with_evidence(self, found: Answer, region: Region[Outcome], point: Point) -> Answer:
        """The answer with the exact values at the point. A region of one point gets its constant too."""
        exact = ExactValues(self.question.given(self._named(point.values)))
        self.warnings += exact.warnings
        # This is the condition that every symbol, less its value at the point, is 0.
        only_here = {(RationalFunction.symbol(k) - value).top: ZERO for k, value in enumerate(point.values)}
        if not point.roots and not self.space.find(self.domain, among=region.conditions, outside=[only_here]):
            derived = derive(exact.question)
            if not isinstance(derived.rate, Underivable):
                return answer(exact, derived)
        exponents, sign, verdict, reason = region.cells[0].outcome
        if reason:
            return found
        order = Order(tuple(Fraction(x) if isinstance(x, float) else x.at(point.values) for x in exponents))
        rate = Leading(exponential=Exponential(UNKNOWN, order, sign)) if sign else Leading(UNKNOWN, order)
        check = _checked(rate if exponents else 0, exact)
        if verdict and check.agreement == "contradicted":
            verdict = "undecided"
        return replace(found, agreement=check.agreement, evidence=check.evidence, verdict=verdict)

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
