"""Rates in several symbols and the least memory, against the law for power laws and the exact engine."""

import math
import os
import pickle
import random
import re
import signal
import threading
from fractions import Fraction
from functools import cache
from itertools import product

import pytest
import sympy

from boundcalc import InputError, Problem, rate, risk
from boundcalc.commands.rate import symbols
from boundcalc.commands.rate.answers import derive, outcome_at
from boundcalc.commands.rate.question import read_question
from boundcalc.commands.rate.symbols import RationalFunction
from boundcalc.model.instance import resolve
from boundcalc.model.parsed import number
from boundcalc.onehot.best import build_model
from boundcalc.statements.evaluation import evaluate_sides

a, b, c = sympy.symbols("a b c")
BOTH = Problem("powerlaw:a", "powerlaw:b")
LAW = (2 * a - 1) / (a * (a + b - 1))
GRID = [sympy.Rational(x) for x in ("5/4", "3/2", "2", "3", "4", "7")]


def exact_risk(problem, learner, n):
    return float(getattr(risk(problem.replace(n=n)).methods, learner).exact.risk)


def slope(problem, learner):
    """The exponent of n that the exact engine shows between 1e24 and 1e30."""
    return math.log10(exact_risk(problem, learner, 10**30) / exact_risk(problem, learner, 10**24)) / 6


def case_at(result, point):
    (found,) = (case for case in result.cases if sympy.sympify(case.condition).subs(point))
    return found


@cache
def derived_law():
    return rate(BOTH, least_memory=True)


@pytest.mark.slow
def test_one_symbol():
    result = rate(Problem("powerlaw:a", "powerlaw:4"), of="ocl")
    found = [(case.when, sympy.sympify(case.exact_exponent)) for case in result.cases]
    assert found == [("1 < a ≤ 4", (1 - a) / 4), ("a > 4", sympy.Rational(-3, 4))]
    assert [(case.agreement, case.condition8) for case in result.cases] == [("confirmed", True)] * 2
    assert pickle.loads(pickle.dumps(result)).cases == result.cases


def test_a_border_has_its_logarithm():
    # Σ i^-a over i ≤ n^c is bounded for a > 1, c·log n for a = 1, and n^(c(1 − a)) below.
    result = rate(Problem("1", "same", d="n^c", w="i^(-a/2)"), of="sum(w^2)")
    assert [(case.when, case.log_exponent) for case in result.cases] == [
        ("0 < a < 1", 0),
        ("a = 1", 1),
        ("a > 1", 0),
    ]
    assert sympy.expand(sympy.sympify(result.cases[0].exponent)) == c - a * c
    diagram = result._chart()
    assert (len(diagram.areas), len(diagram.borders)) == (2, 1)
    columns = diagram.borders[0].pixels.any(axis=0)
    assert columns.any() and abs(diagram.xs[:-1][columns] - 1).max() < 0.02


def test_a_border_at_an_irrational_value():
    result = rate(Problem("1", "same", sigma2="n^(a*a)"), of="joint", expect="o(n)")
    assert [case.verdict for case in result.cases] == ["holds", "fails"]
    assert case_at(result, {a: sympy.sqrt(2)}).verdict == "fails"
    assert case_at(result, {a: sympy.Rational(141421, 100000)}).verdict == "holds"


