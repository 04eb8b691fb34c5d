"""Lower bounds on terms over a box, in Arb. An upper bound is 1 over a lower bound on the inverse.

A term is a product of named factors in the coordinates t of a cube (0, 1]^size (terms.py). A box gives a
range of −log₂ t for each of them. A range, or span, is a pair of doubles that are taken as exact; its top may
be infinite. A floor is a function that bounds one term from below on any box.

Most factors are monotone, and are bounded at an end of a range. The exception is the kernel ρ, which is what
remains of a binomial expectation once its order is taken out. Say a coordinate is seen N times, with mean Y
(`mean`), and let P(S + 1 = k) = k·P(N = k)/Y. For N₁ + N₂, ζ ≤ 1 (`balance`) is the smaller chance over the
larger; for one task it is 0. The scale M is Y on the head, where the larger chance is at least 1/n, and else
1. With b = nγ/M (`pull`) and θ = 1/(1 + b),

    E[N^(1−i)/(N + nγ)^j; N > 0] = Yρ/(M^i (M + nγ)^j),  ρ = E G((1 + S)/M),  G(v) = v^−i (1 + θ(v − 1))^−j.

Lemmas 2 to 4 of docs/boxes.md bound ρ. The ranges of Y and n are first covered by the cells of a fixed grid,
so that many boxes share the work.
"""

import math
from collections.abc import Callable
from functools import cache, lru_cache
from itertools import pairwise
from operator import itemgetter
from typing import TypeAlias

from flint import arb, arb_mat, arb_poly, fmpq

from boundcalc.commands.prove.checker.terms import (
    ZERO,
    Factor,
    Rational,
    Shape,
    Term,
    factors_in,
    power,
    product,
)

Span: TypeAlias = tuple[float, float]

_SAMPLE_CUTS = (3, 4, 5, 6, 7, 8, 10, 12, 16, 22, 32, 64)
"""The n at which a new cell starts. The cells are narrow at small n, where the law of S changes most."""
_MOST_TRIALS = 4096
"""A range of n that goes beyond this is taken to have no end."""
_LARGEST_SUMMED = 256.001
"""Beyond this Y the closed forms are close enough. The margin lets in a cell that ends at 256."""
_remembered = lru_cache(maxsize=2**16)


def down(value: arb) -> float:
    """A double from 0 to the ball's lower end, or else 0. Use it only for what cannot be negative."""
    double = min(float(value.lower()), 1e300)
    return double if double > 0 and value >= double else 0.0


def up(value: arb) -> float:
    """A positive double that is at least the ball's upper end, or else infinity."""
    double = max(float(value.upper()), 1e-300)
    return double if value <= double else math.inf


def _over(top: float, bottom: float) -> arb:
    """top/bottom as a ball, where the bottom may be infinite."""
    return arb(0) if bottom == math.inf else arb(top) / bottom


def kernel_bound(shape: Shape, upper: bool, mean: Span, balance: Span, pull: Span, n: Span) -> float:
    """An upper or a lower bound on ρ, for Y in `mean`, ζ in `balance`, b in `pull` and whole n in `n`."""
    low, high = int(min(n[0], _MOST_TRIALS)), int(min(n[1], 2 * _MOST_TRIALS))
    below, above = (2 ** max(0, end.bit_length() - 5) for end in (low, high))
    # Both ends are rounded outwards to five binary digits.
    n = low // below * below, math.inf if high > _MOST_TRIALS else math.ceil(high / above) * above
    balance = balance[0], min(balance[1], 1.0)
    cells = _mean_cells((max(mean[0], 1.0), mean[1])) if shape.head else [mean]
    return (max if upper else min)(_on_strip(shape, upper, cell, balance, pull, n) for cell in cells)


@_remembered
def _mean_cells(mean: Span) -> list[Span]:
    """Equal cells in log Y, and one more for all Y that are too large to sum over."""
    start, end = math.log2(mean[0]), math.log2(mean[1])
    step = 2.0 ** math.floor(math.log2(min(max(0.3 * (end - start), 1e-6), 0.3)))
    top = 8 if step < 0.05 else 6
    if start > top - 1e-10:
        return [mean]
    first = math.floor((start + 1e-10) / step)
    last = max(first + 1, math.ceil(min(end - 1e-10, top) / step))
    cuts = [2 ** (k * step) for k in range(first, last + 1)]
    if end - 1e-10 > top:
        cuts.append(math.inf)
    cells = [(low * (1 - 1e-9), high * (1 + 1e-9)) for low, high in pairwise(cuts)]
    return cells if cells[0][0] <= mean[0] and mean[1] <= cells[-1][1] else [mean]


