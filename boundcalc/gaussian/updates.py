"""What one task does to the error of a learner that takes the tasks in turn, on Gaussian inputs.

The paper has no such formulas; they are our own (docs/gaussian.md). The task has n samples X with the
covariance C, and sees f *free* directions, on which Σ is 0. By the paper's equation (3), its fit replaces the
share (XᵀX + nΣ)⁺XᵀX of the error w* − w. On average that share is H = QC, and P = I − H is left. (This H is
not the paper's second covariance.) Q is a regularised inverse of C, and the only part that depends on Σ:

    f > n    Q = (C + z)⁻¹ on the free directions, where tr H = n
    f < n    Q = (C + z·nΣ)⁻¹, where tr H + 1/z = n

Both lines come from one heuristic of random matrix theory: inside an inverse, XᵀX acts like s·C, where
s + tr H = n (pool.py derives this). With the penalty nΣ, z is 1/s. The minimum-norm fit has a vanishing
penalty εI instead, so that s tends to 0 and z is ε/s. `solve_ridge` finds z.

Let B be the second moment of the error, and K = PBPᵀ the part of it that survives. The samples see K as
further label noise, of variance tr CK. So, up to corrections that matter only at a small D,

    new B = K + (σ² + tr CK)·HQ/D,    where the *slack* D = n − tr H² counts the samples to spare.

For least squares in d dimensions, H = I and K = 0, and this is σ²C⁻¹/(n − d). `Determined` and `Isotropic`
are the two cases in which the new B is known exactly, and `Approximated` is for all the others.

A matrix is written as a *term*: a function of `c`, which is one coordinate of diagonal matrices, or holds
whole matrices. `s.sum` takes a term's trace, and None is a term that is 0. A `Quantity` is a number made from
traces, which a term reads by `c.of`. Products are in the order that matrices need.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import NamedTuple

from flint import arb

from boundcalc.errors import AccuracyError
from boundcalc.gaussian.terms import (
    GaussianCoordinate,
    GaussianFormula,
    GaussianTerm,
    GaussianTotals,
    Quantity,
    free_name,
    known,
    shared,
    total_of,
)
from boundcalc.numerics.arithmetic import Scalar
from boundcalc.numerics.reals import Ball, precision
from boundcalc.numerics.sums import DOUBLE_DIGITS, working_bits

LEAST_SLACK = 5
"""The least D for which a number is given. Below it the approximations miss by up to a factor of 10."""

_MOST_STEPS = 200  # of the search for z, which bisection alone would finish in fewer
_FIRST_REACH = 8  # the longest first step in log z
_SUM_ERROR = 1e-12  # the relative error of a trace in doubles
_NEARLY_SOLVED = 1e-6  # the relative miss below which the slack is known well enough to choose the digits
_WORST_CONDITION = 300  # the largest n/D for sums in doubles; it multiplies the error of a sum in z


def too_small(slack: float) -> bool:
    """Whether D is below the least, by more than rounding."""
    return slack < LEAST_SLACK - 1e-6


class Shares(NamedTuple):
    """H, P and Q at one coordinate, or as matrices."""

    fitted: Scalar
    left: Scalar
    inverse: Scalar


UNMOVED = Shares(fitted=0, left=1, inverse=0)
"""The shares at a coordinate that the fit does not change."""


def ridge_shares(eigenvalue: Scalar, ridge: Scalar) -> Shares:
    """H, P and Q at one coordinate, for Q = 1/(eigenvalue + ridge). The ridge is z, or z·nγ."""
    total = eigenvalue + ridge
    return Shares(eigenvalue / total, ridge / total, 1 / total)


def exact_shares(c: GaussianCoordinate, task: int) -> Shares:
    """H, P and Q of least squares: H = 1 on a coordinate that the task sees and Σ leaves free, else 0."""
    if not c.within(free_name(task)):
        return UNMOVED
    # The reciprocal of a subnormal double overflows, which sends the sum to balls.
    return Shares(fitted=1, left=0, inverse=1 / c.spectra[task])


class Update(ABC):
    """One task's effect: B becomes K + YK + KYᵀ + scatter(K), and the mean error u becomes (I + Y)Pu.

    The *scatter* is what the randomness of the samples adds. Y corrects the mean of the share that is left,
    from P to (I + Y)P. It is of the order 1/D, and is 0 in the exact updates.
    """

    slack: float
    """D = n − tr H², in doubles."""

    def __init__(self, task: int, shares: Callable[[GaussianCoordinate], Shares]) -> None:
        self.task, self.shares = task, shared(shares)

    def named(self, letter: str) -> str:
        """The symbol that `boundcalc formula` prints for this task's quantity."""
        return f"{letter}_{self.task + 1}"

    def correction(self, c: GaussianCoordinate) -> Scalar:
        """Y."""
        return 0

    @abstractmethod
    def scatter(self, s: GaussianTotals, left: GaussianTerm | None, noise: Scalar) -> GaussianTerm | None:
        """The error that the randomness of the samples adds, given K and σ². None stands for 0."""

    def surviving(self, moment: GaussianTerm | None) -> GaussianTerm | None:
        """K = PBPᵀ, for B in `moment`. None stands for 0."""
        if moment is None:
            return None
        return shared(lambda c: c.sandwich(self.shares(c).left, moment(c)), self.named("K"))

    def corrected(self, c: GaussianCoordinate, left: Scalar) -> Scalar:
        """K + YK + KYᵀ."""
        return left

    def after(self, s: GaussianTotals, moment: GaussianTerm | None, noise: Scalar) -> GaussianTerm | None:
        """The new B."""
        left = self.surviving(moment)
        corrected = (lambda c: self.corrected(c, left(c))) if left else None
        return total_of(corrected, self.scatter(s, left, noise), name=self.named("B"))


