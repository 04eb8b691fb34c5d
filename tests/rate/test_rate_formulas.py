"""Spectra given as formulas: derived where they have a leading term, and never judged wrongly elsewhere."""

import math
import os
import random
import subprocess
import sys
from fractions import Fraction

import pytest

from boundcalc import Problem, rate
from boundcalc.commands.rate.answers import derive
from boundcalc.commands.rate.question import read_question


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spectrum", "of", "order", "miss", "constant"),
    [
        ("1/(i+3)^2", "joint", "n^-0.5", "log(n)*n^-0.5", None),
        # Each coordinate above 1/n adds (1 + μ/λ)/n = 2/n to OCL, and there are log(n)/log(r) of them.
        ("1/(2^i+1)", "ocl", "log(n)/n", "1/n", 2 / math.log(2)),
        ("1/(10^i+1)", "ocl", "log(n)/n", "1/n", 2 / math.log(10)),
        ("1/(10^i+1)", "ocl/joint", "1", "1/log(n)", 2),
        ("i^3/2^i", "joint", "log(n)/n", "1/n", 1 / math.log(2)),  # it rises at first
        ("max(0, 10-i)", "joint", "1/n", "log(n)/n", 9),
    ],
)
def test_a_formula_with_a_leading_term_is_derived(spectrum, of, order, miss, constant):
    result = rate(Problem(spectrum), of=of, expect=f"Theta({order})")
    assert (result.method, result.verdict, result.condition8) == ("derived", "holds", True)
    assert result.constant == pytest.approx(constant or result.evidence[-1].ratio, rel=1e-7)
    assert derive(read_question(Problem(spectrum), of, expect=f"Theta({miss})")).verdict == "fails"


def test_the_first_entries_count_and_not_their_leading_term():
    # Σ (1 + μ/λ) over 600 coordinates, where μ/λ is far from its limit.
    mu, lam = ([1 / (i + shift) ** 2 for i in range(1, 601)] for shift in (50, 2))
    result = rate(Problem("1/(i+50)^2", "1/(i+2)^2", d=600), of="ocl")
    assert result.method == "derived"
    assert result.constant == pytest.approx(sum(1 + m / x for m, x in zip(mu, lam, strict=True)), rel=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spectrum", "of", "exponent", "constant"),
    [
        ("1/(i^2+sqrt(n))", "sum(mu)", -1 / 4, math.pi / 2),  # ∫ dx/(x² + 1)
        ("min(1/i^2, 1/sqrt(n))", "sum(min(mu, 1/n))", -1 / 2, 2),
        ("1/(2^i+sqrt(n))", "joint", -1, 1 / math.log(2)),
    ],
)
def test_a_formula_that_mixes_i_and_n(spectrum, of, exponent, constant):
    result = rate(Problem(spectrum, "same"), of=of)
    assert (result.method, result.exponent, result.constant) == ("derived", exponent, pytest.approx(constant))


def test_a_kink_inside_an_integral_spoils_no_constant():
    # min(μ, 1/n) + min(3μ, 1/n) has kinks at two places of one scale. The sum of min(c/i², 1/n) is 2√(c/n).
    result = rate(Problem("powerlaw:2", "same"), of="sum(min(mu, 1/n) + min(3*mu, 1/n))")
    expected = 2 * (1 + math.sqrt(3)) * math.sqrt(6) / math.pi
    assert result.exponent == -0.5
    assert result.constant in (None, pytest.approx(expected, rel=1e-8))


def test_a_zero_among_the_first_entries_is_kept():
    # Task 2 never sees coordinate 2, so OCL keeps what task 1 learnt there: its weight is 1, not 1 + μ/λ.
    result = rate(Problem("0,1", "(i-2)^2/i^6", d=4, normalize=False, sigma2=1, w="0"), of="ocl")
    assert (result.method, result.constant) == ("derived", pytest.approx(4))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("problem", "of", "false_claims", "exponent"),
    [
        (Problem("exp(-i^2/2)"), "joint", ["O(1/n)", "Omega(log(n)/n)"], -1),  # √log(n)/n
        (Problem("exp(-i^5)", "same"), "joint", ["O(1/n)"], -1),
        (Problem("exp(-sqrt(i))"), "ocl", ["O(log(n)/n)", "Omega(n^-0.99)"], -1),  # log(n)²/n
        (Problem("geometric:1/3", reg="best:3"), "grcl", ["O(1/n)", "Omega(n^-0.999)"], -1),  # log(n)/n
        (Problem("1", "same", sigma2="zeta(2+1/n)+1e-60*n"), "joint", ["o(1)"], 0),
        (Problem("1", "same", sigma2="zeta(2+1/n)"), "joint", ["Theta(n^-1.000000000001)"], -1),
    ],
)
def test_what_exact_values_cannot_see_is_not_asserted(problem, of, false_claims, exponent):
    for claim in false_claims:
        result = rate(problem, of=of, expect=claim)
        assert result.verdict != "holds"
    assert result.exponent is None or abs(result.exponent - exponent) <= (result.uncertainty or 1e-15)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("problem", "of", "true_claim"),
    [
        # Up to n = 1e30 each of these looks like another power of n.
        (Problem("i^(-2-log(i)/100000)", "same"), "joint", "O(n^-0.9)"),
        (Problem("exp(-i)+exp(-100*sqrt(i))", "same"), "joint", "Omega(log(n)^2/n)"),
        (Problem("1", "same", sigma2="exp(log(n)^0.99)"), "joint", "O(n^-0.9)"),
        (Problem("1/2,1/2", reg="best:1", sigma2="min(log(n),100)"), "grcl", "O(1/n)"),
        (Problem("1/2,1/2", reg="best:1", sigma2="max(1,log(n)/70)"), "grcl", "omega(1/n)"),
        (Problem("1/2,1/2", reg="best:1"), "max(grcl, 1000*n^-1.01)", "Omega(1/n)"),
        (Problem("1/2,1/2", reg="best:1"), "grcl^(1+log(n)/100000)", "O(n^-2)"),
        (Problem("1/2,1/2", "1/n,1/2", reg="best:log(n)/100"), "grcl", "o(1)"),
    ],
)
def test_a_formula_that_changes_course_beyond_the_exact_values_gets_no_fit(problem, of, true_claim):
    result = rate(problem, of=of, expect=true_claim)
    assert (result.form, result.verdict) == ("unknown", "undecided")


