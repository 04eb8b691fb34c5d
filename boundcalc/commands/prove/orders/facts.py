"""The linear facts that the orders of any sequence of problems obey (docs/orders.md proves each kind).

If a bound fails for every constant, it fails along a sequence of problems. The *order* of a quantity is its
logarithm along that sequence, up to a bounded term, so a positive order means that it tends to ∞. A `Size` is
an order with flags for the sign, for 0 and for ∞, and `x.within(y)` says that |x| ≲ |y|. Products and sums
become sums and maxima of orders, so all that is known of the sequence is linear arithmetic, which z3 decides.
Orders are not real numbers, but they form an ordered vector space (along an ultrafilter), and linear
conditions that can be met there can be met in the reals. So if the facts and `Orders.violation` have no real
solution, no such sequence exists, and the bound is proved. Three things need more than sums and maxima:

- Sums over the coordinates. A sum is an unknown, which is at least c·f(x) for each of a few *groups*: a
  coordinate x that stands for c like it. Where a proof needs it, the caller adds that one of them matches it.
- Exponentials. exp(y) is above every power of y once y is unbounded, and log is the same pair read backwards.
- *Ties*, which are differences of two values of one order. Orders cannot tell μ ≥ 1/n from μ ≥ 2/n, or
  exp(−x) from exp(−2x). But multiplied out, such expressions share their monomials. Each monomial gets an
  unknown for its exact value, and so they are related by linear arithmetic after all.

In a tree, p1, p2, … are a coordinate's entries of the tasks' spectra, and i is its position. Every fact must
be true of real problems. One that is too weak costs a proof, but one that is too strong gives a false proof.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from itertools import combinations, permutations
from operator import mul
from typing import NamedTuple, TypeAlias

from boundcalc.commands.prove.orders.question import (
    DIMENSION,
    SCALAR_GAMMA,
    Question,
    constant_value,
    is_whole,
    varies,
)
from boundcalc.commands.prove.orders.sizes import (
    UNIT,
    Linear,
    Size,
    Truth,
    alike,
    all_of,
    any_of,
    choose,
    choose_number,
    dominant,
    implies,
    is_below,
    larger,
    negation,
    none_of,
    undefined,
    unknown_number,
    unknown_truth,
)
from boundcalc.errors import AccuracyError
from boundcalc.language.parser import parse
from boundcalc.language.tree import (
    ONE,
    ZERO,
    Expression,
    Node,
    at_most,
    from_terms,
    minus,
    raised,
    terms_of,
    times,
    written,
)
from boundcalc.numerics.reals import raw_ball, sign
from boundcalc.statements.vocabulary import is_complement

Monomial: TypeAlias = frozenset[tuple[Expression, Fraction]]
"""Factors with their exponents. Only n and i, which are never 0, may have negative or fractional ones."""
Polynomial: TypeAlias = dict[Monomial, Fraction]

_CONSTANT: Monomial = frozenset()
_LOG_EXCESS = "log excess"
"""The operation that takes P to −log(1 − P) − P, which is never negative."""

_POSITIVE = ("n", "i")
_LIKE_ONE_OVER_N = re.compile(rf"p\d+|gamma|cut|{SCALAR_GAMMA}")
# A longer product or a higher power is not multiplied out, so that the work is bounded.
_MOST_MONOMIALS, _HIGHEST_POWER = 64, 8
_UNKNOWNS = ("sigma2", "M", "cut", "gamma", SCALAR_GAMMA)
"""The nonnegative quantities that have no further form. The chances p1, p2, … are such too."""
_LARGEST_CONSTANT, _DENOMINATOR = 10**4, 10**9
"""An irrational constant of moderate size is known to nine places, which keeps z3's numbers short."""
_GREATEST_HEIGHT = 10**12  # a longer fraction in a question does not raise K further, for the same reason


@dataclass(frozen=True, eq=False)
class Group:
    """A coordinate x and a whole number c ≥ 1, with c·f(x) ≲ ∑f for every sum of nonnegative terms.

    Lemma 2 of docs/orders.md says that each of finitely many sums has a group of its own with c·f(x) ≍ ∑f.
    For a spectrum of n entries 1/n, it is any one of those coordinates with c = n.
    """

    count: Size


class _Exponential(NamedTuple):
    """The orders of exp(y) and of max(1, y), for some y ≥ 0. They mean nothing unless it `applies`."""

    of_value: Linear
    of_exponent: Linear
    applies: Truth


