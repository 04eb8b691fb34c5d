"""Where the data of a text file starts, and what stands above it: a title, comments, a header."""

import re
from collections import Counter
from dataclasses import dataclass

from boundcalc.errors import InputError
from boundcalc.files.messages import counted, listed, quoted
from boundcalc.files.numerals import is_missing, is_number, not_a_number
from boundcalc.files.rows import SPACE, Row, has_number, join_words
from boundcalc.files.source import Source

_VALUE_NAME = re.compile(
    r"(?:count|freq|frequency|frequencies|n|p|prob|probability|value|weight|share|percent|eig|eigenvalue"
    r"|spectrum|mu|lambda|gamma|w|x)s?",
    re.I,
)
_LABEL_NAME = re.compile(r"word|label|name|category|token|term|class|key|item", re.I)
_YEAR = re.compile(r"(?:19|20)\d\d")
_MISTYPED = re.compile(
    r"(?:\W*|(?:about|approx|around|circa|ca|over|under)\W+)"
    r"(?!(?:19|20)\d\d\b)\d\S*(?: \S+)?",
    re.I,
)
_UNIT = re.compile(r"\(.*\)|\[.*\]|%|-?")
_RULE = re.compile(r":?(?:[-=]{3}|-+:|(?<=:)-)[-=+:]*")
_LONGEST_HEADING = 30
_CELLS_SEEN = 100


@dataclass
class Heading:
    names: list[str] | None
    first: Row
    """The first row of data."""
    width: int
    notes: list[str]


def read_heading(start: list[Row], separator: str, source: Source) -> Heading:
    """Split the first rows of a file into what is data and what is not."""
    rows = [row for row in start if not row.marked or is_tagged_data(row, separator)]
    rows = [row for row in rows if not all(_RULE.fullmatch(c.strip()) for c in row.cells if c.strip())]
    data = [row for row in rows if has_number(row.cells)]
    if not data:
        seen = f" Its line {rows[-1].line:,} is {quoted(separator.join(rows[-1].cells))}." if rows else ""
        raise InputError(
            f"{source.name} holds no finite numbers.{seen} Give one value a line, or label,value."
        )
    width = _width(data, separator)
    at = _first_data(rows, width, separator, source)
    first, above = rows[at], rows[:at]
    notes: list[str] = []
    header = _take_header(above, first, width, separator, source)
    names = None if header is None else [name.strip() for name in header.cells]
    if header and names and _is_unusual(names, source):
        notes.append(
            f"Line {header.line:,} of {source.name} ({listed(list(map(quoted, names)))}) is read as a header."
        )
    if names is None:
        names = _commented_names(start, first, width)
    if above:
        notes.append(
            f"{source.name} has {counted(len(above), 'line')} above the table, left out as a title "
            f"({quoted(separator.join(above[0].cells).strip(separator))})."
        )
    return Heading(names, first, width, notes)


def _is_unusual(names: list[str], source: Source) -> bool:
    """Whether a header might as well be a first row with a mistyped value."""
    return all(names) and source.column not in names and not any(map(_VALUE_NAME.fullmatch, names))


def is_tagged_data(row: Row, separator: str) -> bool:
    """Whether a row that starts like a comment is a label such as #tag with its value."""
    label = row.cells[0].strip()
    word = label.lstrip("#%/")
    if word[:1].isspace() or not has_number(row.cells[1:]):
        return False
    if separator == SPACE:
        return len(row.cells) == 2 and bool(word) and not is_number(word)
    return True


def _width(data: list[Row], separator: str) -> int:
    # Counted from the end, so that a tie goes against a title.
    widths = Counter(len(row.cells) for row in reversed(data))
    if separator == SPACE and len(widths) > 1:
        widths = Counter(len(join_words(row.cells)) for row in reversed(data))
    return widths.most_common(1)[0][0]


def _first_data(rows: list[Row], width: int, separator: str, source: Source) -> int:
    numeric = [has_number(row.cells) for row in rows]
    # A familiar header settles it, even below a title that holds a number.
    for at, row in enumerate(rows[: min(_LONGEST_HEADING, len(rows) - 1)]):
        familiar = any(
            _VALUE_NAME.fullmatch(cell.strip()) or cell.strip() == source.column for cell in row.cells
        )
        if familiar and len(row.cells) == width and not numeric[at] and numeric[at + 1]:
            lookalikes = [
                other for other in rows[:at] if len(other.cells) == width and has_number(other.cells)
            ]
            apart = at > 0 and row.line > rows[at - 1].line + 1
            if (len(lookalikes) < 2 or apart) and not any(all(map(is_number, o.cells)) for o in lookalikes):
                return at + 1
    at = numeric.index(True)
    while (
        at + 1 < len(rows) and any(numeric[at + 1 :]) and _is_title(rows[at], rows[at + 1], width, separator)
    ):
        at = numeric.index(True, at + 1)
    if at + 1 < len(rows) and numeric[at + 1] and _is_numeric_header(rows[at], rows[at + 1], source):
        has_header = at > 0 and len(rows[at - 1].cells) == width and all(rows[at - 1].cells[1:])
        return at if has_header else at + 1
    return at


