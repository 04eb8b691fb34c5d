"""`plan`, `simulate` and `sweep` on real labels, against plain fits and fresh draws."""

import io
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from plain_heads import clusters, plain_gap, plain_scores
from sklearn.base import clone

from boundcalc import InputError, Problem, plan, simulate, sweep

FEATURES, LABELS = clusters(0, rows=300, columns=30, classes=4, noise=1.5)
PROBLEM = Problem(features=FEATURES, targets=LABELS, n=100)
FILES = "--features x1.npy x2.npy --targets y1.npy --targets y2.npy"


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def save(features=FEATURES, labels=LABELS):
        for task, (x, y) in enumerate(zip(features, labels, strict=True), 1):
            np.save(f"x{task}.npy", x)
            np.save(f"y{task}.npy", y)

    save()
    return save


def whole_tasks(features, labels, **options):
    """A problem whose every run trains on the first half of each task, and scores on the second."""
    half = len(features[0]) // 2
    test = [(x[half:], y[half:]) for x, y in zip(features, labels, strict=True)]
    halves = [[array[:half] for array in arrays] for arrays in (features, labels)]
    return Problem(features=halves[0], targets=halves[1], test=test, n=half, **options), *halves, test


@pytest.mark.parametrize(("tasks", "rows", "columns"), [(2, 80, 9), (2, 24, 40), (4, 80, 9), (4, 24, 30)])
def test_every_size_of_every_learner_is_its_definition(tasks, rows, columns):
    problem, features, labels, test = whole_tasks(*clusters(1, tasks, rows, columns), ridge=0.2)
    targets, n = [np.eye(2 * tasks)[y] for y in labels], rows // 2

    def assert_is(found, method, size):
        fit = plain_scores(features, targets, method, size, 0.2)
        assert found.accuracy == pytest.approx([np.mean(fit(x).argmax(axis=1) == y) for x, y in test])
        risk = sum(np.sum((fit(x) - np.eye(2 * tasks)[y]) ** 2) / len(y) for x, y in test)
        assert found.risk == pytest.approx(risk, rel=1e-8)

    for row in sweep(problem, "memory", [0, 1, 4, 10, n], runs=2).rows:
        for name, method in {
            "grcl": "topk",
            "projection": "projection",
            "diagonal": "diagonal",
            "joint": "joint",
        }.items():
            assert_is(row.simulated[name], method, row.value)
        assert_is(row.simulated["ocl"], "topk", 0)
        assert row.methods.replay.numbers == row.value * (tasks - 1) * (columns + 1)
    assert_is(row.simulated["replay"], "replay", n)  # with fewer rows, each run stores other ones
    assert_is(simulate(problem.replace(gamma=2), runs=2).methods.grcl.simulated, "l2", 2)
    assert_is(simulate(problem.replace(reg="population:3"), runs=2).methods.grcl.simulated, "topk", 3)


def test_no_training_row_is_scored():
    """With labels that are pure noise and many columns, a row that was trained on would get its class."""
    random = np.random.default_rng(0)
    noise = Problem(
        features=list(random.normal(size=(2, 60, 200))), targets=list(random.integers(2, size=(2, 60)))
    )
    found = simulate(noise.replace(ridge=1e-3))
    assert found.problem.n == 48
    assert found.methods.joint.simulated.mean_accuracy == pytest.approx(0.5, abs=0.15)


def test_the_ridge_does_not_see_the_test_rows():
    problem, *_, test = whole_tasks(FEATURES, LABELS)
    spoiled = problem.replace(test=[(10 * x, y[::-1]) for x, y in test])
    assert simulate(spoiled, runs=2).ridge == simulate(problem, runs=2).ridge