class _Value(NamedTuple):
    """A quantity's own value, not its logarithm. The two parts are tied only through conditions."""

    exact: Linear
    rough: Linear
    """The value up to a bounded term, which is the order of its exponential."""


class Orders:
    """The sizes of trees on `groups` of coordinates, and the `facts` that tie them together."""

    def __init__(self, question: Question, groups: int) -> None:
        self.question = question
        self.facts: list[Truth] = []
        self.sums: dict[Expression, Size] = {}
        self.large_constant = _large_constant(question)
        """The K that stands for "every constant", as in exp(y) ≳ y^K. Any value is sound."""
        self._exponentials: list[_Exponential] = []
        self._sizes: dict[tuple[Expression, Group | None], Size] = {}
        self._members: dict[tuple[str, Group | None], Truth] = {}
        self._cuts: dict[str, Size] = {}
        self._monomials: dict[tuple[Monomial, Group | None], _Value] = {}
        self.groups = [Group(Size(unknown_number())) for _ in range(groups)]
        self._add_model()
        # A pointwise question is about the first group's coordinate, and assumes nothing of the others.
        for hypothesis in question.hypotheses:
            for group in self.groups[:1] if question.pointwise else self.groups:
                self.facts.append(self.truth(hypothesis, group))

    def _add_model(self) -> None:
        """What is true of every problem: n ≥ 2, 0 ≤ M ≤ n, spectra that sum to at most 1, and so on."""
        question = self.question
        always = [at_most(Fraction(2), "n")]
        always += [at_most(Node("sum", (chance,)), ONE) for chance in question.chances]
        always += [at_most(chance, ONE) for chance in question.chances]
        if "M" in question.parts:
            always.append(at_most("M", "n"))
        if "i" in question.parts:
            always += [at_most(ONE, "i"), at_most("i", DIMENSION)]
        if question.power_law:  # then there are two tasks, and μ_i = μ₁·i^−α with μ₁ ≤ 1
            always += [Node("<", (ONE, "alpha")), Node("<", (Fraction(0), "p1"))]
            if "i" in question.parts:
                always.append(at_most(question.plain(parse("mu*i^alpha")), ONE))
            if question.plain("k") in question.parts:  # the cut of the top k is at most μ_k ≤ k^−α
                always.append(at_most(question.plain(parse("cut*k^alpha")), ONE))
        for group in self.groups:
            self.facts.append(group.count.log >= 0)
            self.facts += [self.truth(condition, group) for condition in always]

    def sides(self) -> tuple[Size, Size]:
        """The sizes of the question's small and large side."""
        return self.size(self.question.small, self.groups[0]), self.size(self.question.large, self.groups[0])

    def violation(self) -> Truth:
        """That small/large is unbounded, or that `large` is negative."""
        small, large = self.sides()
        return any_of(large.negative, all_of(small.positive, negation(small.within(large))))

    def share(self, total: Expression, group: Group) -> Size:
        """What a group adds to a sum: its count times the term at its coordinate."""
        assert isinstance(total, Node)
        return group.count * self.size(total.args[0], group)

    def truth(self, condition: Expression, group: Group | None) -> Truth:
        """Whether a condition holds at a group's coordinate. A comparison is the sign of a difference."""
        match condition:
            case Node("and" | "or" | "not" as op, parts):
                join = {"and": all_of, "or": any_of, "not": none_of}[op]
                return join(*(self.truth(part, group) for part in parts))
            case Node(op, (left, right)):
                gap = self.size(minus(right, left), group)
                return {"<": gap.positive, "<=": negation(gap.negative), "=": gap.zero}[op]
        return self._member(str(condition), group)

    def _member(self, name: str, group: Group | None) -> Truth:
        """Whether a coordinate is in a ranked set. Those in it reach some cut, which no other passes.

        A ranked set is the top k of Σ, or the set that projection freezes. `name` gives its kind and the
        task, as in "top 2". Its cut is an entry that parts the coordinates inside from those outside.
        """
        if (name, group) not in self._members:
            inside = self._members[name, group] = unknown_truth()
            kind, _, task = name.partition(" ")
            is_named = name == f"top {self.question.tasks}"
            cut = self._cuts.setdefault(name, self.size("cut", None) if is_named else Size.unknown())
            entry = self.size(self.question.ranked_by(kind, int(task)), group)
            self.facts += [implies(inside, cut.within(entry)), implies(negation(inside), entry.within(cut))]
        return self._members[name, group]

    def size(self, tree: Expression, group: Group | None) -> Size:
        """The size of a tree at a group's coordinate. The first call for it adds the facts about it."""
        key = (tree, group if varies(tree) else None)
        if key not in self._sizes:
            found = self._sizes[key] = self._new_size(*key)
            if is_whole(tree):
                self.facts.append(any_of(found.zero, found.log >= 0))
        return self._sizes[key]

    def _new_size(self, tree: Expression, group: Group | None) -> Size:
        if (known := _known_sign(tree)) is not None:
            return Size.of_sign(known)
        if not isinstance(tree, Node):
            return self._named(str(tree), group)
        if tree.op in ("+", "neg"):
            return self._total(terms_of(tree), group)
        if tree.op == "sum":
            return self._sum(tree)
        if tree.op == "if":
            condition, *branches = tree.args
            return choose(self.truth(condition, group), *(self.size(branch, group) for branch in branches))
        sizes = [self.size(argument, group) for argument in tree.args]
        match tree.op:
            case "*":
                return reduce(mul, sizes)
            case "^" if isinstance(tree.args[1], Fraction):
                return sizes[0] ** tree.args[1]
            case "^":
                return self._varying_power(tree.args[0], tree.args[1], group)
            case "abs":
                return abs(sizes[0])
            case "max":
                return choose(is_below(*sizes), sizes[1], sizes[0])
            case "min":
                return choose(is_below(*sizes), *sizes)
            case "exp":
                return self._exponential(tree.args[0], group)
            case "log":
                return self._logarithm(tree.args[0], group)
        assert tree.op == _LOG_EXCESS, written(tree)
        # −log(1 − P) − P = P²/2 + P³/3 + …, which is ≍ P² while 1 − P ≍ 1.
        rest = self.size(minus(ONE, tree.args[0]), group)
        is_moderate = all_of(rest.positive, rest.same_order(UNIT))
        return choose(is_moderate, sizes[0] ** Fraction(2), Size.unknown())

    def _named(self, name: str, group: Group | None) -> Size:
        """The size of a name. A risk or an expectation has that of a formula of the same order."""
        if (form := self.question.tight(name)) is not None:
            return self.size(form, group)
        if name in ("n", "i", "alpha"):
            return Size(unknown_number())
        assert name in ("w", *_UNKNOWNS, *self.question.chances), name
        return Size.unknown(signed=name == "w")

    def _sum(self, tree: Node) -> Size:
        """A sum of nonnegative terms is at least each group's share. The caller adds its upper bounds."""
        shares = [self.share(tree, group) for group in self.groups]
        may_be_infinite = any(share.infinite is not False for share in shares)
        total = self.sums[tree] = Size.unknown(may_be_infinite=may_be_infinite)
        self.facts += [share.within(total) for share in shares]
        return total

    def _total(self, terms: Mapping[Expression, Fraction], group: Group | None) -> Size:
        """The size of a sum of a few terms. Multiples of one sum, such as a − b and b − a, share theirs."""
        ordered = sorted(terms, key=written)
        leading = terms[ordered[0]]
        standard = from_terms({term: terms[term] / leading for term in ordered})
        key = (Node("standard", (standard,)), group)
        if key not in self._sizes:
            self._sizes[key] = self._standard_total(terms_of(standard), group)
        found = self._sizes[key] if leading > 0 else -self._sizes[key]
        if is_complement(from_terms(terms)):  # 1 − p and n − M are never negative
            self.facts.append(negation(found.negative))
            return abs(found)
        return found

    def _standard_total(self, terms: Mapping[Expression, Fraction], group: Group | None) -> Size:
        """The size of a sum of a few terms, from that of all that it adds and all that it subtracts."""
        added = {term: coefficient for term, coefficient in terms.items() if coefficient > 0}
        gain = reduce(self._add, (self.size(term, group) for term in added))
        if len(added) == len(terms):
            total = gain
        else:
            loss = reduce(self._add, (self.size(term, group) for term in terms if term not in added))
            total = self._add(gain, -loss)
        if total.negative is not False:
            self._add_tie(from_terms(terms), total, from_terms(added), gain, group)
        if len(terms) == 2 and ONE in terms and sum(terms.values()) == 0:
            (other,) = terms.keys() - {ONE}  # the sum is ±(other − 1)
            self._add_slope_at_one(other, total if other in added else -total, group)
        return total

    def _add(self, first: Size, second: Size) -> Size:
        """Values of one order and opposite signs leave anything of that order or less."""
        cancel = all_of(negation(alike(first.negative, second.negative)), first.same_order(second))
        if cancel is False:
            return dominant(first, second)
        left_over = undefined() if first.infinite is not False else Size.unknown(signed=True)
        self.facts.append(implies(cancel, left_over.within(first)))
        return choose(cancel, left_over, dominant(first, second))

    def _add_slope_at_one(self, power: Expression, less_one: Size, group: Group | None) -> None:
        """exp(y) − 1 has the sign and the order of y, where y is bounded. So 1 − q(p) ≍ min(1, np)."""
        match power:
            case Node("exp", (exponent,)):
                defined: Truth = True
            case Node("^", (base, times_log)):
                exponent = times(times_log, Node("log", (base,)))
                defined = negation(self.size(base, group).negative)
            case _:
                return
        y = self.size(exponent, group)
        matches = all_of(less_one.same_order(y), alike(less_one.negative, y.negative))
        self.facts.append(implies(all_of(defined, y.within(UNIT)), matches))

    def add_exponential(self, of_value: Linear, of_exponent: Linear, applies: Truth = True) -> None:
        """Record that these are the orders of exp(y) and of max(1, y), for some y ≥ 0.

        So the first is y itself, and the second is log y. Since y/log y → ∞, the first is above every
        multiple of the second, and they are positive together, namely when y is unbounded.
        """
        outgrows = of_value >= of_exponent * self.large_constant
        self.facts.append(implies(applies, of_exponent >= 0, outgrows, alike(of_value > 0, of_exponent > 0)))
        self._exponentials.append(_Exponential(of_value, of_exponent, applies))

    def between_exponentials(self) -> list[Truth]:
        """If y is of higher order than y′, then exp(y) ≳ exp(y′)^K. Few proofs need these many facts."""
        found = []
        for pair in combinations(self._exponentials, 2):
            for one, other in permutations(pair):
                is_higher = all_of(one.applies, other.applies, one.of_exponent > other.of_exponent)
                found.append(implies(is_higher, one.of_value >= other.of_value * self.large_constant))
        return found

    def _exponential(self, exponent: Expression, group: Group | None) -> Size:
        """The order of exp(y) is y itself up to a bounded term, so it is linear in the monomials of y."""
        y, of_value = self.size(exponent, group), unknown_number()
        self.add_exponential(
            of_value, choose_number(y.zero, Linear(), larger(y.log, Linear())), applies=negation(y.infinite)
        )
        log = choose_number(y.negative, -of_value, of_value)
        terms, all_finite = self._multiplied_out(exponent, group)
        self.facts.append(implies(all_finite, log.equals(self._evaluated(terms, group).rough)))
        return Size(log, zero=all_of(y.infinite, y.negative), infinite=all_of(y.infinite, y.positive))

    def _logarithm(self, inside: Expression, group: Group | None) -> Size:
        """log x ≍ x − 1 where x ≍ 1. Elsewhere it is the logarithm of x's own size."""
        x, of_logarithm = self.size(inside, group), unknown_number()
        self.add_exponential(abs(x.log), of_logarithm, applies=x.ordinary)
        far = Size(of_logarithm, infinite=negation(x.ordinary), negative=x.within(UNIT))
        near = self.size(minus(inside, ONE), group)
        return choose(x.negative, undefined(), choose(x.same_order(UNIT), near, far))

    def _varying_power(self, base: Expression, exponent: Expression, group: Group | None) -> Size:
        """x^y = exp(y·log x). It is at least as far from 1 as x^c is, for each constant c ≤ y."""
        x, y = self.size(base, group), self.size(exponent, group)
        power = self.size(Node("exp", (times(exponent, Node("log", (base,))),)), group)
        # An unbounded y passes every constant, and so K too.
        reached = {c: self.truth(at_most(Fraction(c), exponent), group) for c in (1, 2)}
        reached[self.large_constant] = all_of(y.positive, negation(y.within(UNIT)))
        usual = all_of(x.ordinary, x.positive, negation(y.infinite))
        for c, holds in reached.items():
            self.facts.append(implies(all_of(usual, holds), abs(power.log) >= abs(x.log) * c))
        return choose(x.negative, undefined(), power)

    def _add_tie(
        self, tree: Expression, size: Size, part: Expression, of_part: Size, group: Group | None
    ) -> None:
        """Tie the sign of a difference to the values of its monomials, which other differences share.

        `part` is what the difference adds. If the difference is of lower order, it is a tiny share of that.

        For example, μ − 2/n and μ − 1/n are scaled to nμ − 2 and nμ − 1. With one unknown v for the value of
        nμ, they have the signs of v − 2 and v − 1, and so μ ≥ 2/n implies μ ≥ 1/n.
        """
        terms, finite = self._multiplied_out(tree, group)
        scale = _common_scale(terms)
        value = self._evaluated(_scaled(terms, scale), group)
        self.facts.append(implies(finite, *_same_sign(size, value)))
        terms, also_finite = self._multiplied_out(part, group)
        whole = self._evaluated(_scaled(terms, scale), group)
        # If the difference over `part` tends to 0, it is in the end below 1/K in size, for any constant K.
        cancelled = all_of(finite, also_finite, negation(of_part.within(size)))
        self.facts.append(implies(cancelled, abs(value.exact) * self.large_constant <= abs(whole.exact)))

    def _multiplied_out(self, tree: Expression, group: Group | None) -> tuple[Polynomial, Truth]:
        """The tree multiplied out, and the condition under which that is its value."""
        factors: set[Expression] = set()
        terms = _polynomial(tree, factors)
        return terms, none_of(*(self.size(factor, group).infinite for factor in sorted(factors, key=written)))

    def _evaluated(self, terms: Polynomial, group: Group | None) -> _Value:
        """The value of a polynomial. Dropping bounded terms respects sums and constant multiples."""
        exact = rough = Linear()
        for monomial, coefficient in terms.items():
            key = (monomial, group if any(varies(factor) for factor, _ in monomial) else None)
            if key not in self._monomials:
                self._monomials[key] = self._new_monomial(*key)
            exact += self._monomials[key].exact * coefficient
            rough += self._monomials[key].rough * coefficient
        return _Value(exact, rough)

    def _new_monomial(self, monomial: Monomial, group: Group | None) -> _Value:
        """Unknowns for a monomial's value, tied to its size.

        A bounded value is roughly 0, a whole one is 0 or at least 1 in size, and log x is roughly the order
        of x. An irrational factor such as log 2 puts the value between two multiples of the other factors.
        """
        if monomial == _CONSTANT:
            return _Value(Linear({}, 1), Linear())
        value = _Value(unknown_number(), unknown_number())
        tree = times(*sorted((raised(*pair) for pair in monomial), key=written))
        size = self.size(tree, group)
        facts = [*_same_sign(size, value), implies(size.within(UNIT), value.rough.equals(0))]
        if is_whole(tree):
            facts.append(any_of(size.zero, abs(value.exact) >= 1))
        if isinstance(tree, Node) and tree.op == "log":
            x = self.size(tree.args[0], group)
            facts.append(any_of(x.negative, value.rough.equals(x.log)))
        for factor, power in sorted(monomial, key=lambda pair: written(pair[0])):
            if ends := _enclosure(raised(factor, power)):
                others = self._evaluated({monomial - {(factor, power)}: ONE}, group)
                for own, other in zip(value, others, strict=True):
                    facts.append(_between(own, other * ends[0], other * ends[1]))
                break  # the others are a monomial too, and have their own facts
        self.facts.append(implies(negation(size.infinite), *facts))
        return value


