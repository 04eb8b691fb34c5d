"""How a problem was understood, for the header of a table and the `problem` of JSON."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from boundcalc.language.values import value, whole_number
from boundcalc.markup import Math, Prose, joined
from boundcalc.numerics.reals import compare
from boundcalc.numerics.vectors import Size
from boundcalc.output.numbers import TABLE_DIGITS, Number, brief, number, written
from boundcalc.problem.instance import ExactTask, Instance
from boundcalc.problem.parsed import BEST, KNOBS, Given
from boundcalc.problem.specs import Data, Family, Formula, Reverse, Spec
from boundcalc.theory.model import Model

_FAMILY_NAMES = {"powerlaw": "power law α = ", "logpower": "log-power α = ", "geometric": "geometric r = "}
_LONGEST_TEXT = 60
_LONGEST_ALIGNED = 70  # the sizes of J and K line up only after lines that leave room for them
_ANOTHER_PROBLEM = (
    "These figures describe another problem: the one-hot one with the same diagonals as your matrices. "
    "For the risk on the matrices themselves, drop --design onehot."
)


@dataclass(frozen=True)
class TaskSummary:
    spec: str
    description: str
    total: Number
    """The sum of the spectrum as it is used."""
    divided_by: Number | None
    head_size: int | None
    """The size of the paper's index set: |J| for task 1, |K| for task 2."""
    n: int
    w: str
    sigma2: Number


@dataclass(frozen=True, kw_only=True)
class MatrixSummary:
    """A summary of --features or --covariances, as `kind` says."""

    kind: str
    columns: int
    ranks: tuple[int, ...]
    commutator: float
    """‖GH − HG‖/(√2 ‖G‖ ‖H‖) in the Frobenius norm: from 0 to 1."""
    off_diagonal: float
    """The larger of the shares of G and of H, in that norm, that the spectra leave out."""
    commute: bool
    one_hot: bool | None
    """Whether the inputs are one-hot. None where covariances cannot tell."""
    w_basis: str
    """What the entries of w* stand for: the matrices' `columns`, or the directions of the `eigenbasis`."""


@dataclass(frozen=True, kw_only=True)
class ProblemSummary:
    design: str
    spectrum: str
    spectrum2: str
    tasks: tuple[TaskSummary, ...]
    w: str
    n: int
    n2: int
    sigma2: Number
    d: int | None
    """The dimension; None if it is infinite."""
    reg: str
    """The rule for Σ, as --reg would take it."""
    reg_description: str
    normalize: bool
    digits: int | None
    matrices: MatrixSummary | None = None
    w2: str | None = None
    """None unless the later tasks have a w* of their own; likewise their σ²."""
    noise2: Number | None = None
    project: int | None = None
    replay: int | None = None
    cycle: int = 1
    ridge: Number | str = 0.0
    """Like the next three, a number or the word best."""
    strength: Number | str = 1.0
    decay: Number | str = 1.0
    average: Number | str | None = None
    targets: None = None
    """Like `classes`, a key of the JSON that only results on real labels fill."""
    classes: None = None
    _resampled: bool = False


def summarize(instance: Instance, head_sizes: Sequence[Size | None] = ()) -> ProblemSummary:
    parsed = instance.parsed
    sizes = [*head_sizes, *[None] * (len(instance.tasks) - len(head_sizes))]
    tasks = tuple(
        TaskSummary(
            parsed.with_alpha(given.spectrum),
            _described(given.spectrum, task, instance),
            number(task.total),
            None if task.divided_by is None else number(task.divided_by),
            None if size is None else int(size),
            task.samples,
            parsed.with_alpha(given.w or parsed.w),
            number(task.sigma2),
        )
        for given, task, size in zip(parsed.tasks, instance.tasks, sizes, strict=False)
    )
    reg, description = _regulariser(instance)
    second = instance.tasks[1]
    knobs: dict[str, Any] = {name: number(getattr(instance.knobs, name)) for name in instance.knobs.given}
    knobs |= dict.fromkeys(instance.searched, BEST)
    return ProblemSummary(
        design=parsed.design,
        spectrum=tasks[0].spec,
        spectrum2=tasks[1].spec,
        tasks=tasks,
        w=parsed.with_alpha(parsed.w),
        n=instance.n,
        n2=instance.samples[1],
        sigma2=number(instance.sigma2),
        d=None if instance.d == math.inf else int(instance.d),
        reg=reg,
        reg_description=description,
        normalize=parsed.normalize,
        digits=parsed.digits,
        matrices=_matrices(instance),
        w2=None if second.w is instance.w else tasks[1].w,
        noise2=None if second.sigma2 is instance.sigma2 else tasks[1].sigma2,
        project=instance.memories.get("projection"),
        replay=instance.memories.get("replay"),
        cycle=instance.rounds,
        **knobs,
        _resampled=parsed.resample,
    )


