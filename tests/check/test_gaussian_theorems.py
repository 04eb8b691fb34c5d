"""Theorems 18 and 19: their head sets, their formulas, and `check`."""

from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import boundcalc
from boundcalc import InputError, Problem
from boundcalc.gaussian.model import GaussianModel
from boundcalc.model.instance import resolve
from boundcalc.model.problem import parsed
from boundcalc.statements.reader import STATEMENTS

COUNTEREXAMPLE = {"spectrum": "1, 1e-8, 1/3000 x 2998", "spectrum2": "0.01, 0.01, 1/3000 x 2998", "w": "0,1"}


def model(*spectra, b1=Fraction(1, 2), b2=Fraction(1), **options):
    return GaussianModel(resolve(parsed(Problem(*spectra, design="gaussian", **options))), b1, b2)


def check(*spectra, n=40, d=None, sigma2=None, w=None, **options):
    return boundcalc.check(Problem(*spectra, design="gaussian", n=n, d=d, sigma2=sigma2, w=w), **options)


def verdicts(result):
    return {name: outcome.verdict for name, outcome in result.statements.items()}


def literal_head(values, n, b1=Fraction(1, 2), b2=1):
    order = sorted(range(len(values)), key=lambda i: -values[i])
    for size in range(min(int(b1 * n) + 1, len(values))):
        tail = [values[i] for i in order[size:]]
        if tail[0] > 0 and sum(tail) >= b2 * n * tail[0]:
            return sorted(order[:size])
    return None


@pytest.mark.slow
def test_heads_against_trying_every_size():
    rng, kinds = np.random.default_rng(0), set()
    for _ in range(150):
        values = [Fraction(int(v), 3) for v in rng.choice([0, 1, 1, 1, 1, 2, 3, 12, 90], rng.integers(5, 30))]
        values[0] += 1
        n, b1, b2 = (
            int(rng.integers(2, 12)),
            Fraction(int(rng.integers(1, 5)), 2),
            Fraction(int(rng.integers(1, 4)), 2),
        )
        head = model(values, "same", n=n, b1=b1, b2=b2).heads[0]
        expected = literal_head(values, n, b1, b2)
        assert (head and (head.first(30) - 1).tolist()) == expected
        kinds.add(None if expected is None else bool(expected))
    assert kinds == {None, False, True}


@pytest.mark.parametrize(
    ("spectrum", "n", "size"),
    [
        ("1, 1/49 x 49", 49, 1),
        ("1, 1/49 x 48, 1/49 - 1e-30", 49, None),
        ("geometric:0.99", 100, 0),
        ("geometric:0.99", 101, None),
        ("geometric:1/2", 10**20, None),
        ("powerlaw:2", 1000, None),
    ],
)
def test_heads_at_ties_and_where_there_is_none(spectrum, n, size):
    head = model(spectrum, "same", n=n).heads[0]
    assert (head and head.size) == size


