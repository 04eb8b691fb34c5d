"""Where two vectors differ."""

import numpy as np

from boundcalc.numerics.reals import compare
from boundcalc.numerics.sources import Monomial, Scaled, Source
from boundcalc.numerics.thresholds import ROUNDING
from boundcalc.numerics.vectors import Mask, Piece, Selection, Span, Vector, common_ranges

_SHORT = 2000  # a smooth stretch of up to this many entries is compared one by one


def unequal(first: Vector, second: Vector) -> Selection:
    """The indices where the entries may differ. A long stretch of two different formulas counts whole."""
    spans = []
    for start, stop in common_ranges([*first.pieces, *second.pieces], max(first.size, second.size)):
        ours, theirs = (Piece(start, stop, vector.source_at(start)) for vector in (first, second))
        if stop - start <= _SHORT or None in (ours.source.trend, theirs.source.trend):
            spans.append(Span(start, stop, _unequal_rows(ours, theirs)))
        elif not _same_formula(ours.source, theirs.source, start):
            spans.append(Span(start, stop))
    return Selection.of(spans)


def _unequal_rows(ours: Piece, theirs: Piece) -> Mask:
    keys = [piece.order_keys() for piece in (ours, theirs)]
    if keys[0] is not None and keys[1] is not None:
        return np.asarray(keys[0] != keys[1])
    differ = ~np.isclose(ours.doubles(), theirs.doubles(), rtol=ROUNDING, atol=1e-290)
    for row in np.flatnonzero(~differ).tolist():
        differ[row] = compare(ours.source.exact(ours.start + row), theirs.source.exact(ours.start + row)) != 0
    return differ


def _same_formula(ours: Source, theirs: Source, start: int) -> bool:
    if ours is theirs:
        return True
    if isinstance(ours, Scaled) and isinstance(theirs, Scaled):
        return _same_formula(ours.source, theirs.source, start) and compare(ours.factor, theirs.factor) == 0
    if ours.trend == theirs.trend == 0:
        return compare(ours.exact(start), theirs.exact(start)) == 0
    return (
        isinstance(ours, Monomial)
        and isinstance(theirs, Monomial)
        and not any(
            compare(getattr(ours, x), getattr(theirs, x)) for x in ("factor", "power", "ratio", "logs")
        )
    )
