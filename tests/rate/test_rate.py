"""Rates against closed forms, each beside a claim that just misses."""

import math

import mpmath
import numpy as np
import pytest
import sympy

from boundcalc import InputError, Problem, rate, risk

POISSON_INVERSE = float((mpmath.ei(1) - mpmath.euler) / mpmath.e)  # E[1/N; N > 0] at mean 1
MISMATCH = "--spectrum powerlaw:2 --spectrum2 powerlaw:4"
ZETA = "--spectrum 1 --spectrum2 same --sigma2 zeta(2+1/n)"  # a risk of order σ²/n that is not derived
EXAMPLE_5 = "--spectrum 1 --spectrum2 1/n,1-1/n"

# The options, the true order, and a near miss.
TABLE = [
    ("--spectrum powerlaw --of joint", "n^-0.5", "n^-0.49"),
    ("--spectrum powerlaw --spectrum2 same --of joint", "1/sqrt(n)", "log(n)/sqrt(n)"),
    ("--spectrum powerlaw --alpha 1.01 --spectrum2 same --of joint", "n^(-1/101)", "n^-0.01"),
    ("--spectrum powerlaw --alpha pi --spectrum2 same --of joint", "n^(1/pi-1)", "n^(7/22-1)"),
    (f"{MISMATCH} --of joint", "n^-0.5", "n^-0.500000000001"),
    (f"{MISMATCH} --of ocl", "n^(-1/4)", "n^(-1/4)/log(n)"),
    (f"{MISMATCH} --k n^0.28", "n^-0.4", "n^-0.41"),
    (f"{MISMATCH} --k n^0.3 --of grcl/joint", "1", "log(log(n))"),
    (f"{MISMATCH} --k n^0.299 --of grcl/joint", "n^0.005", "1"),
    ("--spectrum geometric:1/2 --spectrum2 reverse:2 --of joint", "log(n)/n", "1/n"),
    ("--spectrum logpower:2 --spectrum2 same --of joint", "log(n)^-2", "log(n)^-2.1"),
    (f"{EXAMPLE_5} --of ocl", "1", "1/log(n)"),
    (f"{EXAMPLE_5} --of joint", "1/n", "log(n)/n"),
    ("--spectrum '1/4 x 4' --spectrum2 '1/n x 4' --k 3", "1", "n^-0.001"),
]


@pytest.mark.slow
@pytest.mark.parametrize(("options", "order", "miss"), TABLE)
def test_known_rate_holds_and_its_near_miss_fails(cli, options, order, miss):
    right = cli(f"rate {options} --expect 'Theta({order})' --format json")
    assert (right.code, right.json()["method"], right.json()["verdict"]) == (0, "derived", "holds")
    assert cli(f"rate {options} --expect 'Theta({miss})'").code == 1


@pytest.mark.parametrize("alpha", [1.1, 2, 3.5])
def test_constant_of_a_power_law(alpha):
    a = mpmath.mpf(alpha)
    expected = (
        (2 / mpmath.zeta(a)) ** (1 / a) * mpmath.gamma(1 - 1 / a) * (-mpmath.psi(0, 1 / a) - mpmath.euler) / a
    )
    result = rate(Problem("powerlaw", "reverse:3", alpha=alpha, sigma2=3), of="joint")
    assert result.exponent == pytest.approx(1 / alpha - 1, abs=1e-15)
    assert result.constant == pytest.approx(3 * float(expected), rel=1e-8)


@pytest.mark.parametrize(
    ("problem", "of", "expected"),
    [
        (Problem("1", "1/n,1-1/n"), "ocl", POISSON_INVERSE),
        (Problem("1", "1/n,1-1/n"), "joint", 2),
        (Problem("1/4 x 4", "1/n x 4", k=3), "grcl", POISSON_INVERSE / 4),
        (Problem("0.5,0.3,0.2", "0.1,0.1,0.8"), "ocl", 3 + 5 + 3 + 1 / 4),  # Σ (1 + μ/λ)
        (Problem("geometric:1/3", "same"), "joint", 1 / math.log(3)),
        (Problem("uniform:sqrt(n)", "same", tasks=["same"]), "ocl/joint", 3),
    ],
)
def test_constant_in_closed_form(problem, of, expected):
    assert rate(problem, of=of).constant == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize(
    ("claim", "verdicts"),
    [
        ("Theta", "fails holds fails"),
        ("Θ", "fails holds fails"),
        ("O", "holds holds fails"),
        ("o", "holds fails fails"),
        ("Omega", "fails holds holds"),
        ("Ω", "fails holds holds"),
        ("omega", "fails fails holds"),
    ],
)
def test_each_relation(claim, verdicts):
    problem = Problem("1", "same")
    found = [rate(problem, expect=f"{claim}({size})").verdict for size in ("log(n)/n", "5/(n+1)", "n^-1.01")]
    assert found == verdicts.split()


