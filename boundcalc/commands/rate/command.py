"""`rate` and its results: how a risk behaves as n → ∞, and how much memory a learner needs.

Nothing is derived here. `rate` reads the question and passes it on, and the results show the answer as a
table, as LaTeX or as a phase diagram. A *symbol* is a free name in an exponent, such as the a of powerlaw:a.
With symbols there is one *case* for each *region* of their values that has an answer of its own, and the
*domain* is what all the regions have in common. A region is a union of *cells*, and each cell is a
`Condition`, which lists the signs that some polynomials in the symbols may have. With two symbols, the phase
diagram colours the regions on a grid of pixels.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias, overload

import numpy as np

from boundcalc.commands.rate.answers import CONDITIONS, Answer, Cases, RateCase, answer, conditions_of, derive
from boundcalc.commands.rate.evidence import WINDOW, ExactValues
from boundcalc.commands.rate.least_memory import (
    MEMORY_TITLES,
    LeastMemory,
    MemoryCase,
    MemoryLaw,
    with_memories,
)
from boundcalc.commands.rate.notation import UNBOUNDED, UNDECIDED, piecewise
from boundcalc.commands.rate.question import Assumptions, Question, learners_in, read_question
from boundcalc.commands.rate.symbols import (
    ZERO,
    Condition,
    Region,
    degree,
    evaluated,
    linear_parts,
    symbols_in,
)
from boundcalc.errors import InputError, mention
from boundcalc.io.output.chart import ChartAxis, Phase, PhaseDiagram
from boundcalc.io.output.latex import latex_math, latex_prose
from boundcalc.io.output.numbers import brief
from boundcalc.io.output.report import Cell, Passage, Report, Table
from boundcalc.io.output.result import DrawableResult, Format
from boundcalc.language.tree import written
from boundcalc.markup import Math, Prose, joined, marked
from boundcalc.model.learners import LEARNERS
from boundcalc.model.options import SIGMA_RULES, options_of_other_learners
from boundcalc.model.parsed import KNOBS, MEMORY_OPTIONS, Parsed
from boundcalc.model.problem import Problem, parsed
from boundcalc.model.sigma import ScalarSigma
from boundcalc.results.summary import shortened
from boundcalc.results.verdicts import Progress, exit_code, worst
from boundcalc.statements.reader import Lets

RiskPart: TypeAlias = Literal["bias", "variance", "risk"]

_IGNORED = {"--n": "a rate lets n grow", "--digits": "a rate is read in double precision"}


@overload
def rate(
    problem: Problem,
    *,
    of: str = ...,
    part: RiskPart = ...,
    expect: str | None = ...,
    let: Lets = ...,
    assume: Assumptions = ...,
    conditions: bool = ...,
    least_memory: Literal[False] = ...,
    progress: Progress | None = ...,
) -> "RateResult": ...


@overload
def rate(
    problem: Problem,
    *,
    part: RiskPart = ...,
    assume: Assumptions = ...,
    least_memory: Literal[True],
    progress: Progress | None = ...,
) -> "LeastMemoryResult": ...


def rate(
    problem: Problem,
    *,
    of: str = "grcl",
    part: RiskPart = "risk",
    expect: str | None = None,
    let: Lets = None,
    assume: Assumptions = None,
    conditions: bool = False,
    least_memory: bool = False,
    progress: Progress | None = None,
) -> "RateResult | LeastMemoryResult":
    """The order of a risk, or of an expression in risks, as n → ∞. The problem's own n is not used.

    Args:
        problem: Its values may depend on n, and up to three symbols may stand in its exponents.
        of: A learner, or one side of a statement, such as "grcl/joint", "ocl - joint" or "sum(mu*q(mu))".
        part: What a learner's bare name stands for in `of`.
        expect: A claim, such as "Theta(log(n)/n)". With symbols, it must hold for all of their values.
        let: Abbreviations for `of`, as a mapping or as texts "NAME = EXPRESSION".
        assume: One or more conditions on the symbols, such as "b > a".
        conditions: Whether the table shows the paper's conditions. The result holds them in any case.
        least_memory: Find instead, for each learner, the least memory that matches joint learning.
        progress: Called with the work done and the work in all.

    Example:
        >>> from boundcalc import Problem, rate
        >>> rate(Problem("powerlaw:2", "powerlaw:4"), of="ocl/joint").exact_exponent
        '1/4'
    """
    if least_memory:
        others = {"--of": of != "grcl", "--expect": expect, "--let": let, "--conditions": conditions}
        for option in filter(others.get, others):
            raise InputError(
                f"{mention(option)} cannot go with {mention('--least-memory')}, which has its own question; "
                "drop one"
            )
        return _least_memory(problem, part, assume, progress)
    question = read_question(problem, of, part, expect, let, assume)
    learners = learners_in(question.quantity)
    if conditions and isinstance(question.parsed.reg.value, ScalarSigma):
        learners.add("grcl")  # condition (10) is about the given γ
    return RateResult(
        **(_by_cases if question.symbols else _in_numbers)(question, progress),
        problem=GrowingProblem.of(parsed(problem)),
        of=of,
        part=part,
        expect=expect,
        let={name: written(tree) for name, tree in question.lets.items()},
        _title=question.title,
        _ignored=_IGNORED | options_of_other_learners(learners, of),
        _shown_conditions=conditions_of(question) if conditions else (),
    )


def _in_numbers(question: Question, progress: Progress | None) -> dict[str, Any]:
    """The fields of a result without symbols."""
    exact = ExactValues(question, progress)  # the engine's refusals come before any derivation
    return {
        **vars(answer(exact, derive(question))),
        "warnings": tuple(exact.warnings),
        "_phases": Phases((), {}, ()),
    }


def _by_cases(question: Question, progress: Progress | None) -> dict[str, Any]:
    """The fields of a result with symbols. A field on which the cases agree is the result's too."""
    cases = Cases(question, progress)
    found = cases.found
    fields: dict[str, Any] = {"form": "cases"}
    for name in RateResult.__dataclass_fields__.keys() & vars(found[0]).keys():
        if all(getattr(case, name) == getattr(found[0], name) for case in found):
            fields[name] = getattr(found[0], name)
    for name in ("exponent", "log_exponent", "loglog_exponent"):
        if name not in fields and all(case.form in ("power", "unknown") for case in found):
            fields[name] = piecewise([(case.exact(name), case.condition) for case in found])
    verdicts = [case.verdict for case in found if case.verdict]
    return fields | {
        "rate": "; ".join(f"{case.rate} for {case.when}" for case in found),
        "verdict": worst(verdicts) if verdicts else None,
        "domain": cases.notation.for_reader(),
        "cases": tuple(found),
        "warnings": tuple(dict.fromkeys(cases.warnings)),
        "_phases": Phases(cases.names, cases.domain, cases.regions),
    }


