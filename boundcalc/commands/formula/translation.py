"""The one way from a statement's tree to SymPy, for the paper's statements and for a user's.

A tree is evaluated at a place, which is a coordinate inside a sum, or `Outside` every sum. The place answers
each comparison with a plain yes or no. The totals, which stand for one problem or for the general case, run
the evaluation again for each possible answer, and add up the sums.

It follows the numeric engine where a value is not finite: x/0 is ∞, and 0 times anything is 0.
"""

from collections.abc import Callable
from fractions import Fraction
from functools import cache, partial
from typing import Any, Protocol

import sympy

from boundcalc.commands.formula.vectors import POSITION, Question
from boundcalc.commands.formula.workspace import Expr, Workspace
from boundcalc.errors import InputError, mention
from boundcalc.language.evaluate import evaluate
from boundcalc.language.symbolic import SympyAlgebra, power, to_sympy
from boundcalc.language.tree import CONSTANTS, Expression, Node, as_cases, substitute
from boundcalc.onehot.coordinate import Setting
from boundcalc.onehot.step import Frozen
from boundcalc.statements.compiler import AT_A_COORDINATE, KEPT, SET_NAMES
from boundcalc.statements.statement import Statement
from boundcalc.statements.vocabulary import is_condition, is_total, spelt_out

_RELATIONS = {"<": sympy.Lt, "<=": sympy.Le, "=": sympy.Eq}
_INFINITE_GAMMA = sympy.Dummy("gamma", positive=True)
_MARK = "let "
"""Stands before the name of an abbreviation, which may be that of a chance such as p1."""


class Outside:
    """Takes the place of a coordinate outside every sum."""

    def __init__(self, within: Callable[[Question], bool]) -> None:
        self.within = within


class SymbolicTotals(Protocol):
    """A problem, or the general case. It also has sigma2, d, k, gamma and alpha."""

    workspace: Workspace
    setting: Setting
    n: Expr
    splits_extremes: bool
    """Whether min, max and abs in a term become cases, so that a sum is cut where they turn."""

    def sum(self, term: Callable[[Any], Expr]) -> Expr: ...
    def risk(self, name: str) -> Expr:
        """The learner's risk, or the part of it, that a name such as grcl or grcl.bias stands for."""

    def by_cases(self, compute: Callable[[Outside], Expr]) -> Expr:
        """The value of `compute` under every answer to the questions that it asks."""

    def abbreviated(self, name: str, compute: Callable[[Any], Expr], place: Any) -> Expr:
        """The value at `place` of what `--let` calls `name`, or a symbol for it."""


