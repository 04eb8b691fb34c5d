import math
import runpy
from pathlib import Path

import numpy as np
import pytest

from boundcalc import InputError, Problem, risk, simulate

METHODS = ("joint", "ocl", "grcl")
SPECTRA = {
    "distinct": ([0.4, 0.3, 0.15, 0.1, 0.01], [0.02, 0.1, 0.2, 0.25, 0.4]),
    "repeated": ([0.3, 0.3, 0.1, 0.1, 0.1], [0.2, 0.05, 0.4, 0.2, 0.05]),
    "deficient": ([0.6, 0.3, 0, 0, 0], [0, 0.2, 0.5, 0.1, 0]),
    "wide range": ([0.9, 1e-3, 1e-6, 1e-9, 1e-11], [1e-9, 1e-6, 1e-3, 0.5, 1e-11]),
}


def rotation(size, seed=0):
    return np.linalg.qr(np.random.default_rng(seed).normal(size=(size, size)))[0]


def covariances(spectra, basis):
    return [basis * np.array(spectrum) @ basis.T for spectrum in spectra]


def skew_features(rows=40, columns=5):
    random = np.random.default_rng(3)
    return [random.normal(size=(rows, columns)) @ random.normal(size=(columns, columns)) for _ in range(2)]


def risks(problem):
    methods = risk(problem.replace(design="onehot")).methods
    return [getattr(methods, name).exact.risk for name in METHODS]


@pytest.mark.parametrize("name", SPECTRA)
@pytest.mark.parametrize("kind", ["covariances", "features", "diagonal"])
def test_commuting_matrices_give_the_risk_of_their_spectra(name, kind):
    spectra, w = np.array(SPECTRA[name]), np.array([1.0, -2, 3, 0.5, 1])
    basis = np.eye(5)[::-1] if kind == "diagonal" else rotation(5)
    if kind == "features":
        given = {kind: [rotation(9, 1)[:, :5] * np.sqrt(9 * spectrum) @ basis.T for spectrum in spectra]}
    else:
        given = {"covariances": covariances(spectra, basis)}
    matrices, plain = Problem(**given, n=30, k=1), Problem(*spectra, n=30, k=1)
    assert risks(matrices) == pytest.approx(risks(plain), rel=1e-9)
    assert risks(matrices.replace(w=basis @ w)) == pytest.approx(risks(plain.replace(w=w)), rel=1e-9)
    summary = risk(matrices.replace(design="onehot")).problem
    assert summary.matrices.commute
    assert summary.matrices.ranks == tuple(np.count_nonzero(spectra, axis=1))
    assert summary.d == np.count_nonzero(spectra.sum(axis=0))


@pytest.mark.parametrize("seed", range(5))
def test_an_eigenvalue_that_ties_with_1_over_n_is_in_the_head(seed):
    given = covariances([[1 / 3, 1 / 7, 1 / 7, 1 / 8], [1 / 7] * 4], rotation(4, seed))
    assert [task.head_size for task in risk(Problem(covariances=given, n=7)).problem.tasks] == [3, 4]


def test_single_precision_still_commutes():
    given = [matrix.astype(np.float32) for matrix in covariances(SPECTRA["repeated"], rotation(5))]
    assert risk(Problem(covariances=given)).problem.matrices.commute
    assert risks(Problem(covariances=given, n=30, k=2)) == pytest.approx(
        risks(Problem(*SPECTRA["repeated"], n=30, k=2)), rel=1e-5
    )


@pytest.mark.parametrize(("rows", "columns"), [(40, 5), (4, 30)])
def test_matrices_that_do_not_commute(rows, columns):
    features = [x / np.linalg.norm(x) for x in skew_features(rows, columns)]
    g, h = (x.T @ x / rows for x in features)
    result = risk(Problem(features=features, design="onehot"))
    summary, norm = result.problem.matrices, np.linalg.norm
    assert summary.commutator == pytest.approx(norm(g @ h - h @ g) / (2**0.5 * norm(g) * norm(h)))
    assert (summary.commute, summary.one_hot) == (False, False)
    assert "not one-hot" in result.warnings[0]
    assert [task.total for task in result.problem.tasks] == pytest.approx([np.trace(g), np.trace(h)])
    assert result.problem.d == min(2 * rows, columns)
    if rows > columns:
        mu, basis = np.linalg.eigh(g)
        lam = np.diag(basis.T @ h @ basis)
        assert summary.off_diagonal == pytest.approx(math.sqrt(1 - lam @ lam / norm(h) ** 2))
        assert risks(Problem(features=features)) == pytest.approx(risks(Problem(mu[::-1], lam[::-1])))


