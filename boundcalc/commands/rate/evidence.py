"""What the exact engine's values at n = 10³, 10⁶, …, 10³⁰ say about the rate of a quantity.

`ExactValues` works them out. They serve to check a rate that was derived (`agreement`), and to fit one that
could not be (`FitData`). The *window* is the last few sizes. A *slope* is the change of log(value) from one
size to the next, over that of log n, so it tends to a for C·n^a. A *trend* is 1, 0 or −1, for a quantity that
tends to ∞, is of order 1, or tends to 0. An `Order` is a product of powers of n and its logarithms.

Values cannot show a term that hides under a far larger constant, a min or max that switches later, or a
coordinate that no sample has seen yet. The problem's own formulas do show them, so `_unreached_formula` and
`_tiny_entry` look at those before any fit.

All of this is empirical. The thresholds are rules of thumb, which trade answers against the risk of a wrong
one, and they prove nothing.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from functools import cached_property
from itertools import pairwise
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from flint import arb

from boundcalc import limits
from boundcalc.commands.rate.leading_terms import Leading, is_plain, plain_parts
from boundcalc.commands.rate.question import NoRateError, Question, RateClaim
from boundcalc.commands.rate.series import (
    INDEX,
    LOG,
    LOG_INDEX,
    Monomial,
    N,
    Order,
    Series,
    Underivable,
    expand,
    sign,
)
from boundcalc.errors import AccuracyError, BoundcalcError, InputError, quoted
from boundcalc.io.output.numbers import brief
from boundcalc.language.parser import parse
from boundcalc.language.tree import Expression, Node, names, substitute, walk, written
from boundcalc.language.values import bind, in_balls, value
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

BITS = 256
"""Enough for the logarithm of an exponentially small value to keep its fraction."""
SIZES = tuple(10**power for power in range(3, round(math.log10(limits.SAMPLES)) + 1, 3))
WINDOW = 5  # how many of the largest sizes a trend is read from
_FEWEST = 3  # with fewer sizes than this, there is no evidence
_LEAST_DIGITS, _FITTED_DIGITS = 7, 11
"""The digits asked of a value that cancels, as evidence and for a fit. More would often cost seconds."""


class ExactValue(NamedTuple):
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
            is_accurate = digits_reached([self.value]) >= _LEAST_DIGITS
            return float(self.value.mid().log()) if is_accurate else math.nan


class ExactValues:
    """The `values` of a quantity over the last unbroken run of SIZES that the engine accepts.

    `models` has the problem at each of them, and `refusal` is the error that ended the run early, if any.
    """

    def __init__(self, question: Question, progress: Progress | None = None) -> None:
        self.question = question
        self.models: list[Model] = []
        self.values: list[ExactValue] = []
        self.refusal: BoundcalcError | None = None
        first_error = None
        for done, n in enumerate(SIZES):
            if progress:
                progress(done, len(SIZES) + 1)  # the last step is the derivation or the fit
            try:
                self.values.append(ExactValue(n, self._quantity(model := self._model(n), _LEAST_DIGITS)))
                self.models.append(model)
                if len(self.values) >= _FEWEST and all(value.is_lost for value in self.values[-2:]):
                    raise AccuracyError("its terms cancel in all the digits that are tried")
            except BoundcalcError as error:
                if len(self.values) >= _FEWEST:
                    self.refusal = type(error)(f"at n = {brief(n)}: {error}")
                    break
                first_error = first_error or error  # at a larger n, a limit on the sizes may hide the cause
                self.models, self.values = [], []
        if first_error and len(self.values) < _FEWEST:
            raise first_error

    def _model(self, n: int) -> Model:
        return build_model(resolve(self.question.parsed.with_first_task(n=number("--n", n))))

    def _quantity(self, model: Model, digits: int = _FITTED_DIGITS) -> Ball:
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

    @property
    def warnings(self) -> list[str]:
        """Those of the problem at the first and the last size. One that only one of them has names it."""
        first, last = self.models[0].instance, self.models[-1].instance
        notes = [x if x in last.warnings else f"At n = {brief(first.n)}: {x}" for x in first.warnings]
        notes += [f"At n = {brief(last.n)}: {x}" for x in last.warnings if x not in first.warnings]
        if self.refusal:
            notes.append(f"The evidence ends early, {self.refusal}")
        return notes

    @cached_property
    def late_limit(self) -> str | None:
        """Why the limit may set in only beyond the largest size, if there is a reason to think so."""
        return _unreached_formula(self.question, self.models[-WINDOW:]) or self.tiny_entry

    @cached_property
    def tiny_entry(self) -> str | None:
        return _tiny_entry(self.models[0], self.models[-WINDOW:])

    @cached_property
    def _between(self) -> list[Model]:
        """Powers of ten cannot show parity, or a period in log n. These sizes lie between the last two."""
        last = self.values[-1].n
        return [self._model(n) for n in (last - 1, last // 7, last // 41)]

    @cached_property
    def fit_data(self) -> "FitData | None":
        if self.values[-1].is_lost:
            return None
        known = {n: value for n, value in self.values if digits_reached([value]) >= _FITTED_DIGITS}
        return self.fit_data_of(lambda x: known[x.instance.n] if x.instance.n in known else self._quantity(x))

    def fit_data_of(self, quantity: Callable[[Model], Ball]) -> "FitData | None":
        """The values of any quantity of the problem. It is None where no fit to them could be trusted."""
        if self.late_limit:
            return None
        try:
            groups = self.models[-WINDOW:], self._between
            return FitData(*([ExactValue(x.instance.n, quantity(x)) for x in models] for models in groups))
        except BoundcalcError:
            return None


Agreement: TypeAlias = Literal["confirmed", "consistent", "contradicted", "unreached"]

_CONFIRMING_GAP = 1e-3
"""Values confirm a rate once their ratio to it is within 0.1% of its constant, or of the ratio before."""
_STALLED = 1e-4
"""A ratio has stalled if a step moves it by less than this share of its distance from the constant."""
_LEVEL_SLOPE = 0.05
"""A slope below this may be a correction by logarithms. At n = 10²⁴, log(n)³ has about this slope."""
_LEVELLING = 0.7
"""A ratio is levelling off if its last step is below this share of the one before."""
_EXACT_TO = 1e-9
"""A smaller change of a logarithm or an exponent may be rounding, as the values have about 11 digits."""


def log_ratios(values: Sequence[ExactValue], order: Order, exponential_sign: int) -> list[float]:
    """log(value/order). For a rate exp(sign·order), the exponent sign·log(value) stands for the value.

    A power of logloglog n is left out. It is nearly constant, as it goes from 0.7 at 10³ to 1.4 at 10³⁰.
    """
    logs = [value.log for value in values]
    if exponential_sign:
        logs = [math.log(size) if (size := exponential_sign * log) > 0 else -math.inf for log in logs]
    a, b, c, _ = map(to_float, order.exponents)
    log_ns = [math.log(value.n) for value in values]
    return [
        y - (a * x + b * math.log(x) + c * math.log(math.log(x))) for x, y in zip(log_ns, logs, strict=True)
    ]


def agreement(
    values: Sequence[ExactValue], order: Order, exponential_sign: int, constant: float | None
) -> Agreement:
    """How the values agree with a derived rate. `consistent` allows for corrections that die away slowly.

    The first of these rules that applies to the `log_ratios` decides:

    1. It is contradicted if one of the last two ratios is not finite.
    2. With a known constant, it is confirmed if the last ratio is at the constant, contradicted if the ratios
       have stalled elsewhere, and consistent if they are closing in.
    3. Without one, it is confirmed if the ratios have stopped moving.
    4. Otherwise it is consistent if they are nearly level or are levelling off, and else contradicted.
    """
    ratios = log_ratios(values, order, exponential_sign)[-WINDOW:]
    if not math.isfinite(ratios[-1] - ratios[-2]):
        return "contradicted"
    previous_step, step = abs(np.diff(ratios[-3:]))
    if constant is not None:
        previous_gap, gap = (abs(ratio - math.log(constant)) for ratio in ratios[-2:])
        if gap < _CONFIRMING_GAP:
            return "confirmed"
        may_turn = step > previous_step + _EXACT_TO
        if max(previous_step, step) < _STALLED * min(gap, 1) and not may_turn:
            return "contradicted"
        if gap < previous_gap:
            return "consistent"
    elif step < _CONFIRMING_GAP:
        return "confirmed"
    slope = (ratios[-1] - ratios[0]) / math.log(values[-1].n / values[-len(ratios)].n)
    return "consistent" if abs(slope) < _LEVEL_SLOPE or step < _LEVELLING * previous_step else "contradicted"


_NOISE = 2e-11
"""The error in a slope that is put down to rounding."""
_EXPONENTIAL = 1e4
"""A logarithm beyond this is past any power of n that is likely to be met."""
_GEOMETRIC = 0.6
"""Changes count as falling geometrically if each is at most this share of the one before."""
_SIMPLE_POWER, _SIMPLE_LOG_POWER = 1000, 6
"""The largest denominators of a and b. A slope shows b far less sharply than a."""
_LARGEST_LOG = 700
"""The exponential of a logarithm much beyond ±700 is out of the range of doubles."""
_LEAST_UNCERTAINTY, _MOST_UNCERTAINTY = 0.1, 0.5
"""Of an exponent that has not settled. At n = 10³⁰, log(n)^6 has nearly the first as its slope."""
_MOST_WAVER = 0.1
"""How far a value between the last two sizes may lie off their line, in its logarithm."""
_FAST_DRIFT, _SLOW_DRIFT = 10, 250
"""How many times its last change an exponent may still move, if its changes fall geometrically and if not.
With a factor exp(log(n)^0.95), it has 200 times its last change still to go."""


class Fit(NamedTuple):
    """What the values alone say about a rate: the exponent of n, and how far off it may be."""

    exponent: float
    uncertainty: float
    order: Order | None = None
    """n^a·log(n)^b with simple fractions a and b, if the values settle on that to the engine's accuracy."""
    constant: float | None = None
    exponential_sign: int = 0
    """If it is not 0, the fit is of the x in exp(sign·x)."""

    def versus(self, order: Order) -> int | None:
        """The trend of the quantity over `order`; None if the fit cannot tell."""
        if self.exponential_sign:
            return self.exponential_sign if self.exponent > self.uncertainty else None
        if self.order:
            return self.order.versus(order)
        gap = self.exponent - to_float(order.exponents[0])
        if abs(gap) <= self.uncertainty * (1 + _EXACT_TO):
            return None
        return 1 if gap > 0 else -1


