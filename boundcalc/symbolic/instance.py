"""A problem with symbols in it, worked out, checked and scaled as problem/instance.py does with numbers."""

from dataclasses import replace
from difflib import get_close_matches
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

import sympy

from boundcalc import limits
from boundcalc.errors import InputError, blaming, quoted
from boundcalc.output.numbers import number
from boundcalc.problem.instance import Instance, resolve
from boundcalc.problem.parsed import Given, Parsed
from boundcalc.problem.specs import FAMILIES, Data, Family, Item, Items, RegKind, RegSpec, Reverse, Spec
from boundcalc.problem.symbolic import digits_of
from boundcalc.problem.syntax import Expression, names
from boundcalc.problem.values import whole_number
from boundcalc.symbolic.facts import TIE_DIGITS, Comparison, Facts
from boundcalc.symbolic.options import converted, free_names
from boundcalc.symbolic.series import at, monomials, summed, trend
from boundcalc.symbolic.stretches import Piece, Vector, added, check_listed, least, reversed_top
from boundcalc.symbolic.workspace import INDEX, Expr, TooLarge

_ZERO, _ONE = sympy.S.Zero, sympy.S.One
_UNIT: Given[Expression] = Given("", "1", Fraction(1))
_FEW = 6
_NEGATIVE = "an entry is negative; only --w may have negative entries"


class Regulariser(NamedTuple):
    kind: RegKind
    size: Expr = _ZERO
    diagonal: Vector | None = None
    gamma: Expr = _ZERO


