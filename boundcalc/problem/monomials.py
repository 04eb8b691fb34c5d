"""Recognise factor · i^a · r^i · log(i+1)^b, whose sums and bounds are known."""

from fractions import Fraction
from functools import reduce

from flint import arb

from boundcalc.language.tree import Expression, Node
from boundcalc.numerics.reals import Irrational, Real, compare, lazily, power
from boundcalc.numerics.sources import Monomial

_ZERO, _ONE = Fraction(0), Fraction(1)


def monomial(expression: Expression) -> Monomial | None:
    """An expression whose only name is i, as factor · i^a · r^(i−1) · log(i+1)^b; None if it is not one."""
    if isinstance(expression, str):
        return Monomial(power=_ONE)
    if not isinstance(expression, Node):
        return Monomial(expression)
    op, (first, *others) = expression
    if op == "log":
        return Monomial(logs=_ONE) if _linear(first) == (_ONE, _ONE) else None
    if op == "exp":
        return _exponential(lazily(arb.const_e), first)
    if op == "^" and isinstance(first, Fraction | Irrational):
        return _exponential(first, others[0])
    parts = [part for argument in expression.args if (part := monomial(argument))]
    if len(parts) < len(expression.args):
        return None
    if op in ("*", "neg"):
        return reduce(_times, parts, Monomial(-_ONE if op == "neg" else _ONE))
    exponent = others[0] if op == "^" else {"inv": -_ONE, "sqrt": Fraction(1, 2)}.get(op)
    base = parts[0]
    if isinstance(exponent, Fraction | Irrational) and compare(base.factor, 0) > 0:
        return Monomial(
            power(base.factor, exponent),
            base.power * exponent,
            power(base.ratio, exponent),
            base.logs * exponent,
        )
    return None


def _times(a: Monomial, b: Monomial) -> Monomial:
    ratio = b.ratio if a.ratio == 1 else a.ratio * b.ratio
    return Monomial(a.factor * b.factor, a.power + b.power, ratio, a.logs + b.logs)


def _exponential(base: Real, exponent: Expression) -> Monomial | None:
    """base^(a·i + b), as base^(a + b)·(base^a)^(i − 1)."""
    line = _linear(exponent)
    if line is None or compare(base, 0) <= 0:
        return None
    slope, intercept = line
    return Monomial(power(base, slope + intercept), ratio=power(base, slope))


def _linear(expression: Expression) -> tuple[Real, Real] | None:
    """(a, b) if the expression is a·i + b."""
    if not isinstance(expression, Node):
        return (_ONE, _ZERO) if isinstance(expression, str) else (_ZERO, expression)
    lines = [line for argument in expression.args if (line := _linear(argument))]
    if len(lines) < len(expression.args):
        return None
    if expression.op == "neg":
        return -lines[0][0], -lines[0][1]
    if expression.op == "+":
        return sum((a for a, _ in lines), _ZERO), sum((b for _, b in lines), _ZERO)
    if expression.op == "*" and sum(a != 0 for a, _ in lines) <= 1:
        return reduce(lambda x, y: (x[0] * y[1] + x[1] * y[0], x[1] * y[1]), lines)
    return None
