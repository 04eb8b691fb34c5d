"""One coordinate of a one-hot problem, and the expectations that make up its exact risk.

Task t shows the coordinate N_t ~ Bin(n_t, p_t) times, independently of the other tasks. As in the paper,
p₁ = μ and p₂ = λ, γ is the coordinate's entry of Σ, and q(p) = (1 − p)ⁿ is the chance that it is never seen.
The values may be arrays, balls, bounds or symbols. Membership of a set is always a plain bool.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from boundcalc.numerics.arithmetic import Arithmetic, Count, Sample, Scalar
from boundcalc.problem.resolution import Resolved
from boundcalc.problem.specs import RULES, RegKind

# Names of the vectors and sets in a Sample. Tasks count from 0.
SIGNAL, LATER_SIGNAL, GAMMA = "w", "w2", "gamma"
J, K, STRICT_HEAD = "J", "K", "strict head"
"""μ ≥ 1/n and λ ≥ 1/n, as in Theorem 2; and μ > 1/n or λ > 1/n, which is J ∪ K in Proposition 1."""
SHIFTED = "shifted"
"""The set where the later tasks have a w* of their own, and one of them looks."""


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
    """m of `--reg empirical:m`: the sightings in task 1 that put a coordinate into Σ."""
    memories: Mapping[str, Any] = {}
    """By name, the size of each learner that has one, such as M of replay."""
    noise2: Any = None
    """σ² of the later tasks, if it is not task 1's."""
    signals_differ: bool = False
    measured_on: int | None = None
    """The one task whose risk is meant, in place of the excess risk on all."""
    certain: Mapping[str, Mapping[str, Any]] = {}
    """The exact entries of each coordinate that some task always shows, by the name of a set of just it."""

    @classmethod
    def of(cls, problem: Resolved[Any, Any, Any], least_count: int = 1) -> "Setting":
        return cls(
            len(problem.tasks),
            problem.n,
            problem.n2,
            problem.sigma2,
            problem.reg.kind,
            least_count,
            problem.memories,
            problem.tasks[-1].sigma2 if problem.noises_differ else None,
            problem.signals_differ,
        )

    @property
    def noise_unit(self) -> Any:
        """The factor that variance terms leave out: σ² if the tasks share it, else 1."""
        return self.sigma2 if self.noise2 is None else 1


def mean_inverse(arithmetic: Arithmetic, *counts: Count, shift: Scalar = 0, power: int = 1) -> Scalar:
    """E[(N + shift)^−power] for the sum N of the counts. A shift of 0 leaves out N = 0."""
    seen = arithmetic.mean_inverse(counts, shift, power)
    if isinstance(shift, int) and not shift:
        return seen
    return seen + math.prod(arithmetic.chance(count, 0) for count in counts) / shift**power


class Step:
    """What learning one task does to the coordinate: the paper's equation (3), solved for one-hot inputs.

    With N sightings, their labels y and the penalty a = nγ, the fit moves w to (a·w + Σy)/(N + a).
    So the mean squared error m becomes keep·m + σ²·fresh. A `gamma` of None is no penalty.
    """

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
        """q(p) + E[a²/(N + a)²; N > 0]: the share of the old squared error that is left."""
        if self.gamma is None:
            return self.unseen
        return self.unseen + self.pull**2 * self.arithmetic.mean_inverse([self.count], self.pull, 2)

    @cached_property
    def fresh(self) -> Scalar:
        """E[N/(N + a)²; N > 0]: the variance that this task's labels add, per unit of σ²."""
        if self.gamma is None:
            return mean_inverse(self.arithmetic, self.count)
        return self.arithmetic.mean_damped(self.count, self.pull)


class Frozen(Step):
    """An infinite γ: the task changes nothing."""

    keep = 1
    fresh = 0


class Entries:
    """The problem's vectors at one coordinate: what a term may use in either design."""

    def __init__(self, sample: Sample, setting: Setting) -> None:
        self.sample, self.setting, self.arithmetic = sample, setting, sample.arithmetic
        self.spectra = [sample.values[spectrum_name(task)] for task in range(setting.tasks)]
        self.mu, self.lam = self.spectra[:2]

    def within(self, name: str) -> bool:
        """Whether the coordinate lies in the set of this name."""
        return name in self.sample.marks

    @cached_property
    def weight(self) -> Scalar:
        """What the risk multiplies the squared error by: μ + λ, or the sum of all the spectra."""
        task = self.setting.measured_on
        return sum(self.spectra[1:], self.mu) if task is None else self.spectra[task]

    @cached_property
    def signal(self) -> Scalar:
        """w*²."""
        return self.sample.values[SIGNAL] * self.sample.values[SIGNAL]

    @property
    def shifted(self) -> bool:
        """Whether the tasks disagree on w* here."""
        return self.setting.signals_differ and self.within(SHIFTED)


