"""The engine, inside one process."""

from fractions import Fraction

import mpmath
import numpy as np
from timing import timed
from windowed import inverse

from boundcalc import Problem, risk, sweep
from boundcalc.numerics.arithmetic import Count
from boundcalc.numerics.doubles import DoubleArithmetic
from boundcalc.numerics.vectors import CHUNK
from boundcalc.onehot.reference import binomial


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


def plain_grcl(first, second, n):
    """GRCL's risk for Σ = G and w* = 1/i, by sums of probabilities that stop where they are negligible."""
    total = 0
    for i, (mu, lam) in enumerate(zip(first, second, strict=True), 1):
        left, noise = 1, 0
        for p, a in ((mu, 0), (lam, n * mu)):
            chances = binomial(n, p, mpmath.mpf("1e-53")).items()
            keep = sum(chance * a**2 / (k + a) ** 2 if k else chance for k, chance in chances)
            fresh = sum(chance * k / (k + a) ** 2 for k, chance in chances if k)
            left, noise = keep * left, keep * noise + fresh
        total += (mu + lam) * (left / i**2 + noise)
    return total


def fifty_digits():
    """The speed-up of all of `risk` over mpmath sums for GRCL's risk alone."""
    n, total = 10**4, sum(10**6 // i for i in range(1, 1001))
    mu = [Fraction(10**6 // i, total) for i in range(1, 1001)]
    fast, found = timed(lambda: risk(Problem(mu, mu[::-1], n=n, digits=50)))
    with mpmath.workdps(55):
        first = [mpmath.mpf(p.numerator) / p.denominator for p in mu]
        slow, expected = timed(lambda: plain_grcl(first, first[::-1], n))
        assert abs(found.methods.grcl.exact.risk / expected - 1) < 1e-49
    return slow / fast


def many_ranks():
    """The two take turns, and each pair gives a ratio: a change in load would otherwise decide it."""

    def seconds(over):
        return timed(lambda: sweep(Problem("powerlaw"), over), 1)[0]

    return float(np.median([seconds("k=1:1000") / seconds("k=10") for _ in range(51)]))


def large_replay():
    """As `many_ranks`."""

    def seconds(n, stored):
        return timed(lambda: risk(Problem("powerlaw", k=10, n=n, replay=stored)), 1)[0]

    return float(np.median([seconds(10**18, 10**15) / seconds(1000, 10) for _ in range(21)]))


def measure():
    return [
        ("replay at n = 1e18 and M = 1e15, in times n = 1000 (library)", large_replay(), ""),
        ("the kernel on 10^6 coordinates: speed-up over windowed binom.pmf sums", kernel(), "at least 10"),
        ("50 digits on 1000 coordinates: speed-up over mpmath sums for GRCL", fifty_digits(), "at least 15"),
        ("a sweep over 1000 values of k, in times one value (library)", many_ranks(), "at most 3"),
    ]
