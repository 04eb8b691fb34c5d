"""Every learner on one dense data set, one at a time and with care for scales that differ widely.

Everything is measured from w̄, the best single model: the labels are y − Xw̄, and a fit gives the error w − w̄.
That error is linear in the labels, so the parts of the labels can be fitted apart, one in each column. The
first columns hold the signal. Each further one may hold a unit of noise on a single row. `errors` then has d
rows and the same columns, and its squared columns add up to the mean squared error over the noise.

The penalty of equation (3) enters a least-squares fit in one of two forms. *Pulls* are the diagonal of nΣ. An
*anchor* is a matrix S with SᵀS = nΣ, whose rows join the data, with what the old model predicts as their
labels. Projection is an anchor so heavy that its directions cannot move. Pulls are used as such only if
they are positive everywhere, and are otherwise turned into an anchor.

A learner's *knobs* are its ridge ρ, the strength that multiplies Σ, the decay that fades the earlier tasks in
Σ, and the average, which is the share of each step that is taken.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.sparse.csgraph import connected_components

from boundcalc.gaussian.matrices import Eigen
from boundcalc.model.learners import Fit, PlainKnobs
from boundcalc.model.matrices import fitted_to
from boundcalc.model.sigma import EmpiricalSigma, Regulariser, SketchedSigma
from boundcalc.numerics.doubles import Doubles
from boundcalc.simulation.designs import Rows, unit_rows
from boundcalc.simulation.least_squares import Projection

_RESOLVED = 1e-6  # the usual SVD finds singular vectors well down to this share of the largest value
_FROZEN = 1e12  # a direction that outweighs the data by this much does not move, to rounding


class Recipe(NamedTuple):
    """A learner's `Fit`, with all that it needs to run on dense data."""

    fit: Fit
    knobs: PlainKnobs = PlainKnobs()
    size: int = 0
    """The samples M that it stores, or the rank of a Σ that is made from the sample."""
    sampled: type[Regulariser] | None = None
    """The rule, if Σ is made from the sample: topk, empirical or sketch."""
    pulls: Sequence[Doubles] = ()
    """The diagonal nγ of nΣ for each task after the first, if Σ is fixed and diagonal."""
    anchors: Sequence[Doubles] = ()
    """A factor S with SᵀS = nΣ for each task after the first, for any other fixed Σ.

    Both include the strength and the decay.
    """


class Principal:
    """The best approximations of low rank to RᵀR."""

    def __init__(self, factor: Doubles, rank: int) -> None:
        self.factor, self.rank = factor, rank
        square = np.asarray(np.linalg.qr(factor.T, mode="r")).T if len(factor) < factor.shape[1] else factor
        self.vectors, self.sizes, _ = np.linalg.svd(square, full_matrices=False)

    @cached_property
    def _graded_vectors(self) -> Doubles:
        """The left singular vectors by Jacobi's method, which is slower but accurate for small values."""
        wide = len(self.factor) < self.factor.shape[1]
        _, left, right, _, _, failure = lapack.dgejsv(self.factor.T if wide else self.factor, joba=2, jobr=0)
        if failure:
            raise np.linalg.LinAlgError
        return np.asarray(right if wide else left)

    @cached_property
    def _blocks(self) -> np.typing.NDArray[np.int32]:
        """A label for each row; rows with different labels share no column."""
        pattern = (self.factor != 0).astype(np.float32)
        return np.asarray(connected_components(pattern @ pattern.T, directed=False)[1])

    def top(self, count: int) -> Doubles:
        """S, where SᵀS is the approximation of that rank. Its rows are orthogonal, the longest first."""
        count = min(count, self.rank)
        graded = count and self.sizes[count - 1] <= _RESOLVED * self.sizes[0]
        vectors = (self._graded_vectors if graded else self.vectors)[:, :count]
        has_full_row = self.factor.all(axis=1).any()  # it shares a column with every other row
        if count and not has_full_row:
            # Rounding must not link tasks that share no coordinate: the link would count towards the rank.
            vectors = vectors * (self._blocks[:, None] == self._blocks[np.abs(vectors).argmax(axis=0)])
        return np.asarray(vectors.T @ self.factor)


