"""The command line of `verify`: its options, its help and its output."""

from pathlib import Path
from typing import Annotated

import typer

from boundcalc.cli.options import option
from boundcalc.cli.output import Output
from boundcalc.cli.progress import progress_bar
from boundcalc.io.output.destinations import check_writable, write_text


def verify(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE...", help="The TOML problem files whose claims are run.", show_default=False
        ),
    ],
    output: Output,
    junit: Annotated[Path | None, option("--junit", "FILE", "Also write a JUnit XML report here.")] = None,
) -> int:
    """Whether the claims in these problem files hold.

    Exits 0 if all hold, 1 if one fails, and 3 if one is undecided.

    To try it, save these lines as claims.toml:

    \b
    spectrum = "powerlaw:2"
    claim = [{ of = "joint", expect = "Theta(n^-0.5)" }]

    Example: boundcalc verify claims.toml --junit report.xml
    """
    from boundcalc.cli.junit import as_junit
    from boundcalc.commands.verify.command import verify

    check_writable("--junit", junit)
    with progress_bar("Claims") as progress:
        result = verify(*files, progress=progress)
    if junit is not None:
        write_text("--junit", junit, as_junit(result))
    output.emit(result)
    return result.exit_code()
