"""Numbers from files, arrays and mappings, and the join of labelled ones. docs/files.md has the rules."""

from boundcalc.files.arrays import from_array
from boundcalc.files.column import Column
from boundcalc.files.join import Alignment, align
from boundcalc.files.objects import from_mapping
from boundcalc.files.reading import read_column, read_matrix

__all__ = ["Alignment", "Column", "align", "from_array", "from_mapping", "read_column", "read_matrix"]
