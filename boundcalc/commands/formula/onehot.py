"""The one-hot design on a problem with symbols: its binomial expectations, its sets and its sums.

The risks are sums of the numeric engine's own terms, which ask for expectations such as E[1/(N + a)²; N > 0]
of a count N ~ Bin(n, p). `Binomials` gives each as an exact fraction where all is rational, and otherwise as
a finite sum over the values of N. `membership` turns the question whether a coordinate is in a set, such as
J, into comparisons. `ProblemTotals` adds the terms up over the coordinates.

A *term* is a function of one coordinate (onehot/coordinate.py). A `Count` has the n of N as `trials`, and its
p. A `Vector` is a few segments with one formula in i each, and `AtLeast(a, b)` is the comparison a ≥ b.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any

import sympy
from flint import fmpq, fmpq_poly

from boundcalc import limits
from boundcalc.commands.formula.facts import AtLeast, by_cases
from boundcalc.commands.formula.instance import SymbolicInstance
from boundcalc.commands.formula.sums import Sum
from boundcalc.commands.formula.translation import Outside
from boundcalc.commands.formula.vectors import (
    POSITION,
    Segment,
    Summer,
    Values,
    Vector,
    added,
    members,
    support,
    top,
)
from boundcalc.commands.formula.workspace import (
    ONE,
    ZERO,
    Expr,
    TooLarge,
    Workspace,
    checked_size,
    digits_of,
    power,
)
from boundcalc.errors import InputError, blaming, mention
from boundcalc.model.learners import decay_weights, learners_of, sets_of
from boundcalc.model.sigma import (
    Best,
    BestDiagonal,
    EmpiricalSigma,
    Explicit,
    Frequent,
    Gainful,
    Isotropic,
    SetRule,
    Top,
)
from boundcalc.numerics.arithmetic import Arithmetic, Count
from boundcalc.numerics.vectors import Selection
from boundcalc.onehot import coordinate as names
from boundcalc.onehot.coordinate import Coordinate, Setting
from boundcalc.onehot.terms import no_exact_risk
from boundcalc.statements.compiler import risk_formula
from boundcalc.statements.statement import POWER_LAW, SMALL_MEMORY, TOP_K, Hypothesis

_MOST_WRITTEN_TRIALS, _MOST_WRITTEN_TERMS = 8, 25  # a shorter sum is written term by term
_LONG_SHIFT = 40  # a shift with more symbols and operations gets a name; the best γ holds expectations
_STEPS_A_MEAN, _STEPS_A_PAIR = (
    25,
    5,
)  # of limits.FORMULA_STEPS, for an expectation and each pair of its counts
_DIGITS_A_TERM = 0.4  # the common denominator of 1, 1/2, …, 1/n is about e^n, which has about 0.4·n digits
_ESTIMATE_MARGIN = 1.5  # digits are only estimated beforehand, and the true number is checked afterwards


def probability(count: Count, hits: Expr) -> Expr:
    """P(N = hits) = C(n, hits)·p^hits·(1 − p)^(n − hits), for the count N ~ Bin(n, p)."""
    trials, p = sympy.S(count.trials), count.p
    if p in (0, 1):
        return sympy.KroneckerDelta(trials * p, hits)
    if (trials - hits).is_negative:
        return ZERO
    return sympy.binomial(trials, hits) * power(p, sympy.S(hits)) * power(1 - p, trials - hits)


def pooled_by_chance(counts: Sequence[Count]) -> list[Count]:
    """One count for each chance, as Bin(n, p) + Bin(m, p) = Bin(n + m, p). Those that are 0 are left out."""
    trials = dict.fromkeys((count.p for count in counts), ZERO)
    for count in counts:
        trials[count.p] += count.trials
    return [Count(n, p, None) for p, n in trials.items() if p != 0 and n != 0]


class Binomials(Arithmetic):
    """The arithmetic in which the learners' terms run on SymPy expressions."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._fractions: dict[tuple[Expr, ...], Expr] = {}

    def number(self, value: Expr) -> Expr:
        return sympy.sympify(value, strict=True)

    def chance(self, count: Count, hits: int) -> Expr:
        if count.p == 1 and hits == 0 and sympy.S(count.trials).is_positive:
            return ZERO
        return probability(count, hits)

    def at_least(self, count: Count, hits: int) -> Expr:
        return 1 - sum(self.chance(count, fewer) for fewer in range(hits))

    def mean_inverse(self, counts: Sequence[Count], shift: Expr, power: int) -> Expr:
        return self.mean(counts, shift, lambda total, a: 1 / (total + a) ** power)

    def mean_damped(self, counts: Sequence[Count], shift: Expr) -> Expr:
        return self.mean(counts, shift, lambda total, a: total / (total + a) ** 2)

    def mean(self, counts: Sequence[Count], shift: Expr, f: Callable[[Expr, Expr], Expr]) -> Expr:
        """E[f(N, shift); N > 0] for the sum N of the counts.

        If all is rational, the result is a fraction. Otherwise a count with the chance 1 is the constant
        `sure`, and the others are summed over: term by term if they are short, and else under a name E.
        """
        shift, pooled = self.number(shift), pooled_by_chance(counts)
        sure = sum((count.trials for count in pooled if count.p == 1), ZERO)
        random = [count for count in pooled if count.p != 1]
        if random and shift.is_Rational and all(x.p.is_Rational and x.trials.is_Rational for x in pooled):
            return self._fraction(pooled, shift, f)
        if not shift.is_Rational and self.workspace.size(shift) > _LONG_SHIFT:
            shift = self.workspace.numbered("A", shift)
        short = all(count.trials.is_Integer and count.trials <= _MOST_WRITTEN_TRIALS for count in random)
        short = short and math.prod(count.trials + 1 for count in random) <= _MOST_WRITTEN_TERMS
        self.workspace.spend(_STEPS_A_MEAN + _STEPS_A_PAIR * len(random) ** 2)
        add = _written if short else Sum
        sums = self._sums(random, sure, lambda total: f(total, shift), add)
        if sure != 0 and not sure.is_positive:  # such as n − M
            none = self._sums(random, ZERO, lambda total: f(total, shift), add)
            sums = sympy.Piecewise((sums, sure > 0), (none, True))
        return sums if short or not random else self.workspace.numbered("E", sums)

    def _sums(
        self, counts: list[Count], sure: Expr, f: Callable[[Expr], Expr], add: Callable[..., Expr]
    ) -> Expr:
        """E[f(sure + N₁ + N₂ + …)]. Without `sure`, the total 0 is left out: split by the first N_t > 0.

        For two counts, E[f(N₁ + N₂); N₁ + N₂ > 0] = E[f(N₁ + N₂); N₁ > 0] + P(N₁ = 0)·E[f(N₂); N₂ > 0]. So no
        sum has a term at the total 0, where f may be infinite.
        """
        indices = [index for index, _ in zip(self._indices(), counts, strict=False)]

        def nested(start: int, least: int) -> Expr:
            """The sum over the counts from `start` on, where the first of them is at least `least`."""
            pairs = list(zip(counts, indices, strict=True))[start:]
            summand = f(sure + sum(indices[start:])) * math.prod(probability(*pair) for pair in pairs)
            ranges = [(j, 0 if place else least, count.trials) for place, (count, j) in enumerate(pairs)]
            return add(summand, *ranges[::-1]) if ranges else summand

        if sure != 0:
            return nested(0, 0)
        misses = [self.chance(count, 0) for count in counts]
        return sympy.Add(*(math.prod(misses[:start]) * nested(start, 1) for start in range(len(counts))))

    def _indices(self) -> Iterator[Expr]:
        """Indices of summation, none of which is a symbol of the problem."""
        names = (letter + (str(lap) if lap else "") for lap in itertools.count() for letter in "jlruv")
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
            digits += most * (_DIGITS_A_TERM + digits_of(shift) / 4)  # a rough guess for the f(N)
            if digits > _ESTIMATE_MARGIN * limits.FORMULA_DIGITS:
                raise TooLarge(f"its fractions would have over {limits.FORMULA_DIGITS} digits")
            # FLINT is quick: 100 short fractions are one step, and 200 digits count as a further fraction.
            self.workspace.spend(most * (1 + digits / 200) / 100)
            chances = fmpq_poly([1])
            for trials, p, _ in counts:
                chances *= fmpq_poly([fmpq(p.q - p.p, p.q), fmpq(p.p, p.q)]) ** int(trials)
            a = fmpq(shift.p, shift.q)
            mean = sum((chances[total] * f(fmpq(total), a) for total in range(1, most + 1)), fmpq(0))
            self._fractions[key] = checked_size(sympy.Rational(int(mean.p), int(mean.q)))
        return self._fractions[key]


