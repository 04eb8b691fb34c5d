"""Plain text as a table: which mark separates its cells, and which lines are title, header and data.

    Trees, by kind     a title, which is left out with a note
    tree,seen          the header
    oak,70             data
    # counted twice    a comment
    elm,25             data

`read_table` chooses the separator, and `_Reader` takes the table's shape from the first rows: its width, and
which columns hold numbers. `_Reader.table` then says, in order, how the top of the file is told from the
data. One principle lies behind all the rules: a line that could be a row with a mistyped value, such as
"oak,~70", is never left out, and a line that could be a title is never read as a row. Either is refused, and
the message names the option that settles it. The result is a `CellTable`, whose cells are still text.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, groupby, islice, pairwise
from typing import NamedTuple

from boundcalc.errors import InputError, counted, mention, quoted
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

_BLANKS, _WHOLE_LINE = " ", "\n"
"""The separators that stand for any run of blanks, and for a table with one column."""

# The layout is judged from the start of the file, so that a large file takes no longer than a small one.
_JUDGED_ROWS, _JUDGED_COLUMNS, _JUDGED_CELLS = 100, 50, 10_000
_SEARCHED_LINES, _SEARCHED_CHARACTERS, _LINE_LENGTH = 10_000, 2**17, 2000

_COMMENT_MARK = re.compile(rf"[ \t]*(?!{ERROR_CELL})(?:[#%@]+|//+)")
_REMARK = re.compile(r'(?<=[\d.%])[ \t]++#[ \t][^"]*+$')  # the end of "0.5  # checked"
_WORD = re.compile(r'"((?:[^"]|"")*+)"(?![^ \t])|((?:[^ \t]++)(?:(?<=\d) %(?![^ \t]))?)')  # "a b", oak, 5 %
_QUOTED_OVER_LINES = r'(?<![^\n,;\t])"(?:[^"\n]|"")*+\n(?:[^"]|"")*+"(?=[\n,;\t])'
_CUT_BY_ANOTHER_MARK = {
    _BLANKS: r"\S[,;:] +\S|\S +\| |^[\d.]+ [^\W\d]+[,;]\w",  # "oak, 70", "oak | 70", "9.5 kg,oak"
    ",": r"^[^,]+[;|\t]\W?\d+,\d+$",  # "oak;7,5"
}
_RULED_LINE = r"[| \t]*+:?(?:[-=]{3}|-+:|(?<=:)-)[-=+:| \t]*+"  # as under a header in Markdown
_LAST_LINE = r"``` *|& *|(?:Name: [^,]*, )?dtype: \w+"  # ends a code block, a plot file or a pandas Series
_PRINTOUT = r"(?m)^ *(?:\[1,?\] |Columns? \d+ (?:through|and) |[\d.]+e[+-]\d+ \*$)"  # of R or MATLAB
_PRINTOUT_START = 10_000  # A printout shows within so many characters.
_YEAR = re.compile(r"\s*(?:19|20)\d\d\s*")
_DATE = re.compile(r"(?:19|20)\d\d(?:[01]\d[0-3]\d)?")  # 2024 or 20240131
_CAPTION = re.compile(r"\s*(?:Table|Figure|Sheet) \d+\s*")
_UNIT = re.compile(r"\s*(?:\(.*\)|\[.*\]|%|-?)\s*")
_MISTYPED_NUMBER = re.compile(
    r"(?i)\W*(?:(?:about|approx|around|circa|ca|over|under)\W+|[\w.]+[(\[]+\W*)?"  # tensor(6.5), ~12, 0.5x,
    r"(?!(?:19|20)\d\d\b|\d+(?:st|nd|rd|th)\b|.*[^\W\d]{2} [^\W\d]{2})\d"  # but no year, 1st or sentence.
)


class _Row(NamedTuple):
    line: int
    text: str
    cells: list[str]


def read_table(text: str, file: DataFile) -> CellTable:
    """The table in a text that `without_frame` has prepared. One that holds no number is given no header."""
    if declared := re.match(r'"?sep=([,;|\t])"?(?=\n)', text):  # Excel's way to name the separator
        return _Reader(text[declared.end() :], file, declared[1]).table()
    return _Reader(text, file, _separator(_first_lines(text), file)).table()


def without_frame(text: str, file: DataFile) -> str:
    """The text with each line ended by a line feed, and without what pasting or printing put around it."""
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    if fence := re.match(r"(\s*+)```\w*+ *+(?=\n)", text):
        text = fence[1] + text[fence.end() :]
    if printed := re.search(_PRINTOUT, text[:_PRINTOUT_START]):  # It wraps its rows, or scales them.
        raise InputError(f"{file.name} is a printout ({quoted(printed[0].strip())}). {SAVE_PLAINLY}")
    text = text.rstrip("\n\x1a")  # Old Windows programs end a file with Ctrl-Z.
    last = text.rfind("\n") + 1
    return text[:last] if last and re.fullmatch(_LAST_LINE, text[last:]) else text + "\n"


def _first_lines(text: str) -> list[str]:
    """The lines from which the separator is chosen. Comments count only if there is little else."""
    start = re.sub(_QUOTED_OVER_LINES, '"x"', text[: text.find("\n", _SEARCHED_CHARACTERS) + 1 or None])
    lines = [line[:_LINE_LENGTH] for line in islice(filter(str.strip, start.split("\n")), _SEARCHED_LINES)]
    plain = [_REMARK.sub("", line) for line in lines if not _COMMENT_MARK.match(line)][:_JUDGED_ROWS]
    return plain if len(plain) > 2 or re.search(r"\d", "".join(plain)) else lines[-_JUDGED_ROWS:]


class _Score(NamedTuple):
    """How well a separator cuts the first lines. The fields count in this order."""

    rows: int = 0
    """The lines that it cuts into several cells, of which one is a number."""
    has_header: bool = False
    """Whether the line above those has their width."""
    rows_of_one_width: int = 0


def _separator(lines: list[str], file: DataFile) -> str:
    """The separator with the best score. In a tie, the one that is rarest inside a cell wins."""
    scores = {mark: _score(lines, mark) for mark in ("\t", ";", "|", ",", _BLANKS, ":")}
    # Tabs are blanks too, but a table with tabs may have blanks in its labels.
    if scores[_BLANKS].rows <= sum("\t" in line.strip() for line in lines):
        scores[_BLANKS] = _Score()
    best = max(scores, key=scores.__getitem__)
    rows, numbers = scores[best].rows, [line.strip() for line in lines if is_number(line)]
    if not rows and not numbers:
        # Blanks stay inside names such as "red fir", unless a later column is asked for.
        marks = "\t;, " if (file.column or "").isdecimal() and file.column != "1" else "\t;,"
        return next((mark for mark in marks if lines and len(_split(lines[-1], mark)) > 1), _WHOLE_LINE)
    if len(numbers) >= rows:
        # One column of numbers fits at least as many lines. But 0,25 or 12 000 counts as two cells, unless
        # the mark is part of the numbers, or is in too few of them to make a second column.
        expects_columns = file.column or scores[best].has_header
        is_part_of_numbers = not expects_columns and _are_single_numbers(numbers, best)
        is_in_too_few = sum(best in number for number in numbers) < (2 if len(numbers) > rows else 1)
        return _WHOLE_LINE if is_part_of_numbers or is_in_too_few else best
    if best == "," and scores[","] in (scores[_BLANKS], scores[":"]):  # The comma only won a tie.
        return _comma_or_blanks(lines, file)
    return best


def _score(lines: list[str], separator: str) -> _Score:
    rows = [_split(line, separator) for line in lines]
    data = [at for at, row in enumerate(rows) if len(row) > 1 and _has_number(row)]
    if pattern := _CUT_BY_ANOTHER_MARK.get(separator):
        data = [at for at in data if not re.search(pattern, lines[at])]
    if data[:1] == [0] and len(rows) > 2 and not _has_number(rows[1]):
        del data[0]  # A title such as "Trees, 2021" has no say.
    if not data:
        return _Score()
    width, count = Counter(len(rows[at]) for at in data).most_common(1)[0]
    return _Score(len(data), data[0] > 0 and len(rows[data[0] - 1]) == width, count)


def _are_single_numbers(numbers: list[str], mark: str) -> bool:
    """Whether the mark is part of the numbers, since cutting them there would give no plausible table.

    That table would have a cell such as 05, or only zeros in its first column, or rows of several widths
    whose first cells do not rise as an index does.
    """
    if any(re.search(rf"{re.escape(mark)}(?:0\d|[+-] )", number) for number in numbers):
        return True
    firsts = [number.split(mark)[0].lstrip("-") for number in numbers]
    rises = firsts == sorted(set(firsts), key=lambda digits: (len(digits), digits))
    is_uneven = len({number.count(mark) for number in numbers}) > 1
    return (is_uneven and not rises) or (len(firsts) > 1 and not "".join(firsts).strip("0"))


def _comma_or_blanks(lines: list[str], file: DataFile) -> str:
    """Decide lines such as "route 66,400", which make rows either way."""
    rows = [row for line in lines if _has_number(row := _split(line, _BLANKS))]
    if rows and all(is_number(cell) for row in rows for cell in row):
        return _BLANKS
    has_comma = any("," in cell and is_number(cell) for row in rows for cell in row)
    labels_differ = len({tuple(row[:-1]) for row in rows}) == len(rows)
    if has_comma and labels_differ:
        if _are_single_numbers([row[-1] for row in rows], ","):
            return _BLANKS
        if not file.name.lower().endswith(".csv"):
            raise InputError(
                f"{file.name}: in {quoted(lines[-1])} it is ambiguous whether the comma or the blank "
                "separates the columns. Add a header line with the same separator."
            )
    return ","


class _Reader:
    """A text with its separator, and the shape of its table."""

    def __init__(self, text: str, file: DataFile, separator: str) -> None:
        self.text, self.file, self.separator = text, file, separator
        self.start: list[_Row] = []
        """The first rows, with any comments."""
        plain: list[_Row] = []
        for row in islice(self.all_rows(), _SEARCHED_LINES):
            self.start.append(row)
            if not _COMMENT_MARK.match(row.text):
                plain.append(row)
            if len(plain) > _JUDGED_ROWS or (len(plain) > 3 and len(plain) * len(row.cells) > _JUDGED_CELLS):
                break
        self.starts_with_numbers = len(plain) > 1 and all(is_number(row.cells[0]) for row in plain)
        rows = [r for r in self.start if not self.is_comment(r) and not re.fullmatch(_RULED_LINE, r.text)]
        self.rows = rows[:_JUDGED_ROWS]
        """The rows that are judged."""
        if not self.rows:
            raise InputError(f"{file.name} holds no finite numbers. {SAVE_PLAINLY}")
        numbered = [_has_number(row.cells) for row in self.rows]
        self.is_text = not any(numbered) or 2 * sum(numbered) < len(numbered) - numbered.index(True)
        """Whether most rows have no number, as in a list of class names."""
        data = [row.cells for row in self.rows if _has_number(row.cells) != self.is_text]
        if separator == _BLANKS and len(set(map(len, data))) > 1:
            data = list(map(_with_words_joined, data))
        # The first line may be a title, so it loses a tie, and has no say in which columns are numbers.
        self.width = Counter(map(len, reversed(data))).most_common(1)[0][0]
        data = [cells for cells in data[1:] if len(cells) == self.width] or data
        self.ends_in_separator = not data[-1][-1].strip()
        judged = range(min(self.width, _JUDGED_COLUMNS))
        self.numeric = [at for at in judged if mostly_numbers([cells[at] for cells in data])]
        """The columns that hold numbers."""

    def table(self) -> CellTable:
        """Divide the lines into title, header and data.

        1. The data start below a header that calls the values by a usual name, such as "count".
        2. Otherwise they start at the first line that has a number and is no title, or at the next if those
           numbers can only be headings.
        3. The header is the line above the data if it has their width, or else a comment that has it.
           What is left above is the title.
        4. With no header, a first row that differs from the others may be one. `CellTable` asks the user.
        """
        start = 0 if self.is_text else self.start_of_data()
        title, first = self.rows[:start], self.rows[start]
        names = self.take_header(title, first) or self.commented_header(first)
        body = self.text.split("\n", first.line - 1)[-1].rstrip("\n")
        lines: Sequence[int] = range(first.line, len(self.text) + 1)
        if not (columns := _regular_columns(body, self.separator, self.width)):
            columns, lines = self.row_by_row(first)
        table = CellTable(self.file, names, columns, lines, self.separator)
        table.may_have_header = not names and self.may_be_header(first, self.rows[start + 1 :])
        table.is_below_title = bool(title and not names and re.search(r"\d", title[-1].text))
        if table.is_below_title and not self.file.layout.header and self.may_be_row(title[-1], first):
            raise InputError(
                f"{self.place(title[-1])}: {quoted(title[-1].text)} may be a title or a mistyped row. If it "
                f"is a row, write it like the others. If it is a title, add {mention('--header')}."
            )
        like_rows = [row for row in title if self.has_values(row)]
        if len(like_rows) > 1 and not self.file.layout.header:
            raise InputError(
                f"{self.place(like_rows[0])}: {len(like_rows):,} lines such as {quoted(like_rows[0].text)} "
                "stand above the header, but look like rows. If they are rows, move the header to the top. "
                f"If they are a title, add {mention('--header')}."
            )
        if title:
            table.notes.append(
                f"{self.place(title[0])}: {quoted(title[0].text)} starts a title of "
                f"{counted(len(title), 'line')}, which is left out."
            )
        return table

    def start_of_data(self) -> int:
        """The place of the first row of data in `rows`, by steps 1 and 2 of `table`."""
        rows = self.rows
        numbered = [at for at, row in enumerate(rows) if _has_number(row.cells)] or [0]
        start = next(
            (at for at in numbered[:-1] if not self.is_title(rows[at], rows[at + 1 :])), numbered[-1]
        )
        above_numbers = (at - 1 for at in numbered if at)
        named_headers = (at for at in above_numbers if any(map(self.names_values, self.values(rows[at]))))
        if (header := next(named_headers, None)) is not None and self.are_details(start, header):
            return header + 1
        above = rows[start - 1].cells if start else []
        has_header = len(above) == self.width and all(above[1:]) and not _has_number(above)
        if not has_header and self.is_numbered_header(rows[start], rows[start + 1 :]):
            return start + 1
        return start

    def are_details(self, start: int, header: int) -> bool:
        """Whether the rows from `start` up to a named header are details such as "rows,3", and no data."""
        rows = self.rows
        details = [row.cells for row in rows[start:header] if _has_number(row.cells)]
        if any(all(map(is_number, cells)) for cells in details):
            return False
        # Below a row of data, the x of "elm,x" is more likely a mistyped value than a heading.
        is_typo = start <= header and not self.file.column and max(map(len, self.values(rows[header]))) < 2
        return _is_apart(rows[header - 1], rows[header]) or (len(details) < 2 and not is_typo)

    def is_title(self, row: _Row, below: list[_Row]) -> bool:
        """Whether a line with a number in it is no row, not even one with a mistyped value."""
        values = self.values(row) if len(row.cells) >= self.width else []
        # The user said --header, and this first line lacks the shape of a row.
        if self.file.layout.header and row is self.rows[0] and not values:
            return True
        words = re.findall(r"\b[^\W\d]+\b", " ".join(cell for cell in row.cells if not is_number(cell)))
        are_values = [_is_value(cell) for cell in row.cells[:_JUDGED_COLUMNS] if cell.strip()]
        is_above_header, ends_in_year = not _has_number(below[0].cells), bool(_YEAR.fullmatch(row.cells[-1]))
        # A title needs words. "oak ~70 12" has one, but its values make it a row, if nothing hints otherwise.
        if not words or (_is_unlike_prose(are_values) and not is_above_header and not ends_in_year):
            return False
        if values and all(map(is_number, values)):  # It has the table's shape, as "Trees, 2021" may have.
            return ends_in_year and is_above_header and " " in row.text
        # The line is no full row of numbers. It is a title if it ends in a year, is mostly words, or is set
        # off from the table. Otherwise it may be a row with a mistake, and so it stays.
        stands_alone = is_above_header or _is_apart(row, below[0]) or self.counts_from(below[0])
        is_prose = self.separator == _BLANKS and len(words) > sum(are_values)
        return ends_in_year or is_prose or (stands_alone and not (values and are_values[0]))

    def may_be_row(self, title: _Row, first: _Row) -> bool:
        """Whether a title right above the data would be a row but for one slip.

        The slip is a wrong separator, as in "oak;70" above commas, or a unit, as in "oak 70 kg" above blanks.
        """
        numbers = re.findall(r"\d[\d.]*", title.text)
        if self.width == 1 or len(numbers) != len(self.numeric) or any(map(_YEAR.fullmatch, numbers)):
            return False
        below = [row for row in self.rows if row.line >= first.line]
        words, *words_below = (len(re.findall(r"[^\W\d]+", row.text)) for row in (title, *below))
        unit = r"(?: +\S+)?" if self.separator == _BLANKS else ""
        ends_like_a_row = re.search(rf"\d{unit}$", title.text.strip())
        return bool(ends_like_a_row) and words <= max(words_below) + 1 and not _is_apart(title, first)

    def is_numbered_header(self, row: _Row, below: list[_Row]) -> bool:
        """Whether a first row with numbers can only be a header, as "id,2016,2018" or pandas' "0,1,2"."""
        corner, *names = cells = [cell.strip() for cell in row.cells]
        if not names or not below or self.counts_from(row):
            return False
        # A column of numbers under "id" shows a header. An empty corner needs 0, 1, 2… or years beside it.
        if INDEX_NAME.fullmatch(corner) and (0 in self.numeric or not corner):
            is_counted = names[0] == "0" and _is_pandas_header(names)
            return bool(corner) or is_counted or all(map(_YEAR.fullmatch, names))
        if not _is_pandas_header(cells):
            return False
        # 0, 1, 2… may be data too, so the rows below must look different, or the corner must name the labels.
        numbers = [at for at, cell in enumerate(cells[:_JUDGED_COLUMNS]) if is_number(cell)]
        is_above_text = len(numbers) > 1 and numbers != self.numeric
        is_above_fractions = len(numbers) > 2 and any(is_fractional(c) for r in below for c in r.cells)
        return is_above_text or is_above_fractions or bool(LABEL_NAME.fullmatch(corner))

    def take_header(self, above: list[_Row], first: _Row) -> list[str] | None:
        """Remove the header, with any row of units, from the end of the rows above the data."""
        has_units = len(above) > 1 and all(map(_UNIT.fullmatch, above[-1].cells))
        if has_units and len(above[-2].cells) == self.width > 1:
            del above[-1]
        if not above or not (names := self.headings(above[-1], first)):
            return None
        row = above.pop()
        if not self.file.layout.header and (bad := self.bad_value(row, names, above, first)) is not None:
            raise InputError(
                f"{not_a_number(bad, self.place(row))} If it is a header, add {mention('--header')}."
            )
        return names

    def headings(self, row: _Row, first: _Row) -> list[str] | None:
        """One heading for each column, from the line above the first row of data; None if it is a title."""
        is_blanks = self.separator == _BLANKS
        names = [cell.strip() for cell in (row.cells if is_blanks else self.fitted(row.cells))]
        extra = len(names) - self.width
        has_row_names = self.counts_from(first) if 0 in self.numeric else len(self.numeric) > 1
        if extra == -1 and has_row_names and (self.separator != "," or self.width > 2):
            return ["", *names]  # R and pandas may print nothing above the names of the rows.
        if is_blanks and extra > 0 and self.width > 1 and _is_value(names[-1]) and not _has_number(names):
            return [" ".join(names[: extra + 1]), *names[extra + 1 :]]  # "red fir ~70", for `bad_value`
        # A spreadsheet fills a title's line up with empty cells.
        is_padded_title = self.width > 1 and not any(names[1:]) and " " in names[0] and _is_apart(row, first)
        ends_in_year = is_blanks and self.width == 2 and _YEAR.fullmatch(names[-1]) and not self.file.column
        return None if extra or is_padded_title or ends_in_year else names

    def bad_value(self, row: _Row, names: list[str], above: list[_Row], first: _Row) -> str | None:
        """The heading that shows a supposed header to be a first row with a missing or mistyped value.

        The headings of the columns of values show it if all are missing, as in "oak,NA". A single one also
        does if the true header stands above it, or if it is nearly a number, as in "oak,~70".
        """
        has_index = len(self.numeric) > 1 or (self.width > 1 and first.cells[0] in ("0", "1"))
        columns = [at for at in self.numeric if at or not (has_index and names[0] in ("", "#"))]
        cells = [names[at] for at in columns]
        if not cells or _has_number(cells) or _is_pandas_header(names) or any(map(self.names_values, cells)):
            return None
        if all(map(is_missing, cells)):
            return cells[0]
        if len(cells) > 1:
            return None
        (at,) = columns
        names_labels = any(map(LABEL_NAME.fullmatch, names[:at] + names[at + 1 :]))
        if above and self.is_true_header(above[-1], row, at, has_rival=names_labels):
            return cells[0]
        return cells[0] if not names_labels and _MISTYPED_NUMBER.match(cells[0]) else None

    def is_true_header(self, upper: _Row, lower: _Row, at: int, *, has_rival: bool) -> bool:
        """Whether the upper of two lines of words is the header, as in "tree,seen" above "oak,lots".

        `at` is the column of values, and `has_rival` says that the lower line has a usual name for labels.
        """
        if len(upper.cells) != self.width:
            return False
        heading = upper.cells[at].strip()
        # A pivot table has a row of groups above its header, with gaps, repeats or the word Values.
        if self.width > 1 and (heading.lower() == "values" or len({*upper.cells} - {""}) < self.width):
            return False
        is_prose = re.search(r"\d{4}|\w \w+ \w", upper.text) or (
            ", " in upper.text and ", " not in lower.text
        )
        may_be_title = is_prose or self.separator in (_BLANKS, _WHOLE_LINE) or _is_apart(upper, lower)
        return bool(VALUE_NAME.fullmatch(heading)) or not (may_be_title or has_rival)

    def commented_header(self, first: _Row) -> list[str] | None:
        """The header that numpy.savetxt writes as the last comment."""
        cells = next((row.cells for row in self.start if row.line == first.line - 1), [""])
        names = list(filter(None, [cells[0].lstrip("#%/ "), *map(str.strip, cells[1:])]))
        is_header = cells[0].startswith(("#", "%", "//")) and len(names) == self.width > 1
        return names if is_header and not _has_number(names) else None

    def may_be_header(self, row: _Row, below: list[_Row]) -> bool:
        """Whether a first row that has the table's shape differs from the others as a heading would."""
        if self.is_text or not below or any(map(is_fractional, row.cells)) or self.counts_from(row):
            return False
        values, later = self.values(row), [cells for other in below if (cells := self.values(other))]
        if _is_pandas_header(row.cells) or _CAPTION.fullmatch(row.text) or not all(map(is_number, values)):
            return True
        for at, cell in enumerate(values):  # "census 2018", unless the column holds years.
            if _YEAR.fullmatch(cell) and not all(_YEAR.fullmatch(cells[at]) for cells in later):
                return True
        is_above_fractions = all(is_fractional(cell) for cells in later for cell in cells)
        if len(values) > 2 and is_above_fractions:
            return True  # Headings may be whole numbers, such as wavelengths.
        if len(below) > 1 and _is_apart(row, below[0]) and below[1].line == below[0].line + 1:
            return True
        if self.separator == _BLANKS and "\t" not in row.text and all("\t" in other.text for other in below):
            return True  # It only looks like the rows because tabs count as blanks.
        style, *styles = [(other.text.lstrip()[:1].isupper(), ": " in other.text) for other in (row, *below)]
        if " " not in row.text.strip() or not any(style):
            return False
        # It is written like "Table 1" or "seed: 3". Other rows may be so too, if its number is unlike theirs.
        is_odd = len(later) > 2 and (is_above_fractions or _is_out_of_order(values, later))
        return style not in styles or (self.separator == _BLANKS and is_odd)

    def row_by_row(self, first: _Row) -> tuple[list[list[str]], list[int]]:
        """The columns and each row's line, for a body with comments, gaps or rows that need fitting."""
        cells, lines, like_comments = [], [], []
        is_word_count = self.separator == _BLANKS and self.numeric == [1] and self.width == 2
        for row in self.all_rows():
            counts_a_mark = is_word_count and len(row.cells) == 2 and is_number(row.cells[1])  # "# 5"
            if row.line < first.line or (self.is_comment(row) and not counts_a_mark):
                continue
            cells += self.checked_cells(row)
            lines.append(row.line)
            if re.match(r"\s*(?:[#%]+|//+)[\w ]", row.text) and 0 not in self.numeric:
                like_comments.append(row)
        # Where most labels start with a mark, as hashtags do, they are surely labels.
        if 0 < 2 * len(like_comments) <= len(lines) and self.file.layout.labels is None:
            raise InputError(
                f"{self.place(like_comments[0])}: {quoted(like_comments[0].text)} may be a row or a comment. "
                f"If it is a row, quote its label or name the column of labels with {mention('--labels')}; "
                "if not, remove it."
            )
        return [cells[column :: self.width] for column in range(self.width)], lines

    def checked_cells(self, row: _Row) -> list[str]:
        if len(cells := self.fitted(row.cells)) != self.width:
            if_header = f"If it is a header or a title, add {mention('--header')}."
            raise InputError(
                f"{self.place(row)} has {counted(len(row.cells), 'column')} ({quoted(row.text)}), but the "
                f"table has {self.width:,}. Fill in what is missing, put quotes around a cell that holds the "
                "separator, or write a plain list with one value a line. "
                + (if_header if row == self.rows[0] else NOT_DATA)
            )
        if row.text.startswith(f'"{self.separator}') and "\n" in cells[0] and is_number(row.text[2:]):
            raise InputError(f'{self.place(row)}: if the label is a quotation mark, write it as """".')
        return cells

    def all_rows(self) -> Iterator[_Row]:
        """Every row that is not empty. A cell in quotes may go on over several lines."""
        separator = self.separator
        lines = enumerate((match[1] for match in re.finditer(r"([^\n]*)\n", self.text)), 1)
        for number, line in lines:
            if "#" in line and not _COMMENT_MARK.match(line):
                line = _REMARK.sub("", line)
            cells = _split(line, separator) if '"' in line or separator in " \n" else line.split(separator)
            is_open = line.count('"') % 2 and not _COMMENT_MARK.match(line)
            if is_open and (separator in ",;" or (separator == "\t" and not _has_number(cells))):
                rest = (later + "\n" for _, later in chain([(number, line)], lines))
                try:
                    cells = next(csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True))
                except csv.Error:
                    raise InputError(
                        f"{self.file.name}, line {number:,}: a quotation mark in {quoted(line)} is not "
                        'closed properly. Close it; inside quotes, write a quotation mark as "".'
                    ) from None
            # pandas writes "" for a missing value in a single column; skipping it would shift the rest.
            if any(map(str.strip, cells)) or line == '""':
                yield _Row(number, line, cells)

    def is_comment(self, row: _Row) -> bool:
        """Whether the row starts with the mark of a comment, and is no label like #tag with a value."""
        if not (mark := _COMMENT_MARK.match(row.text)):
            return False
        word = row.cells[0].strip()[len(mark[0].strip()) :]
        if "@" in mark[0]:  # It starts a setting in data for a plot, and otherwise a user's name.
            return self.starts_with_numbers or (not word and len(row.cells) > 2 and self.separator == _BLANKS)
        if word[:1].isspace() or not _has_number(row.cells[1:]):  # "# seed,3" or "#tree,seen"
            return True
        # Between blanks, only a mark on a word with one value, as in "#tag 5", is a row.
        return self.separator == _BLANKS and (len(row.cells) != 2 or not word or is_number(word))

    def fitted(self, cells: list[str]) -> list[str]:
        """The cells, at the table's width if only blanks in a label or empty cells at the end differ."""
        if len(cells) == self.width:
            return cells
        if self.separator == _BLANKS:
            return _with_words_joined(cells)
        least = self.width - 1 if self.ends_in_separator else self.width
        if len(cells) >= least and not "".join(cells[self.width :]).strip():
            return [*cells, ""][: self.width]
        return cells

    def values(self, row: _Row) -> list[str]:
        """The row's cells in the columns of numbers; none if it has another width."""
        cells = self.fitted(row.cells)
        return [cells[at].strip() for at in self.numeric] if len(cells) == self.width else []

    def has_values(self, row: _Row) -> bool:
        """Whether the row has a number in each column of numbers, and they are not all years or dates."""
        values = self.values(row)
        return all(map(is_number, values)) and not all(map(_DATE.fullmatch, values))

    def counts_from(self, first: _Row) -> bool:
        """Whether the first column counts the rows, from this one on."""
        return count_starts([row.cells[0] for row in self.rows if row.line >= first.line]) == [0]

    def names_values(self, cell: str) -> bool:
        """Whether it is a usual heading for values, or the one that is asked for as FILE:COLUMN."""
        is_asked = cell == self.file.column and not (cell.isdecimal() and len(cell) < 3)  # :2 is a position
        return is_asked or bool(VALUE_NAME.fullmatch(cell))

    def place(self, row: _Row) -> str:
        return f"{self.file.name}, line {row.line:,}"


