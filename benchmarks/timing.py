"""The timer that the benchmarks share."""

import time


def timed(work, rounds=3):
    """The least time of `rounds` calls, in seconds, and the answer."""
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        answer = work()
        times.append(time.perf_counter() - start)
    return min(times), answer
