"""How one derivation of a rate is made to hold for all values of symbols, such as the a of μ_i = i^−a.

A derivation branches on the signs of its exponents. It is run at one point, in a `Trial`, where an exponent
is a `Symbolic`: its value there, together with its formula. The trial records each polynomial whose sign is
asked. The *cell* of the point is the set where those polynomials have the same signs, and on all of it the
derivation takes the same steps and reaches the same formulas. For example, at a = 3 the test 1/a < 1/2 asks
for the sign of (2 − a)/(2a). That records a > 0 and a − 2 > 0, so the outcome holds for every a > 2.

`Space.cells` has the solver z3 find a point outside the cells so far, until it proves that there is none. A
border, where some polynomial is 0, is a cell like any other. `Space.partition` then joins the cells that have
the same answer into a *region*, and gives it a short condition that z3 has proved equivalent.
"""

import math
import operator
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextvars import ContextVar
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache, partial
from threading import Thread
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

from flint import fmpz_mpoly_ctx

from boundcalc import limits
from boundcalc.errors import InputError
from boundcalc.results.verdicts import Progress

T = TypeVar("T")

Polynomial: TypeAlias = tuple[tuple[tuple[int, ...], int], ...]
"""Its terms, each as the powers of the symbols and a whole coefficient. The symbols are numbered from 0."""
Condition: TypeAlias = Mapping[Polynomial, frozenset[int]]
"""It holds where each of the polynomials has one of the signs (−1, 0 or 1) that are listed for it."""
NEGATIVE, ZERO, POSITIVE = (frozenset({sign}) for sign in (-1, 0, 1))
ANY_SIGN = NEGATIVE | ZERO | POSITIVE

_RING = fmpz_mpoly_ctx.get(("x", limits.RATE_SYMBOLS + 1))  # the least memory adds a symbol of its own
_remembered = lru_cache(maxsize=16384)  # the same few formulas meet again and again

_IRRATIONAL_DIGITS = 120
"""An irrational coordinate of a point is cut to this many decimals. They decide nearly every sign but 0."""
_UNRESOLVED = "z3 could not tell the cases of this rate apart; give a symbol a value"


def _in_flint(polynomial: Polynomial) -> Any:
    return _RING.from_dict(dict(polynomial))


def _from_flint(polynomial: Any) -> Polynomial:
    return tuple((tuple(map(int, powers)), int(coefficient)) for powers, coefficient in polynomial.terms())


def evaluated(polynomial: Polynomial, values: Sequence[Any]) -> Any:
    """The polynomial at the values of its symbols, which may be numbers, rational functions or arrays."""
    return sum(
        math.prod((x for x, power in zip(values, powers, strict=False) for _ in range(power)), start=factor)
        for powers, factor in polynomial
    )


def degree(polynomial: Polynomial, symbol: int) -> int:
    return max((powers[symbol] for powers, _ in polynomial), default=0)


def symbols_in(polynomial: Polynomial) -> list[int]:
    return [symbol for symbol in range(_RING.nvars()) if degree(polynomial, symbol)]


@_remembered
def factored(polynomial: Polynomial) -> tuple[int, tuple[tuple[Polynomial, int], ...]]:
    """A whole number, and the irreducible factors with their powers. Their product is the polynomial."""
    number, factors = _in_flint(polynomial).factor()
    return int(number), tuple(sorted((_from_flint(factor), int(power)) for factor, power in factors))


def linear_parts(polynomial: Polynomial, symbol: int) -> tuple["RationalFunction", "RationalFunction"]:
    """The slope s and the root r of a polynomial s·(x − r) that is linear in the `symbol` x."""
    whole = _in_flint(polynomial)
    slope = whole.derivative(symbol)
    return _reduced(slope, _RING.constant(1)), _reduced(slope * _RING.gen(symbol) - whole, slope)


def solutions(polynomial: Polynomial) -> Iterator[tuple[int, "RationalFunction", "RationalFunction"]]:
    """Each symbol in which the polynomial is linear, with its slope and its root. The last comes first."""
    for symbol in reversed(symbols_in(polynomial)):
        if degree(polynomial, symbol) == 1:
            yield symbol, *linear_parts(polynomial, symbol)


