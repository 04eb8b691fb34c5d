"""The families of problems over which `audit` searches, and the problem that each point of one stands for.

A problem here has a few *groups*, which are runs of coordinates that are equal or follow a power law. It is
given by a *point*, a row with a number for each `Axis`. Most are base-10 logarithms, with −∞ for 0, and the
chances μ and λ and the penalty γ are held as nμ, nλ and nγ, so that the paper's head begins at 0. For
example, with one group and the axes n, count, mu and lambda, the point (3, 2, 0, −∞) is the problem with
n = 1000 and 100 coordinates that have μ = 1/1000 and λ = 0.

A `Space` has only the axes that matter to its statement. The search makes its points legal with `repaired`,
and evaluates many at once in doubles with `batch`. For that each group is cut into *blocks* wherever its
terms change, as at the end of the top k, and a block's coordinates count as equal. At the end, `options_of`
writes the best point as an exact problem for `check`.
"""

import math
from collections.abc import Iterator
from fractions import Fraction
from itertools import product
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from boundcalc import limits
from boundcalc.commands.audit.batch import APART, TIE, Batch
from boundcalc.commands.check.witnesses import count_text
from boundcalc.language.parser import parse
from boundcalc.language.tree import Expression, Node, names, substitute, walk, written
from boundcalc.model.learners import PROJECTION, REPLAY
from boundcalc.numerics.doubles import Doubles
from boundcalc.statements.statement import POWER_LAW, SMALL_MEMORY, ParsedCase, Statement
from boundcalc.statements.vocabulary import CHANCES, is_total, risk_names, spelt_out

WIDEST = round(math.log10(limits.SAMPLES))
"""The radius, in powers of ten, of all the problems that `check` accepts."""

Shape: TypeAlias = Literal["flat", "decaying", "single"]
"""In "flat" each vector is constant in each group, and in "decaying" it is a power law. "single" is flat, but
sums take only group 2's first coordinate, which lets the search find the worst coordinate of a power law."""

_SMALL_MEMORY = Node("<=", (parse("k^alpha"), "n"))  # the hypothesis of Corollary 8
_PAST_ROUND_OFF = 1 + 1e-6  # n is kept this far above k^α, so that `check` agrees
_WHOLE = ("n", "count", "k", "project", "M")  # the axes of whole numbers; `count` is the length of a group
_EXACT_BELOW = 14  # doubles tell whole numbers apart below 10 to this power
_CUTS = np.linspace(0, 1, 14)[1:-1] ** 1.5  # where a group is cut, in log i; closest where terms change most

# The `reach` of the number of coordinates. `check` certifies a long sum of unequal terms slowly, and the
# paper's power law slowest, so those are kept shorter. At the widest radius they allow these d:
_EQUAL_REACH = 1.5  # 10⁴⁵, so that there can be many more coordinates than samples
_UNEQUAL_REACH = 0.5  # 10¹⁵
_POWER_LAW_REACH = 0.1  # 10³
_SINGLE_REACH = 0.15  # 3·10⁴, for a power law of which only one coordinate is evaluated
_ALPHA_REACH, _LEAST_LOG_ALPHA = 0.1, -3  # α − 1 runs from 10⁻³ up to the limit on exponents
_W_REACH = 0.5  # so that w*² has the range of σ²
_FASTEST_GROWTH, _FASTEST_DECAY = -2, 5  # the range of a in a vector i^−a; a spectrum does not grow
_QUICK_TO_CERTIFY = 1000  # with more coordinates, a w* that does not matter is given as 0, and not as 1/i


class Axis(NamedTuple):
    """One entry of a point. A vector has an axis of its name for each group."""

    name: str
    reach: float = 1
    """In a space of radius r it runs to ±reach·r. 0 for an axis that is no logarithm, and has fixed ends."""
    lowest: float = -math.inf
    highest: float = math.inf


