"""Find the least memory that meets a goal, although every score is a noisy mean over random draws.

The learner is a *head*: a linear last layer that is fitted to the user's features. A run draws training rows
from each task, and scores the head on the other rows. A *rule* is a kind of memory: the top k directions as
Σ, projection, which freezes them, or replay of stored rows. Each is tried on a `ladder` of sizes. A
`Candidate` is a rule with a size, and an `Experiment` runs the candidates and keeps their scores. The
diagonal Σ, no memory (OCL) and joint learning have no size, and are always measured.

A size is judged by its excess over the goal in each run, with joint learning on the same rows. It meets the
goal if Student's upper confidence limit of the mean excess is at most 0, and it is ruled out if the lower
limit is above 0. A few runs try every size, and the later ones only those that still matter. The confidence
is that of one comparison, and is not corrected for the number of sizes and of looks. No size is accepted
before it has had all the runs so far.

A user trains once, and one run scatters far more than a mean. So where a somewhat larger size meets the
goal with a standard deviation to spare, and hence in about five runs of six, that size is chosen.

The advice is the chosen size, of any rule, that meets the goal with the fewest numbers stored. Under a budget
nothing is tested: every size that fits is measured, and the best mean wins.
"""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from scipy.special import stdtrit

from boundcalc import limits
from boundcalc.heads.experiment import DIAGONAL, JOINT, OCL, Candidate, Experiment, Scores, deviation
from boundcalc.model.labelled import Labelled
from boundcalc.numerics.doubles import Doubles
from boundcalc.results.verdicts import Progress

CONFIDENCE = 0.99
SIZED_RULES = ("topk", "projection", "replay")
_FEWEST_RUNS = 5  # with fewer, Student's factor is so large that only a far larger memory is shown to do
_FIRST_VERDICT = 16  # runs before any size is accepted, so that its spread is well estimated
_GROWTH = 1.5  # of the number of runs, from one verdict to the next
_SPARE_SIZES = 3  # sizes past the first likely one that are measured too, in case it fails; about an octave
_NARROWED_FACTOR = 3  # the runs go on until a rank this many times below the chosen one is ruled out
_SMALL_RANK = 6  # a rank up to this costs no more than a few rows of data, so it is not narrowed further
_STEADY_FACTOR = 3  # a steadier size must cost under this many times the least whose mean meets the goal

Verdict = Literal["yes", "undecided", "no"]


class Goal(NamedTuple):
    """Exactly one of the fields is set."""

    within_accuracy: float | None = None
    """The most by which the accuracy may fall short of joint learning's."""
    within: float | None = None
    """The most that the risk may be, as a multiple of joint learning's."""
    target: float | None = None
    """The most that the risk may be."""
    budget: int | None = None
    """The most numbers to store, in vectors as long as an input of the head."""

    @property
    def is_relative(self) -> bool:
        return self.within_accuracy is not None or self.within is not None


