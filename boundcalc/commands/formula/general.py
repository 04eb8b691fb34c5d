"""Formulas for every problem at once: sums over i of terms in μᵢ and λᵢ.

The terms are the numeric engine's own, run on a coordinate whose entries are symbols. A term may ask whether
the coordinate is in a set, such as J. So it is traced: run once for each combination of answers, which gives
its value on each set. Its sum is then written as one sum over each of those sets.

Expectations, sets and risks are written by name, and defined beneath the formula. Each name also has a form
in plain SymPy, which goes into the result's expressions. `Generic` has what both designs share, and
`GeneralTotals` is the one-hot design.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from itertools import combinations
from typing import Any, NamedTuple, TypeAlias, cast

import sympy
from sympy.core.relational import Relational

from boundcalc.commands.formula.notation import (
    Chance,
    Largest,
    Mean,
    Notation,
    Over,
    risk_spelling,
    symbol_spelling,
)
from boundcalc.commands.formula.onehot import Binomials, earlier_sum, membership
from boundcalc.commands.formula.sums import Sum
from boundcalc.commands.formula.translation import Outside
from boundcalc.commands.formula.vectors import POSITION, Marks, Question, sample
from boundcalc.commands.formula.workspace import (
    INDEX,
    Expr,
    Workspace,
    indicator,
    safe_condition,
    with_indicators,
)
from boundcalc.markup import Math, Prose, marked
from boundcalc.model.learners import GRCL, LEARNERS, kept_name, penalised_sets, projected_name
from boundcalc.model.resolution import Knobs
from boundcalc.model.sigma import RULES, Explicit, Frequent, FromSpectra, Top
from boundcalc.numerics.arithmetic import Count
from boundcalc.onehot import coordinate as names
from boundcalc.onehot.coordinate import SIGNAL, Coordinate, Setting, spectrum_name
from boundcalc.onehot.step import Step
from boundcalc.statements.compiler import risk_formula

Traced: TypeAlias = list[tuple[Expr, Expr]]
"""A term's values, each with the set of coordinates where it has that value."""

_SPECTRA = (("mu", "μ"), ("lambda", "λ"))


class _Asked(Exception):
    """A term has asked about the set `args[0]`, for which no answer has been chosen yet."""


