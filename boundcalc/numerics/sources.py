"""Where a vector's entries come from: a constant, a table or a function of the index i.

A *source* gives an entry in three ways: exactly, as a double, and as a ball. If it has a `trend`, it is
smooth and monotone, so that a long sum over it can become an integral. `Scaled`, `Moved`, `Permuted` and
`Added` build on other sources. For example, the paper's μᵢ ∝ i^−α is a `Monomial`, a file is `Tabulated`,
and a spectrum with its first k entries reversed is `Moved` on those, with step −1.

A `Real` is a Fraction or an exact irrational number, and a *ball* is a midpoint with a radius that encloses
the value. `accurately` repeats a computation in balls with more bits until cancellation has done no harm.

A source never changes. It is not declared frozen, as every generated method adds to the start-up time.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from flint import arb, ctx

from boundcalc.numerics import reals
from boundcalc.numerics.doubles import LARGEST, Doubles, Integers
from boundcalc.numerics.reals import DOUBLE_BITS, Ball, Real, accurately, compare, lazily, precision, to_float

Balls: TypeAlias = np.ndarray[Any, np.dtype[np.object_]]

_LOST_BITS = 16  # an entry that loses more than these to rounding is worked out again
_INDEX_BITS = 5000  # guard bits for the farthest index that a sum visits


class Source(ABC):
    """A vector's entries by index. Indices come as origin + offsets, as a double cannot hold them all."""

    @property
    def trend(self) -> int | None:
        """−1, 0 or 1 if smooth, monotone and of one sign; None if it must be read entry by entry."""
        return None

    @property
    def provable(self) -> bool:
        """Whether its balls are proved, and if it is smooth, whether a long sum over it can be proved."""
        return True

    @abstractmethod
    def exact(self, index: int) -> Real: ...

    @abstractmethod
    def doubles(self, origin: int, offsets: Doubles) -> Doubles: ...

    def consecutive(self, origin: int, count: int) -> Doubles:
        """`doubles` at the offsets 0, 1, …, count − 1, which a table need not look up one by one."""
        return self.doubles(origin, np.arange(count, dtype=float))

    def ball(self, index: int | Ball) -> Ball:
        """The entry as a ball. A smooth source, but for `Added`, also takes indices that are not whole."""
        return reals.ball(self.exact(index))

    def balls(self, indices: Sequence[int | Ball]) -> Balls:
        return np.array([self.ball(index) for index in indices])

    def order_keys(self, origin: int) -> Doubles | None:
        """Doubles that compare exactly as the entries from `origin` on do, if such are at hand."""
        return None


@dataclass(eq=False, repr=False)
class Constant(Source):
    """The same entry at every index."""

    value: Real

    @property
    def trend(self) -> int:
        return 0

    def exact(self, index: int) -> Real:
        return self.value

    def doubles(self, origin: int, offsets: Doubles) -> Doubles:
        return np.full(len(offsets), to_float(self.value))


ZERO = Constant(Fraction(0))


@dataclass(eq=False, repr=False)
class Tabulated(Source):
    """Entries from index `start` on. Without `values`, the doubles are themselves exact."""

    start: int
    rounded: Doubles
    values: Sequence[Real] | None = None
    total: Callable[[], Real] | None = None
    """A faster way to the exact sum of all the values."""
    right_digits: int | None = None
    """An estimate of how many digits of the values are right, if they are rounded."""

    @property
    def provable(self) -> bool:
        return self.right_digits is None

    def ball(self, index: int) -> Ball:
        value = super().ball(index)
        return value if self.right_digits is None else reals.widen(value, value / 10**self.right_digits)

    @classmethod
    def of(cls, start: int, values: Sequence[Real]) -> "Tabulated":
        return cls(start, np.array([to_float(value) for value in values]), values)

    def exact(self, index: int) -> Real:
        row = index - self.start
        return Fraction(self.rounded[row]) if self.values is None else self.values[row]

    def doubles(self, origin: int, offsets: Doubles) -> Doubles:
        return self.rounded[offsets.astype(np.intp) + (origin - self.start)]

    def consecutive(self, origin: int, count: int) -> Doubles:
        view = self.rounded[origin - self.start :][:count]
        view.flags.writeable = False
        return view

    def balls(self, indices: Sequence[int]) -> Balls:
        if self.values is not None or not self.provable:
            return super().balls(indices)
        return np.array(list(map(arb, self.rounded[np.array(indices) - self.start].tolist())))

    def order_keys(self, origin: int) -> Doubles | None:
        return self.consecutive(origin, len(self.rounded)) if self.values is None else None


