"""The entries of a vector over a range of indices, as a function of the index i and the sample size n.

Most entries, such as i^−2/n, are a factor in n times a `Curve` in i. A formula that does not separate in this
way is a `Blend`. An `Entry` holds either kind. It gives its value at one index as a series in n, and its
shape, which is its order of growth in i.

A formula may hold symbols, such as the a of i^−a. Where numbers are needed, each symbol takes its value at
the *trial point*, at which the derivation is being run (symbols.py).
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from flint import arb

from boundcalc import limits
from boundcalc.commands.rate.expressions import LeadingValues
from boundcalc.commands.rate.leading_terms import Leading, leading
from boundcalc.commands.rate.series import INDEX, ONE, SAMPLES, Order, Series, Underivable, expand, sign
from boundcalc.commands.rate.symbols import Symbolic
from boundcalc.errors import InputError
from boundcalc.language.tree import Expression, Node, names
from boundcalc.language.values import bind, in_balls, value
from boundcalc.model.vectors import formula_vector
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.reals import DOUBLE_BITS, Real, accurately, precision
from boundcalc.numerics.totals import total
from boundcalc.numerics.vectors import Size, Vector

_GUARD_BITS = 1000  # the most extra bits that are spent on a value whose formula cancels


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

        For example, log(i)/i² is 0 at i = 1, and is positive and falling from i = 2 on. It gives (2, True).
        """
        # Only the listed start and the next entry are inspected. Later pieces are monotone, by their trend.
        first = self.vector.pieces[0]
        listed = int(min(first.stop + 1 if first.source.trend is None else 2, self.size))
        heights = self.vector.doubles(listed)
        if not self.sign:
            return listed + 1, False
        heights *= self.sign
        # `start` follows the last entry of another sign, and `peak` is the last index to which f rises.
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
        """∑ f(i) over start ≤ i < stop."""
        pieces = self.vector.cut(stop - 1).pieces
        return total(Vector(tuple(p._replace(start=max(p.start, start)) for p in pieces if p.stop > start)))


def _at_trial(expression: Expression) -> Expression:
    """The expression with each symbol replaced by its value at the trial point, for the exact engine."""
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


class Blend(NamedTuple):
    """A formula such as 1/(i + n)², whose leading term in i changes at indices that grow with n.

    It joins positive parts, in i alone or in n alone, by sums, products, powers, min and max.
    """

    formula: Expression
    parts: Mapping[Expression, Curve]
    """The parts of the formula that depend on i alone."""
    falls: bool

    def at(self, index: Series) -> Series:
        return expand(self.formula, {"i": index, "n": SAMPLES})


def blend(formula: Expression, size: Size) -> Blend:
    """The Blend of a formula in i and n. It raises Underivable if the formula is not of that kind."""
    parts: dict[Expression, Curve] = {}

    def directions(part: Expression) -> set[int]:
        """−1 if something in it makes it fall with i, and 1 if something makes it rise."""
        if "i" not in names(part):
            if expand(part).sign > 0:
                return set()
        elif "n" not in names(part):
            parts[part] = found = curve(part, size)
            if found.regular[0] == 1 and found.sign > 0:
                inverse = curve(Node("inv", (part,)), size)
                if found.falls:
                    return {-1}
                return {1} if inverse.regular == (1, True) else {-1, 1}
        match part:
            case Node("+" | "*" | "min" | "max" | "sqrt", arguments) if names(part) >= {"i", "n"}:
                return {direction for argument in arguments for direction in directions(argument)}
            case Node("inv" | "^", (base, *power)) if names(base) >= {"i", "n"} and not any(
                map(names, power)
            ):
                turn = sign(value(power[0], {})) if power else -1
                return {turn * direction for direction in directions(base)}
        raise Underivable("a formula mixes i and n by more than sums, products and powers of positive parts")

    return Blend(formula, parts, 1 not in directions(formula))


class Entry(NamedTuple):
    """The entries factor(n) · curve(i). Without a curve they are all alike.

    For example, the three largest entries of 1/i², reversed, have the mirror 4: entry i is 1/(4 − i)².
    """

    factor: Series
    curve: Curve | Blend | None = None
    mirror: Series | None = None
    """If given, the entries are reversed: mirror − i stands for i."""

    @property
    def varies(self) -> bool:
        return self.curve is not None

    @property
    def shapes(self) -> list[Order]:
        """The leading order in i of its curve, or of each part of a Blend."""
        parts = self.curve.parts.values() if isinstance(self.curve, Blend) else [self.curve]
        return [part.shape if part else ONE for part in parts]

    @property
    def multiple(self) -> Series:
        """At large i the entries are this multiple of their shape. It has their sign."""
        return self.factor * self.curve.coefficient if isinstance(self.curve, Curve) else self.factor

    @property
    def falls(self) -> bool:
        """Whether it never rises with i."""
        return self.mirror is None and (self.curve is None or self.curve.falls)

    def equals(self, other: "Entry") -> bool:
        """Whether the two are surely the same. It is for entries of w*, which never have a mirror."""
        formulas = [entry.curve and entry.curve.formula for entry in (self, other)]
        return formulas[0] == formulas[1] and (self.factor - other.factor).is_zero

    def at(self, index: Series) -> Series:
        if self.curve is None:
            return self.factor
        return self.factor * self.curve.at(self.mirror - index if self.mirror else index)

    def leading(self, of_plain: Callable[["Entry"], Any]) -> Any:
        """Its leading term as n → ∞, at the indices that the caller has in mind.

        `of_plain` gives the leading term there of an entry that is not 0 and is no Blend. For a Blend it is
        called on each part in i, and the formula then combines the results.
        """
        if not isinstance(whole := self.curve, Blend):
            return 0 if self.factor.is_zero else of_plain(self)

        def leaf(part: Expression) -> Any:
            if part in whole.parts:
                return of_plain(Entry(Series.of(1), whole.parts[part], self.mirror))
            return None if "i" in names(part) else leading(expand(part))

        return leading(self.factor) * LeadingValues(leaf)(whole.formula)


def separated(expression: Expression) -> tuple[Expression, Expression]:
    """A formula as the product of a factor in n, and a factor in i that holds n only if it must."""
    if "i" not in names(expression):
        return expression, Fraction(1)
    if "n" not in names(expression):
        return Fraction(1), expression
    match expression:
        case Node("*", factors):
            in_n, in_i = zip(*map(separated, factors), strict=True)
            return Node("*", in_n), Node("*", in_i)
        case Node("neg", (inside,)):
            return separated(Node("*", (Fraction(-1), inside)))
        case Node("inv" | "sqrt" | "abs" | "^" as op, (base, *power)) if not any(map(names, power)):
            first, second = (Node(op, (part, *power)) for part in separated(base))
            return first, second
    return Fraction(1), expression
