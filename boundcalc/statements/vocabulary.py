"""The names that a statement may use, as docs/statements.md describes them, and a user's abbreviations.

An abbreviation, or *let*, is a name for an expression. A tree is *expanded* once those are written out, and
*spelt out* once each name that depends on the number of tasks has a single spelling. `Vocabulary` parses
text, and refuses it if it is too large, or has a number where a condition belongs or the reverse.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from fractions import Fraction
from typing import Any, Literal, TypeAlias

from boundcalc import limits
from boundcalc.errors import InputError, mention, quoted
from boundcalc.language.functions import FUNCTIONS, STATEMENT_FUNCTIONS
from boundcalc.language.parser import NAME, Parser, Scope, definition_of
from boundcalc.language.tree import (
    COMPARISONS,
    CONNECTIVES,
    CONSTANTS,
    Expression,
    Node,
    substitute,
    walk,
    written,
)
from boundcalc.model.learners import LEARNERS

Relation: TypeAlias = Literal["=", "≤", "≥", "≍", "≲", "≳"]
RELATIONS: dict[str, Relation] = {"=": "=", "<=": "≤", ">=": "≥", "~": "≍", "<~": "≲", ">~": "≳"}
SHARP = ("=", "≤", "≥")
"""The relations with the constant 1."""

PROBLEM_NAMES = ("n", "sigma2", "d", "k", "alpha", "M", "cut")
"""The names with one value at every coordinate. So has gamma outside a sum, where it is the γ of Σ = γI."""
EXPECTATIONS = ("inv1", "inv2", "unseen1", "unseen2", "keep", "fresh")
"""E[1/N; N > 0] and P(N = 0) for task 1 and task 2, and `keep` and `fresh` of `Step` (onehot/step.py)."""
TWO_TASK_NAMES = (*EXPECTATIONS, "alpha")
CHANCES = {f"p{task + 1}": task for task in range(limits.TASKS)}
"""The name of each task's chance, and the task, counted from 0."""
KEPT_AT = {f"kept{task + 1}": task for task in range(1, limits.TASKS)}
"""The conditions that γ > 0 while a task is learnt, and that task. A bare `kept` is about the last."""
FROZEN_AT = {f"frozen{task + 1}": task for task in range(1, limits.TASKS)}
"""The same for the conditions that projection freezes the coordinate."""
_NUMBERED = CHANCES | KEPT_AT | FROZEN_AT
SETS = ("J", "K")
CONDITION_NAMES = frozenset((*SETS, "kept", "frozen", *KEPT_AT, *FROZEN_AT))
COORDINATE_NAMES = frozenset(("mu", "lambda", "gamma", "w", "i", *EXPECTATIONS, *CHANCES, *CONDITION_NAMES))

_SPELLINGS = {
    **{"μ": "mu", "λ": "lambda", "γ": "gamma", "α": "alpha"},
    **{f"\\{name}": name for name in ("mu", "lambda", "gamma", "alpha")},
    **dict.fromkeys(("σ²", r"\sigma^2", r"\sigma^{2}"), "sigma2"),
    "×": "*",  # in an option it repeats an entry of a list
}
_RESERVED = {
    *("n", "sigma2", "d", "k", "mu", "lambda", "gamma", "w", "i", *SETS),
    *("joint", "ocl", "grcl", "projection", "replay"),
    *("abs", "sqrt", "exp", "log", "ln", "log2", "log10", "min", "max"),
    *(*CONSTANTS, *STATEMENT_FUNCTIONS, *CONNECTIVES, *_SPELLINGS),
}
"""The names that no abbreviation may take over. The list is closed, so a new name breaks no user's file."""


def risk_names() -> list[str]:
    """joint, joint.bias, joint.variance, and the same for every other learner."""
    return [learner + part for learner in LEARNERS for part in ("", ".bias", ".variance")]


def is_condition(tree: Expression) -> bool:
    """Whether a tree without abbreviations is a condition, and not a number."""
    return tree.op in (*COMPARISONS, *CONNECTIVES) if isinstance(tree, Node) else tree in CONDITION_NAMES


def outside_sums(tree: Expression) -> Iterator[Expression]:
    """Every part of the tree, with each sum as one part."""
    yield tree
    if isinstance(tree, Node) and tree.op != "sum":
        for argument in tree.args:
            yield from outside_sums(argument)


