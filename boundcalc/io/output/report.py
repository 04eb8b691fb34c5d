"""What a result shows, before it is put in any format."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from boundcalc.errors import printable
from boundcalc.io.output.numbers import TABLE_DIGITS, Number, is_number, written
from boundcalc.markup import Math as Math
from boundcalc.markup import Prose as Prose


class Verbatim(str):
    """A line of a header or a footer that holds a user's own words, and so no formula to typeset."""


class Short(NamedTuple):
    """A number that a table shows to few digits, such as a ratio or a standard error."""

    value: Number | None
    digits: int | None = None
    """Significant digits. By default, those that give a ratio near 1 three decimals."""

    def __str__(self) -> str:
        if self.value is None:
            return ""
        return written(self.value, self.digits or (3 if 0.1 <= self.value < 0.9995 else 4))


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
"""A string is plain text, and is escaped in every format. Mark a formula as `Math`."""


@dataclass(frozen=True)
class Table:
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
            texts.append([""] * repeated + [cell_text(cell, digits) for cell in row[repeated:]])
            above = row[: self.grouped]
        return texts


@dataclass(frozen=True)
class Report:
    """Tables between the lines of a header and a footer. LaTeX typesets what is marked in them."""

    header: Sequence[str] = ()
    tables: Sequence[Table] = ()
    footer: Sequence[str] = ()
    digits: int | None = None


def cell_text(cell: Cell, digits: int | None) -> str:
    if is_number(cell):
        return written(cell, TABLE_DIGITS if isinstance(cell, float) else digits or TABLE_DIGITS)
    return "" if cell is None else printable(str(cell))
