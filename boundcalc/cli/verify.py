"""The command line of `verify`: its options, its help, and the JUnit report that CI systems read."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from xml.etree import ElementTree

import typer

from boundcalc.cli.options import option
from boundcalc.cli.output import Output
from boundcalc.cli.progress import progress_bar
from boundcalc.errors import printable
from boundcalc.io.output.destinations import check_writable, write_text

if TYPE_CHECKING:
    from boundcalc.commands.verify import ClaimOutcome, VerifyResult

# An undecided claim is an error and not a skip, as a skip would show green.
_ELEMENTS = {"fails": "failure", "undecided": "error"}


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
    from boundcalc.commands.verify import verify

    check_writable("--junit", junit)
    with progress_bar("Claims") as progress:
        result = verify(*files, progress=progress)
    if junit is not None:
        write_text("--junit", junit, _as_junit(result))
    output.emit(result)
    return result.exit_code()


def _as_junit(result: "VerifyResult") -> str:
    """The outcome as JUnit XML, with a suite for each file and a case for each claim."""
    root = ElementTree.Element("testsuites", _totals(result.claims), name="boundcalc verify")
    for file, group in groupby(result.claims, lambda claim: printable(claim.file)):
        claims = list(group)
        suite = ElementTree.SubElement(root, "testsuite", _totals(claims), name=file)
        for claim in claims:
            name = printable(f"{claim.number}. {claim.name or claim.claim}")
            case = ElementTree.SubElement(suite, "testcase", classname=file, name=name, time=_time([claim]))
            if claim.verdict in _ELEMENTS:
                case.append(_failure(claim))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _failure(claim: "ClaimOutcome") -> ElementTree.Element:
    """The element of a claim that does not hold. Message and body both say why, as viewers show either."""
    facts = [printable(f"claimed {claim.claim}"), printable(f"found {claim.found}")]
    element = ElementTree.Element(_ELEMENTS[claim.verdict], message="; ".join(facts), type=claim.verdict)
    element.text = "\n".join([printable(f"{claim.file}, claim {claim.number}: {claim.verdict}"), *facts])
    return element


def _time(claims: Sequence["ClaimOutcome"]) -> str:
    return f"{sum(claim._seconds for claim in claims):.3f}"


def _totals(claims: Sequence["ClaimOutcome"]) -> dict[str, str]:
    verdicts: list[str] = [claim.verdict for claim in claims]
    counts = {f"{element}s": str(verdicts.count(verdict)) for verdict, element in _ELEMENTS.items()}
    return {"tests": str(len(claims)), **counts, "time": _time(claims)}
