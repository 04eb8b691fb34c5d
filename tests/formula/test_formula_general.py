"""General statements, the Gaussian design, and the formats."""

import csv
import io
from fractions import Fraction

import pytest
import sympy

from boundcalc import Problem, check, formula, risk
from boundcalc.model.learners import LEARNERS
from boundcalc.statements.reader import STATEMENTS
from boundcalc.statements.statement import CaseText, Statement

VECTORS = {
    "mu": "36/49,9/49,4/49",
    "lambda": "1/3,1/12,7/12",
    "p1": "36/49,9/49,4/49",
    "p2": "1/3,1/12,7/12",
    "p3": "1/2,0,1/2",
    "w": "1,-1/2,2",
    "gamma": "1/5,0,2",
}
SCALARS = {"n": 3, "d": 3, "sigma2": "2/3", "gamma": "1/5", "k": 1, "alpha": 2}
PROBLEM = Problem("powerlaw", VECTORS["lambda"], d=3, n=3, sigma2="2/3", w=VECTORS["w"])


def filled(expression, vectors=VECTORS, index=None, **scalars):
    """With the numbers put in, and the sums and maxima over i carried out."""
    values = {**SCALARS, **scalars}

    def walk(part, i):
        if part.is_Indexed:
            return sympy.Rational(vectors[part.base.name].split(",")[i - 1])
        if part.is_Symbol:
            return sympy.S(i) if part.name == "i" else sympy.S(values.get(part.name, part))
        if isinstance(part, sympy.Piecewise):
            return walk(next(value for value, where in part.args if walk(where, i)), i)
        if part.func.__name__ in ("Sum", "maximum") and part.args[1][0].name == "i":
            terms = [walk(part.args[0], j) for j in range(1, values["d"] + 1)]
            return sum(terms) if isinstance(part, sympy.Sum) else max(terms)
        return part.func(*(walk(argument, i) for argument in part.args)).doit() if part.args else part

    return walk(expression, index)


def read(cli, line):
    run = cli(f"formula {line} --format json")
    assert run.code == 0, run.err
    return {name: sympy.sympify(text) for name, text in run.json()["expressions"].items()}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("id", "method", "source"),
    [
        ("exact", "grcl", "exact"),
        ("joint", "joint", "exact"),
        ("proposition1", "joint", "bound"),
        ("theorem2", "grcl", "bound"),
    ],
)
def test_a_general_risk_gives_the_numbers_of_a_problem(cli, id, method, source):
    expected = getattr(getattr(risk(PROBLEM.replace(reg=f"diag:{VECTORS['gamma']}")).methods, method), source)
    found = read(cli, id)
    assert list(found) == ["bias", "variance", "risk"]
    for part, expression in found.items():
        assert float(filled(expression)) == pytest.approx(getattr(expected, part), rel=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("id", "changes"),
    [
        ("corollary3", {"reg": "none"}),
        ("corollary4", {"gamma": "1/5"}),
        ("corollary6", {}),
        ("corollary8", {"k": 1}),
        ("corollary11", {"tasks": [VECTORS["p3"]]}),
    ],
)
def test_a_general_corollary_gives_the_numbers_of_a_problem(cli, id, changes):
    expected, found = risk(PROBLEM.replace(**changes)).corollaries, read(cli, id)
    assert len(found) == len(expected)
    for name, expression in found.items():
        bound = expected[name.replace("risk", id).replace("_", ".")].bound
        assert float(filled(expression)) == pytest.approx(bound, rel=1e-12)


def test_lemma_12_fails_as_printed_and_holds_as_corrected(cli):
    found = read(cli, "lemma12")
    at = {
        name: filled(x, {"mu": "1", "lambda": "1/15"}, 1, n=15) for name, x in found.items() if "_2" in name
    }
    assert at["applies_2"]
    assert float(at["exact_2"]) == pytest.approx(0.49903, abs=1e-5)
    assert at["lower_2_corrected"] < at["exact_2"] < at["lower_2"] == Fraction(1, 2)
    assert "Erratum" in cli("formula lemma12").out


def test_an_irrational_constant_is_written_in_closed_form(cli):
    found = read(cli, "lemma13")
    assert found["lower_1"] / found["upper_1"] == 1 / sympy.E


def test_theorem_2_reads_as_in_the_paper():
    text = formula("theorem2").render()
    assert "V_GRCL ≍ σ² ∑_i (μ_i + λ_i) (shrink_i first_i + second_i)" in text
    assert "J        = {i : μ_i ≥ 1/n}" in text
    assert "n ≥ 2" in text
    assert "σ² ∑_i (μ_i + λ_i) E[1/(N1_i + N2_i); N1_i + N2_i > 0]" in formula("joint").render()
    assert "(σ²/n) (∑_{i ∈ K} μ_i/λ_i + n² ∑_{i ∈ J ∖ K} μ_i λ_i)" in formula("corollary3").render()