def _operator(operation: Callable[[Any, Any], Any], reflected: bool = False) -> Callable[[Any, Any], Any]:
    """An arithmetic method of the two classes below. With `reflected`, the other operand stands first."""

    def method(self: Any, other: Any) -> Any:
        if not isinstance(other, int | Fraction | RationalFunction):
            return NotImplemented
        pair: tuple[Any, Any] = (other, self) if reflected else (self, other)
        formula = _operated(operation, *map(RationalFunction.of, pair))
        if isinstance(self, RationalFunction):
            return formula
        return _symbolic(operation(*map(Fraction, pair)), formula)

    return method


class _Arithmetic:
    __add__ = __radd__ = _operator(operator.add)
    __mul__ = __rmul__ = _operator(operator.mul)
    __sub__ = _operator(operator.sub)
    __rsub__ = _operator(operator.sub, reflected=True)
    __truediv__ = _operator(operator.truediv)
    __rtruediv__ = _operator(operator.truediv, reflected=True)

    def __neg__(self) -> Any:
        return self * -1


@dataclass(frozen=True)
class RationalFunction(_Arithmetic):
    """A rational function of the symbols, in lowest terms, so that equal functions compare equal."""

    top: Polynomial
    bottom: Polynomial

    @staticmethod
    def of(number: "int | Fraction | RationalFunction") -> "RationalFunction":
        if isinstance(number, RationalFunction):
            return number
        return number.formula if isinstance(number, Symbolic) else _constant(number)

    @staticmethod
    def symbol(number: int) -> "RationalFunction":
        return _reduced(_RING.gen(number), _RING.constant(1))

    @property
    def is_constant(self) -> bool:
        return not any(any(powers) for powers, _ in self.top + self.bottom)

    def at(self, values: Sequence[Any]) -> Any:
        """Its value at the given values of the symbols."""
        return Fraction(1) * evaluated(self.top, values) / evaluated(self.bottom, values)


@_remembered
def _constant(number: int | Fraction) -> RationalFunction:
    return _reduced(_RING.constant(number.numerator), _RING.constant(number.denominator))


def _reduced(top: Any, bottom: Any) -> RationalFunction:
    common = top.gcd(bottom) * (1 if bottom.leading_coefficient() > 0 else -1)
    return RationalFunction(_from_flint(top / common), _from_flint(bottom / common))


@_remembered
def _operated(
    operation: Callable[[Any, Any], Any], first: RationalFunction, second: RationalFunction
) -> RationalFunction:
    a, b, c, d = map(_in_flint, (first.top, first.bottom, second.top, second.bottom))
    if operation is operator.mul:
        return _reduced(a * c, b * d)
    if operation is operator.truediv:
        return _reduced(a * d, b * c)
    return _reduced(operation(a * d, c * b), b * d)


class Symbolic(_Arithmetic, Fraction):
    """The value of a `formula` at the trial point. Comparing it with a number asks the point for a sign."""

    formula: RationalFunction

    @property
    def sign(self) -> int:
        return _TRIAL.get().sign(self.formula)

    def __pow__(self, power: Any) -> Any:
        """A whole power. No other is a rational function."""
        assert not power % 1
        product = math.prod([self] * abs(int(power)), start=Fraction(1))
        return product if power >= 0 else 1 / product

    def _richcmp(self, other: Any, comparison: Callable[[Any, Any], bool]) -> Any:
        """All of a Fraction's inequalities go through this method."""
        if not isinstance(other, int | Fraction):
            return NotImplemented
        return comparison(_TRIAL.get().sign(self.formula - other), 0)

    def __eq__(self, other: object) -> Any:
        return self._richcmp(other, operator.eq)

    __hash__ = Fraction.__hash__


def _symbolic(value: Fraction, formula: RationalFunction) -> Fraction:
    """The number with this value and this formula. It is a plain fraction if the symbols have cancelled."""
    if formula.is_constant:
        return value
    number = Symbolic(value)
    number.formula = formula
    return number


