"""Simulation against a plain lstsq loop, and Monte Carlo against the exact engine, in one run."""

import numpy as np
from commands import cpu_seconds, headline_seconds
from threadpoolctl import threadpool_limits
from timing import timed

from boundcalc import Problem, risk, simulate, sweep

D, N, RUNS, RANKS = 200, 5000, 20, range(1, 21)
GOAL = 0.001  # the standard error, as a share of the risk
PILOT_RUNS = 20_000


def _plain_panel() -> None:
    """Figure 1(b) as one would first write it. It shares the data and the fit of task 1 across k."""
    random, mu, w = np.random.default_rng(0), 0.5 ** np.arange(D), 1 / np.arange(1, D + 1)
    lam = np.r_[mu[14::-1], mu[15:]]
    for _ in range(RUNS):
        x1, x2 = (random.standard_normal((N, D)) * np.sqrt(spectrum) for spectrum in (mu, lam))
        y1, y2 = (x @ w + random.standard_normal(N) for x in (x1, x2))
        np.linalg.lstsq(np.vstack([x1, x2]), np.r_[y1, y2])
        residuals = y2 - x2 @ np.linalg.lstsq(x1, y1)[0]
        values, vectors = np.linalg.eigh(x1.T @ x1)
        for k in (0, *RANKS):
            anchor = (vectors[:, D - k :] * np.sqrt(values[D - k :])).T
            np.linalg.lstsq(np.vstack([x2, anchor]), np.r_[residuals, np.zeros(k)])


def _panel_ratio() -> float:
    problem = Problem("geometric:1/2", d=D, n=N, design="gaussian")
    ours = timed(lambda: sweep(problem, "k", list(RANKS), runs=RUNS), 2)[0]
    with threadpool_limits(1):  # as in the simulation
        return timed(_plain_panel, 1)[0] / ours


def _monte_carlo_ratios() -> tuple[float, float]:
    """Over the exact risk, inside one process and as whole commands.

    A pilot gives the cost of a run and the spread, and so the time that the goal needs.
    """
    problem = Problem("powerlaw", alpha=2, k=10)
    exact = timed(lambda: risk(problem), 5)[0]
    fixed = timed(lambda: simulate(problem, runs=2), 2)[0]
    seconds, pilot = timed(lambda: simulate(problem, runs=PILOT_RUNS).methods, 1)
    worst = max(m.simulated.stderr / m.simulated.risk for m in (pilot.joint, pilot.ocl, pilot.grcl))
    sampling = (seconds - fixed) * (worst / GOAL) ** 2
    start_up = cpu_seconds("simulate --spectrum powerlaw --alpha 2 --k 10 --runs 2")
    return sampling / exact, (start_up + sampling) / headline_seconds()


def measure() -> list[tuple[str, float, str]]:
    """Rows of (what, measured ratio, target)."""
    engine, command = _monte_carlo_ratios()
    return [
        (
            "Figure 1(b), 20 runs and k = 1 to 20: a plain lstsq loop over `sweep`",
            _panel_ratio(),
            "at least 5",
        ),
        (
            "the headline problem: Monte Carlo to a standard error of 0.1% over the exact engine",
            engine,
            "",
        ),
        ("the same, as whole commands", command, ""),
    ]
