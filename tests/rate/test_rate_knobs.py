"""Rates with knobs, against closed forms and against the exact engine at a large n."""

import pytest
import sympy

from boundcalc import InputError, Problem, Task, formula, rate, risk

POWERS = {"spectrum": "powerlaw:2", "spectrum2": "powerlaw:4"}
# Task 1 alone shows the first coordinate often, and task 3 shows it about once.
FADING = {"spectrum": "1,0", "spectrum2": "0,1", "tasks": ["1/n,1-1/n"], "w": "0"}


@pytest.mark.parametrize(
    ("options", "of", "exponent"),
    [
        ({"spectrum": "1", "spectrum2": "same", "ridge": "n^(-1/4)"}, "joint", "-1/2"),  # the bias is ρ²/2
        ({"spectrum": "1", "spectrum2": "1/n,1-1/n", "w": "1,0", "average": "n^(-1/4)"}, "average", "-1/2"),
        ({"spectrum": "1", "spectrum2": "same", "average": "1 - 1/n"}, "average", "-1"),
        ({"spectrum": "1/n", "spectrum2": "2/n", "ridge": "n^(-1/2)"}, "joint", "-1"),
        ({**POWERS, "ridge": "1/n"}, "ocl", "-1/4"),
        ({**POWERS, "cycle": 2}, "ocl", "-1/4"),
        ({**FADING, "decay": "1/2"}, "grcl", "-1"),
        ({**FADING, "decay": "n^(-3/4)"}, "grcl", "-1/2"),  # the variance is E N/(nr)²
        ({**FADING, "decay": "n^-2"}, "grcl", "0"),
        ({**FADING, "decay": "0"}, "grcl", "0"),
        ({**FADING, "strength": "n^(-3/4)"}, "grcl", "-1/2"),
        ({**FADING, "spectrum2": "1/n^2,1/2", "decay": "1/4", "k": 1}, "grcl", "0"),
        ({**FADING, "spectrum2": "1/n^2,1/2", "decay": "3/4", "k": 1}, "grcl", "-1"),
        ({**POWERS, "tasks": ["powerlaw:3"], "decay": "n^(-1/2)"}, "grcl", None),
        (
            {"spectrum": "1", "spectrum2": "same", "tasks": [Task("same", n="sqrt(n)", sigma2=3)]},
            "ocl",
            "-1/2",
        ),
    ],
    ids=str,
)
def test_a_derived_rate_is_that_of_the_engine(options, of, exponent):
    found = rate(Problem(**options), of=of)
    assert found.method == "derived" and exponent in (None, found.exact_exponent)
    n = 10**24
    exact = getattr(risk(Problem(**options, n=n)).methods, of).exact.risk
    assert found.constant * n**found.exponent == pytest.approx(exact, rel=0.02)


def test_a_symbol_in_a_knob_gives_cases():
    problem = Problem("1", "same", ridge="n^-c")
    assert rate(problem, of="joint", expect="Theta(n^(-2*c))", assume="c < 1/2").verdict == "holds"
    assert rate(problem, of="joint", expect="Theta(1/n)", assume="c >= 1/2").verdict == "holds"


def test_gamma_includes_the_strength_inside_a_sum_and_outside():
    problem = Problem("1", "same", gamma="1/n", strength="sqrt(n)")
    for side in ("gamma", "sum(gamma)"):
        found = rate(problem, of=side)
        assert (found.exact_exponent, found.agreement) == ("-1/2", "confirmed")
    assert set(formula(bound="gamma = sum(gamma)", problem=problem.replace(n=4)).expressions.values()) == {
        sympy.Rational(1, 2)
    }


def test_the_best_value_of_a_knob_is_fitted():
    found = rate(Problem("1", "same", average="best"), of="average")
    assert found.method == "fitted" and found.exponent == pytest.approx(-1)


def test_the_summary_shows_the_knobs_and_what_tasks_have_of_their_own():
    found = rate(Problem("1", "same", tasks=[Task("same", n="2*n")], ridge="1/n", cycle=2), of="ocl")
    assert all(text in str(found) for text in ("n3 = 2*n", "cycle = 2", "ridge = 1/n"))


def test_replay_with_a_ridge_has_no_least_memory():
    found = rate(Problem("1", "same", ridge="1/n"), least_memory=True)
    assert list(found.least_memory) == ["topk", "projection", "replay"]
    assert found.least_memory["replay"].exponent == "nan" and "share labels" in " ".join(found.reasons)


@pytest.mark.parametrize(
    ("options", "of", "cause"),
    [
        ({"reg": "empirical", "n2": "2*n"}, "grcl", "empirical"),
        ({"replay": "1", "ridge": "1/n"}, "replay", "share labels"),
        ({}, "average", "needs a share"),
    ],
)
def test_a_refusal_names_its_cause(options, of, cause):
    with pytest.raises(InputError, match=cause):
        rate(Problem("1/2,1/2", "same", **options), of=of)