def test_a_value_at_which_the_problem_is_undefined_is_left_out():
    result = rate(Problem("1", "same", sigma2="n^(1/(a-1))"), of="joint")
    assert [bool(sympy.sympify(result.cases[0].condition).subs(a, x)) for x in (0.5, 1, 2)] == [
        True,
        False,
        True,
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("learner", "option"), [("grcl", "k"), ("projection", "project"), ("replay", "replay")]
)
def test_each_region_has_the_slope_of_the_engine_at_a_random_point(learner, option):
    result = rate(BOTH.replace(**{option: "n^c"}), of=learner)
    generator, checked = random.Random(1), 0
    conditions = [sympy.lambdify((a, b, c), sympy.sympify(case.condition), "math") for case in result.cases]
    for point in product(GRID, GRID, [x / 4 for x in GRID if x <= 4]):  # many of these lie on borders
        assert sum(bool(condition(*point)) for condition in conditions) == 1, point
    for case, condition in zip(result.cases, conditions, strict=True):
        inside = [[Fraction(case.point[name]) for name in "abc"]]  # no random point lies on a border
        for _ in range(5000):
            point = [Fraction(generator.randint(*ends), 100) for ends in ((130, 500), (130, 500), (10, 90))]
            shifts = product((0.9, 1.1), repeat=2)
            if all(condition(point[0], point[1] * x, point[2] * (1 + (y - 1) / 2)) for x, y in shifts):
                inside.append(point)
                checked += 1
                break
        x, y, z = inside[-1]
        problem = Problem(f"powerlaw:{x}", f"powerlaw:{y}", **{option: f"n^({z})"})
        exponent = sympy.sympify(case.exact_exponent).subs({a: x, b: y, c: z})
        expected = float(exponent) + case.log_exponent * math.log10(30 / 24) / 6
        assert slope(problem, learner) == pytest.approx(expected, abs=0.003), (case.when, inside[-1])
    assert checked >= 3


@pytest.mark.slow
def test_a_claim_that_fails_names_a_region_and_a_point(cli):
    question = "rate --spectrum powerlaw:a --spectrum2 powerlaw:b --of ocl/joint --expect 'O(1)'"
    result = cli(question)
    assert result.code == 1
    assert result.out.startswith("Claim O(1): fails") and "for b > a, as at a = " in result.out
    x, y = (result.out.splitlines()[0].split(f"{name} = ")[1].split(",")[0] for name in "ab")
    problem = Problem(f"powerlaw:{x}", f"powerlaw:{y}")
    assert slope(problem, "ocl") > slope(problem, "joint") + 0.01


@pytest.mark.slow
def test_assumptions_narrow_a_claim_in_a_file(cli, tmp_path):
    path = tmp_path / "claims.toml"
    start = (
        'spectrum = "powerlaw:a"\nspectrum2 = "powerlaw:3"\n[[claim]]\nof = "ocl/joint"\nexpect = "O(1)"\n'
    )
    for assume, code in (('"a >= 3"', 0), ('["2.99 < a < 5", "a != 4"]', 1), ('"z > 1"', 2)):
        path.write_text(f"{start}assume = {assume}\n")
        assert cli(f"verify {path}").code == code


def test_what_turns_on_a_constant_is_undecided():
    # The largest entry is 1/ζ(a), which passes 1/2 near a = 1.73: the sum is 0 below that, and 1 above.
    result = rate(Problem("powerlaw:a", "same"), of="sum(if(mu > 1/2, 1, 0))", expect="o(1)")
    assert [(case.when, case.rate) for case in result.cases] == [("a > 1", "undecided")]
    assert (result.verdict, result.exit_code()) == ("undecided", 3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("problem", "of", "near", "far"),
    [
        # The noise grows only if 2^a > 4.
        (Problem("powerlaw:a", "same", sigma2="max((2*n)^a - 4*n^a, 1)"), "joint", "3/2", "3"),
        # The second entry is in J only if 2^a ≤ 3.
        (Problem("3*i^-a/n", "same", d=2), "sum(if(J, 0, 1))", "1", "2"),
        # Σ keeps the second coordinate, which task 3 hardly sees, only if 2^−a is large.
        (Problem("powerlaw:a", "0,1/4", tasks=["1/2,1/n"], d=2, k=1), "grcl", "1/10", "3"),
    ],
)
def test_a_constant_that_holds_a_symbol_decides_no_order(problem, of, near, far):
    question = read_question(problem, of, expect="o(1)")
    verdicts = [
        derive(question.given({"a": Fraction(x)}), with_conditions=False).verdict for x in (near, far)
    ]
    assert verdicts == ["holds", "fails"]
    assert {case.rate for case in rate(problem, of=of).cases} == {"undecided"}


