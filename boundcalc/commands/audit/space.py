"""The problems over which `audit` searches: a few groups of equal coordinates, or of power laws.

A point is a row of numbers, one for each axis of its space. Most are base-10 logarithms, with −∞ for 0.

A *group* is a run of coordinates, and its length is an axis too. It is cut into *blocks* wherever its terms
change, as at the end of the top k. The *radius* r of a space limits most numbers to between 10^−r and 10^r.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from boundcalc import limits
from boundcalc.commands.audit.batch import APART, TIE, Batch
from boundcalc.language.parser import parse
from boundcalc.language.tree import Expression, Node, names, walk
from boundcalc.model.learners import PROJECTION, REPLAY
from boundcalc.numerics.doubles import Doubles
from boundcalc.statements.statement import POWER_LAW, SMALL_MEMORY, ParsedCase, Statement
from boundcalc.statements.vocabulary import CHANCES, is_total, risk_names, spelt_out

WIDEST = round(math.log10(limits.SAMPLES))
"""The radius, in powers of ten, of all the problems that `check` accepts."""

_SMALL_MEMORY = Node("<=", (parse("k^alpha"), "n"))
_WHOLE = ("n", "count", "k", "project", "M")
_EXACT_BELOW = 14  # doubles tell whole numbers apart below 10 to this power
_CUTS = np.linspace(0, 1, 14)[1:-1] ** 1.5  # where a group is cut, in log i; closest where terms change most


class Axis(NamedTuple):
    name: str
    span: float = 1
    """At radius r it runs to ±span·r. 0 for an axis that is no logarithm, and has fixed ends."""
    lowest: float = -math.inf
    highest: float = math.inf


class Space:
    """The problems with this many groups of coordinates, and with numbers between 10^±radius."""

    def __init__(self, statement: Statement, radius: int, groups: int, shape: str = "flat") -> None:
        """With the shape "decaying" each vector is a power law. With "single", sums take one coordinate."""
        self.statement, self.radius, self.groups, self.shape = statement, radius, groups, shape
        self.cases = [_spelt_out_case(statement, case) for case in statement.cases]
        self.chances = ("mu", "lambda") if statement.tasks == 2 else tuple(CHANCES)[: statement.tasks]
        self.power_law = POWER_LAW in statement.hypotheses
        used, risks = statement.names, statement.names & {*risk_names()}
        self.vectors = list(self.chances)
        """The vectors that matter to the statement, and that Σ does not fix."""
        if statement.uses_sigma and statement.sigma in ("asked", "l2"):
            self.vectors.append("gamma")
        if "w" in used or any(not name.endswith(".variance") for name in risks):
            self.vectors.append("w")
        self.has_noise = "sigma2" in used or any(not name.endswith(".bias") for name in risks)
        self.scalars = {"sigma2", "gamma"} if statement.sigma == "l2" else {"sigma2"}
        self.decaying = set(self.vectors) - self.scalars if shape == "decaying" else set()
        self.normalised: set[str] = set()
        """The spectra that sum to exactly 1."""
        if self.power_law:
            self.decaying.add("mu")
            self.normalised.add("mu")
        self.is_uneven = bool(self.decaying) or "i" in used
        """Whether terms differ within a group, which is then cut into blocks."""
        self.rules: dict[str, Expression] = {}
        """The vectors that an assumption fixes, as no search meets an equation by chance."""
        for condition in self.cases[0].assumptions:
            self._follow(condition)
        self.axes = [axis for axis in self._axes() if axis.name not in self.rules]
        self.span, self.lowest, self.highest = np.array([axis[1:] for axis in self.axes]).T
        self.columns: dict[str, list[int]] = {}
        for column, axis in enumerate(self.axes):
            self.columns.setdefault(axis.name, []).append(column)

    def _follow(self, condition: Expression) -> None:
        """Take an assumption NAME = EXPRESSION as a rule, or sum(mu) = 1 as a scaling, if it is one.

        For example, under the rule lambda = mu^2 the search varies μ alone, and λ is worked out from it. A
        name gets no rule if an earlier rule uses it, so the rules can be applied in order.
        """
        if not (isinstance(condition, Node) and condition.op == "="):
            return
        free = {"sigma2", *self.vectors} - self.normalised - self.rules.keys()
        needed = set().union(*map(names, self.rules.values()))
        for side, other in (condition.args, condition.args[::-1]):
            if isinstance(side, Node) and side.op == "sum" and side.args[0] in self.chances and other == 1:
                self.normalised.add(str(side.args[0]))
            if isinstance(side, Node) and side.op == "^" and side.args[1] == 2:
                side, other = side.args[0], Node("sqrt", (other,))
            known = {"n"} if side in self.scalars else {"n", "i", *free} - {side}
            is_plain = not any(isinstance(x, Node) and x.op in ("sum", "q", "if") for x in walk(other))
            if side in free - needed and names(other) <= known and is_plain:
                self.rules[str(side)] = other
                return

    def _axes(self) -> Iterator[Axis]:
        """The chances and γ have log₁₀ of np and nγ as their axes, so that the head begins at 0."""
        # `check` certifies a long sum of unequal terms slowly, so those are kept shorter.
        length = 0.5 if self.is_uneven else 1.5
        if self.power_law:
            length = 0.15 if self.shape == "single" else 0.1
        yield Axis("n", 1, math.log10(2))
        if self.has_noise:
            yield Axis("sigma2")
        if self.statement.sigma == "topk":
            yield Axis("k", length)
        if PROJECTION in self.statement.learners:
            yield Axis("project", length)
        if REPLAY in self.statement.learners:
            yield Axis("M")
        if not is_additive(self.statement):
            yield from [Axis("count", length, 0)] * self.groups
        for name in self.vectors:
            if name == "mu" and self.power_law:
                yield Axis("alpha - 1", 0.1, -3, math.log10(limits.EXPONENT - 1))
                continue
            entries = 1 if name in self.decaying | self.scalars else self.groups
            yield from [Axis(name, 0.5 if name == "w" else 1)] * entries
            if name in self.decaying and name not in self.rules:
                yield Axis(f"{name} decay", 0, 0 if name in self.chances else -2, 5)
            if name == "w" and name not in self.rules and self._sign_matters():
                yield from [Axis("sign", 0, -1, 1)] * entries

    def _sign_matters(self) -> bool:
        """Whether w* stands anywhere but in w^2."""
        trees = [tree for case in self.cases for tree in (case.left, case.right, *case.assumptions)]
        parts = [part for tree in trees for part in walk(tree)]
        return parts.count("w") > parts.count(parse("w^2"))

    def read(self, points: Doubles, name: str) -> Doubles:
        """The points' values on the axes of this name: a column for each group, or one for all."""
        if name not in self.columns:
            return np.zeros((len(points), 1))
        found = points[:, self.columns[name]]
        if name == "k":  # k cannot be 0, so 0 stands for the size of the first group, and then moves with it
            counts = self.read(points, "count")
            d = np.log10((10**counts).sum(axis=1, keepdims=True))
            found = np.where(found == -np.inf, counts[:, :1], np.minimum(found, d))
        return found

    def decay(self, points: Doubles, name: str) -> Doubles:
        """The exponent a of a vector that is a multiple of i^−a."""
        if name == "mu" and self.power_law:
            return 1 + 10 ** self.read(points, "alpha - 1")
        return self.read(points, f"{name} decay")

    def repaired(self, points: Doubles) -> Doubles:
        """The nearest points with whole counts, M ≤ n, and spectra that sum to at most 1.

        The limits are applied in turn: n; each chance to at most 1; each count to what its chances leave room
        for; each flat spectrum to a sum of at most 1; and then M and the sizes of the ranked sets.
        """
        reach = np.where(self.span > 0, self.span * self.radius, np.inf)
        points = np.where(points == -np.inf, points, points.clip(-reach, reach))
        points = points.clip(self.lowest, self.highest)

        def put(name: str, logs: Doubles) -> None:
            if name in _WHOLE:
                whole = np.log10(np.round(10 ** np.minimum(logs, _EXACT_BELOW)))
                logs = np.where(logs < _EXACT_BELOW, whole, logs)
            if name in self.columns:
                points[:, self.columns[name]] = logs

        def limit(name: str, most: Any) -> None:
            if name in self.columns:
                put(name, np.minimum(self.read(points, name), most))

        limit("n", np.float64(self.radius))
        n = self.read(points, "n")
        flat = [name for name in self.chances if name in self.columns and name not in self.decaying]
        for name in self.chances:
            limit(name, n)
        limit("count", np.min([n - self.read(points, name) for name in flat], axis=0, initial=np.inf))
        counts = np.broadcast_to(10 ** self.read(points, "count"), (len(points), self.groups))
        for name in flat:
            excess = np.log10((counts * 10 ** (self.read(points, name) - n)).sum(axis=1, keepdims=True))
            scaled = (excess > TIE) | (np.isfinite(excess) & (name in self.normalised))
            put(name, self.read(points, name) - np.where(scaled, excess, 0))
        limit("M", n)
        limit("project", np.log10(counts.sum(axis=1, keepdims=True)))
        put("k", points[:, self.columns.get("k", [])])
        if _SMALL_MEMORY in self.cases[0].assumptions:  # Corollary 8 is tightest at n = k^α
            least = self.decay(points, "mu") * self.read(points, "k")
            put("n", np.maximum(n, np.minimum(np.log10(np.ceil(10**least * (1 + 1e-6))), self.radius)))
        return points

    def batch(self, points: Doubles) -> tuple[Batch, Doubles]:
        """The problems, and by how much each misses being a legal one."""
        whole = {name: np.round(10 ** self.read(points, name))[:, :, None] for name in _WHOLE}
        lengths = np.broadcast_to(whole["count"], (len(points), self.groups, 1))
        first = 1 + np.cumsum(np.concatenate([0 * lengths[:, :1], lengths[:, :-1]], axis=1), axis=1)
        ranked = self._ranked(self._entries(points, first, lengths), lengths, whole)
        offsets = [0 * lengths, lengths, *ranked.values()]
        if self.is_uneven:  # an assumption with i is tightest at the first or the last coordinate of a group
            offsets += [
                1 + 0 * lengths,
                lengths - 1,
                np.round(first * (1 + lengths / first) ** _CUTS) - first,
            ]
        edges = np.sort(np.concatenate(offsets, axis=2), axis=2)
        before, counts = edges[:, :, :-1], np.diff(edges, axis=2)
        # A block stands at the logarithmic mean of its ends, where its count times 1/i is ∫ di/i.
        middle = np.where(counts > 1, counts / np.log1p(counts / (first + before - 0.5)), first + before)
        values = self._entries(points, middle, counts)
        values |= {"M": whole["M"], "k": whole["k"], "d": lengths.sum(axis=1, keepdims=True)}
        illegality = self._illegality(values, counts)
        gammas = self._add_sets(values, {key: before < size for key, size in ranked.items()}, counts)
        if self.shape == "single":
            counts = 1.0 * ((np.arange(self.groups) == 1)[:, None] & (before == 0) & (counts > 0))
        return Batch(values, counts, self.chances, gammas), illegality

    def _entries(self, points: Doubles, positions: Doubles, counts: Doubles) -> dict[Any, Any]:
        """n, σ², α and the vectors, in blocks with these positions and sizes."""
        n = np.round(10 ** self.read(points, "n"))[:, :, None]
        found: dict[Any, Any] = {
            "n": n,
            "i": positions,
            "w": np.float64(1),
            "alpha": self.decay(points, "mu")[:, :, None],
        }
        for name in ("sigma2", *self.vectors):
            found[name] = 10 ** self.read(points, name)[:, :, None]
            if name in (*self.chances, "gamma"):
                found[name] = found[name] / n
            if name in self.decaying:
                found[name] = found[name] * positions ** -self.decay(points, name)[:, :, None]
            if name in self.decaying and name in self.chances:  # `check` scales it in the same way
                mass = (counts * found[name]).sum(axis=(1, 2), keepdims=True)
                found[name] = found[name] / (mass if name in self.normalised else np.maximum(mass, 1))
            if name in self.chances:
                found[name] = np.where(found[name] > 1 - TIE, 1, found[name])
        found["w"] = found["w"] * np.where(self.read(points, "sign") < 0, -1, 1)[:, :, None]
        for name, tree in self.rules.items():
            found[name] = Batch(dict(found), counts)(tree) + 0 * n
        return found

    def _ranked(
        self, entries: dict[Any, Any], lengths: Doubles, sizes: dict[str, Doubles]
    ) -> dict[Any, Doubles]:
        """How many of each group's coordinates the top k, and projection, hold while each task is learnt."""
        found, places = {}, np.arange(self.groups)
        for name in (name for name in ("k", "project") if name in self.columns):
            for task in range(1, len(self.chances)):
                own = sum((entries[chance] for chance in self.chances[:task]), 0 * lengths)
                other = own.transpose(0, 2, 1)
                is_ahead = (other > own) | ((other == own) & (places < places[:, None]))
                ahead = (is_ahead * lengths.transpose(0, 2, 1)).sum(axis=2, keepdims=True)
                found[name, task] = (sizes[name] - ahead).clip(0, lengths)
        return found

    def _add_sets(self, values: dict[Any, Any], ranked: dict[Any, Any], counts: Doubles) -> list[Doubles]:
        """Put the named conditions, gamma and cut into `values`, and give γ for each later task."""
        sigma, level, gammas = self.statement.sigma, (1 - TIE) / values["n"], []
        for task in range(1, len(self.chances)):
            earlier = sum(values[chance] for chance in self.chances[:task])
            if sigma in ("head", "topk"):
                gammas.append(earlier * (earlier >= level if sigma == "head" else ranked["k", task]))
            elif "gamma" in self.vectors:
                gammas.append(values["gamma"])
            values[f"kept{task + 1}"] = gammas[-1] > 0 if gammas else False
            values[f"frozen{task + 1}"] = ranked.get(("project", task), False) & (earlier > 0)
        values |= {"J": earlier >= level, "K": values[self.chances[-1]] >= level}
        values["gamma"] = gammas[-1] if gammas else np.float64(0)
        if sigma == "topk":
            held = np.where(ranked["k", task] & (counts > 0), earlier, np.inf)
            values["cut"] = held.min(axis=(1, 2), keepdims=True)
        return gammas

    def _illegality(self, values: dict[Any, Any], counts: Doubles) -> Doubles:
        """How far each problem is from having spectra with a sum in (0, 1], and no negative σ² or γ."""
        found = np.zeros(len(counts))
        for name in self.chances:
            mass = (counts * values[name]).sum(axis=(1, 2))
            found += np.where(mass > 0, np.log(np.maximum(mass - 10 * TIE, 1)), APART)
        for name in self.rules.keys() - {"w"}:
            found += np.any(~np.isfinite(values[name]) | (values[name] < 0), axis=(1, 2))
        return found


