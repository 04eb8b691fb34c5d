"""Lines of text cut into cells: the separator, quotes and comments."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, groupby, islice
from typing import NamedTuple

from boundcalc.errors import InputError
from boundcalc.files.messages import quoted
from boundcalc.files.numerals import SPREADSHEET_ERROR, is_number
from boundcalc.files.source import Source

SPACE, WHOLE_LINE = " ", "\n"
"""The separators that stand for any run of blanks, and for none."""
COMMENT_MARKS = ("#", "%", "//")
_SEPARATORS = ("\t", ";", "|", ",", SPACE, ":", WHOLE_LINE)
_SAMPLE_LINES, _SAMPLE_WIDTH, _SAMPLE_CHARACTERS = 120, 2000, 1 << 20
_QUOTED_LABEL = re.compile(r'(?<![^\n,;\t])"(?:[^"\n]|"")*+\n(?:[^"]|"")*+"(?=[\n,;\t])')
_LINE = re.compile(r"([^\n]*)\n")
_WORD = re.compile(r'"((?:[^"]|"")*+)"(?![^ \t])|((?:[^ \t]++)(?:(?<=\d) %(?![^ \t]))?)')
_REMARK = re.compile(r'(?<=[\d.%])[ \t]++#[ \t][^"]*+$')


class Row(NamedTuple):
    line: int
    cells: list[str]
    marked: bool
    """It starts like a comment, though it may be a label such as #tag."""


def lines_of(text: str) -> Iterator[str]:
    """The lines of a text that ends in a line break, one at a time."""
    return (match[1] for match in _LINE.finditer(text))


def has_number(cells: list[str]) -> bool:
    return any(map(is_number, cells))


def join_words(cells: list[str]) -> list[str]:
    """Make one cell of each run of words, for labels such as New York between blanks."""
    runs = groupby(cells, is_number)
    return [cell for number, run in runs for cell in (run if number else [" ".join(run)])]


def _is_marked(line: str) -> bool:
    return line.lstrip(" \t").startswith(COMMENT_MARKS) and not SPREADSHEET_ERROR.match(line.strip())


def _split(line: str, separator: str) -> list[str]:
    """The cells of a line that stands alone."""
    if separator == SPACE:
        return [word or inside.replace('""', '"') for inside, word in _WORD.findall(line)]
    if separator == WHOLE_LINE:
        line = line.strip()
        return [line[1:-1] if len(line) > 1 and line[0] == line[-1] and line[0] in "\"'" else line]
    if '"' in line:
        try:
            return next(
                csv.reader([line], delimiter=separator, skipinitialspace=True, strict=separator == "\t")
            )
        except csv.Error:
            pass
    return line.split(separator)


def rows_of(text: str, separator: str, name: str) -> Iterator[Row]:
    """Every row that is not empty."""
    lines = enumerate(lines_of(text), 1)
    for number, line in lines:
        marked = _is_marked(line)
        if "#" in line and not marked:
            line = _REMARK.sub("", line)
        cells = _split(line, separator)
        # Word lists between tabs or blanks hold bare quotation marks, which open nothing.
        may_go_on = separator in ",;" or (separator == "\t" and not has_number(cells))
        if may_go_on and not marked and line.count('"') % 2:
            following = (later + "\n" for _, later in chain([(number, line)], lines))
            try:
                cells = next(csv.reader(following, delimiter=separator, skipinitialspace=True, strict=True))
            except csv.Error:
                raise InputError(
                    f"{name}, line {number:,}: a quotation mark in {quoted(line)} is not closed properly. "
                    'Close it; inside quotes, write a quotation mark as "".'
                ) from None
        # pandas writes "" for a missing value in a single column; skipping it would shift the rest.
        if any(map(str.strip, cells)) or line == '""':
            yield Row(number, cells, marked)


def _fit(lines: list[str], separator: str) -> tuple[int, int, bool]:
    """How many lines it cuts into rows with a number, how many of one width, and if a header fits."""
    rows = [_split(line, separator) for line in lines]
    if separator == SPACE:
        rows = [row for row in rows if not any(len(cell) > 1 and cell[-1] in ",;:" for cell in row[:-1])]
    data = [(len(row) > 1 or separator == WHOLE_LINE) and has_number(row) for row in rows]
    if not any(data):
        return 0, 0, False
    width, count = Counter(len(row) for row, fits in zip(rows, data, strict=True) if fits).most_common(1)[0]
    first = data.index(True)
    return sum(data), count, first > 0 and len(rows[first - 1]) == width > 1