class FitData(NamedTuple):
    """The values in the window, and a few `between` its last two sizes."""

    window: Sequence[ExactValue]
    between: Sequence[ExactValue]

    @property
    def is_zero(self) -> bool:
        return all(value.is_zero() for _, value in (*self.window, *self.between))

    def fit(self) -> Fit | None:
        """A fit of C·n^a·log(n)^b, or None if the slopes do not converge or the values waver.

        Three fits are tried in turn: a pure power of n; a power times log(n)^b, for a simple fraction b; and
        a loose exponent with an uncertainty.
        """
        values, direction = [*self.window[-WINDOW:], *self.between], 0
        logs, log_ns = np.array([x.log for x in values]), np.log([float(x.n) for x in values])
        if len(self.window) < WINDOW or not np.isfinite(logs).all():
            return None
        if abs(logs[-1]) > _EXPONENTIAL and np.all(logs * logs[-1] > 0):
            direction, logs = int(np.sign(logs[-1])), np.log(abs(logs))
        # log(value) = a·log n + b·loglog n + log C is solved through each three values in a row.
        design = np.c_[log_ns, np.log(log_ns), np.ones_like(log_ns)]
        triples = [np.linalg.solve(design[k : k + 3], logs[k : k + 3]) for k in range(WINDOW - 2)]
        powers, log_powers, _ = np.transpose(triples)
        found = (
            _settled_fit(log_ns, logs, Fraction(0))
            or _settled_fit(log_ns, logs, Fraction(log_powers[-1]).limit_denominator(_SIMPLE_LOG_POWER))
            or _loose_fit(log_ns, logs, powers)
        )
        return found and found._replace(exponential_sign=direction)

    def trend_over(self, claim: RateClaim | None) -> int | None:
        """The trend of the quantity over a claim's expression, or over 1; None if a fit cannot tell."""
        if self.is_zero:
            return -1
        growth = claim.growth() if claim else Leading()
        if claim and growth.exponential:  # a fit of the exponent alone would miss a factor such as n
            formula = bind(claim.expression, {}, ("n",))
            with precision(BITS):
                ratios = [[ExactValue(n, x / in_balls(formula, arb(n))) for n, x in group] for group in self]
            return FitData(*ratios).trend_over(None)
        fit = self.fit()
        return fit and fit.versus(growth.order)


