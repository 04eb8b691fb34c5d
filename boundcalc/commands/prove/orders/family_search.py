"""The search for a family of problems, in one parameter t, that refutes a bound "small ≲ large".

A `Question` holds the two sides and the hypotheses. A `Family` is a problem whose numbers are formulas in t,
and whose coordinates come in `Run`s of equal ones.

The *order* of a quantity is its logarithm along a sequence of problems, up to a bounded term. `Orders` holds
the linear facts that the orders of any sequence obey, as formulas (`Truth`) for the solver z3. A `Size` is an
order with flags for the sign, 0 and ∞. It is `ordinary` if it is neither 0 nor ∞, and `x.within(y)` says that
|x| ≲ |y|. If the facts allow small/large to be unbounded (a `violation`), a family is sought in three steps:

1. The problem is taken to consist of a few *groups* of equal coordinates. It is then described by a few
   quantities: n, σ², and for each group its count, its w*, its γ and its chances p1, p2, … in the tasks.
2. z3 is asked for a solution in which each quantity has the *shape* t^a·log(t)^b, with small whole a and b if
   it can. For Corollary 6 that gives n ≍ t and one coordinate with μ ≍ 1/t, λ ≍ 1 and w* ≍ t.
3. Orders say nothing about constant factors, so constants are tried before each quantity, until comparisons
   such as μ ≥ 1/n fall the right way.

All of this is guesswork. Only the `Family` itself says whether it is legal, and whether its ratio grows.
"""

import math
import random
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import reduce
from itertools import permutations, product
from typing import NamedTuple, TypeAlias

from boundcalc.commands.prove.orders.facts import Orders
from boundcalc.commands.prove.orders.family import ALPHA, Family, Run
from boundcalc.commands.prove.orders.question import DIMENSION, RANKED_SETS, SCALAR_GAMMA, Question
from boundcalc.commands.prove.orders.series import Unsettled, order_of
from boundcalc.commands.prove.orders.sizes import (
    UNIT,
    Linear,
    OutOfTime,
    Size,
    Solver,
    Truth,
    alike,
    all_of,
    any_of,
    dominant,
    implies,
    negation,
    unknown_number,
    unknown_truth,
)
from boundcalc.language.tree import ONE, ZERO, Expression, Node, minus, over, plus, raised, times, walk

Exponents: TypeAlias = Sequence[Fraction | int] | None
"""The absolute values that an exponent may have, besides 0. None allows any fraction."""

_RANGES: Sequence[tuple[Exponents, Exponents]] = (
    ((1, 2), ()),
    ((1, 2, 3, 4), ()),
    ((1, 2), (1, 2)),
    ((1, 2), (ONE / 2, 1)),
    (None, ()),
    (None, None),
)
"""The |a| and |b| of t^a·log(t)^b, in the order in which they are tried."""
_ANY_POWER = (Fraction(1), Fraction(1000))
_ANY_LOGARITHM = (Fraction(1, 4), Fraction(20))
"""The least and the greatest |a| and |b|, other than 0, where any fraction is allowed."""
_SOLUTIONS = 2  # tried in each range; further ones mostly fail for the same reason
_CONSTANTS_TRIED = 50  # for each solution; more would find a few more families, and delay "undecided"
# 1 stands twice, so that it is drawn twice as often.
_USUAL_CONSTANTS = tuple(Fraction(2) ** power for power in (0, 0, -1, 1, -2, 2, -4, 4))
_WHOLE = ("n", "M", "n - M", "count", "i")

Quantity: TypeAlias = tuple[str, int | None]
"""A name, and the number of its group, or None if it belongs to the whole problem."""


class Shape(NamedTuple):
    """t^a·log(t)^b with a sign, which is 0 if the quantity is."""

    a: Fraction = ZERO
    b: Fraction = ZERO
    sign: int = 1


_CONSTANT, _NOTHING, _LIKE_T = Shape(), Shape(sign=0), Shape(ONE)


class Solution(NamedTuple):
    shapes: Mapping[Quantity, Shape]
    ranked: Sequence[frozenset[str]]
    """For each group, "top" if the top-k Σ keeps it, and "projected" if projection freezes it."""


