"""The options of a problem. Each is declared once, as a field of `ProblemOptions`.

The flags and their help, the keys of problem files and of claims, the axes of a sweep and the defaults all
follow from `OPTIONS`. This module loads no NumPy, since `--help` needs it.
"""

# ruff: noqa: RUF009 (`_declared` returns a field, not a default that instances would share)

import dataclasses
import numbers
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from decimal import Decimal
    from fractions import Fraction

    import numpy as np
    from numpy.typing import ArrayLike

    NumberLike: TypeAlias = str | int | float | Fraction | Decimal | np.integer[Any] | np.floating[Any]
else:
    NumberLike, ArrayLike = str | numbers.Number, Sequence

SpecLike: TypeAlias = (
    NumberLike | os.PathLike[str] | Sequence[NumberLike] | Mapping[str, NumberLike] | ArrayLike
)
MatrixLike: TypeAlias = str | os.PathLike[str] | ArrayLike


@dataclass(frozen=True, eq=False)
class Task:
    """A task after the second, for `Problem(tasks=...)`. What it leaves out is as in task 2.

    Args:
        spectrum: The eigenvalues of its covariance, or its matrix beside `features` or `covariances`.
        n: Its number of samples.
        w: Its true parameter w*.
        sigma2: The variance of the noise in its labels.

    >>> problem = boundcalc.Problem("1", "same", tasks=[Task("same", n=4, sigma2=2)])
    >>> boundcalc.risk(problem).methods.ocl.exact.risk
    1.5
    """

    spectrum: SpecLike
    n: NumberLike | None = None
    w: SpecLike | None = None
    sigma2: NumberLike | None = None


class Kind(Enum):
    """What the value of an option is. In a problem file, any path in it is relative to that file."""

    NUMBER = auto()
    COUNT = auto()
    """A whole number."""
    WORD = auto()
    WORDS = auto()
    """A list of words. The flag may repeat, as it may for SPECS, FILES and FILE_PAIRS."""
    SPEC = auto()
    """A vector in the grammar of docs/problems.md, which may name a file."""
    SPECS = auto()
    FILES = auto()
    FILE_PAIR = auto()
    FILE_PAIRS = auto()
    SWITCH = auto()
    """True or false. Its flags take no value."""


TASKS, SAMPLES, MEMORY, DATA, OUTPUT = "Tasks", "Samples and signal", "Memory", "Data files", "Output"
PANELS = (TASKS, SAMPLES, MEMORY, DATA, OUTPUT)
"""The groups in which --help lists the options."""


class Option(NamedTuple):
    """The declaration of one option."""

    kind: Kind
    panel: str
    metavar: str | None
    """What stands for the value in --help."""
    help: str | None
    """Whole sentences in ASCII, which every terminal shows. None for a switch that can only be turned off."""
    default: str | None = None
    """The text that is read if the option is not given. The help repeats it."""
    unset: Any = None
    """The value of the field if the option is not given."""
    key: str = ""
    """The key in a problem file, which is also the flag without its dashes. By default the field's name."""
    help_off: str | None = None
    """For a switch, the help of --no-KEY. With None there is no such flag."""
    axis: str | None = None
    """The label of its axis in a plot. An option can be swept if it has one."""
    learner: str | None = None
    """The one learner that it affects, if it leaves the others alone."""
    general: bool = False
    """Whether it needs no problem. Given only such options, `formula` writes for all problems."""


def _declared(kind: Kind, panel: str, metavar: str | None, help: str | None, **more: Any) -> Any:
    """The field of a dataclass that carries an `Option` with these values."""
    option = Option(kind, panel, metavar, help, **more)
    return dataclasses.field(default=option.unset, metadata={"option": option})