def varies(tree: Expression) -> bool:
    """Whether a tree without abbreviations may differ from one coordinate to the next."""
    return any(isinstance(part, str) and part in COORDINATE_NAMES for part in outside_sums(tree))


def is_total(tree: Expression) -> bool:
    """Whether it is a sum or an exact risk."""
    return tree.op == "sum" if isinstance(tree, Node) else tree in risk_names()


def expanded(tree: Expression, lets: Mapping[str, Expression]) -> Expression:
    """The tree without abbreviations. Each of `lets` may use those before it."""
    done: dict[str, Expression] = {}
    for name, meaning in lets.items():
        done[name] = substitute(meaning, done)
    return substitute(tree, done)


def spelt_out(tree: Expression, tasks: int, equal_samples: bool = True) -> Expression:
    """A tree without abbreviations, with one spelling for each name whose meaning depends on the tasks.

    Two tasks have the chances mu and lambda, and more have p1, p2 and so on. J and K stay only where they
    are the heads of two tasks. `frozen` gets the number of the last task, and `kept` becomes gamma > 0.
    """
    kept, level = Node("<", (Fraction(0), "gamma")), Node("inv", ("n",))
    meanings: dict[str, Expression] = {"kept": kept, f"kept{tasks}": kept, "frozen": f"frozen{tasks}"}
    if tasks == 2:
        meanings |= {"p1": "mu", "p2": "lambda"}
    else:
        *earlier, last = list(CHANCES)[:tasks]
        meanings |= {"mu": Node("+", tuple(earlier)), "lambda": last}
        meanings["J"] = Node("<=", (level, meanings["mu"]))
    if tasks > 2 or not equal_samples:
        meanings["K"] = Node("<=", (level, meanings.get("lambda", "lambda")))
    return substitute(tree, meanings)


def require_tasks(used: Collection[str], tasks: int) -> None:
    """Raise InputError if one of the names has no meaning with this many tasks."""
    for name in sorted(used):
        if _NUMBERED.get(name, 0) >= tasks:
            raise InputError(
                f"{name} is about task {_NUMBERED[name] + 1}, and there are {tasks} tasks; "
                f"give more, with {mention('--tasks')} for a statement or {mention('--task')} for a problem"
            )
        if name in TWO_TASK_NAMES and tasks > 2:
            raise InputError(
                f"{name} has a meaning for two tasks only, and there are {tasks}; "
                "write it in p1, p2 and so on, or leave it out"
            )


