"""From a parsed SPEC (specs.py) to the vector that it describes, once n is known."""

import math
from collections.abc import Mapping
from fractions import Fraction

import numpy as np

from boundcalc import limits
from boundcalc.errors import InputError
from boundcalc.language.values import bind, value, whole_number
from boundcalc.numerics.reals import Real, compare
from boundcalc.numerics.sources import Constant, Tabulated
from boundcalc.numerics.vectors import Piece, Size, Vector
from boundcalc.problem.formulas import formula_vector
from boundcalc.problem.specs import Data, Family, Formula, Items, Spec

_SHORT_REPEAT = 1000


def listed_vector(spec: Spec, known: Mapping[str, Real]) -> Vector | None:
    """The vector of a list, a file or `uniform`; None for a spec that has no length of its own."""
    if isinstance(spec, Data):
        column = spec.column
        table = Tabulated(1, column.doubles, column.exact, column.total, column.right_digits)
        return Vector((Piece(1, len(column.doubles) + 1, table),))
    if isinstance(spec, Family) and spec.name == "uniform":
        count = whole_number(spec.parameter, known, 1, limits.DIMENSION)
        return Vector((Piece(1, count + 1, Constant(Fraction(1, count))),))
    if isinstance(spec, Items):
        return _items_vector(spec, known)
    return None


def endless_vector(spec: Spec, known: Mapping[str, Real], size: Size) -> Vector:
    """The first `size` entries of a family or a formula."""
    assert isinstance(spec, Family | Formula)
    if isinstance(spec, Family) and spec.name == "geometric":
        sign = compare(value(spec.parameter, known), 0)
        if sign == 0:
            return Vector((Piece(1, 2, Constant(Fraction(1))),))
        if sign < 0 and size == math.inf:
            raise InputError("the ratio of geometric is negative; give one between 0 and 1")
    return formula_vector(
        bind(spec.formula() if isinstance(spec, Family) else spec.expression, known, ("i",)), size
    )


def _items_vector(spec: Items, known: Mapping[str, Real]) -> Vector:
    """A list such as `0.5, 1/n x 100`. A long repeat stays one constant piece, however long it is."""
    pieces: list[Piece] = []
    entries: list[Real] = []
    start = 1

    def close_table() -> int:
        if entries:
            pieces.append(Piece(start, start + len(entries), Tabulated.of(start, tuple(entries))))
        return start + len(entries)

    for item in spec.items:
        entry = value(item.value, known)
        count = 1 if item.times is None else whole_number(item.times, known, 0, limits.DIMENSION)
        if count <= _SHORT_REPEAT:
            entries += [entry] * count
        else:
            start = close_table() + count
            entries = []
            pieces.append(Piece(start - count, start, Constant(entry)))
        if len(pieces) > 2 * limits.LONG_REPEATS or len(entries) > limits.LISTED:
            raise InputError(
                f"the list has too many repeats (over {limits.LONG_REPEATS} long ones); use a file"
            )
    close_table()
    return Vector(tuple(pieces))


def first_negative(vector: Vector) -> int | None:
    """The index of the first negative entry. A monotone piece keeps one sign, so its start decides."""
    for start, stop, source in vector.pieces:
        if source.trend is not None:
            rows = [0]
        else:  # a negative entry too small for a double still rounds to −0.0
            rows = np.flatnonzero(np.signbit(Piece(start, stop, source).doubles())).tolist()
        for row in rows:
            if compare(source.exact(start + row), 0) < 0:
                return start + row
    return None
