"""Certified lower bounds on a product of factors over a box, in ball arithmetic (Arb).

The verifier asks for them, to show that one term of an inequality outweighs another on a whole box. An upper
bound is 1 over a lower bound on the inverse.

A `Term` is a rational number times powers of factors, and each `Factor` is a function of a point t in the
cube (0, 1]^size. The point stands for a problem, as in μ = t₁ and n = 1/(t₀t₁). A box gives a range of
−log₂ t for each coordinate. The factors, whose kinds `Factor` lists, are bounded one by one. Most are
monotone, and are taken at an end of their argument's range.

The exception is the kernel ρ, which is what remains of a binomial expectation once its order is taken out.
Let N ~ Bin(n, p) + Bin(n, ζp) count how often a coordinate is seen. Here ζ ≤ 1 (`balance`) is the ratio of
the two tasks' chances, or 0 for one task, and Y = np(1 + ζ) (`mean`) is the mean of N. The scale M is Y on
the head, where np ≥ 1, and else 1. With b = nγ/M (`penalty`),

    E[N^(1−i)/(N + nγ)^j; N > 0] = Yρ/(M^i·(M + nγ)^j),
    ρ = E G((1 + S)/M),    G(v) = v^−i·((1 + b)/(v + b))^j,
    S = Bin(n − 1, p) + Bin(n − 1, ζp) + Bin(1, 2ζp/(1 + ζ)).

S is N with one trial taken out, so that E[N·f(N)] = Y·E f(1 + S). For example, E[1/N; N > 0] = ρ/Y on the
head, with i = 2 and j = 0, and ρ tends to 1 as Y grows. The lemmas cited here are proved in docs/boxes.md.
"""

import math
from collections.abc import Callable
from functools import cache, lru_cache
from itertools import pairwise
from operator import itemgetter
from typing import NamedTuple, TypeAlias

from flint import arb, arb_mat, arb_poly, fmpq

from boundcalc.commands.prove.checker.terms import (
    ZERO,
    Factor,
    Rational,
    Shape,
    Term,
    axes_of,
    factors_in,
    power,
    product,
)

Span: TypeAlias = tuple[float, float]
"""The two ends of a range, as doubles that are taken to be exact. The top may be infinite."""
Box: TypeAlias = tuple[Span, ...]
"""The range of −log₂ t for each coordinate t."""
LowerBound: TypeAlias = Callable[[Box], arb]
"""Gives a ball around a number that is at least 0, and at most some quantity at each point of the box."""

_LARGEST_EXPONENT = 1e5  # a lower bound on exp(m) takes m to be at most this, which is sound and ample

# The ranges of Y and n are covered by the cells of a fixed grid, so that many boxes share the work. Any grid
# is sound. But a saved proof passes only if the bounds are no weaker than those that it was made with.
_SAMPLE_CUTS = (3, 4, 5, 6, 7, 8, 10, 12, 16, 22, 32, 64)  # closest at small n, where S changes most
_SAMPLE_BITS = 5  # the ends of a range of n are rounded outwards to this many binary digits
_MOST_SAMPLES = 4096  # a range of n that goes beyond this is taken to have no end
_CELL_SHARE = 0.3  # a cell takes at most this share of a range of log₂ Y, and is at most this wide
_NARROWEST_CELL = 1e-6
_FINE_CELL = 0.05  # narrower cells than this go on to Y = 2⁸, and wider ones to 2⁶; one more takes the rest
_ON_A_CUT = 1e-10  # an end of a range of log₂ Y that is this near to a cut gets no cell of its own
_OVERLAP = 1e-9  # the cells are widened by this share, which covers such an end
_LARGEST_SUMMED = 256.001  # beyond this Y the closed forms are close enough

_remembered = lru_cache(maxsize=2**16)


