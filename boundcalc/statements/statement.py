"""A statement: two sides and a relation, with the conditions under which it is claimed.

The paper's theorems and a user's bounds are both `Statement`s, such as Corollary 6, which is `grcl <~ joint`
for one rule for Σ. `check` holds a statement against one problem, and `prove` decides it for all of them.

An *assumption* is a condition on each coordinate, written in the statement language, such as w^2 <= sigma2. A
*hypothesis* is a test of the whole problem, such as n ≥ 2. A *case* is one relation; Lemma 12 has one for
each task. The *knobs* are four settings that the paper's learners lack, each a number or an expression in n:
a ridge ρ that is added to every penalty, a strength c that multiplies Σ, a decay r by which earlier tasks
fade from Σ, and the share η of the way to each new fit that the averaging learner moves.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple, TypeAlias

from boundcalc.errors import InputError, mention, quoted
from boundcalc.language.tree import ONE, ZERO, Expression, Node, names, written
from boundcalc.language.values import value
from boundcalc.markup import Math, Prose, marked
from boundcalc.model.learners import AVERAGE, GRCL, LEARNERS, PROJECTION, REPLAY, Learner
from boundcalc.model.parsed import number
from boundcalc.model.resolution import NEUTRAL, Knobs, Resolved
from boundcalc.model.sigma import EmpiricalSigma
from boundcalc.numerics.reals import compare, power
from boundcalc.onehot.formulas import Formula
from boundcalc.onehot.model import Model
from boundcalc.onehot.terms import REPLAY_WITH_A_RIDGE
from boundcalc.statements.compiler import FormulaCompiler
from boundcalc.statements.vocabulary import (
    COORDINATE_NAMES,
    FROZEN_AT,
    KEPT_AT,
    LETTERS,
    SHARES,
    SHARP,
    Relation,
    Vocabulary,
    expanded,
    is_total,
    outside_sums,
    require_tasks,
)

KnobTexts: TypeAlias = Mapping[str, str]
"""By name, the knobs that were given, as they were typed."""

KNOB_RANGES = {"ridge": "ρ ≥ 0", "strength": "c > 0", "decay": "0 ≤ r ≤ 1", "average": "0 ≤ η ≤ 1"}
_EFFECTS = {
    "ridge": ("every fit has the ridge ", "ρ"),
    "strength": ("$Σ$ is then multiplied by ", "c"),
    "decay": ("in making $Σ$, each earlier spectrum in $μ$ is multiplied, for every task since, by ", "r"),
    "average": ("averaging moves the weights by the share ", "η"),
}


class Hypothesis(NamedTuple):
    """A condition on the whole problem: in words, and as a test of its one-hot `Model`."""

    text: str
    holds: Callable[[Model], bool]
    on_options: Callable[[Resolved[Any, Any, Any]], bool] | None = None
    """The same test, if it needs no numbers, so that a problem with symbols can take it too."""


def _about_options(text: str, test: Callable[[Resolved[Any, Any, Any]], bool]) -> Hypothesis:
    return Hypothesis(text, lambda model: test(model.instance), test)


TWO_SAMPLES = Hypothesis(marked("$n ≥ 2$"), lambda m: m.instance.n >= 2)
EQUAL_SAMPLES = _about_options(marked("every task has $n$ samples"), lambda p: p.equal_samples)
TWO_TASKS = _about_options("there are two tasks", lambda p: len(p.tasks) == 2)
MANY_TASKS = _about_options("there are three tasks or more", lambda p: len(p.tasks) > 2)
FIXED_SIGMA = _about_options(
    marked("$Σ$ does not depend on the sample"), lambda p: not isinstance(p.reg, EmpiricalSigma)
)
FINITE_SIGNAL = Hypothesis(marked("$‖w*‖²$ is finite"), lambda m: m.signal_is_finite())
POWER_LAW = Hypothesis(
    marked("task 1 is a power law with $α > 1$"), lambda m: m.alpha is not None and compare(m.alpha, 1) > 0
)
SMALL_MEMORY = Hypothesis(
    marked("Σ keeps the top $k$, with $1 ≤ k ≤ n^(1/α)$"),
    lambda m: (
        m.instance.reg.kind == "topk"
        and m.instance.reg.size >= 1
        and m.alpha is not None
        and compare(power(Fraction(m.instance.reg.size), m.alpha), m.instance.n) <= 0
    ),
)
TOP_K = _about_options(marked("Σ keeps the top $k$"), lambda p: p.reg.kind == "topk")
ONE_TARGET = _about_options(marked("the tasks share $w*$ and $σ²$"), lambda p: not p.tasks_differ)
BASIC = (TWO_TASKS, EQUAL_SAMPLES, TWO_SAMPLES, ONE_TARGET)

ASSUMPTION_3 = "the design is one-hot: each spectrum sums to at most 1 (Assumption 3)"
"""A hypothesis of every statement. It can fail only under --no-normalize, and then gets a note."""


Sigma: TypeAlias = Literal["asked", "none", "l2", "head", "topk"]
"""The Σ that a statement is about: 0, γI, μ on J as in Corollary 6, or μ on the k largest coordinates.

