"""Forgetting in the tangent model of a small network, on real images. Needs boundcalc[digits].

Task 1 is scikit-learn's handwritten digits; task 2 is the same images, permuted or rotated by 90°.
The script saves the features, and prints the risk against the rank of Σ.
"""

import argparse
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import boundcalc

try:
    from sklearn.datasets import load_digits  # type: ignore[import-untyped]
except ImportError:
    raise SystemExit("This example needs scikit-learn: install boundcalc with its `digits` extra.") from None

Array = NDArray[np.float64]

HIDDEN = 8
SAMPLES = 2000
RANKS = [0, 2, 4, 8, 16, 32, 64, 96, 128]


def shrunk(images: Array) -> Array:
    """8 × 8 images as rows of 4 × 4 averages."""
    return np.reshape(images.reshape(-1, 4, 2, 4, 2).mean(axis=(2, 4)), (-1, 16))


def tangent_features(pixels: Array, hidden: Array, output: Array) -> Array:
    """The gradient of output·relu(hidden·x) in the hidden weights, one row an image."""
    inputs = pixels - pixels.mean(axis=0)
    slopes = output * (inputs @ hidden.T > 0)
    return np.reshape(slopes[:, :, None] * inputs[:, None, :], (len(inputs), -1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path("digits"), help="for the .npy files")
    parser.add_argument("--runs", default="10")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)

    random, digits = np.random.default_rng(0), load_digits()
    images, labels = digits.images / 16, np.where(digits.target % 2, -1.0, 1.0)  # even against odd
    network = random.normal(size=(HIDDEN, 16)), random.choice([-1, 1], HIDDEN) / np.sqrt(HIDDEN)
    plain = tangent_features(shrunk(images), *network)
    np.save(arguments.folder / "plain.npy", plain)
    later = {
        "permuted": shrunk(images)[:, random.permutation(16)],
        "rotated": shrunk(np.rot90(images, axes=(1, 2))),
    }
    for name, pixels in later.items():
        features = tangent_features(pixels, *network)
        # The theory needs one w* for both tasks: take the best fit to the labels, and the rest as noise.
        both, targets = np.vstack([plain, features]), np.tile(labels, 2)
        w = np.linalg.solve(both.T @ both, both.T @ targets)
        noise = round(float(np.mean((both @ w - targets) ** 2)), 2)
        first, second, w_file = (arguments.folder / f"{stem}.npy" for stem in ("plain", name, f"w-{name}"))
        np.save(second, features)
        np.save(w_file, w)
        print(f"w* tells even from odd in {np.mean(both @ w * targets > 0):.1%} of plain and {name} digits.")
        problem = boundcalc.Problem(features=[first, second], w=w_file, sigma2=noise, n=SAMPLES)
        print(boundcalc.sweep(problem, "k", RANKS, runs=arguments.runs, resample=True), end="\n\n")


if __name__ == "__main__":
    main()
