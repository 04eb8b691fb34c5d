"""A plan with knobs promises only what `risk` and `simulate` then give."""

import pytest

from boundcalc import InputError, Problem, Task, plan, risk, simulate

TASKS = {"spectrum": "8/20,5/20,4/20,2/20,1/20", "spectrum2": "1/20,1/20,2/20,7/20,9/20", "n": 20, "w": "i/3"}
OWN = Task("0,1/2,0,1/4,1/4", n=7, w="1,1,1,1,1", sigma2=2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "left_out"),
    [
        ({"ridge": "1/30", "strength": 3}, ["best", "replay"]),
        ({"average": "best"}, []),
        ({"cycle": 3, "decay": "1/4", "average": "1/2"}, []),
        ({"cycle": 2, "decay": 0, "tasks": [OWN]}, ["best"]),
    ],
    ids=str,
)
def test_each_row_of_an_exact_plan_is_the_least_risk_within_the_budget(options, left_out):
    problem = Problem(**TASKS, **options)
    result = plan(problem, budget=4)
    assert sorted(result.left_out) == left_out
    earlier = (2 + len(problem.tasks)) * options.get("cycle", 1) - 1
    ways = {"topk": ("k", "grcl", 4), "projection": ("project", "projection", 4)}
    if "replay" in left_out:
        assert "simulate" in result.left_out["replay"]
    else:
        ways["replay"] = ("replay", "replay", 4 // earlier)
    for way, (option, learner, most) in ways.items():
        risks = [risk(problem.replace(**{option: k})).methods[learner].exact.risk for k in range(most + 1)]
        choice = getattr(result, way)
        assert choice.risk == pytest.approx(min(risks)) == risks[choice.k], way
    scalar = risk(problem.replace(gamma=result.l2.gamma, decay=None)).methods
    assert result.l2.risk == pytest.approx(scalar.grcl.exact.risk)
    if "average" in options:
        assert result.average.risk == pytest.approx(scalar.average.exact.risk)


def test_a_saved_sigma_goes_back_in_with_the_same_knobs(tmp_path):
    problem = Problem(**TASKS, ridge="1/30", strength=3)
    result = plan(problem, budget=3)
    (tmp_path / "sigma.csv").write_text(result.sigma_csv())
    again = risk(problem.replace(reg=f"diag:{tmp_path / 'sigma.csv'}"))
    assert result.topk.k and again.methods.grcl.exact.risk == pytest.approx(result.topk.risk)
    with pytest.raises(InputError, match="each has its own Σ"):
        plan(Problem(**TASKS, cycle=2), budget=3).sigma_csv()


@pytest.mark.slow
def test_a_simulated_plan_agrees_with_simulate():
    knobs = {"ridge": "1/100", "strength": 2, "decay": "1/2", "average": "1/2", "cycle": 2}
    problem = Problem(**TASKS, **knobs, design="gaussian")
    result = plan(problem, budget=6, runs=60)
    sizes = {"k": result.topk.k, "project": result.projection.k, "replay": result.replay.k}
    found = simulate(problem.replace(**sizes), runs=30).methods
    rows = {"grcl": result.topk, "projection": result.projection, "replay": result.replay}
    for name, row in (rows | {"average": result.average}).items():
        assert abs(row.risk - found[name].simulated.risk) < 4 * (row.stderr + found[name].simulated.stderr)


@pytest.mark.parametrize(("options", "cause"), [({"ridge": "best"}, "sweep"), ({"strength": 0}, "no Σ acts")])
def test_refusals(options, cause):
    with pytest.raises(InputError, match=cause):
        plan(Problem(**TASKS, **options))


@pytest.mark.parametrize("rule", ["replay", "Best"])
def test_a_rule_that_has_no_sigma_is_not_taken_for_the_top_k(rule):
    result = plan(Problem(**TASKS), budget=1)
    for save in (result.sigma, result.sigma_csv):
        with pytest.raises(InputError, match="give best or topk"):
            save(rule)
