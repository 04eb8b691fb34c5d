"""The axes of a sweep: what --over and --by name, and the problem at each of their points.

An axis is written NAME=VALUES. The name is an option, such as n, k or gamma, or "memory", which sets the k of
the top-k Σ, projection's rank and replay's M together. The values are a list, or a range with both its ends.

A range is A:B, A:B:STEP, A:B:lin:COUNT, A:B:log or A:B:log:COUNT. Without a COUNT, a :log range goes up by
factors of 10. A bare A:B has steps of 1 if it is a count, such as n or k, or if B − A is whole and above 1;
otherwise it has ten equal steps. The points of a count are rounded to whole numbers, and repeats are dropped.
A value may use n, as in gamma=1/n, and `known` then holds the problem's n. A `Real` is an exact number.
"""

from collections.abc import Iterable, Mapping, Sequence
from decimal import ROUND_HALF_UP, Decimal
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from boundcalc import limits
from boundcalc.errors import InputError, blaming, mention, quoted, suggestion
from boundcalc.io.output.numbers import Number, number
from boundcalc.language.parser import parse, split_list
from boundcalc.language.values import value, whole_number
from boundcalc.model.options import AXES, OPTIONS, Kind
from boundcalc.model.parsed import MEMORY_OPTIONS
from boundcalc.model.parsed import number as parse_number
from boundcalc.model.problem import Problem, labelled, parsed
from boundcalc.model.sigma import Isotropic, Ranked, TopK
from boundcalc.numerics import reals
from boundcalc.numerics.reals import Real, compare

SIGMA_AXES = ("k", "memory", "gamma")
"""The axes that change Σ."""

WHOLE = ("memory", *(name for name, option in OPTIONS.items() if option.kind is Kind.COUNT))
"""The axes whose values are whole numbers."""

_EVEN_POINTS = 11  # in a range of real numbers that names no step, so that it goes by tenths
_GRID_DIGITS = 12  # inner points of a range are rounded, so that they can be typed in again


class Axis(NamedTuple):
    name: str
    """The setting that is swept."""
    points: Sequence[int | str]
    """Its values, as the option of that name takes them."""
    values: Sequence[int | Number]
    """The same as numbers, for the rows."""


def read_axis(option: str, problem: Problem, text: str, *, n_varies: bool = False) -> Axis:
    """Read NAME=VALUES, which `option` gave. No value may use n if n is what it sweeps, or if `n_varies`."""
    has_labels, options = labelled(problem), labelled(problem) or parsed(problem)
    with blaming(option):
        name, written = _split(text)
        with blaming("--n"):
            known = {} if name == "n" or n_varies else options.known
        points = range_values(name, written, known)
        values = [
            x if isinstance(x, int) else number(value(parse_number(option, x).value, known)) for x in points
        ]
    if has_labels and name in ("sigma2", "noise2"):
        raise InputError(
            f"{mention('--targets')} gives the labels, so there is no {name}; sweep something else",
            option=option,
        )
    rule_has_it = isinstance(options.reg.value, Isotropic if name == "gamma" else Ranked)
    if name in SIGMA_AXES and not options.reg.default and not rule_has_it:
        raise InputError(
            f"{mention(options.reg.option)} chooses a Σ that has no {name}; drop it, or sweep something else"
        )
    return Axis(name, points, values)


def second_axis(problem: Problem, over: str, by: str, values: Iterable[Any] | None) -> Axis:
    """The axis of --by. Each of its values labels a whole line along --over, so it must be one number."""
    with blaming("--over"):
        first_name = _split(over)[0]
    with blaming("--by"):
        second = read_axis("--by", problem, listed_range(by, values), n_varies=first_name == "n")
    names = {first_name, second.name}
    overlapping = [set(SIGMA_AXES), *({"memory", option} for option in MEMORY_OPTIONS.values())]
    if len(names) == 1 or any(names <= group for group in overlapping):
        raise InputError(f"it sets what {mention('--over')} sets; vary something else", option="--by")
    return second


def problem_at(problem: Problem, name: str, point: int | str) -> Problem:
    """The problem with the swept setting `name` at `point`."""
    if name not in ("k", "memory"):
        return problem.replace(**{name: point})
    reg = (labelled(problem) or parsed(problem)).reg.value
    kind = reg.kind if isinstance(reg, Ranked) else TopK.kind
    sizes = dict.fromkeys(MEMORY_OPTIONS.values(), point) if name == "memory" else {}
    return problem.replace(reg=f"{kind}:{point}", **sizes)


def line_problems(problem: Problem, over: str, second: Axis | None) -> list[tuple[Problem, Number | None]]:
    """The problem for each line along --over, with its value of the `second` axis if there is one."""
    if second is None:
        return [(problem, None)]
    problems = [problem_at(problem, second.name, point) for point in second.points]
    if len(problems) * len(read_axis("--over", problems[-1], over).points) > limits.SWEEP_POINTS:
        raise InputError(
            f"the grid has more than {limits.SWEEP_POINTS} points; use fewer values", option="--by"
        )
    return list(zip(problems, second.values, strict=True))


