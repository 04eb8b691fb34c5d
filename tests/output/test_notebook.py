"""Results in a notebook: dicts, frames and plots."""

import os
import subprocess
import sys
from decimal import Decimal
from itertools import pairwise
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure

import boundcalc
from boundcalc import InputError, Problem
from boundcalc.io.output.chart import _STYLE, RISK_AXIS, ChartAxis, HeatMap, LineChart, Trace, draw

OPTIONS = "--spectrum .5,.3,.2 --spectrum2 .1,.2,.7"
SMALL = Problem(".5,.3,.2", ".1,.2,.7", n=10, k=1)
EXAMPLE = Path(__file__).parents[2] / "examples" / "corollary6-counterexample.toml"

RESULTS = {
    "risk": (lambda: boundcalc.risk(SMALL), ["method", "source"], 6),
    "certified": (lambda: boundcalc.risk(SMALL.replace(digits=20)), ["method", "source"], 6),
    "check": (lambda: boundcalc.check(SMALL, only="theorem2"), ["statement"], 2),
    "rate": (lambda: boundcalc.rate(SMALL), ["of"], 1),
    "sweep": (lambda: boundcalc.sweep(SMALL, "n=5,6", runs=5), ["n", "method", "source"], 18),
    "simulate": (lambda: boundcalc.simulate(SMALL, runs=5), ["method", "source"], 6),
    "verify": (lambda: boundcalc.verify(EXAMPLE), ["file", "number"], 5),
    "formula": (lambda: boundcalc.formula("joint", SMALL), ["name"], 3),
}


def test_the_dict_is_the_json(cli):
    printed = cli(f"risk {OPTIONS} --n 10 --k 1 --terms --format json")
    result = boundcalc.risk(SMALL, terms=True)
    assert result.to_dict() == printed.json(float)
    assert result.to_dict()["methods"]["grcl"]["exact"]["risk"] == result.methods.grcl.exact.risk


def test_decimals_keep_what_a_float_cannot():
    result = boundcalc.risk(Problem("1/2", "same", n=1000, digits=30))
    bias = result.to_dict(Decimal)["methods"]["joint"]["exact"]["bias"]
    assert abs(bias * 2**2000 - 1) < Decimal("1e-26")


@pytest.mark.parametrize("name", RESULTS)
def test_a_frame_has_one_row_an_observation(name):
    pytest.importorskip("pandas")
    compute, keys, count = RESULTS[name]
    frame = compute().to_frame()
    assert len(frame) == len(frame.drop_duplicates(keys)) == count
    assert not any(isinstance(cell, dict) for cell in frame.to_numpy().flat)


def test_frames_hold_the_results_numbers():
    pytest.importorskip("pandas")
    sweep = boundcalc.sweep(SMALL, "n=5,6", also_k=[2])
    frame = sweep.to_frame()
    assert frame["risk"].dtype == float
    for k, rows in ((1, frame[frame["also_k"].isna()]), (2, frame[frame["also_k"] == "2"])):
        found = rows.set_index(["n", "method", "source"])["risk"][6, "grcl", "exact"]
        assert found == pytest.approx(boundcalc.risk(SMALL.replace(n=6, k=k)).methods.grcl.exact.risk, 1e-12)
    plan = boundcalc.plan(SMALL)
    assert plan.to_frame().set_index("rule")["risk"]["best"] == plan.best.risk


def test_without_pandas_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match="pip install pandas"):
        boundcalc.risk(SMALL).to_frame()


def test_a_plot_shows_the_result_in_the_users_style():
    result = boundcalc.sweep(SMALL, "k", [2, 0, 1])
    style = {"axes.prop_cycle": "cycler(color=['red', 'blue'])", "lines.linewidth": 4, "font.size": 17}
    with matplotlib.rc_context(style):
        before = dict(dict.items(matplotlib.rcParams))  # without resolving the backend
        left, right = Figure().subplots(1, 2)
        assert result.plot(ax=right) is right
        assert dict(dict.items(matplotlib.rcParams)) == before
        line = next(line for line in right.lines if line.get_label() == "GRCL, exact")
        assert (matplotlib.colors.to_hex(line.get_color()), line.get_linewidth()) == ("#ff0000", 4)
    assert list(line.get_ydata()) == [result.rows[place].methods.grcl.exact.risk for place in (1, 2, 0)]
    assert right.xaxis.label.get_fontsize() == 17
    assert not left.lines and not left.figure.legends


