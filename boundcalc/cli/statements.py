"""The options with which a user gives a statement, for every command that takes one."""

from pathlib import Path
from typing import Annotated

from boundcalc.cli.options import option

_PANEL = "A statement of your own"

Bound = Annotated[
    str | None,
    option(
        "--bound", "'LEFT <~ RIGHT'", "Such as 'grcl <~ joint'. The relations are <~ >~ ~ <= >= =.", _PANEL
    ),
]
Let = Annotated[list[str] | None, option("--let", "'NAME = EXPR'", "An abbreviation. May repeat.", _PANEL)]
Assume = Annotated[
    list[str] | None,
    option("--assume", "CONDITION", "A hypothesis, at every coordinate. May repeat.", _PANEL),
]
Statements = Annotated[
    Path | None, option("--statements", "FILE", "A TOML file of statements, each with its id.", _PANEL)
]
AboutSigma = Annotated[
    str | None,
    option(
        "--reg", "KIND", "The Σ that it is about: none, l2, head or topk. Default: every diagonal Σ.", _PANEL
    ),
]
Tasks = Annotated[
    str | None, option("--tasks", "T", "The number of tasks that it is about. Default 2.", _PANEL)
]
