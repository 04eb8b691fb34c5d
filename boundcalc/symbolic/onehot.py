"""The one-hot formulas on a problem with symbols."""

from collections.abc import Sequence
from fractions import Fraction
from functools import cache, partial
from types import SimpleNamespace
from typing import Any, cast

import sympy

from boundcalc.errors import InputError, blaming
from boundcalc.numerics.vectors import Selection
from boundcalc.problem.resolution import Resolved
from boundcalc.problem.specs import RULES
from boundcalc.symbolic.binomials import Binomials
from boundcalc.symbolic.facts import Comparison
from boundcalc.symbolic.instance import SymbolicInstance
from boundcalc.symbolic.stretches import Piece, Vector, added, members, support, top
from boundcalc.symbolic.summing import POSITION, Summer, Values
from boundcalc.symbolic.workspace import Expr
from boundcalc.theory import coordinate as names
from boundcalc.theory.coordinate import Coordinate, Setting
from boundcalc.theory.learners import learners_of
from boundcalc.theory.learners.learner import Gainful, Top
from boundcalc.theory.model import Model
from boundcalc.theory.statements.compiling import ABOVE_K
from boundcalc.theory.statements.statement import Hypothesis

_ZERO = sympy.S.Zero


def membership(name: str, values: Values, setting: Setting) -> Sequence[Comparison]:
    """Comparisons, any of which puts the coordinate in the set."""
    if name in values:  # a set that was worked out beforehand
        return [Comparison(values[name], values[POSITION])]
    spectra = [values[names.spectrum_name(task)] for task in range(setting.tasks)]
    j, k = Comparison(spectra[0], 1 / setting.n), Comparison(spectra[1], 1 / setting.n2)
    above_j, above_k = j._replace(strict=True), k._replace(strict=True)
    sets = {names.J: [j], names.K: [k], ABOVE_K: [above_k], names.STRICT_HEAD: [above_j, above_k]}
    for task in range(1, setting.tasks):
        rule = RULES[setting.kind]
        if name == names.kept_name(task) and rule.keeps == "head":
            return [Comparison(sympy.Add(*spectra[:task]), 1 / setting.n)]
        if name == names.kept_name(task):
            return [Comparison(values[names.GAMMA], _ZERO, True)] if names.GAMMA in values else []
        if name == names.frozen_name(task):
            error = sympy.Add(values[names.SIGNAL] ** 2, *spectra[:task])
            return [Comparison(_ZERO, error)] if rule.strength == "best" else []
    return sets[name]


class ProblemTotals:
    def __init__(self, instance: SymbolicInstance, best: Selection | None) -> None:
        """`best` is where the best Σ is not 0, if the problem has no symbols."""
        problem, reg = instance.problem, instance.problem.reg
        if problem.tasks_differ or reg.kind == "best l2":
            raise InputError("--w2, --noise2 and --gamma best have no formula; use `boundcalc risk`")
        self.n, self.sigma2, self.gamma, self.k = (
            problem.n,
            problem.sigma2,
            sympy.S(reg.gamma),
            sympy.S(reg.size),
        )
        self.alpha = instance.alpha
        self._model = _as_model(problem, self.alpha)
        vectors = {names.spectrum_name(place): task.spectrum for place, task in enumerate(problem.tasks)}
        vectors[names.SIGNAL] = problem.w
        if reg.rule.strength == "given":
            vectors[names.GAMMA] = reg.diagonal or [Piece(sympy.S.One, instance.d, reg.gamma)]
        for learner in learners_of(problem):
            with blaming(f"--{learner.option}" if learner.option else instance.parsed.reg.option):
                for name, rule in learner.sets(problem).items():
                    if isinstance(rule, Top | Gainful):
                        vectors[name] = _members(instance, rule, best)
        setting = Setting.of(problem, int(reg.size) if reg.rule.strength == "sample" else 1)
        self.noise_unit = setting.noise_unit
        summer = Summer(
            vectors,
            instance.d,
            instance.facts,
            Binomials(instance.facts.workspace),
            partial(membership, setting=setting),
            partial(Coordinate, setting=setting),
        )
        self.sum = cache(summer.sum)

    def meets(self, hypothesis: Hypothesis) -> bool | None:
        """None if that depends on a symbol."""
        try:
            return bool(hypothesis.holds(self._model))
        except _Unknown:
            return None


def _members(instance: SymbolicInstance, rule: Top | Gainful, best: Selection | None) -> Vector:
    facts, d, size = instance.facts, instance.d, instance.problem.reg.size
    spectra = [task.spectrum for task in instance.problem.tasks]
    if isinstance(rule, Top):
        return top(added(spectra[: rule.task], d, facts), rule.size, facts)
    if best is not None:
        return members(best)
    if not (facts.surely(size, d) and facts.surely(instance.problem.sigma2, _ZERO, strict=True)):
        raise InputError(
            "which coordinates the best Σ keeps depends on the symbols; let it keep all (best:k with "
            "k ≥ d and σ² > 0), or set every symbol with --at"
        )
    return support(added(spectra[1:], d, facts), facts)


class _Unknown(Exception):
    pass


class _Symbolic:
    """Raises _Unknown whatever a hypothesis does with it."""

    def _unknown(self, *_: Any) -> Any:
        raise _Unknown

    __getattr__ = __call__ = __bool__ = __index__ = _unknown
    __lt__ = __le__ = __gt__ = __ge__ = __mul__ = __rmul__ = __add__ = __radd__ = _unknown

    def __eq__(self, other: object) -> bool:
        return other is self or bool(self._unknown())


def _as_model(instance: Resolved[Expr, Expr, Vector], alpha: Expr | None) -> Model:
    """As much of a Model as its own checks and the hypotheses read."""

    @cache
    def plain(value: Expr) -> Any:
        return Fraction(value.p, value.q) if value.is_Rational else _Symbolic()

    reg = instance.reg
    numbers = SimpleNamespace(
        tasks=instance.tasks,
        n=plain(instance.n),
        n2=plain(instance.n2),
        reg=SimpleNamespace(kind=reg.kind, size=plain(sympy.S(reg.size)), gamma=plain(sympy.S(reg.gamma))),
        tasks_differ=instance.tasks_differ,
        signals_differ=instance.signals_differ,
    )
    model = Model(cast(Any, numbers))
    vars(model)["alpha"] = None if alpha is None else plain(alpha)
    vars(model)["signal_is_finite"] = lambda: instance.d != sympy.oo or _Symbolic()
    return model
