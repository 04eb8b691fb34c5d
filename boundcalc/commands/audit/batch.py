"""The value of a statement's expressions on many problems at once, in doubles.

The search of `audit` asks for them. They only steer it, as whatever it reports is worked out again by
`check`. A problem is a few *groups* of coordinates, which are equal or follow a power law. Each group is cut
into *blocks* whose coordinates count as equal. So a sum over any number of coordinates is a short weighted
sum, and every value is an array with the axes problem × group × block. A value that cancels too far is NaN.

The project's `evaluate` walks the tree, with the operations of `_Arrays`. The risks come from the engine's
own formulas, which ask a `Coordinate` for its binomial expectations. `_ArrayArithmetic` supplies those by
quadrature, since here each entry has its own n.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache, reduce
from typing import Any, cast

import numpy as np
from flint import arb

from boundcalc.language.evaluate import evaluate
from boundcalc.language.functions import FUNCTIONS
from boundcalc.language.tree import (
    COMPARISONS,
    CONNECTIVES,
    CONSTANTS,
    Expression,
    Node,
    as_cases,
    is_node,
    walk,
)
from boundcalc.model.learners import kept_name, projected_name
from boundcalc.model.resolution import Knobs
from boundcalc.model.sigma import DiagonalSigma
from boundcalc.numerics.arithmetic import Arithmetic, Count, Sample
from boundcalc.numerics.doubles import Doubles
from boundcalc.numerics.reals import to_float
from boundcalc.onehot.coordinate import SIGNAL, Coordinate, Setting, spectrum_name
from boundcalc.onehot.formulas import Term
from boundcalc.onehot.step import Step
from boundcalc.statements.compiler import AT_A_COORDINATE, risk_formula
from boundcalc.statements.operations import Operations, stable_form
from boundcalc.statements.vocabulary import EXPECTATIONS, is_total

TIE = 1e-10
"""Values that are closer than this, relatively, count as equal."""
APART = 1e3
"""The most by which a comparison counts as missed. It is above |log x| for every positive double x."""

_NEARLY_ONE = 1 - 2e-16  # stands for a chance of 1, whose odds would be infinite
_CANCELLED = 1e-6  # a sum that is this much smaller than its terms is taken to be round-off

# An integral over u > 0 is the trapezoid rule in v, where u = exp(v − exp(−v))/scale, since the integrands
# then vanish very fast at both ends. It is good to about 1e-8.
_STEP = 0.36
_V = _STEP * np.arange(-8, 17)
_NODES = np.exp(_V - np.exp(-_V))
_WEIGHTS = _STEP * _NODES * (1 + np.exp(-_V))


@dataclass(eq=False)
class Batch:
    """Problems as arrays with the axes problem × group × block. A block's coordinates count as equal."""

    values: dict[Expression, Any]
    """The value of each name that the trees use. It also remembers the value of each tree."""
    counts: Doubles
    """How many coordinates each block has; it may be 0."""
    chances: Sequence[str] = ()
    """The name of each task's chance."""
    gammas: Sequence[Doubles] = ()
    """γ while each task after the first is learnt; none for Σ = 0."""

    def __call__(self, tree: Expression) -> Any:
        return evaluate(tree, _ARRAYS, self._named, self.values)

    def _named(self, tree: Expression) -> Any:
        """The value of a condition, a sum or a name that is not in `values`; None for plain arithmetic."""
        if isinstance(tree, Node):
            if tree.op in (*COMPARISONS, *CONNECTIVES):
                return self.violation(tree) == 0
            return self.total(self(tree.args[0])) if tree.op == "sum" else None
        if tree in CONSTANTS:
            return np.float64(getattr(math, str(tree)))
        if tree in EXPECTATIONS:
            return self._at_blocks(AT_A_COORDINATE[tree])
        return risk_formula(tree)(cast(Any, self)) if isinstance(tree, str) else None

    def total(self, entries: Doubles) -> Doubles:
        """Each problem's sum over its coordinates."""
        shares = np.where(self.counts > 0, self.counts * entries, 0)
        return _unless_cancelled(*(x.sum(axis=(1, 2), keepdims=True) for x in (shares, abs(shares))))

    def violation(self, condition: Expression, negated: bool = False) -> Any:
        """0 where the condition holds; elsewhere positive, and the larger the farther it is from holding.

        A comparison that fails counts |log(left/right)|, so μ ≥ 1/n is missed by about log 10 at μ = 0.1/n.
        An `and` adds up its parts, and an `or` takes the least. With `negated`, it is for the opposite
        condition.
        """
        if not isinstance(condition, Node):
            return 1.0 * (self(condition) == negated)
        if condition.op in CONNECTIVES:
            parts = [self.violation(part, negated != (condition.op == "not")) for part in condition.args]
            return sum(parts) if (condition.op == "and") != negated else reduce(np.minimum, parts)
        left, right = map(self, condition.args)
        gap = np.where(abs(right - left) < TIE * abs(right), 0, right - left)
        holds = {"<": gap > 0, "<=": gap >= 0, "=": gap == 0}[condition.op] != negated
        distance = np.fmin(abs(np.log(left / right)) + TIE, APART)
        return np.where(holds & ~np.isnan(gap), 0, distance)

    @property
    def noise_unit(self) -> Any:
        """σ². This and `sum` are all that a learner's formulas ask of a problem."""
        return self("sigma2")

    def sum(self, term: Term) -> Doubles:
        """The total of one of the engine's terms, which is a function of a `Coordinate`."""
        return self.total(self._at_blocks(term))

    def _at_blocks(self, term: Term) -> Doubles:
        found = np.zeros(self.counts.shape)
        found[self.counts > 0] = self._coordinate.value(term)
        return found

    @cached_property
    def _coordinate(self) -> Coordinate:
        """The blocks that are not empty, as one flat array."""
        later = range(1, len(self.chances))
        entries = {spectrum_name(task): self(name) for task, name in enumerate(self.chances)}
        entries |= {projected_name(task): self.values.get(f"frozen{task + 1}", False) for task in later}
        gammas = {kept_name(task): gamma for task, gamma in enumerate(self.gammas, 1)}
        entries |= {**gammas, SIGNAL: self("w"), "n": self("n"), "M": self.values.get("M", 0)}
        is_present = self.counts > 0
        flat = {name: np.full(is_present.shape, x)[is_present] for name, x in entries.items()}
        setting = Setting.shared(
            len(self.chances), flat["n"], 1, DiagonalSigma(), memories={"replay": flat["M"]}
        )
        return _Blocks(Sample(_ArrayArithmetic(), flat, dict.fromkeys(flat), frozenset(gammas)), setting)


