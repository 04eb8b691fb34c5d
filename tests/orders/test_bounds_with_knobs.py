"""Statements with knobs: the verdict follows each knob, and every record of a proof names it."""

import hashlib
import json
import shlex

import pytest

from boundcalc import InputError, Problem, audit, check, formula, prove, verify

# A bound, knobs under which it is true, and knobs under which it is false.
PAIRS = [
    ({"bound": "ocl.variance <~ sigma2/n"}, {"ridge": "1/2"}, {"ridge": "1/n"}),
    ({"bound": "joint.bias <~ sum(w^2)/n"}, {"ridge": "1/n"}, {"ridge": "n^(-1/2)"}),
    ({"bound": "average.bias >~ sum(mu*q(mu)*w^2)"}, {"average": "1/2"}, {"average": "1 - 1/n"}),
    (
        {"bound": "average.variance <~ sigma2*d/n", "assume": "mu >= lambda"},
        {"average": "n^(-1/2)"},
        {"average": "1/2"},
    ),
    ({"bound": "gamma <~ mu/n", "reg": "head"}, {"strength": "1/n"}, {"strength": "n^(-1/2)"}),
    ({"bound": "gamma <~ p2 + p1/n", "reg": "head", "tasks": 3}, {"decay": "1/n"}, {"decay": "1/2"}),
    ({"bound": "if(kept, 1, 0) <~ n*p2", "reg": "head", "tasks": 3}, {"decay": "0"}, {"decay": "1/2"}),
    ({"bound": "cut <~ sum(p2) + 1/n", "tasks": 3}, {"decay": "1/n"}, {"decay": "n^(-1/2)"}),
]


def decided(**given):
    return prove(**given, up_to_constant=True).statements["bound"]


@pytest.mark.parametrize(("given", "true", "false"), PAIRS, ids=str)
def test_the_verdict_follows_the_knob(given, true, false, cli):
    assert decided(**given, **true).verdict == "proved"
    refuted = decided(**given, **false)
    ((name, text),) = false.items()
    assert (refuted.verdict, refuted.knobs) == ("refuted", false)
    assert all(f"--{name} " in options for options in (refuted.family, refuted.witness))
    # The exact engine must see the failure too.
    run = cli(shlex.join([*shlex.split(refuted.command)[1:], "--constants", "1e-4,1e4"]))
    assert run.code == 1, text


@pytest.mark.parametrize(
    ("learner", "given"),
    [
        ("grcl", {"reg": "head", "tasks": 3, "ridge": "1/n", "strength": "n", "decay": "n^(-1/2)"}),
        ("grcl", {"reg": "topk", "tasks": 3, "decay": "0"}),
        ("joint", {"ridge": "n^(-1/2)"}),
        ("average", {"ridge": "1/n", "average": "1 - 1/n"}),
    ],
    ids=str,
)
def test_tight_bounds_with_knobs_are_proved_as_the_json_has_them(learner, given):
    for statement in formula(learner, tight=True, **given).to_dict()["statements"]:
        assert not statement.pop("let") and statement.pop("id")
        assert decided(**statement).verdict == "proved"


def test_a_proof_names_its_knob_and_does_not_hold_up_without_it(tmp_path):
    path, (given, true, _) = tmp_path / "proof.json", PAIRS[0]
    assert "ridge ρ = 1/2" in " ".join(str(prove(**given, **true, certificate=path)).split())
    again = prove(recheck=path).statements["bound"]
    assert (again.verdict, again.knobs, again.upper) == ("proved", true, None)
    document = json.loads(path.read_text())
    del document["statements"]["bound"][0]["ridge"]
    document["sha256"] = hashlib.sha256(
        json.dumps(document["statements"], sort_keys=True).encode()
    ).hexdigest()
    path.write_text(json.dumps(document))
    assert "do not prove" in prove(recheck=path).rejected


def test_the_boxes_prove_nothing_with_a_knob():
    """Without the ridge they prove this, and with it it is false."""
    bound = "keep <= q(lambda)"
    assert prove(bound=bound, reg="none").statements["bound"].verdict == "proved"
    assert prove(bound=bound, reg="none", ridge="1/n").statements["bound"].verdict == "refuted"
    assert prove(bound="keep <= 1/2", reg="none", ridge=1).statements["bound"].verdict == "undecided"


def test_a_knob_that_is_never_in_its_range_proves_nothing():
    found = decided(bound="average <~ joint", average="n")
    assert (found.verdict, found.vacuous) == ("undecided", True)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"bound": "average <~ joint"}, "needs a share"),
        ({"bound": "replay <~ joint", "ridge": 1}, "share labels"),
        ({"bound": "grcl <~ joint", "strength": 2}, "earlier tasks"),
        ({"bound": "grcl <~ joint", "reg": "head", "strength": 0}, "would be 0"),
        ({"bound": "average <~ joint", "average": 2}, "out of range"),
        ({"bound": "ocl <~ joint", "ridge": "best"}, "depends on the problem"),
        ({"bound": "ocl <~ joint", "ridge": "rho"}, "unknown name"),
        ({"ids": "theorem2", "ridge": 1}, "paper's learners"),
    ],
    ids=str,
)
def test_a_knob_that_cannot_be_treated_is_refused(given, cause):
    for command in (prove, audit):
        with pytest.raises(InputError, match=cause):
            command(**given)


def test_an_abbreviation_may_be_called_average():
    given = {"bound": "average <= sum(mu + lambda)", "let": {"average": "sum((mu + lambda)/2)"}}
    assert prove(**given).statements["bound"].verdict == "proved"
    problem = Problem("1/2,1/2", n=2)
    assert check(problem, **given).statements["bound"].exact == 1
    assert formula(problem=problem, **given).expressions["exact"] == 1


def test_files_and_claims_carry_knobs(tmp_path):
    path = tmp_path / "claims.toml"
    path.write_text(
        """
        [[statement]]
        id = "damped"
        bound = "ocl.variance <~ sigma2/n"
        ridge = 0.5
        """
    )
    found = audit(statements=path).statements["damped"]
    assert (found.verdict, found.max_ratio) == ("holds", None) and "no ratios" in found.note
    outcome = check(Problem("1/2,1/2"), statements=path).statements["damped"]
    assert outcome.verdict == "not-applicable" and "ridge = 0.5" in outcome.note
    claim = '[[claim]]\nbound = "ocl.variance <~ sigma2/n"\nby = "prove"\n'
    path.write_text(f'ridge = "1/2"\n{claim}{claim}ridge = "1/n"\nverdict = "refuted"\n')
    assert verify(path).exit_code() == 0
