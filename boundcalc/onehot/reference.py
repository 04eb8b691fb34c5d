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


class _Labels(NamedTuple):
    """The sum of y − w̄ over a coordinate's labels y, given an event that has this `chance`."""

    chance: Any
    mean: Any
    spread: Any
    """The variance of the sum without noise, which comes from which tasks gave the labels."""
    noise: Any


def _either(events: Sequence[_Labels]) -> _Labels:
    """The same on the union of events that exclude each other."""
    if len(events) == 1:
        return events[0]
    chance = sum(x.chance for x in events)
    mean = sum(x.chance * x.mean for x in events) / chance
    spread = sum(x.chance * (x.spread + (x.mean - mean) ** 2) for x in events) / chance
    return _Labels(chance, mean, spread, sum(x.chance * x.noise for x in events) / chance)


class LiteralTask(NamedTuple):
    spectrum: Sequence[Any]
    samples: int
    w: Sequence[Any]
    sigma2: Any


class Literal(NamedTuple):
    """A problem as plain lists. Its `tasks` are learnt `rounds` times over, and each counts once in the risk.

    Each method finds a coordinate's mean squared error without noise, and the variance that noise adds.
    Times the sum of the spectra, and summed over the coordinates, these are the bias and the variance.
    """

    tasks: tuple[LiteralTask, ...]
    cutoff: Any = 0
    rounds: int = 1

    @property
    def visits(self) -> tuple[LiteralTask, ...]:
        return self.tasks * self.rounds

    @property
    def samples(self) -> list[int]:
        return [task.samples for task in self.visits]

    @property
    def _weights(self) -> list[Any]:
        """The sum of the spectra."""
        return [sum(chances) for chances in zip(*(task.spectrum for task in self.tasks), strict=True)]

    def _counts(self, i: int, samples: Sequence[int]) -> list[Distribution]:
        visits = zip(samples, self.visits, strict=False)
        return [binomial(n, task.spectrum[i], self.cutoff) for n, task in visits]

    def _errors(self, i: int) -> list[Any]:
        """The start 0 and then the w* of each visit, each less the best single value w̄ = ∑ p_t·w*_t/∑ p_t."""
        weight, errors = sum(task.spectrum[i] for task in self.tasks), []
        for own in self.tasks:
            gap = sum(task.spectrum[i] * (own.w[i] - task.w[i]) for task in self.tasks)
            errors.append(gap / weight if gap else 0)
        return [errors[0] - self.tasks[0].w[i], *errors * self.rounds]

    def _weighted(self, at: Callable[[int], tuple[Any, Any]]) -> LiteralRisk:
        bias = variance = 0
        for i, weight in enumerate(self._weights):
            squared, noise = at(i)
            bias, variance = bias + weight * squared, variance + weight * noise
        return LiteralRisk(bias, variance)

    def floor(self) -> Any:
        """The risk of the best single model."""
        return sum(
            task.spectrum[i] * error**2
            for i in range(len(self._weights))
            for task, error in zip(self.tasks, self._errors(i)[1:], strict=False)
        )

    def _in_turn(
        self, i: int, samples: Sequence[int], gammas: Sequence[Any], ridge: Any = 0, average: Any = 1
    ) -> tuple[Any, Any]:
        """The squared error and the noise of coordinate i, after the tasks in turn (equation 3).

        With k sightings and a = n(γ + ρ), a fit keeps the share a/(k + a) of the old value. γ = None is ∞.
        After task 1 the weight moves the share η = `average` of the way to that fit.
        `mean` and `spread` are the mean and the variance of the error without noise; `carry` and `wobble` are
        those of the share that is kept, and `keep` is its mean square. `fresh` is the new noise over σ².
        """
        mean, *targets = self._errors(i)
        spread = noise = 0
        for task, (n, gamma, count) in enumerate(zip(samples, gammas, self._counts(i, samples), strict=True)):
            if gamma is not None:
                a, target, eta = n * (gamma + ridge), targets[task], average if task else 1
                shares = [(chance, 1 - eta + eta * _share(k, a)) for k, chance in count.items()]
                keep = sum(chance * share**2 for chance, share in shares)
                fresh = eta**2 * sum(chance * k / (k + a) ** 2 for k, chance in count.items() if k)
                if any(targets):
                    carry = sum(chance * share for chance, share in shares)
                    wobble = sum(chance * (share - carry) ** 2 for chance, share in shares)
                    spread = keep * spread + wobble * (mean - target) ** 2
                    mean = target + carry * (mean - target)
                else:  # with one w*, the error only shrinks
                    mean, spread = 0, keep * (spread + mean**2)
                noise = keep * noise + self.visits[task].sigma2 * fresh
        return mean**2 + spread, noise

    def _labels(self, i: int, samples: Sequence[int]) -> dict[int, _Labels]:
        """By their number, the labels that these samples of each task give coordinate i."""
        alike = defaultdict(list)
        for task, target, count in zip(
            self.visits, self._errors(i)[1:], self._counts(i, samples), strict=False
        ):
            alike[target, task.sigma2].append(count)
        found = {0: _Labels(1, 0, 0, 0)}
        for (target, sigma2), counts in alike.items():
            events = defaultdict(list)
            for k, chance in _pooled(counts).items():
                for j, old in found.items() if chance else ():
                    new = old.chance * chance, old.mean + k * target, old.spread, old.noise + k * sigma2
                    events[j + k].append(_Labels(*new))
            found = {total: _either(ways) for total, ways in events.items()}
        return found

    def _from_pool(
        self, i: int, samples: Sequence[int], otherwise: tuple[Any, Any], a: Any = 0
    ) -> tuple[Any, Any]:
        """The squared error and the noise of the fit ∑y/(k + a) to the k labels in these samples.

        That fit has the error (∑(y − w̄) − a·w̄)/(k + a). If k = 0, the two figures are `otherwise`.
        """
        start, squared, noise = self._errors(i)[0], 0, 0
        for k, labels in self._labels(i, samples).items():
            if k:
                squared += labels.chance * ((labels.mean + a * start) ** 2 + labels.spread) / (k + a) ** 2
                noise += labels.chance * labels.noise / (k + a) ** 2
            else:
                squared, noise = squared + labels.chance * otherwise[0], noise + labels.chance * otherwise[1]
        return squared, noise

    def joint(self, ridge: Any = 0) -> LiteralRisk:
        """Least squares on all the samples (equation 4), with the penalty n₁ρ. What none shows stays at 0."""
        a = self.samples[0] * ridge
        return self._weighted(lambda i: self._from_pool(i, self.samples, (self._errors(i)[0] ** 2, 0), a))

    def grcl(self, gammas: Sequence[Sequence[Any]], ridge: Any = 0, average: Any = 1) -> LiteralRisk:
        """GRCL's risk. `gammas` has the diagonal of Σ for each visit after the first; None is γ = ∞."""
        return self._weighted(
            lambda i: self._in_turn(i, self.samples, [0, *(row[i] for row in gammas)], ridge, average)
        )

    def best_gammas(self, rank: int) -> list[list[Any]]:
        """For `grcl`, the diagonal Σ of this rank with the least risk, if the tasks share one w*.

        A task that finds the mean squared error m does best with γ = σ²/(n·m). The coordinates that gain the
        most by this over γ = 0 are kept.
        """
        columns, gains = [], []
        for i, weight in enumerate(self._weights):
            gammas: list[Any] = [0]
            for task in range(1, len(self.samples)):
                error = sum(self._in_turn(i, self.samples[:task], gammas))
                gammas.append(self.visits[task].sigma2 / (self.samples[task] * error) if error else None)
            free, best = (sum(self._in_turn(i, self.samples, each)) for each in ([0] * len(gammas), gammas))
            columns.append(gammas[1:])
            gains.append(weight * (free - best))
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
            one, other = self.tasks
            return first[0] * second[0] * one.w[i] ** 2, one.sigma2 * carried + other.sigma2 * fresh

        return self._weighted(at)
