"""Files that users stored with a release still open whole.

In stored/, each release wrote the Σ in its own folder, by `plan --budget 2 --save-reg`, and accepted the TOML
files there. Never write those again with later code. The certificate is in proving/test_forgeries.py.
"""

from pathlib import Path

import numpy as np
import pytest

from boundcalc import Problem, risk, simulate, verify

STORED = Path(__file__).with_name("stored")
RELEASES = ["0.1.0", "0.2.0"]
LOGIN, SECOND, THIRD = "0.48680075561157604", "0.28059944175624746", "0.12427744981243341"
"""The γ in the files, as they are written there."""


@pytest.fixture(autouse=True)
def _beside_the_files(monkeypatch):
    monkeypatch.chdir(STORED)


def grcl(*spectra, **options):
    return risk(Problem(*spectra, n=40, **options)).methods.grcl.exact.risk


@pytest.mark.parametrize("file", ["0.1.0/labelled.csv", "0.2.0/labelled.csv", "labelled.json"])
def test_a_sigma_with_labels_finds_its_coordinates(file):
    typed = grcl(".5,.3,.15,.05", ".01,.02,.6,.37", w="i^0", reg=f"diag:{LOGIN},{SECOND},0,0")
    assert grcl("before.csv", "after.csv", w="i^0", reg=f"diag:{file}") == pytest.approx(typed, rel=1e-12)


@pytest.mark.parametrize("reg", ["diag:0.1.0/plain.csv", "diag:0.2.0/plain.csv", "matrix:0.2.0/onehot.npz"])
def test_a_sigma_without_labels_keeps_its_places(reg):
    spectra = ".5,.3,.15,.05", ".01,.6,.02,.37"
    typed = grcl(*spectra, reg=f"diag:{LOGIN},0,{THIRD},0")
    assert grcl(*spectra, reg=reg) == pytest.approx(typed, rel=1e-12)


@pytest.mark.parametrize("reg", ["diag:0.2.0/dense.csv", "matrix:0.2.0/dense.npz"])
def test_a_sigma_of_features_is_still_their_top_two_directions(reg):
    saved, made_anew = (
        simulate(Problem(features=["first.csv", "second.csv"], n=12, reg=each), runs=8).methods.grcl
        for each in (reg, "population:2")
    )
    np.testing.assert_allclose(saved.simulated.risk, made_anew.simulated.risk, rtol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("release", RELEASES)
def test_the_claims_of_a_problem_file_still_hold(release):
    assert [claim.verdict for claim in verify(f"{release}/problem.toml").claims] == ["holds"] * 3


def test_a_statement_file_keeps_its_abbreviations_hypotheses_and_sigma(cli):
    """The first is false without its Σ, and the second without its hypothesis."""
    done = cli("prove --statements 0.2.0/statements.toml --up-to-constant --format json")
    verdicts = {name: found["verdict"] for name, found in done.json()["statements"].items()}
    assert verdicts == {"held": "proved", "rare": "proved"}
