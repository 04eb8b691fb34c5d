"""Orders of magnitude as formulas of linear arithmetic, and the solver that says whether those can be met.

To prove A ≲ B, we suppose that A/B is unbounded along a sequence of problems, and seek a contradiction. Along
the sequence a quantity is 0, or infinite, or has a logarithm that is known up to a bounded term. That is its
`Size`. A product has the sum of the logarithms, a sum without cancellation has their maximum, and a positive
constant has the logarithm 0. So x ≲ y is a linear inequality. For example, xy ≲ x² + y² holds because no real
numbers X and Y have X + Y > max(2X, 2Y).

The logarithms are not known, so they are expressions in unknowns: a `Linear` is such a number, and a `Truth`
is such a condition. `Solver` hands them to z3 as SMT-LIB text, which is faster than building z3's objects.
"""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from itertools import count
from typing import Any, Literal, TypeAlias

from boundcalc.errors import AccuracyError

_LONGEST_TIMEOUT = 1e6  # in seconds; z3 takes milliseconds in 32 bits


@dataclass(eq=False, slots=True)  # never changed, but not frozen, since that makes one slow to build
class Symbol:
    """A name in z3: an unknown if `op` is None, and otherwise an operation of SMT-LIB on its arguments."""

    sort: Literal["Bool", "Real"]
    op: str | None = None
    arguments: tuple["Truth | Linear", ...] = ()
    age: int = field(default_factory=count().__next__)
    """A symbol is made after its arguments, so this orders the definitions."""


Truth: TypeAlias = bool | Symbol
"""A condition. One that is already known is a plain bool, and drops out where it can."""


@dataclass(eq=False, slots=True)
class Linear:
    """A rational constant plus rational multiples of real symbols. Comparing two gives a `Truth`."""

    coefficients: Mapping[Symbol, Fraction | int] = field(default_factory=dict)
    constant: Fraction | int = 0

    def __add__(self, other: "Linear | int") -> "Linear":
        other = _linear(other)
        total = dict(self.coefficients)
        for symbol, coefficient in other.coefficients.items():
            total[symbol] = total.get(symbol, 0) + coefficient
        return Linear({symbol: c for symbol, c in total.items() if c}, self.constant + other.constant)

    def __mul__(self, factor: Fraction | int) -> "Linear":
        scaled = {symbol: coefficient * factor for symbol, coefficient in self.coefficients.items() if factor}
        return Linear(scaled, self.constant * factor)

    def __neg__(self) -> "Linear":
        return self * -1

    def __sub__(self, other: "Linear | int") -> "Linear":
        return self + -_linear(other)

    def __le__(self, other: "Linear | int") -> Truth:
        gap = self - other
        return Symbol("Bool", "<=", (gap, Linear())) if gap.coefficients else gap.constant <= 0

    def __ge__(self, other: "Linear | int") -> Truth:
        return _linear(other) <= self

    def __lt__(self, other: "Linear | int") -> Truth:
        return negation(self >= other)

    def __gt__(self, other: "Linear | int") -> Truth:
        return negation(self <= other)

    def __abs__(self) -> "Linear":
        return larger(self, -self)

    def equals(self, other: "Linear | int") -> Truth:
        return all_of(self <= other, self >= other)


def _linear(value: Linear | int) -> Linear:
    return value if isinstance(value, Linear) else Linear({}, value)


def unknown_truth() -> Symbol:
    return Symbol("Bool")


def unknown_number() -> Linear:
    return Linear({Symbol("Real"): 1})


def negation(truth: Truth) -> Truth:
    if isinstance(truth, bool):
        return not truth
    return Symbol("Bool", "not", (truth,))


def _joined(op: str, neutral: bool, parts: Iterable[Truth]) -> Truth:
    """An `and` or an `or`. A part that is `neutral` drops out, and the other bool settles the whole."""
    open_parts = [part for part in parts if part is not neutral]
    if any(isinstance(part, bool) for part in open_parts):
        return not neutral
    if len(open_parts) < 2:
        return open_parts[0] if open_parts else neutral
    return Symbol("Bool", op, tuple(open_parts))


def all_of(*parts: Truth) -> Truth:
    return _joined("and", True, parts)


def any_of(*parts: Truth) -> Truth:
    return _joined("or", False, parts)


def none_of(*parts: Truth) -> Truth:
    return negation(any_of(*parts))


