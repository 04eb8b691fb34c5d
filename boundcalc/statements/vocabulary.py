"""The names that a statement may use (docs/statements.md), and the reading of its text into trees.

A statement such as `grcl <~ joint + sum(if(J, w^2, 0))/n` has four kinds of name: the learners' exact risks,
numbers of the whole problem such as n, numbers of one coordinate such as μ and w*, and conditions on one
coordinate such as J. The functions here answer what the form of a tree shows, such as whether it varies from
one coordinate to the next, or may be negative.

A user may also define an abbreviation, or *let*, which is a name for an expression. `Vocabulary` parses text
with those. It refuses text that is too large, or has a number where a condition belongs or the reverse.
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
    ONE,
    ZERO,
    Expression,
    Node,
    from_terms,
    minus,
    substitute,
    terms_of,
    walk,
    written,
)
from boundcalc.model.learners import LEARNERS

Relation: TypeAlias = Literal["=", "≤", "≥", "≍", "≲", "≳"]
RELATIONS: dict[str, Relation] = {"=": "=", "<=": "≤", ">=": "≥", "~": "≍", "<~": "≲", ">~": "≳"}
SHARP = ("=", "≤", "≥")
"""The relations with the constant 1."""

PROBLEM_NAMES = ("n", "sigma2", "d", "k", "alpha", "M", "cut")
"""The names with one value at every coordinate. So has gamma outside a sum, where it is the γ of Σ = γI.

M is the number of samples that replay stores, and cut is the least entry of μ that the top-k Σ keeps.
"""
EXPECTATIONS = ("inv1", "inv2", "unseen1", "unseen2", "keep", "fresh")
"""Let N count a task's samples that show the coordinate. `inv` is E[1/N; N > 0] and `unseen` is P(N = 0).

Task 2's fit turns a mean squared error m into keep·m + σ²·fresh.
"""
TWO_TASK_NAMES = (*EXPECTATIONS, "alpha")
CHANCES = {f"p{task + 1}": task for task in range(limits.TASKS)}
"""The name of each task's chance P(x = e_i) to show the coordinate, and the task, counted from 0."""
KEPT_AT = {f"kept{task + 1}": task for task in range(1, limits.TASKS)}
"""The conditions that γ > 0 while a task is learnt, and that task. A bare `kept` is about the last."""
FROZEN_AT = {f"frozen{task + 1}": task for task in range(1, limits.TASKS)}
"""The same for the conditions that the projection learner may not move the coordinate."""
_NUMBERED = CHANCES | KEPT_AT | FROZEN_AT
SETS = ("J", "K")
CONDITION_NAMES = frozenset((*SETS, "kept", "frozen", *KEPT_AT, *FROZEN_AT))
COORDINATE_NAMES = frozenset(("mu", "lambda", "gamma", "w", "i", *EXPECTATIONS, *CHANCES, *CONDITION_NAMES))

LETTERS = {"ridge": "rho", "strength": "c", "decay": "r", "average": "eta"}
"""The name in a formula of each *knob*, which is a setting that the paper's learners lack."""
SHARES = ("decay", "average")
"""The knobs that are at most 1."""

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
"""The names that no abbreviation may take over. Add none: a user's file may already define the new name."""


_Kind: TypeAlias = Literal["number", "condition", "either"]
_WRONG_KIND = {
    "condition": "is a number where a condition is needed; compare it, as in mu > 0",
    "number": "is a condition where a number is needed; write if(CONDITION, 1, 0)",
}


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


def without_shared(left: Expression, right: Expression) -> list[Expression]:
    """Two sides without the summands that they share, and with each subtraction moved across."""
    parts: dict[str, Expression] = {x: Node("+", (f"{x}.bias", f"{x}.variance")) for x in LEARNERS}
    terms = terms_of(substitute(Node("+", (left, Node("neg", (right,)))), parts))
    return [from_terms({term: sign * c for term, c in terms.items() if sign * c > 0}) for sign in (1, -1)]


