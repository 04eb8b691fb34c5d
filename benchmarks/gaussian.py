"""The time of the Gaussian formulas at d = 10⁶, over that of the one-hot risk. The target is at most 10."""

from functools import partial

import numpy as np
from timing import timed

from boundcalc import Problem, risk

D = 10**6
_INDEX = np.arange(1.0, D + 1)
SPECTRA = {"power law": ("powerlaw:1.5", "reverse:15"), "two arrays": (_INDEX**-1.5, _INDEX**-1.2)}
LEARNERS = {
    "Σ = γI": {"gamma": 0.01},
    "five learners": {"reg": "population:100", "project": 100, "replay": 100},
}

if __name__ == "__main__":
    for name, spectra in SPECTRA.items():
        for title, options in LEARNERS.items():
            problems = (Problem(*spectra, d=D, n=1000, design=x, **options) for x in ("onehot", "gaussian"))
            (onehot, _), (gaussian, result) = (timed(partial(risk, problem), 5) for problem in problems)
            assert all(method.approximation for method in result.methods.values())
            times = f"one-hot {onehot:.3f} s   Gaussian {gaussian:.3f} s"
            print(f"{name:12}{title:15}{times}   {gaussian / onehot:.1f} times")