def _regular_columns(body: str, separator: str, width: int) -> list[list[str]] | None:
    """The columns, at the speed of C, if every line is one plain row. The body has no final line break."""
    if any(mark in body and re.search(f"[\n \t]{mark}", "\n" + body) for mark in "#%@/"):
        return None
    # Each line break becomes a cell, and they must all land in one column.
    if '"' in body or (separator == _WHOLE_LINE and "'" in body):
        try:
            marked = body.replace("\n", f'{separator}"\n"{separator}') if separator in ",;" else '"'
            (cells,) = csv.reader([marked], delimiter=separator, skipinitialspace=True, strict=True)
        except (csv.Error, ValueError):
            return None
    elif separator == _BLANKS:
        cells = list(filter(None, body.replace("\t", " ").replace("\n", " \n ").split(" ")))
    else:
        mark = "\r" if separator == _WHOLE_LINE else separator
        cells = body.replace("\n", f"{mark}\n{mark}").split(mark)
    breaks = body.count("\n")
    if len(cells) != (breaks + 1) * width + breaks or cells[width :: width + 1].count("\n") != breaks:
        return None
    columns = [cells[column :: width + 1] for column in range(width)]
    # A column with no blank cell shows that no row is empty.
    has_blanks = " " in body or "\t" in body
    return columns if any(all(map(str.strip, c) if has_blanks else c) for c in reversed(columns)) else None


