"""`audit` against a checkout of release 514e6f7, in CPU time.

Usage: python benchmarks/audit.py PATH-OF-THAT-CHECKOUT
"""

import os
import resource
import subprocess
import sys
from pathlib import Path

THEOREM_2 = [
    *("--let", "shrink = gamma^2/(gamma+lambda)^2 + q(lambda)"),
    *("--let", "first = if(J, 1/(n*mu), n*mu)"),
    *("--let", "second = if(K, lambda/(n*(lambda+gamma)^2), n*lambda/(1+n*gamma)^2)"),
]
CONJECTURES = {
    "Theorem 2's variance as text": [
        *("--bound", "grcl.variance ~ sigma2*sum((mu+lambda)*(shrink*first + second))"),
        *THEOREM_2,
    ],
    "a false bound on whole problems": ["--bound", "joint.variance <~ sigma2/n"],
    "a true one with replay and k": ["--bound", "replay <~ joint*n/k"],
    "a true one with i": ["--bound", "joint.variance <~ sigma2*sum(min(1/i, 1/n))"],
}


def cpu_seconds(checkout, *arguments):
    """Of one whole command, with any processes that it starts."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(
        [sys.executable, "-m", "boundcalc", "audit", *arguments],
        cwd=checkout,
        env={**os.environ, "PYTHONPATH": str(checkout)},
        stdout=subprocess.DEVNULL,
    )
    assert done.returncode in (0, 1), arguments
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure(released):
    here = Path(__file__).parent.parent
    yield "audit of the paper: released over now", cpu_seconds(released) / cpu_seconds(here), "≥ 4"
    one = min(cpu_seconds(released, "theorem2.variance") for _ in range(3))
    for what, arguments in CONJECTURES.items():
        yield (
            f"{what}, over the released audit theorem2.variance",
            cpu_seconds(here, *arguments) / one,
            "≤ 10",
        )


if __name__ == "__main__":
    print("| what | measured | target |\n|---|---|---|")
    for what, measured, target in measure(Path(sys.argv[1])):
        print(f"| {what} | {measured:.3g} | {target} |", flush=True)
