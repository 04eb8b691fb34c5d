from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from boundcalc.cli.options import Plot, option
from boundcalc.cli.progress import progress_bar
from boundcalc.cli.writing import Output, check_plot_path, check_writable, write_plot, write_text

if TYPE_CHECKING:
    from boundcalc.problem.problem import Problem

_GOAL = "Goal (one of these)"


class Rule(StrEnum):
    best = "best"
    topk = "topk"


def plan(
    problem: "Problem",
    output: Output,
    within: Annotated[
        str | None,
        option("--within", "FACTOR", "Risk at most this many times the joint risk. Default 1.1.", _GOAL),
    ] = None,
    target: Annotated[str | None, option("--target", "RISK", "Risk at most this.", _GOAL)] = None,
    budget: Annotated[
        str | None, option("--budget", "K", "The least risk with memory at most K.", _GOAL)
    ] = None,
    save_reg: Annotated[
        Path | None, option("--save-reg", "FILE", "Write Σ as CSV, for --reg diag:FILE.")
    ] = None,
    save_rule: Annotated[
        Rule, option("--save-rule", "RULE", "Whose Σ to write: best (the default) or topk.")
    ] = Rule.best,
    plot: Plot = None,
) -> None:
    """How much memory is needed, and on which coordinates.

    Example: boundcalc plan --spectrum powerlaw --within 1.1
    """
    from boundcalc.commands.plan import plan

    check_plot_path(plot)
    check_writable("--save-reg", save_reg)
    with progress_bar("Planning") as progress:
        result = plan(problem, within=within, target=target, budget=budget, progress=progress)
    output.emit(result)
    write_plot(plot, result)
    if save_reg is not None:
        write_text("--save-reg", save_reg, result.sigma_csv(save_rule.value))
