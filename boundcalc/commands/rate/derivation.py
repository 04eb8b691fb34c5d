"""The leading terms, as n → ∞, of a problem's risks, a user's expression and the paper's conditions.

Each of these is made of sums over the coordinates. A summand is a `Term` of the exact one-hot engine, that
is, a function of one coordinate. It is run on leading terms (`Leading`) in place of numbers.

1. `SeriesNumbers` reads the problem with n left open. A number becomes a `Series`, an asymptotic expansion in
   n. A vector (a spectrum, w* or γ) becomes a few pieces, each with one formula and with ends that may grow.
2. `RateDerivation` cuts the coordinates into *stretches*, on which each vector is one piece.
3. `GrowingStretch.sum` gives the leading term of each stretch's sum, and those are added.

The *trend* of a term is 1, 0 or −1 as it tends to ∞, is of order 1, or tends to 0. The *heads* are the
paper's sets J = {μ ≥ 1/n} and K = {λ ≥ 1/n}. A *knob* is a setting of a learner, such as a ridge.
"""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache, cached_property, cmp_to_key, partial
from typing import Any, TypeAlias

import numpy as np

from boundcalc import limits
from boundcalc.commands.rate.leading_terms import Leading, LeadingValues, is_plain, leading, plain_parts
from boundcalc.commands.rate.scales import is_summable
from boundcalc.commands.rate.series import (
    ONE,
    SAMPLES,
    SLOWEST,
    Divergent,
    N,
    Series,
    Underivable,
    at_the_trial,
    count,
    expand,
    factors_unchecked,
    has_symbols,
    hides_symbol,
    require_constants,
    sign,
)
from boundcalc.commands.rate.summation import GrowingStretch, Threshold
from boundcalc.commands.rate.symbols import in_a_trial
from boundcalc.commands.rate.vectors import (
    FIRST,
    NOTHING,
    UNIT,
    Entry,
    GrowingPiece,
    MixedFormula,
    Pieces,
    largest,
    listed_pieces,
    pieces_of,
    reversed_top,
    scaled,
    stretches,
    with_first_apart,
)
from boundcalc.language.parser import parse
from boundcalc.language.tree import Expression, Node, names, walk, written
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
_LITTLE = Series(error=SLOWEST**-1)
"""It stands for an error that is only known to tend to 0."""
_SMALL_POWER = N ** Fraction(1, 1000)
"""A power of n that grows more slowly than any that a problem is likely to hold."""


@dataclass(frozen=True)
class GrowingVector:
    """A vector at large n. It is worked out on demand, as the variance needs no leading term of w*."""

    unscaled: Callable[[], Pieces]
    """Entries are ranked before they are scaled, where ties are still exact."""
    scale: Series = FIRST

    @cached_property
    def pieces(self) -> Pieces:
        return scaled(with_first_apart(self.unscaled()), self.scale)


def _stop_after(d: Any) -> Series | None:
    """The end of the indices 1, …, d; None if d is infinite."""
    return d + 1 if isinstance(d, Series) else None


GrowingTasks: TypeAlias = Resolved[Series, Series, GrowingVector]
"""A problem whose numbers and vectors are functions of n."""


