"""Rates of a user's expression, of replay and projection, and of tasks that differ, against closed forms."""

import math

import pytest

from boundcalc import Problem, rate

ZETA2 = math.pi**2 / 6
SQUARES, HALVES = Problem("powerlaw:2", "same"), Problem("1/2,1/2", "same")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("of", "exponent", "constant"),
    [
        # With μ = c/i², each is an integral over x = i/√(cn).
        ("sum(mu*q(mu))", -0.5, math.sqrt(math.pi / ZETA2) / 2),
        ("sum(1 - q(mu))", 0.5, math.sqrt(math.pi / ZETA2)),
        ("sum(min(mu, 1/n))", -0.5, 2 / math.sqrt(ZETA2)),
        ("sum(if(mu >= 1/n, 1/n, n*mu^2))", -0.5, 4 / 3 / math.sqrt(ZETA2)),
        ("sum(if(J, i, 0))", 1, 1 / 2 / ZETA2),
        ("sum(log(1/mu)*(1 - q(mu)))/log(n)", 0.5, math.sqrt(math.pi / ZETA2)),
        ("sum(log(1/mu)*mu)", 0, math.log(ZETA2) + 2 * 0.937548254316 / ZETA2),  # that is −ζ′(2)
        ("sum(mu*w^2) - sum(mu^2)", 0, math.pi**4 / 90 * (1 / ZETA2 - 1 / ZETA2**2)),
    ],
)
def test_sums_in_closed_form(of, exponent, constant):
    result = rate(SQUARES, of=of)
    assert (result.method, result.exponent) == ("derived", exponent)
    assert result.constant == pytest.approx(constant, rel=1e-7)


@pytest.mark.parametrize("factors", [("mu", "log(mu)^2"), ("mu*(1 - q(mu))", "log(1/mu)^2")])
@pytest.mark.parametrize("step", [1, -1])
def test_a_factor_of_zero_ends_a_product_wherever_it_stands(factors, step):
    first, second = factors[::step]
    result = rate(Problem("1/2,1/2,0", "0,0,1"), of=f"sum(({first})*{second})")
    assert (result.method, result.constant) == ("derived", pytest.approx(math.log(2) ** 2))


def test_a_difference_of_risks():
    # OCL ~ Σ (1 + μ/λ)/n and joint ~ d/n.
    result = rate(Problem("1/2,1/2", "1/4,3/4"), of="ocl - joint", expect="Theta(1/n)")
    assert (result.method, result.verdict, result.constant) == ("derived", "holds", pytest.approx(2 + 2 / 3))


@pytest.mark.parametrize(
    ("of", "exponent", "constant"),
    [
        # With N ~ Bin(2n, 1/2), E[1/N] = 1/n + 1/(2n²) + 3/(4n³) + …; the joint variance is twice that.
        ("joint - 2/n", -2, 1),
        ("joint - 2/n - 1/n^2", -3, 1.5),
        ("log(n*joint/2)", -1, 0.5),
    ],
)
def test_leading_terms_that_cancel_are_fitted_at_enough_digits(of, exponent, constant):
    result = rate(HALVES, of=of, expect=f"Theta(n^{exponent})")
    assert (result.method, result.verdict) == ("fitted", "holds")
    assert result.constant == pytest.approx(constant, rel=1e-6)


def test_a_difference_that_is_too_small_to_read_has_no_wrong_rate():
    # It is the bias, 4^-n, which is below the digits of the exact values.
    result = rate(HALVES, of="joint - joint.variance", expect="Omega(5^-n)")
    assert result.verdict != "fails"
    assert result.form in ("unknown", "exponential decay")


def test_an_exponential_of_a_risk_is_derived():
    result = rate(HALVES, of="exp(-1/joint)")  # joint ~ 2/n
    assert (result.method, result.form) == ("derived", "exponential decay")
    assert (result.exponential.exponent, result.exponential.constant) == (1, pytest.approx(0.5))