@_remembered
def _on_strip(shape: Shape, upper: bool, mean: Span, balance: Span, pull: Span, n: Span) -> float:
    """The worst bound over the cells of a range of n, for one cell of Y.

    Where no problem lies in the ranges, any bound is true.
    """
    starts = [n[0], *(cut for cut in _SAMPLE_CUTS if n[0] < cut <= n[1])]
    cells = zip(starts, [*(start - 1 for start in starts[1:]), n[1]], strict=True)
    fewest = down(mean[0] / (1 + arb(balance[1])))  # no chance is above 1
    bounds = [_on_cell(shape, upper, mean, balance, pull, cell) for cell in cells if cell[1] >= fewest]
    return max(bounds, default=0.0) if upper else min(bounds, default=math.inf)


@_remembered
def _on_cell(shape: Shape, upper: bool, mean: Span, balance: Span, pull: Span, n: Span) -> float:
    """The better of a closed form (Lemmas 2 and 4) and a sum over the values of S (Lemma 3).

    On the head the argument of G is 1/Y + S/Y. The second part is taken at the end of Y's range that the
    law of S is for, as S/Y falls in convex order; the first part is taken at the other end.

    The three lemmas say the following, where S = Bin(n − 1, p) + Bin(n − 1, ζp) + Bin(1, 2ζp/(1 + ζ)).

    2. G is convex and decreasing. So ρ ≥ G((1 + E S)/M) by Jensen's inequality, and ρ ≤ 1 if M = 1.
    3. At a fixed mean, S grows in convex order with n and with ζ. It grows stochastically with Y, while S/Y
       falls in convex order. So ρ lies between its sums for laws at the ends of the ranges.
    4. On the head, ρ ≤ (C/(1 − 1/n)^r)^((i + jθ)/r), where r = i + j and m = Y(1 − 1/n) gives C below.
    """
    i, j, head = shape
    if not head:
        closed = 1.0 if upper else 0.0
    elif upper:  # Lemma 4: E(1 + S)^−r ≤ C/m^r, with C = 1, 1 + 3/m or 1 + 3/m + 85/m² for r = 1, 2 or 3
        order, shrink = i + j, 1 - _over(1, n[0])
        count = mean[0] * shrink
        moment = 1 + (3 / count if order > 1 else 0) + (85 / (count * count) if order > 2 else 0)
        closed = up((moment / shrink**order) ** ((i + j / (1 + arb(pull[0]))) / order))
    else:  # Lemma 2: G at the mean of its argument, which is 1 + excess
        # E S = Y(1 − 1/n) + (Y/n)·2ζ/(1 + ζ)², so (1 + E S)/Y = 1 + 1/Y − (1 − 2ζ/(1 + ζ)²)/n.
        excess = up(1 / arb(mean[0]) - (1 - _mixed(balance[1])) * _over(1, n[1]))
        closed = down((1 + arb(excess)) ** -i * (1 + excess / (1 + arb(pull[0]))) ** -j)
    if mean[1] > _LARGEST_SUMMED:
        return closed
    # Sum to six standard deviations past a mean of 4^k. Any length is sound; a longer one is closer.
    size = next(4**k + 6 * 2**k + 5 for k in range(5) if mean[1] <= 1.0001 * 4**k)
    scales = (mean[1], mean[0]) if upper else mean
    law = _ordered_law(upper, scales[1], balance, n, size)
    if law is None:
        if n[1] == math.inf:
            return closed
        law, scales = _largest_law(mean[1], balance, n, size), (mean[0], mean[0])
    value = (law * _summands(i, j, upper, scales if head else (1.0, 1.0), pull, size))[0, 0]
    return min(closed, up(value)) if upper else max(closed, down(value))


def _mixed(balance: float) -> arb:
    """2ζ/(1 + ζ)², which rises on [0, 1]. Times Y/n, it is the chance of the last, single trial in S."""
    return 2 * arb(balance) / (1 + arb(balance)) ** 2


@_remembered
def _ordered_law(upper: bool, mean: float, balance: Span, n: Span, size: int) -> arb_mat | None:
    """The count that Lemma 3 puts in the place of S; None if it would need a chance above 1.

    For an upper bound it has the most trials, the most even chances and the least mean; for a lower bound,
    the opposite. `mean` is that end of Y's range.
    """
    if upper:
        rounded, (other_n, own_n), (other_balance, own_balance) = down, n, balance
    else:
        rounded, (own_n, other_n), (own_balance, other_balance) = up, n, balance
    trials, ratio = own_n - 1, arb(own_balance)
    larger = mean * (1 - _over(1, other_n)) / (1 + ratio)
    if not (upper or larger < trials):
        return None
    single = rounded(_mixed(other_balance) * _over(mean, own_n))
    return _law(((trials, rounded(larger)), (trials, rounded(larger * ratio)), (1, single)), upper, size)


