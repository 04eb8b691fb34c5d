"""Quick bounds on a product of factors over many boxes at once, as logarithms in doubles.

The search for a proof by boxes asks for them, to see where it must cut. Nothing here is trusted: the checker
works each bound out again in ball arithmetic (checker/enclosures.py), with which this file shares no code, on
purpose. Each bound here is a little weaker than the checker's, so that the checker accepts what the search
does. For that, the grid below must match the checker's.

A `Term` is a rational number times powers of factors, and each `Factor` is a function of a point t in the
cube (0, 1]^size. A box gives a range of −log₂ t for each coordinate. The factors are bounded one by one. Most
are monotone, and are taken at an end of their argument's range.

The exception is the kernel ρ, which is what remains of a binomial expectation once its order is taken out.
Let N ~ Bin(n, p) + Bin(n, ζp) count how often a coordinate is seen. Here ζ ≤ 1 is the ratio of the two tasks'
chances, or 0 for one task, and Y = np(1 + ζ) is the mean of N. The scale M is Y on the head, where np ≥ 1,
and else 1. With b = nγ/M,

    E[N^(1−i)/(N + nγ)^j; N > 0] = Yρ/(M^i·(M + nγ)^j),
    ρ = E G((1 + S)/M),    G(v) = v^−i·((1 + b)/(v + b))^j,
    S = Bin(n − 1, p) + Bin(n − 1, ζp) + Bin(1, 2ζp/(1 + ζ)).

S is N with one trial taken out, so that E[N·f(N)] = Y·E f(1 + S). The lemmas cited here are proved in
docs/boxes.md.
"""

import math
from functools import cached_property
from typing import TypeAlias

import numpy as np

from boundcalc.commands.prove.checker.terms import ZERO, Factor, Shape, Term, product
from boundcalc.numerics.doubles import Doubles

Ranges: TypeAlias = Doubles
"""A column for each box or cell. Its rows y0, y1, z0, z1, b0, b1, n0 and n1 are the ends of Y, ζ, b and n."""
_Y, _N = slice(0, 2), slice(6, 8)
Kernels: TypeAlias = dict[tuple[Shape, bool], "Kernel"]
"""The Kernel for each shape, and for upper or lower bounds. Boxes share them, as many meet the same cells."""

# The margins by which these bounds are weaker than the checker's, in spite of round-off.
_WIDER = 1e-11  # of a box, and of the logarithm of a simple factor
_ROUNDING = 1e-14  # of m in 1 − m and log m, since next to 1 its round-off is all that is left of them
_SLACK = 1e-6  # of log ρ
_ON_A_CUT = 1e-8  # an end of a range of log₂ Y that is this near to a cut gets no cell of its own
_NEARLY_ONE = 1e-7  # a chance that is this near to 1 is taken to be on the side that gives less

# The checker's numbers.
_LARGEST_EXPONENT = 1e5  # a lower bound on exp(m) takes m to be at most this
_SAMPLE_CUTS = np.array([2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 22, 32, 64, np.inf])  # where a cell of n starts
_SAMPLE_BITS = 5  # the ends of a range of n are rounded outwards to this many binary digits
_MOST_SAMPLES = 4096  # a range of n that goes beyond this is taken to have no end
_CELL_SHARE = 0.3  # a cell takes at most this share of a range of log₂ Y, and is at most this wide
_NARROWEST_CELL = 1e-6
_FINE_CELL = 0.05  # narrower cells than this go on to Y = 2⁸, and wider ones to 2⁶; one more takes the rest

_SUMMED_MEANS = np.array([4, 16, 32, 64, 256])  # cells with Y up to one of these are summed together
_CELLS_AT_ONCE = 5000  # which bounds the memory
_LARGEST_LOG = 690  # of a number that a double holds with room to spare
_MULTIPLIERS = np.random.default_rng(0).integers(2**64, size=8, dtype=np.uint64) | np.uint64(1)  # for hashes