def test_abbreviations_and_the_part(cli):
    options = "rate --spectrum 1/2,1/2 --spectrum2 1/4,3/4 --part variance --format json"
    found = cli(f"{options} --of n*gap --let 'gap = ocl - joint'").json()
    assert (found["exponent"], float(found["constant"])) == (0, pytest.approx(2 + 2 / 3))
    assert found["let"] == {"gap": "ocl - joint"}


def test_a_claim_in_a_file_takes_an_expression(cli, tmp_path):
    path = tmp_path / "claims.toml"
    claim = '[[claim]]\nof = "n*gap"\nlet = {{ gap = "ocl - joint" }}\nexpect = "Theta({})"\n'
    for order, code in (("1", 0), ("log(n)", 1)):
        path.write_text('spectrum = "1/2,1/2"\nspectrum2 = "1/4,3/4"\n' + claim.format(order))
        assert cli(f"verify {path}").code == code


def test_a_symbol_in_an_expression():
    result = rate(Problem("powerlaw:a", "same"), of="joint * n^(1 - 1/alpha)", expect="Theta(1)")
    assert result.verdict == "holds"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "order"),
    [
        ("--replay n^0.8 --of replay", "n^-0.4"),
        ("--replay n^0.3 --of replay/ocl", "1"),
        ("--replay n/2 --of replay/joint", "1"),
        ("--project n^0.28 --of projection", "n^-0.4"),
        ("--project n^0.28 --replay n --of projection/replay", "n^0.1"),
    ],
)
def test_replay_and_projection(cli, options, order):
    result = cli(
        f"rate --spectrum powerlaw:2 --spectrum2 powerlaw:4 {options} --expect 'Theta({order})' --format json"
    )
    assert (result.code, result.json()["method"]) == (0, "derived")


@pytest.mark.parametrize(
    ("options", "of", "exponent", "constant"),
    [
        # Σ (μ+λ)/(Mμ + nλ), and for a frozen coordinate (μ+λ)/(nμ).
        ({"replay": "n/2"}, "replay", -1, 0.75 / 0.5 + 1.25 / 1),
        ({"replay": 0}, "replay", -1, 0.75 / 0.25 + 1.25 / 0.75),
        ({"project": 1}, "projection", -1, 0.75 / 0.5 + 1.25 / 0.75),
        # Σ (μσ₁² + λσ₂²)/(μ+λ).
        ({"noise2": 3}, "joint", -1, 1.25 / 0.75 + 2.75 / 1.25),
        # OCL ends at w₂, which is μ/(μ+λ)·(w₂ − w₁) from the best single value.
        ({"w": "1,1", "w2": "3,1"}, "ocl", 0, 0.75 * (0.5 / 0.75 * 2) ** 2),
        ({"w": "1,1", "w2": "-1,1"}, "ocl", 0, 0.75 * (0.5 / 0.75 * 2) ** 2),
    ],
)
def test_constants_of_other_learners_and_of_tasks_that_differ(options, of, exponent, constant):
    result = rate(Problem("1/2,1/2", "1/4,3/4", **options), of=of)
    assert (result.method, result.exponent, result.constant) == ("derived", exponent, pytest.approx(constant))


def test_joint_learning_of_tasks_that_differ():
    # The share X = N₁/(N₁ + N₂) has the variance 1/(8n), and the bias is (w₂ − w₁)² times that.
    result = rate(Problem("1/2,1/2", "same", w="1,1", w2="3,1"), of="joint.bias", expect="Theta(1/n)")
    assert (result.verdict, result.constant, result.condition8) == ("holds", pytest.approx(4 / 8), None)


def test_entries_that_are_surely_seen_leave_no_bias():
    """Unscaled, each of the three entries is 1, so every (1 − μ)ⁿ is 0."""
    result = rate(Problem("min(1, 4/i)", "same", d=3, normalize=False), of="joint.bias")
    assert result.render().startswith("joint.bias ≈ 0")