def may_be_negative(tree: Expression) -> bool:
    """Whether a `spelt_out` tree may have a negative value. It is False only if its form rules that out."""
    match tree:
        case Fraction():
            return tree < 0
        case Node("abs" | "sqrt" | "exp", _):
            return False
        case Node("q", (chance,)):
            return not _is_chance(chance)
        case Node("^", (base, exponent)):
            return may_be_negative(base) and not (isinstance(exponent, Fraction) and exponent % 2 == 0)
        case Node("log", (inside,)):
            return inside not in ("n", "i") and may_be_negative(minus(inside, ONE))
        case Node("max", parts):
            return all(map(may_be_negative, parts))
        case Node("+" | "*" | "inv" | "min" | "sum" | "floor" | "ceil", parts) | Node("if", (_, *parts)):
            return any(map(may_be_negative, parts)) and not is_complement(tree)
    return not isinstance(tree, str) or tree == "w"  # any other operation may be, and of the names only w


def is_complement(tree: Expression) -> bool:
    """Whether it is n − M, or 1 less a chance. These differences are never negative."""
    terms = terms_of(tree)
    return terms == {"n": 1, "M": -1} or any(_is_chance(x) and terms == {ONE: 1, x: -1} for x in terms)


def _is_chance(tree: Expression) -> bool:
    if isinstance(tree, Node):
        return tree.op == "q" and _is_chance(tree.args[0])
    return tree in ("mu", "lambda") or tree in CHANCES


def expanded(tree: Expression, lets: Mapping[str, Expression]) -> Expression:
    """The tree without abbreviations. Each of `lets` may use those before it."""
    done: dict[str, Expression] = {}
    for name, meaning in lets.items():
        done[name] = substitute(meaning, done)
    return substitute(tree, done)


def spelt_out(tree: Expression, tasks: int, equal_samples: bool = True) -> Expression:
    """A tree without abbreviations, with one spelling for each name whose meaning depends on the tasks.

    Two tasks have the chances mu and lambda. With more, the chances are p1, p2 and so on, mu is the sum of
    the earlier ones as in Corollary 11, and lambda is the last. J and K become μ ≥ 1/n and λ ≥ 1/n, unless
    they are the paper's own sets, which an engine has at hand. `frozen` gets the number of the last task, and
    `kept` becomes gamma > 0.
    """
    kept, level = Node("<", (ZERO, "gamma")), Node("inv", ("n",))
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


def require_gamma(used: Collection[str], strength: Any) -> None:
    """Refuse the names that ask about γ if Σ is multiplied by 0, since its sets still claim that γ > 0."""
    if strength == 0 and not {"gamma", "kept", *KEPT_AT}.isdisjoint(used):
        raise InputError(f"it uses γ, which a strength of 0 removes; give {mention('--reg none')} instead")


