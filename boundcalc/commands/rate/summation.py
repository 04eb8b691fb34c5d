"""The leading term, as n → ∞, of a sum over one *stretch*: indices on which each vector has one formula.

The summand is the exact engine's `Term`, a function of one coordinate. Here it is run on leading terms
(`Leading`), and `LimitingArithmetic` supplies its binomial expectations. The stretch is divided into
*scales*, which are the indices i ≍ X(n) for some X, and the *zones* between them. At first its two ends are
the only scales. A zone in which two terms of the summand change places is cut there at a new scale, until the
summand is one monomial in i and n on each zone.

A scale adds an integral over i = x·X, for all x from 0 to ∞ that the stretch allows. So it takes in the near
end of each zone beside it. That is all that a zone has to give if its summand is i^a with a ≠ −1, because
such a sum gathers at one end. With a = −1 the sum spreads over all the decades of the zone, which then adds
an integral in log i of its own (`Zone.integral`).

Take ∑ μ·(1 − μ)ⁿ with μ = 1/i². The mean count nμ is large at i ≍ 1 and small at infinity, so the zone is cut
at i ≍ √n. The summand is negligible before that scale and is 1/i² beyond it, so the zones add nothing of
their own. The scale adds n^(−1/2)·∫ x⁻²·exp(−x⁻²) dx, which is found by quadrature.

The *trend* of a term is 1, 0 or −1 as it tends to ∞, is of order 1, or tends to 0. A scale is *fixed* if
X = 1, and *narrow* if a factor r^i makes single steps matter there. An `Entry` is a vector's formula on the
stretch, and a `Series` is a function of n with several terms.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache, cached_property, partial
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np

from boundcalc.commands.rate.leading_terms import (
    UNKNOWN,
    Leading,
    as_leading,
    exp_of_minus,
    leading,
    leading_exp,
)
from boundcalc.commands.rate.scales import Crossing, Quadrature, Scale, Zone
from boundcalc.commands.rate.series import (
    INDEX,
    LOGLOG,
    SLOWEST,
    Order,
    Series,
    Underivable,
    factors_unchecked,
    require_constants,
)
from boundcalc.commands.rate.symbols import in_a_trial
from boundcalc.commands.rate.vectors import Entry, IndexFormula
from boundcalc.numerics.arithmetic import Arithmetic, Count, Sample, Scalar
from boundcalc.numerics.doubles import DoubleArithmetic, Doubles
from boundcalc.numerics.reals import to_float
from boundcalc.onehot.coordinate import Coordinate, Setting
from boundcalc.onehot.formulas import Term

_DOUBLES = DoubleArithmetic()
_POISSON_TRIALS = 10**100
"""A binomial with this many trials is its Poisson limit, to a double."""


def _trend(value: Scalar) -> int:
    """The trend of a mean count or a penalty. It must be the same over all of a zone."""
    if not isinstance(value, Leading):
        return 0 if value else -1
    trend, is_uniform = value.limit
    if not is_uniform:
        raise Underivable("n times a spectrum stays near 1 over a long range of coordinates")
    return trend


class LogMiss:
    """log(1 − p) for a chance p that does not vary with i. It is worked out only if it is needed."""

    def __init__(self, p: Series) -> None:
        self._p = p
        self.unseen = cache(self._unseen)  # with many tasks, a summand asks for it again and again

    def _unseen(self, trials: Series) -> Scalar:
        """The leading term of (1 − p)^trials = exp(trials·log(1 − p))."""
        with factors_unchecked():  # a chance such as 2^−a is below 1 whatever its symbols
            if (miss := 1 - self._p).is_zero:
                return 0
            log_miss = miss.log()
        unseen = leading_exp(trials * log_miss)
        if unseen.is_power and unseen.order.trend:
            require_constants()  # it is n^−c where the mean is c·log n
        return unseen


class LimitingArithmetic(Arithmetic):
    """Leading terms of expectations of N ~ Bin(trials, p), by the limit of the mean m = trials·p.

                            m → 0           m → ∞
    P(N = k)                m^k/k!          (1 − p)^trials · m^k/k!
    E[(N + a)^−j; N > 0]    m/(1 + a)^j     (m + a)^−j

    For m → 0 the least count that matters is far the likeliest, and for m → ∞ the ratio N/m tends to 1. If m
    has a limit in between, N is a Poisson count, or a binomial one if the trials are fixed, and doubles give
    the value. A count's `trials` is a Series, and its `log_miss` is a LogMiss, or None if p varies with i.

    For k > 0 the first row takes the trials to grow, and drops a factor (1 − p)^−k. That tends to 1 unless p
    is of order 1, and then the chance is exponentially small, and only its exponent is reported.
    """

    def __init__(self, geometric: bool) -> None:
        self.geometric = geometric
        """Whether some vector of the sum has a factor r^i."""

    def number(self, value: Series | int) -> Scalar:
        return leading(Series.of(value))

    def chance(self, count: Count, hits: int) -> Scalar:
        mean = _mean(count)
        trend = _trend(mean)
        if trend == 0 and (hits or count.log_miss is None):
            return Leading(_DOUBLES.chance(_in_doubles(count), hits))
        unseen = 1 if trend < 0 else self._unseen(count, mean)
        return unseen * _poisson_weight(mean, hits) if hits else unseen

    def at_least(self, count: Count, hits: int) -> Scalar:
        mean = _mean(count)
        if trend := _trend(mean):
            return 1 if trend > 0 else _poisson_weight(mean, hits)
        return Leading(_DOUBLES.at_least(_in_doubles(count), hits))

    def mean_inverse(self, counts: Sequence[Count], shift: Scalar, power: int) -> Scalar:
        mean: Scalar = sum(map(_mean, counts))
        if trend := _trend(mean):
            return 1 / (mean + shift) ** power if trend > 0 else mean / (1 + shift) ** power
        if (shift_trend := _trend(shift)) > 0:
            return self._seen(counts) / shift**power
        offset = as_leading(shift).factor if shift_trend == 0 else 0.0  # the limit of the shift
        rows = np.broadcast(offset, mean.factor, [0]).shape
        limits = [_in_doubles(count, rows) for count in counts if not _trend(_mean(count))]
        return Leading(_DOUBLES.mean_inverse(limits, np.broadcast_to(offset, rows), power))

    def _seen(self, counts: Sequence[Count]) -> Scalar:
        """P(N > 0) for the sum N of the counts, split by the first count that is not 0."""
        first, *others = counts
        seen = self.at_least(first, 1)
        return seen + self.chance(first, 0) * self._seen(others) if others else seen

    def _unseen(self, count: Count, mean: Leading) -> Scalar:
        """(1 − p)^trials, for a mean that does not tend to 0."""
        if count.log_miss is not None:
            return count.log_miss.unseen(count.trials)
        if mean.zone:
            # exp(−m) is negligible inside a zone, beside its value at the end where m is least. But
            # r^i·exp(−m) peaks where m ≍ i. Comparing the two raises Crossing, which cuts the zone there.
            if self.geometric and not mean.shape.is_geometric:
                mean.zone.limit_of(mean / Leading(shape=INDEX))
            return 0
        if not count.p.trend:  # −log(1 − p) is then not close to p
            p = np.minimum(count.p.factor, 1.0)
            mean = replace(mean, factor=mean.factor * np.where(p > 0, -np.log1p(-p) / p, 1.0))
        return exp_of_minus(mean)


def _mean(count: Count) -> Scalar:
    return leading(count.trials) * count.p


def _poisson_weight(mean: Scalar, hits: int) -> Scalar:
    """m^hits/hits!."""
    inverse_factorial = math.exp(-math.lgamma(hits + 1))
    return mean**hits * (inverse_factorial or UNKNOWN) if mean else 0  # it underflows past 170!


def _in_doubles(count: Count, rows: tuple[int, ...] = (1,)) -> Count:
    """The limit of a count whose mean is of order 1."""
    trials = _POISSON_TRIALS if count.trials.constant is None else int(to_float(count.trials.constant))
    p = np.minimum(_mean(count).factor / float(trials), 1.0) * np.ones(rows)
    return Count(trials, p, np.log1p(-p))


_MOST_ZONES = 400
"""A guard against cutting without end. A summand has only a few crossings for each vector."""
_MOST_PATTERNS = 128
"""The combinations of sets that are tried at one scale. Only a decay over many tasks has more."""
_TIE = 1e-9
"""If n times a spectrum is this close to 1, doubles cannot tell whether the entry is in the head."""
_CUT = Fraction(49, 97)
"""Where a reversed range is cut in two, as a share of its length. Any share near 1/2 will do, and this one is
unlikely to meet an end that a user has written, such as n/2."""


class Threshold(NamedTuple):
    """The set where a weighted sum of spectra is at least 1/samples, as the paper's J = {μ ≥ 1/n} is."""

    weights: Mapping[str, Series]
    """By the spectrum's name. Each is positive."""
    samples: Series

    def mean_count(self, values: Mapping[str, Any]) -> Any:
        """samples·∑ weight·spectrum, from the spectra's leading terms. It is at least 1 on the set."""
        return sum(values[name] * leading(x) for name, x in self.weights.items()) * leading(self.samples)

    def is_within(self, other: "Threshold") -> bool:
        """Whether the other set surely holds this one, because its sum only has further spectra."""
        shared = all((x - other.weights.get(name, 0)).is_zero for name, x in self.weights.items())
        return shared and (self.samples - other.samples).is_zero


