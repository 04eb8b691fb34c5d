import csv
import io

import numpy as np
import pytest
from oracles import agrees, close

from boundcalc import InputError, Problem, risk, sweep


@pytest.mark.parametrize(
    ("over", "expected"),
    [
        ("k=1:4", [1, 2, 3, 4]),
        ("k=0:10:4", [0, 4, 8, 10]),
        ("k=3,1,n^0.5", [3, 1, 31]),
        ("n=1e2:1e5:log", [100, 1000, 10**4, 10**5]),
        ("n=100:5e3:log", [100, 1000, 5000]),
        ("n=1:100:log:5", [1, 3, 10, 32, 100]),
        ("gamma=1e-3:0.1:log", [0.001, 0.01, 0.1]),
        ("sigma2=0:1:0.3", [0, 0.3, 0.6, 0.9, 1]),
        ("alpha=1.5:2.5:lin:3", [1.5, 2, 2.5]),
        ("alpha=2:4", [2, 3, 4]),
    ],
)
def test_ranges_include_both_ends(cli, over, expected):
    rows = cli(f"sweep --spectrum powerlaw --over {over} --format json").json(float)["rows"]
    name = over.partition("=")[0]
    assert [row[name] for row in rows] == expected
    alone = cli(f"risk --spectrum powerlaw --{name} {expected[1]} --format json").json(float)
    assert close(rows[1]["methods"]["grcl"]["exact"]["risk"], alone["methods"]["grcl"]["exact"]["risk"])


@pytest.mark.parametrize(
    "options",
    [
        {"spectrum": "powerlaw", "sigma2": 3},
        {"spectrum": "powerlaw", "digits": 20, "d": 100},
        {"spectrum": "geometric:0.7", "reg": "best:1"},
        {"spectrum": np.random.default_rng(0).integers(0, 4, 9), "n": 6, "n2": 9},
        {"spectrum": "0.5,0.3,0.2", "n": "1e5"},
        {"spectrum": "0.5,0.3,0.2", "sigma2": 0, "n": 7},
        {"spectrum": "powerlaw", "tasks": ["geometric:1/2"]},
    ],
)
def test_the_shared_pass_over_k_agrees_with_single_runs(options):
    problem, kind = Problem(**options), options.get("reg", "topk:")[:4]
    for row in sweep(problem, "k", [0, 1, 2, 7, 12]).rows:
        alone = risk(problem.replace(reg=f"{kind}:{row.value}")).methods.grcl
        assert row.methods.grcl.memory == alone.memory
        for found, expected in ((row.methods.grcl.exact, alone.exact), (row.methods.grcl.bound, alone.bound)):
            assert found is expected is None or agrees(
                found, (expected.bias, expected.variance), 1e-20 if "digits" in options else 1e-12
            )


def test_csv_has_every_part(cli):
    rows = list(csv.DictReader(io.StringIO(cli("sweep --spectrum powerlaw --over k=9:10 --format csv").out)))
    assert rows[1]["k"] == "10"
    assert close(rows[1]["grcl.exact.bias"], "1.254416207330032e-5")


@pytest.mark.slow
@pytest.mark.parametrize(("suffix", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")])
def test_plots(cli, tmp_path, suffix, start):
    target = tmp_path / f"figure.{suffix}"
    assert cli(f"sweep --spectrum powerlaw --over n=10:1e4:log --plot {target}").code == 0
    assert target.read_bytes().startswith(start)
    assert list(tmp_path.iterdir()) == [target]


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ("--over k=5:1", "backwards"),
        ("--over gama=1:2", "did you mean gamma?"),
        ("--over gamma=0:1:log", "above 0"),
        ("--over alpha=1:3", "at alpha = 1"),
        ("--over k=1:3 --gamma 1", "has no k"),
        ("--over k=1:3 --plot figure.jpg", ".png"),
    ],
)
def test_refusals(cli, arguments, says):
    code, out, err = cli(f"sweep --spectrum powerlaw {arguments}")
    assert (code, out) == (2, "")
    assert says in err


def test_one_memory_axis_for_every_learner(cli):
    rows = cli("sweep --spectrum powerlaw --over memory=0,10 --format json").json()["rows"]
    assert [row["memory"] for row in rows] == [0, 10]
    for name, at_ten in {"grcl": "0.0507897", "projection": "0.0590601", "replay": "0.211658"}.items():
        assert close(rows[0]["methods"][name]["exact"]["risk"], "0.430075766986017")
        assert close(rows[1]["methods"][name]["exact"]["risk"], at_ten, 2e-6)
    assert "at memory = 11" in cli("sweep --spectrum powerlaw --n 10 --over memory=9:11").err


