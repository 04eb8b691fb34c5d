"""The literal reference against every data set, fitted with real matrices."""

import itertools
import math
from fractions import Fraction as F

import numpy as np
import pytest
from oracles import reference_of

from boundcalc.onehot.reference import binomial


def data_sets(spectrum, n):
    """Every design matrix with its probability. What the spectrum lacks is the chance of a zero row."""
    rows, chances = (
        np.vstack([np.eye(len(spectrum)), np.zeros(len(spectrum))]),
        [*spectrum, 1 - sum(spectrum)],
    )
    for draw in itertools.product(range(len(chances)), repeat=n):
        if chance := math.prod(chances[i] for i in draw):
            yield rows[list(draw)], float(chance)


def enumerated(spectra, w, samples, sigma2, fit):
    """`fit` gives the matrix that maps all the labels to the estimate."""
    weight, w = np.array(spectra, dtype=float).sum(axis=0), np.array(w, dtype=float)
    bias = variance = 0.0
    for tasks in itertools.product(*(list(data_sets(s, n)) for s, n in zip(spectra, samples, strict=True))):
        designs, chance = [x for x, _ in tasks], math.prod(p for _, p in tasks)
        estimator = fit(designs)
        bias += chance * weight @ (estimator @ np.vstack(designs) @ w - w) ** 2
        variance += chance * float(sigma2) * weight @ (estimator**2).sum(axis=1)
    return bias, variance


def in_turn(penalty):
    def fit(designs):
        estimator = np.linalg.pinv(designs[0])
        for task, x in enumerate(designs[1:]):
            step = np.linalg.pinv(x.T @ x + penalty(task, designs)) @ x.T
            estimator = np.hstack([estimator - step @ x @ estimator, step])
        return estimator

    return fit


PROBLEMS = [
    (
        [[F(1, 2), F(1, 3), F(1, 6)], [F(1, 6), F(1, 3), F(1, 2)]],
        [1, F(1, 2), -2],
        [3, 3],
        [[F(1, 2), 0, F(1, 7)]],
    ),
    ([[F(1, 4), F(1, 2)], [F(1), F(0)]], [3, 1], [2, 3], [[F(2), F(1, 3)]]),
    (
        [[F(1, 2), F(1, 2)], [F(1, 5), F(3, 5)], [F(0), F(2, 3)]],
        [1, 2],
        [2, 2, 2],
        [[F(1, 2), 0], [F(1, 9), F(4)]],
    ),
]


@pytest.mark.parametrize(("spectra", "w", "samples", "gammas"), PROBLEMS)
def test_reference_matches_enumeration(spectra, w, samples, gammas):
    reference, problem = reference_of(spectra, w, samples, F(3, 2)), (spectra, w, samples, F(3, 2))
    joint = enumerated(*problem, lambda designs: np.linalg.pinv(np.vstack(designs)))
    assert reference.joint() == pytest.approx(joint, rel=1e-12)
    for sigma in (gammas, [[0] * len(w)] * len(gammas)):
        fit = in_turn(
            lambda task, _, sigma=sigma: samples[task + 1] * np.diag(np.array(sigma[task], dtype=float))
        )
        assert reference.grcl(sigma) == pytest.approx(enumerated(*problem, fit), rel=1e-12)


@pytest.mark.parametrize("least", [1, 2, 3])
@pytest.mark.parametrize("samples", [[3, 3], [3, 2]])
def test_empirical_reference_matches_enumeration(least, samples):
    spectra, w, _, _ = PROBLEMS[0]

    def counts(_, designs):
        gram = designs[0].T @ designs[0]
        return samples[1] * gram / samples[0] * (gram >= least)

    expected = enumerated(spectra, w, samples, 1, in_turn(counts))
    assert reference_of(spectra, w, samples, 1).empirical(least) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("p", [F(0), F(1, 100), F(2, 3), F(1)])
def test_probabilities_are_exact(p):
    expected = {k: math.comb(9, k) * p**k * (1 - p) ** (9 - k) for k in range(10)}
    assert {**dict.fromkeys(range(10), 0), **binomial(9, p)} == expected
