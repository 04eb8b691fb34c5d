"""The entries of a vector over a range of indices, as a function of i and n."""

from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any, NamedTuple

from boundcalc.asymptotics.curves import Curve, curve
from boundcalc.asymptotics.expansions import SAMPLES, expand
from boundcalc.asymptotics.expressions import LeadingValues
from boundcalc.asymptotics.leading import leading
from boundcalc.asymptotics.orders import ONE, Order, Underivable, sign
from boundcalc.asymptotics.series import Series
from boundcalc.numerics.vectors import Size
from boundcalc.problem.syntax import Expression, Node, names
from boundcalc.problem.values import value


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
                return {-1} if found.falls else {1} if inverse.regular == (1, True) else {-1, 1}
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
    """The entries factor(n) · curve(i). Without a curve they are all alike."""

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
        """Whether the two are surely the same."""
        formulas = [entry.curve and entry.curve.formula for entry in (self, other)]
        return formulas[0] == formulas[1] and (self.factor - other.factor).is_zero

    def at(self, index: Series) -> Series:
        if self.curve is None:
            return self.factor
        return self.factor * self.curve.at(self.mirror - index if self.mirror else index)

    def leading(self, of_plain: Callable[["Entry"], Any]) -> Any:
        """Its leading term at some place, given that of any entry which is not 0 and is no Blend."""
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
