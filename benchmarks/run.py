"""Measure every speed and memory figure. Each is a ratio of two things timed in this run.

Usage: python benchmarks/run.py [PART]..., where a part is one of PARTS or networks
"""

import sys
from importlib import import_module

# Processes come first, while this one is small: a child inherits its parent's peak memory.
PARTS = ("processes", "commands", "orders", "tasks", "heads", "engine", "reading", "simulation", "dense")

if __name__ == "__main__":
    print("| what | measured | target |\n|---|---|---|")
    for part in sys.argv[1:] or PARTS:
        for what, measured, target in import_module(part).measure():
            print(f"| {what} | {measured:.3g} | {target} |", flush=True)
