"""Put the files of one problem on the same coordinates: by label if they have labels, else by position."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import chain, repeat

import numpy as np
from numpy.typing import NDArray

from boundcalc.errors import InputError
from boundcalc.files.column import Column, Numerals, as_fraction
from boundcalc.files.messages import counted, listed, quoted

_ABSENT = -1


@dataclass(frozen=True, eq=False)
class Alignment:
    """The columns on common coordinates. Each keeps its own notes; these are about the join."""

    tasks: tuple[Column, ...]
    others: tuple[Column, ...]
    labels: Sequence[str] | None
    notes: tuple[str, ...]


def align(tasks: Sequence[Column], others: Sequence[Column]) -> Alignment:
    """Join the tasks' files, and the files of w* and Σ to them.

    Labels are ordered by task 1's value downward, then by task 2's and so on, then by their text.
    """
    if all(task.labels is None for task in tasks):
        return _by_position(tasks, others)
    if bare := [task for task in tasks if task.labels is None]:
        raise _mixed(next(task for task in tasks if task.labels is not None), bare[0])
    union = sorted(dict.fromkeys(chain.from_iterable(task.labels or () for task in tasks)))
    rows = [_rows(task, union) for task in tasks]
    # lexsort is stable and takes its last key first.
    order = np.lexsort([-_ranks(task)[found] for task, found in zip(tasks, rows, strict=True)][::-1])
    labels = [union[index] for index in order.tolist()]
    rows = [found[order] for found in rows]
    joined = [_take(task, found, labels) for task, found in zip(tasks, rows, strict=True)]
    notes = [
        _overlap(joined[0], rows[0], task, found) for task, found in zip(joined[1:], rows[1:], strict=True)
    ]
    placed = []
    for other in others:
        if other.labels is None:
            placed.append(other)
            notes.append(
                f"{other.origin} has no labels, so its values ({len(other.doubles):,}) pair by position with "
                f"the labels ({len(labels):,}), in the order of task 1's values downward."
            )
        else:
            found = _rows(other, labels)
            placed.append(_take(other, found, labels))
            notes += _coverage(other, found, labels)
    return Alignment(tuple(joined), tuple(placed), labels, tuple(notes))


def _mixed(with_labels: Column, without: Column) -> InputError:
    return InputError(
        f"{with_labels.origin} has labels but {without.origin} has none, so they cannot be paired. "
        "Give both a column of labels (--labels COLUMN names one that holds numbers), "
        "or remove the labels to pair them by position."
    )


def _by_position(tasks: Sequence[Column], others: Sequence[Column]) -> Alignment:
    for other in others:
        if other.labels is not None:
            raise _mixed(other, tasks[0])
    columns = [*tasks, *others]
    notes = []
    if len({len(column.doubles) for column in columns}) > 1:
        lengths = listed(
            [f"{column.origin} has {counted(len(column.doubles), 'value')}" for column in columns]
        )
        notes.append(f"The lengths differ ({lengths}); they pair by position, and zeros follow the shorter.")
    return Alignment(tuple(tasks), tuple(others), None, tuple(notes))


def _rows(column: Column, labels: Sequence[str]) -> NDArray[np.intp]:
    """The row of each label in the column, or _ABSENT: the index of an entry appended for those."""
    row_of = dict(zip(column.labels or (), range(len(column.doubles)), strict=True))
    return np.fromiter(map(row_of.get, labels, repeat(_ABSENT)), np.intp, len(labels))


def _ranks(column: Column) -> NDArray[np.float64]:
    """Keys that order and tie as the exact values do, with the key of 0 appended."""
    values = np.append(column.doubles, 0.0)
    if column.exact is None:
        return values
    order = np.argsort(values)
    values, written = values[order], np.array([*column.written(), "0"], dtype=object)[order]
    ranks = np.searchsorted(values, values).astype(np.float64)
    ties = np.flatnonzero(values[1:] == values[:-1])
    # Only equal doubles that were written differently can hide a difference.
    for value in np.unique(values[ties[written[ties] != written[ties + 1]]]):
        start, stop = np.searchsorted(values, value), np.searchsorted(values, value, "right")
        exact = {numeral: as_fraction(numeral) for numeral in set(written[start:stop])}
        step = {number: rank for rank, number in enumerate(sorted(set(exact.values())))}
        offset = {numeral: step[number] for numeral, number in exact.items()}
        ranks[start:stop] += [offset[numeral] for numeral in written[start:stop]]
    keys = np.empty_like(ranks)
    keys[order] = ranks
    return keys


def _take(column: Column, rows: NDArray[np.intp], labels: Sequence[str]) -> Column:
    exact = None
    if column.exact is not None:
        exact = Numerals(np.array([*column.written(), "0"], dtype=object)[rows].tolist())
    return replace(column, doubles=np.append(column.doubles, 0.0)[rows], exact=exact, labels=labels)


def _is_positive(column: Column) -> NDArray[np.bool_]:
    positive = column.doubles > 0
    if column.exact is not None:
        written = column.written()
        for row in np.flatnonzero(~positive).tolist():
            positive[row] = written[row] != "0" and column.exact[row] > 0
    return positive


def _unseen_share(column: Column, other: Column) -> str:
    """The share of a task's mass that lies where the other task has none."""
    unseen = ~_is_positive(other)
    values = column.doubles
    if column.exact is not None and not np.finfo(np.float64).tiny < values.max() < np.inf:
        largest = max(column.exact) or Fraction(1)
        values = np.array([float(value / largest) for value in column.exact])
    if not (_is_positive(column) & unseen).any():
        return "none"
    with np.errstate(under="ignore"):
        values = values / values.max()
    percent = 100 * values[unseen].sum() / values.sum()
    return f"{percent:.3g}%" if percent else "a vanishing part"


