"""A ridge, a strength, a decay, averaging, cycles, and tasks with their own n, w* and σ²."""

from fractions import Fraction as F

import mpmath
import numpy as np
import pytest
from knob_values import CASES

from boundcalc import InputError, Problem, Task, risk, sweep
from boundcalc.model.instance import resolve
from boundcalc.model.learners import learners_of
from boundcalc.model.problem import parsed
from boundcalc.onehot.model import Model
from boundcalc.onehot.rough import knob_steering

SMALL = {"spectrum": "1/2,1/3,1/6", "spectrum2": "1/10,1/5,7/10", "n": 6, "w": "1,-1/2,2"}
THIRD = "0,3/4,1/4"


def problem_of(options):
    tasks = [Task(**task) if isinstance(task, dict) else task for task in options.get("tasks", ())]
    return Problem(**options | {"tasks": tasks})


@pytest.mark.parametrize(("digits", "tolerance"), [(None, 1e-12), (25, 1e-25)])
@pytest.mark.parametrize(("options", "expected"), CASES, ids=range(len(CASES)))
def test_the_values_of_an_enumeration(options, expected, digits, tolerance):
    result = risk(problem_of(options).replace(digits=digits), terms=True)
    assert result.accuracy == ("certified" if digits else "double")
    with mpmath.workdps(40):
        for name, values in expected.items():
            exact = result.methods[name].exact
            found = (exact.bias, exact.variance, result.terms[name].mean_forgetting)
            for one, other in zip(found, values, strict=True):
                assert one is None if other is None else abs(one / mpmath.mpf(other) - 1) < tolerance, name


def test_a_table_in_a_problem_file_is_a_task(tmp_path):
    path = tmp_path / "problem.toml"
    path.write_text(
        'spectrum = "1"\nspectrum2 = "same"\ntask = [{ spectrum = "same", n = 4, sigma2 = 2, w = "3" }]'
    )
    result = risk(Problem.from_file(path))
    # OCL ends at the mean of task 3's four labels. The best single value is 5/3, and each task weighs 1.
    assert (result.methods.ocl.exact.bias, result.methods.ocl.exact.variance) == pytest.approx(
        (16 / 3, 3 / 2)
    )
    assert result.floor == pytest.approx(8 / 3)
    path.write_text('spectrum = "1"\ntask = [{ spectrum = "same", noise = 2 }]')
    with pytest.raises(InputError, match="'noise' is unknown"):
        Problem.from_file(path)


def test_a_table_of_counts_is_still_a_labelled_spectrum(tmp_path):
    path = tmp_path / "problem.toml"
    path.write_text("spectrum = {a = 3, n = 1}\nspectrum2 = {a = 1, n = 1}\ntask = [{a = 0, n = 5}]\nw = 1")
    listed = Problem("3/4,1/4", "1/2,1/2", tasks=["0,1"], w=1)
    assert risk(Problem.from_file(path)).methods.ocl.exact.risk == pytest.approx(
        risk(listed).methods.ocl.exact.risk
    )


def test_a_cycle_is_the_list_written_out_with_each_task_counted_once():
    knobs = {"k": 2, "decay": "1/2", "project": 1, "replay": 2, "average": "1/3", "w2": "0,1,1"}
    once = Task(SMALL["spectrum"], w=SMALL["w"])
    written_out = risk(Problem(**SMALL, **knobs, tasks=[once, SMALL["spectrum2"]] * 2))
    cycled = risk(Problem(**SMALL, **knobs, cycle=3))
    assert 3 * cycled.floor == pytest.approx(written_out.floor)
    for name, method in cycled.methods.items():
        assert 3 * method.exact.risk == pytest.approx(written_out.methods[name].exact.risk)


def test_neutral_knobs_leave_the_papers_learners_as_they_are():
    plain = risk(Problem(**SMALL, k=2))
    turned = risk(Problem(**SMALL, k=2, ridge=0, strength=1, decay=1, cycle=1, average=1))
    assert (turned.methods.grcl, turned.corollaries) == (plain.methods.grcl, plain.corollaries)
    assert turned.methods.average.exact.risk == pytest.approx(plain.methods.ocl.exact.risk)


