"""From a learner and its options to the Gaussian formula for its risk."""

import math
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from boundcalc import limits
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.reals import compare
from boundcalc.problem.instance import Instance, Regulariser
from boundcalc.problem.matrices import fitted_to
from boundcalc.theory.coordinate import GAMMA
from boundcalc.theory.gaussian.geometry import Geometry, NoFormula
from boundcalc.theory.gaussian.learning import InTurn, Learning
from boundcalc.theory.gaussian.matrices import Eigen, MatrixModel
from boundcalc.theory.gaussian.model import DiagonalPenalty, GaussianModel
from boundcalc.theory.learners import GRCL, JOINT, OCL, PROJECTION, REPLAY, Learner
from boundcalc.theory.model import Model

_TOO_LARGE = NoFormula(f"the matrices do not commute, and span over {limits.GAUSSIAN_MATRIX} dimensions")


class Route(NamedTuple):
    geometry: Geometry
    learning: Learning


def _routed(geometry: Geometry, learning: Learning | NoFormula) -> Route | NoFormula:
    return learning if isinstance(learning, NoFormula) else Route(geometry, learning)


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
        """`instance` has these tasks, and gives the learner its Σ or its size."""
        if not self.diagonal.commutes and self.instance.d > limits.GAUSSIAN_MATRIX:
            return _TOO_LARGE
        plain = self.plain
        if learner is JOINT:
            return _routed(plain, plain.joint())
        if learner is REPLAY:
            return _routed(plain, plain.replay(instance.memories[REPLAY.name]))
        if learner is PROJECTION:
            return self._penalised(
                plain, Regulariser("population", instance.memories[PROJECTION.name]), frozen=True
            )
        if learner is GRCL and instance.reg.factor is not None:
            return self._under_matrix(instance.reg.factor)
        if learner is GRCL and not _is_zero(instance.reg):
            return self._penalised(plain, instance.reg)
        if learner in (OCL, GRCL):
            return _routed(plain, plain.in_turn())
        return NoFormula("it is defined only in the one-hot design")

    def _penalised(self, plain: Geometry, reg: Regulariser, frozen: bool = False) -> Route | NoFormula:
        if not reg.rule.fixed:
            return NoFormula("there is one only for a Σ that is fixed in advance, such as --reg population:K")
        later = range(1, len(self.instance.tasks))
        geometry: Geometry
        if isinstance(plain, MatrixModel) and reg.rule.keeps == "top":
            geometry = plain.under([plain.earlier(task).top(reg.size) for task in later], frozen)
            return _routed(geometry, geometry.in_turn())
        sets = self._sets.under(reg)
        gamma = sets.layout().vectors.get(GAMMA)
        if isinstance(plain, MatrixModel):
            sigmas = []
            for task, kept in zip(later, sets.kept, strict=True):
                parts = [gamma] if gamma else self.diagonal.spectra[:task]
                rows, diagonal = kept.first(plain.size) - 1, np.zeros(plain.size)
                diagonal[rows] = sum(part.doubles(plain.size)[rows] for part in parts)
                sigmas.append(Eigen.of_diagonal(diagonal))
            geometry = plain.under(sigmas)
        else:
            geometry = self.diagonal.under(DiagonalPenalty(sets.kept, gamma, frozen))
        return _routed(geometry, geometry.in_turn())

    def _under_matrix(self, factor: Doubles) -> Route | NoFormula:
        """GRCL with Σ = FᵀF in every task after the first."""
        if self.instance.d > limits.GAUSSIAN_MATRIX:
            return _TOO_LARGE
        sigma = Eigen.of_factor(fitted_to(factor, int(self.instance.d)))
        geometry = self._dense.under([sigma] * (len(self.instance.tasks) - 1))
        return _routed(geometry, geometry.in_turn())

    def is_ocl_in_effect(self, route: Route) -> bool:
        """Whether it learns in turn with Σ = 0, as joint learning does on tasks that are alike."""
        return route.geometry is self.diagonal and isinstance(route.learning, InTurn)

    def memory(self, learner: Learner, instance: Instance) -> int | None:
        """The vectors that it stores. None for all the data, or infinitely many."""
        reg = instance.reg
        if learner is PROJECTION:
            reg = Regulariser("population", instance.memories[PROJECTION.name])
        elif learner is not GRCL:
            size = learner.memory(instance, {})
            return size if isinstance(size, int) else None
        if reg.factor is not None:
            return len(Eigen.of_factor(reg.factor).values)
        if reg.kind in ("sketch", "best"):
            return int(reg.size)
        if reg.kind == "empirical":
            return None
        rank = self._sets.under(reg).memory
        if not reg.rule.fixed and reg.rule.ranked:  # the rank of the empirical covariance
            rank = min(rank, sum(instance.samples[:-1]))
        return None if rank == math.inf else int(rank)


def _is_zero(reg: Regulariser) -> bool:
    if reg.rule.scalar:
        return compare(reg.gamma, 0) == 0
    return reg.kind == "none" or (reg.rule.ranked and reg.size == 0)
