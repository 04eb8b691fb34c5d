"""The result of `check`, in either design."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from boundcalc.io.output.numbers import Number
from boundcalc.io.output.report import Cell, Report, Short, Table
from boundcalc.io.output.result import Result
from boundcalc.numerics.sums import Accuracy
from boundcalc.results.summary import ProblemSummary, header_lines
from boundcalc.results.verdicts import Verdict, accuracy_lines, exit_code, tally


@dataclass(frozen=True, kw_only=True)
class Outcome:
    exact: Number | None = None
    bound: Number | None = None
    ratio: Number | None = None
    """exact/bound, which is the left side over the right."""
    verdict: Verdict
    note: str | None = None
    allowed: tuple[float | None, float | None] | None = None
    """The range that the ratio is held to; None is an open end."""
    coordinate: int | None = None
    """For a lemma, the index of the coordinate at which it fares worst."""
    stderr: float | None = None
    """The standard error of `exact`, where that comes from simulation."""


@dataclass(frozen=True)
class ReferenceComparison:
    """The engine's values against the literal implementation in onehot/reference.py."""

    difference: float
    """The largest relative difference."""
    verdict: Verdict
    compared: tuple[str, ...]
    """The learners that were compared, under the problem's own Σ."""
    skipped: tuple[str, ...]
    """The problem's learners that the reference cannot compute."""

    def sentence(self) -> str:
        agreement = "agrees with" if self.verdict == "holds" else "DIFFERS from"
        text = (
            f"The engine {agreement} the literal reference on {', '.join(self.compared)} "
            f"(largest relative difference {self.difference:.1e})."
        )
        if self.skipped:
            text += f" The reference cannot compute {', '.join(self.skipped)} on this problem."
        return text


@dataclass(frozen=True, kw_only=True)
class CheckResult(Result):
    """The `problem`, the `accuracy`, and by id the two sides, ratio and verdict of the `statements`.

    >>> from boundcalc import Problem, check
    >>> round(check(Problem("powerlaw:2", k=10), only="theorem2").statements["theorem2.variance"].bound, 7)
    0.0637041
    """

    problem: ProblemSummary
    accuracy: Accuracy
    digits: int | None = None
    statements: Mapping[str, Outcome]
    reference: ReferenceComparison | None = None
    """The comparison with the literal reference, which is made only on small problems."""
    compared_with: Literal["simulation", "approximation"] | None = None
    """In the Gaussian design, where each `exact` comes from."""

    def is_empty(self) -> bool:
        """Whether no statement applied to the problem."""
        return all(outcome.verdict == "not-applicable" for outcome in self.statements.values())

    def exit_code(self, *, strict: bool = False) -> int:
        """0, or 1 if a statement fails, or 3 if one is undecided.

        With `strict`, an erratum gives 1, and a check in which nothing applied gives 3.
        """
        verdicts = [outcome.verdict for outcome in self.statements.values()]
        if strict and self.is_empty():
            verdicts.append("undecided")
        return exit_code([*verdicts, self.reference.verdict if self.reference else None], strict=strict)

    def _report(self) -> Report:
        simulated = self.compared_with == "simulation"
        rows: list[list[Cell]] = [
            [
                name,
                o.exact,
                *([Short(o.stderr, 2)] if simulated else []),
                o.bound,
                Short(o.ratio),
                _range(o.allowed),
                o.verdict,
            ]
            for name, o in self.statements.items()
        ]
        by_note: dict[str, list[str]] = {}
        for name, outcome in self.statements.items():
            if outcome.note:
                by_note.setdefault(outcome.note, []).append(name)
        footer = [f"{', '.join(names)}: {note.removesuffix('.')}." for note, names in by_note.items()]
        if self.reference:
            footer.append(self.reference.sentence())
        measured = ["simulation", "stderr"] if simulated else [self.compared_with or "exact"]
        table = Table(("statement", *measured, "formula", "ratio", "allowed", "verdict"), rows)
        footer += accuracy_lines(self.accuracy, self.digits)
        header = [tally({name: outcome.verdict for name, outcome in self.statements.items()})]
        if self.reference and self.reference.verdict != "holds":
            header.insert(0, "These figures cannot be trusted, as the engine differs from its reference.")
        return Report([*header, *header_lines(self.problem)], [table], footer, self.digits)


def _range(allowed: tuple[float | None, float | None] | None) -> str | None:
    if allowed is None:
        return None
    low, high = (None if end is None else f"{end:.4g}" for end in allowed)
    if low is None:
        return f"≤ {high}"
    if high is None:
        return f"≥ {low}"
    return low if low == high else f"{low} to {high}"
