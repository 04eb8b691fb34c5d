"""Plans on real labels, as whole commands.

The features are made up, with the shape of sentence embeddings and of a large backbone's features. To time
your own as well: python benchmarks/heads.py TASK1.npz TASK2.npz N, where each file has the arrays x and y.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from commands import headline_seconds
from processes import BOUNDCALC, run
from threadpoolctl import threadpool_limits
from timing import timed

# In a process of its own: a child inherits its parent's peak memory.
MAKE_FILES = """
import sys, numpy as np
rows, columns, classes = map(int, sys.argv[1:4])
random, scales = np.random.default_rng(0), np.arange(1, columns + 1) ** -0.5
means = 0.5 * random.normal(size=(classes, columns)) * scales**1.5
for task, name in enumerate(sys.argv[4:]):
    y = task * classes // 2 + random.integers(classes // 2, size=rows)
    noise = 1.2 * random.normal(size=(rows, columns)) * scales
    np.savez(name, x=(means[y] + noise).astype(np.float32), y=y)
"""


def planned(paths, n):
    """The plan's time in headline commands, its run, and its JSON."""
    first, second = paths
    files = ["--features", f"{first}:x", f"{second}:x", "--targets", f"{first}:y", "--targets", f"{second}:y"]
    found = run([BOUNDCALC, "plan", *files, "--n", str(n), "--format", "json"])
    return found.seconds / headline_seconds(), found, json.loads(found.output)


def plain_draw(paths, n, ranks, ridge):
    """Seconds for one draw of a loop that solves each rank anew. It fits the top k alone, and is given ρ."""
    tasks = [(file["x"].astype(float), file["y"]) for file in map(np.load, paths)]
    classes = np.unique(np.concatenate([y for _, y in tasks]))
    (x1, y1), (x2, y2) = tasks = [
        (np.c_[x, np.ones(len(x))], 1.0 * (y[:, None] == classes)) for x, y in tasks
    ]
    shift = n * ridge * np.eye(x1.shape[1])

    def fits():
        for k in ranks:
            gram = x1[:n].T @ x1[:n]
            w, (values, vectors) = np.linalg.solve(gram + shift, x1[:n].T @ y1[:n]), np.linalg.eigh(gram)
            top = (vectors * np.sqrt(values.clip(0)))[:, ::-1][:, :k]
            w += np.linalg.solve(x2[:n].T @ x2[:n] + top @ top.T + shift, x2[:n].T @ (y2[:n] - x2[:n] @ w))
            for x, y in tasks:
                np.mean((x[n:] @ w).argmax(axis=1) == y[n:].argmax(axis=1))

    with threadpool_limits(1):
        return timed(fits, 1)[0]


def beside_a_loop(paths, n, name):
    commands, found, result = planned(paths, n)
    ranks = [point["k"] for point in result["curves"]["topk"]]
    loop = plain_draw(paths, n, ranks, result["ridge"]) * result["runs"]
    every = loop / len(ranks) * (ranks[-1] + 1)
    print(f"{name}: {found.seconds:.1f} s for {result['runs']} runs of {len(ranks)} ranks", file=sys.stderr)
    return [
        (f"plan on {name}, in headline commands", commands, "at most 25"),
        ("its speed-up over a loop that solves each rank and draw anew", every / found.seconds, "at least 5"),
        ("the same, if the loop tries only the ranks that the plan does", loop / found.seconds, ""),
    ]


def measure():
    with tempfile.TemporaryDirectory() as folder:
        paths = [str(Path(folder, name)) for name in ("first.npz", "second.npz")]
        subprocess.run([sys.executable, "-c", MAKE_FILES, "10000", "2048", "100", *paths], check=True)
        commands, found, result = planned(paths, 8000)
        print(
            f"2,048 columns: {found.seconds:.0f} s for {result['runs']} runs. {result['advice']}",
            file=sys.stderr,
        )
        subprocess.run([sys.executable, "-c", MAKE_FILES, "2000", "384", "10", *paths], check=True)
        return [
            (
                "plan on two 10,000 × 2,048 matrices with 100 classes, in headline commands",
                commands,
                "at most 400",
            ),
            ("its peak memory in MB", found.megabytes, "under 3000"),
            *beside_a_loop(paths, 1000, "two 2,000 × 384 matrices with 10 classes"),
        ]


if __name__ == "__main__":
    for row in beside_a_loop(sys.argv[1:3], int(sys.argv[3]), "your features"):
        print("{}: {:.3g} ({})".format(*row))