def _polynomial(tree: Expression, factors: set[Expression]) -> Polynomial:
    """A polynomial that equals the tree wherever all that it adds to `factors` are finite."""
    match tree:
        case Fraction():
            return {_CONSTANT: tree} if tree else {}
        case Node("+" | "neg", _):
            total: Polynomial = {}
            for term, coefficient in terms_of(tree).items():
                for monomial, own in _polynomial(term, factors).items():
                    total[monomial] = total.get(monomial, ZERO) + coefficient * own
            return {monomial: coefficient for monomial, coefficient in total.items() if coefficient}
        case Node("*", parts):
            if (product := _product([_polynomial(part, factors) for part in parts])) is not None:
                return product
        case Node("^", (base, Fraction() as exponent)):
            if (power := _power(_polynomial(base, factors), exponent)) is not None:
                return power
        case Node("log", (Node("+", _) as inside,)) if all(
            c < 0 for c in terms_of(minus(inside, ONE)).values()
        ):
            # log(1 − P) = −P − excess with excess ≥ 0, which shows the solver that (1 − p)ⁿ ≤ exp(−np).
            factors.add(tree)
            chance = minus(ONE, inside)
            return _polynomial(minus(minus(ZERO, chance), Node(_LOG_EXCESS, (chance,))), factors)
    factors.add(tree)
    return {frozenset({(tree, ONE)}): ONE}


