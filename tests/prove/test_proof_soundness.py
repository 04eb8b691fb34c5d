"""Nothing false is proved: each trusted step is held against literal sums."""

import math
import random
import time
from contextlib import suppress
from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from literal_statements import (
    awkward_problem,
    broken_by,
    evaluate,
    law,
    mean_when_seen,
    problem,
    real,
    sides,
    total_law,
)

from boundcalc import InputError, Problem, prove, risk
from boundcalc.commands.prove import estimates, search
from boundcalc.commands.prove.checker import enclosures
from boundcalc.commands.prove.checker.enclosures import down, kernel_bound
from boundcalc.commands.prove.checker.inequalities import _ERRORS, _tree, inequalities
from boundcalc.commands.prove.checker.terms import Shape
from boundcalc.commands.prove.checker.verifier import Cut, covers
from boundcalc.numerics.reals import precision
from boundcalc.statements.reader import read_statements

SHAPES = [(2, 0), (1, 2), (0, 2), (1, 0)]


def literal_kernel(i, j, head, n, p, balance, b):
    """ρ from E[N^(1−i)/(N + a)^j; N > 0], which is how the risk uses it."""
    mean = real(n * p * (1 + balance))
    scale = mean if head else 1
    a = real(b) * scale
    pairs = total_law(n, p, p * balance) if balance else law(n, p)
    return mean_when_seen(pairs, lambda s: s ** (1 - i) / (s + a) ** j) * scale**i * (scale + a) ** j / mean


def around(source, value, least=0.0, most=math.inf):
    """A range that holds the value: from a point to all that is allowed."""
    widths = [1 + 1e-12, 1 + 1e-12, 1.01, 1.3, 3, 1e300]
    low, high = float(value) / source.choice(widths), float(value) * source.choice([*widths[:-1], math.inf])
    return (max(least, low), min(most, high)) if value else (0.0, 0.0)


def kernel_cases(count):
    source = random.Random(count)
    for _ in range(count):
        n, head = source.choice([2, 2, 3, 4, 5, 9, 33, 70, 300, 5000, 10**12, 10**30]), source.random() < 0.7
        balance = Fraction(source.choice([0, 0, 0, 0, 1, 300, 700, 1000]), 1000)
        i, j = (2, 0) if balance else source.choice(SHAPES)
        means = [1, 1.001, 1.7, 2, 3, 4, 8.5, 16] + [40, 64, 65, 250, 300] * (not balance)
        p = min(Fraction(source.choice(means if head else [1e-40, 0.01, 0.5, 1])) / n, 1)
        b = Fraction(source.choice([1e-40, 0.01, 0.3, 1, 5, 1e30]) if j else 0)
        low, high = around(source, n, 2)
        spans = (
            around(source, n * p * (1 + balance), head),
            around(source, balance, most=1),
            around(source, b),
        )
        samples = math.ceil(low), math.floor(high) if high < math.inf else high
        yield Shape(i, j, int(head)), (*spans, samples), literal_kernel(i, j, head, n, p, balance, b)


@pytest.mark.parametrize("count", [150, pytest.param(1000, marks=pytest.mark.slow)])
def test_kernel_bounds_hold_the_literal_sum_and_the_search_claims_no_more(count):
    for shape, spans, truth in kernel_cases(count):
        with precision(53):
            low, high = (kernel_bound(shape, upper, *spans) for upper in (False, True))
        assert low <= truth * (1 + 1e-15) and truth * (1 - 1e-15) <= high, (shape, spans)
        if (
            spans[0][1] < 1.001 * spans[0][0] < 250
            and all(b <= a * 1.001 for a, b in spans)
            and spans[3][1] < 32
        ):
            assert high / low < 1.001, (shape, spans)
        with np.errstate(all="ignore"):
            table = np.array(spans, float).reshape(8, 1)
            guessed = [
                math.exp(estimates.Kernel(shape, upper).logs(table.copy())[0]) for upper in (False, True)
            ]
        assert guessed[0] <= low and high <= guessed[1], (shape, spans)


def test_bounds_on_q_hold_its_literal_value():
    source = random.Random(0)
    for n, mean in product([2, 3, 50, 10**12, 10**30], [1e-40, 1e-9, 0.5, 1, 1.999999, 2, 30, 600]):
        p = min(Fraction(mean) / n, 1)
        truth = law(n, p)[0][1] if p < 1 else 0
        for _ in range(10):
            fewest, most = around(source, n, 2)
            spans = around(source, p), around(source, n * p), (fewest, most)
            with precision(53):
                low, inverse = (down(enclosures._miss(invert, *spans)) for invert in (False, True))
            assert low <= truth and inverse * truth <= 1, (n, p, spans)