def test_a_new_theorem_in_the_registry_gets_its_formula(monkeypatch):
    theorem = Statement(
        id="theorem99",
        title="Theorem 99",
        summary="made up",
        texts=(CaseText("grcl <~ joint + n*sum(clash)"),),
        let={"clash": "if(J and K, mu*lambda, mu)"},
    )
    monkeypatch.setitem(STATEMENTS, theorem.id, theorem)
    assert "R_GRCL ≲ R_joint + n ∑_i clash_i" in formula("theorem99").render()
    expected = formula("joint", PROBLEM).expressions["risk"] + 3 * sympy.Rational(12 + 9 + 4, 49)
    assert formula("theorem99", PROBLEM).expressions["risk"] == expected
    assert filled(formula("theorem99").expressions["risk"]) == expected


def test_gaussian_ocl_is_the_wishart_formula(cli):
    n, s, a, b, c, d = sympy.symbols("n s a b c d", positive=True)
    found = read(cli, "exact --design gaussian --spectrum a,b --spectrum2 c,d --n n --sigma2 s")
    assert sympy.simplify(found["risk"] - s * (2 + a / c + b / d) / (n - 3)) == 0


@pytest.mark.slow
def test_the_general_gaussian_risk_is_the_wishart_formula(cli):
    general = read(cli, "exact --design gaussian")["risk"]
    assert filled(general, {"mu": "2,3", "lambda": "1,6"}, d=2, n=10, sigma2=1) == sympy.Rational(9, 14)


def test_gaussian_tasks_with_other_supports_agree_with_the_engine():
    problem = Problem("1,2,0,3", "0,1/2,4", tasks=["1,1"], design="gaussian", n=9, n2=7, w="1,2,3,4")
    expected = risk(problem).methods.ocl.exact.risk
    assert float(formula("exact", problem).expressions["risk"]) == pytest.approx(expected, rel=1e-12)


LONG = {
    "mu": ",".join(["1", "1/2"] + ["1/50"] * 10),
    "lambda": ",".join(["1/40"] + ["2"] + ["1/30"] * 9 + ["1"]),
}
LONG["w"] = ",".join(f"1/{i}" for i in range(1, 13))


@pytest.mark.slow
@pytest.mark.parametrize("id", ["theorem18", "theorem19"])
def test_gaussian_theorems_agree_with_the_engine(cli, id):
    problem = Problem(LONG["mu"], LONG["lambda"], n=4, sigma2="2/3", design="gaussian")
    expected = risk(problem).task1.bounds
    general, own = read(cli, id), formula(id, problem.replace(sigma2="s")).expressions
    for key in (key for key in expected if key.startswith(id)):
        name = key.partition(".")[2].replace(".", "_")
        found = filled(general[name], LONG, d=12, n=4, mu_J="1/2", lambda_K=1)
        assert found == filled(own[name], s="2/3")
        assert float(found) == pytest.approx(expected[key], rel=1e-11)


@pytest.mark.slow
def test_the_gaussian_approximation_is_marked_and_agrees_with_the_engine(cli):
    assert "neither exact nor a bound" in cli("formula exact --design gaussian").out
    vectors = {"mu": ",".join(["1/2"] * 60), "lambda": ",".join(["2"] * 60), "w": ",".join(["1"] * 60)}
    point = {"d": 60, "n": 20, "z_1": 1, "z_2": 4, "sigma2": 1}
    found = read(cli, "exact --design gaussian")
    assert (
        filled(found["z_1_equation"], vectors, **point)
        == filled(found["z_2_equation"], vectors, **point)
        == 0
    )
    nearly = Problem("1/2 x 60", "2 x 59, 2 - 1e-12", w="i^0", n=20, design="gaussian")  # not isotropic
    expected = risk(nearly).methods.ocl.approximation
    found_variance = filled(found["variance_approximation"], vectors, **point)
    assert float(found_variance) == pytest.approx(expected.variance, rel=1e-9)


