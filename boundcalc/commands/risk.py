"""The bias and variance of every learner, beside the paper's formulas.

An engine for the problem's design does the work (boundcalc/engines). The exception is a problem that is given
as matrices which are not one-hot, and names no design. No formula is exact there, so the learners are run on
sampled data, and any Gaussian formula is shown only as an approximation.
"""

from dataclasses import replace

from boundcalc.engines import engine_for
from boundcalc.engines.result import RiskResult
from boundcalc.errors import InputError, mention
from boundcalc.model.instance import resolve
from boundcalc.model.problem import NumberLike, Problem, parsed
from boundcalc.results.methods import Method, Methods
from boundcalc.results.verdicts import Progress

__all__ = ["RiskResult", "risk"]


def risk(
    problem: Problem,
    *,
    terms: bool = False,
    runs: NumberLike | None = None,
    seed: NumberLike | None = None,
    progress: Progress | None = None,
) -> RiskResult:
    """The expected excess risk of joint learning, OCL and GRCL, and of replay and projection if asked for.

    Matrices that are not one-hot have no exact risk, so it is simulated, unless the problem has a design.

    Args:
        problem: The tasks, and the size of each learner's memory.
        terms: Also find where the risk comes from: by set of coordinates, by task and by coordinate.
        runs, seed, progress: For matrices that are not one-hot, as in `simulate`.

    >>> round(risk(Problem("powerlaw", replay=10)).methods.replay.exact.risk, 6)
    0.211658
    """
    options = parsed(problem)
    if options.lacks_design and not (terms or options.digits):
        return _measured(problem, runs, seed or 0, progress)
    instance = resolve(options)
    if runs is not None or seed is not None:
        raise InputError(
            f"{mention('--runs')} and {mention('--seed')}: nothing is simulated here; "
            "use `boundcalc simulate`"
        )
    return engine_for(instance).risk(instance, terms=terms)


def _measured(
    problem: Problem, runs: NumberLike | None, seed: NumberLike, progress: Progress | None
) -> RiskResult:
    """The risk on the rows of features, or on Gaussian inputs with the given covariances."""
    from boundcalc.simulation.runs import Sampling, as_sampled, default_runs, simulate_beside

    instance = resolve(parsed(as_sampled(problem, resample=False)))
    known = engine_for(instance).risk(instance, corollaries=False)
    methods = known.methods.mapped(Method.as_inexact)
    if runs is None and (runs := default_runs(instance)) is None:  # it is too large to simulate unasked
        return replace(known, methods=methods, task1=None)
    sampling = Sampling.of(runs, seed, jobs=1)
    (found,), cautions = simulate_beside([instance], [known.methods], sampling, progress)
    # The mean of some runs is no estimate of an infinite risk.
    measured = {name: x if x.infinite else replace(x, simulated=found[name]) for name, x in methods.items()}
    return replace(
        known,
        methods=Methods.of(measured),
        task1=None,
        runs=sampling.runs,
        seed=sampling.seed,
        warnings=(*known._apart_from_gaps, *cautions),
        _gaps=(),
    )
