"""The problems over which `audit` searches.

A point of a space is a row of base-10 logarithms. Rounding it to a few digits gives exact
options, so whatever is found can be typed in again.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from boundcalc.checking.judging import CONSTANTS, Allowed, allowed_for
from boundcalc.checking.worst_case import case_terms, lemma_layout
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.entries import entries
from boundcalc.numerics.reals import Ball
from boundcalc.numerics.sources import Table
from boundcalc.numerics.vectors import Piece, Vector
from boundcalc.problem.instance import Regulariser, resolve
from boundcalc.problem.problem import Problem, parsed
from boundcalc.theory.exact import Formula, Term
from boundcalc.theory.model import Model
from boundcalc.theory.statements.statement import MANY_TASKS, Coded, Theorem

REACH = 9
"""np, nγ and w*/σ range over 10^±REACH."""

_UNDERFLOW = 1e-250


def _decimal(log: float) -> str:
    return f"{10**log:.5g}".replace("e+0", "e").replace("e-0", "e-")


def _chance(log_mean: float, n: int) -> str:
    """p, from log np. Writing it over n lets np be exactly 1, where the head begins."""
    mean = _decimal(log_mean)
    return "1" if float(mean) >= n else f"{mean}/n"


def _exact(text: str, n: int) -> Fraction:
    return Fraction(text[:-2]) / n if text.endswith("/n") else Fraction(text)


class Space(ABC):
    """The problems with one n."""

    sizes: tuple[int, ...]
    """The values of n to try."""
    batch: int
    rounds: int

    def __init__(self, statement: Coded, n: int) -> None:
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

    sizes = (2, 3, 6, 30, 10**8)
    batch, rounds = 400, 12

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
            options["gamma"] = "0" if point[-2] <= -REACH else f"{_decimal(point[-2])}/n"
        return options

    def _side_by_side(self, points: Doubles) -> Model:
        """The batch as the coordinates of one problem."""
        batch = [self.options(point) for point in points]

        def vector(text: Callable[[dict[str, Any]], str]) -> Vector:
            return Vector(
                (Piece(1, len(batch) + 1, Table.of(1, [_exact(text(options), self.n) for options in batch])),)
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
        w = vector(lambda o: o["w"])
        tasks = tuple(replace(instance.tasks[0], spectrum=task, w=w) for task in chances)
        return Model(replace(instance, tasks=tasks, d=len(batch), reg=reg))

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

    sigma2 = noise_unit = 1.0
    k = alpha = math.nan

    def __init__(self, model: Model) -> None:
        self.layout, self.indices = model.layout(), range(1, int(model.instance.d) + 1)
        self.n, self.gamma = float(model.instance.n), model.instance.reg.diagonal.doubles(len(self.indices))

    def sum(self, term: Term) -> Doubles:
        return np.asarray(entries(self.layout, [term], self.indices)[0])


class PowerLaws(Space):
    """Task 1 is a power law, cut at some d, and Σ its top k. Task 2 sits on a block, and w* at its start."""

    sizes: tuple[int, ...] = (2, 9, 10**4)
    batch, rounds = 36, 9

    def box(self) -> Doubles:
        # α − 1; log k over log n^(1/α); the block's start, its length and d, each over k; nλ; w*
        highest_mean = math.log10(self.n) + 1e-4
        return np.array([[-3, 0, -1, -1, 0, -REACH, -REACH], [1.3, 1, 0.5, 0.5, 2, highest_mean, REACH]])

    def _shape(self, point: Doubles) -> tuple[float, int, int]:
        alpha = 1 + float(_decimal(point[0]))
        k = max(1, int(self.n ** (point[1] / alpha) * (1 - 1e-9)))
        return alpha, k, int(k * 10 ** point[2]) + 1

    def options(self, point: Doubles) -> dict[str, Any]:
        alpha, k, start = self._shape(point)
        length = max(1, round(k * 10 ** point[3]))
        zeros = f"0 x {start - 1}, " * (start > 1)
        return {
            "spectrum": f"powerlaw:{alpha:.10g}",
            "spectrum2": zeros + _chance(point[5], self.n) + f" x {length}" * (length > 1),
            "d": max(start + length - 1, round(k * 10 ** point[4])),
            "n": self.n,
            "w": zeros + _decimal(point[6]),
            "k": k,
        }

    def sides(self, model: Model, formulas: list[Formula], point: Doubles) -> list[Ball]:
        return model.evaluate(formulas, None).values

    def measure(self, points: Doubles) -> tuple[Doubles, Doubles]:
        theorem, sides = self.statement, []
        assert isinstance(theorem, Theorem)
        for point in points:
            model = Model(resolve(parsed(Problem(**self.options(point)))))
            met = theorem.unmet(model) is None
            sides.append(self.sides(model, [theorem.exact, theorem.bound], point) if met else [0, 0])
        ratios = _ratios(*np.array(sides, dtype=float).T)
        return ratios, allowed_for(theorem, CONSTANTS).excess(ratios)


class PowerLawCoordinate(PowerLaws):
    """The same problems at the first coordinate of the block, whose ratio no whole problem need reach."""

    sizes = (4, 10**29)
    batch, rounds = 64, 14

    def box(self) -> Doubles:
        low, high = super().box()
        low[:3], high[2] = (
            (-0.5, 0.9, -0.01),
            0.01,
        )  # close to k = n^(1/α) and i = k, where the bound is least
        low[3] = high[3] = -REACH * 10  # a block of one
        return np.array([low, high])

    def coordinate(self, point: Doubles) -> int:
        return self._shape(point)[2]

    def sides(self, model: Model, formulas: list[Formula], point: Doubles) -> list[Ball]:
        return model.evaluate_at(formulas, self.coordinate(point))


def spaces_for(statement: Coded) -> list[Space]:
    whole = statement.sigma == "topk" and isinstance(statement, Theorem)
    kinds = (PowerLaws, PowerLawCoordinate) if whole else (OneCoordinate,)
    return [kind(statement, n) for kind in kinds for n in kind.sizes]
