"""Plans and simulations on dense features, against plain loops of least squares on literal rows."""

import io
import re

import numpy as np
import pytest
from scipy.stats import multinomial

from boundcalc import AccuracyError, InputError, Problem, check, plan, risk, simulate, sweep
from boundcalc.commands.plan import simulated
from boundcalc.commands.plan.goal import MemoryGoal
from boundcalc.model.instance import resolve
from boundcalc.model.problem import parsed
from boundcalc.simulation.runs import as_sampled
from boundcalc.simulation.scan import Scan, ScanSizes

COLUMNS = 6


def relu_features(tasks=2, rows=150, columns=COLUMNS):
    """Features, and labels that are not linear in them."""
    random = np.random.default_rng(columns)
    mixing = random.normal(size=(4, columns))
    inputs = [random.normal(size=(rows + task, 4)) * np.roll([2, 1, 0.5, 0.3], task) for task in range(tasks)]
    return [np.maximum(x @ mixing + 1, 0) for x in inputs], [np.sin(x[:, 0]) + x[:, 1] for x in inputs]


def moved(w, x, y):
    return w + np.linalg.lstsq(x, y - x @ w, rcond=1e-10)[0]


def literal_fits(xs, ys, k, stored, gamma=0.0):
    """By learner, the model after the last task."""
    first = moved(0 * xs[0].T @ ys[0], xs[0], ys[0])
    fits = dict.fromkeys(("ocl", "grcl", "projection", "replay", "l2"), first)
    for task, (x, y) in enumerate(zip(xs[1:], ys[1:], strict=True), 1):
        values, vectors = np.linalg.eigh(sum(a.T @ a / len(a) for a in xs[:task]))
        split = len(values) - k
        anchors = {"grcl": (vectors[:, split:] * np.sqrt(len(x) * abs(values[split:]))).T}
        anchors["l2"] = np.sqrt(len(x) * gamma) * np.eye(len(values))
        for name, anchor in anchors.items():
            fits[name] = moved(fits[name], np.vstack([x, anchor]), np.concatenate([y, anchor @ fits[name]]))
        free, w = vectors[:, :split], fits["projection"]
        fits["projection"] = w + free @ np.linalg.lstsq(x @ free, y - x @ w, rcond=1e-10)[0]
        kept = [np.concatenate([*(a[:stored] for a in data[:task]), data[task]]) for data in (xs, ys)]
        fits["replay"], fits["ocl"] = moved(fits["replay"], *kept), moved(fits["ocl"], x, y)
    return {**fits, "joint": moved(0 * first, np.vstack(xs), np.concatenate(ys))}


def literal_risks(features, labels, samples, *sizes, noises=None, runs=300):
    """By learner, the mean excess risk and its standard error; and the floor."""
    random = np.random.default_rng(1)

    def loss(w):
        return sum(np.square(x @ w - y).sum() / len(x) for x, y in zip(features, labels, strict=True))

    weighed = [np.concatenate([a / len(a) ** 0.5 for a in data]) for data in (features, labels)]
    floor, found = loss(np.linalg.lstsq(*weighed)[0]), []
    for _ in range(runs):
        drawn = [random.integers(len(x), size=n) for x, n in zip(features, samples, strict=True)]
        xs, ys = ([a[rows] for a, rows in zip(data, drawn, strict=True)] for data in (features, labels))
        if noises:
            ys = [y + random.normal(0, noise**0.5, y.shape) for y, noise in zip(ys, noises, strict=True)]
        fits = literal_fits(xs, ys, *sizes)
        found.append([loss(w) - floor for w in fits.values()])
    means, errors = np.mean(found, axis=0), np.std(found, axis=0) / runs**0.5
    return dict(zip(fits, zip(means, errors, strict=True), strict=True)), floor


def agrees(found, expected):
    mean, stderr = expected
    return abs(found.risk - mean) < 4 * np.hypot(stderr, found.stderr) < 0.4 * mean


