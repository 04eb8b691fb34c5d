"""What a Gaussian formula adds to a one-hot one: its terms may use sums that were worked out before.

For covariances that do not commute, the one "coordinate" holds whole matrices, and a sum is a trace.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from boundcalc.numerics.arithmetic import Sample, Scalar
from boundcalc.numerics.doubles import DoubleArithmetic
from boundcalc.theory.coordinate import SIGNAL, Entries, Setting
from boundcalc.theory.exact import Summing
from boundcalc.theory.shift import Targets

Value = TypeVar("Value")


def free_name(task: int) -> str:
    """The set that the task sees and Σ leaves free."""
    return f"free {task}"


@dataclass(frozen=True, eq=False)
class Quantity:
    """A number that is the same at every coordinate, such as κ, with the name that `formula` gives it."""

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
        """The value of a `shared` term. A general formula gives its name instead."""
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
        """What the error is measured from: that task's w*, or else the best single fit w̄."""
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
