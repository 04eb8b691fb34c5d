"""Certified sums whose terms fall barely faster than 1/i."""

from math import comb

import mpmath
import pytest

from boundcalc import Problem, risk


@pytest.mark.parametrize(("alpha", "growth"), [("1.001", "0"), ("1.41", "0.2")])
def test_a_slow_tail_is_a_sum_of_zeta_values(alpha, growth):
    """OCL's bias is 2 Σ μ (1 − μ)^(2n) w², and the binomial theorem turns that into powers of i."""
    n = 5
    found = risk(Problem(f"powerlaw:{alpha}", "same", w=f"i^{growth}", n=n, digits=20))
    with mpmath.workdps(50):
        a, b = mpmath.mpf(alpha), mpmath.mpf(growth)
        expected = 2 * sum(
            (-1) ** k * comb(2 * n, k) * mpmath.zeta(a * (k + 1) - 2 * b) / mpmath.zeta(a) ** (k + 1)
            for k in range(2 * n + 1)
        )
        low, high = found.methods.ocl.exact.enclosure.bias
        assert low <= expected <= high < low * (1 + mpmath.mpf(10) ** -22)
