"""TOML problem files: the options as keys, and [[claim]] tables for `verify`.

    spectrum = "counts.csv"
    n = 500
    task = [{ spectrum = "powerlaw:3", n = 100 }]

    [[claim]]
    statement = "theorem2.variance"

A key is an option's flag without its dashes. A path is relative to the file, and not to the working
directory. A text such as "counts.csv" is known to be a path only once it is parsed, so it is handed on with
its folder.
"""

import tomllib
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

from boundcalc import limits
from boundcalc.errors import InputError, blaming, quoted, suggestion
from boundcalc.io import files
from boundcalc.model.options import OPTIONS, Kind, Task
from boundcalc.model.parsed import InFolder

FORMAT = 1
_TASK_KEYS = ("spectrum", "n", "w", "sigma2")
KEYS = {option.key: name for name, option in OPTIONS.items()} | {
    f"no-{option.key}": name for name, option in OPTIONS.items() if option.help_off
}
"""The argument of Problem that each key sets."""


class ProblemFile(NamedTuple):
    options: dict[str, Any]
    """Arguments for Problem."""
    claims: list[dict[str, Any]]
    """The [[claim]] tables as they were written; floats are Decimals, so that 0.1 stays 1/10."""


def read_problem_file(path: Path) -> ProblemFile:
    with blaming(str(path) if str(path).isprintable() else quoted(str(path))):
        table = read_toml(path)
        if table.pop("format", FORMAT) != FORMAT:
            raise InputError(f"this release reads format {FORMAT} only; upgrade boundcalc")
        claims = table.pop("claim", [])
        if not isinstance(claims, list) or not all(isinstance(claim, dict) for claim in claims):
            raise InputError("write each claim as a [[claim]] table, with double brackets")
        # A claim may name a user's own statement. Those stand in this file's [[statement]] tables, or in the
        # file that the key `statements` names. Each such claim is told where to look.
        own = {"statements": path.name} if table.pop("statement", None) else {}
        own |= {"statements": table.pop("statements")} if "statements" in table else {}
        claims = [own | claim if "statement" in claim else claim for claim in claims]
        return ProblemFile(problem_options(table, path.parent), claims)


def read_toml(path: Path, what: str = "problem file") -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(limits.PROBLEM_FILE_BYTES + 1)
        if len(content) <= limits.PROBLEM_FILE_BYTES:
            return tomllib.loads(files.decode(content, f"the {what}"), parse_float=Decimal)
    except OSError as error:
        way_out = "name the files in it, as in FOLDER/*.toml" if path.is_dir() else "check the path"
        raise InputError(f"cannot read the {what} ({error.strerror}); {way_out}") from None
    except InputError:
        raise
    except (ValueError, ArithmeticError, RecursionError) as error:
        raise InputError(f'not valid TOML: {error}; put expressions in quotes, as in w = "1/i"') from None
    raise InputError(
        f"a {what} holds at most {limits.PROBLEM_FILE_BYTES} bytes; put the data in its own file"
    )


def problem_options(table: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Arguments for Problem from the keys of a file, or from those that a claim overrides."""
    options: dict[str, Any] = {}
    for key, given in table.items():
        if key not in KEYS:
            raise InputError(f"unknown key {quoted(key)}; {suggestion(key, (*KEYS, 'claim'))}")
        name = KEYS[key]
        if name in options:
            raise InputError(f"{name} and no-{name} say the same thing; keep one")
        if key.startswith("no-") and isinstance(given, bool):
            given = not given
        options[name] = _located(OPTIONS[name].kind, given, folder)
    return options


def _task(given: Any, folder: Path) -> Any:
    """An entry of `task`. A table is a Task if it has a spectrum, and otherwise maps labels to numbers."""
    if not isinstance(given, dict):
        return _located(Kind.SPEC, given, folder)
    unknown = [key for key in given if key not in _TASK_KEYS]
    is_counts = all(isinstance(entry, int | Decimal) for entry in given.values())
    if unknown and ("spectrum" not in given or is_counts):
        return given
    if unknown or "spectrum" not in given:
        wrong = f"the key {quoted(unknown[0])} is unknown" if unknown else "the spectrum is missing"
        raise InputError(f"in a table of task, {wrong}; give a spectrum, and any of n, w and sigma2")
    return Task(**{key: _located(OPTIONS[key].kind, entry, folder) for key, entry in given.items()})


def _located(kind: Kind, given: Any, folder: Path) -> Any:
    """A value of this kind, with its paths made relative to `folder`. Problem refuses a malformed one.

    A SPEC is the text of a vector, such as "powerlaw:2" or "counts.csv". The other kinds are lists.
    """
    if kind is Kind.SPEC and isinstance(given, str):
        return InFolder(given, folder)
    if kind is Kind.SPECS:
        several = isinstance(given, list) and all(isinstance(spec, str | list | dict) for spec in given)
        return [_task(task, folder) for task in (given if several else [given])]
    if kind in (Kind.FILES, Kind.FILE_PAIR) and isinstance(given, list):
        return [files.path_from(folder, str(name)) for name in given]
    if kind is Kind.FILE_PAIRS and isinstance(given, list):
        return [_located(Kind.FILE_PAIR, pair, folder) for pair in given]
    return given
