"""The baseline: GRCL's risk from sums of scipy.stats.binom.pmf over a window around each mean.

Usage: python benchmarks/windowed.py MU.npy LAMBDA.npy N K
"""

import sys

import numpy as np
from scipy.stats import binom

CELLS = 2_000_000


def expectations(n, p, functions):
    """E[f(N, rows); N > 0] for each f. Coordinates are grouped so that none gets a needlessly wide window."""
    mean = n * p
    reach = 7.5 * np.sqrt(mean) + 5  # leaves out less than 1e-11
    first = np.maximum(1, np.floor(mean - reach))
    widths = np.ceil(1.25 ** np.ceil(np.log(mean + reach - first + 1) / np.log(1.25))).astype(int)
    found = np.zeros((len(functions), len(p)))
    for width in np.unique(widths):
        group = np.flatnonzero(widths == width)
        for rows in np.array_split(group, 1 + len(group) * width // CELLS):
            counts = first[rows, None] + np.arange(width)
            chances = binom.pmf(counts, n, p[rows, None])
            for place, function in enumerate(functions):
                found[place, rows] = (chances * function(counts, rows)).sum(axis=1)
    return found


def inverse(n, p):
    return expectations(n, p, [lambda counts, rows: 1 / counts])[0]


def grcl_risk(mu, lam, n, k):
    mu, lam = mu / max(1, mu.sum()), lam / max(1, lam.sum())
    pull = np.zeros(len(mu))
    top = np.argpartition(-mu, k)[:k]
    pull[top] = n * mu[top]
    kept, fresh = expectations(
        n,
        lam,
        [
            lambda counts, rows: (pull[rows, None] / (counts + pull[rows, None])) ** 2,
            lambda counts, rows: counts / (counts + pull[rows, None]) ** 2,
        ],
    )
    keep = np.exp(n * np.log1p(-lam)) + kept
    error = np.exp(n * np.log1p(-mu)) / np.arange(1.0, len(mu) + 1) ** 2 + inverse(n, mu)
    return float((mu + lam) @ (keep * error + fresh))


if __name__ == "__main__":
    print(grcl_risk(np.load(sys.argv[1]), np.load(sys.argv[2]), int(float(sys.argv[3])), int(sys.argv[4])))
