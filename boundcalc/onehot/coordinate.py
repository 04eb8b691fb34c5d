"""One coordinate of a one-hot problem, and the steps that each learner takes there.

Task t shows the coordinate N_t ~ Bin(n_t, p_t) times, independently of the other tasks. As in the paper,
p₁ = μ and p₂ = λ, γ is the coordinate's entry of Σ, and q(p) = (1 − p)ⁿ is the chance that it is never seen.
The values may be arrays, balls, bounds or symbols. Membership of a set is always a plain bool.

A *step* is what one fit does to the coordinate (step.py), and a *term* is any function of a `Coordinate`. A
step with the penalty a = nγ leaves the share `keep` = E (a/(N + a))² of the squared error, and adds σ² times
`fresh` = E N/(N + a)². A *frozen* step has γ = ∞, as under projection. A learner's *knobs* are its
settings: a ridge that is added to γ, a strength that multiplies γ, a decay that fades the earlier tasks in Σ,
and an average, which is the share of each later step that is taken.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeVar

from boundcalc.errors import InputError
from boundcalc.model.learners import GRCL, LEARNERS, Learner, kept_name, projected_name
from boundcalc.model.resolution import Knobs, Resolved
from boundcalc.model.sigma import Best, EmpiricalSigma, FromSpectra, NoSigma, Regulariser
from boundcalc.numerics.arithmetic import Count, Sample, Scalar
from boundcalc.onehot.step import Averaged, Frozen, PooledFit, Step, unlearnt

V = TypeVar("V")

# Names of the vectors and sets in a Sample. Tasks count from 0.
SIGNAL, GAMMA = "w", "gamma"
J, K, STRICT_HEAD = "J", "K", "strict head"
"""μ ≥ 1/n and λ ≥ 1/n, as in Theorem 2; and μ > 1/n or λ > 1/n, which is J ∪ K in Proposition 1."""
SHIFTED = "shifted"
"""The coordinates that some task can show, and at which its w* may differ from task 1's."""


def spectrum_name(task: int) -> str:
    return f"task {task}"


def signal_name(task: int) -> str:
    """The w* that `task` is the first to have."""
    return f"{SIGNAL} {task}" if task else SIGNAL


def frozen_name(task: int) -> str:
    """The set where the best γ is infinite."""
    return f"frozen {task}"


def signal_names(problem: Resolved[Any, Any, Any]) -> tuple[str, ...]:
    """The name of each task's w*. Tasks that share one have the same name."""
    first: dict[int, int] = {}
    return tuple(signal_name(first.setdefault(id(task.w), place)) for place, task in enumerate(problem.tasks))


def signals_of(problem: Resolved[Any, Any, V]) -> dict[str, V]:
    """Each distinct w* by its name."""
    return dict(zip(signal_names(problem), (task.w for task in problem.tasks), strict=True))


class Setting(NamedTuple):
    """What is the same at every coordinate."""

    samples: tuple[Any, ...]
    noises: tuple[Any, ...]
    """Each task's σ². Tasks that share it hold the same object."""
    signals: tuple[str, ...]
    """The name of each task's w*."""
    reg: Regulariser
    """The rule for Σ. Its entries and the sets that it keeps come with each coordinate."""
    least_count: int = 1
    """m of `--reg empirical:m`: the sightings in task 1 that put a coordinate into Σ."""
    memories: Mapping[str, Any] = {}
    """By name, the size of each learner that has one, such as M of replay."""
    knobs: Mapping[str, Knobs] = {}
    """By the learner's name."""
    rounds: int = 1
    """How often the tasks come round. Only those of the first round count in the risk."""
    measured_on: int | None = None
    """The one task whose risk is meant, in place of the excess risk on all."""
    stops_after: int | None = None
    """The last task that is learnt, if it is not the last of all."""
    certain: Mapping[str, Mapping[str, Any]] = {}
    """The exact entries of each coordinate that some task always shows, by the name of a set of just it."""

    @classmethod
    def of(cls, problem: Resolved[Any, Any, Any], least_count: int = 1) -> Self:
        if problem.searched and not problem.tuned:
            option = f"--{problem.searched[0]}"
            raise InputError(
                "the best value is found by a search, which is not made here; give a number", option=option
            )
        return cls(
            samples=tuple(problem.samples),
            noises=tuple(task.sigma2 for task in problem.tasks),
            signals=signal_names(problem),
            reg=problem.reg,
            least_count=least_count,
            memories=problem.memories,
            knobs={name: problem.knobs_of(name) for name in LEARNERS},
            rounds=problem.rounds,
        )

    @classmethod
    def shared(cls, tasks: int, n: Any, sigma2: Any, reg: Regulariser, **others: Any) -> Self:
        """The paper's setting, in which the tasks share n, σ² and w*."""
        return cls((n,) * tasks, (sigma2,) * tasks, (SIGNAL,) * tasks, reg, **others)

    @property
    def tasks(self) -> int:
        return len(self.samples)

    @property
    def learnt(self) -> range:
        """The tasks that are learnt."""
        return range(self.tasks if self.stops_after is None else self.stops_after + 1)

    @property
    def n(self) -> Any:
        return self.samples[0]

    @property
    def sigma2(self) -> Any:
        return self.noises[0]

    @property
    def equal_samples(self) -> bool:
        return all(samples is self.n or samples == self.n for samples in self.samples)

    @property
    def noises_differ(self) -> bool:
        return any(noise is not self.sigma2 for noise in self.noises)

    @property
    def noise_unit(self) -> Any:
        """The factor that variance terms leave out: σ² if the tasks share it, else 1."""
        return 1 if self.noises_differ else self.sigma2

    def knobs_of(self, learner: Learner) -> Knobs:
        return self.knobs.get(learner.name, Knobs())


