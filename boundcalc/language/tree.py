"""The trees that expressions are read into."""

from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import NamedTuple, TypeAlias

from boundcalc.numerics.reals import Irrational

ZERO, ONE = Fraction(0), Fraction(1)
CONSTANTS = ("pi", "e")
COMPARISONS = ("<", "<=", "=")
CONNECTIVES = ("and", "or", "not")


class Node(NamedTuple):
    """An operation and its arguments.

    `op` is "+" or "*" (with any number of arguments), "neg", "inv", "^", or a function of `FUNCTIONS`.
    In a statement it may also be "sum", "q", "if", a comparison or a connective.
    """

    op: str
    args: tuple["Expression", ...]


Expression: TypeAlias = Fraction | Irrational | str | Node
"""A number, a name or an operation."""


def walk(tree: Expression) -> Iterator[Expression]:
    """Every part of the tree, the whole first."""
    yield tree
    if isinstance(tree, Node):
        for argument in tree.args:
            yield from walk(argument)


def names(tree: Expression) -> set[str]:
    """The names in a tree, other than pi and e."""
    return {part for part in walk(tree) if isinstance(part, str) and part not in CONSTANTS}


def depth(tree: Expression) -> int:
    """The number of parts on the longest way down the tree."""
    return 1 + max(map(depth, tree.args)) if isinstance(tree, Node) else 1


def substitute(tree: Expression, values: Mapping[str, Expression]) -> Expression:
    """Put `values` in place of their names, and work nothing out."""
    if isinstance(tree, Node):
        return Node(tree.op, tuple(substitute(argument, values) for argument in tree.args))
    return values.get(tree, tree) if isinstance(tree, str) else tree


def is_node(tree: Expression, *ops: str) -> bool:
    """Whether the tree is one of these operations."""
    return isinstance(tree, Node) and tree.op in ops


def as_cases(tree: Node) -> Node:
    """`min`, `max` or `abs` as an `if`. Any other operation stays as it is."""
    match tree:
        case Node("min", (first, second)):
            return Node("if", (Node("<", (first, second)), first, second))
        case Node("max", (first, second)):
            return Node("if", (Node("<", (first, second)), second, first))
        case Node("abs", (inside,)):
            return Node("if", (Node("<", (inside, ZERO)), Node("neg", (inside,)), inside))
    return tree
