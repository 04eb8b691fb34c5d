"""`simulate`: run the learners on sampled data, and set each mean risk beside what the formulas give.

This is the check on the formulas, and the only answer where there is none. A *run* draws every task's samples
and fits each learner to them (boundcalc/simulation). This module chooses the number of runs, asks for the
formulas' risks, and makes the table. An `Instance` is the problem with all its options worked out.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from boundcalc.engines.partial_risk import partial_risk, with_exact_risk
from boundcalc.errors import InputError, mention
from boundcalc.io.output.numbers import Number
from boundcalc.io.output.report import Cell, Report, Short, Table
from boundcalc.io.output.result import Format, Result
from boundcalc.model.instance import Instance, resolve
from boundcalc.model.learners import JOINT, LEARNERS
from boundcalc.model.problem import NumberLike, Problem, labelled, parsed
from boundcalc.model.sigma import BestScalar, NoSigma
from boundcalc.onehot.model import Model
from boundcalc.results.methods import Method, Methods, Risk, Simulated
from boundcalc.results.summary import (
    ProblemSummary,
    best_cells,
    best_line,
    floor_lines,
    header_lines,
    row_labels,
    runs_line,
    summarize,
)
from boundcalc.results.verdicts import Progress
from boundcalc.simulation.cautions import z_score
from boundcalc.simulation.experiment import finite_dimension
from boundcalc.simulation.onehot import split_tail, tuned_model
from boundcalc.simulation.runs import Sampling, as_sampled, default_runs, simulate_beside

if TYPE_CHECKING:
    from boundcalc.commands.sweep.heads import HeadSimulation

__all__ = ["SimulationResult", "simulate"]

_FEW_RUNS = 20  # the default where runs are slow; fewer would give a poor standard error
_MANY_RUNS = 2000  # the default where they are quick; the standard error is then 2% of one run's spread
_DEFAULT_DRAWS = 2 * 10**7  # between the two, runs × coordinates is held to this, which bounds the time


@dataclass(frozen=True, kw_only=True)
class SimulatedMethod:
    """One learner's row."""

    simulated: Simulated
    exact: Risk | None = None
    approximation: Risk | None = None
    z: float | None = None
    """(simulated − exact)/stderr. None without an exact risk, or if every run gave the same."""
    infinite: bool = False
    """Whether the expected risk is known to be infinite. `simulated` is then only the mean of these runs."""
    best: Mapping[str, Number] | None = None
    """The value that was found for each of its options that was given as `best`, such as --ridge."""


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
    """The least risk of any one model, which the risks leave out. It is 0 if the tasks share w*."""
    ridge: Number | None = 0.0
    """As in the result of `risk`."""
    runs: int
    seed: int
    inputs: str
    """onehot, gaussian or resampled."""
    sampled_coordinates: int
    """d, if that is finite."""
    methods: Methods[SimulatedMethod]

    def _report(self) -> Report:
        labels = row_labels(self.methods, self.problem.reg)
        table = Table.of([_cells(label, self.methods[name]) for name, label in labels.items()])
        footer = floor_lines(self.floor, None)
        footer += [best_line(name, best) for name in labels if (best := self.methods[name].best)]
        footer.append(runs_line(self.runs, self.inputs, self.seed))
        if any(method.z is not None for method in self.methods.values()):
            footer.append("z is the simulated risk less the exact one, in standard errors (stderr).")
        return Report(header_lines(self.problem, with_design=False), [table], footer)

    def _report_for(self, format: Format) -> Report:
        if format != "csv":
            return self._report()
        rows = [_cells(LEARNERS[name].title, x) | best_cells(x.best) for name, x in self.methods.items()]
        return Report(tables=[Table.of(rows)])


