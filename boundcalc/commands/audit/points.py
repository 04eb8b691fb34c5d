"""From a point of the searched space to the exact options of the problem that it stands for.

A point holds base-10 logarithms, and a chance p is held as log₁₀ np (space.py). Each is rounded to a short
decimal and written as on the command line, so that `check` and the user see exactly the same problem.
"""

from fractions import Fraction
from typing import Any

from boundcalc.commands.audit.space import Space
from boundcalc.commands.check.witnesses import count_text
from boundcalc.language.tree import names, substitute, written
from boundcalc.numerics.doubles import Doubles

_QUICK_TO_CERTIFY = 1000  # coordinates, with the default w* = 1/i


def _decimal(value: float) -> str:
    if 1e5 <= value < 1e10 and float(f"{value:.12g}").is_integer():
        return count_text(round(value))
    return f"{value:.12g}".replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")


def _whole(log: float) -> int:
    return round(10**log) if log < 14 else round(Fraction(_decimal(10**log)))


def _over_n(log: float, n: int, is_chance: bool) -> str:
    """An entry p as text, from log₁₀ np. Writing it over n lets np be exactly 1, where the head begins."""
    mean = Fraction(_decimal(10**log))
    if mean == 0 or mean == n or (is_chance and mean > n):
        return "1" if mean else "0"
    plain, scaled = _decimal(float(mean / n)), f"{_decimal(10**log)}/n"
    return plain if mean != 1 and Fraction(plain) * n == mean and len(plain) <= len(scaled) else scaled


def _logs(space: Space, point: Doubles, name: str) -> list[float]:
    return list(map(float, space.read(point[None], name)[0]))


def group_sizes(space: Space, point: Doubles) -> list[int]:
    if "count" not in space.columns:
        return [1] * space.groups
    return list(map(_whole, _logs(space, point, "count")))


def _entries(space: Space, point: Doubles, name: str, n: int) -> list[str]:
    """The entry of a vector in each group as text, or one text for all."""
    logs = _logs(space, point, name)
    if name in space.normalised:  # these sum to more than 1, and are then scaled exactly
        texts = ["2"] if name in space.decaying else [_decimal(10**log) for log in logs]
    elif name in (*space.chances, "gamma"):
        texts = [_over_n(log, n, name != "gamma") for log in logs]
    else:
        texts = [_decimal(10**log) for log in logs]
    if name == "w" and "sign" in space.columns:
        signs = _logs(space, point, "sign")
        texts = [f"-{text}" if sign < 0 else text for sign, text in zip(signs, texts, strict=True)]
    if name not in space.decaying:
        return texts
    decay = float(space.decay(point[None], name)[0, 0])
    if name == "mu" and space.power_law:
        return [f"powerlaw:{_decimal(decay)}"]
    return [f"{texts[0]}*i^({_decimal(0 - decay)})".removeprefix("1*")]


def options_of(space: Space, point: Doubles) -> dict[str, Any]:
    """The arguments for the Problem that a point of the space stands for."""
    counts, n = group_sizes(space, point), _whole(_logs(space, point, "n")[0])
    entries = {name: _entries(space, point, name, n) for name in ("sigma2", *space.vectors)}
    formulas = set(space.decaying)
    for name, tree in space.rules.items():
        if names(tree) & {"i", *formulas}:
            formulas.add(name)
        groups = range(1 if name in formulas | space.scalars else space.groups)
        known = [{key: f"({x[min(g, len(x) - 1)]})" for key, x in entries.items()} for g in groups]
        entries[name] = [written(substitute(tree, texts)) for texts in known]

    def vector(name: str) -> str:
        if name in formulas | space.scalars:
            return entries[name][0]
        runs = zip(entries[name], counts, strict=True)
        return ", ".join(text if count == 1 else f"{text} x {count_text(count)}" for text, count in runs)

    first, second, *later = map(vector, space.chances)
    options: dict[str, Any] = {"spectrum": first, "spectrum2": second, "tasks": later}
    if space.rules.get(space.chances[1]) == space.chances[0]:
        options["spectrum2"] = "same"
    if formulas:
        options["d"] = sum(counts)
    options["n"] = n
    if "w" in entries or sum(counts) > _QUICK_TO_CERTIFY:
        options["w"] = vector("w") if "w" in entries else "0"
    if entries["sigma2"] != ["1"]:
        options["sigma2"] = vector("sigma2")
    for axis, option in {"k": "k", "project": "project", "M": "replay"}.items():
        if axis in space.columns:
            options[option] = min(_whole(_logs(space, point, axis)[0]), n if axis == "M" else sum(counts))
    if "gamma" in entries:
        is_scalar = "gamma" in space.scalars or (sum(counts) == 1 and "gamma" not in formulas)
        options |= {"gamma": vector("gamma")} if is_scalar else {"reg": f"diag:{vector('gamma')}"}
    elif space.statement.sigma in ("none", "head"):
        options["reg"] = space.statement.sigma
    return options
