"""A table of cells, and what its columns are: numbers, text or row numbers."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise

from boundcalc.errors import InputError
from boundcalc.files.messages import listed, quoted, suggestion
from boundcalc.files.numerals import is_missing, is_number
from boundcalc.files.source import Source, position

INDEX_NAME = re.compile(
    r"|unnamed: \d+|index|idx|id|i|rank|row|no\.?|nr\.?|#|factor|component|mode|pc", re.IGNORECASE
)
VALUE_NAME = re.compile(
    r"(?:count|freq|frequency|frequencies|n|p|prob|probability|value|weight|share|percent|eig|eigenvalue"
    r"|spectrum|mu|lambda|gamma|w|x)s?",
    re.IGNORECASE,
)
TOTAL_NAME = re.compile(r"(?:grand )?(?:totals?|sum|all|overall|gesamt|summe):?|", re.IGNORECASE)
_SAMPLE = 200


@dataclass
class Table:
    names: list[str] | None
    columns: list[list[str]]
    place: Callable[[int], str]
    """The file and the line or entry of a row."""
    separator: str = ","
    notes: list[str] = field(default_factory=list)
    from_text: bool = False
    """Whether it was lines of text, whose first row may be a header."""

    def lift_header(self) -> None:
        """Make the first row the header."""
        place = self.place
        if len(self.columns[0]) < 2:
            raise InputError(f"{place(0)} is a header with no rows below it. Give at least one.")
        self.names = [cells.pop(0).strip() for cells in self.columns]
        self.place = lambda row: place(row + 1)

    def name(self, column: int) -> str:
        return self.names[column] if self.names else ""

    def title(self, column: int) -> str:
        name = self.name(column)
        return f"{column + 1} " + (quoted(name) if name else f"(starting {quoted(self.columns[column][0])})")

    def found(self) -> str:
        return f"The columns are {listed([self.title(column) for column in range(len(self.columns))])}."

    def filled(self) -> list[int]:
        """The columns that are not empty."""
        return [column for column, cells in enumerate(self.columns) if any(map(str.strip, cells))] or [0]

    def has_index_name(self, column: int) -> bool:
        return bool(self.names and INDEX_NAME.fullmatch(self.names[column]))

    def is_symmetric(self, column: int) -> bool:
        """Whether the column is also the first row, as in a covariance, where 1, 2, 3 is data."""
        return self.columns[column] == [cells[0] for cells in self.columns[column:]]

    def find(self, wanted: str, source: Source) -> int:
        """The column with this number (from 1) or name."""
        names = self.names or []
        same = [column for column, name in enumerate(names) if name == wanted]
        same = same or [column for column, name in enumerate(names) if name.casefold() == wanted.casefold()]
        if (numbered := position(wanted, len(self.columns))) is not None:
            if same and same != [numbered]:
                self.notes.append(f"In {source.name}, {wanted} is taken as a column's number, not its name.")
            return numbered
        if len(same) == 1:
            return same[0]
        raise InputError(
            f"{source.name} has {'more than one' if same else 'no'} column {quoted(wanted)}. {self.found()}"
            f"{(not same and suggestion(wanted, names)) or ' Give one of these numbers.'}"
        )


def sample(cells: list[str]) -> list[str]:
    return cells[:: len(cells) // _SAMPLE + 1]


def is_numeric(cells: list[str]) -> bool:
    """Whether at least half of the cells that are not missing hold numbers."""
    seen = sample(cells)
    numbers = sum(map(is_number, seen))
    return numbers > 0 and 2 * numbers >= len(seen) - sum(map(is_missing, seen))


def counts_in(cells: list[str]) -> list[int]:
    """The lengths of the runs 0, 1, 2… or 1, 2, 3… that make up the column; none if it holds anything else.

    One run is row numbers, and several mark stacked spectra. numpy.savetxt writes them as 1.0e+00.
    """
    starts: list[int] = []
    try:
        first = previous = float(cells[0])
        for row, number in enumerate(map(float, cells)):
            if first not in (0, 1) or number not in (first, previous + 1):
                return []
            starts += [row] * (number == first)
            previous = number
    except ValueError:
        return []
    lengths = [stop - start for start, stop in pairwise([*starts, len(cells)])]
    return lengths if len(lengths) == 1 or min(lengths) > 1 else []
