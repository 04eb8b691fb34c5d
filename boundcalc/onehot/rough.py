"""Quick estimates of a one-hot risk. They steer a search, whose result is then worked out exactly.

A search for the best γ, ridge or memory needs the risk a hundred times. That is slow in two cases:

- A long file has many coordinates. `_from_sample` adds up a weighted sample of them.
- Many tasks each have their own set of coordinates that Σ keeps, and the exact sum treats every combination
  of those sets apart. `_in_one_pass` takes all the coordinates together, with a mask for each set.

Both work in plain doubles. Where the tasks differ in w*, the bias cancels by a factor of up to n, and they do
not make up for that as the exact risk does. Their margins of error are allowances, and are not proved. A poor
estimate can mislead a search, but is never reported as a risk.

A `Model` is a problem with its Σ, and a `Coordinate` is what the formulas of the risk read at some indices:
a `Sample` of each vector's entries, of log(1 − p) for each chance p, and of the sets that hold them.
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
from boundcalc.numerics.sums import SMALLEST_TRUSTED
from boundcalc.numerics.vectors import Layout, Mask
from boundcalc.onehot.coordinate import SHIFTED, Coordinate, Setting, signals_of
from boundcalc.onehot.model import NO_HEADS, Model
from boundcalc.onehot.step import Step
from boundcalc.onehot.terms import exact_risk

_SAMPLED = 4000  # coordinates; more would narrow the margin, and cost more
_LONG_FILE = 5 * _SAMPLED  # a shorter file gains too little from a sample
_SAMPLING_MARGIN = 0.02  # allowed in log(risk) for the error of a sample
_CANCELLING_MARGIN = 1e-4  # allowed in log(risk) for rounding, magnified by n ≤ MOST_ROUGH_SAMPLES
MOST_ROUGH_SAMPLES = 10**10
"""The largest n for plain doubles. Where the tasks differ in w*, the bias cancels by a factor of up to n."""


class RoughArithmetic(DoubleArithmetic):
    """Doubles that are never worked out again at a higher precision, however much cancels."""

    share, net = Arithmetic.share, Arithmetic.net

    def unless_lost(self, value: Scalar, size: Scalar) -> Scalar:
        return value


class Estimator(NamedTuple):
    """Gives log(risk) of a learner, on models with the same tasks as the one that it was made for."""

    log_risk: Callable[[Model, Learner], float]
    margin: float
    """The most by which log(risk) is taken to be off. With 0 it is as good as the exact risk."""


def long_file_estimator(model: Model) -> Estimator | None:
    """An estimate from a sample, if the spectra are a long file and doubles can hold the risk."""
    if not _LONG_FILE < model.instance.d <= model.irregular:  # the last index that is given entry by entry
        return None
    log_risk = _from_sample(model)
    return Estimator(log_risk, _SAMPLING_MARGIN) if np.isfinite(log_risk(model, JOINT)) else None


def knob_steering(model: Model) -> Estimator:
    """The quickest estimate for a search of the best γ, ridge, strength, decay or share of averaging."""
    instance = model.instance
    is_short = instance.d <= _LONG_FILE and max(instance.samples) <= MOST_ROUGH_SAMPLES
    if len(instance.tasks) > 2 and is_short and not isinstance(instance.reg, Best):
        return Estimator(_in_one_pass, _CANCELLING_MARGIN if instance.signals_differ else 0.0)
    return long_file_estimator(model) or Estimator(_exactly, 0.0)


def _exactly(model: Model, learner: Learner) -> float:
    return log_size(model.risk(learner))


class _EitherStep(Step):
    """What one task's fit does: `inside` at the coordinates that `members` marks, and `outside` elsewhere.

    Each moment of a `Step`, such as the share of the old error that it keeps, is taken from one or the other.
    """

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
        # The formula of the bias is another where the tasks differ in w*, so those coordinates go apart.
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
    """The model's vectors and sets, to be read in `RoughArithmetic` unless n is too large for it."""
    layout = model.layout(NO_HEADS)

    def view(sample: Sample) -> Coordinate:
        in_doubles = isinstance(sample.arithmetic, DoubleArithmetic)
        coordinate: Coordinate = layout.view(
            sample._replace(arithmetic=RoughArithmetic()) if in_doubles else sample
        )
        return coordinate

    return replace(layout, view=view) if max(model.instance.samples) <= MOST_ROUGH_SAMPLES else layout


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
        # A coordinate that is seen m times on average has a variance of about m/(1 + m)², and stays unseen
        # with a chance below 1/(1 + m). So these guess the variance, and the bias before and after learning.
        parts = (noise, signal, signal / (1 + means.sum(axis=0)))
        importance = np.sum([np.nan_to_num(part / part.sum()) for part in parts], axis=0)
        # The order is by the last task's chance, to a factor of e, and then by the sum of all the chances.
        # No logarithm here reaches 1000, so one key holds both.
        key = np.log(spectra[-1] + SMALLEST_TRUSTED).round() * 1000 + np.log(weights + SMALLEST_TRUSTED)
    order = np.argsort(key.astype(np.float32))
    chances = np.minimum(1, importance * (_SAMPLED / importance.sum()))
    # A coordinate is drawn if the running sum of the chances passes a half-integer at it.
    rows = np.sort(order[np.diff(np.floor(np.cumsum(chances[order]) + 0.5), prepend=0) > 0])

    def estimate(under: Model, learner: Learner) -> float:
        total = entries(_rough_layout(under), [exact_risk(learner).cost], rows + 1)[0] @ (1 / chances[rows])
        return float(np.log(total)) if SMALLEST_TRUSTED < total < np.inf else np.nan

    return estimate
