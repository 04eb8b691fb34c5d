"""How does the risk behave as n → ∞, and is a claim about it right?"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from boundcalc.asymptotics.answers import CONDITIONS, Answer, answer, derive
from boundcalc.asymptotics.ladder import WINDOW, Ladder
from boundcalc.asymptotics.question import Question, read_question
from boundcalc.output.numbers import brief
from boundcalc.output.report import Cell, Math, Prose, Report, Table
from boundcalc.output.result import Format, Result
from boundcalc.problem.parsed import Parsed
from boundcalc.problem.problem import Problem, parsed
from boundcalc.problem.syntax import written
from boundcalc.results.summary import shortened
from boundcalc.results.verdicts import Progress, exit_code, worst
from boundcalc.theory.learners import LEARNERS
from boundcalc.theory.statements.reading import Lets

_ANSWERS = {True: "yes", False: "no", None: "not known"}
_AGREEMENTS = {
    "confirmed": "The exact engine confirms it.",
    "consistent": "The exact engine is consistent with it; slower terms still show at the largest n.",
    "unreached": "The exact engine cannot show it yet: some entries are so small that it sets in later.",
    "contradicted": "The exact engine CONTRADICTS it: the limit may set in only beyond the largest n.",
}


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


@dataclass(frozen=True, kw_only=True)
class RateCase(Answer):
    when: str
    """The range of the symbol, such as 1 < a ≤ 4."""
    checked_at: float
    """The value of the symbol in `evidence`."""


@dataclass(frozen=True, kw_only=True)
class RateResult(Answer, Result):
    """A rate, and the verdict on a claim about it. docs/rates.md lists the fields.

    `rate` is the text, and `exponent`, `log_exponent` and `constant` are a, b and C of C·n^a·log(n)^b.
    `method` says whether it is derived or fitted, and `evidence` holds the exact values at large n.

    >>> result = rate(Problem("powerlaw:2"), of="joint", expect="O(1/n)")
    >>> result.exponent, result.method, result.verdict
    (-0.5, 'derived', 'fails')
    """

    problem: GrowingProblem
    of: str
    let: Mapping[str, str]
    part: str
    expect: str | None
    cases: tuple[RateCase, ...] = ()
    """The answer on each range of the symbol, where an exponent is one."""
    _title: str

    def exit_code(self) -> int:
        """0 if the claim holds or there is none, 1 if it fails, 3 if it is undecided."""
        return exit_code([self.verdict])

    def _report(self) -> Report:
        problem = self.problem
        header = [f"Task {place}  {shortened(task)}" for place, task in enumerate(problem.tasks, 1)]
        settings = {"n2": problem.n2, "d": problem.d, "σ²": problem.sigma2, "w*": problem.w, "Σ": problem.reg}
        settings |= {"later w*": problem.w2, "later σ²": problem.noise2, **problem.memories}
        header.append(
            "   ".join(f"{k} = {shortened(v)}" for k, v in settings.items() if v and (k, v) != ("n2", "n"))
        )
        header += [f"{name} = {text}" for name, text in self.let.items()]
        claim = [f"Claim {self.expect}: {self.verdict}"] if self.verdict else []
        if self.cases:
            return Report(header, [self._cases_table()], claim)
        sign = "≈" if self.method == "fitted" else "=" if self.constant is None else "~"
        found = f"{self._title} {sign} {self.rate}   ({self.method}{self._remark()})"
        header += ["", f"The rate of {self._title} is unknown." if self.form == "unknown" else found]
        ratio = "ratio of the exponents" if self.exponential else "ratio to the order"
        rows: list[list[Cell]] = [[brief(e.n), e.value, e.ratio] for e in self.evidence[-WINDOW:]]
        learnable, eighth, tenth = (_ANSWERS[getattr(self, name)] for name in CONDITIONS)
        two_equal_tasks = len(problem.tasks) == 2 and problem.n2 == "n" and not (problem.w2 or problem.noise2)
        footer = [
            _AGREEMENTS[self.agreement] if self.agreement else f"It is not derived, as {self.reason}.",
            f"Jointly learnable: {learnable}"
            + f"   condition (8): {eighth}   condition (10): {tenth}" * two_equal_tasks,
        ]
        return Report(header, [Table(("n", f"exact {self._title}", ratio), rows)], [*footer, *claim])

    def _report_for(self, format: Format) -> Report:
        if format != "csv" or self.cases:
            return self._report()
        # CSV has no header lines, and they hold the answer.
        columns = ("of", "part", "rate", "exponent", "log_exponent", "constant", "method", "verdict")
        return Report(tables=[Table(columns, [[getattr(self, name) for name in columns]])])

    def _remark(self) -> str:
        if self.exponential:
            return f"; {self.form}"
        return "" if self.uncertainty is None or "±" in self.rate else f"; exponent ± {self.uncertainty:g}"

    def _cases_table(self) -> Table:
        rows: list[list[Cell]] = [
            [
                Prose(case.when),
                Math(case.rate),
                *(_ANSWERS[getattr(case, name)] for name in CONDITIONS),
                f"{case.agreement} at {case.checked_at:.4g}",
                *[case.verdict] * bool(self.verdict),
            ]
            for case in self.cases
        ]
        columns = ("where", self._title, "jointly learnable", "(8)", "(10)", "exact engine")
        return Table((*columns, *["claim"] * bool(self.verdict)), rows)


def rate(
    problem: Problem,
    *,
    of: str = "grcl",
    part: Literal["bias", "variance", "risk"] = "risk",
    expect: str | None = None,
    let: Lets = None,
    progress: Progress | None = None,
) -> RateResult:
    """The order of a risk, or of an expression in risks, as n → ∞. The problem's own n is not used.

    Args:
        problem: Its values may depend on n, and one exponent may be a symbol.
        of: A learner, or one side of a statement, such as "grcl/joint", "ocl - joint" or "sum(mu*q(mu))".
        part: What a learner's bare name stands for in `of`.
        expect: A claim, such as "Theta(log(n)/n)".
        let: Abbreviations for `of`, as a mapping or as texts "NAME = EXPRESSION".
        progress: Called with the work done and the work in all.

    Example:
        >>> from boundcalc import Problem, rate
        >>> rate(Problem("powerlaw:2", "powerlaw:4"), of="ocl/joint").exact_exponent
        '1/4'
    """
    question = read_question(problem, of, part, expect, let)
    unused = ["A rate is read in double precision, so --digits is not used."] * (problem.digits is not None)
    asked: dict[str, Any] = {"problem": _described(parsed(problem)), "of": of, "part": part, "expect": expect}
    asked["let"] = {name: written(tree) for name, tree in question.lets.items()}
    if question.symbols:
        return RateResult(**_by_cases(question, progress), **asked, _title=question.title)
    ladder = Ladder(question, progress)
    notes = (*ladder.warnings, *unused)  # the engine's refusals come before any derivation
    found = answer(question, ladder, derive(question))
    return RateResult(**vars(found), **asked, warnings=notes, _title=question.title)


def _by_cases(question: Question, progress: Progress | None) -> dict[str, Any]:
    from boundcalc.asymptotics.cases import cases, piecewise

    found = cases(question, progress or (lambda done, total: None))
    answers = [case.answer for case in found]
    shared = {
        name: value
        for name, value in vars(answers[0]).items()
        if all(vars(a)[name] == value for a in answers)
    }
    verdicts = [a.verdict for a in answers if a.verdict]
    return {
        "form": "cases",
        **shared,
        **{name: piecewise(found, name) for name in ("exponent", "log_exponent", "loglog_exponent")},
        "rate": "; ".join(f"{case.answer.rate} for {case.when}" for case in found),
        "verdict": worst(verdicts) if verdicts else None,
        "cases": tuple(RateCase(**vars(c.answer), when=c.when, checked_at=c.checked_at) for c in found),
        "warnings": tuple(dict.fromkeys(note for case in found for note in case.ladder.warnings)),
    }


def _described(options: Parsed) -> GrowingProblem:
    tasks = tuple(map(options.with_alpha, options.tasks))
    return GrowingProblem(
        design=options.design,
        spectrum=tasks[0],
        spectrum2=tasks[1],
        tasks=tasks,
        w=options.with_alpha(options.w),
        n2=options.n2.text if options.n2 else "n",
        sigma2=options.sigma2.text,
        d=options.d.text if options.d else None,
        reg=options.reg.text,
        normalize=options.normalize,
        w2=options.w2 and options.with_alpha(options.w2),
        noise2=options.noise2 and options.noise2.text,
        memories={str(LEARNERS[name].option): size.text for name, size in options.memories.items()},
    )
