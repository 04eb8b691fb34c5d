"""From one side of a statement, small ≤ c·large, to inequalities on cubes that together imply it.

The search for a proof asks for them, and the verifier derives them again. There are three steps.

1. Every risk is a sum over the coordinates. So the side follows if the summands compare in the same way at
   each coordinate (`_coordinate_pairs`). That is enough, but not necessary.
2. The problems of one coordinate are divided into *sectors*. On a sector each of n, μ, λ and γ is 0 or a
   monomial in the coordinates t of a cube (0, 1]^size, and every `if`, min and max goes one way. For example,
   where nμ ≥ 1 one may take μ = t₁ and n = 1/(t₀t₁). To ask a sector something that it does not settle splits
   it, and `on_every_sector` then starts again on each part. This gives the `Inequality`s (`_on_sector`).
3. For a given c, `Inequality.quotients` divides each large term by each small one, so that equal factors
   cancel before anything is bounded. A proof then cuts the cube into *boxes*, and shows on each that the
   large terms can be shared out so as to cover every small one.

A `Term` is a rational number times powers of factors, and `Terms` is a sum of such. `part` picks the factors
of some kinds. Those that matter here are "t", a coordinate of the cube; "free", a variable that nothing has
been compared with, as w*² and σ² usually are; "miss", which is q(p) = (1 − p)ⁿ; "decay", which is exp(−m);
and "growth", which is exp(m)/m^j.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cache, partial, reduce
from typing import Literal, NamedTuple, TypeAlias

from boundcalc import limits
from boundcalc.commands.prove.checker.reader import EXPECTATIONS, VARIABLES, SectorReader
from boundcalc.commands.prove.checker.sectors import Sector, on_every_sector, settled
from boundcalc.commands.prove.checker.terms import (
    ONE,
    Factor,
    OutsideMethod,
    Term,
    Terms,
    alone,
    at_most_one,
    by_sign,
    collected,
    factors_in,
    multiplied_out,
    negated,
    part,
    power,
    product,
    quotient,
    times,
)
from boundcalc.language.tree import Expression, Node, substitute, written
from boundcalc.statements.statement import MANY_TASKS, Sigma, Statement
from boundcalc.statements.vocabulary import SHARP, Vocabulary, is_total, outside_sums

Side: TypeAlias = Literal["lower", "upper"]
"""The upper side is left ≤ c·right. The lower side is right ≤ c·left, and its constant is 1/c."""

SIDES: tuple[Side, Side] = ("lower", "upper")

# A task that sees a coordinate N times leaves the share X of its squared error and adds noise. Task 1 has
# E X = unseen1 and the noise inv1 = E[1/N; N > 0]. Task 2 has unseen2 and inv2 without a penalty, and keep
# and fresh with one. So the bias is the product of the shares, and the variance is task 1's noise times task
# 2's share, plus task 2's noise. With N₂ for task 2's count and a = nγ,
#     keep = P(N₂ = 0) + E[a²/(N₂ + a)²; N₂ > 0]   and   fresh = E[N₂/(N₂ + a)²; N₂ > 0].
# Joint learning has the noise pooled = E[1/(N₁ + N₂); N₁ + N₂ > 0]. The condition `projected` says that
# projection keeps task 2 from changing the coordinate. `SectorReader` gives the values of these names.
_ERRORS = {
    "joint.bias": "unseen1*unseen2",
    "joint.variance": "pooled",
    "ocl.bias": "unseen1*unseen2",
    "ocl.variance": "unseen2*inv1 + inv2",
    "grcl.bias": "unseen1*keep",
    "grcl.variance": "keep*inv1 + fresh",
    "projection.bias": "unseen1*if(projected, 1, unseen2)",
    "projection.variance": "if(projected, inv1, unseen2*inv1 + inv2)",
    "replay.bias": "unseen1*unseen2",
}
"""A coordinate's share of each risk, over (μ + λ)·w*² or (μ + λ)·σ²."""
_RISKS = {*_ERRORS, *(name.partition(".")[0] for name in _ERRORS)}
_OF_NO_TASK = ("n", "d", "sigma2", "w", "i")
_NOTHING, _HALF = Fraction(0), Fraction(1, 2)

