"""Every comparison is decided for certain, or refused."""

from decimal import Decimal
from fractions import Fraction

import mpmath
import pytest

from boundcalc import AccuracyError, Problem, formula, risk
from boundcalc.language.parser import parse
from boundcalc.language.values import value
from boundcalc.numerics.reals import compare


def number(text):
    return value(parse(text), {"i": Fraction(1)})


TIES = [
    ("sqrt(2)^2/2", "1"),
    ("sqrt(8)/2", "sqrt(2)"),
    ("1/(sqrt(2)-1)", "sqrt(2)+1"),
    ("sqrt(5+2*sqrt(6))", "sqrt(2)+sqrt(3)"),
    ("2^(1/3)*4^(1/3)", "2"),
    ("exp(1/2)^2", "e"),
    ("exp(log(3))", "3"),
    ("log(6)", "log(2)+log(3)"),
    ("log(8)/log(2)", "3"),
    ("log2(sqrt(2))", "1/2"),
    ("6*zeta(2)", "pi^2"),
    ("zeta(3/2)/zeta(1.5)", "1"),
    ("sin(1)^2+cos(1)^2", "1"),
    ("sin(7*pi)+cos(pi/3)", "1/2"),
    ("(1+1/pi)^1e6*2", "(1+1/pi)^1e6+(1+1/pi)^1e6"),
]


@pytest.mark.parametrize(("left", "right"), TIES)
def test_a_true_tie_is_one_and_a_near_tie_is_not(left, right):
    assert compare(number(left), number(right)) == 0
    for gap in ("sqrt(3)*1e-70", "exp(-2000)"):
        assert compare(number(f"({left})*(1+{gap})"), number(right)) == 1
        assert compare(number(f"({left})*(1-{gap})"), number(right)) == -1


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("floor(3-exp(-1e9))", 2),
        ("ceil(3+exp(-1e9))", 4),
        ("floor(sqrt(3)^2)", 3),
        ("floor(log10(1000))", 3),
        ("floor(log2(1024-1e-80))", 9),
        ("floor(sqrt(1e500+1e251))-1e250", 4),
        ("min(1+exp(-1e9),1)", 1),
        ("max(1-exp(-1e9),1)", 1),
        ("ceil(abs(1-(1+exp(-1e9))))", 1),
    ],
)
def test_floors_and_extremes_near_a_tie(text, expected):
    assert number(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [("sin(10^200*pi + 1)", 1), ("sin((10^200 + 1)*pi + 1)", -1), ("zeta(300^6000) - 0.999", 1)],
)
def test_a_vast_argument_is_no_tie(text, expected):
    assert compare(number(text), 0) == expected


def test_a_tie_that_algebra_cannot_prove_is_refused():
    """The first entry is exactly 1/2, as 1 + cos 2x = 2 cos² x."""
    with pytest.raises(AccuracyError, match="neither equal nor unequal"):
        risk(Problem("(cos(pi/37)+1)^2000/(cos(pi/74)^2*2)^2000/2,1/2", n=2))


@pytest.mark.parametrize("digits", [None, 20])
@pytest.mark.parametrize(
    ("near", "rational", "options", "expected"),
    [
        ("1/n-exp(-n),1/2", "1/n-1e-400,1/2", {"spectrum2": "1/n,1/2"}, "0.00259791"),
        (
            "1/4,1/4+sqrt(2)*1e-70",
            "1/4,1/4+1e-70",
            {"spectrum2": "1/10,9/10", "n": 10, "k": 1},
            "0.345746",
        ),
    ],
)
def test_a_near_tie_gives_the_risk_of_the_rational_problem_on_its_side(
    near, rational, options, expected, digits
):
    found, twin = (risk(Problem(spectrum, digits=digits, **options)) for spectrum in (near, rational))
    assert found.accuracy == ("certified" if digits else "double")
    assert Decimal(f"{float(found.methods.grcl.exact.risk):.6g}") == Decimal(expected)
    assert abs(found.methods.grcl.exact.risk / twin.methods.grcl.exact.risk - 1) < 1e-15


@pytest.mark.parametrize(
    ("options", "head", "scaled"),
    [
        ({"spectrum": "sqrt(2)x4", "n": 4}, 4, True),
        ({"spectrum": "sqrt(2)^2/4,1/2", "n": 2}, 2, False),
        ({"spectrum": "1/2,1/2+exp(-3000)", "n": 2}, 1, True),
        ({"spectrum": "6/pi^2/i^2", "n": 100}, 7, False),
        ({"spectrum": "geometric:1/2", "d": 10**9, "n": 8}, 3, True),
        ({"spectrum": "1/1000+(-1)^i*exp(-100*i^2)", "d": 40}, 20, False),
    ],
)
def test_heads_and_scaling_at_ties(options, head, scaled):
    found = risk(Problem(spectrum2="same", digits=15, **options))
    assert found.accuracy == "certified"
    assert found.problem.tasks[0].head_size == head
    assert (found.problem.tasks[0].divided_by is not None) == scaled


def test_an_entry_that_cancels_past_any_precision_is_not_zero():
    found = risk(Problem("1/2,1/2", "same", w="(1+exp(-40000*i))-1", n=2, sigma2=0, digits=15))
    with mpmath.workdps(30):
        assert abs(found.methods.ocl.exact.bias / (mpmath.exp(-80000) / 16) - 1) < 1e-15


@pytest.mark.parametrize(
    ("spectrum", "accuracy"), [("2^(-i)/i/log(2)", "estimated"), ("2^(-i)/i", "certified")]
)
def test_a_sum_that_is_only_estimated_to_be_1_certifies_nothing(spectrum, accuracy):
    found = risk(Problem(spectrum, "same", digits=15))
    assert found.accuracy == accuracy
    assert any("not proved" in warning for warning in found.warnings) == (accuracy == "estimated")


@pytest.mark.parametrize(("entry", "twin"), [("1/4-exp(-200)", "1/4-1e-20"), ("sqrt(2)^2/8", "1/4")])
def test_a_formula_puts_a_near_tie_on_its_side(entry, twin):
    found = formula("theorem2", Problem(f"{entry},1/2", "1/4,1/2", n=4, reg="head"))
    expected = risk(Problem(f"{twin},1/2", "1/4,1/2", n=4, reg="head")).methods.grcl.bound.variance
    assert float(found.expressions["variance"]) == pytest.approx(expected, rel=1e-12)
