"""Run the learners on sampled data, for one problem or for many.

A *run* is one draw of every task's samples. Problems with the same tasks form one *experiment*, one-hot or
dense, so that their learners are compared on the same draws. The memory that each experiment needs is checked
before any of them starts.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from boundcalc import limits
from boundcalc.errors import InputError, mention
from boundcalc.model.instance import Instance
from boundcalc.model.learners import learners_of
from boundcalc.model.parsed import count_option
from boundcalc.model.problem import NumberLike, Problem, parsed
from boundcalc.model.sigma import SketchedSigma
from boundcalc.numerics.threads import single_threaded_algebra
from boundcalc.results.methods import Method, Methods, Moments, Simulated
from boundcalc.results.verdicts import Progress
from boundcalc.simulation.cautions import cautions, rarely_empty
from boundcalc.simulation.onehot import OneHotExperiment
from boundcalc.simulation.workers import (
    Runner,
    distinct_runners,
    require_memory,
    run_batches,
)

if TYPE_CHECKING:
    from boundcalc.simulation.dense import DenseExperiment


_FEWEST_RUNS, _MOST_RUNS = 20, 256
_USUAL_WORK = 1e11  # operations; about five seconds on one core


class Sampling(NamedTuple):
    runs: int
    seed: int
    jobs: int

    @classmethod
    def of(cls, runs: NumberLike, seed: NumberLike, jobs: NumberLike) -> "Sampling":
        return cls(
            count_option("--runs", runs, 2, limits.RUNS),
            count_option("--seed", seed, 0, limits.SEED),
            count_option("--jobs", jobs, 1, limits.JOBS),
        )


def as_sampled(problem: Problem, resample: bool) -> Problem:
    """The problem as it is simulated.

    Unless it has a design, features give their own rows as inputs, and covariances give Gaussian ones.
    """
    matrices = parsed(problem).matrices
    own_rows = problem.design is None and bool(matrices and matrices.whitened)
    resample = resample or own_rows
    if resample and not (matrices and matrices.whitened):
        raise InputError(
            f"{mention('--resample')} draws the rows of {mention('--features')}; give those, or drop it"
        )
    if resample and problem.design == "onehot":
        raise InputError(
            f"{mention('--resample')} uses the real rows, which are not a one-hot design; "
            f"drop {mention('--design')}"
        )
    return replace(problem, design=problem.design or "gaussian", _resample=resample) if matrices else problem


def default_runs(instance: Instance, points: int = 1) -> int | None:
    """The runs that measure the risk on dense matrices at so many points, as their size allows.

    None if the inputs are Gaussian and too many to simulate, so that the formulas must do.
    """
    d = int(instance.d)
    rank = min(d, sum(instance.samples))
    operations = 60 * d * rank**2 * len(instance.tasks) * points  # a few careful solves for each learner
    if _FEWEST_RUNS * operations > limits.PLAN_OPERATIONS and not instance.parsed.resample:
        return None
    return max(_FEWEST_RUNS, min(_MOST_RUNS, int(_USUAL_WORK / operations)))


def simulate_beside(
    instances: Sequence[Instance],
    theory: Sequence[Methods[Method]],
    sampling: Sampling,
    progress: Progress | None,
) -> tuple[list[dict[str, Simulated]], list[str]]:
    """The simulations, and the cautions that they call for beside the theory."""
    found = simulate_each(instances, progress=progress, **sampling._asdict())
    notes = [note for each in zip(instances, found, theory, strict=True) for note in cautions(*each)]
    return found, [*notes, *rarely_empty(min(instances, key=attrgetter("samples")), sampling.runs)]


def simulate_each(
    instances: Sequence[Instance], *, runs: int, seed: int, jobs: int = 1, progress: Progress | None = None
) -> list[dict[str, Simulated]]:
    """The learners on each instance. Those that have the same tasks share data and factorisations."""
    runs, seed, jobs = Sampling.of(runs, seed, jobs)
    groups: dict[Any, list[int]] = {}
    for place, i in enumerate(instances):
        groups.setdefault((i.tasks, i.parsed.design), []).append(place)
    plans = [_planned([instances[p] for p in places], min(jobs, runs)) for places in groups.values()]
    results: dict[int, dict[str, Simulated]] = {}

    def report(width: int, so_far: Moments) -> None:
        if progress is not None:
            progress(len(results) * runs + width * so_far.runs, len(instances) * runs)

    for places, plan in zip(groups.values(), plans, strict=True):
        with single_threaded_algebra():
            experiment = plan()
        moments = run_batches(experiment, runs, seed, jobs, partial(report, len(places)))
        runners = distinct_runners([instances[place] for place in places])
        estimates = dict(zip((x.key for x in runners), experiment.estimates(moments), strict=True))
        for place in places:
            instance = instances[place]
            results[place] = {x.name: estimates[Runner(x, instance).key] for x in learners_of(instance)}
    return [results[place] for place in range(len(instances))]


def _planned(group: Sequence[Instance], jobs: int) -> Callable[[], "OneHotExperiment | DenseExperiment"]:
    """A function that builds the group's experiment. What cannot run is refused now, before any arrays."""
    fewer_jobs = f", or use fewer {mention('--jobs')}" if jobs > 1 else ""
    if group[0].parsed.design == "onehot":
        require_memory(OneHotExperiment.doubles_needed(group, jobs), f"lower {mention('--d')}{fewer_jobs}")
        return partial(OneHotExperiment, group)
    from boundcalc.simulation.dense import DenseExperiment

    fewer_rows = ", or sketch to fewer rows" if any(isinstance(x.reg, SketchedSigma) for x in group) else ""
    require_memory(
        DenseExperiment.doubles_needed(group, jobs),
        f"lower {mention('--d')} or {mention('--n')}{fewer_jobs}{fewer_rows}",
    )
    return partial(DenseExperiment, group)
