"""The least κ for which a memory of n^κ gives a learner a risk of the order of joint learning's, or less.

A *symbol* is a free exponent of the problem, such as the a of μ_i = i^−a, and κ is treated as one more. A
`Space` divides the symbols' values into *cells*, on each of which a derivation takes the same steps, and
joins the cells that have one answer into *regions*. A `Condition` describes such a set by the signs that some
polynomials may have.

1. The claim learner/joint = O(1) is decided on regions of the symbols and κ together.
2. Every border between them is linear in κ. So for given symbols, the κ that suffice are a few `Span`s, whose
   ends are rational functions of the symbols. A second pass, over the symbols alone, finds those.

For example, if the claim holds just where aκ − 1 ≥ 0, the κ that suffice are κ ≥ 1/a, and the least is 1/a.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from itertools import groupby, zip_longest
from typing import Any, NamedTuple, TypeAlias

from boundcalc import limits
from boundcalc.commands.rate.answers import Outcome, no_valid_values, outcome_at
from boundcalc.commands.rate.evidence import ExactValues
from boundcalc.commands.rate.notation import UNBOUNDED, UNDECIDED, Notation, piecewise
from boundcalc.commands.rate.question import Assumptions, Question, read_question
from boundcalc.commands.rate.series import sign
from boundcalc.commands.rate.symbols import (
    Cell,
    Condition,
    Partition,
    Polynomial,
    RationalFunction,
    Region,
    Space,
    degree,
    evaluated,
    linear_parts,
)
from boundcalc.errors import InputError, mention
from boundcalc.model.learners import GRCL, LEARNERS
from boundcalc.model.parsed import MEMORY_OPTIONS
from boundcalc.model.problem import Problem
from boundcalc.results.verdicts import ClaimVerdict, Progress

KAPPA = "κ"
_SIZED = {name: learner for name, learner in LEARNERS.items() if name in MEMORY_OPTIONS}
MEMORY_TITLES = {"topk": "top k", **{name: learner.title for name, learner in _SIZED.items()}}
"""The learners that have a memory: GRCL with the top k, and each learner that is asked for with a size."""


class Span(NamedTuple):
    """A range of κ with one verdict. It holds an end if it `has` it, and a `high` of None is infinite."""

    verdict: ClaimVerdict
    low: RationalFunction
    has_low: bool
    high: RationalFunction | None
    has_high: bool


Spans: TypeAlias = Sequence[Span]
"""For one learner and one cell of the symbols, the ranges of κ in rising order."""


def _least(spans: Spans) -> RationalFunction | str:
    """The infimum of the κ that suffice. One undecided value of κ just below them does not change it."""
    possible = [span for span in spans if span.verdict != "fails"]
    if not possible:
        return UNBOUNDED
    lowest = possible[0].low
    return lowest if any(span.verdict == "holds" and span.low == lowest for span in possible) else UNDECIDED


def _possible_ranges(spans: Spans) -> tuple[Any, ...]:
    """What two cells must share to be one case."""
    return tuple(field for span in spans if span.verdict != "fails" for field in span)


@dataclass(frozen=True, kw_only=True)
class MemoryCase:
    """The memories that suffice for one learner, on one region of the symbols."""

    when: str | None
    condition: str
    exponent: str
    """The infimum of the κ that suffice; oo if none does, and nan if that is undecided."""
    attained: bool | None
    """Whether that κ suffices itself."""
    end: str
    """Where the first range of κ that suffice ends; oo if it does not, and nan if that is not known."""
    suffices: str | None
    """All the κ that suffice, such as 0 ≤ κ ≤ 1/a."""
    undecided: str | None
    """The κ for which the derivation does not apply."""


@dataclass(frozen=True, kw_only=True)
class MemoryLaw:
    """The least memory of one learner. `exponent` and `end` join those of the `cases`, as text for SymPy."""

    exponent: str
    end: str
    cases: tuple[MemoryCase, ...]


def with_memories(problem: Problem) -> Problem:
    """The problem in which every learner has the memory n^κ."""
    options = ["k", *(str(learner.option) for learner in _SIZED.values())]
    return problem.replace(**dict.fromkeys(options, f"n^{KAPPA}"))


class LeastMemory:
    """The law of each learner in `MEMORY_TITLES`, and the `regions` on which they all have one formula."""

    def __init__(self, problem: Problem, part: str, assume: Assumptions, progress: Progress | None) -> None:
        joint = read_question(problem, "joint", part, assume=assume)
        if KAPPA in joint.symbols:
            raise InputError(
                f"{KAPPA} is the exponent of the memory; rename your symbol", option="--least-memory"
            )
        self.names = joint.symbols
        self.warnings = [] if self.names else ExactValues(joint).warnings  # the engine words any refusal
        self.reasons: list[str] = []
        """Why some κ are undecided."""
        verdicts = {}
        for stage, name in enumerate(MEMORY_TITLES):
            ratio, most = f"{name if name in _SIZED else GRCL.name}/joint", limits.RATE_SYMBOLS + 1
            question = read_question(
                with_memories(problem), ratio, part, "O(1)", assume=assume, most_symbols=most
            )
            verdicts[name] = self._verdicts(question, progress and partial(_stage_progress, progress, stage))

        def spans_at(values: Sequence[Fraction]) -> dict[str, Spans] | None:
            found = {name: _spans(partition, values) for name, partition in verdicts.items()}
            return found if all(found.values()) else None

        self.space = Space(len(self.names))
        self.cells = self.space.cells(spans_at)
        self.domain, self.regions = self.space.partition(self.cells, lambda x: tuple(map(_least, x.values())))
        if not self.regions:
            raise no_valid_values(joint)
        self.notation = Notation(self.names, self.domain, self.space)
        self.laws = {name: self._law(name) for name in MEMORY_TITLES}

    def exponents(self, cell: Cell[dict[str, Spans]]) -> dict[str, str]:
        """Each learner's least κ on the cell."""
        return {name: self._written(cell, _least(spans)) for name, spans in cell.outcome.items()}

    def _verdicts(self, question: Question, progress: Progress | None) -> Partition[Outcome]:
        """The regions of the symbols and κ ≥ 0 on which the question's claim has one verdict."""
        names = [*self.names, KAPPA]
        space = Space(len(names), last_may_vanish=True)
        cells = space.cells(
            lambda values: outcome_at(question, dict(zip(names, values, strict=True))), progress
        )
        self.reasons += [cell.outcome.reason for cell in cells if cell.outcome and cell.outcome.reason]
        return space.partition(cells, lambda outcome: (outcome.verdict,))

    def _law(self, name: str) -> MemoryLaw:
        """One learner's cases. Those that have the same least κ are one piece of the law's `exponent`."""
        cells = [
            Cell(condition, point, found[name] if found else None) for condition, point, found in self.cells
        ]
        cases = tuple(map(self._case, self.space.partition(cells, _possible_ranges).regions))
        exponents = [
            (self._written(widest, _least(widest.outcome)), self.notation.for_sympy(conditions))
            for conditions, (widest, *_) in self.space.partition(cells, lambda x: (_least(x),)).regions
        ]
        ends = [(case.end, case.condition) for case in cases]
        return MemoryLaw(exponent=piecewise(exponents), end=piecewise(ends), cases=cases)

    def _written(self, cell: Cell[Any], exponent: RationalFunction | str) -> str:
        return exponent if isinstance(exponent, str) else self.notation.formula(cell.simplified(exponent))

    def _case(self, region: Region[Spans]) -> MemoryCase:
        """The first range that suffices has no known start, or end, if an undecided one is beside it."""
        conditions, (cell, *_) = region
        spans, least = cell.outcome, _least(cell.outcome)
        attained, end = None, UNDECIDED
        if isinstance(least, RationalFunction):
            verdicts = [span.verdict for span in spans]
            first = verdicts.index("holds")
            if "undecided" not in verdicts[:first]:
                attained = spans[first].has_low
            if "undecided" not in verdicts[first + 1 : first + 2]:
                end = self._written(cell, spans[first].high or UNBOUNDED)

        def ranges(verdict: ClaimVerdict) -> str | None:
            return ", or ".join(self._range(cell, span) for span in spans if span.verdict == verdict) or None

        return MemoryCase(
            when=self.notation.for_reader(conditions) or None,
            condition=self.notation.for_sympy(conditions),
            exponent=self._written(cell, least),
            attained=attained,
            end=end,
            suffices=ranges("holds"),
            undecided=ranges("undecided"),
        )

    def _range(self, cell: Cell[Spans], span: Span) -> str:
        low = self._written(cell, span.low)
        if span.high is None:
            return f"{KAPPA} {'≥' if span.has_low else '>'} {low}"
        if span.high == span.low:
            return f"{KAPPA} = {low}"
        high = self._written(cell, span.high)
        return f"{low} {'≤' if span.has_low else '<'} {KAPPA} {'≤' if span.has_high else '<'} {high}"