def _times(first: Monomial, second: Monomial) -> Monomial:
    exponents = dict(first)
    for factor, exponent in second:
        exponents[factor] = exponents.get(factor, ZERO) + exponent
    return frozenset((factor, exponent) for factor, exponent in exponents.items() if exponent)


def _product(parts: list[Polynomial]) -> Polynomial | None:
    total: Polynomial = {_CONSTANT: ONE}
    for part in parts:
        if len(total) * len(part) > _MOST_MONOMIALS:
            return None
        before, total = total, {}
        for first, first_coefficient in before.items():
            for second, second_coefficient in part.items():
                monomial = _times(first, second)
                total[monomial] = total.get(monomial, ZERO) + first_coefficient * second_coefficient
    return {monomial: coefficient for monomial, coefficient in total.items() if coefficient}


def _power(base: Polynomial, exponent: Fraction) -> Polynomial | None:
    is_small_and_whole = exponent.denominator == 1 and abs(exponent) <= _HIGHEST_POWER
    if len(base) == 1:
        ((monomial, coefficient),) = base.items()
        if all(factor in _POSITIVE for factor, _ in monomial) and (coefficient == 1 or is_small_and_whole):
            powers = frozenset((factor, own * exponent) for factor, own in monomial)
            return {powers: coefficient**exponent.numerator if is_small_and_whole else ONE}
    return _product([base] * int(exponent)) if is_small_and_whole and exponent > 0 else None