@pytest.mark.parametrize(("over", "by"), [("k=1:3", "n=10,100"), ("n=10,100", "k=1:3")])
def test_a_grid_has_a_row_for_each_pair(cli, over, by):
    rows = cli(f"sweep --spectrum powerlaw --over {over} --by {by} --format json").json()["rows"]
    assert sorted((row["k"], row["n"]) for row in rows) == [(k, n) for k in (1, 2, 3) for n in (10, 100)]
    for row in rows:
        methods = risk(Problem("powerlaw", k=row["k"], n=row["n"])).methods
        assert close(row["ratio_to_joint"], methods.grcl.exact.risk / methods.joint.exact.risk)


def test_a_grid_is_drawn_as_curves_or_as_a_heat_map():
    problem = Problem("0.5,0.3,0.2")
    assert len(sweep(problem, "k=0:3", by="n=10,20").plot().lines) >= 2
    heat = sweep(problem, "k=0:3", by="n", by_values=[10, 20], chart="heatmap").plot()
    assert heat.collections[0].get_array().size == 8


@pytest.mark.parametrize("by", ["k=1,2", "memory=1,2", "gamma=1,2", "n=1:2000"])
def test_a_second_axis_that_cannot_be_had(cli, by):
    result = cli(f"sweep --spectrum powerlaw --over k=0:100 --by {by}")
    assert result.code == 2 and "--by" in result.err


def test_logspace_is_rounded_to_whole_samples():
    assert [row.value for row in sweep(Problem("powerlaw"), "n", np.logspace(0, 1, 11)).rows] == [
        1,
        2,
        3,
        4,
        5,
        6,
        8,
        10,
    ]


@pytest.mark.parametrize("axes", [{"over": "replay=3"}, {"over": "n=10", "by": "replay=3"}], ids=str)
def test_a_table_has_both_the_stored_samples_and_the_risk_of_replay(axes):
    # One coordinate that every sample shows: replay ends at the mean of 3 + 10 labels, and two tasks count.
    text = sweep(Problem("1", "same", n=10, reg="none"), **axes).render("markdown")
    headings, _, row = (
        [cell.strip() for cell in line.split("|")] for line in text.splitlines() if line.startswith("|")
    )
    cells = dict(zip(headings, row, strict=True))
    assert cells["replay"] == "3"
    assert float(cells["replay risk"]) == pytest.approx(2 / 13, rel=1e-5)


@pytest.mark.parametrize("by", ["gamma=1/n,1", "k=sqrt(n),2"])
def test_a_line_along_n_cannot_be_labelled_by_a_value_that_uses_n(by):
    with pytest.raises(InputError, match="cannot depend on n"):
        sweep(Problem("powerlaw"), "n=10,100", by=by)


def test_the_first_axis_follows_the_n_of_each_line():
    rows = sweep(Problem("powerlaw"), "gamma=1/n", by="n=10,100").rows
    assert [row.value for row in rows] == [0.1, 0.01]


def test_sweeps_are_equal_if_their_rows_are():
    first, again, other = (sweep(Problem("powerlaw"), over) for over in ("k=1,2", "k=1,2", "k=1,3"))
    assert first == again != other


def test_the_default_runs_allow_for_the_costliest_point_wherever_it_stands(monkeypatch):
    monkeypatch.setattr("boundcalc.simulation.runs._USUAL_WORK", 1e7)
    problem = Problem(features=list(np.random.default_rng(0).normal(size=(2, 30, 12))))
    large, falling, small = (sweep(problem, "n", sizes).runs for sizes in ([30, 40], [30, 4], [3, 4]))
    assert large == falling < small


def test_an_infinite_risk_gets_no_simulated_mean(cli, tmp_path):
    """Least squares on n = d Gaussian samples has no finite mean. At n = 20, OCL has 2d/(n − d − 1)."""
    line = "sweep --design gaussian --spectrum uniform:10 --spectrum2 same --over n=10,20 --runs 200"
    square, tall = csv.DictReader(cli(f"{line} --format csv --plot {tmp_path / 'a.png'}").out.splitlines())
    assert (square["ocl.simulated.risk"], square["ocl.simulated.stderr"]) == ("inf", "")
    assert float(tall["ocl.simulated.risk"]) == pytest.approx(20 / 9, rel=0.1)
