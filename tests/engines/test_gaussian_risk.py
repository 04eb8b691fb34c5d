"""The Gaussian formulas against closed forms, dense linear algebra and simulation."""

from fractions import Fraction
from math import comb

import mpmath
import numpy as np
import pytest

import boundcalc
from boundcalc import Problem


def gaussian(*spectra, terms=False, **options):
    return boundcalc.risk(Problem(*spectra, design="gaussian", **options), terms=terms)


def simulated(*spectra, runs, **options):
    problem = Problem(*spectra, design="gaussian", reg="none", **options)
    return boundcalc.simulate(problem, runs=runs, seed=1).methods


def literal_runs(spectra, w, samples, runs):
    """OCL by the pseudo-inverse, with sampled noise: the risk on each task, run by run."""
    rng = np.random.default_rng(0)
    error = np.tile(-w[:, None], (runs, 1, 1))
    for spectrum, n in zip(spectra, samples, strict=True):
        x = rng.standard_normal((runs, n, len(w))) * np.sqrt(spectrum)
        error += np.linalg.pinv(x) @ (rng.standard_normal((runs, n, 1)) - x @ error)
    return error[:, :, 0] ** 2 @ np.transpose(spectra)


def test_exact_risk_of_figure_1_is_certified():
    mu = [Fraction(1, 2**i) for i in range(200)]
    truth = sum(1 + m / lam for m, lam in zip(mu, mu[14::-1] + mu[15:], strict=True)) / (5000 - 201)
    result = gaussian("geometric:1/2", d=200, n=5000, digits=40)
    exact = result.methods.ocl.exact
    assert (result.accuracy, exact.bias, result.methods.ocl.approximation) == ("certified", 0, None)
    with mpmath.workdps(150):
        value = mpmath.mpf(truth.numerator) / truth.denominator
        assert exact.enclosure.risk.low <= value <= exact.enclosure.risk.high
        assert abs(exact.risk / value - 1) < 1e-40


@pytest.mark.parametrize("digits", [None, 25])
def test_exact_risk_over_a_long_smooth_spectrum(digits):
    d, n = 10**9, 10**10
    result = gaussian("powerlaw:1", "powerlaw:2", d=d, n=n, sigma2=3, digits=digits)
    assert float(result.methods.ocl.exact.risk) == pytest.approx(
        3 * (d + d * (d + 1) / 2) / (n - d - 1), rel=1e-11
    )


def test_exact_risk_with_eigenvalues_below_the_range_of_doubles():
    result = gaussian("geometric:0.3", "2*0.3^(i-1)", d=615, n=1000)
    assert result.methods.ocl.exact.risk == pytest.approx(615 * 1.5 / 384, rel=1e-11)


def test_zero_eigenvalues_leave_the_estimate_of_task_1():
    # Coordinate 2 is fitted by task 1 alone, of rank 2; task 2 has rank 3, and none sees the last.
    result = gaussian("1,2,0,0,0", "4,0,1,1,0", n=10, terms=True)
    assert result.methods.ocl.exact.bias == 0
    assert result.terms.ocl.carried_variance == pytest.approx(1 / 7)
    assert result.terms.ocl.fresh_variance == pytest.approx((5 / 4 + 2) / 6)
    assert result.terms.ocl.risk_by_task[0] == result.task1.exact.risk == pytest.approx(1 / 7 + 1 / 24)
    assert result.terms.ocl.forgetting == pytest.approx(1 / 24 - 1 / 7)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spectra", "n", "n2"),
    [
        ([[3, 1, 0.5, 0.1], [0.2, 1, 2, 1]], 14, 14),
        ([[3, 1, 0.5, 0], [0.2, 0, 2, 1]], 12, 20),
        ([[3, 1, 0.5, 0.1], [0.2, 1, 2, 1]], 4, 14),
        ([[3, 1, 0.5, 0.1], [0.2, 1, 0, 1], [0, 0.1, 0, 5]], 15, 12),
    ],
)
def test_exact_risk_against_literal_least_squares(spectra, n, n2):
    w = np.array([1.0, -2, 3, 1])
    risks = literal_runs(np.array(spectra), w, [n] + [n2] * (len(spectra) - 1), 20_000)
    result = gaussian(*spectra[:2], tasks=spectra[2:], w=w, n=n, n2=n2, terms=True)
    assert result.methods.ocl.exact.risk == pytest.approx(sum(result.terms.ocl.risk_by_task))
    stderr = risks.std(axis=0) / np.sqrt(len(risks))
    assert np.all(np.abs(risks.mean(axis=0) - result.terms.ocl.risk_by_task) < 4 * stderr)


def test_approximation_with_three_tasks_of_which_one_is_determined():
    i = np.arange(1.0, 121)
    spectra, w = np.array([1 / i, (i <= 8) * 1.0, 1 / i[::-1] ** 0.5]), 3 / i**0.5
    risks = literal_runs(spectra, w, [30, 40, 40], 500).mean(axis=0)
    result = gaussian(*spectra[:2], tasks=[spectra[2]], w=w, n=30, n2=40, terms=True)
    assert result.methods.ocl.exact is None
    assert result.terms.ocl.risk_by_task == pytest.approx(risks, rel=0.03)


