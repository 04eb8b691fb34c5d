"""The command line of `sweep`: its options, its help and its output."""

from typing import TYPE_CHECKING, Annotated, Any, cast

from boundcalc.cli.options import Plot, option
from boundcalc.cli.output import Output, check_plot_path, write_plot
from boundcalc.cli.progress import progress_bar
from boundcalc.cli.simulate import RESAMPLE_HELP
from boundcalc.errors import InputError
from boundcalc.model.options import AXES

if TYPE_CHECKING:
    from boundcalc.model.problem import Problem

_RANGES = (
    f"What to vary, and over which values. NAME is one of {', '.join(AXES)}; memory sets k, project and "
    "replay together. Write it as k=1:30, n=1e2:1e12:log, "
    "gamma=1e-4:1:log:25, sigma2=0:2:0.25 or alpha=1.5,2,3. Both ends are included."
)
_SIMULATION = "Simulation"


def sweep(
    problem: "Problem",
    output: Output,
    over: Annotated[str, option("--over", "NAME=RANGE", _RANGES)],
    by: Annotated[
        str | None, option("--by", "NAME=RANGE", "Vary a second setting too, which makes a grid.")
    ] = None,
    plot: Plot = None,
    chart: Annotated[
        str | None,
        option("--chart", "KIND", "Draw a grid's ratio to joint learning as curves or a heatmap."),
    ] = None,
    also_k: Annotated[
        str | None,
        option(
            "--also-k",
            "RANK,RANK",
            "Add a curve of generalised regularised continual learning (GRCL) for each of these values of "
            "--k.",
        ),
    ] = None,
    simulate: Annotated[
        bool, option("--simulate", None, "Also run the learners on sampled data.", _SIMULATION)
    ] = False,
    runs: Annotated[
        str | None,
        option(
            "--runs",
            "R",
            "Simulate this many data sets at each point; this implies --simulate. Default: 20.",
            _SIMULATION,
        ),
    ] = None,
    seed: Annotated[
        str | None, option("--seed", "S", "The seed of the random data. Default: 0.", _SIMULATION)
    ] = None,
    jobs: Annotated[
        str | None,
        option("--jobs", "J", "Use this many threads; the result is the same. Default: 1.", _SIMULATION),
    ] = None,
    resample: Annotated[bool, option("--resample", None, RESAMPLE_HELP, _SIMULATION)] = False,
) -> None:
    """How the risk changes with the memory, the sample size or another setting.

    Example: boundcalc sweep --spectrum powerlaw --over k=0:30 --plot memory.png
    """
    from boundcalc.commands.sweep.command import DEFAULT_RUNS, sweep
    from boundcalc.model.problem import parsed

    check_plot_path(plot)
    runs = runs or (str(DEFAULT_RUNS) if simulate and not problem.targets else None)
    if runs is None and (seed or jobs) and not problem.targets and not parsed(problem).lacks_design:
        raise InputError("--seed and --jobs are for a simulation; add --runs R, or drop them")
    with progress_bar("Sweeping") as progress:
        result = sweep(
            problem,
            over,
            by=by,
            chart=cast(Any, chart),
            also_k=() if also_k is None else also_k.split(","),
            runs=runs,
            seed=seed or 0,
            jobs=jobs or 1,
            resample=resample,
            progress=progress,
        )
    output.emit(result)
    write_plot(plot, result)
