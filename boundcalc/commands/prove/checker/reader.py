"""The exact value of a statement's expression at one coordinate, as a sum of terms on a sector.

A *sector* is a set of problems on which each of n, μ, λ and γ is 0 or a monomial in the coordinates t of a
cube (0, 1]^size. Where nμ ≤ 1, for example, n = 1/t₀ and μ = t₀t₁. There the expression if(J, 1/(n*mu), n*mu)
has the value t₁, since J means μ ≥ 1/n. If a question to the sector could go both ways, the sector splits by
raising an exception, and the caller starts again on each part. So the code here can ask, and branch on the
answer, as if it had a single problem. Nothing is approximated.

A `Term` is a rational number times powers of factors, which are never negative. `Terms` is a sum of such, and
the empty sum () is 0. `part` picks the factors of some kinds, which are:

    t         a coordinate of the cube
    free      a variable that is not yet a monomial; the variable "w" stands for w*²
    gap, log  1 − m and log m
    miss      q(m) = (1 − m)ⁿ
    decay     exp(−m)
    kernel    what is left of a binomial expectation once its order is taken out (`_size_biased`)

A product with a factor 0 is 0, so 0/0 is 0. Anything else over 0 is +∞, and raises Pole.
"""

from collections.abc import Sequence
from fractions import Fraction
from functools import reduce

from boundcalc.commands.prove.checker.sectors import EQUAL, LESS, MORE, Sector, Signs, settled
from boundcalc.commands.prove.checker.terms import (
    ONE,
    ZERO,
    Factor,
    OutsideMethod,
    Shape,
    Term,
    Terms,
    alone,
    by_sign,
    collected,
    is_monomial,
    multiplied_out,
    negated,
    part,
    power,
    product,
    quotient,
    summed,
    times,
)
from boundcalc.language.tree import Expression, Node, written
from boundcalc.statements.statement import Sigma

EXPECTATIONS = ("unseen1", "unseen2", "inv1", "inv2", "keep", "fresh")
"""The names in statements that `SectorReader._expectation` can read."""
VARIABLES = ("n", "mu", "lambda", "gamma", "sigma2", "w", "i")
_ZERO, _ONE = Fraction(0), Fraction(1)
_SIGNS = {"<": LESS, "<=": LESS | EQUAL, "=": EQUAL}
_LARGEST_POWER = 100  # a sum is multiplied out this often at most


class Pole(Exception):
    """The value is +∞."""


def _unreadable(tree: Expression) -> OutsideMethod:
    return OutsideMethod(f"the method cannot bound {written(tree)}")


