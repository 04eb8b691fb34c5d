"""From a statement to the inequalities on cubes that together imply it.

The statement is first reduced to comparisons at one coordinate (summands.py). The problems of one coordinate
are divided into sectors. On a sector, each of n, μ, λ and γ is 0 or a monomial in the coordinates t of a cube
(0, 1]^size, and every `if`, min and max goes one way. Each side is then a sum of terms, and the comparison is
an `Inequality`. For example, on the sector where nμ ≥ 1 one may take μ = t₁ and n = 1/(t₁t₂).
A sector is split as a side effect: to ask it something that it does not settle makes `on_every_sector` start
again on each of its parts.

A term is a product of factors (terms.py). The kinds that matter here are "t", a coordinate of the cube;
"miss", which is q(p) = (1 − p)ⁿ; "decay", which is exp(−m); and "growth", which is exp(m)/m^j.

A variable that nothing is compared with, as w*² and σ² usually are, stays free, and the terms in each power
of it are compared apart. A guard is a term that is at most 1 on the sector, and so excludes a part of the
cube. A minorant of a term is another that is never larger, but is easier to bound.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial
from itertools import permutations
from typing import Literal, NamedTuple, TypeAlias

from boundcalc.commands.prove.checker.reader import EXPECTATIONS, VARIABLES, SectorReader
from boundcalc.commands.prove.checker.sectors import Sector, on_every_sector, settled
from boundcalc.commands.prove.checker.summands import RISKS, coordinate_pairs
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
from boundcalc.language.tree import Expression, Node, substitute
from boundcalc.statements.statement import MANY_TASKS, Statement
from boundcalc.statements.vocabulary import SHARP

Side: TypeAlias = Literal["lower", "upper"]
"""The upper side is left ≤ c·right. The lower side is right ≤ c·left, and its constant is 1/c."""

SIDES: tuple[Side, Side] = ("lower", "upper")

_KNOWN_NAMES = {*VARIABLES, *EXPECTATIONS, *RISKS, "J", "K", "d", "k", "alpha", "replay.variance"}
"""The checker keeps its own lists, so that nothing which the language gains is read as something else.
It cannot bound the last two names, but they may stand in an assumption, which it then does without."""
_SYNONYMS: dict[str, Expression] = {"p1": "mu", "p2": "lambda", "kept": Node("<", (Fraction(0), "gamma"))}
_KNOWN_SIGMAS = ("asked", "none", "l2", "head", "topk")


def claimed_sides(statement: Statement) -> tuple[Side, ...]:
    """The sides that the statement's relation claims: one for an inequality, and both for = and ≍."""
    if statement.relation in "≤≲":
        return ("upper",)
    return ("lower",) if statement.relation in "≥≳" else SIDES


class TermQuotients(NamedTuple):
    """∑E_i ≤ ∑B_j in positive terms, where B_j/E_i is at least each term of `quotients[i][j]`.

    Let B_j ≥ g_ij·E_i on a box, and let weights T_ij ≥ 0 have ∑_i T_ij ≤ 1 and ∑_j T_ij·g_ij ≥ 1. Then
    ∑B_j ≥ ∑T_ij·g_ij·E_i ≥ ∑E_i there. This is Lemma 6 of docs/boxes.md.
    """

    quotients: list[list[Terms]]
    givers: int
    """The number of B_j."""


@dataclass(frozen=True)
class Inequality:
    """∑ small ≤ c·∑ large, at the points of a cube where n is a whole number from 2 and each guard ≤ 1."""

    small: Terms
    large: Terms
    guards: Terms
    n: Term
    sector: Sector = field(compare=False)
    rival: Term = field(compare=False)
    """The statement's other terms over these, such as σ²/w*². A counterexample makes it small."""

    def comparison(self, constant: Fraction) -> TermQuotients:
        """The inequality with c = `constant`, once like terms have met and each is on its positive side."""
        gives, takes = by_sign(collected(times((Term(constant),), self.large) + negated(self.small)))
        return TermQuotients([[_minorants(quotient(b, e), self.n) for b in gives] for e in takes], len(gives))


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
        for small, large in [pair] if statement.pointwise else coordinate_pairs(*pair, statement):
            found += on_every_sector(partial(_on_sector, statement, assumptions, small, large, tick))
    return list(dict.fromkeys(found))


