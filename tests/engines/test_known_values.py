from decimal import Decimal

import pytest
from known_values import KEYS, KNOWN
from oracles import big, close

BEYOND_PROOF = ("--n 1e18", "logpower")


def assert_known(result, arguments, tolerance):
    for (method, source), (bias, variance) in zip(KEYS, KNOWN[arguments], strict=True):
        found = result["methods"][method][source]
        for part, value in {"bias": bias, "variance": variance, "risk": big(bias) + big(variance)}.items():
            assert close(found[part], value, tolerance), (method, source, part)


@pytest.mark.parametrize("arguments", KNOWN)
def test_double_precision(cli, arguments):
    result = cli(f"risk {arguments} --format json").json()
    assert result["accuracy"] == "double"
    assert_known(result, arguments, 1e-11)


@pytest.mark.slow
@pytest.mark.parametrize("arguments", KNOWN)
def test_many_digits(cli, arguments):
    digits = 25 if "1e18" in arguments else 35
    result = cli(f"risk {arguments} --digits {digits} --format json").json()
    assert_known(result, arguments, 5.01 * 10.0**-digits)
    exact = result["methods"]["grcl"]["exact"]
    assert len(exact["risk"].as_tuple().digits) == digits
    if any(mark in arguments for mark in BEYOND_PROOF):
        assert (result["accuracy"], exact["enclosure"]) == ("estimated", None)
        assert 0 < result["relative_error"] < Decimal(10) ** -digits
    else:
        assert result["accuracy"] == "certified"
        low, high = exact["enclosure"]["bias"]
        assert low <= Decimal(KNOWN[arguments][2][0]) <= high