def _least_memory(
    problem: Problem, part: RiskPart, assume: Assumptions, progress: Progress | None
) -> "LeastMemoryResult":
    found = LeastMemory(problem, part, assume, progress)
    memories = [f"--{name}" for name in (*SIGMA_RULES, *MEMORY_OPTIONS.values())]
    ignored = dict.fromkeys(memories, "--least-memory tries every memory")
    ignored["--average"] = "averaging has no memory to vary"
    return LeastMemoryResult(
        problem=GrowingProblem.of(parsed(with_memories(problem))),
        part=part,
        domain=found.notation.for_reader() or None,
        least_memory=found.laws,
        reasons=tuple(dict.fromkeys(found.reasons)),
        warnings=tuple(found.warnings),
        _ignored=_IGNORED | ignored,
        _phases=Phases(found.names, found.domain, found.regions),
        _exponents=[found.exponents(region.cells[0]) for region in found.regions],
    )


_ANSWERS = {True: "yes", False: "no", None: "not known"}
_AGREEMENTS = {
    "confirmed": "The exact engine confirms it.",
    "consistent": "The exact engine is consistent with it; slower terms still show at the largest n.",
    "unreached": "The exact engine cannot show it yet: some entries are so small that it sets in later.",
    "contradicted": "The exact engine CONTRADICTS it: the limit may set in only beyond the largest n.",
}
_WORDS = "( and |, or |^none$|^undecided$|perhaps )"
"""All that is not mathematics in our conditions and rates."""
_NO_EXPONENT = {UNBOUNDED: "none", UNDECIDED: "undecided"}