class Coordinate(Entries):
    """What a one-hot term may use. It caches each expectation, so that the terms of one pass share them."""

    def __init__(self, sample: Sample, setting: Setting) -> None:
        super().__init__(sample, setting)
        self.counts = [
            Count(setting.n2 if task else setting.n, sample.values[name], sample.log_miss[name])
            for task, name in enumerate(map(spectrum_name, range(setting.tasks)))
        ]
        self._values: dict[Any, Scalar] = {}

    def value(self, term: Callable[["Coordinate"], Scalar]) -> Scalar:
        """term(self), worked out once: where Σ keeps nothing, OCL and GRCL ask for the same terms."""
        if term not in self._values:
            self._values[term] = term(self)
        return self._values[term]

    @cached_property
    def n(self) -> Scalar:
        return self.arithmetic.number(self.setting.n)

    def noisy(self, task: int, factor: Scalar) -> Scalar:
        """`factor` times the task's σ², in units of `Setting.noise_unit`."""
        if self.setting.noise2 is None:
            return factor
        return self.arithmetic.number(self.setting.noise2 if task else self.setting.sigma2) * factor

    @cached_property
    def free_steps(self) -> list[Step]:
        """Each task's step without a penalty."""
        return [Step(self.arithmetic, count, None) for count in self.counts]

    @property
    def q_mu(self) -> Scalar:
        return self.free_steps[0].unseen

    @property
    def q_lam(self) -> Scalar:
        return self.free_steps[1].unseen

    @cached_property
    def steps(self) -> list[Step]:
        """Each task's step under the problem's Σ."""
        steps = self.free_steps[:1]
        for task in range(1, self.setting.tasks):
            if not self.within(kept_name(task)):
                steps.append(self.free_steps[task])
            elif self.within(frozen_name(task)):
                steps.append(Frozen(self.arithmetic, self.counts[task], None))
            else:
                steps.append(Step(self.arithmetic, self.counts[task], self._gamma(steps)))
        return steps

    def step_within(self, name: str, inside: Step, outside: Step) -> Step:
        """One step if the coordinate lies in the set of this name, and another if it does not."""
        return inside if self.within(name) else outside

    def _gamma(self, earlier: list[Step]) -> Scalar:
        """γ for the task after the `earlier` steps, as the rule for Σ gives it.

        The top-k and head rules take the sum of the earlier spectra (Corollary 6). The best γ is σ²/(n·m),
        where m is the mean squared error so far (theory/best.py).
        """
        match RULES[self.setting.kind].strength:
            case "spectra":
                return sum(self.spectra[1 : len(earlier)], self.mu)
            case "best" if not self.shifted:  # otherwise theory/tuning.py has searched for it
                unit = self.arithmetic.number(self.setting.noise_unit)
                error = unlearnt(earlier) * self.signal + unit * self.noise_after(earlier)
                return self.noisy(len(earlier), unit) / (self.arithmetic.number(self.setting.n2) * error)
        return self.sample.values[GAMMA]

    @property
    def kept(self) -> bool:
        """Whether γ > 0 for the last task."""
        return self.within(kept_name(self.setting.tasks - 1))

    @property
    def gamma(self) -> Scalar:
        """γ for the last task."""
        return self.steps[-1].gamma if self.kept else 0

    def noise_after(self, steps: Sequence[Step]) -> Scalar:
        """The variance of w after these first steps: v ← keep·v + σ²·fresh, in the noise unit."""
        total = self.noisy(0, steps[0].fresh)
        for task, step in enumerate(steps[1:], 1):
            total = step.keep * total + self.noisy(task, step.fresh)
        return total

    def pooled_noise(self, counts: Mapping[int, Count]) -> Scalar:
        """The variance of the mean label of a pool, E[Σ N_t σ_t²/N²; N > 0], in the noise unit.

        `counts` has the N_t by task, and N is their sum.
        """
        if self.setting.noise2 is None:
            return mean_inverse(self.arithmetic, *counts.values())
        return sum(self.noisy(task, self.size_biased(counts, [task], 2)) for task in counts)

    def size_biased(self, counts: Mapping[int, Count], tasks: Sequence[int], power: int) -> Scalar:
        """E[Π N_t/N^power; N > 0], where the product is over the distinct `tasks`.

        For a binomial count, E[N_t f(N)] = n_t p_t E f(N′ + 1), where N′ has one trial fewer in task t.
        """
        fewer = [c._replace(trials=c.trials - 1) if task in tasks else c for task, c in counts.items()]
        means = (self.arithmetic.number(counts[task].trials) * counts[task].p for task in tasks)
        return math.prod(means, start=mean_inverse(self.arithmetic, *fewer, shift=len(tasks), power=power))

    @cached_property
    def joint_noise(self) -> Scalar:
        """The variance of joint learning, which pools every sample: E[1/N; N > 0] if the tasks share σ²."""
        return self.pooled_noise(dict(enumerate(self.counts)))

    @property
    def plain(self) -> "Coordinate":
        """The same coordinate under Σ = 0."""
        return self._without_penalty or self  # a cached `self` would be a cycle, and keep its arrays alive

    @cached_property
    def _without_penalty(self) -> "Coordinate | None":
        marks = self.sample.marks - {kept_name(task) for task in range(self.setting.tasks)}
        if marks == self.sample.marks and RULES[self.setting.kind].strength != "sample":
            return None
        twin = type(self)(self.sample._replace(marks=marks), self.setting._replace(kind="none"))
        twin.free_steps, twin.weight = self.free_steps, self.weight
        return twin

    def weighed_by(self, task: int) -> "Coordinate":
        """The same coordinate, with its error measured on one task alone, against that task's w*."""
        twin = type(self)(self.sample, self.setting._replace(measured_on=task))
        twin.free_steps, twin.steps = self.free_steps, self.steps
        return twin


def unlearnt(steps: Sequence[Step]) -> Scalar:
    """The share of w*² that is still squared bias after these steps: the product of their `keep`."""
    return math.prod((step.keep for step in steps[1:]), start=steps[0].keep)
