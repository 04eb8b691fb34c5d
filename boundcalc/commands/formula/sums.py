"""Sums in a formula: in closed form where there is one, and otherwise as a `Sum` that evaluates rightly.

`summed` adds a term over a range of i. If the term is made of *monomials* c·i^−s·r^i, it uses Hurwitz's ζ or
the geometric series. What is known of the symbols, such as s > 1, comes from `Facts` (facts.py).

Any other sum stays a sum, and the user may evaluate it later. SymPy's own `Sum.evalf` stops at the first
term below about 1e-17, and takes every term for smooth. So it gives 0 for a binomial sum whose first term is
tiny, and is wrong on a sum of cases. Our `Sum` adds in *balls*, which are numbers with a bound on their
error. JSON cannot carry a subclass, so `source` writes a form on which SymPy's own methods do not go wrong.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import cache, reduce
from itertools import count, pairwise
from typing import Any, TypeAlias

import sympy
from flint import arb
from sympy.printing.repr import ReprPrinter

from boundcalc.commands.formula.facts import AtLeast, Facts
from boundcalc.commands.formula.workspace import INDEX, ONE, ZERO, Expr, checked_size, power
from boundcalc.errors import mention
from boundcalc.numerics.reals import Ball, ball, precision

Monomials: TypeAlias = dict[tuple[Expr, Expr], Expr]
"""(s, r) → c, for the sum of c · i^−s · r^i."""
_Indices: TypeAlias = dict[Expr, Any]
"""The value of each index of summation: a whole number, or a ball in an integral."""

_MOST_MONOMIALS = 40  # with more, the closed form would be harder to read than the sum
_LONGEST_COEFFICIENT = 200  # operations in the c of a monomial, for the same reason
_STEPS_A_SERIES = 20  # what a sum over i counts against limits.FORMULA_STEPS
_MOST_FRACTIONS = 100  # a sum of so many fractions is added up, and a longer one would be a long fraction
_MOST_WRITTEN_TERMS = 10_000  # `doit` writes out a sum of so many terms
_MOST_TERMS = 3_000_000  # `evalf` works out so many, which takes about a minute
_SPARE_BITS = (64, 400, 2000)  # beyond those asked for; the next is tried if terms have cancelled
_NEGLIGIBLE = 2**-20  # a share of the tolerance; even many terms of this size stay within it
_FEW_TRIALS = 20  # a shorter binomial sum is added in full, which is quicker than to seek its mode
_EDGE_TERMS_A_BIT = 5  # terms that are added singly at each end, so that Gregory's series converges there
_FAR = 100  # no term has anything new to show past i = e^100
_MOST_HALVINGS = 8  # of the step of an integral; a smooth term about doubles its digits with each


def at(expression: Expr, index: Expr) -> Expr:
    """The expression's value at i = index. A power with too many digits is refused."""
    if not expression.has(INDEX):
        return expression
    if expression == INDEX:
        return sympy.S(index)
    build = power if expression.is_Pow else expression.func
    return build(*(at(argument, index) for argument in expression.args))


def monomials(expression: Expr) -> Monomials | None:
    """The expression as a sum of terms c · i^−s · r^i, or None if it is no short sum of such terms."""
    if INDEX not in expression.free_symbols:
        return {(ZERO, ONE): expression}
    if expression == INDEX:
        return {(-ONE, ONE): ONE}
    if expression.is_Add or expression.is_Mul:
        parts = [part for argument in expression.args if (part := monomials(argument)) is not None]
        if len(parts) < len(expression.args):
            return None
        if expression.is_Mul:
            return _times(parts)
        return _collected([item for part in parts for item in part.items()])
    base, exponent = expression.as_base_exp()
    if base == expression:
        return None
    if exponent.has(INDEX):
        slope = exponent.diff(INDEX)
        if base.has(INDEX) or slope.has(INDEX) or not exponent.is_polynomial(INDEX):
            return None
        return {(ZERO, power(base, slope)): power(base, at(exponent, 0))}
    inner = monomials(base)
    if inner is not None and len(inner) == 1:
        ((s, r), c), *_ = inner.items()
        if exponent.is_Integer or (c.is_positive and r.is_positive):
            return {(s * exponent, power(r, exponent)): power(c, exponent)}
    if inner is not None and exponent.is_Integer and 0 < exponent < _MOST_MONOMIALS:
        return _times([inner] * int(exponent))
    return None