@pytest.mark.slow
def test_every_learner_on_rows_where_the_tasks_differ():
    features, _ = relu_features(3)
    w, w2 = np.random.default_rng(0).normal(size=(2, COLUMNS)) / 4
    problem = Problem(features=features, w=w, w2=w2, sigma2=2, noise2=0.5, n=70, k=2, project=2, replay=30)
    result = simulate(problem, runs=200, resample=True)
    labels = [x @ signal for x, signal in zip(features, (w, w2, w2), strict=True)]
    expected, floor = literal_risks(features, labels, [70] * 3, 2, 30, noises=[2, 0.5, 0.5])
    assert result.floor == pytest.approx(floor, rel=1e-10)
    assert all(agrees(method.simulated, expected[name]) for name, method in result.methods.items())


@pytest.mark.slow
@pytest.mark.parametrize("differences", [{}, {"w2": "i^-2", "noise2": 3}])
@pytest.mark.parametrize("n", [20, 120])
def test_gaussian_simulation_agrees_with_the_formulas(n, differences):
    problem = Problem("powerlaw:0.5", d=70, n=n, design="gaussian", reg="population:8", project=8, replay=10)
    methods = simulate(problem.replace(**differences), runs=60).methods
    known = {name: x.exact or x.approximation for name, x in methods.items() if x.exact or x.approximation}
    assert len(known) >= 4
    for name, formula in known.items():
        found, tolerance = methods[name].simulated, getattr(formula, "tolerance", 0)
        assert (
            abs(found.risk - formula.risk) < 4 * found.stderr + tolerance * formula.risk < 0.3 * formula.risk
        )


@pytest.mark.parametrize(
    ("tasks", "within", "runs"), [(2, 2, 300), pytest.param(3, 1.5, 1500, marks=pytest.mark.slow)]
)
def test_the_sizes_of_a_plan_meet_the_goal_and_a_smaller_k_does_not(tasks, within, runs):
    """Each goal lies well between the risks of two ranks, so that the runs can settle which is the least."""
    features, w = relu_features(tasks)[0], np.linspace(-1, 1, COLUMNS)
    labels = [x @ w for x in features]
    found = plan(Problem(features=features, w=w, n=60), within=within, runs=256)
    assert found.basis == "simulated" and found.best.k is None and found.topk.at_least == found.topk.k

    def literal(k):
        return literal_risks(
            features, labels, [60] * tasks, k, found.replay.k, found.l2.gamma, noises=[1] * tasks, runs=runs
        )[0]

    expected = literal(found.topk.k)
    assert agrees(found.topk, expected["grcl"]) and agrees(found.replay, expected["replay"])
    assert agrees(found.l2, expected["l2"]) and agrees(
        found.projection, literal(found.projection.size)["projection"]
    )
    assert (
        max(expected["grcl"][0], expected["replay"][0])
        < within * expected["joint"][0]
        < literal(found.topk.k - 1)["grcl"][0]
    )


@pytest.mark.parametrize(
    ("options", "nested"),
    [
        ({"features": relu_features(3, 40, 14)[0], "n": 9, "n2": 6}, True),
        ({"features": relu_features(2, 5, 14)[0], "n": 400, "w2": "i"}, True),
        ({"features": relu_features(2, 60, 14)[0], "n": 10**12, "d": 9}, True),
        ({"spectrum": "powerlaw:1", "d": 30, "n": 8, "tasks": ["same"]}, True),
        ({"spectrum": "1,0,2,0,3", "spectrum2": "0,1,1,0,2,1", "n": 2}, True),
        pytest.param({"spectrum": "geometric:1/2", "d": 100, "n": 5000}, True, marks=pytest.mark.slow),
        ({"spectrum": "geometric:1/100", "d": 30, "n": 12}, False),
    ],
)
def test_all_sizes_at_once_give_what_each_gives_alone(options, nested):
    problem = as_sampled(Problem(design="gaussian", **options), resample="features" in options)
    instance = resolve(parsed(problem))
    sizes = simulated._sizes(instance, MemoryGoal(within=1), False)
    sizes = sizes._replace(
        topk=sizes.topk[:20], projection=sizes.projection[:20], replay=sizes.replay[:12], l2=sizes.l2[::9]
    )
    scan = Scan(instance, sizes._replace(saved=sizes.topk), False, 0)
    assert scan.one_by_one != nested
    together = scan.risks(np.random.default_rng(5))
    scan.one_by_one = True
    np.testing.assert_allclose(together, scan.risks(np.random.default_rng(5)), rtol=1e-6)