class Determined(Update):
    """Least squares on f free directions with n > f + 1 samples, while any others stay frozen.

    What the free directions cannot fit is independent of them, and acts as noise of variance σ² + tr CK. The
    inverse Wishart matrix (XᵀX)⁻¹ on them has the mean Q/(n − f − 1). So, exactly,
    new B = K + (σ² + tr CK)·Q/(n − f − 1).
    """

    def __init__(
        self, task: int, shares: Callable[[GaussianCoordinate], Shares], spare: Scalar, freezes: bool
    ) -> None:
        """`spare` is n − f. Unless the task sees a direction that it `freezes`, tr CK is 0."""
        super().__init__(task, shares)
        self.slack, self.freezes = spare, freezes

    def scatter(self, s: GaussianTotals, left: GaussianTerm | None, noise: Scalar) -> GaussianTerm | None:
        if left and self.freezes:
            noise = noise + s.sum(lambda c: c.spectra[self.task] * left(c))
        if noise == 0:
            return None
        size = known(self.named("V"), noise / (self.slack - 1))
        return lambda c: c.of(size) * self.shares(c).inverse


class Isotropic(Update):
    """The minimum-norm fit of n < d − 1 samples, where every task's covariance is a multiple of one I.

    The samples span a uniformly random subspace, so the fit leaves the share r = 1 − n/d of any squared
    distance. For C = cI, tr B becomes r·tr B + σ²n/(c(d − n − 1)) exactly (Lin, Ju, Liang and Shroff, ICML
    2023). Only the trace reaches the risk, so it is spread over the coordinates in the simplest way.
    """

    def __init__(self, task: int, n: int, d: int) -> None:
        super().__init__(task, self._shares)
        self.n, self.d, self.slack = n, d, math.inf

    def _shares(self, c: GaussianCoordinate) -> Shares:
        if not c.within(free_name(self.task)):
            return UNMOVED
        fitted, left = (c.arithmetic.number(Fraction(part, self.d)) for part in (self.n, self.d - self.n))
        return Shares(fitted, left, fitted / c.spectra[self.task])

    def scatter(self, s: GaussianTotals, left: GaussianTerm | None, noise: Scalar) -> GaussianTerm | None:
        def rest(c: GaussianCoordinate) -> Scalar:
            """K is r²B, and this makes it up to rB."""
            shares = self.shares(c)
            return left(c) * shares.fitted / shares.left if left else 0

        if noise == 0:
            return rest if left else None
        size = known(self.named("V"), noise / (self.d - self.n - 1))
        return lambda c: rest(c) + c.of(size) * self.shares(c).inverse


