"""A problem with real labels (--targets). It has rows of data, and neither spectra nor a basis.

On such a problem `plan`, `simulate` and `sweep` train a *head*, that is, a linear last layer with a ridge and
an intercept. Each *run* draws n rows of every task to train on, and is scored on the other rows, or on test
files. This module reads the options for that, and refuses those that mean nothing there. targets.py reads
and checks the data.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from boundcalc import limits
from boundcalc.errors import InputError, blaming, mention
from boundcalc.language.values import value, whole_number
from boundcalc.model.option_reader import Loaded, SpecReader, refuse_conflicts
from boundcalc.model.options import Task
from boundcalc.model.parsed import (
    MEMORY_OPTIONS,
    Given,
    check_design,
    count_option,
    number,
)
from boundcalc.model.sigma import Regulariser
from boundcalc.model.targets import Dataset, read_dataset
from boundcalc.numerics.reals import Real, to_float

_TRAINING_SHARE = Fraction(4, 5)  # the default n, as a share of the rows of the smallest task
_MADE_UP_LABELS = ("w", "w2", "sigma2", "noise2")


@dataclass(frozen=True, eq=False)
class Labelled:
    data: Dataset
    samples: tuple[int, ...]
    """The rows of each task that a run trains on."""
    ridge: float | None
    """ρ, or None if each run chooses its own."""
    reg: Given[Regulariser]
    memories: Mapping[str, int]
    """The sizes of --project and --replay, by the learner's name."""
    notes: tuple[str, ...]

    @property
    def known(self) -> dict[str, Real]:
        """The names that a size or a goal may use."""
        return {"n": Fraction(self.samples[0])}

    @property
    def scored(self) -> list[int]:
        """The rows of each task that a run is scored on."""
        if self.data.tests:
            return [len(test.features) for test in self.data.tests]
        return [len(task.features) - n for task, n in zip(self.data.tasks, self.samples, strict=True)]

    @property
    def inputs(self) -> int:
        """The length of an input of the head: the features, and a constant."""
        return int(self.data.tasks[0].features.shape[1]) + 1

    @property
    def outputs(self) -> int:
        return int(
            self.data.tasks[0].labels.shape[1] if self.data.classes is None else len(self.data.classes)
        )


def parse_labelled(options: Mapping[str, Any], loaded: Loaded) -> Labelled:
    """Parse the `options` of a Problem that has targets. Files not yet in `loaded` are read into it."""
    _refuse_beside_targets(options)
    for name in ("strength", "decay", "average", "cycle"):
        if options[name] is not None:
            raise InputError("a head on real labels does not take it; drop it", option=f"--{name}")
    if any(isinstance(task, Task) for task in options["tasks"]):
        raise InputError("with real labels, give each further task as its features alone", option="--task")
    if options["features"] is None:
        raise InputError(
            f"they label the rows of {mention('--features')}; give those, or drop it", option="--targets"
        )
    refuse_conflicts(options)
    if options["design"] is not None:
        check_design(options["design"])
    if options["design"] == "onehot":
        raise InputError(
            f"{mention('--targets')} uses the real rows, which are not a one-hot design; "
            f"drop {mention('--design')}"
        )
    reader = SpecReader(options, loaded)
    data = _dataset(options, reader)
    samples = _samples(options, data)
    known, memories = {"n": Fraction(samples[0])}, {}
    for learner, name in MEMORY_OPTIONS.items():
        if options[name] is not None:
            with blaming(f"--{name}"):
                size = number(f"--{name}", options[name]).value
                memories[learner] = whole_number(size, known, 0, limits.DIMENSION)
    if memories.get("replay", 0) > min(samples[:-1]):
        raise InputError(
            f"an earlier task trains on {min(samples[:-1])} rows; store at most those", option="--replay"
        )
    unused = [mention(f"--{name}") for name in _MADE_UP_LABELS if options[name] is not None]
    notes = (*data.notes, *(f"{x} has no effect: {mention('--targets')} gives the labels." for x in unused))
    if not options["normalize"]:
        notes += (f"{mention('--no-normalize')} has no effect: real features are never scaled.",)
    return Labelled(data, samples, _ridge(options["ridge"], known), reader.regulariser(), memories, notes)


def _refuse_beside_targets(options: Mapping[str, Any]) -> None:
    targets = mention("--targets")
    causes = {
        "covariances": f"{targets} label the rows of {mention('--features')}, and a covariance has no rows; "
        f"give {mention('--features')}",
        "d": f"with {targets} the head uses every column; leave columns out with {mention('--drop')}",
        "digits": f"with {targets} a result is as accurate as its standard error; "
        f"raise {mention('--runs')} instead",
    }
    for name, cause in causes.items():
        if options[name] is not None:
            raise InputError(cause, option=f"--{name}")


def _dataset(options: Mapping[str, Any], reader: SpecReader) -> Dataset:
    features, targets = reader.matrix_sources("features"), options["targets"]
    tests = () if options["test"] is None else options["test"]
    if not isinstance(targets, list | tuple):
        raise InputError(
            f"give a list, with the labels of each of the {len(features)} tasks", option="--targets"
        )
    if not isinstance(tests, list | tuple) or not all(
        isinstance(x, list | tuple) and len(x) == 2 for x in tests
    ):
        raise InputError("give a list, with a pair of features and labels for each task", option="--test")
    return reader.once(
        repr(("dataset", len(features), len(targets), reader.layout, options["regress"])),
        [*features, *targets, *(source for pair in tests for source in pair)],
        lambda: read_dataset(features, targets, tests, reader.layout, options["regress"]),
    )


def _samples(options: Mapping[str, Any], data: Dataset) -> tuple[int, ...]:
    """The training rows of each task. Unless there are test rows, some must be left to score on."""
    rows = [len(task.features) for task in data.tasks]
    n = later = max(1, math.floor(_TRAINING_SHARE * min(rows)))
    if options["n"] is not None:
        n = later = count_option("--n", options["n"], 1, limits.SAMPLES)
    if options["n2"] is not None:
        with blaming("--n2"):
            later = whole_number(number("--n2", options["n2"]).value, {"n": Fraction(n)}, 1, limits.SAMPLES)
    samples = (n, *[later] * (len(rows) - 1))
    for place, (task, drawn, count) in enumerate(zip(data.tasks, samples, rows, strict=True)):
        option = "--n2" if place and options["n2"] is not None else "--n"
        if drawn > count and data.tests:
            raise InputError(f"{task.origin} has only {count} rows; give at most that many", option=option)
        if drawn >= count and not data.tests:
            raise InputError(
                f"{task.origin} has {count} rows, so training on {drawn} leaves none to score on; "
                f"give a smaller value, or held-out rows with {mention('--test')}",
                option=option,
            )
    columns = data.tasks[0].features.shape[1]
    if min(columns, sum(samples)) > limits.HEAD_MATRIX:
        raise InputError(
            f"{columns:,} columns and {sum(samples):,} training rows are both past the limit of "
            f"{limits.HEAD_MATRIX:,}; lower {mention('--n')}, or reduce the features to fewer columns",
            option="--features",
        )
    return samples


def _ridge(given: Any, known: Mapping[str, Real]) -> float | None:
    if given is None or (isinstance(given, str) and given.strip() == "auto"):
        return None
    with blaming("--ridge"):
        ridge = to_float(value(number("--ridge", given).value, known))
        if not 0 < ridge < math.inf:
            raise InputError(f"with {mention('--targets')} it must be a positive double; give one, or auto")
    return ridge
