"""Text as a table: where the data starts, and what stands above it."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice, pairwise

from boundcalc.errors import InputError, printable
from boundcalc.files import rows
from boundcalc.files.messages import SAVE_PLAINLY, check_entries, counted, listed, quoted
from boundcalc.files.numerals import is_missing, is_number, not_a_number
from boundcalc.files.rows import COMMENT_MARKS, SPACE, Row, has_number, join_words
from boundcalc.files.source import Source
from boundcalc.files.table import INDEX_NAME, VALUE_NAME, Table

_HEAD_ROWS, _HEAD_CELLS = 100, 10_000
_EXCEL_SEPARATOR = re.compile(r'"?sep=([,;|\t])"?(?=\n)')
_OPENING_FENCE = re.compile(r"\s*+(```\w*+ *+)\n")
_FOOTER = re.compile(r"``` *|& *|(?:Name: [^,]*, )?dtype: \w+")
_PRINTOUT = re.compile(r"^ *(?:\[1,?\] |Columns? \d+ (?:through|and) |[\d.]+e[+-]\d+ \*$)", re.MULTILINE)
_LABEL_NAME = re.compile(r"word|label|name|category|token|term|class|key|item", re.IGNORECASE)
_YEAR = re.compile(r"(?:19|20)\d\d")
_BLANK_AFTER_MARK = re.compile(r'[,;]"? \S')
_UNIT = re.compile(r"\(.*\)|\[.*\]|%|-?")
_DAMAGED_NUMBER = re.compile(
    r"(?:\W*|(?:about|approx|around|circa|ca|over|under)\W+|[\w.]+[(\[]+)"
    r"(?!(?:19|20)\d\d\b|\d+(?:st|nd|rd|th)\b)\d\S*(?:\t.*| \S+)?",
    re.IGNORECASE,
)


def tidy(text: str) -> str:
    """Plain line breaks, one at the end, and no code fence or footer. Line numbers do not change."""
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    if fence := _OPENING_FENCE.match(text):
        text = text[: fence.start(1)] + text[fence.end(1) :]
    text = text.rstrip("\n\x1a")
    last = text.rfind("\n") + 1
    return text[:last] if last and _FOOTER.fullmatch(text, last) else text + "\n"


def read_table(text: str, source: Source, *, only_words: bool = False) -> Table:
    """The table in a tidied text. With only_words, one without numbers is allowed; it has no header."""
    if printed := _PRINTOUT.search(text, 0, _HEAD_CELLS):
        raise InputError(f"{source.name} is a printout ({quoted(printed[0].strip())}). {SAVE_PLAINLY}")
    if declared := _EXCEL_SEPARATOR.match(text):
        separator, text = declared[1], text[declared.end() :]
    else:
        separator = rows.find_separator(text, source)
    check_entries(text.count(separator), source.name)
    comments, head = _first_rows(text, separator, source.name)
    plain = [row for row in head if not row.marked]
    if len(plain) > 1 and all(is_number(row.cells[0]) for row in plain):
        head = plain  # Among numbers, "@xaxis 1" is no label with its value.
    data = [row for row in head if has_number(row.cells)]
    if not data and not (only_words and head):
        seen = f" Its line {head[-1].line:,} is {quoted(head[-1].text)}." if head else ""
        raise InputError(f"{source.name} holds no finite numbers.{seen} {SAVE_PLAINLY}")
    width = _width(data or head, separator)
    start = _start_of_data(head, width, separator, source) if data else 0
    first, above = head[start], head[:start]
    notes: list[str] = []
    names = _take_header(above, first, width, separator, source)
    if names and all(names) and not any(_is_known_name(name, source) for name in names):
        notes.append(f"In {source.name}, the line {listed(list(map(quoted, names)))} is read as a header.")
    if above:
        notes.append(
            f"{source.name} has {counted(len(above), 'line')} above the table, left out as a title "
            f"(line {above[0].line:,}: {quoted(above[0].text)})."
        )
    elif not names and width > 1 and _YEAR.fullmatch(first.cells[-1]) and not is_number(first.cells[0]):
        notes.append(
            f"{source.name}, line {first.line:,}: {quoted(first.text)} is read as data, not a title."
        )
    columns = rows.regular_columns(text.split("\n", first.line - 1)[-1].rstrip("\n"), separator, width)
    lines: Sequence[int] = range(first.line, len(text) + 1)
    if columns is None:
        columns, lines = _row_by_row(text, separator, first, width, source.name, notes)
    names = names or _commented_names(comments, first, width)
    return Table(names, columns, lambda row: f"{source.name}, line {lines[row]:,}", separator, notes, True)


def _is_comment(row: Row, separator: str) -> bool:
    """A row that starts with a comment mark is data only if it is a label such as #tag with its value."""
    if not row.marked:
        return False
    word = row.cells[0].strip().lstrip(COMMENT_MARKS)
    if word[:1].isspace() or not has_number(row.cells[1:]):
        return True
    if separator == SPACE and row.text[0] == "@":
        return not word and len(row.cells) != 2
    return separator == SPACE and (len(row.cells) != 2 or is_number(word) or not word)


