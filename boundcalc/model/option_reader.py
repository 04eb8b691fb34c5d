"""Reads the options of a `Problem` into a `Parsed`: text is parsed, files are read, and conflicts refused.

This is where the shorthand of the options ends. --spectrum2, --n2, --w2 and --noise2 become task 2, and --k
and --gamma become a rule for Σ. A *SPEC* is the text of a vector, such as powerlaw:2, a list or a file's name
(specs.py). Each value is wrapped in a `Given`, which remembers its option and its text for messages.

The vectors of a problem must have the same coordinates. Files with labels, such as word counts, are paired by
those labels. Matrices are brought into one basis, along with w* and Σ (matrices.py).
"""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from boundcalc import limits
from boundcalc.errors import InputError, blaming, mention
from boundcalc.language.parser import parse
from boundcalc.language.tree import Expression
from boundcalc.model.options import OPTIONS, SIGMA_RULES, Kind, Task
from boundcalc.model.parsed import (
    BEST,
    DEFAULTS,
    DESIGNS,
    KNOBS,
    MEMORY_OPTIONS,
    Given,
    InFolder,
    Parsed,
    ParsedTask,
    check_design,
    count_option,
    number,
)
from boundcalc.model.sigma import (
    BestScalar,
    DiagonalSigma,
    MatrixSigma,
    PopulationTopK,
    Readers,
    Regulariser,
    ScalarSigma,
    TopK,
    split_reg,
)
from boundcalc.model.specs import Data, Item, Items, Reverse, Spec, parse_spec

if TYPE_CHECKING:
    from boundcalc.io.files import Alignment, Layout
    from boundcalc.model.matrices import Matrices

T = TypeVar("T")

SPEC_OPTIONS = tuple(name for name, option in OPTIONS.items() if option.kind is Kind.SPEC)
"""The options that take a SPEC (docs/problems.md), and so may name a file."""
_MATRIX_OPTIONS = ("features", "covariances")
_SHORT_FORMS: dict[str, type[Regulariser]] = {"k": TopK, "gamma": ScalarSigma}


class Loaded(dict[Any, Any]):
    """Files and arrays already read. Copies of a Problem share it, so standard input is read once."""


def parse_problem(options: Mapping[str, Any], loaded: Loaded, resample: bool = False) -> Parsed:
    """Parse `options`, which has every field of a Problem. Files not yet in `loaded` are read into it.

    `resample` says that a simulation will draw the real rows of the features.
    """

    def optional(name: str) -> Given[Expression] | None:
        return None if options[name] is None else number(f"--{name}", options[name])

    refuse_conflicts(options)
    reader = SpecReader(options, loaded)
    matrices = reader.matrices()
    tasks = reader.tasks(matrices)
    design, digits = options["design"] or DESIGNS[0], options["digits"]
    check_design(design)
    result = Parsed(
        tasks=tasks,
        alpha=reader.alpha,
        cycle=optional("cycle"),
        knobs={name: given for name in KNOBS if (given := optional(name))},
        memories={name: size for name, option in MEMORY_OPTIONS.items() if (size := optional(option))},
        d=_dimension(options["d"]),
        reg=reader.regulariser(),
        design=design,
        normalize=options["normalize"],
        digits=None if digits is None else count_option("--digits", digits, 1, limits.DIGITS),
        resample=resample,
        lacks_design=options["design"] is None and matrices is not None and matrices.one_hot is False,
    )
    # `factor` is F if Σ = FᵀF was given as a matrix that is not diagonal. Vectors need only be paired by
    # their labels, while matrices must be brought into one basis with the rest of the problem.
    factor = result.reg.value.factor
    if matrices is None and factor is None:
        return _joined_by_label(result, loaded, options["labels"])
    from boundcalc.model.matrices import in_common_basis, with_sigma_matrix

    if matrices is not None:
        return in_common_basis(result, matrices)
    result = _joined_by_label(result, loaded, options["labels"])
    if result.labels is not None or factor is None:
        raise InputError(
            "a matrix has no labels to pair with those of the tasks; use diag:FILE", option="--reg"
        )
    return with_sigma_matrix(result, factor)


def _refuse_reference_to_task_1(given: Given[Spec]) -> None:
    if isinstance(given.value, Reverse):
        raise InputError(
            f"{given.text} refers to task 1, so only later tasks can use it", option=given.option
        )


