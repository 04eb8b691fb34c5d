"""Which coordinate each entry of w* or Σ goes to, and what is said about it."""

from pathlib import Path

import numpy as np
import pytest

from boundcalc import InputError, Problem, risk

RISING = {"ash": 10, "elm": 20, "oak": 70}
FALLING = {"oak": 60, "elm": 30, "ash": 10}


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def grcl(*spectra, **options):
    return risk(Problem(*spectra, n=10, **options)).methods.grcl.exact.risk


def test_a_weight_that_equals_the_sum_of_the_others_is_kept():
    Path("w.csv").write_text("word,w\nx,1\ny,-3\nall,-2\n")
    assert grcl({"x": 7, "y": 2, "all": 1}, w="w.csv") == grcl("7,2,1", w="1,-3,-2")
    assert grcl({"x": 7, "y": 2}, w="w.csv") == grcl("7,2", w="1,-3")


def test_a_repeated_weight_is_refused():
    Path("w.csv").write_text("word,w\noak,1\nelm,2\nash,3\noak,1\n")
    with pytest.raises(InputError, match=r"line 5.*'oak' is repeated"):
        Problem(FALLING, w="w.csv")


@pytest.mark.parametrize(
    "options",
    [
        {"w": np.array([10, 0, 0])},
        {"w": "10,0,0"},
        {"w": "1 x 2, 3"},
        {"w2": [1, 2]},
        {"reg": "diag:1,2,3"},
        {"tasks": ["0.1,0.2,0.7"]},
    ],
    ids=str,
)
def test_values_without_labels_need_the_rows_in_sorted_order(options):
    with pytest.raises(InputError, match=r"no labels.*row 3 of the data is sorted to place 1"):
        Problem(RISING, FALLING, **options)
    assert grcl(dict(reversed(RISING.items())), FALLING, **options) == grcl("70,20,10", "60,30,10", **options)


@pytest.mark.parametrize("w", ["1/i", "1", "2 x 3", "1,5,1", "1 x 1e9, 2", "1 x n/5, 3", np.ones(3)], ids=str)
def test_formulas_and_values_with_one_pairing_follow_the_sorted_labels(w):
    assert grcl(RISING, FALLING, w=w) == grcl("70,20,10", "60,30,10", w=w)


def test_ties_that_task_2_reorders_count_as_another_order():
    tasks = {"oak": 7, "ash": 1, "elm": 1}, {"elm": 5, "yew": 2}
    with pytest.raises(InputError, match="ties"):
        Problem(*tasks, w="1,2,3,4")
    assert grcl(*tasks, w="1,2,2,4") == grcl("7,1,1,0", "0,5,0,2", w="1,2,2,4")


def test_a_sigma_that_goes_on_past_the_labels_is_in_their_sorted_order():
    """`plan` saves such a Σ without labels, since its last coordinates have none."""
    assert grcl(RISING, "powerlaw", reg=[1, 2, 3, 4]) == grcl("70,20,10", "powerlaw", reg=[1, 2, 3, 4])


def test_labels_that_match_mostly_up_to_case_are_refused():
    capitals = {"Oak": 7, "Elm": 2, "ash": 1}
    for options in {"spectrum2": capitals}, {"w": capitals}, {"reg": capitals}, {"tasks": [capitals]}:
        with pytest.raises(InputError, match=r"2 labels.*case.*'Oak' for 'oak'"):
            Problem(FALLING, **options)
    assert risk(Problem(FALLING, {"Oak": 7, "elm": 2})).problem.d == 4
    assert risk(Problem(FALLING | {"Oak": 0, "Elm": 0}, capitals | {"oak": 0, "elm": 0})).problem.d == 5


def test_weights_need_a_label_of_the_tasks():
    with pytest.raises(InputError, match=r"No task has any label.*'yew'"):
        Problem(FALLING, w={"yew": 1})
    assert grcl(FALLING, w={"yew": 1, "elm": 2}) == grcl("60,30,10", w="0,2,0")


@pytest.mark.parametrize(
    "tasks", [{"spectrum": FALLING}, {"features": [np.eye(3)] * 2}], ids=["counts", "matrix"]
)
@pytest.mark.parametrize(
    ("w", "is_short", "warns"),
    [
        ("1", 1, 1),
        ("1,0", 1, 0),
        ("0", 1, 0),
        ("1 x 2", 1, 0),
        ("1,2,3", 0, 0),
        ("i^0", 0, 0),
        (np.ones(3), 0, 0),
    ],
    ids=str,
)
def test_the_header_says_that_zeros_follow_a_short_list(tasks, w, is_short, warns):
    result = risk(Problem(**tasks, w=w))
    assert (f"w* = {w}, then zeros" in result.render()) == is_short
    assert "zeros" not in result.render("json")
    assert sum("write i^0" in warning for warning in result.warnings) == warns


def test_one_weight_is_short_only_if_there_are_more_coordinates():
    assert not risk(Problem("1", w=1)).warnings
    result = risk(Problem("powerlaw", w2=2))
    assert "After task 1: w* = 2, then zeros" in result.render()
    assert "one number" not in str(result.warnings)  # The warning is for those who bring data.
