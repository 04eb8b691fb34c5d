"""An infinite spectrum: the first coordinates are sampled, and the exact engine adds the rest."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from boundcalc.errors import InputError
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.vectors import Selection, Span
from boundcalc.theory.exact import Parts, Term
from boundcalc.theory.learners import GRCL, JOINT, OCL
from boundcalc.theory.model import Model

_HEADS = [2**power for power in range(6, 17, 2)]
LONGEST_HEAD = _HEADS[-1]
_NEGLIGIBLE, TOLERATED = 1e-4, 1e-2  # shares of a risk
_FAR = "far"


class Tail(NamedTuple):
    start: int
    """How many coordinates are sampled."""
    risks: Doubles
    """What the others add to joint learning, to OCL, and to GRCL in each model."""


def _far(term: Term) -> Term:
    return lambda c: term(c) if c.within(_FAR) else 0


def _beyond(model: Model, methods: Sequence[Parts], start: int) -> list[tuple[float, float]]:
    """The risk past `start`, and its share of the whole."""
    formulas = [f for parts in methods for f in (parts.mapped(_far).risk, parts.risk)]
    balls = model.evaluate(formulas, None, {_FAR: Selection((Span(start + 1, math.inf),))}).values
    return [
        (float(far), 0.0 if far.is_zero() else float(far / whole))
        for far, whole in zip(balls[::2], balls[1::2], strict=True)
    ]


def split_tail(models: Sequence[Model]) -> Tail:
    """The models differ only in Σ. The cut is made for the first two methods, so that Σ does not move it."""
    first = models[0]
    if first.instance.d < math.inf:
        return Tail(int(first.instance.d), np.zeros(2 + len(models)))
    for start in _HEADS:
        found = _beyond(first, (JOINT, OCL), start)
        if max(share for _, share in found) <= _NEGLIGIBLE:
            break
    risks, shares = np.array(found + [_beyond(model, (GRCL,), start)[0] for model in models]).T
    if shares.max() > TOLERATED:
        raise InputError(
            f"--d: {shares.max():.0%} of the risk lies beyond coordinate {start}, too far out to be sampled "
            "in an infinite spectrum; give a finite --d"
        )
    return Tail(start, risks)
