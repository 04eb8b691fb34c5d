"""Long and infinite sums against term-by-term sums and closed forms."""

import flint
import mpmath
import numpy as np
import pytest
from oracles import MP, agrees, big, close
from scipy.special import expit

from boundcalc import AccuracyError, InputError, Problem, limits, risk

FORMULAS = {
    "i^-1.3": lambda i: i**-1.3,
    "1/(i+3)^2": lambda i: 1 / (i + 3) ** 2,
    "1/i - 1/(i+1)": lambda i: 1 / (i * (i + 1)),
    "exp(-i/3000)": lambda i: np.exp(-i / 3000),
    "i*exp(-i/1000)": lambda i: i * np.exp(-i / 1000),
    "sqrt(i)": np.sqrt,
    "1/i^2 + exp(-(i-5000)^2)": lambda i: 1 / i**2 + np.exp(-((i - 5000) ** 2)),
    "1/(i^2*(1+(i/30000)^400))": lambda i: 1 / (i**2 * (1 + (i / 30000) ** 400)),
    "min(1/i^2, 1e-8)": lambda i: np.minimum(1 / i**2, 1e-8),
    "logpower:1.5": lambda i: 1 / (i * np.log(i + 1) ** 1.5),
}


def same_risks(first, second, tolerance=1e-11):
    for name in ("joint", "ocl", "grcl"):
        for source in ("exact", "bound"):
            found, expected = (getattr(getattr(r.methods, name), source) for r in (first, second))
            assert agrees(found, (expected.bias, expected.variance), tolerance), (name, source)


@pytest.mark.slow
@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize(
    "options", [{"n": "1e6", "k": 700}, {"n": "3e4", "gamma": "1e-5", "spectrum2": "reverse:9000"}]
)
def test_a_smooth_stretch_sums_as_its_entries_do(formula, options):
    index = np.arange(1.0, 100_001)
    listed = Problem(FORMULAS[formula](index), w=index**-0.7, **options)
    same_risks(risk(Problem(formula, d=len(index), w="i^-0.7", **options)), risk(listed))


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"spectrum": "powerlaw:1.5", "spectrum2": "powerlaw:5/2", "n": 5000, "gamma": "1e-7"},
        {"spectrum": "geometric:0.998", "spectrum2": "reverse:1500", "n": 3000, "k": 900},
        {"spectrum": "powerlaw", "spectrum2": "geometric:0.99", "n": 2000, "reg": "diag:i^-3"},
    ],
)
def test_a_certified_integral_matches_the_certified_entries(options, monkeypatch):
    problem = Problem(**options, d=4000, digits=25)
    integrated = risk(problem)
    monkeypatch.setattr("boundcalc.numerics.quadrature.first_panel_at", lambda digits: 10**6)
    listed = risk(Problem(**options, d=4000, digits=40))
    assert integrated.accuracy == listed.accuracy == "certified"
    for name in ("joint", "ocl", "grcl"):
        wide, narrow = (getattr(r.methods, name).exact for r in (integrated, listed))
        assert wide.enclosure.bias.low <= narrow.bias <= wide.enclosure.bias.high
        assert wide.enclosure.variance.low <= narrow.variance <= wide.enclosure.variance.high


def zeta(s):
    with flint.ctx.workprec(1200):
        return mpmath.mpf(flint.arb(str(s)).zeta().mid().str(330, radius=False))


@pytest.mark.parametrize(
    ("alpha", "digits"), [("1.0000001", None), ("1.001", None), ("1.1", 20), ("2", 130), ("7", 40)]
)
def test_infinite_power_laws_at_one_sample(alpha, digits):
    """With n = 1 and w* = 1 the joint bias is Σ 2μ(1 − μ)², and OCL's variance Σ 2μ²(2 − μ)."""
    result = risk(Problem(f"powerlaw:{alpha}", "same", n=1, w="i^0", digits=digits))
    with mpmath.workdps(320):
        squares, cubes = (zeta(mpmath.nstr(j * mpmath.mpf(alpha), 20)) / zeta(alpha) ** j for j in (2, 3))
        tolerance = mpmath.mpf(10) ** -(digits or 11)
        assert abs(result.methods.joint.exact.bias / (2 - 4 * squares + 2 * cubes) - 1) < tolerance
        assert abs(result.methods.ocl.exact.variance / (4 * squares - 2 * cubes) - 1) < tolerance
    assert result.accuracy == ("certified" if digits else "double")


@pytest.mark.slow
@pytest.mark.parametrize("digits", [None, 30])
def test_a_tail_that_falls_as_a_power_of_the_logarithm(digits):
    result = risk(Problem("logpower:1.05", "1/(i*(i+1))", n=1, w="i^0", digits=digits))
    total = big(result.problem.tasks[0].divided_by)
    head = MP.fsum(1 / (i * MP.log(i + 1) ** big("1.05")) for i in range(1, 2000))
    entry = lambda x: 1 / (x * MP.log(x + 1) ** big("1.05"))  # noqa: E731
    excess = MP.quad(
        lambda t: entry(MP.exp(t)) * MP.exp(t) / (MP.exp(t) + 1), MP.linspace(MP.log(2000), 120, 30)
    )
    tail = 20 * MP.log(2001) ** big("-0.05") + excess + entry(2000) / 2 - MP.diff(entry, 2000) / 12
    assert close(total, head + tail, 1e-13)
    # Nearly all the mass is never seen; the part that is can be added up directly.
    index = np.arange(1.0, 2e6)
    mu, lam = 1 / (index * np.log(index + 1) ** 1.05) / float(total), 1 / (index * (index + 1))
    assert close(result.methods.joint.exact.bias, 2 - np.sum((mu + lam) * (mu + lam - mu * lam)), 1e-10)


