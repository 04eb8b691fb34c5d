"""Binomial expectations on symbols: exact fractions where all is rational, and finite sums otherwise."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import count as counting

import sympy
from flint import fmpq, fmpq_poly

from boundcalc import limits
from boundcalc.numerics.arithmetic import Arithmetic, Count
from boundcalc.problem.symbolic import digits_of, power
from boundcalc.symbolic.evaluation import Sum
from boundcalc.symbolic.workspace import Expr, TooLarge, Workspace, checked_size

_MOST_WRITTEN_TRIALS, _MOST_WRITTEN_TERMS = 8, 25  # a shorter sum is written term by term
_LONG_SHIFT = 40  # a shift with more symbols and operations gets a name; the best γ holds expectations


def probability(count: Count, hits: Expr) -> Expr:
    """P(N = hits) = C(n, hits)·p^hits·(1 − p)^(n − hits), for the count N ~ Bin(n, p)."""
    trials, p = sympy.S(count.trials), count.p
    if p in (0, 1):
        return sympy.KroneckerDelta(trials * p, hits)
    if (trials - hits).is_negative:
        return sympy.S.Zero
    return sympy.binomial(trials, hits) * power(p, sympy.S(hits)) * power(1 - p, trials - hits)


class Binomials(Arithmetic):
    """The arithmetic in which the learners' terms run on SymPy expressions."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._fractions: dict[tuple[Expr, ...], Expr] = {}

    def number(self, value: Expr) -> Expr:
        return sympy.sympify(value, strict=True)

    def chance(self, count: Count, hits: int) -> Expr:
        if count.p == 1 and hits == 0 and sympy.S(count.trials).is_positive:
            return sympy.S.Zero
        return probability(count, hits)

    def at_least(self, count: Count, hits: int) -> Expr:
        return 1 - sum(self.chance(count, fewer) for fewer in range(hits))

    def mean_inverse(self, counts: Sequence[Count], shift: Expr, power: int) -> Expr:
        return self.mean(counts, shift, lambda total, a: 1 / (total + a) ** power)

    def mean_damped(self, count: Count, shift: Expr) -> Expr:
        return self.mean([count], shift, lambda total, a: total / (total + a) ** 2)

    def mean(self, counts: Sequence[Count], shift: Expr, f: Callable[[Expr, Expr], Expr]) -> Expr:
        """E[f(N, shift); N > 0] for the sum N of the counts."""
        shift, trials = self.number(shift), dict.fromkeys((count.p for count in counts), sympy.S.Zero)
        for count in counts:
            trials[count.p] += count.trials
        trials = {p: n for p, n in trials.items() if p != 0 and n != 0}
        pooled = [Count(n, p, None) for p, n in trials.items()]
        if all(x.is_Rational for x in (shift, *trials, *trials.values())) and trials.keys() - {1}:
            return self._fraction(pooled, shift, f)
        if not shift.is_Rational and self.workspace.size(shift) > _LONG_SHIFT:
            shift = self.workspace.numbered("A", shift)
        sure = sum((count.trials for count in pooled if count.p == 1), sympy.S.Zero)
        random = [count for count in pooled if count.p != 1]
        short = all(count.trials.is_Integer and count.trials <= _MOST_WRITTEN_TRIALS for count in random)
        short = short and math.prod(count.trials + 1 for count in random) <= _MOST_WRITTEN_TERMS
        self.workspace.spend(25 + 5 * len(random) ** 2)
        add = _written if short else Sum
        sums = self._sums(random, sure, lambda total: f(total, shift), add)
        if sure != 0 and not sure.is_positive:  # such as n − M
            none = self._sums(random, sympy.S.Zero, lambda total: f(total, shift), add)
            sums = sympy.Piecewise((sums, sure > 0), (none, True))
        return sums if short or not random else self.workspace.numbered("E", sums)

    def _sums(
        self, counts: list[Count], sure: Expr, f: Callable[[Expr], Expr], add: Callable[..., Expr]
    ) -> Expr:
        """E[f(sure + N₁ + N₂ + …)]. Without `sure`, the total 0 is left out: split by the first N_t > 0."""
        indices = [index for index, _ in zip(self._indices(), counts, strict=False)]

        def nested(start: int, least: int) -> Expr:
            pairs = list(zip(counts, indices, strict=True))[start:]
            summand = f(sure + sum(indices[start:])) * math.prod(probability(*pair) for pair in pairs)
            ranges = [(j, 0 if place else least, count.trials) for place, (count, j) in enumerate(pairs)]
            return add(summand, *ranges[::-1]) if ranges else summand

        if sure != 0:
            return nested(0, 0)
        misses = [self.chance(count, 0) for count in counts]
        return sympy.Add(*(math.prod(misses[:start]) * nested(start, 1) for start in range(len(counts))))

    def _indices(self) -> Iterator[Expr]:
        names = (letter + (str(lap) if lap else "") for lap in counting() for letter in "jlruv")
        return (
            sympy.Symbol(name, integer=True, nonnegative=True)
            for name in names
            if name not in self.workspace.taken
        )

    def _fraction(self, counts: list[Count], shift: Expr, f: Callable[[Expr, Expr], Expr]) -> Expr:
        """`mean` where all is rational: P(N = j) is the coefficient of x^j in Π (1 − p + px)^trials."""
        key = (*counts, f(sympy.Symbol("N"), shift))
        if key not in self._fractions:
            most = int(sum(count.trials for count in counts))
            digits = sum(int(count.trials) * digits_of(count.p) for count in counts)
            digits += most * (0.4 + digits_of(shift) / 4)  # for the common denominator of the f(N)
            if digits > 1.5 * limits.FORMULA_DIGITS:
                raise TooLarge(f"its fractions would have over {limits.FORMULA_DIGITS} digits")
            self.workspace.spend(most * (1 + digits / 200) / 100)
            chances = fmpq_poly([1])
            for trials, p, _ in counts:
                chances *= fmpq_poly([fmpq(p.q - p.p, p.q), fmpq(p.p, p.q)]) ** int(trials)
            a = fmpq(shift.p, shift.q)
            mean = sum((chances[total] * f(fmpq(total), a) for total in range(1, most + 1)), fmpq(0))
            self._fractions[key] = checked_size(sympy.Rational(int(mean.p), int(mean.q)))
        return self._fractions[key]


def _written(summand: Expr, *ranges: tuple[Expr, int, Expr]) -> Expr:
    for index, first, last in ranges:
        summand = sympy.Add(*(summand.xreplace({index: sympy.Integer(j)}) for j in range(first, last + 1)))
    return summand
