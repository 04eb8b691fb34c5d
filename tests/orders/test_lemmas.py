"""The orders of Lemma 1 against the exact engine, and the series of a family against ball arithmetic."""

import random
from fractions import Fraction

import pytest
from flint import arb

from boundcalc import Problem
from boundcalc.commands.check.onehot import check_statements
from boundcalc.commands.check.ratio_limits import Allowed
from boundcalc.commands.prove.orders.series import Unsettled, series
from boundcalc.language.tree import Node
from boundcalc.model.instance import resolve
from boundcalc.model.learners import LEARNERS
from boundcalc.model.problem import parsed
from boundcalc.numerics.reals import ball, precision
from boundcalc.onehot.model import Model
from boundcalc.statements.reader import read_statements
from boundcalc.statements.tight import tight_statements

SAMPLE_SIZES = [2, 3, 10, 1000, 10**9, 10**30]


def entry(source, n):
    """A chance whose mean count is tiny, near 1 or large, or which is itself nearly 1."""
    mean = Fraction(source.choice([1, 3, 7]), 10 ** source.choice([0, 0, 1, 12])) * source.choice([1, 1, 30])
    return (
        source.choice([mean / n, mean / n, Fraction(1, 2), 1 - Fraction(1, 10**6)])
        if mean < n
        else Fraction(1)
    )


SHARES = ["0", "1/2", "1", "1/n", "n^(-1/2)", "1 - 1/n"]


def random_knobs(source, learner, sigma):
    knobs = {} if learner == "replay" else {"ridge": source.choice(["1/n", "n^-2", "n^(-1/2)", "1000"])}
    if sigma != "asked":
        knobs |= {"strength": source.choice(["n", "1/n", "1000"]), "decay": source.choice(SHARES)}
    return knobs


@pytest.mark.parametrize("n", SAMPLE_SIZES)
@pytest.mark.parametrize("tasks", [2, 3])
@pytest.mark.parametrize("turned", [False, True], ids=["plain", "knobs"])
def test_each_risk_is_within_a_constant_of_its_tight_form(n, tasks, turned):
    """keep and fresh are within a factor 6 of their orders, so a chain of steps is within 6 to that power."""
    source, factor, ratios = random.Random(n + tasks), 6**tasks, 0
    for learner in LEARNERS:
        for sigma in ("asked", "head", "topk") if learner == "grcl" else ("asked",):
            first, second, *later = ([entry(source, n)] for _ in range(tasks))
            diagonal = [Fraction(10 ** source.randint(0, 12), 1000 * n)]
            reg = {"asked": diagonal, "head": "head", "topk": "topk:1"}[sigma]
            memories = {"replay": source.choice([0, 1, n // 2, n - 1, n]), "project": source.randint(0, 1)}
            knobs = random_knobs(source, learner, sigma) if turned else {}
            if learner == "average":
                knobs["average"] = source.choice(SHARES)
            if "ridge" in knobs:
                del memories["replay"]
            problem = Problem(first, second, tasks=later, n=n, w=1, reg=reg, **memories, **knobs)
            for statement in tight_statements(learner, tasks, sigma, knobs):
                typed = read_statements(bound=statement.summary, let=statement.let, problem_tasks=tasks)
                model = Model(resolve(parsed(problem)))
                outcomes, _ = check_statements(model, [typed["bound"]], Allowed(Fraction(1, factor), factor))
                assert outcomes["bound"].verdict == "holds", (problem, statement.summary)
                ratios += outcomes["bound"].ratio is not None
    assert ratios >= len(LEARNERS)


def random_tree(source, depth):
    if not depth:
        return source.choice(["t", "t", Node("inv", ("t",)), Fraction(1), Fraction(2), Fraction(1, 3)])
    first, second = random_tree(source, depth - 1), random_tree(source, source.randrange(depth))
    return source.choice(
        [
            *(Node(op, (first, second)) for op in ("+", "*", "min", "max")),
            Node("+", (first, Node("neg", (second,)))),
            Node("^", (first, Fraction(source.choice([-2, -1, 1, 3, 4]), 2))),
            Node("log", (first,)),
            Node("exp", (Node("neg", (Node("inv", (first,)),)),)),
        ]
    )


def literally(tree, t):
    if not isinstance(tree, Node):
        return t if tree == "t" else ball(tree)
    x, *rest = (literally(argument, t) for argument in tree.args)
    if rest:
        return {"+": x.__add__, "*": x.__mul__, "^": x.__pow__, "min": x.min, "max": x.max}[tree.op](*rest)
    return {"neg": lambda: -x, "inv": lambda: 1 / x, "log": x.log, "exp": x.exp}[tree.op]()


def test_the_leading_term_of_a_series_is_the_value_at_a_huge_t():
    source, compared = random.Random(0), 0
    with precision(60_000):
        t = arb(2) ** 3000
        scales = [t, t.log(), t.log().log(), t.log().log().log()]
        for _ in range(300):
            tree = random_tree(source, 3)
            try:
                leading, *rest = series(tree) or [None]
            except Unsettled:
                continue
            if leading is None or leading.coefficient is None or leading.order.exponentials:
                continue
            if rest and rest[0].order.powers[:2] == leading.order.powers[:2]:
                continue  # the next term is smaller only by a power of log log t, which no t shows
            expected = arb(leading.coefficient)
            for scale, power in zip(scales, leading.order.powers, strict=True):
                expected *= scale ** ball(power)
            if (found := literally(tree, t)).is_finite():
                assert abs(found / expected - 1) < 0.1, tree
                compared += 1
    assert compared > 150
