"""What a formula may ask of the numbers it runs on.

In the one-hot design, a coordinate of chance p is seen N ~ Bin(n, p) times, and its share of the risk is a
formula in expectations over N. For example, a task leaves P(N = 0)·w*² of bias there, and adds a variance of
σ²·E[1/N; N > 0], which is the mean of 1/N·1{N > 0}. Such a formula of one coordinate is called a *term*.

A term is written once, with + × / and whole powers of non-negative values, and the methods of `Arithmetic`.
The same text then runs on arrays of doubles, on *balls* (midpoints with a proved radius), on bounds over
complex regions, and on symbols. A `shift` is added to N by a penalty, as nγ is by Σ = γI.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import reduce
from operator import add, mul
from typing import Any, NamedTuple, TypeAlias

Scalar: TypeAlias = Any
"""A value of whichever arithmetic is in use."""


class Count(NamedTuple):
    """N ~ Bin(trials, p). `log_miss` is log(1 − p), kept apart because 1 − p may round badly."""

    trials: Any
    p: Scalar
    log_miss: Scalar


class Arithmetic(ABC):
    @abstractmethod
    def number(self, value: Any) -> Scalar:
        """An exact constant of the problem, such as n or σ²."""

    @abstractmethod
    def chance(self, count: Count, hits: int) -> Scalar:
        """P(N = hits)."""

    @abstractmethod
    def at_least(self, count: Count, hits: int) -> Scalar:
        """P(N ≥ hits), for hits ≥ 1."""

    @abstractmethod
    def mean_inverse(self, counts: Sequence[Count], shift: Scalar, power: int) -> Scalar:
        """E[(N + shift)^−power; N > 0] for the sum N of independent counts; power is 1 or 2."""

    def mean_damped(self, counts: Sequence[Count], shift: Scalar) -> Scalar:
        """E[N/(N + shift)²] for the sum N of independent counts.

        A binomial count has E[N·f(N)] = n·p·E f(N′ + 1), where N′ has one trial fewer. So each count adds
        n·p·E[(N′ + 1 + shift)⁻²], and nothing is subtracted.
        """
        parts, shifted = [], shift + 1
        for place, count in enumerate(counts):
            fewer = [*counts[:place], count._replace(trials=count.trials - 1), *counts[place + 1 :]]
            unseen = reduce(mul, (self.chance(each, 0) for each in fewer))
            inverse_square = unseen / shifted**2 + self.mean_inverse(fewer, shifted, 2)
            parts.append(self.number(count.trials) * count.p * inverse_square)
        return reduce(add, parts)

    def net(self, first: Scalar, second: Scalar) -> Scalar:
        """The sum of two values that may differ in sign, and so cancel. Nothing may be divided by it."""
        return first + second

    def share(self, part: Scalar, rest: Scalar) -> Scalar:
        """part/(part + rest), for part > 0."""
        return part / (part + rest)


class Sample(NamedTuple):
    """What a term sees: one coordinate, or an array of coordinates that belong to the same sets.

    `values` has the entry of each vector by name, `log_miss` has log(1 − p) for the vectors that are
    chances, and `marks` has the names of the sets, such as J and K, that hold the coordinates.
    """

    arithmetic: Arithmetic
    values: Mapping[str, Scalar]
    log_miss: Mapping[str, Scalar]
    marks: frozenset[str]


class OutOfRange(Exception):
    """Doubles cannot be trusted with this input; the caller turns to balls."""
