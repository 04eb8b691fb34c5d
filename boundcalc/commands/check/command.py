"""The `check` command: does each statement hold on this problem, and by what ratio?

A *statement* is a relation between two sides, from the paper or the user's `own`. In the one-hot design both
sides are exact (onehot.py), and on a small problem our own numbers are also held against a literal reference.
In the Gaussian design, Theorems 18 and 19 are held against simulation (gaussian.py).

One ratio cannot refute a bound up to a constant. So where a user's ≲, ≳ or ≍ is outside the default range of
ratios, the prover is asked whether any constant serves all problems with this kind of Σ. It is also asked
where the sides of =, ≤ or ≥ agree to every digit tried.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from boundcalc import limits
from boundcalc.commands.check.comparison import ReferenceComparison, compare_with_reference
from boundcalc.commands.check.gaussian import RUNS, check_theorems
from boundcalc.commands.check.onehot import bearing_on, breaks_assumption_3, check_statements
from boundcalc.commands.check.ratio_limits import CONSTANTS, Allowed, Outcome, read_constants
from boundcalc.errors import InputError, blaming, mention
from boundcalc.gaussian.model import B1, B2, GaussianModel
from boundcalc.io.output.report import Cell, Report, Short, Table
from boundcalc.io.output.result import Format, Result
from boundcalc.language.values import value
from boundcalc.model.instance import Instance, resolve
from boundcalc.model.options import options_of_other_learners
from boundcalc.model.parsed import count_option, number
from boundcalc.model.problem import NumberLike, Problem, parsed
from boundcalc.model.sigma import DiagonalSigma, NoSigma, ScalarSigma, SpectralHead, TopK
from boundcalc.numerics.reals import Real, compare
from boundcalc.numerics.sums import Accuracy
from boundcalc.onehot.best import build_model
from boundcalc.onehot.model import Model
from boundcalc.results.summary import ProblemSummary, header_lines, summarize, summarize_model
from boundcalc.results.verdicts import Progress, Verdict, accuracy_lines, exit_code, tally
from boundcalc.statements.reader import (
    Assumptions,
    Lets,
    StatementFile,
    idle_options,
    learners_in,
    read_statements,
)
from boundcalc.statements.statement import EQUAL_SAMPLES, ONE_TARGET, TWO_SAMPLES, Sigma, Statement
from boundcalc.statements.vocabulary import SHARP

__all__ = ["CheckResult", "check"]

NOTHING_CHECKED = "Nothing was checked: no statement applies."

_REFERENCE_EFFORT = 0.05
"""The share of its usual time that the reference gets if all the statements are the user's."""

_RATIO_SECONDS, _TIE_SECONDS = 20, 5
"""How long the prover may search: for a ratio outside the default range, and for a tie."""

_SIGMAS: dict[type, Sigma] = {
    NoSigma: "none",
    ScalarSigma: "l2",
    SpectralHead: "head",
    TopK: "topk",
    DiagonalSigma: "asked",
}
"""The kinds of Σ that a proof can be about, by the problem's rule. "asked" stands for every diagonal Σ."""


@dataclass(frozen=True, kw_only=True)
class CheckResult(Result):
    """The `problem`, the `accuracy`, and by id the two sides, ratio and verdict of the `statements`.

    >>> from boundcalc import Problem, check
    >>> round(check(Problem("powerlaw:2", k=10), only="theorem2").statements["theorem2.variance"].bound, 7)
    0.0637041
    """

    problem: ProblemSummary
    accuracy: Accuracy
    digits: int | None = None
    statements: Mapping[str, Outcome]
    reference: ReferenceComparison | None = None
    """The comparison with the literal reference, which is made only on small problems."""
    compared_with: Literal["simulation", "approximation"] | None = None
    """In the Gaussian design, where each `exact` comes from."""
    _has_own: bool = False
    """Whether a statement is the user's, whose sides need not be an exact risk and a formula."""

    def is_empty(self) -> bool:
        """Whether no statement applied to the problem."""
        return all(outcome.verdict == "not-applicable" for outcome in self.statements.values())

    def exit_code(self, *, strict: bool = False) -> int:
        """0, or 1 if a statement fails, or 3 if one is undecided.

        With `strict`, an erratum gives 1, and a check in which nothing applied gives 3.
        """
        verdicts = [outcome.verdict for outcome in self.statements.values()]
        if strict and self.is_empty():
            verdicts.append("undecided")
        return exit_code([*verdicts, self.reference.verdict if self.reference else None], strict=strict)

    def _table(self, left: str, right: str) -> Table:
        """One row for each statement, with these headings for its two sides."""
        rows = []
        for name, outcome in self.statements.items():
            row: dict[str, Cell] = {"statement": name, self.compared_with or left: outcome.exact}
            if self.compared_with == "simulation":
                row["stderr"] = Short(outcome.stderr, digits=2)
            row |= {right: outcome.bound, "ratio": Short(outcome.ratio), "allowed": _range(outcome.allowed)}
            rows.append(row | {"verdict": outcome.verdict})
        return Table(list(rows[0]), [list(row.values()) for row in rows])

    def _report_for(self, format: Format) -> Report:
        """Programs read CSV, so its headings are the same whoever wrote the statements."""
        report = self._report()
        return replace(report, tables=[self._table("exact", "formula")]) if format == "csv" else report

    def _report(self) -> Report:
        by_note: dict[str, list[str]] = {}
        for name, outcome in self.statements.items():
            if outcome.note:
                by_note.setdefault(outcome.note, []).append(name)
        footer = [f"{', '.join(names)}: {note.removesuffix('.')}." for note, names in by_note.items()]
        if self.reference:
            footer.append(self.reference.sentence())
        footer += accuracy_lines(self.accuracy, self.digits)
        table = self._table("left", "right") if self._has_own else self._table("exact", "formula")
        verdicts = {
            "the bound" if name == "bound" else name: outcome.verdict
            for name, outcome in self.statements.items()
        }
        header = [f"On this problem, {tally(verdicts)}"]
        if self.reference and self.reference.verdict != "holds":
            header.insert(0, "These figures cannot be trusted, as the engine differs from its reference.")
        return Report([*header, *header_lines(self.problem)], [table], footer, self.digits)


