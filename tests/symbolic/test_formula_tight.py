"""General formulas with many tasks or with conditions on sums, and the tight bounds."""

import re
import shlex

import pytest
import sympy

from boundcalc import Problem, check, formula, risk
from boundcalc.symbolic.page import Block, Equation, Sheet
from boundcalc.symbolic.workspace import Workspace

# The leading coordinate changes from task to task. There are ties, and entries that are 0.
SPECTRA = ["1/6,1/2,1/6", "1/2,0,1/2", "0,1/12,3/4", "1/4,1/4,0"] * 2
SIGNAL, DIAGONAL = "1,-1/2,2", "1/5,0,2"
REGS = {None: f"diag:{DIAGONAL}", "none": "none", "l2": "l2:1/5", "head": "head", "topk": "topk:1"}
CASES = [("grcl", reg) for reg in REGS] + [(x, None) for x in ("joint", "ocl", "replay", "projection")]


def problem_of(tasks, reg=None, replay=1):
    first, second, *later = SPECTRA[:tasks]
    sizes = {"replay": replay, "project": 1}
    return Problem(first, second, tasks=later, n=3, sigma2="2/3", w=SIGNAL, reg=REGS[reg], **sizes)


def filled(expression, replay=1):
    """The value of an expression, with every sum written out term by term."""
    vectors = {f"p{task}": text for task, text in enumerate(SPECTRA, 1)} | {"w": SIGNAL, "gamma": DIAGONAL}
    scalars = {"n": 3, "d": 3, "sigma2": "2/3", "gamma": "1/5", "k": 1, "K": 1, "M": replay}
    vectors |= {"mu": SPECTRA[0], "lambda": SPECTRA[1]}

    def total(term, limits, at):
        if not limits:
            return value(term, at)
        index, first, last = limits[-1]
        span = range(value(first, at), value(last, at) + 1)
        return sum((total(term, limits[:-1], {**at, index.name: j}) for j in span), sympy.S.Zero)

    def value(part, at):
        if part.is_Indexed:
            return sympy.Rational(vectors[part.base.name].split(",")[value(part.indices[0], at) - 1])
        if part.is_Symbol:
            return sympy.Rational(at[part.name])
        if isinstance(part, sympy.Piecewise):
            return value(next(x for x, where in part.args if value(where, at)), at)
        if isinstance(part, sympy.Sum | sympy.Product):  # our products have one factor
            return total(part.function, part.limits, at)
        return part.func(*(value(x, at) for x in part.args)) if part.args else part

    return float(value(expression, scalars))


def sides(problem, **statement):
    found = check(problem, constants=(0, 10**9), **statement).statements["bound"]
    return found.exact, found.bound


@pytest.mark.parametrize("tasks", [3, pytest.param(8, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("learner", "reg"), [("grcl", "head"), ("grcl", "topk"), ("projection", None)])
def test_an_exact_risk_with_a_set_for_each_task_is_that_of_the_engine(learner, reg, tasks):
    expected = getattr(risk(problem_of(tasks, reg)).methods, learner).exact
    found = formula(learner, reg=reg, tasks=tasks).expressions
    assert filled(found["bias"]) == pytest.approx(expected.bias, rel=1e-12)
    assert filled(found["variance"]) == pytest.approx(expected.variance, rel=1e-12)


@pytest.mark.parametrize("tasks", [3, pytest.param(8, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("learner", "reg"), CASES)
def test_a_tight_expression_is_the_bound_that_the_engine_evaluates(learner, reg, tasks):
    result = formula(learner, tight=True, reg=reg, tasks=tasks)
    assert "′" not in result.render() and result.render().count("Σ_") == 2
    for part, statement in zip(("bias", "variance"), result.statements, strict=True):
        for replay in (0, 1, 3) if learner == "replay" else (1,):
            _, bound = sides(problem_of(tasks, reg, replay), bound=statement.bound, let=statement.let)
            assert filled(result.expressions[part], replay) == pytest.approx(bound, rel=1e-12)


@pytest.mark.parametrize(
    "right",
    [
        "if(sum(if(J, 1, 0)) < 2, 5, 7)",
        "sum(if(mu < sum(if(K, mu, 0)), w^2, 0))",
        "sum(mu*sum(if(K, w^2, 0))/(mu + lambda))",
    ],
)
def test_a_sum_of_cases_inside_a_condition_keeps_its_value_in_json(cli, right):
    _, expected = sides(problem_of(2), bound=f"sigma2 <~ {right}")
    text = cli(f"formula --bound 'sigma2 <~ {right}' --format json").json()["expressions"]["bound"]
    assert filled(sympy.sympify(text)) == pytest.approx(expected, rel=1e-12)


def test_a_sum_of_cases_inside_a_condition_keeps_its_index_on_a_problem():
    bound = "sigma2 <~ if(sum(if(w*(1 - w) > mu, 1, 0)) < 2, 5, 7)"
    found = formula(bound=bound, problem=Problem("uniform:9", "same", w="a/i", n=3)).expressions["bound"]
    (a,) = found.free_symbols
    for value in (sympy.Rational(1, 5), 2):
        _, expected = sides(Problem("uniform:9", "same", w=f"{value}/i", n=3), bound=bound)
        assert float(found.subs(a, value).doit()) == expected


def test_the_footer_of_a_tight_bound_proves_it(cli):
    lines = formula("grcl", tight=True, reg="head", tasks=3).render().splitlines()
    commands = [shlex.split(line)[1:] for line in lines if line.startswith("  boundcalc prove")]
    assert [cli(shlex.join(command)).code for command in commands] == [0, 0]


def test_a_part_that_gets_a_name_has_it_in_every_row():
    x, y = sympy.symbols("x y")
    long = sympy.Add(*sympy.symbols("a:t"))
    rows = [Equation((x, "=", 2 / long)), Equation((y, "=", long**x * sympy.exp(long) * sympy.log(long)))]
    text = "\n".join(Sheet(Workspace(), [], [Block("", rows)]).lines())
    assert "x = 2/T_1" in text and len(re.findall(r"a \+ b", text)) == 1


def test_the_mathematics_of_a_hypothesis_is_set_as_such():
    latex = formula(bound="grcl <~ joint", assume="mu <= 2*lambda", reg="head").render("latex")
    line = "".join(latex.partition("Hypotheses")[2].partition("\\begin")[0].split())
    formulas = [x.replace(r"\allowbreak", "") for x in line.split("$")[1::2]]
    assert r"\gamma=\mu" in formulas and any(x.startswith(r"\mu\le") and "lambda" in x for x in formulas)
