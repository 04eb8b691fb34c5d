"""The command line of `audit`: its options, its help and its output."""

from typing import Annotated, Any, cast

import typer

from boundcalc.cli.options import (
    AboutSigma,
    Assume,
    Average,
    Bound,
    Decay,
    Let,
    Ridge,
    Statements,
    Strength,
    Strict,
    Tasks,
    option,
)
from boundcalc.cli.output import Output
from boundcalc.cli.progress import progress_bar


def audit(
    output: Output,
    ids: Annotated[
        list[str] | None,
        typer.Argument(metavar="[ID]...", help="The statements to audit, such as corollary6. Default: all."),
    ] = None,
    bound: Bound = None,
    let: Let = None,
    assume: Assume = None,
    reg: AboutSigma = None,
    tasks: Tasks = None,
    ridge: Ridge = None,
    strength: Strength = None,
    decay: Decay = None,
    average: Average = None,
    statements: Statements = None,
    constants: Annotated[
        str | None,
        option(
            "--constants",
            "LO,HI",
            "A bound holds if the ratio of its sides stays in this range. Default: any constants.",
        ),
    ] = None,
    seed: Annotated[str, option("--seed", "S", "The seed of the random search. Default: 0.")] = "0",
    strict: Strict = False,
) -> int:
    """Decide a statement over all problems, and search them for its constants.

    Example: boundcalc audit --bound 'grcl <~ joint' --reg head
    """
    from boundcalc.commands.audit.command import audit

    with progress_bar("Searching") as progress:
        result = audit(
            ids or (),
            bound=bound,
            let=let,
            assume=assume,
            reg=cast(Any, reg),
            tasks=tasks,
            ridge=ridge,
            strength=strength,
            decay=decay,
            average=average,
            statements=statements,
            constants=constants,
            seed=seed,
            progress=progress,
        )
    output.emit(result)
    return result.exit_code(strict=strict)