@dataclass(frozen=True)
class SeriesNumbers(Numbers[Series, Series, GrowingVector]):
    """The operations that `resolve_in` needs to make a problem's tasks and Σ from its options.

    A value that is not valid at large n raises Divergent. The exact engine then words the refusal.
    """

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
        pieces = listed_pieces(spec)
        if pieces is None:
            return self.infinite
        return (pieces[-1].stop or FIRST) - 1 if pieces else Series()

    def longest(self, lengths: Sequence[Any]) -> Any:
        return self.infinite if self.infinite in lengths else max(lengths, key=cmp_to_key(Series.after))

    def vector(self, spec: Spec, d: Any, signed: bool) -> GrowingVector:
        @cache
        def unscaled() -> Pieces:
            pieces = pieces_of(spec, _stop_after(d))
            if not signed:
                for piece in pieces:
                    _positive(piece.entry.multiple, or_zero=True)
            return pieces

        return GrowingVector(unscaled)

    def scaled(self, vector: GrowingVector, task: int) -> tuple[GrowingVector, Series, Series | None]:
        """A spectrum divided by its sum if that is above 1; its sum after that; and the divisor."""
        pieces = [piece for piece in vector.unscaled() if not piece.entry.factor.is_zero]
        sums = [piece.entry.factor * _formula_sum(piece) for piece in pieces]
        total = _positive(sum(sums, Series()))
        if self.normalize:
            divisor = _divisor(total, pieces, sums)
            return GrowingVector(vector.unscaled, divisor**-1), total * divisor**-1, divisor
        for piece in vector.unscaled():
            if not piece.entry.falls:
                raise Underivable("a spectrum that is not scaled may rise with i")
            if (excess := piece.entry.at(piece.start) - 1).sign > 0:
                raise Divergent("an entry is above 1 at large n")
            if piece.entry.formula and (excess.is_zero or excess.lead.order.trend):
                second = piece.entry.at(piece.start + 1)
                # Where the symbols decide it, as in min(1, 4/i^a), it has no terms and is only bounded.
                if (second - 1).is_zero or (second.error and not second.terms):
                    raise Underivable("a formula that is not scaled may stay at 1")
        return vector, total, None

    def reversed_top(self, vector: GrowingVector, count: Series) -> GrowingVector:
        return GrowingVector(cache(lambda: reversed_top(vector.unscaled(), count)), vector.scale)

    def alike(self, first: Any, later: Any) -> bool:
        return isinstance(first, Series) and (first - later).is_zero


def _positive(series: Series, or_zero: bool = False) -> Series:
    if series.sign < (0 if or_zero else 1):
        raise Divergent("a value that must be positive is not, at large n")
    return series


def _divisor(total: Series, pieces: Pieces, sums: Sequence[Series]) -> Series:
    """max(total, 1), for a spectrum whose pieces have these sums.

    If the symbols decide which is larger, both have the order 1, and either will do. The exception is one
    entry that holds nearly all of the sum, since its chance then tends to 1 at some values and not at others.
    """
    if total.lead.order.trend or not hides_symbol(total.lead.factor):
        return total.larger(UNIT)
    (start, stop, _), *others = (x for x, part in zip(pieces, sums, strict=True) if not part.lead.order.trend)
    if not others and stop and (stop - start).constant == 1:
        require_constants()
    with factors_unchecked():
        divisor = total.larger(UNIT)
    return at_the_trial(divisor)


def _formula_sum(piece: GrowingPiece) -> Series:
    """∑ formula(i) over a piece of a spectrum. A piece with a formula begins at a fixed index.

    The sum is exact if it converges, and is otherwise the integral of the leading term. For i^a·log(i)^b up
    to X, that is X^(a+1)·log(X)^b/(a + 1) if a > −1. For a = −1 it is log(X)^(b+1)/(b + 1), or log log X if
    b = −1 too.
    """
    start, stop, (_, formula, _) = piece
    if stop is not None and formula is None:
        return stop - start
    if isinstance(formula, MixedFormula):  # it is summed as ∑ μ of a problem that has it as its μ
        entries = {spectrum_name(0): Entry(UNIT, formula), spectrum_name(1): NOTHING}
        setting = Setting.shared(len(entries), SAMPLES, UNIT, NoSigma())
        total = GrowingStretch(start, stop, entries, frozenset(), {}, setting).sum(lambda c: c.mu)
        if not total.is_power or math.isnan(total.factor):
            raise Underivable("the sum of a spectrum has no known constant")
        found = Series.of(Fraction(float(total.factor)), total.order) * (_LITTLE + 1)
        return at_the_trial(found) if in_a_trial() else found
    if formula is None or (stop is None and not is_summable(formula.shape)):
        raise Divergent("the sum of a spectrum diverges")
    is_fixed = stop is None or stop.constant is not None
    if stop is None or is_fixed or is_summable(formula.shape):
        end = floor(stop.constant_term) if stop and is_fixed else math.inf
        found = Series.of(formula.sum(floor(start.constant_term), end)) + (0 if is_fixed else _LITTLE)
        return at_the_trial(found) if has_symbols(formula.tree) else found
    if formula.shape.is_geometric:
        raise Underivable("a spectrum grows geometrically")
    _, power, logs, _ = formula.shape.exponents
    if sign(power + 1):
        integral = stop ** (power + 1) * stop.log() ** logs * (1 / (power + 1))
    else:
        integral = stop.log() ** (logs + 1) * (1 / (logs + 1)) if sign(logs + 1) else stop.log().log()
    return integral * formula.coefficient * (_LITTLE + 1)