_KNOWN_NAMES = {*VARIABLES, *EXPECTATIONS, *_RISKS, "J", "K", "d", "k", "alpha", "replay.variance"}
"""The checker keeps its own lists, so that nothing which the language gains is read as something else.
It cannot bound the last two names, but they may stand in an assumption, which it then does without."""
_SYNONYMS: dict[str, Expression] = {"p1": "mu", "p2": "lambda", "kept": Node("<", (Fraction(0), "gamma"))}
_KNOWN_SIGMAS = ("asked", "none", "l2", "head", "topk")


def claimed_sides(statement: Statement) -> tuple[Side, ...]:
    """The sides that the statement's relation claims: one for an inequality, and both for = and ≍."""
    if statement.relation in "≤≲":
        return ("upper",)
    return ("lower",) if statement.relation in "≥≳" else SIDES


@dataclass(frozen=True)
class Inequality:
    """∑ small ≤ c·∑ large, at the points of a cube where n is a whole number from 2 and each guard ≤ 1."""

    small: Terms
    large: Terms
    guards: Terms
    """Conditions of the sector that no change of variables could express, such as γ + λ ≤ 2μ."""
    n: Term
    sector: Sector = field(compare=False)
    others: Term = field(compare=False)
    """The scale of the statement's other terms over that of these, such as σ²/w*². It is small in a
    counterexample to this inequality, so that the other terms do not make up for it."""

    def quotients(self, c: Fraction) -> list[list[Terms]]:
        """For the inequality as ∑E_i ≤ ∑B_j in positive terms: at [i][j], terms that are at most B_j/E_i.

        Like terms on the two sides meet first, and each then goes to the side on which it is positive.
        """
        larger, smaller = by_sign(collected(times((Term(c),), self.large) + negated(self.small)))
        return [[_minorants(quotient(b, e), self.n) for b in larger] for e in smaller]


def inequalities(statement: Statement, side: Side, tick: Callable[[], None]) -> list[Inequality]:
    """If all of these hold with the constant c, so does that side of the statement.

    `tick` is called at each sector, and may raise to stop the work.
    """
    _require_known(statement)
    found: list[Inequality] = []
    for case in statement.cases:
        left, right, *assumptions = (
            substitute(statement.expanded(tree), _SYNONYMS)
            for tree in (case.left, case.right, *case.assumptions)
        )
        pair = (left, right) if side == "upper" else (right, left)
        for small, large in [pair] if statement.pointwise else _coordinate_pairs(*pair, statement):
            found += on_every_sector(partial(_on_sector, statement, assumptions, small, large, tick))
    return list(dict.fromkeys(found))


def _require_known(statement: Statement) -> None:
    """Raise OutsideMethod unless the checker knows the statement's setting, and every name in it."""
    if not statement.cases:
        raise OutsideMethod("the method covers the one-hot design only")
    if MANY_TASKS in statement.hypotheses or statement.tasks != 2:
        raise OutsideMethod("the method covers two tasks, and this is about more")
    if statement.turned.given:  # a ridge, or another setting that changes a learner
        raise OutsideMethod(f"the method covers the paper's learners, with no {statement.turned.given[0]}")
    if statement.sigma not in _KNOWN_SIGMAS:
        raise OutsideMethod(f"the method does not know the Σ {statement.sigma}")
    if unknown := statement.names - _KNOWN_NAMES - _SYNONYMS.keys():
        raise OutsideMethod(f"the method does not know the name {min(unknown)}")
    if statement.has_scalar_gamma and statement.sigma not in ("asked", "l2"):
        raise OutsideMethod("outside a sum, gamma is the γ of Σ = γI, and this is about another Σ")