def _matrices(instance: Instance) -> MatrixSummary | None:
    if (matrices := instance.parsed.matrices) is None:
        return None
    return MatrixSummary(
        kind=matrices.kind,
        columns=matrices.basis.shape[1],
        ranks=tuple(matrices.ranks),
        commutator=matrices.commutator,
        off_diagonal=matrices.off_diagonal,
        commute=matrices.commute,
        one_hot=matrices.one_hot,
        w_basis="columns" if isinstance(instance.parsed.w.value, Data) else "eigenbasis",
    )


def _matrix_lines(problem: ProblemSummary, matrices: MatrixSummary) -> list[str]:
    basis = "the common eigenbasis" if matrices.commute else "the eigenbasis of G"
    answers = {True: "yes", False: "no", None: "unknown"}
    lines = [
        f"Basis   {basis}; w* is read {'by column' if matrices.w_basis == 'columns' else 'in it'}",
        f"G and H commute: {answers[matrices.commute]} (distance {matrices.commutator:.2g}, "
        f"off the diagonal {matrices.off_diagonal:.2g})   one-hot inputs: {answers[matrices.one_hot]}",
    ]
    if problem.design == "onehot" and matrices.one_hot is False:
        lines.append(_ANOTHER_PROBLEM)
    return lines


def header_lines(problem: ProblemSummary, *, with_sigma: bool = True, with_design: bool = True) -> list[str]:
    lines: list[str] = [
        Prose(f"Task {place}  ", task.description) for place, task in enumerate(problem.tasks, 1)
    ]
    second = problem.tasks[1]
    for place, task in enumerate(problem.tasks[2:], 2):
        if (task.n, task.w, task.sigma2) != (second.n, second.w, second.sigma2):
            own_values = [Math(f"n = {brief(task.n)}"), Math(f"σ² = {brief(task.sigma2)}"), _signal(task.w)]
            lines[place] = joined("   ", [lines[place], *own_values])
    width = max(map(len, lines[:2]))
    for place, (name, task) in enumerate(zip("JK", problem.tasks, strict=False)):
        if task.head_size is not None:
            padding = " " * (width - len(lines[place]) if width < _LONGEST_ALIGNED else 0)
            lines[place] = Prose(lines[place], f"{padding}   ", Math(f"|{name}| = {task.head_size}"))
    settings: list[str] = [Math(f"n = {brief(problem.n)}")]
    if problem.n2 != problem.n:
        settings.append(Math(f"n2 = {brief(problem.n2)}"))
    settings += [Math(f"σ² = {brief(problem.sigma2)}"), _signal(problem.w)]
    if with_sigma:
        settings.append(f"Σ = {problem.reg_description}")
    for name in ("cycle", *KNOBS):
        if (value := getattr(problem, name)) != getattr(ProblemSummary, name):
            settings.append(f"{name} = {value if value == BEST else brief(value)}")
    if with_design and problem.design == "gaussian" and not problem._resampled:
        settings.append("Gaussian design")
    own: list[str] = [] if problem.noise2 is None else [Math(f"σ² = {brief(problem.noise2)}")]
    if problem.w2 is not None:
        own.append(_signal(problem.w2))
    lines += [
        *(_matrix_lines(problem, problem.matrices) if problem.matrices else ()),
        joined("   ", settings),
    ]
    return [*lines, Prose("After task 1: ", joined("   ", own))] if own else lines


