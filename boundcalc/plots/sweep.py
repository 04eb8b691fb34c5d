"""The figure of a sweep: exact risks solid, formulas dashed, simulations as points with error bars."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from boundcalc.commands.sweep import SweepResult
from boundcalc.errors import InputError
from boundcalc.plots.figure import RISK_AXIS, STYLES, figure, log_axis, marked
from boundcalc.results.methods import BOUND_NAMES

_AXES = {
    "k": "memory $k$",
    "n": "samples per task $n$",
    "n2": "samples in the later tasks $n_2$",
    "d": "dimension $d$",
    "gamma": r"penalty $\gamma$",
    "alpha": r"exponent $\alpha$",
    "sigma2": r"noise variance $\sigma^2$",
}
_FURTHER = tuple(
    zip(("#9ecae1", "#4292c6", "#1b9e77", "#807dba", "#e7298a", "#8c6d31"), "vDPX<>", strict=True)
)


def _plottable(values: Sequence[Any]) -> list[float]:
    """A log axis has no place for 0, or for what is below a double."""
    return [math.nan if value is None else float(value) or math.nan for value in values]


def draw_sweep(result: SweepResult, path: Path) -> None:
    places = sorted(float(row.value) for row in result.rows)
    joint, ocl, grcl, *further = result._curves()
    looks = [STYLES[curve.method] for curve in (ocl, grcl, joint)]
    looks[1:1] = [{**STYLES["grcl"], "color": c, "marker": m} for c, m in _FURTHER[: len(further)]]
    with figure(path) as axes:
        for (name, _, title, unsorted), style in zip((ocl, *further, grcl, joint), looks, strict=True):
            rows = sorted(unsorted, key=lambda row: row.value)
            methods = [getattr(row.methods, name) for row in rows]
            simulated = [row.simulated[name] for row in rows if row.simulated]
            curves: dict[str, tuple[str, dict[str, Any]]] = {
                "exact": (
                    "exact",
                    {"linestyle": "-", **({"marker": ""} if simulated else marked(len(rows)))},
                ),
                "approximation": ("approximation", {"linestyle": "-.", "marker": ""}),
                "bound": (BOUND_NAMES[name], {"linestyle": "--", "marker": "", "linewidth": 1.0}),
            }
            for source, (label, look) in curves.items():
                risks = _plottable([(risk := getattr(method, source)) and risk.risk for method in methods])
                if not all(map(math.isnan, risks)):
                    axes.plot(places, risks, label=f"{title}, {label}", **{**style, **look})
            if simulated:
                means, errors = _plottable([run.risk for run in simulated]), [run.stderr for run in simulated]
                look = {"linestyle": ":", "linewidth": 0.9, "capsize": 2}
                axes.errorbar(places, means, errors, label=f"{title}, simulated", **style, **look)
        if not axes.lines:
            raise InputError(
                "--plot: there is no positive risk to draw; in the Gaussian design, add --runs R"
            )
        log_axis(axes, "y")
        if result.over != "alpha" and places[0] > 0 and (result.over == "n" or places[-1] >= 50 * places[0]):
            log_axis(axes, "x")
        elif result.over == "k":
            axes.xaxis.get_major_locator().set_params(integer=True)
        axes.set(xlabel=_AXES[result.over], ylabel=RISK_AXIS)
