"""Bounds on terms over many boxes at once, as logarithms in doubles.

A term is a product of named factors in the coordinates t of a cube (checker/terms.py), and a box gives a
range of −log₂ t for each coordinate. This is a fast counterpart of checker/enclosures.py, with which it
shares no code, on purpose. Each bound is a little weaker than the checker's, so that the checker accepts what
the search does. The grids and their numbers must therefore match the checker's.

The hard factor is the kernel ρ, which is what remains of a binomial expectation once its order is taken out.
It depends on n, the mean count Y, the ratio ζ ≤ 1 of two tasks' chances, and the scaled penalty b (see
`Shape`), and Lemmas 2 to 4 of docs/boxes.md bound it. A table has one column for each box or cell of the
grid, and as its rows the two ends of Y, ζ, b and n in turn.
"""

import math
from functools import cached_property
from typing import TypeAlias

import numpy as np

from boundcalc.commands.prove.checker.terms import ZERO, Factor, Shape, Term, power, product
from boundcalc.numerics.doubles import Doubles

_SLACK = 1e-6  # the widening of each bound on log ρ, for rounding
_FIRST_SAMPLES = np.array([2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 22, 32, 64, np.inf])
_MOST_TRIALS = 4096  # a range of n that goes beyond this is taken to have no end
_CELLS_AT_ONCE = 5000


def _keys(table: Doubles) -> np.ndarray:
    """A hash of each column."""
    mixed = np.zeros(table.shape[1], np.uint64)
    for row in np.ascontiguousarray(table).view(np.uint64):
        mixed += row
        mixed *= np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(29)
    return mixed


def _distinct(table: Doubles) -> tuple[Doubles, np.ndarray]:
    """The table without repeated columns, and where each column went."""
    _, first, back = np.unique(_keys(table), return_index=True, return_inverse=True)
    return table[:, first], back


def _repeated(table: Doubles, counts: np.ndarray) -> tuple[Doubles, np.ndarray, np.ndarray]:
    """Each column `counts` times, with the number of each copy and where each run of copies begins."""
    runs = np.cumsum(counts) - counts
    return table.repeat(counts, 1), np.arange(counts.sum()) - runs.repeat(counts), runs


