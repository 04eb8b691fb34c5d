"""The head sets J and K of Theorems 18 and 19.

A head has at most b₁n of the largest entries of a spectrum. The rest, its tail, must have an *effective rank*
(its sum over its largest entry) of at least b₂n.
"""

import math
from fractions import Fraction

from boundcalc import limits
from boundcalc.errors import AccuracyError, mention
from boundcalc.numerics.arithmetic import Sample, Scalar
from boundcalc.numerics.reals import DOUBLE_BITS, Real, compare, point, precision
from boundcalc.numerics.selections import reaching, support
from boundcalc.numerics.sources import Monomial
from boundcalc.numerics.sums import lazy_sum, sum_terms
from boundcalc.numerics.vectors import Layout, Selection, Span, Vector

B1, B2 = Fraction(1, 2), Fraction(1)
"""b₁ and b₂, which the paper leaves open."""


def find_head(spectrum: Vector, most: Real, effective_rank: Real) -> Selection | None:
    """The fewest largest entries that leave a tail of this effective rank; None if that is over `most`.

    An entry above (the sum of the tail)/effective_rank can be in no smaller tail either, so such
    entries move to the head until there are none. Sums in doubles come first, and exact ones finish.
    """
    nonzero, head, exactly = support(spectrum), Selection(), False
    for _ in range(limits.HEAD_STEPS):
        tail = nonzero - head
        if compare(int(head.size), most) > 0 or _falls_short(spectrum, tail, effective_rank):
            return None
        sums = _tail_sum(spectrum, head, exactly)
        # The entries above the level, for the low and for the high end of the sum. `high` has fewer.
        low, high = (reaching(spectrum, end / effective_rank)[1] for end in (sums[0], sums[-1]))
        if high.size > head.size:
            head = high
        elif low.size <= head.size:
            return head
        else:
            exactly = True
    raise AccuracyError(
        f"the search for a head set did not end in {limits.HEAD_STEPS} steps; "
        f"lower {mention('--n')} or {mention('--d')}"
    )


def _tail_sum(spectrum: Vector, head: Selection, exactly: bool) -> list[Real]:
    """The sum itself, or two numbers on either side of it, at ten times the error allowed to doubles."""
    layout = Layout(spectrum.size, {"entry": spectrum}, {"head": head})

    def term(sample: Sample) -> Scalar:
        return 0 if sample.marks else sample.values["entry"]

    if exactly:
        return [lazy_sum(layout, term)]
    total = sum_terms(layout, [term]).values[0]
    with precision(DOUBLE_BITS):
        return [point(total * (1 + error)) for error in (-1e-11, 1e-11)]


def _falls_short(spectrum: Vector, tail: Selection, effective_rank: Real) -> bool:
    """Whether no part of the tail can have the effective rank.

    A tail of m entries has at most the rank m, and one that falls by the ratio r or faster at most 1/(1 − r).
    """
    if tail.size < math.inf and compare(int(tail.size), effective_rank) < 0:
        return True
    start, stop, source = spectrum.pieces[-1]
    return (
        isinstance(source, Monomial)
        and source.trend == -1
        and not (tail - Selection((Span(start, stop),))).spans
        and compare(effective_rank * (1 - source.ratio), 1) > 0
    )
