"""A time limit and a progress display for sums to many digits, which can be slow."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TypeAlias

from boundcalc.errors import AccuracyError

Display: TypeAlias = Callable[[str], AbstractContextManager[Callable[[int, int], None]]]
"""Takes a title, and yields a function of (done, total)."""

DISPLAY: ContextVar[Display | None] = ContextVar("display", default=None)
"""Set by the command line. A library call shows nothing."""


@contextmanager
def watched(digits: int, seconds: int, points: int | None) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with each number of points evaluated. It raises AccuracyError after `seconds`.

    A point is an index at which the terms are evaluated. Where the total of `points` is not known, the
    display shows the time that is used up.
    """
    start, done, display = time.monotonic(), 0, DISPLAY.get()
    with display("Summing") if display else nullcontext(lambda *_: None) as show:

        def advance(count: int) -> None:
            nonlocal done
            done, elapsed = done + count, time.monotonic() - start
            if elapsed > seconds:
                raise AccuracyError(f"the sums did not reach {digits} digits within {seconds} seconds")
            show(*((done, points) if points else (int(elapsed), seconds)))

        yield advance