def test_the_mean_over_the_noise_is_exact_on_one_draw():
    """Every input is 1, so a fit is a mean of labels. It has the variance σ²/n, in each of two tasks."""
    problem = Problem(features=[np.ones((3, 1))] * 2, design="gaussian", n=10, sigma2=3)
    sizes = simulated.ScanSizes(topk=[0, 1], replay=[0, 10])
    scan = Scan(resolve(parsed(as_sampled(problem, resample=True))), sizes, False, 0)
    np.testing.assert_allclose(scan.risks(np.random.default_rng(0)), [0.3, 0.6, 0.3, 0.6, 0.3], rtol=1e-12)


@pytest.mark.parametrize(("within", "runs"), [(1, 32), (1.0001, 3)])
def test_full_rank_and_full_replay_are_joint_learning(within, runs):
    found = plan(Problem(features=relu_features()[0], n=50), within=within, runs=runs)
    assert (found.topk.k, found.replay.k) == (COLUMNS, 50)
    assert (found.topk.ratio, found.replay.ratio) == pytest.approx((1, 1), rel=1e-9)


def test_a_goal_on_the_edge_is_not_claimed():
    problem = Problem(features=relu_features()[0], n=50)
    edge = plan(problem, budget=COLUMNS, runs=64).topk
    assert edge.k == COLUMNS
    found = plan(problem, target=edge.risk, runs=64)
    assert (found.topk.k, found.exit_code()) == (None, 3) and "not shown to meet" in str(found)
    assert plan(problem, target=edge.risk / 2, runs=64).exit_code() == 0


def test_a_size_that_is_not_shown_to_miss_the_goal_is_undecided():
    problem = Problem(features=relu_features()[0], n=50)
    ocl = plan(problem, runs=16).ocl_risk
    for target, verdict in ((ocl * 1.01, "undecided"), (ocl * 100, "yes"), (ocl / 100, "no")):
        lines = str(plan(problem, target=target, runs=16)).splitlines()
        assert next(x for x in lines if x.startswith("no memory")).split()[-1] == verdict


@pytest.mark.slow
def test_tiny_risks_are_not_taken_for_rounding():
    """Far above the columns the risks fall like 1/n, so their ratios and the plan stay."""
    usual, huge, quiet = (
        plan(Problem(features=relu_features()[0], **options), within=1.3, runs=16)
        for options in ({"n": 10**6}, {"n": 10**24}, {"n": 10**6, "sigma2": "1e-30"})
    )
    assert quiet.topk.k == usual.topk.k > 0 and huge.topk.k > 0 and huge.topk.ratio <= 1.3


def test_rounding_is_not_taken_for_a_risk():
    random = np.random.default_rng(0)
    features = list(random.normal(size=(2, 5, 12)))
    found = plan(Problem(features=features, w=random.normal(size=12), sigma2=0, n=200), runs=8)
    assert (found.topk.k, found.topk.risk, found.joint_risk, found.floor) == (5, 0, 0, 0)
    assert found.ocl_risk > 0.01 and "no more rows than directions" in str(found)


def with_a_faint_entry(n, **options):
    """In task 2 the one column is 1 in two rows, 1e-4 in one, and 0 in the other two."""
    return Problem(features=[np.full((5, 1), 2.0), np.array([[1, 1, 1e-4, 0, 0]]).T], n=n, **options)


@pytest.mark.parametrize("n", [14, 30])
@pytest.mark.parametrize("command", [plan, risk, simulate, lambda x: sweep(x, "k=0,1")], ids=range(4))
def test_a_risk_that_rare_samples_carry_gets_no_answer(command, n):
    with pytest.raises(AccuracyError, match=r"too few to weigh them; give `runs=\d+"):
        command(with_a_faint_entry(n))


