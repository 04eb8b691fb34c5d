"""General statements: sums over i of terms in μᵢ and λᵢ, with named pieces and sets."""

from collections.abc import Callable, Iterator, Mapping
from itertools import combinations
from typing import Any, TypeAlias

import sympy
from sympy.core.relational import Relational

from boundcalc.markup import marked
from boundcalc.symbolic.evaluation import Sum
from boundcalc.symbolic.notation import Largest, Over, symbol_spelling
from boundcalc.symbolic.summation import Marks, Question
from boundcalc.symbolic.workspace import INDEX, Expr, Workspace
from boundcalc.theory.coordinate import SIGNAL, spectrum_name

Traced: TypeAlias = list[tuple[Expr, Expr]]
"""A term's values, each with the set of coordinates where it has that value."""

_SPECTRA = (("mu", "μ"), ("lambda", "λ"))


class _Asked(Exception):
    pass


class Generic:
    """What the statements of both designs share. A set is a logical formula in the symbols of sets."""

    def __init__(self, workspace: Workspace, tasks: int, entries: str) -> None:
        """`entries` says what the spectrum of task {} holds."""
        self.workspace = workspace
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
        symbol = self.workspace.spelled(
            sympy.Symbol(f"set {name}"), *symbol_spelling(name)[:2], marked(meaning)
        )
        self.workspace.forms[symbol] = self.workspace.explicit(condition)
        if not meaning:
            self.workspace.definitions[symbol] = condition
        return symbol

    def _named_set(self, condition: Expr) -> Expr:
        """S, S_2 and so on, for a condition that is too long to stand under a Σ."""
        for symbol, known in self._long_conditions.items():
            if condition in (known, sympy.simplify_logic(~known, deep=False)):
                return symbol if condition == known else ~symbol
        number = len(self._long_conditions)
        symbol = self.set_symbol(f"S_{number + 1}" if number else "S", condition)
        self._long_conditions[symbol] = condition
        return symbol

    def traced(self, compute: Callable[[Marks], Any], set_of: Callable[[Question], Expr]) -> Traced:
        """The cases of `compute`, which is run once for each combination of the sets that it asks about."""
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
        body = self.piecewise(cases)
        return self.workspace.named(symbol_spelling(name).indexed(), body) if body.has(INDEX) else body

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
    return sympy.Piecewise((0, sympy.Eq(sympy.Mul(*finite), 0)), (safe, True)) if finite else safe


def _may_be_infinite(e: Expr) -> bool:
    """Whether it has no finite value where some of the entries are 0."""
    plain = e.xreplace({total: sympy.Dummy(positive=True) for total in e.atoms(sympy.Sum)})
    entries = plain.atoms(sympy.Indexed)
    subsets = (some for size in range(len(entries)) for some in combinations(entries, size + 1))
    zeros = [dict.fromkeys(some, sympy.S.Zero) for some in subsets]
    try:
        return any(plain.xreplace(zero).has(sympy.zoo, sympy.nan) for zero in zeros)
    except (TypeError, ValueError):  # SymPy will not compare such a value
        return True
