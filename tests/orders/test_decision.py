"""The verdicts of the orders: on bounds whose truth is known, and on their mutants."""

import json
import math
import pickle
import shlex

import pytest
from known_bounds import FALSE, FALSE_BUT_SLOWLY, HELD, THEOREM_2, TRUE

from boundcalc import InputError, audit, formula, prove
from boundcalc.cli.main import run
from boundcalc.model.learners import LEARNERS


def decided(*ids, **given):
    (found,) = prove(*ids, **given, up_to_constant=True).statements.values()
    return found


def named(given):
    return " ".join(map(str, given.values()))[:70]


def checked(capsys, command):
    run([*shlex.split(command)[1:], "--constants", "1e-80,1e80", "--digits", "15", "--format", "json"])
    output = json.loads(capsys.readouterr().out)
    assert output["accuracy"] == "certified"
    return next(iter(output["statements"].values()))


@pytest.mark.parametrize("given", TRUE, ids=named)
def test_a_true_bound_is_proved(given):
    found = decided(**given)
    assert (found.verdict, found.bounded, found.vacuous, found.upper) == ("proved", True, False, None)


@pytest.mark.slow
@pytest.mark.parametrize("given", FALSE, ids=named)
def test_a_false_bound_is_refuted_with_a_command_that_runs(given, capsys):
    found = decided(**given)
    assert (found.verdict, found.bounded) == ("refuted", False)
    assert found.family and found.growth and found.missing
    outcome = checked(capsys, found.command)
    assert outcome["verdict"] != "not-applicable"
    if found.witness_ratio is None or found.witness_ratio > 1e300:
        assert outcome["ratio"] is None or outcome["ratio"] > 1e300
    else:
        assert outcome["ratio"] == pytest.approx(found.witness_ratio)


@pytest.mark.parametrize("bound", ["ocl <= joint", "ocl <= 2*joint", "joint >= ocl"])
def test_a_sharp_bound_that_is_off_by_n_gets_a_plain_counterexample(bound):
    result = prove(bound=bound)
    found = result.statements["bound"]
    assert found.growth == "n"
    assert max(found.witness_ratio, 1 / found.witness_ratio) > 1e6
    assert "slowly" not in result.render("table")


def test_a_statement_may_be_named_as_the_paper_prints_it():
    assert list(prove("Corollary 4", up_to_constant=True).statements) == ["corollary4"]


def test_a_bound_in_place_of_an_id_is_sent_to_its_option(cli):
    done = cli("prove 'joint <= ocl'")
    assert done.code == 2 and "--bound" in done.err


@pytest.mark.slow
@pytest.mark.parametrize("given", FALSE_BUT_SLOWLY, ids=named)
def test_a_bound_that_fails_by_a_logarithm_is_left_open(given):
    found = decided(**given, seconds=2)
    assert (found.verdict, found.bounded) == ("undecided", None)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("given", "growth", "exponent"),
    [
        ({"bound": "ocl <~ joint"}, "n", 1),
        ({"bound": "grcl <~ joint", "reg": "head", "tasks": 3}, "n", 1),
        ({"bound": "joint.variance <~ sigma2/n^1.5", "assume": "d <= 3"}, "n^(1/2)", 0.5),
    ],
    ids=str,
)
def test_the_derived_growth_is_that_of_the_exact_engine(given, growth, exponent, capsys):
    found = decided(**given)
    assert found.growth == growth
    check = f"boundcalc check --bound '{given['bound']}' {found.family}"
    early, late = (checked(capsys, f"{check} --n {n}")["ratio"] for n in (1e6, 1e12))
    assert math.log10(late / early) / 6 == pytest.approx(exponent, abs=1e-3)


