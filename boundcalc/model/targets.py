"""--features with --targets: real rows and their labels, checked for what would make a score meaningless.

Names, whole numbers and one-hot rows are read as classes, and any other labels as quantities. The data are
refused if rows are paired wrongly, if one class has two spellings, or if a feature gives the label away.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from boundcalc import limits
from boundcalc.errors import InputError, blaming, mention, quoted
from boundcalc.io import files
from boundcalc.model.matrices import read_inputs, require_range
from boundcalc.numerics.doubles import Doubles

_LARGEST_CLASS_NUMBER = 2**53  # Beyond it doubles would merge neighbouring numbers.
_ROWS_AT_ONCE = 64  # The first rows that are compared rule out nearly every column as a label's copy.
_SPELLING = r"""[\s_'"‘’“”\u0300-\u036f\u200b\ufeff]|(?<=[^\W\d])[-.](?=\w)|(?<=\w)[.,;:]$"""
"""Blanks, quotes, accents, marks between words and a closing stop. The signs in -1, A+ and C# are none."""


class Samples(NamedTuple):
    """The rows of one task, each with its label."""

    origin: str
    label_origin: str
    features: Doubles
    labels: NDArray[Any]
    """For classes, each row's index into `Dataset.classes`. For numbers, a matrix of rows × outputs."""


class TableShape(NamedTuple):
    """The columns of one table, and which of them are features."""

    width: int
    names: tuple[str, ...]
    """The headings, if it has any."""
    used: Sequence[int]


@dataclass(frozen=True, repr=False)
class Columns:
    """The features of some tables, to be found again in another: by heading, or else by place."""

    tables: tuple[TableShape, ...]

    @classmethod
    def of(cls, matrices: Sequence[files.Matrix]) -> "Columns":
        shapes = (TableShape(len(x.table.columns), (*(x.table.names or ()),), (*x.used,)) for x in matrices)
        return cls(tuple(dict.fromkeys(shapes)))

    def __repr__(self) -> str:
        return f"<{len(self.tables[0].used)} of {self.tables[0].width} columns>"

    def places(self, width: int, names: Sequence[str], source: str) -> Sequence[int]:
        """Where the features are in a table X. `source` is what a refusal calls the known tables."""
        if names and (named := [table for table in self.tables if table.names]):
            return _places_by_name(named, names, source)
        if width == (count := len(self.tables[0].used)):
            return range(width)
        if len(choices := {table.used for table in self.tables if table.width == width}) == 1:
            return choices.pop()
        raise InputError(f"X has {width} columns, and {source} used {count}; give just those, in their order")


def _places_by_name(tables: Sequence[TableShape], names: Sequence[str], source: str) -> Sequence[int]:
    """X may hold the columns that were left out, but no others."""
    given, known = list(map(_heading, names)), {_heading(name) for table in tables for name in table.names}
    faults = []
    for table in tables:
        headings = list(map(_heading, table.names))
        wanted = [headings[at] for at in table.used]
        if given in (headings, wanted):  # Only then can a repeated heading be placed.
            return table.used if given == headings else range(len(given))
        places, counts = {name: at for at, name in enumerate(given)}, Counter(given)
        if unclear := [x for x in table.used if counts[headings[x]] != 1 or wanted.count(headings[x]) > 1]:
            faults.append(
                f"X must have exactly one column {quoted(table.names[unclear[0]])}, as {source} did"
            )
        elif extra := [name for name in names if _heading(name) not in known]:
            faults.append(f"X has the column {quoted(extra[0])}, and {source} did not; leave it out")
        else:
            return [places[name] for name in wanted]
    raise InputError(faults[0])


def _heading(name: str) -> str:
    """A heading as it is compared. Where a file has none, pandas makes one up."""
    return re.sub(r"^unnamed: \d+$", "", name.strip().casefold())


class Dataset(NamedTuple):
    tasks: tuple[Samples, ...]
    tests: tuple[Samples, ...]
    """The held-out rows of each task, if --test gives them."""
    classes: NDArray[Any] | None
    """The sorted names or numbers of the classes of all tasks. None if the labels are quantities."""
    notes: tuple[str, ...]
    columns: Columns


def read_dataset(
    features: Sequence[Any],
    targets: Sequence[Any],
    tests: Sequence[Sequence[Any]] = (),
    layout: files.Layout = files.NO_OPTIONS,
    regress: bool = False,
) -> Dataset:
    """Read each task's features and targets, and in `tests` a held-out pair of them for each task."""
    count = len(features)
    if not isinstance(targets, list | tuple) or len(targets) != count:
        raise InputError(
            f"give it once for each of the {count} feature matrices, in their order; "
            "a column of a table is written FILE:COLUMN, as in old.csv:label",
            option="--targets",
        )
    if len(tests) not in (0, count) or any(not isinstance(x, list | tuple) or len(x) != 2 for x in tests):
        raise InputError(
            f"give features and labels for each of the {count} tasks, in their order", option="--test"
        )
    sources = [*targets, *(labels for _, labels in tests)]
    with blaming("--features"):
        inputs = read_inputs([*features, *(rows for rows, _ in tests)], layout, sources)
        for matrix in inputs:
            files.refuse_identifiers(matrix)
    with blaming("--targets"):
        labels = [_read_labels(*each, layout) for each in zip(sources, inputs, strict=True)]
        files.require_named_columns([*inputs, *labels], layout)
        for pair in combinations(labels, 2):
            _require_same_kind(*pair)
        classes, values = _classes_and_values(labels, regress)
        if classes is None:
            _refuse_copies(inputs[:count], values[:count])
        else:
            _require_usable_classes(classes, values, labels, count)
            _refuse_codes(inputs[:count], values[:count])
    samples = [
        Samples(x.origin, y.origin, x.values, v) for x, y, v in zip(inputs, labels, values, strict=True)
    ]
    notes = dict.fromkeys(note for matrix in (*inputs, *labels) for note in matrix.table.notes)
    return Dataset(tuple(samples[:count]), tuple(samples[count:]), classes, tuple(notes), Columns.of(inputs))


def _read_labels(source: Any, features: files.Matrix, layout: files.Layout) -> files.Matrix:
    origin = f"the array of labels for {features.origin}"
    labels = files.read_targets(source, rows=len(features.values), origin=origin, layout=layout)
    files.refuse_identifiers(labels)
    _require_same_rows(features, labels)
    return labels


def _require_same_rows(features: files.Matrix, labels: files.Matrix) -> None:
    """Rows are paired by position, so whatever identifies them in both tables must agree."""
    for (name, ours), (other_name, theirs) in product(features.other_columns(), labels.other_columns()):
        is_named = name != "" and not name.startswith("Unnamed: ")  # as pandas calls a column without a name
        is_same_column = is_named and name.casefold() == other_name.casefold()
        # Columns with different names count only if one is a shuffle of the other. Their first cells are a
        # quick test of that.
        if ours == theirs or not (is_same_column or ours[0] in theirs or theirs[0] in ours):
            continue
        is_shuffled = len({*ours}) == len(ours) and {*ours} == {*theirs}
        if is_shuffled or is_same_column:
            row = next(row for row in range(len(ours)) if ours[row] != theirs[row])
            raise InputError(
                f"{features.origin} and {labels.origin} have other rows, or their rows in different orders: "
                f"row {row + 1:,} is {quoted(ours[row])} in one and {quoted(theirs[row])} in the other; "
                "sort them alike, or remove that column from one of them if the rows do match"
            )


def _require_same_kind(first: files.Matrix, other: files.Matrix) -> None:
    if _kind(first) != _kind(other):
        raise InputError(
            f"{first.origin} has {_kind(first)}, and {other.origin} has {_kind(other)}; "
            "every task needs the same kind of label"
        )
    if first.names and other.names and len(first.names) > 1:
        for place, (ours, theirs) in enumerate(zip(first.names, other.names, strict=True), 1):
            if ours.casefold() != theirs.casefold():
                raise InputError(
                    f"label {place} is {quoted(ours)} in {first.origin}, and {quoted(theirs)} in "
                    f"{other.origin}; give every task the same columns in one order, or class names"
                )


def _kind(labels: files.Matrix) -> str:
    if labels.are_names:
        return "class names"
    return "numbers" if labels.values.shape[1] == 1 else f"{labels.values.shape[1]} columns of numbers"


def _classes_and_values(
    labels: Sequence[files.Matrix], regress: bool
) -> tuple[NDArray[Any] | None, list[NDArray[Any]]]:
    """The classes and each table's indices into them; or None and its quantities.

    Names, whole numbers and one-hot rows are classes, as in scikit-learn.
    """
    first, together = labels[0], np.concatenate([matrix.values for matrix in labels])
    if together.shape[1] > limits.TARGET_COLUMNS:
        raise InputError(
            f"{first.origin} has {together.shape[1]:,} columns, and the limit is {limits.TARGET_COLUMNS}; "
            "check that it holds the labels"
        )
    if first.are_names and regress:
        raise InputError(
            f"{first.origin} holds class names, which {mention('--regress')} cannot fit; leave it out"
        )
    if not first.are_names:
        whole = ~(together % 1).any(axis=0) & (np.abs(together).max(axis=0) < _LARGEST_CLASS_NUMBER)
        if regress or not whole.any():
            require_range(together, " or ".join(matrix.origin for matrix in labels))
            return None, [matrix.values for matrix in labels]
        if together.shape[1] > 1:
            if not (np.isin(together, (0, 1)).all() and (together.sum(axis=1) == 1).all()):
                raise InputError(
                    f"in {first.origin}, column {first.handle(int(whole.argmax()))} holds whole numbers, "
                    "which may be classes; name the one column of labels as in FILE:COLUMN, or give "
                    f"{mention('--regress')} to fit all the columns as quantities"
                )
            together = together.argmax(axis=1)
            if first.names and not first.names[0].isdecimal() and len({*first.names}) == len(first.names):
                together = np.array(first.names)[together]
        if together.dtype.kind == "f":
            together = together.astype(np.int64)
    classes, indices = np.unique(together.ravel(), return_inverse=True)
    return classes, np.split(indices, np.cumsum([len(matrix.values) for matrix in labels])[:-1])


def _require_usable_classes(
    classes: NDArray[Any], indices: Sequence[NDArray[Any]], labels: Sequence[files.Matrix], tasks: int
) -> None:
    """Check the classes, of which `indices` has those of the tasks and then those of any test files."""
    origins, names = " and ".join(matrix.origin for matrix in labels), list(map(str, classes.tolist()))
    sizes = np.bincount(np.concatenate(indices), minlength=len(classes))
    if labels[0].are_names:
        way_out = "if a column of the table holds the classes, name it as in FILE:2"
    else:
        way_out = f"give {mention('--regress')} if they are quantities"
    if 2 * len(classes) > sizes.sum():
        raise InputError(
            f"{origins} have {len(classes):,} different labels in {sizes.sum():,} rows, such as "
            f"{quoted(names[0])}, which is too many for classes; {way_out}"
        )
    if len(classes) > limits.TARGET_COLUMNS:
        raise InputError(
            f"there are {len(classes):,} classes, and the limit is {limits.TARGET_COLUMNS}; {way_out}"
        )
    if len(classes) == 1:
        raise InputError(f"every row of {origins} has the same class; give two classes or more")
    if labels[0].are_names:
        _require_one_spelling(names)
        _refuse_headers(names, sizes, indices, labels)
    trained = np.concatenate(indices[:tasks])
    for tested, matrix in zip(indices[tasks:], labels[tasks:], strict=True):
        if len(unseen := np.setdiff1d(tested, trained)):
            raise InputError(
                f"{matrix.origin} of {mention('--test')} has the class {quoted(names[unseen[0]])}, which no "
                "task has; spell or number the classes as the tasks do, or remove its rows"
            )


def _require_one_spelling(names: Sequence[str]) -> None:
    """Refuse two names that differ only in case, accents, blanks or punctuation. C, C++ and C# do differ."""
    spellings: dict[str, str] = {}
    for name in names:
        plain = unicodedata.normalize("NFKD", re.sub(r"^b'(.*)'$", r"\1", name))
        plain = re.sub(_SPELLING, "", plain)
        # In a set of letters, a and A are two classes.
        if (other := spellings.setdefault(plain.casefold() if len(plain) > 1 else name, name)) != name:
            raise InputError(
                f"the classes {quoted(other)} and {quoted(name)} may be one class in two spellings; "
                "spell it one way, or give them names that differ more"
            )


def _refuse_headers(
    names: Sequence[str], sizes: NDArray[Any], indices: Sequence[NDArray[Any]], labels: Sequence[files.Matrix]
) -> None:
    """Refuse a class that only first lines have. It may be a header above one label too few."""
    firsts = [rows[0] for rows in indices]
    for first, matrix in zip(firsts, labels, strict=True):
        table = matrix.table
        # The question is open for a text file in which no header was found, unless --no-header settles it.
        is_open = table.lines and not table.names and table.file.layout.header is not False
        if is_open and sizes[first] == firsts.count(first):
            raise InputError(
                f"{table.place(0)}: {quoted(names[first])} is in no later line, so it may be a header, and "
                f"then a label is missing; give {mention('--no-header')} if it is a class"
            )


def _refuse_copies(inputs: Sequence[files.Matrix], values: Sequence[Doubles]) -> None:
    """A quantity that is left among the features makes every learner look perfect."""
    for output in np.flatnonzero(np.ptp(np.concatenate(values), axis=0)):
        columns = np.arange(inputs[0].values.shape[1])
        for matrix, labels in zip(inputs, values, strict=True):
            for rows in (slice(1), slice(None)):  # The first row rules out most columns at once.
                # Either copy may have been stored in single precision.
                same = np.isclose(matrix.values[rows, columns], labels[rows, [output]], rtol=1e-6, atol=0)
                columns = columns[same.all(axis=0)]
        _refuse_columns(inputs[0], columns, "is also the label")


def _refuse_codes(inputs: Sequence[files.Matrix], indices: Sequence[NDArray[Any]]) -> None:
    """Refuse columns that are constant within each class and tell all classes apart, as a code does."""
    columns, examples = np.arange(inputs[0].values.shape[1]), []
    for matrix, labels in zip(inputs, indices, strict=True):
        _, firsts, inverse, sizes = np.unique(
            labels, return_index=True, return_inverse=True, return_counts=True
        )
        for start in range(0, len(labels), _ROWS_AT_ONCE):
            rows = np.arange(start, min(start + _ROWS_AT_ONCE, len(labels)))
            same = (
                matrix.values[np.ix_(rows, columns)] == matrix.values[np.ix_(firsts[inverse[rows]], columns)]
            )
            columns = columns[same.all(axis=0)]
        examples.append(matrix.values[firsts[sizes > 1]])  # In a class of one row, every column is constant.
    # If no column varies within a class, the inputs are one-hot or the like, and nothing was left among them.
    if not 0 < len(columns) < inputs[0].values.shape[1]:
        return
    # For each task, one row for each class, in the columns that are constant within every class.
    codes = [rows[:, columns] for rows in examples if len(rows)]
    if codes and all(len(np.unique(rows, axis=0)) == len(rows) for rows in codes):
        # Only where each task has one class does a difference between the tasks count.
        varying = [np.ptp(rows, axis=0) for rows in codes if len(rows) > 1] or [
            np.ptp(np.vstack(codes), axis=0)
        ]
        _refuse_columns(inputs[0], columns[np.any(varying, axis=0)], "is a code for the class")


def _refuse_columns(features: files.Matrix, columns: NDArray[Any], fault: str) -> None:
    for column in columns.tolist():
        if not features.is_kept(column):
            handle = features.handle(column)
            raise InputError(
                f"column {handle} of the features {fault}, in every task; leave it out with "
                f"{mention(f'--drop {handle}')}, or give {mention(f'--keep {handle}')} if it is known before "
                "the label is"
            )