@pytest.mark.slow
def test_the_runs_that_are_asked_for_find_the_risk_of_rare_samples():
    """OCL has the variance 1/S, where S is the sum of the squares in task 2's sample."""
    n, problem = 9, with_a_faint_entry(9)
    counts = [(ones, faint) for ones in range(n + 1) for faint in range(n + 1 - ones) if ones + faint]
    expected = sum(
        4.4 * multinomial.pmf([a, b, n - a - b], n, [0.4, 0.2, 0.4]) / (a + 1e-8 * b) for a, b in counts
    )
    with pytest.raises(AccuracyError, match="runs=") as refusal:
        simulate(problem, runs=20)
    found = simulate(problem)
    assert f"runs={found.runs}`" in str(refusal.value)
    assert expected / 2 < found.methods.ocl.simulated.risk < 2 * expected
    advice = plan(problem, within=1000)
    assert advice.cheapest != "ocl" and advice.topk.k == 1 and advice.ocl_risk > expected / 3


def test_the_runs_must_also_see_the_rarer_samples_that_joint_learning_suffers_from():
    """All 9 rows of task 1 are 0, and task 2 has its faint entry and no 1. That costs about 1e8."""
    sparse = with_a_faint_entry(9).replace(features=[np.eye(2, 1), with_a_faint_entry(9).features[1]])
    with pytest.raises(AccuracyError) as refusal:
        risk(sparse)
    chance = 0.5**9 * (0.6**9 - 0.4**9)
    assert 5 < chance * int(re.search(r"runs=(\d+)", str(refusal.value))[1]) < 20


def test_rare_samples_that_cost_little_leave_the_answer_alone():
    features = list(np.random.default_rng(0).normal(size=(2, 50, 3)))
    features[1][:, 0] = np.arange(50) < 10
    for problem in (
        Problem(features=features, n=30),
        with_a_faint_entry(14, ridge=0.01),
        with_a_faint_entry(99),
    ):
        assert simulate(problem).runs == 20


def test_a_weight_that_is_seldom_not_learnt_is_not_taken_for_no_risk():
    """Without noise, all the risk is in the samples of task 1 that have only zeros."""
    with pytest.raises(AccuracyError, match="too few"):
        risk(Problem(features=[np.eye(5, 1) * 3] * 2, n=40, sigma2=0))


def test_replay_of_a_row_of_zeros_adds_nothing():
    random = np.random.default_rng(0)
    features = [x * (random.random(x.shape) < 0.2) for x in random.normal(size=(2, 40, 5))]
    (w, w2), n = random.normal(size=(2, 5)), 6
    labels = [features[0] @ w, features[1] @ w2]
    instance = resolve(parsed(as_sampled(Problem(features=features, w=w, w2=w2, sigma2=0, n=n), True)))
    scan = Scan(instance, ScanSizes([0], replay=range(n + 1)), False, 0)
    best = np.linalg.lstsq(np.vstack(features), np.concatenate(labels))[0]
    for seed in range(20):
        same = np.random.default_rng(seed)
        drawn = [same.integers(40, size=n) for _ in features]
        xs, ys = ([a[rows] for a, rows in zip(data, drawn, strict=True)] for data in (features, labels))
        fits = np.array([literal_fits(xs, ys, 0, size)["replay"] for size in range(n + 1)])
        expected = np.square((fits - best) @ np.vstack(features).T).sum(axis=1) / 40
        np.testing.assert_allclose(scan.risks(np.random.default_rng(seed))[2:], expected, rtol=1e-6)


@pytest.mark.slow
def test_the_saved_sigma_is_measured_too():
    """With n below the columns, the sample's top k protect its fit, and those of all the rows do not."""
    random = np.random.default_rng(0)
    features = list(random.normal(size=(2, 400, 24)))
    problem = Problem(features=features, w=np.ones(24), sigma2="1/100", n=18)
    found = plan(problem, within=1.2, runs=100)
    again = simulate(problem.replace(reg=f"population:{found.saved.size}"), runs=100, resample=True)
    assert agrees(found.saved, (again.methods.grcl.simulated.risk, again.methods.grcl.simulated.stderr))
    assert found.topk.reached and not found.saved.reached and "No Σ that can be saved" in str(found)
    with pytest.raises(InputError, match="nothing is saved"):
        found.sigma()


