"""An explicit family of problems in one parameter t, and what a question's trees come to on it as t → ∞.

A family gives n, σ² and a few runs of equal coordinates as formulas in t. It refutes a bound if it meets
every requirement for all large t (`faults`), and the ratio of the sides tends to ∞ (`growth`). Nothing here
uses z3, so a refutation does not rest on it.

A tree becomes two trees in t alone, which bound it from below and from above, and series.py finds their
orders. The two are the same, unless the tree holds the position i or a comparison that stays open.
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
    """p1, p2, …, w and gamma."""
    ranked: frozenset[str] = frozenset()
    """The kinds of ranked set that hold these coordinates while every later task is learnt."""


class Stretch(NamedTuple):
    """The coordinates `first` ≤ i ≤ `last` of a run."""

    run: int
    first: Expression
    last: Expression

    @property
    def length(self) -> Expression:
        return plus(minus(self.last, self.first), ONE)


class Bounds(NamedTuple):
    low: Expression
    high: Expression


@dataclass(frozen=True, eq=False)
class Family:
    question: Question
    values: Mapping[str, Expression]
    """n, sigma2, M and the γ of Σ = γI, as trees in t."""
    runs: Sequence[Run]
    subject: int = 0
    """The run whose last coordinate a pointwise question is about."""
    _known: dict[tuple[Expression, Stretch | None], Bounds] = field(default_factory=dict)

    @cached_property
    def _whole_runs(self) -> list[Stretch]:
        found: list[Stretch] = []
        for place, run in enumerate(self.runs):
            before = found[-1].last if found else ZERO
            found.append(Stretch(place, plus(before, ONE), plus(before, run.length)))
        return found

    @cached_property
    def _stretches(self) -> list[Stretch]:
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
            found += [Stretch(run, *pair) for pair in ends]
        return found

    @property
    def _subject(self) -> Stretch:
        whole = self._whole_runs[self.subject]
        return whole._replace(first=whole.last)

    def faults(self) -> int:
        """How many requirements it is not shown to meet for all large t: the model's, and the hypotheses."""
        count = 0
        for condition, stretch in self._requirements():
            try:
                count += self._truth(condition, stretch) is not True
            except Unsettled:
                count += 1
        return count

    def _requirements(self) -> Iterator[tuple[Expression, Stretch | None]]:
        question = self.question
        yield Node("<=", (Fraction(2), "n")), None
        yield Node("and", (Node("<=", (ZERO, "M")), Node("<=", ("M", "n")))), None
        for chance in question.chances:
            yield from ((Node("<=", (ZERO, chance)), stretch) for stretch in self._stretches)
            total = Node("sum", (chance,))
            yield Node("and", (Node("<", (ZERO, total)), Node("<=", (total, ONE)))), None
        for kind, task in product(RANKED_SETS, range(2, question.tasks + 1)):
            yield from ((condition, None) for condition in self._ranking(kind, task))
        for hypothesis in question.hypotheses:
            for stretch in [self._subject] if question.pointwise else self._stretches:
                yield hypothesis, stretch

    def _ranking(self, kind: str, task: int) -> Iterator[Expression]:
        """That the runs of this kind are the largest before the task. Of equal entries the earlier wins."""
        entries = [self._ranked_by(run, kind, task) for run in self.runs]
        for inside, outside in product(range(len(self.runs)), repeat=2):
            if kind in self.runs[inside].ranked and kind not in self.runs[outside].ranked:
                yield Node("<=" if inside < outside else "<", (entries[outside], entries[inside]))

    def _ranked_by(self, run: Run, kind: str, task: int) -> Expression:
        return self._bounds(self.question.ranked_by(kind, task), self._whole_runs[self.runs.index(run)]).low

    def growth(self) -> str | None:
        """The order of small/large, if it is shown to tend to ∞. It is INFINITE if only `large` is 0."""
        with suppress(Unsettled):
            small, large = (
                self._bounds(side, self._subject) for side in (self.question.small, self.question.large)
            )
            least = order_of(small.low)
            if series(small.high) is None or compared(large.low, ZERO) < 0:
                return None
            if series(large.high) == ():
                return INFINITE
            growth = least.times(order_of(large.high).raised(-ONE))
            if growth.trend() > 0:
                return (
                    str(growth) if self._is_sharp(small) and self._is_sharp(large) else f"at least {growth}"
                )
        return None

    def _is_sharp(self, bounds: Bounds) -> bool:
        try:
            return order_of(bounds.high).times(order_of(bounds.low).raised(-ONE)).trend() == 0
        except Unsettled:
            return False

    def _truth(self, condition: Expression, stretch: Stretch | None) -> bool | None:
        """Whether a condition holds on all of the stretch for all large t, or on none; else None."""
        match condition:
            case Node("and" | "or" as op, parts):
                found = [self._truth(part, stretch) for part in parts]
                decisive = op == "or"  # one true part settles an `or`, and one false part an `and`
                if decisive in found:
                    return decisive
                return None if None in found else not decisive
            case Node("not", (inside,)):
                return None if (holds := self._truth(inside, stretch)) is None else not holds
            case Node(op, (left, right)):
                gap = self._bounds(minus(right, left), stretch)
                signs = set(range(_sign_or(gap.low, -1), _sign_or(gap.high, 1) + 1))
                wanted = {"<": {1}, "<=": {0, 1}, "=": {0}}[op]
                if signs <= wanted:
                    return True
                return None if signs & wanted else False
        assert stretch is not None
        return str(condition).partition(" ")[0] in self.runs[stretch.run].ranked

    def _bounds(self, tree: Expression, stretch: Stretch | None) -> Bounds:
        key = (tree, stretch if varies(tree) else None)
        if key not in self._known:
            self._known[key] = self._new_bounds(*key)
        return self._known[key]

    def _new_bounds(self, tree: Expression, stretch: Stretch | None) -> Bounds:
        if not isinstance(tree, Node):
            return self._leaf(tree, stretch)
        if tree.op == "sum":
            stretches = self._stretches if "i" in names(tree) else self._whole_runs
            shares = [(each.length, self._bounds(tree.args[0], each)) for each in stretches]
            return Bounds(*(plus(*(times(length, term[end]) for length, term in shares)) for end in (0, 1)))
        if tree.op == "if":
            holds = self._truth(tree.args[0], stretch)
            if holds is None:
                return _hull([end for branch in tree.args[1:] for end in self._bounds(branch, stretch)])
            return self._bounds(tree.args[1 if holds else 2], stretch)
        if tree.op == "abs":
            return self._bounds(Node("max", (tree.args[0], minus(ZERO, tree.args[0]))), stretch)
        parts = [self._bounds(argument, stretch) for argument in tree.args]
        if tree.op == "*":
            return reduce(_product, parts)
        if tree.op == "^":
            return _power(*parts)
        if tree.op == "neg":
            return Bounds(minus(ZERO, parts[0].high), minus(ZERO, parts[0].low))
        # The others rise with each argument.
        return Bounds(
            *(plus(*ends) if tree.op == "+" else Node(tree.op, ends) for ends in zip(*parts, strict=True))
        )

    def _leaf(self, leaf: Expression, stretch: Stretch | None) -> Bounds:
        if (form := self.question.tight(leaf)) is not None:
            # The label keeps two values of one order from being taken as equal.
            label = f"{leaf} in run {stretch and stretch.run}"
            return Bounds(*(Node(ABOUT, (end, label)) for end in self._bounds(form, stretch)))
        if stretch is not None and leaf == "i":
            return Bounds(stretch.first, stretch.last)
        if stretch is not None:
            exact = self.runs[stretch.run].entries[str(leaf)]
        elif leaf == "cut":
            kept = [self._ranked_by(x, "top", self.question.tasks) for x in self.runs if "top" in x.ranked]
            exact = _hull(kept or [ZERO]).low
        else:
            exact = substitute(leaf, {**self.values, "alpha": ALPHA})
        return Bounds(exact, exact)

    def options(self, t: int | None = None) -> dict[str, Any]:
        """The arguments of its Problem: at a value of t, or else as formulas in t."""
        question, known = self.question, {} if t is None else {"t": Fraction(t)}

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
        if question.power_law:
            options |= {"spectrum": f"powerlaw:{ALPHA}", "d": str(len(self.runs))}
        options |= {"n": text(self.values["n"]), "w": vector("w"), "sigma2": text(self.values["sigma2"])}
        if question.sigma == "topk":
            options["k"] = size("top")
        elif question.sigma == "l2":
            options["gamma"] = text(self.values[SCALAR_GAMMA])
        elif question.sigma != "asked":
            options["reg"] = question.sigma
        elif "gamma" in question.parts:
            options["reg"] = f"diag:{vector('gamma')}"
        named = {part.partition(".")[0].partition(" ")[0] for part in question.parts if isinstance(part, str)}
        if named & {"projection", "projected"}:
            options["project"] = size("projected")
        if named & {"replay", "M"}:
            options["replay"] = text(self.values["M"])
        return options | {name: written(getattr(question.knobs, name)) for name in question.knobs.given}


def _sign_or(tree: Expression, otherwise: int) -> int:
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
