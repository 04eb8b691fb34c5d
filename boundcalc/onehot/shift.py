"""The squared bias at a coordinate where the tasks differ in w* (docs/model.md).

The best single value w̄ is the mean of the tasks' w*, weighted by their chances, and its risk is the *floor*.
Without noise a learner ends at a random mixture ∑ π_j v_j of the *targets* v_j, which are 0 and the w*. Since
the weights add up to 1,

    E(∑ π_j v_j − w̄)² = ∑_j E π_j·(v_j − w̄)² − ∑_{j<l} E π_j π_l·(v_j − v_l)².

The second sum is the *spread*. Both sums have only nonnegative terms, so all the cancellation happens in one
place, where it can be seen. A good learner ends near w̄, so they can cancel by a factor of n. Where that
spoils doubles, the error is worked out again in a *second form*, a squared mean plus a variance.

A `Coordinate` holds doubles, balls or symbols, and its `arithmetic` says which. There `net` adds two values
that may cancel. In doubles, `net` and `unless_lost` give nan where a result is far smaller than its terms.
"""

from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from functools import partial, reduce, wraps
from itertools import combinations
from operator import add
from typing import Any

import numpy as np

from boundcalc.numerics.arithmetic import Arithmetic, Count, Sample, Scalar
from boundcalc.numerics.balls import BallArithmetic
from boundcalc.numerics.doubles import DoubleArithmetic
from boundcalc.numerics.reals import Ball, ball, lazily
from boundcalc.onehot.coordinate import Coordinate, Entries
from boundcalc.onehot.formulas import Term, Totals
from boundcalc.onehot.step import PooledFit, Step

_START = "start"
"""The name of the target 0, at which every learner starts."""
_COST_OF_BALLS = 1000  # one coordinate in balls can take as long as this many in the second form


class Targets:
    """The distances between 0, the tasks' w* and w̄. On one task `measured_on`, w̄ is that task's own w*."""

    def __init__(self, c: Entries, measured_on: int | None = None) -> None:
        self._arithmetic, self._values, self.names = c.arithmetic, c.sample.values, c.setting.signals
        # Doubles add plainly here, and `mean_square` then judges once what all the rounding has cost.
        self._net = add if isinstance(c.arithmetic, DoubleArithmetic) else c.arithmetic.net
        self._gaps: dict[tuple[str, str], Scalar] = {}
        self._offsets: dict[str, Scalar] = {}
        self.masses: dict[str, Scalar] = {}
        """By the name of a w*, the sum of the chances of the tasks that have it."""
        for name, chance in zip(self.names, c.counted, strict=False):
            self.masses[name] = self.masses[name] + chance if name in self.masses else chance
        task = c.setting.measured_on if measured_on is None else measured_on
        self.shares = (
            {name: self._share(name) for name in self.masses} if task is None else {self.names[task]: 1}
        )
        """The weight of each w* in w̄."""

    def _share(self, name: str) -> Scalar:
        """Its part of all the mass. A `shifted` coordinate has at least two names, so there are others."""
        first, *others = (mass for other, mass in self.masses.items() if other != name)
        return self._arithmetic.share(self.masses[name], sum(others, first))

    def gap(self, one: str, other: str) -> Scalar:
        """One target less another."""
        if (one, other) not in self._gaps:
            parts = [sign * self._values[name] for sign, name in ((1, one), (-1, other)) if name != _START]
            self._gaps[one, other] = reduce(self._net, parts)
        return self._gaps[one, other]

    def offset(self, name: str) -> Scalar:
        """w̄ less a target, as the mean of the gaps to it."""
        if name not in self._offsets:
            parts = [share * self.gap(other, name) for other, share in self.shares.items() if other != name]
            self._offsets[name] = reduce(self._net, parts) if parts else 0
        return self._offsets[name]

    @property
    def best(self) -> Scalar:
        """w̄."""
        return self.offset(_START)

    def squared_gap(self, one: str, other: str) -> Scalar:
        gap = self.gap(*sorted((one, other), reverse=True))
        return gap * gap

    def mean_square(self, weights: Mapping[str, Scalar], spread: Scalar = 0) -> Scalar:
        """∑_j weight_j·(v_j − w̄)², less the `spread`."""
        apart = sum(weight * (self.offset(name) * self.offset(name)) for name, weight in weights.items())
        if not isinstance(self._arithmetic, DoubleArithmetic):
            return apart if _is_nothing(spread) else self._arithmetic.net(apart, -1 * spread)
        sizes = sum(weight * self.size_of_offset(name) ** 2 for name, weight in weights.items())
        # An offset is off by a rounding of its size. By Cauchy and Schwarz this bounds their effect.
        return self._arithmetic.unless_lost(apart - spread, np.sqrt(apart) * np.sqrt(sizes) + spread)

    def size_of_gap(self, one: str, other: str) -> Scalar:
        """|one| + |other|. In doubles their gap is off by a rounding of this."""
        return sum(abs(self._values[name]) for name in (one, other) if name != _START)

    def size_of_offset(self, name: str) -> Scalar:
        return sum(x * self.size_of_gap(other, name) for other, x in self.shares.items() if other != name)


