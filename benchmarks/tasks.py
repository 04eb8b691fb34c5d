"""How the time of the exact risk grows with the number of tasks, inside the library and as a command."""

import math
import time

from commands import cpu_seconds, headline_seconds

from boundcalc import Problem, Task, risk

FEW, MANY = 16, 64
KNOBS = {"k": 10, "decay": "0.9"}


def spectra(count):
    """Power laws whose exponents all differ, from 1.5 to 3."""
    return [f"powerlaw:{1.5 + 1.5 * (task * 0.618 % 1):.3f}" for task in range(count)]


def seconds(count, own_signals=False, **knobs):
    first, second, *later = spectra(count)
    if own_signals:
        later = [Task(spectrum, w=f"{1 + task / count}/i") for task, spectrum in enumerate(later, 1)]
    start = time.process_time()
    risk(Problem(first, second, tasks=later, **KNOBS, **knobs))
    return time.process_time() - start


def exponent(**options):
    """The p for which the time grows like the number of tasks to the power p."""
    return math.log(seconds(MANY, **options) / seconds(FEW, **options), MANY / FEW)


def measure():
    seconds(FEW)  # so that no import is timed
    yield "exponent of the time in the number of tasks, with one w*", exponent(), "about 1"
    yield "the same with a ridge", exponent(ridge="1/n"), "about 1"
    yield "the same where each task has its own w*", exponent(own_signals=True), "at most 2"
    first, second, *later = spectra(MANY)
    tasks = " ".join(f"--task {spectrum}" for spectrum in later)
    command = f"risk --spectrum {first} --spectrum2 {second} {tasks} --k 10 --decay 0.9"
    headline = headline_seconds()
    yield f"{MANY} tasks with a decay, in headline commands", cpu_seconds(command) / headline, "at most 20"
