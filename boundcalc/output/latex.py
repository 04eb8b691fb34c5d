"""A report as LaTeX that needs no package, unless it holds a theorem. TeX fits each table to the line."""

import re
from collections.abc import Iterator, Sequence

from boundcalc.markup import Math, Prose
from boundcalc.output.latex_inline import LONGEST_WORD, NUMBER, latex_command, latex_math, latex_prose
from boundcalc.output.report import Cell, CommandLine, Passage, Report, Table
from boundcalc.output.text import column_groups

NEEDS_AMS = r"% Needs \usepackage{amsmath,amssymb}."

_FITTING = r"""% \fitted tries ever smaller type and narrower cells until a table fits the line.
% \cell wraps its text, and is as wide as the longest line that results.
\def\longest{\unskip\unpenalty\setbox2\lastbox\ifvoid2\else\sbox2{\unhbox2}%
  \ifdim\wd2>\dimen1 \global\dimen1\wd2\fi\expandafter\longest\fi}
\def\cell#1{\hyphenpenalty10000 \exhyphenpenalty10000 \global\dimen1=0pt
  \setbox2\vbox{\hsize\cellwidth\hfuzz\maxdimen\raggedright\noindent\strut#1\strut\endgraf\longest}%
  \parbox[t]{\dimen1}{\raggedright\strut#1\strut}}
\def\attempt#1#2#3{\ifdim\wd0>\linewidth\sbox0{\fontsize{#1}{\numexpr#1+3\relax}\selectfont
  \setlength{\tabcolsep}{.4em}\def\cellwidth{#2}#3}\fi}
\def\fitted#1{\sbox0{\hspace{2\linewidth}}\attempt9{40em}{#1}\attempt8{28em}{#1}\attempt8{20em}{#1}%
  \attempt8{15em}{#1}\attempt8{12em}{#1}\attempt7{12em}{#1}\attempt7{9em}{#1}\attempt7{7.5em}{#1}%
  \attempt7{6em}{#1}\attempt6{6em}{#1}\attempt5{6em}{#1}\noindent\usebox0\par}"""
_RULE = r"\hline\noalign{\vskip2pt}"  # or exponents would touch it
_CHARACTERS_A_LINE = 84  # about what 7-point type gives; a table with more is split by columns
_CELL_LENGTH, _LINES_A_CELL = 12, 10  # a longer cell is expected to wrap, over at most so many lines
_LINES_A_PAGE = 40  # a tabular cannot break across pages


def as_latex(report: Report) -> str:
    blocks = [_paragraph(report.header)]
    for table in report.tables:
        blocks += [_paragraph([table.title], r"\nopagebreak"), *_tabulars(table, report.digits)]
    blocks.append(_paragraph(report.footer))
    lines = [r"\begingroup", _FITTING] if report.tables else [r"\begingroup"]
    if any(isinstance(line, Passage) for line in (*report.header, *report.footer)):
        lines.insert(0, NEEDS_AMS)
    return "\n".join([*lines, "\n\n\\medskip\n".join(filter(None, blocks)), r"\endgroup"]) + "\n\n"


def _paragraph(lines: Sequence[str], ending: str = "") -> str:
    body = "".join(map(_line, lines))
    return f"{{\\small\\raggedright\n{body}{ending}}}" if any(map(str.strip, lines)) else ""


def _line(line: str) -> str:
    if not line.strip():
        return "\\medskip\n"
    if isinstance(line, Passage):
        return f"{{\\normalsize\n{line.latex()}\\par\\medskip}}\n"
    code = latex_command(line) if isinstance(line, CommandLine) else latex_prose(line)
    return f"\\noindent {code}\\par\n"


def _is_short_number(value: Cell, text: str) -> bool:
    """Whether a cell is a number that stays whole, and not a label that looks like one."""
    is_label = isinstance(value, str) and not isinstance(value, Math)
    return not is_label and len(text) <= LONGEST_WORD and bool(re.fullmatch(NUMBER, text))


def _whole_digits(number: str) -> int:
    return len(re.split("[.e]", number.lstrip("-"))[0])


def _column(heading: str, values: Sequence[Cell], texts: Sequence[str]) -> list[str]:
    """The code of a column's cells. Numbers are padded on the left, so that their points line up."""
    numbers = [text for value, text in zip(values, texts, strict=True) if _is_short_number(value, text)]
    digits = max(map(_whole_digits, numbers), default=0)
    sign = "-" if any(text.startswith("-") for text in numbers) else ""
    cells = [_wrapping(heading)]
    for value, text in zip(values, texts, strict=True):
        if _is_short_number(value, text):
            padding = ("" if text.startswith("-") else sign) + "0" * (digits - _whole_digits(text))
            cells.append((rf"\phantom{{${padding}$}}" if padding else "") + latex_math(text))
        elif text and isinstance(value, Math | Prose):
            cells.append(_wrapping(value))
        else:
            cells.append(_wrapping(text if isinstance(value, str) else Math(text)))
    return cells


def _wrapping(text: str) -> str:
    code = latex_prose(text)
    return rf"\cell{{{code}}}" if " " in text or r"\allowbreak" in code or len(text) > _CELL_LENGTH else code


def _tabulars(table: Table, digits: int | None) -> Iterator[str]:
    texts = table.texts(digits)
    columns, lengths = [], []
    for place, heading in enumerate(table.columns):
        own = [row[place] for row in texts]
        columns.append(_column(heading, [row[place] for row in table.rows], own))
        longest = max(map(len, [*heading.split(), *own]), default=0)
        lengths.append(min(longest, max(_CELL_LENGTH, longest // _LINES_A_CELL)))
    for group in column_groups(lengths, table.keys, _CHARACTERS_A_LINE):
        heading, *rows = (
            " & ".join(cells) + r" \\" for cells in zip(*(columns[c] for c in group), strict=True)
        )
        start = rf"\fitted{{\begin{{tabular}}{{@{{}}{'l' * len(group)}@{{}}}}"
        for page in _pages([[row[c] for c in group] for row in texts]):
            yield "\n".join([start, _RULE, heading, _RULE, *rows[page], r"\hline", r"\end{tabular}}"])


def _pages(rows: Sequence[Sequence[str]]) -> Iterator[slice]:
    """The rows of each page. A long cell is taken to wrap within an equal share of the line."""
    first = lines = 0
    for place, row in enumerate(rows):
        height = 1 + max(map(len, row)) // max(_CELL_LENGTH, _CHARACTERS_A_LINE // len(row))
        if lines and lines + height > _LINES_A_PAGE:
            yield slice(first, place)
            first, lines = place, 0
        lines += height
    yield slice(first, None)