def _spelt_out_case(statement: Statement, case: ParsedCase) -> ParsedCase:
    def plain(tree: Expression) -> Expression:
        return spelt_out(statement.expanded(tree), statement.tasks)

    conditions = [part for tree in case.assumptions for part in _conjuncts(plain(tree))]
    if SMALL_MEMORY in statement.hypotheses:
        conditions.append(_SMALL_MEMORY)
    return case._replace(left=plain(case.left), right=plain(case.right), assumptions=tuple(conditions))


def _conjuncts(condition: Expression) -> list[Expression]:
    if isinstance(condition, Node) and condition.op == "and":
        return [part for argument in condition.args for part in _conjuncts(argument)]
    return [condition]


def is_additive(statement: Statement) -> bool:
    """Whether each side adds up shares that depend on one coordinate each.

    Then the ratio of the sides lies between those of the shares, and one coordinate gives the extremes.

    Indeed, if c·g ≤ f ≤ C·g at every coordinate, then c·∑g ≤ ∑f ≤ C·∑g.
    """
    is_ranked = statement.sigma == "topk" or PROJECTION in statement.learners
    if is_ranked or statement.names & {"i", "d"} or POWER_LAW in statement.hypotheses:
        return False
    if any(_has_total(statement.expanded(tree)) for tree in statement.assumptions):
        return False
    sides = map(statement.expanded, (statement.left, statement.right))
    return statement.pointwise or all(map(_is_linear, sides))


