"""The command line of `simulate`: its options, its help and its output."""

from typing import TYPE_CHECKING, Annotated

from boundcalc.cli.options import option
from boundcalc.cli.output import Output
from boundcalc.cli.progress import progress_bar

if TYPE_CHECKING:
    from boundcalc.model.problem import Problem

RESAMPLE_HELP = "Draw the real rows of --features. That is the default, unless --design is given."


def simulate(
    problem: "Problem",
    output: Output,
    runs: Annotated[
        str | None,
        option(
            "--runs",
            "R",
            "Draw this many data sets. Default: up to 2000 in the one-hot design, and 20 in the Gaussian "
            "one.",
        ),
    ] = None,
    seed: Annotated[str, option("--seed", "S", "The seed of the random data. Default: 0.")] = "0",
    jobs: Annotated[
        str, option("--jobs", "J", "Use this many threads; the result is the same. Default: 1.")
    ] = "1",
    resample: Annotated[bool, option("--resample", None, RESAMPLE_HELP)] = False,
) -> None:
    """Run the learners on sampled data, and compare the mean risk with the exact one.

    Example: boundcalc simulate --spectrum powerlaw --k 10 --runs 1e4
    """
    from boundcalc.commands.simulate import simulate

    with progress_bar("Simulating") as progress:
        result = simulate(problem, runs=runs, seed=seed, jobs=jobs, resample=resample, progress=progress)
    output.emit(result)
