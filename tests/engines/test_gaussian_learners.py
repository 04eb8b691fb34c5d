"""Every learner's Gaussian formula, against a plain simulation and against figures worked out elsewhere."""

import os
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from oracles import close

import boundcalc
from boundcalc import InputError, Problem
from boundcalc.engines.gaussian import Ledger
from boundcalc.gaussian.learners import GaussianLearners
from boundcalc.model.instance import resolve
from boundcalc.model.learners import LEARNERS
from boundcalc.model.problem import parsed


def gaussian(*spectra, terms=False, **options):
    return boundcalc.risk(Problem(*spectra, design="gaussian", **options), terms=terms)


def value(method):
    return method.exact or method.approximation


def top(matrix, k):
    values, vectors = np.linalg.eigh(matrix)
    return values[len(values) - k :], vectors[:, len(values) - k :]


def simulate(covariances, samples, signals, noises, *, sigmas=None, project=None, replay=None, runs):
    """The mean excess risk of each learner, its standard error, and the floor.

    An estimate is a matrix: its value without noise, and then its response to each of some draws of noise.
    """
    rng, d, tasks = np.random.default_rng(0), len(signals[0]), range(len(samples))
    xs, ys, draws = [], [], 4
    for t in tasks:
        values, vectors = top(covariances[t], d)
        xs.append(
            rng.standard_normal((runs, samples[t], d)) @ (vectors * np.sqrt(values * (values > 1e-12))).T
        )
        ys.append(np.sqrt(noises[t] / draws) * rng.standard_normal((runs, samples[t], 1 + draws)))
        ys[t][:, :, 0] = xs[t] @ signals[t]

    def moved(w, x, y, penalty=0.0, within=None):
        """The least change that minimises the loss: a ridge fit whose ridge is all but 0."""
        within = np.eye(d) if within is None else within
        free = x @ within
        gram = free.mT @ free + penalty + 1e-9 * np.eye(within.shape[1])
        return w + within @ (np.linalg.solve(gram, free.mT) @ (y - x @ w))

    def pooled(w, sizes):
        groups = list(enumerate(sizes))
        return moved(w, *(np.hstack([part[t][:, :n] for t, n in groups]) for part in (xs, ys)))

    steps = {"ocl": lambda w, t: moved(w, xs[t], ys[t])}
    if sigmas is not None:
        steps["grcl"] = lambda w, t: moved(w, xs[t], ys[t], samples[t] * sigmas[t - 1])
    if project is not None:
        unfrozen = [top(-sum(covariances[:t]), d - project)[1] for t in tasks[1:]]
        steps["projection"] = lambda w, t: moved(w, xs[t], ys[t], within=unfrozen[t - 1])
    if replay is not None:
        steps["replay"] = lambda w, t: pooled(w, [*[replay] * t, samples[t]])
    zero = np.zeros((d, 1 + draws))
    first, estimates = moved(zero, xs[0], ys[0]), {"joint": pooled(zero, samples)}
    for name, step in steps.items():
        estimates[name] = first
        for t in tasks[1:]:
            estimates[name] = step(estimates[name], t)

    total = sum(covariances)
    best = np.linalg.pinv(total) @ sum(c @ w for c, w in zip(covariances, signals, strict=True))
    zero[:, 0] = best
    risks = {name: ((w - zero) * (total @ (w - zero))).sum(axis=(1, 2)) for name, w in estimates.items()}
    floor = sum((best - w) @ c @ (best - w) for c, w in zip(covariances, signals, strict=True))
    return {name: (x.mean(), x.std() / np.sqrt(runs)) for name, x in risks.items()}, floor


