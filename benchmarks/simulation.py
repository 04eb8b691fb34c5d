"""Simulation against a plain lstsq loop, and Monte Carlo against the exact engine, in one run."""

import time
from collections.abc import Callable
from typing import TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from boundcalc import Problem, risk, simulate, sweep

T = TypeVar("T")

D, N, RUNS, RANKS = 200, 5000, 20, range(1, 21)
GOAL = 0.001  # the standard error, as a share of the risk
PILOT_RUNS = 20_000


def _timed(work: Callable[[], T]) -> tuple[float, T]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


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
    ours = min(_timed(lambda: sweep(problem, "k", list(RANKS), runs=RUNS))[0] for _ in range(2))
    with threadpool_limits(1):  # as in the simulation
        return _timed(_plain_panel)[0] / ours


def _monte_carlo_ratio() -> float:
    """A pilot gives the cost of a run and the spread, and so the time that the goal needs."""
    problem = Problem("powerlaw", alpha=2, k=10)
    exact = min(_timed(lambda: risk(problem))[0] for _ in range(5))
    fixed = min(_timed(lambda: simulate(problem, runs=2))[0] for _ in range(2))
    seconds, pilot = _timed(lambda: simulate(problem, runs=PILOT_RUNS).methods)
    worst = max(m.simulated.stderr / m.simulated.risk for m in (pilot.joint, pilot.ocl, pilot.grcl))
    return (seconds - fixed) * (worst / GOAL) ** 2 / exact


def measure() -> list[tuple[str, float, str]]:
    """Rows of (what, measured ratio, target)."""
    return [
        (
            "Figure 1(b), 20 runs and k = 1 to 20: a plain lstsq loop over `sweep`",
            _panel_ratio(),
            "at least 5",
        ),
        (
            "the headline problem: Monte Carlo to a standard error of 0.1% over the exact engine",
            _monte_carlo_ratio(),
            "none",
        ),
    ]


if __name__ == "__main__":
    for what, ratio, target in measure():
        print(f"{what}: {ratio:.3g} (target: {target})")
