"""Readings: the exact engine's values of a quantity, at sample sizes up to the largest that it allows."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

from boundcalc import limits
from boundcalc.asymptotics.leading_terms import Leading
from boundcalc.asymptotics.orders import Order
from boundcalc.asymptotics.question import NoRateError, Question
from boundcalc.asymptotics.reach import extreme_entry, unreached_formula
from boundcalc.errors import AccuracyError, BoundcalcError, quoted
from boundcalc.language.printer import written
from boundcalc.language.tree import Node
from boundcalc.numerics.digits import digits_reached
from boundcalc.numerics.reals import Ball, precision, to_float
from boundcalc.output.numbers import brief
from boundcalc.problem.instance import resolve
from boundcalc.problem.parsed import number
from boundcalc.results.verdicts import Progress
from boundcalc.theory.best import build_model
from boundcalc.theory.model import Model
from boundcalc.theory.statements.evaluation import evaluate_sides

Reader: TypeAlias = Callable[[Model], Ball]

BITS = 256
"""Enough for the logarithm of an exponentially small value to keep its fraction."""
SIZES = tuple(10**power for power in range(3, round(math.log10(limits.SAMPLES)) + 1, 3))
WINDOW = 5
"""A trend is read from this many of the largest sizes."""
_FEWEST = 3
_LEAST_DIGITS, _FITTED_DIGITS = 7, 11
"""The digits asked of a reading that cancels, as evidence and for a fit. More would often cost seconds."""


class Reading(NamedTuple):
    n: int
    value: Ball

    @property
    def is_lost(self) -> bool:
        """Whether it cannot be told from 0, and is not known to be 0."""
        return bool(self.value.contains(0) and not self.value.is_zero())

    @property
    def log(self) -> float:
        """log(value); −∞ for 0, and nan if the value is negative or has cancelled to a few digits."""
        if self.value.is_zero():
            return -math.inf
        with precision(BITS):
            return (
                float(self.value.mid().log()) if digits_reached([self.value]) >= _LEAST_DIGITS else math.nan
            )


FitReadings: TypeAlias = tuple[list[Reading], list[Reading]]
"""The readings at the largest sizes, and those between the last two of them."""


def log_order(order: Order, n: int) -> float:
    total, scale = 0.0, math.log(n)
    for power in order.exponents[:-1]:
        total, scale = total + to_float(power) * scale, math.log(scale)
    return total


def log_size(growth: Leading, n: int) -> float:
    """log order(n), leaving out the factor. For exp(−factor·order), the order is that of the exponent."""
    return log_order(growth.decay.order if growth.decay else growth.order, n)


@dataclass(frozen=True)
class Ladder:
    """One problem at each of SIZES that the engine can reach."""

    question: Question
    progress: Progress | None = None

    def _model(self, n: int) -> Model:
        return build_model(resolve(self.question.parsed.with_first_task(n=number("--n", n))))

    def read(self, model: Model, digits: int = _FITTED_DIGITS) -> Ball:
        """The quantity that is asked about, at as many digits as its cancellation needs."""
        quantity = self.question.quantity
        factors = quantity.args if isinstance(quantity, Node) and quantity.op == "*" else (quantity,)
        divisors = [factor.args[0] for factor in factors if isinstance(factor, Node) and factor.op == "inv"]
        found, *below = evaluate_sides(model, [quantity, *divisors], None, digits).values
        for divisor, size in zip(divisors, below, strict=True):
            if size.is_zero():
                raise NoRateError(
                    f"{quoted(written(divisor))} is 0, so there is no ratio; leave it out", option="--of"
                )
        if not found.is_finite():
            raise NoRateError(f"{quoted(self.question.title)} is infinite on this problem", option="--of")
        return found

    @cached_property
    def _climbed(self) -> tuple[list[Model], list[Reading], BoundcalcError | None]:
        """The last unbroken run of sizes, and the refusal that ended it early."""
        models: list[Model] = []
        readings: list[Reading] = []
        refusal = None
        for done, n in enumerate(SIZES):
            if self.progress:
                self.progress(done, len(SIZES) + 1)  # the last step is the derivation or the fit
            try:
                readings.append(Reading(n, self.read(model := self._model(n), _LEAST_DIGITS)))
                models.append(model)
                if len(readings) >= _FEWEST and all(reading.is_lost for reading in readings[-2:]):
                    raise AccuracyError("its terms cancel in all the digits that are tried")
            except BoundcalcError as error:
                refusal = refusal or error  # at a larger n, a limit on the sizes may hide the cause
                if len(readings) >= _FEWEST:
                    return models, readings, type(error)(f"at n = {brief(n)}: {error}")
                models, readings = [], []
        if refusal and len(readings) < _FEWEST:
            raise refusal
        return models, readings, None

    @property
    def readings(self) -> list[Reading]:
        return self._climbed[1]

    @property
    def refusal(self) -> BoundcalcError | None:
        return self._climbed[2]

    @property
    def warnings(self) -> list[str]:
        first, *_, last = (model.instance for model in self._climbed[0])
        notes = [
            note if note in last.warnings else f"At n = {brief(first.n)}: {note}" for note in first.warnings
        ]
        return [*notes, *([f"The evidence ends early, {self.refusal}"] if self.refusal else [])]

    @cached_property
    def out_of_reach(self) -> str | None:
        """Why the readings may not show the limit yet."""
        return unreached_formula(self.question, self._climbed[0][-WINDOW:]) or self.tiny_entry

    @cached_property
    def tiny_entry(self) -> str | None:
        models = self._climbed[0]
        return extreme_entry(models[0], models[-WINDOW:])

    @cached_property
    def _between(self) -> list[Model]:
        """The sizes are too regular to show parity, or a period in log n. These lie between the last two."""
        last = self.readings[-1].n
        return [self._model(n) for n in (last - 1, last // 7, last // 41)]

    def for_a_fit(self, read: Reader | None = None) -> FitReadings | None:
        """Readings of the quantity, or of what `read` gives. None where no fit to them could be trusted."""

        def reading(model: Model, known: Reading | None = None) -> Reading:
            if known and not read and digits_reached([known.value]) >= _FITTED_DIGITS:
                return known
            return Reading(model.instance.n, (read or self.read)(model))

        if self.out_of_reach or (self.readings[-1].is_lost and not read):
            return None
        try:
            largest = list(map(reading, self._climbed[0][-WINDOW:], self.readings[-WINDOW:]))
            return largest, list(map(reading, self._between))
        except BoundcalcError:
            return None
