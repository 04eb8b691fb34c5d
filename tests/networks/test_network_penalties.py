"""The penalties against a dense Σ, on a network small enough to have one."""

import itertools

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from boundcalc.commands.train import experiment  # noqa: E402
from boundcalc.commands.train.experiment import (  # noqa: E402
    Curvature,
    Network,
    penalty_gradient,
)

SAMPLES, WEIGHTS = 6, 38


def logits(weights, inputs):
    """The tiny network, written out."""
    hidden = np.tanh(inputs @ weights[:6].reshape(2, 3).T + weights[6:8])
    return hidden @ weights[8:28].reshape(10, 2).T + weights[28:]


def derivative(function, point):
    """By a complex step, which is exact to rounding."""
    return np.array([function(point + 1e-30j * unit).imag * 1e30 for unit in np.eye(len(point))]).T


def tiny(samples):
    random, nn = np.random.default_rng(0), torch.nn
    network = Network(nn.Sequential(nn.Linear(3, 2), nn.Tanh(), nn.Linear(2, 10)).double())
    weights, inputs = random.normal(size=WEIGHTS), random.normal(size=(samples, 3))
    network.weights.copy_(torch.from_numpy(weights))
    jacobians = np.array([derivative(lambda w, x=x: logits(w, x), weights) for x in inputs])
    return network, torch.from_numpy(inputs), jacobians


def estimate(network, inputs):
    return Curvature.estimate(network, inputs, np.random.default_rng(1), lambda: None)


@pytest.mark.parametrize("kept", ["full", "diagonal", *range(SAMPLES + 1)])
def test_the_gradient_is_that_of_the_penalty_with_a_dense_sigma(kept):
    network, inputs, jacobians = tiny(SAMPLES)
    signs = experiment.random_signs(np.random.default_rng(1), SAMPLES, 10).numpy()
    sigma = sum(np.outer(s @ j, s @ j) for s, j in zip(signs, jacobians, strict=True)) / SAMPLES
    curvature = estimate(network, inputs)
    if kept == "full":
        stored = curvature.factor
    elif kept == "diagonal":
        stored, sigma = curvature.diagonal(), np.diag(np.diag(sigma))
    else:
        stored = curvature.top(kept)
        if kept < SAMPLES:  # at full rank it must be Σ itself
            vectors, values, _ = np.linalg.svd(sigma)
            sigma = vectors[:, :kept] * values[:kept] @ vectors[:, :kept].T
    moved = np.random.default_rng(2).normal(size=WEIGHTS)
    found = penalty_gradient(stored, torch.from_numpy(moved), 0.7)
    np.testing.assert_allclose(found, derivative(lambda d: 0.7 * d @ sigma @ d, moved), atol=1e-11)


def test_over_all_signs_sigma_is_the_mean_square_of_the_jacobian(monkeypatch):
    network, inputs, (jacobian,) = tiny(1)
    every = torch.tensor(list(itertools.product([-1.0, 1.0], repeat=10)))
    monkeypatch.setattr(experiment, "random_signs", lambda *_: every)
    factor = estimate(network, inputs.repeat(len(every), 1)).factor
    np.testing.assert_allclose(factor.T @ factor, jacobian.T @ jacobian, atol=1e-11)


def test_the_signs_are_fair():
    signs = experiment.random_signs(np.random.default_rng(0), 10_000, 10)
    assert (signs.abs() == 1).all()
    np.testing.assert_allclose(signs.T @ signs / 10_000, np.eye(10), atol=0.05)  # five standard errors


def test_a_sketch_adds_each_row_once_with_a_fair_sign():
    sketch = Curvature(torch.eye(900)).sketch(3, np.random.default_rng(0))
    assert ((sketch != 0).sum(dim=0) == 1).all() and set(sketch.unique().tolist()) == {-1, 0, 1}
    for sign in (-1, 1):
        np.testing.assert_allclose((sketch == sign).sum(dim=1), 150, atol=5 * (900 * 5 / 36) ** 0.5)


@pytest.mark.parametrize(("shift", "count"), [("permuted", 21_410), ("rotated", 61_706)])
def test_the_networks_have_the_size_of_the_papers(shift, count):
    assert len(Network.initial(shift, 0).weights) == count
