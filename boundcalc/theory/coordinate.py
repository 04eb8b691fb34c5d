"""One coordinate of a one-hot problem, and the expectations that make up its exact risk.

The values may be arrays, balls, bounds or symbols. Membership of a set is always a plain bool.
"""

import math
from collections.abc import Callable
from functools import cached_property, wraps
from typing import Any, NamedTuple

from boundcalc.numerics.arithmetic import Arithmetic, Count, Sample, Scalar
from boundcalc.problem.specs import RegKind

# Names of the vectors and sets in a Sample. Tasks count from 0.
SIGNAL, GAMMA = "w", "gamma"
J, K, STRICT_HEAD = "J", "K", "strict head"


def spectrum_name(task: int) -> str:
    return f"task {task}"


def kept_name(task: int) -> str:
    """The set where γ > 0 while `task` is learnt."""
    return f"kept {task}"


def frozen_name(task: int) -> str:
    """The set where the best γ is infinite."""
    return f"frozen {task}"


class Setting(NamedTuple):
    """What is the same at every coordinate."""

    tasks: int
    n: Any
    n2: Any
    sigma2: Any
    kind: RegKind
    least_count: int = 1
    """m of the empirical Σ."""


def mean_inverse(arithmetic: Arithmetic, *counts: Count, shift: int = 0) -> Scalar:
    """E[1/(N + shift)] for the sum N of the counts, where 1/0 counts as 0."""
    seen = arithmetic.mean_inverse(counts, shift, 1)
    return seen + math.prod(arithmetic.chance(count, 0) for count in counts) / shift if shift else seen


class Step:
    """Learning one task turns the mean squared error m into keep·m + σ²·fresh."""

    def __init__(self, arithmetic: Arithmetic, count: Count, gamma: Scalar | None) -> None:
        self.arithmetic, self.count, self.gamma = arithmetic, count, gamma

    @cached_property
    def unseen(self) -> Scalar:
        """q(p) = P(N = 0)."""
        return self.arithmetic.chance(self.count, 0)

    @cached_property
    def pull(self) -> Scalar:
        """a = nγ."""
        return self.arithmetic.number(self.count.trials) * self.gamma

    @cached_property
    def keep(self) -> Scalar:
        """q(p) + E[a²/(N + a)²; N > 0]."""
        if self.gamma is None:
            return self.unseen
        return self.unseen + self.pull**2 * self.arithmetic.mean_inverse([self.count], self.pull, 2)

    @cached_property
    def fresh(self) -> Scalar:
        """E[N/(N + a)²; N > 0]."""
        if self.gamma is None:
            return mean_inverse(self.arithmetic, self.count)
        return self.arithmetic.mean_damped(self.count, self.pull)


class Frozen(Step):
    """An infinite γ: the task changes nothing."""

    keep = 1
    fresh = 0


