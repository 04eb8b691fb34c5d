"""The one walk over the expressions of a parsed problem."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

from boundcalc.language.tree import Expression
from boundcalc.model.parsed import BEST, Given, Parsed
from boundcalc.model.sigma import Readers
from boundcalc.model.specs import Family, Formula, Item, Items, Reverse, Spec

Change: TypeAlias = Callable[[Expression], Expression]


def with_specs(parsed: Parsed, change: Callable[[Spec], Spec]) -> Parsed:
    """`change` applied to the spectra, to w* and to a diagonal Σ, in that order."""
    return replace(
        parsed.with_each("spectrum", change).with_each("w", change),
        reg=parsed.reg._replace(value=parsed.reg.value.mapped(Readers(vector=change))),
    )


def rewritten(parsed: Parsed, value: Change, count: Change | None = None) -> Parsed:
    """`value` applied to every expression; or `count`, if given, to those that are whole numbers."""
    whole = count or value

    def spec(old: Spec) -> Spec:
        if isinstance(old, Family):
            return replace(old, parameter=(whole if old.name == "uniform" else value)(old.parameter))
        if isinstance(old, Items):
            return Items(tuple(Item(value(x), None if m is None else whole(m)) for x, m in old.items))
        if isinstance(old, Formula):
            return Formula(value(old.expression))
        return Reverse(whole(old.count)) if isinstance(old, Reverse) and old.count is not None else old

    parsed = with_specs(parsed, spec)
    reg = parsed.reg.value.mapped(Readers(whole=lambda size, *_: whole(size), real=value))
    return replace(
        parsed.with_each("n", whole).with_each("sigma2", value),
        d=_changed(parsed.d, whole),
        cycle=_changed(parsed.cycle, whole),
        knobs={name: x if x.value == BEST else _changed(x, value) for name, x in parsed.knobs.items()},
        reg=parsed.reg._replace(value=reg),
        memories={name: _changed(given, whole) for name, given in parsed.memories.items()},
    )


def expressions(parsed: Parsed) -> list[Expression]:
    found: list[Expression] = []

    def note(expression: Expression) -> Expression:
        found.append(expression)
        return expression

    rewritten(parsed, note)
    return found


def _changed(given: Given[Any] | None, change: Callable[[Any], Any]) -> Any:
    return given if given is None or given.value is None else given._replace(value=change(given.value))
