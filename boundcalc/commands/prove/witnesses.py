"""Witnesses: single problems that show a bound failing, each evaluated by `check` in certified arithmetic.

A witness comes from a point that the search found, or from a family of problems in a parameter t, which is
tried at larger and larger t.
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
    """The ratio of the sides on a problem, if it meets the hypotheses and the digits are proved."""
    without_constants = replace(case, texts=(case.texts[0]._replace(constants=None),))
    found = confirmed(without_constants, options, allowed)
    return found if found and found.is_certified else None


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