@pytest.mark.slow
def test_the_head_of_the_true_covariance_may_be_larger_than_n():
    problem = Problem(features=list(np.random.default_rng(0).normal(size=(2, 200, 12))), n=8, sigma2=0)
    head = plan(problem.replace(reg="population"), budget=2, runs=200).head
    found = simulate(problem.replace(reg="population:12"), runs=200, resample=True).methods.grcl.simulated
    assert head.k == 12 and agrees(head, (found.risk, found.stderr))


def test_a_column_is_not_lost_to_the_scale_of_another():
    def floor(features, scale=1):
        w = np.r_[1 / scale, np.ones(COLUMNS - 1), np.zeros(features[0].shape[1] - COLUMNS)]
        return simulate(Problem(features=features, w=w, w2=-w), runs=2).floor

    features, _ = relu_features()
    large, huge = ([x * [scale, 1, 1, 1, 1, 1] for x in features] for scale in (1e5, 1e9))
    residue = [np.column_stack([x, 1e-17 * x[:, 0] ** 2]) for x in features]
    rounded_sum = [np.column_stack([x, 300 * (x[:, 0] + x[:, 1])]).astype(np.float32) for x in features]
    assert [floor(large, 1e5), floor(residue), floor(rounded_sum)] == pytest.approx(
        [floor(features)] * 3, 1e-5
    )
    for given in ({"features": huge}, {"covariances": [x.T @ x for x in huge]}):
        with pytest.raises(InputError, match="smaller than column 1"):
            plan(Problem(**given), runs=2)
    assert plan(Problem(features=huge, d=1), runs=2).problem.d == 1


def test_one_large_column_does_not_make_covariances_commute():
    """With n > d + 1, OCL is least squares on task 2, whose risk is σ²·tr((G + H)H⁻¹)/(n − d − 1)."""
    g, h = np.diag([1e9, 1, 1]), np.diag([1e9, 1, 0.01])
    g[1:, 1:], h[1:, 1:] = [[1, 0.9], [0.9, 1]], [[1, -0.09], [-0.09, 0.01]]
    ocl = risk(Problem(covariances=[g, h], n=50, design="gaussian")).methods.ocl
    expected = np.trace((g + h) @ np.linalg.inv(h)) / 46
    assert (ocl.exact or ocl.approximation).risk == pytest.approx(expected, rel=1e-6)


def test_the_seed_fixes_a_plan_and_the_threads_do_not():
    problem = Problem(features=relu_features()[0], n=30)
    one, other, third = (
        plan(problem, runs=8, seed=seed, jobs=jobs) for seed, jobs in ((1, 1), (1, 2), (2, 1))
    )
    assert one == other and one.joint_risk != third.joint_risk


def test_the_one_hot_stand_in_is_asked_for_and_says_what_it_is():
    problem = Problem(features=relu_features()[0], n=50)
    stand_in = problem.replace(design="onehot")
    exact = plan(stand_in)
    assert exact.basis == "exact"
    for result in (exact, risk(stand_in), check(stand_in, only=["theorem2"])):
        assert "describe another problem" in str(result)
    assert "another problem" not in str(simulate(problem, runs=2))
    assert plan(Problem(features=[np.eye(3)[[0, 0, 1, 2]], np.eye(3)], n=5)).basis == "exact"


def test_the_formulas_name_the_least_k():
    problem = Problem("powerlaw:1", d=150, n=400, design="gaussian")
    found = plan(problem.replace(reg="population"), within=1.8)

    def ratio(k):
        methods = risk(problem.replace(reg=f"population:{k}")).methods
        return methods.grcl.approximation.risk / methods.joint.approximation.risk

    assert (found.basis, found.topk.tolerance, found.warnings) == ("approximation", 0.02, ())
    surely = 1.8 * 0.98 / 1.02  # the goal, less the tolerances of both formulas
    assert ratio(found.topk.k) == pytest.approx(found.topk.ratio)
    assert found.topk.ratio <= surely < ratio(found.topk.k - 1) and ratio(found.topk.at_least - 1) > 1.8


