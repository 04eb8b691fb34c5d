"""The table of cells that every text becomes, and what its columns are: numbers, text or row numbers.

The cells stay text here. The patterns below are the usual headings of such columns, by which column.py and
matrix.py tell values from labels and row numbers.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from boundcalc.errors import InputError, listed, mention, quoted, suggestion
from boundcalc.io.files.numerals import is_fractional, is_missing, is_number
from boundcalc.io.files.source import DataFile, position

ID_NAME = re.compile(r"(?i)|unnamed: \d+|index|idx|id")
"""The first alternative is the empty heading, which pandas gives to its index."""
INDEX_NAME = re.compile(ID_NAME.pattern + r"|i|rank|row|no\.?|nr\.?|#|factor|component|mode|pc|sample")
LABEL_NAME = re.compile(r"(?i)word|label|name|category|token|term|class|key|item")
VALUE_NAME = re.compile(
    r"(?i)(?:count|freq|frequency|frequencies|n|p|prob|probability|value|weight|share|percent|eig|eigenvalue"
    r"|spectrum|mu|lambda|gamma|w|x)s?"
)
TOTAL_NAME = re.compile(r"(?i)(?:grand )?(?:totals?|sum|all|overall|gesamt|summe):?")
_SAMPLED_CELLS = 200  # To judge a column by all its cells would take longer than to read it.
_WRAPPED = r".*[(\[{]\s*[-+]?\.?\d.*|\D*\d*\.\d+(?:e[-+]?\d+)?(?:[^\d.].*)?|[$€£~≈<>]\d.*|\d+(?:\?| \D+)"
"""A number inside something else: tensor(6), λ=0.5, $12, 90 kg."""


@dataclass
class CellTable:
    """The data of a file, column by column. Columns and rows are counted from 0, and in messages from 1."""

    file: DataFile
    names: list[str] | None
    """The headings, if it has a header."""
    columns: Sequence[list[str]]
    lines: Sequence[int] = ()
    """The line of each row, if they were lines of text."""
    separator: str = ","
    notes: list[str] = field(default_factory=list)
    last_is_values: bool = False
    """Whether the format says that the last column is the values, and one before it their labels."""
    may_have_header: bool = False
    """Whether the first row could as well be a header, as "census 2018" or pandas' 0 could."""
    is_below_title: bool = False
    """Whether the line above the first row is a title with a number, which is then what --header means."""

    def with_header(self, header: bool | None) -> "CellTable":
        """The table once --header or --no-header has said what its first row is. Doubt is refused."""
        if self.names or not self.lines or len(self.columns[0]) < 2:
            return self
        first = [cells[0].strip() for cells in self.columns]
        line = f"{self.place(0)}: {quoted(self.separator.join(first))}"
        if header is None and self.may_have_header:
            raise InputError(
                f"{line} is ambiguous. Add {mention('--header')} if it is a header or title, or "
                f"{mention('--no-header')} if it is data."
            )
        if not header or (self.is_below_title and not self.may_have_header):
            return self
        if any(map(is_fractional, first)):
            return replace(
                self, notes=[*self.notes, f"{line} holds values, so {mention('--header')} does not apply."]
            )
        notes = list(self.notes)
        if not self.may_have_header:  # The option is given for all files, and may not be meant for this one.
            notes.append(f"{line} is left out by {mention('--header')}.")
        rest = [cells[1:] for cells in self.columns]
        return replace(self, names=first, columns=rest, lines=self.lines[1:], notes=notes)

    def place(self, row: int) -> str:
        """Where a row stands, for a message."""
        if self.lines:
            return f"{self.file.name}, line {self.lines[row]:,}"
        noun = "entry" if self.last_is_values or len(self.columns) == 1 else "row"
        return f"{self.file.name}, {noun} {row + 1:,}"

    def name(self, column: int) -> str:
        return self.names[column] if self.names else ""

    def is_called(self, column: int, pattern: re.Pattern[str]) -> bool:
        return bool(self.names and pattern.fullmatch(self.names[column]))

    def caption(self, column: int) -> str:
        """A column as a message shows it: its number, and its heading or else its first cell."""
        name = self.name(column)
        return f"{column + 1} " + (quoted(name) if name else f"(starting {quoted(self.columns[column][0])})")

    def refusal(self, cause: str, way_out: str, row: int = 0) -> InputError:
        captions = listed(range(len(self.columns)), self.caption)
        return InputError(f"{self.place(row)}: {cause}. The columns are {captions}. {way_out}")

    def filled(self) -> list[int]:
        """The columns that are not empty."""
        return [column for column, cells in enumerate(self.columns) if any(map(str.strip, cells))] or [0]

    def matches(self, wanted: str) -> list[int]:
        """The columns with this name, or the one with this number from 1. name=2 and number=2 say which."""
        names, name = self.names or [], wanted.removeprefix("name=")
        named = [column for column, other in enumerate(names) if other == name]
        named = named or [column for column, other in enumerate(names) if other.casefold() == name.casefold()]
        if (numbered := position(wanted.removeprefix("number="), len(self.columns))) is None:
            return named
        if named not in ([], [numbered]):
            way_out = f"Write name={wanted} or number={wanted}."
            raise self.refusal(f"{wanted} is the name of one column and the number of another", way_out)
        return [numbered]

    def find(self, wanted: str) -> int:
        """The one column that has this name or number."""
        if len(found := self.matches(wanted)) > 1:
            raise self.refusal(f"there is more than one column {quoted(wanted)}", "Give its number.")
        if not found:
            hint = suggestion(wanted, self.names or [], "numbers start at 1.")
            raise self.refusal(f"there is no column {quoted(wanted)}", f"Give one of these; {hint}")
        return found[0]

    def counting_runs(self, column: int) -> int:
        """How many runs 0, 1, 2… or 1, 2, 3… make up the column."""
        return len(count_starts(self.columns[column]))

    def sample(self, column: int) -> list[str]:
        """Cells spread evenly over the column, from which its kind is judged."""
        cells = self.columns[column]
        return [cell.strip() for cell in cells[:: len(cells) // _SAMPLED_CELLS + 1]]

    def is_numeric(self, column: int) -> bool:
        return mostly_numbers(self.sample(column))

    def is_whole(self, column: int) -> bool:
        return all(map(str.isdecimal, self.sample(column)))

    def wraps_numbers(self, column: int) -> bool:
        return all(re.fullmatch(_WRAPPED, cell) or is_missing(cell) for cell in self.sample(column))


def mostly_numbers(cells: list[str]) -> bool:
    """Whether at least half of the cells that are not missing hold numbers."""
    numbers = sum(map(is_number, cells))
    return numbers > 0 and 2 * numbers >= len(cells) - sum(map(is_missing, cells))


def count_starts(cells: list[str]) -> list[int]:
    """The rows where the runs 0, 1, 2… or 1, 2, 3… of a column start; none if it holds anything else."""
    try:  # As floats, since numpy.savetxt writes 1 as 1.0e+00.
        if list(map(float, cells[:2])) not in ([0], [1], [0, 1], [1, 2]):
            return []
        numbers = np.fromiter(map(float, cells), np.float64)
    except ValueError:
        return []
    starts = numbers == numbers[0]
    # Each row either adds 1 to the one before, or starts a run; two starts in a row are not a count.
    goes_on = np.where(starts[1:], ~starts[:-1], numbers[1:] == numbers[:-1] + 1)
    return np.flatnonzero(starts).tolist() if goes_on.all() else []
