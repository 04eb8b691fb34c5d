"""Formulas for a problem, against known fractions, enumeration and the numeric engines."""

import itertools
import math
import random
import re
from fractions import Fraction

import mpmath
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

import boundcalc
from boundcalc import InputError, Problem, formula, risk

SMALL = "--spectrum 1/2,1/3,1/6 --spectrum2 1/6,1/3,1/2 --k 1"


def read(run):
    assert run.code == 0, run.err
    return {name: sympy.sympify(text) for name, text in run.json()["expressions"].items()}


def put(expression, **values):
    """What a user does: substitute by name, and carry out the sums."""
    return expression.subs({s: sympy.Rational(values[s.name]) for s in expression.free_symbols}).doit()


def value_of(expression, point):
    """Term by term in mpmath, since SymPy's own evaluation of sums is slow and not to be trusted."""
    if expression.is_Symbol:
        return mpmath.mpf(point[expression.name].numerator) / point[expression.name].denominator
    if isinstance(expression, sympy.Sum):
        *inner, (index, low, high) = expression.limits
        body = sympy.Sum(expression.function, *inner) if inner else expression.function
        indices = range(int(exactly(low, point)), int(exactly(high, point)) + 1)
        return mpmath.fsum(value_of(body, {**point, index.name: Fraction(j)}) for j in indices)
    if isinstance(expression, sympy.Piecewise):
        return value_of(next(value for value, where in expression.args if exactly(where, point)), point)
    if not expression.args or isinstance(expression, sympy.floor | sympy.ceiling | sympy.KroneckerDelta):
        return mpmath.mpf(exactly(expression, point).evalf(30))
    operations = {
        "Add": lambda *x: mpmath.fsum(x),
        "Mul": lambda *x: mpmath.fprod(x),
        "Pow": mpmath.power,
        "Max": max,
        "Min": min,
    }
    name = expression.func.__name__
    operation = operations.get(name) or getattr(mpmath, name)
    return operation(*(value_of(argument, point) for argument in expression.args))


def exactly(expression, point):
    values = {s: sympy.Rational(point[s.name]) for s in expression.free_symbols}
    found = expression.subs(values) if expression.has(sympy.Sum) else sympy.S(expression.xreplace(values))
    return found.doit() if found.has(sympy.Sum) else found


@pytest.mark.parametrize(("id", "expected"), [("exact", "27552085/20575296"), ("joint", "158353/139968")])
def test_the_small_example_is_the_same_fraction_by_every_route(cli, id, expected):
    expected = sympy.Rational(expected)
    found = read(cli(f"formula {id} {SMALL} --n 3 --format json"))
    assert found["risk"] == expected == found["bias"] + found["variance"]
    assert put(read(cli(f"formula {id} {SMALL} --n n --format json"))["risk"], n=3) == expected
    assert read(cli(f"formula {id} {SMALL} --n n --at n=3 --format json"))["risk"] == expected
    assert str(expected) in cli(f"formula {id} {SMALL} --n 3").out


def enumerated(mu, lam, gamma, w, n, sigma2):
    """GRCL's risk over every pair of samples, from the update rule."""
    total = Fraction(0)
    for first, second in itertools.product(itertools.product(range(len(mu)), repeat=n), repeat=2):
        chance = math.prod(mu[i] for i in first) * math.prod(lam[i] for i in second)
        for i in range(len(mu)):
            a, b = first.count(i), second.count(i)
            error = sigma2 / a if a else w[i] ** 2
            pull = n * gamma
            error = (pull**2 * error + b * sigma2) / (b + pull) ** 2
            total += chance * (mu[i] + lam[i]) * error
    return total


