"""Where to cut an infinite spectrum: the first coordinates are sampled, and the exact risk covers the rest.

The one-hot risk is a sum over coordinates, so the part beyond the cut can be added exactly. The cut moves out
until that part is negligible. If too much of the risk still lies beyond it, the problem is refused.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from boundcalc.errors import InputError, mention
from boundcalc.model.learners import JOINT, OCL, Learner
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.vectors import Selection, Span
from boundcalc.onehot.formulas import Term
from boundcalc.onehot.model import Model
from boundcalc.onehot.terms import exact_risk

_CUTS = [2**power for power in range(6, 17, 2)]
LONGEST_HEAD = _CUTS[-1]
"""The most coordinates that are sampled."""
_NEGLIGIBLE, TOLERATED = 1e-4, 1e-2  # the share of a risk left unsampled: the aim, and the most allowed
_FAR = "far"


class Tail(NamedTuple):
    start: int
    """How many coordinates are sampled."""
    risks: Doubles
    """What the others add to each fit."""


def _far(term: Term) -> Term:
    return lambda c: term(c) if c.within(_FAR) else 0


def _beyond(model: Model, learners: Sequence[Learner], start: int) -> list[tuple[float, float]]:
    """The risk past `start`, and its share of the whole."""
    formulas = [f for parts in map(exact_risk, learners) for f in (parts.mapped(_far).risk, parts.risk)]
    balls = model.evaluate(formulas, digits=None, sets={_FAR: Selection((Span(start + 1, math.inf),))}).values
    return [
        (float(far), 0.0 if far.is_zero() else float(far / whole))
        for far, whole in zip(balls[::2], balls[1::2], strict=True)
    ]


def split_tail(fits: Sequence[tuple[Learner, Model]], standing_in: Sequence[Model] = ()) -> Tail:
    """How many coordinates to sample, and what the rest adds. Only joint learning and OCL set the cut.

    The cut is the first at which both have a negligible share of their risk beyond it, or else the last. No
    fit may have more than the share TOLERATED there.

    `standing_in` are the models with a learner that has no exact formula. `fits` has OCL in its place, since
    far coordinates are hardly ever seen. That is not exact, so the rest must then be negligible.
    """
    first = fits[0][1]
    if first.instance.d < math.inf:
        return Tail(int(first.instance.d), np.zeros(len(fits)))
    for start in _CUTS:
        cuts = (_beyond(model, (JOINT, OCL), start) for model in dict.fromkeys([first, *standing_in]))
        if (left := max(share for cut in cuts for _, share in cut)) <= _NEGLIGIBLE:
            break
    risks, shares = np.array([_beyond(model, (learner,), start)[0] for learner, model in fits]).T
    if shares.max() > TOLERATED or (standing_in and left > _NEGLIGIBLE):
        share = max(left, shares.max())
        raise InputError(
            f"{100 * share:.2g}% of the risk lies beyond coordinate {start}, too far out to be "
            f"sampled in an infinite spectrum; give a finite {mention('--d')}",
            option="--d",
        )
    return Tail(start, risks)
