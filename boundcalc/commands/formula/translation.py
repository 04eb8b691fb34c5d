"""From the expression trees of options and statements (language/tree.py) to SymPy.

A tree is rebuilt node by node, so a user's text never reaches `sympify`, which would run it as code. There
are three ways to do so, which differ in how much is worked out.

- `to_sympy` is for the value of an option, such as 1/n. It refuses whatever is not a finite real number.
- `Translation` works a statement out, with the risks and the sums in it, on one problem or on all. As in the
  numeric engine, x/0 is ∞, and 0 times anything is 0.
- `Transcription` works nothing out, and serves to print a proved theorem as it was typed.

Each has an `Algebra` (language/evaluate.py), which is the set of operations that the walk over a tree calls.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from fractions import Fraction
from functools import cache, partial
from typing import Any, Protocol

import sympy

from boundcalc.commands.formula.theorem import Theorem, exactly
from boundcalc.commands.formula.vectors import POSITION, Question
from boundcalc.commands.formula.workspace import (
    INDEX,
    STATEMENT_SYMBOLS,
    Chance,
    Expr,
    Held,
    Mean,
    Over,
    Spelling,
    Workspace,
    power,
    risk_spelling,
    symbol_spelling,
)
from boundcalc.errors import InputError, mention
from boundcalc.io.output.latex import latex_math
from boundcalc.language.evaluate import Algebra, evaluate
from boundcalc.language.functions import FUNCTIONS
from boundcalc.language.tree import Expression, Node, as_cases, names, substitute, written
from boundcalc.language.values import value
from boundcalc.markup import marked
from boundcalc.onehot.coordinate import Setting
from boundcalc.onehot.step import Frozen
from boundcalc.statements.compiler import AT_A_COORDINATE, KEPT, SET_NAMES
from boundcalc.statements.statement import Statement
from boundcalc.statements.vocabulary import is_condition, is_total, risk_names, spelt_out

_CONSTANTS = {"pi": sympy.pi, "e": sympy.E}
_RELATIONS = {"<": sympy.Lt, "<=": sympy.Le, "=": sympy.Eq}
_CONNECTIVES = {"and": sympy.And, "or": sympy.Or, "not": sympy.Not}
_VECTORS = {"mu": r"\mu_i", "lambda": r"\lambda_i", "gamma": r"\gamma_i", "w": "w^*_i"}
_SPECTRUM_OF_SET = {"J": "mu", "K": "lambda"}
_LARGEST_ZETA = 20  # ζ of a larger even number is a long fraction times a power of π, and reads worse
_INFINITE_GAMMA = sympy.Dummy("gamma", positive=True)
"""Stands for γ where the best Σ has γ = ∞, until the limit of the whole term is taken."""
_MARK = "let "
"""Stands before the name of an abbreviation, which may be that of a chance such as p1."""


class _Plain(Algebra):
    """SymPy's expressions. A value that is not a finite real number is refused."""

    def apply(self, op: str, *values: sympy.Expr) -> sympy.Expr:
        found = super().apply(op, *values)
        if found.has(sympy.zoo, sympy.nan, sympy.I) or (found.is_number and found.is_extended_real is False):
            raise InputError(
                "a value is not a finite real number; change the expression so that it is defined"
            )
        return found

    def number(self, value: Fraction) -> sympy.Expr:
        assert isinstance(value, Fraction), "a bound tree has lost the form of its irrational numbers"
        return sympy.Rational(value.numerator, value.denominator)

    def add(self, *terms: sympy.Expr) -> sympy.Expr:
        return sympy.Add(*terms)

    def multiply(self, *factors: sympy.Expr) -> sympy.Expr:
        return sympy.Mul(*factors)

    def power(self, base: sympy.Expr, exponent: sympy.Expr) -> sympy.Expr:
        return power(base, sympy.S(exponent))

    def invert(self, x: sympy.Expr) -> sympy.Expr:
        return 1 / x

    def log2(self, x: sympy.Expr) -> sympy.Expr:
        return sympy.log(x, 2)

    def log10(self, x: sympy.Expr) -> sympy.Expr:
        return sympy.log(x, 10)

    def zeta(self, x: sympy.Expr) -> sympy.Expr:
        return sympy.zeta(x, evaluate=bool(x.is_Integer and x <= _LARGEST_ZETA))

    def function(self, name: str, *values: sympy.Expr) -> sympy.Expr:
        return getattr(sympy, FUNCTIONS[name].sympy_name or name)(*values)