TWO_TO_A, MARKED = "(2*n)^a/n^a", "1,1/n,1/n,1/n"
DECIDED_BY_CONSTANTS = {
    # The first entry is the largest only if 2^a < (3/2)^5.
    "peak": (Problem("i^a/(i+1)^5/2", "1/n,1/2,1/2", d=3, k=1), "grcl", "1", "4"),
    "peak of an endless formula": (
        Problem("i^a/(i+1)^5", "same", k=1, w=MARKED),
        "sum(if(kept, w^2, 0))",
        "1",
        "3",
    ),
    # The first coordinate gets the tiny entry only if it has the largest.
    "rank in a reversal": (
        Problem("1/5,(2*n)^-a*n^a/2,1/n", "reverse:3", w="1"),
        "sum(lambda*w^2)",
        "1",
        "2",
    ),
    "tie": (Problem("1/2,1/2", "same", sigma2="abs((2*n)^a - 2048*n^a) + 1"), "joint", "11", "12"),
    "count": (Problem("powerlaw:2", "same", d="(2*n)^a", k="3/2*n^a"), "sum(if(kept, 0, 1))", "1/2", "1"),
    # The spectrum is scaled, and its entry is then 1, only if 2^a ≥ 3.
    "scaling": (Problem(f"{TWO_TO_A}/3", "same"), "joint.bias", "1", "2"),
    "scaling of a small entry": (
        Problem(f"{TWO_TO_A}/3,1/3,3/(2*n)", "same", w="0,0,1"),
        "sum(if(J, w^2, 0))",
        "1",
        "3",
    ),
    "entries that stay at 1": (
        Problem("min(1, 4*i^-a)", "same", d=3, normalize=False),
        "joint.bias",
        "1",
        "2",
    ),
    # J ends at (n/ζ(a))^(1/a).
    "end of the head": (
        Problem("powerlaw:a", "same", k="n^(1/a)*4/5"),
        "sum(if(J and not kept, 1, 0))",
        "2",
        "3",
    ),
    "ends of two heads": (
        Problem("powerlaw:a", "i^-a*3/4/(1+9/i^3)"),
        "sum(if(J and not K, 1, 0))",
        "2",
        "4",
    ),
    "sign of an exponent": (Problem("powerlaw:a", "same", d=2), "joint.bias^(alpha - pi)", "3", "4"),
    "argument of q": (Problem("powerlaw:a", "same", d=4), "sum(q(3*mu))", "1", "3"),
}
"""A problem, a quantity, and two values of a at which the quantity has different orders."""


@pytest.mark.parametrize("name", DECIDED_BY_CONSTANTS)
def test_the_value_that_is_tried_decides_no_order(name):
    problem, of, *points = DECIDED_BY_CONSTANTS[name]
    question = read_question(problem, of, assume="a > 10" if name == "tie" else None)

    def growth(point):
        """The logarithm of the exact value at n = 10^12 over that at 10^9."""
        given = question.given({"a": Fraction(point)})
        models = (
            build_model(resolve(given.parsed.with_first_task(n=number("--n", n)))) for n in (10**9, 10**12)
        )
        small, large = (evaluate_sides(x, [given.quantity], None, 6).values[0] for x in models)
        return -math.inf if large.is_zero() else float((large / small).log())

    first, second = map(growth, points)
    assert abs(first - second) > 2
    cells = symbols.Space(1).cells(lambda values: outcome_at(question, {"a": values[0]}))
    for point in points:
        assert all(x.outcome.reason for x in cells if symbols.Point([Fraction(point)]).meets(x.condition))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spectrum", "options"),
    [
        ("log(i)/i^a", {"k": "n^0.2"}),  # it may rise at first, but a growing k takes all of that
        ("1/(i^a + 1)", {"k": 3, "w": "-i^-a"}),
        ("powerlaw:a", {"cycle": 2, "strength": "n^(1/4)"}),  # several heads end at one scale
    ],
)
def test_what_holds_for_all_values_is_still_derived(spectrum, options):
    result = rate(Problem(spectrum, "powerlaw:3", **options))
    for x in ("3/2", "5/2", "4"):
        case = case_at(result, {a: sympy.Rational(x)})
        given = {name: str(text).replace("^-a", f"^-({x})") for name, text in options.items()}
        problem = Problem(re.sub(r"\ba\b", f"({x})", spectrum), "powerlaw:3", **given)
        power, logs = (float(sympy.sympify(y).subs(a, x)) for y in (case.exponent, case.log_exponent))
        assert slope(problem, "grcl") == pytest.approx(power + logs * math.log10(30 / 24) / 6, abs=0.003)


