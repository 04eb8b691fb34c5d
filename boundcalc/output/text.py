"""Plain tables. A table that is too wide is split by columns; a number is never cut or wrapped."""

import textwrap
import unicodedata
from collections.abc import Iterator, Sequence

from boundcalc.errors import printable
from boundcalc.output.report import CommandLine, Report, Table
from boundcalc.output.symbols import encodable

WIDE = 160
"""The width where there is no terminal to ask."""


def as_text(report: Report, width: int = WIDE, encoding: str = "utf-8") -> str:
    def paragraphs(lines: Sequence[str]) -> list[str]:
        parts = []
        for line in lines:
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
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def _table_lines(table: Table, rows: list[list[str]], width: int) -> Iterator[str]:
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    keys = list(range(min(table.keys, len(widths) - 1)))

    def fits(columns: list[int]) -> bool:
        return sum(widths[column] + 2 for column in columns) - 2 <= width

    groups = [keys]
    for column in range(len(keys), len(widths)):
        if not fits([*keys, column]):
            yield from _records(rows, len(keys), table.grouped, width)
            return
        if not fits([*groups[-1], column]):
            groups.append(keys)
        groups[-1] = [*groups[-1], column]
    for number, columns in enumerate(groups):
        if number:
            yield ""
        for row in rows:
            yield "  ".join(row[c] + " " * (widths[c] - _width(row[c])) for c in columns).rstrip()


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
