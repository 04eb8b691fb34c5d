"""The options with which a user gives a statement, for every command that takes one."""

from pathlib import Path
from typing import Annotated

from boundcalc.cli.options import option

_PANEL = "A statement of your own"

Bound = Annotated[
    str | None,
    option(
        "--bound",
        "'LEFT <~ RIGHT'",
        "State a bound, such as 'grcl <~ joint'. The relations <~, >~ and ~ hold up to a constant "
        "factor, and <=, >= and = hold exactly.",
        _PANEL,
    ),
]
Let = Annotated[
    list[str] | None, option("--let", "'NAME = EXPR'", "Define an abbreviation. May repeat.", _PANEL)
]
Assume = Annotated[
    list[str] | None,
    option("--assume", "CONDITION", "Assume that this holds at every coordinate. May repeat.", _PANEL),
]
Statements = Annotated[
    Path | None,
    option("--statements", "FILE", "Read statements, each with its id, from this TOML file.", _PANEL),
]
AboutSigma = Annotated[
    str | None,
    option(
        "--reg",
        "KIND",
        "The penalty matrix Sigma of generalised regularised continual learning (GRCL) that the "
        "statement is about: none, l2, head or topk. Default: every diagonal Sigma.",
        _PANEL,
    ),
]
Tasks = Annotated[
    str | None, option("--tasks", "T", "The number of tasks that the statement is about. Default: 2.", _PANEL)
]

_IN_N = "It may depend on n."
Ridge = Annotated[str | None, option("--ridge", "RHO", f"The ridge of every fit. {_IN_N}", _PANEL)]
Strength = Annotated[
    str | None, option("--strength", "C", f"The factor of a Sigma of the kind head or topk. {_IN_N}", _PANEL)
]
Decay = Annotated[
    str | None,
    option("--decay", "R", f"The factor by which a task's part of Sigma falls each task. {_IN_N}", _PANEL),
]
Average = Annotated[
    str | None, option("--average", "ETA", f"The share by which the learner average moves. {_IN_N}", _PANEL)
]
