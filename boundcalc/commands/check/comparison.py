"""A check of our own numbers: the engine against a literal reference, on problems small enough for it.

The *engine* is the fast code that gives every exact one-hot risk, here as a `Model`. The *reference*, a
`Literal`, adds up the binomial probabilities of each coordinate one by one in mpmath, and shares no code with
it. It takes only the problem's exact numbers, and this module chooses its Σ = diag(γ) anew from the rule. A
γ of None freezes a coordinate. A learner's `fit` says which samples it uses and what its penalty is, and its
*knobs* are its ridge, the strength and decay of Σ, and the share of weight averaging.
"""

import heapq
import math
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import cmp_to_key
from typing import Any

from boundcalc.errors import AccuracyError
from boundcalc.io.output.numbers import exact_mpf
from boundcalc.model.instance import Instance
from boundcalc.model.learners import GRCL, Learner, learners_of
from boundcalc.model.resolution import Knobs
from boundcalc.model.sigma import (
    BestDiagonal,
    DiagonalSigma,
    EmpiricalSigma,
    NoSigma,
    ScalarSigma,
    SpectralHead,
    TopK,
)
from boundcalc.numerics.reals import Ball, Real, ball, compare, precision
from boundcalc.numerics.sums import working_bits
from boundcalc.onehot.formulas import Formula
from boundcalc.onehot.model import Model
from boundcalc.onehot.reference import Literal, LiteralRisk, LiteralTask
from boundcalc.onehot.terms import exact_risk
from boundcalc.results.verdicts import Verdict

_DOUBLE_TOLERANCE = 1e-11  # the relative difference from the reference that is allowed in doubles
_MOST_DIGITS = 25  # more are not compared, as the reference gets slower with each
_SPARE_DIGITS = 6  # the reference leaves out probabilities only so far below the last digit

# A rough count of the reference's work, in products of two numbers.
_LARGEST_D = 1000
_MOST_PRODUCTS = 700_000  # a few seconds of work
_FEWEST_TERMS = 20  # of the P(N = k) that it lists for a count
_TERMS_PER_DEVIATION = 24  # the further ones, for each √(np)
_PRODUCTS_PER_TERM = 30
_EMPIRICAL_COST = 5  # how many times as much an empirical Σ takes

_FRACTION_COORDINATES, _FRACTION_SAMPLES = 20, 200  # beyond so many in all, fractions take over a second


@dataclass(frozen=True)
class ReferenceComparison:
    """The engine's values against the literal implementation in onehot/reference.py."""

    difference: float
    """The largest relative difference."""
    verdict: Verdict
    compared: tuple[str, ...]
    """The learners that were compared, under the problem's own Σ."""
    skipped: tuple[str, ...]
    """The problem's learners that the reference cannot compute."""

    def sentence(self) -> str:
        agreement = "agrees with" if self.verdict == "holds" else "DIFFERS from"
        text = (
            f"The engine {agreement} the literal reference on {', '.join(self.compared)} "
            f"(largest relative difference {self.difference:.1e})."
        )
        if self.skipped:
            text += f" The reference cannot compute {', '.join(self.skipped)} on this problem."
        return text


def compare_with_reference(model: Model, effort: float = 1) -> ReferenceComparison | None:
    """Compare each bias and variance with onehot/reference.py. None if over a few seconds times `effort`."""
    instance = model.instance
    if not _is_small(instance, effort):
        return None
    reference = _Reference(instance)
    risks = {learner: reference.risk(learner) for learner in learners_of(instance)}
    expected: list[tuple[Formula, Any]] = []
    for learner, risk in risks.items():
        if risk is None:
            continue
        if learner is GRCL and isinstance(instance.reg, BestDiagonal):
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


def risks_as_fractions(instance: Instance, wanted: Collection[str]) -> dict[str, Fraction]:
    """Those `wanted` names, such as joint.bias, that are fractions which the reference finds quickly."""
    found: dict[str, Fraction] = {}
    if instance.d > _FRACTION_COORDINATES or sum(instance.samples) > _FRACTION_SAMPLES:
        return found
    for learner in learners_of(instance):
        bias, variance = f"{learner.name}.bias", f"{learner.name}.variance"
        with suppress(AccuracyError):
            if (bias in wanted or variance in wanted) and (risk := _Fractions(instance).risk(learner)):
                found |= {bias: risk.bias, variance: risk.variance}
    return {name: Fraction(x) for name, x in found.items() if isinstance(x, Fraction | int)}


def _is_small(instance: Instance, effort: float) -> bool:
    if instance.d > _LARGEST_D:
        return False
    n, products = max(instance.samples), 0.0
    for chances in zip(*(task.spectrum.doubles(int(instance.d)) for task in instance.tasks), strict=True):
        terms = [min(n, _FEWEST_TERMS + _TERMS_PER_DEVIATION * math.sqrt(n * p)) if p else 1 for p in chances]
        pooling = sum(sum(terms[:task]) * terms[task] for task in range(1, len(terms)))  # of joint learning
        products += _PRODUCTS_PER_TERM * sum(terms) + pooling
    if isinstance(instance.reg, EmpiricalSigma):
        products *= _EMPIRICAL_COST
    return products <= _MOST_PRODUCTS * effort


