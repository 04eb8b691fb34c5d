"""The search for a proof by boxes of one side of a statement: its constant, and the boxes that show it.

A *side* is the upper or the lower bound. The checker has turned it into inequalities small ≤ c·large. Each is
about the problems of one coordinate that the points t of a cube (0, 1]^size describe, as n, μ, λ and γ are
monomials in t. Here a point is a row of −log₂ t, and a box gives a range for each entry. A point counts only
if its n is a whole number from 2, and each *guard*, a term that stands for a condition, is at most 1.

1. `Seeker` samples the ratio small/large, and chooses a factor c a little above the largest that it finds.
2. `Splitter` halves the cube into boxes until the inequality can be shown on each. For that it is written as
   ∑E_i ≤ ∑B_j in positive terms. Let g_ij ≤ B_j/E_i on a box, and let weights T_ij, which sum to 1 over i,
   share each B_j out among the E_i. Then ∑B_j ≥ ∑_i E_i·∑_j T_ij·g_ij. So the inequality holds if the box's
   *margin*, min_i ∑_j T_ij·g_ij, is at least 1 (Lemma 6 of docs/boxes.md).
3. If a much larger ratio turns up on the way, the search starts again with a larger c.

All of this is in doubles, and is only a proposal, which the checker verifies. A fault here can lose a proof,
but cannot make one. The tuning numbers trade only time against the chance of finding a proof.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from fractions import Fraction
from functools import reduce
from typing import NamedTuple

import numpy as np

from boundcalc import limits
from boundcalc.commands.prove.checker.inequalities import Inequality, Side
from boundcalc.commands.prove.checker.terms import Term, Terms, axes_of, part
from boundcalc.commands.prove.checker.verifier import Cut, Proof, Tree, Weights, factor_of
from boundcalc.commands.prove.estimates import Boxes, Kernels
from boundcalc.numerics.doubles import Doubles

_DEEPEST = 300.0  # the largest −log₂ t of a point, or at which a box may start

# The choice of the factor.
_LARGEST_LOG = math.log(1e150)  # of a factor or its inverse, so that a certificate can hold it
_SIMPLE_DENOMINATOR = 12  # a fraction is simple if its denominator is at most this
_SAME_LOG = 1e-4  # a ratio this near to a simple fraction, in logarithms, may have that as its supremum
_BRIEF_BOXES = 20  # the boxes for a try at that fraction itself
_TIGHT = 1e-3  # a factor this near to a ratio found, in logarithms, is proved only if terms cancel
_FEW_BOXES = 2000  # so it gets only this many boxes
_USED_ROOM = 0.97  # the share of the room allowed that a factor takes, since more room needs fewer boxes
_ALARM_ROOM = 0.25  # a ratio that turns up beyond this share of the room starts the search again
_RESTARTS = 8

# The sampling of the ratio.
_SAMPLES = 400  # random points for each inequality
_SCALES = (0, 0.7, 2, 6, 30)  # the mean of each −log₂ t is one of these, from t = 1 to far in a corner
_CLIMBS = 4  # how many of the inequalities have their best point improved
_CLIMB_ROUNDS, _NEIGHBOURS = 14, 60  # the rounds of a climb, and the points in each
_MOVED_SHARE, _SHRINKAGE = 0.6, 0.75  # a step moves this share of the entries, and shrinks by this each round
_OFF_A_TIE = 1e-4  # the distance in −log₂ t that points keep from a face that is not part of the cube

# The cutting.
_ENOUGH = 1 - 1e-13  # a box is done once its margin reaches this, which is 1 up to round-off
_HOPELESS = 1e-20  # with a smaller margin in the far corner of the cube, no cutting will help
_NARROWEST = 1e-9  # no range of −log₂ t is cut finer
_GUARD_ROUND_OFF = 1e-12  # a guard empties a box only if its logarithm is above this
_LARGEST_LOG_GAIN = 60  # a larger log g_ij is of no more use, and might overflow
_PAIRS_AT_ONCE = 200_000  # quotients g_ij in one batch of boxes, which bounds the memory
_BOX_OVERHEAD = 80  # what a box costs in a batch besides its quotients
_NODES_BEFORE_PROBES = 60  # a tree that ends sooner is not worth a search for larger ratios
_PROBED_BOXES = 50
_WIDTH_POWER = 0.4  # how strongly a wide range is preferred, so that no coordinate stays uncut for long

# The weights.
_BIDDING_ROUNDS = 16
_COMFORTABLE = 1.001  # a box with this margin needs no better weights, even once they are rounded
_DAMPING = 0.7  # a round multiplies the budget of an E_i by this power of margin/received
_LEAST_CUT = 0.05  # that quotient counts as at least this
_NEGLIGIBLE = 1e-4  # a smaller share of what an E_i receives is dropped, which spares the checker a bound
_WHOLE_WEIGHT = 2**20  # the whole number that stands for T_ij = 1
_TINY = 1e-300  # stands for 0 in a divisor


class Stuck(Exception):
    """Cutting does not lead to a proof within the boxes allowed."""


class Sampled(NamedTuple):
    """Points of an inequality's cube, with a lower bound on log(small/large) at each."""

    inequality: Inequality
    points: Doubles
    logs: Doubles

    @property
    def top(self) -> float:
        return float(self.logs.max())


