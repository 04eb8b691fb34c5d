"""A formula in the index i: exact at each fixed index, and known by its leading term far out."""

import math
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property, partial

import numpy as np
from flint import arb

from boundcalc import limits
from boundcalc.asymptotics.expansions import expand
from boundcalc.asymptotics.leading import Leading
from boundcalc.asymptotics.orders import INDEX, ONE, Order, Symbolic, Underivable, sign
from boundcalc.asymptotics.series import Series
from boundcalc.errors import InputError
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.reals import DOUBLE_BITS, Real, accurately, precision
from boundcalc.numerics.totals import total
from boundcalc.numerics.vectors import Size, Vector
from boundcalc.problem.formulas import formula_vector
from boundcalc.problem.syntax import Expression, Node
from boundcalc.problem.values import bind, in_balls, value

_GUARD_BITS = 1000


@dataclass(frozen=True, eq=False)
class Curve:
    """A formula f(i) in the index alone, for i ≤ size. As i → ∞, f(i) ~ coefficient · shape(i).

    The shape is e^(ρi) · i^a · log(i)^b. Where the size is fixed, i does not grow, and no shape is needed.
    """

    formula: Expression
    size: Size
    coefficient: Real = Fraction(1)
    shape: Order = ONE
    _heights: dict[float, float] = field(default_factory=dict)

    @cached_property
    def vector(self) -> Vector:
        """As the exact engine holds it: a listed start, and then a stretch that is smooth and monotone."""
        try:
            return formula_vector(_at_trial(self.formula), self.size)
        except InputError:
            raise Underivable("a formula in i does not become smooth and monotone") from None

    @cached_property
    def sign(self) -> int:
        """The sign of f at large i, or at the last index if the size is finite."""
        return sign(self.coefficient if self.size == math.inf else self.vector.exact(int(self.size)))

    @cached_property
    def regular(self) -> tuple[int, bool]:
        """The index from which f keeps its sign, and whether |f| never rises from there on.

        An early rise is left out too, if the entries before it are few enough to be taken one by one.
        """
        first = self.vector.pieces[0]
        listed = int(min(first.stop + 1 if first.source.trend is None else 2, self.size))
        heights = self.vector.doubles(listed)
        if not self.sign:
            return listed + 1, False
        heights *= self.sign
        doubtful = map(int, np.flatnonzero(heights <= 0)[::-1] + 1)  # a 0 may be an underflow
        start = next((i for i in doubtful if sign(self.vector.exact(i)) != self.sign), 0) + 1
        peak = int(np.flatnonzero(np.diff(heights) > 0).max(initial=-1)) + 2
        rises_later = any(piece.source.trend == self.sign for piece in self.vector.pieces)
        if rises_later or self.shape.trend > 0 or peak > limits.DERIVED_ENTRIES:
            return start, False
        return max(start, peak), True

    @property
    def falls(self) -> bool:
        return self.regular[1]

    def at(self, index: Series) -> Series:
        if index.constant is None:
            return expand(self.formula, {"i": index})
        return Series.of(value(_at_trial(self.formula), {"i": index.constant}))

    def leading(self, indices: Doubles) -> Leading:
        """f at indices from the regular start on, which need not be whole."""
        points, formula = np.ravel(indices).tolist(), _at_trial(self.formula)
        with precision(DOUBLE_BITS):
            for x in set(points) - self._heights.keys():
                self._heights[x] = abs(float(accurately(partial(in_balls, formula, arb(x)), _GUARD_BITS)))
        heights = np.reshape([self._heights[x] for x in points], np.shape(indices))
        return Leading(heights, negative=self.sign < 0)

    def sum(self, start: int, stop: Size) -> Real:
        """Σ f(i) over start ≤ i < stop."""
        pieces = self.vector.cut(stop - 1).pieces
        return total(Vector(tuple(p._replace(start=max(p.start, start)) for p in pieces if p.stop > start)))


def _at_trial(expression: Expression) -> Expression:
    """With a plain number in place of a symbol, as the exact engine needs it."""
    if isinstance(expression, Node):
        return Node(expression.op, tuple(map(_at_trial, expression.args)))
    return Fraction(expression) if isinstance(expression, Symbolic) else expression


def curve(expression: Expression, size: Size) -> Curve:
    """The Curve of an expression in i. `size` is infinite unless it is the same at every n."""
    formula = bind(expression, {}, ("i",))
    if size < math.inf:
        return Curve(formula, size)
    try:
        series = expand(formula, {"i": Series.of(1, INDEX)})
        coefficient, shape = (Fraction(0), ONE) if series.is_zero else series.lead
    except Underivable:
        raise Underivable("a formula has no leading term of the form r^i·i^a·log(i)^b") from None
    if sign(shape.exponents[-1]):
        raise Underivable("the leading term of a formula has a power of log(log(i))")
    return Curve(formula, size, coefficient, shape)
