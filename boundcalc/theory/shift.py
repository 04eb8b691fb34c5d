"""The squared bias at a coordinate where task 1 wants w₁ and the later tasks want w₂ (docs/model.md).

The best single value is w̄ = θw₁ + (1 − θ)w₂, where θ is task 1's share of the weight. Without noise,
a learner ends at a random mixture of 0, w₁ and w₂, so its error needs only the moments of the mixing weights.
"""

from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from functools import wraps
from typing import Any, NamedTuple

import numpy as np

from boundcalc.numerics.arithmetic import Arithmetic, Count, Sample, Scalar
from boundcalc.numerics.balls import BallArithmetic
from boundcalc.numerics.reals import Ball, ball, lazily
from boundcalc.theory.coordinate import LATER_SIGNAL, SIGNAL, Coordinate, Entries, Frozen, Step, mean_inverse
from boundcalc.theory.exact import Term, Totals


class Mixing(NamedTuple):
    """A random weight X between 0 and 1, by three moments. None of them is found by subtraction."""

    part: Scalar = 1
    """E X."""
    rest: Scalar = 0
    """E(1 − X)."""
    both: Scalar = 0
    """E X(1 − X)."""

    def mean_square(self, arithmetic: Arithmetic, x: Scalar, y: Scalar, gap: Scalar) -> Scalar:
        """E(Xx + (1 − X)y)² = x² E X + y² E(1 − X) − (x − y)² E X(1 − X). `gap` is x − y; signs are free."""
        return arithmetic.net(x * x * self.part + y * y * self.rest, -1 * gap * gap * self.both)


class Distances:
    """The distances between 0, w₁, w₂ and w̄. On the one task `measured_on`, w̄ is that task's own w*.

    `gap` is w₂ − w₁, `best` is w̄, `from_w1` is w̄ − w₁ and `from_w2` is w₂ − w̄.
    """

    def __init__(self, c: Entries, measured_on: int | None = None) -> None:
        arithmetic, later = c.arithmetic, sum(c.spectra[2:], c.lam)
        task = c.setting.measured_on if measured_on is None else measured_on
        self.w1, self.w2 = c.sample.values[SIGNAL], c.sample.values[LATER_SIGNAL]
        if task is None:
            shares = arithmetic.share(c.mu, later), arithmetic.share(later, c.mu)
        else:  # on one task alone, w̄ is that task's own w*
            shares = (0, 1) if task else (1, 0)
        self.gap = arithmetic.net(self.w2, -1 * self.w1)
        self.best = arithmetic.net(shares[0] * self.w1, shares[1] * self.w2)
        self.from_w1, self.from_w2 = shares[1] * self.gap, shares[0] * self.gap


def floor_term(c: Coordinate) -> Scalar:
    """Σ_t p_t (w_t − w̄)² = μλ(w₂ − w₁)²/(μ + λ), the risk of w̄; λ sums the later tasks' chances."""
    if not c.shifted:
        return 0
    targets = Distances(c)
    return c.mu * targets.from_w1 * targets.gap


def floor(s: Totals) -> Scalar:
    """The risk of the best single model. Every other risk is the excess over it."""
    return s.sum(floor_term)


def _left_by(step: Step) -> Mixing:
    """The weight X = a/(N + a) that a step leaves on the value before it, for N sightings and a = nγ.

    X = 1 if N = 0. E(1 − X) = E N/(N + a) = n·p·E 1/(N′ + 1 + a), where N′ has one trial fewer than N.
    """
    arithmetic, count = step.arithmetic, step.count
    if isinstance(step, Frozen):
        return Mixing()
    if step.gamma is None:
        return Mixing(step.unseen, arithmetic.at_least(count, 1), 0)
    fewer, mean = count._replace(trials=count.trials - 1), arithmetic.number(count.trials) * count.p
    return Mixing(
        step.unseen + step.pull * arithmetic.mean_inverse([count], step.pull, 1),
        mean * mean_inverse(arithmetic, fewer, shift=step.pull + 1),
        step.pull * step.fresh,
    )


