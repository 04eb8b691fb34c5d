"""Options and statements share one grammar and one table of functions."""

import math
import os
import random
from contextlib import suppress
from fractions import Fraction

import numpy as np
import pytest
from flint import arb
from oracles import close

from boundcalc import BoundcalcError, InputError, Problem, check, formula, prove, rate, risk
from boundcalc.commands.audit.batch import Batch
from boundcalc.commands.formula.translation import to_sympy
from boundcalc.language.functions import FUNCTIONS, Function
from boundcalc.language.parser import parse, split_list
from boundcalc.language.tree import written
from boundcalc.language.values import in_balls, value
from boundcalc.numerics.reals import to_float
from boundcalc.statements.vocabulary import Vocabulary

CASES = int(os.environ.get("FUZZ_CASES", "400"))
SEED = int(os.environ.get("FUZZ_SEED", "0"))

SMALL = Problem("1/2,1/3,1/6", n=8)


def left_side(text, problem=SMALL, **options):
    return check(problem, bound=f"{text} <= 1", **options).statements["bound"].exact


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("n²/3", 64 / 3),
        ("2²³", 2**23),
        ("10⁻²n", 0.08),
        ("n^{-1/3}", 0.5),
        (r"\frac{1}{2}\sqrt{n+1}", 1.5),
        ("min(n, 5, 3, 7)", 3),
        ("floor(log2(n))", 3),
        ("ceil(ln(n))", 3),
        ("log10(n)", math.log10(8)),
        ("sin(n) - cos(n)", math.sin(8) - math.cos(8)),
        ("zeta(n/4)", math.pi**2 / 6),
    ],
)
def test_a_text_has_one_value_in_options_in_statements_and_in_every_algebra(text, expected):
    tree = parse(text)
    assert close(to_float(value(tree, {"n": Fraction(8)})), expected)
    assert close(float(in_balls(tree, arb(8))), expected)
    assert close(float(to_sympy(tree, {"n": to_sympy(Fraction(8), {})})), expected)
    assert close(float(Batch({"n": np.float64(8)}, np.ones(1))(tree)), expected)
    assert close(left_side(f"sum(mu*({text}))"), expected)


def test_a_comma_in_braces_does_not_end_an_entry():
    assert split_list("min{1,2}, 3") == ["min{1,2}", "3"]


@pytest.mark.parametrize("name", ["floor", "ceil", "sin", "cos", "zeta"])
def test_a_rough_function_of_a_coordinate_is_refused_by_name(name):
    with pytest.raises(InputError, match=f"{name} needs a value that is the same at every coordinate"):
        left_side(f"sum(mu*{name}(x))", let="x = i + 1")


@pytest.mark.parametrize("text", ["sum(i)", "q(1/i)", "if(i < 3, 1, 0)"])
def test_an_option_refuses_the_functions_of_statements_by_name(text):
    with pytest.raises(InputError, match="only a statement has it"):
        Problem(text)


def test_a_term_with_the_sine_of_a_constant_may_be_negative():
    assert close(left_side("-sum(mu^2*sin(n/2))", Problem("2^-i", n=8)), -math.sin(4) / 3)


def test_a_function_with_no_sure_value_gives_none():
    assert left_side("joint*floor(exp(log(n)))") is None  # no ball around 8 shows that it is not below 8
    with pytest.raises(InputError, match="not above 1"):
        left_side("joint*zeta(1/n)")


@pytest.mark.parametrize("name", ["average", "floor", "ceil", "sin", "cos", "zeta"])
def test_an_abbreviation_may_have_the_name_of_a_later_function_or_learner(name):
    assert close(left_side(f"2*{name}", let=f"{name} = sum(mu^2)"), 7 / 9)
    assert (
        prove(bound=f"{name} <= sum(mu)", let=f"{name} = sum(mu^2)").statements["bound"].verdict == "proved"
    )


