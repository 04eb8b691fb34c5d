"""The command line of `check`: its options, its help and its output."""

from typing import TYPE_CHECKING, Annotated

import typer

from boundcalc.cli.options import Assume, Bound, Let, Statements, Strict, option
from boundcalc.cli.output import Output
from boundcalc.cli.progress import progress_bar

if TYPE_CHECKING:
    from boundcalc.model.problem import Problem

_IDS = (
    "Check only these, by the ids in the full table: proposition1, theorem2, corollary6, lemma12 and so on."
)
_GAUSSIAN = "Gaussian design"


def check(
    problem: "Problem",
    output: Output,
    more_ids: Annotated[
        list[str] | None,
        typer.Argument(metavar="[ID]...", help="Check only these statements, as with --only."),
    ] = None,
    only: Annotated[list[str] | None, option("--only", "ID...", _IDS)] = None,
    bound: Bound = None,
    let: Let = None,
    assume: Assume = None,
    statements: Statements = None,
    constants: Annotated[
        str | None,
        option(
            "--constants",
            "LO,HI",
            "A bound holds if the ratio of its sides is in this range. Default: 1/5,2 in the one-hot design.",
        ),
    ] = None,
    strict: Strict = False,
    runs: Annotated[str | None, option("--runs", "R", "Simulate this many data sets.", _GAUSSIAN)] = None,
    seed: Annotated[
        str | None, option("--seed", "S", "The seed of the random data. Default: 0.", _GAUSSIAN)
    ] = None,
    b1: Annotated[
        str | None,
        option(
            "--b1",
            "B",
            "The head sets of Theorems 18 and 19 have at most B*n members. Default: 1/2.",
            _GAUSSIAN,
        ),
    ] = None,
    b2: Annotated[
        str | None,
        option(
            "--b2",
            "B",
            "The tail outside a head set has an effective rank of at least B*n. Default: 1.",
            _GAUSSIAN,
        ),
    ] = None,
) -> int:
    """Whether each statement of the paper, or your own, holds on this problem, and by what ratio.

    Example: boundcalc check --spectrum powerlaw --alpha 2 --k 10
    """
    from boundcalc.commands.check.command import check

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
