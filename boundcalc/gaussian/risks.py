"""The error that each way of learning ends with, and its risk (our own derivation; docs/gaussian.md).

The risk is tr(∑_t C_t·B), where C_t is the covariance of task t and B = E(w* − w)(w* − w)ᵀ. The bias is its
value without noise, and the variance is what the noise adds. `InTurn` finds B for learners that take one task
after another, `Together` for one fit to a pool of samples, and `Replayed` for replay.

A fit to n samples X replaces the random share (XᵀX + nΣ)⁺XᵀX of the error. By a heuristic of random matrix
theory (derived in pool.py), XᵀX acts there like a multiple of C. So on average the fit replaces the share
H = QC and leaves P = I − H, where Q is a regularised inverse of C. For the minimum-norm fit, Q = (C + z)⁻¹
with the z that makes tr H = n. This H is not the paper's H, which is C₂ here.

The *slack* D = n − tr H² is the samples of a fit, less the dimensions that it uses up. The approximations are
expansions in 1/D, so D sets the tolerance that is stated for them. tests/engines/test_gaussian_learners.py
and benchmarks/gaussian_constants.py hold them against simulation.

A matrix such as B is a *term*: a function of `c`, which is one coordinate or holds whole matrices. `s.sum`
takes its trace (terms.py). None stands for a term that is 0 everywhere. `c.sandwich(A, B)` is ABAᵀ, where B
is I unless given, and `c.net` adds two values that may cancel. `known` wraps a number, which a term then
reads by `c.of`, and a `shared` term is worked out only once at each coordinate.

In the paper all tasks share w*. If they do not, the error is measured from an *origin*: one task's w*, or for
None the single model with the least risk on all. `c.target(origin)` is those weights, and
`c.offset(origin, task)` is those weights less the task's w*.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import TypeAlias

from boundcalc.gaussian.pool import Pool
from boundcalc.gaussian.terms import (
    GaussianCoordinate,
    GaussianTerm,
    GaussianTotals,
    known,
    shared,
    total_of,
)
from boundcalc.gaussian.updates import Determined, Isotropic, Update
from boundcalc.numerics.arithmetic import Scalar

# A stated tolerance is a relative error. The figures are measured against simulation, and are not proved.
_LEAST_TOLERANCE = 0.02
_ADDING_UP = 10  # tasks, beyond which the misses of the single tasks add up


def _tolerance_in_turn(slack: float, tasks: int) -> float:
    """The tolerance for OCL, GRCL and projection. Their updates are right to the order 1/D."""
    return max(_LEAST_TOLERANCE, 2 / slack**2 * max(1, tasks / _ADDING_UP))


def tolerance_on_task_1(slack: float) -> float:
    """The tolerance of OCL's bias alone, or its variance alone, on task 1 alone."""
    return 3 * _tolerance_in_turn(slack, tasks=2)


_Mean: TypeAlias = Callable[[GaussianCoordinate, int | None], Scalar]
"""The mean error from an origin: a task's w*, or for None the best single fit.

It is worked out for each origin, as adding an offset to another origin's would not show an exact 0.
"""


def _once_for_each_origin(mean: _Mean) -> _Mean:
    """The same mean, worked out once at each coordinate for all the tasks that share a w*."""

    @cache
    def from_origin(origin: int | None) -> GaussianTerm:
        return shared(lambda c: mean(c, origin))

    def remembered(c: GaussianCoordinate, task: int | None) -> Scalar:
        names = c.setting.signals
        return from_origin(None if task is None else names.index(names[task]))(c)

    return remembered


def _second_moment(mean: _Mean, covariance: GaussianTerm | None, measured_on: int | None) -> GaussianTerm:
    """B = uuᵀ + V, for the mean u and the covariance V of the error."""
    return lambda c: c.sandwich(mean(c, measured_on)) + (covariance(c) if covariance else 0)


def _untrained_mean(c: GaussianCoordinate, origin: int | None) -> Scalar:
    """The error of w = 0."""
    return c.target(origin)