class Approximated(Update):
    """A random-matrix approximation with its first correction for small samples. It is not proved.

    With r = tr(H²P)/D, τ = tr(H³P)/D, E = σ² + tr CK and G = 3H² − (2 + 4r)H:

        Y = (H² − rH)/(D − 1)
        J = E·(G + (3r − 3τ + 4r²)I) + 2 tr(CHK)·H + tr(CGK)·I
        scatter = HKHᵀ/(D − 1) + (E + J/(D − 1))·HQ/D

    A sample x pulls on the surviving error u by xxᵀu, whose covariance is (uᵀCu)·C + CuuᵀC. Between two
    factors Q, the first part and the label noise give E·HQ, the module's main term. The second gives HKHᵀ.

    Y and J correct the mean share and the main term by a relative 1/D. They are not derived here, and rest on
    two checks. One is simulation. The other is least squares, where H = I and P = 0, so that r = τ = 0 and
    J = E. The scatter is then σ²C⁻¹/(n − d − 1), which is exact.
    """

    def __init__(
        self,
        task: int,
        shares: Callable[[GaussianCoordinate], Shares],
        slack: float,
        unused: GaussianFormula = lambda s: 0,
    ) -> None:
        """`unused` is n − tr H. D is that plus tr HP, which spares a subtraction."""
        super().__init__(task, shares)
        self.slack = slack
        hp_h2p_h3p = self._powers(lambda c: self.shares(c).fitted, lambda c: self.shares(c).left)
        self.d = Quantity(self.named("D"), lambda s: s.sums(hp_h2p_h3p)[0] + unused(s))
        self.r = Quantity(self.named("r"), lambda s: s.sums(hp_h2p_h3p)[1] / s.of(self.d))
        self.tau = Quantity(self.named("tau"), lambda s: s.sums(hp_h2p_h3p)[2] / s.of(self.d))
        self.quadratic = shared(self._quadratic, self.named("G"))

    def _powers(self, first: GaussianTerm, last: GaussianTerm) -> tuple[GaussianTerm, ...]:
        """AZ, AHZ and AH²Z for A = `first` and Z = `last`."""
        once = shared(lambda c: first(c) * self.shares(c).fitted)
        return (
            lambda c: first(c) * last(c),
            lambda c: once(c) * last(c),
            lambda c: once(c) * self.shares(c).fitted * last(c),
        )

    def correction(self, c: GaussianCoordinate) -> Scalar:
        fitted = self.shares(c).fitted
        return (fitted - c.of(self.r)) * fitted / (c.of(self.d) - 1)

    def corrected(self, c: GaussianCoordinate, left: Scalar) -> Scalar:
        change = self.correction(c) * left
        return left + change + c.transposed(change)

    def _quadratic(self, c: GaussianCoordinate) -> Scalar:
        """G = 3H² − (2 + 4r)H."""
        fitted = self.shares(c).fitted
        return (3 * fitted - (2 + 4 * c.of(self.r))) * fitted

    def scatter(self, s: GaussianTotals, left: GaussianTerm | None, noise: Scalar) -> GaussianTerm | None:
        if left is None and noise == 0:
            return None
        r, tau = s.of(self.r), s.of(self.tau)
        # The traces of CK, CHK and CH²K. In J, `linear` is tr CHK, and `constant` is the whole multiple of I.
        ck, chk, ch2k = s.sums(self._powers(lambda c: c.spectra[self.task], left)) if left else (0, 0, 0)
        e = known(self.named("E"), noise + ck)
        linear = known(self.named("a"), chk)
        constant = known(
            self.named("b"), s.of(e) * (3 * r - 3 * tau + 4 * r * r) + 3 * ch2k - (2 + 4 * r) * s.of(linear)
        )

        def term(c: GaussianCoordinate) -> Scalar:
            fitted, _, inverse = self.shares(c)
            j = c.of(e) * self.quadratic(c) + 2 * c.of(linear) * fitted + c.of(constant)
            fresh = (c.of(e) + j / (c.of(self.d) - 1)) / c.of(self.d) * fitted * inverse
            return fresh + c.sandwich(fitted, left(c)) / (c.of(self.d) - 1) if left else fresh

        return term


class Ridge(NamedTuple):
    """The solution of the equation for z."""

    z: Ball
    slack: float
    """D = n − tr H²."""


def solve_ridge(
    traces: Callable[[Ball, int | None], Sequence[Ball]],
    n: int,
    penalised: bool,
    start: Ball,
    digits: int | None = None,
) -> Ridge | None:
    """Solve tr H = n for z, or tr H + 1/z = n if `penalised`. None if the slack is too small.

    `traces` gives tr H and tr HP at a z, to so many digits, or in doubles for None. A `Ball` is a number of
    any precision. The left side of the equation is the `count`. As log z rises it falls at the rate tr HP,
    plus 1/z if `penalised`. At the solution that rate is the slack D.

    The method is Newton's, on log(count) against log z. `low` and `high` bracket log z. A step that is longer
    than `reach` is cut short, and one that leaves the bracket gives way to bisection. A step doubles the
    right digits, so one that is below half of them is the last.
    """
    spare = len(str(n))  # n/D is below n, and multiplies the error of a sum
    working = None if digits is None else digits + spare
    with precision(working_bits((digits or DOUBLE_DIGITS) + spare)):
        log_z, low, high, reach = start.log().mid(), arb.neg_inf(), arb.pos_inf(), arb(_FIRST_REACH)
        for _ in range(_MOST_STEPS):
            z = log_z.exp().mid()
            count, slack = ((x + (1 / z if penalised else 0)).mid() for x in traces(z, working))
            miss = abs(count - n) + (n * _SUM_ERROR if working is None else 0)
            if too_small(float(slack + miss)):  # the slack changes more slowly than the count
                return None
            if working is None and miss < n * _NEARLY_SOLVED and n > _WORST_CONDITION * slack:
                working = DOUBLE_DIGITS + spare
                continue
            step = (count / n).log() * count / slack
            if abs(step) < arb(10) ** -((digits or DOUBLE_DIGITS) // 2 + 1):
                return Ridge((log_z + step).exp().mid(), float(slack))
            if not abs(step) < reach:  # the count is level here
                step, reach = reach if count > n else -reach, 2 * reach
            low, high = (log_z, high) if count > n else (low, log_z)
            log_z = (log_z + step if low < log_z + step < high else (low + high) / 2).mid()
    raise AccuracyError("the approximation's equation tr QC = n could not be solved; use `simulate`")
