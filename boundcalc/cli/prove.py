"""The command line of `prove`: its options, its help and its output."""

from pathlib import Path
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
    Tasks,
    option,
)
from boundcalc.cli.output import Output
from boundcalc.cli.progress import progress_bar


def prove(
    output: Output,
    ids: Annotated[
        list[str] | None,
        typer.Argument(metavar="[ID]...", help="The statements to prove, such as theorem2. Default: all."),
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
    up_to_constant: Annotated[
        bool,
        typer.Option("--up-to-constant", help="Stop once the bound is decided; seek no explicit constants."),
    ] = False,
    within: Annotated[
        str | None,
        option("--within", "F", "Prove constants within this factor of the extreme ratios. Default: 1.25."),
    ] = None,
    constants: Annotated[
        str | None, option("--constants", "LO,HI", "Prove the bound with this lower and this upper constant.")
    ] = None,
    seconds: Annotated[
        str | None, option("--seconds", "S", "Search at most this long for each statement. Default: 120.")
    ] = None,
    certificate: Annotated[
        Path | None, option("--certificate", "FILE", "Save the proofs in this file.")
    ] = None,
    recheck: Annotated[
        Path | None, option("--recheck", "FILE", "Check saved proofs. Exit 1 if they do not hold up.")
    ] = None,
) -> int:
    """Prove a bound for all problems, or refute it by a family of them.

    Example: boundcalc prove --bound 'grcl <~ joint' --reg head
    """
    from boundcalc.commands.prove.command import prove

    with progress_bar("Proving" if recheck is None else "Checking") as progress:
        result = prove(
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
            up_to_constant=up_to_constant,
            within=within,
            constants=constants,
            seconds=seconds,
            certificate=certificate,
            recheck=recheck,
            progress=progress,
        )
    output.emit(result)
    return result.exit_code()
