"""The LaTeX of every command compiles, fits the text of an article, and says what the table says."""

import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from boundcalc import Problem, risk
from boundcalc.cli.main import COMMANDS
from boundcalc.io.output.latex import as_latex, latex_math, latex_prose
from boundcalc.io.output.report import Report, Table
from boundcalc.markup import Math, Prose, marked

HEADLINE = "risk --spectrum powerlaw --alpha 2 --k 10"
EXAMPLES = Path(__file__).parents[2] / "examples"

# Add a line for each new command or kind of table.
COMMAND_LINES = [
    HEADLINE,
    f"{HEADLINE} --terms --n 1e15",
    "risk --spectrum .5,.3,.2 --n 1e30 --digits 30",
    "risk --spectrum .5,.3,.2 --n 20 --digits 600",
    "risk --spectrum powerlaw --d 50 --n 100 --design gaussian --terms",
    "check --spectrum .5,.3,.2 --n 20",
    "audit corollary6",
    "prove theorem2.bias lemma12 lemma13 corollary8",
    "formula theorem2",
    "formula exact --spectrum p,1-p --gamma g --sigma2 s --n n",
    "rate --spectrum 1/2,1/2 --part bias --expect 'O(1/n)'",
    "rate --spectrum powerlaw --alpha a --of joint",
    f"verify {EXAMPLES / 'corollary6-counterexample.toml'}",
    "sweep --spectrum powerlaw --over k=0:100",
    "sweep --spectrum .5,.3,.2 --over n=10:1e4:log:4 --k 1 --also-k 2 --runs 20",
    "plan --spectrum powerlaw --n 100",
    "simulate --spectrum .5,.3,.2 --n 10 --runs 50",
    "train --k 1 --images 100 --samples 50 --epochs 1 --runs 2 --methods ocl,topk",
]
NEEDS = {"train": ("torch", "mlxtend")}
SLOW = ("audit", "train")

needs_pdflatex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")


def typeset(body, folder, size=10):
    """Compile `body` in an article, with only the packages that it asks for, and return the PDF."""
    packages = "".join(re.findall(r"^% Needs (\S+)\.$", body, re.MULTILINE))
    preamble = rf"\documentclass[{size}pt]{{article}}{packages}\tracinglostchars=3"
    (folder / "t.tex").write_text(f"{preamble}\n\\begin{{document}}\n{body}\\end{{document}}\n", "utf-8")
    command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "t.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, stdin=subprocess.DEVNULL, timeout=60)
    log = (folder / "t.log").read_text("latin-1")
    assert done.returncode == 0, log[-1500:]
    assert not re.findall(r"Overfull .*", log)
    return folder / "t.pdf"


def test_every_command_has_a_line():
    assert {line.split()[0] for line in COMMAND_LINES} == set(COMMANDS)


@needs_pdflatex
@pytest.mark.parametrize(
    "line", [pytest.param(line, marks=[pytest.mark.slow] * line.startswith(SLOW)) for line in COMMAND_LINES]
)
def test_it_compiles_and_fits(cli, tmp_path, line):
    for module in NEEDS.get(line.split()[0], ()):
        pytest.importorskip(module)
    code, out, err = cli(f"{line} --format latex")
    assert code != 2, err
    assert "[U+" not in out
    typeset(out, tmp_path)


@needs_pdflatex
@pytest.mark.parametrize("size", [11, 12])
def test_it_fits_a_larger_article(cli, tmp_path, size):
    typeset(cli(f"{HEADLINE} --terms --format latex").out, tmp_path, size)


@needs_pdflatex
@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs pdftotext")
def test_the_page_shows_the_header_the_footer_and_aligned_numbers(cli, tmp_path):
    pdf = typeset(cli(f"{HEADLINE} --format latex").out, tmp_path)
    page = subprocess.run(["pdftotext", "-bbox", pdf, "-"], capture_output=True, text=True).stdout
    left = {word: float(x) for x, word in re.findall(r'xMin="([\d.]+)"[^>]*>([^<]+)<', page)[::-1]}
    assert {"reversed", "Corollary", "0.455646"} <= left.keys()
    assert left["0.430076"] == pytest.approx(left["0.0507897"], abs=0.1)  # so the points line up


@needs_pdflatex
def test_a_label_stays_text(tmp_path):
    labels = ["=1+1", "[x]", "\x1b[2J", "50%_{#}$&\\", "<b>é中", r"\input{x}", "n^2", "a--b", "W" * 90]
    tasks = [dict.fromkeys(labels[start : start + 3], 1) for start in (0, 3, 6)]
    out = "".join(risk(Problem(task, n=4), terms=True).render("latex") for task in tasks)
    typeset(out, tmp_path)
    assert r"n\textasciicircum{}2" in out
    assert r"\textbackslash{}input\{x\}" in out
    assert "a-{}-b" in out


@needs_pdflatex
def test_any_text_compiles(tmp_path):
    pieces = [*"^^()()-*_$%{}\\ ,.'²≲é中", "n", "sqrt", "log", "1e-5", "w*", "word", "x_1", " ", " "]
    draw = random.Random(0)
    texts = ["".join(draw.choices(pieces, k=draw.randint(1, 7))) for _ in range(1000)]
    table = Table(("text", "prose", "math"), [[text, Prose(text, Math(text)), Math(text)] for text in texts])
    typeset(as_latex(Report(texts, [table])), tmp_path)


@pytest.mark.parametrize(
    ("text", "latex"),
    [
        ("1.38·n^(-1/2)·log(n)^2", r"1.38\cdot n^{-1/2}\cdot\log(n)^{2}"),
        ("Theta(n^-0.4)", r"\Theta(n^{-0.4})"),
        ("Θ(n^(-1 + 1/a))", r"\Theta(n^{-1+1/a})"),
        ("mu*w^2/sqrt(n+1) <= sigma2", r"\mu\cdot w^{2}/\sqrt{n+1}\leq\sigma^2"),
        ("2.5e-7 + 1e6", r"2.5\times 10^{-7}+10^{6}"),
        ("grcl.bias ~ joint", r"\mbox{grcl.bias}\sim\mbox{joint}"),
    ],
)
def test_mathematics(text, latex):
    assert latex_math(text).replace(" ", "") == f"${latex}$".replace(" ", "")


def test_only_what_is_marked_is_set_as_mathematics():
    assert latex_prose(marked("Theorem 2: the risk is $n^(-1/2)$.")) == "Theorem 2: the risk is $n^{-1/2}$."
    assert "$" not in latex_prose("the sum of x_1.csv, with n = 1e6 and a + b")
