"""What one fit does to one coordinate: the paper's equation (3), solved for one-hot inputs.

With N sightings and the penalty a = nγ, the fit moves w to X·w + (1 − X)·(the mean label), where
X = a/(N + a), or 1 if N = 0. The mean label has the variance σ²/N, so the mean squared error m becomes
keep·m + σ²·fresh, with keep = E X² and fresh = E (1 − X)²/N.

The coordinate has the chance p in a task of n samples, so N ~ Bin(n, p). The code calls a the *pull*.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from boundcalc.numerics.arithmetic import Arithmetic, Count, Scalar
from boundcalc.numerics.doubles import FEWEST_TILTED, DoubleArithmetic


def mean_inverse(arithmetic: Arithmetic, *counts: Count, shift: Scalar = 0, power: int = 1) -> Scalar:
    """E[(N + shift)^−power] for the sum N of the counts.

    `Arithmetic.mean_inverse` always leaves out N = 0. This does so only for a shift of 0.
    """
    seen = arithmetic.mean_inverse(counts, shift, power)
    if isinstance(shift, int) and not shift:
        return seen
    return seen + math.prod(arithmetic.chance(count, 0) for count in counts) / shift**power


class Step:
    """A fit to one task. `gamma` is the entry of Σ, to which a `ridge` is added; None stands for 0."""

    def __init__(
        self, arithmetic: Arithmetic, count: Count, gamma: Scalar | None = None, ridge: Scalar | None = None
    ) -> None:
        self.arithmetic, self.count, self.gamma, self.ridge = arithmetic, count, gamma, ridge

    @property
    def is_free(self) -> bool:
        """Whether it has no penalty at all."""
        return self.gamma is None and self.ridge is None

    @cached_property
    def unseen(self) -> Scalar:
        """q(p) = P(N = 0)."""
        return self.arithmetic.chance(self.count, 0)

    @cached_property
    def pull(self) -> Scalar:
        """a = n(γ + ρ), for the ridge ρ."""
        first, *others = (part for part in (self.gamma, self.ridge) if part is not None)
        return self.arithmetic.number(self.count.trials) * sum(others, first)

    @cached_property
    def keep(self) -> Scalar:
        """E X² = q(p) + E[a²/(N + a)²; N > 0]: the share of the old squared error that is left."""
        if self.is_free:
            return self.unseen
        return self.unseen + self.pull**2 * self.arithmetic.mean_inverse([self.count], self.pull, 2)

    @cached_property
    def fresh(self) -> Scalar:
        """E[N/(N + a)²; N > 0]: the variance that this task's labels add, per unit of σ²."""
        if self.is_free:
            return mean_inverse(self.arithmetic, self.count)
        return self.arithmetic.mean_damped([self.count], self.pull)

    @cached_property
    def held(self) -> Scalar:
        """E X = q(p) + E[a/(N + a); N > 0]: the mean weight that stays on the old value."""
        if self.is_free:
            return self.unseen
        return self.unseen + self.pull * self.arithmetic.mean_inverse([self.count], self.pull, 1)

    @cached_property
    def moved(self) -> Scalar:
        """E(1 − X) = E N/(N + a), found without subtraction."""
        if self.is_free:
            return self.arithmetic.at_least(self.count, 1)
        return PooledFit(self.arithmetic, {0: self.count}, self.pull).mean_product([0], 1)

    @cached_property
    def mixed(self) -> Scalar:
        """E X(1 − X) = a·E N/(N + a)²."""
        return 0 if self.is_free else self.pull * self.fresh

    def variance(self, doubles: DoubleArithmetic) -> Scalar:
        """Var X = E(N/(N + a) − `moved`)². Unlike `keep` − `held`², this does not cancel as n grows."""
        if self.is_free:
            return self.unseen * self.moved
        if_seen = doubles.mean_square_error([self.count], self.pull, [np.ones_like(self.moved)], self.moved)
        return if_seen + self.unseen * self.moved**2