def _settled_fit(log_ns: Doubles, logs: Doubles, log_power: Fraction) -> Fit | None:
    """The fit, if the slopes of value/log(n)^log_power converge geometrically to a simple fraction."""
    logs = logs - float(log_power) * np.log(log_ns)
    slopes = _slopes(log_ns, logs)
    before, after = np.diff(slopes[-3:])
    limit = slopes[-1]
    if abs(after) < _GEOMETRIC * abs(before):
        limit += after**2 / (before - after)  # Aitken's extrapolation
    power = Fraction(limit).limit_denominator(_SIMPLE_POWER)
    if abs(limit - float(power)) > _NOISE or not _falls_geometrically(slopes - float(power)):
        return None
    ratios = logs - float(power) * log_ns
    last, error = ratios[WINDOW - 1], abs(ratios[WINDOW - 1] - ratios[WINDOW - 2]) + _EXACT_TO
    if _waver(log_ns, ratios) > error:
        return None
    digits = math.floor(-math.log10(error)) - 1
    constant = float(f"{math.exp(last):.{digits}g}") if digits > 1 and abs(last) < _LARGEST_LOG else None
    return Fit(float(power), _EXACT_TO, N**power * LOG**log_power, constant)


def _loose_fit(log_ns: Doubles, logs: Doubles, powers: Doubles) -> Fit | None:
    """The last of the estimates `powers`, with room for their drift and for twice their gap to the slope."""
    slopes, drift = _slopes(log_ns, logs), np.diff(powers)
    if _waver(log_ns, logs) > _MOST_WAVER or _gathers_pace(slopes) or _gathers_pace(powers):
        return None
    is_converging = drift[0] * drift[1] > 0 and _falls_geometrically(drift)
    to_come = abs(drift[-1]) * (_FAST_DRIFT if is_converging else _SLOW_DRIFT)
    uncertainty = max(_LEAST_UNCERTAINTY, to_come, 2 * abs(powers[-1] - slopes[-1]))
    if not uncertainty < _MOST_UNCERTAINTY:
        return None
    return Fit(round(float(powers[-1]), 3) or 0.0, math.ceil(100 * uncertainty) / 100)