def _split(line: str, separator: str) -> list[str]:
    if separator == _BLANKS:
        # Not csv: word lists hold bare quotation marks, which open nothing.
        return [word or inside.replace('""', '"') for inside, word in _WORD.findall(line)]
    if separator == _WHOLE_LINE:
        return [re.sub(r"""^(["'])(.*)\1$""", r"\2", line.strip())]
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True, strict=separator == "\t"))
    except csv.Error:
        return line.split(separator)


def _with_words_joined(cells: list[str]) -> list[str]:
    """One cell for each run of words, for labels such as New York between blanks."""
    runs = groupby(cells, is_number)
    return [cell for number, run in runs for cell in (run if number else [" ".join(run)])]


def _has_number(cells: list[str]) -> bool:
    return any(map(is_number, cells))


def _is_value(cell: str) -> bool:
    """Whether the cell is a number, a missing one or a mistyped one."""
    return is_number(cell) or is_missing(cell) or bool(_MISTYPED_NUMBER.match(cell))


def _is_apart(upper: _Row, lower: _Row) -> bool:
    """Whether an empty line or a comment stands between two rows."""
    return lower.line > upper.line + "".join(upper.cells).count("\n") + 1


def _is_unlike_prose(are_values: list[bool]) -> bool:
    """Whether a line has two values side by side, or starts with a value and has another, or is "9.5 kg"."""
    starts_with_value = are_values[:1] == [True] and (sum(are_values) > 1 or len(are_values) == 2)
    return starts_with_value or any(map(all, pairwise(are_values)))


def _is_out_of_order(values: list[str], later: list[list[str]]) -> bool:
    """Whether the rows' one value falls from row to row, except that it rises after the first."""
    if len(values) != 1:
        return False
    with suppress(ValueError):
        first, *rest = [float(cells[0]) for cells in (values, *later)]
        return first < rest[0] and rest == sorted(rest, reverse=True)
    return False


def _is_pandas_header(cells: list[str]) -> bool:
    """Whether the numbers among the cells are 0, 1, 2…, as pandas calls columns that have no names."""
    numbers = [cell.strip() for cell in cells if is_number(cell)]
    return bool(numbers) and numbers == list(map(str, range(len(numbers))))
