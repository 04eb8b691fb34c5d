"""The verdicts of `prove`, on the paper's statements and on users' own."""

import csv
import json
import math
import random
import shlex
import shutil
import subprocess
from dataclasses import replace

import pytest
from literal_statements import awkward_problem, broken_by
from test_docs import GENERATE, generated

from boundcalc import InputError, prove
from boundcalc.cli.main import run
from boundcalc.commands.prove import constants
from boundcalc.commands.prove.certificates import single_cases
from boundcalc.statements.reader import read_statements

SHRINK = "shrink = gamma^2/(gamma+lambda)^2 + q(lambda)"
PROBLEMS = 40
REACHABLE = 1e17  # (nμ)²⁰·q(μ) peaks at nμ = 20, and the awkward problems stop at nμ = 9


def slow(*arguments):
    return pytest.param(*arguments, marks=pytest.mark.slow)


def is_violated(found, *ids, **given):
    (statement,) = read_statements(*ids, **given).values()
    source = random.Random(0)
    return any(
        broken_by(case, found, awkward_problem(source, case.sigma))
        for case in single_cases(statement)
        for _ in range(PROBLEMS)
    )


def assert_holds_literally(found, *ids, **given):
    """No problem breaks the constants, though the same search does break each if it is 4 times too tight."""
    assert not is_violated(found, *ids, **given)
    if found.upper is not None and found.upper < REACHABLE:
        assert is_violated(replace(found, upper=found.upper / 4), *ids, **given)
    if found.lower is not None:
        assert is_violated(replace(found, lower=found.lower * 4), *ids, **given)


def assert_documented(name, found):
    (row,) = (line for line in generated("statements.md").splitlines() if line.startswith(f"| {name} |"))
    assert row.endswith(f"| {GENERATE['proved_range'](found)} |"), "run docs/generate.py"


# The extremes come from a separate search over literal sums.
@pytest.mark.parametrize(
    ("name", "least", "greatest"),
    [
        ("proposition1.bias", 1, 1),
        ("proposition1.variance", 0.2493, 1.295),
        ("theorem2.bias", 0.5, 1.564),
        slow("theorem2.variance", 0.2424, 1.306),
        slow("corollary3", 0.4848, 1.456),
        slow("corollary4", None, 1.648),
        slow("corollary6.corrected", None, 1.521),
        ("lemma12.corrected", 0.4848, 1.295),
        ("lemma13", 0.4848, 1),
        ("lemma14", 1, 1),
        ("lemma15", 0.703, 1.564),
        ("lemma16", 0.4848, 1.295),
        ("lemma17", 0.4848, 1),
    ],
)
def test_the_papers_constants_are_proved_within_a_quarter_of_those_observed(name, least, greatest):
    found = prove(name).statements[name]
    assert found.verdict == "proved"
    assert greatest <= found.upper <= (1 if greatest == 1 else 1.25 * greatest)
    assert found.lower is None if least is None else least / 1.25 <= found.lower <= least
    assert_holds_literally(found, name)
    assert_documented(name, found)


def checked(capsys, *arguments):
    code = run(["check", *arguments, "--digits", "20", "--format", "json"])
    output = json.loads(capsys.readouterr().out)
    assert output["accuracy"] == "certified"
    return code, *output["statements"].values()


@pytest.mark.parametrize("name", ["corollary6", "lemma12"])
def test_the_misprints_are_refuted_by_a_problem_that_check_confirms(name, capsys):
    result = prove(name)
    found = result.statements[name]
    assert (found.verdict, found.lower, found.upper, result.exit_code()) == ("refuted", None, None, 1)
    assert_documented(name, found)
    _, outcome = checked(capsys, "--only", name, *shlex.split(found.witness))
    assert outcome["verdict"] == "erratum"
    assert outcome["ratio"] > 1e6 if name == "corollary6" else outcome["ratio"] < 0.5


