"""The notation in which the Gaussian formulas are written, and its evaluation in numbers.

If all the covariances are diagonal, a trace is a sum over the coordinates, which may be infinitely many. So a
matrix is written as a *term*: a function of one coordinate `c`, which gives the matrix's entry there. A
*formula* is a function of the totals `s`, and combines sums of terms. For instance, tr(G²)/tr(G) is

    trace = Quantity("T", lambda s: s.sum(lambda c: c.spectra[0]))
    formula = lambda s: s.sum(lambda c: c.spectra[0] * c.spectra[0] / c.of(trace))

Each formula is written once, and the `c` and `s` that it is given decide what it computes. `BallTotals` gives
*balls*, which are midpoints with radii that bound their error. `boundcalc formula` gives symbols. For
covariances that do not commute, a single "coordinate" holds whole matrices (matrices.py).

A `Layout` lists the vectors and the sets of coordinates that terms may read. A `Sample` has their entries at
some coordinates, in one kind of arithmetic, and `Entries` gives those names such as `spectra`. A `Setting`
has what is the same at every coordinate, such as n.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import reduce
from typing import Any, TypeAlias, TypeVar

from flint import arb

from boundcalc.model.instance import Instance
from boundcalc.numerics.arithmetic import Sample, Scalar
from boundcalc.numerics.doubles import DoubleArithmetic
from boundcalc.numerics.entries import ball_entries, highest
from boundcalc.numerics.reals import Ball, Real, ball, point, precision, widen
from boundcalc.numerics.sums import Accuracy, sum_terms, working_bits
from boundcalc.numerics.vectors import Layout
from boundcalc.onehot.coordinate import SIGNAL, Entries, Setting
from boundcalc.onehot.formulas import Summing
from boundcalc.onehot.shift import Targets

Value = TypeVar("Value")

_GUARD_DIGITS = 4  # further digits for the quantities, which enter later sums without their radii
_NEAR_MAXIMA = 3  # candidates for a maximum, which doubles may have put in the wrong order


def free_name(task: int) -> str:
    """The name of the set of coordinates where the task's eigenvalue is positive and Σ is 0."""
    return f"free {task}"


@dataclass(frozen=True, eq=False)
class Quantity:
    """A number that is the same at every coordinate, such as a ratio of two traces.

    `name` is its symbol in the output of `boundcalc formula`, and `formula` computes it from the totals.
    """

    name: str
    formula: "GaussianFormula"


def known(name: str, value: Scalar) -> Quantity:
    """A quantity whose value is already at hand."""
    return Quantity(name, lambda s: value)


class GaussianCoordinate(Entries):
    """What a Gaussian term may use. Products keep the order that matrices need."""

    def __init__(self, sample: Sample, setting: Setting, of: Callable[[Quantity], Scalar]) -> None:
        """`of` gives a quantity in the arithmetic of the sample."""
        super().__init__(sample, setting)
        self.of = of
        self._shared: dict[Any, Any] = {}

    def once(self, term: Callable[["GaussianCoordinate"], Value], name: str | None) -> Value:
        """The value of a `shared` term. `boundcalc formula` overrides this, to print `name` in its place."""
        if term not in self._shared:
            self._shared[term] = term(self)
        return self._shared[term]  # type: ignore[no-any-return]

    def transposed(self, value: Scalar) -> Scalar:
        return value

    def sandwich(self, outer: Scalar, inner: Scalar = 1) -> Scalar:
        """outer·inner·outerᵀ."""
        return outer * inner * self.transposed(outer)

    def net(self, first: Scalar, second: Scalar) -> Scalar:
        """The sum of two values that may differ in sign.

        What doubles lose if it cancels is small beside the rest of the risk, so they need no second look.
        """
        in_doubles = isinstance(self.arithmetic, DoubleArithmetic)
        return first + second if in_doubles else self.arithmetic.net(first, second)

    def target(self, measured_on: int | None) -> Scalar:
        """What the error is measured from: that task's w*, or else the model w̄ with the least risk on all.

        They differ only at a `shifted` coordinate, where the tasks disagree on w*. The paper has none.
        """
        return Targets(self, measured_on).best if self.shifted else self.sample.values[SIGNAL]

    def offset(self, measured_on: int | None, task: int) -> Scalar:
        """The target less the task's own w*."""
        if not self.shifted:
            return 0
        return Targets(self, measured_on).offset(self.setting.signals[task])


GaussianTerm: TypeAlias = Callable[[GaussianCoordinate], Scalar]


def shared(
    term: Callable[[GaussianCoordinate], Value], name: str | None = None
) -> Callable[[GaussianCoordinate], Value]:
    """The same term, worked out once at each coordinate however often it is used."""
    return lambda c: c.once(term, name)