class Enclosures:
    """Makes the functions that bound terms on the boxes of one cube, on which the sample size is `n`."""

    def __init__(self, n: Term) -> None:
        self.n = n
        self.lower_bound = cache(self._of_term)
        self._of_power = cache(self._remembering)

    def span(self, term: Term) -> Callable[[Box], Span]:
        """A function that gives a range that holds the term throughout a box."""
        if term == ZERO:
            return lambda box: (0.0, 0.0)
        low, inverse = self.lower_bound(term), self.lower_bound(power(term, -1))
        return lambda box: (down(low(box)), up(1 / inverse(box)))

    def samples(self) -> Callable[[Box], Span]:
        """The least and the greatest whole n ≥ 2 in a box. If it holds none, they are out of order."""
        span = self.span(self.n)

        def whole(box: Box) -> Span:
            low, high = span(box)
            return max(2, math.ceil(low)), high if high == math.inf else math.floor(high)

        return whole

    def _of_term(self, term: Term) -> LowerBound:
        coefficient = _exact(term.coefficient)
        bounds = [self._of_power(factor, exponent) for factor, exponent in term.powers]
        return lambda box: math.prod([bound(box) for bound in bounds], start=coefficient)

    def _remembering(self, factor: Factor, exponent: Rational) -> LowerBound:
        """The bound on factor^exponent, remembered by the ranges of the coordinates that it depends on."""
        if abs(exponent) == 1:
            base = self._of_factor(factor, inverse=exponent < 0)
        else:
            base = self._of_power(factor, 1 if exponent > 0 else -1)
        arguments = [Term(1, ((factor, 1),))]
        if any(inner.kind in ("miss", "kernel") for inner in factors_in(arguments)):
            arguments.append(self.n)
        key, size, known = itemgetter(*axes_of(arguments) or [0]), abs(_exact(exponent)), {}

        def bound(box: Box) -> arb:
            if (ranges := key(box)) not in known:
                known[ranges] = _least(_least(base(box)) ** size)
            return known[ranges]

        return bound

    def _of_factor(self, factor: Factor, inverse: bool) -> LowerBound:
        """The bound on one factor, or on its inverse."""
        sign = -1 if inverse else 1
        match factor.kind:
            case "t":
                axis, end = factor.axis, 0 if inverse else 1  # t is least where −log₂ t is greatest
                return lambda box: arb(0) if (u := box[axis][end]) == math.inf else arb(2) ** (-sign * u)
            case "number":
                return lambda box: _exact(factor.numbers[0]) ** sign
            case "constant":
                return lambda box: (arb.pi() if factor.name == "pi" else arb(1).exp()) ** sign
            case "sum":
                bounds = [self.lower_bound(power(term, sign)) for term in factor.terms]
                return lambda box: sum(bound(box) ** sign for bound in bounds) ** sign
            case "kernel":
                shape, spans = (
                    Shape(*map(int, factor.numbers)),
                    [*map(self.span, factor.terms), self.samples()],
                )
                return lambda box: arb(kernel_bound(shape, inverse, *[span(box) for span in spans])) ** sign
            case "miss":
                chance, mean = self.span(factor.terms[0]), self.span(product(self.n, factor.terms[0]))
                samples = self.samples()
                return lambda box: _miss(inverse, chance(box), mean(box), samples(box))
            case "free":  # a variable that may have any size
                return lambda box: arb(0)
        span = self.span(factor.terms[0])
        return lambda box: _function(factor, inverse, *span(box))


def _function(factor: Factor, inverse: bool, low: float, high: float) -> arb:
    """The least value of 1 − m, log m, exp(−m) or exp(m)/m^j, or of its inverse, for m in [low, high]."""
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
            m = arb(low) if j < low else arb(high) if j > high else _exact(j)
            return m.exp() / m ** _exact(j)
    return arb(0)


def _miss(inverse: bool, chance: Span, mean: Span, n: Span) -> arb:
    """The least q(p) = (1 − p)ⁿ, or the least 1/q(p), for p in `chance` and np in `mean`.

    q(p) = exp(−np·φ(p)), where φ(p) = −log(1 − p)/p rises from 1 (Lemma 5). So both np and p go to one end.
    """
    if inverse:
        p = min(max(chance[0], down(mean[0] / arb(n[1]))), 1 - 2**-40)  # φ(1) is infinite
        return (min(mean[0], _LARGEST_EXPONENT) * (-arb(-p).log1p() / p if p else arb(1))).exp()
    p = min(chance[1], up(arb(mean[1]) / n[0]))
    return (mean[1] * arb(-p).log1p() / p).exp() if p < 1 and mean[1] < math.inf else arb(0)