@pytest.mark.parametrize(
    "bound",
    [
        "grcl.bias ~ sum((mu+lambda)*q(mu)*gamma^2/(gamma+lambda)^2*w^2)",  # Theorem 2 without its q(λ)
        "joint.variance <~ sigma2/n",  # true of each coordinate, but not of their sum
        "joint >~ sigma2/n",
        "ocl <~ joint",
        "projection <~ joint",
        "sum(mu) <~ sum(mu/i)",
        "sum(w^2) <~ sum(w^2*gamma/gamma)",  # false only where γ = 0
        "sum(w^2) <~ sum(w^2*q(mu)/q(mu))",  # only where μ = 1
        "inv1 <~ if(mu = 1/n, 0, 1)",  # only on a tie
        "mu <~ if(mu < lambda, lambda, if(lambda < mu, mu, 0))",
        "w^2*q(mu) <~ mu + q(mu)",
        "n - 2 >~ n",  # only where n = 2
        "sum(sqrt(mu)) <~ 1",
        "grcl.variance <~ ocl.variance",
    ],
)
def test_a_false_bound_is_refuted_beyond_a_million(bound, capsys):
    found = prove(bound=bound).statements["bound"]
    assert found.verdict == "refuted"
    code, outcome = checked(capsys, "--bound", bound, "--constants", "1e-6,1e6", *shlex.split(found.witness))
    assert (code, outcome["verdict"]) == (1, "fails")


def test_a_bound_that_fails_only_on_a_frozen_coordinate_is_refuted():
    # There the ratio of the biases is 1/(1 − λ)ⁿ, which is at most 2 for λ ≤ 1/(2n). Elsewhere it is 1.
    found = prove(bound="projection.bias <= 1.1*ocl.bias", assume="lambda <= 1/(2*n)").statements["bound"]
    assert found.verdict == "refuted"
    assert 1 < found.witness_ratio <= 2 / 1.1


@pytest.mark.parametrize(
    ("bound", "options", "least", "greatest"),
    [
        ("joint.variance <~ ocl.variance", {}, None, 1),
        slow("grcl <~ joint", {"reg": "head", "assume": "w^2 <= sigma2"}, None, 1.521),
        ("keep ~ shrink", {"let": SHRINK}, 0.5, 1.564),
        slow("joint.variance ~ sigma2*sum(min(1/n, n*max(mu, lambda)^2))", {}, 0.4848, 4),
        ("joint.bias <~ sum(w^2)/n", {}, None, 0.36787),  # 1/e
        ("1 - q(mu) ~ min(1, n*mu)", {}, 0.63213, 1),  # 1 − 1/e
        ("n*mu*(n*lambda)^2 <~ (n*mu)^2 + (n*lambda)^4", {}, None, 0.5),
        ("sum(abs(w))*sqrt(sigma2) <~ sum(w^2) + sigma2*d", {}, None, 0.5),
        ("sum(mu) <~ sum(lambda)", {"assume": "mu <= 3*lambda"}, None, 3),
        ("mu >~ 1", {"assume": ["mu >= 1/sqrt(n)", "n <= 16"]}, 0.25, None),
        ("1e7*joint <~ joint", {}, None, 1e7),
        ("joint ~ max(joint.bias, joint.variance)", {}, 1, 2),
        ("joint.bias <= sum((mu+lambda)*exp(-n*(mu+lambda))*w^2)", {}, None, 1),
        ("sum(mu*w^2) <= sum(mu)*sum(w^2)", {}, None, 1),
        ("grcl.bias >= joint.bias", {}, 1, None),
        ("sum(mu^2) <~ 1", {}, None, 1),
        ("sum(if(K, 1, 0)) <= n", {}, None, 1),
        ("sum(sqrt(mu*lambda)) <~ 1", {}, None, 1),
        ("(n*mu)^20*q(mu) <~ 1", {}, None, 2.161e17),  # (20/e)²⁰
        ("mu*lambda/(mu + lambda) ~ min(mu, lambda)", {}, 0.5, 1),
    ],
)
def test_a_true_bound_is_proved_near_its_best_constants(bound, options, least, greatest):
    found = prove(bound=bound, **options).statements["bound"]
    assert found.verdict == "proved"
    assert found.upper is None if greatest is None else greatest <= found.upper <= 1.25 * greatest
    assert found.lower is None if least is None else least / 1.25 <= found.lower <= least
    assert_holds_literally(found, bound=bound, **options)


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ({"bound": "sqrt(joint) <~ sqrt(ocl)"}, "not a sum over coordinates"),
        ({"bound": "sum(w^2/d) <~ sum(w^2)"}, "cannot bound d"),
        ({"bound": "replay <~ ocl*n"}, "no bound on replay"),
        ({"bound": "log(n)^30 <~ n"}, "find no upper constant"),
        ({"bound": "joint.bias <~ 1/n", "assume": "sum(w^2) <= 1"}, "find no upper constant"),
        ({"ids": "corollary11.corrected"}, "two tasks"),
        ({"ids": "corollary8.corrected"}, "not a sum over coordinates"),
    ],
)
def test_a_bound_that_the_boxes_do_not_cover_is_proved_up_to_a_constant(given, reason):
    result = prove(**given)
    (found,) = result.statements.values()
    assert (found.verdict, found.upper, result.exit_code()) == ("proved", None, 0)
    assert reason in found.note


