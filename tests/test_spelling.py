"""The library's errors and warnings name arguments; the command line's name flags."""

import pytest

import boundcalc
from boundcalc import InputError, Problem
from boundcalc.errors import blaming
from boundcalc.spelling import as_arguments


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("--sigma2: it must be positive", "sigma2: it must be positive"),
        ("--reg and --k each choose Σ", "`reg` and `k` each choose Σ"),
        ("add --design gaussian.", "add `design='gaussian'`."),
        ("--also-k adds curves; give --k K, and", "`also_k` adds curves; give `k=K`, and"),
        ("such as --d 200, or --b1 1/2", "such as `d=200`, or `b1='1/2'`"),
        ("use --reg best:K instead", "use `reg='best:K'` instead"),
        ("use `--reg diag:FILE`", "use `reg='diag:FILE'`"),
        ("try --expect 'O(1/n)' (or --within 1.1)", "try `expect='O(1/n)'` (or `within=1.1`)"),
        ("--task: too many; see --no-normalize", "tasks: too many; see `normalize=False`"),
        ("task 1's --w and task 2's --n2", "task 1's `w` and task 2's `n2`"),
        ("--w: cannot read '1 --n 2' or \"it's --k\"", "w: cannot read '1 --n 2' or \"it's --k\""),
    ],
)
def test_flags_become_arguments(written, read):
    assert as_arguments(written) == read
    assert as_arguments(read) == read


@pytest.mark.parametrize(
    "text",
    [
        "use `boundcalc simulate --design gaussian` or `sweep --over k=1:20 --runs 20`",
        "run boundcalc check theorem2 --spectrum 1/n,1-1/n --strict",
        "no ratio at --spectrum 1/2,1/4 --n 1e6 --reg l2:3",
        "the files a--n.csv, --n.csv and data/--k are empty",
    ],
)
def test_command_lines_and_file_names_stay(text):
    assert as_arguments(text) == text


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
