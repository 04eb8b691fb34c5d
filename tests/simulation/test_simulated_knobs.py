"""Simulation with knobs, cycles and tasks of their own, against enumeration and plain linear algebra."""

import numpy as np
import pytest
from knob_values import CASES

from boundcalc import InputError, Problem, Task, risk, simulate, sweep
from boundcalc.model.instance import resolve
from boundcalc.model.learners import learners_of
from boundcalc.model.problem import parsed
from boundcalc.simulation.dense import DenseExperiment, Learners
from boundcalc.simulation.least_squares import Rows, numerical_rank
from boundcalc.simulation.scan import Scan, ScanSizes

SMALL = {"spectrum": "1/2,1/3,1/6", "spectrum2": "1/10,1/5,7/10", "n": 6, "w": "1,-1/2,2"}


def near(simulated, expected, tolerance=0):
    return abs(simulated.risk - expected) <= 4 * simulated.stderr + tolerance * expected + 1e-12


@pytest.mark.parametrize(("options", "expected"), CASES, ids=range(len(CASES)))
def test_the_values_of_an_enumeration(options, expected):
    tasks = [Task(**task) if isinstance(task, dict) else task for task in options.get("tasks", ())]
    methods = simulate(Problem(**options | {"tasks": tasks}), runs=60_000).methods
    for name, (bias, variance, _) in expected.items():
        found = methods[name].simulated
        assert near(found, float(bias) + float(variance)) and found.stderr < 0.02 * found.risk, name


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"cycle": 3, "k": 2, "decay": "1/2", "replay": 2, "project": 1, "w2": "0,1,1", "n2": 4},
        {"reg": "empirical", "ridge": "1/5", "tasks": ["same"]},
        {"k": 2, "ridge": "best", "average": "best"},
    ],
    ids=str,
)
def test_agreement_with_the_exact_risk(options):
    problem = Problem(**SMALL, **options)
    exact = risk(problem).methods
    for name, method in simulate(problem, runs=20_000).methods.items():
        assert near(method.simulated, exact[name].exact.risk) and method.best == exact[name].best, name


def test_learners_without_an_exact_risk_against_a_sum_by_hand():
    # Every sample shows the one coordinate, and a = nρ = 1. Task 1 gives w = (y₁ + y₂)/3.
    # Replay then has (y₁ + y₃ + y₄ + w)/4. GRCL has the penalty 1 + 2·3, so (y₃ + y₄ + 7w)/9.
    problem = Problem("1", "same", n=2, w=1, ridge="1/2", replay=1, reg="empirical", strength=3)
    methods = simulate(problem, runs=40_000).methods
    for name, weights in {
        "replay": [1 / 3, 1 / 12, 1 / 4, 1 / 4],
        "grcl": [7 / 27, 7 / 27, 1 / 9, 1 / 9],
    }.items():
        assert methods[name].exact is None
        assert near(methods[name].simulated, 2 * ((1 - sum(weights)) ** 2 + np.square(weights).sum()))
    assert methods.ocl.exact is not None and methods.joint.exact is not None


def test_replay_with_a_ridge_on_an_infinite_spectrum_is_ocl_if_it_stores_nothing():
    methods = simulate(Problem("powerlaw:2", n=20, ridge="1/50", replay=0), runs=200).methods
    assert methods.replay.exact is None and methods.replay.simulated == methods.ocl.simulated


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"replay": 2}, "replay has no exact risk here"),
        ({"design": "gaussian"}, "only in the one-hot design"),
    ],
)
def test_best_is_refused_where_it_cannot_be_found(options, cause):
    with pytest.raises(InputError, match=cause):
        simulate(Problem(**SMALL, ridge="best", **options))


def test_a_sweep_over_a_knob_shares_its_samples_and_keeps_each_value():
    problem = Problem(**SMALL, k=2, replay=2)
    rows = sweep(problem, "ridge=0,1/10,1", runs=4000).rows
    assert [row.methods.replay.exact is None for row in rows] == [False, True, True]
    for row in rows:
        alone = simulate(problem.replace(ridge=row.value), runs=4000).methods
        assert {name: x.risk for name, x in row.simulated.items()} == pytest.approx(
            {name: x.simulated.risk for name, x in alone.items()}
        )