def _collected(terms: list[tuple[tuple[Expr, Expr], Expr]]) -> Monomials | None:
    """The terms, with like ones added, or None if they are too many or too long."""
    grouped = defaultdict(list)
    for shape, c in terms:
        grouped[shape].append(c)
    sums = {shape: total for shape, cs in grouped.items() if (total := sympy.Add(*cs)) != 0}
    short = len(sums) <= _MOST_MONOMIALS and all(c.count_ops() <= _LONGEST_COEFFICIENT for c in sums.values())
    return sums if short else None


def _times(factors: list[Monomials]) -> Monomials | None:
    def product(a: Monomials | None, b: Monomials | None) -> Monomials | None:
        if a is None or b is None:
            return None
        return _collected([((s + t, r * q), c * k) for (s, r), c in a.items() for (t, q), k in b.items()])

    one: Monomials | None = {(ZERO, ONE): ONE}
    return reduce(product, factors, one)


def summed(summand: Expr, first: Expr, last: Expr, facts: Facts) -> Expr:
    """The sum over first ≤ i ≤ last, where last ≥ first − 1."""
    summand = sympy.S(summand)
    if summand == 0:
        return summand
    facts.workspace.spend(_STEPS_A_SERIES if summand.has(INDEX) else 0)
    terms = monomials(summand)
    parts = [] if terms is None else [(c, _closed(s, r, first, last, facts)) for (s, r), c in terms.items()]
    if terms is not None and (len(parts) == 1 or not any(total.has(sympy.Sum) for _, total in parts)):
        return checked_size(sympy.Add(*(c * total for c, total in parts)))
    factor, varying = summand.as_independent(INDEX, as_Add=False)
    return factor * Sum(varying, (INDEX, first, last))


def _closed(s: Expr, r: Expr, first: Expr, last: Expr, facts: Facts) -> Expr:
    """∑ i^−s r^i over first ≤ i ≤ last: by Hurwitz's ζ if r = 1, and as a geometric series if s = 0.

    With ζ(s, a) = ∑ i^−s over i ≥ a, the first is ζ(s, first) − ζ(s, last + 1), for s > 1. The second is
    (r^first − r^(last + 1))/(1 − r), for |r| < 1. A sum that is neither stays a Sum.
    """
    term, length = INDEX**-s * r**INDEX, last - first + 1
    if last == sympy.oo and (r == 1 or s == 0):
        facts.require(
            AtLeast(s, ONE, strict=True) if r == 1 else AtLeast(ONE, abs(r), strict=True),
            "a sum over i diverges; "
            f"make it decay faster (α > 1, or a ratio below 1), or give {mention('--d')}",
        )
    if term == 1:
        return length
    if (
        length.is_Integer
        and length <= _MOST_FRACTIONS
        and first.is_Integer
        and s.is_Integer
        and r.is_Rational
    ):
        return sympy.Add(*(at(term, first + step) for step in range(length)))
    if r == 1 and facts.surely(s, ONE, strict=True):
        return _tail(s, first) - (0 if last == sympy.oo else _tail(s, last + 1))
    if s == 0 and not length.is_Integer and facts.surely(ONE, abs(r), strict=True):
        return (power(r, first) - (0 if last == sympy.oo else power(r, last + 1))) / (1 - r)
    return Sum(term, (INDEX, first, last))


def _tail(s: Expr, first: Expr) -> Expr:
    """The sum of i^−s over i ≥ first."""
    return sympy.zeta(s, evaluate=bool(s == 2)) if first == 1 else zeta(s, first)


