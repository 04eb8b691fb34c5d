"""Which column of a table holds the values, and which the labels."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field

from boundcalc.errors import InputError
from boundcalc.files import numerals
from boundcalc.files.column import Draft
from boundcalc.files.messages import listed, quoted, suggestion
from boundcalc.files.source import Source, position

_SAMPLE = 200
_INDEX_NAME = re.compile(r"|unnamed: \d+|index|idx|i|rank|row|no\.?|nr\.?|#", re.I)
_TOTAL = re.compile(r"(?:grand )?(?:totals?|sum|all|overall|gesamt|summe):?|", re.I)
_TOTAL_AGREES = 5e-3


@dataclass
class Table:
    names: list[str] | None
    columns: list[list[str]]
    place: Callable[[int], str]
    """The file and the line of a row."""
    separator: str
    notes: list[str] = field(default_factory=list)

    def title(self, column: int) -> str:
        name = self.names[column] if self.names else ""
        return (
            f"{column + 1} {quoted(name)}"
            if name
            else f"{column + 1} (starting {quoted(self.columns[column][0])})"
        )

    def found(self) -> str:
        return f"The columns are {listed([self.title(column) for column in range(len(self.columns))])}."


def choose(table: Table, source: Source, labels: str | None) -> Draft:
    """The values and labels of a table, from the columns that were asked for or the only ones that fit."""
    if not table.columns or not table.columns[0]:
        raise InputError(f"{source.name} holds no numbers. Give at least one value.")
    filled = [column for column, cells in enumerate(table.columns) if any(map(str.strip, cells))] or [0]
    value = None if source.column is None else _find(table, source.column, source)
    label = None
    # --labels is given for all files at once, so it may not be meant for this one.
    if labels is not None and len(filled) > 1 and (table.names or labels.isdecimal()):
        label = _find(table, labels, source)
        if label == value:
            raise InputError(
                f"Column {table.title(label)} of {source.name} is asked for as both the values and --labels. "
                f"{table.found()} Name two different ones."
            )
    others = [column for column in filled if column not in (value, label)]
    numeric = [column for column in others if _is_numeric(table.columns[column])]
    textual = [column for column in others if column not in set(numeric[:_SAMPLE])][:_SAMPLE]
    if value is None:
        value = _value_column(table, source, numeric, textual, has_labels=label is not None or bool(textual))
        textual = [column for column in textual if column != value]
    elif label is None and not textual and numeric and _may_be_labels(table, numeric[0]):
        table.notes.append(
            f"{source.origin} is read without labels, in the order of its rows; "
            f"if column {table.title(numeric[0])} holds labels, add --labels {numeric[0] + 1}."
        )

    def place(row: int) -> str:
        return table.place(row) + (f", column {value + 1}" if len(filled) > 1 else "")

    draft = numerals.parse(table.columns[value], source.origin, place, table.separator)
    cells = table.columns[label] if label is not None else _label_cells(table, source, textual, value)
    draft.notes[:0] = table.notes
    if cells is not None:
        draft.labels = _stripped(cells)
        _drop_total(draft, draft.labels)
    return draft


def _find(table: Table, wanted: str, source: Source) -> int:
    names = table.names or []
    same = [column for column, name in enumerate(names) if name == wanted]
    same = same or [column for column, name in enumerate(names) if name.casefold() == wanted.casefold()]
    numbered = position(wanted, len(table.columns))
    if numbered is not None:
        if same and same != [numbered]:
            table.notes.append(f"In {source.name}, {wanted} is taken as a column's number, not as its name.")
        return numbered
    if len(same) == 1:
        return same[0]
    raise InputError(
        f"{source.name} has {'more than one' if same else 'no'} column {quoted(wanted)}. {table.found()}"
        f"{(not same and suggestion(wanted, names)) or ' Give one of these numbers.'}"
    )


def _is_numeric(cells: list[str]) -> bool:
    sample = cells[:: len(cells) // _SAMPLE + 1]
    numbers = sum(map(numerals.is_number, sample))
    return numbers > 0 and 2 * numbers >= len(sample) - sum(map(numerals.is_missing, sample))


def _counts_rows(cells: list[str]) -> bool:
    first = cells[0].strip()
    return first in ("0", "1") and all(cell.strip() == str(row) for row, cell in enumerate(cells, int(first)))


def _is_index(table: Table, column: int, has_labels: bool) -> bool:
    """Whether a column only numbers the rows, as pandas and R write it."""
    cells = table.columns[column]
    if table.names:
        if not _INDEX_NAME.fullmatch(table.names[column]):
            return False
        # Beside labels it may have been sorted or filtered; alone, such numbers may be the labels.
        return _counts_rows(cells) or (
            has_labels and column == 0 and all(c.strip().isdecimal() for c in cells)
        )
    if column or len(cells) < 3 or not _counts_rows(cells):
        return False
    return has_labels or (cells[0].strip() == "0" and not "".join(table.columns[1]).isdecimal())


def _may_be_labels(table: Table, column: int) -> bool:
    cells = table.columns[column]
    return column == 0 and all(cell.strip().isdecimal() for cell in cells) and not _is_index(table, 0, False)


def _value_column(
    table: Table, source: Source, numeric: list[int], textual: list[int], has_labels: bool
) -> int:
    candidates = [column for column in numeric if not _is_index(table, column, has_labels)]
    if not candidates and table.names and len(numeric) == 1 and not table.names[numeric[0]] and textual:
        return textual[-1]  # An index beside words: parsing them says what is wrong.
    candidates = candidates or numeric
    if not candidates:
        return (textual or [len(table.columns) - 1])[-1]
    if len(candidates) > 1:
        raise InputError(
            f"{table.place(0)}: several columns hold numbers, so the values are ambiguous. {table.found()} "
            f"Choose one: {' or '.join(source.choosing(str(column + 1)) for column in candidates[:3])}; "
            "if another holds the labels, name it with --labels."
        )
    if len(numeric) > 1 and not table.names:
        table.notes.append(f"Column 1 of {source.name} only numbers the rows, and is left out.")
    return candidates[0]


def _label_cells(table: Table, source: Source, textual: list[int], value: int) -> list[str] | None:
    if not textual:
        return None
    label = textual[0]
    if len(textual) > 1:
        if table.separator == " " and not table.names:
            return [" ".join(words) for words in zip(*(table.columns[c] for c in textual), strict=True)]
        distinct = {column: len(set(table.columns[column])) for column in textual}
        label = next(column for column in textual if 2 * distinct[column] > max(distinct.values()))
        table.notes.append(
            f"{source.name} has several columns of text; the labels are taken from column "
            f"{table.title(label)}. --labels chooses another."
        )
    cells = table.columns[label]
    if label > value and len(cells) > 1 and cells.count(cells[0]) == len(cells):
        raise InputError(
            f"{table.place(0)}: every row has the same text {quoted(cells[0])}, which would make them one "
            f"coordinate. {table.found()} Remove that column, or name the labels with --labels."
        )
    return cells


def _stripped(cells: list[str]) -> list[str]:
    joined = "".join(cells)
    if " " not in joined and "\t" not in joined:
        return cells
    # A label that is all white space is a character that was counted.
    return [cell.strip(" \t") or cell for cell in cells]


def _drop_total(draft: Draft, labels: list[str]) -> None:
    """Leave out a first or last row that is called a total and is one."""
    for row in (len(labels) - 1, 0):
        if len(labels) < 3 or not _TOTAL.fullmatch(labels[row]):
            continue
        rest = slice(1, None) if row == 0 else slice(-1)
        where = f"{draft.place(row)}: the row {quoted(labels[row])}"
        if math.isclose(sum(draft.doubles[rest].tolist()), draft.doubles[row], rel_tol=_TOTAL_AGREES):
            draft.notes.append(f"{where} is the total of the others, and is left out.")
            place = draft.place
            draft.doubles, draft.labels = draft.doubles[rest], labels[rest]
            draft.written = None if draft.written is None else draft.written[rest]
            draft.imaginary = None if draft.imaginary is None else draft.imaginary[rest]
            if row == 0:
                draft.place = lambda index: place(index + 1)  # noqa: B023 (the loop ends here)
            return
        if row:
            draft.notes.append(f"{where} is not the total of the others, and is kept as a label.")