class Generic:
    """What the statements of both designs share. A set is a logical formula in the symbols of sets."""

    def __init__(self, workspace: Workspace, tasks: int, entries: str) -> None:
        """`entries` says what the spectrum of task {} holds."""
        self.workspace, self.tasks = workspace, tasks
        self._sets: set[Expr] = set()
        self._long_conditions: dict[Expr, Expr] = {}
        self.sigma2 = self.noise_unit = self.constant("sigma2", "σ²", r"\sigma^2", "the noise variance")
        self.n = self.constant("n", "n", "n", "the number of samples of each task")
        self.d = self.constant("d", "d", "d", "the dimension, which may be infinite ($i$ runs from 1 to $d$)")
        self.values = {
            spectrum_name(task): self._spectrum(task, tasks, entries.format(task + 1))
            for task in range(tasks)
        }
        self.values[SIGNAL] = workspace.spelled(
            sympy.IndexedBase("w", real=True)[INDEX],
            "w*_i",
            "w^*_i",
            "the true parameter, shared by the tasks",
        )

    def _spectrum(self, task: int, tasks: int, meaning: str) -> Expr:
        """μ and λ for two tasks, and p1, p2 and so on for more, as in the language of statements."""
        if tasks == 2:
            return self.vector(*_SPECTRA[task], meaning)
        name = f"p{task + 1}"
        return self.workspace.spelled(
            sympy.IndexedBase(name)[INDEX], f"{name}_i", f"p_{{{task + 1},i}}", marked(meaning)
        )

    def constant(self, name: str, text: str, latex: str, meaning: str) -> Expr:
        return self.workspace.spelled(sympy.Symbol(name, positive=True), text, latex, marked(meaning))

    def vector(self, name: str, letter: str, meaning: str) -> Expr:
        return self.workspace.spelled(
            sympy.IndexedBase(name)[INDEX], f"{letter}_i", rf"\{name}_i", marked(meaning)
        )

    def set_symbol(self, name: str, condition: Expr, meaning: str = "") -> Expr:
        """The symbol of a set. It is explained by `meaning`, or else by its condition."""
        symbol = self.workspace.spelled(
            sympy.Symbol(f"set {name}"), *symbol_spelling(name)[:2], marked(meaning)
        )
        self._sets.add(symbol)
        self.workspace.forms[symbol] = self.workspace.explicit(condition)
        if not meaning:
            self.workspace.definitions[symbol] = condition
        return symbol

    def _named_set(self, condition: Expr) -> Expr:
        """S, S_2 and so on, for a condition that is too long to stand under a ∑."""
        for symbol, known in self._long_conditions.items():
            if condition in (known, sympy.simplify_logic(~known, deep=False)):
                return symbol if condition == known else ~symbol
        number = len(self._long_conditions)
        symbol = self.set_symbol(f"S_{number + 1}" if number else "S", condition)
        self._long_conditions[symbol] = condition
        return symbol

    def traced(self, compute: Callable[[Marks], Any], set_of: Callable[[Question], Expr]) -> Traced:
        """The cases of `compute`, which is run once for each combination of the sets that it asks about.

        For example, a term that is 1/μ in J and nμ elsewhere is first run with no answers, and stops when it
        asks about J. It is then run with yes and with no, which gives [(1/μ, J), (nμ, not J)]. Sets with the
        same value are joined.
        """
        found: dict[Expr, Expr] = {}

        def explore(answers: Mapping[Expr, bool]) -> None:
            def answer(name: Question) -> bool:
                if (members := set_of(name)) not in answers:
                    raise _Asked(members)
                return answers[members]

            try:
                value = sympy.S(compute(Marks(answer)))
            except _Asked as asked:
                for reply in (True, False):
                    explore({**answers, asked.args[0]: reply})
            else:
                where = sympy.And(*(members if reply else ~members for members, reply in answers.items()))
                found[value] = found.get(value, sympy.false) | where

        explore({sympy.true: True, sympy.false: False})
        return [(value, sympy.simplify_logic(where, deep=False)) for value, where in found.items()]

    def piecewise(self, cases: Traced) -> Expr:
        return sympy.Piecewise(*cases[:-1], (cases[-1][0], True))

    def piece(self, name: str, cases: Traced) -> Expr:
        """A part of a term: by name if it depends on the coordinate, and otherwise as it is."""
        body = self.piecewise(cases)
        return self._named(name, body) if self._varies(body) else body

    def _varies(self, body: Expr) -> bool:
        """Whether it depends on the coordinate, through an entry or a set."""
        return INDEX in body.free_symbols or not self._sets.isdisjoint(body.free_symbols)

    def _named(self, name: str, body: Expr) -> Expr:
        """A symbol for `body`, which is defined beneath the formula.

        SymPy multiplies out all the cases in a sum, which makes 2^T of them for T tasks. So with many tasks
        the cases are shown, but the expression has indicators, provided that none multiplies ∞.
        """
        if not self._varies(body):
            return self.workspace.named(symbol_spelling(name), body)
        symbol = self.workspace.named(symbol_spelling(name).indexed(), body, varies=True)
        form = self.workspace.forms[symbol]
        values = [case.expr for case in form.args] if isinstance(form, sympy.Piecewise) else []
        if self.tasks > 2 and values and all(_is_always_finite(x) and not x.has(self.d) for x in values):
            self.workspace.forms[symbol] = with_indicators(form)
        return symbol

    def _parts(self, kind: str, cases: Traced) -> Iterator[tuple[Expr, Expr]]:
        """For each set where the term is not 0, its constant factor and the sum or maximum of the rest."""
        for value, where in cases:
            if value != 0:
                factor, varying = value.as_independent(INDEX, as_Add=False)
                if factor.has(sympy.oo, -sympy.oo):  # times a sum over no coordinates, it would be no number
                    factor, varying = sympy.S.One, value
                if len(where.atoms(Relational)) > 1:
                    where = self._named_set(where)
                yield factor, Over(sympy.Symbol(kind), varying, where, INDEX)

    def defined(self, term: Expr) -> Expr:
        """The term in a form that has a value for all entries that the design allows."""
        return _zero_over_zero(term)

    def total(self, cases: Traced) -> Expr:
        """The sum of a term over i, shown as one sum for each set where the term is not 0."""
        parts = list(self._parts("sum", cases))
        for _, node in parts:
            summand = self.workspace.explicit(sympy.Piecewise(node.args[1:3], (0, True)))
            self.workspace.forms[node] = Sum(self.defined(summand), (INDEX, 1, self.d))
        return sympy.Add(*(factor * node for factor, node in parts))

    def largest(self, cases: Traced) -> Expr:
        """The maximum of a term over i. SymPy has none, so JSON gets a function with Sum's arguments."""
        node = Largest(*(factor * node for factor, node in self._parts("max", cases)))
        term = self.workspace.explicit(self.piecewise(cases))
        self.workspace.forms[node] = sympy.Function("maximum")(term, sympy.Tuple(INDEX, 1, self.d))
        return node


