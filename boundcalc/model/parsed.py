"""A problem as it was written: expression trees and columns of data, with the defaults filled in.

option_reader.py makes a `Parsed` from the options. Nothing is worked out in it yet. Names such as n are still
unbound, so that resolution.py can give them numbers for `risk`, symbols for `formula`, or series for `rate`.

Each value is wrapped in a `Given`, which remembers its option and its text for messages. A scalar is an
`Expression`, a vector is a `Spec` such as powerlaw:2 or a file's column, and Σ is a `Regulariser` such as
topk:10. The *knobs* are the learners' numeric settings: the ridge, the strength, the decay and the average.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeAlias, TypeVar, cast

import numpy as np

from boundcalc.errors import InputError, blaming, require_choice
from boundcalc.language.parser import parse
from boundcalc.language.tree import Expression
from boundcalc.language.values import value, whole_number
from boundcalc.model.options import OPTIONS
from boundcalc.model.sigma import (
    Readers,
    Regulariser,
)
from boundcalc.model.specs import Family, Formula, Item, Items, Reverse, Spec
from boundcalc.numerics.reals import Real

if TYPE_CHECKING:
    from boundcalc.model.matrices import Matrices

T = TypeVar("T")
Change: TypeAlias = Callable[[Expression], Expression]

DEFAULTS = {name: option.default for name, option in OPTIONS.items() if option.default}
DESIGNS = ("onehot", "gaussian")
MEMORY_OPTIONS = {"projection": "project", "replay": "replay"}
"""The learners that are asked for with a size, and their options."""
KNOBS = ("ridge", "strength", "decay", "average")
BEST = "best"
_LONGEST_INTEGER = 10**900  # Python refuses to write a far longer integer as text


class Given(NamedTuple, Generic[T]):
    """A parsed option, with what is needed to speak of it."""

    option: str
    text: str
    value: T
    default: bool = False


class InFolder(NamedTuple):
    """A SPEC or REG from a problem file, whose paths are relative to that file."""

    text: str
    folder: Path


class ParsedTask(NamedTuple):
    """One task as it was given. None stands for task 1's value, which is itself never None."""

    spectrum: Given[Spec]
    n: Given[Expression] | None = None
    w: Given[Spec] | None = None
    sigma2: Given[Expression] | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Parsed:
    """Every option, read but not yet worked out. resolution.py turns it into numbers, symbols or rates."""

    tasks: tuple[ParsedTask, ...]
    alpha: Given[Expression]
    d: Given[Expression | None] | None
    """None if it follows from the spectra; a value of None is an infinite d."""
    reg: Given[Regulariser]
    design: str
    normalize: bool
    digits: int | None
    cycle: Given[Expression] | None = None
    """How often the list of tasks comes round."""
    knobs: Mapping[str, Given[Expression]] = field(default_factory=dict)
    """Those of `KNOBS` that were given. A value may be the word `BEST`."""
    memories: Mapping[str, Given[Expression]] = field(default_factory=dict)
    """The sizes of --project and --replay, by the learner's name."""
    labels: Sequence[str] | None = None
    notes: tuple[str, ...] = ()
    matrices: "Matrices | None" = None
    """The matrices of --features or --covariances, if the spectra come from them."""
    resample: bool = False
    """Whether the inputs are the real rows of the features, drawn with replacement."""
    lacks_design: bool = False
    """Whether matrices that are not one-hot came without a design. `as_sampled` must then choose one."""

    @property
    def inputs(self) -> str:
        """onehot, gaussian or resampled."""
        return "resampled" if self.resample else self.design

    @property
    def known(self) -> dict[str, Real]:
        """The names that a size or a range may use."""
        return {"n": value(self.n.value, {})}

    @property
    def n(self) -> Given[Expression]:
        """Task 1's. So are `w` and `sigma2`."""
        return cast(Given[Expression], self.tasks[0].n)

    @property
    def w(self) -> Given[Spec]:
        return cast(Given[Spec], self.tasks[0].w)

    @property
    def sigma2(self) -> Given[Expression]:
        return cast(Given[Expression], self.tasks[0].sigma2)

    @property
    def spectra(self) -> list[Given[Spec]]:
        return [task.spectrum for task in self.tasks]

    @property
    def signals(self) -> list[Given[Spec]]:
        """Each w* that was given, once."""
        return list({id(task.w): task.w for task in self.tasks if task.w}.values())

    @property
    def tasks_differ(self) -> bool:
        """Whether some task was given a w* or a σ² of its own."""
        return any(task.w or task.sigma2 for task in self.tasks[1:])

    @property
    def extras(self) -> dict[str, str]:
        """By name, the text of each knob that was given, and of the cycle."""
        given = {"cycle": self.cycle, **self.knobs}
        return {name: option.text for name, option in given.items() if option}

    @property
    def own_settings(self) -> dict[str, str]:
        """The text of each n, w* and σ² in which a task differs from task 2, by a name such as n3."""
        first, second, *later = self.tasks
        found = {}
        for place, task in enumerate(later, 3):
            for part, stem in (("n", "n"), ("w", "w"), ("sigma2", "noise")):
                if getattr(task, part) is not getattr(second, part):
                    found[f"{stem}{place}"] = self.with_alpha(getattr(task, part) or getattr(first, part))
        return found

    def with_first_task(self, **changes: Any) -> "Parsed":
        return replace(self, tasks=(self.tasks[0]._replace(**changes), *self.tasks[1:]))

    def with_each(self, part: str, change: Callable[[Any], Any]) -> "Parsed":
        """`change` applied, in order, to that part of each task. Tasks that share a value still do."""
        changed: dict[int, Any] = {id(None): None}
        for given in (getattr(task, part) for task in self.tasks):
            if id(given) not in changed:
                with blaming(given.option):
                    changed[id(given)] = given._replace(value=change(given.value))
        tasks = (task._replace(**{part: changed[id(getattr(task, part))]}) for task in self.tasks)
        return replace(self, tasks=tuple(tasks))

    def with_alpha(self, given: Given[Spec]) -> str:
        """The text of an option, in which a bare powerlaw or logpower gets its exponent."""
        bare = isinstance(given.value, Family) and given.value.bare
        return f"{given.text}:{self.alpha.text}" if bare else given.text


