"""--targets: the real labels of the rows of --features, as columns of numbers to fit."""

import os
from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from boundcalc import files, limits
from boundcalc.errors import InputError, quoted
from boundcalc.numerics.doubles import Doubles
from boundcalc.problem.matrices import Matrices, require_range

_CLASS_NUMBERS = range(3, 101)  # so many whole values look like classes


class Samples(NamedTuple):
    """The rows of one task, each with its label."""

    origin: str
    label_origin: str
    features: Doubles
    labels: NDArray[Any]
    """For classes, each row's index into `Dataset.classes`. For numbers, a matrix of rows × outputs."""


class Dataset(NamedTuple):
    tasks: tuple[Samples, ...]
    tests: tuple[Samples, ...]
    classes: NDArray[Any] | None
    notes: tuple[str, ...]


def read_dataset(
    features: Sequence[Any],
    targets: Sequence[Any],
    tests: Sequence[Sequence[Any]] = (),
    layout: files.Layout = files.Layout(),  # noqa: B008
    regress: bool = False,
) -> Dataset:
    pairs = [*zip(features, targets, strict=True), *tests]
    matrices = [files.read_matrix(x, targets=y) for x, y in pairs]
    read = [files.read_targets(y, rows=len(x.values)) for x, (_, y) in zip(matrices, pairs, strict=True)]
    labels, classes = [x.values for x in read], None
    together = np.concatenate(labels)
    if read[0].are_classes or (not regress and together.shape[1] == 1 and not (together % 1).any()):
        classes = np.unique(together if read[0].are_classes else together.astype(np.int64))
        labels = [np.searchsorted(classes, x.ravel()) for x in labels]
    samples = [
        Samples(x.origin, y.origin, x.values, z) for x, y, z in zip(matrices, read, labels, strict=True)
    ]
    return Dataset(tuple(samples[: len(features)]), tuple(samples[len(features) :]), classes, ())


class RealLabels(NamedTuple):
    origins: tuple[str, ...]
    values: Sequence[Doubles]
    """For each task, rows × columns. A class has a column that is 1 in its rows, and 0 elsewhere."""
    classes: tuple[str, ...] | None
    notes: tuple[str, ...]


def read_real_labels(given: Any, matrices: Matrices | None) -> RealLabels:
    if matrices is None or not matrices.whitened:
        raise InputError("they label the rows of --features; give those, or drop it")
    tasks = len(matrices.given)
    if not isinstance(given, list | tuple) or len(given) != tasks:
        raise InputError(f"give it once for each of the {tasks} feature matrices, in their order")
    read = []
    for place, (source, features) in enumerate(zip(given, matrices.given, strict=True), 1):
        name = os.fspath(source) if isinstance(source, str | os.PathLike) else f"array {place}"
        try:
            read.append(files.read_targets(source, rows=len(features.values), origin=name))
        except InputError as error:
            raise InputError(f"for {features.origin}: {error}") from None
        _require_same_rows(features, read[-1])
    for pair in combinations(read, 2):
        _require_same_kind(*pair)
    _require_apart(matrices.given, read)
    origins, notes = tuple(x.origin for x in read), tuple(note for x in read for note in x.notes)
    together = np.concatenate([x.values for x in read])
    distinct = np.unique(together)
    columns = len(distinct) if read[0].are_classes else together.shape[1]
    if columns > limits.TARGET_COLUMNS:
        raise InputError(
            f"there are {columns:,} classes or columns, and the limit is {limits.TARGET_COLUMNS}; "
            "check that these files hold the labels"
        )
    if read[0].are_classes and columns == 1:
        raise InputError(f"every row of {' and '.join(origins)} has the same class; give two classes or more")
    if read[0].are_classes:
        values = [(x.values[:, None] == distinct).astype(float) for x in read]
        return RealLabels(origins, values, tuple(distinct.tolist()), notes)
    require_range(together.astype(float), " or ".join(origins))
    if columns == 1 and len(distinct) in _CLASS_NUMBERS and not (distinct % 1).any():
        notes += ("The targets are fitted as numbers. If they are classes, give them names, such as c3.",)
    return RealLabels(origins, [x.values.astype(float) for x in read], None, notes)


def _require_same_rows(features: files.Matrix, targets: files.Targets) -> None:
    """Rows are paired by position, which is wrong if one table was shuffled and the other was not."""
    ours, theirs = features.row_names or [], targets.row_names or []
    if ours != theirs and sorted(ours) == sorted(theirs):
        raise InputError(
            f"{features.origin} and {targets.origin} name their rows in different orders; "
            "use one order, or drop the index if the rows do match"
        )


def _require_same_kind(first: files.Targets, other: files.Targets) -> None:
    if (other.are_classes, other.values.shape[1:]) != (first.are_classes, first.values.shape[1:]):
        raise InputError(
            f"{first.origin} has {_kind(first)}, and {other.origin} has {_kind(other)}; "
            "every task needs the same kind of label"
        )
    if first.names and other.names and first.values.shape[1:] > (1,):
        for place, (ours, theirs) in enumerate(zip(first.names, other.names, strict=True), 1):
            if ours.casefold() != theirs.casefold():
                raise InputError(
                    f"label {place} is {quoted(ours)} in {first.origin}, and {quoted(theirs)} in "
                    f"{other.origin}; give every task the same columns in one order, or class names"
                )


def _require_apart(features: Sequence[files.Matrix], targets: Sequence[files.Targets]) -> None:
    """A label that is left among the features makes every learner look perfect."""
    for label in range(0 if targets[0].are_classes else targets[0].values.shape[1]):
        columns = np.arange(features[0].values.shape[1])
        for matrix, given in zip(features, targets, strict=True):
            columns = columns[matrix.values[0, columns] == given.values[0, label]]  # rules out most at once
            columns = columns[(matrix.values[:, columns] == given.values[:, [label]]).all(axis=0)]
        if len(columns) and np.ptp(np.concatenate([x.values[:, label] for x in targets])):
            name = quoted(features[0].names[columns[0]]) if features[0].names else columns[0] + 1
            raise InputError(f"they are also column {name} of the features, in every task; remove it there")


def _kind(targets: files.Targets) -> str:
    if targets.are_classes:
        return "class names"
    return "numbers" if targets.values.shape[1] == 1 else f"{targets.values.shape[1]} columns of numbers"