@dataclass(frozen=True)
class GrowingStretch:
    """The coordinates start ≤ i < stop, whose ends may grow with n. A stop of None is infinite."""

    start: Series
    stop: Series | None
    entries: Mapping[str, Entry]
    marks: frozenset[str]
    """The names of the sets that hold all of the stretch."""
    thresholds: Mapping[str, Threshold]
    """The further sets that the summand may ask about, by name."""
    setting: Setting

    def sum(self, term: Term) -> Any:
        return sum(half._sum(term) for half in self._halves())

    def _halves(self) -> Iterator["GrowingStretch"]:
        """The stretch, cut so that no reversed entry is steep at a far end.

        A reversed entry has the value f(m − i), where m is its `mirror`. Beyond the cut the index becomes
        j = m − i, so that such an entry is f(j) again, and each other entry that varies gets the mirror.
        """
        mirrors = [entry.mirror for entry in self.entries.values() if entry.mirror]
        if not mirrors or self.stop is None:
            yield self
            return
        mirror = mirrors[0]
        if self._geometric or not all((mirror - other).is_zero for other in mirrors):
            raise Underivable("a long reversal meets a geometric sequence or another reversal")
        middle = (mirror * _CUT).floor(mirror)
        if middle.after(self.start) > 0:
            yield replace(self, stop=middle if middle.after(self.stop) < 0 else self.stop)
        if middle.after(self.stop) < 0:
            first = middle if middle.after(self.start) > 0 else self.start
            entries = {
                name: entry._replace(mirror=mirror if entry.formula and not entry.mirror else None)
                for name, entry in self.entries.items()
            }
            yield replace(self, start=mirror - self.stop + 1, stop=mirror - first + 1, entries=entries)

    def _sum(self, term: Term) -> Any:
        """The sum over a stretch on which no entry is close to its mirror.

        A stretch that is short beside its start has coordinates that are all alike. One whose ends have the
        same order lies within one scale. Any other is its two ends and the zone between them.
        """
        left = Scale.of(self.start, self._geometric)
        first, order = left.position.factor, left.position.order
        if not self.stop:
            return self._scale_sum(term, left, first, math.inf) + self._between(term, left, None)
        right, length = Scale.of(self.stop, self._geometric), (self.stop - self.start).unrounded
        if not length.terms:  # by rounding it has a coordinate or two at some n, and none at others
            return self._sum_of_alike(term, left, Leading(order=SLOWEST, little_o=True))
        size = leading(length)
        if not left.is_fixed and size.order.versus(order) < 0 and not (left.narrow_at and size.trend):
            return self._sum_of_alike(term, left, size)
        if not left.narrow_at and not order.versus(right.position.order):
            return self._scale_sum(term, left, first, first + size.factor)
        ends = self._scale_sum(term, left, first, math.inf) + self._scale_sum(
            term, right, 0, right.position.factor
        )
        return ends + self._between(term, left, right)

    def _between(self, term: Term, left: Scale, right: Scale | None) -> Any:
        """What the indices between two scales add. The zone is cut until no terms cross inside any part."""
        total, zones = 0, [Zone(left, right, self._geometric)]
        for _ in range(_MOST_ZONES):
            if not zones:
                return total
            zone = zones.pop()
            try:
                total += self._zone_sum(term, zone)
            except Crossing as crossing:
                zones += [zone._replace(right=crossing.scale), zone._replace(left=crossing.scale)]
                total += self._scale_sum(term, crossing.scale, 0, math.inf)
        raise Underivable("its terms cross too often")

    def _zone_sum(self, term: Term, zone: Zone) -> Any:
        """What a zone adds to the sum. It raises Crossing if the zone must be cut first."""
        values = self._leading(lambda entry: replace(_far_from_mirror(entry), zone=zone))
        summand = self._summand(term, values, self._members(values, _reaches_one))
        if not summand or summand.exponential:
            return 0
        share = zone.integral(summand)
        return share and replace(share, little_o=summand.little_o, negative=summand.negative)

    def _sum_of_alike(self, term: Term, scale: Scale, size: Leading, both_sides: bool = False) -> Any:
        """The sum over `size` coordinates that are all like the one at `scale`.

        With `both_sides`, some lie on each side of a threshold that is crossed here, and both kinds count.
        """
        values = self._values(scale)
        rules = [lambda _: True, lambda _: False] if both_sides else [_reaches_one]
        share = sum(self._summand(term, values, self._members(values, rule)) for rule in rules) * size
        return share.without_factor() if share and scale.narrow_at else share

    def _scale_sum(self, term: Term, scale: Scale, low: float, high: float) -> Any:
        """What the indices x·X add, for low ≤ x < high, where X is the scale's order.

        The summand at i = x·X is f(x)·g(n), so they add g·X·∫ f(x) dx, or g·∑ f(i) at a fixed scale. Here g
        is the highest order at any node, and f is 0 at the nodes of lower order. A narrow scale counts as a
        few coordinates, with no constant.
        """
        if scale.narrow_at:
            return self._sum_of_alike(term, scale, Leading(), both_sides=(low, high) == (0, math.inf))
        crossed = self._crossed(scale)
        if crossed and in_a_trial() and not scale.is_fixed:
            return self._largest_summand(term, scale, crossed, low, high) * Leading(
                order=scale.position.order
            )
        rule = self._quadrature(scale, low, high, crossed.values())
        groups = list(self._by_membership(term, scale, rule.x))
        top = sum(summand.without_factor() for _, summand in groups)
        if not top or top.little_o:
            return top * Leading(order=scale.position.order)
        if top.exponential:
            # The slowest node leads, and its factor is known if the nodes are all the indices.
            falling = [summand.exponential for _, summand in groups if summand.exponential]
            slowest = [np.min(x.factor) for x in falling if not x.order.versus(top.exponential.order)]
            factor = float(np.min(slowest)) if rule.listed == len(rule.x) else UNKNOWN
            return Leading(exponential=top.exponential._replace(factor=factor), negative=top.negative)
        factors = np.zeros_like(rule.x)
        for rows, summand in groups:
            if summand.is_power and not summand.order.versus(top.order):
                factors[rows] = summand.factor
        return Leading(rule.total(factors), top.order * scale.position.order, negative=top.negative)

    def _crossed(self, scale: Scale) -> dict[str, Threshold]:
        """The sets whose mean count is of order 1 at the scale, so that they may end there."""
        values = self._values(scale) if self._varying_sets else {}
        return {name: x for name, x in self._varying_sets.items() if not _trend(x.mean_count(values))}

    def _largest_summand(
        self, term: Term, scale: Scale, crossed: Mapping[str, Threshold], low: float, high: float
    ) -> Any:
        """The order of the summand at a scale, wherever the symbols put the ends of the `crossed` sets.

        Constants decide which combinations of the sets occur. So the highest order must be that of every
        combination, or of one that is sure to occur because it holds as x tends to 0 or to ∞.
        """
        values = self._values(scale)
        members = self._members(values, lambda _: True)

        def summand(pattern: Mapping[str, Any]) -> Any:
            found = self._summand(term, values, members | {name: pattern[name] for name in crossed})
            return found and found.without_factor()

        possible = list(map(summand, _patterns(crossed)))
        top = sum(possible)
        if not all(_are_alike(top, x) for x in possible):
            ends = [LOGLOG**side for side, is_open in ((-1, low == 0), (1, high == math.inf)) if is_open]
            beside = (self._values(Scale(scale.position * Leading(order=x))) for x in ends)
            if not any(_are_alike(top, summand(self._members(x, _reaches_one))) for x in beside):
                require_constants()
        return top

    def _quadrature(self, scale: Scale, low: float, high: float, crossed: Iterable[Threshold]) -> Quadrature:
        if not (low < high and math.isfinite(scale.position.factor)):
            raise Underivable("a range of coordinates is out of the reach of doubles")
        if scale.is_fixed and in_a_trial():
            high = min(high, low + 1)  # with symbols no constant is wanted, and one index shows the order

        def mean_count(threshold: Threshold, x: Doubles) -> Any:
            return threshold.mean_count(self._values(scale, x)).factor

        steepness = max(1.0, *(abs(to_float(shape.exponents[1])) for shape in self._shapes))
        return Quadrature(scale, low, high, steepness, [partial(mean_count, x) for x in crossed])

    def _by_membership(self, term: Term, scale: Scale, x: Doubles) -> Iterator[tuple[Any, Leading]]:
        """Each group of the nodes x that lie in the same sets, as a mask, and the summand on it."""
        members = self._members(self._values(scale, x), partial(_reaches_one, ties_matter=scale.is_fixed))
        # The row of True is there for a summand that asks about no set.
        table = np.array([np.broadcast_to(member, x.shape) for member in [*members.values(), True]])
        for pattern in np.unique(table, axis=1).T if members else table[:, :1].T:
            rows = np.all(table == pattern[:, None], axis=0)
            if summand := self._summand(
                term, self._values(scale, x[rows]), dict(zip(members, pattern, strict=False))
            ):
                yield rows, summand

    def _summand(self, term: Term, values: Mapping[str, Any], members: Mapping[str, Any]) -> Any:
        """The summand, given the vectors' leading terms and whether the coordinate is in each set."""
        marks = self.marks | {name for name, member in members.items() if member}
        sample = Sample(LimitingArithmetic(self._geometric), values, self._log_misses, marks)
        return as_leading(term(Coordinate(sample, self.setting)))

    def _members(self, values: Mapping[str, Any], decide: Callable[[Any], Any]) -> dict[str, Any]:
        """Whether the coordinate is in each set. If the mean count has a limit, `decide` tells from that."""
        members = dict(self._constant_members)
        for name, threshold in self._varying_sets.items():
            count = threshold.mean_count(values)
            members[name] = trend > 0 if (trend := _trend(count)) else decide(count.factor)
        return members

    @cached_property
    def _constant_members(self) -> dict[str, bool]:
        """Membership of the sets whose spectra are constant here. It is decided exactly, as 1/n is common."""
        members = {}
        for name, (weights, samples) in self.thresholds.items():
            if name not in self._varying_sets:
                chance = sum((self.entries[x].factor * weight for x, weight in weights.items()), Series())
                members[name] = (chance * samples - 1).sign >= 0
        return members

    @cached_property
    def _varying_sets(self) -> dict[str, Threshold]:
        sets = sorted(self.thresholds.items())
        return {name: rule for name, rule in sets if any(self.entries[x].formula for x in rule.weights)}

    @cached_property
    def _log_misses(self) -> dict[str, LogMiss | None]:
        return {name: None if x.formula else LogMiss(x.factor) for name, x in self.entries.items()}

    @cached_property
    def _shapes(self) -> list[Order]:
        """The orders in i of all the entries."""
        return [shape for entry in self.entries.values() for shape in entry.shapes]

    @cached_property
    def _geometric(self) -> bool:
        return any(shape.is_geometric for shape in self._shapes)

    def _leading(self, of_product: Callable[[Entry], Leading]) -> dict[str, Any]:
        return {name: entry.leading(of_product) for name, entry in self.entries.items()}

    def _values(self, scale: Scale, x: Any = None) -> dict[str, Any]:
        """The vectors' leading terms at the indices x·X. By default x is the scale's own factor."""
        values = self._leading(partial(_at_scale, scale, scale.position.factor if x is None else x))
        if any(value and value.exponential and value.trend > 0 for value in values.values()):
            raise Underivable("a sequence grows geometrically")
        return values