def test_the_ends_of_each_range():
    result = risk(Problem(**SMALL, tasks=[THIRD], k=3, strength=0, average=0, project=3)).methods
    assert result.grcl.exact.risk == pytest.approx(result.ocl.exact.risk)
    assert result.average.exact.risk == pytest.approx(result.projection.exact.risk)
    # With two equal tasks, a decay of 0 leaves task 3 the penalty that task 2 had.
    equal = {**SMALL, "spectrum2": "same", "tasks": [THIRD]}
    forgetful, fixed = (
        risk(Problem(**equal, **sigma)) for sigma in ({"k": 3, "decay": 0}, {"reg": "diag:same"})
    )
    assert forgetful.methods.grcl.exact.risk == pytest.approx(fixed.methods.grcl.exact.risk)


def test_a_whole_empirical_sigma_is_joint_learning_with_a_ridge_too():
    # Each task shows the coordinate twice and a = 1, so w is the sum of four labels over 5.
    result = risk(Problem("1", "same", n=2, w=1, ridge="1/2", reg="empirical")).methods
    for exact in (result.joint.exact, result.grcl.exact):
        assert (exact.bias, exact.variance) == pytest.approx((2 / 25, 8 / 25))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("knob", "learner", "grid"),
    [
        ("ridge", "joint", np.logspace(-3, 1, 25)),
        ("ridge", "ocl", np.logspace(-3, 1, 25)),
        ("strength", "grcl", np.logspace(-2, 2, 25)),
        ("decay", "grcl", np.linspace(0, 1, 23)),
        ("average", "average", np.linspace(0, 1, 23)),
    ],
)
def test_best_is_no_worse_than_any_value_on_a_grid(knob, learner, grid):
    problem = Problem(**SMALL, tasks=[THIRD], k=3, w2="1,0,1")
    best = risk(problem.replace(**{knob: "best"})).methods[learner]
    risks = [row.methods[learner].exact.risk for row in sweep(problem, knob, grid).rows]
    assert 0.95 * min(risks) < best.exact.risk <= min(risks) * (1 + 1e-12)
    again = risk(problem.replace(**{knob: best.best[knob]})).methods[learner]
    assert again.exact.risk == pytest.approx(best.exact.risk)


@pytest.mark.parametrize(
    "options",
    [
        {"k": 1, "decay": 0.3, "strength": 2, "project": 2, "average": 0.4},
        {"k": 2, "ridge": 0.1, "project": 1, "w2": "1,0,1", "noise2": 3, "n2": 4, "cycle": 2},
        {"reg": "head", "decay": 0, "average": 1, "w2": "1,0,2"},
        {"gamma": 0.2, "sigma2": 0},
        {"reg": "none", "ridge": 2},
        {"reg": "empirical", "ridge": 2},
    ],
    ids=str,
)
def test_a_search_on_many_tasks_is_steered_by_the_true_risks_without_summing_them_exactly(
    options, monkeypatch
):
    model = Model(resolve(parsed(Problem(**SMALL, tasks=[THIRD, "1/5,4/5,0", "0,0,1"], **options))))
    exact = {learner: float(model.risk(learner)) for learner in learners_of(model.instance)}
    monkeypatch.delattr(Model, "evaluate")
    fresh = Model(model.instance)
    for learner, expected in exact.items():
        assert np.exp(knob_steering(fresh).log_risk(fresh, learner)) == pytest.approx(expected, rel=1e-10)


def test_the_best_ridge_of_joint_learning_is_the_noise_over_the_signal():
    found = risk(Problem("1", "same", n=5, w=2, sigma2=3, ridge="best", strength="best")).methods
    assert found.joint.best == pytest.approx({"ridge": F(3, 4) / 5}, rel=1e-4)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"ridge": -1}, "ridge: it is negative"),
        ({"decay": 1.5}, "decay: .* from 0 to 1"),
        ({"average": -0.1}, "average: .* from 0 to 1"),
        ({"cycle": 0}, "cycle"),
        ({"cycle": 33}, "at most 32"),
        ({"ridge": 0.1, "replay": 3}, "replay with a ridge .* simulate"),
        ({"decay": 0.5, "gamma": 1}, "nothing can decay"),
        ({"strength": 2, "reg": "best:2"}, "already has the best"),
        ({"strength": 2, "reg": "empirical"}, "simulate"),
        ({"tasks": [Task("same", sigma2=-1)]}, "negative"),
    ],
    ids=str,
)
def test_refusals(options, cause):
    with pytest.raises(InputError, match=cause):
        risk(Problem(**SMALL, **options))