class Vocabulary:
    """Reads text that may use the given abbreviations, which may use one another in any order."""

    def __init__(self, definitions: Mapping[str, str]) -> None:
        self.definitions = definitions
        self.lets: dict[str, Expression] = {}
        """The abbreviations as trees, each after those that it uses."""
        self._sizes: dict[str, tuple[int, int]] = {}
        known = [*definitions, *PROBLEM_NAMES, *sorted(COORDINATE_NAMES), *risk_names(), *CONSTANTS]
        suggested = [name for name in known if _NUMBERED.get(name, 0) < 2]  # for a misspelt name
        self._scope = Scope(set(known), suggested, _SPELLINGS)
        for name in definitions:
            if not (name.isidentifier() and re.fullmatch(NAME, name)):
                raise InputError(f"{quoted(name)} is not a name; use letters, digits and _")
            if name in _RESERVED:
                raise InputError(f"{name} already has a meaning; choose another name")
        for name in definitions:
            self._define(name, waiting=[])

    def _define(self, name: str, waiting: list[str]) -> None:
        """Parse an abbreviation, after those that it uses. The definitions of `waiting` led to this one."""
        if name in waiting:
            raise InputError(f"{name} is defined through itself ({' → '.join([*waiting, name])})")
        if name not in self.definitions or name in self.lets:
            return
        if len(waiting) > limits.NESTING:
            raise InputError(f"the abbreviations are nested more than {limits.NESTING} deep; simplify them")
        parser = Parser(self.definitions[name], self._scope)
        tree = parser.whole(parser.disjunction)
        for part in walk(tree):
            if isinstance(part, str):
                self._define(part, [*waiting, name])
        tree = self._checked(tree, "either", parser.text)
        self.lets[name], self._sizes[name] = tree, self._size(tree)

    def relation(self, text: str) -> tuple[Expression, Relation, Expression]:
        """The left side, the relation and the right side of a text such as `grcl <~ joint`."""
        parser = Parser(text, self._scope)
        left = parser.sum()
        if not (sign := parser.take(*RELATIONS)):
            if parser.peek() not in ("", "<", ">"):
                raise parser.unexpected()
            raise parser.problem(f"a relation is needed, one of {' '.join(RELATIONS)}")
        right = parser.whole(parser.sum)
        left, right = (self._checked(side, "number", parser.text) for side in (left, right))
        return left, RELATIONS[sign], right

    def value(self, text: str) -> Expression:
        parser = Parser(text, self._scope)
        return self._checked(parser.whole(parser.sum), "number", parser.text)

    def condition(self, text: str) -> Expression:
        parser = Parser(text, self._scope)
        return self._checked(parser.whole(parser.disjunction), "condition", parser.text)

    def _size(self, tree: Expression) -> tuple[int, int]:
        """The number of parts and the depth, once the abbreviations are written out."""
        if not isinstance(tree, Node):
            return self._sizes.get(tree, (1, 1)) if isinstance(tree, str) else (1, 1)
        sizes, depths = zip(*map(self._size, tree.args), strict=True)
        return 1 + sum(sizes), 1 + max(depths)

    def _checked(self, tree: Expression, kind: _Kind, text: str) -> Expression:
        """The tree that `text` was read as, if it is small enough and each of its parts is allowed."""
        tree = _by_definitions(tree)
        size, depth = self._size(tree)
        if size > limits.EXPRESSION_LENGTH or depth > limits.NESTING:
            raise InputError(
                f"{quoted(text)} has over {limits.EXPRESSION_LENGTH} parts, or is nested more than "
                f"{limits.NESTING} deep, once it is written out; simplify it"
            )
        self._require_kind(tree, kind, text)
        for node in walk(tree):
            if isinstance(node, Node) and _is_for_constants(node.op) and varies(expanded(node, self.lets)):
                raise InputError(
                    f"cannot read {quoted(text)}: in a statement, {node.op} needs a value that is the "
                    "same at every coordinate, as sums are cut only where a condition changes; "
                    "write the cases with if(CONDITION, A, B)"
                )
        return tree

    def _require_kind(self, tree: Expression, kind: _Kind, text: str) -> None:
        """Conditions belong under `and`, `or` and `not`, and first in an `if`. All else takes numbers."""
        meaning = tree
        while isinstance(meaning, str) and meaning in self.lets:
            meaning = self.lets[meaning]
        if kind != "either" and (kind == "condition") != is_condition(meaning):
            raise InputError(f"cannot read {quoted(text)}: {quoted(written(tree))} {_WRONG_KIND[kind]}")
        if isinstance(tree, Node):
            for position, argument in enumerate(tree.args):
                takes_condition = tree.op in CONNECTIVES or (tree.op == "if" and position == 0)
                self._require_kind(argument, "condition" if takes_condition else "number", text)


def _is_for_constants(op: str) -> bool:
    """Whether a function may not be applied to what varies with the coordinate, as floor, which jumps."""
    return op in FUNCTIONS and (FUNCTIONS[op].is_rough or FUNCTIONS[op].of_constants)


def _by_definitions(tree: Expression) -> Expression:
    """The tree with functions such as log2 replaced by their definitions, so that provers need not know them.

    No prover reads floor and its like, so inside those nothing changes, and floor(log2(8)) stays exact.
    """
    if not isinstance(tree, Node) or _is_for_constants(tree.op):
        return tree
    arguments = tuple(map(_by_definitions, tree.args))
    if tree.op in FUNCTIONS and FUNCTIONS[tree.op].definition:
        return substitute(_by_definitions(definition_of(tree.op)), {"x": arguments[0]})
    return Node(tree.op, arguments)
