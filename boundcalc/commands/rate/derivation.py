"""The leading terms, as n → ∞, of a problem's risks, a user's expression and the paper's conditions.

Each of these is made of sums over the coordinates. The summands are those of the exact one-hot engine, run on
leading terms in place of numbers. Every vector (the spectra, w* and γ) is described by a profile, which is a
few pieces whose ends may grow with n. The coordinates are cut into stretches on which each vector is one
piece, and summation.py gives the leading term of each stretch's sum.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache, cached_property, cmp_to_key
from typing import Any

import numpy as np

from boundcalc import limits
from boundcalc.commands.rate.leading_terms import Leading, LeadingValues, index_parts, is_plain, leading
from boundcalc.commands.rate.series import (
    INDEX,
    LOG_INDEX,
    ONE,
    SAMPLES,
    SLOWEST,
    Divergent,
    N,
    Series,
    Underivable,
    count,
    expand,
    sign,
)
from boundcalc.commands.rate.summation import GrowingStretch, Threshold
from boundcalc.commands.rate.vectors import (
    FIRST,
    NOTHING,
    Blend,
    Entry,
    GrowingPiece,
    Profile,
    cells,
    largest,
    listed,
    profile,
    reversed_top,
    scaled,
)
from boundcalc.language.parser import parse
from boundcalc.language.tree import (
    Expression,
    Node,
    names,
    walk,
    written,
)
from boundcalc.model.learners import GRCL, JOINT, LEARNERS, Learner, decay_weights, sets_of
from boundcalc.model.parsed import Parsed
from boundcalc.model.resolution import Numbers, Resolved, resolve_in
from boundcalc.model.sigma import EmpiricalSigma, Frequent, NoSigma, Positive, Regulariser, ScalarSigma, Top
from boundcalc.model.specs import Formula, Spec
from boundcalc.numerics.arithmetic import Count
from boundcalc.numerics.reals import floor
from boundcalc.onehot import coordinate
from boundcalc.onehot.coordinate import GAMMA, SHIFTED, SIGNAL, Coordinate, Setting, signals_of, spectrum_name
from boundcalc.onehot.formulas import Term
from boundcalc.onehot.terms import exact_risk, no_exact_risk_of
from boundcalc.paper.theorems import last_summand
from boundcalc.statements.compiler import AT_A_COORDINATE
from boundcalc.statements.vocabulary import SETS, is_total

ABOUT_SIGMA = frozenset({"gamma", "keep", "fresh"})
"""The names inside a sum whose values depend on Σ."""
corollary3_gap, corollary4_gap = last_summand("corollary3"), last_summand("corollary4")
"""The summands of the paper's conditions (8) and (10)."""
_HEADS = (coordinate.J, coordinate.K)
_UNIT = Series.of(1)
"""The number 1 as a value or a weight. FIRST is the index of the first coordinate."""


_LITTLE = Series(error=SLOWEST**-1)
"""Stands for a relative error that is only known to tend to 0."""


@dataclass(frozen=True)
class GrowingVector:
    """A vector at large n, worked out on demand so that a w* with no leading term spares the variance."""

    unscaled: Callable[[], Profile]
    """Entries are ranked before they are scaled, where ties are still exact."""
    scale: Series = FIRST

    @cached_property
    def pieces(self) -> Profile:
        return scaled(self.unscaled(), self.scale)


def stop_after(d: Any) -> Series | None:
    """The end of the indices 1, …, d, as a GrowingPiece has it."""
    return d + 1 if isinstance(d, Series) else None