@pytest.mark.parametrize("frozen", [True, False])
def test_the_risks_that_the_checker_reads_are_those_of_the_engine(frozen):
    given = Problem("0.3", spectrum2="0.6", n=5, gamma="0.2", w="3", sigma2=2, project=int(frozen), replay=2)
    methods = risk(given).to_dict()["methods"]
    (at,) = problem(5, 2, [("0.3", "0.6", "0.2", 3)])["coordinates"]
    at |= {
        "projected": frozen,
        "pooled": mean_when_seen(total_law(5, at["mu"], at["lambda"]), lambda s: 1 / s),
    }
    for name, text in _ERRORS.items():
        learner, part = name.split(".")
        expected = 0.9 * (9 if part == "bias" else 2) * float(evaluate(_tree(text), at))
        assert methods[learner]["exact"][part] == pytest.approx(expected, rel=1e-12), name


ATOMS = [
    "mu",
    "lambda",
    "gamma",
    "mu",
    "lambda",
    "1/n",
    "n*mu",
    "n*lambda",
    "n*gamma",
    "1",
    "2",
    "w^2",
    "sigma2",
]
RARER = [
    "q(mu)",
    "q(lambda)",
    "inv1",
    "inv2",
    "keep",
    "fresh",
    "(1-mu)",
    "(1-q(lambda))",
    "exp(-n*mu)",
    "abs(w)",
]
RARER += ["log(n)", "log(1+n*mu)", "abs(mu-lambda)", "w", "1/i", "(n-1)", "q(mu/2)", "(1-lambda)^n", "e", "0"]
TOTALS = ["joint.bias", "ocl.variance", "grcl.bias", "grcl.variance", "ocl", "d", "1", "1/n", "sigma2"]


def random_condition(source):
    if source.random() < 0.25:
        return source.choice(["J", "K", "not J", "J or K", "gamma > 0", "mu = 0", "mu = 1", "w > 0", "n > 3"])
    sign = source.choice(["<", "<=", "=", ">=", ">", "!="])
    return f"{random_term(source, 0)} {sign} {random_term(source, 0)}"


def random_term(source, depth):
    if not depth:
        return source.choice(ATOMS if source.random() < 0.65 else RARER)
    a, b = (random_term(source, source.randrange(depth)) for _ in "ab")
    forms = [f"({a} + {b})", f"({a})*({b})", f"({a})/({b})", f"min({a}, {b})", f"max({a}, {b})", f"sqrt({a})"]
    forms += [f"({a})^2", f"if({random_condition(source)}, {a}, {b})", f"({a})/({a} + {b})", f"({a} - {b})"]
    return source.choice(forms)


def random_total(source, depth):
    if not depth:
        return source.choice([*TOTALS, *[f"sum({random_term(source, source.randrange(2))})"] * 9])
    a, b = (random_total(source, source.randrange(depth)) for _ in "ab")
    forms = [f"({a} + {b})", f"({a})*({b})", f"min({a}, {b})", f"max({a}, {b})", f"({a} - {b})", f"({a})/n"]
    return source.choice([*forms, f"if(n > 3, {a}, {b})"])


def random_statement(source):
    """The sides share a part, so that many of these are true, and many more are nearly so."""
    part = source.choice([random_term, random_term, random_total])
    shared, one, other = (
        part(source, source.randint(0, 2)),
        part(source, 1),
        part(source, source.randrange(2)),
    )
    left = source.choice([shared, f"min({shared}, {one})", f"{shared} + {one}", one, f"({shared})*({one})"])
    right = source.choice(
        [f"{shared} + {other}", f"max({shared}, {other})", f"{shared} + {other} + {one}", other]
    )
    assumptions = [random_condition(source) for _ in range(source.choice([0, 0, 1, 2]))]
    relation, reg = (
        source.choice(["<~", "<~", "<~", "<=", "~"]),
        source.choice([None, None, None, "head", "l2"]),
    )
    return {"bound": f"{left} {relation} {right}", "assume": assumptions, "reg": reg}


@pytest.mark.parametrize("seeds", [range(12), pytest.param(range(12, 120), marks=pytest.mark.slow)])
def test_the_constants_of_random_statements_hold_on_awkward_problems(seeds, monkeypatch):
    # Each search gets 0.6 s of the processor, so that a busy machine proves as many as an idle one.
    monkeypatch.setattr(time, "monotonic", lambda: 10 * time.process_time())
    proved = 0
    for source in map(random.Random, seeds):
        given = random_statement(source)
        with suppress(InputError):
            (case,), found = (
                read_statements(**given).values(),
                prove(**given, seconds=6).statements["bound"],
            )
            if found.lower or found.upper:
                proved += 1
                sigma = "l2" if case.has_scalar_gamma else case.sigma
                assert not any(broken_by(case, found, awkward_problem(source, sigma)) for _ in range(60)), (
                    given
                )
    assert proved > len(seeds) / 6


