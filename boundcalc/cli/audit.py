from typing import Annotated

import typer

from boundcalc.cli.options import Strict, option
from boundcalc.cli.progress import progress_bar
from boundcalc.cli.writing import Output


def audit(
    output: Output,
    ids: Annotated[
        list[str] | None,
        typer.Argument(metavar="[ID]...", help="Statements, as in corollary6. Default: all."),
    ] = None,
    seed: Annotated[str, option("--seed", "S", "Seed of the search. Default 0.")] = "0",
    strict: Strict = False,
) -> int:
    """Search all problems for a statement's constants, or for a counterexample.

    Example: boundcalc audit corollary6 theorem2
    """
    from boundcalc.commands.audit import audit

    with progress_bar("Searching") as progress:
        result = audit(ids or (), seed=seed, progress=progress)
    output.emit(result)
    return result.exit_code(strict=strict)
