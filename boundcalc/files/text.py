"""A text file as a table of cells."""

import re
from collections.abc import Sequence
from itertools import islice

from boundcalc.errors import InputError
from boundcalc.files import rows
from boundcalc.files.heading import Heading, is_tagged_data, read_heading
from boundcalc.files.messages import check_entries, counted, listed, quoted
from boundcalc.files.numerals import is_missing, is_number
from boundcalc.files.rows import SPACE, WHOLE_LINE, Row
from boundcalc.files.source import Source
from boundcalc.files.table import Table

_HEAD_ROWS, _HEAD_CELLS, _MOST_COMMENTS = 100, 10_000, 10_000
_EXCEL_SEPARATOR = re.compile(r'"?sep=([,;|\t])"?(?=\n)')
_OPENING_FENCE = re.compile(r"\s*+(```\w*+ *+)\n")
_FOOTER = re.compile(r"``` *|(?:Name: [^,]*, )?dtype: \w+")


def tidy(text: str) -> str:
    """Plain line breaks, one at the end, and no code fence. Line numbers do not change."""
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    if fence := _OPENING_FENCE.match(text):
        text = text[: fence.start(1)] + text[fence.end(1) :]
    text = text.rstrip("\n\x1a")
    last = text.rfind("\n") + 1
    return text[:last] if last and _FOOTER.fullmatch(text, last) else text + "\n"


def read_table(text: str, source: Source) -> Table:
    if declared := _EXCEL_SEPARATOR.match(text):
        separator, text = declared[1], text[declared.end() :]
    else:
        separator = rows.find_separator(text, source)
    check_entries(text.count(separator), source.name)
    heading = read_heading(_first_rows(text, separator, source.name), separator, source)
    first = heading.first.line
    body = text.split("\n", first - 1)[-1].rstrip("\n")
    columns = rows.regular_columns(body, separator, heading.width)
    lines: Sequence[int]
    if columns is None:
        columns, lines = _row_by_row(text, separator, heading, source.name)
    else:
        lines = range(first, first + len(columns[0]))
    return Table(
        heading.names, columns, lambda row: f"{source.name}, line {lines[row]:,}", separator, heading.notes
    )


def _first_rows(text: str, separator: str, name: str) -> list[Row]:
    start, cells, plain = [], 0, 0
    for row in islice(rows.rows_of(text, separator, name), _MOST_COMMENTS):
        start.append(row)
        if not row.marked:
            cells, plain = cells + len(row.cells), plain + 1
        if plain >= _HEAD_ROWS or (plain > 3 and cells > _HEAD_CELLS):
            break
    return start


def _row_by_row(text: str, separator: str, heading: Heading, name: str) -> tuple[list[list[str]], list[int]]:
    width, cells, lines = heading.width, [], []
    tagged, commented, broken = [], [], []
    for row in rows.rows_of(text, separator, name):
        if row.line < heading.first.line:
            continue
        if row.marked:
            if not is_tagged_data(row, separator):
                if len(row.cells) == width > 1 and is_number(row.cells[-1]):
                    commented.append(row)
                continue
            tagged.append(row)
        cells += row.cells if len(row.cells) == width else _refit(row, separator, heading, name)
        lines.append(row.line)
        if "\n" in "".join(row.cells):
            broken.append(row)
    for found, what in (
        (tagged, "read as data despite the comment mark (a comment needs a blank after it)"),
        (commented, "left out as a comment (a label that starts so needs quotes)"),
        (broken, "with a line break inside quotes"),
    ):
        if found:
            heading.notes.append(
                f"{name} has {counted(len(found), 'row')} {what}, first on line {found[0].line:,}: "
                f"{quoted(separator.join(found[0].cells))}."
            )
    return [cells[column::width] for column in range(width)], lines


def _refit(row: Row, separator: str, heading: Heading, name: str) -> list[str]:
    """A row of the wrong width, mended if only blanks in a label or empty cells at its end are the cause."""
    cells, width = row.cells, heading.width
    if separator == SPACE:
        if len(joined := rows.join_words(cells)) == width:
            return joined
    elif not "".join(cells[width:]).strip() and (len(cells) > width or not heading.first.cells[-1].strip()):
        return (cells + [""] * width)[:width]
    way_out = (
        "Fill in what is missing, or start the line with # to leave it out."
        if len(cells) < width
        else "Put quotes around a label or a number that holds the separator."
    )
    raise InputError(
        f"{name}, line {row.line:,} has {counted(len(cells), 'column')} "
        f"({listed([quoted(cell) for cell in cells[:1000]])}), but the table has {width:,}. {way_out}"
    )


def turn_single_row(table: Table, source: Source) -> Table:
    """One row of numbers is a column, labelled by the header above it if there is one."""
    if source.column is not None or len(table.columns) < 2 or len(table.columns[0]) != 1:
        return table
    cells, names = [column[0] for column in table.columns], table.names
    while not cells[-1].strip() and not (names and names[len(cells) - 1]):
        cells.pop()
    if names and not names[0]:
        cells, names = cells[1:], names[1:]
    if (
        len(cells) < 2
        or not is_number(cells[0])
        or not (len(cells) > 2 or is_number(cells[1]) or is_missing(cells[1]))
    ):
        return table
    where = table.place(0)
    columns = [cells]
    if names:
        if not all(is_number(cell) or is_missing(cell) for cell in cells):
            return table
        columns.insert(0, names[: len(cells)])
        table.notes.append(f"{source.name} has one row of values; its header is read as their labels.")
    elif table.separator == "," and (part := next((c for c in cells if re.fullmatch(r"0\d+", c)), None)):
        raise InputError(
            f"{where}: {quoted(part)} looks like part of a number with a comma in it. "
            "Use decimal points and no thousands separators, or write one value a line."
        )
    names = ["label", "value"] if names else None
    return Table(names, columns, lambda index: f"{where}, value {index + 1:,}", table.separator, table.notes)


def note_pandas_header(table: Table, name: str) -> None:
    cells = table.columns[0]
    if (
        table.separator == WHOLE_LINE
        and not table.names
        and len(cells) > 1
        and cells[0] == "0"
        and "." in cells[1]
    ):
        table.notes.append(
            f"The 0 that starts {name} is read as a value; if it is the header that pandas writes, remove it."
        )
