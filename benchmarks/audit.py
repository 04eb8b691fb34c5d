"""`audit` against the headline command, in CPU time of whole commands.

Usage: python benchmarks/audit.py
"""

import resource
import subprocess
import sys

HEADLINE = ["risk", "--spectrum", "powerlaw", "--alpha", "2", "--k", "10"]
THEOREM_2 = [
    *("--let", "shrink = gamma^2/(gamma+lambda)^2 + q(lambda)"),
    *("--let", "first = if(J, 1/(n*mu), n*mu)"),
    *("--let", "second = if(K, lambda/(n*(lambda+gamma)^2), n*lambda/(1+n*gamma)^2)"),
]
AUDITS = {
    "the whole paper": [],
    "Theorem 2's variance as text": [
        *("--bound", "grcl.variance ~ sigma2*sum((mu+lambda)*(shrink*first + second))"),
        *THEOREM_2,
    ],
    "a false bound on whole problems": ["--bound", "joint.variance <~ sigma2/n"],
    "a true one with replay": ["--bound", "replay <~ joint*n/M", "--assume", "M >= 1"],
    "one with i, which is undecided": ["--bound", "joint.variance <~ sigma2*sum(min(1/i, 1/n))"],
}


def cpu_seconds(*arguments):
    """Of one whole command, with any processes that it starts."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run([sys.executable, "-m", "boundcalc", *arguments], stdout=subprocess.DEVNULL)
    assert done.returncode in (0, 1, 3), arguments
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


if __name__ == "__main__":
    headline = min(cpu_seconds(*HEADLINE) for _ in range(5))
    print("| `audit` of | headline commands |\n|---|---|")
    for what, arguments in AUDITS.items():
        print(f"| {what} | {cpu_seconds('audit', *arguments) / headline:.0f} |", flush=True)