def test_signs_at_an_irrational_point_are_exact():
    x = RationalFunction.symbol(0)
    point = symbols.Space(1).find({(x * x - 2).top: symbols.ZERO, x.top: symbols.POSITIVE})
    # Each convergent p/q of √2 lies on the other side of it than the last, and |q√2 − p| is below 1/q.
    p, q, side = 1, 1, 1
    for _ in range(200):
        p, q, side = p + 2 * q, p + q, -side
    assert point.sign((q * x - p).top) == side
    assert point.sign((10**200 * (x * x - 2)).top) == 0


@pytest.mark.slow
def test_the_least_memory_in_numbers(cli):
    found = cli("rate --spectrum powerlaw:2 --spectrum2 powerlaw:4 --least-memory --format json").json()
    exponents = {name: law["exponent"] for name, law in found["least_memory"].items()}
    assert exponents == {"topk": "3/10", "projection": "3/10", "replay": "1"}


@pytest.mark.slow
@pytest.mark.parametrize(("x", "y"), [("3", "2"), ("2", "2"), ("3/2", "5")])
def test_the_least_memory_on_each_side_of_the_diagonal_and_on_it(x, y):
    laws = rate(Problem(f"powerlaw:{x}", f"powerlaw:{y}"), least_memory=True).least_memory
    least, replay = (LAW.subs({a: x, b: y}), 1) if Fraction(y) > Fraction(x) else (0, 0)
    assert [sympy.sympify(law.exponent) for law in laws.values()] == [least, least, replay]


@pytest.mark.slow
def test_the_law_of_memory_in_symbols():
    for name, law in derived_law().least_memory.items():
        below, above = sorted((piece for piece, _ in sympy.sympify(law.exponent).args), key=bool)
        assert (below, sympy.simplify(above - (1 if name == "replay" else LAW))) == (0, 0)
        for x, y in product(GRID, GRID):
            assert sympy.sympify(law.exponent).subs({a: x, b: y}) == (
                above.subs({a: x, b: y}) if y > x else 0
            )


@pytest.mark.slow
def test_too_much_projection_hurts_where_the_law_says():
    end = sympy.sympify(derived_law().least_memory["projection"].end).subs({a: 3, b: 2})
    below, above = (Problem("powerlaw:3", "powerlaw:2", project=f"n^{end + gap}") for gap in (-0.03, 0.03))
    assert slope(below, "projection") == pytest.approx(slope(below, "joint"), abs=0.003)
    assert slope(above, "projection") > slope(above, "joint") + 0.03


@pytest.mark.slow
def test_the_least_memory_of_three_tasks_is_where_the_engine_changes():
    problem = Problem("powerlaw:2", "powerlaw:3", tasks=["powerlaw:6"])
    least = float(Fraction(rate(problem, least_memory=True).least_memory["topk"].exponent))
    joint = slope(problem, "joint")
    assert slope(problem.replace(k=f"n^{least + 0.02}"), "grcl") == pytest.approx(joint, abs=0.003)
    assert slope(problem.replace(k=f"n^{least - 0.02}"), "grcl") > joint + 0.03


