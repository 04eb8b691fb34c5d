"""Lines of text cut into cells: the separator, quotes and comments."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, filterfalse, groupby, islice
from typing import NamedTuple

from boundcalc.errors import InputError
from boundcalc.files.messages import quoted
from boundcalc.files.numerals import SPREADSHEET_ERROR, is_number
from boundcalc.files.source import Source

SPACE, WHOLE_LINE = " ", "\n"
"""The separators that stand for any run of blanks, and for none."""
COMMENT_MARKS = "#%@/"
_COMMENT = re.compile(r"[ \t]*(?:[#%@]|//)")
_SAMPLE_LINES, _SAMPLE_WIDTH, _SAMPLE_CHARACTERS = 120, 2000, 1 << 20
_DIGIT = re.compile(r"\d")
_LINE = re.compile(r"([^\n]*)\n")
_LABEL_OF_SEVERAL_LINES = re.compile(r'(?<![^\n,;\t])"(?:[^"\n]|"")*+\n(?:[^"]|"")*+"(?=[\n,;\t])')
_WORD = re.compile(r'"((?:[^"]|"")*+)"(?![^ \t])|((?:[^ \t]++)(?:(?<=\d) %(?![^ \t]))?)')
_REMARK = re.compile(r'(?<=[\d.%])[ \t]++#[ \t][^"]*+$')
_RULE = re.compile(r"[| \t]*+:?(?:[-=]{3}|-+:|(?<=:)-)[-=+:| \t]*+")


class Row(NamedTuple):
    line: int
    cells: list[str]
    text: str
    marked: bool
    """It starts like a comment, though it may be a label such as #tag."""


def has_number(cells: list[str]) -> bool:
    return any(map(is_number, cells))


def join_words(cells: list[str]) -> list[str]:
    """Make one cell of each run of words, for labels such as New York between blanks."""
    runs = groupby(cells, is_number)
    return [cell for number, run in runs for cell in (run if number else [" ".join(run)])]


def _is_marked(line: str) -> bool:
    return bool(_COMMENT.match(line)) and not SPREADSHEET_ERROR.match(line.strip())


def _split(line: str, separator: str) -> list[str]:
    if separator == SPACE:
        # Not csv: word lists hold bare quotation marks, which open nothing.
        return [word or inside.replace('""', '"') for inside, word in _WORD.findall(line)]
    if separator == WHOLE_LINE:
        line = line.strip()
        return [line[1:-1] if len(line) > 1 and line[0] == line[-1] and line[0] in "\"'" else line]
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True, strict=separator == "\t"))
    except csv.Error:
        return line.split(separator)


def rows_of(text: str, separator: str, name: str) -> Iterator[Row]:
    """Every row that is not empty."""
    lines = enumerate((match[1] for match in _LINE.finditer(text)), 1)
    for number, line in lines:
        marked = _is_marked(line)
        if "#" in line and not marked:
            line = _REMARK.sub("", line)
        cells = _split(line, separator) if '"' in line or separator in " \n" else line.split(separator)
        may_go_on = separator in ",;" or (separator == "\t" and not has_number(cells))
        if line.count('"') % 2 and may_go_on and not marked:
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
            yield Row(number, cells, line, marked)


def is_rule(row: Row) -> bool:
    """Whether the row only underlines a header, as in Markdown."""
    return bool(_RULE.fullmatch(row.text))


def _fit(lines: list[str], separator: str) -> tuple[int, bool, int]:
    """How many lines it cuts into rows with a number, whether a header fits, and how many have one width."""
    rows = [_split(line, separator) for line in lines]
    if separator == SPACE:
        rows = [row for row in rows if not any(len(cell) > 1 and cell[-1] in ",;:" for cell in row[:-1])]
        rows = [row for row in rows if "|" not in row[1:]]
    data = [(len(row) > 1 or separator == WHOLE_LINE) and has_number(row) for row in rows]
    if not any(data):
        return 0, False, 0
    width, count = Counter(len(row) for row, fits in zip(rows, data, strict=True) if fits).most_common(1)[0]
    first = data.index(True)
    return sum(data), first > 0 and len(rows[first - 1]) == width > 1, count


