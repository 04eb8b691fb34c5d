from typing import TYPE_CHECKING, Annotated

import typer

from boundcalc.cli.options import Strict, option
from boundcalc.cli.progress import progress_bar
from boundcalc.cli.writing import Output
from boundcalc.errors import InputError, quoted

if TYPE_CHECKING:
    from boundcalc.problem.problem import Problem

_GAUSSIAN = "Gaussian design"


def check(
    problem: "Problem",
    output: Output,
    more_ids: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="")] = None,
    only: Annotated[
        list[str] | None, option("--only", "ID...", "Check only these, as in corollary6.")
    ] = None,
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
    """Whether each statement of the paper holds on this problem, and by what ratio.

    Example: boundcalc check --spectrum powerlaw --alpha 2 --k 10
    """
    from boundcalc.analysis.check import check

    if more_ids and not only:
        raise InputError(
            f"unexpected argument {quoted(more_ids[0])}; name statements after --only, and quote a SPEC"
        )
    ids = [name.strip() for text in [*(only or ()), *(more_ids or ())] for name in text.split(",")]
    with progress_bar("Simulating") as progress:
        result = check(
            problem, only=ids, constants=constants, runs=runs, seed=seed, b1=b1, b2=b2, progress=progress
        )
    output.emit(result)
    return result.exit_code(strict=strict)
