"""What a random search would miss in a statement: narrow cases, and growth under a large constant."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeGuard

import numpy as np

from boundcalc.checking.batches import SPECTRA, Batch
from boundcalc.checking.logarithms import LogNumber
from boundcalc.problem.syntax import Expression, Node, names, walk
from boundcalc.theory.statements.compiling import ONE, ZERO
from boundcalc.theory.statements.language import COMPARISONS
from boundcalc.theory.statements.statement import Statement

_MODERATE = math.log(3.001)  # a factor up to this hides nothing
_EXTREME = 3.001  # |log₁₀| of a number that can move a border to where exponents lose their digits


def cases_of(tree: Expression, path: tuple[Expression, ...] = ()) -> Iterator[Expression]:
    """For each branch of each `if`, the condition under which it is taken."""
    if not isinstance(tree, Node):
        return
    if tree.op == "if":
        condition = tree.args[0]
        yield from cases_of(condition, path)
        for branch, holds in zip(tree.args[1:], (condition, Node("not", (condition,))), strict=True):
            yield Node("and", (*path, holds)) if path else holds
            yield from cases_of(branch, (*path, holds))
    else:
        for argument in tree.args:
            yield from cases_of(argument, () if tree.op == "sum" else path)


def borders_of(tree: Expression) -> Iterator[Expression]:
    """The conditions at which the tree jumps, has a kink or passes through 0. Spikes and poles lie there."""
    for node in walk(tree):
        if not isinstance(node, Node) or _log_of_number(node) is not None:
            continue
        if node.op in (*COMPARISONS, "min", "max"):
            yield Node("=", node.args)
        elif node.op == "log":
            yield Node("=", (node.args[0], ONE))
        elif node.op == "or":
            yield from node.args
        elif node.op == "+" and (taken := [part.args[0] for part in node.args if _is_negation(part)]):
            added = [part for part in node.args if not _is_negation(part)]
            yield Node("=", (Node("+", (ZERO, *added)), Node("+", tuple(taken))))


def landmarks_of(tree: Expression) -> Iterator[float]:
    """The base-10 logarithm of each positive number in the tree, other than exponents."""
    if (log := _log_of_number(tree)) is not None:
        yield log / math.log(10)
    elif isinstance(tree, Node):
        for argument in tree.args[:1] if tree.op == "^" else tree.args:
            yield from landmarks_of(argument)


def exponents_may_hide(trees: Sequence[Expression], borders: Sequence[Expression]) -> bool:
    """Whether the ratio may do something new where the exponents of q and exp are too large for doubles.

    As a rule it is seen at smaller ones. But an extreme number can put it beyond them, and so can a
    condition that keeps unlike exponents close: exp(−nμ)/q(μ) is about exp(nμ²/2), which μ ≤ n^−0.499 hides.
    """
    nodes = [part for tree in trees for part in walk(tree) if isinstance(part, Node) and names(part)]
    unlike = [x for x in nodes if x.op == "exp" or (x.op == "q" and x.args[0] not in SPECTRA)]
    unlike += [x for x in nodes if x.op == "^" and names(x.args[1]) - {"alpha"}]
    if any(abs(log) > _EXTREME for tree in (*borders, *unlike) for log in landmarks_of(tree)):
        return True
    return bool(unlike) and any(x.op in COMPARISONS and names(x) & {*SPECTRA} for x in nodes)


def without_constants(statement: Statement) -> Statement | None:
    """The statement with 1 for its large and small constants, or None if it has none.

    Its ratio is bounded if and only if the statement's is. But in 10⁶ + log n no search would see the growth,
    and in min(n, 10⁹⁹⁹⁹) none would see it end.
    """
    case = statement.cases[0]
    sides = [statement.expanded(side) for side in (case.left, case.right)]
    left, right = map(_with_ones, sides)
    if [left, right] == sides:
        return None
    return replace(statement, trees=(case._replace(left=left, right=right),))


def _with_ones(tree: Expression) -> Expression:
    """The tree with 1 for its large and small numbers, except where that could change its order of size."""
    if (log := _log_of_number(tree)) is not None:
        return ONE if abs(log) > _MODERATE else tree
    match tree:
        case Node("^", (base, exponent)) if not names(exponent):
            return Node("^", (_with_ones(base), exponent))
        case Node("if", (condition, *branches)):
            return Node("if", (condition, *map(_with_ones, branches)))
        case Node("+" | "*" | "inv" | "sqrt" | "abs" | "min" | "max" | "sum", arguments):
            return (
                tree if any(map(_is_negation, arguments)) else Node(tree.op, (*map(_with_ones, arguments),))
            )
    return tree


def _is_negation(tree: Expression) -> TypeGuard[Node]:
    return isinstance(tree, Node) and tree.op == "neg"


def _log_of_number(tree: Expression) -> float | None:
    """The natural logarithm of a tree that is one positive number, such as 10^6/3; otherwise None."""
    numeric = ("+", "*", "^", "neg", "inv", "sqrt", "exp", "log")
    if names(tree) or any(isinstance(part, Node) and part.op not in numeric for part in walk(tree)):
        return None
    with np.errstate(all="ignore"):
        value = Batch({}, LogNumber.of(1))(tree)
    return float(value.log) if value.sign > 0 and np.isfinite(value.log) else None
