"""A Gaussian problem laid out for summing: which formula each task has, and formulas evaluated on it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import or_
from typing import NamedTuple

from flint import arb

from boundcalc.numerics.arithmetic import Sample
from boundcalc.numerics.balls import widen
from boundcalc.numerics.digits import to_digits
from boundcalc.numerics.entries import ball_entries, highest
from boundcalc.numerics.layout import Layout
from boundcalc.numerics.reals import Ball, Real, ball, compare, point, precision
from boundcalc.numerics.sums import Accuracy, Sums, sum_terms, working_bits
from boundcalc.numerics.thresholds import support
from boundcalc.numerics.vectors import Selection
from boundcalc.problem.instance import Instance
from boundcalc.theory.coordinate import SIGNAL, J, K, spectrum_name
from boundcalc.theory.gaussian.heads import B1, B2, find_head
from boundcalc.theory.gaussian.ocl import Determined, Interpolating, Step
from boundcalc.theory.gaussian.ridge import LEAST_SLACK, Ridge, solve_ridge
from boundcalc.theory.gaussian.terms import Coordinate, Formula, Quantity, Term, support_name

_GUARD_DIGITS = 4  # for quantities that enter later sums without their radii
_NEAR_MAXIMA = 3  # candidates that doubles may have put in the wrong order


class Route(NamedTuple):
    """How OCL's risk is worked out."""

    steps: list[Step]
    slack: float | None
    """The least D among the approximated steps; None if all are exact."""


class NoFormula(NamedTuple):
    reason: str


@dataclass(frozen=True, eq=False)
class GaussianModel:
    instance: Instance
    b1: Real = B1
    b2: Real = B2

    @cached_property
    def supports(self) -> list[Selection]:
        return [support(task.spectrum) for task in self.instance.tasks]

    @cached_property
    def noiseless(self) -> bool:
        return compare(self.instance.sigma2, 0) == 0

    @cached_property
    def heads(self) -> list[Selection | None]:
        """J and K, where they exist."""
        n = self.instance.n
        return [find_head(task.spectrum, self.b1 * n, self.b2 * n) for task in self.instance.tasks[:2]]

    @property
    def commutes(self) -> bool:
        """If G and H do not, their diagonals do not determine the risk."""
        matrices = self.instance.parsed.matrices
        return matrices is None or matrices.commute

    @property
    def is_paper_setting(self) -> bool:
        return len(self.instance.tasks) == 2 and self.instance.n2 == self.instance.n and self.commutes

    def unmet(self) -> str | None:
        """Why Theorems 18 and 19 do not apply."""
        if not self.is_paper_setting:
            return "needs two tasks of n samples each" if self.commutes else "needs G and H to commute"
        headless = [f"task {task}" for task, head in enumerate(self.heads, 1) if head is None]
        if not headless:
            return None
        return (
            f"needs a head of at most b₁n entries whose tail sums to b₂n times its largest entry, "
            f"and there is none for {' or '.join(headless)}"
        )

    @cached_property
    def _ridges(self) -> dict[int, Ridge | None]:
        return {}

    def ridge(self, task: int) -> Ridge | None:
        """In doubles. None where the approximation does not apply."""
        if task not in self._ridges:
            n, spectrum = self.instance.samples[task], self.instance.tasks[task]
            self._ridges[task] = solve_ridge(spectrum, n) if self.supports[task].size > n else None
        return self._ridges[task]

    def route(self, tasks: int) -> Route | NoFormula:
        """Through the first `tasks` tasks. One whose work the later ones overwrite needs no formula."""
        if not self.commutes:
            return NoFormula("G and H do not commute")
        weighed = reduce(or_, self.supports[:tasks])
        steps: list[Step] = []
        slacks = []
        for task in reversed(range(tasks)):
            seen, n = self.supports[task], self.instance.samples[task]
            if not (weighed & seen).spans:
                continue
            if n > seen.size + 1 or (self.noiseless and n >= seen.size):
                steps.append(Determined(task))
                weighed -= seen
            elif ridge := self.ridge(task):
                steps.append(Interpolating(task))
                slacks.append(ridge.slack)
                weighed |= seen
            else:
                return NoFormula(self._obstacle(task))
        return Route(steps[::-1], min(slacks, default=None))

    def has_infinite_variance(self, task: int) -> bool:
        return abs(self.instance.samples[task] - self.supports[task].size) <= 1 and not self.noiseless

    def _obstacle(self, task: int) -> str:
        n, rank = self.instance.samples[task], self.supports[task].size
        sizes = f"{n} sample{'s' * (n != 1)} in {'infinitely many' if rank == math.inf else rank} dimensions"
        if self.has_infinite_variance(task):
            return f"{sizes} are so near n = d that the expected variance is infinite"
        return (
            f"with {sizes}, n is too small, too near d, or the spectrum falls too steeply for the "
            f"approximation (its slack D is under {LEAST_SLACK})"
        )

    def evaluate(
        self, formulas: Sequence[Formula], digits: int | None, *, exact: bool = False, heads: bool = False
    ) -> Sums:
        """The formulas as balls. Only `exact` ones can be certified; with `heads` they may use J and K."""
        sets = {support_name(task): seen for task, seen in enumerate(self.supports) if seen.size < math.inf}
        if heads:
            sets |= {name: head for name, head in zip((J, K), self.heads, strict=True) if head is not None}

        def attempt(working: int | None) -> Sums:
            totals = _BallTotals(self, sets, working, exact)
            with precision(working_bits(totals.digits)):
                values = [arb(formula(totals)) for formula in formulas]
            return Sums(values, totals.accuracy)

        return to_digits(attempt, digits)


