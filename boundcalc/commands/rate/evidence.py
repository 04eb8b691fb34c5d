"""Readings: the exact engine's values of a quantity, at sample sizes up to the largest that it reaches.

A `Ladder` reads one problem at n = 10³, 10⁶ and so on. Its readings are the evidence for a derived rate, and
the data for a fitted one. The window is the last few of them.

Readings cannot show a term that hides under a far larger constant, a min or max that switches later, or a
coordinate that no sample has seen yet. The problem's own formulas do show them, so `unreached_formula` and
`extreme_entry` look at those before any fit. Each returns the reason why no fit can be trusted, or None.

These tests are rules of thumb. They catch the known ways in which readings mislead, but a problem that passes
them is not proved to have reached its limit.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import pairwise
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from flint import arb

from boundcalc import limits
from boundcalc.commands.rate.leading_terms import Leading, is_plain, plain_parts
from boundcalc.commands.rate.question import NoRateError, Question
from boundcalc.commands.rate.series import INDEX, LOG, N, Order, Series, Underivable, expand, sign
from boundcalc.errors import AccuracyError, BoundcalcError, InputError, quoted
from boundcalc.io.output.numbers import brief
from boundcalc.language.parser import parse
from boundcalc.language.tree import Expression, Node, names, substitute, walk, written
from boundcalc.language.values import value
from boundcalc.model.instance import resolve
from boundcalc.model.parsed import expressions, number, with_specs
from boundcalc.model.specs import Family, Formula, Spec
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.reals import Ball, ball, precision, to_float
from boundcalc.numerics.sums import digits_reached
from boundcalc.onehot.best import build_model
from boundcalc.onehot.coordinate import SIGNAL
from boundcalc.onehot.model import Model
from boundcalc.results.verdicts import Progress
from boundcalc.statements.evaluation import evaluate_sides

Reader: TypeAlias = Callable[[Model], Ball]

BITS = 256
"""Enough for the logarithm of an exponentially small value to keep its fraction."""
SIZES = tuple(10**power for power in range(3, round(math.log10(limits.SAMPLES)) + 1, 3))
WINDOW = 5
"""A trend is read from this many of the largest sizes."""
_FEWEST = 3
_LEAST_DIGITS, _FITTED_DIGITS = 7, 11
"""The digits asked of a reading that cancels, as evidence and for a fit. More would often cost seconds."""


class Reading(NamedTuple):
    n: int
    value: Ball

    @property
    def is_lost(self) -> bool:
        """Whether it cannot be told from 0, and is not known to be 0."""
        return bool(self.value.contains(0) and not self.value.is_zero())

    @property
    def log(self) -> float:
        """log(value); −∞ for 0, and nan if the value is negative or has cancelled to a few digits."""
        if self.value.is_zero():
            return -math.inf
        with precision(BITS):
            return (
                float(self.value.mid().log()) if digits_reached([self.value]) >= _LEAST_DIGITS else math.nan
            )


FitReadings: TypeAlias = tuple[list[Reading], list[Reading]]
"""The readings at the largest sizes, and those between the last two of them."""


def log_order(order: Order, n: int) -> float:
    """The logarithm of an order at this n, without its last factor, the power of logloglog n.

    Readings cannot tell that from a constant, as logloglog n only goes from 0.7 at 10³ to 1.4 at 10³⁰.
    """
    total, scale = 0.0, math.log(n)
    for power in order.exponents[:-1]:
        total, scale = total + to_float(power) * scale, math.log(scale)
    return total


def log_size(growth: Leading, n: int) -> float:
    """log order(n), leaving out the factor. For exp(−factor·order), the order is that of the exponent."""
    return log_order(growth.decay.order if growth.decay else growth.order, n)


@dataclass(frozen=True)
class Ladder:
    """One problem at each of SIZES that the engine can reach."""

    question: Question
    progress: Progress | None = None

    def _model(self, n: int) -> Model:
        return build_model(resolve(self.question.parsed.with_first_task(n=number("--n", n))))

    def read(self, model: Model, digits: int = _FITTED_DIGITS) -> Ball:
        """The quantity that is asked about, at as many digits as its cancellation needs."""
        quantity = self.question.quantity
        factors = quantity.args if isinstance(quantity, Node) and quantity.op == "*" else (quantity,)
        divisors = [factor.args[0] for factor in factors if isinstance(factor, Node) and factor.op == "inv"]
        found, *below = evaluate_sides(model, [quantity, *divisors], None, digits).values
        for divisor, size in zip(divisors, below, strict=True):
            if size.is_zero():
                raise NoRateError(
                    f"{quoted(written(divisor))} is 0, so there is no ratio; leave it out", option="--of"
                )
        if not found.is_finite():
            raise NoRateError(f"{quoted(self.question.title)} is infinite on this problem", option="--of")
        return found

    @cached_property
    def _climbed(self) -> tuple[list[Model], list[Reading], BoundcalcError | None]:
        """The last unbroken run of sizes, and the refusal that ended it early."""
        models: list[Model] = []
        readings: list[Reading] = []
        refusal = None
        for done, n in enumerate(SIZES):
            if self.progress:
                self.progress(done, len(SIZES) + 1)  # the last step is the derivation or the fit
            try:
                readings.append(Reading(n, self.read(model := self._model(n), _LEAST_DIGITS)))
                models.append(model)
                if len(readings) >= _FEWEST and all(reading.is_lost for reading in readings[-2:]):
                    raise AccuracyError("its terms cancel in all the digits that are tried")
            except BoundcalcError as error:
                refusal = refusal or error  # at a larger n, a limit on the sizes may hide the cause
                if len(readings) >= _FEWEST:
                    return models, readings, type(error)(f"at n = {brief(n)}: {error}")
                models, readings = [], []
        if refusal and len(readings) < _FEWEST:
            raise refusal
        return models, readings, None

    @property
    def readings(self) -> list[Reading]:
        return self._climbed[1]

    @property
    def refusal(self) -> BoundcalcError | None:
        return self._climbed[2]

    @property
    def warnings(self) -> list[str]:
        first, *_, last = (model.instance for model in self._climbed[0])
        notes = [
            note if note in last.warnings else f"At n = {brief(first.n)}: {note}" for note in first.warnings
        ]
        return [*notes, *([f"The evidence ends early, {self.refusal}"] if self.refusal else [])]

    @cached_property
    def out_of_reach(self) -> str | None:
        """Why the readings may not show the limit yet."""
        return unreached_formula(self.question, self._climbed[0][-WINDOW:]) or self.tiny_entry

    @cached_property
    def tiny_entry(self) -> str | None:
        models = self._climbed[0]
        return extreme_entry(models[0], models[-WINDOW:])

    @cached_property
    def _between(self) -> list[Model]:
        """The sizes are too regular to show parity, or a period in log n. These lie between the last two."""
        last = self.readings[-1].n
        return [self._model(n) for n in (last - 1, last // 7, last // 41)]

    def for_a_fit(self, read: Reader | None = None) -> FitReadings | None:
        """Readings of the quantity, or of what `read` gives. None where no fit to them could be trusted."""

        def reading(model: Model, known: Reading | None = None) -> Reading:
            if known and not read and digits_reached([known.value]) >= _FITTED_DIGITS:
                return known
            return Reading(model.instance.n, (read or self.read)(model))

        if self.out_of_reach or (self.readings[-1].is_lost and not read):
            return None
        try:
            largest = list(map(reading, self._climbed[0][-WINDOW:], self.readings[-WINDOW:]))
            return largest, list(map(reading, self._between))
        except BoundcalcError:
            return None


Agreement: TypeAlias = Literal["confirmed", "consistent", "contradicted", "unreached"]

_NOISE = 2e-11
"""The error in a slope that is put down to rounding."""
_EXPONENTIAL = 1e4
"""A logarithm beyond this is past any power of n that is likely to be met."""
_UNSETTLED = 0.1
"""The least uncertainty of an exponent that has not settled. At n = 1e30, log(n)^6 has such a slope."""
_SETTLED = 1e-9
"""The uncertainty that is stated for an exponent that has settled."""
_GEOMETRIC = 0.6
"""Changes count as falling geometrically if each is at most this share of the one before."""
_LARGEST_LOG = 700
"""The exponential of a logarithm much beyond ±700 is out of the range of doubles."""
_CONFIRMING_GAP = 1e-3
"""Readings confirm a rate once their ratio to it is within 0.1% of its constant, or of the ratio before."""


class Fit(NamedTuple):
    """What the readings alone say about a rate: the exponent of n, and how far off it may be."""

    exponent: float
    uncertainty: float
    order: Order | None = None
    """n^a·log(n)^b with simple fractions a and b, if the readings settle on that to the engine's accuracy."""
    constant: float | None = None
    side: int = 0
    """If not 0, the fit is of the exponent of exp(−side·…)."""

    def versus(self, order: Order) -> int | None:
        """The trend of the quantity over `order`, as in `Leading.trend`; None if the fit cannot tell."""
        if self.side:
            return -self.side if self.exponent > self.uncertainty else None
        if self.order:
            return self.order.versus(order)
        gap = self.exponent - to_float(order.exponents[0])
        if abs(gap) <= self.uncertainty * (1 + 1e-9):
            return None
        return 1 if gap > 0 else -1


