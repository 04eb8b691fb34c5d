import csv
import html
import io
import re
from decimal import Decimal
from fractions import Fraction as F

import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import MP, big, close, reference_of

from boundcalc import Problem, risk
from boundcalc.io.output.documents import as_html, as_markdown
from boundcalc.io.output.numbers import number, written
from boundcalc.io.output.report import CommandLine, Report, as_text

HEADLINE = "risk --spectrum powerlaw --alpha 2 --k 10"
NUMBER = r"\d+\.\d+(?:e-?\d+)?"


def test_the_headline_table(cli):
    code, out, err = cli(HEADLINE)
    rows = [line.split() for line in out.splitlines()]
    assert (code, err) == (0, "")
    assert "divided by 1.64493 to sum to 1" in out
    assert "|J| = 24 and |K| = 24 entries of at least 1/n" in out  # 6/(πi)² ≥ 1/1000 up to i = 24
    assert ["regularised", "(GRCL)", "10", "exact", "1.25442e-5", "0.0507771", "0.0507897"] in rows
    assert ["Proposition", "1", "1.24772e-5", "0.0574797", "0.0574922", "0.720"] in rows
    assert "Corollary 8: 0.0507897 ≲ 0.455646" in out


@pytest.mark.parametrize(
    "line", [f"{HEADLINE} --terms", "risk --spectrum .5,.5 --n 1e9 --digits 40", "check --spectrum powerlaw"]
)
def test_no_number_is_cut_at_60_columns(cli, monkeypatch, line):
    wide = cli(line).out
    monkeypatch.setenv("COLUMNS", "60")
    narrow = cli(line).out
    assert max(map(len, narrow.splitlines())) <= 60
    assert sorted(re.findall(NUMBER, narrow)) == sorted(re.findall(NUMBER, wide))


@pytest.mark.parametrize("form", ["table", "json", "csv", "markdown", "latex"])
def test_a_tiny_value_keeps_its_exponent(cli, form):
    out = cli(f"risk --spectrum 0.5,0.5 --spectrum2 0.3,0.7 --n 1e5 --format {form}").out
    assert re.search(r"3\.6495\d+(e|\\times 10\^\{)-30104", out)


def test_a_value_that_parsers_cannot_hold_is_given_by_its_logarithm(cli):
    exact = cli("risk --spectrum 1/2 --spectrum2 same --n 1e30 --format json").json()["methods"]["joint"][
        "exact"
    ]
    assert exact["bias"] is None
    assert abs(big(exact["bias_log10"]) + 2 * 10**30 * MP.log10(2)) < 1e-12


@given(st.fractions(max_denominator=10**6).filter(bool), st.integers(-400, 400), st.integers(1, 30))
def test_numbers_are_rounded_rightly(fraction, power, digits):
    exact = fraction * F(10) ** power
    value = number(exact, 60)
    down, nearest, up = (F(Decimal(written(value, digits, way))) for way in ("down", "nearest", "up"))
    unit = F(10) ** (Decimal(written(value, digits)).adjusted() - digits + 1)
    slack = abs(exact) / 10**60
    assert down - slack <= exact <= up + slack
    assert abs(nearest - exact) <= unit / 2 + slack
    assert up - down <= 2 * unit


