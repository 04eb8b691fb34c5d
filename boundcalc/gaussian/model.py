"""Gaussian tasks with diagonal covariances, as the risk formulas and Theorems 18 and 19 need them.

On average a task's fit replaces the share H = QC of the error and leaves P = I − H, where C is its covariance
and Q is a regularised inverse of C (updates.py). This H is not the paper's second covariance. Here all of
these are diagonal, so a matrix is a function of one coordinate `c`, and a trace is a sum. d may be infinite.

A task has n samples. It *sees* the coordinates where C is positive, and Σ *keeps* those where γ > 0. The f
coordinates that it sees and Σ does not keep are *free*, and the task is *held* if it sees any others.
`GaussianModel` answers the questions that its base class `Geometry` asks in order to choose a formula, and
then evaluates that formula. A *pool* is the samples of several tasks, fitted together.

Theorems 18 and 19 split each spectrum into a *head*, J or K, and a *tail*. The head has at most b₁n of the
largest entries, and the tail's *effective rank*, its sum over its largest entry, is at least b₂n.

A `Selection` is a set of coordinates, and a `Layout` holds the vectors and sets that the sums read. A `Ball`
is a number with a bound on its error.
"""

import math
from collections.abc import Callable, Sequence
from copy import copy
from fractions import Fraction
from functools import cached_property, partial, reduce
from operator import or_
from typing import NamedTuple

from flint import arb

from boundcalc import limits
from boundcalc.errors import AccuracyError, mention
from boundcalc.gaussian.geometry import Counted, Formulas, Freedom, Geometry, Groups
from boundcalc.gaussian.pool import Pool, diagonal_pool
from boundcalc.gaussian.terms import (
    BallTotals,
    GaussianCoordinate,
    GaussianFormula,
    GaussianTotals,
    Quantity,
    free_name,
    known,
    shared,
)
from boundcalc.gaussian.updates import (
    UNMOVED,
    Approximated,
    Ridge,
    Shares,
    exact_shares,
    ridge_shares,
    solve_ridge,
)
from boundcalc.model.instance import Instance
from boundcalc.model.learners import kept_name
from boundcalc.model.resolution import Knobs
from boundcalc.numerics.arithmetic import Sample, Scalar
from boundcalc.numerics.reals import DOUBLE_BITS, Ball, Real, ball, compare, point, precision
from boundcalc.numerics.selections import largest, reaching, support
from boundcalc.numerics.sources import Monomial
from boundcalc.numerics.sums import Sums, converges, lazy_sum, sum_terms, to_digits, working_bits
from boundcalc.numerics.vectors import Layout, Selection, Span, Vector
from boundcalc.onehot import coordinate as names
from boundcalc.onehot.model import shifted

B1, B2 = Fraction(1, 2), Fraction(1)
"""b₁ and b₂, which the paper leaves open."""

_SUM_ERROR = 1e-11  # ten times the relative error that a sum in doubles is allowed


class DiagonalPenalty(NamedTuple):
    """A diagonal Σ for each task after the first."""

    kept: Sequence[Selection]
    """Where γ > 0, for each task after the first."""
    gamma: Vector | None = None
    """The diagonal of Σ where it is kept; None stands for the sum of the earlier spectra."""
    frozen: bool = False
    """Whether γ is infinite instead."""
    knobs: Knobs = Knobs()
    """Its strength multiplies γ, and its decay multiplies a spectrum once for each later task."""

    def gamma_at(self, c: GaussianCoordinate, task: int) -> Scalar:
        """γ at a coordinate that is kept, with the decay and the strength."""
        number, strength, decay = c.arithmetic.number, self.knobs.strength, self.knobs.decay
        if self.gamma is not None:
            gamma = c.sample.values[names.GAMMA]
        elif decay is None:
            gamma = sum(c.spectra[:task])
        else:
            gamma = reduce(lambda older, newer: number(decay) * older + newer, c.spectra[:task])
        return gamma if strength is None else number(strength) * gamma