def test_a_bias_far_below_a_double_keeps_its_exponent():
    """Only the last few of the 1000 coordinates are ever missed."""
    total = MP.fsum(MP.mpf(i) ** -2 for i in range(1, 1001))
    mu = [MP.mpf(i) ** -2 / total for i in range(990, 1001)]
    expected = MP.fsum(2 * p * (1 - p) ** (2 * 10**12) / i**2 for i, p in enumerate(mu, 990))
    assert expected < big("1e-500000")
    for spectrum in ("powerlaw", [f"1/{i * i}" for i in range(1, 1001)]):
        assert close(risk(Problem(spectrum, d=1000, n="1e12")).methods.joint.exact.bias, expected)


@pytest.mark.slow
def test_a_narrow_peak_inside_a_long_stretch_is_found():
    mu = [MP.mpf(i) ** -2 / MP.zeta(2) for i in range(11_000, 19_000)]
    expected = MP.fsum(2 * p * (1 - p) ** (2 * 10**12) / MP.mpf(2) ** i for i, p in enumerate(mu, 11_000))
    assert close(risk(Problem("powerlaw", n="1e12", w="2^(-i/2)")).methods.joint.exact.bias, expected)


def test_the_leading_constant_at_the_largest_n():
    assert close(risk(Problem("powerlaw", n="1e30")).methods.joint.exact.risk, "1.35469381416e-15")


def test_a_long_repeat_is_one_coordinate_many_times():
    many, one = (
        risk(Problem(s, "same", n="1e12", w="i^0")).methods.grcl.exact for s in ("1/n x 1e12", "1/n")
    )
    assert agrees(many, (one.bias * 1e12, one.variance * 1e12))


def test_the_callers_precision_is_left_alone():
    with mpmath.workdps(7), flint.ctx.workprec(31):
        cap, value = flint.ctx.cap, risk(Problem("1/3,2/3", n="1e5", digits=40)).methods.joint.bound.variance
        assert (mpmath.mp.dps, flint.ctx.prec, flint.ctx.cap) == (7, 31, cap)
    assert isinstance(value, mpmath.mpf)
    assert close(value, "2e-5", 1e-40)


def test_digits_out_of_reach_are_refused_with_the_number_reached(cli, monkeypatch):
    monkeypatch.setattr(limits, "SECONDS", 0)
    code, out, err = cli("risk --spectrum logpower --digits 40")
    assert (code, out) == (3, "")
    assert "digits" in err
    with pytest.raises(AccuracyError, match="reached 0 of the 40 digits"):
        risk(Problem("powerlaw", w="1/(i+3)", digits=40))


def test_a_chance_that_misses_one_by_less_than_50_digits():
    miss = MP.mpf(2) ** -200 / MP.zeta(200) * (1 + (MP.mpf(2) / 3) ** 200)
    assert close(risk(Problem("powerlaw:200", "same", n=3, w=1)).methods.joint.exact.bias, 2 * miss**6)
    assert risk(Problem("sqrt(2)", "same", n=3, digits=20)).methods.joint.exact.bias == 0


def test_a_decay_too_slow_for_50_digits_is_not_dropped():
    expected = MP.zeta(big("1.01")) + MP.gamma(big("-0.01")) * MP.mpf(10) ** big("-0.6")
    assert close(risk(Problem("i^-1.01*exp(-i/1e60)")).problem.tasks[0].divided_by, expected)
    with pytest.raises(InputError, match=r"^spectrum: "):
        risk(Problem("i^-2*exp(i/1e60)"))


def test_a_knee_far_out_in_a_slow_tail():
    """Theorem 2's bias gains Σ 2μ·(γ/(γ+μ))², which is an integral since it lies beyond i = 1e100."""
    methods = risk(Problem("powerlaw:1.01", "same", gamma="1e-120", w="i^0")).methods
    alpha, gamma = big("1.01"), big("1e-120")
    knee = (gamma * MP.zeta(alpha)) ** (-1 / alpha)
    expected = 2 * gamma * knee * MP.beta(1 - 1 / alpha, 1 + 1 / alpha) / alpha
    assert close(methods.grcl.bound.bias - methods.ocl.bound.bias, expected, 1e-10)


@pytest.mark.slow
def test_a_short_rise_in_a_falling_formula_is_noticed():
    index, formula = np.arange(1.0, 150_001), "i^-2*(1+0.1/(1+(1e4/i)^1000))"
    entries = index**-2 * (1 + 0.1 * expit(1000 * np.log(index / 1e4)))
    same_risks(
        *(risk(Problem(spectrum, "same", d=len(index), n="1.55e8")) for spectrum in (formula, entries))
    )