@_remembered
def _largest_law(mean: float, balance: Span, n: Span, size: int) -> arb_mat:
    """A count that is at least S: it has the most trials, each with the greatest chance."""
    both, trials = _over(mean, n[0]), n[1] - 1
    larger, smaller = both / (1 + arb(balance[0])), both * balance[1] / (1 + arb(balance[1]))
    counts = (trials, up(trials * larger)), (trials, up(trials * smaller)), (1, up(both * _mixed(balance[1])))
    return _law(counts, with_rest=False, size=size)


def _law(counts: tuple[Span, ...], with_rest: bool, size: int) -> arb_mat:
    """P(0), …, P(size − 1) and the rest, for a sum of binomials that are given by trials and mean.

    The rest is the chance of `size` or more. An upper bound charges it at G's value there, since G decreases.
    A lower bound drops it, so it is 0 unless `with_rest` is set.
    """
    law = math.prod(_binomial(trials, mean, size) for trials, mean in counts if mean > 0) * arb_poly([1])
    chances = [law[count] for count in range(size)]
    return arb_mat([[*chances, 1 - sum(chances) if with_rest else 0]])


@_remembered
def _binomial(trials: float, mean: float, size: int) -> arb_poly:
    """The first chances as coefficients. Infinitely many trials give Poisson's law."""
    if mean >= trials:
        return arb_poly([0] * int(trials) + [1])
    if trials == math.inf:
        chances, ratios = [arb(-mean).exp()], [arb(mean)] * (size - 1)
    else:
        miss = (trials - arb(mean)) / trials
        odds = _over(mean, trials) / miss
        chances = [miss ** int(trials)]
        ratios = [odds * left for left in range(int(trials), 0, -1)[: size - 1]]
    for count, ratio in enumerate(ratios, 1):
        chances.append(chances[-1] * ratio / count)
    return arb_poly(chances)


@_remembered
def _summands(i: int, j: int, upper: bool, scales: Span, pull: Span, size: int) -> arb_mat:
    """G(v) at v = 1/scales[0] + s/scales[1] for s = 0, …, size, each at the worse end of b's range.

    (1 + b)/(v + b) is 1/(1 + θ(v − 1)) with θ = 1/(1 + b), so it is monotone in b.
    """
    start, step = _over(1, scales[0]), _over(1, scales[1])
    most, least = (arb(0) if end == math.inf else 1 / (1 + arb(end)) for end in pull)  # the ends of θ
    worse, values = arb.min if upper else arb.max, []
    for count in range(size + 1):
        v = start + count * step
        value = v**-i
        if j:
            excess = v - 1
            value /= (1 + worse(most * excess, least * excess)) ** j
        values.append(value)
    return arb_mat(size + 1, 1, values)


Cuboid: TypeAlias = tuple[Span, ...]
"""The range of −log₂ t for each coordinate t."""
Floor: TypeAlias = Callable[[Cuboid], arb]
"""Gives a ball around a number that is at least 0, and at most the quantity at each point of the box."""

_LARGEST_EXPONENT = 1e5
"""A lower bound on exp(m) takes m to be at most this. That is sound, and large enough for any proof."""


def exact(number: Rational) -> arb:
    return arb(fmpq(number.numerator, number.denominator))


def _least(value: arb) -> arb:
    """The ball's lower end if it is positive and finite, else 0: a lower bound on a quantity ≥ 0."""
    return value.lower() if value > 0 and value.is_finite() else arb(0)


