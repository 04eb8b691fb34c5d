"""The names for memories and for more than two tasks, against values worked out in fractions."""

from fractions import Fraction

import pytest
import sympy

from boundcalc import InputError, Problem, check, formula, limits, prove, rate
from boundcalc.statements.reader import own_statement, read_statements
from boundcalc.statements.statement import POWER_LAW

SPECTRA = ("1/2,1/3,1/6,0", "0,1/12,2/3,1/4", "1/8,1/8,1/4,1/2", "1/10,0,1/5,1/5")
P1, P2, P3, P4 = ([Fraction(entry) for entry in text.split(",")] for text in SPECTRA)


def problem(tasks, **options):
    return Problem(SPECTRA[0], SPECTRA[1], tasks=list(SPECTRA[2:tasks]), **{"n": 4, **options})


def value(text, on, **options):
    return check(on, bound=f"{text} <= 1e9", **options).statements["bound"].exact


FOUR_TASKS = {
    "sum(mu*lambda)": sum((a + b + c) * d for a, b, c, d in zip(P1, P2, P3, P4, strict=True)),
    "sum(p2*p3^2)": sum(b * c**2 for b, c in zip(P2, P3, strict=True)),
    "sum(q(mu))": sum((1 - a - b - c) ** 4 for a, b, c in zip(P1, P2, P3, strict=True)),
    "sum(1 - q(lambda))": sum(1 - (1 - d) ** 4 for d in P4),
    "sum(abs(p1 - p4))": sum(abs(a - d) for a, d in zip(P1, P4, strict=True)),
    "sum(if(J, i, 0))": 10,
    "sum(if(K, 1, 0))": 0,
    "sum(if(kept2, 10^i, 0))": 110,
    "sum(if(kept3, 10^i, 0))": 1010,
    "sum(if(kept, 10^i, 0))": 11000,
    "sum(if(kept4, gamma, 0))": Fraction(13, 12) + Fraction(3, 4),
    "sum(if(frozen2, 10^i, 0))": 10,
    "sum(if(frozen, 10^i, 0))": 1000,
    "sum((1-p1)^M*(n-M)*p2)": sum((1 - a) ** 3 * b for a, b in zip(P1, P2, strict=True)),
}


@pytest.mark.parametrize("text", FOUR_TASKS)
def test_check_and_formula_give_each_name_its_value(text):
    on = problem(4, k=2, project=1, replay=3)
    assert value(text, on) == pytest.approx(float(FOUR_TASKS[text]), rel=1e-12)
    assert formula(bound=f"{text} <= 1e9", problem=on).expressions["exact"] == FOUR_TASKS[text]


@pytest.mark.parametrize(
    ("tasks", "k", "cut"), [(2, 2, 1 / 3), (2, 4, 0), (2, 9, 0), (3, 1, 5 / 6), (4, 2, 3 / 4)]
)
def test_cut_is_the_kth_largest_entry_before_the_last_task(tasks, k, cut):
    assert value("cut", problem(tasks, k=k)) == pytest.approx(cut, rel=1e-12)


def test_the_top_k_of_an_infinite_power_law_reach_the_cut():
    assert value("sum(if(mu >= cut, 1, 0))", Problem("powerlaw:2", k=7, digits=20)) == 7


@pytest.mark.parametrize(("stored", "missed", "rest"), [(0, 2, 5), (2, 1, 3), (5, 1, 0)])
def test_a_certain_coordinate_under_replay(stored, missed, rest):
    on = Problem("1,0", "1/2,1/2", n=5, replay=stored)
    assert value("sum((1-mu)^M)", on) == missed
    assert value("sum((n-M)*mu)", on) == rest


def test_k_is_about_n_whatever_the_second_task_draws():
    assert value("sum(if(K, 1, 0))", problem(2, n2=100)) == 2


def test_an_abbreviation_may_take_a_new_name():
    let = {"M": "7", "kept": "2*p1", "p1": "lambda^2", "cut": "J", "frozen": "3"}
    text, expected = "sum(if(cut, M*kept*mu, frozen))", 0
    for a, b, c in zip(P1, P2, P3, strict=True):
        expected += 14 * c**2 * (a + b) if a + b >= Fraction(1, 3) else 3
    on = problem(3, n=3)
    assert value(text, on, let=let) == pytest.approx(float(expected), rel=1e-12)
    assert formula(bound=f"{text} <= 1", let=let, problem=on).expressions["exact"] == expected


@pytest.mark.parametrize(
    ("bound", "reg", "sigma"),
    [
        ("grcl <~ joint", None, "asked"),
        ("grcl <~ joint*n*cut", None, "topk"),
        ("grcl <~ k*joint", None, "topk"),
        ("grcl <~ gamma*joint", None, "l2"),
        ("sum(if(kept, 1, 0)) <~ n", "head", "head"),
    ],
)
def test_a_statement_settles_its_sigma(bound, reg, sigma):
    assert own_statement("mine", bound, None, None, reg).sigma == sigma


def test_an_assumption_brings_its_hypotheses_to_a_statement_of_the_paper():
    (narrowed,) = read_statements("theorem2.bias", assume="k^alpha <= n").values()
    assert narrowed.sigma == "topk"
    assert POWER_LAW in narrowed.hypotheses


