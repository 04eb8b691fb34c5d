"""The frozen Problem: the options as they were given."""

import dataclasses
import os
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any

from boundcalc.errors import InputError
from boundcalc.problem.options import OPTIONS, NumberLike, ProblemOptions, merged
from boundcalc.problem.parsed import Loaded, Parsed, parse_problem

__all__ = ["NumberLike", "Problem", "merged", "parsed"]


@dataclass(frozen=True, eq=False, repr=False)
class Problem(ProblemOptions):
    """Tasks, sample size, noise and regulariser; each field means what the option of that name does.

    A string is read as on the command line. A Python float is the decimal that it prints as, and a
    NumPy array its exact binary values. A mapping from label to value is like a labelled file.
    None is the default. Files and arrays are read, and the syntax is checked, on construction.
    """

    _: KW_ONLY
    _loaded: Loaded = field(default_factory=Loaded)
    _resample: bool = False
    _parsed: Parsed = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_parsed", parse_problem(self._options(), self._loaded, self._resample))

    def _options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in OPTIONS}

    def replace(self, **changes: Any) -> "Problem":
        """A copy with other options. One of reg, k and gamma displaces the other two."""
        return dataclasses.replace(self, **merged(self._options(), changes))

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], **changes: Any) -> "Problem":
        """Read a TOML problem file; `changes` override its keys."""
        from boundcalc.problem.problem_file import read_problem_file

        return cls(**merged(read_problem_file(Path(path)).options, changes))

    def __repr__(self) -> str:
        defaults = {option.name: option.default for option in dataclasses.fields(self)}
        given = (
            f"{name}={value!r}" for name, value in self._options().items() if value is not defaults[name]
        )
        return f"Problem({', '.join(given)})"


def parsed(problem: Problem) -> Parsed:
    """The package's view of a Problem; not part of the public API."""
    if not isinstance(problem, Problem):
        raise InputError(f"expected a Problem, not {type(problem).__name__}; build one with Problem(...)")
    return problem._parsed
