"""Compilers for the whole language on numbers: for the terms of sums, and for what stands around them."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import cache
from typing import Any

from flint import arb

from boundcalc import limits
from boundcalc.errors import AccuracyError, quoted
from boundcalc.language.printer import written
from boundcalc.language.tree import COMPARISONS, ONE, ZERO, Expression, Node
from boundcalc.numerics.arithmetic import Scalar
from boundcalc.numerics.majorants import Majorant
from boundcalc.numerics.reals import Irrational, ball, power
from boundcalc.theory.coordinate import Coordinate
from boundcalc.theory.statements.compiler import (
    AT_A_COORDINATE,
    TASK_OF,
    Compiled,
    Compiler,
    TermCompiler,
    count_in_n_samples,
)
from boundcalc.theory.statements.operations import BallOperations, MajorantOperations, operations_of
from boundcalc.theory.statements.vocabulary import is_condition, is_total, outside_sums, varies

INDEX = "index"
"""The name of the vector i in a layout."""

_NEVER_NEGATIVE = {
    Node("log", ("n",)),
    Node("log", ("i",)),
    Node("+", ("n", Node("neg", ("M",)))),
    *(Node("q", (p,)) for p in TASK_OF),
    *(Node("+", (ONE, Node("neg", (x,)))) for p in TASK_OF for x in (p, Node("q", (p,)))),
}


def may_be_negative(tree: Expression) -> bool:
    """Whether the tree's value may be negative. False only where its form rules that out."""
    if tree in _NEVER_NEGATIVE:
        return False
    match tree:
        case Node("abs" | "sqrt" | "exp", _):
            return False
        case Node("^", (base, exponent)):
            return may_be_negative(base) and not (isinstance(exponent, Fraction) and exponent % 2 == 0)
        case Node("log", (Node("+", terms),)) if ONE in terms:
            return any(map(may_be_negative, terms))
        case Node("neg" | "log" | "q", _):
            return True
        case Node("max", arguments):
            return all(map(may_be_negative, arguments))
        case Node(op, arguments):
            return any(map(may_be_negative, arguments[op == "if" :]))
    return tree == "w"


def vanishing_bases(tree: Expression) -> Iterator[Expression]:
    """The differences and logarithms under a power or a divisor. Where one is 0, there may be a spike."""
    for node in outside_sums(tree):
        if isinstance(node, Node) and node.op in ("^", "inv", "exp"):
            for part in outside_sums(node.args[0]):
                subtracts = isinstance(part, Node) and part.op in ("+", "log") and may_be_negative(part)
                if subtracts and varies(part) and part != tree:
                    yield part


def _sign_apart(tree: Expression) -> tuple[int, Expression]:
    """The tree's leading sign and the rest: −1 and a·b for −a·b, which the parser reads as (−a)·b."""
    match tree:
        case Node("neg", (inside,)):
            sign, rest = _sign_apart(inside)
            return -sign, rest
        case Node("*", (Node("neg", (first,)), *others)):
            return -1, Node("*", (first, *others))
    return 1, tree


def planned(tree: Node) -> tuple[Callable[..., Scalar], tuple[Expression, ...]]:
    """An operation as a function of the Operations, n and the values of some trees; and those trees."""
    match tree:
        case Node("+" | "neg", arguments):
            parts = [_sign_apart(part) for part in (arguments if tree.op == "+" else [tree])]
            added, taken = (Counter(part for sign, part in parts if sign == wanted) for wanted in (1, -1))
            plus, minus = list((added - taken).elements()) or [ZERO], list((taken - added).elements())
            return lambda on, n, *x: on.total(x[: len(plus)], x[len(plus) :]), (*plus, *minus)
        case Node("*", arguments):
            return lambda on, n, *x: on.product(x), arguments
        case Node("inv" | "sqrt", arguments):
            exponent = Fraction(-1) if tree.op == "inv" else Fraction(1, 2)
            return lambda on, n, x: on.power(x, exponent), arguments
        case Node("exp", (inside,)):
            sign, rest = _sign_apart(inside)
            return lambda on, n, x: on.exp(x, sign), (rest,)
        case Node("log", (Node("+", terms),)) if ONE in terms and len(terms) > 1:
            others = list(terms)
            others.remove(ONE)
            return lambda on, n, x: on.log1p(x), (Node("+", tuple(others)),)
        case Node("log", arguments):
            return lambda on, n, x: on.log(x), arguments
    assert tree.op == "q"
    return lambda on, n, p: on.unseen(n, p), tree.args