@lru_cache(maxsize=4096)  # every round of a search evaluates the same trees
def _form(node: Node) -> Node:
    """The node in a form that loses less to round-off. Its operation names a method of `_Arrays`."""
    match node:
        case Node("^", (Node("+", (1, Node("neg", (chance,)))), exponent)):  # 1 − p would round
            return Node("unseen", (exponent, chance))
        case Node("+", terms) if any(is_node(term, "neg") for term in terms):
            if any(map(_may_round_to_one, walk(node))):
                return Node("doubtful_difference", stable_form(node).args)
    return stable_form(as_cases(node))


def _may_round_to_one(tree: Expression) -> bool:
    """Whether a difference with this part in it can be 0 by round-off alone, as 1 − q(μ) can."""
    return is_total(tree) or tree in EXPECTATIONS or is_node(tree, "q", "exp")


def _unless_cancelled(total: Doubles, size: Doubles) -> Doubles:
    """The total, or NaN where it is far below the `size` of its terms, and yet not exactly 0."""
    return np.where((total != 0) & (abs(total) < _CANCELLED * size), np.nan, total)


class _Arrays(Operations):
    """Arrays of doubles. As in `check`, 0 times anything is 0."""

    exp, log, log1p = np.exp, np.log, np.log1p

    def form(self, node: Node) -> Node:
        return _form(node)

    def number(self, value: Fraction) -> np.float64:
        return np.float64(to_float(value))

    def add(self, *terms: Any) -> Doubles:
        return _unless_cancelled(*cast(Any, (sum(terms), sum(map(abs, terms)))))

    def doubtful_difference(self, *terms: Doubles) -> Doubles:
        """A difference for which 0 may be round-off, and so is NaN."""
        return np.where((total := self.add(*terms)) == 0, np.nan, total)

    def multiply(self, *factors: Doubles) -> Doubles:
        return reduce(lambda a, b: np.where((a == 0) | (b == 0), 0, a * b), factors)

    def power(self, base: Doubles, exponent: Doubles | Fraction) -> Doubles:
        return base ** (float(exponent) if isinstance(exponent, Fraction) else exponent)

    def choose(self, holds: Any, first: Callable[[], Doubles], second: Callable[[], Doubles]) -> Doubles:
        return np.where(holds, first(), second())

    def function(self, name: str, *values: Doubles) -> Any:
        return np.vectorize(lambda *x: float(FUNCTIONS[name].in_balls(*map(arb, x))), [float])(*values)

    def unseen(self, n: Doubles, p: Doubles) -> Doubles:
        """(1 − p)ⁿ."""
        below_one = np.exp(n * np.log1p(-p))
        return below_one if np.all(p < 1) else np.where(p < 1, below_one, (1 - p) ** n)