class Enclosures:
    """Bounds over boxes for the terms of one sector's cube, on which the sample size is the term `n`."""

    def __init__(self, n: Term) -> None:
        self.n = n
        self.floor = cache(self._term_floor)
        self._factor_floor = cache(self._remembering)

    def span(self, term: Term) -> Callable[[Cuboid], Span]:
        """A function that gives a range that holds the term throughout a box."""
        if term == ZERO:
            return lambda box: (0.0, 0.0)
        low, inverse = self.floor(term), self.floor(power(term, -1))
        return lambda box: (down(low(box)), up(1 / inverse(box)))

    def samples(self) -> Callable[[Cuboid], Span]:
        """The least and the greatest whole n ≥ 2 in the box. If it holds none, they are out of order."""
        span = self.span(self.n)

        def whole(box: Cuboid) -> Span:
            low, high = span(box)
            return max(2, math.ceil(low)), high if high == math.inf else math.floor(high)

        return whole

    def _term_floor(self, term: Term) -> Floor:
        coefficient = exact(term.coefficient)
        floors = [self._factor_floor(factor, exponent) for factor, exponent in term.powers]
        return lambda box: math.prod([floor(box) for floor in floors], start=coefficient)

    def _remembering(self, factor: Factor, exponent: Rational) -> Floor:
        """The floor of factor^exponent, remembered by the ranges of the coordinates that it depends on."""
        if abs(exponent) == 1:
            base = self._floor_of(factor, inverse=exponent < 0)
        else:
            base = self._factor_floor(factor, 1 if exponent > 0 else -1)
        inner = [factor, *factors_in(factor.terms)]
        if any(part.kind in ("miss", "kernel") for part in inner):
            inner += factors_in([self.n])
        places = {int(part.numbers[0]) for part in inner if part.kind == "t"}
        key, size, known = itemgetter(*places or [0]), abs(exact(exponent)), {}

        def floor(box: Cuboid) -> arb:
            if (ranges := key(box)) not in known:
                known[ranges] = _least(_least(base(box)) ** size)
            return known[ranges]

        return floor

    def _floor_of(self, factor: Factor, inverse: bool) -> Floor:
        """The floor of one factor, or of its inverse."""
        sign = -1 if inverse else 1
        match factor.kind:
            case "t":
                place = int(factor.numbers[0])
                end = 0 if inverse else 1  # t is least where −log₂ t is greatest
                return lambda box: arb(0) if (u := box[place][end]) == math.inf else arb(2) ** (-sign * u)
            case "number":
                return lambda box: exact(factor.numbers[0]) ** sign
            case "constant":
                return lambda box: (arb.pi() if factor.name == "pi" else arb(1).exp()) ** sign
            case "sum":
                floors = [self.floor(power(term, sign)) for term in factor.terms]
                return lambda box: sum(floor(box) ** sign for floor in floors) ** sign
            case "kernel":
                shape, samples = Shape(*map(int, factor.numbers)), self.samples()
                y, z, a = map(self.span, factor.terms)
                return lambda box: (
                    arb(kernel_bound(shape, inverse, y(box), z(box), a(box), samples(box))) ** sign
                )
            case "miss":
                chance, mean = self.span(factor.terms[0]), self.span(product(self.n, factor.terms[0]))
                samples = self.samples()
                return lambda box: _miss(inverse, chance(box), mean(box), samples(box))
            case "free":
                return lambda box: arb(0)
        span = self.span(factor.terms[0])
        return lambda box: _function(factor, inverse, *span(box))


def _miss(inverse: bool, chance: Span, mean: Span, n: Span) -> arb:
    """The least q(p), or 1/q(p), for p in `chance` and np in `mean`.

    q(p) = exp(−np·φ(p)), where φ(p) = −log(1 − p)/p rises from 1 (Lemma 5 of docs/boxes.md).
    """
    if inverse:
        p = min(max(chance[0], down(mean[0] / arb(n[1]))), 1 - 2**-40)
        return (min(mean[0], _LARGEST_EXPONENT) * (-arb(-p).log1p() / p if p else arb(1))).exp()
    p = min(chance[1], up(arb(mean[1]) / n[0]))
    return (mean[1] * arb(-p).log1p() / p).exp() if p < 1 and mean[1] < math.inf else arb(0)


def _function(factor: Factor, inverse: bool, low: float, high: float) -> arb:
    """The factor or its inverse, at the m in [low, high] where that is least."""
    match factor.kind, inverse:
        case "gap", False:
            return 1 - arb(high)
        case "gap", True:
            return 1 / (1 - arb(low))
        case "log", False:
            return arb(low).log()
        case "log", True:
            return 1 / arb(high).log()
        case "decay", False:
            return arb(-high).exp()
        case "decay", True:
            return arb(min(low, _LARGEST_EXPONENT)).exp()
        case "growth", False:
            # exp(m)/m^j is least at m = j, or else at the nearer end of the range.
            j, low = factor.numbers[0], min(low, _LARGEST_EXPONENT)
            m = arb(low) if j < low else arb(high) if j > high else exact(j)
            return m.exp() / m ** exact(j)
    return arb(0)
