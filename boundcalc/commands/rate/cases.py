"""A rate with symbols in its exponents, such as the a of μ_i = i^−a, as one answer for each region.

The derivation is run at one point of the symbols. Its outcome holds on a whole cell, which is the set of
points where every comparison of exponents comes out the same way. regions.py finds cells until they cover all
values, and joins those with the same outcome into regions. A `Form` is a rational function of the symbols.
Each region's rate is then compared with the exact engine at a point well inside it.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

from boundcalc.commands.rate.answers import Answer, Powers, answer, conditions_of, confirmed, derive, shaped
from boundcalc.commands.rate.derivation import RateDerivation
from boundcalc.commands.rate.leading_terms import UNKNOWN, Decay, Leading
from boundcalc.commands.rate.notation import UNDECIDED, Notation, tidy
from boundcalc.commands.rate.question import NoRateError, Question
from boundcalc.commands.rate.readings import Ladder
from boundcalc.commands.rate.regions import ZERO, Cell, Region, Space
from boundcalc.commands.rate.series import Divergent, Order, Underivable
from boundcalc.commands.rate.symbols import Form, Point, on_a_border
from boundcalc.errors import BoundcalcError, InputError, mention
from boundcalc.results.verdicts import ClaimVerdict, Progress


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
