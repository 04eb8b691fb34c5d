"""--at and --assume, and the symbols of a problem."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from boundcalc import limits
from boundcalc.errors import InputError, blaming, quoted, suggestion
from boundcalc.numerics.reals import compare
from boundcalc.problem.parsed import Given, Parsed, number
from boundcalc.problem.rewriting import expressions, rewritten
from boundcalc.problem.symbolic import to_sympy
from boundcalc.problem.syntax import Expression, Node, names, parse, split_list, substitute, walk
from boundcalc.problem.values import value
from boundcalc.symbolic.facts import AtLeast
from boundcalc.symbolic.workspace import Expr, TooLarge


def converted(expression: Expression, bound: Mapping[str, Expr]) -> Expr:
    """The expression in SymPy. A high degree is refused, as SymPy finds a polynomial's sign by its roots."""
    result = to_sympy(expression, bound)
    if _degree(result) > limits.FORMULA_DEGREE:
        raise TooLarge(f"a symbol has a power above {limits.FORMULA_DEGREE}")
    return result


def _degree(expression: Expr) -> Expr:
    if expression.is_Pow and expression.exp.is_Rational:
        return _degree(expression.base) * abs(expression.exp)
    degrees = [int(expression.is_Symbol), *map(_degree, expression.args)]
    return sum(degrees) if expression.is_Mul else max(degrees)


def free_names(parsed: Parsed) -> set[str]:
    """The symbols of a problem. n is among them only with --n n; elsewhere it means the value of --n."""
    found = {name for expression in expressions(parsed) for name in names(expression)}
    return found - {"i", "n"} | names(parsed.n.value) - {"i"}


def read_at(at: Mapping[str, Any], parsed: Parsed) -> dict[str, Given[Expression]]:
    """The values of --at, each in terms of the symbols that stay free."""
    symbols = sorted(free_names(parsed))
    given = {name: number("--at", text) for name, text in at.items()}
    for name, (_, text, expression, _) in given.items():
        if name == "n" and name not in symbols:
            raise InputError(f"--at: n is {parsed.n.text} here, not a symbol; add --n n")
        for unknown in {name, *names(expression) - {"n"}} - set(symbols):
            hint = suggestion(unknown, symbols) if symbols else "this one has none"
            raise InputError(f"--at: {quoted(str(unknown))} is not a symbol of the problem; {hint}")
        with blaming("--at"):
            if not names(expression) and compare(value(expression, {}), 0) < 0:
                raise InputError(f"symbols are positive, and {name} is {text}; write -{name} in the problem")
    for _ in range(len(given) + 1):
        values = {name: option.value for name, option in given.items()}
        if not any(names(expression) & values.keys() for expression in values.values()):
            return given
        given = {
            name: option._replace(value=substitute(option.value, values)) for name, option in given.items()
        }
        if any(sum(1 for _ in walk(option.value)) > limits.EXPRESSION_LENGTH for option in given.values()):
            break
    raise InputError("--at: the values refer to one another in a circle; give numbers")


def substituted(parsed: Parsed, at: Mapping[str, Given[Expression]]) -> Parsed:
    """The problem at these values. n keeps its name outside --n, so that n^0.3 still rounds down."""
    values = {name: given.value for name, given in at.items()}
    others = {name: expression for name, expression in values.items() if name != "n"}

    def count(expression: Expression) -> Expression:
        """A count at these values. It rounds down if it is worked out from symbols, as one in n does."""
        changed = substitute(expression, others)
        return (
            Node("floor", (changed,)) if isinstance(expression, Node) and changed != expression else changed
        )

    result = rewritten(parsed, lambda expression: substitute(expression, others), count)
    return replace(result, n=result.n._replace(value=values["n"])) if "n" in values else result


def read_assumptions(
    texts: Sequence[str], original: Parsed, at: Mapping[str, Given[Expression]]
) -> list[tuple[str, AtLeast]]:
    """Each comparison in a chain such as 1/n <= p < 1/2, with the text that it came from."""
    symbols = sorted(free_names(original) | {"n"})
    values = {name: given.value for name, given in at.items()}
    found = []
    with blaming("--assume"):
        bound = {"n": converted(substituted(original, at).n.value, {})}
        for text in (part for whole in texts for part in split_list(whole)):
            parts = re.split(r"(>=|<=|>|<)", text.replace("≥", ">=").replace("≤", "<="))
            if len(parts) < 3 or any("=" in side for side in parts[::2]):
                raise InputError(
                    f"cannot read {quoted(text)}; write an inequality such as 'p >= 1/n', or use --at"
                )
            trees = [parse(side) for side in parts[::2]]
            for unknown in set().union(*map(names, trees)) - set(symbols):
                raise InputError(
                    f"{quoted(unknown)} is not a symbol of the problem; {suggestion(unknown, symbols)}"
                )
            sides = [converted(substitute(tree, values), bound) for tree in trees]
            for sign, (left, right) in zip(parts[1::2], pairwise(sides), strict=True):
                larger, smaller = (left, right) if sign[0] == ">" else (right, left)
                found.append((text, AtLeast(larger, smaller, strict=len(sign) == 1)))
    return found
