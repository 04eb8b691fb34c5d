import itertools
import json
import random
from fractions import Fraction as F

import numpy as np
import pytest
from oracles import agrees, big, close, reference_of, top
from scipy.optimize import minimize_scalar

from boundcalc import InputError, Problem, plan, risk


def test_the_power_law(cli):
    found = cli("plan --spectrum powerlaw --within 1.1 --format json").json()
    assert (found["topk"]["k"], found["best"]["k"], found["head"]["k"]) == (20, 14, 24)
    assert close(found["topk"]["risk"], "0.045061948996910")
    assert close(found["best"]["risk"], "0.045518697798825")


def small_problem(seed):
    rng = random.Random(seed)
    mu, lam = ([rng.randint(0, 9) / 50 for _ in range(4)] + [0.125] for _ in range(2))
    return mu, lam, [rng.choice([0, 0.3, 1, 6]) for _ in range(5)], rng.randint(2, 12)


@pytest.mark.parametrize("seed", range(12))
def test_against_trying_every_subset_and_every_gamma(seed):
    mu, lam, w, n = small_problem(seed)

    def cost(i, gamma):
        return sum(reference_of([[mu[i]], [lam[i]]], [w[i]], [n, n], 1.0).grcl([[gamma]]))

    tuned = [
        min(
            cost(i, None),
            minimize_scalar(lambda x, i=i: cost(i, 10**x), bounds=(-5, 3), options={"xatol": 1e-9}).fun,
        )
        for i in range(5)
    ]
    best = [
        min(
            sum(tuned[i] if i in kept else cost(i, 0) for i in range(5))
            for kept in itertools.combinations(range(5), k)
        )
        for k in range(6)
    ]
    topk = [sum(cost(i, gamma) for i, gamma in enumerate(top(mu, k))) for k in range(6)]
    problem = Problem(mu, lam, w=w, n=n)
    assert close(risk(problem.replace(reg="best:2")).methods.grcl.exact.risk, min(best[:3]), 1e-9)
    budget = plan(problem, budget=3)
    assert close(budget.topk.risk, min(topk[:4])) and close(budget.best.risk, min(best[:4]), 1e-9)
    assert budget.l2.risk <= min(sum(cost(i, g) for i in range(5)) for g in np.geomspace(1e-4, 1e2, 200)) * (
        1 + 1e-9
    )
    target = (best[1] + best[2]) / 2 * (1 + 1e-6)
    found = plan(problem, target=target)
    for choice, risks in ((found.topk, topk), (found.best, best)):
        assert choice.k == next((k for k, value in enumerate(risks) if value <= target), None)
        assert close(choice.risk, min(risks) if choice.k is None else risks[choice.k], 1e-9)


def test_top_k_may_be_best_before_the_budget_is_spent():
    mu, lam, w = [F(1, 2), F(1, 10)], [F(1, 10), F(9, 10)], [0, 30]
    risks = [sum(reference_of([mu, lam], w, [10, 10], 1).grcl([top(mu, k)])) for k in range(3)]
    assert risks[1] < risks[0] < risks[2]
    assert plan(Problem(mu, lam, w=w, n=10), budget=2).topk.k == 1


def test_a_goal_out_of_reach_is_reported_with_the_least_risk(cli):
    run = cli("plan --spectrum geometric:1/2 --within 0.5 --format json")
    best = run.json()["best"]
    assert (run.code, best["k"], best["reached"]) == (0, None, False)
    assert close(best["risk"], risk(Problem("geometric:1/2", reg="best:80")).methods.grcl.exact.risk)
    assert "cannot meet the goal" in cli("plan --spectrum 0.5,0.5 --target 1e-9").out


LABELS = ["=sum", "'s", "nan", "#1", "a,b", 'say "x"', "two\nlines", "42", " padded"]