class Sum(sympy.Sum):  # type: ignore[misc]
    """`evalf` gives the right digits or leaves the sum as it is; `doit` writes out a finite sum."""

    is_extended_real = True

    def doit(self, **hints: Any) -> Expr:
        body, index, first, last = _outermost(self)
        if not (first.is_Integer and last.is_Integer and last - first < _MOST_WRITTEN_TERMS):
            return self
        rebound = any(index in inner.variables for inner in body.atoms(sympy.Sum))
        put = body.subs if rebound else body.xreplace
        return sympy.Add(*(put({index: sympy.Integer(j)}).doit(**hints) for j in range(first, last + 1)))

    def _eval_evalf(self, bits: int) -> Expr | None:
        if self.free_symbols:
            return None
        exact = self.xreplace({x: sympy.Rational(x) for x in self.atoms(sympy.Float)})
        for spare in _SPARE_BITS:
            with precision(bits + spare), suppress(_Imprecise):
                try:
                    value = _Adder(bits, spare).operation(exact)({})
                except _OutOfReach:
                    return None
                if value.is_zero() or (value.is_finite() and value.rel_accuracy_bits() >= bits):
                    return _as_float(value, bits)
        return None


class zeta(sympy.zeta):  # type: ignore[misc]
    """Hurwitz's ζ(s, a). SymPy's adds up a − 1 fractions, and loses digits where the value is tiny."""

    @classmethod
    def eval(cls, s: Expr, a: Expr = None) -> Expr | None:
        return ZERO if a == sympy.oo and (s - 1).is_positive else None  # the tail of a convergent series

    def _eval_evalf(self, bits: int) -> Expr | None:
        if self.free_symbols:
            return None
        with precision(bits + _SPARE_BITS[1]):
            try:
                s, a = (_as_ball(x, bits + _SPARE_BITS[0]) for x in self.args)
            except _OutOfReach:
                return None
            value = s.zeta(a)
        return _as_float(value, bits) if value.is_finite() and value.rel_accuracy_bits() >= bits else None


def _outermost(total: Expr) -> tuple[Expr, Expr, Expr, Expr]:
    """The term, the index, and its first and last value."""
    *inner, (index, first, last) = total.limits
    return Sum(total.function, *inner) if inner else total.function, index, first, last


def _as_float(value: Ball, bits: int) -> Expr:
    mantissa, exponent = map(int, value.mid().man_exp())
    return sympy.Float((int(mantissa < 0), abs(mantissa), exponent), precision=bits)


def _as_ball(number: Expr, bits: int) -> Ball:
    value = number if number.is_Rational else number.evalf(math.ceil(bits * math.log10(2)) + 1)
    if not (value.is_Rational or value.is_Float):
        raise _OutOfReach
    exact = sympy.Rational(value)
    return ball(Fraction(exact.p, exact.q)) * arb(1, 0 if value.is_Rational else arb(2) ** -value._prec)


class _OutOfReach(Exception):
    """The sum diverges, oscillates or has too many terms, or a part of it is no finite real number."""


class _Imprecise(Exception):
    """A higher precision may help."""


class _CaseChanges(Exception):
    """The term is in another case at `args[0]` than where its range begins."""


