"""Does each statement hold on this problem, and by what ratio?

The problem's design picks the method (onehot.py, gaussian.py). One ratio cannot refute a bound up to a
constant, so where a user's bound is outside the default range, the prover gives the verdict.
"""

from collections.abc import Sequence
from dataclasses import replace

from boundcalc import limits
from boundcalc.commands.check.gaussian import gaussian_check
from boundcalc.commands.check.onehot import about_its_sigma, bearing_on, onehot_check, outside_proofs
from boundcalc.commands.check.ratio_limits import GaussianOptions, read_constants
from boundcalc.commands.check.result import CheckResult
from boundcalc.model.instance import Instance, resolve
from boundcalc.model.options import options_of_other_learners
from boundcalc.model.problem import NumberLike, Problem, parsed
from boundcalc.results.verdicts import Progress, Verdict
from boundcalc.statements.reader import (
    Assumptions,
    Lets,
    StatementFile,
    idle_options,
    learners_in,
    read_statements,
)
from boundcalc.statements.statement import Statement

__all__ = ["CheckResult", "check"]

_BY_DESIGN = {"onehot": onehot_check, "gaussian": gaussian_check}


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
    options = GaussianOptions(runs, seed, b1, b2, progress)
    result = _BY_DESIGN[design](instance, chosen, allowed, options)
    outcomes = dict(result.statements)
    for name, statement in chosen.items():
        is_open = statement.own and not statement.has_constants and allowed is None
        if is_open and outcomes[name].verdict == "fails" and outcomes[name].ratio:
            verdict, reason = _decided(statement, instance)
            note = "; ".join(
                filter(None, [f"the ratio is outside the default range, {reason}", outcomes[name].note])
            )
            outcomes[name] = replace(outcomes[name], verdict=verdict, note=note)
    warnings = [*result.warnings, *idle_options(chosen, let, constants)]
    if result.is_empty():
        warnings.append("Nothing was checked: no statement applies.")
    ignored = options_of_other_learners(learners_in(chosen.values()), "these statements")
    if design == "gaussian" and result.compared_with != "simulation":
        ignored |= dict.fromkeys(("--runs", "--seed"), "nothing is simulated for this problem")
    return replace(result, statements=outcomes, warnings=tuple(warnings), _ignored=ignored)


def _decided(statement: Statement, instance: Instance) -> tuple[Verdict, str]:
    """The verdict on a bound up to a constant, which no single ratio can give, and the reason for it."""
    from boundcalc.commands.prove.verdict import decide  # most checks need no solver

    way_out = "give --constants to judge this problem alone"
    if extra := bearing_on(statement, instance):
        return "undecided", f"and a proof here would leave out the {extra}; {way_out}"
    about = about_its_sigma(statement, instance)
    if about is None:
        return "undecided", f"and proofs cover only a fixed, finite Σ; {way_out}"
    if about.tasks > limits.STATEMENT_TASKS:
        return "undecided", f"and proofs cover at most {limits.STATEMENT_TASKS} tasks; {way_out}"
    decision = decide(about)
    if decision.verdict == "refuted":
        return "fails", "and the bound is refuted for this kind of Σ; `prove` shows how"
    if decision.verdict == "undecided":
        return "undecided", f"and the bound is neither proved nor refuted ({decision.note}); {way_out}"
    if unmet := outside_proofs(about, instance):
        return "undecided", f"and the bound is proved only if {unmet}; {way_out}"
    return "holds", "but the bound is proved up to a constant"
