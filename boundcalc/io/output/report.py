"""What a result shows to a person, and its plain text for a terminal.

A `Report` is tables between the lines of a header and a footer. documents.py and latex.py write it in the
other formats. In plain text a number is never cut or wrapped, so a table that is too wide is laid out in one
of three other ways, which `_table_lines` chooses among.
"""

import textwrap
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple, TypeAlias

from boundcalc.errors import printable
from boundcalc.io.output.numbers import TABLE_DIGITS, Number, is_number, written
from boundcalc.markup import encodable

WIDE = 160
"""The width where there is no terminal to ask."""


class Short(NamedTuple):
    """A number that a table shows to few digits, such as a ratio or a standard error."""

    value: Number | None
    digits: int | None = None
    """Significant digits. By default, those that give a ratio near 1 three decimals."""

    def __str__(self) -> str:
        if self.value is None:
            return ""
        is_just_below_one = 0.1 <= self.value < 0.9995  # From 0.9995 on it rounds to 1.
        return written(self.value, self.digits or (3 if is_just_below_one else 4))


class CommandLine(str):
    """A line of a header or a footer that is meant to be pasted into a shell, and so is never wrapped.

    Markdown and HTML show it as code. On a LaTeX page, a line that is full ends in the shell's backslash.
    """


class Passage(str):
    """Lines of a header or a footer, such as a theorem, for which LaTeX has a setting of its own."""

    lines: Sequence[str]
    latex: Callable[[], str]
    """Gives the LaTeX, which needs amsmath and amssymb. No other format calls it."""

    @classmethod
    def of(cls, lines: Sequence[str], latex: Callable[[], str]) -> "Passage":
        passage = cls(" ".join(lines))
        passage.lines, passage.latex = lines, latex
        return passage


def plain_lines(lines: Sequence[str]) -> list[str]:
    """The lines of a header or a footer, with each passage as its own lines."""
    return [part for line in lines for part in (line.lines if isinstance(line, Passage) else [line])]


Cell: TypeAlias = str | int | Number | Short | None
"""A string is plain text, and is escaped in every format. Mark a formula as `Math` (markup.py)."""


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """The headings of the columns, and the rows of cells."""

    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    title: str = ""
    keys: int = 1
    """How many leading columns name a row. They are repeated when a wide table is split."""
    grouped: int = 0
    """How many leading columns are left blank where they repeat the row above."""
    wraps: bool = False
    """Whether the cells are phrases, which should wrap rather than have the table split by columns."""
    widest: int | None = None
    """The characters in a line at which plain text splits it, even where there is room for more."""

    @classmethod
    def of(cls, rows: Sequence[Mapping[str, Cell]]) -> "Table":
        """A table from rows that map headings to cells. A column with no cell is left out."""
        headings = dict.fromkeys(heading for row in rows for heading in row)
        columns = [name for name in headings if any(row.get(name) is not None for row in rows)]
        return cls(columns, [[row.get(name) for name in columns] for row in rows])

    def texts(self, digits: int | None) -> list[list[str]]:
        """The cells as a person reads them."""
        texts, above = [], None
        for row in self.rows:
            repeated = self.grouped if row[: self.grouped] == above else 0
            texts.append([""] * repeated + [_cell_text(cell, digits) for cell in row[repeated:]])
            above = row[: self.grouped]
        return texts


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """Tables between the lines of a header and a footer. LaTeX typesets what is marked in them."""

    header: Sequence[str] = ()
    tables: Sequence[Table] = ()
    footer: Sequence[str] = ()
    digits: int | None = None
    """The value of --digits, to which each number that is no float is shown."""


def _cell_text(cell: Cell, digits: int | None) -> str:
    if is_number(cell):
        return written(cell, TABLE_DIGITS if isinstance(cell, float) else digits or TABLE_DIGITS)
    return "" if cell is None else printable(str(cell))


def as_text(report: Report, width: int = WIDE, encoding: str = "utf-8") -> str:
    """The report for a terminal of this width. Symbols that `encoding` lacks are spelled out."""

    def paragraphs(lines: Sequence[str]) -> list[str]:
        parts = []
        for line in plain_lines(lines):
            text = encodable(printable(line), encoding)
            parts += [text] if isinstance(line, CommandLine) else _wrapped(text, width)
        return parts

    blocks = [paragraphs(report.header)]
    for table in report.tables:
        rows = [
            [encodable(cell, encoding) for cell in row]
            for row in (table.columns, *table.texts(report.digits))
        ]
        blocks.append([*paragraphs([table.title] if table.title else []), *_table_lines(table, rows, width)])
    blocks.append(paragraphs(report.footer))
    return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"