class _Adder:
    """Evaluates an expression with sums, in balls. The error of a very long sum is estimated.

    Each part of the expression is compiled once, into a function of the indices of the sums around it.
    """

    def __init__(self, bits: int, spare_bits: int) -> None:
        self.bits = bits + 10  # several errors of the size of the tolerance add up
        self.working_bits, self.tolerance = bits + spare_bits, arb(2) ** -self.bits
        self.compiled: Callable[[Expr], Callable[[_Indices], Ball]] = cache(self._compiled)
        self._terms = count()
        self._signs: set[tuple[Expr, int]] = set()
        """Each comparison that the current term has made, with the sign of its left side less its right."""

    def _compiled(self, e: Expr) -> Callable[[_Indices], Ball]:
        if e.is_Symbol:
            return lambda at: arb(at[e])
        if e.free_symbols:
            return self.operation(e)
        once = cache(lambda: _as_ball(e, 2 * self.bits if e.has(Sum) else self.working_bits))
        return lambda _: once()

    def operation(self, e: Expr) -> Callable[[_Indices], Ball]:
        if isinstance(e, Sum):
            return self._sum(e)
        if isinstance(e, sympy.Min | sympy.Max | sympy.Abs):
            return self.compiled(e.rewrite(sympy.Piecewise, deep=False))
        if isinstance(e, sympy.Piecewise):
            return lambda at: next(self.compiled(x)(at) for x, where in e.args if self._holds(where, at))
        if e.func not in _OPERATIONS:
            return lambda at: _as_ball(_exactly(e, at), self.working_bits)
        operation, parts = _OPERATIONS[e.func], list(map(self.compiled, e.args))
        return lambda at: operation(*[part(at) for part in parts])

    def _holds(self, condition: Expr, at: _Indices) -> bool:
        if not condition.is_Relational:
            return bool(condition.func(*(self._holds(part, at) for part in condition.args)))
        gap = self.compiled(condition.lhs)(at) - self.compiled(condition.rhs)(at)
        sign = (gap > 0) - (gap < 0)
        if not sign and not _exactly(condition.lhs - condition.rhs, at).equals(0):
            raise _Imprecise
        self._signs.add((condition, sign))
        return bool(condition.func(sign, 0))

    def _sum(self, total: Expr) -> Callable[[_Indices], Ball]:
        """A binomial sum is added near its mode, and any other by `_over`. `weight` is its P(N = j)."""
        body, index, *ends = _outermost(total)
        summand = self.compiled(body)
        own = [f for f in sympy.Mul.make_args(total.function) if f.has(index)]
        chance = [f for f in own if f.func == sympy.binomial or (f.is_Pow and f.exp.has(index))]
        is_binomial = any(f.func == sympy.binomial and f.args[1] == index for f in chance)
        weight = self.compiled(sympy.Mul(*chance).xreplace(dict.fromkeys(total.variables[:-1], sympy.S.Zero)))

        def value(at: _Indices) -> Ball:
            def term(j: Any) -> Ball:
                if next(self._terms) > _MOST_TERMS:
                    raise _OutOfReach
                return summand({**at, index: j})

            first, last = (_whole(_exactly(end, at)) for end in ends)
            if is_binomial:
                return sum(map(term, self._likely(lambda j: weight({**at, index: j}), first, last)), arb(0))
            outer = self._signs
            found, self._signs = self._over(term, first, last), outer
            return found

        return value

    def _likely(self, chance: Callable[[int], Ball], first: int, last: int) -> Iterator[int]:
        """The j around the mode of a binomial law, until their chances are too small to count.

        Binomial chances rise to the mode and then fall, so each side stops at its first chance that is
        negligible beside the mode's. The terms that are left out are not bounded.
        """
        # With p = 0 or 1 there is no slope to follow.
        if last - first < _FEW_TRIALS or chance(first).is_zero():
            yield from range(first, last + 1)
            return
        mode = _first_where(lambda j: j == last or not chance(j + 1) > chance(j), first, last)
        least = chance(mode) * self.tolerance * _NEGLIGIBLE
        for side in (range(mode, last + 1), range(mode - 1, first - 1, -1)):
            for j in side:
                yield j
                if not chance(j) > least:
                    break

    def _over(self, term: Callable[[Any], Ball], first: int, last: Any) -> Ball:
        """∑ term(j) over first ≤ j ≤ last: term by term near the ends, else an integral plus `_gregory`.

        The middle must be smooth. If a comparison in the term changes its answer at a point that is tried,
        the range is cut there by bisection, and each part is summed apart.
        """
        edge = _EDGE_TERMS_A_BIT * self.bits
        if last - first < 10 * edge:  # the integral takes many terms too, so here it would not pay
            return sum(map(term, range(first, last + 1)), arb(0))

        def case(x: Any) -> tuple[Ball, set[tuple[Expr, int]]]:
            self._signs = set()
            return term(x), self._signs

        def smooth(x: Any) -> Ball:
            value, signs = case(x)
            if signs != usual:
                raise _CaseChanges(x)
            return value

        usual = case(first + edge)[1]
        ends = [(first, 1)] if last == math.inf else [(first, 1), (last, -1)]
        try:
            total = sum((term(end + step * j) for end, step in ends for j in range(edge)), arb(0))
            inner = [[smooth(end + step * (edge + j)) for j in range(self.bits // 2)] for end, step in ends]
            corrections = [_gregory(values) for values in inner]
            total += sum(correction for correction, _ in corrections)
            total += self._integral(smooth, first + edge, last - first - 2 * edge, total)
        except _CaseChanges as change:
            far = int(arb(change.args[0]).mid().ceil().unique_fmpz())
            cut = _first_where(lambda j: case(j)[1] != usual, first + edge, far)
            return self._over(term, first, cut - 1) + self._over(term, cut, last)
        return total + arb(0, sum((abs(error) for _, error in corrections), arb(0)).upper())

    def _integral(self, f: Callable[[Ball], Ball], start: int, length: Any, rest: Ball) -> Ball:
        """∫ f(x) dx from `start` over `length`, by trapezoids in t, which is about log(x − start).

        From t = _FAR on, x grows doubly exponentially, so that 1/(x log² x) too comes to an end.

        The substitution is x = start + 1/(s + 1/length), with s = exp(−t − e^(t − _FAR)). It maps the whole
        line onto the range, and dx/dt = (1 + e^(t − _FAR))·s·(x − start)². The step in t is halved until two
        totals agree, relative to the integral together with `rest`, which is the remainder of the sum.
        """
        inverse = 0 if length == math.inf else 1 / arb(length)

        def node(t: Any) -> Ball:
            boost = arb(t - _FAR).exp()
            small = (-t - boost).exp()
            offset = 1 / (small + inverse)
            if not (value := f(start + offset) * (1 + boost) * small * offset * offset).is_finite():
                raise _Imprecise
            return value

        values, size = {}, abs(rest)
        for t in range(-self.bits, 10 * _FAR):
            values[t] = node(t)
            size += abs(values[t])
            if t > _FAR and abs(values[t]) <= size * self.tolerance / t:
                break
        else:
            raise _OutOfReach if values[t].rel_accuracy_bits() > 0 else _Imprecise
        matter = [
            t for t, value in values.items() if abs(value).upper() > size * self.tolerance * _NEGLIGIBLE
        ]
        total = sum(values.values(), arb(0))
        for parts in (2**halvings for halvings in range(1, _MOST_HALVINGS + 1)):
            steps = range((min(matter, default=0) - 1) * parts + 1, (max(matter, default=0) + 1) * parts, 2)
            before, total = total, total / 2 + sum(node(step / parts) for step in steps) / parts
            if abs(total.mid() - before.mid()) <= size * self.tolerance + total.rad():
                return total + arb(0, (size * self.tolerance).upper())
        raise _OutOfReach


_OPERATIONS: dict[Any, Callable[..., Ball]] = {
    sympy.Add: lambda first, *others: sum(others, first),
    sympy.Mul: lambda *factors: math.prod(factors),
    sympy.Pow: lambda x, y: x**y,
    sympy.exp: arb.exp,
    sympy.log: arb.log,
    sympy.binomial: lambda n, j: n.bin(int(j.unique_fmpz())),
}


def _exactly(e: Expr, at: _Indices) -> Expr:
    """The expression at whole indices. Inside an integral it has no exact value."""
    values = {index: at[index] for index in e.free_symbols}
    if not all(isinstance(value, int) for value in values.values()):
        raise _Imprecise
    return e.subs(values)


def _whole(end: Expr) -> Any:
    if not (end.is_Integer or end == sympy.oo):
        raise _OutOfReach
    return int(end) if end.is_Integer else math.inf


def _first_where(holds: Callable[[int], bool], low: int, high: int) -> int:
    """The least j in [low, high] from which `holds` is true. `bisect` cannot take ranges this long."""
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if holds(middle) else (middle + 1, high)
    return low


def _gregory(values: Sequence[Ball]) -> tuple[Ball, Ball]:
    """Gregory's correction ∑ f − ∫ f at one end of a range, and its last term as an estimate of its error.

    It is ∑ G_k Δ^(k−1) f, for the forward differences Δ of the `values`, where x/log(1 + x) = ∑ G_k x^k.
    """
    coefficients, terms = [arb(1)], []
    while values:
        coefficients.append(sum((-1) ** j * g / (j + 2) for j, g in enumerate(reversed(coefficients))))
        terms.append(coefficients[-1] * values[0])
        values = [after - before for before, after in pairwise(values)]
    return sum(terms), terms[-1]


_SMOOTH = (sympy.exp, sympy.log, sympy.binomial, sympy.zeta)
_PADDING_RATIO = sympy.Rational(31, 32)  # near 1, so that the padding keeps the first 1,000 terms above 1e-17


def source(expression: Expr) -> str:
    """The expression as text for `sympy.sympify`, in forms on which SymPy's own sums do not go wrong.

    Four devices leave the value of a sum as it is, and change how SymPy goes about it:

    - `evalf` never touches a sum with two indices, so a second one that runs from 1 to 1 makes a sum safe.
    - `evalf` works out a product exactly, so a product of one factor has a finite sum added up in full.
    - An infinite sum gets a geometric series added, so that no term is tiny, and 1 taken off.
    - `doit` leaves an infinite sum of cases alone, so a case that always holds spares it a hopeless search.
    """
    return str(_SourcePrinter({"order": "none"}).doprint(expression))  # any other order evaluates the sums


class _SourcePrinter(ReprPrinter):  # type: ignore[misc]
    depth = 0

    def _print_zeta(self, expression: Expr) -> str:
        """ζ(s, a) with evaluate=False; otherwise reading it back would add up a − 1 fractions."""
        return f"zeta({self.reprify(expression.args, ', ')}, evaluate=False)"

    def _once(self, name: str) -> str:
        """An index from 1 to 1. Each depth has its own, as SymPy moves a case on an index up to its sum."""
        return f"Tuple(Symbol('{name}{self.depth}'), Integer(1), Integer(1))"

    def _print_Sum(self, total: Expr) -> str:
        *_, (index, first, last) = total.limits
        self.depth += 1
        term, limits = self._print(total.function), self.reprify(total.limits, ", ")
        self.depth -= 1
        text = f"Sum({term}, {limits}, {self._once('once')})"
        if last == sympy.oo and _suits_euler_maclaurin(total.function, index):
            padding = self._print((1 - _PADDING_RATIO) * _PADDING_RATIO ** (index - first))
            case = f"Piecewise((Add({term}, {padding}), {self._print(2**index > index)}), (Integer(0), true))"
            text = f"Add(Sum({case}, {limits}), Integer(-1))"
            if not total.function.has(sympy.Sum):
                return text
        elif self.depth or ((last - first).is_number and last - first > _MOST_WRITTEN_TERMS):
            return text
        return f"Product({text}, {self._once('factor')})"


def _suits_euler_maclaurin(term: Expr, index: Expr) -> bool:
    """Whether the term is smooth, holds no infinite sum, and falls faster than i^(−5/4).

    Only then is SymPy's way with infinite sums, the Euler–Maclaurin formula, used on it. The decay is read
    off between i = 1e15 and 1e30. The other symbols get small values, where an exponent makes it slowest: 2
    for a number of samples, and 0.7 for the rest, which is also a valid chance.
    """
    rough = (sympy.Piecewise, sympy.Min, sympy.Max, sympy.Function)
    if term.has(sympy.oo) or any(x.has(index) and not isinstance(x, _SMOOTH) for x in term.atoms(*rough)):
        return False
    trials = {x for total in term.atoms(sympy.Sum) for limit in total.limits for x in limit[2].free_symbols}
    sizes = trials | {x for x in term.free_symbols if x.name == "n"}
    point = {x: sympy.Integer(2) if x in sizes else sympy.Float(0.7, 100) for x in term.free_symbols}

    def scaled(i: float) -> Expr:
        value = term.xreplace(point | {index: sympy.Float(i, 100)})
        return abs(value.replace(lambda x: isinstance(x, sympy.Sum), lambda x: x.doit())).evalf() * i**1.25

    try:
        near, far = scaled(1e15), scaled(1e30)
    except (TypeError, ValueError):  # the term is not real at this point
        return False
    return bool(near.is_Number and far.is_Number and far.is_finite and near.is_finite and far <= near)
