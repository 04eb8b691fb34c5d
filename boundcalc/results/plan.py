"""The result of `plan`: its tables, and the file of a saved Σ."""

import csv
import io
import math
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from boundcalc.errors import InputError
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.sums import Accuracy
from boundcalc.output.documents import spreadsheet_text
from boundcalc.output.numbers import Number, brief
from boundcalc.output.report import Cell, Report, Short, Table
from boundcalc.output.result import DrawableResult
from boundcalc.plots.chart import RISK_AXIS, Chart, ChartAxis, Level, LineChart, Trace
from boundcalc.problem.specs import RegKind
from boundcalc.results.accuracy import accuracy_lines
from boundcalc.results.summary import ProblemSummary, header_lines

RULES: dict[RegKind, str] = {"topk": "top k", "best": "best Σ"}
SAVED_HEADING = "# boundcalc regulariser, format 1"

_SHOWN = 15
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
    accuracy: Accuracy
    digits: int | None
    within: Number | None
    target: Number | None
    """The risk to reach, also where it follows from `within`."""
    budget: int | None
    joint_risk: Number
    ocl_risk: Number
    topk: Choice
    best: Choice
    head: Choice
    """The paper's prescription: k = #J."""
    l2: SingleGamma
    _curves: dict[str, Doubles] = field(repr=False, compare=False)

    def sigma_csv(self, rule: Literal["best", "topk"] = "best") -> str:
        """The chosen Σ as the text of a file that `--reg diag:FILE` reads."""
        choice: Choice = getattr(self, rule)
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
        text.write(f"{SAVED_HEADING}\n# {RULES[rule]}, rank {len(gammas)}, for n = {self.problem.n}\n")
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
        def row(name: str, choice: Choice) -> list[Cell]:
            memory = choice.k if choice.reached else "∞" if choice.least_at is None else choice.least_at
            return [name, memory, choice.risk, Short(choice.ratio), self._meets(choice.risk, choice.reached)]

        ocl_ratio = self.ocl_risk / self.joint_risk if self.joint_risk else None
        rows: list[list[Cell]] = [
            *(row(name, getattr(self, rule)) for rule, name in RULES.items()),
            [*row("the paper's #J", self.head)[:-1], self._meets(self.head.risk)],
            [
                f"best single γ = {brief(self.l2.gamma)}",
                "1 scalar",
                self.l2.risk,
                Short(self.l2.ratio),
                self._meets(self.l2.risk),
            ],
            ["no memory (OCL)", 0, self.ocl_risk, Short(ocl_ratio), self._meets(self.ocl_risk)],
            ["joint learning", "all", self.joint_risk, Short(1.0 if self.joint_risk else None), None],
        ]
        columns = ("rule", "memory", "risk", "× joint", "meets the goal")[: 4 + (self.target is not None)]
        footer = [
            f"The {name} rule cannot meet the goal; its row shows the least risk that it can reach."
            for rule, name in RULES.items()
            if not getattr(self, rule).reached
        ]
        if self.topk.reached:
            footer.insert(0, f"With the top-k rule, choose k = {self.topk.k}.")
        footer.append(
            "The top-k rule needs task 1 only. The best Σ and the best γ need w* and task 2, so they are "
            "limits on what a Σ of that rank, or a single γ, can do."
        )
        if self.l2.risk < self.best.risk:
            footer.append(
                "A single γ does better here: it has full rank, and so steadies every rare coordinate."
            )
        return Report(
            [*header_lines(self.problem, with_sigma=False), self._goal()],
            [Table(columns, [cells[: len(columns)] for cells in rows]), *self._kept_table()],
            [*footer, *accuracy_lines(self.accuracy, self.digits)],
            self.digits,
        )

    def _chart(self) -> Chart:
        """Risk against memory under each rule, to half as far again as the largest choice."""
        last = self.budget or max(10, *(3 * (c.k or 0) // 2 for c in (self.topk, self.best, self.head)))
        log, traces = last > _LINEAR_AXIS_UP_TO, []
        for rule, name in RULES.items():
            risks, choice = self._curves[rule][: last + 1], getattr(self, rule)
            ranks = np.arange(len(risks))
            if log and len(risks) > 1:
                ranks = np.unique(np.geomspace(1, len(risks) - 1, 400).round().astype(int))
            chosen = None if choice.k is None else (choice.k, choice.risk)
            label = name.replace("Σ", r"$\Sigma$") + ("" if chosen is None else f": {choice.k}")
            traces.append(Trace(label, ranks.tolist(), risks[ranks].tolist(), chosen=chosen))
        levels = [
            Level("joint", self.joint_risk),
            Level("OCL", self.ocl_risk, "dashdot"),
            Level(r"best $\gamma$", self.l2.risk, "dashed"),
            Level("goal", self.target, "dotted"),
        ]
        return LineChart(ChartAxis("memory $k$", log, whole=True), RISK_AXIS, traces, levels)

    def _meets(self, risk: Number, reached: bool | None = None) -> str:
        return (
            "yes"
            if (self.target is not None and risk <= self.target if reached is None else reached)
            else "no"
        )

    def _kept_table(self) -> list[Table]:
        longest = max(len(self.topk.indices), len(self.best.indices))
        columns: dict[str, list[Cell]] = {"place": [*range(1, min(longest, _SHOWN) + 1)]}
        for rule, name in RULES.items():
            choice: Choice = getattr(self, rule)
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
