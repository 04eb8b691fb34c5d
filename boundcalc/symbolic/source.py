"""Expressions as text for `sympy.sympify`, in forms on which SymPy's own sums do not go wrong.

Four devices leave the value of a sum as it is, and change how SymPy goes about it:

- `evalf` never touches a sum with two indices, so a second one that runs from 1 to 1 makes a sum safe.
- `evalf` works out a product exactly, so a product of one factor has a finite sum added up in full.
- An infinite sum gets a geometric series added, so that no term is tiny, and 1 taken off.
- `doit` leaves an infinite sum of cases alone, so a case that always holds spares it a hopeless search.
"""

import sympy
from sympy.printing.repr import ReprPrinter

from boundcalc.symbolic.evaluation import MOST_WRITTEN_TERMS
from boundcalc.symbolic.workspace import Expr

_SMOOTH = (sympy.exp, sympy.log, sympy.binomial, sympy.zeta)


def source(expression: Expr) -> str:
    return str(_SourcePrinter({"order": "none"}).doprint(expression))  # any other order evaluates the sums


class _SourcePrinter(ReprPrinter):  # type: ignore[misc]
    depth = 0

    def _print_zeta(self, expression: Expr) -> str:
        """ζ(s, a) with evaluate=False; otherwise reading it back would add up a − 1 fractions."""
        return f"zeta({self.reprify(expression.args, ', ')}, evaluate=False)"

    def _once(self, name: str) -> str:
        """An index from 1 to 1. Each depth has its own, as SymPy moves a case on an index up to its sum."""
        return f"Tuple(Symbol('{name}{self.depth}'), Integer(1), Integer(1))"

    def _print_Sum(self, total: Expr) -> str:
        *_, (index, first, last) = total.limits
        self.depth += 1
        term, limits = self._print(total.function), self.reprify(total.limits, ", ")
        self.depth -= 1
        text = f"Sum({term}, {limits}, {self._once('once')})"
        if last == sympy.oo and _suits_euler_maclaurin(total.function, index):
            padding = self._print(sympy.Rational(31, 32) ** (index - first) / 32)
            case = f"Piecewise((Add({term}, {padding}), {self._print(2**index > index)}), (Integer(0), true))"
            text = f"Add(Sum({case}, {limits}), Integer(-1))"
            if not total.function.has(sympy.Sum):
                return text
        elif self.depth or ((last - first).is_number and last - first > MOST_WRITTEN_TERMS):
            return text
        return f"Product({text}, {self._once('factor')})"


def _suits_euler_maclaurin(term: Expr, index: Expr) -> bool:
    """Whether the term is smooth, holds no infinite sum, and falls faster than i^(−5/4).

    The decay is read off at small values of the other symbols, where an exponent makes it slowest.
    """
    rough = (sympy.Piecewise, sympy.Min, sympy.Max, sympy.Function)
    if term.has(sympy.oo) or any(x.has(index) and not isinstance(x, _SMOOTH) for x in term.atoms(*rough)):
        return False
    trials = {x for total in term.atoms(sympy.Sum) for limit in total.limits for x in limit[2].free_symbols}
    sizes = trials | {x for x in term.free_symbols if x.name == "n"}
    point = {x: sympy.Integer(2) if x in sizes else sympy.Float(0.7, 100) for x in term.free_symbols}

    def scaled(i: float) -> Expr:
        value = term.xreplace(point | {index: sympy.Float(i, 100)})
        return abs(value.replace(lambda x: isinstance(x, sympy.Sum), lambda x: x.doit())).evalf() * i**1.25

    try:
        near, far = scaled(1e15), scaled(1e30)
    except (TypeError, ValueError):  # the term is not real at this point
        return False
    return bool(near.is_Number and far.is_Number and far.is_finite and near.is_finite and far <= near)
