"""The whole language on numbers: the terms of sums, and what stands around them."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from fractions import Fraction
from typing import Any

from flint import arb

from boundcalc import limits
from boundcalc.errors import AccuracyError, InputError, quoted
from boundcalc.language.evaluate import Algebra, evaluate
from boundcalc.language.functions import FUNCTIONS
from boundcalc.language.printer import written
from boundcalc.language.tree import COMPARISONS, ONE, Expression, Node
from boundcalc.language.values import exactly
from boundcalc.numerics.arithmetic import Scalar
from boundcalc.numerics.majorants import Majorant
from boundcalc.numerics.reals import Ball, Irrational, ball, point
from boundcalc.theory.coordinate import Coordinate
from boundcalc.theory.statements.compiler import (
    AT_A_COORDINATE,
    TASK_OF,
    Compiled,
    TermCompiler,
    count_in_n_samples,
)
from boundcalc.theory.statements.operations import (
    BallOperations,
    MajorantOperations,
    operations_of,
    stable_form,
)
from boundcalc.theory.statements.vocabulary import is_condition, is_total, outside_sums, varies

INDEX = "index"
"""The name of the vector i in a layout."""

_LEAST_JUMP = 0.25  # a ball across a jump of floor or ceil has a radius of at least 1/2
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
        case Node("max", arguments):
            return all(map(may_be_negative, arguments))
        case Node("+" | "*" | "inv" | "min" | "sum" | "floor" | "ceil", parts) | Node("if", (_, *parts)):
            return any(map(may_be_negative, parts))
    return isinstance(tree, Node) or tree == "w"


def vanishing_bases(tree: Expression) -> Iterator[Expression]:
    """The differences and logarithms under a power or a divisor. Where one is 0, there may be a spike."""
    for node in outside_sums(tree):
        if isinstance(node, Node) and node.op in ("^", "inv", "exp"):
            for part in outside_sums(node.args[0]):
                subtracts = isinstance(part, Node) and part.op in ("+", "log") and may_be_negative(part)
                if subtracts and varies(part) and part != tree:
                    yield part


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
            return lambda c: operations_of(c.arithmetic).number(value)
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
                    return lambda c: self.algebra(c).apply("unseen", trials, c.spectra[TASK_OF[name]])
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

    def algebra(self, at: Coordinate) -> Algebra:
        return operations_of(at.arithmetic) if self._guarded else super().algebra(at)

    def form(self, node: Node) -> tuple[str, tuple[Any, ...]]:
        if not self._guarded:
            return super().form(node)
        match node:
            case Node("^", (base, exponent)) if varies(exponent):
                return stable_form(Node("exp", (Node("*", (exponent, Node("log", (base,)))),)))
            case Node("^", (base, exponent)):
                exact = self._constant(exponent)
                return "^", (base, lambda _: exact)
            case Node("q", (chance,)):
                return "unseen", (lambda c: c.setting.n, chance)
        return stable_form(node)


def _lifted(value: Scalar, c: Coordinate) -> Scalar:
    return operations_of(c.arithmetic).number(Fraction(value)) if isinstance(value, int) else value


def _signed_w(c: Coordinate) -> Scalar:
    """The entry of w*. As a majorant it gets either sign, since that of a vector bounds only its size."""
    w = AT_A_COORDINATE["w"](c)
    return MajorantOperations().negate(w) if isinstance(w, Majorant) else w


class OuterValues(BallOperations):
    """Evaluates trees that are the same at every coordinate, in fractions for as long as it can."""

    def __init__(self, known: Callable[[Expression], Any]) -> None:
        """`known` gives the value of a name or a sum."""
        self._known = known
        self._cache: dict[Expression, Any] = {}

    def __call__(self, tree: Expression) -> Any:
        return evaluate(tree, self, self._named, self._cache)

    def _named(self, tree: Expression) -> Any:
        if isinstance(tree, Node) and not is_total(tree):
            return self._holds(tree) if tree.op in COMPARISONS else None
        value = tree if isinstance(tree, Fraction) else self._known(tree)
        return ball(value) if isinstance(value, Irrational) else value

    def _holds(self, tree: Node) -> bool:
        gap = self(Node("+", (tree.args[1], Node("neg", tree.args[:1]))))
        if not (gap > 0 or gap < 0 or gap == 0):
            raise AccuracyError(f"the two sides of {quoted(written(tree))} cannot be told apart")
        return bool({"<": gap > 0, "<=": gap >= 0, "=": gap == 0}[tree.op])

    def form(self, node: Node) -> Node:
        return stable_form(node)

    def apply(self, op: str, *values: Any) -> Any:
        if op not in ("unseen", "decay", "log1p") and all(isinstance(x, Fraction) for x in values):
            with suppress(InputError):  # balls have a value for 1/0, and refuse the rest in their own words
                if isinstance(exact := exactly(op, *values), Fraction):
                    return exact
        if op == "unseen":
            return self.unseen(int(values[0]), self.number(values[1]))
        if op == "^":
            return self.power(self.number(values[0]), values[1])
        return super().apply(op, *map(self.number, values))

    def min(self, x: Ball, y: Ball) -> Ball:
        if x < y or x > y:  # this keeps an infinite value exact
            return x if x < y else y
        return arb.min(x, y)

    def max(self, x: Ball, y: Ball) -> Ball:
        return -self.min(-x, -y)

    def abs(self, x: Ball) -> Ball:
        return self.max(x, -x)

    def function(self, name: str, *values: Ball) -> Ball:
        function, found = FUNCTIONS[name], super().function(name, *values)
        if function.is_rough and not found.rad() < _LEAST_JUMP:
            raise AccuracyError(f"the argument of {name} is not known closely enough; simplify it")
        if function.exactly and not function.is_rough and all(x.is_finite() for x in values):
            function.exactly(*map(point, values))  # refuses an argument outside the domain
        return found
