"""OCL's risk, worked out from the last task back to the first.

Learning a task turns the error δ into Pδ + noise, where P projects away from the task's samples.
So weights m on the squared error after the task cost σ²·V in variance, and leave the weights
diag E[P m P] on the error before it. What is left before the first task weighs w*², and is the bias.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from boundcalc.numerics.arithmetic import Scalar
from boundcalc.theory.gaussian.terms import Coordinate, Formula, Quantity, Term, Totals, support_name


def fitted(eigenvalue: Scalar, z: Scalar) -> Scalar:
    """The share of a direction that the samples fit. The shares add up to the number of samples."""
    return eigenvalue / (eigenvalue + z)


def unfitted(eigenvalue: Scalar, z: Scalar) -> Scalar:
    return z / (eigenvalue + z)


def partly_fitted(eigenvalue: Scalar, z: Scalar) -> Scalar:
    """Its sum is the slack D = n − Σ e²/(e+z)², without the cancellation."""
    return fitted(eigenvalue, z) * unfitted(eigenvalue, z)


class Step(ABC):
    def __init__(self, task: int) -> None:
        self.task = task

    @abstractmethod
    def noise(self, weights: Term) -> Formula:
        """V."""

    @abstractmethod
    def before(self, weights: Term, noise: Quantity) -> Term: ...


class Determined(Step):
    """Exact, for more samples than rank + 1: XᵀX is a Wishart matrix on the task's support."""

    def noise(self, weights: Term) -> Formula:
        def term(c: Coordinate) -> Scalar:
            # The reciprocal of a subnormal double overflows, which sends the sum to balls.
            return weights(c) * (1 / c.eigenvalue(self.task)) if c.within(support_name(self.task)) else 0

        return lambda s: s.sum(term) / (s.samples(self.task) - s.rank(self.task) - 1)

    def before(self, weights: Term, noise: Quantity) -> Term:
        return lambda c: 0 if c.within(support_name(self.task)) else weights(c)


class Interpolating(Step):
    """A random-matrix approximation, for a rank above the number of samples."""

    def __init__(self, task: int) -> None:
        super().__init__(task)
        self.z = Quantity(f"z_{task + 1}", lambda s: s.ridge(task))
        self.slack = Quantity(
            f"D_{task + 1}", lambda s: s.sum(lambda c: partly_fitted(c.eigenvalue(task), c.of(self.z)))
        )

    def noise(self, weights: Term) -> Formula:
        def term(c: Coordinate) -> Scalar:
            e, z = c.eigenvalue(self.task), c.of(self.z)
            return weights(c) * fitted(e, z) / (e + z)

        return lambda s: s.sum(term) / s.of(self.slack)

    def before(self, weights: Term, noise: Quantity) -> Term:
        def term(c: Coordinate) -> Scalar:
            e = c.eigenvalue(self.task)
            return unfitted(e, c.of(self.z)) ** 2 * (weights(c) + c.of(noise) * e)

        return term


class Parts(NamedTuple):
    bias_term: Term
    noises: tuple[Quantity, ...]
    """V of each step, the last first."""

    def bias(self, s: Totals) -> Scalar:
        return s.sum(self.bias_term)

    def variance(self, s: Totals) -> Scalar:
        return s.sigma2 * sum(s.of(noise) for noise in self.noises)

    def risk(self, s: Totals) -> Scalar:
        return self.bias(s) + self.variance(s)


def ocl_risk(steps: Sequence[Step], tasks: Sequence[int]) -> Parts:
    """The risk on `tasks` after `steps`."""
    weights: Term = lambda c: sum(c.eigenvalue(task) for task in tasks)  # noqa: E731
    noises = []
    for step in reversed(steps):
        noises.append(Quantity(f"V_{step.task + 1}", step.noise(weights)))
        weights = step.before(weights, noises[-1])
    return Parts(lambda c: weights(c) * c.signal, tuple(noises))


EXACT = ocl_risk([Determined(0), Determined(1)], (0, 1))
"""Two tasks with n > d + 1. Where every λ > 0 it is σ² Σ (1 + μ/λ)/(n − d − 1)."""
APPROXIMATION = ocl_risk([Interpolating(0), Interpolating(1)], (0, 1))
"""Two tasks with d > n."""
