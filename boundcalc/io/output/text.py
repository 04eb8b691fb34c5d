"""Plain tables. A table that is too wide is split by columns; a number is never cut or wrapped."""

import textwrap
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from boundcalc.errors import printable
from boundcalc.io.output.report import CommandLine, Report, Table, plain_lines
from boundcalc.io.output.symbols import encodable

WIDE = 160
"""The width where there is no terminal to ask."""


def as_text(report: Report, width: int = WIDE, encoding: str = "utf-8") -> str:
    def paragraphs(lines: Sequence[str]) -> list[str]:
        parts = []
        for line in plain_lines(lines):
            text = encodable(printable(line), encoding)
            parts += [text] if isinstance(line, CommandLine) else wrapped(text, width)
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


def wrapped(line: str, width: int) -> list[str]:
    # "n = 1000" stays on one line.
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
    """The columns of each part of a table. Every part repeats the first `keys` columns, and has one more."""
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
    widths = _widths(rows)
    groups = column_groups(widths, table.keys, min(width, table.widest or width))
    too_wide = any(sum(widths[column] + 2 for column in group) - 2 > width for group in groups)
    if table.wraps and (too_wide or len(groups) > 1):
        yield from _wrapped_table(table, rows, width)
    elif too_wide:
        yield from _records(rows, min(table.keys, len(widths) - 1), table.grouped, width)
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
        yield from _records(rows, table.keys, table.grouped, width)
        return
    widths = _shared_out(words, _widths(body), room)
    for number, (row, cells) in enumerate(zip(rows, body, strict=True)):
        if number and any(row[: table.grouped]):
            yield from wrapped("  ".join(row[: table.grouped]), width)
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


def _records(rows: list[list[str]], keys: int, grouped: int, width: int) -> Iterator[str]:
    """One value a line, for numbers too long for any column."""
    names, group = rows[0], rows[0][:grouped]
    indent = max(map(_width, names[keys:]))
    for row in rows[1:]:
        group = row[:grouped] if any(row[:grouped]) else group
        named = zip(names, [*group, *row[grouped:keys]], strict=False)
        yield from wrapped(", ".join(f"{name} {cell}" for name, cell in named if cell), width)
        for name, cell in zip(names[keys:], row[keys:], strict=True):
            line = f"  {name.ljust(indent)}  {cell}"
            if cell:
                yield from [line] if _width(line) <= width else [f"  {name}", *wrapped(cell, width)]
