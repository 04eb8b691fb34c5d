"""The result of `plan`: its tables, and the file of a saved Σ."""

import csv
import io
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from boundcalc.errors import InputError
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.sums import Accuracy
from boundcalc.output.documents import spreadsheet_text
from boundcalc.output.numbers import Number, brief
from boundcalc.output.report import Cell, Report, Short, Table
from boundcalc.output.result import DrawableResult
from boundcalc.plots.chart import RISK_AXIS, Chart, ChartAxis, Level, LineChart, Trace
from boundcalc.results.accuracy import accuracy_lines
from boundcalc.results.summary import ProblemSummary, floor_lines, header_lines

WAYS = {"topk": "top k", "best": "best Σ", "projection": "projection", "replay": "replay"}
"""The ways to spend memory, by their keys."""
SAVED_HEADING = "# boundcalc regulariser, format 1"

_SHOWN = 15
_ROUND_OFF = 1e-13
_LINEAR_AXIS_UP_TO = 200
_AS_GOOD_AS_INFINITE = 1e40


@dataclass(frozen=True, kw_only=True)
class Choice:
    k: int | None
    """None if the goal cannot be met; `risk` is then the least that the rule can reach."""
    risk: Number
    ratio: Number | None
    """Over the joint risk."""
    reached: bool = True
    least_at: int | None = None
    """If the goal cannot be met: the memory of the least risk, or None if that is unlimited."""
    indices: tuple[int, ...] = ()
    """What to keep, most important first."""
    labels: tuple[str | None, ...] | None = None
    gammas: tuple[float, ...] = ()
    """For the last task."""


@dataclass(frozen=True)
class SingleGamma:
    gamma: Number
    risk: Number
    ratio: Number | None