"asked" names no rule. It means the Σ of the problem at hand, and in a proof every diagonal Σ.
"""

_NAMES_OF_SIGMA = frozenset(("gamma", "keep", "fresh", "kept", *KEPT_AT))
_NAMES_OF_TOP_K = frozenset(("k", "cut"))  # cut is the least entry that the top k keeps
_LEARNER_OF = {"M": REPLAY.name, **dict.fromkeys(("frozen", *FROZEN_AT), PROJECTION.name)}


class CaseText(NamedTuple):
    """A relation as it is typed."""

    bound: str
    assume: tuple[str, ...] = ()
    constants: tuple[str, str] | None = None
    """The printed range of left/right, if there is one."""


class ParsedCase(NamedTuple):
    """A relation as trees. They may hold abbreviations; see `Statement.expanded`."""

    left: Expression
    relation: Relation
    right: Expression
    assumptions: tuple[Expression, ...]
    constants: tuple[Expression, Expression] | None


class GaussianBound(NamedTuple):
    """A bound on a part of OCL's risk on task 1. The language has no names for the Gaussian design."""

    part: Literal["bias", "variance"]
    relation: Relation
    formula: Callable[[Any], Any]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Statement:
    """One of the paper's statements, or a user's. It holds text, which is parsed when it is first needed.

    A statement is about a whole problem that meets the assumptions at every coordinate. If it is
    `pointwise`, as a lemma is, it is about each coordinate that meets them.
    """

    id: str
    title: str
    summary: str
    """The statement in one line of prose."""
    texts: tuple[CaseText, ...] = ()
    """The relation as text: one case, or for some lemmas one for each task."""
    gaussian: GaussianBound | None = None
    """The bound of a Gaussian statement, which has no texts."""
    let: Mapping[str, str] = field(default_factory=dict)
    sigma: Sigma = "asked"
    is_sigma_implied: bool = False
    """Whether `sigma` follows from a name in it, such as k, and was not asked for."""
    tasks: int = 2
    knobs: KnobTexts = field(default_factory=dict)
    """A proof is about these knobs and no others. `with_knobs` sets them."""
    hypotheses: tuple[Hypothesis, ...] = ()
    erratum: str | None = None
    """Why the printed form is known not to hold."""
    own: bool = False
    """Whether a user wrote it."""
    narrowed: bool = False
    """Whether a user added assumptions to it."""

    @property
    def design(self) -> Literal["onehot", "gaussian"]:
        return "gaussian" if self.gaussian else "onehot"

    def unmet(self, model: Model) -> Hypothesis | None:
        """The first hypothesis that a one-hot problem does not meet. The assumptions are not looked at."""
        needed = list(self.hypotheses)
        if self.sigma == "topk" and not self.is_sigma_implied:
            needed.append(TOP_K)
        for name, text in self.knobs.items():
            needed.append(_about_options(f"{name} = {text}", partial(_has_knob, name=name, text=text)))
        needed.append(_about_options(f"there are {self.tasks} tasks", lambda p: len(p.tasks) == self.tasks))
        return next((hypothesis for hypothesis in needed if not hypothesis.holds(model)), None)

    @cached_property
    def compiler(self) -> FormulaCompiler:
        return FormulaCompiler(self.lets)

    def settled(self, sigma: Sigma = "asked", tasks: int | None = None) -> "Statement":
        """The statement about this Σ and this many tasks, with the Σ and the hypotheses that its names imply.

        This is the one place that decides them. Where an argument is left out, the statement keeps its own.
        A name such as gamma or keep needs a Σ that does not depend on the sample, and alpha a power law.
        """
        tasks = tasks or self.tasks
        if sigma == "asked" and not self.is_sigma_implied:
            sigma = self.sigma
        require_tasks(self.names, tasks)
        implied = self._implied_sigma(sigma)
        needed = [*self.hypotheses]
        if sigma == "asked" and self.names & _NAMES_OF_SIGMA:
            needed.append(FIXED_SIGMA)
        if "alpha" in self.names:
            needed.append(POWER_LAW)
        if tasks > 2:
            needed.append(MANY_TASKS)
        return replace(
            self,
            sigma=implied,
            is_sigma_implied=implied != sigma,
            tasks=tasks,
            hypotheses=tuple(dict.fromkeys(needed)),
        )

    def with_knobs(self, texts: KnobTexts) -> "Statement":
        """The `settled` statement with its own knobs and these, less those that have no bearing on it."""
        for name in self.knobs.keys() & texts.keys():
            if self.knobs[name] != texts[name]:
                raise InputError(f"{self.id} has the {name} {self.knobs[name]}; drop it", option=f"--{name}")
        given = {**self.knobs, **texts}
        if not given:
            return self
        statement = replace(self, knobs={name: text for name, text in given.items() if self.heeds(name)})
        for name in statement.turned.given:
            if name == "ridge" and REPLAY in self.learners:
                raise InputError(REPLAY_WITH_A_RIDGE, option="--ridge")
            if name in ("strength", "decay") and self.sigma not in ("head", "topk"):
                raise InputError(
                    "in a statement it acts only on a Σ that is made from the earlier tasks; "
                    f"give {mention('--reg head')} or {mention('--reg topk')}",
                    option=f"--{name}",
                )
        return statement

    def heeds(self, knob: str) -> bool:
        """Whether the knob may change its sides or its assumptions."""
        if knob == "ridge":
            return bool(self.learners or self.names & {"keep", "fresh"})
        if knob == "average":
            return AVERAGE in self.learners
        if knob == "decay":  # with two tasks, Σ comes from one spectrum, which has not yet decayed
            return self.uses_sigma and self.tasks > 2
        return self.uses_sigma

    @cached_property
    def turned(self) -> Knobs:
        """The knobs as trees in n. One that leaves the learners as the paper has them is None."""
        trees = {}
        for name, text in self.knobs.items():
            tree = number(f"--{name}", text).value
            if not names(tree) and isinstance(exact := value(tree, {}), Fraction):
                tree = exact
            if tree != NEUTRAL.get(name):
                trees[name] = tree
        return Knobs(**trees)

    @property
    def lacks_share(self) -> bool:
        """Whether it speaks of averaging, and does not say with which share."""
        return AVERAGE in self.learners and self.turned.average is None

    def _implied_sigma(self, sigma: Sigma) -> Sigma:
        """The top k if it uses k or cut, γI if gamma stands outside the sums, and otherwise `sigma`."""
        for name in sorted(self.names & _NAMES_OF_TOP_K):
            if sigma not in ("asked", "topk"):
                raise InputError(f"it uses {name}, which only a top-k Σ has; use {mention('--reg topk')}")
            sigma = "topk"
        if not self.has_scalar_gamma:
            return sigma
        if sigma not in ("asked", "l2"):
            raise InputError(
                "outside a sum, gamma is the γ of Σ = γI; "
                f"put it inside sum(...), or use {mention('--reg l2')}"
            )
        return "l2"

    @property
    def exact(self) -> Formula:
        """The left side of one of the paper's theorems, as a formula for any kind of number."""
        return self.compiler(self.left)

    @property
    def bound(self) -> Callable[[Any], Any]:
        """Its right side, as a formula of its design."""
        return self.gaussian.formula if self.gaussian else self.compiler(self.right)

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self.let)

    @property
    def lets(self) -> Mapping[str, Expression]:
        """The abbreviations as trees, each after those that it uses."""
        return self._vocabulary.lets

    def expanded(self, tree: Expression) -> Expression:
        """The tree with the abbreviations written out."""
        return expanded(tree, self.lets)

    @cached_property
    def cases(self) -> tuple[ParsedCase, ...]:
        read = self._vocabulary
        return tuple(
            ParsedCase(
                *read.relation(text.bound),
                tuple(map(read.condition, text.assume)),
                text.constants and (read.value(text.constants[0]), read.value(text.constants[1])),
            )
            for text in self.texts
        )

    @property
    def left(self) -> Expression:
        return self.cases[0].left

    @property
    def relation(self) -> Relation:
        return (self.gaussian or self.cases[0]).relation

    @property
    def right(self) -> Expression:
        return self.cases[0].right

    @property
    def assumptions(self) -> tuple[Expression, ...]:
        return self.cases[0].assumptions

    @property
    def has_constants(self) -> bool:
        """Whether it names its constants, as a lemma does. The relations =, ≤ and ≥ have the constant 1."""
        return self.relation in SHARP or any(text.constants for text in self.texts)

    @cached_property
    def names(self) -> set[str]:
        """Every built-in name that the sides or the assumptions use."""
        trees = [tree for case in self.cases for tree in (case.left, case.right, *case.assumptions)]
        return set().union(*(names(self.expanded(tree)) for tree in trees))

    @property
    def learners(self) -> list[Learner]:
        """The learners whose risks it uses, or whose memory it names, as M does replay's."""
        used = {_LEARNER_OF.get(name, name.partition(".")[0]) for name in self.names}
        return [learner for name, learner in LEARNERS.items() if name in used]

    @property
    def uses_sigma(self) -> bool:
        """Whether Σ has any bearing on its sides or its assumptions."""
        return GRCL in self.learners or self.uses_k or bool(self.names & _NAMES_OF_SIGMA)

    @property
    def uses_k(self) -> bool:
        """Whether it names k or cut. A proof of such a statement is about 1 ≤ k ≤ d."""
        return bool(self.names & _NAMES_OF_TOP_K)

    @property
    def is_typed(self) -> bool:
        """Whether it holds a user's text, so that nothing is known of it in advance."""
        return self.own or self.narrowed

    @cached_property
    def pointwise(self) -> bool:
        """Whether the sides are about one coordinate, and hold no sum and no risk."""
        return not self.gaussian and is_pointwise([self.expanded(self.left), self.expanded(self.right)])

    @cached_property
    def has_scalar_gamma(self) -> bool:
        """Whether gamma stands outside the sums, where it is the γ of Σ = γI."""
        sides = [self.expanded(side) for case in self.cases for side in (case.left, case.right)]
        return not self.pointwise and any("gamma" in outside_sums(side) for side in sides)