class GaussianModel(Geometry):
    """The tasks under one Σ. They count from 0."""

    def __init__(self, instance: Instance, b1: Real = B1, b2: Real = B2) -> None:
        """The tasks under Σ = 0. `b1` and `b2` define the heads of Theorems 18 and 19."""
        super().__init__(instance)
        self.b1, self.b2 = b1, b2
        self.spectra = [task.spectrum for task in instance.tasks]
        self.alike = not instance.tasks_differ and all(x is self.spectra[0] for x in self.spectra)
        self.supports = [support(spectrum) for spectrum in self.spectra]
        self._free = self.supports
        self._penalty = DiagonalPenalty([])
        self._ridges: dict[tuple[int, int, int | None], Ridge | None] = {}
        """The solved z by task, n and digits, where the task is not held and so any Σ may share it."""
        self._own_ridges = self._ridges
        self._shifted = shifted(instance)
        """The coordinates at which the tasks differ in w*."""

    def under(self, penalty: DiagonalPenalty) -> "GaussianModel":
        """The same tasks with this Σ. The two models share what does not depend on it."""
        model = copy(self)
        model._penalty, model.frozen, model._own_ridges = penalty, penalty.frozen, {}
        model._free = [
            seen - kept for seen, kept in zip(self.supports, [Selection(), *penalty.kept], strict=True)
        ]
        return model

    def freedom(self, task: int) -> Freedom:
        return Freedom(self._free[task].size, bool((self.supports[task] - self._free[task]).spans))

    def is_isotropic(self) -> bool:
        seen = reduce(or_, self.supports)
        if any(free.size < seen.size for free in self._free):
            return False
        try:
            return all(reaching(x, largest(x, 1)[0].value_at(0))[0].size == seen.size for x in self.spectra)
        except AccuracyError:  # irrational entries that cannot be told apart
            return False

    def counted(self, tasks: int) -> Counted:
        """Which tasks still affect the risk at the end, found backwards from the last.

        `weighed` has the coordinates whose error reaches the risk. A task counts if it moves one of them. Its
        fit then mixes in the error of all that it sees, but with f ≤ n it wipes out the old error on its free
        coordinates.
        """
        weighed, counted = reduce(or_, self.supports[:tasks]), []
        for task in reversed(range(tasks)):
            seen, free, n = self.supports[task], self._free[task], self.samples[task]
            if (weighed & (free if self.frozen or free.size > n else seen)).spans:
                counted.append(task)
                weighed = weighed | seen if free.size > n else (weighed | seen) - free
        return Counted(counted[::-1], forgets_start=not weighed.spans)

    def least_squares(self, task: int) -> Callable[[GaussianCoordinate], Shares]:
        return partial(exact_shares, task=task)

    def approximated(self, task: int, n: int) -> Approximated | None:
        if (ridge := self.ridge(task, n)) is None:
            return None

        def solved(s: GaussianTotals) -> Ball:
            return (self.ridge(task, n, s.digits) or ridge).z

        z = Quantity("z", solved)
        penalised = self._free[task].size < n
        return Approximated(
            task, self._shares(task, n, z), ridge.slack, lambda s: 1 / s.of(z) if penalised else 0
        )

    def _shares(self, task: int, n: int, z: Quantity) -> Callable[[GaussianCoordinate], Shares]:
        """H, P and Q at a coordinate with the eigenvalue c and the penalty γ, given z.

        If f > n, the free coordinates alone fit the samples, so the penalised ones stay as they are. The free
        ones have Q = 1/(c + z), where z solves tr H = n. If f < n, the free ones are fitted fully, and the
        penalised ones have Q = 1/(c + z·nγ), where z solves tr H + 1/z = n.
        """
        interpolates, kept = self._free[task].size > n, kept_name(task)

        def shares(c: GaussianCoordinate) -> Shares:
            number = c.arithmetic.number
            if interpolates:
                if c.within(kept):
                    return Shares(*map(number, UNMOVED))
                return ridge_shares(c.spectra[task], c.of(z))
            if c.within(kept):
                return ridge_shares(c.spectra[task], c.of(z) * number(n) * self._penalty.gamma_at(c, task))
            fitted, left, inverse = exact_shares(c, task)
            return Shares(number(fitted), number(left), inverse)

        return shares

    def ridge(self, task: int, n: int | None = None, digits: int | None = None) -> Ridge | None:
        """A task's z, with n samples or its own. None where the approximation does not apply."""
        n, (free, held) = n or self.samples[task], self.freedom(task)
        found = self._own_ridges if held else self._ridges
        if (task, n, digits) not in found:
            applies = free > n or (held and self._penalty_binds(task))
            found[task, n, digits] = self._solve(task, n, digits) if applies else None
        return found[task, n, digits]

    def _penalty_binds(self, task: int) -> bool:
        """Whether tr CΣ⁻¹ is finite. If not, infinitely many penalised directions are all but free."""
        spectrum, gamma = self.spectra[task], self._penalty.gamma
        # A Σ that is made from the earlier spectra keeps finitely many coordinates.
        if gamma is None or self.supports[task].size < math.inf:
            return True
        # Only the last piece of a vector is infinite.
        eigenvalue, penalty = spectrum.pieces[-1].source.ball, gamma.pieces[-1].source.ball
        return converges(lambda index: eigenvalue(index) / penalty(index))

    @precision(DOUBLE_BITS)
    def _solve(self, task: int, n: int, digits: int | None) -> Ridge | None:
        """Solve for z, starting from a rougher solution, from the (n + 1)-th eigenvalue, or from 1/n."""

        def traces(z: Ball, working: int | None) -> Sequence[Ball]:
            shares = shared(self._shares(task, n, known("z", z)))
            terms = (lambda c: shares(c).fitted, lambda c: shares(c).fitted * shares(c).left)
            return BallTotals(self.instance, layout, working, exact=False).sums(terms)

        layout, free = self._layout(), self._free[task].size
        if digits and (rough := self.ridge(task, n)):
            start = rough.z
        else:
            start = self._eigenvalue(task, n + 1) if free > n else 1 / arb(n)
        return solve_ridge(traces, n, penalised=free < n, start=start, digits=digits)

    def _eigenvalue(self, task: int, k: int) -> Ball:
        """The task's k-th largest eigenvalue, or else the least that is not 0."""
        return ball(largest(self.spectra[task], k)[-1].value_at(-1))

    @precision(DOUBLE_BITS)
    def pool(self, groups: Groups) -> Pool:
        """The minimum-norm fit to so many samples of each task. `levels` are the log eigenvalues reached."""
        levels = [float(self._eigenvalue(task, sum(groups.values())).log()) for task in groups]
        totals = partial(BallTotals, self.instance, self._layout(), digits=None, exact=False)
        return diagonal_pool(groups, self.supports, levels, totals, self.instance.tasks_differ)

    def _layout(self, heads: bool = False) -> Layout:
        instance, penalty = self.instance, self._penalty
        vectors = {names.spectrum_name(task): x for task, x in enumerate(self.spectra)}
        vectors |= names.signals_of(instance)
        sets = {free_name(task): free for task, free in enumerate(self._free) if free.size < math.inf}
        sets |= {kept_name(task): kept for task, kept in enumerate(penalty.kept, 1)}
        if penalty.gamma is not None:
            vectors[names.GAMMA] = penalty.gamma
        if self.signals_differ:
            sets[names.SHIFTED] = self._shifted
        if heads:
            sets |= {name: x for name, x in zip((names.J, names.K), self.heads, strict=True) if x is not None}
        return Layout(instance.d, vectors, sets)

    def compute(
        self, formulas: Formulas, digits: int | None, *, exact: bool = False, heads: bool = False
    ) -> Sums:
        """The formulas as balls, good to `digits`. With `heads` they may use the sets J and K."""

        def attempt(working: int | None) -> Sums:
            totals = BallTotals(self.instance, self._layout(heads), working, exact)
            with precision(working_bits(totals.digits)):
                values = list(map(arb, formulas(totals)))
            return Sums(values, totals.accuracy)

        return to_digits(attempt, digits)

    def evaluate(
        self, formulas: Sequence[GaussianFormula], digits: int | None, *, heads: bool = False
    ) -> Sums:
        return self.compute(lambda s: [formula(s) for formula in formulas], digits, heads=heads)

    @cached_property
    def heads(self) -> list[Selection | None]:
        """J and K, where they exist."""
        n = self.instance.n
        return [find_head(spectrum, self.b1 * n, self.b2 * n) for spectrum in self.spectra[:2]]

    @property
    def commutes(self) -> bool:
        """Whether G and H commute. If not, their diagonals do not fix the risk; `MatrixModel` is needed."""
        matrices = self.instance.parsed.matrices
        return matrices is None or matrices.commute

    @property
    def is_paper_setting(self) -> bool:
        return self._beyond_paper() is None

    def _beyond_paper(self) -> str | None:
        if not self.commutes:
            return "needs G and H to commute"
        if "ridge" in self.instance.extras:
            return "needs OCL without a ridge"
        if len(self.samples) > 2 or self.samples[0] != self.samples[1]:
            return "needs two tasks of n samples each"
        return "needs tasks with one w* and one σ²" if self.instance.tasks_differ else None

    def unmet(self) -> str | None:
        """Why Theorems 18 and 19 do not apply."""
        if reason := self._beyond_paper():
            return reason
        headless = [f"task {task}" for task, head in enumerate(self.heads, 1) if head is None]
        if not headless:
            return None
        return (
            f"needs a head of at most b₁n entries whose tail sums to b₂n times its largest entry, "
            f"and there is none for {' or '.join(headless)}"
        )


