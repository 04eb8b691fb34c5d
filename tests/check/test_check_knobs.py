"""`check` and `verify` on problems with knobs, cycles and tasks of their own."""

from fractions import Fraction as F

import pytest
from knob_values import CASES

from boundcalc import Problem, Task, check, risk, verify
from boundcalc.commands.check.comparison import _Reference
from boundcalc.model.instance import resolve
from boundcalc.model.learners import LEARNERS
from boundcalc.model.problem import parsed

SMALL = {"spectrum": "1/2,1/3,1/6", "spectrum2": "1/10,1/5,7/10", "n": 6, "w": "1,-1/2,2"}
OWN = Task("0,3/4,1/4", n=4, w="2,1,0", sigma2=3)


@pytest.mark.parametrize(("options", "expected"), CASES, ids=range(len(CASES)))
def test_the_reference_has_the_values_of_an_enumeration(options, expected):
    tasks = [Task(**task) if isinstance(task, dict) else task for task in options.get("tasks", ())]
    reference = _Reference(resolve(parsed(Problem(**options | {"tasks": tasks}))))
    for name, values in expected.items():
        for found, value in zip(reference.risk(LEARNERS[name]), values, strict=False):
            assert abs(found / reference.context.mpf(value) - 1) < 1e-25, name


@pytest.mark.parametrize(
    "options",
    [
        {"cycle": 2, "tasks": [OWN], "w2": "0,1,1", "reg": "head", "decay": "1/3", "replay": 2, "project": 1},
        {"cycle": 3, "reg": "best:2"},
        {"reg": "empirical", "ridge": "1/7"},
        {"gamma": "1/5", "strength": 3, "ridge": "best", "average": "best"},
    ],
    ids=str,
)
def test_the_engine_agrees_with_the_reference(options):
    reference = check(Problem(**SMALL, **options), only="lemma14").reference
    assert (reference.verdict, reference.skipped) == ("holds", ())


@pytest.mark.parametrize(
    ("knob", "applying"),
    [
        ({"average": "1/2"}, {"proposition1.bias", "corollary3", "theorem2.bias", "lemma14", "lemma17"}),
        ({"strength": 2}, {"proposition1.bias", "corollary3", "lemma14"}),
        ({"ridge": "1/10"}, {"lemma14"}),
        ({"cycle": 2}, set()),
    ],
    ids=["average", "strength", "ridge", "cycle"],
)
def test_the_papers_statements_apply_only_to_the_papers_learners(knob, applying):
    ids = ["proposition1.bias", "corollary3", "theorem2.bias", "lemma14", "lemma17", "corollary11"]
    outcomes = check(Problem(**SMALL, k=2, **knob), only=ids).statements
    assert {name for name, outcome in outcomes.items() if outcome.verdict != "not-applicable"} == applying


def test_a_ridge_puts_the_gaussian_theorems_out_of_reach():
    outcomes = check(Problem("powerlaw:1", d=100, n=20, design="gaussian", ridge=1)).statements
    assert {outcome.verdict for outcome in outcomes.values()} == {"not-applicable"}


def test_a_statement_of_your_own_is_evaluated_with_the_knobs():
    problem = Problem(**SMALL, tasks=[OWN], k=3, ridge="1/9", strength=3, decay="1/2", average="1/4")
    methods, outcome = risk(problem).methods, check(problem, bound="grcl <= average").statements["bound"]
    assert (outcome.exact, outcome.bound) == pytest.approx(
        (methods.grcl.exact.risk, methods.average.exact.risk)
    )
    assert check(problem, bound="sum(gamma) <= 5").statements["bound"].exact == pytest.approx(3 * F(3, 2))
    scalar = Problem(**SMALL, gamma=2, strength=3)
    assert check(scalar, bound="sum(gamma) = 3*gamma").statements["bound"].exact == pytest.approx(18)


def test_a_proof_without_the_knob_decides_nothing():
    # This is proved for the paper's learners. With a huge ridge nothing is learnt, and it is false.
    problem, bound = Problem(**SMALL, ridge=1e6, sigma2=0), "joint.bias <~ sum((mu+lambda)*q(mu)*w^2)"
    assert check(problem.replace(n=60), bound=bound).statements["bound"].verdict in ("undecided", "fails")


def test_claims_set_every_knob(tmp_path):
    # Each task shows the coordinate twice and a = nρ = 1, so joint learning is the sum of 8 labels over 9.
    path = tmp_path / "claims.toml"
    path.write_text(
        'spectrum = "1"\nspectrum2 = "same"\nn = 2\nw = 1\nk = 1\n'
        '[[claim]]\nvalue = "methods.joint.exact.risk"\nequals = "2/9"\n'
        'ridge = "1/2"\ncycle = 2\nstrength = 2\ndecay = 0.5\naverage = "best"\n'
        '[[claim]]\nstatement = "theorem2.bias"\nstrength = 2\nverdict = "not-applicable"\n'
    )
    assert [claim.verdict for claim in verify(path).claims] == ["holds", "holds"]