def one_hot_rows(counts, basis):
    return np.repeat(np.vstack([basis, 0 * basis[0]]), counts, axis=0)


@pytest.mark.slow
def test_one_hot_rows_are_recognised_and_resampling_them_is_the_one_hot_design():
    basis = rotation(3)
    features = [one_hot_rows([6, 3, 1, 0], basis), -one_hot_rows([1, 0, 7, 2], basis)]
    problem = Problem(features=features, n=8, reg="head")
    assert risk(problem).problem.matrices.one_hot
    assert not risk(problem).warnings
    assert risk(Problem(features=[x / 2 for x in features])).problem.matrices.one_hot is False
    assert risk(Problem(covariances=[x.T @ x / 10 for x in features])).problem.matrices.one_hot is None
    found = simulate(problem, runs=400, resample=True).methods
    for name, exact in zip(METHODS, risks(Problem("0.6,0.3,0.1", "0.1,0,0.7", n=8)), strict=True):
        simulated = getattr(found, name).simulated
        assert abs(simulated.risk - exact) < 4 * simulated.stderr < 0.2 * exact


def test_simulation_uses_the_matrices_as_they_are():
    g, h = (x.T @ x / len(x) for x in skew_features())
    result = simulate(Problem(covariances=[g, h], n=30), runs=300)
    found = result.methods.ocl
    expected = (5 + np.trace(np.linalg.solve(h, g))) / (30 - 5 - 1)
    assert (result.inputs, found.exact.risk) == ("gaussian", pytest.approx(expected))
    assert abs(found.simulated.risk - expected) < 4 * found.simulated.stderr < 0.15 * expected


@pytest.mark.slow
@pytest.mark.parametrize("resample", [False, True])
@pytest.mark.parametrize(("rows", "columns", "n"), [(40, 5, 30), (12, 40, 5)])
def test_simulation_agrees_with_literal_fits(rows, columns, n, resample):
    features, random, k, runs = skew_features(rows, columns), np.random.default_rng(0), 2, 600
    w, total, literal = random.normal(size=columns), sum(x.T @ x / rows for x in features), []
    for _ in range(runs):
        x1, x2 = (
            x[random.integers(0, rows, n)] if resample else random.normal(size=(n, rows)) @ x / rows**0.5
            for x in features
        )
        y1, y2 = (x @ w + random.normal(size=n) for x in (x1, x2))
        first = np.linalg.lstsq(x1, y1)[0]
        _, sizes, directions = np.linalg.svd(x1, full_matrices=False)
        anchored = np.vstack([x2, sizes[:k, None] * directions[:k]])
        fits = [
            np.linalg.lstsq(np.vstack([x1, x2]), np.r_[y1, y2])[0],
            first + np.linalg.lstsq(x2, y2 - x2 @ first)[0],
            first + np.linalg.lstsq(anchored, np.r_[y2 - x2 @ first, np.zeros(k)])[0],
        ]
        literal.append([(fit - w) @ total @ (fit - w) for fit in fits])
    found = simulate(
        Problem(features=features, w=w, n=n, k=k, design="gaussian"), runs=150, resample=resample
    ).methods
    for name, values in zip(METHODS, np.transpose(literal), strict=True):
        simulated = getattr(found, name).simulated
        assert abs(simulated.risk - values.mean()) < 4 * math.hypot(
            simulated.stderr, values.std() / runs**0.5
        )