@pytest.mark.parametrize(
    ("over", "options"),
    [
        ("k", {"ridge": "1/9", "strength": 3, "average": "1/2", "w2": "0,1,1"}),
        ("k", {"strength": 0}),
        ("k", {"cycle": 2, "decay": "1/3"}),
        ("memory", {"strength": 4, "decay": "1/2"}),
        ("memory", {"ridge": "1/9"}),
    ],
    ids=str,
)
def test_a_sweep_over_sizes_gives_what_risk_does(over, options):
    problem = Problem(**SMALL, **options)
    for row in sweep(problem, f"{over}=0:3").rows:
        sizes = {"k": row.value}
        if over == "memory":
            sizes |= {"project": row.value, "replay": None if "ridge" in options else row.value}
        for name, method in risk(problem.replace(**sizes)).methods.items():
            assert row.methods[name].exact.risk == pytest.approx(method.exact.risk), name


def test_a_table_has_both_the_share_and_the_risk_of_averaging():
    result = sweep(Problem(**SMALL), "average=0,1", by="cycle=1,2")
    headings = next(line for line in str(result).splitlines() if line.startswith("cycle")).split()
    assert {"average", "averaging", "average/joint"} <= set(headings)
    assert result.rows[1].methods.average.exact.risk == pytest.approx(result.rows[1].methods.ocl.exact.risk)


def test_real_rows_that_come_round_count_once():
    features = list(np.random.default_rng(3).normal(size=(3, 40, 3)))
    knobs = {
        "features": features,
        "n": 12,
        "w2": "0,1,1",
        "k": 2,
        "ridge": "1/9",
        "decay": "1/2",
        "project": 1,
    }
    cycled = simulate(Problem(**knobs, cycle=2), runs=3)
    again = [Task(features[0], w="1/i"), *features[1:]]
    written_out = simulate(Problem(**knobs, tasks=again), runs=3)
    assert 2 * cycled.floor == pytest.approx(written_out.floor)
    for name, method in cycled.methods.items():
        assert 2 * method.simulated.risk == pytest.approx(written_out.methods[name].simulated.risk), name


def top(matrix, rank):
    values, vectors = np.linalg.eigh(matrix)
    return vectors[:, -rank:] * values[-rank:] @ vectors[:, -rank:].T


@pytest.mark.parametrize("reg", ["topk:2", "population:2", "empirical", "diag:1,0,2,0,0,0", "l2:1/3"])
@pytest.mark.parametrize("samples", [(3, 2, 4), (9, 14, 11)])
def test_dense_learners_solve_the_normal_equations(reg, samples):
    ridge, strength, share, decay = 0.1, 3, 0.4, 1 if reg.startswith(("diag", "l2")) else 0.5
    random = np.random.default_rng(1)
    spectra = random.integers(1, 1000, (3, 6)) / 1000
    knobs = {"ridge": ridge, "strength": strength, "average": share, "decay": decay}
    later = {"n2": samples[1], "tasks": [Task(spectra[2], n=samples[2])]}
    problem = Problem(
        *spectra[:2], n=samples[0], design="gaussian", reg=reg, project=2, replay=2, **knobs, **later
    )
    instance = resolve(parsed(problem))
    data = [Rows(random.normal(size=(n, 6)), random.normal(size=(n, 1))) for n in samples]
    stored, start = [Rows(x[:2], y[:2]) for x, y in data], random.normal(size=(6, 1))

    def fit(w, rows, n, sigma=0, free=None):
        x, y = Rows.stacked(rows)
        free, system = np.eye(6) if free is None else free, x.T @ x + n * (ridge * np.eye(6) + sigma)
        return w + free @ np.linalg.solve(free.T @ system @ free, free.T @ x.T @ (y - x @ w))

    expected = dict.fromkeys(
        ("ocl", "grcl", "projection", "replay", "average"), fit(start, data[:1], samples[0])
    )
    for task in (1, 2):
        weights, own, n = decay ** np.arange(task)[::-1], [data[task]], samples[task]
        seen = sum(a * x.T @ x / len(x) for a, (x, _) in zip(weights, data, strict=False))
        sigma = {
            "topk:2": top(seen, 2),
            "population:2": top(np.diag(weights @ spectra[:task]), 2),
            "empirical": seen,
            "l2:1/3": np.eye(6) / 3,
        }.get(reg, np.diag([1, 0, 2, 0, 0, 0]))
        free = np.eye(6)[:, np.argsort(spectra[:task].sum(axis=0))[:4]]
        expected = {
            "ocl": fit(expected["ocl"], own, n),
            "grcl": fit(expected["grcl"], own, n, strength * sigma),
            "projection": fit(expected["projection"], own, n, free=free),
            "replay": fit(expected["replay"], [*own, *stored[:task]], n),
            "average": (1 - share) * expected["average"] + share * fit(expected["average"], own, n),
        }
    expected["joint"] = fit(start, data, samples[0])
    learners = Learners(start, data, samples, numerical_rank, lambda size: stored)
    for learner, recipe in zip(learners_of(instance), DenseExperiment([instance]).recipes, strict=True):
        np.testing.assert_allclose(
            learners.errors(recipe), expected[learner.name], atol=1e-9, err_msg=learner.name
        )


