"""Over all problems, what are a statement's constants? Is there a counterexample?"""

import shlex
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from boundcalc import limits
from boundcalc.checking.judging import CONSTANTS
from boundcalc.checking.searching import AIMS, HIGH, Found, extremes, simplest
from boundcalc.checking.spaces import PowerLawCoordinate, spaces_for
from boundcalc.commands.check import check_statements
from boundcalc.errors import AccuracyError
from boundcalc.output.numbers import Number, brief
from boundcalc.output.report import Cell, Report, Short, Table
from boundcalc.output.result import Result
from boundcalc.problem.instance import resolve
from boundcalc.problem.parsed import count_option
from boundcalc.problem.problem import NumberLike, Problem, parsed
from boundcalc.results.check import Outcome
from boundcalc.results.verdicts import Progress, Verdict, exit_code
from boundcalc.theory.model import Model
from boundcalc.theory.statements.registry import STATEMENTS, pick
from boundcalc.theory.statements.statement import Coded

UNBOUNDED = 1e6
"""A ratio this far from 1, on a side that the statement limits, counts as unbounded."""

_CONFIRMING_DIGITS = 20


@dataclass(frozen=True)
class WorstCoordinate:
    """The largest ratio of one coordinate's shares of the two sides."""

    ratio: float
    index: int
    witness: str


@dataclass(frozen=True, kw_only=True)
class Extremes:
    """Observed, not proved. Each ratio is certified at its witness."""

    min_ratio: float | None
    max_ratio: float | None
    bounded: bool
    verdict: Verdict
    witness: str
    """Options for `check` that give the ratio nearest to, or farthest beyond, what the statement allows."""
    min_witness: str
    max_witness: str
    note: str | None = None
    worst_coordinate: WorstCoordinate | None = None
    """Only where the hypotheses rule out problems of one coordinate."""


@dataclass(frozen=True, kw_only=True)
class AuditResult(Result):
    seed: int
    statements: Mapping[str, Extremes]

    def exit_code(self, *, strict: bool = False) -> int:
        """1 if a statement fails (with `strict`, an erratum too), else 0."""
        return exit_code((found.verdict for found in self.statements.values()), strict=strict)

    def _report(self) -> Report:
        rows: list[list[Cell]] = [
            [name, Short(e.min_ratio, 4), Short(e.max_ratio, 4), "yes" if e.bounded else "no", e.verdict]
            for name, e in self.statements.items()
        ]
        witnesses: list[list[Cell]] = []
        for name, e in self.statements.items():
            ends = {"smallest": e.min_witness, "largest": e.max_witness}
            if e.verdict != "holds" and e.witness not in ends.values():
                ends["breaks it"] = e.witness
            witnesses += [[name, end, options] for end, options in ends.items()]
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
                    "To reproduce: boundcalc check OPTIONS",
                    2,
                    1,
                ),
            ],
            [
                *(f"{name}: {e.note}" for name, e in self.statements.items() if e.note),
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
    ids: str | Sequence[str] = (), *, seed: NumberLike = 0, progress: Progress | None = None
) -> AuditResult:
    """Search for the smallest and the largest ratio of the one-hot statements in `ids`, or of all."""
    number, statements = count_option("--seed", seed, 0, limits.SEED), pick(STATEMENTS, ids)
    spaces = {name: spaces_for(statement) for name, statement in statements.items()}
    steps, done, results = sum(map(len, spaces.values())), 0, {}
    for name, statement in statements.items():
        random = np.random.default_rng([number, zlib.crc32(name.encode())])  # the same alone as among others
        whole: list[list[Found]] = []
        single: list[list[Found]] = []
        for space in spaces[name]:
            (single if isinstance(space, PowerLawCoordinate) else whole).append(extremes(space, random))
            done += 1
            if progress:
                progress(done, steps)
        best = [simplest([found[aim] for found in whole], aim) for aim in AIMS]
        results[name] = _confirmed(statement, [space.options(point) for _, space, point in best])
        if single and results[name].bounded:
            coordinate = _at_one_coordinate(simplest([found[HIGH] for found in single], HIGH))
            results[name] = replace(results[name], worst_coordinate=coordinate)
    return AuditResult(seed=number, statements=results)


def _at_one_coordinate(found: Found) -> WorstCoordinate:
    _, space, point = found
    assert isinstance(space, PowerLawCoordinate)
    ratio = float(space.measure(point[None])[0][0])
    return WorstCoordinate(ratio, space.coordinate(point), _command_line(space.options(point)))


def _certified(statement: Coded, options: dict[str, Any]) -> Outcome:
    model = Model(resolve(parsed(Problem(**options, digits=_CONFIRMING_DIGITS))))
    outcomes, accuracy = check_statements(model, [statement], CONSTANTS)
    if accuracy != "certified":
        raise AccuracyError(f"{statement.id}: could not certify the ratio at {_command_line(options)}")
    return outcomes[statement.id]


def _confirmed(statement: Coded, witnesses: list[dict[str, Any]]) -> Extremes:
    tried = [(_certified(statement, options), _command_line(options)) for options in witnesses]
    ranked = sorted(((o.ratio, line) for o, line in tried if o.ratio is not None), key=lambda pair: pair[0])
    (low, min_witness), (high, max_witness) = (ranked[0], ranked[-1]) if ranked else [(None, tried[0][1])] * 2
    worst, witness = next(
        (pair for pair in tried[::-1] if pair[0].verdict in ("fails", "erratum")), tried[-1]
    )
    too_high = high is not None and high > UNBOUNDED
    too_low = low is not None and low < 1 / UNBOUNDED and statement.relation != "≲"
    if too_high or (worst.verdict == "holds" and statement.relation == "≲"):
        witness = max_witness
    return Extremes(
        min_ratio=_plain(low),
        max_ratio=_plain(high),
        bounded=not (too_high or too_low),
        verdict=worst.verdict if ranked else "undecided",
        witness=witness,
        min_witness=min_witness,
        max_witness=max_witness,
        note=statement.erratum if worst.verdict == "erratum" else None,
    )


def _plain(ratio: Number | None) -> float | None:
    return None if ratio is None else float(ratio)


def _command_line(options: Mapping[str, Any]) -> str:
    pairs = [(name, given) for name, given in options.items() if name != "tasks"]
    pairs[2:2] = [("task", task) for task in options.get("tasks", ())]
    return shlex.join(
        word
        for name, given in pairs
        for word in (f"--{name}", brief(given) if isinstance(given, int) else given)
    )