def fit(readings: Sequence[Reading], between: Sequence[Reading]) -> Fit | None:
    """Fit a rate to the last readings. For an exponential rate, the fit is of its exponent.

    The result is None unless the slopes converge, and the readings `between` the last two lie on the same
    curve.

    Three fits are tried in turn: a pure power of n; a power times log(n)^b, for a simple fraction b; and a
    loose exponent with an uncertainty.
    """
    window = readings[-WINDOW:]
    logs, side = np.array([reading.log for reading in [*window, *between]]), 0
    if len(window) < WINDOW or not np.isfinite(logs).all():
        return None
    if abs(logs[-1]) > _EXPONENTIAL and np.all(logs * logs[-1] > 0):
        side, logs = (1 if logs[-1] < 0 else -1), np.log(abs(logs))
    log_ns = np.log([float(reading.n) for reading in [*window, *between]])
    # C·n^a·log(n)^b through each three readings in a row.
    design = np.c_[log_ns, np.log(log_ns), np.ones_like(log_ns)]
    triples = [np.linalg.solve(design[k : k + 3], logs[k : k + 3]) for k in range(WINDOW - 2)]
    powers, log_powers, _ = np.transpose(triples)
    found = (
        _settled(log_ns, logs, Fraction(0))
        or _settled(log_ns, logs, Fraction(log_powers[-1]).limit_denominator(6))
        or _unsettled(log_ns, logs, powers)
    )
    return found and found._replace(side=side)


