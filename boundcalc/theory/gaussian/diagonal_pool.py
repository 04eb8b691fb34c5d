"""The pool of pooling.py for diagonal covariances, where each trace is a sum over the coordinates.

At a coordinate where task t has the eigenvalue c_t, the task's share of the fit is H_t = s_t·c_t/(ε + Σ s·c),
and P = ε/(ε + Σ s·c) is left unfitted. ε is tiny, and the weights s solve s_t + tr H_t = n_t.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from itertools import combinations
from operator import or_

import numpy as np
from flint import arb

from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.reals import DOUBLE_BITS, precision
from boundcalc.numerics.vectors import Selection
from boundcalc.theory.gaussian.pooling import Pool, PoolShares, Traces, balance, first_weights
from boundcalc.theory.gaussian.terms import (
    GaussianCoordinate,
    GaussianTerm,
    GaussianTotals,
    free_name,
    known,
    shared,
)

_LOG_EPSILON = math.log(1e-20)  # log(ε/c), for the least eigenvalue c that a pool's samples could reach
_LOG_DETERMINED = math.log(1e-10)  # a weight s above this is not of the order of ε


def diagonal_pool(
    groups: Mapping[int, int],
    supports: Sequence[Selection],
    levels: Sequence[float],
    totals: Callable[[], GaussianTotals],
    groups_differ: bool,
) -> Pool:
    """Solve for the weights s.

    By task: `groups` has n_t, `supports` where c_t > 0, and `levels` the log of the N-th largest c_t, for N
    samples in all. `totals` makes a fresh means of summing terms over the coordinates.
    `groups_differ` says that the tasks differ in σ² or w*.
    """
    tasks, samples, seen = list(groups), list(groups.values()), reduce(or_, supports)
    log_epsilon = _LOG_EPSILON + min(levels)
    pairs = [(t, u) for t, u in combinations(tasks, 2) if (supports[t] & supports[u]).spans]

    def shares_at(
        log_weights: Doubles, determined: Sequence[int] = ()
    ) -> Callable[[GaussianCoordinate], PoolShares]:
        """H_t and P at these log s. P is 0, and not of the order of ε, where a `determined` task looks."""
        with precision(DOUBLE_BITS):
            epsilon, *weights = (known("s", arb(log).exp()) for log in (log_epsilon, *log_weights.tolist()))

        def shares(c: GaussianCoordinate) -> PoolShares:
            parts = [c.of(weight) * spectrum for weight, spectrum in zip(weights, c.spectra, strict=True)]
            inverse = 1 / sum(parts, c.of(epsilon))
            fitted = [part * inverse for part in parts]
            left = 0 if any(c.within(free_name(task)) for task in determined) else c.of(epsilon) * inverse
            responses = [c.of(weight) * inverse * x for weight, x in zip(weights, fitted, strict=True)]
            return PoolShares(fitted, left, responses)

        return shared(shares)

    def traces(log_weights: Doubles) -> Traces:
        """tr H_t, tr H_t·P and tr H_t³ for each task, and tr H_t·H_u for each pair that overlaps."""
        shares = shares_at(log_weights)

        def product(*factors: int, left: bool = False) -> GaussianTerm:
            return lambda c: math.prod(
                (shares(c).fitted[t] for t in factors), start=shares(c).left if left else 1
            )

        own = [x for t in tasks for x in (product(t), product(t, left=True), product(t, t, t))]
        sums = totals().sums((*own, *(product(t, u) for t, u in pairs)))
        fitted, left, cubes = np.array(sums[: len(own)], dtype=float).reshape(-1, 3).T
        overlaps = np.zeros((len(tasks), len(tasks)), dtype=object)
        for (t, u), overlap in zip(pairs, sums[len(own) :], strict=True):
            overlaps[t, u] = overlaps[u, t] = overlap.mid()
        return Traces(fitted, left, overlaps, cubes)

    ranks = [support.size for support in supports]
    start = first_weights(samples, ranks, seen.size, [x - log_epsilon for x in levels])
    found = balance(traces, samples, start, groups_differ)
    determined = [task for task in tasks if found.log_weights[task] > _LOG_DETERMINED]
    forgets = not reduce(Selection.__sub__, (supports[task] for task in determined), seen).spans
    return Pool(tasks, found, shares_at(found.log_weights, determined), forgets)
