"""Text as a table: its lines are cut into cells, and the rows that have the table's shape are its data.

`read_table` is the way in. The separator is the one that cuts most of the first lines into rows with a
number. The table's shape, which is its width and its columns of numbers, is taken from the first rows too.
What stands above the first row of that shape is a header, or a title that is left out with a note. A later
row of another width is refused. A regular body is cut in one pass, and any other row by row.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, groupby, islice, zip_longest
from typing import NamedTuple

from boundcalc.errors import InputError, counted, mention, quoted
from boundcalc.io.files.literals import read_literal
from boundcalc.io.files.numerals import ERROR_CELL, is_fractional, is_missing, is_number, not_a_number
from boundcalc.io.files.source import NOT_DATA, SAVE_PLAINLY, DataFile
from boundcalc.io.files.table import (
    INDEX_NAME,
    LABEL_NAME,
    VALUE_NAME,
    CellTable,
    count_starts,
    mostly_numbers,
)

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


# `plan --save-reg` writes these lines. A spreadsheet may then quote them, or change their separator.
_SAVED_SIGMA = r'(?im)^"?# boundcalc regulariser[,;\t" ]+format ([\w.]*)'
_SAVED_HEADER = r'(?i)(?<![^\r\n])(?!"?#)[^\r\n]*\bgamma\b[^\r\n]*'
_FOOTER = r"``` *|& *|(?:Name: [^,]*, )?dtype: \w+"
_RULE = r"[| \t]*+:?(?:[-=]{3}|-+:|(?<=:)-)[-=+:| \t]*+"
_PRINTOUT = r"(?m)^ *(?:\[1,?\] |Columns? \d+ (?:through|and) |[\d.]+e[+-]\d+ \*$)"
_YEAR = re.compile(r"\s*(?:19|20)\d\d\s*")
_UNIT = re.compile(r"\s*(?:\(.*\)|\[.*\]|%|-?)\s*")
_SPOILT_NUMBER = re.compile(
    r"(?i)\W*(?:(?:about|approx|around|circa|ca|over|under)\W+|[\w.]+[(\[]+\W*)?"  # tensor(6.5), ~12, 0.5x,
    r"(?!(?:19|20)\d\d\b|\d+(?:st|nd|rd|th)\b|.*[^\W\d]{2} [^\W\d]{2})\d"  # but no year, 1st or sentence.
)


def read_table(text: str, file: DataFile) -> CellTable:
    """The table in a text of any kind. One that holds no number is given no header."""
    if signature := re.search(_SAVED_SIGMA, text[:1000]):
        return _saved_sigma(text, file, signature[1])
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    if fence := re.match(r"(\s*+)```\w*+ *+(?=\n)", text):
        text = fence[1] + text[fence.end() :]
    text = text.rstrip("\n\x1a")
    last = text.rfind("\n") + 1
    text = text[:last] if last and re.fullmatch(_FOOTER, text[last:]) else text + "\n"
    if printed := re.search(_PRINTOUT, text[:10_000]):
        raise InputError(f"{file.name} is a printout ({quoted(printed[0].strip())}). {SAVE_PLAINLY}")
    if declared := re.match(r'"?sep=([,;|\t])"?(?=\n)', text):
        return _TextReader(text[declared.end() :], file, declared[1]).table()
    return read_literal(text, file) or _TextReader(text, file, find_separator(text, file)).table()


def _saved_sigma(text: str, file: DataFile, version: str) -> CellTable:
    """The γ of a saved regulariser, with any labels."""
    if version != "1":
        raise InputError(f'{file.name} is a saved regulariser in format "{version}". Upgrade boundcalc.')
    damaged = InputError(f"{file.name} is not rows below the header gamma or label,gamma. Save Σ again.")
    if not (header := re.search(_SAVED_HEADER, text)):
        raise damaged
    separator = next((mark for mark in ";\t" if mark in header[0]), ",")
    body = io.StringIO(text[header.start() :].rstrip("\r\n`"), newline="")
    try:
        reader = csv.reader(body, delimiter=separator, strict=True)
        first, *rows = (row for row in reader if "".join(row).strip())
        names = [name.strip().lower() for name in first]
        used = [names.index(name) for name in (["label", "gamma"] if any(names[1:]) else ["gamma"])]
        # An apostrophe keeps a spreadsheet from running a label as a formula.
        columns = [[row[column].removeprefix("'") for row in rows] for column in used]
    except (csv.Error, LookupError, ValueError):
        raise damaged from None
    if any(cell for row in rows for name, cell in zip_longest(names, row) if not name):
        raise damaged
    return CellTable(file, [names[column] for column in used], columns, separator=separator, settled=True)


def _joined(cells: list[str]) -> list[str]:
    """One cell for each run of words, for labels such as New York between blanks."""
    runs = groupby(cells, is_number)
    return [cell for number, run in runs for cell in (run if number else [" ".join(run)])]


def _is_value(cell: str) -> bool:
    """Whether the cell is a number, a missing one or a spoilt one."""
    return is_number(cell) or is_missing(cell) or bool(_SPOILT_NUMBER.match(cell))


def _is_pandas_header(cells: list[str]) -> bool:
    """Whether the numbers among the cells are 0, 1, 2…, as pandas calls columns that have no names."""
    numbers = [cell.strip() for cell in cells if is_number(cell)]
    return bool(numbers) and numbers == list(map(str, range(len(numbers))))


class _TextReader:
    def __init__(self, text: str, file: DataFile, separator: str) -> None:
        """Take the table's shape from its first rows: the width, and the columns that hold numbers."""
        self.text, self.file, self.separator = text, file, separator
        self.head: list[Row] = []
        plain: list[Row] = []
        for row in islice(rows_of(text, separator, file.name), 10_000):
            self.head.append(row)
            if not MARK.match(row.text):
                plain.append(row)
            if len(plain) > 3 and len(plain) * max(100, len(row.cells)) > 10_000:
                break
        # In data for a plot, where every row starts with a number, a line that starts with @ is a setting.
        self.is_plot_data = len(plain) > 1 and all(is_number(row.cells[0]) for row in plain)
        self.rows = [r for r in self.head if not self.is_comment(r) and not re.fullmatch(_RULE, r.text)][:100]
        if not self.rows:
            raise InputError(f"{file.name} holds no finite numbers. {SAVE_PLAINLY}")
        numbered = [has_number(row.cells) for row in self.rows]
        # Among class names, a few may be numbers.
        self.is_text = not any(numbered) or 2 * sum(numbered) < len(numbered) - numbered.index(True)
        data = [row.cells for row in self.rows if has_number(row.cells) != self.is_text]
        if separator == BLANKS and len(set(map(len, data))) > 1:
            data = list(map(_joined, data))
        # The first line may be a title, so it loses a tie, and has no say in which columns are numbers.
        self.width = Counter(map(len, reversed(data))).most_common(1)[0][0]
        data = [cells for cells in data[1:] if len(cells) == self.width] or data
        self.is_padded = not data[-1][-1].strip()
        self.numeric = [at for at in range(min(self.width, 50)) if mostly_numbers([row[at] for row in data])]

    def table(self) -> CellTable:
        start = 0 if self.is_text else self.start_of_data()
        above, first = self.rows[:start], self.rows[start]
        names = (self.take_header(above, first) if above else None) or self.commented_header(first)
        body = self.text.split("\n", first.line - 1)[-1].rstrip("\n")
        lines: Sequence[int] = range(first.line, len(self.text) + 1)
        if not (columns := regular_columns(body, self.separator, self.width)):
            columns, lines = self.row_by_row(first)
        table = CellTable(self.file, names, columns, lines, self.separator)
        table.may_have_header = not names and self.may_be_header(first, self.rows[start + 1 :])
        if above:
            title = f"{quoted(above[0].text)} starts a title of {counted(len(above), 'line')}"
            table.notes.append(f"{self.place(above[0])}: {title}, which is left out.")
        return table

    def place(self, row: Row) -> str:
        return f"{self.file.name}, line {row.line:,}"

    def may_be_header(self, row: Row, below: list[Row]) -> bool:
        """Whether a first row that has the table's shape differs from the others as a heading would."""
        if self.is_text or not below or any(map(is_fractional, row.cells)) or self.counts_from(row):
            return False
        values, later = self.values(row), [self.values(other) for other in below]
        if _is_pandas_header(row.cells) or not all(map(is_number, values)):
            return True
        for at, cell in enumerate(values):  # "census 2018", unless the column holds years.
            if _YEAR.fullmatch(cell) and not all(_YEAR.fullmatch(cells[at]) for cells in later if cells):
                return True
        if len(values) > 2 and all(is_fractional(cell) for cells in later for cell in cells):
            return True  # Whole numbers, such as wavelengths, above nothing but fractions.
        next_line = row.line + "".join(row.cells).count("\n") + 1
        if len(below) > 1 and next_line < below[0].line == below[1].line - 1:
            return True  # Only this line is set apart.
        styles = [(other.text.lstrip()[:1].isupper(), ": " in other.text) for other in (row, *below)]
        return " " in row.text.strip() and any(styles[0]) and styles[0] not in styles[1:]  # "Table 1"

    def is_comment(self, row: Row) -> bool:
        """Whether the row is a comment: it starts with a mark, and is no label like #tag with a value."""
        if not (mark := MARK.match(row.text)):
            return False
        word = row.cells[0].strip()[len(mark[0].strip()) :]
        if "@" in mark[0]:
            return self.is_plot_data or (not word and len(row.cells) > 2 and self.separator == BLANKS)
        if word[:1].isspace() or not has_number(row.cells[1:]):
            return True
        return self.separator == BLANKS and (len(row.cells) != 2 or not word or is_number(word))

    def fitted(self, cells: list[str]) -> list[str]:
        """The cells, at the table's width if only blanks in a label or empty cells at the end differ."""
        if len(cells) == self.width or self.separator == BLANKS:
            return cells if len(cells) == self.width else _joined(cells)
        if len(cells) + self.is_padded >= self.width and not "".join(cells[self.width :]).strip():
            return [*cells, ""][: self.width]
        return cells

    def values(self, row: Row) -> list[str]:
        """The row's cells in the columns of numbers; none if it has another width."""
        cells = self.fitted(row.cells)
        return [cells[at].strip() for at in self.numeric] if len(cells) == self.width else []

    def counts_from(self, first: Row) -> bool:
        """Whether the first column counts the rows, from this one on."""
        return count_starts([row.cells[0] for row in self.rows if row.line >= first.line]) == [0]

    def is_name(self, cell: str) -> bool:
        """Whether it is a usual name for values, or the column that is asked for."""
        is_asked = cell == self.file.column and not (cell.isdecimal() and len(cell) < 3)
        return is_asked or bool(VALUE_NAME.fullmatch(cell))

    def start_of_data(self) -> int:
        """The row below a header with a known name, or else the first with a number that is not a title."""
        rows = self.rows
        filled = [at for at, row in enumerate(rows) if has_number(row.cells)] or [0]
        start = next((at for at in filled[:-1] if not self.is_title(rows[at], rows[at + 1 :])), filled[-1])
        named = (at - 1 for at in filled if at and any(map(self.is_name, self.values(rows[at - 1]))))
        if (at := next(named, None)) is not None:
            # What stands above it may be details such as "rows,3", but not a table of its own.
            details = [row.cells for row in rows[start:at] if has_number(row.cells)]
            is_typo = start <= at and not self.file.column and max(map(len, self.values(rows[at]))) < 2
            is_apart = rows[at].line > rows[at - 1].line + 1 or (len(details) < 2 and not is_typo)
            if is_apart and not any(all(map(is_number, cells)) for cells in details):
                return at + 1
        upper = rows[start - 1].cells if start else []
        has_header = len(upper) == self.width and all(upper[1:]) and not has_number(upper)
        if not has_header and self.is_numbered_header(rows[start], rows[start + 1 :]):
            return start + 1
        return start

    def is_title(self, row: Row, below: list[Row]) -> bool:
        """Whether a line with a number in it is no row, not even one with a bad value."""
        values = self.values(row) if len(row.cells) >= self.width else []
        if self.file.layout.header and row is self.rows[0] and not values:
            return True
        words = re.findall(r"\b[^\W\d]+\b", " ".join(cell for cell in row.cells if not is_number(cell)))
        kinds = "".join("n" if _is_value(cell) else "w" for cell in row.cells[:50] if cell.strip())
        has_header, is_dated = not has_number(below[0].cells), bool(_YEAR.fullmatch(row.cells[-1]))
        is_spoilt_row = re.search("nn|^n.*n|^nw$", kinds)  # Prose has a word between its numbers.
        if not words or (is_spoilt_row and not has_header and not is_dated):
            return False
        if values and all(map(is_number, values)):
            return is_dated and has_header and " " in row.text
        is_apart = has_header or below[0].line > row.line + 1 or self.counts_from(below[0])
        is_prose = self.separator == BLANKS and len(words) > kinds.count("n")
        return is_dated or is_prose or (is_apart and (not values or kinds[0] == "w"))

    def is_numbered_header(self, row: Row, below: list[Row]) -> bool:
        """Whether a first row with numbers can only be a header: years or 0, 1, 2… that fit no row."""
        corner, *names = cells = [cell.strip() for cell in row.cells]
        if not names or not below or self.counts_from(row):
            return False
        if INDEX_NAME.fullmatch(corner) and (0 in self.numeric or not corner):
            is_counted = names[0] == "0" and _is_pandas_header(names)
            return bool(corner) or is_counted or all(map(_YEAR.fullmatch, names))
        if not _is_pandas_header(cells):
            return False
        numbers = [at for at, cell in enumerate(cells[:50]) if is_number(cell)]
        has_fractions = any(is_fractional(cell) for other in below for cell in other.cells)
        is_no_row = len(numbers) > 1 and numbers != self.numeric
        return is_no_row or bool(LABEL_NAME.fullmatch(corner)) or (len(numbers) > 2 and has_fractions)

    def names_in(self, row: Row, first: Row) -> list[str] | None:
        """The line as a header above the first row of data; None if it is a title."""
        is_blanks = self.separator == BLANKS
        names = [cell.strip() for cell in (row.cells if is_blanks else self.fitted(row.cells))]
        has_row_names = self.counts_from(first) if 0 in self.numeric else len(self.numeric) > 1
        if len(names) == self.width - 1 and has_row_names and (self.separator != "," or self.width > 2):
            return ["", *names]  # R and pandas may print nothing above the names of the rows.
        if is_blanks and len(names) > self.width > 1 and _is_value(names[-1]) and not has_number(names):
            return [" ".join(names[:-1]), names[-1]]  # A row with a bad value, as the caller will see.
        is_padded = self.width > 1 and not any(names[1:]) and " " in names[0] and first.line > row.line + 1
        is_dated = is_blanks and self.width == 2 and _YEAR.fullmatch(names[-1]) and not self.file.column
        return names if len(names) == self.width and not is_padded and not is_dated else None

    def take_header(self, above: list[Row], first: Row) -> list[str] | None:
        """Remove the header from the lines above the data. A first row with a bad value is refused."""
        is_units = all(map(_UNIT.fullmatch, above[-1].cells))
        if is_units and len(above) > 1 and len(above[-2].cells) == self.width > 1:
            del above[-1]
        if not (names := self.names_in(above[-1], first)):
            return None
        row = above.pop()
        is_index = len(self.numeric) > 1 or (self.width > 1 and first.cells[0] in ("0", "1"))
        cells = [names[at] for at in self.numeric if at or not (is_index and names[0] in ("", "#"))]
        is_named = self.file.layout.header or _is_pandas_header(names) or any(map(self.is_name, cells))
        if cells and not is_named and not has_number(cells):
            is_bad = len(cells) == 1 and self.is_bad_value(row, names, names.index(cells[0]), above)
            if is_bad or all(map(is_missing, cells)):
                raise InputError(
                    f"{not_a_number(cells[0], self.place(row))} If it is a header, add {mention('--header')}."
                )
        return names

    def is_bad_value(self, row: Row, names: list[str], at: int, above: list[Row]) -> bool:
        """Whether the word above the numbers stands below the real header, or is a spoilt number."""
        names_labels = any(map(LABEL_NAME.fullmatch, names[:at] + names[at + 1 :]))
        if above and len((upper := above[-1]).cells) == self.width:
            over = upper.cells[at].strip()
            is_group = self.width > 1 and (
                over.lower() == "values" or len({*upper.cells} - {""}) < self.width
            )
            prose = re.search(r"\d{4}|\w \w+ \w", upper.text) or (", " in upper.text and ", " not in row.text)
            is_title = prose or self.separator in " \n" or upper.line + 1 < row.line
            if not is_group and (VALUE_NAME.fullmatch(over) or not (is_title or names_labels)):
                return True
        return not names_labels and bool(_SPOILT_NUMBER.match(names[at]))

    def commented_header(self, first: Row) -> list[str] | None:
        """The header that numpy.savetxt writes as the last comment."""
        cells = next((row.cells for row in self.head if row.line == first.line - 1), [""])
        names = list(filter(None, [cells[0].lstrip("#%/ "), *map(str.strip, cells[1:])]))
        is_header = cells[0].startswith(("#", "%", "//")) and len(names) == self.width > 1
        return names if is_header and not has_number(names) else None

    def row_by_row(self, first: Row) -> tuple[list[list[str]], list[int]]:
        """The columns and each row's line, for a body with comments, gaps or rows that need fitting."""
        cells, lines, marked = [], [], []
        for row in rows_of(self.text, self.separator, self.file.name):
            # Between blanks, "# 5" is also how a list of words counts the word #.
            is_word = self.separator == BLANKS and self.numeric == [1] and len(row.cells) == self.width == 2
            if row.line < first.line or (self.is_comment(row) and not (is_word and is_number(row.cells[1]))):
                continue
            if len(fitted := self.fitted(row.cells)) != self.width:
                raise InputError(
                    f"{self.place(row)} has {counted(len(row.cells), 'column')} ({quoted(row.text)}), but "
                    f"the table has {self.width:,}. Fill in what is missing, put quotes around a cell that "
                    "holds the separator, or write a plain list with one value a line. "
                    + (
                        f"If it is a header or a title, add {mention('--header')}."
                        if row == self.rows[0]
                        else NOT_DATA
                    )
                )
            if row.text.startswith(f'"{self.separator}') and "\n" in fitted[0] and is_number(row.text[2:]):
                raise InputError(f'{self.place(row)}: if the label is a quotation mark, write it as """".')
            cells += fitted
            lines.append(row.line)
            if re.match(r"\s*(?:[#%]+|//+)[\w ]", row.text) and 0 not in self.numeric:
                marked.append(row)
        if 0 < 2 * len(marked) <= len(lines) and self.file.layout.labels is None:
            raise InputError(
                f"{self.place(marked[0])}: {quoted(marked[0].text)} may be a row or a comment. If it is a "
                f"row, quote its label or name the column of labels with {mention('--labels')}; "
                "if not, remove it."
            )
        return [cells[column :: self.width] for column in range(self.width)], lines
