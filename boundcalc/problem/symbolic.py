"""Expression trees → SymPy. The tree is rebuilt node by node, so user text never reaches sympify."""

import math
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction

import sympy

from boundcalc import limits
from boundcalc.errors import InputError, mention
from boundcalc.problem.syntax import Expression, Node, names
from boundcalc.problem.values import value


def digits_of(expression: sympy.Expr) -> float:
    """About how many digits the fractions in an expression have."""
    return sum(math.log10(max(abs(x.p), x.q)) for x in expression.atoms(sympy.Rational))


def power(base: sympy.Expr, exponent: sympy.Expr) -> sympy.Expr:
    """base^exponent, unless SymPy would work out a number that is too long."""
    whole = exponent.as_coeff_Add()[0]
    constants = [factor for factor in sympy.Mul.make_args(base) if factor.is_number]
    digits = sum(map(digits_of, constants))
    if digits and whole.is_Rational and abs(whole.p) // whole.q > limits.FORMULA_DIGITS / digits:
        raise InputError(
            f"a power has over {limits.FORMULA_DIGITS} digits, too many for a formula; "
            f"use a symbol in it, or ask for the value alone with {mention('--digits D')}"
        )
    return base**exponent


_CONSTANTS = {"pi": sympy.pi, "e": sympy.E}
_OPERATIONS: dict[str, Callable[..., sympy.Expr]] = {
    "+": sympy.Add,
    "*": sympy.Mul,
    "neg": lambda x: -x,
    "inv": lambda x: 1 / x,
    "^": power,
    "log2": lambda x: sympy.log(x, 2),
    "log10": lambda x: sympy.log(x, 10),
    "abs": sympy.Abs,
    "ceil": sympy.ceiling,
    "min": sympy.Min,
    "max": sympy.Max,
    "zeta": lambda x: sympy.zeta(x, evaluate=bool(x.is_Integer and x <= 20)),
    **{name: getattr(sympy, name) for name in ("exp", "log", "sqrt", "floor", "sin", "cos")},
}


def to_sympy(expression: Expression, symbols: Mapping[str, sympy.Expr]) -> sympy.Expr:
    """A tree, as it was parsed, in SymPy. A name that is not in `symbols` becomes a positive Symbol."""
    if isinstance(expression, Fraction):
        return sympy.Rational(expression.numerator, expression.denominator)
    if isinstance(expression, str):
        return {**_CONSTANTS, **symbols}.get(expression, sympy.Symbol(expression, positive=True))
    assert isinstance(expression, Node), "a bound tree has lost the form of its irrational numbers"
    if not names(expression) and isinstance(known := value(expression, {}), Fraction):
        return to_sympy(known, symbols)
    return operated(expression.op, [to_sympy(argument, symbols) for argument in expression.args])


def operated(op: str, arguments: Sequence[sympy.Expr]) -> sympy.Expr:
    """One operation of a tree, on SymPy values."""
    result = _OPERATIONS[op](*arguments)
    if result.has(sympy.zoo, sympy.nan, sympy.I) or (result.is_number and result.is_extended_real is False):
        raise InputError("a value is not a finite real number; change the expression so that it is defined")
    return result
