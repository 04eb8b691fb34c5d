"""An explicit family of one-hot problems in a parameter t, and whether it refutes a bound as t → ∞.

A family gives n, σ² and a few *runs* of equal coordinates as formulas in t. For example, n = t and one
coordinate with μ = 1/t, λ = 1/2 and w* = t refute Corollary 6, as GRCL's risk over joint learning's grows
like t. A family refutes the `Question` "small ≲ large" if it is a legal problem that meets the hypotheses for
all large t (`faults`), and small/large tends to ∞ (`growth`). Nothing here uses z3, so a refutation does not
rest on it.

In the question's trees, p1, p2, … are a coordinate's entries of the tasks' spectra, i is its position, and an
exact risk stands for an elementary form of the same order. Each tree becomes two trees in t alone, which
bound it from below and from above. They are the same, unless the tree holds i or a comparison that stays
open. `compared` and `order_of` then give their signs and orders for large t, or raise Unsettled.

An exact risk is known only up to a positive constant. So its form is wrapped in the operation ABOUT, which
stands for that form times an unknown constant. Such a value has an order and a sign, but two of the same
order neither cancel nor compare: that raises Unsettled, and the family is then not accepted.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property, reduce
from itertools import product
from typing import Any, NamedTuple

from boundcalc.commands.prove.orders.question import (
    RANKED_SETS,
    SCALAR_GAMMA,
    Question,
    constant_value,
    varies,
)
from boundcalc.commands.prove.orders.series import ABOUT, Unsettled, compared, order_of, series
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
    substitute,
    times,
    written,
)

ALPHA = Fraction(2)
"""The exponent of task 1 in a family for a statement about power laws."""
INFINITE = "infinite"
"""The growth of a ratio whose lower side is 0 on the whole family."""


class Run(NamedTuple):
    """Equal coordinates that follow one another.

    A ranked set is the top k that Σ keeps ("top"), or the set that projection freezes ("projected").
    """

    length: Expression
    entries: Mapping[str, Expression]
    """Each task's chance p1, p2, …, and the entries w and gamma of w* and Σ."""
    ranked: frozenset[str] = frozenset()
    """The kinds of ranked set that hold these coordinates while every later task is learnt."""


class Segment(NamedTuple):
    """The coordinates `first` ≤ i ≤ `last` of a run."""

    run: int
    first: Expression
    last: Expression

    @property
    def length(self) -> Expression:
        return plus(minus(self.last, self.first), ONE)


class Bounds(NamedTuple):
    """Trees in t between which a value lies."""

    low: Expression
    high: Expression