@pytest.mark.slow
@pytest.mark.parametrize("n", [4, 30])
@pytest.mark.parametrize("ridge", [0, "1/20"])
def test_a_scan_of_all_sizes_agrees_with_single_fits(n, ridge):
    knobs = {"ridge": ridge, "strength": 3, "decay": "1/2", "cycle": 2}
    instance = resolve(
        parsed(Problem("1/i", "i/9", d=9, n=n, n2=n + 2, w2="1,2", design="gaussian", **knobs))
    )
    scan = Scan(instance, ScanSizes(range(4), range(4), range(4), [0.01, 1], range(4), [0.3]), False, 0)
    assert not scan.one_by_one
    together = scan.risks(np.random.default_rng(5))
    scan.one_by_one = True
    np.testing.assert_allclose(together, scan.risks(np.random.default_rng(5)), rtol=1e-6)


def test_the_isotropic_recursion_holds_for_tasks_of_their_own_that_come_round():
    d, scales, samples, noises = 12, [1, 2, 0.5], [3, 5, 4], [1, 0.5, 2]
    targets = np.random.default_rng(0).integers(-3, 4, (3, d))
    spectra = [[scale] * d for scale in scales]
    problem = Problem(
        *spectra[:2],
        design="gaussian",
        reg="none",
        cycle=2,
        **dict(zip(("n", "n2", "w", "w2"), (*samples[:2], *targets[:2]), strict=True)),
        noise2=noises[1],
        tasks=[Task(spectra[2], samples[2], targets[2], noises[2])],
    )
    distances, just_after = np.square(targets).sum(axis=1), []
    for task in [0, 1, 2] * 2:
        left, noise = (
            1 - samples[task] / d,
            noises[task] * samples[task] / scales[task] / (d - samples[task] - 1),
        )
        distances = left * distances + (1 - left) * np.square(targets - targets[task]).sum(axis=1) + noise
        just_after.append(scales[task] * distances[task])
    result, at_end = risk(problem, terms=True), scales * distances
    assert result.methods.ocl.exact.risk + result.floor == pytest.approx(at_end.sum())
    assert result.terms.ocl.risk_by_task == pytest.approx(at_end)
    assert result.terms.ocl.mean_forgetting == pytest.approx(np.mean((np.tile(at_end, 2) - just_after)[:-1]))
    assert near(simulate(problem, runs=100).methods.ocl.simulated, result.methods.ocl.exact.risk)


@pytest.mark.slow
@pytest.mark.parametrize("commute", [True, False])
def test_gaussian_formulas_take_a_strength_a_decay_and_tasks_of_their_own(commute):
    random, d = np.random.default_rng(2), 8
    turns = [np.eye(d) if commute else np.linalg.qr(random.normal(size=(d, d)))[0] for _ in range(3)]
    matrices = [turn * random.uniform(0.1, 1, d) @ turn.T for turn in turns]
    w = random.normal(size=(3, d))
    tasks = {"covariances": matrices[:2], "tasks": [Task(matrices[2], 40, w[2], 3)], "w": w[0], "w2": w[1]}
    knobs = {"strength": 4, "decay": "1/4", "cycle": 2, "average": "1/2"}
    problem = Problem(
        **tasks, **knobs, n=60, n2=90, design="gaussian", reg="population:5", project=2, replay=20
    )
    result = simulate(problem, runs=40)
    assert result.floor == pytest.approx(risk(problem.replace(cycle=1)).floor)
    for name, method in result.methods.items():
        known = method.exact or method.approximation
        assert known is None if name == "average" else near(method.simulated, known.risk, 0.02), name


def test_no_gaussian_formula_is_given_with_a_ridge():
    result = risk(Problem(**SMALL, design="gaussian", reg="none", ridge=1))
    assert all(method.exact is method.approximation is None for method in result.methods.values())
    assert result.ridge == 1 and "simulate" in result.warnings[-1]
