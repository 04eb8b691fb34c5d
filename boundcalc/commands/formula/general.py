"""Formulas for every problem at once: sums over i of terms in μᵢ and λᵢ.

A *term* is a function of one coordinate. The terms are the numeric engine's own (onehot/coordinate.py), run
here on a coordinate whose entries are symbols. A term may ask whether the coordinate is in a set, such as J.
So it is run once for each combination of answers, which gives its `Cases`. Its sum is then written as one sum
over each of those sets, as in ∑_{i ∈ J} 1/(n μ_i) + n ∑_{i ∉ J} μ_i.

A learner's fit to one task is a `Step`, which leaves the share `keep` of a coordinate's squared error and
adds the variance σ²·`fresh`. These, and the sets and the risks, are written by name and defined beneath the
formula. The `Workspace` has those definitions, and a form of each in plain SymPy for the result.

`AllProblems` has what both designs share, and `GeneralTotals` is the one-hot design.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from itertools import combinations
from typing import Any, TypeAlias, cast

import sympy
from sympy.core.relational import Relational

from boundcalc.commands.formula.facts import Facts
from boundcalc.commands.formula.instance import SymbolicInstance
from boundcalc.commands.formula.onehot import Binomials, earlier_sum, membership, pooled_by_chance
from boundcalc.commands.formula.page import Notation
from boundcalc.commands.formula.sums import Sum
from boundcalc.commands.formula.translation import Outside
from boundcalc.commands.formula.vectors import POSITION, Marks, Question, sample
from boundcalc.commands.formula.workspace import (
    INDEX,
    ONE,
    STATEMENT_SYMBOLS,
    ZERO,
    Chance,
    Expr,
    Largest,
    Mean,
    Over,
    Spelling,
    Workspace,
    indicator,
    risk_spelling,
    safe_condition,
    symbol_spelling,
    with_indicators,
)
from boundcalc.markup import Math, Prose, marked
from boundcalc.model.learners import GRCL, kept_name, learners_of, projected_name, sets_of
from boundcalc.model.parsed import Parsed
from boundcalc.model.resolution import Knobs, Resolved
from boundcalc.model.sigma import Explicit, Frequent, FromSpectra, Isotropic, Ranked, Top
from boundcalc.numerics.arithmetic import Count
from boundcalc.onehot import coordinate as names
from boundcalc.onehot.coordinate import SIGNAL, Coordinate, Setting, spectrum_name
from boundcalc.onehot.step import Step
from boundcalc.onehot.terms import no_exact_risk
from boundcalc.statements.compiler import risk_formula

Cases: TypeAlias = list[tuple[Expr, Expr]]
"""A term's values, each with the set of coordinates where it has that value."""

_MEANINGS = {
    "projection": "the number of frozen coordinates{order}",
    "replay": "the number of samples that are stored of each earlier task",
    "ridge": "the ridge of every fit",
    "strength": "the factor by which Σ is multiplied",
    "decay": "the factor, at most 1, by which an earlier task's part of Σ falls with each task since",
    "average": "the share, at most 1, of the way to each later fit that averaging moves",
}
"""What a symbol stands for, if it is the size of a learner's memory or the value of a knob."""


class _Asked(Exception):
    """A term has asked about the set `args[0]`, for which no answer has been chosen yet."""


