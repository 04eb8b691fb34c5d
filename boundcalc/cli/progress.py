"""A progress bar on standard error, shown on a terminal once a run has taken a moment."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from boundcalc.numerics.progress import DISPLAY

_PATIENCE = 0.5  # seconds


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[int, int], None]]:
    """Yield the `progress(done, total)` callback that long analyses take."""
    start, bar = time.monotonic(), None
    task: Any = None
    with ExitStack() as stack:
        stack.callback(DISPLAY.reset, DISPLAY.set(None))  # one bar at a time: the sums inside show none

        def report(done: int, total: int) -> None:
            nonlocal bar, task
            if bar is None and sys.stderr.isatty() and time.monotonic() - start > _PATIENCE:
                from rich.console import Console
                from rich.progress import Progress

                bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True))
                task = bar.add_task(description)
            if bar is not None:
                bar.update(task, completed=done, total=total)

        yield report
