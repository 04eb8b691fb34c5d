"""A problem with every value worked out, checked and scaled."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from boundcalc import limits
from boundcalc.errors import InputError, blaming
from boundcalc.numerics.ranking import reversed_top
from boundcalc.numerics.reals import Real, compare, sign, to_float
from boundcalc.numerics.sources import Constant
from boundcalc.numerics.thresholds import reaching, support
from boundcalc.numerics.totals import converges, total
from boundcalc.numerics.vectors import Piece, Size, Vector
from boundcalc.problem.building import build_vector, first_negative, listed_vector
from boundcalc.problem.parsed import Given, Parsed
from boundcalc.problem.specs import Data, Items, RegKind, Reverse, Spec, unknown_word
from boundcalc.problem.syntax import Expression
from boundcalc.problem.values import value, whole_number


class Spectrum(NamedTuple):
    vector: Vector
    """Scaled."""
    total: Real
    """The sum of `vector`."""
    divided_by: Real | None = None


class Regulariser(NamedTuple):
    kind: RegKind
    size: int = 0
    """k; or m for `empirical`."""
    gamma: Real = Fraction(0)
    diagonal: Vector = Vector(())


@dataclass(frozen=True, eq=False)
class Instance:
    parsed: Parsed
    tasks: tuple[Spectrum, ...]
    w: Vector
    n: int
    n2: int
    sigma2: Real
    d: Size
    reg: Regulariser
    warnings: tuple[str, ...]

    @property
    def samples(self) -> list[int]:
        """Of each task."""
        return [self.n, *[self.n2] * (len(self.tasks) - 1)]

    def label(self, index: int) -> str | None:
        labels = self.parsed.labels
        return labels[index - 1] if labels is not None and index <= len(labels) else None

    def signal_is_finite(self) -> bool:
        """Whether ‖w*‖² is."""
        tail = self.w.pieces[-1].source if self.w.size == math.inf else None
        return tail is None or converges(lambda index: tail.ball(index) * tail.ball(index))


def resolve(parsed: Parsed) -> Instance:
    for given in (*parsed.tasks, parsed.w):
        if isinstance(given.value, Items) and (refusal := unknown_word(given.text)):
            raise InputError(f"{given.option}: {refusal}")
    n = _count(parsed.n, {}, 1, limits.SAMPLES)
    known = {"n": Fraction(n)}
    warnings = list(parsed.notes)
    d = _dimension(parsed, known, warnings)
    tasks: list[Spectrum] = []
    for task in parsed.tasks:
        with blaming(task.option):
            if isinstance(task.value, Reverse):
                tasks.append(tasks[0]._replace(vector=_derived(task.value, tasks[0].vector, known)))
            else:
                tasks.append(_spectrum(build_vector(task.value, known, d), parsed))
    with blaming("--w"):
        w = build_vector(parsed.w.value, known, d)
        _refuse_infinite_risk(tasks, w)
    with blaming(parsed.reg.option):
        reg = _regulariser(parsed, tasks, known, d)
    if parsed.design == "onehot":
        warnings += _onehot_warnings(parsed, tasks, n)
    n2 = n if parsed.n2 is None else _count(parsed.n2, known, 1, limits.SAMPLES)
    with blaming("--sigma2"):
        sigma2 = _not_negative(parsed.sigma2.value, known)
    return Instance(parsed, tuple(tasks), w, n, n2, sigma2, d, reg, tuple(warnings))


def _count(given: Given[Expression], known: Mapping[str, Real], least: int, most: int) -> int:
    with blaming(given.option):
        return whole_number(given.value, known, least, most)


def _not_negative(expression: Expression, known: Mapping[str, Real]) -> Real:
    number = value(expression, known)
    if compare(number, 0) < 0:
        raise InputError("it is negative; give 0 or more")
    return number


def _dimension(parsed: Parsed, known: Mapping[str, Real], warnings: list[str]) -> Size:
    def length(option: str, spec: Spec | None) -> Size | None:
        with blaming(option):
            vector = None if spec is None else listed_vector(spec, known)
        return None if vector is None else vector.size

    lengths = [
        (t.option, length(t.option, t.value)) for t in parsed.tasks if not isinstance(t.value, Reverse)
    ]
    d: Size = math.inf
    if parsed.d is None:
        d = max(math.inf if size is None else size for _, size in lengths)
    elif parsed.d.value is not None:
        with blaming("--d"):
            d = whole_number(parsed.d.value, known, 1, limits.DIMENSION)
    lengths += [("--w", length("--w", parsed.w.value)), ("--reg", length("--reg", parsed.reg.value.diagonal))]
    for option, size in lengths:
        if size is not None and size > d:
            warnings.append(f"{option} has {size} entries, and only the first d = {d} are used.")
    return d


def _derived(spec: Reverse, first: Vector, known: Mapping[str, Real]) -> Vector:
    return (
        first
        if spec.count is None
        else reversed_top(first, whole_number(spec.count, known, 0, limits.DIMENSION))
    )


def _refuse_negative(vector: Vector) -> None:
    if (index := first_negative(vector)) is not None:
        raise InputError(f"entry {index} is negative; only --w may have negative entries")


def _spectrum(vector: Vector, parsed: Parsed) -> Spectrum:
    _refuse_negative(vector)
    if vector.size == math.inf and not converges(vector.pieces[-1].source.ball):
        raise InputError(
            "its sum diverges, or converges too slowly to add up; "
            "make it decay faster (α > 1, or a ratio below 1), or cut it with --d"
        )
    mass = total(vector)
    if compare(mass, 0) == 0:
        raise InputError("every entry is 0; give at least one positive entry")
    if parsed.design != "onehot" or sign(mass - 1) <= 0:
        return Spectrum(vector, mass)
    if parsed.normalize:
        return Spectrum(_scaled(vector, mass), Fraction(1), mass)
    if too_large := reaching(vector, Fraction(1))[1].spans:
        raise InputError(
            f"entry {too_large[0].start} is above 1, so it is not a probability; drop --no-normalize"
        )
    return Spectrum(vector, mass)


def _scaled(vector: Vector, mass: Real) -> Vector:
    if not isinstance(mass, Fraction) and (positive := support(vector)).size == 1:
        only = positive.spans[0].start  # exactly 1, which no ball of x/x shows
        return vector.patched([Piece(only, only + 1, Constant(Fraction(1)))])
    return vector.scaled(1 / mass)


def _refuse_infinite_risk(tasks: Sequence[Spectrum], w: Vector) -> None:
    """Far coordinates are never seen, so each adds its weight times w*² to the bias."""
    tails = {task.vector.pieces[-1].source for task in tasks if task.vector.size == math.inf}
    if w.size == math.inf:
        signal = w.pieces[-1].source.ball
        if not all(converges(lambda i: tail.ball(i) * signal(i) * signal(i)) for tail in tails):  # noqa: B023
            raise InputError(
                "Σ (μ+λ) w*² diverges, so the risk is infinite; make w* grow more slowly, or give --d"
            )


def _regulariser(
    parsed: Parsed, tasks: Sequence[Spectrum], known: Mapping[str, Real], d: Size
) -> Regulariser:
    spec = parsed.reg.value
    if isinstance(spec.diagonal, Reverse):
        return Regulariser("diag", diagonal=_derived(spec.diagonal, tasks[0].vector, known))
    if spec.diagonal is not None:
        diagonal = build_vector(spec.diagonal, known, d)
        _refuse_negative(diagonal)
        return Regulariser("diag", diagonal=diagonal)
    if spec.argument is None:
        return Regulariser(spec.kind)
    if spec.kind == "l2":
        return Regulariser("l2", gamma=_not_negative(spec.argument, known))
    if spec.kind == "empirical":
        return Regulariser(spec.kind, whole_number(spec.argument, known, 1, limits.EMPIRICAL_THRESHOLD))
    return Regulariser(spec.kind, whole_number(spec.argument, known, 0, limits.DIMENSION))


def _onehot_warnings(parsed: Parsed, tasks: Sequence[Spectrum], n: int) -> list[str]:
    warnings = []
    for number, (task, given) in enumerate(zip(tasks, parsed.tasks, strict=True), 1):
        if compare(task.total, 1) > 0 and not isinstance(given.value, Reverse):
            warnings.append(
                f"Task {number} sums to {to_float(task.total):.6g} and was not scaled, so Assumption 3 "
                "fails; the results are sums over coordinates, not the risk of a one-hot design."
            )
        if parsed.labels is not None and not isinstance(given.value, Data | Reverse):
            warnings.append(f"Task {number} has no labels, so it pairs by position with the sorted labels.")
    if n == 1:
        warnings.append("The paper's statements need n ≥ 2; at n = 1 their formulas are only evaluated.")
    return warnings
