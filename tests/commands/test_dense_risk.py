"""Matrices that are not one-hot get their own risk, or a refusal, and never that of another problem."""

import numpy as np
import pytest

from boundcalc import InputError, Problem, check, formula, plan, rate, risk, simulate, sweep, verify

RANDOM = np.random.default_rng(0)
ROWS = [RANDOM.uniform(-1, 2, size=(60, 4)) * scales for scales in ([3, 2, 1, 1], [1, 1, 2, 3])]
COVARIANCES = [rows.T @ rows / len(rows) for rows in ROWS]
N = 30


def agrees(simulated, expected, stderr=0):
    return abs(simulated.risk - expected) < 4 * np.hypot(simulated.stderr, stderr) < 0.1 * expected


def test_the_risk_on_features_is_that_of_least_squares_on_their_rows():
    """OCL ends as least squares on task 2's sample X, with the variance tr((G + H)(XᵀX)⁻¹)."""
    drawn = ROWS[1][RANDOM.integers(60, size=(4000, N))]
    risks = np.einsum("ij,rji->r", sum(COVARIANCES), np.linalg.inv(drawn.mT @ drawn))
    problem = Problem(features=ROWS, n=N)
    ocl = risk(problem).methods.ocl
    (row,) = sweep(problem, "k=1", runs=100).rows
    assert ocl.exact is None and row.methods.ocl.exact is None
    for simulated in (ocl.simulated, row.simulated["ocl"]):
        assert agrees(simulated, risks.mean(), risks.std() / len(risks) ** 0.5)
    assert simulate(problem, runs=2).inputs == "resampled"
    assert plan(problem.replace(design="gaussian"), budget=1, runs=16).inputs == "gaussian"


@pytest.mark.slow
def test_the_risk_on_covariances_is_the_gaussian_one_and_is_not_called_exact():
    expected = np.trace(sum(COVARIANCES) @ np.linalg.inv(COVARIANCES[1])) / (N - 4 - 1)
    problem = Problem(covariances=COVARIANCES, n=N)
    ocl, (row,) = risk(problem).methods.ocl, sweep(problem, f"n={N}").rows
    assert ocl.exact is None and row.methods.ocl.exact is None
    assert agrees(ocl.simulated, expected) and agrees(row.simulated["ocl"], expected)
    assert ocl.approximation.risk == row.methods.ocl.approximation.risk == pytest.approx(expected)
    assert risk(problem.replace(design="gaussian")).methods.ocl.exact.risk == pytest.approx(expected)


def test_an_infinite_risk_gets_no_figure():
    """With n = d, the inverse Wishart matrix has no mean."""
    found = risk(Problem(covariances=COVARIANCES, n=4), runs=20)
    assert found.methods.ocl.infinite and found.methods.ocl.simulated is None and "infinite" in str(found)
    assert found.methods.joint.simulated.risk > 0


def test_the_one_hot_design_gives_the_problem_with_the_same_diagonals():
    diagonals = [np.array([4.0, 2, 1]), np.array([1.0, 3, 2])]
    found = risk(Problem(covariances=list(map(np.diag, diagonals)), n=N, design="onehot"))
    assert found.methods.ocl.exact == risk(Problem(*diagonals, n=N)).methods.ocl.exact
    assert "another problem" in str(found)


@pytest.mark.parametrize("matrices", [{"features": ROWS}, {"covariances": COVARIANCES}])
@pytest.mark.parametrize(
    "question",
    [
        check,
        rate,
        lambda problem: check(problem, bound="joint <= ocl"),
        lambda problem: formula("ocl", problem),
        lambda problem: risk(problem, terms=True),
        lambda problem: risk(problem.replace(digits=20)),
        lambda problem: sweep(problem.replace(digits=20), "k=1,2"),
        lambda problem: risk(problem.replace(gamma="best")),
        lambda problem: risk(problem.replace(reg="best:2")),
    ],
)
def test_what_needs_an_exact_risk_is_refused(matrices, question):
    with pytest.raises(InputError, match="one-hot"):
        question(Problem(**matrices, n=N))


@pytest.mark.parametrize("claim", ['value = "methods.ocl.exact.risk"\nat_most = 9', 'bound = "joint <= ocl"'])
def test_no_claim_holds_on_another_problem(tmp_path, claim):
    for name, rows in zip("ab", ROWS, strict=True):
        np.save(tmp_path / name, rows)
    path, text = tmp_path / "claims.toml", f'features = ["a.npy", "b.npy"]\n[[claim]]\n{claim}\n'
    path.write_text(text)
    with pytest.raises(InputError, match="needs an exact risk"):
        verify(path)
    path.write_text(f'design = "onehot"\n{text}')
    assert verify(path).verdict == "holds"
