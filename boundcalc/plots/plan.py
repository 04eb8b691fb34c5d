"""The figure of a plan: risk against memory under both rules."""

from pathlib import Path

import numpy as np

from boundcalc.errors import InputError
from boundcalc.plots.figure import RISK_AXIS, STYLES, figure, log_axis
from boundcalc.results.plan import Choice, PlanResult

_LOOKS = {"topk": ("top $k$ of task 1", STYLES["grcl"]), "best": (r"best $\Sigma$", STYLES["best"])}
_LINEAR_UP_TO = 200


def draw_plan(result: PlanResult, path: Path) -> None:
    if not float(result.joint_risk) > 0:
        raise InputError("--plot: the risks are 0, or too small for a log axis; drop --plot")
    choices: dict[str, Choice] = {rule: getattr(result, rule) for rule in _LOOKS}
    last = result.budget or max(
        10, *(3 * (choice.k or 0) // 2 for choice in (*choices.values(), result.head))
    )
    with figure(path) as axes:
        for rule, (label, style) in _LOOKS.items():
            risks, choice = result._curves[rule][: last + 1], choices[rule]
            ranks = np.arange(len(risks))
            if last > _LINEAR_UP_TO and len(risks) > 1:
                ranks = np.unique(np.geomspace(1, len(risks) - 1, 400).round().astype(int))
            axes.plot(ranks, risks[ranks], label=label, markevery=0.05 if len(ranks) > 40 else 1, **style)
            if choice.k is not None:
                ring = {**style, "markersize": 9, "markerfacecolor": "none", "linestyle": ""}
                axes.plot(choice.k, float(choice.risk), label=f"chosen: $k = {choice.k}$", **ring)
        axes.axhline(
            float(result.ocl_risk), label="OCL", color=STYLES["ocl"]["color"], linestyle="-.", linewidth=1
        )
        axes.axhline(float(result.joint_risk), label="joint", color=STYLES["joint"]["color"])
        axes.axhline(
            float(result.l2.risk), label=r"best single $\gamma$", color="#7570b3", linestyle="--", linewidth=1
        )
        if result.target is not None:
            axes.axhline(float(result.target), label="goal", color="black", linestyle=":", linewidth=1)
        log_axis(axes, "y")
        if last > _LINEAR_UP_TO:
            log_axis(axes, "x")
        else:
            axes.xaxis.get_major_locator().set_params(integer=True)
        axes.set(xlabel="memory $k$", ylabel=RISK_AXIS)
