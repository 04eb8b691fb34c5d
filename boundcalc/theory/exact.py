"""The exact one-hot risk. A term is a function of one Coordinate; a formula combines sums of terms."""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple, Protocol, TypeAlias

from boundcalc.numerics.arithmetic import Scalar
from boundcalc.theory.coordinate import Coordinate, Frozen

Term: TypeAlias = Callable[[Coordinate], Scalar]


class Totals(Protocol):
    """What a formula may use: sums over the coordinates, and the constants of the problem."""

    def sum(self, term: Term) -> Scalar: ...

    @property
    def n(self) -> Scalar: ...
    @property
    def sigma2(self) -> Scalar: ...
    @property
    def gamma(self) -> Scalar:
        """Of Σ = γI."""

    @property
    def k(self) -> Scalar:
        """Of the top-k Σ."""

    @property
    def alpha(self) -> Scalar:
        """Of a power law in task 1."""


Formula: TypeAlias = Callable[[Totals], Scalar]


class Parts(NamedTuple):
    """A risk as two terms. The variance term leaves out the factor σ²."""

    bias_term: Term
    variance_term: Term

    def bias(self, s: Totals) -> Scalar:
        return s.sum(self.bias_term)

    def variance(self, s: Totals) -> Scalar:
        return s.sigma2 * s.sum(self.variance_term)

    def risk(self, s: Totals) -> Scalar:
        return self.bias(s) + self.variance(s)

    def mapped(self, change: Callable[[Term], Term]) -> "Parts":
        return Parts(change(self.bias_term), change(self.variance_term))


@cache
def unregularised(term: Term) -> Term:
    """The same term under Σ = 0."""
    return lambda c: term(c.plain)


def joint_bias(c: Coordinate) -> Scalar:
    return c.weight * math.prod(step.unseen for step in c.free_steps) * c.signal


def joint_variance(c: Coordinate) -> Scalar:
    return c.weight * c.joint_noise


def grcl_bias(c: Coordinate) -> Scalar:
    return c.weight * c.unlearnt * c.signal


def grcl_variance(c: Coordinate) -> Scalar:
    return c.weight * c.noise


def remembered(c: Coordinate) -> Scalar:
    """The chance that the empirical Σ holds this coordinate when the last task begins."""
    held = c.arithmetic.at_least(c.counts[0], c.setting.least_count)
    missed = c.q_mu
    for step in c.free_steps[1:-1]:
        held, missed = held + missed * c.arithmetic.at_least(step.count, 1), missed * step.unseen
    return held


def gamma_term(task: int) -> Term:
    """γ while `task` is learnt, to be read at single coordinates; it may be infinite."""

    def gamma(c: Coordinate) -> Scalar:
        step = c.steps[task]
        return math.inf if isinstance(step, Frozen) else 0 if step.gamma is None else step.gamma

    return gamma


JOINT = Parts(joint_bias, joint_variance)
GRCL = Parts(grcl_bias, grcl_variance)
OCL = GRCL.mapped(unregularised)
METHODS = {"joint": JOINT, "ocl": OCL, "grcl": GRCL}
