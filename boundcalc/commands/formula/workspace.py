"""The symbols of one formula: how each is spelled, what it stands for, and how large the formula may grow.

A part such as a binomial sum is built once, and then stands in larger expressions as an opaque *name*, such
as E_1. That keeps SymPy from rewriting or evaluating it, and gives the reader a short formula with
definitions beneath it. So a formula has two forms. The page shows the one with names, and `explicit` gives
the one in plain SymPy, which goes into the result.

SymPy has no way to stop a computation that has grown too large. So sizes are checked before they are built,
and work is counted, against the limits in limits.py.
"""

import math
import re
from collections.abc import Set
from typing import Any, NamedTuple, TypeAlias

import sympy

from boundcalc import limits
from boundcalc.errors import InputError, mention
from boundcalc.io.output.latex import latex_text
from boundcalc.markup import GREEK, marked
from boundcalc.model.learners import LEARNERS

Expr: TypeAlias = Any
"""A SymPy expression."""

INDEX = sympy.Symbol("i", integer=True, positive=True)
ZERO, ONE = sympy.S.Zero, sympy.S.One
GREEK_LETTERS = {name: letter for letter, name in GREEK.items()}

_TOO_LONG = 10**limits.FORMULA_DIGITS
_BITS_A_SYMBOL = 100  # a fraction counts as one more symbol for each so many bits, which are 30 digits

# What a page writes in the paper's way, and SymPy has no object for.
Mean = sympy.Function("Mean")
"""Mean(f, N) is written E[f; N > 0]."""
Chance = sympy.Function("Chance")
"""Chance(N, hits) is written P(N = hits)."""
Largest = sympy.Function("max")
"""The largest of its arguments, which may be one."""


class Held(sympy.Function):  # type: ignore[misc]
    """Its one argument, which is written as it is, and which SymPy neither cancels nor works out."""


class Over(sympy.Expr):  # type: ignore[misc]
    """A sum or a maximum over a set of coordinates. Its arguments are the kind, the term, the set and i."""

    is_commutative = True
    is_number = False

    @property
    def free_symbols(self) -> set[Expr]:
        return {symbol for symbol in self.args[1].free_symbols if not symbol.has(INDEX)}


class Spelling(NamedTuple):
    """How a symbol is written, and what the list of symbols says about it."""

    text: str
    latex: str
    meaning: str = ""

    def indexed(self) -> "Spelling":
        """The spelling of its entry at i. The i joins a subscript that is there already."""
        latex = self.latex.removesuffix("}") + ",i}" if "_{" in self.latex else f"{self.latex}_i"
        return Spelling(f"{self.text}_i", latex, self.meaning)


STATEMENT_SYMBOLS = {
    "sigma2": Spelling("σ²", r"\sigma^2", "the noise variance"),
    "n": Spelling("n", "n", "the number of samples of each task"),
    "d": Spelling("d", "d", marked("the dimension, which may be infinite ($i$ runs from 1 to $d$)")),
    "k": Spelling("k", "k", marked("the rank of $Σ$")),
    "M": Spelling("M", "M", "the number of samples that replay stores of each earlier task"),
    "cut": Spelling("cut", r"\mu_{\mathrm{cut}}", marked("the least entry that the top $k$ keeps")),
    "alpha": Spelling("α", r"\alpha", "the exponent of task 1's power law"),
}
"""The names in a statement that have one value for the whole problem."""


