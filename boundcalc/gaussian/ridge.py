"""The number z that fixes one task's update: a random fit acts on average like a ridge of strength z.

The task has n samples with covariance C, and f free directions, on which Σ is 0. Its fit replaces the share
H = QC of the error, and leaves P = I − H (updates.py).

    f > n    Q = (C + z)⁻¹ on the free directions, where tr H = n
    f < n    Q = (C + z·nΣ)⁻¹, where tr H + 1/z = n

Both lines come from one heuristic: inside an inverse, XᵀX acts like s·C, where s + tr H = n (pool.py derives
this). With the penalty nΣ, z is 1/s. The minimum-norm fit has a vanishing penalty εI instead, so that s tends
to 0 and z is ε/s.

The left side of each equation is the *count*. It falls as log z rises, at the rate tr HP (+ 1/z). At the
solution that rate is the *slack* D = n − tr H², the number of samples that the fit has to spare.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from flint import arb

from boundcalc.errors import AccuracyError
from boundcalc.gaussian.risks import too_small
from boundcalc.numerics.reals import Ball, precision
from boundcalc.numerics.sums import DOUBLE_DIGITS, working_bits

_MOST_STEPS = 200
_WORST_CONDITION = 300  # the largest n/D for sums in doubles; it multiplies the error of a sum in z


class Ridge(NamedTuple):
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
    """Solve count = n for z, by Newton's method on log z. None if the slack is too small (risks.py).

    `traces` gives tr H and tr HP at a z, to so many digits. The equation has the term 1/z if `penalised`.

    `low` and `high` bracket log z. A step that is longer than `reach` is cut short, and one that leaves the
    bracket gives way to bisection.
    """
    spare = len(str(n))
    working = None if digits is None else digits + spare
    with precision(working_bits((digits or DOUBLE_DIGITS) + spare)):
        log_z, low, high, reach = start.log().mid(), arb.neg_inf(), arb.pos_inf(), arb(8)
        for _ in range(_MOST_STEPS):
            z = log_z.exp().mid()
            count, slack = ((x + (1 / z if penalised else 0)).mid() for x in traces(z, working))
            miss = abs(count - n) + (n * 1e-12 if working is None else 0)
            if too_small(float(slack + miss)):  # the slack changes more slowly than the count
                return None
            if working is None and miss < n * 1e-6 and n > _WORST_CONDITION * slack:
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
