"""The command line of `risk`: its options, its help and its output."""

from typing import TYPE_CHECKING, Annotated

from boundcalc.cli.options import option
from boundcalc.cli.output import Output
from boundcalc.cli.progress import progress_bar

if TYPE_CHECKING:
    from boundcalc.model.problem import Problem

_SIMULATION = "Simulation, on matrices that are not one-hot"


def risk(
    problem: "Problem",
    output: Output,
    terms: Annotated[bool, option("--terms", None, "Also show where the risk comes from.")] = False,
    runs: Annotated[
        str | None, option("--runs", "R", "Draw this many data sets. Default: up to 256.", _SIMULATION)
    ] = None,
    seed: Annotated[
        str | None, option("--seed", "S", "The seed of the random data. Default: 0.", _SIMULATION)
    ] = None,
) -> None:
    """The bias and variance, exactly and by the paper's formulas.

    Example: boundcalc risk --spectrum powerlaw --alpha 2 --k 10
    """
    from boundcalc.commands.risk import risk

    with progress_bar("Simulating") as progress:
        result = risk(problem, terms=terms, runs=runs, seed=seed, progress=progress)
    output.emit(result)
