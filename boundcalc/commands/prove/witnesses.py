"""Witnesses: single problems that show a bound failing, each evaluated by `check` in certified arithmetic.

A witness comes from a point that the search found, or from a family of problems in a parameter t, which is
tried at larger and larger t. The range `allowed` holds the ratios left/right that are not counterexamples.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from boundcalc.commands.check.ratio_limits import Allowed
from boundcalc.commands.check.witnesses import Witness, confirmed
from boundcalc.commands.prove.orders.family import Family
from boundcalc.statements.statement import Statement

_PARAMETERS = (2, 3, 10, 100, *(10**power for power in (4, 7, 10, 13, 15, 20, 30, 60)))
"""The values of t at which a family is tried. The limits on n and d end the list sooner for most."""


def certified(case: Statement, options: Mapping[str, Any], allowed: Allowed) -> Witness | None:
    """The ratio of the sides on a problem, if it meets the hypotheses and the digits are proved.

    The statement has a single case. Its own constants are dropped, or `check` would use them for `allowed`.
    """
    without_constants = replace(case, texts=(case.texts[0]._replace(constants=None),))
    found = confirmed(without_constants, options, allowed)
    return found if found and found.is_certified else None


def point_of(family: Family, case: Statement, allowed: Allowed) -> Witness | None:
    """The first member of the family that is beyond the range, or else the last that `check` can evaluate.

    `is_beyond` means that `check` found the statement to fail. For ≤, ≥ and =, `check` ignores `allowed` and
    compares the ratio with 1, so a member can fail and yet lie inside the range. The search then goes on,
    but such a member is preferred to a later one that does not fail.
    """
    last = None
    for t in _PARAMETERS:
        found = certified(case, family.options(t), allowed)
        if found is None:
            # A small t may not meet the hypotheses yet. After a success, t has likely passed a limit.
            if last:
                break
        elif found.is_beyond and not _is_inside(found.ratio, allowed):
            return found
        elif found.is_beyond or not (last and last.is_beyond):
            last = found
    return last


def _is_inside(ratio: float | None, allowed: Allowed) -> bool:
    lowest, highest = allowed.rounded()
    return ratio is not None and (lowest is None or ratio >= lowest) and (highest is None or ratio <= highest)
