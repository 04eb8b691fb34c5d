"""Users' statements and the further learners on a problem, against `check` and `risk`."""

import shlex

import pytest
import sympy

from boundcalc import Problem, check, formula, risk
from boundcalc.model.learners import LEARNERS
from boundcalc.statements.reader import STATEMENTS

slow = pytest.mark.slow
POINT = {"p": "1/3", "g": "1/7", "a": "5/2", "n": 6, "m": 2, "t": 3, "M": 2, "K": 1}


def at(expression, **point):
    values = {**POINT, **point}
    return float(expression.subs({s: sympy.Rational(values[s.name]) for s in expression.free_symbols}))


def numeric(options, **point):
    def filled(text):
        for name, value in {**POINT, **point}.items():
            text = text.replace(f"<{name}>", f"({value})")
        return text

    return Problem(**{k: list(map(filled, x)) if k == "tasks" else filled(x) for k, x in options.items()})


def symbolic(options):
    return numeric(options, **{name: name for name in POINT})


PROBLEMS = {
    "list": {"spectrum": "<p>,1-<p>,0,0", "spectrum2": "1/2,0,1/2", "w": "1,-<g>,2,1", "gamma": "<g>"},
    "powers": {"spectrum": "powerlaw:<a>", "spectrum2": "powerlaw:3", "k": "<m>"},
    "geometric": {"spectrum": "geometric:1/2", "spectrum2": "1/(i+2)^2", "reg": "head"},
    "best": {"spectrum": "1/2,1/2,0", "spectrum2": "1/4,1/4,1/2", "w": "1,2,0", "reg": "best:3"},
}
BOUNDS = [
    "grcl.bias <~ sum((mu+lambda)*q(mu)*(gamma^2/(gamma+lambda)^2 + q(lambda))*w^2)",
    "sum(min(mu, 1/n)) <~ sum(if(i > sqrt(n), mu*abs(w), 0)) + sum(if(i <= 2 and not K, 1, 0))",
    "sum(max(mu, lambda)) <~ sum(if(mu > 2*lambda, h, n*mu^2)) + if(n >= 6, log(n), 1)",
    "sum(mu*log(1 + 1/mu)) <~ sum(if(lambda >= sum(h)/4, 1 - q(mu), h/sum(if(J, w^2, mu))))",
    "max(joint.bias, 1/n^2) <~ sum(if(i = 2 or n*mu = 3, inv1*keep, lambda*unseen1))",
]


@pytest.mark.parametrize("bound", BOUNDS)
@pytest.mark.parametrize("name", ["list", *(pytest.param(name, marks=slow) for name in [*PROBLEMS][1:])])
def test_both_sides_of_a_bound_agree_with_check(name, bound):
    options, given = {**PROBLEMS[name], "n": "<n>"}, {"bound": bound, "let": "h = mu*lambda/(mu+lambda)"}
    found = formula(problem=symbolic(options), **given).expressions
    for n in (6, 16):
        expected = check(numeric(options, n=n), **given).statements["bound"]
        assert at(found["exact"], n=n) == pytest.approx(expected.exact, rel=1e-9)
        assert at(found["bound"], n=n) == pytest.approx(expected.bound, rel=1e-9)


def test_a_bound_without_symbols_gets_its_digits():
    problem, given = Problem("geometric:1/2", "same", n=64, digits=30), {"bound": "sum(min(mu, 1/n)) <= 1"}
    result = formula(problem=problem, **given)
    assert result.expressions["exact"] == sympy.Rational(7, 64) == sympy.Rational(str(result.values["exact"]))


@pytest.mark.parametrize("id", [id for id, x in STATEMENTS.items() if not x.gaussian and "11" not in id])
def test_the_options_that_are_shown_give_the_statement_again(cli, id):
    paper = formula(id)
    lines = [line for line in paper.render().splitlines() if line.startswith("  --bound")]
    assert len(lines) == len(paper.statements) > 0
    for line, shown in zip(lines, paper.statements, strict=True):
        words = shlex.split(line)
        given = {
            flag: [b for a, b in zip(words[::2], words[1::2], strict=True) if a == f"--{flag}"]
            for flag in ("let", "assume")
        }
        again = formula(bound=words[1], reg=shown.reg, **given)
        assert again.expressions["bound"] in paper.expressions.values()
        assert vars(again.statements[0]) == {**vars(shown), "id": "bound"}