class Translation:
    def __init__(self, statement: Statement, totals: SymbolicTotals) -> None:
        self.tasks, self.totals = statement.tasks, totals
        self._marked = {name: _MARK + name for name in statement.lets}
        self.lets = {_MARK + name: self._spelt_out(tree) for name, tree in statement.lets.items()}
        self._sum = cache(lambda tree: totals.sum(partial(self._at, tree)))

    def _spelt_out(self, tree: Expression) -> Expression:
        setting = self.totals.setting
        return spelt_out(substitute(tree, self._marked), self.tasks, setting.equal_samples)

    def side(self, tree: Expression) -> Expr:
        """One side of a statement about a whole problem, in SymPy."""
        return self.totals.by_cases(partial(self.value, tree))

    def value(self, tree: Expression, place: Any) -> Expr:
        """The tree's value at a coordinate, or outside the sums. Where the best γ is ∞, it is the limit."""
        return self._at(self._spelt_out(tree), place)

    def holds(self, tree: Expression, place: Any) -> bool:
        return bool(self._value(self._spelt_out(tree), place))

    def _at(self, tree: Expression, place: Any) -> Expr:
        return _limit(self._value(tree, place))

    def _value(self, tree: Expression, place: Any) -> Any:
        """A SymPy expression, or a bool for a condition."""
        return evaluate(tree, _AtPlace(self.totals, place), partial(self._named, place))

    def _is_condition(self, tree: Expression) -> bool:
        return self._is_condition(self.lets[str(tree)]) if tree in self.lets else is_condition(tree)

    def _named(self, place: Any, tree: Expression) -> Any:
        """The value of a name, a number, a sum or an outer `if`; None for a part that is taken apart."""
        inside = not isinstance(place, Outside)
        if isinstance(tree, str) and tree in self.lets:
            meaning = partial(self._value, self.lets[tree])
            if self._is_condition(tree):
                return meaning(place)
            return self.totals.abbreviated(tree.removeprefix(_MARK), meaning, place)
        if isinstance(tree, Fraction) or tree in CONSTANTS:
            return to_sympy(tree, {})
        if tree in SET_NAMES:
            return bool(place.within(SET_NAMES[str(tree)]))
        if inside and tree == KEPT:
            return bool(place.kept)
        if inside and tree == "gamma" and isinstance(place.steps[-1], Frozen):
            return _INFINITE_GAMMA
        if inside and tree in AT_A_COORDINATE:
            return sympy.S(AT_A_COORDINATE[tree](place))
        if tree == "i":
            return place.sample.values[POSITION]
        if not inside and isinstance(tree, Node) and tree.op == "if":
            condition, first, second = tree.args
            return self.totals.by_cases(
                lambda at: self._value(first if self._value(condition, at) else second, at)
            )
        if is_total(tree):
            total = self._sum(tree.args[0]) if isinstance(tree, Node) else self.totals.risk(str(tree))
            return self.totals.workspace.outside_index(total) if inside else total
        if isinstance(tree, Node):
            return None
        if tree == "M":
            return sympy.S(self.totals.setting.memories["replay"])
        if tree == "cut" and not hasattr(self.totals, "cut"):
            raise InputError(
                "on a problem, formula cannot write cut out; give its value, or use `boundcalc check`"
            )
        return getattr(self.totals, str(tree))


class _AtPlace(SympyAlgebra):
    """SymPy at a coordinate or outside the sums. The place answers whatever is asked about its values."""

    zero_absorbs = True

    def __init__(self, totals: SymbolicTotals, place: Any) -> None:
        self.totals, self.place = totals, place

    def form(self, node: Node) -> Node:
        return as_cases(node) if self.totals.splits_extremes and not isinstance(self.place, Outside) else node

    def apply(self, op: str, *values: Expr) -> Any:
        first = values[0]
        if op in _RELATIONS:
            return self.compare(op, *values)
        if op == "q":
            return power(1 - first, self.totals.n)
        if first == 0 and (op in ("inv", "log") or (op == "^" and values[1].is_negative)):
            return -sympy.oo if op == "log" else sympy.oo
        return super().apply(op, *values)

    def compare(self, relation: str, left: Expr, right: Expr) -> bool:
        if (left - right).has(_INFINITE_GAMMA):
            left, right = _limit(left - right), sympy.S.Zero
        return bool(self.place.within(_RELATIONS[relation](left, right, evaluate=False)))

    def multiply(self, *factors: Expr) -> Expr:
        """The product of the factors, with x/x taken as 0 at x = 0, where SymPy would cancel it.

        The place is asked whether x = 0 only if x stands both above and below the line, with a total power
        that is not positive. For x²/x, SymPy's x is 0 there already.
        """
        powers = [part.as_base_exp() for factor in factors for part in sympy.Mul.make_args(factor)]
        product = sympy.Mul(*factors)
        for base in dict.fromkeys(base for base, exponent in powers if exponent.is_negative):
            exponents = [exponent for other, exponent in powers if other == base]
            cancels = (
                any(exponent.is_positive for exponent in exponents) and not sympy.Add(*exponents).is_positive
            )
            if cancels and base.is_zero is None and self.place.within(sympy.Eq(base, 0, evaluate=False)):
                return sympy.S.Zero
        return product


def _limit(value: Expr) -> Expr:
    """The value as γ → ∞, if it holds the symbol that stands for an infinite γ."""
    if not value.has(_INFINITE_GAMMA):
        return value
    found = sympy.limit(value, _INFINITE_GAMMA, sympy.oo)
    if found.has(sympy.Limit, sympy.AccumBounds):
        raise InputError(
            "the best γ is infinite at a coordinate, where a term has no limit; "
            f"use another {mention('--reg')}"
        )
    return found