def _coordinate_pairs(
    small: Expression, large: Expression, statement: Statement
) -> list[tuple[Expression, Expression]]:
    """Pairs (u, v) such that small ≤ c·large on a problem, if every u ≤ c·v at every coordinate.

    Each side is a + ∑f. If the large side has no a, that of the small side joins its f, as there is at
    least one coordinate. Otherwise the two a are compared apart, and each f gains a·m, where ∑m ≤ 1.

    To see the second, let a + ∑f and a′ + ∑f′ be the sides, and let s = ∑m. Summing f + am ≤ c(f′ + a′m)
    gives ∑f + as ≤ c(∑f′ + a′s). Adding 1 − s ≥ 0 times a ≤ ca′ gives a + ∑f ≤ c(a′ + ∑f′).
    """
    pairs, sigma, mass = [], statement.sigma, _mass(statement.names)
    lows, highs = _affine(small, from_below=False, sigma=sigma), _affine(large, from_below=True, sigma=sigma)
    for low, high in itertools.product(lows, highs):
        if high.constant == _NOTHING:
            pairs.append((_sum_tree(low.summand, _nonnegative(low.constant)), high.summand))
            continue
        pairs.append((low.constant, high.constant))
        if low.summand != _NOTHING or high.summand != _NOTHING:
            u, v = (_sum_tree(side.summand, _product_tree(side.constant, mass)) for side in (low, high))
            pairs.append((u, v))
    return pairs


class Affine(NamedTuple):
    """constant + ∑ summand, where the sum runs over the coordinates."""

    constant: Expression
    summand: Expression


def _mass(used: set[str]) -> Expression:
    """The m of `_coordinate_pairs`, which spreads a constant over the coordinates: μ, λ or their mean.

    Each has ∑m ≤ 1, since the spectra are probabilities (Assumption 3). A statement whose `used` names belong
    to one task gets that task's spectrum, so that the proof has no further variable to cover.
    """
    if used <= {"mu", "J", "inv1", "unseen1", *_OF_NO_TASK}:
        return "mu"
    return "lambda" if used <= {"lambda", "K", "inv2", "unseen2", *_OF_NO_TASK} else _tree("(mu + lambda)/2")


def _affine(tree: Expression, from_below: bool, sigma: Sigma) -> list[Affine]:
    """Forms of which, on each problem, one is at most the tree (`from_below`) or at least the tree.

    There are several where the tree takes a min or a max of sums, as either may be the one that counts.
    """
    if not _has_total(tree):
        return [Affine(tree, _NOTHING)]
    match tree:
        case "d":  # the number of coordinates
            return [Affine(_NOTHING, Fraction(1))]
        case "k" if from_below and sigma == "topk":  # at most k coordinates have a penalty
            return [Affine(_NOTHING, _tree("if(gamma > 0, 1, 0)"))]
        case str() if tree in _ERRORS:
            scale = "w^2" if tree.endswith(".bias") else "sigma2"
            return [Affine(_NOTHING, _tree(f"(mu + lambda)*{scale}*({_ERRORS[tree]})"))]
        case str() if f"{tree}.variance" in _ERRORS:
            return _affine(Node("+", (f"{tree}.bias", f"{tree}.variance")), from_below, sigma)
        case str():
            raise OutsideMethod(f"the method has no bound on {tree} by a sum over coordinates")
        case Node("sum", (summand,)):
            return [Affine(_NOTHING, summand)]
        case Node("neg", (inner,)):
            forms = _affine(inner, not from_below, sigma)
            return [Affine(*(p if p == _NOTHING else Node("neg", (p,)) for p in form)) for form in forms]
        case Node("min" | "max" as op, (_, _) as parts):
            if (op == "min") == from_below:
                return [form for part in parts for form in _affine(part, from_below, sigma)]
            mean = _product_tree(_HALF, Node("+", parts))  # it lies between the min and the max
            return _affine(mean, from_below, sigma)
        case Node("+", parts):
            return [Affine(*map(_sum_tree, *forms)) for forms in _combinations(parts, from_below, sigma)]
        case Node("if", (condition, *branches)) if not _has_total(condition):
            return [
                Affine(*(a if a == b else Node("if", (condition, a, b)) for a, b in zip(*forms, strict=True)))
                for forms in _combinations(tuple(branches), from_below, sigma)
            ]
        case Node("*", parts):
            totals = tuple(filter(_has_total, parts))
            multiplier = _nonnegative(
                _product_tree(Fraction(1), *(part for part in parts if not _has_total(part)))
            )
            if len(totals) == 1 or from_below:
                products = (reduce(_diagonal, forms) for forms in _combinations(totals, from_below, sigma))
                return [Affine(*(_product_tree(multiplier, part) for part in form)) for form in products]
    raise OutsideMethod(f"{written(tree)} is not a sum over coordinates, nor a multiple of one")


