"""The points of a cube at which small/large is largest, and the problems that they stand for.

`small` and `large` are the sides of an `Inequality`. A point of its cube (0, 1]^size stands for a problem of
one coordinate, whose n, μ, λ and γ are monomials in the cube's coordinates t (docs/boxes.md). Points are
drawn at random, and the best is improved by random steps that shrink. The largest ratio guides the choice of
a constant. Where it is above the constant that was claimed, `candidates` rounds the points to problems that a
person could type, for `check` to evaluate.

A sector is the set of problems that one cube describes (checker/sectors.py). It may lack a face, where some t
are 1, because a tie such as nμ = 1 belongs to its neighbour. A guard is a term that is at most 1 at the
points that count. A free variable, usually w*² or σ², is one that is not a monomial in t. Nothing here is
trusted: the checker verifies each proof, and `check` each counterexample.
"""

import math
import re
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from boundcalc import limits
from boundcalc.commands.prove.checker.inequalities import Inequality
from boundcalc.commands.prove.checker.terms import ZERO, Term, Terms, part
from boundcalc.commands.prove.search.boxes import Boxes
from boundcalc.numerics.doubles import Doubles
from boundcalc.statements.statement import Statement

_SAMPLES, _NEIGHBOURS, _ROUNDS = 400, 60, 14
_OFF_A_TIE = 1e-4  # the distance in −log₂ t that points keep from a face that the sector lacks


class Sampled(NamedTuple):
    """Points as rows of −log₂ t, with the logarithm of a ratio that is reached at each."""

    inequality: Inequality
    points: Doubles
    logs: Doubles

    @property
    def top(self) -> float:
        return float(self.logs.max())


def exponents(term: Term, size: int) -> Doubles:
    """The exponent of each of the cube's `size` coordinates t in the term."""
    found = np.zeros(size)
    for factor, exponent in part(term, "t").powers:
        found[int(factor.numbers[0])] = exponent
    return found


def measured(inequality: Inequality, points: Doubles) -> Sampled:
    """The log ratio at the points, once moved off the faces that the sector lacks and to a whole n."""
    points, size = points.copy(), inequality.sector.size
    for monomial in inequality.sector.below:
        involved = exponents(monomial, size) > 0
        points[np.ix_(points[:, involved].max(1) < _OFF_A_TIE, involved)] = _OFF_A_TIE
    weights = -exponents(inequality.n, size)
    log_n = points @ weights
    whole = np.round(2 ** np.clip(log_n, 1, math.log2(limits.SAMPLES) - 1e-9))
    points[:, weights > 0] *= (np.log2(whole) / log_n)[:, None]
    boxes = Boxes(inequality.n, points, points)
    small, large = _signed_log(boxes, inequality.small, -1), _signed_log(boxes, inequality.large, 1)
    logs = np.where(small > -np.inf, small - large, -np.inf)
    for guard in inequality.guards:
        logs[boxes.least(guard) > 0] = -np.inf
    return Sampled(inequality, points, np.nan_to_num(logs, nan=-np.inf, posinf=np.inf, neginf=-np.inf))


def _signed_log(boxes: Boxes, terms: Terms, end: int) -> Doubles:
    """The logarithm of the lower (−1) or upper (1) end of a sum; −∞ unless that is positive."""
    parts = {True: np.full(boxes.count, -np.inf), False: np.full(boxes.count, -np.inf)}
    for term in terms:
        positive = term.coefficient > 0
        bound = boxes.most(term) if positive == (end > 0) else boxes.least(term)
        parts[positive] = np.logaddexp(parts[positive], bound)
    plus, minus = parts.values()
    return np.where(plus > minus, plus + np.log1p(-np.exp(minus - plus)), -np.inf)


def scattered(inequality: Inequality, random: np.random.Generator) -> Sampled:
    """The ratio at random points. Each −log₂ t is 0, or is drawn on one of four scales."""
    shape = _SAMPLES, inequality.sector.size
    return measured(inequality, random.exponential(size=shape) * random.choice([0, 0.7, 2, 6, 30], shape))


def climbed(start: Sampled, random: np.random.Generator) -> Sampled:
    """The points so far, and better ones near the best."""
    found = start
    for step in range(_ROUNDS):
        best = found.points[found.logs.argmax()]
        moves = random.normal(size=(_NEIGHBOURS, len(best))) * (random.random((_NEIGHBOURS, len(best))) < 0.6)
        near = measured(start.inequality, np.clip(best + moves * (1 + best) * 0.75**step, 0, 300))
        found = Sampled(
            start.inequality, np.vstack([found.points, near.points]), np.append(found.logs, near.logs)
        )
    return found


Options: TypeAlias = dict[str, Any]
"""Arguments for Problem."""

_SECTORS = 6
_WILD = 1000
"""The cost of a ratio far beyond what is needed: one side is often 0 there, which shows less."""
_DIGITS = (1, 3, 6, 10)


def candidates(statement: Statement, surveyed: Sequence[Sampled], beyond: float) -> Iterator[Options]:
    """Problems near the points whose log ratio is `beyond`, the tamest first.

    A point is tamer if its ∑ −log₂ t is smaller, as its numbers are then nearer to 1. Each sector offers two
    points that pass `beyond` clearly: its tamest, and its tamest away from the faces. The tamest few sectors
    are tried, and then the wildest few. Each point is rounded to more and more digits.
    """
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
        sizes = [1e-12, 1e-100]
        if exponent > 0 and factor not in inequality.sector.choices:  # the sector lets it be 0
            sizes.insert(0, 0.0)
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
        if whole:
            entries[name] = "1"
        else:
            entries[name] = "0" if mean == "0" else f"{mean}/n"
        means[name] = Fraction(n if whole else mean)
    largest = max(means["mu"], means["lambda"])
    sign = "-" if choices.get("negative") else ""
    entries["w"] = sign + _decimal(math.sqrt(values["w"]), digits)
    skipped = round(values["i"]) - 1
    before = f"0 x {skipped}, " if skipped > 0 else ""
    for copies in dict.fromkeys([1, n // largest if largest and not statement.pointwise else 1]):
        repeat = f" x {copies}" if copies > 1 else ""
        mu, lam, w = (before + entries[name] + repeat for name in ("mu", "lambda", "w"))
        options: Options = {"spectrum": mu, "spectrum2": lam, "n": n, "w": w}
        options["sigma2"] = _decimal(values["sigma2"], digits)
        if statement.sigma == "topk":
            options["k"] = copies if choices.get("kept", True) else 0
        elif statement.sigma in ("none", "head"):
            options["reg"] = statement.sigma
        elif statement.sigma == "l2" or any(
            n.startswith(("grcl", "gamma", "keep", "fresh")) for n in statement.names
        ):
            options["gamma"] = entries["gamma"]
        for learner in statement.learners:
            if learner.option:
                is_frozen = learner.name == "projection" and choices.get("projected")
                options[learner.option] = copies if is_frozen else 0
        yield options
