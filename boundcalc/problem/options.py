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
    """The fields of `Problem`, which documents them. The reader of problem files needs their names."""

    spectrum: SpecLike | None = None
    spectrum2: SpecLike | None = None
    _: KW_ONLY
    alpha: NumberLike | None = None
    tasks: Sequence[SpecLike] = ()
    w: SpecLike | None = None
    n: NumberLike | None = None
    n2: NumberLike | None = None
    sigma2: NumberLike | None = None
    w2: SpecLike | None = None
    noise2: NumberLike | None = None
    d: NumberLike | None = None
    reg: SpecLike | None = None
    k: NumberLike | None = None
    gamma: NumberLike | None = None
    project: NumberLike | None = None
    replay: NumberLike | None = None
    design: Literal["onehot", "gaussian"] | None = None
    normalize: bool = True
    digits: NumberLike | None = None
    labels: str | int | None = None
    features: Sequence[MatrixLike] | None = None
    covariances: Sequence[MatrixLike] | None = None
    targets: Sequence[MatrixLike] | None = None
    test: Sequence[Sequence[MatrixLike]] | None = None
    ridge: NumberLike | None = None
    regress: bool = False
    drop: str | int | Sequence[str | int] = ()
    keep: str | int | Sequence[str | int] = ()
    header: bool | None = None


OPTIONS = tuple(option.name for option in dataclasses.fields(ProblemOptions))


def merged(options: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`changes` laid over `options`, dropping what they displace."""
    if unknown := [name for name in changes if name not in OPTIONS]:
        raise InputError(f"unknown option {quoted(unknown[0])}; {suggestion(unknown[0], OPTIONS)}")
    new_sigma = any(changes.get(name) is not None for name in _REGULARISER_OPTIONS)
    result = {**options, **dict.fromkeys(_REGULARISER_OPTIONS if new_sigma else ()), **changes}
    if "alpha" not in changes and uses_alpha(options) and not uses_alpha(result):
        result["alpha"] = None
    return result
