"""The runs that a mean needs if rare samples of real features carry the risk.

Runs that miss such samples agree with each other, so no standard error shows the fault. It is foreseen from
the columns instead. Let a column's squares sum to S in a task's sample, and let c be its mean square, summed
over the tasks. Under the ridge ρ, its weight adds about cσ²S/(S + nρ)² to the risk, which is huge if the
sample has only faint entries. If S ≤ nρ in this task and all earlier ones, the weight w is still not learnt,
and adds cw². The m-th smallest of N squares is the largest of n draws with the chance (m/N)ⁿ − ((m − 1)/N)ⁿ.
That gives one *event* for each m, with a chance and a typical S.

This is an estimate. It looks at the columns one by one, so it misses a faint direction that mixes several.
"""

import math
from itertools import cycle

import numpy as np

from boundcalc import limits
from boundcalc.errors import AccuracyError, mention
from boundcalc.model.instance import Instance
from boundcalc.model.learners import OCL, PlainKnobs
from boundcalc.numerics.doubles import Doubles
from boundcalc.simulation.experiment import rounded
from boundcalc.simulation.least_squares import DEPENDENT

_OUTLYING = 10  # a standard error allows for events with less than this many times the mean risk
_MATERIAL = 0.1  # the share of the mean risk that the runs may miss
_SEEN_ENOUGH = 10  # the times that the runs should see the events that carry more
_STEP = 3  # between the chances that are tried for the sizes of replay
_NEGLIGIBLE_CHANCE = 1e-6  # of a weight that is not learnt; its cost is bounded, unlike that of the noise


def runs_needed(instance: Instance) -> int:
    """The fewest runs that see the samples which carry the risk. It is 0 if those are not rare."""
    matrices = instance.parsed.matrices
    if not (instance.parsed.resample and matrices) or matrices.one_hot or instance.d < len(matrices.basis):
        return 0  # one-hot rows are never faint, and the directions that --d keeps are no longer columns
    problem, ridge = rounded(instance, len(matrices.basis)), PlainKnobs.of(OCL, instance).ridge
    weights = np.sum([np.square(matrix.values).mean(axis=0) for matrix in matrices.given], axis=0)
    unlearnt_risk, unlearnt = weights * np.square(problem.w @ matrices.basis), np.ones(len(weights))
    # Even joint learning has about this much risk, from the noise and from the tasks' different w*.
    misfit = max(problem.noises) + np.sum(problem.spectra * np.square(problem.offsets))
    usual, rarest = misfit * len(matrices.basis) / float(problem.samples[0]), math.inf
    empty = [
        (x.values == 0).mean(axis=0) ** float(n)
        for x, n in zip(matrices.given, problem.samples, strict=False)
    ]
    tasks = zip(cycle(matrices.given), cycle(matrices.ranks), map(float, problem.samples), problem.noises)
    for matrix, rank, n, noise in tasks:
        if n < rank:  # the fit of least norm then leaves a faint column alone
            continue
        squares, counts = np.sort(np.square(matrix.values), axis=0), np.arange(len(matrix.values) + 1)
        chances = np.diff((counts / counts[-1]) ** n)
        sums = squares + (n - 1) * squares.cumsum(axis=0) / counts[1:, None]
        sums = np.where(sums > DEPENDENT**2 * sums[-1], sums, 0)[chances > 0]
        chances = chances[chances > 0]
        missed = sums <= n * ridge
        risks = noise * weights * np.square(np.sqrt(sums) / np.where(sums > 0, sums + n * ridge, 1))
        earlier, unlearnt = unlearnt, unlearnt * (chances @ missed)
        biases = missed * np.where(unlearnt > _NEGLIGIBLE_CHANCE, unlearnt_risk, 0)
        # The noise of each column is judged alone, so that a lopsided one does not hide another.
        common, mean = usual + earlier @ (chances @ biases), chances @ risks
        rarest = min(rarest, _chance_of_worst(biases, np.outer(chances, earlier), common + mean))
        # Joint learning and replay suffer only if their rows of the other tasks are 0 too, which is rarer.
        least = np.prod(
            [x for other, x in zip(matrices.given, empty, strict=False) if other is not matrix], axis=0
        )
        shares = np.ones(len(weights))
        while shares.any():
            rarest = min(rarest, _chance_of_worst(risks, np.outer(chances, shares), common + shares * mean))
            goes_on = (least > 0) & (shares > least) & (shares * mean > _MATERIAL * common)
            shares = goes_on * np.maximum(shares / _STEP, least)
    return math.ceil(float(f"{min(_SEEN_ENOUGH / rarest, 10 * limits.RUNS):.2g}"))


def _chance_of_worst(risks: Doubles, chances: Doubles, means: Doubles) -> float:
    """The chance of the worst events that carry a material share of the `means`; infinite if none do."""
    risks = risks / np.where(means > 0, means, 1)
    outlying = risks > _OUTLYING
    risks, chances = risks[outlying], chances[outlying]
    order = np.argsort(-risks)
    beyond = risks[order][np.cumsum((chances * risks)[order]) > _MATERIAL]
    # Events of about the same size stand in for each other.
    return float(chances[risks >= beyond[0] / 2].sum()) if len(beyond) else math.inf


def require_runs(needed: int, runs: int) -> None:
    """Refuse a simulation that has fewer runs than `runs_needed` asks for."""
    if runs < needed:
        more = f"{mention(f'--runs {needed}')}, " if needed <= limits.RUNS else ""
        raise AccuracyError(
            "rare samples, in which a column of the features is 0 or nearly so throughout, can carry much of "
            f"the risk, and {runs} runs are too few to weigh them; give {more}a larger {mention('--n')} or "
            f"{mention('--ridge')}, or real labels with {mention('--targets')}"
        )