class Kernel:
    """Upper or lower bounds on one shape of ρ. It remembers the cells that it has bounded.

    ρ = E G((1 + S)/M), where G(v) = v^−i·((1 + b)/(v + b))^j, and M is Y on the head (np ≥ 1) and else 1. The
    count is S = Bin(n − 1, p) + Bin(n − 1, ζp) + Bin(1, 2ζp/(1 + ζ)), with np·(1 + ζ) = Y.
    """

    def __init__(self, shape: Shape, upper: bool) -> None:
        self.shape, self.upper = shape, upper
        self.worst = np.maximum if upper else np.minimum
        self._keys, self._bounds = np.array([np.iinfo(np.uint64).max], np.uint64), np.zeros(1)

    def logs(self, table: Doubles) -> Doubles:
        """A bound on log ρ for each column. The ends of n are rounded outwards, so that cells recur."""
        n0, n1 = np.minimum(table[6], _MOST_TRIALS), np.maximum(table[6], table[7])
        step0, step1 = (2.0 ** np.maximum(np.frexp(end)[1] - 5, 0) for end in (n0, n1))
        table[6] = np.floor(n0 / step0) * step0
        table[7] = np.where(n1 > _MOST_TRIALS, np.inf, np.ceil(n1 / step1) * step1)
        table, back = _distinct(table)
        logs = np.log(self._over_means(table) if self.shape.head else self._over_samples(table))[back]
        if not self.upper:
            return np.asarray(logs - _SLACK)
        return np.asarray(np.minimum(logs + _SLACK, np.inf if self.shape.head else 0))

    def _over_means(self, table: Doubles) -> Doubles:
        """The worst bound over strips of each range of Y, cut on a grid of log Y."""
        start, end = np.log2(table[:2])
        step = 2.0 ** np.floor(np.log2(np.clip(0.3 * np.nan_to_num(end - start), 1e-6, 0.3)))
        top = np.where(step < 0.05, 8, 6)
        first, beyond = np.floor((start + 1e-8) / step), start > top - 1e-8
        inner = np.maximum(1, np.ceil(np.minimum(end - 1e-8, top) / step) - first)
        counts = np.where(beyond, 1, inner + (end - 1e-8 > top)).astype(int)
        cells, number, runs = _repeated(np.vstack([table, step, first, inner, beyond]), counts)
        step, first, inner, beyond = cells[8:]
        ends = (
            2 ** (step * (first + number)),
            np.where(number < inner, 2 ** (step * (first + number + 1)), np.inf),
        )
        cells[:2] = np.where(beyond, cells[:2], ends)
        strips, back = _distinct(cells[:8])
        return np.asarray(self.worst.reduceat(self._over_samples(strips)[back], runs))

    def _over_samples(self, table: Doubles) -> Doubles:
        """The worst bound over the cells of each range of n, cut at `_FIRST_SAMPLES`."""
        first, last = (np.searchsorted(_FIRST_SAMPLES[:-1], end, "right") - 1 for end in table[6:])
        cells, number, runs = _repeated(table, last - first + 1)
        place = first.repeat(last - first + 1) + number
        cells[6] = np.maximum(cells[6], _FIRST_SAMPLES[place])
        cells[7] = np.minimum(cells[7], _FIRST_SAMPLES[place + 1] - 1)
        return np.asarray(self.worst.reduceat(self._remembered(cells), runs))

    def _remembered(self, cells: Doubles) -> Doubles:
        """The bound on each cell. Only those that have not been met before are worked out."""
        keys, first, back = np.unique(_keys(cells), return_index=True, return_inverse=True)
        places = np.searchsorted(self._keys, keys)
        bounds, new = self._bounds[places], self._keys[places] != keys
        if new.any():
            batches = np.array_split(cells[:, first[new]], 1 + new.sum() // _CELLS_AT_ONCE, 1)
            bounds[new] = np.concatenate(list(map(self._on_cells, batches)))
            self._bounds = np.insert(self._bounds, places[new], bounds[new])
            self._keys = np.insert(self._keys, places[new], keys[new])
        return np.asarray(bounds[back])

    def _on_cells(self, cells: Doubles) -> Doubles:
        """The better of a closed form and, where Y is at most 4⁴, a sum over the values of S.

        G is convex and decreasing. So ρ ≤ 1 off the head, and on the head ρ ≥ G((1 + E S)/Y) = G(1 + excess)
        by Jensen's inequality (Lemma 2). The upper form on the head is Lemma 4. It rests on
        G(v) ≤ v^−(i + j/(1 + b)) and on E(1 + S)^−r ≤ moment/mean^r, with r = i + j. A cell is empty if it
        needs a chance above 1, and then any bound is true.
        """
        y0, y1, _, z1, b0, _, n0, n1 = cells
        (i, j, head), upper = self.shape, self.upper
        if not head:
            bound = np.full(len(y0), float(upper))
        elif upper:
            mean = y0 * (1 - 1 / n0)
            moment = 1 + (3 / mean if i + j > 1 else 0) + (85 / mean**2 if i + j > 2 else 0)
            bound = (moment * (1 - 1 / n0) ** -(i + j)) ** ((i + j / (1 + b0)) / (i + j))
        else:
            excess = np.maximum(1 / y0 - (1 - _mixed(z1)) / n1, 0)
            bound = (1 + excess) ** -i * (1 + excess / (1 + b0)) ** -j
        empty = y0 / (1 + z1) > n1 * (1 + 1e-7)
        classes = np.where(empty, np.inf, np.ceil(np.log2(np.maximum(y1 / 1.0001, 1)) / 2))
        for level in np.unique(classes[classes <= 4]):
            chosen = classes == level
            sums = self._sums(cells[:, chosen], int(4**level + 6 * 2**level + 5))
            bound[chosen] = (np.fmin if upper else np.fmax)(bound[chosen], sums)
        return np.where(empty, 0 if upper else np.inf, bound)

    def _sums(self, cells: Doubles, size: int) -> Doubles:
        """Lemma 3: E G((1+S)/M) for the extreme law of S, summed over its first `size` values.

        At a fixed mean, S grows in convex order with n and ζ, and it grows stochastically with Y. So an upper
        bound takes the most trials, the most even chances and the least mean, and a lower bound the opposite.
        If the latter needs a chance above 1 (not `fits`), it takes the stochastically largest S.
        """
        y0, y1, z0, z1, b0, b1, n0, n1 = cells
        if self.upper:
            larger = y0 * (1 - 1 / n0) / (1 + z1)
            counts, scales = [n1 - 1, larger, larger * z1, _mixed(z0) * y0 / n1], [y1, y0]
        else:
            larger, most = y1 * (1 - 1 / n1) / (1 + z0), y1 * (n1 - 1) / n0
            fits = larger < (n0 - 1) * (1 - 1e-7)
            ordered, largest = [n0 - 1, larger, larger * z0], [n1 - 1, most / (1 + z0), most * z1 / (1 + z1)]
            counts = [*np.where(fits, ordered, largest), _mixed(z1) * y1 / n0]
            scales = [y0, np.where(fits, y1, y0)]
        distinct, back = _distinct(np.array(counts))
        law = _law(size, *distinct)[back]
        distinct, back = _distinct(
            np.array([*(scales if self.shape.head else np.ones((2, len(y0)))), b0, b1])
        )
        shift, scale, b0, b1 = distinct[:, :, None]
        v = 1 / shift + np.arange(size) / scale
        damping = self.worst(*(1 / (1 + (v - 1) / (1 + b)) for b in (b0, b1)))
        summands = (v**-self.shape.i * damping**self.shape.j)[back]
        return np.asarray(
            np.einsum("bs,bs->b", law, summands) + self.upper * (1 - law.sum(1)) * summands[:, -1]
        )


def _mixed(balance: Doubles) -> Doubles:
    """2ζ/(1 + ζ)². Times Y/n, it is the chance of the last, single trial in S."""
    return 2 * balance / (1 + balance) ** 2


def _law(size: int, trials: Doubles, larger: Doubles, smaller: Doubles, single: Doubles) -> Doubles:
    """P(S = k) for k < size. S adds binomials of `trials`, `trials` and 1 trials, with the means given."""
    law = _binomial(size, trials, larger)
    if smaller.any() or single.any():
        spectra = np.fft.rfft([law, _binomial(size, trials, smaller)], 2 * size)
        law = np.fft.irfft(spectra[0] * spectra[1], 2 * size)[:, :size]
        moved = law * np.minimum(single, 1)[:, None]
        law = law - moved
        law[:, 1:] += moved[:, :-1]
    return law


def _binomial(size: int, trials: Doubles, mean: Doubles) -> Doubles:
    """P(N = k) for k < size, for a binomial N with this mean; Poisson where the trials are infinite."""
    chance, counts, finite = np.minimum(mean / trials, 1 - 1e-14), np.arange(size - 1), np.isfinite(trials)
    odds = np.where(finite, chance * trials, mean) / (1 - chance)
    steps = np.empty((len(mean), size))
    steps[:, 0] = np.where(finite, trials * np.log1p(-chance), -mean)
    steps[:, 1:] = np.log(np.maximum(1 - counts / trials[:, None], 0) * odds[:, None] / (counts + 1))
    return np.asarray(np.exp(steps.cumsum(1)))


Kernels: TypeAlias = dict[tuple[Shape, bool], Kernel]
"""The Kernel for each shape and for upper or lower bounds. Boxes share them, as many meet the same cells."""

_WIDER, _ROUNDING = 1e-11, 1e-14  # relative widenings: of a box or a bound, and of m in 1 − m and log m
_LARGEST_EXPONENT = 1e5


def logarithm(term: Term) -> float:
    """log |coefficient| of a term, whose coefficient may be beyond a double."""
    return math.log(abs(term.coefficient.numerator)) - math.log(term.coefficient.denominator)


class Boxes:
    """Row b of `starts` and `ends` holds box b's ranges of −log₂ t."""

    def __init__(self, n: Term, starts: Doubles, ends: Doubles, kernels: Kernels | None = None) -> None:
        self.n, self.count, self._kernels = n, len(starts), {} if kernels is None else kernels
        self._starts, self._ends = starts.T * (1 - _WIDER), ends.T * (1 + _WIDER)
        self._known: dict[tuple[Factor, bool], Doubles] = {}

    def least(self, term: Term) -> Doubles:
        """The logarithm of a lower bound on |term|. It may be −∞, and is never +∞."""
        total = np.full(self.count, logarithm(term))
        for factor, exponent in term.powers:
            key = factor, exponent < 0
            if key not in self._known:
                bound = self._factor(*key)
                self._known[key] = np.where(bound < np.inf, bound, -np.inf)
            total += abs(float(exponent)) * self._known[key]
        return total

    def most(self, term: Term) -> Doubles:
        return -self.least(power(term, -1))

    def span(self, term: Term) -> tuple[Doubles, Doubles]:
        if term == ZERO:
            return np.zeros(self.count), np.zeros(self.count)
        return np.exp(np.minimum(self.least(term), 690)), np.exp(self.most(term))

    @cached_property
    def samples(self) -> tuple[Doubles, Doubles]:
        """The least and the greatest whole n ≥ 2; out of order in a box that holds none."""
        low, high = self.span(self.n)
        return np.maximum(np.ceil(low), 2), np.floor(high)

    def _factor(self, factor: Factor, inverse: bool) -> Doubles:
        """The logarithm of a lower bound on a factor, or on its inverse, in each box."""
        sign = -1 if inverse else 1
        if factor.kind == "t":
            ends = self._starts if inverse else self._ends
            return np.asarray(-sign * math.log(2) * ends[int(factor.numbers[0])])
        if factor.kind in ("number", "constant"):
            size = (
                logarithm(Term(factor.numbers[0])) if factor.numbers else math.log(getattr(math, factor.name))
            )
            return np.full(self.count, sign * size - _WIDER)
        if factor.kind == "sum":
            logs = [sign * self.least(power(term, sign)) for term in factor.terms]
            return np.asarray(sign * np.logaddexp.reduce(logs))
        if factor.kind == "kernel":
            kind = Shape(*map(int, factor.numbers)), inverse
            self._kernels.setdefault(kind, Kernel(*kind))
            ranges = [end for term in factor.terms for end in self.span(term)]
            return sign * self._kernels[kind].logs(np.array([*ranges, *self.samples]))
        low, high = self.span(factor.terms[0])
        if factor.kind in ("gap", "log"):  # next to 1, the rounding of m would be all that is left of them
            low, high = low * (1 - _ROUNDING), high * (1 + _ROUNDING)
        if factor.kind == "gap":
            return sign * np.log1p(-(low if inverse else high))
        if factor.kind == "log":
            return sign * np.log(np.log(high if inverse else low))
        if factor.kind == "growth":
            j = float(factor.numbers[0])
            at = np.clip(j, np.minimum(low, _LARGEST_EXPONENT), high)
            return np.asarray(at - j * np.log(at) - _WIDER)
        rate: Doubles | float = 1.0
        if factor.kind == "miss":
            (n0, n1), (p0, p1) = self.samples, (low, high)
            low, high = self.span(product(self.n, factor.terms[0]))
            p = np.minimum(np.maximum(p0, low / n1), 1 - 1e-9) if inverse else np.minimum(p1, high / n0)
            rate = np.where(p == 0, 1, -np.log1p(-p) / p)
        size_of_exponent = np.minimum(low, _LARGEST_EXPONENT) if inverse else high
        return np.where(size_of_exponent > _LARGEST_EXPONENT, -np.inf, -sign * rate * size_of_exponent)