@pytest.fixture
def blind_search(monkeypatch):
    """No point ever looks bad, so that only the bounds on boxes stand between a false claim and a proof."""

    def measured(inequality, at):
        return search.Sampled(inequality, at, np.full(len(at), -1.0))

    monkeypatch.setattr(search, "_measured", measured)


# Each has a literal problem whose ratio is just beyond one of the constants.
JUST_INSIDE = [
    ("lemma12.corrected", "0.4849,2", (10**12, "1e-12", "1e-12", 0)),
    ("lemma12.corrected", "0.3,1.295", (10**12, "4.17e-12", "1e-12", 0)),
    ("lemma17", "0.4849,1", (10**12, 0, "1e-12", 0)),
    ("theorem2.bias", "0.5001,2", (2, "1/2", "1e-30", "1/2")),
]


def ratio_at(name, n, *entries):
    left, right = next(sides(read_statements(name)[name], problem(n, 1, [(*entries, 1)])))
    return left / right


@pytest.mark.slow
@pytest.mark.parametrize(("name", "constants", "at"), JUST_INSIDE)
def test_a_constant_just_inside_the_true_extreme_is_not_proved(name, constants, at, request):
    lowest, highest = map(Fraction, constants.split(","))
    ratio = ratio_at(name, *at)
    assert not lowest <= ratio <= highest and min(abs(ratio / end - 1) for end in (lowest, highest)) < 3e-4
    assert prove(name, constants=constants, seconds=2).statements[name].verdict != "proved"
    request.getfixturevalue("blind_search")
    assert prove(name, constants=constants, seconds=0.5).statements[name].verdict == "undecided"


def _wrapped(monkeypatch, owner, name, change):
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given, **named: change(original(*given, **named), *given))


FAULTS = {
    "a kernel is too small": (estimates.Kernel, "logs", lambda logs, kernel, _: logs - 0.7 * kernel.upper),
    "every term is too large": (estimates.Boxes, "least", lambda logs, *_: logs + 0.3),
    "a large term is given twice": (
        search,
        "_shared_out",
        lambda found, g: (g.sum(1).min(0) * 2, found[1]),
    ),
    "all boxes look empty": (
        search.Splitter,
        "_judged",
        lambda level, *_: level._replace(margins=level.margins + np.inf),
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_checker_catches_a_fault_in_the_search(fault, monkeypatch, blind_search):
    assert (
        ratio_at("lemma15", 10**12, 0, "5e-12", "1e-13") > 1.2
        or ratio_at("lemma15", 10**12, 0, "5e-12", "1e-12") > 1.2
    )
    _wrapped(monkeypatch, *FAULTS[fault])
    found = prove("lemma15", constants="1/2,1.2", seconds=5).statements["lemma15"]
    assert (found.verdict, found.upper) == ("undecided", None)
    assert "the checker did not accept" in found.note


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [lambda trees: trees[:-1], lambda trees: [tree[:-2] for tree in trees], lambda trees: trees[::-1]],
)
def test_the_checker_catches_trees_that_leave_something_out(change, monkeypatch):
    _wrapped(
        monkeypatch,
        search.Seeker,
        "_attempt",
        lambda proof, *_: proof._replace(trees=change(proof.trees)),
    )
    assert prove("lemma15", constants="1/2,2").statements["lemma15"].verdict == "undecided"


def test_no_tree_proves_a_false_inequality():
    """x + y ≤ c·(x + y/2) needs c ≥ 4/3 where y = x, and twice that is not claimed."""
    (statement,) = read_statements(bound="mu + lambda <~ mu + lambda/2", assume="lambda <= mu").values()
    hard = next(each for each in inequalities(statement, "upper", lambda: None) if len(each.small) == 2)
    with precision(53):
        assert covers(hard, Fraction(4, 3), [[[1]]], lambda: None)
        for tree in ([], [[]], [[[1]]], [[[-1]]], [[[0]]], [[[1, 1]]], [[[1], [1]]], [Cut(0, 1.0)]):
            assert not covers(hard, Fraction(13, 10), tree, lambda: None)
        for at in (0.0, -1.0, math.inf, math.nan, 1e308, 1.0):
            for place in range(-1, 4):
                assert not covers(hard, Fraction(13, 10), [Cut(place, at), [[1]], [[1]]], lambda: None)