@dataclass(frozen=True)
class SeriesNumbers(Numbers[Series, Series, GrowingVector]):
    """A value that is not valid at large n raises Divergent. The exact engine words the refusal."""

    normalize: bool
    infinite = math.inf

    def sample_size(self, expression: Expression) -> Series:
        return SAMPLES

    def count(self, expression: Expression, least: int, most: int = limits.DIMENSION) -> Series:
        return _positive(count(expression), or_zero=not least)

    def not_negative(self, expression: Expression) -> Series:
        return _positive(expand(expression), or_zero=True)

    def require_at_most(self, count: Series, most: Series, refusal: str) -> None:
        if count.after(most) > 0:
            raise Divergent(refusal)

    def length(self, spec: Spec) -> Any:
        pieces = listed(spec)
        if pieces is None:
            return self.infinite
        return (pieces[-1].stop or FIRST) - 1 if pieces else Series()

    def longest(self, lengths: Sequence[Any]) -> Any:
        return self.infinite if self.infinite in lengths else max(lengths, key=cmp_to_key(Series.after))

    def vector(self, spec: Spec, d: Any, signed: bool) -> GrowingVector:
        @cache
        def unscaled() -> Profile:
            pieces = profile(spec, stop_after(d))
            if not signed:
                for piece in pieces:
                    _positive(piece.entry.multiple, or_zero=True)
            return pieces

        return GrowingVector(unscaled)

    def scaled(self, vector: GrowingVector, task: int) -> tuple[GrowingVector, Series, Series | None]:
        total = _positive(mass(vector.unscaled()))
        if self.normalize:
            divisor = total.larger(FIRST)
            return GrowingVector(vector.unscaled, divisor**-1), total * divisor**-1, divisor
        for piece in vector.unscaled():
            if not piece.entry.falls:
                raise Underivable("a spectrum that is not scaled rises with i")
            if (piece.entry.at(piece.start) - 1).sign > 0:
                raise Divergent("an entry is above 1 at large n")
        return vector, total, None

    def reversed_top(self, vector: GrowingVector, count: Series) -> GrowingVector:
        return GrowingVector(cache(lambda: reversed_top(vector.unscaled(), count)), vector.scale)

    def alike(self, first: Any, later: Any) -> bool:
        return isinstance(first, Series) and (first - later).is_zero


def _positive(series: Series, or_zero: bool = False) -> Series:
    if series.sign < (0 if or_zero else 1):
        raise Divergent("a value that must be positive is not, at large n")
    return series


def mass(pieces: Profile) -> Series:
    """The sum of the entries. A piece that varies begins at a fixed index."""
    return sum(
        (piece.entry.factor * _weight(piece) for piece in pieces if not piece.entry.factor.is_zero), Series()
    )


def _weight(piece: GrowingPiece) -> Series:
    """∑ curve(i) over a piece: exactly if it converges, and else by the integral of its leading term.

    For i^a·log(i)^b up to X, that integral is X^(a+1)·log(X)^b/(a + 1) if a > −1. For a = −1 it is
    log(X)^(b+1)/(b + 1), or log log X if b = −1 too.
    """
    start, stop, found = piece
    if stop is not None and found.curve is None:
        return stop - start
    if isinstance(found.curve, Blend):
        entries = {spectrum_name(0): Entry(FIRST, found.curve), spectrum_name(1): NOTHING}
        stretch = GrowingStretch(
            start, stop, entries, frozenset(), {}, Setting.shared(2, SAMPLES, FIRST, NoSigma())
        )
        total = stretch.sum(lambda c: c.mu)
        if total.faded or total.decay or math.isnan(total.factor):
            raise Underivable("the sum of a spectrum has no known constant")
        return Series.of(Fraction(float(total.factor)), total.order) * (_LITTLE + 1)
    (shape,) = found.shapes
    converges = shape.versus((INDEX * LOG_INDEX) ** -1) < 0
    if found.curve is None or (stop is None and not converges):
        raise Divergent("the sum of a spectrum diverges")
    if stop is None or stop.constant is not None or converges:
        end = math.inf if stop is None or stop.constant is None else floor(stop.constant)
        whole = Series.of(found.curve.sum(floor(start.lead[0]), end))
        return whole + _LITTLE if stop is not None and end == math.inf else whole
    rate, power, logs, _ = shape.exponents
    if sign(rate):
        raise Underivable("a spectrum grows geometrically")
    if sign(power + 1):
        integral = stop ** (power + 1) * stop.log() ** logs * (1 / (power + 1))
    else:
        integral = stop.log() ** (logs + 1) * (1 / (logs + 1)) if sign(logs + 1) else stop.log().log()
    return integral * found.curve.coefficient * (_LITTLE + 1)