@dataclass(eq=False, repr=False)
class Monomial(Source):
    """factor · i^power · ratio^(i−1) · log(i+1)^logs, on a range where that is monotone."""

    factor: Real = Fraction(1)
    power: Real = Fraction(0)
    ratio: Real = Fraction(1)
    logs: Real = Fraction(0)

    @cached_property
    def trend(self) -> int | None:
        """As `Source.trend`; None if the factors pull in different directions."""
        trends = {compare(self.power, 0), compare(self.ratio, 1), compare(self.logs, 0)} - {0}
        return None if len(trends) > 1 else sum(trends) * compare(self.factor, 0)

    @property
    def provable(self) -> bool:
        return self.logs == 0

    def exact(self, index: int) -> Real:
        value = self.factor * reals.power(Fraction(index), self.power) * reals.power(self.ratio, index - 1)
        return value * reals.power(lazily(arb.log, index + 1), self.logs)

    @cached_property
    def _rounded(self) -> list[float]:
        return [to_float(x) for x in (self.factor, self.power, self.log_ratio, self.logs)]

    def doubles(self, origin: int, offsets: Doubles) -> Doubles:
        factor, power, log_ratio, logs = self._rounded
        index = float(origin) + offsets
        values: Doubles = factor * index**power
        if log_ratio:
            values *= np.exp((index - 1) * log_ratio)
        return values * np.log1p(index) ** logs if logs else values

    def ball(self, index: int | Ball) -> Ball:
        index = arb(index)
        return accurately(lambda: self.at(index), _INDEX_BITS) if index.is_exact() else self.at(index)

    def balls(self, indices: Sequence[int | Ball]) -> Balls:
        found, wanted = self.at(np.array(list(map(arb, indices)))), ctx.prec - _LOST_BITS
        for row, entry in enumerate(found):
            if entry.rel_accuracy_bits() < wanted:
                found[row] = self.ball(indices[row])
        return np.asarray(found)

    def at(self, index: Ball | Balls) -> Any:
        """The formula in balls, at the precision in force and with no guard bits."""
        value = reals.raw_ball(self.factor) * index ** reals.raw_ball(self.power)
        if self.ratio != 1:
            value *= np.exp((index - 1) * reals.ball(self.log_ratio))
        return value * np.log1p(index) ** reals.raw_ball(self.logs) if self.logs != 0 else value

    @cached_property
    def log_ratio(self) -> Real:
        return Fraction(0) if self.ratio == 1 else lazily(arb.log, self.ratio)


@dataclass(eq=False, repr=False)
class Function(Source):
    """Any formula. It is evaluated in balls even for doubles, since it may cancel.

    `at_ball` takes any real index, `at_index` is exact at a whole one, and `direction` is the trend.
    """

    at_ball: Callable[[Ball], Ball]
    at_index: Callable[[int], Real]
    direction: int

    @property
    def trend(self) -> int:
        return self.direction

    @property
    def provable(self) -> bool:
        return False

    def exact(self, index: int) -> Real:
        return self.at_index(index)

    def ball(self, index: int | Ball) -> Ball:
        return accurately(lambda: self.at_ball(arb(index).mid()), _INDEX_BITS)

    def doubles(self, origin: int, offsets: Doubles) -> Doubles:
        with precision(DOUBLE_BITS):
            return np.array([self._rounded(arb(offset) + origin) for offset in offsets.tolist()])

    def _rounded(self, index: Ball) -> float:
        """The entry as a double. If a rough ball shows that it underflows, no more digits are sought."""
        rough = self.at_ball(index)
        return 0.0 if float(rough.abs_upper()) == 0 else float(self.ball(index))