def _range(allowed: tuple[float | None, float | None] | None) -> str | None:
    if allowed is None:
        return None
    low, high = (None if end is None else f"{end:.4g}" for end in allowed)
    if low is None:
        return f"≤ {high}"
    if high is None:
        return f"≥ {low}"
    return low if low == high else f"{low} to {high}"


def check(
    problem: Problem,
    *,
    only: str | Sequence[str] = (),
    bound: str | None = None,
    let: Lets = None,
    assume: Assumptions = None,
    statements: StatementFile = None,
    constants: str | tuple[NumberLike, NumberLike] | None = None,
    runs: NumberLike | None = None,
    seed: NumberLike | None = None,
    b1: NumberLike | None = None,
    b2: NumberLike | None = None,
    progress: Progress | None = None,
) -> CheckResult:
    """Evaluate both sides of the paper's statements, or of your own, on one problem.

    Args:
        problem: The problem.
        only: Ids of statements, such as "theorem2". By default all of the paper's, or all of yours.
        bound: A statement as text (docs/statements.md). Its id is "bound".
        let: Abbreviations, by name.
        assume: Conditions that must hold at every coordinate for a statement to apply.
        statements: A TOML file of [[statement]] tables.
        constants: The lowest and the highest ratio that count as holding up to a constant. Without
            them, a bound of yours whose ratio is outside 1/5 to 2 is proved or refuted over all problems.
        runs, seed: The number of data sets and the seed of the simulation, in the Gaussian design.
        b1, b2: The constants of the head sets of Theorems 18 and 19.
        progress: Called with the runs done and the runs in all.

    >>> check(Problem("powerlaw:2", k=10), bound="joint <= grcl").statements["bound"].verdict
    'holds'
    """
    allowed = None if constants is None else read_constants(constants)
    design = parsed(problem).design
    instance = resolve(parsed(problem))
    chosen = read_statements(
        only,
        bound=bound,
        let=let,
        assume=assume,
        statements=statements,
        design=design,
        ids_option="--only",
        problem_tasks=len(instance.tasks),
    )
    if design == "gaussian":
        result = _gaussian_check(instance, chosen, allowed, runs, seed, b1, b2, progress)
    else:
        for option, given in {"--runs": runs, "--seed": seed, "--b1": b1, "--b2": b2}.items():
            if given is not None:
                raise InputError(
                    f"{mention(option)} is for {mention('--design gaussian')}; the one-hot check is exact, "
                    "so drop it"
                )
        result = _onehot_check(instance, chosen, allowed)
    warnings = [*result.warnings, *idle_options(chosen, let, constants)]
    if result.is_empty():
        warnings.append(NOTHING_CHECKED)
    ignored = options_of_other_learners(learners_in(chosen.values()), "these statements")
    if design == "gaussian" and result.compared_with != "simulation":
        ignored |= dict.fromkeys(("--runs", "--seed"), "nothing is simulated for this problem")
    return replace(result, warnings=tuple(warnings), _ignored=ignored)


