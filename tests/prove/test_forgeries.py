"""No certificate of a false statement is accepted, whatever is changed in it and however it is signed."""

import hashlib
import json
import math
import random
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from literal_statements import problem, sides

from boundcalc import prove
from boundcalc.commands.prove.checker.inequalities import claimed_sides, inequalities
from boundcalc.commands.prove.checker.terms import OutsideMethod
from boundcalc.commands.prove.checker.verifier import Proof, factor_of, outward
from boundcalc.commands.prove.search import Seeker, Stuck
from boundcalc.language.tree import Node
from boundcalc.statements.reader import STATEMENTS, own_statement
from boundcalc.statements.statement import ParsedCase

RELEASED = Path(__file__).with_name("certificate-0.2.0.json")


@pytest.fixture
def recheck(tmp_path):
    def rechecked(*cases):
        statements = {"forged": cases}
        digest = hashlib.sha256(json.dumps(statements, sort_keys=True).encode()).hexdigest()
        document = {"kind": "boundcalc proof", "format": 1, "sha256": digest, "statements": statements}
        (tmp_path / "proof.json").write_text(json.dumps(document))
        return prove(recheck=tmp_path / "proof.json")

    return rechecked


def wording(bound, let=None, assume=(), reg=None):
    return {"bound": bound, "let": let or {}, "assume": list(assume), "reg": reg}


def statement_of(words):
    return own_statement("forged", words["bound"], words["let"], words["assume"], words["reg"])


def best_effort(words, side, factor):
    """A saved side with the trees that the search finds for this factor, or else one leaf for each tree."""
    needed = inequalities(statement_of(words), side, lambda: None)
    quotients = [each.quotients(factor) for each in needed]
    proof = Proof(factor_of(side, factor), [[[[1] * len(row) for row in rows]] for rows in quotients])
    with suppress(Stuck), np.errstate(all="ignore"):
        proof = Seeker(needed, side, lambda share: None).with_factor(factor, 200)
    return {"constant": str(proof.constant), "trees": json.loads(json.dumps(proof.trees))}


def test_a_certificate_of_the_last_release_still_holds():
    found = prove(recheck=RELEASED).statements
    assert {name: (each.verdict, each.lower, each.upper) for name, each in found.items()} == {
        "lemma13": ("proved", 0.391, 1),
        "lemma14": ("proved", 1, 1),
        "my-lemma12": ("proved", 0.458, 1.37),
        "own-names": ("proved", None, 2),
        "projection": ("proved", 1, None),
    }


# Each is false on this problem. Most would be true with another factor in place of 1.
WITNESS = problem(2, 1, [("1/2", "1/4", "1/3", 1)])
SHARP_AND_FALSE = ["-1 = -2", "-1 <= -2", "-2 >= -1", "1 = 2", "-mu <= -2*mu", "-d = -d - d"]
SHARP_AND_FALSE += ["mu - 1 >= (mu - 1)/2", "-log(n) <= -2*log(n)", "sum(-w^2) <= sum(-3*w^2)", "2*mu <= mu"]


@pytest.mark.parametrize("bound", SHARP_AND_FALSE)
def test_no_factor_but_1_proves_a_sharp_relation(bound, recheck):
    words = wording(bound)
    statement = statement_of(words)
    ((left, right),) = sides(statement, WITNESS)
    assert not {"=": left == right, "≤": left <= right, "≥": left >= right}[statement.relation]
    claimed, factors = claimed_sides(statement), [Fraction(1, 3), Fraction(1, 2), Fraction(1), Fraction(2)]
    options = [[best_effort(words, side, factor) for factor in factors] for side in claimed]
    for proofs in product(*options):
        assert recheck(words | dict(zip(claimed, proofs, strict=True))).rejected


def test_two_statements_cannot_share_the_worse_constant(recheck):
    """−2 ≤ 2·(−1) and −1 ≤ 1·(−1), but the constant 2 is false of the second."""
    cases = [
        wording(bound) | {"upper": best_effort(wording(bound), "upper", Fraction(factor))}
        for bound, factor in (("-2 <~ -1", 2), ("-1 <~ -1", 1))
    ]
    assert all(recheck(case).exit_code() == 0 for case in cases)
    assert "several statements" in recheck(*cases).rejected


