"""From a learner and its options to the formula for its risk on Gaussian inputs.

A learner's *route* has two parts. Its `Geometry` holds the covariances under the learner's Σ: as diagonals
(`GaussianModel`) if everything commutes, and otherwise as dense matrices (`MatrixModel`). Its `Learning` is
the formula, which depends on whether each fit uses the task's own samples, all the samples, or some stored
ones. Σ must be fixed in advance, and not made from the sample.

An `Instance` is a problem with all its options worked out, and its `reg` is the rule for Σ. The *knobs* are a
learner's settings: a ridge; a strength, which multiplies Σ; a decay, which fades the earlier tasks in Σ; and
the share of each step that is taken. The learner called *projection* has no penalty: it freezes the top
eigenvectors of the earlier tasks. Which coordinates a diagonal Σ keeps does not depend on how the inputs are
drawn, so the one-hot `Model` is asked for those.
"""

import math
from dataclasses import replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from boundcalc import limits
from boundcalc.errors import mention
from boundcalc.gaussian.geometry import Geometry, NoFormula
from boundcalc.gaussian.matrices import Eigen, MatrixModel
from boundcalc.gaussian.model import DiagonalPenalty, GaussianModel
from boundcalc.gaussian.risks import Learning
from boundcalc.model.instance import Instance
from boundcalc.model.learners import GRCL, Learner, PlainKnobs
from boundcalc.model.matrices import fitted_to
from boundcalc.model.resolution import Knobs
from boundcalc.model.sigma import (
    BestDiagonal,
    EmpiricalSigma,
    Isotropic,
    NoSigma,
    PopulationTopK,
    Ranked,
    Regulariser,
    SketchedSigma,
    TopK,
)
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.reals import compare
from boundcalc.onehot.coordinate import GAMMA
from boundcalc.onehot.model import Model
from boundcalc.onehot.terms import memory_of

_TOO_LARGE = NoFormula(f"the matrices do not commute, and span over {limits.GAUSSIAN_MATRIX} dimensions")


class Route(NamedTuple):
    """A learner's formula, and the covariances and Σ on which to evaluate it."""

    geometry: Geometry
    learning: Learning


