"""`prove` against `audit`, which only observes the same constants, in CPU time of whole commands.

Usage: python benchmarks/proofs.py [COMMAND ...]
A COMMAND is another way to prove Theorem 2's variance, and is timed beside ours.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

SLOWEST = ["theorem2.variance", "corollary4", "corollary6.corrected", "corollary3"]
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def cpu_seconds(*command):
    before = os.times()
    subprocess.run(command, env=os.environ | ONE_THREAD, stdout=subprocess.DEVNULL, check=True)
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def measure(other):
    ours = sys.executable, "-m", "boundcalc"
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "proof.json")
        for name in SLOWEST:
            proving = cpu_seconds(*ours, "prove", name, "--certificate", saved)
            yield name, proving, "audit", cpu_seconds(*ours, "audit", name)
            yield name, proving, "--recheck", cpu_seconds(*ours, "prove", "--recheck", saved)
            if other and name == SLOWEST[0]:
                yield name, proving, "the command given", cpu_seconds(*other)


if __name__ == "__main__":
    print("| prove | seconds | against | seconds | ratio |\n|---|---|---|---|---|")
    for name, ours, baseline, theirs in measure(sys.argv[1:]):
        print(f"| {name} | {ours:.1f} | {baseline} | {theirs:.1f} | {ours / theirs:.2f} |", flush=True)
