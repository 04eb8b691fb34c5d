"""From parsed options to tasks: the one procedure, for any kind of number.

`risk` runs it on exact numbers, `formula` on symbols and `rate` on series in n. Each supplies its `Numbers`.

A `Parsed` holds the options as unevaluated text, each in a `Given`. Resolving it evaluates them, scales a
one-hot spectrum to sum to at most 1, and gives every task its own n, w* and σ². A `Spec` is a vector as it
was written. The spec `Reverse` means task 1's spectrum, with its largest entries in reverse order, as in the
paper's experiments.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, Generic, NamedTuple, TypeVar, cast

from boundcalc import limits
from boundcalc.errors import InputError, blaming, mention
from boundcalc.language.tree import Expression
from boundcalc.language.values import whole_number
from boundcalc.model.parsed import BEST, Given, Parsed
from boundcalc.model.sigma import Best, Explicit, Readers, Regulariser
from boundcalc.model.specs import Reverse, Spec

C = TypeVar("C")
"""A count, such as n or k."""
R = TypeVar("R")
"""A real number, such as σ²."""
V = TypeVar("V")
"""A vector, such as μ or w*."""

OUTSIDE_UNIT_RANGE = "give a number from 0 to 1, or the word best"
NEUTRAL = {"ridge": Fraction(0), "strength": Fraction(1), "decay": Fraction(1)}
"""The value of a knob that leaves a learner as the paper has it."""


@dataclass(frozen=True, eq=False, repr=False)
class ResolvedTask(Generic[C, R, V]):
    """One task's spectrum, sample size, w* and σ². A w* or σ² equal to task 1's or 2's is that object."""

    spectrum: V
    """The eigenvalues (μ for task 1, λ for task 2), after any scaling."""
    total: R
    """The sum of `spectrum`."""
    divided_by: R | None
    samples: C
    w: V
    sigma2: R


class Knobs(NamedTuple):
    """What people turn on the paper's learners (docs/model.md). None leaves a learner as the paper has it."""

    ridge: Any = None
    """ρ: every fit, the first included, has the further penalty ρ‖w − w_before‖²."""
    strength: Any = None
    """c, by which Σ is multiplied."""
    decay: Any = None
    """r, by which an earlier task's part of Σ is multiplied for every task since, as in online EWC."""
    average: Any = None
    """η: the share of the way to each later fit that an averaging learner moves."""

    @property
    def given(self) -> list[str]:
        return [name for name, value in self._asdict().items() if value is not None]


@dataclass(frozen=True, eq=False, repr=False)
class Resolved(Generic[C, R, V]):
    """A problem with every value worked out, checked and scaled. `n`, `w` and `sigma2` are task 1's."""

    parsed: Parsed
    tasks: tuple[ResolvedTask[C, R, V], ...]
    d: C | float
    reg: Regulariser
    memories: Mapping[str, C]
    """By name, the size of each learner that was asked for with one, such as M of replay."""
    warnings: tuple[str, ...] = ()
    rounds: int = 1
    """How often the tasks come round. `tasks` lists every visit, and the risk counts each task once."""
    knobs: Knobs = field(default_factory=Knobs)
    searched: tuple[str, ...] = ()
    """The knobs that were given as `best`. Once they are found, they are in `tuned`."""
    tuned: Mapping[str, Knobs] = field(default_factory=dict)
    """By name, the learners that have knobs of their own."""

    def knobs_of(self, learner: str) -> Knobs:
        return self.tuned.get(learner, self.knobs)

    @property
    def extras(self) -> list[str]:
        """The options in use that the paper's learners do not have. A back end must heed or refuse each."""
        turned = [*self.knobs.given, *self.searched]
        return [*turned, "cycle"] if self.rounds > 1 else turned

    @property
    def n(self) -> C:
        return self.tasks[0].samples

    @property
    def equal_samples(self) -> bool:
        return all(task.samples is self.n or task.samples == self.n for task in self.tasks)

    @property
    def samples(self) -> list[C]:
        return [task.samples for task in self.tasks]

    @property
    def w(self) -> V:
        return self.tasks[0].w

    @property
    def sigma2(self) -> R:
        return self.tasks[0].sigma2

    @property
    def signals_differ(self) -> bool:
        return any(task.w is not self.w for task in self.tasks)

    @property
    def noises_differ(self) -> bool:
        return any(task.sigma2 is not self.sigma2 for task in self.tasks)

    @property
    def later_tasks_differ(self) -> bool:
        """Whether the tasks after the first differ among themselves in n, w* or σ²."""
        second, *later = self.tasks[1:]
        return any(
            x.samples != second.samples or x.w is not second.w or x.sigma2 is not second.sigma2 for x in later
        )

    @property
    def tasks_differ(self) -> bool:
        """Whether some task has a w* or a σ² of its own, which the paper rules out."""
        return self.signals_differ or self.noises_differ

    def label(self, index: int) -> str | None:
        labels = self.parsed.labels
        return labels[index - 1] if labels is not None and index <= len(labels) else None


