"""The `prove` command: does a statement hold on every one-hot problem, and with which constants?

This file reads the options, and reports. For each statement, `decide` gives a `Decision`: proved, refuted or
undecided, with the evidence. It first asks whether any constant exists, by comparing orders of magnitude
(docs/orders.md). Then, as far as the `Goal` asks, it proves explicit constants by bounding the ratio on boxes
of problems (docs/boxes.md). The proofs can be saved in a certificate, which `recheck` verifies without any
search.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from os import PathLike
from pathlib import Path
from typing import Literal

from boundcalc import limits
from boundcalc.commands.check.ratio_limits import read_constants
from boundcalc.commands.formula.theorem import exactly
from boundcalc.commands.prove.certificates import read_certificate, written_certificate
from boundcalc.commands.prove.checker.inequalities import SIDES
from boundcalc.commands.prove.checker.verifier import Rejected
from boundcalc.commands.prove.constants import factors_of
from boundcalc.commands.prove.decision import refutation_lines
from boundcalc.commands.prove.verdict import Decision, Goal, decide, rechecked
from boundcalc.errors import InputError, blaming, mention, quoted
from boundcalc.io.output.destinations import check_writable, write_text
from boundcalc.io.output.report import Cell, Report, Short, Table
from boundcalc.io.output.result import Format, Result
from boundcalc.language.values import value
from boundcalc.markup import Math
from boundcalc.model.parsed import number
from boundcalc.model.problem import NumberLike
from boundcalc.numerics.reals import compare, to_float
from boundcalc.results.verdicts import Progress
from boundcalc.statements.reader import (
    Assumptions,
    Lets,
    StatementFile,
    idle_options,
    read_knobs,
    read_statements,
    require_shares,
)
from boundcalc.statements.vocabulary import SHARP

__all__ = ["Decision", "ProveResult", "prove"]

_WITHIN = 1.25  # by default; the nearer the constants are to the true extremes, the more boxes they need
_SECONDS = 120
_LEAST_WITHIN, _LEAST_SECONDS = Fraction(1001, 1000), Fraction(1, 1000)
_CSV_COLUMNS = (
    *("statement", "verdict", *SIDES, "least found", "greatest found"),
    *("boxes", "witness", "note", "family", "growth"),
)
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
        if self.rejected or "refuted" in verdicts:
            return 1
        return 3 if "undecided" in verdicts else 0

    def certificate(self) -> str | None:
        """The text of a file for `recheck`, with every statement that is proved. None if there is none."""
        proofs = {name: found._saved for name, found in self.statements.items() if found._saved}
        return written_certificate(proofs) if proofs else None

    def _report(self) -> Report:
        if self.rejected:
            return Report([f"The certificate does not hold up: {self.rejected}."])
        lines: list[str] = []
        for name, found in self.statements.items():
            lines += ["", *_explanation(name, found)]
        if len(self.statements) == 1:
            return Report(lines[1:])
        rows = [[name, found.verdict, *_constants(found)] for name, found in self.statements.items()]
        return Report(tables=[Table(("statement", "verdict", *SIDES), rows)], footer=lines[1:])

    def _report_for(self, format: Format) -> Report:
        if format != "csv":
            return self._report()
        if self.rejected:
            return Report(tables=[Table(["rejected"], [[self.rejected]])])
        rows: list[list[Cell]] = []
        for name, found in self.statements.items():
            ratios = Short(found.min_ratio, 4), Short(found.max_ratio, 4)
            evidence = found.boxes, found.witness, found.note, found.family, found.growth
            rows.append([name, found.verdict, *_constants(found), *ratios, *evidence])
        return Report(tables=[Table(_CSV_COLUMNS, rows)])


def _constants(found: Decision) -> list[Cell]:
    return [Math(exactly(found._constants[side])) if side in found._constants else None for side in SIDES]


def _explanation(name: str, found: Decision) -> list[str]:
    if found.verdict == "refuted":
        return refutation_lines(name, found)
    if found.verdict == "undecided":
        return [f"{name} is undecided: {found.note}."]
    lines = [f"{name} is proved" + (f"; {found.note}." if found.note else ".")]
    for theorem in found._theorems:
        lines += ["", theorem.passage()]
    return lines


def prove(
    ids: str | Sequence[str] = (),
    *,
    bound: str | None = None,
    let: Lets = None,
    assume: Assumptions = None,
    reg: Literal["none", "l2", "head", "topk"] | None = None,
    tasks: NumberLike | None = None,
    ridge: NumberLike | None = None,
    strength: NumberLike | None = None,
    decay: NumberLike | None = None,
    average: NumberLike | None = None,
    statements: StatementFile = None,
    up_to_constant: bool = False,
    within: NumberLike | None = None,
    constants: str | tuple[NumberLike, NumberLike] | None = None,
    seconds: NumberLike | None = None,
    certificate: str | PathLike[str] | None = None,
    recheck: str | PathLike[str] | None = None,
    progress: Progress | None = None,
) -> ProveResult:
    """Prove that a statement holds on every one-hot problem, or refute it (docs/proofs.md).

    Args:
        ids: The ids of statements, such as "theorem2". By default all of the paper's, or all of yours.
        bound: A statement as text (docs/statements.md). Its id is "bound".
        let: Abbreviations, by name.
        assume: Conditions that a problem must meet at every coordinate.
        reg: The Σ that the statements are about. By default every diagonal Σ.
        tasks: The number of tasks that the statements are about. By default 2.
        ridge, strength, decay, average: The learners' knobs, each a number or an expression in n.
        statements: A TOML file of [[statement]] tables.
        up_to_constant: Stop once the orders have decided, and seek no explicit constants.
        within: The factor by which the constants may pass the extreme ratios found. By default 1.25.
        constants: The lower and the upper constant to prove instead.
        seconds: The longest search for each statement. By default 120.
        certificate: A file in which to save the proofs. It never replaces a file of another kind.
        recheck: A saved certificate, to check in place of any search.
        progress: Called with the work done and the work in all.

    >>> lemma = prove("lemma13").statements["lemma13"]
    >>> lemma.verdict, lemma.lower, lemma.upper
    ('proved', 0.391, 1.0)
    """
    knobs = read_knobs({"ridge": ridge, "strength": strength, "decay": decay, "average": average})
    if recheck is not None:
        given: dict[str, object] = {"--bound": bound, "--statements": statements}
        given |= {"--let": let, "--assume": assume, "--reg": reg, "--certificate": certificate}
        given |= {"--within": within, "--constants": constants, "--seconds": seconds}
        given |= {"--tasks": tasks, "--up-to-constant": up_to_constant or None}
        given |= {f"--{name}": text for name, text in knobs.items()}
        extras = [mention(option) for option, setting in given.items() if setting is not None]
        if ids or extras:
            extra = "the ids" if ids else extras[0]
            raise InputError(f"{mention('--recheck')} takes everything from its file; drop {extra}")
        return _rechecked(Path(recheck), progress)
    if certificate is not None:
        check_writable("--certificate", Path(certificate))
    goal = _goal(within, constants, seconds, up_to_constant)
    chosen = read_statements(
        ids, bound=bound, let=let, assume=assume, reg=reg, tasks=tasks, statements=statements, knobs=knobs
    )
    require_shares(chosen.values())
    decisions, warnings = {}, idle_options(chosen, let, None, knobs)
    for done, (name, statement) in enumerate(chosen.items()):
        is_sharp = statement.relation in SHARP  # ≤, ≥ or =
        if is_sharp and (within is not None or constants is not None):
            warnings.append(
                f"{name} has the constant 1, so {mention('--within')} and {mention('--constants')} do not "
                "apply to it."
            )
        own = replace(goal, factors=dict.fromkeys(SIDES, Fraction(1))) if is_sharp else goal
        found = decide(statement, own, _share_of(progress, done, len(chosen)))
        # audit shows no ratios if no problem meets the assumptions, or if a learner has a knob.
        if found.verdict == "undecided" and not found.vacuous and not statement.turned.given:
            found = replace(found, note=f"{found.note}; boundcalc audit shows the ratios that a search finds")
        decisions[name] = found
    result = ProveResult(statements=decisions, warnings=tuple(warnings))
    if certificate is not None:
        return _saved(result, Path(certificate))
    return result


def _saved(result: ProveResult, path: Path) -> ProveResult:
    """Write the certificate, and note what it leaves out."""
    if text := result.certificate():
        write_text("--certificate", path, text)
    left_out = [name for name, found in result.statements.items() if found.verdict != "proved"]
    note = (
        f"The certificate leaves out {', '.join(left_out)}."
        if text
        else "Nothing is proved, so no certificate is written."
    )
    return replace(result, warnings=(*result.warnings, note)) if left_out else result


def _share_of(progress: Progress | None, done: int, count: int) -> Callable[[float], None]:
    """What to call with the share of one statement's work, once `done` of the `count` are finished."""
    return lambda share: progress(int((done + share) * _STEPS), count * _STEPS) if progress else None