class Point:
    """A value for each symbol. If one is irrational, it is rounded, and `roots` has all the exact values.

    `roots` is text for z3, which defines each symbol as a root of a polynomial.
    """

    def __init__(self, values: Sequence[Fraction], roots: str | None = None) -> None:
        self.values, self.roots = tuple(values), roots
        self._signs: dict[Polynomial, int] = {}

    def sign(self, polynomial: Polynomial) -> int:
        """The exact sign of the polynomial here."""
        if polynomial not in self._signs:
            value = evaluated(polynomial, self.values)
            if self.roots and abs(value) < self._rounding_error(polynomial):
                self._signs[polynomial] = self._sign_at_roots(polynomial)
            else:
                self._signs[polynomial] = (value > 0) - (value < 0)
        return self._signs[polynomial]

    def _rounding_error(self, polynomial: Polynomial) -> Any:
        """If x ≥ 0 moves by ε, then P(x) moves by at most Q(x + ε) − Q(x), where Q is P without its signs."""
        unsigned = tuple((powers, abs(coefficient)) for powers, coefficient in polynomial)
        moved = [x + Fraction(2, 10**_IRRATIONAL_DIGITS) for x in self.values]
        return evaluated(unsigned, moved) - evaluated(unsigned, self.values)

    def _sign_at_roots(self, polynomial: Polynomial) -> int:
        import z3

        context = z3.Context()
        for (sign,) in (ZERO, POSITIVE, NEGATIVE):
            claim = f"{self.roots}(assert {_smt({polynomial: frozenset({sign})})})"
            if z3.is_true(z3.simplify(z3.And(z3.parse_smt2_string(claim, ctx=context)))):
                return sign
        raise InputError(_UNRESOLVED)

    def meets(self, condition: Condition) -> bool:
        return all(self.sign(polynomial) in signs for polynomial, signs in condition.items())


class Trial:
    """A derivation at one point. `asked` is the condition under which it goes the same way elsewhere."""

    def __init__(self, point: Point) -> None:
        self.point = point
        self.values = [
            _symbolic(value, RationalFunction.symbol(symbol)) for symbol, value in enumerate(point.values)
        ]
        self.asked: dict[Polynomial, frozenset[int]] = {}

    def run(self, derive: Callable[[list[Fraction]], T]) -> T:
        token = _TRIAL.set(self)
        try:
            return derive(self.values)
        finally:
            _TRIAL.reset(token)

    def sign(self, formula: RationalFunction) -> int:
        found = 1
        for number, factors in (factored(formula.top), factored(formula.bottom)):
            found *= (number > 0) - (number < 0)
            for factor, power in factors:
                self.asked[factor] = frozenset({self.point.sign(factor)})
                found *= self.point.sign(factor) ** power
        return found


_TRIAL: ContextVar[Trial] = ContextVar("trial")


def on_a_border() -> bool:
    """Whether some polynomial that the running trial has asked about is 0 at its point."""
    return any(0 in signs for signs in _TRIAL.get().asked.values())


def one_at_the_trial() -> Fraction:
    """A function of the symbols that is 1 at the point of the running trial, and is not constant."""
    symbol = _TRIAL.get().values[0]
    return symbol - Fraction(symbol) + 1


def in_a_trial() -> bool:
    """Whether the derivation that is running is one with symbols."""
    return _TRIAL.get(None) is not None


Key: TypeAlias = tuple[Any, ...]
"""What two cells must share to be joined. Rational functions count as equal if they agree on the cell."""


_SAMPLES = 300
"""Random points that are tried before z3 is asked. They answer most questions, and lie well inside cells."""
_SAMPLED_OCTAVES = (-3.3, 2.6)
"""The samples have two decimals, and run from 2^−3.3 = 0.1 to 2^2.6 = 6, as most exponents of n and i do."""
_MODERATE = 10
"""z3 is first asked for values below this, since the engine shows a rate sooner for small exponents."""
_FIRST_STEPS, _MOST_STEPS = 5 * 10**6, 10**8
"""z3's steps before a question is split, and before it is given up. A second has a million or two."""
_GLANCE = 0.1  # seconds between looks for Ctrl-C while z3 works
_GRACE = 0.5
"""The seconds for which z3 is given to stop after Ctrl-C."""
_TYPICAL_CELLS = 30
"""The number of cells is not known beforehand. The progress bar is half full after this many."""