def _first_rows(text: str, separator: str, name: str) -> tuple[list[Row], list[Row]]:
    """The comments and the other rows that the text starts with."""
    comments, head, cells = [], [], 0
    for row in islice(rows.rows_of(text, separator, name), _HEAD_CELLS):
        if _is_comment(row, separator):
            comments.append(row)
        elif not rows.is_rule(row):
            head.append(row)
            cells += len(row.cells)
        if len(head) >= _HEAD_ROWS or (len(head) > 3 and cells > _HEAD_CELLS):
            break
    return comments, head


def _width(data: list[Row], separator: str) -> int:
    # Counted from the end, so that a tie goes against a title.
    widths = Counter(len(row.cells) for row in reversed(data))
    if separator == SPACE and len(widths) > 1:
        widths = Counter(len(join_words(row.cells)) for row in reversed(data))
    return widths.most_common(1)[0][0]


def _is_known_name(cell: str, source: Source) -> bool:
    """Whether the cell is a usual name for values, or the column that was asked for."""
    asked = cell.strip() == source.column and not (cell.strip().isdecimal() and len(cell.strip()) < 3)
    return asked or bool(VALUE_NAME.fullmatch(cell.strip()))


def _start_of_data(head: list[Row], width: int, separator: str, source: Source) -> int:
    """The row below a header that is known as one; else the first with a number that is not a title."""
    numeric = [has_number(row.cells) for row in head]
    start = numeric.index(True)
    while any(numeric[start + 1 :]) and _is_title(head[start], head[start + 1], width, separator):
        start = numeric.index(True, start + 1)
    for at, (row, below) in enumerate(pairwise(head)):
        if not len(row.cells) == len(below.cells) == width:
            continue
        named = any(
            _is_known_name(cell, source) and is_number(value)
            for cell, value in zip(row.cells[:_HEAD_CELLS], below.cells, strict=False)
        )
        if named or (at == start and _is_numbered_header(head, at, source)):
            # What stands above may be details such as "rows,3", but not a table of its own.
            details = [other for other in head[start:at] if has_number(other.cells)]
            apart = len(details) < 2 or row.line > head[at - 1].line + 1
            return at + 1 if apart and not any(all(map(is_number, o.cells)) for o in details) else start
    return start