def _has_total(tree: Expression) -> bool:
    return any(map(is_total, walk(tree)))


def _is_linear(side: Expression) -> bool:
    """Whether it is a sum of totals, each times a factor that holds none."""
    if is_total(side):
        return not isinstance(side, Node) or not _has_total(side.args[0])
    if isinstance(side, Node) and side.op == "*":
        totals = [factor for factor in side.args if _has_total(factor)]
        return len(totals) == 1 and _is_linear(totals[0])
    return isinstance(side, Node) and side.op in ("+", "neg") and all(map(_is_linear, side.args))


def spaces_for(statement: Statement, radius: int) -> list[Space]:
    """The spaces to search for a statement, from the simplest problems on."""
    if POWER_LAW in statement.hypotheses:
        shapes = [(2, "flat"), (1, "decaying")] if statement.is_typed else [(2, "flat")]
    elif is_additive(statement):
        # A coordinate with λ = 0 needs a second one beside it. The paper's terms are continuous there.
        shapes = [(1, "flat"), (2, "flat")] if statement.is_typed else [(1, "flat")]
    else:
        shapes = [(1, "flat"), (2, "flat"), (4, "flat")]
        if "i" in statement.names:
            shapes[-1:] = [(3, "flat"), (1, "decaying")]
    return [Space(statement, radius, groups, shape) for groups, shape in shapes]
