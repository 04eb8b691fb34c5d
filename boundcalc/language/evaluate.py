"""The one walk that gives a tree its value, in any kind of number.

The caller passes an `Algebra`, which has the operations of that kind, and a function that gives the values of
names. That function is asked first about every part, so it can also take over a whole part, such as a sum
over the coordinates.

For example, the tree of 1 + x with the default algebra, and a function that gives 2 for "x", has the value 3.
Other algebras give it as a ball, as a SymPy expression, or as an order in n.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import partial, reduce
from operator import add, mul
from typing import Any, TypeAlias

from boundcalc.errors import InputError
from boundcalc.language.functions import FUNCTIONS
from boundcalc.language.parser import definition_of
from boundcalc.language.tree import COMPARISONS, CONNECTIVES, Expression, Node, is_node

Names: TypeAlias = Callable[[Expression], Any]
"""It gives the value of a name, or of any other part that is not to be taken apart, and None for the rest."""

_METHODS = {"+": "add", "neg": "negate", "*": "multiply", "inv": "invert", "^": "power"}


class Algebra:
    """The operations on one kind of number. By default they are Python's operators.

    A function of the language is the method of its name, such as `exp`, or else goes to `function`.
    """

    zero_absorbs = False
    """Whether a product ends at its first factor that is 0. Divisors come last, so 0/0 is then 0."""

    def form(self, node: Node) -> Node:
        """The operation in the form in which this algebra is to work it out."""
        return node

    def operation(self, op: str) -> Callable[..., Any]:
        """The method that works an operation out."""
        method: Callable[..., Any] | None = getattr(self, _METHODS.get(op, op), None)
        return method or partial(self.compare if op in COMPARISONS else self.function, op)

    def apply(self, op: str, *values: Any) -> Any:
        return self.operation(op)(*values)

    def number(self, value: Any) -> Any:
        return value

    def add(self, *terms: Any) -> Any:
        return reduce(add, terms)

    def negate(self, x: Any) -> Any:
        return -x

    def multiply(self, *factors: Any) -> Any:
        return reduce(mul, factors)

    def power(self, base: Any, exponent: Any) -> Any:
        """base^exponent. The exponent is a value of the algebra, or an exact number."""
        return base**exponent

    def invert(self, x: Any) -> Any:
        return self.power(x, Fraction(-1))

    def sqrt(self, x: Any) -> Any:
        return self.power(x, Fraction(1, 2))

    def function(self, name: str, *values: Any) -> Any:
        """A function that has no method here. It is worked out from its definition, if it has one."""
        if name not in FUNCTIONS or FUNCTIONS[name].definition is None:
            raise self.refusal(name)
        return evaluate(definition_of(name), self, lambda part: values[0] if part == "x" else None)

    def compare(self, relation: str, left: Any, right: Any) -> Any:
        raise self.refusal(relation)

    def connect(self, connective: str, conditions: Iterable[Any]) -> Any:
        """`and`, `or` or `not`. Each condition is worked out only when it is read."""
        if connective == "not":
            return not any(conditions)
        return all(conditions) if connective == "and" else any(conditions)

    def choose(self, holds: Any, first: Callable[[], Any], second: Callable[[], Any]) -> Any:
        """The value of an `if`. The branch that is not taken may have none, so it is not worked out."""
        return first() if holds else second()

    def refusal(self, op: str) -> Exception:
        """What to raise for an operation that this algebra does not have."""
        return InputError(f"{op} cannot be used here")


def evaluate(tree: Expression, algebra: Algebra, names: Names, cache: dict[Any, Any] | None = None) -> Any:
    """The value of a tree. With a `cache`, a part that occurs twice is worked out once."""
    walk = _Walk(algebra, names) if cache is None else _CachedWalk(algebra, names, cache)
    return walk.value(tree)


@dataclass(eq=False, repr=False)
class _Walk:
    algebra: Algebra
    names: Names

    def value(self, tree: Expression) -> Any:
        algebra = self.algebra
        if (found := self.names(tree)) is not None:
            return found
        if not isinstance(tree, Node):
            return algebra.number(tree)
        op, arguments = algebra.form(tree)
        if op == "if":
            condition, first, second = arguments
            return algebra.choose(
                self.value(condition), partial(self.value, first), partial(self.value, second)
            )
        if op in CONNECTIVES:
            return algebra.connect(op, map(self.value, arguments))
        if op == "*" and algebra.zero_absorbs:
            return self.product(arguments)
        return algebra.apply(op, *[self.value(argument) for argument in arguments])

    def product(self, factors: Iterable[Expression]) -> Any:
        """The divisors come last, so that none is worked out beneath a 0."""
        values = []
        for factor in sorted(factors, key=lambda factor: is_node(factor, "inv")):
            values.append(self.value(factor))
            if values[-1] == 0:
                return values[-1]
        return self.algebra.apply("*", *values)


@dataclass(eq=False, repr=False)
class _CachedWalk(_Walk):
    cache: dict[Any, Any]

    def value(self, tree: Expression) -> Any:
        if (found := self.cache.get(tree)) is None:
            found = self.cache[tree] = super().value(tree)
        return found
