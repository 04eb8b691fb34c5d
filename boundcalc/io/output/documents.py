"""A report in CSV, Markdown and HTML.

A `Report` is tables between the lines of a header and a footer. CSV has only the tables. A cell may hold a
label from a user's file, so each format escapes whatever it would otherwise run or read as markup.
"""

import csv
import html
import io
import re
from collections.abc import Sequence
from itertools import groupby

from boundcalc.errors import printable
from boundcalc.io.output.numbers import is_number, written
from boundcalc.io.output.report import Cell, CommandLine, Report, Short, Table, plain_lines


def spreadsheet_text(text: str) -> str:
    """The text, after an apostrophe if a spreadsheet could otherwise run it as a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r", "'")) else text


def _stacked(tables: Sequence[Table]) -> Table:
    """The rows of all the tables, under every heading that any of them has."""
    if len(tables) == 1:
        return tables[0]
    columns = list(dict.fromkeys(name for table in tables for name in table.columns))
    records = [dict(zip(table.columns, row, strict=True)) for table in tables for row in table.rows]
    return Table(columns, [[record.get(name) for name in columns] for record in records])


def as_csv(report: Report) -> str:
    """One table, with every digit."""

    def field(cell: Cell) -> object:
        cell = cell.value if isinstance(cell, Short) else cell
        if is_number(cell):
            return written(cell, None if isinstance(cell, float) else report.digits)
        return spreadsheet_text(printable(cell)) if isinstance(cell, str) else cell

    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    table = _stacked(report.tables)
    writer.writerows([field(cell) for cell in row] for row in (table.columns, *table.rows))
    return buffer.getvalue()


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|~&$]|^#)", r"\\\1", printable(text))


def _runs(lines: Sequence[str]) -> list[tuple[bool, list[str]]]:
    """The lines in runs, each with whether its lines are commands to paste."""
    runs = groupby(plain_lines(lines), lambda line: isinstance(line, CommandLine))
    return [(commands, [printable(line) for line in run]) for commands, run in runs]


def _fenced(commands: Sequence[str]) -> str:
    """A Markdown code block. Its fence is longer than any run of backticks in it."""
    code = "\n".join(command.strip() for command in commands)
    fence = "```" + max(re.findall("`+", code), default="")
    return f"{fence}\n{code}\n{fence}"


def as_markdown(report: Report) -> str:
    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(map(markdown_text, cells))} |"

    blocks = [
        _fenced(run) if commands else "\n".join(f"- {markdown_text(text)}" for text in run)
        for commands, run in _runs(report.header)
    ]
    for table in report.tables:
        blocks.append(f"**{markdown_text(table.title)}**" if table.title else "")
        rule = "|" + "---|" * len(table.columns)
        blocks.append("\n".join([line(table.columns), rule, *map(line, table.texts(report.digits))]))
    for commands, run in _runs(report.footer):
        blocks += [_fenced(run)] if commands else map(markdown_text, run)
    return "\n\n".join(filter(None, blocks)) + "\n"


def as_html(report: Report) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        inner = "".join(f'<{tag} style="text-align:left">{html.escape(c)}</{tag}>' for c in cells)
        return f"<tr>{inner}</tr>"

    def paragraph(lines: Sequence[str]) -> str:
        start = '<pre style="white-space:pre;overflow-x:auto">'
        return "".join(
            start + html.escape("\n".join(run)) + "</pre>"
            if commands
            else "<p>" + "<br>".join(map(html.escape, run)) + "</p>"
            for commands, run in _runs(lines)
        )

    tables = (
        f"<table><caption>{html.escape(table.title)}</caption>{row('th', table.columns)}"
        f"{''.join(row('td', cells) for cells in table.texts(report.digits))}</table>"
        for table in report.tables
    )
    # Notebooks would otherwise typeset whatever lies between two dollar signs.
    body = paragraph(report.header) + "".join(tables) + paragraph(report.footer)
    return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'
