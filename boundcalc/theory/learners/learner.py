"""What a learner is made of."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from boundcalc.numerics.vectors import Selection, Size
from boundcalc.problem.instance import Instance
from boundcalc.problem.resolution import Regulariser
from boundcalc.theory.exact import Formula, Parts


class Top(NamedTuple):
    """The `size` largest entries of the sum of the spectra before `task`."""

    task: int
    size: Any


class Frequent(NamedTuple):
    """Where the sum of the spectra before `task` is at least 1/n."""

    task: int


class Positive(NamedTuple):
    """Where the given γ is not 0."""


class Gainful(NamedTuple):
    """The coordinates that gain most from their best γ; theory/best.py finds them."""


SetRule: TypeAlias = Top | Frequent | Positive | Gainful
"""A set of coordinates, described so that numbers, symbols and rates can each work it out."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Learner(Parts):
    """A way to learn the tasks: its exact one-hot risk as two terms, and what it stores."""

    name: str
    """Its key in JSON, and its name in a statement."""
    title: str
    memory: Callable[[Instance, Mapping[str, Selection]], Size | Formula | None]
    """How much it stores, from the problem and its `sets`: a formula if random, None for all the data."""
    sets: Callable[[int, Regulariser, Mapping[str, Any]], Mapping[str, SetRule]] = lambda *_: {}
    """By name, the sets that its terms branch on, given the number of tasks, Σ and the memory sizes."""
    option: str | None = None
    """The option that asks for it and gives its size, if it is not always shown."""
