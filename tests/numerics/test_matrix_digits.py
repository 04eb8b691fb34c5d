"""--digits on matrices gives the digits of the matrices, not those of LAPACK."""

from fractions import Fraction

import mpmath
import numpy as np
import pytest

from boundcalc import AccuracyError, Problem, risk


def grcl(**options):
    found = risk(Problem(design="onehot", **options))
    return found.methods.grcl.exact.risk, found


def test_a_rotated_pair_has_the_right_digits_and_is_not_certified():
    g = np.array([[0.5, 0.25], [0.25, 0.25]])
    value, found = grcl(covariances=[g, g / 2], w="0,0", n=10, digits=30)
    with mpmath.workdps(40):
        assert abs(value - mpmath.mpf("0.200538218230315806042034547908")) < 1e-30
    assert found.accuracy == "estimated" and found.methods.grcl.exact.enclosure is None
    assert any("not certified" in warning for warning in found.warnings)


ROTATION = np.array([[1, 2, 2], [2, 1, -2], [2, -2, 1]], dtype=object) * Fraction(1, 3)


@pytest.mark.parametrize(
    ("mu", "lam"),
    [("1/2,1/5,1/10", "1/7,1/3,1/10"), ("1/3,1/3,1/10", "1/2,1/7,1/11"), ("1/2,1/10,0", "1/4,1/3,0")],
)
def test_an_exact_rotation_changes_nothing(mu, lam):
    pair = [ROTATION.T @ np.diag(list(map(Fraction, x.split(",")))) @ ROTATION for x in (mu, lam)]
    w = np.array([Fraction(1, 3), Fraction(2, 7), Fraction(-1)])
    value, _ = grcl(covariances=pair, w=list(ROTATION.T @ w), n=10, digits=40)
    expected, _ = grcl(spectrum=mu, spectrum2=lam, w=list(w), n=10, digits=40)
    assert abs(value - expected) < 1e-42


def test_features_that_do_not_commute_are_read_in_the_eigenbasis_of_g():
    pair = np.random.default_rng(0).integers(-3, 4, (2, 7, 4)) / 8
    value, _ = grcl(features=list(pair), w="1,0,0,0", n=20, digits=30)
    with mpmath.workdps(60):
        g, h = (mpmath.matrix(x).T * mpmath.matrix(x) / 7 for x in pair)
        mu, basis = mpmath.eigsy(g)
        lam = [(basis.T * h * basis)[i, i] for i in range(4)]
        mu, lam, w = (",".join(map(str, list(x)[::-1])) for x in (mu, lam, basis[0, :]))
    assert abs(value - grcl(spectrum=mu, spectrum2=lam, w=w, n=20, digits=30)[0]) < 1e-32


def test_digits_that_would_hang_on_rounding_are_refused():
    rotation = ROTATION.astype(float)
    pair = [rotation.T @ np.diag(x) @ rotation for x in ([0.5, 0.2, 0.1], [0.3, 0.2, 0.4])]
    with pytest.raises(AccuracyError, match="reached 9 of the 30 digits"):
        grcl(covariances=pair, n=10, digits=30)
    value, found = grcl(covariances=pair, n=10, digits=9)
    assert found.accuracy == "estimated" and found.relative_error > 1e-15
    assert abs(value - grcl(spectrum="0.5,0.2,0.1", spectrum2="0.3,0.2,0.4", n=10)[0]) < 1e-12


def test_diagonal_matrices_are_certified_as_they_are_written(tmp_path):
    (path := tmp_path / "g.csv").write_text("0.000001,0\n0,0.3\n")
    value, found = grcl(covariances=[path, path], w="1/3,1/7", n=10**6, digits=30)
    expected, _ = grcl(spectrum="0.3,1e-6", spectrum2="same", w="1/7,1/3", n=10**6, digits=30)
    assert found.accuracy == "certified" and found.problem.tasks[0].head_size == 2
    assert abs(value / expected - 1) < 1e-15 and abs(value - expected) < 1e-38