def implies(premise: Truth, *conclusions: Truth) -> Truth:
    return any_of(negation(premise), all_of(*conclusions))


def choose_truth(condition: Truth, first: Truth, second: Truth) -> Truth:
    if isinstance(condition, bool) or first is second:
        return first if condition else second
    return Symbol("Bool", "ite", (condition, first, second))


def alike(first: Truth, second: Truth) -> Truth:
    """Whether both are true or both are false."""
    if isinstance(second, bool):
        return first if second else negation(first)
    return choose_truth(first, second, negation(second))


def choose_number(condition: Truth, first: Linear, second: Linear) -> Linear:
    if isinstance(condition, bool) or first is second:
        return first if condition else second
    return Linear({Symbol("Real", "ite", (condition, first, second)): 1})


def larger(first: Linear, second: Linear) -> Linear:
    return choose_number(first <= second, second, first)


@dataclass(frozen=True)
class Size:
    """A quantity up to a constant factor. `log` is the logarithm of its absolute value, up to a bounded term.

    At most one of `zero` and `infinite` holds, and then `log` means nothing. 0 is not `negative`.
    """

    log: Linear
    zero: Truth = False
    infinite: Truth = False
    negative: Truth = False

    @classmethod
    def unknown(cls, *, signed: bool = False, may_be_infinite: bool = False) -> "Size":
        zero = unknown_truth()
        infinite = all_of(may_be_infinite, negation(zero), unknown_truth())
        return cls(unknown_number(), zero, infinite, all_of(signed, negation(zero), unknown_truth()))

    @classmethod
    def of_sign(cls, sign: Fraction | int) -> "Size":
        """The size of a constant."""
        return cls(Linear(), zero=sign == 0, negative=sign < 0)

    @property
    def positive(self) -> Truth:
        return none_of(self.zero, self.negative)

    @property
    def ordinary(self) -> Truth:
        """Whether it is neither 0 nor infinite, so that it has a logarithm."""
        return none_of(self.zero, self.infinite)

    def __neg__(self) -> "Size":
        return replace(self, negative=self.positive)

    def __abs__(self) -> "Size":
        return replace(self, negative=False)

    def __mul__(self, other: "Size") -> "Size":
        """As in `check`, 0 times anything is 0, and so 0/0 is 0."""
        zero = any_of(self.zero, other.zero)
        infinite = all_of(negation(zero), any_of(self.infinite, other.infinite))
        negative = all_of(negation(zero), negation(alike(self.negative, other.negative)))
        return Size(self.log + other.log, zero, infinite, negative)

    def __pow__(self, exponent: Fraction) -> "Size":
        """A power with a constant exponent. A root of a negative value is undefined."""
        if exponent == 0:
            return UNIT
        zero, infinite = (self.zero, self.infinite) if exponent > 0 else (self.infinite, self.zero)
        negative = all_of(exponent % 2 == 1, self.negative, negation(zero))
        power = Size(self.log * exponent, zero, infinite, negative)
        return power if exponent.denominator == 1 else choose(self.negative, undefined(), power)

    def within(self, other: "Size") -> Truth:
        """Whether |self| ≲ |other|."""
        comparable = none_of(self.infinite, other.zero)
        return any_of(self.zero, other.infinite, all_of(comparable, self.log <= other.log))

    def same_order(self, other: "Size") -> Truth:
        return all_of(self.within(other), other.within(self))


UNIT = Size.of_sign(1)


def undefined() -> Size:
    """Any value at all. A bound that holds whatever stands here holds wherever its sides are defined."""
    return Size.unknown(signed=True, may_be_infinite=True)


def choose(condition: Truth, first: Size, second: Size) -> Size:
    return Size(
        choose_number(condition, first.log, second.log),
        choose_truth(condition, first.zero, second.zero),
        choose_truth(condition, first.infinite, second.infinite),
        choose_truth(condition, first.negative, second.negative),
    )


def dominant(first: Size, second: Size) -> Size:
    """The one of higher order. It is the size of their sum, unless they cancel."""
    return choose(first.within(second), second, first)


def is_below(first: Size, second: Size) -> Truth:
    """Whether `first` may stand for the smaller value. Of two negative ones that has the higher order."""
    same_sign = choose_truth(first.negative, second.within(first), first.within(second))
    return choose_truth(alike(first.negative, second.negative), same_sign, first.negative)


class OutOfTime(Exception):
    """The deadline has passed."""