class Boxes:
    """Boxes of one cube, on which the sample size is `n`. Each row of `starts` and `ends` is one box.

    Give no `kernels` if the boxes are single points, as those share no cells.
    """

    def __init__(self, n: Term, starts: Doubles, ends: Doubles, kernels: Kernels | None = None) -> None:
        self.n, self.count, self._kernels = n, len(starts), kernels
        self._starts, self._ends = starts.T * (1 - _WIDER), ends.T * (1 + _WIDER)
        self._known: dict[tuple[Factor, bool], Doubles] = {}

    def least(self, term: Term, inverse: bool = False) -> Doubles:
        """The logarithm of a lower bound on |term|, or on its inverse. It may be −∞, and is never +∞."""
        total = np.full(self.count, _log_coefficient(term) * (-1 if inverse else 1))
        for factor, exponent in term.powers:
            key = factor, (exponent < 0) != inverse
            if key not in self._known:
                bound = self._factor(*key)
                self._known[key] = np.where(bound < np.inf, bound, -np.inf)
            total += abs(float(exponent)) * self._known[key]
        return total

    def most(self, term: Term) -> Doubles:
        """The logarithm of an upper bound on |term|."""
        return -self.least(term, inverse=True)

    def span(self, term: Term) -> tuple[Doubles, Doubles]:
        """A lower and an upper bound on the term itself."""
        if term == ZERO:
            return np.zeros(self.count), np.zeros(self.count)
        return np.exp(np.minimum(self.least(term), _LARGEST_LOG)), np.exp(self.most(term))

    @cached_property
    def samples(self) -> tuple[Doubles, Doubles]:
        """The least and the greatest whole n ≥ 2. They are out of order in a box that holds none."""
        low, high = self.span(self.n)
        return np.maximum(np.ceil(low), 2), np.floor(high)

    def _factor(self, factor: Factor, inverse: bool) -> Doubles:
        """The logarithm of a lower bound on a factor, or on its inverse, in each box."""
        sign = -1 if inverse else 1
        match factor.kind:
            case "t":
                return np.asarray(
                    -sign * math.log(2) * (self._starts if inverse else self._ends)[factor.axis]
                )
            case "number":
                return np.full(self.count, sign * _log_coefficient(Term(factor.numbers[0])) - _WIDER)
            case "constant":  # e or pi
                return np.full(self.count, sign * math.log(getattr(math, factor.name)) - _WIDER)
            case "sum":
                logs = [sign * self.least(term, inverse) for term in factor.terms]
                return np.asarray(sign * np.logaddexp.reduce(logs))
            case "kernel":
                return sign * self._log_kernel(factor, upper=inverse)
        low, high = self.span(factor.terms[0])  # of the argument m
        match factor.kind:
            case "gap":  # 1 − m
                return sign * np.log1p(-(low * (1 - _ROUNDING) if inverse else high * (1 + _ROUNDING)))
            case "log":
                return sign * np.log(np.log(high * (1 + _ROUNDING) if inverse else low * (1 - _ROUNDING)))
            case "growth":  # exp(m)/m^j, which is least at m = j; no bound on its inverse is ever asked for
                j = float(factor.numbers[0])
                m = np.clip(j, np.minimum(low, _LARGEST_EXPONENT), high)
                return np.asarray(m - j * np.log(m) - _WIDER)
            case "miss":  # (1 − m)ⁿ = exp(−nm·φ(m)), where φ(m) = −log(1 − m)/m rises from 1 (Lemma 5)
                (n0, n1), (y0, y1) = self.samples, self.span(product(self.n, factor.terms[0]))
                m = np.minimum(np.maximum(low, y0 / n1), 1 - 1e-9) if inverse else np.minimum(high, y1 / n0)
                return _log_decay(y0, y1, inverse, np.where(m == 0, 1, -np.log1p(-m) / m))
        return _log_decay(low, high, inverse)  # the kind "decay", which is exp(−m)

    def _log_kernel(self, factor: Factor, upper: bool) -> Doubles:
        shape = Shape(*map(int, factor.numbers))
        ranges = np.array([*(end for term in factor.terms for end in self.span(term)), *self.samples])
        if self._kernels is None:
            return Kernel(shape, upper).logs(ranges, are_points=True)
        return self._kernels.setdefault((shape, upper), Kernel(shape, upper)).logs(ranges)