class RateDerivation:
    """The leading terms of one problem. Each is a `Leading`, or the integer 0.

    Every method raises Underivable where leading terms do not decide the answer.
    """

    def __init__(self, parsed: Parsed) -> None:
        self.parsed = parsed
        self._part = cache(self._part_of)

    @cached_property
    def problem(self) -> GrowingTasks:
        problem = resolve_in(SeriesNumbers(self.parsed.normalize), self.parsed)
        for name in problem.searched:
            raise Underivable(f"the best {name} has no closed form")
        return problem

    def quantity(self, tree: Expression) -> Any:
        """The leading term of one side of a statement, whose abbreviations are already expanded."""
        return _of_known_order(LeadingValues(self._outside_sums)(tree))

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
        """Whether ∑_K μ/λ + n²·∑_{J∖K} μλ = o(n), which is the paper's condition (8)."""
        return _is_negligible(self._gap(corollary3_gap, NoSigma()))

    def condition10(self) -> bool:
        """Whether the paper's condition (10) holds at the γ of an ℓ2 penalty; without one, at some γ.

        The condition is γ → 0 and (1/n)·∑ [μ/(λ + 1/n + γ) + γ/(μ + 1/n)] → 0, summed over J ∪ K. The half
        with μ/(λ + 1/n + γ) falls as γ rises, and the half with γ/(μ + 1/n) is proportional to γ. So the best
        γ is the largest for which both γ and the proportional half tend to 0.

        That means γ = o(edge), where `edge` is 1, or 1 over the order of the whole expression at γ = 1 if
        that is unbounded. So γ = edge/logloglog(n) is tried, as that is the slowest scale that an Order
        holds. If this cannot be derived, γ = edge/_SMALL_POWER may still show that the condition holds, but
        not that it fails.
        """

        def gap(gamma: Series) -> Any:
            return self._gap(corollary4_gap, ScalarSigma(gamma))

        if (reg := self.problem.reg).kind == "l2":
            return _is_negligible(leading(reg.gamma)) and _is_negligible(gap(reg.gamma))
        at_one = _of_known_order(gap(UNIT))
        edge = at_one.order**-1 if at_one and at_one.trend > 0 else ONE
        try:
            return _is_negligible(gap(Series.of(1, edge / SLOWEST)))
        except Underivable:
            with suppress(Underivable):
                if _is_negligible(gap(Series.of(1, edge / _SMALL_POWER))):
                    return True
            raise

    def _gap(self, term: Term, reg: Regulariser) -> Any:
        """∑ term/n, for the summand of condition (8) or (10). The condition asks that it tend to 0."""
        return self._sum(term, reg, GRCL, {}, _HEADS) / leading(SAMPLES)

    def _outside_sums(self, tree: Expression) -> Any:
        """The value of a risk, a sum or plain arithmetic in n; None for any other part."""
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
        reg = problem.reg if used & ABOUT_SIGMA else NoSigma()
        if isinstance(reg, EmpiricalSigma):
            raise Underivable("the empirical γ is random")
        # Each formula in i is a vector of its own.
        formulas = {x: f"formula {place}" for place, x in enumerate(plain_parts(tree)) if "i" in names(x)}
        vectors = {name: pieces_of(Formula(x), _stop_after(problem.d)) for x, name in formulas.items()}
        if "w" in used:
            vectors[SIGNAL] = problem.w.pieces
        heads: dict[Expression, str] = {name: name for name in SETS} | {Node("<=", (parse("1/n"), "mu")): "J"}
        if problem.equal_samples:
            heads[Node("<=", (parse("1/n"), "lambda"))] = "K"
        constants = {name: x for name, x in self._constants.items() if name != "gamma"}
        term = partial(_own_summand, tree, heads, formulas, constants)
        return self._sum(
            term, reg, GRCL, vectors, [heads[x] for x in walk(tree) if x in heads], everywhere=True
        )

    def _sum(
        self,
        term: Term,
        reg: Regulariser,
        learner: Learner,
        vectors: Mapping[str, Pieces],
        heads: Collection[str] = (),
        everywhere: bool = False,
    ) -> Any:
        """The leading term of ∑ term over all coordinates, with `reg` as Σ.

        `vectors` are those that the term reads besides the spectra and γ, and `heads` are those that it asks
        about. Unless `everywhere` is set, the term is taken to be 0 wherever all the spectra are 0, or all
        the `vectors` are.
        """
        problem = replace(self.problem, reg=reg)
        spectra = {spectrum_name(t): task.spectrum.pieces for t, task in enumerate(problem.tasks)}
        supports, thresholds = self._penalised_sets(learner, problem)
        for task, name in enumerate(_HEADS):
            if name in heads:
                thresholds[name] = Threshold({spectrum_name(task): UNIT}, problem.tasks[task].samples)
        named = {**spectra, **vectors, **supports}
        if everywhere:
            named["every coordinate"] = self._constant_vector(UNIT)
        setting, total = _setting(problem), 0
        for stretch in stretches(list(named.values())):
            start, stop = stretch.start, stretch.stop
            is_single = stop is not None and start.constant is not None and (stop - start).constant == 1
            entries = dict(zip(named, (stretch.only_first() if is_single else stretch).entries, strict=True))
            marks = {name for name, entry in entries.items() if not entry.factor.is_zero}
            if everywhere or (marks & spectra.keys() and (not vectors or marks & vectors.keys())):
                if _signals_differ(entries, setting):
                    marks.add(SHIFTED)
                total += GrowingStretch(start, stop, entries, frozenset(marks), thresholds, setting).sum(term)
        return total

    def _penalised_sets(
        self, learner: Learner, problem: GrowingTasks
    ) -> tuple[dict[str, Pieces], dict[str, Threshold]]:
        """Each set that the learner penalises, as a vector that is 0 outside it or as a Threshold."""
        supports, thresholds, reg = {}, {}, problem.reg
        for name, rule in sets_of(learner, problem).items():
            match rule:
                case Frequent(task, decay):  # where the weighted sum of the spectra before `task` is ≥ 1/n
                    weights = {spectrum_name(earlier): x for earlier, x in _weights(task, decay).items()}
                    thresholds[name] = Threshold(weights, SAMPLES)
                case Top(task, size, decay):  # the `size` largest entries of that sum
                    supports[name] = self._top(_weights(task, decay), size)
                case Positive():  # where the given γ is not 0
                    gamma = reg.diagonal.pieces if reg.diagonal else self._constant_vector(reg.gamma)
                    supports[name] = supports[GAMMA] = gamma
                case _:
                    raise Underivable("the best Σ has no closed form")
        return supports, thresholds

    def _constant_vector(self, value: Series) -> Pieces:
        return [GrowingPiece(FIRST, _stop_after(self.problem.d), Entry(value))]

    def _top(self, weights: Mapping[int, Series], size: Series) -> Pieces:
        """1 on the `size` largest entries of the sum of the tasks' spectra with these weights."""
        earlier = [(self.problem.tasks[task].spectrum, weight) for task, weight in weights.items()]
        vectors = [
            x.unscaled() if len(earlier) == 1 else scaled(x.unscaled(), x.scale * weight)
            for x, weight in earlier
        ]
        return largest(vectors, size)


