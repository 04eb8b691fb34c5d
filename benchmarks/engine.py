"""The engine, inside one process."""

from fractions import Fraction

import mpmath
import numpy as np
from timing import timed
from windowed import inverse

from boundcalc import Problem, risk, sweep
from boundcalc.numerics.arithmetic import Count
from boundcalc.numerics.doubles import DoubleArithmetic
from boundcalc.numerics.layout import CHUNK
from boundcalc.theory.reference import Literal


def kernel():
    n, mu = 10**6, np.arange(1.0, 10**6 + 1) ** -1.1
    mu /= mu.sum()

    def ours():
        parts = np.split(mu, range(CHUNK, len(mu), CHUNK))
        return np.concatenate(
            [DoubleArithmetic().mean_inverse([Count(n, p, np.log1p(-p))], 0, 1) for p in parts]
        )

    (fast, found), (slow, expected) = timed(ours), timed(lambda: inverse(n, mu))
    np.testing.assert_allclose(found, expected, rtol=1e-10)
    return slow / fast


def fifty_digits():
    """All of `risk` against probability sums that stop where they are negligible.

    Returns the speed-up over sums for the same three exact risks, and over sums for GRCL's alone.
    """
    n, total = 10**4, sum(10**6 // i for i in range(1, 1001))
    mu = [Fraction(10**6 // i, total) for i in range(1, 1001)]
    fast, found = timed(lambda: risk(Problem(mu, mu[::-1], n=n, digits=50)))
    with mpmath.workdps(55):
        first = [mpmath.mpf(p.numerator) / p.denominator for p in mu]
        w = [1 / mpmath.mpf(i) for i in range(1, 1001)]
        plain = Literal([first, first[::-1]], w, [n, n], 1, mpmath.mpf("1e-53"))
        sums = {
            "joint": plain.joint,
            "ocl": lambda: plain.grcl([[0] * len(mu)]),
            "grcl": lambda: plain.grcl([first]),
        }
        slow = {}
        for method, work in sums.items():
            slow[method], expected = timed(work, 1)
            assert abs(getattr(found.methods, method).exact.risk / sum(expected) - 1) < 1e-49
    return sum(slow.values()) / fast, slow["grcl"] / fast


def many_ranks():
    """The two take turns, and each pair gives a ratio: a change in load would otherwise decide it."""

    def seconds(over):
        return timed(lambda: sweep(Problem("powerlaw"), over), 1)[0]

    return float(np.median([seconds("k=1:1000") / seconds("k=10") for _ in range(51)]))


def measure():
    over_all, over_grcl = fifty_digits()
    return [
        ("the kernel on 10^6 coordinates: speed-up over windowed binom.pmf sums", kernel(), "at least 10"),
        ("50 digits on 1000 coordinates, n = 1e4: speed-up over mpmath sums", over_all, "at least 10"),
        ("the same, over mpmath sums for GRCL's risk alone", over_grcl, "at least 15"),
        ("a sweep over 1000 values of k, in times one value (library)", many_ranks(), "at most 3"),
    ]
