"""A problem with symbols in it: what --at and --assume say of them, and its tasks in SymPy expressions.

Any unknown name in a problem is a positive symbol. --at gives some of them values, and --assume gives
inequalities between them. `SymbolicInstance` then builds the spectra, w* and Σ by the same steps as for a
numeric problem (model/resolution.py), with each vector as a few segments that have one formula in i.

What a numeric problem would check, such as that no entry is negative, is required of the symbols instead, and
is listed under the formula.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from fractions import Fraction
from itertools import pairwise
from typing import Any

import sympy

from boundcalc import limits
from boundcalc.commands.formula.facts import TIE_DIGITS, AtLeast, Facts
from boundcalc.commands.formula.vectors import (
    Segment,
    Vector,
    added,
    at,
    check_listed,
    least,
    monomials,
    reversed_top,
    summed,
    trend,
)
from boundcalc.commands.formula.workspace import INDEX, Expr, TooLarge
from boundcalc.errors import InputError, blaming, mention, quoted, suggestion
from boundcalc.io.output import numbers
from boundcalc.language.parser import parse, split_list
from boundcalc.language.symbolic import digits_of, to_sympy
from boundcalc.language.tree import Expression, Node, names, substitute, walk
from boundcalc.language.values import value as exact_value
from boundcalc.language.values import whole_number
from boundcalc.model.instance import Instance, resolve
from boundcalc.model.parsed import Given, Parsed, expressions, number, rewritten
from boundcalc.model.resolution import Numbers, resolve_in
from boundcalc.model.sigma import EmpiricalSigma, NoSigma, Regulariser
from boundcalc.model.specs import FAMILIES, Data, Family, Item, Items, Reverse, Spec
from boundcalc.numerics.reals import compare


def converted(expression: Expression, bound: Mapping[str, Expr]) -> Expr:
    """The expression in SymPy. A high degree is refused, as SymPy finds a polynomial's sign by its roots."""
    result = to_sympy(expression, bound)
    if _degree(result) > limits.FORMULA_DEGREE:
        raise TooLarge(f"a symbol has a power above {limits.FORMULA_DEGREE}")
    return result


def _degree(expression: Expr) -> Expr:
    if expression.is_Pow and expression.exp.is_Rational:
        return _degree(expression.base) * abs(expression.exp)
    degrees = [int(expression.is_Symbol), *map(_degree, expression.args)]
    return sum(degrees) if expression.is_Mul else max(degrees)


def free_names(parsed: Parsed) -> set[str]:
    """The symbols of a problem. n is among them only with --n n; elsewhere it means the value of --n."""
    found = {name for expression in expressions(parsed) for name in names(expression)}
    return found - {"i", "n"} | names(parsed.n.value) - {"i"}


def read_at(at: Mapping[str, Any], parsed: Parsed) -> dict[str, Given[Expression]]:
    """The values of --at, each in terms of the symbols that stay free."""
    symbols = sorted(free_names(parsed))
    given = {name: number("--at", text) for name, text in at.items()}
    for name, (_, text, expression, _) in given.items():
        if name == "n" and name not in symbols:
            raise InputError(
                f"n is {parsed.n.text} here, not a symbol; add {mention('--n n')}", option="--at"
            )
        for unknown in {name, *names(expression) - {"n"}} - set(symbols):
            hint = suggestion(unknown, symbols) if symbols else "this one has none"
            raise InputError(f"{quoted(str(unknown))} is not a symbol of the problem; {hint}", option="--at")
        with blaming("--at"):
            if not names(expression) and compare(exact_value(expression, {}), 0) < 0:
                raise InputError(f"symbols are positive, and {name} is {text}; write -{name} in the problem")
    for _ in range(len(given) + 1):
        values = {name: option.value for name, option in given.items()}
        if not any(names(expression) & values.keys() for expression in values.values()):
            return given
        given = {
            name: option._replace(value=substitute(option.value, values)) for name, option in given.items()
        }
        if any(sum(1 for _ in walk(option.value)) > limits.EXPRESSION_LENGTH for option in given.values()):
            break
    raise InputError("the values refer to one another in a circle; give numbers", option="--at")


def substituted(parsed: Parsed, at: Mapping[str, Given[Expression]]) -> Parsed:
    """The problem at these values. n keeps its name outside --n, so that n^0.3 still rounds down."""
    values = {name: given.value for name, given in at.items()}
    others = {name: expression for name, expression in values.items() if name != "n"}

    def count(expression: Expression) -> Expression:
        """A count at these values. It rounds down if it is worked out from symbols, as one in n does."""
        changed = substitute(expression, others)
        return (
            Node("floor", (changed,)) if isinstance(expression, Node) and changed != expression else changed
        )

    result = rewritten(parsed, lambda expression: substitute(expression, others), count)
    return result.with_first_task(n=result.n._replace(value=values["n"])) if "n" in values else result


