"""The minimum-norm fit to a *pool*: Gaussian samples of several tasks, as in joint learning and replay.

Group t has n_t samples with covariance C_t, and X stacks all the samples. The fit is A⁻¹Xᵀy, where
A = εI + XᵀX for a tiny ε. We approximate the random A⁻¹ by the fixed Q = (εI + ∑ s_t·C_t)⁻¹, in which the
*weight* s_t is the number of samples that group t is worth. On average, group t then fits the share
H_t = s_t·Q·C_t of the error w* − w, and the share P = εQ is left. (This H is not the paper's covariance.)

To find s, let A′ be A without one sample x of group t. By Sherman–Morrison, A⁻¹x = A′⁻¹x/(1 + xᵀA′⁻¹x), and
xᵀA′⁻¹x is near tr QC_t. So s_t = n_t/(1 + tr QC_t), that is, s_t + tr H_t = n_t. `balance` solves this.

The argument is a heuristic, and has been checked only by simulation. It is good when the *slack* D, the
number of samples that the fit has to spare, is large. For one group of rank d < n, H is I, and s = D = n − d.

`balance` needs only some traces, which matrices.py supplies for dense covariances. `diagonal_pool` supplies
them for diagonal ones, where H_t = s_t·c_t/(ε + ∑ s·c) and P = ε/(ε + ∑ s·c) for the entries c_t. There a
matrix is a *term*, a function of one coordinate `c`, and its trace is a sum over coordinates. `known` wraps a
number, which a term reads by `c.of`. A `Selection` is a set of coordinates.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations
from operator import or_
from typing import Any, NamedTuple

import numpy as np
from flint import arb, arb_mat

from boundcalc.gaussian.terms import (
    GaussianCoordinate,
    GaussianTerm,
    GaussianTotals,
    free_name,
    known,
    shared,
)
from boundcalc.numerics.arithmetic import Scalar
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.reals import DOUBLE_BITS, precision
from boundcalc.numerics.vectors import Selection, Size

_MOST_STEPS = 300  # of Newton's method; a pool that needs more gets no formula
_FIRST_REACH = 4.0  # the longest first step in log s
_SETTLED = 1e-7  # a Newton step in log s below this ends the search
_SUM_ERROR = 1e-12  # the relative error of a trace in doubles
_WORST_CONDITION = 1e8  # the largest N/D (see `_slack`); it multiplies the error of a sum in s
_LEAST_EIGENVALUE = 1e-6  # of M′ (see `Balance`); below it M′ counts as singular, and the pool has no slack
_TINY = 1e-200  # stands in for s + tr H where that underflows, so that it has a logarithm
_LOG_EPSILON = math.log(1e-20)  # log(ε/c) for diagonal covariances; c is the least eigenvalue in reach
_LOG_DETERMINED = math.log(1e-10)  # a weight s above this is not of the order of ε


class PoolShares(NamedTuple):
    """How a pool's fit divides the error, at one coordinate or as matrices."""

    fitted: Sequence[Scalar]
    """H_t, the share of the error that group t fits."""
    left: Scalar
    """P = I − ∑ H_t, the share that none fits."""
    responses: Sequence[Scalar]
    """s_t·H_t·Q."""


class Traces(NamedTuple):
    """The traces that the equations for s and their derivatives need, at some trial weights."""

    fitted: Doubles
    """tr H_t."""
    left: Doubles
    """tr H_t·P."""
    overlaps: Any
    """tr H_t·H_u for t ≠ u, and 0 for t = u. An array of balls where doubles may be too coarse."""
    cubes: Doubles
    """tr H_t³."""


class Balance(NamedTuple):
    """The solution of s_t + tr H_t = n_t, with `log_weights` = log s."""

    log_weights: Doubles
    corrected: Any
    """M′ = M − diag(tr H_t³/tr H_t), where M_tu is the derivative of s_t + tr H_t by log s_u.

    The subtraction is a rough correction for small samples. It is 1 where least squares is determined, and so
    turns M = n − d into the n − d − 1 of the exact variance. It fades where all the shares are small.
    """
    slack: float
    """D, or 0 where nothing can be said."""


def first_weights(
    samples: Sequence[int], ranks: Sequence[Size], rank: Size, levels: Sequence[float]
) -> Doubles:
    """A guess at log s, from the rank of each group's covariance and the `rank` of their sum.

    A group with samples to spare has s of about that many. Any other has s·c of about ε for the least
    eigenvalue c that the samples reach; `levels` has log(c/ε).
    """
    total = sum(samples)
    if rank < total:
        return np.log([n * (total - rank) / total for n in samples])
    groups = zip(samples, ranks, levels, strict=True)
    return np.array([math.log(n - own) if own < n else -level for n, own, level in groups])


