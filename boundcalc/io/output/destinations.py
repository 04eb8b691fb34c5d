"""The files that a run writes. `option`, such as "--plot", is always the flag that gave the path.

A file is written whole or not at all, and only once. It never replaces one that the run reads, or one that
is of another kind, so that a slip such as `verify --junit a.toml b.toml` loses nothing.

The command line runs each command inside `guarding`. A command calls `check_writable` before its work, and
`write_text` or `replacing` after it.

The reader of data files reports each one through `ON_READ`. The other inputs, such as problem files, are of
kinds that no output replaces. Files are told apart by device and inode, which sees through links and
every spelling of a path.
"""

import os
import re
import signal
import stat
import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from boundcalc.errors import BoundcalcError, InputError, mention, quoted


class FileClash(BoundcalcError):
    """A run would overwrite a file that it reads, or write one file twice.

    It is no InputError, which a reader might take for a fault of its own file.
    """


class _Files(NamedTuple):
    """What one run reads and writes, each file by its identity and with its name for a message."""

    inputs: dict[Hashable, str]
    outputs: dict[Hashable, str]

    def note_input(self, path: Path) -> None:
        self.inputs[key := identity(path)] = quoted(str(path))
        self.refuse_if_both(key)

    def refuse_if_both(self, key: Hashable) -> None:
        if key in self.inputs and key in self.outputs:
            raise FileClash(
                f"{self.outputs[key]} would overwrite {self.inputs[key]}, which this run reads; "
                "choose another path"
            )


_RUN: ContextVar[_Files | None] = ContextVar("run", default=None)


@contextmanager
def guarding(writes_files: bool) -> Iterator[None]:
    """The span of one command. If it writes no file, there is nothing to note."""
    if not writes_files:
        yield
        return
    from boundcalc.io.files.source import ON_READ

    files = _Files({identity(0): "standard input"}, {})
    run, on_read = _RUN.set(files), ON_READ.set(files.note_input)
    try:
        yield
    finally:
        _RUN.reset(run)
        ON_READ.reset(on_read)


def reserve(option: str, file: Path | int) -> None:
    """Say that `option` will write this path or file descriptor."""
    if (files := _RUN.get()) and (key := identity(file)):
        writer = option if isinstance(file, int) else f"{mention(option)} {quoted(str(file))}"
        if files.outputs.setdefault(key, writer) != writer:
            raise FileClash(f"{files.outputs[key]} and {writer} are the same file; give each its own")
        files.refuse_if_both(key)


def identity(file: Path | int) -> Hashable:
    """A file's device and inode, or its real path if it is new. None for a device or a pipe."""
    with suppress(OSError, ValueError):
        status = os.stat(file)
        return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
    return None if isinstance(file, int) else os.path.normcase(os.path.realpath(file))


class _Kind(NamedTuple):
    """A kind of file that an output may find in its place."""

    name: str
    start: bytes | None
    """A pattern for the first bytes of such a file."""
    suffixes: tuple[str, ...]
    writers: tuple[str, ...]
    """The options that may replace it."""


_KINDS = (
    _Kind("a certificate", rb'\{\s*"kind":\s*"boundcalc proof"', (), ("--certificate",)),
    _Kind("a saved Σ", rb'"?# boundcalc regulariser', (), ("--save-reg",)),
    _Kind("a result in JSON", rb'\{\s*"schema_version"', (), ("--output",)),
    _Kind("a JUnit report", rb"(<\?xml.*>\s*)?<testsuite", (".xml",), ("--junit",)),
    _Kind("a figure", rb"\x89PNG|%PDF-|<\?xml[^\0]*<svg", (".png", ".pdf", ".svg"), ("--plot",)),
    _Kind("a NumPy array", rb"\x93NUMPY", (".npy",), ("--save-features",)),
    _Kind("a saved Σ", rb"PK\x03\x04(?s:.{26})format\.npy", (), ("--save-reg",)),
    _Kind("binary data", rb"[^\0]*\0", (), ()),
    _Kind(
        "a problem or statement file",
        # After any comments, TOML starts with a [table] or with key = value.
        rb"""(?:\s|#.*\n)*+(\[\[?\w+\]|["']?[\w.-]+["']? *= *(["'\[{]|[-+.\w]+ *(#|\r?\n|$)))""",
        (".toml",),
        (),
    ),
    # Data start with a number, perhaps after a bracket.
    _Kind("a table of data", rb"\[?\s*[-+]?\.?\d[-+./\de]*(\s|[,;\]]|$)", (), ("--save-reg",)),
    _Kind("a program", rb"#!", (".py", ".ipynb", ".sh"), ()),
    _Kind("a JSON file", None, (".json",), ("--output", "--certificate")),
    _Kind("a table", None, (".csv", ".tsv"), ("--output", "--save-reg")),
    _Kind("a NumPy archive", None, (".npz",), ("--save-reg",)),
)
"""The kinds of file, of which the first that fits counts. A file's content counts before its suffix."""
_OTHER_TEXT = _Kind("a text", None, (), ("--output",))
_BYTES_READ = 16384  # enough to pass the comments at the top of a file