def test_head_of_a_power_law():
    from scipy.special import zeta

    n = 10**6
    first = np.arange(1.0, n // 2)
    expected = np.argmax(zeta(1.3, first) >= n * first**-1.3)
    assert model("powerlaw:1.3", n=n).heads[0].size == expected


@pytest.mark.parametrize("seed", range(3))
def test_bounds_against_their_dense_forms(seed):
    rng, n = np.random.default_rng(seed), 30
    mu, lam = rng.uniform(0.5, 1, (2, 200))
    mu[:6] *= rng.uniform(20, 500, 6)
    lam[3:10] *= rng.uniform(20, 500, 7)
    w = rng.standard_normal(200)
    j, k = (np.isin(np.arange(200), literal_head(e.tolist(), n)) for e in (mu, lam))
    s, t = mu[~j].sum() / n, lam[~k].sum() / n
    p_g, p_h = np.where(j, (s / mu) ** 2, 1), np.where(k, (t / lam) ** 2, 1)
    u_g, u_h = np.where(j, 1 / mu, mu / s**2), np.where(k, 1 / lam, lam / t**2)
    kappa = (mu / lam)[k].max() + ((mu * lam)[~k].sum() + n * (mu * lam)[~k].max()) / (n * t**2)
    m = mu * ~k + kappa * lam * p_h
    kappa_prime = (m / mu)[j].max() + ((m * mu)[~j].sum() + n * (m * mu)[~j].max()) / (n * s**2)
    direct = (mu * u_h)[j].sum() + (j & ~k).sum() + (mu**2)[~j & ~k].sum() / s**2
    expected = {
        "theorem18.bias": np.sum(mu * p_g * p_h * w**2),
        "theorem18.variance": 2 / n * np.sum(mu * (u_h + p_h * u_g)),
        "theorem19.bias": np.sum(mu * p_g * w**2),
        "theorem19.bias.corrected": np.sum((m * ~j + kappa_prime * mu * p_g) * w**2),
        "theorem19.variance": 2 / n * (direct + (kappa + s**2 / t**2) * t**2 * np.sum(u_g * u_h)),
    }
    problem = Problem(mu, lam, w=w, n=n, sigma2=2, design="gaussian", digits=20 if seed == 0 else None)
    bounds = boundcalc.risk(problem).task1.bounds
    assert {name: float(bound) for name, bound in bounds.items()} == pytest.approx(expected, rel=1e-11)


@pytest.mark.slow
def test_simulation_confirms_the_counterexample_to_theorem_19():
    result = boundcalc.check(Problem(design="gaussian", n=100, **COUNTEREXAMPLE), runs=30)
    printed = result.statements["theorem19.bias"]
    assert verdicts(result) == dict.fromkeys(result.statements, "holds") | {"theorem19.bias": "erratum"}
    assert printed.bound == pytest.approx(1e-8)
    assert abs(printed.exact - 8e-4) < 4 * printed.stderr
    assert (result.exit_code(), result.exit_code(strict=True)) == (0, 1)


def test_verdicts_allow_for_the_standard_error():
    def variance(constants=None):
        result = check("powerlaw:1.1", d=400, only="theorem19.variance", constants=constants, runs=10, seed=3)
        return result.statements["theorem19.variance"]

    found = variance()
    assert found.verdict == "holds"
    assert variance((0, found.ratio * 1.001)).verdict == "undecided"
    assert variance((0, found.ratio / 2)).verdict == "fails"


def test_a_lower_bound_can_fail():
    result = check("powerlaw:1.1", d=400, only="theorem18", constants=(50, 100), runs=10)
    assert verdicts(result) == {"theorem18.bias": "fails", "theorem18.variance": "fails"}


def test_a_tail_of_barely_n_entries_does_not_refute_the_theorems():
    assert verdicts(check("uniform:42", runs=10))["theorem18.bias"] == "undecided"
    assert set(verdicts(check("uniform:42", b2=2)).values()) == {"not-applicable"}


def test_zero_on_both_sides_holds():
    assert set(verdicts(check("uniform:200", sigma2=0, w=0, runs=3)).values()) == {"holds"}


def test_infinite_dimension_is_compared_with_the_approximation(cli):
    run = cli("check --design gaussian --spectrum powerlaw:1.2 --n 100")
    assert run.code == 0
    assert "approximation" in run.out
    assert "Nothing is simulated" in run.err


@pytest.mark.parametrize(
    "options", ["geometric:1/2", "uniform:10", "powerlaw:1.2 --n2 7", "powerlaw:1.2 --task same"]
)
def test_not_applicable(cli, options):
    run = cli(f"check --design gaussian --n 100 --format json --spectrum {options}")
    assert run.code == 0
    assert [outcome["verdict"] for outcome in run.json()["statements"].values()] == ["not-applicable"] * 5


def test_refusals():
    with pytest.raises(InputError, match=r"^only: "):
        check("uniform:200", only="theorem2")
    with pytest.raises(InputError, match=r"^digits: "):
        boundcalc.check(Problem("uniform:200", design="gaussian", digits=20))


@pytest.mark.slow
def test_example_9():
    result = boundcalc.verify(Path(__file__).parents[2] / "examples" / "example9.toml")
    assert result.verdict == "holds", str(result)


def test_the_constants_allow_for_the_largest_heads():
    spectrum = "1e3 x n/2, 1e-6 x 1e10"
    assert set(verdicts(check(spectrum, "same", n=10**4, d="inf", w=1)).values()) == {"holds"}


def test_no_upper_bound_holds_on_an_infinite_expected_variance():
    result = check("uniform:41", only="theorem19.variance", constants=(0, 1e30), runs=5)
    assert verdicts(result) == {"theorem19.variance": "undecided"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "allowed"),
    [
        ("theorem18.bias", (1 / 300, None)),
        ("theorem18.variance", (1 / 100, None)),
        ("theorem19.bias.corrected", (None, 100)),
        ("theorem19.variance", (None, 30)),
    ],
)
def test_a_formula_that_is_just_past_the_documented_constant_fails(monkeypatch, name, allowed):
    """The constants are those of docs/gaussian.md. Widening or narrowing one changes a verdict here."""
    theorem, (lowest, highest) = STATEMENTS[name], allowed

    def outcome(factor):
        scaled = theorem.gaussian._replace(formula=lambda s: theorem.bound(s) * factor)
        monkeypatch.setitem(STATEMENTS, name, replace(theorem, gaussian=scaled))
        return check("uniform:400", only=name, runs=20).statements[name]

    at_the_limit, outwards = outcome(1).ratio / (lowest or highest), 1.3 if lowest else 1 / 1.3
    assert outcome(at_the_limit * outwards).verdict == "fails"
    assert outcome(at_the_limit / outwards).verdict == "holds"


@pytest.mark.parametrize(("first", "second"), [(1.1, 1.1), (1.2, 2), (2, 0.5)])
def test_the_approximation_on_task_1_against_literal_least_squares(first, second):
    """The 6% is written out, so that widening the product's tolerance does not widen this one."""
    rng, i, n, runs = np.random.default_rng(0), np.arange(1.0, 151), 40, 200
    x1, x2 = (rng.standard_normal((runs, n, len(i))) * i ** (-power / 2) for power in (first, second))
    fit1, fit2 = (np.linalg.solve(x @ x.mT, x).mT for x in (x1, x2))
    missed = 1 / i[:, None] - fit1 @ (x1 @ (1 / i[:, None]))
    errors = missed - fit2 @ (x2 @ missed), np.dstack([fit1 - fit2 @ (x2 @ fit1), fit2])
    problem = Problem(f"powerlaw:{first}", f"powerlaw:{second}", design="gaussian", d=len(i), n=n)
    found = boundcalc.risk(problem).task1.approximation
    for part, error in zip((found.bias, found.variance), errors, strict=True):
        risks = (error**2).sum(axis=2) @ i**-first
        assert abs(part - risks.mean()) < 0.06 * risks.mean() + 3 * risks.std() / runs**0.5


def test_verdicts_allow_6_percent_for_the_approximation():
    def variance(constants=None):
        result = check("powerlaw:1.2", n=100, only="theorem19.variance", constants=constants)
        return result.statements["theorem19.variance"]

    ratio = variance().ratio
    found = [variance((0, ratio * factor)).verdict for factor in (0.93, 0.95, 1.05, 1.07)]
    assert found == ["fails", "undecided", "undecided", "holds"]