def _log_coefficient(term: Term) -> float:
    """log |coefficient| of a term, whose coefficient may be beyond a double."""
    return math.log(abs(term.coefficient.numerator)) - math.log(term.coefficient.denominator)


def _log_decay(low: Doubles, high: Doubles, inverse: bool, rate: Doubles | float = 1.0) -> Doubles:
    """The logarithm of a lower bound on exp(−rate·m), or on its inverse, for m from `low` to `high`."""
    if inverse:
        return rate * np.minimum(low, _LARGEST_EXPONENT)
    return np.where(high > _LARGEST_EXPONENT, -np.inf, -rate * high)


class Kernel:
    """Upper or lower bounds on one shape (i, j, head) of ρ.

    A box's ranges of Y and n are covered by the cells of a fixed grid, and the worst cell gives its bound.
    The bound on each cell is remembered, by a hash of its ranges.
    """

    def __init__(self, shape: Shape, upper: bool) -> None:
        self.shape, self.upper = shape, upper
        self._worse = np.maximum if upper else np.minimum
        self._keys = np.array([np.iinfo(np.uint64).max], np.uint64)  # sorted; the last is past every other
        self._bounds = np.zeros(1)

    def logs(self, ranges: Ranges, are_points: bool = False) -> Doubles:
        """A bound on log ρ for each column."""
        n0, n1 = ranges[_N]
        n0, n1 = np.minimum(n0, _MOST_SAMPLES), np.maximum(n0, n1)
        below, above = (2.0 ** np.maximum(np.frexp(end)[1] - _SAMPLE_BITS, 0) for end in (n0, n1))
        ranges[_N] = n0 // below * below, np.where(n1 > _MOST_SAMPLES, np.inf, np.ceil(n1 / above) * above)
        if are_points:
            logs = np.log(self._on_cells(ranges))
        else:
            ranges, back = _distinct(ranges)
            logs = np.log(self._over_means(ranges) if self.shape.head else self._over_samples(ranges))[back]
        if not self.upper:
            return np.asarray(logs - _SLACK)
        return np.asarray(np.minimum(logs + _SLACK, np.inf if self.shape.head else 0))

    def _over_means(self, ranges: Ranges) -> Doubles:
        """The worst bound over the cells of each range of Y, which have the width `step` in log₂ Y."""
        start, end = np.log2(ranges[_Y])
        widest = np.clip(_CELL_SHARE * np.fmax(end - start, 0), _NARROWEST_CELL, _CELL_SHARE)
        step = 2.0 ** np.floor(np.log2(widest))
        top = np.where(step < _FINE_CELL, 8, 6)
        is_uncut, first = start > top - _ON_A_CUT, np.floor((start + _ON_A_CUT) / step)
        finite = np.maximum(
            1, np.ceil(np.minimum(end - _ON_A_CUT, top) / step) - first
        )  # cells up to the top
        owner, number, runs = _numbered(np.where(is_uncut, 1, finite + (end - _ON_A_CUT > top)).astype(int))
        cells, low = ranges.take(owner, 1), step[owner] * (first[owner] + number)
        high = np.where(number < finite[owner], low + step[owner], np.inf)
        cells[_Y] = np.where(is_uncut[owner], cells[_Y], np.exp2([low, high]))
        cells, back = _distinct(cells)
        return np.asarray(self._worse.reduceat(self._over_samples(cells)[back], runs))

    def _over_samples(self, ranges: Ranges) -> Doubles:
        """The worst bound over the cells of each range of n."""
        first, last = np.searchsorted(_SAMPLE_CUTS[:-1], ranges[_N], "right") - 1
        owner, number, runs = _numbered(last - first + 1)
        cells, cut = ranges.take(owner, 1), first[owner] + number
        n0, n1 = cells[_N]
        cells[_N] = np.maximum(n0, _SAMPLE_CUTS[cut]), np.minimum(n1, _SAMPLE_CUTS[cut + 1] - 1)
        return np.asarray(self._worse.reduceat(self._remembered(cells), runs))

    def _remembered(self, cells: Ranges) -> Doubles:
        """The bound on each cell. Only those that have not been met before are worked out."""
        keys, chosen, back = _distinct_keys(cells)
        slots = np.searchsorted(self._keys, keys)
        bounds, new = self._bounds[slots], self._keys[slots] != keys
        if new.any():
            batches = np.array_split(cells.take(chosen[new], 1), 1 + new.sum() // _CELLS_AT_ONCE, 1)
            bounds[new] = np.concatenate(list(map(self._on_cells, batches)))
            self._bounds = np.insert(self._bounds, slots[new], bounds[new])
            self._keys = np.insert(self._keys, slots[new], keys[new])
        return np.asarray(bounds[back])

    def _on_cells(self, cells: Ranges) -> Doubles:
        """The better of a closed form and, where Y is not too large, a sum over the values of S."""
        y0, y1, _, z1, _, _, _, n1 = cells
        bounds = self._closed_form(cells)
        is_empty = y0 / (1 + z1) > n1 * (1 + _NEARLY_ONE)  # it needs a chance above 1, so any bound is true
        groups = np.searchsorted(_SUMMED_MEANS * (1 + _NEARLY_ONE), np.where(is_empty, np.inf, y1))
        for group, mean in enumerate(_SUMMED_MEANS):
            if (chosen := groups == group).any():
                length = math.ceil(mean + 6 * math.sqrt(mean)) + 5  # six standard deviations past the mean
                sums = self._sums(cells.compress(chosen, 1), length)
                bounds[chosen] = (np.fmin if self.upper else np.fmax)(bounds[chosen], sums)
        return np.where(is_empty, 0 if self.upper else np.inf, bounds)

    def _closed_form(self, cells: Ranges) -> Doubles:
        """A bound on ρ that needs no sum, and is close when Y is large.

        G is convex and decreasing, with G(1) = 1. So ρ ≤ 1 if M = 1, and ρ ≥ G((1 + E S)/M) by Jensen's
        inequality (Lemma 2). For the upper bound on the head (Lemma 4), let r = i + j, θ = 1/(1 + b) and
        m = Y(1 − 1/n). Then G(v) ≤ v^−(i + jθ), and E(1 + S)^−r ≤ C/m^r for the `moment` C below. Jensen's
        inequality joins these to ρ ≤ (C/(1 − 1/n)^r)^((i + jθ)/r).
        """
        y0, _, _, z1, b0, _, n0, n1 = cells
        i, j, head = self.shape
        if not head:
            return np.full(len(y0), 1.0 if self.upper else 0.0)
        if self.upper:
            r, m = i + j, y0 * (1 - 1 / n0)
            moment = 1 + (3 / m if r > 1 else 0) + (85 / m**2 if r > 2 else 0)
            return np.asarray((moment * (1 - 1 / n0) ** -r) ** ((i + j / (1 + b0)) / r))
        # E S = Y(1 − 1/n) + (Y/n)·2ζ/(1 + ζ)², so (1 + E S)/Y is at most 1 + excess.
        excess = np.maximum(1 / y0 - (1 - _mixed(z1)) / n1, 0)
        return np.asarray((1 + excess) ** -i * (1 + excess / (1 + b0)) ** -j)

    def _sums(self, cells: Ranges, length: int) -> Doubles:
        """∑ P(S = s)·G(1/M + s/M) over s < `length`, for the law of S that is worst on each cell.

        At a fixed mean, S grows in convex order with n and with ζ. It grows stochastically with Y, while S/Y
        falls in convex order (Lemma 3). So an upper bound takes the most trials, the most even chances and
        the least mean, and a lower bound takes the opposite. If that needs a chance above 1, a lower bound
        takes the stochastically largest S. The `counts` are the arguments of `_law`, and the `scales` are
        the Y of 1/Y and that of s/Y.

        An upper bound charges the rest of the law at the last value of G, and a lower bound drops it.
        """
        y0, y1, z0, z1, b0, b1, n0, n1 = cells
        if self.upper:
            larger = y0 * (1 - 1 / n0) / (1 + z1)
            counts, scales = [n1 - 1, larger, larger * z1, _mixed(z0) * y0 / n1], [y1, y0]
        else:
            larger, most = y1 * (1 - 1 / n1) / (1 + z0), y1 * (n1 - 1) / n0
            fits = larger < (n0 - 1) * (1 - _NEARLY_ONE)
            ordered, largest = [n0 - 1, larger, larger * z0], [n1 - 1, most / (1 + z0), most * z1 / (1 + z1)]
            counts = [*np.where(fits, ordered, largest), _mixed(z1) * y1 / n0]
            scales = [y0, np.where(fits, y1, y0)]
        if not self.shape.head:
            scales = [np.ones(len(y0))] * 2
        laws, law_of = _distinct(np.array(counts))
        arguments, summands_of = _distinct(np.array([*scales, b0, b1]))
        law, summands = _law(length, *laws), self._summands(length, *arguments[:, :, None])
        if self.upper:
            law[:, -1] += 1 - law.sum(1)
        return np.asarray(np.einsum("cs,cs->c", law[law_of], summands[summands_of]))

    def _summands(self, length: int, first: Doubles, second: Doubles, b0: Doubles, b1: Doubles) -> Doubles:
        """G(v) at v = 1/first + s/second for s < `length`, each at the worse end of b's range."""
        v = 1 / first + np.arange(length) / second
        damping = self._worse(*(1 / (1 + (v - 1) / (1 + b)) for b in (b0, b1)))
        return np.asarray((1 / v) ** self.shape.i * damping**self.shape.j)


def _mixed(balance: Doubles) -> Doubles:
    """2ζ/(1 + ζ)². Times Y/n, it is the chance of the last, single trial in S."""
    return 2 * balance / (1 + balance) ** 2


def _law(length: int, trials: Doubles, larger: Doubles, smaller: Doubles, single: Doubles) -> Doubles:
    """P(S = s) for s < `length`. S adds binomials of `trials`, `trials` and 1 trials, with these means."""
    law = _binomial(length, trials, larger)
    if smaller.any() or single.any():
        transforms = np.fft.rfft([law, _binomial(length, trials, smaller)], 2 * length)
        law = np.fft.irfft(transforms[0] * transforms[1], 2 * length)[:, :length]
        moved = law * np.minimum(single, 1)[:, None]
        law = law - moved
        law[:, 1:] += moved[:, :-1]
    return law


def _binomial(length: int, trials: Doubles, mean: Doubles) -> Doubles:
    """P(N = k) for k < `length`, for a binomial N with this mean; Poisson where the trials are infinite.

    It adds up the logarithms of P(0) and of the ratios P(k + 1)/P(k), so p is kept just below 1.
    """
    p, counts, finite = np.minimum(mean / trials, 1 - 1e-14), np.arange(length - 1), np.isfinite(trials)
    odds = np.where(finite, p * trials, mean) / (1 - p)
    steps = np.empty((len(mean), length))
    steps[:, 0] = np.where(finite, trials * np.log1p(-p), -mean)
    steps[:, 1:] = np.log(np.maximum(1 - counts / trials[:, None], 0) * odds[:, None] / (counts + 1))
    return np.asarray(np.exp(steps.cumsum(1)))


def _numbered(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Given each range's count of cells: each cell's range, its number there, and each range's first cell.

    For example, the counts 2 and 1 give (0, 0, 1), (0, 1, 0) and (0, 2).
    """
    owner, runs = np.arange(len(counts)).repeat(counts), np.cumsum(counts) - counts
    return owner, np.arange(len(owner)) - runs[owner], runs


def _distinct(table: Doubles) -> tuple[Doubles, np.ndarray]:
    """The table without repeated columns, and where each column went."""
    _, chosen, back = _distinct_keys(table)
    return table.take(chosen, 1), back


def _distinct_keys(table: Doubles) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct hashes of the columns in order, a column that has each, and each column's among them.

    This is `np.unique` without its slow, stable sort. A clash of hashes could only lose a proof.
    """
    bits = table.view(np.uint64)
    keys = _MULTIPLIERS[: len(table)] @ (bits ^ bits >> np.uint64(32))
    order = keys.argsort()
    keys, is_first, back = keys[order], np.ones(len(keys), bool), np.empty(len(keys), int)
    is_first[1:] = keys[1:] != keys[:-1]
    back[order] = is_first.cumsum() - 1
    return keys[is_first], order[is_first], back
