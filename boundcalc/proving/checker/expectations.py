"""The binomial expectations of one coordinate as terms (Lemma 1 of docs/proofs.md)."""

from collections.abc import Callable

from boundcalc.proving.checker.sectors import Sector
from boundcalc.proving.checker.terms import (
    ONE,
    ZERO,
    Factor,
    OutsideMethod,
    Shape,
    Term,
    Terms,
    alone,
    collected,
    is_monomial,
    power,
    product,
    quotient,
    summed,
)


def miss(chance: Terms) -> Terms:
    """q(p) = (1 − p)ⁿ, for p in [0, 1]."""
    if not chance:
        return (ONE,)
    if len(chance) > 1 or not is_monomial(chance[0]):
        raise OutsideMethod("the method needs a single product inside q(…)")
    return () if chance == (ONE,) else (alone(Factor("miss", chance)),)


def seen(sector: Sector, chance: Term) -> Term:
    """1 − q(p) = E[N/N; N > 0]."""
    return _biased(sector, [product(sector.variable("n"), chance)], 1, 0)


def expectation(name: str, sector: Sector, variable: Callable[[str], Term | None]) -> Terms:
    """One of the language's expectations, or `pooled` = E[1/(N₁ + N₂); N₁ + N₂ > 0].

    `variable` gives μ, λ and γ, with None for 0.
    """
    n = sector.variable("n")
    names = ("mu", "lambda") if name == "pooled" else ("mu" if name.endswith("1") else "lambda",)
    chances = tuple(chance for chance in map(variable, names) if chance is not None)
    means = [product(n, chance) for chance in chances]
    if name in ("unseen1", "unseen2") or (name == "keep" and not chances):
        return miss(chances)
    if not chances:
        return ()
    if name in ("keep", "fresh") and (gamma := variable("gamma")) is not None:
        pull = product(n, gamma)
        if name == "fresh":
            return (_biased(sector, means, 0, 2, pull),)
        return collected([*miss(chances), product(power(pull, 2), _biased(sector, means, 1, 2, pull))])
    if name == "keep":
        return miss(chances)
    if len(means) == 2 and not sector.at_least_one(quotient(*means)):
        means.reverse()
    return (_biased(sector, means, 2, 0),)


def _biased(sector: Sector, means: list[Term], i: int, j: int, pull: Term = ZERO) -> Term:
    """E[N^(1−i)/(N + a)^j; N > 0] = Y·ρ/(M^i (M + a)^j), with ρ, Y and M as in Shape and b = a/M.

    N is the sum of counts with these means, the larger first, and a is `pull`.
    """
    head, total = sector.at_least_one(means[0]), summed(collected(means))
    scale = total if head else ONE
    balance = quotient(means[1], means[0]) if means[1:] else ZERO
    b = ZERO if pull == ZERO else quotient(pull, scale)
    kernel = Factor("kernel", (total, balance, b), Shape(i, j, int(head)))
    return product(total, alone(kernel), power(scale, -i), power(summed(collected([scale, pull])), -j))