def refuse_conflicts(options: Mapping[str, Any]) -> None:
    if any(options[name] is not None for name in _MATRIX_OPTIONS):
        _refuse_beside_matrices(options)
    elif options["spectrum"] is None:
        raise InputError(
            f"{mention('--spectrum')} is required; try {mention('--spectrum powerlaw')}, or "
            f"{mention('--problem FILE')}"
        )
    if not isinstance(options["tasks"], list | tuple):
        raise InputError("expected a list of tasks; put a single one in a list", option="--task")
    if len(options["tasks"]) + 2 > limits.TASKS:
        raise InputError(f"a problem has at most {limits.TASKS} tasks", option="--task")
    for name, option in OPTIONS.items():
        if option.kind is Kind.SWITCH and type(options[name]) not in (bool, type(option.unset)):
            raise InputError("expected true or false", option=f"--{name if option.help else f'no-{name}'}")
    if options["test"] is not None and options["targets"] is None:
        raise InputError(
            f"{mention('--test')} is for a head on real labels; give {mention('--targets')}, or leave it out"
        )
    if options["regress"] and options["targets"] is None:
        raise InputError(
            f"{mention('--regress')} says how to fit {mention('--targets')}, and there are none; "
            "give them, or leave it out"
        )
    for name in ("drop", "keep"):
        if _columns(options[name]) and all(options[kind] is None for kind in _MATRIX_OPTIONS):
            raise InputError(
                f"{mention(f'--{name}')} is for a column of {mention('--features')}; "
                "for a spectrum, write FILE:COLUMN"
            )
    chosen = [mention(f"--{name}") for name in SIGMA_RULES if options[name] is not None]
    if len(chosen) > 1:
        raise InputError(f"{' and '.join(chosen)} each choose Σ; give only one of them")
    if options["alpha"] is not None and not uses_alpha(options):
        raise InputError(
            f"{mention('--alpha')} is the exponent of a bare powerlaw or logpower, and there is none; "
            "drop it, and put the number in the SPEC"
        )


def _refuse_beside_matrices(options: Mapping[str, Any]) -> None:
    named = (*_MATRIX_OPTIONS, "spectrum", "spectrum2", "labels")
    given, *others = (mention(f"--{name}") for name in named if options[name] is not None)
    if options["features"] is not None and others == [mention("--labels")]:
        raise InputError(
            f"{others[0]} names the entries of a spectrum, so it cannot go with {given}; "
            f"give the labels to predict with {mention('--targets')}, as FILE:COLUMN for each task"
        )
    if others:
        raise InputError(f"{given} gives both tasks, so {others[0]} cannot go with it; drop one of them")


def _columns(given: Any) -> tuple[str, ...]:
    """The columns of --drop or --keep, of which there may be none, one or a list."""
    listed = given if isinstance(given, list | tuple) else [given]
    return tuple(str(column).strip() for column in listed if column is not None)


def _dimension(given: Any) -> Given[Expression | None] | None:
    if given is None:
        return None
    if isinstance(given, str | float) and str(given).strip().lower() in ("inf", "infinite", "infinity", "∞"):
        return Given("--d", "inf", None)
    size = number("--d", given)
    return Given(size.option, size.text, size.value)


def _as_task(given: Any) -> Task:
    return given if isinstance(given, Task) else Task(given)


def uses_alpha(options: Mapping[str, Any]) -> bool:
    """Whether a bare powerlaw or logpower stands among the options."""
    given = list(map(options.get, SPEC_OPTIONS))
    for task in map(_as_task, options.get("tasks") or ()):
        given += [task.spectrum, task.w]
    texts = [spec.text if isinstance(spec, InFolder) else spec for spec in given]
    return any(isinstance(t, str) and re.fullmatch(r"\s*(diag:)?\s*(powerlaw|logpower)\s*", t) for t in texts)


