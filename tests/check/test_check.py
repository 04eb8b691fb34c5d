from dataclasses import replace
from fractions import Fraction as F

import pytest
from oracles import close

from boundcalc import Problem, check
from boundcalc.numerics import doubles
from boundcalc.statements.reader import STATEMENTS
from boundcalc.statements.statement import CaseText


def test_the_corollaries_on_the_headline_problem(cli):
    run = cli("check --spectrum powerlaw --alpha 2 --k 10 --format json")
    found = run.json()["statements"]
    assert run.code == 0
    for name, (exact, bound) in {
        "corollary3": ("0.43007576698602", "0.36383171470894"),
        "corollary4": ("0.060503712687226", "0.17805901610306"),
        "corollary6": ("0.042207164530600", "0.041422329930352"),
        "corollary8": ("0.050789676053798", "0.45564562923387"),
    }.items():
        assert close(found[name]["exact"], exact) and close(found[name]["bound"], bound)
    assert {name for name, o in found.items() if o["verdict"] != "holds"} == {
        "corollary11",
        "corollary11.corrected",
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options", "key", "value", "tolerance"),
    [
        ("corollary6", "--spectrum 1/2,1/2 --spectrum2 1,0 --n 2 --w 1 --sigma2 0", "exact", F(1, 24), 1e-11),
        (
            "corollary6",
            "--spectrum 1/50,49/50 --spectrum2 1/2,1/2 --n 50 --w 1 --sigma2 1e-6",
            "ratio",
            "7346.6",
            1e-5,
        ),
        (
            "corollary11",
            "--spectrum 1/2,1/2 --spectrum2 1,0 --task 1,0 --n 2 --w 1 --sigma2 0",
            "exact",
            F(1, 40),
            1e-11,
        ),
        (
            "corollary8",
            "--spectrum powerlaw --spectrum2 1 --n 2 --k 1 --w 1 --sigma2 0",
            "exact",
            "0.0353",
            2e-3,
        ),
        ("lemma12", "--spectrum 1 --spectrum2 1/15 --n 15", "exact", "0.49903", 1e-5),
    ],
)
def test_the_counterexamples(cli, name, options, key, value, tolerance):
    run = cli(f"check {options} --digits 20 --format json")
    result = run.json()
    found = result["statements"][name]
    assert (run.code, result["accuracy"], found["verdict"]) == (0, "certified", "erratum")
    assert close(found[key], value, tolerance)
    assert (found["ratio"] is None) == (found["bound"] == 0)
    assert result["statements"][f"{name}.corrected"]["verdict"] == "holds"
    assert cli(f"check {options} --strict").code == 1


@pytest.mark.parametrize(
    ("name", "options", "reason"),
    [
        ("theorem2.bias", {"n": 1}, "n ≥ 2"),
        ("theorem2.bias", {"n2": 5}, "n samples"),
        ("theorem2.bias", {"reg": "empirical"}, "sample"),
        ("corollary3", {"tasks": ["same"]}, "two tasks"),
        ("corollary4", {"w": "i^-0.5"}, "finite"),
        ("corollary8", {"k": 32}, "n^(1/α)"),
        ("corollary8", {"k": 3, "spectrum": "geometric:1/2"}, "power law"),
        ("lemma15", {"reg": "none"}, "no coordinate"),
    ],
)
def test_hypotheses_are_checked(name, options, reason):
    outcome = check(Problem(**{"spectrum": "powerlaw", **options}), only=name).statements[name]
    assert (outcome.verdict, outcome.ratio) == ("not-applicable", None)
    assert reason in outcome.note


def test_an_unscaled_spectrum_is_evaluated_with_a_note():
    outcome = check(Problem("powerlaw", normalize=False), only="corollary3").statements["corollary3"]
    assert outcome.verdict == "holds"
    assert "Assumption 3" in outcome.note


def test_only_and_constants(cli):
    run = cli("check --spectrum powerlaw --only theorem2 corollary3 --constants 0.9,1.1 --format json")
    verdicts = {name: outcome["verdict"] for name, outcome in run.json()["statements"].items()}
    assert verdicts == {"theorem2.bias": "holds", "theorem2.variance": "fails", "corollary3": "fails"}
    assert run.code == 1
    assert check(Problem("powerlaw", k=3), only="example8").statements.keys() == {"corollary8"}
    assert check(Problem("powerlaw")) and not check(Problem("powerlaw"), constants=(1, 1))
    assert "did you mean corollary" in cli("check --spectrum 1 --only corolary6").err


def test_the_worst_coordinate_of_a_lemma_is_found_deep_in_a_smooth_head():
    result = check(Problem("powerlaw", n="1e12"), only="lemma12")
    assert result.statements["lemma12"].coordinate == result.problem.tasks[1].head_size


@pytest.mark.parametrize("reg", ["head", "best:3", "empirical:2"])
def test_the_reference_comparison_passes_and_can_fail(reg, monkeypatch):
    problem = Problem("0.7,0.3,0", "0.2,0.2,0.6", w="1,1,0", n=30, reg=reg)
    assert check(problem).reference.difference < 1e-13
    monkeypatch.setattr(doubles, "_WEIGHTS", doubles._WEIGHTS * (1 + 1e-9))
    assert check(problem).exit_code() == 1


def rewritten(name, bound):
    return replace(STATEMENTS[name], texts=(CaseText(bound),))


WRONG = {
    "a dropped term": rewritten("theorem2.variance", "grcl.variance ~ sigma2*sum((mu+lambda)*shrink*first)"),
    "a wrong power": rewritten(
        "corollary3", "ocl ~ joint + sigma2/n^2*sum(if(K, mu/lambda, if(J, n^2*mu*lambda, 0)))"
    ),
    "a wrong lemma": rewritten("lemma14", "unseen1 = (1-mu)^(n-1)"),
}


@pytest.mark.slow
@pytest.mark.parametrize("mistake", WRONG)
def test_both_commands_catch_a_wrong_statement(cli, monkeypatch, mistake):
    wrong = replace(WRONG[mistake], id="wrong")
    monkeypatch.setitem(STATEMENTS, "wrong", wrong)
    assert cli("check --spectrum powerlaw --reg none --only wrong").code == 1
    run = cli("audit wrong --format json")
    found = run.json()["statements"]["wrong"]
    assert (run.code, found["verdict"]) == (1, "fails")
    assert cli(f"check {found['witness']} --only wrong").code == 1


def test_a_check_in_which_nothing_applies_does_not_pass_strictly(cli):
    line = "check --spectrum powerlaw --n2 50 --only theorem2"
    run = cli(line)
    assert run.code == 0 and "Nothing was checked" in run.err
    assert cli(f"{line} --strict").code == 3
    assert "Nothing" not in cli("check --spectrum powerlaw --only theorem2 --strict").err


@pytest.mark.parametrize("differ", [{"w2": "2/i"}, {"noise2": 3}])
def test_the_paper_does_not_apply_to_tasks_that_differ(differ):
    result = check(Problem("0.5,0.3,0.2", n=10, k=1, **differ))
    assert {outcome.verdict for outcome in result.statements.values()} == {"not-applicable"}


def test_a_users_bound_has_a_left_and_a_right_side_and_holds_only_on_this_problem():
    result = check(Problem("powerlaw", k=10), bound="joint <= grcl")
    lines = result.render().splitlines()
    assert lines[0] == "On this problem, the bound holds."
    assert lines[-2].split()[:3] == ["statement", "left", "right"]
    assert result.render("csv").startswith("statement,exact,formula,")
