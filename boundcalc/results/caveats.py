"""What a table must say about Gaussian formulas: how far they are trusted, and for which inputs."""

import math
from collections.abc import Sequence

from boundcalc.results.methods import Method
from boundcalc.results.summary import ProblemSummary


def tolerance_of(method: Method) -> float | None:
    return method.approximation.tolerance if method.approximation else None


def percent(share: float | None) -> str | None:
    """A share as a percentage, rounded up to one decimal."""
    return None if share is None else f"{math.ceil(round(share * 1000, 6)) / 10:g}%"


def gaussian_lines(problem: ProblemSummary, methods: Sequence[Method]) -> list[str]:
    if problem.design != "gaussian" or not any(method.exact or method.approximation for method in methods):
        return []
    if problem.matrices and problem.matrices.kind == "features":
        return [
            "The formulas are for Gaussian inputs with the covariances of these features, and promise "
            "nothing for the features themselves.",
            "The risk on their rows can be many times larger; without --design it is measured.",
        ]
    if not (worst := max(filter(None, map(tolerance_of, methods)), default=None)):
        return []
    return [
        "An approximation is from random-matrix theory, and not an exact value. "
        f"Its tolerance, here at most {percent(worst)} of the risk, is measured and not proved."
    ]
