"""A quantity up to a constant factor, along a sequence of problems.

It is 0, or infinite, or has a logarithm that is known up to a bounded term. So a product has the sum of
the logarithms, a sum without cancellation has their maximum, and every positive constant has the logarithm 0.
"""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from fractions import Fraction
from itertools import count
from typing import Any, Literal, TypeAlias

from boundcalc.errors import AccuracyError


@dataclass(frozen=True, eq=False)
class Term:
    """An unknown if `op` is None, and otherwise an operation of SMT-LIB on its arguments."""

    sort: Literal["Bool", "Real"]
    op: str | None = None
    arguments: tuple["Truth | Linear", ...] = ()
    age: int = field(default_factory=count().__next__)
    """A term is made after its arguments, so this orders the definitions."""


Truth: TypeAlias = bool | Term


@dataclass(frozen=True, eq=False)
class Linear:
    """A rational constant plus rational multiples of real terms."""

    coefficients: Mapping[Term, Fraction | int] = field(default_factory=dict)
    constant: Fraction | int = 0

    def __add__(self, other: "Linear | int") -> "Linear":
        other = _linear(other)
        total = dict(self.coefficients)
        for term, coefficient in other.coefficients.items():
            total[term] = total.get(term, 0) + coefficient
        return Linear({term: c for term, c in total.items() if c}, self.constant + other.constant)

    def __mul__(self, factor: Fraction | int) -> "Linear":
        scaled = {term: coefficient * factor for term, coefficient in self.coefficients.items() if factor}
        return Linear(scaled, self.constant * factor)

    def __neg__(self) -> "Linear":
        return self * -1

    def __sub__(self, other: "Linear | int") -> "Linear":
        return self + -_linear(other)

    def __le__(self, other: "Linear | int") -> Truth:
        gap = self - other
        return Term("Bool", "<=", (gap, Linear())) if gap.coefficients else gap.constant <= 0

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


def unknown_truth() -> Term:
    return Term("Bool")


def unknown_number() -> Linear:
    return Linear({Term("Real"): 1})


def negation(truth: Truth) -> Truth:
    if isinstance(truth, bool):
        return not truth
    return Term("Bool", "not", (truth,))


def _joined(op: str, neutral: bool, parts: Iterable[Truth]) -> Truth:
    open_parts = [part for part in parts if part is not neutral]
    if any(isinstance(part, bool) for part in open_parts):
        return not neutral
    if len(open_parts) < 2:
        return open_parts[0] if open_parts else neutral
    return Term("Bool", op, tuple(open_parts))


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
    return Term("Bool", "ite", (condition, first, second))


def alike(first: Truth, second: Truth) -> Truth:
    """Whether both are true or both are false."""
    if isinstance(second, bool):
        return first if second else negation(first)
    return choose_truth(first, second, negation(second))


def choose_number(condition: Truth, first: Linear, second: Linear) -> Linear:
    if isinstance(condition, bool) or first is second:
        return first if condition else second
    return Linear({Term("Real", "ite", (condition, first, second)): 1})


def larger(first: Linear, second: Linear) -> Linear:
    return choose_number(first <= second, second, first)


@dataclass(frozen=True)
class Size:
    """At most one of `zero` and `infinite` holds, and then `log` means nothing. 0 is not `negative`."""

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


def maximum(first: Size, second: Size) -> Size:
    """The size of the larger value. Of two negative values that is the one of lower order."""
    same_sign = choose_truth(first.negative, second.within(first), first.within(second))
    return choose(
        choose_truth(alike(first.negative, second.negative), same_sign, first.negative), second, first
    )


def minimum(first: Size, second: Size) -> Size:
    """The size of the smaller value. Of two negative values that is the one of higher order."""
    same_sign = choose_truth(first.negative, second.within(first), first.within(second))
    return choose(
        choose_truth(alike(first.negative, second.negative), same_sign, first.negative), first, second
    )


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
        self._names: dict[Term, str] = {}
        self._model: Any = None

    def add(self, *facts: Truth) -> None:
        lines = self._definitions(facts)
        self._solver.from_string("\n".join([*lines, *(f"(assert {self._text(fact)})" for fact in facts)]))

    def is_satisfiable(self, *wishes: Truth) -> bool:
        """Whether the facts have a solution that meets the wishes. The last one found is kept."""
        assumed = []
        if wishes:
            switch = unknown_truth()
            self.add(implies(switch, *wishes), any_of(switch, negation(switch)))  # the second declares it
            assumed.append(self._z3.Bool(self._text(switch), self._context))
        seconds = self._deadline - time.monotonic()
        if seconds <= 0:
            raise OutOfTime
        self._solver.set("timeout", int(min(seconds, 1e6) * 1000) + 1)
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
        parts = (c * Fraction(self._value(term).as_string()) for term, c in number.coefficients.items())
        return sum(parts, Fraction(number.constant))

    def _value(self, term: Term) -> Any:
        """The value of an unknown in the last solution."""
        assert term.op is None
        unknown = getattr(self._z3, term.sort)(self._names.get(term, "unused"), self._context)
        return self._model.eval(unknown, model_completion=True)

    def _definitions(self, roots: Iterable[Truth | Linear]) -> list[str]:
        """The lines that declare and define each term in `roots` that z3 has not yet seen."""
        new: set[Term] = set()
        waiting = list(roots)
        while waiting:
            part = waiting.pop()
            if isinstance(part, Linear):
                waiting += part.coefficients
            elif isinstance(part, Term) and part not in new and part not in self._names:
                new.add(part)
                waiting += part.arguments
        lines = []
        for term in sorted(new, key=lambda term: term.age):
            name = self._names[term] = f"x{len(self._names)}"
            if term.op:
                arguments = " ".join(map(self._text, term.arguments))
                lines.append(f"(define-fun {name} () {term.sort} ({term.op} {arguments}))")
            else:
                lines.append(f"(declare-const {name} {term.sort})")
        return lines

    def _text(self, part: Truth | Linear) -> str:
        if isinstance(part, bool):
            return "true" if part else "false"
        if isinstance(part, Term):
            return self._names[part]
        products = [f"(* {_numeral(c)} {self._text(term)})" for term, c in part.coefficients.items()]
        return f"(+ {_numeral(part.constant)} {' '.join(products)})" if products else _numeral(part.constant)


def _numeral(number: Fraction | int) -> str:
    """In SMT-LIB. Decimal writes a whole number of any length, which `str` refuses to do."""
    text = f"{Decimal(abs(number.numerator))}.0"
    if number.denominator != 1:
        text = f"(/ {text} {Decimal(number.denominator)}.0)"
    return f"(- {text})" if number < 0 else text
