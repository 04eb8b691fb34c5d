import math
import os
import signal
import subprocess
import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from boundcalc import AccuracyError, InputError, Problem, risk, simulate, sweep
from boundcalc.model.instance import resolve
from boundcalc.model.problem import parsed
from boundcalc.model.sigma import RULES, TopK
from boundcalc.simulation.dense import DenseExperiment
from boundcalc.simulation.onehot import OneHotExperiment
from boundcalc.simulation.runs import simulate_each

METHODS = ("joint", "ocl", "grcl")
SIGMAS = ["none", "l2:0.05", "topk:2", "head", "diag:0.3,0,0.01", "best:2", "empirical", "empirical:3"]
FIGURE_1 = Problem("geometric:1/2", d=200, n=5000, design="gaussian")


def assert_matches_engine(problem, runs=20_000):
    found, exact = simulate(problem, runs=runs).methods, risk(problem).methods
    for name in METHODS:
        simulated, expected = getattr(found, name).simulated, getattr(exact, name).exact.risk
        assert abs(simulated.risk - expected) < 4 * simulated.stderr < 0.15 * expected
        assert getattr(found, name).z == pytest.approx((simulated.risk - expected) / simulated.stderr)


@pytest.mark.parametrize("reg", SIGMAS)
@pytest.mark.parametrize("n2", [None, 7])
def test_one_hot_agrees_with_the_engine(reg, n2):
    problem = Problem("0.5,0.2,0.1,0.02,0", "0.03,0.1,0,0.6,0.2", w="1,-2,1,3,1", n=20, sigma2=0.5)
    assert_matches_engine(problem.replace(reg=reg, n2=n2))


@pytest.mark.parametrize("reg", SIGMAS[:-1])
def test_one_hot_agrees_with_the_engine_on_four_tasks(reg):
    tasks = ["0.1,0,0.5,0.4", "0.02,0.02,0.06,0.3"]
    n2 = 12 if reg == "empirical" else 9
    assert_matches_engine(
        Problem("0.7,0.2,0,0.1", "0.05,0.9", tasks=tasks, w="1,1,0,2", n=12, n2=n2, reg=reg)
    )


def test_an_empirical_sigma_with_no_exact_risk_is_simulated():
    """Every sample is e₁, so Σ = 1 and then 2, and w is the mean of the three tasks' mean labels."""
    problem = Problem("1", "1", tasks=["1"], n=3, n2=12, reg="empirical")
    with pytest.raises(InputError, match="simulate"):
        risk(problem)
    grcl = simulate(problem, runs=20_000).methods.grcl
    assert grcl.exact is None
    assert abs(grcl.simulated.risk - 3 * (1 / 3 + 2 / 12) / 9) < 4 * grcl.simulated.stderr < 0.01


@pytest.mark.parametrize("n", ["1e9", "1e12", "1e19", "1e30"])
def test_one_hot_at_any_sample_size(n):
    assert_matches_engine(Problem("1/2, 2/n, 1/3", "1/n, 1/2, 3/n", n=n, k=1))


def test_spectra_that_were_not_scaled():
    assert_matches_engine(Problem("0.9,0.8,0.1", "0.1,1,0.7", n=5, k=1, normalize=False))


@pytest.mark.parametrize("spectrum", ["powerlaw:2", "powerlaw:1.6", "geometric:0.9"])
def test_infinite_spectra(spectrum):
    problem = Problem(spectrum, n=100, k=10)
    assert_matches_engine(problem.replace(spectrum2="reverse:4"), runs=1000)
    assert "added from the exact engine" in simulate(problem, runs=2).warnings[0]


@pytest.mark.slow
def test_the_far_coordinates_are_added():
    # The risk is nearly all bias on coordinates that no sample sees, and 0.3% of it lies past the cut.
    problem = Problem("1, 0", "powerlaw:2", w="1/(1+1000/i)^4", n=1, sigma2=0, reg="none", d="inf")
    with pytest.raises(InputError, match=r"^d: \d+% of the risk lies beyond"):
        simulate(problem.replace(spectrum2="powerlaw:1.05"))
    result = simulate(problem.replace(w="1/(1+30/i)^4"), runs=2)
    joint = result.methods.joint
    assert result.sampled_coordinates == 65536
    assert joint.simulated.risk == pytest.approx(joint.exact.risk, rel=1e-3)


