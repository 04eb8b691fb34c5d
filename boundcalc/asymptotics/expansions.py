"""Expand an expression in n, or in the index i, as that variable tends to ∞."""

import operator
from collections.abc import Mapping
from fractions import Fraction
from functools import reduce

from boundcalc.asymptotics.orders import N, Underivable
from boundcalc.asymptotics.series import Series
from boundcalc.problem.syntax import Expression, Node, names
from boundcalc.problem.values import value

SAMPLES = Series.of(1, N)


def expand(expression: Expression, variables: Mapping[str, Series] = {"n": SAMPLES}) -> Series:
    """The first few terms of an expression, given those of its variables."""
    if not names(expression):
        return Series.of(value(expression, {}))
    if not isinstance(expression, Node):
        value(expression, dict.fromkeys(variables, Fraction(1)))  # refuses any other name
        return variables[str(expression)]
    op, (first, *others) = expression.op, (expand(argument, variables) for argument in expression.args)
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
        case "sin" | "cos":
            return first.sine(quarter_turns=int(op == "cos"))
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
    """An expression in n, rounded down."""
    return expand(expression).floor(Node("floor", (expression,)))
