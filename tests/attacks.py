"""The search of `audit`, used to attack what the prover has proved."""

import math

import numpy as np

from boundcalc.commands.audit.search import Objective, Observation, claimed_ends
from boundcalc.commands.audit.space import WIDEST


def largest_ratios(statement, seed=0, radii=(6, WIDEST)):
    """For each radius r, from the least, the largest ratio found on problems whose numbers lie between 10^±r.

    The ratio is that of the side that is claimed to be small to the other, and for ≍ the larger of both.
    It is ∞ if a side is 0 that should not be, and 0 if no problem was found. `check` confirms each.
    The ratios of a true bound level off as r grows, so tests use them to attack what is proved.
    """
    found, ratios = [], [0.0]
    for radius in sorted(radii):
        observation = Observation(statement, np.random.default_rng(seed), radius=radius)
        for end in claimed_ends(statement):
            if (witness := observation.witness(end)) and witness.ratio:
                ratios.append(witness.ratio if end == Objective.LARGEST else 1 / witness.ratio)
        if observation.has_other_breach():
            witness = observation.witness(Objective.BREACH)
            if witness and not witness.ratio:
                ratios.append(math.inf)
        found.append(max(ratios))
    return found
