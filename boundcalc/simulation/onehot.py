"""The simulation on one-hot inputs, where a data set matters only through its counts and summed labels.

Errors are measured from w̄, the single model with the least risk on all the tasks. It is w* if the tasks
share it, as in the paper. A fit treats each coordinate alone. Let N samples hit the coordinate, let s be the
sum of their labels less w̄, and let a = nγ be the *pull* of the penalty. Equation (3) then turns the error e
into (a·e + s)/(N + a). So a run draws only N and s, at a cost that does not grow with n, and many runs go in
one array. A `Routine` is what one learner does with them.

A learner's *knobs* are its ridge, which is added to γ; the strength, which multiplies γ; the decay, which
fades the earlier tasks in Σ; and the average, which is the share of each step that is taken.

Of an infinite spectrum only the first coordinates are sampled. The risk is a sum over coordinates, so that of
the others, the `Tail`, is added from the exact formulas. A `Model` is a problem laid out for those formulas.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import accumulate, pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from boundcalc.engines.partial_risk import only_simulated, with_exact_risk
from boundcalc.errors import InputError, mention
from boundcalc.model.instance import Instance
from boundcalc.model.learners import JOINT, OCL, Fit, Learner, PlainKnobs, projected_name
from boundcalc.model.sigma import EmpiricalSigma
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.reals import compare
from boundcalc.numerics.vectors import Selection, Span
from boundcalc.onehot.best import build_model
from boundcalc.onehot.formulas import Term
from boundcalc.onehot.model import Model
from boundcalc.onehot.terms import exact_risk
from boundcalc.results.methods import Moments, Simulated
from boundcalc.simulation.experiment import (
    TINY,
    Runner,
    distinct_runners,
    generator,
    rounded,
    sigma_diagonals,
    stored_sizes,
)

_BATCH_ENTRIES = 2**16  # runs × coordinates in one array: enough to hide Python's cost, and still cached
# Beyond this many samples NumPy's discrete samplers lose accuracy in 1 − p and in log-factorials.
_DISCRETE_UP_TO = 10**9
_SAMPLED = [2**power for power in range(6, 17, 2)]  # how many coordinates of an infinite spectrum to try
_NEGLIGIBLE = 1e-4  # the share of a risk that may be left unsampled without trying more coordinates
TOLERATED = 1e-2  # the largest share that may be left unsampled at all
_FAR = "far"  # the name of the set of coordinates that are not sampled


class Sightings(NamedTuple):
    """Some samples, as arrays of runs × coordinates."""

    counts: Doubles
    labels: Doubles
    """The label less the best single value w̄, summed over the samples that hit the coordinate."""


class Drawn(NamedTuple):
    """The data of a batch of runs."""

    tasks: Sequence[Sightings]
    stored: Mapping[int, Sequence[Sightings]]
    """For each M of replay, the first M samples of each task but the last."""


Pulls: TypeAlias = Sequence[Doubles | float]
"""nγ for each task after the first."""


def draw_counts(random: np.random.Generator, n: int, chances: Doubles, runs: int, exclusive: bool) -> Doubles:
    """How often n samples hit each coordinate, as runs × coordinates.

    `exclusive` is false where the chances sum to more than 1; each coordinate is then drawn alone.
    """
    shape = (runs, len(chances))
    if n > _DISCRETE_UP_TO:  # the Poisson and normal limits are then off by about 1e-9
        means = float(n) * chances
        large = means > _DISCRETE_UP_TO
        counts = random.poisson(np.where(large, 0, means), shape).astype(float)
        counts[:, large] = np.rint(random.normal(means[large], np.sqrt(means[large]), (runs, large.sum())))
        return counts
    if not exclusive:
        return random.binomial(n, chances, shape).astype(float)
    # NumPy gives the last class whatever chance is left: that of a zero input.
    return random.multinomial(n, np.append(chances / max(chances.sum(), 1), 0), runs)[:, :-1].astype(float)


def learn(errors: Doubles, data: Sightings, pull: Doubles | float = 0.0) -> Doubles:
    """w − w̄ after one more fit, with nγ = `pull`. A coordinate that is not seen keeps its value."""
    seen = data.counts > 0
    weight = np.where(seen, data.counts + pull, 1)
    return np.where(seen, pull / weight, 1) * errors + data.labels / weight


def pooled(parts: Sequence[Sightings]) -> Sightings:
    return Sightings(*(sum(arrays[1:], arrays[0]) for arrays in zip(*parts, strict=True)))


class Routine(NamedTuple):
    """What one learner does on sampled counts."""

    fit: Fit
    """Which samples it fits, and what kind of penalty it has."""
    knobs: PlainKnobs
    samples: Sequence[int]
    stored: int
    """M, if it is replay."""
    pulls: Callable[[Drawn], Pulls]

    def errors(self, start: Doubles, drawn: Drawn) -> Doubles:
        """w − w̄ after the last task, from its value at w = 0."""
        ridges = [float(n) * self.knobs.ridge for n in self.samples]
        if self.fit.samples == "all":
            return learn(start, pooled(drawn.tasks), ridges[0])
        errors = learn(start, drawn.tasks[0], ridges[0])
        for task, pull in enumerate(self.pulls(drawn), 1):
            held = drawn.stored[self.stored][:task] if self.fit.samples == "stored" else []
            fitted = learn(errors, pooled([*held, drawn.tasks[task]]), pull + ridges[task])
            errors = self.knobs.moved(errors, fitted)
        return errors


def empirical_pulls(least: int, samples: Sequence[int], knobs: PlainKnobs, drawn: Drawn) -> Pulls:
    """Σ is the decayed sum of the earlier tasks' N_t/n_t, where they have `least` sightings in all."""
    pulls, seen, gamma = [], np.zeros(1), np.zeros(1)
    for data, (own, following) in zip(drawn.tasks, pairwise(samples), strict=False):
        seen, gamma = seen + data.counts, knobs.decay * gamma + data.counts / float(own)
        pulls.append(np.where(seen >= least, float(following) * knobs.strength * gamma, 0))
    return pulls