def kernel_bound(shape: Shape, upper: bool, mean: Span, balance: Span, penalty: Span, n: Span) -> float:
    """An upper or a lower bound on ρ, for Y in `mean`, ζ in `balance`, b in `penalty` and whole n in `n`.

    Each cell of the grid has two bounds, a sum and a closed form, and the better one counts. The result is
    that of the worst cell. Where the ranges hold no problem there may be no cell, and any bound is true.
    """
    worse, better = (max, min) if upper else (min, max)
    balance, n = (balance[0], min(balance[1], 1.0)), _rounded_samples(n)
    means = _mean_cells((max(mean[0], 1.0), mean[1])) if shape.head else [mean]
    cells = [cell for own in means for cell in _summed_cells(shape, upper, own, balance, penalty, n)]
    worst = 0.0 if upper else math.inf
    for summed, cell_mean, cell_n in sorted(cells, key=itemgetter(0), reverse=upper):
        if worse(worst, summed) == worst:
            break  # the sums of this cell and of the later ones are good enough
        closed = _closed_form(shape, upper, cell_mean, balance, penalty, cell_n)
        worst = worse(worst, better(summed, closed))
    return worst


def _rounded_samples(n: Span) -> Span:
    """A slightly wider range of n, with ends that other boxes are likely to have too."""
    low, high = int(min(n[0], _MOST_SAMPLES)), int(min(n[1], 2 * _MOST_SAMPLES))
    below, above = (2 ** max(0, end.bit_length() - _SAMPLE_BITS) for end in (low, high))
    return low // below * below, math.inf if high > _MOST_SAMPLES else math.ceil(high / above) * above


@_remembered
def _mean_cells(mean: Span) -> list[Span]:
    """Cells of equal width in log Y that cover the range, and one more for all larger Y if it has them."""
    start, end = math.log2(mean[0]), math.log2(mean[1])
    widest = min(max(_CELL_SHARE * (end - start), _NARROWEST_CELL), _CELL_SHARE)
    step = 2.0 ** math.floor(math.log2(widest))
    top = 8 if step < _FINE_CELL else 6
    if start > top - _ON_A_CUT:
        return [mean]
    first = math.floor((start + _ON_A_CUT) / step)
    last = max(first + 1, math.ceil(min(end - _ON_A_CUT, top) / step))
    cuts = [2 ** (k * step) for k in range(first, last + 1)]
    if end - _ON_A_CUT > top:
        cuts.append(math.inf)
    cells = [(low * (1 - _OVERLAP), high * (1 + _OVERLAP)) for low, high in pairwise(cuts)]
    return cells if cells[0][0] <= mean[0] and mean[1] <= cells[-1][1] else [mean]


@_remembered
def _sample_cells(mean: Span, balance: Span, n: Span) -> list[Span]:
    """The cells of a range of n, but for those in which the mean would need a chance p above 1."""
    starts = [n[0], *(cut for cut in _SAMPLE_CUTS if n[0] < cut <= n[1])]
    ends = [*(start - 1 for start in starts[1:]), n[1]]
    fewest = down(mean[0] / (1 + arb(balance[1])))
    return [(start, end) for start, end in zip(starts, ends, strict=True) if end >= fewest]


class _Cell(NamedTuple):
    """A cell of the grid, with the bound on ρ that the sum gives there."""

    summed: float
    mean: Span
    n: Span


@_remembered
def _summed_cells(
    shape: Shape, upper: bool, mean: Span, balance: Span, penalty: Span, n: Span
) -> list[_Cell]:
    return [_summed(shape, upper, mean, balance, penalty, own) for own in _sample_cells(mean, balance, n)]