def floor_term(c: Coordinate) -> Scalar:
    """∑_t p_t (w*_t − w̄)², the risk of w̄. It is the sum over pairs of p_t p_u (w*_t − w*_u)²/∑p."""
    if not c.shifted:
        return 0
    targets = Targets(c)
    if isinstance(c.arithmetic, DoubleArithmetic):
        return targets.mean_square(targets.masses)
    pairs = combinations(targets.masses, 2)
    return sum(targets.masses[t] * targets.shares[u] * targets.squared_gap(t, u) for t, u in pairs)


def floor(s: Totals) -> Scalar:
    """The risk of the best single model. Every other risk is the excess over it."""
    return s.sum(floor_term)


def chain_error(c: Coordinate, steps: Sequence[Step]) -> Scalar:
    """E(w − w̄)² without noise, for a learner that takes the tasks in turn.

    A step multiplies every weight π_j by a random X, which is independent of them, and gives 1 − X to its own
    task's target v. So the old pairs of the spread are multiplied by E X² (`keep`), and the new pairs add
    E X(1 − X) (`mixed`) times ∑ E π_j·(v_j − v)². `held` is E X, and `moved` is E(1 − X).
    """
    targets = Targets(c)
    weights: dict[str, Scalar] = {_START: 1}
    spread: Scalar = 0
    for name, step in zip(targets.names, steps, strict=False):
        if weights.keys() == {name}:  # it is there already
            continue
        apart = sum(
            weight * targets.squared_gap(other, name) for other, weight in weights.items() if other != name
        )
        spread = _product(step.keep, spread) + _product(step.mixed, apart)
        weights = _weights_after(step, name, weights)
    return _mended(c, targets.mean_square(weights, spread), partial(_chain_by_variance, targets, steps))


def _weights_after(step: Step, name: str, weights: Mapping[str, Scalar]) -> dict[str, Scalar]:
    """The mean weights E π_j after a step towards the target `name`."""
    after = {other: step.held * weight for other, weight in weights.items()}
    after[name] = after.get(name, 0) + step.moved
    return after


def _chain_by_variance(targets: Targets, steps: Sequence[Step], doubles: DoubleArithmetic) -> Scalar:
    """`chain_error` as (E w − w̄)² + Var w. A step towards v turns Var w into keep·Var w + Var X·(E w − v)².

    A difference d of terms with the total size s is off by a rounding of s, and so d² by a rounding of
    (|d| + εs)·s. `sensitivity` adds these up, so that a result that has lost its digits is not used.
    """

    def squared(parts: Sequence[tuple[Scalar, Scalar, Scalar]]) -> tuple[Scalar, Scalar]:
        """(∑ weight·gap)² and its sensitivity, from each weight, gap and size of the gap."""
        mean, size = (
            sum(weight * gap for weight, gap, _ in parts),
            sum(weight * size for weight, _, size in parts),
        )
        return mean**2, (abs(mean) + np.finfo(float).eps * size) * size

    weights: dict[str, Scalar] = {_START: 1}
    variance = sensitivity = 0
    for name, step in zip(targets.names, steps, strict=False):
        others = [other for other in weights if other != name]
        square, doubt = squared(
            [(weights[x], targets.gap(x, name), targets.size_of_gap(x, name)) for x in others]
        )
        own = step.variance(doubles)
        variance, sensitivity = step.keep * variance + own * square, step.keep * sensitivity + own * doubt
        weights = _weights_after(step, name, weights)
    square, doubt = squared([(weights[x], targets.offset(x), targets.size_of_offset(x)) for x in weights])
    return doubles.unless_lost(square + variance, doubt + sensitivity)


