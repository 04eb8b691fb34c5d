"""The library's errors and warnings name arguments; the command line's name flags."""

import ast
import pickle
import re
from pathlib import Path

import pytest

import boundcalc
from boundcalc import InputError, Problem
from boundcalc.errors import blaming, mention


@pytest.mark.parametrize(
    ("option", "argument"),
    [
        ("--also-k", "`also_k`"),
        ("--k K", "`k=K`"),
        ("--within 1.1", "`within=1.1`"),
        ("--b1 1/2", "`b1='1/2'`"),
        ("--reg best:K", "`reg='best:K'`"),
        ("--drop 'row id'", "`drop='row id'`"),
        ("--task", "`tasks`"),
        ("--no-normalize", "`normalize=False`"),
    ],
)
def test_python_callers_read_arguments(option, argument):
    assert mention(option) == argument


@pytest.mark.parametrize(
    ("given", "option"),
    [({"sigma2": -1}, "sigma2"), ({"tasks": "same"}, "tasks"), ({"normalize": 3}, "normalize")],
)
def test_an_error_carries_its_option(given, option):
    with pytest.raises(InputError, match=f"^{option}: ") as refusal:
        boundcalc.risk(Problem("powerlaw", **given))
    copy = pickle.loads(pickle.dumps(refusal.value))
    assert (copy.option, str(copy)) == (option, str(refusal.value))


def test_a_file_named_like_a_flag_keeps_its_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a --k 1.csv").write_text("")
    with pytest.raises(InputError, match=r"a --k 1\.csv"):
        Problem(Path("a --k 1.csv"))


@pytest.mark.slow
def test_no_error_of_the_library_names_a_bare_flag():
    """A flag belongs in `option=`, in `mention`, or in a command line between backticks."""
    package, found = Path(boundcalc.__file__).parent, []
    for path in set(package.rglob("*.py")) - set(package.glob("cli/*.py")):
        for call in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(call, ast.Call) and getattr(call.func, "id", "").endswith("Error") and call.args:
                parts = getattr(call.args[0], "values", call.args[:1])
                text = "x".join(str(part.value) if isinstance(part, ast.Constant) else "" for part in parts)
                if re.search(r"(^|\s)--[a-z]", re.sub("`.*?`", "", text)):
                    found.append(f"{path.name}:{call.lineno}")
    assert not found


def test_each_caller_is_answered_in_its_own_terms(cli):
    assert cli("risk --spectrum powerlaw --sigma2 -1").err.startswith("error: --sigma2: ")
    with pytest.raises(InputError, match=r"^sigma2: "):
        boundcalc.risk(Problem("powerlaw", sigma2=-1))
    assert " --k " in cli("plan --spectrum .5,.5 --k 1").err
    (warning,) = boundcalc.plan(Problem(".5,.5", k=1)).warnings
    assert " `k` " in warning


def test_blame_does_not_depend_on_how_a_message_begins():
    with pytest.raises(InputError, match=r"^w: --x\.csv is empty$"), blaming("--reg"), blaming("--w"):
        raise InputError("--x.csv is empty")
    with pytest.raises(InputError, match=r"^a\.toml: equals: bad$"), blaming("a.toml"), blaming("equals"):
        raise InputError("bad")


def test_a_message_that_names_its_option_gets_no_second_name(cli):
    assert cli("sweep --spectrum .5,.5 --over k=1:2 --gamma 1").err.startswith("error: --gamma chooses")
