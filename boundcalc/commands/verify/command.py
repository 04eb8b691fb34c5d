"""Do the claims in these problem files hold?"""

import glob
import os
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from boundcalc.commands.verify.claims import Claim, Finding, read_claims
from boundcalc.errors import AccuracyError, InputError, quoted
from boundcalc.io.output.report import Cell, Report, Table
from boundcalc.io.output.result import Result
from boundcalc.results.verdicts import ClaimVerdict, Progress, exit_code, worst


@dataclass(frozen=True, kw_only=True)
class ClaimOutcome:
    file: str
    number: int
    """Its place in the file, from 1."""
    name: str | None
    kind: str
    """rate, value or statement."""
    claim: str
    found: str
    verdict: ClaimVerdict
    _seconds: float = field(default=0.0, repr=False, compare=False)


@dataclass(frozen=True, kw_only=True)
class VerifyResult(Result):
    """The overall `verdict`, and the outcome of each of the `claims`, in the order of the files.

    >>> {claim.verdict for claim in verify("examples/corollary6-counterexample.toml").claims}
    {'holds'}
    """

    verdict: ClaimVerdict
    """`fails` if any claim does; otherwise `undecided` if any is; otherwise `holds`."""
    claims: tuple[ClaimOutcome, ...]

    def exit_code(self) -> int:
        """0 if every claim holds, 1 if one fails, 3 if one is undecided."""
        return exit_code([self.verdict])

    def _report(self) -> Report:
        rows: list[list[Cell]] = [
            [c.file, c.number, c.verdict, c.claim, c.found, c.name] for c in self.claims
        ]
        counts = Counter(claim.verdict for claim in self.claims)
        tally = f"{counts['holds']} hold, {counts['fails']} fail, {counts['undecided']} undecided"
        failures = [
            f"{c.verdict}: {c.file}, claim {c.number}" + (f": {c.name}" if c.name else "")
            for c in self.claims
            if c.verdict != "holds"
        ]
        columns = ("file", "#", "verdict", "claim", "found", "name")[: 5 + any(c.name for c in self.claims)]
        table = Table(columns, [row[: len(columns)] for row in rows], keys=2, grouped=1, wraps=True)
        return Report([f"Claims: {tally}.", *failures], [table])


def verify(*paths: str | os.PathLike[str], progress: Progress | None = None) -> VerifyResult:
    """Run the claims of TOML problem files. Every file is read and checked before any claim runs.

    Args:
        paths: The files, or patterns such as "claims/*.toml" and "claims/**/*.toml".
        progress: Called with the number of claims done, and of all claims.

    >>> verify("examples/corollary6-counterexample.toml").verdict
    'holds'
    """
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InputError("give the path of one problem file or more, as in verify('a.toml', 'b.toml')")
    claims = [
        (file, number, claim)
        for path in paths
        for file in _matching(os.fspath(path))
        for number, claim in enumerate(read_claims(Path(file)), 1)
    ]
    outcomes: list[ClaimOutcome] = []
    warnings: dict[str, None] = {}
    for file, number, claim in claims:
        start = time.perf_counter()
        verdict, found, notes = _run(claim)
        outcomes.append(
            ClaimOutcome(
                file=file,
                number=number,
                name=claim.name,
                kind=claim.kind,
                claim=claim.text,
                found=found,
                verdict=verdict,
                _seconds=time.perf_counter() - start,
            )
        )
        warnings |= dict.fromkeys(f"{file}: {note}" for note in notes)
        if progress:
            progress(len(outcomes), len(claims))
    overall = worst(outcome.verdict for outcome in outcomes)
    return VerifyResult(verdict=overall, claims=tuple(outcomes), warnings=tuple(warnings))


def _matching(pattern: str) -> list[str]:
    """The files that match a pattern, which not every shell expands. A file of this very name comes alone."""
    if os.path.lexists(pattern) or not glob.has_magic(pattern):
        return [pattern]
    if files := sorted(glob.glob(pattern, recursive=True)):
        return files
    raise InputError(f"no file matches {quoted(pattern)}, so nothing would be verified; check the pattern")


def _run(claim: Claim) -> Finding:
    try:
        return claim.run()
    except AccuracyError as error:
        return Finding("undecided", str(error))
    except InputError as error:
        raise InputError(f"{claim.place}: {error}") from None
