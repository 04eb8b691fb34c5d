"""Reading files, as ratios to the barest code that reads the same file in the same run."""

import csv
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from boundcalc.io.files import read_column

ROWS = 10**6
ARRAY_ENTRIES = 10**7
ROUNDS = 2


def _read(path: Path) -> object:
    return read_column(path.name, base=path.parent, signed=False)


def _bare_loop(path: Path) -> object:
    labels, values = [], []
    with path.open(newline="", encoding="utf-8") as stream:
        rows = csv.reader(stream)
        next(rows)
        for label, value in rows:
            labels.append(label)
            values.append(float(value))
    return labels, values


def _seconds(read: Callable[[Path], object], path: Path) -> float:
    start = time.process_time()
    read(path)
    return time.process_time() - start


def _time_ratio(path: Path) -> float:
    ours, bare = zip(
        *((_seconds(_read, path), _seconds(_bare_loop, path)) for _ in range(ROUNDS)), strict=True
    )
    return float(min(ours) / min(bare))


def _memory_ratio(path: Path) -> float:
    tracemalloc.start()
    _read(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / path.stat().st_size


def measure() -> list[tuple[str, float, str]]:
    """Rows of (what, measured ratio, target)."""
    random = np.random.default_rng(0)
    shares = np.arange(1, ROWS + 1) ** -1.1 * random.uniform(0.5, 1.5, ROWS)
    words = [f"word{index}" for index in random.permutation(ROWS)]
    counts = np.ceil(1e8 * shares).astype(int).tolist()
    tables: dict[str, tuple[list[float], Any]] = {
        "counts": (counts, csv.QUOTE_MINIMAL),
        "decimals": (shares.tolist(), csv.QUOTE_MINIMAL),
        "counts with quoted labels": (counts, csv.QUOTE_NONNUMERIC),
    }
    results = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for kind, (values, quoting) in tables.items():
            with path.open("w", newline="", encoding="utf-8") as stream:
                csv.writer(stream, quoting=quoting).writerows(
                    [("word", "value"), *zip(words, values, strict=True)]
                )
            what = f"labelled CSV of 10^6 {kind}: time over a csv.reader and float() loop"
            results.append((what, _time_ratio(path), "at most 3"))
        path = Path(folder, "values.npy")
        np.save(path, random.random(ARRAY_ENTRIES))
        results.append(
            (".npy of 10^7 entries: peak memory over its size", _memory_ratio(path), "at most 1.5")
        )
    return results


if __name__ == "__main__":
    for what, ratio, target in measure():
        print(f"{ratio:5.2f}  {what} (target: {target})")