def to_sympy(expression: Expression, symbols: Mapping[str, sympy.Expr]) -> sympy.Expr:
    """A tree, as it was parsed, in SymPy. A name that is not in `symbols` becomes a positive Symbol."""
    algebra = _Plain()

    def named(part: Expression) -> sympy.Expr | None:
        if isinstance(part, str):
            return {**_CONSTANTS, **symbols}.get(part, sympy.Symbol(part, positive=True))
        if isinstance(part, Node) and not names(part) and isinstance(known := value(part, {}), Fraction):
            return algebra.number(known)
        return None

    return evaluate(expression, algebra, named)


class Outside:
    """Stands for the coordinate outside every sum. Like one, it answers each comparison by `within`."""

    def __init__(self, within: Callable[[Question], bool]) -> None:
        self.within = within


class SymbolicTotals(Protocol):
    """One problem, or all problems at once. It also has the names sigma2, d, k, gamma and alpha."""

    workspace: Workspace
    setting: Setting
    n: Expr
    splits_extremes: bool
    """Whether min, max and abs in a term become cases, so that a sum is cut where they turn."""

    def sum(self, term: Callable[[Any], Expr]) -> Expr: ...
    def risk(self, name: str) -> Expr:
        """The learner's risk, or the part of it, that a name such as grcl or grcl.bias stands for."""

    def by_cases(self, compute: Callable[[Outside], Expr]) -> Expr:
        """The value of `compute` under every answer to the questions that it asks."""

    def abbreviated(self, name: str, compute: Callable[[Any], Expr], scope: Any) -> Expr:
        """The value at `scope` of what `--let` calls `name`, or a symbol for it."""


class Translation:
    """Works out the trees of one statement.

    A tree is evaluated in a *scope*, which is a coordinate inside a sum, or `Outside` every sum. The scope
    answers each comparison with a plain yes or no. The `totals` run the evaluation again for each answer
    that is possible, and add up the sums.
    """

    def __init__(self, statement: Statement, totals: SymbolicTotals) -> None:
        self.tasks, self.totals = statement.tasks, totals
        self._marked = {name: _MARK + name for name in statement.lets}
        self.lets = {_MARK + name: self._spelt_out(tree) for name, tree in statement.lets.items()}
        self._sum = cache(lambda tree: totals.sum(partial(self._at, tree)))

    def _spelt_out(self, tree: Expression) -> Expression:
        """The tree with its abbreviations marked, and with one name for each chance and each set."""
        return spelt_out(substitute(tree, self._marked), self.tasks, self.totals.setting.equal_samples)

    def side(self, tree: Expression) -> Expr:
        """One side of a statement about a whole problem, in SymPy."""
        return self.totals.by_cases(partial(self.value, tree))

    def value(self, tree: Expression, scope: Any) -> Expr:
        """The tree's value at a coordinate, or outside the sums. Where the best γ is ∞, it is the limit."""
        return self._at(self._spelt_out(tree), scope)

    def holds(self, tree: Expression, scope: Any) -> bool:
        return bool(self._value(self._spelt_out(tree), scope))

    def _at(self, tree: Expression, scope: Any) -> Expr:
        return _limit(self._value(tree, scope))

    def _value(self, tree: Expression, scope: Any) -> Any:
        """A SymPy expression, or a bool for a condition."""
        return evaluate(tree, _InScope(self.totals, scope), partial(self._named, scope))

    def _is_condition(self, tree: Expression) -> bool:
        return self._is_condition(self.lets[str(tree)]) if tree in self.lets else is_condition(tree)

    def _named(self, scope: Any, tree: Expression) -> Any:
        """The value of a name, a number, a sum or an outer `if`; None for a part that is taken apart."""
        inside = not isinstance(scope, Outside)
        if isinstance(tree, str) and tree in self.lets:
            meaning = partial(self._value, self.lets[tree])
            if self._is_condition(tree):
                return meaning(scope)
            return self.totals.abbreviated(tree.removeprefix(_MARK), meaning, scope)
        if isinstance(tree, Fraction) or tree in _CONSTANTS:
            return to_sympy(tree, {})
        if tree in SET_NAMES:
            return bool(scope.within(SET_NAMES[str(tree)]))
        if inside and (found := _at_coordinate(tree, scope)) is not None:
            return found
        if not inside and isinstance(tree, Node) and tree.op == "if":  # its cases are kept together
            condition, first, second = tree.args
            return self.totals.by_cases(
                lambda case: self._value(first if self._value(condition, case) else second, case)
            )
        if is_total(tree):
            total = self._sum(tree.args[0]) if isinstance(tree, Node) else self.totals.risk(str(tree))
            return self.totals.workspace.outside_index(total) if inside else total
        return None if isinstance(tree, Node) else self._of_problem(str(tree))

    def _of_problem(self, name: str) -> Expr:
        """The value of a name that is the same at every coordinate, such as n."""
        if name == "M":
            return sympy.S(self.totals.setting.memories["replay"])
        if name == "cut" and not hasattr(self.totals, "cut"):
            raise InputError(
                "on a problem, formula cannot write cut out; give its value, or use `boundcalc check`"
            )
        return getattr(self.totals, name)