def _stage_progress(progress: Progress, stage: int, done: int, total: int) -> None:
    """Report the progress with one learner as progress of the whole."""
    progress(stage * total + done, len(MEMORY_TITLES) * total)


class _Line:
    """The axis of κ, at given values of the other symbols.

    The values record each sign that is taken of them, and so give the cell on which the result holds.
    """

    def __init__(self, values: Sequence[Fraction]) -> None:
        self.values, self.symbol = values, len(values)  # κ is the last symbol

    def crossing(self, polynomial: Polynomial) -> tuple[int, Fraction] | None:
        """The sign of the polynomial's slope in κ, and its root; None if it does not depend on κ."""
        if degree(polynomial, self.symbol) > 1:
            raise InputError(
                f"a border is not linear in κ; use {mention('--k n^c')} to see the cases",
                option="--least-memory",
            )
        if not degree(polynomial, self.symbol):
            return None
        slope, root = linear_parts(polynomial, self.symbol)
        direction = sign(slope.at(self.values))
        return (direction, root.at(self.values)) if direction else None

    def meets(self, condition: Condition, kappa: Fraction = Fraction(0), just_above: bool = False) -> bool:
        """Whether the condition holds at this κ, or at every κ that is only a little larger."""

        def sign_of(polynomial: Polynomial) -> int:
            if crossing := self.crossing(polynomial):
                direction, root = crossing
                return direction * (sign(kappa - root) or int(just_above))
            return sign(evaluated(polynomial, [*self.values, 0]))

        return all(sign_of(polynomial) in signs for polynomial, signs in condition.items())

    def may_meet(self, condition: Condition) -> bool:
        """Whether it meets the parts of the condition that do not hold κ."""
        return self.meets({p: signs for p, signs in condition.items() if not degree(p, self.symbol)})

    def roots(self, conditions: Sequence[Condition]) -> list[Fraction]:
        """0, and each positive κ at which a polynomial of the conditions changes sign, in rising order."""
        crossings = filter(None, (self.crossing(p) for condition in conditions for p in condition))
        positive = sorted(root for _, root in crossings if sign(root) > 0)
        return [Fraction(0), *(root for root, _ in groupby(positive))]


