"""The risk of every way to spend memory, at every size, on the same draws of a dense problem.

A *way* is a kind of memory, such as the top k, projection or replay. A larger size adds rows to the same
least-squares problem, so *nested fits* give all the sizes for about the cost of one (least_squares.py). They
are first checked against single, careful fits on a trial draw. If rounding spoils them, each size is fitted
alone.

The first column of the labels is the signal. The others are made-up noise N with E NNᵀ = σ²I, so the risk is
the sum over the columns. Where the columns suffice, the mean over the noise is exact, except for replay.

A *true anchor* is a matrix S with SᵀS = nΣ, for the Σ of the true covariances, and a *pull* is nγ. The
*knobs* are the ridge, which every way has, and the strength and the decay, which only a way with a Σ has.
"""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from boundcalc.model.instance import Instance
from boundcalc.model.learners import GRCL, JOINT, LEARNERS, OCL, PlainKnobs
from boundcalc.model.sigma import TopK
from boundcalc.numerics.doubles import Doubles
from boundcalc.simulation.dense import Learners, Recipe, agree, ill_conditioned, nudged
from boundcalc.simulation.designs import Design, Population, Random, Rows, reduced
from boundcalc.simulation.experiment import generator
from boundcalc.simulation.least_squares import NestedFits

# Columns of noise on each set of inputs. Most of a risk's spread comes from the noise, so more save runs.
_FEWEST_NOISES, _MOST_NOISES = 4, 128
_CACHED_DOUBLES = 2**16  # further columns are cheap while a matrix of errors stays in the processor's cache
_CALL_COST = 2e6  # operations that take as long as one small call from Python
_CHECKED_SHARES = np.array([0.1, 0.6, 1])  # how far along each list of sizes `_needs_care` checks
_FITS = {name: learner.fit for name, learner in LEARNERS.items()} | dict.fromkeys(
    ("topk", "l2", "saved"), GRCL.fit
)
"""How the learner of each way fits a task."""


class ScanSizes(NamedTuple):
    """The sizes that are tried under each way, in ascending order. A run's risks come in this order."""

    topk: Sequence[int]
    projection: Sequence[int] = ()
    replay: Sequence[int] = ()
    """The numbers M of stored samples, starting at 0."""
    l2: Sequence[float] = ()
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
        d, later, parsed = int(instance.d), len(instance.tasks) - 1, instance.parsed
        columns = 1 + _noise_columns(instance)
        rank = min(d, sum(instance.samples)) if instance.knobs.ridge is None else d
        fits = sum(map(len, sizes))
        ends = (sorted({0, *sizes.replay, n}) for n in instance.samples[:-1])
        parts = [stop - start for each in ends for start, stop in pairwise(each)]
        rows = sum(min(part, 2 * d) for part in parts)
        pool = max(map(len, parsed.matrices.whitened)) if parsed.matrices and parsed.resample else 0
        long_parts = [min(part, pool or d) for part in [*parts, instance.samples[-1]] if part > 2 * d]
        drawing = sum(4 * part * d * d + 10 * _CALL_COST for part in long_parts) + rows * (
            4 * d * rank + _CALL_COST / 10
        )
        if later == 1:  # the sizes take turns with one matrix of errors
            errors = 3 * columns
            moves = rows * (3 * rank + 4 * columns) + (2 * fits + len(sizes.l2) * rank) * columns
        else:
            errors = fits * columns
            moves = rows * (3 * rank + len(sizes.replay) * columns) + 3 * len(sizes.topk) * fits * columns
        return cls(
            d * (6 * errors + 6 * rows + 16 * later * rank + 3 * pool) + 4 * rows * columns,
            drawing + later * (d * (2 * moves + 60 * rank**2) + 10 * _CALL_COST * (4 + len(sizes.by_way))),
            drawing + later * fits * (d * rank * (20 * rank + 6 * columns) + 10 * _CALL_COST),
        )


class _Draw(NamedTuple):
    learners: Learners
    stored: Sequence[Rows]
    """For each task but the last, rows that stand for its samples, in their order."""
    least_size: Sequence[NDArray[np.intp]]
    """For each of those rows, the place among the sizes M of the first that stores it."""


