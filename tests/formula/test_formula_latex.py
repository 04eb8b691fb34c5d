"""Every formula compiles with pdflatex, and fits the text of an `article`."""

import re
import shutil
import subprocess

import pytest

from boundcalc import Problem, formula
from boundcalc.model.learners import LEARNERS
from boundcalc.statements.reader import STATEMENTS

pytestmark = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")

OWN = [
    {"bound": "grcl <~ joint + sum(min(mu, lambda)/sum(mu^2)) + if(n > 5, 1/n, sqrt(d))", "reg": "head"},
    {
        "bound": "max(ocl - joint, replay*projection, sum(a_b_c*exp(-mu))) <= sum(x_1^2*sqrt(ρ))^2/sum(mu)",
        "let": {
            "a_b_c": "if(mu > 2*lambda and w^2 < 1/(n*mu) or (i < log(n) and not K) or w = mu, 1, w)",
            "ρ": "(1 + mu*lambda + n*gamma^2*w^2)*(1 + keep*fresh + inv1*inv2)*(mu + lambda + gamma)^3/i",
            "x_1": "abs(w)*log(1 + n*mu + n^2*lambda^2 + n^3*gamma^3 + sigma2*q(mu)*q(lambda) + 1/i)",
        },
        "assume": "w^2 <= sigma2",
    },
    {
        "bound": "keep*inv1 + fresh <= 12*q(lambda)/(n*mu) + 144*lambda/(n*(lambda+gamma)^2)",
        "assume": "J and K",
    },
]
PROBLEMS = [
    Problem("p,1-p", gamma="lambda", sigma2="σ_x_y", n="n"),
    Problem("1/2,1/3,1/6", n=300, digits=120),
    Problem("powerlaw:alpha", "reverse:3", k="k", n="n", w="exp(-i)"),
    Problem("geometric:1/3", "1/(i^2+i+3)", n="n", gamma="n^(-1/2)"),
    Problem(",".join(f"1/{j}" for j in range(20, 50)), "same", n=4, sigma2="s"),
]


def overfull(results, folder):
    body = "\n\n".join(result.render("latex") for result in results)
    assert "U+" not in body
    preamble = r"\documentclass{article}\usepackage{amsmath,amssymb}\begin{document}"
    (folder / "all.tex").write_text(f"{preamble}\n{body}\\end{{document}}\n", "utf-8")
    run = subprocess.run(
        ["pdflatex", "-halt-on-error", "all.tex"], cwd=folder, capture_output=True, input=b""
    )
    assert run.returncode == 0, run.stdout[-2000:]
    return re.findall(rb"Overfull \\hbox.*", run.stdout)


@pytest.mark.slow
def test_general_formulas_fit(tmp_path):
    ids = dict.fromkeys([*LEARNERS, *(id.partition(".")[0] for id in STATEMENTS)])
    results = [*map(formula, ids), *(formula(**own) for own in OWN), formula("theorem2", PROBLEMS[0])]
    assert overfull(results, tmp_path) == []


@pytest.mark.slow
def test_the_formulas_of_problems_fit(tmp_path):
    results = [formula(id, problem) for id in ("exact", "theorem2", "joint") for problem in PROBLEMS]
    results += [formula("exact", design="gaussian"), formula("exact", w2="v", noise2="t", replay="M")]
    results += [formula("replay", Problem("p,1-p", n="n", w2="1,g", noise2="t", tasks=["1/4,3/4"]))]
    results += [formula(problem=Problem("p,q", "1/4,3/4", n="n", gamma="g"), **{**OWN[1], "assume": ()})]
    assert overfull(results, tmp_path) == []
