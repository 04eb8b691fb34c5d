"""The engine against the literal reference, on problems that are small enough for it.

The reference takes only the problem's exact numbers. It chooses the coordinates of Σ, and their γ, by itself.
"""

import heapq
import math
from collections.abc import Sequence
from fractions import Fraction
from functools import cmp_to_key
from typing import Any

from boundcalc.numerics.reals import Ball, Real, ball, compare, precision
from boundcalc.numerics.sums import working_bits
from boundcalc.output.numbers import exact_mpf
from boundcalc.problem.instance import Instance
from boundcalc.results.check import ReferenceComparison
from boundcalc.theory.exact import Formula
from boundcalc.theory.learners import GRCL, Learner, learners_of
from boundcalc.theory.model import Model
from boundcalc.theory.reference import Literal, LiteralRisk
from boundcalc.theory.terms import exact_risk

_LARGEST_D = 1000
_MOST_PRODUCTS = 700_000  # a few seconds of work
_MOST_DIGITS = 25
_DOUBLE_TOLERANCE = 1e-11  # the relative difference from the reference that is allowed in doubles


def compare_with_reference(model: Model, effort: float = 1) -> ReferenceComparison | None:
    """Compare each bias and variance with theory/reference.py. None if over a few seconds times `effort`."""
    instance = model.instance
    if not _is_small(instance, effort):
        return None
    reference = _Reference(instance)
    risks = {learner: reference.risk(learner) for learner in learners_of(instance)}
    expected: list[tuple[Formula, Any]] = []
    for learner, risk in risks.items():
        if risk is None:
            continue
        if learner is GRCL and instance.reg.kind == "best":
            # Where gains tie, two best Σ have the same risk but split it differently.
            expected.append((exact_risk(learner).risk, risk.bias + risk.variance))
        else:
            expected += [(exact_risk(learner).bias, risk.bias), (exact_risk(learner).variance, risk.variance)]
    digits = instance.parsed.digits and min(instance.parsed.digits, _MOST_DIGITS)
    found = model.evaluate([formula for formula, _ in expected], digits).values
    difference = max(reference.difference(x, value) for x, (_, value) in zip(found, expected, strict=True))
    tolerance = _DOUBLE_TOLERANCE if digits is None else 10.0**-digits
    return ReferenceComparison(
        difference,
        "holds" if difference <= tolerance else "fails",
        compared=tuple(learner.name for learner, risk in risks.items() if risk is not None),
        skipped=tuple(learner.name for learner, risk in risks.items() if risk is None),
    )


def _is_small(instance: Instance, effort: float) -> bool:
    if instance.d > _LARGEST_D:
        return False
    n, products = max(instance.samples), 0.0
    for chances in zip(*(task.spectrum.doubles(int(instance.d)) for task in instance.tasks), strict=True):
        terms = [min(n, 20 + 24 * math.sqrt(n * p)) if p else 1 for p in chances]
        products += 30 * sum(terms) + sum(sum(terms[:task]) * terms[task] for task in range(1, len(terms)))
    return products * (5 if instance.reg.kind == "empirical" else 1) <= _MOST_PRODUCTS * effort