def _patterns(sets: Mapping[str, Threshold]) -> list[dict[str, bool]]:
    """Each way in which a coordinate may lie inside some of the sets and outside the others."""
    nested = [(a, b) for a, b in permutations(sets, 2) if sets[a].is_within(sets[b])]
    patterns: list[dict[str, bool]] = [{}]
    for name in sets:
        longer = (pattern | {name: inside} for pattern in patterns for inside in (True, False))
        patterns = [x for x in longer if all(x.get(b, True) for a, b in nested if x.get(a))]
        if len(patterns) > _MOST_PATTERNS:
            require_constants()
    return patterns


def _are_alike(first: Any, second: Any) -> bool:
    """Whether two leading terms without a shape differ only in their factors."""
    if not (first and second):
        return not (first or second)
    if first.exponential and second.exponential:
        return not first.exponential.order.versus(second.exponential.order)
    same_kind = (first.is_power, first.little_o) == (second.is_power, second.little_o)
    return same_kind and not first.order.versus(second.order)


def _monomial(entry: Entry) -> Any:
    """The leading term of an entry at large i, as factor·order(n)·shape(i)."""
    return replace(leading(entry.multiple), shape=entry.shapes[0])


def _far_from_mirror(entry: Entry) -> Any:
    """The same, where a reversed entry f(m − i) is still close to f(m)."""
    return Scale(leading(entry.mirror)).at(_monomial(entry)) if entry.mirror else _monomial(entry)


def _at_scale(scale: Scale, x: Any, entry: Entry) -> Any:
    """An entry at the indices x·X. At fixed indices its whole formula counts, and not its leading term."""
    if entry.mirror:
        if (mirror := leading(entry.mirror)).order.versus(scale.position.order):
            return _far_from_mirror(entry)
        x = mirror.factor - x
    if isinstance(entry.formula, IndexFormula) and scale.is_fixed:
        return leading(entry.factor) * entry.formula.leading(x)
    return scale.at(_monomial(entry), x)


def _reaches_one(mean_count: Any, ties_matter: bool = True) -> Any:
    """Whether a mean count is at least 1. A tie does not matter at a single point of an integral."""
    if ties_matter:
        require_constants()
    if np.any(np.isnan(mean_count)) or (ties_matter and np.any(abs(mean_count - 1) < _TIE)):
        raise Underivable("an entry is too close to 1/n to tell whether it is in the head")
    return mean_count >= 1