def _settled(log_ns: Doubles, logs: Doubles, log_power: Fraction) -> Fit | None:
    """The fit, if the slopes of value/log(n)^log_power converge geometrically to a simple fraction."""
    logs = logs - float(log_power) * np.log(log_ns)
    slopes = _slopes(log_ns, logs)
    power = Fraction(_limit(slopes)).limit_denominator(1000)
    if abs(_limit(slopes) - power) > _NOISE or not _shrinks(slopes - float(power), _GEOMETRIC):
        return None
    ratios = logs - float(power) * log_ns
    last, error = ratios[WINDOW - 1], abs(ratios[WINDOW - 1] - ratios[WINDOW - 2]) + _SETTLED
    if _off_the_line(log_ns, ratios) > error:
        return None
    digits = math.floor(-math.log10(error)) - 1
    constant = float(f"{math.exp(last):.{digits}g}") if digits > 1 and abs(last) < _LARGEST_LOG else None
    return Fit(float(power), _SETTLED, N**power * LOG**log_power, constant)


def _unsettled(log_ns: Doubles, logs: Doubles, powers: Doubles) -> Fit | None:
    """The last of the estimates `powers`, with room for what they may still drift.

    There is no fit if a reading between the last two is about 10% off their line, if the slopes or the
    estimates change ever faster, or if the exponent would be uncertain by 1/2 or more.
    """
    slopes, drift = _slopes(log_ns, logs), np.diff(powers)
    if _off_the_line(log_ns, logs) > 0.1 or _gathers_pace(slopes) or _gathers_pace(powers):
        return None
    # With a factor exp(log(n)^0.95), the estimates have 200 times their last change still to go.
    to_come = abs(drift[-1]) * (10 if drift[0] * drift[1] > 0 and _shrinks(drift, _GEOMETRIC) else 250)
    spread = max(_UNSETTLED, to_come, 2 * abs(powers[-1] - slopes[-1]))
    return Fit(round(float(powers[-1]), 3) + 0.0, math.ceil(100 * spread) / 100) if spread < 0.5 else None


