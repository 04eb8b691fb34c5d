"""Which column of a table holds the values, and which the labels."""

import math
import re

import numpy as np

from boundcalc.errors import InputError
from boundcalc.files import numerals
from boundcalc.files.column import Draft
from boundcalc.files.messages import SAVE_PLAINLY, quoted
from boundcalc.files.numerals import is_missing, is_number
from boundcalc.files.source import Source
from boundcalc.files.table import TOTAL_NAME, VALUE_NAME, Table, counts_in, is_numeric, sample

_MOST_COLUMNS = 200
_WRAPPED_NUMBER = re.compile(r".*[(\[{]\s*[-+]?\.?\d.*|\D*\d*\.\d+(?:e[-+]?\d+)?(?:[^\d.].*)?|[$€£]\d.*")
_TOTAL_AGREES = 5e-3
_ONE_SPECTRUM = "Save one spectrum a file."


def choose(table: Table, source: Source, labels: str | None) -> Draft:
    """The values and labels of a table, from the columns that were asked for or the only ones that fit."""
    if source.column is None and (turned := _single_row(table, source)):
        return turned
    filled = table.filled()
    value = None if source.column is None else table.find(source.column, source)
    label = None
    # --labels is given for all files at once, so it may not be meant for this one.
    if labels is not None and len(filled) > 1 and (table.names or labels.isdecimal()):
        label = table.find(labels, source)
        if label == value:
            raise InputError(
                f"Column {table.title(label)} of {source.name} is asked for as both the values and --labels. "
                f"{table.found()} Name two different ones."
            )
    others = [column for column in filled if column not in (value, label)][:_MOST_COLUMNS]
    numeric = [column for column in others if is_numeric(table.columns[column])]
    textual = [column for column in others if column not in numeric]
    if value is None and not numeric:
        value = textual.pop()  # Parsing it says what is wrong.
    names = table.columns[label] if label is not None else _label_cells(table, source, textual)
    if len(numeric) + (value is not None) + (label is not None) > 1:
        _refuse_stacks(table, [*numeric, *([] if label is None else [label])], names)
    if value is None:
        value = _value_column(table, source, numeric, has_labels=names is not None)
        _refuse_row_numbers(table, value, textual)

    def place(row: int) -> str:
        return table.place(row) + (f", column {value + 1}" if len(filled) > 1 else "")

    draft = numerals.parse(table.columns[value], source.origin, place, table.separator)
    draft.notes[:0] = table.notes
    if names is not None:
        if label is None:
            _refuse_groups(table, draft, names)
        draft.labels = _stripped(names)
        _drop_total(draft, draft.labels)
    elif others and others[0] in set(numeric) - {value}:
        _check_unused_numbers(table, source, draft, others[0])
    elif not table.names and table.columns[value][0] == "0" and "." in "".join(table.columns[value][1:2]):
        draft.notes.append(f"{place(0)}: 0 is read as a value; if it is pandas' header, remove it.")
    return draft


def _single_row(table: Table, source: Source) -> Draft | None:
    """One row of numbers is a list, labelled by the header above it if there is one."""
    if len(table.columns) < 2 or len(table.columns[0]) != 1:
        return None
    used = range(1 if table.has_index_name(0) else 0, len(table.columns))
    while used and not table.columns[used[-1]][0].strip() and not table.name(used[-1]):
        used = used[:-1]
    cells = [table.columns[column][0] for column in used]
    if table.names and not all(is_number(cell) or is_missing(cell) for cell in cells):
        return None
    if sum(is_number(cell) or (at > 0 and is_missing(cell)) for at, cell in enumerate(cells)) < 2:
        return None
    where = table.place(0)
    if table.separator == "," and (part := next((c for c in cells if re.fullmatch(r"0\d+", c)), None)):
        raise InputError(
            f"{where}: {quoted(part)} looks like part of a number with a comma in it. "
            "Use decimal points and no thousands separators."
        )
    draft = numerals.parse(cells, source.origin, lambda at: f"{where}, value {at + 1:,}", table.separator)
    draft.notes[:0] = table.notes
    if table.names:
        draft.labels = [table.name(column) for column in used]
        draft.notes.append(f"{source.name} has one row of values; its header is read as their labels.")
        _drop_total(draft, draft.labels)
    return draft