class Entries:
    """The problem's vectors at one coordinate: what a term may use in either design."""

    def __init__(self, sample: Sample, setting: Setting) -> None:
        self.sample, self.setting, self.arithmetic = sample, setting, sample.arithmetic
        self.spectra = [sample.values[spectrum_name(task)] for task in range(setting.tasks)]
        self.mu, self.lam = self.spectra[:2]

    def within(self, name: str) -> bool:
        """Whether the coordinate lies in the set of this name."""
        return name in self.sample.marks

    @property
    def counted(self) -> list[Scalar]:
        """The chances of the tasks that count in the risk: each task once, however often it comes round."""
        return self.spectra[: self.setting.tasks // self.setting.rounds]

    @cached_property
    def weight(self) -> Scalar:
        """What the risk multiplies the squared error by: μ + λ, or the sum of all the spectra."""
        task = self.setting.measured_on
        return sum(self.counted[1:], self.mu) if task is None else self.spectra[task]

    @cached_property
    def signal(self) -> Scalar:
        """w*²."""
        return self.sample.values[SIGNAL] * self.sample.values[SIGNAL]

    @cached_property
    def shifted(self) -> bool:
        """Whether the tasks disagree on w* here."""
        return len(set(self.setting.signals)) > 1 and self.within(SHIFTED)


class Coordinate(Entries):
    """What a one-hot term may use. It caches each expectation, so that the terms of one pass share them."""

    def __init__(self, sample: Sample, setting: Setting) -> None:
        super().__init__(sample, setting)
        self.counts = [
            Count(samples, sample.values[spectrum_name(task)], sample.log_miss[spectrum_name(task)])
            for task, samples in enumerate(setting.samples)
        ]
        self._values: dict[Any, Scalar] = {}
        self._chains: dict[Learner, list[Step]] = {}
        self._unpenalised: dict[tuple[int, int], Step] = {}

    def value(self, term: Callable[["Coordinate"], Scalar]) -> Scalar:
        """term(self), worked out once."""
        if term not in self._values:
            self._values[term] = term(self)
        return self._values[term]

    @cached_property
    def n(self) -> Scalar:
        return self.arithmetic.number(self.setting.n)

    def noisy(self, task: int, factor: Scalar) -> Scalar:
        """`factor` times the task's σ², in units of `Setting.noise_unit`."""
        if not self._noises_differ:
            return factor
        return self.arithmetic.number(self.setting.noises[task]) * factor

    @cached_property
    def _noises_differ(self) -> bool:
        return self.setting.noises_differ

    def new_step(self, task: int, gamma: Scalar | None, ridge: Scalar | None) -> Step:
        return Step(self.arithmetic, self.counts[task], gamma, ridge)

    def unpenalised_step(self, task: int, ridge: Any = None) -> Step:
        """The step of a task without Σ. The learners that have the same ridge share it."""
        key = (task, id(ridge))
        if key not in self._unpenalised:
            self._unpenalised[key] = self.new_step(task, None, self._number(ridge))
        return self._unpenalised[key]

    def _number(self, knob: Any) -> Scalar | None:
        return None if knob is None else self.arithmetic.number(knob)

    @property
    def q_mu(self) -> Scalar:
        return self.unpenalised_step(0).unseen

    @property
    def q_lam(self) -> Scalar:
        return self.unpenalised_step(1).unseen

    def steps_of(self, learner: Learner) -> list[Step]:
        """The step of each task that is learnt, for a learner whose fits use only the task's own samples.

        Task 1 has no Σ. A later step changes nothing where projection freezes the coordinate, is penalised
        where Σ keeps it, and is otherwise OCL's. Any step but a frozen one also has the learner's ridge.
        """
        if learner not in self._chains:
            knobs = self.setting.knobs_of(learner)
            steps = self._chains[learner] = [self.unpenalised_step(0, knobs.ridge)]
            for task in range(1, self.setting.tasks):
                step = self.unpenalised_step(task, knobs.ridge)
                if learner.fit.penalty == "frozen":
                    step = self.step_within(projected_name(task), Frozen(self.arithmetic, step.count), step)
                elif learner.fit.penalty == "sigma" and self.keeps(task):
                    step = self._step_under_sigma(steps, knobs)
                steps.append(Averaged(step, knobs.average) if learner.fit.averaged else step)
        return self._chains[learner][: len(self.setting.learnt)]

    @property
    def steps(self) -> list[Step]:
        """GRCL's steps, which are those that a statement speaks of."""
        return self.steps_of(GRCL)

    def step_within(self, name: str, inside: Step, outside: Step) -> Step:
        """One step if the coordinate lies in the set of this name, and another if it does not."""
        return inside if self.within(name) else outside

    def keeps(self, task: int) -> bool:
        """Whether Σ has an entry here while `task` is learnt."""
        return self.within(kept_name(task))

    def _step_under_sigma(self, earlier: list[Step], knobs: Knobs) -> Step:
        task = len(earlier)
        if self.within(frozen_name(task)):
            return Frozen(self.arithmetic, self.counts[task])
        return self.new_step(task, self.gamma_after(earlier, knobs), self._number(knobs.ridge))

    def gamma_after(self, earlier: list[Step], knobs: Knobs) -> Scalar:
        """γ for the task after the `earlier` steps, as the rule for Σ gives it, times the strength.

        The top-k and head rules take the sum of the earlier spectra, which for two tasks is μ, as in
        Corollary 6. The best γ is σ²/(n·m), where m is the mean squared error so far (onehot/best.py).
        """
        task, number = len(earlier), self.arithmetic.number
        match self.setting.reg:
            case FromSpectra():
                gamma = self._importances[task - 1]
            case Best() if not self.shifted:  # otherwise onehot/optima.py has searched for it
                unit = number(self.setting.noise_unit)
                error = unlearnt(earlier) * self.signal + unit * self.noise_after(earlier)
                gamma = self.noisy(task, unit) / (number(self.setting.samples[task]) * error)
            case _:
                gamma = self.sample.values[GAMMA]
        return gamma if knobs.strength is None else number(knobs.strength) * gamma

    @cached_property
    def _importances(self) -> list[Scalar]:
        """After each task but the last, the sum of the spectra so far. Under a decay r it is r·sum + p."""
        decay, sums = self._number(self.setting.knobs_of(GRCL).decay), [self.mu]
        for chance in self.spectra[1:-1]:
            sums.append((sums[-1] if decay is None else decay * sums[-1]) + chance)
        return sums

    @property
    def kept(self) -> bool:
        """Whether γ > 0 for the last task."""
        return self.within(kept_name(self.setting.tasks - 1))

    @property
    def gamma(self) -> Scalar:
        """γ for the last task that is learnt."""
        return self.steps[-1].gamma if self.keeps(self.setting.learnt[-1]) else 0

    def noise_after(self, steps: Sequence[Step]) -> Scalar:
        """The variance of w after these first steps: v ← keep·v + σ²·fresh, in the noise unit."""
        total = self.noisy(0, steps[0].fresh)
        for task, step in enumerate(steps[1:], 1):
            total = step.keep * total + self.noisy(task, step.fresh)
        return total

    def pooled_noise(self, pool: PooledFit) -> Scalar:
        """The variance of one fit to the samples of several tasks, in the noise unit.

        It is E[∑ N_t σ_t²/(N + a)²; N > 0], where N = ∑ N_t, and a is n times the ridge (`pool.pull`).
        """
        if not self._noises_differ:
            return pool.fresh
        if doubles := pool.in_one_integral:
            noises = [self.noisy(task, 1.0) for task in pool.counts]
            return doubles.mean_weighted(
                [*pool.counts.values()], shift=0.0 if pool.pull is None else pool.pull, weights=noises
            )
        return sum(self.noisy(task, pool.mean_product([task], 2)) for task in pool.counts)

    @property
    def plain(self) -> "Coordinate":
        """The same coordinate under Σ = 0."""
        return self._without_penalty or self  # a cached `self` would be a cycle, and keep its arrays alive

    @cached_property
    def _without_penalty(self) -> "Coordinate | None":
        marks = self.sample.marks - {kept_name(task) for task in range(self.setting.tasks)}
        if marks == self.sample.marks and not isinstance(self.setting.reg, EmpiricalSigma):
            return None
        twin = type(self)(self.sample._replace(marks=marks), self.setting._replace(reg=NoSigma()))
        twin._unpenalised, twin.weight = self._unpenalised, self.weight
        return twin

    def varied(self, **changes: Any) -> "Coordinate":
        """The same coordinate and steps, with changes to the setting that leave the steps as they are."""
        twin = type(self)(self.sample, self.setting._replace(**changes))
        twin._unpenalised, twin._chains = self._unpenalised, self._chains
        return twin