class Cell(NamedTuple, Generic[T]):
    """The points that meet `condition`. The `outcome` was derived at `point`, and holds on them all."""

    condition: Condition
    point: Point
    outcome: T

    @property
    def equations(self) -> list[Polynomial]:
        return [polynomial for polynomial, signs in self.condition.items() if signs == ZERO]

    def touches(self, other: "Cell[Any]") -> bool:
        """Whether its point meets the other cell's condition, once the inequalities of that are made weak."""
        return self.point.meets(_weakened(other.condition))

    def simplified(self, formula: RationalFunction) -> RationalFunction:
        """The formula without the symbols that the cell's equations give: a/b becomes 1 where b = a."""
        symbols = [RationalFunction.symbol(number) for number in range(len(self.point.values))]
        solved = symbols
        for equation in sorted(self.equations, key=_complexity):
            remainder = RationalFunction.of(evaluated(equation, solved)).top
            for symbol, slope, root in solutions(remainder):
                if self.point.sign(slope.top):
                    values = [*symbols[:symbol], root, *symbols[symbol + 1 :]]
                    solved = [RationalFunction.of(each.at(values)) for each in solved]
                    break
        return RationalFunction.of(formula.at(solved))


class Region(NamedTuple, Generic[T]):
    """The points of the domain that meet at least one of the `conditions`."""

    conditions: list[Condition]
    cells: list[Cell[T]]
    """The widest come first, and the answer of the first holds on all."""


class Partition(NamedTuple, Generic[T]):
    domain: Condition
    """What all the regions have in common, such as a > 1 for a power law."""
    regions: list[Region[T]]