def _at_coordinate(tree: Expression, coordinate: Any) -> Any:
    """The value of a part that the coordinate knows, such as mu, keep or γ > 0. For any other it is None."""
    if tree == KEPT:
        return bool(coordinate.kept)
    if tree == "gamma" and isinstance(coordinate.steps[-1], Frozen):
        return _INFINITE_GAMMA
    if tree in AT_A_COORDINATE:
        return sympy.S(AT_A_COORDINATE[tree](coordinate))
    return coordinate.sample.values[POSITION] if tree == "i" else None


class _InScope(_Plain):
    """SymPy at a coordinate or outside the sums. The scope answers whatever is asked about its values."""

    zero_absorbs = True

    def __init__(self, totals: SymbolicTotals, scope: Any) -> None:
        self.totals, self.scope = totals, scope

    def form(self, node: Node) -> Node:
        return as_cases(node) if self.totals.splits_extremes and not isinstance(self.scope, Outside) else node

    def apply(self, op: str, *values: Expr) -> Any:
        first = values[0]
        if op in _RELATIONS:
            return self.compare(op, *values)
        if op == "q":  # the chance that n samples all miss
            return power(1 - first, self.totals.n)
        if first == 0 and (op in ("inv", "log") or (op == "^" and values[1].is_negative)):
            return -sympy.oo if op == "log" else sympy.oo
        return super().apply(op, *values)

    def compare(self, relation: str, left: Expr, right: Expr) -> bool:
        if (left - right).has(_INFINITE_GAMMA):
            left, right = _limit(left - right), sympy.S.Zero
        return bool(self.scope.within(_RELATIONS[relation](left, right, evaluate=False)))

    def multiply(self, *factors: Expr) -> Expr:
        """The product of the factors, with x/x taken as 0 at x = 0, where SymPy would cancel it.

        The scope is asked whether x = 0 only if x stands both above and below the line, with a total power
        that is not positive. For x²/x, SymPy's x is 0 there already.
        """
        powers = [part.as_base_exp() for factor in factors for part in sympy.Mul.make_args(factor)]
        product = sympy.Mul(*factors)
        for base in dict.fromkeys(base for base, exponent in powers if exponent.is_negative):
            exponents = [exponent for other, exponent in powers if other == base]
            cancels = (
                any(exponent.is_positive for exponent in exponents) and not sympy.Add(*exponents).is_positive
            )
            if cancels and base.is_zero is None and self.scope.within(sympy.Eq(base, 0, evaluate=False)):
                return sympy.S.Zero
        return product


def _limit(value: Expr) -> Expr:
    """The value as γ → ∞, if it holds the symbol that stands for an infinite γ."""
    if not value.has(_INFINITE_GAMMA):
        return value
    found = sympy.limit(value, _INFINITE_GAMMA, sympy.oo)
    if found.has(sympy.Limit, sympy.AccumBounds):
        raise InputError(
            "the best γ is infinite at a coordinate, where a term has no limit; "
            f"use another {mention('--reg')}"
        )
    return found


