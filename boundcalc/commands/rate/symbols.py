"""The space of a problem's symbols, divided into regions that each have one answer.

A condition lists the signs that some polynomials in the symbols may have. `Space.cells` runs a derivation at
one point, which settles the cell of all points where the polynomials that it asked about have the same signs
(symbols.py). z3 then finds a point outside the cells so far, until it proves that there is none. A border,
where some polynomial is 0, is a cell like any other. `Space.partition` joins the cells that have the same
answer into a region, and gives each region a short condition that z3 has proved equivalent.
"""

import math
import operator
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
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

Polynomial: TypeAlias = tuple[tuple[tuple[int, ...], int], ...]
"""Its terms, each as the powers of the symbols and a whole coefficient. The symbols are known by place."""
Condition: TypeAlias = Mapping[Polynomial, frozenset[int]]
"""It holds where each of the polynomials has one of the signs (−1, 0 or 1) that are listed for it."""

_RING = fmpz_mpoly_ctx.get(("x", limits.RATE_SYMBOLS + 1))  # the least memory adds a symbol of its own
_remembered = lru_cache(maxsize=16384)  # the same few formulas meet again and again

IRRATIONAL_DIGITS = 120
"""An irrational coordinate of a point is cut to this many decimals."""
_VANISHING = Fraction(1, 10 ** (IRRATIONAL_DIGITS // 2))


def _in_flint(polynomial: Polynomial) -> Any:
    return _RING.from_dict(dict(polynomial))


def _from_flint(polynomial: Any) -> Polynomial:
    return tuple((tuple(map(int, powers)), int(coefficient)) for powers, coefficient in polynomial.terms())


def evaluated(polynomial: Polynomial, values: Sequence[Any]) -> Any:
    """The polynomial at the values of its symbols, which may be fractions, forms or arrays."""
    return sum(
        math.prod((x for x, power in zip(values, powers, strict=False) for _ in range(power)), start=factor)
        for powers, factor in polynomial
    )


def degree(polynomial: Polynomial, place: int) -> int:
    """The highest power of the symbol at `place`."""
    return max((powers[place] for powers, _ in polynomial), default=0)


def places(polynomial: Polynomial) -> list[int]:
    """The places of the symbols that occur in it."""
    return [place for place in range(_RING.nvars()) if degree(polynomial, place)]


@_remembered
def factored(polynomial: Polynomial) -> tuple[int, tuple[tuple[Polynomial, int], ...]]:
    """A whole number, and the irreducible factors with their powers. Their product is the polynomial."""
    number, factors = _in_flint(polynomial).factor()
    return int(number), tuple(sorted((_from_flint(factor), int(power)) for factor, power in factors))


def linear_parts(polynomial: Polynomial, place: int) -> tuple["Form", "Form"]:
    """The slope s and the root r of a polynomial s·(x − r) that is linear in the symbol x at `place`."""
    whole = _in_flint(polynomial)
    slope = whole.derivative(place)
    return _reduced(slope, _RING.constant(1)), _reduced(slope * _RING.gen(place) - whole, slope)


def _operator(operation: Callable[[Any, Any], Any], reflected: bool = False) -> Callable[[Any, Any], Any]:
    """An arithmetic method of `Form` or `Symbolic`. With `reflected`, the other operand stands first."""

    def method(self: Any, other: Any) -> Any:
        if not isinstance(other, int | Fraction | Form):
            return NotImplemented
        pair: tuple[Any, Any] = (other, self) if reflected else (self, other)
        form = _operated(operation, *map(Form.of, pair))
        return form if isinstance(self, Form) else symbolic(operation(*map(Fraction, pair)), form)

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
class Form(_Arithmetic):
    """A rational function of the symbols, in lowest terms, so that equal functions are equal forms."""

    top: Polynomial
    bottom: Polynomial

    @staticmethod
    def of(number: "int | Fraction | Form") -> "Form":
        if isinstance(number, Form):
            return number
        return number.form if isinstance(number, Symbolic) else _constant(number)

    @staticmethod
    def symbol(place: int) -> "Form":
        return _reduced(_RING.gen(place), _RING.constant(1))

    @property
    def is_constant(self) -> bool:
        return not any(any(powers) for powers, _ in self.top + self.bottom)

    def at(self, values: Sequence[Any]) -> Any:
        """Its value at the given values of the symbols."""
        return Fraction(1) * evaluated(self.top, values) / evaluated(self.bottom, values)


@_remembered
def _constant(number: int | Fraction) -> Form:
    return _reduced(_RING.constant(number.numerator), _RING.constant(number.denominator))


def _reduced(top: Any, bottom: Any) -> Form:
    common = top.gcd(bottom) * (1 if bottom.leading_coefficient() > 0 else -1)
    return Form(_from_flint(top / common), _from_flint(bottom / common))


@_remembered
def _operated(operation: Callable[[Any, Any], Any], first: Form, second: Form) -> Form:
    a, b, c, d = map(_in_flint, (first.top, first.bottom, second.top, second.bottom))
    if operation is operator.mul:
        return _reduced(a * c, b * d)
    if operation is operator.truediv:
        return _reduced(a * d, b * c)
    return _reduced(operation(a * d, c * b), b * d)


class Symbolic(_Arithmetic, Fraction):
    """The value of a `form` at the trial point. Comparing it with a number asks the point for a sign."""

    form: Form

    @property
    def sign(self) -> int:
        return _TRIAL.get().sign(self.form)

    def __pow__(self, power: Any) -> Any:
        if power % 1:
            return Fraction(self) ** power
        product = math.prod([self] * abs(int(power)), start=Fraction(1))
        return product if power >= 0 else 1 / product

    def _richcmp(self, other: Any, comparison: Callable[[Any, Any], bool]) -> Any:
        """All of a Fraction's inequalities go through this method."""
        if not isinstance(other, int | Fraction):
            return NotImplemented
        return comparison(_TRIAL.get().sign(self.form - other), 0)

    def __eq__(self, other: object) -> Any:
        return self._richcmp(other, operator.eq)

    __hash__ = Fraction.__hash__


def symbolic(value: Fraction, form: Form) -> Fraction:
    """The number with this value and this form. It is a plain fraction if the symbols have cancelled."""
    if form.is_constant:
        return value
    number = Symbolic(value)
    number.form = form
    return number


class Point:
    """A positive value for each symbol. Unless it is `exact`, some are decimals of irrational numbers."""

    def __init__(self, values: Sequence[Fraction], exact: bool = True) -> None:
        self.values, self.exact = tuple(values), exact
        self._signs: dict[Polynomial, int] = {}

    def sign(self, polynomial: Polynomial) -> int:
        """At a point that is not exact, a value below _VANISHING counts as 0. That is a numerical test, with
        half of the point's digits to spare, and not a proof.
        """
        if polynomial not in self._signs:
            value = evaluated(polynomial, self.values)
            vanishes = value == 0 if self.exact else abs(value) < _VANISHING
            self._signs[polynomial] = 0 if vanishes else 1 if value > 0 else -1
        return self._signs[polynomial]

    def meets(self, condition: Condition) -> bool:
        return all(self.sign(polynomial) in signs for polynomial, signs in condition.items())


class Trial:
    """A derivation at one point. `asked` is the condition under which it goes the same way elsewhere."""

    def __init__(self, point: Point) -> None:
        self.point = point
        self.values = [symbolic(value, Form.symbol(place)) for place, value in enumerate(point.values)]
        self.asked: dict[Polynomial, frozenset[int]] = {}

    def sign(self, form: Form) -> int:
        found = 1
        for number, factors in (factored(form.top), factored(form.bottom)):
            found *= (number > 0) - (number < 0)
            for factor, power in factors:
                self.asked[factor] = frozenset({self.point.sign(factor)})
                found *= self.point.sign(factor) ** power
        return found


_TRIAL: ContextVar[Trial] = ContextVar("trial")


@contextmanager
def trial_at(point: Point) -> Iterator[Trial]:
    token = _TRIAL.set(trial := Trial(point))
    try:
        yield trial
    finally:
        _TRIAL.reset(token)


def on_a_border() -> bool:
    """Whether some polynomial that the running trial has asked about is 0 at its point."""
    return any(0 in signs for signs in _TRIAL.get().asked.values())


def in_a_trial() -> bool:
    """Whether the derivation that is running is one with symbols."""
    return _TRIAL.get(None) is not None


T = TypeVar("T")

Key: TypeAlias = tuple[Any, ...]
"""What two cells must share to be joined. Forms count as equal if they agree on the cell."""

NEGATIVE, ZERO, POSITIVE = (frozenset({sign}) for sign in (-1, 0, 1))
ANY_SIGN = NEGATIVE | ZERO | POSITIVE

_SAMPLES = 300
"""Random points that are tried before z3 is asked. They answer most questions, and lie well inside cells."""
_SAMPLED_OCTAVES = (-3.3, 2.6)
"""The samples run from 0.1 to 6, as the exponents of n and of i do in most problems."""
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

    def simplified(self, form: Form) -> Form:
        """The form without those symbols that the cell's equations give in terms of the others."""
        solved = [Form.symbol(place) for place in range(len(self.point.values))]
        for equation in sorted(self.equations, key=_complexity):
            remainder = (Form.of(0) + evaluated(equation, solved)).top
            for place in reversed(places(remainder)):
                if degree(remainder, place) == 1:
                    slope, root = linear_parts(remainder, place)
                    if self.point.sign(slope.top):
                        values = [
                            root if other == place else Form.symbol(other) for other in range(len(solved))
                        ]
                        solved = [Form.of(symbol.at(values)) for symbol in solved]
                        break
        return Form.of(form.at(solved))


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
        self.bounds = {Form.symbol(place).top: POSITIVE for place in range(size)}
        if last_may_vanish:
            self.bounds[Form.symbol(size - 1).top] |= ZERO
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
        moderate = {(Form.symbol(place) - _MODERATE).top: NEGATIVE for place in range(self.size)}
        cells: list[Cell[T]] = []
        for within in (self.bounds | moderate, self.bounds):
            while point := self.find(within, domain or {}, outside=[cell.condition for cell in cells]):
                if len(cells) == limits.RATE_CELLS:
                    raise InputError(f"the rate has over {limits.RATE_CELLS} cases; give a symbol a value")
                if progress:
                    progress(100 * len(cells) // (len(cells) + _TYPICAL_CELLS), 100)
                with trial_at(point) as trial:
                    outcome = derive(trial.values)
                informative = {p: signs for p, signs in trial.asked.items() if not self._is_positive(p)}
                cells.append(Cell(self.bounds | informative, point, outcome))
        return cells

    def _is_positive(self, polynomial: Polynomial) -> bool:
        """Whether no term is negative, and some term is positive throughout the space."""
        may_vanish = {places(symbol)[0] for symbol, signs in self.bounds.items() if 0 in signs}
        steady = any(not may_vanish & set(places((term,))) for term in polynomial)
        return steady and all(coefficient > 0 for _, coefficient in polynomial)

    def partition(self, cells: Sequence[Cell[T | None]], key: Callable[[T], Key]) -> Partition[T]:
        """The regions on which `key` is the same. Cells whose outcome is None belong to no region.

        Cells are taken widest first, which means with the fewest equations. Each joins a region whose key
        agrees with its own on the cell, by preference one that it touches, or else starts a new one. So the
        border a = 2 may join a region with the exponent 1/a, though its own exponent is 1/2.
        """
        valid = [
            Cell(condition, point, outcome) for condition, point, outcome in cells if outcome is not None
        ]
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
        unions = ([cell.condition for cell in group] for group in groups)
        return Partition(
            domain, list(map(Region, (self._described(union, domain) for union in unions), groups))
        )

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
            if not (isinstance(ours, Form) and isinstance(theirs, Form)):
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
        return max(inside, key=lambda point: (point.exact, depth(point) / (1 + sum(point.values))))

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

        names = [f"x{place}" for place in range(self.size)]
        solver = z3.Tactic("qfnra-nlsat", self._context).solver()
        solver.set(ctrl_c=False, rlimit=_FIRST_STEPS if borders else _MOST_STEPS)
        solver.from_string(
            "".join([*(f"(declare-const {x} Real)" for x in names), *(f"(assert {x})" for x in claims)])
        )
        if (verdict := solver.check()) == z3.unsat:
            return None
        if verdict != z3.sat:
            if self._stopped or not borders:
                raise InputError("z3 could not tell the cases of this rate apart; give a symbol a value")
            sides = (_smt({borders[0]: side}) for side in (POSITIVE, NEGATIVE, ZERO))
            return next(filter(None, (self._solve([*claims, side], borders[1:]) for side in sides)), None)
        values = [solver.model().eval(z3.Real(name, self._context), model_completion=True) for name in names]
        rounded = [x if z3.is_rational_value(x) else x.approx(IRRATIONAL_DIGITS) for x in values]
        return Point([x.as_fraction() for x in rounded], exact=all(map(z3.is_rational_value, values)))


def narrowed(condition: Condition, domain: Condition) -> Condition:
    """The condition without the signs that the domain rules out."""
    return {polynomial: signs & domain.get(polynomial, ANY_SIGN) for polynomial, signs in condition.items()}


def _weakened(condition: Condition) -> Condition:
    """The condition with its borders included."""
    return {polynomial: signs | ZERO for polynomial, signs in condition.items() if signs | ZERO != ANY_SIGN}


def _complexity(polynomial: Polynomial) -> tuple[Any, ...]:
    return len(places(polynomial)), len(polynomial), polynomial


def _smt(condition: Condition) -> str:
    """The condition in SMT-LIB, the language that z3 reads."""

    def product(powers: tuple[int, ...], coefficient: int) -> str:
        factors = "".join(f" x{place}" * power for place, power in enumerate(powers))
        return f"(* 1.0 {coefficient}{factors})"

    parts = []
    for polynomial, signs in condition.items():
        total = f"(+ 0.0 {' '.join(product(*term) for term in polynomial)})"
        options = " ".join(f"({'<=>'[sign + 1]} {total} 0.0)" for sign in sorted(signs))
        parts.append(f"(or false {options})")
    return f"(and true {' '.join(parts)})"