def default_runs(problem: Labelled) -> int:
    """As many runs as `limits.HEAD_OPERATIONS` allow, by a count of the largest products in one run."""
    rows, side = sum(problem.samples), min(problem.inputs, sum(problem.samples))
    # An eigendecomposition takes about 10·side³ operations. Two are needed for the first two tasks, and
    # each later task needs one for each of about six sizes. About 40 fits are scored.
    decompositions = 2 + 6 * (len(problem.samples) - 2)
    operations = 2 * rows * problem.inputs * side + 10 * decompositions * side**3
    operations += 2 * 40 * sum(problem.scored) * problem.inputs * problem.outputs
    return max(_FEWEST_RUNS, min(limits.HEAD_RUNS, limits.HEAD_OPERATIONS // operations))


def ladder(largest: int) -> list[int]:
    """0 to 6, and then three sizes to an octave: 8, 10, 12, 16, 20, 24 and so on, up to `largest`."""
    steps = {step << octave for step in (4, 5, 6) for octave in range(largest.bit_length())}
    return sorted(size for size in {0, 1, 2, 3, *steps, largest} if size <= largest)


class Search:
    """`run` measures the sizes. Then `chosen` gives each rule's size, and `advised` the cheapest of those."""

    def __init__(self, experiment: Experiment, goal: Goal, runs_given: bool) -> None:
        """With `runs_given`, the runs go on until the least rank is settled, and not just roughly known."""
        self.experiment, self.goal, self.runs, self._runs_given = experiment, goal, 0, runs_given
        problem = experiment.problem
        self.by_accuracy = problem.data.classes is not None and goal.within is None and goal.target is None
        self._one_row = 1 / (len(problem.samples) * min(problem.scored))
        """The most that one held-out row changes a mean accuracy."""
        self.ladders: dict[str, list[Candidate]] = {}
        for rule in SIZED_RULES:
            largest = min(problem.samples[:-1]) if rule == "replay" else experiment.full_rank
            if goal.budget is not None:
                largest = min(largest, goal.budget * problem.inputs // experiment.numbers(Candidate(rule, 1)))
            self.ladders[rule] = [Candidate(rule, size) for size in ladder(largest)]

    def run(self, progress: Progress | None) -> None:
        """Try every size a few times. Then give all the runs so far to those in question, and add more."""
        experiment, most, always = self.experiment, self.experiment.sampling.runs, [JOINT, OCL, DIAGONAL]
        everything = [*always, *(size for sizes in self.ladders.values() for size in sizes)]
        self.runs = min(most, _FIRST_VERDICT)

        def report(done: int, _: int) -> None:
            if progress:
                progress(done, self.runs)

        # Two runs are the fewest that show a spread. Under a budget every size stays in question.
        trial = self.runs if self.goal.budget is not None else max(2, self.runs // 4)
        experiment.measure(everything, trial, report)
        while True:
            wanted = [*always, *(size for rule in SIZED_RULES for size in self._wanted(rule))]
            if any(experiment.runs(candidate) < self.runs for candidate in wanted):
                experiment.measure(wanted, self.runs, report)
            elif self.runs == most or self._has_enough_runs():
                return
            else:
                self.runs = min(most, math.ceil(_GROWTH * self.runs))

    def loss(self, scores: Scores) -> Doubles:
        """What the goal is about in each run, such that less is better."""
        return -scores.accuracy if self.by_accuracy else scores.risk

    def _excess(self, candidate: Candidate) -> Doubles:
        """By how much each of its runs misses the goal, or under a budget is behind joint learning."""
        own = self.loss(self.experiment.scores(candidate))
        if self.goal.target is not None:
            return own - self.goal.target
        joint = self.loss(self.experiment.scores(JOINT, len(own)))
        return own - (self.goal.within or 1) * joint - (self.goal.within_accuracy or 0)

    def verdict(self, candidate: Candidate) -> Verdict:
        """Whether it meets the goal, or fits in the budget."""
        if self.goal.budget is not None:
            fits = self.experiment.numbers(candidate) <= self.goal.budget * self.experiment.problem.inputs
            return "yes" if fits else "no"
        excess = self._excess(candidate)
        if excess.mean() > _margin(deviation(excess), len(excess)):
            return "no"
        return "yes" if len(excess) == self.runs and self._is_likely(candidate) else "undecided"

    def _is_likely(self, candidate: Candidate) -> bool:
        """Whether it will meet the goal after `self.runs` runs, if its mean and spread stay as they are."""
        excess = self._excess(candidate)
        spread = deviation(excess)
        if self.by_accuracy and not self.experiment.is_joint(candidate):
            # On few held-out rows all the runs may tie by chance, so one more wrong row is allowed for.
            # If a single run differed by that row, this would be the standard deviation.
            spread = max(spread, self._one_row / math.sqrt(self.runs))
        return bool(excess.mean() + _margin(spread, self.runs) <= 0)

    def _wanted(self, rule: str) -> list[Candidate]:
        """The sizes that must have all the runs before the rule's size can be chosen.

        They are those not ruled out, up to the first that is likely to meet the goal. A few more follow while
        that one is undecided, and all up to the steady size if there is one.
        """
        if self.goal.budget is not None:
            return []
        open_sizes = [size for size in self.ladders[rule] if self.verdict(size) != "no"]
        for index, size in enumerate(open_sizes):
            if self._is_likely(size):
                last = index if self.verdict(size) == "yes" else index + _SPARE_SIZES
                if steady := self._steady(open_sizes):
                    last = max(last, open_sizes.index(steady))
                return open_sizes[: last + 1]
        return open_sizes or [self._best(self.ladders[rule])]

    def _steady(self, sizes: Sequence[Candidate]) -> Candidate | None:
        """The first size that meets the goal with a standard deviation to spare, unless it costs too much."""
        excesses = list(map(self._excess, sizes))
        least = next((size.size for size, x in zip(sizes, excesses, strict=True) if x.mean() <= 0), 0)
        for size, excess in zip(sizes, excesses, strict=True):
            scatter = deviation(excess) * (1 + 1 / math.sqrt(self.runs))  # of one run, and of the mean
            if size.size < _STEADY_FACTOR * least and excess.mean() + scatter <= 0:
                return size
        return None

    def _best(self, candidates: Sequence[Candidate]) -> Candidate:
        return min(candidates, key=lambda candidate: self._excess(candidate).mean())

    def _has_enough_runs(self) -> bool:
        """Whether the least rank that meets the goal is settled, or by default small or roughly known."""
        least, met = self.at_least("topk"), self.least_met("topk")
        if self.goal.budget is not None or least is None:
            return True
        if met is None or self._runs_given:
            return met == least
        return met <= _SMALL_RANK or met < _NARROWED_FACTOR * least

    def chosen(self, rule: str) -> Candidate:
        """The least size that meets the goal, or a steadier one. Without one, or under a budget, the best."""
        sizes = [size for size in self.ladders[rule] if self.experiment.runs(size) == self.runs]
        if self.goal.budget is not None:
            return self._best(sizes)
        met = [size for size in sizes if self.verdict(size) == "yes"]
        steady = self._steady(sizes)
        if steady is not None and steady in met:
            return steady
        return met[0] if met else self._best(sizes)

    def at_least(self, rule: str) -> int | None:
        """The least size of those tried that is not ruled out."""
        return next((size.size for size in self.ladders[rule] if self.verdict(size) != "no"), None)

    def least_met(self, rule: str) -> int | None:
        """The least size of those tried that is shown to meet the goal."""
        return next((size.size for size in self.ladders[rule] if self.verdict(size) == "yes"), None)

    def advised(self) -> Candidate | None:
        """What meets the goal with the fewest numbers stored, or does best within the budget.

        None if nothing does, or if the goal means nothing because `joint_is_worse`.
        """
        candidates = [OCL, *map(self.chosen, SIZED_RULES), DIAGONAL, JOINT]
        met = sorted((x for x in candidates if self.verdict(x) == "yes"), key=self.experiment.numbers)
        if not met or self.joint_is_worse():
            return None
        return met[0] if self.goal.budget is None else self._best(met)

    def joint_is_worse(self) -> bool:
        """Whether the goal is relative to joint learning, and that is shown to be worse than no memory."""
        gap = self.loss(self.experiment.scores(JOINT)) - self.loss(self.experiment.scores(OCL))
        return self.goal.is_relative and bool(gap.mean() > _margin(deviation(gap), len(gap)))

    def saved(self, progress: Progress | None) -> Candidate | None:
        """The Σ that --save-reg writes: the least rank that meets the goal, and is at least the chosen k.

        A file cannot know the rows that its user will train on, so its Σ is made from all the rows. That
        learner is called "population", and is measured by itself.
        """
        least = self.chosen("topk").size
        larger = [] if self.goal.budget is not None else ladder(self.experiment.problem.inputs)
        sizes = [Candidate("population", size) for size in sorted({least, *larger}) if size >= least]
        for start in range(0, len(sizes), 1 + _SPARE_SIZES):
            self.experiment.measure(part := sizes[start : start + 1 + _SPARE_SIZES], self.runs, progress)
            if met := [size for size in part if self.verdict(size) == "yes"]:
                return met[0]
        return None


def _margin(spread: float, runs: int) -> float:
    """The distance from a mean to its one-sided confidence limit, given the standard deviation of a run."""
    return float(stdtrit(runs - 1, CONFIDENCE) * spread / math.sqrt(runs))
