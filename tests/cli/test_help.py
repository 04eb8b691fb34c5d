"""What --help says: its examples run, any terminal can show it, and it follows from the declarations."""

import re
from pathlib import Path

import pytest

from boundcalc import InputError, Problem
from boundcalc.cli.main import COMMANDS
from boundcalc.model.options import AXES, MEMORY, OPTIONS, SIGMA_RULES, Kind

BOXES = "╭╮╰╯│─"  # Rich draws these in ASCII where it must
SHORT_TRAINING = " --images 200 --epochs 1 --runs 1"


@pytest.fixture
def help_of(cli, monkeypatch):
    monkeypatch.setattr("typer.rich_utils.MAX_WIDTH", 400)
    monkeypatch.setenv("COLUMNS", "400")
    return lambda command: cli(f"{command} --help").out


@pytest.mark.parametrize(
    "command", [pytest.param(x, marks=pytest.mark.slow) if x == "train" else x for x in ("", *COMMANDS)]
)
def test_the_example_runs_in_an_empty_folder(cli, help_of, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = help_of(command)
    if saved := re.search(r"save these lines as (\S+):(.*?)Example:", text, re.DOTALL):
        Path(saved[1]).write_text(saved[2])
    (line,) = re.findall(r"Example: boundcalc (.*)", text)
    if command == "train":
        pytest.importorskip("torch")
        pytest.importorskip("mlxtend")
        line += SHORT_TRAINING
    done = cli(line)
    is_refuted = command in ("audit", "prove")  # their example shows a counterexample
    assert done.code == (1 if is_refuted else 0), done.err
    assert done.out


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_is_in_plain_words(help_of, command):
    text = help_of(command)
    assert not {character for character in text if not character.isascii()} - {*BOXES}
    for short, words in (("GRCL", "generalised regularised continual"), ("OCL", "ordinary continual")):
        if short in text:
            assert words in text[: text.index(short)].lower()


def test_every_option_has_its_flag_and_its_documentation(help_of):
    text = help_of("sweep")
    documented = re.findall(r"\w+", " ".join(re.findall(r"^ {4,}([\w, ]+):", Problem.__doc__, re.MULTILINE)))
    for name, option in OPTIONS.items():
        assert re.search(rf"│ --(no-)?{option.key} ", text)
        assert name in documented


@pytest.mark.parametrize("name", [name for name, option in OPTIONS.items() if option.default])
def test_a_declared_default_is_the_one_that_is_used(cli, name):
    line = "risk --spectrum powerlaw --d 20 --format csv"
    assert cli(f"{line} --{OPTIONS[name].key} {OPTIONS[name].default}").out == cli(line).out != ""


def test_every_option_of_a_learner_is_in_the_json(cli):
    names = [name for name, option in OPTIONS.items() if option.panel == MEMORY and name not in SIGMA_RULES]
    for name in names:
        given = 0.5 if OPTIONS[name].kind is Kind.NUMBER else 3
        assert (
            cli(f"risk --spectrum 1/2,1/4,1/4 --{name} {given} --format json").json()["problem"][name]
            == given
        )


def test_only_a_declared_axis_is_swept():
    from boundcalc import sweep

    assert {"memory", "noise2"} <= AXES.keys()
    with pytest.raises(InputError, match="cannot sweep 'digits'"):
        sweep(Problem("powerlaw"), "digits=1:3")
