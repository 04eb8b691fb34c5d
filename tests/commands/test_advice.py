"""The advice of `plan` meets the goal that it is given for, and `sweep` shows each learner's memory."""

import csv
import io
import re

import numpy as np
import pytest

from boundcalc import InputError, Problem, plan, simulate

THREE_TASKS = "--spectrum .5,.3,.2 --spectrum2 .1,.1,.8 --task .01,.9,.09 --n 50"


@pytest.mark.slow
def test_a_saved_sigma_meets_the_goal_where_it_needs_more_directions_than_the_samples(tmp_path):
    random = np.random.default_rng(0)
    scales = np.arange(1, 17) ** -0.5
    features = [random.normal(size=(400, 16)) * scales, random.normal(size=(400, 16)) * scales[::-1]]
    problem = Problem(features=features, w=np.ones(16), sigma2="1/100", n=22)
    found = plan(problem, within=3, runs=256)
    (tmp_path / "s.npz").write_bytes(found.sigma().to_npz())
    assert len(found.sigma().gammas) == found.saved.k > found.topk.k
    again = simulate(problem.replace(reg=f"matrix:{tmp_path}/s.npz"), runs=400, resample=True, seed=1)
    assert again.methods.grcl.simulated.risk <= 3 * again.methods.joint.simulated.risk


@pytest.mark.parametrize("name", ["s.csv", "s.npz"])
def test_no_sigma_is_saved_if_none_meets_the_goal(cli, tmp_path, name):
    run = cli(f"plan --spectrum .5,.5 --target 1e-9 --save-reg {tmp_path / name}")
    assert run.code == 1 and "nothing is saved" in run.err and not list(tmp_path.iterdir())
    with pytest.raises(InputError, match="nothing is saved"):
        plan(Problem(".5,.5"), target=1e-9).sigma()


@pytest.mark.parametrize("tasks", ["--task .1,.9", "--cycle 2", "--task .1,.9 --design gaussian --runs 4"])
def test_one_sigma_is_not_saved_for_tasks_that_each_have_their_own(cli, tmp_path, tasks):
    run = cli(f"plan --spectrum .5,.5 {tasks} --save-reg {tmp_path}/s.npz")
    assert run.code == 2 and "its own Σ" in run.err and not run.out and not list(tmp_path.iterdir())
    assert "--save-reg" not in cli(f"plan --spectrum .5,.5 {tasks}").out
    with pytest.raises(InputError, match="its own Σ"):
        plan(Problem(".5,.5", cycle=2)).sigma()


@pytest.mark.parametrize("design", ["--n 3", "--n 12 --design gaussian --runs 64"])
@pytest.mark.parametrize(("within", "reached"), [(0.8, False), (1000, True)])
def test_the_head_is_reached_only_within_the_goal(cli, design, within, reached):
    spectra = "--spectrum .3,.3,.3,.1 --spectrum2 .1,.1,.1,.7"
    found = cli(f"plan {spectra} {design} --within {within} --format json").json()
    assert found["head"]["reached"] == (found["head"]["risk"] <= found["target"]) == reached
    assert found["head"]["k"] is not None


@pytest.mark.parametrize("design", ["", "--design gaussian --runs 64"])
@pytest.mark.parametrize(("budget", "reached"), [(2, False), (3, True)])
def test_the_head_is_reached_only_within_the_budget(cli, design, budget, reached):
    spectra = "--spectrum .33,.33,.33,.01 --spectrum2 .1,.1,.1,.7 --n 12"
    head = cli(f"plan {spectra} {design} --budget {budget} --format json").json()["head"]
    assert (head["k"], head["reached"]) == (3, reached)


