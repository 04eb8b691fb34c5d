"""Run joint learning, OCL and GRCL on sampled data, and set the mean risk beside the exact one."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np

from boundcalc import limits
from boundcalc.analysis.methods import NAMES, Method, Methods
from boundcalc.analysis.risk import instance_risk
from boundcalc.analysis.simulation.estimates import Simulated
from boundcalc.analysis.simulation.memory import require_memory
from boundcalc.analysis.simulation.onehot import OneHotExperiment
from boundcalc.analysis.simulation.result import SimulatedMethod, SimulatedMethods, SimulationResult
from boundcalc.analysis.simulation.rounding import out_of_range, samples_of
from boundcalc.analysis.simulation.tail import split_tail
from boundcalc.analysis.simulation.workers import Experiment, run_batches
from boundcalc.analysis.summary import summarize
from boundcalc.analysis.verdicts import Progress
from boundcalc.errors import InputError
from boundcalc.numerics.thresholds import support
from boundcalc.problem.instance import Instance, resolve
from boundcalc.problem.parsed import count_option
from boundcalc.problem.problem import NumberLike, Problem, parsed
from boundcalc.theory.best import build_model

__all__ = ["SimulationResult", "simulate"]

DEFAULT_RUNS = {"onehot": 2000, "gaussian": 20}
_SURPRISING = 4  # standard errors
_HEAVY_TAILED = 3  # the inverse of a Wishart matrix has a variance only if |n − d| is larger


def simulate(
    problem: Problem,
    *,
    runs: NumberLike | None = None,
    seed: NumberLike = 0,
    jobs: NumberLike = 1,
    resample: bool = False,
    progress: Progress | None = None,
) -> SimulationResult:
    """The mean risk over `runs` data sets: by default 2000 one-hot or 20 Gaussian ones.

    The result depends on `seed` but not on `jobs`, the number of threads. Features and covariances give
    Gaussian inputs unless the design says otherwise; `resample` draws the rows of the features instead.
    """
    if parsed(problem).digits is not None:
        raise InputError("--digits: a simulation is as accurate as its standard error; raise --runs instead")
    instance = resolve(parsed(as_sampled(problem)))
    count, seed, jobs = run_options(
        DEFAULT_RUNS[instance.parsed.design] if runs is None else runs, seed, jobs
    )
    found = simulate_each([instance], runs=count, seed=seed, jobs=jobs, resample=resample, progress=progress)[
        0
    ]
    known, sampled, notes = _known(instance, resample)
    methods = {name: _compared(found[name], getattr(known, name)) for name in NAMES}
    return SimulationResult(
        problem=summarize(instance),
        runs=count,
        seed=seed,
        inputs="resampled" if resample else instance.parsed.design,
        sampled_coordinates=sampled,
        methods=SimulatedMethods(**methods),
        warnings=(*instance.warnings, *notes, *_surprises(methods)),
    )


def as_sampled(problem: Problem) -> Problem:
    """Matrices are simulated as they are, which the one-hot design cannot do."""
    return problem.replace(design="gaussian") if parsed(problem).matrices and not problem.design else problem


def run_options(runs: NumberLike, seed: NumberLike, jobs: NumberLike) -> tuple[int, int, int]:
    return (
        count_option("--runs", runs, 2, limits.RUNS),
        count_option("--seed", seed, 0, limits.SEED),
        count_option("--jobs", jobs, 1, limits.JOBS),
    )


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
    runs, seed, jobs = run_options(runs, seed, jobs)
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
    from boundcalc.analysis.simulation.dense import DenseExperiment

    way_out += ", or sketch to fewer rows" * any(instance.reg.kind == "sketch" for instance in group)
    require_memory(DenseExperiment.doubles_needed(group, jobs, resample), way_out)
    return partial(DenseExperiment, group, resample)


def _single_threaded_algebra() -> Any:
    """The last digits of BLAS depend on its number of threads, which would also compete with --jobs."""
    from threadpoolctl import threadpool_limits

    return threadpool_limits(1, user_api="blas")


def _known(instance: Instance, resample: bool) -> tuple[Methods, int, list[str]]:
    """What theory says of the design that was sampled, how many coordinates were, and notes."""
    matrices, known = instance.parsed.matrices, Methods(Method(), Method(), Method())
    onehot = instance.parsed.design == "onehot"
    if onehot or not (resample or (matrices and not matrices.commute)):
        known = instance_risk(instance, corollaries=False).methods
    if onehot:
        tail = split_tail([build_model(instance)])
        note = (
            f"The first {tail.start} coordinates are sampled. The others hold at most "
            f"{100 * tail.share:.2g}% of a risk, and that is added from the exact engine."
        )
        return known, tail.start, [note] * (instance.d == math.inf)
    return known, int(instance.d), [] if resample else interpolation_notes(instance)


def interpolation_notes(instance: Instance) -> list[str]:
    """Least squares on Gaussian inputs blows up where the samples are about as many as the directions."""
    samples, matrices = samples_of(instance), instance.parsed.matrices
    supports = [support(task.vector) for task in instance.tasks]
    ranks = [min(rank, instance.d) for rank in matrices.ranks] if matrices else [s.size for s in supports]
    for other in supports[1:]:
        supports[0] |= other
    fits = {f"Task {t}": pair for t, pair in enumerate(zip(samples, ranks, strict=True), 1)}
    fits["Joint learning"] = (sum(samples), supports[0].size)
    return [
        f"{name} fits {rank} directions to {n} samples, where the risk has no finite "
        f"{'mean' if abs(n - rank) <= 1 else 'variance'}: the figures that depend on this fit may not settle."
        for name, (n, rank) in fits.items()
        if abs(n - rank) <= _HEAVY_TAILED
    ]


def _compared(simulated: Simulated, known: Method) -> SimulatedMethod:
    z = None
    # A spread at the level of rounding means that every run was the same.
    if known.exact is not None and simulated.stderr > 1e-13 * simulated.risk:
        z = (simulated.risk - float(known.exact.risk)) / simulated.stderr
    return SimulatedMethod(simulated=simulated, exact=known.exact, approximation=known.approximation, z=z)


def _surprises(methods: dict[str, SimulatedMethod]) -> Iterator[str]:
    def differs(method: SimulatedMethod) -> bool:
        if method.z is not None:
            return abs(method.z) > _SURPRISING
        return (
            method.exact is not None
            and abs(method.simulated.risk - method.exact.risk) > 1e-9 * method.exact.risk
        )

    if names := [NAMES[name] for name, method in methods.items() if differs(method)]:
        yield (
            f"{', '.join(names)}: the mean is over {_SURPRISING} standard errors from the exact risk. That "
            "happens when rare samples carry the risk and the runs have missed them; raise --runs."
        )
