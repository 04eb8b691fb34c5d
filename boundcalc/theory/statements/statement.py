"""What a statement of the paper is made of: two sides, a relation, and hypotheses."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal, NamedTuple

from boundcalc.numerics.reals import Real, compare, power
from boundcalc.theory.coordinate import Coordinate
from boundcalc.theory.exact import Formula, Term
from boundcalc.theory.model import Model


class Hypothesis(NamedTuple):
    text: str
    holds: Callable[[Model], bool]


TWO_SAMPLES = Hypothesis("n ≥ 2", lambda m: m.instance.n >= 2)
EQUAL_SAMPLES = Hypothesis("every task has n samples", lambda m: m.instance.n2 == m.instance.n)
TWO_TASKS = Hypothesis("there are two tasks", lambda m: len(m.instance.tasks) == 2)
MANY_TASKS = Hypothesis("there are three tasks or more", lambda m: len(m.instance.tasks) > 2)
FIXED_SIGMA = Hypothesis("Σ does not depend on the sample", lambda m: m.instance.reg.kind != "empirical")
FINITE_SIGNAL = Hypothesis("‖w*‖² is finite", lambda m: m.instance.signal_is_finite())
POWER_LAW = Hypothesis(
    "task 1 is a power law with α > 1", lambda m: m.alpha is not None and compare(m.alpha, 1) > 0
)
SMALL_MEMORY = Hypothesis(
    "Σ keeps the top k, with 1 ≤ k ≤ n^(1/α)",
    lambda m: (
        m.instance.reg.kind == "topk"
        and m.instance.reg.size >= 1
        and m.alpha is not None
        and compare(power(Fraction(m.instance.reg.size), m.alpha), m.instance.n) <= 0
    ),
)
BASIC = (TWO_TASKS, EQUAL_SAMPLES, TWO_SAMPLES)

ASSUMPTION_3 = "the design is one-hot: each spectrum sums to at most 1 (Assumption 3)"
"""Holds for every statement. It can fail only under --no-normalize, and then gets a note."""


@dataclass(frozen=True, kw_only=True)
class Claim:
    id: str
    title: str
    summary: str
    """The statement in one line of text."""
    relation: Literal["=", "≍", "≲"]
    sigma: Literal["asked", "none", "l2", "head", "topk"] = "asked"
    """The Σ that the statement is about."""
    hypotheses: tuple[Hypothesis, ...] = BASIC
    erratum: str | None = None
    """Why the printed form is known not to hold."""

    def unmet(self, model: Model) -> Hypothesis | None:
        return next((hypothesis for hypothesis in self.hypotheses if not hypothesis.holds(model)), None)


@dataclass(frozen=True, kw_only=True)
class Theorem(Claim):
    """A relation between sums over the coordinates."""

    exact: Formula
    bound: Formula


class Case(NamedTuple):
    """Where `applies`, lowest ≤ exact/bound ≤ highest."""

    applies: Callable[[Coordinate], bool]
    exact: Term
    bound: Term
    lowest: Real
    highest: Real


@dataclass(frozen=True, kw_only=True)
class Lemma(Claim):
    """A relation at every coordinate, with printed constants."""

    cases: tuple[Case, ...]
    """One, or one for each task."""


Statement = Theorem | Lemma
