"""Whether a problem can have reached its limit by the largest n that the exact engine takes.

Readings cannot show a term that hides under a constant 10¹⁵ times as large, nor a coordinate that no sample
has seen yet. Both come from a number in the problem that is far from 1, so no fit is made where there is one.
"""

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from itertools import pairwise

import numpy as np

from boundcalc.asymptotics.expressions import is_plain
from boundcalc.errors import InputError
from boundcalc.numerics.reals import to_float
from boundcalc.problem.syntax import Expression, walk
from boundcalc.problem.values import value
from boundcalc.theory.coordinate import LATER_SIGNAL, SIGNAL
from boundcalc.theory.model import Model

_WIDEST_NUMBER = 10**6
_LEAST_ENTRY = 1e-9


def extreme_number(expressions: Iterable[Expression]) -> str | None:
    """The reason, if a constant is very large or small, or has so many digits that it may nearly tie."""
    for part in (part for expression in expressions for part in walk(expression) if is_plain(part, ())):
        try:
            number = value(part, {})
        except InputError:  # in a branch that is not taken
            continue
        long = (
            isinstance(number, Fraction) and max(abs(number.numerator), number.denominator) > _WIDEST_NUMBER
        )
        if long or (number != 0 and not 1 / _WIDEST_NUMBER <= abs(to_float(number)) <= _WIDEST_NUMBER):
            return "a number in the problem has more than 6 digits, or is that far from 1"
    return None


def extreme_entry(first: Model, largest: Sequence[Model]) -> str | None:
    """The reason, if an entry is tiny at a place that stays put as n grows.

    Such a place is the end of a list, of a reversal, of a Σ of fixed rank, or of a head that has stalled.
    The entries are read in the `first` model, so that those which fall as a power of n do not count.
    """
    cuts = [{stretch.stop for stretch in model.layout().stretches} for model in largest]
    fixed = {2} | {int(cut) for before, after in pairwise(cuts) for cut in before & after if cut < math.inf}
    listed = min(max(fixed), first.listable)
    for name, vector in first.layout().vectors.items():
        beside = [to_float(vector.exact(index)) for cut in fixed for index in (cut - 1, cut)]
        sizes = abs(np.r_[vector.doubles(listed), beside]) ** (2 if name in (SIGNAL, LATER_SIGNAL) else 1)
        underflows = any(vector.source_at(cut).trend and not to_float(vector.exact(cut)) for cut in fixed)
        if underflows or np.any((sizes > 0) & (sizes < _LEAST_ENTRY)):
            return f"an entry among the first {max(fixed)} is below {_LEAST_ENTRY:g}"
    return None
