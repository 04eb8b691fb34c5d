"""From points at which an inequality fails to problems that may break the statement."""

import math
import re
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np

from boundcalc.numerics.doubles import Doubles
from boundcalc.proving.checker.inequalities import Inequality
from boundcalc.proving.checker.terms import ZERO, part
from boundcalc.proving.search.boxes import Boxes
from boundcalc.proving.search.points import Sampled
from boundcalc.theory.statements.statement import Statement

Options: TypeAlias = dict[str, Any]
"""Arguments for Problem."""

_SECTORS = 6
_WILD = 1000
"""The cost of a ratio far beyond what is needed: one side is often 0 there, which shows less."""
_DIGITS = (1, 3, 6, 10)


def candidates(statement: Statement, surveyed: Sequence[Sampled], beyond: float) -> Iterator[Options]:
    """Problems near the points whose log ratio is `beyond`, the tamest first."""
    chosen = []
    for inequality, points, logs in (sampled for sampled in surveyed if sampled.top > beyond):
        clear = logs > beyond + min(1, (logs.max() - beyond) / 2)
        costs = np.where(clear, points.sum(1) + _WILD * (logs > beyond + 10), np.inf)
        # On a face, such as μ = 1, a factor that both sides share may be 0.
        inner = costs + 2 * _WILD * (points < 0.1).sum(1)
        chosen.append((costs.min(), inequality, points[[costs.argmin(), inner.argmin()]]))
    chosen.sort(key=lambda entry: entry[0])
    for _, inequality, points in chosen[:_SECTORS] + chosen[_SECTORS:][-_SECTORS:]:
        settings = [values for point in points for values in _values(inequality, point)]
        problems = (
            p for v in settings for digits in _DIGITS for p in _problems(statement, inequality, v, digits)
        )
        yield from {str(problem): problem for problem in problems}.values()


def _values(inequality: Inequality, point: Doubles) -> Iterator[dict[str, float]]:
    """The variables at a point. The free ones are 1, but for one that silences the other terms."""
    boxes, rivals = Boxes(inequality.n, point[None], point[None]), part(inequality.rival, "free").powers
    settings: list[dict[str, float]] = [{}]
    if rivals:
        factor, exponent = max(rivals, key=lambda pair: pair[1])
        sizes = [0.0] * (exponent > 0 and factor not in inequality.sector.choices) + [1e-12, 1e-100]
        settings = [{factor.name: size if exponent > 0 else 1 / size} for size in sizes]
    for free in settings:
        values = {"w": 1.0, "sigma2": 1.0, "gamma": 1.0, "i": 1.0, **free}
        for name, term in inequality.sector.values.items():
            loose = part(term, "free").powers
            bound = term._replace(powers=tuple(pair for pair in term.powers if pair not in loose))
            scale = math.prod(np.float64(free.get(f.name, 1)) ** float(p) for f, p in loose)
            values[name] = 0.0 if term == ZERO else float(np.exp(boxes.least(bound)[0]) * scale)
        if all(map(math.isfinite, values.values())):
            yield values


def _decimal(value: float, digits: int) -> str:
    """Rounded to these digits, and written as a person would: 300, 2e7, 1e-8."""
    return re.sub(r"e\+?(-?)0?", r"e\1", f"{float(f'{value:.{digits}g}'):.{max(digits, 6)}g}")


def _problems(
    statement: Statement, inequality: Inequality, values: dict[str, float], digits: int
) -> Iterator[Options]:
    """One coordinate; and as many copies of it as the spectra have room for."""
    n = max(2, round(Fraction(_decimal(values["n"], min(digits, 8)))))
    choices, entries, means = inequality.sector.choices, {}, {}
    unused = values.get("mu", values.get("lambda", 1 / values["n"]))  # so that it leaves room for the copies
    for name in ("mu", "lambda", "gamma"):  # written over n, so that np can be exactly 1
        mean = _decimal(values.get(name, unused) * values["n"], digits)
        whole = name != "gamma" and (Fraction(mean) >= n or values.get(name) == 1)
        entries[name] = "1" if whole else "0" if mean == "0" else f"{mean}/n"
        means[name] = Fraction(n if whole else mean)
    largest = max(means["mu"], means["lambda"])
    entries["w"] = "-" * choices.get("negative", False) + _decimal(math.sqrt(values["w"]), digits)
    skipped = round(values["i"]) - 1
    for copies in dict.fromkeys([1, n // largest if largest and not statement.pointwise else 1]):
        before, repeat = f"0 x {skipped}, " * (skipped > 0), f" x {copies}" * (copies > 1)
        mu, lam, w = (before + entries[name] + repeat for name in ("mu", "lambda", "w"))
        options: Options = {"spectrum": mu, "spectrum2": lam, "n": n, "w": w}
        options["sigma2"] = _decimal(values["sigma2"], digits)
        if statement.sigma == "topk":
            options["k"] = copies * choices.get("kept", True)
        elif statement.sigma in ("none", "head"):
            options["reg"] = statement.sigma
        elif statement.sigma == "l2" or any(
            n.startswith(("grcl", "gamma", "keep", "fresh")) for n in statement.names
        ):
            options["gamma"] = entries["gamma"]
        for learner in statement.learners:
            if learner.option:
                options[learner.option] = copies * choices.get("frozen", False)
        yield options