def _combinations(parts: tuple[Expression, ...], from_below: bool, sigma: Sigma) -> list[tuple[Affine, ...]]:
    """Every way to choose one affine form for each of the parts."""
    combinations: list[tuple[Affine, ...]] = [()]
    for tree in parts:
        combinations = [(*old, new) for new in _affine(tree, from_below, sigma) for old in combinations]
        if len(combinations) > limits.PROOF_TERMS:
            raise OutsideMethod("it has too many minima and maxima of sums")
    return combinations


def _diagonal(first: Affine, second: Affine) -> Affine:
    """A lower bound on a product: (a + ∑f)(b + ∑g) ≥ ab + ∑(ag + bf + fg), where nothing is negative."""
    (a, f), (b, g) = map(_nonnegative, first), map(_nonnegative, second)
    return Affine(
        _product_tree(a, b), _sum_tree(_product_tree(a, g), _product_tree(b, f), _product_tree(f, g))
    )


@cache
def _tree(text: str) -> Expression:
    # Statements cannot name `pooled` or `projected`, so they are declared here. "0" and "J" only say that one
    # is a number and the other a condition. The names stay in the tree, and reader.py gives their values.
    return Vocabulary({"pooled": "0", "projected": "J"}).value(text)


def _sum_tree(*parts: Expression) -> Expression:
    parts = tuple(part for part in parts if part != _NOTHING)
    return Node("+", parts) if parts else _NOTHING


def _product_tree(*parts: Expression) -> Expression:
    return _NOTHING if _NOTHING in parts else Node("*", parts)


def _nonnegative(tree: Expression) -> Expression:
    """The tree, marked so that `SectorReader` refuses it unless it is never negative."""
    return tree if tree == _NOTHING else Node("nonnegative", (tree,))


def _has_total(tree: Expression) -> bool:
    """Whether the tree holds a sum over the coordinates, a risk, d or k."""
    return any(is_total(part) or part in ("d", "k") for part in outside_sums(tree))


def _may_hold(reader: SectorReader, assumption: Expression) -> bool:
    """False only if the assumption is known to fail on the sector."""
    try:
        return reader.holds(assumption)
    except OutsideMethod:  # to do without it is to prove more
        return True


def _on_sector(
    statement: Statement,
    assumptions: list[Expression],
    small_tree: Expression,
    large_tree: Expression,
    tick: Callable[[], None],
    sector: Sector,
) -> list[Inequality]:
    """What small ≤ c·large asks on one sector: nothing if an assumption fails there, or `large` is ∞."""
    tick()
    reader, n = SectorReader(sector, statement.sigma), sector.variable("n")
    if not all(_may_hold(reader, assumption) for assumption in assumptions):
        return []
    small, large = reader.value_or_none(small_tree), reader.value_or_none(large_tree)
    if large is None:
        return []
    if small is None:
        # An infinite small side asks for 1 ≤ 0, which holds only on boxes that hold no problem.
        small, large = (ONE,), ()
    found = []
    for sides, others in _by_free_variables(sector, _cancelled([small, large])):
        if statement.relation in SHARP:  # a constant of 1 is reached only if like terms meet
            sides = [multiplied_out(terms) for terms in sides]
        small, large = (collected(settled(sector, term) for term in terms) for terms in sides)
        if small or by_sign(large)[1]:
            _separate(sector, small, large)
            found.append(Inequality(small, large, reader.guards, n, sector, others))
    return found


def _cancelled(sides: list[Terms]) -> list[Terms]:
    """Both sides, divided by the factors that all of their terms share."""
    exponents = [dict(term.powers) for terms in sides for term in terms]
    shared = [factor for factor in (exponents or [{}])[0] if all(factor in own for own in exponents)]
    common = Term(1, tuple((factor, min(own[factor] for own in exponents)) for factor in shared))
    return [times(terms, (power(common, -1),)) for terms in sides]