def _zero_over_zero(e: Expr) -> Expr:
    """`e` with a case for each product that may be 0 times ∞, which is 0 here and no number to SymPy."""
    if isinstance(e, sympy.Sum) or not _may_be_infinite(e):
        return e
    safe = e.func(*map(_zero_over_zero, e.args))
    finite = [f for f in e.args if e.is_Mul and f.has(sympy.Indexed) and not _may_be_infinite(f)]
    if not finite:
        return safe
    return sympy.Piecewise((0, safe_condition(sympy.Eq(sympy.Mul(*finite), 0))), (safe, True))


def _without_sums(e: Expr) -> Expr:
    """`e` with a positive symbol in place of each sum."""
    return e.xreplace({total: sympy.Dummy(positive=True) for total in e.atoms(sympy.Sum)})


def _divisors(e: Expr) -> list[Expr]:
    """The parts that make it infinite if they are 0: what it may divide by, or takes the logarithm of."""
    bases = [power.base for power in e.atoms(sympy.Pow) if not power.exp.is_nonnegative]
    return [*bases, *(logarithm.args[0] for logarithm in e.atoms(sympy.log))]


def _is_always_finite(e: Expr) -> bool:
    """Whether it is sure to be finite for all entries, if its sums are."""
    plain = _without_sums(e)
    signs = {
        x: sympy.Dummy(real=True, nonnegative=None if x.is_real else True) for x in plain.atoms(sympy.Indexed)
    }
    signs |= {step: sympy.Dummy(nonnegative=True) for step in plain.atoms(sympy.Heaviside)}
    return not plain.has(sympy.oo, -sympy.oo) and all(x.xreplace(signs).is_positive for x in _divisors(plain))


def _may_be_infinite(e: Expr) -> bool:
    """Whether it has no finite value where some of the entries are 0."""
    plain = _without_sums(e)
    entries = plain.atoms(sympy.Indexed)
    subsets = (some for size in range(len(entries)) for some in combinations(entries, size + 1))
    try:
        # A divisor that vanishes with some of the entries vanishes with all, which is far quicker to try.
        at_zero = [x.xreplace(dict.fromkeys(entries, sympy.S.Zero)) for x in _divisors(plain)]
        if not any(x == 0 or x.has(sympy.zoo, sympy.nan) for x in at_zero):
            return False
        return any(plain.xreplace(dict.fromkeys(x, sympy.S.Zero)).has(sympy.zoo, sympy.nan) for x in subsets)
    except (TypeError, ValueError):  # SymPy will not compare such a value
        return True


_SIZE_MEANINGS = {
    "projection": "the number of frozen coordinates{order}",
    "replay": "the number of samples that are stored of each earlier task",
}
_KNOB_MEANINGS = {
    "ridge": "the ridge of every fit",
    "strength": "the factor by which Σ is multiplied",
    "decay": "the factor, at most 1, by which an earlier task's part of Σ falls with each task since",
    "average": "the share, at most 1, of the way to each later fit that averaging moves",
}


class GeneralOptions(NamedTuple):
    """What a formula without a problem may be told."""

    sigma: str
    """The kind of Σ, as a statement names it."""
    sizes: Mapping[str, Expr]
    """The memory size of each learner that has one, such as the M samples of replay."""
    w2: str | None = None
    """The name of the later tasks' w*."""
    noise2: Expr | None = None
    knobs: Knobs = Knobs()
    rounds: int = 1
    """How often the tasks come round."""