def _untrained(c: GaussianCoordinate) -> Scalar:
    """B = w*w*ᵀ, for w = 0."""
    return c.sandwich(c.target(None))


def weighed(error: GaussianTerm, measured_on: int | None) -> GaussianTerm:
    """C_t·B for one task, or ∑C_t·B."""
    if measured_on is None:
        return lambda c: c.weight * error(c)
    return lambda c: c.spectra[measured_on] * error(c)


@dataclass(frozen=True)
class Learning(ABC):
    """A formula for the risk of one learner. `signals_differ` says that some task has a w* of its own."""

    signals_differ: bool

    @property
    @abstractmethod
    def slack(self) -> float | None:
        """The least slack D of its fits; None if the risk is exact."""

    @property
    def tolerance(self) -> float:
        """The relative error that is stated for the risk, which must not be exact. This is a pool's."""
        return max(_LEAST_TOLERANCE, 1.5 / (self.slack or 0))

    @abstractmethod
    def without_noise(self, s: GaussianTotals) -> Callable[[int | None], GaussianTerm | None]:
        """B for σ² = 0, by the task from whose w* the error is measured; None is the best single fit."""

    @abstractmethod
    def from_noise(self, s: GaussianTotals) -> GaussianTerm | None:
        """What the noise adds to B."""

    def risks(self, s: GaussianTotals, measured_on: Sequence[int | None]) -> list[Scalar]:
        """A bias and a variance for each entry: on that task alone, or for None the excess on all."""
        bias, noisy = self.without_noise(s), self.from_noise(s)
        errors = [(error, task) for task in measured_on for error in (bias(task), noisy)]
        terms = [weighed(error, task) if error else None for error, task in errors]
        sums = iter(s.sums(tuple(term for term in terms if term)))
        return [next(sums) if term else 0 for term in terms]


@dataclass(frozen=True)
class InTurn(Learning):
    """OCL, GRCL or projection, from w = 0. Projection freezes the directions that GRCL would penalise.

    Of the error B before a task, K = PBPᵀ survives. The task's `Update` makes the new B = K + YK + KYᵀ +
    scatter(K), and takes the mean error u to (I + Y)Pu. The scatter comes from the randomness of the samples,
    which see K as further label noise of variance tr CK. To first order it is (σ² + tr CK)·HQ/D, which for
    least squares is the familiar σ²C⁻¹/(n − d). Y is a correction of order 1/D to the mean, and is 0 in the
    exact updates. The new B is linear in B and σ² together, so the bias and the variance are carried through
    the tasks separately.
    """

    updates: Sequence[Update]
    """The updates of the tasks that still affect the risk at the end."""
    forgets_start: bool = False
    """Whether the tasks leave nothing of the error that w = 0 has."""

    @property
    def slack(self) -> float | None:
        exact = all(isinstance(update, Determined | Isotropic) for update in self.updates)
        return None if exact else float(min(update.slack for update in self.updates))

    @property
    def tolerance(self) -> float:
        return _tolerance_in_turn(self.slack or 0, len(self.updates))

    def carried(
        self, s: GaussianTotals, start: GaussianTerm | None, noisy: Container[int]
    ) -> GaussianTerm | None:
        """B after every update, if it begins as `start` and only the tasks in `noisy` have noise."""
        for update in self.updates:
            start = update.after(s, start, s.noise(update.task) if update.task in noisy else 0)
        return start

    def from_noise(self, s: GaussianTotals) -> GaussianTerm | None:
        return self.carried(s, None, [update.task for update in self.updates])

    def carried_and_fresh(self, s: GaussianTotals) -> list[Scalar]:
        """The variance from the noise of the earlier tasks, and from that of the last that counts."""
        tasks = [update.task for update in self.updates]
        errors = (self.carried(s, None, noisy) for noisy in (tasks[:-1], tasks[-1:]))
        return [s.sum(weighed(error, None)) if error else 0 for error in errors]

    def without_noise(self, s: GaussianTotals) -> Callable[[int | None], GaussianTerm | None]:
        if not self.signals_differ:
            error = None if self.forgets_start else self.carried(s, _untrained, ())
            return lambda measured_on: error
        mean: _Mean = _untrained_mean
        covariance = None
        for update in self.updates:
            mean, covariance = _towards_own_signal(s, update, mean, covariance)
        return partial(_second_moment, mean, covariance)