def pool_error(c: Coordinate, pool: PooledFit, left_out: Sequence[Step]) -> Scalar:
    """E(w − w̄)² without noise, for a fit to a pool. If that is empty, w is what the `left_out` steps give.

    Task t shows the coordinate N_t times, N is their sum, and a (`pull`) is n times the ridge. Its target
    has the weight N_t/(N + a), and the rest stays on 0. The `left_out` steps are of samples not in the pool.

    On N > 0, the mean weights are E N_t/(N + a) (`mean_product`) and E a/(N + a) (`shrinkage`). The spread
    has E N_t·N_u/(N + a)² for two tasks, and a·E N_t/(N + a)² for a task and 0.
    """
    targets = Targets(c)
    names = {task: targets.names[task] for task in pool.counts}
    if_empty = pool.unseen * chain_error(c, left_out) if left_out else 0

    def by_variance(doubles: DoubleArithmetic) -> Scalar:
        labels, best = [c.sample.values[name] for name in names.values()], targets.best
        pull = 0.0 if pool.pull is None else pool.pull
        if_seen = doubles.mean_square_error([*pool.counts.values()], pull, labels, best)
        return if_seen + (if_empty if left_out else pool.unseen * best * best)

    if doubles := pool.in_one_integral:  # with many tasks, the second form is quicker than all the pairs
        return by_variance(doubles)
    weights: dict[str, Scalar] = {_START: pool.shrinkage(1) + (0 if left_out else pool.unseen)}
    for task, name in names.items():
        weights[name] = weights.get(name, 0) + pool.mean_product([task], 1)
    pairs = (pair for pair in combinations(names, 2) if names[pair[0]] != names[pair[1]])
    spread = sum(pool.mean_product([t, u], 2) * targets.squared_gap(names[t], names[u]) for t, u in pairs)
    for task, name in names.items():
        if pool.pull is not None and name != _START:
            spread += pool.pull * pool.mean_product([task], 2) * targets.squared_gap(name, _START)
    return _mended(c, targets.mean_square(weights, spread) + if_empty, by_variance)


def _mended(c: Coordinate, error: Scalar, by_variance: Callable[[DoubleArithmetic], Scalar]) -> Scalar:
    """The error, taken from its second form where doubles cancelled and left nan.

    A nan that stays is worked out in balls by the caller. That is also the quicker way if there are few.
    """
    if not (isinstance(c.arithmetic, DoubleArithmetic) and c.arithmetic.cancelled):
        return error
    lost = np.isnan(error)
    return np.where(lost, by_variance(c.arithmetic), error) if _COST_OF_BALLS * lost.mean() > 1 else error


def _is_nothing(value: Scalar) -> bool:
    """Whether it is 0 by its form, as E X(1 − X) is for a fit with no penalty."""
    return isinstance(value, int) and not value


def _product(first: Scalar, second: Scalar) -> Scalar:
    return 0 if _is_nothing(first) or _is_nothing(second) else first * second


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
            lambda total: 1 / (total + shift) ** power if total else 0,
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


def _merged(names: Sequence[str], values: Mapping[str, Any]) -> tuple[str, ...]:
    """The names of the tasks' targets, with one name for those that are the same fraction here."""
    first: dict[Any, str] = {Fraction(0): _START}
    return tuple(first.setdefault(values[name], name) for name in names)


def exact_where_certain(term: Term) -> Callable[[Coordinate], Scalar]:
    """The same term, worked out in fractions at a coordinate that some task shows with the chance 1.

    If the tasks differ in w*, parts of the bias may cancel there to exactly 0, which rounding never shows.
    """

    @wraps(term)
    def exactly(c: Coordinate) -> Scalar:
        for name, values in c.setting.certain.items():
            if c.shifted and c.within(name):
                sample = Sample(_ExactArithmetic(), values, dict.fromkeys(values), c.sample.marks)
                twin = Coordinate(sample, c.setting._replace(signals=_merged(c.setting.signals, values)))
                return c.arithmetic.number(term(twin))
        return term(c)

    return exactly
