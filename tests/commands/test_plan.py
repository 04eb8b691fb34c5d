import itertools
import json
import random
from fractions import Fraction as F

import numpy as np
import pytest
from oracles import agrees, close, top
from scipy.optimize import minimize_scalar

from boundcalc import Problem, plan, risk
from boundcalc.theory.reference import Literal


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
        return sum(Literal([[mu[i]], [lam[i]]], [w[i]], [n, n], 1.0).grcl([[gamma]]))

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
    risks = [sum(Literal([mu, lam], w, [10, 10], 1).grcl([top(mu, k)])) for k in range(3)]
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
        found, sum(Literal([[F(3, 4), F(1, 4)], [F(1, 2)] * 2], [1, F(1, 2)], [5, 5], 1).grcl([[0, F(1, 4)]]))
    )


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
    errors = [sum(Literal([[p]], [x], [10], sigma2).grcl([])) / p for p, x in zip(mu, w, strict=True)]
    options = [[sigma2 / (10 * m) * (i == kept) for i, m in enumerate(errors)] for kept in range(3)]
    expected = min((Literal([mu, lam], w, [10, 10], sigma2).grcl([gammas]) for gammas in options), key=sum)
    assert agrees(risk(Problem(mu, lam, w=w, n=10, sigma2=sigma2, reg="best:1")).methods.grcl.exact, expected)


def test_a_coordinate_with_no_error_stays_frozen_through_every_task():
    three, two = (
        risk(Problem(*spectra[:2], tasks=spectra[2:], w=1, n=10, reg="best:2")).methods.grcl.exact
        for spectra in (["1/2,0", "1/2,1/2", "1/2,1/2"], ["1/2", "1/2", "1/2"])
    )
    assert agrees(three, (two.bias, two.variance))