def _towards_own_signal(
    s: GaussianTotals, update: Update, mean: _Mean, covariance: GaussianTerm | None
) -> tuple[_Mean, GaussianTerm | None]:
    """The mean and the covariance V of the error, after a task with a w* of its own.

    The update of `InTurn` acts on the error from that w*. If its mean is u, put k = Pu and L = PVPᵀ, so that
    K = L + kkᵀ and the new mean is k + Yk. From an origin that lies o beyond that w*, the mean is m = u + o,
    and becomes k + Yk + o = Pm + Ho + Yk.

    V is the same from every origin. It becomes the new B less the square of the new mean, which is
    K + YK + KYᵀ + scatter(K) − (k + Yk)(k + Yk)ᵀ = L + YL + LYᵀ + scatter(K) − YkkᵀYᵀ.
    """
    # `kept` is k, `shift` is Yk, and `left` is L.
    kept = shared(lambda c: update.shares(c).left * mean(c, update.task))
    shift = shared(lambda c: update.correction(c) * kept(c))
    left = update.surviving(covariance)
    scatter = update.scatter(s, total_of(left, lambda c: c.sandwich(kept(c))), 0)

    def new_mean(c: GaussianCoordinate, origin: int | None) -> Scalar:
        fitted, unfitted, _ = update.shares(c)
        return c.net(c.net(unfitted * mean(c, origin), fitted * c.offset(origin, update.task)), shift(c))

    spread = (lambda c: c.net(scatter(c), -1 * c.sandwich(shift(c)))) if scatter else None
    corrected = (lambda c: update.corrected(c, left(c))) if left else None
    return _once_for_each_origin(new_mean), total_of(corrected, spread)


@dataclass(frozen=True)
class Together(Learning):
    """One minimum-norm fit to a pool of samples, as in joint learning.

    Task t's samples fit the share H_t, and P = I − ∑_t H_t is left. So the fit has the mean ∑_t H_t·w*_t,
    which misses task t's labels with a variance e_t: the noise, plus the risk of the mean on that task.
    The fit's covariance is then spread(e) = E[A⁻¹(∑_t e_t·X_tᵀX_t)A⁻¹], where A is the pool's regularised
    XᵀX. `Pool.spread` approximates it. It is linear in e, so the noise and the rest are spread separately.

    Let δ_t be w*_t less the mean. Where the tasks differ in w*, the residual xᵀδ_t is correlated with x, as
    Var(xxᵀδ) = (δᵀCδ)C + CδδᵀC. The second part adds ∑_t H_t·δ_t·δ_tᵀ·H_tᵀ/n_t.
    """

    pool: Pool
    """The shares H_t and P of the fit."""
    samples: Mapping[int, int]
    """n_t, by task."""

    @property
    def slack(self) -> float:
        return self.pool.slack

    def from_noise(self, s: GaussianTotals) -> GaussianTerm | None:
        return self.pool.spread([s.noise(task) for task in self.pool.tasks])

    def without_noise(self, s: GaussianTotals) -> Callable[[int | None], GaussianTerm | None]:
        pool = self.pool
        if pool.forgets and not self.signals_differ:
            return lambda measured_on: None  # P = 0 wherever a task looks, so there is no bias

        @_once_for_each_origin
        def mean(c: GaussianCoordinate, origin: int | None) -> Scalar:
            shares = pool.shares(c)
            error = shares.left * c.target(origin)
            for task, fitted in zip(pool.tasks, shares.fitted, strict=True):
                error = c.net(error, fitted * c.offset(origin, task))
            return error

        unexplained = tuple(weighed(_second_moment(mean, None, task), task) for task in pool.tasks)

        def correlated(c: GaussianCoordinate) -> Scalar:
            return sum(
                c.sandwich(fitted * mean(c, task)) / c.arithmetic.number(self.samples[task])
                for task, fitted in zip(pool.tasks, pool.shares(c).fitted, strict=True)
            )

        scatter = total_of(pool.spread(s.sums(unexplained)), correlated if self.signals_differ else None)
        return partial(_second_moment, mean, scatter)


