"""Choose the defaults of `boundcalc train` on validation images. No test image is scored.

Usage: python benchmarks/network_defaults.py permuted|rotated

A setting's score is the mean accuracy of top 1, top 10 and top 100. One option is varied at a time, in the
order below, and its best value is kept. LeNet5 is slow, so it takes the epochs and the learning rate of
the permuted images, and one seed.
"""

import statistics
import sys
from functools import cache

import boundcalc
from boundcalc.commands.train.command import EPOCHS, LR

START = {"permuted": {"epochs": 20, "lr": 1e-3}, "rotated": {"epochs": EPOCHS, "lr": LR}}
CANDIDATES = {
    "permuted": {
        "coefficient": (0.01, 0.1, 1, 10),
        "lr": (3e-4, 1e-3, 3e-3, 1e-2),
        "epochs": (5, 10, 20, 40),
    },
    "rotated": {"coefficient": (0.1, 1, 10)},
}
RUNS = {"permuted": 3, "rotated": 1}


@cache
def score(shift, **settings):
    result = boundcalc.train(shift, methods="topk", validation=True, runs=RUNS[shift], seed=100, **settings)
    means = [row.accuracy.mean for row in result.rows]
    print(settings, *(f"{mean:.3f}" for mean in means), f"score {statistics.mean(means):.3f}", flush=True)
    return statistics.mean(means)


def best(shift):
    chosen = START[shift]
    for option, values in CANDIDATES[shift].items():
        trials = [chosen | {option: value} for value in values]
        chosen = max(trials, key=lambda settings: score(shift, **settings))
    return chosen


if __name__ == "__main__":
    print("chosen:", best(sys.argv[1]))
