"""The far end of an infinite sum, extrapolated as a power of i or of log i."""

from collections.abc import Sequence
from itertools import pairwise

from flint import arb, ctx

from boundcalc.numerics.reals import Ball, precision

FAR = 1 << 216
"""An index past every cut. From here an infinite stretch is continued in v = log(log i/log FAR)."""

NEAR_PROBES = (1, 1.2, 1.44)
"""Multiples of log i at which the decay is read."""
ALL_PROBES = (*NEAR_PROBES, *(4**j for j in range(1, 9)))
"""NEAR_PROBES, and the multiples at which the decay is verified, past any bend that a problem can make."""


def far_log(v: Ball | float) -> Ball:
    """log i at the place v = log(log i/log FAR)."""
    return arb(FAR).log() * arb(v).exp()


def far_index(log: Ball) -> Ball:
    """The index i with this logarithm, as an exact number."""
    with precision(ctx.prec + int(float(log.log()) * 1.5)):
        return log.mid().exp().mid()


def remainder(integrand: Sequence[Ball], logs: Sequence[Ball]) -> tuple[Ball, Ball]:
    """An estimate of ∫ g(t) dt from t = logs[0] to ∞, and of its error. Here t = log i and g(t) = i·term(i).

    `integrand` has g at `logs`. It is continued as e^(−st), which is a power of i, or as a power of t,
    whichever fits the probes better.
    """
    near = integrand[: len(NEAR_PROBES)]
    if not all(value > 0 for value in near):  # it has fallen out of range
        return arb(0), max(value.abs_upper() for value in near) * logs[0]
    in_log_t = [value * t for value, t in zip(integrand, logs, strict=True)], [t.log() for t in logs]
    return min(_as_exponential(integrand, logs), _as_exponential(*in_log_t), key=lambda pair: pair[1])


def _as_exponential(heights: Sequence[Ball], places: Sequence[Ball]) -> tuple[Ball, Ball]:
    """∫ h beyond places[0] and its error, taking h(x) = heights[0]·e^(−slope·(x − places[0])).

    The slope comes from the first two places. The error is from how far the other places disagree with it.
    """
    slope, next_slope = ((heights[j] / heights[j + 1]).log() / (places[j + 1] - places[j]) for j in (0, 1))
    if not (slope > 0 and next_slope > 0):
        return arb(0), arb.pos_inf()
    # The two slopes differ over a short way; a slow decay carries that difference much further.
    reach = 1 + 1 / (next_slope * (places[1] - places[0]))
    error = 4 * reach * abs(heights[0] / slope - heights[0] / next_slope)
    expected = [heights[0] * (slope * (places[0] - place)).exp() for place in places]
    for (before, now), found in list(zip(pairwise(expected), heights[1:], strict=True))[
        len(NEAR_PROBES) - 1 :
    ]:
        # A miss at a probe puts in doubt all that lies beyond the probe before it.
        miss = abs(found - now)
        if miss.is_finite():
            error += (miss + before * (miss / now).mid().min(1)) / slope
    return heights[0] / slope, error.mid()