@dataclass(eq=False, repr=False)
class Scaled(Source):
    """A source times a positive factor."""

    source: Source
    factor: Real

    @property
    def trend(self) -> int | None:
        return self.source.trend

    @property
    def provable(self) -> bool:
        return self.source.provable and reals.is_proved(self.factor)

    def exact(self, index: int) -> Real:
        return self.source.exact(index) * self.factor

    def ball(self, index: int | Ball) -> Ball:
        return self.source.ball(index) * reals.ball(self.factor)

    def balls(self, indices: Sequence[int | Ball]) -> Balls:
        return np.asarray(self.source.balls(indices) * reals.ball(self.factor))

    @cached_property
    def _moderate_factor(self) -> float | None:
        """The factor as a double; None if it is so extreme that the unscaled entries may not fit doubles."""
        factor = to_float(self.factor)
        return factor if 1 / LARGEST < factor < LARGEST else None

    def consecutive(self, origin: int, count: int) -> Doubles:
        if self._moderate_factor is None:
            return super().consecutive(origin, count)
        return self.source.consecutive(origin, count) * self._moderate_factor

    def doubles(self, origin: int, offsets: Doubles) -> Doubles:
        if self._moderate_factor is not None:
            return self.source.doubles(origin, offsets) * self._moderate_factor
        with precision(DOUBLE_BITS):
            indices = (origin + (int(x) if x.is_integer() else arb(x)) for x in offsets.tolist())
            return np.array([float(self.ball(index)) for index in indices])

    def order_keys(self, origin: int) -> Doubles | None:
        return self.source.order_keys(origin)


@dataclass(eq=False, repr=False)
class Moved(Source):
    """Entry i is the source's entry shift + step·i, with step ±1. Its stretch is finite."""

    source: Source
    shift: int
    step: int

    @property
    def trend(self) -> int | None:
        return None if self.source.trend is None else self.source.trend * self.step

    @property
    def provable(self) -> bool:
        return self.source.provable

    def exact(self, index: int) -> Real:
        return self.source.exact(self.shift + self.step * index)

    def ball(self, index: int | Ball) -> Ball:
        return self.source.ball(self.shift + self.step * index)

    def doubles(self, origin: int, offsets: Doubles) -> Doubles:
        return self.source.doubles(self.shift + self.step * origin, self.step * offsets)


@dataclass(eq=False, repr=False)
class Permuted(Source):
    """Entry start + j is the source's entry start + rows[j]."""

    source: Source
    start: int
    rows: Integers

    @property
    def provable(self) -> bool:
        return self.source.provable

    def exact(self, index: int) -> Real:
        return self.source.exact(self.start + int(self.rows[index - self.start]))

    def doubles(self, origin: int, offsets: Doubles) -> Doubles:
        rows = self.rows[offsets.astype(np.intp) + (origin - self.start)]
        return self.source.doubles(self.start, rows.astype(float))


@dataclass(eq=False, repr=False)
class Added(Source):
    """The sum of sources with non-negative entries. It is ranked and compared, but never integrated."""

    sources: tuple[Source, ...]

    @property
    def trend(self) -> int | None:
        trends = {source.trend for source in self.sources} - {0}
        return None if len(trends) > 1 else next(iter(trends), 0)

    @property
    def provable(self) -> bool:
        return all(source.provable for source in self.sources)

    def exact(self, index: int) -> Real:
        return sum((source.exact(index) for source in self.sources), Fraction(0))

    def doubles(self, origin: int, offsets: Doubles) -> Doubles:
        return np.asarray(sum(source.doubles(origin, offsets) for source in self.sources))