class Counterexample(NamedTuple):
    family: Family
    growth: str
    """The order in t of small/large, as text."""


def find_counterexample(term: Question, whole: Question, deadline: float) -> Counterexample | None:
    """A family on which the `whole` question fails. `term` asks the same of one term of its small side."""
    for groups in _group_counts(term):
        search = _Search(term, groups, deadline)
        small, large = search.orders.sides()
        unbounded = all_of(search.orders.violation(), small.ordinary, negation(large.negative))
        # A finite ratio that grows says more than a side that is 0.
        for solution in search.solutions(all_of(unbounded, large.ordinary), all_of(unbounded, large.zero)):
            for family in _legal_families(whole, solution, deadline):
                if growth := family.growth():
                    return Counterexample(family, growth)
    return None


def find_example(question: Question, deadline: float) -> Family | None:
    """A family that meets the hypotheses, and so shows that a proof is not vacuous."""
    bare = replace(question, small=ZERO, large=ZERO)
    for groups in _group_counts(bare):
        for solution in _Search(bare, groups, deadline).solutions(True):
            for family in _legal_families(bare, solution, deadline):
                return family
    return None


def _group_counts(question: Question) -> range:
    """The numbers of groups to try: up to one for each large sum, and a spare one for a task's mass.

    A large sum is one that a counterexample wants large. By Lemma 2 of docs/orders.md, one group of equal
    coordinates can carry it up to a constant factor.
    """
    fewest = 2 if question.power_law else 1
    needed = len(question.large_sums()) + (1 if question.pointwise else 0)
    return range(fewest, max(fewest, needed) + 2)


class _Unknowns(NamedTuple):
    """The unknowns that give the Shape of a quantity."""

    a: Linear
    b: Linear
    zero: Truth
    negative: Truth

    def are(self, shape: Shape) -> Truth:
        if shape.sign == 0:
            return self.zero
        signed = all_of(negation(self.zero), alike(self.negative, shape.sign < 0))
        return all_of(signed, self.a.equals(Linear({}, shape.a)), self.b.equals(Linear({}, shape.b)))

    def within(self, powers: Exponents, logarithms: Exponents) -> Truth:
        return all_of(_in_range(self.a, powers, _ANY_POWER), _in_range(self.b, logarithms, _ANY_LOGARITHM))

    def shape(self, solver: Solver) -> Shape:
        if solver.truth(self.zero):
            return _NOTHING
        return Shape(solver.number(self.a), solver.number(self.b), -1 if solver.truth(self.negative) else 1)


def _in_range(exponent: Linear, allowed: Exponents, ends: tuple[Fraction, Fraction]) -> Truth:
    """That it is 0, or that its absolute value is `allowed`; or if that is None, lies between the ends."""
    if allowed is not None:
        values = sorted([0, *allowed, *(-value for value in allowed)])
        return any_of(*(exponent.equals(Linear({}, value)) for value in values))
    size, (least, greatest) = abs(exponent), (Linear({}, end) for end in ends)
    return all_of(any_of(size <= 0, size >= least), size <= greatest)