class Vocabulary:
    """Reads text that may use the given abbreviations, which may use one another in any order."""

    def __init__(self, definitions: Mapping[str, str]) -> None:
        self.definitions = definitions
        self.lets: dict[str, Expression] = {}
        """The abbreviations as trees, each after those that it uses."""
        self._open: list[str] = []
        self._sizes: dict[str, tuple[int, int]] = {}
        known = [*definitions, *PROBLEM_NAMES, *sorted(COORDINATE_NAMES), *risk_names(), *CONSTANTS]
        self._scope = Scope(set(known), [name for name in known if _NUMBERED.get(name, 0) < 2], _SPELLINGS)
        for name in definitions:
            if not (name.isidentifier() and re.fullmatch(NAME, name)):
                raise InputError(f"{quoted(name)} is not a name; use letters, digits and _")
            if name in _RESERVED:
                raise InputError(f"{name} already has a meaning; choose another name")
        for name in definitions:
            self._define(name)

    def _define(self, name: str) -> None:
        if name in self._open:
            raise InputError(f"{name} is defined through itself ({' → '.join([*self._open, name])})")
        if name not in self.definitions or name in self.lets:
            return
        if len(self._open) > limits.NESTING:
            raise InputError(f"the abbreviations are nested more than {limits.NESTING} deep; simplify them")
        self._open.append(name)
        parser = Parser(self.definitions[name], self._scope)
        tree = parser.whole(parser.disjunction)
        for part in walk(tree):
            if isinstance(part, str):
                self._define(part)
        tree = self._accepted(tree, None, parser)
        self.lets[name], self._sizes[name] = tree, self._size(tree)
        self._open.pop()

    def relation(self, text: str) -> tuple[Expression, Relation, Expression]:
        parser = Parser(text, self._scope)
        left = parser.sum()
        if not (sign := parser.take(*RELATIONS)):
            if parser.peek() not in ("", "<", ">"):
                raise parser.unexpected()
            raise parser.problem(f"a relation is needed, one of {' '.join(RELATIONS)}")
        right = parser.whole(parser.sum)
        return self._accepted(left, False, parser), RELATIONS[sign], self._accepted(right, False, parser)

    def value(self, text: str) -> Expression:
        parser = Parser(text, self._scope)
        return self._accepted(parser.whole(parser.sum), False, parser)

    def condition(self, text: str) -> Expression:
        parser = Parser(text, self._scope)
        return self._accepted(parser.whole(parser.disjunction), True, parser)

    def _size(self, tree: Expression) -> tuple[int, int]:
        """The number of parts and the depth, once the abbreviations are written out."""
        if not isinstance(tree, Node):
            return self._sizes.get(tree, (1, 1)) if isinstance(tree, str) else (1, 1)
        sizes, depths = zip(*map(self._size, tree.args), strict=True)
        return 1 + sum(sizes), 1 + max(depths)

    def _accepted(self, tree: Expression, condition: bool | None, parser: Parser) -> Expression:
        """The tree, if it is small enough and has conditions and numbers each in their places."""
        tree = _by_definitions(tree)
        size, depth = self._size(tree)
        if size > limits.EXPRESSION_LENGTH or depth > limits.NESTING:
            raise InputError(
                f"{quoted(parser.text)} has over {limits.EXPRESSION_LENGTH} parts, or is nested more than "
                f"{limits.NESTING} deep, once it is written out; simplify it"
            )
        wanted = [(tree, condition)]
        for node in walk(tree):
            if isinstance(node, Node):
                for place, argument in enumerate(node.args):
                    wanted.append((argument, node.op in CONNECTIVES or (node.op, place) == ("if", 0)))
        for part, needed in wanted:
            meaning = part
            while isinstance(meaning, str) and meaning in self.lets:
                meaning = self.lets[meaning]
            if needed is not None and needed != is_condition(meaning):
                cause = (
                    "is a number where a condition is needed; compare it, as in mu > 0"
                    if needed
                    else "is a condition where a number is needed; write if(CONDITION, 1, 0)"
                )
                raise InputError(f"cannot read {quoted(parser.text)}: {quoted(written(part))} {cause}")
        for node in walk(tree):
            if isinstance(node, Node) and _is_for_constants(node.op) and varies(expanded(node, self.lets)):
                raise InputError(
                    f"cannot read {quoted(parser.text)}: in a statement, {node.op} needs a value that is the "
                    "same at every coordinate, as sums are cut only where a condition changes; "
                    "write the cases with if(CONDITION, A, B)"
                )
        return tree


def _is_for_constants(op: str) -> bool:
    return op in FUNCTIONS and (FUNCTIONS[op].is_rough or FUNCTIONS[op].of_constants)


def _by_definitions(tree: Expression) -> Expression:
    """The tree with the definitions of its functions put in, so that the provers meet fewer operations.

    They do not read floor and its like, so inside those nothing changes, and floor(log2(8)) stays exact.
    """
    if not isinstance(tree, Node) or _is_for_constants(tree.op):
        return tree
    arguments = tuple(map(_by_definitions, tree.args))
    if tree.op in FUNCTIONS and FUNCTIONS[tree.op].definition:
        return substitute(_by_definitions(definition_of(tree.op)), {"x": arguments[0]})
    return Node(tree.op, arguments)


LETTERS = {"ridge": "rho", "strength": "c", "decay": "r", "average": "eta"}
"""The name that stands for each knob in a formula."""
SHARES = ("decay", "average")
"""The knobs that are at most 1."""


def require_gamma(used: Collection[str], strength: Any) -> None:
    """Refuse the names that ask about γ if the strength is 0, since the sets of Σ stay as they are."""
    if strength == 0 and not {"gamma", "kept", *KEPT_AT}.isdisjoint(used):
        raise InputError(f"it uses γ, which a strength of 0 removes; give {mention('--reg none')} instead")