def _own_summand(
    tree: Expression,
    heads: Mapping[Expression, str],
    formulas: Mapping[Expression, str],
    constants: Mapping[str, Series],
    c: Coordinate,
) -> Any:
    """A user's summand at the coordinate c. `heads` has the conditions in it that mean i ∈ J or i ∈ K."""

    def sightings(chance: Expression) -> Count:
        """The count N ~ Bin(n, p), where `chance` is the p of q(p) = (1 − p)ⁿ = P(N = 0)."""
        p = values(chance)
        if p and (p.negative or p.trend > 0 or (not p.trend and not np.all(p.factor <= 1))):
            raise Underivable("q has an argument that is no probability")
        # The leading term of p does not settle q(p) once np grows. Of μ and λ the coordinate may know more.
        log_misses = {"mu": c.counts[0].log_miss, "lambda": c.counts[1].log_miss}
        if p and not p.trend and chance not in log_misses:
            require_constants()  # 3μ is a probability at some values of the symbols only
        return Count(c.setting.n, p, log_misses.get(str(chance)))

    def leaf(part: Expression) -> Any:
        """The value of a part that is read whole, and None for any other part."""
        match part:
            case Node("q", (chance,)):
                return c.arithmetic.chance(sightings(chance), 0)
            case Node("+", (1, Node("neg", (Node("q", (chance,)),)))):
                # 1 − q(p) is read as P(N ≥ 1), because its two leading terms cancel where np tends to 0.
                return c.arithmetic.at_least(sightings(chance), 1)
        if part in heads:
            return c.within(heads[part])
        if part in formulas:
            return c.sample.values[formulas[part]]
        if is_plain(part, constants):
            return leading(expand(part, constants))
        return AT_A_COORDINATE[part](c) if part in AT_A_COORDINATE else None

    values = LeadingValues(leaf)
    return values(tree)