def test_a_formula_that_has_reached_its_leading_term_is_fitted():
    result = rate(Problem("1/2,1/2", reg="best:1", sigma2="max(log(n),3)+1"), expect="Omega(n^-0.5)")
    assert (result.method, result.verdict) == ("fitted", "fails")
    assert abs(result.exponent + 1) <= result.uncertainty


def test_a_limit_that_sets_in_beyond_the_exact_values_is_still_derived():
    # Even at n = 1e30, the head has only 7 of the 15 reversed entries.
    result = rate(Problem("1/(i+3)^30"), expect="Theta(n^(-29/30))")
    assert (result.method, result.agreement, result.verdict) == ("derived", "unreached", "holds")


def test_a_value_that_oscillates_gets_no_fit():
    result = rate(Problem("powerlaw", sigma2="2+sin(n)"), expect="Theta(n^-0.5)")
    assert (result.form, result.exponent, result.verdict) == ("unknown", None, "undecided")


def test_condition8_is_not_read_from_a_plateau():
    # μ/λ = e^112 on one coordinate: the sum grows as n until n = 1e49, and is o(n) only beyond.
    assert rate(Problem("exp(-i^2/2)")).condition8 in (None, True)


def known_spectrum(rng):
    """A formula, and the powers of n and of log(n) in the risk when task 2 has the same tail."""
    a, shift, base = rng.choice([2, 3, Fraction(3, 2), 5]), rng.choice([1, 3, 20]), rng.choice([2, 3, 10])
    p, b = rng.choice([Fraction(1, 2), Fraction(2, 3), Fraction(3, 2), 2, 3]), rng.choice([1, 2, -1])
    power = Fraction(1) / a - 1
    return rng.choice(
        [
            (f"1/(i+{shift})^({a})", power, 0),
            (f"1/(i^({a})+{shift}*i)", power, 0),
            (f"1e-6*i^-({a})+{base}^-i", power, 0),
            (f"log(i+{shift})^({b})/i^({a})", power, Fraction(b) / a),
            (f"1/({base}^i+{shift})", -1, 1),
            (f"(i+{shift})^({b})/{base}^i", -1, 1),
            (f"exp(-i^({p})/{shift})", -1, 1 / Fraction(p)),
            (f"1/(1+{base}^(i^({p})))", -1, 1 / Fraction(p)),
        ]
    )


@pytest.mark.parametrize("seed", [0, *(pytest.param(s, marks=pytest.mark.slow) for s in range(1, 30))])
def test_no_wrong_verdict_on_spectra_with_known_rates(seed):
    rng = random.Random(seed)
    spectrum, power, logs = known_spectrum(rng)
    problem, of = Problem(spectrum, rng.choice(["same", "reverse:15"])), rng.choice(["joint", "ocl", "grcl"])
    true, false = f"Theta(n^({power})*log(n)^({logs}))", f"O(n^({power})*log(n)^({logs - Fraction(1, 4)}))"
    assert rate(problem, of=of, expect=false).verdict != "holds"
    result = rate(problem, of=of, expect=true)
    assert result.verdict != "fails"
    assert {result.jointly_learnable, result.condition8, result.condition10} <= {True, None}
    assert (result.method == "derived") == ("i^(" not in spectrum or spectrum.startswith(("1/(i", "log")))
    if result.exponent is not None:
        assert abs(result.exponent - power) <= (result.uncertainty or 1e-15)
        assert result.log_exponent in (None, pytest.approx(float(logs)))


@pytest.mark.slow
def test_output_does_not_depend_on_the_hash_seed():
    command = "rate --spectrum 1/(i+1)^2 --spectrum2 powerlaw:3 --task powerlaw:4 --format json"
    outputs = {
        subprocess.run(
            [sys.executable, "-m", "boundcalc", *command.split()],
            env={**os.environ, "PYTHONHASHSEED": seed},
            capture_output=True,
            check=True,
        ).stdout
        for seed in "1234"
    }
    assert len(outputs) == 1
