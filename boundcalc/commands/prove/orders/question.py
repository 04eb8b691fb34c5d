"""One side of a statement, rewritten in the few names and operations that the method of orders knows.

A `Question` asks whether small ≲ large on every one-hot problem that meets some hypotheses. The method
turns that into linear conditions on the logarithms of its parts (facts.py). For this, each name that a user
may write is first put in *plain* ones. For example, `sum(if(J, q(mu), 0))` becomes
sum(if(1/n ≤ p1, (1 − p1)^n, 0)). The plain names are these:

- Of the problem: n, sigma2, replay's memory M, the exponent alpha of a power law, the γ of Σ = γI, and `cut`,
  which is the least entry that the top-k Σ keeps.
- Of a coordinate: its chances p1, p2, … to be shown in each task, its entries w and gamma of w* and Σ, its
  position i, and conditions such as "top 2", which says that it is among the top k while task 2 is learnt.
- An exact risk such as grcl.bias, or an expectation such as inv1 = E[1/N₁; N₁ > 0]. It keeps its name, and
  has a *tight form*: an elementary expression of the same order.

The *knobs* are the settings that the paper's learners lack, such as the strength c that multiplies Σ, and the
decay r by which earlier tasks fade from it. Each is written out as its expression in n.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property, lru_cache
from typing import Literal, TypeAlias

from boundcalc.errors import BoundcalcError
from boundcalc.language.parser import parse
from boundcalc.language.tree import (
    ONE,
    ZERO,
    Expression,
    Node,
    at_most,
    minus,
    names,
    over,
    plus,
    raised,
    times,
    walk,
    where,
)
from boundcalc.language.values import value
from boundcalc.model.learners import LEARNERS
from boundcalc.model.resolution import Knobs
from boundcalc.numerics.reals import Real
from boundcalc.statements.statement import POWER_LAW, SMALL_MEMORY, Sigma, Statement, range_conditions
from boundcalc.statements.tight import tight_form
from boundcalc.statements.vocabulary import may_be_negative

Side: TypeAlias = Literal["lower", "upper"]
"""The upper side of a statement is left ≲ right, and the lower side is right ≲ left."""

SCALAR_GAMMA = "gamma of l2"
RANKED_SETS = ("top", "projected")
"""The k coordinates that the top-k Σ ranks highest, and those that the projection learner freezes."""
DIMENSION = Node("sum", (ONE,))

_EXPECTATIONS = ("inv1", "inv2", "keep", "fresh")
_OF_A_COORDINATE = re.compile(rf"p\d+|w|i|gamma|({'|'.join(RANKED_SETS)}) \d+|{'|'.join(_EXPECTATIONS)}")
_CONSTANT_OPERATIONS = ("+", "*", "neg", "inv", "^", "exp", "log", "sqrt", "abs", "min", "max", "ceil")
_OPERATIONS = ("sum", "if", "min", "max", "abs", "exp", "log", "<", "<=", "=", "and", "or", "not")
"""The operations that keep their form."""


class OutsideOrders(Exception):
    """The statement uses something that has no order here. The message says what."""


@dataclass(frozen=True)
class Question:
    """Is `small` at most a constant times `large`, on every problem that meets the hypotheses?"""

    tasks: int
    sigma: Sigma
    knobs: Knobs
    """As trees in n, in the language of statements. The hypotheses keep each in its range."""
    small: Expression = ZERO
    large: Expression = ZERO
    hypotheses: tuple[Expression, ...] = ()
    pointwise: bool = False
    """Whether it is about one coordinate, as a lemma is. Otherwise every coordinate meets the hypotheses."""
    power_law: bool = False
    """Whether task 1's spectrum is a power law with the exponent alpha > 1."""

    @classmethod
    def of(cls, case: Statement, side: Side) -> "Question":
        """The question that one side of a statement of one case asks."""
        if case.lacks_share:
            raise OutsideOrders("it does not say with which share the weights are averaged")
        power_law = POWER_LAW in case.hypotheses
        question = cls(case.tasks, case.sigma, case.turned, pointwise=case.pointwise, power_law=power_law)
        assumed = [*map(case.expanded, case.assumptions), *range_conditions(case.turned)]
        if case.uses_k:
            assumed.append(at_most(ONE, "k"))
        if SMALL_MEMORY in case.hypotheses:  # Example 8's k ≤ n^(1/α)
            assumed.append(at_most(parse("k^alpha"), "n"))
        left, right = (question.plain(case.expanded(tree)) for tree in (case.left, case.right))
        small, large = (left, right) if side == "upper" else (right, left)
        return replace(question, small=small, large=large, hypotheses=tuple(map(question.plain, assumed)))

    @property
    def chances(self) -> list[str]:
        return [f"p{task}" for task in range(1, self.tasks + 1)]

    def earlier(self, task: int) -> Expression:
        """The sum of the chances of the tasks before `task`. Tasks count from 1 here, as users do."""
        return plus(*self.chances[: task - 1])

    def ranked_by(self, kind: str, task: int) -> Expression:
        """What a ranked set goes by while `task` is learnt. Σ follows the decay, and projection does not."""
        return self._importance(task) if kind == "top" else self.earlier(task)

    def _importance(self, task: int) -> Expression:
        """The sum of the chances before `task`, each times the decay once for every task since."""
        if self.knobs.decay is None or task == 2:
            return self.earlier(task)
        return plus(times(self.plain(self.knobs.decay), self._importance(task - 1)), self.chances[task - 2])

    def tight(self, name: Expression) -> Expression | None:
        """An expression of the same order, if this is the name of an exact risk or of an expectation."""
        if isinstance(name, str) and (name in _EXPECTATIONS or name.partition(".")[0] in LEARNERS):
            return _plain_tight_form(name, self.tasks, self.sigma, self.knobs)
        return None

    @cached_property
    def parts(self) -> set[Expression]:
        """Every part of the sides, of the hypotheses, and of the tight forms that they name."""
        found = {part for tree in (self.small, self.large, *self.hypotheses) for part in walk(tree)}
        return found.union(*(walk(form) for form in map(self.tight, found) if form is not None))

    def plain(self, tree: Expression) -> Expression:
        """A tree of the language of statements, without abbreviations, in the names of this module."""
        if isinstance(tree, str):
            return self._plain_name(tree)
        if not isinstance(tree, Node):
            return tree
        if isinstance(number := constant_value(tree), Fraction):
            return number
        parts = [self.plain(argument) for argument in tree.args]
        match tree.op:
            case "+":
                return plus(*parts)
            case "neg":
                return minus(ZERO, parts[0])
            case "*":
                return times(*parts)
            case "inv":
                return raised(parts[0], -ONE)
            case "sqrt":
                return raised(parts[0], Fraction(1, 2))
            case "^":
                return Node("exp", (parts[1],)) if parts[0] == "e" else raised(*parts)
            case "q":
                return raised(minus(ONE, parts[0]), "n")
            case "sum" if may_be_negative(parts[0]):
                # The method bounds only sums of nonnegative terms, so ∑f = ∑max(f, 0) − ∑max(−f, 0).
                halves = (Node("max", (part, ZERO)) for part in (parts[0], minus(ZERO, parts[0])))
                return minus(*(Node("sum", (half,)) for half in halves))
        if tree.op not in _OPERATIONS:
            raise OutsideOrders(f"the method of orders does not cover {tree.op}")
        return Node(tree.op, tuple(parts))

    def _plain_name(self, name: str) -> Expression:
        last = self.tasks
        if name in LEARNERS:
            return plus(f"{name}.bias", f"{name}.variance")
        if numbered := re.fullmatch(r"(kept|frozen)(\d*)", name):
            task = int(numbered[2] or last)
            return self._kept(task) if numbered[1] == "kept" else self._ranked("projected", task)
        match name:
            case "mu":
                return self.earlier(last)
            case "lambda":
                return self.chances[-1]
            case "J" | "K":
                return self.plain(at_most(over(ONE, "n"), "mu" if name == "J" else "lambda"))
            case "unseen1" | "unseen2":
                return self.plain(Node("q", (f"p{name[-1]}",)))
            case "d":
                return DIMENSION
            case "k":
                return Node("sum", (where(f"top {last}", ONE),))
            case "gamma" if self.sigma in ("head", "topk"):
                strength = ONE if self.knobs.strength is None else self.plain(self.knobs.strength)
                return where(self._kept(last), times(strength, self._importance(last)))
            case "gamma" if self.sigma == "none":
                return ZERO
            case "gamma" if self.sigma == "l2":
                return SCALAR_GAMMA
        return name

    def _kept(self, task: int) -> Expression:
        """The condition that γ > 0 while `task` is learnt."""
        if self.sigma == "head":
            return at_most(raised("n", -ONE), self._importance(task))
        if self.sigma == "topk":
            return self._ranked("top", task)
        return Node("<", (ZERO, self._plain_name("gamma")))

    def _ranked(self, kind: str, task: int) -> Expression:
        """A coordinate that no earlier task can show is neither kept nor frozen, however it ranks."""
        return Node("and", (f"{kind} {task}", Node("<", (ZERO, self.ranked_by(kind, task)))))

    def large_sums(self) -> list[Expression]:
        """The sums that a counterexample wants large, and that a proof must therefore bound from above.

        A counterexample wants `small` large, `large` small, and the hypotheses true. So in ∑f ≲ ∑g/∑h it
        wants ∑f and ∑h large. A sum that is missed here loses its upper bound, which can cost a proof, but
        never give a false one.
        """
        found = [*self._sums(self.small, large=True), *self._sums(self.large, large=False)]
        for hypothesis in self.hypotheses:
            found += self._sums(hypothesis, large=True)
        return list(dict.fromkeys(found))

    def _sums(self, tree: Expression, large: bool) -> Iterator[Expression]:
        """The sums to make large, so that the tree is large or true; or else, small or false."""
        match tree:
            case Node("neg" | "not", (inside,)):
                yield from self._sums(inside, not large)
            case Node("^", (base, Fraction() as exponent)) if not may_be_negative(base):
                yield from self._sums(base, large == (exponent > 0))
            case Node("<" | "<=", (smaller, larger)):
                yield from self._sums(smaller, not large)
                yield from self._sums(larger, large)
            case Node(op, arguments):
                if op == "sum" and large:
                    yield tree
                # These do not always rise with their arguments, so a sum in them counts both ways.
                may_fall = op in ("=", "^", "abs") or (op == "*" and may_be_negative(tree))
                for position, argument in enumerate(arguments):
                    yield from self._sums(argument, large)
                    if may_fall or (op == "if" and position == 0):
                        yield from self._sums(argument, not large)
            case _ if (form := self.tight(tree)) is not None:
                yield from self._sums(form, large)


