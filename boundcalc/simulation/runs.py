"""Run the learners on sampled data, for one problem or for many, within the machine's threads and memory.

A *run* is one draw of every task's samples. Problems with the same tasks form one *experiment*, one-hot or
dense, so that their learners are compared on the same draws. The memory that each experiment needs is checked
before any of them starts. Its runs then go to the threads in batches. Each batch has its own random stream,
and the batches are merged in order, so the result does not depend on the number of threads.

An `Instance` is a problem with all its options worked out. `Moments` holds the mean and the spread of some
runs, and `Simulated` is one learner's mean risk with its standard error.
"""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import accumulate, islice
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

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
from boundcalc.simulation.cautions import cautions
from boundcalc.simulation.experiment import Experiment, Runner, distinct_runners, out_of_range
from boundcalc.simulation.onehot import OneHotExperiment
from boundcalc.simulation.rare_samples import require_runs, runs_needed

if TYPE_CHECKING:
    from boundcalc.simulation.dense import DenseExperiment


Found = TypeVar("Found")

# Where nobody gives the runs, they fill about this many operations, which are some seconds on one core.
_USUAL_WORK = 1e11
_FEWEST_RUNS, _MOST_RUNS = 20, 256  # fewer give a poor standard error, and more make a quick problem slow
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_ASSUMED_BYTES = 16 * 10**9  # the memory of a system that does not tell
_UNITS = ("bytes", "kB", "MB", "GB", "TB", "PB")


class Sampling(NamedTuple):
    """The options --runs, --seed and --jobs, which is the number of threads."""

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
    has_features = matrices is not None and matrices.kind == "features"
    resample = resample or (has_features and problem.design is None)
    if resample and not has_features:
        raise InputError(
            f"{mention('--resample')} draws the rows of {mention('--features')}; give those, or drop it"
        )
    if resample and problem.design == "onehot":
        raise InputError(
            f"{mention('--resample')} uses the real rows, which are not a one-hot design; "
            f"drop {mention('--design')}"
        )
    return replace(problem, design=problem.design or "gaussian", _resample=resample) if matrices else problem


def default_runs(instance: Instance, points: int = 1, usual: int = _MOST_RUNS) -> int | None:
    """The runs that measure the risk on dense matrices at so many points of a sweep, as their size allows.

    They exceed `usual` only where rare samples need that.
    None if the inputs are Gaussian and too many to simulate, so that the formulas must do.
    """
    d = int(instance.d)
    rank = min(d, sum(instance.samples))
    operations = 60 * d * rank**2 * len(instance.tasks) * points  # a few careful solves for each learner
    if _FEWEST_RUNS * operations > limits.PLAN_OPERATIONS and not instance.parsed.resample:
        return None
    most, needed = min(limits.PLAN_RUNS, int(_USUAL_WORK / operations)), runs_needed(instance)
    return max(_FEWEST_RUNS, min(usual, most), needed if needed <= most else 0)


def simulate_beside(
    instances: Sequence[Instance],
    theory: Sequence[Methods[Method]],
    sampling: Sampling,
    progress: Progress | None,
) -> tuple[list[dict[str, Simulated]], list[str]]:
    """The simulations, and the cautions that they call for beside the theory. Too few runs are refused."""
    distinct = {(x.tasks, x.knobs.ridge): x for x in instances}
    require_runs(max(map(runs_needed, distinct.values())), sampling.runs)
    found = simulate_each(instances, progress=progress, **sampling._asdict())
    return found, [note for each in zip(instances, found, theory, strict=True) for note in cautions(*each)]


def simulate_each(
    instances: Sequence[Instance], *, runs: int, seed: int, jobs: int = 1, progress: Progress | None = None
) -> list[dict[str, Simulated]]:
    """The learners on each instance. Those that have the same tasks share data and factorisations."""
    runs, seed, jobs = Sampling.of(runs, seed, jobs)
    groups: dict[Any, list[Instance]] = {}
    for instance in instances:
        groups.setdefault((instance.tasks, instance.parsed.design), []).append(instance)
    kinds = [_checked_kind(group, min(jobs, runs)) for group in groups.values()]
    results: dict[int, dict[str, Simulated]] = {}
    finished = 0

    def report(group_size: int, so_far: Moments) -> None:
        if progress is not None:
            progress(finished * runs + group_size * so_far.runs, len(instances) * runs)

    for group, kind in zip(groups.values(), kinds, strict=True):
        with single_threaded_algebra():
            experiment = kind(group)
        moments = run_batches(experiment, runs, seed, jobs, partial(report, len(group)))
        keys = (runner.key for runner in distinct_runners(group))
        estimates = dict(zip(keys, experiment.estimates(moments), strict=True))
        for instance in group:
            results[id(instance)] = {
                x.name: estimates[Runner(x, instance).key] for x in learners_of(instance)
            }
        finished += len(group)
    return [results[id(instance)] for instance in instances]