def symbol_spelling(name: str, meaning: str = "") -> Spelling:
    """The spelling of a name such as kappa_prime, z_1 or shrink, which are written κ′, z_1 and shrink."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*", name):
        return Spelling(name, rf"\text{{{latex_text(name)}}}", meaning)
    stem, _, index = name.removesuffix("_prime").partition("_")
    if stem in GREEK_LETTERS:
        text, latex = GREEK_LETTERS[stem], rf"\{stem}"
    else:
        text, latex = stem, stem if len(stem) == 1 else rf"\mathrm{{{stem}}}"
    if name.endswith("_prime"):
        text, latex = f"{text}′", f"{latex}'"
    if index:
        text, latex = f"{text}_{index}", f"{latex}_{{{index.replace('_', ',')}}}"
    return Spelling(text, latex, meaning)


def part_spelling(part: str, learner: str, subscript: str) -> Spelling:
    """The symbol B, V or R for the part "bias", "variance" or "risk" of a learner, such as R_joint."""
    letter = part[0].upper()
    meaning = f"the exact {part} of {learner}"
    return Spelling(f"{letter}_{subscript}", rf"{letter}_{{\mathrm{{{subscript}}}}}", meaning)


def risk_spelling(name: str) -> Spelling:
    """The symbol for a name in a statement, such as grcl or joint.bias."""
    learner, _, part = name.partition(".")
    title = LEARNERS[learner].title
    return part_spelling(part or "risk", "joint learning" if learner == "joint" else title, title)


class TooLarge(InputError):
    """The formula passes a limit on its size."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"the formula would be too large: {cause}. Add {mention('--digits D')} to get the values of a "
            f"problem with no symbols ({mention('--at')} sets them), or keep n a symbol with "
            f"{mention('--n n')}, or make the problem smaller"
        )


class Workspace:
    """The names of one formula, what they stand for, and the work that has gone into it."""

    def __init__(self, taken: Set[str] = frozenset()) -> None:
        self.taken = taken
        """The user's own symbols, which no other name may spell."""
        self.spellings: dict[Expr, Spelling] = {}
        """How each symbol is written, in the order in which factors and terms are written."""
        self.stems: dict[Expr, str] = {}
        """The letter of a name that gets its number when it is written."""
        self.definitions: dict[Expr, Expr] = {}
        """What is shown beneath a formula."""
        self.forms: dict[Expr, Expr] = {}
        """What each name stands for, in plain SymPy."""
        self.approximations: dict[Expr, Expr] = {}
        """Decimal values of the names that stand for numbers, by which to compare them."""
        self._names: dict[tuple[Any, Expr], Expr] = {}
        self._sizes: dict[Expr, int] = {}
        self._spent = 0.0

    def spend(self, steps: float) -> None:
        """Count work, and raise TooLarge past the limit. A step is about one coordinate of a list."""
        self._spent += steps
        if self._spent > limits.FORMULA_STEPS:
            raise TooLarge("it has too many terms")

    def explicit(self, expression: Expr) -> Expr:
        """The expression with its names replaced. Its size is checked first, as a name may occur often."""
        expression = self.bounded(expression)
        conditions = {
            relation: safe_condition(relation.xreplace(self.forms))
            for relation in expression.atoms(sympy.Rel)
        }
        return expression.xreplace(self.forms | conditions if conditions else self.forms)

    def bounded(self, expression: Expr) -> Expr:
        """The expression, which is refused if it would be too large once its names are replaced."""
        expression = sympy.sympify(expression, strict=True)
        if self.size(expression) > limits.FORMULA_SIZE:
            raise TooLarge(f"it has over {limits.FORMULA_SIZE} symbols and operations")
        return expression

    def size(self, part: Expr) -> int:
        """The number of its symbols and operations, once every name is replaced."""
        if part.is_Rational:
            return 1 + int(max(abs(checked_size(part).p), part.q).bit_length()) // _BITS_A_SYMBOL
        if part not in self._sizes:
            form = self.forms.get(part)
            self._sizes[part] = 1 + sum(map(self.size, part.args)) if form is None else self.size(form)
        return self._sizes[part]

    def _name(self, label: Any, body: Expr, varies: bool = False, **assumptions: bool) -> Expr:
        """The one name for `body` under this label. It is a function of i if the body depends on i."""
        if (label, body) not in self._names:
            serial = f"_{len(self._names)}"
            varies = varies or INDEX in body.free_symbols
            name = sympy.Function(serial)(INDEX) if varies else sympy.Dummy(serial, **assumptions)
            self._names[label, body], self.definitions[name] = name, body
            self.forms[name] = self.explicit(body)
        return self._names[label, body]

    def numbered(self, stem: str, body: Expr, **assumptions: bool) -> Expr:
        """A name for `body`, such as E₁ for the stem E. It gets its number when it is written."""
        name = self._name(stem, body, **assumptions)
        self.stems[name] = stem
        return name

    def named(self, spelling: Spelling, body: Expr, varies: bool = False, **assumptions: bool) -> Expr:
        """A name for `body` with this spelling, primed if that already stands for something else.

        `varies` says that it depends on i though i is not in it, as when its cases are about a named set.
        """
        name = self._name(spelling, body, varies, **assumptions)
        if name not in self.spellings:
            text, latex, meaning = spelling
            while text in self.taken or any(text == other.text for other in self.spellings.values()):
                text, latex = f"{text}′", f"{{{latex}}}'"
            self.spellings[name] = Spelling(text, latex, meaning)
        return name

    def outside_index(self, total: Expr) -> Expr:
        """A name for a sum that stands inside another, whose own index is then no longer i."""
        if not (body := self.explicit(total)).has(INDEX):
            return total
        name = self.numbered("S", total)
        depth = sum(symbol.name.startswith("i_") for symbol in body.atoms(sympy.Symbol))
        self.forms[name] = body.xreplace({INDEX: sympy.Symbol(f"i_{depth + 1}", integer=True, positive=True)})
        return name

    def spelled(self, symbol: Expr, spelling: Spelling) -> Expr:
        """The symbol, which from now on is written with this spelling."""
        self.spellings[symbol] = spelling
        return symbol


