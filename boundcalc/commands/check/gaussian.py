"""Theorems 18 and 19, held against simulation, or against the approximation where d is infinite.

Either source gives only a range for OCL's bias and variance on task 1. A theorem holds if the whole range is
within the allowed ratio to its bound, fails if both ends are outside it, and is otherwise undecided. The
paper names no constants, so ours were measured. They can fail a theorem only on problems like those measured.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

from flint import arb

from boundcalc import limits
from boundcalc.commands.check.ratio_limits import Allowed, GaussianOptions, limited
from boundcalc.commands.check.result import CheckResult, Outcome
from boundcalc.errors import InputError, blaming, mention
from boundcalc.gaussian.geometry import NoFormula
from boundcalc.gaussian.model import B1, B2, GaussianModel
from boundcalc.gaussian.risks import on_task_1
from boundcalc.io.output.numbers import number, ratio
from boundcalc.language.values import value
from boundcalc.model.instance import Instance
from boundcalc.model.parsed import count_option
from boundcalc.model.parsed import number as read_number
from boundcalc.model.problem import NumberLike
from boundcalc.model.resolution import Knobs
from boundcalc.model.sigma import NoSigma
from boundcalc.numerics.reals import DOUBLE_BITS, Ball, Real, compare, precision
from boundcalc.paper.gaussian import G, H
from boundcalc.results.summary import summarize
from boundcalc.results.verdicts import Progress, Verdict
from boundcalc.statements.statement import Statement

RUNS = 40
CONSTANTS = {
    "bias": Allowed(Fraction(1, 300), Fraction(100)),
    "variance": Allowed(Fraction(1, 100), Fraction(30)),
}
"""The ratios allowed for ≳ and ≲.
They cover what benchmarks/gaussian_constants.py finds where `in_measured_range`."""

_LEAST_SAMPLES = 20
_CONFIDENCE = 0.999  # one-sided, of the range around a simulated mean
_ROUNDING = 1e-24  # the rounding error of a simulated bias, relative to the risk of w = 0


class Measure(NamedTuple):
    """A part of OCL's risk on task 1, and the range that the truth is taken to lie in."""

    value: Ball
    low: Ball
    high: Ball
    stderr: float | None = None


class TaskOneEvidence(NamedTuple):
    measures: dict[str, Measure]
    """The measures of "bias" and "variance"; empty if there is nothing to compare with."""
    source: str
    way_out: str
    """What would settle an undecided statement."""


def gaussian_check(
    instance: Instance,
    theorems: Mapping[str, Statement],
    constants: Allowed | None,
    sampling: GaussianOptions,
) -> CheckResult:
    runs = count_option("--runs", RUNS if sampling.runs is None else sampling.runs, 2, limits.RUNS)
    seed = count_option("--seed", sampling.seed or 0, 0, limits.SEED)
    b1, b2 = _head_constant("--b1", sampling.b1, B1), _head_constant("--b2", sampling.b2, B2)
    if instance.parsed.digits is not None:
        raise InputError(
            "a Gaussian check rests on simulation, which has few digits; "
            "drop it, or use `risk --digits` for the formulas",
            option="--digits",
        )
    model, notes = GaussianModel(instance, b1, b2), []
    if unmet := model.unmet():
        outcomes = dict.fromkeys(theorems, Outcome(verdict="not-applicable", note=f"it {unmet}"))
    else:
        bounds = model.evaluate([theorem.bound for theorem in theorems.values()], None, heads=True).values
        evidence = (
            _approximated(model)
            if instance.d == math.inf
            else _simulated(model, runs, seed, sampling.progress)
        )
        notes.append(evidence.source)
        binding = constants is not None or in_measured_range(model)
        outcomes = {
            name: _judged(theorem, bound, evidence, constants, binding)
            for (name, theorem), bound in zip(theorems.items(), bounds, strict=True)
        }
    heads = model.heads if model.is_paper_setting else []
    return CheckResult(
        problem=summarize(instance, [head.size if head else None for head in heads]),
        accuracy="double",
        statements=outcomes,
        compared_with=None if unmet else "approximation" if instance.d == math.inf else "simulation",
        warnings=(*instance.warnings, *notes),
    )


def _head_constant(option: str, given: NumberLike | None, default: Real) -> Real:
    with blaming(option):
        constant = default if given is None else value(read_number(option, given).value, {})
        if compare(constant, 0) <= 0:
            raise InputError("it must be positive")
    return constant