def test_a_formula_in_four_symbols_agrees_with_enumeration(cli):
    found = read(cli("formula exact --spectrum p,1-p --gamma g --sigma2 s --n n --format json"))["risk"]
    assert {(s.name, s.is_positive) for s in found.free_symbols} == {(name, True) for name in "pgsn"}
    p, g, s = Fraction(2, 7), Fraction(1, 5), Fraction(3)
    expected = enumerated([p, 1 - p], [1 - p, p], g, [Fraction(1), Fraction(1, 2)], 3, s)
    assert put(found, p=p, g=g, s=s, n=3) == expected


def test_sympy_s_own_names_and_our_indices_are_ordinary_symbols(cli):
    line = "--spectrum lambda,beta --spectrum2 S,N --gamma gamma --sigma2 E --w I,j --n n"
    found = read(cli(f"formula exact {line} --format json"))["risk"]
    values = {"lambda": "1/4", "beta": "3/4", "S": "1/3", "N": "2/3", "gamma": "1/2", "E": 2, "I": 3, "j": 5}
    a, b, c, d, gamma, sigma2, *w = map(Fraction, values.values())
    assert put(found, **values, n=2) == enumerated([a, b], [c, d], gamma, w, 2, sigma2)


fractions = st.builds(Fraction, st.integers(0, 6), st.sampled_from([6, 7, 12]))
spectra = st.lists(fractions, min_size=1, max_size=4).filter(any)
regs = st.sampled_from(
    [
        "none",
        "head",
        "l2:1/3",
        "topk:1",
        "topk:2",
        "diag:1/2,0,2",
        "empirical",
        "empirical:2",
        "best:1",
        "best:4",
    ]
)


@pytest.mark.slow
@settings(max_examples=20)
@given(spectra, st.none() | spectra, st.integers(1, 12), regs, fractions)
def test_fraction_ball_and_double_agree(mu, lam, n, reg, sigma2):
    problem = Problem(mu, lam, n=n, reg=reg, sigma2=sigma2, w="1,-1/2,0,3")
    double, proved = risk(problem).methods, risk(problem.replace(digits=30)).methods
    routes = [("exact", "grcl", "exact"), ("joint", "joint", "exact"), ("proposition1", "joint", "bound")]
    for id, method, source in routes + [("theorem2", "grcl", "bound")] * ("empirical" not in reg):
        for part, exact in formula(id, problem).expressions.items():
            assert exact.is_Rational
            rounded, digits = (getattr(getattr(methods, method), source) for methods in (double, proved))
            assert getattr(rounded, part) == pytest.approx(float(exact), rel=1e-11, abs=0)
            assert abs(as_fraction(getattr(digits, part)) - exact) <= exact / 10**29
            if digits.enclosure:
                low, high = map(as_fraction, getattr(digits.enclosure, part))
                assert low <= exact <= high


def as_fraction(number):
    mantissa, exponent = number.man_exp
    return sympy.Integer(int(mantissa)) * sympy.Integer(2) ** int(exponent)


TEMPLATES = [
    {"spectrum": "p,q", "k": 1},
    {"spectrum": "p,q,1/4", "k": "k", "sigma2": "g"},
    {"spectrum": "p x m, q", "gamma": "g", "spectrum2": "reverse:k"},
    {"spectrum": "p,0,q", "spectrum2": "1", "reg": "diag:g,1/n", "w": "1,-p,q"},
    {"spectrum": "uniform:m", "spectrum2": "q,p", "k": "n^(1/2)"},
    {"spectrum": "powerlaw:1+p", "spectrum2": "reverse:3", "d": "m+5", "k": "k"},
    {"spectrum": "powerlaw", "spectrum2": "geometric:1/2", "d": "m+2", "w": "i^-g"},
    {"spectrum": "p/(i+1)^g", "d": 3, "k": 1},
    {"spectrum": "p,q", "spectrum2": "q,1/2", "reg": "best:2", "sigma2": "g", "w": "1,0"},
    {"spectrum": "p,q", "spectrum2": "1/2,1/2", "reg": "empirical:2"},
    {"spectrum": "p,1/3", "spectrum2": "q/2,1/2", "tasks": ["1/5,4/5"], "k": 1, "n2": 2},
    {"spectrum": "p,q", "spectrum2": "1/4,1/2", "tasks": ["same"], "normalize": False},
]
IDS = ("exact", "theorem2", "corollary11", "joint", "proposition1", "corollary3", "corollary4", "corollary6")