@pytest.mark.parametrize("seed", [0, 1])
def test_the_advised_rank_meets_the_goal_on_fresh_draws_and_a_third_of_it_does_not(seed):
    found = plan(PROBLEM, seed=seed)
    enough, third = (
        plain_gap(FEATURES, LABELS, 100, k, found.ridge, 100) for k in (found.topk.k, found.topk.k // 3)
    )
    assert enough <= 0.01 < third
    assert (found.topk.numbers, found.diagonal.numbers, found.joint.numbers) == (
        31 * found.topk.k,
        31,
        31 * 16,
    )
    met = [
        x
        for x in (found.topk, found.projection, found.replay, found.diagonal, found.ocl, found.joint)
        if x.reached
    ]
    assert getattr(found, found.cheapest).numbers == min(x.numbers for x in met)
    assert str(found).startswith(found.advice[:40])


def test_runs_that_tie_on_one_held_out_row_show_nothing():
    found = plan(PROBLEM.replace(n=299), runs=4)
    assert found.cheapest == "joint" and found.topk.k == 31


def test_the_scale_of_the_targets_changes_no_advice():
    numbers = [x[:, 0] * (task + 1) + np.sin(x[:, 1]) for task, x in enumerate(FEATURES)]
    plans = [
        plan(PROBLEM.replace(targets=[scale * y for y in numbers]), runs=4) for scale in (1, 1e95, 1e-95)
    ]
    assert (
        len({(x.cheapest, x.topk.k, x.topk.at_least, round(x.joint.stderr / x.joint.risk, 6)) for x in plans})
        == 1
    )


def test_tasks_that_are_alike_need_no_memory():
    (x,), (y,) = clusters(2, tasks=1, rows=1000, noise=0.5)
    found = plan(Problem(features=[x[:500], x[500:]], targets=[y[:500], y[500:]]))
    assert (found.cheapest, found.topk.k, found.learner().rank) == ("ocl", 0, 0)


@pytest.mark.parametrize("regress", [False, True])
def test_the_learner_of_a_pickled_plan_is_the_one_that_was_measured(regress):
    problem, features, labels, test = whole_tasks(*clusters(3, tasks=3, columns=20), regress=regress)
    found = pickle.loads(pickle.dumps(plan(problem, runs=4)))
    for rule in ("topk", "joint"):
        learner, choice = found.learner(rule), getattr(found, rule)
        for x, y in zip(features, labels, strict=True):
            learner.partial_fit(x, y)
        if regress:
            assert sum(np.mean((learner.predict(x) - y) ** 2) for x, y in test) == pytest.approx(choice.risk)
            assert choice.risk <= 1.05 * found.joint.risk and choice.mean_accuracy is None
        else:
            assert [learner.score(x, y) for x, y in test] == pytest.approx(choice.accuracy)


@pytest.mark.parametrize("from_files", [False, True])
def test_the_learner_of_a_plan_uses_the_columns_that_were_measured(files, from_files):
    features, labels = clusters(3, rows=60, columns=4)
    tables = [
        pd.DataFrame(x, columns=list("abcd")).assign(site="north", y=y)
        for x, y in zip(features, labels, strict=True)
    ]
    for task, table in enumerate(tables):
        table.insert(0, "id", 1000 * task + table.index)
        table.to_csv(f"{task}.csv", index=False)
    problem = Problem(features=tables, targets=labels, drop=["site", "y"])
    if from_files:
        problem = Problem(features=["0.csv", "1.csv"], targets=["0.csv:y", "1.csv:y"], drop=["site"])
    found = plan(problem, runs=4)
    learner = pickle.loads(pickle.dumps(clone(found.learner("joint"))))
    for table, y in zip(tables, labels, strict=True):
        learner.partial_fit(table, y)
    table, x = tables[0], features[0]
    expected = plain_scores(
        features, [np.eye(len(learner.classes_))[y] for y in labels], "topk", 5, found.ridge
    )(x)
    for given in (table, table[list("dcba")], table.drop(columns="y"), table.to_numpy(), x, pd.DataFrame(x)):
        np.testing.assert_allclose(learner.decision_function(given), expected, atol=1e-9)
    refused = {
        "exactly one column 'b'": table.rename(columns={"b": "e"}),
        "exactly one column 'a'": table[list("aabcd")],
        "has the column 'e'": table.assign(e=1),
        "5 columns, and the plan used 4": table.to_numpy()[:, :5],
    }
    for cause, given in refused.items():
        with pytest.raises(InputError, match=cause):
            found.learner("joint").fit(given, labels[0])


def test_a_budget_is_kept_and_an_unreachable_target_gets_no_advice(cli, files):
    found = plan(PROBLEM, budget=7, runs=4)
    assert 0 < getattr(found, found.cheapest).numbers <= 7 * 31 and not found.joint.reached
    done = cli(f"plan {FILES} --target 0.001 --runs 4 --save-reg sigma.npz --format json")
    assert done.code == 1 and done.json()["cheapest"] is None and "nothing is saved" in done.err
    with pytest.raises(FileNotFoundError):
        np.load("sigma.npz")


def test_joint_learning_that_is_worse_than_no_memory_is_no_goal():
    """Its 40 rows just determine the 40 weights, so that with hardly any ridge its error is huge."""
    random = np.random.default_rng(0)
    noise = Problem(
        features=list(random.normal(size=(2, 200, 39))), targets=list(random.normal(size=(2, 200)))
    )
    found = plan(noise.replace(n=20, ridge=1e-3))
    assert found.joint.risk > found.ocl.risk and found.cheapest is None and "means nothing" in found.advice
    for refused in (found.learner, found.sigma):
        with pytest.raises(InputError, match="means nothing"):
            refused()


@pytest.mark.parametrize("tasks", [2, 3])
def test_the_saved_sigma_gives_the_promised_accuracy(cli, files, tasks):
    files(*clusters(4, tasks, rows=300, columns=20, classes=3))
    options = f"{FILES} --n 100 --format json" + (" --task x3.npy --targets y3.npy" if tasks == 3 else "")
    promised = cli(f"plan {options} --save-reg sigma.npz").json(float)
    command = f"simulate {options} --reg matrix:sigma.npz"
    same = cli(f"{command} --runs {promised['runs']}").json(float)["methods"]["grcl"]["simulated"]
    assert same["mean_accuracy"] == pytest.approx(promised["saved"]["mean_accuracy"])
    fresh = cli(f"{command} --runs 40 --seed 5").json(float)["methods"]
    assert fresh["grcl"]["simulated"]["mean_accuracy"] >= fresh["joint"]["simulated"]["mean_accuracy"] - 0.01
    assert "--targets" in cli("simulate --features x1.npy x2.npy --reg matrix:sigma.npz").err


def test_the_file_for_three_tasks_meets_the_goal_in_the_loop_of_the_manual():
    problem, features, labels, test = whole_tasks(*clusters(4, 3, rows=300, columns=20, classes=3))
    found = plan(problem, runs=4).with_saved()
    saved = np.load(io.BytesIO(found.sigma().to_npz()))
    sigmas = [0, *(saved[f"vectors{x}"].T * saved[f"gammas{x}"] @ saved[f"vectors{x}"] for x in ("_2", ""))]

    def inputs(x):
        return np.column_stack([x - saved["centre"], np.full(len(x), saved["constant"])])

    weights = np.zeros((21, found.problem.outputs))
    for x, y, sigma in zip(map(inputs, features), labels, sigmas, strict=True):
        gap = np.eye(weights.shape[1])[y] - x @ weights
        weights += np.linalg.solve(x.T @ x / 150 + sigma + saved["ridge"] * np.eye(21), x.T @ gap / 150)
    accuracy = [np.mean((inputs(x) @ weights).argmax(axis=1) == y) for x, y in test]
    assert accuracy == pytest.approx(found.saved.accuracy) and found.saved.k
    assert np.mean(accuracy) >= found.joint.mean_accuracy - 0.01


def test_a_saved_sigma_is_not_scored_on_rows_that_it_holds():
    """In many columns a Σ that holds the scored rows would look far better than it does on new rows."""
    features, labels = clusters(6, rows=1100, columns=150, classes=4, noise=4)
    problem = Problem(features=[x[:100] for x in features], targets=[y[:100] for y in labels], n=40, ridge=5)
    own = problem.replace(reg="population:100")
    new = own.replace(test=[(x[100:], y[100:]) for x, y in zip(features, labels, strict=True)])
    held_out, fresh = (simulate(x).methods for x in (own, new))
    gains = [x.grcl.simulated.accuracy[0] - x.joint.simulated.accuracy[0] for x in (held_out, fresh)]
    assert gains[0] == pytest.approx(gains[1], abs=0.04)


def test_a_sigma_without_an_intercept_opens_in_both_formats(files):
    """Both files hold the covariance of task 1, which the CSV gives by its eigenvalues."""
    features, labels = clusters(5, columns=4)
    problem, features, labels, test = whole_tasks(features, labels, ridge=0.1)
    gammas, vectors = np.linalg.eigh(features[0].T @ features[0] / 60)
    np.savez("old.npz", format=1, vectors=vectors.T, gammas=gammas)
    np.savetxt("old.csv", gammas[::-1], header="# boundcalc regulariser, format 1\ngamma", comments="")
    centre, constant = features[0].mean(axis=0), np.sqrt(features[0].var(axis=0).sum())
    x1, x2, *held = (np.c_[x - centre, [constant] * 60] for x in (*features, *(x for x, _ in test)))
    y1, y2, *truth = (np.eye(4)[y] for y in (*labels, *(y for _, y in test)))
    sigma = np.pad(vectors * gammas @ vectors.T, (0, 1))
    w = np.linalg.solve(x1.T @ x1 + 6 * np.eye(5), x1.T @ y1)
    w += np.linalg.solve(x2.T @ x2 + 60 * sigma + 6 * np.eye(5), x2.T @ (y2 - x2 @ w))
    risk = sum(np.sum((x @ w - y) ** 2) / 60 for x, y in zip(held, truth, strict=True))
    for reg in ("matrix:old.npz", "diag:old.csv"):
        assert simulate(problem.replace(reg=reg), runs=2).methods.grcl.simulated.risk == pytest.approx(risk)


def test_a_sweep_over_n_gives_each_point_its_own_diagonal_sigma():
    problem = PROBLEM.replace(reg="diag:100/n x 30", ridge=0.1)
    for row, gamma in zip(sweep(problem, "n", [10, 100], runs=2).rows, (10, 1), strict=True):
        written_out = simulate(problem.replace(n=row.value, reg=f"diag:{gamma} x 30"), runs=2)
        assert row.simulated["grcl"].risk == pytest.approx(written_out.methods.grcl.simulated.risk)


def test_shifts_scales_idle_columns_and_threads_change_nothing():
    def risks(features, ridge=0.5, **options):
        found = simulate(
            Problem(features=features, targets=LABELS, k=4, project=3, replay=5, ridge=ridge),
            runs=3,
            **options,
        )
        return [method.simulated.risk for method in found.methods.values()]

    halves = [x.astype(np.float16) for x in FEATURES]
    exact = [x.astype(float) for x in halves]
    expected = risks(exact)
    assert risks(halves) == expected == risks(exact, jobs=2)
    assert risks([x + 1e4 for x in exact]) == pytest.approx(expected, rel=1e-7)
    assert risks([np.c_[x, [0] * 300, [0.1] * 300] for x in exact]) == pytest.approx(expected, rel=1e-7)
    assert risks([1e-20 * x for x in exact], None) == pytest.approx(risks(exact, None), rel=1e-7)
    doubled = risks([np.c_[x, x] for x in exact], ridge=1)
    assert doubled[:3] == pytest.approx(expected[:3], rel=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "rows"),
    [
        ("plan", 6),
        ("simulate --k 2 --replay 3", 5),
        ("sweep --over k=0:3 --by ridge=0.1,1", 8),
        ("sweep --over n=20,40 --k 1 --also-k 3", 2),
    ],
)
def test_each_format_is_written(cli, files, command, rows):
    command = f"{command} {FILES} --runs 2"
    assert len(pd.read_csv(io.StringIO(cli(f"{command} --format csv").out))) == rows
    assert cli(f"{command} --format json").json()["ridge"] > 0
    for options in ("--format latex", "--format markdown", "" if "simulate" in command else "--plot a.svg"):
        assert cli(f"{command} {options}").code == 0