def _signals_differ(entries: Mapping[str, Entry], setting: Setting) -> bool:
    """Whether some task whose spectrum is not 0 here has another w* than task 1's, which is named SIGNAL."""
    shown = (x for task, x in enumerate(setting.signals) if not entries[spectrum_name(task)].factor.is_zero)
    return any(x != SIGNAL and x in entries and not entries[SIGNAL].equals(entries[x]) for x in shown)


def _weights(task: int, decay: Series | None) -> dict[int, Series]:
    """By task, the weight of each earlier spectrum that still counts in Σ."""
    weights = map(Series.of, decay_weights(task, decay))
    return {earlier: weight for earlier, weight in enumerate(weights) if not weight.is_zero}


def _require_exact_risk(learner: Learner, problem: GrowingTasks) -> None:
    """Refuse a knob that the terms would silently ignore, such as a ridge in replay."""
    reg = problem.reg.sized(_setting(problem).least_count)
    if reason := no_exact_risk_of(learner, replace(problem, reg=reg)):
        raise Underivable(reason.args[0])


def _setting(problem: GrowingTasks) -> Setting:
    """The constants that the summands read.

    `least_count` is the m of `--reg empirical:m`, the sightings in task 1 that put a coordinate into Σ. The
    summands need it as a fixed whole number. No other Σ uses it.
    """
    least_count = problem.reg.size.constant if isinstance(problem.reg, EmpiricalSigma) else Fraction(1)
    if not isinstance(least_count, Fraction):
        raise Underivable("the threshold of the empirical Σ grows with n")
    memories = {name: 0 if size.is_zero else size for name, size in problem.memories.items()}
    return Setting.of(problem, int(least_count))._replace(memories=memories)


def _of_known_order(found: Any) -> Any:
    """The leading term itself, unless only an upper bound on its order is known."""
    if found and found.little_o and not found.exponential:
        raise Underivable("its leading term has a factor (1 − p)ⁿ with np between 1 and log n")
    return found


def _is_negligible(found: Leading | int) -> bool:
    """Whether it tends to 0. It raises Underivable for a term that is only known to be o(n), say."""
    if not isinstance(found, Leading) or found.trend < 0 or (found.little_o and not found.trend):
        return True
    return not _of_known_order(found)
