"""What the results on real labels share: how the problem was understood, and a learner's mean scores."""

import math
from dataclasses import dataclass

from boundcalc.heads.experiment import Scores, deviation
from boundcalc.io.output.report import Cell, Short
from boundcalc.model.labelled import Labelled
from boundcalc.numerics.doubles import Doubles

BYTES_PER_NUMBER = 8
"""The learners are measured in double precision, and `ContinualRidge` stores doubles."""
ACCURACY_DIGITS = 3


@dataclass(frozen=True, kw_only=True)
class DataSummary:
    features: tuple[str, ...]
    targets: tuple[str, ...]
    tests: tuple[tuple[str, str], ...]
    rows: tuple[int, ...]
    d: int
    """The columns of the features."""
    classes: tuple[str | int, ...] | None
    outputs: int
    """The classes, or the columns of numbers."""
    n: int
    n2: int
    ridge: float | str
    """ρ as it was given, or "auto"."""

    @classmethod
    def of(cls, problem: Labelled) -> "DataSummary":
        data = problem.data
        return cls(
            features=tuple(task.origin for task in data.tasks),
            targets=tuple(task.label_origin for task in data.tasks),
            tests=tuple((test.origin, test.label_origin) for test in data.tests),
            rows=tuple(len(task.features) for task in data.tasks),
            d=problem.inputs - 1,
            classes=None if data.classes is None else tuple(data.classes.tolist()),
            outputs=problem.outputs,
            n=problem.samples[0],
            n2=problem.samples[1],
            ridge=problem.ridge or "auto",
        )

    def _header(self, ridge: float) -> list[str]:
        tasks = enumerate(zip(self.features, self.targets, self.rows, strict=True), 1)
        lines: list[str] = [f"Task {place}  {x} and {y}, {rows} rows" for place, (x, y, rows) in tasks]
        lines += [f"Test {place}  {x} and {y}" for place, (x, y) in enumerate(self.tests, 1)]
        kind = "classes" if self.classes else "outputs" if self.outputs > 1 else "output"
        settings = [f"d = {self.d}", f"{self.outputs} {kind}", f"n = {self.n}"]
        if self.n2 != self.n:
            settings.append(f"n2 = {self.n2}")
        return [*lines, "   ".join([*settings, f"ridge = {ridge:.3g}"])]

    def _method(self, runs: int, seed: int) -> list[str]:
        scored = "the test rows" if self.tests else "the other rows"
        lines = [
            f"Each of {runs} runs trains on n random rows of each task, and scores on {scored}; seed {seed}.",
            "The risk is the squared error, summed over the tasks.",
        ]
        if self.ridge == "auto":
            lines.append(
                "Each run chooses its ridge by leave-one-out on its training rows; the median is shown."
            )
        return lines


@dataclass(frozen=True, kw_only=True)
class HeldOut:
    """A learner's scores on the held-out rows after the last task, as means over the runs."""

    risk: float
    """The mean squared error, summed over the tasks."""
    stderr: float
    accuracy: tuple[float, ...] | None
    """For each task, the share of rows that get their class. None, like the next two, for numbers."""
    mean_accuracy: float | None
    accuracy_stderr: float | None

    @staticmethod
    def of(scores: Scores) -> "HeldOut":
        classes = not math.isnan(scores.accuracy[0])
        return HeldOut(
            risk=float(scores.risk.mean()),
            stderr=_stderr(scores.risk),
            accuracy=tuple(scores.accuracies.mean(axis=0).tolist()) if classes else None,
            mean_accuracy=float(scores.accuracy.mean()) if classes else None,
            accuracy_stderr=_stderr(scores.accuracy) if classes else None,
        )

    def _cells(self) -> dict[str, Cell]:
        cells: dict[str, Cell] = {"risk": self.risk, "stderr": Short(self.stderr, 2)}
        if self.accuracy is None:
            return cells
        return {
            **cells,
            "mean accuracy": Short(self.mean_accuracy, ACCURACY_DIGITS),
            "±": Short(self.accuracy_stderr, 2),
            **{f"accuracy {task}": Short(x, ACCURACY_DIGITS) for task, x in enumerate(self.accuracy, 1)},
        }


def _stderr(values: Doubles) -> float:
    return deviation(values) / math.sqrt(len(values))
