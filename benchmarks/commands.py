"""Ordinary commands that do much work, each in times the headline command. Add a row to COMMANDS.

Usage: python benchmarks/commands.py [TEXT], which measures the commands that hold TEXT.
The plan on handwritten digits needs the extra `digits`.
"""

import shlex
import sys
import tempfile
from contextlib import chdir
from statistics import median

from processes import BOUNDCALC, HEADLINE, fastest, run

# 62 random ReLU features of the digits 0 to 4 and of the digits 5 to 9, and the best fit to odd against even.
MAKE_DIGITS = """
import numpy as np
from sklearn.datasets import load_digits
images, digits = load_digits(return_X_y=True)
pixels = (images - images.mean(axis=0)) / 16
features = np.maximum(pixels @ np.random.default_rng(0).normal(size=(64, 62)) / 2, 0)
np.save("low.npy", features[digits < 5])
np.save("high.npy", features[digits >= 5])
np.save("w.npy", np.linalg.lstsq(features, 2.0 * (digits % 2) - 1)[0])
"""
FOUR_TASKS = "--task powerlaw:3 --task powerlaw:2.5 --task powerlaw:1.5 --task powerlaw:4"
COMMANDS = {
    "plan --spectrum powerlaw --n 1e12": 10,
    "plan --spectrum powerlaw --w2 1/i^2 --n 1e11": 20,
    "plan --spectrum powerlaw --w2 1/i^2 --task powerlaw:3": 10,
    f"risk --spectrum powerlaw --k 10 --w2 1/i^2 {FOUR_TASKS}": 6,
    "plan --features low.npy high.npy --w w.npy --sigma2 1/4 --n 500": 20,
    "sweep --spectrum powerlaw --over memory=0:1000": 10,
    "risk --spectrum powerlaw --k 10 --digits 1000": 50,
    "rate --spectrum powerlaw:a --spectrum2 powerlaw:4 --of ocl": 12,
    "rate --spectrum powerlaw:a --spectrum2 powerlaw:b --least-memory": 120,
    "prove theorem2.variance": 15,
    "audit": 25,
}
"""The arguments of each command, and the most that it should take."""
_ROUNDS = 5


def headline_seconds():
    return median(run(HEADLINE).seconds for _ in range(_ROUNDS))


def cpu_seconds(arguments, code=0):
    """The processor time of one run of boundcalc, start-up included. It must exit with `code`."""
    return run([BOUNDCALC, *shlex.split(arguments)], code).seconds


def measure(text=""):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for arguments, target in COMMANDS.items():
            if text not in arguments:
                continue
            if "--features" in arguments:
                run([sys.executable, "-c", MAKE_DIGITS])
            headline, command = fastest(_ROUNDS, HEADLINE, [BOUNDCALC, *shlex.split(arguments)])
            yield f"`{arguments}`", command.seconds / headline.seconds, f"at most {target}"


if __name__ == "__main__":
    for what, measured, target in measure(*sys.argv[1:]):
        print(f"| {what} | {measured:.3g} | {target} |", flush=True)
