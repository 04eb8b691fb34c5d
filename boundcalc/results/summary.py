"""How a problem was understood, for the header of a table and the `problem` of JSON.

The summary shows the defaults that were filled in and the scaling that was applied, so that a user can see
whether it is the problem they meant. The lines that several commands put beneath a table, on the floor and on
how far Gaussian formulas can be trusted, are here too. The *floor* is the risk of the best single model,
which is above 0 only if the tasks differ in w*.

An `Instance` is the problem with every value worked out, and its `parsed` is the options as they were typed.
`Math` and `Prose` are strings that mark their mathematics for LaTeX.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from boundcalc.io.output.numbers import TABLE_DIGITS, Number, brief, number, written
from boundcalc.io.output.result import Record
from boundcalc.language.values import value, whole_number
from boundcalc.markup import Math, Prose, joined, marked
from boundcalc.model.instance import ExactTask, Instance, short_list
from boundcalc.model.learners import LEARNERS
from boundcalc.model.parsed import BEST, KNOBS, MEMORY_OPTIONS, Given
from boundcalc.model.sigma import BestScalar, EmpiricalSigma, Ranked, ScalarSigma
from boundcalc.model.specs import Data, Family, Formula, Reverse, Spec
from boundcalc.numerics.reals import compare
from boundcalc.numerics.vectors import Size
from boundcalc.onehot.model import Model
from boundcalc.results.methods import Method

_FAMILY_NAMES = {"powerlaw": "power law α = ", "logpower": "log-power α = ", "geometric": "geometric r = "}
_LONGEST_TEXT = 60  # a longer list is cut short in a header
_ANY_COUNT = 10**100  # the m of reverse:m has been checked already
_MOST_TASK_LINES = 6  # with more tasks, the header would push the table off the screen
_LABELS = {"joint": "joint learning", "ocl": "no memory (OCL)", "grcl": "regularised (GRCL)"}
_ANOTHER_PROBLEM = (
    "These figures describe another problem: the one-hot one with the same diagonals as your matrices. "
    "For the risk on the matrices themselves, drop --design onehot."
)


@dataclass(frozen=True, eq=False, repr=False)
class TaskSummary(Record):
    """One task as it is used."""

    spec: str
    """Its spectrum, as --spectrum would take it."""
    description: str
    total: Number
    """The sum of the spectrum as it is used."""
    divided_by: Number | None
    """The sum of the spectrum as it was given, if that was more than 1 and it was scaled."""
    head_size: int | None
    """The size of the paper's index set: |J| for task 1, |K| for task 2."""
    n: int
    w: str
    sigma2: Number
    _zeros_follow: bool = False
    """Whether `w` is a list that is shorter than d."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MatrixSummary(Record):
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


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ProblemSummary(Record):
    """The `problem` of a result. A field with the name of an option has its value, as it is used."""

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
    """Whether the inputs are real rows of the features, drawn with replacement."""


def summarize(instance: Instance, head_sizes: Sequence[Size | None] = ()) -> ProblemSummary:
    """The summary of a problem. `head_sizes` are |J| and |K|, if they are known."""
    parsed = instance.parsed
    sizes = [*head_sizes, *[None] * (len(instance.tasks) - len(head_sizes))]
    is_short = {id(w): short_list(w, instance) is not None for w in parsed.signals}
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
            is_short[id(given.w or parsed.w)],
        )
        for given, task, size in zip(parsed.tasks, instance.tasks, sizes, strict=False)
    )
    reg, description = _regulariser(instance)
    second = instance.tasks[1]
    settings: dict[str, Any] = {MEMORY_OPTIONS[learner]: size for learner, size in instance.memories.items()}
    settings |= {name: number(getattr(instance.knobs, name)) for name in instance.knobs.given}
    settings |= dict.fromkeys(instance.searched, BEST)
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
        cycle=instance.rounds,
        **settings,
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


def row_labels(learners: Iterable[str], reg: str) -> dict[str, str]:
    """By name, the learners of a table for people, and their labels. With Σ = 0, GRCL would repeat OCL."""
    return {name: _LABELS.get(name, name) for name in learners if (name, reg) != ("grcl", "none")}


def _matrix_lines(problem: ProblemSummary, matrices: MatrixSummary) -> list[str]:
    basis = "their common eigenbasis" if matrices.commute else "the eigenbasis of G"
    inputs = {True: "The inputs are", False: "The inputs are not", None: "The inputs may or may not be"}
    lines = [
        f"The covariances G and H {'commute' if matrices.commute else 'do not commute'} "
        f"(relative commutator {matrices.commutator:.2g}). {inputs[matrices.one_hot]} one-hot.",
        f"The spectra are taken in {basis}, and w* is read "
        f"{'by column' if matrices.w_basis == 'columns' else 'in it'}.",
    ]
    if not matrices.commute:
        lines.append(
            f"They leave out a share {matrices.off_diagonal:.2g} of G or H, which is off the diagonal."
        )
    if problem.design == "onehot" and matrices.one_hot is False:
        lines.append(_ANOTHER_PROBLEM)
    return lines


def _task_lines(problem: ProblemSummary) -> list[str]:
    lines: list[str] = []
    second = problem.tasks[1]
    for place, task in enumerate(problem.tasks, 1):
        parts: list[str] = [Prose(f"Task {place}  ", task.description)]
        if place > 2 and (task.n, task.w, task.sigma2) != (second.n, second.w, second.sigma2):
            parts += [Math(f"n = {brief(task.n)}"), Math(f"σ² = {brief(task.sigma2)}"), _signal(task)]
        lines.append(joined("   ", parts))
    if len(lines) > _MOST_TASK_LINES:
        lines[2:-1] = [f"Tasks 3 to {len(lines) - 1} are not listed here; --format json describes them all."]
    return lines


def _head_lines(problem: ProblemSummary) -> list[str]:
    """What the paper's sets J and K are, and their sizes."""
    j, k = (task.head_size for task in problem.tasks[:2])
    if j is None or k is None:
        return []
    if problem.design == "gaussian":
        entries = "large entries, in the sense of Theorems 18 and 19"
    else:
        entries = "entries of at least $1/n$" + ("" if problem.n2 == problem.n else " and $1/n2$")
    return [marked(f"Tasks 1 and 2 have $|J| = {j}$ and $|K| = {k}$ {entries}.")]


