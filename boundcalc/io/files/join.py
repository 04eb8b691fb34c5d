"""The join of one problem's files on the same coordinates: by label if they have labels, else by position.

With labels, such as the words of two word counts, the coordinates are all the labels that any task has, and a
file is 0 where it lacks one. So {oak: 7, elm: 2} and {elm: 5, ash: 1} become (7, 2, 0) and (0, 5, 1), on oak,
elm and ash. Notes say how well the files overlap, so that a difference in spelling shows.

A `Column` is the values of one file as doubles, with any labels, and with the exact values where the doubles
are rounded.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import chain, combinations, compress, islice, repeat

import numpy as np
from numpy.typing import NDArray

from boundcalc.errors import InputError, counted, listed, mention, quoted
from boundcalc.io.files.column import Column, Numerals
from boundcalc.io.files.numerals import as_fraction

_ABSENT = -1


@dataclass(frozen=True, eq=False)
class Alignment:
    """The columns on common coordinates. Each keeps its own notes; these are about the join."""

    tasks: tuple[Column, ...]
    others: tuple[Column, ...]
    """The files of w* and Σ."""
    labels: Sequence[str] | None
    notes: tuple[str, ...]
    first_rows: NDArray[np.intp] | None = None
    """The row that each label has in the first task's file."""

    def require_one_pairing(self, name: str, entries: Iterable[object]) -> None:
        """Refuse unlabelled entries, followed by zeros, if it matters that the join has sorted the labels."""
        if self.first_rows is None:
            return
        entries = iter(entries)
        padded = list(islice(chain(entries, repeat(0)), len(self.first_rows)))
        if next(entries, None) is not None:
            return  # Values that go on past the labels, as those of a saved Σ may, follow no file's rows.
        for place, row in enumerate(self.first_rows.tolist()):
            if row != _ABSENT and padded[place] != padded[row]:
                origin = self.tasks[0].origin
                raise InputError(
                    f"{name} has no labels, so its values may follow the rows of {origin} or the sorted "
                    f"labels, and row {row + 1:,} of the data is sorted to place {place + 1:,}. Give the "
                    f"values in a file with labels, or sort {origin} from its largest value down, with ties "
                    "by the later tasks' values and then by label."
                )


def align(tasks: Sequence[Column], others: Sequence[Column]) -> Alignment:
    """Join the tasks' files, and the files of w* and Σ to them.

    Labels are ordered by task 1's value downward, then by task 2's and so on, then by their text.
    """
    labelled = [column for column in (*tasks, *others) if column.labels is not None]
    if not labelled:
        for pair in combinations([*tasks, *others], 2):
            _require_same_ids(*pair)
        return Alignment(tuple(tasks), tuple(others), None, _lengths([*tasks, *others]))
    if bare := [task for task in tasks if task.labels is None]:
        raise InputError(
            f"{labelled[0].origin} has labels but {bare[0].origin} has none, so they cannot be paired. Give "
            f"both a column of labels ({mention('--labels COLUMN')} names one that holds numbers), or "
            "remove the labels to pair them by position."
        )
    union = sorted(dict.fromkeys(chain.from_iterable(task.labels or () for task in tasks)))
    rows = [_rows(task, union) for task in tasks]
    # lexsort is stable and takes its last key first.
    order = np.lexsort([-_ranks(task)[found] for task, found in zip(tasks, rows, strict=True)][::-1])
    labels = [union[index] for index in order.tolist()]
    rows = [found[order] for found in rows]
    joined = [_take(task, found, labels) for task, found in zip(tasks, rows, strict=True)]
    has = [found != _ABSENT for found in rows]
    seen = has[0]
    for task, in_task in zip(tasks[1:], has[1:], strict=True):
        _require_same_case(task, compress(labels, seen), int((seen & in_task).sum()))
        seen = seen | in_task
    notes = [_overlap(joined[0], has[0], joined[task], has[task]) for task in range(1, len(tasks))]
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
            _require_same_case(other, labels, shared := int((found != _ABSENT).sum()))
            if not shared:
                raise InputError(
                    f"No task has any label of {other.origin}, such as {quoted(other.labels[0])}, so it "
                    f"would be 0 everywhere. Give it the tasks' labels, such as {quoted(labels[0])}."
                )
            placed.append(_take(other, found, labels))
            notes += _coverage(other, found, labels)
    return Alignment(tuple(joined), tuple(placed), labels, tuple(notes), rows[0])


