"""Keeps a run from writing over a file that it reads, and from writing one file twice.

Python announces every file that it opens (`sys.addaudithook`), so no reader has to report here.
Files are told apart by device and inode, which sees through links and every spelling of a path.
"""

import os
import stat
import sys
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from boundcalc.errors import quoted


class FileClash(BaseException):
    """A run would overwrite a file that it reads, or write one file twice.

    It is raised inside some reader's `open`, so it is no Exception, which that reader might catch.
    """


_inputs: dict[Hashable, str] = {}
_outputs: dict[Hashable, str] = {}
_watching = False


@contextmanager
def guarding(expected: bool) -> Iterator[None]:
    """The span of one run. Unless an output file is `expected`, watching starts only when one is reserved."""
    global _watching
    try:
        if expected:
            _watch()
        yield
    finally:
        _watching = False
        _inputs.clear()
        _outputs.clear()


def reserve(option: str, file: Path | int) -> None:
    """Say that `option` will write this path or file descriptor."""
    if (key := _identity(file)) is not None:
        _watch()
        writer = option if isinstance(file, int) else f"{option} {quoted(str(file))}"
        if _outputs.setdefault(key, writer) != writer:
            raise FileClash(f"{_outputs[key]} and {writer} are the same file; give each its own")
        _refuse_if_both(key)


def _watch() -> None:
    global _watching
    if not _watching:
        _watching = True
        _install_hook()
        if key := _identity(0):
            _inputs[key] = "standard input"


@cache
def _install_hook() -> None:
    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and _watching:
            path, _, flags = arguments
            if not isinstance(path, int) and not flags & (os.O_WRONLY | os.O_CREAT):
                _note_input(Path(os.fsdecode(path)))

    sys.addaudithook(on_event)


def _note_input(path: Path) -> None:
    if os.path.isfile(path) and (key := _identity(path)):
        _inputs[key] = quoted(str(path))
        _refuse_if_both(key)


def _refuse_if_both(key: Hashable) -> None:
    if key in _inputs and key in _outputs:
        raise FileClash(
            f"{_outputs[key]} would overwrite {_inputs[key]}, which this run reads; choose another path"
        )


def _identity(file: Path | int) -> Hashable:
    """A file's device and inode, or its real path if it is new. None for a device or a pipe."""
    with suppress(OSError, ValueError):
        status = os.stat(file)
        return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
    return None if isinstance(file, int) else os.path.normcase(os.path.realpath(file))
