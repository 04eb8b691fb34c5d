"""Does a statement hold on every problem? With which constants, for certain?"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from os import PathLike
from pathlib import Path
from typing import Literal

from boundcalc import limits
from boundcalc.checking.judging import Allowed, read_constants
from boundcalc.checking.onehot import check_statements
from boundcalc.checking.witnesses import command_line
from boundcalc.errors import BoundcalcError, InputError, blaming, quoted
from boundcalc.numerics.reals import Real, ball, compare, to_float
from boundcalc.output.report import Cell, CommandLine, Math, Report, Short, Table, Verbatim
from boundcalc.output.result import Format, Result
from boundcalc.problem.instance import resolve
from boundcalc.problem.parsed import number
from boundcalc.problem.problem import NumberLike, Problem, parsed
from boundcalc.problem.values import value
from boundcalc.proving.checker.certificates import read_certificate, written_certificate
from boundcalc.proving.checker.inequalities import SIDES, Side
from boundcalc.proving.checker.terms import OutsideMethod
from boundcalc.proving.checker.verifying import Rejected, safe_factor, verify
from boundcalc.proving.deciding import Counterexample, Decision, ProofGoal, decide, proved
from boundcalc.proving.search.witnesses import Options
from boundcalc.proving.theorems import exactly, theorem
from boundcalc.results.verdicts import Progress
from boundcalc.theory.model import Model
from boundcalc.theory.statements.language import SHARP
from boundcalc.theory.statements.reading import (
    Assumptions,
    Lets,
    StatementFile,
    idle_options,
    read_statements,
)
from boundcalc.theory.statements.statement import Statement

__all__ = ["Decision", "ProveResult", "prove"]

_WITHIN, _SECONDS = 1.25, 120
_CONFIRMING_DIGITS = 20
_STEPS = 1000  # of the progress bar, for each statement


@dataclass(frozen=True, kw_only=True)
class ProveResult(Result):
    """The verdict on each statement, by its id. A certificate that is rejected gives none.

    >>> result = prove(bound="inv1 <= 2/(n*mu)")
    >>> result.statements["bound"].verdict, result.exit_code()
    ('proved', 0)
    """

    statements: Mapping[str, Decision]
    rejected: str | None = None
    """Why the certificate that was rechecked does not hold up."""

    def exit_code(self) -> int:
        """0; or 1 if a statement is refuted or a certificate rejected; or else 3 if one is undecided."""
        verdicts = {decision.verdict for decision in self.statements.values()}
        return 1 if self.rejected or "refuted" in verdicts else 3 if "undecided" in verdicts else 0

    def certificate(self) -> str | None:
        """The text of a file for `recheck`, with every statement that is proved. None if there is none."""
        proofs = {name: found._cases for name, found in self.statements.items() if found._cases}
        return written_certificate(proofs) if proofs else None

    def _report(self) -> Report:
        if self.rejected:
            return Report([Verbatim(f"The certificate does not hold up: {self.rejected}.")])
        rows: list[list[Cell]] = []
        lines: list[str] = []
        for name, found in self.statements.items():
            ratios = Short(found.min_ratio, 4), Short(found.max_ratio, 4)
            constants = (
                Math(exactly(found._constants[side])) if side in found._constants else None for side in SIDES
            )
            rows.append([name, found.verdict, *constants, *ratios, found.boxes])
            lines += theorem(name, found._cases)
            if found.witness:
                ratio = found.witness_ratio
                shown = "the right side is 0" if ratio is None else f"left/right is {Short(ratio, 7)}"
                lines += [
                    Verbatim(f"{name} is refuted: {found.note}."),
                    f"Give boundcalc check the same statement and these options, and {shown}:",
                    CommandLine(f"  {found.witness}"),
                    "",
                ]
            elif found.note:
                lines += [Verbatim(f"{name} is undecided: {found.note}."), ""]
        columns = ("statement", "verdict", "lower", "upper", "least found", "greatest found", "boxes")
        header = [
            "Constants with lower·right ≤ left ≤ upper·right on every problem, checked in ball arithmetic.",
            "The ratios found are those of one coordinate's shares, which a whole problem need not reach.",
        ]
        return Report(header, [Table(columns, rows)], lines[:-1])

    def _report_for(self, format: Format) -> Report:
        report = self._report()
        if format != "csv":
            return report
        if self.rejected:
            return Report(tables=[Table(["rejected"], [[self.rejected]])])
        (table,) = report.tables
        rows = [
            [*row, d.witness, d.note] for row, d in zip(table.rows, self.statements.values(), strict=True)
        ]
        return Report(tables=[Table((*table.columns, "witness", "note"), rows)])


def prove(
    ids: str | Sequence[str] = (),
    *,
    bound: str | None = None,
    let: Lets = None,
    assume: Assumptions = None,
    reg: Literal["none", "l2", "head", "topk"] | None = None,
    statements: StatementFile = None,
    within: NumberLike | None = None,
    constants: str | tuple[NumberLike, NumberLike] | None = None,
    seconds: NumberLike | None = None,
    certificate: str | PathLike[str] | None = None,
    recheck: str | PathLike[str] | None = None,
    progress: Progress | None = None,
) -> ProveResult:
    """Prove constants for which a statement holds on every one-hot problem of two tasks (docs/proofs.md).

    Args:
        ids: The ids of statements, such as "theorem2". By default all of the paper's, or all of yours.
        bound: A statement as text (docs/statements.md). Its id is "bound".
        let: Abbreviations, by name.
        assume: Conditions that a problem must meet at every coordinate.
        reg: The Σ that the statements are about. By default every diagonal Σ.
        statements: A TOML file of [[statement]] tables.
        within: The factor by which the constants may pass the extreme ratios found. By default 1.25.
        constants: The lower and the upper constant to prove instead.
        seconds: The longest search for each statement. By default 120.
        certificate: A file in which to save the proofs.
        recheck: A saved certificate, to check in place of any search.
        progress: Called with the work done and the work in all.

    >>> lemma = prove("lemma13").statements["lemma13"]
    >>> lemma.verdict, lemma.lower, lemma.upper
    ('proved', 0.391, 1.0)
    """
    if recheck is not None:
        given: dict[str, object] = {"the ids": ids or None, "--bound": bound, "--statements": statements}
        given |= {"--let": let, "--assume": assume, "--reg": reg, "--certificate": certificate}
        given |= {"--within": within, "--constants": constants, "--seconds": seconds}
        for option, setting in given.items():
            if setting is not None:
                raise InputError(f"--recheck takes everything from its file; drop {option}")
        return _rechecked(Path(recheck), progress)
    goal = _goal(within, constants, seconds)
    chosen = read_statements(ids, bound=bound, let=let, assume=assume, reg=reg, statements=statements)
    decisions, warnings = {}, idle_options(chosen, let, None)
    for place, (name, statement) in enumerate(chosen.items()):
        exact = statement.relation in SHARP
        if exact and (within is not None or constants is not None):
            warnings.append(f"{name} has the constant 1, so --within and --constants do not apply to it.")
        own = goal._replace(factors=dict.fromkeys(SIDES, Fraction(1))) if exact else goal
        found = decide(statement, own, _confirm, _share_of(progress, place, len(chosen)))
        if found.verdict == "undecided":
            found = replace(found, note=f"{found.note}; boundcalc audit can search it instead")
        decisions[name] = found
    result = ProveResult(statements=decisions, warnings=tuple(warnings))
    if certificate is not None:
        return saving(result, lambda text: _write(Path(certificate), text))
    return result


def saving(result: ProveResult, write: Callable[[str], object]) -> ProveResult:
    """Hand the certificate to `write`, and note what it leaves out."""
    if text := result.certificate():
        write(text)
    left_out = [name for name, found in result.statements.items() if found.verdict != "proved"]
    note = (
        f"The certificate leaves out {', '.join(left_out)}."
        if text
        else "Nothing is proved, so no certificate is written."
    )
    return replace(result, warnings=(*result.warnings, note)) if left_out else result


def _write(path: Path, text: str) -> None:
    try:
        path.write_text(text, "utf-8")
    except OSError as error:
        raise InputError(f"--certificate: cannot write {quoted(str(path))}: {error.strerror}") from None


def _share_of(progress: Progress | None, place: int, count: int) -> Callable[[float], None]:
    return lambda share: progress(int((place + share) * _STEPS), count * _STEPS) if progress else None


def _goal(
    within: NumberLike | None, constants: str | Sequence[NumberLike] | None, seconds: NumberLike | None
) -> ProofGoal:
    def between(option: str, given: NumberLike, least: Fraction) -> float:
        with blaming(option):
            found = value(number(option, given).value, {})
            if compare(found, least) < 0 or compare(found, 10**6) > 0:
                raise InputError(f"give a number from {float(least)} to 1e6")
        return to_float(found)

    if within is not None and constants is not None:
        raise InputError("--within and --constants both set the constants; drop one")
    factors: dict[Side, Fraction | None] = {}
    if constants is not None:
        ends: Sequence[Real | None] = read_constants(constants)
        if any(end is not None and compare(end, 0) and not 1e-90 < ball(end) < 1e90 for end in ends):
            raise InputError("--constants: give numbers between 1e-90 and 1e90")
        for side, end in zip(SIDES, ends, strict=True):
            factors[side] = safe_factor(side, end) if end is not None and compare(end, 0) else None
    return ProofGoal(
        _WITHIN if within is None else between("--within", within, Fraction(1001, 1000)),
        factors,
        _SECONDS if seconds is None else between("--seconds", seconds, Fraction(1, 1000)),
    )


def _confirm(case: Statement, options: Options, side: Side, constant: Fraction) -> Counterexample | None:
    """The counterexample, if `check` certifies that the problem `options` breaks the constant; else None.

    The constant is moved outwards by a relative 1e-14, past any rounding of one that is irrational.
    """
    margin = constant / 10**14
    allowed = Allowed(None, constant + margin) if side == "upper" else Allowed(constant - margin, None)
    unprinted = replace(case, texts=(case.texts[0]._replace(constants=None),))
    try:
        model = Model(resolve(parsed(Problem(**options, digits=_CONFIRMING_DIGITS))))
        outcomes, accuracy = check_statements(model, [unprinted], allowed)
    except BoundcalcError:
        return None
    outcome = outcomes[case.id]
    if accuracy != "certified" or outcome.verdict not in ("fails", "erratum"):
        return None
    ratio = None if outcome.ratio is None else min(float(outcome.ratio), 1e308)
    return Counterexample(command_line(options), ratio)


def _rechecked(path: Path, progress: Progress | None) -> ProveResult:
    try:
        with path.open("rb") as file:
            content = file.read(limits.CERTIFICATE_BYTES + 1)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"--recheck: cannot read {quoted(str(path))}: {cause}; check the path") from None
    if len(content) > limits.CERTIFICATE_BYTES:
        raise InputError(f"--recheck: a certificate holds at most {limits.CERTIFICATE_BYTES} bytes")
    try:
        with blaming(f"--recheck: {quoted(str(path))}"):
            proofs = read_certificate(content)
        sides = [
            (case.statement, *pair)
            for cases in proofs.values()
            for case in cases
            for pair in case.proofs.items()
        ]
        for place, (statement, side, proof) in enumerate(sides):
            verify(statement, side, proof, _share_of(progress, place, len(sides)))
    except (Rejected, OutsideMethod) as cause:
        return ProveResult(statements={}, rejected=str(cause))
    return ProveResult(statements={name: proved(cases) for name, cases in proofs.items()})