class SectorReader:
    """Reads values and conditions on one sector. `sigma` is the kind of Σ that the statement is about.

    The first of these that applies answers a comparison (`_sign_among`):

    1. The signs of the terms, if the difference of the sides has terms of one sign only.
    2. The sector, split if need be, if the ratio of the sides is a monomial in t.
    3. A *choice*, which splits the sector into a copy for each answer. It leaves a *guard*, a term that is at
       most 1 where that answer is right, by which the verifier can discard the points where it is wrong.
    """

    def __init__(self, sector: Sector, sigma: Sigma) -> None:
        self.sector, self.sigma = sector, sigma
        self._signs: dict[Term, Signs] = {}
        """For each ratio that a choice was about, the signs that its logarithm can still have."""

    @property
    def guards(self) -> Terms:
        """Terms that are at most 1 on the sector, by the comparisons read so far."""
        return tuple(
            power(term, sign) for term, signs in self._signs.items() for sign in (1, -1) if sign not in signs
        )

    def value_or_none(self, tree: Expression) -> Terms | None:
        """The value, or None for +∞."""
        try:
            return self.value(tree)
        except Pole:
            return None

    def value(self, tree: Expression) -> Terms:
        """The value. Raises Pole if it is +∞, and OutsideMethod if it has no form as terms."""
        match tree:
            case Fraction():
                return collected([Term(tree)])
            case str():
                return self._named(tree)
            case Node("+", parts):
                values = [self.value_or_none(summand) for summand in parts]
                if None in values:
                    raise Pole
                return self._difference(tree, collected(term for terms in values for term in terms or ()))
            case Node("neg", (inner,)) if (terms := self.value_or_none(inner)) is not None:
                return negated(terms)
            case Node("*", factors):
                return self._product([self.value_or_none(factor) for factor in factors])
            case Node("inv" | "sqrt" as op, (base,)):
                return self._power(base, Fraction(-1) if op == "inv" else Fraction(1, 2))
            case Node("exp", (exponent,)) | Node("^", ("e", exponent)):
                terms = self.value_or_none(exponent)
                if terms is not None and all(map(is_monomial, terms := multiplied_out(terms))):
                    # exp(∑ c·m) is the product of the exp(−m)^(−c).
                    decays = (Term(1, ((Factor("decay", (Term(1, m),)), -c),)) for c, m in terms)
                    return (product(*decays),)
            case Node("^", (base, exponent)):
                return self._raised(tree, base, self.value_or_none(exponent))
            case Node("q", (chance,)):
                if self._compare("<=", _ZERO, chance) and self._compare("<=", chance, _ONE):
                    return _miss(self.value(chance))
            case Node("if", (condition, then, otherwise)):
                return self.value(then if self.holds(condition) else otherwise)
            case Node("min" | "max" as op, (first, second)):
                return self.value(first if self._compare("<=", first, second) == (op == "min") else second)
            case Node("abs", (inner,)):
                return self.value(inner) if self._compare("<=", _ZERO, inner) else negated(self.value(inner))
            case Node("log", (inner,)) if terms := self.value(inner):
                if self._compare("=", inner, _ONE):
                    return ()
                sign = 1 if self._compare("<", _ONE, inner) else -1  # as log m = −log(1/m)
                return (Term(sign, ((Factor("log", (power(self._positive(terms), sign),)), 1),)),)
            case Node("nonnegative", (inner,)):  # a mark from the step that reduced sums to one coordinate
                if by_sign(terms := self.value(inner))[1]:
                    raise OutsideMethod(f"{written(inner)} multiplies a sum, and may be negative")
                return terms
        raise _unreadable(tree)

    def holds(self, condition: Expression) -> bool:
        """Whether the condition holds. J and K are the paper's sets, on which μ ≥ 1/n and λ ≥ 1/n."""
        match condition:
            case "J" | "K":
                return self._compare("<=", Node("inv", ("n",)), "mu" if condition == "J" else "lambda")
            case "projected":  # any coordinate may be among those that projection protects
                return self.sector.choice(condition)
            case Node("and" | "or" as op, parts):
                return (all if op == "and" else any)(map(self.holds, parts))
            case Node("not", (inner,)):
                return not self.holds(inner)
            case Node("<" | "<=" | "=" as op, (left, right)):
                return self._compare(op, left, right)
        raise _unreadable(condition)

    def _named(self, name: str) -> Terms:
        if name in ("e", "pi"):
            return (alone(Factor("constant", name=name)),)
        if name == "gamma" and self.sigma in ("none", "head", "topk"):
            if self.sigma == "none":
                return ()
            # These Σ have γ = μ on the coordinates that they keep. Any coordinate may be among the top k.
            kept = self.holds("J") if self.sigma == "head" else self.sector.choice("kept")
            return self._named("mu") if kept else ()
        if name == "w":
            size = self._power(Node("^", ("w", Fraction(2))), Fraction(1, 2))
            return negated(size) if self.sector.choice("negative") else size
        if name in VARIABLES:
            return collected([self.sector.variable(name)])
        if name in (*EXPECTATIONS, "pooled"):
            return self._expectation(name)
        raise OutsideMethod(f"the method cannot bound {name} in that place")

    def _expectation(self, name: str) -> Terms:
        """The expectation that statements call `name`, in the one-hot setting (Assumption 3).

        The tasks see the coordinate N₁ ~ Bin(n, μ) and N₂ ~ Bin(n, λ) times, independently. With a = nγ:

        unseen1, unseen2  P(N₁ = 0) and P(N₂ = 0)
        inv1, inv2        E[1/N₁; N₁ > 0] and E[1/N₂; N₂ > 0]
        keep              q(λ) + E[a²/(N₂ + a)²; N₂ > 0], the share of the squared error that survives task 2
        fresh             E[N₂/(N₂ + a)²; N₂ > 0], the variance that task 2 adds, over σ²
        pooled            E[1/(N₁ + N₂); N₁ + N₂ > 0], for joint learning; statements cannot name it
        """
        sector, n = self.sector, self.sector.variable("n")
        names = ("mu", "lambda") if name == "pooled" else ("mu" if name.endswith("1") else "lambda",)
        chances = tuple(self._positive(terms) for terms in map(self._named, names) if terms)  # those not 0
        means = [product(n, chance) for chance in chances]
        if name in ("unseen1", "unseen2") or (name == "keep" and not chances):
            return _miss(chances)
        if not chances:
            return ()
        if name in ("keep", "fresh") and (gamma := self._named("gamma")):
            a = product(n, self._positive(gamma))
            if name == "fresh":
                return (_size_biased(sector, means, i=0, j=2, a=a),)
            return collected(
                [*_miss(chances), product(power(a, 2), _size_biased(sector, means, i=1, j=2, a=a))]
            )
        # At γ = 0, keep is unseen2 and fresh is inv2.
        if name == "keep":
            return _miss(chances)
        if len(means) == 2 and not sector.at_least_one(quotient(*means)):
            means.reverse()  # the larger comes first
        return (_size_biased(sector, means, i=2, j=0),)

    def _positive(self, terms: Terms) -> Term:
        """A sum that is not 0 as one term, once the points where any of its terms is 0 are split off."""
        for term in terms:
            if term.coefficient < 0:
                raise OutsideMethod("it divides by a difference, or takes a function of one")
            for factor, _ in term.powers:
                if factor.kind == "free":
                    self.sector.exclude_zero(factor)
                elif factor.kind == "miss" and not self.sector.compare(factor.terms[0], LESS):
                    raise OutsideMethod("it divides by a q(…) that may be 0, or compares one")
        return summed(terms)

    def _product(self, factors: Sequence[Terms | None]) -> Terms:
        """The product of sums, of which None is +∞."""
        if () in factors:
            return ()
        finite = [terms for terms in factors if terms is not None]
        if len(finite) < len(factors):
            # This raises unless the finite factors are positive on the whole sector, as 0·∞ is 0.
            self._positive(reduce(times, finite, (ONE,)))
            raise Pole
        return reduce(times, map(self._kept_whole, finite))

    def _kept_whole(self, terms: Terms) -> Terms:
        """A sum such as μ + λ stays one factor, so that it can cancel.

        One that holds a free w*² or σ² is multiplied out, since the terms in those are later compared apart.
        γ is compared with λ in any case, so it may stay inside.
        """
        scales = {factor.name for term in terms for factor, _ in part(term, "free").powers} - {"gamma"}
        whole = len(terms) > 1 and not scales and all(is_monomial(t) and t.coefficient > 0 for t in terms)
        return (self._positive(terms),) if whole else terms

    def _raised(self, tree: Expression, base: Expression, exponent: Terms | None) -> Terms:
        """A power whose exponent is a number, or else (1 − p)^(cn), which is q(p)^c."""
        if exponent and len(exponent) == 1:
            if not exponent[0].powers and -_LARGEST_POWER <= exponent[0].coefficient <= _LARGEST_POWER:
                return self._power(base, Fraction(exponent[0].coefficient))
            multiple = quotient(exponent[0], self.sector.variable("n"))
            if not multiple.powers and multiple.coefficient > 0:
                match self.value(base):
                    case () | (Term(1, ()),) as fixed:  # 0 and 1
                        return fixed
                    case (Term(1, ((Factor("gap", chance), 1),)),):
                        return (power(_miss(chance)[0], multiple.coefficient),)
        raise _unreadable(tree)

    def _power(self, base: Expression, exponent: Fraction) -> Terms:
        if base == "w" and exponent % 2 == 0:
            terms: Terms | None = collected([self.sector.variable("w")])
            exponent /= 2
        else:
            terms = self.value_or_none(base)
        if not terms:
            if (terms is None) == (exponent > 0):  # ∞ to a positive power, or 0 to a negative one
                raise Pole
            return ()
        terms = self._kept_whole(terms)
        if exponent > 0 and len(terms) == 1:
            return (power(terms[0], exponent),)
        if exponent > 0 and exponent.denominator == 1:
            return reduce(times, [terms] * exponent.numerator)
        return (power(self._positive(terms), exponent),)

    def _difference(self, tree: Expression, terms: Terms) -> Terms:
        """u − v as one term, if v/u is a monomial or a q(p): bounding u and v apart would lose too much."""
        match by_sign(terms):
            case ((plus,), (minus,)):
                ratio = quotient(minus, plus)
                match ratio:
                    case Term(1, ((Factor("miss", (chance,)), 1),)) if chance == part(chance, "t"):
                        # 1 − q(p) = P(N > 0) = E[N⁰; N > 0]
                        mean = product(self.sector.variable("n"), chance)
                        return (product(plus, _size_biased(self.sector, [mean], i=1, j=0)),)
                if is_monomial(ratio):
                    if self._sign_among(terms, EQUAL, (tree, "= 0")):
                        return ()
                    if self._sign_among(terms, MORE, (tree, "> 0")):
                        return (product(plus, alone(Factor("gap", (ratio,)))),)
                    return negated((product(minus, alone(Factor("gap", (power(ratio, -1),)))),))
        return terms

    def _compare(self, op: str, left: Expression, right: Expression) -> bool:
        first, second = self.value_or_none(left), self.value_or_none(right)
        if first is None or second is None:
            sign = (first is None) - (second is None)  # of left − right, where ∞ equals ∞
            return sign in _SIGNS[op]
        return self._sign_among(collected(first + negated(second)), _SIGNS[op], (op, left, right))

    def _sign_among(self, terms: Terms, signs: Signs, question: object) -> bool:
        """Whether the sum has one of these signs. `question` names the choice, if one has to be made.

        With P and N for its positive and negative parts, the sign is that of log(P/N).
        """
        plus, minus = by_sign(terms)
        if not (plus and minus):
            sign = bool(plus) - bool(minus)
            if (sign in signs) != (0 in signs):
                # The answer differs where the sum is 0, so those points must be split off first.
                self._positive(plus + minus)
            return sign in signs
        ratio = settled(self.sector, quotient(self._positive(plus), self._positive(minus)))
        if (answer := self.sector.compare(ratio, signs)) is not None:
            return answer
        if ratio.powers[0][1] < 0:  # so that a ratio and its inverse share one entry
            ratio, signs = power(ratio, -1), frozenset(-sign for sign in signs)
        possible = self._signs.get(ratio, LESS | EQUAL | MORE)
        answer = possible <= signs or (bool(possible & signs) and self.sector.choice(question))
        self._signs[ratio] = possible & signs if answer else possible - signs
        return answer


