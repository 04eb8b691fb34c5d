"""What is handed out evaluates rightly in SymPy, as an object and as text."""

import mpmath
import pytest
import sympy

from boundcalc import Problem, formula, risk
from boundcalc.commands.formula.sums import Sum, source, zeta

slow = pytest.mark.slow
n, i = sympy.Symbol("n", positive=True), sympy.Symbol("i", integer=True, positive=True)


def expected(id, part, problem):
    methods = risk(problem).methods
    method = methods.joint if id in ("joint", "proposition1") else methods.grcl
    return getattr(method.exact if id in ("joint", "exact") else method.bound, part)


def test_the_variance_on_a_geometric_spectrum_by_every_route(cli):
    run = cli("formula proposition1 --spectrum geometric:1/2 --spectrum2 same --n n --format json")
    read = sympy.sympify(run.json()["expressions"]["variance"])
    # Five coordinates have μ > 1/64, and 256·(4⁻⁶ + 4⁻⁷ + …) = 1/12.
    assert read.subs(n, 64).doit() == sympy.Rational(5, 64) + sympy.Rational(1, 12)
    for value in (read.subs(n, 64).evalf(), read.evalf(subs={n: 64}), sympy.N(read.subs(n, 64), 30)):
        assert float(value) == pytest.approx(31 / 192, rel=1e-14)


SPECTRA = [
    "geometric:1/3",
    "powerlaw:11/10",
    "logpower:2",
    "1/(i+3)^2",
    "1/(i^2+i+3)",
    "exp(-i^2/2)",
    "9/10,1/10",
]


@pytest.mark.parametrize("spectrum", [*SPECTRA[:2], *(pytest.param(x, marks=slow) for x in SPECTRA[2:])])
@pytest.mark.parametrize(
    "id", ["proposition1", *(pytest.param(x, marks=slow) for x in ("theorem2", "exact"))]
)
def test_an_object_evaluates_to_the_numbers_of_risk(id, spectrum):
    problem = Problem(spectrum, "same", gamma="1/n", n="n")
    found = formula(id, problem).expressions
    for samples in (27,) if id == "exact" else (81, 1000 if "," in spectrum else 10**6):
        for part in ("bias", "variance"):
            value = expected(id, part, problem.replace(n=samples))
            assert float(found[part].subs(n, samples).evalf()) == pytest.approx(value, rel=1e-10, abs=0)


@pytest.mark.parametrize(
    ("id", "part", "spectrum", "samples"),
    [
        ("exact", "variance", "9/10,1/10", 64),
        ("theorem2", "bias", "geometric:1/9", 20),
        pytest.param("proposition1", "bias", "geometric:1/2", 64, marks=slow),
        pytest.param("proposition1", "bias", "powerlaw", 1000, marks=slow),
    ],
)
def test_text_evaluates_to_the_numbers_of_risk(id, part, spectrum, samples):
    problem = Problem(spectrum, "same", gamma="1/n", n="n", d=40 if id == "theorem2" else None)
    read = sympy.sympify(formula(id, problem).to_dict()["expressions"][part]).subs(n, samples)
    value = expected(id, part, problem.replace(n=samples))
    assert float(read.evalf()) == pytest.approx(value, rel=1e-10, abs=0)


def test_text_that_sympy_cannot_add_up_stays_a_sum():
    cases = Sum(sympy.Piecewise((1, i**2 + i < 10**6), (1 / i**2, True)), (i, 1, sympy.oo))
    assert sympy.sympify(source(cases)).evalf().has(sympy.Sum)
    assert (
        sympy.sympify(source(Sum(1 / (i * sympy.log(i + 1) ** 2), (i, 1, sympy.oo)))).evalf().has(sympy.Sum)
    )
    assert float(cases.evalf()) == pytest.approx(999 + float(mpmath.zeta(2, 1000)), rel=1e-15)


def test_text_keeps_the_cases_inside_their_sum():
    j = sympy.Symbol("j", integer=True)
    cases = Sum(sympy.Piecewise((Sum(j, (j, 1, n)), i**2 + i < n), (0, True)), (i, 1, 20))
    assert sympy.sympify(source(cases)).subs(n, 10).evalf() == 110.0


def test_long_sums_against_closed_forms():
    assert abs(Sum(1 / i, (i, 1, 10**30)).evalf(40) - (30 * sympy.log(10) + sympy.EulerGamma)) < 1e-30
    assert (
        abs(Sum(1 / (i**2 + 1), (i, 1, sympy.oo)).evalf(40) - (sympy.pi / sympy.tanh(sympy.pi) - 1) / 2)
        < 1e-39
    )
    assert float(zeta(40, 1000)) == pytest.approx(sum(j**-40.0 for j in range(1000, 4000)), rel=1e-13, abs=0)
    for hopeless in (1 / i, sympy.sin(i) / i**2):
        assert Sum(hopeless, (i, 1, sympy.oo)).evalf().has(Sum)


def test_a_zeta_tail_from_infinity_is_zero():
    d = sympy.Symbol("d", positive=True)
    head = zeta(4, 1) - zeta(4, d + 1)
    assert float(head.subs(d, sympy.oo).evalf()) == pytest.approx(float(mpmath.pi**4 / 90), rel=1e-14)
    for undefined in (zeta(sympy.S.Half, sympy.oo), zeta(2 + sympy.I, 3)):
        assert undefined.evalf() == undefined