class SymbolicInstance:
    """Building one raises Open where its shape depends on a comparison of symbols."""

    def __init__(self, parsed: Parsed, facts: Facts) -> None:
        self.parsed, self.facts = parsed, facts
        self.notes: list[str] = []
        self._bound: dict[str, Expr] = {}
        self._counts: set[Expr] = set()
        with blaming("--n"):
            if parsed.n.value != "n" and "n" in names(parsed.n.value):
                raise InputError("n is the number of samples itself; write --n n, or use another name")
            self.n = self._bound["n"] = self._count(parsed.n.value, 1, limits.SAMPLES)
        with blaming("--n2"):
            self.n2 = self.n if parsed.n2 is None else self._count(parsed.n2.value, 1, limits.SAMPLES)
        with blaming("--sigma2"):
            self.sigma2 = self._not_negative(parsed.sigma2.value)
        self.d = self._dimension()
        self.tasks: list[Vector] = []
        for given in parsed.tasks:
            with blaming(given.option):
                derived = isinstance(given.value, Reverse)
                self.tasks.append(self._vector(given.value) if derived else self._spectrum(given))
        with blaming("--w"):
            self.w = self._vector(parsed.w.value)
        with blaming(parsed.reg.option):
            self.reg = self._regulariser(parsed.reg.value)

    @property
    def alpha(self) -> Expr | None:
        """The exponent of task 1, if that is a power law."""
        first, *others = self._uncut(self.parsed.tasks[0].value)
        (s, r), *more = monomials(first.value) or [(0, 0)]
        return s if s != 0 and r == 1 and not others and not more else None

    def _value(self, expression: Expression) -> Expr:
        if "i" in names(expression):
            raise InputError("this value cannot depend on i")
        return converted(expression, self._bound)

    def _not_negative(self, expression: Expression) -> Expr:
        value = self._value(expression)
        self.facts.require(Comparison(value, _ZERO), "it is negative; give 0 or more")
        return value

    def _count(self, expression: Expression, fewest: int, most: int = limits.DIMENSION) -> Expr:
        """A symbol that stands alone as a count is a whole number; other counts with symbols round down."""
        value = self._value(expression)
        if not value.free_symbols and names(expression) <= {"n"}:
            known = {"n": Fraction(int(self.n))} if names(expression) and self.n.is_Integer else {}
            if known or not names(expression):
                return sympy.Integer(whole_number(expression, known, fewest, most))
        if value.is_Symbol:
            self._counts.add(value)
            self.facts.learn(Comparison(value, _ONE))
            return value
        whole = value.xreplace({count: sympy.Dummy(integer=True, positive=True) for count in self._counts})
        value = value if whole.is_integer else sympy.floor(value)
        self.facts.require(Comparison(value, sympy.S(fewest)), f"it is below {fewest}; give a larger value")
        return value

    def _dimension(self) -> Expr:
        given = self.parsed.d
        if given is not None:
            with blaming("--d"):
                return sympy.oo if given.value is None else self._count(given.value, 1)
        lengths = []
        for task in self.parsed.tasks:
            with blaming(task.option):
                lengths += [] if isinstance(task.value, Reverse) else [self._uncut(task.value)[-1].last]
        return sympy.oo if sympy.oo in lengths else -least([-length for length in lengths], self.facts)

    def _uncut(self, spec: Spec) -> Vector:
        if isinstance(spec, Reverse):
            first = self.tasks[0]
            return (
                first if spec.count is None else reversed_top(first, self._count(spec.count, 0), self.facts)
            )
        if isinstance(spec, Data):
            check_listed(len(spec.column.doubles))
            exact = spec.column.exact or map(Fraction, spec.column.doubles.tolist())
            spec = Items(tuple(map(Item, exact)))
        if isinstance(spec, Items):
            check_listed(len(spec.items))
            _refuse_misspelling(spec)
            vector, end = [], _ZERO
            for value, times in spec.items:
                start, end = end + 1, end + (1 if times is None else self._count(times, 0))
                vector.append(Piece(start, end, self._value(value)))
            return vector
        if isinstance(spec, Family) and spec.name == "uniform":
            count = self._count(spec.parameter, 1)
            return [Piece(_ONE, count, 1 / count)]
        if isinstance(spec, Family) and spec.name == "geometric" and self._value(spec.parameter) == 0:
            return [Piece(_ONE, _ONE, _ONE), Piece(_ONE + 1, sympy.oo, _ZERO)]
        formula = spec.formula() if isinstance(spec, Family) else spec.expression
        return [Piece(_ONE, sympy.oo, converted(formula, {**self._bound, "i": INDEX}))]

    def _vector(self, spec: Spec) -> Vector:
        vector = added([self._uncut(spec)], self.d, self.facts)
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

    def _probabilities(self, spec: Spec) -> Vector:
        vector = self._vector(spec)
        for first, last, value in vector:
            direction = trend(value, first, last, self.facts)
            lowest = last if direction == -1 and last != sympy.oo else first
            if not value.is_nonnegative:
                self.facts.require(Comparison(at(value, lowest), _ZERO), _NEGATIVE)
        return vector

    def _spectrum(self, given: Given[Spec]) -> Vector:
        vector, facts, task = self._probabilities(given.value), self.facts, f"Task {len(self.tasks) + 1}"
        numeric = not sympy.Tuple(*(part for piece in vector for part in piece)).free_symbols - {INDEX}
        smooth = any(piece.value.has(INDEX) for piece in vector)
        approximation = self._checked_total(given) if numeric and smooth else None
        total = sympy.Add(*(summed(value, first, last, facts) for first, last, value in vector))
        if total == 0:
            raise InputError("every entry is 0; give at least one positive entry")
        if smooth and not numeric and total.has(sympy.Sum):
            self.notes.append(
                f"{task} is taken to have no negative entry and a finite sum; that is not checked."
            )
        if self.parsed.design != "onehot":
            return vector
        if approximation is not None:
            exceeds: bool | None = facts.decide(Comparison(approximation, _ONE, True))
        elif smooth and facts.surely(at(vector[0].value, 1), _ONE):
            exceeds = True  # the sum is at least 1, and dividing by 1 does no harm
        else:
            exceeds = None if total.has(sympy.Sum) else facts.decide(Comparison(total, _ONE, True))
        if exceeds is False:
            return vector
        if not self.parsed.normalize:
            for first, _, value in vector:
                refusal = "an entry is above 1, so it is not a probability; drop --no-normalize"
                facts.require(Comparison(_ONE, at(value, first)), refusal)
            self.notes.append(f"{task} is not scaled; Assumption 3 fails where it sums to more than 1.")
            return vector
        if exceeds is None:
            self.notes.append(f"{task} is divided by its sum where that is above 1; --assume can settle it.")
            total = sympy.Max(1, total, evaluate=False)
        if (
            total.has(sympy.Sum, sympy.zeta, sympy.Max, sympy.pi)
            or total.count_ops() > 8
            or (smooth and digits_of(total) > 8)
        ):
            total = facts.workspace.numbered("Z", total, positive=True)
            facts.learn(Comparison(total, _ONE))
            if approximation is not None:
                facts.workspace.approximations[total] = approximation
        return [piece._replace(value=piece.value / total) for piece in vector]

    def _checked_total(self, given: Given[Spec]) -> Expr | None:
        """The numeric engine checks a spectrum that has no symbols, and sums it where SymPy cannot."""
        alone = replace(
            self._spectra(),
            tasks=(given,),
            n=self.parsed.n if self.n.is_Integer else _UNIT,
            n2=None,
            d=Given("--d", "", None if self.d == sympy.oo else Fraction(int(self.d))),
        )
        (spectrum,) = resolve(alone).tasks
        return sympy.Float(number(spectrum.divided_by or spectrum.total, TIE_DIGITS + 5), TIE_DIGITS + 10)

    def _spectra(self) -> Parsed:
        w: Given[Spec] = Given("--w", "1", Items((Item(_UNIT.value),)))
        reg = Given("--reg", "none", RegSpec("none"))
        return replace(self.parsed, w=w, sigma2=_UNIT, reg=reg)

    def spectra_alone(self, reason: str) -> Instance:
        """The numeric problem with the same spectra and samples."""
        if symbols := free_names(self._spectra()):
            raise InputError(
                f"{', '.join(sorted(symbols))} must have values, as {reason}; give them with --at"
            )
        return resolve(self._spectra())

    def _regulariser(self, spec: RegSpec) -> Regulariser:
        if spec.diagonal is not None:
            return Regulariser("diag", diagonal=self._probabilities(spec.diagonal))
        if spec.argument is None:
            return Regulariser(spec.kind)
        if spec.kind == "l2":
            gamma = self._not_negative(spec.argument)
            return Regulariser("l2", diagonal=[Piece(_ONE, self.d, gamma)], gamma=gamma)
        if spec.kind != "empirical":
            return Regulariser(spec.kind, self._count(spec.argument, 0))
        least_count = self._count(spec.argument, 1, limits.EMPIRICAL_THRESHOLD)
        if not least_count.is_Integer:
            raise InputError(
                "m of empirical:m sets the number of terms, so it cannot be a symbol; give a number"
            )
        return Regulariser(spec.kind, least_count)


def _refuse_misspelling(spec: Items) -> None:
    """A lone word is a symbol, unless it is nearly the name of a family."""
    word = spec.items[0].value
    if len(spec.items) == 1 and isinstance(word, str):
        for name in get_close_matches(word.lower(), (*FAMILIES, "same", "reverse"), n=1, cutoff=0.8):
            raise InputError(f"no family or file is called {quoted(word)}; did you mean {name}?")


def _listed(piece: Piece, to_fraction: bool, facts: Facts) -> Vector:
    """Entry by entry, if they are few or all fractions."""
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
            facts.learn(Comparison(earlier.value, later.value))
    return singles