@pytest.mark.parametrize("n", [1, 2, 7, 1000, 10**8, 10**20])
@pytest.mark.parametrize("knobs", [{}, {"ridge": "1/n"}, {"ridge": 3}, {"replay": "n/2"}], ids=str)
def test_a_large_pool_in_doubles_agrees_with_certified_digits(n, knobs):
    """Doubles take one integral over all the tasks, and balls an expectation for each pair."""
    spectra = [
        "1/2, 1/(3*n), 1e-9, 0",
        "0.999, 1/(3000*n), 0, 0",
        "1/9, 1/(2*n), 1e-7, 1/4",
        "0, 1/(5*n), 1e-8, 1/2",
    ]
    later = [Task(spectra[2], n="2*n", w="3,-1,2,5", sigma2=0), Task(spectra[3], w="-1,4,2.001,5", sigma2=3)]
    problem = Problem(*spectra[:2], tasks=later, n=n, w="1,2,2,-1", w2="1.5,0,2,1", reg="none", **knobs)
    quick, certified = risk(problem).methods, risk(problem.replace(digits=18)).methods
    for name in quick.keys() & {"joint", "replay"}:
        expected = [float(certified[name].exact.bias), float(certified[name].exact.variance)]
        assert [quick[name].exact.bias, quick[name].exact.variance] == pytest.approx(
            expected, rel=1e-12, abs=0
        )


@pytest.mark.parametrize(
    "options",
    [
        {"spectrum": "1/2,1/2,0", "spectrum2": "1/3,1/3,1/3", "w": "1,1,0", "w2": "1,1,1"},
        {"spectrum": "1/2,1/2", "spectrum2": "same", "w": "0,1", "w2": "1,1", "sigma2": 0},
    ],
    ids=["a new word", "no noise"],
)
def test_the_best_sigma_lets_a_weight_without_error_follow_a_new_target(options):
    def grcl(reg):
        return risk(Problem(**options, n=20, reg=reg)).methods.grcl.exact.risk

    grid = ["0", "1/10", "1/2", "3"]
    assert grcl("best:3") <= min(grcl(f"diag:{a},{b}") for a in grid for b in grid) * (1 + 1e-9)


def test_a_learner_that_never_moves_forgets_exactly_nothing():
    terms = risk(Problem("1/2,1/2", n=3, average=0, project=2), terms=True).terms
    assert (terms.average.forgetting, terms.projection.mean_forgetting) == (0, 0)


@pytest.mark.slow
def test_a_further_best_knob_does_no_worse_than_a_value_of_it():
    shared = {"n": 20, "k": 2, "cycle": 3, "w2": "1,1,1", "ridge": "best", "decay": "best"}
    free, fixed = (
        risk(Problem("6,3,1", "1,3,6", **shared, strength=strength)).methods.grcl.exact.risk
        for strength in ("best", 1)
    )
    assert free <= fixed


@pytest.mark.parametrize("command", ["risk", "simulate", "plan", "sweep --over k=0,1"])
def test_the_ridge_stands_at_the_top_of_the_json(cli, command):
    assert cli(f"{command} --spectrum 1,2 --n 5 --ridge 1/4 --format json").json()["ridge"] == 0.25


@pytest.mark.parametrize("command", ["risk", "simulate"])
def test_csv_has_the_values_that_best_found(cli, command):
    line = f"{command} --spectrum 1,2 --n 5 --average best --format"
    heading, *_, last = (row.split(",") for row in cli(f"{line} csv").out.splitlines())
    found = cli(f"{line} json").json()["methods"]["average"]["best"]["average"]
    assert float(last[heading.index("best.average")]) == float(found)
