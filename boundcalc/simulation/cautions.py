"""When a simulated mean or its standard error should not be taken at its word.

A mean misleads when rare samples carry the risk and the runs miss them. The signs of that are a mean far from
the exact risk, a large standard error, and a fit with about as many equations as unknowns. Each gets a
sentence for the report.

An `Instance` is a problem with all its options worked out, and a `Simulated` is one learner's mean risk over
the runs, with its standard error.
"""

import math
from collections.abc import Iterator, Mapping
from functools import reduce
from itertools import product
from operator import lt, or_

from boundcalc.engines.partial_risk import only_simulated
from boundcalc.errors import mention
from boundcalc.model.instance import Instance
from boundcalc.model.learners import GRCL, LEARNERS
from boundcalc.model.sigma import Ranked
from boundcalc.numerics.reals import compare
from boundcalc.numerics.selections import support
from boundcalc.numerics.vectors import Size
from boundcalc.results.methods import Method, Methods, Risk, Simulated
from boundcalc.simulation.experiment import rounded, rounding_floor
from boundcalc.simulation.onehot import TOLERATED

_SURPRISING = 4  # standard errors between a simulated mean and the exact risk that draw a caution
UNSETTLED = 0.2  # a standard error above this share of its mean draws a caution
_HEAVY_TAILED = 3  # the inverse of a Wishart matrix has a variance only if |n − d| is larger
_ROUNDING = 1e-12  # a standard error below this share of its mean is rounding
_SAME = 1e-9  # if all the runs agree, they should meet the exact risk within this share of it


def z_score(simulated: Simulated, exact: Risk | None) -> float | None:
    """(simulated − exact)/stderr. None without an exact risk, or if every run gave the same to rounding."""
    if exact is None or simulated.stderr <= _ROUNDING * simulated.risk:
        return None
    return (simulated.risk - float(exact.risk)) / simulated.stderr


def cautions(instance: Instance, found: Mapping[str, Simulated], known: Methods[Method]) -> Iterator[str]:
    """The cautions about the problem, and then at most one about each learner's simulated mean."""
    if instance.d == math.inf:
        yield (
            "d is infinite, so only the first coordinates are sampled. The others hold under "
            f"{TOLERATED:.0%} of each risk, and that is added from the exact engine."
        )
        for learner in only_simulated(instance):
            yield f"{learner.title} has no exact risk, so OCL's tail stands in, which is under 0.01%."
    floor = 0.0
    if instance.parsed.design == "gaussian":
        yield from nearly_square(instance)
        problem = rounded(instance, int(instance.d))
        floor = rounding_floor(problem.spectra, problem.w)
    for name, simulated in found.items():
        if known[name].infinite:  # no number of runs would help
            continue
        title = LEARNERS[name].title
        if 0 < simulated.risk < floor:
            yield f"{title}: a simulated risk is so far below that of w = 0 that it may be rounding."
        elif _surprising(simulated, known[name].exact):
            yield (
                f"{title}: a simulated mean is over {_SURPRISING} standard errors from the exact risk. That "
                f"happens when the runs miss rare samples that carry the risk; raise {mention('--runs')}."
            )
        elif simulated.stderr > UNSETTLED * simulated.risk:
            yield (
                f"{title}: a standard error is over {UNSETTLED:.0%} of its mean, so a few runs carry that "
                f"mean, and the true risk may be far larger; raise {mention('--runs')}."
            )


def _surprising(simulated: Simulated, exact: Risk | None) -> bool:
    """Whether the mean is far from the exact risk. If all runs agree, any gap well above rounding is far."""
    if (z := z_score(simulated, exact)) is not None:
        return abs(z) > _SURPRISING
    return exact is not None and abs(simulated.risk - exact.risk) > _SAME * exact.risk


def nearly_square(instance: Instance) -> Iterator[str]:
    """A caution for each Gaussian fit with about as many equations as unknowns, where its error blows up.

    The error grows with an inverse Wishart matrix, which has no mean if the two counts differ by at most 1,
    and no variance if by at most 3. That matrix magnifies whatever in the labels the fit cannot explain. With
    no noise and one w*, a fit without a penalty only projects the old error, and so needs no caution.
    """
    if instance.parsed.resample or instance.knobs.ridge is not None:  # a ridge bounds every error
        return
    for name, equations, unknowns in dict.fromkeys(_shapes_of_fits(instance)):
        if (gap := abs(equations - unknowns)) <= _HEAVY_TAILED:
            yield (
                f"The fit of {name} is nearly square ({equations} × {unknowns}). Its error then has no "
                f"finite {'mean' if gap <= 1 else 'variance'}, and figures that rest on it may never settle."
            )


def _shapes_of_fits(instance: Instance) -> Iterator[tuple[str, Size, Size]]:
    """The name, the equations and the unknowns of each fit that could be nearly square.

    Those are each task's own fit; joint learning, if every task has fewer samples than dimensions; and such a
    task's fit with a memory, whose stored samples or directions count as further equations.
    """
    samples, matrices, reg = instance.samples, instance.parsed.matrices, instance.reg
    supports = [support(task.spectrum) for task in instance.tasks]  # where the eigenvalues are above 0
    ranks, together = [seen.size for seen in supports], reduce(or_, supports).size
    if matrices:
        ranks = [min(rank, instance.d) for rank in matrices.ranks] * instance.rounds
    has_misfit = instance.signals_differ or any(compare(task.sigma2, 0) for task in instance.tasks)
    if has_misfit:
        for task in range(len(samples) // instance.rounds):
            yield f"task {task + 1}", samples[task], ranks[task]
        if all(map(lt, samples, ranks)):
            yield "joint learning", sum(samples), together
    sizes = {GRCL.name: reg.size if isinstance(reg, Ranked) else 0, **instance.memories}
    for (name, size), task in product(sizes.items(), range(1, len(samples))):
        learner = LEARNERS[name]
        replays = learner.fit.samples == "stored"
        # Samples are stored for each earlier task. Directions count once, up to the samples seen so far.
        held = size * task if replays else min(size, sum(samples[:task]))
        if (has_misfit or not replays) and 0 < size < max(ranks[:task]) and samples[task] < ranks[task]:
            yield learner.title, samples[task] + held, together
