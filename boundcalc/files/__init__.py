"""Numbers from files, arrays and mappings, and the join of labelled ones. docs/files.md has the grammar."""

from boundcalc.files.column import Column
from boundcalc.files.join import Alignment, align
from boundcalc.files.matrix import Matrix, Targets, read_matrix, read_targets
from boundcalc.files.reading import from_array, from_mapping, read_column
from boundcalc.files.source import Layout, decode

__all__ = [
    "Alignment",
    "Column",
    "Layout",
    "Matrix",
    "Targets",
    "align",
    "decode",
    "from_array",
    "from_mapping",
    "read_column",
    "read_matrix",
    "read_targets",
]
