"""The literal reference: plain sums over binomial probabilities, sharing no code with the engine.

It is the one deliberate second copy of the exact risk. Give it Fractions for exact answers, or
mpmath numbers and a `cutoff` below which probabilities are left out.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

Distribution: TypeAlias = dict[int, Any]
"""k → P(N = k)."""


class LiteralRisk(NamedTuple):
    bias: Any
    variance: Any


def binomial(n: int, p: Any, cutoff: Any = 0) -> Distribution:
    """Bin(n, p), without the k below `cutoff` times the chance of the mode. It always has k = 0."""
    if n == 0:
        return {0: p**0}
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
    """n choose k, in the same kind of number as `like`."""
    return like.context.binomial(n, k) if hasattr(like, "context") else math.comb(n, k)


def _share(k: int, a: Any) -> Any:
    """What k sightings under the penalty a leave of the old value: a/(k + a), and all of it if k = 0."""
    if k == 0:
        return 1
    return a / (k + a) if a else 0  # 0/k would be a float


def _pooled(counts: Sequence[Distribution]) -> Distribution:
    """The distribution of the sum of independent counts."""
    pooled: Distribution = {0: 1}
    for count in counts:
        sums: Distribution = defaultdict(int)
        for j, first in pooled.items():
            for k, second in count.items():
                sums[j + k] += first * second
        pooled = sums
    return pooled


class Literal(NamedTuple):
    """A problem as plain lists, with one spectrum and one sample size a task.

    Each method finds a coordinate's mean squared error without noise, and the variance that noise adds.
    Times the sum of the spectra, and summed over the coordinates, these are the bias and the variance.
    """

    spectra: Sequence[Sequence[Any]]
    w: Sequence[Any]
    samples: Sequence[int]
    sigma2: Any
    cutoff: Any = 0
    w2: Sequence[Any] | None = None
    """The w* of the later tasks, if they have their own; `noise2` is likewise their σ²."""
    noise2: Any = None

    def _counts(self, i: int, samples: Sequence[int]) -> list[Distribution]:
        return [
            binomial(n, spectrum[i], self.cutoff) for n, spectrum in zip(samples, self.spectra, strict=False)
        ]

    def _noise(self, task: int) -> Any:
        return self.noise2 if task and self.noise2 is not None else self.sigma2

    def _errors(self, i: int) -> tuple[Any, Any, Any]:
        """0, task 1's w* and the later tasks' w*, each less the best single value."""
        first, later = self.spectra[0][i], sum(spectrum[i] for spectrum in self.spectra[1:])
        step = (self.w2[i] - self.w[i]) / (first + later) if self.w2 is not None and later else 0
        return -self.w[i] - step * later, -step * later, step * first

    def _weighted(self, at: Callable[[int], tuple[Any, Any]]) -> LiteralRisk:
        bias = variance = 0
        for i, chances in enumerate(zip(*self.spectra, strict=True)):
            squared, noise = at(i)
            bias, variance = bias + sum(chances) * squared, variance + sum(chances) * noise
        return LiteralRisk(bias, variance)

    def floor(self) -> Any:
        """The risk of the best single model."""
        return sum(
            spectrum[i] * self._errors(i)[2 if task else 1] ** 2
            for task, spectrum in enumerate(self.spectra)
            for i in range(len(self.w))
        )

    def _in_turn(self, i: int, samples: Sequence[int], gammas: Sequence[Any]) -> tuple[Any, Any]:
        """The squared error and the noise of coordinate i, after the tasks in turn (equation 3).

        With k sightings and a = nγ, a task keeps the share a/(k + a) of the old value. γ = None is ∞.
        `mean` and `spread` are the mean and the variance of the error without noise; `carry` and `wobble` are
        those of the share.
        """
        mean, *targets = self._errors(i)
        spread = noise = 0
        for task, (n, gamma, count) in enumerate(zip(samples, gammas, self._counts(i, samples), strict=True)):
            if gamma is not None:
                a, target = n * gamma, targets[1 if task else 0]
                shares = [(chance, _share(k, a)) for k, chance in count.items()]
                keep = sum(chance * share**2 for chance, share in shares)
                fresh = sum(chance * k / (k + a) ** 2 for k, chance in count.items() if k)
                if any(targets):
                    carry = sum(chance * share for chance, share in shares)
                    wobble = sum(chance * (share - carry) ** 2 for chance, share in shares)
                    spread = keep * spread + wobble * (mean - target) ** 2
                    mean = target + carry * (mean - target)
                else:  # with one w*, the error only shrinks
                    mean, spread = 0, keep * (spread + mean**2)
                noise = keep * noise + self._noise(task) * fresh
        return mean**2 + spread, noise

    def _from_pool(self, i: int, samples: Sequence[int], otherwise: tuple[Any, Any]) -> tuple[Any, Any]:
        """The mean label of these samples of each task, and `otherwise` if none shows the coordinate."""
        first, *later = self._counts(i, samples)
        _, ours, theirs = self._errors(i)
        rest, squared, noise = _pooled(later), 0, 0
        for j, before in first.items():
            for k, after in rest.items():
                if j + k:
                    chance = before * after / (j + k) ** 2
                    squared += chance * (j * ours + k * theirs) ** 2 if ours or theirs else 0
                    noise += chance * (j * self._noise(0) + k * self._noise(1))
        empty = first[0] * rest[0]
        return squared + empty * otherwise[0], noise + empty * otherwise[1]

    def joint(self) -> LiteralRisk:
        """Least squares on all the samples (equation 4). A coordinate that none shows stays at 0."""
        return self._weighted(lambda i: self._from_pool(i, self.samples, (self._errors(i)[0] ** 2, 0)))

    def grcl(self, gammas: Sequence[Sequence[Any]]) -> LiteralRisk:
        """GRCL's risk. `gammas` has the diagonal of Σ for each task after the first; None is γ = ∞."""
        return self._weighted(lambda i: self._in_turn(i, self.samples, [0, *(row[i] for row in gammas)]))

    def best_gammas(self, rank: int) -> list[list[Any]]:
        """For `grcl`, the diagonal Σ of this rank with the least risk, if the tasks share one w*.

        A task that finds the mean squared error m does best with γ = σ²/(n·m). The coordinates that gain the
        most by this over γ = 0 are kept.
        """
        columns, gains = [], []
        for i, chances in enumerate(zip(*self.spectra, strict=True)):
            gammas: list[Any] = [0]
            for task in range(1, len(self.samples)):
                error = sum(self._in_turn(i, self.samples[:task], gammas))
                gammas.append(self._noise(task) / (self.samples[task] * error) if error else None)
            free, best = (sum(self._in_turn(i, self.samples, each)) for each in ([0] * len(gammas), gammas))
            columns.append(gammas[1:])
            gains.append(sum(chances) * (free - best))
        kept = set(sorted(range(len(gains)), key=lambda i: -gains[i])[:rank])
        rows = zip(*columns, strict=True)
        return [[gamma if i in kept else 0 for i, gamma in enumerate(row)] for row in rows]

    def replay(self, stored: int) -> LiteralRisk:
        """Replay's risk: the last fit has `stored` samples of each earlier task; OCL learns the others."""
        *earlier, last = self.samples
        pool, others = [*[stored] * len(earlier), last], [n - stored for n in earlier]
        return self._weighted(lambda i: self._from_pool(i, pool, self._in_turn(i, others, [0] * len(others))))

    def empirical(self, least: int) -> LiteralRisk:
        """GRCL's risk with γ = N₁/n where N₁ ≥ least and 0 elsewhere, for two tasks with one w*."""

        def at(i: int) -> tuple[Any, Any]:
            first, second = self._counts(i, self.samples)
            carried = fresh = 0
            for j, before in first.items():
                # Both sides of each quotient are multiplied by n, so that they are whole numbers.
                n, a = self.samples[0], j * self.samples[1] if j >= least else 0
                for k, after in second.items():
                    if j:  # task 1 left the variance 1/j, of which task 2 keeps (a/(k + a))²
                        carried += before * after * a**2 / (n * k + a) ** 2 / j if k else before * after / j
                    if k:
                        fresh += before * after * k * n**2 / (n * k + a) ** 2
            noise2 = self.sigma2 if self.noise2 is None else self.noise2
            return first[0] * second[0] * self.w[i] ** 2, self.sigma2 * carried + noise2 * fresh

        return self._weighted(at)
