"""The problems over which `audit` searches: a few groups of equal coordinates, and power laws.

A point is a row of numbers, one for each axis of its space. Most are base-10 logarithms, with −∞ for 0.
"""

import math
from collections.abc import Mapping
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from boundcalc import limits
from boundcalc.checking.batches import SPECTRA, TIE, Batch
from boundcalc.checking.logarithms import LogNumber
from boundcalc.checking.scope import Scope
from boundcalc.numerics.doubles import Doubles
from boundcalc.problem.syntax import names

LN10 = math.log(10)
SCALED_BY_N = (*SPECTRA, "gamma")
"""The vectors whose axes hold log₁₀ of nμ, nλ and nγ, so that the edge of the head is at 0."""
MOST_GROUPS = 8

_WHOLE = 14  # below 10^_WHOLE, counts are rounded


class Axis(NamedTuple):
    name: str
    group: int = 0
    span: float = 2
    """At radius r it runs to ±span·r. 0 for an axis that is no logarithm, and has fixed ends."""
    lowest: float = -math.inf
    highest: float = math.inf

    @property
    def may_vanish(self) -> bool:
        return self.lowest == -math.inf


class Space:
    """Problems of some groups of coordinates. The vectors in `smooth` are power laws across them all."""

    def __init__(self, scope: Scope, groups: int, smooth: tuple[str, ...] = (), single: bool = False) -> None:
        """With `single`, the sums take the first coordinate of the second group only."""
        self.scope, self.groups, self.single = scope, groups, single
        self.smooth = tuple(name for name in smooth if name in scope.vectors and not scope.is_scalar(name))
        self.approximate = bool(self.smooth) or "i" in scope.names
        """Whether a long stretch of unequal terms is replaced by a few blocks."""
        self.radii = (2, 6, 15, 30) if self.approximate else (3, 30, 300, 3000)
        """The radii of four nested boxes, in powers of ten. `check` accepts problems within radius 30."""
        self.legal = self.radii.index(30)
        self.axes = self._axes()
        self.span, self.lowest, self.highest = np.array([axis[2:] for axis in self.axes]).T

    def widened(self) -> "Space":
        """The same space, with outer boxes that go past any number that can be typed."""
        wide = copy(self)
        wide.radii = (*self.radii[:2], 20_000, 1_000_000)
        return wide

    def _axes(self) -> list[Axis]:
        # Under Corollary 8's hypothesis small counts suffice, and their witnesses can be certified.
        scope = self.scope
        count_span = 0.15 if scope.has_small_memory else 0.5 if self.approximate else 1.95
        axes = [Axis("n", span=1, lowest=math.log10(2)), *[Axis("sigma2")] * scope.uses_noise]
        if scope.uses_memory:  # k is all of the `full` groups with the largest μ, and `part` of the next
            axes += [Axis("full", 0, 0, 0, self.groups + 0.99), Axis("part", span=count_span)]
        for group in range(self.groups):
            axes += [Axis("count", group, count_span, 0)] * (not scope.is_plain or self.approximate)
            for name in scope.vectors:
                shared = name in self.smooth or scope.is_scalar(name)
                if not (shared and group) and not (name == "mu" and scope.needs_power_law):
                    axes.append(Axis(name, group, 1 if name == "w" else 2))
            axes += [Axis("sign", group, 0, -1, 1)] * (
                scope.sign_matters and not ("w" in self.smooth and group)
            )
        for name in self.smooth:
            if name == "mu" and scope.needs_power_law:
                axes.append(Axis("alpha - 1", span=0.1, lowest=-3, highest=math.log10(limits.EXPONENT - 1)))
            else:
                axes.append(Axis(f"{name} decay", 0, 0, 0 if name in SPECTRA else -2, 5))
        return [axis for axis in axes if axis.name not in scope.rules]

    @cached_property
    def columns(self) -> Mapping[str, list[int]]:
        return {axis.name: [j for j, a in enumerate(self.axes) if a.name == axis.name] for axis in self.axes}

    @cached_property
    def enlargements(self) -> Doubles:
        """Directions in which n grows: with as many more coordinates, with the same entries, or alone."""
        moved = (("n", "count", "part"), ("n", *SCALED_BY_N), ("n",))
        return np.array([[axis.name in some for axis in self.axes] for some in moved], float)

    def read(self, points: Doubles, name: str, default: float = 0.0) -> Doubles:
        """The points' values on the axes of this name: a column for each group, or one for all."""
        return points[:, self.columns[name]] if name in self.columns else np.full((len(points), 1), default)

    def decay(self, points: Doubles, name: str) -> Doubles:
        """The exponent a of a vector that is a multiple of i^−a."""
        if name == "mu" and self.scope.needs_power_law:
            return 1 + 10 ** self.read(points, "alpha - 1")
        return self.read(points, f"{name} decay")

    def radius(self, points: Doubles) -> Doubles:
        sizes = np.where(np.isfinite(points) & (self.span > 0), abs(points) / np.maximum(self.span, 0.01), 0)
        return np.asarray(sizes.max(axis=1))

    def repaired(self, points: Doubles) -> Doubles:
        """The nearest points with whole counts, and with spectra that sum to at most 1."""
        reach = np.where(self.span > 0, self.span * self.radii[-1], np.inf)
        points = np.where(points == -np.inf, points, points.clip(-reach, reach)).clip(
            self.lowest, self.highest
        )
        self._round(points, "n")
        n, counted = self.read(points, "n"), "count" in self.columns
        listed = [name for name in SPECTRA if name in self.columns and name not in self.smooth]
        for name in (name for name in SPECTRA if name in self.columns):
            points[:, self.columns[name]] = np.minimum(self.read(points, name), n)
        for name in listed if counted else ():
            points[:, self.columns["count"]] = np.minimum(
                self.read(points, "count"), n - self.read(points, name)
            )
        self._round(points, "count")
        self._round(points, "part")
        for name in listed if self.groups > 1 or counted else ():
            masses = (self.read(points, name) + self.read(points, "count") - n) * LN10
            excess = np.logaddexp.reduce(masses, axis=1, keepdims=True) / LN10
            scaled = (excess > TIE) | (np.isfinite(excess) & (name in self.scope.normalised))
            points[:, self.columns[name]] -= np.where(scaled, excess, 0)
        if self.scope.has_small_memory:  # raise n to k^α, as Corollary 8 is tightest there
            k = self._split(
                points, np.broadcast_to(self.read(points, "count") * LN10, (len(points), self.groups))
            )[2]
            least = (self.decay(points, "mu") * k.log / LN10 + 1e-6).clip(0, self.radii[-1])
            points[:, :1] = np.maximum(math.log10(2) if self.single else n, np.where(k.log > 0, least, 0))
            self._round(points, "n")
        return points

    def _round(self, points: Doubles, name: str) -> None:
        if name in self.columns:
            logs = self.read(points, name)
            whole = np.log10(np.round(10 ** np.minimum(logs, _WHOLE)))
            points[:, self.columns[name]] = np.where(logs < _WHOLE, whole, logs)

    def ranks(self, points: Doubles) -> Any:
        """Each group's place by μ, from the largest. Of equal ones the earlier comes first, as in `check`."""
        if "mu" in self.smooth:
            return np.tile(np.arange(self.groups), (len(points), 1))
        mu = np.broadcast_to(self._entries(points)["mu"].log, (len(points), self.groups))
        return np.argsort(np.argsort(-mu, axis=1, kind="stable"), axis=1)

    def _entries(self, points: Doubles) -> dict[Any, LogNumber]:
        """n, σ², and the entries of each group; for a power law, its first entry."""
        n = self.read(points, "n")
        found = {"n": LogNumber.rounded(n * LN10), "w": LogNumber.of(1)}
        for name in ("sigma2", *self.scope.vectors):
            logs = self.read(points, name) - (n if name in SCALED_BY_N else 0)
            sign = np.where(self.read(points, "sign") < 0, -1.0, 1.0) if name == "w" else 1.0
            inexact = (logs != 0) | (name in self.scope.normalised)  # scaling rounds an entry to 1
            found[name] = LogNumber.rounded(logs * LN10, sign, 1e-15 * n * inexact)
        if not self.approximate:
            self._apply_rules(found)
        return found

    def _apply_rules(self, values: dict[Any, LogNumber]) -> None:
        for name, tree in self.scope.rules.items():
            known: dict[Any, LogNumber] = {used: values[used] for used in names(tree)}
            values[name] = Batch(known, LogNumber.of(1))(tree) * LogNumber(0 * values["n"].log)

    def batch(self, points: Doubles) -> tuple[Batch, Doubles]:
        """The problems, and by how much each misses being a legal one."""
        scope, shape = self.scope, (len(points), self.groups)
        counts = np.broadcast_to(self.read(points, "count") * LN10, shape)
        values, top = self._entries(points), np.zeros(shape, bool)
        totals = {"d": LogNumber.rounded(np.logaddexp.reduce(counts, axis=1, keepdims=True))}
        if scope.uses_memory:
            counts, top, totals["k"] = self._split(points, counts)
            values = _taken(values, np.tile(np.arange(2 * self.groups) // 2, (len(points), 1)))
        batch = Batch(values | totals, LogNumber.rounded(counts), top, scope.sigma)
        if self.approximate:
            batch = self._refined(batch, points)
        return batch, self._illegality(batch)

    def _split(self, points: Doubles, counts: Doubles) -> tuple[Doubles, Any, LogNumber]:
        """Each group as two blocks, of which the first is among the top k; and k."""
        ranks, full, part = (
            self.ranks(points),
            self.read(points, "full") // 1,
            self.read(points, "part") * LN10,
        )
        kept = np.where(ranks < full, counts, np.where(ranks == full, np.minimum(part, counts), -np.inf))
        beyond = np.where(full == self.groups, part, -np.inf)
        k = np.logaddexp.reduce(np.hstack([kept, beyond]), axis=1, keepdims=True)
        rest = counts + np.log(-np.expm1(kept - counts))
        blocks = np.stack([kept, rest], axis=2).reshape(len(points), -1)
        return (
            blocks,
            np.broadcast_to(np.arange(2 * self.groups) % 2 == 0, blocks.shape),
            LogNumber.rounded(k),
        )

    def _refined(self, coarse: Batch, points: Doubles) -> Batch:
        """The same problems in blocks that grow geometrically, each with the entries of its middle."""
        ends = np.round(np.cumsum(coarse.counts.doubles(), axis=1))
        steps = np.linspace(0, 1, 40 if "i" in self.scope.names else 16)[1:-1] ** 1.5
        cuts = np.minimum(np.round((ends[:, -1:] + 1) ** steps) - 1, ends[:, -1:])
        chosen = ends[:, 2 * self.scope.uses_memory - 1 :][:, :1] + 1 if self.single else cuts[:, :0]
        # An assumption with i is tightest at the first or the last coordinate of a group.
        rims = [(ends + side).clip(0, ends[:, -1:]) for side in (-1, 1) if "i" in self.scope.names]
        named = [round(10**log) for log in self.scope.landmarks if 0 < log < _WHOLE]  # as in i = 1234
        rims += [np.minimum([index - 1, index], ends[:, -1:]) for index in named if "i" in self.scope.names]
        edges = np.sort(
            np.hstack([0 * ends[:, :1], ends[:, :1] > -1, cuts, ends, *rims, chosen, chosen - 1]), axis=1
        )
        before, widths = edges[:, :-1], np.diff(edges, axis=1)
        places = np.minimum((before[:, :, None] >= ends[:, None, :]).sum(axis=2), ends.shape[1] - 1)
        middle = np.where(widths > 1, widths / np.log1p(widths / (before + 0.5)), before + 1)
        values = _taken(coarse.values, places) | {"i": LogNumber.rounded(np.log(middle))}
        counts = LogNumber.rounded(np.log(widths))
        for name in self.smooth:
            decay = self.decay(points, name)
            values[name] = values[name] * LogNumber.rounded(-decay * values["i"].log)
            mass = (counts * values[name]).total()
            if name == "mu" and self.scope.needs_power_law:
                values["alpha"], values[name] = LogNumber.rounded(np.log(decay)), values[name] / mass
            elif name in self.scope.normalised:
                values[name] = values[name] / mass
            elif name in SPECTRA:  # as `check` does, it is scaled if it sums to more than 1
                values[name] = values[name] / LogNumber(np.maximum(mass.log, 0))
        self._apply_rules(values)
        top = np.take_along_axis(coarse.top, places, axis=1)
        if self.single:
            only = ((before + 1 == chosen) & (widths > 0)).argmax(axis=1)[:, None]
            return Batch(
                _taken(values, only), LogNumber(0.0 * only), np.take_along_axis(top, only, 1), coarse.sigma
            )
        same_entries = not self.smooth and not self.scope.rules
        return Batch(values, counts, top, coarse.sigma, (coarse, places) if same_entries else None)

    def _illegality(self, batch: Batch) -> Doubles:
        """How far each problem is from legal: spectra with a sum in (0, 1], k ≥ 1, and k ≤ n for replay."""
        found = np.zeros((len(batch.counts.log), 1))
        for name in (name for name in SPECTRA if name in self.scope.vectors):
            mass = (batch.counts * batch(name)).total().log
            found += np.where(mass == -np.inf, 1e5, np.where(mass > 10 * TIE, mass, 0))
        for name in self.scope.rules.keys() - {"w"}:
            found += np.any((batch(name).sign < 0) | ~(batch(name).log < np.inf), axis=1, keepdims=True)
        if self.scope.uses_memory:
            most = batch("n").log if self.scope.stores_samples else np.inf
            found += (batch("k").log < 0) + np.maximum(batch("k").log - most, 0)
        return np.asarray(np.nan_to_num(found[:, 0], nan=1e5))


def _taken(values: Mapping[Any, LogNumber], places: Any) -> dict[Any, LogNumber]:
    """The given columns of each row. What is the same for all the blocks stays as it is."""
    return {
        name: x.mapped(lambda part: np.take_along_axis(part, places, axis=1))
        if np.shape(x.log)[1:] > (1,)
        else x
        for name, x in values.items()
    }


def spaces_for(scope: Scope) -> list[Space]:
    """The spaces to search for a statement, from the simplest problems on.

    Up to a constant, as many groups as there are sums stand for any problem (Carathéodory). That
    does not hold where a term depends on i, so there the power laws are searched too.
    """
    if scope.needs_power_law:
        return [Space(scope, 2, ("mu",)), *[Space(scope, 1, scope.vectors)] * scope.statement.own]
    if scope.is_plain:
        # A coordinate with λ = 0 needs a second one beside it. The paper's terms are continuous there.
        return [Space(scope, groups) for groups in range(1, 2 + scope.is_unfamiliar)]
    if "i" in scope.names:
        return [Space(scope, 1), Space(scope, 2), Space(scope, 3), Space(scope, 1, scope.vectors)]
    return [Space(scope, groups) for groups in sorted({1, 2, 3, min(scope.sums, MOST_GROUPS)} - {0})]
