"""The risks of the learners as results hold them, from formulas or as means over simulated runs.

A `Method` is one learner's entry: its memory, and its risk from each source that there is. `Methods` holds
one entry for each learner. The sources are the exact formula, the paper's bound, an approximation and a
simulation. Their fields are the keys of the JSON. A `Number` is a float, or has more digits under --digits,
and a `Ball` is a midpoint with a radius that encloses the true value. `Moments` keeps the running mean and
standard error of a simulation.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Self, TypeVar

import numpy as np

from boundcalc.io.output.numbers import Interval, Number, interval, number, ratio
from boundcalc.io.output.result import Record
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.reals import Ball, precision
from boundcalc.numerics.sums import Accuracy, working_bits

T = TypeVar("T")

PARTS = ("bias", "variance", "risk")


@dataclass(frozen=True, eq=False, repr=False)
class Enclosure(Record):
    """Proved bounds on each part of a risk."""

    bias: Interval
    variance: Interval
    risk: Interval


@dataclass(frozen=True, eq=False, repr=False)
class Risk(Record):
    """An expected excess risk, which is the sum of a bias and a variance."""

    bias: Number
    variance: Number
    risk: Number
    enclosure: Enclosure | None = None
    """Proved bounds on the three values, if the result is certified."""


@dataclass(frozen=True, eq=False, repr=False)
class Approximation(Risk):
    """A risk by random-matrix theory."""

    tolerance: float | None = None
    """The relative error of `risk` that simulations bear out; it is not proved. None for real features."""


@dataclass(frozen=True, eq=False, repr=False)
class Simulated(Record):
    """The mean risk of one method. Its parts are known where the noise is integrated out."""

    risk: float
    stderr: float
    bias: float | None = None
    variance: float | None = None
    task1_bias: float | None = None
    """The bias of the risk on task 1 alone."""
    task1_variance: float | None = None
    task1_bias_stderr: float | None = None
    task1_variance_stderr: float | None = None
    _: KW_ONLY
    accuracy: None = None
    """A key of the JSON that only results on real labels fill."""


class Moments(NamedTuple):
    """A summary of some runs, which takes the same room however many they are."""

    runs: int
    mean: Doubles
    spread: Doubles
    """The root of the summed squared deviations; the sum itself could overflow or vanish."""

    @classmethod
    def of(cls, values: Doubles) -> "Moments":
        """The moments of an array whose last axis is the run."""
        mean = values.mean(axis=-1, keepdims=True)
        return cls(values.shape[-1], mean[..., 0], np.hypot.reduce(values - mean, axis=-1, initial=0.0))

    def merged(self, other: "Moments") -> "Moments":
        """The moments of both sets of runs.

        Squared deviations add up, plus (m₂ − m₁)²·n₁n₂/(n₁ + n₂) for the means m and the numbers of runs n.
        """
        runs, gap = self.runs + other.runs, other.mean - self.mean
        between = gap * math.sqrt(self.runs * other.runs / runs)
        spread = np.hypot(np.hypot(self.spread, other.spread), between)
        return Moments(runs, self.mean + gap * (other.runs / runs), spread)

    @property
    def stderr(self) -> Doubles:
        return self.spread / math.sqrt(self.runs * (self.runs - 1))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Method(Record):
    """One learner's memory and its risk, from each source that there is."""

    memory: int | Number | None = None
    """Vectors stored (nonzero γ, directions or samples), or their expected number.

    None where that is everything, or infinite.
    """
    exact: Risk | Any = None
    """None where no formula is known. Typed with Any, so that users need no check before `.exact.risk`."""
    bound: Risk | Any = None
    ratio: Number | None = None
    """The exact risk over the bound."""
    approximation: Approximation | None = None
    """The risk by random-matrix theory, only in the Gaussian design."""
    simulated: Simulated | None = None
    """From `risk` on matrices that are not one-hot: the mean risk over sampled data sets."""
    infinite: bool = False
    """Whether the expected risk is known to be infinite, so that no source has a figure."""
    best: Mapping[str, Number] | None = None
    """The value that was found for each of --ridge, --strength, --decay and --average that is `best`."""

    def as_inexact(self) -> "Method":
        """The method where only the covariances are known, so that a Gaussian risk is not the exact one."""
        if self.exact is None:
            return self
        guess = Approximation(self.exact.bias, self.exact.variance, self.exact.risk)
        return replace(self, exact=None, approximation=guess)


@dataclass(frozen=True, eq=False, repr=False)
class Methods(Record, Mapping[str, T], Generic[T]):
    """One entry a learner, as `methods.grcl` or `methods["grcl"]`. Some are there only if asked for."""

    joint: T
    ocl: T
    grcl: T
    _others: Mapping[str, T] = field(default_factory=dict)

    @classmethod
    def of(cls, entries: Mapping[str, T], **fields: Any) -> Self:
        others = dict(entries)
        return cls(others.pop("joint"), others.pop("ocl"), others.pop("grcl"), others, **fields)

    def with_grcl(self, grcl: T) -> "Methods[T]":
        return Methods(self.joint, self.ocl, grcl, self._others)

    def mapped(self, change: Callable[[T], T]) -> "Methods[T]":
        return Methods.of({name: change(entry) for name, entry in self.items()})

    def _entries(self) -> dict[str, T]:
        return {"joint": self.joint, "ocl": self.ocl, "grcl": self.grcl, **self._others}

    def __getitem__(self, name: str) -> T:
        return self._entries()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries())

    def __len__(self) -> int:
        return len(self._entries())

    if TYPE_CHECKING:
        replay: T = field(init=False)
        projection: T = field(init=False)
        average: T = field(init=False)
    else:

        def __getattr__(self, name: str) -> T:
            if name not in vars(self).get("_others", ()):
                raise AttributeError(f"there is no learner {name!r} here; ask for it in the Problem")
            return self._others[name]


def risk_from(bias: Ball, variance: Ball, accuracy: Accuracy, digits: int | None) -> Risk:
    """A Risk from its two parts as balls. It has an enclosure if its digits are certified."""
    with precision(working_bits(digits)):
        parts = (bias, variance, bias + variance)
    enclosure = None
    if accuracy == "certified" and digits is not None:
        enclosure = Enclosure(*(interval(part, digits) for part in parts))
    return Risk(number(bias, digits), number(variance, digits), number(parts[2], digits), enclosure)


def method_from(
    sources: Sequence[tuple[Ball, Ball]], memory: int | Number | None, accuracy: Accuracy, digits: int | None
) -> Method:
    """A Method from pairs (bias, variance): the exact one, and then that of the paper's formula, if any."""
    exact, bound = sources[0], sources[1] if len(sources) > 1 else None
    with precision(working_bits(digits)):
        quotient = None if bound is None else ratio(exact[0] + exact[1], bound[0] + bound[1], digits)
    return Method(
        memory=memory,
        exact=risk_from(*exact, accuracy, digits),
        bound=None if bound is None else risk_from(*bound, accuracy, digits),
        ratio=quotient,
    )
