"""Run the learners on sampled data, for one problem or for many.

A *run* is one draw of every task's samples. Problems with the same tasks form one *experiment*, one-hot or
dense, so that their learners are compared on the same draws. The memory that each experiment needs is checked
before any of them starts.

Batches of runs, shared among threads, and the check that a simulation fits in memory.

Each batch of runs has its own random stream, and the batches are merged in order. So the result does not
depend on the number of threads. A *runner* is a learner with one size of memory and one set of *knobs*: its
ridge, strength, decay and average. Runners that would do the same are measured once.
"""

import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from operator import attrgetter
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from boundcalc import limits
from boundcalc.errors import ON_COMMAND_LINE, InputError, mention
from boundcalc.model.instance import Instance
from boundcalc.model.learners import learners_of
from boundcalc.model.parsed import count_option
from boundcalc.model.problem import NumberLike, Problem, parsed
from boundcalc.model.sigma import SketchedSigma
from boundcalc.numerics.threads import single_threaded_algebra
from boundcalc.results.methods import Method, Methods, Moments, Simulated
from boundcalc.results.verdicts import Progress
from boundcalc.simulation.cautions import cautions, rarely_empty
from boundcalc.simulation.experiment import Experiment, Runner, distinct_runners, out_of_range
from boundcalc.simulation.onehot import OneHotExperiment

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


def run_batches(
    experiment: Experiment, runs: int, seed: int, jobs: int, enough: Callable[[Moments], bool | None]
) -> Moments:
    """Up to `runs` runs, until `enough` says so. Each batch has its own stream; they merge in order."""
    size, stopped = experiment.batch_size, Event()

    def work(first: int) -> Moments:
        with np.errstate(all="ignore"):  # a result that is not finite is refused below
            methods = []
            for values in experiment.batch(seed, first // size, min(size, runs - first)):
                if stopped.is_set():
                    raise CancelledError
                methods.append(values)
            return Moments.of(np.array(methods))

    starts = iter(range(0, runs, size))
    total = None
    # A thread does not inherit the context, in which messages learn how to name an option.
    pool = ThreadPoolExecutor(jobs, initializer=ON_COMMAND_LINE.set, initargs=(ON_COMMAND_LINE.get(),))
    interrupted = False
    with single_threaded_algebra():
        try:
            waiting: deque[Future[Moments]] = deque(pool.submit(work, s) for s in islice(starts, 2 * jobs))
            while waiting:
                found = waiting.popleft().result()
                waiting.extend(pool.submit(work, start) for start in islice(starts, 1))
                with np.errstate(all="ignore"):
                    total = found if total is None else total.merged(found)
                if enough(total):
                    break
        except KeyboardInterrupt:
            interrupted = True  # one factorisation can take a minute, so Ctrl-C does not wait for it
            raise
        finally:
            stopped.set()
            pool.shutdown(wait=not interrupted, cancel_futures=True)
    assert total is not None
    if not np.isfinite([total.mean, total.spread]).all():
        raise out_of_range()
    return total


# Refuse a simulation that would not fit in memory, before it starts.


_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_ASSUMED = 16 * 10**9  # where the system does not tell
_UNITS = ("bytes", "kB", "MB", "GB", "TB", "PB")


def memory_bytes() -> int:
    """The least of the machine's memory, the container's limit and the process's."""
    sizes = []
    with suppress(AttributeError, ValueError, OSError):
        sizes.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for path in _CONTAINER_LIMITS:
        with suppress(ValueError, OSError):
            sizes.append(int(Path(path).read_text()))
    with suppress(ImportError):
        import resource

        sizes.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    return min((size for size in sizes if size > 0), default=_ASSUMED)


def require_memory(doubles: int, way_out: str, option: str = "--d") -> None:
    needed, present = 8 * doubles, memory_bytes()
    if needed > present:
        raise InputError(
            f"the simulation would need about {in_units(needed)} of memory, and there is "
            f"{in_units(present)}; {way_out}",
            option=option,
        )


def in_units(count: int) -> str:
    step = min((len(str(count)) - 1) // 3, len(_UNITS) - 1)
    return f"{float(f'{count / 1000**step:.3g}'):g} {_UNITS[step]}"
