"""Search the problems that a statement is about for its extreme ratios.

A point of a search space is a row of base-10 logarithms. Rounding it to a few digits gives exact
options, so whatever is found can be typed in again.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from boundcalc.analysis.judging import CONSTANTS, Allowed, allowed_for
from boundcalc.analysis.worst_case import case_terms, lemma_layout
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.entries import entries
from boundcalc.numerics.sources import Table
from boundcalc.numerics.vectors import Piece, Vector
from boundcalc.problem.instance import Regulariser, Spectrum, resolve
from boundcalc.problem.problem import Problem, parsed
from boundcalc.theory.exact import Term
from boundcalc.theory.model import Model
from boundcalc.theory.statement import MANY_TASKS, Lemma, Statement, Theorem

REACH = 9
"""np, nγ and w*/σ range over 10^±REACH."""

_UNDERFLOW = 1e-250


def _decimal(log: float) -> str:
    return f"{10**log:.5g}".replace("e+0", "e").replace("e-0", "e-")


def _chance(log_mean: float, n: int) -> str:
    """p, from log np. Writing it over n lets np be exactly 1, where the head begins."""
    mean = _decimal(log_mean)
    return "1" if float(mean) >= n else f"{mean}/{n}"


def _exact(text: str) -> Fraction:
    numerator, _, denominator = text.partition("/")
    return Fraction(numerator) / int(denominator or 1)


class Space(ABC):
    """The problems with one n."""

    sizes: tuple[int, ...]
    """The values of n to try."""
    batch: int
    rounds: int

    def __init__(self, statement: Statement, n: int) -> None:
        self.statement, self.n = statement, n

    @abstractmethod
    def box(self) -> Doubles:
        """The lowest and the highest point."""

    @abstractmethod
    def options(self, point: Doubles) -> dict[str, Any]:
        """Arguments for Problem."""

    @abstractmethod
    def measure(self, points: Doubles) -> tuple[Doubles, Doubles]:
        """exact/bound, and its excess over what is allowed; nan where it cannot be told."""


def _ratios(exact: Doubles, bound: Doubles) -> Doubles:
    return np.where((exact > _UNDERFLOW) & (bound > _UNDERFLOW), exact / bound, np.nan)


class OneCoordinate(Space):
    """Both sides of most statements are sums over the coordinates, so a single one gives the extremes."""

    sizes = (2, 3, 4, 6, 9, 15, 30, 100, 1000, 10**5, 10**8)
    batch, rounds = 240, 9

    @property
    def tasks(self) -> int:
        return 3 if MANY_TASKS in self.statement.hypotheses else 2

    def box(self) -> Doubles:
        return np.array(
            [[-REACH] * (self.tasks + 2), [*[math.log10(self.n) + 1e-4] * self.tasks, REACH, REACH]]
        )

    def options(self, point: Doubles) -> dict[str, Any]:
        first, second, *more = (_chance(log, self.n) for log in point[:-2])
        options = {
            "spectrum": first,
            "spectrum2": second,
            "tasks": more,
            "n": self.n,
            "w": _decimal(point[-1]),
        }
        if self.statement.sigma in ("asked", "l2"):
            options["gamma"] = "0" if point[-2] <= -REACH else f"{_decimal(point[-2])}/{self.n}"
        return options

    def _side_by_side(self, points: Doubles) -> Model:
        """The batch as the coordinates of one problem."""
        batch = [self.options(point) for point in points]

        def vector(text: Callable[[dict[str, Any]], str]) -> Vector:
            return Vector(
                (Piece(1, len(batch) + 1, Table.of(1, [_exact(text(options)) for options in batch])),)
            )

        chances = [
            vector(lambda o, task=task: [o["spectrum"], o["spectrum2"], *o["tasks"]][task])  # type: ignore[misc]
            for task in range(self.tasks)
        ]
        if "gamma" in batch[0]:
            reg = Regulariser("diag", diagonal=vector(lambda o: o["gamma"]))
        else:
            reg = Regulariser("head" if self.statement.sigma == "head" else "none")
        instance = resolve(parsed(Problem(**batch[0])))
        tasks = tuple(Spectrum(task, Fraction(1)) for task in chances)
        return Model(replace(instance, tasks=tasks, w=vector(lambda o: o["w"]), d=len(batch), reg=reg))

    def measure(self, points: Doubles) -> tuple[Doubles, Doubles]:
        model, statement = self._side_by_side(points), self.statement
        indices = range(1, len(points) + 1)
        if isinstance(statement, Theorem):
            totals = _EachCoordinate(model)
            ratios = _ratios(statement.exact(totals), statement.bound(totals))
            return ratios, allowed_for(statement, CONSTANTS).excess(ratios)
        layout, found = lemma_layout(model), []
        for case in statement.cases:
            exact, bound, _ = entries(layout, case_terms(case), indices)
            ratios = _ratios(exact, bound)
            found.append((ratios, Allowed(case.lowest, case.highest).excess(ratios)))
        by_case = np.array(found)
        worst = np.nan_to_num(by_case[:, 1], nan=-1).argmax(axis=0)  # the case that `check` would show
        ratios, excess = by_case[worst, :, np.arange(len(points))].T
        return ratios, excess


class _EachCoordinate:
    """Totals for many one-coordinate problems at once."""

    sigma2 = 1.0
    k = alpha = math.nan

    def __init__(self, model: Model) -> None:
        self.layout, self.indices = model.layout(), range(1, int(model.instance.d) + 1)
        self.n, self.gamma = float(model.instance.n), model.instance.reg.diagonal.doubles(len(self.indices))

    def sum(self, term: Term) -> Doubles:
        return np.asarray(entries(self.layout, [term], self.indices)[0])


class PowerLaws(Space):
    """Task 1 is a power law, cut at some d, and Σ its top k. Task 2 and w* sit on one coordinate."""

    sizes = (2, 4, 30, 10**4)
    batch, rounds = 36, 9

    def box(self) -> Doubles:
        # α − 1, the share of log n^(1/α) that log k takes, the coordinate over k, d over k, nλ, w*
        return np.array([[-3, 0, -1, 0, -REACH, -REACH], [1.3, 1, 0.7, 2, math.log10(self.n) + 1e-4, REACH]])

    def options(self, point: Doubles) -> dict[str, Any]:
        alpha = 1 + float(_decimal(point[0]))
        k = max(1, int(self.n ** (point[1] / alpha) * (1 - 1e-9)))
        place = max(1, round(k * 10 ** point[2]))
        zeros = f"0 x {place - 1}, " * (place > 1)
        return {
            "spectrum": f"powerlaw:{alpha:.10g}",
            "spectrum2": zeros + _chance(point[4], self.n),
            "d": max(place, round(k * 10 ** point[3])),
            "n": self.n,
            "w": zeros + _decimal(point[5]),
            "k": k,
        }

    def measure(self, points: Doubles) -> tuple[Doubles, Doubles]:
        theorem, sides = self.statement, []
        assert isinstance(theorem, Theorem)
        for point in points:
            model = Model(resolve(parsed(Problem(**self.options(point)))))
            met = theorem.unmet(model) is None
            sides.append(model.evaluate([theorem.exact, theorem.bound], None).values if met else [0, 0])
        ratios = _ratios(*np.array(sides, dtype=float).T)
        return ratios, allowed_for(theorem, CONSTANTS).excess(ratios)


def space_for(statement: Statement) -> type[Space]:
    return PowerLaws if statement.sigma == "topk" and not isinstance(statement, Lemma) else OneCoordinate


ENOUGH = 1e12
"""Past this factor a ratio is not pushed further, so that its witness stays readable."""

Found = tuple[float, dict[str, Any]]


def extremes(space: Space, random: np.random.Generator) -> list[Found]:
    """The best score and its options for three aims: a low ratio, a high ratio, and a high excess.

    Each round samples closer around the best points so far. Ends of the box and np = 1 are tried on purpose.
    """
    low, high = space.box()
    shape = (space.batch, len(low))
    points = np.where(
        random.random(shape) < 0.6, random.normal(0, 0.7, shape), random.uniform(low, high, shape)
    )
    seen, scores = np.empty((0, len(low))), np.empty((3, 0))
    for step in range(space.rounds):
        special = np.choose(random.integers(3, size=shape), [low, high, 0 * low])
        points = np.where(random.random(shape) < 0.3 / (1 + step / 2), special, points).clip(low, high)
        with np.errstate(all="ignore"):
            ratios, excess = space.measure(points)
            found = np.nan_to_num(np.minimum([1 / ratios, ratios, excess], ENOUGH), nan=-1)
        seen, scores = np.vstack([seen, points]), np.hstack([scores, found])
        leaders = np.argsort(-scores, axis=1, kind="stable")[:, : 1 + (space.rounds - step) // 2]
        parents = seen[random.choice(leaders.ravel(), space.batch)]
        spread = 0.6**step * 10 ** random.uniform(-1.5, 0.5, (space.batch, 1))
        points = parents + spread * random.normal(size=shape) * (random.random(shape) < 0.6)
    return [(float(row.max()), space.options(seen[row.argmax()])) for row in scores]
