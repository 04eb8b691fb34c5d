"""The search for one side of one statement: its extreme ratio, then a constant and the trees for it."""

import math
from collections.abc import Callable
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from fractions import Fraction

import numpy as np

from boundcalc import limits
from boundcalc.proving.checker.inequalities import Inequality, Side
from boundcalc.proving.checker.verifying import Proof, Tree, factor_of
from boundcalc.proving.search.boxes import Kernels
from boundcalc.proving.search.points import climbed, scattered
from boundcalc.proving.search.splitting import Exceeded, Splitter, Stuck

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
        """A proof of a factor that is at most `limit`, and at most `slack` times a ratio found."""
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
