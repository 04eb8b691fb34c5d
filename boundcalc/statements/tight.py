"""Each exact risk up to constants, as an expression that is free of expectations: its *tight form*.

`formula --tight` prints these forms, and `prove` reasons about them in place of the risks. At one coordinate,
let N count the samples of a task that show it, with the mean x = np. A fit with the penalty a = nγ, which is
a *step*, turns the mean squared error m into keep·m + σ²·fresh, where

    keep = q(p) + E[a²/(N + a)²; N > 0],    fresh = E[N/(N + a)²; N > 0],    q(p) = (1 − p)ⁿ.

Every learner's risk is made of such expectations by sums and products, with no subtraction. So putting in the
order of each expectation, such as min(x, 1/x) for E[1/N; N > 0], changes the risk by a bounded factor. No
learner's formula is repeated here. The engine's own terms are run on a `Coordinate` whose μ, λ, γ and w* are
letters, and whose expectations come from `OrderArithmetic`, and what comes out is the tree of the tight form.

The *knobs* are the settings that the paper's learners lack: a ridge, the strength and the decay of Σ, and the
share η of the way to each new fit that the averaging learner moves.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from itertools import product
from typing import Any

from boundcalc.language.tree import (
    ONE,
    ZERO,
    Expression,
    Node,
    minus,
    names,
    over,
    plus,
    raised,
    substitute,
    terms_of,
    times,
    where,
    written,
)
from boundcalc.model.learners import LEARNERS, Learner, kept_name, projected_name
from boundcalc.model.resolution import Knobs
from boundcalc.model.sigma import DiagonalSigma, SpectralHead
from boundcalc.numerics.arithmetic import Arithmetic, Count, Sample
from boundcalc.onehot.coordinate import SIGNAL, Coordinate, Setting, spectrum_name
from boundcalc.onehot.step import Averaged, PooledFit, Step
from boundcalc.onehot.terms import exact_risk
from boundcalc.statements.compiler import AT_A_COORDINATE
from boundcalc.statements.reader import own_statement, require_shares
from boundcalc.statements.statement import (
    EQUAL_SAMPLES,
    ONE_TARGET,
    TWO_SAMPLES,
    CaseText,
    KnobTexts,
    Sigma,
    Statement,
)
from boundcalc.statements.vocabulary import LETTERS

_MOST_PRODUCTS = 64  # a product that would give more is not multiplied out
_FEW_TASKS = 4  # with more, the product of the tasks' chances to miss a coordinate does not fit a line


@dataclass(frozen=True)
class Symbolic:
    """A tree that takes part in Python's arithmetic, so that a learner's terms can run on it."""

    tree: Expression

    def __add__(self, other: "Symbolic | int") -> "Symbolic":
        return Symbolic(plus(self.tree, _tree(other)))

    def __sub__(self, other: "Symbolic | int") -> "Symbolic":
        return Symbolic(minus(self.tree, _tree(other)))

    def __rsub__(self, other: int) -> "Symbolic":
        return Symbolic(minus(_tree(other), self.tree))

    def __mul__(self, other: "Symbolic | int") -> "Symbolic":
        return Symbolic(times(self.tree, _tree(other)))

    def __truediv__(self, other: "Symbolic | int") -> "Symbolic":
        return Symbolic(over(self.tree, _tree(other)))

    def __pow__(self, exponent: int) -> "Symbolic":
        return Symbolic(raised(self.tree, Fraction(exponent)))

    __radd__ = __add__
    __rmul__ = __mul__


def _tree(value: Symbolic | int) -> Expression:
    return value.tree if isinstance(value, Symbolic) else Fraction(value)


class OrderArithmetic(Arithmetic):
    """The order of each expectation of a count N with the mean x (Lemma 1 of docs/orders.md).

    The lemma says that E[N^j/(N + a)^s; N > 0] ≍ min(1, x)·(1 + x)^j/(1 + x + a)^s, with constants that
    depend on j and s alone. For N > 0 has a chance of order min(1, x), and given that, N is of order 1 + x.
    """

    def number(self, value: Any) -> Any:
        return value

    def chance(self, count: Count, hits: int) -> Symbolic:
        """P(N = 0) = (1 − p)^trials, which is exact."""
        assert hits == 0, "only the empirical Σ asks for more, and no statement is about it"
        if count.trials.tree == "n":
            return Symbolic(Node("q", (count.p.tree,)))
        return Symbolic(raised(minus(ONE, count.p.tree), count.trials.tree))

    def at_least(self, count: Count, hits: int) -> Symbolic:
        """P(N ≥ 1) ≍ min(1, x)."""
        assert hits == 1, "only the empirical Σ asks for more, and no statement is about it"
        return Symbolic(Node("min", (ONE, _mean([count]))))

    def mean_inverse(self, counts: Sequence[Count], shift: Symbolic | int, power: int) -> Symbolic:
        """E[(N + a)^−s; N > 0] ≍ min(1, x)/(1 + x + a)^s, which is min(x, 1/x) for a = 0 and s = 1."""
        mean = _mean(counts)
        if shift == 0 and power == 1:
            return Symbolic(Node("min", (mean, over(ONE, mean))))
        scale = plus(ONE, mean, _tree(shift))
        return Symbolic(over(Node("min", (ONE, mean)), raised(scale, Fraction(power))))

    def mean_damped(self, counts: Sequence[Count], shift: Symbolic) -> Symbolic:
        """E[N/(N + a)²] ≍ min(1, x)(1 + x)/(1 + x + a)² ≍ x/(1 + x + a)²."""
        mean = _mean(counts)
        return Symbolic(over(mean, raised(plus(ONE, mean, shift.tree), Fraction(2))))


def _mean(counts: Sequence[Count]) -> Expression:
    return plus(*(times(count.trials.tree, count.p.tree) for count in counts))


class _SymbolicCoordinate(Coordinate):
    """A coordinate that belongs to a set only under a condition, which its terms then carry as an `if`.

    The condition `kept` says that Σ has an entry here, and `frozen` that projection forbids the fit to move
    this coordinate. `noise_after` and `pooled_noise`, which is for one fit to several tasks' samples, return
    what the parent does. They only record `abbreviations`, so that a printed bound can be read.
    """

    def __init__(self, sample: Sample, setting: Setting) -> None:
        super().__init__(sample, setting)
        self.abbreviations: dict[Expression, str] = {}
        """A name for each long part of the terms that have run on it."""
        if setting.tasks > 2:
            self.abbreviations[self.weight.tree] = "p"
        if setting.tasks > _FEW_TASKS:
            for task in range(setting.tasks):
                self.abbreviations[self.unpenalised_step(task).unseen.tree] = f"q{task + 1}"

    def steps_of(self, learner: Learner) -> list[Step]:
        """Averaging keeps E(1 − η + ηX)² ≍ (1 − η)² + η²·E X², which is never negative by its very form.

        Here X ≥ 0 is the share of the error that a `whole` fit leaves, η is `share`, and 1 − η is `rest`. The
        two agree up to a factor of 2, since u² + v² ≤ (u + v)² ≤ 2(u² + v²) for u, v ≥ 0.
        """
        steps = super().steps_of(learner)
        for step in steps:
            if isinstance(step, Averaged):
                step.keep = step.rest**2 + step.share**2 * step.whole.keep
        return steps

    def noise_after(self, steps: Sequence[Step]) -> Any:
        for task, step in enumerate(steps, 1):
            if step.gamma is not None and self.setting.reg.kind != "diag":
                self.abbreviations[step.gamma.tree] = f"gamma_{task}"
            if isinstance(keep := _tree(step.keep), Node) and keep.op in ("+", "if"):
                self.abbreviations[keep] = f"keep{task}"
            self.abbreviations[_tree(step.fresh)] = f"fresh{task}"
            if 1 < task < self.setting.tasks:
                self.abbreviations[_tree(super().noise_after(steps[:task]))] = f"variance{task}"
        return super().noise_after(steps)

    def pooled_noise(self, pool: PooledFit) -> Any:
        self.abbreviations[_mean(list(pool.counts.values()))] = "pool"
        if self.setting.tasks > _FEW_TASKS:
            for task, count in pool.counts.items():
                self.abbreviations.setdefault(self.arithmetic.chance(count, 0).tree, f"missed{task + 1}")
        return super().pooled_noise(pool)

    def _condition(self, word: str, task: int) -> str:
        """The name, such as kept or kept2, of a condition while `task` is learnt."""
        return word if task == self.setting.tasks - 1 else f"{word}{task + 1}"

    def gamma_after(self, earlier: list[Step], knobs: Knobs) -> Symbolic:
        """γ for the next task: the letter gamma if it is the last task, or if Σ is a given diagonal.

        Otherwise it is what the rule for Σ gives where the coordinate is kept, and 0 elsewhere.
        """
        task = len(earlier)
        if self.setting.reg.kind == "diag" or task == self.setting.tasks - 1:
            return Symbolic("gamma")
        return Symbolic(where(self._condition("kept", task), super().gamma_after(earlier, knobs).tree))

    def step_within(self, name: str, inside: Step, outside: Step) -> Step:
        """A step that is `inside` where projection freezes the coordinate, and `outside` elsewhere."""
        task = next(task for task in range(self.setting.tasks) if projected_name(task) == name)
        condition = self._condition("frozen", task)
        step = Step(self.arithmetic, outside.count, None)
        step.keep = Symbolic(where(condition, _tree(inside.keep), _tree(outside.keep)))
        step.fresh = Symbolic(where(condition, _tree(inside.fresh), _tree(outside.fresh)))
        return step


def tight_form(name: str, tasks: int, sigma: Sigma, knobs: Knobs) -> Expression:
    """An expression of the same order as a part of a risk, such as replay.variance, or as an expectation.

    >>> written(tight_form("ocl.bias", 2, "none", Knobs()))
    'sum((mu + lambda)*q(mu)*q(lambda)*w^2)'
    """
    values = {LETTERS[knob]: getattr(knobs, knob) for knob in knobs.given}
    return substitute(_form_in_letters(name, tasks, sigma, tuple(knobs.given)), values)


@cache
def _form_in_letters(name: str, tasks: int, sigma: Sigma, knobs: tuple[str, ...]) -> Expression:
    """The tight form, with a letter for each of these knobs."""
    coordinate = _coordinate(tasks, sigma, knobs)
    if name in AT_A_COORDINATE:
        return _tree(AT_A_COORDINATE[name](coordinate))
    learner, _, part = name.partition(".")
    if part == "bias":
        return Node("sum", (_squared(_tree(exact_risk(LEARNERS[learner]).bias_term(coordinate))),))
    return times("sigma2", Node("sum", (_tree(exact_risk(LEARNERS[learner]).variance_term(coordinate)),)))


def tight_statements(learner: str, tasks: int, sigma: Sigma, knobs: KnobTexts) -> list[Statement]:
    """That a learner's bias and variance are of the order of their tight forms, written to be read.

    >>> bias, variance = tight_statements("projection", 2, "none", {})
    >>> bias.summary, bias.let
    ('projection.bias ~ sum((mu + lambda)*q(mu)*keep2*w^2)', {'keep2': 'if(frozen, 1, q(lambda))'})
    """
    about = own_statement(learner, f"{learner} ~ 1", None, None, None, tasks).settled(sigma).with_knobs(knobs)
    require_shares([about])
    values = {knob: written(getattr(about.turned, knob)) for knob in about.turned.given}
    coordinate = _coordinate(tasks, sigma, list(values))
    # Running the term shows the coordinate the parts that deserve a name.
    exact_risk(LEARNERS[learner]).variance_term(coordinate)
    statements = []
    for part in ("bias", "variance"):
        name = f"{learner}.{part}"
        form = _form_in_letters(name, tasks, sigma, tuple(values))
        lets = {LETTERS[knob]: text for knob, text in values.items() if LETTERS[knob] in names(form)}
        bound = f"{name} ~ {written(_abbreviated(form, coordinate.abbreviations, lets))}"
        statement = Statement(
            id=name,
            title=f"Tight bounds for {LEARNERS[learner].title}, {part}",
            summary=bound,
            texts=(CaseText(bound),),
            let=lets,
            knobs=about.knobs,
            hypotheses=(EQUAL_SAMPLES, TWO_SAMPLES, ONE_TARGET),
        )
        statements.append(statement.settled(sigma, tasks))
    return statements


def _abbreviated(tree: Expression, names: Mapping[Expression, str], lets: dict[str, str]) -> Expression:
    """The tree with each part in `names` replaced by its name, whose definition is added to `lets`.

    min(x, 1/x) becomes x/(1 + x)², which has the same order and has a value at x = 0.
    """
    short = tree
    if isinstance(tree, Node):
        parts = tuple(_abbreviated(part, names, lets) for part in tree.args)
        short = Node(tree.op, parts)
        if tree.op == "min" and parts[1] == over(ONE, parts[0]):
            short = over(parts[0], raised(plus(ONE, parts[0]), Fraction(2)))
    if tree not in names:
        return short
    lets[names[tree]] = written(short)
    return names[tree]


def smallest_parts(tree: Expression, tasks: int, sigma: Sigma, knobs: Knobs) -> list[Expression]:
    """Products, free of expectations, whose sum has the order of the tree.

    `prove` offers those that a false bound lacks as its repair. The weight μ + λ stays one factor, and so
    does a difference.
    """
    match tree:
        case str() if "." in tree:
            return smallest_parts(_simplified(tight_form(tree, tasks, sigma, knobs)), tasks, sigma, knobs)
        case Node("sum", (term,)):
            return [Node("sum", (part,)) for part in smallest_parts(term, tasks, sigma, knobs)]
        case Node("+", terms) if all(c > 0 for c in terms_of(tree).values()):
            if all(term in _chances(tasks) for term in terms):
                return [tree]
            return [part for term in terms for part in smallest_parts(term, tasks, sigma, knobs)]
        case Node("*", factors):
            choices = [smallest_parts(factor, tasks, sigma, knobs) for factor in factors]
            if 1 < math.prod(map(len, choices)) <= _MOST_PRODUCTS:
                return [times(*choice) for choice in product(*choices)]
    return [tree]


def _simplified(tree: Expression) -> Expression:
    """The tree with its numbers worked out and n cancelled, as a knob's value leaves n·(1/n) or (1 − 0)²."""
    if not isinstance(tree, Node):
        return tree
    parts = tuple(map(_simplified, tree.args))
    match Node(tree.op, parts):
        case Node("+", _):
            return plus(*parts)
        case Node("neg", (inside,)):
            return minus(ZERO, inside)
        case Node("*", _):
            return _product_with_n_cancelled(parts)
        case Node("inv", (Fraction() as number,)) if number:
            return 1 / number
        case Node("^", (Fraction() as base, 2)):  # the forms take no other power of a knob
            return base**2
    return Node(tree.op, parts)


