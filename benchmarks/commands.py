"""Ordinary commands that do much work, each in times the headline command. Add a row to COMMANDS.

Usage: python benchmarks/commands.py [TEXT], which measures the commands that hold TEXT.
"""

import resource
import shlex
import subprocess
import sys

HEADLINE = "risk --spectrum powerlaw --alpha 2 --k 10"
FOUR_TASKS = "--task powerlaw:3 --task powerlaw:2.5 --task powerlaw:1.5 --task powerlaw:4"
COMMANDS = {
    "plan --spectrum powerlaw --n 1e12": 10,
    "plan --spectrum powerlaw --w2 1/i^2 --n 1e11": 20,
    "plan --spectrum powerlaw --w2 1/i^2 --task powerlaw:3": 10,
    f"risk --spectrum powerlaw --k 10 --w2 1/i^2 {FOUR_TASKS}": 6,
    "sweep --spectrum powerlaw --over memory=0:1000": 10,
    "risk --spectrum powerlaw --k 10 --digits 1000": 50,
    "rate --spectrum powerlaw:a --spectrum2 powerlaw:4 --of ocl": 12,
    "rate --spectrum powerlaw:a --spectrum2 powerlaw:b --least-memory": 120,
    "prove theorem2.variance": 15,
}
"""The arguments of each command, and the most that it should take."""
HEADLINE_ROUNDS = 5


def cpu_seconds(arguments):
    """The processor time of one run, start-up included. Other work on the machine moves it little."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "boundcalc", *shlex.split(arguments)]
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure(text=""):
    for arguments, target in COMMANDS.items():
        if text in arguments:
            headline = min(cpu_seconds(HEADLINE) for _ in range(HEADLINE_ROUNDS))
            yield f"`{arguments}`", cpu_seconds(arguments) / headline, f"at most {target}"


if __name__ == "__main__":
    for what, measured, target in measure(*sys.argv[1:]):
        print(f"| {what} | {measured:.3g} | {target} |", flush=True)