def indicator(condition: Expr) -> Expr:
    """1 where the condition holds and 0 elsewhere, written with steps H(x) = [x > 0] and no Piecewise."""
    if condition in (sympy.true, sympy.false):
        return sympy.Integer(int(bool(condition)))
    if isinstance(condition, sympy.Gt | sympy.Lt):
        return sympy.Heaviside(condition.gts - condition.lts, 0, evaluate=False)
    if isinstance(condition, sympy.Ne):
        gap = condition.lhs - condition.rhs
        return sympy.Heaviside(gap, 0, evaluate=False) + sympy.Heaviside(-gap, 0, evaluate=False)
    if condition.is_Relational:
        return 1 - indicator(condition.negated)
    if isinstance(condition, sympy.And):
        return sympy.Mul(*map(indicator, condition.args))
    if isinstance(condition, sympy.Or):
        return 1 - sympy.Mul(*(1 - indicator(part) for part in condition.args))
    return indicator(condition.to_nnf(simplify=False))


def with_indicators(expression: Expr) -> Expr:
    """The expression with each Piecewise as a sum of its values, each times the indicator of its case."""

    def weighted(*cases: Expr) -> Expr:
        total = sympy.S.Zero
        for value, condition in reversed(cases):
            inside = indicator(condition)
            total = inside * value + (1 - inside) * total
        return total

    return expression.replace(sympy.Piecewise, weighted)


def safe_condition(condition: Expr) -> Expr:
    """The condition in a form that may stand in a Piecewise.

    SymPy moves every Piecewise in a condition to the top, even out of a sum whose index it depends on.
    """
    sums = [total for total in condition.atoms(sympy.Sum) if total.has(sympy.Piecewise)]
    return condition.xreplace({total: with_indicators(total) for total in sums})


def checked_size(expression: Expr) -> Expr:
    """Refuse a number that Python could not read back."""
    for fraction in expression.atoms(sympy.Rational):
        if max(abs(fraction.p), fraction.q) >= _TOO_LONG:
            raise TooLarge(f"a number in it has over {limits.FORMULA_DIGITS} digits")
    return expression


def digits_of(expression: sympy.Expr) -> float:
    """About how many digits the fractions in an expression have."""
    return sum(math.log10(max(abs(x.p), x.q)) for x in expression.atoms(sympy.Rational))


def power(base: sympy.Expr, exponent: sympy.Expr) -> sympy.Expr:
    """base^exponent, unless SymPy would work out a number that is too long."""
    whole = exponent.as_coeff_Add()[0]
    constants = [factor for factor in sympy.Mul.make_args(base) if factor.is_number]
    digits = sum(map(digits_of, constants))
    if digits and whole.is_Rational and abs(whole.p) // whole.q > limits.FORMULA_DIGITS / digits:
        raise InputError(
            f"a power has over {limits.FORMULA_DIGITS} digits, too many for a formula; "
            f"use a symbol in it, or ask for the value alone with {mention('--digits D')}"
        )
    return base**exponent