def _slopes(log_ns: Doubles, logs: Doubles) -> Doubles:
    return np.diff(logs[:WINDOW]) / np.diff(log_ns[:WINDOW])


def _off_the_line(log_ns: Doubles, logs: Doubles) -> float:
    """How far the readings after the first WINDOW lie from the line through their neighbours."""
    line = np.interp(log_ns[WINDOW:], log_ns[:WINDOW], logs[:WINDOW])
    return float(np.max(abs(logs[WINDOW:] - line)))


def _shrinks(values: Doubles, ratio: float) -> bool:
    return bool(np.all(abs(values[1:]) <= np.maximum(ratio * abs(values[:-1]), _NOISE)))


def _gathers_pace(values: Doubles) -> bool:
    """A last change that is larger than the one before is how a new term begins to show."""
    changes = abs(np.diff(values))
    return len(changes) > 1 and bool(changes[-1] > changes[-2] + _SETTLED)


def _limit(values: Doubles) -> float:
    """Aitken's extrapolation, for a sequence that converges geometrically."""
    before, after = np.diff(values[-3:])
    return float(values[-1] + (after**2 / (before - after) if abs(after) < _GEOMETRIC * abs(before) else 0))


def log_ratios(readings: Sequence[Reading], rate: Leading) -> list[float]:
    """log(reading/rate), without the rate's constant. An exponential rate is compared by its exponent."""
    logs = [reading.log for reading in readings]
    if rate.decay:
        logs = [math.log(size) if (size := -rate.decay.side * log) > 0 else -math.inf for log in logs]
    return [log - log_size(rate, reading.n) for log, reading in zip(logs, readings, strict=True)]


def agreement(readings: Sequence[Reading], rate: Leading | int, constant: float | None) -> Agreement:
    """How the readings agree with a derived rate (the table in docs/rates.md, "Derived rates").

    `consistent` allows for corrections that are too slow to have died away by the largest n.

    For a rate that is not 0, the first of these rules that applies to log(reading/rate) decides:

    1. It is contradicted if one of the last two values is not finite.
    2. With a known constant, it is confirmed if the last value is at the constant, contradicted if the values
       have stalled elsewhere, and consistent if they are closing in.
    3. Without one, it is confirmed if the values have stopped moving.
    4. Otherwise it is consistent if they are nearly level or are levelling off, and else contradicted.
    """
    if not isinstance(rate, Leading):
        return "confirmed" if readings[-1].value.is_zero() else "contradicted"
    ratios = log_ratios(readings, rate)[-WINDOW:]
    if not math.isfinite(ratios[-1] - ratios[-2]):
        return "contradicted"
    steps = np.diff(ratios)
    if constant is not None:
        gaps = [abs(ratio - math.log(constant)) for ratio in ratios]
        if gaps[-1] < _CONFIRMING_GAP:
            return "confirmed"
        # To close the gap the ratio must still be moving, or be about to turn.
        if (
            max(map(abs, steps[-2:])) < 1e-4 * min(gaps[-1], 1)
            and not abs(steps[-1]) > abs(steps[-2]) + _SETTLED
        ):
            return "contradicted"
        if gaps[-1] < gaps[-2]:
            return "consistent"
    if abs(steps[-1]) < _CONFIRMING_GAP and constant is None:
        return "confirmed"
    slope = (ratios[-1] - ratios[0]) / math.log(readings[-1].n / readings[-len(ratios)].n)
    is_nearly_level = abs(slope) < 0.05  # a correction by a power of log n leaves about such a slope
    is_levelling_off = abs(steps[-1]) < 0.7 * abs(steps[-2])
    return "consistent" if is_nearly_level or is_levelling_off else "contradicted"