def test_what_cannot_be_simulated_is_approximated_or_refused():
    found = plan(Problem("powerlaw:1", d=10**9, n=100, design="gaussian"), budget=3)
    assert (found.basis, found.directions) == ("approximation", "population")
    with pytest.raises(InputError, match=r"too large to simulate.*no formula"):
        plan(Problem("geometric:1/2", design="gaussian"))


def test_a_plan_that_would_not_fit_is_refused_before_it_starts(monkeypatch):
    monkeypatch.setattr("boundcalc.simulation.runs.memory_bytes", lambda: 10**4)
    with pytest.raises(InputError, match="would need about"):
        plan(Problem(features=relu_features()[0]))


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    features, labels = relu_features(3)
    for task, (x, y) in enumerate(zip(features, labels, strict=True), 1):
        np.save(f"x{task}.npy", x)
        np.savetxt(f"y{task}.txt", y)
    return features


@pytest.mark.slow
def test_a_saved_sigma_is_the_top_of_the_features_and_reads_back(cli, saved):
    problem = "--features x1.npy x2.npy --n 50"
    assert cli(f"plan {problem} --budget 3 --runs 16 --save-reg s.npz").code == 0
    with np.load("s.npz") as file:
        assert (file["format"], file["vectors"].shape) == (1, (3, COLUMNS))
        sigma = file["vectors"].T * file["gammas"] @ file["vectors"]
    values, vectors = np.linalg.eigh(saved[0].T @ saved[0] / len(saved[0]))
    np.testing.assert_allclose(sigma, vectors[:, 3:] * values[3:] @ vectors[:, 3:].T, atol=1e-12)
    np.savetxt("sigma.csv", sigma, delimiter=",")
    assert cli(f"plan {problem} --budget 3 --runs 16 --save-reg gammas.csv").code == 0
    for command in ("simulate --resample --runs 3", "risk --design gaussian", "risk"):
        runs = [
            cli(f"{command} {problem} --reg {reg} --format json").json()["methods"]["grcl"]
            for reg in ("population:3", "matrix:s.npz", "matrix:sigma.csv")
        ]
        risks = [float((x.get("simulated") or x["exact"] or x["approximation"])["risk"]) for x in runs]
        assert risks == pytest.approx([risks[0]] * 3, rel=1e-9)
    by_gammas, by_vectors = (
        simulate(Problem(features=saved[:2], n=50, reg=reg), runs=2).methods.grcl.simulated.risk
        for reg in ("diag:gammas.csv", "matrix:s.npz")
    )
    assert by_gammas == pytest.approx(by_vectors, rel=1e-9)


def test_a_sigma_may_tie_the_features_to_a_column_that_is_always_zero(tmp_path):
    features = [np.column_stack([x, 0 * x[:, 0]]) for x in relu_features()[0]]
    np.savez(tmp_path / "s.npz", format=1, vectors=[[1, 0, 0, 0, 0, 0, 1]], gammas=[100])
    methods = simulate(Problem(features=features, n=50, reg=f"matrix:{tmp_path}/s.npz"), runs=2).methods
    assert methods.grcl.simulated.risk == pytest.approx(
        methods.ocl.simulated.risk
    )  # that column pays for free


