"""An instance in doubles, which is all that the workers see."""

import math
from typing import NamedTuple

import numpy as np

from boundcalc.errors import AccuracyError, InputError
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.entries import entries
from boundcalc.numerics.reals import compare, to_float
from boundcalc.problem.instance import Instance
from boundcalc.theory.learners.regularised import gamma_term
from boundcalc.theory.model import Model

TINY = 1e-250
"""Doubles reach 1e-308; products of a smaller number would lose digits on the way."""


class Rounded(NamedTuple):
    spectra: Doubles
    """Tasks × coordinates."""
    samples: list[int]
    w: Doubles
    sigma2: float

    @property
    def rounding_floor(self) -> float:
        """A risk that is truly 0 may come out of least squares as anything up to this."""
        return 1e-24 * float(self.spectra.sum(axis=0) @ self.w**2)


def out_of_range() -> AccuracyError:
    return AccuracyError(
        "the simulation works in double precision, and this problem leaves its range; "
        "bring --sigma2, --w, Σ and the spectra nearer to 1"
    )


def finite_dimension(instance: Instance) -> int:
    if instance.d == math.inf:
        raise InputError(
            "--d: Gaussian inputs can be sampled only in a finite dimension; give one, such as --d 200"
        )
    return int(instance.d)


def rounded(instance: Instance, size: int) -> Rounded:
    """The first `size` coordinates."""
    spectra = np.array([task.spectrum.doubles(size) for task in instance.tasks])
    w, sigma2 = instance.w.doubles(size), to_float(instance.sigma2)
    if compare(instance.sigma2, 0):
        scale = sigma2
    else:
        scale = min(np.abs(w).max(), 1) ** 2 if w.any() or compare(instance.w.exact(1), 0) else 1
    if scale < TINY or not (np.isfinite(spectra).all() and np.isfinite(w).all()):
        raise out_of_range()
    return Rounded(spectra, instance.samples, w, sigma2)


def diagonal_pulls(model: Model, spectra: Doubles) -> list[Doubles]:
    """nγ for each task after the first, of a Σ that does not depend on the sample."""
    size, layout, pulls = spectra.shape[1], model.layout(), []
    for task, kept in enumerate(model.kept, 1):
        rows, gamma = kept.first(size) - 1, np.zeros(size)
        gamma[rows] = entries(layout, [gamma_term(task)], rows + 1)[0]
        with np.errstate(over="ignore"):
            gamma[rows] = np.clip(gamma[rows] * float(model.instance.n2), TINY, 1 / TINY)
        pulls.append(gamma)
    return pulls
