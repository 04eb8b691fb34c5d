"""Numbers from files, arrays and mappings, and the join of labelled ones. docs/files.md has the rules."""

from boundcalc.problem.files.arrays import from_array
from boundcalc.problem.files.column import Column
from boundcalc.problem.files.join import Alignment, align
from boundcalc.problem.files.objects import from_mapping
from boundcalc.problem.files.reading import read_column, read_matrix

__all__ = ["Alignment", "Column", "align", "from_array", "from_mapping", "read_column", "read_matrix"]