class RateDerivation:
    """The leading terms of one problem. Each is a `Leading`, or the integer 0.

    Every method raises Underivable where leading terms do not decide the answer.
    """

    def __init__(self, parsed: Parsed) -> None:
        self.parsed = parsed
        self._part = cache(self._part_of)

    @cached_property
    def problem(self) -> Resolved[Series, Series, GrowingVector]:
        problem = resolve_in(SeriesNumbers(self.parsed.normalize), self.parsed)
        for name in problem.searched:
            raise Underivable(f"the best {name} has no closed form")
        return problem

    def quantity(self, tree: Expression) -> Any:
        """The leading term of one side of a statement, whose abbreviations are already expanded."""
        return _settled(LeadingValues(self._outside_sums)(tree))

    def conditions(self, names: Iterable[str]) -> dict[str, bool]:
        """Those of the paper's conditions that can be derived. Each name is one of the next three methods."""
        found = {}
        for name in names:
            with suppress(Underivable), np.errstate(all="ignore"):
                found[name] = getattr(self, name)()
        return found

    def jointly_learnable(self) -> bool:
        return _is_negligible(self._part(JOINT, "bias") + self._part(JOINT, "variance"))

    def condition8(self) -> bool:
        return _is_negligible(self._gap(corollary3_gap, NoSigma()))

    def condition10(self) -> bool:
        """Whether the paper's condition (10) holds at the γ of an ℓ2 penalty; without one, at some γ.

        The condition is γ → 0 and (1/n)·∑ [μ/(λ + 1/n + γ) + γ/(μ + 1/n)] → 0, summed over J ∪ K. The half
        with μ/(λ + 1/n + γ) falls as γ rises, and the half with γ/(μ + 1/n) is proportional to γ. So the best
        γ is the largest for which both γ and the proportional half tend to 0.

        That means γ = o(edge), where `edge` is 1, or 1 over the order of the whole expression at γ = 1 if
        that is unbounded. So γ = edge/logloglog(n) is tried, as that is the slowest scale that an Order
        holds. If this cannot be derived, γ = edge/n^0.001 may still show that the condition holds, but not
        that it fails.
        """

        def gap(gamma: Series) -> Any:
            return self._gap(corollary4_gap, ScalarSigma(gamma))

        if (reg := self.problem.reg).kind == "l2":
            return _is_negligible(leading(reg.gamma)) and _is_negligible(gap(reg.gamma))
        at_one = _settled(gap(_UNIT))
        edge = at_one.order**-1 if at_one and at_one.trend > 0 else ONE
        try:
            return _is_negligible(gap(Series.of(1, edge / SLOWEST)))
        except Underivable:
            with suppress(Underivable):
                if _is_negligible(gap(Series.of(1, edge / N ** Fraction(1, 1000)))):
                    return True
            raise

    def _gap(self, term: Term, reg: Regulariser) -> Any:
        """∑ term/n, for the summand of condition (8) or (10). The condition asks that it tend to 0."""
        return self._sum(term, reg, GRCL, {}, _HEADS) / leading(SAMPLES)

    def _outside_sums(self, tree: Expression) -> Any:
        """The value of a risk, a sum or plain arithmetic in n; None for a part that must be taken apart."""
        if is_plain(tree, self._constants):
            return leading(expand(tree, self._constants))
        if isinstance(tree, Node):
            return self._own_sum(tree.args[0]) if is_total(tree) else None
        if not is_total(tree):
            raise Underivable(f"{written(tree)} has no leading term")
        name, _, part = str(tree).partition(".")
        return sum(self._part(LEARNERS[name], each) for each in ([part] if part else ["bias", "variance"]))

    @cached_property
    def _constants(self) -> dict[str, Series]:
        problem = self.problem
        known = {"n": problem.n, "sigma2": problem.sigma2, "d": problem.d, "k": problem.reg.size}
        gamma, strength = problem.reg.gamma, problem.knobs.strength
        known["gamma"] = gamma if strength is None else strength * gamma
        return {name: x for name, x in known.items() if isinstance(x, Series)}

    def _part_of(self, learner: Learner, part: str) -> Any:
        """The leading term of a learner's bias or variance."""
        problem = self.problem
        reg = problem.reg if learner.fit.penalty == "sigma" else NoSigma()
        if problem.knobs.given:
            _require_exact_risk(learner, replace(problem, reg=reg))
        if part == "variance":
            unit = leading(Series.of(Setting.of(problem).noise_unit))
            return unit and unit * self._sum(exact_risk(learner).variance_term, reg, learner, {})
        signals = {name: w.pieces for name, w in signals_of(problem).items()}
        return self._sum(exact_risk(learner).bias_term, reg, learner, signals)

    def _own_sum(self, tree: Expression) -> Any:
        """The leading term of a sum that the user wrote, whose summand is `tree`."""
        used, problem = names(tree), self.problem
        constants = {name: x for name, x in self._constants.items() if name != "gamma"}
        vectors = {written(x): profile(Formula(x), stop_after(problem.d)) for x in index_parts(tree)}
        vectors |= {SIGNAL: problem.w.pieces} if "w" in used else {}
        reg = problem.reg if used & ABOUT_SIGMA else NoSigma()
        if isinstance(reg, EmpiricalSigma):
            raise Underivable("the empirical γ is random")
        term, heads = leading_term(tree, constants, problem.equal_samples)
        return self._sum(term, reg, GRCL, vectors, heads, everywhere=True)

    def _sum(
        self,
        term: Term,
        reg: Regulariser,
        learner: Learner,
        vectors: Mapping[str, Profile],
        heads: tuple[str, ...] = (),
        everywhere: bool = False,
    ) -> Any:
        """The leading term of ∑ term over all coordinates, with `reg` as Σ.

        `vectors` are those that the term reads besides the spectra and γ, and `heads` are the sets, of J and
        K, that it asks about. Unless `everywhere` is set, the term is taken to be 0 wherever all the spectra
        are 0, or all the `vectors` are.
        """
        problem = replace(self.problem, reg=reg)
        spectra = {spectrum_name(place): task.spectrum.pieces for place, task in enumerate(problem.tasks)}
        named = {**spectra, **vectors, **({"all": self._level(_UNIT)} if everywhere else {})}
        # A Threshold is the set where a weighted sum of spectra is at least 1/samples, as J = {μ ≥ 1/n} is.
        thresholds = {
            name: Threshold({spectrum_name(task): _UNIT}, problem.tasks[task].samples)
            for task, name in enumerate(_HEADS)
            if name in heads
        }
        # Each set that the learner penalises becomes a Threshold, or a vector that is 0 outside the set.
        for name, rule in sets_of(learner, problem).items():
            match rule:
                case Frequent(task, decay):  # where the weighted sum of the spectra before `task` is ≥ 1/n
                    weights = {spectrum_name(place): x for place, x in _weights(task, decay).items()}
                    thresholds[name] = Threshold(weights, SAMPLES)
                case Top(task, size, decay):  # the `size` largest entries of that sum
                    named[name] = self._top(_weights(task, decay), size)
                case Positive():  # where the given γ is not 0
                    named[name] = named[GAMMA] = (
                        reg.diagonal.pieces if reg.diagonal else self._level(reg.gamma)
                    )
                case _:
                    raise Underivable("the best Σ has no closed form")
        setting, total = _setting(problem), 0
        for start, stop, entries in _cells(named):
            # A stretch is marked with each vector that is not 0 on it. It is also marked SHIFTED if the tasks
            # disagree on w* there: some task whose spectrum is not 0 has another w* than task 1's, SIGNAL.
            marks = {name for name, entry in entries.items() if not entry.factor.is_zero}
            if everywhere or (marks & spectra.keys() and (not vectors or marks & vectors.keys())):
                shown_signals = (x for task, x in enumerate(setting.signals) if spectrum_name(task) in marks)
                if any(
                    x != SIGNAL and x in entries and not entries[SIGNAL].equals(entries[x])
                    for x in shown_signals
                ):
                    marks.add(SHIFTED)
                total += GrowingStretch(start, stop, entries, frozenset(marks), thresholds, setting).sum(term)
        return total

    def _level(self, value: Series) -> Profile:
        """The profile of a vector whose entries all equal `value`."""
        return [GrowingPiece(FIRST, stop_after(self.problem.d), Entry(value))]

    def _top(self, weights: Mapping[int, Series], size: Series) -> Profile:
        """1 on the `size` largest entries of the sum of the tasks' spectra with these weights."""
        earlier = [(self.problem.tasks[task].spectrum, weight) for task, weight in weights.items()]
        if len(earlier) == 1:
            ranked = largest([earlier[0][0].unscaled()], size)
        else:
            ranked = largest([scaled(x.pieces, weight) for x, weight in earlier], size)
        return [GrowingPiece(cell.start, cell.stop, Entry(_UNIT)) for cell in ranked]