@_remembered
def _summed(shape: Shape, upper: bool, mean: Span, balance: Span, penalty: Span, n: Span) -> _Cell:
    """The bound ∑ P(S = s)·G((1 + s)/M) on one cell, or the trivial one if there is no law of S to use."""
    law = _extreme_law(upper, mean, balance, n)
    if law is None:
        return _Cell(math.inf if upper else 0.0, mean, n)
    chances, scales = law
    total = chances * _summands(shape, upper, scales if shape.head else (1.0, 1.0), penalty, chances.ncols())
    return _Cell(up(total[0, 0]) if upper else down(total[0, 0]), mean, n)


def _closed_form(shape: Shape, upper: bool, mean: Span, balance: Span, penalty: Span, n: Span) -> float:
    """A bound on ρ that needs no sum, and is close when Y is large.

    G is convex and decreasing, with G(1) = 1. So ρ ≤ 1 if M = 1, and ρ ≥ G((1 + E S)/M) by Jensen's
    inequality (Lemma 2). For the upper bound on the head (Lemma 4), let r = i + j, θ = 1/(1 + b) and
    m = Y(1 − 1/n). Then G(v) ≤ v^−(i + jθ), since 1 + θ(v − 1) ≥ v^θ. And E(1 + S)^−r ≤ C/m^r, where C is 1,
    1 + 3/m or 1 + 3/m + 85/m² for r = 1, 2 or 3. Jensen's inequality joins these to
    ρ ≤ (C/(1 − 1/n)^r)^((i + jθ)/r).
    """
    i, j, head = shape
    if not head:
        return 1.0 if upper else 0.0
    theta = 1 / (1 + arb(penalty[0]))
    if upper:
        r, shrink = i + j, 1 - _over(1, n[0])
        m = mean[0] * shrink
        moment = 1 + (3 / m if r > 1 else 0) + (85 / (m * m) if r > 2 else 0)
        return up((moment / shrink**r) ** ((i + j * theta) / r))
    # E S = Y(1 − 1/n) + (Y/n)·2ζ/(1 + ζ)², so (1 + E S)/Y is at most 1 + excess.
    excess = up(1 / arb(mean[0]) - (1 - _mixed(balance[1])) * _over(1, n[1]))
    return down((1 + arb(excess)) ** -i * (1 + excess * theta) ** -j)


@_remembered
def _extreme_law(upper: bool, mean: Span, balance: Span, n: Span) -> tuple[arb_mat, Span] | None:
    """The chances of a count that may replace S on a whole cell, and the Y of each part of 1/Y + S/Y.

    At a fixed mean, S grows in convex order with n and with ζ. It grows stochastically with Y, while S/Y
    falls in convex order (Lemma 3). G is convex and decreasing, so an upper bound takes the most trials, the
    most even chances and the least mean, and a lower bound takes the opposite. S/Y is taken at the same end
    of Y's range as the law, and 1/Y at the other.

    If that would need a chance above 1, a lower bound takes a count that is at least S, with the most trials
    and the greatest chances. The result is None if the sum would be too long.
    """
    if mean[1] > _LARGEST_SUMMED:
        return None
    if upper:
        trials, larger = n[1] - 1, mean[0] * (1 - _over(1, n[0])) / (1 + arb(balance[1]))
        single = _mixed(balance[0]) * _over(mean[0], n[1])
        counts = (trials, down(larger)), (trials, down(larger * balance[1])), (1, down(single))
        return _chances(counts, _length(mean[1]), with_rest=True), (mean[1], mean[0])
    trials, larger = n[0] - 1, mean[1] * (1 - _over(1, n[1])) / (1 + arb(balance[0]))
    both = _over(mean[1], n[0])  # the greatest p(1 + ζ)
    last = (1, up(_mixed(balance[1]) * both))
    if larger < trials:
        counts = (trials, up(larger)), (trials, up(larger * balance[0])), last
        return _chances(counts, _length(mean[1]), with_rest=False), mean
    if n[1] == math.inf:
        return None
    trials = n[1] - 1
    larger, smaller = both / (1 + arb(balance[0])), both * balance[1] / (1 + arb(balance[1]))
    counts = (trials, up(trials * larger)), (trials, up(trials * smaller)), last
    return _chances(counts, _length(sum(own for _, own in counts)), with_rest=False), (mean[0], mean[0])


