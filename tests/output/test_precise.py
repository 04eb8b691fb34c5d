"""Numbers with more digits or a wider range than a double work in format strings, NumPy, JSON and pickle."""

import math
import pickle
from decimal import Decimal

import mpmath
import numpy as np
import pytest
from flint import arb
from hypothesis import given
from hypothesis import strategies as st

from boundcalc import Problem, risk, sweep
from boundcalc.io.output.numbers import exact_mpf


def bias(n, **options):
    """Joint learning's bias on two equal coordinates with ‖w*‖² = 2, which is 2·4^(−n)."""
    return risk(Problem([0.5, 0.5], w="1,1", n=n, sigma2=0, **options)).methods.joint.exact.bias


@given(
    st.floats(allow_nan=False, allow_infinity=False).filter(lambda x: x and abs(x) < 1e300),
    st.sampled_from(
        [".3g", "g", ".12G", "+.4e", "E", ".0e", "12.3f", "<14,.2f", "012.3e", "*^20.5g", " .1g"]
    ),
)
def test_it_is_formatted_as_the_same_float_is(value, specification):
    assert format(exact_mpf(arb(value)), specification) == format(value, specification)


def test_every_digit_can_be_formatted():
    third = risk(Problem("1/3", "same", n=1, sigma2=0, w="1", digits=40)).methods.joint.exact.bias  # 8/27
    assert f"{third:.30g}" == f"{third:.30f}" == mpmath.nstr(third, 30) == "0." + "296" * 10
    assert f"{third:.1%}" == "29.6%"
    assert f"{1 - third / 2:.3g}" == "0.852"
    for one in (1, 1.0, mpmath.mpf(1), np.float64(1), np.int64(1), third / third):
        assert [f"{x:.4g}" for x in (one / third, one - third, third**one)] == ["3.375", "0.7037", "0.2963"]


@pytest.mark.parametrize(("n", "text"), [(1000, "1.74e-602"), (10**20, "3.57e-60205999132796239043")])
def test_a_number_below_the_doubles(n, text):
    tiny = bias(n)
    assert (f"{tiny:.3g}", f"{tiny:.2f}") == (text, "0.00")
    assert np.isfinite(tiny) and not np.isnan(tiny) and not np.isinf(1 / tiny)
    assert float(np.log(tiny)) == pytest.approx((1 - 2 * n) * math.log(2), rel=1e-12)
    assert float(np.log2([tiny, tiny])[1]) == pytest.approx(1 - 2 * n, rel=1e-12)
    assert (np.array([1.0, 2.0]) * tiny)[1] > tiny > 0
    assert f"{pickle.loads(pickle.dumps(tiny)):.3g}" == text


def test_numpy_takes_numbers_with_digits():
    values = [bias(n, digits=40) for n in (1, 2, 3)]
    assert np.isfinite(values).all()
    assert np.polyfit([1, 2, 3], np.log2(values), 1) == pytest.approx([-2, 1])
    assert mpmath.nstr(np.log(values[0]), 30) == "-0.693147180559945309417232121458"
    assert np.array(values, dtype=object)[0] is values[0]
    assert np.exp(np.log(values[0])) == pytest.approx(0.5)
    assert np.isclose(values[0], 0.5) and (np.ones(2) * values[0]).dtype == float


def test_a_list_in_json_gives_logarithms_too():
    result = risk(Problem([0.5, 0.5], w="1,1", n=10**20, sigma2=0), terms=True)
    terms = result.to_dict(Decimal)["terms"]["joint"]
    assert terms["risk_by_task"] == [None, None]
    assert [float(x) for x in terms["risk_by_task_log10"]] == pytest.approx([-2e20 * math.log10(2)] * 2)


@pytest.mark.parametrize(
    ("values", "swept"), [("25", [25]), ("2,5", [2, 5]), ("2:4", [2, 3, 4]), (25, [25]), (np.int64(7), [7])]
)
def test_a_string_or_one_number_is_not_swept_digit_by_digit(values, swept):
    problem = Problem("powerlaw", d=30)
    assert [row.value for row in sweep(problem, "k", values).rows] == swept
    assert [row.by for row in sweep(problem, "n", [9], by="k", by_values=values).rows] == swept


def test_a_format_that_needs_a_double_never_shows_a_tiny_risk_as_zero():
    tiny = risk(Problem("1/2,1/2", w="1,1", n=1000, sigma2=0)).methods.joint.exact.risk
    with pytest.raises(ValueError, match="cannot hold"):
        f"{tiny:#.3g}"