@lru_cache(maxsize=256)
def _plain_tight_form(name: str, tasks: int, sigma: Sigma, knobs: Knobs) -> Expression:
    question = Question(tasks, sigma, knobs)
    return question.plain(tight_form(name, tasks, sigma, knobs))


def constant_value(tree: Expression) -> Real | None:
    """The exact value of a tree without names, if it has a finite one."""
    operations = (part.op for part in walk(tree) if isinstance(part, Node))
    if names(tree) or not all(op in _CONSTANT_OPERATIONS for op in operations):
        return None
    try:
        return value(tree, {})
    except BoundcalcError:
        return None


@lru_cache(maxsize=2**14)
def varies(tree: Expression) -> bool:
    """Whether the tree may differ from one coordinate to the next."""
    if isinstance(tree, Node):
        return tree.op != "sum" and any(map(varies, tree.args))
    return isinstance(tree, str) and bool(_OF_A_COORDINATE.fullmatch(tree))


def is_whole(tree: Expression) -> bool:
    """Whether the form of the tree shows that it is a whole number."""
    match tree:
        case Fraction():
            return tree.denominator == 1
        case Node("+" | "*" | "neg" | "sum" | "min" | "max", parts) | Node("if", (_, *parts)):
            return all(map(is_whole, parts))
        case Node("^", (base, Fraction() as exponent)):
            return is_whole(base) and is_whole(exponent) and exponent > 0
    return tree in ("n", "M", "i")