class AllProblems:
    """What the statements of both designs share. A set is a logical formula in the symbols of sets."""

    def __init__(self, workspace: Workspace, tasks: int, entries: str) -> None:
        """`entries` says what the spectrum of task {} holds."""
        self.workspace, self.tasks = workspace, tasks
        self._sets: set[Expr] = set()
        self._long_conditions: dict[Expr, Expr] = {}
        self.sigma2, self.n, self.d = map(self.constant, ("sigma2", "n", "d"))
        self.noise_unit = self.sigma2
        self.values = {spectrum_name(task): self._spectrum(task, entries) for task in range(tasks)}
        """The entries of the coordinate i, under the names by which a term asks for them."""
        signal = Spelling("w*_i", "w^*_i", "the true parameter, shared by the tasks")
        self.values[SIGNAL] = workspace.spelled(sympy.IndexedBase("w", real=True)[INDEX], signal)

    def _spectrum(self, task: int, entries: str) -> Expr:
        """μ and λ for two tasks, and p1, p2 and so on for more, as in the language of statements."""
        name, meaning = f"p{task + 1}", marked(entries.format(task + 1))
        if self.tasks == 2:
            return self.vector(("mu", "lambda")[task], meaning)
        spelling = Spelling(f"{name}_i", f"p_{{{task + 1},i}}", meaning)
        return self.workspace.spelled(sympy.IndexedBase(name)[INDEX], spelling)

    def constant(self, name: str, meaning: str = "") -> Expr:
        """A positive symbol. Without a `meaning`, it is one that statements have, such as n."""
        spelling = symbol_spelling(name, marked(meaning)) if meaning else STATEMENT_SYMBOLS[name]
        return self.workspace.spelled(sympy.Symbol(name, positive=True), spelling)

    def vector(self, name: str, meaning: str, **assumptions: bool) -> Expr:
        entry = sympy.IndexedBase(name, **assumptions)[INDEX]
        return self.workspace.spelled(entry, symbol_spelling(name, meaning).indexed())

    def set_symbol(self, name: str, condition: Expr, meaning: str = "") -> Expr:
        """The symbol of a set. It is explained by `meaning`, or else by its condition."""
        symbol = self.workspace.spelled(sympy.Symbol(f"set {name}"), symbol_spelling(name, marked(meaning)))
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

    def explored(self, compute: Callable[[Marks], Any], set_of: Callable[[Question], Expr]) -> Cases:
        """The cases of `compute`, which is run once for each combination of the sets that it asks about.

        For example, a term that is 1/μ in J and nμ elsewhere is first run with no answers, and stops when it
        asks about J. It is then run with yes and with no, which gives [(1/μ, J), (nμ, not J)]. Sets with the
        same value are joined. `compute` asks by `question in marks`, where a question is the name of a set or
        a comparison, and `set_of` turns it into a logical formula in the symbols of sets.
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

    def piecewise(self, cases: Cases) -> Expr:
        return sympy.Piecewise(*cases[:-1], (cases[-1][0], True))

    def piece(self, name: str, cases: Cases) -> Expr:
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

    def _parts(self, kind: str, cases: Cases) -> Iterator[tuple[Expr, Expr]]:
        """For each set where the term is not 0, its constant factor and the sum or maximum of the rest."""
        for value, where in cases:
            if value != 0:
                factor, varying = value.as_independent(INDEX, as_Add=False)
                if factor.has(sympy.oo, -sympy.oo):  # times a sum over no coordinates, it would be no number
                    factor, varying = ONE, value
                if len(where.atoms(Relational)) > 1:
                    where = self._named_set(where)
                yield factor, Over(sympy.Symbol(kind), varying, where, INDEX)

    def defined(self, term: Expr) -> Expr:
        """The term in a form that has a value for all entries that the design allows."""
        return _zero_over_zero(term)

    def total(self, cases: Cases) -> Expr:
        """The sum of a term over i, shown as one sum for each set where the term is not 0."""
        parts = list(self._parts("sum", cases))
        for _, node in parts:
            _, term, where, _ = node.args
            summand = self.workspace.explicit(sympy.Piecewise((term, where), (0, True)))
            self.workspace.forms[node] = Sum(self.defined(summand), (INDEX, 1, self.d))
        return sympy.Add(*(factor * node for factor, node in parts))

    def largest(self, cases: Cases) -> Expr:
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
    # Only w* is declared real, and every other entry is at least 0.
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
        at_zero = [x.xreplace(dict.fromkeys(entries, ZERO)) for x in _divisors(plain)]
        if not any(x == 0 or x.has(sympy.zoo, sympy.nan) for x in at_zero):
            return False
        return any(plain.xreplace(dict.fromkeys(x, ZERO)).has(sympy.zoo, sympy.nan) for x in subsets)
    except (TypeError, ValueError):  # SymPy will not compare such a value
        return True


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
        total = sympy.Add(*map(self.totals.count, pooled_by_chance(counts)))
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
        # The paper's two tasks have one step with a penalty, which then needs no number.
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
        """γ for the next task. With many sets it is a piece that is 0 outside that task's set."""
        gamma, task = super().gamma_after(earlier, knobs), len(earlier)
        return self._by_set(f"gamma_{task + 1}", kept_name(task), gamma, 0) if self._has_many_sets else gamma

    def step_within(self, name: str, inside: Step, outside: Step) -> Step:
        """Projection's step. With many tasks its cases would multiply, so `keep` and `fresh` hide them."""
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


