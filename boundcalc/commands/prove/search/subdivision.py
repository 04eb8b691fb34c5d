"""The search for the constant of one side of a statement, and for the boxes that prove it.

The side is a list of inequalities ∑E_i ≤ ∑B_j in positive terms, each on a cube. On a box, let g_ij be a
lower bound on B_j/E_i. The inequality holds there if each B_j can be shared out with weights T_ij, which sum
to 1 over i, so that ∑_j T_ij·g_ij ≥ 1 for every i (Lemma 6 of docs/boxes.md). The least of those sums is the
box's margin.

`Splitter` halves every box whose margin is below 1, until none is left. `Seeker` chooses the constant: it
goes a little above the largest ratio that sampling finds, and starts again if a larger one turns up.

A cube is (0, 1]^size, and its coordinates t describe the problems of one case of the statement. A box gives a
range of −log₂ t for each. All that is found here is only a proposal, which the checker verifies.
"""

import math
from collections.abc import Callable
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from boundcalc import limits
from boundcalc.commands.prove.checker.inequalities import Inequality, Side
from boundcalc.commands.prove.checker.terms import factors_in
from boundcalc.commands.prove.checker.verifier import Cut, Proof, Tree, Weights, factor_of
from boundcalc.commands.prove.search.boxes import Boxes, Kernels
from boundcalc.commands.prove.search.points import Sampled, climbed, measured, scattered
from boundcalc.numerics.doubles import Doubles

_DEEPEST = 300.0
"""The largest −log₂ t at which a box may start, for a coordinate t of the cube."""
_WEIGHT = 2**20
_ROUNDS = 16
_ENOUGH = 1 - 1e-13  # a box is done once its margin (see `_Level`) reaches this: 1, up to rounding
_PAIRS_AT_ONCE = 200_000  # quotients g_ij in one batch of boxes, which bounds the memory
_BOX_OVERHEAD = 80  # what a box costs in a batch besides its quotients
_NODES_BEFORE_PROBES = 60  # a tree that ends sooner is not worth a search for larger ratios
_PROBED_BOXES = 50
_CREDIT = 0.3  # the share of a box's shortfall that any cut is credited with, as one alone may gain nothing
_WIDTH_POWER = 0.7  # how strongly a wide range is preferred, so that no coordinate stays uncut for long


class Stuck(Exception):
    """Cutting does not lead to a proof within the boxes allowed."""


class Exceeded(Exception):
    """A point has turned up whose ratio is too high for the constant that is being tried."""

    def __init__(self, sampled: Sampled) -> None:
        self.sampled = sampled


class _Level(NamedTuple):
    """Boxes, with the least share ∑_j T_ij g_ij that any E_i gets (∞ if empty) and the weights T."""

    starts: Doubles
    ends: Doubles
    margins: Doubles
    weights: Doubles

    def rows(self, chosen: np.ndarray | slice) -> "_Level":
        return _Level(*(column[chosen] for column in self))


