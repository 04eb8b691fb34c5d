"""A text has one meaning however it is spelt, and one that could have two is refused."""

import pytest
from oracles import close

from boundcalc import InputError, Problem, check
from boundcalc.language.parser import parse
from boundcalc.statements.reader import read_side


@pytest.mark.parametrize("text", ["2^-3i", "e^-0.5n", "e^-0.5 n", "2**3i", "i^2n", "i^-2(n+1)", "e^-n i"])
def test_a_factor_that_may_belong_to_the_exponent_is_refused(text):
    with pytest.raises(InputError, match="ambiguous"):
        parse(text)
    with pytest.raises(InputError, match="ambiguous"):
        read_side(f"sum({text})")


@pytest.mark.parametrize(
    ("short", "full"),
    [
        ("2^(-3)i", "2^(-3)*i"),
        ("2^(-3i)", "2^(-3*i)"),
        ("gamma^2 w^2", "gamma^2*w^2"),
        ("n²μ", "n^2*mu"),
        ("n^2(1-mu)^n w", "n^2*(1-mu)^n*w"),
    ],
)
def test_a_factor_that_is_clearly_outside_the_exponent_needs_no_sign(short, full):
    assert read_side(f"sum({short})") == read_side(f"sum({full})")


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("q(lambda)", 0.75**2),
        ("q(lambda+0*mu)", 0.75**2),
        ("1-q(lambda)", 1 - 0.75**2),
        ("unseen2", 0.75**5),
    ],
)
def test_q_has_the_exponent_n_whatever_the_samples_of_task_2(term, expected):
    problem = Problem("1/2", "1/4", n=2, n2=5)
    assert close(check(problem, bound=f"sum({term}) <= 1").statements["bound"].exact, expected)
