"""Whole commands, start-up included. Times are processor times, which other work moves little."""

import json
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

BOUNDCALC = str(Path(sys.executable).with_name("boundcalc"))
HEADLINE = [BOUNDCALC, "risk", "--spectrum", "powerlaw", "--alpha", "2", "--k", "10"]

# In a process of its own: a child inherits its parent's peak memory.
MAKE_FILES = """
import sys, numpy as np
size, random = int(sys.argv[1]), np.random.default_rng(0)
for name in sys.argv[2:]:
    np.save(name, np.arange(1.0, size + 1) ** -1.1 * random.lognormal(0, 0.5, size))
"""


class Run(NamedTuple):
    seconds: float
    megabytes: float
    output: str


def run(command, code=0):
    """Run a command that must exit with `code`."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) == code, command
    return Run(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output)


def fastest(rounds, *commands):
    """The commands take turns, so that a change in the machine's load meets them all."""
    runs = [[run(command) for command in commands] for _ in range(rounds)]
    return [min(column) for column in zip(*runs, strict=True)]


def start_up():
    sweep = [BOUNDCALC, "sweep", "--spectrum", "powerlaw", "--over"]
    imports, headline, large_n, replay, large_replay, usage, risk_usage, one, thousand = (
        found.seconds
        for found in fastest(
            7,
            [sys.executable, "-c", "import numpy, typer, rich.table"],
            HEADLINE,
            [*HEADLINE, "--n", "1e18"],
            [*HEADLINE, "--replay", "10"],
            [*HEADLINE, "--replay", "1e15", "--n", "1e18"],
            [BOUNDCALC, "--help"],
            [BOUNDCALC, "risk", "--help"],
            [*sweep, "k=10"],
            [*sweep, "k=1:1000"],
        )
    )
    small, large = fastest(2, [*HEADLINE, "--digits", "25"], [*HEADLINE, "--digits", "25", "--n", "1e18"])
    return [
        (
            "the headline command, in times importing numpy, typer and rich.table",
            headline / imports,
            "at most 1.5",
        ),
        (
            "`--help` or `risk --help`, in times the headline command",
            max(usage, risk_usage) / headline,
            "at most 1",
        ),
        ("the headline command at n = 1e18, in times n = 1000", large_n / headline, "at most 1.5"),
        ("the same at 25 digits", large.seconds / small.seconds, "at most 20"),
        (
            "replay at n = 1e18 and M = 1e15, in times n = 1000 (command)",
            large_replay / replay,
            "at most 1.5",
        ),
        ("a sweep over 1000 values of k, in times one value (command)", thousand / one, "at most 3"),
    ]


def large_files():
    with tempfile.TemporaryDirectory() as folder:
        commands = []
        for size in (10**6, 10**7):
            mu, lam = (f"{folder}/{name}{size}.npy" for name in ("mu", "lambda"))
            subprocess.run([sys.executable, "-c", MAKE_FILES, str(size), mu, lam], check=True)
            options = ["--spectrum", mu, "--spectrum2", lam, "--n", "1e6", "--k", "1000", "--format", "json"]
            commands.append([BOUNDCALC, "risk", *options])
            if size == 10**6:
                commands.append(
                    [sys.executable, str(Path(__file__).with_name("windowed.py")), mu, lam, "1e6", "1000"]
                )
        ours, plain, tenfold = fastest(2, *commands)
    assert math.isclose(
        json.loads(ours.output)["methods"]["grcl"]["exact"]["risk"], float(plain.output), rel_tol=1e-10
    )
    return [
        (
            "all of `risk` on two files of 10^6 entries: speed-up over windowed sums",
            plain.seconds / ours.seconds,
            "at least 5",
        ),
        ("its peak memory, in MB", ours.megabytes, "under 400"),
        ("10^7 entries, in times 10^6", tenfold.seconds / ours.seconds, "at most 12"),
        ("its peak memory, in MB", tenfold.megabytes, "under 1500"),
    ]


def measure():
    return [*start_up(), *large_files()]
