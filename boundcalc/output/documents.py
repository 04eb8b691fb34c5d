"""CSV, Markdown, LaTeX and HTML. In each of them a label stays text."""

import csv
import html
import io
import re
import unicodedata
from collections.abc import Sequence

from boundcalc.errors import printable
from boundcalc.output.numbers import is_number, written
from boundcalc.output.report import Cell, Report, Short
from boundcalc.output.symbols import SPELLINGS

_LATEX_SPECIALS = {
    **{c: f"\\{c}" for c in "#$%&_{}"},
    **{c: f"{{{c}}}" for c in "[]*"},  # after \\ these would be read as its arguments
    **{c: f"${c}$" for c in "<>|"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    **{symbol: f"${latex}$" for symbol, (_, latex) in SPELLINGS.items()},
}
_LATEX_ACCENTS = "\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327"


def spreadsheet_text(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the cell as a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r", "'")) else text


def as_csv(report: Report) -> str:
    """The tables alone, with every digit, and an empty line between two of them."""

    def field(cell: Cell) -> object:
        cell = cell.value if isinstance(cell, Short) else cell
        if is_number(cell):
            return written(cell, None if isinstance(cell, float) else report.digits)
        return spreadsheet_text(printable(cell)) if isinstance(cell, str) else cell

    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    for number, table in enumerate(report.tables):
        if number:
            writer.writerow(())
        writer.writerows([field(cell) for cell in row] for row in (table.columns, *table.rows))
    return buffer.getvalue()


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|~&$]|^#)", r"\\\1", printable(text))


def as_markdown(report: Report) -> str:
    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(map(markdown_text, cells))} |"

    blocks = ["\n".join(f"- {markdown_text(text)}" for text in report.header)]
    for table in report.tables:
        blocks.append(f"**{markdown_text(table.title)}**" if table.title else "")
        rule = "|" + "---|" * len(table.columns)
        blocks.append("\n".join([line(table.columns), rule, *map(line, table.texts(report.digits))]))
    blocks += map(markdown_text, report.footer)
    return "\n\n".join(filter(None, blocks)) + "\n"


def latex_text(text: str) -> str:
    def escaped(character: str) -> str:
        base, *accents = list(unicodedata.normalize("NFD", character))
        if character in _LATEX_SPECIALS:
            return _LATEX_SPECIALS[character]
        if base.isascii() and ord(character) < 0x180 and all(accent in _LATEX_ACCENTS for accent in accents):
            return character
        return f"{{[U+{ord(character):04X}]}}"  # pdfLaTeX would stop at the character itself

    return "".join(map(escaped, printable(text))).replace("$$", "")


def as_latex(report: Report) -> str:
    """Tabulars that need no package; the header and the footer are comments."""

    def cell(value: Cell, text: str) -> str:
        if not text or isinstance(value, str):
            return latex_text(text)
        return "$" + re.sub(r"e(-?\d+)", r"\\times 10^{\1}", text) + "$"

    lines = [f"% {printable(text)}" for text in report.header]
    for table in report.tables:
        lines += ["", *([f"% {printable(table.title)}"] if table.title else [])]
        lines += [rf"\begin{{tabular}}{{{'l' * len(table.columns)}}}", r"\hline"]
        lines += [" & ".join(map(latex_text, table.columns)) + r" \\", r"\hline"]
        for row, texts in zip(table.rows, table.texts(report.digits), strict=True):
            lines.append(" & ".join(map(cell, row, texts)) + r" \\")
        lines += [r"\hline", r"\end{tabular}"]
    return "\n".join([*lines, *(f"% {printable(text)}" for text in report.footer)]) + "\n"


def as_html(report: Report) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        return (
            "<tr>"
            + "".join(f'<{tag} style="text-align:left">{html.escape(c)}</{tag}>' for c in cells)
            + "</tr>"
        )

    def paragraph(lines: Sequence[str]) -> str:
        return f"<p>{'<br>'.join(html.escape(printable(line)) for line in lines)}</p>" if lines else ""

    tables = (
        f"<table><caption>{html.escape(table.title)}</caption>{row('th', table.columns)}"
        f"{''.join(row('td', cells) for cells in table.texts(report.digits))}</table>"
        for table in report.tables
    )
    # Notebooks would otherwise typeset whatever lies between two dollar signs.
    body = paragraph(report.header) + "".join(tables) + paragraph(report.footer)
    return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'
