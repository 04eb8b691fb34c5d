import dataclasses
from collections import Counter
from decimal import Decimal
from fractions import Fraction as F

import numpy as np
import pytest
from oracles import agrees, close, reference_of

import boundcalc
from boundcalc import Problem, risk
from boundcalc.language.parser import parse
from boundcalc.language.values import value


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0.1", F(1, 10)),
        ("1_000 + 1e3 + 10^3 + 10**3", 4000),
        ("-2^2", -4),
        ("2^-1^2", F(1, 2)),
        ("2^3^2", 512),
        ("n^2/4 + n^3/2 + (n^-1)/2 + 2^-1/3", 2**10 + 2**17 + F(1, 128) + F(1, 6)),
        ("1/2/4", F(1, 8)),
        ("1 - 2 - 3", -4),
        ("2n(n+1)", 2 * 64 * 65),
        ("n^(-1/2) * sqrt(9/4)", F(3, 16)),
        ("floor(n^0.3) + ceil(log2(n)) + max(1, 2)", 3 + 6 + 2),
        ("sqrt(2)^2 - 2", 0),
    ],
)
def test_numbers_stay_exact(text, expected):
    found = value(parse(text), {"n": F(64)})
    assert isinstance(found, F)
    assert found == expected


def grcl(*spectra, **options):
    return risk(Problem(*spectra, **options)).methods.grcl


@pytest.mark.parametrize(
    "spectrum",
    [
        "5,3,2",
        "[0.5, 0.3, 0.2]",
        [0.5, 0.3, 0.2],
        (F(1, 2), Decimal("0.3"), "1/5"),
        np.array([5, 3, 2]),
        Counter("cabacabaab"),
    ],
    ids=repr,
)
def test_every_way_to_give_a_spectrum(spectrum):
    mu = [F(1, 2), F(3, 10), F(1, 5)]
    expected = reference_of([mu, mu[::-1]], [1, F(1, 2), F(1, 3)], [5, 5], 1).grcl([mu])
    assert agrees(grcl(spectrum, n=5).exact, expected)


def test_an_array_is_its_binary_value_and_a_float_its_decimal():
    assert F(1 / 49) < F(1, 49) and F(0.1) > F(1, 10)
    assert grcl(np.array([1 / 49]), n=49).memory == 0
    assert risk(Problem([0.1] * 10)).problem.tasks[0].divided_by is None
    assert risk(Problem(np.full(10, 0.1))).problem.tasks[0].divided_by is not None


def test_scaling_comes_after_the_cut_and_only_above_one():
    assert close(risk(Problem("powerlaw:1", d=3)).problem.tasks[0].divided_by, F(11, 6))
    assert risk(Problem("1/4,1/4")).problem.tasks[0].total == 0.5
    assert "Assumption 3" in risk(Problem("powerlaw", normalize=False)).warnings[0]


def test_counts_that_depend_on_n_round_down():
    assert [grcl("powerlaw", n=n, k="n^0.3").memory for n in (10**10 - 1, 10**10)] == [999, 1000]
    assert risk(Problem("1/n x n/3", n=100)).problem.d == 33


def test_a_problem_is_frozen_and_keeps_its_own_copy():
    values = np.array([0.5, 0.25])
    problem = Problem(values, k=1)
    before = risk(problem)
    values[0] = 0.1
    assert risk(problem.replace(n=1000)).methods == before.methods
    assert problem.replace(gamma=1).k is None
    for frozen in (problem, before):
        with pytest.raises(dataclasses.FrozenInstanceError):
            frozen.digits = 3


def test_a_problem_file_is_overridden_by_options_and_finds_its_own_files(cli, tmp_path):
    (tmp_path / "mu.txt").write_text("0.5\n0.3\n0.2\n")
    (tmp_path / "p.toml").write_text(
        'spectrum = "mu.txt"\nspectrum2 = [0.1, 0.2, 0.7]\ngamma = 0.1\nn = 1e1\n'
    )
    found = cli(f"risk --problem {tmp_path / 'p.toml'} --k 1 --format json").json()
    assert (
        found["methods"]
        == cli("risk --spectrum .5,.3,.2 --spectrum2 .1,.2,.7 --n 10 --k 1 --format json").json()["methods"]
    )
    (tmp_path / "p.toml").write_text("spectrum = 1\nsigma = 2\n")
    assert "did you mean sigma2?" in cli(f"risk --problem {tmp_path / 'p.toml'}").err


def test_the_public_names_exist():
    assert all(getattr(boundcalc, name) for name in boundcalc.__all__)
    assert "<table>" in risk(Problem("1"))._repr_html_()
