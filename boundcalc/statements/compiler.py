"""From the expression trees of a statement to functions that run on any kind of number.

In `sigma2*sum(if(J, 1/n, n*mu^2))`, what stands inside the sum becomes a *term*: a function of a
`Coordinate`, which holds μ, λ, γ and w* at one coordinate, and knows which sets, such as J, it lies in. The
whole becomes a *formula*: a function of the `Totals`, which hold n and σ² and can sum a term over all the
coordinates. The values may be doubles, intervals, bounds or symbols, so `risk`, `formula` and `rate` all get
the paper's bounds from the same text.

These compilers know sums, products, whole powers and the paper's sets, which is all that the paper's
statements use. operations.py extends them to the whole language, for numbers.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import cache, partial, reduce
from operator import attrgetter, truediv
from typing import Any, TypeAlias

from boundcalc.errors import InputError, mention, quoted
from boundcalc.language.evaluate import Algebra, evaluate
from boundcalc.language.parser import parse
from boundcalc.language.tree import (
    CONNECTIVES,
    ONE,
    ZERO,
    Expression,
    Node,
    as_cases,
    is_node,
    names,
    written,
)
from boundcalc.model.learners import LEARNERS, kept_name, projected_name
from boundcalc.numerics.arithmetic import Count, Scalar
from boundcalc.onehot.coordinate import SIGNAL, STRICT_HEAD, Coordinate
from boundcalc.onehot.formulas import Formula, Term
from boundcalc.onehot.step import Frozen
from boundcalc.onehot.terms import exact_risk
from boundcalc.statements.vocabulary import CHANCES, FROZEN_AT, KEPT_AT, SETS, expanded, may_be_negative

Compiled: TypeAlias = Callable[[Any], Scalar]
"""A function of a Coordinate or of Totals."""

KEPT = Node("<", (ZERO, "gamma"))

TASK_OF = {"mu": 0, "lambda": 1, **CHANCES}
"""The task whose chance P(x = e_i) each name is, once `vocabulary.spelt_out` has fixed the tree's names."""
SET_NAMES = {
    **{name: name for name in SETS},
    **{name: kept_name(task) for name, task in KEPT_AT.items()},
    **{name: projected_name(task) for name, task in FROZEN_AT.items()},
}
"""What a Coordinate calls the set where each named condition holds."""


def count_in_n_samples(c: Coordinate, task: int) -> Count:
    """The count that q(P) = (1 − P)ⁿ is about. It has n trials, whatever samples the task has."""
    return c.counts[task]._replace(trials=c.setting.n)


def _chance(task: int, c: Coordinate) -> Scalar:
    return c.spectra[task]


def _unseen_in_n_samples(task: int, c: Coordinate) -> Scalar:
    if task == 0:
        return c.q_mu  # n is task 1's number of samples, so the coordinate has this value at hand
    return c.arithmetic.chance(count_in_n_samples(c, task), 0)


AT_A_COORDINATE: dict[Expression, Term] = {
    "n": attrgetter("n"),
    **{name: partial(_chance, task) for name, task in TASK_OF.items()},
    **{Node("q", (name,)): partial(_unseen_in_n_samples, task) for name, task in TASK_OF.items()},
    "gamma": attrgetter("gamma"),
    "w": lambda c: c.sample.values[SIGNAL],
    parse("w^2"): attrgetter("signal"),
    "unseen1": attrgetter("q_mu"),
    "unseen2": attrgetter("q_lam"),
    "inv1": lambda c: c.unpenalised_step(0).fresh,
    "inv2": lambda c: c.unpenalised_step(1).fresh,
    "keep": lambda c: c.steps[-1].keep,
    "fresh": lambda c: c.steps[-1].fresh,
}
"""The names that can be read straight from a Coordinate.

Let N count a task's samples that hit the coordinate. For tasks 1 and 2, `unseen` is P(N = 0) and `inv` is
E[1/N; N > 0]. The last task's fit turns a mean squared error m into keep·m + σ²·fresh (onehot/step.py).
"""

_IN_STRICT_HEAD = Node("or", tuple(Node("<", (parse("1/n"), p)) for p in ("mu", "lambda")))