@pytest.mark.slow
def test_a_plot_of_its_own_uses_the_users_backend():
    script = """
import boundcalc, matplotlib.pyplot as plt
axes = boundcalc.plan(boundcalc.Problem(".5,.3,.2")).plot()
print(axes is plt.gca(), plt.get_backend())
"""
    env = {**os.environ, "MPLBACKEND": "template"}
    done = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True)
    assert done.stdout.split() == ["True", "template"], done.stderr


@pytest.mark.slow
def test_the_plot_option_works_in_a_shell_started_from_jupyter_with_usetex(tmp_path):
    (tmp_path / "matplotlibrc").write_text("text.usetex: True\ntext.latex.preamble: \\undefined\n")
    env = {**os.environ, "MPLBACKEND": "module://matplotlib_inline.backend_inline"}
    command = [sys.executable, "-m", "boundcalc", "plan", *OPTIONS.split(), "--plot", "p.png"]
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "compute",
    [lambda: boundcalc.plan(SMALL), lambda: boundcalc.sweep(SMALL, "n=5,9", also_k=[0, 2, 3], runs=5)],
    ids=["plan", "sweep"],
)
def test_the_legend_is_small_and_within_a_column(compute):
    with matplotlib.rc_context(_STYLE):
        figure = Figure(layout="constrained")
        draw(compute()._chart(), figure.subplots(), legend_above=True)
        figure.draw_without_rendering()
    (legend,) = figure.legends
    box = legend.get_window_extent().transformed(figure.transFigure.inverted())
    assert figure.get_figwidth() <= 3.5
    assert min(text.get_fontsize() for text in legend.get_texts()) >= 7
    assert 0 <= box.x0 < box.x1 <= 1
    assert box.width * box.height < 0.15


@pytest.mark.parametrize("ends", [(2e4, 1e6), (10, 2000), (1e6, 3e6), (1e-5, 3e-4), (300, 1e4)])
def test_the_labels_of_a_logarithmic_axis_stand_apart(ends):
    with matplotlib.rc_context(_STYLE):
        axes = Figure(layout="constrained").subplots()
        draw(
            LineChart(ChartAxis("n", log=True), RISK_AXIS, [Trace("a", ends, [1, 2])]),
            axes,
            legend_above=True,
        )
        axes.figure.draw_without_rendering()
        low, high = axes.get_xlim()
        shown = [text for text in axes.get_xticklabels() if low <= text.get_position()[0] <= high]
        boxes = [text.get_window_extent() for text in shown if text.get_text()]
    assert len(boxes) >= 2
    assert all(left.x1 < right.x0 for left, right in pairwise(boxes))


def test_a_heat_map_puts_each_value_around_its_point():
    axes = Figure().subplots()
    x, y = ChartAxis("n", log=True), ChartAxis("k", whole=True)
    draw(HeatMap(x, y, RISK_AXIS, [1, 100], [0, 2, 6], [[1, 2], [3, None], [5, 6]]), axes, legend_above=True)
    (mesh,) = axes.collections
    corners = mesh.get_coordinates()
    assert np.allclose(corners[0, :, 0], [0.1, 10, 1000])
    assert np.allclose(corners[:, 0, 1], [-1, 1, 4, 8])
    assert mesh.get_array().tolist() == [[1, 2], [3, None], [5, 6]]


def test_a_plot_with_nothing_to_draw_is_refused():
    with pytest.raises(InputError, match="nothing to draw"):
        boundcalc.sweep(SMALL.replace(w="0,0,0", sigma2=0), "n=5,6").plot(Figure().subplots())
