"""Expression trees → their behaviour at large n."""

import operator
from fractions import Fraction
from functools import reduce
from typing import NamedTuple

from boundcalc.asymptotics.orders import (
    GEOMETRIC,
    INDEX,
    LOG_INDEX,
    ONE,
    N,
    Order,
    Symbolic,
    Underivable,
    sign,
)
from boundcalc.asymptotics.series import Series
from boundcalc.numerics.reals import Irrational, Real, lazily
from boundcalc.problem.monomials import monomial
from boundcalc.problem.syntax import Expression, Node, names, parse, walk
from boundcalc.problem.values import IN_BALLS, bind, value

SAMPLES = Series.of(1, N)


def expand(expression: Expression) -> Series:
    """For an expression in n alone."""
    if not names(expression):
        return Series.of(value(expression, {}))
    if not isinstance(expression, Node):
        value(expression, {"n": Fraction(1)})  # refuses any other name
        return SAMPLES
    op, (first, *others) = expression.op, map(expand, expression.args)
    match op:
        case "+" | "*":
            return reduce(operator.add if op == "+" else operator.mul, others, first)
        case "neg":
            return -first
        case "inv" | "sqrt":
            return first ** (Fraction(-1) if op == "inv" else Fraction(1, 2))
        case "^":
            power = others[0].constant
            return (others[0] * first.log()).exp() if power is None else first**power
        case "exp":
            return first.exp()
        case "log":
            return first.log()
        case "log2" | "log10":
            return first.log() * Series.of(int(op[3:])).log() ** -1
        case "abs":
            return first.larger(-first)
        case "max":
            return first.larger(others[0])
        case "min":
            return -(-first).larger(-others[0])
        case "floor":
            return first.floor(expression)
        case "ceil":
            return -(-first).floor(expression)
    raise Underivable(f"it has {op} of a value that depends on n")


def count(expression: Expression) -> Series:
    """Rounded down."""
    return expand(expression).floor(Node("floor", (expression,)))


class Entry(NamedTuple):
    """factor(n) · e^(ρi) · i^a · log(i+1)^b, where `shape` holds ρ, a and b."""

    factor: Series
    shape: Order = ONE
    mirror: Series | None = None
    """If given, the entries are reversed: mirror − i stands for i."""

    @property
    def varies(self) -> bool:
        return self.shape is not ONE and self.shape.trend != 0

    @property
    def falls(self) -> bool:
        """Whether it never rises with i."""
        return self.mirror is None and all(sign(exponent) <= 0 for exponent in self.shape.exponents)

    def at(self, index: Series) -> Series:
        if not self.varies:
            return self.factor
        rate, power, logs, _ = self.shape.exponents
        index = self.mirror - index if self.mirror else index
        entry = self.factor * index**power
        entry = entry * (index * rate).exp() if sign(rate) else entry
        return entry * (index + 1).log() ** logs if sign(logs) else entry

    def formula(self) -> Expression:
        """The shape alone, bound as the engine takes it."""
        rate, power, logs, _ = (x if sign(x) else Fraction(0) for x in self.shape.exponents)
        known = {"rate": rate, "power": power, "logs": logs}
        plain = {name: Fraction(x) if isinstance(x, Symbolic) else x for name, x in known.items()}
        return bind(parse("exp(rate*i) * i^power * log(i+1)^logs"), plain, ("i",))


def entry(expression: Expression) -> Entry:
    """For a formula in i and n."""
    if "i" not in names(expression):
        return Entry(expand(expression))
    if isinstance(expression, Node):
        op, arguments = expression
        if op == "*":
            factors = [entry(argument) for argument in arguments]
            return reduce(lambda a, b: Entry(a.factor * b.factor, a.shape * b.shape), factors)
        power: Real | None = {"inv": Fraction(-1), "sqrt": Fraction(1, 2)}.get(op)
        if op == "^" and not names(arguments[1]):
            power = value(arguments[1], {})
        if power is not None:
            base = entry(arguments[0])
            return Entry(base.factor**power, base.shape**power)
    found = None if "n" in names(expression) else monomial(bind(expression, {}, ("i",)))
    if found is None or any(isinstance(part, Symbolic) for part in walk(expression)):
        raise Underivable("a formula is not a product of powers of i, r^i and log(i+1)")
    shape = INDEX**found.power * LOG_INDEX**found.logs
    if isinstance(found.ratio, Irrational) or found.ratio != 1:
        shape *= GEOMETRIC ** lazily(IN_BALLS["log"], found.ratio)
    return Entry(Series.of(found.factor / found.ratio), shape)