def _written(summand: Expr, *ranges: tuple[Expr, int, Expr]) -> Expr:
    """A short sum, written out term by term."""
    for index, first, last in ranges:
        summand = sympy.Add(*(summand.xreplace({index: sympy.Integer(j)}) for j in range(first, last + 1)))
    return summand


def earlier_sum(spectra: Sequence[Expr], rule: Top | Frequent) -> Expr:
    """What Σ is made from at task t: ∑ r^(t−1−s)·p_s over the earlier tasks s, for the decay r or else 1.

    The rule `Top` keeps the k largest of these sums, and `Frequent` those that are at least 1/n.
    """
    weights = decay_weights(rule.task, rule.decay)
    return sympy.Add(*(weight * chance for weight, chance in zip(weights, spectra, strict=False)))


def membership(name: str, values: Values, setting: Setting, rules: dict[str, SetRule]) -> Sequence[AtLeast]:
    """Comparisons, any of which puts the coordinate in the set of this name. With none, it is outside.

    `values` has the coordinate's entries, and `rules` says where each learner has a penalty.
    """
    if name in values:  # a set that was worked out beforehand, as a vector that is at least i at its members
        return [AtLeast(values[name], values[POSITION])]
    spectra = [values[names.spectrum_name(task)] for task in range(setting.tasks)]
    if name in (names.J, names.K):
        chance, samples = (spectra[0], setting.n) if name == names.J else (spectra[1], setting.samples[1])
        return [AtLeast(chance, 1 / samples)]
    if name == names.SHIFTED:  # where the tasks' w* may differ; that formula holds where they are equal too
        pairs = zip(setting.signals, spectra, strict=True)
        differs = any(values[signal] != values[names.SIGNAL] and p != 0 for signal, p in pairs)
        return [AtLeast(ONE, ZERO)] if differs else []
    if isinstance(rule := rules.get(name), Frequent):
        return [AtLeast(earlier_sum(spectra, rule), 1 / setting.n)]
    if rule is not None:  # Σ was given entry by entry
        return [AtLeast(values[names.GAMMA], ZERO, strict=True)]
    for task in range(1, setting.tasks):
        if name == names.frozen_name(task) and isinstance(setting.reg, BestDiagonal):
            # The best γ is σ²/(n·m) for the error m so far, so it is infinite where m = 0. Without noise that
            # is where w* = 0 or task 1 always looks. With noise it is where w* = 0 and no task has looked.
            squared = values[names.SIGNAL] ** 2
            if setting.sigma2 == 0:
                return [AtLeast(ZERO, squared), AtLeast(spectra[0], ONE)]
            return [AtLeast(ZERO, sympy.Add(squared, *spectra[:task]))]
    return []