@pytest.mark.slow
def test_standard_errors_are_calibrated():
    problem = Problem("powerlaw", d=6, n=50, k=2)
    scores = [simulate(problem, runs=400, seed=seed).methods.grcl.z for seed in range(60)]
    assert 0.7 < np.std(scores) < 1.3


@pytest.mark.parametrize(("d", "n"), [(5, 40), (12, 25), (30, 10**15)])
def test_gaussian_ocl_agrees_with_the_closed_form(d, n):
    mu, lam = np.random.default_rng(d).uniform(0.01, 3, (2, d))
    found = simulate(Problem(mu, lam, n=n, sigma2=2, design="gaussian", reg="none"), runs=200).methods.ocl
    assert abs(found.simulated.risk - 2 * np.sum(1 + mu / lam) / (n - d - 1)) < 4 * found.simulated.stderr
    assert found.simulated.bias == 0
    assert abs(found.simulated.task1_variance - 2 * np.sum(mu / lam) / (n - d - 1)) < (
        4 * found.simulated.task1_variance_stderr
    )
    assert abs(found.z) < 4


def test_gaussian_ocl_agrees_with_the_closed_form_for_white_inputs_and_few_samples():
    d, n = 60, 20
    problem = Problem(f"1 x {d}", "same", n=n, w=1, design="gaussian", reg="none")
    found = simulate(problem, runs=200).methods.ocl.simulated
    kept, noise = 1 - n / d, n / (d - n - 1)
    assert abs(found.task1_bias - kept**2) < 4 * found.task1_bias_stderr
    assert abs(found.task1_variance - (1 + kept) * noise) < 4 * found.task1_variance_stderr


def test_gaussian_ocl_agrees_with_the_approximation():
    problem = Problem("powerlaw:1", "powerlaw:1.3", d=1000, n=100, design="gaussian", reg="none")
    found = simulate(problem, runs=20).methods.ocl
    assert found.exact is None
    assert found.z is None
    assert found.simulated.variance == pytest.approx(found.approximation.variance, rel=0.02)
    assert found.simulated.bias == pytest.approx(found.approximation.bias, rel=0.15)


@pytest.mark.slow
@pytest.mark.parametrize("reg", ["l2:0.3", "head", "diag:0,2", "empirical"])
@pytest.mark.parametrize("n", [3, 14])
def test_gaussian_grcl_agrees_with_literal_fits(reg, n):
    mu, lam, n2 = np.array([2, 1, 0.5, 0.2, 0.05, 0.01, 0.01]), np.linspace(0.1, 1, 7), 12
    w, random, risks = 1 / np.arange(1, 8), np.random.default_rng(1), []
    diagonals = {"l2:0.3": np.full(7, 0.3), "head": mu * (mu >= 1 / n), "diag:0,2": 2 * np.eye(7)[1]}
    for _ in range(1500):
        x1, x2 = random.normal(size=(n, 7)) * mu**0.5, random.normal(size=(n2, 7)) * lam**0.5
        y1, y2 = (x @ w + random.normal(size=len(x)) for x in (x1, x2))
        first = np.linalg.lstsq(x1, y1)[0]
        penalty = n2 * x1.T @ x1 / n if reg == "empirical" else n2 * np.diag(diagonals[reg])
        second = first + np.linalg.solve(x2.T @ x2 + penalty, x2.T @ (y2 - x2 @ first))
        risks.append((mu + lam) @ (second - w) ** 2)
    problem = Problem(mu, lam, n=n, n2=n2, reg=reg, design="gaussian")
    found = simulate(problem, runs=150).methods.grcl.simulated
    assert abs(found.risk - np.mean(risks)) < 4 * math.hypot(found.stderr, np.std(risks) / 1500**0.5)