def test_a_sharp_bound_is_not_proved_by_its_orders():
    result = prove(bound="keep <= 1")
    found = result.statements["bound"]
    assert (found.verdict, found.bounded, result.exit_code()) == ("undecided", True, 3)
    assert "need more room" in found.note and result.certificate() is None


@pytest.mark.slow
@pytest.mark.parametrize("name", ["corollary8", "corollary11"])
def test_the_docs_give_the_verdicts_that_have_no_constants(name):
    for each, found in prove([name, f"{name}.corrected"]).statements.items():
        assert_documented(each, found)


def test_a_ratio_that_is_reported_is_not_made_by_rounding():
    assert 0.99 < prove(bound="log(1 + n*mu) <~ n*mu").statements["bound"].max_ratio <= 1


def test_a_statement_is_about_the_sigma_that_its_names_imply(tmp_path):
    assert "top k" in str(prove(bound="sum(gamma) <~ k"))
    assert "Σ = γI" in str(prove(bound="gamma*sum(mu) <~ sum(gamma)"))
    # This would hold if the γ outside the sum were read as each coordinate's own.
    (tmp_path / "own.toml").write_text('[[statement]]\nid = "a"\nbound = "gamma*sum(w^2) <~ sum(mu*w^2)"\n')
    assert run(["prove", "--statements", str(tmp_path / "own.toml"), "--reg", "head"]) in (2, 3)


@pytest.mark.slow
def test_given_constants_are_proved_or_refuted_as_they_are():
    def decided(name, constants):
        return prove(name, constants=constants).statements[name]

    found = decided("lemma16", "1/e,4/3")
    assert (found.verdict, found.lower, found.upper) == (
        "proved",
        pytest.approx(1 / math.e),
        1.3333333333333335,
    )
    assert decided("lemma16", "0,2").verdict == "proved"
    assert decided("lemma16", "1/4,1.29").witness_ratio > 1.29
    assert decided("lemma16", "0.49,2").witness_ratio < 0.49
    assert decided("lemma13", "1/100,100").upper == 1  # the printed constants must hold too
    assert decided("lemma12", "1/100,100").verdict == "refuted"


def test_within_tightens_the_constants():
    found = prove("lemma12.corrected", within=1.01).statements["lemma12.corrected"]
    assert 0.4848 / 1.01 <= found.lower <= 0.4848 and 1.295 <= found.upper <= 1.296 * 1.01


def test_the_search_stops_in_time_and_reports_its_progress():
    calls = []  # without the limit this would take days
    result = prove("theorem2.variance", within=1.001, seconds=0.3, progress=lambda *call: calls.append(call))
    assert "ran out of time" in result.statements["theorem2.variance"].note
    assert calls and all(0 <= done <= total for done, total in calls)