@dataclass(frozen=True, kw_only=True)
class GrowingProblem:
    """The options as they were given, defaults included. They may depend on n."""

    design: str
    spectrum: str
    spectrum2: str
    tasks: tuple[str, ...]
    w: str
    n2: str
    sigma2: str
    d: str | None
    reg: str
    normalize: bool
    w2: str | None = None
    noise2: str | None = None
    memories: Mapping[str, str]
    """The memory sizes that were given, by option: replay or project."""
    cycle: str | None = None
    ridge: str | None = None
    strength: str | None = None
    decay: str | None = None
    average: str | None = None
    own: Mapping[str, str]
    """What the tasks after the second have of their own, by a name such as n3, w3 or noise3."""

    @classmethod
    def of(cls, options: Parsed) -> "GrowingProblem":
        tasks = tuple(map(options.with_alpha, options.spectra))
        second = options.tasks[1]
        return cls(
            design=options.design,
            spectrum=tasks[0],
            spectrum2=tasks[1],
            tasks=tasks,
            w=options.with_alpha(options.w),
            n2=second.n.text if second.n else "n",
            sigma2=options.sigma2.text,
            d=options.d.text if options.d else None,
            reg=options.reg.text,
            normalize=options.normalize,
            w2=second.w and options.with_alpha(second.w),
            noise2=second.sigma2 and second.sigma2.text,
            memories={str(LEARNERS[name].option): size.text for name, size in options.memories.items()},
            own=options.own_settings,
            **options.extras,
        )

    def lines(self) -> list[str]:
        """The problem in two lines, however many tasks it has."""
        settings = {"n2": None if self.n2 == "n" else self.n2, "$d$": self.d, "$σ²$": self.sigma2}
        settings |= {"$w*$": self.w, "$Σ$": self.reg, "later $w*$": self.w2, "later $σ²$": self.noise2}
        settings |= {**self.own, **self.memories, **{x: getattr(self, x) for x in ("cycle", *KNOBS)}}
        given = (Prose(marked(name), " = ", shortened(text)) for name, text in settings.items() if text)
        return [f"Tasks: {', then '.join(map(shortened, self.tasks))}", joined("   ", given)]