def _mixed(balance: float) -> arb:
    """2ζ/(1 + ζ)², which rises on [0, 1]. Times Y/n, it is the chance of the last, single trial in S."""
    return 2 * arb(balance) / (1 + arb(balance)) ** 2


def _chances(counts: tuple[tuple[float, float], ...], length: int, with_rest: bool) -> arb_mat:
    """The row P(0), P(1), … for a sum of binomial counts, each given by its trials and its mean.

    After `length` entries, one more stands for all the rest. An upper bound charges that at G's value there,
    since G decreases. A lower bound drops the rest, so that entry is 0 unless `with_rest` is set.
    """
    laws = (_binomial(trials, mean, length) for trials, mean in counts if mean > 0)
    law = math.prod(laws, start=arb_poly([1]))
    chances = [law[count] for count in range(length)]
    return arb_mat([[*chances, 1 - sum(chances) if with_rest else 0]])


def _length(mean: float) -> int:
    """How many values are summed: to six standard deviations past the mean. Any length is sound."""
    capped = min(mean, _LARGEST_SUMMED)
    return math.ceil(capped + 6 * math.sqrt(capped)) + 5


def _binomial(trials: float, mean: float, length: int) -> arb_poly:
    """The first chances as coefficients. Infinitely many trials give Poisson's law."""
    if mean >= trials:
        return arb_poly([0] * int(trials) + [1])
    if trials == math.inf:
        chances, ratios = [arb(-mean).exp()], [arb(mean)] * (length - 1)
    else:
        miss = (trials - arb(mean)) / trials
        odds = _over(mean, trials) / miss
        chances = [miss ** int(trials)]
        ratios = [odds * left for left in range(int(trials), 0, -1)[: length - 1]]
    for count, ratio in enumerate(ratios, 1):
        chances.append(chances[-1] * ratio / count)
    return arb_poly(chances)


@_remembered
def _summands(shape: Shape, upper: bool, scales: Span, penalty: Span, length: int) -> arb_mat:
    """The column of G(v) at v = 1/scales[0] + s/scales[1] for s < `length`, each at the worse end of b.

    (1 + b)/(v + b) is 1/(1 + θ(v − 1)) with θ = 1/(1 + b), so it is monotone in b.
    """
    most, least = (arb(0) if end == math.inf else 1 / (1 + arb(end)) for end in penalty)  # the ends of θ
    worse, j = arb.min if upper else arb.max, shape.j
    parts = _without_penalty(shape.i, scales, length)
    return arb_mat(length, 1, [first / (1 + worse(most * gap, least * gap)) ** j for first, gap in parts])


@_remembered
def _without_penalty(i: int, scales: Span, length: int) -> list[tuple[arb, arb]]:
    """v^−i and v − 1 at those v."""
    start, step = _over(1, scales[0]), _over(1, scales[1])
    return [(v**-i, v - 1) for v in (start + count * step for count in range(length))]


def down(value: arb) -> float:
    """A double from 0 to the ball's lower end, or else 0. Use it only for what cannot be negative.

    At 53 bits the ends of a ball are doubles. At more, `down` and `up` stay sound but may give 0 and ∞.
    """
    double = min(float(value.lower()), 1e300)
    return double if double > 0 and value >= double else 0.0


def up(value: arb) -> float:
    """A positive double that is at least the ball's upper end, or else infinity."""
    double = max(float(value.upper()), 1e-300)
    return double if value <= double else math.inf


def _least(value: arb) -> arb:
    """The ball's lower end if it is positive and finite, else 0: a lower bound on a quantity ≥ 0."""
    return value.lower() if value > 0 and value.is_finite() else arb(0)


def _over(top: float, bottom: float) -> arb:
    """top/bottom as a ball, where the bottom may be infinite."""
    return arb(0) if bottom == math.inf else arb(top) / bottom


def _exact(number: Rational) -> arb:
    return arb(fmpq(number.numerator, number.denominator))
