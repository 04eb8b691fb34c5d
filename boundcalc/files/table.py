"""The table that every text becomes, and what its columns are: numbers, text or row numbers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from boundcalc.errors import InputError
from boundcalc.files.messages import listed, quoted, suggestion
from boundcalc.files.numerals import is_missing, is_number
from boundcalc.files.source import DataFile, position

ID_NAME = re.compile(r"(?i)|unnamed: \d+|index|idx|id")
INDEX_NAME = re.compile(ID_NAME.pattern + r"|i|rank|row|no\.?|nr\.?|#|factor|component|mode|pc|sample")
LABEL_NAME = re.compile(r"(?i)word|label|name|category|token|term|class|key|item")
VALUE_NAME = re.compile(
    r"(?i)(?:count|freq|frequency|frequencies|n|p|prob|probability|value|weight|share|percent|eig|eigenvalue"
    r"|spectrum|mu|lambda|gamma|w|x)s?"
)
TOTAL_NAME = re.compile(r"(?i)(?:grand )?(?:totals?|sum|all|overall|gesamt|summe):?")
_WRAPPED = r".*[(\[{]\s*[-+]?\.?\d.*|\D*\d*\.\d+(?:e[-+]?\d+)?(?:[^\d.].*)?|[$€£~≈<>]\d.*|\d+(?:\?| \D+)"
"""A number inside something else: tensor(6), λ=0.5, $12, 90 kg."""


@dataclass
class CellTable:
    file: DataFile
    names: list[str] | None
    columns: list[list[str]]
    lines: Sequence[int] = ()
    """The line of each row, if they were lines of text."""
    separator: str = ","
    notes: list[str] = field(default_factory=list)
    settled: bool = False
    """Whether the format says that the last column is the values, and one before it their labels."""
    may_have_header: bool = False
    """Whether the first row is read as data, but may be a header. The first note then says so."""

    def place(self, row: int) -> str:
        return f"{self.file.name}, " + (f"line {self.lines[row]:,}" if self.lines else f"entry {row + 1:,}")

    def name(self, column: int) -> str:
        return self.names[column] if self.names else ""

    def is_called(self, column: int, pattern: re.Pattern[str]) -> bool:
        return bool(self.names and pattern.fullmatch(self.names[column]))

    def title(self, column: int) -> str:
        name = self.name(column)
        return f"{column + 1} " + (quoted(name) if name else f"(starting {quoted(self.columns[column][0])})")

    def refusal(self, cause: str, way_out: str, row: int = 0) -> InputError:
        titles = listed([self.title(column) for column in range(len(self.columns))])
        return InputError(f"{self.place(row)}: {cause}. The columns are {titles}. {way_out}")

    def filled(self) -> list[int]:
        """The columns that are not empty."""
        return [column for column, cells in enumerate(self.columns) if any(map(str.strip, cells))] or [0]

    def find(self, wanted: str) -> int:
        """The column with this number (from 1) or name."""
        names = self.names or []
        same = [column for column, name in enumerate(names) if name == wanted]
        same = same or [column for column, name in enumerate(names) if name.casefold() == wanted.casefold()]
        if (numbered := position(wanted, len(self.columns))) is not None:
            if same and same != [numbered]:
                self.notes.append(f"In {self.file.name}, {wanted} is a column's number, not its name.")
            return numbered
        if len(same) != 1:
            way_out = f"Give one of these numbers.{'' if same else suggestion(wanted, names)}"
            raise self.refusal(
                f"there is {'more than one' if same else 'no'} column {quoted(wanted)}", way_out
            )
        return same[0]

    def runs(self, column: int) -> int:
        """How many runs 0, 1, 2… or 1, 2, 3… make up the column; 0 if it mirrors the first row."""
        cells = self.columns[column]
        return 0 if cells == [other[0] for other in self.columns[column:]] else len(count_starts(cells))

    def sample(self, column: int) -> list[str]:
        cells = self.columns[column]
        return [cell.strip() for cell in cells[:: len(cells) // 200 + 1]]

    def is_numeric(self, column: int) -> bool:
        return mostly_numbers(self.sample(column))

    def is_whole(self, column: int) -> bool:
        return all(map(str.isdecimal, self.sample(column)))

    def wraps_numbers(self, column: int) -> bool:
        return all(re.fullmatch(_WRAPPED, cell) or is_missing(cell) for cell in self.sample(column))

    def has_decimals(self) -> bool:
        return any("." in cell for column in range(len(self.columns)) for cell in self.sample(column))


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
    goes_on = np.where(starts[1:], ~starts[:-1], numbers[1:] == numbers[:-1] + 1)
    return np.flatnonzero(starts).tolist() if goes_on.all() else []
