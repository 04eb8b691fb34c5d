"""Lines of text cut into cells: the separator, quotes and comments."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

from boundcalc.errors import InputError, quoted
from boundcalc.files.numerals import ERROR_CELL, is_number
from boundcalc.files.source import DataFile

BLANKS, WHOLE_LINE = " ", "\n"
"""The separators that stand for any run of blanks, and for none."""
MARK = re.compile(rf"[ \t]*(?!{ERROR_CELL})(?:[#%@]+|//+)")
_REMARK = re.compile(r'(?<=[\d.%])[ \t]++#[ \t][^"]*+$')
_WORD = re.compile(r'"((?:[^"]|"")*+)"(?![^ \t])|((?:[^ \t]++)(?:(?<=\d) %(?![^ \t]))?)')
_STRONGER = {BLANKS: r"\S[,;:] +\S|\S +\| |^[\d.]+ [^\W\d]+[,;]\w", ",": r"^[^,]+[;|\t]\W?\d+,\d+$"}
"""Lines in which blanks or commas do not separate the cells, since another mark does."""
_LABEL_OF_SEVERAL_LINES = r'(?<![^\n,;\t])"(?:[^"\n]|"")*+\n(?:[^"]|"")*+"(?=[\n,;\t])'


class Row(NamedTuple):
    line: int
    text: str
    cells: list[str]


def has_number(cells: list[str]) -> bool:
    return any(map(is_number, cells))


def split(line: str, separator: str) -> list[str]:
    if separator == BLANKS:
        # Not csv: word lists hold bare quotation marks, which open nothing.
        return [word or inside.replace('""', '"') for inside, word in _WORD.findall(line)]
    if separator == WHOLE_LINE:
        return [re.sub(r"""^(["'])(.*)\1$""", r"\2", line.strip())]
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True, strict=separator == "\t"))
    except csv.Error:
        return line.split(separator)


def rows_of(text: str, separator: str, name: str) -> Iterator[Row]:
    """Every row that is not empty."""
    lines = enumerate((match[1] for match in re.finditer(r"([^\n]*)\n", text)), 1)
    for number, line in lines:
        line = _REMARK.sub("", line) if "#" in line and not MARK.match(line) else line
        cells = split(line, separator) if '"' in line or separator in " \n" else line.split(separator)
        is_open = line.count('"') % 2 and not MARK.match(line)
        if is_open and (separator in ",;" or (separator == "\t" and not has_number(cells))):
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
            yield Row(number, line, cells)


def find_separator(text: str, file: DataFile) -> str:
    """The separator under which most of the first lines are rows that hold a number."""
    head = re.sub(_LABEL_OF_SEVERAL_LINES, '"x"', text[: text.find("\n", 1 << 17) + 1 or None])
    start = [line[:2000] for line in islice(filter(str.strip, head.split("\n")), 10_000)]
    lines = [_REMARK.sub("", line) for line in start if not MARK.match(line)][:100]
    lines = lines if len(lines) > 2 or re.search(r"\d", "".join(lines)) else start[-100:]
    fits = {mark: _fit(lines, mark) for mark in ("\t", ";", "|", ",", BLANKS, ":")}
    if fits[BLANKS][0] <= sum("\t" in line.strip() for line in lines):
        fits[BLANKS] = (0, False, 0)
    best = max(fits, key=fits.__getitem__)
    rows, has_header, _ = fits[best]
    numbers = [line.strip() for line in lines if is_number(line)]
    if not rows and not numbers:
        # Blanks stay inside names such as "red fir", unless a later column is asked for.
        marks = "\t;, " if (file.column or "").isdecimal() and file.column != "1" else "\t;,"
        return next((mark for mark in marks if lines and len(split(lines[-1], mark)) > 1), WHOLE_LINE)
    if len(numbers) >= rows:  # Lines such as 0,25 or 12 000 are one number or two.
        is_one = not file.column and not has_header and _are_single(numbers, best)
        is_rare = sum(best in number for number in numbers) < 1 + (len(numbers) > rows)
        return WHOLE_LINE if is_one or is_rare else best
    if best == "," and fits[","] in (fits[BLANKS], fits[":"]):
        return _comma_or_blanks(lines, file)
    return best


def _fit(lines: list[str], separator: str) -> tuple[int, bool, int]:
    """How many lines it cuts into rows with a number, whether a header fits, and how many have one width."""
    rows = [split(line, separator) for line in lines]
    data = [at for at, row in enumerate(rows) if len(row) > 1 and has_number(row)]
    if stronger := _STRONGER.get(separator):
        data = [at for at in data if not re.search(stronger, lines[at])]
    if data[:1] == [0] and len(rows) > 2 and not has_number(rows[1]):
        del data[0]  # A title such as "Trees, 2021" has no say.
    if not data:
        return 0, False, 0
    width, count = Counter(len(rows[at]) for at in data).most_common(1)[0]
    return len(data), data[0] > 0 and len(rows[data[0] - 1]) == width, count


def _are_single(numbers: list[str], mark: str) -> bool:
    """Whether cutting the numbers at the mark leaves pieces such as 05, only zeros first, or uneven rows."""
    if any(re.search(rf"{re.escape(mark)}(?:0\d|[+-] )", number) for number in numbers):
        return True
    firsts = [number.split(mark)[0].lstrip("-").zfill(20) for number in numbers]
    is_uneven = len({number.count(mark) for number in numbers}) > 1 and firsts != sorted(set(firsts))
    return is_uneven or (len(firsts) > 1 and not "".join(firsts).strip("0"))


def _comma_or_blanks(lines: list[str], file: DataFile) -> str:
    """Decide lines such as "route 66,400", which make rows either way."""
    rows = [row for line in lines if has_number(row := split(line, BLANKS))]
    if rows and all(is_number(cell) for row in rows for cell in row):
        return BLANKS
    has_comma = any("," in cell and is_number(cell) for row in rows for cell in row)
    if has_comma and len({tuple(row[:-1]) for row in rows}) == len(rows):
        if _are_single([row[-1] for row in rows], ","):
            return BLANKS
        if not file.name.lower().endswith(".csv"):
            raise InputError(
                f"{file.name}: in {quoted(lines[-1])} it is ambiguous whether the comma or the blank "
                "separates the columns. Add a header line with the same separator."
            )
    return ","


def regular_columns(body: str, separator: str, width: int) -> list[list[str]] | None:
    """The columns, at the speed of C, if every line is one plain row. The body has no final line break."""
    if any(mark in body and re.search(f"[\n \t]{mark}", "\n" + body) for mark in "#%@/"):
        return None
    # Each line break becomes a cell, and they must all land in one column.
    if '"' in body or (separator == WHOLE_LINE and "'" in body):
        try:
            marked = body.replace("\n", f'{separator}"\n"{separator}') if separator in ",;" else '"'
            (cells,) = csv.reader([marked], delimiter=separator, skipinitialspace=True, strict=True)
        except (csv.Error, ValueError):
            return None
    elif separator == BLANKS:
        cells = list(filter(None, body.replace("\t", " ").replace("\n", " \n ").split(" ")))
    else:
        mark = "\r" if separator == WHOLE_LINE else separator
        cells = body.replace("\n", f"{mark}\n{mark}").split(mark)
    breaks = body.count("\n")
    if len(cells) != (breaks + 1) * width + breaks or cells[width :: width + 1].count("\n") != breaks:
        return None
    columns = [cells[column :: width + 1] for column in range(width)]
    # A column with no blank cell shows that no row is empty.
    has_blanks = " " in body or "\t" in body
    return columns if any(all(map(str.strip, c) if has_blanks else c) for c in reversed(columns)) else None