class Exceeded(Exception):
    """A point has turned up whose ratio is too high for the factor that is being tried."""

    def __init__(self, sampled: Sampled) -> None:
        self.sampled = sampled


class Seeker:
    """Seeks a proof of one side from the inequalities that it needs. `report` is told the share done."""

    def __init__(self, needed: list[Inequality], side: Side, report: Callable[[float], None]) -> None:
        self.side, self.report = side, report
        self._random = np.random.default_rng(0)
        self._kernels: Kernels = {}
        self.surveyed = []
        """The points that were tried for each inequality."""
        for inequality in needed:
            report(0)
            self.surveyed.append(_scattered(inequality, self._random))
        for index in self._worst_first()[:_CLIMBS]:
            self.surveyed[index] = _climbed(self.surveyed[index], self._random)

    @property
    def top(self) -> float:
        """The logarithm of the largest ratio found."""
        return max((sampled.top for sampled in self.surveyed), default=-math.inf)

    def with_factor(self, factor: Fraction, most_boxes: int = limits.PROOF_BOXES) -> Proof:
        """A proof that the ratio is at most `factor`. Raises Stuck."""
        if self.top > math.log(factor) - _TIGHT:
            most_boxes = min(most_boxes, _FEW_BOXES)
        proof = self._attempt(factor, math.log(factor), most_boxes)
        if proof is None:
            raise Stuck
        return proof

    def within(self, slack: float, limit: Fraction | None) -> Proof:
        """A proof of a factor that is at most `limit`, and at most `slack` times a ratio found. Raises Stuck.

        If the largest ratio found is close to a simple fraction, that fraction gets a brief try first.
        Otherwise the factor lies just under `slack` times that ratio, or is `limit` if that is smaller.
        """
        if abs(self.top) < _LARGEST_LOG:
            simple = Fraction(math.exp(self.top)).limit_denominator(_SIMPLE_DENOMINATOR)
            if simple and abs(math.log(simple) - self.top) < _SAME_LOG and (limit is None or simple <= limit):
                with suppress(Stuck):
                    return self.with_factor(simple, _BRIEF_BOXES)
        room = math.log(slack)
        for _ in range(_RESTARTS):
            if self.top > (_LARGEST_LOG if limit is None else math.log(limit)):
                break
            top = max(self.top, -_LARGEST_LOG) if self.top > -math.inf else 0.0
            factor = self._rounded(top + _USED_ROOM * room, room)
            if limit is not None and limit <= factor:
                return self.with_factor(limit)
            if proof := self._attempt(factor, top + _ALARM_ROOM * room, limits.PROOF_BOXES):
                return proof
        raise Stuck

    def _rounded(self, log_factor: float, room: float) -> Fraction:
        """A slightly smaller factor, whose constant has three digits, or more if the room is small."""
        sign, rounding = (1, ROUND_FLOOR) if self.side == "upper" else (-1, ROUND_CEILING)
        digits = max(3, 2 + math.ceil(-math.log10(room / 2)))
        constant = Context(digits, rounding).create_decimal(math.exp(sign * log_factor))
        return factor_of(self.side, Fraction(constant))

    def _worst_first(self) -> list[int]:
        return sorted(range(len(self.surveyed)), key=lambda index: -self.surveyed[index].top)

    def _attempt(self, factor: Fraction, alarm: float, most_boxes: int) -> Proof | None:
        """A proof of `factor`, or None if a ratio turns up whose logarithm is above `alarm`."""
        trees: dict[int, Tree] = {}
        for index in self._worst_first():
            splitter = Splitter(self.surveyed[index].inequality, factor, self._kernels)
            try:
                trees[index] = splitter.tree(
                    alarm, most_boxes, lambda: self.report(len(trees) / len(self.surveyed))
                )
            except Exceeded as higher:
                self.surveyed[index] = _climbed(higher.sampled, self._random)
                return None
        return Proof(factor_of(self.side, factor), [trees[index] for index in sorted(trees)])