class SpecReader:
    """Reads the options that may name a file or hold an array, each source once."""

    def __init__(self, options: Mapping[str, Any], loaded: Loaded) -> None:
        self.options, self.loaded = options, loaded
        self.alpha = number("--alpha", options["alpha"])

    @property
    def layout(self) -> "Layout":
        from boundcalc.io.files import Layout  # A problem without files is spared this import.

        drop, keep = (_columns(self.options[name]) for name in ("drop", "keep"))
        labels = None if self.options["labels"] is None else str(self.options["labels"])
        return Layout(drop, keep, self.options["header"], labels)

    def once(self, kind: str, given: Sequence[Any], read: Callable[[], T]) -> T:
        key = (
            kind,
            self.layout,
            *(os.fspath(x) if isinstance(x, str | os.PathLike) else id(x) for x in given),
        )
        if key not in self.loaded:
            self.loaded[key] = (tuple(given), read())  # holding `given` keeps its ids from being reused
        found: T = self.loaded[key][1]
        return found

    def matrices(self) -> "Matrices | None":
        kind = next((name for name in _MATRIX_OPTIONS if self.options[name] is not None), None)
        if kind is None:
            return None
        from boundcalc.model.matrices import read_matrices

        with blaming(f"--{kind}"):
            given = self.matrix_sources(kind)
            return self.once(
                repr((kind, self.layout)), given, lambda: read_matrices(kind, given, self.layout)
            )

    def matrix_sources(self, kind: str) -> list[Any]:
        """The file or array of each task: those of --features or --covariances, and then those of --task."""
        from boundcalc.io.files import path_from

        with blaming(f"--{kind}"):
            if not isinstance(first := self.options[kind], list | tuple) or len(first) < 2:
                raise InputError("expected two matrices, one for each task; give them as a list")
            sources = (_as_task(task).spectrum for task in self.options["tasks"])
            further = [path_from(x.folder, x.text) if isinstance(x, InFolder) else x for x in sources]
            if len(given := [*first, *further]) > limits.TASKS:
                raise InputError(f"a problem has at most {limits.TASKS} tasks")
        return given

    def tasks(self, matrices: "Matrices | None") -> tuple[ParsedTask, ...]:
        """Every task. --n2, --w2 and --noise2 give task 2's values, which the later tasks start from."""
        options, further = self.options, [_as_task(task) for task in self.options["tasks"]]
        if matrices is not None:
            spectra = [Given[Spec](f"--{matrices.kind}", x.column.origin, x) for x in matrices.spectra]
            # The matrices themselves may be more than two, and those have nothing of their own.
            further = [*(Task("") for _ in options[matrices.kind][2:]), *further]
        else:
            spectra = [self.spec(f"--{name}", options[name]) for name in ("spectrum", "spectrum2")]
            spectra += [self.spec("--task", task.spectrum) for task in further]
        w = self.spec("--w", options["w"], signed=True)
        _refuse_reference_to_task_1(spectra[0])
        _refuse_reference_to_task_1(w)
        # Tasks with equal SPECs for w* share one object, so that `is` tells whether they differ. Task 1's
        # SPEC and the word `same`, which parses as Reverse(None), both become None: task 1's w*.
        signals: dict[Spec, Given[Spec] | None] = {w.value: None, Reverse(None): None}

        def varied(model: ParsedTask, task: Task, flags: Sequence[str]) -> ParsedTask:
            """The `model`, with whatever the task has of its own."""
            if task.n is not None:
                model = model._replace(n=number(flags[0], task.n))
            if task.w is not None:
                own = self.spec(flags[1], task.w, signed=True)
                if own.value not in signals:
                    _refuse_reference_to_task_1(own)
                model = model._replace(w=signals.setdefault(own.value, own))
            if task.sigma2 is not None:
                model = model._replace(sigma2=number(flags[2], task.sigma2))
            return model

        first = ParsedTask(spectra[0], number("--n", options["n"]), w, number("--sigma2", options["sigma2"]))
        shorthand = Task("", options["n2"], options["w2"], options["noise2"])
        second = varied(ParsedTask(spectra[1]), shorthand, ("--n2", "--w2", "--noise2"))
        later = [
            varied(second._replace(spectrum=spectrum), task, ("--task",) * 3)
            for spectrum, task in zip(spectra[2:], further, strict=True)
        ]
        return (first, second, *later)

    def spec(self, option: str, given: Any, signed: bool = False) -> Given[Spec]:
        if given is None and option[2:] in DEFAULTS:
            return self.spec(option, DEFAULTS[option[2:]])._replace(default=True)
        given, folder = given if isinstance(given, InFolder) else (given, Path())
        with blaming(option):
            if isinstance(given, str) and (spec := parse_spec(given, self.alpha.value, folder)):
                return Given(option, given.strip(), spec)
            if isinstance(given, str | os.PathLike | Mapping) or _is_array(given):
                data = self._data(option, given, folder, signed)
                return Given(option, data.column.origin, data)
            listed = given if isinstance(given, Sequence) else [given]
            entries = [_entry(option, x) for x in listed]
            if not entries:
                raise InputError("the list is empty; give at least one value")
            return Given(
                option, ",".join(x.text for x in entries), Items(tuple(Item(x.value) for x in entries))
            )

    def _data(self, option: str, given: Any, folder: Path, signed: bool) -> Data:
        from boundcalc.io import files

        def column() -> files.Column:
            if isinstance(given, str | os.PathLike):
                return files.read_column(os.fspath(given), base=folder, layout=self.layout, signed=signed)
            if isinstance(given, Mapping):
                return files.from_mapping(given, origin=f"the mapping of {option[2:]}", signed=signed)
            return files.from_array(given, origin=f"the array of {option[2:]}", signed=signed)

        return self.once(repr((folder, signed)), [given], lambda: Data(column()))

    def regulariser(self) -> Given[Regulariser]:
        for name, rule in _SHORT_FORMS.items():
            if self.options[name] is not None:
                short = number(f"--{name}", self.options[name])
                if rule is ScalarSigma and short.value == BEST:
                    return Given(short.option, "l2:best", BestScalar())
                return Given(short.option, f"{rule.kind}:{short.text}", rule(short.value))
        given = self.options["reg"]
        text, folder = (
            given if isinstance(given, InFolder) else (DEFAULTS["reg"] if given is None else given, Path())
        )
        with blaming("--reg"):
            rule, argument = split_reg(text) if isinstance(text, str) else (DiagonalSigma, text)
            is_one_hot = self.options["design"] != "gaussian" and self.options["targets"] is None
            if rule is PopulationTopK and is_one_hot:
                rule = TopK  # the one-hot top k is that of the true spectrum
            if rule is MatrixSigma:
                from boundcalc.model.sigma_matrix import HeadSigma, read_sigma

                sigma = self.once(
                    rule.kind,
                    [folder, argument],
                    lambda: read_sigma(argument, folder, self.options["header"]),
                )
                # A *head* is a linear last layer that is fitted to real labels. A Σ that was saved for one
                # also covers its intercept, so it fits no problem without labels.
                if not isinstance(sigma, HeadSigma):
                    return Given("--reg", text.strip(), MatrixSigma(factor=sigma.factor))
                if self.options["targets"] is None:
                    raise InputError(
                        f"this Σ was saved for a head with an intercept; give its {mention('--targets')} too"
                    )
                return Given("--reg", text.strip(), MatrixSigma(saved_head=sigma))
            if rule is DiagonalSigma:
                diagonal = self.spec("--reg", InFolder(argument, folder))
                return Given("--reg", f"diag:{diagonal.text}", DiagonalSigma(diagonal.value))
            spec = rule(parse(argument) if argument else None)
        return Given("--reg", text.strip(), spec, given is None)