def swept_flags(over: Axis, by: Axis | None) -> dict[str, str]:
    """The flags whose values the sweep replaces, each with the reason."""
    swept: dict[str, str] = {}
    for option, axis in (("--over", over), ("--by", by)):
        if axis:
            names = ("k", *MEMORY_OPTIONS.values()) if axis.name == "memory" else (axis.name,)
            swept |= {f"--{name}": f"{option} sets it" for name in names}
    return swept


def _split(text: str) -> tuple[str, str]:
    name, equals, values = (part.strip() for part in text.partition("="))
    if name not in AXES:
        raise InputError(f"cannot sweep {quoted(name)}; {suggestion(name, AXES)}")
    if not equals or not values:
        raise InputError(f"give the values too, as in {name}=1:30, {name}=1e2:1e6:log or {name}=2,3,5")
    return name, values


def listed_range(name: str, values: Iterable[Any] | None) -> str:
    """The text NAME=A,B,… for values from Python. For a count, a float is rounded to the nearest one."""
    if values is None:
        return name
    if isinstance(values, str):  # as everywhere, a string is the option's text
        return f"{name}={values}"
    texts: list[str] = []
    for given in values if np.iterable(values) and not isinstance(values, bytes) else [values]:
        if name in WHOLE and isinstance(given, float | np.floating) and np.isfinite(given):
            rounded = str(Decimal(str(given)).to_integral_value(ROUND_HALF_UP))
            if rounded not in texts[-1:]:
                texts.append(rounded)
        else:
            texts.append(parse_number("values", given).text)
    return f"{name}={','.join(texts)}"


def range_values(name: str, text: str, known: Mapping[str, Real]) -> list[int] | list[str]:
    """Whole numbers for a count, otherwise exact texts."""
    whole = name in WHOLE
    if ".." in text:
        raise InputError(f"write a range with a colon, as in {name}=1:30")
    if ":" not in text:
        texts = split_list(text)
        _limit(len(texts))
        return [whole_number(parse(item), known, 0, limits.DIMENSION) for item in texts] if whole else texts
    first, last, *rest = (part.strip() for part in text.split(":"))
    start, stop = (
        Fraction(whole_number(parse(end), known, 0, limits.DIMENSION)) if whole else value(parse(end), known)
        for end in (first, last)
    )
    if compare(start, stop) > 0:
        raise InputError(f"the range runs backwards; write {last}:{first}")
    inner = _inner_points(start, stop, rest, known, whole) if compare(start, stop) else []
    if whole:
        points = [point if isinstance(point, int) else reals.floor(point + Fraction(1, 2)) for point in inner]
        return list(dict.fromkeys([reals.floor(start), *points, reals.floor(stop)]))
    return list(dict.fromkeys([first, *map(_text, inner), last if compare(start, stop) else first]))


def _limit(points: Real | int) -> None:
    if compare(points, limits.SWEEP_POINTS) > 0:
        raise InputError(
            f"that is more than {limits.SWEEP_POINTS} points; use :log, or a step as in 1:1e6:1000"
        )


def _inner_points(
    start: Real, stop: Real, rest: list[str], known: Mapping[str, Real], whole: bool
) -> list[Real | int]:
    """The points of a range between its ends. `rest` is what follows A:B, and `whole` marks a count."""
    if len(rest) > 2 or (len(rest) == 2 and rest[0] not in ("log", "lin")):
        raise InputError("write a range as A:B, A:B:STEP, A:B:lin:COUNT, A:B:log or A:B:log:COUNT")
    count = whole_number(parse(rest[1]), known, 2, limits.SWEEP_POINTS) if len(rest) == 2 else None
    if rest[:1] == ["log"]:
        if compare(start, 0) <= 0:
            raise InputError("a :log range must start above 0")
        if count:
            return [start * reals.power(stop / start, Fraction(j, count - 1)) for j in range(1, count - 1)]
        return [start * 10**j for j in range(1, _ceiling(reals.logarithm(stop / start, 10)))]
    span = stop - start
    if rest and rest[0] != "lin":
        step = value(parse(rest[0]), known)
        if compare(step, 0) <= 0:
            raise InputError("the step must be positive")
    elif not rest and (whole or (isinstance(span, Fraction) and span.denominator == 1 and span > 1)):
        step = Fraction(1)
    else:
        step = span / ((count or _EVEN_POINTS) - 1)
    _limit(span / step + 1)
    steps = _ceiling(span / step)
    if whole and isinstance(step, Fraction) and step.denominator == 1:
        return [*range(reals.floor(start), reals.floor(stop), int(step))]
    return [start + step * j for j in range(1, steps)]


def _ceiling(x: Real) -> int:
    return -reals.floor(-x)


def _text(point: Real | int) -> str:
    with reals.precision(reals.DOUBLE_BITS):
        return str(reals.ball(point).mid().str(_GRID_DIGITS, radius=False))