def number(option: str, given: Any) -> Given[Expression]:
    """A scalar option, from text or from a Python or NumPy number."""
    if given is None and option[2:] in DEFAULTS:
        return number(option, DEFAULTS[option[2:]])._replace(default=True)
    with blaming(option):
        if isinstance(given, bool) or not isinstance(
            given, str | int | float | Fraction | Decimal | np.number
        ):
            raise InputError(f"expected a number, not {type(given).__name__}")
        if (
            isinstance(given, int | Fraction)
            and max(abs(given.numerator), given.denominator) > _LONGEST_INTEGER
        ):
            raise InputError("the number has too many digits; write it as text, such as '1e-2000'")
        text = str(given).strip()
        return Given(option, text, given if type(given) is Fraction else parse(text))


def check_design(design: Any) -> None:
    require_choice("design", design, DESIGNS)


def count_option(option: str, given: Any, least: int, most: int) -> int:
    """A whole number that does not depend on n."""
    with blaming(option):
        return whole_number(number(option, given).value, {}, least, most)


def with_specs(parsed: Parsed, change: Callable[[Spec], Spec]) -> Parsed:
    """`change` applied to the spectra, to w* and to a diagonal Σ, in that order."""
    return replace(
        parsed.with_each("spectrum", change).with_each("w", change),
        reg=parsed.reg._replace(value=parsed.reg.value.mapped(Readers(vector=change))),
    )


def rewritten(parsed: Parsed, value: Change, count: Change | None = None) -> Parsed:
    """`value` applied to every expression of the tasks and learners; or `count` to the whole numbers."""
    whole = count or value

    def spec(old: Spec) -> Spec:
        if isinstance(old, Family):
            return replace(old, parameter=(whole if old.name == "uniform" else value)(old.parameter))
        if isinstance(old, Items):
            return Items(tuple(Item(value(x), None if m is None else whole(m)) for x, m in old.items))
        if isinstance(old, Formula):
            return Formula(value(old.expression))
        return Reverse(whole(old.count)) if isinstance(old, Reverse) and old.count is not None else old

    parsed = with_specs(parsed, spec)
    reg = parsed.reg.value.mapped(Readers(whole=lambda size, *_: whole(size), real=value))
    return replace(
        parsed.with_each("n", whole).with_each("sigma2", value),
        d=_changed(parsed.d, whole),
        cycle=_changed(parsed.cycle, whole),
        knobs={name: x if x.value == BEST else _changed(x, value) for name, x in parsed.knobs.items()},
        reg=parsed.reg._replace(value=reg),
        memories={name: _changed(given, whole) for name, given in parsed.memories.items()},
    )


def expressions(parsed: Parsed) -> list[Expression]:
    found: list[Expression] = []

    def note(expression: Expression) -> Expression:
        found.append(expression)
        return expression

    rewritten(parsed, note)
    return found


def _changed(given: Given[Any] | None, change: Callable[[Any], Any]) -> Any:
    return given if given is None or given.value is None else given._replace(value=change(given.value))