class _BallTotals:
    """Works out each quantity when it is first asked for."""

    def __init__(
        self, model: GaussianModel, sets: dict[str, Selection], digits: int | None, exact: bool
    ) -> None:
        instance = model.instance
        self.model, self.exact = model, exact
        self.digits = None if digits is None else digits + _GUARD_DIGITS
        self.accuracy: Accuracy = "double" if digits is None else "certified" if exact else "estimated"
        self.known: dict[Quantity, Ball] = {}
        vectors = {spectrum_name(task): given.spectrum for task, given in enumerate(instance.tasks)}
        self.layout = Layout(instance.d, {**vectors, SIGNAL: instance.w}, sets, view=self._coordinate)

    def _coordinate(self, sample: Sample) -> Coordinate:
        return Coordinate(sample, lambda quantity: sample.arithmetic.number(point(self.of(quantity))))

    def of(self, quantity: Quantity) -> Ball:
        if quantity not in self.known:
            with precision(working_bits(self.digits)):
                self.known[quantity] = arb(quantity.formula(self))
        return self.known[quantity]

    def sum(self, term: Term) -> Ball:
        (value,), accuracy = sum_terms(self.layout, [term], self.digits, certify=self.exact)
        if accuracy == "estimated":
            self.accuracy = accuracy
        return self._blurred(value)

    def max(self, term: Term) -> Ball:
        last = self.layout.stretches[-1]
        searched = self.layout if last.stop < math.inf else replace(self.layout, size=last.start)
        indices = sorted(highest(searched, [term], lambda values: values[0], _NEAR_MAXIMA))
        return self._blurred(reduce(arb.max, ball_entries(self.layout, [term], indices, self.digits)[0]))

    def _blurred(self, value: Ball) -> Ball:
        """Allow for the radii that the quantities in a term have lost."""
        if self.exact or self.digits is None:
            return value
        return widen(value, value * arb(10) ** (_GUARD_DIGITS - 1 - self.digits))

    def samples(self, task: int) -> Ball:
        return arb(self.model.instance.samples[task])

    def rank(self, task: int) -> Ball:
        return arb(self.model.supports[task].size)

    def ridge(self, task: int) -> Ball:
        ridge = self.model.ridge(task)
        if ridge and self.digits:
            ridge = solve_ridge(
                self.model.instance.tasks[task], self.model.instance.samples[task], self.digits, ridge.z
            )
        assert ridge is not None, "the route approximates only the tasks that have a ridge"
        return ridge.z

    @property
    def n(self) -> Ball:
        return self.samples(0)

    @property
    def sigma2(self) -> Ball:
        return ball(self.model.instance.sigma2)