class _Expectations(Binomials):
    """Writes E[…] for an expectation, and keeps its sum for JSON."""

    def __init__(self, totals: "GeneralTotals") -> None:
        super().__init__(totals.workspace)
        self.totals = totals

    def chance(self, count: Count, hits: int) -> Expr:
        value = super().chance(count, hits)
        if not self.totals.literal:
            return value
        node = Chance(self.totals.count(count), hits)
        self.workspace.forms[node] = value
        return node

    def mean(self, counts: Sequence[Count], shift: Expr, f: Callable[[Expr, Expr], Expr]) -> Expr:
        trials: dict[Expr, Expr] = {}  # a task that comes round has one count for all its visits
        for count in counts:
            trials[count.p] = trials.get(count.p, 0) + count.trials
        total = sympy.Add(*(self.totals.count(Count(n, p, None)) for p, n in trials.items() if n != 0))
        if total == 0:
            return total
        node = Mean(f(total, shift), total)
        self.workspace.forms[node] = self.workspace.explicit(super().mean(counts, shift, f))
        return node


class _NamedStep(Step):
    """A step whose `keep` and `fresh` are written by name, and defined beneath the formula."""

    def __init__(self, plain: Step, task: int, totals: "GeneralTotals") -> None:
        super().__init__(plain.arithmetic, plain.count, plain.gamma, plain.ridge)
        self.plain, self.task, self.totals = plain, task + 1, totals
        self.suffix = str(self.task) if self.totals.tasks > 2 or plain.ridge is not None else ""

    def _named(self, name: str, value: Expr) -> Expr:
        return value if self.totals.literal else self.totals.piece(name, [(value, sympy.true)])

    @cached_property
    def keep(self) -> Expr:
        return self.plain.keep if self.is_free else self._named(f"keep{self.suffix}", self.plain.keep)

    @cached_property
    def fresh(self) -> Expr:
        return self._named(f"inv{self.task}" if self.is_free else f"fresh{self.suffix}", self.plain.fresh)


class _GeneralCoordinate(Coordinate):
    """The coordinate i of any problem. Its entries are symbols, and its steps have names."""

    @property
    def totals(self) -> "GeneralTotals":
        return cast(_Expectations, self.arithmetic).totals

    @property
    def _has_gamma(self) -> bool:
        """Whether γ is given. `Step.keep` and `Step.fresh` hold at γ = 0 too, so they then need no cases."""
        return isinstance(self.setting.reg, Explicit)

    @property
    def _has_many_sets(self) -> bool:
        """Whether each of several later tasks has a set where γ > 0. Their cases then stay inside γ."""
        return self.setting.tasks > 2 and isinstance(self.setting.reg, FromSpectra)

    def keeps(self, task: int) -> bool:
        return self._has_gamma or self._has_many_sets or super().keeps(task)

    def new_step(self, task: int, gamma: Expr | None, ridge: Expr | None) -> Step:
        step = super().new_step(task, gamma, ridge)
        is_named = gamma is None or self._has_gamma or self._has_many_sets
        return _NamedStep(step, task, self.totals) if is_named else step

    def gamma_after(self, earlier: list[Step], knobs: Knobs) -> Expr:
        gamma, task = super().gamma_after(earlier, knobs), len(earlier)
        return self._by_set(f"gamma_{task + 1}", kept_name(task), gamma, 0) if self._has_many_sets else gamma

    def step_within(self, name: str, inside: Step, outside: Step) -> Step:
        if self.setting.tasks == 2 or self.shifted:  # with two w* a term needs more than keep and fresh
            return super().step_within(name, inside, outside)
        task = next(task + 1 for task in range(self.setting.tasks) if projected_name(task) == name)
        step = Step(self.arithmetic, outside.count)
        step.keep = self._by_set(f"keep{task}", name, inside.keep, outside.keep)
        step.fresh = self._by_set(f"fresh{task}", name, inside.fresh, outside.fresh)
        return step

    def _by_set(self, name: str, set_name: str, inside: Expr, outside: Expr) -> Expr:
        """A piece called `name`, with one value in the set and another outside it."""
        cases = self.totals.cases(lambda c: inside if c.within(set_name) else outside)
        return self.totals.piece(name, cases)

    @property
    def gamma(self) -> Expr:
        if not self._has_many_sets:
            return super().gamma
        earlier = [self.unpenalised_step(task) for task in range(self.setting.tasks - 1)]
        return super().gamma_after(earlier, self.setting.knobs_of(GRCL)) if self.kept else 0


