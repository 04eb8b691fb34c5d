"""Random bounds that the orders prove, attacked by random families and by the numeric search of `audit`."""

import math
import os
import random
import time
from contextlib import suppress
from fractions import Fraction

import pytest
from attacks import largest_ratios
from random_bounds import FACTORS, random_bound, random_bound_with_knobs, random_family

from boundcalc import InputError
from boundcalc.commands.prove.orders import facts
from boundcalc.commands.prove.orders.family import Family, Run
from boundcalc.commands.prove.orders.proof import uncovered_terms
from boundcalc.commands.prove.orders.question import Question
from boundcalc.commands.prove.orders.sizes import OutOfTime
from boundcalc.statements.reader import read_statements

CASES = int(os.environ.get("FUZZ_CASES", 40))
SEED = int(os.environ.get("FUZZ_SEED", 0))


def proved_bounds(seed, cases, draw=random_bound):
    """Those of the random statements that are proved within two seconds."""
    source, proved = random.Random(seed), []
    for _ in range(cases):
        with suppress(InputError, OutOfTime):
            (statement,) = read_statements(**draw(source)).values()
            if not uncovered_terms(statement, "upper", time.monotonic() + 2):
                proved.append(statement)
    return proved


def grows_on_a_family(statement):
    source, question = random.Random(SEED), Question.of(statement, "upper")
    families = (random_family(source, question) for _ in range(40))
    return any(not family.faults() and family.growth() for family in families)


def grows_in_the_search(statement):
    """The largest ratio of a true bound levels off as the numbers range from 10^±6 to 10^±30."""
    near, far = largest_ratios(statement, SEED)
    return far == math.inf or far > 100 * near


@pytest.mark.slow
@pytest.mark.parametrize(
    ("draw", "grows"),
    [
        (random_bound, grows_on_a_family),
        (random_bound_with_knobs, grows_on_a_family),
        (random_bound, grows_in_the_search),
    ],
)
def test_no_attack_breaks_a_random_bound_that_is_proved(draw, grows):
    proved = proved_bounds(SEED, CASES, draw)
    assert len(proved) >= CASES / 5
    assert not [statement.texts for statement in proved if grows(statement)]


def test_random_families_reach_a_spectrum_that_must_sum_to_one():
    (statement,) = read_statements(bound="sum(mu/i) <~ 1", assume="sum(mu) = 1").values()
    question = Question.of(statement, "upper")
    families = [random_family(random.Random(seed), question) for seed in range(40)]
    assert any(not family.faults() for family in families)


def test_the_search_takes_every_size_of_replay_at_once():
    (statement,) = read_statements(bound="joint.bias <~ replay.bias").values()
    assert largest_ratios(statement, radii=(2,)) == pytest.approx([1])


@pytest.mark.slow
def test_each_attack_catches_a_fact_that_is_too_strong(monkeypatch):
    def without_counts(self, total, group):
        return self.size(total.args[0], group)

    def bound_on_a_sum(source):
        return {"bound": f"sum({source.choice(FACTORS)}) <~ n"}

    monkeypatch.setattr(facts.Orders, "share", without_counts)
    proved = proved_bounds(0, 8, bound_on_a_sum)
    assert any(map(grows_on_a_family, proved)) and any(map(grows_in_the_search, proved))


@pytest.mark.parametrize(
    ("bound", "length"), [("1 <~ (1-mu)^M", 1), ("1 <~ abs(sum(w^i) + 3)", 3)], ids=["0^0", "(-1)^i"]
)
def test_a_family_does_not_refute_a_bound_that_holds_on_it(bound, length):
    """With μ = 1 and M = 0 the first right side is 1. With w = −1, −1, −1 the second is 2."""
    (statement,) = read_statements(bound=bound).values()
    chance = Fraction(1, length)
    run = Run(Fraction(length), {"p1": chance, "p2": chance, "w": Fraction(-1)})
    family = Family(Question.of(statement, "upper"), {"n": "t", "M": Fraction(0)}, [run])
    assert not family.faults() and family.growth() is None