class ProblemTotals:
    """What the learners' formulas and a `Translation` ask of one problem: its sums, n, σ² and so on."""

    splits_extremes = True
    """A min or max in a term becomes cases, since a sum has a closed form only between its turns."""

    def __init__(self, instance: SymbolicInstance, best: Selection | None) -> None:
        """`best` is where the best Σ is not 0, if the problem has no symbols."""
        problem, reg = instance.problem, instance.problem.reg
        if refusal := no_exact_risk(problem):
            raise refusal
        if isinstance(reg, Best) and (isinstance(reg, Isotropic) or problem.signals_differ):
            raise InputError("this best γ is found by a search, and has no formula; give a γ or a symbol")
        self.instance, self.facts, self.workspace = instance, instance.facts, instance.facts.workspace
        self.n, self.sigma2, self.d, self.alpha = problem.n, problem.sigma2, instance.d, instance.alpha
        self.gamma, self.k = sympy.S(reg.gamma), sympy.S(reg.size)
        if problem.knobs.strength is not None:
            self.gamma *= problem.knobs.strength
        vectors = {names.spectrum_name(place): task.spectrum for place, task in enumerate(problem.tasks)}
        vectors |= names.signals_of(problem)
        if isinstance(reg, Explicit):
            vectors[names.GAMMA] = reg.diagonal or [Segment(ONE, instance.d, reg.gamma)]
        rules: dict[str, SetRule] = {}
        for learner in learners_of(problem):
            with blaming(f"--{learner.option}" if learner.option else instance.parsed.reg.option):
                for name, rule in sets_of(learner, problem).items():
                    rules[name] = rule
                    if isinstance(rule, Top | Gainful):
                        vectors[name] = self._members(rule, best)
        self.setting = setting = Setting.of(problem, int(reg.size) if isinstance(reg, EmpiricalSigma) else 1)
        self.noise_unit = setting.noise_unit
        self.summer = Summer(
            vectors,
            instance.d,
            self.facts,
            Binomials(self.workspace),
            partial(membership, setting=setting, rules=rules),
            partial(Coordinate, setting=setting),
        )
        self.sum: Callable[[Any], Expr] = cache(self.summer.sum)

    def risk(self, name: str) -> Expr:
        """The risk, or the part of it, that a name such as grcl or grcl.bias stands for."""
        return sympy.S(risk_formula(name)(self))

    def by_cases(self, compute: Callable[[Outside], Expr]) -> Expr:
        """An expression outside any sum, in one case for each comparison that the symbols leave open."""
        return by_cases(self.facts, lambda facts: compute(Outside(facts.confirms)))

    def abbreviated(self, name: str, compute: Callable[[Any], Expr], scope: Any) -> Expr:
        """On one problem an abbreviation is written out, and gets no symbol of its own."""
        return compute(scope)

    def _members(self, rule: Top | Gainful, best: Selection | None) -> Vector:
        """The coordinates that the top k keeps, or that the best Σ does.

        With noise, the best γ gains something at every coordinate that a later task looks at. So a best Σ
        that may keep all coordinates keeps just those.
        """
        tasks, facts = self.instance.problem.tasks, self.facts
        spectra = [task.spectrum for task in tasks]
        if isinstance(rule, Top):
            earlier = [
                [piece._replace(value=weight * piece.value) for piece in spectrum]
                for weight, spectrum in zip(decay_weights(rule.task, rule.decay), spectra, strict=False)
            ]
            return top(added(earlier, self.d, facts), rule.size, facts)
        if best is not None:
            return members(best)
        if not (facts.surely(self.k, self.d) and facts.surely(tasks[-1].sigma2, ZERO, strict=True)):
            raise InputError(
                "which coordinates the best Σ keeps depends on the symbols; "
                f"let it keep all (best:k with k ≥ d and σ² > 0), or set every symbol with {mention('--at')}"
            )
        return support(added(spectra[1:], self.d, facts), facts)

    def breaks(self, hypothesis: Hypothesis) -> bool:
        """Whether the hypothesis fails for all values of the symbols. Two symbols are taken to differ."""
        if hypothesis is POWER_LAW:
            return self.alpha is None or self.facts.surely(ONE, self.alpha)
        if hypothesis is SMALL_MEMORY:  # 1 ≤ k ≤ n^(1/α), as Corollary 8 assumes
            too_many = self.alpha is None or self.facts.surely(self.k**self.alpha, self.n, strict=True)
            return too_many or self.k == 0 or self.breaks(TOP_K)
        return hypothesis.on_options is not None and not hypothesis.on_options(self.instance.problem)