def test_commuting_matrices_have_the_exact_risk_beside_the_simulation():
    problem = Problem(covariances=covariances(SPECTRA["repeated"], rotation(5)), n=40)
    assert abs(simulate(problem, runs=100).methods.ocl.z) < 4
    assert abs(simulate(problem.replace(design="onehot")).methods.grcl.z) < 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariances": [np.eye(2), np.eye(3)]}, "2 columns"),
        ({"covariances": [np.ones((3, 2)), np.eye(2)]}, "not square"),
        ({"covariances": [np.tri(2), np.eye(2)]}, "not symmetric"),
        ({"covariances": [np.diag([1, -1]), np.eye(2)]}, "eigenvalue -1"),
        ({"covariances": [np.eye(2)]}, "two matrices"),
        ({"features": [np.zeros((2, 2)), np.eye(2)]}, "every entry"),
        ({"features": [np.full((2, 2), np.nan), np.eye(2)]}, "finite"),
        ({"features": [1e200 * np.eye(2), np.eye(2)]}, "rescale"),
        ({"features": [np.ones(2), np.eye(2)]}, "shape"),
        ({"features": ["missing.npy", np.eye(2)]}, "missing.npy"),
        ({"features": [np.eye(2)] * 2, "spectrum": "powerlaw"}, "`spectrum` cannot"),
        ({"features": [np.eye(2)] * 2, "tasks": [np.eye(3)]}, "array 3 has 3"),
        ({"features": [np.eye(2)] * 2, "covariances": [np.eye(2)] * 2}, "`covariances` cannot"),
        ({"features": [np.eye(2)] * 2, "w": np.ones(3)}, "^w: it has 3 entries"),
        ({"features": [np.eye(2)] * 2, "w": {"a": 1, "b": 2}}, "labels"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(InputError, match=message):
        Problem(**options)


@pytest.mark.slow
def test_commands_read_files(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    g, h = covariances(SPECTRA["distinct"], rotation(5))
    np.save("G.npy", g)
    np.savetxt("H.csv", h, delimiter=",")
    Path("problem.toml").write_text('covariances = ["G.npy", "H.csv"]')
    data = cli("risk --problem problem.toml --format json").json(float)
    assert data["methods"]["ocl"]["exact"]["risk"] == pytest.approx(risks(Problem(*SPECTRA["distinct"]))[1])
    assert data["problem"]["matrices"]["w_basis"] == "eigenbasis"
    for command in ("risk", "check", "plan", "simulate", "sweep --over k=0:3"):
        run = cli(f"{command} --covariances G.npy H.csv")
        assert run.code == 0
        assert "G and H commute (" in run.out


@pytest.mark.slow
def test_on_digits_memory_closes_the_gap_to_joint_learning(tmp_path, monkeypatch):
    pytest.importorskip("sklearn")
    script = Path(__file__).parents[2] / "examples" / "digits.py"
    monkeypatch.setattr("sys.argv", [str(script), str(tmp_path), "--runs", "2"])
    runpy.run_path(str(script), run_name="__main__")
    for name in ("permuted", "rotated"):
        problem = Problem(features=[tmp_path / "plain.npy", tmp_path / f"{name}.npy"], n=2000, k=96)
        found = simulate(problem, runs=2, resample=True).methods
        joint, ocl, grcl = (getattr(found, method).simulated.risk for method in METHODS)
        assert joint < grcl < 1.2 * joint < ocl / 4


def test_a_tilde_means_the_same_in_every_path(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "problems").mkdir()
    matrix = np.diag([0.75, 0.25])
    for name in ("g.npy", "~sigma.npy"):
        np.save(tmp_path / name, matrix)
    file = tmp_path / "problems" / "three.toml"
    file.write_text('covariances = ["~/g.npy", "~/g.npy"]\ntask = ["~/g.npy"]')
    assert risk(Problem.from_file(file)).methods.ocl == risk(Problem(covariances=[matrix] * 3)).methods.ocl
    named, diagonal = (Problem("0.6,0.4", reg=reg) for reg in ("matrix:~sigma.npy", "diag:0.75,0.25"))
    assert risk(named).methods.grcl.exact.risk == pytest.approx(risk(diagonal).methods.grcl.exact.risk)
