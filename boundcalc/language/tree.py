"""The trees that expressions are read into, and the functions that inspect, build and write them.

A tree is a number, a name or a `Node`. There is no subtraction or division: a − b is a sum with a "neg", and
a/b is a product with an "inv". So 1 − 2/n is +(1, neg(*(2, inv(n)))).

The builders `plus` and `times` collect like terms and multiply rational factors out. They never cancel x
against 1/x, because in a statement x/x is 0 at x = 0. `written` gives text that parses to the same value.
"""

from collections.abc import Iterator, Mapping
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple, TypeAlias

from boundcalc.numerics.reals import Irrational

ZERO, ONE = Fraction(0), Fraction(1)
CONSTANTS = ("pi", "e")
COMPARISONS = ("<", "<=", "=")
CONNECTIVES = ("and", "or", "not")

_BINDING = {"or": 1, "and": 2, "not": 3, "<": 4, "<=": 4, "=": 4, "+": 5, "neg": 5, "*": 6, "inv": 6, "^": 7}
"""How tightly each operation binds. A part that binds less than its surroundings is written in brackets."""
_PREFIXES = {"neg": "-", "inv": "1/", "not": "not "}
_OPPOSITES = {"+": ("neg", " - "), "*": ("inv", "/")}
"""A sum writes a "neg" among its terms with a minus, and a product writes an "inv" with a slash."""
_MOST_ZEROS = 15  # a longer run of zeros is hard to count, and becomes an exponent


class Node(NamedTuple):
    """An operation and its arguments.

    `op` is "+" or "*" (with any number of arguments), "neg", "inv", "^", or a function of `FUNCTIONS`.
    In a statement it may also be "sum", "if", a comparison, a connective, or "q" for (1 − p)ⁿ.
    """

    op: str
    args: tuple["Expression", ...]


Expression: TypeAlias = Fraction | Irrational | str | Node
"""A number, a name or an operation. An `Irrational` is a real that can be worked out to any precision."""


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


def terms_of(tree: Expression) -> dict[Expression, Fraction]:
    """The tree as a sum: the rational coefficient of each term. The term of a plain number is 1."""
    match tree:
        case Fraction():
            return {ONE: tree} if tree else {}
        case Node("neg", (inside,)):
            return {term: -coefficient for term, coefficient in terms_of(inside).items()}
        case Node("*", (Fraction() as factor, *others)):
            inner = terms_of(others[0] if len(others) == 1 else Node("*", tuple(others)))
            return {term: factor * coefficient for term, coefficient in inner.items() if factor}
        case Node("+", parts):
            total: dict[Expression, Fraction] = {}
            for part in parts:
                for term, coefficient in terms_of(part).items():
                    total[term] = total.get(term, ZERO) + coefficient
            return {term: coefficient for term, coefficient in total.items() if coefficient}
    return {tree: ONE}


def from_terms(terms: Mapping[Expression, Fraction]) -> Expression:
    """The sum of the terms, each times its coefficient."""
    parts = [times(coefficient, term) for term, coefficient in terms.items()]
    if not parts:
        return ZERO
    return parts[0] if len(parts) == 1 else Node("+", tuple(parts))


def plus(*parts: Expression) -> Expression:
    return from_terms(terms_of(Node("+", parts)))


def minus(first: Expression, second: Expression) -> Expression:
    return plus(first, Node("neg", (second,)))


def times(*factors: Expression) -> Expression:
    """The product, with its sign outside and its rational factor first. 0 times anything is 0."""
    coefficient = ONE
    others: list[Expression] = []
    waiting = list(reversed(factors))
    while waiting:
        match factor := waiting.pop():
            case Fraction():
                coefficient *= factor
            case Node("neg", (inside,)):
                coefficient = -coefficient
                waiting.append(inside)
            case Node("*", parts):
                waiting += reversed(parts)
            case _:
                others.append(factor)
    if not others or not coefficient:
        return coefficient
    if abs(coefficient) != 1:
        others.insert(0, abs(coefficient))
    product = others[0] if len(others) == 1 else Node("*", tuple(others))
    return product if coefficient > 0 else Node("neg", (product,))


def over(top: Expression, bottom: Expression) -> Expression:
    if isinstance(bottom, Fraction) and bottom:
        return times(top, 1 / bottom)
    return times(top, Node("inv", (bottom,)))


def raised(base: Expression, exponent: Expression) -> Expression:
    if exponent == 0 or base == 1:
        return ONE
    return base if exponent == 1 else Node("^", (base, exponent))


def at_most(smaller: Expression, larger: Expression) -> Node:
    return Node("<=", (smaller, larger))


def where(condition: Expression, value: Expression, otherwise: Expression = ZERO) -> Expression:
    return value if value == otherwise else Node("if", (condition, value, otherwise))


def written(tree: Expression, surrounding_binding: int = 0) -> str:
    """The tree as text, in brackets if it binds less tightly than its surroundings."""
    if isinstance(tree, Fraction):
        text = "/".join(map(_written_integer, tree.as_integer_ratio())).removesuffix("/1")
        is_plain = tree >= 0 and tree.denominator == 1
        return text if is_plain or surrounding_binding <= _BINDING["*"] else f"({text})"
    if not isinstance(tree, Node):
        return str(tree)
    op, arguments = tree
    if op not in _BINDING:
        return f"{op}({', '.join(map(written, arguments))})"
    binding = _BINDING[op]
    text = _PREFIXES.get(op, "") + written(arguments[0], binding + 1)
    opposite, opposite_sign = _OPPOSITES.get(op, ("", ""))
    for part in arguments[1:]:
        if isinstance(part, Node) and part.op == opposite:
            text += opposite_sign + written(part.args[0], binding + 1)
        else:
            text += (op if op in ("*", "^") else f" {op} ") + written(part, binding + 1)
    return f"({text})" if binding < surrounding_binding else text


def _written_integer(number: int) -> str:
    """An integer as text. It goes through Decimal, because `str` refuses over 4300 digits."""
    digits = str(Decimal(number))
    zeros = len(digits) - len(digits.rstrip("0"))
    return f"{digits[:-zeros]}e{zeros}" if zeros > _MOST_ZEROS else digits