@pytest.mark.parametrize(("n", "d"), [(100, 300), (10**15, 10**15 + 50), (10**20, 10**40)])
@pytest.mark.parametrize("scale", ["1", "1e-200"])
def test_isotropic_approximation_is_near_the_exact_risk(n, d, scale):
    """A uniformly random projection keeps (d − n)/d of an error; the noise follows inverse Wishart."""
    kept = Fraction(d - n, d)
    options = {"w": f"1/sqrt({scale})", "n": n, "d": d}
    exact = gaussian(f"{scale} x {d}", "same", **options).task1.exact
    result = gaussian(f"{scale} x {d - 1}, {scale}*(1 - 1e-30)", "same", **options).task1.approximation
    expected = float(kept**2), float(Fraction(n, d - n - 1) * (1 + kept))
    assert (exact.bias, exact.variance) == pytest.approx(expected, rel=1e-11, abs=0)
    assert (result.bias, result.variance) == pytest.approx(
        expected, rel=3 / float(n * kept) ** 2 + 1e-11, abs=0
    )


def test_digits_of_the_approximation_in_infinite_dimension():
    """For e = 1/i², tr H = (x·coth x − 1)/2 with x = π/√z, and each tr Hᵏ follows by a derivative."""
    n = 50
    result = gaussian("powerlaw:2", "same", n=n // 2, digits=30, w=0, reg="none")
    with mpmath.workdps(60):

        def count(z):
            return (mpmath.pi / z**0.5 * mpmath.coth(mpmath.pi / z**0.5) - 1) / 2

        z = mpmath.findroot(lambda z: count(z) - n, (mpmath.pi / (2 * n + 1)) ** 2)
        series = mpmath.taylor(count, z, 3)
        _, two, three, four = (sum(comb(k, j) * z**j * series[j] for j in range(k + 1)) for k in range(4))
        slack = n - two
        r, tau = (two - three) / slack, (three - four) / slack
        correction = 3 * four - (2 + 4 * r) * three + (3 * r - 3 * tau + 4 * r * r) * two
        variance = 2 * (two + correction / (slack - 1)) / slack
        assert abs(result.methods.joint.approximation.variance / variance - 1) < 1e-30
    assert result.accuracy == "estimated"


@pytest.mark.slow
def test_simulation_agrees_with_the_exact_formula():
    options = {"d": 40, "n": 90}
    exact = gaussian("geometric:1/2", **options).methods.ocl.exact
    found = simulated("geometric:1/2", runs=400, **options).ocl.simulated
    assert abs(found.risk - exact.risk) < 4 * found.stderr < 0.4 * exact.risk


def test_simulation_agrees_with_joint_learning_on_equal_tasks():
    options = {"d": 20, "n": 20}
    exact = gaussian("powerlaw:1", "same", **options).methods.joint.exact
    found = simulated("powerlaw:1", "same", runs=400, **options).joint.simulated
    assert exact.risk == pytest.approx(2 * 20 / 19)
    assert abs(found.risk - exact.risk) < 4 * found.stderr < 0.1 * exact.risk


@pytest.mark.parametrize(
    "problem",
    [
        "powerlaw:0.1 --d 100 --n 97",
        *(f"uniform:100 --n {n}" for n in (99, 100, 101)),
        "geometric:1/2 --n 100",
        "powerlaw --n 2",
    ],
)
def test_no_formula_is_not_an_error(cli, problem):
    run = cli(f"risk --design gaussian --spectrum {problem} --terms --format json")
    assert run.code == 0
    ocl = run.json()["methods"]["ocl"]
    assert ocl["exact"] is ocl["approximation"] is None
    infinite = problem.startswith("uniform")
    assert ("OCL has no finite risk" if infinite else "OCL has no formula") in run.err
    assert ("boundcalc simulate" in run.err) != infinite


def test_the_exact_formula_starts_two_samples_above_the_rank():
    assert gaussian("uniform:100", n=102).methods.ocl.exact.risk == pytest.approx(200)
    assert gaussian("uniform:100", n=100, sigma2=0).methods.ocl.exact.risk == 0


@pytest.mark.parametrize(
    ("reg", "plain"), [("none", True), ("l2:0", True), ("topk:0", True), ("topk:1", False), ("l2:1", False)]
)
def test_grcl_is_exact_only_without_a_penalty(reg, plain):
    methods = gaussian("1,2", n=10, reg=reg).methods
    assert methods.ocl.exact is not None
    assert methods.grcl.exact == (methods.ocl.exact if plain else None)


def test_the_table_states_the_tolerance(cli):
    run = cli("risk --design gaussian --spectrum powerlaw:1.2 --n 100 --k 5")
    rows = [line.split() for line in run.out.splitlines()]
    ocl = next(row for row in rows if "(OCL)" in row)
    assert (ocl[4], ocl[-1]) == ("approximation", "2%")
    assert ["regularised", "(GRCL)", "no", "formula"] in rows
    assert "not an exact value" in run.out
    assert "population:RANK" in run.err


def test_covariances_have_an_exact_risk_whether_or_not_they_commute():
    turn = np.linalg.qr(np.random.default_rng(0).standard_normal((3, 3)))[0]
    g, h = np.diag([3.0, 2, 1]), np.diag([1.0, 4, 0])
    commuting = gaussian(covariances=[turn @ g @ turn.T, turn @ h @ turn.T], n=10)
    assert commuting.methods.ocl.exact.risk == pytest.approx((4 + 1.5) / 7 + 1 / 6)
    first, second = turn @ g @ turn.T, np.diag([1.0, 4, 2])
    other = gaussian(covariances=[first, second], n=10)
    assert other.methods.ocl.exact.risk == pytest.approx((3 + np.trace(first @ np.linalg.inv(second))) / 6)
