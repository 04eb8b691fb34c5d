from typing import TYPE_CHECKING, Annotated

import typer

from boundcalc.cli.options import Strict, option
from boundcalc.cli.progress import progress_bar
from boundcalc.cli.statements import Assume, Bound, Let, Statements
from boundcalc.cli.writing import Output

if TYPE_CHECKING:
    from boundcalc.problem.problem import Problem

_IDS = (
    "Check only these, by the ids in the full table: proposition1, theorem2, corollary6, lemma12 and so on."
)
_GAUSSIAN = "Gaussian design"


def check(
    problem: "Problem",
    output: Output,
    more_ids: Annotated[
        list[str] | None, typer.Argument(metavar="[ID]...", help="The same as --only.")
    ] = None,
    only: Annotated[list[str] | None, option("--only", "ID...", _IDS)] = None,
    bound: Bound = None,
    let: Let = None,
    assume: Assume = None,
    statements: Statements = None,
    constants: Annotated[
        str | None,
        option("--constants", "LO,HI", "The range of ratios that counts as holding. One-hot default 1/5,2."),
    ] = None,
    strict: Strict = False,
    runs: Annotated[str | None, option("--runs", "R", "Runs of the simulation.", _GAUSSIAN)] = None,
    seed: Annotated[
        str | None, option("--seed", "S", "Seed of the simulation. Default 0.", _GAUSSIAN)
    ] = None,
    b1: Annotated[
        str | None, option("--b1", "B", "A head has at most B·n members. Default 1/2.", _GAUSSIAN)
    ] = None,
    b2: Annotated[
        str | None, option("--b2", "B", "Least effective rank of a tail, over n. Default 1.", _GAUSSIAN)
    ] = None,
) -> int:
    """Whether each statement of the paper, or your own, holds on this problem, and by what ratio.

    Example: boundcalc check --spectrum powerlaw --alpha 2 --k 10
    """
    from boundcalc.commands.check import check

    ids = [name.strip() for text in [*(only or ()), *(more_ids or ())] for name in text.split(",")]
    with progress_bar("Simulating") as progress:
        result = check(
            problem,
            only=ids,
            bound=bound,
            let=let,
            assume=assume,
            statements=statements,
            constants=constants,
            runs=runs,
            seed=seed,
            b1=b1,
            b2=b2,
            progress=progress,
        )
    output.emit(result)
    return result.exit_code(strict=strict)
