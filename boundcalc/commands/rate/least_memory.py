"""The least κ for which a memory of n^κ gives a learner a risk of the order of joint learning's, or less.

The claim learner/joint = O(1) is first decided on cells of the problem's symbols and κ together. Every
border between the cells is linear in κ, so for given symbols the κ that suffice are a few ranges, whose ends
are forms in the symbols. A second pass over the symbols alone finds those ranges, region by region.

A symbol is a free exponent, such as the a of μ_i = i^−a, and a form is a rational function of the symbols. A
cell is a set of their values on which the derivation takes the same steps, and a region joins the cells that
have one answer. For example, the κ that suffice may be κ ≥ 1/a on the region a > 1.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from itertools import groupby, zip_longest
from typing import Any, NamedTuple

from boundcalc import limits
from boundcalc.commands.rate.answers import Outcome, no_valid_values, outcome_at
from boundcalc.commands.rate.evidence import Ladder
from boundcalc.commands.rate.notation import UNBOUNDED, UNDECIDED, Notation, piecewise
from boundcalc.commands.rate.question import Assumptions, Question, read_question
from boundcalc.commands.rate.series import sign
from boundcalc.commands.rate.symbols import (
    Cell,
    Condition,
    Form,
    Partition,
    Polynomial,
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
    """A range of κ on which the claim has one verdict. A `high` of None is infinite."""

    verdict: ClaimVerdict
    low: Form
    has_low: bool
    high: Form | None
    has_high: bool


class Spans(NamedTuple):
    """For one learner and one cell of the symbols, the ranges of κ in rising order."""

    spans: tuple[Span, ...]

    @property
    def least(self) -> Form | str:
        """The infimum of the κ that suffice. One undecided value of κ just below them does not change it."""
        open_spans = [span for span in self.spans if span.verdict != "fails"]
        if not open_spans:
            return UNBOUNDED
        lowest = open_spans[0].low
        return lowest if any(s.verdict == "holds" and s.low == lowest for s in open_spans) else UNDECIDED

    def key(self) -> tuple[Any, ...]:
        return tuple(field for span in self.spans if span.verdict != "fails" for field in span)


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
        self.warnings = [] if self.names else Ladder(joint).warnings  # the engine words any refusal
        self.space, self.notation = Space(len(self.names)), Notation(self.names)
        self.reasons: list[str] = []
        """Why some κ are undecided."""
        verdicts = {}
        for place, name in enumerate(MEMORY_TITLES):
            ratio = f"{name if name in _SIZED else GRCL.name}/joint"
            question = read_question(
                with_memories(problem),
                ratio,
                part,
                "O(1)",
                assume=assume,
                most_symbols=limits.RATE_SYMBOLS + 1,
            )
            stage = progress and partial(_share, progress, place, len(MEMORY_TITLES))
            verdicts[name] = self._verdicts(question, stage)

        def spans_at(values: Sequence[Fraction]) -> dict[str, Spans] | None:
            found = {name: _spans(partition, values) for name, partition in verdicts.items()}
            valid = {name: spans for name, spans in found.items() if spans}
            return valid if valid == found else None

        self.cells = self.space.cells(spans_at)
        self.domain, self.regions = self.space.partition(self.cells, _all_exponents)
        if not self.regions:
            raise no_valid_values(joint)
        self.laws = {name: self._law(name) for name in MEMORY_TITLES}

    def exponents(self, cell: Cell[dict[str, Spans]]) -> dict[str, str]:
        """Each learner's least κ on the cell."""
        return {name: self._written(cell, spans.least) for name, spans in cell.outcome.items()}

    def _verdicts(self, question: Question, progress: Progress | None) -> Partition[Outcome]:
        names = [*self.names, KAPPA]
        space = Space(len(names), last_may_vanish=True)
        cells = space.cells(
            lambda values: outcome_at(question, dict(zip(names, values, strict=True))), progress
        )
        self.reasons += [cell.outcome.reason for cell in cells if cell.outcome and cell.outcome.reason]
        return space.partition(cells, lambda outcome: (outcome.verdict,))

    def _law(self, name: str) -> MemoryLaw:
        cells = [
            Cell(condition, point, found[name] if found else None) for condition, point, found in self.cells
        ]
        cases = tuple(
            self._case(region.cells[0], region.conditions)
            for region in self.space.partition(cells, Spans.key).regions
        )
        exponents = [
            (
                self._written(region.cells[0], region.cells[0].outcome.least),
                self._for_sympy(region.conditions),
            )
            for region in self.space.partition(cells, lambda spans: (spans.least,)).regions
        ]
        ends = [(case.end, case.condition) for case in cases]
        return MemoryLaw(exponent=piecewise(exponents), end=piecewise(ends), cases=cases)

    def _for_sympy(self, conditions: Sequence[Condition]) -> str:
        return self.notation.for_sympy(conditions, self.domain) or "True"

    def _written(self, cell: Cell[Any], exponent: Form | str) -> str:
        return exponent if isinstance(exponent, str) else self.notation.form(cell.simplified(exponent))

    def _case(self, cell: Cell[Spans], conditions: Sequence[Condition]) -> MemoryCase:
        spans, least = cell.outcome.spans, cell.outcome.least
        attained, end = None, UNDECIDED
        if isinstance(least, Form):
            place = next(place for place, span in enumerate(spans) if span.verdict == "holds")
            if not any(span.verdict == "undecided" for span in spans[:place]):
                attained = spans[place].has_low
            if not any(span.verdict == "undecided" for span in spans[place + 1 : place + 2]):
                end = self._written(cell, spans[place].high or UNBOUNDED)

        def ranges(verdict: ClaimVerdict) -> str | None:
            return ", or ".join(self._range(cell, span) for span in spans if span.verdict == verdict) or None

        return MemoryCase(
            when=self.notation.for_reader(conditions, self.domain, self.space) or None,
            condition=self._for_sympy(conditions),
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


def _share(progress: Progress, stage: int, stages: int, done: int, total: int) -> None:
    """Report the progress of one of several equal stages as progress of the whole."""
    progress(stage * total + done, stages * total)


def _all_exponents(found: Mapping[str, Spans]) -> tuple[Any, ...]:
    return tuple(spans.least for spans in found.values())


class _Line:
    """The axis of κ, at given values of the other symbols.

    Those values are a trial's (symbols.py), so each sign that is taken here is recorded in the cell.
    """

    def __init__(self, values: Sequence[Fraction]) -> None:
        self.values, self.place = values, len(values)

    def crossing(self, polynomial: Polynomial) -> tuple[int, Fraction] | None:
        """The sign of the polynomial's slope in κ, and its root; None if it is level."""
        if degree(polynomial, self.place) > 1:
            raise InputError(
                f"a border is not linear in κ; use {mention('--k n^c')} to see the cases",
                option="--least-memory",
            )
        if not degree(polynomial, self.place):
            return None
        slope, root = linear_parts(polynomial, self.place)
        direction = sign(slope.at(self.values))
        return (direction, root.at(self.values)) if direction else None

    def meets(self, condition: Condition, kappa: Fraction = Fraction(0), just_above: bool = False) -> bool:
        def sign_of(polynomial: Polynomial) -> int:
            if crossing := self.crossing(polynomial):
                direction, root = crossing
                return direction * (sign(kappa - root) or int(just_above))
            return sign(evaluated(polynomial, [*self.values, 0]))

        return all(sign_of(polynomial) in signs for polynomial, signs in condition.items())

    def may_meet(self, condition: Condition) -> bool:
        """Whether it meets the parts of the condition that do not hold κ."""
        return self.meets({p: signs for p, signs in condition.items() if not degree(p, self.place)})

    def roots(self, conditions: Sequence[Condition]) -> list[Fraction]:
        """0, and each positive κ at which a polynomial of the conditions changes sign, in rising order."""
        crossings = filter(None, (self.crossing(p) for condition in conditions for p in condition))
        positive = sorted(root for _, root in crossings if sign(root) > 0)
        return [Fraction(0), *(root for root, _ in groupby(positive))]


def _spans(verdicts: Partition[Outcome], values: Sequence[Fraction]) -> Spans | None:
    """The ranges of κ at these values of the other symbols; None if they make no valid problem.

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
        return None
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
        start, stop = Form.of(low), None if high is None else Form.of(high)
        pieces.append(Span(verdict_at(low, just_above=False), start, has_low=True, high=start, has_high=True))
        pieces.append(Span(verdict_at(low, just_above=True), start, has_low=False, high=stop, has_high=False))
    runs = (list(run) for _, run in groupby(pieces, key=lambda piece: piece.verdict))
    return Spans(tuple(run[0]._replace(high=run[-1].high, has_high=run[-1].has_high) for run in runs))