def _require_same_ids(first: Column, other: Column) -> None:
    """Refuse to pair by position where both tables have mostly the same ids, but in other rows.

    A table's `row_ids` are the whole numbers in its first column, which were not taken as labels.
    """
    ours, theirs = first.row_ids, other.row_ids
    shortest = min(len(ours), len(theirs))
    if ours[:shortest] != theirs[:shortest] and 2 * len({*ours} & {*theirs}) > shortest:
        raise InputError(
            f"{first.origin} and {other.origin} have the same numbers in column 1, but in other rows. Add "
            f"{mention('--labels 1')} to join them by that column, or remove it to pair them by position."
        )


def _require_same_case(column: Column, labels: Iterable[str], shared: int) -> None:
    """Refuse a file if more of its labels match `labels` only up to case than the `shared` exact ones."""
    own = column.labels or ()
    if len(own) <= 2 * shared:
        return
    known = dict.fromkeys(labels)
    spelling = {label.casefold(): label for label in known}
    if len(near := [x for x in own if x not in known and x.casefold() in spelling]) > shared:
        raise InputError(
            f"{column.origin} has {counted(len(near), 'label')} that a task has only in another case, such "
            f"as {quoted(near[0])} for {quoted(spelling[near[0].casefold()])}. Write the labels in one case; "
            "or if they do differ, list both spellings in each file, with 0 for the one that it lacks."
        )


def _lengths(columns: Sequence[Column]) -> tuple[str, ...]:
    if len({len(column.doubles) for column in columns}) < 2:
        return ()
    lengths = listed([f"{column.origin} has {counted(len(column.doubles), 'value')}" for column in columns])
    return (f"The lengths differ ({lengths}); they pair by position, and zeros follow the shorter.",)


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
    """The column with its values in the order of `rows`, and 0 for an absent one."""
    exact = None
    if column.exact is not None:
        exact = Numerals(np.array([*column.written(), "0"], dtype=object)[rows].tolist())
    return replace(column, doubles=np.append(column.doubles, 0.0)[rows], exact=exact, labels=labels)


def _unseen_share(column: Column, other: Column) -> str:
    """The share of a task's mass that lies where the other task has none."""
    values, unseen = column.doubles, other.doubles == 0
    if other.exact is not None:
        # A double of 0 may be a tiny value that underflowed, so the exact value decides.
        written, rows = other.written(), np.flatnonzero(unseen).tolist()
        unseen[rows] = [written[row] == "0" or not other.exact[row] for row in rows]
    if column.exact is not None and not np.finfo(np.float64).tiny < values.max() < np.inf:
        # The values are beyond the range of doubles, so they are scaled exactly first.
        largest = max(column.exact) or Fraction(1)
        values = np.array([float(value / largest) for value in column.exact])
    if not values[unseen].any():
        return "none"
    with np.errstate(under="ignore"):
        values = values / values.max()
    return f"{100 * values[unseen].sum() / values.sum():.3g}%"


def _overlap(first: Column, in_first: NDArray[np.bool_], task: Column, in_task: NDArray[np.bool_]) -> str:
    """The note on how many labels a task shares with task 1, and how much mass lies on the others."""
    # Naming the largest labels with no match shows a difference in case or spelling at a glance.
    unmatched = [
        f"{quoted(column.labels[int(np.where(alone, column.doubles, -1).argmax())])} in {column.origin}"
        for column, alone in ((first, in_first & ~in_task), (task, in_task & ~in_first))
        if column.labels and alone.any()
    ]
    return (
        f"{first.origin} ({counted(int(in_first.sum()), 'label')}) and {task.origin} "
        f"({in_task.sum():,}) are joined by label, with {(in_first & in_task).sum():,} in both. "
        f"Mass on labels that the other never sees: {_unseen_share(first, task)} of {first.origin}, "
        f"{_unseen_share(task, first)} of {task.origin}."
        + (f" The largest with no match: {', '.join(unmatched)}." if unmatched else "")
        + ("" if (in_first & in_task).any() else " Check the spelling of the labels.")
    )


def _coverage(other: Column, rows: NDArray[np.intp], labels: Sequence[str]) -> list[str]:
    """The notes on a file of w* or Σ that has other labels than the tasks."""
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