class GeneralTotals(Generic):
    """What the learners' formulas and a `Translation` ask of a problem, answered for every problem."""

    splits_extremes = False

    def __init__(self, workspace: Workspace, tasks: int, options: GeneralOptions) -> None:
        super().__init__(workspace, tasks, "the chance that a sample of task {} is the $i$-th basis vector")
        rounds, knobs = options.rounds, options.knobs
        self.tasks = visits = tasks * rounds
        for visit in range(tasks, visits):
            self.values[spectrum_name(visit)] = self.values[spectrum_name(visit % tasks)]
        turned = {getattr(knobs, name): _KNOB_MEANINGS[name] for name in knobs.given}
        workspace.taken = {*workspace.taken, *(x.name for knob in turned for x in knob.free_symbols)}
        self.literal = False
        """Whether to write P(N = 0) and E[…] as a lemma does, with no names for them."""
        kind = "diag" if options.sigma == "asked" else options.sigma
        order = " (the largest μ come first)" if visits == 2 else ""
        self.k = self.constant("k", "k", "k", f"the rank of Σ{order}")
        self.cut = self.constant("cut", "cut", r"\mathrm{cut}", "the least entry that the top $k$ keeps")
        self.alpha = self.constant("alpha", "α", r"\alpha", "the exponent of task 1's power law")
        self.gamma = self.constant("gamma", "γ", r"\gamma", "the strength of the penalty, $Σ = γI$")
        self.values[POSITION] = INDEX
        if kind in ("diag", "l2"):
            diagonal = self.vector("gamma", "γ", "the diagonal of the penalty Σ (OCL has $γ = 0$)")
            self.values[names.GAMMA] = diagonal if kind == "diag" else self.gamma
        if knobs.strength is not None:  # in a statement γ includes it, and the steps apply it themselves
            self.gamma *= knobs.strength
        meanings = {
            size: _SIZE_MEANINGS.get(name, "").format(order=order) for name, size in options.sizes.items()
        }
        meanings |= {options.noise2: "the noise variance of the later tasks", **turned}
        for symbol, meaning in meanings.items():
            if symbol is not None and symbol.is_Symbol and symbol not in workspace.spellings:
                workspace.spelled(symbol, *symbol_spelling(symbol.name)[:2], meaning)
        if options.w2:
            first = self.values[names.SIGNAL]
            workspace.spelled(first, *workspace.spellings[first][:2], "the true parameter of task 1")
            self.values[names.signal_name(1)] = workspace.spelled(
                sympy.IndexedBase(options.w2, real=True)[INDEX],
                *symbol_spelling(options.w2).indexed()[:2],
                "the true parameter of the later tasks",
            )
        later = tasks - 1
        self.setting = Setting(
            samples=(self.n,) * visits,
            noises=(self.sigma2, *[self.sigma2 if options.noise2 is None else options.noise2] * later)
            * rounds,
            signals=(names.SIGNAL, *[names.signal_name(1 if options.w2 else 0)] * later) * rounds,
            reg=RULES[kind]().sized(self.k),
            memories=options.sizes,
            knobs=dict.fromkeys(LEARNERS, knobs),
            rounds=rounds,
        )
        self.noise_unit = self.setting.noise_unit
        reg = self.setting.reg
        self._rules = {
            name: rule
            for x in LEARNERS.values()
            for name, rule in penalised_sets(x, visits, reg, options.sizes.get(x.name), knobs.decay).items()
        }
        self._set = cache(self._members)
        self._counts: dict[Count, Expr] = {}
        for task in range(tasks):  # so that they are written in this order
            self.count(Count(self.n, self.values[names.spectrum_name(task)], None))

    def count(self, count: Count) -> Expr:
        """The symbol of a count: N1 for all the samples of task 1, and N1′, N1′′ and so on for a part."""
        if count not in self._counts:
            task = list(self.values.values()).index(count.p) + 1
            parts = [other for other in (*self._counts, count) if other.p == count.p and other[0] != self.n]
            primes = "" if count.trials == self.n else "'" * len(parts)
            law = ", ".join(map(Notation(self.workspace.spellings, latex=False), count[:2]))
            samples = f"samples in a part of task {task}" if primes else f"samples of task {task}"
            if self.setting.rounds > 1:
                samples = f"samples in one fit from the visits to task {task}" if primes else samples
            meaning = marked(f"the number of {samples} that show coordinate $i$, which is Bin")
            independence = " and independent of the other tasks" if task > 1 else ""
            self._counts[count] = self.workspace.spelled(
                sympy.Function(f"N{task}{primes}", integer=True)(INDEX),
                f"N{task}{primes}_i".replace("'", "′"),
                f"N{primes}_{{{task},i}}",
                Prose(meaning, Math(f"({law})"), independence),
            )
        return self._counts[count]

    def _members(self, name: Question) -> Expr:
        """The answer to a question, as a formula in the symbols of sets."""
        if not isinstance(name, str):
            return name.func(*name.args)
        rule = self._rules.get(name)
        if isinstance(rule, Top):
            return self._top(name, rule)
        if rule == Frequent(1):
            return self._set(names.J)
        comparisons = membership(name, self.values, self.setting, self._rules)
        condition = sympy.Or(*(comparison.relation().doit() for comparison in comparisons))
        if isinstance(rule, Frequent):
            return self.set_symbol(f"J_{rule.task}", condition)
        return self.set_symbol(name, condition) if name in (names.J, names.K) else condition

    def _top(self, name: str, rule: Top) -> Expr:
        """Where the sum of the earlier spectra is among its largest positive entries.

        With two tasks the largest are put first. With more, no one order serves every task.
        """
        entry = earlier_sum([self.values[names.spectrum_name(task)] for task in range(rule.task)], rule)
        if self.setting.tasks == 2:
            return sympy.Le(INDEX, rule.size) & (entry > 0)
        rival = sympy.Symbol("j", integer=True)
        other = entry.subs(INDEX, rival)
        ahead = indicator(other > entry) + indicator(sympy.Eq(other, entry)) * indicator(rival < INDEX)
        condition = sympy.Lt(Sum(ahead, (rival, 1, self.d)), rule.size, evaluate=False) & (entry > 0)
        total = "sum" if rule.decay is None else "decayed sum"
        meaning = (
            f"the set of the ${rule.size}$ largest positive entries of the spectra's {total} "
            f"before task {rule.task + 1}"
        )
        stem = "top" if name == kept_name(rule.task) else "frozen"
        return self.set_symbol(f"{stem}_{rule.task + 1}", condition, meaning)

    def cases(self, term: Callable[[Coordinate], Any]) -> Traced:
        def compute(marks: Marks) -> Expr:
            return term(_GeneralCoordinate(sample(_Expectations(self), self.values, marks), self.setting))

        return self.traced(compute, self._set)

    def sum(self, term: Callable[[Coordinate], Expr]) -> Expr:
        return self.total(self.cases(term))

    def risk(self, name: str) -> Expr:
        """The symbol of a learner's bias B, variance V or risk R, for a name such as grcl.bias or grcl."""
        if "." in name:
            return self.workspace.named(risk_spelling(name), sympy.S(risk_formula(name)(self)))
        return self.workspace.named(
            risk_spelling(name), self.risk(f"{name}.bias") + self.risk(f"{name}.variance")
        )

    def by_cases(self, compute: Callable[[Outside], Expr]) -> Expr:
        return self.piecewise(self.traced(lambda marks: compute(Outside(marks.answer)), self._set))

    def abbreviated(self, name: str, compute: Callable[[Any], Expr], place: Any) -> Expr:
        body = self.by_cases(compute) if isinstance(place, Outside) else self.piecewise(self.cases(compute))
        return body if body.is_Atom or body.is_Indexed else self._named(name, body)
