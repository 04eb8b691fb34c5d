"""The risk of every way to spend memory, at every size, on the same draws of a dense problem.

`plan` asks for these, to find the least memory that meets its goal. A *way* is a kind of memory, such as the
top k, projection or replay; `ScanSizes` lists them. A larger size adds rows to the same least-squares
problem, so `NestedFits` gives all the sizes for about the cost of one. That is first checked on a trial draw
against `Learners`, which fits one learner at a time with more care. If rounding spoils it, each size is
fitted alone.

Weights and labels are measured from the best single model w̄, so a fit gives the *errors* w − w̄. They are
linear in the labels, whose summands are fitted apart, one in each column. The first column is the signal.
The others are made-up noise N with E NNᵀ = σ²I, so the risk is the sum over the columns. Where there is a
column for each row, the mean over the noise is exact, except for replay.

A `Population` draws the inputs. They are *white*, with the covariance I, until a task's design has *coloured*
them to its own. A task is drawn in *parts*, which end at the sizes of replay, so that each size stores whole
parts. The *knobs* are the ridge, which every way has, and the strength and the decay, which only a way with a
Σ has. The strength multiplies Σ, and the decay fades the earlier tasks in it.
"""

from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from functools import cache, partial
from itertools import chain, takewhile
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from boundcalc.model.instance import Instance
from boundcalc.model.learners import GRCL, JOINT, LEARNERS, OCL, PlainKnobs
from boundcalc.model.sigma import TopK
from boundcalc.numerics.doubles import Doubles
from boundcalc.simulation.dense import (
    Learners,
    Recipe,
    agree,
    ill_conditioned,
    nudged,
    part_sizes,
    refusing_breakdown,
)
from boundcalc.simulation.designs import Design, Population, Random, factorised
from boundcalc.simulation.experiment import generator
from boundcalc.simulation.least_squares import NestedFits, Rows, squared_norms

# Columns of noise on each set of inputs. Most of a risk's spread comes from the noise, so more save runs.
_FEWEST_NOISES, _MOST_NOISES = 4, 128
_CACHED_DOUBLES = 2**16  # further columns are cheap while a matrix of errors stays in the processor's cache
_CALL_COST = 2e6  # operations that take as long as one small call from Python
_LONG_PART = 2  # over this many times d samples are not drawn one by one, but as d rows with the same XᵀX
_CHECKED_SHARES = np.array([0.1, 0.6, 1])  # the trial checks a small, a middling and the largest size
_FITS = {name: learner.fit for name, learner in LEARNERS.items()}
_FITS |= dict.fromkeys(("topk", "l2", "saved"), GRCL.fit)
"""How the learner of each way fits a task."""


class ScanSizes(NamedTuple):
    """The sizes that are tried under each way, in ascending order. A run's risks come in this order."""

    topk: Sequence[int]
    projection: Sequence[int] = ()
    replay: Sequence[int] = ()
    """The numbers M of stored samples, starting at 0."""
    l2: Sequence[float] = ()
    """The γ of Σ = γI."""
    saved: Sequence[int] = ()
    """The top k of the true covariances, where `topk` takes them from the sample."""
    average: Sequence[float] = ()
    """The one share η of averaging, or nothing if the user does not want that learner."""

    @property
    def by_way(self) -> dict[str, Sequence[Any]]:
        return {way: sizes for way, sizes in self._asdict().items() if sizes}


