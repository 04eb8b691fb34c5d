"""The result of `simulate`."""

from collections.abc import Mapping
from dataclasses import dataclass

from boundcalc.io.output.numbers import Number, brief
from boundcalc.io.output.report import Cell, Report, Short, Table
from boundcalc.io.output.result import Format, Result
from boundcalc.model.learners import LEARNERS
from boundcalc.results.methods import Methods, Risk, Simulated
from boundcalc.results.summary import ProblemSummary, floor_lines, header_lines, row_labels

_INPUTS = {
    "onehot": "one-hot inputs and Gaussian noise",
    "gaussian": "Gaussian inputs",
    "resampled": "rows of the features drawn with replacement",
}


@dataclass(frozen=True, kw_only=True)
class SimulatedMethod:
    simulated: Simulated
    exact: Risk | None = None
    approximation: Risk | None = None
    z: float | None = None
    """(simulated − exact)/stderr. None without an exact risk, or if every run gave the same."""
    best: Mapping[str, Number] | None = None
    """The value that it was given of each knob that is `best`."""


@dataclass(frozen=True, kw_only=True)
class SimulationResult(Result):
    """What `simulate` returns.

    For each learner, `methods` has the `simulated` mean risk with its `stderr`, the `exact` risk or the
    `approximation` if one is known, and `z`, the distance from the exact risk in standard errors.

    >>> ocl = boundcalc.simulate(boundcalc.Problem("1/2", "same", n=1), runs=500).methods.ocl
    >>> abs(ocl.simulated.risk - ocl.exact.risk) < 4 * ocl.simulated.stderr
    True
    """

    problem: ProblemSummary
    floor: Number = 0.0
    runs: int
    seed: int
    inputs: str
    """onehot, gaussian or resampled."""
    sampled_coordinates: int
    """d, if that is finite."""
    methods: Methods[SimulatedMethod]

    def _report(self) -> Report:
        labels = row_labels(self.methods, self.problem.reg)
        footer = floor_lines(self.floor, None)
        footer += [best_line(name, best) for name in labels if (best := self.methods[name].best)]
        footer.append(runs_line(self.runs, self.inputs, self.seed))
        if any(method.z is not None for method in self.methods.values()):
            footer.append("z is the simulated risk less the exact one, in standard errors (stderr).")
        return Report(header_lines(self.problem, with_design=False), [self._table(labels)], footer)

    def _report_for(self, format: Format) -> Report:
        if format != "csv":
            return self._report()
        return Report(tables=[self._table({name: LEARNERS[name].title for name in self.methods})])

    def _table(self, labels: Mapping[str, str]) -> Table:
        return Table.of([_cells(label, self.methods[name]) for name, label in labels.items()])


def runs_line(runs: int, inputs: str, seed: int | None, integrated: bool = True) -> str:
    """How a simulation was made."""
    noise = ", with the noise integrated out" if integrated and inputs != "onehot" else ""
    return f"Simulated: the mean of {brief(runs)} runs on {_INPUTS[inputs]}{noise}; seed {seed}."


def best_line(learner: str, values: Mapping[str, Number]) -> str:
    """The values that were found for a learner's knobs."""
    settings = " and ".join(f"{name} = {brief(value)}" for name, value in values.items())
    return f"The row of {LEARNERS[learner].title} uses {settings}, the best that a search found."


def _cells(title: str, method: SimulatedMethod) -> dict[str, Cell]:
    return {
        "method": title,
        "bias": method.simulated.bias,
        "variance": method.simulated.variance,
        "risk": method.simulated.risk,
        "stderr": Short(method.simulated.stderr, 2),
        "exact": method.exact.risk if method.exact else None,
        "z": None if method.z is None else Short(method.z, 2),
        "approximation": method.approximation.risk if method.approximation else None,
    }