class Scan:
    def __init__(self, instance: Instance, sizes: ScanSizes, true_directions: bool, seed: int) -> None:
        """With `true_directions`, the top k are those of the true covariances, and not of the sample."""
        self.population = population = Population(instance)
        self.sizes, self._measure = sizes, population.all_tasks()
        self._noises = _noise_columns(instance) if any(population.noises) else 0
        self._two_tasks = len(instance.tasks) == 2
        self._knobs, self._ridge_only = PlainKnobs.of(GRCL, instance), PlainKnobs.of(OCL, instance)
        resampled = instance.parsed.resample
        self._from_sample = {"topk": not true_directions, "projection": resampled, "saved": False}
        self._anchors: dict[PlainKnobs, list[Doubles]] = {}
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
        try:
            found = [self._risks_of(draw.learners.errors(Recipe(JOINT.fit, self._ridge_only))[:, None])]
            if self.one_by_one:
                found += [self._carefully(draw.learners, *way) for way in self.sizes.by_way.items()]
            else:
                found += self._together(draw).values()
        except np.linalg.LinAlgError:
            raise ill_conditioned() from None
        risks = np.concatenate(found)
        return np.where(risks <= self.population.as_good_as_zero, 0, risks)

    def _needs_care(self, random: Random) -> bool:
        """Whether the nested fits miss single ones at a few sizes. Raises if rounding spoils those too."""
        draw, population = self._draw(random), self.population
        learners, checked = draw.learners, {}
        shaken = Learners(
            learners.start, nudged(learners.tasks, random), learners.samples, learners.rank, learners.stored
        )
        with np.errstate(all="ignore"):
            try:
                for way, sizes in self.sizes.by_way.items():
                    places = np.unique(np.ceil(_CHECKED_SHARES * (len(sizes) - 1)).astype(int))
                    checked[way] = places, self._carefully(learners, way, [sizes[p] for p in places])
                if all(
                    agree(x[checked[way][0]], checked[way][1], population) for way, x in self._tried(draw)
                ):
                    return False
                for way, (places, risks) in checked.items():
                    again = self._carefully(shaken, way, [self.sizes.by_way[way][p] for p in places])
                    if not agree(again, risks, population):
                        raise ill_conditioned()
            except np.linalg.LinAlgError:
                raise ill_conditioned() from None
        return True

    def _tried(self, draw: _Draw) -> Iterator[tuple[str, Doubles]]:
        """The risks from the nested fits, or NaN, which agrees with nothing, if those break down."""
        try:
            yield from self._together(draw).items()
        except np.linalg.LinAlgError:
            yield "topk", np.full(len(self.sizes.topk), np.nan)

    def _draw(self, random: Random) -> _Draw:
        population, stored, least_size = self.population, [], []
        tasks: list[Rows] = []
        exact = sum(min(n, population.size) for n in population.samples) <= self._noises
        for task, (design, n) in enumerate(zip(population.designs, population.samples, strict=True)):
            ends = sorted({0, *self.sizes.replay, n}) if task < len(population.samples) - 1 else [0, n]
            (white, signal), parts = _in_parts(design, ends, random)
            basis, factor = _factorised(white, n)
            noise = random.standard_normal((len(white), self._noises)) / np.sqrt(self._noises or 1)
            # If each row of each factor gets a column of its own, the factors' noise has NNᵀ = I exactly.
            # Replay's stored rows also see the noise outside the factors, which stays random.
            if exact:
                used = sum(len(earlier.inputs) for earlier in tasks)
                noise += basis @ (np.eye(len(factor), self._noises, used) - basis.T @ noise)
            labels = np.hstack([signal, np.sqrt(population.noises[task]) * noise])
            tasks.append(Rows(design.coloured(factor), basis.T @ labels))
            if self.sizes.replay and task < len(population.samples) - 1:
                stored.append(Rows(design.coloured(white), labels))
                least_size.append(parts)

        def first_samples(size: int) -> list[Rows]:
            taken = [parts <= self.sizes.replay.index(size) for parts in least_size]
            return [Rows(rows.inputs[x], rows.labels[x]) for rows, x in zip(stored, taken, strict=True)]

        start = np.pad(-population.w, [(0, 0), (0, self._noises)])
        return _Draw(
            Learners(start, tasks, population.samples, population.rank, first_samples), stored, least_size
        )

    def _knobs_of(self, way: str) -> PlainKnobs:
        return self._knobs if _FITS[way].penalty == "sigma" else self._ridge_only

    def _true_anchors(self, way: str) -> list[Doubles]:
        if (knobs := self._knobs_of(way)) not in self._anchors:
            self._anchors[knobs] = self.population.anchors(self.sizes.topk[-1], knobs)
        return self._anchors[knobs]

    def _recipe(self, way: str, size: float) -> Recipe:
        fit, knobs, population = _FITS[way], self._knobs_of(way), self.population
        if way == "l2":
            pulls = [np.full(population.size, knobs.strength * size * n) for n in population.samples[1:]]
            return Recipe(fit, knobs, pulls=pulls)
        if fit.averaged:
            return Recipe(fit, knobs._replace(average=size))
        if fit.samples == "stored":
            return Recipe(fit, knobs, int(size))
        if self._from_sample[way]:
            return Recipe(fit, knobs, size=int(size), sampled=TopK)
        return Recipe(fit, knobs, anchors=[rows[: int(size)] for rows in self._true_anchors(way)])

    def _carefully(self, learners: Learners, way: str, sizes: Sequence[float]) -> Doubles:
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
        """The errors of one way at all its sizes after one more task, or their risks if that is quicker."""
        fit, knobs, learners = _FITS[way], self._knobs_of(way), draw.learners
        sizes = np.array(self.sizes.by_way[way])
        if way == "l2":
            pulls = (knobs.strength * sizes + knobs.ridge) * float(learners.samples[task])
            return self._ridges(before, learners.tasks[task], pulls)
        if fit.averaged:
            fitted = fits.errors(before, np.empty((0, len(before))), np.zeros(1, dtype=np.int64))
            return knobs._replace(average=sizes.item()).moved(before, fitted)
        nested = partial(fits.risks, self._measure) if self._two_tasks else partial(fits.errors)
        if fit.samples == "stored":
            stored, least_size = Rows.stacked(draw.stored[:task]), np.concatenate(draw.least_size[:task])
            order = np.argsort(least_size, kind="stable")
            counts = np.searchsorted(least_size[order], np.arange(len(sizes)), side="right")
            return nested(before, stored.inputs[order], counts, stored.labels[order])
        if self._from_sample[way]:
            rows = np.sqrt(knobs.strength) * learners.principal(task, knobs).top(sizes[-1])
        else:
            rows = self._true_anchors(way)[task - 1]
        return nested(before, rows, sizes, frozen=fit.penalty == "frozen")

    def _ridges(self, before: Doubles, sample: Rows, pulls: Doubles) -> Doubles:
        """The errors after a fit under each nΣ = pull·I, or with two tasks their risks.

        With X = U·diag(s)·Vᵀ, w moves by V·diag(s/(s² + pull))·Uᵀ(y − Xw).
        """
        left, sizes, right = np.linalg.svd(sample.inputs, full_matrices=False)
        gaps = (left.T @ sample.labels)[:, None] - sizes[:, None, None] * np.tensordot(right, before, 1)
        shares = sizes[:, None] / (sizes[:, None] ** 2 + pulls)
        if not self._two_tasks:
            return np.asarray(before + np.tensordot(right.T, shares[..., None] * gaps, 1))
        start, directions = self._measure.images(before[:, 0]), self._measure.images(right.T)
        images = (start + (directions * share) @ gaps[:, 0] for share in shares.T)
        return np.array([np.vdot(each, each) for each in images])

    def _risks_of(self, errors: Doubles) -> Doubles:
        """From coordinates × sizes × columns, the risk at each size."""
        by_column = self._measure.risks(errors.reshape(len(errors), -1)).reshape(errors.shape[1:])
        return np.asarray(by_column.sum(axis=1))


def _factorised(white: Doubles, n: int) -> tuple[Doubles, Doubles]:
    """Q with orthonormal columns and R with independent rows, where QR is these rows for n samples of z."""
    basis, triangle = np.linalg.qr(white)
    if not len(white):
        return basis, triangle
    factor, turn = reduced(Rows(triangle, np.eye(len(triangle))), n)
    return basis @ turn.T, factor


def _in_parts(design: Design, ends: Sequence[int], random: Random) -> tuple[Rows, NDArray[np.intp]]:
    """Rows of z for the samples up to the last end, and for each row the place of the end that it precedes.

    A long part is drawn as its factor.
    """
    lengths = [stop - start for start, stop in pairwise(ends)]
    short = next((place for place, length in enumerate(lengths) if length > 2 * design.size), len(lengths))
    factors = [design.draw(random, length).white for length in lengths[short:]]
    heights = [*lengths[:short], *(len(factor.inputs) for factor in factors)]
    rows = Rows.stacked([design.one_by_one(random, ends[short]), *factors])
    return rows, np.repeat(np.arange(1, len(ends)), heights)
