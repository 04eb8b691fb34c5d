"""The one-hot design on a problem with symbols: its sets, its sums, and the hypotheses that it meets."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from types import SimpleNamespace
from typing import Any, cast

import sympy

from boundcalc.errors import InputError, blaming
from boundcalc.numerics.vectors import Selection
from boundcalc.symbolic.binomials import Binomials
from boundcalc.symbolic.facts import AtLeast, by_cases
from boundcalc.symbolic.instance import SymbolicInstance
from boundcalc.symbolic.stretches import Segment, Vector, added, members, support, top
from boundcalc.symbolic.summation import POSITION, Summer, Values
from boundcalc.symbolic.translation import Outside
from boundcalc.symbolic.workspace import Expr
from boundcalc.theory import coordinate as names
from boundcalc.theory.coordinate import Coordinate, Setting
from boundcalc.theory.learners import learners_of
from boundcalc.theory.learners.learner import Frequent, Gainful, SetRule, Top
from boundcalc.theory.model import no_exact_risk
from boundcalc.theory.statements.compiling import risk_formula
from boundcalc.theory.statements.statement import FINITE_SIGNAL, POWER_LAW, SMALL_MEMORY, TOP_K, Hypothesis

_ZERO, _ONE = sympy.S.Zero, sympy.S.One


def membership(name: str, values: Values, setting: Setting, rules: dict[str, SetRule]) -> Sequence[AtLeast]:
    """Comparisons, any of which puts the coordinate in the set. `rules` has the sets of the learners."""
    if name in values:  # a set that was worked out beforehand
        return [AtLeast(values[name], values[POSITION])]
    spectra = [values[names.spectrum_name(task)] for task in range(setting.tasks)]
    if name in (names.J, names.K):
        return [
            AtLeast(spectra[0], 1 / setting.n) if name == names.J else AtLeast(spectra[1], 1 / setting.n2)
        ]
    if name == names.SHIFTED:  # the formula for two w* holds where they are equal too
        differs = values[names.SIGNAL] != values[names.LATER_SIGNAL] and any(p != 0 for p in spectra[1:])
        return [AtLeast(_ONE, _ZERO)] * differs
    if isinstance(rule := rules.get(name), Frequent):
        return [AtLeast(sympy.Add(*spectra[: rule.task]), 1 / setting.n)]
    if rule is not None:
        return [AtLeast(values[names.GAMMA], _ZERO, strict=True)]
    for task in range(1, setting.tasks):
        if name == names.frozen_name(task) and setting.kind == "best":  # no error is left to remove
            squared = values[names.SIGNAL] ** 2
            if setting.sigma2 == 0:
                return [AtLeast(_ZERO, squared), AtLeast(spectra[0], _ONE)]
            return [AtLeast(_ZERO, sympy.Add(squared, *spectra[:task]))]
    return []


class ProblemTotals:
    """What the learners' formulas and a `Translation` ask of one problem."""

    splits_extremes = True

    def __init__(self, instance: SymbolicInstance, best: Selection | None) -> None:
        """`best` is where the best Σ is not 0, if the problem has no symbols."""
        problem, reg = instance.problem, instance.problem.reg
        if reason := no_exact_risk(cast(Any, problem)):
            raise InputError(reason)
        if reg.rule.strength == "best" and (reg.rule.scalar or problem.signals_differ):
            raise InputError("this best γ is found by a search, and has no formula; give a γ or a symbol")
        self.instance, self.facts, self.workspace = instance, instance.facts, instance.facts.workspace
        self.n, self.sigma2, self.d, self.alpha = problem.n, problem.sigma2, instance.d, instance.alpha
        self.gamma, self.k = sympy.S(reg.gamma), sympy.S(reg.size)
        vectors = {names.spectrum_name(place): task.spectrum for place, task in enumerate(problem.tasks)}
        vectors |= {names.SIGNAL: problem.w, names.LATER_SIGNAL: problem.tasks[-1].w}
        if reg.rule.strength == "given":
            vectors[names.GAMMA] = reg.diagonal or [Segment(_ONE, instance.d, reg.gamma)]
        rules: dict[str, SetRule] = {}
        for learner in learners_of(problem):
            with blaming(f"--{learner.option}" if learner.option else instance.parsed.reg.option):
                for name, rule in learner.sets(problem).items():
                    rules[name] = rule
                    if isinstance(rule, Top | Gainful):
                        vectors[name] = self._members(rule, best)
        self.setting = setting = Setting.of(problem, int(reg.size) if reg.rule.strength == "sample" else 1)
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
        return sympy.S(risk_formula(name)(self))

    def by_cases(self, compute: Callable[[Outside], Expr]) -> Expr:
        return by_cases(self.facts, lambda facts: compute(Outside(facts.confirms)))

    def abbreviated(self, name: str, compute: Callable[[Any], Expr], place: Any) -> Expr:
        return compute(place)

    def _members(self, rule: Top | Gainful, best: Selection | None) -> Vector:
        tasks, facts = self.instance.problem.tasks, self.facts
        spectra = [task.spectrum for task in tasks]
        if isinstance(rule, Top):
            return top(added(spectra[: rule.task], self.d, facts), rule.size, facts)
        if best is not None:
            return members(best)
        if not (facts.surely(self.k, self.d) and facts.surely(tasks[-1].sigma2, _ZERO, strict=True)):
            raise InputError(
                "which coordinates the best Σ keeps depends on the symbols; let it keep all (best:k with "
                "k ≥ d and σ² > 0), or set every symbol with --at"
            )
        return support(added(spectra[1:], self.d, facts), facts)

    def breaks(self, hypothesis: Hypothesis) -> bool:
        """Whether the hypothesis fails for all values of the symbols. Two symbols are taken to differ."""
        if hypothesis is POWER_LAW:
            return self.alpha is None or self.facts.surely(_ONE, self.alpha)
        if hypothesis is SMALL_MEMORY:
            too_many = self.alpha is None or self.facts.surely(self.k**self.alpha, self.n, strict=True)
            return too_many or self.k == 0 or self.breaks(TOP_K)
        model = cast(Any, SimpleNamespace(instance=self.instance.problem))  # all that the others look at
        return hypothesis is not FINITE_SIGNAL and not hypothesis.holds(model)