def _require_known(statement: Statement) -> None:
    """Raise OutsideMethod unless the checker knows the statement's setting, and every name in it."""
    if not statement.cases:
        raise OutsideMethod("the method covers the one-hot design only")
    if MANY_TASKS in statement.hypotheses or statement.tasks != 2:
        raise OutsideMethod("the method covers two tasks, and this is about more")
    if statement.turned.given:
        raise OutsideMethod(f"the method covers the paper's learners, with no {statement.turned.given[0]}")
    if statement.sigma not in _KNOWN_SIGMAS:
        raise OutsideMethod(f"the method does not know the Σ {statement.sigma}")
    if unknown := statement.names - _KNOWN_NAMES - _SYNONYMS.keys():
        raise OutsideMethod(f"the method does not know the name {min(unknown)}")
    if statement.has_scalar_gamma and statement.sigma not in ("asked", "l2"):
        raise OutsideMethod("outside a sum, gamma is the γ of Σ = γI, and this is about another Σ")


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
    small, large = reader.extended(small_tree), reader.extended(large_tree)
    if large is None:
        return []
    if small is None:
        # An infinite small side asks for 1 ≤ 0, which holds only on boxes that hold no problem.
        small, large = (ONE,), ()
    found = []
    for sides, rival in _by_free_variables(sector, _cancelled([small, large])):
        if statement.relation in SHARP:  # a constant of 1 is reached only if like terms meet
            sides = [multiplied_out(terms) for terms in sides]
        small, large = (collected(settled(sector, term) for term in terms) for terms in sides)
        if small or by_sign(large)[1]:
            _separate(sector, small, large)
            found.append(Inequality(small, large, reader.guards, n, sector, rival))
    return found


def _cancelled(sides: list[Terms]) -> list[Terms]:
    """Both sides, divided by the factors that all of their terms share."""
    exponents = [dict(term.powers) for terms in sides for term in terms]
    shared = [factor for factor in (exponents or [{}])[0] if all(factor in own for own in exponents)]
    common = Term(1, tuple((factor, min(own[factor] for own in exponents)) for factor in shared))
    return [times(terms, (power(common, -1),)) for terms in sides]


def _by_free_variables(sector: Sector, sides: list[Terms]) -> Iterator[tuple[list[Terms], Term]]:
    """The terms with each power of the free variables (such as w*² and σ²), as an inequality of their own.

    With two such groups nothing is lost, as either can outweigh the other. With more, a variable is bound.

    For example, a·w*² + b·σ² ≤ A·w*² + B·σ² holds for all w*² and σ² exactly if a ≤ A and b ≤ B. To bind a
    variable is to write it as a monomial in t, with one more coordinate of the cube.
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
    for (one, p), (other, r) in permutations(part(term, "miss", "decay").powers, 2):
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
    if factor.kind == "miss":
        rate, powers = product(n, factor.terms[0])
        decay = Factor("decay", (Term(1, powers),))
        meets = decay in dict(term.powers)
        term = product(
            term, power(quotient(power(alone(decay), rate), alone(factor)), dict(term.powers)[factor])
        )
        factor = decay
        if meets:
            yield term
    mean, exponents = factor.terms[0], dict(term.powers)
    strength = -exponents.get(factor, 0)
    needed = max(
        (Fraction(exponents.get(t, 0)) / -own for t, own in part(mean, "t").powers if own < 0), default=0
    )
    if strength > 0 and needed > 0:
        growth = Factor("growth", (mean,), (Fraction(needed) / strength,))
        yield product(term, power(product(alone(factor), alone(growth)), strength), power(mean, needed))