class Splitter:
    """Cuts the cube of one inequality into boxes, on each of which it holds with the given constant."""

    def __init__(self, inequality: Inequality, constant: Fraction, kernels: Kernels) -> None:
        self.inequality, self.size, self.kernels = inequality, inequality.sector.size, kernels
        self.quotients, self.givers = inequality.comparison(constant)
        terms = [inequality.n, *inequality.guards, *(t for row in self.quotients for own in row for t in own)]
        self.places = np.unique(
            [int(factor.numbers[0]) for factor in factors_in(terms) if factor.kind == "t"]
        )
        """The coordinates on which anything depends."""

    def tree(self, alarm: float, most_boxes: int, tick: Callable[[], None]) -> Tree:
        """The cuts and weights of a proof. Raises Stuck, or Exceeded at a log ratio above `alarm`."""
        if not self.quotients:
            return [[]]
        starts = np.array([[0.0], [_DEEPEST]]).repeat(self.size, 1)
        level = self._judged(starts, starts + np.inf)
        if level.margins[1] < 1e-20:  # no bound in the far corner of the cube, however small the box
            raise Stuck
        level = level.rows(slice(1))
        batch = 1 + _PAIRS_AT_ONCE // (2 * self.size * level.weights[0].size + _BOX_OVERHEAD)
        nodes: list[Cut | Weights] = []
        while True:
            done = level.margins >= _ENOUGH
            waiting = level.rows(~done)
            if len(nodes) > _NODES_BEFORE_PROBES and not done.all():
                self._probe(waiting, alarm)
            if len(nodes) > 2 * most_boxes or (waiting.starts > _DEEPEST).any():
                raise Stuck
            halved = []
            for first in range(0, len(waiting.margins), batch):
                tick()
                halved.append(self._halved(waiting.rows(slice(first, first + batch))))
            cuts = (cut for own, _ in halved for cut in own)
            for finished, margin, weights in zip(
                done, level.margins, level.weights.astype(int).tolist(), strict=True
            ):
                if not finished:
                    nodes.append(next(cuts))
                else:
                    nodes.append(weights if margin < np.inf else [])  # an empty box needs no weights
            if not halved:
                return nodes
            level = _Level(*map(np.concatenate, zip(*(halves for _, halves in halved), strict=True)))

    def _probe(self, level: _Level, alarm: float) -> None:
        """Raise Exceeded if a point of the worst boxes has a log ratio above `alarm`."""
        worst = level.rows(np.argsort(level.margins)[:_PROBED_BOXES])
        centres = np.where(np.isinf(worst.ends), 2 * worst.starts + 8, (worst.starts + worst.ends) / 2)
        sampled = measured(self.inequality, np.vstack([centres, worst.starts]))
        if sampled.top > alarm:
            raise Exceeded(sampled)

    def _judged(self, starts: Doubles, ends: Doubles) -> _Level:
        """The boxes with these ranges of −log₂ t, with their margins and weights."""
        boxes = Boxes(self.inequality.n, starts, ends, self.kernels)
        gains = np.zeros((len(self.quotients), max(self.givers, 1), boxes.count))
        for i, row in enumerate(self.quotients):
            for j, terms in enumerate(row):
                gains[i, j] = np.exp(np.minimum(np.max([boxes.least(term) for term in terms], 0), 60))
        margins, weights = _shared_out(gains)
        empty = np.greater(*boxes.samples)
        for guard in self.inequality.guards:
            empty |= boxes.least(guard) > 1e-12
        return _Level(starts, ends, np.where(empty, np.inf, margins), weights.transpose(2, 0, 1))

    def _halved(self, level: _Level) -> tuple[list[Cut], _Level]:
        """Try a cut in each coordinate, and keep the one that gains most, leaning towards wide ranges."""
        starts, ends, count = level.starts, level.ends, len(level.margins)
        middles = np.where(
            np.isinf(ends), starts + 2 ** np.floor(np.log2(1 + starts / 3)), (starts + ends) / 2
        )
        shape = count, len(self.places), 2, self.size  # box, coordinate cut, half, coordinate
        lows, highs = (np.broadcast_to(end[:, None, None], shape).copy() for end in (starts, ends))
        trials, places = np.arange(len(self.places)), self.places
        lows[:, trials, 1, places] = highs[:, trials, 0, places] = middles[:, places]
        tried = self._judged(lows.reshape(-1, self.size), highs.reshape(-1, self.size))
        before, after = _shortfall(level.margins)[:, None], _shortfall(tried.margins).reshape(shape[:3])
        gain = np.maximum(before - after.mean(2), 0) + _CREDIT * before + 1e-9
        width = np.where(np.isinf(ends), 1 / (1 + starts), np.minimum(0.7 * (ends - starts), 1))
        best = (gain * width[:, places] ** _WIDTH_POWER).argmax(1)
        chosen = np.arange(count), places[best]
        if ((middles - starts)[chosen] < 1e-9).any():
            raise Stuck
        halves = 2 * (np.arange(count) * len(places) + best)[:, None] + [0, 1]
        return list(map(Cut, chosen[1].tolist(), middles[chosen].tolist())), tried.rows(halves.ravel())


def _shortfall(margins: Doubles) -> Doubles:
    """How far margins are below 1, on a scale so flat that no hopeless box outweighs the rest."""
    return np.asarray(np.log1p(np.clip(-np.log(margins), -0.02, 50)))


def _shared_out(gains: Doubles) -> tuple[Doubles, Doubles]:
    """Whole weights T for Lemma 6, and min_i ∑_j T_ij g_ij with each column of T scaled to sum to 1.

    It is a market: each E_i bids for the B_j in proportion to what they gave it in the last round,
    and budgets move towards the E_i that is worst off.
    """

    def scaled(bids: Doubles) -> Doubles:
        return np.asarray(bids / np.maximum(bids.sum(0), 1e-300))

    reach = gains.sum(1, keepdims=True)
    budgets = scaled(1 / np.maximum(reach, 1e-30))
    shares = scaled((gains > 1e-9 * reach) * budgets)
    margins = (shares * gains).sum(1).min(0)
    short = np.flatnonzero((margins < 1.001) & (margins > 0))
    if min(gains.shape[:2]) > 1 and len(short):
        offers, budgets, best = gains[..., short], budgets[..., short], margins[short]
        kept = trial = shares[..., short]
        for _ in range(_ROUNDS):
            parts = trial * offers
            received = np.maximum(parts.sum(1, keepdims=True), 1e-300)
            least = received.min(0)
            kept, best = np.where(least[0] > best, trial, kept), np.maximum(best, least[0])
            budgets = np.maximum(scaled(budgets * np.maximum(least / received, 0.05) ** 0.7), 1e-100)
            trial = scaled(parts * (budgets / received))
        shares[..., short] = kept
    parts = shares * gains
    weights = np.ceil(shares * _WEIGHT) * (parts > 1e-4 * parts.sum(1, keepdims=True))
    return (scaled(weights) * gains).sum(1).min(0), weights


