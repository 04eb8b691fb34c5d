"""The exact engine, read at n up to its limit."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from flint import arb

from boundcalc import limits
from boundcalc.asymptotics.leading import Leading
from boundcalc.asymptotics.orders import Order
from boundcalc.asymptotics.question import Question, at_size
from boundcalc.errors import BoundcalcError, InputError
from boundcalc.numerics.reals import Ball, Real, precision, to_float
from boundcalc.output.numbers import brief
from boundcalc.problem.instance import Regulariser, resolve
from boundcalc.theory.best import build_model
from boundcalc.theory.exact import Formula
from boundcalc.theory.learners import LEARNERS
from boundcalc.theory.model import Model

BITS = 256
"""Enough for the logarithm of an exponentially small value to keep its fraction."""
SIZES = tuple(10**power for power in range(3, round(math.log10(limits.SAMPLES)) + 1, 3))
WINDOW = 5
"""A trend is read from this many of the largest sizes."""
_FEWEST = 3


class Reading(NamedTuple):
    n: int
    value: Ball

    @property
    def log(self) -> float:
        """Of the value; −∞ for 0."""
        with precision(BITS):
            return -math.inf if self.value.is_zero() else float(self.value.mid().log())


def log_order(order: Order, n: int) -> float:
    total, scale = 0.0, math.log(n)
    for power in order.exponents[:-1]:
        total, scale = total + to_float(power) * scale, math.log(scale)
    return total


def log_size(growth: Leading, n: int) -> float:
    """Without its factor. Of an exponential, the logarithm of its exponent."""
    return log_order(growth.decay.order if growth.decay else growth.order, n)


@dataclass(frozen=True)
class Ladder:
    """One problem at each of SIZES that the engine can reach."""

    question: Question

    def _model(self, n: int) -> Model:
        return build_model(resolve(at_size(self.question.parsed, n)))

    def _reading(self, model: Model) -> Reading:
        formulas = [getattr(LEARNERS[method], self.question.part) for method in self.question.methods]
        value, *divisors = model.evaluate(formulas, None).values
        if any(divisor.is_zero() for divisor in divisors):
            raise zero_divisor(self.question)
        with precision(BITS):
            return Reading(model.instance.n, value / math.prod(divisors, start=arb(1)))

    @cached_property
    def _climbed(self) -> tuple[list[Model], list[Reading], BoundcalcError | None]:
        """The last unbroken run of sizes, and the refusal that ended it early."""
        models: list[Model] = []
        readings: list[Reading] = []
        refusal = None
        for n in SIZES:
            try:
                readings.append(self._reading(model := self._model(n)))
                models.append(model)
            except BoundcalcError as error:
                refusal = error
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

    def between(self) -> list[Reading] | None:
        """Readings between the last two. The sizes are too regular to show parity, or a period in log n."""
        last = self.readings[-1].n
        try:
            return [self._reading(self._model(n)) for n in (last - 1, last // 7, last // 41)]
        except BoundcalcError:
            return None

    def of(self, formula: Formula, gamma: Callable[[Model], Real] | None = None) -> Sequence[Reading] | None:
        """Another formula at the largest sizes, under Σ = 0 or under γI; None if the engine declines."""

        def read(model: Model) -> Any:
            reg = Regulariser("l2", gamma=gamma(model)) if gamma else Regulariser("none")
            return model.under(reg).evaluate([formula], None).values[0]

        try:
            return [Reading(model.instance.n, read(model)) for model in self._climbed[0][-WINDOW:]]
        except BoundcalcError:
            return None


def zero_divisor(question: Question) -> InputError:
    return InputError(
        f"--of: the joint {question.part} is 0, so there is no ratio; ask for --of {question.methods[0]}"
    )
