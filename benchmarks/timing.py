"""The timer that the benchmarks share."""

import time


def timed(work, rounds=3):
    """The least processor time of `rounds` calls, in seconds, and the answer."""
    times = []
    for _ in range(rounds):
        start = time.process_time()
        answer = work()
        times.append(time.process_time() - start)
    return min(times), answer
