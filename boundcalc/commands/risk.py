"""The bias and variance of every learner, beside the paper's formulas."""

from boundcalc.engines import engine_for
from boundcalc.problem.instance import resolve
from boundcalc.problem.problem import Problem, parsed
from boundcalc.results.risk import RiskResult

__all__ = ["RiskResult", "risk"]


def risk(problem: Problem, *, terms: bool = False) -> RiskResult:
    """The expected excess risk of joint learning, OCL and GRCL, and of replay and projection if asked for.

    Args:
        problem: The tasks, and the size of each learner's memory.
        terms: Also find where the risk comes from: by set of coordinates, by task and by coordinate.

    >>> round(risk(Problem("powerlaw", replay=10)).methods.replay.exact.risk, 6)
    0.211658
    """
    instance = resolve(parsed(problem))
    return engine_for(instance).risk(instance, terms=terms)
