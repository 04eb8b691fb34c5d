"""Seeded random problems against the engine, and random claims against their known order."""

import math
import random
from contextlib import suppress
from fractions import Fraction
from functools import partial
from itertools import product

import pytest
from flint import arb
from hypothesis import given, settings
from hypothesis import strategies as st

from boundcalc import InputError, Problem, rate
from boundcalc.commands.rate.evidence import SIZES, ExactValue, FitData
from boundcalc.commands.rate.question import read_claim
from boundcalc.commands.rate.series import ONE

COUNTS = ["3", "n^0.4", "sqrt(n)", "n^0.75", "n/3", "2*n"]
VALUES = ["1", "1/3", "1/n", "2/n", "n^-0.5", "n^-1.5"]


def random_problem(rng):
    """Its corrections are powers of n, so that the constant can be read at n = 1e30."""

    def spectrum():
        entries = (f"{rng.choice(VALUES)} x {rng.choice(COUNTS)}" for _ in range(rng.randint(1, 3)))
        return rng.choice(
            [f"powerlaw:{rng.choice([2, 3])}", f"uniform:{rng.choice(COUNTS)}", ",".join(entries)]
        )

    count, value = rng.choice(COUNTS), rng.choice(VALUES)
    problem = Problem(
        spectrum(),
        rng.choice([spectrum(), spectrum(), f"reverse:{rng.choice(COUNTS)}"]),
        tasks=[spectrum()] * (rng.random() < 0.2),
        w=rng.choice(["1/i", "i^0", "1,-2"]),
        n2=rng.choice([None, None, "2*n", "sqrt(n)"]),
        sigma2=rng.choice([1, 1, "1/n"]),
        reg=rng.choice(["head", f"topk:{count}", f"l2:{value}", f"diag:{spectrum()}", "empirical:2"]),
    )
    return problem.replace(n2=None) if problem.reg == "empirical:2" else problem  # else it has no rate


@pytest.mark.slow
def test_derived_constants_are_those_of_the_engine():
    rng, compared = random.Random(5), 0
    for _ in range(10):
        problem = random_problem(rng)
        result = rate(problem, of=rng.choice(["grcl", "grcl", "ocl/joint"]))
        assert result.agreement != "contradicted", problem
        if result.method == "derived" and not result.log_exponent:
            assert result.evidence[-1].ratio == pytest.approx(result.constant, rel=0.01), problem
            compared += 1
    assert compared >= 7


halves = st.integers(-6, 6).map(lambda k: Fraction(k, 2))


@given(halves, halves, st.sampled_from(["{}", "3*{}", "{} + n^-9", "1/(1/({}))", "sqrt(({})^2)"]))
def test_a_claim_has_the_order_that_it_spells(power, logs, form):
    text = form.format(f"(n+1)^({power})*log(2*n)^({logs})")
    assert read_claim(f"O({text})").growth().order.exponents == (power, logs, 0, 0)


TOKENS = [
    "n",
    "log(",
    "exp(",
    "sqrt(",
    "floor(",
    "max(",
    "(",
    ")",
    ")",
    ",",
    *"+-*/^012",
    "0.5",
    "1e999",
    "i",
]


@pytest.mark.slow
@settings(max_examples=150)
@given(st.lists(st.sampled_from(TOKENS), max_size=10).map("".join) | st.text(max_size=8))
def test_any_claim_is_read_or_refused(text):
    with suppress(InputError):
        assert read_claim(f"Theta({text})").growth().trend in (-1, 0, 1)


def fitted(log_value):
    between = (SIZES[-1] - 1, SIZES[-1] // 7, SIZES[-1] // 41)
    values = ([ExactValue(n, arb(log_value(n)).exp().mid()) for n in sizes] for sizes in (SIZES, between))
    return FitData(*values).fit()


CORRECTIONS = [
    lambda n: 1 / math.log(n),
    lambda n: n**-0.1,
    lambda n: n**-0.5,
    lambda n: math.log(math.log(n)) / math.log(n),
]


def test_fits_never_give_the_wrong_trend_or_exclude_the_truth():
    powers, log_powers = [-0.3, -0.01, 0, 0.01, 0.3], [-2, -0.5, 0, 0.5, 2, 5]
    tried, fits, trends = 0, 0, 0
    for power, logs, size, correction in product(powers, log_powers, [0, 2, 20, 1e6], CORRECTIONS):
        found = fitted(partial(corrected, power, logs, size, correction))
        tried += 1
        if found:
            assert found.versus(ONE) in (None, ((power or logs) > 0) - ((power or logs) < 0))
            assert abs(found.exponent - power) <= found.uncertainty
            fits += 1
            trends += found.versus(ONE) is not None
        if not size:  # with no correction, the exact values lie on the very curve
            assert found and found.order.exponents[:2] == (Fraction(str(power)), logs)
    assert fits >= 0.7 * tried and trends >= 0.4 * tried


def corrected(power, logs, size, correction, n):
    return power * math.log(n) + logs * math.log(math.log(n)) + math.log1p(size * correction(n))


@pytest.mark.parametrize("constant", [1, 1e3, 1e6, 1e9])
def test_a_logarithm_under_a_large_constant_is_not_level(constant):
    assert fitted(lambda n: math.log(constant + math.log(n))).versus(ONE) in (None, 1)


@pytest.mark.parametrize("power", [0.3, 0.5, 0.7, 0.9, 0.95])
def test_a_factor_between_the_logarithms_and_the_powers_is_no_power(power):
    found = fitted(lambda n: math.log(n) ** power)
    assert found is None or abs(found.exponent) <= found.uncertainty


def test_a_drift_that_is_turning_is_not_level():
    # log(n)^(1/4)·exp(c/log n) grows without bound, but is lowest between the last two sizes.
    turn = math.sqrt(math.log(SIZES[-2]) * math.log(SIZES[-1]))
    found = fitted(lambda n: (math.log(math.log(n)) + turn / math.log(n)) / 4)
    assert found is None or found.versus(ONE) in (None, 1)