class Numbers(ABC, Generic[C, R, V]):
    """What `resolve_in` asks of a kind of number. A method raises InputError on a value that is not valid."""

    infinite: Any
    """What stands for an infinite d."""

    @abstractmethod
    def sample_size(self, expression: Expression) -> C:
        """Work out n, and remember it for the expressions that come after it."""

    @abstractmethod
    def count(self, expression: Expression, least: int, most: int = limits.DIMENSION) -> C: ...

    @abstractmethod
    def not_negative(self, expression: Expression) -> R: ...

    @abstractmethod
    def require_at_most(self, count: C, most: C, refusal: str) -> None: ...

    def share(self, expression: Expression) -> R:
        """A number from 0 to 1."""
        found: Any = self.not_negative(expression)
        self.require_at_most(found, self.count(Fraction(1), 1), OUTSIDE_UNIT_RANGE)
        return cast(R, found)

    @abstractmethod
    def length(self, spec: Spec) -> Any:
        """The number of entries of a list, a file or `uniform`; `infinite` for any other spec."""

    @abstractmethod
    def longest(self, lengths: Sequence[Any]) -> Any: ...

    @abstractmethod
    def vector(self, spec: Spec, d: Any, signed: bool) -> V:
        """The first d entries, which may be negative only if `signed`."""

    @abstractmethod
    def scaled(self, vector: V, task: int) -> tuple[V, R, R | None]:
        """A spectrum as its design uses it, its sum, and what it was divided by."""

    @abstractmethod
    def reversed_top(self, vector: V, count: C) -> V:
        """The vector with the order of its `count` largest entries reversed."""

    def alike(self, first: Any, later: Any) -> bool:
        """Whether two values of σ², or of w*, are surely the same."""
        return bool(first == later)