def test_terms_against_the_reference():
    mu, lam, w, n = (
        [F(1, 2), F(3, 10), F(1, 10), F(1, 20)],
        [F(1, 2), F(1, 10), F(1, 3), F(1, 30)],
        [1, -2, 3, 1],
        5,
    )
    terms = risk(Problem(mu, lam, w=w, n=n, k=2, sigma2=2), terms=True).terms
    gammas = [mu[0], mu[1], 0, 0]
    alone = [
        reference_of([[m], [p]], [x], [n, n], 2).grcl([[g]])
        for m, p, x, g in zip(mu, lam, w, gammas, strict=True)
    ]
    for region, part in zip(("both", "j_only", "k_only", "rest"), alone, strict=True):
        assert close(terms.grcl.bias_by_region[region], part.bias)
        assert close(terms.grcl.variance_by_region[region], part.variance)
    task1 = sum(sum(part) * m / (m + p) for part, m, p in zip(alone, mu, lam, strict=True))
    assert close(terms.grcl.risk_by_task[0], task1)
    assert close(terms.grcl.forgetting, task1 - sum(reference_of([mu], w, [n], 2).grcl([])))
    # Task 2 alone, from the same starting point 0, has exactly the fresh noise.
    fresh = sum(
        reference_of([[0], [p]], [0], [n, n], 2).grcl([[g]]).variance * (m + p) / p
        for m, p, g in zip(mu, lam, gammas, strict=True)
    )
    assert close(terms.grcl.fresh_variance, fresh)
    assert close(terms.grcl.carried_variance, sum(part.variance for part in alone) - fresh)
    assert [c.index for c in terms.costliest] == sorted(range(1, 5), key=lambda i: -sum(alone[i - 1]))


def test_forgetting_that_nearly_cancels_is_still_right():
    lam, w = F(1, 10**25), [1]
    expected = sum(reference_of([[F(1, 2)], [lam]], w, [4, 4], 1).grcl([[0]])) / (1 + 2 * lam) - sum(
        reference_of([[F(1, 2)]], w, [4], 1).grcl([])
    )
    assert close(risk(Problem("1/2", [lam], n=4), terms=True).terms.ocl.forgetting, expected)
    assert risk(Problem("1,0", "0,1"), terms=True).terms.ocl.forgetting == 0


LABELS = ["=1+1", "[red]x[/red]", "\x1b[2J", "a|b", "50%_{#}$&\\", "<b>é中"]


@pytest.fixture
def labelled():
    return risk(
        Problem(dict(zip(LABELS[:5], range(5, 10), strict=True)), dict.fromkeys(LABELS, 1), n=4), terms=True
    )


def test_a_label_stays_text(labelled):
    assert "[red]x[/red]" in labelled.render()
    assert not any("\x1b" in labelled.render(form) for form in ("table", "json", "csv", "markdown", "latex"))
    cells = {cell for row in csv.reader(io.StringIO(labelled.render("csv"))) for cell in row}
    assert "'=1+1" in cells
    assert "a\\|b" in labelled.render("markdown")
    assert "&lt;b&gt;" in risk(Problem({"<b>": 1}), terms=True)._repr_html_()


def test_a_command_line_can_be_pasted_from_every_format():
    command = "boundcalc check --bound 'joint <~ sum(mu*w^2)' " + " ".join(["--spectrum 1/2,1/4"] * 12)
    report = Report(["Before."], [], ["Try:", CommandLine(f"  {command}")])
    assert f"\n  {command}\n" in as_text(report, width=40)
    assert f"\n```\n{command}\n```\n" in as_markdown(report)
    assert f"  {command}</pre>" in html.unescape(as_html(report))


def test_the_csv_of_terms_has_a_row_for_each_part(cli):
    pandas = pytest.importorskip("pandas")
    out = cli("risk --spectrum 1/2 --spectrum2 same --w 1 --n 1 --terms --format csv").out
    table = pandas.read_csv(io.StringIO(out)).set_index(["method", "source", "where"])
    ocl = table.sort_index().loc["OCL", "exact"]
    # Each task sees the coordinate with chance 1/2: both miss it with 1/4, and task 1 alone sees it with 1/4.
    assert ocl.loc["all", ["bias", "variance"]].tolist() == pytest.approx([1 / 4, 3 / 4])
    assert ocl.loc[["carried over", "fresh"], "variance"].tolist() == pytest.approx([1 / 4, 1 / 2])
    assert ocl.loc[["task 1", "task 2"], "risk"].tolist() == pytest.approx([1 / 2, 1 / 2])
    assert table.loc[("GRCL", "exact", "coordinate"), "share"] == pytest.approx(1)