class GeneralTotals(AllProblems):
    """What the learners' formulas and a `Translation` ask of a problem, answered for every problem."""

    splits_extremes = False
    """A min or max in a term stays as it is, and does not become cases."""

    def __init__(self, workspace: Workspace, stand_in: Parsed) -> None:
        """`stand_in` gives the tasks, Σ's kind and the learners' options. Its spectra are not looked at."""
        problem = SymbolicInstance(stand_in, Facts(workspace)).problem
        if refusal := no_exact_risk(problem):
            raise refusal
        tasks = len(stand_in.tasks)
        super().__init__(workspace, tasks, "the chance that a sample of task {} is the $i$-th basis vector")
        self.setting = Setting.of(problem)
        self.tasks, self.noise_unit = self.setting.tasks, self.setting.noise_unit
        for visit in range(tasks, self.tasks):  # under --cycle, each visit to a task counts as a task
            self.values[spectrum_name(visit)] = self.values[spectrum_name(visit % tasks)]
        self.values[POSITION] = INDEX
        self.literal = False
        """Whether to write P(N = 0) and E[…] as a lemma does, with no names for them."""
        order = " (the largest μ come first)" if self.tasks == 2 else ""
        self.k = self.constant("k", f"the rank of Σ{order}")
        self.cut, self.alpha = self.constant("cut"), self.constant("alpha")
        self.gamma = self.constant("gamma", "the strength of the penalty, $Σ = γI$")
        if isinstance(problem.reg, Isotropic):
            self.values[names.GAMMA] = self.gamma
        elif isinstance(problem.reg, Explicit):
            meaning = marked("the diagonal of the penalty Σ (OCL has $γ = 0$)")
            self.values[names.GAMMA] = self.vector("gamma", meaning)
        if problem.knobs.strength is not None:  # in a statement γ includes it, while a step applies it
            self.gamma *= problem.knobs.strength
        self._explain(problem, order)
        self._rules = {name: rule for x in learners_of(problem) for name, rule in sets_of(x, problem).items()}
        """By the name of each set where a learner has a penalty, the rule that picks its members."""
        self._set = cache(self._members)
        self._counts: dict[Count, Expr] = {}
        for task in range(tasks):  # so that they are written in this order
            self.count(Count(self.n, self.values[spectrum_name(task)], None))

    def _explain(self, problem: Resolved[Expr, Expr, Any], order: str) -> None:
        """Say what each symbol in the options stands for, unless it is n, σ² or the rank of Σ."""
        meanings = [(size, _MEANINGS[name].format(order=order)) for name, size in problem.memories.items()]
        meanings += [(task.sigma2, "the noise variance of the later tasks") for task in problem.tasks]
        meanings += [(getattr(problem.knobs, name), _MEANINGS[name]) for name in problem.knobs.given]
        explained = (self.n, self.sigma2, self.k if isinstance(problem.reg, Ranked) else None)
        for symbol, meaning in meanings:
            if symbol.is_Symbol and symbol not in explained:
                self.workspace.spelled(symbol, symbol_spelling(symbol.name, meaning))
        first, spellings = self.values[SIGNAL], self.workspace.spellings
        if (size := problem.parsed.memories.get("projection")) and size.default:
            # The expressions call it K, but on a page that letter is the paper's set.
            symbol, letter = problem.memories["projection"], "k_0" if "k" in self.workspace.taken else "k"
            spellings[symbol] = symbol_spelling(letter, spellings[symbol].meaning)
        for name, (segment,) in names.signals_of(problem).items():
            if name != SIGNAL:  # the one entry of this w* in the stand-in is the name of the vector
                spellings[first] = spellings[first]._replace(meaning="the true parameter of task 1")
                meaning = "the true parameter of the later tasks"
                self.values[name] = self.vector(segment.value.name, meaning, real=True)

    def count(self, count: Count) -> Expr:
        """The symbol of a count: N1 for all the samples of task 1, and N1′, N1′′ and so on for a part."""
        if count not in self._counts:
            task = list(self.values.values()).index(count.p) + 1
            samples, primes = f"of task {task}", ""
            if count.trials != self.n:
                primes = "'" * (1 + sum(x.p == count.p and x.trials != self.n for x in self._counts))
                whole = "one fit from the visits to" if self.setting.rounds > 1 else "a part of"
                samples = f"in {whole} task {task}"
            write = Notation(self.workspace.spellings, latex=False)
            meaning = Prose(
                marked(f"the number of samples {samples} that show coordinate $i$, which is Bin"),
                Math(f"({write(count.trials)}, {write(count.p)})"),
                " and independent of the other tasks" if task > 1 else "",
            )
            spelling = Spelling(f"N{task}{primes}_i".replace("'", "′"), f"N{primes}_{{{task},i}}", meaning)
            symbol = sympy.Function(f"N{task}{primes}", integer=True)(INDEX)
            self._counts[count] = self.workspace.spelled(symbol, spelling)
        return self._counts[count]

    def _members(self, name: Question) -> Expr:
        """The answer to a question, as a formula in the symbols of sets."""
        if not isinstance(name, str):
            return name.func(*name.args)
        rule = self._rules.get(name)
        if isinstance(rule, Top):
            return self._top(name, rule)
        if rule == Frequent(1):  # Σ keeps the coordinates where μ ≥ 1/n
            return self._set(names.J)
        comparisons = membership(name, self.values, self.setting, self._rules)
        condition = sympy.Or(*(comparison.relation().doit() for comparison in comparisons))
        if isinstance(rule, Frequent):
            return self.set_symbol(f"J_{rule.task}", condition)
        return self.set_symbol(name, condition) if name in (names.J, names.K) else condition

    def _top(self, name: str, rule: Top) -> Expr:
        """Where the sum of the earlier spectra is among its largest positive entries.

        With two tasks the largest are put first. With more, no one order serves every task. There i is a
        member if fewer than k coordinates j are ahead of it, by a larger entry or by an earlier equal one.
        """
        entry = earlier_sum([self.values[spectrum_name(task)] for task in range(rule.task)], rule)
        if self.setting.tasks == 2:
            return sympy.Le(INDEX, rule.size) & (entry > 0)
        rival = sympy.Symbol("j", integer=True)
        other = entry.subs(INDEX, rival)
        ahead = indicator(other > entry) + indicator(sympy.Eq(other, entry)) * indicator(rival < INDEX)
        condition = sympy.Lt(Sum(ahead, (rival, 1, self.d)), rule.size, evaluate=False) & (entry > 0)
        total = "sum" if rule.decay is None else "decayed sum"
        size = Notation(self.workspace.spellings, latex=False)(rule.size)
        meaning = (
            f"the set of the ${size}$ largest positive entries of the spectra's {total} "
            f"before task {rule.task + 1}"
        )
        stem = "top" if name == kept_name(rule.task) else "frozen"
        return self.set_symbol(f"{stem}_{rule.task + 1}", condition, meaning)

    def cases(self, term: Callable[[Coordinate], Any]) -> Cases:
        def compute(marks: Marks) -> Expr:
            return term(_GeneralCoordinate(sample(_Expectations(self), self.values, marks), self.setting))

        return self.explored(compute, self._set)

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
        return self.piecewise(self.explored(lambda marks: compute(Outside(marks.answer)), self._set))

    def abbreviated(self, name: str, compute: Callable[[Any], Expr], scope: Any) -> Expr:
        """A symbol for the abbreviation `name`, unless its value is as short as that."""
        body = self.by_cases(compute) if isinstance(scope, Outside) else self.piecewise(self.cases(compute))
        return body if body.is_Atom or body.is_Indexed else self._named(name, body)