def risk_formula(name: str) -> Formula:
    """The formula for the exact risk with a name such as grcl or joint.bias."""
    learner, _, part = name.partition(".")
    formula: Formula = getattr(exact_risk(LEARNERS[learner]), part or "risk")
    return formula


class _Operators(Algebra):
    """Python's operators. Not every arithmetic has negatives and reciprocals, so it subtracts and divides."""

    def subtract(self, minuend: Scalar, subtrahend: Scalar) -> Scalar:
        return minuend - subtrahend

    def divide(self, dividend: Scalar, *divisors: Scalar) -> Scalar:
        return reduce(truediv, divisors, dividend)


class Compiler(ABC):
    """Looks the names of a tree up once, and makes a *plan*: the same tree with functions for its leaves.

    The compiled function calls those leaves, and joins their values with the operations of an `Algebra`.
    """

    def __init__(self, lets: Mapping[str, Expression]) -> None:
        self.lets = lets
        self._plan = cache(self._planned)
        self._known: dict[Expression, Compiled] = {}

    def __call__(self, tree: Expression) -> Compiled:
        if tree not in self._known:
            plan = self._plan(tree)
            self._known[tree] = plan if callable(plan) else partial(self._run, plan)
        return self._known[tree]

    @abstractmethod
    def leaf(self, tree: Expression) -> Compiled | None:
        """The function for a tree that is not taken apart."""

    def algebra(self, at: Any) -> Algebra:
        return _Operators()

    def form(self, node: Node) -> tuple[str, tuple[Any, ...]]:
        """An operation in the terms of the algebra, and its arguments. These may be compiled already."""
        match node:
            case Node("+", (first, Node("neg", (second,)))):
                return "subtract", (first, second)
            case Node("*", factors) if any(is_node(factor, "inv") for factor in factors):
                above = tuple(factor for factor in factors if not is_node(factor, "inv"))
                below = [f.args[0] for f in factors if isinstance(f, Node) and f.op == "inv"]
                return "divide", (Node("*", above), *below)
            case Node("+" | "*" | "^", _):
                return node
        raise _unsupported(node)

    def _planned(self, tree: Any) -> Any:
        if callable(tree):
            return tree
        if found := self.leaf(tree):
            return found
        if isinstance(tree, Fraction) and tree.denominator == 1:
            whole = int(tree)
            return lambda _: whole
        if not isinstance(tree, Node):
            raise _unsupported(tree)
        node = as_cases(tree)  # min, max and abs become an `if`
        op, arguments = node if is_node(node, "if", *CONNECTIVES) else self.form(node)
        return Node(op, tuple(map(self._plan, arguments)))

    def _run(self, plan: Node, at: Any) -> Scalar:
        return evaluate(plan, self.algebra(at), lambda part: part(at) if callable(part) else None)


def _unsupported(tree: Expression) -> InputError:
    return InputError(f"{quoted(written(tree))} cannot be used here")


def _in_strict_head(condition: Expression) -> Compiled | None:
    """The test for μ > 1/n or λ > 1/n. That is the J ∪ K of Proposition 1, a set that is at hand."""
    return (lambda c: c.within(STRICT_HEAD)) if condition == _IN_STRICT_HEAD else None