@pytest.mark.parametrize(
    "options",
    [TEMPLATES[0], *(pytest.param(x, marks=pytest.mark.slow) for x in TEMPLATES[1:])],
    ids=lambda options: ";".join(map(str, options.values())),
)
def test_symbols_and_the_numeric_engine_agree_at_random_points(options):
    problem, results = Problem(**options, n="n"), {}
    draws = random.Random(str(options))
    for id in (*IDS[:3], *draws.sample(IDS[3:], 2)):
        try:
            results[id] = formula(id, problem)
        except InputError as refusal:
            assert id not in ("exact", "joint") and (
                "needs that" in str(refusal) or "another Σ" in str(refusal)
            )

    for _ in range(2):
        p, q, g = (Fraction(draws.randint(1, 6), draws.choice([6, 7, 12])) for _ in range(3))
        n, k, m = draws.randint(2, 4), draws.randint(1, 3), draws.randint(1, 3)
        point = {"p": p, "q": q, "g": g, "gamma": g, "n": Fraction(n), "k": Fraction(k), "m": Fraction(m)}
        for id, result in results.items():
            values = numeric(id, options, point)
            for name, expression in result.expressions.items():
                if name != "risk" or len(result.expressions) < 3:
                    assert value_of(expression, point) == pytest.approx(values[name], rel=1e-10, abs=1e-25)


def numeric(id, options, point):
    """From `risk`, with the numbers written into the text."""

    def filled(text):
        if isinstance(text, list):
            return [filled(item) for item in text]
        return re.sub(r"\b[pqgkm]\b", lambda m: f"({point[m[0]]})", text) if isinstance(text, str) else text

    problem = Problem(**{name: filled(text) for name, text in options.items()}, n=point["n"])
    if id.startswith("corollary"):
        reg = {"corollary3": "none", "corollary4": f"l2:{point['g']}"}.get(id, "head")
        found = risk(problem.replace(reg=reg)).corollaries
        return {key.replace(id, "risk").replace(".", "_"): found[key].bound for key in found}
    methods = risk(problem).methods
    method = methods.grcl if id in ("exact", "theorem2") else methods.joint
    return vars(method.exact if id in ("exact", "joint") else method.bound)


def test_an_assumption_settles_membership_and_is_kept_as_a_condition():
    problem = Problem("p,1-p", "same", gamma="g", n="n")
    assert formula("theorem2", problem).expressions["variance"].has(sympy.Piecewise)
    result = formula("theorem2", problem, assume=["1/n <= p <= 1/2", "n >= 2"])
    assert not result.expressions["variance"].has(sympy.Piecewise)
    expected = risk(Problem("1/4,3/4", "same", gamma="1/3", n=5)).methods.grcl.bound.variance
    assert float(put(result.expressions["variance"], p="1/4", g="1/3", n=5)) == pytest.approx(
        expected, rel=1e-12
    )
    assert not all(put(condition, p="1/10", n=5) for condition in result.conditions)


@pytest.mark.parametrize(
    ("assumption", "settled"), [("n*p > 1", True), ("p > 2/n", True), ("p >= 1/n", False)]
)
def test_the_strict_head_needs_a_strict_assumption(assumption, settled):
    result = formula("proposition1", Problem("p", "same", n="n"), assume=[assumption, "p <= 1"])
    assert result.expressions["variance"].has(sympy.Piecewise) != settled


