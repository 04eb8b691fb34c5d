"""The outcome of `verify` as JUnit XML: a suite a file, a case a claim."""

from collections.abc import Sequence
from itertools import groupby
from xml.etree import ElementTree

from boundcalc.commands.verify.command import ClaimOutcome, VerifyResult
from boundcalc.errors import printable

# An undecided claim is an error and not a skip, as a skip would show green.
_ELEMENTS = {"fails": "failure", "undecided": "error"}


def as_junit(result: VerifyResult) -> str:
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


def _failure(claim: ClaimOutcome) -> ElementTree.Element:
    """The element of a claim that does not hold. Message and body both say why, as viewers show either."""
    facts = [printable(f"claimed {claim.claim}"), printable(f"found {claim.found}")]
    element = ElementTree.Element(_ELEMENTS[claim.verdict], message="; ".join(facts), type=claim.verdict)
    element.text = "\n".join([printable(f"{claim.file}, claim {claim.number}: {claim.verdict}"), *facts])
    return element


def _time(claims: Sequence[ClaimOutcome]) -> str:
    return f"{sum(claim._seconds for claim in claims):.3f}"


def _totals(claims: Sequence[ClaimOutcome]) -> dict[str, str]:
    verdicts: list[str] = [claim.verdict for claim in claims]
    counts = {f"{element}s": str(verdicts.count(verdict)) for verdict, element in _ELEMENTS.items()}
    return {"tests": str(len(claims)), **counts, "time": _time(claims)}