@pytest.mark.parametrize("rule", ["best", "topk"])
@pytest.mark.parametrize("budget", [0, 1, 4, 9])
@pytest.mark.parametrize("labelled", [True, False])
def test_a_saved_sigma_reads_back(cli, tmp_path, rule, budget, labelled):
    for name, counts in (("a", [0, 9, 1, 30, 4, 7, 2, 15, 3]), ("b", [5, 1, 20, 2, 9, 0, 3, 1, 6])):
        (tmp_path / f"{name}.json").write_text(
            json.dumps(dict(zip(LABELS, counts, strict=True)) if labelled else counts)
        )
    options = f"--spectrum {tmp_path}/a.json --spectrum2 {tmp_path}/b.json --w 0 --n 40 --format json"
    planned = cli(
        f"plan {options} --budget {budget} --save-reg {tmp_path}/sigma.csv --save-rule {rule}"
    ).json()[rule]
    read = cli(f"risk {options} --reg diag:{tmp_path}/sigma.csv").json()["methods"]["grcl"]
    assert read["memory"] == planned["k"] == len(planned["indices"])
    assert close(read["exact"]["risk"], planned["risk"])


def test_format_1_of_a_saved_sigma_still_opens(tmp_path):
    path = tmp_path / "sigma.csv"
    path.write_text(
        '# boundcalc regulariser, format 1\n# best Σ, rank 1, for n = 5\nlabel,gamma\n"\'=b","0.25"\n',
        "utf-8",
    )
    found = risk(
        Problem({"a": 3, "=b": 1}, {"a": 1, "=b": 1}, n=5, reg=f"diag:{path}")
    ).methods.grcl.exact.risk
    assert close(
        found,
        sum(reference_of([[F(3, 4), F(1, 4)], [F(1, 2)] * 2], [1, F(1, 2)], [5, 5], 1).grcl([[0, F(1, 4)]])),
    )


@pytest.mark.slow
def test_more_tasks_and_the_plot(cli, tmp_path):
    line = "--spectrum .7,.2,.1 --spectrum2 .1,.7,.2 --task .02,.08,.9 --n 20"
    found = cli(f"plan {line} --plot {tmp_path}/plan.svg --format json").json()
    assert close(found["topk"]["risk"], "0.15688059883193")
    assert found["best"]["risk"] < found["topk"]["risk"]
    assert (tmp_path / "plan.svg").stat().st_size > 0
    assert "only one" in cli(f"plan {line} --within 2 --budget 1").err


@pytest.mark.parametrize("sigma2", [F(1, 10**12), F(1, 10**400), F(10**400)])
@pytest.mark.parametrize("w", [[0, 0, 0], [1, F(1, 2), F(1, 3)]])
def test_the_best_sigma_where_doubles_cannot_rank_the_gains(sigma2, w):
    mu, lam = [F(1, 10), F(2, 5), F(1, 2)], [F(1, 2), F(2, 5), F(1, 10)]
    errors = [sum(reference_of([[p]], [x], [10], sigma2).grcl([])) / p for p, x in zip(mu, w, strict=True)]
    options = [[sigma2 / (10 * m) * (i == kept) for i, m in enumerate(errors)] for kept in range(3)]
    expected = min(
        (reference_of([mu, lam], w, [10, 10], sigma2).grcl([gammas]) for gammas in options), key=sum
    )
    assert agrees(risk(Problem(mu, lam, w=w, n=10, sigma2=sigma2, reg="best:1")).methods.grcl.exact, expected)


def test_a_coordinate_with_no_error_stays_frozen_through_every_task():
    three, two = (
        risk(Problem(*spectra[:2], tasks=spectra[2:], w=1, n=10, reg="best:2")).methods.grcl.exact
        for spectra in (["1/2,0", "1/2,1/2", "1/2,1/2"], ["1/2", "1/2", "1/2"])
    )
    assert agrees(three, (two.bias, two.variance))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_every_way_against_trying_every_size(seed):
    """Also where tasks differ, so that more memory can hurt."""
    mu, lam, w, _ = small_problem(seed)
    rng, n = random.Random(seed), 12
    w2 = [x + rng.choice([0, 1, -3]) for x in w] if seed % 2 else w
    literal = reference_of([mu, lam], w, [n, n], 1.0, 0, w2, 0.25)
    risks = {
        "topk": [sum(literal.grcl([top(mu, k)])) for k in range(6)],
        "projection": [sum(literal.grcl([[None if x else 0 for x in top(mu, k)]])) for k in range(6)],
        "replay": [sum(literal.replay(m)) for m in range(n + 1)],
    }
    problem = Problem(mu, lam, w=w, w2=w2, noise2=0.25, n=n)
    target = (min(risks["replay"]) + risks["replay"][0]) / 2 * (1 + 1e-6)
    found, budget = plan(problem, target=target), plan(problem, budget=3)
    for way, values in risks.items():
        assert getattr(found, way).k == next((k for k, x in enumerate(values) if x <= target), None)
        assert close(getattr(budget, way).risk, min(values[:4]))
        assert getattr(found, way).reached or close(getattr(found, way).risk, min(values))

    def cost(i, gamma):
        return sum(reference_of([[mu[i]], [lam[i]]], [w[i]], [n, n], 1.0, 0, [w2[i]], 0.25).grcl([[gamma]]))

    gammas = np.geomspace(1e-5, 1e4, 300)
    gains = sorted(cost(i, 0) - min(cost(i, g) for g in [0, None, *gammas]) for i in range(5))
    on_grid = risks["topk"][0] - sum(gains[-3:])
    assert on_grid * 0.999 <= budget.best.risk <= on_grid * (1 + 1e-9)
    tuned = risk(problem.replace(gamma="best")).methods.grcl.exact.risk
    assert tuned <= min(sum(cost(i, g) for i in range(5)) for g in gammas[::5]) * (1 + 1e-9)
    assert close(tuned, budget.l2.risk)