def _is_index(table: Table, column: int, *, has_labels: bool) -> bool:
    """Whether a column only numbers the rows."""
    cells, first = table.columns[column], column == table.filled()[0]
    if len(counts_in(cells)) == 1 and not table.is_symmetric(column):
        unnamed = not VALUE_NAME.fullmatch(table.name(column))
        # A short run beside other whole numbers may be counts.
        stands_out = len(cells) > 3 or any("." in other[0] for other in table.columns)
        return table.has_index_name(column) or first or (stands_out and unnamed)
    # Beside labels it may have been sorted or filtered; alone, such numbers may be the labels.
    return has_labels and table.has_index_name(column) and _is_whole(table, column)


def _is_whole(table: Table, column: int) -> bool:
    return all(cell.strip().isdecimal() for cell in table.columns[column])


def _value_column(table: Table, source: Source, numeric: list[int], *, has_labels: bool) -> int:
    if len(numeric) == 1:
        return numeric[0]
    candidates = [column for column in numeric if not _is_index(table, column, has_labels=has_labels)]
    candidates = candidates or numeric[1:]
    # Between commas, 1,5 and 2,25 below a single name may be a column with decimal commas.
    split = table.separator == "," and not table.names and len(table.columns) == 2
    split = split and "".join(table.columns[0] + table.columns[1]).isdecimal()
    if len(candidates) > 1 or (split and table.notes):
        raise InputError(
            f"{table.place(0)}: several columns hold numbers, so the values are ambiguous. {table.found()} "
            + ("If the commas are decimal marks, write points. " if split else "")
            + f"If one column is the values, name it: "
            f"{' or '.join(source.choosing(str(column + 1)) for column in candidates[:3])}, with --labels if "
            "another holds labels. If all the numbers form one list, write one a line. "
            "A matrix goes to --covariances or --features."
        )
    for column in numeric:
        if column != candidates[0] and not table.has_index_name(column):
            table.notes.append(f"In {source.name}, column {table.title(column)} is left out as row numbers.")
    return candidates[0]


def _refuse_row_numbers(table: Table, value: int, textual: list[int]) -> None:
    """The only column of numbers is not the values if it numbers the rows, or if other cells wrap numbers."""
    if VALUE_NAME.fullmatch(table.name(value)):
        return
    counts = len(counts_in(table.columns[value])) == 1
    way_out = f"{SAVE_PLAINLY} If the text is labels, put the name count above the column of values."
    seen = {column: [cell.strip() for cell in sample(table.columns[column])] for column in textual}
    wrapped = [
        column
        for column, cells in seen.items()
        if all(_WRAPPED_NUMBER.fullmatch(cell) or is_missing(cell) for cell in cells)
        or (counts and column > value and any(re.search(r"\d", cell) for cell in cells))
        or (counts and VALUE_NAME.fullmatch(table.name(column)))
    ]
    # Labels such as (0, 5] before their counts are common, and so are remarks after labelled values.
    if wrapped and (counts or (wrapped == textual and wrapped[-1] > value)):
        raise InputError(f"{table.place(0)}: {quoted(seen[wrapped[-1]][0])} is not a bare number. {way_out}")
    is_first = value == 0 and len(table.columns) > 1
    if table.has_index_name(value) and (counts or (is_first and _is_whole(table, 0))):
        raise InputError(f"{table.place(0)}: only the row numbers are numbers. {table.found()} {way_out}")


def _refuse_stacks(table: Table, columns: list[int], names: list[str] | None) -> None:
    for column in columns:
        runs = counts_in(table.columns[column])
        # Ranks within groups are harmless beside labels that tell the rows apart.
        if len(runs) > 1 and (names is None or len(set(names)) <= max(*runs, len(runs))):
            raise InputError(
                f"{table.place(runs[0])}: column {table.title(column)} starts its count again, so several "
                f"spectra are stacked. {_ONE_SPECTRUM}"
            )


