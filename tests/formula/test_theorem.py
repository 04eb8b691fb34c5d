"""A theorem is the typed text in plain formats, and mathematics in LaTeX."""

import re
import shutil
import subprocess
import sys
from fractions import Fraction

import pytest

from boundcalc.commands.formula.theorem import Theorem
from boundcalc.io.output.latex import as_latex
from boundcalc.io.output.report import Report, as_text
from boundcalc.language.tree import Node
from boundcalc.statements.reader import STATEMENTS
from boundcalc.statements.vocabulary import Vocabulary


def theorem(bound, assume=(), let=None, **settings):
    words = Vocabulary(let or {})
    assumptions = [words.condition(text) for text in assume]
    return Theorem("mine", *words.relation(bound), lets=words.lets, assumptions=assumptions, **settings)


def mathematics(theorem):
    """The displays, without the spacing and the sizes of brackets."""
    displays = re.findall(r"\\begin\{align\*\}(.*?)\\end\{align\*\}", theorem.passage().latex(), re.DOTALL)
    return re.sub(r"\s|\\[,!]|\\left|\\right|&|\\mathrm", "", "".join(displays))


@pytest.mark.parametrize(
    ("bound", "latex"),
    [
        (
            "grcl <~ joint + sum(if(J, w^2, 0))/n",
            r"R_{{GRCL}}\lesssimR_{{joint}}+\frac{1}{n}\sum_{i\inJ}(w^*_i)^{2}",
        ),
        ("sum(mu*lambda/mu) <= 1", r"\frac{\mu_i\lambda_i}{\mu_i}"),  # 0/0 is 0, so this is not λ
        ("sum(q(mu)) <= 10^10^10", r"(1-\mu_i)^{n}\leq10^{10^{10}}"),
        ("log(n)^4 <~ n^0.01", r"\log(n)^{4}\lesssimn^{0.01}"),
        ("sum(if(sigma2 > 0, mu, 0)) <= 1", r"\sum_{\sigma^2>0}\mu_i"),
        ("if(2 > 0, n, 1) <= n", r"0<2"),
        ("inv1 <= 2/(n*mu)", r"\mathbb{E}[\frac{1}{N_{1,i}};\N_{1,i}>0]\leq\frac{2}{n\mu_i}"),
    ],
)
def test_the_bound_is_set_as_it_was_typed(bound, latex):
    assert latex in mathematics(theorem(bound))


@pytest.mark.parametrize(
    ("sign", "lower", "upper", "text"),
    [
        ("~", "0.391", "1.8", "0.391*joint ≤ ocl ≤ 1.8*joint"),
        ("~", None, "2", "joint ≲ ocl ≤ 2*joint"),
        ("~", None, None, "ocl ≍ joint"),
        ("<~", None, "7/3", "ocl ≤ (7/3)*joint"),
        (">~", "1e-9", None, "ocl ≥ 1e-9*joint"),
        ("<=", None, "1", "ocl ≤ joint"),
    ],
)
def test_the_constants_stand_on_their_own_sides(sign, lower, upper, text):
    proved = theorem(f"ocl {sign} joint", lower=lower and Fraction(lower), upper=upper and Fraction(upper))
    assert as_text(Report([proved.passage()])).endswith(f"\n  {text}\n")
    signs = {"≤": "leq", "≥": "geq", "≲": "lesssim", "≍": "asymp"}
    assert re.findall("|".join(signs.values()), mathematics(proved)) == [signs[c] for c in text if c in signs]


def test_the_names_of_replay_projection_and_many_tasks():
    term = Node("if", (Node("and", ("kept", "frozen")), Node("*", ("p1", "p3")), Fraction(0)))
    latex = mathematics(Theorem("t", Node("sum", (term,)), "≲", Node("*", ("M", "cut")), tasks=3))
    for part in (r"\gamma_i>0", r"i\in\mathcal{F}", "p_{1,i}p_{3,i}", r"M\mu_{{cut}}"):
        assert part in latex


def test_plain_formats_do_not_import_sympy():
    script = "import sys, boundcalc.commands.formula.theorem as t; t.Theorem('t', 'n', '≲', 'n').passage()"
    subprocess.run([sys.executable, "-c", f"{script}; sys.exit('sympy' in sys.modules)"], check=True)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_theorems_compile_and_fit(tmp_path):
    constants = {"lower": Fraction("0.196"), "upper": Fraction("1.62")}
    theorems = [
        Theorem(
            x.id, *case[:3], lets=x.lets, assumptions=case.assumptions, pointwise=x.pointwise, **constants
        )
        for x in STATEMENTS.values()
        if not x.gaussian
        for case in x.cases
    ]
    let = {"big": "mu > 2*lambda and not K", "a_b": "if(big, 1, abs(w))", "many": "n > 5", "both": "J or K"}
    bound = "max(ocl - joint, sum(a_b*exp(-mu))) <~ sum(min(mu, lambda)/sum(mu^2)) + if(many, 1/n, sqrt(2*d))"
    theorems.append(theorem(bound, ["w^2 <= sigma2 or both", "mu != 0", "if(J, mu, 1e-30) < 1/i^2"], let))
    body = as_latex(Report([each.passage() for each in theorems]))
    assert "ttfamily" not in body
    preamble = r"\documentclass{article}\usepackage{amsmath,amssymb}\begin{document}"
    (tmp_path / "t.tex").write_text(f"{preamble}\n{body}\\end{{document}}\n", "utf-8")
    run = subprocess.run(
        ["pdflatex", "-halt-on-error", "t.tex"], cwd=tmp_path, capture_output=True, input=b""
    )
    assert run.returncode == 0, run.stdout[-2000:]
    assert not re.findall(rb"Overfull \\hbox.*", run.stdout)