def _scattered(inequality: Inequality, random: np.random.Generator) -> Sampled:
    """The ratio at random points."""
    shape = _SAMPLES, inequality.sector.size
    return _measured(inequality, random.exponential(size=shape) * random.choice(_SCALES, shape))


def _climbed(start: Sampled, random: np.random.Generator) -> Sampled:
    """The points so far, and better ones that random steps from the best lead to."""
    inequality, points, logs = start
    shape = _NEIGHBOURS, inequality.sector.size
    for step in range(_CLIMB_ROUNDS):
        best = points[logs.argmax()]
        moves = random.normal(size=shape) * (random.random(shape) < _MOVED_SHARE)
        near = _measured(inequality, np.clip(best + moves * (1 + best) * _SHRINKAGE**step, 0, _DEEPEST))
        points, logs = np.vstack([points, near.points]), np.append(logs, near.logs)
    return Sampled(inequality, points, logs)


def _measured(inequality: Inequality, points: Doubles) -> Sampled:
    """The log ratio at the points, once each is moved to where it stands for a problem with a whole n.

    The monomials `below` must be less than 1, because a tie such as nμ = 1 belongs to another cube.
    """
    points, size = points.copy(), inequality.sector.size
    for monomial in inequality.sector.below:
        involved = _exponents(monomial, size) > 0
        points[np.ix_(points[:, involved].max(1) < _OFF_A_TIE, involved)] = _OFF_A_TIE
    powers = -_exponents(inequality.n, size)
    log_n = points @ powers
    whole = np.round(2 ** np.clip(log_n, 1, math.log2(limits.SAMPLES) - _NARROWEST))
    points[:, powers > 0] *= (np.log2(whole) / log_n)[:, None]
    boxes = Boxes(inequality.n, points, points)
    small, large = (
        _log_sum(boxes, inequality.small, upper=False),
        _log_sum(boxes, inequality.large, upper=True),
    )
    logs = np.where(small > -np.inf, small - large, -np.inf)
    for guard in inequality.guards:
        logs[boxes.least(guard) > 0] = -np.inf
    return Sampled(inequality, points, np.fmax(logs, -np.inf))  # fmax drops NaN


def _exponents(term: Term, size: int) -> Doubles:
    """The exponent of each of the cube's `size` coordinates t in the term."""
    found = np.zeros(size)
    for factor, exponent in part(term, "t").powers:
        found[factor.axis] = exponent
    return found


def _log_sum(boxes: Boxes, terms: Terms, upper: bool) -> Doubles:
    """The logarithm of an upper or a lower bound on a sum with either sign; −∞ unless it is positive."""
    plus = minus = np.full(boxes.count, -np.inf)
    for term in terms:
        if term.coefficient > 0:
            plus = np.logaddexp(plus, boxes.most(term) if upper else boxes.least(term))
        else:
            minus = np.logaddexp(minus, boxes.least(term) if upper else boxes.most(term))
    return np.where(plus > minus, plus + np.log1p(-np.exp(minus - plus)), -np.inf)


class _Judged(NamedTuple):
    """Boxes, one in each row, with their margins and weights. A box in which no point counts has margin ∞."""

    starts: Doubles
    ends: Doubles
    margins: Doubles
    weights: Doubles

    def rows(self, chosen: np.ndarray | slice) -> "_Judged":
        return _Judged(*(column[chosen] for column in self))