class _Search:
    """The solutions for a problem that consists of a number of groups and nothing else."""

    def __init__(self, question: Question, groups: int, deadline: float) -> None:
        self.orders = Orders(question, groups)
        self._question, self._solver = question, Solver(deadline)
        self._unknowns: dict[Quantity, _Unknowns] = {}
        self._ranked: list[dict[str, Truth]] = []

    def solutions(self, *wishes: Truth) -> Iterator[Solution]:
        """A few solutions for each wish in each range, the simplest first."""
        solver = self._solver
        solver.add(*self._facts())
        possible = [wish for wish in wishes if solver.is_satisfiable(wish)]
        for limits, wish in product(_RANGES, possible):
            wanted = all_of(wish, *(unknowns.within(*limits) for unknowns in self._unknowns.values()))
            for _ in range(_SOLUTIONS):
                if not solver.is_satisfiable(wanted):
                    break
                shapes = self._simplest_shapes(wanted)
                ranked = [
                    frozenset(kind for kind in sets if solver.truth(sets[kind])) for sets in self._ranked
                ]
                yield Solution(shapes, ranked)
                same_again = all_of(*(self._unknowns[key].are(shape) for key, shape in shapes.items()))
                solver.add(negation(same_again))

    def _simplest_shapes(self, wanted: Truth) -> dict[Quantity, Shape]:
        """Move the last solution to the plainest shape that each quantity can have, one after another."""
        settled = [wanted]
        for (name, _), unknowns in self._unknowns.items():
            now = unknowns.shape(self._solver)
            plain = (
                [_LIKE_T, Shape(Fraction(2)), _CONSTANT] if name == "n" else [_CONSTANT, _NOTHING, _LIKE_T]
            )
            rounded = [now._replace(a=Fraction(way(now.a))) for way in (math.floor, math.ceil)]
            for shape in (*plain, Shape(-ONE), *rounded):
                is_met = unknowns.shape(self._solver) == shape
                if is_met or self._solver.is_satisfiable(*settled, unknowns.are(shape)):
                    settled.append(unknowns.are(shape))
                    break
        return {quantity: unknowns.shape(self._solver) for quantity, unknowns in self._unknowns.items()}

    def _facts(self) -> list[Truth]:
        orders = self.orders
        facts = [*self._ranked_sets(), *self._room_for_the_groups()]
        # Give log t the order 1, and t the order `scale`. Then t^a·log(t)^b has the order a·scale + b. The
        # facts say that exp(y) ≳ y^K, for K = `large_constant`. So 100·K² leaves room for two such steps.
        # One number for "far larger" may give a false solution, but the Family then refutes nothing.
        scale = 100 * orders.large_constant**2
        orders.add_exponential(Linear({}, scale), Linear({}, 1))
        for quantity, size in self._quantities():
            a, b, zero, negative = self._unknowns[quantity] = _Unknowns(
                unknown_number(), unknown_number(), unknown_truth(), unknown_truth()
            )
            facts += [size.log.equals(a * scale + b), alike(zero, size.zero), alike(negative, size.negative)]
        # There are no coordinates but the groups', so a sum is at most the largest group's share of it.
        for total, size in list(orders.sums.items()):
            shares = [orders.share(total, group) for group in orders.groups]
            if total == DIMENSION and "i" in self._question.parts:  # empty coordinates fill the gaps
                shares = [orders.size("i", group) for group in orders.groups]
            facts.append(size.within(reduce(dominant, shares)))
        return [*facts, *orders.facts, *orders.between_exponentials()]

    def _quantities(self) -> Iterator[tuple[Quantity, Size]]:
        """What describes the problem, in the order in which it is simplified.

        1 − p and n − M are quantities too, since the shape of p does not say how near it is to 1.
        """
        question, size = self._question, self.orders.size
        groups = list(enumerate(self.orders.groups))
        for (number, group), chance in product(groups, question.chances):
            yield (f"1 - {chance}", number), size(minus(ONE, chance), group)
        yield ("n", None), size("n", None)
        yield from ((("count", number), group.count) for number, group in groups)
        for name in ("sigma2", SCALAR_GAMMA, "M"):
            if name in question.parts:
                yield (name, None), size(name, None)
        if "M" in question.parts:
            yield ("n - M", None), size(minus("n", "M"), None)
        for name, (number, group) in product(("w", "i", "gamma", *question.chances), groups):
            if name in question.parts or name in question.chances:
                yield (name, number), size(name, group)

    def _room_for_the_groups(self) -> Iterator[Truth]:
        """The groups are distinct coordinates of a problem that `check` accepts.

        So no spectrum is 0, an entry p leaves at most 1 − p to the other groups, and a group that ends at the
        position i has at most i coordinates.
        """
        question, orders = self._question, self.orders
        for chance in question.chances:
            total = Node("sum", (chance,))
            yield orders.size(total, None).positive
            for one, other in permutations(orders.groups, 2):
                yield orders.share(total, other).within(orders.size(minus(ONE, chance), one))
        for group in orders.groups:
            if "i" in question.parts:
                yield group.count.within(orders.size("i", group))
            if question.power_law:  # the family has a few coordinates, with fixed entries in task 1
                fixed = [group.count, *(orders.size(tree, group) for tree in ("i", "p1", minus(ONE, "p1")))]
                yield all_of(*(size.same_order(UNIT) for size in fixed))

    def _ranked_sets(self) -> Iterator[Truth]:
        """A family keeps the same coordinates in every task, and its `cut` is the entry of one of them."""
        question, orders = self._question, self.orders
        later = range(2, question.tasks + 1)
        kinds = [kind for kind in RANKED_SETS if any(f"{kind} {task}" in question.parts for task in later)]
        for group in orders.groups:
            self._ranked.append({kind: orders.truth(f"{kind} 2", group) for kind in kinds})
            for kind, inside in self._ranked[-1].items():
                yield implies(inside, orders.size("p1", group).positive)
                yield from (alike(inside, orders.truth(f"{kind} {task}", group)) for task in later)
        if "cut" in question.parts:
            cut, earlier = orders.size("cut", None), question.ranked_by("top", question.tasks)
            pairs = zip(self._ranked, orders.groups, strict=True)
            yield any_of(*(all_of(sets["top"], cut.same_order(orders.size(earlier, g))) for sets, g in pairs))