def in_measured_range(model: GaussianModel) -> bool:
    """Whether n is not tiny, 1 ≤ b₂ ≤ 2, and the tail levels s and t are within a factor 2 of the ridges z.

    b₁ = 1/2 and b₂ = 2 ensure the last. At b₂ = 1 the tail may have barely n entries; then z is far
    below s, and no constant holds. `HeadAndTail` defines s and t, and gaussian/updates.py defines z.
    """
    if model.instance.n < _LEAST_SAMPLES or compare(model.b2, 1) < 0 or compare(model.b2, 2) > 0:
        return False
    ridges = [model.ridge(task) for task in (0, 1)]
    levels = model.evaluate([G.level.formula, H.level.formula], None, heads=True).values
    return all(
        ridge is not None and not (2 * ridge.z < level or ridge.z > 2 * level)
        for ridge, level in zip(ridges, levels, strict=True)
    )


def _simulated(model: GaussianModel, runs: int, seed: int, progress: Progress | None) -> TaskOneEvidence:
    from scipy.special import stdtrit

    from boundcalc.simulation.runs import simulate_each

    plain = replace(model.instance, reg=NoSigma(), memories={}, knobs=Knobs())
    ocl = simulate_each([plain], runs=runs, seed=seed, progress=progress)[0]["ocl"]
    spread = float(stdtrit(runs - 1, _CONFIDENCE))
    untrained = float(model.evaluate([lambda s: s.sum(lambda c: c.weight * c.signal)], None).values[0])

    def measure(mean: float | None, stderr: float | None, rounding: float = 0.0) -> Measure:
        assert mean is not None and stderr is not None, "the Gaussian simulation integrates the noise out"
        margin = spread * stderr + (rounding if mean else 0.0)
        return Measure(arb(mean), arb(max(mean - margin, 0.0)), arb(mean + margin), stderr)

    variance = measure(ocl.task1_variance, ocl.task1_variance_stderr)
    way_out = "the simulation cannot tell; raise --runs"
    if model.has_infinite_variance(0) or model.has_infinite_variance(1):
        variance = variance._replace(high=arb.pos_inf())
        way_out = "so near n = d the simulated means need not settle; change --n"
    return TaskOneEvidence(
        {
            "bias": measure(ocl.task1_bias, ocl.task1_bias_stderr, _ROUNDING * untrained),
            "variance": variance,
        },
        f"OCL's bias and variance on task 1 are means of {runs} simulated runs, with seed {seed}.",
        way_out,
    )


def _approximated(model: GaussianModel) -> TaskOneEvidence:
    learning, way_out = model.in_turn(), "give --d to simulate"
    if isinstance(learning, NoFormula):
        return TaskOneEvidence({}, f"d is infinite, and OCL has no formula: {learning.reason}.", way_out)
    slack = learning.slack or math.inf
    values, error = model.compute(lambda s: learning.risks(s, [0]), None).values, on_task_1(slack)
    with precision(DOUBLE_BITS):
        bias, variance = (Measure(x, x / (1 + error), x / (1 - error)) for x in values)
    source = (
        f"Nothing is simulated without a finite {mention('--d')}. OCL's risk on task 1 is a random-matrix "
        f"approximation, not an exact value: at this slack (D = {slack:.3g}) its bias and its variance are "
        f"taken to be within {error:.0%}."
    )
    return TaskOneEvidence(
        {"bias": bias, "variance": variance}, source, f"the approximation cannot tell; {way_out}"
    )


def _judged(
    theorem: Statement, bound: Ball, evidence: TaskOneEvidence, constants: Allowed | None, binding: bool
) -> Outcome:
    """The outcome of one theorem. Unless the constants are `binding`, a ratio beyond them is undecided."""
    assert theorem.gaussian is not None
    limit = limited(theorem.relation, constants or CONSTANTS[theorem.gaussian.part])
    allowed, measure = limit.rounded(), evidence.measures.get(theorem.gaussian.part)
    if measure is None:
        return Outcome(bound=number(bound), verdict="undecided", note=evidence.way_out, allowed=allowed)
    with precision(DOUBLE_BITS):
        ends = [limit.is_broken(end, bound) for end in (measure.low, measure.high)]
    doubtful, broken = any(ends), all(ends)
    verdict: Verdict = "holds"
    note = None
    if doubtful and not binding:
        verdict = "undecided"
        note = (
            "the paper's constants depend on b₁, b₂ and a large n, and ours were not measured on such a "
            f"problem; try --b1 1/2 --b2 2 with n ≥ {_LEAST_SAMPLES}, or give --constants"
        )
    elif broken:
        verdict, note = "erratum" if theorem.erratum else "fails", theorem.erratum
    elif doubtful:
        verdict, note = "undecided", evidence.way_out
    return Outcome(
        exact=number(measure.value),
        bound=number(bound),
        ratio=ratio(measure.value, bound, None),
        verdict=verdict,
        note=note,
        allowed=allowed,
        stderr=measure.stderr,
    )
