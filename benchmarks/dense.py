"""Plans on large features, and the Gaussian formulas."""

import json
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from processes import run
from threadpoolctl import threadpool_limits
from timing import timed

from boundcalc import Problem, risk

ROWS, COLUMNS, N, D = 20_000, 512, 5000, 10**6


def relu_features(random):
    mixing = random.normal(size=(128, COLUMNS)) / 3
    inputs = [random.normal(size=(ROWS, 128)) * random.permutation(np.arange(1, 129) ** -0.5) for _ in "12"]
    return [np.maximum(x @ mixing, 0) for x in inputs], [np.sign(x[:, :9].sum(axis=1)) for x in inputs]


def plain_fits(features, labels, ranks, random):
    """Seconds for one k on one draw. What the ranks share, task 1's fit and directions, is not counted."""
    rows = random.integers(ROWS, size=(2, N))
    (x1, x2), (y1, y2) = ([a[r] for a, r in zip(data, rows, strict=True)] for data in (features, labels))
    first, (values, vectors) = np.linalg.lstsq(x1, y1)[0], np.linalg.eigh(x1.T @ x1)

    def fits():
        for k in ranks:
            anchor = (vectors[:, -k:] * np.sqrt(values[-k:])).T
            np.linalg.lstsq(np.vstack([x2, anchor]), np.concatenate([y2, anchor @ first]))

    with threadpool_limits(1):
        return timed(fits, 1)[0] / len(ranks)


def large_plan():
    """The whole command, with every learner, against a loop for the top k alone. And its peak memory."""
    random = np.random.default_rng(0)
    features, labels = relu_features(random)
    with tempfile.TemporaryDirectory() as folder:
        x1, x2, result = (Path(folder, name) for name in ("a.npy", "b.npy", "r.json"))
        for path, array in zip((x1, x2), features, strict=True):
            np.save(path, array)
        options = ["--features", x1, x2, "--n", N, "--output", result]
        seconds, megabytes, _ = run([sys.executable, "-m", "boundcalc", "plan", *map(str, options)])
        runs = json.loads(result.read_text())["runs"]
    print(f"plan: {seconds:.0f} s for {runs} runs", file=sys.stderr)
    return plain_fits(features, labels, range(16, COLUMNS, 32), random) * (
        COLUMNS + 1
    ) * runs / seconds, megabytes


def formulas(*spectra, **learners):
    problems = (Problem(*spectra, d=D, n=1000, design=x, **learners) for x in ("onehot", "gaussian"))
    (onehot, _), (gaussian, result) = (timed(partial(risk, problem)) for problem in problems)
    assert all(method.approximation for method in result.methods.values())
    return gaussian / onehot


def measure():
    speed_up, megabytes = large_plan()
    index, five = np.arange(1.0, D + 1), {"reg": "population:100", "project": 100, "replay": 100}
    return [
        ("plan on two 20,000 × 512 matrices: speed-up over an lstsq loop", speed_up, "at least 20"),
        ("its peak memory in MB", megabytes, "under 2000"),
        *(
            (
                f"Gaussian risk at d = 10^6, {name}, in times one-hot risk",
                formulas(*spectra, **learners),
                "at most 10",
            )
            for name, spectra, learners in (
                ("power law, Σ = γI", ["powerlaw:1.5"], {"gamma": 0.01}),
                ("power law, five learners", ["powerlaw:1.5"], five),
                ("arrays, Σ = γI", [index**-1.5, index**-1.2], {"gamma": 0.01}),
                ("arrays, five learners", [index**-1.5, index**-1.2], five),
            )
        ),
    ]