def read_assumptions(
    texts: Sequence[str], original: Parsed, at: Mapping[str, Given[Expression]]
) -> list[tuple[str, AtLeast]]:
    """Each comparison in a chain such as 1/n <= p < 1/2, with the text that it came from."""
    symbols = sorted(free_names(original) | {"n"})
    values = {name: given.value for name, given in at.items()}
    found = []
    with blaming("--assume"):
        bound = {"n": converted(substituted(original, at).n.value, {})}
        for text in (part for whole in texts for part in split_list(whole)):
            parts = re.split(r"(>=|<=|>|<)", text.replace("≥", ">=").replace("≤", "<="))
            if len(parts) < 3 or any("=" in side for side in parts[::2]):
                raise InputError(
                    f"cannot read {quoted(text)}; write an inequality such as 'p >= 1/n', or use "
                    f"{mention('--at')}"
                )
            trees = [parse(side) for side in parts[::2]]
            for unknown in set().union(*map(names, trees)) - set(symbols):
                raise InputError(
                    f"{quoted(unknown)} is not a symbol of the problem; {suggestion(unknown, symbols)}"
                )
            sides = [converted(substitute(tree, values), bound) for tree in trees]
            for sign, (left, right) in zip(parts[1::2], pairwise(sides), strict=True):
                larger, smaller = (left, right) if sign[0] == ">" else (right, left)
                found.append((text, AtLeast(larger, smaller, strict=len(sign) == 1)))
    return found


_ZERO, _ONE = sympy.S.Zero, sympy.S.One
_UNIT: Given[Expression] = Given("", "1", Fraction(1))
_FEW = 6  # a segment of up to so many entries is written entry by entry
_LONG_DIVISOR = 8  # a spectrum's sum with more operations or digits is written as a name Z