def _slopes(log_ns: Doubles, logs: Doubles) -> Doubles:
    return np.diff(logs[:WINDOW]) / np.diff(log_ns[:WINDOW])


def _waver(log_ns: Doubles, logs: Doubles) -> float:
    """How far the values after the first WINDOW lie from the line through their neighbours."""
    line = np.interp(log_ns[WINDOW:], log_ns[:WINDOW], logs[:WINDOW])
    return float(np.max(abs(logs[WINDOW:] - line)))


def _falls_geometrically(values: Doubles) -> bool:
    return bool(np.all(abs(values[1:]) <= np.maximum(_GEOMETRIC * abs(values[:-1]), _NOISE)))


def _gathers_pace(values: Doubles) -> bool:
    """A last change that is larger than the one before is how a new term begins to show."""
    before, after = abs(np.diff(values[-3:]))
    return bool(after > before + _EXACT_TO)


_WIDEST_NUMBER, _LEAST_ENTRY = 10**6, 1e-9
"""A larger constant, or a smaller entry, may put a change of the rate off until after the window."""
_WIDEST_FACTOR = 1000
"""The largest constant factor allowed. At n = 10³⁰ it equals n^0.1, the least uncertainty of a loose fit."""
_NEAR = 1.5
"""A value within this factor of its leading term has no other term that is as large."""
_FAR = 10
"""What tends to ∞ must be past this, and what tends to 0 past its inverse."""
_FAST_POWER = 1000
"""An exponent that outgrows this power of log n is taken to outgrow them all, as √n does."""
_FAR_EXPONENT = 20
"""An exponential has left the powers behind once its exponent is past ± this, as exp(−20) is 2·10⁻⁹."""
_STEADY = ("+", "*", "neg", "inv", "sqrt", "abs", "log", "sum")
"""The operations on risks and sums that cannot switch from one case to another."""
_INDEX_PATHS = ("1", "sqrt(n)", "n")  # the i at which a formula in both i and n is read