def spaces_for(statement: Statement, radius: int) -> list["Space"]:
    """The spaces to search, from the simplest problems on. A statement that a user typed gets more."""
    kinds: list[tuple[int, Shape]]  # the number of groups, and the shape
    if POWER_LAW in statement.hypotheses:
        kinds = [(2, "flat"), (1, "decaying")] if statement.is_typed else [(2, "flat")]
    elif _is_additive(statement):
        # A coordinate with λ = 0 needs a second one beside it. The paper's terms are continuous there.
        kinds = [(1, "flat"), (2, "flat")] if statement.is_typed else [(1, "flat")]
    elif "i" in statement.names:
        kinds = [(1, "flat"), (2, "flat"), (3, "flat"), (1, "decaying")]
    else:
        kinds = [(1, "flat"), (2, "flat"), (4, "flat")]
    return [Space(statement, radius, groups, shape) for groups, shape in kinds]


class Space:
    """The problems with this many groups of coordinates, and with most numbers between 10^±radius."""

    def __init__(self, statement: Statement, radius: int, groups: int, shape: Shape = "flat") -> None:
        self.statement, self.radius, self.groups, self.shape = statement, radius, groups, shape
        self.cases = [_spelt_out_case(statement, case) for case in statement.cases]
        self.chances = ("mu", "lambda") if statement.tasks == 2 else tuple(CHANCES)[: statement.tasks]
        """The name of each task's spectrum."""
        self.power_law = POWER_LAW in statement.hypotheses
        """Whether μ must be the paper's power law, with an exponent α > 1."""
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
        """The vectors that are a multiple of i^−a."""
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
        self.reach, self.lowest, self.highest = np.array([axis[1:] for axis in self.axes]).T
        self.is_logarithm = self.reach > 0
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
            match side:
                case Node("sum", (str(spectrum),)) if spectrum in self.chances and other == 1:
                    self.normalised.add(spectrum)
                case Node("^", (base, 2)):  # as in w^2 = 1/i
                    side, other = base, Node("sqrt", (other,))
            known = {"n"} if side in self.scalars else {"n", "i", *free} - {side}
            is_plain = not any(isinstance(x, Node) and x.op in ("sum", "q", "if") for x in walk(other))
            if side in free - needed and names(other) <= known and is_plain:
                self.rules[str(side)] = other
                return

    def _axes(self) -> Iterator[Axis]:
        """The axes, from n on. The top k, projection and replay each have one for their size."""
        length = _UNEQUAL_REACH if self.is_uneven else _EQUAL_REACH
        if self.power_law:
            length = _SINGLE_REACH if self.shape == "single" else _POWER_LAW_REACH
        yield Axis("n", lowest=math.log10(2))
        if self.has_noise:
            yield Axis("sigma2")
        if self.statement.sigma == "topk":
            yield Axis("k", length)
        if PROJECTION in self.statement.learners:
            yield Axis("project", length)
        if REPLAY in self.statement.learners:
            yield Axis("M")
        if not _is_additive(self.statement):
            yield from [Axis("count", length, lowest=0)] * self.groups
        for name in self.vectors:
            if name == "mu" and self.power_law:
                yield Axis("alpha - 1", _ALPHA_REACH, _LEAST_LOG_ALPHA, math.log10(limits.EXPONENT - 1))
                continue
            entries = 1 if name in self.decaying | self.scalars else self.groups
            yield from [Axis(name, _W_REACH if name == "w" else 1)] * entries
            if name in self.decaying and name not in self.rules:
                lowest = 0 if name in self.chances else _FASTEST_GROWTH
                yield Axis(f"{name} decay", reach=0, lowest=lowest, highest=_FASTEST_DECAY)
            if name == "w" and name not in self.rules and self._sign_matters():
                yield from [Axis("sign", reach=0, lowest=-1, highest=1)] * entries

    def _sign_matters(self) -> bool:
        """Whether w* stands anywhere but in w^2."""
        trees = [tree for case in self.cases for tree in (case.left, case.right, *case.assumptions)]
        parts = [part for tree in trees for part in walk(tree)]
        return parts.count("w") > parts.count(parse("w^2"))

    def read(self, points: Doubles, name: str) -> Doubles:
        """The points' values on the axes of this name: a column for each group, or one for all.

        A name without an axis reads as 0, which is the logarithm of 1.
        """
        if name not in self.columns:
            return np.zeros((len(points), 1))
        found = points[:, self.columns[name]]
        if name == "k":  # k cannot be 0, so 0 stands for the size of the first group, and then moves with it
            counts = self.read(points, "count")
            d = np.log10((10**counts).sum(axis=1, keepdims=True))
            found = np.where(found == -np.inf, counts[:, :1], np.minimum(found, d))
        return found

    def group_sizes(self, point: Doubles) -> list[int]:
        logs = np.broadcast_to(self.read(point[None], "count")[0], self.groups)
        return list(map(_whole, logs.tolist()))

    def decay(self, points: Doubles, name: str) -> Doubles:
        """The exponent a of a vector that is a multiple of i^−a."""
        if name == "mu" and self.power_law:
            return 1 + 10 ** self.read(points, "alpha - 1")
        return self.read(points, f"{name} decay")

    def repaired(self, points: Doubles) -> Doubles:
        """The points, moved to have whole counts, M ≤ n, and spectra that sum to at most 1.

        The limits are applied in turn: n; each chance to at most 1; each count to what its chances leave room
        for; each flat spectrum to a sum of at most 1; and then M and the sizes of the ranked sets.
        """
        reach = np.where(self.is_logarithm, self.reach * self.radius, np.inf)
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
        put("k", points[:, self.columns.get("k", [])])  # only rounded, as `read` limits it
        if _SMALL_MEMORY in self.cases[0].assumptions:  # Corollary 8 is tightest at n = k^α
            least = self.decay(points, "mu") * self.read(points, "k")
            put("n", np.maximum(n, np.minimum(np.log10(np.ceil(10**least * _PAST_ROUND_OFF)), self.radius)))
        return points

    def batch(self, points: Doubles) -> tuple[Batch, Doubles]:
        """The problems, and by how much each misses being a legal one.

        The arrays have the axes problem × group × block.
        """
        whole = {name: np.round(10 ** self.read(points, name))[:, :, None] for name in _WHOLE if name != "n"}
        lengths = np.broadcast_to(whole["count"], (len(points), self.groups, 1))
        first = 1 + np.cumsum(np.concatenate([0 * lengths[:, :1], lengths[:, :-1]], axis=1), axis=1)
        ranked = self._ranked(points, first, lengths, whole)
        edges = np.sort(np.concatenate([*self._edges(first, lengths), *ranked.values()], axis=2), axis=2)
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

    def _edges(self, first: Doubles, lengths: Doubles) -> list[Doubles]:
        """After how many coordinates a block starts or ends, in groups that begin at the positions `first`.

        In an uneven group the first and the last coordinate are blocks of their own, because an assumption
        with i is tightest there.
        """
        edges = [np.zeros_like(lengths), lengths]
        if self.is_uneven:
            edges += [np.ones_like(lengths), lengths - 1]
            edges.append(np.round(first * (1 + lengths / first) ** _CUTS) - first)
        return edges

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
        self, points: Doubles, first: Doubles, lengths: Doubles, sizes: dict[str, Doubles]
    ) -> dict[tuple[str, int], Doubles]:
        """How many of each group's coordinates "k" and "project" hold, by the number of earlier tasks.

        The top k and projection both take those where the earlier spectra sum to most, and the first of
        equals.
        """
        chosen = [name for name in ("k", "project") if name in self.columns]
        found: dict[tuple[str, int], Doubles] = {}
        order = np.arange(self.groups)
        entries = self._entries(points, first, lengths) if chosen else {}
        for name, task in product(chosen, range(1, len(self.chances))):
            own = sum((entries[chance] for chance in self.chances[:task]), 0 * lengths)
            other = own.transpose(0, 2, 1)
            is_ahead = (other > own) | ((other == own) & (order < order[:, None]))
            ahead = (is_ahead * lengths.transpose(0, 2, 1)).sum(axis=2, keepdims=True)
            found[name, task] = (sizes[name] - ahead).clip(0, lengths)
        return found

    def _add_sets(self, values: dict[Any, Any], ranked: dict[Any, Any], counts: Doubles) -> list[Doubles]:
        """Add the names that depend on Σ and on the rankings to `values`, and give γ for each later task.

        `ranked` says which blocks each ranking holds. J and K are the paper's sets, keptT says that γ > 0
        while task T is learnt, and frozenT that projection protects the block then. `cut` is the least
        earlier chance among the top k.
        """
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
    """The case without abbreviations, and with each of its conditions as an assumption of its own."""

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