class GaussianLearners:
    """The learners on one set of tasks. They share all that does not depend on Σ or on a memory size."""

    def __init__(self, instance: Instance) -> None:
        self.instance, self.diagonal = instance, GaussianModel(instance)
        matrices = instance.parsed.matrices
        self.has_features = matrices is not None and matrices.kind == "features"
        self._sets = Model(replace(instance, reg=NoSigma(), memories={}, knobs=Knobs()))
        # A sweep asks for many ranks of one sum, which is decomposed once.
        self._weighted_sum = cache(lambda *weights: Eigen.of_sum(self._factors, weights))

    @cached_property
    def _factors(self) -> list[Doubles]:
        """Each task's F, where FᵀF is its covariance."""
        size, matrices = int(self.instance.d), self.instance.parsed.matrices
        if matrices:
            return matrices.roots_in(size) * self.instance.rounds
        return [np.diag(np.sqrt(spectrum.doubles(size))) for spectrum in self.diagonal.spectra]

    @cached_property
    def _dense(self) -> MatrixModel:
        return MatrixModel(self.instance, self._factors)

    @property
    def plain(self) -> Geometry:
        """The tasks with Σ = 0."""
        return self.diagonal if self.diagonal.commutes else self._dense

    def route(self, learner: Learner, instance: Instance) -> Route | NoFormula:
        """The learner's formula, or why it has none. `instance` has these tasks, and its Σ or its size."""
        fit = learner.fit
        if instance.knobs_of(learner.name).ridge is not None:
            return NoFormula("none is known with a ridge")
        if fit.averaged:
            return NoFormula("none is known where the weights move only part of the way")
        if not self.diagonal.commutes and self.instance.d > limits.GAUSSIAN_MATRIX:
            return _TOO_LARGE
        geometry = self._geometry(learner, instance)
        if isinstance(geometry, NoFormula):
            return geometry
        match fit.samples:
            case "all":
                learning = geometry.joint()
            case "stored":
                learning = geometry.replay(instance.memories[learner.name])
            case "own":
                learning = geometry.in_turn()
        return learning if isinstance(learning, NoFormula) else Route(geometry, learning)

    def _geometry(self, learner: Learner, instance: Instance) -> Geometry | NoFormula:
        """The tasks under the learner's Σ. Projection freezes the range of its Σ.

        The first case that fits decides. Σ = 0 leaves the tasks as they are. A Σ that is given as a matrix
        needs dense matrices. One that is not fixed in advance has no formula. Any other is dense or diagonal,
        as the covariances are.
        """
        plain, later = self.plain, range(1, len(self.instance.tasks))
        reg, frozen = _sigma_of(learner, instance), learner.fit.penalty == "frozen"
        if reg is None or (not frozen and _is_zero(reg, _knobs_of_sigma(learner, instance))):
            return plain
        if reg.factor is not None:
            if self.instance.d > limits.GAUSSIAN_MATRIX:
                return _TOO_LARGE
            sigma = Eigen.of_factor(fitted_to(reg.factor, int(self.instance.d)))
            return self._dense.under([sigma.times(PlainKnobs.of(learner, instance).strength)] * len(later))
        if not reg.is_fixed:
            return NoFormula(
                f"there is one only for a Σ that is fixed in advance, "
                f"such as {mention('--reg population:RANK')}"
            )
        if isinstance(plain, MatrixModel):
            return plain.under([self._sigma_matrix(learner, instance, reg, task) for task in later], frozen)
        knobs = _knobs_of_sigma(learner, instance)
        sets = self._sets_under(reg, knobs)
        return self.diagonal.under(
            DiagonalPenalty(sets.kept, sets.layout().vectors.get(GAMMA), frozen, knobs)
        )

    def _sigma_matrix(self, learner: Learner, instance: Instance, reg: Regulariser, task: int) -> Eigen:
        """The Σ of one task, where the covariances do not commute.

        A top-k Σ comes from the eigenvectors of the earlier covariances. Any other is diagonal. On the
        coordinates that it keeps, it has the given γ, or else the sum of the earlier spectra.
        """
        knobs, size = PlainKnobs.of(learner, instance), self._dense.size
        if isinstance(
            reg, TopK
        ):  # here always that of the true covariances; projection has no knob but a ridge
            return self._weighted_sum(*knobs.fading(task)).top(reg.size).times(knobs.strength)
        exact_knobs = _knobs_of_sigma(learner, instance)
        sets = self._sets_under(reg, exact_knobs)
        gamma = sets.layout().vectors.get(GAMMA) or sets.earlier(task, exact_knobs.decay)
        rows, diagonal = sets.kept[task - 1].first(size) - 1, np.zeros(size)
        diagonal[rows] = knobs.strength * gamma.doubles(size)[rows]
        return Eigen.of_diagonal(diagonal)

    def _sets_under(self, reg: Regulariser, knobs: Knobs) -> Model:
        """A one-hot model in which GRCL keeps the coordinates that this Σ does."""
        return self._sets.turned(GRCL, knobs).under(reg)

    def memory(self, learner: Learner, instance: Instance) -> int | None:
        """The vectors that it stores, or the rank of its Σ. None for all the data, or infinitely many."""
        reg = _sigma_of(learner, instance)
        if reg is None:
            size = memory_of(learner, instance, {})
            return size if isinstance(size, int) else None
        if reg.factor is not None:
            return len(Eigen.of_factor(reg.factor).values)
        if isinstance(reg, SketchedSigma | BestDiagonal):
            return int(reg.size)
        if isinstance(reg, EmpiricalSigma):
            return None
        rank = self._sets_under(reg, _knobs_of_sigma(learner, instance)).memory
        if isinstance(reg, TopK) and not reg.is_fixed:  # the top k of a sample, which has no larger rank
            rank = min(rank, sum(instance.samples[:-1]))
        return None if rank == math.inf else int(rank)


def _sigma_of(learner: Learner, instance: Instance) -> Regulariser | None:
    """The learner's rule for Σ, or None if it has no Σ. Projection takes the top eigenvectors."""
    if learner.fit.penalty == "frozen":
        return PopulationTopK(instance.memories[learner.name])
    return instance.reg if learner.fit.penalty == "sigma" else None


def _knobs_of_sigma(learner: Learner, instance: Instance) -> Knobs:
    """The knobs that shape the learner's Σ. No knob affects the directions that projection freezes."""
    return instance.knobs_of(learner.name) if learner.fit.penalty == "sigma" else Knobs()


def _is_zero(reg: Regulariser, knobs: Knobs) -> bool:
    """Whether Σ = 0, by its strength, by the γ of Σ = γI, or by its rank."""
    if knobs.strength is not None and compare(knobs.strength, 0) == 0:
        return True
    if isinstance(reg, Isotropic):
        return compare(reg.gamma, 0) == 0
    return isinstance(reg, NoSigma) or (isinstance(reg, Ranked) and reg.size == 0)