def _heaviest_unmatched(
    first: Column, only_first: NDArray[np.bool_], task: Column, only_task: NDArray[np.bool_]
) -> str:
    """Naming them shows a difference in case or spelling at a glance."""
    found = []
    for column, alone in ((first, only_first), (task, only_task)):
        if column.labels and alone.any():
            row = int(np.where(alone, column.doubles, -1).argmax())
            found.append(f"{quoted(column.labels[row])} in {column.origin}")
    return f" The largest with no match: {', '.join(found)}." if found else ""


def _overlap(first: Column, first_rows: NDArray[np.intp], task: Column, rows: NDArray[np.intp]) -> str:
    in_first, in_task = first_rows != _ABSENT, rows != _ABSENT
    shared = int((in_first & in_task).sum())
    return (
        f"{first.origin} ({counted(int(in_first.sum()), 'label')}) and {task.origin} "
        f"({int(in_task.sum()):,}) are joined by label, with {shared:,} in both. "
        f"Mass on labels that the other never sees: {_unseen_share(first, task)} of {first.origin}, "
        f"{_unseen_share(task, first)} of {task.origin}."
        + _heaviest_unmatched(first, in_first & ~in_task, task, in_task & ~in_first)
        + ("" if shared else " Check the spelling and the case of the labels.")
    )


def _coverage(other: Column, rows: NDArray[np.intp], labels: Sequence[str]) -> list[str]:
    own = other.labels or ()
    lacking = np.flatnonzero(rows == _ABSENT)
    dropped = np.setdiff1d(np.arange(len(own)), rows)
    notes = []
    if len(dropped):
        notes.append(
            f"{other.origin} has {counted(len(dropped), 'label')} that no task has "
            f"(such as {quoted(own[dropped[0]])}), dropped."
        )
    if len(lacking):
        notes.append(
            f"{other.origin} lacks {len(lacking):,} of the tasks' {counted(len(labels), 'label')} "
            f"(such as {quoted(labels[lacking[0]])}), and is 0 there."
        )
    return notes