def _is_title(row: Row, below: Row, width: int, separator: str) -> bool:
    """Whether a line with a number in it is prose: it has words, and is not shaped like the table."""
    words = [cell.strip() for cell in row.cells if not is_number(cell) and re.search(r"[^\W\d]", cell)]
    dated = bool(_YEAR.fullmatch(row.cells[-1].strip()))
    apart = below.line > row.line + 1 or not has_number(below.cells)
    if not words or (len(row.cells) == 2 and is_number(row.cells[0]) and not _YEAR.fullmatch(row.cells[0])):
        return False
    if separator == SPACE and words[-1].endswith(":"):
        return apart or not below.cells[0].endswith(":")
    if len(row.cells) == width:
        names_values = len(words[0]) > 3 and bool(VALUE_NAME.fullmatch(words[0]))
        is_sentence = " " in words[0] and (_is_prose(row, below) or not has_number(below.cells))
        return dated and (names_values or is_sentence or all(map(is_number, below.cells)))
    return apart or dated or (separator == SPACE and len(words) > 1 and len(join_words(row.cells)) != width)


def _is_prose(row: Row, below: Row) -> bool:
    """Whether a blank follows the separator, as in a sentence, in this row but not in the next."""
    return bool(_BLANK_AFTER_MARK.search(row.text)) and not _BLANK_AFTER_MARK.search(below.text)


def _is_numbered_header(head: list[Row], at: int, source: Source) -> bool:
    """Whether the first row with numbers names the columns: by pandas' 0, 1, …, or by years."""
    row, below = head[at : at + 2]
    corner, *names = (cell.strip() for cell in row.cells)
    if not names or (at and len(head[at - 1].cells) == len(row.cells) and all(head[at - 1].cells[1:])):
        return False
    counting = list(map(str, range(len(row.cells))))
    if [corner, *names] == counting:
        return not all(map(is_number, below.cells))
    years = all(map(_YEAR.fullmatch, names))
    if years and len(names) == 1 and _LABEL_NAME.fullmatch(corner):
        raise InputError(
            f"{source.name}, line {row.line:,}: {quoted(row.text)} is ambiguous: header or row? "
            f"If it is a header, write {source.choosing(names[0])}; if not, put a header above it."
        )
    is_corner = not corner or (len(names) > 1 and _LABEL_NAME.fullmatch(corner))
    above_index = corner and INDEX_NAME.fullmatch(corner) and is_number(below.cells[0])
    return bool(above_index or (is_corner and (years or names == counting[:-1])))


def _take_header(
    above: list[Row], first: Row, width: int, separator: str, source: Source
) -> list[str] | None:
    """Remove the header from the lines above the data. A first row with a bad value is refused."""
    is_units = above and all(_UNIT.fullmatch(cell.strip()) for cell in above[-1].cells)
    if is_units and len(above) > 1 and len(above[-2].cells) == width > 1:
        above.pop()
    if not above:
        return None
    row = above[-1]
    names = [cell.strip() for cell in row.cells]
    while len(names) > width and not names[-1]:
        names.pop()
    if len(names) == width - 1 and not first.cells[-1].strip():
        names.append("")
    elif len(names) == width - 1 and _has_row_names(first, separator):
        names.insert(0, "")
    elif separator == SPACE and len(names) > width > 1 and is_missing(names[-1]):
        names = [" ".join(names[:-1]), names[-1]]
    # A spreadsheet pads a title with empty cells.
    is_padded = width > 1 and " " in names[0] and not any(names[1:]) and first.line > row.line + 1
    if len(names) != width or is_padded:
        return None
    numeric = [column for column, cell in enumerate(first.cells[:width]) if is_number(cell)]
    if (
        width > 1
        and numeric[:1] == [0]
        and names[0] in ("", "#")
        and (len(numeric) > 1 or first.cells[0] in "01")
    ):
        numeric.pop(0)  # Row numbers need no name.
    _require_names(above, names, numeric, source)
    above.pop()
    return names


def _has_row_names(first: Row, separator: str) -> bool:
    """R and pandas may print no name above the row numbers, or above the names of a matrix's rows."""
    if len(first.cells) > 2 and not is_number(first.cells[0]) and all(map(is_number, first.cells[1:])):
        return True
    return first.cells[0] in ("0", "1") and separator != ","


