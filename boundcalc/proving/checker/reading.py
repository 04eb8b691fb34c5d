"""The value of an expression on a sector, as a sum of terms.

A product with a factor 0 is 0, so 0/0 is 0. Anything else over 0 is infinite, and raises Pole.
"""

from collections.abc import Sequence
from fractions import Fraction
from functools import reduce

from boundcalc.language.printer import written
from boundcalc.language.tree import Expression, Node
from boundcalc.proving.checker.expectations import EXPECTATIONS, expectation, miss, seen
from boundcalc.proving.checker.sectors import EQUAL, LESS, MORE, Sector, Signs, settled
from boundcalc.proving.checker.terms import (
    ONE,
    Factor,
    OutsideMethod,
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
from boundcalc.theory.statements.statement import Sigma

VARIABLES = ("n", "mu", "lambda", "gamma", "sigma2", "w", "i")
_SIGNS = {"<": LESS, "<=": LESS | EQUAL, "=": EQUAL}
_LARGEST_POWER = 100


class Pole(Exception):
    """The value is +∞."""


def _unreadable(tree: Expression) -> OutsideMethod:
    return OutsideMethod(f"the method cannot bound {written(tree)}")


class SectorReader:
    def __init__(self, sector: Sector, sigma: Sigma) -> None:
        self.sector, self.sigma = sector, sigma
        self._signs: dict[Term, Signs] = {}
        """What the sector's choices say of the logarithms of these terms."""

    @property
    def guards(self) -> Terms:
        """Terms that are at most 1 on the sector, by the comparisons read so far."""
        return tuple(
            power(term, sign) for term, signs in self._signs.items() for sign in (1, -1) if sign not in signs
        )

    def extended(self, tree: Expression) -> Terms | None:
        """The value, or None for +∞."""
        try:
            return self.value(tree)
        except Pole:
            return None

    def value(self, tree: Expression) -> Terms:
        match tree:
            case Fraction():
                return collected([Term(tree)])
            case str():
                return self._named(tree)
            case Node("+", parts):
                values = [self.extended(summand) for summand in parts]
                if None in values:
                    raise Pole
                return self._difference(tree, collected(term for terms in values for term in terms or ()))
            case Node("neg", (inner,)) if (terms := self.extended(inner)) is not None:
                return negated(terms)
            case Node("*", factors):
                return self._product([self.extended(factor) for factor in factors])
            case Node("inv" | "sqrt" as op, (base,)):
                return self._power(base, Fraction(-1) if op == "inv" else Fraction(1, 2))
            case Node("exp", (exponent,)) | Node("^", ("e", exponent)):
                terms = self.extended(exponent)
                if terms is not None and all(map(is_monomial, terms := multiplied_out(terms))):
                    decays = (Term(1, ((Factor("decay", (Term(1, m),)), -c),)) for c, m in terms)
                    return (product(*decays),)
            case Node("^", (base, exponent)):
                return self._raised(tree, base, self.extended(exponent))
            case Node("q", (chance,)) if self._compare("<=", Fraction(0), chance) and self._compare(
                "<=", chance, Fraction(1)
            ):
                return miss(self.value(chance))
            case Node("if", (condition, then, otherwise)):
                return self.value(then if self.holds(condition) else otherwise)
            case Node("min" | "max" as op, (first, second)):
                return self.value(first if self._compare("<=", first, second) == (op == "min") else second)
            case Node("abs", (inner,)):
                return (
                    self.value(inner)
                    if self._compare("<=", Fraction(0), inner)
                    else negated(self.value(inner))
                )
            case Node("log", (inner,)) if terms := self.value(inner):
                if self._compare("=", inner, Fraction(1)):
                    return ()
                sign = 1 if self._compare("<", Fraction(1), inner) else -1
                return (Term(sign, ((Factor("log", (power(self._positive(terms), sign),)), 1),)),)
            case Node("nonnegative", (inner,)):
                if by_sign(terms := self.value(inner))[1]:
                    raise OutsideMethod(f"{written(inner)} multiplies a sum, and may be negative")
                return terms
        raise _unreadable(tree)

    def holds(self, condition: Expression) -> bool:
        match condition:
            case "J" | "K":
                return self._compare("<=", Node("inv", ("n",)), "mu" if condition == "J" else "lambda")
            case "projected":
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
            kept = self.sigma != "none" and (
                self.holds("J") if self.sigma == "head" else self.sector.choice("kept")
            )
            return self._named("mu") if kept else ()
        if name == "w":
            size = self._power(Node("^", ("w", Fraction(2))), Fraction(1, 2))
            return negated(size) if self.sector.choice("negative") else size
        if name in VARIABLES:
            return collected([self.sector.variable(name)])
        if name in (*EXPECTATIONS, "pooled"):
            return expectation(name, self.sector, lambda variable: self._single(self._named(variable)))
        raise OutsideMethod(f"the method cannot bound {name} in that place")

    def _single(self, terms: Terms) -> Term | None:
        return self._positive(terms) if terms else None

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
        if () in factors:
            return ()
        finite = [terms for terms in factors if terms is not None]
        if len(finite) < len(factors):
            self._positive(reduce(times, finite, (ONE,)))
            raise Pole
        return reduce(times, map(self._kept_whole, finite))

    def _kept_whole(self, terms: Terms) -> Terms:
        """A sum such as μ + λ stays one factor, so that it can cancel."""
        scales = {factor.name for term in terms for factor, _ in part(term, "free").powers} - {"gamma"}
        whole = len(terms) > 1 and not scales and all(is_monomial(t) and t.coefficient > 0 for t in terms)
        return (self._positive(terms),) if whole else terms

    def _raised(self, tree: Expression, base: Expression, exponent: Terms | None) -> Terms:
        """A power whose exponent is a number, or (1 − p)^(cn)."""
        if exponent and len(exponent) == 1:
            if not exponent[0].powers and -_LARGEST_POWER <= exponent[0].coefficient <= _LARGEST_POWER:
                return self._power(base, Fraction(exponent[0].coefficient))
            multiple = quotient(exponent[0], self.sector.variable("n"))
            if not multiple.powers and multiple.coefficient > 0:
                match self.value(base):
                    case () | (Term(1, ()),) as fixed:
                        return fixed
                    case (Term(1, ((Factor("gap", chance), 1),)),):
                        return (power(miss(chance)[0], multiple.coefficient),)
        raise _unreadable(tree)

    def _power(self, base: Expression, exponent: Fraction) -> Terms:
        if base == "w" and exponent % 2 == 0:
            terms: Terms | None = collected([self.sector.variable("w")])
            exponent /= 2
        else:
            terms = self.extended(base)
        if not terms:
            if (terms is None) == (exponent > 0):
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
                        return (product(plus, seen(self.sector, chance)),)
                if is_monomial(ratio):
                    if self._sign_among(terms, EQUAL, (tree, "= 0")):
                        return ()
                    if self._sign_among(terms, MORE, (tree, "> 0")):
                        return (product(plus, alone(Factor("gap", (ratio,)))),)
                    return negated((product(minus, alone(Factor("gap", (power(ratio, -1),)))),))
        return terms

    def _compare(self, op: str, left: Expression, right: Expression) -> bool:
        first, second = self.extended(left), self.extended(right)
        if first is None or second is None:
            return (first is None) - (second is None) in _SIGNS[op]
        return self._sign_among(collected(first + negated(second)), _SIGNS[op], (op, left, right))

    def _sign_among(self, terms: Terms, signs: Signs, question: object) -> bool:
        """Whether the sum has one of these signs. If the cube does not tell, that is a choice and a guard."""
        plus, minus = by_sign(terms)
        if not (plus and minus):
            sign = bool(plus) - bool(minus)
            if (sign in signs) != (0 in signs):
                self._positive(plus + minus)
            return sign in signs
        ratio = settled(self.sector, quotient(self._positive(plus), self._positive(minus)))
        if (answer := self.sector.compare(ratio, signs)) is not None:
            return answer
        if ratio.powers[0][1] < 0:
            ratio, signs = power(ratio, -1), frozenset(-sign for sign in signs)
        possible = self._signs.get(ratio, LESS | EQUAL | MORE)
        answer = possible <= signs or (bool(possible & signs) and self.sector.choice(question))
        self._signs[ratio] = possible & signs if answer else possible - signs
        return answer