class Coordinate:
    def __init__(self, sample: Sample, setting: Setting) -> None:
        self.sample, self.setting, self.arithmetic = sample, setting, sample.arithmetic
        names = [spectrum_name(task) for task in range(setting.tasks)]
        self.spectra = [sample.values[name] for name in names]
        self.mu, self.lam = self.spectra[:2]
        self.counts = [
            Count(setting.n2 if task else setting.n, sample.values[name], sample.log_miss[name])
            for task, name in enumerate(names)
        ]

    def within(self, name: str) -> bool:
        return name in self.sample.marks

    def piece(self, term: Callable[["Coordinate"], Scalar]) -> Scalar:
        """The value of a `named` term. A general statement gives its name instead."""
        return term(self)

    @cached_property
    def n(self) -> Scalar:
        return self.arithmetic.number(self.setting.n)

    @cached_property
    def weight(self) -> Scalar:
        """μ + λ, or the sum of all the spectra."""
        return sum(self.spectra[1:], self.mu)

    @cached_property
    def signal(self) -> Scalar:
        """w*²."""
        return self.sample.values[SIGNAL] * self.sample.values[SIGNAL]

    @cached_property
    def free_steps(self) -> list[Step]:
        """Every task without a penalty."""
        return [Step(self.arithmetic, count, None) for count in self.counts]

    @property
    def q_mu(self) -> Scalar:
        return self.free_steps[0].unseen

    @property
    def q_lam(self) -> Scalar:
        return self.free_steps[1].unseen

    @cached_property
    def steps(self) -> list[Step]:
        steps = self.free_steps[:1]
        for task in range(1, self.setting.tasks):
            if not self.within(kept_name(task)):
                steps.append(self.free_steps[task])
            elif self.within(frozen_name(task)):
                steps.append(Frozen(self.arithmetic, self.counts[task], None))
            else:
                steps.append(Step(self.arithmetic, self.counts[task], self._gamma(steps)))
        return steps

    def _gamma(self, earlier: list[Step]) -> Scalar:
        if self.setting.kind in ("topk", "head"):
            return sum(self.spectra[1 : len(earlier)], self.mu)
        if self.setting.kind == "best":
            sigma2 = self.arithmetic.number(self.setting.sigma2)
            error = unlearnt(earlier) * self.signal + sigma2 * noise(earlier)
            return sigma2 / (self.arithmetic.number(self.setting.n2) * error)
        return self.sample.values[GAMMA]

    @property
    def kept(self) -> bool:
        """Whether γ > 0 for the last task."""
        return self.within(kept_name(self.setting.tasks - 1))

    @property
    def gamma(self) -> Scalar:
        """γ for the last task."""
        return self.steps[-1].gamma if self.kept else 0

    @cached_property
    def unlearnt(self) -> Scalar:
        """The final squared bias, over w*²."""
        return unlearnt(self.steps)

    @cached_property
    def noise(self) -> Scalar:
        """The final variance, over σ²."""
        return self._empirical_noise() if self.setting.kind == "empirical" else noise(self.steps)

    @property
    def noise_before_last(self) -> Scalar:
        return noise(self.steps[:-1])

    @cached_property
    def joint_noise(self) -> Scalar:
        return mean_inverse(self.arithmetic, *self.counts)

    def _empirical_noise(self) -> Scalar:
        """With a = N₁ the two samples are pooled; with N₁ < m the coordinate is learnt as in OCL.

        So E[1/(N₁ + N₂)] loses its terms with N₁ < m, and OCL's take their place.
        """
        pooled = instead = 0
        later = mean_inverse(self.arithmetic, *self.counts[1:])
        for hits in range(self.setting.least_count):
            chance = self.arithmetic.chance(self.counts[0], hits)
            pooled += chance * mean_inverse(self.arithmetic, *self.counts[1:], shift=hits)
            instead += chance * (later + self.q_lam / hits if hits else later)
        return self.joint_noise + instead - pooled

    @cached_property
    def plain(self) -> "Coordinate":
        """The same coordinate under Σ = 0."""
        penalties = {kept_name(task) for task in range(self.setting.tasks)}
        twin = type(self)(
            self.sample._replace(marks=self.sample.marks - penalties), self.setting._replace(kind="none")
        )
        twin.free_steps, twin.weight = self.free_steps, self.weight
        return twin

    def weighed_by(self, task: int) -> "Coordinate":
        """The same coordinate, with its error measured on one task alone."""
        twin = type(self)(self.sample, self.setting)
        twin.free_steps, twin.steps, twin.weight = self.free_steps, self.steps, self.spectra[task]
        return twin


def named(term: Callable[[Coordinate], Scalar]) -> Callable[[Coordinate], Scalar]:
    """Have `boundcalc formula` write the term by its function's name, and define it beneath."""
    return wraps(term)(lambda c: c.piece(term))


def unlearnt(steps: list[Step]) -> Scalar:
    return math.prod((step.keep for step in steps[1:]), start=steps[0].keep)


def noise(steps: list[Step]) -> Scalar:
    total = steps[0].fresh
    for step in steps[1:]:
        total = step.keep * total + step.fresh
    return total
