"""From a learner and its options to the Gaussian formula for its risk."""

import math
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from boundcalc import limits
from boundcalc.errors import mention
from boundcalc.numerics.reals import compare
from boundcalc.problem.instance import Instance, Regulariser
from boundcalc.problem.matrices import fitted_to
from boundcalc.theory.coordinate import GAMMA
from boundcalc.theory.gaussian.geometry import Geometry, NoFormula
from boundcalc.theory.gaussian.learning import Learning
from boundcalc.theory.gaussian.matrices import Eigen, MatrixModel
from boundcalc.theory.gaussian.model import DiagonalPenalty, GaussianModel
from boundcalc.theory.learners import GRCL, JOINT, OCL, PROJECTION, REPLAY, Learner
from boundcalc.theory.model import Model
from boundcalc.theory.terms import memory_of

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
        self._sets = Model(replace(instance, reg=Regulariser("none"), memories={}))

    @cached_property
    def _dense(self) -> MatrixModel:
        size, matrices = int(self.instance.d), self.instance.parsed.matrices
        if matrices:
            return MatrixModel(self.instance, matrices.roots_in(size))
        return MatrixModel(self.instance, [np.diag(np.sqrt(x.doubles(size))) for x in self.diagonal.spectra])

    @property
    def plain(self) -> Geometry:
        """The tasks with Σ = 0."""
        return self.diagonal if self.diagonal.commutes else self._dense

    def route(self, learner: Learner, instance: Instance) -> Route | NoFormula:
        """The learner's formula, or why it has none. `instance` has these tasks, and its Σ or its size."""
        if not self.diagonal.commutes and self.instance.d > limits.GAUSSIAN_MATRIX:
            return _TOO_LARGE
        geometry = self._geometry(learner, _sigma_of(learner, instance))
        if isinstance(geometry, NoFormula):
            return geometry
        if learner is JOINT:
            learning = geometry.joint()
        elif learner is REPLAY:
            learning = geometry.replay(instance.memories[REPLAY.name])
        elif learner in (OCL, GRCL, PROJECTION):
            learning = geometry.in_turn()
        else:
            learning = NoFormula("it is defined only in the one-hot design")
        return learning if isinstance(learning, NoFormula) else Route(geometry, learning)

    def _geometry(self, learner: Learner, reg: Regulariser | None) -> Geometry | NoFormula:
        """The tasks under the learner's Σ. Projection freezes the range of its Σ."""
        plain, frozen, later = self.plain, learner is PROJECTION, range(1, len(self.instance.tasks))
        if reg is None or (learner is GRCL and _is_zero(reg)):
            return plain
        if reg.factor is not None:
            if self.instance.d > limits.GAUSSIAN_MATRIX:
                return _TOO_LARGE
            sigma = Eigen.of_factor(fitted_to(reg.factor, int(self.instance.d)))
            return self._dense.under([sigma] * len(later))
        if not reg.rule.fixed:
            return NoFormula(
                f"there is one only for a Σ that is fixed in advance, such as {mention('--reg population:K')}"
            )
        if isinstance(plain, MatrixModel) and reg.rule.keeps == "top":
            return plain.under([plain.earlier(task).top(reg.size) for task in later], frozen)
        sets = self._sets.under(reg)
        gamma = sets.layout().vectors.get(GAMMA)
        if not isinstance(plain, MatrixModel):
            return self.diagonal.under(DiagonalPenalty(sets.kept, gamma, frozen))
        sigmas = []
        for task, kept in zip(later, sets.kept, strict=True):
            parts = [gamma] if gamma else self.diagonal.spectra[:task]
            rows, diagonal = kept.first(plain.size) - 1, np.zeros(plain.size)
            diagonal[rows] = sum(part.doubles(plain.size)[rows] for part in parts)
            sigmas.append(Eigen.of_diagonal(diagonal))
        return plain.under(sigmas)

    def memory(self, learner: Learner, instance: Instance) -> int | None:
        """The vectors that it stores. None for all the data, or infinitely many."""
        reg = _sigma_of(learner, instance)
        if reg is None:
            size = memory_of(learner, instance, {})
            return size if isinstance(size, int) else None
        if reg.factor is not None:
            return len(Eigen.of_factor(reg.factor).values)
        if reg.rule.ranked and reg.rule.keeps != "top":  # a sketch, or the best Σ
            return int(reg.size)
        if reg.rule.strength == "sample":
            return None
        rank = self._sets.under(reg).memory
        if not reg.rule.fixed and reg.rule.ranked:  # the rank of the empirical covariance
            rank = min(rank, sum(instance.samples[:-1]))
        return None if rank == math.inf else int(rank)


def _sigma_of(learner: Learner, instance: Instance) -> Regulariser | None:
    if learner is PROJECTION:
        return Regulariser("population", instance.memories[PROJECTION.name])
    return instance.reg if learner is GRCL else None


def _is_zero(reg: Regulariser) -> bool:
    if reg.rule.scalar:
        return compare(reg.gamma, 0) == 0
    return reg.kind == "none" or (reg.rule.ranked and reg.size == 0)