def test_a_problem_file_takes_the_test_rows_and_the_ridge(cli, files, tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/p.toml").write_text(
        'features = ["../x1.npy", "../x2.npy"]\ntargets = ["../y1.npy", "../y2.npy"]\nridge = 0.5\n'
        'test = [["../x2.npy", "../y2.npy"], ["../x1.npy", "../y1.npy"]]\n'
    )
    typed = f"{FILES} --ridge 1/2 --test x2.npy y2.npy --test x1.npy y1.npy"
    found = [cli(f"simulate {x} --runs 2 --format json").json() for x in ("--problem folder/p.toml", typed)]
    assert found[0]["methods"] == found[1]["methods"] and found[0]["ridge"] == 0.5


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (f"plan {FILES} --n 300", "leaves none to score on"),
        (f"plan {FILES} --n 301 --test x1.npy y1.npy --test x2.npy y2.npy", "only 300 rows"),
        (f"plan {FILES} --test x1.npy y1.npy", "--test"),
        (f"plan {FILES} --ridge 0", "positive"),
        (f"plan {FILES} --ridge 1e-30", "rounding would decide"),
        (f"plan {FILES} --within 2 --within-accuracy 0.1", "only one"),
        (f"plan {FILES} --within-accuracy 2", "from 0 to 1"),
        (f"plan {FILES} --regress --within-accuracy 0.1", "classes"),
        (f"plan {FILES} --save-reg sigma.csv", ".npz"),
        (f"plan {FILES} --d 3", "--drop"),
        (f"plan {FILES} --design onehot", "not a one-hot design"),
        (f"simulate {FILES} --reg sketch:3", "not defined for real labels"),
        (f"simulate {FILES} --replay 241", "240 rows"),
        (f"sweep {FILES} --over sigma2=1,2", "there is no sigma2"),
        (f"sweep {FILES} --over n=100,300", "at n = 300"),
        (f"risk {FILES}", "no formula covers real labels"),
        (f"check {FILES}", "no formula covers real labels"),
        ("plan --spectrum powerlaw --within-accuracy 0.1", "--targets"),
        ("plan --features x1.npy x2.npy --test x1.npy y1.npy", "--targets"),
    ],
)
def test_refusals(cli, files, command, cause):
    done = cli(command)
    assert done.code == 2 and cause in done.err