def find_separator(text: str, source: Source) -> str:
    """The separator under which most lines are rows that hold a number."""
    # A line break inside quotes starts no row.
    end = text.find("\n", _SAMPLE_CHARACTERS) + 1 or len(text)
    head = _QUOTED_LABEL.sub('"x"', text[:end])
    start = [line[:_SAMPLE_WIDTH] for line in islice(filter(str.strip, lines_of(head)), 100 * _SAMPLE_LINES)]
    lines = [_REMARK.sub("", line) for line in start if not _is_marked(line)][:_SAMPLE_LINES]
    lines = lines or start[-_SAMPLE_LINES:]
    fits = {separator: _fit(lines, separator) for separator in _SEPARATORS}
    if fits["\t"][0] and fits[SPACE][0] <= sum("\t" in line for line in lines):
        fits[SPACE] = (0, 0, False)
    for mark in (",", SPACE):
        if fits[mark][0] and fits[WHOLE_LINE][0] >= fits[mark][0]:
            numbers = [line.strip() for line in lines if is_number(line)]
            if source.column is None and not fits[mark][2] and _is_one_column(numbers, mark):
                return WHOLE_LINE
            if sum(mark in number for number in numbers) > 1:
                return mark
    best = max(
        _SEPARATORS, key=lambda separator: (fits[separator][0], fits[separator][2], fits[separator][1])
    )
    if not fits[best][0]:
        return next((mark for mark in "\t;," if lines and mark in lines[-1]), WHOLE_LINE)
    if best in (",", SPACE) and fits[","] == fits[SPACE]:
        return _comma_or_space(lines, source)
    return best


def _is_one_column(numbers: list[str], mark: str) -> bool:
    """Whether lines such as 0,25 or 12 000 are single numbers rather than two columns."""
    parts = [number.split(mark) for number in numbers]
    if any(re.match(r"0\d", piece) for part in parts for piece in part[1:]):
        return True
    firsts = [part[0].lstrip("-") for part in parts]
    if len(parts) > 1 and set(firsts) == {"0"}:
        return True
    # Uneven lines are single numbers, unless they start with rising row numbers.
    sizes = [(len(first), first) for first in firsts]
    return len(set(map(len, parts))) > 1 and sizes != sorted(set(sizes))


def _comma_or_space(lines: list[str], source: Source) -> str:
    """Decide lines such as "route 66,400", which make rows either way."""
    rows = [row for line in lines if has_number(row := _split(line, SPACE))]
    if not any("," in cell and is_number(cell) for row in rows for cell in row):
        return ","
    if all(is_number(cell) for row in rows for cell in row[:-1]):
        return SPACE
    if len({tuple(row[:-1]) for row in rows}) < len(rows):
        return ","
    if _is_one_column([row[-1] for row in rows], ","):
        return SPACE
    if source.suffix == ".csv":
        return ","
    raise InputError(
        f"{source.name}: in {quoted(lines[-1])} it is ambiguous whether the comma or the blank separates the "
        "columns. Add a header line with the same separator, or put the labels in quotes."
    )


def regular_columns(body: str, separator: str, width: int) -> list[list[str]] | None:
    """The columns, at the speed of C, if every line is one plain row. The body has no final line break."""
    if "#" in body and (re.search(r"[\n \t]#", body) or body[0] == "#"):
        return None
    if any(mark[0] in body and re.search(f"\n[ \t]*{mark}", body) for mark in COMMENT_MARKS[1:]):
        return None
    count = body.count("\n") + 1
    if separator == WHOLE_LINE:
        columns = None if '"' in body or "'" in body else [body.split("\n")]
    elif '"' in body:
        columns = _quoted_columns(body, separator, width, count) if separator in ",;" else None
    else:
        # Each line break becomes a cell, and they must all land in one column.
        if separator == SPACE:
            cells = list(filter(None, body.replace("\t", " ").replace("\n", " \n ").split(" ")))
        else:
            cells = body.replace("\n", f"{separator}\n{separator}").split(separator)
        regular = len(cells) == count * (width + 1) - 1 and cells[width :: width + 1].count("\n") == count - 1
        columns = [cells[column :: width + 1] for column in range(width)] if regular else None
    # A column with no blank cell shows that no row is empty.
    return columns if columns and any(all(map(str.strip, cells)) for cells in reversed(columns)) else None


def _quoted_columns(body: str, separator: str, width: int, count: int) -> list[list[str]] | None:
    cells: list[str] = []
    try:
        for row in csv.reader(body.split("\n"), delimiter=separator, skipinitialspace=True, strict=True):
            if len(row) != width:
                return None
            cells += row
    except csv.Error:
        return None
    return [cells[column::width] for column in range(width)] if len(cells) == count * width else None
