"""How far the random-matrix approximation has been seen to miss."""

from typing import NamedTuple


class Errors(NamedTuple):
    """Relative to the true value."""

    bias: float
    variance: float


OBSERVED = {40: Errors(0.1, 0.04), 10: Errors(0.3, 0.12), 4: Errors(0.5, 0.3)}
"""The worst that benchmarks/gaussian_constants.py finds from each slack D upward, rounded up."""


def observed_errors(slack: float) -> Errors:
    return OBSERVED[max((least for least in OBSERVED if least <= slack), default=min(OBSERVED))]


def caveat(slack: float) -> str:
    bias, variance = observed_errors(slack)
    return (
        f"a random-matrix approximation, not an exact value: at this slack (D = {slack:.3g}) it has been "
        f"seen to miss the variance by up to {variance:.0%} and the bias by up to {bias:.0%}"
    )