def test_a_file_gives_its_statements_by_id(cli, tmp_path):
    file = tmp_path / "mine.toml"
    file.write_text(
        '[[statement]]\nid = "mine.bias"\nbound = "grcl.bias <~ sum(x)"\nlet.x = "mu^2"\n'
        '[[statement]]\nid = "mine.variance"\nbound = "grcl.variance <~ sum(x)"\nlet.x = "mu^3"\n'
        '[[statement]]\nid = "other"\nbound = "grcl <~ joint"\nreg = "head"\n'
    )
    found = formula("mine", Problem("1/4,3/4", n=2), statements=file).expressions
    assert (found["bound_mine.bias"], found["bound_mine.variance"]) == (sympy.S(5) / 8, sympy.S(7) / 16)
    assert "x_i′" in formula("mine", statements=file).render()
    assert "R_GRCL ≲ R_joint" in cli(f"formula other --statements {file}").out
    assert "name one of them" in cli(f"formula --statements {file}").err


def test_a_hypothesis_of_the_statement_settles_the_cases_of_a_problem():
    given = {"problem": Problem("p,1-p", "same", n="n"), "bound": "joint <~ sum(if(J, 1/n, n*mu^2))"}
    assert formula(**given).expressions["bound"].has(sympy.Piecewise)
    result = formula(**given, assume="mu >= 1/n")
    assert result.expressions["bound"] == 2 / sympy.Symbol("n", positive=True)
    assert "mu >= 1/n" in result.hypotheses and len(result.conditions) == 3


LEARNING = [
    {"spectrum": "<p>,1-<p>", "spectrum2": "1,0", "w2": "<g>,-1", "noise2": "<t>", "gamma": "<g>"},
    {"spectrum": "1", "spectrum2": "<p>,1/2", "w2": "2,1", "k": "1"},
    {"spectrum": "1/2,1/3", "spectrum2": "<p>,0", "tasks": ["1/4,3/4"], "w2": "0,1", "noise2": "<t>"},
    {
        "spectrum": "1/2,1/2",
        "spectrum2": "1/4,3/4",
        "sigma2": "0",
        "noise2": "<t>",
        "w": "1,0",
        "reg": "best:2",
    },
    {"spectrum": "1/2,1/2", "spectrum2": "1/4,3/4", "w2": "<g>", "noise2": "0", "reg": "empirical"},
    {"spectrum": "powerlaw:<a>", "spectrum2": "same", "w2": "2/i", "k": "<m>"},
]


@pytest.mark.parametrize("options", [*LEARNING[:2], *(pytest.param(x, marks=slow) for x in LEARNING[2:])])
@pytest.mark.parametrize("learner", LEARNERS)
def test_every_learner_agrees_with_risk_where_the_tasks_differ(learner, options):
    options = {**options, "n": "<n>", "replay": "<M>", "project": "<K>", "average": "1/3"}
    found = formula(learner, symbolic(options)).expressions
    for point in ({"n": 3, "M": 1, "K": 1}, {"n": 2, "M": 2, "K": 2}):
        result = risk(numeric(options, **point))
        expected = {**vars(getattr(result.methods, learner).exact), "floor": result.floor}
        for name in ("bias", "variance", "floor"):
            assert at(found[name], **point) == pytest.approx(expected[name], rel=1e-10, abs=1e-25)


def test_replay_runs_from_ocl_to_joint_learning_in_exact_fractions(cli):
    problem = Problem("1/2,1/3,1/6", n=3, w2="1,0,-1", noise2=2)
    for stored, same in ((0, "ocl"), (3, "joint")):
        assert formula("replay", problem, replay=stored).expressions == formula(same, problem).expressions
    run = cli("formula exact --spectrum 1/2,1/3,1/6 --n 3 --replay 3 --format json")
    assert sympy.sympify(run.json()["expressions"]["replay.risk"]) == sympy.Rational(158353, 139968)
    assert run.err == ""