def test_the_number_of_tasks(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text(
        '[[statement]]\nid = "a"\nbound = "sum(p3) <= 1"\ntasks = 3\n'
        '[[statement]]\nid = "b"\nbound = "sum(mu) <= 2"\n'
    )
    assert [x.tasks for x in read_statements(statements=path).values()] == [3, 2]
    assert [x.tasks for x in read_statements(statements=path, tasks=3).values()] == [3, 3]
    assert [read_statements("corollary11", tasks=t)["corollary11"].tasks for t in (None, 3, 5)] == [3, 3, 5]
    found = check(problem(4), statements=path).statements
    assert (found["a"].verdict, found["b"].verdict, found["b"].exact) == ("not-applicable", "fails", 3)
    with pytest.raises(InputError, match="a is about 3 tasks"):
        read_statements(statements=path, tasks=4)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"ids": "theorem2", "tasks": 3}, "is about 2 tasks"),
        ({"bound": "ocl <~ joint", "tasks": limits.STATEMENT_TASKS + 1}, "past the limit"),
        ({"bound": "ocl <~ joint", "tasks": 1}, "tasks: "),
        ({"bound": "sum(p3) <= 1"}, "p3 is about task 3"),
        ({"bound": "sum(if(kept4, 1, 0)) <= n", "tasks": 3}, "kept4 is about task 4"),
        ({"bound": "inv1 <= 1", "tasks": 3}, "two tasks only"),
        ({"ids": "corollary11", "assume": "alpha > 2"}, "two tasks only"),
        ({"bound": "cut <= 1", "reg": "head"}, "only a top-k"),
        ({"bound": r"\sum_i (\mu+\lambda)^2 \le 4"}, r"write sum\(TERM\)"),
        ({"bound": r"\mu_i \le 4"}, r"'\\mu_i \\le 4' at character 4.*plain names"),
        ({"bound": "joint <~ sigma^2*d/n"}, "write sigma2 for σ²"),
        ({"bound": r"\frac12 \le 4"}, "frac{A}{B}"),
    ],
)
def test_what_has_no_meaning_is_refused(arguments, cause):
    with pytest.raises(InputError, match=cause):
        read_statements(**arguments)


@pytest.mark.parametrize(
    ("latex", "plain"),
    [
        (r"\text{ocl} \gtrsim \mathrm{joint.bias}", "ocl >~ joint.bias"),
        (r"grcl \lesssim \sigma^2 \cdot n^{-1/2}", "grcl <~ sigma2*n^(-1/2)"),
        (r"2\frac{\mu+1}{n\lambda}\gamma \geq \sqrt{\mu}", "2*((mu+1)/(n*lambda))*gamma >= sqrt(mu)"),
        (r"\min\left\{\mu,\,1\right\} \asymp \log(n)", "min(mu, 1) ~ log(n)"),
    ],
)
def test_latex_reads_as_the_plain_spelling(latex, plain):
    first, second = (own_statement("mine", text, None, None, None).cases for text in (latex, plain))
    assert first == second


def test_a_general_formula_ranks_the_coordinates_for_each_task():
    """The second and third entries tie before task 2, and the earlier is then the one that is frozen."""
    spectra = {"p1": "1/5,2/5,2/5", "p2": "3/5,0,2/5", "p3": "1/3,1/3,1/3"}
    on = Problem(spectra["p1"], spectra["p2"], tasks=[spectra["p3"]], n=2, w="1,1,1", project=1)
    general = formula("projection", tasks=3).expressions["bias"]

    def filled(part, at):
        if isinstance(part, sympy.Sum):
            return sum(filled(part.function, {**at, part.limits[0][0].name: j}) for j in (1, 2, 3))
        if part.is_Indexed:
            entries = spectra.get(part.base.name, "1,1,1").split(",")
            return sympy.Rational(entries[at[part.indices[0].name] - 1])
        if part.is_Symbol:
            return sympy.S(at[part.name])
        return part.func(*(filled(argument, at) for argument in part.args)) if part.args else part

    assert filled(general, {"n": 2, "K": 1}) == formula("projection", on).expressions["bias"]


@pytest.mark.parametrize(
    ("of", "order"),
    [
        ("sum(lambda)", "1/n^3"),
        ("sum(mu)", "1/n^(1/2)"),
        ("sum(p1)", "1/n^2"),
        ("sum(if(J, p3, 0))", "1/n^3"),
    ],
)
def test_a_rate_follows_the_tasks(of, order):
    assert (
        rate(Problem("1/n^2", "n^(-1/2)", tasks=["1/n^3"]), of=of, expect=f"Theta({order})").verdict
        == "holds"
    )


def test_a_rate_refuses_what_it_cannot_follow():
    with pytest.raises(InputError, match="cannot use M"):
        rate(Problem("powerlaw", replay="n/2"), of="M*joint")


def test_corollary_11_is_not_answered_for_three_tasks_when_two_are_asked_for():
    with pytest.raises(InputError, match="corollary11 is about 3 tasks"):
        prove("corollary11", tasks=2)