_WIDEST_NUMBER = 10**6
_WIDEST_FACTOR = 1000
"""The largest constant factor allowed. At n = 10³⁰ it equals n^0.1, the least uncertainty of a loose fit."""
_LEAST_ENTRY = 1e-9
_NEAR = 1.5
"""A value within this factor of its leading term has no other term that is as large."""
_FAR = 10
"""What tends to ∞ must be past this, and what tends to 0 past its inverse."""
_FAST_POWER = 1000
"""An exponent that outgrows this power of log n is taken to outgrow them all, as √n does."""
_FAR_EXPONENT = 20
"""An exponential has left the powers behind once its exponent is past ± this, as exp(−20) is 2·10⁻⁹."""
_STEADY = ("+", "*", "neg", "inv", "sqrt", "abs", "log", "sum")
_INDEX_PATHS = ("1", "sqrt(n)", "n")


def unreached_formula(question: Question, window: Sequence[Model]) -> str | None:
    """Every formula must already be close to its leading term at the first model of the `window`.

    One in i is read where the shortest growing head (J, K, …) ends, as the samples have seen little beyond
    that, or at i = n if no head grows. It is not tested if d is finite and fixed, for then i has no limit to
    reach. One in both i and n is read along i = 1, √n and n.
    """
    for part in _switching(question.quantity):
        return f"{quoted(written(part))} may change its course later"
    first, last = window[0], window[-1]
    n, d_is_fixed = first.instance.n, first.instance.d == last.instance.d < math.inf
    heads = zip(first.heads, last.heads, strict=True)
    head_end = min((a.members.size for a, b in heads if 0 < a.members.size < b.members.size), default=n)
    for formula in [*expressions(with_specs(question.parsed, _as_formula)), *plain_parts(question.quantity)]:
        if any(map(_is_extreme, walk(formula))):
            return "a number in the problem has more than 6 digits, or is that far from 1"
        if names(formula) == {"i"}:
            reached = d_is_fixed or _Place("i", int(head_end)).reached(formula)
        else:
            paths = [substitute(formula, {"i": parse(path)}) for path in _INDEX_PATHS]
            reached = all(map(_Place("n", n).reached, paths))
            reached = reached and (names(formula) != {"n"} or _Place("n", n).has_moved(formula))
        if not reached:
            return f"{quoted(written(formula))} is not yet close to a leading term of a known form"
    return None


def _as_formula(spec: Spec) -> Spec:
    return Formula(spec.formula()) if isinstance(spec, Family) and spec.name != "uniform" else spec


def _switching(tree: Expression, in_a_sum: bool = False) -> Iterator[Expression]:
    """The parts, such as max(joint, 1/n), whose behaviour at one n says nothing about a larger one.

    Inside a sum a switch is a place among the coordinates, which the readings pass through.
    """
    if isinstance(tree, Node) and not is_plain(tree, ("i", "n")):
        if names(tree.args[1]) if tree.op == "^" else not (in_a_sum or tree.op in _STEADY):
            yield tree
        for argument in tree.args:
            yield from _switching(argument, in_a_sum or tree.op == "sum")


def _is_extreme(part: Expression) -> bool:
    """Whether it is a constant that is very large or small, or has so many digits that it may nearly tie."""
    try:
        number = Fraction(1) if names(part) else value(part, {})
    except InputError:  # in a branch that is not taken
        return False
    if isinstance(number, Fraction):
        return max(abs(number.numerator), number.denominator) > _WIDEST_NUMBER
    return not 1 / _WIDEST_NUMBER <= abs(to_float(number)) <= _WIDEST_NUMBER


