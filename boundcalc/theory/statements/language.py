"""The language of statements, as docs/statements.md describes it: text in, trees out.

Beyond the operations of `problem.syntax`, a tree may hold `sum`, `q` and `if`, and the conditions
"<", "<=", "=", `and`, `or` and `not`. The parser writes a > b as b < a, and log2 through log.
"""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from fractions import Fraction
from typing import Literal, TypeAlias

from boundcalc import limits
from boundcalc.errors import InputError, mention, quoted, suggestion
from boundcalc.problem.syntax import CONSTANTS, NUMBER, Expression, Node, Parser, substitute, walk, written
from boundcalc.theory.learners import LEARNERS

Relation: TypeAlias = Literal["=", "≤", "≥", "≍", "≲", "≳"]
RELATIONS: dict[str, Relation] = {"=": "=", "<=": "≤", ">=": "≥", "~": "≍", "<~": "≲", ">~": "≳"}
SHARP = ("=", "≤", "≥")
"""The relations with the constant 1."""

PROBLEM_NAMES = ("n", "sigma2", "d", "k", "alpha", "M", "cut")
"""The names with one value at every coordinate. So has gamma outside a sum, where it is the γ of Σ = γI."""
EXPECTATIONS = ("inv1", "inv2", "unseen1", "unseen2", "keep", "fresh")
"""E[1/N; N > 0] and P(N = 0) for task 1 and task 2, and `keep` and `fresh` of `Step` (coordinate.py)."""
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
COMPARISONS = ("<", "<=", "=")
CONNECTIVES = ("and", "or", "not")

_ARGUMENTS = {
    **dict.fromkeys(("sum", "q", "abs", "sqrt", "exp", "log", "ln", "log2", "log10"), 1),
    **{"min": 2, "max": 2, "if": 3},
}
_REDEFINABLE = {*TWO_TASK_NAMES, "M", "cut", *CHANCES, *CONDITION_NAMES} - {*SETS}
"""The names that an abbreviation may take over."""
_SYNONYMS: dict[str, str] = {
    **{str(sign): text for text, sign in RELATIONS.items()},
    **{"==": "=", "≠": "!=", "×": "*", "μ": "mu", "λ": "lambda", "γ": "gamma", "α": "alpha", "σ²": "sigma2"},
}
_LATEX = {
    **{r"\lesssim": "<~", r"\gtrsim": ">~", r"\asymp": "~", r"\sim": "~", r"\ne": "!=", r"\neq": "!="},
    **{r"\le": "<=", r"\leq": "<=", r"\ge": ">=", r"\geq": ">=", r"\cdot": "*", r"\times": "*"},
    **{r"\sigma^2": "sigma2", r"\sigma^{2}": "sigma2", "{": "(", "}": ")", r"\{": "(", r"\}": ")"},
    **{f"\\{name}": name for name in ("mu", "lambda", "gamma", "alpha", "pi")},
    **{f"\\{name}": name for name in ("sqrt", "exp", "log", "ln", "min", "max")},
}
_PARTS = {
    **{"²": ["^", "2"], "³": ["^", "3"]},
    **{mark: [] for mark in (r"\left", r"\right", r"\,", r"\;", r"\!")},
    **{given: [plain] for given, plain in (_SYNONYMS | _LATEX).items()},
}
"""The plain tokens that a sign or a LaTeX command stands for."""
_COMMAND = r"\\sigma\^(?:2(?![\d.])|\{2\})|\\[A-Za-z]+|\\[{},;!]"
_TOKEN = re.compile(rf"{NUMBER}|{_COMMAND}|σ²|[^\W\d²³][^\W²³]*(?:\.[A-Za-z]\w*)?|\*\*|[<>]~|[<>=!]=|\S")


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
        built_in = [*PROBLEM_NAMES, *sorted(COORDINATE_NAMES), *risk_names(), *CONSTANTS]
        self.names = [*definitions, *built_in]
        for name in definitions:
            if not (name.isidentifier() and _TOKEN.fullmatch(name)):
                raise InputError(f"{quoted(name)} is not a name; use letters, digits and _")
            if name in (*built_in, *_ARGUMENTS, *CONNECTIVES, *_SYNONYMS) and name not in _REDEFINABLE:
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
        parser = _StatementParser(self.definitions[name], self.names)
        tree = parser.whole(parser.disjunction)
        for part in walk(tree):
            if isinstance(part, str):
                self._define(part)
        self._require(tree, None, parser)
        self.lets[name], self._sizes[name] = tree, self._size(tree)
        self._open.pop()

    def relation(self, text: str) -> tuple[Expression, Relation, Expression]:
        parser = _StatementParser(text, self.names)
        left = parser.sum()
        if not (sign := parser.take(*RELATIONS)):
            if parser.peek() not in ("", "<", ">"):
                raise parser.unexpected()
            raise parser.problem(f"a relation is needed, one of {' '.join(RELATIONS)}")
        right = parser.whole(parser.sum)
        return self._require(left, False, parser), RELATIONS[sign], self._require(right, False, parser)

    def value(self, text: str) -> Expression:
        parser = _StatementParser(text, self.names)
        return self._require(parser.whole(parser.sum), False, parser)

    def condition(self, text: str) -> Expression:
        parser = _StatementParser(text, self.names)
        return self._require(parser.whole(parser.disjunction), True, parser)

    def _size(self, tree: Expression) -> tuple[int, int]:
        """The number of parts and the depth, once the abbreviations are written out."""
        if not isinstance(tree, Node):
            return self._sizes.get(tree, (1, 1)) if isinstance(tree, str) else (1, 1)
        sizes, depths = zip(*map(self._size, tree.args), strict=True)
        return 1 + sum(sizes), 1 + max(depths)

    def _require(self, tree: Expression, condition: bool | None, parser: Parser) -> Expression:
        """The tree, if it is small enough and has conditions and numbers each in their places."""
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
        return tree


