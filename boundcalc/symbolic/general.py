"""General statements: sums over i of terms in μᵢ and λᵢ, with named pieces and sets."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

import sympy

from boundcalc.symbolic.notation import Largest, Over, symbol_spelling
from boundcalc.symbolic.summing import Marks
from boundcalc.symbolic.workspace import INDEX, Expr, Spelling, Workspace
from boundcalc.theory.coordinate import SIGNAL, spectrum_name

Traced: TypeAlias = list[tuple[Expr, Expr]]
"""A term's values, each with the set of coordinates where it has that value."""

_SPECTRA = (("mu", "μ"), ("lambda", "λ"), ("nu", "ν"))


class _Asked(Exception):
    pass


class Generic:
    """What the statements of both designs share. A set is a logical formula in the symbols of sets."""

    def __init__(self, workspace: Workspace, tasks: int, entries: str) -> None:
        """`entries` says what the spectrum of task {} holds."""
        self.workspace = workspace
        self.sigma2 = self.noise_unit = self.constant("sigma2", "σ²", r"\sigma^2", "the noise variance")
        self.n = self.constant("n", "n", "n", "the number of samples of each task")
        self.d = self.constant("d", "d", "d", "the dimension, which may be infinite (i runs from 1 to d)")
        self.values = {
            spectrum_name(task): self.vector(name, letter, entries.format(task + 1))
            for task, (name, letter) in enumerate(_SPECTRA[:tasks])
        }
        self.values[SIGNAL] = workspace.spelled(
            sympy.IndexedBase("w", real=True)[INDEX],
            "w*_i",
            "w^*_i",
            "the true parameter, shared by the tasks",
        )

    def constant(self, name: str, text: str, latex: str, meaning: str) -> Expr:
        return self.workspace.spelled(sympy.Symbol(name, positive=True), text, latex, meaning)

    def vector(self, name: str, letter: str, meaning: str) -> Expr:
        return self.workspace.spelled(sympy.IndexedBase(name)[INDEX], f"{letter}_i", rf"\{name}_i", meaning)

    def set_symbol(self, name: str, condition: Expr, meaning: str = "") -> Expr:
        symbol = self.workspace.spelled(sympy.Symbol(f"set {name}"), name, name, meaning)
        self.workspace.forms[symbol] = condition
        if not meaning:
            self.workspace.definitions[symbol] = condition
        return symbol

    def traced(self, compute: Callable[[Marks], Any], set_of: Callable[[str], Expr]) -> Traced:
        """Run `compute` once for each combination of the sets that it asks about."""
        found: dict[Expr, Expr] = {}

        def explore(answers: Mapping[Expr, bool]) -> None:
            def answer(name: str) -> bool:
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
        return [(value, sympy.simplify_logic(where)) for value, where in found.items()]

    def piecewise(self, cases: Traced) -> Expr:
        return sympy.Piecewise(*cases[:-1], (cases[-1][0], True))

    def piece(self, name: str, cases: Traced) -> Expr:
        body = self.piecewise(cases)
        if not body.has(INDEX):
            return body
        text, latex, _ = symbol_spelling(name)
        inner = latex.replace("_{", "^{", 1)

        return self.workspace.named(Spelling(f"{text}_i", f"{inner}_i"), body)

    def _parts(self, kind: str, cases: Traced) -> Iterator[tuple[Expr, Expr]]:
        """For each set where the term is not 0, its constant factor and the sum or maximum of the rest."""
        for value, where in cases:
            if value != 0:
                factor, varying = value.as_independent(INDEX, as_Add=False)
                yield factor, Over(sympy.Symbol(kind), varying, where, INDEX)

    def total(self, cases: Traced) -> Expr:
        parts = list(self._parts("sum", cases))
        for _, node in parts:
            summand = self.workspace.explicit(sympy.Piecewise(node.args[1:3], (0, True)))
            self.workspace.forms[node] = sympy.Sum(summand, (INDEX, 1, self.d))
        return sympy.Add(*(factor * node for factor, node in parts))

    def largest(self, cases: Traced) -> Expr:
        """SymPy has no maximum over an index, so JSON gets an undefined function with Sum's arguments."""
        node = Largest(*(factor * node for factor, node in self._parts("max", cases)))
        term = self.workspace.explicit(self.piecewise(cases))
        self.workspace.forms[node] = sympy.Function("maximum")(term, sympy.Tuple(INDEX, 1, self.d))
        return node