def test_a_goal_relative_to_a_joint_learning_that_is_worse_than_no_memory_gets_no_advice(cli, tmp_path):
    """Task 1's labels are so noisy that it is best forgotten."""
    line = "plan --spectrum .5,.5 --spectrum2 same --n 50 --sigma2 100 --noise2 0.01"
    found = cli(f"{line} --format json").json()
    assert found["joint_risk"] > found["ocl_risk"] and found["cheapest"] is None
    assert "worse than no memory" in found["cautions"][0]
    run = cli(f"{line} --save-reg {tmp_path}/s.csv")
    assert "means nothing" in run.out and "Cheapest" not in run.out and "meets the goal" not in run.out
    assert run.code == 1 and not (tmp_path / "s.csv").exists()
    assert cli(f"{line} --target 1 --format json").json()["cheapest"] == "ocl"


def test_the_printed_options_give_the_risks_of_the_plan(cli):
    planned = cli(f"plan {THREE_TASKS} --within 3 --format json").json(float)
    options = re.search("As options: (.*)", cli(f"plan {THREE_TASKS} --within 3").out)[1]
    methods = cli(f"risk {THREE_TASKS} {options} --format json").json(float)["methods"]
    assert methods["replay"]["memory"] == 2 * planned["replay"]["k"] > 0
    for way, learner in (("topk", "grcl"), ("replay", "replay")):
        assert methods[learner]["exact"]["risk"] == pytest.approx(planned[way]["risk"])


def test_a_sweep_shows_the_memory_of_each_learner(cli):
    def last_row(options):
        return list(csv.DictReader(io.StringIO(cli(f"sweep {THREE_TASKS} {options} --format csv").out)))[-1]

    row = last_row("--over memory=1,5")
    assert [float(row[key]) for key in ("memory", "grcl.memory", "replay.memory")] == [5, 3, 10]
    row = last_row("--over n=20,50 --k 1 --project 2 --replay 7")
    assert [float(row[key]) for key in ("memory", "projection.memory", "replay.memory")] == [1, 2, 14]
    table = cli(f"sweep {THREE_TASKS} --over replay=1,7 --k 1").out
    assert "GRCL memory" in table and "replay memory" in table


SQUARE = "--design gaussian --spectrum uniform:4 --spectrum2 same"


def test_an_infinite_risk_gets_no_simulated_figure_and_no_call_to_simulate(cli):
    """With n = d, the inverse Wishart matrix has no mean."""
    run = cli(f"simulate {SQUARE} --n 4 --format csv")
    risks = {row["method"]: float(row["risk"]) for row in csv.DictReader(io.StringIO(run.out))}
    assert risks["OCL"] == np.inf > risks["joint"] and "--runs" not in run.err
    assert cli(f"simulate {SQUARE} --n 4 --format json").json()["methods"]["ocl"]["infinite"]
    notes = cli(f"risk {SQUARE} --n 4").err
    assert "infinite" in notes and "simulate" not in notes


@pytest.mark.parametrize("goal", ["--target 1e12", "--budget 0", "--budget 2"])
@pytest.mark.parametrize("directions", ["", "--reg population"])
def test_an_infinite_risk_meets_no_goal(cli, goal, directions):
    """Task 1 is square, and what freezes or penalises a direction keeps some of its error."""
    line = f"plan {SQUARE} --n 4 --runs 16 {goal} {directions}"
    found = cli(f"{line} --format json").json()
    assert found["ocl_infinite"] and found["ocl_risk"] is None and found["l2"]["infinite"]
    assert found["projection"]["infinite"] and not found["projection"]["reached"]
    assert found["cheapest"] not in ("ocl", "l2", "projection") and found["topk"]["k"] != 0
    assert re.search(r"no memory \(OCL\) +0 +inf( +no)?\n", cli(line).out)


def test_a_goal_relative_to_an_infinite_risk_is_refused(cli):
    """Two tasks of 2 samples make joint learning square."""
    run = cli(f"plan {SQUARE} --n 2")
    assert run.code == 2 and "means nothing" in run.err
    found = cli(f"plan {SQUARE} --n 2 --target 1e12 --runs 16 --format json").json()
    assert found["joint_infinite"] and found["joint_risk"] is None and found["cheapest"] == "ocl"
