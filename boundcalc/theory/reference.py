"""The literal reference: plain sums over binomial probabilities, sharing no code with the engine.

It is the one deliberate second copy of the exact risk. Give it Fractions for exact answers, or
mpmath numbers and a `cutoff` below which probabilities are left out.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple


class LiteralRisk(NamedTuple):
    bias: Any
    variance: Any


def binomial(n: int, p: Any, cutoff: Any = 0) -> dict[int, Any]:
    """k → P(N = k), always with k = 0. The others are built outwards from the mode."""
    if p == 0 or p == 1:
        return {0: 1 - p, n: p}
    mode = max(1, min(n, int(n * p)))
    chances = {0: (1 - p) ** n, mode: _ways(n, mode, p) * p**mode * (1 - p) ** (n - mode)}
    k = mode
    while k < n and chances[k] > cutoff * chances[mode]:
        chances[k + 1] = chances[k] * (n - k) / (k + 1) * p / (1 - p)
        k += 1
    k = mode
    while k > 1 and chances[k] > cutoff * chances[mode]:
        chances[k - 1] = chances[k] * k / (n - k + 1) * (1 - p) / p
        k -= 1
    return chances


def _ways(n: int, k: int, like: Any) -> Any:
    return like.context.binomial(n, k) if hasattr(like, "context") else math.comb(n, k)


class Literal(NamedTuple):
    spectra: Sequence[Sequence[Any]]
    w: Sequence[Any]
    samples: Sequence[int]
    sigma2: Any
    cutoff: Any = 0

    def _counts(self, i: int) -> list[dict[int, Any]]:
        return [
            binomial(n, spectrum[i], self.cutoff)
            for n, spectrum in zip(self.samples, self.spectra, strict=True)
        ]

    def _weighted(self, errors: Sequence[tuple[Any, Any]]) -> LiteralRisk:
        """From each coordinate's squared bias over w*², and its variance over σ²."""
        weights = [sum(column) for column in zip(*self.spectra, strict=True)]
        rows = list(zip(weights, self.w, errors, strict=True))
        return LiteralRisk(
            sum(weight * w**2 * left for weight, w, (left, _) in rows),
            self.sigma2 * sum(weight * noise for weight, _, (_, noise) in rows),
        )

    def joint(self) -> LiteralRisk:
        errors = []
        for i in range(len(self.w)):
            pooled, *later = self._counts(i)
            for count in later:
                sums: dict[int, Any] = defaultdict(int)
                for j, first in pooled.items():
                    for k, second in count.items():
                        sums[j + k] += first * second
                pooled = sums
            errors.append((pooled[0], sum(chance / k for k, chance in pooled.items() if k)))
        return self._weighted(errors)

    def grcl(self, gammas: Sequence[Sequence[Any]]) -> LiteralRisk:
        """`gammas` has the diagonal of Σ for each task after the first; None is an infinite γ."""
        errors = []
        for i in range(len(self.w)):
            left, noise = 1, 0
            penalties = [0, *(diagonal[i] for diagonal in gammas)]
            for n, gamma, count in zip(self.samples, penalties, self._counts(i), strict=True):
                if gamma is not None:
                    a = n * gamma
                    keep = sum(chance * a**2 / (k + a) ** 2 if k else chance for k, chance in count.items())
                    fresh = sum(chance * k / (k + a) ** 2 for k, chance in count.items() if k)
                    left, noise = keep * left, keep * noise + fresh
            errors.append((left, noise))
        return self._weighted(errors)

    def empirical(self, least: int) -> LiteralRisk:
        """Two tasks, with a = N₁ where N₁ ≥ least and 0 elsewhere."""
        errors = []
        for i in range(len(self.w)):
            first, second = self._counts(i)
            noise = 0
            for j, before in first.items():
                a = j if j >= least else 0
                for k, after in second.items():
                    carried = (
                        0 if not j else before * after * a**2 / (k + a) ** 2 / j if k else before * after / j
                    )
                    noise += carried + (before * after * k / (k + a) ** 2 if k else 0)
            errors.append((first[0] * second[0], noise))
        return self._weighted(errors)