def _wrapped(line: str, width: int) -> list[str]:
    """The line in parts that fit the width. A setting such as "n = 1000" stays on one line."""
    tied = line.replace(" = ", "\0=\0")
    lines = textwrap.wrap(tied, width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)
    return [part.replace("\0", " ") for part in lines] or [""]


def _width(text: str) -> int:
    """The width in a terminal's cells: an accent takes none, and a wide East Asian character two."""
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def _widths(rows: Sequence[Sequence[str]]) -> list[int]:
    return [max(map(_width, column)) for column in zip(*rows, strict=True)]


def _line(cells: Sequence[str], widths: Sequence[int]) -> str:
    padded = (cell + " " * (width - _width(cell)) for cell, width in zip(cells, widths, strict=True))
    return "  ".join(padded).rstrip()


def column_groups(widths: Sequence[int], keys: int, room: int) -> list[list[int]]:
    """The columns of each part of a table. Each has the first `keys` columns, and at least one more."""
    leading = list(range(min(keys, len(widths) - 1)))
    groups = [leading]
    for column in range(len(leading), len(widths)):
        if groups[-1] != leading and sum(widths[c] + 2 for c in groups[-1]) + widths[column] > room:
            groups.append(leading)
        groups[-1] = [*groups[-1], column]
    return groups


def _shared_out(least: Sequence[int], most: Sequence[int], room: int) -> list[int]:
    """Widths that sum to at most `room`, which has space for `least`. The widest give way first."""
    for cap in range(room, 0, -1):
        widths = [max(floor, min(width, cap)) for floor, width in zip(least, most, strict=True)]
        if sum(widths) <= room:
            return widths
    return list(least)


def _table_lines(table: Table, rows: list[list[str]], width: int) -> Iterator[str]:
    """The lines of a table, whose headings are `rows[0]`.

    If it is too wide, cells that are phrases wrap within their columns. Any other table is split into parts
    with fewer columns. Where even one column does not fit, each value gets a line of its own.
    """
    widths = _widths(rows)
    groups = column_groups(widths, table.keys, min(width, table.widest or width))
    too_wide = any(sum(widths[column] + 2 for column in group) - 2 > width for group in groups)
    if table.wraps and (too_wide or len(groups) > 1):
        yield from _wrapped_table(table, rows, width)
    elif too_wide:
        yield from _one_value_a_line(rows, min(table.keys, len(widths) - 1), table.grouped, width)
    else:
        for number, columns in enumerate(groups):
            if number:
                yield ""
            yield from (_line([row[c] for c in columns], [widths[c] for c in columns]) for row in rows)


def _wrapped_table(table: Table, rows: list[list[str]], width: int) -> Iterator[str]:
    """The lines of a table whose cells wrap within their columns. Grouped cells get a line of their own."""
    body = [row[table.grouped :] for row in rows]
    words = [max(map(_width, " ".join(column).split()), default=1) for column in zip(*body, strict=True)]
    room = width - 2 * len(words)
    if sum(words) > room:
        yield from _one_value_a_line(rows, table.keys, table.grouped, width)
        return
    widths = _shared_out(words, _widths(body), room)
    for number, (row, cells) in enumerate(zip(rows, body, strict=True)):
        if number and any(row[: table.grouped]):
            yield from _wrapped("  ".join(row[: table.grouped]), width)
        columns = map(_cell_lines, cells, widths)
        yield from ("  " + _line(parts, widths) for parts in zip_longest(*columns, fillvalue=""))


def _cell_lines(cell: str, width: int) -> list[str]:
    lines: list[str] = []
    for word in cell.split():
        if lines and _width(f"{lines[-1]} {word}") <= width:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return lines


def _one_value_a_line(rows: list[list[str]], keys: int, grouped: int, width: int) -> Iterator[str]:
    """A line that names each row, and then one for each value. `keys` and `grouped` are as in `Table`."""
    names, group = rows[0], rows[0][:grouped]
    indent = max(map(_width, names[keys:]))
    for row in rows[1:]:
        group = row[:grouped] if any(row[:grouped]) else group
        named = zip(names, [*group, *row[grouped:keys]], strict=False)
        yield from _wrapped(", ".join(f"{name} {cell}" for name, cell in named if cell), width)
        for name, cell in zip(names[keys:], row[keys:], strict=True):
            line = f"  {name.ljust(indent)}  {cell}"
            if cell:
                yield from [line] if _width(line) <= width else [f"  {name}", *_wrapped(cell, width)]