class Splitter:
    """Cuts the cube of one inequality into boxes, on each of which it holds with the given factor."""

    def __init__(self, inequality: Inequality, factor: Fraction, kernels: Kernels) -> None:
        self.inequality, self.size, self.kernels = inequality, inequality.sector.size, kernels
        self.quotients = inequality.quotients(factor)
        """At [i][j], some terms that are each at most B_j/E_i. On a box, the best of them gives g_ij."""
        terms = [term for row in self.quotients for options in row for term in options]
        self.axes = np.array(axes_of([inequality.n, *inequality.guards, *terms]))
        """The coordinates on which anything depends."""

    def tree(self, alarm: float, most_boxes: int, tick: Callable[[], None]) -> Tree:
        """The cuts and weights of a proof, breadth first. Raises Stuck, or Exceeded above the log `alarm`."""
        if not self.quotients:
            return [[]]
        starts = np.array([[0.0], [_DEEPEST]]).repeat(self.size, 1)  # the whole cube, and its far corner
        both = self._judged(starts, starts + np.inf)
        if both.margins[1] < _HOPELESS:
            raise Stuck
        level = both.rows(slice(1))
        nodes: list[Cut | Weights] = []
        while True:
            is_done = level.margins >= _ENOUGH
            waiting = level.rows(~is_done)
            if len(nodes) > _NODES_BEFORE_PROBES and not is_done.all():
                self._probe(waiting, alarm)
            if len(nodes) > 2 * most_boxes or (waiting.starts > _DEEPEST).any():
                raise Stuck
            batches = [self._halved(batch) for batch in self._batches(waiting, tick)]
            cuts = (cut for own, _ in batches for cut in own)
            for margin, weights in zip(level.margins, level.weights.astype(int).tolist(), strict=True):
                if margin == np.inf:
                    nodes.append([])  # an empty box needs no weights
                else:
                    nodes.append(weights if margin >= _ENOUGH else next(cuts))
            if not batches:
                return nodes
            level = _Judged(*map(np.concatenate, zip(*(halves for _, halves in batches), strict=True)))

    def _batches(self, boxes: _Judged, tick: Callable[[], None]) -> Iterator[_Judged]:
        pairs = math.prod(boxes.weights.shape[1:])
        count = 1 + _PAIRS_AT_ONCE // (2 * self.size * pairs + _BOX_OVERHEAD)
        for first in range(0, len(boxes.margins), count):
            tick()
            yield boxes.rows(slice(first, first + count))

    def _probe(self, boxes: _Judged, alarm: float) -> None:
        """Raise Exceeded if a corner or an inner point of the worst boxes has a log ratio above `alarm`."""
        starts, ends, _, _ = boxes.rows(np.argsort(boxes.margins)[:_PROBED_BOXES])
        inner = np.where(np.isinf(ends), 2 * starts + 8, (starts + ends) / 2)  # well into an endless range
        sampled = _measured(self.inequality, np.vstack([inner, starts]))
        if sampled.top > alarm:
            raise Exceeded(sampled)

    def _judged(self, starts: Doubles, ends: Doubles) -> _Judged:
        boxes = Boxes(self.inequality.n, starts, ends, self.kernels)
        gains = np.zeros((len(self.quotients), max(len(self.quotients[0]), 1), boxes.count))
        for i, row in enumerate(self.quotients):
            for j, options in enumerate(row):
                best = reduce(np.maximum, map(boxes.least, options))
                gains[i, j] = np.exp(np.minimum(best, _LARGEST_LOG_GAIN))
        margins, weights = _shared_out(gains)
        is_empty = np.greater(*boxes.samples)
        for guard in self.inequality.guards:
            is_empty |= boxes.least(guard) > _GUARD_ROUND_OFF
        return _Judged(starts, ends, np.where(is_empty, np.inf, margins), weights.transpose(2, 0, 1))

    def _halved(self, boxes: _Judged) -> tuple[list[Cut], _Judged]:
        """A cut for each box, and the halves. Each coordinate is tried, and the cut that gains most is kept.

        A range without end loses a piece of about a third of its start, rounded down to a power of 2 so that
        many boxes have the same ends.
        """
        starts, ends, axes, count = boxes.starts, boxes.ends, self.axes, len(boxes.margins)
        is_endless = np.isinf(ends)
        middles = np.where(is_endless, starts + 2 ** np.floor(np.log2(1 + starts / 3)), (starts + ends) / 2)
        shape = count, len(axes), 2, self.size  # box, coordinate cut, half, coordinate
        lows, highs = (np.broadcast_to(end[:, None, None], shape).copy() for end in (starts, ends))
        trials = np.arange(len(axes))
        lows[:, trials, 1, axes] = highs[:, trials, 0, axes] = middles[:, axes]
        tried = self._judged(lows.reshape(-1, self.size), highs.reshape(-1, self.size))
        before, after = _shortfall(boxes.margins)[:, None], _shortfall(tried.margins).reshape(shape[:3])
        # Every cut is credited with the box's shortfall, because one cut alone may gain nothing.
        gain = np.maximum(before - after.mean(2), 0) + before + _NARROWEST
        # A width is in natural logarithms of t, up to 1. An endless range counts less the farther it starts.
        width = np.where(is_endless, 1 / (1 + starts), np.minimum(0.7 * (ends - starts), 1))
        best = (gain * width[:, axes] ** _WIDTH_POWER).argmax(1)
        chosen = np.arange(count), axes[best]
        if ((middles - starts)[chosen] < _NARROWEST).any():
            raise Stuck
        halves = 2 * (np.arange(count) * len(axes) + best)[:, None] + [0, 1]
        return list(map(Cut, chosen[1].tolist(), middles[chosen].tolist())), tried.rows(halves.ravel())


