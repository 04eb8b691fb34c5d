"""The penalty c·(w − w₁)ᵀΣ(w − w₁) of the paper's Appendix E.2, where w₁ are the weights after task 1.

Σ has p² entries for p weights, so it is kept as a factor B of k rows, Σ = BᵀB, or as its diagonal.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from boundcalc.networks.images import CLASSES
from boundcalc.networks.models import Network


def random_signs(random: np.random.Generator, *shape: int) -> Tensor:
    return torch.from_numpy(random.choice(np.array([-1, 1], np.float32), shape))


class Curvature:
    """Σ = AᵀA for the m × p matrix A in `factor`, and its summaries that take less memory."""

    def __init__(self, factor: Tensor) -> None:
        self.factor = factor

    @classmethod
    def estimate(
        cls, network: Network, inputs: Tensor, random: np.random.Generator, advance: Callable[[], None]
    ) -> "Curvature":
        """Row i of A is Jᵢᵀsᵢ/√m, with Jᵢ the Jacobian of the logits at input i and sᵢ ten random signs.

        The mean of Σ over the signs is the mean of JᵢᵀJᵢ. In a linear model that is XᵀX/m, the paper's Σ.
        """
        factor = network.weights.new_empty((len(inputs), len(network.weights)))
        for row, image, signs in zip(factor, inputs, random_signs(random, len(inputs), CLASSES), strict=True):
            row.copy_(network.differentiate((network.layers(image[None]) * signs).sum()))
            advance()
        return cls(factor.div_(len(inputs) ** 0.5))

    @cached_property
    def _eigenvectors(self) -> Tensor:
        """The eigenvectors of the m × m matrix AAᵀ, in rows, from the largest eigenvalue down."""
        vectors: Tensor = torch.linalg.eigh((self.factor @ self.factor.T).double()).eigenvectors
        return vectors.T.flip(0).to(self.factor.dtype)

    def top(self, k: int) -> Tensor:
        """B = UᵀA, with U the k leading eigenvectors of AAᵀ. BᵀB is the best rank-k approximation of Σ."""
        return self._eigenvectors[:k] @ self.factor

    def sketch(self, k: int, random: np.random.Generator) -> Tensor:
        """CountSketch: each row of A is added, with a random sign, to one of k rows. BᵀB has the mean Σ."""
        sketched = self.factor.new_zeros((k, self.factor.shape[1]))
        if k:
            for row in self.factor:
                sketched[random.integers(k)].add_(row, alpha=2 * int(random.integers(2)) - 1)
        return sketched

    def diagonal(self) -> Tensor:
        norms: Tensor = torch.linalg.vector_norm(self.factor, dim=0)
        return norms.square()


def penalty_gradient(stored: Tensor, moved: Tensor, coefficient: float) -> Tensor:
    """2cΣ(w − w₁), for `moved` = w − w₁. `stored` is the factor B of Σ, or a vector with its diagonal."""
    return 2 * coefficient * (stored * moved if stored.ndim == 1 else (stored @ moved) @ stored)