@dataclass(frozen=True, kw_only=True)
class PlanResult(DrawableResult):
    problem: ProblemSummary
    basis: Literal["exact", "approximation", "simulated"] = "exact"
    accuracy: Accuracy
    digits: int | None
    within: Number | None
    target: Number | None
    """The risk to reach, also where it follows from `within`."""
    budget: int | None
    floor: Number = 0.0
    joint_risk: Number
    ocl_risk: Number
    topk: Choice
    best: Choice | Any
    """None, like the next two, if it is in `left_out`."""
    projection: Choice | Any
    replay: Choice | Any
    """Its k is M, the samples stored of each earlier task."""
    head: Choice
    """The paper's prescription: k = #J."""
    l2: SingleGamma
    left_out: Mapping[str, str] = field(default_factory=dict)
    """By its key, why a way was not searched."""
    cheapest: str | None = field(init=False)
    """ocl, l2, topk, projection or replay: what meets the goal with the least memory, if anything does.

    With a budget, what has the least risk. The best Σ is not among them, as it is no algorithm.
    """
    _curves: Mapping[str, tuple[Doubles, Doubles]] = field(repr=False, compare=False)
    """By way: sizes, and the logarithm of the risk at each."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "cheapest", next(iter(self._ranking()), None))

    def _ways(self) -> dict[str, Choice]:
        return {way: choice for way in WAYS if (choice := getattr(self, way))}

    def _stored(self, way: str, size: int) -> int:
        """Vectors. Replay keeps its samples for each earlier task."""
        return size * (len(self.problem.tasks) - 1 if way == "replay" else 1)

    def _ranking(self) -> list[str]:
        """The algorithms that meet the goal, best first. One number counts as less than one vector."""
        costs: dict[str, tuple[float, Number]] = {"ocl": (0, self.ocl_risk)}
        if self.l2.gamma and self.budget != 0:
            costs["l2"] = (0.5, self.l2.risk)
        if self.target is not None:
            costs = {way: cost for way, cost in costs.items() if self._meets(cost[1])}
        for way, choice in self._ways().items():
            if way != "best" and choice.k:
                costs[way] = (self._stored(way, choice.k), choice.risk)
        return sorted(costs, key=lambda way: costs[way][:: 1 if self.budget is None else -1])

    def sigma_csv(self, rule: Literal["best", "topk"] = "best") -> str:
        """The chosen Σ as the text of a file that `--reg diag:FILE` reads."""
        choice: Choice = getattr(self, rule)
        if rule in self.left_out:
            raise InputError(f"--save-reg: {self.left_out[rule]}; save the top k with --save-rule topk")
        if len(self.problem.tasks) > 2:
            raise InputError(
                f"--save-reg: with more than two tasks each has its own Σ; use --reg {rule}:K instead"
            )
        if choice.k is None and choice.least_at is None:
            raise InputError(
                "--save-reg: the goal cannot be met with any finite Σ; loosen it, or give --budget K"
            )
        gammas = [repr(min(gamma, _AS_GOOD_AS_INFINITE)) for gamma in choice.gammas]
        text = io.StringIO()
        text.write(f"{SAVED_HEADING}\n# {WAYS[rule]}, rank {len(gammas)}, for n = {self.problem.n}\n")
        labels = [spreadsheet_text(label) for label in choice.labels or () if label is not None]
        if gammas and len(labels) == len(gammas):
            writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_ALL)
            text.write("label,gamma\n")
            writer.writerows(zip(labels, gammas, strict=True))
        else:
            by_index = dict(zip(choice.indices, gammas, strict=True))
            text.writelines(
                ["gamma\n", *(f"{by_index.get(i, 0)}\n" for i in range(1, max(by_index, default=1) + 1))]
            )
        return text.getvalue()

    def _goal(self) -> str:
        if self.target is None:
            return f"Goal: the least risk with a memory of at most {self.budget}"
        factor = "" if self.within is None else f" ({brief(self.within)} × joint learning)"
        return f"Goal: a risk of at most {brief(self.target)}{factor}"

    def _report(self) -> Report:
        def row(name: str, memory: Cell, risk: Number, factor: Number | None, met: bool) -> list[Cell]:
            return [name, memory, risk, Short(factor), "yes" if met else "no"]

        def way_row(way: str, choice: Choice) -> list[Cell]:
            size = choice.k if choice.reached else choice.least_at
            memory: Cell = "∞" if size is None else self._stored(way, size)
            return row(WAYS[way], memory, choice.risk, choice.ratio, choice.reached)

        head, l2, ocl = self.head, self.l2, self.ocl_risk
        rows: list[list[Cell]] = [
            *(way_row(way, choice) for way, choice in self._ways().items()),
            row("the paper's #J", head.k, head.risk, head.ratio, self._meets(head.risk)),
            row(f"best single γ = {brief(l2.gamma)}", "1 scalar", l2.risk, l2.ratio, self._meets(l2.risk)),
            row(
                "no memory (OCL)",
                0,
                ocl,
                ocl / self.joint_risk if self.joint_risk else None,
                self._meets(ocl),
            ),
            ["joint learning", "all", self.joint_risk, Short(1.0 if self.joint_risk else None), None],
        ]
        columns = ("rule", "memory", "risk", "× joint", "meets the goal")[: 4 + (self.target is not None)]
        missed = [WAYS[way] for way, choice in self._ways().items() if not choice.reached]
        footer = [
            *self._advice(),
            *(
                f"The {name} rule cannot meet the goal; its row shows the least risk that it can reach."
                for name in missed
            ),
            *(f"The {WAYS[way]} rule is left out: {reason}." for way, reason in self.left_out.items()),
            "The best Σ and the best γ need w* and task 2, so they are limits on what a Σ of that rank, or a "
            "single γ, can do.",
            *floor_lines(self.floor, self.digits),
        ]
        return Report(
            [*header_lines(self.problem, with_sigma=False), self._goal()],
            [Table(columns, [cells[: len(columns)] for cells in rows]), *self._kept_table()],
            [*footer, *accuracy_lines(self.accuracy, self.digits)],
            self.digits,
        )

    def _advice(self) -> list[str]:
        def phrase(way: str) -> str:
            if way in ("ocl", "l2"):
                return "no memory at all" if way == "ocl" else f"a single γ = {brief(self.l2.gamma)}"
            size = {"topk": "k", "projection": "K", "replay": "M"}[way]
            return f"{WAYS[way]} with {size} = {getattr(self, way).k}"

        ranking = self._ranking()
        best = "Cheapest" if self.budget is None else "Least risk"
        lines = [f"{best}: {phrase(ranking[0])}." if ranking else "No algorithm here meets the goal."]
        if self.cheapest == "l2" and (vectors := [way for way in ranking if way in WAYS]):
            lines.append(f"If γ cannot be tuned, the next is {phrase(vectors[0])}.")
        return lines

    def _chart(self) -> Chart:
        """Risk against memory for each way, to half as far again as the largest choice."""
        chosen = {way: self._stored(way, choice.k or 0) for way, choice in self._ways().items()}
        last = self.budget or max(10, *(3 * size // 2 for size in (*chosen.values(), self.head.k or 0)))
        log, traces = last > _LINEAR_AXIS_UP_TO, []
        for way, choice in self._ways().items():
            sizes, logs = self._curves[way]
            sizes = sizes * self._stored(way, 1)
            rows = np.flatnonzero((sizes <= last) & (sizes >= log) & (np.abs(logs) < 700))
            if len(rows) > 400:
                rows = rows[np.unique(np.geomspace(1, len(rows), 400).round().astype(int)) - 1]
            ring = None if choice.k is None else (chosen[way], choice.risk)
            label = WAYS[way].replace("Σ", r"$\Sigma$") + ("" if ring is None else f": {chosen[way]}")
            traces.append(Trace(label, sizes[rows].tolist(), np.exp(logs[rows]).tolist(), chosen=ring))
        levels = [
            Level("joint", self.joint_risk),
            Level("OCL", self.ocl_risk, "dashdot"),
            Level(r"best $\gamma$", self.l2.risk, "dashed"),
            Level("goal", self.target, "dotted"),
        ]
        return LineChart(ChartAxis("memory (vectors stored)", log, whole=True), RISK_AXIS, traces, levels)

    def _meets(self, risk: Number) -> bool:
        return self.target is not None and bool(risk <= self.target * (1 + _ROUND_OFF))

    def _kept_table(self) -> list[Table]:
        sigmas = {WAYS[way]: choice for way, choice in self._ways().items() if way in ("topk", "best")}
        longest = max(len(choice.indices) for choice in sigmas.values())
        columns: dict[str, list[Cell]] = {"place": [*range(1, min(longest, _SHOWN) + 1)]}
        for name, choice in sigmas.items():
            padding = [None] * _SHOWN
            if choice.labels is None:
                columns[f"{name}: i"] = [*choice.indices[:_SHOWN], *padding]
            else:
                columns[f"{name}: label"] = [*choice.labels[:_SHOWN], *padding]
            columns[f"{name}: γ"] = [
                *("∞" if g == math.inf else Short(g, 4) for g in choice.gammas[:_SHOWN]),
                *padding,
            ]
        more = f" (the first {_SHOWN}; --save-reg and --format json have all)" * (longest > _SHOWN)
        return [
            Table(list(columns), list(zip(*columns.values(), strict=False)), f"What to keep{more}")
        ] * bool(longest)
