"""A progress bar on a terminal, shown by any command that takes a moment.

It pulses where the work is not counted, as while a file is read.
"""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from boundcalc.numerics.progress import DISPLAY

_PATIENCE, _REFRESH = 0.8, 0.2  # seconds
_UNCOUNTED = ("Working", 0, None)


class _Bar(threading.Thread):
    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.state: tuple[str, int, int | None] = _UNCOUNTED
        """The title, the work done and the work in all."""
        self._ended = threading.Event()

    def run(self) -> None:
        if self._ended.wait(_PATIENCE):
            return
        from rich.console import Console
        from rich.progress import Progress

        quiet: dict[str, Any] = {"redirect_stdout": False, "redirect_stderr": False, "auto_refresh": False}
        with Progress(console=Console(stderr=True), transient=True, **quiet) as bar:
            while not self._ended.is_set():
                title, done, total = stage = self.state
                task = bar.add_task(title, completed=done, total=total)
                while self.state[::2] == stage[::2] and not self._ended.wait(_REFRESH):
                    bar.update(task, completed=self.state[1], refresh=True)
                bar.remove_task(task)

    def end(self) -> None:
        self._ended.set()
        if self.is_alive():
            self.join()


_BAR: ContextVar[_Bar | None] = ContextVar("bar", default=None)


@contextmanager
def showing_progress() -> Iterator[None]:
    """Show the bar, if standard error is a terminal, for one command or until `end_progress`."""
    token = _BAR.set(bar := _Bar())
    try:
        if sys.stderr is not None and sys.stderr.isatty():
            bar.start()
        yield
    finally:
        bar.end()
        _BAR.reset(token)


def end_progress() -> None:
    """Remove the bar. Call this before anything is written to the terminal."""
    if bar := _BAR.get():
        bar.end()


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], None]]:
    """Yield the `progress(done, total)` callback that long analyses take."""
    bar = _BAR.get() or _Bar()

    def report(done: int, total: int) -> None:
        bar.state = (title, done, total)

    token = DISPLAY.set(None)  # one count at a time: the sums inside show none
    try:
        yield report
    finally:
        DISPLAY.reset(token)
        bar.state = _UNCOUNTED
