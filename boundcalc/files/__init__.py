"""Numbers from files, arrays and mappings, and the join of labelled ones. docs/files.md has the grammar."""

from boundcalc.files.column import Column
from boundcalc.files.formats import read_arrays
from boundcalc.files.join import Alignment, align
from boundcalc.files.matrix import (
    Matrix,
    read_matrix,
    read_targets,
    refuse_identifiers,
    require_named_columns,
)
from boundcalc.files.source import NO_OPTIONS, Layout, decode
from boundcalc.files.vector import from_array, from_mapping, read_column

__all__ = [
    "NO_OPTIONS",
    "Alignment",
    "Column",
    "Layout",
    "Matrix",
    "align",
    "decode",
    "from_array",
    "from_mapping",
    "read_arrays",
    "read_column",
    "read_matrix",
    "read_targets",
    "refuse_identifiers",
    "require_named_columns",
]