def _shortfall(margins: Doubles) -> Doubles:
    """How far margins are below 1, on a scale so flat that no hopeless box outweighs the rest.

    The lower limit gives a little credit for a margin above 1, and the upper one keeps a margin of 0 finite.
    """
    return np.asarray(np.log1p(np.clip(-np.log(margins), -0.02, 50)))


def _shared_out(gains: Doubles) -> tuple[Doubles, Doubles]:
    """The margins, and whole numbers in proportion to the weights T, from g with the axes i × j × box.

    At first each E_i has a budget of 1 over what it would get from all the B_j, and each B_j is shared in
    proportion to the budgets of those that it can help at all. Where that is not enough, they bid.
    """
    reach = gains.sum(1, keepdims=True)
    budgets = _proportions(1 / np.maximum(reach, 1e-30))
    shares = _proportions((gains > 1e-9 * reach) * budgets)
    margins = _margins(shares, gains)
    short = np.flatnonzero((margins < _COMFORTABLE) & (margins > 0))
    if min(gains.shape[:2]) > 1 and len(short):
        shares[..., short] = _after_bidding(*(table.take(short, 2) for table in (shares, gains, budgets)))
    parts = shares * gains
    weights = np.ceil(shares * _WHOLE_WEIGHT) * (parts > _NEGLIGIBLE * parts.sum(1, keepdims=True))
    return _margins(_proportions(weights), gains), weights


def _after_bidding(shares: Doubles, gains: Doubles, budgets: Doubles) -> Doubles:
    """The best weights T that a few rounds of a market reach.

    Each E_i spreads its budget over the B_j in proportion to what they gave it in the last round, and each
    B_j is shared in proportion to the bids. The budgets move towards the E_i that is worst off.
    """
    best, best_margins = shares, np.zeros(shares.shape[2])
    for _ in range(_BIDDING_ROUNDS):
        parts = shares * gains
        received = np.maximum(parts.sum(1, keepdims=True), _TINY)
        margins = received.min((0, 1))
        best, best_margins = np.where(margins > best_margins, shares, best), np.maximum(best_margins, margins)
        budgets = _proportions(budgets * np.maximum(margins / received, _LEAST_CUT) ** _DAMPING)
        budgets = np.maximum(budgets, 1e-100)  # so that each can still bid
        shares = _proportions(parts * (budgets / received))
    return best


def _margins(shares: Doubles, gains: Doubles) -> Doubles:
    return np.asarray((shares * gains).sum(1).min(0))


def _proportions(amounts: Doubles) -> Doubles:
    """The amounts, scaled to sum to 1 over i."""
    return np.asarray(amounts / np.maximum(amounts.sum(0), _TINY))