def test_an_interrupt_leaves_an_earlier_certificate_as_it_was(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    path = tmp_path / "proof.json"
    path.write_text("earlier")
    monkeypatch.setattr(constants, "verify", interrupt)
    assert run(["prove", "lemma13", "--certificate", str(path)]) == 130
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.slow
def test_the_data_has_a_row_for_each_statement():
    result = prove(["lemma12", "lemma13", "corollary11"])
    data = result.to_dict()["statements"]
    assert [data[name]["verdict"] for name in ("lemma12", "lemma13", "corollary11")] == [
        "refuted",
        "proved",
        "refuted",
    ]
    assert [data["lemma13"][key] for key in ("upper", "witness")] == [1, None]
    rows = csv.DictReader(result.render("csv").splitlines())
    assert {row["statement"]: row["note"] or None for row in rows} == {n: d["note"] for n, d in data.items()}
    pytest.importorskip("pandas")
    assert result.to_frame().set_index("statement").verdict.to_dict() == {
        n: d["verdict"] for n, d in data.items()
    }


def test_a_constant_is_printed_exactly():
    """4/3 is reached where μ = λ, so with 1.3333333333333333 the theorem would be false."""
    text = str(prove(bound="mu + lambda <~ mu + lambda/2", assume="lambda <= mu", constants="0,4/3"))
    assert "≤ (4/3)*(mu + lambda/2)" in text and "1.33333" not in text


def test_the_result_reads_as_a_theorem():
    result = prove(
        bound="sum(mu) <~ sum(lambda) + sum(both)", let="both = mu*lambda", assume="mu <= 3*lambda"
    )
    text, latex = result.render(), result.render("latex")
    upper = result.statements["bound"].upper
    assert f"sum(mu) ≤ {upper:g}*(sum(lambda) + sum(both))" in text
    assert "both = mu*lambda" in text and "every coordinate has\n  mu <= 3*lambda" in text
    assert rf"\sum_{{i}} \mu_i &\leq {upper:g}" in latex and r"\mu_i \leq 3\,\lambda_i" in latex


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_a_long_theorem_compiles_and_fits_the_page(tmp_path):
    long = "sqrt(" + "*".join(["mu^2*lambda^2/(mu + lambda + 1/n)^2"] * 6) + ")"
    result = prove(
        bound=f"sum(a_b*w^2) ~ sum(2*{long}*w^2)",
        let=f"a_b = {long}",
        assume=["w² != 3", "1e-300 <= mu <= 1"],
    )
    body = result.render("latex")
    assert result and r"\neq" in body
    (tmp_path / "t.tex").write_text(
        r"\documentclass{article}\usepackage{amsmath,amssymb}\begin{document}" + f"\n{body}\\end{{document}}",
        "utf-8",
    )
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "t.tex"], cwd=tmp_path, capture_output=True, input=b""
    )
    assert done.returncode == 0 and b"Overfull" not in done.stdout, done.stdout[-2000:]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"within": 1}, "within"),
        ({"seconds": 0}, "seconds"),
        ({"constants": "2,1"}, "constants"),
        ({"constants": "1,1e999"}, "constants"),
        ({"within": 2, "constants": "1,2"}, "drop one"),
        ({"recheck": "proof.json", "seconds": 1}, "takes everything from its file"),
        ({"recheck": "no/such/file"}, "cannot read"),
        ({"ids": "theorem18"}, "Gaussian"),
    ],
)
def test_bad_input_names_its_cause(given, cause):
    with pytest.raises(InputError, match=cause):
        prove(**given)


def test_a_problem_on_which_a_sharp_bound_holds_is_not_shown_as_its_witness():
    """The family breaks the bound only once n is above 10²⁰."""
    found = prove(bound="q(mu) <= q(lambda)", assume="mu >= lambda - 1e-20", seconds=20).statements["bound"]
    assert found.verdict == "refuted"
    assert found.witness is None or found.witness_ratio is None or found.witness_ratio > 1