def _is_title(row: Row, following: Row, width: int, separator: str) -> bool:
    """Whether a line with a number in it is prose rather than the first row."""
    words = [cell.strip() for cell in row.cells if cell.strip() and not is_number(cell)]
    if not any(character.isalpha() for word in words for character in word):
        return False
    if len(row.cells) == 2 and is_number(row.cells[0]) and not _YEAR.fullmatch(row.cells[0]):
        return False
    if separator == SPACE and words[-1].endswith(":"):
        return not following.cells[0].endswith(":") or following.line > row.line + 1
    dated = bool(_YEAR.fullmatch(row.cells[-1].strip()))
    apart = following.line > row.line + 1 or not has_number(following.cells)
    if len(row.cells) == width:
        return all(map(is_number, following.cells)) and dated
    fits_joined = separator == SPACE and len(join_words(row.cells)) == width
    return apart or dated or (separator == SPACE and not fits_joined and len(words) > 1) or width == 1


def _is_numeric_header(row: Row, following: Row, source: Source) -> bool:
    """Whether a row with numbers in it names the columns, as pandas' 0, 1, … or as years do."""
    cells = [cell.strip() for cell in row.cells[:_CELLS_SEEN]]
    if len(cells) < 2 or len(row.cells) != len(following.cells):
        return False
    if source.column in cells and not (source.column.isdecimal() and len(source.column) < 3):
        return True
    counting = [str(number) for number in range(len(cells))]
    if cells == ["", *counting[:-1]] or (cells == counting and not all(map(is_number, following.cells))):
        return True
    if any(
        is_number(below) and not is_number(cell) and _VALUE_NAME.fullmatch(cell)
        for cell, below in zip(cells, following.cells, strict=False)
    ):
        return True
    if not cells[0] or _LABEL_NAME.fullmatch(cells[0]):
        years = all(map(_YEAR.fullmatch, cells[1:]))
        if years and len(cells) == 2 and cells[0] and row.line == 1:
            raise InputError(
                f"{source.name}, line 1: {quoted(' '.join(cells))} is ambiguous: header or row? "
                f"If it is a header, write {source.choosing(cells[1])}; if not, put a header above it."
            )
        return years and (len(cells) > 2 or not cells[0])
    return False


def _take_header(above: list[Row], first: Row, width: int, separator: str, source: Source) -> Row | None:
    """Remove the header from the lines above the data. A first row with a bad value is refused."""
    if len(above) > 1 and len(above[-2].cells) == width > 1 and _is_units(above[-1]):
        above.pop()
    if not above:
        return None
    row = above[-1]
    cells = list(row.cells)
    while len(cells) > width and not cells[-1].strip():
        cells.pop()
    if len(cells) == width - 1 and not first.cells[-1].strip():
        cells.append("")
    elif len(cells) == width - 1 and first.cells[0] in ("0", "1") and width > 1 and separator != ",":
        cells.insert(0, "")  # R and pandas print no name above the row numbers.
    if separator == SPACE and len(cells) > width > 1 and is_missing(cells[-1]):
        cells = [" ".join(cells[:-1]), cells[-1]]
    if len(cells) != width:
        return None
    row = row._replace(cells=cells)
    if width > 1 and " " in cells[0].strip() and not any(cells[1:]) and first.line > row.line + 1:
        return None  # A spreadsheet pads a title with empty cells.
    before = above[-2] if len(above) > 1 and len(above[-2].cells) == width else None
    # Above a row of several values, even nan is a name.
    wide = width > 2 and all(map(is_number, first.cells[:_CELLS_SEEN]))
    for column, (cell, below) in enumerate(zip(cells[:_CELLS_SEEN], first.cells, strict=False)):
        above_index = column == 0 and cell.strip() in ("", "#") and has_number(first.cells[1:])
        named = is_number(cell) or _VALUE_NAME.fullmatch(cell.strip()) or cell.strip() == source.column
        if not is_number(below) or above_index or named or (wide and cell.isalpha()):
            continue
        if _is_bad_value(row, column, before, separator):
            raise not_a_number(cell, f"{source.name}, line {row.line:,}")
    above.pop()
    return row


def _is_bad_value(row: Row, column: int, before: Row | None, separator: str) -> bool:
    """Whether a cell above numbers is a missing or mistyped value rather than their name."""
    cell, alone = row.cells[column].strip(), len(row.cells) == 1
    if is_missing(cell):
        return True
    if before is not None:
        adjacent = not alone and separator != SPACE and before.line + 1 == row.line and all(before.cells)
        if adjacent or _VALUE_NAME.fullmatch(before.cells[column].strip()):
            return True
    return bool(_MISTYPED.fullmatch(cell)) and (alone or not _LABEL_NAME.fullmatch(row.cells[0].strip()))


def _is_units(row: Row) -> bool:
    cells = [cell.strip() for cell in row.cells]
    return all(map(_UNIT.fullmatch, cells)) and not has_number(cells)


def _commented_names(start: list[Row], first: Row, width: int) -> list[str] | None:
    """The header that numpy.savetxt writes as the last comment."""
    for row in start:
        if row.marked and row.line == first.line - 1:
            names = [row.cells[0].lstrip("#%/ "), *(cell.strip() for cell in row.cells[1:])]
            names = names if names[0] or len(names) == width else names[1:]
            if len(names) == width > 1 and all(names) and not has_number(names):
                return names
    return None