def _refuse_groups(table: Table, draft: Draft, names: list[str]) -> None:
    """Text that every row shares with another names units or runs. Only counts can be summed over it."""
    if len(names) < 2 or len(set(names[:_MOST_COLUMNS])) == len(names[:_MOST_COLUMNS]):
        return
    if names.count(names[0]) == len(names):
        raise InputError(
            f"{table.place(0)}: every row has the same text {quoted(names[0])}, which would make them one "
            f"coordinate. {table.found()} Remove that column."
        )
    if 2 * len(set(names)) <= len(names) and (draft.doubles % 1).any():
        raise InputError(
            f"{table.place(0)}: labels such as {quoted(names[0])} repeat, as when spectra are stacked. "
            f"{_ONE_SPECTRUM} To sum the rows of each label instead, name their column with --labels."
        )


def _check_unused_numbers(table: Table, source: Source, draft: Draft, column: int) -> None:
    """Whole numbers beside the values may be labels, or name the runs of stacked spectra."""
    cells = table.columns[column]
    if counts_in(cells) or not _is_whole(table, column):
        return
    changes = [row for row in range(1, len(cells)) if cells[row] != cells[row - 1]]
    rises = (np.flatnonzero(np.diff(draft.doubles) > 0) + 1).tolist()
    if changes == rises and 0 < 2 * len(changes) < len(cells) - 1:
        raise InputError(
            f"{table.place(changes[0])}: the values start again where column {table.title(column)} changes, "
            f"so several spectra are stacked. {_ONE_SPECTRUM}"
        )
    if column == 0 and len(set(cells)) == len(cells):
        draft.notes.append(
            f"{source.origin} is read without labels, in the order of its rows; "
            f"if column {table.title(0)} holds labels, add --labels 1."
        )


def _label_cells(table: Table, source: Source, textual: list[int]) -> list[str] | None:
    if table.names and len(table.columns[0]) > 1:
        # A named column with one text throughout, such as a unit, labels nothing.
        textual = [c for c in textual if any(cell != table.columns[c][0] for cell in table.columns[c])]
    if len(textual) < 2:
        return table.columns[textual[0]] if textual else None
    if table.separator == " " and not table.names:
        return [" ".join(words) for words in zip(*(table.columns[c] for c in textual), strict=True)]
    distinct = {column: len(set(table.columns[column])) for column in textual}
    label = next(column for column in textual if 2 * distinct[column] > max(distinct.values()))
    table.notes.append(
        f"{source.name} has several columns of text; the labels are taken from column "
        f"{table.title(label)}. --labels chooses another."
    )
    return table.columns[label]


def _stripped(cells: list[str]) -> list[str]:
    joined = "".join(cells)
    if " " not in joined and "\t" not in joined:
        return cells
    # A label that is all white space is a character that was counted.
    return [cell.strip(" \t") or cell for cell in cells]


def _drop_total(draft: Draft, labels: list[str]) -> None:
    """Leave out a first or last row that is called a total and is one."""
    place = draft.place
    for row, rest in ((len(labels) - 1, slice(-1)), (0, slice(1, None))):
        if len(labels) < 3 or not TOTAL_NAME.fullmatch(labels[row]):
            continue
        where = f"{place(row)}: the row {quoted(labels[row])}"
        if math.isclose(sum(draft.doubles[rest].tolist()), draft.doubles[row], rel_tol=_TOTAL_AGREES):
            draft.notes.append(f"{where} is the total of the others, and is left out.")
            draft.doubles, draft.labels = draft.doubles[rest], labels[rest]
            draft.written = None if draft.written is None else draft.written[rest]
            draft.imaginary = None if draft.imaginary is None else draft.imaginary[rest]
            draft.place = place if row else lambda index: place(index + 1)
            return
        if row:
            draft.notes.append(f"{where} is not the total of the others, and is kept as a label.")
