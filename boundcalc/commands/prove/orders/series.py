"""How a formula in one parameter t behaves as t → ∞: a few exact terms, and the order of what is left.

A counterexample to a bound is a family of problems in t, and this module gives the signs and the orders that
confirm one. For example, log(1 + 1/t) has the series 1/t − 1/(2t²) + O(1/t³), and so (1 + 1/t)^t has
e − e/(2t) + O(1/t²). A series is a tuple of `Part`s, each a coefficient times an `Order` such as t²/log t.

The trees hold no name but t, which runs through the whole numbers. Every coefficient is a fraction or a ball,
which is an interval with a proved radius. What the known terms cannot settle raises Unsettled.
"""

from collections.abc import Iterable
from fractions import Fraction
from functools import cmp_to_key, lru_cache, reduce
from typing import Any, NamedTuple, TypeAlias

from flint import arb, fmpq

from boundcalc.language.tree import ONE, ZERO, Expression, Node, minus, over, raised, times, written

ABOUT = "about"
"""The operation for a value that is known only to be of the same order as its first argument.

Its second argument is a label, which keeps two such values from cancelling.
"""

_SCALES = ("t", "log(t)", "log(log(t))", "log(log(log(t)))")
_MOST_TERMS = 4  # enough for the cancellations in a comparison; further terms only count by their order
_HIGHEST_EXACT_POWER = 64  # beyond it a coefficient is a ball, as a fraction would be too long


class Unsettled(Exception):
    """The terms that are known do not settle the question."""


class Order(NamedTuple):
    """A product of powers of t, log t and so on, and of powers of exp(y) for unbounded trees y."""

    powers: tuple[Fraction, ...] = (ZERO,) * len(_SCALES)
    """The exponent of each of _SCALES."""
    exponentials: frozenset[tuple[Expression, Fraction]] = frozenset()
    """The pairs (y, c) of the factors exp(y)^c."""

    def times(self, other: "Order") -> "Order":
        exponentials = dict(self.exponentials)
        for exponent, power in other.exponentials:
            exponentials[exponent] = exponentials.get(exponent, ZERO) + power
        powers = tuple(mine + theirs for mine, theirs in zip(self.powers, other.powers, strict=True))
        return Order(powers, frozenset(pair for pair in exponentials.items() if pair[1]))

    def raised(self, exponent: Fraction) -> "Order":
        exponentials = frozenset((tree, power * exponent) for tree, power in self.exponentials)
        return Order(tuple(power * exponent for power in self.powers), exponentials)

    def over(self, other: "Order") -> "Order":
        return self.times(other.raised(-ONE))

    def logarithm(self) -> "Series":
        """The logarithm of each scale is the next one, and that of exp(y)^c is c·y."""
        if self.powers[-1]:
            raise Unsettled
        parts = [_exact(_rational(power), _scale(level + 1)) for level, power in enumerate(self.powers[:-1])]
        for exponent, power in self.exponentials:
            parts += _product(_constant(power), finite_series(exponent))
        return _collected(parts)

    def trend(self) -> int:
        """1 if it tends to ∞, −1 if it tends to 0, and 0 if it stays between positive constants.

        Without exponentials, the first power that is not 0 decides, as t outgrows every power of log t, and
        so on. With them, the sign of the logarithm decides if that is unbounded.
        """
        if not self.exponentials:
            return next((1 if power > 0 else -1 for power in self.powers if power), 0)
        logarithm = self.logarithm()
        return _sign(logarithm) if logarithm and logarithm[0].order.trend() > 0 else 0

    def __str__(self) -> str:
        """The order as text. If it has exponentials, it must tend to 0 or to ∞."""
        if self.exponentials:
            leading = self.logarithm()[0]
            if leading.order == _scale(1) and isinstance(leading.coefficient, fmpq):
                return f"t^({leading.coefficient} + o(1))"
            return f"exp({'-' if leading.sign < 0 else ''}Theta({leading.order}))"
        pairs = list(zip(_SCALES, self.powers, strict=True))
        above = times(*(raised(scale, power) for scale, power in pairs if power > 0))
        return written(reduce(over, (raised(scale, -power) for scale, power in pairs if power < 0), above))


class Part(NamedTuple):
    """coefficient·order. With no coefficient it is ±Θ(order) by its sign, or O(order) if that is 0."""

    order: Order
    sign: int
    coefficient: Any = None