def _weights(task: int, decay: Series | None) -> dict[int, Series]:
    """By task, the weight of each earlier spectrum that still counts in Σ."""
    weights = map(Series.of, decay_weights(task, decay))
    return {place: weight for place, weight in enumerate(weights) if not weight.is_zero}


def _require_exact_risk(learner: Learner, problem: Resolved[Series, Series, GrowingVector]) -> None:
    """Refuse a knob that the terms would silently ignore, such as a ridge in replay."""
    reg = problem.reg.sized(_setting(problem).least_count)
    if reason := no_exact_risk_of(learner, replace(problem, reg=reg)):
        raise Underivable(reason.args[0])


def _setting(problem: Resolved[Series, Series, GrowingVector]) -> Setting:
    """The constants that the summands read.

    `least_count` is the m of `--reg empirical:m`, the sightings in task 1 that put a coordinate into Σ. The
    summands need it as a fixed whole number. No other Σ uses it.
    """
    least_count = problem.reg.size.constant if isinstance(problem.reg, EmpiricalSigma) else Fraction(1)
    if not isinstance(least_count, Fraction):
        raise Underivable("the threshold of the empirical Σ grows with n")
    memories = {name: 0 if size.is_zero else size for name, size in problem.memories.items()}
    return Setting.of(problem, int(least_count))._replace(memories=memories)