def _joined_by_label(parsed: Parsed, loaded: Loaded, labels: Any) -> Parsed:
    """Put the entries of all the files in one order, by their labels if they have any."""
    reg = parsed.reg.value
    tasks = [spectrum.value for spectrum in parsed.spectra]
    others = [*(w.value for w in parsed.signals), reg.diagonal]
    files = [[spec for spec in specs if isinstance(spec, Data)] for specs in (tasks, others)]
    if not any(files):
        if labels is not None:
            raise InputError(
                f"{mention('--labels')} names a column of a file, and no file was given; drop it"
            )
        return parsed
    notes = tuple(dict.fromkeys(note for group in files for data in group for note in data.column.notes))
    if not files[0]:
        if any(data.column.labels is not None for data in files[1]):
            raise InputError(
                f"a file for {mention('--w')} or {mention('--reg')} has labels, but no task does; "
                "remove its label column"
            )
        return replace(parsed, notes=notes)
    key = tuple(map(tuple, files))
    if key not in loaded:
        from boundcalc.io.files import align

        loaded[key] = align(*([data.column for data in group] for group in files))
    alignment = loaded[key]
    if alignment.labels is not None:
        for given in (*parsed.spectra, *parsed.signals, Given("--reg", "", reg.diagonal)):
            with blaming(given.option):
                _require_one_pairing(given.value, alignment)
    # `joined` takes the columns in the order in which they were listed: the spectra, each w*, and then Σ.
    columns = iter([*alignment.tasks, *alignment.others])

    def joined(spec: Spec) -> Spec:
        return Data(next(columns)) if isinstance(spec, Data) else spec

    return replace(
        parsed.with_each("spectrum", joined).with_each("w", joined),
        reg=parsed.reg._replace(value=reg.mapped(Readers(vector=joined))),
        labels=alignment.labels,
        notes=tuple(dict.fromkeys((*notes, *alignment.notes))),
    )


def _require_one_pairing(spec: Spec | None, alignment: "Alignment") -> None:
    """Values that are written out without labels may be meant for the rows of a file. A formula is not."""
    if isinstance(spec, Data) and spec.column.labels is None:
        alignment.require_one_pairing(spec.column.origin, spec.column.doubles.tolist())
    elif isinstance(spec, Items) and len({item.value for item in spec.items}) > 1:
        counts = [Fraction(1) if item.times is None else item.times for item in spec.items]
        if all(isinstance(count, Fraction) for count in counts):  # A repeat in n makes it a formula.
            runs = zip(spec.items, cast(list[Fraction], counts), strict=True)
            alignment.require_one_pairing("the list", (x.value for x, n in runs for _ in range(int(n))))


def _is_array(given: Any) -> bool:
    """Whether NumPy must convert it. A scalar or a flat list may hold formulas, and is parsed."""
    if isinstance(given, list | tuple):
        return any(isinstance(entry, list | tuple) or _is_array(entry) for entry in given)
    return hasattr(given, "__array__") and not isinstance(given, np.generic)


def _entry(option: str, given: Any) -> Given[Expression]:
    if given is None:
        raise InputError("an entry is None; give a number for each, 0 included")
    return number(option, given)
