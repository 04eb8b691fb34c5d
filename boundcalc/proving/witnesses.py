"""Single problems that show a bound failing, each evaluated by `check` in certified arithmetic."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from boundcalc.checking.judging import Allowed
from boundcalc.checking.onehot import check_statements
from boundcalc.errors import BoundcalcError
from boundcalc.orders.family import Family, command_line
from boundcalc.problem.instance import resolve
from boundcalc.problem.problem import Problem, parsed
from boundcalc.theory.model import Model
from boundcalc.theory.statements.statement import Statement

_DIGITS = 20
_PARAMETERS = (2, 3, 10, 100, *(10**power for power in (4, 7, 10, 13, 15, 20, 30, 60)))
"""The values of t at which a family is tried. The limits on n and d end the list sooner for most."""
_LARGEST_RATIO = 1e308


class Witness(NamedTuple):
    options: str
    """The problem, as options of `check`."""
    ratio: float | None
    """left/right; None if the right side is 0."""
    is_beyond: bool
    """Whether the ratio is certainly outside the range that was allowed."""


def certified(case: Statement, options: Mapping[str, Any], allowed: Allowed) -> Witness | None:
    """The ratio of the sides on a problem, if it meets the hypotheses and the digits are proved."""
    without_constants = replace(case, texts=(case.texts[0]._replace(constants=None),))
    try:
        model = Model(resolve(parsed(Problem(**options, digits=_DIGITS))))
        outcomes, accuracy = check_statements(model, [without_constants], allowed)
    except BoundcalcError:
        return None
    outcome = outcomes[case.id]
    if accuracy != "certified" or outcome.verdict in ("not-applicable", "undecided"):
        return None
    ratio = None if outcome.ratio is None else min(float(outcome.ratio), _LARGEST_RATIO)
    if ratio is None and outcome.verdict == "holds":  # both sides are 0
        return None
    return Witness(command_line(options), ratio, outcome.verdict != "holds")


def point_of(family: Family, case: Statement, allowed: Allowed) -> Witness | None:
    """The first member of the family that is beyond the range, or else the last that `check` can evaluate."""
    last = None
    for t in _PARAMETERS:
        found = certified(case, family.options(t), allowed)
        if found and found.is_beyond:
            return found
        if last and not found:
            break
        last = found
    return last