@pytest.mark.parametrize(
    ("given", "missing"),
    [
        ({"bound": "grcl <~ joint", "reg": "head"}, ("grcl.bias",)),
        ({"bound": "ocl <~ joint"}, ("ocl.variance",)),
        ({"bound": "replay + sum(w^2) <~ joint"}, ("replay.variance", "sum(w^2)")),
        pytest.param({"bound": "replay <~ joint", "tasks": 3}, ("replay.variance",), marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_what_is_missing_repairs_the_bound(given, missing):
    found = decided(**given)
    assert found.missing == missing
    for terms in (found.missing, found.repair):
        assert decided(**given | {"bound": " + ".join([given["bound"], *terms])}).verdict == "proved"


@pytest.mark.parametrize(
    "given",
    [{"bound": "replay <~ joint*n/M", "let": {"M": "n"}}, {"bound": "ocl <~ sigma2 - 1"}],
    ids=["a name with another meaning", "a negative side"],
)
def test_no_repair_is_offered_that_would_not_work(given):
    found = decided(**given)
    assert (found.verdict, found.repair) == ("refuted", None)


@pytest.mark.parametrize(
    ("given", "part"),
    [
        ({"bound": "ocl <~ joint", "ridge": "1/n"}, "n*lambda/(2 + n*lambda)^2"),
        ({"bound": "average <~ joint", "average": 0}, "sum((mu + lambda)*q(mu)*w^2)"),
    ],
    ids=["n times 1/n", "1 less 0"],
)
def test_a_repair_has_the_value_of_a_knob_worked_out(given, part):
    repair = decided(**given).repair
    assert part in repair[0]
    assert decided(**given | {"bound": " + ".join([given["bound"], *repair])}).verdict == "proved"


def test_a_proof_that_needs_k_to_be_positive_says_so():
    result = prove(bound="1 <~ k", up_to_constant=True)
    assert "1 ≤ k ≤ d" in result.render("table") and "1 ≤ k ≤ d" in result.render("csv")
    assert "1 ≤ k ≤ d" in audit(bound="1 <~ k").render("table")
    assert "1 ≤ k ≤ d" in result.statements["bound"].hypotheses[0]


def test_no_point_is_shown_on_which_the_bound_holds_with_room_to_spare():
    found = decided(bound="n^log(n) <~ n^100")
    assert (found.verdict, found.command) == ("refuted", None) and found.family


@pytest.mark.slow
def test_every_statement_of_the_paper_is_decided():
    found = prove(up_to_constant=True).statements
    errata = {"corollary6", "corollary8", "corollary11", "lemma12"}
    assert {name: x.verdict for name, x in found.items()} == {
        name: "refuted" if name in errata else "proved" for name in found
    }
    assert found["lemma12"].bounded and all(found[name].witness for name in errata)


@pytest.mark.parametrize("tasks", [4, 6])
@pytest.mark.slow
def test_corollary_11_is_decided_for_more_tasks(tasks):
    assert decided("corollary11.corrected", tasks=tasks).verdict == "proved"
    assert decided("corollary11", tasks=tasks).verdict == "refuted"


VARIANCE = "grcl.variance ~ sigma2*sum((mu+lambda)*(shrink*first + second))"
MUTANTS = [
    {"bound": VARIANCE.replace(*change), "let": THEOREM_2}
    for change in [("shrink*", ""), (" + second", ""), ("shrink*first + ", ""), ("mu+lambda", "mu")]
]
MUTANTS += [
    {"bound": VARIANCE, "let": THEOREM_2 | {name: THEOREM_2[name].replace(*change)}}
    for name, *change in [
        ("shrink", " + q(lambda)", ""),
        ("shrink", "gamma^2/(gamma+lambda)^2", "gamma/(gamma+lambda)"),
        ("first", "J", "K"),
        ("first", ", n*mu", ", 0"),
        ("second", "(1+n*gamma)^2", "(1+n*gamma)"),
    ]
]
MUTANTS += [{"bound": f"grcl <~ joint + held/{x}", "let": HELD, "reg": "head"} for x in ("n^0.01", "log(n)")]


@pytest.mark.slow
@pytest.mark.parametrize("given", MUTANTS, ids=range(len(MUTANTS)))
def test_a_mutant_of_a_theorem_is_refuted(given):
    assert decided(**given).verdict == "refuted"


@pytest.mark.parametrize("tasks", [2, 3, pytest.param(5, marks=pytest.mark.slow)])
@pytest.mark.parametrize("learner", LEARNERS)
def test_the_tight_bounds_are_proved_as_they_are_written(learner, tasks):
    share = {"average": "n^(-1/2)"} if learner == "average" else {}
    result = formula(learner, tight=True, tasks=tasks, **share)
    assert {"bias", "variance"} <= result.expressions.keys() and len(result.statements) == 2
    for statement in result.statements:
        assert decided(bound=statement.bound, tasks=tasks, **share).verdict == "proved"


@pytest.mark.parametrize(
    "assume",
    [["mu > 1/n", "mu < 1/n"], "n < 2", "sum(mu) > 1", ["mu >= 2/n", "not J"], "M > n", "i < 1"],
    ids=str,
)
def test_hypotheses_that_no_problem_meets_prove_nothing(assume):
    result = prove(bound="ocl <~ joint", assume=assume)
    found = result.statements["bound"]
    assert (found.verdict, found.vacuous, result.certificate()) == ("undecided", True, None)
    assert "vacuous" in str(result)


@pytest.mark.slow
def test_a_proof_says_so_if_no_problem_was_found_that_meets_its_hypotheses():
    found = decided(bound="ocl <~ n*joint", assume=["mu >= 0.6", "d >= 2"])
    assert found.vacuous is None and "may be vacuous" in found.note


@pytest.mark.parametrize(
    ("bound", "reason"), [("-1 <~ -n", "may be negative"), ("if(mu = 0, 1/mu, 0) <~ 1", "may be infinite")]
)
def test_a_side_without_an_order_leaves_the_bound_open(bound, reason):
    found = decided(bound=bound)
    assert found.verdict == "undecided" and reason in found.note


def test_a_proof_by_orders_is_saved_and_derived_again(tmp_path):
    path = tmp_path / "proof.json"
    given = {"bound": "replay <~ joint*n/M", "assume": "M >= 1", "tasks": 3}
    prove(**given, certificate=path)
    again = prove(recheck=path).to_dict()["statements"]["bound"]
    assert (again["verdict"], again["bound"], again["sigma"]) == ("proved", given["bound"], "any")
    assert again["tasks"] == 3 and "M >= 1" in again["hypotheses"]


def test_a_result_pickles():
    result = prove(["corollary6", "corollary8.corrected", "lemma13"])
    copy = pickle.loads(pickle.dumps(result))
    assert (str(copy), copy.certificate()) == (str(result), result.certificate())


def test_too_many_tasks_or_sums_are_refused():
    with pytest.raises(InputError, match="8"):
        prove(bound="ocl <~ joint", tasks=9)
    with pytest.raises(InputError, match="sums"):
        prove(bound="*".join(f"sum(mu^{power})" for power in range(1, 70)) + " <~ 1")