def test_replay_finds_the_one_narrow_range_that_balances_two_tasks():
    """Without noise the best mixture is half and half, so M must be close to n2."""
    problem = Problem("1/2,1/2", "same", w="1,1", w2="2,2", sigma2=0, n=10**6, n2=30000)
    stored = plan(problem, target="1e-5").replay.k
    before, at, most = (
        risk(problem.replace(replay=m)).methods.replay.exact.risk for m in (stored - 1, stored, 10**6)
    )
    assert 29000 < stored < 30000 and at <= 1e-5 < before < most


def test_a_long_file_is_searched_on_a_sample_and_settled_exactly():
    mu, lam = np.arange(1, 30001) ** -1.1 * np.random.default_rng(0).lognormal(0, 1, (2, 30000))
    problem = Problem(mu, lam, n=20000)
    found = plan(problem)
    before, at = (
        risk(problem.replace(replay=found.replay.k + step)).methods.replay.exact.risk for step in (-1, 0)
    )
    assert at <= found.target < before
    for factor in (0.997, 1.003):
        assert found.l2.risk < risk(problem.replace(gamma=found.l2.gamma * factor)).methods.grcl.exact.risk


@pytest.mark.slow
@pytest.mark.parametrize(
    ("goal", "cheapest", "advice"),
    [
        ("--within 1.1", "topk", "Cheapest: top k with k = 20."),
        ("--within 1.2", "l2", "Cheapest: a single γ = 0.01685"),
        ("--within 11", "ocl", "Cheapest: no memory at all."),
        ("--within 0.5", None, "No algorithm here meets the goal."),
        ("--budget 30", "topk", "Least risk: top k"),
    ],
)
def test_the_advice(cli, goal, cheapest, advice):
    assert cli(f"plan --spectrum powerlaw {goal} --format json").json()["cheapest"] == cheapest
    assert advice in cli(f"plan --spectrum powerlaw {goal}").out


def test_a_penalty_that_beats_joint_learning_is_explained(cli):
    # Where w* is nearly 0, least squares fits only noise, and any penalty helps.
    assert "damps the noise" in cli("plan --spectrum uniform:20 --spectrum2 reverse:2 --n 20 --w 1/i^4").out
    assert "damps the noise" not in cli("plan --spectrum powerlaw --d 30 --sigma2 0").out


def test_tasks_that_share_no_label_and_tie_by_the_thousand():
    words = {f"word{i}": 1 + 10**6 // i for i in range(1, 15000)}
    names = {f"name{i}": 5 + 10**4 // i for i in range(1, 15000)}
    found = plan(Problem(words, names), within=0.8)
    assert not found.left_out and not found.topk.reached and close(found.ocl_risk, found.joint_risk)
    risks = [
        risk(Problem(words, names, reg=f"best:{found.best.k + j}")).methods.grcl.exact.risk for j in (-1, 0)
    ]
    assert risks[1] <= found.target < risks[0]


def test_a_risk_beyond_doubles_gives_no_warning():
    assert plan(Problem("1/2,1/2", "1/4,3/4", w="1e9000", n=4)).topk.risk > big("1e17000")


def test_two_goals_are_named_as_python_writes_them():
    with pytest.raises(InputError, match="`within` and `target` each set the goal"):
        plan(Problem("powerlaw"), within=2, target=1)
