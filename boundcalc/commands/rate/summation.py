"""The leading term, as n → ∞, of a sum over one stretch: a range on which each vector has one formula.

The summand is the exact engine's, run on leading terms. `LimitingArithmetic` supplies its binomial
expectations. The stretch is divided into scales, which are the indices i ≍ X(n) around some place, and the
zones between them. At first its two ends are the only scales. Inside a zone the summand is one monomial in i
and n, which is integrated in closed form. If two of its terms change places there, the zone is cut at a new
scale. What a scale adds is found by quadrature. The sum is that of all the zones and all the scales.

A level is n times a spectrum. It is at least 1 on the heads J and K, so it decides the sets that a coordinate
is a member of.

A trend is 1, 0 or −1 for a quantity that tends to ∞, is of order 1, or tends to 0. A scale is fixed if X = 1.
It is narrow if a factor r^i makes single steps matter there. A term is faded if it is only known to be o(its
order), and has a decay if it is exponentially small or large.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from boundcalc.commands.rate.leading_terms import (
    UNKNOWN,
    Leading,
    as_leading,
    exponential,
    leading,
    vanishing,
)
from boundcalc.commands.rate.scales import Crossing, Quadrature, Scale, Zone
from boundcalc.commands.rate.series import INDEX, SLOWEST, Order, Series, Underivable, require_constants, sign
from boundcalc.commands.rate.symbols import in_a_trial
from boundcalc.commands.rate.vectors import Curve, Entry
from boundcalc.numerics.arithmetic import Arithmetic, Count, Sample, Scalar
from boundcalc.numerics.doubles import DoubleArithmetic, Doubles
from boundcalc.numerics.reals import to_float
from boundcalc.onehot.coordinate import Coordinate, Setting
from boundcalc.onehot.formulas import Term

_DOUBLES = DoubleArithmetic()
_POISSON_TRIALS = 10**100
"""A binomial with this many trials is its Poisson limit, to a double."""


def trend(value: Scalar) -> int:
    """−1, 0 or 1 as a mean or a shift tends to 0, to a constant or to ∞, alike over all of its indices."""
    if not isinstance(value, Leading):
        return 0 if value else -1
    found, steady = value.judged()
    if not steady:
        raise Underivable("n times a spectrum stays near 1 over a long range of coordinates")
    return found


class LimitingArithmetic(Arithmetic):
    """Leading terms of expectations of N ~ Bin(trials, p), by the limit of the mean m = trials·p.

                            m → 0           m → ∞
    P(N = k)                m^k/k!          (1 − p)^trials · m^k/k!
    E[(N + a)^−j; N > 0]    m/(1 + a)^j     (m + a)^−j

    If m has a limit in between, N is a Poisson count, or a binomial one if the trials are fixed, and
    doubles give the value. A count's `trials` is a Series. (1 − p)^trials needs more than the leading term
    of p, so `log_miss` holds p itself as a Series, or None if p varies with i.
    `geometric` says whether some vector of the sum has a factor r^i. places.py explains zones.
    """

    def __init__(self, geometric: bool) -> None:
        self.geometric = geometric

    def number(self, value: Series | int) -> Scalar:
        return leading(Series.of(value))

    def chance(self, count: Count, hits: int) -> Scalar:
        mean = self._mean(count)
        size = trend(mean)
        if size == 0 and (hits or count.log_miss is None):
            return Leading(_DOUBLES.chance(self._limit(count), hits))
        unseen = 1 if size < 0 else self._unseen(count, mean)
        return unseen * self._single_term(mean, hits) if hits else unseen

    def at_least(self, count: Count, hits: int) -> Scalar:
        mean = self._mean(count)
        if size := trend(mean):
            return 1 if size > 0 else self._single_term(mean, hits)
        return Leading(_DOUBLES.at_least(self._limit(count), hits))

    def mean_inverse(self, counts: Sequence[Count], shift: Scalar, power: int) -> Scalar:
        mean: Scalar = sum(map(self._mean, counts))
        if size := trend(mean):
            return 1 / (mean + shift) ** power if size > 0 else mean / (1 + shift) ** power
        if (shift_trend := trend(shift)) > 0:
            return self._seen(counts) / shift**power
        offset = 0.0  # the limit of the shift
        if shift_trend == 0:
            offset = shift.factor if isinstance(shift, Leading) else float(shift)
        present = [count for count in counts if not trend(self._mean(count))]
        rows = np.broadcast(offset, mean.factor, [0]).shape
        limits = [self._limit(count, rows) for count in present]
        return Leading(_DOUBLES.mean_inverse(limits, np.broadcast_to(offset, rows), power))

    def _seen(self, counts: Sequence[Count]) -> Scalar:
        """P(N > 0) for the sum N of the counts, split by the first count that is not 0."""
        first, *others = counts
        seen = self.at_least(first, 1)
        return seen + self.chance(first, 0) * self._seen(others) if others else seen

    def _mean(self, count: Count) -> Scalar:
        return leading(count.trials) * count.p

    def _single_term(self, mean: Scalar, hits: int) -> Scalar:
        """m^hits/hits!."""
        if not mean:
            return 0
        inverse_factorial = math.exp(-math.lgamma(hits + 1))
        return mean**hits * (inverse_factorial or UNKNOWN)  # it underflows past 170!

    def _limit(self, count: Count, rows: tuple[int, ...] = (1,)) -> Count:
        """The same count in doubles, where its mean is of order 1."""
        trials = _POISSON_TRIALS if count.trials.constant is None else int(to_float(count.trials.constant))
        p = np.minimum(self._mean(count).factor / float(trials), 1.0) * np.ones(rows)
        return Count(trials, p, np.log1p(-p))

    def _unseen(self, count: Count, mean: Leading) -> Scalar:
        """(1 − p)^trials, for a mean that does not tend to 0."""
        if count.log_miss is not None:
            miss = Series.of(1) - count.log_miss
            if miss.is_zero:
                return 0
            unseen = exponential(count.trials * miss.log())
            if not (unseen.decay or unseen.faded) and unseen.order.trend:
                require_constants()  # (1 − p)^trials is n^−c where the mean is c·log n
            return unseen
        if mean.zone:
            # exp(−m) is negligible inside a zone, beside its value at the end where m is least.
            # But r^i·exp(−m) peaks where m ≍ i. Comparing the two raises Crossing, which cuts the zone there.
            if self.geometric and not sign(mean.shape.exponents[0]):
                (mean / Leading(shape=INDEX)).judged()
            return 0
        if not count.p.trend:
            p = np.minimum(count.p.factor, 1.0)
            mean = replace(mean, factor=mean.factor * np.where(p > 0, -np.log1p(-p) / p, 1.0))
        return vanishing(mean)


_MOST_SCALES = 400
_TIE = 1e-9
"""If n times a spectrum is this close to 1, doubles cannot tell whether the entry is in the head."""
_CUT = Fraction(49, 97)
"""Where a reversed range is cut in two, as a share of its mirror (see `Entry.mirror`)."""


class Threshold(NamedTuple):
    """The set where a weighted sum of spectra is at least 1/samples."""

    spectra: Mapping[str, Series]
    """By name, the weight of each, which is positive."""
    samples: Series


@dataclass(frozen=True)
class GrowingStretch:
    """The coordinates start ≤ i < stop, whose ends may grow with n. Each vector is one Entry on them."""

    start: Series
    stop: Series | None
    entries: Mapping[str, Entry]
    marks: frozenset[str]
    thresholds: Mapping[str, Threshold]
    setting: Setting

    def sum(self, term: Term) -> Any:
        return sum(half._sum(term) for half in self._halves())

    def _halves(self) -> Iterator["GrowingStretch"]:
        """Reversed entries are steep near their mirror, so that half is summed from its far end.

        An entry with a mirror m has the value f(m − i). Beyond the cut the index becomes j = m − i, so that
        such an entry is f(j) again, and each other entry that varies gets the mirror in its place.
        """
        mirrors = [entry.mirror for entry in self.entries.values() if entry.mirror]
        if not mirrors or self.stop is None:
            yield self
            return
        mirror = mirrors[0]
        if self._geometric or not all((mirror - other).is_zero for other in mirrors):
            raise Underivable("a long reversal meets a geometric sequence or another reversal")
        # No term changes at the cut, so any cut will do that is well away from the ends.
        middle = (mirror * _CUT).floor(mirror)
        if middle.after(self.start) > 0:
            yield replace(self, stop=middle if middle.after(self.stop) < 0 else self.stop)
        if middle.after(self.stop) < 0:
            first = middle if middle.after(self.start) > 0 else self.start
            entries = {
                name: entry._replace(mirror=mirror if entry.varies and not entry.mirror else None)
                for name, entry in self.entries.items()
            }
            yield replace(self, start=mirror - self.stop + 1, stop=mirror - first + 1, entries=entries)

    def _sum(self, term: Term) -> Any:
        """The sum over a stretch on which no entry is close to its mirror.

        A short stretch lies within one scale. A long one is its two ends and the zone between them, which is
        cut until no two terms cross inside any part.
        """
        left = Scale.of(self.start, self._geometric)
        right = Scale.of(self.stop, self._geometric) if self.stop else None
        if self.stop and right:
            length = (self.stop - self.start).blurred
            if not length.terms:  # by rounding it has a coordinate or two at some n, and none at others
                return self._share(term, left, Leading(order=SLOWEST, faded=True))
            size = leading(length)
            if (
                not left.fixed
                and size.order.versus(left.position.order) < 0
                and not (left.narrow and size.trend)
            ):
                return self._share(term, left, size)
            if not left.narrow and not left.position.order.versus(right.position.order):
                low = left.position.factor
                return self._around(term, left, low, low + size.factor)
        total = self._around(term, left, left.position.factor, math.inf)
        if right:
            total += self._around(term, right, 0, right.position.factor)
        zones = [Zone(left, right, self._geometric)]
        for _ in range(_MOST_SCALES):
            if not zones:
                return total
            zone = zones.pop()
            try:
                total += self._within(term, zone)
            except Crossing as crossing:
                zones += [zone._replace(right=crossing.scale), zone._replace(left=crossing.scale)]
                total += self._around(term, crossing.scale, 0, math.inf)
        raise Underivable("its terms cross too often")

    @cached_property
    def _geometric(self) -> bool:
        return any(sign(shape.exponents[0]) for shape in self._shapes)

    @cached_property
    def _shapes(self) -> list[Order]:
        return [shape for entry in self.entries.values() for shape in entry.shapes]

    @cached_property
    def _settled(self) -> dict[str, bool]:
        """Membership of the sets whose spectra are level here. It is decided exactly, as 1/n is common."""
        return {
            name: (self._exact_level(spectra) * samples - 1).sign >= 0
            for name, (spectra, samples) in self.thresholds.items()
            if not any(self.entries[s].varies for s in spectra)
        }

    def _exact_level(self, spectra: Mapping[str, Series]) -> Series:
        return sum((self.entries[name].factor * weight for name, weight in spectra.items()), Series())

    def _level(self, name: str, values: Mapping[str, Any]) -> Any:
        spectra, samples = self.thresholds[name]
        return sum(values[x] * leading(weight) for x, weight in spectra.items()) * leading(samples)

    def _members(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """For each set a bool, or where it is undecided by order, n times the spectrum."""
        members: dict[str, Any] = dict(self._settled)
        for name in sorted(self.thresholds.keys() - members.keys()):
            level = self._level(name, values)
            members[name] = size > 0 if (size := trend(level)) else level.factor
        return members

    def _evaluate(self, term: Term, values: Mapping[str, Any], members: Mapping[str, bool]) -> Any:
        """The summand, given the vectors' leading terms and the sets that the coordinate is in."""
        exact = {name: None if entry.varies else entry.factor for name, entry in self.entries.items()}
        marks = self.marks | {name for name, member in members.items() if member}
        found = term(
            Coordinate(Sample(LimitingArithmetic(self._geometric), values, exact, marks), self.setting)
        )
        return as_leading(found)

    def _within(self, term: Term, zone: Zone) -> Any:
        """What a zone adds to the sum. It raises Crossing if the zone must be cut first."""
        values = self._leading(lambda entry: replace(_unreversed(entry), zone=zone))
        members = {name: bool(np.all(_reaches(level))) for name, level in self._members(values).items()}
        found = self._evaluate(term, values, members)
        if not found or found.decay:
            return 0
        share = zone.integral(found)
        return share and replace(share, faded=found.faded, negative=found.negative)

    def _leading(self, of_plain: Callable[[Entry], Leading]) -> dict[str, Any]:
        return {name: entry.leading(of_plain) for name, entry in self.entries.items()}

    def _values(self, scale: Scale, x: Any = None) -> dict[str, Any]:
        values = self._leading(partial(_at_scale, scale, scale.position.factor if x is None else x))
        if any(value and value.decay and value.decay.side < 0 for value in values.values()):
            raise Underivable("a sequence grows geometrically")
        return values

    def _share(self, term: Term, scale: Scale, size: Leading, crossing: bool = False) -> Any:
        """The sum of `term` over `size` coordinates that are all like the one at `scale`.

        With `crossing`, there are some on each side of a threshold, and both kinds are added.
        """
        values = self._values(scale)
        members = self._members(values)
        if crossing:
            sides = [
                {k: v if isinstance(v, bool) else side for k, v in members.items()} for side in (True, False)
            ]
        else:
            sides = [{name: bool(np.all(_reaches(level))) for name, level in members.items()}]
        share = sum(self._evaluate(term, values, side) for side in sides) * size
        return share.without_factor() if share and scale.narrow else share

    def _around(self, term: Term, scale: Scale, low: float, high: float) -> Any:
        """The share of the indices x·order with low ≤ x < high.

        With X for the scale's order, the summand at i = x·X is f(x)·g(n), so the share is g·X·∫ f(x) dx, or
        g·∑ f(i) at a fixed scale. Here g is the highest order at any node, and f is 0 at the nodes of lower
        order. A narrow scale counts as a few coordinates, with no constant.
        """
        if scale.narrow:
            return self._share(term, scale, Leading(), crossing=(low, high) == (0, math.inf))
        if not (low < high and math.isfinite(scale.position.factor)):
            raise Underivable("a range of coordinates is out of the reach of doubles")
        if scale.fixed and in_a_trial():
            high = min(high, low + 1)  # no constant is wanted, and one coordinate shows the order of all

        def level(name: str, x: Doubles) -> Doubles:
            return self._level(name, self._values(scale, x)).factor  # type: ignore[no-any-return]

        levels = [
            partial(level, k)
            for k, v in self._members(self._values(scale)).items()
            if not isinstance(v, bool)
        ]
        steepness = max(1.0, *(abs(to_float(shape.exponents[1])) for shape in self._shapes))
        rule = Quadrature((low, high), scale.position.factor, steepness, scale.fixed, levels)
        shares = list(self._by_membership(term, scale, rule.x))
        top = sum(share.without_factor() for _, share in shares)
        if not top or top.faded:
            return top and top * Leading(order=scale.position.order)
        if top.decay:
            decays = [share.decay for _, share in shares if share.decay]
            slowest = [np.min(decay.factor) for decay in decays if not decay.order.versus(top.decay.order)]
            factor = np.min(slowest) if rule.listed == len(rule.x) else UNKNOWN
            return Leading(decay=top.decay._replace(factor=float(factor)), negative=top.negative)
        factors = np.zeros_like(rule.x)
        for rows, share in shares:
            if not (share.decay or share.faded or share.order.versus(top.order)):
                factors[rows] = share.factor
        return Leading(rule.total(factors), top.order * scale.position.order, negative=top.negative)

    def _by_membership(self, term: Term, scale: Scale, x: Doubles) -> Iterator[tuple[Any, Leading]]:
        """The summand at the indices x·scale, for each group of them that lie in the same sets."""
        levels = self._members(self._values(scale, x))
        decide: Callable[[Any], Any] = partial(_reaches, ties_matter=scale.fixed)
        table = np.array([np.broadcast_to(decide(level), x.shape) for level in [*levels.values(), True]])
        for pattern in np.unique(table, axis=1).T if levels else table[:, :1].T:
            rows = np.all(table == pattern[:, None], axis=0)
            members = dict(zip(levels, map(bool, pattern), strict=False))
            if share := self._evaluate(term, self._values(scale, x[rows]), members):
                yield rows, share