def resolve_in(numbers: Numbers[C, R, V], parsed: Parsed) -> Resolved[C, R, V]:
    """Work out n first, since the other options may use it; then d, the vectors, the memories and Σ."""

    def like_first(spec: Reverse) -> V:
        first = tasks[0].spectrum
        return first if spec.count is None else numbers.reversed_top(first, numbers.count(spec.count, 0))

    def diagonal(spec: Spec) -> V:
        return like_first(spec) if isinstance(spec, Reverse) else numbers.vector(spec, d, False)

    def regulariser(rule: Regulariser) -> Regulariser:
        if rule.size is None:
            raise InputError(f"it needs a size, as in {parsed.reg.text}:10")
        return rule.mapped(Readers(numbers.count, numbers.not_negative, diagonal))

    if parsed.lacks_design:  # it has matrices that are not one-hot, and names no design
        raise InputError(
            f"{parsed.spectra[0].option}: what you ask for needs an exact risk, and inputs that are not "
            "one-hot have none. Measure the risk with a plain `boundcalc risk` or `boundcalc plan`, or ask "
            f"about another problem: {mention('--design onehot')} keeps only the diagonals, and "
            f"{mention('--design gaussian')} the covariances"
        )
    n = _read(parsed.n, numbers.sample_size)
    samples = [
        n if task.n in (None, parsed.n) else _read(task.n, numbers.count, 1, limits.SAMPLES)
        for task in parsed.tasks
    ]
    noises = _shared_values(numbers, [task.sigma2 for task in parsed.tasks], numbers.not_negative)
    if parsed.d is None:
        written = [task for task in parsed.spectra if not isinstance(task.value, Reverse)]
        d = numbers.longest([_read(task, numbers.length) for task in written])
    else:
        d = numbers.infinite if parsed.d.value is None else _read(parsed.d, numbers.count, 1)
    signals = _shared_values(numbers, [task.w for task in parsed.tasks], lambda w: numbers.vector(w, d, True))

    tasks: list[ResolvedTask[C, R, V]] = []
    for place, given in enumerate(parsed.spectra):
        with blaming(given.option):
            if isinstance(given.value, Reverse):
                scaled = like_first(given.value), tasks[0].total, tasks[0].divided_by
            else:
                scaled = numbers.scaled(numbers.vector(given.value, d, False), place)
        tasks.append(ResolvedTask(*scaled, samples[place], signals[place], noises[place]))
    rounds = rounds_of(parsed)
    tasks *= rounds

    memories = {name: _read(given, numbers.count, 0) for name, given in parsed.memories.items()}
    if "replay" in memories:
        with blaming("--replay"):
            for place, task in enumerate(tasks[:-1], 1):
                refusal = f"it is more than the samples that task {place} has to store; give M of at most "
                numbers.require_at_most(memories["replay"], task.samples, refusal + "its n")
    reg = _read(parsed.reg, regulariser)
    knobs, searched = _knobs(numbers, parsed)
    if (knobs.decay is not None or "decay" in searched) and isinstance(reg, Explicit | Best):
        raise InputError(
            "this Σ is not made from the earlier tasks, so nothing can decay; use the top k or the head",
            option="--decay",
        )
    return Resolved(parsed, tuple(tasks), d, reg, memories, parsed.notes, rounds, knobs, searched)


def _read(given: Any, how: Callable[..., Any], *arguments: Any) -> Any:
    """how(the option's value, …), with the option named in any refusal."""
    with blaming(given.option):
        return how(given.value, *arguments)


def _shared_values(
    numbers: Numbers[Any, Any, Any], given: Sequence[Given[Any] | None], how: Callable[[Any], Any]
) -> list[Any]:
    """Each task's value. It is the very object of task 1 or task 2 if it is known to equal theirs."""
    first = _read(given[0], how)
    # What was read, by the identity of the option. None stands for task 1's.
    found, values = {id(None): first, id(given[0]): first}, [first]
    for option in given[1:]:
        if id(option) not in found:
            own = _read(option, how)
            found[id(option)] = next((x for x in values[:2] if numbers.alike(x, own)), own)
        values.append(found[id(option)])
    return values


def rounds_of(parsed: Parsed) -> int:
    """How often the tasks come round."""
    if parsed.cycle is None:
        return 1
    with blaming(parsed.cycle.option):
        rounds = whole_number(parsed.cycle.value, {}, 1, limits.DIMENSION)
        if rounds * len(parsed.tasks) > limits.TASKS:
            most = limits.TASKS // len(parsed.tasks)
            raise InputError(
                f"a problem has at most {limits.TASKS} tasks, counting every visit; give at most {most}"
            )
    return rounds


def _knobs(numbers: Numbers[Any, Any, Any], parsed: Parsed) -> tuple[Knobs, tuple[str, ...]]:
    """The values that are not neutral, and the names of the knobs that are to be searched for."""
    searched = tuple(name for name, given in parsed.knobs.items() if given.value == BEST)
    values = {}
    for name, given in parsed.knobs.items():
        if name not in searched:
            found = _read(given, numbers.share if name in ("decay", "average") else numbers.not_negative)
            if name not in NEUTRAL or not numbers.alike(found, numbers.not_negative(NEUTRAL[name])):
                values[name] = found
    return Knobs(**values), searched