def _legal_families(question: Question, solution: Solution, deadline: float) -> Iterator[Family]:
    """Families of these shapes that meet every requirement.

    Each try starts from the constants with the fewest faults so far, and changes one or two quantities, for
    one group or for all.
    """
    shapes, choices = solution.shapes, _constants_of(question)
    rng = random.Random(repr(shapes))  # so that each solution tries other constants
    best = constants = _plain_constants(question, solution)
    fewest, seen = math.inf, set()
    for _ in range(_CONSTANTS_TRIED):
        if time.monotonic() > deadline:
            raise OutOfTime
        with suppress(Unsettled):
            family = _family(question, solution, constants)
            if (numbers := _numbers_of(family)) not in seen:  # many constants have no part in the family
                seen.add(numbers)
                if (faults := family.faults()) <= fewest:
                    best, fewest = constants, faults
                if not faults:
                    yield family
        constants = dict(best)
        for name, _ in rng.sample(list(shapes), rng.choice((1, 2))):
            namesakes = [quantity for quantity in shapes if quantity[0] == name]
            changed = namesakes if rng.random() < 0.5 else [rng.choice(namesakes)]
            constants |= dict.fromkeys(changed, rng.choice(choices))


def _numbers_of(family: Family) -> tuple[Expression, ...]:
    entries = (tree for run in family.runs for tree in (run.length, *run.entries.values()))
    return (*family.values.values(), *entries)


def _plain_constants(question: Question, solution: Solution) -> dict[Quantity, Fraction]:
    """1 for each quantity, except where n or the sum of a spectrum needs room.

    A constant n must be 2 or more, and so must the constant of n = M + (n − M) if all three have one shape. A
    group is heavy if its count times its chance is of order 1. The heavy groups share the mass 1 equally, and
    leave one share over if a lighter group needs it.
    """
    shapes, groups = solution.shapes, range(len(solution.ranked))
    constants = dict.fromkeys(shapes, ONE)
    n = shapes["n", None]
    if n == _CONSTANT or n == shapes.get(("M", None)) == shapes.get(("n - M", None)):
        constants["n", None] = Fraction(2)
    for chance in question.chances:
        shown = {g: shapes[chance, g] for g in groups if shapes[chance, g].sign}
        heavy = [g for g, p in shown.items() if Shape(-p.a, -p.b) == shapes["count", g]]
        leaves_room = len(shown) > len(heavy) or list(shown.values()) == [_CONSTANT]
        for g in heavy:
            constants[chance, g] = Fraction(1, len(heavy) + 1 if leaves_room else len(heavy))
    return constants


