"""From a point of the search to the exact options of its problem."""

import shlex
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from boundcalc.checking.batches import SPECTRA
from boundcalc.checking.spaces import SCALED_BY_N, Space
from boundcalc.numerics.doubles import Doubles
from boundcalc.problem.syntax import names, substitute, written


def _decimal(value: float) -> str:
    if 1e5 <= value < 1e10 and float(f"{value:.10g}").is_integer():
        return _count(round(value))
    return f"{value:.10g}".replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")


def _whole(log: float) -> int:
    return round(10**log) if log < 14 else round(Fraction(_decimal(10**log)))


def _count(whole: int) -> str:
    """The shorter of its digits and its exact scientific form."""
    plain, digits = str(whole), str(whole).rstrip("0")
    scientific = f"{digits[:1]}.{digits[1:]}".rstrip(".") + f"e{len(plain) - 1}"
    return scientific if len(scientific) + 2 < len(plain) else plain


def _over_n(log: float, n: int, is_chance: bool) -> str:
    """An entry p as text, from log₁₀ np. Writing it over n lets np be exactly 1, where the head begins."""
    mean = Fraction(_decimal(10**log))
    if mean == 0 or mean == n or (is_chance and mean > n):
        return "1" if mean else "0"
    plain, scaled = _decimal(float(mean / n)), f"{_decimal(10**log)}/n"
    return plain if mean != 1 and Fraction(plain) * n == mean and len(plain) <= len(scaled) else scaled


def group_sizes(space: Space, point: Doubles) -> list[int]:
    counts = space.read(point[None], "count")[0].tolist()
    return [_whole(log) for log in counts * (space.groups // len(counts))]


def options_of(space: Space, point: Doubles) -> dict[str, Any]:
    """The arguments for the Problem that a point of the space stands for."""
    scope, counts = space.scope, group_sizes(space, point)

    def read(name: str) -> list[float]:
        return list(map(float, space.read(point[None], name)[0]))

    n = _whole(read("n")[0])
    entries = {"sigma2": [_decimal(10 ** read("sigma2")[0])]}
    for name in scope.vectors:
        texts = [
            _over_n(x, n, name in SPECTRA) if name in SCALED_BY_N else _decimal(10**x) for x in read(name)
        ]
        if name in scope.normalised:  # these sum to more than 1, and are then scaled exactly
            texts = ["2"] if name in space.smooth else [_decimal(10**x) for x in read(name)]
        if name == "w" and scope.sign_matters:
            texts = ["-" * (sign < 0) + text for sign, text in zip(read("sign"), texts, strict=False)]
        if name in space.smooth:
            decay = _decimal(space.decay(point[None], name)[0, 0])
            family = name == "mu" and scope.needs_power_law
            texts = [
                f"powerlaw:{decay}"
                if family
                else f"{texts[0]}*i^({_decimal(-float(decay) + 0)})".removeprefix("1*")
            ]
        entries[name] = texts
    formulas = set(space.smooth)
    for name, tree in scope.rules.items():
        formulas |= {name} if names(tree) & {"i", *formulas} else set()
        groups = range(1 if name in formulas or scope.is_scalar(name) else space.groups)
        known = [{key: f"({x[min(g, len(x) - 1)]})" for key, x in entries.items()} for g in groups]
        entries[name] = [written(substitute(tree, texts)) for texts in known]

    def vector(name: str) -> str:
        if name in formulas or scope.is_scalar(name):
            return entries[name][0]
        return ", ".join(t + f" x {_count(c)}" * (c > 1) for t, c in zip(entries[name], counts, strict=True))

    options: dict[str, Any] = {"spectrum": vector("mu"), "spectrum2": vector("lambda")}
    options |= {"spectrum2": "same"} if scope.rules.get("lambda") == "mu" else {}
    options |= {"tasks": [vector("nu")]} if "nu" in entries else {}
    options |= {"d": sum(counts), "n": n} if formulas else {"n": n}
    if "w" in entries or sum(counts) > 1000:  # the default, 1/i, would be slow to certify
        options["w"] = vector("w") if "w" in entries else "0"
    options |= {"sigma2": vector("sigma2")} if entries["sigma2"] != ["1"] else {}
    if scope.uses_memory:
        ranks, full, part = space.ranks(point[None])[0], int(read("full")[0]), _whole(read("part")[0])
        by_rank = [count for _, count in sorted(zip(ranks, counts, strict=True))]
        k = sum(by_rank[:full]) + min([part, *by_rank[full : full + 1]])
        options |= {learner.option: k for learner in scope.sized_learners if learner.option}
        options |= {"k": k} if scope.sigma == "topk" else {}
    if "gamma" in entries:
        scalar = scope.sigma == "l2" or (sum(counts) == 1 and "gamma" not in formulas)
        options |= {"gamma": vector("gamma")} if scalar else {"reg": f"diag:{vector('gamma')}"}
    elif scope.statement.sigma in ("none", "head"):
        options["reg"] = scope.sigma
    return options


def command_line(options: Mapping[str, Any]) -> str:
    """The arguments for a Problem, written as options of `boundcalc check`."""
    pairs = [(name, given) for name, given in options.items() if name != "tasks"]
    pairs[2:2] = [("task", task) for task in options.get("tasks", ())]
    words = [(f"--{name}", _count(given) if isinstance(given, int) else given) for name, given in pairs]
    return shlex.join(word for pair in words for word in pair)