def test_exponential_decay():
    problem = Problem("1/2,1/2", "1/4,3/4")  # the slowest term is ((1/2)·(3/4))ⁿ
    result = rate(problem, of="joint", part="bias")
    assert (result.form, result.exponent, result.verdict) == ("exponential decay", None, None)
    assert result.exponential.constant == pytest.approx(math.log(8 / 3))
    assert "exponential" in str(result)
    claims = {"o(n^-100)": "holds", "O(2^-n)": "holds", "O(3^-n)": "fails", "Theta((3/8)^n)": "holds"}
    claims["Theta(n*(3/8)^n)"] = "fails"
    assert {c: rate(problem, of="joint", part="bias", expect=c).verdict for c in claims} == claims


def test_exponential_decay_that_peaks_between_two_heads():
    # i^-2·exp(−2n/i²)·4^-i is largest near i = n^(1/3).
    result = rate(Problem("powerlaw:2", "same", w="geometric:1/2"), of="joint", part="bias")
    assert (result.exponential.exact_exponent, result.agreement) == ("1/3", "confirmed")


def test_a_chance_of_being_unseen_that_is_a_power_of_n():
    result = rate(Problem("3*log(n)/n", "0,1", w="1"), of="joint", part="bias")  # μ·(1 − μ)ⁿ
    assert (result.exponent, result.log_exponent, result.constant) == (-4, 1, pytest.approx(3))


@pytest.mark.parametrize(
    ("problem", "part"),
    [
        (Problem("0.5,0.5", sigma2=0), "variance"),
        (Problem("powerlaw", "same", d=3, w=1, normalize=False), "bias"),
    ],
)
def test_zero(problem, part):
    result = rate(problem, part=part, expect="Omega(n^-9)")
    assert (result.form, result.exponent, result.verdict) == ("zero", None, "fails")
    with pytest.raises(InputError, match="no ratio"):
        rate(problem, of="ocl/joint", part=part)


@pytest.mark.parametrize(
    ("problem", "expected"),
    [
        (Problem("powerlaw:2", "powerlaw:4"), (True, True, True)),
        (Problem("1", "1/n,1-1/n"), (True, False, True)),
        (Problem("1", "1/n,1-1/n", gamma="1/n"), (True, False, False)),
        (Problem("1", "1/n,1-1/n", gamma="0.1"), (True, False, False)),
        (Problem("1", "1/n,1-1/n", gamma="n^-0.5"), (True, False, True)),
        (Problem("uniform:n", "same"), (False, False, False)),
        (Problem("1 x n/3, 1/n x n/3", "1/n x n/3, 1 x n/3", normalize=False), (False, False, False)),
        (Problem("1", "same", tasks=["same"]), (True, None, None)),
        (Problem("1/(i+1)^2", "1/n,1-1/n"), (True, False, True)),
    ],
)
def test_conditions(problem, expected):
    result = rate(problem)
    assert (result.jointly_learnable, result.condition8, result.condition10) == expected


def test_the_answer_comes_first_and_the_conditions_only_on_request(cli):
    plain, asked = (
        cli(f"rate --spectrum 1 --spectrum2 same {option}").out for option in ("", "--conditions")
    )
    assert plain.startswith("GRCL risk ~ ") and "(8)" not in plain
    assert "condition (8): yes" in asked


def test_symbolic_exponent(cli):
    options = "rate --spectrum powerlaw --alpha a --spectrum2 same --of joint"
    result = cli(f"{options} --expect 'Theta(n^(1/a-1))' --format json")
    assert result.code == 0
    assert sympy.simplify(sympy.sympify(result.json()["exponent"]) - sympy.sympify("1/a - 1")) == 0
    assert [case["when"] for case in result.json()["cases"]] == ["a > 1"]
    cases = cli(f"{options} --expect 'O(n^-0.5)' --format json").json()["cases"]
    assert [(case["when"], case["verdict"]) for case in cases] == [("1 < a < 2", "fails"), ("a ≥ 2", "holds")]