def test_a_power_law_tail_is_a_hurwitz_zeta_value(cli):
    variance = read(cli("formula proposition1 --spectrum powerlaw --format json"))["variance"]
    assert variance.has(sympy.zeta(4, 25, evaluate=False))
    assert float(variance) == pytest.approx(0.05747974240987606, rel=1e-14)
    general = read(cli("formula proposition1 --spectrum powerlaw:a --spectrum2 same --n n --format json"))
    expected = risk(Problem("powerlaw:5/2", "same", n=300)).methods.joint.bound.variance
    assert float(put(general["variance"], a="5/2", n=300)) == pytest.approx(expected, rel=1e-11)


def test_a_zeta_value_far_out_is_read_back_at_once(cli):
    variance = read(cli("formula proposition1 --spectrum powerlaw --n 1e18 --format json"))["variance"]
    expected = risk(Problem("powerlaw", n="1e18")).methods.joint.bound.variance
    assert float(variance) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("spectrum", ["powerlaw:3/2", "geometric:1/3"])
def test_an_infinite_exact_risk_closes_for_few_samples(spectrum):
    problem = Problem(spectrum, "same", n=3, w="i^0", reg="none")
    found = formula("exact", problem).expressions["risk"]
    assert not found.has(sympy.Sum)
    assert float(found.evalf(30)) == pytest.approx(risk(problem).methods.grcl.exact.risk, rel=1e-11)


def test_at_gives_proved_digits_where_the_fraction_is_too_long(cli):
    run = cli(
        "formula exact --spectrum p,1-p --gamma g --n n --at p=1/3,g=1/n --at n=1e6 --digits 30 --format json"
    )
    expected = cli("risk --spectrum 1/3,2/3 --gamma 1/n --n 1e6 --digits 30 --format json").json()
    assert run.json()["values"]["risk"] == expected["methods"]["grcl"]["exact"]["risk"]
    assert run.json()["accuracy"] == "certified"
    assert abs(read(run)["risk"] / sympy.Rational(str(run.json()["values"]["risk"])) - 1) < 1e-28


def test_at_may_set_only_some_symbols():
    result = formula("exact", Problem("p,1-p", gamma="g", n="n"), at={"n": 2, "g": "1/n"})
    assert result.values is None
    p, half = Fraction(1, 5), Fraction(1, 2)
    assert put(result.expressions["risk"], p=p) == enumerated(
        [p, 1 - p], [1 - p, p], half, [1, half], 2, half * 2
    )