def test_the_provers_do_not_guess_at_a_function_that_they_do_not_know():
    # It is false, as sin(n) is at times negative; a prover that took it for a positive constant would agree.
    assert prove(bound="joint*sin(n) >~ joint").statements["bound"].verdict != "proved"


def test_a_new_function_is_one_row_of_the_table(monkeypatch):
    monkeypatch.setitem(FUNCTIONS, "atan", Function(arb.atan))
    entries = [math.atan(1 / i**2) for i in range(1, 6)]
    found, listed = (risk(Problem(x, d=5)).methods.joint.exact for x in ("atan(1/i^2)", entries))
    assert close(found.bias, listed.bias)
    # Σ atan(1/(2i²)) = π/4, as the sum telescopes.
    assert close(left_side("sum(atan(1/(2*i^2)))", Problem("powerlaw")), math.pi / 4, 1e-9)
    assert str(to_sympy(parse("atan(a)"), {})) == "atan(a)"


@pytest.mark.slow
@pytest.mark.parametrize(("term", "exponent"), [("1 - q(mu)^2", 200), ("1 - q(mu)*q(mu)*q(mu)", 300)])
def test_a_difference_that_vanishes_far_out_converges(term, exponent):
    scale, last = 6 / math.pi**2, 10**6
    head = -np.expm1(exponent * np.log1p(-scale / np.arange(1.0, last + 1) ** 2)).sum()
    expected = head + exponent * scale / (last + 0.5)
    assert close(left_side(f"sum({term})", Problem("powerlaw:2", n=100)), expected, 1e-9)


FRAGMENTS = [
    *FUNCTIONS,
    *"()(){}^*/+-,.<>=~!_$% \\\0²⁻⁰×·≤≲μσ½٣",
    *("sum(", "q(", "if(", "ln", " and ", " or ", " not ", "**", r"\frac", r"\left", r"\sigma^2", r"\sum"),
    *("0", "1", "07", "2.", "1e9", "1e99999", "n", "i", "e", "x", "mu", "J", "joint", ".bias", "inf"),
]


def test_any_text_is_refused_or_is_read_as_a_tree_that_can_be_written_and_read_again():
    rng, vocabulary, read = random.Random(SEED), Vocabulary({"x": "2"}), 0
    for _ in range(10 * CASES):
        text = "".join(rng.choices(FRAGMENTS, k=rng.randint(0, 6)))
        for reader in (parse, vocabulary.value, vocabulary.condition):
            try:
                again = written(reader(text))
            except InputError:
                continue
            read += 1
            assert written(reader(again)) == again, text
    assert read > CASES / 10


def random_side(rng, depth, inside=False):
    def part(inside=inside):
        return random_side(rng, depth - 1, inside)

    if depth == 0:
        own = ["mu", "lambda", "w", "i", "q(mu)"] * 2 if inside else ["joint", "ocl.bias"]
        return rng.choice(["0", "1", "2", "1/3", "n", "sigma2", "pi", *own])
    name = rng.choice(list(FUNCTIONS))
    return rng.choice(
        [
            lambda: f"{name}({', '.join(part() for _ in range(FUNCTIONS[name].arguments))})",
            lambda: f"({part()} {rng.choice('+-*/^')} {part()})",
            lambda: f"({part()} {rng.choice('+*/')} {part()})",
            lambda: f"if({part()} < {part()}, {part()}, {part()})",
            lambda: f"sum({part(inside=True)})",
        ]
    )()


@pytest.mark.slow
def test_any_statement_ends_in_a_result_or_a_refusal():
    answered = 0
    for case in range(CASES // 10):
        rng = random.Random(f"{SEED} {case}")
        side = random_side(rng, rng.randint(1, 3))
        try:
            with suppress(BoundcalcError):
                left_side(side)
                answered += 1
            with suppress(BoundcalcError):
                formula(problem=SMALL, bound=f"{side} <= 1")
            with suppress(BoundcalcError):
                rate(SMALL, of=side)
        except Exception as error:
            error.add_note(side)
            raise
    assert answered > CASES / 50