class _Reference:
    """An instance as a `Literal` in mpmath numbers, with each rule for Σ as docs/problems.md states it."""

    def __init__(self, instance: Instance) -> None:
        from mpmath import mp

        self.instance, self.context = instance, mp.clone()
        self.context.prec = working_bits(_MOST_DIGITS)
        self.indices = range(1, int(instance.d) + 1)
        self.spectra = [[task.spectrum.exact(i) for i in self.indices] for task in instance.tasks]
        one_round = instance.tasks[: len(instance.tasks) // instance.rounds]  # --cycle repeats these
        tasks = tuple(
            LiteralTask(
                list(map(self._chance, spectrum)),
                task.samples,
                [self._number(task.w.exact(i)) for i in self.indices],
                self._number(task.sigma2),
            )
            for task, spectrum in zip(one_round, self.spectra, strict=False)
        )
        self.literal = Literal(tasks, self._cutoff(), instance.rounds)
        self._rounding = self.literal.floor() * self.literal.cutoff
        """Where tasks differ, a bias of exactly 0 comes out as up to this."""

    def risk(self, learner: Learner) -> LiteralRisk | None:
        """The learner's risk, or None if the reference has no way to it.

        A knob that is not passed on, such as replay's ridge, has no exact risk and was refused before.
        """
        fit, knobs = learner.fit, self.instance.knobs_of(learner.name)
        size = self.instance.memories.get(learner.name, 0)  # replay's M, or projection's rank
        ridge = self._number(knobs.ridge or Fraction(0))
        if fit.samples != "own":
            return self.literal.joint(ridge) if fit.samples == "all" else self.literal.replay(size)
        if fit.penalty == "sigma":
            return self._regularised(knobs, ridge)
        frozen = [_largest(row, size) if fit.penalty == "frozen" else () for row in self._earlier(None)]
        gammas = [[None if i in row else 0 for i in self.indices] for row in frozen]
        return self.literal.grcl(gammas, ridge, self._number(knobs.average) if fit.averaged else 1)

    def difference(self, found: Ball, expected: Any) -> float:
        """The relative difference between a value of the engine and one of the reference."""
        ours = self._middle(found)
        return float(abs(ours - expected) / max(ours, expected, self._rounding)) if ours != expected else 0.0

    def _regularised(self, knobs: Knobs, ridge: Any) -> LiteralRisk | None:
        """GRCL's risk. `sigmas` has the diagonal of Σ for each task after the first."""
        instance, reg, earlier = self.instance, self.instance.reg, self._earlier(knobs.decay)
        match reg:
            case NoSigma() | ScalarSigma():  # for l2:best, this is the γ that the result reports
                sigmas = [[reg.gamma for _ in self.indices] for _ in earlier]
            case DiagonalSigma():
                sigmas = [[reg.diagonal.exact(i) for i in self.indices] for _ in earlier]
            case TopK():
                sigmas = [_only(row, _largest(row, reg.size)) for row in earlier]
            case SpectralHead():
                sigmas = [_only(row, _reaching(row, Fraction(1, instance.n))) for row in earlier]
            case BestDiagonal() if not instance.signals_differ:
                return self.literal.grcl(self.literal.best_gammas(reg.size))
            case EmpiricalSigma() if len(instance.tasks) == 2 and not (instance.signals_differ or ridge):
                return self.literal.empirical(reg.size)
            case EmpiricalSigma() if reg.size == 1:  # a penalty of all the earlier counts pools the samples
                return self.literal.joint(ridge)
            case _:
                return None
        strength = 1 if knobs.strength is None else self._number(knobs.strength)
        return self.literal.grcl([[strength * self._number(x) for x in row] for row in sigmas], ridge)

    def _earlier(self, decay: Real | None) -> list[list[Real]]:
        """For each task after the first, the sum of the spectra before it, which decays with each task."""
        sums = self.spectra[:1]
        for spectrum in self.spectra[1:-1]:
            older = sums[-1] if decay is None else [decay * entry for entry in sums[-1]]
            sums.append([old + new for old, new in zip(older, spectrum, strict=True)])
        return sums

    def _cutoff(self) -> Any:
        return self.context.mpf(10) ** -(_MOST_DIGITS + _SPARE_DIGITS)

    def _middle(self, value: Ball) -> Any:
        return self.context.make_mpf(exact_mpf(value.mid())._mpf_)

    def _number(self, value: Real) -> Any:
        with precision(self.context.prec):
            return self._middle(ball(value))

    def _chance(self, value: Real) -> Any:
        """As `_number`, but through 1 − p where p is near 1, so that the small difference survives."""
        rounded = self._number(value)
        return self.context.fsub(1, self._number(1 - value), exact=True) if rounded > 0.5 else rounded


class _Fractions(_Reference):
    """The reference with no rounding, and with no probability left out."""

    def _cutoff(self) -> int:
        return 0

    def _number(self, value: Real) -> Fraction:
        if not isinstance(value, Fraction | int):
            raise AccuracyError("the problem has an irrational number")
        return Fraction(value)

    _chance = _number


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


def _only(entries: Sequence[Real], kept: set[int]) -> list[Real]:
    return [entry if i in kept else Fraction(0) for i, entry in enumerate(entries, 1)]