@dataclass(frozen=True, init=False, eq=False, repr=False)  # Only its subclass `Problem` is ever made.
class ProblemOptions:
    """Tasks, sample size, noise and regulariser; each field means what the option of that name does.

    A string is read as on the command line (docs/problems.md). A Python float is the decimal that it prints
    as, and a NumPy array its exact binary values. A mapping from label to value is like a labelled file.
    None is the default. Files and arrays are read, and the syntax is checked, on construction.

    Args:
        spectrum: μ, the eigenvalues of G: a family such as "powerlaw", a formula in i, a list or a file.
        spectrum2: λ, those of H. By default "reverse:15", which is μ with its 15 largest entries reversed.
        alpha: The exponent of a bare "powerlaw" or "logpower". By default 2.
        tasks: The tasks after the second: spectra, or matrices beside `features` or `covariances`.
            Give a `Task` for one that has its own n, w* or σ².
        cycle: How often to go through the list of tasks. Each task counts once in the risk. By default 1.
        w: w*. By default "1/i".
        n: The samples of each task. By default 1000, and with `targets` four fifths of the fewest rows.
        sigma2: σ², the variance of the label noise. By default 1.
        n2, w2, noise2: n, w* and σ² of every task after the first, if they differ.
        d: The dimension, or "inf". By default that of the longest spectrum.
        reg: The rule for Σ, by default "head" (Corollary 6). Anything but a string is the diagonal of Σ.
        k, gamma: Short for the rules "topk:RANK" and "l2:GAMMA".
        project: Also show projection, which freezes this many directions.
        replay: Also show replay, which stores this many samples of each earlier task.
        average: Also show weight averaging, which moves this share of the way to each later fit.
        ridge: The ridge ρ of every fit. By default 0, and with `targets` "auto", for leave-one-out.
        strength: The factor by which Σ is multiplied. By default 1.
        decay: The factor by which an earlier task's part of Σ falls with each task since. By default 1.
            This and the three above may be "best", which gives each learner the value with its least risk.
        design: "onehot" or "gaussian" inputs.
        normalize: Whether a one-hot spectrum that sums to more than 1 is scaled to 1.
        digits: Significant digits, proved where possible. By default results are doubles.
        labels: The column of the files that has the labels.
        features, covariances: One matrix for each task, in place of the spectra.
        targets: The real labels of each feature matrix, in place of `w` and `sigma2`.
        test: With `targets`, a pair of held-out features and labels for each task.
        regress: Whether targets that are whole numbers are quantities. By default they are classes.
        drop: The columns to leave out of the features and the targets, by name or by number from 1.
        keep: The columns that are data, although they look like ids or like a copy of the label.
        header: Whether the first line of every table is its header. One with fractions never is.

    >>> boundcalc.Problem("powerlaw", n=100, k=5).replace(gamma=0.1)
    Problem(spectrum='powerlaw', n=100, gamma=0.1)
    """

    spectrum: SpecLike | None = _declared(
        Kind.SPEC,
        TASKS,
        "SPEC",
        "The eigenvalues of task 1's covariance. Give a family (powerlaw:2, logpower:2, geometric:1/2, "
        "uniform:10), a list (0.5,0.3,0.2 or '1/n x 5, 1-5/n'), a formula in i ('1/(i+3)^2') or a file "
        "(counts.csv, table.csv:COLUMN, eig.npy, or - for standard input).",
    )
    spectrum2: SpecLike | None = _declared(
        Kind.SPEC,
        TASKS,
        "SPEC",
        "The eigenvalues of task 2's covariance. Write them as for task 1, or as same, or as reverse:M, "
        "which is task 1 with its M largest entries in reverse order.",
        default="reverse:15",
    )
    _: KW_ONLY
    alpha: NumberLike | None = _declared(
        Kind.NUMBER,
        TASKS,
        "A",
        "The exponent of a powerlaw or logpower that is written without one.",
        default="2",
        axis=r"exponent $\alpha$",
    )
    tasks: Sequence[SpecLike | Task] = _declared(
        Kind.SPECS,
        TASKS,
        "SPEC",
        "Add a task after the second: its eigenvalues, or its matrix if the first two are matrices.",
        unset=(),
        key="task",
    )
    cycle: NumberLike | None = _declared(
        Kind.COUNT,
        TASKS,
        "R",
        "Go through the list of tasks R times, with new samples each time. In the risk each counts once.",
        default="1",
        axis="rounds $R$",
        general=True,
    )
    w: SpecLike | None = _declared(
        Kind.SPEC,
        SAMPLES,
        "SPEC",
        "The true parameter w*, written like a spectrum. Zeros follow a list, so 1 means (1, 0, 0, ...). "
        "For the same weight everywhere, write 'i^0'.",
        default="1/i",
    )
    n: NumberLike | None = _declared(
        Kind.COUNT,
        SAMPLES,
        "N",
        "The number of samples in each task. With --targets the default is 4/5 of the fewest rows.",
        default="1000",
        axis="samples per task $n$",
    )
    n2: NumberLike | None = _declared(
        Kind.COUNT,
        SAMPLES,
        "N",
        "The number of samples in each task after the first, if it is not --n.",
        axis="samples in the later tasks $n_2$",
    )
    sigma2: NumberLike | None = _declared(
        Kind.NUMBER,
        SAMPLES,
        "S",
        "The variance of the noise in the labels.",
        default="1",
        axis=r"noise variance $\sigma^2$",
    )
    w2: SpecLike | None = _declared(
        Kind.SPEC,
        SAMPLES,
        "SPEC",
        "The true parameter of the tasks after the first, if it is not --w.",
        general=True,
    )
    noise2: NumberLike | None = _declared(
        Kind.NUMBER,
        SAMPLES,
        "S",
        "The noise variance of the tasks after the first, if it is not --sigma2.",
        axis=r"later noise variance $\sigma_2^2$",
        general=True,
    )
    d: NumberLike | None = _declared(
        Kind.COUNT,
        TASKS,
        "D",
        "The dimension. By default it is the length of the longest list or file, or else infinite.",
        axis="dimension $d$",
    )
    reg: SpecLike | None = _declared(
        Kind.SPEC,
        MEMORY,
        "REG",
        "The matrix Sigma with which generalised regularised continual learning (GRCL) penalises a move "
        "away from the old model: none, l2:GAMMA, topk:RANK, population:RANK, head, diag:SPEC, matrix:FILE, "
        "best:RANK, empirical, empirical:M or sketch:RANK. "
        "With none it is ordinary continual learning (OCL).",
        default="head",
        learner="grcl",
        general=True,
    )
    k: NumberLike | None = _declared(
        Kind.COUNT,
        MEMORY,
        "RANK",
        "Remember this many of the strongest directions of the old data; it is short for --reg topk:RANK. "
        "RANK may depend on n, as in 'n^0.3'.",
        axis="memory $k$",
        learner="grcl",
    )
    gamma: NumberLike | None = _declared(
        Kind.NUMBER,
        MEMORY,
        "X",
        "Penalise every direction with the weight X; this is short for --reg l2:X. "
        "X may depend on n, or be the word best.",
        axis=r"penalty $\gamma$",
        learner="grcl",
    )
    project: NumberLike | None = _declared(
        Kind.COUNT,
        MEMORY,
        "RANK",
        "Also show projection, the learner that freezes this many directions.",
        axis="frozen directions $k$",
        learner="projection",
        general=True,
    )
    replay: NumberLike | None = _declared(
        Kind.COUNT,
        MEMORY,
        "M",
        "Also show replay, the learner that stores M samples of each earlier task.",
        axis="stored samples $M$",
        learner="replay",
        general=True,
    )
    average: NumberLike | None = _declared(
        Kind.NUMBER,
        MEMORY,
        "ETA",
        "Also show weight averaging, the learner that moves only the share ETA of the way to each later fit. "
        "ETA is from 0 to 1, or best.",
        axis=r"share $\eta$ of each move",
        learner="average",
        general=True,
    )
    ridge: NumberLike | None = _declared(
        Kind.NUMBER,
        MEMORY,
        "RHO",
        "Add this ridge penalty to every fit of every learner; best gives each its own. The default is 0, "
        "and with --targets it is auto, which chooses it by leave-one-out.",
        axis=r"ridge $\rho$",
        general=True,
    )
    strength: NumberLike | None = _declared(
        Kind.NUMBER,
        MEMORY,
        "C",
        "Multiply Sigma by C, as the coefficient of elastic weight consolidation (EWC) does. C may be best.",
        default="1",
        axis="strength $c$",
        learner="grcl",
        general=True,
    )
    decay: NumberLike | None = _declared(
        Kind.NUMBER,
        MEMORY,
        "R",
        "Multiply each earlier task's part of Sigma by R for every task since, as online EWC does. "
        "R is from 0 to 1, or best.",
        default="1",
        axis="decay $r$",
        learner="grcl",
        general=True,
    )
    design: Literal["onehot", "gaussian"] | None = _declared(
        Kind.WORD,
        SAMPLES,
        "NAME",
        "How the inputs are distributed: onehot (the default) or gaussian.",
        general=True,
    )
    normalize: bool = _declared(
        Kind.SWITCH,
        TASKS,
        None,
        None,
        unset=True,
        help_off="Do not scale down a spectrum that sums to more than 1.",
    )
    digits: NumberLike | None = _declared(
        Kind.COUNT, OUTPUT, "D", "Compute this many significant digits, from 1 to 1000, in place of doubles."
    )
    labels: str | int | None = _declared(
        Kind.WORD,
        DATA,
        "COLUMN",
        "The column that names the entries of a spectrum, to pair them across files. "
        "For classes, see --targets.",
    )
    features: Sequence[MatrixLike] | None = _declared(
        Kind.FILE_PAIR, DATA, "X1 X2", "Take the tasks from two matrices, with a row for each sample."
    )
    covariances: Sequence[MatrixLike] | None = _declared(
        Kind.FILE_PAIR, DATA, "G H", "Take the tasks from two covariance matrices."
    )
    targets: Sequence[MatrixLike] | None = _declared(
        Kind.FILES,
        DATA,
        "FILE",
        "The real labels of one matrix of --features, for plan, simulate and sweep: a file, or a column "
        "such as old.csv:label. Repeat the option for each task.",
    )
    test: Sequence[Sequence[MatrixLike]] | None = _declared(
        Kind.FILE_PAIRS,
        DATA,
        "X Y",
        "Score on these held-out features and labels. With --targets, give a pair for each task.",
    )
    regress: bool = _declared(
        Kind.SWITCH,
        DATA,
        None,
        "Treat targets that are whole numbers as quantities, not as classes.",
        unset=False,
    )
    drop: str | int | Sequence[str | int] = _declared(
        Kind.WORDS, DATA, "COLUMN", "Leave this column out of the features and the targets.", unset=()
    )
    keep: str | int | Sequence[str | int] = _declared(
        Kind.WORDS,
        DATA,
        "COLUMN",
        "Use this column as data, though it looks like an id or a label.",
        unset=(),
    )
    header: bool | None = _declared(
        Kind.SWITCH,
        DATA,
        None,
        "Read the first line of every table as a header, unless it holds fractions.",
        help_off="Read the first line of a table as data, where that is ambiguous.",
    )


OPTIONS: Mapping[str, Option] = {
    field.name: field.metadata["option"]._replace(key=field.metadata["option"].key or field.name)
    for field in dataclasses.fields(ProblemOptions)
}
"""Every declaration, by the name of its field."""

AXES = {name: option.axis for name, option in OPTIONS.items() if option.axis} | {
    "memory": "memory (vectors stored)"
}
"""What a sweep can vary, with the label of its axis. The memory is k, project and replay together."""

SIGMA_RULES = ("reg", "k", "gamma")
"""The options that each choose the rule for Σ, so that only one of them can be given."""


def options_of_other_learners(learners: Collection[str], subject: str) -> dict[str, str]:
    """The flags that cannot change `subject`, in which only these learners occur, each with the reason."""
    return {
        f"--{option.key}": f"no {'Σ' if option.learner == 'grcl' else option.learner} occurs in {subject}"
        for option in OPTIONS.values()
        if option.learner and option.learner not in learners
    }