def test_figure_1():
    """Against a separate simulation, to its three digits. A lost direction would lower every risk."""
    expected = {1: 1.215, 2: 0.365, 3: 0.151, 5: 0.0846, 15: 0.0800}
    base = resolve(parsed(FIGURE_1))
    rows = simulate_each([replace(base, reg=TopK(k)) for k in expected], runs=10, seed=0)
    cases = [(rows[0]["joint"], 0.0408), (rows[0]["ocl"], 22230.33 / (5000 - 201))]
    for found, value in [*cases, *zip((row["grcl"] for row in rows), expected.values(), strict=True)]:
        assert abs(found.risk - value) < 4 * found.stderr + 0.003 * value


def test_top_k_of_tasks_that_share_no_coordinate():
    options = {"n": 30, "k": 3, "design": "gaussian", "w": "i^0"}
    apart, interleaved = (
        simulate(Problem(first, second, tasks=[first], **options), runs=30).methods.grcl.simulated.risk
        for first, second in (("1,1,1,0,0,0", "0,0,0,1,1,1"), ("1,0,1,0,1,0", "0,1,0,1,0,1"))
    )
    assert interleaved == pytest.approx(apart)


def test_a_long_sketch_acts_as_the_whole_covariance():
    problem = Problem("powerlaw", d=8, n=10**6, design="gaussian")
    short, long = (simulate(problem.replace(reg=f"sketch:{k}"), runs=5).methods for k in (1, 3000))
    assert long.grcl.simulated.risk == pytest.approx(long.joint.simulated.risk, rel=0.01)
    assert short.grcl.simulated.risk > 2 * short.joint.simulated.risk


@pytest.mark.parametrize("design", ["onehot", "gaussian"])
def test_only_the_seed_changes_the_result(design):
    problem = Problem("powerlaw", d=60, n=100, k=3, design=design)
    runs = 5000 if design == "onehot" else 7
    first = simulate(problem, runs=runs, seed=5)
    assert simulate(problem, runs=runs, seed=5, jobs=3) == first
    assert simulate(problem, runs=runs, seed=6).methods != first.methods


@pytest.mark.parametrize(
    ("design", "kind"), [("onehot", "best"), ("gaussian", "topk"), ("gaussian", "sketch")]
)
def test_shared_data_gives_what_each_instance_gives_alone(design, kind):
    problem = Problem("powerlaw", d=10, n=30, design=design)
    base, other = resolve(parsed(problem)), resolve(parsed(problem.replace(n=40)))
    instances = [replace(base, reg=RULES[kind](4)), other, replace(base, reg=RULES[kind](2))]
    calls = []
    together = simulate_each(instances, runs=6, seed=1, progress=lambda *call: calls.append(call))
    assert together == [simulate_each([instance], runs=6, seed=1)[0] for instance in instances]
    assert calls == sorted(calls)
    assert calls[-1] == (18, 18)


@pytest.mark.parametrize(
    "options",
    [
        {"d": 300_000, "k": 5},
        {"d": 3000, "n": 40, "k": 20, "design": "gaussian"},
        {"d": 3000, "n": 40, "gamma": 1, "design": "gaussian"},
        {"d": 300, "n": 1000, "reg": "empirical", "design": "gaussian"},
        {"d": 100, "n": 10**5, "reg": "sketch:3000", "design": "gaussian"},
    ],
)
def test_the_memory_estimate_is_about_the_peak(options):
    instances = [resolve(parsed(Problem("powerlaw", **options)))]
    if "design" in options:
        estimate = 8 * DenseExperiment.doubles_needed(instances, 1)
    else:
        estimate = 8 * OneHotExperiment.doubles_needed(instances, 1)
    tracemalloc.start()
    simulate_each(instances, runs=2, seed=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < estimate < 4 * peak


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--d 1e12", "would need about"),
        ("--d 1e6 --n 1e6 --design gaussian --k 1", "TB of memory"),
        ("--d 10 --design gaussian --reg sketch:1e15", "sketch to fewer rows"),
        ("--design gaussian", "--d: Gaussian inputs"),
        ("--n 1e18", "give a finite --d"),
        ("--d 5 --digits 20", "--digits"),
        ("--d 5 --runs 1", "--runs"),
        ("--d 5 --seed -1", "--seed"),
        ("--d 5 --jobs 0", "--jobs"),
        ("--d 5 --resample", "--features"),
        ("--d 5 --reg sketch:2", "--design gaussian"),
        ("--d 5 --design gaussian --reg best:2", "only in the one-hot design"),
    ],
)
def test_refusals(cli, options, message):
    run = cli(f"simulate --spectrum powerlaw {options}")
    assert (run.code, run.out) == (2, "")
    assert message in run.err