class Transcription(Algebra):
    """Turns the trees of a theorem into SymPy expressions that are only to be printed.

    A risk stays a symbol, and no factor is cancelled, since x/x is 0 at x = 0 in a statement. The page then
    says what was proved, and no more. `workspace` has the spellings and the definitions of the symbols.
    `Held(x)` is an x that SymPy leaves alone, and `Over` is a sum over a set of coordinates.
    """

    sqrt, exp = staticmethod(sympy.sqrt), staticmethod(sympy.exp)

    def __init__(self, theorem: Theorem) -> None:
        self.theorem, self.lets = theorem, theorem.definitions()
        self.workspace = Workspace(self.lets.keys())
        self._sets: set[Expr] = set()
        self._depth = 0
        """How many sums enclose the tree at hand."""
        # The symbols have no signs that SymPy knows of, or it would settle conditions such as sigma2 > 0.
        self._known: dict[Expression, Expr] = {"i": INDEX, "pi": sympy.pi, "e": sympy.E}
        for name, spelling in STATEMENT_SYMBOLS.items():
            self._known[name] = self.workspace.spelled(sympy.Dummy(name), spelling)
        for name, latex in _VECTORS.items():
            self._known[name] = self.workspace.spelled(sympy.IndexedBase(name)[INDEX], Spelling(name, latex))
        if theorem.sigma == "l2":
            self._known["gamma"] = self.workspace.spelled(sympy.Dummy(), symbol_spelling("gamma"))
        for name in self.lets:  # an abbreviation may take the place of a built-in name
            self._known.pop(name, None)

    def value(self, tree: Expression) -> Expr:
        return evaluate(tree, self, self._named)

    def _named(self, tree: Expression) -> Expr | None:
        if isinstance(tree, Node):
            if tree.op == "if":
                return self._defined("T", self._cases(tree))
            return self._sum(tree.args[0]) if tree.op == "sum" else None
        if tree not in self._known:
            self._known[tree] = self._number(tree) if isinstance(tree, Fraction) else self._name(str(tree))
        return self._known[tree]

    def _number(self, number: Fraction) -> Expr:
        """The number as a fraction, or as a decimal if that is shorter."""
        if len(exactly(number)) >= len(written(number)) and "e" not in written(number):
            return sympy.Rational(number)
        symbol, text = sympy.Dummy(), exactly(number)
        spelling = Spelling(text, latex_math(text).strip("$"))
        self.workspace.spellings = {symbol: spelling, **self.workspace.spellings}  # factors are in this order
        return symbol

    def _name(self, name: str) -> Expr:
        """The symbol of an abbreviation, a risk, a set, a task's chance or an expectation."""
        if name in self.lets:
            return self._defined(symbol_spelling(name), self._cases(self.lets[name]))
        if name in risk_names():
            return self.workspace.spelled(sympy.Dummy(), risk_spelling(name))
        if name in _SPECTRUM_OF_SET:
            condition = self.value(_SPECTRUM_OF_SET[name]) >= 1 / self.value("n")
            return self._defined(symbol_spelling(name), condition)
        if name == "kept":
            return self.value("gamma") > 0
        if name == "frozen":
            meaning = "the set of coordinates that projection freezes"
            self._sets.add(frozen := sympy.Dummy())
            return self.workspace.spelled(frozen, Spelling("F", r"\mathcal{F}", meaning))
        if not (numbered := re.fullmatch(r"(p|inv|unseen)(\d+)", name)):
            return self._defined(symbol_spelling(name), self._last_step(name))
        stem, task = numbered[1], int(numbered[2])
        if stem == "p":
            meaning = marked(f"the chance that a sample of task {task} shows coordinate $i$")
            spelling = Spelling(name, f"p_{{{task},i}}", meaning)
            return self.workspace.spelled(sympy.IndexedBase(name)[INDEX], spelling)
        count = self._count(task)
        return Mean(1 / count, count) if stem == "inv" else Chance(count, 0)

    def _count(self, task: int) -> Expr:
        meaning = marked(f"the number of samples of task {task} that show coordinate $i$")
        return self.workspace.spelled(
            sympy.Function(f"N{task}")(INDEX), Spelling(f"N{task}", f"N_{{{task},i}}", meaning)
        )

    def _last_step(self, name: str) -> Expr:
        """`keep`, the share of the squared error that the last task leaves, or `fresh`, its variance per σ².

        With N samples of the coordinate and the penalty a = n(γ + ridge), the fit keeps the share a/(N + a)
        of the old weight. So they are P(N = 0) + E[a²/(N + a)²; N > 0] and E[N/(N + a)²; N > 0].
        """
        ridge = self.theorem.ridge
        entry = "gamma" if ridge is None else Node("+", ("gamma", ridge))
        count, penalty = self._count(self.theorem.tasks), self.value(Node("*", ("n", entry)))
        keep = self.value(Node("q", ("lambda",))) + Mean(penalty**2 / (count + penalty) ** 2, count)
        return {"keep": keep, "fresh": Mean(count / (count + penalty) ** 2, count)}[name]

    def _defined(self, spelling: Spelling | str, body: Expr) -> Expr:
        """A symbol that is defined beneath the bound. With a letter for `spelling`, it gets a number."""
        varies, symbol = self._varies(body), sympy.Dummy()
        if body in self._sets or not isinstance(body, sympy.Expr):
            if not varies:  # a condition on constants alone is no set of coordinates
                return body
            self._sets.add(symbol)
        elif varies:
            symbol = sympy.Function(f"_{len(self.workspace.definitions)}")(INDEX)
            spelling = spelling if isinstance(spelling, str) else spelling.indexed()
        if isinstance(spelling, str):
            self.workspace.stems[symbol] = spelling
        else:
            self.workspace.spellings[symbol] = spelling
        self.workspace.definitions[symbol] = body
        return symbol

    def _varies(self, part: Expr) -> bool:
        """Whether it depends on the coordinate, outside its sums."""
        if part == INDEX or part in self._sets:
            return True
        return not isinstance(part, Over) and any(map(self._varies, part.args))

    def _branches(self, tree: Expression) -> list[tuple[Expression, Expr]]:
        """The values of a chain of `if`s, each with its condition. The first that holds counts."""
        if isinstance(tree, Node) and tree.op == "if":
            return [(tree.args[1], self.value(tree.args[0])), *self._branches(tree.args[2])]
        return [(tree, sympy.true)]

    def _cases(self, tree: Expression) -> Expr:
        return sympy.Piecewise(*((self.value(part), where) for part, where in self._branches(tree)))

    def _sum(self, term: Expression) -> Expr:
        """A sum over the coordinates. One of `if`s becomes a sum over each set."""
        self._depth += 1
        total, rest = sympy.S.Zero, sympy.true
        for part, where in self._branches(term):
            if part != 0:
                total += Over(sympy.Symbol("sum"), self.value(part), rest & where, INDEX)
            rest &= ~where
        self._depth -= 1
        return self._defined("S", total) if self._depth else total

    def add(self, *terms: Expr) -> Expr:
        return sympy.Add(*terms)

    def multiply(self, *factors: Expr) -> Expr:
        """The product, in which a factor below the line does not cancel the same one above it."""
        powers = [part.as_base_exp() for factor in factors for part in sympy.Mul.make_args(factor)]
        above = {base for base, exponent in powers if not exponent.could_extract_minus_sign()}
        kept = []
        for base, exponent in powers:
            cancels = base in above and exponent.could_extract_minus_sign() and not base.is_number
            kept.append((Held(base) if cancels else base) ** exponent)
        return sympy.Mul(*kept)

    def power(self, base: Expr, exponent: Expr) -> Expr:
        """base^exponent. A power of a number is not worked out, as it may be huge or have no value."""
        is_reciprocal = exponent == -1 and base != 0
        has_number = base.as_coeff_Mul()[0] != 1 or base == 1
        return (Held(base) if has_number and not is_reciprocal else base) ** exponent

    def q(self, chance: Expr) -> Expr:
        """(1 − chance)ⁿ, the chance that none of n samples shows the coordinate."""
        return self.power(1 - chance, self.value("n"))

    def abs(self, x: Expr) -> Expr:
        return sympy.Abs(x, evaluate=False)

    def function(self, name: str, *values: Expr) -> Expr:
        return sympy.Function(name)(*values)

    def compare(self, relation: str, left: Expr, right: Expr) -> Expr:
        if left.is_Rational and right.is_Rational:
            # SymPy fails on cases whose condition compares two numbers, so one of them becomes a symbol.
            left = self.workspace.spelled(sympy.Dummy(), Spelling(str(left), sympy.latex(left)))
        return _RELATIONS[relation](left, right, evaluate=False)

    def connect(self, connective: str, conditions: Iterable[Expr]) -> Expr:
        return _CONNECTIVES[connective](*conditions)
