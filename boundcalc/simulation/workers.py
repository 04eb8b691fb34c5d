"""Batches of runs, shared among threads, and the check that a simulation fits in memory.

Each batch of runs has its own random stream, and the batches are merged in order. So the result does not
depend on the number of threads. A *runner* is a learner with one size of memory and one set of *knobs*: its
ridge, strength, decay and average. Runners that would do the same are measured once.
"""

import os
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from pathlib import Path
from threading import Event
from typing import NamedTuple, Protocol

import numpy as np

from boundcalc.errors import ON_COMMAND_LINE, InputError
from boundcalc.model.instance import Instance
from boundcalc.model.learners import Learner, PlainKnobs, learners_of
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.threads import single_threaded_algebra
from boundcalc.results.methods import Moments
from boundcalc.simulation.doubles import out_of_range


class Experiment(Protocol):
    """One set of tasks, with any number of regularisers."""

    @property
    def batch_size(self) -> int: ...

    def batch(self, seed: int, index: int, runs: int) -> Iterator[Doubles]:
        """For each of the `distinct_runners`, an array whose last axis is the run."""


def generator(seed: int, *stream: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=stream))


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


def stored_sizes(instances: Sequence[Instance]) -> list[int]:
    """Each number M of samples that some learner stores."""
    storing = (x for x in distinct_runners(instances) if x.learner.fit.samples == "stored")
    return sorted({runner.size for runner in storing})


class Runner(NamedTuple):
    """A learner, with the problem that gives it its memory and its knobs."""

    learner: Learner
    instance: Instance

    @property
    def size(self) -> int:
        """The size of memory that the user gave this learner, such as M of replay, or else 0."""
        return self.instance.memories.get(self.learner.name, 0)

    @property
    def knobs(self) -> PlainKnobs:
        return PlainKnobs.of(self.learner, self.instance)

    @property
    def key(self) -> Hashable:
        """Runners with the same key do the same on the same data."""
        sigma = id(self.instance.reg) if self.learner.fit.penalty == "sigma" else None
        return self.learner, self.size, self.knobs, sigma


def distinct_runners(instances: Sequence[Instance]) -> list[Runner]:
    """What an experiment on these instances measures, in order. They have the same tasks."""
    runners = (Runner(learner, instance) for instance in instances for learner in learners_of(instance))
    return list({runner.key: runner for runner in runners}.values())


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
