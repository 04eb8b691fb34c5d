"""The risks of the three methods, as `risk` and `sweep` report them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

from boundcalc.numerics.reals import Ball, precision
from boundcalc.numerics.sums import Accuracy, working_bits
from boundcalc.output.numbers import Interval, Number, interval, number, ratio
from boundcalc.theory.exact import METHODS, Formula, Parts
from boundcalc.theory.model import Model
from boundcalc.theory.statements.statement import EQUAL_SAMPLES, FIXED_SIGMA, TWO_TASKS
from boundcalc.theory.statements.theorems import BOUNDS

NAMES = {"joint": "joint", "ocl": "OCL", "grcl": "GRCL"}
BOUND_NAMES = {"joint": "Proposition 1", "ocl": "Theorem 2", "grcl": "Theorem 2"}
PARTS = ("bias", "variance", "risk")
USE_SIMULATE = "use `boundcalc simulate --design gaussian`"
"""Ends a note on a missing formula. A run that does simulate leaves such notes out."""

Key: TypeAlias = tuple[str, str]
"""A method, and "exact" or "bound"."""


@dataclass(frozen=True)
class Enclosure:
    bias: Interval
    variance: Interval
    risk: Interval


@dataclass(frozen=True)
class Risk:
    bias: Number
    variance: Number
    risk: Number
    enclosure: Enclosure | None = None
    """Only of a certified result."""


@dataclass(frozen=True, kw_only=True)
class Method:
    memory: int | Number | None = None
    """Nonzero γ, or their expected number. None where that is everything, or infinite."""
    exact: Risk | None = None
    bound: Risk | None = None
    ratio: Number | None = None
    """The exact risk over the bound."""
    approximation: Risk | None = None
    """Only in the Gaussian design."""


@dataclass(frozen=True)
class Methods:
    joint: Method
    ocl: Method
    grcl: Method


def applicable_parts(model: Model) -> dict[Key, Parts]:
    """The exact risks, and those of the paper's formulas that are about such a problem."""
    parts = {(method, "exact"): exact for method, exact in METHODS.items()}
    if TWO_TASKS.holds(model) and EQUAL_SAMPLES.holds(model):
        parts |= {
            (m, "bound"): bound for m, bound in BOUNDS.items() if m != "grcl" or FIXED_SIGMA.holds(model)
        }
    return parts


def part_formulas(parts: Mapping[Key, Parts]) -> list[Formula]:
    return [formula for part in parts.values() for formula in (part.bias, part.variance)]


def risk_from(bias: Ball, variance: Ball, accuracy: Accuracy, digits: int | None) -> Risk:
    with precision(working_bits(digits)):
        parts = (bias, variance, bias + variance)
    certified = accuracy == "certified" and digits is not None
    enclosure = Enclosure(*(interval(part, digits or 0) for part in parts)) if certified else None
    return Risk(number(bias, digits), number(variance, digits), number(parts[2], digits), enclosure)


def methods_from(
    values: Mapping[Key, tuple[Ball, Ball]],
    memory: int | Number | None,
    accuracy: Accuracy,
    digits: int | None,
) -> Methods:
    """From each key's bias and variance."""
    with precision(working_bits(digits)):
        totals = {key: bias + variance for key, (bias, variance) in values.items()}

    def risk(key: Key) -> Risk | None:
        return risk_from(*values[key], accuracy, digits) if key in values else None

    def method(name: str, size: int | Number | None) -> Method:
        exact, bound = (name, "exact"), (name, "bound")
        quotient = ratio(totals[exact], totals[bound], digits) if bound in totals else None
        return Method(memory=size, exact=risk(exact), bound=risk(bound), ratio=quotient)

    return Methods(method("joint", None), method("ocl", 0), method("grcl", memory))
