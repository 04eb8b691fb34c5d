"""Does each statement hold on this problem, and by what ratio?"""

from collections.abc import Sequence
from dataclasses import replace

from boundcalc.checking.gaussian import gaussian_check
from boundcalc.checking.judging import GaussianOptions, read_constants
from boundcalc.checking.onehot import onehot_check
from boundcalc.problem.instance import resolve
from boundcalc.problem.problem import NumberLike, Problem, parsed
from boundcalc.results.check import CheckResult
from boundcalc.results.verdicts import Progress
from boundcalc.theory.statements.reading import (
    Assumptions,
    Lets,
    StatementFile,
    idle_options,
    read_statements,
)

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
        constants: The lowest and the highest ratio that count as holding up to a constant.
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
    empty = ["Nothing was checked: no statement applies."] * result.is_empty()
    return replace(result, warnings=(*result.warnings, *idle_options(chosen, let, constants), *empty))
