"""A progress bar on a terminal, shown by any command that takes a moment.

A thread draws it, so that it moves even while the command is busy. `showing_progress` spans a command, and
`progress_bar` spans a part of it that counts its work. Elsewhere, as while a file is read, the bar only
pulses. main.py puts `progress_bar` in `DISPLAY`, so that long sums can open one by themselves.
"""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from boundcalc.numerics.progress import DISPLAY

_PATIENCE = 0.8  # seconds; a quicker command shows no bar, and does not load rich
_REFRESH = 0.2  # seconds between two drawings
_UNCOUNTED = ("Working", None)


class _Bar(threading.Thread):
    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.stage: tuple[str, int | None] = _UNCOUNTED
        """The title, and the work in all."""
        self.done = 0
        self._ended = threading.Event()

    def run(self) -> None:
        if self._ended.wait(_PATIENCE):
            return
        from rich.console import Console
        from rich.progress import Progress

        quiet: dict[str, Any] = {"redirect_stdout": False, "redirect_stderr": False, "auto_refresh": False}
        with Progress(console=Console(stderr=True), transient=True, **quiet) as bar:
            while not self._ended.is_set():
                title, total = self.stage
                task = bar.add_task(title, completed=self.done, total=total)
                while self.stage == (title, total) and not self._ended.wait(_REFRESH):
                    bar.update(task, completed=self.done, refresh=True)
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
        bar.stage, bar.done = (title, total), done

    token = DISPLAY.set(None)  # one count at a time: the sums inside show none
    try:
        yield report
    finally:
        DISPLAY.reset(token)
        bar.stage, bar.done = _UNCOUNTED, 0
