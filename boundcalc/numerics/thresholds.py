"""Which entries of a vector reach a level, decided exactly."""

import math
from collections.abc import Callable

import numpy as np

from boundcalc import limits
from boundcalc.errors import InputError, mention
from boundcalc.numerics.doubles import Doubles, Integers
from boundcalc.numerics.reals import Real, compare, to_float
from boundcalc.numerics.sources import Added
from boundcalc.numerics.vectors import Mask, Piece, Selection, Size, Span, Vector

ROUNDING = 1e-12
"""Rounded entries closer than this, relatively, are compared exactly."""


def leading(holds: Callable[[int], bool], count: Size) -> int:
    """How many of 0, 1, … below `count` satisfy `holds`, which stays false once it is false."""
    low, high = 0, 1
    while high <= count and holds(high - 1):
        low, high = high, high * 2 if high < 1024 else high * high
    high = int(min(high - 1, count))
    while low < high:
        middle = math.isqrt(low * high) if 0 < 4 * low < high else (low + high + 1) // 2
        low, high = (middle, high) if holds(middle - 1) else (low, middle - 1)
    return low


def listed(piece: Piece) -> Doubles:
    """The rounded entries of a piece that is not monotone."""
    length = piece.stop - piece.start
    source = piece.source
    if isinstance(source, Added) and length > limits.LISTED and None not in {s.trend for s in source.sources}:
        raise InputError(
            f"the earlier tasks rise and fall together over more than {limits.LISTED} coordinates, so their "
            f"sum cannot be ranked; reverse fewer entries, or use {mention('--gamma')}"
        )
    return piece.doubles()


def reaching(vector: Vector, level: Real) -> tuple[Selection, Selection]:
    """The indices with entries ≥ level, and those with entries > level. The level is positive."""
    loose, strict = [], []
    for piece in vector.pieces:
        if piece.source.trend is None:
            signs = _signs(piece, level)
            loose.append(Span(piece.start, piece.stop, signs >= 0))
            strict.append(Span(piece.start, piece.stop, signs > 0))
        else:
            loose.append(_monotone_span(piece, level, 0))
            strict.append(
                _monotone_span(piece._replace(start=loose[-1].start, stop=loose[-1].stop), level, 1)
            )
    return Selection.of(loose), Selection.of(strict)


def _monotone_span(piece: Piece, level: Real, least_sign: int) -> Span:
    """The indices of a monotone piece where the sign of entry − level is at least `least_sign`."""
    start, stop, source = piece

    def holds(index: int) -> bool:
        return compare(source.exact(index), level) >= least_sign

    if start < stop < math.inf and holds(start) and holds(int(stop) - 1):
        return Span(start, stop)
    if source.trend == 1:
        return Span(int(stop) - leading(lambda j: holds(int(stop) - 1 - j), stop - start), stop)
    return Span(start, start + leading(lambda j: holds(start + j), stop - start))


def _signs(piece: Piece, level: Real) -> Integers:
    """The sign of entry − level for each row: in doubles, and exactly where those are within ROUNDING."""
    rounded, target = listed(piece), to_float(level)
    signs = (rounded > target * (1 + ROUNDING)).view(np.int8) - (rounded < target * (1 - ROUNDING))
    _settle(piece, signs, np.flatnonzero(signs == 0), level)
    return signs


def _settle(piece: Piece, signs: Integers, rows: Integers, level: Real | int) -> None:
    """Compare the given rows exactly, each distinct value once where that can be told."""
    keys = piece.order_keys()
    _, firsts, back = np.unique(rows if keys is None else keys[rows], return_index=True, return_inverse=True)
    found = [compare(piece.source.exact(piece.start + row), level) for row in rows[firsts].tolist()]
    signs[rows] = np.array(found, dtype=np.int8)[back]


def nonzero_rows(piece: Piece, rounded: Doubles) -> Mask:
    signs = (rounded != 0).view(np.int8)
    _settle(piece, signs, np.flatnonzero(signs == 0), 0)
    return np.asarray(signs != 0)


def support(vector: Vector) -> Selection:
    """The indices of the entries that are not zero."""
    spans = []
    for piece in vector.pieces:
        if piece.source.trend is None:
            spans.append(Span(piece.start, piece.stop, nonzero_rows(piece, listed(piece))))
        elif compare(piece.source.exact(piece.start), 0):
            spans.append(Span(piece.start, piece.stop))
    return Selection.of(spans)