def _gaussian_check(
    instance: Instance,
    theorems: Mapping[str, Statement],
    constants: Allowed | None,
    runs: NumberLike | None,
    seed: NumberLike | None,
    b1: NumberLike | None,
    b2: NumberLike | None,
    progress: Progress | None,
) -> CheckResult:
    runs = count_option("--runs", RUNS if runs is None else runs, 2, limits.RUNS)
    seed = count_option("--seed", seed or 0, 0, limits.SEED)
    head_constants = _head_constant("--b1", b1, B1), _head_constant("--b2", b2, B2)
    if instance.parsed.digits is not None:
        raise InputError(
            "a Gaussian check rests on simulation, which has few digits; "
            "drop it, or use `risk --digits` for the formulas",
            option="--digits",
        )
    model = GaussianModel(instance, *head_constants)
    outcomes, evidence = check_theorems(model, theorems, constants, runs=runs, seed=seed, progress=progress)
    heads = model.heads if model.is_paper_setting else []
    return CheckResult(
        problem=summarize(instance, [head.size if head else None for head in heads]),
        accuracy="double",
        statements=outcomes,
        compared_with=evidence.kind if evidence else None,
        warnings=(*instance.warnings, evidence.source) if evidence else instance.warnings,
    )


def _head_constant(option: str, given: NumberLike | None, default: Real) -> Real:
    with blaming(option):
        constant = default if given is None else value(number(option, given).value, {})
        if compare(constant, 0) <= 0:
            raise InputError("it must be positive")
    return constant


def _onehot_check(
    instance: Instance, statements: Mapping[str, Statement], constants: Allowed | None
) -> CheckResult:
    model = build_model(instance)
    outcomes, accuracy = check_statements(model, list(statements.values()), constants or CONSTANTS)
    are_own = [statement.own for statement in statements.values()]
    for name, statement in statements.items():
        outcome = outcomes[name]
        hides_constant = statement.own and not statement.has_constants and constants is None
        # No constant mends a ratio of 0, or one of None, where the right side is 0.
        if hides_constant and outcome.verdict == "fails" and outcome.ratio:
            verdict, reason = _decided(statement, instance, _RATIO_SECONDS)
            notes = [f"the ratio is outside the default range, {reason}", outcome.note]
            outcomes[name] = replace(outcome, verdict=verdict, note="; ".join(filter(None, notes)))
        is_tied = statement.own and statement.relation in SHARP and outcome.verdict == "undecided"
        # A refutation would be about other problems, and so settles no tie.
        if is_tied and _decided(statement, instance, _TIE_SECONDS)[0] == "holds":
            note = "it is proved for all problems with this kind of Σ"
            outcomes[name] = replace(outcome, verdict="holds", note=note)
    return CheckResult(
        problem=summarize_model(model),
        accuracy=accuracy,
        digits=instance.parsed.digits,
        statements=outcomes,
        reference=compare_with_reference(model, _REFERENCE_EFFORT if all(are_own) else 1),
        warnings=instance.warnings,
        _has_own=any(are_own),
    )


def _decided(statement: Statement, instance: Instance, seconds: float) -> tuple[Verdict, str]:
    """The prover's verdict on a bound, for problems like this one, and the reason for it."""
    from boundcalc.commands.prove.verdict import Goal, decide  # most checks need no solver

    way_out = "give --constants to judge this problem alone"
    if extra := bearing_on(statement, instance):
        return "undecided", f"and a proof here would leave out the {extra}; {way_out}"
    about = _about_its_sigma(statement, instance)
    if about is None:
        return "undecided", f"and proofs cover only a fixed, finite Σ; {way_out}"
    if about.tasks > limits.STATEMENT_TASKS:
        return "undecided", f"and proofs cover at most {limits.STATEMENT_TASKS} tasks; {way_out}"
    decision = decide(about, Goal(seconds=seconds))
    if decision.verdict == "refuted":
        return "fails", "and the bound is refuted for this kind of Σ; `prove` shows how"
    if decision.verdict == "undecided":
        return "undecided", f"and the bound is neither proved nor refuted ({decision.note}); {way_out}"
    if unmet := _outside_proofs(about, instance):
        return "undecided", f"and the bound is proved only if {unmet}; {way_out}"
    return "holds", "but the bound is proved up to a constant"


def _about_its_sigma(statement: Statement, instance: Instance) -> Statement | None:
    """The statement about the problem's kind of Σ, or None if a statement cannot be about that kind."""
    names_its_sigma = statement.sigma != "asked" and not statement.is_sigma_implied
    if names_its_sigma or not statement.uses_sigma:
        return statement
    kinds = (sigma for rule, sigma in _SIGMAS.items() if isinstance(instance.reg, rule))
    return next(map(statement.settled, kinds), None)


def _outside_proofs(statement: Statement, instance: Instance) -> str | None:
    """A hypothesis of every proof of the statement that the problem does not meet."""
    model = Model(instance)
    for hypothesis in (TWO_SAMPLES, EQUAL_SAMPLES, ONE_TARGET):
        if not hypothesis.holds(model):
            return hypothesis.text
    if breaks_assumption_3(instance):
        return "each spectrum sums to at most 1"
    if statement.sigma == "topk" and not 1 <= instance.reg.size <= instance.d:
        return "1 ≤ k ≤ d"
    return None