def _by_free_variables(sector: Sector, sides: list[Terms]) -> Iterator[tuple[list[Terms], Term]]:
    """The terms with each power of the free variables (such as w*² and σ²), as an inequality of their own.

    For example, a·w*² + b·σ² ≤ A·w*² + B·σ² holds for all w*² and σ² exactly if a ≤ A and b ≤ B. With more
    than two groups that would ask too much, so a variable first becomes a monomial in t, with one more
    coordinate of the cube. Each group comes with the other group's power over its own.
    """
    terms = [*sides[0], *sides[1]]
    for factor in factors_in(terms):
        if any(inner.kind == "free" for inner in factors_in(factor.terms)):
            settled(sector, alone(factor))  # splits the sector until that variable is a monomial
    groups = sorted({part(term, "free") for term in terms})
    if len(groups) > 2:
        sector.at_least_one(quotient(groups[0], groups[1]))  # splits the sector by which is larger
    for group, other in zip(groups, reversed(groups), strict=True):
        own = [tuple(term for term in side if part(term, "free") == group) for side in sides]
        yield _cancelled(own), quotient(other, group)


def _separate(sector: Sector, small: Terms, large: Terms) -> None:
    """Split the sector if a small term is covered only by several large ones in turn, as xy by x² + y².

    Where x ≥ y it is x² that covers xy, and elsewhere y², so neither does on every box near x = y = 0. The
    split only helps the search. The inequalities imply the statement with or without it.
    """
    uncovered = []
    for term in small:
        ratios = [quotient(other, term) for other in large]
        minorants = [lower for ratio in ratios for lower in _minorants(ratio, sector.variable("n"))]
        if not any(map(_stays_away_from_zero, minorants)):
            vanishing = [
                {t for t, exponent in part(lower, "t").powers if exponent > 0} for lower in minorants
            ]
            if not vanishing or set.intersection(*vanishing):
                return  # nothing covers it as that coordinate goes to 0, so more sectors would not help
            uncovered += ratios
    # The answer is not needed: the question splits the sector unless the ratio stays on one side of 1.
    for ratio in uncovered:
        sector.at_least_one(ratio)


def _stays_away_from_zero(term: Term) -> bool:
    """Whether the term only divides by the factors that can vanish."""
    return all(exponent < 0 for _, exponent in part(term, "t", "miss", "decay").powers)


def _minorants(term: Term, n: Term) -> Terms:
    """The term, and others that are at most as large but may have better bounds on a box.

    Two rules give them. Since q and exp(−m) decrease, q(p)/q(p′) ≥ 1 may be dropped where p ≤ p′, and
    likewise for exp. And 1/q(p) ≥ exp(np), which outgrows every power of np (`_traded`).
    """
    for (one, p), (other, r) in itertools.permutations(part(term, "miss", "decay").powers, 2):
        if one.kind == other.kind and p > 0 > r and at_most_one(quotient(one.terms[0], other.terms[0])):
            rest = product(term, power(quotient(alone(other), alone(one)), min(p, -r)))  # both kinds decrease
            return (term, *_minorants(rest, n))
    found = [term]
    for factor, exponent in part(term, "miss", "decay").powers:
        if exponent < 0:
            found += [new for old in found for new in _traded(old, factor, n)]
    return tuple(found)


def _traded(term: Term, factor: Factor, n: Term) -> Iterator[Term]:
    """Terms that are at most `term`, which divides by `factor`, a q(p) or an exp(−m).

    1/q(p) ≥ exp(m) with m = np. That cancels any exp(−m); and as m^j·(exp(m)/m^j), with j large enough,
    it cancels the powers of t that vanish as m grows. If the term holds t^a and m holds t^(−b), then m^(a/b)
    is needed for that t, and the largest such power serves all.

    For example, t/exp(−1/t) has only the bound 0 on a box that reaches t = 0, if its factors are bounded
    apart. As the one factor exp(m)/m, with m = 1/t, it is at least e.
    """
    if factor.kind == "miss":  # with np = rate·m, put exp(−m)^rate in the place of q(p)
        rate, powers = product(n, factor.terms[0])
        decay = Factor("decay", (Term(1, powers),))
        cancels = decay in dict(term.powers)
        term = product(
            term, power(quotient(power(alone(decay), rate), alone(factor)), dict(term.powers)[factor])
        )
        factor = decay
        if cancels:
            yield term
    mean, exponents = factor.terms[0], dict(term.powers)
    strength = -exponents.get(factor, 0)
    needed = max(
        (Fraction(exponents.get(t, 0)) / -own for t, own in part(mean, "t").powers if own < 0), default=0
    )
    if strength > 0 and needed > 0:
        growth = Factor("growth", (mean,), (Fraction(needed) / strength,))
        yield product(term, power(product(alone(factor), alone(growth)), strength), power(mean, needed))
