"""Run joint learning, OCL and GRCL on sampled data, and set the mean risk beside the exact one."""

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from boundcalc import limits
from boundcalc.commands.risk import instance_risk
from boundcalc.errors import InputError
from boundcalc.problem.instance import Instance, resolve
from boundcalc.problem.parsed import count_option
from boundcalc.problem.problem import NumberLike, Problem, parsed
from boundcalc.results.estimates import Simulated
from boundcalc.results.methods import NAMES, USE_SIMULATE, Method, Methods
from boundcalc.results.simulation import SimulatedMethod, SimulatedMethods, SimulationResult
from boundcalc.results.summary import summarize
from boundcalc.results.verdicts import Progress
from boundcalc.simulation.cautions import cautions, z_score
from boundcalc.simulation.memory import require_memory
from boundcalc.simulation.onehot import OneHotExperiment
from boundcalc.simulation.rounding import finite_dimension, out_of_range
from boundcalc.simulation.tail import split_tail
from boundcalc.simulation.workers import Experiment, run_batches
from boundcalc.theory.best import build_model

__all__ = ["SimulationResult", "simulate"]

_NO_FORMULAS = Methods(Method(), Method(), Method())
_FEW_RUNS, _MANY_RUNS, _DEFAULT_DRAWS = 20, 2000, 2 * 10**7


class Sampling(NamedTuple):
    runs: int
    seed: int
    jobs: int
    resample: bool

    @classmethod
    def of(cls, runs: NumberLike, seed: NumberLike, jobs: NumberLike, resample: bool) -> "Sampling":
        return cls(
            count_option("--runs", runs, 2, limits.RUNS),
            count_option("--seed", seed, 0, limits.SEED),
            count_option("--jobs", jobs, 1, limits.JOBS),
            resample,
        )


def simulate(
    problem: Problem,
    *,
    runs: NumberLike | None = None,
    seed: NumberLike = 0,
    jobs: NumberLike = 1,
    resample: bool = False,
    progress: Progress | None = None,
) -> SimulationResult:
    """The mean risk over `runs` data sets: by default up to 2000 one-hot or 20 Gaussian ones.

    The result depends on `seed` but not on `jobs`, the number of threads. Features and covariances give
    Gaussian inputs unless the design says otherwise; `resample` draws the rows of the features instead.
    """
    if parsed(problem).digits is not None:
        raise InputError("--digits: a simulation is as accurate as its standard error; raise --runs instead")
    instance = resolve(parsed(as_sampled(problem)))
    sampled = _sampled_coordinates(instance)
    sampling = Sampling.of(_default_runs(instance, sampled) if runs is None else runs, seed, jobs, resample)
    theory = instance_risk(instance, corollaries=False)
    (found,), (known,), notes = simulate_beside(
        [instance], [theory.methods], instance.warnings, sampling, progress
    )
    return SimulationResult(
        problem=summarize(instance),
        runs=sampling.runs,
        seed=sampling.seed,
        inputs="resampled" if resample else instance.parsed.design,
        sampled_coordinates=sampled,
        methods=SimulatedMethods(**{name: _compared(found[name], getattr(known, name)) for name in NAMES}),
        warnings=tuple(notes),
    )


def as_sampled(problem: Problem) -> Problem:
    """Matrices are simulated as they are, which the one-hot design cannot do."""
    return problem.replace(design="gaussian") if parsed(problem).matrices and not problem.design else problem


def simulate_beside(
    instances: Sequence[Instance],
    theory: Sequence[Methods],
    notes: Sequence[str],
    sampling: Sampling,
    progress: Progress | None,
) -> tuple[list[dict[str, Simulated]], list[Methods], list[str]]:
    """The simulations; as much of the theory as is about the sampled inputs; and the notes, with cautions."""
    found = simulate_each(instances, progress=progress, **sampling._asdict())
    known = [_NO_FORMULAS if sampling.resample else methods for methods in theory]
    kept = [note for note in notes if USE_SIMULATE not in note]
    for instance, simulated, methods in zip(instances, found, known, strict=True):
        kept += cautions(instance, simulated, methods, sampling.resample)
    return found, known, kept


def simulate_each(
    instances: Sequence[Instance],
    *,
    runs: int,
    seed: int,
    jobs: int = 1,
    resample: bool = False,
    progress: Progress | None = None,
) -> list[dict[str, Simulated]]:
    """The three methods on each instance. Those that differ only in Σ share their data and factorisations."""
    runs, seed, jobs, _ = Sampling.of(runs, seed, jobs, resample)
    groups: dict[Any, list[int]] = {}
    for place, i in enumerate(instances):
        groups.setdefault((id(i.tasks), id(i.w), i.n, i.n2, i.sigma2, i.parsed.design), []).append(place)
    plans = [
        _planned([instances[p] for p in places], min(jobs, runs), resample) for places in groups.values()
    ]
    results: dict[int, dict[str, Simulated]] = {}

    def report(width: int, done: int) -> None:
        if progress is not None:
            progress(len(results) * runs + width * done, len(instances) * runs)

    for places, plan in zip(groups.values(), plans, strict=True):
        experiment = plan()
        with nullcontext() if isinstance(experiment, OneHotExperiment) else _single_threaded_algebra():
            moments = run_batches(experiment, runs, seed, jobs, partial(report, len(places)))
        if not np.isfinite([moments.mean, moments.spread]).all():
            raise out_of_range()
        joint, ocl, *regularised = experiment.estimates(moments)
        for place, grcl in zip(places, regularised, strict=True):
            results[place] = {"joint": joint, "ocl": ocl, "grcl": grcl}
    return [results[place] for place in range(len(instances))]


def _planned(group: Sequence[Instance], jobs: int, resample: bool) -> Callable[[], Experiment]:
    """Refuse now what cannot run; the arrays are built later."""
    problem = group[0].parsed
    if resample and not (problem.matrices and problem.matrices.whitened):
        raise InputError("--resample draws the rows of --features; give those, or drop it")
    way_out = "lower --d or --n" if problem.design == "gaussian" else "lower --d"
    way_out += ", or use fewer --jobs" * (jobs > 1)
    if problem.design == "onehot":
        if resample:
            raise InputError(
                "--resample uses the real rows, which are not a one-hot design; use --design gaussian"
            )
        require_memory(OneHotExperiment.doubles_needed(group, jobs), way_out)
        return partial(OneHotExperiment, group)
    from boundcalc.simulation.dense import DenseExperiment

    way_out += ", or sketch to fewer rows" * any(instance.reg.kind == "sketch" for instance in group)
    require_memory(DenseExperiment.doubles_needed(group, jobs, resample), way_out)
    return partial(DenseExperiment, group, resample)


def _single_threaded_algebra() -> Any:
    """The last digits of BLAS depend on its number of threads, which would also compete with --jobs."""
    from threadpoolctl import threadpool_limits

    return threadpool_limits(1, user_api="blas")


def _compared(simulated: Simulated, known: Method) -> SimulatedMethod:
    z = z_score(simulated, known.exact)
    return SimulatedMethod(simulated=simulated, exact=known.exact, approximation=known.approximation, z=z)


def _sampled_coordinates(instance: Instance) -> int:
    if instance.parsed.design != "onehot":
        return finite_dimension(instance)
    return int(instance.d) if instance.d < math.inf else split_tail([build_model(instance)]).start


def _default_runs(instance: Instance, coordinates: int) -> int:
    if instance.parsed.design != "onehot":
        return _FEW_RUNS
    return max(_FEW_RUNS, min(_MANY_RUNS, _DEFAULT_DRAWS // coordinates))