class Space:
    """All positive values of `size` symbols. With `last_may_vanish`, the last symbol may also be 0."""

    def __init__(self, size: int, last_may_vanish: bool = False) -> None:
        import z3

        self.size = size
        self.bounds = {RationalFunction.symbol(symbol).top: POSITIVE for symbol in range(size)}
        if last_may_vanish:
            self.bounds[RationalFunction.symbol(size - 1).top] |= ZERO
        self._context = z3.Context()
        self._stopped = False
        generator = random.Random(0)
        samples = [
            Point(
                [Fraction(round(100 * 2 ** generator.uniform(*_SAMPLED_OCTAVES)), 100) for _ in range(size)]
            )
            for _ in range(_SAMPLES)
        ]
        self._points = sorted(samples, key=lambda point: sum(point.values))

    def cells(
        self,
        derive: Callable[[list[Fraction]], T],
        progress: Progress | None = None,
        domain: Condition | None = None,
    ) -> list[Cell[T]]:
        """Cells that cover the space, or its `domain`, each with what `derive` makes of the symbols there."""
        moderate = {
            (RationalFunction.symbol(symbol) - _MODERATE).top: NEGATIVE for symbol in range(self.size)
        }
        cells: list[Cell[T]] = []
        for within in (self.bounds | moderate, self.bounds):
            while point := self.find(within, domain or {}, outside=[cell.condition for cell in cells]):
                if len(cells) == limits.RATE_CELLS:
                    raise InputError(f"the rate has over {limits.RATE_CELLS} cases; give a symbol a value")
                if progress:
                    progress(100 * len(cells) // (len(cells) + _TYPICAL_CELLS), 100)
                outcome = (trial := Trial(point)).run(derive)
                informative = {p: signs for p, signs in trial.asked.items() if not self._is_positive(p)}
                cells.append(Cell(self.bounds | informative, point, outcome))
        return cells

    def _is_positive(self, polynomial: Polynomial) -> bool:
        """Whether no term is negative, and some term is positive throughout the space."""
        least = [0 if 0 in signs else 1 for signs in self.bounds.values()]  # 1 stands for any positive value
        return all(coefficient > 0 for _, coefficient in polynomial) and evaluated(polynomial, least) > 0

    def partition(self, cells: Sequence[Cell[T | None]], key: Callable[[T], Key]) -> Partition[T]:
        """The regions on which `key` is the same. Cells whose outcome is None belong to no region.

        Cells are taken widest first, which means with the fewest equations. Each joins a region whose key
        agrees with its own on the cell, by preference one that it touches, or else starts a new one. So the
        border a = 2 may join a region with the exponent 1/a, though its own exponent is 1/2.
        """
        valid: list[Cell[Any]] = [cell for cell in cells if cell.outcome is not None]
        if not valid:
            return Partition({}, [])
        hull = self._hull([cell.condition for cell in valid])
        domain = self._shortened(hull, {}, [hull])
        groups: list[list[Cell[T]]] = []
        valid.sort(key=lambda cell: (len(cell.equations), cell.point.values))
        first_border = next((cell for cell in valid if cell.equations), None)
        for cell in valid:
            if cell is first_border:
                # A border that fits several regions joins the plainest one beside it, which so stays whole.
                groups.sort(key=lambda group: self._intricacy(group, domain))
            own = key(cell.outcome)
            alike = [group for group in groups if self._agree(cell, own, key(group[0].outcome))]
            touching = [group for group in alike if any(map(cell.touches, group))]
            if alike:
                (touching or alike)[0].append(cell)
            else:
                groups.append([cell])
        groups.sort(key=lambda group: min(cell.point.values for cell in group))
        regions = [Region(self._described([x.condition for x in group], domain), group) for group in groups]
        return Partition(domain, regions)

    def _intricacy(self, cells: Sequence[Cell[T]], domain: Condition) -> int:
        """The number of terms that it takes to enclose the cells."""
        hull = _weakened(self._hull([cell.condition for cell in cells]))
        return sum(map(len, self._shortened(hull, domain, [hull])))

    def _agree(self, cell: Cell[T], own: Key, other: Key) -> bool:
        """Whether another key says the same as the cell's own, at every point of the cell."""
        if own == other or len(own) != len(other) or not cell.equations:
            return own == other
        for ours, theirs in zip(own, other, strict=True):
            if ours == theirs:
                continue
            if not (isinstance(ours, RationalFunction) and isinstance(theirs, RationalFunction)):
                return False
            for counterexample in ({(ours - theirs).top: ANY_SIGN - ZERO}, {theirs.bottom: ZERO}):
                if self.find(cell.condition, counterexample):
                    return False
        return True

    def _hull(self, union: Sequence[Condition]) -> Condition:
        """The narrowest condition on the union's own polynomials that holds on all of the union.

        It allows each polynomial the signs that it has at the known points of the union. z3 adds a point that
        this misses, until there is none. For example, the hull of 1 < a < 2 and a = 2 is 1 < a ≤ 2.
        """
        polynomials = dict.fromkeys(polynomial for condition in union for polynomial in condition)
        points = [point for point in self._points if any(map(point.meets, union))]
        while True:
            signs = {p: frozenset(point.sign(p) for point in points) for p in polynomials}
            hull = {p: found for p, found in signs.items() if found != ANY_SIGN}
            if not (missed := self.find(among=union, outside=[hull])):
                return hull
            points.append(missed)

    def _described(self, union: Sequence[Condition], domain: Condition) -> list[Condition]:
        """Few and short conditions that, within the domain, have the same union.

        The hull is used if it adds no point. Otherwise each condition that is not yet covered is weakened as
        far as the union allows, and merged with an earlier one where their hull adds no point. Last, those
        that the others cover are dropped.
        """

        def as_one(parts: Sequence[Condition]) -> Condition | None:
            hull = self._hull([{**domain, **narrowed(part, domain)} for part in parts])
            return None if self.find(domain, hull, outside=union) else self._shortened(hull, domain, [hull])

        if (whole := as_one(union)) is not None:
            return [whole]
        found: list[Condition] = []
        for condition in union:
            if self.find(condition, outside=found):
                part = self._shortened(condition, domain, union)
                for other in list(found):
                    if (both := as_one([part, other])) is not None:
                        part = both
                        found.remove(other)
                found.append(part)
        for condition in found[::-1]:
            others = [other for other in found if other is not condition]
            if not self.find(domain, condition, outside=others):
                found = others
        return found

    def _shortened(self, condition: Condition, domain: Condition, union: Sequence[Condition]) -> Condition:
        """The condition, as weak as it can be made without leaving the `union`. Long parts go first."""
        kept = dict(condition)
        for polynomial in sorted(condition, key=_complexity, reverse=True):
            for sign in sorted(ANY_SIGN - kept[polynomial], key=abs):
                # A far side is added only across the border, or the result would be a bare ≠.
                reachable = sign == 0 or 0 in kept[polynomial]
                if reachable and not self.find(domain, kept | {polynomial: frozenset({sign})}, outside=union):
                    kept[polynomial] |= {sign}
            if kept[polynomial] == ANY_SIGN:
                del kept[polynomial]
        return kept

    def deepest(self, region: Region[T], domain: Condition) -> Point:
        """A point of the region with small values, far from its borders. There the rate sets in soonest."""

        def depth(point: Point) -> Any:
            """The least share of the size of a polynomial's terms that is left when they are added."""
            return min(
                abs(evaluated(p, point.values)) / sum(abs(evaluated((term,), point.values)) for term in p)
                for condition in (domain, *region.conditions)
                for p in condition
            )

        widest = [cell for cell in region.cells if len(cell.equations) == len(region.cells[0].equations)]
        inside = [point for point in self._points if any(point.meets(cell.condition) for cell in widest)]
        return max(inside, key=lambda point: (not point.roots, depth(point) / (1 + sum(point.values))))

    def find(
        self, *conditions: Condition, among: Sequence[Condition] = ({},), outside: Sequence[Condition] = ()
    ) -> Point | None:
        """A point that meets all the `conditions`, one of `among` and none of `outside`.

        None means that z3 has proved that there is no such point.
        """
        for point in self._points:
            inside = all(map(point.meets, conditions)) and any(map(point.meets, among))
            if inside and not any(map(point.meets, outside)):
                return point
        claims = [*map(_smt, conditions), f"(or false {' '.join(map(_smt, among))})"]
        claims += [f"(not {_smt(condition)})" for condition in outside]
        borders = [p for part in (*among, *outside) for p, signs in part.items() if signs == ZERO]
        found = self._in_background(partial(self._solve, claims, sorted(set(borders), key=_complexity)))
        if found:
            self._points.append(found)
        return found

    def _in_background(self, work: Callable[[], T]) -> T:
        """Do the work in another thread, since Python heeds Ctrl-C only between its calls into a library."""
        outcome: Future[T] = Future()

        def run() -> None:
            try:
                outcome.set_result(work())
            except Exception as error:
                outcome.set_exception(error)

        try:
            Thread(target=run, daemon=True).start()
            # A wait without a time limit may sleep through Ctrl-C, once a C library has set a handler.
            while not outcome.done():
                wait([outcome], _GLANCE)
            return outcome.result()
        except KeyboardInterrupt:
            self._stopped = True
            self._context.interrupt()
            wait([outcome], _GRACE)
            raise

    def _solve(self, claims: Sequence[str], borders: Sequence[Polynomial]) -> Point | None:
        """z3 can stall on an irrational point of a border. Then each side, and the border, is asked alone."""
        import z3

        names = [f"x{symbol}" for symbol in range(self.size)]
        solver = z3.Tactic("qfnra-nlsat", self._context).solver()
        solver.set(ctrl_c=False, rlimit=_FIRST_STEPS if borders else _MOST_STEPS)
        solver.from_string(
            "".join([*(f"(declare-const {x} Real)" for x in names), *(f"(assert {x})" for x in claims)])
        )
        if (verdict := solver.check()) == z3.unsat:
            return None
        if verdict != z3.sat:
            if self._stopped or not borders:
                raise InputError(_UNRESOLVED)
            sides = (_smt({borders[0]: side}) for side in (POSITIVE, NEGATIVE, ZERO))
            return next(filter(None, (self._solve([*claims, side], borders[1:]) for side in sides)), None)
        values = [solver.model().eval(z3.Real(name, self._context), model_completion=True) for name in names]
        rounded = [x if z3.is_rational_value(x) else x.approx(_IRRATIONAL_DIGITS) for x in values]
        roots = "".join(f"(define-fun {x} () Real {y.sexpr()})" for x, y in zip(names, values, strict=True))
        return Point([x.as_fraction() for x in rounded], roots if "root-obj" in roots else None)


def narrowed(condition: Condition, domain: Condition) -> Condition:
    """The condition without the signs that the domain rules out."""
    return {polynomial: signs & domain.get(polynomial, ANY_SIGN) for polynomial, signs in condition.items()}


def _weakened(condition: Condition) -> Condition:
    """The condition with its borders included."""
    return {polynomial: signs | ZERO for polynomial, signs in condition.items() if signs | ZERO != ANY_SIGN}


def _complexity(polynomial: Polynomial) -> tuple[Any, ...]:
    return len(symbols_in(polynomial)), len(polynomial), polynomial


def _smt(condition: Condition) -> str:
    """The condition in SMT-LIB, the language that z3 reads."""

    def product(powers: tuple[int, ...], coefficient: int) -> str:
        factors = "".join(f" x{symbol}" * power for symbol, power in enumerate(powers))
        return f"(* 1.0 {coefficient}{factors})"

    parts = []
    for polynomial, signs in condition.items():
        total = f"(+ 0.0 {' '.join(product(*term) for term in polynomial)})"
        options = " ".join(f"({'<=>'[sign + 1]} {total} 0.0)" for sign in sorted(signs))
        parts.append(f"(or false {options})")
    return f"(and true {' '.join(parts)})"
