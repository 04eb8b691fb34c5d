"""A user's expression, such as ocl/joint or the summand of sum(mu*q(mu)), evaluated on leading terms.

A plain part, which is ordinary arithmetic in n or i, is expanded as a series, so a cancellation inside it
does no harm. All other parts are combined by their leading terms alone. Where those cancel or do not decide
the result, Underivable is raised.

A value is a `Leading` (leading_terms.py) or the integer 0. Its trend is 1, 0 or −1 as it tends to ∞, is of
order 1, or tends to 0. It is faded if it is only known to be o(its order), and has a decay if it is
exponentially small or large. It has a zone if it stands for a whole range of indices i. `judged()` gives the
trend and whether it is steady, which means that it holds alike over the whole zone. For example,
log(i)/log(n) is not steady on 1 ≪ i ≪ n, as it tends to 0 at the left end but is still 1/2 at i = √n.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from boundcalc.commands.rate.leading_terms import Leading, as_leading, leading, logarithm, vanishing
from boundcalc.commands.rate.series import Series, Underivable, expand
from boundcalc.language.evaluate import Algebra, evaluate
from boundcalc.language.parser import parse
from boundcalc.language.tree import (
    COMPARISONS,
    CONNECTIVES,
    Expression,
    Node,
    as_cases,
    is_node,
    names,
    walk,
    written,
)
from boundcalc.language.values import value
from boundcalc.numerics.arithmetic import Count
from boundcalc.onehot.coordinate import Coordinate
from boundcalc.onehot.formulas import Term
from boundcalc.statements.compiler import AT_A_COORDINATE
from boundcalc.statements.vocabulary import SETS

_NOT_ARITHMETIC = ("sum", "q", "if", *COMPARISONS, *CONNECTIVES)
_UNSEEN = {"unseen1", "unseen2", "keep"}


def is_plain(tree: Expression, variables: Collection[str]) -> bool:
    """Whether it is ordinary arithmetic in these variables, which `expand` can follow past a cancellation."""
    ordinary = not any(is_node(part, *_NOT_ARITHMETIC) for part in walk(tree))
    return ordinary and names(tree) <= set(variables)


def plain_parts(tree: Expression) -> Iterator[Expression]:
    """The largest parts of a tree that are ordinary arithmetic in i and n."""
    if is_plain(tree, ("i", "n")):
        yield tree
    elif isinstance(tree, Node):
        for argument in tree.args:
            yield from plain_parts(argument)


def index_parts(tree: Expression) -> list[Expression]:
    """The largest parts of a term that are formulas in i."""
    return [part for part in plain_parts(tree) if "i" in names(part)]


class LeadingValues(Algebra):
    """Evaluates a tree. `leaf` gives the value of a part that is not taken apart, and None for the others."""

    zero_absorbs = True

    def __init__(self, leaf: Callable[[Expression], Any]) -> None:
        self.leaf = leaf
        self._cache: dict[Expression, Any] = {}

    def __call__(self, tree: Expression) -> Any:
        return evaluate(tree, self, self._named, self._cache)

    def _named(self, tree: Expression) -> Any:
        """The value of a part that needs a rule of its own, or None to have `evaluate` take it apart.

        A part that no case returns for is refused. Such are a power whose exponent varies, a sum or a q that
        `leaf` does not know, and a comparison that leading terms do not decide.
        """
        if (found := self.leaf(tree)) is not None:
            return found if isinstance(found, bool) else as_leading(found)
        match tree:
            case Node("*", factors):
                # `evaluate` ends a product at its first 0, and would take q(mu)/q(lambda) for 0 where both
                # are only negligible. So these factors are evaluated first, and `power` refuses a divisor 0.
                for factor in filter(_may_vanish, factors):
                    self(factor)
                return None
            case Node("^", (base, exponent)) if is_plain(exponent, ()):
                # A constant exponent stays an exact number, since it multiplies the exponents of an order.
                return self.power(self(base), value(exponent, {}))
            case Node("min" | "max" as op, pair) if None not in (level := _level_pair(*map(self, pair))):
                # Of two values of one order, the factors decide. Any other pair becomes an `if` in `form`.
                choose = np.minimum if op == "min" else np.maximum
                return replace(level[0], factor=choose(level[0].factor, level[1].factor))
            case Node(op, (left, right)) if op in COMPARISONS and not _may_vanish(tree):
                # The parser leaves only <, <= and =. The sign of left − right decides each, unless that
                # is faded. If it is exactly 0, then <= and = hold.
                gap = self(left) + self(right) * -1
                if not gap or not gap.faded:
                    return bool(op != "=" and gap.negative) if gap else op != "<"
            case Node("exp" | "log", _) if _may_vanish(tree):
                pass  # refused, since its argument may be a 0 that is not the true value
            case Node(op, _) if op not in ("^", "sum", "q", *COMPARISONS):
                return None  # the values of its arguments suffice
        raise self.refusal(written(tree))

    def refusal(self, op: str) -> Exception:
        return Underivable(f"{op} needs more than leading terms")

    def form(self, node: Node) -> Node:
        return as_cases(node)

    def negate(self, x: Any) -> Any:
        return x * -1

    def power(self, base: Any, exponent: Any) -> Any:
        if not base and float(exponent) <= 0:
            raise Underivable("it divides by 0, or by a value that is too small to follow")
        return base and base**exponent

    def exp(self, x: Any) -> Leading:
        """exp(x). It is a constant if x has a limit, and an exponential rate if |x| outgrows log n.

        `vanishing(x)` is exp(−|x|), which has a decay in just that second case.
        """
        trend, steady = x.judged() if x else (-1, True)
        if trend > 0 and not (x.zone or x.faded or x.decay) and (small := vanishing(x)).decay:
            return small if x.negative else small**-1
        if trend > 0 or not steady or (trend == 0 and x.faded):
            raise Underivable("an exponent is known by its leading term alone")
        return Leading(np.exp(-x.factor if x.negative else x.factor) if trend == 0 else 1.0)

    def log(self, x: Any) -> Any:
        if not x or x.negative or x.zone or x.faded:
            raise Underivable("a logarithm needs more than leading terms")
        if x.decay:
            return Leading(x.decay.factor, x.decay.order) * -x.decay.side
        if x.trend:
            return logarithm(x.order**x.trend) * x.trend
        away = Leading(x.factor) + Leading() * -1  # refuses a value that may tend to 1
        return replace(away, factor=abs(np.log(x.factor)))


def _may_vanish(tree: Expression) -> bool:
    """Whether it holds a coordinate's (1 − p)ⁿ, for which a 0 may stand where it is negligible.

    That 0 is harmless in a sum or a product. It is not the true value, so nothing may divide by it, compare
    it, or take a function of it.
    """
    if isinstance(tree, Node):
        return tree.op == "q" or (tree.op != "sum" and any(map(_may_vanish, tree.args)))
    return tree in _UNSEEN


def _level_pair(first: Any, second: Any) -> tuple[Any, Any]:
    """Two values if they are positive and of one order, else Nones."""
    ordinary = all(x and not (x.negative or x.decay or x.faded) for x in (first, second))
    return (first, second) if ordinary and (first / second).judged() == (0, True) else (None, None)


def leading_term(
    tree: Expression, constants: Mapping[str, Series], equal_sizes: bool
) -> tuple[Term, tuple[str, ...]]:
    """What stands inside a sum, as a Term; and the heads, of J and K, that it asks about.

    In a summand, q(p) = (1 − p)ⁿ is the chance that n samples all miss a coordinate of probability p.
    """
    heads: dict[Expression, str] = {name: name for name in SETS}
    heads[Node("<=", (parse("1/n"), "mu"))] = "J"
    if equal_sizes:
        heads[Node("<=", (parse("1/n"), "lambda"))] = "K"
    formulas = set(index_parts(tree))

    def term(c: Coordinate) -> Any:
        def count(chance: Expression) -> Count:
            """The count N ~ Bin(n, p), where `chance` is the p of q(p), so that q(p) = P(N = 0).

            The leading term of p does not settle (1 − p)ⁿ once np grows. For μ and λ the coordinate may know
            p as a whole series, which is kept in `log_miss` (see `LimitingArithmetic`), so that is passed on.
            """
            p = values(chance)
            if p and (p.negative or p.trend > 0 or (not p.trend and not np.all(p.factor <= 1))):
                raise Underivable("q has an argument that is no probability")
            return Count(
                c.setting.n, p, {"mu": c.counts[0].log_miss, "lambda": c.counts[1].log_miss}.get(str(chance))
            )

        def leaf(part: Expression) -> Any:
            """The value at this coordinate of a part that is read whole, and None for any other part.

            1 − q(p) is read whole, as P(N ≥ 1), because its two leading terms cancel where np tends to 0.
            """
            match part:
                case Node("q", (chance,)):
                    return c.arithmetic.chance(count(chance), 0)
                case Node("+", (1, Node("neg", (Node("q", (chance,)),)))):
                    return c.arithmetic.at_least(count(chance), 1)
            if part in heads:
                return c.within(heads[part])
            if part in formulas:
                return c.sample.values[written(part)]
            if is_plain(part, constants):
                return leading(expand(part, constants))
            return AT_A_COORDINATE[part](c) if part in AT_A_COORDINATE else None

        values = LeadingValues(leaf)
        return values(tree)

    return term, tuple(heads[part] for part in walk(tree) if part in heads)
