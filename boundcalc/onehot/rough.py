"""Rough risks, where exact ones are slow. They steer a search, whose result is then worked out properly.

Three things make an exact risk slow, and each has its shortcut. A long file is sampled (`_from_sample`).
Where the tasks differ in w*, the bias cancels and needs ball arithmetic, which is skipped (`_without_balls`).
Many tasks split the coordinates into many groups, which are taken together (`_in_one_pass`).

The margins of error are allowances, and are not proved. A poor estimate can mislead a search, but is never
reported as a risk. A *knob* is a learner's ridge, strength, decay or average.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from boundcalc.model.learners import JOINT, Learner, kept_name
from boundcalc.model.resolution import Knobs
from boundcalc.model.sigma import Best
from boundcalc.numerics.arithmetic import Arithmetic, OutOfRange, Sample, Scalar
from boundcalc.numerics.doubles import DoubleArithmetic, Doubles
from boundcalc.numerics.entries import entries
from boundcalc.numerics.evaluation import log_size
from boundcalc.numerics.sums import SMALLEST_TRUSTED, sum_terms
from boundcalc.numerics.vectors import Layout, Mask
from boundcalc.onehot.coordinate import SHIFTED, Coordinate, Setting, signals_of
from boundcalc.onehot.model import NO_HEADS, Model
from boundcalc.onehot.step import Step
from boundcalc.onehot.terms import exact_risk

_SAMPLED = 4000
_SAMPLING_MARGIN, _CANCELLING_MARGIN = 0.02, 1e-4  # errors allowed for in log(risk); see `Estimator`
MOST_ROUGH_SAMPLES = 10**10
"""The largest n for plain doubles. Where the tasks differ in w*, the bias cancels by a factor of up to n."""


class RoughArithmetic(DoubleArithmetic):
    """Doubles that never turn to balls, however much cancels."""

    share, net = Arithmetic.share, Arithmetic.net

    def unless_lost(self, value: Scalar, size: Scalar) -> Scalar:
        return value


class Estimator(NamedTuple):
    log_risk: Callable[[Model, Learner], float]
    margin: float
    """The most by which log(risk) is taken to be off. 0 says that the problem is quick enough as it is."""


def rough_log_risks(model: Model) -> Estimator:
    """A quick estimate of log(risk), for models with the same tasks as this one.

    A long file is sampled, and tasks that differ in w* are summed in plain doubles. Other problems are quick.
    """
    instance = model.instance
    if 5 * _SAMPLED < instance.d <= model.irregular:
        estimator = Estimator(_from_sample(model), _SAMPLING_MARGIN)
    elif instance.signals_differ and max(instance.samples) <= MOST_ROUGH_SAMPLES:
        estimator = Estimator(_without_balls, _CANCELLING_MARGIN)
    else:
        return Estimator(_without_balls, 0.0)
    return estimator if np.isfinite(estimator.log_risk(model, JOINT)) else estimator._replace(margin=0.0)


def knob_steering(model: Model) -> Estimator:
    """As `rough_log_risks`, for models that differ from this one only in their knobs, or in the γ of γI.

    Every task has its own set of penalised coordinates, and an exact sum treats each combination of those
    sets apart. With many tasks that is slow, so a short spectrum is summed in one pass here.
    With a margin of 0, this estimate is as good as the exact risk.
    """
    instance = model.instance
    is_short = instance.d <= 5 * _SAMPLED and max(instance.samples) <= MOST_ROUGH_SAMPLES
    if len(instance.tasks) > 2 and is_short and not isinstance(instance.reg, Best):
        return Estimator(_in_one_pass, _CANCELLING_MARGIN if instance.signals_differ else 0.0)
    rough = rough_log_risks(model)
    return rough if rough.margin else Estimator(_exactly, 0.0)


def _exactly(model: Model, learner: Learner) -> float:
    return log_size(model.risk(learner))


class _EitherStep(Step):
    """One step at the coordinates that `members` marks, and another at the rest."""

    def __init__(self, members: Mask, inside: Step, outside: Step) -> None:
        super().__init__(inside.arithmetic, inside.count)
        self._members, self._inside, self._outside = members, inside, outside

    def _either(self, moment: str) -> Doubles:
        inside, outside = getattr(self._inside, moment), getattr(self._outside, moment)
        return np.asarray(np.where(self._members, inside, outside))

    keep = cached_property(lambda self: self._either("keep"))
    fresh = cached_property(lambda self: self._either("fresh"))
    held = cached_property(lambda self: self._either("held"))
    moved = cached_property(lambda self: self._either("moved"))
    mixed = cached_property(lambda self: self._either("mixed"))


class _MixedCoordinates(Coordinate):
    """Coordinates that need not lie in the same penalised sets. `members` has a mask for each set."""

    def __init__(self, sample: Sample, setting: Setting, members: Mapping[str, Mask]) -> None:
        super().__init__(sample, setting)
        self._members = members

    def step_within(self, name: str, inside: Step, outside: Step) -> Step:
        return _EitherStep(self._members[name], inside, outside)

    def keeps(self, task: int) -> bool:
        return kept_name(task) in self._members and bool(self._members[kept_name(task)].any())

    def _step_under_sigma(self, earlier: list[Step], knobs: Knobs) -> Step:
        task = len(earlier)
        penalised = super()._step_under_sigma(earlier, knobs)
        return self.step_within(kept_name(task), penalised, self.unpenalised_step(task, knobs.ridge))


def _in_one_pass(model: Model, learner: Learner) -> float:
    """The log of the risk, from arrays of all the coordinates; or exactly, if doubles cannot hold it."""
    size, layout = int(model.instance.d), model.layout(NO_HEADS)
    indices, setting = np.arange(1, size + 1), Setting.of(model.instance, model.instance.reg.size)
    columns = {name: vector.doubles(size) for name, vector in layout.vectors.items()}
    members = {name: np.isin(indices, chosen.first(size)) for name, chosen in model.sets.items()}
    shifted, total = np.isin(indices, model.shifted.first(size)), 0.0
    with np.errstate(all="ignore"), suppress(OutOfRange):
        for rows, marks in ((shifted, frozenset([SHIFTED])), (~shifted, frozenset[str]())):
            if rows.any():
                values = {name: column[rows] for name, column in columns.items()}
                misses = {name: np.log1p(-values[name]) for name in layout.probabilities}
                sample = Sample(RoughArithmetic(), values, misses, marks)
                masks = {name: mask[rows] for name, mask in members.items()}
                total += np.sum(exact_risk(learner).cost(_MixedCoordinates(sample, setting, masks)))
        if SMALLEST_TRUSTED < total < np.inf:
            return float(np.log(total))
    return _exactly(model, learner)


def _rough_layout(model: Model) -> Layout:
    layout = model.layout(NO_HEADS)

    def view(sample: Sample) -> Coordinate:
        in_doubles = isinstance(sample.arithmetic, DoubleArithmetic)
        coordinate: Coordinate = layout.view(
            sample._replace(arithmetic=RoughArithmetic()) if in_doubles else sample
        )
        return coordinate

    return replace(layout, view=view) if max(model.instance.samples) <= MOST_ROUGH_SAMPLES else layout


def _without_balls(model: Model, learner: Learner) -> float:
    return log_size(sum_terms(_rough_layout(model), [exact_risk(learner).cost]).values[0])


def _from_sample(model: Model) -> Callable[[Model, Learner], float]:
    """The log of the risk of a long file, estimated from about `_SAMPLED` of its coordinates.

    A coordinate is drawn with a chance in proportion to a guess at its share of the risk, and then counts
    1/chance times (Horvitz and Thompson's estimator). The draws are at even steps through the coordinates,
    sorted by their spectra, so that the sample covers every kind and needs no seed.
    """
    instance = model.instance
    spectra = np.array([task.spectrum.doubles(int(instance.d)) for task in instance.tasks])
    with np.errstate(all="ignore"):
        weights, means = spectra.sum(axis=0), np.array(instance.samples, dtype=float)[:, None] * spectra
        signal = weights * sum(w.doubles(int(instance.d)) ** 2 for w in signals_of(instance).values())
        noise = weights * (means / (1 + means) ** 2).sum(axis=0)
        # Guesses at the variance, at the bias if nothing is learnt, and at the bias that learning leaves.
        parts = (noise, signal, signal / (1 + means.sum(axis=0)))
        importance = np.sum([np.nan_to_num(part / part.sum()) for part in parts], axis=0)
        kinds = np.log(spectra[-1] + SMALLEST_TRUSTED).round() * 1000 + np.log(weights + SMALLEST_TRUSTED)
    order = np.argsort(kinds.astype(np.float32))
    chances = np.minimum(1, importance * (_SAMPLED / importance.sum()))
    rows = np.sort(order[np.diff(np.floor(np.cumsum(chances[order]) + 0.5), prepend=0) > 0])

    def estimate(under: Model, learner: Learner) -> float:
        total = entries(_rough_layout(under), [exact_risk(learner).cost], rows + 1)[0] @ (1 / chances[rows])
        return float(np.log(total)) if SMALLEST_TRUSTED < total < np.inf else np.nan

    return estimate