@pytest.mark.parametrize(
    "options",
    [
        {"sigma2": "1e-400"},
        {"sigma2": "1e400"},
        {"w": "1e300/i", "n": 2},
        {"w": "1e-400/i", "sigma2": 0},
        {"spectrum": "1, 1e-300", "design": "gaussian"},
    ],
)
def test_what_doubles_cannot_hold_is_refused(options):
    with pytest.raises(AccuracyError, match="double precision"):
        simulate(Problem("powerlaw", d=5).replace(**options), runs=2)


def test_eigenvalues_below_doubles_do_not_matter_when_the_samples_cannot_reach_them():
    problem = Problem("geometric:1/2", "same", n=10, design="gaussian", k=2)
    long, short = (simulate(problem.replace(d=d), runs=60).methods.grcl.simulated for d in (1500, 100))
    assert abs(long.risk - short.risk) < 4 * math.hypot(long.stderr, short.stderr)


def test_a_square_fit_to_exact_labels_draws_no_caution():
    # Without noise each fit projects the error, so it stays below |w*|² = 1, and G + H is at most 2I.
    problem = Problem("powerlaw", d=10, n=9, w="1", design="gaussian", sigma2=0, reg="none", replay=1)
    found = simulate(problem)
    assert 0 < found.methods.ocl.simulated.risk < 2
    assert not any("nearly square" in note for note in found.warnings)
    assert any("nearly square" in note for note in simulate(problem.replace(w2="-1")).warnings)


def test_notes_where_the_mean_cannot_be_trusted():
    square = simulate(Problem("powerlaw", d=20, n=20, design="gaussian"))
    assert any("no finite mean" in note for note in square.warnings)
    rare = simulate(Problem("0.5,0.5", n=40, sigma2=0), runs=100)
    assert (rare.methods.joint.simulated.risk, rare.methods.joint.z) == (0, None)
    assert any("rare samples" in note for note in rare.warnings)


@pytest.mark.parametrize("design", ["onehot", "gaussian"])
def test_a_sweep_with_further_k_gives_the_single_runs(design):
    problem = Problem("powerlaw", d=8, k=2, design=design)
    result = sweep(problem, "n=60,30", also_k=[4, 1, 2], runs=5, seed=2)
    assert list(result.also_k) == [1, 4]
    for k, rows in {2: result.rows, **result.also_k}.items():
        for row in rows:
            alone = simulate(problem.replace(n=row.value, k=k), runs=5, seed=2).methods.grcl
            assert (row.simulated["grcl"], row.methods.grcl.exact) == (alone.simulated, alone.exact)
    assert "GRCL k=4 simulated" in str(result)
    assert not any("boundcalc simulate" in note for note in result.warnings)
    with pytest.raises(InputError, match="also_k"):
        sweep(problem, "k=1:3", also_k=[5])


def test_command(cli):
    line = "simulate --spectrum 0.6,0.4 --n 10 --k 1 --runs 1e3 --seed 3"
    data = cli(f"{line} --format json").json(float)
    expected = simulate(Problem("0.6,0.4", n=10, k=1), runs=1000, seed=3).methods
    assert (data["runs"], data["seed"], data["problem"]["n"]) == (1000, 3, 10)
    for name in METHODS:
        found, wanted = data["methods"][name]["simulated"], getattr(expected, name).simulated
        assert (found["risk"], found["stderr"]) == (wanted.risk, wanted.stderr)
    assert "method risk stderr exact z" in " ".join(cli(line).out.split())


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
def test_an_interrupt_stops_the_workers():
    script = (
        "import sys, contextlib, boundcalc.cli.risks as command, boundcalc.cli.main as main\n"
        "command.progress_bar = lambda _: contextlib.nullcontext(lambda *_: print(flush=True))\n"
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); main.main()"
    )
    arguments = "simulate --spectrum powerlaw --d 50 --design gaussian --runs 1e8 --jobs 3"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, *arguments.split()], **pipes) as process:
        try:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            errors = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert (process.returncode, errors.strip()) == (130, b"")
