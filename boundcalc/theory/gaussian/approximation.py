"""How far the random-matrix approximation has been seen to miss."""

from typing import NamedTuple


class Errors(NamedTuple):
    """Relative to the true value."""

    bias: float
    variance: float


OBSERVED = {40: Errors(0.1, 0.05), 10: Errors(0.25, 0.15), 4: Errors(0.4, 0.3)}
"""From each slack D upward. They cover the worst that benchmarks/gaussian_constants.py finds."""


def observed_errors(slack: float) -> Errors:
    return OBSERVED[max((least for least in OBSERVED if least <= slack), default=min(OBSERVED))]


def caveat(slack: float) -> str:
    bias, variance = observed_errors(slack)
    return (
        f"a random-matrix approximation, not an exact value: at this slack (D = {slack:.3g}) its observed "
        f"error is within {variance:.0%} for the variance and {bias:.0%} for the bias"
    )