def _held(steps: Sequence[Step]) -> Mixing:
    """The weight that the steps leave on the value before them all: the product of their own weights.

    For independent X and Y, E(1 − XY) = E(1 − X) + E X·E(1 − Y), and
    E XY(1 − XY) = E X(1 − X)·E Y + E X²·E Y(1 − Y). `squared` is E X² of the product so far.
    """
    held, squared = Mixing(), 1
    for step in steps:
        own = _left_by(step)
        held = Mixing(
            held.part * own.part, held.rest + held.part * own.rest, held.both * own.part + squared * own.both
        )
        squared = squared * step.keep
    return held


def error_after(c: Coordinate, steps: Sequence[Step]) -> Scalar:
    """E(w − w̄)² without noise, for a learner that takes the tasks in turn.

    Task 1 leaves w₁ if it sees the coordinate, and 0 if not. The later steps mix that with w₂.
    """
    arithmetic, targets, held = c.arithmetic, Distances(c), _held(steps[1:])
    from_w1 = held.mean_square(arithmetic, targets.from_w1, targets.from_w2, targets.gap)
    from_zero = held.mean_square(arithmetic, targets.best, targets.from_w2, targets.w2)
    return arithmetic.at_least(steps[0].count, 1) * from_w1 + steps[0].unseen * from_zero


def pooled_error(c: Coordinate, counts: Mapping[int, Count]) -> Scalar:
    """E[(w − w̄)²; N > 0] without noise, for the mean label of a pool with N_t samples of task t.

    The weight on w₁ is X = N₁/N.
    """
    later, targets = [task for task in counts if task], Distances(c)
    first = [0] if 0 in counts else []
    weight = Mixing(
        sum(c.size_biased(counts, [task], 1) for task in first),
        sum(c.size_biased(counts, [task], 1) for task in later),
        sum(c.size_biased(counts, [one, other], 2) for one in first for other in later),
    )
    return weight.mean_square(c.arithmetic, targets.from_w1, targets.from_w2, targets.gap)


class _ExactArithmetic(Arithmetic):
    """Fractions for a count whose chance is 0 or 1; for the others, balls of whatever precision is needed."""

    def number(self, value: Any) -> Scalar:
        return Fraction(value) if isinstance(value, int) else value

    def chance(self, count: Count, hits: int) -> Scalar:
        return _expected([count], lambda total: total == hits, lambda balls, c: balls.chance(c[0], hits))

    def at_least(self, count: Count, hits: int) -> Scalar:
        return _expected([count], lambda total: total >= hits, lambda balls, c: balls.at_least(c[0], hits))

    def mean_inverse(self, counts: Sequence[Count], shift: Scalar, power: int) -> Scalar:
        return _expected(
            counts,
            lambda total: total and 1 / (total + shift) ** power,
            lambda balls, c: balls.mean_inverse(c, ball(shift), power),
        )


def _expected(
    counts: Sequence[Count],
    of_total: Callable[[Any], Any],
    in_balls: Callable[[Arithmetic, list[Count]], Ball],
) -> Scalar:
    """E of_total(the sum of the counts), exactly if no count is random, and otherwise by `in_balls`."""
    if all(count.p in (0, 1) or not count.trials for count in counts):
        return Fraction(0) + of_total(sum(count.trials * count.p for count in counts if count.trials))

    def rounded(count: Count) -> Count:
        log_miss = None if count.p == 1 else ball(1 - count.p).log()
        return Count(count.trials, np.array([ball(count.p)]), np.array([log_miss]))

    return lazily(lambda: in_balls(BallArithmetic(), list(map(rounded, counts)))[0])


def exact_where_certain(term: Term) -> Callable[[Coordinate], Scalar]:
    """The same term, worked out in fractions at a coordinate that some task shows with the chance 1.

    If the tasks differ in w*, parts of the bias may cancel there to exactly 0, which rounding never shows.
    """

    @wraps(term)
    def exactly(c: Coordinate) -> Scalar:
        for name, values in c.setting.certain.items():
            if c.shifted and c.within(name):
                twin = Coordinate(
                    Sample(_ExactArithmetic(), values, dict.fromkeys(values), c.sample.marks), c.setting
                )
                return c.arithmetic.number(term(twin))
        return term(c)

    return exactly
