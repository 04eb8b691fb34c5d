"""Theorems 18 and 19, held against simulation, or against the approximation where d is infinite.

In the Gaussian design, Theorem 18 bounds OCL's bias and variance on task 1 from below, and Theorem 19 from
above. No formula gives those exactly. Either source of `Evidence` gives only a range for each: a confidence
interval of the simulated mean, or the random-matrix approximation with its tolerance. A theorem holds if the
whole range is within the allowed ratio to its bound, and fails if all of it is beyond. Else it is undecided.

The paper names no constants, so ours were measured. They can fail a theorem only on problems like those
measured. b₁ and b₂ are the paper's constants that define its head sets. A *ball* is a number with a radius.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from typing import Literal, NamedTuple

from flint import arb

from boundcalc.commands.check.ratio_limits import Allowed, Outcome, limited
from boundcalc.errors import mention
from boundcalc.gaussian.geometry import NoFormula
from boundcalc.gaussian.model import GaussianModel
from boundcalc.gaussian.risks import tolerance_on_task_1
from boundcalc.io.output.numbers import number, ratio
from boundcalc.model.resolution import Knobs
from boundcalc.model.sigma import NoSigma
from boundcalc.numerics.reals import DOUBLE_BITS, Ball, compare, precision
from boundcalc.paper.gaussian import G, H
from boundcalc.results.verdicts import Progress, Verdict
from boundcalc.statements.statement import Statement

RUNS = 40
"""The default number of runs. More take longer, and leave fewer theorems undecided."""

CONSTANTS = {
    "bias": Allowed(Fraction(1, 300), Fraction(100)),
    "variance": Allowed(Fraction(1, 100), Fraction(30)),
}
"""The ratios allowed for ≳ and ≲.
They cover what benchmarks/gaussian_constants.py finds where `in_measured_range`."""

_LEAST_SAMPLES = 20  # the constants cover what was measured from this n on
_CONFIDENCE = 0.999  # one-sided, of the range around a simulated mean
_ROUNDING = 1e-24  # the rounding error of a simulated bias, relative to the risk of w = 0


class Measure(NamedTuple):
    """A part of OCL's risk on task 1, and the range that the truth is taken to lie in."""

    value: Ball
    low: Ball
    high: Ball
    stderr: float | None = None


class Evidence(NamedTuple):
    """What is known of OCL's risk on task 1."""

    kind: Literal["simulation", "approximation"]
    measures: dict[str, Measure]
    """The measures of "bias" and "variance"; empty if there is nothing to compare with."""
    source: str
    """A sentence on where they come from."""
    way_out: str
    """What would settle an undecided statement."""


def check_theorems(
    model: GaussianModel,
    theorems: Mapping[str, Statement],
    constants: Allowed | None,
    *,
    runs: int,
    seed: int,
    progress: Progress | None,
) -> tuple[dict[str, Outcome], Evidence | None]:
    """The outcomes by id, and what they rest on, which is None if the theorems do not apply."""
    if unmet := model.unmet():
        return dict.fromkeys(theorems, Outcome(verdict="not-applicable", note=f"it {unmet}")), None
    bounds = model.evaluate([theorem.bound for theorem in theorems.values()], None, heads=True).values
    is_finite = model.instance.d < math.inf
    evidence = _simulated(model, runs, seed, progress) if is_finite else _approximated(model)
    binding = constants is not None or in_measured_range(model)
    outcomes = {
        name: _judged(theorem, bound, evidence, constants, binding=binding)
        for (name, theorem), bound in zip(theorems.items(), bounds, strict=True)
    }
    return outcomes, evidence


def in_measured_range(model: GaussianModel) -> bool:
    """Whether n is not tiny, 1 ≤ b₂ ≤ 2, and the tail levels s and t are within a factor 2 of the ridges z.

    The levels s and t are those in the theorems: each task's tail of eigenvalues, summed and divided by n.
    A minimum-norm fit acts on average like a ridge z, where ∑ λ/(λ + z) = n. b₁ = 1/2 and b₂ = 2 keep the two
    that close. At b₂ = 1 the tail may have barely n entries; then z is far below s, and no constant holds.
    """
    if model.instance.n < _LEAST_SAMPLES or compare(model.b2, 1) < 0 or compare(model.b2, 2) > 0:
        return False
    ridges = [model.ridge(task) for task in (0, 1)]
    levels = model.evaluate([G.level.formula, H.level.formula], None, heads=True).values
    return all(
        ridge is not None and not (2 * ridge.z < level or ridge.z > 2 * level)
        for ridge, level in zip(ridges, levels, strict=True)
    )


def _simulated(model: GaussianModel, runs: int, seed: int, progress: Progress | None) -> Evidence:
    """The means of the runs, each with the margin of Student's t."""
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
    return Evidence(
        "simulation",
        {
            "bias": measure(ocl.task1_bias, ocl.task1_bias_stderr, _ROUNDING * untrained),
            "variance": variance,
        },
        f"OCL's bias and variance on task 1 are means of {runs} simulated runs, with seed {seed}.",
        way_out,
    )


def _approximated(model: GaussianModel) -> Evidence:
    """The approximation. Its error shrinks with the slack D, the samples that a fit has to spare."""
    learning, way_out = model.in_turn(), "give --d to simulate"
    if isinstance(learning, NoFormula):
        source = f"d is infinite, and OCL has no formula: {learning.reason}."
        return Evidence("approximation", {}, source, way_out)
    slack = learning.slack or math.inf
    values, error = model.compute(lambda s: learning.risks(s, [0]), None).values, tolerance_on_task_1(slack)
    with precision(DOUBLE_BITS):
        bias, variance = (Measure(x, x / (1 + error), x / (1 - error)) for x in values)
    source = (
        f"Nothing is simulated without a finite {mention('--d')}. OCL's risk on task 1 is a random-matrix "
        f"approximation, not an exact value: at this slack (D = {slack:.3g}) its bias and its variance are "
        f"taken to be within {error:.0%}."
    )
    measures = {"bias": bias, "variance": variance}
    return Evidence("approximation", measures, source, f"the approximation cannot tell; {way_out}")


def _judged(
    theorem: Statement, bound: Ball, evidence: Evidence, constants: Allowed | None, *, binding: bool
) -> Outcome:
    """The outcome of one theorem. Unless the constants are `binding`, a ratio beyond them is undecided."""
    assert theorem.gaussian is not None
    limit = limited(theorem.relation, constants or CONSTANTS[theorem.gaussian.part])
    allowed, measure = limit.rounded(), evidence.measures.get(theorem.gaussian.part)
    if measure is None:
        return Outcome(bound=number(bound), verdict="undecided", note=evidence.way_out, allowed=allowed)
    with precision(DOUBLE_BITS):
        ends = [limit.is_broken(end, bound) for end in (measure.low, measure.high)]
    doubtful, broken = any(ends), all(ends)  # the limit has one side, so all between two broken ends is too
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
