"""General formulas with many tasks or with conditions on sums, and the tight bounds."""

import re
import shlex

import pytest
import sympy

from boundcalc import Problem, Task, check, formula, risk
from boundcalc.commands.formula.page import Block, Equation, Page
from boundcalc.commands.formula.workspace import Workspace

# The leading coordinate changes from task to task. There are ties, and entries that are 0.
SPECTRA = ["1/6,1/2,1/6", "1/2,0,1/2", "0,1/12,3/4", "1/4,1/4,0"] * 2
SIGNAL, DIAGONAL = "1,-1/2,2", "1/5,0,2"
REGS = {None: f"diag:{DIAGONAL}", "none": "none", "l2": "l2:1/5", "head": "head", "topk": "topk:1"}
CASES = [("grcl", reg) for reg in REGS] + [(x, None) for x in ("joint", "ocl", "replay", "projection")]


def problem_of(tasks, reg=None, replay=1, **knobs):
    first, second, *later = SPECTRA[:tasks]
    sizes = {"replay": replay, "project": 1}
    return Problem(first, second, tasks=later, n=3, sigma2="2/3", w=SIGNAL, reg=REGS[reg], **sizes | knobs)


def filled(expression, replay=1):
    """The value of an expression, with every sum written out term by term."""
    vectors = {f"p{task}": text for task, text in enumerate(SPECTRA, 1)} | {"w": SIGNAL, "gamma": DIAGONAL}
    scalars = {"n": 3, "d": 3, "sigma2": "2/3", "gamma": "1/5", "k": 1, "K": 1, "M": replay}
    scalars |= {"rho": "1/7", "c": 3, "r": "1/5", "eta": "1/4"}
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


@pytest.mark.parametrize(("tasks", "cycle"), [(3, 1), (2, 2)])
@pytest.mark.parametrize(("learner", "reg"), [*CASES[2:], ("average", None)])
def test_an_exact_risk_with_symbols_for_its_knobs_is_that_of_the_engine(learner, reg, tasks, cycle):
    letters = {"strength": "c", "average": "eta"} | ({"decay": "r"} if reg in ("head", "topk") else {})
    letters |= {} if learner == "replay" else {"ridge": "rho"}
    values = {name: {"rho": "1/7", "c": 3, "r": "1/5", "eta": "1/4"}[x] for name, x in letters.items()}
    problem = problem_of(tasks, reg, 1 if learner == "replay" else None, cycle=cycle, **values)
    expected = getattr(risk(problem).methods, learner).exact
    general = formula(learner, reg=reg, tasks=tasks, cycle=cycle, **letters).expressions
    own = formula(learner, problem).expressions
    for part in ("bias", "variance"):
        assert filled(general[part]) == pytest.approx(getattr(expected, part), rel=1e-12)
        assert float(own[part]) == pytest.approx(getattr(expected, part), rel=1e-12)


@pytest.mark.parametrize("reg", ["head", "topk"])
def test_a_symbol_for_the_decay_of_a_problem_gives_the_engines_risk_on_both_sides_of_a_switch(reg):
    tasks = [Task("1/4,3/4", n=1, w="2,0", sigma2=3)]
    problem = Problem("1,0", "1/4,3/4", tasks=tasks, n=2, reg=REGS[reg], decay="r")
    result = formula("exact", problem)
    assert "decay = r; n3 = 1; w3 = 2,0; noise3 = 3" in " ".join(result.render().split())
    (r,) = result.expressions["risk"].free_symbols
    for value in ("1/10", "9/10"):
        expected = risk(problem.replace(decay=value)).methods.grcl.exact.risk
        found = result.expressions["risk"].subs(r, sympy.Rational(value))
        assert float(found) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("ocl --ridge best", "search"),
        ("ocl --spectrum 1/2,1/2 --n 2 --ridge best --digits 5", "search"),
        ("replay --ridge 1", "share labels"),
        ("exact --tasks 3 --decay r", "nothing can decay"),
        ("theorem2 --ridge 1", "paper's learners"),
        ("theorem2 --spectrum 1/2,1/2 --n 2 --strength 2", "paper's learners"),
        ("ocl --tight --cycle 2", "each come once"),
        ("average --tight", "needs a share"),
        ("average --average 2", "above 1"),
        ("average --spectrum p --average 2", "or a symbol"),
        ("replay --replay 2n", "more than the samples"),
        ("projection --project 1.5", "not a whole number"),
        ("ocl --design gaussian --spectrum 1,1 --n 9 --ridge 1", "only OCL"),
    ],
)
def test_a_knob_without_a_formula_is_refused(cli, line, cause):
    run = cli(f"formula {line}")
    assert run.code == 2 and cause in run.err


@pytest.mark.parametrize("tasks", [3, pytest.param(8, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("learner", "reg"), CASES)
def test_a_tight_expression_is_the_bound_that_the_engine_evaluates(learner, reg, tasks):
    result = formula(learner, tight=True, reg=reg, tasks=tasks)
    assert "′" not in result.render() and result.render().count("∑_") == 2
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
    text = "\n".join(Page(Workspace(), [], [Block("", rows)]).lines())
    assert "x = 2/T_1" in text and len(re.findall(r"a \+ b", text)) == 1


def test_the_mathematics_of_a_hypothesis_is_set_as_such():
    latex = formula(bound="grcl <~ joint", assume="mu <= 2*lambda", reg="head").render("latex")
    line = "".join(latex.partition("Hypotheses")[2].partition("\\begin")[0].split())
    formulas = [x.replace(r"\allowbreak", "") for x in line.split("$")[1::2]]
    assert r"\gamma=\mu" in formulas and any(x.startswith(r"\mu\le") and "lambda" in x for x in formulas)