@dataclass(frozen=True, eq=False)
class Family:
    question: Question
    values: Mapping[str, Expression]
    """n, sigma2, replay's memory M and the γ of Σ = γI, as trees in t."""
    runs: Sequence[Run]
    subject: int = 0
    """If the question is about one coordinate, as a lemma is, it is the last one of this run."""
    _known: dict[tuple[Expression, Segment | None], Bounds] = field(default_factory=dict)

    @cached_property
    def _whole_runs(self) -> list[Segment]:
        found: list[Segment] = []
        for number, run in enumerate(self.runs):
            before = found[-1].last if found else ZERO
            found.append(Segment(number, plus(before, ONE), plus(before, run.length)))
        return found

    @cached_property
    def _segments(self) -> list[Segment]:
        """The runs. If i matters, a long one is cut so that i has one order at each of its ends.

        The pieces are its first coordinate, the rest of its first half, and its second half. On the first and
        the last, i is known up to a factor of about 2, so their bounds on a power of i are of one order.
        """
        found = []
        for run, first, last in self._whole_runs:
            if "i" in self.question.parts and order_of(over(last, first)).trend() > 0:
                middle = Node("ceil", (over(last, Fraction(2)),))
                ends = [(first, first), (plus(first, ONE), middle), (plus(middle, ONE), last)]
            else:
                ends = [(first, last)]
            found += [Segment(run, *pair) for pair in ends]
        return found

    @property
    def _subject(self) -> Segment:
        whole = self._whole_runs[self.subject]
        return whole._replace(first=whole.last)

    def faults(self) -> int:
        """How many requirements it is not shown to meet for all large t: the model's, and the hypotheses.

        The family's maker builds whole counts, and a σ² and γ that are not negative, so those are not tested.
        """
        count = 0
        for condition, segment in self._requirements():
            try:
                count += self._truth(condition, segment) is not True
            except Unsettled:
                count += 1
        return count

    def _requirements(self) -> Iterator[tuple[Expression, Segment | None]]:
        """Each condition, and the coordinates that must meet it, or None if it is about the whole problem."""
        question = self.question
        yield at_most(Fraction(2), "n"), None
        yield Node("and", (at_most(ZERO, "M"), at_most("M", "n"))), None
        for chance in question.chances:
            yield from ((at_most(ZERO, chance), segment) for segment in self._segments)
            total = Node("sum", (chance,))
            yield Node("and", (Node("<", (ZERO, total)), at_most(total, ONE))), None
        for kind, task in product(RANKED_SETS, range(2, question.tasks + 1)):
            yield from ((condition, None) for condition in self._ranking(kind, task))
        for hypothesis in question.hypotheses:
            for segment in [self._subject] if question.pointwise else self._segments:
                yield hypothesis, segment

    def _ranking(self, kind: str, task: int) -> Iterator[Expression]:
        """That the runs of this kind are the largest before the task. Of equal entries the earlier wins."""
        entries = self._ranked_by(kind, task)
        for inside, outside in product(range(len(self.runs)), repeat=2):
            if kind in self.runs[inside].ranked and kind not in self.runs[outside].ranked:
                yield Node("<=" if inside < outside else "<", (entries[outside], entries[inside]))

    def _ranked_by(self, kind: str, task: int) -> list[Expression]:
        """For each run, the entry by which it is ranked while the task is learnt."""
        return [self._bounds(self.question.ranked_by(kind, task), whole).low for whole in self._whole_runs]

    def growth(self) -> str | None:
        """The order of small/large, if it is shown to tend to ∞. It is INFINITE if only `large` is 0."""
        with suppress(Unsettled):
            small = self._bounds(self.question.small, self._subject)
            large = self._bounds(self.question.large, self._subject)
            least = order_of(small.low)  # this raises Unsettled unless `small` is positive and finite
            may_be_infinite, may_be_negative = series(small.high) is None, compared(large.low, ZERO) < 0
            if may_be_infinite or may_be_negative:  # a bound up to constants says nothing about such sides
                return None
            if series(large.high) == ():  # a series with no terms is 0
                return INFINITE
            growth = least.over(order_of(large.high))
            if growth.trend() > 0:
                return str(growth) if _is_sharp(small) and _is_sharp(large) else f"at least {growth}"
        return None

    def _truth(self, condition: Expression, segment: Segment | None) -> bool | None:
        """Whether a condition holds on all of the segment for all large t, or on none; else None."""
        match condition:
            case Node("and" | "or" as op, parts):
                found = [self._truth(part, segment) for part in parts]
                decisive = op == "or"  # one true part settles an `or`, and one false part an `and`
                if decisive in found:
                    return decisive
                return None if None in found else not decisive
            case Node("not", (inside,)):
                return None if (holds := self._truth(inside, segment)) is None else not holds
            case Node(op, (left, right)):
                gap = self._bounds(minus(right, left), segment)
                signs = set(range(_sign_or(gap.low, -1), _sign_or(gap.high, 1) + 1))  # that it may have
                wanted = {"<": {1}, "<=": {0, 1}, "=": {0}}[op]
                if signs <= wanted:
                    return True
                return None if signs & wanted else False
        assert segment is not None  # what is left is membership of a ranked set, such as "top 2"
        return str(condition).partition(" ")[0] in self.runs[segment.run].ranked

    def _bounds(self, tree: Expression, segment: Segment | None) -> Bounds:
        key = (tree, segment if varies(tree) else None)
        if key not in self._known:
            self._known[key] = self._new_bounds(*key)
        return self._known[key]

    def _new_bounds(self, tree: Expression, segment: Segment | None) -> Bounds:
        if not isinstance(tree, Node):
            return self._leaf(tree, segment)
        if tree.op == "sum":
            segments = self._segments if "i" in names(tree) else self._whole_runs
            terms = [(each.length, self._bounds(tree.args[0], each)) for each in segments]
            return Bounds(
                plus(*(times(length, term.low) for length, term in terms)),
                plus(*(times(length, term.high) for length, term in terms)),
            )
        if tree.op == "if":
            holds = self._truth(tree.args[0], segment)
            if holds is None:
                return _hull([end for branch in tree.args[1:] for end in self._bounds(branch, segment)])
            return self._bounds(tree.args[1 if holds else 2], segment)
        if tree.op == "abs":
            return self._bounds(Node("max", (tree.args[0], minus(ZERO, tree.args[0]))), segment)
        parts = [self._bounds(argument, segment) for argument in tree.args]
        if tree.op == "*":
            return reduce(_product, parts)
        if tree.op == "^":
            return _power(*parts)
        if tree.op == "neg":
            return Bounds(minus(ZERO, parts[0].high), minus(ZERO, parts[0].low))
        lows, highs = zip(*parts, strict=True)  # the other operations rise with each argument
        if tree.op == "+":
            return Bounds(plus(*lows), plus(*highs))
        return Bounds(Node(tree.op, lows), Node(tree.op, highs))

    def _leaf(self, leaf: Expression, segment: Segment | None) -> Bounds:
        if (form := self.question.tight(leaf)) is not None:  # an exact risk, by a form of the same order
            # The label keeps two values of one order from being taken as equal.
            label = f"{leaf} in run {segment and segment.run}"
            return Bounds(*(Node(ABOUT, (end, label)) for end in self._bounds(form, segment)))
        if segment is not None and leaf == "i":
            return Bounds(segment.first, segment.last)
        if segment is not None:
            exact = self.runs[segment.run].entries[str(leaf)]
        elif leaf == "cut":  # the least entry that the top k keeps
            entries = zip(self.runs, self._ranked_by("top", self.question.tasks), strict=True)
            kept = [entry for run, entry in entries if "top" in run.ranked]
            exact = _hull(kept or [ZERO]).low
        else:
            exact = substitute(leaf, {**self.values, "alpha": ALPHA})
        return Bounds(exact, exact)

    def options(self, t: int | None = None) -> dict[str, Any]:
        """The arguments of its Problem: at a value of t, or else as formulas in t."""
        question = self.question
        known = {} if t is None else {"t": Fraction(t)}

        def text(tree: Expression) -> str:
            formula = substitute(tree, known)
            exact = constant_value(formula)
            return written(exact if isinstance(exact, Fraction) else formula)

        def vector(name: str) -> str:
            items = [(text(run.entries[name]), text(run.length)) for run in self.runs]
            return ", ".join(entry if length == "1" else f"{entry} x {length}" for entry, length in items)

        def size(kind: str) -> str:
            return text(plus(*(run.length for run in self.runs if kind in run.ranked)))

        first, second, *later = map(vector, question.chances)
        options: dict[str, Any] = {"spectrum": first, "spectrum2": second, "tasks": later}
        if question.power_law:  # in such a family each run is one coordinate
            options |= {"spectrum": f"powerlaw:{ALPHA}", "d": str(len(self.runs))}
        options |= {"n": text(self.values["n"]), "w": vector("w"), "sigma2": text(self.values["sigma2"])}
        if question.sigma == "topk":
            options["k"] = size("top")
        elif question.sigma == "l2":
            options["gamma"] = text(self.values[SCALAR_GAMMA])
        elif question.sigma != "asked":  # "asked" stands for a statement about any diagonal Σ
            options["reg"] = question.sigma
        elif "gamma" in question.parts:
            options["reg"] = f"diag:{vector('gamma')}"
        # A learner occurs as "replay.bias", and a ranked set as "projected 2".
        named = {part.partition(".")[0].partition(" ")[0] for part in question.parts if isinstance(part, str)}
        if named & {"projection", "projected"}:
            options["project"] = size("projected")
        if named & {"replay", "M"}:
            options["replay"] = text(self.values["M"])
        return options | {name: written(getattr(question.knobs, name)) for name in question.knobs.given}