def _routine(runner: Runner, model: Model, size: int) -> Routine:
    """The routine on the first `size` coordinates. `model` has found whatever was given as `best`."""
    (learner, instance), later = runner, range(1, len(runner.instance.tasks))
    knobs = PlainKnobs.of(learner, model.instance)
    routine = partial(Routine, learner.fit, knobs, instance.samples, runner.size)
    pulls: Pulls = [0.0 for _ in later]
    if learner.fit.penalty == "frozen":  # a pull of 1/TINY is as good as infinite
        frozen = (model.sets[projected_name(task)].first(size) for task in later)
        pulls = [np.isin(np.arange(1, size + 1), indices) / TINY for indices in frozen]
    elif learner.fit.penalty == "sigma" and isinstance(instance.reg, EmpiricalSigma):
        return routine(partial(empirical_pulls, instance.reg.size, instance.samples, knobs))
    elif learner.fit.penalty == "sigma":
        pulls = sigma_diagonals(model, size)
    return routine(lambda drawn: pulls)


def tuned_model(instance: Instance) -> Model:
    """The model of the learners that have an exact risk. Only for those can a best knob be found."""
    for learner in only_simulated(instance):
        if searched := [name for name in instance.searched if name in learner.knobs]:
            name = searched[0]
            raise InputError(
                f"{learner.title} has no exact risk here, so its best value cannot be found; give a number, "
                f"or use `sweep --over {name}=RANGE --runs R`",
                option=f"--{name}",
            )
    return build_model(with_exact_risk(instance))


