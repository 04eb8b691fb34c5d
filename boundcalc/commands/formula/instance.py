"""A problem with symbols in it: what --at and --assume say of them, and its tasks in SymPy expressions.

Any unknown name in a problem is a positive symbol. --at gives some of them values, and --assume gives
inequalities between them. `SymbolicInstance` then builds the spectra, w* and Σ by the same steps as for a
numeric problem (model/resolution.py), with each vector as a few segments that have one formula in i.

What a numeric problem would check, such as that no entry is negative, is required of the symbols instead, and
is listed under the formula. `Facts` (facts.py) keeps those inequalities, where `AtLeast(a, b)` is a ≥ b.

`Parsed` is a problem whose options are read into expression trees, and each `Given` in it is one option, with
its text. A `Spec` is the description of a vector, such as powerlaw:a or a list.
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
from boundcalc.commands.formula.facts import WORKING_DIGITS, AtLeast, Facts
from boundcalc.commands.formula.sums import at, monomials, summed
from boundcalc.commands.formula.translation import to_sympy
from boundcalc.commands.formula.vectors import (
    CONSTANT,
    FALLS,
    RISES,
    Segment,
    Vector,
    added,
    check_listed,
    least,
    reversed_top,
    trend,
)
from boundcalc.commands.formula.workspace import INDEX, ONE, ZERO, Expr, TooLarge, digits_of
from boundcalc.errors import InputError, blaming, mention, quoted, suggestion
from boundcalc.io.output import numbers
from boundcalc.language.parser import parse, split_list
from boundcalc.language.tree import Expression, Node, names, substitute, walk
from boundcalc.language.values import value as exact_value
from boundcalc.language.values import whole_number
from boundcalc.markup import Math, Prose, joined
from boundcalc.model.instance import Instance, resolve
from boundcalc.model.parsed import KNOBS, MEMORY_OPTIONS, Given, Parsed, expressions, number, rewritten
from boundcalc.model.resolution import Numbers, resolve_in
from boundcalc.model.sigma import EmpiricalSigma, NoSigma, Regulariser
from boundcalc.model.specs import FAMILIES, Data, Family, Item, Items, Reverse, Spec
from boundcalc.numerics.reals import compare
from boundcalc.results.summary import shortened

_UNIT: Given[Expression] = Given("", "1", Fraction(1))
_FEW = 6  # a segment of up to so many entries is written entry by entry
_LONG_DIVISOR = 8  # a spectrum's sum with more operations or digits is written as a name Z
_CLOSE_MATCH = 0.8  # difflib's likeness, above which a word is a misspelt family, as powerlow is


def _converted(expression: Expression, bound: Mapping[str, Expr]) -> Expr:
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
    for _ in range(len(given) + 1):  # one value may use another, as in g=1/n,n=100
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
        bound = {"n": _converted(substituted(original, at).n.value, {})}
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
            sides = [_converted(substitute(tree, values), bound) for tree in trees]
            for sign, (left, right) in zip(parts[1::2], pairwise(sides), strict=True):
                larger, smaller = (left, right) if sign[0] == ">" else (right, left)
                found.append((text, AtLeast(larger, smaller, strict=len(sign) == 1)))
    return found


def summary(parsed: Parsed, at: Mapping[str, Given[Any]], assumptions: Sequence[str]) -> dict[str, Any]:
    """The problem's options as text, under their keys in JSON. The header is made from it too."""
    spectrum, spectrum2, *tasks = map(parsed.with_alpha, parsed.spectra)
    second = parsed.tasks[1]
    return {
        "design": parsed.design,
        "spectrum": spectrum,
        "spectrum2": spectrum2,
        "task": tasks,
        "w": parsed.with_alpha(parsed.w),
        "w2": second.w and parsed.with_alpha(second.w),
        "noise2": second.sigma2 and second.sigma2.text,
        **dict.fromkeys(MEMORY_OPTIONS.values()),
        **{MEMORY_OPTIONS[name]: size.text for name, size in parsed.memories.items()},
        **dict.fromkeys(("cycle", *KNOBS)),
        **parsed.extras,
        "own": parsed.own_settings,
        "n": parsed.n.text,
        "n2": (second.n or parsed.n).text,
        "sigma2": parsed.sigma2.text,
        "d": parsed.d and parsed.d.text,
        "reg": parsed.reg.text,
        "normalize": parsed.normalize,
        "at": {name: given.text for name, given in at.items()},
        "assume": list(assumptions),
    }