def _is_additive(statement: Statement) -> bool:
    """Whether each side adds up shares that depend on one coordinate each.

    Then one coordinate gives the extremes, since c·g ≤ f ≤ C·g at each implies c·∑g ≤ ∑f ≤ C·∑g.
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


def options_of(space: Space, point: Doubles) -> dict[str, Any]:
    """The arguments for the Problem that a point stands for.

    Each number is rounded to a short decimal, and written as on the command line, so that `check` and the
    user see exactly the same problem.
    """
    counts, n = space.group_sizes(point), _whole(_logs(space, point, "n")[0])
    vectors, formulas = _vector_texts(space, point, n)
    first, second, *later = (vectors[name] for name in space.chances)
    if space.rules.get(space.chances[1]) == space.chances[0]:
        second = "same"
    options: dict[str, Any] = {"spectrum": first, "spectrum2": second, "tasks": later}
    if formulas:
        options["d"] = sum(counts)
    options["n"] = n
    if "w" in vectors or sum(counts) > _QUICK_TO_CERTIFY:
        options["w"] = vectors.get("w", "0")
    if vectors["sigma2"] != "1":
        options["sigma2"] = vectors["sigma2"]
    for axis, option in {"k": "k", "project": "project", "M": "replay"}.items():
        if axis in space.columns:
            options[option] = min(_whole(_logs(space, point, axis)[0]), n if axis == "M" else sum(counts))
    if "gamma" in vectors:
        is_scalar = "gamma" in space.scalars or (sum(counts) == 1 and "gamma" not in formulas)
        options |= {"gamma": vectors["gamma"]} if is_scalar else {"reg": f"diag:{vectors['gamma']}"}
    elif space.statement.sigma in ("none", "head"):
        options["reg"] = space.statement.sigma
    return options


def _vector_texts(space: Space, point: Doubles, n: int) -> tuple[dict[str, str], set[str]]:
    """σ² and each vector as text, such as "1/n x 100, 0"; and the names of those that are formulas in i."""
    entries = {name: _entry_texts(space, point, name, n) for name in ("sigma2", *space.vectors)}
    formulas = set(space.decaying)
    for name, tree in space.rules.items():
        if names(tree) & {"i", *formulas}:
            formulas.add(name)
        entries[name] = [
            written(substitute(tree, {key: f"({own[group % len(own)]})" for key, own in entries.items()}))
            for group in range(1 if name in formulas | space.scalars else space.groups)
        ]

    def whole_vector(name: str) -> str:
        if name in formulas | space.scalars:
            return entries[name][0]
        runs = zip(entries[name], space.group_sizes(point), strict=True)
        return ", ".join(text if count == 1 else f"{text} x {count_text(count)}" for text, count in runs)

    return {name: whole_vector(name) for name in entries}, formulas


def _entry_texts(space: Space, point: Doubles, name: str, n: int) -> list[str]:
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


def _over_n(log: float, n: int, is_chance: bool) -> str:
    """An entry p as text, from log₁₀ np. Writing it over n lets np be exactly 1, where the head begins."""
    mean = Fraction(_decimal(10**log))
    if mean == 0 or mean == n or (is_chance and mean > n):
        return "1" if mean else "0"
    plain, scaled = _decimal(float(mean / n)), f"{_decimal(10**log)}/n"
    return plain if mean != 1 and Fraction(plain) * n == mean and len(plain) <= len(scaled) else scaled


def _logs(space: Space, point: Doubles, name: str) -> list[float]:
    return list(map(float, space.read(point[None], name)[0]))


def _decimal(value: float) -> str:
    """The value to twelve digits, in the shortest form, such as 2e7."""
    if 1e5 <= value < 1e10 and float(f"{value:.12g}").is_integer():
        return count_text(round(value))
    return f"{value:.12g}".replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")


def _whole(log: float) -> int:
    return round(10**log) if log < _EXACT_BELOW else round(Fraction(_decimal(10**log)))