Series: TypeAlias = tuple[Part, ...]
"""A sum of parts of falling order, of which only the last may lack a coefficient. The empty sum is 0."""


def _scale(level: int) -> Order:
    """t for the level 0, log t for the level 1, and so on."""
    return Order(tuple(ONE if level == other else ZERO for other in range(len(_SCALES))))


def _rational(number: Fraction) -> Any:
    return fmpq(number.numerator, number.denominator)


def _exact(coefficient: Any, order: Order = Order()) -> Part:  # noqa: B008 (an Order is immutable)
    """A part with a fraction or a ball for its coefficient. A ball around 0 gives only a bound."""
    sign = int(coefficient > 0) - int(coefficient < 0)
    return Part(order, sign, coefficient if sign or coefficient == 0 else None)


def _constant(number: Fraction) -> Series:
    return _collected([_exact(_rational(number))])


def _compare(first: Part, second: Part) -> int:
    """1 if the first has the higher order, −1 if the second has, and otherwise 0."""
    if not (first.order.exponentials or second.order.exponentials):
        return (first.order.powers > second.order.powers) - (first.order.powers < second.order.powers)
    return first.order.over(second.order).trend()


def _collected(parts: Iterable[Part]) -> Series:
    """The sum of the parts, with those of one order added up.

    Θ(x) + Θ(x) is Θ(x) if the signs agree, and otherwise only O(x). A part without a coefficient hides all
    that come after it, so it ends the series. Orders with exponentials tie up to an unknown factor, as exp(t)
    and exp(t + 1) do, but their parts never have a coefficient.
    """
    merged: list[Part] = []
    for part in sorted(parts, key=cmp_to_key(_compare), reverse=True):
        if part.coefficient is not None and part.sign == 0:
            continue
        if not merged or _compare(merged[-1], part):
            merged.append(part)
        elif (last := merged.pop()).coefficient is None or part.coefficient is None:
            merged.append(Part(part.order, part.sign if part.sign == last.sign else 0))
        elif not (total := last.coefficient + part.coefficient) == 0:  # noqa: SIM201 (for balls != differs)
            merged.append(_exact(total, part.order))
    for count, part in enumerate(merged):
        if part.coefficient is None or count == _MOST_TERMS:
            return (*merged[:count], Part(part.order, part.sign))
    return tuple(merged)


def _product(first: Series, second: Series) -> Series:
    def multiplied(one: Part, other: Part) -> Part:
        order = one.order.times(other.order)
        if one.coefficient is None or other.coefficient is None:
            return Part(order, one.sign * other.sign)
        return _exact(one.coefficient * other.coefficient, order)

    return _collected(multiplied(one, other) for one in first for other in second)


def _sign(value: Series) -> int:
    if value and not value[0].sign:
        raise Unsettled
    return value[0].sign if value else 0


def _near_one(small: Series, slope: Fraction) -> Series:
    """1 + slope·δ + O(δ²), for a δ that tends to 0."""
    square = [Part(small[0].order.raised(Fraction(2)), 0)] if small else []
    return _collected([*_constant(ONE), *_product(_constant(slope), small), *square])


def _relative_rest(value: Series) -> Series:
    """The δ with value = leading part·(1 + δ)."""
    leading = value[0]
    return _product(value[1:], (_exact(1 / leading.coefficient, leading.order.raised(-ONE)),))


def _power(value: Series, exponent: Fraction) -> Series:
    """(c·order·(1 + δ))^r = c^r·order^r·(1 + rδ + O(δ²)), for a value that is not 0."""
    if exponent == 2:
        return _product(value, value)
    leading, order = value[0], value[0].order.raised(exponent)
    if _sign(value) < 0 and exponent.denominator != 1:
        raise Unsettled
    if leading.coefficient is None:
        return (Part(order, leading.sign if exponent % 2 == 1 else 1),)
    if leading.coefficient == 1:
        coefficient = leading.coefficient
    elif exponent.denominator == 1 and abs(exponent) <= _HIGHEST_EXACT_POWER:
        coefficient = leading.coefficient**exponent.numerator
    else:
        coefficient = arb(leading.coefficient) ** arb(_rational(exponent))
    return _product((_exact(coefficient, order),), _near_one(_relative_rest(value), exponent))