def _cells(title: str, method: SimulatedMethod) -> dict[str, Cell]:
    cells: dict[str, Cell] = {
        "method": title,
        "bias": method.simulated.bias,
        "variance": method.simulated.variance,
        "risk": method.simulated.risk,
        "stderr": Short(method.simulated.stderr, 2),
        "exact": method.exact.risk if method.exact else None,
        "z": None if method.z is None else Short(method.z, 2),
        "approximation": method.approximation.risk if method.approximation else None,
    }
    return dict.fromkeys(cells) | {"method": title, "risk": "inf"} if method.infinite else cells


def simulate(
    problem: Problem,
    *,
    runs: NumberLike | None = None,
    seed: NumberLike = 0,
    jobs: NumberLike = 1,
    resample: bool = False,
    progress: Progress | None = None,
) -> "SimulationResult | HeadSimulation":
    """The mean risk over `runs` data sets: by default up to 2000 one-hot or 20 Gaussian ones.

    With `targets` it scores a ridge head on held-out rows, and returns a `HeadSimulation`.

    Args:
        problem: Unless it has a design, features give their own rows, and covariances Gaussian inputs.
        runs: The number of data sets.
        seed: It fixes the result.
        jobs: The number of threads, which does not change the result.
        resample: Draw the real rows of the features, with replacement, even in the Gaussian design.
        progress: Called with the work done and the work in all.

    >>> abs(simulate(Problem("0.5,0.3,0.2", n=10), runs=200).methods.grcl.z) < 4
    True
    """
    if rows := labelled(problem):
        from boundcalc.commands.sweep.heads import head_simulations
        from boundcalc.heads.experiment import IGNORED_BESIDE_TARGETS

        (scores,) = head_simulations([rows], runs, seed, jobs, resample, progress)
        return replace(scores, _ignored=IGNORED_BESIDE_TARGETS)
    if parsed(problem).digits is not None:
        raise InputError(
            f"a simulation is as accurate as its standard error; raise {mention('--runs')} instead",
            option="--digits",
        )
    instance = _with_best_values(resolve(parsed(as_sampled(problem, resample))))
    sampled = _sampled_coordinates(instance)
    sampling = Sampling.of(_default_runs(instance, sampled) if runs is None else runs, seed, jobs)
    theory = partial_risk(instance)
    (found,), cautions = simulate_beside([instance], [theory.methods], sampling, progress)
    return SimulationResult(
        problem=summarize(instance),
        floor=theory.floor,
        ridge=theory.ridge,
        runs=sampling.runs,
        seed=sampling.seed,
        inputs=instance.parsed.inputs,
        sampled_coordinates=sampled,
        methods=Methods.of({name: _compared(found[name], theory.methods[name]) for name in found}),
        warnings=(*instance.warnings, *cautions),
    )


def _with_best_values(instance: Instance) -> Instance:
    """Find what was given as `best` once, so that the simulation and the formulas need not both search."""
    best_gamma = isinstance(instance.reg, BestScalar)
    if instance.parsed.design != "onehot" or not (instance.searched or best_gamma):
        return instance
    found = tuned_model(instance).instance
    return replace(instance, reg=found.reg if best_gamma else instance.reg, tuned=found.tuned)


def _compared(simulated: Simulated, known: Method) -> SimulatedMethod:
    z = z_score(simulated, known.exact)
    return SimulatedMethod(
        simulated=simulated,
        exact=known.exact,
        approximation=known.approximation,
        z=z,
        infinite=known.infinite,
        best=known.best,
    )


def _sampled_coordinates(instance: Instance) -> int:
    """d, or if that is infinite, as many first coordinates as carry nearly all of the risk."""
    if instance.parsed.design != "onehot":
        return finite_dimension(instance)
    if instance.d < math.inf:
        return int(instance.d)
    unsampled = split_tail([(JOINT, Model(with_exact_risk(instance)).under(NoSigma()))])
    return unsampled.start


def _default_runs(instance: Instance, coordinates: int) -> int:
    if instance.parsed.design != "onehot":
        return default_runs(instance, usual=_FEW_RUNS) or _FEW_RUNS
    return max(_FEW_RUNS, min(_MANY_RUNS, _DEFAULT_DRAWS // coordinates))