class SymbolicInstance(Numbers[Expr, Expr, Vector]):
    """The numbers that `resolve_in` works with. It raises Open where a length or an order is not settled."""

    infinite = sympy.oo

    def __init__(self, parsed: Parsed, facts: Facts) -> None:
        self.parsed, self.facts = parsed, facts
        self.notes: list[str] = []
        self._bound: dict[str, Expr] = {}
        self._counts: set[Expr] = set()
        self.problem = resolve_in(self, parsed)
        if isinstance(self.problem.reg, EmpiricalSigma) and not self.problem.reg.size.is_Integer:
            raise InputError(
                "m of empirical:m sets the number of terms, so it cannot be a symbol; give a number",
                option="--reg",
            )

    def sample_size(self, expression: Expression) -> Expr:
        if expression != "n" and "n" in names(expression):
            raise InputError(
                f"n is the number of samples itself; write {mention('--n n')}, or use another name"
            )
        self.n = self._bound["n"] = self.count(expression, 1, limits.SAMPLES)
        return self.n

    def require_at_most(self, count: Expr, most: Expr, refusal: str) -> None:
        self.facts.require(AtLeast(most, count), refusal)

    def length(self, spec: Spec) -> Expr:
        return self._uncut(spec)[-1].last

    def longest(self, lengths: Sequence[Expr]) -> Expr:
        return sympy.oo if sympy.oo in lengths else -least([-length for length in lengths], self.facts)

    def vector(self, spec: Spec, d: Expr, signed: bool) -> Vector:
        self.d = d
        vector = self._cut(self._uncut(spec))
        return vector if signed else self._not_negative_entries(vector)

    def reversed_top(self, vector: Vector, count: Expr) -> Vector:
        return self._cut(reversed_top(vector, count, self.facts))

    @property
    def alpha(self) -> Expr | None:
        """The exponent of task 1, if that is a power law."""
        first, *others = self._uncut(self.parsed.spectra[0].value)
        (s, r), *more = monomials(first.value) or [(0, 0)]
        return s if s != 0 and r == 1 and not others and not more else None

    def _value(self, expression: Expression) -> Expr:
        if "i" in names(expression):
            raise InputError("this value cannot depend on i")
        return converted(expression, self._bound)

    def not_negative(self, expression: Expression) -> Expr:
        value = self._value(expression)
        self.facts.require(AtLeast(value, _ZERO), "it is negative; give 0 or more")
        return value

    def count(self, expression: Expression, least: int, most: int = limits.DIMENSION) -> Expr:
        """A symbol that stands alone as a count is a whole number; other counts with symbols round down."""
        value = self._value(expression)
        if not value.free_symbols and names(expression) <= {"n"}:
            known = {"n": Fraction(int(self.n))} if names(expression) and self.n.is_Integer else {}
            if known or not names(expression):
                return sympy.Integer(whole_number(expression, known, least, most))
        if value.is_Symbol:
            self._counts.add(value)
            self.facts.learn(AtLeast(value, _ONE))
            return value
        whole = value.xreplace({count: sympy.Dummy(integer=True, positive=True) for count in self._counts})
        value = value if whole.is_integer else sympy.floor(value)
        self.facts.require(AtLeast(value, sympy.S(least)), f"it is below {least}; give a larger value")
        return value

    def _uncut(self, spec: Spec) -> Vector:
        """The vector of a spec at its own length, before it is cut or padded to d."""
        assert not isinstance(spec, Reverse)
        if isinstance(spec, Data):
            check_listed(len(spec.column.doubles))
            exact = spec.column.exact or map(Fraction, spec.column.doubles.tolist())
            spec = Items(tuple(map(Item, exact)))
        if isinstance(spec, Items):
            check_listed(len(spec.items))
            _refuse_misspelling(spec)
            vector, end = [], _ZERO
            for value, times in spec.items:
                start, end = end + 1, end + (1 if times is None else self.count(times, 0))
                vector.append(Segment(start, end, self._value(value)))
            return vector
        if isinstance(spec, Family) and spec.name == "uniform":
            count = self.count(spec.parameter, 1)
            return [Segment(_ONE, count, 1 / count)]
        if isinstance(spec, Family) and spec.name == "geometric" and self._value(spec.parameter) == 0:
            return [Segment(_ONE, _ONE, _ONE), Segment(_ONE + 1, sympy.oo, _ZERO)]
        formula = spec.formula() if isinstance(spec, Family) else spec.expression
        return [Segment(_ONE, sympy.oo, converted(formula, {**self._bound, "i": INDEX}))]

    def _cut(self, uncut: Vector) -> Vector:
        """The vector with exactly d entries. Short segments are listed entry by entry."""
        vector = added([uncut], self.d, self.facts)
        # With no symbol but σ², listing gives a fraction; otherwise a sum over i is shorter.
        plain = self.facts.workspace.taken <= names(self.parsed.sigma2.value)
        if not plain and len(vector) > limits.FORMULA_SYMBOLIC_COORDINATES:
            raise TooLarge(
                f"it would list over {limits.FORMULA_SYMBOLIC_COORDINATES} coordinates with symbols"
            )
        if self.d == sympy.oo:
            return vector
        to_fraction = plain and self.d <= limits.FORMULA_COORDINATES
        return [part for piece in vector for part in _listed(piece, to_fraction, self.facts)]

    def _not_negative_entries(self, vector: Vector) -> Vector:
        refusal = f"an entry is negative; only {mention('--w')} may have negative entries"
        for first, last, value in vector:
            if not value.is_nonnegative:
                self._require_entries(first, last, value, refusal, "is negative")
        return vector

    def _require_entries(self, first: Expr, last: Expr, margin: Expr, refusal: str, fault: str) -> None:
        """Require that `margin` ≥ 0 for first ≤ i ≤ last, which is exact if it is least at an end.

        Otherwise the ends are all that is required of the symbols, and a note says so.
        """
        direction = trend(margin, first, last, self.facts)
        has_end = last != sympy.oo
        if direction != -1 or not has_end:
            self.facts.require(AtLeast(at(margin, first), _ZERO), refusal)
        if direction in (-1, None) and has_end:
            self.facts.require(AtLeast(at(margin, last), _ZERO), refusal)
        is_least_at_an_end = direction in (0, 1) or (direction == -1 and has_end)
        note = f"It is also assumed that no entry {fault}; a formula in i is checked only at its ends."
        if not is_least_at_an_end and margin.free_symbols - {INDEX} and note not in self.notes:
            self.notes.append(note)

    def scaled(self, vector: Vector, task: int) -> tuple[Vector, Expr, Expr | None]:
        """A task's spectrum scaled to sum to at most 1, its sum, and what it was divided by, if anything.

        A Gaussian spectrum is never scaled, nor is one whose sum is known to be at most 1. With
        --no-normalize each entry must be at most 1 instead. Otherwise the divisor is the sum if that is known
        to be at least 1, and else max(1, sum). A long divisor gets a name Z.
        """
        given, facts, title = self.parsed.spectra[task], self.facts, f"Task {task + 1}"
        numeric = not sympy.Tuple(*(part for piece in vector for part in piece)).free_symbols - {INDEX}
        smooth = any(piece.value.has(INDEX) for piece in vector)
        approximation = self._checked_total(given) if numeric and smooth else None
        total = sympy.Add(*(summed(value, first, last, facts) for first, last, value in vector))
        if total == 0:
            raise InputError("every entry is 0; give at least one positive entry")
        if smooth and not numeric and total.has(sympy.Sum):
            self.notes.append(
                f"{title} is taken to have no negative entry and a finite sum; that is not checked."
            )
        if self.parsed.design != "onehot":
            return vector, total, None
        if approximation is not None:
            exceeds: bool | None = facts.decide(AtLeast(approximation, _ONE, strict=True))
        elif smooth and facts.surely(at(vector[0].value, 1), _ONE):
            exceeds = True  # the sum is at least 1, and dividing by 1 does no harm
        else:
            exceeds = None if total.has(sympy.Sum) else facts.decide(AtLeast(total, _ONE, strict=True))
        if exceeds is False:
            return vector, total, None
        if not self.parsed.normalize:
            for first, last, value in vector:
                refusal = f"an entry is above 1, so it is not a probability; drop {mention('--no-normalize')}"
                self._require_entries(first, last, 1 - value, refusal, "is above 1")
            self.notes.append(f"{title} is not scaled; Assumption 3 fails where it sums to more than 1.")
            return vector, total, None
        if exceeds is None:
            self.notes.append(
                f"{title} is divided by its sum where that is above 1; {mention('--assume')} can settle it."
            )
            total = sympy.Max(1, total, evaluate=False)
        if (
            total.has(sympy.Sum, sympy.zeta, sympy.Max, sympy.pi)
            or total.count_ops() > _LONG_DIVISOR
            or (smooth and digits_of(total) > _LONG_DIVISOR)
        ):
            total = facts.workspace.numbered("Z", total, positive=True)
            facts.learn(AtLeast(total, _ONE))
            if approximation is not None:
                facts.workspace.approximations[total] = approximation
        return [piece._replace(value=piece.value / total) for piece in vector], _ONE, total

    def _checked_total(self, given: Given[Spec]) -> Expr | None:
        """The sum, before scaling, of a spectrum with no symbols. The numeric engine checks and adds it."""
        bare = self._spectra()
        task = bare.tasks[0]._replace(spectrum=given, n=self.parsed.n if self.n.is_Integer else _UNIT)
        d = None if self.d == sympy.oo else Fraction(int(self.d))
        alone = replace(bare, tasks=(task,), d=Given("--d", "", d))
        (spectrum,) = resolve(alone).tasks
        return sympy.Float(
            numbers.number(spectrum.divided_by or spectrum.total, TIE_DIGITS + 5), TIE_DIGITS + 10
        )

    def _spectra(self) -> Parsed:
        """The problem reduced to its spectra and sample sizes, with w* = 1, σ² = 1 and no Σ."""
        w: Given[Spec] = Given("--w", "1", Items((Item(_UNIT.value),)))
        reg = Given[Regulariser]("--reg", "none", NoSigma())
        tasks = tuple(task._replace(w=None, sigma2=None) for task in self.parsed.tasks)
        bare = replace(self.parsed, tasks=tasks, reg=reg, memories={}, knobs={}, cycle=None)
        return bare.with_first_task(w=w, sigma2=_UNIT)

    def spectra_alone(self, reason: str) -> Instance:
        """The numeric problem with the same spectra and samples."""
        if symbols := free_names(self._spectra()):
            raise InputError(
                f"{', '.join(sorted(symbols))} must have values, as {reason}; "
                f"give them with {mention('--at')}"
            )
        return resolve(self._spectra())