class OneHotExperiment:
    """The runs of all learners on shared draws. The instances have the same tasks."""

    def __init__(self, instances: Sequence[Instance]) -> None:
        runners, model_of, first = distinct_runners(instances), cache(tuned_model), instances[0]
        # Far out, a coordinate is hardly ever seen, so any learner does there nearly what OCL does.
        with_tails = [
            (OCL if learner in only_simulated(instance) else learner, model_of(instance))
            for learner, instance in runners
        ]
        self.tail = split_tail(with_tails, [model_of(x) for x in instances if only_simulated(x)])
        self.problem = rounded(first, self.tail.start)
        # The joint risk counts each task once, however many rounds repeat it. For two tasks this is G + H.
        self.weights = self.problem.spectra[: len(first.tasks) // first.rounds].sum(axis=0)
        self.exclusive = [compare(task.total, 1) <= 0 for task in first.tasks]
        self.routines = [_routine(x, model_of(x.instance), self.tail.start) for x in runners]
        self.stored = stored_sizes(instances)
        self.batch_size = max(1, _BATCH_ENTRIES // self.tail.start)

    @staticmethod
    def doubles_needed(instances: Sequence[Instance], jobs: int) -> int:
        """An estimate of the most doubles held at once. A test holds it against the measured peak."""
        size = _SAMPLED[-1] if instances[0].d == math.inf else int(instances[0].d)
        tasks, fits = len(instances[0].tasks), len(distinct_runners(instances))
        batch = max(size, _BATCH_ENTRIES)
        drawn_arrays = 2 * tasks * (1 + len(stored_sizes(instances)))
        each_job = batch * (drawn_arrays + 8) + 3 * fits * batch // size
        return size * (2 * tasks + 2 + fits * (tasks - 1)) + jobs * each_job

    def _draw(self, random: np.random.Generator, task: int, samples: int, runs: int) -> Sightings:
        """The noise of N labels adds up to one normal variable with the variance Nσ²."""
        counts = draw_counts(random, samples, self.problem.spectra[task], runs, self.exclusive[task])
        seen, noise = counts > 0, np.zeros_like(counts)
        deviation = math.sqrt(self.problem.noises[task])
        noise[seen] = random.standard_normal(seen.sum()) * np.sqrt(counts[seen]) * deviation
        return Sightings(counts, noise + counts * self.problem.offsets[task])

    def batch(self, seed: int, index: int, runs: int) -> Iterator[Doubles]:
        """Each learner's risk in each run. A task is drawn in parts, so that replay can store the first."""
        random, last = generator(seed, index), len(self.exclusive) - 1
        tasks: list[Sightings] = []
        stored: dict[int, list[Sightings]] = {size: [] for size in self.stored}
        for task, samples in enumerate(self.problem.samples):
            ends = [*self.stored, samples] if task < last else [samples]
            parts = (self._draw(random, task, stop - start, runs) for start, stop in pairwise([0, *ends]))
            *firsts, whole = accumulate(parts, lambda before, part: pooled([before, part]))
            tasks.append(whole)
            for size, first in zip(self.stored, firsts, strict=False):
                stored[size].append(first)
        for routine in self.routines:
            errors = routine.errors(-self.problem.w, Drawn(tasks, stored))
            yield np.einsum("ri,ri,i->r", errors, errors, self.weights)

    def estimates(self, moments: Moments) -> list[Simulated]:
        risks = moments.mean + self.tail.risks
        return list(map(Simulated, risks.tolist(), moments.stderr.tolist()))


class Tail(NamedTuple):
    """The coordinates that are not sampled."""

    start: int
    """How many coordinates are sampled."""
    risks: Doubles
    """What the others add to each fit."""


def _far(term: Term) -> Term:
    """A term of an exact risk, which is a function of the coordinate `c`, with 0 at the sampled ones."""
    return lambda c: term(c) if c.within(_FAR) else 0


def _beyond(model: Model, learners: Sequence[Learner], start: int) -> list[tuple[float, float]]:
    """The risk past `start`, and its share of the whole."""
    formulas = [f for parts in map(exact_risk, learners) for f in (parts.mapped(_far).risk, parts.risk)]
    balls = model.evaluate(formulas, digits=None, sets={_FAR: Selection((Span(start + 1, math.inf),))}).values
    return [
        (float(far), 0.0 if far.is_zero() else float(far / whole))
        for far, whole in zip(balls[::2], balls[1::2], strict=True)
    ]


def split_tail(fits: Sequence[tuple[Learner, Model]], standing_in: Sequence[Model] = ()) -> Tail:
    """How many coordinates to sample, and what the rest adds.

    They are the fewest that leave a negligible share of the risks of joint learning and of OCL, or else the
    most that are tried. No learner may have more than the share TOLERATED of its risk beyond them.

    `standing_in` are the models with a learner that has no exact formula. `fits` has OCL in its place, since
    far coordinates are hardly ever seen. That is not exact, so the rest must then be negligible.
    """
    first = fits[0][1]
    if first.instance.d < math.inf:
        return Tail(int(first.instance.d), np.zeros(len(fits)))
    for start in _SAMPLED:
        tails = (_beyond(model, (JOINT, OCL), start) for model in dict.fromkeys([first, *standing_in]))
        if (left := max(share for tail in tails for _, share in tail)) <= _NEGLIGIBLE:
            break
    risks, shares = np.array([_beyond(model, (learner,), start)[0] for learner, model in fits]).T
    if shares.max() > TOLERATED or (standing_in and left > _NEGLIGIBLE):
        share = max(left, shares.max())
        raise InputError(
            f"{100 * share:.2g}% of the risk lies beyond coordinate {start}, too far out to be "
            f"sampled in an infinite spectrum; give a finite {mention('--d')}",
            option="--d",
        )
    return Tail(start, risks)