class _StatementParser(Parser):
    def __init__(self, text: str, names: Collection[str]) -> None:
        self.names = names
        self.places: list[int] = []
        """Where each token begins in the text."""
        super().__init__(text)

    def split(self, text: str) -> list[str]:
        tokens: list[str] = []
        for match in _TOKEN.finditer(text):
            parts = _PARTS.get(match[0], [match[0]])
            tokens += parts
            self.places += [match.start()] * len(parts)
        return tokens

    def problem(self, cause: str) -> InputError:
        if not self.tokens:
            return InputError(f"cannot read {quoted(self.text)} at its end: {cause}")
        place = self.places[-len(self.tokens)]
        near = quoted(self.text[place : place + 16])
        return InputError(f"cannot read {quoted(self.text)} at character {place + 1}, {near}: {cause}")

    def unexpected(self) -> InputError:
        if self.peek() in (*RELATIONS, "<", ">"):
            return self.problem(f"unexpected {self.peek()}; a statement has one relation, between two sides")
        if self.peek() == r"\sum":  # LaTeX does not say where the term of a sum ends
            return self.problem("write sum(TERM), with the whole term in the brackets, as in sum(mu*w^2)")
        if self.peek().startswith(("\\", "_", "$")):
            return self.problem("write plain names with no index, as in joint.bias, mu, w or sigma2")
        return super().unexpected()

    def whole(self, rule: Callable[[], Expression]) -> Expression:
        tree = rule()
        if self.tokens:
            raise self.unexpected()
        return tree

    def at_factor(self) -> bool:
        return self.peek() == r"\frac" or (super().at_factor() and self.peek() not in CONNECTIVES)

    def _joined(self, op: str, rule: Callable[[], Expression]) -> Expression:
        parts = [rule()]
        while self.take(op):
            parts.append(rule())
        return parts[0] if len(parts) == 1 else Node(op, tuple(parts))

    def disjunction(self) -> Expression:
        return self._joined("or", lambda: self._joined("and", self.negation))

    def negation(self) -> Expression:
        negated = False
        while self.take("not"):
            negated = not negated
        return Node("not", (self.comparison(),)) if negated else self.comparison()

    def comparison(self) -> Expression:
        """a < b < c is a < b and b < c."""
        left, links = self.sum(), []
        while sign := self.take(*COMPARISONS, ">", ">=", "!="):
            right = self.sum()
            link = Node(sign.replace(">", "<").lstrip("!"), (right, left) if ">" in sign else (left, right))
            links.append(Node("not", (link,)) if sign == "!=" else link)
            left = right
        if self.peek() in ("~", "<~", ">~"):
            raise self.problem("a condition compares with <, <=, =, >= or >; write its constant out")
        return left if not links else links[0] if len(links) == 1 else Node("and", tuple(links))

    def atom(self) -> Expression:
        token = self.peek()
        if self.take("("):
            return self.closed(self.disjunction())
        if self.take(r"\frac"):
            return Node("*", (self.braced(), Node("inv", (self.braced(),))))
        if token in _ARGUMENTS:
            return self.call(self.tokens.pop())
        if not token.replace(".", "_", 1).isidentifier() or token.startswith("."):
            return super().atom()
        called = self.tokens[-2:-1] == ["("]
        if token not in self.names:
            known = _ARGUMENTS if called else [name for name in self.names if _NUMBERED.get(name, 0) < 2]
            raise self.problem(
                f"unknown {'function' if called else 'name'} {quoted(token)}; {_near(token, known)}"
            )
        if called and token not in ("i", "n"):
            raise self.problem(f"{token} is not a function; write * after it")
        return self.tokens.pop()

    def braced(self) -> Expression:
        if not self.take("("):
            raise self.problem(r"write \frac{A}{B}, or (A)/(B)")
        return self.closed(self.sum())

    def call(self, name: str) -> Expression:
        if not self.take("("):
            raise self.problem(f"{name} needs brackets, as in {name}(mu)")
        arguments = [self.disjunction()]
        while self.take(","):
            arguments.append(self.disjunction())
        while name in ("min", "max") and len(arguments) > 2 and len(arguments) <= limits.NESTING:
            arguments[-2:] = [Node(name, tuple(arguments[-2:]))]
        if len(arguments) != _ARGUMENTS[name] and self.peek() == ")":
            raise self.problem(f"{name} takes {_ARGUMENTS[name]} argument(s), not {len(arguments)}")
        node = Node("log" if name in ("ln", "log2", "log10") else name, tuple(arguments))
        if name in ("log2", "log10"):
            node = Node("*", (node, Node("inv", (Node("log", (Fraction(name[3:]),)),))))
        return self.closed(node)


def _near(name: str, known: Collection[str]) -> str:
    other_case = [candidate for candidate in known if candidate.lower() == name.lower()]
    return f"did you mean {other_case[0]}?" if other_case else suggestion(name, known)