def find_separator(text: str, source: Source) -> str:
    """The separator under which most lines are rows that hold a number."""
    head = _LABEL_OF_SEVERAL_LINES.sub('"x"', text[: text.find("\n", _SAMPLE_CHARACTERS) + 1 or None])
    start = [line[:_SAMPLE_WIDTH] for line in islice(filter(str.strip, head.split("\n")), 10_000)]
    lines = [_REMARK.sub("", line) for line in islice(filterfalse(_is_marked, start), _SAMPLE_LINES)]
    lines = lines if any(map(_DIGIT.search, lines)) or len(lines) > 2 else start[-_SAMPLE_LINES:]
    fits = {mark: _fit(lines, mark) for mark in ("\t", ";", "|", ",", SPACE, ":", WHOLE_LINE)}
    if fits[SPACE][0] <= sum("\t" in line.strip() for line in lines):
        fits[SPACE] = (0, False, 0)
    numbers = [line.strip() for line in lines if is_number(line)]
    for mark in (",", SPACE):
        if 0 < fits[mark][0] <= len(numbers):
            if source.column is None and not fits[mark][1] and _is_one_column(numbers, mark):
                return WHOLE_LINE
            if sum(mark in number for number in numbers) > 1:
                return mark
    best = max(fits, key=fits.__getitem__)
    if not fits[best][0]:
        return next((mark for mark in "\t;," if lines and len(_split(lines[-1], mark)) > 1), WHOLE_LINE)
    return _comma_or_space(lines, source) if best == "," and fits[","] == fits[SPACE] else best


def _is_one_column(numbers: list[str], mark: str) -> bool:
    """Whether lines such as 0,25 or 12 000 are single numbers rather than two columns."""
    parts = [number.split(mark) for number in numbers]
    if any(re.match(r"0\d|[+-]$", piece) for part in parts for piece in part[1:]):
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
    if source.name.lower().endswith(".csv"):
        return ","
    raise InputError(
        f"{source.name}: in {quoted(lines[-1])} it is ambiguous whether the comma or the blank separates the "
        "columns. Add a header line with the same separator, or put the labels in quotes."
    )


def regular_columns(body: str, separator: str, width: int) -> list[list[str]] | None:
    """The columns, at the speed of C, if every line is one plain row. The body has no final line break."""
    if any(mark in body and re.search(f"[\n \t]{mark}", "\n" + body) for mark in COMMENT_MARKS):
        return None
    count = body.count("\n") + 1
    stride = width + 1  # Each line break becomes a cell, and they must all land in one column.
    if '"' in body or (separator == WHOLE_LINE and "'" in body):
        if separator not in ",;":
            return None
        cells: list[str] = []
        try:
            for row in csv.reader(body.split("\n"), delimiter=separator, skipinitialspace=True, strict=True):
                if len(row) != width:
                    return None
                cells += row
        except csv.Error:
            return None
        stride = width
    elif separator == SPACE:
        cells = list(filter(None, body.replace("\t", " ").replace("\n", " \n ").split(" ")))
    elif separator == WHOLE_LINE:
        return [cells] if all(map(str.strip, cells := body.split("\n"))) else None
    else:
        cells = body.replace("\n", f"{separator}\n{separator}").split(separator)
    breaks = (count - 1) * (stride - width)
    if len(cells) != count * width + breaks or (breaks and cells[width::stride].count("\n") != breaks):
        return None
    columns = [cells[column::stride] for column in range(width)]
    # A column with no blank cell shows that no row is empty.
    return columns if any(all(map(str.strip, column)) for column in reversed(columns)) else None