def balance(
    traces_at: Callable[[Doubles], Traces], samples: Sequence[int], log_weights: Doubles, groups_differ: bool
) -> Balance:
    """Solve for s by Newton's method on the logarithms, from `log_weights`.

    A weight may have to cross a long range where nothing changes, so each has a longest step, which doubles
    while it holds the weight back, and halves when the weight turns round.
    """
    n = np.array(samples, dtype=float)
    reach, last = np.full(len(n), _FIRST_REACH), np.zeros(len(n))
    for _ in range(_MOST_STEPS):
        weights, traces = np.exp(log_weights), traces_at(log_weights)
        used = np.maximum(weights + traces.fitted, _TINY)
        # The derivative of tr H_t by log s_u is [t = u]·tr H_t − tr H_t·H_u. On the diagonal that is
        # written as tr H_t·P + ∑_{u≠t} tr H_t·H_u, which has no subtraction.
        overlaps = traces.overlaps.astype(float)
        slopes = np.diag(weights + traces.left + overlaps.sum(axis=1)) - overlaps
        misses = np.log(n / used)
        step = np.linalg.solve(slopes / used[:, None] + _SUM_ERROR * np.eye(len(n)), misses)
        if np.abs(step).max() < _SETTLED or np.abs(misses).max() < _SUM_ERROR:
            squared_shares = traces.cubes / traces.fitted
            corrected = np.diag(slopes.diagonal() - squared_shares) - traces.overlaps
            if np.linalg.eigvalsh(corrected.astype(float))[0] < _LEAST_EIGENVALUE:
                break
            return Balance(log_weights, corrected, _slack(slopes, squared_shares, n, groups_differ))
        grown = np.where(np.abs(last) >= reach, 2 * reach, reach)
        reach = np.where(step * last < 0, np.abs(last) / 2, grown)
        last = np.clip(step, -reach, reach)
        log_weights = np.minimum(log_weights + last, np.log(n))
    return Balance(log_weights, slopes, slack=0.0)


def _slack(slopes: Doubles, squared_shares: Doubles, n: Doubles, groups_differ: bool) -> float:
    """D = 1/max_t((M⁻¹)_tt − 1/n_t + 1/N) for N samples in all, where M is `slopes`.

    (M⁻¹)_tt measures how much log s_t varies between draws. It is at least 1/n_t, and that part is replaced
    by 1/N, so that a group is not distrusted just for being small. One group has D = M = n − tr H².

    If the groups differ in σ² or w*, the labels of one can carry the risk while another does the fitting.
    The risk then hangs on the square of that other's weight, whose randomness nothing corrects. So D is
    then at most 1/(2·h_t·(M⁻¹)_tt) for each t, where h_t = tr H_t³/tr H_t is its typical squared share.
    """
    variances = np.linalg.inv(slopes).diagonal()
    slack = 1 / (variances - 1 / n + 1 / n.sum()).max()
    if groups_differ:
        slack = min(slack, 1 / (2 * squared_shares * variances).max())
    return float(slack) if n.sum() < _WORST_CONDITION * slack else 0.0


@dataclass(frozen=True)
class Pool:
    """A solved pool: its weights, and the shares H_t and P that they give."""

    tasks: Sequence[int]
    """The task of each group."""
    balance: Balance
    shares: Callable[[GaussianCoordinate], PoolShares]
    forgets: bool
    """Whether P = 0 on the range of every C_t, so that nothing remains of the weights before the fit."""

    @property
    def slack(self) -> float:
        return self.balance.slack

    def spread(self, residuals: Sequence[Scalar]) -> GaussianTerm | None:
        """The covariance of the fit about its mean, if group t's labels miss that mean with the variance e_t.

        It is ∑ x_t·H_t·Q, where M′x = (s_t·e_t), for the M′ of `Balance` and e in `residuals`. None is 0.

        That covariance is A⁻¹(∑ e_t·X_tᵀX_t)A⁻¹, the rate at which A⁻¹ falls as each X_tᵀX_t grows by the
        factor 1 + δ·e_t. The equations become s_t/(1 + δ·e_t) + tr H_t = n_t, so log s moves by δ·x with
        Mx = (s_t·e_t), and Q falls by δ·∑ x_t·H_t·Q. One group of rank d gets the exact e·C⁻¹/(n − d − 1).
        """
        if all(residual == 0 for residual in residuals):
            return None
        weights = np.array([arb(log).exp() for log in self.balance.log_weights.tolist()])
        # x_t is found in units of s_t, since a weight may be as small as ε.
        scaled = arb_mat((self.balance.corrected * weights / weights[:, None]).tolist())
        solved = scaled.solve(arb_mat(len(weights), 1, residuals), algorithm="approx")
        sizes = [known("x", x) for x in solved.entries()]
        return lambda c: sum(c.of(x) * y for x, y in zip(sizes, self.shares(c).responses, strict=True))


def diagonal_pool(
    groups: Mapping[int, int],
    supports: Sequence[Selection],
    levels: Sequence[float],
    totals: Callable[[], GaussianTotals],
    groups_differ: bool,
) -> Pool:
    """The pool for diagonal covariances.

    Args:
        groups: n_t, by task.
        supports: For each task, the coordinates where c_t > 0.
        levels: For each task, the log of its N-th largest c_t for N samples in all, or of its least if it has
        fewer. totals: Makes a fresh means of summing terms over the coordinates. groups_differ: Whether the
        tasks differ in σ² or w*.
    """
    tasks, samples, seen = list(groups), list(groups.values()), reduce(or_, supports)
    log_epsilon = _LOG_EPSILON + min(levels)
    pairs = [(t, u) for t, u in combinations(tasks, 2) if (supports[t] & supports[u]).spans]

    def shares_at(
        log_weights: Doubles, determined: Sequence[int] = ()
    ) -> Callable[[GaussianCoordinate], PoolShares]:
        """H_t and P at these log s.

        A `determined` task has more samples than it needs, so P is exactly 0 wherever it has c_t > 0.
        `free_name` names the set where c_t > 0 and Σ is 0, which is that set, since a pool has no Σ.
        """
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