class _Reference:
    """An instance as a `Literal` in mpmath numbers, with each rule for Σ as docs/problems.md states it."""

    def __init__(self, instance: Instance) -> None:
        from mpmath import mp

        self.instance, self.context = instance, mp.clone()
        self.context.prec = working_bits(_MOST_DIGITS)
        self.indices = range(1, int(instance.d) + 1)
        spectra = [[task.spectrum.exact(i) for i in self.indices] for task in instance.tasks]
        self.earlier = spectra[:1]
        """For each task after the first, the sum of the spectra before it."""
        for spectrum in spectra[1:-1]:
            self.earlier.append([old + new for old, new in zip(self.earlier[-1], spectrum, strict=True)])
        first, later = instance.tasks[:2]
        self.literal = Literal(
            spectra=[list(map(self._chance, spectrum)) for spectrum in spectra],
            w=[self._number(first.w.exact(i)) for i in self.indices],
            samples=instance.samples,
            sigma2=self._number(first.sigma2),
            cutoff=self.context.mpf(10) ** -(_MOST_DIGITS + 6),
            w2=[self._number(later.w.exact(i)) for i in self.indices],
            noise2=self._number(later.sigma2),
        )
        self._rounding = self.literal.floor() * self.literal.cutoff
        """Where tasks differ, a bias of exactly 0 comes out as up to this."""

    def risk(self, learner: Learner) -> LiteralRisk | None:
        """The learner's risk, or None if the reference has no way to it."""
        match learner.name:
            case "joint":
                return self.literal.joint()
            case "ocl":
                return self._under_diagonal([Fraction(0)] * len(self.indices))
            case "grcl":
                return self._regularised()
            case "projection":
                frozen = [_largest(row, self.instance.memories["projection"]) for row in self.earlier]
                return self.literal.grcl([[None if i in row else 0 for i in self.indices] for row in frozen])
            case "replay":
                return self.literal.replay(self.instance.memories["replay"])
        return None

    def difference(self, found: Ball, expected: Any) -> float:
        """The relative difference between a value of the engine and one of the reference."""
        ours = self._middle(found)
        return float(abs(ours - expected) / max(ours, expected, self._rounding)) if ours != expected else 0.0

    def _regularised(self) -> LiteralRisk | None:
        instance, reg = self.instance, self.instance.reg
        match reg.kind:
            case "none" | "l2":  # for l2:best, this is the γ that the result reports
                return self._under_diagonal([reg.gamma] * len(self.indices))
            case "diag" | "matrix":
                return self._under_diagonal([reg.diagonal.exact(i) for i in self.indices])
            case "topk" | "population":
                return self._under_earlier([_largest(row, reg.size) for row in self.earlier])
            case "head":
                return self._under_earlier([_reaching(row, Fraction(1, instance.n)) for row in self.earlier])
            case "best" if not instance.signals_differ:
                return self.literal.grcl(self.literal.best_gammas(reg.size))
            case "empirical" if len(instance.tasks) == 2 and not instance.signals_differ:
                return self.literal.empirical(reg.size)
            case "empirical" if reg.size == 1:  # a penalty of all the earlier counts pools the samples
                return self.literal.joint()
        return None

    def _under_diagonal(self, gammas: Sequence[Real]) -> LiteralRisk:
        return self.literal.grcl([list(map(self._number, gammas))] * len(self.earlier))

    def _under_earlier(self, kept: Sequence[set[int]]) -> LiteralRisk:
        """The risk if each later task's Σ is the sum of the earlier spectra, on its `kept` indices."""
        gammas = [
            [self._number(entry) if i in chosen else 0 for i, entry in enumerate(row, 1)]
            for row, chosen in zip(self.earlier, kept, strict=True)
        ]
        return self.literal.grcl(gammas)

    def _middle(self, value: Ball) -> Any:
        return self.context.make_mpf(exact_mpf(value.mid())._mpf_)

    def _number(self, value: Real) -> Any:
        with precision(self.context.prec):
            return self._middle(ball(value))

    def _chance(self, value: Real) -> Any:
        """As `_number`, but through 1 − p where p is near 1, so that the small difference survives."""
        rounded = self._number(value)
        return self.context.fsub(1, self._number(1 - value), exact=True) if rounded > 0.5 else rounded


def _largest(entries: Sequence[Real], count: int) -> set[int]:
    """The indices of the `count` largest positive entries. Of equal entries, the earlier counts as larger."""
    positive = [i for i, entry in enumerate(entries, 1) if compare(entry, 0) > 0]
    if count >= len(positive):
        return set(positive)

    def order(i: int, j: int) -> int:
        return compare(entries[j - 1], entries[i - 1]) or i - j

    return set(heapq.nsmallest(count, positive, key=cmp_to_key(order)))


def _reaching(entries: Sequence[Real], level: Fraction) -> set[int]:
    return {i for i, entry in enumerate(entries, 1) if compare(entry, level) >= 0}
