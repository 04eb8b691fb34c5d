"""A learner's knobs in doubles, for the back ends that work with matrices or with sampled data."""

from typing import NamedTuple, Self

from boundcalc.errors import AccuracyError
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.reals import compare, to_float
from boundcalc.problem.instance import Instance
from boundcalc.theory.learners import Learner, decay_weights

_LARGEST = 1e100  # a knob is multiplied by n and by a spectrum, and the product must still be a double


class PlainKnobs(NamedTuple):
    """As `Knobs`, where the defaults leave a learner as the paper has it."""

    ridge: float = 0.0
    strength: float = 1.0
    decay: float = 1.0
    average: float = 1.0

    @classmethod
    def of(cls, learner: Learner, instance: Instance) -> Self:
        """The knobs that act on this learner."""
        knobs, values = instance.knobs_of(learner.name), {}
        for name in learner.knobs:
            if (value := getattr(knobs, name)) is None:
                continue
            values[name] = to_float(value)
            if compare(value, 0) and not 1 / _LARGEST <= values[name] <= _LARGEST:
                raise AccuracyError(
                    f"this works in doubles, so give 0 or a value from {1 / _LARGEST:g} to {_LARGEST:g}",
                    option=f"--{name}",
                )
        return cls(**values)

    def fading(self, task: int) -> list[float]:
        """r^(task − 1 − s) for each earlier task s: its weight in the sum that Σ is made from."""
        return decay_weights(task, self.decay)

    def moved(self, before: Doubles, fitted: Doubles) -> Doubles:
        """The point that lies the share η of the way from the weights `before` to the `fitted` ones."""
        return fitted if self.average == 1 else (1 - self.average) * before + self.average * fitted