@pytest.mark.slow
def test_symbolic_cases():
    exponent = sympy.sympify(rate(Problem("powerlaw:2", "powerlaw:4", k="n^kappa"), part="variance").exponent)
    for kappa in (sympy.Rational(j, 100) for j in range(1, 80)):
        expected = max(1 - 5 * kappa, sympy.Rational(-1, 2)) if kappa > 0.25 else sympy.Rational(-1, 4)
        assert exponent.subs("kappa", kappa) == expected


@pytest.mark.parametrize(
    ("claim", "code"),
    [("Theta(n^-0.5)", 0), ("Theta(n^-0.49)", 1), ("Theta(log(n)/sqrt(n))", 1), ("o(log(n)/sqrt(n))", 0)],
)
def test_claim_about_a_fitted_rate(cli, claim, code):
    result = cli(f"rate {ZETA}*sqrt(n) --expect '{claim}' --format json")
    assert (result.code, result.json()["method"]) == (code, "fitted")


def test_a_long_array_is_fitted_with_its_constant():
    result = rate(Problem(np.arange(1.0, 601.0), "same"), of="joint", expect="Theta(1/n)")
    assert (result.method, result.verdict, result.constant) == ("fitted", "holds", pytest.approx(600))


@pytest.mark.parametrize(
    ("options", "claim"),
    [
        (f"{ZETA}+1e-4*n^0.05", "O(n^-0.97)"),  # the faster term has hardly begun to show
        ("--spectrum 1 --spectrum2 same --sigma2 '2+sin(n)'", "o(1/n)"),
        ("--spectrum 1 --spectrum2 same --sigma2 '1+(n-2*floor(n/2))*n'", "O(1/n)"),  # only at even n
    ],
)
def test_a_false_claim_that_exact_values_suggest_does_not_hold(cli, options, claim):
    assert cli(f"rate {options} --expect '{claim}'").code in (1, 3)


def test_evidence_against_a_derivation_leaves_the_claim_undecided(cli):
    # The rate is 1/n only once n is past 1e100.
    result = cli(
        "rate --spectrum 1 --spectrum2 same --sigma2 '1+1e-200*n^5' --expect 'Omega(n)' --format json"
    )
    assert result.json()["exponent"] == 4
    assert (result.code, result.json()["agreement"]) == (3, "contradicted")


def test_evidence_is_the_exact_risk():
    problem = Problem("powerlaw:3", k="n^0.2")
    for row in rate(problem, of="ocl", part="bias").evidence[::4]:
        assert row.value == pytest.approx(risk(problem.replace(n=row.n)).methods.ocl.exact.bias, rel=1e-11)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--of gcrl", "did you mean grcl"),
        ("--part loss", "--part"),
        ("--expect n^-0.5", "write Theta"),
        ("--expect 'theta(1)'", "write Theta"),
        ("--expect 'O(0)'", "not positive"),
        ("--expect 'O(1-n)'", "not positive"),
        ("--expect 'O(k/n)'", "unknown name 'k'"),
        ("--expect 'O(sin(n))'", "--expect"),
        ("--expect 'O(1) + O(n)'", "--expect"),
        ("--design gaussian", "one-hot"),
        ("--alpha 1", "diverges"),
        ("--alpha a --sigma2 a", "only in exponents"),
        ("--of 'joint - ocl'", "negative"),
        ("--of 'mu*q(mu)'", "inside sum"),
        ("--of 'sum(1/i)'", "diverges"),
        ("--of d", "infinite"),
        ("--of k*joint", "add --k"),
        ("--of gamma*joint", "add --gamma"),
        ("--of replay", "add --replay"),
        ("--of projection/joint", "add --project"),
        ("--of replay --replay 2*n", "at most its n"),
        ("--of joint.bias --part variance", "--part"),
        ("--of s --let s", "--let"),
    ],
)
def test_refusals(cli, options, message):
    result = cli(f"rate --spectrum powerlaw {options}")
    assert (result.code, result.out) == (2, "")
    assert message in result.err


def test_a_spectrum_that_sums_past_one_only_at_a_large_n_is_noted(cli):
    """∑ 1/(20i) over i ≤ n is about (log n + 0.577216)/20, which is 0.37 at n = 1000 and 3.48274 at 1e30."""
    run = cli("rate --spectrum '1/(20i)' --d n --no-normalize --of ocl")
    assert "At n = 1e30: Task 1 sums to 3.48274" in run.err