def test_a_plan_takes_a_ridge_without_labels(cli):
    done = cli("plan --spectrum 1/2,1/2 --n 4 --ridge 1")
    assert done.code == 0 and "ridge = 1" in done.out


def test_a_problem_past_the_limit_is_refused_when_it_is_made(monkeypatch):
    monkeypatch.setattr("boundcalc.limits.HEAD_MATRIX", 20)
    assert simulate(PROBLEM.replace(n=10), runs=2).problem.d == 30
    with pytest.raises(InputError, match="limit of 20"):
        PROBLEM.replace(n=11)


@pytest.mark.parametrize(
    "command",
    ["plan --design gaussian", "simulate --design gaussian", "plan --reg sketch:5", "plan --reg population"],
)
def test_an_option_that_changes_nothing_is_named(cli, files, command):
    name, option, _ = command.split()
    plain, given = (cli(f"{x} {FILES} --runs 2") for x in (name, command))
    assert given.out == plain.out and f"{option} has no effect" in given.err and not plain.err


@pytest.mark.slow
def test_the_runs_that_a_plan_suggests_narrow_its_rank():
    features, labels = clusters(1, rows=200, columns=60, noise=3)
    problem = Problem(features=features, targets=labels, n=100)
    usual = plan(problem)
    assert f"safe at k = {usual.topk.k}, but that may not be the least" in str(usual)
    narrowed = plan(problem, runs=re.search(r"runs=(\d+)", str(usual))[1])
    assert narrowed.runs > usual.runs and narrowed.topk.at_least > usual.topk.at_least