def _common_scale(terms: Polynomial) -> Monomial:
    """The powers of n and i by which a comparison is multiplied, to put it in terms of the means np.

    Then μ ≥ 1/n, μ ≤ λ and nμ + nλ ≥ 2 all speak of the same two monomials, nμ and nλ.
    """

    def degree_in_n(monomial: Monomial) -> Fraction:
        chances = (
            e for factor, e in monomial if isinstance(factor, str) and _LIKE_ONE_OVER_N.fullmatch(factor)
        )
        return dict(monomial).get("n", ZERO) - sum(chances)

    lowest_in_n = min(map(degree_in_n, terms), default=ZERO)
    lowest_in_i = min((dict(monomial).get("i", ZERO) for monomial in terms), default=ZERO)
    return _times(_CONSTANT, frozenset({("n", -lowest_in_n), ("i", -lowest_in_i)}))


def _scaled(terms: Polynomial, scale: Monomial) -> Polynomial:
    return {_times(monomial, scale): coefficient for monomial, coefficient in terms.items()}


def _same_sign(size: Size, value: _Value) -> list[Truth]:
    """That a quantity's size and its value agree in sign. A rough value may also be 0."""
    return [
        alike(size.positive, value.exact > 0),
        alike(size.negative, value.exact < 0),
        any_of(size.positive, value.rough <= 0),
        any_of(size.negative, value.rough >= 0),
    ]