_CLIMBS = 4
_RESTARTS = 8
_WIDEST = math.log(1e150)
_TIGHT = 1e-3
"""A gap in log ratio. A constant this near a ratio reached is proved only by terms that cancel."""
FEW_BOXES = 2000
_BRIEF = 20
"""Boxes for a try at the extreme itself."""


class Seeker:
    """Seeks a proof of one side. Ratios are small/large, as in Inequality; `report` gets the share done."""

    def __init__(self, needed: list[Inequality], side: Side, report: Callable[[float], None]) -> None:
        self.side, self.report = side, report
        self._random = np.random.default_rng(0)
        self._kernels: Kernels = {}
        self.surveyed = []
        for inequality in needed:
            report(0)
            self.surveyed.append(scattered(inequality, self._random))
        for place in self._worst_first()[:_CLIMBS]:
            self.surveyed[place] = climbed(self.surveyed[place], self._random)

    @property
    def top(self) -> float:
        """The logarithm of the largest ratio found."""
        return max((sampled.top for sampled in self.surveyed), default=-math.inf)

    def with_factor(self, factor: Fraction, most_boxes: int = limits.PROOF_BOXES) -> Proof:
        """A proof that the ratio is at most `factor`. Raises Stuck."""
        if self.top > math.log(factor) - _TIGHT:
            most_boxes = min(most_boxes, FEW_BOXES)
        proof = self._attempt(factor, math.log(factor), most_boxes)
        if proof is None:
            raise Stuck
        return proof

    def within(self, slack: float, limit: Fraction | None, most_boxes: int = limits.PROOF_BOXES) -> Proof:
        """A proof of a factor that is at most `limit`, and at most `slack` times a ratio found.

        If the largest ratio found is close to a simple fraction, that fraction gets a brief try first.
        Otherwise the factor lies just under `slack` times that ratio, or is `limit` if that is smaller. A
        ratio that turns up and uses over a quarter of the room, in logarithms, starts the search again.
        """
        if -_WIDEST < self.top < _WIDEST:
            simple = Fraction(math.exp(self.top)).limit_denominator(12)
            if simple and abs(math.log(simple) - self.top) < 1e-4 and (limit is None or simple <= limit):
                try:
                    return self.with_factor(simple, _BRIEF)
                except Stuck:
                    pass
        for _ in range(_RESTARTS):
            if self.top > (_WIDEST if limit is None else math.log(limit)):
                break
            top = max(self.top, -_WIDEST) if self.top > -math.inf else 0.0
            factor, alarm = self._rounded(top, math.log(slack)), top + math.log(slack) / 4
            if limit is not None and limit <= factor:
                return self.with_factor(limit, most_boxes)
            if proof := self._attempt(factor, alarm, most_boxes):
                return proof
        raise Stuck

    def _rounded(self, top: float, room: float) -> Fraction:
        """A factor that uses most of the room above the top, and whose constant has few digits."""
        sign, rounding = (1, ROUND_FLOOR) if self.side == "upper" else (-1, ROUND_CEILING)
        goal, digits = math.exp(sign * (top + 0.97 * room)), max(3, 2 + math.ceil(-math.log10(room / 2)))
        return factor_of(self.side, Fraction(Context(digits, rounding).create_decimal(goal)))

    def _worst_first(self) -> list[int]:
        return sorted(range(len(self.surveyed)), key=lambda place: -self.surveyed[place].top)

    def _attempt(self, factor: Fraction, alarm: float, most_boxes: int) -> Proof | None:
        """A proof of `factor`, or None if a ratio turns up whose logarithm is above `alarm`."""
        trees: dict[int, Tree] = {}
        for place in self._worst_first():
            splitter = Splitter(self.surveyed[place].inequality, factor, self._kernels)
            try:
                trees[place] = splitter.tree(
                    alarm, most_boxes, lambda: self.report(len(trees) / len(self.surveyed))
                )
            except Exceeded as higher:
                self.surveyed[place] = climbed(higher.sampled, self._random)
                return None
        return Proof(factor_of(self.side, factor), [trees[place] for place in sorted(trees)])
