"""The commands that people wait for, in this checkout and in a git revision.

    python benchmarks/releases.py 514e6f7
    python benchmarks/releases.py 514e6f7 --words en_50k_2016.txt en_50k_2018.txt --only words

Each is a whole process, and the two trees take turns. The times are CPU seconds, children included.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from processes import MAKE_FILES

ROOT = Path(__file__).resolve().parents[1]


def check_out(revision, folder):
    folder.mkdir()
    archive = subprocess.run(
        ["git", "archive", revision, "boundcalc"], cwd=ROOT, check=True, capture_output=True
    )
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    return folder


def word_lists(folder):
    """Two lists of 50,000 `word count` lines that follow Zipf's law and share most of their words."""
    random, paths = np.random.default_rng(0), [folder / "words1.txt", folder / "words2.txt"]
    for path in paths:
        counts = (6e8 * np.arange(10.0, 60_010) ** -1.4 * random.lognormal(0, 0.3, 60_000)).astype(int)
        rows = np.argsort(-counts, kind="stable")[:50_000]
        path.write_text("".join(f"word{row} {counts[row]}\n" for row in rows))
    return paths


def run(tree, arguments):
    """Seconds on the clock, CPU seconds, and the output."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    command = [sys.executable, "-m", "boundcalc", *map(str, arguments)]
    environment = {**os.environ, "PYTHONPATH": str(tree)}
    output = subprocess.run(command, cwd=tree, env=environment, check=True, capture_output=True).stdout
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - start, sum(after[:2]) - sum(before[:2]), output


def commands(words, arrays):
    """Name → arguments, rounds, and the speed-up that is wanted."""
    large = ["--spectrum", arrays[0], "--spectrum2", arrays[1], "--n", "1e6"]
    return {
        "headline": (["risk", "--spectrum", "powerlaw", "--alpha", "2", "--k", "10"], 15, 1),
        "arrays": (["risk", *large, "--k", "1000"], 9, 1.25),
        "plan": (["plan", *large], 2, 2),
        "words": (
            ["risk", "--spectrum", words[0], "--spectrum2", words[1], "--n", "1e5", "--digits", "30"],
            1,
            3,
        ),
        "tail": (["risk", "--spectrum", "powerlaw:1.001", "--w", "i^0", "--digits", "20"], 1, 10),
        "audit": (["audit", "--format", "json"], 1, 4),
    }


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("revision")
    parser.add_argument(
        "--words", nargs=2, type=os.path.abspath, help="two `word count` files; else generated"
    )
    parser.add_argument("--arrays", nargs=2, type=os.path.abspath, help="two .npy files; else generated")
    parser.add_argument("--only", nargs="+", help="headline, arrays, plan, words, tail or audit")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        old = check_out(options.revision, folder / "old")
        arrays = options.arrays or [folder / "mu.npy", folder / "lambda.npy"]
        if not options.arrays:
            subprocess.run([sys.executable, "-c", MAKE_FILES, "1000000", *arrays], check=True)
        for tree in (old, ROOT):
            subprocess.run([sys.executable, "-m", "compileall", "-q", tree / "boundcalc"], check=True)
        print(f"{'command':10}{'then':>9}{'now':>9}{'speed-up':>10}{'by clock':>10}{'wanted':>8}")
        for key, (arguments, rounds, wanted) in commands(options.words or word_lists(folder), arrays).items():
            if options.only and key not in options.only:
                continue
            then, now = [], []
            for _ in range(rounds):
                *times, output = run(old, arguments)
                then.append(times)
                now.append(run(ROOT, arguments + same_statements(key, output))[:2])
            (clock, cpu), (new_clock, new_cpu) = np.min(then, axis=0), np.min(now, axis=0)
            speed_ups = f"{cpu / new_cpu:10.2f}{clock / new_clock:10.2f}"
            print(f"{key:10}{cpu:9.2f}{new_cpu:9.2f}{speed_ups}{wanted:8}", flush=True)


def same_statements(key, old_output):
    """Arguments that keep `audit` to the statements that the revision has."""
    if key != "audit":
        return []
    return list(json.loads(old_output)["statements"])


if __name__ == "__main__":
    main()