def find_head(spectrum: Vector, most: Real, effective_rank: Real) -> Selection | None:
    """The fewest largest entries that leave a tail of this effective rank; None if that is over `most`.

    An entry above (the sum of the tail)/effective_rank can be in no smaller tail either, so such
    entries move to the head until there are none. Sums in doubles come first, and exact ones finish.
    """
    nonzero, head, exactly = support(spectrum), Selection(), False
    for _ in range(limits.HEAD_STEPS):
        tail = nonzero - head
        if compare(int(head.size), most) > 0 or _falls_short(spectrum, tail, effective_rank):
            return None
        sums = _tail_sum(spectrum, head, exactly)
        # The entries above the level, for the low and for the high end of the sum. `high` has fewer.
        low, high = (reaching(spectrum, end / effective_rank)[1] for end in (sums[0], sums[-1]))
        if high.size > head.size:
            head = high
        elif low.size <= head.size:
            return head
        else:
            exactly = True
    raise AccuracyError(
        f"the search for a head set did not end in {limits.HEAD_STEPS} steps; "
        f"lower {mention('--n')} or {mention('--d')}"
    )


def _tail_sum(spectrum: Vector, head: Selection, exactly: bool) -> list[Real]:
    """The sum of the entries outside the head, or two numbers on either side of it."""
    layout = Layout(spectrum.size, {"entry": spectrum}, {"head": head})

    def term(sample: Sample) -> Scalar:
        in_head = bool(sample.marks)  # the names of the sets that hold the coordinate
        return 0 if in_head else sample.values["entry"]

    if exactly:
        return [lazy_sum(layout, term)]
    total = sum_terms(layout, [term]).values[0]
    with precision(DOUBLE_BITS):
        return [point(total * (1 + error)) for error in (-_SUM_ERROR, _SUM_ERROR)]


def _falls_short(spectrum: Vector, tail: Selection, effective_rank: Real) -> bool:
    """Whether no part of the tail can have the effective rank.

    A tail of m entries has at most the rank m, and one that falls by the ratio r or faster at most 1/(1 − r).
    """
    if tail.size < math.inf and compare(int(tail.size), effective_rank) < 0:
        return True
    # A vector is a list of pieces. A `Monomial` piece with the trend −1 falls by its `ratio` or faster.
    start, stop, source = spectrum.pieces[-1]
    return (
        isinstance(source, Monomial)
        and source.trend == -1
        and not (tail - Selection((Span(start, stop),))).spans
        and compare(effective_rank * (1 - source.ratio), 1) > 0
    )