def _noise_columns(instance: Instance) -> int:
    if len(instance.tasks) > 2:  # each size then has errors of its own, so a column costs far more
        return _FEWEST_NOISES
    return min(max(_CACHED_DOUBLES // int(instance.d), _FEWEST_NOISES), _MOST_NOISES)


class ScanCost(NamedTuple):
    """Rough counts for one run, from the shape of the problem alone."""

    doubles: int
    operations: float
    one_by_one: float
    """The operations if every size needs a fit of its own."""

    @classmethod
    def of(cls, instance: Instance, sizes: ScanSizes) -> "ScanCost":
        """The factors are rough counts of the products, factorisations and working copies in `Scan`."""
        d, later_tasks, parsed = int(instance.d), len(instance.tasks) - 1, instance.parsed
        columns, fits = 1 + _noise_columns(instance), sum(map(len, sizes))
        rank = min(d, sum(instance.samples)) if instance.knobs.ridge is None else d
        *earlier, last = part_sizes(instance.samples, sizes.replay)
        parts = list(chain(*earlier))
        stored_rows = sum(min(part, _LONG_PART * d) for part in parts)
        feature_rows = max(map(len, parsed.matrices.whitened)) if parsed.matrices and parsed.resample else 0
        long_parts = [min(part, feature_rows or d) for part in parts + last if part > _LONG_PART * d]
        drawing = sum(4 * part * d * d + 10 * _CALL_COST for part in long_parts)
        drawing += stored_rows * (4 * d * rank + _CALL_COST / 10)
        if later_tasks == 1:  # the sizes take turns with one matrix of errors
            error_columns = 3 * columns
            moves = stored_rows * (3 * rank + 4 * columns) + (2 * fits + len(sizes.l2) * rank) * columns
        else:
            error_columns = fits * columns
            moves = (
                stored_rows * (3 * rank + len(sizes.replay) * columns) + 3 * len(sizes.topk) * error_columns
            )
        rows_held = 6 * error_columns + 6 * stored_rows + 16 * later_tasks * rank + 3 * feature_rows
        nested_fits = d * (2 * moves + 60 * rank**2) + 10 * _CALL_COST * (4 + len(sizes.by_way))
        single_fit = d * rank * (20 * rank + 6 * columns) + 10 * _CALL_COST
        return cls(
            doubles=d * rows_held + 4 * stored_rows * columns,
            operations=drawing + later_tasks * nested_fits,
            one_by_one=drawing + later_tasks * fits * single_fit,
        )


class _Draw(NamedTuple):
    """The data of one run."""

    learners: Learners
    stored: Sequence[Rows]
    """For each task but the last, rows that stand for its samples, in their order."""
    least_size: Sequence[NDArray[np.intp]]
    """For each of those rows, the index in `ScanSizes.replay` of the least M that stores it."""


class Scan:
    """Measures all the ways and sizes of one problem, one draw at a time."""

    def __init__(self, instance: Instance, sizes: ScanSizes, true_directions: bool, seed: int) -> None:
        """With `true_directions`, the top k are those of the true covariances, and not of the sample."""
        self.population = population = Population(instance)
        self.sizes, self._measure = sizes, population.all_tasks()
        self._noises = _noise_columns(instance) if any(population.noises) else 0
        self._two_tasks = len(instance.tasks) == 2
        self._knobs, self._ridge_only = PlainKnobs.of(GRCL, instance), PlainKnobs.of(OCL, instance)
        self._from_sample = {
            "topk": not true_directions,
            "projection": instance.parsed.resample,
            "saved": False,
        }
        self._true_factors = cache(partial(population.top_factors, sizes.topk[-1]))
        """For some knobs, each later task's S with SᵀS = nΣ, for the largest Σ of the true covariances."""
        with np.errstate(all="ignore"), refusing_breakdown():
            self.one_by_one = self._needs_care(generator(seed))
        """Whether rounding spoils the nested fits, as on a steep spectrum with n < d."""

    def only(self, sizes: ScanSizes) -> "Scan":
        """The same scan, cut down to some of its ways and sizes."""
        fewer = copy(self)
        fewer.sizes = sizes
        return fewer

    def risks(self, random: Random) -> Doubles:
        """The risks on one draw: that of joint learning, and then those of `ScanSizes.by_way`."""
        draw = self._draw(random)
        with refusing_breakdown():
            found = [self._risks_of(draw.learners.errors(Recipe(JOINT.fit, self._ridge_only))[:, None])]
            if self.one_by_one:
                found += [self._carefully(draw.learners, *way) for way in self.sizes.by_way.items()]
            else:
                found += self._together(draw).values()
        risks = np.concatenate(found)
        return np.where(risks <= self.population.as_good_as_zero, 0, risks)

    def _needs_care(self, random: Random) -> bool:
        """Whether the nested fits miss single ones at a few sizes. Raises if rounding spoils those too."""
        draw, by_way = self._draw(random), self.sizes.by_way
        learners = draw.learners
        checked = {
            way: np.unique(np.ceil(_CHECKED_SHARES * (len(x) - 1)).astype(int)) for way, x in by_way.items()
        }

        def singly(data: Learners) -> Doubles:
            return np.concatenate(
                [self._carefully(data, way, [by_way[way][i] for i in checked[way]]) for way in by_way]
            )

        expected = singly(learners)
        with suppress(np.linalg.LinAlgError):  # single fits may hold where the nested ones break down
            nested = [risks[checked[way]] for way, risks in self._together(draw).items()]
            if agree(np.concatenate(nested), expected, self.population):
                return False
        tasks = nudged(learners.tasks, random)  # the last digits of the inputs should not matter
        perturbed = Learners(learners.start, tasks, learners.samples, learners.rank, learners.stored)
        if not agree(singly(perturbed), expected, self.population):
            raise ill_conditioned()
        return True

    def _draw(self, random: Random) -> _Draw:
        """Draw each task's rows, and reduce them by QR to at most d with the same least-squares problem."""
        population, stored, least_size = self.population, [], []
        tasks: list[Rows] = []
        column_for_each_row = sum(min(n, population.size) for n in population.samples) <= self._noises
        for task, lengths in enumerate(part_sizes(population.samples, self.sizes.replay)):
            design = population.designs[task]
            (white, signal), parts = _in_parts(design, lengths, random)
            factor, q_t = factorised(white, sum(lengths))  # R and Qᵀ, where white = QR
            noise = random.standard_normal((len(white), self._noises)) / np.sqrt(self._noises or 1)
            # If each row of each factor gets a column of its own, the factors' noise has NNᵀ = I exactly.
            # Replay's stored rows also see the noise outside the factors, which stays random.
            if column_for_each_row:
                used = sum(len(earlier.inputs) for earlier in tasks)
                noise += q_t.T @ (np.eye(len(factor), self._noises, used) - q_t @ noise)
            labels = np.hstack([signal, np.sqrt(population.noises[task]) * noise])
            tasks.append(Rows(design.coloured(factor), q_t @ labels))
            if self.sizes.replay and task < len(population.samples) - 1:
                stored.append(Rows(design.coloured(white), labels))
                least_size.append(parts)

        def first_samples(size: int) -> list[Rows]:
            taken = [parts <= self.sizes.replay.index(size) for parts in least_size]
            return [Rows(rows.inputs[x], rows.labels[x]) for rows, x in zip(stored, taken, strict=True)]

        start = np.pad(-population.w, [(0, 0), (0, self._noises)])
        learners = Learners(start, tasks, population.samples, population.rank, first_samples)
        return _Draw(learners, stored, least_size)

    def _knobs_of(self, way: str) -> PlainKnobs:
        return self._knobs if _FITS[way].penalty == "sigma" else self._ridge_only

    def _recipe(self, way: str, size: float) -> Recipe:
        """What `Learners` needs to fit this way at this size."""
        fit, knobs, population = _FITS[way], self._knobs_of(way), self.population
        if way == "l2":
            diagonals = [np.full(population.size, knobs.strength * size * n) for n in population.samples[1:]]
            return Recipe(fit, knobs, diagonals=diagonals)
        if fit.averaged:
            return Recipe(fit, knobs._replace(average=size))
        if fit.samples == "stored":
            return Recipe(fit, knobs, int(size))
        if self._from_sample[way]:
            return Recipe(fit, knobs, size=int(size), sampled=TopK)
        return Recipe(fit, knobs, factors=[rows[: int(size)] for rows in self._true_factors(knobs)])

    def _carefully(self, learners: Learners, way: str, sizes: Sequence[float]) -> Doubles:
        """The way's risks at these sizes, each from a fit of its own."""
        return np.array([self._measure.risks(learners.errors(self._recipe(way, x))).sum() for x in sizes])

    def _together(self, draw: _Draw) -> dict[str, Doubles]:
        """Each way's risks at all its sizes, from nested fits."""
        learners = draw.learners
        found = dict.fromkeys(self.sizes.by_way, learners.first(self._knobs)[:, None])
        for task, sample in enumerate(learners.tasks[1:], 1):
            rank = learners.rank(sample.inputs) if len(sample.inputs) else 0
            fits = NestedFits(sample, rank, float(learners.samples[task]) * self._knobs.ridge)
            found = {way: self._after(task, way, before, fits, draw) for way, before in found.items()}
        return {way: each if each.ndim == 1 else self._risks_of(each) for way, each in found.items()}

    def _after(self, task: int, way: str, before: Doubles, fits: NestedFits, draw: _Draw) -> Doubles:
        """The errors of one way after one more task, as coordinates × sizes × columns.

        With only two tasks no later fit needs them, and it is quicker to give just the risk at each size.
        """
        fit, knobs, learners = _FITS[way], self._knobs_of(way), draw.learners
        sizes = np.array(self.sizes.by_way[way])
        if way == "l2":
            ridges = (knobs.strength * sizes + knobs.ridge) * float(learners.samples[task])
            return self._ridges(before, learners.tasks[task], ridges)
        if fit.averaged:
            return knobs._replace(average=sizes.item()).moved(before, fits.without_memory(before))
        nested = partial(fits.risks, self._measure.images) if self._two_tasks else partial(fits.errors)
        if fit.samples == "stored":
            stored, least_size = Rows.stacked(draw.stored[:task]), np.concatenate(draw.least_size[:task])
            order = np.argsort(least_size, kind="stable")
            counts = np.searchsorted(least_size[order], np.arange(len(sizes)), side="right")
            return nested(before, stored.inputs[order], counts, stored.labels[order])
        if self._from_sample[way]:
            rows = np.sqrt(knobs.strength) * learners.principal(task, knobs).top(sizes[-1])
        else:
            rows = self._true_factors(knobs)[task - 1]
        return nested(before, rows, sizes, frozen=fit.penalty == "frozen")

    def _ridges(self, before: Doubles, sample: Rows, ridges: Doubles) -> Doubles:
        """The errors after a fit under each nΣ = ridge·I, or with two tasks their risks.

        With X = U·diag(s)·Vᵀ, w moves by V·diag(s/(s² + ridge))·Uᵀ(y − Xw).
        """
        left, singular, right = np.linalg.svd(sample.inputs, full_matrices=False)
        gaps = (left.T @ sample.labels)[:, None] - singular[:, None, None] * np.tensordot(right, before, 1)
        shares = singular[:, None] / (singular[:, None] ** 2 + ridges)
        if not self._two_tasks:
            return np.asarray(before + np.tensordot(right.T, shares[..., None] * gaps, 1))
        # The risk of an error is the squared norm of its image.
        start, directions = self._measure.images(before[:, 0]), self._measure.images(right.T)
        return squared_norms(start, directions, shares.T, gaps[:, 0])

    def _risks_of(self, errors: Doubles) -> Doubles:
        """From coordinates × sizes × columns, the risk at each size."""
        by_column = self._measure.risks(errors.reshape(len(errors), -1)).reshape(errors.shape[1:])
        return np.asarray(by_column.sum(axis=1))


def _in_parts(design: Design, lengths: Sequence[int], random: Random) -> tuple[Rows, NDArray[np.intp]]:
    """White rows for parts of these lengths, and for each row the number of its part, counting from 1.

    From the first long part on, each is drawn as at most d rows that have its XᵀX.
    """
    short = list(takewhile(lambda length: length <= _LONG_PART * design.size, lengths))
    factors = [design.draw(random, length).white for length in lengths[len(short) :]]
    rows = Rows.stacked([design.one_by_one(random, sum(short)), *factors])
    heights = [*short, *(len(factor.inputs) for factor in factors)]
    return rows, np.repeat(np.arange(1, len(lengths) + 1), heights)