@dataclass(frozen=True, kw_only=True)
class RateResult(Answer, DrawableResult):
    """A rate, and the verdict on a claim about it. docs/rates.md lists the fields.

    `rate` is the text, and `exponent`, `log_exponent` and `constant` are a, b and C of C·n^a·log(n)^b.
    `method` says whether it is derived or fitted, and `evidence` holds the exact values at large n.

    >>> from boundcalc import Problem, rate
    >>> result = rate(Problem("powerlaw:2"), of="joint", expect="O(1/n)")
    >>> result.exponent, result.method, result.verdict
    (-0.5, 'derived', 'fails')
    """

    problem: GrowingProblem
    of: str
    let: Mapping[str, str]
    part: str
    expect: str | None
    domain: str | None = None
    """What the values of the symbols have in common in all the cases."""
    cases: tuple[RateCase, ...] = ()
    """The answer on each region of the symbols, if there are any."""
    _title: str
    _shown_conditions: tuple[str, ...] = ()
    _phases: "Phases"

    def exit_code(self) -> int:
        """0 if the claim holds or there is none, 1 if it fails, 3 if it or a region is undecided."""
        return exit_code([self.verdict, *("undecided" for case in self.cases if case.form == "unknown")])

    def finding(self) -> str:
        """The rate in one line; or a region in which the claim does not hold, with a point in it."""
        for case in self.cases:
            if case.verdict == self.verdict and self.verdict in ("fails", "undecided"):
                rate = _marked(case.rate)
                return Prose(
                    "the rate is ", rate, " for ", _marked(case.when), ", as at ", Math(_point(case))
                )
        return f"{self.rate} ({self.method})"

    def _report(self) -> Report:
        header: list[str] = []
        if self.verdict:
            where = ("; ", self.finding()) if self.cases and self.verdict != "holds" else ()
            header.append(Prose(f"Claim {self.expect}: {self.verdict}", *where))
        given = [*self.problem.lines(), *(f"{name} = {text}" for name, text in self.let.items())]
        if self.cases:
            header.append(Prose(f"The order of {self._title}, for ", _marked(self.domain or ""), ":"))
            reasons = [f"Undecided for {case.when}, as {case.reason}." for case in self.cases if case.reason]
            return Report(header, [self._cases_table()], [*reasons, *given])
        header.append(self._headline())
        if self._shown_conditions:
            header.append("   ".join(f"{title}: {text}" for title, text in self._conditions(self).items()))
        ratio = "ratio of the exponents" if self.exponential else "ratio to the order"
        rows: list[list[Cell]] = [[Math(brief(e.n)), e.value, e.ratio] for e in self.evidence[-WINDOW:]]
        basis = _AGREEMENTS[self.agreement] if self.agreement else f"It is not derived, as {self.reason}."
        return Report(header, [Table((Math("n"), f"exact {self._title}", ratio), rows)], [basis, *given])

    def _headline(self) -> str:
        if self.form == "unknown":
            return f"The rate of {self._title} is unknown."
        sign = "=" if self.constant is None else "~"
        if self.method == "fitted":
            sign = "≈"
        remark = ""
        if self.exponential:
            remark = f"; {self.form}"
        elif self.uncertainty is not None and "±" not in self.rate:
            remark = f"; exponent ± {self.uncertainty:g}"
        return Prose(f"{self._title} ", Math(f"{sign} {self.rate}"), f"   ({self.method}{remark})")

    def _conditions(self, answer: Answer) -> dict[str, str]:
        return {CONDITIONS[name]: _ANSWERS[getattr(answer, name)] for name in self._shown_conditions}

    def _cases_table(self) -> Table:
        return Table.of(
            [
                {
                    "where": case.when,
                    "order": Math(case.rate),
                    "claim": case.verdict,
                    **self._conditions(case),
                    "exact engine": case.agreement and f"{case.agreement} at {_point(case)}",
                }
                for case in self.cases
            ]
        )

    def _report_for(self, format: Format) -> Report:
        if format == "latex" and self.cases:
            return _with_blocks(
                self._report(), {self._title: [(case.rate, case.when) for case in self.cases]}
            )
        if format != "csv":
            return self._report()
        # CSV has no header lines, and they hold the answer.
        columns = ["rate", "exponent", "log_exponent", "constant", "method", "verdict"]
        if self.cases:
            columns = ["when", "condition", *columns, "agreement"]
        answers: Sequence[Answer] = self.cases or [self]
        rows = [[self.of, self.part, *(getattr(answer, name) for name in columns)] for answer in answers]
        return Report(tables=[Table(("of", "part", *columns), rows)])

    def _chart(self) -> PhaseDiagram:
        labels = [_in_plot(re.sub(r"^Θ\((.*)\)$", r"\1", case.rate)) for case in self.cases]
        return self._phases.diagram(self._title, labels)


