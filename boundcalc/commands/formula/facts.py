"""Inequalities between SymPy expressions: what is known of the symbols, and what follows from that.

A problem with symbols must still answer questions such as whether μ ≥ 1/n. The *facts* are what the user has
assumed, and what any valid problem must meet.

A comparison is decided by showing that its opposite is impossible. It and the related facts are multiplied
out, each product of symbols is taken as one variable, and Fourier–Motzkin elimination looks for a
contradiction. This is sound but not complete, so a comparison may stay open.

Code that needs an answer calls `Facts.holds`, which raises `Open` if there is none. `by_cases` catches that,
runs the code again under each answer, and joins the results in a Piecewise. The `Workspace` counts the work,
and has decimals for the names that stand for numbers.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

import sympy

from boundcalc.commands.formula.workspace import Expr, Workspace, safe_condition
from boundcalc.errors import AccuracyError, InputError
from boundcalc.numerics.identities import NotANumber, as_real
from boundcalc.numerics.reals import sign

TIE_DIGITS = 50  # two numbers that agree to so many digits are compared exactly, or refused
WORKING_DIGITS = TIE_DIGITS + 10  # so that rounding cannot break a tie
STEPS_A_CASE = 5  # what a division into two cases counts against limits.FORMULA_STEPS
_ROWS_A_STEP = 10  # likewise, so many linear rows count as one step
_MOST_ROWS = 300  # each step of the elimination may square their number, so it gives up here
_FLAT_CASES = 4  # more are nested, as SymPy would multiply out their conditions
_MOST_OPERATIONS = 40  # a longer expression is not multiplied out, which could give very many terms


class AtLeast(NamedTuple):
    """left > right if strict, else left ≥ right."""

    left: Expr
    right: Expr
    strict: bool = False

    @classmethod
    def of(cls, relation: Expr) -> "AtLeast":
        return cls(relation.gts, relation.lts, strict=relation.rel_op in ("<", ">"))

    def negated(self) -> "AtLeast":
        return AtLeast(self.right, self.left, not self.strict)

    def relation(self) -> Expr:
        return (sympy.Gt if self.strict else sympy.Ge)(self.left, self.right, evaluate=False)


class Open(Exception):
    """The answer depends on a comparison that the facts do not settle."""

    def __init__(self, comparison: AtLeast) -> None:
        self.comparison = comparison


class Facts:
    """The inequalities that are known of the symbols. `decide` gives None where they do not settle one."""

    def __init__(self, workspace: Workspace, known: tuple[AtLeast, ...] = ()) -> None:
        self.workspace, self.known = workspace, known
        self.required: list[AtLeast] = []
        """What the symbols must meet for the problem to make sense."""
        self._decided: dict[AtLeast, bool | None] = {}

    def given(self, *comparisons: AtLeast) -> "Facts":
        """These facts and more, for one case. What the case requires is required of the whole formula."""
        facts = Facts(self.workspace, (*self.known, *comparisons))
        facts.required = self.required
        return facts

    def learn(self, comparison: AtLeast) -> None:
        self.known, self._decided = (*self.known, comparison), {}

    def require(self, comparison: AtLeast, refusal: str) -> None:
        """Refuse if the comparison fails; if it is not settled, assume it and list it under the formula."""
        decision = self.decide(comparison)
        if decision is False:
            raise InputError(refusal)
        if decision is None:
            self.learn(comparison)
            self.required.append(comparison)

    def conditions(self) -> list[Expr]:
        """What is required, as SymPy inequalities. a ≥ b is left out where a > b is required too."""
        needed = (x for x in self.required if x.strict or x._replace(strict=True) not in self.required)
        return [comparison.relation() for comparison in dict.fromkeys(needed)]

    def surely(self, left: Expr, right: Expr, *, strict: bool = False) -> bool:
        """Whether left ≥ right is shown, or left > right if `strict`."""
        return bool(self.decide(AtLeast(left, right, strict)))

    def holds(self, comparison: AtLeast) -> bool:
        """Whether the comparison holds. Raises Open if it is not settled, so that the caller makes cases."""
        decision = self.decide(comparison)
        if decision is None:
            raise Open(comparison)
        return decision

    def confirms(self, relation: Expr) -> bool:
        """`holds`, for a SymPy inequality or equation."""
        if relation.is_Equality:
            halves = AtLeast(relation.lhs, relation.rhs), AtLeast(relation.rhs, relation.lhs)
            return False not in map(self.decide, halves) and all(map(self.holds, halves))
        return self.holds(AtLeast.of(relation))

    def decide(self, comparison: AtLeast) -> bool | None:
        """Whether the comparison holds, or None if the facts do not settle it."""
        left, right = (sympy.sympify(side, strict=True) for side in (comparison.left, comparison.right))
        if left == right:
            return not comparison.strict
        if {left, right} & {sympy.oo, -sympy.oo}:
            return bool(left == sympy.oo or right == -sympy.oo)
        if left.is_Rational and right.is_Rational:
            return bool(left.p * right.q > right.p * left.q)
        if comparison not in self._decided:
            self._decided[comparison] = self._decide(AtLeast(left, right, comparison.strict))
        return self._decided[comparison]

    def _decide(self, comparison: AtLeast) -> bool | None:
        if comparison in self.known or comparison.negated() in self.known:
            return comparison in self.known
        self.workspace.spend(1)
        if comparison.relation().free_symbols <= self.workspace.approximations.keys():  # both are numbers
            order = self._order(comparison.left, comparison.right)
            return order > 0 if comparison.strict else order >= 0
        if self._impossible(comparison.negated()):
            return True
        return False if self._impossible(comparison) else None

    def _order(self, left: Expr, right: Expr) -> int:
        """The sign of left − right, for two numbers. A near tie is decided exactly or refused."""
        with suppress(NotANumber):
            return sign(as_real(left - right))
        numbers = self.workspace.approximations
        first, second = (side.xreplace(numbers).evalf(WORKING_DIGITS) for side in (left, right))
        if abs(first - second) * 10**TIE_DIGITS > abs(first) + abs(second):
            return 1 if first > second else -1
        top, bottom = sympy.together(left - right).as_numer_denom()  # a common divisor cancels
        try:
            return sign(as_real(sympy.simplify(top))) * (1 if bottom.xreplace(numbers).evalf() > 0 else -1)
        except NotANumber:
            raise AccuracyError(
                f"two values agree to {TIE_DIGITS} digits, and the formula depends on whether they are "
                "equal; write them in a simpler form"
            ) from None

    def _impossible(self, comparison: AtLeast) -> bool:
        """Whether the comparison is shown to contradict the facts. False shows nothing."""
        gap = comparison.left - comparison.right
        if gap.is_nonpositive if comparison.strict else gap.is_negative:
            return True
        symbols, related = gap.free_symbols, []
        for _ in range(2):  # facts about these symbols, then about the symbols in those facts
            related = [fact for fact in self.known if _symbols(fact) & symbols]
            symbols = symbols.union(*map(_symbols, related))
        # Dividing by n turns n ≥ 2 into 1/n ≤ 1/2, which is linear in the terms of p ≥ 1/n.
        scales = [1, *(p for p in gap.atoms(sympy.Pow) if p.exp == -1 and p.base.is_Symbol and p.is_positive)]
        rows = [row for fact in related for scale in scales for row in _rows(fact, scale)]
        self.workspace.spend(len(rows) / _ROWS_A_STEP)
        return bool(rows) and _contradictory([*rows, *_rows(comparison, 1)])


def _symbols(comparison: AtLeast) -> set[Expr]:
    return set(sympy.Tuple(comparison.left, comparison.right).free_symbols)


def by_cases(facts: Facts, compute: Callable[[Facts], Expr]) -> Expr:
    """`compute` under each answer to every comparison that it finds open."""
    try:
        return compute(facts)
    except Open as opened:
        comparison = opened.comparison
    facts.workspace.spend(STEPS_A_CASE)
    yes, no = (by_cases(facts.given(case), compute) for case in (comparison, comparison.negated()))
    return either(comparison.relation(), yes, no)


def either(condition: Expr, yes: Expr, no: Expr) -> Expr:
    """`yes` where the condition holds, and `no` elsewhere."""
    if yes == no:
        return yes
    condition = safe_condition(condition)
    firsts, others = (x.args if isinstance(x, sympy.Piecewise) else [(x, True)] for x in (yes, no))
    if len(firsts) + len(others) > _FLAT_CASES:
        firsts = [(yes, True)]
    return sympy.Piecewise(*((value, condition & where) for value, where in firsts), *others)


class Row(NamedTuple):
    """A linear inequality: the sum of each product times its coefficient is > 0 if strict, else ≥ 0."""

    coefficients: dict[Expr, Fraction]
    strict: bool


@lru_cache(maxsize=4096)
def _rows(comparison: AtLeast, scale: Expr) -> list[Row]:
    """The comparison times a positive `scale` as linear rows, with and without its denominator."""
    gap = sympy.sympify((comparison.left - comparison.right) * scale, strict=True)
    forms = {gap}
    if gap.count_ops() <= _MOST_OPERATIONS:
        numerator, denominator = gap.as_numer_denom()
        forms = {sympy.expand_mul(form) for form in (gap, numerator if denominator.is_positive else gap)}
    return [
        Row({term: Fraction(c.p, c.q) for term, c in form.as_coefficients_dict().items()}, comparison.strict)
        for form in forms
    ]


def _signs(rows: list[Row]) -> Iterator[Row]:
    """The rows that say which of the products are known not to be negative."""
    for term in {term for row, _ in rows for term in row} - {1}:
        if term.is_nonnegative:
            yield Row({term: Fraction(1)}, bool(term.is_positive))


def _contradictory(rows: list[Row]) -> bool:
    """Whether Fourier–Motzkin elimination refutes the rows, with each product of symbols as one variable.

    SymPy's `ask` does not chain inequalities, and its simplex method has no strict ones.

    Each step removes one variable, by pairing every lower bound on it with every upper bound. For example,
    p − 1/n ≥ 0 and 1/(2n) − p ≥ 0 give −1/(2n) ≥ 0, which contradicts 1/n > 0. To treat products as unrelated
    variables only adds solutions, so a contradiction is a true one.
    """
    rows = [*rows, *_signs(rows)]
    while len(rows) <= _MOST_ROWS:
        for row in rows:
            constant = row.coefficients.get(1, 0)
            if row.coefficients.keys() <= {1} and (constant <= 0 if row.strict else constant < 0):
                return True
        if not (terms := {term for row in rows for term in row.coefficients} - {1}):
            break
        lower = {term: [row for row in rows if row.coefficients.get(term, 0) > 0] for term in terms}
        upper = {term: [row for row in rows if row.coefficients.get(term, 0) < 0] for term in terms}
        # The variable that makes the fewest new rows goes first.
        term = min(terms, key=lambda term: (len(lower[term]) * len(upper[term]), term.sort_key()))
        rows = [row for row in rows if term not in row.coefficients]
        rows += [_without(term, low, high) for low in lower[term] for high in upper[term]]
    return False


def _without(term: Expr, low: Row, high: Row) -> Row:
    """The row that follows from a lower and an upper bound on `term`, and is free of it."""
    a, b = low.coefficients, high.coefficients
    combined = {t: a.get(t, 0) / a[term] - b.get(t, 0) / b[term] for t in a.keys() | b.keys()}
    return Row({t: c for t, c in combined.items() if c}, low.strict or high.strict)