class TermCompiler(Compiler):
    """Compiles what stands inside a sum to a term, a function of one Coordinate.

    A term can ask only whether its coordinate lies in a set that was found beforehand, as J and K are. For
    any other condition, the function `conditions` must find that set and give the test for it, or else None.
    """

    def __init__(
        self,
        lets: Mapping[str, Expression],
        conditions: Callable[[Expression], Compiled | None] = _in_strict_head,
    ) -> None:
        super().__init__(lets)
        self._conditions = conditions

    def term(self, tree: Expression) -> Term:
        """The compiled tree. Where the best γ is infinite, it gives the limit as γ → ∞.

        The γ that minimises a coordinate's risk may be infinite: it is best to leave that weight as it is.
        The last step is then `Frozen`, and there is no number to put in for γ.
        """
        finite, whole = self(tree), expanded(tree, self.lets)
        if "gamma" not in names(whole):
            return finite

        def term(c: Coordinate) -> Scalar:
            if not isinstance(c.steps[-1], Frozen):
                return finite(c)
            power, coefficient = self._leading(whole, c)
            if power <= 0:
                return self(coefficient)(c) if power == 0 else 0
            if not _is_nonzero(coefficient):
                raise _no_limit(whole)
            return self(Node("*", (coefficient, Node("inv", (ZERO,)))))(c)  # ∞, with the coefficient's sign

        return term

    def leaf(self, tree: Expression) -> Compiled | None:
        if isinstance(tree, str) and tree in self.lets:
            return self.term(self.lets[tree])
        if tree in SET_NAMES:
            return lambda c: c.within(SET_NAMES[str(tree)])
        if tree == KEPT:
            return attrgetter("kept")
        return AT_A_COORDINATE.get(tree) or self._share(tree) or self._conditions(tree)

    def _share(self, tree: Expression) -> Compiled | None:
        """γ²/(γ + λ)² as one ratio, which does not underflow, and is 0 where γ = 0."""
        match tree:
            case Node(
                "*", (Node("^", ("gamma", power)), Node("inv", (Node("^", (Node("+", terms), same)),)))
            ):
                if power == same == 2 and terms in (("gamma", "lambda"), ("lambda", "gamma")):
                    return lambda c: c.arithmetic.share(c.gamma, c.lam) ** 2 if c.kept else 0
        return None

    def _leading(self, tree: Expression, c: Coordinate) -> tuple[Fraction, Expression]:
        """A power p and a coefficient a with tree/γ^p → a as γ → ∞.

        A sum has the highest power of its terms, and a product the sum of its factors' powers. For example,
        γ/(γ + λ) has p = 0 and a = 1. A divisor needs a ≠ 0: 1/(1 + γw²) tends to 0 only where w ≠ 0.
        """
        if not isinstance(tree, Node) or tree.op == "sum" or "gamma" not in names(tree):
            return (ONE, ONE) if tree == "gamma" else (ZERO, tree)
        if (cases := as_cases(tree)).op == "if":
            condition, first, second = cases.args
            return self._leading(first if self(condition)(c) else second, c)
        powers, parts = zip(*(self._leading(argument, c) for argument in tree.args), strict=True)
        if tree.op == "+":
            leaders = (part for power, part in zip(powers, parts, strict=True) if power == max(powers))
            return max(powers), Node("+", tuple(leaders))
        if tree.op in ("*", "neg"):
            return sum(powers, ZERO), Node(tree.op, parts)
        exponent = -ONE if tree.op == "inv" else tree.args[-1]
        if tree.op in ("inv", "^") and isinstance(exponent, Fraction):
            if exponent >= 0 or _is_nonzero(parts[0]):
                return powers[0] * exponent, Node(tree.op, parts)
        elif not any(powers):
            return ZERO, Node(tree.op, parts)
        raise _no_limit(tree)


def _is_nonzero(tree: Expression) -> bool:
    """Whether the form of the tree shows that it is not 0 at any coordinate."""
    match tree:
        case Node("*" | "inv" | "neg", parts):
            return all(map(_is_nonzero, parts))
        case Node("^", (base, _)) | Node("+", (base,)):
            return _is_nonzero(base)
        case Node("+", parts):
            return any(map(_is_nonzero, parts)) and not any(map(may_be_negative, parts))
    return tree == "n" or (isinstance(tree, Fraction) and tree != 0)


def _no_limit(tree: Expression) -> InputError:
    return InputError(
        f"the best γ is infinite at some coordinate, where {quoted(written(tree))} has no clear value; "
        f"use another {mention('--reg')}"
    )


class FormulaCompiler(Compiler):
    """Compiles a side of a statement about a whole problem to a formula, a function of the Totals."""

    def __init__(self, lets: Mapping[str, Expression]) -> None:
        super().__init__(lets)
        self.terms = TermCompiler(lets)

    def leaf(self, tree: Expression) -> Compiled | None:
        if isinstance(tree, Node) and tree.op == "sum":
            term = self.terms.term(tree.args[0])
            return lambda s: s.sum(term)
        if not isinstance(tree, str):
            return None
        if tree in self.lets:
            return self(self.lets[tree])
        return risk_formula(tree) if tree.partition(".")[0] in LEARNERS else attrgetter(tree)
