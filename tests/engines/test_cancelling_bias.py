"""Where tasks differ in w*, the bias cancels by a factor of n. Doubles must still give its digits."""

import random
from fractions import Fraction

import pytest

from boundcalc import Problem, Task, risk
from boundcalc.numerics.evaluation import BallTerms


def random_problem(seed):
    rng = random.Random(seed)

    def spectrum():
        return [Fraction(rng.randint(0, 9), 40) for _ in range(3)] + [Fraction(1, 40)]

    def signal():
        return [Fraction(rng.randint(-20, 20), 7) for _ in range(4)]

    n = 10 ** rng.randint(3, 14)
    further = [Task(spectrum(), w=signal())] if seed % 3 == 0 else []
    others = rng.choice(
        [{"replay": n - n // 1000}, {"ridge": Fraction(1, n)}, {"average": "1/2", "project": 1}]
    )
    return Problem(spectrum(), spectrum(), tasks=further, w=signal(), w2=signal(), n=n, k=4, **others)


@pytest.mark.parametrize("seed", range(12))
def test_doubles_agree_with_certified_digits(seed):
    problem = random_problem(seed)
    rounded, certified = risk(problem).methods, risk(problem.replace(digits=20)).methods
    for name, method in certified.items():
        assert rounded[name].exact.bias == pytest.approx(float(method.exact.bias), rel=2e-12, abs=0)


@pytest.mark.parametrize("n", [10**4, 10**8, 10**14])
def test_the_bias_of_equal_tasks_is_that_of_a_binomial_share_and_needs_no_balls(n, monkeypatch):
    """With w* = ±1 and equal chances p, joint learning gives w = (N₁ − N₂)/(N₁ + N₂), and w̄ = 0.

    Its variance is (1 − p)/(2np) to first order. GRCL has np in place of N₁, and so half of that.
    """
    monkeypatch.setattr(BallTerms, "__call__", None)
    methods = risk(Problem("1/4", "1/4", w="1", w2="-1", n=n, k=1)).methods
    assert methods.joint.exact.bias == pytest.approx(0.75 / n, rel=10 / n + 1e-12, abs=0)
    assert methods.grcl.exact.bias == pytest.approx(0.375 / n, rel=10 / n + 1e-12, abs=0)


@pytest.mark.parametrize("n", [100, 450, 1000, 10**5])
def test_a_bias_that_cancels_to_almost_nothing_is_right_or_rounds_to_zero(n):
    """Averaging two like tasks by halves ends at w̄, unless one of them never shows the coordinate."""
    first, second, unseen = Fraction(1, 3), Fraction(-1, 7), Fraction(2, 3) ** n
    best = (first + second) / 2
    one_missed = (second / 2 - best) ** 2 + (first - best) ** 2
    weight = Fraction(2, 3)  # μ + λ at the first coordinate, the only one where w* is not 0
    expected = weight * (unseen * (1 - unseen) * one_missed + unseen**2 * best**2)
    problem = Problem("uniform:3", "same", w=first, w2=second, average="1/2", n=n)
    assert float(risk(problem).methods.average.exact.bias) == pytest.approx(float(expected), rel=1e-11, abs=0)
