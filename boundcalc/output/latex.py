"""A report as LaTeX that needs no package and fits the text of an `article`.

A table is set in the largest type in which it fits. Failing that, its long cells wrap, and as a last
resort it is split by columns. Widths are estimated, in ems, from those of Computer Modern.
"""

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from boundcalc.output.latex_inline import NUMBER, latex_command, latex_math, latex_prose, latex_text
from boundcalc.output.report import Cell, CommandLine, Math, Prose, Report, Table, Verbatim
from boundcalc.output.symbols import SPELLINGS
from boundcalc.output.widths import column_groups, shared_out

_TEXT_WIDTH = 345  # points
_EM = {9: 9.25, 8: 8.5, 7: 7.98}
"""Points in an em, by the size of the type."""
_GAP = 0.8  # ems between two columns
_NARROWEST = 9.0  # ems; text that is wider may wrap
_LINES_A_PAGE = 40  # a tabular cannot break across pages
_RULE = r"\hline\noalign{\vskip2pt}"  # or exponents would touch it
_CHARACTER_WIDTHS = {
    **dict.fromkeys("ABCDEFGHKLNOPQRSTUVXYZ<>+=&%#@$w", 0.84),
    **dict.fromkeys("MWm", 1.04),
    **dict.fromkeys("0123456789agocez/*^~", 0.5),
    **dict.fromkeys('bdhnpukqvxyJ_?{}\\"', 0.56),
    **dict.fromkeys("()rstfjI- ", 0.39),
    **dict.fromkeys("il.,:;'`[]|!", 0.28),
}


class _Typeset(NamedTuple):
    """A cell's LaTeX code, and its width in ems."""

    code: str
    width: float
    wrapping: str
    """Its code for a column that is narrower than it is."""
    decimals: float | None = None
    """If the cell is a number, the width from its point onwards."""


class _TypesetColumn(NamedTuple):
    cells: list[_Typeset]
    """The heading comes first."""
    numeric: bool
    least: float
    """Its width if it wraps wherever it may."""
    most: float
    """Its width if it does not wrap."""


def as_latex(report: Report) -> str:
    blocks = [_paragraph(report.header)]
    for table in report.tables:
        blocks += [_paragraph([table.title], r"\nopagebreak"), *_tabulars(table, report.digits)]
    blocks.append(_paragraph(report.footer))
    return "\n\n\\medskip\n".join(filter(None, blocks)) + "\n\n"


def _paragraph(lines: Sequence[str], ending: str = "") -> str:
    body = "".join(map(_line, lines))
    return f"{{\\small\\raggedright\n{body}{ending}}}" if any(map(str.strip, lines)) else ""


def _line(line: str) -> str:
    if not line.strip():
        return "\\medskip\n"
    if isinstance(line, CommandLine):
        code = latex_command(line)
    elif isinstance(line, Verbatim):
        code = latex_text(line, breakable=True)
    elif isinstance(line, Math):
        code = (r"\quad " if line.startswith(" ") else "") + latex_math(line)
    else:
        code = latex_prose(line)
    return f"\\noindent {code}\\par\n"


def _text_width(text: str) -> float:
    unknown = len("[U+0000]") * 0.6
    return sum(_CHARACTER_WIDTHS.get(c, 1.0 if c in SPELLINGS or ord(c) < 0x100 else unknown) for c in text)


def _formula_width(text: str) -> float:
    """Italic letters are wider, and an operator has space on both sides."""
    letters, operators = len(re.findall(r"\b[a-z]\b", text)), len(re.findall(r"[-+−=<>·*≤≥]", text))
    return _text_width(text) + 0.1 * letters + 0.6 * operators + 2.0 * len(re.findall(r"\de", text))


def _typeset(value: Cell, text: str) -> _Typeset:
    """The code and the estimated width of a cell that holds `value`, and reads `text`."""
    if isinstance(value, Prose):
        return _Typeset(latex_prose(text), _formula_width(text), latex_prose(text))
    if not text or (isinstance(value, str) and not isinstance(value, Math)):
        return _Typeset(latex_text(text), _text_width(text), latex_text(text, breakable=True))
    code = latex_math(text)
    if not re.fullmatch(NUMBER, text):
        return _Typeset(code, _formula_width(text), code)
    mantissa, _, power = text.lower().partition("e")
    whole, point, fraction = mantissa.partition(".")
    decimals = 0.28 * len(point) + 0.5 * len(fraction)
    if power:  # the widths of "×", "10", each raised character, and the extra of a raised minus
        decimals += 1.22 * (mantissa != "1") + 1.06 + 0.43 * len(power) + 0.3 * power.startswith("-")
    width = 0.5 * len(whole) + 0.28 * whole.startswith("-") + decimals
    # A bare power of ten has no point to align.
    return _Typeset(code, width, code, None if power and not point else decimals)