class GuardedTerms(TermCompiler):
    """Compiles trees without abbreviations to terms that may cancel or divide by 0 (operations.py)."""

    def __init__(
        self, constant: Callable[[Expression], Any], comparison: Callable[[Node], Compiled], guarded: bool
    ) -> None:
        """`constant` gives the value of a tree that does not vary, and `comparison` compiles one."""
        super().__init__({})
        self._constant, self._comparison, self._guarded = constant, comparison, guarded

    def leaf(self, tree: Expression) -> Compiled | None:
        if not varies(tree) and (self._guarded or is_condition(tree)):
            value = self._constant(tree)
            if is_condition(tree):
                return lambda c: value
            return lambda c: operations_of(c.arithmetic).constant(value)
        if not self._guarded:
            return super().leaf(tree)
        if tree == "i":
            return lambda c: c.sample.values[INDEX]
        if tree == "w":
            return _signed_w
        match tree:
            case Node("+", (1, Node("neg", (Node("q", (str(name),)),)))) if name in TASK_OF:
                return lambda c: c.arithmetic.at_least(count_in_n_samples(c, TASK_OF[name]), 1)
            case Node("^", (Node("+", (1, Node("neg", (str(name),)))), exponent)) if name in TASK_OF:
                if (trials := self._trials(exponent)) is not None:  # as in (1 − μ)^M
                    return lambda c: operations_of(c.arithmetic).unseen(trials, c.spectra[TASK_OF[name]])
        found = super().leaf(tree)
        if found is None or is_condition(tree):
            return found
        return lambda c: _lifted(found(c), c)

    def _trials(self, exponent: Expression) -> int | None:
        """The exponent, if it is a positive whole number that could be a number of samples."""
        found = None if varies(exponent) else self._constant(exponent)
        if isinstance(found, Fraction) and found.denominator == 1 and 1 <= found <= limits.SAMPLES:
            return int(found)
        return None

    def comparison(self, tree: Expression) -> Compiled | None:
        return self._comparison(tree) if isinstance(tree, Node) and tree.op in COMPARISONS else None

    def operation(self, tree: Node) -> Compiled:
        if not self._guarded:
            return super().operation(tree)
        if tree.op == "^" and varies(tree.args[1]):
            return self(Node("exp", (Node("*", (tree.args[1], Node("log", tree.args[:1]))),)))
        if tree.op == "^":
            base, exponent = self(tree.args[0]), self._constant(tree.args[1])
            return lambda c: operations_of(c.arithmetic).power(base(c), exponent)
        function, arguments = planned(tree)
        parts = list(map(self, arguments))
        return lambda c: function(operations_of(c.arithmetic), c.setting.n, *[part(c) for part in parts])


def _lifted(value: Scalar, c: Coordinate) -> Scalar:
    return operations_of(c.arithmetic).constant(Fraction(value)) if isinstance(value, int) else value


def _signed_w(c: Coordinate) -> Scalar:
    """The entry of w*. As a majorant it gets either sign, since that of a vector bounds only its size."""
    w = AT_A_COORDINATE["w"](c)
    return MajorantOperations().unsigned(w) if isinstance(w, Majorant) else w


class OuterValues(Compiler):
    """Evaluates trees that are the same at every coordinate, in fractions for as long as it can."""

    def __init__(self, known: Callable[[Expression], Any]) -> None:
        """`known` gives the value of a name or a sum."""
        super().__init__({})
        self._value_of, self._balls = known, BallOperations()
        self._result = cache(self._worked_out)

    def leaf(self, tree: Expression) -> Compiled | None:
        if isinstance(tree, Fraction):
            return lambda _: tree
        if isinstance(tree, Node) and not is_total(tree):
            return None
        value = self._value_of(tree)
        number = ball(value) if isinstance(value, Irrational) else value
        return lambda _: number

    def operation(self, tree: Node) -> Compiled:
        if tree.op in COMPARISONS:
            return lambda _: self._holds(tree)
        return lambda _: self._result(tree)

    def _holds(self, tree: Node) -> bool:
        gap = self._result(Node("+", (tree.args[1], Node("neg", tree.args[:1]))))
        if not (gap > 0 or gap < 0 or gap == 0):
            raise AccuracyError(f"the two sides of {quoted(written(tree))} cannot be told apart")
        return bool(gap > 0 if tree.op == "<" else gap >= 0 if tree.op == "<=" else gap == 0)

    def _inner(self, tree: Expression) -> Compiled:
        if isinstance(tree, Node) and tree.op in ("min", "max", "abs"):  # these need no decision
            return lambda _: self._result(tree)
        return super()._inner(tree)

    def _worked_out(self, tree: Node) -> Any:
        values = [self(part)(None) for part in tree.args]
        if all(isinstance(x, Fraction) for x in values) and (exact := _rational(tree.op, values)) is not None:
            return exact
        first, *others = map(self._balls.constant, values)
        if tree.op in ("min", "max", "abs"):
            other = others[0] if others else -first
            if first < other or first > other:
                return first if (first < other) == (tree.op == "min") else other
            return arb.min(first, other) if tree.op == "min" else arb.max(first, other)
        if tree.op == "^":
            return self._balls.power(first, values[1])
        function, arguments = planned(tree)
        balls = [self._balls.constant(self(part)(None)) for part in arguments]
        return function(self._balls, int(self._value_of("n")), *balls)


def _rational(op: str, values: list[Fraction]) -> Fraction | None:
    first, last = values[0], values[-1]
    if op == "^" and last.denominator == 1 and (first < 0 or first == 0 < last):
        size = _rational(op, [-first, last]) if first else first
        return size and size * (-1 if last % 2 else 1)
    if op in ("^", "sqrt"):
        found = power(first, last if op == "^" else Fraction(1, 2)) if first > 0 else None
        return found if isinstance(found, Fraction) else None
    if op == "inv":
        return 1 / first if first else None
    functions: dict[str, Callable[[list[Fraction]], Any]] = {"+": sum, "*": math.prod, "min": min, "max": max}
    return functions[op](values) if op in functions else {"neg": -first, "abs": abs(first)}.get(op)