class Learners:
    """The learners on one data set. They share task 1's fit and the factorisations that need no Σ."""

    def __init__(
        self,
        start: Doubles,
        tasks: Sequence[Rows],
        samples: Sequence[int],
        rank: Callable[[Doubles], int],
        stored: Callable[[int], Sequence[Rows]],
        sketch: Callable[[int, int], Doubles] | None = None,
    ) -> None:
        """
        Args:
            start: The errors of w = 0.
            tasks, samples: Each task's rows, and the n that they stand for.
            stored: For M, the first M samples of each task but the last.
            sketch: For a task and a number of buckets, the CountSketch of its inputs.
        """
        self.start, self.tasks, self.samples = start, tasks, samples
        self.rank, self.stored, self.sketch = rank, stored, sketch
        self._principals: dict[tuple[int, float], Principal] = {}
        self._firsts: dict[float, Doubles] = {}
        self._plain: dict[PlainKnobs, Doubles] = {}

    def errors(self, recipe: Recipe) -> Doubles:
        """The errors w − w̄ after the last task."""
        if recipe.fit.samples == "all":
            return self._learn(self.start, Rows.stacked(self.tasks), self._ridge(0, recipe.knobs))
        if recipe.fit != Fit():
            return self._in_turn(recipe)
        if recipe.knobs not in self._plain:  # every learner with an empty memory is OCL
            self._plain[recipe.knobs] = self._in_turn(recipe)
        return self._plain[recipe.knobs]

    def first(self, knobs: PlainKnobs) -> Doubles:
        """The errors after task 1."""
        if knobs.ridge not in self._firsts:
            self._firsts[knobs.ridge] = self._learn(self.start, self.tasks[0], self._ridge(0, knobs))
        return self._firsts[knobs.ridge]

    def _ridge(self, task: int, knobs: PlainKnobs) -> Doubles:
        """The diagonal of nρI."""
        return np.full(len(self.start), float(self.samples[task]) * knobs.ridge)

    def _in_turn(self, recipe: Recipe) -> Doubles:
        errors = self.first(recipe.knobs)
        for task, rows in enumerate(self.tasks[1:], 1):
            held = list(self.stored(recipe.size)[:task]) if recipe.fit.samples == "stored" else []
            pulls = self._ridge(task, recipe.knobs)
            if recipe.pulls and (pulls + recipe.pulls[task - 1]).all():
                pulls += recipe.pulls[task - 1]
            elif recipe.fit.penalty and len(anchor := self._anchor(recipe, task)):
                if recipe.fit.penalty == "frozen":
                    anchor = unit_rows(anchor) * _FROZEN * (np.abs(rows.inputs).max(initial=0) or 1)
                held.append(Rows(anchor, anchor @ errors))
            fitted = self._learn(errors, Rows.stacked([rows, *held]), pulls)
            errors = recipe.knobs.moved(_at_least_as_wide(errors, fitted), fitted)
        return errors

    def _scales(self, task: int, knobs: PlainKnobs) -> dict[int, float]:
        """√(a·n/n_t) for each earlier task t whose decayed weight a is not 0, where `task` has n samples.

        It scales t's XᵀX to a·n·XᵀX/n_t.
        """
        n, weights = self.samples[task], enumerate(knobs.fading(task))
        return {earlier: math.sqrt(a * (n / self.samples[earlier])) for earlier, a in weights if a}

    def _earlier_inputs(self, task: int, knobs: PlainKnobs) -> Doubles:
        """S, where SᵀS is n times the decayed sum of the empirical covariances before `task`."""
        return np.vstack([a * self.tasks[earlier].inputs for earlier, a in self._scales(task, knobs).items()])

    def principal(self, task: int, knobs: PlainKnobs) -> Principal:
        """The principal directions of that sum."""
        if (key := (task, knobs.decay)) not in self._principals:
            stacked = self._earlier_inputs(task, knobs)
            self._principals[key] = Principal(stacked, self.rank(stacked) if len(stacked) else 0)
        return self._principals[key]

    def _anchor(self, recipe: Recipe, task: int) -> Doubles:
        """S with SᵀS = nΣ."""
        if recipe.anchors:
            return recipe.anchors[task - 1]
        if recipe.pulls:
            return Eigen.of_diagonal(recipe.pulls[task - 1]).factor
        return math.sqrt(recipe.knobs.strength) * self._sampled_anchor(recipe, task)

    def _sampled_anchor(self, recipe: Recipe, task: int) -> Doubles:
        """The same for a Σ that is made from the sample, before the strength."""
        if recipe.sampled is EmpiricalSigma:
            return self._earlier_inputs(task, recipe.knobs)
        if recipe.sampled is SketchedSigma and self.sketch:
            scales = self._scales(task, recipe.knobs).items()
            anchor = np.sum([a * self.sketch(earlier, recipe.size) for earlier, a in scales], axis=0)
            return np.asarray(anchor[anchor.any(axis=1)])
        principal = self.principal(task, recipe.knobs)
        whole = recipe.size >= principal.rank and recipe.fit.penalty != "frozen"
        return principal.factor if whole else principal.top(recipe.size)

    def _learn(self, errors: Doubles, rows: Rows, pulls: Doubles) -> Doubles:
        """Least squares on the rows, and among its solutions the nearest to the model before.

        `pulls` is the diagonal of a further penalty, which is either 0 or positive everywhere.
        """
        if pulls.any():
            return _learn_with_ridge(errors, rows, np.sqrt(pulls))
        if not (rank := self.rank(rows.inputs) if len(rows.inputs) else 0):
            return errors
        projection = Projection(rows.inputs, rank)
        return projection.nearest(errors, _at_least_as_wide(projection.inverse @ rows.labels, errors))


def _at_least_as_wide(target: Doubles, errors: Doubles) -> Doubles:
    """`target`, padded with columns of zeros. A later task brings columns for the noise of its own rows."""
    return fitted_to(target, max(target.shape[1], errors.shape[1]))


def _learn_with_ridge(errors: Doubles, rows: Rows, roots: Doubles) -> Doubles:
    """The errors after a fit under a diagonal Σ of full rank, where `roots` is (nγ)^(1/2).

    With u = roots·w and the residuals r, the fit minimises ‖u − u₀‖² + ‖r‖² subject to (X/roots)·u + r = y.
    That is the solution nearest to (u₀, 0) of a system with one row a sample, so no d × d matrix is needed.
    """
    if not (count := len(rows.inputs)):
        return errors
    projection = Projection(np.hstack([rows.inputs / roots, np.eye(count)]), rank=count)
    start = np.vstack([roots[:, None] * errors, np.zeros((count, errors.shape[1]))])
    solved = projection.nearest(start, _at_least_as_wide(projection.inverse @ rows.labels, errors))
    return solved[: len(roots)] / roots[:, None]
