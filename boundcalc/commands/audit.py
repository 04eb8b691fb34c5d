"""Over all problems, what are a statement's constants? Is there a counterexample?"""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from boundcalc import limits
from boundcalc.checking.auditing import Audit, Extremes
from boundcalc.checking.judging import read_constants
from boundcalc.output.report import Cell, Report, Short, Table, Verbatim
from boundcalc.output.result import Result
from boundcalc.problem.parsed import count_option
from boundcalc.problem.problem import NumberLike
from boundcalc.results.verdicts import Progress, exit_code
from boundcalc.theory.statements.reading import (
    Assumptions,
    Lets,
    StatementFile,
    idle_options,
    read_statements,
)

__all__ = ["AuditResult", "Extremes", "audit"]

_BOUNDED = {True: "yes", False: "no", None: "unknown"}


@dataclass(frozen=True, kw_only=True)
class AuditResult(Result):
    """The `seed` of the search, and by id the extreme ratios, verdict and witnesses of the `statements`.

    >>> round(audit("lemma13").statements["lemma13"].min_ratio, 4)
    0.4848
    """

    seed: int
    statements: Mapping[str, Extremes]

    def exit_code(self, *, strict: bool = False) -> int:
        """0, or 1 if a statement fails (with `strict`, an erratum too), or 3 if one is undecided."""
        return exit_code((found.verdict for found in self.statements.values()), strict=strict)

    def _report(self) -> Report:
        rows: list[list[Cell]] = [
            [name, Short(e.min_ratio, 4), Short(e.max_ratio, 4), _BOUNDED[e.bounded], e.verdict]
            for name, e in self.statements.items()
        ]
        witnesses: list[list[Cell]] = []
        for name, e in self.statements.items():
            ends = {"smallest": e.min_witness, "largest": e.max_witness}
            if e.verdict in ("fails", "erratum") and e.witness not in ends.values():
                ends["breaks it"] = e.witness
            witnesses += [[name, end, options] for end, options in ends.items() if options]
        return Report(
            [
                f"Extreme ratios exact/formula, observed by search (seed {self.seed}) and not proved.",
                "Each is certified at the problem that gives it.",
            ],
            [
                Table(("statement", "smallest", "largest", "bounded", "verdict"), rows),
                Table(
                    ("statement", "ratio", "options"),
                    witnesses,
                    "To reproduce: boundcalc check OPTIONS, with the same statement",
                    2,
                    1,
                ),
            ],
            [
                *(Verbatim(f"{name}: {e.note}") for name, e in self.statements.items() if e.note),
                *self._coordinate_lines(),
            ],
        )

    def _coordinate_lines(self) -> list[str]:
        return [
            f"{name}: a single coordinate reaches {Short(one.ratio, 4)}, at i = {one.index} of {one.witness}"
            for name, found in self.statements.items()
            if (one := found.worst_coordinate)
        ]


def audit(
    ids: str | Sequence[str] = (),
    *,
    bound: str | None = None,
    let: Lets = None,
    assume: Assumptions = None,
    reg: Literal["none", "l2", "head", "topk"] | None = None,
    tasks: NumberLike | None = None,
    statements: StatementFile = None,
    constants: str | tuple[NumberLike, NumberLike] | None = None,
    seed: NumberLike = 0,
    progress: Progress | None = None,
) -> AuditResult:
    """Search the one-hot problems for the smallest and the largest ratio of each statement's sides.

    Args:
        ids: The ids of statements, such as "theorem2". By default all of the paper's, or all of yours.
        bound: A statement as text (docs/statements.md). Its id is "bound".
        let: Abbreviations, by name.
        assume: Conditions that a problem must meet at every coordinate.
        reg: The Σ that the statements are about. By default every diagonal Σ.
        tasks: The number of tasks that they are about. By default 2.
        statements: A TOML file of [[statement]] tables.
        constants: The lowest and the highest ratio that count as holding. By default any constant does.
        seed: The seed of the random search.
        progress: Called with the searches done and the searches in all.

    >>> audit(bound="grcl <~ joint", reg="head").statements["bound"].verdict
    'fails'
    """
    number = count_option("--seed", seed, 0, limits.SEED)
    allowed = None if constants is None else read_constants(constants)
    chosen = read_statements(
        ids, bound=bound, let=let, assume=assume, reg=reg, tasks=tasks, statements=statements
    )
    audits = {  # each has its own stream, and so the same result alone as among others
        name: Audit(statement, allowed, np.random.default_rng([number, zlib.crc32(name.encode())]))
        for name, statement in chosen.items()
    }
    steps, done = sum(each.steps for each in audits.values()), 0

    def advance(more: int) -> None:
        nonlocal done
        done += more
        if progress:
            progress(done, steps)

    found = {name: each.run(advance) for name, each in audits.items()}
    return AuditResult(seed=number, statements=found, warnings=tuple(idle_options(chosen, let, constants)))