def _constants_of(question: Question) -> list[Fraction]:
    """The usual constants, and those around each number in the question's comparisons."""
    numbers: set[Fraction] = set()
    for part in question.parts:
        if isinstance(part, Node) and part.op in ("<", "<=", "=", "exp"):
            numbers |= {abs(x) for x in walk(part) if isinstance(x, Fraction) and abs(x) not in (0, 1)}
    around = {x**power * factor for x in numbers for power in (1, -1) for factor in (ONE, ONE * 2, ONE / 2)}
    return [*_USUAL_CONSTANTS, *sorted(around)]


def _family(question: Question, solution: Solution, constants: Mapping[Quantity, Fraction]) -> Family:
    """The groups as runs: in the order of their positions, or else with the ranked ones first."""
    shapes, ranked = solution

    def tree(name: str, group: int | None = None) -> Expression:
        shape = shapes.get((name, group), Shape())
        return _tree(shape, constants.get((name, group), ONE), name in _WHOLE)

    def part_of(whole: Expression, whole_name: str, name: str, group: int | None = None) -> Expression:
        """p or M. If what it leaves of 1 or of n is of lower order, it is written through that."""
        own, rest = shapes.get((name, group)), shapes.get((f"{whole_name} - {name}", group))
        if own and rest and own.sign and (not rest.sign or rest[:2] < own[:2]):
            return minus(whole, tree(f"{whole_name} - {name}", group))
        return tree(name, group)

    values = {name: tree(name) for name in ("n", "sigma2", SCALAR_GAMMA)}
    values["M"] = part_of(values["n"], "n", "M")
    groups = sorted(range(len(ranked)), key=lambda g: (shapes.get(("i", g), Shape()), -len(ranked[g])))
    runs: list[Run] = []
    subject = 0
    for g in groups:
        entries = {chance: part_of(ONE, "1", chance, g) for chance in question.chances}
        entries |= {"w": tree("w", g), "gamma": tree("gamma", g)}
        if question.power_law:  # each group is one coordinate, with the normalised entry i^−α
            total = sum(Fraction(i + 1) ** -ALPHA.numerator for i in range(len(groups)))
            entries["p1"] = Fraction(len(runs) + 1) ** -ALPHA.numerator / total
        elif ("i", g) in shapes and (shapes["i", g] > shapes["count", g] or constants["i", g] > 1):
            runs.append(Run(tree("i", g), dict.fromkeys(entries, ZERO)))  # coordinates that only take up room
        if g == 0:  # a question about one coordinate is about the first group
            subject = len(runs)
        runs.append(Run(ONE if question.power_law else tree("count", g), entries, ranked[g]))
    assumed = {part for hypothesis in question.hypotheses for part in walk(hypothesis)}
    adjustable = question.chances[1:] if question.power_law else question.chances
    for chance in adjustable:
        if Node("=", (Node("sum", (chance,)), ONE)) in assumed:
            runs = _summing_to_one(runs, chance)
    return Family(question, values, runs, subject)


def _summing_to_one(runs: list[Run], chance: str) -> list[Run]:
    """The runs, of which the heaviest takes up whatever the others leave of a spectrum."""
    masses = [times(run.length, run.entries[chance]) for run in runs]
    shown = [number for number, mass in enumerate(masses) if mass != 0]
    heaviest = max(shown, key=lambda number: order_of(masses[number]).powers, default=0)
    entry = over(minus(ONE, plus(*masses[:heaviest], *masses[heaviest + 1 :])), runs[heaviest].length)
    filled = runs[heaviest]._replace(entries={**runs[heaviest].entries, chance: entry})
    return [*runs[:heaviest], filled, *runs[heaviest + 1 :]]


def _tree(shape: Shape, constant: Fraction, is_whole: bool) -> Expression:
    """constant·t^a·log(t)^b, rounded up if it must be whole."""
    if is_whole:
        constant = Fraction(math.ceil(constant))
    factors: list[tuple[Expression, Fraction]] = [("t", shape.a), (Node("log", ("t",)), shape.b)]
    above = times(Fraction(constant.numerator * shape.sign), *(raised(x, e) for x, e in factors if e > 0))
    below = times(Fraction(constant.denominator), *(raised(x, -e) for x, e in factors if e < 0))
    quotient = over(above, below)
    return Node("ceil", (quotient,)) if is_whole and (shape.b or shape.a.denominator != 1) else quotient
