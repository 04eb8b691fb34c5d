"""The arithmetic of NumPy arrays of balls. Each distinct binomial expectation is worked out once."""

from collections.abc import Callable, Sequence
from itertools import repeat
from typing import Any

import numpy as np
from flint import arb, ctx

from boundcalc.numerics import binomial
from boundcalc.numerics.arithmetic import Arithmetic, Count, Scalar
from boundcalc.numerics.reals import Ball, Real, ball, widen

__all__ = ["BallArithmetic", "widen"]

_REMEMBERED = 1 << 16
_COSTLY_BITS = 500  # from this precision on, an exponential costs more than remembering it


class BallArithmetic(Arithmetic):
    """Arrays of balls, at the precision in force. `Count.log_miss` is None where p cannot be told from 1."""

    def __init__(self) -> None:
        self._known: dict[Any, Any] = {}
        self._shared: dict[Any, Ball] = {}
        self._constants: dict[Real | int, Ball] = {}

    def number(self, value: Real | int) -> Ball:
        if value not in self._constants:
            self._constants[value] = ball(value)
        return self._constants[value]

    def chance(self, count: Count, hits: int) -> Scalar:
        if hits == 0 and ctx.prec < _COSTLY_BITS and not any(miss is None for miss in count.log_miss):
            return np.exp(count.log_miss * arb(count.trials))
        return self._each(_chance, [count], hits)

    def at_least(self, count: Count, hits: int) -> Scalar:
        return self._each(binomial.at_least, [count], hits)

    def mean_inverse(self, counts: Sequence[Count], shift: Scalar, power: int) -> Scalar:
        if power == 2 and len(counts) == 1 and not isinstance(shift, int):
            return self._each(binomial.inverse_square_and_damped, counts, shift)[:, 0]
        return self._each(binomial.mean_inverse, counts, shift, power)

    def mean_damped(self, counts: Sequence[Count], shift: Scalar) -> Scalar:
        if len(counts) > 1:
            return super().mean_damped(counts, shift)
        return self._each(binomial.inverse_square_and_damped, counts, shift)[:, 1]

    def shared(self, values: Scalar) -> Scalar:
        """The same balls, with equal ones as one object: real data repeat, and `_each` then sees it."""
        if len(self._shared) > _REMEMBERED:
            self._shared.clear()
        return np.array([self._shared.setdefault(_identity(value), value) for value in values])

    def _each(self, kernel: Callable[..., Any], counts: Sequence[Count], shift: Scalar, *fixed: int) -> Any:
        """kernel(counts, shift, *fixed) for each row, worked out once for the same objects in any order."""
        if len(self._known) > _REMEMBERED:
            self._known.clear()
        shifts = self.shared(shift) if np.ndim(shift) else [shift] * len(counts[0].p)
        chances = zip(*(zip(repeat(count.trials), map(id, count.p)) for count in counts), strict=True)
        keys = zip(repeat((kernel, fixed)), map(id, shifts), map(tuple, map(sorted, chances)))
        results = []
        for row, key in enumerate(keys):
            if (known := self._known.get(key)) is None:
                # The arguments are kept with the answer, so that no other object can get their ids.
                own = [Count(trials, p[row], log_miss[row]) for trials, p, log_miss in counts], shifts[row]
                known = self._known[key] = kernel(*own, *fixed), own
            results.append(known[0])
        return np.array(results, dtype=object)


def _chance(counts: Sequence[Count], hits: int) -> Ball:
    return binomial.chance_of(counts[0], hits)


def _identity(value: Ball) -> Any:
    return (value.mid().man_exp(), value.rad().man_exp()) if value.is_finite() else None