def _product_with_n_cancelled(parts: Sequence[Expression]) -> Expression:
    factors = [
        x for part in parts for x in (part.args if isinstance(part, Node) and part.op == "*" else [part])
    ]
    while "n" in factors and over(ONE, "n") in factors:
        factors.remove("n")
        factors.remove(over(ONE, "n"))
    return times(*factors)


def _chances(tasks: int) -> list[str]:
    return ["mu", "lambda"] if tasks == 2 else [f"p{task + 1}" for task in range(tasks)]


def _squared(term: Expression) -> Expression:
    """A bias term, which ends in w·w, with w² in its place."""
    assert isinstance(term, Node) and term.args[-2:] == ("w", "w")
    return times(*term.args[:-2], raised("w", Fraction(2)))


def _coordinate(tasks: int, sigma: Sigma, knobs: Sequence[str]) -> _SymbolicCoordinate:
    """A coordinate whose chances, w*, n, σ², replay memory M and these knobs are all letters.

    The zeros fill the place of log(1 − p), which `OrderArithmetic` never reads. If there is a Σ, the
    coordinate is marked as kept in every later task, so that the terms ask `gamma_after` for its γ.
    """
    spectra = {spectrum_name(task): Symbolic(name) for task, name in enumerate(_chances(tasks))}
    penalised = range(1, tasks) if sigma != "none" else ()
    sample = Sample(
        OrderArithmetic(),
        {**spectra, SIGNAL: Symbolic("w")},
        dict.fromkeys(spectra, Symbolic(ZERO)),
        frozenset(map(kept_name, penalised)),
    )
    reg = SpectralHead() if sigma in ("head", "topk") else DiagonalSigma()
    letters = Knobs(**{name: Symbolic(LETTERS[name]) for name in knobs})
    others = {"memories": {"replay": Symbolic("M")}, "knobs": dict.fromkeys(LEARNERS, letters)}
    setting = Setting.shared(tasks, Symbolic("n"), Symbolic("sigma2"), reg, **others)
    return _SymbolicCoordinate(sample, setting)
