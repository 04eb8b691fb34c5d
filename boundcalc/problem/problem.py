"""The frozen Problem: the options as they were given."""

import dataclasses
import os
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from boundcalc.errors import InputError
from boundcalc.problem.options import OPTIONS, NumberLike, ProblemOptions, merged
from boundcalc.problem.parsed import Loaded, Parsed, parse_problem

if TYPE_CHECKING:
    from boundcalc.problem.labelled import Labelled

__all__ = ["NumberLike", "Problem", "labelled", "merged", "parsed"]


@dataclass(frozen=True, eq=False, repr=False)
class Problem(ProblemOptions):
    """Tasks, sample size, noise and regulariser; each field means what the option of that name does.

    A string is read as on the command line (docs/problems.md). A Python float is the decimal that it prints
    as, and a NumPy array its exact binary values. A mapping from label to value is like a labelled file.
    None is the default. Files and arrays are read, and the syntax is checked, on construction.

    Args:
        spectrum: μ, the eigenvalues of G: a family such as "powerlaw", a formula in i, a list or a file.
        spectrum2: λ, those of H. By default "reverse:15", which is μ with its 15 largest entries reversed.
        alpha: The exponent of a bare "powerlaw" or "logpower". By default 2.
        tasks: The tasks after the second: spectra, or matrices beside `features` or `covariances`.
        w: w*. By default "1/i".
        n: The samples of each task. By default 1000, and with `targets` four fifths of the fewest rows.
        sigma2: σ², the variance of the label noise. By default 1.
        n2, w2, noise2: n, w* and σ² of every task after the first, if they differ.
        d: The dimension, or "inf". By default that of the longest spectrum.
        reg: The rule for Σ, by default "head" (Corollary 6). Anything but a string is the diagonal of Σ.
        k, gamma: Short for the rules "topk:K" and "l2:GAMMA".
        project: Also show projection, which freezes this many directions.
        replay: Also show replay, which stores this many samples of each earlier task.
        design: "onehot" or "gaussian" inputs.
        normalize: Whether a one-hot spectrum that sums to more than 1 is scaled to 1.
        digits: Significant digits, proved where possible. By default results are doubles.
        labels: The column of the files that has the labels.
        features, covariances: One matrix for each task, in place of the spectra.
        targets: The real labels of each feature matrix, in place of `w` and `sigma2`.
        test: With `targets`, a pair of held-out features and labels for each task.
        ridge: With `targets`, the ridge ρ of every fit. By default "auto", which chooses it by leave-one-out.
        regress: Whether targets that are whole numbers are quantities. By default they are classes.
        drop: The columns to leave out of the features and the targets, by name or by number from 1.
        keep: The columns that are data, although they look like ids or like a copy of the label.
        header: Whether the first line of a table is its header. It decides only where that is ambiguous.

    >>> Problem("powerlaw", n=100, k=5).replace(gamma=0.1)
    Problem(spectrum='powerlaw', n=100, gamma=0.1)
    """

    _: KW_ONLY
    _loaded: Loaded = field(default_factory=Loaded)
    _resample: bool = False
    _parsed: "Parsed | Labelled" = field(init=False)

    def __post_init__(self) -> None:
        if self.targets is None:
            object.__setattr__(self, "_parsed", parse_problem(self._options(), self._loaded, self._resample))
            return
        from boundcalc.problem.labelled import parse_labelled

        object.__setattr__(self, "_parsed", parse_labelled(self._options(), self._loaded))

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
    if not isinstance(problem._parsed, Parsed):
        raise InputError(
            "--targets: no formula covers real labels; "
            "measure their risk with `boundcalc plan`, `simulate` or `sweep`"
        )
    return problem._parsed


def labelled(problem: Problem) -> "Labelled | None":
    """The package's view of a Problem with real labels; None for any other."""
    if isinstance(problem, Problem) and not isinstance(problem._parsed, Parsed):
        return problem._parsed
    return None