def _logarithm(value: Series) -> Series:
    """log(c·order·(1 + δ)) = log c + log order + δ − δ²/2 + O(δ³)."""
    if _sign(value) <= 0:
        raise Unsettled
    leading = value[0]
    if leading.coefficient is None:
        return _collected([*leading.order.logarithm(), Part(Order(), 0)])
    small = _relative_rest(value)
    near_one = _product(small, _near_one(small, Fraction(-1, 2)))
    return _collected([*leading.order.logarithm(), _exact(arb(leading.coefficient).log()), *near_one])


def _exponential(exponent: Expression) -> Series:
    """exp(y) is 1 + y + O(y²) if y → 0, a new order if y is unbounded, and e^c·exp(y − c) if y → c."""
    value = finite_series(exponent)
    trend = value[0].order.trend() if value else -1
    if trend < 0:
        return _near_one(value, ONE)
    if trend > 0:
        return (Part(Order(exponentials=frozenset({(exponent, ONE)})), 1),)
    if value[0].coefficient is None:
        return (Part(Order(), 1),)
    return _product((_exact(arb(value[0].coefficient).exp()),), _near_one(value[1:], ONE))


def _extreme(op: str, first: Expression, second: Expression) -> Series | None:
    """The min or max of two trees. Where they tie, it still has their order."""
    try:
        return series(first if (compared(first, second) < 0) == (op == "min") else second)
    except Unsettled:
        one, other = finite_series(first), finite_series(second)
        if not (one and other and _compare(one[0], other[0]) == 0):
            raise
        return (Part(one[0].order, one[0].sign if one[0].sign == other[0].sign else 0),)


@lru_cache(maxsize=2**14)
def series(tree: Expression) -> Series | None:
    """The series of a tree, or None if it is +∞ for all large t, as 1/0 is. 0 times anything is 0."""
    match tree:
        case Fraction():
            return _constant(tree)
        case "t":
            return (_exact(fmpq(1), _scale(0)),)
        case "pi" | "e":
            return (_exact(arb.pi() if tree == "pi" else arb.const_e()),)
        case Node("+", terms):
            values = list(map(series, terms))
            return None if None in values else _collected(part for value in values for part in value or ())
        case Node("*", factors):
            return _product_of_trees(factors)
        case Node("neg", (inside,)):
            return _product(_constant(-ONE), finite_series(inside))
        case Node("inv", (inside,)):
            return series(Node("^", (inside, -ONE)))
        case Node("^", (base, exponent)):
            return _power_of_trees(base, exponent)
        case Node("exp", (Node("neg", (inside,)),)) if series(inside) is None:
            return ()
        case Node("exp", (inside,)):
            return _exponential(inside)
        case Node("log", (inside,)):
            return None if (value := series(inside)) is None else _logarithm(value)
        case Node("min" | "max" as op, (first, second)):
            return _extreme(op, first, second)
        case Node("ceil", (inside,)):
            return _collected([*finite_series(inside), Part(Order(), 0)])  # it adds less than 1
        case Node(op, (inside, _)) if op == ABOUT:
            return (value := series(inside)) and (Part(value[0].order, value[0].sign),)
    raise Unsettled


def _product_of_trees(factors: Iterable[Expression]) -> Series | None:
    values = list(map(series, factors))
    finite = [value for value in values if value is not None]
    if () in finite:
        return ()
    if None not in values:
        return reduce(_product, finite)
    if any(_sign(value) < 0 for value in finite):  # there is no series for −∞
        raise Unsettled
    return None


def _power_of_trees(base: Expression, exponent: Expression) -> Series | None:
    direction = compared(exponent, ZERO)
    if direction == 0:  # as in (1 − p)^M with M = 0, which is 1 even where p = 1
        return _constant(ONE)
    value = series(base)
    if value is None:
        return None if direction > 0 else ()
    if value == ():
        return () if direction > 0 else None
    if isinstance(exponent, Fraction):
        return _power(value, exponent)
    return _exponential(times(exponent, Node("log", (base,))))


def finite_series(tree: Expression) -> Series:
    if (value := series(tree)) is None:
        raise Unsettled
    return value


def compared(first: Expression, second: Expression) -> int:
    """The sign of first − second for all large t."""
    infinite = series(first) is None, series(second) is None
    if all(infinite):
        raise Unsettled
    if any(infinite):
        return 1 if infinite[0] else -1
    return _sign(finite_series(minus(first, second)))


def order_of(tree: Expression) -> Order:
    """The order of a tree that is positive and finite for all large t."""
    value = finite_series(tree)
    if _sign(value) <= 0:
        raise Unsettled
    return value[0].order