def header_lines(problem: ProblemSummary, *, with_sigma: bool = True, with_design: bool = True) -> list[str]:
    """The lines above a table. A command that varies Σ, or names the design itself, leaves that out."""
    lines = _task_lines(problem)
    if problem.matrices:
        lines += _matrix_lines(problem, problem.matrices)
    settings: list[str] = [Prose("samples ", Math(f"n = {brief(problem.n)}"))]
    if problem.n2 != problem.n:
        settings.append(Math(f"n2 = {brief(problem.n2)}"))
    settings += [
        Prose("noise ", Math(f"σ² = {brief(problem.sigma2)}")),
        Prose("true weights ", _signal(problem.tasks[0])),
    ]
    if with_sigma:
        settings.append(f"penalty Σ = {problem.reg_description}")
    lines.append(joined("   ", settings))
    own: list[str] = [] if problem.noise2 is None else [Math(f"σ² = {brief(problem.noise2)}")]
    if problem.w2 is not None:
        own.append(_signal(problem.tasks[1]))
    if own:
        lines.append(Prose("After task 1: ", joined("   ", own)))
    further = [
        f"{name} = {value if value == BEST else brief(value)}"
        for name in ("cycle", *KNOBS)
        if (value := getattr(problem, name)) != getattr(ProblemSummary, name)
    ]
    if with_design and problem.design == "gaussian" and not problem._resampled:
        further.append("Gaussian design")
    if further:
        lines.append("   ".join(further))
    return [*lines, *_head_lines(problem)]


def _signal(task: TaskSummary) -> Prose:
    """The setting of w*. Its value stays text, since it may be a file's name."""
    return Prose(Math("w*"), f" = {shortened(task.w)}" + (", then zeros" if task._zeros_follow else ""))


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
    """The text of a list, cut short at a comma if it is long."""
    if len(text) <= _LONGEST_TEXT or "," not in text[:_LONGEST_TEXT]:
        return text
    return text[: text.rindex(",", 0, _LONGEST_TEXT)] + ", …"