def test_a_file_gives_an_exact_fraction(tmp_path):
    (tmp_path / "counts.csv").write_text("3\n2\n1\n")
    found = boundcalc.formula("exact", Problem(tmp_path / "counts.csv", n=3, k=1))
    assert found.expressions["risk"] == sympy.Rational(27552085, 20575296)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("exact --spectrum 1/2,1/3,1/6 --n 1e6", "--digits"),
        ("exact --spectrum 1/2,1/3,1/6 --n 1e30 --sigma2 s", "--digits"),
        ("exact --spectrum powerlaw --d 200 --n 50", "--digits"),
        ("exact --spectrum powerlaw:1e9 --n n", "power above"),
        ("exact --spectrum p,1-p --n 4 --reg best:2" + " --task 1/3,2/3" * 6, "symbols and operations"),
        ("exact --spectrum 'sin(i)^2*p' --d 1e9 --n n", "--digits"),
        ("exact --spectrum a,b,c,f,g,h --n n", "--assume"),
        ("exact --spectrum p,1-p --reg best:1", "best"),
        ("exact --spectrum p,1-p --reg sketch:1", "simulate"),
        ("exact --spectrum p,1-p --reg empirical:m", "give a number"),
        ("exact --spectrum p,1-p --reg empirical --n n --n2 m", "where n is a number"),
        ("exact --spectrum p,-p", "negative"),
        ("exact --spectrum powerlaw:1 --n n", "diverges"),
        ("exact --spectrum powrlaw --n n", "did you mean powerlaw"),
        ("exact --spectrum p --n 2*n", "--n n"),
        ("exact --spectrum p --at n=3", "add --n n"),
        ("exact --spectrum p --at q=1", "not a symbol"),
        ("exact --spectrum p --at p", "n=100"),
        ("exact --spectrum p --at p=-1", "positive"),
        ("exact --spectrum p,q --at p=q --at q=p", "circle"),
        ("exact --spectrum p --n n --at n=2.5", "whole number"),
        ("exact --spectrum p --digits 20", "--at"),
        ("exact --spectrum p --assume p=1", "inequality"),
        ("exact --spectrum p --assume 'p>1/2' --assume 'p<1/3'", "cannot hold"),
        ("exact --spectrum p --assume 'p>1/2' --at p=1/3", "cannot hold"),
        ("exact --spectrum p --assume '__import__(1)>0'", "unknown function"),
        ("exact --at n=3", "--spectrum"),
        ("theorem3", "did you mean"),
        ("", "--bound"),
        ("theorem18 --assume 'mu > 0'", "only inequalities"),
        ("theorem2 --spectrum p,1-p --assume 'p > g'", "not a symbol"),
        ("theorem2 --bound 'grcl <~ joint'", "not both"),
        ("exact --let 'a = 1'", "not a statement"),
        ("--bound 'grcl <~ jiont'", "did you mean joint"),
        ("--bound 'grcl <~ joint' --design gaussian", "onehot"),
        ("--bound 'grcl <~ sum(q(mu))' --spectrum powerlaw --n 5", "diverges"),
        ("--bound 'grcl <~ sum(i*mu)' --spectrum powerlaw --n n", "diverges"),
        ("--bound 'grcl <~ sum(mu/lambda)' --spectrum p,q --spectrum2 1,0", "divides by zero"),
        ("--bound 'grcl <~ joint' --assume 'w^2 <= 1/2' --spectrum p,q", "fails at i = 1"),
        ("--bound 'grcl <~ joint' --assume 'i*mu > 1/5' --spectrum powerlaw", "needs that i*mu"),
        ("--bound 'inv1 <= 1' --spectrum p,q", "one coordinate"),
        ("theorem2 --spectrum p,q --noise2 t", "share w*"),
        ("replay --spectrum p,q --n 3 --replay 4", "at most its n"),
        ("exact --spectrum p,q --gamma best", "search"),
        ("theorem2 --spectrum p,1-p --n 3 --n2 4", "every task has n samples"),
        ("theorem2 --spectrum p,1-p --n n --n2 m", "every task has n samples"),
        ("corollary4 --spectrum p,1-p --k 1", "--gamma"),
        ("corollary8 --spectrum p,1-p --k 1", "power law"),
        ("corollary8 --spectrum powerlaw --k 100 --sigma2 s", "k ≤"),
        ("lemma12 --spectrum 1/2,1/2", "check lemma12"),
        ("joint --design gaussian", "onehot"),
        ("exact --design gaussian --spectrum powerlaw --n n", "approximation"),
        ("exact --design gaussian --spectrum a,b --k 1", "only OCL"),
        ("theorem18 --spectrum powerlaw --n n", "--at"),
    ],
)
def test_refusals_name_the_way_out(cli, line, words):
    run = cli(f"formula {line}")
    assert (run.code, run.out) == (2, "")
    assert words in run.err


def test_conditions_on_a_formula_in_i_are_whole_or_say_that_they_are_not(cli):
    # A rising spectrum is largest at its last entry, and a parabola is least between its ends.
    rising = cli("formula exact --spectrum a*i --spectrum2 same --d 100 --n 2 --reg none --no-normalize")
    assert "1 − 100 a ≥ 0" in rising.out
    dipping = cli("formula exact --spectrum '(i-5)^2-a' --spectrum2 same --d 100 --n 2 --reg none")
    assert "no entry is negative" in dipping.out + dipping.err