def _require_same_kind(option: str, path: Path) -> None:
    """Refuse to replace a file unless it is empty, or of a kind that `option` writes."""
    if not path.is_file():
        return
    with path.open("rb") as file:
        start = file.read(_BYTES_READ).removeprefix(b"\xef\xbb\xbf")
    by_content = [kind for kind in _KINDS if kind.start and re.match(kind.start, start)]
    by_suffix = [kind for kind in _KINDS if path.resolve().suffix.lower() in kind.suffixes]
    kind = [*by_content, *by_suffix, _OTHER_TEXT][0]
    if start.strip() and option not in kind.writers:
        raise InputError(
            f"{mention(option)} would overwrite {quoted(str(path))}, which is {kind.name}; "
            "choose another path, or remove that file first"
        )


def check_writable(option: str, path: Path | None) -> None:
    """Raise InputError if `path` cannot be written. Call it first, so that a bad path wastes no long run.

    An existing file must be of the option's own kind. The path is also reserved: FileClash is raised
    if the run reads it, or another option writes it.
    """
    if path is None:
        return
    try:
        target = path.resolve()
        if target.is_dir():
            cause = "it is a folder"
        elif not path.exists() and not target.parent.is_dir():
            cause = "its folder does not exist"
        elif not os.access(path if path.exists() else target.parent, os.W_OK):
            cause = "permission is denied"
        else:
            reserve(option, path)
            _require_same_kind(option, path)
            return
    except InputError:
        raise
    except (OSError, ValueError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or str(error)
    raise InputError(f"cannot write {quoted(str(path))}: {cause}; choose another path", option=option)


@contextmanager
def replacing(option: str, path: Path) -> Iterator[Path]:
    """Yield a temporary path to write, which is renamed to `path` unless the block raises.

    It lies beside the file that `path` resolves to, so the rename is atomic and a symbolic link survives.
    A device or a pipe is yielded itself. An OSError becomes an InputError, except for a broken pipe.
    """
    reserve(option, path)
    try:
        if path.exists() and not path.is_file():  # a device or a pipe cannot be replaced
            yield path
            return
        target = path.resolve()
        partial = target.with_name(f".boundcalc-{os.getpid()}-{os.urandom(4).hex()}.part")
        with _removed_afterwards(partial):
            yield partial
            if target.exists():
                partial.chmod(target.stat().st_mode)
            partial.replace(target)
    except BrokenPipeError:  # the reader has left, as `head` does; the path is not at fault
        raise
    except OSError as error:
        raise InputError(
            f"cannot write {quoted(str(path))}: {error.strerror}; choose another path", option=option
        ) from None


@contextmanager
def _removed_afterwards(partial: Path) -> Iterator[None]:
    """Delete `partial` when the block ends, even if SIGTERM or SIGHUP ends the process inside it.

    By default these signals skip `finally`, so they get a handler for the span of the block. One that is
    ignored or already handled is left alone. Only the main thread may set handlers.
    """

    def remove_and_die(number: int, _frame: object) -> None:
        partial.unlink(missing_ok=True)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    fatal_signals = [
        number
        for number in signal.Signals
        if number.name in ("SIGTERM", "SIGHUP")  # by name, as Windows has no SIGHUP
        and signal.getsignal(number) == signal.SIG_DFL
        and threading.current_thread() is threading.main_thread()
    ]
    try:
        for number in fatal_signals:
            signal.signal(number, remove_and_die)
        yield
    finally:
        partial.unlink(missing_ok=True)
        for number in fatal_signals:
            signal.signal(number, signal.SIG_DFL)


def write_text(option: str, path: Path, text: str) -> None:
    with replacing(option, path) as partial:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")
