"""`prove --up-to-constant` on the bounds that the tests know, in times the headline command."""

import runpy
import shlex
from pathlib import Path
from statistics import median

from commands import cpu_seconds, headline_seconds

KNOWN = runpy.run_path(str(Path(__file__).parent.parent / "tests/orders/known_bounds.py"))
SIX_TASKS = "prove --up-to-constant corollary11.corrected --tasks 6"


def arguments(claim):
    words = ["prove", "--up-to-constant"]
    for name, given in claim.items():
        if isinstance(given, dict):
            given = [f"{key} = {text}" for key, text in given.items()]
        words += [f"--{name}={each}" for each in (given if isinstance(given, list) else [given])]
    return shlex.join(words)


def measure():
    headline = headline_seconds()
    verdicts = {0: KNOWN["TRUE"], 1: KNOWN["FALSE"], 3: KNOWN["FALSE_BUT_SLOWLY"]}
    times = [cpu_seconds(arguments(claim), code) for code, claims in verdicts.items() for claim in claims]
    yield f"the median of {len(times)} decisions", median(times) / headline, "at most 4"
    yield "the slowest of them", max(times) / headline, ""
    yield f"`{SIX_TASKS}`", cpu_seconds(SIX_TASKS) / headline, "at most 25"