class Frozen(Step):
    """An infinite γ: the task changes nothing."""

    keep = held = 1
    fresh = moved = mixed = 0

    def variance(self, doubles: DoubleArithmetic) -> Scalar:
        return 0


class Averaged(Step):
    """The weights move only the share η of the way to a `whole` fit. If that has X₀, then X = 1 − η + ηX₀."""

    def __init__(self, whole: Step, share: Any) -> None:
        super().__init__(whole.arithmetic, whole.count, whole.gamma, whole.ridge)
        self.whole = whole
        self.share, self.rest = whole.arithmetic.number(share), whole.arithmetic.number(1 - share)

    @cached_property
    def keep(self) -> Scalar:
        return self.rest**2 + 2 * self.share * self.rest * self.whole.held + self.share**2 * self.whole.keep

    @cached_property
    def fresh(self) -> Scalar:
        return self.share**2 * self.whole.fresh

    @cached_property
    def held(self) -> Scalar:
        return self.rest + self.share * self.whole.held

    @cached_property
    def moved(self) -> Scalar:
        return self.share * self.whole.moved

    @cached_property
    def mixed(self) -> Scalar:
        return self.share * self.rest * self.whole.moved + self.share**2 * self.whole.mixed

    def variance(self, doubles: DoubleArithmetic) -> Scalar:
        return self.share**2 * self.whole.variance(doubles)


def unlearnt(steps: Sequence[Step]) -> Scalar:
    """The share of w*² that is still squared bias after these steps: the product of their `keep`."""
    return math.prod((step.keep for step in steps[1:]), start=steps[0].keep)


class PooledFit:
    """One fit, from w = 0, to the samples of several tasks. It gives w = (the sum of the labels)/(N + a).

    `counts` has the N_t by task, and N is their sum. `pull` is a, or None if there is no ridge.
    """

    def __init__(
        self, arithmetic: Arithmetic, counts: Mapping[int, Count], pull: Scalar | None = None
    ) -> None:
        self.arithmetic, self.counts, self.pull = arithmetic, counts, pull

    @cached_property
    def unseen(self) -> Scalar:
        """P(N = 0)."""
        return math.prod(self.arithmetic.chance(count, 0) for count in self.counts.values())

    @property
    def in_one_integral(self) -> DoubleArithmetic | None:
        """The arithmetic, if it can treat all the tasks at once and they are many enough for that to pay."""
        is_worthwhile = len(self.counts) >= FEWEST_TILTED
        return self.arithmetic if isinstance(self.arithmetic, DoubleArithmetic) and is_worthwhile else None

    def shrinkage(self, power: int) -> Scalar:
        """E[(a/(N + a))^power; N > 0]: a moment of the weight that a ridge leaves on 0."""
        if self.pull is None:
            return 0
        return self.pull**power * self.arithmetic.mean_inverse([*self.counts.values()], self.pull, power)

    @cached_property
    def fresh(self) -> Scalar:
        """E[N/(N + a)²; N > 0]: the variance of w per unit of σ², if the tasks share σ²."""
        if self.pull is None:
            return mean_inverse(self.arithmetic, *self.counts.values())
        return self.arithmetic.mean_damped([*self.counts.values()], self.pull)

    def mean_product(self, tasks: Sequence[int], power: int) -> Scalar:
        """E[Π N_t/(N + a)^power; N > 0], where the product is over the distinct `tasks`.

        For a binomial count, E[N_t f(N)] = n_t p_t E f(N′ + 1), where N′ has one trial fewer in task t.
        """
        counts, arithmetic = self.counts, self.arithmetic
        fewer = [c._replace(trials=c.trials - 1) if task in tasks else c for task, c in counts.items()]
        shift = len(tasks) if self.pull is None else self.pull + len(tasks)
        means = (arithmetic.number(counts[task].trials) * counts[task].p for task in tasks)
        return math.prod(means, start=mean_inverse(arithmetic, *fewer, shift=shift, power=power))