def test_a_fixed_memory_above_one_gives_an_infimum_that_is_not_attained():
    # Example 7: all four coordinates must be kept, which n^κ does for every κ > 0.
    (case,) = rate(Problem("1/4 x 4", "1/n x 4"), least_memory=True).least_memory["topk"].cases
    assert (case.exponent, case.attained, case.suffices) == ("0", False, "κ > 0")


@pytest.mark.slow
def test_a_least_memory_that_cannot_be_derived_is_undecided():
    result = rate(Problem("geometric:1/2", "geometric:1/4"), least_memory=True)
    assert (result.exit_code(), result.least_memory["replay"].exponent) == (3, "nan")
    assert list(result.to_frame()["learner"]) == ["topk", "projection", "replay"]


@pytest.mark.slow
def test_latex_and_the_diagram(cli, tmp_path):
    path = tmp_path / "phases.svg"
    result = cli(f"rate --spectrum powerlaw:a --spectrum2 powerlaw:b --of ocl --format latex --plot {path}")
    assert r"\begin{cases}" in result.out and result.out.count(r"\text{if }") == 2
    assert "n^{1/b - 1}" in path.read_text()
    diagram = derived_law()._chart()
    (wide,) = (area for area in diagram.areas if "replay: $1$" in area.label)
    assert wide.pixels[-1, 0] and not wide.pixels[0, -1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--spectrum2 powerlaw:b --k n^c --w i^-s", "at most 3 symbols"),
        ("--spectrum2 powerlaw:b --w i^-s --sigma2 n^t --least-memory", "at most 3 symbols"),
        ("--assume 'a < 1'", "no positive values"),
        ("--assume 'b > 1'", "'b' is no symbol"),
        ("--assume a", "no comparison"),
        ("--assume 'log(a) > 1'", "more than symbols"),
        ("--of n^floor(alpha)", "only in factors and exponents"),
        ("--of n^sqrt(alpha)", "only in factors and exponents"),
        ("--plot f.png", "two symbols"),
        ("--least-memory --expect 'O(1)'", "cannot go with"),
    ],
)
def test_refusals(cli, options, message):
    result = cli(f"rate --spectrum powerlaw:a {options}")
    assert (result.code, result.out) == (2, "")
    assert message in result.err


def hard_conditions():
    """Random conditions on forty cubics. z3 takes long to tell whether they cover the space."""
    generator, (x, y, z) = random.Random(0), map(RationalFunction.symbol, range(3))
    terms = [x * y * z, x * x * y, y * y * z, z * z * x, x * y, y * z, x, y, z, 1]
    cubics = [sum(generator.randint(-99, 99) * term for term in terms).top for _ in range(40)]
    sides = [symbols.POSITIVE, symbols.NEGATIVE]
    return [{cubic: generator.choice(sides) for cubic in generator.sample(cubics, 3)} for _ in range(120)]


def test_a_question_that_z3_cannot_settle_is_refused(monkeypatch):
    monkeypatch.setattr(symbols, "_MOST_STEPS", 1000)
    with pytest.raises(InputError, match="could not tell"):
        symbols.Space(3).find(outside=hard_conditions())


@pytest.mark.skipif(os.name == "nt", reason="a process cannot send itself Ctrl-C")
def test_ctrl_c_stops_z3(monkeypatch, request):
    # A background job inherits an ignored Ctrl-C, and this test would then never end.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    signal.siginterrupt(signal.SIGINT, False)  # as after a C library has put the handler back with signal()
    monkeypatch.setattr(symbols, "_MOST_STEPS", 0)  # no limit, so that only the signal can end it
    space, conditions, solve = symbols.Space(3), hard_conditions(), symbols.Space._solve

    def interrupted(*arguments):
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        return solve(*arguments)

    monkeypatch.setattr(symbols.Space, "_solve", interrupted)
    with pytest.raises(KeyboardInterrupt):
        space.find(outside=conditions)