@dataclass(frozen=True)
class Replayed(Learning):
    """Replay, for two tasks with one w*: the least change from task 1's fit that fits the pool.

    The pool is the stored samples S and task 2's. With H₁, Q₁, B from task 1, and H_S, P from the pool:

        ρ = n₁ − tr H_S·H₁      κ = tr(PH₁)/ρ      L = P + κH_S      g = ((1 − κ)σ₁² + tr C₁(L − κI)B)/ρ
        Z = g·H_S·Q₁·Lᵀ         K = LBLᵀ + Z + Zᵀ
        e_S = σ₁² + tr C₁K − 2κgn₁ − κ²(σ₁² + tr C₁B)      e₂ = σ₂² + tr C₂K      new B = K + spread(e_S, e₂)

    If the stored samples were fresh, this would be `Together` from task 1's error, with L = P and Z = 0. But
    task 1's fit has already used them, so they pull less: κ is the part of their share H_S that is left
    unfitted, and Z is the correlation of their labels with that fit. e_S and e₂ are the variances of the two
    groups' residuals. This is a random-matrix heuristic, and has been checked only by simulation.
    """

    first: Update
    """Task 1's fit."""
    samples: int
    """n₁."""
    pool: Pool

    @property
    def slack(self) -> float:
        return min(float(self.first.slack), self.pool.slack)

    def from_noise(self, s: GaussianTotals) -> GaussianTerm | None:
        return self._after(s, None, noises=(s.noise(0), s.noise(1)))

    def without_noise(self, s: GaussianTotals) -> Callable[[int | None], GaussianTerm | None]:
        error = self._after(s, _untrained, noises=(0, 0))
        return lambda measured_on: error

    def _after(
        self, s: GaussianTotals, start: GaussianTerm | None, noises: Sequence[Scalar]
    ) -> GaussianTerm | None:
        """The new B of the class's docstring, from B = `start` before task 1, and the two tasks' σ²."""
        first, pool = self.first.shares, self.pool.shares
        error = self.first.after(s, start, noises[0])
        if error is None:
            return self.pool.spread([0, noises[1]])
        # The traces of H_S·H₁, PH₁, C₁B, C₁PB and C₁H_S·B.
        overlap, missed, risk, risk_left, risk_stored = s.sums(
            (
                lambda c: pool(c).fitted[0] * first(c).fitted,
                lambda c: pool(c).left * first(c).fitted,
                weighed(error, 0),
                weighed(lambda c: pool(c).left * error(c), 0),
                weighed(lambda c: pool(c).fitted[0] * error(c), 0),
            )
        )
        rho = self.samples - overlap
        kappa = missed / rho
        g = ((1 - kappa) * noises[0] + risk_left + kappa * (risk_stored - risk)) / rho
        known_kappa, known_g = known("kappa", kappa), known("g", g)

        @shared
        def surviving(c: GaussianCoordinate) -> Scalar:
            """K, where `left` is L and `cross` is Z."""
            left = pool(c).left + c.of(known_kappa) * pool(c).fitted[0]
            cross = c.of(known_g) * pool(c).fitted[0] * first(c).inverse * c.transposed(left)
            return c.sandwich(left, error(c)) + cross + c.transposed(cross)

        on_stored, on_second = s.sums((weighed(surviving, 0), weighed(surviving, 1)))  # tr C₁K and tr C₂K
        e_stored = noises[0] + on_stored - 2 * kappa * g * self.samples - kappa * kappa * (noises[0] + risk)
        return total_of(surviving, self.pool.spread([e_stored, noises[1] + on_second]))
