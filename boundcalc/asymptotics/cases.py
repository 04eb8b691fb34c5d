"""A rate with a symbol in its exponents: the ranges of the symbol, and the answer on each.

The derivation is run at one trial value, and notes every expression whose sign it asks. Their roots cut the
positive axis into ranges. Each range and each root gets a trial of its own, until no new root appears.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, NamedTuple

import sympy
from flint import arb

from boundcalc.asymptotics.answers import CONDITIONS, Answer, Derived, answer, derive
from boundcalc.asymptotics.ladder import Ladder
from boundcalc.asymptotics.leading_terms import Leading
from boundcalc.asymptotics.orders import Divergent, Symbolic, Underivable
from boundcalc.asymptotics.question import NoRateError, Question
from boundcalc.errors import InputError
from boundcalc.numerics.reals import Irrational, Real, to_float
from boundcalc.results.verdicts import Progress

_MOST_ROOTS = 60
_ROOT_DIGITS = 150
_INSIDE = Fraction(5003, 10007)
"""Where in a range its trial lies: near the middle, and at no value that is likely to be special."""


class Trial(NamedTuple):
    """The open range between two roots, or one root if they are the same."""

    low: Any
    high: Any
    value: Real
    derived: Derived


@dataclass(frozen=True)
class Case:
    when: str
    """The range of the symbol, such as 1 < a ≤ 4."""
    condition: Any
    """The same, for SymPy."""
    checked_at: float
    answer: Answer
    ladder: Ladder


def cases(question: Question, progress: Progress) -> list[Case]:
    (name,) = question.symbols
    symbol = sympy.Symbol(name, positive=True)
    trials = [
        trial
        for trial in _trials(question, symbol, progress)
        if not isinstance(trial.derived.rate, Divergent)
    ]
    if not trials:
        raise InputError(f"no positive {name} makes this a valid problem; try it with a number, to see why")
    for trial in trials:
        if isinstance(trial.derived.rate, Underivable):
            raise InputError(
                f"no rate can be derived for {_when(symbol, [trial])[0]}, as {trial.derived.rate}; "
                f"give {name} a value, and the rate will be fitted"
            )
    return [_case(question, symbol, group) for group in _merged(trials, symbol)]


def _trials(question: Question, symbol: Any, progress: Progress) -> list[Trial]:
    _, generator = sympy.field([symbol], sympy.QQ)
    asked: set[Any] = set()
    seen: set[Any] = set()
    roots = {sympy.S.Zero}
    done: dict[tuple[Any, Any], Trial] = {}
    while len(roots) <= _MOST_ROOTS:
        ends = [*sorted(roots), sympy.oo]
        ranges = [pair for k, low in enumerate(ends[:-1]) for pair in ((low, low), (low, ends[k + 1]))][1:]
        if all(pair in done for pair in ranges):
            return [done[pair] for pair in ranges]
        for low, high in ranges:
            if (low, high) not in done:
                progress(len(done.keys() & ranges), len(ranges))
                value = _root(low) if low == high else _between(low, high)
                tracked = value if low == high else Symbolic(Fraction(value), generator, asked)  # type: ignore[arg-type]
                done[low, high] = Trial(
                    low, high, value, _derive(question.given({symbol.name: tracked}), low == high)
                )
        for polynomial in {part for form in asked for part in (form.numer, form.denom)} - seen:
            seen.add(polynomial)
            if not polynomial.is_ground:
                roots |= {root for root in sympy.Poly(polynomial.as_expr(), symbol).real_roots() if root > 0}
    raise InputError(f"the rate has too many cases in {symbol}; give it a value")


def _derive(question: Question, at_root: bool) -> Derived:
    """An expression may be undefined at a single value, as n^(1/(a − 1)) is. That value is left out."""
    try:
        return derive(question)
    except InputError as error:
        if not at_root or isinstance(error, NoRateError):
            raise
        return Derived(Divergent(error), None, {})


def _root(root: Any) -> Real:
    if root.is_Rational:
        return Fraction(root.p, root.q)
    digits = str(root.evalf(_ROOT_DIGITS))
    return Irrational(lambda: arb(digits) * arb(1, 10.0 ** (10 - _ROOT_DIGITS)), proved=False)


def _between(low: Any, high: Any) -> Fraction:
    first, last = (Fraction(str(end.evalf(40))) for end in (low, low + 2 if high == sympy.oo else high))
    point = first + (last - first) * _INSIDE
    return point.limit_denominator(10**5 + int(10**5 / (last - first)))


def _signature(derived: Derived, symbol: Any, at: Any = None) -> tuple[Any, ...]:
    """What must be alike for two ranges to be one case; with `at`, at that value of the symbol."""

    def form(exponent: Real) -> Any:
        if isinstance(exponent, Symbolic):
            expression = exponent.form.as_expr()
            return expression if at is None else round(float(expression.subs(symbol, at).evalf(30)), 12)
        return sympy.Rational(str(exponent)) if at is None else round(to_float(exponent), 12)

    rate = derived.rate
    _, order, side = (rate.decay or (None, rate.order, 0)) if isinstance(rate, Leading) else (None, None, 0)
    return order and tuple(map(form, order.exponents)), side, derived.verdict, derived.conditions


def _merged(trials: Sequence[Trial], symbol: Any) -> Iterator[list[Trial]]:
    """A root joins the first range beside it whose formula gives its rate."""
    group = [trials[0]]
    for trial in trials[1:]:
        ranges = [member for member in group if member.low != member.high]
        at = trial.low if trial.low == trial.high or not ranges else None
        alike = _signature((ranges or group)[0].derived, symbol, at) == _signature(trial.derived, symbol, at)
        if alike and group[-1].high == trial.low and (group[-1].low == trial.low or trial.low == trial.high):
            group.append(trial)
        else:
            yield group
            group = [trial]
    yield group


def _when(symbol: Any, group: Sequence[Trial]) -> tuple[str, Any]:
    first, last = group[0], group[-1]
    low, high = (end if end.is_Rational else f"{float(end):.9g}" for end in (first.low, last.high))
    if first.low == last.high:
        return f"{symbol} = {low}", sympy.Eq(symbol, first.low)
    from_root, to_root = first.low == first.high, last.low == last.high
    above = symbol >= first.low if from_root else symbol > first.low
    if last.high == sympy.oo:
        return f"{symbol} {'≥' if from_root else '>'} {low}", above
    below = symbol <= last.high if to_root else symbol < last.high
    return f"{low} {'≤' if from_root else '<'} {symbol} {'≤' if to_root else '<'} {high}", above & below


def _case(question: Question, symbol: Any, group: Sequence[Trial]) -> Case:
    """The engine is read at one value. Its constant, and any fitted finding, are of that value alone."""
    ranges = [trial for trial in group if trial.low != trial.high] or group
    trial = ranges[len(ranges) // 2]
    concrete = question.given({symbol.name: trial.value})
    ladder, derived = Ladder(concrete), trial.derived
    if trial.low == trial.high:
        return Case(*_when(symbol, group), to_float(trial.value), answer(concrete, ladder, derived), ladder)
    found = answer(concrete, ladder, replace(derived, rate=derived.rate and derived.rate.without_factor()))
    general: dict[str, Any] = {name: derived.conditions.get(name) for name in CONDITIONS}
    if question.claim and derived.verdict is None:
        general["verdict"] = "undecided"
    return Case(*_when(symbol, group), to_float(trial.value), replace(found, **general), ladder)


def piecewise(found: Sequence[Case], field: str) -> float | str | None:
    """One exponent over all the cases, as text that SymPy reads back; None unless each case has one."""
    values = [getattr(case.answer, field) for case in found]
    if None in values or len(set(values)) == 1:
        return None if None in values else values[0]
    texts = [getattr(case.answer, f"exact_{field}", value) for case, value in zip(found, values, strict=True)]
    pairs = (f"({text}, {case.condition})" for text, case in zip(texts, found, strict=True))
    return f"Piecewise({', '.join(pairs)})"
