"""The binomial expectations of one coordinate, as exact terms on a sector (Lemma 1 of docs/boxes.md).

In the one-hot setting (Assumption 3), task 1 sees the coordinate N₁ ~ Bin(n, μ) times and task 2 sees it
N₂ ~ Bin(n, λ) times, independently. γ is its entry of Σ. E[X; A] is the mean of X·1{A}.
A `Terms` is a sum of products, and the empty sum () is 0.
"""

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

EXPECTATIONS = ("unseen1", "unseen2", "inv1", "inv2", "keep", "fresh")
"""The names in statements that `expectation` can read."""


def miss(chance: Terms) -> Terms:
    """q(p) = (1 − p)ⁿ = P(N = 0) for N ~ Bin(n, p), where p = `chance` is in [0, 1]."""
    if not chance:
        return (ONE,)
    if len(chance) > 1 or not is_monomial(chance[0]):
        raise OutsideMethod("the method needs a single product inside q(…)")
    return () if chance == (ONE,) else (alone(Factor("miss", chance)),)


def seen(sector: Sector, chance: Term) -> Term:
    """P(N > 0) = 1 − q(p) for N ~ Bin(n, p), where p = `chance`.

    It is written as the one product E[N⁰; N > 0], as bounds on 1 and q(p) apart lose too much at small np.
    """
    return _size_biased(sector, [product(sector.variable("n"), chance)], 1, 0)


def expectation(name: str, sector: Sector, variable: Callable[[str], Term | None]) -> Terms:
    """The expectation that statements call `name` (docs/statements.md). With a = nγ and t = 1 or 2:

    unseen1, unseen2  P(N_t = 0)
    inv1, inv2        E[1/N_t; N_t > 0]
    keep              q(λ) + E[a²/(N₂ + a)²; N₂ > 0], the share of the squared error that survives task 2
    fresh             E[N₂/(N₂ + a)²; N₂ > 0], the variance that task 2 adds, over σ²
    pooled            E[1/(N₁ + N₂); N₁ + N₂ > 0], for joint learning; statements cannot name it

    `variable` gives the value of "mu", "lambda" or "gamma" on the sector, or None where that is 0.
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
            return (_size_biased(sector, means, 0, 2, pull),)
        return collected([*miss(chances), product(power(pull, 2), _size_biased(sector, means, 1, 2, pull))])
    # At γ = 0, keep is unseen2 and fresh is inv2.
    if name == "keep":
        return miss(chances)
    if len(means) == 2 and not sector.at_least_one(quotient(*means)):
        means.reverse()  # Lemma 1 needs the larger chance first
    return (_size_biased(sector, means, 2, 0),)


def _size_biased(sector: Sector, means: list[Term], i: int, j: int, pull: Term = ZERO) -> Term:
    """E[N^(1−i)/(N + a)^j; N > 0] = Y·ρ/(M^i (M + a)^j), for a = `pull` (Lemma 1 of docs/boxes.md).

    N is the sum of one or two counts with the `means` np ≥ ζnp, so ζ (`balance`) is 0 for one count.
    Y (`total`) is the mean of N. M (`scale`) is Y on the head, where np ≥ 1, and else 1.

    Size-biasing gives E[N·f(N)] = Y·E f(1 + S), with the count S of `Shape`. For f(x) = x^−i (x + a)^−j,
    taking out f(M) leaves the kernel ρ = E[v^−i ((1 + b)/(v + b))^j], with v = (1 + S)/M and b = a/M.
    ρ stays a named factor, which kernels.py bounds.
    """
    head, total = sector.at_least_one(means[0]), summed(collected(means))
    scale = total if head else ONE
    balance = quotient(means[1], means[0]) if means[1:] else ZERO
    b = ZERO if pull == ZERO else quotient(pull, scale)
    kernel = Factor("kernel", (total, balance, b), Shape(i, j, int(head)))
    return product(total, alone(kernel), power(scale, -i), power(summed(collected([scale, pull])), -j))