def _miss(chance: Terms) -> Terms:
    """q(p) = (1 − p)ⁿ = P(N = 0) for N ~ Bin(n, p), where p = `chance` is in [0, 1]."""
    if not chance:
        return (ONE,)
    if len(chance) > 1 or not is_monomial(chance[0]):
        raise OutsideMethod("the method needs a single product inside q(…)")
    return () if chance == (ONE,) else (alone(Factor("miss", chance)),)


def _size_biased(sector: Sector, means: list[Term], i: int, j: int, a: Term = ZERO) -> Term:
    """E[N^(1−i)/(N + a)^j; N > 0] = Y·ρ/(M^i (M + a)^j) (Lemma 1 of docs/boxes.md).

    N is the sum of one or two counts with these `means`, the larger first. Y (`total`) is the mean of N, and
    `balance` is the second mean over the first, or 0. M (`scale`) is Y if the first is ≥ 1, and else 1.

    Size-biasing gives E[N·f(N)] = Y·E f(1 + S), where S is N with one trial removed. Of two counts, the
    trial is taken from each in proportion to its mean. For f(x) = x^−i (x + a)^−j, taking out f(M) leaves
    the kernel ρ = E[v^−i ((1 + b)/(v + b))^j], with v = (1 + S)/M and b = a/M. It stays a named factor,
    which is bounded later.
    """
    head, total = sector.at_least_one(means[0]), summed(collected(means))
    scale = total if head else ONE
    balance = quotient(means[1], means[0]) if means[1:] else ZERO
    b = ZERO if a == ZERO else quotient(a, scale)
    kernel = Factor("kernel", (total, balance, b), Shape(i, j, int(head)))
    return product(total, alone(kernel), power(scale, -i), power(summed(collected([scale, a])), -j))
