"""The options and help of the commands that give the learners' risks: `risk`, `simulate` and `sweep`.

cli/options.py turns each signature into flags, and the docstring is the command's help.
"""

from typing import TYPE_CHECKING, Annotated, Any, cast

from boundcalc.cli.options import JOBS_HELP, SEED_HELP, Plot, option
from boundcalc.cli.output import Output, check_plot_path, write_plot
from boundcalc.cli.progress import progress_bar
from boundcalc.errors import InputError
from boundcalc.model.options import AXES

if TYPE_CHECKING:
    from boundcalc.model.problem import Problem

_SIMULATION = "Simulation"
_ON_MATRICES = "Simulation, on matrices that are not one-hot"
_RESAMPLE_HELP = "Draw the real rows of --features. That is the default, unless --design is given."
_RANGES = (
    f"What to vary, and over which values. NAME is one of {', '.join(AXES)}; memory sets k, project and "
    "replay together. Write it as k=1:30, n=1e2:1e12:log, "
    "gamma=1e-4:1:log:25, sigma2=0:2:0.25 or alpha=1.5,2,3. Both ends are included."
)


def risk(
    problem: "Problem",
    output: Output,
    terms: Annotated[bool, option("--terms", None, "Also show where the risk comes from.")] = False,
    runs: Annotated[
        str | None, option("--runs", "R", "Draw this many data sets. Default: up to 256.", _ON_MATRICES)
    ] = None,
    seed: Annotated[str | None, option("--seed", "S", SEED_HELP, _ON_MATRICES)] = None,
) -> None:
    """The bias and variance, exactly and by the paper's formulas.

    Example: boundcalc risk --spectrum powerlaw --alpha 2 --k 10
    """
    from boundcalc.commands.risk import risk

    with progress_bar("Simulating") as progress:
        result = risk(problem, terms=terms, runs=runs, seed=seed, progress=progress)
    output.emit(result)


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
    seed: Annotated[str, option("--seed", "S", SEED_HELP)] = "0",
    jobs: Annotated[str, option("--jobs", "J", JOBS_HELP)] = "1",
    resample: Annotated[bool, option("--resample", None, _RESAMPLE_HELP)] = False,
) -> None:
    """Run the learners on sampled data, and compare the mean risk with the exact one.

    Example: boundcalc simulate --spectrum powerlaw --k 10 --runs 1e4
    """
    from boundcalc.commands.simulate import simulate

    with progress_bar("Simulating") as progress:
        result = simulate(problem, runs=runs, seed=seed, jobs=jobs, resample=resample, progress=progress)
    output.emit(result)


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
    seed: Annotated[str | None, option("--seed", "S", SEED_HELP, _SIMULATION)] = None,
    jobs: Annotated[
        str | None,
        option("--jobs", "J", JOBS_HELP, _SIMULATION),
    ] = None,
    resample: Annotated[bool, option("--resample", None, _RESAMPLE_HELP, _SIMULATION)] = False,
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