def _require_names(above: list[Row], names: list[str], numeric: list[int], source: Source) -> None:
    """Refuse a line that is a first row with a missing or mistyped value, rather than a header."""
    row, cells = above[-1], [names[column] for column in numeric]
    if any(is_number(cell) or _is_known_name(cell, source) for cell in cells):
        return
    if sum(not is_missing(cell) for cell in cells) > 1 or not cells:
        return
    name, is_labelled = cells[0], len(names) > 1 and bool(_LABEL_NAME.fullmatch(names[0]))
    is_bad = is_missing(name) or bool(_DAMAGED_NUMBER.fullmatch(name) and not is_labelled)
    if len(above) > 1 and len((upper := above[-2]).cells) == len(names):
        # Below a header, a word is a bad value. A title, or a row that names groups of columns, is no header.
        over = upper.cells[numeric[0]].strip()
        is_group = over.lower() == "values" or len(set(upper.cells) - {""}) < len(names)
        is_title = len(names) == 1 or _is_prose(upper, row) or upper.cells[0].count(" ") > 1
        is_title = is_title or upper.line + 1 < row.line or upper.text.split() == upper.cells
        if is_labelled and is_group:
            return
        is_known = bool(VALUE_NAME.fullmatch(over)) and (over.lower() != "values" or len(names) == 1)
        is_bad = is_bad or is_known or not (is_group or is_title)
    if is_bad:
        refusal = not_a_number(name, f"{source.name}, line {row.line:,}")
        naming = f" If it is a column's name, write {source.choosing(printable(name))}."
        raise InputError(str(refusal) + ("" if is_missing(name) else naming))


def _commented_names(comments: list[Row], first: Row, width: int) -> list[str] | None:
    """The header that numpy.savetxt writes as the last comment."""
    for row in comments:
        if row.line == first.line - 1 and row.text[0] != "@":
            names = [row.cells[0].lstrip(COMMENT_MARKS + " "), *(cell.strip() for cell in row.cells[1:])]
            names = names if names[0] or len(names) == width else names[1:]
            if len(names) == width > 1 and all(names) and not has_number(names):
                return names
    return None


def _row_by_row(
    text: str, separator: str, first: Row, width: int, name: str, notes: list[str]
) -> tuple[list[list[str]], list[int]]:
    cells, lines = [], []
    doubts: dict[str, Row] = {}
    for row in rows.rows_of(text, separator, name):
        if row.line < first.line:
            continue
        if _is_comment(row, separator):
            if len(row.cells) == width > 1 and is_number(row.cells[-1]):
                doubts.setdefault("are left out as comments (a label that starts so needs quotes)", row)
            continue
        cells += row.cells if len(row.cells) == width else _refit(row, separator, first, width, name)
        lines.append(row.line)
        if row.marked:
            doubts.setdefault("are read as data (a comment needs a blank after its mark)", row)
        elif "\n" in "".join(row.cells):
            doubts.setdefault("go on in the next line, inside quotes", row)
    notes += (f"{name}, line {r.line:,}: rows like {quoted(r.text)} {doubt}." for doubt, r in doubts.items())
    return [cells[column::width] for column in range(width)], lines


def _refit(row: Row, separator: str, first: Row, width: int, name: str) -> list[str]:
    """A row of the wrong width, mended if only blanks in a label or empty cells at its end are the cause."""
    cells = row.cells
    if separator == SPACE:
        if len(joined := join_words(cells)) == width:
            return joined
    elif not "".join(cells[width:]).strip() and (len(cells) > width or not first.cells[-1].strip()):
        return (cells + [""] * width)[:width]
    raise InputError(
        f"{name}, line {row.line:,} has {counted(len(cells), 'column')} "
        f"({listed([quoted(cell) for cell in cells[:1000]])}), but the table has {width:,}. Fill in what is "
        "missing, and put quotes around a cell that holds the separator. If the line is not data, start it "
        "with # and a blank. Write a plain list with one value a line."
    )