def _is_sharp(bounds: Bounds) -> bool:
    """Whether both bounds have one order."""
    try:
        return order_of(bounds.high).over(order_of(bounds.low)).trend() == 0
    except Unsettled:
        return False


def _sign_or(tree: Expression, otherwise: int) -> int:
    """The sign of the tree for large t, or `otherwise` if that is not settled."""
    try:
        return compared(tree, ZERO)
    except Unsettled:
        return otherwise


def _hull(trees: Sequence[Expression]) -> Bounds:
    """The least and the greatest of the trees."""
    distinct = list(dict.fromkeys(trees))
    low = high = distinct[0]
    for tree in distinct[1:]:
        low, high = Node("min", (low, tree)), Node("max", (high, tree))
    return Bounds(low, high)


def _product(first: Bounds, second: Bounds) -> Bounds:
    is_exact = first.low == first.high and second.low == second.high
    if is_exact or (_sign_or(first.low, -1) >= 0 and _sign_or(second.low, -1) >= 0):
        return Bounds(times(first.low, second.low), times(first.high, second.high))
    return _hull([times(one, other) for one, other in product(first, second)])


def _power(base: Bounds, exponent: Bounds) -> Bounds:
    """A power of a nonnegative base is monotone in each argument, so its extremes are at the corners."""
    is_exact = base.low == base.high and exponent.low == exponent.high
    if not is_exact and _sign_or(base.low, -1) < 0:
        raise Unsettled
    return _hull([Node("^", corner) for corner in product(base, exponent)])