def _refuse_misspelling(spec: Items) -> None:
    """A lone word is a symbol, unless it is nearly the name of a family."""
    word = spec.items[0].value
    if len(spec.items) == 1 and isinstance(word, str):
        for name in get_close_matches(word.lower(), (*FAMILIES, "same", "reverse"), n=1, cutoff=0.8):
            raise InputError(f"no family or file is called {quoted(word)}; did you mean {name}?")


def _listed(piece: Segment, to_fraction: bool, facts: Facts) -> Vector:
    """The segment entry by entry, if its entries are few or all fractions; else the segment itself."""
    if not (piece.value.has(INDEX) and piece.length.is_Integer):
        return [piece]
    fractions = to_fraction and all(
        at(piece.value, i).is_Rational for i in (piece.first, piece.first + 1, piece.last)
    )
    singles = piece.singles() if fractions or piece.length <= _FEW else [piece]
    for first, _, value in singles:
        if value.has(sympy.zoo, sympy.nan, sympy.I):
            raise InputError(f"at i = {first} the formula has no finite real value; change it")
    if piece.value.free_symbols != {INDEX} and trend(piece.value, piece.first, piece.last, facts) == -1:
        for earlier, later in pairwise(singles):  # 2^−a ≥ 3^−a is no longer plain to see
            facts.learn(AtLeast(earlier.value, later.value))
    return singles
