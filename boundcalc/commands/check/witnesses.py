"""Witnesses: single problems that show how a statement fares, with the command line that shows it again.

`audit` and `prove` find problems on which the ratio of a statement's sides is extreme, by quick methods of
their own. Before they report one, `confirmed` runs it as `check` would, from the very options that are
printed, so that a user who pastes the command gets the same ratio.
"""

import shlex
from collections.abc import Mapping
from typing import Any, NamedTuple

from boundcalc.commands.check.onehot import check_statements
from boundcalc.commands.check.ratio_limits import Allowed
from boundcalc.errors import BoundcalcError
from boundcalc.model.instance import resolve
from boundcalc.model.problem import Problem, parsed
from boundcalc.onehot.model import Model
from boundcalc.statements.statement import Statement

_DIGITS = 16  # asking for digits gets a proved ratio, and these fill a double
_LARGEST_RATIO = 1e308  # that a double holds


class Witness(NamedTuple):
    options: str
    """The problem, as options of `check`."""
    ratio: float | None
    """left/right; None if the right side is 0."""
    is_beyond: bool
    """Whether the ratio is outside the range that was allowed."""
    is_certified: bool
    """Whether the digits of the ratio are proved."""


def count_text(whole: int) -> str:
    """Its digits, or its exact scientific form, which must save three characters: 1000, 1e6."""
    plain, digits = str(whole), str(whole).rstrip("0")
    scientific = f"{digits[:1]}.{digits[1:]}".rstrip(".") + f"e{len(plain) - 1}"
    return scientific if len(scientific) + 2 < len(plain) else plain


def command_line(options: Mapping[str, Any]) -> str:
    """The arguments of a Problem, as options for a shell."""
    words = []
    for name, given in options.items():
        flag = "--task" if name == "tasks" else f"--{name}"
        for entry in given if name == "tasks" else [given]:
            text = count_text(entry) if isinstance(entry, int) else str(entry)
            words += [f"{flag}={text}"] if text.startswith("-") else [flag, text]
    return shlex.join(words)


def confirmed(statement: Statement, options: Mapping[str, Any], allowed: Allowed) -> Witness | None:
    """The problem as a witness, or None if `check` gives it no verdict, or both sides are 0."""
    try:
        model = Model(resolve(parsed(Problem(**options, digits=_DIGITS))))
        outcomes, accuracy = check_statements(model, [statement], allowed)
    except BoundcalcError:
        return None
    outcome = outcomes[statement.id]
    is_beyond = outcome.verdict in ("fails", "erratum")
    if outcome.ratio is None and not is_beyond:
        return None
    ratio = None if outcome.ratio is None else min(float(outcome.ratio), _LARGEST_RATIO)
    return Witness(command_line(options), ratio, is_beyond, accuracy == "certified")
