"""Expression trees → SymPy. The tree is rebuilt node by node, so user text never reaches sympify."""

import math
from collections.abc import Mapping
from fractions import Fraction

import sympy

from boundcalc import limits
from boundcalc.errors import InputError, mention
from boundcalc.language.evaluate import Algebra, evaluate
from boundcalc.language.functions import FUNCTIONS
from boundcalc.language.tree import Expression, Node, names
from boundcalc.language.values import value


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
_LARGEST_ZETA = 20  # ζ of a larger even number is a long fraction times a power of π, and reads worse


class SympyAlgebra(Algebra):
    """SymPy's expressions. A value that is not a finite real number is refused."""

    def apply(self, op: str, *values: sympy.Expr) -> sympy.Expr:
        found = super().apply(op, *values)
        if found.has(sympy.zoo, sympy.nan, sympy.I) or (found.is_number and found.is_extended_real is False):
            raise InputError(
                "a value is not a finite real number; change the expression so that it is defined"
            )
        return found

    def number(self, value: Fraction) -> sympy.Expr:
        assert isinstance(value, Fraction), "a bound tree has lost the form of its irrational numbers"
        return sympy.Rational(value.numerator, value.denominator)

    def add(self, *terms: sympy.Expr) -> sympy.Expr:
        return sympy.Add(*terms)

    def multiply(self, *factors: sympy.Expr) -> sympy.Expr:
        return sympy.Mul(*factors)

    def power(self, base: sympy.Expr, exponent: sympy.Expr) -> sympy.Expr:
        return power(base, sympy.S(exponent))

    def invert(self, x: sympy.Expr) -> sympy.Expr:
        return 1 / x

    def log2(self, x: sympy.Expr) -> sympy.Expr:
        return sympy.log(x, 2)

    def log10(self, x: sympy.Expr) -> sympy.Expr:
        return sympy.log(x, 10)

    def zeta(self, x: sympy.Expr) -> sympy.Expr:
        return sympy.zeta(x, evaluate=bool(x.is_Integer and x <= _LARGEST_ZETA))

    def function(self, name: str, *values: sympy.Expr) -> sympy.Expr:
        return getattr(sympy, FUNCTIONS[name].sympy_name or name)(*values)


def to_sympy(expression: Expression, symbols: Mapping[str, sympy.Expr]) -> sympy.Expr:
    """A tree, as it was parsed, in SymPy. A name that is not in `symbols` becomes a positive Symbol."""
    algebra = SympyAlgebra()

    def named(part: Expression) -> sympy.Expr | None:
        if isinstance(part, str):
            return {**_CONSTANTS, **symbols}.get(part, sympy.Symbol(part, positive=True))
        if isinstance(part, Node) and not names(part) and isinstance(known := value(part, {}), Fraction):
            return algebra.number(known)
        return None

    return evaluate(expression, algebra, named)