def _cells(named: Mapping[str, Profile]) -> Iterator[tuple[Series, Series | None, dict[str, Entry]]]:
    """The ranges on which each vector is one piece. A single coordinate gets exact entries."""
    for start, stop, row in cells(list(named.values())):
        single = stop is not None and start.constant is not None and (stop - start).constant == 1
        entries = (Entry(entry.at(start)) if single else entry for entry in row)
        yield start, stop, dict(zip(named, entries, strict=True))


def _settled(found: Any) -> Any:
    """The leading term itself, unless only an upper bound on its order is known."""
    if found and found.faded and not found.decay:
        raise Underivable("its leading term has a factor (1 − p)ⁿ with np between 1 and log n")
    return found


def _is_negligible(found: Leading | int) -> bool:
    """Whether it tends to 0."""
    if not isinstance(found, Leading) or found.trend < 0 or (found.faded and not found.trend):
        return True
    return not _settled(found)


def leading_term(
    tree: Expression, constants: Mapping[str, Series], equal_sizes: bool
) -> tuple[Term, tuple[str, ...]]:
    """What stands inside a sum, as a Term; and the heads, of J and K, that it asks about.

    In a summand, q(p) = (1 − p)ⁿ is the chance that n samples all miss a coordinate of probability p.
    """
    heads: dict[Expression, str] = {name: name for name in SETS}
    heads[Node("<=", (parse("1/n"), "mu"))] = "J"
    if equal_sizes:
        heads[Node("<=", (parse("1/n"), "lambda"))] = "K"
    formulas = set(index_parts(tree))

    def term(c: Coordinate) -> Any:
        def count(chance: Expression) -> Count:
            """The count N ~ Bin(n, p), where `chance` is the p of q(p), so that q(p) = P(N = 0).

            The leading term of p does not settle (1 − p)ⁿ once np grows. For μ and λ the coordinate may know
            p as a whole series, which is kept in `log_miss` (see `LimitingArithmetic`), so that is passed on.
            """
            p = values(chance)
            if p and (p.negative or p.trend > 0 or (not p.trend and not np.all(p.factor <= 1))):
                raise Underivable("q has an argument that is no probability")
            return Count(
                c.setting.n, p, {"mu": c.counts[0].log_miss, "lambda": c.counts[1].log_miss}.get(str(chance))
            )

        def leaf(part: Expression) -> Any:
            """The value at this coordinate of a part that is read whole, and None for any other part.

            1 − q(p) is read whole, as P(N ≥ 1), because its two leading terms cancel where np tends to 0.
            """
            match part:
                case Node("q", (chance,)):
                    return c.arithmetic.chance(count(chance), 0)
                case Node("+", (1, Node("neg", (Node("q", (chance,)),)))):
                    return c.arithmetic.at_least(count(chance), 1)
            if part in heads:
                return c.within(heads[part])
            if part in formulas:
                return c.sample.values[written(part)]
            if is_plain(part, constants):
                return leading(expand(part, constants))
            return AT_A_COORDINATE[part](c) if part in AT_A_COORDINATE else None

        values = LeadingValues(leaf)
        return values(tree)

    return term, tuple(heads[part] for part in walk(tree) if part in heads)