def _column(name: str, values: Sequence[Cell], texts: Sequence[str]) -> _TypesetColumn:
    """A typeset column. Its numbers are padded on the right, so that their decimal points line up."""
    cells = list(map(_typeset, values, texts))
    numbers = [
        cell
        for cell, value, text in zip(cells, values, texts, strict=True)
        if re.fullmatch(NUMBER, text) and (isinstance(value, Math) or not isinstance(value, str))
    ]
    longest = max((cell.decimals or 0 for cell in numbers), default=0)
    for place, cell in enumerate(cells):
        if cell.decimals is not None and (gap := longest - cell.decimals) > 0.01:
            cells[place] = cell._replace(code=rf"{cell.code}\hspace*{{{gap:.2f}em}}", width=cell.width + gap)
    heading = _Typeset(
        latex_prose(name), _text_width(name) + 0.3, latex_prose(name).replace("/", r"/\allowbreak{}")
    )
    unbreakable = [
        *(_text_width(word) + 0.3 for word in name.replace("/", "/ ").split() if len(word) <= 20),
        *(c.width if c.code.startswith("$") and numbers else min(c.width, _NARROWEST) for c in cells),
        *(_text_width(word) for text in texts for word in text.split() if len(word) <= 20),
    ]
    most = max(cell.width for cell in (heading, *cells))
    return _TypesetColumn([heading, *cells], bool(numbers), min(most, max(unbreakable, default=0)), most)


def _room(size: int, columns: int) -> float:
    return _TEXT_WIDTH / _EM[size] - _GAP * (columns - 1)


def _tabulars(table: Table, digits: int | None) -> Iterator[str]:
    texts = table.texts(digits)
    columns = [
        _column(name, [row[place] for row in table.rows], [row[place] for row in texts])
        for place, name in enumerate(table.columns)
    ]
    least, most = [column.least for column in columns], [column.most for column in columns]
    tries = ((9, most), (8, least), (7, least))
    size = next((size for size, widths in tries if sum(widths) <= _room(size, len(columns))), 8)
    for group in column_groups(least, table.keys, _room(size, 1), _GAP):
        widths = shared_out([least[c] for c in group], [most[c] for c in group], _room(size, len(group)))
        part = [columns[c] for c in group]
        yield from (_tabular(part, widths, rows, size) for rows in _pages(part, widths))


def _pages(columns: list[_TypesetColumn], widths: list[float]) -> Iterator[list[int]]:
    """The rows of each page, beginning with the heading."""
    rows, lines = [0], 0
    for row in range(1, len(columns[0].cells)):
        shares = (c.cells[row].width / max(width, 1) for c, width in zip(columns, widths, strict=True))
        height = max(1 if share <= 1 else math.ceil(1.25 * share) for share in shares)
        if lines and lines + height > _LINES_A_PAGE:
            yield rows
            rows, lines = [0], 0
        rows.append(row)
        lines += height
    yield rows


def _tabular(columns: list[_TypesetColumn], widths: list[float], rows: list[int], size: int) -> str:
    def code(column: _TypesetColumn, width: float, row: int) -> str:
        cell = column.cells[row]
        if cell.width <= width:
            return cell.code
        ragged = r"\raggedleft" if column.numeric else r"\raggedright"
        return rf"\parbox[{'t' if row else 'b'}]{{{width:.1f}em}}{{{ragged}\strut {cell.wrapping}\strut}}"

    heading, *body = (
        " & ".join(code(column, width, row) for column, width in zip(columns, widths, strict=True)) + r" \\"
        for row in rows
    )
    sides = "".join("r" if column.numeric else "l" for column in columns)
    return "\n".join(
        [
            rf"\noindent{{\fontsize{{{size}}}{{{size + 3}}}\selectfont",
            rf"\setlength{{\tabcolsep}}{{{_GAP / 2}em}}%",
            rf"\begin{{tabular}}{{@{{}}{sides}@{{}}}}",
            *(_RULE, heading, _RULE, *body, r"\hline"),
            r"\end{tabular}}",
        ]
    )
