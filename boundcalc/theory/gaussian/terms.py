"""What a Gaussian formula is made of: terms of one coordinate, and named quantities that sum them.

Values may be arrays, balls or symbols. Membership of a set is always a plain bool.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeAlias

from boundcalc.numerics.arithmetic import Sample, Scalar
from boundcalc.theory.coordinate import SIGNAL, spectrum_name


def support_name(task: int) -> str:
    """The set where the task's eigenvalue is not 0."""
    return f"support {task}"


class Totals(Protocol):
    """What a formula may use. Tasks count from 0."""

    def sum(self, term: "Term") -> Scalar: ...

    def max(self, term: "Term") -> Scalar:
        """Of a term that, outside the heads, falls wherever the spectra do."""

    def of(self, quantity: "Quantity") -> Scalar:
        """The value of a quantity, or the symbol that stands for it."""

    def samples(self, task: int) -> Scalar: ...

    def rank(self, task: int) -> Scalar:
        """How many of the task's eigenvalues are not 0."""

    def ridge(self, task: int) -> Scalar:
        """The z at which `ocl.fitted` sums to the task's number of samples."""

    @property
    def n(self) -> Scalar: ...
    @property
    def sigma2(self) -> Scalar: ...


Formula: TypeAlias = Callable[[Totals], Scalar]


@dataclass(frozen=True, eq=False)
class Quantity:
    """A number that is the same at every coordinate, such as κ."""

    name: str
    formula: Formula


class Coordinate:
    def __init__(self, sample: Sample, of: Callable[[Quantity], Scalar]) -> None:
        self.sample, self.of = sample, of

    def within(self, name: str) -> bool:
        return name in self.sample.marks

    def eigenvalue(self, task: int) -> Scalar:
        return self.sample.values[spectrum_name(task)]

    @property
    def mu(self) -> Scalar:
        return self.eigenvalue(0)

    @property
    def lam(self) -> Scalar:
        return self.eigenvalue(1)

    @property
    def signal(self) -> Scalar:
        """w*²."""
        return self.sample.values[SIGNAL] * self.sample.values[SIGNAL]


Term: TypeAlias = Callable[[Coordinate], Scalar]