@dataclass(frozen=True, kw_only=True)
class LeastMemoryResult(DrawableResult):
    """For each learner, the least κ such that a memory of n^κ gives the order of joint learning's risk.

    >>> from boundcalc import Problem, rate
    >>> rate(Problem("powerlaw:2", "powerlaw:4"), least_memory=True).least_memory["topk"].exponent
    '3/10'
    """

    problem: GrowingProblem
    part: str
    domain: str | None
    """What the values of the symbols have in common in all the cases."""
    least_memory: Mapping[str, MemoryLaw]
    """By learner: topk, projection and replay."""
    reasons: tuple[str, ...]
    """Why some memories are undecided."""
    _phases: "Phases"
    _exponents: Sequence[Mapping[str, str]]
    """For each region of the diagram, every learner's least κ."""

    def exit_code(self) -> int:
        """3 if some least memory is undecided, and otherwise 0."""
        exponents = [case.exponent for law in self.least_memory.values() for case in law.cases]
        return exit_code(["undecided" if UNDECIDED in exponents else None])

    def _report(self) -> Report:
        where = (", for ", _marked(self.domain)) if self.domain else ()
        title = marked(f"The least memory $n^κ$ that gives the order of joint learning's {self.part}")
        header = Prose(title, *where, ":")
        rows: list[dict[str, Cell]] = [
            {
                "learner": MEMORY_TITLES[name],
                "where": case.when,
                "least κ": _NO_EXPONENT.get(case.exponent, Math(case.exponent)),
                "the κ that suffice": case.suffices and _marked(case.suffices),
                "undecided": case.undecided and _marked(case.undecided),
            }
            for name, law in self.least_memory.items()
            for case in law.cases
        ]
        reasons = [f"Some κ are undecided, as {reason}." for reason in self.reasons]
        return Report([header], [Table.of(rows)], [*reasons, *self.problem.lines()])

    def _report_for(self, format: Format) -> Report:
        if format == "latex" and self.domain:
            blocks = {
                MEMORY_TITLES[name]: [(_sufficient(case), case.when or "") for case in law.cases]
                for name, law in self.least_memory.items()
            }
            return _with_blocks(self._report(), blocks, sign=":")
        if format != "csv":
            return self._report()
        rows = [
            {"learner": name, **vars(case)} for name, law in self.least_memory.items() for case in law.cases
        ]
        return Report(tables=[Table(list(rows[0]), [list(row.values()) for row in rows])])

    def _chart(self) -> PhaseDiagram:
        labels = []
        for exponents in self._exponents:
            learners: dict[str, list[str]] = {}
            for name, exponent in exponents.items():
                learners.setdefault(_NO_EXPONENT.get(exponent, exponent), []).append(MEMORY_TITLES[name])
            labels.append("\n".join(f"{', '.join(names)}: {_in_plot(x)}" for x, names in learners.items()))
        return self._phases.diagram(r"least $\kappa$ for a memory of $n^\kappa$", labels)


def _point(case: RateCase) -> str:
    return ", ".join(f"{name} = {value}" for name, value in case.point.items())


def _sufficient(case: MemoryCase) -> str:
    """The κ that suffice, and those that may."""
    parts = [case.suffices, case.undecided and f"perhaps {case.undecided}"]
    return ", or ".join(filter(None, parts)) or "none"


def _marked(text: str) -> Prose:
    """One of our conditions or rates, in which all but a few words are mathematics."""
    pieces = enumerate(re.split(_WORDS, text))
    return Prose(*(piece if place % 2 else Math(piece) for place, piece in pieces if piece))


def _typeset(text: str) -> str:
    """The same in LaTeX, for use inside a formula. Factors stand side by side."""
    codes = (
        latex_math(part)[1:-1].replace(r"\cdot ", " ") if isinstance(part, Math) else rf"\text{{{part}}}"
        for part in _marked(text).parts
    )
    return "".join(codes)


def _with_blocks(report: Report, blocks: Mapping[str, Sequence[tuple[str, str]]], sign: str = "=") -> Report:
    """The report with a `cases` block of values and conditions for each title, in place of its table."""

    def latex(title: str) -> str:
        rows = []
        for value, when in blocks[title]:
            # Each alternative of a condition has a line of its own.
            alternatives = " \\\\\n  & \\text{or } ".join(map(_typeset, when.split(", or ")))
            rows.append(rf"  {_typeset(value)} & \text{{if }} {alternatives}")
        opening = rf"\[ \text{{{latex_prose(title)}}} {sign} \begin{{cases}}"
        return "\n".join([opening, " \\\\\n".join(rows), r"\end{cases} \]"])

    passages = [Passage.of([title], partial(latex, title)) for title in blocks]
    return Report([*report.header, *passages], [], report.footer)