def drawn(seed):
    """Options of a random problem, and the same as arguments of `simulate`."""
    rng = np.random.default_rng(seed)
    d, commute = int(rng.integers(25, 50)), seed % 3 != 0
    tasks = int(rng.choice([2, 2, 3])) if commute else 2
    spectra = [rng.permutation(np.arange(1.0, d + 1) ** -rng.uniform(0.3, 1.5)) for _ in range(tasks)]
    if seed % 5 == 0:
        spectra[-1][: d // 3] = 0
    turns = [np.eye(d) if commute else np.linalg.qr(rng.standard_normal((d, d)))[0] for _ in spectra]
    covariances = [turn * x @ turn.T for turn, x in zip(turns, spectra, strict=True)]
    n, n2 = (int(d * rng.choice([0.35, 0.5, 1.5])) for _ in range(2))
    w, change = rng.standard_normal((2, d)) * rng.choice([0.1, 1, 1]) * rng.lognormal(0, 1, d)
    sigma2, noise2 = rng.choice([0, 0.1, 1]), rng.choice([0.1, 1])
    w2, noise2 = w + change * (seed % 2), noise2 if seed % 4 > 1 else sigma2
    k, replay, gamma = (
        int(rng.integers(1, d // 2)),
        int(rng.integers(1, min(n, n2))),
        10 ** rng.uniform(-2, 0),
    )
    ranked = rng.random() < 0.5
    parts = [top(sum(covariances[:t]), k) for t in range(1, tasks)]
    sigmas = [vectors * values @ vectors.T if ranked else gamma * np.eye(d) for values, vectors in parts]
    inputs = {"spectrum": spectra[0], "spectrum2": spectra[1], "tasks": spectra[2:]}
    options = {
        **(inputs if commute else {"covariances": covariances}),
        **{"n": n, "n2": n2, "w": w, "w2": w2, "sigma2": float(sigma2), "noise2": float(noise2)},
        **{"reg": f"population:{k}" if ranked else f"l2:{gamma}", "project": k, "replay": replay},
    }
    each = ([first, *[later] * (tasks - 1)] for first, later in ((n, n2), (w, w2), (sigma2, noise2)))
    return options, (covariances, *each), {"sigmas": sigmas, "project": k, "replay": replay}


WIDE = 10_000
"""From this seed on, a lopsided problem mostly has more dimensions than samples."""


def lopsided(seed):
    """As `drawn`, for a small problem whose tasks differ widely in scale, rank, samples and noise."""
    rng = np.random.default_rng(seed)
    d, tasks = int(rng.choice([1, 2, 3, 4, 6, 9, 14, 22])), int(rng.choice([2, 2, 3]))

    wide = seed >= WIDE
    d = int(rng.integers(12, 36)) if wide else d

    def spectrum():
        values = 10 ** (rng.choice([0, 1, 3]) * rng.uniform(-0.5, 0.5, d) + rng.choice([-1, 0, 0, 1]))
        seen = rng.random(d) < rng.choice([0.4, 0.8, 1])
        return values * (seen | (np.arange(d) == rng.integers(d)))

    spectra, commute = [spectrum() for _ in range(tasks)], rng.random() < 0.75
    turns = [np.eye(d) if commute else np.linalg.qr(rng.standard_normal((d, d)))[0] for _ in spectra]
    covariances = [turn * x @ turn.T for turn, x in zip(turns, spectra, strict=True)]
    n, n2 = (int(np.exp(rng.uniform(*((1.7, 3.2) if wide else (0.7, 4.3))))) for _ in range(2))
    w = rng.standard_normal(d) * (rng.random(d) < rng.choice([0.2, 1]))
    w2 = w + rng.standard_normal(d) * (rng.random(d) < rng.choice([0, 0, 0.3, 1]))
    sigma2, noise2 = (float(rng.choice([0, 0.01, 1])) for _ in range(2))
    k, replay = int(rng.integers(1, d + 1)), int(rng.integers(1, min(n, n2) + 1))
    # A ranking of equal entries would differ between the two sides, so Σ is given outright.
    gammas = 10 ** (rng.uniform(-3, 1) + rng.uniform(-1, 1, d)) * (rng.random(d) < rng.choice([0.5, 1]))
    gammas = gammas if commute else np.full(d, gammas.max())
    inputs = {"spectrum": spectra[0], "spectrum2": spectra[1], "tasks": spectra[2:], "reg": gammas}
    options = {
        **(inputs if commute else {"covariances": covariances, "gamma": gammas[0]}),
        **{"n": n, "n2": n2, "w": w, "w2": w2, "sigma2": sigma2, "noise2": noise2, "replay": replay},
    }
    learners = {"sigmas": [np.diag(gammas)] * (tasks - 1), "replay": replay}
    earlier = [np.linalg.eigvalsh(sum(covariances[:t]))[::-1] for t in range(1, tasks)]
    if all(np.append(values, 0)[k - 1] > np.append(values, 0)[k] + 1e-6 for values in earlier):
        options["project"] = learners["project"] = k
    each = ([first, *[later] * (tasks - 1)] for first, later in ((n, n2), (w, w2), (sigma2, noise2)))
    return options, (covariances, *each), learners


def hold_against_simulation(seed, runs):
    options, tasks, learners = drawn(seed)
    result = gaussian(**options, terms=True)
    simulated, floor = simulate(*tasks, **learners, runs=runs)
    assert result.floor == pytest.approx(floor, abs=1e-12)
    given = {name: method for name, method in result.methods.items() if value(method)}
    # No number is due below a slack of 5, and D = n − tr H² is at most n − n²/d for the pooled n.
    pooled = sum(tasks[1])
    assert given or 0 < pooled - pooled**2 / len(options["w"]) < 5
    for name, method in given.items():
        (mean, stderr), risk = simulated[name], value(method).risk
        tolerance = method.approximation.tolerance if method.approximation else 0
        assert abs(risk - mean) <= tolerance * mean + 4 * stderr + 1e-9, name
        assert sum(result.terms[name].risk_by_task) == pytest.approx(risk + floor, rel=1e-6, abs=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_random_problems_against_simulation(seed):
    hold_against_simulation(seed, runs=300)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8, 40))
def test_the_tolerance_holds_on_random_problems(seed):
    hold_against_simulation(seed, runs=1500)


SIMULATED = {
    "powerlaw:2 --spectrum2 reverse:15 --d 30 --n 80 --gamma 0.01 --project 5 --replay 20": [
        0.46582,
        7.2875,
        1.145,
        0.98183,
        1.0245,
    ],
    "powerlaw:1 --spectrum2 reverse:20 --d 40 --n 70 --reg population:10 --project 10 --replay 10": [
        0.80821,
        3.9834,
        1.8688,
        2.0627,
        2.365,
    ],
    "geometric:1/2 --spectrum2 reverse:15 --d 20 --n 100 --reg population:5 --project 5 --replay 15": [
        0.22402,
        275.61,
        0.55635,
        0.55662,
        0.9481,
    ],
    "powerlaw:1 --spectrum2 reverse:15 --d 200 --n 40 --sigma2 0.1 --gamma 0.01 --project 10 --replay 20": [
        0.20887,
        0.18322,
        0.15321,
        0.18469,
        0.18006,
    ],
    "powerlaw:1.5 --spectrum2 reverse:30"
    " --d 150 --n 40 --sigma2 0.01 --reg population:10 --project 10 --replay 10": [
        0.037592,
        0.056124,
        0.02677,
        0.02677,
        0.033549,
    ],
    "geometric:0.95 --spectrum2 reverse:40"
    " --d 120 --n 35 --sigma2 0.1 --gamma 0.1 --project 20 --replay 15": [
        0.65872,
        0.42613,
        0.29513,
        0.62982,
        0.48754,
    ],
    "powerlaw:1 --spectrum2 reverse:25 --d 60 --n 100 --n2 20 --gamma 0.05 --project 15 --replay 15": [
        2.2179,
        4.4992,
        3.2196,
        4.453,
        5.5394,
    ],
    "powerlaw:2 --spectrum2 reverse:10 --task geometric:0.8 --d 25 --n 60 --reg population:8 --project 8": [
        0.54202,
        1.2363,
        0.83272,
        3.1211,
    ],
    "i^0 --spectrum2 same --d 100 --n 30 --gamma 1 --replay 10": [4.3867, 3.0807, 2.6702, 3.3112],
}
"""Means of 20,000 runs of a separate implementation, in the order of the table."""


@pytest.mark.parametrize("problem", SIMULATED)
def test_each_formula_is_within_two_percent_of_a_long_simulation(cli, problem):
    methods = cli(f"risk --design gaussian --spectrum {problem} --format json").json()["methods"]
    risks = [float((x["exact"] or x["approximation"])["risk"]) for x in methods.values()]
    assert risks == pytest.approx(SIMULATED[problem], rel=0.02)


@pytest.mark.parametrize("seed", [1, 2, 4, 5, 7, 10, 11, 14])
def test_matrices_give_what_their_spectra_give(seed, tmp_path):
    options, _, learners = drawn(seed)
    sigma = learners["sigmas"][0] + 1e-3 * np.diag(np.arange(len(learners["sigmas"][0])) < 2)
    expected = value(gaussian(**{**options, "reg": np.diag(sigma)}).methods.grcl)
    sigma[0, 1] = sigma[1, 0] = 1e-11 * sigma.max()
    np.save(tmp_path / "sigma.npy", sigma)
    options["reg"] = f"matrix:{tmp_path}/sigma.npy"
    assert resolve(parsed(Problem(design="gaussian", **options))).reg.factor is not None
    found = value(gaussian(**options).methods.grcl)
    assert (found and (found.bias, found.variance)) == (
        expected and pytest.approx((expected.bias, expected.variance), rel=1e-8, abs=1e-12)
    )


@pytest.mark.parametrize("rank", [38, 6])
def test_any_sigma_beside_three_tasks(rank, tmp_path):
    rng, d = np.random.default_rng(1), 45
    spectra = [rng.permutation(1 / np.arange(1.0, d + 1)) for _ in range(3)]
    w, factor = rng.standard_normal(d), rng.standard_normal((rank, d)) / 20
    sigmas = [factor.T @ factor] * 2
    np.save(tmp_path / "sigma.npy", sigmas[0])
    grcl = gaussian(
        spectrum=spectra[0],
        spectrum2=spectra[1],
        tasks=spectra[2:],
        w=w,
        n=18,
        reg=f"matrix:{tmp_path}/sigma.npy",
    ).methods.grcl
    found = grcl.approximation
    assert grcl.memory == rank
    tasks = [np.diag(x) for x in spectra], [18] * 3, [w] * 3, [1] * 3
    mean, stderr = simulate(*tasks, sigmas=sigmas, runs=400)[0]["grcl"]
    assert abs(found.risk - mean) < found.tolerance * mean + 3 * stderr < 0.12 * mean


@pytest.mark.parametrize("seed", [3, 4])
@pytest.mark.parametrize(
    ("name", "option"), [("grcl", "reg"), ("projection", "project"), ("replay", "replay")]
)
def test_many_memory_sizes_at_once(seed, name, option):
    problem = Problem(design="gaussian", **drawn(seed)[0])
    ledger = Ledger(GaussianLearners(resolve(parsed(problem))), terms=False)
    for size in (0, 3, 7):
        sized = problem.replace(**{option: f"population:{size}" if option == "reg" else size})
        method, result = ledger.entry(LEARNERS[name], resolve(parsed(sized))).method, boundcalc.risk(sized)
        assert method == result.methods[name]
        assert size or value(method) == value(result.methods.ocl)


def test_projection_is_certified():
    """Task 2 fits 2 coordinates. The frozen one keeps its error of 1/(6·4), which acts as noise."""
    result = gaussian("4,2,1", "3,1,2", n=10, project=1, reg="none", digits=40)
    exact = result.methods.projection.exact
    assert result.accuracy == "certified"
    truth = 7 * 56 + (24 + 3) * (6 + 3) * 4  # over 24·56
    assert exact.enclosure.risk.low <= mpmath.fdiv(truth, 24 * 56, dps=100) <= exact.enclosure.risk.high
    assert result.methods.joint.approximation.enclosure is None


@pytest.mark.parametrize("seed", [30, 51, 69, 116, 163, 325, 361, 382, 585, 656, 661])
def test_a_pool_of_lopsided_tasks_keeps_its_tolerance_or_gets_no_number(seed):
    """On each of these, a task with few samples does the fitting while another's labels carry the risk."""
    hold_lopsided_against_simulation(seed, runs=2000)


@pytest.mark.slow
@pytest.mark.parametrize("first", [0, WIDE])
def test_the_tolerances_hold_on_lopsided_problems(first):
    cases = int(os.environ.get("FUZZ_CASES", 40))
    assert sum(hold_lopsided_against_simulation(first + case, runs=700) for case in range(cases)) > cases / 2


def hold_lopsided_against_simulation(seed, runs):
    """The number of approximations that were given, all of which kept their tolerance."""
    options, tasks, learners = lopsided(seed)
    simulated, _ = simulate(*tasks, **learners, runs=runs)
    given = {name: x.approximation for name, x in gaussian(**options).methods.items() if x.approximation}
    for name, found in given.items():
        mean, stderr = simulated[name]
        assert abs(found.risk - mean) <= found.tolerance * mean + 4 * stderr + 1e-7, (seed, name)
    return len(given)


def test_no_number_for_a_replay_whose_few_stored_samples_do_the_fitting():
    """The formula would be 31% below the 0.000914 of a simulation."""
    sizes = {"d": 4, "n": 24, "n2": 25, "replay": 7}
    result = gaussian("powerlaw:2", "0,1,1,1", tasks=["1,1"], w=1, sigma2=0.01, noise2=0, gamma=10, **sizes)
    assert value(result.methods.replay) is None


@pytest.mark.parametrize(("replay", "name"), [(None, "joint"), (300, "replay")])
def test_a_pool_of_two_signals_in_one_dimension(replay, name):
    """The fit is 2b − 1 for task 1's share b ~ Beta(m/2, n/2) of Σx², and its excess risk 2(2b − 1)²."""
    stored, n = replay or 1000, 1000
    mean = stored / (stored + n)
    expected = 2 * (2 * mean - 1) ** 2 + 8 * mean * (1 - mean) / ((stored + n) / 2 + 1)
    found = gaussian("1", "1", w=1, w2=-1, sigma2=0, n=n, replay=replay).methods[name].approximation
    assert found.risk == pytest.approx(expected, rel=found.tolerance) and found.tolerance == 0.02


def test_isotropic_inputs_are_exact():
    """Each task leaves 4/5 of the squared error and adds 4/15; joint learning leaves 3/5 and adds 8/11."""
    result = gaussian("1 x 20", "same", n=4, w=1, reg="none", digits=30)
    assert result.methods.ocl.exact.enclosure and close(result.methods.ocl.exact.risk, "2.24", 1e-29)
    assert close(result.methods.joint.exact.risk, 2 * (Fraction(3, 5) + Fraction(8, 11)), 1e-29)
    assert gaussian("1 x 19, 0.99", "same", n=4).methods.ocl.exact is None
    assert gaussian("1 x 20", "0, 1 x 20", n=4).methods.ocl.exact is None
    assert gaussian("1 x 20", "same", n=4, gamma=1).methods.grcl.exact is None


@pytest.mark.parametrize("samples", [(3, 4, 4), (14, 2, 2), (2, 14, 14)])
def test_isotropic_tasks_with_their_own_scale_signal_and_noise(samples):
    scales, (w, w2) = (1, 3, 0.5), np.random.default_rng(1).standard_normal((2, 9))
    first, second, third = (f"{scale} x 9" for scale in scales)
    options = {"n": samples[0], "n2": samples[1], "w": w, "w2": w2, "sigma2": 2, "noise2": 0.5}
    exact = gaussian(first, second, tasks=[third], reg="none", **options).methods.ocl.exact
    covariances = [scale * np.eye(9) for scale in scales]
    mean, stderr = simulate(covariances, samples, (w, w2, w2), (2, 0.5, 0.5), runs=3000)[0]["ocl"]
    assert abs(exact.risk - mean) < 4 * stderr < 0.06 * mean


def test_an_exact_risk_with_two_signals():
    """OCL ends at w₂ = (0, 2), and the best single fit is (1/4, 2)."""
    result = gaussian("1,1", "3,1", w="1,2", w2="0,2", sigma2=5, noise2=2, n=10, reg="none", digits=30)
    exact = result.methods.ocl.exact
    assert (result.floor, exact.bias, result.accuracy) == (0.75, 0.25, "certified")
    assert float(exact.variance) == pytest.approx(2 * (4 / 3 + 2) / 7)


@pytest.mark.parametrize("reg", ["l2:0.01", "population:10", "head"])
def test_an_infinite_dimension_is_the_limit_of_finite_ones(reg):
    options = {"n": 60, "reg": reg, "project": 10, "replay": 20}
    finite, infinite = (gaussian("powerlaw:2", d=d, **options).methods for d in (10**12, "inf"))
    for name, method in infinite.items():
        assert method.approximation.risk == pytest.approx(finite[name].approximation.risk, rel=1e-6)


@pytest.mark.parametrize(
    ("options", "name", "cause"),
    [
        ({"spectrum": "geometric:1/2", "d": 40, "n": 12, "gamma": 0.01}, "grcl", "slack"),
        ({"spectrum": "geometric:1/2", "d": 40, "n": 12}, "joint", "slack"),
        ({"spectrum": "powerlaw:1", "d": 40, "n": 20}, "joint", "slack"),
        ({"spectrum": "powerlaw:1", "d": 40, "n": 30, "project": 10}, "projection", "infinite"),
        ({"spectrum": "powerlaw:1", "d": 40, "n": 32, "reg": "population:10"}, "grcl", "slack"),
        (
            {"spectrum": "powerlaw:1", "d": 99, "n": 30, "w2": 1, "replay": 5},
            "replay",
            "two tasks with one w",
        ),
        ({"spectrum": "powerlaw:2", "n": 30, "reg": "diag:powerlaw:3"}, "grcl", "slack"),
        ({"spectrum": "powerlaw:2", "n": 30, "reg": "sketch:3"}, "grcl", "fixed in advance"),
    ],
)
def test_no_number_where_none_can_be_trusted(options, name, cause):
    result = gaussian(**options)
    assert value(result.methods[name]) is None
    assert any(note.lower().startswith(name) and cause in note for note in result.warnings)


def test_real_features_get_no_promise():
    rng = np.random.default_rng(0)
    features = list(np.maximum(rng.standard_normal((2, 200, 6)), 0))
    features[1][1:, 0] = 0
    problem = Problem(features=features, design="gaussian", n=40, gamma=0.1)
    result = boundcalc.risk(problem)
    assert result.methods.grcl.approximation.tolerance is None
    assert "promise nothing" in str(result)
    assert "promise nothing" in str(boundcalc.sweep(problem, "n=40,50"))
    assert any("xᵀC⁺x/n = " in note for note in result.warnings)


def test_a_sweep_over_k_has_each_risk_and_its_tolerance(cli):
    line = "--design gaussian --spectrum powerlaw:1 --d 200 --n 40 --format json"
    rows = cli(f"sweep {line} --reg population:0 --over k=0,5,9").json()["rows"]
    assert rows[2]["methods"] == cli(f"risk {line} --reg population:9").json()["methods"]
    assert float(rows[1]["methods"]["grcl"]["approximation"]["tolerance"]) == 0.02


def test_population_is_the_top_k_in_the_one_hot_design():
    found, expected = (boundcalc.risk(Problem("powerlaw", reg=f"{x}:7")) for x in ("population", "topk"))
    assert (found.methods, found.corollaries) == (expected.methods, expected.corollaries)


def test_the_best_gamma_is_refused():
    with pytest.raises(InputError, match="one-hot"):
        gaussian("powerlaw", gamma="best")


def test_a_task_that_projection_freezes_wholly_changes_nothing_even_with_one_sample():
    """The risk is that of least squares on task 1, which is σ²·tr((G + H)G⁻¹)/(n − d − 1)."""
    g, h = (root @ root.T for root in np.random.default_rng(0).normal(size=(2, 6, 6)))
    found = gaussian(covariances=[g, h], n=30, n2=1, project=6, reg="none").methods.projection
    assert found.exact.risk == pytest.approx(np.trace(np.linalg.solve(g, g + h)) / 23, rel=1e-9)


@pytest.mark.parametrize("wiped_out", [True, False])
def test_a_square_fit_makes_the_risk_infinite_only_if_its_error_survives(wiped_out):
    """Task 1 has 3 samples in 3 directions. Task 2 determines either the same directions or others."""
    random = np.random.default_rng(0)
    first, other, third = random.normal(size=(3, 8, 3))
    second = first @ random.normal(size=(3, 3)) if wiped_out else other
    tasks = [boundcalc.Task(third @ third.T, n=30)]
    found = gaussian(covariances=[first @ first.T, second @ second.T], tasks=tasks, n=3, n2=30, reg="none")
    assert found.methods.ocl.infinite != wiped_out