class _Place:
    """One large value of n or of i, at which formulas are held against their leading terms."""

    def __init__(self, name: str, at: int) -> None:
        self.name, self.at = name, at
        self.scale = N if name == "n" else INDEX

    def reached(self, formula: Expression) -> bool:
        """Whether it, and each part of it, behaves here as it does in the limit.

        A min or max needs the difference of its arguments to be near its leading term, so that the winner is
        final. A product or a fixed power needs nothing beyond its parts. Anything else must be within _NEAR
        of its own leading term. If it has none, it must be a fast exponential, or a constant plus one part.
        """
        if not isinstance(formula, Node) or not names(formula):
            return True
        op, arguments = formula
        if not all(map(self.reached, arguments)):
            return False
        if op in ("min", "max"):
            return self._near_its_lead(Node("+", (arguments[0], Node("neg", (arguments[1],)))))
        if op in ("*", "neg", "inv", "sqrt", "abs", "zeta") or (op == "^" and not names(arguments[1])):
            return True
        if self._lead(formula):
            return self._near_its_lead(formula)
        if op in ("exp", "^"):  # such as exp(−√i): it must have left every power far behind
            exponent = arguments[0] if op == "exp" else Node("*", (arguments[1], Node("log", arguments[:1])))
            lead = self._lead(exponent)
            log_of_scale = self.scale.logarithm()[0][1]  # the order of its only term: log n, or log i
            is_fast = lead is not None and lead[1].versus(log_of_scale**_FAST_POWER) > 0
            return is_fast and abs(self._value(exponent)) > _FAR_EXPONENT
        return op == "+" and sum(bool(names(argument)) for argument in arguments) == 1

    def has_moved(self, formula: Expression) -> bool:
        """Whether what tends to 0 or ∞ is well on its way, and not held back by a large constant."""
        lead = self._lead(formula)
        if not lead or not lead[1].trend:
            return True
        moderate = 1 / _WIDEST_FACTOR <= abs(float(lead[0])) <= _WIDEST_FACTOR
        return moderate and bool(abs(self._value(formula)) ** lead[1].trend > _FAR)

    def _lead(self, formula: Expression) -> tuple[arb, Order] | None:
        try:
            factor, order = expand(formula, {self.name: Series.of(1, self.scale)}).lead
        except Underivable:
            return None
        with precision(BITS):
            return ball(factor), order

    def _value(self, formula: Expression) -> arb:
        try:
            with precision(BITS):
                return ball(value(formula, dict.fromkeys("in", Fraction(self.at))))
        except InputError:
            return arb.nan()

    def _near_its_lead(self, formula: Expression) -> bool:
        """Whether its value here is within a factor _NEAR of its leading term.

        An order's exponents are the powers of n, log n, loglog n and logloglog n, or those of e^i, i, log i
        and loglog i. `logarithm` is the log of each of these in turn, so it starts at log n or at i.
        """
        if not (lead := self._lead(formula)):
            return False
        with precision(BITS):
            size, logarithm = lead[0], arb(self.at).log() if self.name == "n" else arb(self.at)
            for power in lead[1].exponents:
                size *= (ball(power) * logarithm).exp() if sign(power) else 1
                logarithm = logarithm.log()
            return bool(1 / _NEAR < self._value(formula) / size < _NEAR)


def extreme_entry(first: Model, window: Sequence[Model]) -> str | None:
    """No entry may be tiny at a place that stays put as n grows.

    Such a place is the end of a list, of a reversal, of a Σ of fixed rank, or of a head that has stalled.
    The entries are read in the `first` model, so that those which fall as a power of n do not count.

    A tiny entry changes the rate late. A coordinate of probability p stays unseen until n is about 1/p, so
    its bias looks constant to a fit. A tiny w*² may add a floor that hides under the terms that still fall.
    """
    # A cut is the first index after a stretch. The cut 2 is added so that the first entries are always read.
    cuts = [{stretch.stop for stretch in model.layout().stretches} for model in window]
    fixed = {2} | {int(cut) for before, after in pairwise(cuts) for cut in before & after if cut < math.inf}
    # The entries up to the last fixed cut are read, as many as can be listed, and those beside each cut.
    listed = min(max(fixed), first.listable)
    for name, vector in first.layout().vectors.items():
        beside = [to_float(vector.exact(index)) for cut in fixed for index in (cut - 1, cut)]
        sizes = abs(np.r_[vector.doubles(listed), beside]) ** (2 if name.startswith(SIGNAL) else 1)
        # A source with a trend rises or falls smoothly, so a 0 in it is an entry too small for a double.
        underflows = any(vector.source_at(cut).trend and not to_float(vector.exact(cut)) for cut in fixed)
        if underflows or np.any((sizes > 0) & (sizes < _LEAST_ENTRY)):
            return f"an entry among the first {max(fixed)} is below {_LEAST_ENTRY:g}"
    return None