def test_a_problem_file_takes_matrices_and_targets(cli, saved, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/p.toml").write_text(
        'features = ["../x1.npy", "../x2.npy"]\ntask = ["../x3.npy"]\n'
        'targets = ["../y1.txt", "../y2.txt", "../y3.txt"]\n'
    )
    typed = "--features x1.npy x2.npy --task x3.npy --targets y1.txt --targets y2.txt --targets y3.txt"
    one, other = (cli(f"simulate {x} --runs 2 --format json").json() for x in (typed, "--problem in/p.toml"))
    assert one["methods"] == other["methods"] and len(one["problem"]["features"]) == 3


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("plan --targets y1.txt", "once for each of the 2"),
        ("plan --targets y2.txt --targets y2.txt", "y2.txt has 151 rows"),
        ("plan --targets nan.txt --targets y2.txt", "nan.txt, line 8"),
        ("plan --targets names.txt --targets y2.txt", "class names"),
        ("plan --targets one1.txt --targets one2.txt", "the same class"),
        ("plan --digits 5", "only a plan in the one-hot design"),
        ("risk --reg population", "needs a size"),
        ("simulate --reg matrix:x1.npy", "not square"),
        ("simulate --reg matrix:small.npy", "Σ has 2 columns"),
    ],
)
def test_refusals(cli, saved, tmp_path, command, message):
    (tmp_path / "nan.txt").write_text("1.5\n" * 7 + "nan\n" + "2.5\n" * 142)
    (tmp_path / "names.txt").write_text("a\nb\n" * 75)
    for task in (1, 2):
        (tmp_path / f"one{task}.txt").write_text("a\n" * (149 + task))
    np.save("small.npy", np.eye(2))
    run = cli(f"{command} --features x1.npy x2.npy")
    assert run.code == 2 and message in run.err


def test_the_one_hot_design_takes_only_a_diagonal_matrix(tmp_path):
    np.save(tmp_path / "d.npy", np.diag([0.5, 0, 0.25]))
    np.save(tmp_path / "full.npy", np.ones((3, 3)))
    problem = Problem("0.5,0.3,0.2", n=5, reg="diag:0.5,0,0.25")
    found = risk(problem.replace(reg=f"matrix:{tmp_path}/d.npy")).methods.grcl
    assert (found.memory, found.exact.risk) == (2, pytest.approx(risk(problem).methods.grcl.exact.risk))
    with pytest.raises(InputError, match="needs a diagonal"):
        problem.replace(reg=f"matrix:{tmp_path}/full.npy")


def test_a_damaged_sigma_is_read_rightly_or_refused(tmp_path):
    random, path = np.random.default_rng(0), tmp_path / "s.npz"
    whole = {"format": 1, "vectors": np.eye(3)[:2], "gammas": [0.5, 0.25]}
    problem = Problem("0.5,0.3,0.2", n=5, reg="diag:0.5,0.25")
    expected = risk(problem).methods.grcl.exact.risk
    np.savez(content := io.BytesIO(), **whole)
    for _ in range(300):
        damaged = bytearray(content.getvalue())
        damaged[random.integers(len(damaged))] = random.integers(256)
        path.write_bytes(damaged[: random.choice([len(damaged), random.integers(len(damaged))])])
        try:
            found = risk(Problem("0.5,0.3,0.2", n=5, reg=f"matrix:{path}"))
        except InputError:
            continue
        assert found.methods.grcl.exact.risk == pytest.approx(expected)
    for wrong in (2, "a", None, [], [np.nan, 1], [-1, 1], [1j, 1], np.ones((2, 3, 1)), [1e300, 1e300]):
        for key in whole:
            np.savez(path, **{**whole, key: wrong})
            with pytest.raises(InputError, match=r"s\.npz"):
                Problem("0.5,0.3,0.2", reg=f"matrix:{path}")


def test_a_memory_beyond_the_rank_of_a_draw_keeps_all_of_that_draw():
    """Six rows that are drawn with replacement often repeat one, and then have no sixth direction."""
    features = list(np.random.default_rng(0).normal(size=(2, 40, 8)))
    instance = resolve(parsed(as_sampled(Problem(features=features, n=6), resample=True)))
    scan = Scan(instance, ScanSizes(topk=range(7), projection=range(7)), False, 0)
    found = {}
    for scan.one_by_one in (False, True):
        found[scan.one_by_one] = [scan.risks(np.random.default_rng(seed)) for seed in range(10)]
    np.testing.assert_allclose(found[False], found[True], rtol=1e-6)
