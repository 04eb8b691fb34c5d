"""The frozen Problem: the options as they were given, which every command takes.

Making one reads its files and checks its syntax, so that a fault shows at once. What that gives is kept
beside the options: a `Parsed`, with spectra and w*, or for real labels (--targets) a `Labelled`, with rows of
data. A copy shares the files that were read, so a sweep reads each only once.
"""

import dataclasses
import os
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from boundcalc.errors import InputError, quoted, suggestion
from boundcalc.model.option_reader import Loaded, parse_problem, uses_alpha
from boundcalc.model.options import OPTIONS, SIGMA_RULES, NumberLike, ProblemOptions
from boundcalc.model.parsed import Parsed

if TYPE_CHECKING:
    from boundcalc.model.labelled import Labelled

__all__ = ["NumberLike", "Problem", "labelled", "merged", "parsed"]


@dataclass(frozen=True, eq=False, repr=False)
class Problem(ProblemOptions):
    __doc__ = ProblemOptions.__doc__

    _: KW_ONLY
    _loaded: Loaded = field(default_factory=Loaded)
    _resample: bool = False  # whether a simulation draws real rows of the features, and not Gaussian ones
    _parsed: "Parsed | Labelled" = field(init=False)

    def __post_init__(self) -> None:
        if self.targets is None:
            object.__setattr__(self, "_parsed", parse_problem(self._options(), self._loaded, self._resample))
            return
        from boundcalc.model.labelled import parse_labelled

        object.__setattr__(self, "_parsed", parse_labelled(self._options(), self._loaded))

    def _options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in OPTIONS}

    def replace(self, **changes: Any) -> "Problem":
        """A copy with other options. One of reg, k and gamma displaces the other two."""
        return dataclasses.replace(self, **merged(self._options(), changes))

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], **changes: Any) -> "Problem":
        """Read a TOML problem file; `changes` override its keys."""
        from boundcalc.model.problem_file import read_problem_file

        return cls(**merged(read_problem_file(Path(path)).options, changes))

    def __repr__(self) -> str:
        given = (
            f"{name}={value!r}" for name, value in self._options().items() if value is not OPTIONS[name].unset
        )
        return f"Problem({', '.join(given)})"


def merged(options: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`changes` laid over `options`, dropping what they displace.

    A new rule for Σ displaces the old one. `alpha` goes when the last bare powerlaw that used it goes.
    """
    if unknown := [name for name in changes if name not in OPTIONS]:
        raise InputError(f"unknown option {quoted(unknown[0])}; {suggestion(unknown[0], OPTIONS)}")
    new_sigma = any(changes.get(name) is not None for name in SIGMA_RULES)
    result = {**options, **dict.fromkeys(SIGMA_RULES if new_sigma else ()), **changes}
    if "alpha" not in changes and uses_alpha(options) and not uses_alpha(result):
        result["alpha"] = None
    return result


def parsed(problem: Problem) -> Parsed:
    """The package's view of a Problem; not part of the public API."""
    if not isinstance(problem, Problem):
        raise InputError(f"expected a Problem, not {type(problem).__name__}; build one with Problem(...)")
    if not isinstance(problem._parsed, Parsed):
        raise InputError(
            "no formula covers real labels; measure their risk with `boundcalc plan`, `simulate` or `sweep`",
            option="--targets",
        )
    return problem._parsed


def labelled(problem: Problem) -> "Labelled | None":
    """The package's view of a Problem with real labels; None for any other."""
    if isinstance(problem, Problem) and not isinstance(problem._parsed, Parsed):
        return problem._parsed
    return None