def _unreached_formula(question: Question, window: Sequence[Model]) -> str | None:
    """A reason not to fit, unless every formula is close to its leading term at the start of the window.

    One in i is read where the shortest growing *head* ends, which is a set like the paper's J = {μ ≥ 1/n},
    as the samples have seen little beyond that. If no head grows it is read at i = n. It is not tested if d
    is finite and fixed, for then i has no limit to reach. One in both i and n is read along i = 1, √n and n.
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
            reached = d_is_fixed or _LargeValue("i", int(head_end)).reached(formula)
        else:
            paths = [substitute(formula, {"i": parse(path)}) for path in _INDEX_PATHS]
            at_n = _LargeValue("n", n)
            reached = all(map(at_n.reached, paths)) and (names(formula) != {"n"} or at_n.has_moved(formula))
        if not reached:
            return f"{quoted(written(formula))} is not yet close to a leading term of a known form"
    return None


def _as_formula(spec: Spec) -> Spec:
    return Formula(spec.formula()) if isinstance(spec, Family) and spec.name != "uniform" else spec


def _switching(tree: Expression, in_a_sum: bool = False) -> Iterator[Expression]:
    """The parts, such as max(joint, 1/n), whose behaviour at one n says nothing about a larger one.

    Inside a sum a switch happens at some coordinate, and each exact value has terms from both sides of it.
    """
    if isinstance(tree, Node) and not is_plain(tree, ("i", "n")):
        is_steady = not names(tree.args[1]) if tree.op == "^" else in_a_sum or tree.op in _STEADY
        if not is_steady:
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


class _LargeValue:
    """One large value of n or of i, at which formulas are held against their leading terms."""

    def __init__(self, name: str, at: int) -> None:
        self.name, self.at = name, at
        self.order, self.log_order = (N, LOG) if name == "n" else (INDEX, LOG_INDEX)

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
            is_fast = lead is not None and lead.order.versus(self.log_order**_FAST_POWER) > 0
            return is_fast and abs(self._value(exponent)) > _FAR_EXPONENT
        return op == "+" and sum(bool(names(argument)) for argument in arguments) == 1

    def has_moved(self, formula: Expression) -> bool:
        """Whether what tends to 0 or ∞ is well on its way, and not held back by a large constant."""
        lead = self._lead(formula)
        if not lead or not lead.order.trend:
            return True
        moderate = 1 / _WIDEST_FACTOR <= abs(to_float(lead.factor)) <= _WIDEST_FACTOR
        return moderate and bool(abs(self._value(formula)) ** lead.order.trend > _FAR)

    def _lead(self, formula: Expression) -> Monomial | None:
        try:
            return expand(formula, {self.name: Series.of(1, self.order)}).lead
        except Underivable:
            return None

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
            size, logarithm = ball(lead.factor), arb(self.at).log() if self.name == "n" else arb(self.at)
            for power in lead.order.exponents:
                size *= (ball(power) * logarithm).exp() if sign(power) else 1
                logarithm = logarithm.log()
            return bool(1 / _NEAR < self._value(formula) / size < _NEAR)


def _tiny_entry(first: Model, window: Sequence[Model]) -> str | None:
    """A reason not to fit, if an entry is tiny at an index that stays put as n grows.

    Such an index is the end of a list, of a reversal, of a Σ of fixed rank, or of a head that has stalled.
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