def total_of(*terms: GaussianTerm | None, name: str | None = None) -> GaussianTerm | None:
    """Their sum. None stands for a term that is 0 everywhere, and is never summed."""
    present = [term for term in terms if term]
    return shared(lambda c: sum((term(c) for term in present[1:]), present[0](c)), name) if present else None


class GaussianTotals(Summing[GaussianCoordinate], ABC):
    """What a Gaussian formula may use besides sums. Tasks count from 0."""

    n: Scalar = None
    sigma2: Scalar = None
    digits: int | None = None
    """The digits that the sums are taken to; None for doubles."""

    @abstractmethod
    def of(self, quantity: Quantity) -> Scalar:
        """The value of a quantity, or the symbol that stands for it."""

    @abstractmethod
    def noise(self, task: int) -> Scalar:
        """The task's σ²."""

    @abstractmethod
    def max(self, term: GaussianTerm) -> Scalar:
        """The largest value of a term that, outside the heads, falls wherever the spectra do."""

    def sums(self, terms: tuple[GaussianTerm, ...]) -> Sequence[Scalar]:
        """Several sums, which numbers get from one pass over the coordinates."""
        return [self.sum(term) for term in terms]


GaussianFormula: TypeAlias = Callable[[GaussianTotals], Scalar]


class BallTotals(GaussianTotals):
    """Sums over the coordinates, and the quantities made of them, each worked out when first asked for.

    `exact` says that the formulas are exact, and no approximation, so that their digits can be certified.
    """

    def __init__(self, instance: Instance, layout: Layout, digits: int | None, exact: bool) -> None:
        self.instance, self.exact = instance, exact
        self.digits = None if digits is None else digits + _GUARD_DIGITS
        self.accuracy: Accuracy = "double" if digits is None else "certified" if exact else "estimated"
        self.layout, self._setting = replace(layout, view=self._coordinate), Setting.of(instance)
        with precision(working_bits(self.digits)):
            self.n, self.sigma2 = arb(instance.n), ball(instance.sigma2)
        self._values: dict[Quantity, Ball] = {}
        self._points: dict[Quantity, Real] = {}
        self._sums: dict[tuple[GaussianTerm, ...], list[Ball]] = {}

    def _coordinate(self, sample: Sample) -> GaussianCoordinate:
        """A quantity enters a term as its midpoint alone; `_widened` allows for its radius afterwards."""
        numbers: dict[Quantity, Scalar] = {}

        def number(quantity: Quantity) -> Scalar:
            if quantity not in numbers:
                if quantity not in self._points:
                    value = self.of(quantity)
                    self._points[quantity] = Fraction(0) if value.is_zero() else point(value)
                numbers[quantity] = sample.arithmetic.number(self._points[quantity])
            return numbers[quantity]

        return GaussianCoordinate(sample, self._setting, number)

    def of(self, quantity: Quantity) -> Ball:
        if quantity not in self._values:
            with precision(working_bits(self.digits)):
                self._values[quantity] = arb(quantity.formula(self))
        return self._values[quantity]

    def sums(self, terms: tuple[GaussianTerm, ...]) -> Sequence[Ball]:
        if terms and terms not in self._sums:
            self._sums[terms] = self._summed(terms)
        return self._sums.get(terms, [])

    def _summed(self, terms: Sequence[GaussianTerm]) -> list[Ball]:
        values, accuracy = sum_terms(self.layout, terms, self.digits, certify=self.exact)
        if accuracy == "estimated":
            self.accuracy = accuracy
        return list(map(self._widened, values))

    def sum(self, term: GaussianTerm) -> Ball:
        return self.sums((term,))[0]

    def max(self, term: GaussianTerm) -> Ball:
        """Doubles find the candidates, and balls evaluate them.

        The term falls along an infinite tail, so only the tail's first coordinate is searched.
        """
        last = self.layout.stretches[-1]
        searched = self.layout if last.stop < math.inf else replace(self.layout, size=last.start)
        indices = sorted(highest(searched, [term], lambda values: values[0], _NEAR_MAXIMA))
        return self._widened(reduce(arb.max, ball_entries(self.layout, [term], indices, self.digits)[0]))

    def _widened(self, value: Ball) -> Ball:
        """Allow for the radii that the quantities in a term have lost.

        An exact term is a sum of non-negative parts, each with at most one quantity as a factor.
        So their relative radii bound its own. An approximation has no such bound. It is widened to one digit
        more than was asked for, which is an estimate and is reported as one.
        """
        if self.digits is None:
            return value
        if not self.exact:
            return widen(value, value * arb(10) ** (_GUARD_DIGITS - 1 - self.digits))
        used = (self._values[quantity] for quantity in self._points)
        return widen(value, value * sum((x.rad() / abs(x.mid()) for x in used if not x.is_exact()), arb(0)))

    def noise(self, task: int) -> Ball:
        return ball(self.instance.tasks[task].sigma2)