# A true statement, and changes to one field that each make it false with any constant.
NEIGHBOURS = [
    (
        wording("inv1 <~ size", {"size": "1/(1 + n*mu)"}),
        [{"let": {"size": "1/(1 + n*mu)^2"}}, {"let": {"size": "0"}}, {"bound": "inv2 <~ size"}],
    ),
    (
        wording("sum(mu) <~ sum(lambda)", assume=["mu <= 3*lambda"]),
        [{"assume": []}, {"assume": ["mu <= 3*lambda or J"]}, {"assume": ["sum(mu) <= 3"]}],
    ),
    (
        wording("sum(gamma) <~ 1", reg="head"),
        [{"reg": None}, {"reg": "l2"}, {"bound": "sum(gamma/mu) <~ 1"}, {"bound": "sum(gamma*n) <~ 1"}],
    ),
    (
        wording("joint.bias <~ grcl.bias"),
        [{"bound": "grcl.bias <~ joint.bias"}, {"bound": "projection.bias <~ joint.bias"}],
    ),
    (
        wording("q(mu) <~ 1/(n*mu)"),
        [{"bound": "q(mu) <~ mu"}, {"bound": "q(lambda) <~ 1/(n*mu)"}, {"bound": "q(mu) <~ -1/(1 + n*mu)"}],
    ),
]
NODES = [[], [[]], [[1]], [[0]], [[-1]], [[10**30]], [[1, 1]], [[1], [1]], [[2, -1]], [[1, 0], [0, 1]]]
NODES += [[place, at] for place in (-1, 0, 1, 2) for at in (0.0, 5e-324, 0.5, 1.0, 40.0, 1e308, math.nan)]


def tampered(proof, count, source):
    """The proof with another constant, the number of trees that is needed, and some nodes changed."""
    trees = [list(source.choice(proof["trees"] or [[[]]])) for _ in range(count)]
    for tree in trees:
        for _ in range(source.randrange(3)):
            place = source.randrange(len(tree) + 1)
            tree[place : place + source.randrange(2)] = source.choices(NODES, k=source.randrange(4))
    constant = source.choice([proof["constant"], "1", "1/2", "1" + "0" * 199, "1/1" + "0" * 199])
    return {"constant": constant, "trees": trees}


@cache
def _honest(number):
    return best_effort(NEIGHBOURS[number][0], "upper", Fraction(10))


@pytest.mark.parametrize(
    ("number", "change"), [(n, change) for n, (_, changes) in enumerate(NEIGHBOURS) for change in changes]
)
def test_a_true_proof_cannot_be_bent_to_a_false_neighbour(number, change, recheck):
    true, honest, source = NEIGHBOURS[number][0], _honest(number), random.Random(number)
    assert recheck(true | {"upper": honest}).statements["forged"].upper == 10
    false = true | change
    own = best_effort(false, "upper", Fraction(10**12))
    forgeries = [tampered(source.choice([honest, own]), len(own["trees"]), source) for _ in range(20)]
    for proof in (honest, own, *forgeries):
        assert recheck(false | {"upper": proof}).rejected


UNKNOWN = [
    "M",
    "frozen",
    "cut",
    "p3",
    "inv3",
    "unseen3",
    "average",
    "pooled",
    "projected",
]


@pytest.mark.parametrize("name", UNKNOWN)
def test_the_checker_refuses_a_name_that_it_does_not_know(name):
    """The trees are made by hand, so this holds whichever of the names the parser knows."""
    one, known = Fraction(1), statement_of(wording("1 <= 1"))
    for left, assumptions in [
        (name, ()),
        (Node("sum", (name,)), ()),
        (Node("if", (name, one, one)), ()),
        (one, (name,)),
        (one, (Node("<", (name, one)),)),
    ]:
        statement = replace(known)
        vars(statement)["cases"] = (ParsedCase(left, "≤", one, assumptions, None),)
        with pytest.raises(OutsideMethod, match=f"does not know the name {name}"):
            inequalities(statement, "upper", lambda: None)


def test_the_checker_refuses_a_setting_that_it_does_not_know():
    for statement, cause in [
        (replace(STATEMENTS["lemma16"], sigma="empirical"), "does not know the Σ"),
        (STATEMENTS["corollary11.corrected"], "two tasks"),
        (STATEMENTS["theorem19.bias"], "one-hot"),
    ]:
        with pytest.raises(OutsideMethod, match=cause):
            inequalities(statement, "upper", lambda: None)


def test_a_constant_is_rounded_outward_unless_it_prints_exactly():
    source = random.Random(0)
    for _ in range(500):
        constant = Fraction(source.randrange(1, 10**30), source.randrange(1, 10**30))
        low, high = outward("lower", constant), outward("upper", constant)
        assert (
            max(Fraction(low), Fraction(repr(low))) <= constant <= min(Fraction(high), Fraction(repr(high)))
        )
        assert high / low < 1 + 1e-15
    assert outward("lower", Fraction("0.391")) == outward("upper", Fraction("0.391")) == 0.391