class Solver:
    """z3, with the facts that it has been given. It stops at the `deadline`, a time of `time.monotonic`."""

    def __init__(self, deadline: float) -> None:
        import z3

        self._z3, self._deadline = z3, deadline
        self._context = z3.Context()  # one of its own, so that threads and earlier questions do not matter
        self._solver = z3.SimpleSolver(ctx=self._context)
        self._solver.set("relevancy", 0)  # about twice as fast on these problems
        self._names: dict[Symbol, str] = {}
        self._model: Any = None

    def add(self, *facts: Truth) -> None:
        lines = self._definitions(facts)
        self._solver.from_string("\n".join([*lines, *(f"(assert {self._text(fact)})" for fact in facts)]))

    def is_satisfiable(self, *wishes: Truth) -> bool:
        """Whether the facts have a solution that meets the wishes, which count for this call alone.

        The last solution that was found is kept, for `truth` and `number`.
        """
        assumed = []
        if wishes:
            switch = unknown_truth()
            self.add(implies(switch, *wishes), any_of(switch, negation(switch)))  # the second declares it
            assumed.append(self._z3.Bool(self._text(switch), self._context))
        seconds = self._deadline - time.monotonic()
        if seconds <= 0:
            raise OutOfTime
        self._solver.set("timeout", int(min(seconds, _LONGEST_TIMEOUT) * 1000) + 1)
        answer = self._solver.check(*assumed)
        if answer == self._z3.sat:
            self._model = self._solver.model()
        elif answer != self._z3.unsat:
            raise self._reason_to_stop()
        return bool(answer == self._z3.sat)

    def _reason_to_stop(self) -> BaseException:
        reason = self._solver.reason_unknown()
        if reason == "timeout" or time.monotonic() >= self._deadline:
            return OutOfTime()
        if "interrupted" in reason or "canceled" in reason:  # z3 catches Ctrl-C while it runs
            return KeyboardInterrupt()
        return AccuracyError(f"z3 gave no answer: {reason}")

    def truth(self, truth: Truth) -> bool:
        """The value of an unknown in the last solution."""
        if isinstance(truth, bool):
            return truth
        return bool(self._z3.is_true(self._value(truth)))

    def number(self, number: Linear) -> Fraction:
        """The value of a sum of unknowns in the last solution."""
        parts = (c * Fraction(self._value(symbol).as_string()) for symbol, c in number.coefficients.items())
        return sum(parts, Fraction(number.constant))

    def _value(self, symbol: Symbol) -> Any:
        """The value of an unknown in the last solution."""
        assert symbol.op is None
        unknown = getattr(self._z3, symbol.sort)(self._names.get(symbol, "unused"), self._context)
        return self._model.eval(unknown, model_completion=True)

    def _definitions(self, roots: Iterable[Truth | Linear]) -> list[str]:
        """The lines that declare and define each symbol in `roots` that z3 has not yet seen."""
        new: set[Symbol] = set()
        waiting = list(roots)
        while waiting:
            part = waiting.pop()
            if isinstance(part, Linear):
                waiting += part.coefficients
            elif isinstance(part, Symbol) and part not in new and part not in self._names:
                new.add(part)
                waiting += part.arguments
        lines = []
        for symbol in sorted(new, key=lambda symbol: symbol.age):
            name = self._names[symbol] = f"x{len(self._names)}"
            if symbol.op:
                arguments = " ".join(map(self._text, symbol.arguments))
                lines.append(f"(define-fun {name} () {symbol.sort} ({symbol.op} {arguments}))")
            else:
                lines.append(f"(declare-const {name} {symbol.sort})")
        return lines

    def _text(self, part: Truth | Linear) -> str:
        if isinstance(part, bool):
            return "true" if part else "false"
        if isinstance(part, Symbol):
            return self._names[part]
        products = [f"(* {_numeral(c)} {self._text(symbol)})" for symbol, c in part.coefficients.items()]
        return f"(+ {_numeral(part.constant)} {' '.join(products)})" if products else _numeral(part.constant)


@lru_cache(maxsize=1024)  # nearly all are 0, 1 or −1
def _numeral(number: Fraction | int) -> str:
    """In SMT-LIB. Decimal writes a whole number of any length, which `str` refuses to do."""
    text = f"{Decimal(abs(number.numerator))}.0"
    if number.denominator != 1:
        text = f"(/ {text} {Decimal(number.denominator)}.0)"
    return f"(- {text})" if number < 0 else text