_ARRAYS = _Arrays()


class _Blocks(Coordinate):
    """Many coordinates at once, of which only some are projected, and only some have γ > 0.

    A `Step` is what one task does to a coordinate: it leaves the share `keep` of the squared error, and adds
    the noise `fresh`. Where the engine would choose one of two steps, each entry here takes its own.
    """

    def gamma_after(self, earlier: list[Step], knobs: Knobs) -> Any:
        return self.sample.values[kept_name(len(earlier))]

    def step_within(self, name: str, inside: Step, outside: Step) -> Step:
        step, members = Step(self.arithmetic, outside.count, None), self.sample.values[name]
        step.keep = np.where(members, inside.keep, outside.keep)
        step.fresh = np.where(members, inside.fresh, outside.fresh)
        return step


class _ArrayArithmetic(Arithmetic):
    """Binomial expectations where every entry has its own number of trials, which the engine's do not."""

    def __init__(self) -> None:
        self._transforms: dict[tuple[int, ...], Any] = {}

    def number(self, value: Any) -> Any:
        return value

    def chance(self, count: Count, hits: int) -> Doubles:
        assert hits == 0, "only the empirical Σ asks for more, and it is not searched"
        return _ARRAYS.unseen(count.trials, count.p)

    def at_least(self, count: Count, hits: int) -> Doubles:
        raise NotImplementedError("only the empirical Σ asks for this, and it is not searched")

    def mean_inverse(self, counts: Sequence[Count], shift: Any, power: int) -> Any:
        """E[(N + a)^−s; N > 0] = ∫ u^(s−1) e^(−au) E[e^(−uN); N > 0] du over u > 0, for s = 1 or 2.

        This is the mean of x^−s = ∫ u^(s−1) e^(−xu) du at x = N + a. For one count, E[e^(−uN); N > 0] is
        (1 − p + p·e^(−u))ⁿ − (1 − p)ⁿ. That difference is taken through the ratio of its two terms, so that
        it does not cancel at small np.
        """
        if power == 1 and isinstance(shift, int) and shift == 0:  # 1/N is N/N², which costs less
            return self.mean_damped(counts, 0)
        scale, drop, transform = self._transform(counts, shift)
        # The odds of E[e^(−uN)] against P(N = 0).
        log_odds = sum(n * np.log1p(p / (1 - p) * (1 + drop)) for n, p in _below_one(counts))
        return (_WEIGHTS * _NODES ** (power - 1)) @ (transform * -np.expm1(-log_odds)) / scale**power

    def mean_damped(self, counts: Sequence[Count], shift: Any) -> Any:
        """E[N/(N + a)²] = ∫ u·e^(−au)·E[N·e^(−uN)] du over u > 0, in the same way.

        Differentiating E[e^(−uN)] shows that E[N·e^(−uN)] is that times ∑ np·e^(−u)/(1 − p + p·e^(−u)).
        """
        scale, drop, transform = self._transform(counts, shift)
        slope = sum(n * p / (1 + p * drop) for n, p in _below_one(counts)) * (1 + drop)
        return (_WEIGHTS * _NODES) @ (transform * slope) / scale**2

    def _transform(self, counts: Sequence[Count], shift: Any) -> Any:
        """It is remembered, as `keep` and `fresh` share it. So are the arguments, to reserve their ids."""
        key = (*map(id, counts), id(shift))
        if key not in self._transforms:
            self._transforms[key] = _transform(counts, shift), counts, shift
        return self._transforms[key][0]


def _transform(counts: Sequence[Count], shift: Any) -> tuple[Doubles, Doubles, Doubles]:
    """The scale 1 + a + E N, and then e^(−u) − 1 and e^(−au)·E[e^(−uN)] at the nodes u, for a = `shift`."""
    scale = 1 + shift + sum(count.trials * count.p for count in counts)
    minus_u = -_NODES[:, None] / scale
    drop = np.expm1(minus_u)
    return scale, drop, np.exp(sum((n * np.log1p(p * drop) for n, p in _below_one(counts)), shift * minus_u))


def _below_one(counts: Sequence[Count]) -> list[tuple[Doubles, Doubles]]:
    """The trials and the chance of each count."""
    return [(count.trials, np.minimum(count.p, _NEARLY_ONE)) for count in counts]