def _signal(text: str) -> Prose:
    """The setting of w*. Its value stays text, since it may be a file's name."""
    return Prose(Math("w*"), f" = {shortened(text)}")


def floor_lines(floor: Number, digits: int | None) -> list[str]:
    if not floor:
        return []
    value = written(floor, digits or TABLE_DIGITS)
    return [
        Prose(
            "Floor: ",
            Math(value),
            " is the risk of the best single model. Each risk above is the excess over it.",
        )
    ]


def shortened(text: str) -> str:
    """The text of a list, cut short after a whole entry if it is long."""
    if len(text) <= _LONGEST_TEXT or "," not in text[:_LONGEST_TEXT]:
        return text
    return text[: text.rindex(",", 0, _LONGEST_TEXT)] + ", …"


def _described(given: Given[Spec], task: ExactTask, instance: Instance) -> str:
    """One task in words, for the header of a table."""
    spec, known = given.value, {"n": Fraction(instance.n)}
    if isinstance(spec, Reverse):
        if spec.count is None:
            return "the same as task 1"
        count = whole_number(spec.count, known, 0, 10**100)
        which = (
            "all its entries" if count >= instance.tasks[0].spectrum.size else f"its {brief(count)} largest"
        )
        return f"task 1 with {which} reversed" + (" (default)" if given.default else "")
    if isinstance(spec, Family):
        parts = [
            f"uniform on {brief(int(task.spectrum.size))}"
            if spec.name == "uniform"
            else _FAMILY_NAMES[spec.name] + brief(value(spec.parameter, known))
        ]
    elif matrices := instance.parsed.matrices:
        rank = matrices.ranks[instance.tasks.index(task)]
        parts = [f"{matrices.kind} {given.text}, rank {rank} of {matrices.basis.shape[1]}"]
    elif isinstance(spec, Data):
        parts = [f"{given.text}, {'by position' if spec.column.labels is None else 'by label'}"]
    else:
        parts = [f"{'formula' if isinstance(spec, Formula) else 'list'} {shortened(given.text)}"]
    if task is instance.tasks[0]:
        parts.append(Math(f"d = {'∞' if instance.d == math.inf else brief(int(instance.d))}"))
    if task.divided_by is not None:
        excess = task.divided_by - 1
        divisor = (
            f"1 + {brief(excess)}" if compare(excess, Fraction(1, 10**4)) < 0 else brief(task.divided_by)
        )
        parts.append(f"divided by {divisor} to sum to 1")
    elif instance.parsed.design != "onehot":
        parts.append(f"trace {brief(task.total)}")
    elif order := compare(task.total, 1):
        total = brief(task.total)
        total = f"1 {'+' if order > 0 else '−'} {brief((task.total - 1) * order)}" if total == "1" else total
        parts.append(f"sums to {total} ({'not scaled' if order > 0 else 'the rest is a zero input'})")
    return joined(", ", parts)


def _regulariser(instance: Instance) -> tuple[str, str]:
    """Σ as --reg would take it, and in words."""
    reg, given, gaussian = instance.reg, instance.parsed.reg, instance.parsed.design == "gaussian"
    source, possessive = ("task 1", "'s") if len(instance.tasks) == 2 else ("the earlier tasks", "'")
    description = reg.rule.description.format(
        gamma=brief(reg.gamma),
        size=brief(reg.size),
        argument=shortened(given.text.partition(":")[2]),
        source=source,
        sampled=f"{possessive} empirical covariance" if gaussian else "",
        population=f"{possessive} true covariance" if gaussian else "",
        sightings=f", from {reg.size} sightings" if reg.size > 1 else "",
    )
    if given.default:
        description += " (default)"
    elif reg.rule.scalar and given.value.kind != reg.kind:  # the search has put its γ in place of "best"
        description += ", the best single γ"
    return f"{reg.kind}:{reg.size}" if reg.rule.counts else given.text, description


def summarize_model(model: Model) -> ProblemSummary:
    """The summary of a one-hot problem, with the sizes of J = {μ ≥ 1/n} and K = {λ ≥ 1/n}."""
    return summarize(model.instance, [head.members.size for head in model.heads])