def _known_sign(tree: Expression) -> int | None:
    number = constant_value(tree)
    try:
        return None if number is None else sign(number)
    except AccuracyError:
        return None


def _enclosure(tree: Expression) -> tuple[Fraction, Fraction] | None:
    """Fractions on both sides of a constant such as log 2, which relate 2^n to exp(n)."""
    if (number := constant_value(tree)) is None or not _known_sign(tree):
        return None
    if not abs(enclosing := raw_ball(number)) < _LARGEST_CONSTANT:
        return None
    numerator = enclosing * _DENOMINATOR
    low, high = numerator.lower().floor().unique_fmpz(), numerator.upper().ceil().unique_fmpz()
    return Fraction(int(low), _DENOMINATOR), Fraction(int(high), _DENOMINATOR)


def _between(number: Linear, one: Linear, other: Linear) -> Truth:
    return any_of(all_of(one <= number, number <= other), all_of(other <= number, number <= one))


def _large_constant(question: Question) -> int:
    """A number well above the ratio of any two exponents or constants that the question compares.

    The height of a fraction a/b is |a|·b. The ratio of two fractions is at most the product of their heights.
    """
    height = 10
    for part in question.parts:
        if isinstance(part, Fraction):
            height = max(height, min(abs(part.numerator) * part.denominator, _GREATEST_HEIGHT))
    return 100 * height**2