def _described(given: Given[Spec], task: ExactTask, instance: Instance) -> str:
    """One task in words, for the header of a table."""
    spec, known = given.value, {"n": Fraction(instance.n)}
    if isinstance(spec, Reverse):
        if spec.count is None:
            return "the same as task 1"
        count = whole_number(spec.count, known, 0, _ANY_COUNT)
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
    return joined(", ", [*parts, *_scaling(task, instance.parsed.design)])


def _scaling(task: ExactTask, design: str) -> list[str]:
    """What the spectrum sums to, unless it is a distribution as it stands."""
    if task.divided_by is not None:
        excess = task.divided_by - 1
        is_near_one = compare(excess, Fraction(1, 10**4)) < 0  # Six digits would hardly show the excess.
        return [f"divided by {f'1 + {brief(excess)}' if is_near_one else brief(task.divided_by)} to sum to 1"]
    if design != "onehot":
        return [f"trace {brief(task.total)}"]
    if not (sign := compare(task.total, 1)):
        return []
    if (total := brief(task.total)) == "1":
        total = f"1 {'+' if sign > 0 else '−'} {brief((task.total - 1) * sign)}"
    return [f"sums to {total} ({'not scaled' if sign > 0 else 'the rest is a zero input'})"]


def _regulariser(instance: Instance) -> tuple[str, str]:
    """Σ as --reg would take it, and in words."""
    reg, given, gaussian = instance.reg, instance.parsed.reg, instance.parsed.design == "gaussian"
    source, possessive = ("task 1", "'s") if len(instance.tasks) == 2 else ("the earlier tasks", "'")
    description = reg.description.format(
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
    elif isinstance(given.value, BestScalar) and isinstance(reg, ScalarSigma):
        # The search has put its γ in place of "best".
        description += ", the best single γ"
    return f"{reg.kind}:{reg.size}" if isinstance(reg, Ranked | EmpiricalSigma) else given.text, description


def summarize_model(model: Model) -> ProblemSummary:
    """The summary of a one-hot problem, with the sizes of J = {μ ≥ 1/n} and K = {λ ≥ 1/n}."""
    return summarize(model.instance, [head.members.size for head in model.heads])


def tolerance_of(method: Method) -> float | None:
    return method.approximation.tolerance if method.approximation else None


def percent(share: float | None) -> str | None:
    """A share as a percentage, rounded up to one decimal."""
    return None if share is None else f"{math.ceil(round(share * 1000, 6)) / 10:g}%"


def gaussian_lines(problem: ProblemSummary, methods: Sequence[Method]) -> list[str]:
    """What a table must say about Gaussian formulas: how far they are trusted, and for which inputs."""
    if problem.design != "gaussian" or not any(method.exact or method.approximation for method in methods):
        return []
    if problem.matrices and problem.matrices.kind == "features":
        return [
            "The formulas are for Gaussian inputs with the covariances of these features, and promise "
            "nothing for the features themselves.",
            "The risk on their rows can be many times larger; without --design it is measured.",
        ]
    if not (worst := max(filter(None, map(tolerance_of, methods)), default=None)):
        return []
    return [
        "An approximation is from random-matrix theory, and not an exact value. "
        f"Its tolerance, here at most {percent(worst)} of the risk, is measured and not proved."
    ]


_INPUTS = {
    "onehot": "one-hot inputs and Gaussian noise",
    "gaussian": "Gaussian inputs",
    "resampled": "rows of the features drawn with replacement",
}


def runs_line(runs: int, inputs: str, seed: int | None, integrated: bool = True) -> str:
    """How a simulation was made. With `integrated`, a run's risk is averaged over the noise by formula."""
    noise = ", with the noise integrated out" if integrated and inputs != "onehot" else ""
    return f"Simulated: the mean of {brief(runs)} runs on {_INPUTS[inputs]}{noise}; seed {seed}."


def best_cells(values: Mapping[str, Number] | None) -> dict[str, Any]:
    """The values that `best` found for a learner, by their columns in CSV."""
    return {f"best.{name}": value for name, value in (values or {}).items()}


def best_line(learner: str, values: Mapping[str, Number]) -> str:
    """The values that were found for a learner's settings that were given as `best`."""
    settings = " and ".join(f"{name} = {brief(value)}" for name, value in values.items())
    return f"The row of {LEARNERS[learner].title} uses {settings}, the best that a search found."