def is_pointwise(sides: Sequence[Expression]) -> bool:
    """Whether sides without abbreviations are about one coordinate. Refuses a mix with a sum or a risk."""
    parts = [part for side in sides for part in outside_sums(side)]
    loose = [part for part in parts if part in COORDINATE_NAMES and part != "gamma"]
    totals = [part for part in parts if is_total(part)]
    if loose and totals:
        raise InputError(
            f"{loose[0]} belongs to one coordinate, and {quoted(written(totals[0]))} to the whole problem; "
            f"put {loose[0]} inside sum(...)"
        )
    return bool(loose)


def range_conditions(knobs: Knobs) -> Iterator[Expression]:
    """That each knob which depends on n is in its range. A statement is about the n at which they are."""
    for name in knobs.given:
        if names(tree := getattr(knobs, name)):
            yield Node("<" if name == "strength" else "<=", (ZERO, tree))
            if name in SHARES:
                yield Node("<=", (tree, ONE))
            else:  # it is finite, as 1/(n − 2) is not at n = 2
                yield Node("<", (ZERO, Node("inv", (Node("+", (ONE, tree)),))))


def effect(name: str, text: str) -> Prose:
    """What a knob of this value does, as a clause."""
    words, letter = _EFFECTS[name]
    return Prose(marked(words), Math(letter if text == LETTERS[name] else f"{letter} = {text}"))


def knob_hypotheses(knobs: Knobs) -> list[str]:
    """The knobs in words, each with its range if that limits n."""
    clauses: list[str] = []
    for name in knobs.given:
        tree = getattr(knobs, name)
        limit = [", with ", Math(KNOB_RANGES[name]), " at this ", Math("n")] if names(tree) else []
        clauses.append(Prose(effect(name, written(tree)), *limit))
    return clauses


def _has_knob(problem: Resolved[Any, Any, Any], name: str, text: str) -> bool:
    """Whether a problem in numbers has this value of the knob."""
    own = getattr(problem.knobs, name)
    own = NEUTRAL.get(name) if own is None else own
    if own is None or name in problem.searched:
        return False
    return compare(own, value(number(f"--{name}", text).value, {"n": Fraction(problem.n)})) == 0
