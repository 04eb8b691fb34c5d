"""The best diagonal Σ of a given rank: the coordinates whose own best γ gains most over γ = 0."""

import numpy as np
from numpy.typing import NDArray

from boundcalc import limits
from boundcalc.errors import InputError
from boundcalc.numerics.arithmetic import Scalar
from boundcalc.numerics.entries import entries, sample_indices
from boundcalc.numerics.reals import compare
from boundcalc.numerics.thresholds import support
from boundcalc.numerics.vectors import Selection
from boundcalc.problem.instance import Instance, Regulariser
from boundcalc.theory.coordinate import Coordinate
from boundcalc.theory.exact import GRCL, unregularised
from boundcalc.theory.model import Model

_FIRST_HORIZON = 4096
_FLAT = 1e-13  # gains closer than this, relatively, are ties


def cost(c: Coordinate) -> Scalar:
    """The coordinate's share of GRCL's risk."""
    return GRCL.bias_term(c) + c.arithmetic.number(c.setting.sigma2) * GRCL.variance_term(c)


def build_model(instance: Instance) -> Model:
    """The model of an instance, with any kind of Σ."""
    model = Model(instance)
    if instance.reg.kind != "best":
        return model
    return model.under(instance.reg, Selection.at(best_ranking(model, instance.reg.size)))


def improvable(model: Model) -> Selection:
    """Where the best γ is positive and gains something: there is noise, and a later task looks."""
    found = Selection()
    if compare(model.instance.sigma2, 0):
        for task in model.instance.tasks[1:]:
            found |= support(task.vector)
    return found


def best_ranking(model: Model, count: int) -> NDArray[np.int64]:
    """The coordinates with the `count` largest gains, the earlier coordinate first on a tie.

    Coordinates are listed up to a horizon, which grows until no gain sampled beyond it would be chosen.
    """
    candidates = improvable(model)
    layout = model.under(Regulariser("best"), candidates).layout()
    count, terms = int(min(count, candidates.size)), (cost, unregularised(cost))
    most, horizon = model.listable, max(model.irregular, _FIRST_HORIZON, 2 * count)
    while count <= most:
        horizon = int(min(horizon, most, layout.size))
        indices = candidates.first(horizon)
        kept, free = entries(layout, terms, indices)
        order = np.argsort(kept - free, kind="stable")[:count]
        far_kept, far_free = entries(layout, terms, sample_indices(layout, horizon + 1))
        least_gain = (free - kept)[order[-1]] if len(order) else np.inf
        if len(order) == count and np.all(far_free - far_kept <= least_gain + _FLAT * far_free):
            return indices[order]
        if horizon == most:
            break
        horizon *= 4
    raise InputError(
        f"--reg: the best Σ would need coordinates beyond i = {limits.LISTED}, which are not ranked; "
        "use a smaller n, k or --d, or the top-k rule with `risk --k` or `sweep --over k=...`"
    )
