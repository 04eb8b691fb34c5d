"""The options and help of `plan`, whose work is done in commands/plan.

cli/options.py turns the signature into flags, and the docstring is the command's help.
"""

from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

from boundcalc.cli.options import JOBS_HELP, SEED_HELP, Plot, option
from boundcalc.cli.output import Output, check_plot_path, note, write_plot
from boundcalc.cli.progress import progress_bar
from boundcalc.io.output.destinations import check_writable, replacing, write_text

if TYPE_CHECKING:
    from boundcalc.commands.plan.heads import HeadPlan
    from boundcalc.commands.plan.result import PlanResult, SavedRule
    from boundcalc.model.problem import Problem

_GOAL, _SIMULATION = "Goal (one of these)", "Simulation, on dense features and in the Gaussian design"


class SavedSigma(StrEnum):
    best = "best"
    topk = "topk"


def plan(
    problem: "Problem",
    output: Output,
    within: Annotated[
        str | None,
        option(
            "--within",
            "FACTOR",
            "Keep the risk within this factor of joint learning. Default: 1.1, or 1.05 for real labels.",
            _GOAL,
        ),
    ] = None,
    within_accuracy: Annotated[
        str | None,
        option(
            "--within-accuracy",
            "A",
            "If the labels are classes, lose at most this much accuracy against joint learning. Default: "
            "0.01.",
            _GOAL,
        ),
    ] = None,
    target: Annotated[
        str | None, option("--target", "RISK", "Keep the risk at or below this value.", _GOAL)
    ] = None,
    budget: Annotated[
        str | None, option("--budget", "SIZE", "Find the least risk with at most SIZE stored vectors.", _GOAL)
    ] = None,
    save_reg: Annotated[
        Path | None,
        option(
            "--save-reg",
            "FILE",
            "Save the penalty matrix Sigma. A .npz file holds vectors, for --reg matrix:FILE; any other "
            "is CSV, for --reg diag:FILE.",
        ),
    ] = None,
    save_rule: Annotated[
        SavedSigma | None,
        option(
            "--save-rule",
            "RULE",
            "Save the Sigma of this rule: best (the default in the one-hot design) or topk.",
        ),
    ] = None,
    plot: Plot = None,
    runs: Annotated[
        str | None,
        option("--runs", "R", "Draw at most this many data sets. Default: up to 2048.", _SIMULATION),
    ] = None,
    seed: Annotated[str, option("--seed", "S", SEED_HELP, _SIMULATION)] = "0",
    jobs: Annotated[str, option("--jobs", "J", JOBS_HELP, _SIMULATION)] = "1",
) -> int:
    """How much memory is needed, and which way to spend it.

    Example: boundcalc plan --spectrum powerlaw --within 1.1

    For two files of counts, give --spectrum old.csv --spectrum2 new.csv. Counts
    give only frequencies, so also set --n, --w and --sigma2: the answer depends
    on them.

    For features with a column of labels, give --features old.csv new.csv
    --targets old.csv:label --targets new.csv:label.
    """
    from boundcalc.commands.plan.command import plan
    from boundcalc.commands.plan.result import GoalNotMet, PlanResult, require_one_sigma
    from boundcalc.model.problem import parsed
    from boundcalc.model.resolution import rounds_of

    check_plot_path(plot)
    check_writable("--save-reg", save_reg)
    if problem.targets and save_reg is not None:
        from boundcalc.commands.plan.heads import require_savable

        require_savable(save_rule, as_npz=save_reg.suffix.lower() == ".npz")
    elif save_reg is not None:
        require_one_sigma(len(parsed(problem).tasks) * rounds_of(parsed(problem)))
    with progress_bar("Planning") as progress:
        result = plan(
            problem,
            within=within,
            within_accuracy=within_accuracy,
            target=target,
            budget=budget,
            runs=runs,
            seed=seed,
            jobs=jobs,
            progress=progress,
        )
        if save_reg is not None and not isinstance(result, PlanResult):
            result = result.with_saved(progress)
    ignored = {} if save_reg else {"--save-rule": "there is no --save-reg"}
    if result.basis != "simulated":
        ignored |= dict.fromkeys(("--runs", "--seed", "--jobs"), "nothing is simulated for this problem")
    output.emit(replace(result, _ignored={**result._ignored, **ignored}))
    write_plot(plot, result)
    if save_reg is not None:
        try:
            _save(result, save_reg, cast(Any, save_rule and save_rule.value))
        except GoalNotMet as error:
            note(f"error: {error}")
            return 1
    return result.exit_code()


def _save(result: "PlanResult | HeadPlan", path: Path, rule: "SavedRule | None") -> None:
    """Write the Σ that was planned: as vectors in an .npz, or else as its diagonal in CSV."""
    if path.suffix.lower() != ".npz":
        write_text("--save-reg", path, result.sigma_csv(rule))
        return
    content = result.sigma(rule).to_npz()
    with replacing("--save-reg", path) as partial:
        partial.write_bytes(content)