def _goal(
    within: NumberLike | None,
    constants: str | Sequence[NumberLike] | None,
    seconds: NumberLike | None,
    up_to_constant: bool,
) -> Goal:
    """The goal that the options of `prove` ask for."""

    def between(option: str, given: NumberLike, least: Fraction) -> float:
        with blaming(option):
            found = value(number(option, given).value, {})
            if compare(found, least) < 0 or compare(found, 10**6) > 0:
                raise InputError(f"give a number from {float(least)} to 1e6")
        return to_float(found)

    if within is not None and constants is not None:
        raise InputError(
            f"{mention('--within')} and {mention('--constants')} both set the constants; drop one"
        )
    if up_to_constant and (within is not None or constants is not None):
        raise InputError(
            f"{mention('--up-to-constant')} seeks no constants, so drop it, or else {mention('--within')} "
            f"and {mention('--constants')}"
        )
    return Goal(
        seconds=_SECONDS if seconds is None else between("--seconds", seconds, _LEAST_SECONDS),
        explicit=not up_to_constant,
        within=_WITHIN if within is None else between("--within", within, _LEAST_WITHIN),
        factors=factors_of(None if constants is None else read_constants(constants)),
    )


def _rechecked(path: Path, progress: Progress | None) -> ProveResult:
    """The decisions that a certificate proves; or none, if any part of it does not hold up."""
    try:
        with path.open("rb") as file:
            content = file.read(limits.CERTIFICATE_BYTES + 1)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(
            f"cannot read {quoted(str(path))}: {cause}; check the path", option="--recheck"
        ) from None
    if len(content) > limits.CERTIFICATE_BYTES:
        raise InputError(f"a certificate holds at most {limits.CERTIFICATE_BYTES} bytes", option="--recheck")
    try:
        with blaming("--recheck"), blaming(quoted(str(path))):
            proofs = read_certificate(content)
        decisions = {
            name: rechecked(name, cases, _SECONDS, _share_of(progress, done, len(proofs)))
            for done, (name, cases) in enumerate(proofs.items())
        }
    except Rejected as cause:
        return ProveResult(statements={}, rejected=str(cause))
    return ProveResult(statements=decisions)