def _checked_kind(group: Sequence[Instance], jobs: int) -> "type[OneHotExperiment | DenseExperiment]":
    """The class of the group's experiment. One that would not fit in memory is refused."""
    fewer_jobs = f", or use fewer {mention('--jobs')}" if jobs > 1 else ""
    if group[0].parsed.design == "onehot":
        require_memory(OneHotExperiment.doubles_needed(group, jobs), f"lower {mention('--d')}{fewer_jobs}")
        return OneHotExperiment
    from boundcalc.simulation.dense import DenseExperiment

    fewer_rows = ", or sketch to fewer rows" if any(isinstance(x.reg, SketchedSigma) for x in group) else ""
    require_memory(
        DenseExperiment.doubles_needed(group, jobs),
        f"lower {mention('--d')} or {mention('--n')}{fewer_jobs}{fewer_rows}",
    )
    return DenseExperiment


def run_batches(
    experiment: Experiment, runs: int, seed: int, jobs: int, enough: Callable[[Moments], bool | None]
) -> Moments:
    """The moments of up to `runs` runs. `enough` sees them after each batch, and may end the runs."""
    size = experiment.batch_size

    def measure(index: int, stop_if_cancelled: Callable[[], None]) -> Moments:
        with np.errstate(all="ignore"):  # a result that is not finite is refused below
            measured = []
            for values in experiment.batch(seed, index, min(size, runs - index * size)):
                stop_if_cancelled()
                measured.append(values)
            return Moments.of(np.array(measured))

    with in_threads(measure, range(math.ceil(runs / size)), jobs) as batches, np.errstate(all="ignore"):
        for total in accumulate(batches, Moments.merged):
            if enough(total):
                break
    if not np.isfinite([total.mean, total.spread]).all():
        raise out_of_range()
    return total


@contextmanager
def in_threads(
    work: Callable[[int, Callable[[], None]], Found], indices: Iterable[int], jobs: int
) -> Iterator[Iterator[Found]]:
    """The results of `work` on each index, in order, from `jobs` threads that keep a little ahead.

    `work` also gets a function to call now and then, which ends it if the block has been left.
    """
    stopped, interrupted = Event(), False
    # A thread does not inherit the context, in which messages learn how to name an option.
    pool = ThreadPoolExecutor(jobs, initializer=ON_COMMAND_LINE.set, initargs=(ON_COMMAND_LINE.get(),))

    def stop_if_cancelled() -> None:
        if stopped.is_set():
            raise CancelledError

    def results() -> Iterator[Found]:
        futures = (pool.submit(work, index, stop_if_cancelled) for index in indices)
        waiting = deque(islice(futures, 2 * jobs))
        while waiting:
            yield waiting.popleft().result()
            waiting.extend(islice(futures, 1))

    with single_threaded_algebra():
        try:
            yield results()
        except KeyboardInterrupt:
            interrupted = True  # one factorisation can take a minute, so Ctrl-C does not wait for it
            raise
        finally:
            stopped.set()
            pool.shutdown(wait=not interrupted, cancel_futures=True)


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
    return min((size for size in sizes if size > 0), default=_ASSUMED_BYTES)


def require_memory(doubles: int, way_out: str, option: str = "--d") -> None:
    """Refuse a simulation that needs more doubles than fit in memory. `way_out` is the advice."""
    needed, present = 8 * doubles, memory_bytes()
    if needed > present:
        raise InputError(
            f"the simulation would need about {in_units(needed)} of memory, and there is "
            f"{in_units(present)}; {way_out}",
            option=option,
        )


def in_units(count: int) -> str:
    """A number of bytes to three digits, such as 1.23 GB."""
    step = min((len(str(count)) - 1) // 3, len(_UNITS) - 1)
    return f"{float(f'{count / 1000**step:.3g}'):g} {_UNITS[step]}"
