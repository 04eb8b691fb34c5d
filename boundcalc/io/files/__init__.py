"""Numbers from files, arrays and mappings, and the join of labelled ones. docs/files.md has the grammar.

`source` finds a file, and `formats` tells its format. With `text`, it cuts text into a `table` of cells,
which `numerals` reads as numbers. `column` takes one column of values from a table, and `matrix` takes all of
it. `join` puts the columns of one problem on the same coordinates.
"""

from boundcalc.io.files.column import Column, from_array, from_mapping, read_column
from boundcalc.io.files.formats import read_arrays
from boundcalc.io.files.join import Alignment, align
from boundcalc.io.files.matrix import (
    Matrix,
    read_matrix,
    read_targets,
    refuse_identifiers,
    require_named_columns,
)
from boundcalc.io.files.source import NO_OPTIONS, Layout, decode, path_from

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
    "path_from",
    "read_arrays",
    "read_column",
    "read_matrix",
    "read_targets",
    "refuse_identifiers",
    "require_named_columns",
]
