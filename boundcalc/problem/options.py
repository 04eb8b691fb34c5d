"""The options of a problem, as they are given."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from decimal import Decimal
from fractions import Fraction
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from boundcalc.errors import InputError, quoted, suggestion
from boundcalc.problem.parsed import uses_alpha

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
else:
    ArrayLike = np.ndarray  # numpy.typing is slow to import

NumberLike: TypeAlias = str | int | float | Fraction | Decimal | np.integer[Any] | np.floating[Any]
SpecLike: TypeAlias = (
    NumberLike | os.PathLike[str] | Sequence[NumberLike] | Mapping[str, NumberLike] | ArrayLike
)
MatrixLike: TypeAlias = str | os.PathLike[str] | ArrayLike

_REGULARISER_OPTIONS = ("reg", "k", "gamma")


@dataclass(frozen=True, eq=False, repr=False)
class ProblemOptions:
    spectrum: SpecLike | None = None
    spectrum2: SpecLike | None = None
    _: KW_ONLY
    alpha: NumberLike | None = None
    tasks: Sequence[SpecLike] = ()
    """The tasks after the second: spectra, or matrices beside `features` or `covariances`."""
    w: SpecLike | None = None
    n: NumberLike | None = None
    n2: NumberLike | None = None
    sigma2: NumberLike | None = None
    w2: SpecLike | None = None
    """w* of every task after the first."""
    noise2: NumberLike | None = None
    """σ² of every task after the first."""
    d: NumberLike | None = None
    reg: SpecLike | None = None
    """A REG string; anything else is the diagonal of Σ."""
    k: NumberLike | None = None
    gamma: NumberLike | None = None
    project: NumberLike | None = None
    """Also show projection, which freezes this many directions."""
    replay: NumberLike | None = None
    """Also show replay, which stores this many samples of each earlier task."""
    design: Literal["onehot", "gaussian"] | None = None
    normalize: bool = True
    digits: NumberLike | None = None
    labels: str | int | None = None
    features: Sequence[MatrixLike] | None = None
    covariances: Sequence[MatrixLike] | None = None
    targets: Sequence[MatrixLike] | None = None
    """The real labels of each feature matrix, in place of `w` and `sigma2`."""


OPTIONS = tuple(option.name for option in dataclasses.fields(ProblemOptions))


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