def _spans(verdicts: Partition[Outcome], values: Sequence[Fraction]) -> Spans:
    """The ranges of κ at these values of the other symbols. There are none if they make no valid problem.

    The verdict can change only at a root of a polynomial in the regions' conditions. So it is read at each
    root, and just above it. A memory that cannot be, such as more samples than there are, fails.
    """
    line, domain = _Line(values), verdicts.domain
    parts = [
        (part, region.cells[0].outcome.verdict)
        for region in verdicts.regions
        for part in region.conditions
        if line.may_meet(domain) and line.may_meet(part)
    ]
    if not any(line.meets(part) for part, _ in parts):
        return []
    parts = [(part, verdict) for part, verdict in parts if verdict != "fails"]

    def verdict_at(kappa: Fraction, *, just_above: bool) -> ClaimVerdict:
        found = (
            verdict
            for part, verdict in parts
            if line.meets(domain, kappa, just_above) and line.meets(part, kappa, just_above)
        )
        return next(found, None) or "fails"

    roots, pieces = line.roots([domain, *(part for part, _ in parts)]), []
    for low, high in zip_longest(roots, roots[1:]):
        start, stop = RationalFunction.of(low), None if high is None else RationalFunction.of(high)
        pieces.append(Span(verdict_at(low, just_above=False), start, has_low=True, high=start, has_high=True))
        pieces.append(Span(verdict_at(low, just_above=True), start, has_low=False, high=stop, has_high=False))
    runs = (list(run) for _, run in groupby(pieces, key=lambda piece: piece.verdict))
    return [run[0]._replace(high=run[-1].high, has_high=run[-1].has_high) for run in runs]