def test_csv_and_markdown_and_ascii(cli):
    line = "formula exact --spectrum 1/2,1/3,1/6 --n n --k 1 --at n=3"
    *_, last = csv.DictReader(io.StringIO(cli(f"{line} --format csv").out))
    assert sympy.sympify(last["expression"]) == sympy.Rational(27552085, 20575296)
    assert float(last["value"]) == pytest.approx(27552085 / 20575296, rel=1e-12)
    assert r"\frac{27552085}{20575296}" in cli(f"{line} --format markdown").out
    text = formula("theorem2").render(encoding="ascii")
    assert text.isascii() and "\\u" not in text


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("differ", [{}, {"w2": "v", "noise2": "t"}], ids=["alike", "differ"])
def test_every_learner_in_general_gives_the_numbers_of_a_problem(learner, differ):
    vectors = {"mu": "2/3,1/4,0,0", "lambda": "0,1/2,1/3,0", "w": "1,-1/2,2,1", "gamma": "1/5,2,0,0"}
    vectors["v"] = "3,1,-1,2"
    later = {"w2": vectors["v"], "noise2": 5} if differ else {}
    problem = PROBLEM.replace(spectrum=vectors["mu"], spectrum2=vectors["lambda"], w=vectors["w"], d=4)
    result = risk(
        problem.replace(reg=f"diag:{vectors['gamma']}", replay=1, project=3, average="1/3", **later)
    )
    found = formula(learner, **differ).expressions
    expected = {**vars(getattr(result.methods, learner).exact), "floor": result.floor}
    for name in ["bias", "variance", *["floor"] * bool(differ)]:
        value = filled(found[name], vectors, d=4, M=1, K=3, t=5, eta="1/3")
        assert float(value) == pytest.approx(expected[name], rel=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize(
    "bound",
    [
        "grcl.bias ~ sum((mu+lambda)*q(mu)*(gamma^2/(gamma+lambda)^2 + q(lambda))*w^2)",
        "sum(mu/mu) <= sum(h*abs(w)) + sum(lambda*(mu/lambda))",
        "ocl - joint.bias <~ sum(min(mu, lambda)/sum(if(J, h, mu))) + if(n > 5, 1/n, sqrt(d))",
        "sum(mu*log(1 + 1/mu)) <~ sum(if(mu = lambda or i < 2, keep*inv1, fresh + unseen2))",
    ],
)
def test_a_general_bound_gives_the_numbers_of_check_where_entries_are_zero(bound):
    vectors = {"mu": "2/3,1/4,0,0", "lambda": "0,1/2,1/3,0", "w": "1,-1/2,2,1", "gamma": "0,2,1/5,0"}
    problem = PROBLEM.replace(spectrum=vectors["mu"], spectrum2=vectors["lambda"], w=vectors["w"], d=4)
    given = {"bound": bound, "let": {"h": "mu*lambda/(mu+lambda)"}}
    expected = check(problem.replace(reg=f"diag:{vectors['gamma']}"), **given).statements["bound"]
    for name, expression in formula(**given).expressions.items():
        entries = {x.base: vectors[x.base.name].split(",") for x in expression.atoms(sympy.Indexed)}
        written = expression.subs(
            {
                s: {**SCALARS, "d": 4}[s.name]
                for s in expression.free_symbols
                if s.name in SCALARS and s.is_positive
            }
        ).doit()
        value = written.subs(
            {base[i + 1]: sympy.Rational(x) for base in entries for i, x in enumerate(entries[base])},
            simultaneous=True,
        )
        assert float(value) == pytest.approx(getattr(expected, name), rel=1e-11)


def test_a_kind_of_sigma_or_a_size_needs_no_problem(cli):
    assert "∑_{i ∈ J} μ_i" in cli("formula --bound 'grcl <~ sum(gamma)' --reg head").out
    assert "Bin(n − m, μ_i)" in cli("formula replay --replay m").out


@pytest.mark.parametrize(
    ("arguments", "shown", "symbol"),
    [
        ({"id": "projection"}, "k", "K"),
        ({"bound": "sum(if(K, 1, 0)) <~ projection"}, "k", "K_0"),
        ({"bound": "grcl <~ projection", "reg": "topk"}, "k_0", "K"),
        ({"id": "projection", "ridge": "k"}, "k_0", "K"),
        ({"id": "projection", "project": "m"}, "m", "m"),
    ],
)
def test_the_size_of_projection_is_never_written_like_the_set_or_the_rank(arguments, shown, symbol):
    result = formula(**arguments)
    assert result.symbols[shown].startswith("the number of frozen coordinates")
    assert "K" not in result.symbols
    assert sympy.Symbol(symbol, positive=True) in sympy.Tuple(*result.expressions.values()).free_symbols


@pytest.mark.parametrize("letter", ["alpha", "k", "cut"])
def test_a_symbol_has_the_meaning_that_the_user_gave_it(letter):
    assert "the ridge of every fit" in formula("ocl", ridge=letter).symbols.values()


def test_a_file_does_not_take_the_place_of_a_vector_of_its_name(tmp_path, monkeypatch):
    (tmp_path / "v").write_text("1\n2\n")
    monkeypatch.chdir(tmp_path)
    assert formula("ocl", w2="v").symbols["v_i"] == "the true parameter of the later tasks"