def _in_plot(text: str) -> str:
    """One of our formulas for Matplotlib, which knows only a part of LaTeX."""
    return "$" + _typeset(text).replace(r"\mbox", r"\mathrm").replace(r"\allowbreak", "") + "$"


def require_two_symbols(names: Sequence[str]) -> None:
    if len(names) != 2:
        raise InputError(
            f"a phase diagram needs two symbols in exponents, and this has {len(names)}; "
            f"try {mention('--spectrum powerlaw:a')} {mention('--spectrum2 powerlaw:b')}",
            option="--plot",
        )


_PIXELS = 600  # along each axis
_MARGIN = 1.5
"""An axis runs this many times as far as it must to reach every region."""
_POWER_LAW_SPAN = 4
"""The least length of an axis that begins at 1 or later, as that of a power law does. Others get 1."""


class Phases(NamedTuple):
    """The symbols of a law, and its regions."""

    names: Sequence[str]
    domain: Condition
    regions: Sequence[Region[Any]]

    def diagram(self, title: str, labels: Sequence[str]) -> PhaseDiagram:
        """The regions as sets of pixels. A border is drawn apart if it belongs to no area beside it."""
        require_two_symbols(self.names)
        xs, ys = self._edges(0), self._edges(1)
        corners = np.meshgrid(xs, ys)
        areas: list[Phase] = []
        borders: list[Phase] = []
        for region, label in zip(self.regions, labels, strict=True):
            wide = [cell for cell in region.cells if not cell.equations]
            apart = [cell for cell in region.cells if cell.equations and not any(map(cell.touches, wide))]
            for phases, cells in ((areas, wide), (borders, apart)):
                if cells:
                    phases.append(
                        Phase(label, np.any([_pixels(c.condition, corners) for c in cells], axis=0))
                    )
        x_axis, y_axis = (ChartAxis(_in_plot(name)) for name in self.names)
        return PhaseDiagram(x_axis, y_axis, title, xs, ys, areas, borders)

    def _edges(self, symbol: int) -> Any:
        """The pixels' edges along one axis, which shows a part of every region and stays in the domain."""
        low, most = 0.0, np.inf
        for polynomial, signs in self.domain.items():
            if symbols_in(polynomial) == [symbol] and degree(polynomial, symbol) == 1:
                _, root = linear_parts(polynomial, symbol)
                if sum(signs) > 0:  # the polynomial is positive, or not negative
                    low = max(low, float(root.at([])))
                elif sum(signs) < 0:
                    most = min(most, float(root.at([])))
        needed = max(min(float(cell.point.values[symbol]) for cell in x.cells) for x in self.regions)
        span = max(_MARGIN * (needed - low), _POWER_LAW_SPAN if low >= 1 else 1)
        return np.linspace(low, min(low + span, most), _PIXELS + 1)


def _pixels(condition: Condition, corners: Sequence[Any]) -> Any:
    """The pixels that meet the condition, given the two symbols' values at their `corners`.

    An inequality is tested on the mean of the four corners, and an equation is met where its sign changes.
    """
    inside = np.ones((_PIXELS, _PIXELS), dtype=bool)
    for polynomial, signs in condition.items():
        values = evaluated(polynomial, corners)
        around = np.array([values[1:, 1:], values[1:, :-1], values[:-1, 1:], values[:-1, :-1]])
        if signs == ZERO:
            inside &= (around.min(axis=0) <= 0) & (around.max(axis=0) >= 0)
        else:
            inside &= np.isin(np.sign(around.sum(axis=0)), [0, *signs])
    return inside