def problem_line(options: Mapping[str, Any]) -> str:
    """The line of the header that gives the problem, from its `summary`."""
    spectra = [options["spectrum"], options["spectrum2"], *options["task"]]
    settings = {f"task {task}": text for task, text in enumerate(spectra, 1)} | {
        Math("d"): options["d"],
        Math("n"): options["n"],
        Math("n2"): None if options["n2"] == options["n"] else options["n2"],
        Math("σ²"): options["sigma2"],
        Math("w*"): options["w"],
        **{key: options[key] for key in ("w2", "noise2", *MEMORY_OPTIONS.values(), "cycle", *KNOBS)},
        **options["own"],
        Math("Σ"): None if options["reg"] == "none" else options["reg"],
    }
    parts = [Prose(name, f" = {shortened(text)}") for name, text in settings.items() if text]
    if options["at"]:
        parts.append(Prose("at ", joined(", ", (Math(f"{name} = {x}") for name, x in options["at"].items()))))
    return Prose("Problem: ", joined("; ", parts))


class SymbolicInstance(Numbers[Expr, Expr, Vector]):
    """The `problem` in SymPy, and the operations by which `resolve_in` builds it.

    It raises Open where a length or an order is not settled, so that the caller can make cases.
    """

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
        """The exponent of task 1, if that is a power law: one segment, with one monomial c·i^−s."""
        first, *others = self._uncut(self.parsed.spectra[0].value)
        (s, r), *more = monomials(first.value) or [(0, 0)]
        return s if s != 0 and r == 1 and not others and not more else None

    def _value(self, expression: Expression) -> Expr:
        if "i" in names(expression):
            raise InputError("this value cannot depend on i")
        return _converted(expression, self._bound)

    def not_negative(self, expression: Expression) -> Expr:
        value = self._value(expression)
        self.facts.require(AtLeast(value, ZERO), "it is negative; give 0 or more")
        return value

    def share(self, expression: Expression) -> Expr:
        value = self.not_negative(expression)
        self.facts.require(AtLeast(ONE, value), "it is above 1; give a number from 0 to 1, or a symbol")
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
            self.facts.learn(AtLeast(value, ONE))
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
            vector, end = [], ZERO
            for value, times in spec.items:
                start, end = end + 1, end + (1 if times is None else self.count(times, 0))
                vector.append(Segment(start, end, self._value(value)))
            return vector
        if isinstance(spec, Family) and spec.name == "uniform":
            count = self.count(spec.parameter, 1)
            return [Segment(ONE, count, 1 / count)]
        if isinstance(spec, Family) and spec.name == "geometric" and self._value(spec.parameter) == 0:
            return [Segment(ONE, ONE, ONE), Segment(ONE + 1, sympy.oo, ZERO)]
        formula = spec.formula() if isinstance(spec, Family) else spec.expression
        return [Segment(ONE, sympy.oo, _converted(formula, {**self._bound, "i": INDEX}))]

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
        if direction != FALLS or not has_end:
            self.facts.require(AtLeast(at(margin, first), ZERO), refusal)
        if direction in (FALLS, None) and has_end:
            self.facts.require(AtLeast(at(margin, last), ZERO), refusal)
        is_least_at_an_end = direction in (CONSTANT, RISES) or (direction == FALLS and has_end)
        note = f"It is also assumed that no entry {fault}; a formula in i is checked only at its ends."
        if not is_least_at_an_end and margin.free_symbols - {INDEX} and note not in self.notes:
            self.notes.append(note)

    def scaled(self, vector: Vector, task: int) -> tuple[Vector, Expr, Expr | None]:
        """A task's spectrum scaled to sum to at most 1, its sum, and what it was divided by, if anything.

        A Gaussian spectrum is never scaled, nor is one whose sum is known to be at most 1. With
        --no-normalize each entry must be at most 1 instead. Otherwise the divisor is the sum if that is known
        to be at least 1, and else max(1, sum). A long divisor gets a name Z. After a division the sum is
        given as 1, which under max(1, sum) is only an upper bound.
        """
        facts, title = self.facts, f"Task {task + 1}"
        has_symbols = bool(sympy.Tuple(*(part for piece in vector for part in piece)).free_symbols - {INDEX})
        is_formula = any(piece.value.has(INDEX) for piece in vector)
        decimal = self._checked_total(self.parsed.spectra[task]) if is_formula and not has_symbols else None
        total = sympy.Add(*(summed(value, first, last, facts) for first, last, value in vector))
        if total == 0:
            raise InputError("every entry is 0; give at least one positive entry")
        if is_formula and has_symbols and total.has(sympy.Sum):
            self.notes.append(
                f"{title} is taken to have no negative entry and a finite sum; that is not checked."
            )
        if self.parsed.design != "onehot":
            return vector, total, None
        exceeds = self._exceeds_one(vector, total, decimal)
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
        length = max(total.count_ops(), digits_of(total) if is_formula else 0)
        if length > _LONG_DIVISOR or total.has(sympy.Sum, sympy.zeta, sympy.Max, sympy.pi):
            total = facts.workspace.numbered("Z", total, positive=True)
            facts.learn(AtLeast(total, ONE))
            if decimal is not None:
                facts.workspace.approximations[total] = decimal
        return [piece._replace(value=piece.value / total) for piece in vector], ONE, total

    def _exceeds_one(self, vector: Vector, total: Expr, decimal: Expr | None) -> bool | None:
        """Whether a spectrum's sum is above 1, or None if that is open. `decimal` is its value, if known."""
        if decimal is not None:
            return self.facts.decide(AtLeast(decimal, ONE, strict=True))
        if any(piece.value.has(INDEX) for piece in vector) and self.facts.surely(at(vector[0].value, 1), ONE):
            return True  # the sum is at least 1, and dividing by 1 does no harm
        return None if total.has(sympy.Sum) else self.facts.decide(AtLeast(total, ONE, strict=True))

    def _checked_total(self, given: Given[Spec]) -> Expr:
        """The sum, before scaling, of a spectrum with no symbols. The numeric engine checks and adds it."""
        bare = self._spectra()
        task = bare.tasks[0]._replace(spectrum=given, n=self.parsed.n if self.n.is_Integer else _UNIT)
        d = None if self.d == sympy.oo else Fraction(int(self.d))
        (spectrum,) = resolve(replace(bare, tasks=(task,), d=Given("--d", "", d))).tasks
        return sympy.Float(
            numbers.number(spectrum.divided_by or spectrum.total, WORKING_DIGITS), WORKING_DIGITS
        )

    def _spectra(self) -> Parsed:
        """The problem reduced to its spectra and sample sizes, with w* = 1, σ² = 1 and no Σ."""
        w: Given[Spec] = Given("--w", "1", Items((Item(_UNIT.value),)))
        reg = Given[Regulariser]("--reg", "none", NoSigma())
        tasks = tuple(task._replace(w=None, sigma2=None) for task in self.parsed.tasks)
        bare = replace(self.parsed, tasks=tasks, reg=reg, memories={}, knobs={}, cycle=None)
        return bare.with_first_task(w=w, sigma2=_UNIT)

    def spectra_alone(self, reason: str) -> Instance:
        """The numeric problem with the same spectra and samples, in which `reason` forbids symbols."""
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
        for name in get_close_matches(word.lower(), (*FAMILIES, "same", "reverse"), n=1, cutoff=_CLOSE_MATCH):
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
    if piece.value.free_symbols != {INDEX} and trend(piece.value, piece.first, piece.last, facts) == FALLS:
        for earlier, later in pairwise(singles):  # 2^−a ≥ 3^−a is no longer plain to see
            facts.learn(AtLeast(earlier.value, later.value))
    return singles
