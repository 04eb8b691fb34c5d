"""Each command leads with its answer, and its table shows only what was asked for."""

import csv
import io

import pytest

from boundcalc.results.verdicts import tally

SMALL = "--spectrum powerlaw --d 20 --n 50"
KNOBS = "--decay 0.5 --task powerlaw:3 --average 0.5 --cycle 2"


@pytest.mark.parametrize("command", ["risk", "risk --terms", "simulate --runs 5"])
def test_people_get_labels_and_programs_get_names(cli, command):
    line = f"{command} {SMALL} --k 3"
    for form in ("table", "markdown"):
        out = cli(f"{line} --format {form}").out
        assert all(label in out for label in ("joint learning", "no memory (OCL)", "regularised (GRCL)"))
    rows = csv.DictReader(io.StringIO(cli(f"{line} --format csv").out))
    assert {row["method"] for row in rows} == {"joint", "OCL", "GRCL"}


@pytest.mark.parametrize("command", ["risk --terms", "simulate --runs 5", "sweep --over n=10,20"])
def test_no_penalty_does_not_repeat_ocl(cli, command):
    line = f"{command} --spectrum powerlaw --d 20 --reg none"
    after_the_header = cli(line).out.partition("\n\n")[2]
    assert "OCL" in after_the_header and "GRCL" not in after_the_header
    assert "grcl" in cli(f"{line} --format csv").out.lower()
    assert '"grcl"' in cli(f"{line} --format json").out


@pytest.mark.parametrize("axis", ["k=0,2", "gamma=0,1", "memory=0,2"])
def test_a_sweep_that_starts_with_no_penalty_keeps_grcl(cli, axis):
    assert "GRCL" in cli(f"sweep {SMALL} --over {axis}").out.partition("\n\n")[2]


def test_many_tasks_take_few_lines(cli):
    line = "risk --spectrum 1/2,1/2 --n 5 --k 1" + " --task 1/4,3/4" * 62
    header = cli(line).out.partition("\n\n")[0]
    assert len(header.splitlines()) <= 6 and "Tasks 3 to 63" in header and "Task 64" in header
    assert len(cli(f"{line} --format json").json()["problem"]["tasks"]) == 64


@pytest.mark.parametrize(
    "options",
    [
        "--over memory=0:30",
        "--over sigma2=1,2 --k 2 --also-k 3,4,5 --replay 5",
        f"--over sigma2=1,2 --by strength=1,2 --k 2 --project 3 --replay 5 {KNOBS}",
    ],
)
def test_a_wide_sweep_fits_in_100_columns_even_in_a_pipe(cli, options):
    code, out, _ = cli(f"sweep {SMALL} {options}")
    assert code == 0 and max(map(len, out.partition("\n\n")[2].splitlines())) <= 100


@pytest.mark.parametrize(
    ("line", "answer"),
    [
        (f"plan {SMALL} --within 100", "Cheapest: no memory at all."),
        (f"check {SMALL} --only theorem2", "On this problem, 2 statements hold."),
        (f"check {SMALL} --bound 'ocl <= 0*joint'", "On this problem, the bound fails."),
        ("audit lemma13", "lemma13 holds."),
    ],
)
def test_the_answer_comes_first(cli, line, answer):
    assert cli(line).out.splitlines()[0] == answer


def test_verify_leads_with_its_count_and_its_failures(cli, tmp_path):
    file = tmp_path / "claims.toml"
    file.write_text('spectrum = "1/2"\n[[claim]]\nvalue = "methods.ocl.exact.risk"\nat_most = 0\n')
    first, second = cli(f"verify {file}").out.splitlines()[:2]
    assert first == "Claims: 0 hold, 1 fail, 0 undecided." and second.startswith("fails: ")


def test_the_tally_names_what_needs_attention():
    verdicts = {"a": "holds", "b": "undecided", "c": "fails", "d": "fails", "e": "holds"}
    assert tally(verdicts) == "2 statements fail (c, d); b is undecided; 2 statements hold."


def test_a_plan_leaves_its_coordinates_to_json(cli):
    line = f"plan {SMALL} --budget 15"
    assert len(cli(line).out.split("\n\n")) == 3  # the header, one table and the footer
    assert cli(f"{line} --format json").json()["topk"]["indices"][:3] == [1, 2, 3]
