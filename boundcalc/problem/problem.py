"""The frozen Problem: the options as they were given."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from boundcalc.errors import InputError, quoted, suggestion
from boundcalc.problem.parsed import Loaded, Parsed, parse_problem, uses_alpha

NumberLike: TypeAlias = str | int | float | Fraction | Decimal | np.integer[Any] | np.floating[Any]
SpecLike: TypeAlias = (
    NumberLike | os.PathLike[str] | Sequence[NumberLike] | Mapping[str, NumberLike] | NDArray[Any]
)
MatrixLike: TypeAlias = str | os.PathLike[str] | NDArray[Any]

_REGULARISER_OPTIONS = ("reg", "k", "gamma")


@dataclass(frozen=True, eq=False, repr=False)
class Problem:
    """Tasks, sample size, noise and regulariser; each field means what the option of that name does.

    A string is read as on the command line. A Python float is the decimal that it prints as, and a
    NumPy array its exact binary values. A mapping from label to value is like a labelled file.
    None is the default. Files and arrays are read, and the syntax is checked, on construction.
    """

    spectrum: SpecLike | None = None
    spectrum2: SpecLike | None = None
    _: KW_ONLY
    alpha: NumberLike | None = None
    tasks: Sequence[SpecLike] = ()
    """The tasks after the second."""
    w: SpecLike | None = None
    n: NumberLike | None = None
    n2: NumberLike | None = None
    sigma2: NumberLike | None = None
    d: NumberLike | None = None
    reg: SpecLike | None = None
    """A REG string; anything else is the diagonal of Σ."""
    k: NumberLike | None = None
    gamma: NumberLike | None = None
    design: Literal["onehot", "gaussian"] | None = None
    normalize: bool = True
    digits: NumberLike | None = None
    labels: str | int | None = None
    features: Sequence[MatrixLike] | None = None
    covariances: Sequence[MatrixLike] | None = None
    _loaded: Loaded = field(default_factory=Loaded)
    _parsed: Parsed = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_parsed", parse_problem(self._options(), self._loaded))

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


OPTIONS = tuple(option.name for option in dataclasses.fields(Problem) if not option.name.startswith("_"))


def merged(options: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`changes` laid over `options`, dropping what they displace."""
    for name in changes.keys() - set(OPTIONS):
        raise InputError(f"unknown option {quoted(name)}; {suggestion(name, OPTIONS)}")
    displaced = (
        _REGULARISER_OPTIONS if any(changes.get(name) is not None for name in _REGULARISER_OPTIONS) else ()
    )
    result = {**options, **dict.fromkeys(displaced), **changes}
    if "alpha" not in changes and uses_alpha(options) and not uses_alpha(result):
        result["alpha"] = None
    return result


def parsed(problem: Problem) -> Parsed:
    """The package's view of a Problem; not part of the public API."""
    if not isinstance(problem, Problem):
        raise InputError(f"expected a Problem, not {type(problem).__name__}; build one with Problem(...)")
    return problem._parsed
