"""Run the learners on sampled data, for one problem or for many."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from boundcalc import limits
from boundcalc.errors import InputError
from boundcalc.problem.instance import Instance
from boundcalc.problem.parsed import count_option
from boundcalc.problem.problem import NumberLike, Problem, parsed
from boundcalc.results.estimates import Simulated
from boundcalc.results.methods import Method, Methods
from boundcalc.results.verdicts import Progress
from boundcalc.simulation.cautions import cautions
from boundcalc.simulation.memory import require_memory
from boundcalc.simulation.onehot import OneHotExperiment
from boundcalc.simulation.rounding import out_of_range
from boundcalc.simulation.workers import Experiment, fits_of, run_batches
from boundcalc.theory.learners import learners_of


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


def as_sampled(problem: Problem) -> Problem:
    """Matrices are simulated as they are, which the one-hot design cannot do."""
    return problem.replace(design="gaussian") if parsed(problem).matrices and not problem.design else problem


def simulate_beside(
    instances: Sequence[Instance],
    theory: Sequence[Methods[Method]],
    notes: Sequence[str],
    sampling: Sampling,
    progress: Progress | None,
) -> tuple[list[dict[str, Simulated]], list[Methods[Method]], list[str]]:
    """The simulations; as much of the theory as is about the sampled inputs; and the notes, with cautions."""
    found = simulate_each(instances, progress=progress, **sampling._asdict())
    known = [
        Methods.of(dict.fromkeys(methods, Method())) if sampling.resample else methods for methods in theory
    ]
    kept = list(notes)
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
    """The learners on each instance. Those that differ only in memory share data and factorisations."""
    runs, seed, jobs, _ = Sampling.of(runs, seed, jobs, resample)
    groups: dict[Any, list[int]] = {}
    for place, i in enumerate(instances):
        groups.setdefault((i.tasks, i.parsed.design), []).append(place)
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
        estimates = dict(
            zip(fits_of([instances[p] for p in places]), experiment.estimates(moments), strict=True)
        )
        for own, place in enumerate(places):
            results[place] = {
                learner.name: estimates.get((learner, own), estimates[learner, 0])
                for learner in learners_of(instances[place])
            }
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
    if group[0].tasks_differ or group[0].memories:
        raise InputError("--w2, --noise2, --replay and --project are simulated in the one-hot design only")
    from boundcalc.simulation.dense import DenseExperiment

    way_out += ", or sketch to fewer rows" * any(instance.reg.kind == "sketch" for instance in group)
    require_memory(DenseExperiment.doubles_needed(group, jobs, resample), way_out)
    return partial(DenseExperiment, group, resample)


def _single_threaded_algebra() -> Any:
    """The last digits of BLAS depend on its number of threads, which would also compete with --jobs."""
    from threadpoolctl import threadpool_limits

    return threadpool_limits(1, user_api="blas")