def _monomial(entry: Entry) -> Leading:
    """The leading term of an entry at large i, as factor·order(n)·shape(i)."""
    return replace(leading(entry.multiple), shape=entry.shapes[0])  # type: ignore[no-any-return]


def _unreversed(entry: Entry) -> Leading:
    """Well before its mirror, a reversed entry is level."""
    return Scale(leading(entry.mirror)).at(_monomial(entry)) if entry.mirror else _monomial(entry)


def _at_scale(scale: Scale, x: Any, entry: Entry) -> Leading:
    """An entry at the indices x·scale. At fixed indices the formula counts, and not its leading term."""
    if entry.mirror:
        if (far := leading(entry.mirror)).order.versus(scale.position.order):
            return _unreversed(entry)
        x = far.factor - x
    if isinstance(entry.curve, Curve) and scale.fixed:
        return leading(entry.factor) * entry.curve.leading(x)  # type: ignore[no-any-return]
    return scale.at(_monomial(entry), x)


def _reaches(level: Any, ties_matter: bool = True) -> Any:
    """Whether a level is at least 1, so that its coordinate is in the set."""
    if isinstance(level, bool):
        return level
    if ties_matter:
        require_constants()
    if np.any(np.isnan(level)) or (ties_matter and np.any(abs(level - 1) < _TIE)):
        raise Underivable("an entry is too close to 1/n to tell whether it is in the head")
    return level >= 1
